"""Reading an item by one of its unique values, through the guard that names it."""

from collections.abc import Mapping
from typing import Any

from singletable.codec.wire import Item
from singletable.compiler.findings import nearest
from singletable.errors import InvalidRequest, RetriesExhausted
from singletable.runtime.classifying import classify
from singletable.runtime.context import Context
from singletable.runtime.derived.base import owner_of
from singletable.runtime.derived.guards import UniqueRule
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.get import fetch_consistently, fetch_together, model_of
from singletable.runtime.routing import routed
from singletable.transport.steps import Steps


def guard_key(
    items: EntityItems, name: str, given: Mapping[str, Any]
) -> tuple[dict[str, Any], Item]:
    """The validated values of the unique rule `name`, and the key of their guard."""
    rule = items.entity.unique.get(str(name))
    if rule is None:
        hint = nearest(str(name), items.entity.unique)
        raise InvalidRequest(f'{items.label} has no unique "{name}". {hint}'.strip())
    if not rule.names_owner:
        raise InvalidRequest(f'the guards of unique "{name}" name no owner; use an index')
    values = items.keys.arguments(given, rule.fields, f'get_by("{name}")')
    return values, UniqueRule(items, rule).key_for(values)


def holds_derived(items: EntityItems, item: Item, key: Item) -> bool:
    """Whether it is one of the entity's, and should have a derived item at this key."""
    is_ours = bool(item) and classify(items.design, item).entity is items.entity
    return is_ours and any(each.key == key for each in items.derived.held_by(item))


def get_by(context: Context, items: EntityItems, name: str, given: Mapping[str, Any]) -> Steps[Any]:
    """The model that holds the `given` values of the unique rule `name`, or None."""
    design, (values, key) = items.design, guard_key(items, name, given)

    def fetch() -> Steps[Item]:
        target = yield from context.router.home(items.entity, values, writing=False)
        (guard,) = yield from fetch_consistently(context, target, [key], items.label)
        if (owner := owner_of(design, guard)) is None:
            return {}
        (item,) = yield from fetch_consistently(context, target, [owner], items.label)
        if holds_derived(items, item, key):
            return item
        # The guard is stale, or the value passed to another item between the two reads.
        for _ in range(context.retry.attempts):
            guard, item = yield from fetch_together(context, target, [key, owner])
            former, owner = owner, owner_of(design, guard)
            if owner is None or owner == former:
                return item if holds_derived(items, item, key) else {}
        raise RetriesExhausted(f'the value of unique "{name}" kept changing hands', "Contention")

    return model_of(context, items, (yield from routed(fetch)))

"""Reading items by primary key: one, many, or several at one instant."""

from collections.abc import AsyncIterable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from singletable import limits
from singletable.codec.wire import Item
from singletable.errors import BatchIncomplete, Failure, InvalidRequest, Rerouted
from singletable.runtime.batches import entries_of, send_until_processed
from singletable.runtime.context import Context
from singletable.runtime.items import EntityItems
from singletable.runtime.routing import Target, routed
from singletable.transport.steps import Steps, Take, chunks, together

Model_co = TypeVar("Model_co", covariant=True)


class ItemRef(Generic[Model_co]):
    """An entity and a primary key, for `get_together`."""

    def __init__(self, items: EntityItems, key: Mapping[str, Any]) -> None:
        self.items = items
        self.values, self.key = items.key_of(key)


class _Wanted(NamedTuple):
    values: Mapping[str, Any]
    key: Item


def get_one(
    context: Context, items: EntityItems, key: Mapping[str, Any], consistent: bool
) -> Steps[Any]:
    values, wire = items.key_of(key)

    def fetch() -> "Steps[Item]":  # as text, or each call would evaluate it
        target = yield from context.router.home(items.entity, values, writing=False)
        return (yield from _get_item(context, target, wire, consistent, items.label))

    return model_of(context, items, (yield from routed(fetch)))


def get_many(
    context: Context,
    items: EntityItems,
    keys: Iterable[Any] | AsyncIterable[Any],
    consistent: bool,
) -> Steps[list[Any]]:
    design, source = context.design, entries_of(keys, "get_many")
    models: list[Any] = []
    size = limits.BATCH_GET_KEYS * context.concurrency
    while taken := (yield Take(source, size, lambda key: (key, _Wanted(*items.key_of(key))))):
        window, wanted = zip(*taken, strict=True)
        distinct = {design.identity(each.key): each for each in wanted}
        fetch = partial(_get_window, context, items, [*distinct.values()], consistent)
        outcomes = yield from routed(fetch)
        unread = {design.identity(key): cause for _, left, cause in outcomes for key in left}
        if failures := [
            Failure(
                len(models) + i, "get", items.label, items.keys.shown(each.values), cause, window[i]
            )
            for i, each in enumerate(wanted)
            if unread and (cause := unread.get(design.identity(each.key)))
        ]:
            raise BatchIncomplete(failures, len(models) + len(window)) from failures[0].cause
        found = {design.identity(item): item for read, _, _ in outcomes for item in read}
        models += [model_of(context, items, found.get(design.identity(w.key))) for w in wanted]
    return models


def _get_window(
    context: Context, items: EntityItems, wanted: Sequence[_Wanted], consistent: bool
) -> Steps[list[tuple[list[Item], list[Any], Any]]]:
    keys = [each.values for each in wanted]
    placed, refused = yield from context.router.group(items.entity, keys, writing=False)
    for error in refused.values():
        raise error
    requests = [
        _get_batch(context, targets[0], [wanted[at].key for at in chunk], consistent, items.label)
        for targets, positions in placed
        for chunk in chunks(positions, limits.BATCH_GET_KEYS)
    ]
    outcomes = yield from together(requests, context.concurrency)
    if any(isinstance(cause, Rerouted) for _, _, cause in outcomes):
        raise Rerouted
    return outcomes


def get_together(context: Context, refs: Sequence[ItemRef[Any]]) -> Steps[tuple[Any, ...]]:
    if not all(isinstance(ref, ItemRef) for ref in refs):
        raise InvalidRequest("get_together takes references such as db[Order].ref(...)")
    distinct = {context.design.identity(ref.key): ref for ref in refs}
    if len(distinct) > limits.TRANSACTION_ACTIONS:
        raise InvalidRequest(
            f"DynamoDB reads {limits.TRANSACTION_ACTIONS} items at one instant, not {len(distinct)}"
        )
    if not refs:
        return ()

    def fetch() -> Steps[list[Item]]:
        places = [(ref.items.entity, ref.values) for ref in distinct.values()]
        target = yield from context.router.shared_home(places, writing=False)
        return (yield from fetch_together(context, target, [r.key for r in distinct.values()]))

    found = dict(zip(distinct, (yield from routed(fetch)), strict=True))
    return tuple(model_of(context, r.items, found[context.design.identity(r.key)]) for r in refs)


def fetch_together(context: Context, target: Target, keys: Sequence[Item]) -> Steps[list[Item]]:
    """As they all were at one instant; `{}` for one that is absent."""
    gets = [{"Get": {"TableName": target.table_name, "Key": key}} for key in keys]
    reply = yield from context.send(target, "TransactGetItems", {"TransactItems": gets})
    return [(each or {}).get("Item", {}) for each in reply["Responses"]]


def fetch_consistently(
    context: Context, target: Target, keys: list[Item], entity: str | None
) -> Steps[list[Item]]:
    """The stored items, with `{}` for an absent one. Up to 100 take one request."""
    return fetch(context, target, keys, entity, consistent=True)


def fetch(
    context: Context, target: Target, keys: list[Item], entity: str | None, *, consistent: bool
) -> Steps[list[Item]]:
    if len(keys) > limits.BATCH_GET_KEYS or not keys:
        batches = map(list, chunks(keys, limits.BATCH_GET_KEYS))
        reads = [fetch(context, target, each, entity, consistent=consistent) for each in batches]
        return [item for read in (yield from together(reads, context.concurrency)) for item in read]
    if len(keys) == 1:
        return [(yield from _get_item(context, target, keys[0], consistent, entity))]
    items, _, cause = yield from _get_batch(context, target, keys, consistent, entity)
    if cause is not None:
        raise cause
    found = {context.design.identity(item): item for item in items}
    return [found.get(context.design.identity(key), {}) for key in keys]


def _get_item(
    context: Context, target: Target, key: Item, consistent: bool, entity: str | None
) -> Steps[Item]:
    parameters: dict[str, Any] = {"TableName": target.table_name, "Key": key}
    if consistent:
        parameters["ConsistentRead"] = True
    reply = yield from context.send(target, "GetItem", parameters, entity)
    item: Item = reply.get("Item", {})
    return item


def _get_batch(
    context: Context, target: Target, keys: list[Item], consistent: bool, entity: str | None
) -> Steps[tuple[list[Item], list[Any], Any]]:
    options = {"ConsistentRead": True} if consistent else {}
    request = {"RequestItems": {target.table_name: {"Keys": keys, **options}}}
    return send_until_processed(context, target, "BatchGetItem", request, entity)


def model_of(context: Context, items: EntityItems, item: Item | None) -> Any:
    return items.decoder.decode(item) if item and items.is_live(item, context.now()) else None

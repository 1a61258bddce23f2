"""Gives a repair to the write planner as ordinary writes, where it could make a relation untrue.

Any other repair leaves an item's parents, amounts and counts as they are, even at a new key.
"""

from collections.abc import Mapping
from typing import Any

from singletable import runtime
from singletable.admin.repair.expected import Expected, Replacement
from singletable.codec.wire import Item
from singletable.compiler.design import EntityDesign, Identity
from singletable.runtime import Action, Context, EntityItems, Prepared, Write, WritePlan


class _PlannedWrite(Write):
    """A write whose own action is known."""

    def __init__(self, items: EntityItems, values: Mapping[str, Any], action: Action) -> None:
        super().__init__(items, values, action.key)
        self.operation, self.reads_first = "delete" if action.deletes else "put", True
        self._action = action

    def prepare(self, plan: WritePlan) -> Prepared:
        return Prepared([self._action])


def related_writes(
    context: Context,
    stored: Item,
    was: EntityDesign | None,
    result: Expected | Replacement,
    actions: Mapping[Identity, Action],
) -> list[Write]:
    """Those that make `result` of the stored item, by its `actions`. None if no relation cares."""
    design, place = context.design, context.design.identity(stored)
    if isinstance(result, Expected):
        outcomes, is_concerned = (
            [result],
            _changes_a_link(result, design.identity(result.item) != place),
        )
    else:
        outcomes, entities = [*result.successors], [was, *(e.entity for e in result.successors)]
        is_concerned = any(each and each.relation_attributes for each in entities)
        # At a former design's key, it is no parent or child that the application could meet.
        is_concerned &= not (was and was.relation_attributes) or was.fits(stored)
    if not is_concerned:
        return []
    writes: list[Write] = []
    if was and not any(e.entity is was and design.identity(e.item) == place for e in outcomes):
        items, as_read = context.items(was), runtime.as_read(design, None, stored, stored)
        values = items.decoder.valid_values(stored, items.keys.fields)
        writes.append(
            _PlannedWrite(items, values, Action(design.key_of(stored), as_read, deletes=True))
        )
    names = {each.entity.name for each in outcomes}
    # Parents first.
    for each in sorted(outcomes, key=lambda e: any(r.parent in names for r in e.entity.parents)):
        action = actions[design.identity(each.item)]
        writes.append(_PlannedWrite(context.items(each.entity), each.values, action))
    return writes


def _changes_a_link(expected: Expected, moves: bool) -> bool:
    """Whether a function has given it another key, parent, amount or copied value."""
    entity = expected.entity
    inputs = {name for relation in entity.parents for name in relation.inputs}
    inputs |= {name for relation in entity.children for name in relation.copies.values()}
    names = entity.primary.inputs if moves else inputs
    return bool(entity.relation_attributes) and not names.isdisjoint(expected.filled)

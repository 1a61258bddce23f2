"""Counts a write's reads and actions from the fields that it changes, without any values."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from singletable.codec.wire import Wire
from singletable.compiler.design import KeyDesign
from singletable.runtime.derived.base import Outline
from singletable.runtime.derived.relations import ChildRule
from singletable.runtime.expressions.fields import locate
from singletable.runtime.expressions.terms import Value
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.delete import Delete
from singletable.runtime.writes.direct import completeness, direct_together
from singletable.runtime.writes.edits import UNKNOWN, Edit
from singletable.runtime.writes.move import MoveItem
from singletable.runtime.writes.put import Put, Save
from singletable.runtime.writes.update import Update
from singletable.runtime.writes.write import Write

UPDATES = ("update", "upsert", "patch")


class WriteCount(NamedTuple):
    """What the plan of one write has, if its conditions hold."""

    reads_first: bool
    own_actions: int
    guards: dict[str, int]  # by name, the actions of each unique rule, and those for each member
    parents: dict[str, int]  # by their entity's stored name, those that it reads and adjusts
    reads_twice: bool  # only its item tells which parents it has


def count_write(
    items: EntityItems,
    operation: str,
    sets: Collection[str],
    adds: Collection[str],
    leaves: Callable[[KeyDesign], bool],
    *,
    alone: bool,
) -> WriteCount:
    """For a write that sets some fields and adds to others, `alone` or in a transaction.

    `leaves` tells whether the new values alone put the item outside a key's index.
    """
    if operation in UPDATES:
        is_merged = operation == "patch" and any(field.name in sets for field in items.nested)
        reads_first = (
            is_merged or Update.must_read(items) or _update_reads(items, sets, adds, leaves)
        )
    elif operation == "delete":
        reads_first = Delete.must_read(items, gives_model=alone)
    else:
        kinds: dict[str, type[Write]] = {"put": Put, "save": Save, "move": MoveItem}
        reads_first = kinds.get(operation, Write).must_read(items)
    outline = Outline(
        changed={*sets, *adds},
        comes_or_goes=not (sets or adds) and operation != "require",
        moves=operation == "move",
        is_blind=operation == "put" and not reads_first,
    )
    entity, guards, parents, is_told = items.entity, {}, dict[str, int](), True
    for rule in items.derived.rules:
        if isinstance(rule, ChildRule) and (count := rule.count(outline)):
            parents[rule.rule.parent] = parents.get(rule.rule.parent, 0) + count
            is_told &= operation != "save" and rule.rule.via.keys() <= {*entity.primary.fields}
            is_told &= count == 1
        elif rule.name in entity.rule_names:
            guards[rule.name] = rule.count(outline)
    is_whole = operation == "create" or (operation == "put" and outline.comes_or_goes)
    return WriteCount(
        reads_first, 2 if outline.moves else 1, guards, parents, not (is_told or is_whole)
    )


def _update_reads(
    items: EntityItems,
    sets: Collection[str],
    adds: Collection[str],
    leaves: Callable[[KeyDesign], bool],
) -> bool:
    def edit(action: str, name: str, operand: Wire, value: Any) -> Edit:
        return Edit(action, (name,), locate([items.entity], (name,)), Value(operand), value)

    edits = [edit("set", name, {"NULL": True}, None) for name in sets]
    edits += [edit("add", name, {"N": "1"}, UNKNOWN) for name in adds]
    return completeness(items, edits, None) is None or direct_together(items, edits, leaves) is None

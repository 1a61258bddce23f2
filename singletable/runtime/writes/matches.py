"""Deleting what a query matches.

An index may lag, and another writer may come between the read and the delete. So unless its primary
key alone makes an item match, it is deleted only while it still does.
"""

from collections.abc import Sequence
from functools import partial

from singletable.codec.wire import Item, comparable, same
from singletable.compiler.design import OWNER
from singletable.errors import BatchIncomplete
from singletable.runtime.actions import Action, Requirement, unchanged
from singletable.runtime.classifying import classify
from singletable.runtime.expressions.terms import attributes_in, exists
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.filters import Match, Skipped
from singletable.runtime.reads.lookup import holds_derived
from singletable.runtime.reads.results import Results
from singletable.runtime.reads.selection import Selection
from singletable.runtime.writes.batch import Batch, BatchEntry, Tally, batch_entry
from singletable.runtime.writes.delete import Delete
from singletable.runtime.writes.plan import Prepared
from singletable.runtime.writes.requirements import Requirements
from singletable.runtime.writes.write import Write
from singletable.transport.steps import Steps


class DeleteMatch(Write):
    """Deletes the item of a `row` that a query read. `matched` tells whether it still did match."""

    operation = "delete"

    def __init__(self, selection: Selection, items: EntityItems, row: Item) -> None:
        self._derived_key = items.design.key_of(row) if selection.plan.through else None
        row = _item_in(selection, row)
        values = items.decoder.valid_values(row, items.keys.fields)
        super().__init__(items, values, items.design.key_of(row))
        self.selection, self.row, self.matched = selection, row, True
        self.filters = [each.conditions[items.entity.name] for each in selection.filters]
        is_whole = selection.plan.index_design.projection == "ALL"
        self.reads_first = bool(items.derived) and (not is_whole or bool(items.relations))

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        items, design, index = self.items, self.items.design, self.selection.plan.index_design
        seen = self.row if stored is None else stored
        self.matched = stored is None or self._matches(stored, needs.now)
        if not self.matched:
            return Prepared([])
        named = attributes_in(*self.filters)
        named |= items.entity.fill_inputs(named)
        in_keys = [items.decoder.keyed[n] for n in named - seen.keys() if n in items.decoder.keyed]
        watched = {
            *named,
            *(name for name, _ in index.attributes),
            *(name for field in in_keys for name in items.entity.keys_holding(field)),
            *items.derived.attributes,
            *filter(None, [design.type_attribute, items.ttl_attribute]),
        } - self.key.keys()
        known = (name for name in watched if stored or design.projects(index, name))
        requirements = [Requirement(exists(design.partition_name)), *unchanged(seen, known)]
        action = Action(self.key, requirements, deletes=True)
        return Prepared([action], None, self._derived(seen, None))

    def _matches(self, item: Item, now: float) -> bool:
        items, selection, plan = self.items, self.selection, self.selection.plan
        index = plan.index_design
        if not index.holds(item) or classify(items.design, item).entity is not items.entity:
            return False
        equal = index.attributes[: len(index.partition) + plan.fixed_sort]
        if items.is_expired(item, now) or not all(same(item[n], self.row[n]) for n, _ in equal):
            return False
        if self._derived_key and not holds_derived(items, item, self._derived_key):
            return False
        if selection.intervals and not plan.through:
            interval = selection.intervals[plan.entities.index(items.entity)]
            if not interval.holds(comparable(item[index.sort[plan.fixed_sort].name])[1]):
                return False
        return selection.passes(items.entity, item)


def _item_in(selection: Selection, row: Item) -> Item:
    """The entity's item: that of a derived item's row is its owner."""
    item: Item = row[OWNER]["M"] if selection.plan.through else row
    return item


def delete_matches(selection: Selection) -> Steps[int]:
    """Gives how many it deleted. Raises BatchIncomplete."""
    selection.context.refuse_in_unit()
    consistent = selection._replace(consistent=not selection.plan.index_design.is_global)
    reader = Results(consistent).reader()
    tally, deleted = Tally(), 0
    try:
        with tally:
            while rows := (yield from reader.next_rows()):
                deleted += yield from _delete_rows(selection, rows, tally)
    except BatchIncomplete as error:
        failures = [each._replace(entry=each.key) for each in error.failures]
        raise BatchIncomplete(failures, error.consumed) from error.__cause__
    return deleted


def _delete_rows(selection: Selection, rows: Sequence[Match], tally: Tally) -> Steps[int]:
    context, deleted = selection.context, 0
    for item, decode in rows:
        if isinstance(decode, Skipped):
            decode(item)
    valid = (item for item, decode in rows if not isinstance(decode, Skipped))
    found = [(classify(context.design, _item_in(selection, row)).entity, row) for row in valid]
    for entity in selection.plan.entities:
        items = context.items(entity)
        writes = {
            context.design.identity(item): DeleteMatch(selection, items, item)
            for owner, item in found
            if owner is entity
        }
        batch = Batch(context, items, "delete", partial(_entry, selection), tally)
        yield from batch.run(writes.values())
        deleted += sum(write.matched for write in writes.values())
    return deleted


def _entry(selection: Selection, write: DeleteMatch) -> BatchEntry:
    items, entry = write.items, batch_entry(write)
    by_key = selection.plan.index_design.name is None and not selection.filters
    # Each table's copy of a reference item is written without a condition.
    if items.entity.reference or (by_key and Delete.is_plain(items)):
        return entry._replace(work=Action(write.key, deletes=True))
    return entry

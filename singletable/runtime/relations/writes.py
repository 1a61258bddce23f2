"""Adds to any write what its entity's relations ask, from the item before it and after."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from singletable.codec.wire import Item
from singletable.compiler.design import DELETE_MARK, Identity
from singletable.runtime.actions import Action, Requirement
from singletable.runtime.expressions.terms import missing
from singletable.runtime.items import EntityItems
from singletable.runtime.relations.as_child import ChildSide
from singletable.runtime.relations.as_parent import ParentSide
from singletable.runtime.relations.draft import Draft
from singletable.runtime.relations.links import Links
from singletable.runtime.writes.plan import Unread

if TYPE_CHECKING:
    from singletable.runtime.writes.plan import Prepared, WritePlan
    from singletable.runtime.writes.write import Write


class Relations:
    """One entity's part in its relations, as a child and as a parent."""

    def __init__(self, items: EntityItems) -> None:
        self._items = items
        self.links = {each.name: Links(items, each) for each in items.entity.parents}
        self._children = [ChildSide(each) for each in self.links.values() if each.relation.enforced]
        self.as_parent = ParentSide(items)
        self._is_counted = bool(self._children or self.as_parent.counted)

    def parent_keys(self, values: Mapping[str, Any]) -> dict[Identity, Item]:
        """Those of the counted parents that these fields name."""
        links = (side.links.of_values(values) for side in self._children)
        keys = (link.key for link in links if link and link.key)
        return {self._items.design.identity(key): key for key in keys}

    def parents_named_in(self, item: Item) -> dict[Identity, Item]:
        """As `parent_keys`, of an item or an index's entry."""
        derived = self._items.derived
        return self.parent_keys(derived.inputs_in(item, derived.inputs))

    def complete(self, plan: "WritePlan", prepared: "Prepared", write: "Write") -> "Prepared":
        """The write's part of the plan, with its hidden attributes and its parents' writes.

        Raises what a relation refuses.
        """
        if not prepared.actions or write.operation == "require" or write.keeps == "nothing":
            return prepared
        first, stored = prepared.actions[0], plan.stored(write.key)
        if first.kind == "ConditionCheck" and write.operation == "delete":
            return prepared
        is_read = stored is not None or first.item is not None
        if not (self._is_counted and is_read):
            return prepared._replace(actions=[*self._unread(plan, prepared, write)])
        draft = Draft(plan, write, prepared, stored or {})
        self.as_parent.require_unmarked(draft)
        if draft.leaves and not self.as_parent.may_leave(draft):
            return draft.as_mark()
        for side in self._children if write.keeps != "children" else ():
            # So that all its parents come in one read.
            with suppress(Unread):
                side.follow(draft)
        if plan.unread:
            raise Unread
        self.as_parent.keep(draft)
        return draft.finished()

    def _unread(self, plan: "WritePlan", prepared: "Prepared", write: "Write") -> Iterator[Action]:
        """Of an entity that has no counts, or of an update that names no field that they use."""
        first, *others = prepared.actions
        if first.deletes:
            self.as_parent.leave_unenforced(plan, write, moves=bool(others))
        if self.as_parent.counted:
            unmarked = Requirement(missing(DELETE_MARK), self.as_parent.being_deleted)
            first = first._replace(requirements=[unmarked, *first.requirements])
        yield from (first, *others)

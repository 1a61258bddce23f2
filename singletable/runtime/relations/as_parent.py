"""What a write of a parent must keep, and when it may leave its key."""

from typing import TYPE_CHECKING

from singletable.codec.wire import Item, key_text, same
from singletable.compiler.design import DELETE_MARK, RelationDesign
from singletable.compiler.findings import with_article
from singletable.errors import BeingDeleted, HasChildren, WrongCount
from singletable.runtime.actions import Requirement
from singletable.runtime.expressions.terms import compares
from singletable.runtime.items import EntityItems
from singletable.runtime.relations.counts import (
    COPIED,
    COPY,
    COUNT,
    RECOUNT,
    ZERO,
    Counts,
    first_counts,
    new_token,
)
from singletable.runtime.relations.draft import Draft

if TYPE_CHECKING:
    from singletable.runtime.writes.plan import WritePlan
    from singletable.runtime.writes.write import Write

RECOUNTS = "`singletable migrate --write --final` or `singletable audit --fix` counts them"


class ParentSide:
    """All the relations of which one entity is the parent."""

    def __init__(self, items: EntityItems) -> None:
        self._items, entity = items, items.entity
        self.counted = [each for each in entity.children if each.enforced]
        self._unenforced = [each for each in entity.children if not each.enforced]
        self._totals = entity.attributes_of(entity.totals)
        self._validates_totals = any(
            items.codec.rules((n,)).constraints is None for n in entity.totals
        )

    def being_deleted(self, stored: Item) -> BeingDeleted:
        return BeingDeleted(
            f"{self._subject(stored)} is being deleted; any delete of it finishes that"
        )

    def has_children(self, relation: RelationDesign, key: Item) -> HasChildren:
        child = self._items.peer(relation.child).label
        message = f'{self._subject(key)} still has {with_article(child)}, by "{relation.name}"'
        return HasChildren(message, relation.name, child)

    def wrong_count(self, relation: RelationDesign, key: Item, fault: str) -> WrongCount:
        child = self._items.peer(relation.child).label
        message = f'{self._subject(key)} {fault} each {child}, by "{relation.name}"; {RECOUNTS}'
        return WrongCount(message, relation.name, child)

    def require_unmarked(self, draft: Draft) -> None:
        """Raises BeingDeleted, except for a delete or a job."""
        if self.counted:
            draft.watch([DELETE_MARK])
        if DELETE_MARK in draft.before and draft.after and not draft.write.job:
            raise self.being_deleted(draft.before)

    def begins_cascade(self, plan: "WritePlan", stored: Item) -> bool:
        """Whether a delete of it would only mark it."""
        return plan.cascades and any(Counts(each, stored).has_children for each in self.counted)

    def may_leave(self, draft: Draft) -> bool:
        """False if a cascade must come first. Raises HasChildren, WrongCount."""
        cascades = not draft.moves and self.begins_cascade(draft.plan, draft.before)
        for counts in (Counts(each, draft.before) for each in self.counted if draft.before):
            relation = counts.relation
            if COUNT not in counts.members:
                raise self.wrong_count(relation, draft.before, "has not yet counted")
            draft.requirements += counts.tokens_unchanged()
            if cascades and relation.on_delete != "restrict":
                continue
            if counts.has_children:
                raise draft.plan.doubted(self.has_children(relation, draft.before))
            draft.requirements += (Requirement(compares(p, "=", ZERO)) for p in counts.count_paths)
        self.leave_unenforced(draft.plan, draft.write, moves=draft.moves, later=cascades)
        return not cascades

    def leave_unenforced(
        self, plan: "WritePlan", write: "Write", *, moves: bool, later: bool = False
    ) -> None:
        """Nothing counts such children, so the commit looks for them. `later`: it stays for now."""
        for relation in self._unenforced:
            if moves or relation.on_delete == "restrict":
                plan.require_childless(write, relation)
        if not (moves or later) and any(each.on_delete != "restrict" for each in self._unenforced):
            plan.follow_up("sweep", write)

    def keep(self, draft: Draft) -> None:
        """Gives a new parent its counts. Any other keeps its own, and tells of a changed source."""
        if not (draft.after and self.counted):
            return
        given = {name: draft.after.get(name, ZERO) for name in self._totals}
        if draft.moves or not draft.before:
            draft.set({each.on_parent: first_counts(self._items, each) for each in self.counted})
            draft.set({DELETE_MARK: None, **dict.fromkeys(self._totals, ZERO)})
        else:
            draft.keep([DELETE_MARK, *self._totals, *(each.on_parent for each in self.counted)])
            self._tell_of_copies(draft)
        draft.is_amended |= not all(same(w, draft.after.get(n, ZERO)) for n, w in given.items())
        if self._validates_totals:
            draft.watch(self._totals)

    def _tell_of_copies(self, draft: Draft) -> None:
        derived, is_due = self._items.derived, False
        for relation in (each for each in self.counted if each.copies):
            sources, counts = frozenset(relation.copies.values()), Counts(relation, draft.before)
            attributes = self._items.entity.attributes_of(sources)
            draft.watch(attributes | self._items.entity.fill_inputs(attributes))
            if derived.inputs_in(draft.before, sources) != derived.inputs_in(draft.after, sources):
                self._renew(draft, counts)
            is_due |= Counts(relation, draft.after).has_stale_copies
        if is_due:
            draft.plan.follow_up("copy", draft.write)

    def _renew(self, draft: Draft, counts: Counts) -> None:
        """No child has the new token, so the job is done once all have."""
        own = counts.relation.on_parent
        draft.requirements += counts.tokens_unchanged()
        if own not in draft.before:
            draft.set_inside((own,), {"M": {COPY: new_token(), COPIED: ZERO}})
            return
        draft.set_inside((own, COPY), new_token())
        draft.set_inside((own, COPIED), ZERO)
        if counts.is_recounting:
            draft.set_inside((own, RECOUNT, COPIED), ZERO)
        # A child may come between the read and the write, with the former values.
        draft.plan.follow_up("copy", draft.write)

    def _subject(self, key: Item) -> str:
        return f"the {self._items.label} at {key_text(self._items.design.key_of(key))}"

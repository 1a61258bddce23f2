"""Counts a parent's children anew, while other writers go on.

`begin` swaps the parent's epoch, and opens a second set of figures for the children that have the
new one. Once commits that were under way have landed, a scan gives each child a `step`. Then `end`
keeps only the second set.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from singletable.codec.slot import digest
from singletable.codec.wire import Item, Wire, as_returned
from singletable.compiler.design import DELETE_MARK, RelationDesign
from singletable.errors import InvalidItem
from singletable.runtime.actions import Action
from singletable.runtime.context import Context
from singletable.runtime.expressions.terms import Clause, Ref, Value
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.results import Reader
from singletable.runtime.relations.counts import (
    COPIED,
    COPY,
    COUNT,
    EPOCH,
    RECOUNT,
    TOTALS,
    ZERO,
    Counts,
    invalid_by_totals,
    new_token,
    number_at,
    total_attributes,
)
from singletable.runtime.relations.jobs import ChildStep, JobWrite, follow_up, listing
from singletable.runtime.relations.links import Links
from singletable.runtime.writes.plan import FollowUp, Prepared, WritePlan
from singletable.runtime.writes.requirements import as_read
from singletable.runtime.writes.write import JobStep, Write
from singletable.transport.steps import Steps


class Entry(NamedTuple):
    """What a child adds to its parent, or what a parent says that its children add up to."""

    epoch: str
    copies: str  # a digest of the copied values, and of their token
    figures: list[Decimal]  # the count, and then each total
    state: Literal["", "uncounted", "deleting", "copying"] = ""  # of a parent


class Recount:
    """What `audit` and `migrate` ask of one enforced relation."""

    def __init__(self, context: Context, relation: RelationDesign) -> None:
        self._context, self.relation = context, relation
        self.child = context.items(context.design.entities[relation.child])
        self.links = Links(self.child, relation)
        self.parent = self.links.parent
        self._totals = total_attributes(self.parent, relation)

    def entry_of_child(self, child: Item) -> tuple[Item | None, Entry] | None:
        """With its parent's key, if any could have that. None if it has no parent."""
        if (link := self.links.of(child)) is None:
            return None
        stamp = child.get(self.relation.on_child, {}).get("M", {})
        fields = [self.child.codec.fields[name] for name in self.relation.copies]
        copies = _digest([stamp.get(COPY), *(child.get(each.attribute) for each in fields)])
        amounts = [Decimal(1), *(link.amounts[name] for name in self._totals)]
        return link.key, Entry(stamp.get(EPOCH, {}).get("S", ""), copies, amounts)

    def entry_of_parent(self, parent: Item) -> Entry:
        counts, fields = Counts(self.relation, parent), self.child.codec.fields
        try:
            copied = [fields[n].encode(value) for n, value in self.links.copies(parent).items()]
        except InvalidItem:
            copied = []
        figures = [counts.figure(COUNT), *(number_at(parent, (name,)) for name in self._totals)]
        entry = Entry(
            counts.members.get(EPOCH, {}).get("S", ""),
            _digest([counts.members.get(COPY), *copied]),
            [each or Decimal(0) for each in figures],
        )
        is_whole = COUNT in counts.members and all(map(counts.has_counted, self._totals))
        if counts.is_recounting or not is_whole:
            return entry._replace(state="uncounted")
        if DELETE_MARK in parent:
            return entry._replace(state="deleting")
        return entry._replace(state="copying") if counts.has_stale_copies else entry

    def invalid_by_totals(self, parent: Item) -> InvalidItem | None:
        """Why its validators refuse the totals that it has been found to have."""
        return invalid_by_totals(self.parent, parent | dict.fromkeys(self._totals, ZERO), parent)

    def listed(self, parent: Item) -> Reader:
        """Reads the parent's children, as freshly as their index can."""
        return listing(self._context, self.relation, self._key_values(parent))

    def begin(self, parent: Item) -> "Switch":
        """The write that opens a recount. Its `epoch` is the recount's."""
        return _Begin(self.parent, self._key_values(parent), self.relation, new_token())

    def step(self, child: Item, parent_key: Item, epoch: Wire) -> Write:
        """The write that counts a child, unless that has the epoch already."""
        return ChildStep(self.child, child, JobStep("count", self.relation, parent_key, epoch))

    def end(self, parent: Item, epoch: Wire) -> "Switch":
        """The write that closes the recount, if no other has taken its place."""
        return _End(self.parent, self._key_values(parent), self.relation, epoch)

    def has_stray_copies(self, child: Item) -> bool:
        """Whether it has no parent, and yet copies that are not their defaults."""
        return not self.links.of(child) and bool(self.links.stale_copies(child, None))

    def clear_copies(self, child: Item) -> Write:
        """The write that gives stray copies their defaults."""
        values = self.child.decoder.valid_values(child, self.child.keys.fields)
        return _ClearCopies(self, values, self.child.design.key_of(child))

    def finish_jobs(self, parent: Item) -> Steps[None]:
        """Goes on with a cascade or a copy that was stopped. Raises as `follow_up` does."""
        mark, values = parent.get(DELETE_MARK), self._key_values(parent)
        work = FollowUp("cascade" if mark else "copy", self.parent, values, mark)
        return follow_up(self._context, [work])

    def _key_values(self, parent: Item) -> dict[str, Any]:
        return self.parent.decoder.valid_values(parent, self.parent.keys.fields)


class _ClearCopies(JobWrite):
    operation = "update"

    def __init__(self, recount: Recount, values: Mapping[str, Any], key: Item) -> None:
        super().__init__(recount.child, values, key)
        self._recount, self.reads_first = recount, True

    def prepare(self, plan: WritePlan) -> Prepared:
        items, stored = self.items, plan.read(self.key)
        if not (items.is_live(stored, plan.now) and self._recount.has_stray_copies(stored)):
            return Prepared([])
        return self._rewriting(stored, self._recount.links.copies(None))


def _digest(wires: list[Wire | None]) -> str:
    """Equal for values that DynamoDB takes for the same, in any order of their members."""

    def ordered(value: Any) -> Any:
        if isinstance(value, dict):
            members = value.items()
            return sorted(
                (n, sorted(v) if n in ("SS", "NS", "BS") else ordered(v)) for n, v in members
            )
        return [*map(ordered, value)] if isinstance(value, list) else value

    return digest(ascii([wire and ordered(as_returned(wire)) for wire in wires]))


class Switch(Write):
    """Begins or ends a parent's recount. It can be committed again after a lost reply."""

    operation = "update"
    keeps = "nothing"

    def __init__(
        self, items: EntityItems, values: Mapping[str, Any], relation: RelationDesign, epoch: Wire
    ) -> None:
        super().__init__(items, values, items.keys.primary(values))
        self.epoch, self._relation, self.reads_first = epoch, relation, True
        self._totals = total_attributes(items, relation)
        self.is_overtaken = False  # by another recount

    def prepare(self, plan: WritePlan) -> Prepared:
        stored = plan.read(self.key)
        counts = Counts(self._relation, stored)
        if not (self.items.is_live(stored, plan.now) and (clauses := self._clauses(counts))):
            return Prepared([])
        there = as_read(self.items.design, None, stored, ())
        return Prepared([Action(self.key, there + counts.tokens_unchanged(), clauses=clauses)])

    def _clauses(self, counts: Counts) -> list[Clause]:
        raise NotImplementedError


class _Begin(Switch):
    def _clauses(self, counts: Counts) -> list[Clause]:
        own = self._relation.on_parent
        if counts.members.get(EPOCH) == self.epoch:
            return []
        second = [COUNT, COPIED, *(f"{TOTALS}.{name}" for name in self._totals)]
        members = {EPOCH: self.epoch, RECOUNT: {"M": dict.fromkeys(second, ZERO)}}
        # So that a child with other values than the parent's is known as one.
        members |= {COPY: new_token(), COPIED: ZERO} if self._relation.copies else {}
        if "M" not in counts.parent.get(own, {}):
            return [Clause("SET", (own,), Value({"M": members}))]
        return [Clause("SET", (own, name), Value(wire)) for name, wire in members.items()]


class _End(Switch):
    def _clauses(self, counts: Counts) -> list[Clause]:
        own = self._relation.on_parent
        self.is_overtaken = counts.members.get(EPOCH) != self.epoch
        if self.is_overtaken or not counts.is_recounting:
            return []
        figures = [COUNT, COPIED] if self._relation.copies else [COUNT]
        clauses = [Clause("SET", (own, name), Ref((own, RECOUNT, name))) for name in figures]
        clauses += (Clause("SET", (n,), Ref((own, RECOUNT, f"{TOTALS}.{n}"))) for n in self._totals)
        if self._totals:
            clauses.append(Clause("SET", (own, TOTALS), Value({"SS": sorted(self._totals)})))
        return [*clauses, Clause("REMOVE", (own, RECOUNT))]

"""What a write of a child does to its parents: the one that it leaves, and the one that it has."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from singletable.codec import scalars
from singletable.codec.wire import Item, as_decimal, key_text, value_at
from singletable.compiler.design import DELETE_MARK
from singletable.compiler.findings import with_article
from singletable.errors import (
    BeingDeleted,
    InvalidItem,
    InvalidRequest,
    MissingParent,
    OutOfBounds,
)
from singletable.runtime.expressions.terms import holds
from singletable.runtime.relations.counts import (
    ZERO,
    Bound,
    Counts,
    Figures,
    ParentWrite,
    invalid_by_totals,
    plus,
)
from singletable.runtime.relations.draft import Draft
from singletable.runtime.relations.links import Link, Links
from singletable.runtime.writes.direct import BOUNDS


class ChildSide:
    """One enforced relation, for the writes of its child."""

    def __init__(self, links: Links) -> None:
        self.links, self._relation = links, links.relation
        self._child, self._parent = links.child, links.parent
        self._copies = self._child.entity.attributes_of(self._relation.copies)

    def follow(self, draft: Draft) -> None:
        """Raises MissingParent, BeingDeleted, or InvalidItem for a parent that would be invalid."""
        links, stamp = self.links, self._relation.on_child
        old, new = links.of(draft.before), links.of(draft.after)
        is_served = draft.write.job is not None and draft.write.job.relation == self._relation
        is_uncounted = draft.replaces and stamp not in draft.before
        is_steady = old == new and not (
            draft.moves or is_uncounted or (self._copies and draft.writes(self._copies))
        )
        if draft.leaves or not is_steady or is_served or draft.writes(links.attributes):
            draft.watch(links.watched(draft.before))
        if is_steady and not is_served:
            draft.keep([stamp])
            return
        self._require_possible(draft, old, new)
        draft.plan.require(each.key for each in (old, new) if each and each.key)
        former, parent = (self._parent_of(draft, each) for each in (old, new))
        if draft.after:
            self._join(draft, old, new, parent)
        draft.derived += self._adjustments(draft, self._shares(draft, old, former, new, parent))

    def _shares(
        self, draft: Draft, old: Link | None, former: Item, new: Link | None, parent: Item
    ) -> list[tuple[Link, Item, Figures]]:
        """What the child takes from its former parent's totals, and adds to its parent's."""
        shares: list[tuple[Link, Item, Figures]] = []
        if old and old.key:
            share = (
                Counts(self._relation, former).share(draft.before, old.amounts) if former else {}
            )
            shares.append(
                (old, former, {path: amount.copy_negate() for path, amount in share.items()})
            )
        if new and parent:
            shares.append(
                (new, parent, Counts(self._relation, parent).share(draft.after, new.amounts))
            )
        return shares

    def _require_possible(self, draft: Draft, old: Link | None, new: Link | None) -> None:
        identity, label = self._child.design.identity, self._child.label
        own = [identity(key) for _, key in draft.write.places]
        if new and new.key and identity(new.key) in own:
            message = f'{with_article(label)} cannot be its own parent, by "{self._relation.name}"'
            raise InvalidItem(message)
        if not draft.after or (old and old.key) == (new and new.key):
            return
        # An item that is older than the relation may name itself, and must be able to stop.
        is_mended = not new and old and old.key and identity(old.key) in own
        if self._relation.is_fixed and draft.before and not (draft.moves or is_mended):
            raise InvalidRequest(
                f'{with_article(label)} cannot change its parent by "{self._relation.name}", '
                "whose cascades form a cycle"
            )

    def _parent_of(self, draft: Draft, link: Link | None) -> Item:
        """`{}` if there is none."""
        identity = self._child.design.identity
        if not (link and link.key) or identity(link.key) == identity(draft.write.key):
            return {}
        stored = draft.plan.read(link.key)
        return stored if self._parent.is_live(stored, draft.plan.now) else {}

    def _join(self, draft: Draft, old: Link | None, new: Link | None, parent: Item) -> None:
        relation, job = self._relation, draft.write.job
        if new and not parent:
            at = f" at {key_text(new.key)}" if new.key else ""
            message = (
                f'this {self._child.label}\'s "{relation.name}" would be the '
                f"{self._parent.label}{at}, which does not exist"
            )
            raise draft.plan.doubted(MissingParent(message, relation.name, self._child.label))
        if new and DELETE_MARK in parent and not (old and old.key == new.key):
            at = key_text(new.key or {})
            message = f"the {self._parent.label} at {at} is being deleted, and takes no new child"
            raise draft.plan.doubted(BeingDeleted(message))
        # A recount must count even a child that its new copies would make invalid.
        is_counting = job is not None and job.purpose == "count"
        stale = self.links.stale_copies(draft.after, parent)
        if stale and not is_counting:
            draft.amend(stale)
        has_copies = not (stale and is_counting)
        is_counted = parent and not (job and job.purpose == "detach" and job.relation == relation)
        stamp = Counts(relation, parent).stamp(has_copies=has_copies) if is_counted else None
        draft.set({relation.on_child: stamp})

    def _adjustments(
        self, draft: Draft, shares: list[tuple[Link, Item, Figures]]
    ) -> Iterator[ParentWrite]:
        """One for each parent, so that its bounds see only the net change."""
        if shares[1:] and shares[0][0].key == shares[1][0].key:
            (_, _, gone), (link, parent, added) = shares
            shares = [(link, parent, gone | {p: plus(gone.get(p), n) for p, n in added.items()})]
        for link, parent, changes in shares:
            assert link.key is not None
            if draft.plan.design.identity(link.key) == draft.plan.design.identity(draft.write.key):
                continue
            # A figure that an edit has made no number is left for a recount.
            sound = {p: n for p, n in changes.items() if "N" in (value_at(parent, p) or ZERO)}
            write = ParentWrite(link.key, [self._relation], sound)
            if parent and not draft.write.job and draft.write.keeps == "all":
                self._validate(draft, write, parent)
            yield write

    def _validate(self, draft: Draft, write: ParentWrite, parent: Item) -> None:
        """Gives the write the conditions under which the parent stays valid."""
        items, counts = self._parent, Counts(self._relation, parent)
        for total in self._relation.totals:
            field = items.codec.fields[total.field]
            change, rules = write.changes.get((field.attribute,)), items.codec.rules((field.name,))
            # Until a total has been counted, it may lack the very child that leaves it.
            if not change or (change < 0 and not counts.has_counted(field.attribute)):
                continue
            # Only a wrong count could go below 0.
            limits = rules.limits(field.info.metadata) if total.summed or change > 0 else {}
            for bound in _bounds(field.attribute, limits, change):
                write.bounds = [*write.bounds, bound]
                if not holds(bound.condition, parent):
                    limit = f"{items.label}.{field.name} {bound.operator} {bound.limit}"
                    message = f"this {self._child.label} would break its parent's bound {limit}"
                    raise draft.plan.doubted(OutOfBounds(message, field=field.name))
            if rules.constraints is None or not rules.constraints.keys().isdisjoint(WHOLE_RULES):
                write.watched = frozenset(items.managed)
        if write.watched and (error := invalid_by_totals(items, parent, write.applied_to(parent))):
            message = (
                f"this {self._child.label} would make its {items.label} invalid: {error.reason}"
            )
            raise draft.plan.doubted(InvalidItem(message, field=error.field, errors=error.errors))


WHOLE_RULES = ("multiple_of", "decimal_places")  # those that no condition can test


def _bounds(attribute: str, limits: Mapping[str, Any], change: Decimal) -> Iterator[Bound]:
    """Those that a change in this direction can break."""
    pairs = [(BOUNDS[name], as_decimal(limits[name])) for name in BOUNDS if name in limits]
    if isinstance(digits := limits.get("max_digits"), int):
        most = scalars.EXACT.scaleb(1, digits - limits.get("decimal_places", 0))
        pairs += [("<", most), (">", -most)]
    for operator, limit in pairs:
        if operator.startswith("<") == (change > 0):
            yield Bound(attribute, operator, limit, change)

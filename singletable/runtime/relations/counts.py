"""The hidden attributes of a relation, and the write that adjusts a parent's.

A parent's map has its `count` of children, and two random tokens that its children store too. A
child without the `epoch` was never counted. `copied` counts those that have the `copy` token, and
so the present values. During a `recount`, a second set of figures counts only those with the epoch.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from secrets import token_hex
from typing import Any, NamedTuple

from singletable.codec import scalars
from singletable.codec.wire import Item, Path, Unstorable, Wire, value_at
from singletable.compiler.design import DELETE_MARK, Design, RelationDesign
from singletable.errors import InvalidItem, SingleTableError
from singletable.runtime.actions import Action, Requirement, unchanged
from singletable.runtime.derived.base import DerivedWrite
from singletable.runtime.expressions.terms import (
    Clause,
    Computed,
    Condition,
    Ref,
    Value,
    compares,
    exists,
    holds,
    missing,
)
from singletable.runtime.items import EntityItems

EPOCH, COPY = "epoch", "copy"
COUNT, COPIED, TOTALS, RECOUNT = "count", "copied", "totals", "recount"
ZERO: Wire = {"N": "0"}
Figures = dict[Path, Decimal]  # by their places in a parent's item


def new_token() -> Wire:
    return {"S": token_hex(8)}


def number_at(item: Item, path: Path) -> Decimal | None:
    text = (value_at(item, path) or {}).get("N")
    return None if text is None else Decimal(text)


def total_attributes(parent: EntityItems, relation: RelationDesign) -> list[str]:
    return [parent.codec.fields[total.field].attribute for total in relation.totals]


def first_counts(parent: EntityItems, relation: RelationDesign) -> Wire:
    """The map of a parent that has no children yet."""
    members = {EPOCH: new_token(), COUNT: ZERO}
    if relation.copies:
        members[COPIED] = ZERO
    if totals := total_attributes(parent, relation):
        members[TOTALS] = {"SS": sorted(totals)}
    return {"M": members}


def invalid_by_totals(parent: EntityItems, before: Item, after: Item) -> InvalidItem | None:
    """Why a parent's validators refuse the totals that it has `after` a change.

    One that they refuse already may lose children. One that is invalid whatever its totals, or
    cannot be read at all, is not its children's concern.
    """

    def fault(item: Item) -> SingleTableError | None:
        try:
            parent.decoder.decode(item)
        except SingleTableError as error:
            return error
        return None

    if not isinstance(error := fault(after), InvalidItem):
        return None
    totals = parent.entity.attributes_of(parent.entity.totals)
    figures = ([number_at(i, (name,)) or Decimal(0) for i in (before, after)] for name in totals)
    is_worse = any(abs(now) > abs(then) for then, now in figures)
    if not fault(before) or (is_worse and not fault(after | dict.fromkeys(totals, ZERO))):
        return error
    return None


class Counts(NamedTuple):
    """What a stored `parent` knows of its children by one relation."""

    relation: RelationDesign
    parent: Item

    @property
    def members(self) -> Item:
        found: Item = self.parent.get(self.relation.on_parent, {}).get("M", {})
        return found

    @property
    def is_recounting(self) -> bool:
        return RECOUNT in self.members

    def figure(self, *path: str) -> Decimal | None:
        return number_at(self.parent, (self.relation.on_parent, *path))

    @property
    def count_paths(self) -> list[Path]:
        """Where it counts its children. Each must be 0 for it to go."""
        places = [(COUNT,), (RECOUNT, COUNT)] if self.is_recounting else [(COUNT,)]
        return [(self.relation.on_parent, *place) for place in places]

    @property
    def has_children(self) -> bool:
        return any(number_at(self.parent, path) for path in self.count_paths)

    @property
    def has_stale_copies(self) -> bool:
        """Whether a copied field has changed, and some child is not known to have followed."""
        return (
            bool(self.relation.copies)
            and COPY in self.members
            and self.figure(COPIED) != self.figure(COUNT)
        )

    def has_counted(self, total: str) -> bool:
        """Whether the total at this attribute is known to be exact."""
        return total in self.members.get(TOTALS, {}).get("SS", ()) and not self.is_recounting

    def stamp(self, *, has_copies: bool) -> Wire | None:
        """What a child stores once it is counted: the copy token only with the present copies."""
        stamp = {name: self.members[name] for name in (EPOCH, COPY) if name in self.members}
        stamp |= {} if has_copies else {COPY: {"S": "stale"}}
        return {"M": stamp} if stamp else None

    def holds(self, child: Item, token: str) -> bool:
        """Whether the child has the parent's EPOCH or COPY token. Both may have none."""
        return value_at(child, (self.relation.on_child, token)) == self.members.get(token)

    def share(self, child: Item, amounts: Mapping[str, Decimal]) -> Figures:
        """What a child adds to the parent's figures. `amounts` are by each total's attribute."""
        own, has_epoch = self.relation.on_parent, self.holds(child, EPOCH)
        if not (has_epoch or self.is_recounting):
            return {}
        counted = {COUNT: Decimal(1)}
        if self.holds(child, COPY):
            counted[COPIED] = Decimal(1)
        share: Figures = {(own, name): one for name, one in counted.items() if name in self.members}
        share |= {(name,): amount for name, amount in amounts.items()}
        if has_epoch and self.is_recounting:
            second = counted | {f"{TOTALS}.{name}": each for name, each in amounts.items()}
            share |= {(own, RECOUNT, name): amount for name, amount in second.items()}
        return share

    def tokens_unchanged(self) -> list[Requirement]:
        """That children are still counted as they were when it was read, whatever the figures."""
        own = self.relation.on_parent
        if own not in self.parent:
            return [Requirement(missing(own))]
        tests = [
            compares((own, name), "=", self.members[name])
            if name in self.members
            else missing(own, name)
            for name in (EPOCH, COPY)
        ]
        tests.append(exists(own, RECOUNT) if self.is_recounting else missing(own, RECOUNT))
        return list(map(Requirement, [exists(own), *tests]))


def with_value(item: Item, path: Path, wire: Wire) -> Item:
    """A copy of the item, with this at the path."""
    name, *inner = map(str, path)
    return item | {name: {"M": with_value(item[name]["M"], (*inner,), wire)} if inner else wire}


def plus(first: Decimal | None, second: Decimal) -> Decimal:
    """Exact, where Python's own sum would round at 28 digits."""
    return scalars.EXACT.add(first or Decimal(0), second)


def _number(value: Decimal) -> Wire:
    try:
        return scalars.DECIMAL.encode(value)
    except Unstorable:
        raise InvalidItem("a total of its parent would need more than 38 digits") from None


class Bound(NamedTuple):
    """That a total, once `change` has been added to what is stored, compares so with `limit`."""

    attribute: str
    operator: str
    limit: Decimal
    change: Decimal

    @property
    def condition(self) -> Condition[Any]:
        rest = _number(plus(self.limit, self.change.copy_negate()))
        test = compares((self.attribute,), self.operator, rest)
        # An absent total is 0.
        return test | missing(self.attribute) if holds(test, {self.attribute: ZERO}) else test


@dataclass
class ParentWrite(DerivedWrite):
    """All that one commit's children do to one parent.

    It only adds to figures, so its condition need not name them, and children's writes commute.
    """

    key: Item
    relations: Sequence[RelationDesign] = ()  # whose tokens it counts on
    changes: Figures = field(default_factory=dict)
    bounds: Sequence[Bound] = ()
    watched: frozenset[str] = frozenset()  # attributes that must be as they were read

    def then(self, later: "ParentWrite") -> "ParentWrite":
        changes = dict(self.changes)
        for path, change in later.changes.items():
            changes[path] = plus(changes.get(path), change)
        shifted = (
            each._replace(change=plus(self.changes.get((each.attribute,)), each.change))
            for each in later.bounds
        )
        relations = [*self.relations, *(r for r in later.relations if r not in self.relations)]
        bounds = [*_tightest([*self.bounds, *shifted])]
        return replace(
            self,
            relations=relations,
            changes=changes,
            bounds=bounds,
            watched=self.watched | later.watched,
        )

    def applied_to(self, stored: Item) -> Item:
        for path, change in self.changes.items():
            total = plus(number_at(stored, path), change)
            stored = with_value(stored, path, _number(total))
        return stored

    def action(self, design: Design, stored: Item | None, now: float) -> Action:
        if not stored:
            return Action(self.key, [Requirement(missing(design.partition_name))])
        watched = {DELETE_MARK, *self.watched, *filter(None, [design.type_attribute])}
        requirements = [Requirement(exists(design.partition_name))]
        requirements += unchanged(stored, watched - self.key.keys())
        for relation in self.relations:
            requirements += Counts(relation, stored).tokens_unchanged()
        requirements += (Requirement(bound.condition) for bound in self.bounds)
        clauses = [_addition(path, change) for path, change in self.changes.items() if change]
        return Action(self.key, requirements, clauses=clauses, updated=self.applied_to(stored))


def _tightest(bounds: Sequence[Bound]) -> Iterator[Bound]:
    for kind in dict.fromkeys(bound[:3] for bound in bounds):
        furthest = max if kind[1].startswith("<") else min
        yield furthest((each for each in bounds if each[:3] == kind), key=lambda each: each.change)


def _addition(path: Path, change: Decimal) -> Clause:
    start = Computed("if_not_exists", Ref(path), Value(ZERO))
    return Clause("SET", path, Computed("+", start, Value(_number(change))))

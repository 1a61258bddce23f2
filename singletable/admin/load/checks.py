"""Where each row belongs, and what would make a load fail or do harm. It writes nothing."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from singletable import runtime
from singletable.admin.load.families import Families, own_part
from singletable.admin.load.spool import Spool, SpooledRow
from singletable.codec.slot import digest
from singletable.codec.wire import Item, key_text, same_items
from singletable.compiler.design import OWNER
from singletable.compiler.findings import listed
from singletable.errors import FileProblem, InvalidKey
from singletable.formats.dynamodb_json import item_line
from singletable.formats.files import RowPlace
from singletable.runtime import Action, Context, DerivedItem, Requirement, Target, classify
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run


def key_values(context: Context, row: SpooledRow) -> dict[str, Any]:
    assert row.entity is not None
    return context.items(row.entity).decoder.valid_values(row.item, row.entity.primary.fields)


def homes(context: Context, row: SpooledRow, *, writing: bool) -> Steps[Sequence[Target]]:
    """One table, or all for a reference entity. Raises InvalidKey if no shard takes the item."""
    router, entity = context.router, row.entity
    if entity and entity.reference:
        return (yield from router.copies())
    if entity and context.design.sharding:
        return [(yield from router.home(entity, key_values(context, row), writing=writing))]
    # A guard goes with its owner, and what the model cannot place goes to the first table.
    tables = yield from router.reach((), {})
    takers = [each for each in tables if each.keeps(None, row.item)]
    if any(each.transport is not takers[0].transport for each in takers):
        raise InvalidKey(
            "no entity matches it, so the model cannot tell which region it belongs in"
        )
    return takers[:1]


def vacancy(context: Context, row: SpooledRow) -> Requirement:
    """That the row's key has no item, or an expired one."""
    if row.entity or classify(context.design, row.item).expires:
        return Requirement(runtime.vacant(context.design, row.entity, context.now()))
    return Requirement(runtime.missing(context.design.partition_name))


def derived_held(context: Context, item: Item) -> list[DerivedItem]:
    """The derived items of any entity's item, valid or not. An expired item has none."""
    entity = classify(context.design, item).entity if item else None
    if entity is None or context.items(entity).is_expired(item, context.now()):
        return []
    return context.items(entity).derived.held_by(item)


class _Lookup(NamedTuple):
    """A key that a row would write: its own, or that of one of its `derived` items."""

    row: SpooledRow
    key: Item
    derived: DerivedItem | None = None


class Checks:
    """Compares a load's rows with one another, and with the table.

    With `as_is`, a row has no derived items but those that the file holds.
    """

    def __init__(self, context: Context, spool: Spool, *, overwrite: bool, as_is: bool) -> None:
        self.context = context
        self.design = context.design
        self.spool = spool
        self.overwrite = overwrite
        self.as_is = as_is
        self.replaced = 0
        self.any_verbatim = False
        self.families = Families(context, spool)

    def takes_as_is(self, row: SpooledRow) -> bool:
        return self.as_is and row.verbatim

    def claims(self, row: SpooledRow) -> list[DerivedItem]:
        """The derived items that are written with the row."""
        if row.entity is None or not row.entity.derived or self.takes_as_is(row):
            return []
        return derived_held(self.context, row.item)

    def add(self, row: SpooledRow) -> Iterator[FileProblem]:
        """Spools a row, and compares it with the earlier ones."""
        place = row.place
        is_derived = not row.entity and classify(self.design, row.item).is_internal
        if earlier := self.spool.add(row, is_derived=is_derived):
            yield place.repeats(earlier, self.design.key_of(row.item))
            return
        for derived in self.claims(row):
            if holder := self.spool.hold(derived, place):
                where = holder.place.seen_from(place)
                yield _about(
                    place, derived, f'{where} has the same value (unique "{derived.rule}")'
                )

    def misowned_guards(self) -> Iterator[FileProblem]:
        """The file's guard items that name another owner than the row which has their value."""
        for window in self.spool.windows(derived=True):
            for row in window:
                holder, origin = (
                    self.spool.holder_of(row.item),
                    classify(self.design, row.item).origin,
                )
                is_owned = origin and not origin.is_anonymous
                if holder and is_owned and holder.owner != self._owner_name(row.item):
                    where = holder.place.seen_from(row.place)
                    cause = f"{where} has this guard's value and is not its owner"
                    yield FileProblem(*row.place, None, f"{cause} (--as-is takes it anyway)")

    def against_table(self, window: Sequence[SpooledRow]) -> list[FileProblem]:
        """What the table holds that stands in the way of these rows."""
        problems, by_table = run(runtime.routed(partial(self._look_up, window)))
        found, replaced = [each for _, some in by_table for each in some], set()
        for target, some in by_table if self.design.relations else ():
            rows = [
                (at.row, item) for at, item in some if not (at.derived or self.takes_as_is(at.row))
            ]
            problems += run(runtime.routed(partial(self.families.check, target, rows)))
        for lookup, stored in self._in_the_way(found):
            row = lookup.row
            if lookup.derived is None:
                self.spool.replaces(row, self._digest(stored))
            if classify(self.design, stored).is_internal:
                problems += self._taken_guard(lookup, stored)
            elif self.overwrite:
                replaced.add((row.place, self.spool.name(stored)))
            else:
                cause = f"the table already has an item at {key_text(lookup.key)}"
                problems.append(FileProblem(*row.place, None, f"{cause}; --overwrite replaces it"))
        self.replaced += len(replaced)
        return sorted(dict.fromkeys(problems), key=lambda each: (each.file, each.line or 0))

    def _in_the_way(self, found: Sequence[tuple[_Lookup, Item]]) -> Iterator[tuple[_Lookup, Item]]:
        # A guard that names no owner is the row's own, if the item at the row's key has that value.
        own = {
            (lookup.row.number, self.design.identity(each.key))
            for lookup, stored in (found if self.design.keyed_guards else ())
            for each in derived_held(self.context, stored)
            if not each.names_owner
        }
        for lookup, stored in found:
            row = lookup.row
            subject = row._replace(item=lookup.key, entity=None) if lookup.derived else row
            if not stored or vacancy(self.context, subject).is_met(stored):
                continue
            is_own = lookup.derived and (row.number, self.design.identity(lookup.key)) in own
            if not (is_own or (row.resent and same_items(stored, row.item))):
                yield lookup, stored

    def put_of(self, row: SpooledRow, requirements: Sequence[Requirement] = ()) -> Action:
        """The action that writes the row's item, which may be sent again while that is harmless."""
        key, is_untouched = self.design.key_of(row.item), partial(self.is_untouched, row)
        return Action(key, requirements, row.item, is_untouched=is_untouched)

    def is_untouched(self, row: SpooledRow, stored: Item) -> bool:
        """Whether the row's key is free, or holds what it did when the table was checked."""
        return vacancy(self.context, row).is_met(stored) or self._digest(stored) in row.before

    def _digest(self, stored: Item) -> str:
        return digest(item_line(own_part(self.context, stored)))

    def verdicts(self, doubted: Sequence[SpooledRow]) -> Steps[list[tuple[SpooledRow, str]]]:
        """What became of the rows that an earlier run left in doubt, as `Action.judge` says it."""
        copies: dict[int, list[str]] = defaultdict(list)
        _, by_table = yield from runtime.routed(partial(self._look_up, doubted))
        for (row, _, derived), stored in (each for _, some in by_table for each in some):
            if derived is None:
                # A row's version is raised as it replaces an item.
                versions = row.entity and self.context.items(row.entity).versions
                if versions and versions.attribute in stored:
                    row = row._replace(item=versions.given(row.item, versions.of(stored)))
                put = self.put_of(row._replace(item=own_part(self.context, row.item)))
                copies[row.number].append(put.judge(own_part(self.context, stored)))
        found = ((row, copies[row.number] or ["unwritten"]) for row in doubted)
        return [(row, "unwritten" if "unwritten" in each else each[0]) for row, each in found]

    def _look_up(
        self, window: Sequence[SpooledRow]
    ) -> Steps[tuple[list[FileProblem], list[tuple[Target, list[tuple[_Lookup, Item]]]]]]:
        problems: list[FileProblem] = []
        targets: dict[object, Target] = {}
        wanted: dict[object, list[_Lookup]] = defaultdict(list)
        for row in window:
            try:
                tables = yield from homes(self.context, row, writing=False)
            except InvalidKey as error:
                problems.append(FileProblem(*row.place, None, str(error)))
                continue
            for target in tables:
                targets.setdefault(table := target.table, target)
                wanted[table].append(_Lookup(row, self.design.key_of(row.item)))
                wanted[table] += [_Lookup(row, g.key, g) for g in self.claims(row)]
        found = []
        for target, lookups in zip(targets.values(), wanted.values(), strict=True):
            keys = [each.key for each in lookups]
            items = yield from runtime.fetch_consistently(self.context, target, keys, None)
            found.append((target, [*zip(lookups, items, strict=True)]))
        return problems, found

    def _taken_guard(self, lookup: _Lookup, stored: Item) -> Iterator[FileProblem]:
        row, guard = lookup.row, lookup.derived
        if guard is None and self.spool.holder_of(stored):
            return
        owner = self.spool.name(guard.owner) if guard else self._owner_name(row.item)
        former = self._owner_name(stored)
        if former == owner and (guard or self.overwrite):
            return
        if self.overwrite and former and self.spool.place_of(stored[OWNER]["M"]):
            self.spool.hand_over(stored, stored[OWNER]["M"])
        elif guard:
            holder = key_text(stored[OWNER]["M"]) if former else "another key"
            cause = f'the item at {holder} in the table has this value (unique "{guard.rule}")'
            yield _about(row.place, guard, cause)
        else:
            whose = "--overwrite replaces it" if former == owner else "it has another owner"
            yield FileProblem(*row.place, None, f"the table already has this guard item; {whose}")

    def _owner_name(self, guard: Item) -> str | None:
        origin = classify(self.design, guard).origin
        return self.spool.name(origin.owner) if origin and origin.owner else None


def _about(place: RowPlace, guard: DerivedItem, cause: str) -> FileProblem:
    return FileProblem(*place, listed(guard.fields), cause)

"""Writes checked rows, each in the cheapest way that keeps the table right."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from singletable import limits, runtime
from singletable.admin.load.checks import Checks, derived_held, homes, key_values, vacancy
from singletable.admin.load.spool import Holder, SpooledRow
from singletable.codec.wire import Item, item_size, key_text, same_items
from singletable.compiler.design import Design, Identity
from singletable.errors import AlreadyExists, OutcomeUnknown, SingleTableError
from singletable.runtime import (
    Action,
    ActionSender,
    DerivedWrite,
    Footprint,
    Packer,
    Prepared,
    Target,
    Write,
    WritePlan,
)
from singletable.transport.steps import Steps, chunks, together
from singletable.transport.sync_driver import run

# A larger row saves too few requests for the double units of a transaction.
SHARING_BYTES = 4096


def _taken(design: Design, row: SpooledRow) -> AlreadyExists:
    key = key_text(design.key_of(row.item))
    return AlreadyExists(f"another writer put an item at {key} (line {row.place.line})")


class Restore(Write):
    """Writes a row's item with its derived items, in place of the stored item and its own."""

    operation = "load"
    item: Item

    def __init__(self, checks: Checks, row: SpooledRow) -> None:
        assert row.entity is not None
        context, self.item = checks.context, row.item
        key = checks.design.key_of(row.item)
        super().__init__(context.items(row.entity), key_values(context, row), key)
        self.row, self.checks = row, checks
        self.reads_first = checks.overwrite
        self.keeps = "nothing" if checks.takes_as_is(row) else "counts"
        self.forerunner: _Forerunner | None = None
        self.claims = checks.claims(row)
        formers = ((each, checks.spool.former_owner(each.key)) for each in self.claims)
        self.handed_over = [each.of_owner(owner) for each, owner in formers if owner]

    @property
    def parent_keys(self) -> dict[Identity, Item]:
        relations = self.items.relations if self.keeps != "nothing" else None
        return relations.parents_named_in(self.item) if relations else {}

    @property
    def footprint(self) -> Footprint:
        most = super().footprint
        return most if self.checks.overwrite else most._replace(actions=1 + len(self.claims))

    def prepare(self, plan: WritePlan) -> Prepared:
        checks, stored = self.checks, plan.stored(self.key)
        claims = [each.claim() for each in self.claims]
        if self.forerunner and self.forerunner.has_put:
            return Prepared([Action(self.key, (), self.item)], None, self._releases({}) + claims)
        if checks.overwrite:
            action = self._replacing(stored or {})
            return Prepared([action], None, self._releases(stored or {}) + claims)
        if stored and not checks.is_untouched(self.row, stored):
            if self.claims or not same_items(stored, self.item):
                raise _taken(checks.design, self.row)
            return Prepared([])
        return Prepared(
            [checks.put_of(self.row, [vacancy(checks.context, self.row)])], None, claims
        )

    def _replacing(self, stored: Item) -> Action:
        design, row, versions = self.checks.design, self.row, self.items.versions
        watched = {design.partition_name, *filter(None, [design.type_attribute])}
        for name in (self.items.entity.name, *design.rivals.get(self.items.entity.name, ())):
            watched |= self.checks.context.items(design.entities[name]).derived.attributes
        if versions:
            watched.add(versions.attribute)
        if versions and stored:
            row = row._replace(
                item=versions.replacing(stored, row.item, keeps_own=self.checks.as_is)
            )
        return self.checks.put_of(row, runtime.unchanged(stored, watched))

    def _releases(self, stored: Item) -> list[DerivedWrite]:
        kept = [each.key for each in derived_held(self.checks.context, self.item)]
        # One that names no owner can only be claimed by an item that gives it up.
        freed = [
            each
            for each in derived_held(self.checks.context, stored)
            if each.key not in kept or (self.claims and not each.names_owner)
        ]
        return [each.release() for each in freed + self.handed_over]


class _Forerunner(Write):
    """Puts a row of a cycle where it is absent, for the others to point at before it can itself."""

    operation = "load"
    keeps = "children"

    def __init__(self, restore: Restore) -> None:
        super().__init__(restore.items, restore.key_values, restore.key)
        self.item, self.has_put, restore.forerunner = restore.item, False, self

    def prepare(self, plan: WritePlan) -> Prepared:
        self.has_put = not plan.read(self.key)
        return Prepared([Action(self.key, (), self.item)] if self.has_put else [])


class Writer:
    """Writes windows of rows. However one ends, `written` and `doubted` hold its rows' numbers."""

    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.context = checks.context
        self.design = checks.design
        self.written: set[int] = set()
        self.doubted: set[int] = set()  # perhaps written, or to only some tables
        self._packer = Packer(self.context)

    def write(self, window: Sequence[SpooledRow]) -> None:
        """Raises the error of the first row that fails."""
        self.written, self.doubted = set(), set()
        ways: dict[str, list[SpooledRow]] = defaultdict(list)
        for row in window:
            ways[self._way(row)].append(row)
        self.written.update(row.number for row in ways["written"])
        run(runtime.routed(partial(self._put_freely, ways["batch"])))
        steps = [runtime.routed(partial(self._put_if_vacant, row)) for row in ways["alone"]]
        run(together(steps, self.context.concurrency))
        shards = self._by_shard(ways["packed"])
        lanes = max(1, self.context.concurrency // max(len(shards), 1))
        steps = [runtime.commit_packed(self._packer, each, self._note, lanes) for each in shards]
        run(together(steps, self.context.concurrency))
        for writes in self._by_shard(ways["in order"]):
            self._write_in_order(writes)

    def _write_in_order(self, writes: Sequence[Restore]) -> None:
        sizes = Counter(write.row.turn for write in writes)
        cycles = {turn for turn, size in sizes.items() if turn and size > 1}
        for cycle, group in groupby(writes, lambda w: w.row.turn if w.row.turn in cycles else 0):
            some = list(group)
            if not cycle:
                run(runtime.commit_packed(self._packer, some, self._note))
                continue
            try:
                run(runtime.commit_together(self.context, [*map(_Forerunner, some), *some]))
            except SingleTableError as error:
                self._note(some, error)
            self._note(some, None)

    def _way(self, row: SpooledRow) -> str:
        if self._needs_restore(row):
            return "in order"
        if holder := self._claimed_by(row):
            # The row that holds its value has written it, but for any further attributes.
            return "written" if same_items(holder.derived, row.item) else "batch"
        if self.checks.overwrite:
            return "batch"
        return "packed" if self._can_share(row) else "alone"

    def _needs_restore(self, row: SpooledRow) -> bool:
        entity, design = row.entity, self.design
        if entity is None or entity.reference:
            return False
        if not self.checks.overwrite:
            return bool(entity.derived)
        rivals = (design.entities[name] for name in design.rivals.get(entity.name, ()))
        return bool(entity.derived or entity.version) or any(rival.derived for rival in rivals)

    def _claimed_by(self, row: SpooledRow) -> Holder | None:
        return None if row.entity else self.checks.spool.holder_of(row.item)

    def _can_share(self, row: SpooledRow) -> bool:
        """A transaction saves requests for twice the units, which a provisioned table lacks."""
        settings = self.design.settings
        # A strongly consistent global table refuses transactions.
        if settings.capacity or settings.replicas or not row.entity or row.entity.reference:
            return False
        return item_size(row.item) <= SHARING_BYTES

    def _by_shard(self, rows: Sequence[SpooledRow]) -> list[list[Restore]]:
        shards = defaultdict(list)
        for row in rows:
            (target,) = run(homes(self.context, row, writing=True))
            shards[target.shard].append(Restore(self.checks, row))
        return [*shards.values()]

    def _note(self, writes: Sequence[Restore], error: SingleTableError | None) -> None:
        numbers = [write.row.number for write in writes]
        if error is None:
            self.written.update(numbers)
            return
        if isinstance(error, OutcomeUnknown):
            self.doubted.update(numbers)
        raise error

    def _put_freely(self, rows: Sequence[SpooledRow]) -> Steps[None]:
        # A target's lease is for its one shard, so each shard gets batches of its own.
        groups: dict[object, tuple[Sequence[Target], list[Action]]] = {}
        rows = [row for row in rows if row.number not in self.written]
        for row in rows:
            targets = yield from homes(self.context, row, writing=True)
            place = tuple((target.table, target.shard) for target in targets)
            groups.setdefault(place, (targets, []))[1].append(self.checks.put_of(row))
        steps = [
            runtime.send_copies(self.context, targets, chunk)
            for targets, actions in groups.values()
            for chunk in chunks(actions, limits.BATCH_WRITE_ITEMS)
        ]
        results = yield from together(steps, self.context.concurrency)
        causes = {key: cause for undone in results for key, cause in undone.items()}
        for row in rows:
            cause = causes.get(self.design.identity(row.item)) if causes else None
            if cause is None:
                self.written.add(row.number)
            elif isinstance(cause, OutcomeUnknown) or (row.entity and row.entity.reference):
                self.doubted.add(row.number)
        if causes:
            # One in doubt comes first: after Rerouted, the rest would be sent again.
            raise min(causes.values(), key=lambda cause: not isinstance(cause, OutcomeUnknown))

    def _put_if_vacant(self, row: SpooledRow) -> Steps[None]:
        """A batch takes no condition, and would overwrite an item that came after the check."""
        action = self.checks.put_of(row, [vacancy(self.context, row)])
        for target in (yield from homes(self.context, row, writing=True)):
            try:
                answer = yield from ActionSender(self.context, target).send([action])
            except OutcomeUnknown:
                self.doubted.add(row.number)
                raise
            if answer.refusal and not answer.unmet:
                raise answer.refusal
            if answer.unmet and not same_items(answer.unmet[0], row.item):
                raise _taken(self.design, row)
            self.doubted.add(row.number)
        self.written.add(row.number)

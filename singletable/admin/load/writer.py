"""Writes checked rows, each in the cheapest way that keeps the table right."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from singletable import limits, runtime
from singletable.admin.load.checks import Checks, guards_held, homes, key_values, vacancy
from singletable.admin.load.spool import Holder, SpooledRow
from singletable.codec.wire import Item, item_size, key_text, same_items
from singletable.errors import (
    AlreadyExists,
    OutcomeUnknown,
    SingleTableError,
)
from singletable.runtime import (
    Action,
    Context,
    Prepared,
    Requirement,
    Target,
    Unconditional,
    Write,
)
from singletable.transport.steps import Steps, together
from singletable.transport.sync_driver import run

# So that a full transaction takes less than one second of a partition's write units.
SHARING_BYTES = 4096


def _vacant(context: Context, entry: SpooledRow) -> Requirement:
    return Requirement(vacancy(context, entry), lambda _: _taken(context, entry))


def _taken(context: Context, entry: SpooledRow) -> AlreadyExists:
    key = key_text(runtime.primary_key(context.design, entry.item))
    return AlreadyExists(f"another writer put an item at {key} (line {entry.place.line})")


class Restore(Write):
    """A row's item with its guards, in place of the stored item and its guards."""

    operation = "load"

    def __init__(self, checks: Checks, entry: SpooledRow) -> None:
        assert entry.entity is not None
        context = self.context = checks.context
        key = runtime.primary_key(context.design, entry.item)
        super().__init__(context.items(entry.entity), key_values(context, entry), key)
        self.entry = entry
        self.as_is = checks.as_is
        self.reads_first = checks.overwrite
        self.claims = checks.claims(entry)
        formers = ((guard, checks.spool.former_owner(guard.text)) for guard in self.claims)
        self.handed_over = [guard._replace(owner=owner) for guard, owner in formers if owner]

    def prepare(self, stored: Item | None, now: float) -> Prepared:
        item = self.entry.item
        if not self.reads_first:
            action = Action(self.key, [_vacant(self.context, self.entry)], item)
            return Prepared([action], None, (), self.claims)
        stored = stored or {}
        design, version = self.context.design, self.items.version_attribute
        watched = [design.partition_name, design.type_attribute, version]
        for name in (self.items.entity.name, *design.rivals.get(self.items.entity.name, ())):
            entity = design.entities[name]
            watched += entity.attributes_of(runtime.guard_inputs(entity))
        if version and stored:
            item = self._replacing(stored, version)
        kept = {guard.text for guard in guards_held(self.context, item)}
        held = guards_held(self.context, stored)
        # One that names no owner can only be claimed by an item that gives it up.
        freed = [
            g for g in held if g.text not in kept or (g.attributes is not None and self.claims)
        ]
        action = Action(self.key, runtime.unchanged(stored, filter(None, watched)), item)
        return Prepared([action], None, freed + self.handed_over, self.claims)

    def _replacing(self, stored: Item, version: str) -> Item:
        """The row's item, with a version that fails whoever holds a copy of a different item."""
        item, last = self.entry.item, self.items.version_in(stored)
        own = item if self.as_is else item | {version: {"N": str(last)}}
        if same_items(stored, own):
            return own
        return item | {version: {"N": str(max(self.items.version_in(item), last + 1))}}


class Writer:
    """Writes one window. However that ends, `written` and `doubted` hold its entries' numbers."""

    def __init__(self, checks: Checks) -> None:
        self.checks = checks
        self.context = checks.context
        self.design = checks.design
        self.written: set[int] = set()
        self.doubted: set[int] = set()  # perhaps written, or to only some tables

    def write(self, window: Sequence[SpooledRow]) -> None:
        context = self.context
        careful, apart, conditional = [], [], []
        free: list[SpooledRow] = []
        for entry in window:
            if self._needs_restore(entry):
                careful.append(entry)
            elif holder := self._claimed_by(entry):
                # The row that holds its value has written it, but for any further attributes.
                if same_items(holder.guard, entry.item):
                    self.written.add(entry.number)
                else:
                    free.append(entry)
            elif self.checks.overwrite:
                free.append(entry)
            elif self._can_share(entry):
                apart.append(entry)
            else:
                conditional.append(entry)
        run(self._repeating(free, lambda rows: runtime.routed(partial(self._put_freely, rows))))
        steps = [runtime.routed(partial(self._put_if_vacant, entry)) for entry in conditional]
        run(together(steps, context.concurrency))
        # A transaction gives each row its condition. Those with guards go in order.
        most_guards = max((len(each.unique) for each in self.design.entities.values()), default=0)
        run(together(self._restores(apart, 1), context.concurrency))
        for restore in self._restores(careful, 1 + (1 + self.checks.overwrite) * most_guards):
            run(restore)

    def _restores(self, entries: Sequence[SpooledRow], actions_each: int) -> list[Steps[None]]:
        by_shard = defaultdict(list)
        for entry in entries:
            (target,) = run(homes(self.context, entry, writing=True))
            by_shard[target.shard].append(Restore(self.checks, entry))
        size = max(1, limits.TRANSACTION_ACTIONS // actions_each)
        return [
            self._restore(chunk)
            for each in by_shard.values()
            for chunk in runtime.chunks(each, size)
        ]

    def _can_share(self, entry: SpooledRow) -> bool:
        """A transaction saves requests for twice the units, which a provisioned table lacks."""
        settings = self.design.settings
        # A strongly consistent global table refuses transactions.
        if settings.capacity or settings.replicas or not entry.entity or entry.entity.reference:
            return False
        return item_size(entry.item) <= SHARING_BYTES

    def _needs_restore(self, entry: SpooledRow) -> bool:
        entity, design = entry.entity, self.design
        if entity is None or entity.reference:
            return False
        if not self.checks.overwrite:
            return bool(entity.unique)
        rivals = (design.entities[name] for name in design.rivals.get(entity.name, ()))
        return bool(entity.unique or entity.version) or any(rival.unique for rival in rivals)

    def _claimed_by(self, entry: SpooledRow) -> Holder | None:
        if not runtime.is_guard(self.design, entry.item):
            return None
        return self.checks.spool.holder_of(runtime.guard_text(self.design, entry.item))

    def _put_freely(self, entries: Sequence[SpooledRow]) -> Steps[None]:
        # A target's lease is for its one shard, so each shard gets batches of its own.
        groups: dict[object, tuple[Sequence[Target], list[Item]]] = {}
        for entry in entries:
            targets = yield from homes(self.context, entry, writing=True)
            place = tuple((target.table, target.shard) for target in targets)
            groups.setdefault(place, (targets, []))[1].append(entry.item)
        writer = Unconditional(self.context, None)
        steps = [
            writer.write_copies(targets, [runtime.entry_of(item, item) for item in chunk])
            for targets, items in groups.values()
            for chunk in runtime.chunks(items, limits.BATCH_WRITE_ITEMS)
        ]
        results = yield from together(steps, self.context.concurrency)
        causes = {key: cause for undone in results for key, cause in undone.items()}
        for entry in entries:
            cause = causes.get(runtime.identity(self.design, entry.item)) if causes else None
            if cause is None:
                self.written.add(entry.number)
            elif isinstance(cause, OutcomeUnknown) or (entry.entity and entry.entity.reference):
                self.doubted.add(entry.number)
        if causes:
            # Rows are sent again only if every one that failed may be.
            raise min(causes.values(), key=_may_be_repeated)

    def _put_if_vacant(self, entry: SpooledRow) -> Steps[None]:
        """A batch takes no condition, and would overwrite an item that came after the check."""
        key = runtime.primary_key(self.design, entry.item)
        action = Action(key, [_vacant(self.context, entry)], entry.item)
        for target in (yield from homes(self.context, entry, writing=True)):
            try:
                yield from self._repeating([entry], partial(self._put, target, action))
            except AlreadyExists:
                if not (yield from self._is_stored(target, entry)):
                    raise
            self.doubted.add(entry.number)
        self.written.add(entry.number)

    def _put(self, target: Target, action: Action, rows: Sequence[SpooledRow]) -> Steps[None]:
        answer = yield from runtime.send_actions(
            self.context, target, [action.entry(target.table_name)]
        )
        if answer.refusal:
            raise _taken(self.context, rows[0]) if answer.unmet else answer.refusal

    def _repeating(
        self, rows: Sequence[SpooledRow], write: Callable[[Sequence[SpooledRow]], Steps[object]]
    ) -> Steps[None]:
        """Writes rows, and reads those whose reply is lost.

        One is sent again if the table is as it was before, and no try of it can still land.
        """
        for tries_left in reversed(range(self.context.retry.attempts)):
            try:
                yield from write(rows)
                return
            except OutcomeUnknown as lost:
                rows = [row for row in rows if row.number not in self.written]
                self.doubted.update(row.number for row in rows)
                fates = yield from self.checks.fates(rows)
                self.written.update(row.number for row, fate in fates if fate == "written")
                rows = [row for row, fate in fates if fate != "written"]
                if not rows:
                    return
                is_contested = any(fate == "contested" for _, fate in fates)
                if is_contested or not (tries_left and _may_be_repeated(lost)):
                    raise
            yield self.context.retry.pause(self.context.retry.attempts - tries_left)

    def _is_stored(self, target: Target, entry: SpooledRow) -> Steps[bool]:
        key = runtime.primary_key(self.design, entry.item)
        (stored,) = yield from runtime.fetch_consistently(self.context, target, [key], None)
        return same_items(stored, entry.item)

    def _restore(self, writes: Sequence[Restore]) -> Steps[None]:
        if len(writes) > 1:
            numbers = [write.entry.number for write in writes]
            try:
                yield from runtime.commit_together(self.context, writes)
                return self.written.update(numbers)
            except OutcomeUnknown:
                self.doubted.update(numbers)
                raise
            except SingleTableError as error:
                if not runtime.may_pass_singly(error):
                    raise
        for write in writes:
            try:
                yield from self._repeating([write.entry], partial(self._commit, write))
            except AlreadyExists:
                (target,) = yield from homes(self.context, write.entry, writing=False)
                if write.claims or not (yield from self._is_stored(target, write.entry)):
                    raise
            self.written.add(write.entry.number)

    def _commit(self, write: Restore, rows: Sequence[SpooledRow]) -> Steps[None]:
        return runtime.commit_one(self.context, write)


def _may_be_repeated(cause: Exception) -> bool:
    return isinstance(cause, OutcomeUnknown) and runtime.has_ended(cause)

"""put_many and delete_many: any number of entries, a window at a time."""

from collections.abc import AsyncIterable, Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from singletable import limits
from singletable.codec.records import value_in
from singletable.compiler.design import Identity
from singletable.errors import (
    BatchIncomplete,
    Failure,
    InvalidItem,
    InvalidKey,
    OutcomeUnknown,
    Rerouted,
    SingleTableError,
)
from singletable.runtime.actions import Action
from singletable.runtime.batches import entries_of
from singletable.runtime.context import Context
from singletable.runtime.items import EntityItems
from singletable.runtime.routing import MOST_REROUTES, Target
from singletable.runtime.writes.commit import commit_packed
from singletable.runtime.writes.delete import Delete
from singletable.runtime.writes.packing import Packer
from singletable.runtime.writes.put import Put, stamped
from singletable.runtime.writes.sending import SerialisedPuts, Undone, put_of, send_copies
from singletable.runtime.writes.write import Write
from singletable.transport.steps import Steps, Take, chunks, together

Source = Iterable[Any] | AsyncIterable[Any]
MOST_DOUBTED = 1000


class BatchEntry(NamedTuple):
    """One entry of a batch, ready to be routed by its `values` and sent."""

    identity: Identity
    values: Mapping[str, Any]
    # For BatchWriteItem, an Action or an item's JSON. A Write, where that would bypass a condition.
    work: Any


Placed = tuple[Sequence[Target], list[BatchEntry]]  # several tables for a reference entity's copies
Taken = tuple[Any, Mapping[str, Any], BatchEntry | Exception]  # as given, its values, and prepared


def put_many(context: Context, items: EntityItems, models: Source) -> Steps[int]:
    """Stores each model, and gives their number. Raises BatchIncomplete."""

    serialise, identity, names = (
        items.serialiser.serialise,
        items.design.identity,
        items.keys.fields,
    )
    has_stamps = items.entity.created or items.entity.updated

    def plain(model: Any) -> BatchEntry:
        model = stamped(items, model, "put") if has_stamps else model
        work: bytes | Action
        if ready := serialise(model, copied=False):
            stored, key, work = ready
        else:
            stored, key = items.encode(model)
            work = Action(key, (), key)
        # Only its key: a window full of models would keep the garbage collector busy.
        values = stored.__dict__
        fields = {
            name: values[name] if name in values else value_in(values, name) for name in names
        }
        return BatchEntry(identity(key), fields, work)

    prepare = plain if Put.is_plain(items) else lambda model: batch_entry(Put(items, model))
    return _whole(Batch(context, items, "put", prepare, Tally()), models)


def delete_many(context: Context, items: EntityItems, keys: Source) -> Steps[int]:
    """Deletes the item at each key, and gives their number. Raises BatchIncomplete."""

    def plain(given: Any) -> BatchEntry:
        values, key = items.key_of(given)
        return BatchEntry(items.design.identity(key), values, Action(key, deletes=True))

    prepare = plain if Delete.is_plain(items) else lambda key: batch_entry(Delete(items, key))
    return _whole(Batch(context, items, "delete", prepare, Tally()), keys)


def _whole(batch: "Batch", entries: Source) -> Steps[int]:
    batch.context.refuse_in_unit()
    with batch.tally:
        yield from batch.run(entries)
    return batch.tally.consumed


def batch_entry(write: Write) -> BatchEntry:
    """The entry of a write that has a condition."""
    return BatchEntry(write.items.design.identity(write.key), write.key_values, write)


def _actions(works: list[Any]) -> Sequence[Action]:
    if {*map(type, works)} == {bytes}:
        return SerialisedPuts(works)
    return [put_of(work) if isinstance(work, bytes) else work for work in works]


class Tally:
    """How far a batch has got. An entry in doubt does not stop it, and is raised at its end."""

    def __init__(self) -> None:
        self.consumed = 0
        self.failures: list[Failure] = []
        self.doubted: Undone = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None and self.failures:
            self._stop()
        if error and self.failures and not isinstance(error, BatchIncomplete):
            incomplete = BatchIncomplete(self.failures, self.consumed)
            error.add_note(f"Before that, {incomplete}")
            error.__cause__ = error.__cause__ or incomplete

    def add(self, entries: int, failures: Sequence[Failure]) -> None:
        """Counts a window. Raises BatchIncomplete if the batch cannot go on."""
        self.consumed += entries
        self.failures += failures
        has_failed = not all(isinstance(each.cause, OutcomeUnknown) for each in failures)
        if has_failed or len(self.failures) >= MOST_DOUBTED:
            self._stop()

    def _stop(self) -> NoReturn:
        raise BatchIncomplete(self.failures, self.consumed) from self.failures[0].cause


class Batch:
    """Writes one entity's entries, a window at a time, and counts them in `tally`."""

    def __init__(
        self,
        context: Context,
        items: EntityItems,
        operation: str,
        prepare: Callable[[Any], BatchEntry],
        tally: Tally,
    ) -> None:
        self.context = context
        self.items = items
        self.operation = operation
        self.prepare = prepare
        self.tally = tally
        # A write that needs no transaction of its own would cost twice as much in one.
        self._packer = Packer(context) if items.derived else Packer(context, most_actions=1)

    def run(self, given: Source) -> Steps[None]:
        """Windows follow one another, so of two entries for one key the later always wins."""
        source, tally = entries_of(given, f"{self.operation}_many"), self.tally
        size = limits.BATCH_WRITE_ITEMS * self.context.concurrency
        while True:
            try:
                window = yield Take(source, size, self._take)
            except Exception as error:
                state = "were sent" if tally.failures else "are done"
                error.add_note(
                    f"The batch's first {tally.consumed} entries {state}, and no others."
                )
                raise
            tally.add(len(window), (yield from self._write_window(window)))
            if len(window) < size:
                return

    def _take(self, given: Any) -> Taken:
        try:
            entry = self.prepare(given)
        except (InvalidItem, InvalidKey) as error:
            values = given if isinstance(given, Mapping) else getattr(given, "__dict__", {})
            return given, dict(values), error
        return given, entry.values, entry

    def _write_window(self, window: Sequence[Taken]) -> Steps[list[Failure]]:
        latest: dict[Identity, BatchEntry] = {}
        for position, (_, _, each) in enumerate(window):
            if isinstance(each, BatchEntry):
                latest.pop(each.identity, None)
                latest[each.identity] = each
            elif not self.tally.consumed:
                each.add_note(f"It is entry {position} of the batch. Nothing was written.")
                raise each
        undone = (yield from self._write(list(latest.values()))) if latest else {}
        doubted = self.tally.doubted
        # An earlier entry in doubt may land after this one, and so may the caller's repeat of it.
        undone = {key: why for key, why in doubted.items() if key in latest} | undone
        doubted |= undone
        if not undone and len(latest) == len(window):
            return []
        failures = []
        for position, (given, values, each) in enumerate(window, self.tally.consumed):
            cause = undone.get(each.identity) if isinstance(each, BatchEntry) else each
            if cause is not None:
                key = self.items.keys.shown(values)
                failures.append(
                    Failure(position, self.operation, self.items.label, key, cause, given)
                )
        return failures

    def _write(self, entries: list[BatchEntry]) -> Steps[Undone]:
        undone: Undone = {}
        for _ in range(MOST_REROUTES):
            undone = {key: why for key, why in undone.items() if not isinstance(why, Rerouted)}
            groups = yield from self._route(entries, undone)
            undone |= yield from self._send(entries, groups)
            rerouted = {key for key, why in undone.items() if isinstance(why, Rerouted)}
            if not rerouted:
                break
            entries = [entry for entry in entries if entry.identity in rerouted]
        return undone

    def _route(self, entries: list[BatchEntry], undone: Undone) -> Steps[list[Placed]]:
        """Notes in `undone` the entries that no table takes now."""
        keys = [entry.values for entry in entries]
        try:
            placed, refused = yield from self.context.router.group(
                self.items.entity, keys, writing=True
            )
        except SingleTableError as error:
            placed, refused = [], dict.fromkeys(range(len(entries)), error)
        undone |= {entries[position].identity: why for position, why in refused.items()}
        return [(targets, [entries[at] for at in positions]) for targets, positions in placed]

    def _send(self, entries: list[BatchEntry], groups: list[Placed]) -> Steps[Undone]:
        context, items = self.context, self.items
        if entries and isinstance(entries[0].work, Write):
            return (yield from self._commit(groups))
        batches = [
            send_copies(context, targets, _actions([entry.work for entry in chunk]), items)
            for targets, group in groups
            for chunk in chunks(group, limits.BATCH_WRITE_ITEMS)
        ]
        outcomes = yield from together(batches, context.concurrency)
        return {key: cause for outcome in outcomes for key, cause in outcome.items()}

    def _by_parent(self, writes: list[Write]) -> list[Write]:
        """Children of one parent side by side, so that they share its action."""
        entity = self.items.entity
        # The earlier of two gets a unique value, and a child may need one before it.
        if (
            entity.unique
            or not entity.parents
            or any(e.parent == entity.name for e in entity.parents)
        ):
            return writes
        groups: dict[object, list[Write]] = {}
        for write in writes:
            groups.setdefault((*write.parent_keys,), []).append(write)
        return [write for group in groups.values() for write in group]

    def _commit(self, groups: list[Placed]) -> Steps[Undone]:
        undone: Undone = {}

        def note(writes: Sequence[Write], error: Exception | None) -> None:
            if error is not None:
                undone.update((self.context.design.identity(each.key), error) for each in writes)

        by_shard = [[entry.work for entry in group] for _, group in groups]
        if self.items.derived:
            for writes in map(self._by_parent, by_shard):
                yield from commit_packed(self._packer, writes, note)
        else:
            writes = [write for each in by_shard for write in each]
            yield from commit_packed(self._packer, writes, note, self.context.concurrency)
        return undone

"""Carries a move from the phase that the shard map records to its end: copy, prove, delete."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

from singletable import limits, runtime
from singletable.codec.wire import Item, key_text, same_items
from singletable.compiler.sharding.design import shards_text
from singletable.errors import (
    Overtaken,
    RequestFailed,
    ShardMapError,
    SingleTableError,
    UnknownItem,
)
from singletable.runtime import Action, Context, Footprint, Packer, Target, classify
from singletable.sharding.census import tally
from singletable.sharding.map_store import transact
from singletable.sharding.router import ShardRouter
from singletable.sharding.shard_map import Move, Phase, ShardMap
from singletable.sharding.tables import check_definition
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run


class Copier:
    """Copies a move's items to its target, and deletes those that are left over.

    Every write is one transaction with a check of a fence, so an overtaken mover writes nothing.
    It holds a page of each segment, and keeps no other state: any step can be run again. It has
    one transaction in flight for each fence, and no read beside them.
    """

    def __init__(
        self,
        router: ShardRouter,
        shard_map: ShardMap,
        move: Move,
        fences: Sequence[Action],
        *,
        segments: int,
        leave_unknown: bool,
    ) -> None:
        self._router = router
        self._context = router.context
        self._design = router.context.design
        self._map = shard_map
        self._shards = frozenset(move.shards)
        self._fences = fences
        self._packer = Packer(router.context, limits.TRANSACTION_ACTIONS - 1)  # and the fence
        self._leave_unknown = leave_unknown
        self._tally = partial(tally, self._context, segments=segments)
        self.source, self.target = (
            router.deployment.table(name, shard_map.tables[name])
            for name in (move.source, move.target)
        )

    def mirror(self, advance: Callable[[int], object]) -> Steps[int]:
        """Makes the target's items of the shards equal to the source's. Gives the changes."""
        counts = yield from self._tally(self.source, self._bring, advance=advance)
        return counts["changed"] + (yield from self._tally(self.target, self._prune))["changed"]

    def purge(self, table: Target, advance: Callable[[int], object]) -> Steps[None]:
        def delete(page: list[Item]) -> Steps[Counter[str]]:
            items = self._ours(page)
            yield from self._delete(table, items)
            return Counter(items=len(items))

        yield from self._tally(table, delete, advance=advance)

    def lagging_index(self) -> Steps[str | None]:
        """A global index of the target that does not show all of the copy yet."""
        indexes = [index for index in self._design.indexes.values() if index.is_global]

        def count(page: list[Item]) -> Steps[Counter[str]]:
            yield from ()
            return Counter(
                index.label
                for item in self._ours(page)
                if not (classify(self._design, item).is_internal or self._is_expired(item))
                for index in indexes
                if index.holds(item)
            )

        expected: Counter[str] = (
            (yield from self._tally(self.target, count)) if indexes else Counter()
        )
        for name in expected:
            shown = yield from self._tally(self.target, count, name)
            if shown[name] < expected[name]:
                return str(name)
        return None

    def _shard_of(self, item: Item) -> str | None:
        return self._router.locator.shard_of_item(self._map, item)

    def _ours(self, page: list[Item]) -> list[Item]:
        return [item for item in page if self._shard_of(item) in self._shards]

    def _bring(self, page: list[Item]) -> Steps[Counter[str]]:
        placed = [(self._shard_of(item), item) for item in page]
        if not self._leave_unknown and (unknown := [i for shard, i in placed if shard is None]):
            raise UnknownItem(
                f'table "{self.source.table_name}" holds an item that this model cannot place, at '
                f"{key_text(self._design.key_of(unknown[0]))}. Use the model that "
                "wrote it or, if it is another program's, --leave-unknown"
            )
        items = [item for shard, item in placed if shard in self._shards]
        copies = yield from self._counterparts(self.target, items)
        differing = [
            item
            for item, copy in zip(items, copies, strict=True)
            # DynamoDB may delete the copy of an expired item at any time.
            if not same_items(item, copy) and (copy or not self._is_expired(item))
        ]
        yield from self._write(self.target, [(Action(item, (), item), item) for item in differing])
        return Counter(items=len(items), changed=len(differing))

    def _prune(self, page: list[Item]) -> Steps[Counter[str]]:
        copies = self._ours(page)
        items = yield from self._counterparts(self.source, copies)
        gone = [copy for copy, item in zip(copies, items, strict=True) if not item]
        yield from self._delete(self.target, gone)
        return Counter(changed=sum(not self._is_expired(copy) for copy in gone))

    def _counterparts(self, table: Target, items: list[Item]) -> Steps[list[Item]]:
        keys = [self._design.key_of(item) for item in items]
        return runtime.fetch_consistently(self._context, table, keys, None)

    def _delete(self, table: Target, items: list[Item]) -> Steps[None]:
        key_of = self._design.key_of
        return self._write(table, [(Action(key_of(item), deletes=True), item) for item in items])

    def _write(self, table: Target, actions: list[tuple[Action, Item]]) -> Steps[None]:
        """Each action comes with the item that it writes or deletes."""

        def send(fence: Action, context: Context, pack: list[Action]) -> Steps[None]:
            return transact(context, table, [fence, *pack])

        parts = ((each, Footprint(1, 2 * each.table_units(item))) for each, item in actions)
        return self._packer.send(parts, [partial(send, fence) for fence in self._fences])

    def _is_expired(self, item: Item) -> bool:
        return runtime.is_expired(self._design, item, self._context.now())


VERIFICATIONS = 5
INDEX_CHECKS = 60
MoveStep = Literal["suspend", "wait", "copy", "verify", "switch", "resume", "clean up", "done"]


class Progress(NamedTuple):
    """Given as each step begins, and again as its count of items grows."""

    move: Move
    step: MoveStep
    items: int = 0


class Standing(NamedTuple):
    """The move that the map held when last seen. Not `certain` if the map may have changed."""

    move: Move | None
    certain: bool


@dataclass
class Mover:
    """Takes a move through its phases. It makes each change of the map, to explain a failure."""

    router: ShardRouter
    sleep: Callable[[float], object]
    progress: Callable[[Progress], object] | None
    segments: int
    writers: int
    leave_unknown: bool
    command: str
    _standing: Standing | None = field(default=None, init=False)  # None outside a call

    @contextmanager
    def explaining_failure(self) -> Iterator[None]:
        """Adds to any exception whether writes are suspended, and what to run."""
        if self._standing is not None:
            yield
            return
        self._standing = Standing(None, certain=False)
        try:
            yield
        except BaseException as error:
            # From memory: what failed may be the very way to the map.
            standing = Standing(None, False) if isinstance(error, Overtaken) else self._standing
            advice = _advice(standing, self.command)
            if advice and isinstance(error, SingleTableError):
                error.args = (f"{str(error).rstrip('.')}. {advice}",)
            elif advice:
                error.add_note(advice)
            raise
        finally:
            self._standing = None

    def find(self) -> ShardMap | None:
        shard_map = run(self.router.store.find())
        self._remember(shard_map.move if shard_map else None, certain=True)
        return shard_map

    def read(self) -> ShardMap:
        if (shard_map := self.find()) is None:
            raise self.router.store.missing()
        return shard_map

    def _remember(self, move: Move | None, *, certain: bool) -> None:
        if self._standing is not None:
            self._standing = Standing(move, certain)

    def carry_out(self, shard_map: ShardMap) -> None:
        """`shard_map` holds the move. Storing it takes the move over from any other mover."""
        assert shard_map.move is not None
        move, store = shard_map.move, self.router.store
        if move.phase == "copying":
            target = self.router.deployment.table(move.target, shard_map.tables[move.target])
            run(check_definition(self.router.context, target))
            self._report(move, "suspend")
        shard_map = self.store(shard_map)
        fences = run(store.raise_fences(shard_map.tables[move.target], shard_map.version))
        copier = Copier(
            self.router,
            shard_map,
            move,
            fences[: self.writers],
            segments=self.segments,
            leave_unknown=self.leave_unknown,
        )
        if move.phase == "copying":
            try:
                self._copy(shard_map, move, copier)
            except UnknownItem as error:
                self.carry_out(shard_map._replace(move=move._replace(phase="undoing")))
                raise UnknownItem(f"{error}. The move was undone") from None
            if move.adds_table:
                return self._finish(shard_map, move)
            self._report(move, "switch")
            placement = {**shard_map.placement, **dict.fromkeys(move.shards, move.target)}
            shard_map, move = self._enter(shard_map._replace(placement=placement), move, "switched")
        if move.phase == "switched":
            # Writes stay suspended until no client reads the source, so none reads a stale item.
            self._wait(shard_map, move)
            self._report(move, "resume")
            shard_map, move = self._enter(shard_map, move, "cleaning")
        left_over = copier.target if move.phase == "undoing" else copier.source
        run(copier.purge(left_over, self._counter(move, "clean up")))
        if move.adds_table:
            tables = {name: shard_map.tables[name] for name in shard_map.ready_tables}
            shard_map = shard_map._replace(tables=tables)
        return self._finish(shard_map, move)

    def _copy(self, shard_map: ShardMap, move: Move, copier: Copier) -> None:
        self._wait(shard_map, move)
        run(copier.mirror(self._counter(move, "copy")))
        if all(run(copier.mirror(self._counter(move, "verify"))) for _ in range(VERIFICATIONS)):
            raise ShardMapError(
                f'the items in "{copier.source.table_name}" keep changing, so some program '
                "writes them without the shard map. Stop it"
            )
        for _ in range(INDEX_CHECKS):
            if (index := run(copier.lagging_index())) is None:
                return
            self.sleep(1)
        raise ShardMapError(f'index "{index}" of "{copier.target.table_name}" still lacks items')

    def _wait(self, shard_map: ShardMap, move: Move) -> None:
        # In full after a restart too: that needs no agreement between two machines' clocks.
        self._report(move, "wait")
        self.sleep(shard_map.wait)

    def _enter(self, shard_map: ShardMap, move: Move, phase: Phase) -> tuple[ShardMap, Move]:
        move = move._replace(phase=phase)
        return self.store(shard_map._replace(move=move)), move

    def _finish(self, shard_map: ShardMap, move: Move) -> None:
        self.store(shard_map._replace(move=None))
        self._report(move, "done")

    def store(self, shard_map: ShardMap) -> ShardMap:
        before = self._standing.move if self._standing else None
        # Until the reply is in, either map may stand.
        worse = before if before and before.suspends_writes else shard_map.move or before
        self._remember(worse, certain=worse is None)
        try:
            stored = run(self.router.store.replace(shard_map))
        except RequestFailed:
            self._remember(before, certain=True)
            raise
        finally:
            self.router.cache.forget()
        self._remember(stored.move, certain=True)
        return stored

    def _report(self, move: Move, step: MoveStep, items: int = 0) -> None:
        if self.progress is not None:
            self.progress(Progress(move, step, items))

    def _counter(self, move: Move, step: MoveStep) -> Callable[[int], None]:
        total = 0

        def advance(items: int) -> None:
            nonlocal total
            total += items
            self._report(move, step, total)

        advance(0)
        return advance


def _advice(standing: Standing, command: str) -> str | None:
    move, resume = standing.move, f"`{command} --resume`"
    if move is None:
        if standing.certain:
            return None
        return (
            "If a move is not finished, its writes may be suspended: unless another process is at "
            f"it, run {resume}."
        )
    shards = f"{'shards' if len(move.shards) > 1 else 'shard'} {shards_text(move.shards)}"
    subject = f"Writes to {'the reference items' if move.adds_table else shards}"
    if not move.suspends_writes:
        return f"{subject} are open, but {move} has items to clean up: run {resume}."
    undo = ", or the same with --abort to undo it" if move.phase == "copying" else ""
    state = "stay" if standing.certain else "may be"
    return f"{subject} {state} suspended until {move} ends: run {resume}{undo}."

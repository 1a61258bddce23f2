"""`Shards(db)`: looks at a sharded database's map, and changes it."""

import shlex
import time
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from singletable.codec.shape import MISMATCH
from singletable.codec.shard_key import shard_text
from singletable.codec.wire import Unstorable
from singletable.compiler.findings import listed, nearest
from singletable.compiler.sharding.design import in_region, shards_text
from singletable.errors import InvalidKey, InvalidRequest, ShardMapError
from singletable.runtime import Context, positive
from singletable.sharding import tables
from singletable.sharding.balance import plan_moves
from singletable.sharding.census import TableCount, take_census
from singletable.sharding.map_store import FENCES
from singletable.sharding.mover import Mover, Progress
from singletable.sharding.router import ShardRouter
from singletable.sharding.shard_map import REFERENCES, Move, ShardMap, with_declared, with_dedicated
from singletable.transport.retries import as_job
from singletable.transport.sync_driver import run

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class HasContext(Protocol):
    @property
    def context(self) -> Context: ...


def _explains_failure(
    method: Callable[Concatenate["Shards", Arguments], Result],
) -> Callable[Concatenate["Shards", Arguments], Result]:
    @wraps(method)
    def explained(self: "Shards", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with as_job(), self._mover.explaining_failure():
            return method(self, *args, **kwargs)

    return explained


class Shards:
    """Its calls block, and need boto3 clients. Scans run in up to 8 `segments`.

    A move has up to 8 `writers`. One is the default, since moto breaks when a transaction has
    another request beside it.

    With `leave_unknown`, a move leaves behind items that the model cannot place, and does not stop.

    A failure that leaves a move unfinished says whether writes are suspended and which command
    ends the move: in its message or, if it is not singletable's own error, in a note. That command
    names `model`, if it is given.
    """

    def __init__(
        self,
        database: HasContext,
        *,
        progress: Callable[[Progress], object] | None = None,
        segments: int = 4,
        writers: int = 1,
        leave_unknown: bool = False,
        sleep: Callable[[float], object] | None = None,
        model: str | None = None,
    ) -> None:
        if not hasattr(database, "context"):
            raise InvalidRequest(
                f"Shards takes a Database, or a generated client's .database, not "
                f"{type(database).__name__}"
            )
        router = database.context.router
        if not isinstance(router, ShardRouter):
            raise InvalidRequest(f'table "{database.context.design.name}" has no sharding=')
        for name, number in (("segments", segments), ("writers", writers)):
            if positive(number, name) > FENCES:
                raise InvalidRequest(f"{name} must be at most {FENCES}, not {number}")
        self._router = router
        self._design = router.context.design
        self._sharding = router.sharding
        command = ["singletable", "shards", *filter(None, [model])]
        # Without these, the command would act on another deployment, or undo the move.
        if (table_name := router.deployment.table_name) is not None:
            command += ["--table-name", table_name]
        if leave_unknown:
            command.append("--leave-unknown")
        self._mover = Mover(
            router,
            sleep or time.sleep,
            progress,
            segments,
            writers,
            leave_unknown,
            shlex.join(command),
        )

    def map(self) -> ShardMap:
        """As it is stored now."""
        return self._mover.read()

    def locate(self, **key: Any) -> tuple[str, str]:
        """The shard and the table for the shard key's fields."""
        shard_map = self.map()
        shard = self._router.locator.shard(shard_map, self._arguments(key, self._sharding.fields))
        return shard, shard_map.placement[shard]

    @as_job()
    def census(self, advance: Callable[[int], object] | None = None) -> list[TableCount]:
        """Scans every table. `advance` is told the number of items in each part read."""
        return run(take_census(self._router, self.map(), self._mover.segments, advance))

    @_explains_failure
    def init(self) -> ShardMap:
        """Writes the first map, or adds the model's new tables, values and regions to it.

        It returns once every client knows of the additions.
        """
        router = self._router
        if self._mover.find() is None:
            return run(tables.write_first_map(router, self._mover.segments))
        for name, region in self._sharding.tables.items():
            self.add_table(name, region)
        stored = self._idle_map()
        shard_map = with_declared(self._sharding, stored)
        needed = shard_map.lease + shard_map.margin
        if shard_map == stored and shard_map.wait == needed:
            return shard_map
        shard_map = self._mover.store(shard_map)
        self._mover.sleep(shard_map.wait)
        if shard_map.wait > needed:
            shard_map = self._mover.store(shard_map._replace(wait=needed))
        return shard_map

    @_explains_failure
    def add_table(self, name: str, region: str | None = None, *, create: bool = False) -> None:
        """Adds an empty table, and copies the reference items to it. `create` is for tests."""
        router, shard_map = self._router, self.map()
        if shard_map.move and shard_map.move.adds_table and shard_map.move.target == name:
            self.resume()
            shard_map = self.map()
        if name in shard_map.tables:
            return
        _refuse_if_moving(shard_map)
        region = self._region_for(shard_map, name, region)
        table = router.deployment.table(name, region)
        if create:
            run(tables.create_shard_table(router, name, region))
        # Before the scan, since a table with another key or none at all is the likelier mistake.
        run(tables.check_definition(router.context, table))
        run(tables.check_empty(router.context, table))
        grown = shard_map._replace(tables={**shard_map.tables, name: region})
        source = min(shard_map.tables, key=lambda other: shard_map.tables[other] != region)
        # Even if the model has no reference entity: the copy finds out if it is an outdated one.
        self._mover.carry_out(grown._replace(move=Move((REFERENCES,), source, name)))

    @_explains_failure
    def remove_table(self, name: str) -> None:
        """Takes a table without shards out of the map, and waits until no client uses it."""
        shard_map = self._idle_map()
        _check_table(shard_map, name)
        if held := shard_map.shards_on(name):
            raise InvalidRequest(f'table "{name}" still holds shards {shards_text(held)}; drain it')
        tables = {other: region for other, region in shard_map.tables.items() if other != name}
        self._mover.sleep(self._mover.store(shard_map._replace(tables=tables)).wait)

    @_explains_failure
    def dedicate(self, value: Any) -> list[str]:
        """Gives a value of a lookup a shard of its own, which can be moved. Gives it by region."""
        shard_map, key = self._idle_map(), self._sharding.key
        if key is None or self._sharding.strategy != "lookup" or not self._sharding.hashed:
            raise InvalidRequest("only ByLookup with others= has shared shards to split")
        try:
            if key.function is None and len(key.fields) == 1:
                value = self._arguments({key.fields[0]: value}, key.fields)[key.fields[0]]
            text = shard_text(key.declared(value))
        except (*MISMATCH, AttributeError, Unstorable):
            raise InvalidKey(f"{value!r} is not a value of {key}") from None
        if text not in shard_map.lookup:
            shard_map = self._mover.store(with_dedicated(self._sharding, shard_map, text, text))
        regions = dict.fromkeys(shard_map.regions.values()) or [None]
        return [in_region(region, shard_map.lookup[text]) for region in regions]

    @_explains_failure
    def plan(self, drain: Collection[str] = ()) -> list[Move]:
        """The moves that would even out the tables, and empty those in `drain`.

        It counts the model's new tables in, and an empty table first gets the shards that the
        model lists for it. Unless keys are hashed, it scans every table.
        """
        shard_map = self._idle_map()
        drain = [drain] if isinstance(drain, str) else drain
        for name in drain:
            _check_table(shard_map, name)
        weights = dict.fromkeys(shard_map.placement, 1)
        if self._sharding.strategy != "hash":
            # An empty shard keeps a little weight, so that empty tables fill evenly.
            weights |= {s: n * 100 + 1 for each in self.census() for s, n in each.shards.items()}
        dedicated = []
        if self._sharding.strategy == "lookup" and self._sharding.hashed:
            regions = set(shard_map.regions.values()) or [None]
            names = set(shard_map.lookup.values())
            dedicated = [in_region(region, name) for region in regions for name in names]
        grown = shard_map._replace(tables={**shard_map.tables, **self._sharding.tables})
        wanted = {
            shard: table
            for shard in self._sharding.listed
            if (table := self._sharding.placement[shard]) not in drain
            and not shard_map.shards_on(table)
        }
        if new := [shard for shard in wanted if shard not in shard_map.placement]:
            raise ShardMapError(
                f'the map has no shard "{new[0]}" yet; run `singletable shards --init`'
            )
        return plan_moves(grown, weights, drain, dedicated, wanted)

    @_explains_failure
    def rebalance(self, drain: Collection[str] = ()) -> list[Move]:
        """Finishes any move that was cut short, then carries out the plan."""
        self.resume()
        moves = self.plan(drain)
        for move in moves:
            self.move(move.shards, to=move.target)
        return moves

    @_explains_failure
    def move(self, shards: str | int | Iterable[str | int], *, to: str) -> None:
        """Moves one shard or several. Repeating a call that was cut short resumes it."""
        names = [
            *map(
                str,
                shards
                if isinstance(shards, Iterable) and not isinstance(shards, str)
                else [shards],
            )
        ]
        shard_map = self.map()
        known = shard_map._replace(tables={**self._sharding.tables, **shard_map.tables})
        _check_table(known, to)
        for name in names:
            _check_route(known, name, to)
        under_way = shard_map.move
        if under_way and under_way.target == to and set(under_way.shards) <= {*names, REFERENCES}:
            self.resume()
        self.add_table(to)
        while True:
            shard_map = self._idle_map()
            left = [name for name in dict.fromkeys(names) if shard_map.placement[name] != to]
            if not left:
                return
            source = shard_map.placement[left[0]]
            together = tuple(name for name in left if shard_map.placement[name] == source)
            self._mover.carry_out(shard_map._replace(move=Move(together, source, to)))

    @_explains_failure
    def resume(self) -> Move | None:
        """Finishes the move under way, if any, and stops any other process that works on it."""
        shard_map = self.map()
        if shard_map.move is not None:
            self._mover.carry_out(shard_map)
        return shard_map.move

    @_explains_failure
    def abort(self) -> Move | None:
        """Undoes a move that has not yet switched the map."""
        shard_map = self.map()
        if (move := shard_map.move) is None:
            return None
        if move.phase not in ("copying", "undoing"):
            raise ShardMapError("the map is already switched; finish the move, then move back")
        self._mover.carry_out(shard_map._replace(move=move._replace(phase="undoing")))
        return move

    def _idle_map(self) -> ShardMap:
        shard_map = self.map()
        _refuse_if_moving(shard_map)
        return shard_map

    def _arguments(self, given: dict[str, Any], fields: Collection[str]) -> dict[str, Any]:
        entity = next(each for each in self._design.entities.values() if not each.reference)
        return self._router.context.items(entity).keys.arguments(given, fields, "the shard key")

    def _region_for(self, shard_map: ShardMap, name: str, region: str | None) -> str | None:
        regions = list(dict.fromkeys([*shard_map.tables.values(), *self._sharding.tables.values()]))
        region = region or self._sharding.tables.get(name)
        if region is None and len(regions) == 1:
            return regions[0]
        if region not in regions:
            choices = listed(filter(None, regions), "no region, as the others")
            raise InvalidRequest(f'table "{name}" needs a region of the model: {choices}')
        return region


def _refuse_if_moving(shard_map: ShardMap) -> None:
    if move := shard_map.move:
        raise ShardMapError(f"{move} is not finished, and another process may still be at it")


def _check_table(shard_map: ShardMap, name: str) -> None:
    if name not in shard_map.tables:
        raise InvalidRequest(f'there is no shard table "{name}". {nearest(name, shard_map.tables)}')


def _check_route(shard_map: ShardMap, shard: str, target: str) -> None:
    if shard not in shard_map.placement:
        raise InvalidRequest(
            f'there is no shard "{shard}", only {shards_text(shard_map.placement)}'
        )
    here, there = (shard_map.tables[name] for name in (shard_map.placement[shard], target))
    if here != there:
        raise InvalidRequest(
            f'shard "{shard}" is in {here}, and table "{target}" in {there}; items never leave '
            "their region"
        )

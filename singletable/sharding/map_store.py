"""The shard map in DynamoDB, the fences that keep movers apart, and a client's leased copy."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from singletable.compiler.sharding.design import ShardingDesign
from singletable.errors import (
    Overtaken,
    Refusal,
    RequestFailed,
    RetriesExhausted,
    ShardMapError,
    SingleTableError,
)
from singletable.runtime import (
    Action,
    ActionSender,
    Condition,
    Context,
    Footprint,
    Packer,
    Requirement,
    Target,
    compares,
    missing,
)
from singletable.sharding.deployment import Deployment
from singletable.sharding.shard_map import KEY, ShardMap, check_fit, read_map
from singletable.transport.steps import Steps

# Transactions that check one item conflict, so each writer of a move has a fence of its own.
FENCES = 8


class MapStore:
    """Reads and replaces the shard map in its table."""

    def __init__(self, context: Context, sharding: ShardingDesign, deployment: Deployment) -> None:
        self._context = context
        self._sharding = sharding
        self._deployment = deployment
        self._home = deployment.map_table(sharding.map_region)

    def find(self) -> Steps[ShardMap | None]:
        """The stored map, if there is one. Raises ShardMapError unless it fits the model."""
        parameters = {"TableName": self._home.table_name, "Key": KEY, "ConsistentRead": True}
        try:
            reply = yield from self._context.send(self._home, "GetItem", parameters)
        except Refusal as refusal:
            # Not a Refusal, which a caller would take for that of its own request.
            message = f"the shard map was not read: {refusal}"
            raise RequestFailed(message, refusal.code) from refusal
        if "Item" not in reply:
            return None
        shard_map = read_map(reply["Item"])
        check_fit(shard_map, self._sharding)
        return shard_map

    def read(self) -> Steps[ShardMap]:
        shard_map = yield from self.find()
        if shard_map is None:
            raise self.missing()
        return shard_map

    def missing(self) -> ShardMapError:
        return ShardMapError(
            f'the table "{self._home.table_name}" holds no shard map; write the first with '
            "`singletable shards --init`"
        )

    def create(self, shard_map: ShardMap) -> Steps[ShardMap]:
        yield from self._put(shard_map, missing("id"))
        return shard_map

    def replace(self, changed: ShardMap) -> Steps[ShardMap]:
        """Stores it as the next version, if the one that it was made from still stands."""
        following = changed._replace(version=changed.version + 1)
        yield from self._put(following, _version("=", changed.version))
        return following

    def _put(self, shard_map: ShardMap, condition: Condition[Any]) -> Steps[None]:
        action = Action({}, [Requirement(condition)], shard_map.to_item())
        return transact(self._context, self._home, [action])

    def raise_fences(self, region: str | None, version: int) -> Steps[list[Action]]:
        """Stops every earlier mover's writes in the region. Gives a check of each fence."""
        table = self._deployment.map_table(region)
        keys = [{"id": {"S": f"fence-{number}"}} for number in range(FENCES)]
        lower = [Requirement(missing("version") | _version("<", version))]
        puts = [Action(key, lower, {**key, "version": {"N": str(version)}}) for key in keys]
        parts = ((put, Footprint(1, 2)) for put in puts)
        yield from Packer(self._context).send(
            parts, [lambda context, pack: transact(context, table, pack)]
        )
        ours = [Requirement(_version("=", version))]
        return [Action(key, ours, table_name=table.table_name) for key in keys]


def transact(context: Context, target: Target, actions: Sequence[Action]) -> Steps[None]:
    """Sends a mover's actions. Raises Overtaken if one of their conditions fails.

    It is a transaction even for one put, since its token makes it safe to send again.
    """
    answer = yield from ActionSender(context, target).send(actions, atomic=True)
    if answer.refusal:
        raise Overtaken if answer.unmet else answer.refusal


def _version(operator: str, version: int) -> Condition[Any]:
    return compares(("version",), operator, {"N": str(version)})


READS = 3
RENEWAL = 0.8  # of the lease
CLOCK_RATE = 0.99  # a client's clock may run this much slower than a mover's


class Snapshot(NamedTuple):
    """A copy of the map, with the times before it was asked for: a slow reply adds no lease."""

    map: ShardMap
    steady_time: float
    wall_time: float


class MapCache:
    """A client's copy of the map. It needs no lock: any snapshot is sound while its lease runs."""

    def __init__(self, store: MapStore, now: Callable[[], float]) -> None:
        self._store = store
        self._now = now
        self._latest: Snapshot | None = None
        self._renewed: Snapshot | None = None

    def age(self, snapshot: Snapshot) -> float:
        # The steady clock may stop while a machine is frozen, and the wall clock can be set back.
        return max(time.monotonic() - snapshot.steady_time, self._now() - snapshot.wall_time)

    def leased(self) -> Steps[Snapshot]:
        """A snapshot whose lease has not run out."""
        snapshot, reads = self._latest, 0
        if snapshot and snapshot is not self._renewed and self._is_ending(snapshot):
            # One caller reads ahead, so that the others do not all ask when the lease ends.
            self._renewed = snapshot
            with suppress(RequestFailed):
                snapshot = yield from self.refresh()
        while snapshot is None or self.age(snapshot) >= snapshot.map.lease:
            if reads == READS:
                raise RetriesExhausted("each read of the shard map outlasted its lease", "Lease")
            snapshot, reads = (yield from self.refresh()), reads + 1
        return snapshot

    def _is_ending(self, snapshot: Snapshot) -> bool:
        return RENEWAL <= self.age(snapshot) / snapshot.map.lease < 1

    def refresh(self) -> Steps[Snapshot]:
        started = time.monotonic(), self._now()
        snapshot = Snapshot((yield from self._store.read()), *started)
        self._latest = snapshot
        return snapshot

    def forget(self) -> None:
        self._latest = None

    def stood(self, snapshot: Snapshot) -> Steps[bool]:
        """Whether no mover can yet have acted on a later map. Asked once a reply is in."""
        shard_map = snapshot.map
        if self.age(snapshot) < CLOCK_RATE * (shard_map.lease + shard_map.margin):
            return True
        try:
            return (yield from self.refresh()).map.version == shard_map.version
        except SingleTableError:
            return False

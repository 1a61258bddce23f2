"""Routes each request to the table that the shard map names."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from hashlib import blake2b
from typing import Any, Unpack

from singletable.codec.wire import Item
from singletable.compiler.design import Bounds, Design, EntityDesign, ItemPlace
from singletable.compiler.sharding.design import ShardingDesign, in_region, shards_text
from singletable.errors import (
    InvalidKey,
    InvalidRequest,
    OutcomeUnknown,
    RequestFailed,
    Rerouted,
    ShardSuspended,
    SingleTableError,
)
from singletable.runtime import Context, ContextOptions, Groups, Target
from singletable.sharding.deployment import Deployment
from singletable.sharding.locator import Locator
from singletable.sharding.map_store import MapCache, MapStore, Snapshot
from singletable.sharding.shard_map import REFERENCES, ShardMap
from singletable.transport.observation import WRITES
from singletable.transport.protocol import CONNECTIONS
from singletable.transport.retries import ApiCall, Sender
from singletable.transport.steps import Pause, Send, Steps

POLL_SECONDS = 1.0
DIGEST_BYTES = 16


class ShardRouter:
    """The router of a sharded design. A write to a suspended shard waits `move_wait` seconds."""

    def __init__(
        self,
        design: Design,
        sharding: ShardingDesign,
        deployment: Deployment,
        move_wait: float,
        **options: Unpack[ContextOptions],
    ) -> None:
        options.setdefault("concurrency", min(deployment.pool_size, CONNECTIONS))
        self.context = Context(design, self, **options)
        self.sharding = sharding
        self.deployment = deployment
        self.locator = Locator(design, sharding)
        self.store = MapStore(self.context, sharding, deployment)
        self.cache = MapCache(self.store, self.context.now)
        self._move_wait = move_wait

    def home(
        self, entity: EntityDesign, key: Mapping[str, Any], *, writing: bool
    ) -> Steps["LeasedTable"]:
        if entity.reference and writing:
            raise InvalidRequest(
                f"{entity.label} is a reference entity, which is written to each table in turn. It "
                "takes only calls that are safe to repeat: put, put_many, delete_many and delete, "
                "outside a transaction and without a condition"
            )

        def shard_in(shard_map: ShardMap) -> str:
            return REFERENCES if entity.reference else self.locator.shard(shard_map, key)

        shard_map = yield from self._map_for(shard_in, writing=writing)
        shard = shard_in(shard_map)
        table = self._nearest(shard_map) if entity.reference else shard_map.placement[shard]
        return self._target(shard_map, table, (shard,), shard=shard)

    def shared_home(self, places: Sequence[ItemPlace], *, writing: bool) -> Steps[Target]:
        # Any table has the reference entities.
        sharded = [place for place in places if not place[0].reference]
        targets, writes = [], writing and bool(sharded)
        for entity, values in sharded or places[:1]:
            targets.append((yield from self.home(entity, values, writing=writes)))
        for (entity, _), target in zip(sharded, targets, strict=False):
            # Also where two shards share a table: the call would stop working when one is moved.
            if target.shard != targets[0].shard:
                raise InvalidRequest(
                    "one atomic call cannot span shards: "
                    f'{sharded[0][0].label} is in shard "{targets[0].shard}", and '
                    f'{entity.label} in shard "{target.shard}". Use a call for each shard'
                )
        return targets[0]

    def copies(self) -> Steps[Sequence[Target]]:
        shard_map = yield from self._map_for(lambda _: REFERENCES, writing=True)
        return [self._target(shard_map, name, (REFERENCES,)) for name in shard_map.ready_tables]

    def reach(
        self, entities: Sequence[EntityDesign], values: Mapping[str, Any], bounds: Bounds = ()
    ) -> Steps[Sequence["LeasedTable"]]:
        shard_map = (yield from self.cache.leased()).map
        tables: dict[str, list[str]] = {n: [] for n in shard_map.ready_tables if not entities}
        if not entities or not all(entity.reference for entity in entities):
            for shard in self.locator.candidates(shard_map, values, bounds):
                tables.setdefault(shard_map.placement[shard], []).append(shard)
        if not entities or any(entity.reference for entity in entities):
            nearest = self._nearest(shard_map, tables if entities else ())
            tables.setdefault(nearest, []).append(REFERENCES)
        if all(name in values for name in self.sharding.fields):
            # Every match has the one shard key, so none can be a copy from another shard.
            return [self._target(shard_map, name, shards) for name, shards in tables.items()]
        return [self._sifting(shard_map, name, shards) for name, shards in tables.items()]

    def holders(self, entity: EntityDesign, item: Item) -> Steps[Sequence[Target]]:
        """The tables that keep a stored item up to date, the nearest first."""
        shard_map = (yield from self.cache.leased()).map
        shard = self.locator.shard_of_item(shard_map, item, entity)
        if shard is None:
            return []
        if shard != REFERENCES:
            return [self._target(shard_map, shard_map.placement[shard], (shard,))]
        names = dict.fromkeys([self._nearest(shard_map), *shard_map.ready_tables])
        return [self._target(shard_map, name, (REFERENCES,)) for name in names]

    def has_table(self, table_name: str, region: str | None) -> Steps[bool]:
        """Whether a table in DynamoDB, in `region` if that is known, is of this deployment."""
        if self.deployment.includes(self.sharding.tables, table_name, region):
            return True
        # The map may have a table that this model does not list yet.
        tables = (yield from self.cache.leased()).map.tables
        return self.deployment.includes(tables, table_name, region)

    def group(
        self, entity: EntityDesign, keys: Sequence[Mapping[str, Any]], *, writing: bool
    ) -> Steps[Groups]:
        if entity.reference and writing:
            return Groups([((yield from self.copies()), range(len(keys)))], {})
        groups: dict[object, tuple[Sequence[Target], list[int]]] = {}
        refused: dict[int, SingleTableError] = {}
        waited = False
        for position, key in enumerate(keys):
            try:
                # A batch waits once for a move, and not once for each entry.
                target = yield from self.home(entity, key, writing=writing and not waited)
                if waited:
                    target.refuse_if_suspended()
            except (InvalidKey, ShardSuspended) as error:
                refused[position] = error
                waited = waited or isinstance(error, ShardSuspended)
            else:
                # A transaction keeps to one shard.
                place = target.table, target.shard if writing and entity.derived else None
                groups.setdefault(place, ([target], []))[1].append(position)
        return Groups([*groups.values()], refused)

    def scanned(self, entity: EntityDesign) -> Steps[Sequence[Target]]:
        return [ScannedTable(each, set()) for each in (yield from self.reach([entity], {}))]

    def close(self) -> None:
        self.deployment.close()

    def successors(self, table: "LeasedTable") -> Steps[Sequence["LeasedTable"]]:
        """The tables that now hold what this one held."""
        earlier, shard_map = table.map, (yield from self.cache.leased()).map
        shards = list(table.shards)
        for text in shard_map.lookup.keys() - earlier.lookup.keys() if self.sharding.hashed else ():
            for region in set(earlier.regions.values()) or [None]:
                if in_region(region, self.sharding.shared_shard(text)) in table.shards:
                    shards.append(in_region(region, shard_map.lookup[text]))
        references = table.name if table.name in shard_map.tables else self._nearest(shard_map)
        tables: dict[str, list[str]] = {}
        for shard in shards:
            tables.setdefault(shard_map.placement.get(shard, references), []).append(shard)
        return [self._sifting(shard_map, name, held) for name, held in tables.items()]

    def _map_for(self, shard_in: Callable[[ShardMap], str], *, writing: bool) -> Steps[ShardMap]:
        """A map under which the shard may be written, if that is wanted."""
        snapshot, waited, asked = (yield from self.cache.leased()), 0.0, False
        while True:
            shard_map = snapshot.map
            if not (writing and shard_map.move and shard_map.is_suspended(shard_in(shard_map))):
                return shard_map
            # Not on every refused write, or a busy shard would throttle the map for all.
            if asked or self.cache.age(snapshot) < POLL_SECONDS:
                if waited >= self._move_wait:
                    raise suspension(shard_map, shard_in(shard_map))
                pause = min(POLL_SECONDS, self._move_wait - waited)
                yield Pause(pause)
                waited += pause
            snapshot, asked = (yield from self.cache.refresh()), True

    def _nearest(self, shard_map: ShardMap, among: Iterable[str] = ()) -> str:
        """Where reference items are read. A table without shards may be on its way out."""
        names = list(among) or list(dict.fromkeys(shard_map.placement.values()))
        if len(set(shard_map.tables.values())) == 1:
            return names[0]
        local = (name for name in names if shard_map.tables[name] == self.deployment.own_region)
        return next(local, names[0])

    def _target(
        self, shard_map: ShardMap, table: str, shards: Collection[str], shard: str | None = None
    ) -> "LeasedTable":
        target = LeasedTable(self, shard_map, table, shards)
        target.shard = shard
        return target

    def _sifting(self, shard_map: ShardMap, table: str, shards: Collection[str]) -> "LeasedTable":
        wanted, shard_of_item = frozenset(shards), self.locator.shard_of_item

        def holds(entity: EntityDesign | None, item: Item) -> bool:
            # No move copies an item that cannot be placed, so it is in this table only.
            shard = shard_of_item(shard_map, item, entity)
            return shard is None or shard in wanted

        target = self._target(shard_map, table, wanted)
        target.holds = holds
        return target


class LeasedTable(Target):
    """The right to use a table, for as long as the shard map that named it stands."""

    is_fixed = False

    def __init__(
        self, router: ShardRouter, shard_map: ShardMap, name: str, shards: Collection[str]
    ) -> None:
        super().__init__(*router.deployment.table(name, shard_map.tables[name]).table)
        self.router = router
        self.map = shard_map
        self.name = name
        self.shards = shards

    @property
    def label(self) -> str:
        """The table and its shards, for an error."""
        region = self.map.tables[self.name]
        where = f" in {region}" if region else ""
        shards = shards_text(self.map.shards_on(self.name))
        return f'table "{self.table_name}"{where} (shards {shards})'

    def refuse_if_suspended(self) -> None:
        for shard in self.shards:
            if self.map.is_suspended(shard):
                raise suspension(self.map, shard)

    def send(self, sender: Sender, call: ApiCall) -> Steps[dict[str, Any]]:
        """Checks the map before each try, and again once the last has its answer."""
        tries, cache = _LeasedTries(self), self.router.cache
        try:
            reply = yield from sender.send(tries, call)
        except (RequestFailed, OutcomeUnknown) as error:
            if isinstance(error, RequestFailed):
                if tries.snapshot is None:
                    raise
                if not (yield from cache.stood(tries.snapshot)):
                    raise Rerouted from error
            error.args = (f"{self.label}: {error}",)
            raise
        assert tries.snapshot is not None
        if (yield from cache.stood(tries.snapshot)):
            return reply
        if call.operation not in WRITES:
            raise Rerouted
        raise OutcomeUnknown(
            f"{self.label}: the reply to {call.operation} came after the shard map's lease had run "
            "out, so a move may have missed the write; read the item to learn whether it did"
        )


class _LeasedTries:
    """The tries of one request. `snapshot` is the map under which the latest was sent."""

    def __init__(self, table: LeasedTable) -> None:
        self._table = table
        self.table_name = table.table_name
        self.snapshot: Snapshot | None = None

    def try_once(self, operation: str, parameters: Mapping[str, Any]) -> Steps[dict[str, Any]]:
        table, self.snapshot = self._table, None
        snapshot = yield from table.router.cache.leased()
        if snapshot.map.version != table.map.version:
            raise Rerouted
        if writing := operation in WRITES:
            table.refuse_if_suspended()
        self.snapshot = snapshot
        # A transport's own retry would come without a look at the lease.
        reply: dict[str, Any] = yield Send(table.transport, operation, parameters, once=writing)
        return reply


class ScannedTable(LeasedTable):
    """It keeps a digest of each key that a scan gives, in case the item's shard moves."""

    def __init__(self, table: LeasedTable, before: Set[bytes], given: bytes = b"") -> None:
        super().__init__(table.router, table.map, table.name, table.shards)
        self._before, self._given = before, bytearray(given)
        design = table.router.context.design

        def holds(entity: EntityDesign | None, item: Item) -> bool:
            if not table.keeps(entity, item):
                return False
            key = repr(design.key_of(item)).encode()
            self._given += (digest := blake2b(key, digest_size=DIGEST_BYTES).digest())
            return digest not in before

        self.holds = holds

    def successors(self) -> Steps[Sequence[Target]]:
        tables, joined = (yield from self.router.successors(self)), bytes(self._given)
        given = set(self._before)
        if any(each.table != self.table for each in tables):
            starts = range(0, len(joined), DIGEST_BYTES)
            given.update(joined[start : start + DIGEST_BYTES] for start in starts)
        return [
            ScannedTable(each, self._before, joined)
            if each.table == self.table
            else ScannedTable(each, given)
            for each in tables
        ]


def suspension(shard_map: ShardMap, shard: str) -> ShardSuspended:
    assert shard_map.move is not None
    subject = f'shard "{shard}" is being moved' if shard else "the reference items are being copied"
    return ShardSuspended(
        f'{subject} to table "{shard_map.move.target}", so nothing was written; try again when '
        "that is done",
        shard,
    )

"""The shard map: which table holds each shard, the move that is under way, and its additions."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

from singletable import limits
from singletable.codec.shape import MISMATCH
from singletable.codec.wire import Item, item_size
from singletable.compiler.sharding.design import (
    ShardingDesign,
    in_region,
    is_shard_name,
    shards_text,
)
from singletable.errors import InvalidRequest, ShardMapError

FORMAT = 1
KEY: Item = {"id": {"S": "map"}}
REFERENCES = ""  # stands for the reference items, wherever a shard's name can
Phase = Literal["copying", "switched", "cleaning", "undoing"]


class Move(NamedTuple):
    """Writes to `shards` are suspended while it is copying or switched."""

    shards: tuple[str, ...]
    source: str
    target: str
    phase: Phase = "copying"

    @property
    def adds_table(self) -> bool:
        """A new table gets its reference items by a move that leaves the source as it is."""
        return self.shards == (REFERENCES,)

    @property
    def suspends_writes(self) -> bool:
        """Whether writes to its shards are refused in this phase."""
        return self.phase in ("copying", "switched")

    def __str__(self) -> str:
        if self.adds_table:
            return f'the copy of the reference items to "{self.target}"'
        shards = f"shard{'s' if len(self.shards) > 1 else ''} {shards_text(self.shards)}"
        return f'the move of {shards} from "{self.source}" to "{self.target}"'


class ShardMap(NamedTuple):
    """Which table holds each shard, and the move under way, as the map's item says."""

    version: int
    rule: Mapping[str, Any]
    lookup: Mapping[str, str]  # a key's text -> its shard
    regions: Mapping[str, str]  # a region key's text -> its region
    tables: Mapping[str, str | None]  # name -> region
    placement: Mapping[str, str]  # shard -> table
    lease: float
    margin: float
    wait: float  # seconds after which no reply under an earlier version counts
    move: Move | None = None

    @property
    def ready_tables(self) -> list[str]:
        """All but one that does not have the reference items yet."""
        joining = self.move.target if self.move and self.move.adds_table else None
        return [name for name in self.tables if name != joining]

    def is_suspended(self, shard: str) -> bool:
        """Whether a move has suspended the shard's writes."""
        move = self.move
        return move is not None and move.suspends_writes and shard in move.shards

    def shards_on(self, table: str) -> list[str]:
        """The shards that the table holds."""
        return [shard for shard, name in self.placement.items() if name == table]

    def to_item(self) -> Item:
        """The map as it is stored."""
        positions = {name: position for position, name in enumerate(self.tables)}
        body = {
            "rule": self.rule,
            "lookup": self.lookup,
            "regions": self.regions,
            "tables": [{"name": name, "region": region} for name, region in self.tables.items()],
            "shards": {shard: positions[name] for shard, name in self.placement.items()},
            "lease": self.lease,
            "margin": self.margin,
            "wait": self.wait,
            "move": self.move and self.move._asdict(),
        }
        item = {
            **KEY,
            "format": {"N": str(FORMAT)},
            "version": {"N": str(self.version)},
            "map": {"S": json.dumps(body, separators=(",", ":"))},
        }
        if (size := item_size(item)) > limits.ITEM_BYTES:
            raise ShardMapError(
                f"the shard map would take {size:,} bytes, and DynamoDB allows "
                f"{limits.ITEM_BYTES:,}; list fewer values"
            )
        return item


def first_map(sharding: ShardingDesign) -> ShardMap:
    return ShardMap(
        1,
        sharding.rule,
        sharding.lookup,
        sharding.regions,
        sharding.tables,
        sharding.placement,
        sharding.lease,
        sharding.margin,
        sharding.lease + sharding.margin,
    )


def read_map(item: Item) -> ShardMap:
    """Raises ShardMapError."""
    try:
        if (stored := int(item["format"]["N"])) != FORMAT:
            raise ShardMapError(
                f"the shard map has format {stored}, and this release reads {FORMAT}; upgrade "
                "singletable"
            )
        body = json.loads(item["map"]["S"])
        tables = {table["name"]: table["region"] for table in body["tables"]}
        names = list(tables)
        move = body["move"] and Move(**{**body["move"], "shards": tuple(body["move"]["shards"])})
        if move and move.phase not in get_args(Phase):
            raise ValueError(move.phase)
        return ShardMap(
            int(item["version"]["N"]),
            dict(body["rule"]),
            dict(body["lookup"]),
            dict(body["regions"]),
            tables,
            {shard: names[position] for shard, position in dict(body["shards"]).items()},
            float(body["lease"]),
            float(body["margin"]),
            float(body["wait"]),
            move,
        )
    except MISMATCH as error:
        raise ShardMapError(
            f"the shard map is damaged ({type(error).__name__}: {error}); restore its table"
        ) from None


def check_fit(shard_map: ShardMap, sharding: ShardingDesign) -> None:
    """Raises ShardMapError if the model would look for items where they were not put."""
    pairs = [(name, shard_map.rule.get(name), own) for name, own in sharding.rule.items()]
    for kind, stored, declared in (
        ("the shard of", shard_map.lookup, sharding.lookup),
        ("the region of", shard_map.regions, sharding.regions),
        ("the region of table", shard_map.tables, sharding.tables),
    ):
        pairs += [(f'{kind} "{n}"', stored[n], declared[n]) for n in declared if n in stored]
    for shard, table in _homes_of_listed(shard_map, sharding):
        regions = shard_map.tables[table], sharding.tables[sharding.placement[shard]]
        pairs.append((f'the region of shard "{shard}"', *regions))
    for subject, stored_value, declared_value in pairs:
        if stored_value != declared_value:
            raise ShardMapError(
                f"the model's sharding is not the one that the items are stored by: {subject} is "
                f"{json.dumps(declared_value)}, and {json.dumps(stored_value)} in the shard map. "
                "Restore it, or dump the items and load them into a new deployment"
            )


def _homes_of_listed(shard_map: ShardMap, sharding: ShardingDesign) -> Iterator[tuple[str, str]]:
    """Where the map puts the items of the shards that the model lists for a table."""
    listed = set(sharding.listed)
    yield from ((shard, table) for shard, table in shard_map.placement.items() if shard in listed)
    for text, shard in sharding.lookup.items() if sharding.hashed else ():
        # A value that the map does not list is in a shared shard, and cannot leave its region.
        table = shard_map.placement.get(sharding.shared_shard(text))
        if table and shard in listed and text not in shard_map.lookup:
            yield shard, table


def with_dedicated(sharding: ShardingDesign, shard_map: ShardMap, text: str, name: str) -> ShardMap:
    """Splits a value off its shared shard. The new shard starts on the table that has its items."""
    if not is_shard_name(name) or name in shard_map.lookup.values():
        raise InvalidRequest(
            f"{text!r} cannot get the shard {name!r}: its items are in a shared shard, so it needs "
            'a new name of 1 to 100 printable characters, not "shared-..."'
        )
    placement, parent = dict(shard_map.placement), sharding.shared_shard(text)
    for region in dict.fromkeys(shard_map.regions.values()) or [None]:
        placement[in_region(region, name)] = placement[in_region(region, parent)]
    return shard_map._replace(lookup={**shard_map.lookup, text: name}, placement=placement)


def with_declared(sharding: ShardingDesign, shard_map: ShardMap) -> ShardMap:
    """With the values, regions and lease of the model. Its tables must be in the map."""
    for text, name in sharding.lookup.items():
        if sharding.hashed and text not in shard_map.lookup:
            shard_map = with_dedicated(sharding, shard_map, text, name)
    lookup = {**shard_map.lookup, **sharding.lookup}
    regions = {**shard_map.regions, **sharding.regions}
    placement = dict(shard_map.placement)
    for region in dict.fromkeys(regions.values()) or [None]:
        # Such a shard has no items yet. The model does not know of one that was dedicated later.
        any_table = next(name for name, at in shard_map.tables.items() if region in (None, at))
        for name in sharding.shard_names(lookup):
            shard = in_region(region, name)
            placement.setdefault(shard, sharding.placement.get(shard, any_table))
    return shard_map._replace(
        lookup=lookup,
        regions=regions,
        placement=placement,
        lease=sharding.lease,
        margin=sharding.margin,
        # Clients may still hold a longer lease.
        wait=max(shard_map.wait, sharding.lease + sharding.margin),
    )

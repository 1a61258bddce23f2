"""How a table's items are spread over several DynamoDB tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from singletable.schema.arguments import Arguments, caller_location, naming_mistakes


class ShardKey:
    """Fields of every entity's primary key, or what `function` makes of them.

    `"email:lower"` takes a field in lower case. The function must never change its answers.
    """

    @naming_mistakes
    def __init__(self, *fields: str, function: Callable[..., Any] | None = None) -> None:
        self.fields = fields
        self.function = function


Keyed = str | Sequence[str] | ShardKey


def _shard_key(key: Keyed) -> ShardKey:
    if isinstance(key, ShardKey):
        return key
    return ShardKey(*key) if isinstance(key, list | tuple) else ShardKey(key)  # type: ignore[arg-type]


def _in_order(values: Any, arguments: Arguments, example: str) -> tuple[Any, ...]:
    """A set is sorted, since its order differs between processes and would decide the placement."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        arguments.one(values, list, example)
    return tuple(sorted(values, key=repr) if isinstance(values, set | frozenset) else values)


class ByHash:
    """Spreads keys evenly over shards named 0 to `shards - 1`."""

    @naming_mistakes
    def __init__(self, key: Keyed, shards: int = 256) -> None:
        self.key = _shard_key(key)
        self.shards = shards


class ByRange:
    """Shard 0 takes the keys below the first bound, and each bound starts another shard."""

    @naming_mistakes
    def __init__(self, key: Keyed, bounds: Iterable[Any]) -> None:
        self.key = _shard_key(key)
        self.bounds = _in_order(
            bounds, Arguments("ByRange", caller_location()), 'bounds=["h", "p"]'
        )


class ByLookup:
    """Gives each of `values` a shard of its own name, or the one that a mapping names.

    Other keys are hashed over `others` shards, named shared-0 and up. With none, they are refused.
    """

    @naming_mistakes
    def __init__(
        self, key: Keyed, values: Iterable[Any] | Mapping[Any, str | int] = (), *, others: int = 0
    ) -> None:
        self.key = _shard_key(key)
        self.values = (
            values
            if isinstance(values, Mapping)
            else _in_order(
                values, Arguments("ByLookup", caller_location()), 'values=["acme", "bolt"]'
            )
        )
        self.others = others


class ByRegion:
    """Keeps each key in the AWS region that `regions` names. `within` divides each region."""

    @naming_mistakes
    def __init__(
        self,
        key: Keyed,
        regions: Mapping[Any, str],
        *,
        within: ByHash | ByRange | ByLookup | None = None,
    ) -> None:
        self.key = _shard_key(key)
        Arguments("ByRegion", caller_location()).one(regions, Mapping, '{"acme": "eu-west-1"}')
        self.regions = dict(regions)
        self.within = within


class ShardTable:
    """One DynamoDB table. It starts with `shards`, or with a share of those that no table lists."""

    @naming_mistakes
    def __init__(
        self, name: str, shards: Iterable[str | int] | None = None, *, region: str | None = None
    ) -> None:
        self.name = name
        listed = [shards] if isinstance(shards, str | int) else shards
        self.shards = (
            None
            if listed is None
            else _in_order(listed, Arguments("ShardTable", caller_location()), "shards=[0, 1]")
        )
        self.region = region

    def __repr__(self) -> str:
        return f"ShardTable({self.name!r}, {self.shards!r}, region={self.region!r})"


class Sharding:
    """A client trusts its copy of the shard map for `lease` seconds.

    A move waits that long and `margin` more, for requests that are still in flight.
    """

    @naming_mistakes
    def __init__(
        self,
        strategy: ByHash | ByRange | ByLookup | ByRegion,
        tables: Iterable[str | ShardTable],
        *,
        map_table: str | None = None,
        map_region: str | None = None,
        lease: float = 10,
        margin: float = 5,
    ) -> None:
        self.strategy = strategy
        listed = [tables] if isinstance(tables, str | ShardTable) else tables
        listed = _in_order(
            listed,
            Arguments("Sharding", caller_location()),
            'tables=["orders0", ShardTable("orders1", [0, 1])]',
        )
        self.tables = [t if isinstance(t, ShardTable) else ShardTable(t) for t in listed]
        self.map_table = map_table
        self.map_region = map_region
        self.lease = lease
        self.margin = margin
        self.location = caller_location()

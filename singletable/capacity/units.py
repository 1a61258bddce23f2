"""What one call consumes, in which indexes."""

from math import ceil
from typing import NamedTuple

from singletable.compiler.design import Design, EntityDesign, IndexDesign
from singletable.limits import PAGE_BYTES, read_units


def table_count(design: Design) -> int:
    return len(design.sharding.tables) if design.sharding else 1


def copies(design: Design, entity: EntityDesign) -> int:
    """With sharding, every table holds a reference entity's items."""
    return table_count(design) if entity.reference else 1


class QuerySize(NamedTuple):
    """What one call of a pattern reads."""

    items: int
    item_bytes: float
    consistent: bool
    limited: bool  # every partition gives `items`, since any may hold the first of them
    shards: int
    buckets: int
    tables: int
    by: tuple[str, ...]  # shards of one of these fields do not make it fan out

    def _portions(self, shards: int) -> list[tuple[int, float]]:
        """How many partitions read how many bytes. Items fall evenly."""
        partitions = shards * self.buckets * self.tables
        each, more = (self.items, 0) if self.limited else divmod(self.items, partitions)
        return [(partitions - more, each * self.item_bytes), (more, (each + 1) * self.item_bytes)]

    def units(self, shards: int) -> float:
        """A query rounds up the sum of what it reads, in each partition."""
        portions = self._portions(shards)
        return sum(n * read_units(size, consistent=self.consistent) for n, size in portions)

    @property
    def requests(self) -> int:
        return sum(n * max(1, ceil(size / PAGE_BYTES)) for n, size in self._portions(self.shards))


class Touch(NamedTuple):
    """Units that one call consumes in one index, at the keys of one entity or of its guards."""

    entity: EntityDesign
    index_design: IndexDesign
    read: float = 0
    write: float = 0
    guard: str | None = None  # the name of the rule whose guards or member items these are
    query: QuerySize | None = None
    contends: bool = False  # a child's transaction with its parent


class Usage(NamedTuple):
    """One call."""

    summary: str
    requests: int
    touches: list[Touch]

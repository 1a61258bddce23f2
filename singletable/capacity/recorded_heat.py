"""The heat of recorded requests: each partition key in its busiest second."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from singletable.capacity import heat
from singletable.capacity.heat import RANKS, Demand, Heat, HeatRow, KeyLoad, saturation
from singletable.capacity.recorder import FORMAT
from singletable.capacity.traffic import Amount
from singletable.codec.wire import path_text
from singletable.compiler.design import (
    GUARD_PREFIX,
    MEMBER_PREFIX,
    Design,
    EntityDesign,
    IndexDesign,
    KeyDesign,
    guard_parts,
    guard_prefix,
)
from singletable.compiler.findings import listed
from singletable.compiler.hot_keys import partition_home, shard_slots, spreading_fields
from singletable.errors import TrafficError
from singletable.limits import PARTITION_WRITE_UNITS
from singletable.transport.observation import READS, WRITES
from singletable.transport.protocol import THROTTLED

LEAST_QUERY_UNITS = 0.5


class RecordedRequest(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    format: int
    time: Annotated[float, Field(ge=0)]
    operation: str
    table: str
    entity: str | None = None
    pattern: str | None = None
    index: str | None = None
    partition_keys: list[str]
    capacity: Amount
    index_capacity: dict[str, Amount] = {}
    error: str | None = None


class _RecordedKey(NamedTuple):
    table: str
    index_name: str | None
    key: str


class _Use(NamedTuple):
    """What was done to a partition in one second."""

    second: int
    operation: str
    entity: str | None
    pattern: str | None


def recorded_heat(design: Design, path: Path) -> Heat:
    """From the file that a Recorder wrote. Raises TrafficError."""
    tally = _Tally(design)
    for number, record in _records(path):
        if record.index is not None and record.index not in design.indexes:
            raise TrafficError(f'{path}:{number}: the model has no index "{record.index}"')
        if record.operation in READS or record.operation in WRITES:
            tally.add(record)
    if not tally.requests:
        raise TrafficError(f"{path} holds no requests")
    return tally.heat()


def _records(path: Path) -> Iterator[tuple[int, RecordedRequest]]:
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    yield number, _record(line, f"{path}:{number}")
    except UnicodeDecodeError:
        raise TrafficError(f"{path} is not UTF-8 text, as a Recorder writes it") from None


def _record(line: str, place: str) -> RecordedRequest:
    try:
        record = RecordedRequest.model_validate_json(line)
    except ValidationError as error:
        first = error.errors()[0]
        reason = ": ".join(filter(None, (path_text(first["loc"]), first["msg"])))
        raise TrafficError(
            f"{place}: this is not a request as a Recorder writes it, one on each line ({reason})"
        ) from None
    if record.format != FORMAT:
        raise TrafficError(f"{place}: format {record.format} needs a newer singletable")
    return record


class _Tally:
    def __init__(self, design: Design) -> None:
        self._design = design
        self._entities = {entity.label: entity for entity in design.entities.values()}
        self.requests: Counter[int] = Counter()
        self._units: dict[_RecordedKey, dict[_Use, float]] = defaultdict(lambda: defaultdict(float))
        self._queries: Counter[tuple[_RecordedKey, _Use]] = Counter()
        self._index_writes: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._throttled: Counter[str] = Counter()
        self._failed = self._scans = 0

    def add(self, record: RecordedRequest) -> None:
        second, units, indexes = int(record.time), record.capacity, self._design.indexes
        self.requests[second] += 1
        self._failed += record.error is not None
        if record.error in THROTTLED:
            self._throttled.update(dict.fromkeys(record.partition_keys, 1))
        self._scans += record.operation == "Scan"
        if record.operation in WRITES:
            for name, spent in record.index_capacity.items():
                if name not in indexes or indexes[name].is_global:
                    self._index_writes[name][second] += spent
                    units = max(units - spent, 0)
        use = _Use(second, record.operation, record.entity, record.pattern)
        home = record.index and partition_home(self._design, indexes[record.index]).name
        for key in record.partition_keys:
            partition = _RecordedKey(record.table, home, key)
            self._units[partition][use] += units / len(record.partition_keys)
            if record.operation == "Query":
                self._queries[partition, use] += 1

    def heat(self) -> Heat:
        families: dict[tuple[str | None, str], list[_RecordedKey]] = defaultdict(list)
        shapes = lru_cache(maxsize=None)(self._shapes)
        for partition in self._units:
            family = _family(shapes(partition.index_name), partition.key)
            families[partition.index_name, family].append(partition)
        busiest = max(self.requests.values())
        several = len({partition.table for partition in self._units}) > 1
        rows = [self._row(*family, keys, busiest, several) for family, keys in families.items()]
        rows.sort(key=lambda row: (-row.saturation, row.index, row.templates))
        return Heat("recorded", busiest, tuple(rows), tuple(self._notes()), tuple(self._warnings()))

    def _shapes(self, index: str | None) -> list[KeyDesign]:
        """One key for each form of partition key, those with the most literal text first."""
        keys = [entity.keys[index] for entity in self._entities.values() if index in entity.keys]
        forms = {tuple(t.outline for t in key.partition): key for key in reversed(keys)}
        return sorted(
            forms.values(),
            key=lambda key: -sum(len(p) for p in key.partition[0].parts if isinstance(p, str)),
        )

    def _peak(self, partition: _RecordedKey) -> tuple[float, int, float, float]:
        """The saturation, second, and read and write units of the partition's busiest second."""
        seconds: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for use, units in self._units[partition].items():
            seconds[use.second][use.operation in WRITES] += units
        return max((saturation(r, w), second, r, w) for second, (r, w) in seconds.items())

    def _row(
        self, name: str | None, text: str, partitions: list[_RecordedKey], rate: int, several: bool
    ) -> HeatRow:
        index = self._design.indexes[name] if name else self._design.primary
        peaks = sorted(((self._peak(p), p) for p in partitions), key=lambda e: (-e[0][0], e[1]))
        keys = []
        for rank in (rank for rank in RANKS if rank <= len(peaks)):
            (level, _, read, write), partition = peaks[rank - 1]
            label = f"{partition.key} in {partition.table}" if several else partition.key
            keys.append(KeyLoad(rank, label, read, write, level))
        (_, second, _, _), hottest = peaks[0]
        owners = [
            entity
            for entity in self._entities.values()
            if name in entity.keys and _fits(entity.keys[name], hottest.key)
        ]
        slots = shard_slots(owners[0].keys[name]) if owners else []
        shards = prod(slot.shards or 1 for slot in slots)
        uses = [use for use in self._units[hottest] if use.second == second]
        demands = [self._demand(index, hottest, use, owners, shards) for use in uses]
        return heat.heat_row(self._design, index, [text], keys, demands, shards, rate)

    def _demand(
        self,
        index: IndexDesign,
        partition: _RecordedKey,
        use: _Use,
        owners: list[EntityDesign],
        shards: int,
    ) -> Demand:
        units, queries = self._units[partition][use], self._queries[partition, use]
        plan = self._design.plans.get(use.pattern or "")
        candidates = [each for each in owners if use.entity in (None, each.label)]
        entity = next((each for each in candidates if spreading_fields(each, index)), None)
        slots = shard_slots(entity.keys[index.name]) if entity else []

        def load(count: int, field: str | None) -> tuple[float, float]:
            share = units * shards / count if field else units
            if use.operation in WRITES:
                return 0, share
            fans_out = plan is None or field not in plan.by
            return max(share, min(units, queries * LEAST_QUERY_UNITS) if fans_out else 0), 0

        call = use.pattern or " of ".join(filter(None, (use.operation, use.entity)))
        return Demand(call, entity, slots[0].field if slots else None, load)

    def _index_peaks(self) -> dict[str, float]:
        return {name: max(each.values()) for name, each in sorted(self._index_writes.items())}

    def _warnings(self) -> Iterator[str]:
        for name, most in self._index_peaks().items():
            if most > PARTITION_WRITE_UNITS:
                yield (
                    f"Write units in {name} peak at {most:,.0f} a second in all, enough to "
                    "overheat a key; a traffic file shows which."
                )
        for key, count in self._throttled.most_common(1):
            yield (
                f"DynamoDB throttled requests, most often for {key} ({count:,}). They report no "
                "units, so the demand was higher than the map shows."
            )

    def _notes(self) -> Iterator[str]:
        if peaks := [f"{most:,.0f} in {name}" for name, most in self._index_peaks().items()]:
            yield (
                "Writes to global indexes are not in the map, since DynamoDB does not report "
                f"their keys. In all, their units a second peak at {listed(peaks)}."
            )
        if self._failed:
            yield f"Failed requests, which report no units: {self._failed:,}."
        if self._scans:
            yield f"Scan requests, which name no partition: {self._scans:,}."


def _family(shapes: list[KeyDesign], text: str) -> str:
    """The template that gives this partition key."""
    if text.startswith(GUARD_PREFIX):
        return guard_prefix(guard_parts(text)[0]) + "…"
    if text.startswith(MEMBER_PREFIX):
        return f"{MEMBER_PREFIX}{text.removeprefix(MEMBER_PREFIX).partition('#')[0]}#…"
    key = next((key for key in shapes if _fits(key, text)), None)
    return ", ".join(t.source for t in key.partition) if key else "other keys"


def _fits(key: KeyDesign, text: str) -> bool:
    if text.startswith((GUARD_PREFIX, MEMBER_PREFIX)):
        return False
    # An event joins the attributes of a multi-attribute key with "|".
    parts = text.split("|", len(key.partition) - 1)
    return len(parts) == len(key.partition) and all(
        template.type != "S" or template.parse({"S": part}) is not None
        for template, part in zip(key.partition, parts, strict=True)
    )

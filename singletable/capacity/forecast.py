"""The heat that a traffic file predicts, taking one value to be the busiest in every call."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from math import log, prod
from typing import Any, NamedTuple

from singletable.capacity import heat
from singletable.capacity.heat import RANKS, Cure, Demand, Heat, HeatRow, KeyLoad, saturation
from singletable.capacity.sizes import Population
from singletable.capacity.traffic import Mistakes, Spread, TrafficProblem
from singletable.capacity.units import Touch, table_count
from singletable.compiler.design import Design, EntityDesign, IndexDesign, KeyDesign, guard_prefix
from singletable.compiler.findings import listed
from singletable.compiler.hot_keys import partition_home, shard_slots

BUSIEST = 100
CONTENDED = 20  # transactions a second on one item
Shares = tuple[float, ...]
ONE_VALUE: Shares = (1.0,)


@lru_cache(maxsize=1024)
def shares_of(spread: Spread) -> Shares:
    """By Zipf's law: the value of rank r takes calls in proportion to 1 / r ** skew."""
    skew = spread.skew or 0.0
    if spread.hottest is not None:
        low, high = 0.0, 64.0
        for _ in range(60):
            skew = (low + high) / 2
            too_flat = _harmonic(spread.distinct, skew) * spread.hottest > 1
            low, high = (skew, high) if too_flat else (low, skew)
    top = max(spread.hottest or 1 / _harmonic(spread.distinct, skew), 1 / spread.distinct)
    return tuple(top / rank**skew for rank in range(1, min(spread.distinct, BUSIEST) + 1))


def _harmonic(count: int, skew: float) -> float:
    """The sum of 1 / r ** skew. Past the first terms, an integral is as good."""
    exact = min(count, 200)
    total: float = sum(rank**-skew for rank in range(1, exact + 1))
    start, end = exact + 0.5, count + 0.5
    if abs(skew - 1) < 1e-9:
        return total + log(end / start)
    return total + float(end ** (1 - skew) - start ** (1 - skew)) / (1 - skew)


@lru_cache(maxsize=1024)
def combined(first: Shares, second: Shares) -> Shares:
    """The shares of the pairs of two independent fields' values."""
    pairs = (a * b for rank, a in enumerate(first, 1) for b in second[: BUSIEST // rank])
    return tuple(sorted(pairs, reverse=True)[:BUSIEST])


def implied_spreads(populations: Iterable[Population]) -> dict[str, Spread]:
    """A field that tells an entity's items apart has as many values as there are such items."""
    spreads = {}
    # Where entities disagree, the fewest values stand, since those make the hottest keys.
    for population in sorted(populations, key=lambda each: -each.count):
        entity = population.entity
        for fields in (entity.primary.fields, *(t.fields for t in entity.unique.values())):
            if len(fields) == 1 and population.count:
                spreads[fields[0]] = Spread(distinct=population.count)
    return spreads


def enumerated(entity: EntityDesign, field: str) -> Spread | None:
    options = entity.codec.fields[field].as_member.shape.present.options
    return Spread(distinct=len(options)) if options else None


class Flow(NamedTuple):
    """One touch of one call, at the peak."""

    call: str
    per_second: float
    touch: Touch
    spreads: Mapping[str, Spread]
    items: int  # of the touched entity


def forecast(design: Design, flows: Sequence[Flow], requests_per_second: float) -> Heat:
    """Raises TrafficProblem for a partition key whose spread is not known."""
    families: dict[tuple[str | None, Any], list[_Load]] = defaultdict(list)
    mistakes = Mistakes()
    for flow in (each for each in flows if each.per_second):
        load = _Load(design, flow, mistakes)
        families[load.index.name, load.family].append(load)
    mistakes.raise_any()
    rows = [_row(design, loads, requests_per_second) for loads in families.values()]
    rows.sort(key=lambda row: -row.saturation)
    return Heat("traffic", requests_per_second, tuple(rows), warnings=(*_contention(flows),))


def _contention(flows: Sequence[Flow]) -> Iterator[str]:
    """Transactions that share an item conflict long before its partition is hot."""
    rates: dict[str, dict[str, float]] = defaultdict(dict)
    for flow in (each for each in flows if each.touch.contends):
        known = [flow.spreads.get(name) for name in flow.touch.entity.primary.fields]
        share = prod(shares_of(spread)[0] if spread else 0 for spread in known)
        rate = flow.per_second * max(share, 1 / max(flow.items, 1))
        rates[flow.touch.entity.label][flow.call] = rate
    for label, calls in rates.items():
        if (rate := sum(calls.values())) > CONTENDED:
            yield (
                f"The busiest {label} is in {rate:,.0f} transactions a second, of {listed(calls)}. "
                f"They conflict from about {CONTENDED}: write its children in batches, or give "
                "their relation enforced=False."
            )


def _row(design: Design, loads: list["_Load"], requests_per_second: float) -> HeatRow:
    by_rank = [load.by_rank() for load in loads]
    keys = []
    for rank in RANKS:
        if present := [each[rank - 1] for each in by_rank if rank <= len(each)]:
            read, write = (sum(side) for side in zip(*present, strict=True))
            keys.append(KeyLoad(rank, None, read, write, saturation(read, write)))
    row = heat.heat_row(
        design,
        loads[0].index,
        list(dict.fromkeys(load.text for load in loads)),
        keys,
        [load.demand() for load in loads],
        max(load.shards for load in loads),
        requests_per_second,
    )
    if row.cure and loads[0].is_of_members:
        advice = "Member items have no shards. Give the pattern a by= field with more values."
        return replace(row, cure=Cure(None, None, advice))
    return row


class _Load:
    """A flow on the keys of its template."""

    def __init__(self, design: Design, flow: Flow, mistakes: Mistakes) -> None:
        touch, entity = flow.touch, flow.touch.entity
        self._flow = flow
        self.index: IndexDesign = partition_home(design, touch.index_design)
        self._key = entity.keys[self.index.name] if touch.guard is None else None
        self.is_of_members = touch.guard in entity.member_rules and self.index.name is None
        if self.is_of_members:
            self._key = entity.member_rules[str(touch.guard)].key
        self.shards, self._field = 1, None
        if self._key is None:
            self.family: Any = touch.guard
            self.text = guard_prefix(str(touch.guard)) + "…"
            self._shares = shares_of(Spread(distinct=max(flow.items, 1)))
            return
        templates = self._key.partition
        self.family = tuple(template.outline or template.type for template in templates)
        self.text = ", ".join(template.source for template in templates)
        fixed = dict.fromkeys(name for template in templates for name in template.used_fields)
        slots = shard_slots(self._key)
        self.shards = prod(slot.shards or 1 for slot in slots)
        named = touch.query.by if touch.query else ()
        self._field = min((slot.field for slot in slots), key=named.__contains__, default=None)
        # Calls go to the current time bucket, or to the few that a query's range covers.
        buckets = shares_of(Spread(distinct=touch.query.buckets)) if touch.query else ONE_VALUE
        tables = self._shares_of_tables(design, fixed.keys())
        self._shares = combined(buckets, tables)
        for field in fixed:
            with mistakes.noting():
                self._shares = combined(self._shares, self._shares_of(field))

    def _shares_of_tables(self, design: Design, fixed: Set[str]) -> Shares:
        """With sharding, a key is a partition in each table that its calls reach."""
        touch, count = self._flow.touch, table_count(design)
        if touch.query:
            return shares_of(Spread(distinct=touch.query.tables))
        if touch.entity.reference:
            return shares_of(Spread(distinct=count)) if touch.write else ONE_VALUE
        if design.sharding is None or fixed >= {*design.sharding.fields}:
            return ONE_VALUE
        known = self._flow.spreads
        whole = prod(shares_of(known[f])[0] for f in design.sharding.fields if f in known)
        each = (1 - whole) / count
        return (whole + each, *[each] * min(count - 1, BUSIEST))

    def _shares_of(self, field: str) -> Shares:
        entity = self._flow.touch.entity
        spread = self._flow.spreads.get(field) or enumerated(entity, field)
        admitted = self._key.when.get(field) if self._key else None
        if admitted and (spread is None or spread.distinct > len(admitted)):
            # A sparse index holds only some of the values, which then share all of its load.
            most = max(1 / len(admitted), shares_of(spread)[0] if spread else 0)
            spread = Spread(distinct=len(admitted), hottest=most)
        if spread is None and self._key and field == self._last_of_id(self._key):
            others = (self._flow.spreads.get(name) for name in entity.primary.fields)
            spread = Spread(
                distinct=max(self._flow.items // prod(s.distinct for s in others if s), 1)
            )
        if spread is None:
            raise TrafficProblem(
                f"keys.{field}",
                f"this is required, since {self._flow.call} loads the partitions {self.text}. "
                f"Under [keys], add such as: {field} = {{ distinct = 1000, hottest = 0.05 }}",
            )
        return shares_of(spread)

    def _last_of_id(self, key: KeyDesign) -> str | None:
        """Where each item has a partition of its own, the field that tells it from its siblings."""
        ids = self._flow.touch.entity.primary.fields
        fixed = {name for template in key.partition for name in template.used_fields}
        return ids[-1] if ids and fixed.issuperset(ids) else None

    def _on_shards(self, share: float, shards: int, field: str | None) -> tuple[float, float]:
        """Of one call's units, the part on the busiest shard of a key, and on each other."""
        touch = self._flow.touch
        if field is None:
            return share, share
        if touch.query and field not in touch.query.by:
            # Fewer items in each shard do not always mean fewer units.
            each = share * touch.query.units(shards) / touch.read / shards
            return each, each
        # All the calls with one value go to one shard.
        spread = self._flow.spreads.get(field) or enumerated(touch.entity, field)
        whole = min(share, shares_of(spread)[0]) if spread else 0
        each = (share - whole) / shards
        scale = touch.query.units(1) / touch.read if touch.query else 1
        return (whole + each) * scale, each * scale

    def _units(self, share: float) -> tuple[float, float]:
        flow = self._flow
        return flow.per_second * share * flow.touch.read, flow.per_second * share * flow.touch.write

    def by_rank(self) -> list[tuple[float, float]]:
        shares: list[float] = []
        for rank, share in enumerate(self._shares):
            first, other = self._on_shards(share, self.shards, self._field)
            if rank:
                first = other = (first + other * (self.shards - 1)) / self.shards
            shares += [first, *[other] * min(self.shards - 1, BUSIEST // (rank + 1))]
        return [self._units(share) for share in sorted(shares, reverse=True)[:BUSIEST]]

    def demand(self) -> Demand:
        def load(shards: int, field: str | None) -> tuple[float, float]:
            return self._units(self._on_shards(self._shares[0], shards, field)[0])

        entity = None if self._flow.touch.guard else self._flow.touch.entity
        return Demand(self._flow.call, entity, self._field, load)

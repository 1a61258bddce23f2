"""From a design and its traffic to units, storage, cost and heat."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, Literal, NamedTuple

from singletable.capacity import cost
from singletable.capacity.calls import read_usage, write_usage
from singletable.capacity.cost import Bill, IndexLoad
from singletable.capacity.forecast import Flow, forecast, implied_spreads
from singletable.capacity.heat import Heat
from singletable.capacity.sizes import Population, Populations
from singletable.capacity.traffic import (
    Mistakes,
    Spread,
    Traffic,
    TrafficCall,
    TrafficProblem,
    problems_in,
    read_traffic,
)
from singletable.capacity.units import Usage, copies, table_count
from singletable.codec.wire import Item
from singletable.compiler.design import Design, EntityDesign, IndexDesign
from singletable.compiler.findings import nearest
from singletable.compiler.hot_keys import partition_home

STORAGE_OVERHEAD = 100  # bytes that DynamoDB bills beside each item and each index entry


@dataclass(frozen=True)
class CallLoad:
    """`requests` and units are those of one call."""

    name: str
    kind: Literal["read", "write"]
    summary: str
    per_second: float
    requests: int
    read_units: float
    write_units: float
    units_by_index: dict[str, float]
    on_demand_cost: float  # dollars a month


@dataclass(frozen=True)
class EntitySize:
    name: str
    count: int
    bytes: int
    bytes_source: Literal["given", "sample", "guessed"]
    stored_bytes: int  # with index entries, guards and overhead


@dataclass(frozen=True)
class Estimate:
    calls_per_second: float
    requests_per_second: float
    read_units: float
    write_units: float
    stored_bytes: int
    peak: float
    utilization: float
    regions: int
    tables: int
    calls: tuple[CallLoad, ...]
    indexes: tuple[IndexLoad, ...]
    entities: tuple[EntitySize, ...]
    uncounted: tuple[str, ...]  # entities and patterns that the traffic file leaves out
    on_demand: Bill
    provisioned: Bill
    prices: dict[str, Any]
    heat: Heat


class _Rated(NamedTuple):
    name: str
    kind: Literal["read", "write"]
    call: TrafficCall
    per_second: float
    usage: Usage


def estimate_file(design: Design, path: Path, sample: Iterable[Item] = ()) -> Estimate:
    """The sample gives the sizes that the file does not. Raises TrafficError."""
    with problems_in(path):
        return estimate_of(design, read_traffic(path), sample)


def estimate_of(design: Design, traffic: Traffic, sample: Iterable[Item] = ()) -> Estimate:
    """What the traffic costs on the design. Raises TrafficProblem, with every mistake found."""
    mistakes = Mistakes()
    census = Populations(design, traffic, sample, mistakes)
    rated = _rated(design, traffic, census, mistakes)
    flows = _flows(design, traffic, census, rated, mistakes)
    mistakes.raise_any()
    if not (rated or census.populations):
        raise TrafficProblem(
            "items", "the file is empty; it needs [items], and [reads] or [writes]"
        )
    billed = [design.primary, *(index for index in design.indexes.values() if index.is_global)]
    loads = [_index_load(design, traffic, census, rated, index) for index in billed]
    requests = sum(each.per_second * each.usage.requests for each in rated)
    prices = traffic.prices.model_dump(exclude={"region", "date"})
    return Estimate(
        calls_per_second=sum(each.per_second for each in rated),
        requests_per_second=requests,
        read_units=sum(load.read_units for load in loads),
        write_units=sum(load.write_units for load in loads),
        stored_bytes=sum(load.bytes for load in loads),
        peak=traffic.peak,
        utilization=traffic.utilization,
        regions=cost.regions(design),
        tables=table_count(design),
        calls=tuple(_call_load(design, traffic, each) for each in rated),
        indexes=tuple(loads),
        entities=tuple(_entity_size(design, each) for each in census.populations.values()),
        uncounted=_uncounted(design, census, rated),
        on_demand=cost.on_demand_bill(design, traffic.prices, loads),
        provisioned=cost.provisioned_bill(design, traffic.prices, loads),
        prices={"source": cost.price_source(traffic.prices), **prices},
        heat=forecast(design, flows, requests * traffic.peak),
    )


def _rated(
    design: Design, traffic: Traffic, census: Populations, mistakes: Mistakes
) -> list[_Rated]:
    rated = []
    for name, call in traffic.reads.items():
        with mistakes.noting():
            usage = read_usage(design, census, name, call)
            rated.append(_Rated(name, "read", call, call.per_second * traffic.scale, usage))
    for name, call in traffic.writes.items():
        with mistakes.noting():
            usage = write_usage(design, census, name, call)
            rated.append(_Rated(name, "write", call, call.per_second * traffic.scale, usage))
    return rated


def _uncounted(design: Design, census: Populations, rated: list[_Rated]) -> tuple[str, ...]:
    queried = {each.call.pattern or each.name for each in rated if each.usage.touches[0].query}
    entities = (each.label for each in design.entities.values())
    patterns = (n for n, plan in design.plans.items() if not (plan.is_implied or n in queried))
    return *(label for label in entities if label not in census.populations), *patterns


def _call_load(design: Design, traffic: Traffic, rated: _Rated) -> CallLoad:
    touches = rated.usage.touches
    read, write = sum(touch.read for touch in touches), sum(touch.write for touch in touches)
    by_index: dict[str, float] = {}
    for touch in touches:
        label = touch.index_design.label
        by_index[label] = by_index.get(label, 0) + touch.read + touch.write
    dollars = sum(cost.on_demand_units(design, traffic.prices, read, write)) * rated.per_second
    return CallLoad(
        rated.name,
        rated.kind,
        rated.usage.summary,
        rated.per_second,
        rated.usage.requests,
        read,
        write,
        by_index,
        round(dollars, 2),
    )


def _index_load(
    design: Design, traffic: Traffic, census: Populations, rated: list[_Rated], index: IndexDesign
) -> IndexLoad:
    here = [
        (each.per_second, touch)
        for each in rated
        for touch in each.usage.touches
        if partition_home(design, touch.index_design).name == index.name
    ]
    read = sum(rate * touch.read for rate, touch in here)
    write = sum(rate * touch.write for rate, touch in here)
    members = [index, *(i for i in design.indexes.values() if i.local and index.name is None)]
    stored = [
        _stored(design, each, member) for each in census.populations.values() for member in members
    ]
    declared = index.capacity or design.settings.capacity

    def provisioned(units: float) -> int:
        return max(1, ceil(round(units * traffic.peak / traffic.utilization, 6)))

    return IndexLoad(
        index.label,
        read,
        write,
        provisioned(read),
        provisioned(write),
        declared.read * table_count(design) if declared else None,
        declared.write * table_count(design) if declared else None,
        sum(_stored(design, each, index)[0] for each in census.populations.values()),
        sum(size for _, size in stored),
    )


def _stored(design: Design, population: Population, index: IndexDesign) -> tuple[int, int]:
    """The items and bytes of an entity and its derived items in one index."""
    count = round(population.count_in(index)) * copies(design, population.entity)
    groups = [(count, population.bytes_in(index))]
    for rule in population.entity.rule_names:
        if size := population.guard_bytes(rule, index):
            groups.append((round(population.count * population.derived_count(rule)), size))
    return sum(n for n, _ in groups), sum(n * (size + STORAGE_OVERHEAD) for n, size in groups)


def _entity_size(design: Design, population: Population) -> EntitySize:
    indexes = design.all_indexes
    return EntitySize(
        population.entity.label,
        population.count,
        population.bytes,
        population.source,
        sum(_stored(design, population, index)[1] for index in indexes),
    )


def _flows(
    design: Design, traffic: Traffic, census: Populations, rated: list[_Rated], mistakes: Mistakes
) -> list[Flow]:
    def checked(
        spreads: Mapping[str, Spread], at: str, entities: Iterable[EntityDesign], whose: str
    ) -> Mapping[str, Spread]:
        keys = (
            k for e in entities for k in (*e.keys.values(), *(m.key for m in e.members.values()))
        )
        fields = dict.fromkeys(name for key in keys for name in key.fields)
        for name in (name for name in spreads if name not in fields):
            with mistakes.noting():
                reason = f"no {whose} has this field. {nearest(name, fields)}"
                raise TrafficProblem(f"{at}.{name}", reason)
        return spreads

    implied = implied_spreads(census.populations.values())
    shared = checked(traffic.keys, "keys", design.entities.values(), "key")
    flows = []
    for each in rated:
        at, used = f"{each.kind}s.{each.name}.keys", (touch.entity for touch in each.usage.touches)
        given = {**shared, **checked(each.call.keys, at, used, "key of this call's entities")}
        for touch in each.usage.touches:
            own = census.populations[touch.entity.label]
            spreads = {**implied, **implied_spreads([own]), **given}
            flows.append(Flow(each.name, each.per_second * traffic.peak, touch, spreads, own.count))
    return flows

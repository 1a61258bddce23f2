"""Finds sample items whose keys are not the design's, as in a dump from before a migration."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from singletable.codec.wire import Item, comparable
from singletable.compiler.design import Design, IndexDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidKey
from singletable.runtime import EntityItems, known_entity


def stale_key_warnings(design: Design, sample: Iterable[Item]) -> list[str]:
    """One for each index in which the design would put an item elsewhere, or not at all."""
    entities = {name: EntityItems(design, entity) for name, entity in design.entities.items()}
    counts: dict[str | None, Counter[str]] = defaultdict(Counter)
    for item in sample:
        entity = known_entity(design, item)
        if entity is None:
            continue
        wanted = _rekeyed(entities[entity.name], item)
        for index in design.all_indexes:
            if _key_in(index, item) != _key_in(index, wanted):
                counts[index.name][entity.label] += 1
    return [
        f"The keys of {listed(f'{n:,} {label}' for label, n in counts[index.name].items())} in "
        f"{index.label} are not those that this design gives, so a pattern may miss those items. "
        "If the sample is older than the design, migrate its table and dump it again."
        for index in design.all_indexes
        if index.name in counts
    ]


def _rekeyed(items: EntityItems, item: Item) -> Item:
    """The item with the keys that its fields give; as it is if they give none."""
    inputs = {name for key in items.entity.keys.values() for name in key.inputs}
    values = items.decoder.valid_values(item, inputs)
    if values.keys() != inputs:
        return item
    try:
        keys = items.keys.primary(values) | items.keys.indexed(items.keys.secondary, values)
    except InvalidKey:
        return item
    made = items.hidden - {items.design.type_attribute, items.design.ttl_attribute}
    return {name: wire for name, wire in item.items() if name not in made} | keys


def _key_in(index: IndexDesign, item: Item) -> list[Any] | None:
    return [comparable(item[name]) for name, _ in index.attributes] if index.holds(item) else None

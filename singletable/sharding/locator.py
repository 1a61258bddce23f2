"""Which shard a key, or a stored item, belongs to."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

from singletable.codec.shape import MISMATCH
from singletable.codec.shard_key import ShardKeyCodec, ordered, shard_text
from singletable.codec.slot import shard_of
from singletable.codec.wire import Item, Unstorable
from singletable.compiler.design import Bounds, Design, EntityDesign
from singletable.compiler.sharding.compile import key_readers
from singletable.compiler.sharding.design import ShardingDesign, in_region
from singletable.errors import InvalidItem, InvalidKey
from singletable.runtime import classify
from singletable.sharding.shard_map import REFERENCES, ShardMap


class Locator:
    """Works out shards from field values, by the sharding's strategy and the shard map."""

    def __init__(self, design: Design, sharding: ShardingDesign) -> None:
        self._design = design
        self._sharding = sharding
        self._fields = frozenset(sharding.fields)
        lowered = frozenset(name for key in sharding.keys for name in key.lowered)
        self._readers = {
            entity.name: [
                (attribute, template)
                for attribute, template in key_readers(entity, lowered).items()
                if not self._fields.isdisjoint(template.lossless_fields)
            ]
            for entity in design.entities.values()
            if not entity.reference
        }

    def shard(self, shard_map: ShardMap, values: Mapping[str, Any]) -> str:
        """Raises InvalidKey."""
        return in_region(self._region(shard_map, values), self._inner(shard_map, values))

    def candidates(
        self, shard_map: ShardMap, values: Mapping[str, Any], bounds: Bounds
    ) -> list[str]:
        """The shards that may hold items with these values, which may be only part of a key."""
        sharding = self._sharding

        def given(key: ShardKeyCodec | None) -> bool:
            return key is None or all(name in values for name in key.fields)

        regions: list[str | None] = [*dict.fromkeys(shard_map.regions.values())]
        if given(sharding.region_key):
            regions = [self._region(shard_map, values)]
        if given(sharding.key):
            names = [self._inner(shard_map, values)]
        else:
            names = self._within(sharding.shard_names(shard_map.lookup), bounds)
        return [in_region(region, name) for region in regions for name in names]

    def shard_of_item(
        self, shard_map: ShardMap, item: Item, entity: EntityDesign | None = None
    ) -> str | None:
        """None for an item that the model cannot place. A derived item goes with its owner."""
        try:
            if entity is None:
                found = classify(self._design, item)
                if found.origin and found.origin.owner:
                    found = classify(self._design, item := found.origin.owner)
                entity = found.entity
            if entity is None:
                return None
            if entity.reference:
                return REFERENCES
            return self.shard(shard_map, self._values_in(entity, item))
        except (KeyError, InvalidItem, InvalidKey):
            return None

    def _values_in(self, entity: EntityDesign, item: Item) -> Mapping[str, Any]:
        values: dict[str, Any] = {}
        for attribute, template in self._readers[entity.name]:
            values.update(template.parse(item[attribute]) or ())
        for name in self._fields - values.keys():
            # The key is of an earlier design, and waits for a migration.
            field = entity.codec.fields[name]
            try:
                values[name] = entity.codec.rules((name,)).validate(
                    field.shape.decode(item[field.attribute]), stored=True
                )
            except MISMATCH:
                raise KeyError(name) from None
        return values

    def _region(self, shard_map: ShardMap, values: Mapping[str, Any]) -> str | None:
        key = self._sharding.region_key
        if key is None:
            return None
        text = _text(key, values)
        if text not in shard_map.regions:
            raise _unlisted("region", key, text)
        return shard_map.regions[text]

    def _inner(self, shard_map: ShardMap, values: Mapping[str, Any]) -> str:
        sharding = self._sharding
        if (key := sharding.key) is None:
            return ""
        if sharding.strategy == "range":
            return str(self._range_of(key, values))
        text = _text(key, values)
        if sharding.strategy == "hash":
            return str(shard_of(text, sharding.hashed))
        if text in shard_map.lookup:
            return shard_map.lookup[text]
        if not sharding.hashed:
            raise _unlisted("shard", key, text)
        return sharding.shared_shard(text)

    def _range_of(self, key: ShardKeyCodec, values: Mapping[str, Any]) -> int:
        try:
            return bisect_right(self._sharding.bounds, ordered(key.value(values)))
        except Unstorable as fault:
            raise _unusable(key, fault.reason) from fault.__cause__
        except TypeError as error:
            raise _unusable(key, f"it cannot be compared with the bounds: {error}") from None

    def _within(self, names: list[str], bounds: Bounds) -> list[str]:
        first, last, key = 0, len(names) - 1, self._sharding.key
        for operator, value in bounds:
            assert key is not None
            if operator in ("gt", "gte"):
                first = max(first, self._range_of(key, {key.fields[0]: value}))
            elif operator in ("lt", "lte"):
                last = min(last, self._range_of(key, {key.fields[0]: value}))
        return names[first : last + 1]


def _text(key: ShardKeyCodec, values: Mapping[str, Any]) -> str:
    try:
        return shard_text(key.value(values))
    except Unstorable as fault:
        raise _unusable(key, fault.reason) from fault.__cause__


def _unusable(key: ShardKeyCodec, reason: str) -> InvalidKey:
    return InvalidKey(f"the shard key {key} has no value for this item: {reason}")


def _unlisted(place: str, key: ShardKeyCodec, text: str) -> InvalidKey:
    return InvalidKey(
        f"the shard map has no {place} for {key} = {text!r}. Add it to the model, and run "
        "`singletable shards --init`"
    )

"""An entity's earlier revisions. No item says which one wrote it, so it is read by them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from singletable.admin.repair.expected import outlives
from singletable.codec.records import key_only_attribute
from singletable.codec.shape import MISMATCH, Unreadable
from singletable.codec.template import Template
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import Item, Unstorable, Wire, key_text, same
from singletable.compiler.design import Design
from singletable.formats.lock.former_entities import FormerEntity
from singletable.runtime import DerivedItem, Guard


class Past:
    """Reads an item as each of its entity's `formers`, the oldest first, would have."""

    def __init__(self, design: Design, formers: Sequence[FormerEntity]) -> None:
        self._design = design
        self.formers = formers
        self.attributes = {name for each in formers for name in each.record.attributes}
        # What those models wrote besides their fields.
        self.derived = {name for each in formers for name in each.derived} - self.attributes
        fields = (field for each in formers for field in each.locked.fields.items())
        self.key_only = {key_only_attribute(name) for name, field in fields if field.key_only}
        names: dict[str, set[str]] = defaultdict(set)
        for locked in (each.locked for each in formers):
            for field in locked.fields:
                names[field].add(locked.attribute(field))
        # The same field may have meant dollars under one name, and cents under another.
        self._sole_names = {field: min(some) for field, some in names.items() if len(some) == 1}
        self.rules = {name for each in formers for name in (*each.unique, *each.locked.members)}
        self.ttl_attributes = {each.ttl_attribute for each in formers if each.ttl_attribute}

    def attribute_values(self, item: Item) -> dict[str, Any]:
        """Its attributes but for keys and type, each with the type that a revision gave it."""
        hidden = (self._design.hidden_attributes | self.derived) - self.ttl_attributes
        unknown = item.keys() - self.attributes - hidden
        values = {name: UNTYPED.decode(item[name]) for name in sorted(unknown)}
        for former in self.formers:
            own = {n: wire for n, wire in item.items() if n in former.record.attributes}
            decoded = former.record.decode({"M": own})
            values = merged(values, {former.locked.attribute(n): v for n, v in decoded.items()})
        return values

    def named(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Attributes by their stored names, and by that of a field which has had no other."""
        aliases = {
            field: values[name] for field, name in self._sole_names.items() if name in values
        }
        return aliases | {n: value for n, value in values.items() if n not in self.key_only}

    def attributes_named(self, names: Iterable[str]) -> set[str]:
        """Those that `named` gives these names."""
        return {each for name in names for each in (name, self._sole_names.get(name, name))}

    def defaults(self, item: Item) -> dict[str, Any]:
        """Those of the revisions that explain the item best, with the earliest one's winning."""
        fits = {each: len(each.record.attributes & item.keys()) for each in self.formers}
        best = (each for each in reversed(self.formers) if fits[each] == max(fits.values()))
        return {name: value for each in best for name, value in each.values({}).items()}

    def in_keys(self, stored: Item) -> Iterator[tuple[FormerEntity, str, str, Wire]]:
        """Each revision, attribute, field and value where a key may be a field's only record."""
        for former in reversed(self.formers):
            for attribute, template in former.templates.items():
                fields = [former.record.fields[name] for name in template.lossless_fields]
                lacking = [field for field in fields if field.attribute not in stored]
                parsed = (
                    template.parse(stored[attribute]) if lacking and attribute in stored else None
                )
                if parsed and not self.explains(stored, attribute):
                    for field in lacking:
                        yield former, attribute, field.name, field.shape.encode(parsed[field.name])

    def with_key_fields(self, stored: Item) -> Item:
        """With an attribute for each former field that only a key holds."""
        found = self.in_keys(stored)
        return {each.locked.attribute(field): wire for each, _, field, wire in found} | stored

    def explains(self, stored: Item, attribute: str) -> bool:
        """Whether some revision makes this very key out of the item's attributes."""
        return any(
            gives(each.templates[attribute], each.record.decode({"M": stored}), stored[attribute])
            for each in self.formers
            if attribute in each.templates
        )

    def guards(self, item: Item) -> list[Guard]:
        """Those that any of the revisions would have given the item."""
        key, found = self._design.key_of(item), list[Guard]()
        for former in (each for each in self.formers if each.unique):
            values = former.values(item)
            expiry = {name: item[name] for name in item.keys() & {former.ttl_attribute}}
            for rule in former.unique.values():
                # A value that the old template cannot take never had a guard.
                with suppress(Unstorable, AttributeError, *MISMATCH):
                    found += filter(None, [Guard.of(rule, key, values, expiry)])
        return found

    def expired_by(self, item: Item, now: float) -> set[str]:
        """The TTL attributes whose time has passed, as has that of the field they were kept for."""
        return {
            name
            for former in self.formers
            if (name := former.ttl_attribute) and self._design.has_passed(item, now, name)
            if not outlives(former.values(item).get(str(former.locked.ttl)), now)
        }


def gives(template: Template, values: Mapping[str, Any], key: Wire) -> bool:
    """Whether the template makes this key. Old values may be such that it makes none."""
    with suppress(Unstorable, AttributeError, *MISMATCH):
        return same({template.type: template.render(values)}, key)
    return False


def releases(former: Iterable[DerivedItem], kept: Collection[DerivedItem]) -> list[DerivedItem]:
    """Of the derived items that an item may have, those that are not `kept`."""
    held = {key_text(each.key): each for each in former}
    return [item for item in held.values() if all(item.key != each.key for each in kept)]


def merged(older: Any, newer: Any) -> Any:
    """Two readings of one value. Each may have left out members that the other declares."""
    if isinstance(older, dict) and isinstance(newer, dict):
        return older | {name: merged(older.get(name), value) for name, value in newer.items()}
    if isinstance(older, list) and isinstance(newer, list) and len(older) == len(newer):
        return list(map(merged, older, newer))
    return older if isinstance(newer, Unreadable) else newer

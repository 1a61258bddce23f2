"""An entity's earlier revisions. No item says which one wrote it, so it is read by them all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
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
    """`formers` are in order, the oldest first."""

    def __init__(self, design: Design, formers: Sequence[FormerEntity]) -> None:
        self._design = design
        self.formers = formers
        self.attributes = {name for each in formers for name in each.record.attributes}
        # What those models wrote besides their fields.
        self.derived = {name for each in formers for name in each.derived} - self.attributes
        fields = (field for each in formers for field in each.locked.fields.items())
        self.key_only = {key_only_attribute(name) for name, field in fields if field.key_only}
        self.rules = {name for each in formers for name in each.unique}

    def values(self, item: Item) -> dict[str, Any]:
        """What a user's function is given: former fields by name, and any other attribute."""
        hidden = self._design.hidden_attributes | self.derived
        visible = {n: w for n, w in item.items() if n in self.attributes or n not in hidden}
        values = {
            n: UNTYPED.decode(wire) for n, wire in visible.items() if n not in self.attributes
        }
        for former in self.formers:
            own = {n: wire for n, wire in visible.items() if n in former.record.attributes}
            values = _merged(values, former.record.decode({"M": own}))
        # Only the revisions that explain the item best lend it their defaults.
        fits = {each: len(each.record.attributes & item.keys()) for each in self.formers}
        for former in (each for each in self.formers if fits[each] == max(fits.values())):
            values = former.values({}) | values
        return values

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

    def explains(self, stored: Item, attribute: str) -> bool:
        """Whether some revision makes this very key out of the item's attributes."""
        return any(
            gives(each.templates[attribute], each.record.decode({"M": stored}), stored[attribute])
            for each in self.formers
            if attribute in each.templates
        )

    def guards(self, item: Item) -> list[list[Guard]]:
        """For each revision, those that it would have given the item."""
        key = self._design.key_of(item)
        found: list[list[Guard]] = []
        for former in self.formers:
            values = former.values(item) if former.unique else {}
            expiry = {name: item[name] for name in item.keys() & {former.ttl_attribute}}
            found.append([])
            for rule in former.unique.values():
                # A value that the old template cannot take never had a guard.
                with suppress(Unstorable, AttributeError, *MISMATCH):
                    found[-1] += filter(None, [Guard.of(rule, key, values, expiry)])
        return found

    def has_expired(self, item: Item, now: float) -> bool:
        """By the TTL attribute, and by a field that some revision kept it for."""
        return self._design.has_passed(item, now) and any(
            not outlives(former.values(item).get(str(former.locked.ttl)), now)
            for former in self.formers
            if former.ttl_attribute == self._design.ttl_attribute
        )


def gives(template: Template, values: Mapping[str, Any], key: Wire) -> bool:
    """Whether the template makes this key. Old values may be such that it makes none."""
    with suppress(Unstorable, AttributeError, *MISMATCH):
        return same({template.type: template.render(values)}, key)
    return False


def releases(former: Sequence[Sequence[Guard]], kept: Collection[DerivedItem]) -> list[Guard]:
    """Of each revision's guards for an item, those that are not `kept`."""
    held = {key_text(guard.key): guard for guards in former for guard in guards}
    return [guard for guard in held.values() if all(guard.key != each.key for each in kept)]


def _merged(older: Any, newer: Any) -> Any:
    """Two readings of one value. Each may have left out members that the other declares."""
    if isinstance(older, dict) and isinstance(newer, dict):
        return older | {name: _merged(older.get(name), value) for name, value in newer.items()}
    if isinstance(older, list) and isinstance(newer, list) and len(older) == len(newer):
        return list(map(_merged, older, newer))
    return older if isinstance(newer, Unreadable) else newer

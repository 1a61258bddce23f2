"""Sample items, as the table and each index arrange them."""

import re
from base64 import b64encode
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from singletable.codec.wire import Item, Wire, comparable
from singletable.compiler.design import Design, IndexDesign
from singletable.emit.report.masks import (
    MASK,
    masked_attributes,
    masked_in_guards,
    masked_leftovers,
)
from singletable.runtime import classify, is_expired

LONGEST_VALUE = 160
GUARD, FOREIGN = -1, -2
BLANK = "\0"  # which keys escape
KeyValues = tuple[Any, ...]
Gaps = tuple[tuple[int, int, int], ...]  # an attribute's place in a key, and a span of its text


class IndexView:
    """The items that have an index's keys, by partition and then in sort key order.

    Partitions that hold only guards come last, since their keys would sort before all that the
    reader came to see.
    """

    def __init__(self, design: Design, index: IndexDesign, items: list[Item]) -> None:
        names = [attribute.name for attribute in index.attributes + design.primary.attributes]
        width = len(index.partition)
        keyed = sorted(
            (tuple(comparable(item[name])[1] for name in names), number)
            for number, item in enumerate(items)
            if all(kind in item.get(name, ()) for name, kind in index.attributes)
        )
        inhabited = {
            key[:width] for key, number in keyed if not classify(design, items[number]).is_internal
        }
        keyed.sort(key=lambda pair: pair[0][:width] not in inhabited)
        self.order = [number for _, number in keyed]  # item numbers, by position in the view
        self.sort_keys = [key[width : len(index.attributes)] for key, _ in keyed]
        self.partitions: dict[KeyValues, range] = {}
        start = 0
        for key, group in groupby(keyed, lambda pair: pair[0][:width]):
            self.partitions[key] = range(start, start + sum(1 for _ in group))
            start = self.partitions[key].stop
        self._by_gaps: dict[Gaps, dict[KeyValues, list[tuple[str, range]]]] = {}

    def like(self, key: KeyValues) -> list[tuple[str, range]]:
        """The partitions whose keys differ only where this one has BLANK, and their text there."""
        gaps = tuple(
            (place, *found.span())
            for place, part in enumerate(key)
            if isinstance(part, str)
            for found in re.finditer(f"{BLANK}+", part)
        )
        if gaps not in self._by_gaps:
            alike = self._by_gaps[gaps] = {}
            for other, positions in self.partitions.items():
                parts = list(other)
                for place, start, end in gaps:
                    text = parts[place]
                    parts[place] = text[:start] + BLANK * len(text[start:end]) + text[end:]
                texts = dict.fromkeys(other[place][start:end] for place, start, end in gaps)
                alike.setdefault(tuple(parts), []).append(("#".join(texts), positions))
        return self._by_gaps[gaps].get(key, [])


class ReportSample:
    """Of two items with one primary key, the later stands, as it would in the table."""

    def __init__(self, design: Design, items: Iterable[Item], now: datetime | None = None) -> None:
        self._design = design
        self.items = list({design.identity(item): item for item in items}.values())
        self.entities = [classify(design, item).entity for item in self.items]
        now = now or datetime.now(UTC)
        self.expired = {
            number
            for number, item in enumerate(self.items)
            if is_expired(design, item, now.timestamp())
        }
        # Without an expiry the time is left out, so that the page does not change with it.
        expiring = any(design.expiry_of(item) is not None for item in self.items)
        self.judged_at = now.replace(microsecond=0) if expiring else None
        indexes = design.all_indexes
        self.views = {index.name: IndexView(design, index, self.items) for index in indexes}

    def as_json(self) -> dict[str, Any]:
        """An item is its entity's number, then an attribute's number and its text for each."""
        design = self._design
        kinds = {name: number for number, name in enumerate(design.entities)}
        entities = design.entities
        secrets = {name: masked_attributes(design, entity) for name, entity in entities.items()}
        every_secret = set().union(*secrets.values(), *map(masked_in_guards, entities.values()))
        keys = design.key_attributes
        attributes = {name: number for number, name in enumerate(keys)}
        items = []
        for item, entity in zip(self.items, self.entities, strict=True):
            other = GUARD if classify(design, item).is_internal else FOREIGN
            row: list[int | str] = [kinds[entity.name] if entity else other]
            hidden = every_secret
            if entity:
                hidden = secrets[entity.name] | masked_leftovers(design, entity, item)
            for name, wire in item.items():
                if not (entity and name == design.type_attribute and name not in keys):
                    text = MASK if name in hidden else value_text(wire)
                    whole = name in keys or len(text) <= LONGEST_VALUE
                    shown = text if whole else f"{text[:LONGEST_VALUE]}…"
                    row += (attributes.setdefault(name, len(attributes)), shown)
            items.append(row)
        return {
            "entities": [entity.label for entity in design.entities.values()],
            "derived": "guard or member" if design.has_members else "unique guard",
            "attributes": list(attributes),
            "keyAttributes": len(keys),
            "items": items,
            "expired": sorted(self.expired),
            "indexes": [self._index_json(index, attributes) for index in design.all_indexes],
        }

    def _index_json(self, index: IndexDesign, attributes: dict[str, int]) -> dict[str, Any]:
        view, design = self.views[index.name], self._design
        own = {
            name for entity in design.entities.values() for name in entity.codec.record.attributes
        }
        primary = {attribute.name for attribute in design.primary.attributes}
        # Other indexes' keys have views of their own, unless they are fields too.
        skipped = {*design.key_attributes} - own - primary | {a.name for a in index.attributes}
        return {
            # Links name an index, and one may be called "table".
            "name": f"{index.name} (index)" if index.name == design.primary.label else index.label,
            "partition": [attributes[attribute.name] for attribute in index.partition],
            "sort": [attributes[attribute.name] for attribute in index.sort],
            "shown": [
                number
                for name, number in attributes.items()
                if name not in skipped and design.projects(index, name)
            ],
            "order": view.order,
            "starts": [positions.start for positions in view.partitions.values()],
        }


def value_text(wire: Wire) -> str:
    ((tag, content),) = wire.items()
    if tag in ("S", "N"):
        return str(content)
    if tag == "B":
        return b64encode(content).decode()
    if tag == "M":
        return (
            "{" + ", ".join(f"{name}: {value_text(each)}" for name, each in content.items()) + "}"
        )
    if tag == "L":
        return "[" + ", ".join(map(value_text, content)) + "]"
    if tag in ("SS", "NS", "BS"):
        return "{" + ", ".join(sorted(value_text({tag[0]: each}) for each in content)) + "}"
    return "null" if tag == "NULL" else str(content).lower()

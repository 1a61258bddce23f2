"""What the cluster gets of an entity: its mapping, and each item's id and document."""

import json
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from pydantic import RootModel

from singletable.codec.privacy import public_part
from singletable.codec.scalars import datetime_text
from singletable.codec.shape import Shape
from singletable.codec.slot import digest
from singletable.codec.wire import Item, Path, Unstorable, as_returned
from singletable.codec.wire_json import from_plain, plain_item
from singletable.compiler.findings import nearest
from singletable.errors import InvalidItem, InvalidRequest
from singletable.runtime import EntityItems
from singletable.search.cluster import Json

# No field of a model can have these names.
ID, KEY, BACKFILL = "@id", "@key", "@backfill"
OWN_FIELDS: dict[str, Json] = {
    ID: {"type": "keyword"},  # a cluster does not sort by its own _id
    KEY: {"type": "keyword", "index": False, "doc_values": False},
    BACKFILL: {"type": "keyword"},
}
# A value beyond a type's range is left out of the index, since a refusal would hold up the stream.
KEYWORD: Json = {"type": "keyword", "ignore_above": 256}
LONG, DOUBLE, DATE = (
    {"type": name, "ignore_malformed": True} for name in ("long", "double", "date")
)
TEXT: Json = {"type": "text", "fields": {"keyword": KEYWORD}}
MAPPINGS: dict[str, Json] = {
    "str": TEXT,
    "bool": {"type": "boolean"},
    "int": LONG,
    **dict.fromkeys(["float", "decimal", "duration"], DOUBLE),
    **dict.fromkeys(["datetime", "date", "epoch_seconds"], DATE),
    **dict.fromkeys(["choice", "flag", "uuid", "time"], KEYWORD),
}


# A new index's own analyzers. The cluster's "english" has the same stems, and keeps accents.
ANALYSIS: Json = {
    "char_filter": {
        "apostrophes": {
            "type": "pattern_replace",
            "pattern": "[`\u00b4\u02bc\u2018\u2019\uff07]",
            "replacement": "'",
        },
        "accents": {"type": "pattern_replace", "pattern": "[\u0300-\u036f]", "replacement": ""},
    },
    "filter": {
        "possessive": {"type": "stemmer", "language": "possessive_english"},
        "unquoted": {"type": "pattern_replace", "pattern": "'", "replacement": ""},
    },
    "analyzer": {
        name: {
            "type": "custom",
            "char_filter": ["apostrophes", "accents"],
            "tokenizer": "standard",
            "filter": [*before, "lowercase", "asciifolding", "unquoted", *after],
        }
        for name, before, after in [
            ("default", [], []),
            ("english", ["possessive"], ["stop", "porter_stem"]),
        ]
    },
}


class Field(NamedTuple):
    path: list[str]
    member: Path  # of one value, with 0 for a position in a list
    shape: Shape  # of one value
    mapping: Json


class Documents:
    """Raises InvalidRequest for a field that cannot be indexed, or must not be."""

    def __init__(self, items: EntityItems, names: Sequence[str], analyzer: str | None) -> None:
        self._items = items
        is_list = isinstance(names, Collection) and not isinstance(names, str)
        if not (is_list and all(isinstance(name, str) for name in names)):
            raise InvalidRequest(f'fields takes a list of names, such as ["title"], not {names!r}')
        self.fields = {name: self._field(name) for name in names}
        self.text_fields = [name for name, field in self.fields.items() if field.mapping is TEXT]
        if not self.text_fields:
            raise InvalidRequest(f"fields must name a text field of {items.label} to search")
        self._refuse_private_key()
        self.mappings = OWN_FIELDS | {name: field.mapping for name, field in self.fields.items()}
        if analyzer is not None:
            self.mappings |= dict.fromkeys(self.text_fields, TEXT | {"analyzer": analyzer})

    def id_of(self, item: Item) -> str:
        """A digest, since an id has at most 512 bytes and a key up to 3,072."""
        return digest(self._key_text(item))

    def document(self, item: Item) -> Json:
        """Of an invalid item, the fields that are valid. Nothing is decrypted."""
        document: Json = {ID: self.id_of(item), KEY: self._key_text(item)}
        for name, held in self.values(item, self.fields).items():
            if values := [indexed_value(self.fields[name], each) for each in held]:
                document[name] = values[0] if len(values) == 1 else values
        return document

    def values(self, item: Item, names: Collection[str]) -> dict[str, list[Any]]:
        """What the item holds in each of these fields: no value, one, or a list's members."""
        paths = {name: self.fields[name].path for name in names}
        names, decoder = {path[0] for path in paths.values()}, self._items.decoder
        # As a field that is invalid, one that its fill cannot give is left out.
        with suppress(InvalidItem):
            item = decoder.filled(item, self._items.entity.attributes_of(names))
        stored = decoder.valid_values(item, names)
        return {name: [*values_at(stored, path)] for name, path in paths.items()}

    def key_in(self, hit: Json) -> Item | None:
        """The primary key of a hit's item. None for a placeholder."""
        text = hit.get("_source", {}).get(KEY)
        return {name: from_plain(wire) for name, wire in json.loads(text).items()} if text else None

    def _key_text(self, item: Item) -> str:
        key = as_returned({"M": self._items.design.key_of(item)})["M"]
        return json.dumps(plain_item(key), separators=(",", ":"))

    def _field(self, name: str) -> Field:
        shape, member, is_private = self._find(name)
        subject = f"{self._items.label}.{name}"
        if shape.kind == "record" and shape.fields:
            raise InvalidRequest(
                f'{subject} is a nested model: name its fields, such as "{name}.'
                f'{next(iter(shape.fields))}"'
            )
        if is_private:
            raise InvalidRequest(
                f"{subject} is secret, encrypted, or kept out of dumps or reprs, so it is never "
                "sent to a search index"
            )
        mapping = TEXT if getattr(shape, "is_single", False) else MAPPINGS.get(shape.kind)
        if mapping is None:
            raise InvalidRequest(
                f"{subject} cannot be indexed. A field must hold text, a number, a bool, a time, a "
                "UUID or an enum, or a list or set of one of those"
            )
        return Field(name.split("."), member, shape, mapping)

    def _find(self, name: str) -> tuple[Shape, Path, bool]:
        """The shape and path of one value of a field, and whether it is private."""
        record = self._items.codec.record
        shape: Shape = record
        path: list[str | int] = []
        is_encrypted = False
        for part in name.split("."):
            if part not in shape.fields:
                hint = nearest(part, shape.fields) if shape.fields else ""
                raise InvalidRequest(f'{self._items.label} has no field "{name}". {hint}'.strip())
            path.append(part)
            shape = shape.fields[part].shape
            is_encrypted |= shape.present.is_encrypted
            while (shape := shape.content).kind in ("list", "set") and shape.member:
                path.append(0)
                shape = shape.member
        return shape, tuple(path), is_encrypted or public_part(record, tuple(path))[1]

    def _refuse_private_key(self) -> None:
        """A document holds its item's key, by which a search reads the item."""
        for template in self._items.entity.primary.templates.values():
            for slot in template.slots:
                if not (slot.hashed or slot.shards) and self._find(slot.field)[-1]:
                    raise InvalidRequest(
                        f"{self._items.label} cannot be indexed: each document holds the primary "
                        f'key, and "{template}" spells out {slot.field}, which is kept out of '
                        f"dumps or reprs. Key it by {{{slot.field}:sha256}}, or by another field"
                    )


def values_at(value: Any, path: Sequence[str]) -> Iterator[Any]:
    """Each single value at a path, through any lists and root models. None is no value."""
    if isinstance(value, RootModel):
        yield from values_at(value.root, path)
    elif isinstance(value, list | set | frozenset | deque) or type(value) is tuple:
        for member in value:
            yield from values_at(member, path)
    elif value is not None and path:
        inner = value.get(path[0]) if isinstance(value, Mapping) else getattr(value, path[0], None)
        yield from values_at(inner, path[1:])
    elif value is not None:
        yield value


def plain_times(value: Any) -> Any:
    """With each time and duration in it as the index holds one. Raises Unstorable."""
    if isinstance(value, Mapping):
        return {name: plain_times(member) for name, member in value.items()}
    if isinstance(value, list | tuple | set):
        return [*map(plain_times, value)]
    if isinstance(value, time):
        return value.isoformat("microseconds")
    if isinstance(value, timedelta):
        return value.total_seconds()
    return datetime_text(value) if isinstance(value, datetime) else value


def indexed_value(field: Field, value: Any) -> Any:
    """One value as a document holds it, or None if it cannot."""
    try:
        if isinstance(value, datetime | time | timedelta):
            return plain_times(value)
        ((tag, content),) = field.shape.encode(value).items()
    except Unstorable:  # it is out of range, or a validator or a default gave another type
        return None
    if tag == "N" and field.mapping in (LONG, DOUBLE):
        return float(content) if field.mapping is DOUBLE else int(Decimal(content))
    return content if tag in ("S", "N", "BOOL") else None

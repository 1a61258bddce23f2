"""Cursors: the position of the last item returned, as URL-safe text.

The bytes are a format version, an 8-byte check, and the position as JSON. The check covers the
position, the query that it belongs to, and the templates of its keys. It finds damage and mix-ups;
it is no signature, and need not be, since a position is only ever used inside the partitions that
the call names.
"""

import hashlib
import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from singletable.codec.shape import MISMATCH
from singletable.codec.template import Template
from singletable.codec.wire import Item, Unstorable, Wire, as_returned, number_text, value_size
from singletable.codec.wire_json import from_base64, to_plain
from singletable.compiler.design import Design
from singletable.errors import InvalidCursor
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.selection import Selection
from singletable.runtime.routing import Target
from singletable.schema.keys import Attribute

VERSION = b"\x02"
WITHOUT_TEMPLATES = b"\x01"  # the version whose check does not cover them
CHECK_BYTES = 8
MOST_CHARACTERS = 64_000
DAMAGE = (*MISMATCH, Unstorable, RecursionError)
Rank = tuple[str, ...]


class Position(NamedTuple):
    """Where a page of a query ends."""

    key: Item  # the item's key attributes that the query's arguments do not fix
    rank: Rank  # which bucket and shard of the partition key it came from
    taken: int = 0  # of a query with limit(), how many items came up to here
    backward: bool = False  # the page is the one before it. Without a key, that is the last page.


START = Position({}, ("", "start"))  # before the first item


def position_attributes(selection: Selection) -> list[Attribute]:
    index = selection.plan.index_design
    fixed = {*index.partition, *index.sort[: selection.plan.fixed_sort]}
    both = (*index.sort, *selection.context.design.primary.attributes)
    return [attribute for attribute in dict.fromkeys(both) if attribute not in fixed]


def encode_cursor(selection: Selection, position: Position) -> str:
    attributes = position_attributes(selection) if position.key else []
    taken = position.taken if selection.limit is not None else 0
    fields = [_contents(attributes, position.key), position.rank, taken]
    if position.backward:
        fields.append(-1)
    return Cursors(_query(selection, VERSION)).encode(fields)


def decode_cursor(selection: Selection, cursor: str) -> Position:
    try:
        version, fields = _opened(cursor, partial(_query, selection))
        contents, rank, taken, *direction = fields
        is_an_end = not contents and (direction or tuple(rank) == START.rank)
        attributes = [] if is_an_end else position_attributes(selection)
        key = _key(selection.context.design, attributes, contents)
        ranked = len(rank) == 2 and all(isinstance(part, str) for part in rank)
        if not (ranked and type(taken) is int and taken >= 0 and direction in ([], [-1])):
            raise ValueError("not a position")
        if version == WITHOUT_TEMPLATES and not any(
            all(templates[name].parse(wire) is not None for name, wire in key.items())
            for templates in _templates(selection)
        ):
            raise ValueError("a position among other keys")
    except DAMAGE:
        raise InvalidCursor(
            f'the cursor is damaged, or is not from "{selection.plan.name}" with these arguments, '
            "this direction and the keys that it has now"
        ) from None
    return Position(key, tuple(rank), taken, bool(direction))


class ScanCursors:
    """The cursors of one entity's scan, which hold only while no shard has moved."""

    def __init__(self, items: EntityItems, targets: Sequence[Target]) -> None:
        self._design, self._label, self._count = items.design, items.label, len(targets)
        self._cursors = Cursors([items.entity.name, [sorted(each.shards) for each in targets]])

    def encode(self, table: int, item: Item) -> str:
        fields = [_contents(self._design.primary.attributes, item), table]
        return self._cursors.encode(fields)

    def decode(self, cursor: str) -> tuple[int, Item]:
        """The table's position among the targets, and the key to go on from."""
        try:
            contents, table = self._cursors.decode(cursor)
            key = _key(self._design, self._design.primary.attributes, contents)
            return range(self._count).index(table), key
        except DAMAGE:
            moved = ", or a shard has moved since" if self._design.sharding else ""
            raise InvalidCursor(
                f"the cursor is damaged, or is not from a scan of {self._label}{moved}"
            ) from None


class Cursors:
    """Texts that hold a position, and open only for the same `subject`."""

    def __init__(self, subject: list[Any]) -> None:
        self._subject = subject

    def encode(self, fields: list[Any]) -> str:
        """The cursor that holds these."""
        return _text(self._subject, VERSION, _payload(fields))

    def decode(self, cursor: str) -> Any:
        """What the cursor holds; None if it is damaged, or another subject's."""
        try:
            return _opened(cursor, lambda version: self._subject)[1]
        except DAMAGE:
            return None


def _contents(attributes: Sequence[Attribute], item: Item) -> list[str]:
    return [to_plain(item[name])[kind] for name, kind in attributes]


def _payload(fields: list[Any]) -> bytes:
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False).encode()


def _opened(cursor: str, subject: Callable[[bytes], list[Any]]) -> tuple[bytes, Any]:
    """Its version and its fields. Raises one of DAMAGE."""
    if len(cursor) > MOST_CHARACTERS:
        raise ValueError("too long")
    content = urlsafe_b64decode(cursor + "==")
    version, payload = content[:1], content[1 + CHECK_BYTES :]
    is_known = version in (VERSION, WITHOUT_TEMPLATES)
    if not is_known or _text(subject(version), version, payload) != cursor:
        raise ValueError("the check fails")
    return version, json.loads(payload)


def _key(design: Design, attributes: Sequence[Attribute], contents: Any) -> Item:
    key = {a.name: _wire(a, text) for a, text in zip(attributes, contents, strict=True)}
    most = design.key_limits
    if not all(0 < value_size(wire) <= most[name] for name, wire in key.items()):
        raise ValueError("not a key")
    return key


def _wire(attribute: Attribute, text: Any) -> Wire:
    if not isinstance(text, str):
        raise TypeError("not text")
    if attribute.type == "B":
        return {"B": from_base64(text)}
    return {attribute.type: number_text(Decimal(text)) if attribute.type == "N" else text}


def _templates(selection: Selection) -> list[dict[str, Template]]:
    """For each of the pattern's entities, by attribute, those that make up a position."""
    pairs = zip(selection.plan.entities, selection.plan.keys, strict=True)
    return [entity.primary.templates | key.templates for entity, key in pairs]


def _query(selection: Selection, version: bytes) -> list[Any]:
    plan = selection.plan
    # As the keys have them, so that 1 and 1.0, or two spellings under :lower, are one query.
    templates = plan.keys[0].templates.values()
    arguments = [
        slot.render(selection.by[slot.field])
        for template in templates
        for slot in template.slots
        if slot.field in selection.by
    ]
    arguments += [
        _plain(template.render(selection.by))
        for template in templates
        if template.type != "S" and template.fields[0] in selection.by
    ]
    fields = plan.entities[0].codec.fields
    arguments += (
        ascii((n, as_returned(fields[n].shape.encode(v)))) for n, v in selection.tested.items()
    )
    query: list[Any] = [plan.name, plan.index_design.name, arguments, selection.reverse]
    if version != WITHOUT_TEMPLATES:
        query += sorted(
            [
                [name, t.source, *(s.form_name or s.shape.annotation.__name__ for s in t.slots)]
                for name, t in each.items()
            ]
            for each in _templates(selection)
        )
    return query


def _text(subject: list[Any], version: bytes, payload: bytes) -> str:
    check = hashlib.sha256(json.dumps(subject).encode() + payload).digest()[:CHECK_BYTES]
    return urlsafe_b64encode(version + check + payload).decode().rstrip("=")


def _plain(content: str | bytes) -> str:
    return content.hex() if isinstance(content, bytes) else str(Decimal(content).as_integer_ratio())

"""Items as JSON holds them, in requests, files and events: with binary values in base64."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic_core import from_json, to_json

from singletable.codec.wire import TAGS, Item, Wire, comparable

# "B": or "BS":. A search that starts at the rarer character is three times as fast.
_BINARY_TAG = re.compile(rb'B(?<="B)S?"\s*:')
_ITEMS = rb'"Items": ?\['
# Likely to end one item and begin the next, and not a member of a list, which begins with a tag.
_NEXT_ITEM = rb'\}\},(?= ?\{"(?!(?:%b)"))' % "|".join(sorted(TAGS)).encode()
PIECE_BYTES = 2**12


def base64_text(content: bytes) -> str:
    return b64encode(content).decode()


def from_base64(content: str | bytes) -> bytes:
    """Bytes are taken as decoded already. Raises ValueError."""
    try:
        return content if isinstance(content, bytes) else b64decode(content, validate=True)
    except (TypeError, ValueError):
        raise ValueError("it holds a binary value that is not base64") from None


def is_typed(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)) in TAGS


def to_plain(wire: Wire) -> Wire:
    """Sorted, so that equal values give equal JSON."""
    ((tag, content),) = wire.items()
    if tag == "M":
        return {tag: plain_item(content)}
    if tag == "L":
        return {tag: [to_plain(member) for member in content]}
    if tag in ("SS", "NS", "BS"):
        members = sorted(({tag[0]: member} for member in content), key=comparable)
        return {tag: [to_plain(member)[tag[0]] for member in members]}
    return {tag: base64_text(content)} if tag == "B" else wire


def plain_item(item: Item) -> Item:
    return {name: to_plain(item[name]) for name in sorted(item)}


def from_plain(wire: Any) -> Wire:
    """A copy, with bytes. Raises ValueError."""
    if not is_typed(wire):
        raise ValueError('it holds a value that is not DynamoDB JSON, such as {"S": "text"}')
    ((tag, content),) = wire.items()
    if tag == "M":
        return {tag: {name: from_plain(member) for name, member in content.items()}}
    if tag == "L":
        return {tag: [from_plain(member) for member in content]}
    return _with_bytes({tag: content})


class JsonRequest(Mapping[str, Any]):
    """A request that is serialised already, and is parsed only for a look into it."""

    def __init__(self, body: bytes) -> None:
        self.body = body

    @cached_property
    def _members(self) -> dict[str, Any]:
        members: dict[str, Any] = reply_of(self.body)
        return members

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def request_body(parameters: Mapping[str, Any]) -> bytes:
    """Raises PydanticSerializationError for a value that JSON cannot hold."""
    if type(parameters) is JsonRequest:
        return parameters.body
    body = to_json(parameters, bytes_mode="hex")
    # pydantic's base64 is the URL-safe kind, which DynamoDB would misread.
    has_binary = _BINARY_TAG.search(body)
    return json.dumps(parameters, default=base64_text).encode() if has_binary else body


def reply_of(body: bytes) -> Any:
    """Raises ValueError."""
    if _BINARY_TAG.search(body):
        return json.loads(body, object_hook=_with_bytes)
    return from_json(body, cache_strings="keys")


class ItemPieces:
    """A page's items, parsed a piece at a time.

    A whole page would keep enough objects alive, for long enough, to set off full collections.
    """

    def __init__(self, body: bytes, start: int, end: int, last: list[Item]) -> None:
        self._body, self._start, self._end, self._last = body, start, end, last

    def __iter__(self) -> Iterator[Item]:
        return (item for piece in iter(self.take, []) for item in piece)

    def __bool__(self) -> bool:
        return bool(self._last)

    def take(self) -> list[Item]:
        """The next items, and none at the end. Raises ValueError."""
        body, start, end = self._body, self._start, self._end
        if start >= end:
            last, self._last = self._last, []
            return last
        cut = re.compile(_NEXT_ITEM).search(body, start + PIECE_BYTES, end)
        # Only a cut between two items leaves valid JSON.
        for self._start in (cut.end() if cut else end, end):
            with suppress(ValueError):
                return list(reply_of(b"[%b]" % body[start : self._start - 1]))
        raise ValueError("its items are not JSON")


def page_of(body: bytes) -> Any:
    """As `reply_of`, but a long page's "Items" are ItemPieces. Raises ValueError."""
    opening = re.search(_ITEMS, body) if len(body) > 3 * PIECE_BYTES else None
    if opening and (cut := re.compile(_NEXT_ITEM).search(body, len(body) - PIECE_BYTES)):
        with suppress(ValueError):
            reply = reply_of(body[: opening.end()] + body[cut.end() :])
            return reply | {"Items": ItemPieces(body, opening.end(), cut.end(), reply["Items"])}
    return reply_of(body)


def _with_bytes(wire: dict[str, Any]) -> dict[str, Any]:
    # An attribute that is named B or BS holds a dict, and is left alone.
    if isinstance(wire.get("B"), str):
        wire["B"] = from_base64(wire["B"])
    elif isinstance(wire.get("BS"), list):
        wire["BS"] = [from_base64(member) for member in wire["BS"]]
    return wire

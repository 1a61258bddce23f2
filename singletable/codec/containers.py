"""Shapes of lists, tuples, sets and dicts."""

import operator
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from singletable.codec.shape import Marks, Shape
from singletable.codec.wire import Unstorable, Wire, comparable, same


def encode_members(shapes: Iterable[Shape], values: Iterable[Any]) -> list[Wire]:
    members: list[Wire] = []
    try:
        for shape, value in zip(shapes, values, strict=False):
            members.append(shape.encode(value))
    except Unstorable as fault:
        raise fault.under(len(members)) from None
    return members


def _rebuilt(value: Any, members: Iterable[Any]) -> Any:
    """A list of the members, unless they are the value's own."""
    listed = list(members)
    return value if all(map(operator.is_, listed, value)) else listed


def _spelling_of(tag: str, *members: Shape) -> Marks | None:
    """DynamoDB cannot test each member, so whatever one holds must read as it stands."""
    return Marks(frozenset({tag})) if all(m.spelling == Marks() for m in members) else None


def _keep_in_members(shape: Shape, old: Wire, new: Wire, *, edited: bool) -> Wire:
    if "L" not in old or "L" not in new or old == new:
        return new
    members, pairs = list(new["L"]), {}
    unpaired = {position: shape.declared(wire) for position, wire in enumerate(old["L"])}
    same_length = len(members) == len(old["L"])
    # The list may have been sorted or cut, so equal members pair up before positions do.
    for position, member in enumerate(members):
        nearest_first = chain(
            ([position] if same_length and position in unpaired else []), unpaired
        )
        if (
            partner := next((i for i in nearest_first if same(unpaired[i], member)), None)
        ) is not None:
            pairs[position] = partner
            del unpaired[partner]
    if same_length and all(i == j for i, j in pairs.items()):
        pairs |= {position: position for position in unpaired}
    for position, partner in pairs.items():
        members[position] = shape.keep_undeclared(
            old["L"][partner], members[position], edited=edited
        )
    return {"L": members}


class _Members(Shape):
    """Any number of values of one shape. `build` makes the Python container."""

    member: Shape

    def __init__(self, annotation: Any, member: Shape, build: type = list) -> None:
        super().__init__(annotation)
        self.member, self.parts = member, [member]
        self.build = build

    def as_input(self, value: Any) -> Any:
        return _rebuilt(value, map(self.member.as_input, value)) if self.accepts(value) else value


class ListShape(_Members):
    kind = "list"
    tags = frozenset({"L"})
    python_types = (list, tuple, deque)

    def encode_accepted(self, value: Any) -> Wire:
        return {"L": encode_members(repeat(self.member), value)}

    def decode(self, wire: Wire) -> Any:
        return self.build(map(self.member.decode, wire["L"]))

    def child(self, part: str | int) -> tuple[int, Shape] | None:
        return (part, self.member) if isinstance(part, int) else None

    @property
    def spelling(self) -> Marks | None:
        return _spelling_of("L", self.member)

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        if not self.holds_records:
            return new
        return _keep_in_members(self.member, old, new, edited=edited)


class TupleShape(Shape):
    kind = "tuple"
    tags = frozenset({"L"})

    def __init__(self, annotation: Any, members: Sequence[Shape]) -> None:
        super().__init__(annotation)
        self.parts = members

    def accepts(self, value: object) -> bool:
        return isinstance(value, tuple) and len(value) == len(self.parts)

    def encode_accepted(self, value: Any) -> Wire:
        return {"L": encode_members(self.parts, value)}

    def decode(self, wire: Wire) -> Any:
        pairs = zip(self.parts, wire["L"], strict=True)
        return tuple(shape.decode(member) for shape, member in pairs)

    def child(self, part: str | int) -> tuple[int, Shape] | None:
        if isinstance(part, int) and part < len(self.parts):
            return part, self.parts[part]
        return None

    def as_input(self, value: Any) -> Any:
        if not self.accepts(value):
            return value
        return _rebuilt(value, (s.as_input(v) for s, v in zip(self.parts, value, strict=True)))

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        if len(old.get("L", ())) != len(self.parts):
            return new
        triples = zip(self.parts, old["L"], new["L"], strict=True)
        return {"L": [shape.keep_undeclared(a, b, edited=edited) for shape, a, b in triples]}


class SetShape(_Members):
    """SS, NS or BS where the members allow it, else a list. DynamoDB has no empty set."""

    kind = "set"
    python_types = (set, frozenset)

    def __init__(self, annotation: Any, member: Shape, build: type = set) -> None:
        super().__init__(annotation, member, build)
        native = [f"{tag}S" for tag in "SNB" if member.tags == {tag}]
        self.native_tag = native[0] if native else None
        self.tags = frozenset({"L", *native})

    def encode_accepted(self, value: Any) -> Wire:
        members = [self.member.encode(member) for member in value]
        # Sorted, so that equal sets are stored alike.
        if self.native_tag is None or not members:
            return {"L": sorted(members, key=repr)}
        tag = self.native_tag[0]
        return {self.native_tag: [member[tag] for member in sorted(members, key=comparable)]}

    def decode(self, wire: Wire) -> Any:
        if "L" in wire:
            # A list, since a member may be unhashable until it is validated.
            return [self.member.decode(member) for member in wire["L"]] or self.build()
        ((tag, content),) = wire.items()
        if tag not in ("SS", "NS", "BS"):
            raise ValueError("not a set")
        return self.build(self.member.decode({tag[0]: member}) for member in content)

    @property
    def spelling(self) -> Marks | None:
        plain = self.member.spelling is not None and self.member.spelling.size is None
        return Marks(frozenset({self.native_tag})) if self.native_tag and plain else None

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        # A set's members have no positions, so only equal ones are the same member.
        return _keep_in_members(self.member, old, new, edited=False) if self.holds_records else new


class MapShape(Shape):
    kind = "dict"
    member: Shape
    key: Shape
    tags = frozenset({"M"})
    python_types = (Mapping,)

    def __init__(self, annotation: Any, key: Shape, member: Shape) -> None:
        super().__init__(annotation)
        self.key = key
        self.key_tag = next(iter(key.tags))
        self.member, self.parts = member, [member]

    def name_of(self, key: Any) -> str:
        name: str = self.key.encode(key)[self.key_tag]
        if not name:
            raise Unstorable("DynamoDB refuses an empty dict key")
        return name

    def encode_accepted(self, value: Any) -> Wire:
        members = {}
        for key, member in value.items():
            name = self.name_of(key)
            try:
                members[name] = self.member.encode(member)
            except Unstorable as fault:
                raise fault.under(name) from None
        return {"M": members}

    def decode(self, wire: Wire) -> Any:
        return {
            self.key.decode({self.key_tag: name}): self.member.decode(member)
            for name, member in wire["M"].items()
        }

    def child(self, part: str | int) -> tuple[str, Shape] | None:
        try:
            key = part if self.key.accepts(part) else self.key.adapter.validate_python(part)
            return self.name_of(key), self.member
        except (ValueError, Unstorable):
            return None

    def as_input(self, value: Any) -> Any:
        if not self.accepts(value):
            return value
        return {self.key.as_input(key): self.member.as_input(each) for key, each in value.items()}

    @property
    def spelling(self) -> Marks | None:
        return _spelling_of("M", self.key, self.member)

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        members = dict(new["M"])
        for name in members.keys() & old.get("M", {}).keys():
            members[name] = self.member.keep_undeclared(
                old["M"][name], members[name], edited=edited
            )
        return {"M": members}

"""Key templates. Every key that is written or asked for is rendered here."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from string import Formatter
from typing import Any

from pydantic import PydanticUserError

from singletable.codec.language import Language, exactly, regex
from singletable.codec.records import Computation, RecordField, value_in
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.slot import Slot
from singletable.codec.wire import Item, Unstorable, Wire, same
from singletable.schema.keys import KeyType

Part = str | Slot


class UnknownField(Unstorable):
    """A template names a field that its entity lacks."""


def split(source: str) -> list[tuple[str, str | None, str]]:
    """Runs of (literal, field, format)."""
    try:
        pieces = list(Formatter().parse(source))
    except ValueError:
        raise Unstorable("its braces do not pair up; write a literal brace twice") from None
    runs: list[tuple[str, str | None, str]] = []
    for literal, field, spec, conversion in pieces:
        if conversion:
            raise Unstorable(f'"!{conversion}" means nothing in a key')
        if runs and runs[-1][1] is None:
            literal = runs.pop()[0] + literal
        runs.append((literal, field, spec or ""))
    return runs


class Template:
    """The template of a string key. Raises Unstorable if it cannot give sound keys."""

    type: KeyType = "S"
    computed: Mapping[str, Computation] = {}

    def __init__(
        self, source: str, fields: Mapping[str, RecordField], *, natural: bool = False
    ) -> None:
        self.source = source
        self.natural = natural
        self.parts = tuple(self._parts(fields))
        self.slots = tuple(part for part in self.parts if isinstance(part, Slot))
        self.fields = tuple(dict.fromkeys(slot.field for slot in self.slots))
        # The entity's own fields that it is made from, which hold any nested ones.
        self.inputs = frozenset(each for name in self.fields for each in fields[name].inputs)
        self.computed = {n: compute for n in self.fields if (compute := fields[n].compute)}
        self._is_flat = not any(slot.nested or slot.optional for slot in self.slots)

    def _parts(self, fields: Mapping[str, RecordField]) -> list[Part]:
        runs = split(self.source)
        if not runs:
            raise Unstorable("DynamoDB refuses an empty key")
        parts: list[Part] = []
        for position, (literal, name, spec) in enumerate(runs):
            parts += [literal] if literal else []
            if name is not None:
                follower = runs[position + 1][0] if position + 1 < len(runs) else None
                parts.append(self._slot(name, _field(fields, name), spec, follower))
        ends = [isinstance(part, Slot) and part.optional for part in parts]
        if any(ends):
            later = [part for part in parts[ends.index(True) :] if isinstance(part, Slot)]
            if ends[0] or not all(slot.optional for slot in later):
                raise Unstorable("a key with :optional starts with text, and later fields have it")
        return parts

    def _slot(self, name: str, field: RecordField, spec: str, follower: str | None) -> Slot:
        try:
            slot = Slot(name, spec, field.shape.present, follower, self.natural)
        except Unstorable as fault:
            raise fault.under(name) from None
        slot.nested = bool(field.within or field.compute)  # so that no read takes it out of a key
        if follower is not None and not follower.startswith("#"):
            if not slot.raw:
                raise Unstorable('a field must be followed by "#" or end the key', name)
            if not follower and not slot.fixed_width:
                raise Unstorable("nothing marks where this :raw value ends", name)
        for option in slot.options or ():
            slot.render(option)
        return slot

    def __str__(self) -> str:
        return self.source

    @cached_property
    def signature(self) -> tuple[Any, ...]:
        """Equal for two templates that give the same keys for the same arguments."""
        return tuple(part if isinstance(part, str) else part.signature for part in self.parts)

    @cached_property
    def outline(self) -> tuple[Any, ...]:
        """Equal for two templates that can give the same keys, whatever their fields' names."""
        return tuple(
            part if isinstance(part, str) else (*part.signature[1:], part.options)
            for part in self.parts
        )

    @cached_property
    def literal_prefix(self) -> str:
        return self.parts[0] if self.parts and isinstance(self.parts[0], str) else ""

    @property
    def used_fields(self) -> tuple[str, ...]:
        """The fields that appear as more than a shard or a bucket."""
        return tuple(slot.field for slot in self.slots if slot.uses_field)

    @property
    def lossless_fields(self) -> tuple[str, ...]:
        return tuple(slot.field for slot in self.slots if slot.lossless)

    def render(self, values: Mapping[str, Any]) -> Any:
        """The content of the key attribute. Raises Unstorable."""
        if self._is_flat:
            text = self.literal_prefix
            for field, write, after in self._runs:
                text += write(values[field]) + after
            return text
        flat = {name: self.value_of(name, values) for name in self.fields}
        parts = takewhile(lambda p: isinstance(p, str) or flat[p.field] is not None, self.parts)
        return render_parts([*parts], flat)

    @cached_property
    def _runs(self) -> list[tuple[str, Callable[[Any], str], str]]:
        return [(slot.field, slot.writer, slot.followed_by or "") for slot in self.slots]

    def value_of(self, name: str, values: Mapping[str, Any]) -> Any:
        """Of one of its fields, from a model's values or a query's. Raises Unstorable."""
        is_due = name in self.computed and name not in values
        return self.computed[name](values) if is_due else value_in(values, name)

    @property
    def needed_fields(self) -> tuple[str, ...]:
        """Those without which there is no key. An :optional one only ends it early."""
        return tuple(slot.field for slot in self.slots if not slot.optional)

    def unsorted(self, slot: Slot | None) -> "Slot | Template | None":
        """What keeps its keys from sorting as the values in that slot do."""
        return slot if slot and not slot.sorts else None

    def parse(self, wire: Wire, *, separators: bool = True) -> dict[str, Any] | None:
        """The fields that a key gives back, or None if it is not of this template's shape."""
        pattern = self._loose if separators else self._tight
        found = pattern.fullmatch(wire["S"]) if "S" in wire else None
        if found is None:
            return None
        try:
            pairs = zip(self.slots, found.groups(), strict=True)
            return {slot.field: slot.parse(text) for slot, text in pairs if slot.lossless}
        except MISMATCH:
            return None

    def parse_misspelt(self, wire: Wire) -> dict[str, Any] | None:
        """The fields of a key that `parse` refuses only for how another program wrote them."""
        found = self._lenient.fullmatch(wire["S"]) if "S" in wire else None
        if found is None or self.parse(wire) is not None:
            return None
        pairs = zip(self.slots, found.groups(), strict=True)
        try:
            return {
                slot.field: (slot.outer or slot.shape).adapter.validate_python(text)
                for slot, text in pairs
                if slot.uses_field and not (slot.hashed or slot.nested)
            }
        except (PydanticUserError, *MISMATCH):
            return None

    @cached_property
    def _lenient(self) -> re.Pattern[str]:
        pieces = (re.escape(part) if isinstance(part, str) else "([^#]+)" for part in self.parts)
        return re.compile("".join(pieces))

    def languages(self, *, separators: bool = True) -> list[Language]:
        return languages_of(self.parts, separators=separators)

    def _pattern(self, *, separators: bool) -> re.Pattern[str]:
        return re.compile(
            "".join(
                re.escape(part)
                if isinstance(part, str)
                else f"({regex(part.language(separators=separators))})"
                for part in self.parts
            )
        )

    @cached_property
    def _loose(self) -> re.Pattern[str]:
        return self._pattern(separators=True)

    @cached_property
    def _tight(self) -> re.Pattern[str]:
        return self._pattern(separators=False)


class ValueTemplate(Template):
    """The template of a number or binary key: one bare field, stored as it is."""

    def __init__(self, source: str, fields: Mapping[str, RecordField], type: KeyType) -> None:
        runs = split(source)
        if len(runs) != 1 or runs[0][0] or runs[0][1] is None or runs[0][2]:
            raise Unstorable(f'a key of type "{type}" is one bare field, such as "{{score}}"')
        field = _field(fields, runs[0][1])
        self.shape: Shape = field.shape.present
        if self.shape.is_packed:
            raise Unstorable(f"a key cannot hold {self.shape.form}", runs[0][1])
        if not self.shape.is_stored_as(type):
            raise Unstorable(f'it is not stored as type "{type}"', runs[0][1])
        self.source = source
        self.type = type
        self.natural = False
        self.parts = self.slots = ()
        self.fields = (runs[0][1],)
        self.inputs = field.inputs
        self.computed = {field.name: field.compute} if field.compute else {}

    @cached_property
    def signature(self) -> tuple[Any, ...]:
        return ((self.type, *self.fields, self.shape.form and self.shape.form.name),)

    @property
    def used_fields(self) -> tuple[str, ...]:
        return self.fields

    @property
    def needed_fields(self) -> tuple[str, ...]:
        return self.fields

    @property
    def lossless_fields(self) -> tuple[str, ...]:
        return tuple(name for name in self.fields if name in self.inputs)

    def unsorted(self, slot: Slot | None) -> Template | None:
        return None if self.shape.is_ordered else self

    def render(self, values: Mapping[str, Any]) -> Any:
        try:
            wire = self.shape.encode(self.value_of(self.fields[0], values))
        except Unstorable as fault:
            raise fault.under(self.fields[0]) from None
        if self.type not in wire:
            raise Unstorable(f'its form does not give type "{self.type}"', self.fields[0])
        return wire[self.type]

    def parse(self, wire: Wire, *, separators: bool = True) -> dict[str, Any] | None:
        try:
            return dict.fromkeys(self.lossless_fields, self.shape.decode(wire))
        except MISMATCH:
            return None

    def gives_again(self, wire: Wire) -> bool:
        """Whether the value that a key is read as gives that key, which its form may cut short."""
        return not self.shape.form or same(self.shape.declared(wire), wire)

    def languages(self, *, separators: bool = True) -> list[Language]:
        # Any two such keys can be equal.
        return [(exactly("1"),)]


def render_parts(parts: Sequence[Part], values: Mapping[str, Any]) -> str:
    text = ""
    for part in parts:
        text += part if isinstance(part, str) else part.render(values[part.field])
    return text


def languages_of(parts: Sequence[Part], *, separators: bool = True) -> list[Language]:
    return [
        (exactly(part),) if isinstance(part, str) else part.language(separators=separators)
        for part in parts
    ]


def _field(fields: Mapping[str, RecordField], name: str) -> RecordField:
    try:
        return fields[name]
    except KeyError:
        raise UnknownField("there is no such field", name) from None


def as_literal(text: str) -> str:
    """The source of a template that gives this text."""
    return text.replace("{", "{{").replace("}", "}}")


def template_fields(*sources: str) -> list[str]:
    return list(dict.fromkeys(field for each in sources for _, field, _ in split(each) if field))


def template_inputs(*sources: str) -> list[str]:
    """As `template_fields`, with the field that holds each nested one in its place."""
    return list(dict.fromkeys(name.partition(".")[0] for name in template_fields(*sources)))


def all_fit(templates: Mapping[str, Template], item: Item, *, separators: bool) -> bool:
    """Whether each of the attributes has its template's shape."""
    parsed = (t.parse(item.get(name, {}), separators=separators) for name, t in templates.items())
    return all(values is not None for values in parsed)

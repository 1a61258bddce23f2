"""From a CSV row or a plain JSON object, through its entity's model, to an item."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from pydantic import PydanticUserError, ValidationError

from singletable import limits
from singletable.codec.privacy import BadValue, discreet_fault, discreet_reason
from singletable.codec.records import RecordField
from singletable.codec.scalars import EXACT
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.untyped import UNTYPED, read_number
from singletable.codec.wire import (
    Item,
    NaiveTime,
    TooDeep,
    Unstorable,
    as_decimal,
    number_text,
    same,
)
from singletable.codec.wire_json import is_typed, reply_of
from singletable.compiler.design import Design, EntityDesign
from singletable.compiler.findings import listed, nearest
from singletable.errors import InvalidItem, InvalidKey
from singletable.formats.cells import Spelling, number_readings
from singletable.formats.dynamodb_json import read_binary, read_item
from singletable.formats.json_text import BadJson, parse_json
from singletable.runtime import EntityItems, classify

# Pydantic would take a number for one of these as a count of seconds.
_TIMES = {"date": "2026-03-01", "datetime": "2026-03-01T09:30Z", "time": "09:30"}
_PUNCTUATION = re.compile(r"[\W_]+")
_PACKED_DATE = re.compile(r"[12][0-9]{3}(0[1-9]|1[0-2])[0-3][0-9]")


def folded(name: str) -> str:
    """Equal for "Order ID", "orderId" and "order_id"."""
    return _PUNCTUATION.sub("", name).casefold() or name.strip()


class FieldNames:
    """Finds a field by its name, stored name or alias: exactly, or else however it is spelled."""

    def __init__(self, record: Shape) -> None:
        declared = record.annotation.model_fields if record.is_model else {}
        fields = record.fields.values()
        aliased = [(getattr(declared.get(field.name), "alias", None), field) for field in fields]
        self._exact = {
            **{alias: field for alias, field in aliased if alias},
            **{field.attribute: field for field in fields},
            **record.fields,
        }
        self._loose: dict[str, RecordField | None] = {}
        for name, field in self._exact.items():
            if self._loose.setdefault(folded(name), field) is not field:
                self._loose[folded(name)] = None

    def exactly(self, name: str) -> RecordField | None:
        return self._exact.get(name)

    def find(self, name: str) -> RecordField | None:
        return self._exact.get(name) or self._loose.get(folded(name))


@cache
def field_names(record: Shape) -> FieldNames:
    return FieldNames(record)


def from_cell(shape: Shape, text: str, spelling: Spelling) -> Any:
    """A list, set, dict or model is JSON inside its cell. Raises Unstorable."""
    inner = shape.content
    if "S" not in inner.tags and inner.tags & {"L", "M"} and inner.kind != "union":
        try:
            return from_json(inner, parse_json(text), spelling)
        except BadJson as fault:
            raise Unstorable(f'it takes JSON such as ["a", "b"], and {fault.cause}') from None
    if inner.tags & {"L", "M"} and text.startswith(("[", "{")):
        try:
            return from_json(inner, parse_json(text), spelling)
        except BadJson:
            return text
    return from_json(shape, text, spelling)


def from_console_cell(shape: Shape, text: str, spelling: Spelling) -> Any:
    """The AWS console writes the members of a list or map with their types, and a set in braces."""
    inner = shape.content
    if inner.tags & {"L", "M"} and text.startswith(("[", "{")):
        listed = f"[{text[1:-1]}]" if inner.kind == "set" and text[-1] == "}" else text
        with suppress(BadJson):
            return from_json(inner, _without_types(parse_json(listed)), spelling)
    return from_cell(shape, text, spelling)


def _without_types(value: Any) -> Any:
    tag, members = ("M", value.values()) if isinstance(value, dict) else ("L", value)
    if not all(map(is_typed, members)):
        return value
    try:
        return UNTYPED.decode(read_item({"cell": {tag: value}})["cell"])
    except Unstorable as fault:
        raise Unstorable(fault.reason, *fault.path[1:]) from None


def from_json(shape: Shape, value: Any, spelling: Spelling, level: int = 1) -> Any:
    """Raises Unstorable. What does not suit the shape is left for pydantic to name."""
    if level > limits.NESTING_LEVELS:
        raise TooDeep
    outer, shape = shape, shape.content
    if shape.kind == "serialised" and outer.present.form and not outer.present.is_packed:
        return _in_own_form(outer.present, from_json(shape, value, spelling, level))
    if shape.kind == "union" and isinstance(value, list | dict):
        shape = _member_for(shape, value)
    if isinstance(value, str):
        return _from_text(shape, value, spelling)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        return _from_number(shape, as_decimal(value))
    if isinstance(value, bool) and shape.tags == {"N"}:
        raise Unstorable(f"{str(value).lower()} is not a number")
    if isinstance(value, list):
        member = shape.member if shape.member and not shape.key else UNTYPED
        shapes = [*shape.parts] if shape.kind == "tuple" else []
        shapes += [member] * (len(value) - len(shapes))
        entries = zip(range(len(value)), shapes, value, strict=False)
        return _converted(entries, spelling, level)
    if isinstance(value, dict):
        named = _named_members(shape, value)
        return dict(zip(named, _converted(named.values(), spelling, level), strict=True))
    return value


def _in_own_form(formed: Shape, value: Any) -> Any:
    """A user's class may have no text but the one that its form stores."""
    with suppress(*MISMATCH, PydanticUserError):
        formed.unformed.adapter.validate_python(value)
        return value
    if isinstance(value, str | int | Decimal):
        with suppress(*MISMATCH, Unstorable):
            return formed.validated({"N": number_text(Decimal(value))})
        with suppress(*MISMATCH):
            return formed.validated({"S": str(value)})
    return value


def _member_for(union: Shape, value: list[Any] | dict[str, Any]) -> Shape:
    """The only member that a list or an object can be, or else the union, for pydantic to judge."""
    tag = "L" if isinstance(value, list) else "M"
    members = [member.content for member in union.parts if tag in member.tags]
    if isinstance(value, dict):
        members = [member for member in members if not _contradicts(member, value)]
        # If none has every name, pydantic would drop a value. The first says which.
        members = [member for member in members if _has_all(member, value)] or members[:1]
    return members[0] if len(members) == 1 else union


def _contradicts(shape: Shape, given: dict[str, Any]) -> bool:
    """Whether a model's tag, or another of its choices, rules the object out."""
    for name, value in given.items():
        field = field_names(shape).find(name)
        choice = field and field.shape
        if choice and choice.by_value and choice.plain.kind == "str":
            chosen = _choice(choice, value, Spelling()) if isinstance(value, str) else value
            if not choice.accepts(chosen):
                return True
    return False


def _has_all(shape: Shape, given: dict[str, Any]) -> bool:
    if shape.kind != "record" or shape.has_extras:
        return True
    return all(map(field_names(shape).find, given))


def _converted(
    entries: Iterable[tuple[str | int, Shape, Any]], spelling: Spelling, level: int
) -> list[Any]:
    values = []
    for label, shape, value in entries:
        try:
            values.append(from_json(shape, value, spelling, level + 1))
        except Unstorable as fault:
            raise fault.under(label) from None
    return values


def _named_members(shape: Shape, given: dict[str, Any]) -> dict[str, tuple[str, Shape, Any]]:
    if shape.kind != "record":
        member: Shape = UNTYPED
        if shape.key and shape.member:
            member = shape.member
            for name in given if shape.key.kind in _TIMES else ():
                _refuse_number_as_time(shape.key, name)
        return {name: (name, member, value) for name, value in given.items()}
    named = {}
    for name, value in given.items():
        field = field_names(shape).find(name)
        if field is None and not shape.has_extras:
            raise Unstorable(f"{shape.annotation.__name__} has no such field", name)
        if (field.name if field else name) in named:
            raise Unstorable("the field is given twice", name)
        named[field.name if field else name] = (name, field.shape if field else UNTYPED, value)
    return named


def _from_text(shape: Shape, text: str, spelling: Spelling) -> Any:
    if shape.by_value:
        return _choice(shape, text, spelling)
    if shape.is_number:
        if shape.kind == "int" and re.fullmatch(r"\S*[.,][0-9]+E\+[0-9]+", text):
            raise BadValue(text, "is a spreadsheet's rounded form, which has lost digits")
        return _from_number(shape, spelling.number(text.strip(), whole=shape.kind == "int"))
    if shape.kind == "datetime" or (shape.kind == "epoch_seconds" and not text.isdecimal()):
        return spelling.moment(text.strip())
    if shape.kind == "date":
        return spelling.day(text.strip())
    if shape.kind == "bool":
        return spelling.truth(text.strip())
    _refuse_number_as_time(shape, text.strip())
    return read_binary(text) if shape.kind == "bytes" else text


def _choice(shape: Shape, text: str, spelling: Spelling) -> Any:
    value = _from_text(shape.plain, text, spelling)
    if value in shape.by_value:
        return shape.by_value[value]
    alike = [o for v, o in shape.by_value.items() if str(v).casefold() == text.strip().casefold()]
    return alike[0] if len(alike) == 1 else value


def _from_number(shape: Shape, number: Decimal) -> Any:
    text = number_text(number)
    _refuse_number_as_time(shape, text)
    if shape.kind == "decimal":
        return number
    return float(number) if shape.kind == "float" else read_number(text)


def _refuse_number_as_time(shape: Shape, text: str) -> None:
    if shape.kind == "epoch_seconds" and _PACKED_DATE.fullmatch(text):
        raise BadValue(text, "is ambiguous: a date, or seconds since 1970; write it with dashes")
    members = shape.parts if shape.kind == "union" else [shape]
    examples = [_TIMES[member.kind] for member in members if member.kind in _TIMES]
    if examples and "N" not in shape.tags and number_readings(text):
        raise BadValue(text, f'is a number, not a date or time; write it like "{examples[0]}"')


# `from_json`, or one that takes a CSV cell, where every value is text and "" is a blank.
Converter = Callable[[Shape, Any, Spelling], Any]


class PlainRows:
    """Faults are Unstorable, with a path that starts at the row's own name for the column.

    A row may also give key, type and TTL attributes, as the AWS console's CSV does. They supply
    the fields that exist only in keys, and must agree with what the model writes.
    """

    def __init__(
        self,
        design: Design,
        items: Mapping[str, EntityItems],
        entity: EntityDesign | None,
        *,
        ignore_others: bool,
        encrypts: bool,
    ) -> None:
        self._ignore_others = ignore_others
        self._encrypts = encrypts
        self.design = design
        self.candidates = [entity] if entity else list(design.entities.values())
        self._items = items
        self._hidden = design.hidden_attributes
        self._hidden_loosely = {folded(name): name for name in sorted(self._hidden)}
        self._keys = {attribute.name for attribute in design.primary.attributes}
        self.role = lru_cache(100_000)(self._role)
        self.entity_for = lru_cache(10_000)(self._entity_for)

    def _role(self, entity_name: str, column: str) -> RecordField | str | None:
        """The field or the hidden attribute that a column names."""
        names = field_names(self.design.entities[entity_name].codec.record)
        return (
            names.exactly(column)
            or (column if column in self._hidden else None)
            or names.find(column)
            or self._hidden_loosely.get(folded(column))
        )

    def tells_entity(self, columns: Collection[str]) -> bool:
        """Whether each row says what it is, by its type or its key."""
        given = self._hidden_in(columns)
        return self.design.type_attribute in given or self._keys <= given

    def is_console_export(self, columns: Collection[str], *, quoted: bool) -> bool:
        """A plain file has key columns too where keys are fields. The console quotes its header."""
        given = self._hidden_in(columns)
        fields = {name for e in self.candidates for name in e.codec.record.attributes}
        return self._keys <= given and (quoted or not given <= fields)

    def _hidden_in(self, columns: Collection[str]) -> set[str]:
        return set(filter(None, (self._hidden_loosely.get(folded(each)) for each in columns)))

    def _entity_for(self, columns: tuple[str, ...]) -> EntityDesign:
        """The only entity that has these fields and requires no other."""
        if len(self.candidates) == 1:
            return self.candidates[0]
        misfits = {each.name: self._misfits(each, columns) for each in self.candidates}
        fewest = min(misfits.values(), default=0)
        best = [each for each in self.candidates if misfits[each.name] == fewest]
        if len(best) != 1 or not any(self.role(best[0].name, column) for column in columns):
            labels = listed((each.label for each in best), "no entity")
            raise Unstorable(
                f"the fields {listed(columns[:12])} do not tell which entity this is "
                f"({labels} came closest); name it with --entity"
            )
        return best[0]

    def _misfits(self, entity: EntityDesign, columns: Sequence[str]) -> int:
        roles = [self.role(entity.name, column) for column in columns]
        lacking = [f for f in entity.codec.fields.values() if f.required and f not in roles]
        return len(lacking) + (0 if self._ignore_others else roles.count(None))

    def refuse_unknown(self, entity: EntityDesign, columns: Iterable[str]) -> None:
        """Raises one fault for all the columns whose values the entity would lose unasked."""
        if self._ignore_others or entity.codec.record.has_extras:
            return
        unknown = [column for column in columns if self.role(entity.name, column) is None]
        fields = entity.codec.fields
        if len(unknown) == 1:
            raise Unstorable(
                f"{entity.label} has no such field, so its values would be lost. "
                f"{nearest(unknown[0], fields)} To leave it out, pass --ignore",
                unknown[0],
            )
        if unknown:
            raise Unstorable(
                f"{entity.label} has no field for {listed(_hinted(c, fields) for c in unknown)}, "
                "so their values would be lost. To leave them all out, pass --ignore-others"
            )

    def item(
        self, row: Mapping[str, Any], spelling: Spelling, convert: Converter
    ) -> tuple[EntityDesign, Item, str]:
        """Also gives what the row says, as text: the item has generated values besides."""
        entity = self._stated_entity(row) or self.entity_for(tuple(row))
        items = self._items[entity.name]
        values, columns, hidden = self._read_columns(entity, row, spelling, convert)
        given = {name: self._wire(name, row[column], column) for name, column in hidden.items()}
        if given:
            values = items.decoder.values(given) | values
        # A digest of it goes to disk, from which an encrypted value could be guessed.
        public = values.keys() - items.decoder.encrypted.values()
        said = sorted((name, _canonical(values[name])) for name in public)
        if items.versions and not values.get(items.versions.field):
            values[items.versions.field] = items.versions.first()
        item = _encode(items, values, columns, sealed=self._encrypts)
        for name, wire in given.items():
            if not same(wire, item.get(name)):
                written = repr(*item[name].values()) if name in item else "nothing"
                raise Unstorable(f"the row's fields give {written} here", hidden[name])
        return entity, item, ascii((entity.name, said))

    def _read_columns(
        self, entity: EntityDesign, row: Mapping[str, Any], spelling: Spelling, convert: Converter
    ) -> tuple[dict[str, Any], dict[str, str], dict[str, str]]:
        """The fields' values, the column of each field, and that of each hidden attribute."""
        items, cells = self._items[entity.name], convert is not from_json
        values: dict[str, Any] = {}
        columns: dict[str, str] = {}
        hidden: dict[str, str] = {}
        others: list[str] = []
        for column, value in row.items():
            role = self.role(entity.name, column)
            field = role if isinstance(role, RecordField) else None
            if field and columns.setdefault(field.name, column) != column:
                raise Unstorable(f"it and {columns[field.name]!r} both give {field.name}", column)
            if value == "" if cells else value is None and field is None:
                if field and field.required and "NULL" in field.shape.tags:
                    values[field.name] = None
            elif isinstance(role, str):
                hidden[role] = column
            elif field or (entity.codec.record.has_extras and not self._ignore_others):
                name, shape = (field.name, field.shape) if field else (column, UNTYPED)
                try:
                    values[name] = convert(shape, value, spelling)
                except Unstorable as fault:
                    told = discreet_fault(items.codec.record, fault.under(name))
                    raise Unstorable(told.reason, column, *told.path[1:]) from None
            else:
                others.append(column)
        self.refuse_unknown(entity, others)
        return values, columns, hidden

    def _stated_entity(self, row: Mapping[str, Any]) -> EntityDesign | None:
        if len(self.candidates) < 2:
            return None
        given = {}
        for column, value in row.items():
            name = column if column in self._hidden else self._hidden_loosely.get(folded(column))
            if name and value not in ("", None):
                given[name] = self._wire(name, value, column)
        stated = given.get(self.design.type_attribute or "", {}).get("S")
        if stated is not None and stated in self.design.entities:
            return self.design.entities[stated]
        if all(attribute.name in given for attribute in self.design.primary.attributes):
            try:
                return classify(self.design, given).entity_or_error()
            except InvalidItem as error:
                raise Unstorable(str(error)) from None
        if stated is not None:
            cause = f"{stated!r} is no entity. {nearest(stated, self.design.entities)}"
            raise Unstorable(cause, str(self.design.type_attribute))
        return None

    def _wire(self, attribute: str, value: Any, column: str) -> dict[str, Any]:
        key = self.design.key_attributes.get(attribute)
        tag = key.type if key else "N" if attribute == self.design.ttl_attribute else "S"
        content = str(value) if isinstance(value, Decimal) else value
        return read_item({column: {tag: content}})[column]


def _hinted(column: str, fields: Iterable[str]) -> str:
    """The column's name, with the field of which it may be a misspelling."""
    close = get_close_matches(column, fields, n=1)
    return f"{column!r} ({close[0]}?)" if close else repr(column)


def _canonical(value: Any) -> str:
    """The same for two spellings of one value."""
    if isinstance(value, dict):
        return ascii(sorted((ascii(name), _canonical(each)) for name, each in value.items()))
    if isinstance(value, list):
        return ascii([_canonical(member) for member in value])
    if isinstance(value, datetime) and value.tzinfo:
        return ascii(value.timestamp())
    return ascii(value.normalize(EXACT) if isinstance(value, Decimal) else value)


def _encode(
    items: EntityItems, values: Mapping[str, Any], columns: Mapping[str, str], *, sealed: bool
) -> Item:
    try:
        model = items.codec.validate(values)
        ready = items.serialiser.serialise(model, copied=False)
        return reply_of(ready[2]) if ready else items.encode(model, sealed=sealed)[1]
    except ValidationError as error:
        first = error.errors()[0]
        place, reason = discreet_reason(items.codec.record, first)
        path = [columns.get(str(name), name) for name in place[:1]] + [*place[1:]]
        missing = f"{items.label} requires a value here"
        raise Unstorable(missing if first["type"] == "missing" else reason, *path) from None
    except (InvalidItem, InvalidKey) as error:
        hint = " with an offset, or with --timezone" if error.code == NaiveTime.code else ""
        named = [columns[error.field]] if error.field and error.field in columns else []
        raise Unstorable(f"{error}{hint}", *named) from None

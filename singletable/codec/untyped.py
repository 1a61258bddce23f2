"""Shapes of values whose type says little about their stored form."""

from collections.abc import Collection, Mapping
from decimal import Context, Decimal
from typing import Any

from pydantic import PydanticUserError
from pydantic_core import PydanticSerializationError

from singletable.codec.containers import ListShape, MapShape, SetShape
from singletable.codec.rules import has_serialiser, inputs_of
from singletable.codec.scalars import BINARY, BOOLEAN, DECIMAL, NULL, TEXT, plain_value
from singletable.codec.shape import MISMATCH, Marks, Shape, Unreadable
from singletable.codec.stable_text import address_text
from singletable.codec.wire import TAGS, Unstorable, Wire
from singletable.limits import NUMBER_DIGITS


def read_number(text: str) -> int | float | Decimal:
    """The plainest Python number that is stored as `text`."""
    exact = Decimal(text)
    if exact == int(exact):
        is_float = exact.adjusted() >= NUMBER_DIGITS and float(exact) != exact
        return float(exact) if is_float and _whole(float(exact)) == exact else int(exact)
    return float(exact) if Decimal(repr(float(exact))) == exact else exact


def _whole(value: float) -> Decimal:
    """A whole float's own value, as nearly as DynamoDB holds it.

    Its shortest text would read back as an int that differs from it, as 10**100 does from 1e100.
    """
    return Context(prec=NUMBER_DIGITS).create_decimal(int(value))


class Untyped(Shape):
    """`Any`: what JSON has, and bytes and sets."""

    kind = "any"
    tags = TAGS
    python_types = (object,)

    def __init__(self) -> None:
        super().__init__(Any)
        self.scalars = (TEXT, BOOLEAN, DECIMAL, BINARY, NULL)
        self.list = ListShape(list, self)
        self.map = MapShape(dict, TEXT, self)

    def encode_accepted(self, value: Any) -> Wire:
        value = plain_value(value)
        if isinstance(value, float) and value.is_integer():
            value = _whole(value)
        if isinstance(value, Mapping):
            return self.map.encode(value)
        if isinstance(value, set | frozenset):
            value = {_whole(v) if isinstance(v, float) and v.is_integer() else v for v in value}
            member = next((s for s in self.scalars if all(map(s.accepts, value))), self)
            return SetShape(set, member).encode(value)
        for shape in (*self.scalars, self.list):
            if shape.accepts(value):
                return shape.encode(value)
        raise Unstorable(
            f"a {type(value).__name__} would not read back from a field that does not declare "
            "its type"
        )

    def decode(self, wire: Wire) -> Any:
        ((tag, content),) = wire.items()
        if tag == "N":
            return read_number(content)
        if tag == "M":
            return {name: self.decode(member) for name, member in content.items()}
        if tag == "L":
            return [self.decode(member) for member in content]
        if tag in ("SS", "NS", "BS"):
            return {self.decode({tag[0]: member}) for member in content}
        return None if tag == "NULL" else content

    def child(self, part: str | int) -> tuple[str | int, Shape]:
        return part, self

    @property
    def spelling(self) -> Marks:
        return Marks()


UNTYPED = Untyped()


def decode_leniently(shape: Shape, wire: Wire) -> Any:
    """A value of another form goes to pydantic as it is, to be converted or named as wrong.

    Not where a form is declared: pydantic would take cents for dollars, or gzip for the bytes.
    """
    try:
        return shape.decode(wire)
    except MISMATCH:
        return Unreadable(shape, wire) if shape.holds_forms else UNTYPED.decode(wire)


class Serialised(Shape):
    """Any other type that pydantic can serialise (a URL, a path, an address): its JSON form."""

    kind = "serialised"
    tags = frozenset({"S"})
    as_text: tuple[type, ...] = ()  # classes without a serialiser, which are made from their str()
    is_single = True  # whether it is stored as one text or number

    def __init__(self, annotation: Any, name: str | None = None) -> None:
        super().__init__(annotation)
        self.is_ulid = (name or getattr(annotation, "__name__", "")) == "ULID"
        is_url = getattr(annotation, "__module__", "") == "pydantic.networks"
        # An IP address or a version number has an order that its text lacks.
        self.is_ordered = self.is_ulid or is_url or not _defines(annotation, "__lt__")

    def accepts(self, value: object) -> bool:
        try:
            self._dump(value)
        except PydanticSerializationError:
            return False
        return True

    def encode_accepted(self, value: Any) -> Wire:
        return UNTYPED.encode(self._dump(value))

    def decode(self, wire: Wire) -> Any:
        return UNTYPED.decode(wire)

    def as_input(self, value: Any) -> Any:
        return self._dump(value) if self.accepts(value) else value

    def _dump(self, value: object) -> Any:
        try:
            plain = self.adapter.dump_python(value, mode="json", round_trip=True, warnings="error")
        except PydanticSerializationError:
            if not isinstance(value, self.as_text):
                raise
            return str(value)
        is_address = isinstance(plain, str) and type(value).__module__ == "ipaddress"
        return address_text(plain) if is_address else plain


def is_encoding(marker: object) -> bool:
    """Whether validation decodes the value, so that only its serialised form validates again."""
    return type(marker).__module__ == "pydantic.types" and type(marker).__name__ in (
        "EncodedBytes",
        "EncodedStr",
        "Json",
    )


def serialised(annotation: Any) -> Shape:
    shape = Serialised(annotation)
    refusal = Unstorable(
        f"pydantic cannot serialise a {getattr(annotation, '__name__', annotation)}"
    )
    try:
        described = shape.adapter.json_schema(mode="serialization")
    except PydanticUserError:
        raise refusal from None
    schema = shape.adapter.core_schema
    if hasattr(annotation, "__get_pydantic_core_schema__") and not has_serialiser(schema):
        inputs = inputs_of(schema)
        if any(each["type"] == "str" for each in inputs):
            classes = (
                annotation,
                *(each["cls"] for each in inputs if each["type"] == "is-instance"),
            )
            shape.as_text = tuple(cls for cls in classes if _defines(cls, "__str__"))
        # A class that makes no instances only marks a plain value, which needs no serialiser.
        is_opaque = _defines(annotation, "__init__") and not issubclass(annotation, Collection)
        if is_opaque and not shape.as_text:
            raise refusal
    is_single = shape.is_ulid or described.get("type") in ("string", "integer", "number")
    is_encoded = any(map(is_encoding, getattr(annotation, "__metadata__", ())))
    shape.is_single = (is_single or bool(shape.as_text)) and not is_encoded
    return shape


def _defines(cls: Any, method: str) -> bool:
    return isinstance(cls, type) and getattr(cls, method) is not getattr(object, method)

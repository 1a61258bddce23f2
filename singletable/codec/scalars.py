"""Shapes of single values."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from enum import Enum, Flag
from typing import Any
from uuid import UUID

from pydantic_core import SchemaSerializer, core_schema

from singletable.codec.shape import Marks, Shape, ShapeKind, Wrapper
from singletable.codec.wire import NaiveTime, Unstorable, Wire, number_text
from singletable.forms import EPOCH

MICROSECOND = timedelta(microseconds=1)
# Arithmetic must not depend on the precision of the caller's decimal context.
EXACT = Context(prec=300)
_DATETIMES = SchemaSerializer(core_schema.datetime_schema())


def datetime_text(value: datetime) -> str:
    """Fixed width, so that text order is time order."""
    if value.tzinfo is not UTC:
        if value.utcoffset() is None:
            return value.isoformat("T", "microseconds")
        try:
            value = value.astimezone(UTC)
        except OverflowError:
            raise Unstorable("the datetime is out of range in UTC") from None
    # A third of isoformat's time. It leaves out a fraction of zero.
    text: str = _DATETIMES.to_python(value, mode="json")
    return text if value.microsecond else text[:-1] + ".000000Z"


def epoch_seconds(value: datetime) -> int:
    """Rounded up, so that nothing expires early."""
    if value.utcoffset() is None:
        raise NaiveTime
    return -(datetime.__sub__(EPOCH, value) // timedelta(seconds=1))


class Scalar(Shape):
    def __init__(self, annotation: type, kind: ShapeKind) -> None:
        super().__init__(annotation)
        self.kind = kind

    @property
    def spelling(self) -> Marks:
        return Marks(self.tags)


class Textual(Scalar):
    """A type stored as S."""

    tags = frozenset({"S"})

    def __init__(
        self,
        annotation: type,
        kind: ShapeKind,
        write: Callable[[Any], str],
        read: Callable[[str], Any],
        marks: tuple[int, str, str] | None = None,
    ) -> None:
        super().__init__(annotation, kind)
        self.python_types = (annotation,)
        self.write = write
        self.read = read
        self._spelling = Marks(self.tags, *marks) if marks else Marks()

    @property
    def spelling(self) -> Marks:
        return self._spelling

    def accepts(self, value: object) -> bool:
        if self.annotation is date and isinstance(value, datetime):
            return False
        return super().accepts(value)

    def encode_accepted(self, value: Any) -> Wire:
        return {"S": self.write(value)}

    def decode(self, wire: Wire) -> Any:
        return self.read(wire["S"])


class Number(Scalar):
    tags = frozenset({"N"})
    python_types = (int, float, Decimal)

    def __init__(self, annotation: type, kind: ShapeKind, read: Callable[[str], Any]) -> None:
        super().__init__(annotation, kind)
        self.read = read

    def accepts(self, value: object) -> bool:
        return super().accepts(value) and not isinstance(value, bool)

    def encode_accepted(self, value: Any) -> Wire:
        return {"N": number_text(value)}

    def decode(self, wire: Wire) -> Any:
        return self.read(wire["N"])


def read_integer(text: str) -> int:
    number = Decimal(text)
    if number != int(number):
        raise ValueError("not a whole number")
    return int(number)


def float_span(wire: Wire) -> tuple[Wire, Wire]:
    """The least and the greatest number that read as the same float as this one."""
    value = float(wire["N"])
    if not 1e-129 < abs(value) < 1e125:
        return wire, wire
    low, high = (
        Context(prec=30, rounding=rounding).divide(
            EXACT.add(Decimal(value), Decimal(math.nextafter(value, toward))), 2
        )
        for toward, rounding in ((-math.inf, ROUND_CEILING), (math.inf, ROUND_FLOOR))
    )
    # A number exactly between two floats reads as the even one.
    inward = Context(prec=30)
    low = low if float(low) == value else inward.next_plus(low)
    high = high if float(high) == value else inward.next_minus(high)
    return {"N": number_text(low)}, {"N": number_text(high)}


class Duration(Scalar):
    """Seconds, so that filters compare rightly."""

    tags = frozenset({"N"})
    python_types = (timedelta,)

    def encode_accepted(self, value: timedelta) -> Wire:
        # As the base class counts it: a subclass may have arithmetic and fields of its own.
        microseconds = timedelta.__floordiv__(value, MICROSECOND)
        return {"N": number_text(EXACT.divide(microseconds, 10**6))}

    def decode(self, wire: Wire) -> timedelta:
        return int(EXACT.multiply(Decimal(wire["N"]), 10**6)) * MICROSECOND


class ExpirySeconds(Scalar):
    """A ttl field that is itself the table's TTL attribute."""

    tags = frozenset({"N"})
    python_types = (datetime,)

    def encode_accepted(self, value: datetime) -> Wire:
        if value.microsecond:
            raise Unstorable(
                "as the table's TTL attribute it holds whole seconds; use .replace(microsecond=0), "
                "or give it the form EpochSeconds(), which cuts them off"
            )
        return {"N": str(epoch_seconds(value))}

    def encode_bound(self, value: Any) -> Wire:
        if isinstance(value, datetime) and value.tzinfo:
            return DURATION.encode(value - EPOCH)
        return super().encode_bound(value)

    def decode(self, wire: Wire) -> datetime:
        return EPOCH + DURATION.decode(wire)


class Boolean(Scalar):
    tags = frozenset({"BOOL"})
    python_types = (bool,)
    options = (False, True)

    def encode_accepted(self, value: bool) -> Wire:
        return {"BOOL": value}

    def decode(self, wire: Wire) -> Any:
        return wire["BOOL"]


class Binary(Scalar):
    tags = frozenset({"B"})
    python_types = (bytes, bytearray)

    def encode_accepted(self, value: bytes) -> Wire:
        return {"B": bytes(value)}

    def decode(self, wire: Wire) -> Any:
        return wire["B"]


class Null(Scalar):
    tags = frozenset({"NULL"})
    python_types = (type(None),)

    def encode_accepted(self, value: None) -> Wire:
        return {"NULL": True}

    def decode(self, wire: Wire) -> None:
        if "NULL" not in wire:
            raise ValueError("not NULL")


def plain_value(choice: Any) -> Any:
    return choice.value if isinstance(choice, Enum) else choice


class Choice(Shape):
    """An enum or a Literal, stored by value."""

    def __init__(self, annotation: Any, options: Sequence[Any], inner: Shape) -> None:
        super().__init__(annotation)
        self.options = tuple(options)
        self.inner = inner
        self.tags = inner.tags
        self.by_value = {plain_value(option): option for option in options}
        self.enum = annotation if isinstance(annotation, type) else None
        # A Flag has values beyond its named members.
        self.kind = "flag" if self.enum and issubclass(self.enum, Flag) else "choice"

    @property
    def plain(self) -> Shape:
        return self.inner

    @property
    def spelling(self) -> Marks | None:
        return self.inner.spelling

    def accepts(self, value: object) -> bool:
        if self.enum is not None and isinstance(value, self.enum):
            return True
        plain = plain_value(value)
        return self.inner.accepts(plain) and plain in self.by_value

    def encode(self, value: Any) -> Wire:
        if not self.accepts(value):
            options = ", ".join(map(repr, self.by_value))
            raise Unstorable(f"the value is not one of {options}")
        return self.inner.encode(plain_value(value))

    def decode(self, wire: Wire) -> Any:
        value = self.inner.decode(wire)
        return self.enum(value) if self.enum else self.by_value[value]


class Secret(Wrapper):
    is_secret = True

    def encode_accepted(self, value: Any) -> Wire:
        return self.inner.encode(value.get_secret_value())

    def as_input(self, value: Any) -> Any:
        return self.inner.as_input(value.get_secret_value()) if self.accepts(value) else value


TEXT = Textual(str, "str", str.__str__, str.__str__)
DATETIME = Textual(datetime, "datetime", datetime_text, datetime.fromisoformat, (27, "T.Z", ""))
DATE = Textual(date, "date", date.isoformat, date.fromisoformat, (10, "-", "W"))
TIME = Textual(
    time,
    "time",
    lambda value: value.isoformat("microseconds"),
    time.fromisoformat,
    (15, ".", "Z+-"),
)
DATETIME.zone_marks, TIME.zone_marks = "Z", "+-"
UUID_TEXT = Textual(UUID, "uuid", str, UUID, (36, "", "ABCDEF"))
INTEGER = Number(int, "int", read_integer)
FLOAT = Number(float, "float", float)
DECIMAL = Number(Decimal, "decimal", Decimal)
DURATION = Duration(timedelta, "duration")
EPOCH_SECONDS = ExpirySeconds(datetime, "epoch_seconds")
BOOLEAN = Boolean(bool, "bool")
BINARY = Binary(bytes, "bytes")
NULL = Null(type(None), "null")

# A subclass stands before its base: bool before int, datetime before date.
SCALARS: tuple[Shape, ...] = (
    TEXT,
    BOOLEAN,
    INTEGER,
    FLOAT,
    DECIMAL,
    DATETIME,
    DATE,
    TIME,
    DURATION,
    UUID_TEXT,
    BINARY,
    NULL,
)

"""Either `check` refuses a type, or every way to write and compare its values works."""

import collections
import dataclasses
import enum
import ipaddress
import json
import re
import typing
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypeVar
from uuid import UUID
from zoneinfo import ZoneInfo

import pendulum
import pydantic as p
import pytest
import ulid
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, create_model
from pydantic_core import core_schema
from pydantic_extra_types import (
    color,
    coordinate,
    country,
    currency_code,
    epoch,
    isbn,
    language_code,
    mac_address,
    payment,
    pendulum_dt,
    phone_numbers,
    routing_number,
    s3,
    semantic_version,
    timezone_name,
)
from pydantic_extra_types import ulid as ulid_type
from typing_extensions import TypeAliasType, TypedDict

from singletable import Database, InvalidItem, Key, Table, attr, check
from singletable.codec.generated import build_decoder, build_encoder
from singletable.codec.wire import as_returned, same
from singletable.testing import MockDynamoDB

T = TypeVar("T")
Bounded = TypeVar("Bounded", bound=datetime)
Either = TypeVar("Either", int, date)
NOON = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=3)))
ID = "01ARZ3NDEKTSV4RRFFQ69G5FAV"


class Box(BaseModel, Generic[T]):
    content: T


class TimeBox(BaseModel, Generic[Bounded]):
    content: Bounded


class EitherBox(BaseModel, Generic[Either]):
    content: Either


@dataclasses.dataclass
class Crate(Generic[T]):
    content: T


class Parcel(TypedDict, Generic[T]):
    content: T


class Pair(NamedTuple, Generic[T]):
    first: T
    second: int = 0


class Many(p.RootModel[list[T]], Generic[T]):
    pass


class Envelope(BaseModel):
    blob: p.Base64Bytes
    data: p.Json[list[int]]


@p.dataclasses.dataclass(frozen=True)
class Point:
    x: float
    at: date | None = None


class Colour(enum.StrEnum):
    RED = "red"


class Right(enum.IntFlag):
    READ = 1
    WRITE = 2


class Rate(float, enum.Enum):
    HALF = 0.5


def subclass(base, *arguments):
    """A subclass that pydantic knows how to make, as libraries write them."""

    def schema(cls, source, handler):
        make = arguments[0] if arguments else lambda cls, value: cls(value)
        return core_schema.no_info_after_validator_function(
            lambda value: make(cls, value), handler(base)
        )

    namespace = {"__get_pydantic_core_schema__": classmethod(schema)}
    return type(f"My{base.__name__}", (base,), namespace)


class Money:
    def __init__(self, text):
        self.text = text

    def __eq__(self, other):
        return isinstance(other, Money) and self.text == other.text

    def __hash__(self):
        return hash(self.text)


def parse_money(text):
    """It takes only the serialised form, and not the value that it gives."""
    return Money(text.removeprefix("$"))


PricedIn = Annotated[
    Money, p.PlainValidator(parse_money), p.PlainSerializer(lambda m: f"${m.text}", str)
]


class Opaque:
    """pydantic can make one, and cannot take it apart."""

    def __init__(self, text):
        self.text = text

    @classmethod
    def __get_pydantic_core_schema__(cls, source, handler):
        return core_schema.no_info_after_validator_function(cls, handler(str))


class Slug(Opaque):
    def __str__(self):
        return self.text

    def __eq__(self, other):
        return str(self) == str(other)


# Each type, with input for a model's field of it.
WORKING = {
    "Base64Bytes": (p.Base64Bytes, b"/w8="),
    "Base64Str": (p.Base64Str, "WVdKag=="),
    "Base64UrlBytes": (p.Base64UrlBytes, b"_w8="),
    "Base64UrlStr": (p.Base64UrlStr, "YWJj"),
    "Json": (p.Json, '{"a": [1, null]}'),
    "Json of text": (p.Json[str], '"12"'),
    "Json of a model": (p.Json[Box[date]], '{"content": "2026-03-01"}'),
    "JsonValue": (p.JsonValue, {"a": [1, 2.5, None, True]}),
    "SecretStr": (p.SecretStr, "hush"),
    "SecretBytes": (p.SecretBytes, b"\xff"),
    "Secret": (p.Secret[date], "2026-03-01"),
    "ByteSize": (p.ByteSize, "1.5KiB"),
    "StrictInt": (p.StrictInt, 3),
    "StrictBytes": (p.StrictBytes, b"\x00"),
    "strict tuple": (Annotated[tuple[int, ...], p.Strict()], (1, 2)),
    "PositiveFloat": (p.PositiveFloat, 0.1),
    "condecimal": (p.condecimal(max_digits=5, decimal_places=2), "10.50"),
    "constr": (p.constr(to_lower=True, strip_whitespace=True), " Ada "),
    "UUID4": (p.UUID4, "a8098c1a-f86e-41da-bd1a-00112444be1e"),
    "EmailStr": (p.EmailStr, "Ada@Example.com"),
    "NameEmail": (p.NameEmail, "Ada <ada@example.com>"),
    "HttpUrl": (p.HttpUrl, "https://example.com"),
    "PostgresDsn": (p.PostgresDsn, "postgres://u:p@a:1,b:2/db"),
    "IPvAnyAddress": (p.IPvAnyAddress, "::1"),
    "IPvAnyNetwork": (p.IPvAnyNetwork, "192.0.2.0/24"),
    "IPv4Interface": (ipaddress.IPv4Interface, "192.0.2.1/24"),
    "AwareDatetime": (p.AwareDatetime, NOON),
    "NaiveDatetime": (p.NaiveDatetime, datetime(2026, 3, 1)),
    "PastDate": (p.PastDate, "2020-01-01"),
    "ImportString": (p.ImportString, "math.cos"),
    "OnErrorOmit": (list[p.OnErrorOmit[int]], [1, "x"]),
    "SerializeAsAny": (p.SerializeAsAny[Box[int]], {"content": 1}),
    "SkipValidation": (p.SkipValidation[int], 1),
    "Path": (Path, "a/b"),
    "PurePosixPath": (PurePosixPath, "/a"),
    "Pattern": (re.Pattern, "a+"),
    "Fraction": (Fraction, "1/3"),
    "complex": (complex, 1 + 2j),
    "ZoneInfo": (ZoneInfo, "UTC"),
    "zoned time": (time, time(9, tzinfo=timezone(timedelta(hours=3)))),
    "least timedelta": (timedelta, timedelta.min),
    "greatest timedelta": (timedelta, timedelta.max),
    "bytearray": (bytes, bytearray(b"a")),
    "deque": (collections.deque[date], ["2026-03-01"]),
    "OrderedDict": (collections.OrderedDict[str, int], {"a": 1}),
    "defaultdict": (collections.defaultdict[str, list[int]], {"a": [1]}),
    "Counter": (collections.Counter[str], {"a": 1}),
    "Sequence": (Sequence[int], [1]),
    "Mapping": (Mapping[UUID, Decimal], {UUID(int=1): "1.50"}),
    "AbstractSet": (typing.AbstractSet[int], {1}),
    "frozenset of tuples": (frozenset[tuple[int, str]], {(1, "a")}),
    "StrEnum": (Colour, "red"),
    "IntFlag": (Right, 3),
    "float enum": (Rate, 0.5),
    "mixed Literal": (Literal[1, "a", b"b"], "a"),
    "NewType": (NewType("Id", UUID), UUID(int=1)),
    "alias": (TypeAliasType("Days", list[T], type_params=(T,))[date], ["2026-03-01"]),
    "generic model": (Box[datetime], {"content": NOON}),
    "bare generic model": (Box, {"content": 1}),
    "bare generic model holding a dict": (Box, {"content": {"a": [1]}}),
    "bare bounded generic": (TimeBox, {"content": NOON}),
    "bare constrained generic": (EitherBox, {"content": date(2026, 3, 1)}),
    "nested generic": (Box[Box[p.Base64Bytes]], {"content": {"content": b"/w8="}}),
    "generic dataclass": (Crate[date], {"content": "2026-03-01"}),
    "bare generic dataclass": (Crate, {"content": 1}),
    "generic TypedDict": (Parcel[p.Base64Bytes], {"content": b"/w8="}),
    "bare generic TypedDict": (Parcel, {"content": 1}),
    "generic NamedTuple": (Pair[date], ("2026-03-01", 1)),
    "bare generic NamedTuple": (Pair, (1, 1)),
    "generic RootModel": (Many[date], ["2026-03-01"]),
    "bare generic RootModel": (Many, [1]),
    "model with encodings": (Envelope, {"blob": b"/w8=", "data": "[1]"}),
    "pydantic dataclass": (Point, {"x": 0.1}),
    "str subclass": (subclass(str), "a"),
    "int subclass": (subclass(int), 3),
    "float subclass": (subclass(float), 0.1),
    "Decimal subclass": (subclass(Decimal), "1.5"),
    "bytes subclass": (subclass(bytes), b"a"),
    "list subclass": (subclass(list), [1]),
    "dict subclass": (subclass(dict), {"a": 1}),
    "set subclass": (subclass(set), {1}),
    "tuple subclass": (subclass(tuple), (1, 2)),
    "UUID subclass": (subclass(UUID, lambda cls, v: cls(int=v.int)), UUID(int=1)),
    "date subclass": (subclass(date, lambda cls, v: cls.fromordinal(v.toordinal())), "2026-03-01"),
    "a class with only str()": (Slug, "a-b"),
    "own validator and serialiser": (PricedIn, "$5"),
    "pendulum Duration as timedelta": (timedelta, pendulum.duration(days=40, microseconds=1)),
    "pendulum months as timedelta": (timedelta, pendulum.duration(years=1, months=2)),
    "pendulum DateTime as datetime": (datetime, pendulum.datetime(2026, 3, 1, tz="Asia/Tokyo")),
    "pendulum UTC as datetime": (datetime, pendulum.datetime(2026, 3, 1)),
    "pendulum Date as date": (date, pendulum.date(2026, 3, 1)),
    "pendulum Time as time": (time, pendulum.time(9, 30)),
    "pendulum DateTime": (pendulum_dt.DateTime, "2026-03-01T12:00:00+03:00"),
    "pendulum Date": (pendulum_dt.Date, "2026-03-01"),
    "pendulum Duration": (pendulum_dt.Duration, "P3DT1.5S"),
    "ULID": (ulid_type.ULID, ID),
    "python-ulid": (ulid.ULID, ID),
    "Color": (color.Color, "red"),
    "Coordinate": (coordinate.Coordinate, (1.5, 2.5)),
    "Latitude": (coordinate.Latitude, 1.5),
    "Country": (country.CountryAlpha2, "au"),
    "Currency": (currency_code.Currency, "AUD"),
    "epoch": (epoch.Integer, 1_700_000_000),
    "epoch as a float": (epoch.Number, 1.5),
    "ISBN": (isbn.ISBN, "8537809667"),
    "Language": (language_code.LanguageAlpha2, "en"),
    "MacAddress": (mac_address.MacAddress, "00-00-5e-00-53-01"),
    "PaymentCardNumber": (payment.PaymentCardNumber, "4242424242424242"),
    "PhoneNumber": (phone_numbers.PhoneNumber, "+1 650 253 0000"),
    "ABARoutingNumber": (routing_number.ABARoutingNumber, "122105155"),
    "S3Path": (s3.S3Path, "s3://bucket/key"),
    "SemanticVersion": (semantic_version.SemanticVersion, "1.2.3-rc1"),
    "TimeZoneName": (timezone_name.TimeZoneName, "Europe/Paris"),
    **{
        f"Any holding {value!r}": (Any, value)
        for value in (10**37, 10**38, 10**125, 1e38, 1e100, -1.5e125, 1e-130, 2.0**53, 0.1, -0.0)
    },
    "Any holding a long Decimal": (Any, Decimal("0.12345678901234567890123456789")),
    "Any holding floats": (dict[str, Any], {"a": [1e100], "b": {1e300 / 1e200}}),
}
REFUSED = {
    "Iterable": Iterable[int],
    "type": type[int],
    "Callable": typing.Callable[[], int],
    "BaseModel": BaseModel,
    "InstanceOf a model": p.InstanceOf[Envelope],
    "Pattern of bytes": re.Pattern[bytes],
    "FutureDate": p.FutureDate,
    "InstanceOf": p.InstanceOf[Money],
    "a class that cannot be taken apart": Opaque,
    "text or UUID": str | UUID,
}
FORMS = {
    "alone": (lambda kind: kind, lambda value: value),
    "optional": (lambda kind: typing.Optional[kind], lambda value: value),  # noqa: UP045
    "in a list": (lambda kind: list[kind], lambda value: [value]),
    "in a dict": (lambda kind: dict[str, kind], lambda value: {"k": value}),
}


def declare(annotation):
    table = Table("types")
    model = create_model("Thing", id=(str, "1"), note=(str, ""), value=(annotation, ...))
    table.entity(Key("THING#{id}", "THING"))(model)
    table.pattern("things", model, by=["id"])
    return table, model


def assert_everything_agrees(db, thing):
    # A read or write falls back on the shapes, which would hide a fault in generated code.
    record = db.context.items_of(type(thing)).codec.record
    item = build_encoder(record)(thing)
    assert same({"M": item}, record.encode(thing))
    assert build_decoder(record, {})(item) == record.decode({"M": item})
    things, field = db[type(thing)], attr("value")
    assert things.put(thing) == thing
    read = things.get(id="1")
    assert read == thing
    assert things.update(field.set(read.value), id="1", only_if=field == read.value) == thing
    assert things.save(read) == things.get(id="1") == thing
    assert db.query("things", id="1").where(field == read.value).all() == [thing]
    assert db.query("things", id="1").where(field != read.value).all() == []


@pytest.mark.parametrize(("annotation", "given"), WORKING.values(), ids=WORKING)
def test_a_type_that_compiles_is_written_read_set_and_compared(dynamodb, annotation, given):
    for name, (wrap_type, wrap_value) in FORMS.items():
        table, model = declare(wrap_type(annotation))
        assert check(table) == [], name
        assert_everything_agrees(dynamodb.open(table), model(value=wrap_value(given)))


@pytest.mark.parametrize("annotation", REFUSED.values(), ids=REFUSED)
def test_a_type_that_cannot_be_stored_is_refused_by_check(annotation):
    assert [finding.code for finding in check(declare(annotation)[0])] == ["unstorable-type"]


def test_a_generic_entity_without_arguments_is_stored(dynamodb):
    table = Table("types")

    @table.entity(Key("THING#{id}", "THING"))
    class Thing(BaseModel, Generic[T]):
        id: str = "1"
        value: T

    table.pattern("things", Thing, by=["id"])
    assert_everything_agrees(dynamodb.open(table), Thing(value=[1]))


def can_hold(number):
    exact = Decimal(repr(number))
    digits = len("".join(map(str, exact.as_tuple().digits)).strip("0"))
    return exact.is_finite() and (not exact or (digits <= 38 and -130 <= exact.adjusted() <= 125))


NUMBERS = st.one_of(
    st.floats(),
    st.integers(),
    st.builds(lambda digits, power: digits * 10**power, st.integers(), st.integers(0, 130)),
)


def test_any_takes_every_number_that_dynamodb_can_hold_and_sends_no_other():
    table, model = declare(Any)

    @given(NUMBERS)
    def holds(number):
        if can_hold(number):
            assert_everything_agrees(db, model(value=number))
            return
        dynamodb.requests.clear()
        with pytest.raises(InvalidItem, match="Thing.value"):
            db[model].put(model(value=number))
        assert dynamodb.requests == []

    with MockDynamoDB() as dynamodb:
        db = dynamodb.open(table)
        holds()


PLAIN = [
    str,
    int,
    float,
    Decimal,
    bool,
    date,
    datetime,
    UUID,
    Colour,
    Literal["a", 1],
    Literal["a"],
]
STRAYS = [
    *("a", "", "red", "\ud800", "1", 1, 10**40, 10**200, True, 1.0, 1e-200, float("nan"), None),
    *(Decimal("1.50"), Decimal("Infinity"), date(2026, 1, 1), datetime(2026, 1, 1), UUID(int=1)),
    *(datetime(2026, 1, 1, tzinfo=UTC), datetime.max.replace(tzinfo=timezone(-timedelta(0, 60)))),
    *(*Colour, b"a", ("a",)),
]


@pytest.mark.parametrize("annotation", [*PLAIN, p.PositiveInt], ids=str)
@pytest.mark.parametrize("checked", [False, True])
def test_a_serialised_item_is_the_encoded_one(annotation, checked):
    seen = []

    def note(value):
        seen.append(repr(value))
        return value

    def outcome(encode, model):
        seen.clear()
        try:
            stored, item = encode(model)
        except InvalidItem:
            return None
        return stored, stored.model_fields_set, item, list(seen)

    def serialise(model):
        ready = items.serialiser.serialise(model)
        quick = items.serialiser.serialise(model, copied=False) if not checked else ready
        assert (ready and ready[1:]) == (quick and quick[1:])
        if ready is None:
            raise InvalidItem("left to encode")
        return ready[0], json.loads(ready[2])

    taken = 0
    for declared, wrap in ((annotation, lambda v: v), (list[annotation | None], lambda v: [v])):
        table, model = declare(Annotated[declared, p.AfterValidator(note)] if checked else declared)
        items = Database(table).context.items_of(model)
        for value in map(
            wrap,
            [*STRAYS, -1, Decimal("-0.0"), *map(Decimal, ["1E+3", "5.0E-7", "0E-8"]), '"%s\n', "é"],
        ):
            given = model.model_construct(value=value)
            if quick := outcome(serialise, given):
                assert quick == outcome(items.encode, given)
                taken += 1
                if checked:
                    seen.clear()
                    items.decoder.decode(as_returned({"M": quick[2]})["M"])
                    assert seen == quick[3]
    assert taken or annotation == Literal["a", 1]


def test_a_validator_sees_a_returned_decimal_beside_a_value_of_another_type():
    seen = []
    noted = Annotated[Decimal, p.AfterValidator(lambda value: seen.append(str(value)) or value)]
    table, model = declare(create_model("Pair", count=(int, ...), price=(noted, ...)))
    pair = model.model_fields["value"].annotation.model_construct(count=2.0, price=Decimal("1.50"))
    Database(table).context.items_of(model).encode(model.model_construct(value=pair))
    assert seen == ["1.5"]


def test_members_are_appended_and_added_as_the_model_holds_them(dynamodb):
    table, model = declare(tuple[list[p.Base64Bytes], set[p.Base64Str]])
    things = dynamodb.open(table)[model]
    things.put(model(value=([], set())))
    changes = attr("value", 0).append(b"\xff\x0f"), attr("value", 1).add({"YWJj"})
    assert things.update(*changes, id="1").value == ([b"\xff\x0f"], {"YWJj"})


def test_an_expiry_may_be_a_subclass_of_datetime(dynamodb):
    table = Table("types", ttl_attribute="ttl")

    @table.entity(Key("{id}", "{at}"), ttl="at")
    class Thing(BaseModel):
        id: str
        at: datetime

    dynamodb.open(table)[Thing].put(
        Thing(id="1", at=pendulum.datetime(2100, 1, 1, tz="Asia/Tokyo"))
    )
    expected = datetime(2099, 12, 31, 15, tzinfo=UTC)
    assert dynamodb.items("types")[0]["ttl"] == {"N": str(int(expected.timestamp()))}


def test_json_may_hold_null(dynamodb):
    table, model = declare(p.Json)
    assert_everything_agrees(dynamodb.open(table), model(value="null"))

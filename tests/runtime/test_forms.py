"""Stored forms, in attributes, keys, bounds, conditions and changes."""

import gzip
import zlib
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, HttpUrl, RootModel, create_model
from ulid import ULID

from singletable import (
    ConditionFailed,
    Database,
    Index,
    InvalidItem,
    InvalidKey,
    InvalidRequest,
    Key,
    Stored,
    Table,
    attr,
    check,
)
from singletable.forms import (
    Compressed,
    Encrypted,
    EpochMillis,
    EpochSeconds,
    Form,
    IsoMillis,
    IsoText,
    JsonText,
    TimeText,
)

AT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
PYNAMODB = TimeText("%Y-%m-%dT%H:%M:%S.%f%z")
CENTS = Form(
    "cents", encode=lambda d: int(d * 100), decode=lambda n: Decimal(n) / 100, ordered=True
)
BACKWARDS = Form("backwards", encode=lambda text: text[::-1], decode=lambda text: text[::-1])
TIME_FORMS = [EpochSeconds(), EpochMillis(), IsoMillis(), IsoText(), PYNAMODB]


def declared(kind, form=None, sort="V", ranged=False, **options):
    """A table whose Thing has an id and a value, which the sort key may hold."""
    table = Table("things", **options)
    annotation = Annotated[kind, Stored(form=form)] if form else kind
    config = ConfigDict(arbitrary_types_allowed=True)
    thing = create_model("Thing", __config__=config, id=(str, "a"), value=(annotation, ...))
    table.entity(Key("T#{id}", sort))(thing)
    table.pattern("all", thing, by=["id"], range="value" if ranged else None)
    return table, thing


def opened(dynamodb, *given, **options):
    table, thing = declared(*given, **options)
    return dynamodb.open(table), thing


def stored(dynamodb):
    return dynamodb.client.scan(TableName="things")["Items"]


def put(dynamodb, value, **more):
    item = {"pk": {"S": "T#a"}, "sk": {"S": "V"}, "id": {"S": "a"}, "value": value, **more}
    dynamodb.client.put_item(TableName="things", Item=item)


@pytest.mark.parametrize(
    ("kind", "form", "value", "wire", "key"),
    [
        (datetime, EpochSeconds(), AT, {"N": "1772357400"}, "00000000001772357400"),
        (datetime, EpochMillis(), AT, {"N": "1772357400000"}, "00000001772357400000"),
        (datetime, IsoMillis(), AT, {"S": "2026-03-01T09:30:00.000Z"}, None),
        (datetime, IsoText(), AT, {"S": "2026-03-01T09:30:00+00:00"}, None),
        (datetime, IsoText(), AT.replace(tzinfo=None), {"S": "2026-03-01T09:30:00"}, None),
        (datetime, PYNAMODB, AT, {"S": "2026-03-01T09:30:00.000000+0000"}, None),
        (date, TimeText("%d/%m/%Y"), AT.date(), {"S": "01/03/2026"}, None),
        (Decimal, CENTS, Decimal("12.5"), {"N": "1250"}, "P503125"),
        (str, BACKWARDS, "a#b", {"S": "b#a"}, "b$23a"),
        (ULID, None, ULID.from_str("01HQ" + "0" * 22), {"S": "01HQ" + "0" * 22}, None),
        (HttpUrl, None, "https://a.io/", {"S": "https://a.io/"}, None),
        (RootModel[str], None, RootModel[str]("x"), {"S": "x"}, None),
    ],
)
def test_what_a_form_stores_in_an_attribute_and_a_key_never_changes(
    dynamodb, kind, form, value, wire, key
):
    db, thing = opened(dynamodb, kind, form, "V#{value}")
    made = db[thing].create(thing(value=value))
    (item,) = stored(dynamodb)
    assert (item["value"], item["sk"]) == (wire, {"S": f"V#{key or wire['S']}"})
    assert db[thing].get(id="a", value=value) == made

    del item["value"]
    dynamodb.client.put_item(TableName="things", Item=item)
    assert db.query("all", id="a").all() == [made]


@pytest.mark.parametrize("form", TIME_FORMS, ids=repr)
def test_bounds_and_filters_give_what_python_gives_for_the_stored_times(dynamodb, form):
    db, thing = opened(dynamodb, datetime, form, "V#{value}#END", ranged=True)
    steps = [timedelta(0), timedelta(seconds=1), timedelta(seconds=2.001), timedelta(days=1)]
    times = [db[thing].create(thing(value=AT + step)).value for step in steps]
    zone = timezone(timedelta(hours=-7))

    @given(st.sampled_from(times), st.sampled_from([-(10**6), -1000, -1, 0, 1, 1000]))
    def compare(time, micros):
        bound = (time + timedelta(microseconds=micros)).astimezone(zone)
        for name, method in {"gt": "gt", "gte": "ge", "lt": "lt", "lte": "le", "": "eq"}.items():
            wanted = [each for each in times if getattr(each, f"__{method}__")(bound)]
            query = db.query("all", id="a")
            condition = getattr(attr("value"), f"__{method}__")(bound)
            assert [each.value for each in query.where(condition)] == wanted
            if name:
                assert [each.value for each in getattr(query, name)(bound)] == wanted

    compare()


def test_a_write_gives_the_time_as_its_form_cut_it(dynamodb):
    db, thing = opened(dynamodb, datetime, IsoMillis())
    cut = AT + timedelta(milliseconds=1)
    assert db[thing].create(thing(value=AT + timedelta(microseconds=1999))).value == cut
    assert db[thing].update(attr("value").set(cut + timedelta(microseconds=5)), id="a").value == cut
    with pytest.raises(InvalidItem, match="naive"):
        db[thing].put(thing(value=datetime(2026, 1, 1)))


def test_a_form_of_ones_own_serves_changes_conditions_and_ranges(dynamodb):
    db, thing = opened(dynamodb, Decimal, CENTS)
    db[thing].create(thing(value=Decimal("1.5")))
    changed = db[thing].update(
        attr("value").add(Decimal("0.25")), only_if=attr("value") < 2, id="a"
    )
    assert (changed.value, stored(dynamodb)[0]["value"]) == (Decimal("1.75"), {"N": "175"})
    with pytest.raises(ConditionFailed):
        db[thing].delete(only_if=attr("value") >= Decimal("1.751"), id="a")
    with pytest.raises(InvalidItem, match="read back as something else"):
        db[thing].put(thing(value=Decimal("0.001")))
    with pytest.raises(InvalidItem, match="read back as something else"):
        db[thing].update(attr("value").add(Decimal("-0.001")), id="a")


@dataclass(frozen=True, order=True)
class Money:
    cents: int


class Colour:
    def __init__(self, code):
        self.code = code

    def __eq__(self, other):
        return self.code == other.code


@pytest.mark.parametrize(
    ("kind", "make", "plain"), [(Money, Money, "cents"), (Colour, Colour, "code")]
)
def test_a_class_of_ones_own_can_be_a_range_key(dynamodb, kind, make, plain):
    form = Form("own", encode=lambda value: getattr(value, plain), decode=make, ordered=True)
    db, thing = opened(dynamodb, kind, form, "V#{value}", ranged=True)
    db[thing].put_many(thing(value=make(n)) for n in (100, -5, 20, 3))
    found = db.query("all", id="a").between(make(-5), make(20))
    assert [getattr(each.value, plain) for each in found] == [-5, 3, 20]


class Address(BaseModel):
    city: str
    floor: int | None = None


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        (str, "é" * 9, "é" * 9),
        (bytes, b"abc", "abc"),
        (Address, Address(city="Oslo"), '{"city":"Oslo"}'),
        (list[Decimal], [Decimal("0.1234567890123456789012")], "[0.1234567890123456789012]"),
    ],
)
def test_any_gunzip_opens_what_is_compressed(dynamodb, kind, value, text):
    db, thing = opened(dynamodb, kind, Compressed())
    db[thing].create(thing(value=value))
    assert gzip.decompress(stored(dynamodb)[0]["value"]["B"]).decode() == text
    put(dynamodb, {"B": gzip.compress(text.encode())})
    assert db[thing].get(id="a").value == value


def test_compression_fits_a_large_text_and_stops_at_its_limit_both_ways(dynamodb):
    db, thing = opened(dynamodb, str, Compressed())
    db[thing].create(thing(value="x" * 2**24))
    assert len(db[thing].get(id="a").value) == 2**24
    with pytest.raises(InvalidItem, match="16 MB"):
        db[thing].put(thing(value="x" * (2**24 + 1)))
    put(dynamodb, {"B": zlib.compress(bytes(10**8), wbits=31)})
    with pytest.raises(InvalidItem, match="16 MB"):
        db[thing].get(id="a")


def test_a_list_in_json_text_is_appended_to_and_keeps_what_no_model_declares(dynamodb):
    db, thing = opened(dynamodb, list[Address], JsonText())
    put(dynamodb, {"S": '[{"city": "Oslo", "door": 4}]'})
    db[thing].save(db[thing].update(attr("value").append(Address(city="Rome")), id="a"))
    assert stored(dynamodb)[0]["value"] == {"S": '[{"door":4,"city":"Oslo"},{"city":"Rome"}]'}


@pytest.mark.parametrize(
    ("kind", "form", "condition", "said"),
    [
        (str, BACKWARDS, attr("value") < "b", "no more than its equality"),
        (str, BACKWARDS, attr("value").starts_with("b"), "no more than its equality"),
        (str, Compressed(), attr("value") == "b", "no more than its presence"),
        (str, Encrypted(), attr("value") == "b", "no more than its presence"),
        (Address, JsonText(), attr("value", "city") == "b", "only as a whole"),
        (str, BACKWARDS, attr("value") == attr("id"), "not stored in one form"),
    ],
)
def test_a_test_that_a_form_cannot_support_is_refused(kind, form, condition, said):
    with pytest.raises(InvalidRequest, match=said):
        Database(declared(kind, form)[0]).query("all", id="a").where(condition).all()


@pytest.mark.parametrize(
    ("kind", "form", "sort", "code"),
    [
        (str, BACKWARDS, "{value}", "unordered-range"),
        (date, TimeText("%d/%m/%Y"), "{value}", "unordered-range"),
        (str, None, "{value:raw}#END", "unordered-range"),
        (str, Compressed(), "{value}", "invalid-template"),
        (str, Encrypted(), "{value:sha256}", "invalid-template"),
        (str, EpochMillis(), "{value}", "unstorable-type"),
        (datetime, TimeText("%b %Y"), "{value}", "unstorable-type"),
        (list[bytes], JsonText(), "{value}", "unstorable-type"),
        (list[Annotated[str, Stored(form=Encrypted())]], None, "{value}", "unstorable-type"),
    ],
)
def test_a_design_that_a_form_cannot_support_fails_at_build_time(kind, form, sort, code):
    assert [each.code for each in check(declared(kind, form, sort, True)[0])] == [code]


def test_raw_text_of_a_fixed_width_has_a_range_anywhere_in_a_key(dynamodb):
    db, thing = opened(dynamodb, str, None, "V#{value:raw3}#END", ranged=True)
    texts = ["a b", "a#c", "aaa", "aab", "bbb"]
    db[thing].put_many(thing(value=text) for text in texts)
    for bound in ("", "a", "aa", "aaa", "aaaa", "aab", "c"):
        query = db.query("all", id="a")
        assert [each.value for each in query.gt(bound)] == [t for t in texts if t > bound]
        assert [each.value for each in query.lte(bound or " ")] == [t for t in texts if t <= bound]
    with pytest.raises(InvalidKey, match="takes 3"):
        db[thing].put(thing(value="four"))


@pytest.mark.parametrize(
    ("form", "wire", "fits"),
    [
        (None, {"S": "2026-03-01T09:30:00.000000+0000"}, f"Stored(form={PYNAMODB})"),
        (None, {"N": "1772357400000"}, "Stored(form=EpochMillis())"),
        (PYNAMODB, {"S": "2026-03-01T09:30:00.000Z"}, "Stored(form=IsoMillis())"),
        (IsoMillis(), {"S": "2026-03-01T09:30:00.000000Z"}, "a datetime without a form"),
    ],
)
def test_on_a_shared_table_another_form_is_an_error_that_names_the_one_that_fits(
    dynamodb, form, wire, fits
):
    db, thing = opened(dynamodb, datetime, form, shared=True)
    put(dynamodb, wire)
    with pytest.raises(InvalidItem) as raised:
        db[thing].get(id="a")
    assert f"it fits {fits}" in str(raised.value)


def test_on_a_shared_table_a_save_keeps_a_null_and_new_versions_fit_32_bits(dynamodb):
    table = Table("things", shared=True)

    @table.entity(Key("T#{id}", "V"), version="version")
    class Thing(BaseModel):
        id: str
        value: str | None = None
        version: int = 0

    things = dynamodb.open(table)[Thing]
    first = things.create(Thing(id="a"))
    things.delete(id="a")
    assert first.version != things.create(Thing(id="a")).version <= 2**30
    put(dynamodb, {"NULL": True})
    things.save(things.get(id="a"))
    assert stored(dynamodb)[0]["value"] == {"NULL": True}


orders = Table("things", indexes=["gsi1", Index("gsi2")])


@orders.entity(
    Key("O#{id}", "ORDER"),
    Key("STATUS#{status:raw}", "{rank}", index="gsi1"),
    Key("CITY#{address.city:upper}", "{id}", index="gsi2"),
)
class Order(BaseModel):
    id: Annotated[str, Stored(key_only=True)]
    status: Annotated[str | None, Stored(key_only=True)] = None
    rank: int | None = 0
    address: Address | None = None


orders.pattern("in_city", Order, by=["address.city"])


def test_a_key_only_field_follows_what_another_program_puts_in_its_key(dynamodb):
    repository = dynamodb.open(orders)[Order]
    repository.save(repository.create(Order(id="1", status="PLACED")))
    (item,) = stored(dynamodb)
    assert item.keys() == {"pk", "sk", "gsi1_pk", "gsi1_sk", "entity_type", "rank"}

    dynamodb.client.put_item(TableName="things", Item=item | {"gsi1_pk": {"S": "STATUS#SHIPPED"}})
    assert repository.save(repository.get(id="1")).status == "SHIPPED"
    shipped = attr("status") == "SHIPPED"
    assert repository.update(attr("rank").add(1), only_if=shipped, id="1").status == "SHIPPED"
    assert [each.id for each in repository.scan(where=shipped)] == ["1"]
    assert list(repository.scan(where=~shipped)) == []

    assert repository.update(attr("status").set("LOST"), id="1").status == "LOST"
    assert stored(dynamodb)[0].keys() == item.keys()
    assert repository.update(attr("status").remove(), id="1").status is None
    assert "gsi1_pk" not in stored(dynamodb)[0]


def test_a_write_that_would_lose_a_key_only_field_is_refused(dynamodb):
    repository = dynamodb.open(orders)[Order]
    made = repository.create(Order(id="1", status="PLACED"))
    with pytest.raises(InvalidItem, match="status cannot be stored: it lives in an index key"):
        repository.update(attr("rank").set(None), id="1")
    assert repository.get(id="1") == made


def test_a_key_follows_a_nested_field(dynamodb):
    db = dynamodb.open(orders)

    def ids(city):
        return [each.id for each in db.query("in_city", address_city=city)]

    db[Order].create(Order(id="1", address=Address(city="Oslo")))
    assert (ids("oslo"), stored(dynamodb)[0]["gsi2_pk"]) == (["1"], {"S": "CITY#OSLO"})
    db[Order].update(attr("address", "city").set("Rome"), id="1")
    assert (ids("oslo"), ids("Rome")) == ([], ["1"])
    db[Order].update(attr("address").remove(), id="1")
    assert ids("Rome") == []

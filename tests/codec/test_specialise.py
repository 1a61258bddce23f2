"""Generated short cuts never let through what the careful checks would refuse."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel

from singletable import Database, InvalidItem, Key, Stored, Table, limits
from singletable.codec.scalars import datetime_text
from singletable.codec.wire import is_surely_within, item_size

table = Table("parcels")


class Part(BaseModel):
    label: Annotated[str, Stored("é" * 40)] = ""
    weight: Decimal | None = None
    parts: list["Part"] = []
    grows: Annotated[str, AfterValidator(lambda text: text and text + "!")] = ""


class Loose(BaseModel, extra="allow"):
    part: Part | None = None


@table.entity(Key("PARCEL#{parcel_id}", "PARCEL"))
class Parcel(BaseModel):
    parcel_id: str = "1"
    count: int = 0
    note: str | None = ""
    sent: datetime | None = None
    part: Part | None = None
    parts: list[Part] = []
    rows: list[list[str | None]] = []
    tags: set[str] = set()
    photo: bytes = b""
    loose: Loose | None = None
    anything: Any = None


items = Database(table).context.items_of(Parcel)

NUMBERS = st.integers(-(10**38) + 1, 10**38 - 1)
PARTS = st.recursive(
    st.builds(Part, label=st.text(), weight=st.none() | NUMBERS),
    lambda inner: st.builds(Part, parts=st.lists(inner, max_size=2)),
    max_leaves=4,
)
FIELDS = {
    "count": NUMBERS,
    "note": st.none() | st.text(),
    "sent": st.datetimes(),
    "part": PARTS,
    "parts": st.lists(PARTS, max_size=2),
    "rows": st.lists(st.lists(st.none() | st.text(), max_size=30), max_size=3),
    "tags": st.sets(st.text(), max_size=3),
    "photo": st.binary(),
    "loose": st.builds(Loose, extra=st.text()),
    "anything": st.lists(NUMBERS | st.text(), max_size=3),
}


@given(st.fixed_dictionaries({}, optional=FIELDS))
def test_the_quick_test_of_size_passes_nothing_that_is_too_large(values):
    parcel = Parcel(**values)
    item = items.codec.encode(parcel)
    assert item == items.codec.record.encode_fields(parcel)
    assert not is_surely_within(item, item_size(item) - 1)


@pytest.mark.parametrize(
    "holding",
    [
        lambda text: Parcel(note=text),
        lambda text: Parcel(parcel_id="k" * 1000, parts=[Part(), Part(parts=[Part(label=text)])]),
        lambda text: Parcel(rows=[[None] * 5000, [text]]),
        lambda text: Parcel(loose=Loose(extra=text)),
    ],
)
def test_an_item_is_accepted_up_to_its_last_byte(holding):
    room = limits.ITEM_BYTES - item_size(items.encode(holding(""))[1])
    text = "é" * (room // 2) + "x" * (room % 2)
    assert item_size(items.encode(holding(text))[1]) == 409_600
    with pytest.raises(InvalidItem, match="409,601 bytes"):
        items.encode(holding(text + "x"))


def test_a_type_that_holds_itself_is_refused_past_32_levels():
    part = Part()
    for _ in range(15):
        part = Part(parts=[part])
    assert items.encode(Parcel(part=part))[0].part == part
    with pytest.raises(InvalidItem, match=r"Parcel\.parts cannot be stored: it is nested over 32"):
        items.encode(Parcel(parts=[part]))


def test_a_lone_surrogate_is_refused_at_any_depth():
    with pytest.raises(InvalidItem, match=r"Parcel\.parts cannot be stored.*lone surrogate"):
        items.encode(Parcel(parts=[Part(label="\ud800")]))


GROWING = Part(grows="a")


@pytest.mark.parametrize(
    ("values", "path"),
    [
        ({"part": GROWING}, r"part\.grows"),
        ({"parts": [Part(), Part(parts=[GROWING])]}, r"parts\[1\]\.parts\[0\]\.grows"),
        ({"loose": Loose(part=GROWING)}, r"loose\.part\.grows"),
    ],
)
def test_a_nested_value_that_reads_back_otherwise_is_refused(values, path):
    with pytest.raises(InvalidItem, match=rf"Parcel\.{path} cannot be stored: it would read back"):
        items.encode(Parcel(**values))


@given(st.datetimes(timezones=st.just(UTC)))
@example(datetime(1, 1, 1, tzinfo=UTC))
@example(datetime(2026, 3, 1, 9, 30, 0, 500_000, UTC))
@example(datetime(9999, 12, 31, 23, 59, 59, 1, UTC))
def test_a_datetime_has_the_standard_librarys_fixed_width_text(value):
    assert datetime_text(value) == value.isoformat("T", "microseconds").replace("+00:00", "Z")


def test_a_generated_decoder_that_crashes_is_not_covered_up(dynamodb, monkeypatch):
    dynamodb.open(table)[Parcel].put(Parcel())
    monkeypatch.setattr(
        "singletable.runtime.decoder.build_decoder", lambda *_: lambda item: item.oops
    )
    with pytest.raises(AttributeError, match="oops"):
        dynamodb.open(table)[Parcel].get(parcel_id="1")

"""Keys as other programs make them. tests/peers has the real libraries' own tables."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest

from tests.runtime.test_encryption import GOLDEN

GSI1 = {"GSI1": ("GSI1PK", "GSI1SK")}
DAYS = [f"2026-03-0{day}" for day in (1, 2, 3)]


def event(n, **more):
    return {"PK": f"EVENT#e{n}", "SK": "EVENT", "GSI1SK": f"EVENT#e{n}", **more}


def test_a_value_that_every_sample_has_is_still_bound_to_its_field(imported):
    model = imported(*(event(n, Kind="ping", GSI1PK="KIND#ping") for n in range(3)), indexes=GSI1)
    assert model.keys["Event"][2] == "KIND#{kind:raw}"
    assert model.warnings == []


@pytest.mark.parametrize("key", ["PING", "X#ping", "all-ping-now"])
def test_a_key_that_may_come_from_a_field_it_is_not_bound_to_is_a_warning(imported, key):
    model = imported(*(event(n, Kind="ping", GSI1PK=key) for n in range(3)), indexes=GSI1)
    (warning,) = model.warnings
    assert warning.startswith("GSI1PK of Event holds the value of kind in every sample")


def test_two_fields_that_both_give_a_key_are_a_warning(imported):
    items = (event(n, maker=f"Al{n}", owner=f"Al{n}", GSI1PK=f"BY#Al{n}") for n in range(3))
    (warning,) = imported(*items, indexes=GSI1).warnings
    assert "is made from maker, but owner has the same value" in warning


def test_samples_that_are_all_in_lower_case_are_a_warning(imported):
    items = (event(n, email=f"a{n}@x.io", GSI1PK=f"EMAIL#a{n}@x.io") for n in range(3))
    (warning,) = imported(*items, indexes=GSI1).warnings
    assert warning.endswith("write {email:lower:raw}.")


NAMES = ["Ada", "Bob", "Cyd", "Suite #4"]


def test_a_name_that_holds_the_separator_at_the_end_of_a_key_is_no_obstacle(imported):
    model = imported(*({"PK": "CLUB", "SK": f"NAME#{n}", "name": n} for n in NAMES))
    assert list(model.keys.values()) == [["CLUB", "NAME#{name:raw}"]]
    model.assert_keeps_every_sample()


def test_one_in_the_middle_stays_bound_and_its_item_is_named(imported):
    items = (event(n, name=t, GSI1PK="ALL", GSI1SK=f"NAME#{t}#e{n}") for n, t in enumerate(NAMES))
    model = imported(*items, indexes=GSI1)
    assert model.keys["Event"][3] == "NAME#{name:raw}#{event_id:raw}"
    (warning,) = model.warnings
    assert warning.startswith("A sample of Event can be read but not written.\nAt PK='EVENT#e3'")


@pytest.mark.parametrize("separator", ["::", "||", "__", "--", "|#|", "->"])
def test_keys_are_split_at_separators_of_several_characters(imported, separator):
    def item(n):
        sort = separator.join(["ORDER", f"o{n}", "LINE", f"00{n}"])
        return {"PK": f"USER{separator}u{n}", "SK": sort, "orderId": f"o{n}", "line": n}

    model = imported(*map(item, (1, 2, 3)))
    sort = separator.join(["ORDER", "{order_id:raw}", "LINE", "{line:03d}"])
    assert list(model.keys.values()) == [[f"USER{separator}{{user_id:raw}}", sort]]
    model.assert_keeps_every_sample()


@pytest.mark.parametrize(
    ("texts", "slot", "declared"),
    [
        (
            [f"{day}T09:30:00.000Z" for day in DAYS],
            "raw",
            "datetime, Stored(key_only=True, form=Iso",
        ),
        ([f"{day}T09:30:00" for day in DAYS], "raw19", "str, Stored(key_only=True)"),
        (["1772357400", "1772357401", "1872357400"], "010d", "form=EpochSeconds()"),
        (["1772357400000", "1772357400001", "1872357400000"], "013d", "form=EpochMillis()"),
        (["000001", "000002", "000120"], "06d", "int, Stored(key_only=True)"),
    ],
)
def test_times_and_padded_numbers_inside_a_key_give_a_range(imported, texts, slot, declared):
    model = imported(*({"PK": "SHOP#s1", "SK": f"AT#{t}#o{n}"} for n, t in enumerate(texts)))
    (plan,) = model.design.plans.values()
    assert f"AT#{{{plan.range}:{slot}}}#" in model.source
    assert declared in model.source
    model.assert_keeps_every_sample()


@pytest.mark.parametrize(
    ("attribute", "value", "declared"),
    [
        ("seen", "2026-03-01T09:30:00+00:00", "Annotated[datetime, Stored(form=IsoText())]"),
        ("seen", "2026-03-01T09:30:00+02:00", "str"),
        ("seen_at", 1772357400, "Annotated[datetime, Stored(form=EpochSeconds())]"),
        ("seen_at", 12, "int"),
        ("phone", 1772357400, "int"),
    ],
)
def test_a_time_is_imported_with_its_form(imported, attribute, value, declared):
    model = imported({"PK": "A#1", "SK": "A", attribute: value})
    assert f"    {attribute}: {declared}\n" in model.source
    model.assert_keeps_every_sample()


@pytest.mark.parametrize(("numbers", "version"), [((1, 4), "version"), ((3, 3), None)])
def test_a_counter_called_version_is_the_version_and_either_guess_is_a_warning(
    imported, numbers, version
):
    model = imported(*({"PK": f"A#a{i}", "SK": "A", "version": n} for i, n in enumerate(numbers)))
    assert model.draft.entities[0].version == version
    assert len(model.warnings) == 1


def test_a_guard_of_onetable_that_no_field_explains_is_a_warning(imported):
    user = {"PK": "user#1", "SK": "user#", "_type": "User", "id": "1"}
    guard = {"PK": "_unique#Team#name#x", "SK": "_unique#", "_type": "_Unique"}
    model = imported(user, guard)
    assert list(model.keys) == ["User"]
    assert "has guard items for a rule with keys of its own" in model.warnings[0]


def test_a_key_of_electrodb_that_has_capitals_keeps_the_case_of_its_fields(imported):
    marks = {"__edb_e__": "Sku", "__edb_v__": "1"}
    model = imported({"PK": "$Fleet#code_ab7", "SK": "$Sku_1", "code": "ab7", **marks})
    assert model.keys == {"Sku": ["$Fleet#code_{code:raw}", "$Sku_1"]}


def test_a_padded_number_is_whole_whatever_its_name(imported):
    items = (event(n, rate=n * 90, GSI1PK="ALL", GSI1SK=f"{n * 90:05d}") for n in (1, 2, 3))
    assert imported(*items, indexes=GSI1).keys["Event"][3] == "{rate:05d}"


def test_a_part_of_a_key_that_a_library_made_from_no_attribute_is_a_warning(imported):
    items = (event(n, _et="Event", id=f"e{n}", GSI1PK=f"a-slug-{n}") for n in range(3))
    (warning,) = imported(*items, indexes=GSI1).warnings
    assert warning.startswith("GSI1PK of Event has a part that matches no attribute")


@pytest.mark.parametrize(("name", "version"), [("rev", "rev"), ("turn", None)])
def test_any_counter_in_a_table_of_pynamodb_is_the_version_or_a_warning(imported, name, version):
    model = imported({"PK": "A#a", "SK": "A", name: 2, "at": "2026-03-01T09:30:00.000000+0000"})
    assert model.draft.entities[0].version == version
    assert name in model.warnings[0]


def test_our_own_ciphertext_stays_encrypted_and_a_keyed_guard_is_no_entity(imported):
    key = {"PK": {"S": "P#ada"}, "SK": {"S": "PERSON"}}
    guard = {"PK": "P#ada", "SK": "EMAIL#a", "$owner": {"M": key}}
    model = imported(key | {"ssn": {"B": "".join(GOLDEN.split())}}, guard)
    assert "    ssn: Annotated[Any, Stored(form=Encrypted())]\n" in model.source
    assert len(model.keys) == 1 and "has guard items" in model.warnings[0]


def hotels(partition, sort, count):
    for n in range(1, count + 1):
        yield {partition: "hotel", sort: f"000{n}", "name": f"Inn {n}", "city": "Oslo"}
        for colour in ("Blue", "Red", "Green")[:count]:
            yield {partition: f"room::000{n}", sort: colour, "beds": 2}
        yield {partition: f"stay::000{n}", sort: f"{n}1111", "guest": "Al", "nights": 7}


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("keys", [("PK", "SK"), ("scope", "id")])
def test_a_partition_key_that_is_one_word_sets_its_entity_apart(imported, keys, count):
    model = imported(*hotels(*keys, count), keys=keys)
    partitions = [templates[0] for templates in model.keys.values()]
    assert partitions == ["hotel", "room::{room_id:04d}", "stay::{stay_id:04d}"]
    assert not any(field.optional for each in model.draft.entities for field in each.fields)
    assert "'hotel' is taken as the fixed partition key of Hotel" in model.warnings[0]
    model.assert_keeps_every_sample()


def test_such_words_are_entities_only_if_each_has_attributes_of_its_own(imported):
    inns = [{"PK": "hotel", "SK": f"000{n}", "stars": n} for n in (1, 2)]
    guests = [{"PK": "guest", "SK": f"000{n}", "phone": "555"} for n in (1, 2)]
    assert list(imported(*inns, *guests).keys) == ["Hotel", "Guest"]
    al = {"PK": "al", "SK": "0001", "text": "hi", "likes": 1, "tag": "x"}
    bo = {"PK": "bo", "SK": "0001", "text": "ho", "likes": 2, "link": "y"}
    assert list(imported(al, bo).keys) == ["Thing"]


@pytest.mark.parametrize(
    ("attribute", "value", "field"),
    [
        ("updatedAt", 1772357400000, "updated_at"),
        ("updatedAt", "2026-03-01T09:30:00.000Z", "updated_at"),
        ("last_modified", 1772357400, "last_modified"),
    ],
)
@pytest.mark.parametrize("marks", [{}, {"__edb_e__": "note", "__edb_v__": "1"}])
def test_our_writes_move_the_time_of_the_last_write(
    imported, dynamodb, marks, attribute, value, field
):
    model = imported({"PK": "NOTE#1", "SK": "NOTE", attribute: value, **marks})
    assert any(f"Note.{field} is taken as the time of the last" in each for each in model.warnings)
    now = datetime(2026, 6, 1, tzinfo=UTC)
    repository = dynamodb.open(model.table, clock=now.timestamp)[model.module.Note]
    dynamodb.client.put_item(TableName="things", Item=model.items[0])
    assert getattr(repository.save(model.read(model.items[0])), field) == now


def test_such_a_time_that_no_write_can_set_is_a_warning(imported):
    (warning,) = imported({"PK": "NOTE#1", "SK": "NOTE", "updatedAt": "2026-03-01 09:30"}).warnings
    assert warning.startswith("Note.updated_at looks like the time of the last write")


def binary(content):
    return {"B": b64encode(content).decode()}


def test_binary_that_holds_base64_is_read_and_written_as_such(imported, dynamodb):
    model = imported({"PK": "NOTE#1", "SK": "NOTE", "logo": binary(b"AP8=")})
    assert "Note.logo" in model.warnings[0]
    assert model.read(model.items[0]).logo == b"\x00\xff"
    dynamodb.open(model.table)[model.module.Note].put(model.module.Note(note_id="2", logo=b"\xfe"))
    assert dynamodb.items("things")[0]["logo"] == {"B": b"/g=="}


@pytest.mark.parametrize(
    ("stored", "warned"),
    [
        (binary(b"abcd"), True),
        ({"BS": [binary(b"AP8=")["B"]]}, True),
        ({"M": {"small": binary(b"AP8=")}}, True),
        (binary(b"\x00"), False),
    ],
)
def test_binary_that_only_may_hold_base64_stays_as_it_is(imported, stored, warned):
    model = imported({"PK": "NOTE#1", "SK": "NOTE", "logo": stored})
    assert "Form" not in model.source
    assert any("Note.logo" in each and "base64" in each for each in model.warnings) == warned


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ((12, "15"), "Note.total is stored as text in 1 sample and a number in 1 sample."),
        (
            (1, {"BOOL": True}),
            "Note.total is stored as a number in 1 sample and a bool in 1 sample.",
        ),
        (
            ({"M": {"net": {"N": "1"}}}, {"M": {"net": {"S": "1"}}}),
            "Note.total.net is stored as text",
        ),
    ],
)
def test_a_field_of_several_stored_types_is_a_warning(imported, values, said):
    model = imported(
        *({"PK": f"NOTE#a{n}", "SK": "NOTE", "total": v} for n, v in enumerate(values))
    )
    (warning,) = model.warnings
    assert warning.startswith(said)


def test_a_pattern_finds_the_subclasses_of_its_entity(imported, dynamodb):
    def post(n, cls, **more):
        return {"PK": "THREAD#t1", "SK": f"POST#p{n}", "cls": cls, "text": "hi", **more}

    model = imported(post(1, "Post"), post(2, "Poll", votes=3), post(3, "Post"))
    db = dynamodb.open(model.table)
    for item in model.items:
        dynamodb.client.put_item(TableName="things", Item=item)
    found = db.query("posts_by_thread", thread_id="t1")
    assert [type(each).__name__ for each in found] == ["Post", "Poll", "Post"]
    assert [each.votes for each in db.query("polls_by_thread", thread_id="t1")] == [3]
    assert "Poll has the keys and attributes of Post, and only its cls" in model.warnings[0]

"""A model reads older items through its fills, beside older code that goes on writing."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, Field, create_model

from singletable import (
    ConditionFailed,
    Index,
    InvalidItem,
    InvalidStoredItem,
    Key,
    Stored,
    attr,
    check,
)
from singletable.forms import Encrypted, EpochMillis
from tests.admin.designs import before, raw, users
from tests.keyrings import raw_keyring


def split(back=lambda user: {"name": f"{user.first} {user.last}"}, **options):
    design = users(first=str, last=str, age=(int, 0), **options)

    @design.table.fill(design.User, "first", "last", was={"name": str}, back=back)
    def read(old):
        first, _, last = old["name"].partition(" ")
        return first, last

    return design


def with_team(**options):
    design = users(owner=str, team=str, **options)
    design.table.fill(design.User, "team")(
        lambda old: {"ana": "design", "ben": "ops"}[old["owner"]]
    )
    return design


@pytest.fixture
def both(dynamodb):
    """The repositories of older code, which has stored one user, and of newer code."""

    def open_both(old, new, **fields):
        older, newer = (dynamodb.open(e.table, keyring=raw_keyring())[e.User] for e in (old, new))
        older.create(old.User(id="1", **fields))
        return older, newer

    return open_both


def test_a_read_fills_a_field_and_stores_nothing(both, dynamodb):
    _, new = both(users(owner=str), with_team(), owner="ana")
    assert [new.get(id="1").team, *(user.team for user in new.scan())] == ["design"] * 2
    assert "team" not in raw(dynamodb, "1")


def test_a_write_of_an_input_first_stores_what_the_fill_gave(both):
    _, new = both(users(owner=str), with_team(), owner="ana")
    assert new.update(attr("owner").set("ben"), id="1").team == new.get(id="1").team == "design"


def test_a_fill_that_raises_makes_the_item_invalid_and_quotes_nothing(both):
    _, new = both(users(owner=str), with_team(), owner="hunter2")
    with pytest.raises(InvalidStoredItem, match="the fill of team raised KeyError") as raised:
        new.get(id="1")
    assert "hunter2" not in str(raised.value)
    assert new.update(attr("team").set("ops"), id="1").team == "ops"


def test_a_default_is_not_a_stored_value(both):
    design = users(plan=(str, "free"))
    design.table.fill(design.User, "plan")(lambda old: "legacy")
    _, new = both(users(), design)
    new.create(design.User(id="2"))
    assert [user.plan for user in new.get_many([{"id": "1"}, {"id": "2"}])] == ["legacy", "free"]


def test_the_digest_has_a_fixed_form(both, dynamodb):
    _, new = both(users(name=str), split(), name="Ada King")
    new.update(attr("age").add(1), id="1")
    assert {name: wire["S"] for name, wire in raw(dynamodb, "1").items() if "S" in wire} == {
        "pk": "USER#1",
        "sk": "USER",
        "entity_type": "user",
        "id": "1",
        "name": "Ada King",
        "first": "Ada",
        "last": "King",
    }
    assert raw(dynamodb, "1")["$was.first"] == {
        "M": {"name": {"S": "39ea29157fb0c4e9ef3169d8f2d02fb3"}}
    }


@pytest.mark.parametrize("write", ["update", "save", "put"])
def test_whichever_code_wrote_last_is_read_by_both(both, write):
    old, new = both(users(name=str), split(), name="Ada King")
    new.update(attr("last").set("Byron"), id="1")
    assert old.get(id="1").name == "Ada Byron"
    if write == "update":
        old.update(attr("name").set("Grace Hopper"), id="1")
    else:
        getattr(old, write)(old.get(id="1").model_copy(update={"name": "Grace Hopper"}))
    assert new.update(attr("first").set("G"), id="1").last == "Hopper"
    assert old.get(id="1").name == "G Hopper"


def test_a_value_that_the_former_attribute_cannot_hold_outlives_an_older_save(both):
    old, new = both(users(name=str), split(), name="x y")
    new.update(attr("first").set("Mary Ann"), id="1")
    old.save(old.get(id="1"))
    assert new.get(id="1").first == "Mary Ann"


@pytest.mark.parametrize("write", ["save", "put"])
def test_a_former_value_that_still_gives_the_fields_is_kept(both, write):
    old, new = both(users(name=str), split(), name="Cher")
    getattr(new, write)(new.get(id="1"))
    assert old.get(id="1").name == "Cher"


def test_conditions_and_sums_see_what_a_read_does(both, dynamodb):
    design = users(price=Annotated[int, Stored("cents")])
    design.table.fill(
        design.User,
        "price",
        was={"price": Decimal},
        back=lambda u: {"price": Decimal(u.price) / 100},
    )(lambda old: int(old["price"] * 100))
    old, new = both(users(price=Decimal), design, price=Decimal("12.50"))
    assert [len([*new.scan(where=attr("price") == each)]) for each in (1250, 12)] == [1, 0]
    before(dynamodb, "UpdateItem", lambda: old.update(attr("price").add(1), id="1"))
    with pytest.raises(ConditionFailed):
        new.update(attr("price").add(5), only_if=attr("price") == 1250, id="1")
    assert new.update(attr("price").add(5), id="1").price == 1355
    assert old.get(id="1").price == Decimal("13.55")


def test_older_code_can_clear_an_optional_value(both):
    nick = Annotated[str | None, Stored("nick2", form=Encrypted(), was=Stored("nick"))]
    old, new = both(users(nick=(str | None, None)), users(nick=(nick, None)), nick="a")
    new.update(attr("nick").set("b"), id="1")
    assert old.get(id="1").nick == "b"
    old.update(attr("nick").set(None), id="1")
    assert new.get(id="1").nick is None


def test_a_write_that_older_code_could_not_read_is_refused(both, dynamodb):
    _, new = both(users(name=str), split(back=lambda user: {"name": 5}), name="a b")
    with pytest.raises(InvalidItem, match="gave what older code cannot read"):
        new.update(attr("first").set("c"), id="1")
    assert "first" not in raw(dynamodb, "1")


def test_a_fill_gives_a_nested_member_that_is_newer_than_the_item(both):
    design = users(home=create_model("Home", city=str, size=(int, 0)))
    design.table.fill(design.User, "home")(lambda old: old["home"] | {"size": 9})
    _, new = both(users(home=create_model("Home", city=str)), design, home={"city": "Bath"})
    assert new.get(id="1").home.size == 9


def test_an_entity_without_a_fill_sends_no_more_beside_one_that_has(dynamodb):
    design, note = split(), create_model("Note", id=str, n=(int, 0))
    design.table.entity(Key("NOTE#{id}", "NOTE"))(note)
    notes = dynamodb.open(design.table)[note]
    dynamodb.requests.clear()
    notes.put(note(id="1"))
    notes.update(attr("n").add(1), only_if=attr("n") == 0, id="1")
    assert [request.operation for request in dynamodb.requests] == ["PutItem", "UpdateItem"]


@pytest.mark.parametrize(
    ("fills", "reason"),
    [
        ([("nope", {})], 'no field "nope"'),
        ([("a", {}), ("a", {})], "Another fill gives a too"),
        ([("id", {})], "lives in a key"),
        ([("a", {"back": dict})], "Add was="),
        ([("a", {"was": {"b": str}})], "still the stored name of a field"),
        ([("a", {"was": {"x": str}}), ("b", {"was": {"x": str}})], "cannot build on another"),
        ([("a", {"was": {"pk": str}})], "key, type or TTL attribute"),
        ([("a", {"was": {"x": 5}})], "Each former attribute has a type"),
        ([("nick", {})], "not stored while it is empty"),
        ([("nick", {"was": {"x": str}})], "not stored while it is empty"),
    ],
)
def test_check_refuses_a_fill_that_cannot_work(fills, reason):
    design = users(a=str, b=str, nick=(str | None, None))
    for field, options in fills:
        design.table.fill(design.User, field, **options)(lambda old: "")
    (finding,) = (each for each in check(design.table) if each.severity == "error")
    assert reason in finding.message


def test_check_refuses_an_index_that_lacks_a_fills_inputs():
    design = users(
        Key("ALL#{id}", "U", index="gsi1"),
        table={"indexes": [Index("gsi1", projection=["id", "entity_type", "new"])]},
        name=(Annotated[str, Stored("new", was=Stored("name"))], Field()),
    )
    design.table.pattern("all", design.User, by=["id"], index="gsi1")
    (finding,) = (each for each in check(design.table) if each.severity == "error")
    assert "$was.new and name" in finding.message.replace('"', "")


def test_a_save_keeps_a_creation_time_that_a_fill_gives(both):
    at = Annotated[datetime | None, Stored("at2", form=EpochMillis(), was=Stored("at"))]
    designs = [users(at=(each, None), entity={"created": "at"}) for each in (datetime | None, at)]
    old, new = both(*designs)
    made = new.get(id="1").at
    assert made and new.save(designs[1].User(id="1")).at == made and old.get(id="1").at


def test_no_message_quotes_the_former_value_of_a_private_field(both):
    def refuse(value):
        raise ValueError(f"not {value}")

    marker = Stored("s2", form=Encrypted(), was=Stored("ssn"))
    _, new = both(
        users(ssn=str), users(ssn=Annotated[str, AfterValidator(refuse), marker]), ssn="078"
    )
    with pytest.raises(InvalidStoredItem, match="ssn is absent or invalid") as raised:
        new.get(id="1")
    assert "078" not in str(raised.value)


def test_what_a_deleted_fill_left_is_no_extra(both, dynamodb):
    extras = {"__config__": {"extra": "allow"}}
    _, new = both(users(name=str, **extras), split(**extras), name="Ada King")
    new.update(attr("age").add(1), id="1")
    last = users(first=str, last=str, age=int, **extras)
    assert dynamodb.open(last.table)[last.User].update(attr("age").add(1), id="1").model_extra == {}

"""On a shared table, another program may hide an item by removing its index keys."""

from datetime import UTC, datetime
from typing import Annotated

import pytest
from pydantic import BaseModel

from singletable import InvalidStoredItem, Key, Stored, attr
from singletable.admin.audit import audit
from singletable.admin.migrate import migrate
from singletable.forms import EpochSeconds
from tests.admin.designs import kinds, locked, put, stored, users

FEED = Key("FEED#{topic}", "{id}", index="gsi1")


def posts(*keys, **options):
    return users(*keys, table={"shared": True}, topic=(str, "t"), note=(str, ""), **options)


def hidden(dynamodb, design):
    db = dynamodb.open(design.table)
    put(dynamodb, pk="USER#a", sk="USER", entity_type="user", id="a", topic="t", note="")
    return db


def is_in_feed(dynamodb):
    return [any(name.startswith("gsi1") for name in item) for item in stored(dynamodb)] == [True]


WRITES = {
    "save": lambda posts: posts.save(posts.get(id="a")),
    "save another field": lambda posts: posts.save(
        posts.get(id="a").model_copy(update={"note": "n"})
    ),
    "move": lambda posts: posts.move(posts.get(id="a"), id="b"),
    "set what is stored": lambda posts: posts.update(attr("topic").set("t"), id="a"),
    "upsert": lambda posts: posts.upsert(attr("note").set("n"), id="a"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_adds_missing_keys_only_if_it_changes_their_fields(dynamodb, write):
    design = posts(FEED)
    repository = hidden(dynamodb, design)[design.User]
    post = write(repository)
    assert not is_in_feed(dynamodb)
    repository.update(attr("topic").set("other"), id=post.id)
    assert is_in_feed(dynamodb)


@pytest.mark.parametrize("job", ["audit", "migrate"])
def test_a_job_reports_the_gap_and_fills_it_only_when_told_to(dynamodb, tmp_path, job):
    design = posts(FEED)
    db, lock = hidden(dynamodb, design), design.lock(tmp_path)
    run = {
        "audit": lambda **options: audit(db, fix=True, **options),
        "migrate": lambda **options: migrate(db, lock, write=True, **options),
    }[job]
    run()
    assert (is_in_feed(dynamodb), kinds(audit(db))) == (False, ["missing-index-key"])
    run(replace_existing=True)
    assert (is_in_feed(dynamodb), kinds(audit(db))) == (True, [])


@pytest.mark.parametrize(
    ("former", "filled"),
    [
        ((), True),
        ((Key("FEED#{topic}", "{id}", index="gsi1", when={"note": "x"}),), True),
        ((Key("OLD#{topic}", "{id}", index="gsi1"),), False),
    ],
    ids=["new key", "wider key", "other template"],
)
@pytest.mark.parametrize("job", ["audit", "migrate"])
def test_a_job_fills_a_gap_that_our_own_former_design_left(dynamodb, tmp_path, job, former, filled):
    design = posts(FEED)
    db, lock = hidden(dynamodb, design), locked(tmp_path, posts(*former), design)
    audit(db, lock=lock, fix=True) if job == "audit" else migrate(db, lock, write=True)
    assert is_in_feed(dynamodb) == filled


def test_the_record_takes_no_transaction(dynamodb, tmp_path):
    design = users()
    result = migrate(dynamodb.open(design.table), design.lock(tmp_path), write=True, final=True)
    assert result.recorded == 1
    assert "TransactWriteItems" not in {request.operation for request in dynamodb.requests}


def test_seconds_with_a_fraction_are_read_and_kept(dynamodb):
    design = users(
        table={"shared": True, "ttl_attribute": "expires"},
        entity={"ttl": "expires"},
        expires=Annotated[datetime, Stored(form=EpochSeconds())],
    )
    repository, seconds = dynamodb.open(design.table)[design.User], {"N": "4801314743.229"}
    put(dynamodb, pk="USER#a", sk="USER", id="a", expires=seconds)
    session = repository.get(id="a")
    assert session.expires == datetime(2122, 2, 23, 18, 32, 23, 229000, tzinfo=UTC)
    repository.save(session)
    assert stored(dynamodb)[0]["expires"] == seconds


def test_an_item_of_an_unknown_type_breaks_no_scan_and_is_not_taken_for_absent(dynamodb):
    design = posts()
    repository = hidden(dynamodb, design)[design.User]
    put(dynamodb, pk="USER#b", sk="USER", entity_type="theirs")
    assert [post.id for post in repository.scan()] == ["a"]
    with pytest.raises(InvalidStoredItem, match="unknown type"):
        repository.get(id="b")


def test_a_change_of_another_member_of_a_nested_value_adds_no_keys(dynamodb):
    class Address(BaseModel):
        city: str = "Cairns"
        floor: int = 0

    design = posts(Key("CITY#{address.city}", "{id}", index="gsi1"), address=(Address, Address()))
    repository = hidden(dynamodb, design)[design.User]
    repository.update(attr("address").set(Address(floor=1)), id="a")
    repository.save(design.User(id="a", address=Address(floor=2)))
    assert not is_in_feed(dynamodb)
    repository.save(design.User(id="a", address=Address(city="Perth")))
    assert is_in_feed(dynamodb)

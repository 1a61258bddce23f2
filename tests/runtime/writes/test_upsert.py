from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import BaseModel, Field, model_validator

from singletable import (
    ConditionFailed,
    InvalidItem,
    Key,
    OutcomeUnknown,
    OutOfBounds,
    Table,
    Unique,
    UniqueViolation,
    VersionConflict,
    attr,
)
from tests.admin.designs import users
from tests.runtime.tracker import (
    NOW,
    TASK,
    Booking,
    Session,
    Task,
    Usage,
    User,
    guards,
    key,
    only_item,
    user,
)

DAY = {"org": "o", "day": "d"}


def test_a_counter_starts_from_its_defaults_and_takes_one_request_each_time(db, sent):
    changes = attr("calls").add(1), attr("credit").add(-3), attr("log").append("call")
    first, second = (db[Usage].upsert(*changes, **DAY) for _ in range(2))
    assert first == Usage(calls=1, credit=7, log=["opened", "call"], made=NOW, touched=NOW)
    assert (second.calls, second.credit, second.log) == (2, 4, ["opened", "call", "call"])
    assert sent() == ["UpdateItem", "UpdateItem"]


def test_racing_upserts_all_count(other):
    with ThreadPoolExecutor(8) as pool:
        seen = pool.map(lambda _: other[Usage].upsert(attr("calls").add(1), **DAY), range(40))
    assert sorted(each.calls for each in seen) == list(range(1, 41))


@pytest.mark.parametrize(
    ("change", "fields"),
    [
        (attr("views").add(2), {"views": 2}),
        (attr("points").add(2), {"points": 3}),
        (attr("status").set("done"), {"status": "done"}),
        (attr("assignee").set("x"), {"assignee": "x"}),
        (attr("tags").add({"a"}), {"tags": {"a"}}),
        (attr("counts", "a").set(1), {"counts": {"a": 1}}),
        (attr("views").set(attr("points") + 1), {"views": 2}),
    ],
)
def test_the_item_that_it_creates_is_that_of_a_put(db, dynamodb, change, fields):
    assert db[Task].upsert(change, **TASK) == Task(**fields)
    created = only_item(dynamodb)
    db[Task].put(Task(**fields))
    assert created == only_item(dynamodb)


def test_it_gives_a_stored_item_no_key_of_the_defaults(db, dynamodb):
    db[Task].put(Task(status="done"))
    before = only_item(dynamodb)
    db[Task].upsert(attr("views").add(1), **TASK)
    assert only_item(dynamodb) == before | {"views": {"N": "1"}}


def test_without_changes_it_gets_or_creates(db):
    assert db[Task].upsert(**TASK) == Task()
    db[Task].put(Task(views=3))
    assert db[Task].upsert(**TASK) == Task(views=3)


def test_a_required_field_is_needed_only_to_create(db, dynamodb):
    with pytest.raises(InvalidItem) as raised:
        db[User].upsert(attr("logins").add(1), **key())
    assert (type(raised.value), raised.value.field) == (InvalidItem, "email")
    assert dynamodb.items("tracker") == []
    db[User].create(user())
    assert db[User].upsert(attr("logins").add(1), **key()).logins == 1


def test_it_takes_and_frees_guards_and_starts_a_version(db, dynamodb):
    first = db[User].upsert(attr("email").set("a"), **key())
    second = db[User].upsert(attr("email").set("b"), **key(), if_version=first.version)
    assert second.version == first.version + 1 > 2 and len(guards(dynamodb)) == 1
    with pytest.raises(UniqueViolation):
        db[User].upsert(attr("email").set("B"), **key("v"))
    with pytest.raises(VersionConflict):
        db[User].upsert(attr("email").set("c"), **key(), if_version=0)


def test_an_expired_item_is_started_anew(db):
    db[Session].put(Session(hits=9, expires_at=NOW - timedelta(1)))
    assert db[Session].upsert(attr("hits").add(1), user_id="u", token="s") == Session(hits=1)


def test_an_item_that_comes_between_its_requests_is_updated(db, other, before):
    before("TransactWriteItems", lambda: other[User].create(user(logins=5)))
    assert db[User].upsert(attr("email").set("a"), attr("logins").add(1), **key()).logins == 6


@pytest.mark.parametrize("stored", [0, 1])
def test_a_bound_holds_whether_or_not_the_item_is_there(db, stored):
    db[Usage].put_many([Usage()] * stored)
    with pytest.raises(OutOfBounds):
        db[Usage].upsert(attr("calls").add(101), **DAY)
    assert [each.calls for each in db[Usage].scan()] == [0] * stored


def test_only_if_sees_the_defaults_of_an_absent_item(db):
    def call():
        return db[Usage].upsert(attr("calls").add(1), **DAY, only_if=attr("calls") < 2).calls

    assert [call(), call()] == [1, 2]
    with pytest.raises(ConditionFailed) as raised:
        call()
    assert raised.value.item.calls == 2


def test_a_model_validator_judges_the_new_item(db):
    with pytest.raises(InvalidItem, match="ends after it starts"):
        db[Booking].upsert(attr("start").set(2), attr("end").set(1), booking_id="b")
    assert db[Booking].upsert(attr("start").set(1), attr("end").set(2), booking_id="b").end == 2


def test_a_lost_reply_is_not_sent_again_but_in_a_transaction_it_counts_once(db, dynamodb):
    dynamodb.faults.lost_reply()
    with pytest.raises(OutcomeUnknown):
        db[Usage].upsert(attr("calls").add(1), **DAY)
    dynamodb.faults.lost_reply()
    with db.transaction() as tx:
        tx[Usage].upsert(attr("calls").add(1), **DAY)
    assert db[Usage].get(**DAY).calls == 2


@pytest.fixture
def plans(open_db):
    table = Table("plans")
    table.entity(Key("PLAN#{id}", "PLAN"))(Plan)
    return open_db(table)[Plan]


class Plan(BaseModel):
    id: str
    calls: int = 0
    quota: int = 100
    left: int = Field(default_factory=lambda values: values["quota"])


def test_a_default_that_is_made_from_other_fields_is_the_start(plans):
    assert plans.upsert(attr("left").add(-1), id="a").left == 99


@pytest.mark.parametrize(("name", "left"), [("calls", 7), ("left", 8)])
def test_an_older_item_keeps_the_default_that_a_read_gives_it(plans, dynamodb, name, left):
    plans.put(Plan(id="a", quota=7))
    (item,) = dynamodb.items("plans")
    del item["left"]
    dynamodb.client.put_item(TableName="plans", Item=item)
    assert plans.upsert(attr(name).add(1), id="a").left == plans.get(id="a").left == left


def test_without_changes_it_leaves_the_version(db, sent):
    made = db[User].create(user())
    with db.transaction() as tx:
        tx[User].upsert(**key())
    sent()
    assert db[User].upsert(**key()) == db[User].patch({}, **key()) == made
    assert sent() == ["GetItem", "GetItem"]


def test_an_upsert_over_an_expired_item_stays_above_a_version_that_came_meanwhile(
    db, other, dynamodb
):
    other[User].put(user(expires_at=NOW - timedelta(days=1)))
    (expired,) = (item for item in dynamodb.items("tracker") if "version" in item)

    def raise_its_version(request):
        if request.operation == "TransactWriteItems":
            dynamodb.before_request(None)
            item = expired | {"version": {"N": str(10**17)}}
            dynamodb.client.put_item(TableName="tracker", Item=item)

    dynamodb.before_request(raise_its_version)
    assert db[User].upsert(attr("email").set("new"), **key()).version == 10**17 + 1


def test_an_upsert_refuses_a_validator_that_would_change_the_key(dynamodb):
    table = Table("tags")

    @table.entity(Key("TAG#{name}", "TAG"))
    class Tag(BaseModel):
        name: str
        uses: int = 0

        @model_validator(mode="after")
        def rename(self):
            self.name = self.name.lower()
            return self

    with pytest.raises(InvalidItem, match="another primary key"):
        dynamodb.open(table)[Tag].upsert(attr("uses").add(1), name="Blue")
    assert dynamodb.items("tags") == []


def test_an_upsert_that_loses_the_race_to_create_its_item_keeps_its_unowned_guard(dynamodb, before):
    rule = Unique("{email}", key=Key("E#{email}", "E"), attributes={"is": "unique"})
    design = users(entity={"unique": {"email": rule}}, email=(str | None, None))
    repository, theirs = dynamodb.open(design.table)[design.User], design.User(id="a", email="e")
    before("TransactWriteItems", lambda: repository.create(theirs))
    assert repository.upsert(attr("email").set("e"), id="a") == theirs

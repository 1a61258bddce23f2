import pickle
from datetime import UTC, datetime
from typing import Annotated

import pytest

from singletable import (
    AlreadyExists,
    ConditionFailed,
    InvalidRequest,
    Key,
    NotFound,
    OutOfBounds,
    Stored,
    TransactionFailed,
    attr,
)
from tests.admin.designs import users
from tests.runtime.tracker import TASK, Doc, Session, Task, User, edit_raw, guards, key, user


def test_every_operation_commits_in_one_request_after_one_read(db, sent):
    db[Task].put_many(Task(task_id=name) for name in "abcde")
    sent()
    with db.transaction() as tx:
        doc = tx[Doc].create(Doc(text="new"))
        tx[Session].put(Session())
        tx[Task].save(Task(task_id="a", views=1))
        tx[Task].update(attr("status").set("done"), project="p", task_id="b")
        tx[Task].delete(project="p", task_id="c")
        tx[Task].move(Task(task_id="d"), task_id="f")
        tx[Task].require(project="p", task_id="e", only_if=attr("views") == 0)
        assert sent() == []
    assert sent() == ["BatchGetItem", "TransactWriteItems"]
    assert db.query("tasks", project="p").all() == [
        Task(task_id="a", views=1),
        Task(task_id="b", status="done"),
        Task(task_id="e"),
        Task(task_id="f"),
    ]
    assert db[Doc].get(doc_id="d") == doc == Doc(text="new", version=doc.version)


def test_each_failing_operation_is_named_in_the_callers_order(db, dynamodb):
    db[Task].put(Task())
    db[User].create(user())
    stored = dynamodb.items("tracker")
    with pytest.raises(TransactionFailed) as raised, db.transaction() as tx:
        tx[User].create(user(handle="h"))
        tx[Session].put(Session())
        tx[Task].update(attr("status").set("done"), project="p", task_id="gone")
        tx[Task].require(**TASK, only_if=attr("views") > 0)
        tx[Doc].require(doc_id="d")
    assert [(*f[:4], type(f.cause)) for f in raised.value.failures] == [
        (0, "create", "User", key(), AlreadyExists),
        (2, "update", "Task", {"project": "p", "task_id": "gone"}, NotFound),
        (3, "require", "Task", TASK, ConditionFailed),
        (4, "require", "Doc", {"doc_id": "d"}, NotFound),
    ]
    assert "[3] require Task(project='p', task_id='t'): ConditionFailed" in str(raised.value)
    assert dynamodb.items("tracker") == stored
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_an_operation_that_fails_on_its_read_stops_the_rest(db, other, dynamodb, before):
    before("TransactWriteItems", lambda: other[Task].put(Task()))
    with pytest.raises(TransactionFailed, match="NotFound"), db.transaction() as tx:
        tx[Task].update(attr("status").set("done"), **TASK)
        tx[Session].put(Session())
    assert len(dynamodb.items("tracker")) == 1


def test_a_block_that_raises_or_is_empty_sends_nothing(db, sent):
    with pytest.raises(ZeroDivisionError), db.transaction() as tx:
        tx[Task].put(Task())
        raise ZeroDivisionError
    with db.transaction():
        pass
    assert sent() == []
    with pytest.raises(InvalidRequest, match="has ended"):
        tx[Task].put(Task())


def test_a_model_changed_after_it_was_added_is_written_as_it_was(db):
    with db.transaction() as tx:
        task = Task(notes=["a"])
        tx[Task].put(task)
        task.notes.append("b")
    assert db[Task].get(**TASK).notes == ["a"]


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([Task(task_id=str(n)) for n in range(101)], "101 actions"),
        ([user(str(n)) for n in range(51)], "102 actions, guard items and parents included"),
        ([Doc(doc_id=str(n), text="x" * 400_000) for n in range(11)], "4 MB"),
    ],
)
def test_limits_are_checked_before_sending(other, sent, models, message):
    with pytest.raises(InvalidRequest, match=message), other.transaction() as tx:
        for model in models:
            tx[type(model)].create(model)
    assert sent() == []


def test_100_actions_are_accepted(other, dynamodb):
    with other.transaction() as tx:
        for n in range(50):
            tx[User].create(user(str(n)))
    assert len(dynamodb.items("tracker")) == 100


def test_operations_on_one_item_are_as_if_sent_in_turn(db, dynamodb, sent):
    with db.transaction() as tx:
        tx[Task].create(Task(views=1))
        tx[Task].update(attr("views").add(2), attr("assignee").set("ann"), **TASK)
        tx[Task].require(**TASK, only_if=attr("views") == 3)
        tx[Task].patch({"status": "done"}, **TASK)
    assert sent() == ["GetItem", "TransactWriteItems"]
    assert db.query("tasks_of", assignee="ann").all() == [
        Task(views=3, assignee="ann", status="done")
    ]
    assert db.query("open_tasks", project="p").all() == []


@pytest.mark.parametrize(
    ("second", "error"),
    [
        (lambda tasks: tasks.create(Task()), AlreadyExists),
        (lambda tasks: tasks.update(attr("points").add(1), **TASK), OutOfBounds),
        (lambda tasks: tasks.delete(**TASK, only_if=attr("points") == 99), ConditionFailed),
    ],
)
def test_a_later_operation_fails_on_what_an_earlier_one_left(db, second, error):
    db[Task].put(Task(points=99))
    with pytest.raises(TransactionFailed) as raised, db.transaction() as tx:
        tx[Task].update(attr("points").add(1), **TASK)
        second(tx[Task])
    assert [(each.position, type(each.cause)) for each in raised.value.failures] == [(1, error)]
    assert db[Task].get(**TASK).points == 99


def test_each_operation_on_one_item_raises_its_version(db):
    doc = db[Doc].create(Doc(text="a"))
    with db.transaction() as tx:
        saved = tx[Doc].save(doc)
        tx[Doc].update(attr("text").set("b"), doc_id="d", if_version=saved.version)
    assert db[Doc].get(doc_id="d") == Doc(text="b", version=doc.version + 2)


def test_only_the_last_unique_value_of_an_item_is_held(db, dynamodb):
    db[User].create(user())
    with db.transaction() as tx:
        tx[User].update(attr("email").set("b@example.com"), **key())
        tx[User].update(attr("email").set("c@example.com"), **key())
    assert len(guards(dynamodb)) == 1
    assert db[User].get_by("email", email="c@example.com").user_id == "u"


def test_merged_operations_start_again_from_another_writers_change(db, other, before):
    db[Task].put(Task())
    before("TransactWriteItems", lambda: other[Task].update(attr("views").add(10), **TASK))
    with db.transaction() as tx:
        tx[Task].update(attr("views").add(1), **TASK)
        tx[Task].update(attr("views").add(1), **TASK)
    assert db[Task].get(**TASK).views == 12


def test_a_unique_value_must_be_free_even_if_the_item_gives_it_up_again(db):
    db[User].create(user("holder"))
    with pytest.raises(TransactionFailed, match="UniqueViolation"), db.transaction() as tx:
        tx[User].create(user(email="holder@example.com"))
        tx[User].delete(**key())
    assert db[User].get_by("email", email="holder@example.com").user_id == "holder"


def test_a_merged_condition_on_an_absent_extra_still_holds(dynamodb, before):
    design = users(n=(int, 0), __config__={"extra": "allow"})
    db = dynamodb.open(design.table)
    db[design.User].create(design.User(id="a"))
    before("TransactWriteItems", lambda: db[design.User].update(attr("lock").set("them"), id="a"))
    with pytest.raises(TransactionFailed, match="ConditionFailed"), db.transaction() as tx:
        tx[design.User].require(id="a", only_if=attr("lock").not_exists())
        tx[design.User].update(attr("n").add(1), id="a")


def test_a_merged_condition_on_a_wide_items_key_only_field_still_holds(dynamodb, before):
    city = Annotated[str, Stored(key_only=True)]
    wide = {f"f{number}": (int, 0) for number in range(146)}
    design = users(Key("CITY#{city}", "{id}", index="gsi1"), city=city, **wide)
    db = dynamodb.open(design.table)
    db[design.User].create(design.User(id="a", city="p"))
    before("TransactWriteItems", lambda: db[design.User].update(attr("city").set("q"), id="a"))
    with pytest.raises(TransactionFailed, match="ConditionFailed"), db.transaction() as tx:
        tx[design.User].require(id="a", only_if=attr("city") == "p")
        tx[design.User].update(attr("f0").add(1), id="a")


def test_a_save_follows_a_create_whose_version_an_expired_item_raises(db, dynamodb):
    db[User].create(user(expires_at=datetime(2020, 1, 1, tzinfo=UTC)))
    edit_raw(dynamodb, version={"N": str(10**17)})
    with db.transaction() as tx:
        saved = tx[User].save(tx[User].create(user()).model_copy(update={"logins": 1}))
    assert db[User].get(**key()) == saved == user(logins=1, version=10**17 + 2)


def test_a_bound_is_named_beside_another_failure(db):
    db[Task].put(Task())
    with pytest.raises(TransactionFailed) as raised, db.transaction() as tx:
        tx[Task].update(attr("views").add(-1), **TASK)
        tx[Doc].require(doc_id="d")
    assert [type(each.cause) for each in raised.value.failures] == [OutOfBounds, NotFound]

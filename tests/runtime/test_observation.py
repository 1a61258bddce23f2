import logging

import pytest

from singletable import InvalidRequest, NotFound, attr
from tests.runtime import tracker
from tests.runtime.tracker import TASK, Task, User, user


@pytest.fixture
def events():
    return []


@pytest.fixture
def db(open_db, events):
    opened = open_db(tracker.table, observer=events.append)
    events.clear()
    return opened


def test_the_observer_is_told_about_a_query(db, dynamodb, events):
    db[Task].put_many(Task(task_id=str(n), views=n, assignee="a") for n in range(3))
    dynamodb.faults.throttle(times=2)
    db.query("tasks_of", assignee="a").where(attr("views") > 0).all()
    assert events[-1]._asdict() == {
        "operation": "Query",
        "table": "tracker",
        "entity": "Task",
        "pattern": "tasks_of",
        "index": "gsi2",
        "partition_keys": ("ASSIGNEE#a",),
        "items_read": 3,
        "items_returned": 2,
        "capacity": 0.5,
        "index_capacity": {"gsi2": 0.5},
        "attempts": 3,
        "seconds": events[-1].seconds,
        "error": None,
        "request_id": f"{len(dynamodb.requests):052}",
        "throttling_reasons": (),
    }
    assert events[-1].seconds > 0


def test_the_observer_is_told_about_writes_and_failures(db, events):
    with pytest.raises(NotFound):
        db[Task].save(Task())
    db[Task].put_many([Task(), Task(project="q")])
    db[Task].get(**TASK)
    db[User].create(user())
    failed, batch, get, transaction = events
    assert (failed.error, failed.partition_key) == ("ConditionalCheckFailedException", "PROJECT#p")
    assert (batch.partition_keys, batch.partition_key) == (("PROJECT#p", "PROJECT#q"), None)
    assert (batch.capacity, batch.index_capacity) == (6, {"gsi1": 2, "gsi3": 2})
    assert (get.items_returned, get.is_write, transaction.is_write) == (1, False, True)
    assert transaction.partition_keys[0] == "TEAM#a"


def test_a_failing_observer_does_not_fail_the_write(open_db, caplog):
    db = open_db(tracker.table, observer=lambda event: 1 / 0)
    assert db[Task].put(Task()) == db[Task].get(**TASK)
    assert "the observer failed" in caplog.text


def test_an_async_observer_is_refused_since_it_would_never_run(open_db):
    async def observe(event):
        pass

    with pytest.raises(InvalidRequest, match="observer cannot be async"):
        open_db(tracker.table, observer=observe)


def test_debug_logging_holds_no_item_values(db, dynamodb, caplog):
    caplog.set_level(logging.DEBUG, "singletable")
    dynamodb.faults.throttle()
    db[User].create(user("private", team="private"))
    db.query("user_by_email", email="private@example.com").one()
    assert "TransactWriteItems" in caplog.text and "user_by_email" in caplog.text
    assert "private" not in caplog.text

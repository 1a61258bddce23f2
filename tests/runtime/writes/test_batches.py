import asyncio

import pytest

from singletable import (
    BatchIncomplete,
    InvalidItem,
    InvalidRequest,
    OutcomeUnknown,
    RetriesExhausted,
    RetryPolicy,
)
from tests.runtime import tracker
from tests.runtime.tracker import TASK, Doc, Task, User, entities, guards, key, user


def tasks(count):
    return (Task(task_id=f"{n:04}") for n in range(count))


def stored_ids(dynamodb):
    return [int(item["task_id"]["S"]) for item in entities(dynamodb)]


def test_unprocessed_puts_are_resent_and_no_request_holds_more_than_25(db, dynamodb):
    dynamodb.faults.unprocessed()
    assert db[Task].put_many(tasks(60)) == 60
    assert stored_ids(dynamodb) == list(range(60))
    sizes = [len(each.parameters["RequestItems"]["tracker"]) for each in dynamodb.requests]
    assert (len(sizes), max(sizes)) == (4, 25)
    assert db[Task].delete_many({"project": "p", "task_id": f"{n:04}"} for n in range(70)) == 70
    assert stored_ids(dynamodb) == []


def test_resending_backs_off_with_jitter(dynamodb, monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    db = dynamodb.open(tracker.table, retry=RetryPolicy(base_delay=1, max_delay=10))
    dynamodb.faults.unprocessed(times=5, count=1)
    db[Task].put_many(tasks(3))
    assert len(set(pauses)) == 5
    assert all(0 <= pause <= most for pause, most in zip(pauses, [2, 4, 8, 10, 10], strict=True))


def test_of_duplicate_keys_the_last_wins_within_and_across_windows(open_db):
    db = open_db(tracker.table, concurrency=2)
    db[Task].put_many(Task(task_id=str(n % 3), views=n) for n in range(120))
    assert [task.views for task in db.query("tasks", project="p")] == [117, 118, 119]
    assert db[Task].delete_many([TASK, TASK]) == 2
    db[Doc].put_many([Doc(text="first"), Doc(text="last")])
    assert db[Doc].get(doc_id="d").text == "last"


def test_a_batch_takes_only_a_window_ahead_of_what_it_has_written(open_db, dynamodb):
    leads = []

    def source():
        for taken, task in enumerate(tasks(300)):
            leads.append(taken - 25 * len(dynamodb.requests))
            yield task

    open_db(tracker.table, concurrency=2)[Task].put_many(source())
    assert max(leads) == 49


def test_batch_incomplete_says_exactly_what_was_not_done(open_db, dynamodb):
    db = open_db(tracker.table, concurrency=1)
    dynamodb.faults.unprocessed(times=None, count=2, after=1)
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many(tasks(100))
    error = raised.value
    assert error.consumed == 50
    assert [(f.position, f.key["task_id"], f.entry) for f in error.failures] == [
        (48, "0048", Task(task_id="0048")),
        (49, "0049", Task(task_id="0049")),
    ]
    assert isinstance(error.failures[0].cause, RetriesExhausted)
    assert stored_ids(dynamodb) == list(range(48))


def test_an_invalid_entry_is_raised_as_it_is_only_while_nothing_is_written(open_db, dynamodb):
    db = open_db(tracker.table, concurrency=1)
    invalid = Task.model_construct(task_id="9999", points=0)
    with pytest.raises(InvalidItem, match="points"):
        db[Task].put_many([*tasks(3), invalid])
    assert stored_ids(dynamodb) == []
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many([*tasks(30), invalid])
    assert [(f.position, type(f.cause)) for f in raised.value.failures] == [(30, InvalidItem)]
    assert stored_ids(dynamodb) == list(range(30))


def test_a_source_that_raises_is_told_how_far_the_batch_came(open_db, dynamodb):
    def source():
        yield from tasks(30)
        raise OSError("the file ended")

    with pytest.raises(OSError, match="first 25 entries are done"):
        open_db(tracker.table, concurrency=1)[Task].put_many(source())
    assert stored_ids(dynamodb) == list(range(25))


def test_guarded_entities_go_through_few_transactions_and_never_a_plain_batch(db, dynamodb, sent):
    db[User].put_many(user(str(n), handle=str(n)) for n in range(40))
    assert (len(entities(dynamodb)), len(guards(dynamodb))) == (40, 80)
    db[User].delete_many(key(str(n)) for n in range(40))
    assert dynamodb.items("tracker") == []
    assert sent() == ["BatchGetItem", "TransactWriteItems"] * 4


def test_an_async_batch_takes_an_async_iterable(dynamodb):
    async def source():
        for task in tasks(60):
            yield task

    db = dynamodb.open_async(tracker.table, concurrency=1)
    assert asyncio.run(db[Task].put_many(source())) == 60
    assert stored_ids(dynamodb) == list(range(60))


def test_a_source_may_change_one_object_and_give_it_again(db, dynamodb):
    def reused(entry, fields):
        for n in range(3):
            fields["task_id"] = str(n)
            yield entry

    task, task_key = Task(), dict(TASK)
    assert db[Task].put_many(reused(task, vars(task))) == 3
    found = db[Task].get_many(reused(task_key, task_key))
    assert [each.task_id for each in found] == ["0", "1", "2"]
    assert db[Task].delete_many(reused(task_key, task_key)) == 3
    assert stored_ids(dynamodb) == []


@pytest.mark.parametrize("then", ["unprocessed", "refused"])
def test_an_entry_that_a_failed_try_may_have_written_is_not_called_unwritten(
    open_db, dynamodb, then
):
    db = open_db(tracker.table, retry=RetryPolicy(base_delay=0, resend=True))
    writes = {"operation": "BatchWriteItem"}
    dynamodb.faults.server_error(**writes)
    dynamodb.faults.unprocessed(times=None if then == "unprocessed" else 1, count=1, **writes)
    dynamodb.faults.error("AccessDeniedException", **writes)
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many(tasks(2))
    assert [(f.position, type(f.cause)) for f in raised.value.failures] == [(1, OutcomeUnknown)]
    assert stored_ids(dynamodb) == [0]


def test_a_sync_batch_refuses_an_async_iterable(dynamodb):
    async def source():
        yield Task()

    with pytest.raises(InvalidRequest, match="needs AsyncDatabase"):
        dynamodb.open(tracker.table)[Task].put_many(source())

import pytest
from botocore.config import Config

from singletable import BatchIncomplete, OutcomeUnknown, RequestFailed, RetriesExhausted, attr
from tests.runtime import tracker
from tests.runtime.tracker import TASK, Doc, Task, User, key, user


def count_view(db):
    return db[Task].update(attr("views").add(1), **TASK)


def count_view_in_a_transaction(db):
    with db.transaction() as tx:
        count_view(tx)


@pytest.mark.parametrize("write", [count_view, count_view_in_a_transaction])
@pytest.mark.parametrize("fault", ["throttle", "conflict"])
def test_a_throttled_or_conflicting_write_is_retried_and_applied_once(db, dynamodb, fault, write):
    db[Task].put(Task())
    getattr(dynamodb.faults, fault)(times=2)
    write(db)
    assert not dynamodb.faults.pending
    assert db[Task].get(**TASK).views == 1


def test_a_read_survives_a_server_error_and_a_timeout(db, dynamodb):
    task = db[Task].put(Task())
    dynamodb.faults.server_error()
    dynamodb.faults.lost_reply(operation="GetItem")
    assert db[Task].get(**TASK) == task
    assert not dynamodb.faults.pending


def test_retries_are_bounded_and_other_errors_are_not_retried(db, dynamodb, sent):
    dynamodb.faults.error("AccessDeniedException")
    with pytest.raises(RequestFailed, match="AccessDeniedException"):
        db[Task].put(Task())
    assert len(sent()) == 1
    dynamodb.faults.throttle(times=None)
    with pytest.raises(RetriesExhausted, match="after 8 attempts"):
        db[Task].put(Task())
    assert len(sent()) == 8


@pytest.fixture(params=["ours", "legacy", "standard"])
def retrying(request, dynamodb):
    """A database on a client whose own retries would repeat a lost write."""
    retries = {"mode": request.param, "total_max_attempts": 5}
    client = (
        None if request.param == "ours" else dynamodb.make_client(config=Config(retries=retries))
    )
    return dynamodb.open(tracker.table, client=client)


@pytest.mark.parametrize("error", [{}, {"error": "server_error"}])
def test_a_lost_reply_never_applies_twice_nor_reports_a_false_failure(retrying, dynamodb, error):
    for write in (
        lambda: retrying[Task].create(Task()),
        lambda: count_view(retrying),
        lambda: retrying[Doc].put(Doc(text="a")),
        lambda: retrying[Doc].save(retrying[Doc].get(doc_id="d").model_copy(update={"text": "b"})),
    ):
        dynamodb.faults.lost_reply(**error)
        with pytest.raises(OutcomeUnknown):
            write()
    assert (retrying[Task].get(**TASK).views, retrying[Doc].get(doc_id="d").text) == (1, "b")


def test_what_can_be_read_back_or_repeated_succeeds_after_a_lost_reply(retrying, dynamodb):
    for write in (
        lambda: retrying[Task].put(Task()),
        lambda: retrying[Task].put_many([Task()]),
        lambda: count_view_in_a_transaction(retrying),
        lambda: retrying[User].create(user()),
        lambda: retrying[User].update(attr("email").set("new"), attr("logins").add(1), **key()),
    ):
        dynamodb.faults.lost_reply(error="server_error")
        write()
        assert not dynamodb.faults.pending
    assert (retrying[Task].get(**TASK).views, retrying[User].get(**key()).logins) == (1, 1)


def test_a_write_in_doubt_stays_in_doubt_when_its_retries_fail(db, dynamodb):
    dynamodb.faults.lost_reply()
    dynamodb.faults.throttle(times=7)
    with pytest.raises(OutcomeUnknown):
        db[User].create(user())
    dynamodb.faults.server_error(times=None, operation="BatchWriteItem")
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many([Task()])
    assert isinstance(raised.value.failures[0].cause, OutcomeUnknown)

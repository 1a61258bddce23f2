"""A put or delete whose reply is lost never undoes a later write."""

import pytest

from singletable import BatchIncomplete, OutcomeUnknown, RetryPolicy, attr
from tests.runtime import tracker
from tests.runtime.tracker import TASK, Doc, Task
from tests.sharding.shop import Country, shop


def cause_of(call):
    """What the write raised, as a single call or as a batch's only entry."""
    try:
        call()
    except BatchIncomplete as error:
        return type(error.failures[0].cause)
    except OutcomeUnknown as error:
        return type(error)
    return None


PUTS = {
    "put": lambda db: db[Task].put(Task(views=1)),
    "put_many": lambda db: db[Task].put_many([Task(views=1)]),
}
DELETES = {
    "delete": lambda repository, key: repository.delete(**key),
    "delete_many": lambda repository, key: repository.delete_many([key]),
}
puts = pytest.mark.parametrize("put", PUTS.values(), ids=PUTS)
deletes = pytest.mark.parametrize("delete", DELETES.values(), ids=DELETES)


def after_the_first_request(dynamodb, step):
    def callback(request):
        if dynamodb.requests:
            dynamodb.before_request(None)
            step()

    dynamodb.requests.clear()
    dynamodb.before_request(callback)


@puts
def test_a_put_that_the_table_shows_succeeds_without_a_second_write(db, dynamodb, sent, put):
    dynamodb.faults.lost_reply(error="server_error")
    put(db)
    assert sent()[1:] == ["GetItem"]


@puts
@pytest.mark.parametrize("error", ["timeout", "server_error"])
def test_a_put_does_not_undo_a_writer_that_has_read_it(db, other, dynamodb, put, error):
    dynamodb.faults.lost_reply(error=error)
    after_the_first_request(dynamodb, lambda: other[Task].update(attr("views").add(100), **TASK))
    assert cause_of(lambda: put(db)) is OutcomeUnknown
    assert db[Task].get(**TASK).views == 101


@puts
def test_a_put_that_may_still_land_is_not_acknowledged(db, dynamodb, put):
    dynamodb.faults.delay()
    assert cause_of(lambda: put(db)) is OutcomeUnknown
    assert db[Task].get(**TASK) is None
    assert dynamodb.faults.deliver() == 1
    assert db[Task].get(**TASK).views == 1


@puts
def test_a_put_of_what_is_stored_already_proves_nothing_after_a_timeout(db, dynamodb, put):
    put(db)
    dynamodb.faults.delay()
    assert cause_of(lambda: put(db)) is OutcomeUnknown


@deletes
def test_a_delete_of_an_absent_item_proves_nothing_after_a_timeout(db, dynamodb, delete):
    dynamodb.faults.delay()
    assert cause_of(lambda: delete(db[Task], TASK)) is OutcomeUnknown


@deletes
def test_a_delete_spares_an_item_without_a_version_too(db, other, dynamodb, delete):
    db[Task].put(Task())
    dynamodb.faults.lost_reply(error="server_error")
    after_the_first_request(dynamodb, lambda: other[Task].create(Task(views=7)))
    assert cause_of(lambda: delete(db[Task], TASK)) is OutcomeUnknown
    assert db[Task].get(**TASK).views == 7


@puts
def test_a_put_is_sent_again_only_if_the_policy_says_so(db, open_db, dynamodb, put):
    dynamodb.faults.server_error()
    assert cause_of(lambda: put(db)) is OutcomeUnknown
    assert db[Task].get(**TASK) is None
    dynamodb.faults.server_error(times=2)
    put(open_db(tracker.table, retry=RetryPolicy(base_delay=0, resend=True)))
    assert db[Task].get(**TASK).views == 1


def test_a_batch_goes_on_past_entries_in_doubt_and_names_them_at_its_end(open_db, dynamodb):
    db = open_db(tracker.table, concurrency=1)
    dynamodb.faults.server_error()
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many(Task(task_id=str(number)) for number in range(60))
    assert [each.position for each in raised.value.failures] == list(range(25))
    assert (raised.value.consumed, db.query("tasks", project="p").count()) == (60, 35)


def test_a_batch_stops_at_a_thousand_entries_in_doubt(dynamodb):
    tasks = dynamodb.open(tracker.table, concurrency=4)[Task]
    dynamodb.faults.server_error(times=None, operation="BatchWriteItem")
    with pytest.raises(BatchIncomplete) as raised:
        tasks.put_many(Task(task_id=str(number)) for number in range(5000))
    assert (raised.value.consumed, len(raised.value.failures)) == (1000, 1000)


@deletes
@pytest.mark.parametrize("error", ["timeout", "server_error"])
def test_a_delete_spares_a_versioned_item_that_was_created_anew(db, other, dynamodb, delete, error):
    db[Doc].create(Doc(text="old"))
    dynamodb.faults.lost_reply(error=error)
    after_the_first_request(dynamodb, lambda: other[Doc].create(Doc(text="new")))
    assert cause_of(lambda: delete(db[Doc], {"doc_id": "d"})) is OutcomeUnknown
    assert db[Doc].get(doc_id="d").text == "new"


def test_a_batch_names_only_the_entries_that_the_table_does_not_show(db, other, dynamodb):
    dynamodb.faults.lost_reply(error="server_error")
    after_the_first_request(dynamodb, lambda: other[Task].delete(project="p", task_id="b"))
    with pytest.raises(BatchIncomplete) as raised:
        db[Task].put_many(Task(task_id=name) for name in "abc")
    assert [(f.position, type(f.cause)) for f in raised.value.failures] == [(1, OutcomeUnknown)]
    assert [task.task_id for task in db.query("tasks", project="p")] == ["a", "c"]


def test_a_put_that_cannot_be_read_back_stays_unknown(db, dynamodb):
    dynamodb.faults.lost_reply(error="server_error")
    dynamodb.faults.error("AccessDeniedException", operation="GetItem")
    assert cause_of(lambda: db[Task].put(Task())) is OutcomeUnknown


REFERENCE_WRITES = {
    "put": lambda countries, name: countries.put(Country(code="au", name=name)),
    "put_many": lambda countries, name: countries.put_many([Country(code="au", name=name)]),
    "delete": lambda countries, name: countries.delete(code="au"),
}


@pytest.mark.parametrize("theirs", REFERENCE_WRITES.values(), ids=REFERENCE_WRITES)
@pytest.mark.parametrize("ours", REFERENCE_WRITES.values(), ids=REFERENCE_WRITES)
@pytest.mark.parametrize("moment", range(4))
def test_two_writers_of_a_reference_item_leave_equal_copies(dynamodb, ours, theirs, moment):
    db, other = (dynamodb.open(shop("hash"), concurrency=1) for _ in range(2))
    db[Country].put(Country(code="au", name="first"))

    def interleave(request):
        if len(dynamodb.requests) == moment:
            dynamodb.before_request(None)
            theirs(other[Country], "theirs")

    dynamodb.requests.clear()
    dynamodb.before_request(interleave)
    ours(db[Country], "ours")
    assert dynamodb.items("shop0") == dynamodb.items("shop1") == dynamodb.items("shop2")

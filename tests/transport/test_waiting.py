"""What AWS says to wait for, or to try again, and what a connection carries with it."""

import time
from types import SimpleNamespace

import pytest
from aws_xray_sdk.core import xray_recorder
from botocore.retries.standard import ExponentialBackoff, RetryContext

from singletable import AlreadyExists, Database, OutcomeUnknown, RetriesExhausted, RetryPolicy, attr
from singletable.transport.steps import Pause
from tests.transport.scripted import (
    KEY,
    LOST_REPLIES,
    NOTE,
    Gate,
    Note,
    error,
    reply,
    table,
)


@pytest.fixture
def slept(monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)
    return pauses


@pytest.mark.parametrize(
    ("fault", "resent"),
    [
        (error("InternalServerError", 500), True),
        (error("ServiceUnavailable", 503), True),
        (LOST_REPLIES["503 from a proxy"], False),
        (reply({"message": "Service Unavailable"}, 503), False),
        (reply(b"<html>Bad Gateway</html>", 502), False),
        (reply(b"", 504), False),
        (LOST_REPLIES["reset"], False),
    ],
)
def test_a_put_is_sent_again_only_after_dynamodbs_own_error(connect, server, fault, resent):
    server.script = [fault, reply({})]
    if resent:
        connect()[Note].put(NOTE)
    else:
        with pytest.raises(OutcomeUnknown):
            connect()[Note].put(NOTE)
    assert ["Item" in request for request in server.requests] == [True, False, *[True] * resent]


def test_a_write_is_signed_again_after_its_credentials_have_expired(connect, server):
    server.script = [error("ExpiredTokenException")]
    db = connect({"retries": {"total_max_attempts": 1}})
    assert db[Note].update(attr("views").add(1), **KEY) == NOTE


# A header, and the pause that follows where our own would be a second.
RETRY_AFTER = {"2500": 2.5, "200": 1, "60000": 6, "-3000": 1, "2.5": 1, "soon": 1, "9" * 400: 1}


@pytest.mark.parametrize("connect", ["sync", "curl"], indirect=True)
@pytest.mark.parametrize(("code", "status"), [("ThrottlingException", 400), ("Unavailable", 503)])
def test_a_reply_can_lengthen_a_pause_by_up_to_five_seconds(
    connect, server, slept, monkeypatch, code, status
):
    monkeypatch.setattr(RetryPolicy, "pause", lambda *_: Pause(1))
    notes = connect({"retries": {"total_max_attempts": 1}})[Note]
    for header in RETRY_AFTER:
        server.script = [error(code, status, {"X-Amz-Retry-After": header})]
        assert notes.get(**KEY) == NOTE
    assert slept == list(RETRY_AFTER.values())


@pytest.mark.skipif(
    not hasattr(ExponentialBackoff, "_RETRY_AFTER_HEADER"), reason="this botocore ignores it"
)
def test_those_pauses_are_botocores():
    backoff = ExponentialBackoff(random=lambda: 1, max_backoff=1)
    for header, seconds in RETRY_AFTER.items():
        response = SimpleNamespace(headers={"x-amz-retry-after": header})
        assert backoff.delay_amount(RetryContext(20, http_response=response)) == seconds


def test_a_transaction_in_progress_is_tried_again_after_five_seconds(dynamodb, slept):
    db = dynamodb.open(table)
    dynamodb.faults.error("TransactionInProgressException", times=8)
    with db.transaction() as tx:
        tx[Note].put(NOTE)
    assert (sum(slept), db[Note].get(**KEY)) == (5, NOTE)
    dynamodb.faults.error("TransactionInProgressException", times=None)
    with pytest.raises(OutcomeUnknown), db.transaction() as tx:
        tx[Note].put(NOTE)


def test_a_new_table_is_waited_for_until_it_shows_and_takes_backups(notes, server, slept):
    server.script = [
        reply({"TableDescription": {"TableStatus": "CREATING"}}),
        *[error("ResourceNotFoundException")] * 3,
        reply({"Table": {"TableStatus": "ACTIVE"}}),
        *[error("ContinuousBackupsUnavailableException")] * 120,
        reply({}),
    ]
    notes.create_table()
    assert (server.script, sum(slept)) == ([], 124)


def test_waiting_for_a_table_has_an_end(dynamodb, slept):
    dynamodb.faults.error(
        "ContinuousBackupsUnavailableException", times=None, operation="UpdateContinuousBackups"
    )
    with pytest.raises(RetriesExhausted, match="after 1200 seconds"):
        Database(table, dynamodb.client).create_table()


def test_a_table_whose_reply_was_lost_is_not_taken_for_anothers(dynamodb, slept, monkeypatch):
    db = Database(table, dynamodb.client)
    dynamodb.faults.lost_reply(operation="CreateTable")
    db.create_table()
    later = time.time() + 3600
    monkeypatch.setattr("time.time", lambda: later)
    dynamodb.faults.lost_reply(operation="CreateTable")
    with pytest.raises(AlreadyExists):
        db.create_table()


@pytest.fixture
def idle(monkeypatch):
    """Moves one clock on, as a freeze may."""

    def wait(seconds, clock="time"):
        real = getattr(time, clock)
        monkeypatch.setattr(time, clock, lambda: real() + seconds)

    return wait


@pytest.mark.parametrize("clock", ["time", "monotonic"])
@pytest.mark.parametrize("connect", ["sync", "curl", "curl on the loop"], indirect=True)
def test_a_connection_is_reused_unless_it_has_been_idle_for_long(connect, server, idle, clock):
    notes = connect()
    for seconds, connections in ((0, 1), (20, 1), (20, 1), (400, 2), (0, 2)):
        idle(seconds, clock)
        notes[Note].get(**KEY)
        assert server.connections == connections


def test_nor_is_one_that_has_lain_under_a_busy_one(notes, server, idle):
    def burst():
        server.usual = Gate(2, reply({}))
        notes[Note].put_many(Note(note_id=str(n)) for n in range(50))
        server.usual = reply({})

    burst()
    for _ in range(3):
        idle(20)
        notes[Note].get(**KEY)
    assert server.connections == 2
    burst()
    assert server.connections > 2


@pytest.mark.parametrize("connect", ["sync", "threads"], indirect=True)
def test_requests_on_other_threads_keep_their_x_ray_segment(connect, client, server, monkeypatch):
    monkeypatch.setattr(xray_recorder.context, "context_missing", "IGNORE_ERROR")
    found, db = [], connect(client=client)
    client.meta.events.register(
        "before-send", lambda **_: found.append(xray_recorder.get_trace_entity())
    )
    for segment in (object(), None):
        if segment:
            xray_recorder.set_trace_entity(segment)
        server.usual, found[:] = Gate(4, reply({})), []
        db[Note].put_many(Note(note_id=str(n)) for n in range(100))
        xray_recorder.clear_trace_entities()
        assert found == [segment] * 4

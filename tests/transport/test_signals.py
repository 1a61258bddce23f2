"""What a signal handler raises during a request, as a deadline does, reaches the caller."""

import signal
import socket
import sys
import threading
import time

import pytest
from botocore.credentials import DeferredRefreshableCredentials

from singletable import Database, attr
from singletable.transport import boto, protocol
from singletable.transport.curl import CurlClient
from singletable.transport.steps import Pause
from singletable.transport.transfers import _Starts
from tests.transport.conftest import NO_WAIT
from tests.transport.scripted import KEY, NOTE, Note, error, hang_up, stall, table

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs Unix's signals")
IN_THIS_THREAD = pytest.mark.parametrize("connect", ["sync", "curl"], indirect=True)
PATIENT = {"retries": {"mode": "standard", "total_max_attempts": 5}}


class Deadline(Exception):
    pass


@pytest.fixture
def expect():
    """Gives a `pytest.raises` for the very exception that SIGUSR1's handler then raises, once."""
    former = signal.getsignal(signal.SIGUSR1)

    def expect(kind=Deadline):
        raised = kind("the deadline has passed")

        def handler(*_):
            signal.signal(signal.SIGUSR1, lambda *_: None)
            raise raised

        signal.signal(signal.SIGUSR1, handler)
        return pytest.raises(kind, check=lambda caught: caught is raised)

    yield expect
    signal.signal(signal.SIGUSR1, former)


def interrupt(*_):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)


def interrupt_and_stall(handler):
    interrupt()
    stall(handler)


def interrupt_within_the_body(handler):
    handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{"Item": ')
    interrupt_and_stall(handler)


def interrupting(function):
    return lambda *arguments, **options: interrupt() or function(*arguments, **options)


def many(count):
    return (Note(note_id=str(n)) for n in range(count))


CALLS = {
    "get": lambda db: db[Note].get(**KEY),
    "put": lambda db: db[Note].put(NOTE),
    "update": lambda db: db[Note].update(attr("views").add(1), **KEY),
    "put_many": lambda db: db[Note].put_many(many(2)),
    "create_table": lambda db: db.create_table(),
}


@IN_THIS_THREAD
@pytest.mark.parametrize("kind", [Deadline, TimeoutError, ConnectionResetError])
@pytest.mark.parametrize("step", [interrupt_and_stall, interrupt_within_the_body])
def test_it_ends_the_wait_for_a_reply(connect, server, expect, capfd, kind, step):
    db, hook = connect(PATIENT), sys.excepthook
    for name, call in CALLS.items():
        server.script, server.requests = [step], []
        with expect(kind):
            call(db)
        assert len(server.requests) == 1, name
    assert db[Note].get(**KEY) == NOTE
    assert (capfd.readouterr().err, sys.excepthook) == ("", hook)


@pytest.mark.parametrize("call", ["get", "put", "create_table"])
def test_a_timeout_error_while_connecting_is_not_the_sockets(
    make_client, server, expect, monkeypatch, call
):
    db = Database(table, make_client(**PATIENT), retry=NO_WAIT)
    monkeypatch.setattr(socket.socket, "connect", interrupting(socket.socket.connect))
    with expect(TimeoutError):
        CALLS[call](db)
    assert server.connections == 0


@pytest.mark.usefixtures("expect")
def test_a_handler_may_drop_its_arguments_and_catch_errors_of_its_own(notes, server):
    def handler(number, frame):
        del number, frame
        try:
            int("no number")
        except ValueError as own:
            raise Deadline from own

    signal.signal(signal.SIGUSR1, handler)
    server.script = [interrupt_and_stall]
    with pytest.raises(Deadline):
        notes[Note].get(**KEY)


@pytest.mark.parametrize(
    "connect", ["sync", "curl", "aiobotocore", "curl on the loop"], indirect=True
)
def test_it_is_not_taken_for_a_damaged_reply(connect, server, expect, monkeypatch):
    for module in (boto, protocol):
        monkeypatch.setattr(module, "reply_of", interrupting(module.reply_of))
    with expect(ValueError):
        connect()[Note].get(**KEY)
    assert len(server.requests) == 1


@IN_THIS_THREAD
def test_it_is_not_taken_for_the_observers_failure(connect, expect):
    with expect():
        connect(observer=interrupt)[Note].get(**KEY)


def test_it_is_not_taken_for_a_failure_to_get_credentials(make_curl_client, expect):
    client = make_curl_client()
    client._settings._refreshing = DeferredRefreshableCredentials(interrupt, "test")
    with expect(RuntimeError):
        Database(table, client)[Note].get(**KEY)


@IN_THIS_THREAD
def test_one_that_is_being_handled_does_not_end_a_later_request(connect, server, expect):
    notes = connect()[Note]
    expect()
    try:
        interrupt()
    except Deadline:
        server.script = [hang_up]
        assert notes.get(**KEY) == NOTE
    assert len(server.requests) == 2


@pytest.mark.parametrize("count", [1, 100])
def test_it_ends_a_request_that_libcurl_is_about_to_send(
    make_curl_client, server, expect, monkeypatch, count
):
    notes = Database(table, make_curl_client(), retry=NO_WAIT)[Note]
    monkeypatch.setattr(_Starts, "__call__", interrupting(_Starts.__call__))
    with expect():
        notes.put_many(many(count))
    assert server.requests == []


@pytest.mark.parametrize(
    ("connect", "count"), [("sync", 1), ("curl", 1), ("curl", 50)], indirect=["connect"]
)
def test_it_ends_a_pause(connect, server, expect, monkeypatch, count):
    notes = connect({"retries": {"total_max_attempts": 1}})[Note]
    server.usual = error("ThrottlingException")
    monkeypatch.setattr(type(NO_WAIT), "pause", lambda *_: Pause(3600))
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds > 1 and interrupt())
    with expect():
        notes.put_many(many(count))
    assert len(server.requests) == (1 if count == 1 else 2)


def test_it_ends_a_lanes_wait(make_curl_client, server, expect):
    server.script = [stall, interrupt_and_stall]
    with expect():
        Database(table, make_curl_client(), concurrency=2)[Note].put_many(many(100))
    assert len(server.requests) == 2


@pytest.mark.parametrize(("owner", "name"), [(CurlClient, "transfer"), (protocol, "reply_of")])
def test_a_lane_stops_its_other_work(make_curl_client, server, expect, monkeypatch, owner, name):
    server.usual = error("ThrottlingException")
    monkeypatch.setattr(owner, name, interrupting(getattr(owner, name)))
    with expect():
        Database(table, make_curl_client(), retry=NO_WAIT, concurrency=2)[Note].put_many(many(50))
    assert len(server.requests) <= (0 if name == "transfer" else 2)

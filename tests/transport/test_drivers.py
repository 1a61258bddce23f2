"""Requests in flight, order, errors and cancellation."""

import asyncio
import os
import signal
import threading
import time
from contextvars import ContextVar

import pytest

from singletable import AsyncDatabase, CurlClient, Database, RetryPolicy
from singletable.transport import sync_driver
from singletable.transport.async_driver import AsyncDriver
from singletable.transport.lane_driver import LaneDriver
from singletable.transport.steps import Parallel, Pause, together
from tests.transport.scripted import (
    FOUND,
    KEY,
    NOTE,
    Gate,
    Note,
    error,
    reply,
    table,
)

BULK_CALLS = {
    "put_many": lambda notes: notes.put_many(Note(note_id=str(n)) for n in range(200)),
    "delete_many": lambda notes: notes.delete_many({**KEY, "note_id": str(n)} for n in range(200)),
    "get_many": lambda notes: notes.get_many({**KEY, "note_id": str(n)} for n in range(800)),
    "scan": lambda notes: list(notes.scan(segments=8)),
}


@pytest.mark.parametrize("call", BULK_CALLS)
def test_a_bulk_call_keeps_its_bound_of_requests_in_flight(connect, server, call):
    server.usual = Gate(3, reply({}))
    BULK_CALLS[call](connect(concurrency=3)[Note])
    assert (server.usual.most, len(server.requests)) == (3, 8)


@pytest.mark.parametrize("connect", ["sync", "threads", "aiobotocore"], indirect=True)
def test_the_default_bound_is_the_clients_pool_so_connections_are_reused(connect, server):
    server.usual = Gate(4, reply({}))
    notes = connect({"max_pool_connections": 4})[Note]
    assert notes.put_many(Note(note_id=str(n)) for n in range(400)) == 400
    assert (server.usual.most, server.connections) == (4, 4)


def test_many_tasks_on_threads_stay_within_the_clients_pool(make_client, server):
    server.usual = Gate(4)
    notes = AsyncDatabase(table, make_client(max_pool_connections=4))[Note]

    async def read():
        return await asyncio.gather(*(notes.get(**KEY) for _ in range(20)))

    assert asyncio.run(read()) == [NOTE] * 20
    assert (server.usual.most, server.connections) == (4, 4)


@pytest.fixture(params=["sync", "lane", "async"])
def run(request):
    if request.param == "sync":
        return sync_driver.run
    if request.param == "lane":

        def in_a_lane(steps):
            return LaneDriver(CurlClient().lane(), None).run(Parallel([steps], 1))[0]

        return in_a_lane
    return lambda steps: asyncio.run(AsyncDriver(1).run(steps))


def after(seconds, outcome, finished=None):
    yield Pause(seconds)
    if finished is not None:
        finished.append(outcome)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def test_results_keep_their_order_whichever_ends_first(run):
    operations = [after(0.03, "slow"), after(0, "quick"), after(0.01, "middling")]
    assert run(together(operations, 3)) == ["slow", "quick", "middling"]


def test_the_first_error_by_position_is_raised_once_all_have_ended(run):
    finished = []
    outcomes = [(0.02, KeyError("first")), (0, ValueError("second")), (0.04, "third")]
    with pytest.raises(KeyError):
        run(together([after(*each, finished) for each in outcomes], 2))
    assert len(finished) == 3


def test_nested_parallel_work_does_not_deadlock(run):
    inner = [together([after(0.001, (a, b)) for b in range(3)], 2) for a in range(3)]
    assert run(together(inner, 2)) == [[(a, b) for b in range(3)] for a in range(3)]


def test_ctrl_c_stops_further_work_and_hides_behind_no_other_error():
    finished = []
    operations = [after(0.05, ValueError(), finished), after(0, KeyboardInterrupt(), finished)]
    with pytest.raises(KeyboardInterrupt):
        sync_driver.run(together([*operations, after(0, "never", finished)], 2))
    assert "never" not in finished


def test_ctrl_c_stops_the_retries_of_other_threads(make_client, server):
    client = make_client(retries={"total_max_attempts": 1})
    both_sending = threading.Barrier(2, timeout=5)
    server.usual = lambda handler: time.sleep(0.1) or error("ThrottlingException")(handler)

    def interrupt(**_):
        if not server.requests:
            both_sending.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    client.meta.events.register("before-send", interrupt)
    notes = Database(table, client, retry=RetryPolicy(base_delay=0))[Note]
    with pytest.raises(KeyboardInterrupt):
        notes.put_many(Note(note_id=str(n)) for n in range(50))
    assert len(server.requests) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("face", [Database, AsyncDatabase])
def test_a_forked_process_has_its_own_connections_and_threads(client, server, face):
    notes = face(table, client)[Note]

    def get():
        return notes.get(**KEY) if face is Database else asyncio.run(notes.get(**KEY))

    assert get() == get() == NOTE
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(10)
            os._exit(0 if get() == get() == NOTE else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert get() == NOTE
    assert (len(server.requests), server.connections) == (5, 2)


def test_a_batch_is_written_where_no_thread_can_start(notes, server, monkeypatch):
    notes[Note].get(**KEY)  # the server needs a thread for the connection

    def refuse(_):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    sync_driver._pool.cache_clear()  # so that no thread is idle
    assert notes[Note].put_many(Note(note_id=str(n)) for n in range(100)) == 100
    sync_driver._pool.cache_clear()  # its queue holds work that no thread took
    assert len(server.requests) == 5


@pytest.mark.parametrize("face", [Database, AsyncDatabase])
def test_handlers_on_other_threads_see_the_callers_context_variables(client, face):
    trace, seen = ContextVar("trace", default=None), []
    client.meta.events.register("before-send", lambda **_: seen.append(trace.get()))
    trace.set("request-1")
    written = face(table, client)[Note].put_many(Note(note_id=str(n)) for n in range(100))
    assert (written if face is Database else asyncio.run(written)) == 100
    assert seen == ["request-1"] * 4


@pytest.fixture(params=["make_client", "make_aio_client", "make_curl_client"])
def awaited(request):
    make = request.getfixturevalue(request.param)
    client = make(retries={"total_max_attempts": 1})
    return lambda **options: AsyncDatabase(table, client, **options)[Note]


async def cancel_when(condition, work):
    task = asyncio.ensure_future(work)
    deadline = time.monotonic() + 5
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.002)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def test_a_cancelled_batch_returns_at_once_and_sends_no_more(awaited, server, loop):
    released = threading.Event()
    server.script = [lambda handler: released.wait(5) and FOUND(handler)] * 2
    notes = awaited(concurrency=2)

    async def scenario():
        batch = notes.put_many(Note(note_id=str(n)) for n in range(500))
        await cancel_when(lambda: len(server.requests) == 2, batch)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        released.set()
        return await notes.get(**KEY)

    assert loop.run_until_complete(scenario()) == NOTE
    assert len(server.requests) == 3


def test_a_call_cancelled_between_attempts_is_not_tried_again(awaited, server, loop):
    server.script = [error("ThrottlingException")]
    notes = awaited(retry=RetryPolicy(base_delay=1e6, max_delay=1e6))

    async def scenario():
        await cancel_when(lambda: server.requests, notes.put(NOTE))
        await asyncio.sleep(0.05)

    loop.run_until_complete(scenario())
    assert len(server.requests) == 1


def test_botocore_does_not_retry_a_cancelled_call(make_client, server, loop):
    client = make_client(retries={"mode": "legacy", "total_max_attempts": 3})
    cancelled = threading.Event()
    server.script = [lambda handler: cancelled.wait(5) and error("ThrottlingException")(handler)]
    notes = AsyncDatabase(table, client)[Note]
    loop.run_until_complete(cancel_when(lambda: server.requests, notes.put(NOTE)))
    cancelled.set()
    time.sleep(0.3)  # botocore's first backoff is 0.05 s
    assert len(server.requests) == 1

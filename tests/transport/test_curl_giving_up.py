"""A CurlClient sends nothing more for a caller that has given up."""

import asyncio
import threading

import pytest

from singletable import AsyncDatabase, CurlClient, Database
from singletable.transport import transfers
from singletable.transport.settings import Settings
from singletable.transport.threads import Abandoned, CancelScope
from tests.transport.conftest import NO_WAIT
from tests.transport.scripted import FOUND, KEY, NOTE, Note, error, reply, stall, table


def many(count):
    return (Note(note_id=str(n)) for n in range(count))


@pytest.mark.parametrize(("count", "in_flight"), [(1, 1), (50, 2)], ids=["alone", "in a lane"])
def test_a_thread_whose_caller_has_left_tries_nothing_again(
    make_curl_client, server, count, in_flight
):
    scope = CancelScope()
    all_sent = threading.Barrier(in_flight, lambda: setattr(scope, "abandoned", True), timeout=10)

    def throttle(handler):
        all_sent.wait()
        error("ThrottlingException")(handler)

    server.script, server.usual = [throttle] * in_flight, reply({})
    notes = Database(table, make_curl_client(), retry=NO_WAIT)[Note]
    with pytest.raises(Abandoned):
        scope.task(lambda: notes.put_many(many(count)))()
    assert len(server.requests) == in_flight


def test_nor_does_it_under_the_kit(dynamodb):
    scope, notes = CancelScope(), dynamodb.open(table, client=CurlClient())[Note]
    dynamodb.faults.throttle()
    dynamodb.before_request(lambda _: setattr(scope, "abandoned", True))
    with pytest.raises(Abandoned):
        scope.task(lambda: notes.put(NOTE))()
    assert dynamodb.items("notes") == []


class Stall:
    """A step that says nothing, and notes when the client has hung up."""

    def __init__(self):
        self.reached, self.dropped = threading.Event(), threading.Event()

    def __call__(self, handler):
        self.reached.set()
        stall(handler)
        self.dropped.set()


def test_an_interrupted_lane_drops_what_is_in_flight(make_curl_client, server):
    def interrupt(event):
        raise KeyboardInterrupt

    stalled, client = Stall(), make_curl_client()
    server.script = [stalled, lambda handler: stalled.reached.wait(10) and reply({})(handler)]
    with pytest.raises(KeyboardInterrupt):
        Database(table, client, observer=interrupt, concurrency=2)[Note].put_many(many(100))
    assert stalled.dropped.wait(10)
    assert len(server.requests) == 2


@pytest.fixture
def notes(make_curl_client):
    return AsyncDatabase(table, make_curl_client(), retry=NO_WAIT)[Note]


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def writes(server):
    return [request for request in server.requests if "Item" in request]


def test_a_cancelled_task_drops_its_request_in_flight(notes, server, loop):
    server.script = [stalled := Stall()]

    async def scenario():
        task = asyncio.create_task(notes.put(NOTE))
        await asyncio.to_thread(stalled.reached.wait, 10)
        await cancel(task)
        return await asyncio.to_thread(stalled.dropped.wait, 10)

    assert loop.run_until_complete(scenario())
    assert len(server.requests) == 1


def test_a_task_cancelled_before_its_request_leaves_sends_nothing(notes, server, loop):
    async def scenario():
        await notes.get(**KEY)  # over its connection, the next request leaves at once
        task = asyncio.create_task(notes.put(NOTE))
        await asyncio.sleep(0)  # the task hands the request to libcurl
        await cancel(task)
        return await notes.get(**KEY)

    assert loop.run_until_complete(scenario()) == NOTE
    assert writes(server) == []


def test_a_task_cancelled_while_it_waits_for_a_connection_sends_nothing(
    notes, server, loop, monkeypatch
):
    monkeypatch.setattr(transfers, "POOL_SIZE", 1)
    released = threading.Event()
    server.script = [lambda handler: released.wait(10) and FOUND(handler)]

    async def scenario():
        first, second = map(asyncio.create_task, (notes.get(**KEY), notes.put(NOTE)))
        await asyncio.sleep(0)
        await cancel(second)
        released.set()
        return await first, await notes.get(**KEY)

    assert loop.run_until_complete(scenario()) == (NOTE, NOTE)
    assert writes(server) == []


def test_a_task_cancelled_while_it_waits_for_credentials_sends_nothing(
    notes, server, loop, monkeypatch
):
    asked, released, credentials = threading.Event(), threading.Event(), Settings.credentials

    def slowly(settings):
        asked.set()
        released.wait(10)
        return credentials(settings)

    monkeypatch.setattr(Settings, "may_block", True)
    monkeypatch.setattr(Settings, "credentials", slowly)

    async def scenario():
        task = asyncio.create_task(notes.put(NOTE))
        await asyncio.to_thread(asked.wait, 10)
        await cancel(task)
        released.set()
        await notes.get(**KEY)
        await loop.shutdown_default_executor()

    loop.run_until_complete(scenario())
    assert writes(server) == []

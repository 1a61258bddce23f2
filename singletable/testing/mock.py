"""MockDynamoDB: what a test holds."""

import inspect
import json
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from types import FrameType
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload
from unittest.mock import patch

from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.config import Config

from singletable.schema.table import Table
from singletable.testing.faults import Faults
from singletable.testing.interception import intercepted, shared_session
from singletable.testing.service import Call, Service
from singletable.testing.service.error_replies import ErrorReply, Json, http_parts, region_in
from singletable.testing.service.moto_store import http_response
from singletable.testing.stream_events import StreamEvents
from singletable.transport import retries

if TYPE_CHECKING:
    from singletable import AsyncDatabase, Database

Client = TypeVar("Client")

_NO_RETRIES = Config(retries={"mode": "standard", "total_max_attempts": 1})
_CALLBACK_SECONDS = 60
_POOL_MODULES = ("threading", "concurrent.futures._base", "concurrent.futures.thread")
_LOOK_SECONDS = 0.005
_GIVE_WAY_SECONDS = 0.0001
_NEVER_RUNS = (
    "before_request needs a plain function, since nothing would await or iterate its result. "
    "In an async test, let it write through a second handle from `open`, which is not async"
)
_in_callback = ContextVar("in_callback", default=False)


@dataclass
class Request:
    """One HTTP request. `parameters` and `reply` are the JSON bodies, so binary is base64."""

    operation: str
    parameters: Json
    region: str
    from_callback: bool = False
    fault: str | None = None
    status: int | None = None
    reply: Json | None = None

    @property
    def error(self) -> str | None:
        """The reply's error code, if it has one."""
        return (self.reply or {}).get("__type", "").rpartition("#")[2] or None


class MockDynamoDB:
    """An empty DynamoDB in this process. While it is entered, botocore reaches nothing else."""

    def __init__(self, region: str = "us-east-1") -> None:
        self.region = region
        self.requests: list[Request] = []
        self.faults = Faults()
        self._callback: Callable[[Request], object] | None = None
        self._entered: Service | None = None
        self._opening = False
        self._streams: dict[str, StreamEvents] = {}
        self._calling: int | None = None  # the thread in which the callback is running
        self._cleanup = ExitStack()
        # Held from a request's callback to its reply, so no other thread gets between the two.
        self._turn = threading.RLock()

    def __enter__(self) -> Self:
        if self._entered is not None:
            raise RuntimeError("this MockDynamoDB is already entered")
        with ExitStack() as stack:
            stack.enter_context(intercepted(self._answer, self.region))
            self._entered = Service()
            stack.callback(self._entered.close)
            stack.enter_context(self._entered.apart_from_mock_aws())
            stack.enter_context(patch.object(retries, "wait_for_commits", self.faults.settle))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        self._entered = self._callback = None
        self.faults.clear()
        self._streams.clear()
        self._cleanup.close()

    @cached_property
    def client(self) -> Any:
        """A boto3 DynamoDB client, with botocore's retries off."""
        return self.make_client()

    def make_client(self, region: str | None = None, config: Config | None = None) -> Any:
        """Another client. botocore's retries are off unless `config` sets `retries`."""
        with self._service.lock:
            client = shared_session().client(
                "dynamodb", region or self.region, config=_NO_RETRIES.merge(config or Config())
            )
        # The client stays tied to this mock, so one that outlives it fails and sends nothing.
        client.meta.events.register("before-send", lambda request, **_: self._answer(request))
        return client

    @overload
    def open(self, model: Table, **options: Any) -> "Database": ...
    @overload
    def open(self, model: Callable[..., Client], **options: Any) -> Client: ...
    def open(self, model: Table | Callable[..., Any], **options: Any) -> Any:
        """Create a model's table. Return a Database for a Table, or the generated client given.

        `options` go to the constructor. Retries do not sleep, unless `retry=` says otherwise.
        Opening a model again gives a second handle on the same table.
        """
        return self._open(model, options, asynchronous=False)

    def open_async(self, table: Table, **options: Any) -> "AsyncDatabase":
        """Like `open`, for an AsyncDatabase. The call itself is not awaited."""
        database: AsyncDatabase = self._open(table, options, asynchronous=True)
        return database

    def items(self, table_name: str, region: str | None = None) -> list[Json]:
        """Every stored item in key order, as a boto3 client would give it. Sends no request."""
        return self._service.stored_items(region or self.region, table_name)

    def stream_event(self, table_name: str | None = None, region: str | None = None) -> Json:
        """The Lambda event for the writes since the last call: to this table, or to every one.

        Raises LookupError if there is no stream.
        """
        region = region or self.region
        with self._service.lock:
            if region not in self._streams:
                client = shared_session().client("dynamodbstreams", region, config=_NO_RETRIES)
                self._streams[region] = StreamEvents(client)
            return self._streams[region].event(table_name)

    def before_request(self, callback: Callable[[Request], object] | None) -> None:
        """Call `callback(request)` before each request; None stops it.

        If it raises, the request is not applied. Its own requests meet neither it nor any fault.
        Raises TypeError for an async function or a generator, whose body would never run.
        """
        lazy = inspect.iscoroutinefunction, inspect.isasyncgenfunction, inspect.isgeneratorfunction
        if any(is_lazy(callback) for is_lazy in lazy):
            raise TypeError(_NEVER_RUNS)
        self._callback = callback

    @property
    def _service(self) -> Service:
        if self._entered is None:
            raise RuntimeError("this MockDynamoDB is not active: use it inside its `with` block")
        return self._entered

    def _open(self, model: Any, options: dict[str, Any], asynchronous: bool) -> Any:
        from singletable import AsyncDatabase, Database, RetryPolicy

        options = {
            "client": self._clients_for(getattr(model, "__table__", model)),
            "retry": RetryPolicy(base_delay=0, max_delay=0),
            **options,
        }
        if isinstance(model, Table):
            opened = (AsyncDatabase if asynchronous else Database)(model, **options)
        elif hasattr(model, "create_table") and isinstance(model, type) and not asynchronous:
            opened = model(**options)
        else:
            wanted = "a Table" if asynchronous else "a Table or a generated client class"
            raise TypeError(f"expected {wanted}, not {model!r}")
        recorded = len(self.requests)
        with _as_callback(), patch.object(self, "_opening", True):
            if inspect.iscoroutine(creating := opened.create_table()):
                import asyncio

                # The caller's thread may be running an event loop already.
                with ThreadPoolExecutor(1) as pool:
                    pool.submit(copy_context().run, asyncio.run, creating).result()
        del self.requests[recorded:]
        return opened

    def _clients_for(self, table: object) -> Any:
        """One client, or one for each region that the table's sharding names, ours first."""
        sharding = table.sharding if isinstance(table, Table) else None
        regions = {each.region for each in getattr(sharding, "tables", ()) if each.region}
        if regions <= {self.region}:
            return self.client
        return {self.region: self.client} | {
            region: self.make_client(region) for region in sorted(regions - {self.region})
        }

    def _answer(self, http: AWSPreparedRequest) -> AWSResponse:
        service = self._service
        api, _, operation = _header(http, "X-Amz-Target").partition(".")
        if not api.startswith("DynamoDB_"):
            return service.answer_other_service(http)
        region = region_in(_header(http, "Authorization")) or self.region
        request = Request(operation, json.loads(http.body), region, _in_callback.get())
        call = Call(
            service, region, operation, json.loads(http.body), self._opening, len(http.body)
        )
        if request.from_callback or not self._wait_for_turn():
            request.from_callback = True
            return self._reply(request, call)
        try:
            self._call_back(request)
            response = self._reply(request, call)
        finally:
            self._turn.release()
        while self._is_half_committed(call):
            self._give_way(request)
        return response

    def _call_back(self, request: Request) -> None:
        if (callback := self._callback) is not None:
            with _as_callback(), patch.object(self, "_calling", threading.get_ident()):
                _check_done(callback(request))

    def _is_half_committed(self, call: Call) -> bool:
        """Lets its transaction reach some more items."""
        with call.service.lock:
            return call.commit is not None and self.faults.lag.advance(call.commit)

    def _give_way(self, request: Request) -> None:
        """To other threads, and to the callback."""
        time.sleep(_GIVE_WAY_SECONDS)
        with self._turn:
            self._call_back(request)

    def _wait_for_turn(self) -> bool:
        """False if the callback waits for this thread's work: the request is then its own."""
        for _ in range(int(_CALLBACK_SECONDS / _LOOK_SECONDS)):
            if self._turn.acquire(timeout=_LOOK_SECONDS):
                return True
            if self._calling and _is_awaited_by(self._calling):
                return False
        raise RuntimeError(
            "a before_request callback is still running. If it waits for a thread of its own, "
            "let it wait on a ThreadPoolExecutor's future, or run the work in copy_context()"
        )

    def _reply(self, request: Request, call: Call) -> AWSResponse:
        with call.service.lock:
            self.requests.append(request)
            if lag := self.faults.lag:
                lag.tick()
                is_transaction = (
                    call.operation == "TransactWriteItems" and not request.from_callback
                )
                call.lag = lag
                call.commit = lag.new_commit() if lag.staggers and is_transaction else None
            fault = None if request.from_callback else self.faults.take(call)
            request.fault = fault.name if fault else None
            try:
                request.status, request.reply = 200, fault.answer(call) if fault else call.apply()
            except ErrorReply as refusal:
                request.status, request.reply = refusal.status, refusal.body
            headers, body = http_parts(request.reply, len(self.requests))
        return http_response(call.url, request.status, headers, body)


def _check_done(result: object) -> None:
    """A plain function, too, can leave its work undone: `lambda _: async_db.put(...)`."""
    if inspect.iscoroutine(result):
        result.close()  # or Python also warns that it was never awaited
    if inspect.isawaitable(result) or inspect.isasyncgen(result) or inspect.isgenerator(result):
        raise TypeError(_NEVER_RUNS)


def _header(http: AWSPreparedRequest, name: str) -> str:
    value: str | bytes = http.headers.get(name, "")
    return value.decode() if isinstance(value, bytes) else value


def _frames_of(thread: int | None) -> list[FrameType]:
    """The innermost first."""
    frame = sys._current_frames().get(thread or 0)
    return [each for each, _ in traceback.walk_stack(frame)] if frame else []


def _is_pools(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") in _POOL_MODULES


def _is_awaited_by(thread: int | None) -> bool:
    """Whether that thread waits for the future that this one works on, or for its pool to end."""
    frames = filter(_is_pools, _frames_of(threading.get_ident()))
    futures = (getattr(frame.f_locals.get("self"), "future", None) for frame in frames)
    ours = [threading.current_thread(), *filter(None, futures)]
    waiting = takewhile(_is_pools, _frames_of(thread))
    for value in (value for frame in waiting for value in list(frame.f_locals.values())):
        held = getattr(value, "_threads", value)
        awaited = list(held) if isinstance(held, set | list | tuple) else [held]
        if any(each is mine for each in awaited for mine in ours):
            return True
    return False


@contextmanager
def _as_callback() -> Iterator[None]:
    """Mark the requests made in this block."""
    token = _in_callback.set(True)
    try:
        yield
    finally:
        _in_callback.reset(token)

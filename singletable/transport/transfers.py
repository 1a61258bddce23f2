"""libcurl's handles: one request at a time, several in a lane, or on an event loop."""

import os
import re
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

import pycurl

from singletable.errors import Refusal
from singletable.limits import API
from singletable.transport.protocol import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    POOL_SIZE,
    READ_SECONDS,
    WRONG_CRC32,
    is_damaged,
    is_stale,
    now,
    outcome_of,
    unusable,
)
from singletable.transport.settings import Credentials, Route, Settings

if TYPE_CHECKING:
    import asyncio

TIMEOUTS = {
    pycurl.CONNECTTIMEOUT: CONNECT_SECONDS,
    pycurl.LOW_SPEED_LIMIT: 1,
    pycurl.LOW_SPEED_TIME: READ_SECONDS,
}
UNTRUSTED = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE, pycurl.E_URL_MALFORMAT)
LOOK_SECONDS = 0.005
Kept = TypeVar("Kept", "Transfer", "Lane")
Failure = tuple[int, str]  # libcurl's code and words


class _Starts:
    """Lets a request leave only once, and only while it is wanted.

    libcurl sends it again if a reused connection dies, and would apply a write twice. And pycurl
    takes a cancelled one back only on the loop's next round, which is too late.
    """

    count = 0
    awaited: "asyncio.Future[Any] | None" = None  # on an event loop

    def __call__(self, *addresses: object) -> int:
        self.count += 1
        if self.count > 1 or (self.awaited is not None and self.awaited.cancelled()):
            return int(pycurl.PREREQFUNC_ABORT)
        return int(pycurl.PREREQFUNC_OK)


def _allow_signals(*progress: int) -> None:
    """Python runs a signal's handler only while it runs code of its own."""


def _perform(handle: pycurl.Curl) -> None:
    """Carries out a request, and raises what a signal handler raises meanwhile.

    A handler runs as `_allow_signals` is entered, before any `try` there could begin. pycurl then
    ends the request, and gives the exception only to `sys.excepthook`.
    """
    if threading.current_thread() is not threading.main_thread():  # no handler runs here
        handle.perform()
        return
    usual, raised = sys.excepthook, list[BaseException]()

    def keep(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if traceback and traceback.tb_frame.f_code is _allow_signals.__code__:
            raised.append(error)
        else:
            usual(kind, error, traceback)

    try:
        sys.excepthook = keep
        handle.perform()
    except pycurl.error:
        if not raised:
            raise
    finally:
        if sys.excepthook is keep:  # or the program has set another meanwhile
            sys.excepthook = usual
    if raised:
        raise raised[0]


class Transfer:
    """A handle, and the request that it carries."""

    def __init__(self, kept: list["Transfer"], route: Route) -> None:
        self._kept, self._route, self.used = kept, route, now()
        self._starts, self._head, self._body = _Starts(), list[bytes](), list[bytes]()
        self._headed_for: tuple[str, Credentials] | None = None
        self.handle = pycurl.Curl()
        trusted = pycurl.CAPATH if os.path.isdir(route.ca_bundle) else pycurl.CAINFO
        for option in (pycurl.CAINFO, pycurl.CAPATH):
            self.handle.unsetopt(option)
        options: dict[int, Any] = {
            **TIMEOUTS,
            pycurl.URL: route.url,
            pycurl.PROXY: route.proxy,
            pycurl.NOPROXY: "",
            trusted: os.fsencode(route.ca_bundle),
            pycurl.PROXY_CAPATH if trusted == pycurl.CAPATH else pycurl.PROXY_CAINFO: os.fsencode(
                route.ca_bundle
            ),
            pycurl.AWS_SIGV4: f"aws:amz:{route.signing_region}:dynamodb",
            pycurl.USERAGENT: route.user_agent,
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.MAXAGE_CONN: IDLE_SECONDS,
            pycurl.TCP_KEEPALIVE: 1,
            pycurl.BUFFERSIZE: 2**17,  # a page of 1 MB comes in 8 calls, and not 64
            pycurl.NOSIGNAL: 1,
            pycurl.PREREQFUNCTION: self._starts,
            pycurl.HEADERFUNCTION: self._head.append,
            pycurl.WRITEFUNCTION: self._body.append,
            pycurl.XFERINFOFUNCTION: _allow_signals,
        }
        for option, value in options.items():
            self.handle.setopt(option, value)

    def load(
        self, operation: str, parameters: Mapping[str, Any], body: bytes, keys: Credentials
    ) -> None:
        handle = self.handle
        self._operation, self._parameters, self._starts.count = operation, parameters, 0
        if self._headed_for != (operation, keys):
            if keys.token and not re.fullmatch("[!-~]+", keys.token.strip()):
                message = "the session token holds a character that no token has"
                raise Refusal(message, "InvalidCredentials", "final", 1)
            headers = [
                "Content-Type: application/x-amz-json-1.0",
                f"X-Amz-Target: {API}.{operation}",
                *([f"X-Amz-Security-Token: {keys.token.strip()}"] if keys.token else ()),
                "Expect:",  # or a large body waits for a round trip
            ]
            handle.setopt(pycurl.HTTPHEADER, headers)
            handle.setopt(pycurl.USERNAME, keys.access_key.encode())
            handle.setopt(pycurl.PASSWORD, keys.secret_key.encode())
            self._headed_for = operation, keys
        handle.setopt(pycurl.POSTFIELDS, body)

    async def carried_by(self, multi: Any) -> None:
        """Raises pycurl.error. If it is cancelled, pycurl drops the request and its connection."""
        self._starts.awaited = multi.add_handle(self.handle)
        try:
            await self._starts.awaited
        finally:
            self._starts.awaited = None

    def outcome(self, failure: Failure | None) -> Any:
        """The reply. Raises Refusal. From then on it is free for another request."""
        operation, parameters, has_left = self._operation, self._parameters, self._starts.count
        status = self.handle.getinfo(pycurl.RESPONSE_CODE)
        headers, body = _aws_headers(self._head), b"".join(self._body)
        self._head.clear()
        self._body.clear()
        self._parameters, self.used = {}, now()
        self._kept.append(self)
        if failure and has_left:
            raise unusable(operation, "a dead connection" if has_left > 1 else failure[1])
        if failure and failure[0] in UNTRUSTED:
            raise Refusal(f"{self._route.url} cannot be used: {failure[1]}", "SSLError", "final", 1)
        if failure:
            way = "the proxy URL" if self._route.proxy else f'the endpoint URL: "{self._route.url}"'
            # libcurl quotes a proxy's URL that it cannot parse.
            message = f"Could not connect to {way}: {re.sub('[^ /]*@', '', failure[1])}"
            raise Refusal(message, "EndpointConnectionError", "transient", 1)
        if status == 200 and is_damaged(body, headers.get("x-amz-crc32")):
            raise unusable(operation, WRONG_CRC32)
        return outcome_of(operation, parameters, status, body, headers)


def _aws_headers(lines: list[bytes]) -> dict[str, str]:
    headers = {}
    for line in lines:
        if line.startswith((b"x-", b"X-")):
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
    return headers


def _limited(multi: Any) -> Any:
    """Only in what it keeps: a wait in libcurl's own queue would count as a failure to connect."""
    multi.setopt(pycurl.M_MAXCONNECTS, POOL_SIZE)
    return multi


class Lane:
    """Connections over which one thread keeps several requests in flight."""

    def __init__(self, idle: list["Lane"]) -> None:
        self._idle, self._multi, self.used = idle, _limited(pycurl.CurlMulti()), now()
        self.flying: dict[pycurl.Curl, tuple[Transfer, Any]] = {}

    def add(self, transfer: Transfer, owner: Any) -> None:
        self.flying[transfer.handle] = transfer, owner
        self._multi.add_handle(transfer.handle)

    def landed(self, seconds: float) -> list[tuple[Any, Transfer, Failure | None]]:
        """Those that have ended, with their owners. It waits for one, but at most `seconds`."""
        multi, until = self._multi, time.monotonic() + seconds
        while True:
            multi.perform()
            _, done, failed = multi.info_read()
            ended = [
                *((handle, None) for handle in done),
                *((each[0], each[1:]) for each in failed),
            ]
            if ended or time.monotonic() >= until:
                break
            # Briefly, since select is blind to a socket numbered 1,024 or more, and returns at once
            # if it sees none.
            began = time.monotonic()
            if not multi.select(LOOK_SECONDS) and time.monotonic() - began < LOOK_SECONDS / 2:
                time.sleep(LOOK_SECONDS / 5)
        results = []
        for handle, failure in ended:
            multi.remove_handle(handle)
            transfer, owner = self.flying.pop(handle)
            results.append((owner, transfer, failure))
        return results

    def release(self) -> None:
        """What is still in flight is dropped, with its connection."""
        while self.flying:
            self._multi.remove_handle(self.flying.popitem()[0])
        self.used = now()
        self._idle.append(self)


class _LoopLane:
    def __init__(self) -> None:
        import asyncio

        self.multi, self.used, self.flying = _limited(pycurl.AsyncCurlMulti()), now(), 0
        self.room = asyncio.Semaphore(POOL_SIZE)

    def close(self) -> None:
        # It awaits nothing, and its loop may have closed.
        with suppress(StopIteration):
            self.multi.aclose().send(None)


class Pool:
    """What one client keeps between requests. Taking from a list is atomic, so it needs no lock."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._start()
        _pools.add(self)

    def _start(self) -> None:
        self._single: list[Transfer] = []  # each with a connection of its own
        self._idle: list[Transfer] = []  # for lanes, which keep the connections
        self._lanes: list[Lane] = []
        self._loops: dict[asyncio.AbstractEventLoop, _LoopLane] = {}

    def close(self) -> None:
        for kept in (self._single, self._idle, self._lanes):
            kept.clear()
        for loop, lane in list(self._loops.items()):
            if not lane.flying and self._loops.pop(loop, None) is not None:
                lane.close()

    def disown(self) -> None:
        """In a forked child. Closing a connection would end the parent's TLS session."""
        if held := [each for each in (self._single, self._lanes, self._loops) if each]:
            import ctypes

            ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
        self._start()

    def _loaded(
        self, kept: list[Transfer], operation: str, parameters: Mapping[str, Any], body: bytes
    ) -> Transfer:
        if (transfer := _latest(kept)) is None:
            transfer = Transfer(kept, self._settings.route)
            transfer.handle.setopt(pycurl.NOPROGRESS, kept is not self._single)
        transfer.load(operation, parameters, body, self._settings.credentials())
        return transfer

    def perform(self, operation: str, parameters: Mapping[str, Any], body: bytes) -> Any:
        transfer, failure = self._loaded(self._single, operation, parameters, body), None
        try:
            _perform(transfer.handle)
        except pycurl.error as error:
            failure = error.args
        return transfer.outcome(failure)

    def prepared(self, operation: str, parameters: Mapping[str, Any], body: bytes) -> Transfer:
        return self._loaded(self._idle, operation, parameters, body)

    def lane(self) -> Lane:
        return _latest(self._lanes) or Lane(self._lanes)

    async def perform_async(
        self, operation: str, parameters: Mapping[str, Any], body: bytes
    ) -> Any:
        import asyncio

        lane, failure = self._lane_of(asyncio.get_running_loop()), None
        lane.flying += 1
        try:
            async with lane.room:
                if self._settings.may_block:
                    # All of it, since credentials near their end are refreshed at each use.
                    transfer = await asyncio.to_thread(self.prepared, operation, parameters, body)
                else:
                    transfer = self.prepared(operation, parameters, body)
                try:
                    await transfer.carried_by(lane.multi)
                except pycurl.error as error:
                    failure = error.args
        finally:
            lane.flying, lane.used = lane.flying - 1, now()
        return transfer.outcome(failure)

    def _lane_of(self, loop: "asyncio.AbstractEventLoop") -> _LoopLane:
        lane = self._loops.get(loop)
        if lane is None or (not lane.flying and is_stale(lane.used)):
            for each in [each for each in list(self._loops) if each is loop or each.is_closed()]:
                if former := self._loops.pop(each, None):
                    former.close()
            lane = self._loops[loop] = _LoopLane()
        return lane


def _latest(kept: list[Kept]) -> Kept | None:
    """If that is stale, so are all that were put back before it."""
    try:
        latest = kept.pop()
    except IndexError:
        return None
    if is_stale(latest.used):
        kept.clear()
        return None
    return latest


_pools: WeakSet[Pool] = WeakSet()


def _after_fork() -> None:
    for pool in _pools:
        pool.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

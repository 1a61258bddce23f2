"""Sends a request until it succeeds, cannot succeed, or may have succeeded unseen."""

import inspect
import random
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from singletable.errors import (
    InvalidRequest,
    OutcomeUnknown,
    Refusal,
    RetriesExhausted,
    SingleTableError,
    ThrottlingReason,
    is_from_signal,
)
from singletable.transport import observation
from singletable.transport.observation import READS, WRITES, RequestEvent
from singletable.transport.protocol import IN_PROGRESS, request_id_in, throttling_in
from singletable.transport.steps import Pause, Steps

if TYPE_CHECKING:
    from logging import Logger

# Our own generator, so that a program that seeds `random` sees the same numbers with or without us.
_jitter = random.SystemRandom()
_in_job = ContextVar("singletable_in_job", default=False)


class RetryPolicy(NamedTuple):
    """Up to `attempts` tries, with full jitter on a delay that doubles from `base_delay`.

    With `resend`, a put or delete without a condition is sent again after a lost reply, though
    that can undo another writer's change.
    """

    attempts: int = 8
    base_delay: float = 0.025
    max_delay: float = 2.0
    resend: bool = False

    def pause(self, failures: int) -> Pause:
        """The wait before the next try, after this many `failures`."""
        ceiling = min(self.max_delay, self.base_delay * 2 ** min(failures, 30))
        return Pause(_jitter.uniform(0, ceiling))

    def when_throttled(self) -> "RetryPolicy":
        """Within a job, the default policy so lasts about ten minutes."""
        if not _in_job.get():
            return self
        return self._replace(attempts=self.attempts * 16, max_delay=self.max_delay * 5)


@contextmanager
def as_job() -> Iterator[None]:
    """Marks whole-table work, which slows down under throttling where a caller would fail.

    It also serves as a decorator.
    """
    token = _in_job.set(True)
    try:
        yield
    finally:
        _in_job.reset(token)


def in_job() -> bool:
    return _in_job.get()


Observer = Callable[[RequestEvent], object]
# DynamoDB forgets a transaction's token after ten minutes. The rest is for the last try itself.
TOKEN_SECONDS = 300
# A try this long after the first makes DynamoDB finish a transaction that is stuck in progress.
RECOVERY_SECONDS = 5
# The most by which a reply can lengthen a pause, as in botocore.
RETRY_AFTER_SECONDS = 5
# A transaction that has reached one of its items is taken to have reached all by then.
COMMIT_SECONDS = 60
MOST_PRESSURE = 8
DEBUG = 10


def wait_for_commits() -> None:
    """Returns once each transaction that is under way has reached all its items."""
    time.sleep(COMMIT_SECONDS)


@cache
def _log() -> "Logger":
    import logging

    return logging.getLogger("singletable")


def _is_logged() -> bool:
    """A program that has not imported logging has set none up, and need not wait for it."""
    return "logging" in sys.modules and _log().isEnabledFor(DEBUG)


class Endpoint(Protocol):
    """A table that requests go to."""

    @property
    def table_name(self) -> str: ...

    def try_once(self, operation: str, parameters: Mapping[str, Any]) -> Steps[dict[str, Any]]:
        """The reply to one try. Raises Refusal, or another error if nothing may be sent."""


class ApiCall(NamedTuple):
    """One request, with what the observer is told about it."""

    operation: str
    parameters: Mapping[str, Any]
    entity: str | None = None
    pattern: str | None = None
    partition_key: str | None = None  # of a query; other requests show theirs
    can_shrink: bool = False  # so it raises Throttled, and is not sent again as it is


class Throttled(Exception):
    """Tells the packer that one of its transactions was throttled, and not applied."""


class _Tries:
    """The tries of one request, and whether there is to be another."""

    count = 0
    in_doubt = False  # a write, of which a try may have been applied
    throttling: tuple[ThrottlingReason, ...] = ()
    _throttled = 0
    _paused = 0.0
    _unanswered = False

    def __init__(self, retry: RetryPolicy, operation: str) -> None:
        self._retry = retry
        self._operation = operation
        self.started = time.perf_counter()

    def pause_after(self, refusal: Refusal) -> Pause | None:
        """None if it is time to give up."""
        self.count += refusal.attempts
        self.throttling = _each_once(self.throttling, refusal.throttling_reasons)
        refusal.throttling_reasons = self.throttling
        refusal.after_doubt = self._unanswered
        self._unanswered |= refusal.kind in ("failed", "doubtful")
        self.in_doubt = self._unanswered and self._operation in WRITES
        if refusal.kind == "final" or (self.in_doubt and self._operation != "TransactWriteItems"):
            return None
        retry, used = self._retry, self.count - self._throttled
        if refusal.kind == "throttled" and in_job():
            self._throttled += refusal.attempts
            retry, used = retry.when_throttled(), self._throttled
        backoff = retry.pause(used).seconds
        pause = Pause(max(backoff, min(refusal.retry_after, backoff + RETRY_AFTER_SECONDS)))
        if used >= retry.attempts:
            if refusal.code != IN_PROGRESS or self._paused >= RECOVERY_SECONDS:
                return None
            pause = Pause(RECOVERY_SECONDS)
        if self.in_doubt and time.perf_counter() - self.started + pause.seconds > TOKEN_SECONDS:
            return None
        self._paused += pause.seconds
        return pause

    def give_up(self, refusal: Refusal) -> NoReturn:
        if self.in_doubt:
            raise OutcomeUnknown.after(refusal) from refusal
        if refusal.kind == "final":
            raise refusal
        error = RetriesExhausted(f"{refusal}, after {self.count} attempts", refusal.code)
        error.request_id, error.throttling_reasons = refusal.request_id, self.throttling
        raise error from refusal


def _each_once(
    earlier: tuple[ThrottlingReason, ...], later: tuple[ThrottlingReason, ...]
) -> tuple[ThrottlingReason, ...]:
    return tuple(dict.fromkeys(earlier + later))


class Sender:
    """Sends requests by a retry policy, and tells the observer of each."""

    def __init__(self, retry: RetryPolicy, observer: Observer | None, partition_name: str) -> None:
        if inspect.iscoroutinefunction(observer):
            raise InvalidRequest("an observer cannot be async, since nothing awaits it")
        self.retry = retry
        self._observer = observer
        self._partition_name = partition_name
        self._pressure = 0  # rises as a job is throttled, and falls as it is served

    def send(self, table: Endpoint, call: ApiCall) -> Steps[dict[str, Any]]:
        """The reply. Raises Refusal, RetriesExhausted or OutcomeUnknown.

        Of writes that may have been applied, only a transaction is sent again: it has a token.
        """
        operation, parameters = call[:2]
        if self._observer and (operation in READS or operation in WRITES):
            parameters = {**parameters, "ReturnConsumedCapacity": "INDEXES"}
        if self._pressure and in_job():
            yield self.retry.pause(self._pressure)
        tries = _Tries(self.retry, operation)
        while True:
            try:
                reply = yield from table.try_once(operation, parameters)
            except Refusal as refusal:
                if refusal.kind == "throttled" and in_job():
                    self._pressure = min(self._pressure + 1, MOST_PRESSURE)
                pause = tries.pause_after(refusal)
                if call.can_shrink and refusal.kind == "throttled" and not tries.in_doubt:
                    self._report(table, call, {}, tries, refusal)
                    raise Throttled from refusal
                if pause is None:
                    self._report(table, call, {}, tries, refusal)
                    tries.give_up(refusal)
                _log().debug("%s on %s met %s; retrying", operation, table.table_name, refusal.code)
            except SingleTableError as error:
                if not tries.in_doubt:
                    raise
                lost = f"a reply to {operation} was lost, and the router forbids another try"
                raise OutcomeUnknown.after(lost) from error
            else:
                if self._pressure and in_job():
                    self._pressure = max(self._pressure - 1, 0)
                tries.count += 1 + reply.get("ResponseMetadata", {}).get("RetryAttempts", 0)
                self._report(table, call, reply, tries, None)
                return reply
            yield pause

    def _report(
        self,
        table: Endpoint,
        call: ApiCall,
        reply: dict[str, Any],
        tries: _Tries,
        refusal: Refusal | None,
    ) -> None:
        if self._observer is None and not _is_logged():
            return
        # The shard map's table has other keys.
        keys = (key.get(self._partition_name) for key in observation.keys_in(call.parameters))
        partitions = [str(next(iter(wire.values()))) for wire in keys if wire]
        event = RequestEvent(
            call.operation,
            table.table_name,
            call.entity,
            call.pattern,
            call.parameters.get("IndexName"),
            tuple(partitions) if call.partition_key is None else (call.partition_key,),
            *observation.items_in(reply),
            *observation.capacity_in(reply),
            tries.count,
            time.perf_counter() - tries.started,
            refusal.code if refusal else None,
            refusal.request_id if refusal else request_id_in(reply),
            _each_once(tries.throttling, throttling_in(reply)),
        )
        # Keys are made of field values, so they stay out of the log.
        _log().debug("%s", event._replace(partition_keys=()))
        try:
            if self._observer:
                self._observer(event)
        except Exception as failure:
            if is_from_signal(failure):
                raise
            # Raising here would report failure for a write that landed.
            _log().exception("the observer failed")

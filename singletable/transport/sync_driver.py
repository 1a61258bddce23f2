"""Carries out an operation's effects in the calling thread."""

import os
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

from singletable.errors import InvalidRequest
from singletable.transport.curl import CurlClient
from singletable.transport.steps import Parallel, Pause, Result, Send, Steps, Take
from singletable.transport.threads import CancelScope

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 1024  # for all calls together; one starts only when none is idle


def run(steps: Steps[Result]) -> Result:
    resume: Any = steps.send
    outcome: Any = None
    while True:
        try:
            effect = resume(outcome)
        except StopIteration as stop:
            return cast(Result, stop.value)
        try:
            resume, outcome = steps.send, _carry_out(effect)
        except Exception as error:
            resume, outcome = steps.throw, error


def _carry_out(effect: Send | Pause | Parallel | Take) -> Any:
    if isinstance(effect, Send):
        return effect.transport.send(effect.operation, effect.parameters, once=effect.once)
    if isinstance(effect, Parallel):
        return _run_side_by_side(effect)
    if isinstance(effect, Pause):
        return time.sleep(effect.seconds)
    if isinstance(effect.source, Iterator):
        return list(map(effect.prepare, islice(effect.source, effect.most)))
    raise InvalidRequest("an async iterable needs AsyncDatabase")


def _run_side_by_side(effect: Parallel) -> list[Any]:
    """In a lane if the first request is a CurlClient's, and otherwise on threads."""
    first, *others = effect.operations
    resumed = _with_look_ahead(first)
    transport = getattr(next(resumed), "transport", None)
    effect = effect._replace(operations=[resumed, *others])
    if not (isinstance(transport, CurlClient) and (lane := transport.lane())):
        return _run_in_threads(effect)
    from singletable.transport.lane_driver import LaneDriver

    return LaneDriver(lane, _carry_out).run(effect)


def _with_look_ahead(steps: Steps[Any]) -> Generator[Any, Any, Any]:
    """The same operation, but it shows its first effect beforehand: None, if it has none."""
    try:
        effect = next(steps)
    except Exception as end:
        yield None
        if isinstance(end, StopIteration):
            return end.value
        raise
    yield effect
    while True:
        resume: Any = steps.send
        try:
            outcome = yield effect
        except Exception as error:
            resume, outcome = steps.throw, error
        try:
            effect = resume(outcome)
        except StopIteration as stop:
            return stop.value


def _run_in_threads(effect: Parallel) -> list[Any]:
    """This thread works too, so the work gets done even if no other is free, or can start."""
    from concurrent.futures import Future

    futures: list[Future[Any]] = [Future() for _ in effect.operations]
    waiting = deque(zip(effect.operations, futures, strict=True))
    interruptions: list[BaseException] = []
    scope = CancelScope()

    def work() -> None:
        while True:
            try:
                steps, future = waiting.popleft()
            except IndexError:
                return
            try:
                future.set_result(None if interruptions else run(steps))
            except BaseException as error:
                if not isinstance(error, Exception):
                    interruptions.append(error)
                    scope.abandoned = True
                future.set_exception(error)

    try:
        with suppress(RuntimeError):  # the process is exiting, or has all the threads it may
            for _ in range(min(effect.most, len(futures)) - 1):
                _pool(os.getpid()).submit(scope.task(work))
        work()
        for future in futures:
            future.exception()  # waits
    except BaseException:
        scope.abandoned = True
        waiting.clear()
        raise
    if interruptions:
        raise interruptions[0]
    return [future.result() for future in futures]


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """Starting a thread costs a quarter of a request. A forked process needs threads of its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MOST_THREADS, "singletable")

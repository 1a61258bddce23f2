"""Runs operations side by side in one thread, where libcurl carries their requests."""

import heapq
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from math import inf
from typing import TYPE_CHECKING, Any

from singletable.errors import is_from_signal
from singletable.transport.curl import CurlClient
from singletable.transport.steps import Parallel, Pause, Send, Steps

if TYPE_CHECKING:
    from singletable.transport.transfers import Lane


class _Group:
    """The operations of one Parallel. `owner` is the task that waits for them."""

    def __init__(self, effect: Parallel, owner: "_Task | None") -> None:
        self.owner, self.left = owner, len(effect.operations)
        self.waiting = deque(_Task(steps, self, at) for at, steps in enumerate(effect.operations))
        self.results: list[Any] = [None] * self.left
        self.errors: dict[int, Exception] = {}

    def outcome(self) -> list[Any]:
        if self.errors:
            raise self.errors[min(self.errors)]
        return self.results


class _Task:
    def __init__(self, steps: Steps[Any], group: _Group, position: int) -> None:
        self.steps, self.group, self.position = steps, group, position


class LaneDriver:
    """`carry_out` does any effect that a lane cannot, and may block."""

    def __init__(self, lane: "Lane", carry_out: Callable[[Any], Any]) -> None:
        self._lane, self._carry_out = lane, carry_out
        self._ready: deque[tuple[_Task, Callable[[], Any]]] = deque()  # each with its last outcome
        self._sleeping: list[tuple[float, int, _Task]] = []
        self._order = count()

    def run(self, effect: Parallel) -> list[Any]:
        group = self._begin(effect, None)
        try:
            while group.left:
                self._advance(*self._ready.popleft()) if self._ready else self._wait()
        finally:
            self._lane.release()
        return group.outcome()

    def _begin(self, effect: Parallel, owner: _Task | None) -> _Group:
        group = _Group(effect, owner)
        for _ in range(min(effect.most, group.left)):
            self._ready.append((group.waiting.popleft(), _nothing))
        return group

    def _advance(self, task: _Task, outcome: Callable[[], Any]) -> None:
        try:
            try:
                value = outcome()
            except Exception as error:
                effect = task.steps.throw(error)
            else:
                effect = task.steps.send(value)
        except StopIteration as stop:
            task.group.results[task.position] = stop.value
            self._end(task.group)
        except Exception as error:
            if is_from_signal(error):
                raise
            task.group.errors[task.position] = error
            self._end(task.group)
        else:
            self._start(task, effect)

    def _end(self, group: _Group) -> None:
        group.left -= 1
        if group.waiting:
            self._ready.append((group.waiting.popleft(), _nothing))
        elif not group.left and group.owner:
            self._ready.append((group.owner, group.outcome))

    def _start(self, task: _Task, effect: Any) -> None:
        if isinstance(effect, Send) and isinstance(effect.transport, CurlClient):
            try:
                self._lane.add(effect.transport.transfer(effect.operation, effect.parameters), task)
            except Exception as error:
                if is_from_signal(error):
                    raise
                self._ready.append((task, partial(_raise, error)))
        elif isinstance(effect, Pause):
            heapq.heappush(
                self._sleeping, (time.monotonic() + effect.seconds, next(self._order), task)
            )
        elif isinstance(effect, Parallel):
            self._begin(effect, task)
        else:
            self._ready.append((task, partial(self._carry_out, effect)))

    def _wait(self) -> None:
        seconds = max(self._sleeping[0][0] - time.monotonic(), 0) if self._sleeping else inf
        if self._lane.flying:
            for task, transfer, failure in self._lane.landed(seconds):
                self._ready.append((task, partial(transfer.outcome, failure)))
        else:
            time.sleep(seconds)
            self._ready.append((heapq.heappop(self._sleeping)[2], _nothing))
        while self._sleeping and self._sleeping[0][0] <= time.monotonic():
            self._ready.append((heapq.heappop(self._sleeping)[2], _nothing))


def _nothing() -> None:
    return None


def _raise(error: Exception) -> None:
    raise error

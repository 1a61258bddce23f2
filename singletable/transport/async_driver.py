"""Carries out an operation's effects under asyncio."""

import asyncio
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from itertools import islice
from typing import Any, cast

from singletable.transport.protocol import Transport
from singletable.transport.steps import Parallel, Pause, Result, Send, Steps, Take
from singletable.transport.threads import CancelScope


class AsyncDriver:
    """Awaits an aiobotocore client or a CurlClient, and runs a boto3 client's calls on threads.

    A client gets as many threads as it has connections, and at least `threads`.
    """

    works_aside = False

    def __init__(self, threads: int) -> None:
        self._least_threads = threads
        # The loop's own executor has few threads on a small machine, and serves others too.
        self._pools: dict[tuple[int, Transport | None], ThreadPoolExecutor] = {}

    def aside_if(self, may_block: bool) -> "AsyncDriver":
        """One that does the work between requests on threads, if that may block, as KMS does."""
        if not may_block:
            return self
        driver = copy(self)
        driver.works_aside = True
        return driver

    async def run(self, steps: Steps[Result]) -> Result:
        resume: Any = steps.send
        outcome: Any = None
        while True:
            if self.works_aside:
                effect = await self.work(_resumed, resume, outcome)
            else:
                effect = _resumed(resume, outcome)
            if isinstance(effect, StopIteration):
                return cast(Result, effect.value)
            try:
                resume, outcome = steps.send, await self._carry_out(effect)
            except Exception as error:
                resume, outcome = steps.throw, error

    async def work(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Calls a function that does no I/O of ours."""
        if self.works_aside:
            return await self._on_thread(None, partial(function, *arguments))
        return function(*arguments)

    def close(self) -> None:
        """Its threads end once they are idle. A later request starts new ones."""
        while self._pools:
            self._pools.popitem()[1].shutdown(wait=False)

    async def _carry_out(self, effect: Send | Pause | Parallel | Take) -> Any:
        if isinstance(effect, Send):
            transport, operation, parameters, once = effect
            if transport.is_async:
                return await transport.send_async(operation, parameters, once=once)
            send = partial(transport.send, operation, parameters, once=once)
            return await self._on_thread(transport, send)
        if isinstance(effect, Pause):
            return await asyncio.sleep(effect.seconds)
        if isinstance(effect, Parallel):
            return await self._run_in_tasks(effect)
        return await self._take(effect)

    async def _on_thread(self, transport: Transport | None, work: Callable[[], Result]) -> Result:
        scope = CancelScope()
        call = self._pool_of(transport).submit(scope.task(work))
        try:
            return cast(Result, await asyncio.wrap_future(call))
        except asyncio.CancelledError:
            scope.abandoned = True
            raise

    def _pool_of(self, transport: Transport | None) -> ThreadPoolExecutor:
        owner = os.getpid(), transport  # a forked process needs threads of its own
        if owner not in self._pools:
            # Each call beyond the client's pool would open a connection, only to discard it.
            threads = max(self._least_threads, transport.pool_size if transport else 0)
            self._pools[owner] = ThreadPoolExecutor(threads, "singletable")
        return self._pools[owner]

    async def _run_in_tasks(self, effect: Parallel) -> list[Any]:
        places = asyncio.Semaphore(effect.most)

        async def run_one(steps: Steps[Any]) -> Any:
            async with places:
                return await self.run(steps)

        results = await asyncio.gather(*map(run_one, effect.operations), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results

    async def _take(self, effect: Take) -> list[Any]:
        """The caller's iterator stays on the loop."""
        if isinstance(effect.source, Iterator):
            taken = islice(effect.source, effect.most)
            return [await self.work(effect.prepare, entry) for entry in taken]
        entries = []
        async for entry in effect.source:
            entries.append(await self.work(effect.prepare, entry))
            if len(entries) == effect.most:
                break
        return entries


def _resumed(resume: Callable[[Any], Any], outcome: Any) -> Any:
    """The next effect, or the StopIteration that ends the operation, which no future can raise."""
    try:
        return resume(outcome)
    except StopIteration as stop:
        return stop.with_traceback(None)

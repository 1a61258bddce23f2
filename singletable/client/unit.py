"""What `db.atomic` gives its function, and the loop that runs that until it commits."""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from singletable import runtime
from singletable.client.repository import Model, _Lookups
from singletable.client.transaction import TransactionRepository
from singletable.errors import InvalidRequest
from singletable.runtime import Context, ItemRef, running_unit
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run

if TYPE_CHECKING:
    from singletable.transport.async_driver import AsyncDriver

Result = TypeVar("Result")


@contextmanager
def _running(work: "runtime.UnitOfWork | None") -> Iterator[None]:
    token = running_unit.set(work)
    try:
        yield
    finally:
        running_unit.reset(token)


class _Unit:
    def __init__(self, context: Context) -> None:
        self._context, self._work = context, runtime.UnitOfWork(context)

    def query(self, *_: Any, **__: Any) -> NoReturn:
        """Raises InvalidRequest, since no condition can show that a query still gives the same."""
        raise InvalidRequest(
            "atomic cannot guard a query, which another write could add to; declare a relation, "
            "and list its children"
        )


class Unit(_Unit):
    """`tx[Order]` reads and writes, for one run of the function that `db.atomic` was given."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._turn = threading.RLock()

    def __getitem__(self, model: type[Model]) -> "UnitRepository[Model]":
        return UnitRepository(self, model)

    def _run(self, steps: Steps[Result]) -> Result:
        with self._turn, _running(None):
            return run(steps)


class AsyncUnit(_Unit):
    """As Unit. Its reads are awaited, and its writes are not."""

    def __init__(self, context: Context, driver: "AsyncDriver") -> None:
        import asyncio

        super().__init__(context)
        self._driver, self._turn = driver, asyncio.Lock()

    def __getitem__(self, model: type[Model]) -> "AsyncUnitRepository[Model]":
        return AsyncUnitRepository(self, model)

    async def _run(self, steps: Steps[Result]) -> Result:
        async with self._turn:
            with _running(None):
                return await self._driver.run(steps)


class _Repository(_Lookups, TransactionRepository[Model]):
    def __init__(self, unit: _Unit, model: type[Model]) -> None:
        self._work = unit._work
        super().__init__(unit._work.add, unit._context.items_of(model))

    def ref(self, /, **key: Any) -> ItemRef[Model]:
        """Names the item with these `key` fields. It sends nothing."""
        return ItemRef(self._items, key)


class UnitRepository(_Repository[Model]):
    """A transaction's writes, and reads that see them. `atomic` raises a write's own error."""

    def __init__(self, unit: Unit, model: type[Model]) -> None:
        super().__init__(unit, model)
        self._run = unit._run

    def get(self, /, *, consistent: bool = True, **key: Any) -> Model | None:
        """The item with these `key` fields, or None. It is always read consistently."""
        model: Model | None = self._run(self._work.get(self._items, key))
        return model

    def get_many(self, keys: Iterable[Mapping[str, Any]], /) -> list[Model | None]:
        """The item or None for each of `keys`, in their order."""
        return self._run(self._work.get_many(self._items, keys))

    def get_by(self, unique: str, /, **values: Any) -> Model | None:
        """The item that holds these `values` of the rule `unique`, or None."""
        model: Model | None = self._run(self._work.get_by(self._items, unique, values))
        return model

    def children_of(self, relation: str, /, **by: Any) -> list[Model]:
        """All of one parent's children. Raises WrongCount if it has not counted them."""
        return self._run(self._work.children(self._items, relation, by))


class AsyncUnitRepository(_Repository[Model]):
    """As UnitRepository. Its reads are awaited, and its writes are not."""

    def __init__(self, unit: AsyncUnit, model: type[Model]) -> None:
        super().__init__(unit, model)
        self._run = unit._run

    async def get(self, /, *, consistent: bool = True, **key: Any) -> Model | None:
        """The item with these `key` fields, or None. It is always read consistently."""
        model: Model | None = await self._run(self._work.get(self._items, key))
        return model

    async def get_many(self, keys: Iterable[Mapping[str, Any]], /) -> list[Model | None]:
        """The item or None for each of `keys`, in their order."""
        return await self._run(self._work.get_many(self._items, keys))

    async def get_by(self, unique: str, /, **values: Any) -> Model | None:
        """The item that holds these `values` of the rule `unique`, or None."""
        model: Model | None = await self._run(self._work.get_by(self._items, unique, values))
        return model

    async def children_of(self, relation: str, /, **by: Any) -> list[Model]:
        """All of one parent's children. Raises WrongCount if it has not counted them."""
        return await self._run(self._work.children(self._items, relation, by))


def _atomic(context: Context, function: Callable[[Unit], Result], attempts: int | None) -> Result:
    runs = runtime.Attempts(context, attempts)
    while True:
        work = (unit := Unit(context))._work
        try:
            try:
                with _running(work):
                    result = _refuse_unawaited(function(unit))
            except (Exception, BaseExceptionGroup) as error:
                _raise_interrupts(error)
                unit._run(work.confirm(error))
                raise
            unit._run(work.commit())
            return result
        except runtime.Outdated as outdated:
            pause = runs.pause_after(outdated)
        finally:
            work.is_open = False
        time.sleep(pause.seconds)


async def _atomic_async(
    context: Context,
    driver: "AsyncDriver",
    function: Callable[[AsyncUnit], Awaitable[Result]],
    attempts: int | None,
) -> Result:
    import asyncio

    runs = runtime.Attempts(context, attempts)
    while True:
        work = (unit := AsyncUnit(context, driver))._work
        try:
            try:
                with _running(work):
                    result = await _require_awaitable(function(unit))
            except (Exception, BaseExceptionGroup) as error:
                _raise_interrupts(error)
                await unit._run(work.confirm(error))
                raise
            await unit._run(work.commit())
            return result
        except runtime.Outdated as outdated:
            pause = runs.pause_after(outdated)
        finally:
            work.is_open = False
        await asyncio.sleep(pause.seconds)


def _raise_interrupts(error: BaseException) -> None:
    """A TaskGroup wraps whatever ends its tasks, also the signal that a run must start again."""
    if isinstance(error, BaseExceptionGroup) and error.split((Exception, runtime.Outdated))[1]:
        raise error


def _refuse_unawaited(result: Result) -> Result:
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidRequest("an async function needs the async client's atomic")
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        raise InvalidRequest("atomic was given a generator, which would use tx after it has ended")
    return result


def _require_awaitable(result: Awaitable[Result]) -> Awaitable[Result]:
    if not inspect.isawaitable(result):
        raise InvalidRequest("the async client's atomic takes an async function")
    return result

"""What `scan()` gives: a `Scan` or an `AsyncScan`."""

from copy import copy
from typing import Any, Generic, Self, TypeVar, cast

from singletable import runtime
from singletable.client.query import iterate, iterate_async
from singletable.runtime import InvalidHandler, Page
from singletable.transport.sync_driver import run

Model = TypeVar("Model")


class _Lazy:
    def __init__(self, scan: "runtime.EntityScan", driver: Any = None) -> None:
        self._scan = scan
        self._driver = driver  # an AsyncDriver, for an async scan
        self._rest: Any = None

    def on_invalid(self, handler: InvalidHandler) -> Self:
        scan = copy(self._scan)
        scan.on_invalid = runtime.invalid_handler(handler)
        return type(self)(scan, self._driver)


class ScanIterator(_Lazy, Generic[Model]):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Model:
        self._rest = self._rest or iterate(self._scan.reader())
        return cast(Model, next(self._rest))

    def page(self, size: int, cursor: str | None = None) -> Page[Model]:
        return run(self._scan.page(size, cursor))


class AsyncScanIterator(_Lazy, Generic[Model]):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Model:
        self._rest = self._rest or iterate_async(self._scan.reader(), self._driver)
        return cast(Model, await anext(self._rest))

    async def page(self, size: int, cursor: str | None = None) -> Page[Model]:
        return cast("Page[Model]", await self._driver.run(self._scan.page(size, cursor)))

"""Queries: immutable, lazy, and read a page at a time."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Any, Generic, NoReturn, Self, TypeVar, cast

from singletable import runtime
from singletable.errors import NotABoolean
from singletable.runtime import Condition, InvalidHandler, Page
from singletable.transport.sync_driver import run

if TYPE_CHECKING:
    from singletable.runtime import Reader, Results, Selection
    from singletable.transport.async_driver import AsyncDriver

Entity = TypeVar("Entity")
Bound = TypeVar("Bound")


class Refinable(Generic[Entity]):
    """The calls that narrow any query. Each gives a new query, and sends nothing."""

    def __init__(self, selection: "Selection", driver: Any = None) -> None:
        self._selection = selection
        self._driver = driver  # an AsyncDriver, for an async query

    @property
    def _results(self) -> "Results":
        return runtime.Results(self._selection)

    def _with(self, selection: "Selection") -> Self:
        return type(self)(selection, self._driver)

    def where(self, condition: Condition[Entity]) -> Self:
        """Keep the items that meet the condition. The others are still read, and billed."""
        return self._with(self._selection.filtered(condition))

    def reverse(self) -> Self:
        """Read in the opposite order."""
        return self._with(self._selection.reversed())

    def consistent(self) -> Self:
        """See every acknowledged write. Raises InvalidRequest on a global index, which cannot."""
        return self._with(self._selection.made_consistent())

    def limit(self, count: int) -> Self:
        """At most `count` items in all, counted after filters."""
        limits = (runtime.positive(count, "a limit", 0), self._selection.limit)
        return self._with(self._selection._replace(limit=min(n for n in limits if n is not None)))

    def on_invalid(self, handler: InvalidHandler) -> Self:
        """Hand each InvalidStoredItem to `handler`, and read on. It counts towards no limit."""
        return self._with(self._selection._replace(on_invalid=runtime.invalid_handler(handler)))

    def __bool__(self) -> NoReturn:
        raise NotABoolean("a query is lazy, and has no truth value; test first() or count()")

    def __repr__(self) -> str:
        return f'<{type(self).__name__} "{self._selection.plan.name}">'


class Boundable(Refinable[Entity], Generic[Entity, Bound]):
    """Bounds on the pattern's range field. Several narrow one another."""

    def between(self, low: Bound, high: Bound) -> Self:
        """Keep items whose range field is from `low` to `high`, both included."""
        return self._with(self._selection.bounded(("gte", low), ("lte", high)))

    def gt(self, bound: Bound) -> Self:
        """Keep items whose range field is above `bound`."""
        return self._with(self._selection.bounded(("gt", bound)))

    def gte(self, bound: Bound) -> Self:
        """Keep items whose range field is at least `bound`."""
        return self._with(self._selection.bounded(("gte", bound)))

    def lt(self, bound: Bound) -> Self:
        """Keep items whose range field is below `bound`."""
        return self._with(self._selection.bounded(("lt", bound)))

    def lte(self, bound: Bound) -> Self:
        """Keep items whose range field is at most `bound`."""
        return self._with(self._selection.bounded(("lte", bound)))

    def starts_with(self, prefix: Bound) -> Self:
        """Keep items whose range field, of text or bytes, starts with `prefix`."""
        return self._with(self._selection.bounded(("starts_with", prefix)))


Result = TypeVar("Result")


def iterate(reader: "Reader") -> Iterator[Any]:
    while (rows := run(reader.next_rows())) is not None:
        yield from runtime.models_in(rows)


async def iterate_async(reader: "Reader", driver: "AsyncDriver") -> AsyncIterator[Any]:
    while (rows := await driver.run(reader.next_rows())) is not None:
        models = runtime.models_in(rows)
        while (model := await driver.work(next, models, None)) is not None:
            yield model


class Query(Refinable[Entity], Generic[Result, Entity]):
    """The items of an access pattern. Iterating it reads every page, and holds one at a time.

    It gives `Result`s. Filters name fields of `Entity`, which differs only with `returns=`.
    """

    def __iter__(self) -> Iterator[Result]:
        return iterate(self._results.reader())

    def all(self) -> list[Result]:
        """Every match, in a list. Raises InvalidItem if one fails validation."""
        return run(self._results.all())

    def first(self) -> Result | None:
        """The first match, or None."""
        return cast("Result | None", run(self._results.first()))

    def one(self) -> Result | None:
        """The only match, or None. Raises MultipleFound if there are several."""
        return cast("Result | None", run(self._results.one()))

    def count(self) -> int:
        """The number of matches. Each is still read, and billed."""
        return run(self._results.count())

    def page(
        self, size: int, cursor: str | None = None, *, max_read: int | None = None
    ) -> Page[Result]:
        """`size` matches from a page's `cursor` or `previous`. Raises InvalidCursor.

        It stops, with a cursor, once it has read `max_read` items. The page may then be short.
        """
        return run(self._results.page(size, cursor, max_read))

    def delete(self) -> int:
        """Delete every match with its guards, not atomically. Gives their number.

        One that no longer matches when its turn comes is left. Raises BatchIncomplete, and what
        a read does: InvalidRequest, InvalidStoredItem, RequestFailed or ShardMapError.
        """
        return run(runtime.delete_matches(self._selection))


class RangeQuery(Query[Result, Entity], Boundable[Entity, Bound], Generic[Result, Entity, Bound]):
    """A query of a pattern that has a range field."""


class AsyncQuery(Refinable[Entity], Generic[Result, Entity]):
    """As Query, awaited."""

    def __aiter__(self) -> AsyncIterator[Result]:
        return iterate_async(self._results.reader(), self._driver)

    async def all(self) -> list[Result]:
        """Every match, in a list. Raises InvalidItem if one fails validation."""
        return cast("list[Result]", await self._driver.run(self._results.all()))

    async def first(self) -> Result | None:
        """The first match, or None."""
        return cast("Result | None", await self._driver.run(self._results.first()))

    async def one(self) -> Result | None:
        """The only match, or None. Raises MultipleFound if there are several."""
        return cast("Result | None", await self._driver.run(self._results.one()))

    async def count(self) -> int:
        """The number of matches. Each is still read, and billed."""
        return cast(int, await self._driver.run(self._results.count()))

    async def page(
        self, size: int, cursor: str | None = None, *, max_read: int | None = None
    ) -> Page[Result]:
        """`size` matches from a page's `cursor` or `previous`. Raises InvalidCursor.

        It stops, with a cursor, once it has read `max_read` items. The page may then be short.
        """
        return cast(
            "Page[Result]", await self._driver.run(self._results.page(size, cursor, max_read))
        )

    async def delete(self) -> int:
        """Delete every match with its guards, not atomically. Gives their number.

        One that no longer matches when its turn comes is left. Raises BatchIncomplete, and what
        a read does: InvalidRequest, InvalidStoredItem, RequestFailed or ShardMapError.
        """
        return cast(int, await self._driver.run(runtime.delete_matches(self._selection)))


class AsyncRangeQuery(
    AsyncQuery[Result, Entity], Boundable[Entity, Bound], Generic[Result, Entity, Bound]
):
    """As RangeQuery, awaited."""

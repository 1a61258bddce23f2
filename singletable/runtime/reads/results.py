"""The ways to take a query's results."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any, Protocol

from singletable.errors import MultipleFound
from singletable.runtime.context import positive
from singletable.runtime.reads import Page
from singletable.runtime.reads.cursor import START, Position, Rank, decode_cursor, encode_cursor
from singletable.runtime.reads.filters import Match, valid_positions
from singletable.runtime.reads.query import QueryReader
from singletable.runtime.reads.selection import Selection
from singletable.transport.steps import Steps


class Reader(Protocol):
    """Gives the rows of a query or a scan, and None at their end."""

    def next_rows(self) -> Steps[list[Match] | None]: ...


class _OneReader:
    """Gives the only match of a query, or raises MultipleFound."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._reader = QueryReader(selection, 0 if selection.limit == 0 else 2)

    def next_rows(self) -> Steps[list[Match] | None]:
        rows: list[Match] = []
        while more := (yield from self._reader.next_rows()):
            rows += more
        if len(valid_positions(rows)) > 1:
            raise MultipleFound(f'"{self._selection.plan.name}" matches more than one item')
        return rows or None


def models_in(rows: list[Match]) -> Iterator[Any]:
    """The rows' models. It empties `rows`, which spares the garbage collector."""
    rows.reverse()
    while rows:
        item, decode = rows.pop()
        # A row that is skipped gives none.
        if (model := decode(item)) is not None:
            yield model


def _collect(reader: Reader) -> Steps[list[Any]]:
    models: list[Any] = []
    while (rows := (yield from reader.next_rows())) is not None:
        models += models_in(rows)
    return models


class Results:
    """The operations that take one query's items."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def reader(self) -> Reader:
        """Gives the rows a page at a time."""
        selection = self._selection
        if selection.plan.one:
            return _OneReader(selection)
        return QueryReader(selection, selection.limit)

    def all(self) -> Steps[list[Any]]:
        """Every match."""
        return _collect(self.reader())

    def first(self) -> Steps[Any]:
        """The first match, or None."""
        selection = self._selection._replace(limit=_least(self._selection.limit, 1))
        models = yield from Results(selection).all()
        return models[0] if models else None

    def one(self) -> Steps[Any]:
        """The only match, or None. Raises MultipleFound."""
        models = yield from _collect(_OneReader(self._selection))
        return models[0] if models else None

    def count(self) -> Steps[int]:
        """The number of matches, which are validated only for a handler of invalid ones."""
        selection, total = self._selection, 0
        checks = selection.on_invalid is not None
        reader = QueryReader(selection, selection.limit, counting=not checks)
        while rows := (yield from reader.next_rows()):
            total += sum(1 for _ in models_in(rows)) if checks else len(rows)
        return total

    def page(self, size: int, cursor: str | None, max_read: int | None = None) -> Steps[Page[Any]]:
        """`size` matches from a cursor, or those among `max_read` items. Raises InvalidCursor."""
        selection = self._selection
        if max_read is not None and not selection.plan.one:
            selection = selection._replace(max_read=positive(max_read, "max_read"))
        positive(size, "a page's size")
        at = None if cursor is None else decode_cursor(selection, cursor)
        if selection.plan.one:
            return Page((yield from _collect(_OneReader(selection))), None)
        if at and at.backward and (page := (yield from _page_before(selection, size, at))):
            return page
        # With nothing left before a position, the first page takes that one's place.
        after = None if at is None or at.backward or at.rank == START.rank else at
        return (yield from _page_after(selection, size, after))


def _page_after(selection: Selection, size: int, after: Position | None) -> Steps[Page[Any]]:
    taken = after.taken if after else 0
    allowed = None if selection.limit is None else max(selection.limit - taken, 0)
    rows, ends, has_more = yield from _run(selection, size, allowed, after)
    following = ends[1]._replace(taken=taken + len(valid_positions(rows))) if has_more else None
    previous = None
    if after is not None:
        last_page = Position({}, ("", "")) if selection.limit is None else after
        previous = (ends[0] if ends else last_page)._replace(taken=taken, backward=True)
    return _page(selection, rows, following, previous)


def _page_before(selection: Selection, size: int, at: Position) -> Steps[Page[Any] | None]:
    backwards = selection._replace(reverse=not selection.reverse)
    rows, ends, has_more = yield from _run(backwards, size, None, at if at.key else None)
    if not ends:
        # A page that was cut short could not tell that it was the first, so it is not given again.
        return _page(selection, [], START, None) if selection.max_read and at.key else None
    following = ends[0]._replace(taken=at.taken) if at.key else None
    taken = max(at.taken - len(valid_positions(rows)), 0)
    previous = ends[1]._replace(taken=taken, backward=True) if has_more else None
    return _page(selection, rows[::-1], following, previous)


def _run(
    selection: Selection, size: int, allowed: int | None, after: Position | None
) -> Steps[tuple[list[Match], list[Position], bool]]:
    """The rows of `size` items, the positions of the first and last, and whether more follow."""
    # One more than the page, since only a further item shows that this page is not the last.
    reader = QueryReader(selection, _least(allowed, size + 1), after)
    rows: list[Match] = []
    ranks: list[Rank] = []
    while more := (yield from reader.next_rows()):
        rows += more
        ranks += islice(cycle(reader.ranks), len(more))
    valid = valid_positions(rows)
    is_full, valid = len(valid) > size, valid[:size]
    places = [*valid[:1], *valid[-1:]]
    if reader.is_cut_short and not is_full:
        places = [valid[0] if valid else 0, len(rows) - 1]
    ends = [Position(rows[at][0], ranks[at]) for at in places]
    return rows[: valid[-1] + 1] if is_full else rows, ends, is_full or reader.is_cut_short


def _page(selection: Selection, rows: list[Match], *places: Position | None) -> Page[Any]:
    following, previous = (encode_cursor(selection, at) if at else None for at in places)
    return Page(list(models_in(rows)), following, previous)


def _least(limit: int | None, other: int) -> int:
    return other if limit is None else min(limit, other)

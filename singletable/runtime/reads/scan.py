"""DynamoDB's parallel scan, a few pages at a time."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from singletable import limits
from singletable.codec.wire import Item
from singletable.errors import InvalidRequest, Rerouted
from singletable.runtime.classifying import is_record
from singletable.runtime.context import Context, positive
from singletable.runtime.expressions.syntax import Expressions
from singletable.runtime.expressions.terms import Condition, all_of, compares
from singletable.runtime.items import EntityItems
from singletable.runtime.reads import InvalidHandler, Page
from singletable.runtime.reads.cursor import ScanCursors
from singletable.runtime.reads.filters import (
    Filter,
    Match,
    Member,
    divide_filter,
    live_tests,
    sift,
    valid_positions,
)
from singletable.runtime.reads.query import FILTERED_PAGE, LARGEST_LIMIT
from singletable.runtime.reads.results import models_in
from singletable.runtime.routing import Target, routed
from singletable.transport.steps import Steps, together


class Segment(NamedTuple):
    """One segment of one table, from just after the key `start`."""

    target: Target
    number: int
    start: Item | None = None


class ScanPage(NamedTuple):
    """Items as they are stored: guards, expired and foreign items too, but no revision record."""

    target: Target
    segment: int
    items: list[Item]
    last_key: Item | None  # None on the segment's last page


def segments_of(
    targets: Sequence[Target], count: int, only: Collection[int] | None = None
) -> Iterator[Segment]:
    """Each table's `count` segments, or `only` some of them, numbered from 0."""
    if positive(count, "segments") > limits.SCAN_SEGMENTS:
        raise InvalidRequest(f"DynamoDB scans in at most {limits.SCAN_SEGMENTS:,} segments")
    for number in only or ():
        if positive(number, "a segment", 0) >= count:
            raise InvalidRequest(f"{count} segments are numbered 0 to {count - 1}: {number}")
    numbers = range(count) if only is None else sorted(set(only))
    return (Segment(target, number) for number in numbers for target in targets)


class Scan:
    """Reads `segments`, of `count` in each table. `parameters` are added to each request.

    It holds at most `context.concurrency` pages, and gives a segment's pages in order.
    """

    def __init__(
        self,
        context: Context,
        segments: Iterable[Segment],
        count: int,
        parameters: Mapping[str, Any],
        entity: str | None = None,
    ) -> None:
        self._context = context
        self._begun: list[Segment] = []
        self._waiting = iter(segments)
        self._count = count
        self._parameters = parameters
        self._entity = entity

    def next_pages(self) -> Steps[list[ScanPage]]:
        """A page of each segment in flight; none at the end. After an error, it can go on."""
        most = self._context.concurrency
        self._begun += islice(self._waiting, most - len(self._begun))
        pages = yield from together([self._page(each) for each in self._begun], most)
        self._begun = [Segment(p.target, p.segment, p.last_key) for p in pages if p.last_key]
        return pages

    def next_pages_across_moves(self) -> Steps[list[ScanPage]]:
        """A position means nothing in another table, so a shard that has moved is read anew."""
        while True:
            try:
                return (yield from self.next_pages())
            except Rerouted:
                yield from self._follow()

    def _follow(self) -> Steps[None]:
        left = [*self._begun, *self._waiting]
        self._begun, self._waiting = [], iter(left)
        staying, moved = {}, []
        for target in dict.fromkeys(segment.target for segment in left):
            for successor in (yield from target.successors()):
                if successor.table == target.table:
                    staying[target] = successor
                else:
                    moved.append(successor)
        kept = (
            each._replace(target=staying[each.target]) for each in left if each.target in staying
        )
        self._waiting = chain(kept, segments_of(moved, self._count))

    def _page(self, segment: Segment) -> Steps[ScanPage]:
        target, number, start = segment
        parameters = {"TableName": target.table_name, **self._parameters}
        if self._count > 1:
            parameters.update(Segment=number, TotalSegments=self._count)
        if start:
            parameters["ExclusiveStartKey"] = start
        reply = yield from self._context.send(target, "Scan", parameters, self._entity)
        items = [i for i in reply.pop("Items", ()) if not is_record(self._context.design, i)]
        return ScanPage(target, number, items, reply.get("LastEvaluatedKey"))


class EntityScan:
    """Every item of one entity. Making it checks its arguments, and sends nothing."""

    on_invalid: InvalidHandler | None = None

    def __init__(
        self,
        context: Context,
        items: EntityItems,
        segments: int,
        where: Condition[Any] | None,
        consistent: bool,
    ) -> None:
        segments_of((), segments)
        self.context = context
        self.items = items
        self.segments = segments
        divided = (
            Filter(None, {}) if where is None else divide_filter(context, [items.entity], where)
        )
        self._tests = list(divided.local.values())
        filters = _likely_members(items) + ([] if divided.remote is None else [divided.remote])
        expressions = Expressions()
        if filters:
            expressions.condition("FilterExpression", all_of(*filters))
        self.parameters = expressions.parameters() | (
            {"ConsistentRead": True} if consistent else {}
        )

    def reader(self) -> "ScanReader":
        """Gives its rows, some pages at a time."""
        return ScanReader(self)

    def rows_in(self, page: ScanPage) -> list[Match]:
        items, decoder = self.items, self.items.decoder
        tests = live_tests(items, self.context.now()) + self._tests
        members = {items.entity.name: Member(decoder.decode, tests)}
        return sift(items.design, members, page.target, page.items, self.on_invalid)

    def page(self, size: int, cursor: str | None) -> Steps[Page[Any]]:
        """One segment at a time, since a cursor holds one position."""
        positive(size, "a page's size")
        return routed(lambda: self._page(size, cursor))

    def _page(self, size: int, cursor: str | None) -> Steps[Page[Any]]:
        context, items = self.context, self.items
        targets = yield from context.router.reach([items.entity], {})
        cursors = ScanCursors(items, targets)
        table, start = (0, None) if cursor is None else cursors.decode(cursor)
        rows: list[Match] = []
        tables: list[int] = []
        most = max(size + 1, FILTERED_PAGE)
        while table < len(targets) and len(valid_positions(rows)) <= size:
            parameters = self.parameters | {"Limit": min(most, LARGEST_LIMIT)}
            scan = Scan(context, [Segment(targets[table], 0, start)], 1, parameters, items.label)
            (page,) = yield from scan.next_pages()
            rows += (found := self.rows_in(page))
            tables += [table] * len(found)
            table, start, most = table + (not page.last_key), page.last_key, most * 4
        if len(valid := valid_positions(rows)) <= size:
            return Page(list(models_in(rows)), None)
        last = valid[size - 1]
        return Page(list(models_in(rows[: last + 1])), cursors.encode(tables[last], rows[last][0]))


class ScanReader:
    """Gives the rows of an entity's scan, from all of its segments."""

    def __init__(self, subject: EntityScan) -> None:
        self._subject = subject
        self._scan: Scan | None = None

    def next_rows(self) -> Steps[list[Match] | None]:
        """The rows of a page of each segment that is in flight; None at the end."""
        subject = self._subject
        context, items, count = subject.context, subject.items, subject.segments
        if self._scan is None:
            segments = segments_of((yield from context.router.scanned(items.entity)), count)
            self._scan = Scan(context, segments, count, subject.parameters, items.label)
        pages = yield from self._scan.next_pages_across_moves()
        return [row for page in pages for row in subject.rows_in(page)] if pages else None


def _likely_members(items: EntityItems) -> list[Condition[Any]]:
    """A filter that spares the transfer of most other entities, and hides none of this one."""
    prefixes = [
        compares((name,), "begins_with", {"S": template.literal_prefix})
        for name, template in items.entity.primary.templates.items()
        if template.literal_prefix
    ]
    if not prefixes:
        return []
    shaped, name = all_of(*prefixes), items.design.type_attribute
    return [shaped | compares((name,), "=", {"S": items.entity.name}) if name else shaped]

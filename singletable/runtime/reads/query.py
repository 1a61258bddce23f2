"""Runs a query: reads its partitions, and gives their items as one list in sort key order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import dropwhile, islice
from operator import gt, lt
from typing import Any

from singletable import limits
from singletable.codec.wire import Item, comparable, number_text
from singletable.codec.wire_json import ItemPieces
from singletable.compiler.design import OWNER
from singletable.compiler.intervals import Interval
from singletable.errors import Rerouted
from singletable.runtime.derived.base import owner_of
from singletable.runtime.expressions.syntax import Expressions
from singletable.runtime.expressions.terms import Condition, Ref, Value, all_of, compares
from singletable.runtime.reads.cursor import Position, Rank, position_attributes
from singletable.runtime.reads.filters import (
    Decode,
    Match,
    Member,
    Skipped,
    Test,
    live_tests,
    passed,
    sift,
    valid_positions,
)
from singletable.runtime.reads.get import fetch
from singletable.runtime.reads.lookup import holds_derived
from singletable.runtime.reads.selection import (
    Partitions,
    QueriedPartition,
    Selection,
    Texts,
)
from singletable.runtime.routing import Target, routed
from singletable.schema.keys import Attribute
from singletable.transport.steps import Steps, together

FILTERED_PAGE = 100
LARGEST_LIMIT = 100_000
Order = tuple[tuple[Any, ...], Rank, tuple[Any, ...]]


class PartitionReader:
    """Reads one partition of one table, a page at a time, into `rows`."""

    def __init__(
        self,
        selection: Selection,
        target: Target,
        partition: QueriedPartition,
        after: Position | None,
        server_filter: Condition[Any] | None,
        projection: list[str] | None,
    ) -> None:
        self.rows: list[Match] = []
        self.items_read = 0  # since its reader last took the count
        self.rank: Rank = partition.rank
        self._selection = selection
        self._target = target
        self._partition = partition.key
        self._filter = server_filter
        self._projection = projection
        self._sort = selection.plan.index_design.sort[selection.plan.fixed_sort :]
        # Nothing says that two tables order equal index keys alike, and a shard may move between
        # two pages. So with sharding, such items are read whole and sorted by primary key.
        sorts_ties = not target.is_fixed and selection.plan.has_ties
        self._tie_breakers = position_attributes(selection) if sorts_ties else []
        self._tied: list[Match] = []  # the last rows read, of which more may follow
        self._interval = selection.interval
        self._page: ItemPieces | list[Item] = []  # what is left of the last one
        self._members: Mapping[str, Member] = {}  # whose tests have that page's time
        self._start: Item | None = None
        self._skip_through: Order | None = None
        self._page_size = 0
        self.ended = self._interval.is_empty
        if after is not None:
            self._resume(after)

    def order_of(self, item: Item) -> Order:
        """Sort key first; equal keys of different streams go by rank."""
        return _values(self._sort, item), self.rank, _values(self._tie_breakers, item)

    def fetch(
        self, members: Mapping[str, Member], wanted: int | None, allowance: int | None
    ) -> Steps[None]:
        """Reads until it has rows or the partition ends. With an `allowance`, at most so many."""
        selection, design = self._selection, self._selection.context.design
        needs_whole_page = allowance or self._tie_breakers or selection.plan.through
        # DynamoDB applies Limit before the filter, so a short or empty page is not the end.
        while not (self.rows or self.ended):
            if not self._page:
                self._page, self._members = (yield from self._next_page(wanted, allowance)), members
            if isinstance(self._page, ItemPieces) and not needs_whole_page:
                page = self._page.take()
            else:
                page, self._page = list(self._page), []
            self.ended = not self._page and (not self._start or self._is_at_end(self._start))
            if selection.plan.through:
                self.rows = yield from self._with_owners(members, page)
            else:
                self.rows = sift(design, self._members, self._target, page, selection.on_invalid)
            del page
            if allowance and self._start and not self.ended:
                self.rows.append((self._start, passed))
            if self._tie_breakers:
                self._sort_ties()
            if self._skip_through is not None:
                self.rows = [row for row in self.rows if self._is_new(self.order_of(row[0]))]

    def _next_page(self, wanted: int | None, allowance: int | None) -> Steps[Any]:
        plan, context = self._selection.plan, self._selection.context
        entity = plan.entities[0].label if len(plan.entities) == 1 else None
        partition = "|".join(str(next(iter(wire.values()))) for wire in self._partition.values())
        parameters = self._parameters(wanted)
        # The owners of a page come in one batch.
        for most in filter(None, [allowance, limits.BATCH_GET_KEYS if plan.each else None]):
            parameters["Limit"] = min(parameters.get("Limit", most), most)
        about = entity, plan.name, partition
        reply = yield from context.send(self._target, "Query", parameters, *about)
        self._start = reply.get("LastEvaluatedKey")
        self.items_read += reply.get("ScannedCount", 0)
        # Taken out, since the driver holds the reply and would keep each decoded item alive.
        return reply.pop("Items", [])

    def _with_owners(self, members: Mapping[str, Member], page: list[Item]) -> Steps[list[Match]]:
        """A row for each derived item whose owner, as it is now, has it and matches."""
        selection, design = self._selection, self._selection.context.design
        items, target = selection.context.items(selection.plan.entities[0]), self._target
        # BETWEEN may have taken in an open end.
        page = [
            each for each in page if all(map(selection.interval.holds, _values(self._sort, each)))
        ]
        named = [(each, owner) for each in page if (owner := owner_of(design, each))]
        keys = {design.identity(owner): owner for _, owner in named}
        read = fetch(
            selection.context,
            target,
            [*keys.values()],
            items.label,
            consistent=selection.consistent,
        )
        found, rows = dict(zip(keys, (yield from read), strict=True)), list[Match]()
        for derived, key in named:
            owner = found[design.identity(key)]
            if holds_derived(items, owner, design.key_of(derived)):
                for _, decode in sift(design, members, target, [owner], selection.on_invalid):
                    row = design.key_of(derived) | {OWNER: {"M": owner}}
                    rows.append(
                        (row, decode if isinstance(decode, Skipped) else partial(_of_owner, decode))
                    )
        return rows

    def _is_at_end(self, start: Item) -> bool:
        """In the table nothing follows the last key of the range, and DynamoDB refuses to look."""
        if self._selection.plan.index_design.name is not None:
            return False
        end = self._interval.low if self._selection.reverse else self._interval.high
        return _values(self._sort, start) in ((), (end,))

    def _sort_ties(self) -> None:
        rows = self.rows
        reached = _values(self._sort, self._start) if self._start else None
        whole = len(rows)
        while whole and _values(self._sort, rows[whole - 1][0]) == reached:
            whole -= 1
        if self._tied and _values(self._sort, self._tied[0][0]) == reached:
            self.rows = []
            self._tied += rows
        else:
            self.rows, self._tied = self._tied + rows[:whole], rows[whole:]
            self.rows.sort(key=lambda row: self.order_of(row[0]), reverse=self._selection.reverse)

    def _is_new(self, order: Order) -> bool:
        assert self._skip_through is not None
        return order < self._skip_through if self._selection.reverse else order > self._skip_through

    def _resume(self, after: Position) -> None:
        reverse, interval = self._selection.reverse, self._interval
        values, _, tie = self.order_of(after.key)
        if after.rank == self.rank and not self._tie_breakers:
            # DynamoDB refuses a start key outside the key condition, and bounds may have moved.
            if not values or interval.holds(values[0]):
                self._start = {**after.key, **self._partition, **self._selection.fixed}
                self.ended = self.ended or self._is_at_end(self._start)
            elif interval.starts_after(values[0]) == reverse:
                self.ended = True
            return
        self._skip_through = values, after.rank, tie
        is_behind = after.rank != self.rank and not self._is_new((values, self.rank, tie))
        ties_are_read = is_behind and len(values) < 2
        if not values:
            self.ended = self.ended or ties_are_read
            return
        if reverse:
            self._interval = interval.within(Interval(high=values[0], high_open=ties_are_read))
        else:
            self._interval = interval.within(Interval(low=values[0], low_open=ties_are_read))
        self.ended = self._interval.is_empty

    def _parameters(self, wanted: int | None) -> dict[str, Any]:
        selection = self._selection
        equal = {**self._partition, **selection.fixed}
        tests = [compares((name,), "=", wire) for name, wire in equal.items()]
        if self._sort:
            tests += _interval_tests(self._sort[0], self._interval)
        expressions = Expressions()
        expressions.condition("KeyConditionExpression", all_of(*tests))
        if self._filter is not None:
            expressions.condition("FilterExpression", self._filter)
        if self._projection:
            expressions.projection(self._projection)
        parameters = {"TableName": self._target.table_name, **expressions.parameters()}
        if index := selection.plan.index_design.name:
            parameters["IndexName"] = index
        if selection.reverse:
            parameters["ScanIndexForward"] = False
        if selection.consistent:
            parameters["ConsistentRead"] = True
        if self._start:
            parameters["ExclusiveStartKey"] = self._start
        if wanted is not None:
            # A page that came up short shows that items are being discarded, so ask for more.
            least = FILTERED_PAGE if selection.filters else 1
            if self._tie_breakers:
                # Room for the item that a cursor stands on, and for one to show that a tie ends.
                wanted += 2
            self._page_size = max(wanted, least, self._page_size * 4)
            if self._page_size <= LARGEST_LIMIT:
                parameters["Limit"] = self._page_size
        return parameters


def _of_owner(decode: Decode, row: Item) -> Any:
    return decode(row[OWNER]["M"])


def _values(attributes: Sequence[Attribute], item: Item) -> tuple[Any, ...]:
    return tuple([comparable(item[attribute.name])[1] for attribute in attributes])


def _interval_tests(attribute: Attribute, interval: Interval) -> list[Condition[Any]]:
    """DynamoDB takes one test. Its BETWEEN includes both ends, so open ones are sifted later."""
    path = (attribute.name,)

    def wire(value: Any) -> Any:
        return {attribute.type: number_text(value) if attribute.type == "N" else value}

    low, high = interval.low, interval.high
    if interval.is_point:
        return [compares(path, "=", wire(low))]
    if interval.prefix is not None:
        return [compares(path, "begins_with", wire(interval.prefix))]
    if low is not None and high is not None:
        return [Condition("BETWEEN", Ref(path), Value(wire(low)), Value(wire(high)))]
    if low is not None:
        return [compares(path, ">" if interval.low_open else ">=", wire(low))]
    if high is not None:
        return [compares(path, "<" if interval.high_open else "<=", wire(high))]
    return []


class QueryReader:
    """Merges a query's partitions into at most `wanted` rows. `counting` reads only keys."""

    def __init__(
        self,
        selection: Selection,
        wanted: int | None,
        after: Position | None = None,
        *,
        counting: bool = False,
    ) -> None:
        self.ranks: Sequence[Rank] = ()  # of the latest rows; one stands for all
        self._selection = selection
        self._wanted = wanted
        self._after = after
        self._last: Position | None = None
        self._counting = counting
        remote = [each.remote for each in selection.filters if each.remote is not None]
        self._server_filter = all_of(*remote) if remote else None
        self._local_filters = [each.local for each in selection.filters if each.local]
        self._partitions = Partitions(selection)
        self._buckets = self._unread()
        self._buckets_at_once = 1
        self._targets: Sequence[Target] | None = None
        self._streams: list[PartitionReader] = []
        self._items_read = 0
        self.is_cut_short = False  # by `max_read`, before its end

    def next_rows(self) -> Steps[list[Match] | None]:
        """The next rows in order; None at the end."""
        return routed(self._read_on)

    def _read_on(self) -> Steps[list[Match] | None]:
        try:
            rows = yield from self._read()
        except Rerouted:
            # The order does not depend on tables, so any can carry on after the last row given.
            self._targets, self._streams = None, []
            if self._last is not None:
                names = (attribute.name for attribute in position_attributes(self._selection))
                self._after = self._last._replace(key={n: self._last.key[n] for n in names})
            self._buckets = self._unread()
            raise
        if rows:
            rank = self.ranks[min(len(rows), len(self.ranks)) - 1]
            self._last = Position(rows[-1][0], rank)
        return rows

    def _read(self) -> Steps[list[Match] | None]:
        context = self._selection.context
        while self._wanted != 0 and (self._streams or (yield from self._open_streams())):
            members = self._members()
            empty = [stream for stream in self._streams if not (stream.rows or stream.ended)]
            allowance = None
            if (most := self._selection.max_read) is not None and empty:
                if self._items_read >= most and self._last is not None:
                    self.is_cut_short = True
                    return None
                allowance = max((most - self._items_read) // len(empty), 1)
            fetches = [each.fetch(members, self._wanted, allowance) for each in empty]
            yield from together(fetches, context.concurrency)
            for stream in empty:
                self._items_read, stream.items_read = self._items_read + stream.items_read, 0
            rows = self._take_ordered()
            self._streams = [stream for stream in self._streams if stream.rows or not stream.ended]
            if self._wanted is not None:
                valid = valid_positions(rows)[: self._wanted]
                self._wanted -= len(valid)
                if not self._wanted:
                    del rows[valid[-1] + 1 :]
            if rows:
                return rows
        return None

    def _unread(self) -> Iterator[Texts]:
        buckets = self._partitions.buckets(all_read=self._wanted is None)
        if self._selection.interval.is_empty:
            return iter(())
        if self._after is not None:
            reached, is_past = self._after.rank[0], gt if self._selection.reverse else lt
            buckets = dropwhile(
                lambda bucket: is_past(Partitions.rank_of(bucket), reached), buckets
            )
        return self._partitions.at_most(buckets)

    def _open_streams(self) -> Steps[bool]:
        """Buckets follow one another in sort key order, so a short read opens only the first."""
        selection, opening = self._selection, list(islice(self._buckets, self._buckets_at_once))
        if not opening:
            return False
        if self._targets is None:
            plan = selection.plan
            values = {name: value for name, value in selection.by.items() if name in plan.routed_by}
            bounds = selection.bounds if plan.range in plan.routed_by else ()
            self._targets = yield from selection.context.router.reach(plan.entities, values, bounds)
        self._streams = [
            PartitionReader(
                selection,
                target,
                partition,
                self._after,
                self._server_filter,
                self._projection(),
            )
            for bucket in opening
            for partition in self._partitions.of_bucket(bucket)
            for target in self._targets
        ]
        if len(self._streams) < selection.context.concurrency:
            self._buckets_at_once *= 2
        return bool(self._streams)

    def _take_ordered(self) -> list[Match]:
        """The rows that no unread item can come before."""
        streams, reverse = self._streams, self._selection.reverse
        if len(streams) == 1:
            rows, streams[0].rows, self.ranks = streams[0].rows, [], [streams[0].rank]
            return rows
        ends = [stream.order_of(stream.rows[-1][0]) for stream in streams if not stream.ended]
        frontier = (max if reverse else min)(ends, default=None)
        final = []
        for stream in streams:
            ordered = [(stream.order_of(row[0]), row) for row in stream.rows]
            if frontier is not None:
                ordered = [
                    o for o in ordered if (o[0] >= frontier if reverse else o[0] <= frontier)
                ]
            del stream.rows[: len(ordered)]
            final += ordered
        # Stable, so that equal keys keep the order in which DynamoDB will resume them.
        final.sort(key=lambda pair: pair[0], reverse=reverse)
        self.ranks = [order[1] for order, _ in final]
        return [row for _, row in final]

    def _members(self) -> dict[str, Member]:
        selection = self._selection
        context, plan, covered = selection.context, selection.plan, selection.interval
        # BETWEEN may take in more than it should: an open end, or another member's keys.
        exact = covered.is_point or covered.prefix is not None or None in covered[:2]
        members = {}
        for position, entity in enumerate(plan.entities):
            tests = live_tests(context.items(entity), context.now())
            tests += [each[entity.name] for each in self._local_filters]
            if selection.intervals and not (plan.whole_partition or plan.through):
                interval = selection.intervals[position]
                if interval != covered or not exact or self._after is not None:
                    tests.append(
                        _interval_test(plan.index_design.sort[plan.fixed_sort].name, interval)
                    )
            decoder = context.decoder(plan, entity)
            members[entity.name] = Member(decoder.decode, tests)
        return members

    def _projection(self) -> list[str] | None:
        """Select=COUNT would also count other entities, and expired items."""
        if not self._counting or self._selection.plan.through:
            return None
        design, index = self._selection.context.design, self._selection.plan.index_design
        keys = [attribute.name for attribute in design.primary.attributes + index.attributes]
        for each in self._selection.filters:
            keys += (*sorted(each.attributes), *design.key_attributes) if each.local else ()
        names = dict.fromkeys((*keys, design.type_attribute, design.ttl_attribute))
        return [name for name in names if name and design.projects(index, name)]


def _interval_test(attribute: str, interval: Interval) -> Test:
    def test(item: Item) -> bool:
        return interval.holds(comparable(item[attribute])[1])

    return test

"""What each pattern reads of the sample, worked out by the code that runs real queries."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from singletable import runtime
from singletable.codec.keytext import LENGTHS, Bucket
from singletable.codec.scalars import plain_value
from singletable.codec.wire import Unstorable, comparable
from singletable.compiler.design import Design, Plan
from singletable.compiler.explain import key_condition
from singletable.compiler.intervals import Interval
from singletable.emit.report.figures import moment
from singletable.emit.report.sample import BLANK, IndexView, ReportSample
from singletable.errors import InvalidKey, InvalidRequest
from singletable.runtime import Context, OneTable, Partitions, Selection, Target, classify
from singletable.transport.boto import Boto3Transport

MOST_BOUNDS = 12
Runs = list[int]  # the start and the end of each run of positions in an index's view


class Highlights:
    def __init__(self, design: Design, sample: ReportSample) -> None:
        self._design = design
        self._sample = sample
        # Nothing is sent, and a connection makes no client until something is.
        router = OneTable(Target(Boto3Transport(), design.name))
        self._context = Context(design, router, concurrency=1)
        self._values = self._asked_values()

    def _asked_values(self) -> dict[str, dict[int, dict[str, Any]]]:
        """By entity and item number, the values of the fields that some pattern asks by."""
        asked: dict[str, set[str]] = defaultdict(set)
        for plan in self._design.plans.values():
            for entity in plan.entities:
                for name in filter(None, (*plan.arguments, plan.range)):
                    field = entity.codec.fields[name]
                    asked[entity.name].update(field.inputs if field.compute else [name])
        values: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
        for number, found in enumerate(self._sample.entities):
            if found and found.name in asked:
                decoder, item = self._context.items(found).decoder, self._sample.items[number]
                own = values[found.name][number] = decoder.valid_values(item, asked[found.name])
                for name in (name for key in found.keys.values() for name in key.computed):
                    with suppress(Unstorable):
                        own[name] = (compute := found.codec.fields[name].compute) and compute(own)
        return values

    def as_json(self) -> list[dict[str, Any]]:
        indexes = [None, *self._design.indexes]
        return [
            {
                "name": plan.name,
                "index": indexes.index(plan.index_design.name),
                "by": plan.arguments,
                "range": plan.range,
                "one": plan.one,
                "condition": key_condition(plan),
                "calls": list(self._calls(plan)),
            }
            for plan in self._design.plans.values()
        ]

    def _calls(self, plan: Plan) -> Iterator[list[Any]]:
        """For each set of arguments in the sample: their texts, the outcome, and any bounds."""
        ranges: dict[tuple[Any, ...], set[Any]] = defaultdict(set)
        for entity in plan.entities:
            for whole in self._values[entity.name].values():
                members = whole.get(plan.each) or () if plan.each else ()
                for values in [whole | {plan.each: m} for m in members] if plan.each else [whole]:
                    if all(values.get(name) is not None for name in plan.arguments):
                        found = ranges[tuple(plain_value(values[n]) for n in plan.arguments)]
                        if plan.range and values.get(plan.range) is not None:
                            found.add(plain_value(values[plan.range]))
        view = self._sample.views[plan.index_design.name]
        for arguments in sorted(ranges, key=_order):
            # Another program may have stored a value that no key can hold.
            with suppress(InvalidKey, InvalidRequest):
                by = dict(zip(plan.arguments, arguments, strict=True))
                selection = runtime.select(self._context, plan.name, by)
                texts = [_text(argument) for argument in arguments]
                yield [texts, *self._outcomes(selection, view, ranges[arguments])]

    def _outcomes(self, selection: Selection, view: IndexView, values: set[Any]) -> list[Any]:
        """A bound comes with the outcomes from it up and from it down; a range has both."""
        bounds = _thinned(self._in_key_order(selection, values))
        bucketed = [slot.bucket for slot in selection.plan.open_slots if slot.bucket]
        if bucketed:
            bounds = _askable(bucketed, bounds)
        # A query over time buckets needs both ends.
        widest = _between(selection, bounds[0], bounds[-1]) if bucketed and bounds else selection
        points = [_between(selection, bound, bound) for bound in bounds if bucketed]
        buckets = [next(Partitions(point).buckets()) for point in points or [selection]]
        filled = _filled_partitions(selection, view, buckets[0], buckets[-1])
        sides = []
        for place, bound in enumerate(bounds):
            at = Partitions.rank_of(buckets[place]) if bucketed else ""
            later = [run for rank, run in filled if rank >= at]
            earlier = [run for rank, run in filled if rank <= at]
            upward = self._outcome(widest.bounded(("gte", bound)), view, later)
            downward = self._outcome(widest.bounded(("lte", bound)), view, earlier)
            sides.append([_text(bound), upward, downward])
        whole = None if bucketed else self._outcome(selection, view, [run for _, run in filled])
        return [whole, sides]

    def _in_key_order(self, selection: Selection, values: set[Any]) -> list[Any]:
        keyed = {}
        for value in sorted(values, key=repr):
            with suppress(InvalidKey):
                keyed[selection.sort_keys[0].bound("gte", value)[1].low] = value
        return [keyed[key] for key in sorted(key for key in keyed if key is not None)]

    def _outcome(
        self, selection: Selection, view: IndexView, partitions: list[range]
    ) -> list[Runs]:
        """The positions that DynamoDB reads, and those of them that the query discards."""
        plan, interval = selection.plan, selection.interval
        fixed = tuple(comparable(wire)[1] for wire in selection.fixed.values())
        read = [_within(view, run, fixed, interval) for run in partitions if not interval.is_empty]
        if plan.through:
            owners = sorted({*self._owners(view, read)})
            read = [range(position, position + 1) for position in owners]
        own = dict(zip((e.name for e in plan.entities), selection.intervals, strict=False))
        members = {entity.name for entity in plan.entities}

        def is_returned(position: int) -> bool:
            entity = self._sample.entities[view.order[position]]
            if entity is None or entity.name not in members:
                return False
            if view.order[position] in self._sample.expired:
                return False
            if not selection.passes(entity, self._sample.items[view.order[position]]):
                return False
            if plan.whole_partition or plan.through or not own:
                return True
            return own[entity.name].holds(view.sort_keys[position][len(fixed)])

        discarded = (position for run in read for position in run if not is_returned(position))
        return [[end for run in read if run for end in (run.start, run.stop)], _runs(discarded)]

    def _owners(self, view: IndexView, read: list[range]) -> Iterator[int]:
        """The positions of the items that the derived ones at these positions name."""
        for position in (position for run in read for position in run):
            origin = classify(self._design, self._sample.items[view.order[position]]).origin
            if origin and origin.owner and self._design.identity(origin.owner) in self._positions:
                yield self._positions[self._design.identity(origin.owner)]

    @cached_property
    def _positions(self) -> dict[object, int]:
        """Of each item in the table's view, by its key."""
        numbers = enumerate(self._sample.views[None].order)
        return {self._design.identity(self._sample.items[number]): at for at, number in numbers}


def _between(selection: Selection, low: Any, high: Any) -> Selection:
    return selection.bounded(("gte", low), ("lte", high))


def _askable(buckets: list[Bucket], bounds: list[Any]) -> list[Any]:
    """Without the earliest, if they span more time buckets than a query may."""
    shortest = min(LENGTHS.get(bucket.unit, timedelta(days=28)) for bucket in buckets)
    return [
        bound for bound in bounds if bounds[-1] - bound < shortest * (Partitions.MOST_BUCKETS - 1)
    ]


def _filled_partitions(
    selection: Selection, view: IndexView, first: Mapping[Any, str], last: Mapping[Any, str]
) -> list[tuple[str, range]]:
    """The partitions that a query opens and the sample fills: each one's bucket and positions."""
    # A range may cover thousands of buckets, nearly all empty. Their texts have one width, so the
    # planner writes each key once with a blank, and the view finds those that fill it.
    blank = {signature: BLANK * len(text) for signature, text in first.items()}
    filled = [
        (rank, positions)
        for partition in Partitions(selection).of_bucket(blank)
        for rank, positions in view.like(tuple(comparable(w)[1] for w in partition.key.values()))
        if Partitions.rank_of(first) <= rank <= Partitions.rank_of(last)
    ]
    return sorted(filled, key=lambda pair: pair[1].start)


def _within(view: IndexView, run: range, fixed: tuple[Any, ...], interval: Interval) -> range:
    """The positions in a partition that a key condition matches."""
    keys, depth = view.sort_keys, len(fixed)
    start = bisect_left(keys, fixed, run.start, run.stop, key=lambda key: key[:depth])
    stop = bisect_right(keys, fixed, start, run.stop, key=lambda key: key[:depth])
    if interval.prefix is None and None not in interval[:2]:
        # DynamoDB's BETWEEN includes both ends.
        interval = Interval(interval.low, interval.high)
    if interval.low is not None:
        start = bisect_left(keys, 1, start, stop, key=lambda k: not interval.starts_after(k[depth]))
    if interval.high is not None:
        stop = bisect_left(keys, 1, start, stop, key=lambda k: interval.ends_before(k[depth]))
    return range(start, stop)


def _runs(positions: Iterable[int]) -> Runs:
    runs: Runs = []
    for position in positions:
        if runs and runs[-1] == position:
            runs[-1] += 1
        else:
            runs += (position, position + 1)
    return runs


def _thinned(values: list[Any]) -> list[Any]:
    """Evenly spaced, with the first and the last."""
    if len(values) <= MOST_BOUNDS:
        return values
    return [values[n * (len(values) - 1) // (MOST_BOUNDS - 1)] for n in range(MOST_BOUNDS)]


def _order(arguments: tuple[Any, ...]) -> list[Any]:
    numbers = int | float | Decimal
    return [(0, each) if isinstance(each, numbers) else (1, _text(each)) for each in arguments]


def _text(value: Any) -> str:
    return moment(value) if isinstance(value, datetime) else str(value)

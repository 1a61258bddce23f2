"""What a query asks for, as a value: its partitions, and the sort keys in each."""

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import groupby, islice, product
from typing import Any, NamedTuple

from pydantic import ValidationError

from singletable.codec import scalars
from singletable.codec.slot import Slot
from singletable.codec.template import Template, ValueTemplate, render_parts
from singletable.codec.wire import Item, Unstorable, Wire, comparable
from singletable.compiler.design import EntityDesign, Plan, UniqueDesign
from singletable.compiler.intervals import EVERYTHING, Interval, hull, point, prefixed, successor
from singletable.compiler.key_conditions import is_covered, leading_parts, next_slot
from singletable.compiler.names import argument_name
from singletable.compiler.planner import readable
from singletable.errors import InvalidKey, InvalidRequest
from singletable.runtime.context import Context
from singletable.runtime.derived.guards import UniqueRule
from singletable.runtime.expressions.terms import (
    Condition,
    Ref,
    Value,
    any_of,
    attributes_in,
    holds,
)
from singletable.runtime.keys import EntityKeys
from singletable.runtime.reads import InvalidHandler
from singletable.runtime.reads.filters import Filter, divide_filter
from singletable.schema.table import variant_name

BESIDE = {-1: {"gte": "gt", "lt": "lte"}, 0: {}, 1: {"gt": "gte", "lte": "lt"}}
OPERATORS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class SortKey:
    """One entity's sort attribute under a pattern's arguments. Raises InvalidKey."""

    def __init__(
        self,
        keys: EntityKeys,
        attribute: str,
        template: Template,
        by: Mapping[str, Any],
        blanks: Collection[str],
    ) -> None:
        self._keys = keys
        self._attribute = attribute
        self._template = template
        self._slot = next_slot(template, by)
        self._can_be_blank = self._slot is not None and self._slot.field in blanks
        self._prefix = ""
        if is_covered(template, by):
            self.interval = point(comparable(keys.render(attribute, template, by))[1])
            return
        try:
            self._prefix = render_parts(leading_parts(template, by), by)
        except Unstorable as fault:
            raise keys.refusal(fault) from None
        self.interval = prefixed(self._checked(self._prefix))

    @property
    def valued(self) -> Interval:
        """The keys of items that have the range field. Without an :optional one, a key ends."""
        if self._slot and self._slot.optional and not self._can_be_blank:
            return Interval(low=self._prefix, low_open=True)
        return EVERYTHING

    def may_hold_none(self, interval: Interval) -> bool:
        """Whether the interval has the key that the range field gives both as None and as ""."""
        return self._can_be_blank and interval.holds(self._prefix)

    def bound(self, operator: str, given: Any) -> tuple[Any, Interval]:
        """The bound as a value of the range field, and the keys on its side of it."""
        try:
            if isinstance(self._template, ValueTemplate):
                return self._of_value(operator, given, self._template)
            assert self._slot is not None
            return self._of_text(operator, given, self._slot)
        except Unstorable as fault:
            field = self._slot.field if self._slot else self._template.fields[0]
            raise self._keys.refusal(Unstorable(fault.reason, field)) from None

    def _of_value(self, operator: str, given: Any, template: ValueTemplate) -> tuple[Any, Interval]:
        shape = template.shape.plain
        value = shape.operand(scalars.plain_value(given)) if shape.form else None
        ((tag, _),) = (wire := shape.encode_bound(scalars.plain_value(given))).items()
        if tag != template.type:
            raise Unstorable(f'its form does not give type "{template.type}"')
        if isinstance(key := comparable(wire)[1], bytes):
            self._checked(key)
        if operator != "starts_with":
            return value if shape.form else key, _side(operator, key)
        if shape.form or not isinstance(key, bytes):
            raise Unstorable("starts_with is for text and bytes")
        return key, prefixed(key)

    def _of_text(self, operator: str, given: Any, slot: Slot) -> tuple[Any, Interval]:
        if operator == "starts_with":
            if not (isinstance(given, str) and slot.takes_prefix):
                raise Unstorable("starts_with takes text, and a field that is stored as text")
            return given, prefixed(self._checked(self._prefix + slot.leading_text(given)))
        try:
            if slot.outer:
                value = slot.outer.operand(given)
            else:
                value = slot.shape.adapter.validate_python(scalars.plain_value(given))
        except ValidationError as error:
            raise Unstorable(f"the bound is wrong: {error.errors()[0]['msg']}") from None
        try:
            text, rounding = slot.bound(value)
        except Unstorable:
            if slot.shape.kind != "int":
                raise
            # A bound too wide for the key's digits lies below or above every key.
            return value, _side(operator, self._prefix + ("!" if slot.plain(value) < 0 else "~"))
        # No key lies between the bound and the text that stands for it.
        operator = BESIDE[rounding].get(operator, operator)
        key = self._checked(self._prefix + text)
        if operator in ("gte", "lt") or len(key.encode()) == self._keys.limit(self._attribute):
            return value, _side(operator, key)
        if slot.followed_by is None and (slot.raw or operator == "lte"):
            return value, _side(operator, key)
        # Above every key that has this value, and below every key that has a greater one.
        above = successor(key + (slot.followed_by or "")[:1]) if slot.raw else key + "$"
        return value, _side("gte" if operator == "gt" else "lt", above)

    def _checked(self, key: Any) -> Any:
        if key:
            self._keys.check_size(self._attribute, self._template, key)
        return key


def _side(operator: str, key: Any) -> Interval:
    upper = operator in ("lt", "lte")
    if key in ("", b""):
        # No key is empty, and DynamoDB refuses an empty bound.
        return Interval(key, key, True, True) if upper else EVERYTHING
    if upper:
        return Interval(high=key, high_open=operator == "lt")
    return Interval(low=key, low_open=operator == "gt")


class Selection(NamedTuple):
    """A query as a value: its pattern, arguments, bounds and filters."""

    context: Context
    plan: Plan
    by: Mapping[str, Any]
    fixed: Item  # sort attributes that are tested for equality
    sort_keys: tuple[SortKey, ...]  # one for each entity, as are the intervals
    intervals: tuple[Interval, ...]
    bounds: tuple[tuple[str, Any], ...] = ()
    filters: tuple[Filter, ...] = ()
    reverse: bool = False
    consistent: bool = False
    limit: int | None = None
    on_invalid: InvalidHandler | None = None
    tested: Mapping[str, Any] = {}  # the arguments that its filters test
    guard: Item | None = None  # the key of the one that it reads, if it goes by a unique value
    max_read: int | None = None

    @property
    def interval(self) -> Interval:
        """What the key condition covers."""
        if self.plan.whole_partition or not self.intervals:
            return EVERYTHING
        return hull([each for each in self.intervals if not each.is_empty] or self.intervals)

    def bounded(self, *bounds: tuple[str, Any]) -> "Selection":
        plan = self.plan
        self._refuse_with_head("takes no bounds")
        if plan.range is None:
            raise InvalidRequest(f'"{plan.name}" has no range= field; use where() to filter it')
        intervals, kept, sides = list(self.intervals), list(self.bounds), []
        for operator, given in bounds:
            for position, sort_key in enumerate(self.sort_keys):
                value, side = sort_key.bound(operator, given)
                intervals[position] = intervals[position].within(side).within(sort_key.valued)
            kept.append((operator, value))
            sides.append(sort_key.bound("gte", given)[1] if len(bounds) == 2 else side)
        if len(sides) == 2 and sides[0] != sides[1] == hull(sides):
            raise InvalidRequest(f"between() on {plan.range} needs its lower bound first")
        narrowed = self._replace(intervals=tuple(intervals), bounds=tuple(kept))
        return narrowed._beyond_keys(kept[len(self.bounds) :])

    def reversed(self) -> "Selection":
        self._refuse_with_head("cannot be reversed")
        return self._replace(reverse=not self.reverse)

    def _refuse_with_head(self, what: str) -> None:
        if head := self.plan.head:
            raise InvalidRequest(f'"{self.plan.name}" starts with its {head.label}, so it {what}')

    def _beyond_keys(self, bounds: Sequence[tuple[str, Any]]) -> "Selection":
        """With filters for what the order of keys does not tell of the range field."""
        name, selection = str(self.plan.range), self
        if any(map(SortKey.may_hold_none, self.sort_keys, self.intervals)):
            selection = self.with_value(name)
        field = self.plan.entities[0].codec.fields[name]
        if field.shape.present.form and field.shape.present.zone_marks:
            # Its keys may be of naive times, and of times with a zone.
            for operator, value in (each for each in bounds if each[0] in OPERATORS):
                test: Condition[Any] = Condition(OPERATORS[operator], Ref(field.path), Value(value))
                selection = selection.filtered(test)
        return selection

    def with_value(self, name: str) -> "Selection":
        """Without the items in which a field is None, and so gives the key that "" does."""
        path = self.plan.entities[0].codec.fields[name].path
        return self.filtered(Condition("<>", Ref(path), Value(None)))

    def filtered(self, condition: Condition[Any]) -> "Selection":
        plan, is_indirect = self.plan, self.plan.through is not None
        divided = divide_filter(
            self.context, plan.entities, condition, plan.index_design, all_here=is_indirect
        )
        return self._replace(filters=(*self.filters, divided))

    def passes(self, entity: EntityDesign, item: Item) -> bool:
        """Whether one of the entity's whole items meets every filter."""
        conditions = [each.conditions[entity.name] for each in self.filters]
        whole = self.context.items(entity).decoder.as_judged(item, attributes_in(*conditions))
        return all(holds(each, whole) for each in conditions)

    def made_consistent(self) -> "Selection":
        index = self.plan.index_design
        if index.is_global:
            raise InvalidRequest(
                f'"{self.plan.name}" reads the global index {index.name}, which DynamoDB keeps '
                "only eventually consistent"
            )
        return self._replace(consistent=True)


def _variant(
    context: Context, plan: Plan, given: Mapping[str, Any]
) -> tuple[Plan, Mapping[str, Any], list[str]]:
    """The plan for the first optional field given, the arguments, and the other such fields."""
    optional = {argument_name(name): name for name in plan.optional}
    chosen = [name for word, name in optional.items() if given.get(word) is not None]
    given = {n: value for n, value in given.items() if not (n in optional and value is None)}
    if chosen and not plan.variant_of:
        return context.plan(variant_name(plan.name, chosen[0])), given, chosen[1:]
    return plan, given, chosen


def select(context: Context, pattern: str, given: Mapping[str, Any]) -> Selection:
    plan = context.plan(pattern)
    chosen: list[str] = []
    if plan.optional:
        plan, given, chosen = _variant(context, plan, given)
    by = _arguments(context, plan, given, (*plan.arguments, *chosen))
    tested = {name: by.pop(name) for name in (*plan.tested, *chosen)}
    by |= {name: plan.when[name][0] for name in plan.constants}
    selection = (
        _of_guard(context, plan, by)
        if plan.through and not plan.each
        else _of_keys(context, plan, by)
    )
    wanted = {name: (value,) for name, value in tested.items()}
    wanted |= plan.tested_when
    for name, values in wanted.items():
        field = Ref(plan.entities[0].codec.fields[name].path)
        selection = selection.filtered(any_of(*(Condition("=", field, Value(v)) for v in values)))
    if tested or plan.consistent or plan.head:
        return selection._replace(
            tested=tested, consistent=plan.consistent, reverse=bool(plan.head)
        )
    return selection


def _of_guard(context: Context, plan: Plan, by: Mapping[str, Any]) -> Selection:
    assert isinstance(plan.through, UniqueDesign)
    key = UniqueRule(context.items(plan.entities[0]), plan.through).key_for(by)
    fixed = {name: key[name] for name, _ in plan.index_design.sort}
    return Selection(context, plan, by, fixed, (), (), guard=key)


def _of_keys(context: Context, plan: Plan, by: Mapping[str, Any]) -> Selection:
    sort, position = plan.index_design.sort, plan.fixed_sort
    keys = [context.items(entity).keys for entity in plan.entities]
    fixed = {
        attribute.name: keys[0].render(attribute.name, template, by)
        for attribute, template in zip(sort[:position], plan.keys[0].sort, strict=False)
    }
    blanks = _told_from_none(context, plan)
    sort_keys = tuple(
        SortKey(entity_keys, sort[position].name, key.sort[position], by, blanks)
        for entity_keys, key in zip(keys, plan.keys, strict=True)
        if sort
    )
    intervals = tuple(each.interval for each in sort_keys)
    selection = Selection(context, plan, by, fixed, sort_keys, intervals)
    for name in blanks:
        if by.get(name) == "":
            selection = selection.with_value(name)
    return selection


def _told_from_none(context: Context, plan: Plan) -> list[str]:
    """The fields whose "" has the key that None has, and which the index has to tell them apart."""
    return [
        slot.field
        for entity, key in zip(plan.entities, plan.keys, strict=True)
        for template in key.partition + key.sort
        for slot in template.slots[-1:]
        if slot.optional
        and slot.blank_is_none
        and slot.field not in template.computed
        and readable(context.design, entity, plan.index_design, slot.field.partition(".")[0])
    ]


def _arguments(
    context: Context, plan: Plan, given: Mapping[str, Any], expected: Collection[str]
) -> dict[str, Any]:
    """In a collection, a value that any member can have is a fair question."""
    refusals = []
    for entity in plan.entities:
        try:
            return context.items(entity).keys.arguments(
                given, expected, f'"{plan.variant_of or plan.name}"', plan.each
            )
        except InvalidKey as refusal:
            refusals.append(refusal)
    raise refusals[0]


Texts = Mapping[tuple[Any, ...], str]  # by slot signature


class QueriedPartition(NamedTuple):
    """One partition key of a query."""

    key: Item
    rank: tuple[str, str]  # its bucket, which sorts as time does, and its shard


class Partitions:
    """The partitions that a query reads: one, or one for each shard of each time bucket."""

    MOST_BUCKETS = 10_000

    def __init__(self, selection: Selection) -> None:
        plan = selection.plan
        self._selection = selection
        self._keys: EntityKeys = selection.context.items(plan.entities[0]).keys
        names = (attribute.name for attribute in plan.index_design.partition)
        self._templates = dict(zip(names, plan.keys[0].partition, strict=True))
        self._open = {slot.signature: slot for slot in plan.open_slots}

    def buckets(self, *, all_read: bool = True) -> Iterator[Texts]:
        """In the order in which they are read. Without buckets there is one, which is empty.

        A range that the pattern's `earliest` closes may have any number, unless `all_read`.
        """
        slots = [slot for slot in self._open.values() if slot.bucket]
        if not slots:
            return iter([{}])
        (first, last, is_given), reverse = self._span(), self._selection.reverse
        runs = [s.bucket.starts(first, last, reverse=reverse) for s in slots if s.bucket]
        instants = heapq.merge(*runs, reverse=reverse)
        texts = ({s.signature: s.render(at) for s in slots} for at in instants)
        buckets: Iterator[Texts] = (bucket for bucket, _ in groupby(texts))
        return iter([*self.at_most(buckets)]) if all_read or is_given else buckets

    def at_most(self, buckets: Iterator[Texts]) -> Iterator[Texts]:
        """Raises InvalidRequest in place of one too many."""
        yield from islice(buckets, self.MOST_BUCKETS)
        if next(buckets, None) is not None:
            slot = next(slot for slot in self._open.values() if slot.bucket)
            raise InvalidRequest(
                f"the range covers over {self.MOST_BUCKETS:,} buckets of {slot}; narrow it"
            )

    @staticmethod
    def rank_of(bucket: Texts) -> str:
        """Text that sorts as the buckets' times do."""
        return "#".join(bucket.values())

    def of_bucket(self, bucket: Texts) -> Iterator[QueriedPartition]:
        if guard := self._selection.guard:
            yield QueriedPartition({name: guard[name] for name in self._templates}, ("", ""))
            return
        shards = {signature: slot.shards for signature, slot in self._open.items() if slot.shards}
        for numbers in product(*map(range, shards.values())):
            texts = {**bucket, **dict(zip(shards, map(str, numbers), strict=True))}
            key = {name: self._render(name, t, texts) for name, t in self._templates.items()}
            yield QueriedPartition(
                key, (self.rank_of(bucket), ".".join(f"{n:03d}" for n in numbers))
            )

    def _render(self, name: str, template: Template, texts: Texts) -> Wire:
        by = self._selection.by
        if not any(slot.signature in texts for slot in template.slots):
            return self._keys.render(name, template, by)

        def text_of(slot: Slot) -> str:
            return texts.get(slot.signature) or slot.render(by[slot.field])

        try:
            text = "".join(p if isinstance(p, str) else text_of(p) for p in template.parts)
        except Unstorable as fault:
            raise self._keys.refusal(fault) from None
        self._keys.check_size(name, template, text)
        return {"S": text}

    def _span(self) -> tuple[date, date, bool]:
        """The first and last time, and whether the call gave both."""
        bounds, plan = self._selection.bounds, self._selection.plan
        lows = [_inward(value, side == "gt") for side, value in bounds if side in ("gt", "gte")]
        highs = [_inward(value, -(side == "lt")) for side, value in bounds if side in ("lt", "lte")]
        if lows and highs:
            return max(lows), min(highs), True
        if plan.earliest is None:
            side = "an upper" if lows else "a lower"
            raise InvalidRequest(
                f'"{plan.name}" reads one partition for each time bucket, so it needs {side} '
                f"bound on {plan.range}: use between(first, last), or declare its earliest="
            )
        now = datetime.fromtimestamp(self._selection.context.now(), UTC)
        return max(lows, default=plan.earliest), min(highs, default=now), False


def _inward(bound: date, steps: int) -> date:
    """An exclusive bound as an inclusive one, so that no bucket is read for nothing."""
    step = timedelta(microseconds=1) if isinstance(bound, datetime) else timedelta(days=1)
    try:
        return bound + steps * step
    except OverflowError:
        return bound

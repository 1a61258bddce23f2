"""Which items of a page a read returns, and how DynamoDB and this process divide a filter."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from singletable.codec.wire import Item, value_at
from singletable.compiler.design import Design, EntityDesign, IndexDesign
from singletable.compiler.planner import unreadable
from singletable.errors import InvalidRequest, InvalidStoredItem
from singletable.runtime.classifying import classify
from singletable.runtime.context import Context
from singletable.runtime.decoder import ItemDecoder
from singletable.runtime.expressions.fields import bind
from singletable.runtime.expressions.syntax import is_sendable
from singletable.runtime.expressions.terms import (
    Condition,
    Read,
    all_of,
    any_of,
    attributes_in,
    doubts_in,
    holds,
    missing,
    references_in,
)
from singletable.runtime.items import EntityItems
from singletable.runtime.reads import InvalidHandler
from singletable.runtime.routing import Target

Decode = Callable[[Item], Any]
Test = Callable[[Item], bool]
Match = tuple[Item, Decode]


class Member(NamedTuple):
    """How a read takes the items of one of its entities."""

    decode: Decode
    tests: Sequence[Test]


@dataclass
class Skipped:
    """In place of a row's decoder. Where the row's model is due, the handler gets its error."""

    error: InvalidStoredItem
    handler: InvalidHandler

    def __call__(self, item: Item) -> None:
        self.handler(self.error)


def passed(item: Item) -> None:
    """In place of a decoder, for a row that only says how far a read has come."""


def invalid_handler(handler: InvalidHandler) -> InvalidHandler:
    if not callable(handler) or inspect.iscoroutinefunction(handler):
        raise InvalidRequest("on_invalid takes a plain function, which is given each error")
    return handler


def sift(
    design: Design,
    members: Mapping[str, Member],
    target: Target,
    page: list[Item],
    on_invalid: InvalidHandler | None = None,
) -> list[Match]:
    """Drops other entities, guards, other programs' items, and those that fail a member's tests."""
    if on_invalid:
        return [row for item in page for row in _tried(design, members, target, item, on_invalid)]
    type_attribute, rows = design.type_attribute or "", []
    for item in page:
        try:
            name = item[type_attribute]["S"]
            decode, tests = members[name]
        except KeyError:
            name = _member_name(design, members, item)
            if name not in members:
                continue
            decode, tests = members[name]
        if tests and not all(test(item) for test in tests):
            continue
        if target.holds is None or target.holds(design.entities[name], item):
            rows.append((item, decode))
    return rows


def _member_name(design: Design, members: Collection[str], item: Item) -> str:
    """Its entity's name, if it has one. Raises InvalidItem for what may be a member's item."""
    found = classify(design, item)
    is_doubtful = found.kind == "unknown" or (found.resembles and found.resembles.name in members)
    if found.error and is_doubtful:
        raise found.error
    return found.entity.name if found.entity else ""


def _tried(
    design: Design, members: Mapping[str, Member], target: Target, item: Item, told: InvalidHandler
) -> Iterator[Match]:
    """Decoded at once, since an invalid item does not count towards a limit."""
    try:
        for _, decode in sift(design, members, target, [item]):
            yield item, partial(_decoded, decode(item))
    except InvalidStoredItem as error:
        yield item, Skipped(error, told)


def _decoded(model: Any, item: Item) -> Any:
    return model


def valid_positions(rows: Sequence[Match]) -> list[int]:
    decoders = enumerate(decode for _, decode in rows)
    return [at for at, decode in decoders if not (decode is passed or isinstance(decode, Skipped))]


def live_tests(items: EntityItems, now: float) -> list[Test]:
    return [lambda item: not items.is_expired(item, now)] if items.ttl_attribute else []


class Filter(NamedTuple):
    """A `where`, as a part for DynamoDB and a part for this process. An item must pass both."""

    remote: Condition[Any] | None
    local: Mapping[str, Test]  # by entity name
    attributes: Collection[str] = ()  # those that it needs
    conditions: Mapping[str, Condition[Any]] = {}  # the whole filter, by entity name


def divide_filter(
    context: Context,
    entities: Sequence[EntityDesign],
    condition: Condition[Any],
    queried: IndexDesign | None = None,
    *,
    all_here: bool = False,
) -> Filter:
    """Gives DynamoDB what it can test of a condition, and this process the rest.

    DynamoDB takes one filter for all members, refuses one on the queried keys, and cannot see a
    field that a fill gives, that an item holds only inside a key, or that another program spelt.
    """
    design, index = context.design, queried or context.design.primary
    bound = [bind(condition, [entity, *entities]) for entity in entities]
    decoders = [context.items(entity).decoder for entity in entities]
    named = attributes_in(*bound)
    unseen = {name for name in named if not design.projects(index, name)}
    inputs = set().union(*(entity.fill_inputs(named) for entity in entities))
    for entity in entities:
        needed = (named & entity.codec.record.attributes) | entity.fill_inputs(named)
        for name in unreadable(design, entity, index, needed):
            reason = f'{index.label} does not project "{name}", so a filter cannot see it'
            raise InvalidRequest(reason)
    remote, whole = None, {e.name: each for e, each in zip(entities, bound, strict=True)}
    keys = {attribute.name for attribute in queried.attributes} if queried else set()
    if (
        len(set(map(repr, bound))) == 1
        and not (unseen or inputs or all_here)
        and named.isdisjoint(keys)
    ):
        in_keys = named & set().union(*(decoder.keyed for decoder in decoders))
        if not (in_keys or doubts_in(bound[0])):
            return Filter(bound[0], {}, (), whole)
        remote = _lenient(bound[0], in_keys)
    tests = (
        _test(decoder, each, named, sent=remote is not None)
        for decoder, each in zip(decoders, bound, strict=True)
    )
    local = {entity.name: test for entity, test in zip(entities, tests, strict=True)}
    return Filter(remote, local, named | inputs, whole)


def _lenient(condition: Condition[Any], in_keys: set[str]) -> Condition[Any] | None:
    """One that also lets through what only this process can judge; None if that is too long."""

    def or_in_doubt(part: Condition[Any]) -> Condition[Any]:
        unseen = map(missing, sorted(in_keys & attributes_in(part)))
        return any_of(part, *unseen, *doubts_in(part))

    parts = condition.operands if condition.operator == "AND" else [condition]
    lenient = all_of(*map(or_in_doubt, parts))
    return None if is_sendable(condition) and not is_sendable(lenient) else lenient


def _test(decoder: ItemDecoder, condition: Condition[Any], named: set[str], *, sent: bool) -> Test:
    reads = [each for each in references_in(condition) if isinstance(each, Read)]
    keyed = named & decoder.keyed.keys()

    def is_judged(item: Item) -> bool:
        for read in reads:
            if (wire := value_at(item, read.path)) and not read.is_usual(wire):
                return False
        return keyed <= item.keys()

    def test(item: Item) -> bool:
        if sent and is_judged(item):
            return True
        return holds(condition, decoder.as_judged(item, named))

    return test

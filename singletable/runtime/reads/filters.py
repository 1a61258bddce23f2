"""Which items of a page a read returns, and how DynamoDB and this process divide a filter."""

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from singletable.codec.wire import Item, value_at
from singletable.compiler.design import Design, EntityDesign, IndexDesign
from singletable.compiler.planner import readable
from singletable.errors import InvalidRequest, InvalidStoredItem
from singletable.runtime.context import Context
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
from singletable.runtime.items import EntityItems, ItemDecoder
from singletable.runtime.keys import is_guard, recognise_among_others
from singletable.runtime.routing import Target

Decode = Callable[[Item], Any]
Test = Callable[[Item], bool]
Match = tuple[Item, Decode]


class Member(NamedTuple):
    decode: Decode
    tests: Sequence[Test]
    refuse_misspelt: Callable[[Item], None]


InvalidHandler = Callable[[InvalidStoredItem], object]


@dataclass
class Skipped:
    """In place of a row's decoder. Where the row's model is due, the handler gets its error."""

    error: InvalidStoredItem
    handler: InvalidHandler

    def __call__(self, item: Item) -> None:
        self.handler(self.error)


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
            decode, tests, _ = members[name]
        except KeyError:
            entity = recognise_among_others(design, item)
            if entity is None and not is_guard(design, item):
                for member in members.values():
                    member.refuse_misspelt(item)
            if entity is None or entity.name not in members:
                continue
            name = entity.name
            decode, tests, _ = members[name]
        if tests and not all(test(item) for test in tests):
            continue
        if target.holds is None or target.holds(design.entities[name], item):
            rows.append((item, decode))
    return rows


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
    return [at for at, (_, decode) in enumerate(rows) if not isinstance(decode, Skipped)]


def live_tests(items: EntityItems, now: float) -> list[Test]:
    return [lambda item: not items.is_expired(item, now)] if items.ttl_attribute else []


class Filter(NamedTuple):
    """An item must pass both parts."""

    remote: Condition[Any] | None
    local: Mapping[str, Test]  # by entity name
    attributes: Collection[str] = ()  # those that it names
    conditions: Mapping[str, Condition[Any]] = {}  # the whole filter, by entity name


def divide_filter(
    context: Context,
    entities: Sequence[EntityDesign],
    condition: Condition[Any],
    queried: IndexDesign | None = None,
) -> Filter:
    """DynamoDB takes one filter for all members, refuses one on the queried keys, and cannot see
    a field that an item holds only inside a key, or in another program's spelling."""
    design, index = context.design, queried or context.design.primary
    bound = [bind(condition, [entity, *entities]) for entity in entities]
    decoders = [context.items(entity).decoder for entity in entities]
    named = attributes_in(*bound)
    unseen = {name for name in named if not design.projects(index, name)}
    for entity in entities:
        for field in entity.codec.fields.values():
            if field.attribute in unseen and not readable(design, entity, index, field.name):
                raise InvalidRequest(
                    f'{index.label} does not project "{field.attribute}", so a filter cannot see it'
                )
    remote, whole = None, {e.name: each for e, each in zip(entities, bound, strict=True)}
    keys = {attribute.name for attribute in queried.attributes} if queried else set()
    if len(set(map(repr, bound))) == 1 and not unseen and named.isdisjoint(keys):
        in_keys = {name for decoder in decoders for name in named if name in decoder.keyed}
        parts = bound[0].operands if bound[0].operator == "AND" else bound[:1]
        remote = all_of(*(_or_in_doubt(part, in_keys) for part in parts))
        if not (in_keys or doubts_in(bound[0])):
            return Filter(remote, {}, (), whole)
        if is_sendable(bound[0]) and not is_sendable(remote):
            remote = None
    tests = (
        _test(decoder, each, named, sent=remote is not None)
        for decoder, each in zip(decoders, bound, strict=True)
    )
    local = {entity.name: test for entity, test in zip(entities, tests, strict=True)}
    return Filter(remote, local, named, whole)


def _or_in_doubt(condition: Condition[Any], in_keys: set[str]) -> Condition[Any]:
    """Also lets through each item that only this process can judge."""
    unseen = map(missing, sorted(in_keys & attributes_in(condition)))
    return any_of(condition, *unseen, *doubts_in(condition))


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
        return holds(condition, item | decoder.only_in_keys(item, named))

    return test

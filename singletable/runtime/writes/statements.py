"""Prepared statements: a write whose plan depends on none of its values is planned only once.

The planner is given a stand-in, whose values are markers. Its request, as JSON with a gap for each
marker, then serves every write of that outline. All else, and whatever DynamoDB refuses, takes the
usual way: this module raises no error of its own.
"""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from singletable.codec.generated import is_plain_scalar
from singletable.codec.wire import Item, Unstorable
from singletable.codec.wire_json import JsonRequest, reply_of, request_body
from singletable.compiler.design import UniqueDesign
from singletable.errors import Rerouted, SingleTableError
from singletable.runtime.context import Context
from singletable.runtime.derived.base import DerivedItem, ItemState
from singletable.runtime.expressions.terms import Change, Condition, Value
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.commit import Tried, commit_one
from singletable.runtime.writes.edits import Binder, binder_for
from singletable.runtime.writes.plan import WritePlan
from singletable.runtime.writes.put import Stamped, WholeWrite
from singletable.runtime.writes.sending import request_for, request_token
from singletable.runtime.writes.update import Update
from singletable.runtime.writes.write import Write, updated_model
from singletable.transport.steps import Steps

Gaps = dict[bytes, bytes]  # JSON, by the name of its gap


class _Markers:
    """Values that no request holds by chance, by the names of their gaps."""

    def __init__(self, items: EntityItems) -> None:
        self._attributes = items.design.primary.attributes
        self.json: Gaps = {}

    def number(self, gap: str | None = None) -> int:
        number = 10**36 + int.from_bytes(os.urandom(14))
        if gap:
            self.json[gap.encode()] = b"%d" % number
        return number

    def key(self) -> Item:
        return {name: {kind: str(self.number())} for name, kind in self._attributes}

    def standing_for(self, gap: str, value: dict[str, Any]) -> dict[str, Any]:
        self.json[gap.encode()] = request_body(value)
        return value


class Statement:
    """The request that the planner makes of a `stand_in`."""

    def __init__(self, stand_in: Write, markers: _Markers) -> None:
        self._items = items = stand_in.items
        plan = WritePlan.of(items.design, [stand_in], {}, markers.number("now"))
        actions, table_name = [each.action for each in plan.actions()], str(markers.number())
        self._operation, parameters = request_for(
            actions, table_name, returns=plan.prepared[0].returns
        )
        markers.json[b"table"] = to_json(table_name)
        if token := parameters.get("ClientRequestToken"):
            markers.json[b"token"] = token.encode()
        layout = request_body(parameters).replace(b"%", b"%%")
        # The longest first, since an item's marker holds others.
        for gap, marker in sorted(markers.json.items(), key=lambda pair: -len(pair[1])):
            layout = layout.replace(marker.replace(b"%", b"%%"), b"%%(%b)b" % gap)
        self._layout, self._has_token, self._has_time = layout, bool(token), b"%(now)" in layout

    def commit(
        self,
        context: Context,
        key_values: Mapping[str, Any],
        gaps: Gaps,
        result_in: Callable[[Mapping[str, Any]], Any],
        write: Callable[[Mapping[str, Any]], Write],
    ) -> Steps[Any]:
        """As `commit_one` does for the `write`, which is made only if its request fails.

        That must validate nothing again: its error would hide what became of the request.
        """
        items = self._items
        try:
            target = yield from context.router.home(items.entity, key_values, writing=True)
        except Rerouted:
            return (yield from commit_one(context, write({})))
        gaps[b"table"] = to_json(target.table_name)
        if self._has_time:
            gaps[b"now"] = b"%d" % context.now()
        if self._has_token:
            gaps[b"token"] = request_token().encode()
        request = JsonRequest(self._layout % gaps)
        try:
            reply = yield from context.send(target, self._operation, request, items.label)
        except SingleTableError as error:
            tried = Tried(target, error)
        else:
            return result_in(reply)
        return (yield from commit_one(context, write(request), tried=tried))


def _is_ordinary(items: EntityItems) -> bool:
    """Whether its writes go to one table, and send their values as they were encoded."""
    has_binary_key = any(kind == "B" for _, kind in items.design.primary.attributes)
    return not (items.entity.reference or items.decoder.encrypted or items.fills or has_binary_key)


def store(
    context: Context,
    kind: type[WholeWrite],
    items: EntityItems,
    model: BaseModel,
    only_if: Condition[Any] | None = None,
) -> Steps[Any]:
    """Commits a Create or a Put, and gives the model as it is stored."""
    if (is_reusable := items.memo.get(kind)) is None:
        is_reusable = items.memo[kind] = _has_one_plan(kind, items)
    if only_if is not None or not is_reusable:
        return commit_one(context, kind(items, model, only_if))
    model, version, _ = kind.stamp(items, model)
    if ready := items.serialiser.serialise(model):
        stored, key, item = ready
    else:
        stored, whole = items.encode(model)
        key, item = items.design.key_of(whole), request_body(whole)
    values = vars(stored)
    guards = items.derived.state(key, values).derived if items.entity.unique else ()

    def write(sent: Mapping[str, Any]) -> WholeWrite:
        # A read-back looks for the item as a client's handler may have changed it.
        return kind(items, Stamped(stored, version, sent.get("Item") or reply_of(item)))

    gaps = {b"item": item}
    if items.versions:
        gaps[b"given"] = b"%d" % values[items.versions.field]
        gaps[b"version"] = b"%d" % (version or 0)
    for guard in guards:
        gaps[b"key"], gaps[_gap_of(guard).encode()] = to_json(key), to_json(guard.item)
    outline = kind, not version, *[each.rule for each in guards]
    statement: Statement | None = items.memo.get(outline)
    if statement is None:
        statement = items.memo[outline] = _whole_statement(write({}))
    context.refuse_in_unit()
    return statement.commit(context, values, gaps, lambda reply: stored, write)


def _gap_of(guard: DerivedItem) -> str:
    return f"guard {guard.rule.encode().hex()}"


def _has_one_plan(kind: type[WholeWrite], items: EntityItems) -> bool:
    """Whether it reads nothing, and writes only its item and guards that no other key can meet."""
    has_only_guards = all(
        isinstance(rule, UniqueDesign) and not rule.key and rule.attributes is None
        for rule in items.entity.derived
    )
    return (
        _is_ordinary(items) and has_only_guards and not (items.relations or kind.must_read(items))
    )


def _whole_statement(write: WholeWrite) -> Statement:
    items, markers = write.items, _Markers(write.items)
    write.key = key = markers.standing_for("key", markers.key())
    item = key | {"": {"N": str(markers.number())}}
    if items.versions:
        item = items.versions.given(item, markers.number("given"))
        write.version = write.version and markers.number("version")
    write.item, write.key_values = markers.standing_for("item", item), {}
    guards = [
        replace(
            guard,
            key=markers.key(),
            owner=key,
            item=markers.standing_for(_gap_of(guard), markers.key()),
        )
        for guard in write.state.derived
    ]
    write.state = ItemState(key, {}, guards)
    return Statement(write, markers)


def update(
    context: Context,
    items: EntityItems,
    changes: Sequence[Change[Any]],
    key: Mapping[str, Any],
    only_if: Condition[Any] | None = None,
    if_version: int | None = None,
) -> Steps[Any]:
    """Commits an Update, and gives the model as it is stored."""
    outline = _outline(changes, if_version) if only_if is None else None
    prepared: _UpdateStatement | None = items.memo.get(outline)
    if steps := prepared and prepared.commit(context, changes, key, if_version):
        return steps
    write = Update(items, changes, key, only_if, if_version)
    if outline and outline not in items.memo:
        items.memo[outline] = _UpdateStatement.of(write)
    return commit_one(context, write)


def _outline(changes: Sequence[Change[Any]], if_version: int | None) -> Hashable:
    """All that the plan of such an update depends on. None unless it only sets, and counts."""
    if not (if_version is None or (type(if_version) is int and if_version > 0)):
        return None
    parts: list[object] = [Update, if_version is None]
    for change in changes:
        if type(change) is not Change or type(change.operand) is not Value:
            return None
        if [*map(type, change.path)] != [str]:
            return None
        value = change.operand.value
        if change.action == "set" and value is not None:
            parts.append(change.path)
        elif change.action == "add" and type(value) is int and value in (1, -1):
            parts.append((change.path, value))  # a bound's test depends on it
        else:
            return None
    return tuple(parts)


class _UpdateStatement:
    """That of an update which DynamoDB applies without a read, and which changes no key."""

    def __init__(self, first: Update) -> None:
        self._first, write = copy(first), copy(first)
        self._first.edits = [*first.edits]
        self._items = items = write.items
        markers, stand_ins = _Markers(items), {}
        # By the position of each edit that sets a value. A timestamp's follows the caller's.
        self._binders: dict[int, Binder] = {}
        for at, edit in enumerate(write.edits):
            if edit.action == "set":
                self._binders[at] = binder_for(items, edit.path, at < len(write.changes))
                marker = markers.standing_for(str(at), {"N": str(markers.number())})
                stand_ins[id(edit.operand)] = Value(marker)
        assert write.direct is not None
        clauses, assumptions = write.direct
        marked = [c._replace(operand=stand_ins.get(id(c.operand), c.operand)) for c in clauses]
        write.direct, write.key_values = (marked, assumptions), {}
        write.key = markers.standing_for("key", markers.key())
        write.if_version = write.if_version and markers.number("version")
        self._statement = Statement(write, markers)

    @classmethod
    def of(cls, write: Update) -> "_UpdateStatement | None":
        """None if the plan of another update of its outline could differ."""
        items = write.items
        if write.direct is None or write.affected or items.entity.ttl in write.touched:
            return None
        # A validator may turn a value into None, and so the edit into a removal.
        is_plain = all(e.operand and is_plain_scalar(e.place.shape.present) for e in write.edits)
        return cls(write) if is_plain and _is_ordinary(items) else None

    def commit(
        self,
        context: Context,
        changes: Sequence[Change[Any]],
        given: Mapping[str, Any],
        if_version: int | None,
    ) -> Steps[Any] | None:
        """None for any fault, which an Update will name."""
        items, edits = self._items, [*self._first.edits]
        operands = [*[change.operand for change in changes], *map(Value, items.stamps().values())]
        try:
            values, key = items.key_of(given)
            gaps = {b"key": to_json(key), b"version": b"%d" % (if_version or 0)}
            for at, binder in self._binders.items():
                edits[at] = edit = binder.edit("set", operands[at])
                if not isinstance(edit.operand, Value):
                    return None
                gaps[b"%d" % at] = to_json(edit.operand.value)
        except (SingleTableError, Unstorable, ValidationError, PydanticSerializationError):
            return None
        # JSON is never shorter than DynamoDB's count, and the rest is for the fields' names.
        if sum(map(len, gaps.values())) > items.room // 2:
            return None

        def result_in(reply: Mapping[str, Any]) -> Any:
            return (
                updated_model(items, reply["Attributes"], values) if "Attributes" in reply else None
            )

        def write(sent: object) -> Update:
            return self._first.with_values((values, key), changes, edits, if_version)

        context.refuse_in_unit()
        return self._statement.commit(context, values, gaps, result_in, write)

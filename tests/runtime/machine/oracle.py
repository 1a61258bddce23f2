"""What each write should do to a plain dict, and which orders of several writes can be.

A state is a dict of records by their keys. Of singletable, only its errors are used here.
"""

import operator
import time
from collections import defaultdict
from typing import Any, NamedTuple

from singletable import (
    AlreadyExists,
    ConditionFailed,
    InvalidItem,
    InvalidRequest,
    NotFound,
    OutcomeUnknown,
    OutOfBounds,
    RetriesExhausted,
    TransactionFailed,
    UniqueViolation,
    VersionConflict,
)
from tests.runtime.machine.formats import guard_keys, keys_of, member_keys, value_at
from tests.runtime.machine.models import REQUIRED, Address

WHOLE = ("create", "put", "save")
DELETES = ("delete", "delete model")
NEED_AN_ITEM = ("save", "update", "patch", "patch model", "move", "require")
COMPARISONS = {"<": operator.lt, "==": operator.eq, "!=": operator.ne}
UNSEEN = "unseen"


class Record(NamedTuple):
    """An item's values, and what another program has done to it."""

    values: dict
    undeclared: dict = {}  # noqa: RUF012
    unindexed: frozenset = frozenset()  # the indexes whose keys it has removed
    older: dict = {}  # noqa: RUF012 (the attributes as older code left them; None for absent)

    def __repr__(self):
        return (
            f"<{shown(self.values)}, with {list(self.undeclared)}, not in {list(self.unindexed)}>"
        )


class NewVersion(NamedTuple):
    """The version of a new item, until someone sees it."""

    writes_since: int = 0


class Op(NamedTuple):
    """One write. `values` give its key, the version that it expects, and a whole write's item."""

    kind: str
    entity: Any
    values: dict
    changes: tuple = ()  # each (action, path, value)
    condition: tuple | None = None  # with one, it passes only_if and if_version
    now: Any = None

    def __repr__(self):
        names = self.values if self.kind in WHOLE else ("version",)
        given = shown({name: self.values[name] for name in names if name in self.values}) or ""
        return f"<{self.kind} {self.key} {given} {list(self.changes)} if {self.condition}>"

    @property
    def key(self):
        return key_of(self.entity, self.values)

    @property
    def keys(self):
        """A move has two."""
        moved = {path: value for _, path, value in self.changes if self.kind == "move"}
        return {self.key, key_of(self.entity, self.values | moved)}


class Call(NamedTuple):
    """Writes that were to happen as one, and what the caller was told."""

    ops: list
    error: Any = None
    result: Any = UNSEEN  # the values that it returned
    saw: Any = UNSEEN  # what its writer read at the first key, with no write in between
    batch: Any = None  # the same for all entries of one batch

    def __repr__(self):
        seen = {"gave": self.result, "after reading": self.saw}
        told = "".join(f", {how} {shown(each)}" for how, each in seen.items() if each is not UNSEEN)
        return f"{list(self.ops)} {f'raised {self.error!r}' if self.error else 'returned'}{told}"

    @property
    def is_in_doubt(self):
        return isinstance(self.error, OutcomeUnknown)


class Outcome(NamedTuple):
    errors: set  # it must raise one of these, or of the next
    possible_errors: set  # it may raise one of these, or succeed
    after: dict


def shown(values):
    return values and " ".join(f"{name}={value}" for name, value in values.items())


def key_of(entity, values):
    return (entity, *(value_at(values, path) for path in entity.key_fields))


class Oracle:
    def __init__(self, model):
        self.model = model
        self.state = {}
        self.versions = defaultdict(list)  # those that each key had before this step, in order
        self.known_versions = set()  # of any key
        self.abandoned = set()  # guards that do not expire, and whose owners have
        self._started = time.time_ns() // 1000

    def answer(self, entity, index, by):
        """The values of a pattern's matches, in no order."""
        records = (record for key, record in self.state.items() if key[0] is entity)
        return [
            record.values
            for record in records
            if all(value_at(record.values, path) == value for path, value in by.items())
            and index in keys_of(entity, record)
        ]

    def owners(self, entity, by):
        """The values of the items that have a member, in no order."""
        *plain, listing = entity.members.by
        return [
            record.values
            for key, record in self.state.items()
            if key[0] is entity
            and all(record.values[name] == by[name] for name in plain)
            and by[listing] in member_keys(entity, record.values)
        ]

    def expire(self, now):
        for key, record in list(self.state.items()):
            entity = key[0]
            if (expiry := record.values.get(entity.roles.get("ttl"))) and expiry <= now:
                del self.state[key]
                table = self.model.homes[record.values["project"]]
                for name, pair in guard_keys(entity, record.values).items():
                    if entity.unique[name].attributes:
                        self.abandoned.add((table, *pair))

    def endings(self, state, unordered, ordered, applied=()):
        """For each order in which all calls would report what they did: the state after, and
        which of the calls in doubt took effect.
        """
        if not (unordered or ordered):
            yield state, applied
        for after, _ in self._states_after(state, ordered[0]) if ordered else ():
            yield from self.endings(after, unordered, ordered[1:], applied)
        for chosen in _next_calls(unordered):
            rest = [call for call in unordered if not any(call is each for each in chosen)]
            joint = chosen[0]._replace(ops=[op for call in chosen for op in call.ops])
            for after, took_effect in self._states_after(state, joint):
                so_far = (*applied, *chosen) if took_effect else applied
                yield from self.endings(after, rest, ordered, so_far)

    def with_version(self, key, record, version):
        """The record, with the version that was seen if a new item can have had that."""
        expected = record.values.get("version")
        if isinstance(expected, NewVersion) and self._can_start(key, version - expected[0]):
            return record._replace(values=record.values | {"version": version})
        return record

    def _can_start(self, key, version):
        variant = self.model.features["version"]
        if variant != "small" and version in self.versions[key]:
            return False
        lowest, highest = {
            "unbounded": (self._started, time.time_ns() // 1000),
            "bounded": (1, 2**30),
            "small": (1, 1),
        }[variant]
        if variant == "unbounded" and self.model.shared:
            lowest, highest = 1, 2**30
        # It may also go on from the item that moved here, or from one that expired here.
        return lowest <= version <= highest or version - 1 in self.known_versions

    def _states_after(self, state, call):
        """Each state that the call can leave, given what it reported, and whether it wrote."""
        first = call.ops[0]
        if call.saw is not UNSEEN and (state := self._showing(state, first.key, call.saw)) is None:
            return []
        errors, possible_errors, after = self._outcome(state, call.ops)
        if call.is_in_doubt:
            return [(state, False)] if errors else [(state, False), (after, True)]
        if call.error:
            causes = [call.error]
            if isinstance(call.error, TransactionFailed):
                causes = [failure.cause for failure in call.error.failures]
            reasons = (*errors, *possible_errors, RetriesExhausted)
            return [(state, False)] if any(isinstance(each, reasons) for each in causes) else []
        if errors:
            return []
        if call.result is not UNSEEN and first.kind in DELETES:
            if self._showing(state, first.key, call.result) is None:
                return []
        elif call.result is not UNSEEN:
            after = self._showing(after, key_of(first.entity, call.result), call.result)
        return [] if after is None else [(after, True)]

    def _showing(self, state, key, values):
        """The state, if a read of the key can give these values. Otherwise None."""
        if key not in state or values is None:
            return state if key not in state and values is None else None
        record = self.with_version(key, state[key], values.get("version"))
        return state | {key: record} if record.values == values else None

    def _outcome(self, state, ops):
        """Of writes that happen in turn, and together or not at all."""
        if self.model.is_sharded and len({key[1] for op in ops for key in op.keys}) > 1:
            return Outcome({InvalidRequest}, set(), state)
        errors, possible_errors, wanted, after = set(), set(), [], dict(state)
        for op in ops:
            old = after.get(op.key)
            unmet = _unmet(op, old)
            is_unseen = old and isinstance(old.values.get("version"), NewVersion)
            if VersionConflict in unmet and is_unseen and self.model.features["version"] == "small":
                # Such versions repeat, so a stale copy can match by chance.
                unmet.remove(VersionConflict)
                possible_errors.add(VersionConflict)
            errors |= unmet
            if op.kind in DELETES:
                after = after if unmet else {k: r for k, r in after.items() if k != op.key}
                continue
            try:
                new = _written(op, old) if op.kind in WHOLE or not unmet else None
            except Invalid as invalid:
                errors.add(invalid.args[0])
                continue
            if new:
                key = key_of(op.entity, new.values)
                after.pop(op.key, None)
                if key in after:
                    errors.add(AlreadyExists)
                after[key] = new
                wanted.append((op.entity, new))
        if sum(len(op.keys) for op in ops) > len({key for op in ops for key in op.keys}):
            # A value that an item holds only between two of its operations need not be free.
            passing = self._guards(wanted)
            others = self._guards((key[0], each) for key, each in state.items())
            if len(set(passing + others)) < len(passing + others):
                possible_errors.add(UniqueViolation)
            wanted = []
        # Two writes that want one value clash, even if one of them also fails for another cause.
        claimed = self._guards(wanted)
        for guards in (claimed, self._guards((key[0], each) for key, each in after.items())):
            if len(set(guards)) < len(guards):
                errors.add(UniqueViolation)
        # A write of the expired owner's key may free such a guard in the same step.
        if self.abandoned.intersection(claimed):
            possible_errors.add(UniqueViolation)
        return Outcome(errors, possible_errors, after)

    def _guards(self, records):
        return [
            (self.model.homes[record.values["project"]], *pair)
            for entity, record in records
            for pair in guard_keys(entity, record.values).values()
        ]


def _next_calls(calls):
    """Any one; or a batch's entries together, as they may share a transaction and swap values."""
    batches = defaultdict(list)
    for call in calls:
        yield [call]
        if call.batch is not None and (call.error is None or call.is_in_doubt):
            batches[call.batch, call.is_in_doubt].append(call)
    yield from (entries for entries in batches.values() if len(entries) > 1)


class Invalid(Exception):
    """Holds the error that the write should raise."""


def _unmet(op, old):
    """The errors for what the write asks of the stored item."""
    errors = set()
    if op.kind == "create" and old:
        errors.add(AlreadyExists)
    if op.kind in NEED_AN_ITEM and not old:
        errors.add(NotFound)
    if op.kind == "delete model":
        checks_version = old is not None
    else:
        checks_version = op.kind in ("put", "save", "move") or op.condition is not None
    if "version" in op.entity.roles and checks_version:
        stored = old.values["version"] if old else 0
        errors |= set() if op.values["version"] == stored else {VersionConflict}
    if op.condition:
        name, comparison, value = op.condition
        seen = old.values if old else _defaults(op) if op.kind == "upsert" else {}
        # An absent value fails every comparison except !=.
        holds = COMPARISONS[comparison](seen[name], value) if name in seen else comparison == "!="
        errors |= set() if holds else {ConditionFailed}
    return errors


def _defaults(op):
    """What an upsert of an absent item starts from."""
    values = {name: f.default for name, f in op.entity.fields.items() if f.default is not REQUIRED}
    for path in op.entity.key_fields:
        values = _changed(op.entity, values, "merge", path, value_at(op.values, path))
    return values


def _written(op, old):
    """The record that a write leaves. Raises Invalid."""
    entity = op.entity
    if old and (op.kind == "require" or (op.kind == "upsert" and not op.changes)):
        return old
    values = dict(op.values if op.kind in WHOLE else old.values if old else _defaults(op))
    for change in op.changes:
        values = _changed(entity, values, *change)
    for name, field in entity.fields.items():
        if name not in values:
            raise Invalid(InvalidItem)
        if field.amounts and field.type is int:
            is_low = field.low is not None and values[name] < field.low
            if is_low or (field.high is not None and values[name] > field.high):
                raise Invalid(OutOfBounds if old else InvalidItem)

    if "version" in entity.roles:
        is_new = not old or key_of(entity, values) != op.key
        values["version"] = NewVersion() if is_new else _next(old.values["version"])
    if "updated" in entity.roles:
        values["touched"] = op.now
        if op.kind == "put":
            values["made"] = values["made"] or op.now
        else:
            values["made"] = old.values["made"] if old else op.now
    if not old or op.kind in ("create", "put"):
        return Record(values)
    unindexed = {name for name in old.unindexed if _is_steady(entity, name, old, values)}
    return Record(values, old.undeclared, frozenset(unindexed))


def _next(version):
    return NewVersion(version.writes_since + 1) if isinstance(version, NewVersion) else version + 1


def _is_steady(entity, index, old, values):
    """Neither a new primary key nor a new `updated` puts an item back in an index."""
    key = entity.indexes[index]
    paths = {*key.fields, *key.when} - {*entity.key_fields, entity.roles.get("updated")}
    before, after = (each | entity.computed_from(each) for each in (old.values, values))
    return all(value_at(before, path) == value_at(after, path) for path in paths)


def _changed(entity, values, action, path, value):
    """ "merge" is what a request model does to one member of a nested value."""
    name, _, member = path.partition(".")
    if member:
        if action == "set" and values[name] is None:
            raise Invalid(InvalidItem)
        value = (values.get(name) or dict(Address())) | {member: value}
    elif action == "remove":
        value = entity.fields[name].default
    elif action == "discard":
        value = values[name] - value
    elif action in ("add", "append"):
        value = values[name] | value if isinstance(value, set) else values[name] + value
    return values | {name: value}

"""Writes of a whole model: create, put and save."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from singletable.codec.records import RecordField
from singletable.codec.wire import Item, Unstorable, Wire
from singletable.runtime.context import Context
from singletable.runtime.expressions.terms import Clause, Condition, Value
from singletable.runtime.items import EntityItems
from singletable.runtime.keys import primary_key
from singletable.runtime.routing import routed
from singletable.runtime.writes.actions import Action, Requirement
from singletable.runtime.writes.commit import commit_one
from singletable.runtime.writes.guards import guards_need_reading, guards_of
from singletable.runtime.writes.requirements import Requirements, enforce, unchanged
from singletable.runtime.writes.unconditional import Unconditional, entry_of
from singletable.runtime.writes.write import Prepared, Write
from singletable.transport.steps import Steps


def version_of(items: EntityItems, model: BaseModel) -> int | None:
    """None for an entity without versions."""
    items.check_type(model)
    name = items.entity.version
    version = (getattr(model, name, 0) or 0) if name else None
    if version is not None and type(version) is not int:
        items.encode(model)
    return version if version is None else int(version)


def stamped(
    items: EntityItems, model: BaseModel, operation: str, values: Mapping[str, Any] = {}
) -> BaseModel:
    """A copy with the timestamps that the operation sets, and these values, if there are any."""
    name = items.entity.created
    if not (name or items.entity.updated or values):
        return model
    items.check_type(model)
    is_new = operation == "create" or (
        operation == "put" and vars(model).get(name or "", 0) is None
    )
    values = {**values, **items.stamps(created=is_new)}
    return model.model_copy(update=values) if values else model


def is_conditional(items: EntityItems) -> bool:
    """Whether even a bare put or delete depends on what is stored."""
    return bool(items.entity.unique) or items.design.shares_keys(items.entity)


def needs_conditional_put(items: EntityItems) -> bool:
    return bool(items.entity.version) or is_conditional(items)


def plain_put(items: EntityItems, model: BaseModel, *, copied: bool) -> tuple[Any, Item]:
    """As `encode`, for a put that needs no condition."""
    return items.encode(stamped(items, model, "put"), copied=copied)


def put_one(
    context: Context, items: EntityItems, model: BaseModel, only_if: Condition[Any] | None
) -> Steps[Any]:
    """The commonest write has nothing for a commit to work out, and goes straight to its table."""
    if only_if is not None or items.entity.reference or needs_conditional_put(items):
        return (yield from commit_one(context, Put(items, model, only_if)))
    stored, item = plain_put(items, model, copied=True)

    def write() -> "Steps[Any]":
        target = yield from context.router.home(items.entity, vars(stored), writing=True)
        writer = Unconditional(context, items.label, items.decoder.encrypted, single=True)
        yield from writer.write_one([target], entry_of(item, item))
        return stored

    return (yield from routed(write))


class WholeWrite(Write):
    def __init__(
        self, items: EntityItems, model: BaseModel, only_if: Condition[Any] | None = None
    ) -> None:
        self.version = version_of(items, model)
        self.following: int | None = None
        self.starts = self.operation == "create" or (self.operation == "put" and not self.version)
        given = {}
        if self.version is not None:
            self.following = items.first_version() if self.starts else self.version + 1
            given[str(items.entity.version)] = self.following
        # A keyring may wait for KMS, which adding a write to an async transaction must not.
        at_once = not items.decoder.cipher.has_keyring
        model = stamped(items, model, self.operation, given)
        self.model, self.item = items.encode(model, sealed=at_once)
        # A copy, since the caller gets the model and may change it before a transaction is sent.
        values = dict(vars(self.model))
        super().__init__(items, values, primary_key(items.design, self.item), only_if)
        self.guards = guards_of(items, values, self.key) if items.entity.unique else []

    def _amend(self, name: str, value: Any) -> None:
        """Gives a field the value that the stored item calls for."""
        items, values = self.items, {**self.key_values, name: value}
        amended, self.item = items.encode(self.model.model_copy(update=values), sealed=False)
        self.key_values, self.guards = vars(amended), guards_of(items, vars(amended), self.key)
        # A transaction has given its caller this model already.
        vars(self.model)[name] = self.key_values[name]

    def _sealed(self) -> Item:
        return self.items.finished(self.item, {}) if self.items.decoder.encrypted else self.item

    def _restamp(self, stored: Item | None) -> None:
        """The time of this attempt, or it could be before that of the write that it follows."""
        for name, now in self.items.stamps().items() if stored else ():
            self._amend(name, now)

    def _keep_version_rising(self, needs: Requirements, stored: Item | None) -> list[Requirement]:
        items, name = self.items, self.items.entity.version
        if not (name and self.following and self.starts):
            return []
        if stored and (last := items.version_in(stored)) >= self.following:
            self.following = items.first_version(last)
            self._amend(name, self.following)
        return needs.below(self.following)


class Create(WholeWrite):
    operation = "create"

    def prepare(self, stored: Item | None, now: float) -> Prepared:
        needs = Requirements(self.items, self.key, now)
        requirements = needs.absent()
        if stored is not None:
            enforce(requirements, stored)
        requirements += self._keep_version_rising(needs, stored)
        action = Action(self.key, requirements, self._sealed())
        return Prepared([action], self.model, (), self.guards)


class Put(WholeWrite):
    operation = "put"

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        return guards_need_reading(items)

    def prepare(self, stored: Item | None, now: float) -> Prepared:
        needs = Requirements(self.items, self.key, now)
        requirements = needs.not_another_entity() + needs.version(self.version)
        requirements += needs.only_if(self.only_if, stored)
        if stored is not None:
            enforce(requirements, stored)
        requirements += self._keep_version_rising(needs, stored)
        self._restamp(stored)
        before = [] if stored is None else self.guards_held(stored)
        action = Action(self.key, requirements + self.guards_unchanged(stored), self._sealed())
        return Prepared([action], self.model, before, self.guards)


class Save(WholeWrite):
    """An update of every declared attribute, so that undeclared ones stay."""

    operation = "save"

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        return _save_reads(items, items.nested)

    def __init__(
        self, items: EntityItems, model: BaseModel, only_if: Condition[Any] | None = None
    ) -> None:
        super().__init__(items, model, only_if)
        # Only a read shows what is undeclared inside a value.
        self.nested = [f for f in items.nested if _has_members(f, self.item.get(f.attribute))]
        self.reads_first = _save_reads(items, self.nested)

    def prepare(self, stored: Item | None, now: float) -> Prepared:
        items, needs = self.items, Requirements(self.items, self.key, now)
        requirements = needs.present() + needs.version(self.version)
        requirements += needs.only_if(self.only_if, stored)
        if stored is not None:
            enforce(requirements, stored)
        requirements += self._keep_created(stored)
        self._restamp(stored)
        item = self._sealed() if stored is None else self._beside(stored)
        if stored is not None:
            kept = [field.attribute for field in self.nested]
            if items.design.shared:
                kept += items.keys.derived
            requirements += unchanged(stored, kept)
        clauses = [
            Clause("SET", (name,), Value(wire))
            for name, wire in item.items()
            if name not in self.key
        ]
        clauses += [Clause("REMOVE", (name,)) for name in items.managed if name not in item]
        action = Action(self.key, requirements + self.guards_unchanged(stored), clauses=clauses)
        prepared = Prepared([action], self.model, self.guards_held(stored), self.guards)
        # Attributes that a save keeps are part of a model with extras, as it is stored.
        return prepared._replace(returns="ALL_NEW") if items.codec.record.has_extras else prepared

    def _keep_created(self, stored: Item | None) -> list[Requirement]:
        """The stored time stays. A model that was read has it, so that is assumed at first."""
        items, name = self.items, self.items.entity.created
        if name is None or name in items.keys.fields:
            return []
        attributes = items.entity.attributes_of([name])
        is_held = stored and name in items.decoder.values(stored)
        if is_held and (time := items.decoder.valid_values(stored or {}, [name]).get(name)):
            self._amend(name, time)
        return unchanged(self.item if stored is None else stored, attributes)

    def _beside(self, stored: Item) -> Item:
        """The declared attributes, with what else the stored ones hold."""
        items, item, opened = self.items, dict(self.item), stored
        for field in (each for each in self.nested if each.attribute in stored):
            new = item[field.attribute]
            if field.shape.present.is_encrypted:
                # A save is how one that does not decrypt is mended.
                with suppress(Unstorable):
                    opened = items.decoder.cipher.opened(opened, [field.attribute])
            old = opened[field.attribute]
            item[field.attribute] = field.shape.keep_undeclared(old, new, edited=False)
        undeclared = {name: wire for name, wire in stored.items() if name not in items.managed}
        whole = items.finished(undeclared | item, opened)
        return {name: wire for name, wire in whole.items() if name in item or name in items.managed}


def _save_reads(items: EntityItems, nested: list[RecordField]) -> bool:
    return guards_need_reading(items) or bool(nested) or items.design.shared


def _has_members(field: RecordField, wire: Wire | None) -> bool:
    return wire is not None and (
        "M" in wire or bool(wire.get("L")) or field.shape.present.is_packed
    )

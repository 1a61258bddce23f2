"""Writes of a whole model: create, put and save."""

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from singletable.codec.records import RecordField
from singletable.codec.wire import Item, Unstorable, Wire
from singletable.runtime.actions import Action, Requirement, clauses_for, enforce, unchanged
from singletable.runtime.expressions.terms import Condition
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.plan import Prepared, WritePlan
from singletable.runtime.writes.requirements import Requirements
from singletable.runtime.writes.write import Write


def version_of(items: EntityItems, model: BaseModel) -> int | None:
    """The version that a caller's model has; None for an entity without versions."""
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
    return bool(items.derived) or items.design.shares_keys(items.entity)


class Stamped(NamedTuple):
    """A caller's model with the version and timestamps that a write gives it."""

    model: BaseModel
    version: int | None  # the one that the caller has
    item: Item | None = None  # if the model has been encoded, and is as a read would give it


class WholeWrite(Write):
    """A write that stores a caller's model. `model` is that as it will be stored."""

    item: Item

    @classmethod
    def stamp(cls, items: EntityItems, model: BaseModel) -> Stamped:
        versions = items.versions
        if versions is None:
            return Stamped(stamped(items, model, cls.operation), None)
        version = version_of(items, model)
        given = versions.first() if cls._is_new(version) else versions.after(version)
        return Stamped(stamped(items, model, cls.operation, {versions.field: given}), version)

    def __init__(
        self, items: EntityItems, model: BaseModel | Stamped, only_if: Condition[Any] | None = None
    ) -> None:
        model, self.version, item = (
            model if isinstance(model, Stamped) else self.stamp(items, model)
        )
        # A keyring may wait for KMS, which adding a write to an async transaction must not.
        at_once = not (items.decoder.cipher.has_keyring or items.fills)
        encoded: tuple[Any, Item] = (model, item) if item else items.encode(model, sealed=at_once)
        self.model, self.item = encoded
        # A copy, since the caller gets the model and may change it before a transaction is sent.
        values = dict(vars(self.model))
        super().__init__(items, values, items.design.key_of(self.item), only_if)
        self.state = items.derived.state(self.key, values)
        self._given_version: int = vars(model)[items.versions.field] if items.versions else 0

    @property
    def _derived_actions(self) -> int:
        return max(super()._derived_actions, len(self.state.derived))

    def hand_over(self) -> Any:
        """The model, for a caller who may change it in place before this write is sent."""
        entity = self.items.entity
        if entity.kept_fields or entity.relation_attributes:
            self.key_values = deepcopy(self.key_values)  # from which it may be encoded again
        return self.model

    def prepare(self, plan: WritePlan) -> Prepared:
        versions = self.items.versions
        if versions is None:
            return super().prepare(plan)
        place = self.items.design.identity(self.key)
        if raised := plan.renumbered.get((place, self.version or 0)):
            self._amend(versions.field, versions.after(raised))
        prepared = super().prepare(plan)
        if (version := versions.of(self.item)) != self._given_version:
            plan.renumbered[place, self._given_version] = version
        return prepared

    @classmethod
    def _is_new(cls, version: int | None) -> bool:
        return cls.operation == "create" or (cls.operation == "put" and not version)

    def _amend(self, name: str, value: Any) -> None:
        """Gives a field the value that the stored item calls for."""
        items, values = self.items, {**self.key_values, name: value}
        amended, self.item = items.encode(self.model.model_copy(update=values), sealed=False)
        self.key_values, self.state = vars(amended), items.derived.state(self.key, vars(amended))
        # A transaction has given its caller this model already.
        vars(self.model)[name] = self.key_values[name]

    def _sealed(self, stored: Item | None = None) -> Item:
        """The item as it is sent. Of a `stored` one, it keeps only what a fill keeps up."""
        return self.item if self._is_as_encoded else self.items.sealed(self.item, stored or {})

    @property
    def _is_as_encoded(self) -> bool:
        return not (self.items.fills or self.items.decoder.encrypted)

    def _restamp(self, stored: Item | None) -> None:
        """The time of this attempt, or it could be before that of the write that it follows."""
        for name, now in self.items.stamps().items() if stored else ():
            self._amend(name, now)

    def _keep_version_rising(self, needs: Requirements, stored: Item | None) -> list[Requirement]:
        """A new item may replace an expired one, whose version may be higher."""
        versions = self.items.versions
        if not (versions and self._is_new(self.version)):
            return []
        if stored and versions.of(stored) >= versions.of(self.item):
            self._amend(versions.field, versions.first(versions.of(stored)))
        return needs.below(versions.of(self.item))


class Create(WholeWrite):
    """Stores an item at a key that is free."""

    operation = "create"

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        requirements = needs.absent()
        if stored is not None:
            enforce(requirements, stored)
        requirements += self._keep_version_rising(needs, stored)
        action = Action(self.key, requirements, self._sealed())
        return Prepared([action], self.model, self._derived({}, self.state))


class Put(WholeWrite):
    """Stores an item in place of whatever its key holds."""

    operation = "put"

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        fills = items.entity.fills
        return items.derived.needs_stored or bool(fills and any(fill.back for fill in fills))

    @classmethod
    def is_plain(cls, items: EntityItems) -> bool:
        """Whether the item is all that a put of this entity sends, unless its caller adds more."""
        # A reference entity's items go to every table, and so take no read.
        must_read = items.fills and cls.must_read(items) and not items.entity.reference
        return not (items.versions or is_conditional(items) or must_read)

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        requirements = needs.not_another_entity() + needs.version(self.version)
        requirements += needs.only_if(self.only_if, stored)
        if stored is not None:
            enforce(requirements, stored)
            self._restamp(stored)
            requirements += self._inputs_unchanged(stored)
        requirements += self._keep_version_rising(needs, stored)
        action = Action(self.key, requirements, self._sealed(stored))
        return Prepared([action], self.model, self._derived(stored or {}, self.state))


class Save(WholeWrite):
    """Updates every declared attribute of an item, so that undeclared ones stay."""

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

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        items = self.items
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
            requirements += unchanged(stored, kept) + self._inputs_unchanged(stored)
        written = [name for name in (*item, *items.managed) if name not in self.key]
        clauses = clauses_for({name: item.get(name) for name in written})
        action = Action(self.key, requirements, clauses=clauses)
        # Attributes that a save keeps are part of a model with extras, as it is stored.
        returns: Literal["ALL_NEW"] | None = "ALL_NEW" if items.codec.record.has_extras else None
        if stored is not None:
            undeclared = {name: wire for name, wire in stored.items() if name not in items.managed}
            action = action._replace(updated=undeclared | item)
        return Prepared([action], self.model, self._derived(stored, self.state), returns)

    def _keep_created(self, stored: Item | None) -> list[Requirement]:
        """The stored time stays. A model that was read has it, so that is assumed at first."""
        items, name = self.items, self.items.entity.created
        if name is None or name in items.keys.fields:
            return []
        attributes = items.entity.attributes_of([name])
        read = items.decoder.filled(stored, attributes) if stored else {}
        is_held = name in items.decoder.values(read)
        if is_held and (time := items.decoder.valid_values(read, [name]).get(name)):
            self._amend(name, time)
        attributes |= items.entity.fill_inputs(attributes)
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
    return bool(Put.must_read(items) or nested or items.design.shared or items.fills)


def _has_members(field: RecordField, wire: Wire | None) -> bool:
    return wire is not None and (
        "M" in wire or bool(wire.get("L")) or field.shape.present.is_packed
    )

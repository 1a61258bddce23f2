"""An update that creates its item, if that is absent, from the key and the defaults.

Where it can, one request serves both cases: each default is set only if its attribute is missing.
Otherwise the update is tried, and its refusal shows that the item has to be created.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from singletable.codec.wire import Item, Unstorable, Wire, same_items
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest, InvalidStoredItem
from singletable.runtime.actions import Action, Requirement, enforce
from singletable.runtime.expressions.fields import bind
from singletable.runtime.expressions.syntax import Expressions, is_sendable
from singletable.runtime.expressions.terms import (
    Clause,
    Computed,
    Condition,
    Ref,
    Value,
    all_of,
    exists,
    holds,
    missing,
)
from singletable.runtime.writes.edits import bind_changes, created
from singletable.runtime.writes.plan import Prepared
from singletable.runtime.writes.requirements import Requirements
from singletable.runtime.writes.update import Update


class Upsert(Update):
    """Updates an item, which starts from its key and the defaults if it is absent."""

    operation = "upsert"
    needs_a_change = False

    def _bound(self, only_if: Condition[Any]) -> Condition[Any]:
        """An absent item has its defaults here, so `calls < 100` lets the first call through."""
        return bind(only_if, [self.items.entity])

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        asked, there = self._asked(needs, stored), needs.is_there()
        if stored is None:
            assert self.direct is not None
            clauses, assumptions = self.direct
            fitting = all_of(there, *assumptions, *(self.complete or ()))
            action = self._either_way(clauses, fitting, asked) or Action(
                self.key, [Requirement(fitting), *asked], clauses=self._sendable(clauses)
            )
            return Prepared([action], returns="ALL_NEW")
        if holds(there, stored):
            enforce(asked, stored)
            return self._from_stored(stored, [Requirement(there), *asked])
        return self._creation(needs, stored, asked)

    def _creation(self, needs: Requirements, stored: Item, asked: list[Requirement]) -> Prepared:
        (absent,) = needs.absent()
        enforce([absent, *asked], stored)
        versions = self.items.versions
        version = versions.first(versions.of(stored)) if versions else None
        model, item = self._fresh(version)
        requirements = [Requirement(absent.condition), *needs.below(version), *asked]
        derived = self._derived({}, self.items.derived.state(self.key, vars(model)))
        return Prepared([Action(self.key, requirements, item)], model, derived)

    def _fresh(self, version: int | None) -> tuple[Any, Item]:
        """The item that it creates. Raises InvalidItem or InvalidKey."""
        items = self.items
        stamps = {name: at for name, at in self.stamps.items() if name not in items.keys.fields}
        edits = [edit for edit in self.edits if edit.field not in stamps]
        edits += bind_changes(items, (), stamps)
        try:
            model, item = created(items, self._start, edits, version)
        except InvalidStoredItem as error:
            raise error.as_kind(InvalidItem) from None
        if not same_items(items.design.key_of(item), self.key):
            raise InvalidItem(f"a validator would give the {items.label} another primary key")
        return model, item

    @cached_property
    def _start(self) -> Item:
        """The key, and the attributes of its fields."""
        start = dict(self.key)
        for name, value in self.key_values.items():
            found = self.items.codec.locate(self.items.codec.fields[name].path)
            assert found is not None
            (*outer, last), holder = found[0], start
            for part in outer:
                holder = holder.setdefault(str(part), {"M": {}})["M"]
            try:
                holder[str(last)] = found[1].encode(value)
            except Unstorable as fault:
                raise self.items.refusal(fault.under(name)) from None
        return start

    def _either_way(
        self, changes: Sequence[Clause], fitting: Condition[Any], asked: list[Requirement]
    ) -> Action | None:
        """One action for an item that is absent, and for one that is `fitting`."""
        items = self.items
        if any(field.is_derived for field in items.codec.fields.values()):
            return None  # such a default differs from one item to the next
        if items.entity.relation_attributes:
            return None  # a new item is counted, or starts its counts
        version = items.versions.first() if items.versions else None
        # What cannot be created may still be there to update.
        with suppress(InvalidItem, InvalidKey, InvalidRequest):
            model, fresh = self._fresh(version)
            clauses = [self._from_default(clause, version) for clause in changes]
            if None in clauses or self._derived({}, items.derived.state(self.key, vars(model))):
                return None
            taken = {*self.key, *(clause.path[0] for clause in changes)}
            others = [name for name in fresh if name not in taken]
            sendable = self._sendable([clause for clause in clauses if clause])
            sendable += [Clause("SET", (name,), _or_else(name, fresh[name])) for name in others]
            held = [exists(name) for name in others if name in self._telling]
            condition = missing(items.design.partition_name) | all_of(fitting, *held)
            Expressions().update(sendable)
            if sendable and is_sendable(condition, *(each.condition for each in asked)):
                return Action(self.key, [Requirement(condition), *asked], clauses=sendable)
        return None

    @cached_property
    def _telling(self) -> set[str]:
        """The attributes that a stored item may lack for a reason, and must not be given."""
        items, entity = self.items, self.items.entity
        exact = items.keys.exact_fields
        names = {a for a, field in items.decoder.keyed.items() if field not in exact}
        for key in items.keys.secondary:
            if items.design.shared or not key.inputs <= exact:
                names |= key.templates.keys()
        names |= entity.attributes_of([entity.created] if entity.created else [])
        return names | ({items.ttl_attribute} if items.ttl_attribute else set())

    def _from_default(self, clause: Clause, version: int | None) -> Clause | None:
        """The clause, made to work on an absent item too. None if it cannot be."""
        verb, (name, *inner), operand = clause
        if inner:
            return None
        if version and self.items.versions and name == self.items.versions.attribute:
            start: Wire | None = {"N": str(version - 1)}
        else:
            field = next((e.place.field for e in self.edits if e.place.stored == clause.path), None)
            start = field.encode(field.default()) if field and field.default else None
        if verb in ("ADD", "DELETE"):
            return None if start and start != {"L": []} else clause
        if not isinstance(operand, Computed) or operand.function == "if_not_exists":
            return clause
        empty: Wire = {"L": []} if operand.function == "list_append" else {"N": "0"}
        own = _or_else(str(name), empty if start is None or "NULL" in start else start)
        left, right = (each if isinstance(each, Value) else own for each in operand[1:])
        return Clause(verb, clause.path, Computed(operand.function, left, right))


def _or_else(name: str, wire: Wire) -> Computed:
    return Computed("if_not_exists", Ref((name,)), Value(wire))

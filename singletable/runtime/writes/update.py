"""Changing some fields of an item, and every key that depends on them.

Where it can, DynamoDB applies an edit to an item that was not read, on the assumptions under which
that leaves it valid. If one is wrong, DynamoDB returns the item, and the update starts from it.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

from singletable.codec.wire import Item, Unstorable, same_items
from singletable.compiler.design import KeyDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest
from singletable.runtime.actions import Action, Requirement, clauses_for, differences, enforce
from singletable.runtime.expressions.terms import (
    Change,
    Clause,
    Condition,
    Value,
    exists,
    has_tag,
    holds,
    missing,
)
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.direct import (
    Direct,
    completeness,
    direct,
    direct_together,
    keyed_fields,
)
from singletable.runtime.writes.edits import (
    UNKNOWN,
    Edit,
    bind_changes,
    rewrite,
    source_attributes,
)
from singletable.runtime.writes.plan import Prepared
from singletable.runtime.writes.requirements import Requirements, as_read
from singletable.runtime.writes.write import KeyedWrite


class _Changes(NamedTuple):
    """An update that was made from the stored item, with the attributes that it `used`."""

    clauses: list[Clause]
    assumptions: list[Condition[Any]]
    used: set[str]


class Update(KeyedWrite):
    """Applies a caller's changes to an item that exists."""

    operation = "update"
    needs_a_change = True

    def __init__(
        self,
        items: EntityItems,
        changes: Sequence[Change[Any]],
        key: Mapping[str, Any],
        only_if: Condition[Any] | None = None,
        if_version: int | None = None,
        *,
        gives_model: bool = True,
    ) -> None:
        self.gives_model = gives_model
        if stray := [n for n in key if n in items.codec.fields and n not in items.keys.fields]:
            raise InvalidKey(
                f"{self.operation} takes the key's fields as keywords, and {stray[0]} is not one "
                f'of them; to change it, pass attr("{stray[0]}").set(...)'
            )
        super().__init__(items, key, only_if, if_version)
        if self.needs_a_change and not changes:
            raise InvalidRequest(f"an update of {items.label} needs at least one change")
        self.changes = changes
        try:
            self._bind()
        except Unstorable as fault:
            raise items.about(items.refusal(fault), self.key_values) from None
        except InvalidItem as error:
            raise items.about(error, self.key_values) from None

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        # Any write of a parent finishes giving its children their copies.
        return bool(items.fills) or any(each.copies for each in items.entity.children)

    def _stamp(self) -> dict[str, Any]:
        """Takes the time anew, and gives the timestamp that an update sets."""
        self.stamps = self.items.stamps(created=True)
        return {name: at for name, at in self.stamps.items() if name == self.items.entity.updated}

    def _bind(self) -> None:
        """Works out the edits, and whether DynamoDB can apply them without a read."""
        items = self.items
        self.edits = bind_changes(items, self.changes, self._stamp())
        self.touched = {edit.field for edit in self.edits}
        if in_key := [name for name in items.keys.fields if name in self.touched]:
            raise InvalidKey(
                f"{self.operation} cannot change {items.label}.{listed(in_key)}, which is in the "
                "primary key; use move()"
            )
        self.affected, self.complete = self._reach()
        self._check_operands()
        # Without a keyring, a read shows in time that the result could not be given.
        is_blind = items.decoder.encrypted and not items.decoder.cipher.has_keyring
        must_read = self.complete is None or not self.changes or bool(is_blind and self.gives_model)
        must_read |= self.must_read(items)
        self.direct = None if must_read else self._direct()
        self.reads_first = self.direct is None

    def with_values(
        self,
        key: tuple[Mapping[str, Any], Item],
        changes: Sequence[Change[Any]],
        edits: list[Edit],
        if_version: int | None,
    ) -> "Update":
        """Another that needs no read, with the same outline. Its values are validated already."""
        other = copy(self)
        other.places, (other.key_values, other.key) = [key], key
        other.changes, other.edits, other.if_version = changes, edits, if_version
        other.direct = other._direct()
        return other

    def _reach(self) -> tuple[list[KeyDesign], list[Condition[Any]] | None]:
        """The keys that it can alter, and the tests of `completeness`. No value bears on them."""
        items, edits = self.items, self.edits
        outline = "reach", *[(edit.path, edit.value is UNKNOWN) for edit in edits]
        if self.only_if is not None or (found := items.memo.get(outline)) is None:
            found = items.keys.affected_by(self.touched), completeness(items, edits, self.only_if)
            if self.only_if is None:
                items.memo[outline] = found
        return found

    @property
    def reads_parents(self) -> bool:
        return any(not self.touched.isdisjoint(each.inputs) for each in self.items.entity.parents)

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        requirements = needs.present() + self._asked(needs, stored)
        if stored is not None:
            enforce(requirements, stored)
            return self._from_stored(stored, requirements)
        assert self.direct is not None
        clauses, assumptions = self.direct
        requirements += map(Requirement, (*assumptions, *(self.complete or ())))
        action = Action(self.key, requirements, clauses=self._sendable(clauses))
        return Prepared([action], returns="ALL_NEW")

    def _asked(self, needs: Requirements, stored: Item | None) -> list[Requirement]:
        return needs.version(self.if_version) + needs.only_if(self.only_if, stored)

    def _sendable(self, clauses: list[Clause]) -> list[Clause]:
        """Without those for `key_only` fields, which their keys carry, and with values sealed."""
        items, sendable = self.items, []
        for verb, path, operand in clauses:
            name = str(path[0])
            if name in items.decoder.encrypted and isinstance(operand, Value):
                operand = Value(items.decoder.cipher.sealed(self.key | {name: operand.value})[name])
            if name not in items.key_only:
                sendable.append(Clause(verb, path, operand))
        return sendable

    def _check_operands(self) -> None:
        """What is too large or too deep by itself is refused before any request."""
        least: Item = dict(self.key)
        for position, edit in enumerate(self.edits):
            if isinstance(edit.operand, Value) and edit.action != "compute":
                wire = edit.operand.value
                for _ in edit.path[1:]:
                    wire = {"L": [wire]}
                name = str(edit.place.stored[0])
                least[f"{name}[{position}]" if name in least else name] = wire
        self.items.check_limits(least)

    def _direct(self) -> Direct | None:
        items = self.items
        known = {name: self.key_values[name] for name in items.keys.exact_fields}
        known |= {edit.field: edit.value for edit in self.edits if edit.is_literal}
        found = direct_together(items, self.edits, lambda key: key.includes(known) is False)
        if found is None:
            return None
        clauses, assumptions = found
        derived = items.keys.rewritten(self.affected, known)
        written = {str(c.path[0]): {"NULL": True} for c in clauses if c.verb == "SET"}
        try:
            items.without_key_only(written | {n: wire for n, wire in derived.items() if wire})
        except Unstorable:
            return None
        if items.entity.ttl in self.touched and items.ttl_attribute in items.hidden:
            derived[str(items.ttl_attribute)] = items.expiry(known)
        clauses += clauses_for(derived)
        if items.design.shared:
            # Whether an item joins an index that it is not in depends on what is stored.
            assumptions += [exists(name) for name, wire in derived.items() if wire]
        if versions := items.versions:
            assumptions.append(has_tag((versions.attribute,), "N") | missing(versions.attribute))
            clauses.append(versions.increment())
        return clauses, assumptions + self._key_fields_stored()

    def _key_fields_stored(self) -> list[Condition[Any]]:
        """An item may hold a field only inside an index key, and would lose it with that key."""
        fields, exact = self.items.codec.fields, self.items.keys.exact_fields
        return [
            ~missing(fields[name].attribute) | missing(attribute)
            for key in self.affected
            for attribute, template in key.templates.items()
            for name in template.lossless_fields
            if name not in self.touched and name not in exact
        ]

    def _from_stored(self, stored: Item, requirements: list[Requirement]) -> Prepared:
        items = self.items
        if not self.changes:
            checks = [] if self.gives_model else [Action(self.key, requirements)]
            return Prepared(checks, items.decoder.decode(stored) if self.gives_model else None)
        if self.stamps:
            # The time of this attempt, or it could be before that of the write that it follows.
            self.edits[len(self.changes) :] = bind_changes(items, (), self._stamp())
        model, item = rewrite(items, stored, self.edits)
        if not same_items(items.design.key_of(item), self.key):
            raise InvalidItem(
                f"this update would give the {items.label} another primary key; use move()"
            )
        derived = self._derived(stored, items.derived.state(self.key, vars(model)))
        is_contained = all(edit.rules.self_contained for edit in self.edits)
        # Validators may read any field, and a transaction does not return the new item.
        is_transaction = derived or any(
            self.touched & each.inputs for each in items.entity.parents if each.enforced
        )
        if not is_contained or (is_transaction and self.gives_model) or self._stores_a_fill(stored):
            clauses, assumptions, used = self._wholly(stored, model, item)
        else:
            clauses, assumptions, used = self._narrowly(stored, model, item)
            if derived or not self.touched.isdisjoint(items.derived.inputs):
                used |= items.derived.attributes
        requirements += map(Requirement, assumptions)
        used |= source_attributes(self.edits) | (items.fills.attributes if items.fills else set())
        requirements = as_read(items.design, items, stored, used, requirements)
        action = Action(self.key, requirements, clauses=self._sendable(clauses), updated=item)
        return Prepared([action], model, derived, "ALL_NEW")

    def _stores_a_fill(self, stored: Item) -> bool:
        """Whether a fill's values, or its former attributes, must be written with the edits."""
        fills = self.items.fills
        if fills is None:
            return False
        if not fills.given.isdisjoint(self._attributes(self.touched)):
            return True
        return bool(fills.due(stored))

    def _wholly(self, stored: Item, model: Any, item: Item) -> _Changes:
        """Sets all that differs, and depends on every field that it does not replace."""
        items = self.items
        replaced = {edit.field for edit in self.edits if edit.is_literal} - items.derived.inputs
        written = [*sorted(self._attributes(replaced))]
        written += items.keys.rewritten(self.affected, vars(model))
        if items.entity.ttl in replaced:
            written.append(str(items.ttl_attribute))
        changed = differences(stored, dict.fromkeys(stored) | item)
        changed |= {name: item.get(name) for name in written}
        used = {*items.managed, *changed} - self._attributes(replaced)
        return _Changes(clauses_for(changed), [], used)

    def _narrowly(self, stored: Item, model: Any, item: Item) -> _Changes:
        """Leaves to DynamoDB what it can apply by itself, and sets only the rest.

        So adding to a counter stays atomic, and conflicts with no other writer that does the same.
        """
        items = self.items
        replaced = {edit.field for edit in self.edits if edit.is_literal}
        (clauses, assumptions), computed = self._left_to_dynamodb(stored, replaced)
        inputs = self._attributes({name for key in self.affected for name in key.inputs} - replaced)
        used = inputs | self._attributes(computed)
        # A field that only the old keys hold is stored before they go.
        written = self._attributes(computed) | (inputs - stored.keys())
        index_keys = items.keys.rewritten(self.affected, vars(model)).keys()
        if items.decoder.only_in_keys(stored, used | self._attributes(self.touched)):
            used |= items.keys.derived.keys()
        if items.design.shared:
            used |= index_keys
        if items.entity.ttl in self.touched and items.ttl_attribute in items.hidden:
            written.add(str(items.ttl_attribute))
        if (versions := items.versions) and "N" in stored.get(versions.attribute, {}):
            clauses.append(versions.increment())
        elif versions:
            written.add(versions.attribute)
            used.add(versions.attribute)
        clauses += clauses_for({name: item.get(name) for name in sorted(written | index_keys)})
        return _Changes(clauses, assumptions, used)

    def _left_to_dynamodb(self, stored: Item, replaced: set[str]) -> tuple[Direct, set[str]]:
        """The edits that it can apply to this item, and the fields that we must compute."""
        computed = (self.touched & keyed_fields(self.items)) - replaced
        edits = [(edit.field, direct(self.items, edit)) for edit in self.edits]
        for name, found in edits:
            if found is None or not all(holds(each, stored) for each in found[1]):
                computed.add(name)
        applied = [found for name, found in edits if found and name not in computed]
        clauses = [clause for found in applied for clause in found[0]]
        assumptions = [each for found in applied for each in found[1]]
        assumptions += [test for test in self.complete or () if holds(test, stored)]
        return (clauses, assumptions), computed

    def _attributes(self, names: Iterable[str]) -> set[str]:
        """An extra has no field, and is stored under its own name."""
        fields = self.items.codec.fields
        return {fields[name].attribute if name in fields else name for name in names}

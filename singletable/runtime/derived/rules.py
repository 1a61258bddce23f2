"""All the rules of an entity's derived writes, and the kinds that there are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from singletable import limits
from singletable.codec.wire import Item
from singletable.compiler.design import MemberDesign, ParentDesign, RelationDesign, UniqueDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidKey
from singletable.runtime.derived.base import Derivation, DerivedItem, DerivedWrite, ItemState
from singletable.runtime.derived.guards import UniqueRule
from singletable.runtime.derived.members import MemberItem, MemberRule
from singletable.runtime.derived.relations import ChildRule, ParentRule

if TYPE_CHECKING:
    from singletable.runtime.items import EntityItems

KINDS: dict[type, type[Derivation]] = {
    UniqueDesign: UniqueRule,
    MemberDesign: MemberRule,
    RelationDesign: ChildRule,
    ParentDesign: ParentRule,
}


class DerivedWrites:
    """All the rules of one entity. It is false if there are none."""

    def __init__(self, items: "EntityItems") -> None:
        self._items = items
        self.rules = [KINDS[type(rule)](items, rule) for rule in items.entity.derived]
        self.inputs = frozenset(name for rule in self.rules for name in rule.inputs)
        self.attributes = items.entity.attributes_of(self.inputs)
        self.needs_stored = any(rule.needs_stored for rule in self.rules)
        self.most_actions = sum(rule.most_actions for rule in self.rules)
        # A move deletes and puts the item, and may do two things for each of these.
        others = len(items.entity.unique) + sum(each.enforced for each in items.entity.parents)
        self._most_members = limits.TRANSACTION_ACTIONS // 2 - 1 - others

    def __bool__(self) -> bool:
        return bool(self.rules)

    def state(self, key: Item, values: Mapping[str, Any]) -> ItemState:
        """Of an item that has these values. Raises InvalidKey, InvalidItem."""
        derived = [each for rule in self.rules for each in rule.items_of(key, values)]
        if len(derived) > self._most_members:
            self._refuse_too_many([each for each in derived if isinstance(each, MemberItem)])
        return ItemState(key, values, derived)

    def _refuse_too_many(self, members: list[MemberItem]) -> None:
        if len(members) > self._most_members:
            names = [*dict.fromkeys(each.fields[0] for each in members)]
            raise InvalidItem(
                f"{self._items.label}.{listed(names)} would need {len(members)} member items, and "
                f"one transaction can move {self._most_members}",
                field=names[0],
                entity=self._items.label,
            )

    def stored_state(self, stored: Item) -> ItemState | None:
        """Of a stored item, valid or not. None for an absent one, or if there are no rules."""
        if not (stored and self.rules):
            return None
        key, values = self._items.design.key_of(stored), self.inputs_in(stored, self.inputs)
        derived: list[DerivedItem] = []
        for rule in self.rules:
            # Another program may store a value that can have no key; the item must stay writable.
            with suppress(InvalidKey):
                own = rule.items_of(key, values)
                # With more members, it is older than the rule, and has no member item.
                derived += own if len(own) <= max(self._most_members, 1) else ()
        return ItemState(key, values, derived)

    def held_by(self, stored: Item) -> list[DerivedItem]:
        """The derived items that a stored item should have."""
        state = self.stored_state(stored)
        return list(state.derived) if state else []

    def members_of(self, stored: Item) -> list[DerivedItem]:
        """Those of `held_by` that are member items."""
        held = self.held_by(stored) if self._items.entity.members else ()
        return [each for each in held if isinstance(each, MemberItem)]

    def between(self, before: ItemState | None, after: ItemState | None) -> list[DerivedWrite]:
        """The writes that follow as an item changes. None is no item, or one that was not read."""
        return [write for rule in self.rules for write in rule.between(before, after)]

    def inputs_in(self, stored: Item, names: frozenset[str]) -> dict[str, Any]:
        """These fields' values. One that today's validators would refuse is as it was given."""
        decoder, fields = self._items.decoder, self._items.codec.fields
        with suppress(InvalidItem):
            stored = decoder.filled(stored, self.attributes)
        decoded = decoder.values(stored, names & fields.keys())
        typed = {
            n: decoded[n] for n in names if n in decoded and fields[n].shape.accepts(decoded[n])
        }
        others = names - typed.keys()
        return decoder.valid_values(stored, others) | typed if others else typed

"""Member items: one for each member of a list or set, so that a pattern can find its owner."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from singletable.codec.records import value_in
from singletable.codec.wire import Item, Unstorable
from singletable.compiler.design import MEMBER_PREFIX, OWNER, Design, MemberDesign
from singletable.runtime.actions import Action
from singletable.runtime.derived.base import (
    Derivation,
    DerivedItem,
    DerivedOrigin,
    DerivedWrite,
    Outline,
    owner_of,
)

if TYPE_CHECKING:
    from singletable.runtime.items import EntityItems


class MemberRule(Derivation):
    """One `each(...)`: an item has a member item for each value in that field."""

    rule: MemberDesign
    needs_stored = True
    most_actions = 8  # a guess, for packing; a transaction that turns out too large is halved

    def __init__(self, items: "EntityItems", rule: MemberDesign) -> None:
        super().__init__(items, rule)
        self.name, self.inputs = rule.name, rule.key.inputs | {*filter(None, [items.entity.ttl])}

    @staticmethod
    def origin_of(design: Design, item: Item) -> DerivedOrigin | None:
        partition: str = item[design.partition_name].get("S", "")
        if not (partition.startswith(MEMBER_PREFIX) and (OWNER in item or design.has_members)):
            return None
        name = partition.removeprefix(MEMBER_PREFIX).partition("#")[0]
        return DerivedOrigin(name, owner_of(design, item), noun="member")

    def items_of(self, key: Item, values: Mapping[str, Any]) -> list[DerivedItem]:
        items, rule, found = self.items, self.rule, dict[object, DerivedItem]()
        known = dict.fromkeys(rule.key.inputs) | dict(values)
        required = (name for name in rule.key.fields if name not in rule.key.optional)
        if any(value_in(known, name) is None for name in required):
            return []  # the item is invalid, and must stay writable
        try:
            expiry = items.expiry(values)
        except Unstorable as fault:
            raise items.keys.refusal(fault) from None
        rest = {OWNER: {"M": key}} | ({str(items.ttl_attribute): expiry} if expiry else {})
        for member in known[rule.field] or ():
            if rule.key.includes(one := known | {rule.field: member}):
                own = {n: items.keys.render(n, t, one) for n, t in rule.key.templates.items()}
                made = MemberItem(rule.name, [rule.field], own, key, own | rest)
                found[items.design.identity(own)] = made
        return [*found.values()]

    def count(self, write: Outline) -> int:
        """For each member."""
        if write.moves or not self.rule.key.inputs.isdisjoint(write.changed):
            return 2
        return int(write.comes_or_goes or not self.inputs.isdisjoint(write.changed))


@dataclass
class MemberItem(DerivedItem):
    """Its key holds its owner's id, so no other item can want it."""

    noun = "member"

    @property
    def subject(self) -> str:
        return f"its member item for one of its {self.fields[0]}"

    def claim(self) -> DerivedWrite:
        return _MemberWrite(self.key, self.item)

    def release(self) -> DerivedWrite:
        return _MemberWrite(self.key, None)

    def take_over(self, stored: Item) -> DerivedWrite:
        return self.claim()


@dataclass
class _MemberWrite(DerivedWrite):
    """It needs no condition, since its owner's action has one on all that it is made from."""

    key: Item
    item: Item | None

    def then(self, later: "_MemberWrite") -> "_MemberWrite":
        return later

    def action(self, design: Design, stored: Item | None, now: float) -> Action:
        return Action(self.key, (), self.item, deletes=self.item is None)

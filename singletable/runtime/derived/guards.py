"""Guards: the items that reserve unique values for their owners."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from singletable.codec.records import RecordField, value_in
from singletable.codec.slot import digest
from singletable.codec.template import Template
from singletable.codec.wire import Item, Unstorable, Wire, key_text
from singletable.compiler.design import (
    GUARD_PREFIX,
    OWNER,
    Design,
    UniqueDesign,
    guard_parts,
    guard_prefix,
    meets,
)
from singletable.compiler.findings import listed
from singletable.errors import UniqueViolation
from singletable.runtime.actions import Action, Requirement, unchanged
from singletable.runtime.derived.base import (
    Derivation,
    DerivedItem,
    DerivedOrigin,
    DerivedWrite,
    Outline,
    owner_of,
)
from singletable.runtime.expiry import passed
from singletable.runtime.expressions.terms import Condition, any_of, compares, holds, missing

if TYPE_CHECKING:
    from singletable.runtime.items import EntityItems


class UniqueRule(Derivation):
    """One rule of `unique=`: an item has a guard while it has a value."""

    rule: UniqueDesign

    def __init__(self, items: "EntityItems", rule: UniqueDesign) -> None:
        super().__init__(items, rule)
        self.name, ttl = rule.name, items.entity.ttl
        self.inputs = rule.inputs | {ttl} if ttl else rule.inputs
        # Another library's guard names no owner, so only the item shows that it is this one's.
        self.needs_stored = bool(rule.key) or not self.inputs <= items.keys.exact_fields

    @staticmethod
    def origin_of(design: Design, item: Item) -> DerivedOrigin | None:
        name = _rule_name(design, item)
        if name is None:
            return None
        owner = owner_of(design, item)
        if owner and _rule_name(design, owner) is not None:
            owner = None
        return DerivedOrigin(name, owner, OWNER not in item and bool(design.keyed_rule(item)))

    def items_of(self, key: Item, values: Mapping[str, Any]) -> list[DerivedItem]:
        items = self.items
        try:
            expiry = items.expiry(values)
            expiring = {str(items.ttl_attribute): expiry} if expiry else {}
            guard = Guard.of(self.rule, key, values, expiring)
        except Unstorable as fault:
            raise items.keys.refusal(fault) from None
        if guard is None:
            return []
        self._checked(guard.key)
        return [guard]

    def key_for(self, values: Mapping[str, Any]) -> Item:
        """That of the guard of these values. Raises InvalidKey."""
        names = (name for name, _ in self.items.design.primary.attributes)
        try:
            return self._checked(_guard_key(self.rule, values, names))
        except Unstorable as fault:
            raise self.items.keys.refusal(fault) from None

    def _checked(self, key: Item) -> Item:
        for name, template in self.rule.key.items():
            self.items.keys.check_size(name, template, key[name]["S"])
        return key

    def count(self, write: Outline) -> int:
        when, keyed = self.rule.when, (n for each in self.rule.templates for n in each.inputs)
        # A field that leaves or takes its only wanted value frees or claims, and never does both.
        enters_or_leaves = any(len(when.get(name, ())) == 1 for name in write.changed)
        if not enters_or_leaves and any(name in write.changed for name in keyed):
            return 2
        is_rewritten = write.moves or not self.inputs.isdisjoint(write.changed)
        return int(is_rewritten or write.comes_or_goes or write.is_blind)


@dataclass
class Guard(DerivedItem):
    """The item that reserves one unique value."""

    has_own_key: bool = False  # so another library may write it too, without an owner

    @classmethod
    def of(
        cls, rule: UniqueDesign, owner: Item, values: Mapping[str, Any], expiry: Item
    ) -> "Guard | None":
        """None while a field of the value is None, or `when` is not met. Raises Unstorable.

        `expiry` holds the owner's TTL attribute, if it has one.
        """
        known = dict.fromkeys(rule.inputs) | dict(values)
        if not meets(rule.when, known) or any(value_in(known, n) is None for n in rule.fields):
            return None
        key = _guard_key(rule, known, owner)
        if rule.attributes is None:
            item = {**key, OWNER: {"M": owner}, **expiry}
        else:
            made = ((name, _attribute(source, known)) for name, source in rule.attributes.items())
            item = key | {name: wire for name, wire in made if wire}
        return cls(rule.name, rule.fields, key, owner, item, bool(rule.key))

    def claim(self) -> DerivedWrite:
        return GuardWrite(self, claims=True)

    def release(self) -> DerivedWrite:
        return GuardWrite(self, released_by=(self.owner,))

    def take_over(self, stored: Item) -> DerivedWrite:
        return GuardWrite(self, claims=True, replaces=stored)

    def violation(self, stored: Item | None = None) -> UniqueViolation:
        """The error of a write that wants this guard, which another item holds."""
        # The holder's key is someone else's data, and this message may reach an end user.
        subject = f"the {listed(self.fields)} of the item at {key_text(self.owner)}"
        message = f'{subject} is taken by another item (unique "{self.rule}")'
        return UniqueViolation(message, self.rule, self.fields)


@dataclass
class GuardWrite(DerivedWrite):
    """All that one commit does to one guard. A guard that changes hands takes one put."""

    guard: Guard
    claims: bool = False
    released_by: tuple[Item, ...] = ()
    replaces: Item | None = None
    lapses: bool = False  # its claimant gives it up again, though it had to be free for that time

    def __post_init__(self) -> None:
        self.key, self.can_fail = self.guard.key, self.claims

    def then(self, later: "GuardWrite") -> "GuardWrite":
        is_held = self.claims and not self.lapses
        is_same_owner = self.guard.owner == later.guard.owner
        if later.claims and is_held and not is_same_owner:
            raise later.guard.violation()
        if is_held and is_same_owner and not later.claims:
            return replace(self, lapses=True)
        last = self if self.claims and not later.claims else later
        return replace(last, released_by=self.released_by + later.released_by)

    def action(self, design: Design, stored: Item | None, now: float) -> Action | None:
        if self.replaces is not None:
            as_read = unchanged(self.replaces, filter(None, (OWNER, design.ttl_attribute)))
            return Action(self.key, as_read, self.guard.item)
        ours = self._free_or_ours(design)
        if self.claims:
            takeable = ours | passed(design, now) if design.ttl_attribute else ours
            item = None if self.lapses else self.guard.item
            requirement = Requirement(takeable, self.guard.violation)
            return Action(self.key, [requirement], item, deletes=self.lapses)
        # Only its owner frees a guard.
        is_anothers = stored is not None and not holds(ours, stored)
        return None if is_anothers else Action(self.key, [Requirement(ours)], deletes=True)

    def _free_or_ours(self, design: Design) -> Condition[Any]:
        owners = [self.guard.owner, *(o for o in self.released_by if o != self.guard.owner)]
        # One that names no owner can be taken only from an item that gives it up.
        is_unowned_ours = self.guard.has_own_key and self.released_by
        free = missing(OWNER if is_unowned_ours else design.partition_name)
        return any_of(free, *(compares((OWNER,), "=", {"M": owner}) for owner in owners))


def _rule_name(design: Design, item: Item) -> str | None:
    if design.keyed_guards and (rule := design.keyed_rule(item)):
        return rule.name
    partition: str = item[design.partition_name].get("S", "")
    return guard_parts(partition)[0] if partition.startswith(GUARD_PREFIX) else None


def _guard_key(rule: UniqueDesign, values: Mapping[str, Any], names: Iterable[str]) -> Item:
    """`names` are the table's key attributes. Raises Unstorable."""
    if rule.key:
        return {name: {"S": template.render(values)} for name, template in rule.key.items()}
    text = guard_prefix(rule.name) + digest(rule.template.render(values))
    return {name: {"S": text} for name in names}


def _attribute(source: Template | RecordField | Wire, values: Mapping[str, Any]) -> Wire | None:
    if isinstance(source, RecordField):
        return None if values[source.name] is None else source.encode(values[source.name])
    if not isinstance(source, Template):
        return source
    is_whole = all(value_in(values, name) is not None for name in source.needed_fields)
    return {"S": source.render(values)} if is_whole else None

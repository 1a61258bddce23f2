"""What a write asks of the stored item. An absent item is `{}`; an expired one counts as that."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from singletable import limits
from singletable.codec.wire import Item, key_text
from singletable.compiler.design import Design
from singletable.errors import (
    AlreadyExists,
    ConditionFailed,
    InvalidRequest,
    NotFound,
    SingleTableError,
    VersionConflict,
)
from singletable.runtime.actions import Requirement, enforce, unchanged
from singletable.runtime.classifying import classify
from singletable.runtime.expiry import passed, vacant
from singletable.runtime.expressions.syntax import is_sendable, surely_has_room
from singletable.runtime.expressions.terms import (
    Condition,
    attributes_in,
    compares,
    doubts_in,
    exists,
    holds,
    is_respelt,
    missing,
    operators_in,
)
from singletable.runtime.items import EntityItems

if TYPE_CHECKING:
    from singletable.runtime.writes.plan import WritePlan

MOST_DOUBT_OPERATORS = limits.EXPRESSION_OPERATORS // 5


def as_read(
    design: Design,
    items: EntityItems | None,
    stored: Item,
    attributes: Iterable[str],
    met: Sequence[Requirement] = (),
) -> list[Requirement]:
    """That these attributes of the item are unchanged, and that it still meets what it has `met`.

    A wide item needs more operators than DynamoDB allows, so less is asked of it: only what a write
    of its entity's `items` can change. Raises InvalidRequest if that is still too much.
    """
    if not stored:
        return [Requirement(missing(design.partition_name))]
    there = Requirement(exists(design.partition_name))
    names = set(attributes) - design.key_of(stored).keys()
    whole = [*(met or [there]), *unchanged(stored, names)]
    is_short = surely_has_room([each.condition for each in met or [there]], len(names))
    if items is None or is_short or are_sendable(whole):
        return whole
    fixed = {items.codec.fields[name].attribute for name in items.keys.exact_fields}
    holders = items.entity.attributes_of(items.key_only.values()) | items.entity.fill_attributes
    holders |= items.entity.relation_attributes
    following = (items.hidden - holders) | design.key_of(stored).keys()
    changeable = (names | attributes_in(*(r.condition for r in met))) - following - fixed
    narrow = unchanged(stored, changeable)
    # An attribute that is equal to something shows that the item is there.
    if changeable.isdisjoint(stored):
        narrow.append(there)
    if are_sendable(narrow):
        return narrow
    if items.versions:
        # Its children change these, and not its version.
        entity = items.entity
        unversioned = names & {*entity.relation_attributes, *entity.attributes_of(entity.totals)}
        return [there, *unchanged(stored, [items.versions.attribute, *unversioned])]
    raise InvalidRequest(
        f"this call needs {len(changeable)} attributes of the {items.label} to stay as they were "
        f"read, and no condition of DynamoDB's can hold so many; give it a version= field"
    )


def are_sendable(requirements: Sequence[Requirement]) -> bool:
    return is_sendable(*(each.condition for each in requirements))


class Requirements:
    """Makes the parts of one write's condition, each as a list that may be empty."""

    def __init__(self, items: EntityItems, key: Item, plan: "WritePlan") -> None:
        self._items = items
        self._key = key
        self.plan = plan
        self.now = plan.now
        self._partition = items.design.partition_name

    def absent(self) -> list[Requirement]:
        free = vacant(self._items.design, self._items.entity, self.now)
        return [Requirement(free, self._taken)]

    def present(self) -> list[Requirement]:
        return [Requirement(self.is_there(), self._not_found)]

    def is_there(self) -> Condition[Any]:
        there = exists(self._partition)
        if self._items.design.type_attribute:
            there &= self.of_this_entity()
        return self._if_live(there)

    def not_another_entity(self) -> list[Requirement]:
        if not self._items.design.shares_keys(self._items.entity):
            return []
        return [Requirement(self.of_this_entity() | self.absent()[0].condition, self._taken)]

    def of_this_entity(self) -> Condition[Any]:
        name = str(self._items.design.type_attribute)
        return compares((name,), "=", {"S": self._items.entity.name}) | missing(name)

    def version(self, expected: int | None) -> list[Requirement]:
        versions = self._items.versions
        if versions is None or expected is None:
            return []
        if self.plan.renumbered:
            place = self._items.design.identity(self._key)
            expected = self.plan.renumbered.get((place, expected), expected)

        def conflict(stored: Item) -> SingleTableError:
            live = not self._items.is_expired(stored, self.now)
            if not (stored and live):
                absent = f"{self._subject} does not exist, so it has version 0, not {expected}"
                return VersionConflict(f"{absent}; create() stores a new item")
            found = versions.of(stored)
            return VersionConflict(f"{self._subject} has version {found}, not {expected}")

        return [Requirement(self._if_live(versions.equals(expected)), conflict)]

    def only_if(self, condition: Condition[Any] | None, stored: Item | None) -> list[Requirement]:
        """We judge it where DynamoDB cannot: a field is in a key, has a fill, or is misspelt."""
        if condition is None:
            return []
        items, named = self._items, attributes_in(condition)
        requirement = Requirement(self._if_live(condition), self._unmet)
        sure = [~doubt for doubt in doubts_in(condition)]
        inputs = items.entity.fill_inputs(named) if items.fills else set()
        if is_ours := bool(inputs) or operators_in(*sure) > MOST_DOUBT_OPERATORS:
            sure = [missing(self._partition)]
        if stored is None:
            keyed = sorted(named & items.decoder.keyed.keys())
            sure += [exists(name) | missing(self._partition) for name in keyed]
            return [*map(Requirement, sure), requirement]
        # Also one that is None now: a key that gives it a value may come before the write.
        is_in_keys = not (named & items.decoder.keyed.keys()) <= stored.keys()
        if not (is_in_keys or is_respelt(condition, stored) or is_ours):
            # Not that the values are unchanged, which would make their writers conflict.
            return [*(Requirement(each) for each in sure if holds(each, stored)), requirement]
        is_readable = not inputs or holds(self.is_there(), stored)
        enforce([requirement], items.decoder.as_judged(stored, named) if is_readable else stored)
        judged = {*attributes_in(requirement.condition), *inputs, self._partition}
        return unchanged(stored, judged | (items.keys.derived.keys() if is_in_keys else set()))

    def below(self, version: int | None) -> list[Requirement]:
        """For a new item, which may replace one that has expired: a version never goes down."""
        versions = self._items.versions
        if not (version and versions and self._items.design.ttl_attribute):
            return []
        return [Requirement(versions.is_below(version))]

    def _if_live(self, condition: Condition[Any]) -> Condition[Any]:
        """The condition, answering for an expired item as it does for an absent one."""
        if self._items.ttl_attribute is None:
            return condition
        gone = passed(self._items.design, self.now)
        return condition | gone if holds(condition, {}) else condition & ~gone

    @property
    def _subject(self) -> str:
        return f"the {self._items.label} at {key_text(self._key)}"

    def _taken(self, stored: Item) -> SingleTableError:
        return AlreadyExists(f"{self._subject} cannot be written: an item is already there")

    def _not_found(self, stored: Item) -> SingleTableError:
        found = classify(self._items.design, stored) if stored else None
        return found.error if found and found.error else NotFound(f"{self._subject} does not exist")

    def _unmet(self, stored: Item) -> SingleTableError:
        error = ConditionFailed(f"{self._subject} does not meet only_if")
        error.item = self._items.model_in(stored, self.now)
        return error

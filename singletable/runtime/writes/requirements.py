"""What a write asks of the stored item. An absent item is `{}`; an expired one counts as that."""

from collections.abc import Iterable, Sequence
from typing import Any

from singletable import limits
from singletable.codec.wire import Item, key_text
from singletable.errors import (
    AlreadyExists,
    ConditionFailed,
    InvalidItem,
    InvalidRequest,
    NotFound,
    SingleTableError,
    VersionConflict,
)
from singletable.runtime.expiry import passed, vacant
from singletable.runtime.expressions.syntax import is_sendable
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
from singletable.runtime.keys import primary_key, recognise
from singletable.runtime.writes.actions import Requirement, first_unmet

MOST_DOUBT_OPERATORS = limits.EXPRESSION_OPERATORS // 5


def unchanged(stored: Item, attributes: Iterable[str]) -> list[Requirement]:
    return [
        Requirement(compares((name,), "=", stored[name]) if name in stored else missing(name))
        for name in sorted(set(attributes))
    ]


def as_read(
    items: EntityItems, stored: Item, attributes: Iterable[str], met: Sequence[Requirement] = ()
) -> list[Requirement]:
    """That the item is there with these attributes unchanged, and still meets what it has `met`.

    A wide item needs more operators than DynamoDB allows, so less is asked of it: only what one of
    our own writes can change. Raises InvalidRequest if that is still too much.
    """
    key = primary_key(items.design, stored)
    there = Requirement(exists(next(iter(key))))
    names = set(attributes) - key.keys()
    fixed = {items.codec.fields[name].attribute for name in items.keys.exact_fields}
    changeable = (names | attributes_in(*(r.condition for r in met))) - items.hidden - fixed
    version = items.version_attribute
    for asked in (
        [*(met or [there]), *unchanged(stored, names)],
        # An attribute that is equal to something shows that the item is there.
        unchanged(stored, changeable) + [there] * changeable.isdisjoint(stored),
        [there, *unchanged(stored, [version])] if version else [],
    ):
        if asked and is_sendable(*(each.condition for each in asked)):
            return asked
    raise InvalidRequest(
        f"this write needs {len(changeable)} attributes of the {items.label} to stay as they were "
        f"read, and no condition of DynamoDB's can hold so many; give it a version= field"
    )


def enforce(requirements: Sequence[Requirement], stored: Item) -> None:
    """Raises what DynamoDB's answer would, for an item that has been read."""
    unmet = first_unmet([each for each in requirements if each.failure], stored)
    if unmet and unmet.failure:
        raise unmet.failure(stored)


class Requirements:
    """Each method gives a list, which is empty where there is nothing to ask."""

    def __init__(self, items: EntityItems, key: Item, now: float) -> None:
        self._items = items
        self._key = key
        self._now = now
        self._partition = items.design.partition_name

    def absent(self) -> list[Requirement]:
        free = vacant(self._items.design, self._items.entity, self._key, self._now)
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
        name = self._items.version_attribute
        if not name or expected is None:
            return []
        matches = compares((name,), "=", {"N": str(expected)})
        if expected == 0:
            matches |= missing(name) | compares((name,), "=", {"NULL": True})

        def conflict(stored: Item) -> SingleTableError:
            live = not self._items.is_expired(stored, self._now)
            if not (stored and live):
                absent = f"{self._subject} does not exist, so it has version 0, not {expected}"
                return VersionConflict(f"{absent}; create() stores a new item")
            found = stored.get(name, {}).get("N", 0)
            return VersionConflict(f"{self._subject} has version {found}, not {expected}")

        return [Requirement(self._if_live(matches), conflict)]

    def only_if(self, condition: Condition[Any] | None, stored: Item | None) -> list[Requirement]:
        """We judge it where DynamoDB cannot: a field is only in a key, or is spelt another way."""
        if condition is None:
            return []
        items, named = self._items, attributes_in(condition)
        requirement = Requirement(self._if_live(condition), self._unmet)
        sure = [~doubt for doubt in doubts_in(condition)]
        if is_long := operators_in(*sure) > MOST_DOUBT_OPERATORS:
            sure = [missing(self._partition)]
        if stored is None:
            keyed = sorted(named & items.decoder.keyed.keys())
            sure += [exists(name) | missing(self._partition) for name in keyed]
            return [*map(Requirement, sure), requirement]
        # Also one that is None now: a key that gives it a value may come before the write.
        is_in_keys = not (named & items.decoder.keyed.keys()) <= stored.keys()
        if not (is_in_keys or is_respelt(condition, stored) or is_long):
            # Not that the values are unchanged, which would make their writers conflict.
            return [*(Requirement(each) for each in sure if holds(each, stored)), requirement]
        enforce([requirement], stored | items.decoder.only_in_keys(stored, named))
        judged = {*attributes_in(requirement.condition), self._partition}
        return unchanged(stored, judged | (items.keys.derived.keys() if is_in_keys else set()))

    def below(self, version: int | None) -> list[Requirement]:
        """For a new item, which may replace one that has expired: a version never goes down."""
        if version is None or not self._items.design.ttl_attribute:
            return []
        name = str(self._items.version_attribute)
        return [Requirement(~compares((name,), ">=", {"N": str(version)}))]

    def _if_live(self, condition: Condition[Any]) -> Condition[Any]:
        """The condition, answering for an expired item as it does for an absent one."""
        if self._items.ttl_attribute is None:
            return condition
        gone = passed(self._items.design, self._now)
        return condition | gone if holds(condition, {}) else condition & ~gone

    @property
    def _subject(self) -> str:
        return f"the {self._items.label} at {key_text(self._key)}"

    def _taken(self, stored: Item) -> SingleTableError:
        return AlreadyExists(f"{self._subject} cannot be written: an item is already there")

    def _not_found(self, stored: Item) -> SingleTableError:
        try:
            if stored:
                recognise(self._items.design, stored)
        except InvalidItem as unknown_type:
            return unknown_type
        return NotFound(f"{self._subject} does not exist")

    def _unmet(self, stored: Item) -> SingleTableError:
        error = ConditionFailed(f"{self._subject} does not meet only_if")
        error.item = self._items.model_in(stored, self._now)
        return error

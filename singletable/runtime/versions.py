"""The version rule: every write raises an item's version, and a new item's matches no old copy."""

import time
from decimal import Decimal
from random import SystemRandom
from typing import Any

from singletable.codec.wire import Item, same_items
from singletable.compiler.design import EntityDesign
from singletable.runtime.expressions.terms import (
    Clause,
    Computed,
    Condition,
    Ref,
    Value,
    compares,
    missing,
)


class Versions:
    """Gives the versions of one entity's items, for the application and for whole-table jobs."""

    def __init__(self, entity: EntityDesign) -> None:
        self.field = str(entity.version)
        self.attribute = entity.codec.fields[self.field].attribute
        self._most_first = entity.most_first_version

    def of(self, item: Item) -> int:
        """An absent item, and one without a version, has 0."""
        return int(Decimal(item.get(self.attribute, {}).get("N", 0)))

    def first(self, *earlier: int) -> int:
        """For an item that is new at its key, and above all `earlier` versions.

        It is real time, which the `clock=` of a test need not be, or random where that cannot fit.
        """
        most = self._most_first
        start = time.time_ns() // 1000 if most is None else SystemRandom().randint(1, most)
        return max([start, *map(self.after, earlier)])

    def after(self, version: int | None) -> int:
        """For the write that follows this version."""
        return (version or 0) + 1

    def given(self, item: Item, version: int) -> Item:
        """The item with this version."""
        return item | {self.attribute: {"N": str(version)}}

    def replacing(self, stored: Item, item: Item, *, keeps_own: bool) -> Item:
        """An item from a file, with a version that fails any copy of a different item."""
        last = self.of(stored)
        if same_items(stored, item if keeps_own else self.given(item, last)):
            return stored
        return self.given(item, max(self.of(item), self.after(last)))

    def increment(self) -> Clause:
        """`after`, for DynamoDB to work out."""
        current = Computed("if_not_exists", Ref((self.attribute,)), Value({"N": "0"}))
        return Clause("SET", (self.attribute,), Computed("+", current, Value({"N": "1"})))

    def equals(self, version: int) -> Condition[Any]:
        """That the stored item has this version."""
        path = (self.attribute,)
        same = compares(path, "=", {"N": str(version)})
        return same if version else same | missing(*path) | compares(path, "=", {"NULL": True})

    def is_below(self, version: int) -> Condition[Any]:
        """That the stored item, if there is one, has a lower version."""
        return ~compares((self.attribute,), ">=", {"N": str(version)})

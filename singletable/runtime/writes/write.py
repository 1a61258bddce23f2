"""What every kind of write has in common, and the one that only checks its item."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from singletable import limits
from singletable.codec.wire import Item, Wire, item_size
from singletable.compiler.design import Identity, RelationDesign
from singletable.errors import (
    Failure,
    InvalidItem,
    InvalidRequest,
    InvalidStoredItem,
    SingleTableError,
)
from singletable.runtime.actions import Action, Requirement, enforce, unchanged
from singletable.runtime.context import positive
from singletable.runtime.derived.base import DerivedWrite, ItemState
from singletable.runtime.expressions.fields import bind
from singletable.runtime.expressions.terms import Condition, exists, holds
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.packing import Footprint
from singletable.runtime.writes.plan import Prepared, WritePlan
from singletable.runtime.writes.requirements import Requirements


class JobStep(NamedTuple):
    """Why a job writes a child of the `parent` that has this key."""

    purpose: Literal["cascade", "detach", "sweep", "copy", "count"]
    relation: RelationDesign
    parent: Item
    token: Wire | None  # the mark of a cascade, or the epoch of a recount


def updated_model(items: EntityItems, item: Item, key_values: Mapping[str, Any]) -> Any:
    """Of the item that an update returned. Raises InvalidStoredItem, which says so."""
    try:
        return items.decoder.decode(item)
    except SingleTableError as error:
        cause = error if isinstance(error, InvalidItem) else InvalidItem(str(error))
        cause.applied = True
        told = cause.as_kind(InvalidStoredItem, "the change was applied, but ")
        raise items.about(told, key_values) from None


class Write:
    """One operation of the caller's. Creating it checks all that needs no stored item."""

    operation: str
    item: Item | None = None  # what it stores, where that needs no stored item
    job: JobStep | None = None  # None for a write of the caller's
    # How much of its relations it keeps. "counts": all but bounds and validators, which its caller
    # has checked. "children": a later write of the same commit joins it to its parents.
    keeps: Literal["all", "counts", "children", "nothing"] = "all"

    def __init__(
        self,
        items: EntityItems,
        key_values: Mapping[str, Any],
        key: Item,
        only_if: Condition[Any] | None = None,
    ) -> None:
        self.items = items
        self.key_values = key_values
        self.key = key
        self.places = [(key_values, key)]  # every primary key that it writes to
        self.reads_first = self.must_read(items)
        self.only_if = None if only_if is None else self._bound(only_if)

    def _bound(self, only_if: Condition[Any]) -> Condition[Any]:
        condition = bind(only_if, [self.items.entity])
        # An item that is absent altogether has no defaults.
        if_absent = holds(bind(only_if, [self.items.entity], defaults=False), {})
        if holds(condition, {}) == if_absent:
            return condition
        there = exists(next(iter(self.key)))
        return condition | ~there if if_absent else condition & there

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        """Whether this kind of write needs the stored item, whatever its values."""
        return False

    @property
    def is_safe_to_repeat(self) -> bool:
        """Whether it can go to every table that has a copy of its item."""
        return self.operation in ("put", "delete") and self.only_if is None

    @property
    def parent_keys(self) -> dict[Identity, Item]:
        """Those of its item's parents, as far as its values tell."""
        relations = self.items.relations
        return relations.parent_keys(self.key_values) if relations else {}

    @property
    def reads_parents(self) -> bool:
        """Whether it is likely to need them. If not, they are read once it turns out to."""
        return self.operation not in ("save", "require")

    @property
    def footprint(self) -> Footprint:
        """The most that it takes of a transaction, as far as that is known without a read."""
        others = self._derived_actions
        units = limits.write_units(item_size(self.item or self.key)) + others
        return Footprint(1 + others, 2 * units, shared=self.parent_keys)

    @property
    def _derived_actions(self) -> int:
        return self.items.derived.most_actions

    def prepare(self, plan: WritePlan) -> Prepared:
        """Its part of the plan, from the items that the plan has seen. Raises its own error."""
        return self._prepare(plan.stored(self.key), Requirements(self.items, self.key, plan))

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        """`stored` is None if the item has not been read, and `{}` if it is absent."""
        raise NotImplementedError

    def result_in(self, reply: Mapping[str, Any], prepared: Prepared, now: float) -> Any:
        """What its caller is given, once it has been applied."""
        if "Attributes" not in reply:
            return prepared.result
        if prepared.returns == "ALL_OLD":
            return self.items.model_in(reply["Attributes"], now)
        return updated_model(self.items, reply["Attributes"], self.key_values)

    def failure(self, position: int, cause: Exception) -> Failure:
        """Its entry in the error of a transaction."""
        key = self.items.keys.shown(self.key_values)
        return Failure(position, self.operation, self.items.label, key, cause)

    def _derived(self, stored: Item | None, after: ItemState | None) -> list[DerivedWrite]:
        """What follows as it makes `after` of the item, which is read unless its key tells all."""
        derived = self.items.derived
        if not derived:
            return []
        if stored is None:
            return derived.between(derived.state(self.key, self.key_values), after)
        return derived.between(derived.stored_state(stored), after)

    def _inputs_unchanged(self, stored: Item | None) -> list[Requirement]:
        """That the fields from which its derived writes were worked out are still as read."""
        if stored is None or not self.items.derived.needs_stored:
            return []
        return unchanged(stored, self.items.derived.attributes - self.key.keys())


class KeyedWrite(Write):
    """A write that names its item by key fields, and may set conditions on it."""

    def __init__(
        self,
        items: EntityItems,
        key: Mapping[str, Any],
        only_if: Condition[Any] | None = None,
        if_version: int | None = None,
    ) -> None:
        super().__init__(items, *items.key_of(key), only_if)
        self.if_version = self._checked_version(if_version)

    def _checked_version(self, if_version: int | None) -> int | None:
        if if_version is not None and not self.items.entity.version:
            raise InvalidRequest(
                f"if_version needs an entity with version=; {self.items.label} has none"
            )
        return if_version if if_version is None else positive(if_version, "if_version", 0)


class Require(KeyedWrite):
    """Fails a transaction unless the item exists and meets its conditions."""

    operation = "require"

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        requirements = needs.present() + needs.version(self.if_version)
        if stored is not None:
            enforce(requirements, stored)
        return Prepared([Action(self.key, requirements + needs.only_if(self.only_if, stored))])

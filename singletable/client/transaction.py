"""Writes that are collected in a `with` block, and sent as one when it ends."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from singletable import runtime
from singletable.client.repository import Model
from singletable.errors import InvalidRequest
from singletable.runtime import Change, Condition, Context, EntityItems
from singletable.typed.repositories import EntityWrites


class Transaction:
    """`tx[Order]` adds writes, which are sent when the block ends. No call is awaited."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._writes: list[runtime.Write] | None = []

    def __getitem__(self, model: type[Model]) -> "TransactionRepository[Model]":
        return TransactionRepository(self._add, self._context.items_of(model))

    def _add(self, write: "runtime.Write") -> None:
        if self._writes is None:
            raise InvalidRequest("the transaction has ended; use it inside its `with` block")
        self._writes.append(write)

    def _end(self) -> list["runtime.Write"]:
        writes, self._writes = self._writes or [], None
        return writes


class TransactionRepository(EntityWrites[Model]):
    """One entity's writes, as on Repository. What the table refuses raises TransactionFailed."""

    def __init__(self, add: "Callable[[runtime.Write], None]", items: EntityItems) -> None:
        self._add, self._items = add, items

    def _add_whole(self, write: "runtime.Create | runtime.Put | runtime.Save") -> Model:
        model: Model = write.hand_over()
        self._add(write)
        return model

    def create(self, model: Model, /) -> Model:
        return self._add_whole(runtime.Create(self._items, model))

    def save(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return self._add_whole(runtime.Save(self._items, model, only_if))

    def put(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return self._add_whole(runtime.Put(self._items, model, only_if))

    def update(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> None:
        """Apply `changes` to the item at `key`. It must exist, and meet the conditions given.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation.
        """
        self._add(runtime.Update(self._items, changes, key, only_if, if_version, gives_model=False))

    def upsert(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> None:
        """As `update`, but an absent item starts from `key` and the defaults.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        AlreadyExists if another entity's item has its key; ConditionFailed unless it meets
        `only_if`; VersionConflict unless it has `if_version`; UniqueViolation; OutOfBounds;
        InvalidStoredItem; MissingParent, BeingDeleted or WrongCount in a relation.
        """
        self._add(runtime.Upsert(self._items, changes, key, only_if, if_version, gives_model=False))

    def patch(
        self,
        values: Mapping[str, Any] | BaseModel,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> None:
        """As `update`, setting each field of a dict, or each that was set on a model.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation.
        """
        self._add(runtime.Patch(self._items, values, key, only_if, if_version, gives_model=False))

    def delete(
        self,
        model: Model | None = None,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> None:
        """Delete `model`'s item or the one at `key`, if any. It must meet the conditions.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        ConditionFailed unless it meets `only_if`; VersionConflict unless it has `if_version`, or
        else `model`'s version; HasChildren, BeingDeleted, OutOfBounds or WrongCount in a relation.
        """
        self._add(runtime.Delete(self._items, key, only_if, if_version, model=model))

    def move(self, model: Model, /, **changes: Any) -> None:
        """Give `model`'s item the field values in `changes`, and so a new primary key.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        NotFound; AlreadyExists; VersionConflict; UniqueViolation; InvalidStoredItem; HasChildren,
        MissingParent, BeingDeleted, OutOfBounds or WrongCount in a relation.
        """
        self._add(runtime.MoveItem(self._items, model, changes))

    def require(
        self,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> None:
        """Fail the transaction unless the item at `key` exists, and meets the conditions given.

        Raises InvalidItem, InvalidKey or InvalidRequest. At the end, inside TransactionFailed:
        NotFound; ConditionFailed; VersionConflict.
        """
        self._add(runtime.Require(self._items, key, only_if, if_version))

"""`db[Order]`: reads and writes of one entity by primary key."""

from collections.abc import AsyncIterable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel

from singletable import runtime
from singletable.client.query import AsyncRangeQuery, RangeQuery
from singletable.client.scan import AsyncScanIterator, ScanIterator
from singletable.compiler.names import lookup_names
from singletable.runtime import Change, Condition, Context, ItemRef
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run
from singletable.typed.repositories import AsyncEntityRepository, AsyncScan, EntityRepository, Scan

if TYPE_CHECKING:
    from singletable.transport.async_driver import AsyncDriver

Model = TypeVar("Model", bound=BaseModel)


class _Lookups:
    """`get_by_email(...)`, `of_org(...)` and the like, which a generated client declares."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            entity = None if name.startswith("_") else self._items.entity
            rules = lookup_names(entity) if name.startswith("get_by_") else {}
            if name in rules:
                return partial(self.get_by, rules[name])
            for relation in entity.parents if entity else ():
                if name == f"{relation.name}_of" and hasattr(type(self), "parents"):
                    return partial(self.parents, relation.name)
                if name == f"of_{relation.name}":
                    return partial(self.children_of, relation.name)
            raise AttributeError(f"a repository has no attribute {name!r}")


class Repository(_Lookups, EntityRepository[Model, Mapping[str, Any]]):
    """One entity's items. `**key` is the primary key's fields; others raise InvalidKey."""

    def __init__(self, context: Context, model: type[Model]) -> None:
        self._context = context
        self._items = context.items_of(model)

    def _commit(self, write: "runtime.Write") -> Model:
        return self._written(runtime.commit_one(self._context, write))

    def _written(self, steps: Steps[Model]) -> Model:
        return run(steps)

    def create(self, model: Model, /) -> Model:
        return self._written(runtime.store(self._context, runtime.Create, self._items, model))

    def save(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return self._commit(runtime.Save(self._items, model, only_if))

    def put(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return self._written(runtime.store(self._context, runtime.Put, self._items, model, only_if))

    def get(self, /, *, consistent: bool = False, **key: Any) -> Model | None:
        """The item with these `key` fields, or None if it is absent or has expired.

        `consistent` sees every acknowledged write. Raises InvalidItem if the item fails validation.
        """
        model: Model | None = run(runtime.get_one(self._context, self._items, key, consistent))
        return model

    def ref(self, /, **key: Any) -> ItemRef[Model]:
        """Names the item with these `key` fields, for `get_together`. It sends nothing."""
        return ItemRef(self._items, key)

    def update(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """Apply `changes` to the item with these `key` fields, and give it as stored.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return self._written(
            runtime.update(self._context, self._items, changes, key, only_if, if_version)
        )

    def upsert(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """As `update`, but an absent item starts from `key` and the defaults.

        Raises AlreadyExists if another entity's item has its key; ConditionFailed unless it meets
        `only_if`; VersionConflict unless it has `if_version`; UniqueViolation; OutOfBounds;
        InvalidStoredItem; MissingParent, BeingDeleted or WrongCount in a relation. Like any write:
        InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return self._commit(runtime.Upsert(self._items, changes, key, only_if, if_version))

    def patch(
        self,
        values: Mapping[str, Any] | BaseModel,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """As `update`, setting each field of a dict, or each that was set on a model.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return self._commit(runtime.Patch(self._items, values, key, only_if, if_version))

    def delete(
        self,
        model: Model | None = None,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model | None:
        """Delete `model`'s item, or the one with these `key` fields, and free its unique values.

        Gives what it deleted: None if that was absent or invalid.

        Raises ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`, or else `model`'s version; HasChildren, BeingDeleted, OutOfBounds or
        WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        write = runtime.Delete(self._items, key, only_if, if_version, model=model, gives_model=True)
        return self._commit(write)

    def get_by(self, unique: str, /, **values: Any) -> Model | None:
        """The item that holds these `values` of the rule `unique`, or None. It sees every write."""
        model: Model | None = run(runtime.get_by(self._context, self._items, unique, values))
        return model

    def parents(
        self, relation: str, children: Iterable[Model], /, *, consistent: bool = False
    ) -> list[Any]:
        """The parent of each of `children` by a `relation`, in order; None where there is none."""
        return run(runtime.parents_of(self._context, self._items, relation, children, consistent))

    def children_of(self, relation: str, /, **by: Any) -> RangeQuery[Model, Any, Any]:
        """A lazy query of one parent's children. `by` has the fields by which they point at it."""
        return RangeQuery(runtime.children_of(self._context, self._items, relation, by))

    def move(self, model: Model, /, **changes: Any) -> Model:
        """Give `model`'s item the field values in `changes`, and so a new primary key, atomically.

        Raises NotFound; AlreadyExists; VersionConflict; UniqueViolation; InvalidStoredItem;
        HasChildren, MissingParent, BeingDeleted, OutOfBounds or WrongCount in a relation. Like any
        write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError,
        OutcomeUnknown.
        """
        return self._commit(runtime.MoveItem(self._items, model, changes))

    def put_many(self, models: Iterable[Model], /) -> int:
        return run(runtime.put_many(self._context, self._items, models))

    def get_many(
        self, keys: Iterable[Mapping[str, Any]], /, *, consistent: bool = False
    ) -> list[Model | None]:
        return run(runtime.get_many(self._context, self._items, keys, consistent))

    def delete_many(self, keys: Iterable[Mapping[str, Any]], /) -> int:
        return run(runtime.delete_many(self._context, self._items, keys))

    def scan(
        self, *, segments: int = 1, where: Condition[Model] | None = None, consistent: bool = False
    ) -> Scan[Model]:
        return ScanIterator(
            runtime.EntityScan(self._context, self._items, segments, where, consistent)
        )


Keys = Iterable[Mapping[str, Any]] | AsyncIterable[Mapping[str, Any]]


class AsyncRepository(_Lookups, AsyncEntityRepository[Model, Mapping[str, Any]]):
    """As Repository, awaited. Batches also take async iterables."""

    def __init__(self, context: Context, model: type[Model], driver: "AsyncDriver") -> None:
        self._context = context
        self._items = context.items_of(model)
        self._driver = driver.aside_if(context.may_block([self._items.entity]))
        self._run = self._driver.run

    async def _commit(self, write: "runtime.Write") -> Model:
        return await self._written(runtime.commit_one(self._context, write))

    async def _written(self, steps: Steps[Model]) -> Model:
        return await self._run(steps)

    async def create(self, model: Model, /) -> Model:
        return await self._written(runtime.store(self._context, runtime.Create, self._items, model))

    async def save(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return await self._commit(runtime.Save(self._items, model, only_if))

    async def put(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        return await self._written(
            runtime.store(self._context, runtime.Put, self._items, model, only_if)
        )

    async def get(self, /, *, consistent: bool = False, **key: Any) -> Model | None:
        """The item with these `key` fields, or None. `consistent` sees every acknowledged write."""
        model: Model | None = await self._run(
            runtime.get_one(self._context, self._items, key, consistent)
        )
        return model

    def ref(self, /, **key: Any) -> ItemRef[Model]:
        """Names the item with these `key` fields, for `get_together`. It is not awaited."""
        return ItemRef(self._items, key)

    async def update(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """Apply `changes` to the item with these `key` fields, and give it as stored.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return await self._written(
            runtime.update(self._context, self._items, changes, key, only_if, if_version)
        )

    async def upsert(
        self,
        /,
        *changes: Change[Model],
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """As `update`, but an absent item starts from `key` and the defaults.

        Raises AlreadyExists if another entity's item has its key; ConditionFailed unless it meets
        `only_if`; VersionConflict unless it has `if_version`; UniqueViolation; OutOfBounds;
        InvalidStoredItem; MissingParent, BeingDeleted or WrongCount in a relation. Like any write:
        InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return await self._commit(runtime.Upsert(self._items, changes, key, only_if, if_version))

    async def patch(
        self,
        values: Mapping[str, Any] | BaseModel,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model:
        """As `update`, setting each field of a dict, or each that was set on a model.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`; UniqueViolation; OutOfBounds; InvalidStoredItem; MissingParent, BeingDeleted
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        return await self._commit(runtime.Patch(self._items, values, key, only_if, if_version))

    async def delete(
        self,
        model: Model | None = None,
        /,
        *,
        only_if: Condition[Model] | None = None,
        if_version: int | None = None,
        **key: Any,
    ) -> Model | None:
        """Delete `model`'s item, or the one with these `key` fields, and free its unique values.

        Gives what it deleted: None if that was absent or invalid.

        Raises ConditionFailed unless it meets `only_if`; VersionConflict unless it has
        `if_version`, or else `model`'s version; HasChildren, BeingDeleted, OutOfBounds or
        WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """
        write = runtime.Delete(self._items, key, only_if, if_version, model=model, gives_model=True)
        return await self._commit(write)

    async def get_by(self, unique: str, /, **values: Any) -> Model | None:
        """The item that holds these `values` of the rule `unique`, or None. It sees every write."""
        model: Model | None = await self._run(
            runtime.get_by(self._context, self._items, unique, values)
        )
        return model

    async def parents(
        self, relation: str, children: Iterable[Model], /, *, consistent: bool = False
    ) -> list[Any]:
        """The parent of each of `children` by a `relation`, in order; None where there is none."""
        items = self._items
        return await self._run(
            runtime.parents_of(self._context, items, relation, children, consistent)
        )

    def children_of(self, relation: str, /, **by: Any) -> AsyncRangeQuery[Model, Any, Any]:
        """A lazy query of one parent's children. The call itself is not awaited."""
        selection = runtime.children_of(self._context, self._items, relation, by)
        return AsyncRangeQuery(selection, self._driver)

    async def move(self, model: Model, /, **changes: Any) -> Model:
        """Give `model`'s item the field values in `changes`, and so a new primary key, atomically.

        Raises NotFound; AlreadyExists; VersionConflict; UniqueViolation; InvalidStoredItem;
        HasChildren, MissingParent, BeingDeleted, OutOfBounds or WrongCount in a relation. Like any
        write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError,
        OutcomeUnknown.
        """
        return await self._commit(runtime.MoveItem(self._items, model, changes))

    async def put_many(self, models: Iterable[Model] | AsyncIterable[Model], /) -> int:
        return await self._run(runtime.put_many(self._context, self._items, models))

    async def get_many(self, keys: Keys, /, *, consistent: bool = False) -> list[Model | None]:
        return await self._run(runtime.get_many(self._context, self._items, keys, consistent))

    async def delete_many(self, keys: Keys, /) -> int:
        return await self._run(runtime.delete_many(self._context, self._items, keys))

    def scan(
        self, *, segments: int = 1, where: Condition[Model] | None = None, consistent: bool = False
    ) -> AsyncScan[Model]:
        scan = runtime.EntityScan(self._context, self._items, segments, where, consistent)
        return AsyncScanIterator(scan, self._driver)

"""The calls of a repository that need no key arguments. A generated client adds the rest.

These are protocols. `db[Order]` implements them, and takes its docstrings from here.
"""

from collections.abc import AsyncIterable, Coroutine, Iterable
from typing import Any, Protocol, Self, TypeVar

from singletable.runtime import Condition, InvalidHandler, Page

Model = TypeVar("Model")
Key_contra = TypeVar("Key_contra", contravariant=True)
Model_co = TypeVar("Model_co", covariant=True)
# A generated client declares each call once, and says per kind of repository what it gives.
Written_co = TypeVar("Written_co", covariant=True)
Found_co = TypeVar("Found_co", covariant=True)
Listed_co = TypeVar("Listed_co", covariant=True)
Awaited = Coroutine[Any, Any, Model_co]


class Scan(Protocol[Model_co]):
    """An iterator over an entity's items, in no order. It sends nothing until it is used."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> Model_co: ...

    def page(self, size: int, cursor: str | None = None) -> Page[Model_co]:
        """The `size` items after `cursor`. It has no `previous`. Raises InvalidCursor."""

    def on_invalid(self, handler: InvalidHandler) -> Self:
        """A new scan, which hands each InvalidStoredItem to `handler`, and reads on."""


class AsyncScan(Protocol[Model_co]):
    """As Scan, awaited."""

    def __aiter__(self) -> Self: ...
    async def __anext__(self) -> Model_co: ...

    async def page(self, size: int, cursor: str | None = None) -> Page[Model_co]:
        """The `size` items after `cursor`. It has no `previous`. Raises InvalidCursor."""

    def on_invalid(self, handler: InvalidHandler) -> Self:
        """A new scan, which hands each InvalidStoredItem to `handler`, and reads on."""


class EntityWrites(Protocol[Model]):
    """Writes of a whole model. Each gives it as stored, and never changes the one passed in."""

    def create(self, model: Model, /) -> Model:
        """Store `model` as a new item, and give it as stored.

        Raises AlreadyExists; UniqueViolation; MissingParent, BeingDeleted or OutOfBounds in a
        relation. Like any write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed,
        ShardMapError, OutcomeUnknown. In a transaction, what the table refuses comes at its end,
        inside TransactionFailed.
        """

    def save(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        """Store `model`'s fields in its existing item, keeping attributes that it does not declare.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict;
        UniqueViolation; MissingParent, BeingDeleted, OutOfBounds or WrongCount in a relation. Like
        any write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError,
        OutcomeUnknown. In a transaction, what the table refuses comes at its end, inside
        TransactionFailed.
        """

    def put(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        """Create `model`'s item, or replace all of it.

        Raises ConditionFailed unless it meets `only_if`; VersionConflict; UniqueViolation;
        AlreadyExists if another entity's item has its key; MissingParent, BeingDeleted, OutOfBounds
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown. In a transaction, what the table refuses comes
        at its end, inside TransactionFailed.
        """


class EntityRepository(EntityWrites[Model], Protocol[Model, Key_contra]):
    """An entity's writes, batches and scan."""

    def put_many(self, models: Iterable[Model], /) -> int:
        """`put` each of `models`, in batches that are not atomic, and give their number.

        Raises BatchIncomplete, with what `put` raised for each entry that is not done; InvalidItem,
        InvalidKey or InvalidRequest before any write.
        """

    def get_many(
        self, keys: Iterable[Key_contra], /, *, consistent: bool = False
    ) -> list[Model | None]:
        """The item or None for each of `keys`, in their order. `consistent` sees every write."""

    def delete_many(self, keys: Iterable[Key_contra], /) -> int:
        """`delete` each of `keys`, in batches that are not atomic, and give their number.

        Raises BatchIncomplete, with what `delete` raised for each entry that is not done;
        InvalidKey or InvalidRequest before any write.
        """

    def scan(
        self, *, segments: int = 1, where: Condition[Model] | None = None, consistent: bool = False
    ) -> Scan[Model]:
        """Every item of the entity that meets `where`, in no order. It reads the whole table.

        `segments` parts are read side by side. `consistent` sees every acknowledged write.
        """


class AsyncEntityRepository(Protocol[Model, Key_contra]):
    """As EntityRepository, awaited. Batches also take async iterables."""

    async def create(self, model: Model, /) -> Model:
        """Store `model` as a new item, and give it as stored.

        Raises AlreadyExists; UniqueViolation; MissingParent, BeingDeleted or OutOfBounds in a
        relation. Like any write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed,
        ShardMapError, OutcomeUnknown.
        """

    async def save(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        """Store `model`'s fields in its existing item, keeping attributes that it does not declare.

        Raises NotFound; ConditionFailed unless it meets `only_if`; VersionConflict;
        UniqueViolation; MissingParent, BeingDeleted, OutOfBounds or WrongCount in a relation. Like
        any write: InvalidItem, InvalidKey, InvalidRequest, RequestFailed, ShardMapError,
        OutcomeUnknown.
        """

    async def put(self, model: Model, /, *, only_if: Condition[Model] | None = None) -> Model:
        """Create `model`'s item, or replace all of it.

        Raises ConditionFailed unless it meets `only_if`; VersionConflict; UniqueViolation;
        AlreadyExists if another entity's item has its key; MissingParent, BeingDeleted, OutOfBounds
        or WrongCount in a relation. Like any write: InvalidItem, InvalidKey, InvalidRequest,
        RequestFailed, ShardMapError, OutcomeUnknown.
        """

    async def put_many(self, models: Iterable[Model] | AsyncIterable[Model], /) -> int:
        """`put` each of `models`, in batches that are not atomic, and give their number.

        Raises BatchIncomplete, with what `put` raised for each entry that is not done; InvalidItem,
        InvalidKey or InvalidRequest before any write.
        """

    async def get_many(
        self, keys: Iterable[Key_contra] | AsyncIterable[Key_contra], /, *, consistent: bool = False
    ) -> list[Model | None]:
        """The item or None for each of `keys`, in their order. `consistent` sees every write."""

    async def delete_many(self, keys: Iterable[Key_contra] | AsyncIterable[Key_contra], /) -> int:
        """`delete` each of `keys`, in batches that are not atomic, and give their number.

        Raises BatchIncomplete, with what `delete` raised for each entry that is not done;
        InvalidKey or InvalidRequest before any write.
        """

    def scan(
        self, *, segments: int = 1, where: Condition[Model] | None = None, consistent: bool = False
    ) -> AsyncScan[Model]:
        """Every item that meets `where`, in no order. It reads the whole table, in `segments`."""


class UnitReads(Protocol[Model, Key_contra]):
    """The reads in `atomic` that need no key arguments."""

    def get_many(self, keys: Iterable[Key_contra], /) -> list[Model | None]:
        """The item or None for each of `keys`, in their order."""


class AsyncUnitReads(Protocol[Model, Key_contra]):
    """As UnitReads, awaited."""

    async def get_many(self, keys: Iterable[Key_contra], /) -> list[Model | None]:
        """The item or None for each of `keys`, in their order."""

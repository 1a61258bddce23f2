"""Database and AsyncDatabase: a design, connected to one table or to several.

The sharding package is imported only for a design that has a sharding.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from singletable import runtime
from singletable.client.query import AsyncRangeQuery, RangeQuery
from singletable.client.repository import AsyncRepository, Model, Repository
from singletable.client.transaction import Transaction
from singletable.client.unit import AsyncUnit, Unit, _atomic, _atomic_async
from singletable.compiler.compile import compile_table
from singletable.compiler.design import EntityDesign
from singletable.errors import InvalidRequest
from singletable.runtime import Context, ContextOptions, ItemRef, Target
from singletable.schema.table import Table
from singletable.transport.choice import transport_for
from singletable.transport.protocol import CONNECTIONS
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run

if TYPE_CHECKING:
    from singletable.transport.async_driver import AsyncDriver


class Options(ContextOptions, total=False):
    """The keyword arguments of a Database, and of a generated client."""

    move_wait: float  # seconds that a write waits for a shard that is being moved


def open_context(
    table: Table, client: Any, table_name: str | None, **options: Unpack[Options]
) -> Context:
    """Raises DesignError. Sends nothing."""
    if not isinstance(table, Table):
        raise InvalidRequest(f"expected a singletable.Table, not {type(table).__name__}")
    design = compile_table(table)
    common: dict[str, Any] = dict(options)
    move_wait = common.pop("move_wait", 0)
    if type(move_wait) not in (int, float) or not move_wait >= 0:
        raise InvalidRequest(f"move_wait must be 0 or more seconds, not {move_wait!r}")
    if design.sharding is not None:
        from singletable.sharding.deployment import Deployment
        from singletable.sharding.router import ShardRouter

        deployment = Deployment(design, design.sharding, client, table_name)
        return ShardRouter(design, design.sharding, deployment, move_wait, **common).context
    transport = transport_for(client)
    router = runtime.OneTable(Target(transport, design.name if table_name is None else table_name))
    common.setdefault("concurrency", min(transport.pool_size, CONNECTIONS))
    return Context(design, router, **common)


def create_tables(context: Context) -> Steps[None]:
    if context.design.sharding is None:
        from singletable.compiler.definition import definition_of

        (target,) = yield from context.router.reach((), {})
        return (yield from runtime.create_table(context, target, definition_of(context.design)))
    from singletable.sharding import router, tables

    assert isinstance(context.router, router.ShardRouter)
    return (yield from tables.create_tables(context.router))


A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")


class Database:
    """A design, connected to its table. `db[Order]` reads and writes one entity by primary key.

    `client` is a boto3 DynamoDB client or a CurlClient; for a sharding over regions, a dict of them
    by region. Without it, boto3's is made on first use. `table_name` replaces the design's. Threads
    can share a Database. Raises DesignError. A request can raise RequestFailed, and a write
    OutcomeUnknown.
    """

    def __init__(
        self,
        table: Table,
        client: Any = None,
        table_name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.context = open_context(table, client, table_name, **options)

    def __getitem__(self, model: type[Model]) -> Repository[Model]:
        return Repository(self.context, model)

    def query(self, pattern: str, /, **by: Any) -> RangeQuery[Any, Any, Any]:
        """A lazy query of the access `pattern`. `by` has a value for each of its `by` fields."""
        return RangeQuery(runtime.select(self.context, pattern, by))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Sends the block's writes as one, unless it raises.

        Raises TransactionFailed, with each write's error; InvalidRequest past DynamoDB's limits;
        RequestFailed, ShardMapError, WrongCount or OutcomeUnknown.
        """
        transaction = Transaction(self.context)
        try:
            yield transaction
        finally:
            writes = transaction._end()
        run(runtime.commit_together(self.context, writes))

    def atomic(self, function: Callable[[Unit], A], /, *, attempts: int | None = None) -> A:
        """Run `function(tx)`, and commit its writes only if all that it read is still so.

        If not, it runs again, up to `attempts` times: 100 by default. Gives the last run's result.
        Raises its exception, the error of a write that fails, RetriesExhausted, InvalidRequest,
        WrongCount, RequestFailed, ShardMapError or OutcomeUnknown.
        """
        return _atomic(self.context, function, attempts)

    @overload
    def get_together(self, a: ItemRef[A], b: ItemRef[B], /) -> tuple[A | None, B | None]: ...
    @overload
    def get_together(
        self, a: ItemRef[A], b: ItemRef[B], c: ItemRef[C], /
    ) -> tuple[A | None, B | None, C | None]: ...
    @overload
    def get_together(
        self, a: ItemRef[A], b: ItemRef[B], c: ItemRef[C], d: ItemRef[D], /
    ) -> tuple[A | None, B | None, C | None, D | None]: ...
    @overload
    def get_together(self, *refs: ItemRef[A]) -> tuple[A | None, ...]: ...
    def get_together(self, *refs: ItemRef[Any]) -> tuple[Any, ...]:
        """The item or None for each of up to 100 `refs`, as they all were at one instant."""
        return run(runtime.get_together(self.context, refs))

    def create_table(self) -> None:
        """For local work: the Terraform's tables, without replicas. Raises AlreadyExists."""
        run(create_tables(self.context))

    def close(self) -> None:
        """Closes the connections that it opened, and not your own `client`. Use reopens them."""
        self.context.router.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncDatabase:
    """As Database, awaited. A boto3 `client` runs on threads, and any other on the loop."""

    def __init__(
        self,
        table: Table,
        client: Any = None,
        table_name: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        # Here, so that a program without async code does not pay for importing asyncio.
        from singletable.transport.async_driver import AsyncDriver

        self.context = open_context(table, client, table_name, **options)
        self._driver = AsyncDriver(self.context.concurrency)

    def __getitem__(self, model: type[Model]) -> AsyncRepository[Model]:
        return AsyncRepository(self.context, model, self._driver)

    def query(self, pattern: str, /, **by: Any) -> AsyncRangeQuery[Any, Any, Any]:
        """A lazy query of the access `pattern`. `by` has a value for each of its `by` fields."""
        selection = runtime.select(self.context, pattern, by)
        return AsyncRangeQuery(selection, self._driver_for(selection.plan.entities))

    def _driver_for(self, entities: Iterable[EntityDesign]) -> "AsyncDriver":
        return self._driver.aside_if(self.context.may_block(entities))

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Transaction]:
        """Sends the block's writes as one, unless it raises.

        Raises TransactionFailed, with each write's error; InvalidRequest past DynamoDB's limits;
        RequestFailed, ShardMapError, WrongCount or OutcomeUnknown.
        """
        transaction = Transaction(self.context)
        try:
            yield transaction
        finally:
            writes = transaction._end()
        driver = self._driver_for(write.items.entity for write in writes)
        await driver.run(runtime.commit_together(self.context, writes))

    async def atomic(
        self, function: Callable[[AsyncUnit], Awaitable[A]], /, *, attempts: int | None = None
    ) -> A:
        """Run `await function(tx)`, and commit its writes only if all that it read is still so.

        If not, it runs again, up to `attempts` times: 100 by default. Gives the last run's result.
        Raises its exception, the error of a write that fails, RetriesExhausted, InvalidRequest,
        WrongCount, RequestFailed, ShardMapError or OutcomeUnknown.
        """
        driver = self._driver_for(self.context.design.entities.values())
        return await _atomic_async(self.context, driver, function, attempts)

    @overload
    async def get_together(self, a: ItemRef[A], b: ItemRef[B], /) -> tuple[A | None, B | None]: ...
    @overload
    async def get_together(
        self, a: ItemRef[A], b: ItemRef[B], c: ItemRef[C], /
    ) -> tuple[A | None, B | None, C | None]: ...
    @overload
    async def get_together(
        self, a: ItemRef[A], b: ItemRef[B], c: ItemRef[C], d: ItemRef[D], /
    ) -> tuple[A | None, B | None, C | None, D | None]: ...
    @overload
    async def get_together(self, *refs: ItemRef[A]) -> tuple[A | None, ...]: ...
    async def get_together(self, *refs: ItemRef[Any]) -> tuple[Any, ...]:
        """The item or None for each of up to 100 `refs`, as they all were at one instant."""
        driver = self._driver_for(ref.items.entity for ref in refs if isinstance(ref, ItemRef))
        return await driver.run(runtime.get_together(self.context, refs))

    async def create_table(self) -> None:
        """For local work: the Terraform's tables, without replicas. Raises AlreadyExists."""
        await self._driver.run(create_tables(self.context))

    async def close(self) -> None:
        """Closes the connections that it opened, and not your own `client`. Use reopens them."""
        self.context.router.close()
        self._driver.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

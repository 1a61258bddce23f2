"""Routes a batch of stream records to handlers."""

import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypedDict, TypeVar, get_args

from pydantic import BaseModel

from singletable.client.database import open_context
from singletable.errors import InvalidRequest
from singletable.runtime import Context
from singletable.schema.table import Table
from singletable.streams.moves import Delivery, Parts, deliveries
from singletable.streams.records import ItemChange, StreamRecord, records_of
from singletable.transport.steps import Steps
from singletable.transport.sync_driver import run

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from singletable.transport.async_driver import AsyncDriver

logger = logging.getLogger("singletable.streams")

Entity = TypeVar("Entity")
Result = TypeVar("Result")
Handler = Callable[[ItemChange[Entity]], Result]


class BatchItemFailure(TypedDict):
    itemIdentifier: str


class BatchResponse(TypedDict):
    """What a Lambda handler returns: the record to resend from, if one failed."""

    batchItemFailures: list[BatchItemFailure]


class Stop(NamedTuple):
    """The first record of a batch that is not done, and why."""

    position: int
    error: Exception


class Failure(NamedTuple):
    """The record at which handling stopped, and why."""

    record: StreamRecord
    error: Exception


class Follower(Protocol):
    """Keeps a copy of items elsewhere, a whole batch at a time."""

    context: Context
    is_async: bool

    def follow(self, records: Sequence[StreamRecord]) -> Steps[Stop | None]: ...


class Index(Protocol):
    """A SearchIndex or an AsyncSearchIndex, whose package comes after this one."""

    def __follower__(self) -> Follower: ...


class Stream:
    """Handlers for the changes of one table.

    `client` and `table_name` are those of its `Database`, and serve to look up moved items.
    So is `keyring`, for encrypted fields.

    A failure is raised, so that Lambda retries the batch. Set `report_batch_item_failures` only if
    the event source mapping has ReportBatchItemFailures: without it, Lambda takes any reply for
    success, and the failed records would be lost.
    """

    def __init__(
        self,
        table: Table,
        client: Any = None,
        table_name: str | None = None,
        *,
        report_batch_item_failures: bool = False,
        keyring: Any = None,
    ) -> None:
        self._context = open_context(table, client, table_name, keyring=keyring)
        self._design = self._context.design
        self._reports_failures = report_batch_item_failures
        self._handlers: dict[str, list[Handler[Any, object]]] = {}
        self._followers: list[Follower] = []

    def on(
        self, entities: "TypeForm[Entity]", /
    ) -> Callable[[Handler[Entity, Result]], Handler[Entity, Result]]:
        """Decorates a handler for one entity, or for a union such as `Order | Payment`."""
        models: tuple[Any, ...] = get_args(entities) or (entities,)
        names = [self._context.items_of(model).entity.name for model in models]

        def register(handler: Handler[Entity, Result]) -> Handler[Entity, Result]:
            for name in names:
                self._handlers.setdefault(name, []).append(handler)
            return handler

        return register

    def keep(self, index: Index, /) -> None:
        """Keeps a SearchIndex in step with the table: each batch updates it before handlers run."""
        if not hasattr(index, "__follower__"):
            raise InvalidRequest(f"keep takes a SearchIndex, not {type(index).__name__}")
        follower = index.__follower__()
        if (name := follower.context.design.name) != self._design.name:
            raise InvalidRequest(
                f'the index is of table "{name}", and the stream of "{self._design.name}"'
            )
        self._followers.append(follower)

    def changes(self, event: Mapping[str, Any]) -> list[ItemChange[BaseModel]]:
        """The changes of every entity, in order, without calling any handler."""
        changes: list[ItemChange[BaseModel]] = []
        for delivery in run(self._deliveries(event, self._design.entities)):
            while parts := run(delivery.next()):
                changes += (ItemChange(items, part) for items, part in parts)
        return changes

    def handle(self, event: Mapping[str, Any], context: object = None) -> BatchResponse:
        """Calls the handlers, record by record. It has the signature of a Lambda handler."""
        return self._response(self._handle(event, _refuse_unawaited))

    async def handle_async(self, event: Mapping[str, Any]) -> BatchResponse:
        """As `handle`, and awaits async handlers, one at a time."""
        return self._response(await self._handle_async(event))

    def _handle(self, event: Mapping[str, Any], finish: Callable[[object], None]) -> Failure | None:
        ready, failure = run(self._begin(event))
        for delivery in ready:
            try:
                while parts := run(delivery.next()):
                    for handler, change in self._calls(parts):
                        finish(handler(change))
            except Exception as error:
                return Failure(delivery.record, error)
        return failure

    async def _handle_async(self, event: Mapping[str, Any]) -> Failure | None:
        ready, failure = await self._async_driver.run(self._begin(event))
        for delivery in ready:
            try:
                while parts := await self._async_driver.run(delivery.next()):
                    for handler, change in self._calls(parts):
                        if self._context.may_block([change._items.entity]):
                            await self._async_driver.work(change._read_images)
                        if inspect.isawaitable(result := handler(change)):
                            await result
            except Exception as error:
                return Failure(delivery.record, error)
        return failure

    @property
    def _has_async_index(self) -> bool:
        return any(follower.is_async for follower in self._followers)

    @cached_property
    def _async_driver(self) -> "AsyncDriver":
        # Here, so that a program without async code does not pay for importing asyncio.
        from singletable.transport.async_driver import AsyncDriver

        may_block = self._context.may_block(self._design.entities.values())
        return AsyncDriver(self._context.concurrency).aside_if(may_block)

    def _deliveries(
        self, event: Mapping[str, Any], wanted: Collection[str]
    ) -> Steps[list[Delivery]]:
        return deliveries(self._context, records_of(self._design, event), wanted)

    def _begin(self, event: Mapping[str, Any]) -> Steps[tuple[list[Delivery], Failure | None]]:
        """Updates the indexes. Gives the records before the first that failed, and that one."""
        ready, failure = (yield from self._deliveries(event, self._handlers)), None
        for follower in self._followers:
            if stop := (yield from follower.follow([each.record for each in ready])):
                ready, failure = (
                    ready[: stop.position],
                    Failure(ready[stop.position].record, stop.error),
                )
        return ready, failure

    def _calls(self, parts: Parts) -> Iterator[tuple[Handler[Any, object], ItemChange[Any]]]:
        for items, part in parts:
            for handler in self._handlers[items.entity.name]:
                # A change each, so that a handler that alters a model misleads no other.
                yield handler, ItemChange(items, part)

    def _response(self, failure: Failure | None) -> BatchResponse:
        """Lambda resends from the failed record on, so to go further would reorder changes."""
        if failure is None:
            return {"batchItemFailures": []}
        record, error = failure
        place = f"stream record {record.sequence_number}; no later record was handled"
        if not self._reports_failures:
            error.add_note(f"While handling {place}.")
            raise error
        logger.error("failed to handle %s", place, exc_info=error)
        return {"batchItemFailures": [{"itemIdentifier": record.sequence_number}]}


def _refuse_unawaited(result: object) -> None:
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise InvalidRequest("a handler is async: use `await stream.handle_async(event)`")

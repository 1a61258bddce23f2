"""What users hold: SearchIndex and AsyncSearchIndex."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol

from singletable.client.database import AsyncDatabase, Database
from singletable.client.repository import Model
from singletable.errors import InvalidRequest
from singletable.runtime import InvalidHandler, Page
from singletable.search.cluster import Cluster
from singletable.search.documents import Documents
from singletable.search.indexer import Backfilled, Indexer, Progress
from singletable.search.query import Filter, models_of, search
from singletable.transport.retries import as_job
from singletable.transport.sync_driver import run

if TYPE_CHECKING:
    from singletable.transport.async_driver import AsyncDriver


class _GeneratedClient(Protocol):
    @property
    def database(self) -> Database | AsyncDatabase: ...


class _Index(Generic[Model]):
    def __init__(
        self,
        db: Database | AsyncDatabase | _GeneratedClient,
        entity: type[Model],
        fields: Sequence[str],
        *,
        client: Any,
        index: str,
        analyzer: str | None = None,
    ) -> None:
        """Sends nothing. Raises InvalidRequest, for a private field among other things.

        db: a database or a generated client, from which items are read
        fields: text to search, and values to scope or filter by; "address.city" is a nested one
        client: your opensearch-py or elasticsearch client
        index: the name of an index for this entity alone, which is created on first use
        analyzer: the cluster's, such as "english", for text fields that the index does not yet have
        """
        database = getattr(db, "database", db)
        if not isinstance(database, Database | AsyncDatabase):
            raise InvalidRequest(
                f"expected a Database or a generated client, not {type(db).__name__}"
            )
        items = database.context.items_of(entity)
        documents = Documents(items, fields, analyzer)
        self._indexer = Indexer(database.context, items, documents, Cluster(client, index))

    def __follower__(self) -> Indexer:
        return self._indexer


class SearchIndex(_Index[Model]):
    """One entity's index in OpenSearch or Elasticsearch. `stream.keep(index)` keeps it up to date.

    If the cluster refuses or is down, a call raises RequestFailed with the code "SearchFailed".
    """

    def search(
        self,
        text: str,
        size: int = 20,
        cursor: str | None = None,
        *,
        filter: Filter | None = None,
        on_invalid: InvalidHandler | None = None,
        **scope: Any,
    ) -> Page[Model]:
        """The items that have every word of `text`, best first, as the table holds them now.

        `scope`, such as `tenant="acme"`, keeps to the items that hold those values now. `filter` is
        a query in the cluster's own language, or a list of them, and tests only the index, which
        may lag. `cursor` is the page before's.

        Raises InvalidCursor, and InvalidItem unless `on_invalid` takes the error.
        """
        return run(search(self._indexer, text, size, cursor, filter, on_invalid, scope))

    def items_of(
        self, reply: Any, /, *, on_invalid: InvalidHandler | None = None, **scope: Any
    ) -> list[Model]:
        """The items of the hits in the reply to your own query, in order, as the table holds them.

        One that is gone, or is outside the `scope` now, is left out. Raises as `search` does.
        """
        return run(models_of(self._indexer, reply, on_invalid, scope))

    def backfill(self, *, segments: int = 1, progress: Progress | None = None) -> Backfilled:
        """Indexes every item, and removes the documents of those that are gone.

        Writes may go on. It scans the table in `segments` parts, and tells `progress` the number
        of items in each batch. After a failure, run it again. The `jobs_read` policy allows it.
        """
        with as_job():
            return run(self._indexer.backfill(segments, progress))


class AsyncSearchIndex(_Index[Model]):
    """As SearchIndex, awaited. `client` is an async one, or one whose calls then run on threads."""

    async def search(
        self,
        text: str,
        size: int = 20,
        cursor: str | None = None,
        *,
        filter: Filter | None = None,
        on_invalid: InvalidHandler | None = None,
        **scope: Any,
    ) -> Page[Model]:
        """The items that have every word of `text`, best first; see `SearchIndex.search`."""
        steps = search(self._indexer, text, size, cursor, filter, on_invalid, scope)
        return await self._driver.run(steps)

    async def items_of(
        self, reply: Any, /, *, on_invalid: InvalidHandler | None = None, **scope: Any
    ) -> list[Model]:
        """The items of the hits in the reply to your own query; see `SearchIndex.items_of`."""
        return await self._driver.run(models_of(self._indexer, reply, on_invalid, scope))

    async def backfill(self, *, segments: int = 1, progress: Progress | None = None) -> Backfilled:
        """Indexes every item, and removes what is gone; see `SearchIndex.backfill`."""
        with as_job():
            return await self._driver.run(self._indexer.backfill(segments, progress))

    @cached_property
    def _driver(self) -> "AsyncDriver":
        # Here, so that a program without async code does not pay for importing asyncio.
        from singletable.transport.async_driver import AsyncDriver

        driver = AsyncDriver(self._indexer.context.concurrency)
        return driver.aside_if(self._indexer.context.may_block([self._indexer.items.entity]))

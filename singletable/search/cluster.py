"""Requests to one index, through the user's opensearch-py or elasticsearch client."""

import inspect
import json
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, cast

from singletable.errors import InvalidRequest, RequestFailed
from singletable.transport.protocol import CONNECTIONS, Transport
from singletable.transport.steps import Send, Steps

Json = dict[str, Any]
SEARCH_FAILED = "SearchFailed"
FORBIDDEN, NOT_FOUND, CONFLICT, BUSY = 403, 404, 409, 429
BULK_BYTES = 5_000_000  # Amazon's smallest instances take 10 MB


class Cluster:
    """It stands as a transport, so that the table's drivers, sync and async, carry its requests."""

    pool_size = CONNECTIONS

    def __init__(self, client: Any, index: str) -> None:
        if not (hasattr(client, "bulk") and hasattr(client, "indices")):
            raise InvalidRequest(
                f"client takes an OpenSearch or Elasticsearch client, not {type(client).__name__}"
            )
        if not isinstance(index, str) or index[:1] in "_-" or any(c in index for c in "*,"):
            raise InvalidRequest(f"index takes the name of one index, not {index!r}")
        self._client = client
        self.index = index
        # Decorators hide that the other methods of an async client are coroutines.
        self.is_async = inspect.iscoroutinefunction(getattr(client, "close", None))

    def send(self, operation: str, parameters: Mapping[str, Any], *, once: bool = False) -> Any:
        if self.is_async:
            raise InvalidRequest(
                "the search client is async: use AsyncSearchIndex, and "
                "`await stream.handle_async(event)`"
            )
        return self._call(operation, parameters)

    async def send_async(
        self, operation: str, parameters: Mapping[str, Any], *, once: bool = False
    ) -> Any:
        return await self._call(operation, parameters)

    def _call(self, operation: str, parameters: Mapping[str, Any]) -> Any:
        return attrgetter(operation)(self._client)(index=self.index, **parameters)

    def ask(self, operation: str, **parameters: Any) -> Steps[Json]:
        """The reply to a method of the client. Raises RequestFailed, with the client's cause."""
        try:
            reply = yield Send(cast(Transport, self), operation, parameters)
        except InvalidRequest:
            raise
        except Exception as error:
            raise self.failure(f"{operation} failed: {type(error).__name__}: {error}") from error
        return cast(Json, getattr(reply, "body", reply))

    def failure(self, reason: str) -> RequestFailed:
        return RequestFailed(f'search index "{self.index}": {reason}', SEARCH_FAILED)

    def bulk(self, entries: Sequence[Sequence[Json]]) -> Steps[list[Json]]:
        """An outcome for each entry, which is an action and perhaps a document."""
        outcomes: list[Json] = []
        for part in _parts(entries):
            try:
                reply = yield from self.ask("bulk", body="".join(part))
            except RequestFailed as error:
                if status_of(error) != BUSY:
                    raise
                outcomes += [{"status": BUSY, "error": {"reason": "too many requests"}}] * len(part)
            else:
                outcomes += (outcome for each in reply["items"] for outcome in each.values())
        return outcomes

    def hits(self, body: Json, after: list[Any] | None, **parameters: Any) -> Steps[list[Json]]:
        """Those that follow the sort values `after`."""
        body = body | {"track_total_hits": False} | ({"search_after": after} if after else {})
        reply = yield from self.ask(
            "search", body=body, allow_partial_search_results=False, **parameters
        )
        return cast(list[Json], reply["hits"]["hits"])


def status_of(error: RequestFailed) -> object:
    """The HTTP status, if the cluster answered."""
    return getattr(error.__cause__, "status_code", None)


def _parts(entries: Sequence[Sequence[Json]]) -> Iterator[list[str]]:
    part: list[str] = []
    size = 0
    for entry in entries:
        text = "".join(json.dumps(line) + "\n" for line in entry)
        if part and size + len(text) > BULK_BYTES:
            yield part
            part, size = [], 0
        part.append(text)
        size += len(text)
    if part:
        yield part

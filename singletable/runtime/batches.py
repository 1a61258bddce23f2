"""What batch reads and batch writes share."""

from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from singletable.codec.wire import Item
from singletable.errors import InvalidRequest, RetriesExhausted, SingleTableError
from singletable.runtime.context import Context
from singletable.runtime.routing import Target
from singletable.transport.steps import Steps


def entries_of(given: object, call: str) -> Iterator[Any] | AsyncIterator[Any]:
    if isinstance(given, BaseModel | Mapping | str) or not isinstance(
        given, Iterable | AsyncIterable
    ):
        raise InvalidRequest(f"{call} takes an iterable of entries, not one {type(given).__name__}")
    return iter(given) if isinstance(given, Iterable) else aiter(given)


def send_until_processed(
    context: Context, target: Target, operation: str, request: Mapping[str, Any], entity: str | None
) -> Steps[tuple[list[Item], list[Any], SingleTableError | None]]:
    """Sends one table's batch request. Gives the items read, the entries left, and why."""
    reading, table = operation == "BatchGetItem", target.table_name
    found: list[Item] = []
    failures = fruitless = 0
    retry = context.retry.when_throttled()

    def entries_in(tables: Any) -> Any:
        # A table that was named by its ARN may be answered for by its name.
        return [entry for each in tables.values() for entry in (each["Keys"] if reading else each)]

    while True:
        try:
            reply = yield from context.send(target, operation, request, entity)
        except SingleTableError as error:
            return found, entries_in(request["RequestItems"]), error
        for items in reply.get("Responses", {}).values():
            found += items
        left = entries_in(reply.get("UnprocessedKeys" if reading else "UnprocessedItems", {}))
        if not left:
            return found, [], None
        failures, asked = failures + 1, request["RequestItems"]
        fruitless = 0 if len(left) < len(entries_in(asked)) else fruitless + 1
        if fruitless >= retry.attempts:
            message = f"DynamoDB left the entry unprocessed {fruitless} times running"
            return found, left, RetriesExhausted(message, "Unprocessed")
        (entries,) = asked.values()  # a client's handler may have renamed the table
        request = {"RequestItems": {table: {**entries, "Keys": left} if reading else left}}
        yield retry.pause(failures)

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
    context: Context,
    target: Target,
    operation: str,
    entries: list[Any],
    entity: str | None,
    **options: Any,
) -> Steps[tuple[list[Item], list[Any], SingleTableError | None]]:
    """Sends one batch request's entries. Gives the items read, the entries left, and why."""
    reading, table = operation == "BatchGetItem", target.table_name
    found: list[Item] = []
    failures = fruitless = 0
    retry = context.retry.when_throttled()
    while True:
        parameters = {"RequestItems": {table: {"Keys": entries, **options} if reading else entries}}
        try:
            reply = yield from context.send(target, operation, parameters, entity)
        except SingleTableError as error:
            return found, entries, error
        # A table that was named by its ARN may be answered for by its name.
        for items in reply.get("Responses", {}).values():
            found += items
        unprocessed = reply.get("UnprocessedKeys" if reading else "UnprocessedItems", {}).values()
        left = [entry for each in unprocessed for entry in (each["Keys"] if reading else each)]
        if not left:
            return found, [], None
        failures += 1
        fruitless = 0 if len(left) < len(entries) else fruitless + 1
        entries = left
        if fruitless >= retry.attempts:
            message = f"DynamoDB left the entry unprocessed {fruitless} times running"
            return found, entries, RetriesExhausted(message, "Unprocessed")
        yield retry.pause(failures)

"""What the observer is told about each request."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from singletable.codec.wire import Item
from singletable.errors import ThrottlingReason

READS = frozenset({"GetItem", "BatchGetItem", "TransactGetItems", "Query", "Scan"})
WRITES = frozenset({"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "TransactWriteItems"})


class RequestEvent(NamedTuple):
    """One request, with its retries."""

    operation: str  # DynamoDB's name, such as "Query"
    table: str
    entity: str | None  # None where several take part
    pattern: str | None
    index: str | None  # type: ignore[assignment]
    partition_keys: tuple[str, ...]  # one for each item of a batch or transaction; none for a scan
    items_read: int
    items_returned: int
    capacity: float  # units consumed, in all
    index_capacity: dict[str, float]  # the part of that which each index took
    attempts: int
    seconds: float
    error: str | None  # DynamoDB's code
    request_id: str | None = None  # AWS's id of the last try
    throttling_reasons: tuple[ThrottlingReason, ...] = ()  # of any try, even if a later one passed

    @property
    def partition_key(self) -> str | None:
        """The partition key, if the request went to one."""
        return self.partition_keys[0] if len(set(self.partition_keys)) == 1 else None

    @property
    def is_write(self) -> bool:
        """Whether the operation writes."""
        return self.operation in WRITES


def keys_in(parameters: Mapping[str, Any]) -> Iterator[Item]:
    """The key or whole item of everything that a request names."""
    if named := parameters.get("Key") or parameters.get("Item"):
        yield named
    entries = list(parameters.get("TransactItems", ()))
    for requests in parameters.get("RequestItems", {}).values():
        if isinstance(requests, dict):
            yield from requests["Keys"]
        else:
            entries += requests
    for entry in entries:
        yield from keys_in(next(iter(entry.values())))


def items_in(reply: dict[str, Any]) -> tuple[int, int]:
    """How many items DynamoDB read, and how many it returned."""
    if "Count" in reply:
        return reply.get("ScannedCount", reply["Count"]), reply["Count"]
    responses = reply.get("Responses", [reply])
    if isinstance(responses, dict):
        count = sum(map(len, responses.values()))
    else:
        count = sum("Item" in response for response in responses)
    return count, count


def capacity_in(reply: dict[str, Any]) -> tuple[float, dict[str, float]]:
    consumed = reply.get("ConsumedCapacity", [])
    tables = consumed if isinstance(consumed, list) else [consumed]
    by_index = {
        name: float(units.get("CapacityUnits", 0))
        for table in tables
        for kind in ("GlobalSecondaryIndexes", "LocalSecondaryIndexes")
        for name, units in table.get(kind, {}).items()
    }
    return float(sum(table.get("CapacityUnits", 0) for table in tables)), by_index

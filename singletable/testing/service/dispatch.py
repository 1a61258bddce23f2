"""Sends each request to the code that answers it, here or where the tables are kept."""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from singletable.testing.service import reads, writes
from singletable.testing.service.context import Meter, RequestContext
from singletable.testing.service.error_replies import ErrorReply, Json, check_length, invalid
from singletable.testing.service.lag import Commit, Lag, LaggingTable
from singletable.testing.service.tables import TableStore

_OPERATIONS: dict[str, Callable[[RequestContext, Json], Json]] = {
    "GetItem": reads.get_item,
    "BatchGetItem": reads.batch_get_item,
    "TransactGetItems": reads.transact_get_items,
    "PutItem": partial(writes.write_item, "Put"),
    "UpdateItem": partial(writes.write_item, "Update"),
    "DeleteItem": partial(writes.write_item, "Delete"),
    "BatchWriteItem": writes.batch_write_item,
    "TransactWriteItems": writes.transact_write_items,
    "Query": reads.query,
    "Scan": reads.scan,
}
# What came before expressions, with what replaced each. moto gives wrong data for these.
_LEGACY_MEMBERS = {
    "AttributesToGet": "ProjectionExpression",
    "AttributeUpdates": "UpdateExpression",
    "ConditionalOperator": "AND or OR in an expression",
    "Expected": "ConditionExpression",
    "KeyConditions": "KeyConditionExpression",
    "QueryFilter": "FilterExpression",
    "ScanFilter": "FilterExpression",
}
_PARTIQL = ("ExecuteStatement", "BatchExecuteStatement", "ExecuteTransaction")
_BATCH_WRITE_BYTES = 16 * 1024 * 1024
TOKEN_SECONDS = 600
# 4 KB of brackets nest further than Python's usual limit lets the parser follow.
_PARSER_FRAMES = 40_000


class Backend(Protocol):
    """Where tables are kept: in moto, or in a server's folder."""

    @property
    def lock(self) -> AbstractContextManager[object]: ...

    def table(self, region: str, name: str) -> TableStore | None:
        """By its name or its ARN."""

    def administer(self, call: "Call") -> Json:
        """Answer a call that is not about items."""

    def recall(self, token: str) -> tuple[float, str] | None:
        """When a transaction with this token was applied, and its digest."""

    def remember(self, token: str, at: float, digest: str) -> None: ...


class Unsupported(NotImplementedError):
    """Not an ErrorReply: DynamoDB takes these requests, and tested code may handle its errors."""

    def __init__(self, feature: str, replacement: str) -> None:
        super().__init__(
            f"MockDynamoDB does not support {feature}, because moto's answers to it can be wrong. "
            f"Use {replacement}, or run this test on moto's own mock_aws."
        )
        self.feature, self.replacement = feature, replacement


@dataclass
class Call:
    """One request to DynamoDB, not yet applied. Use it while holding the service's lock."""

    service: Backend
    region: str
    operation: str
    parameters: Json
    reuse_table: bool = False
    """Whether CreateTable accepts a table that it has already made from the same parameters."""
    wire_bytes: int = 0
    """The length of the request's body."""
    lag: Lag | None = None
    commit: Commit | None = None
    """Where its writes are noted, if they are to reach their items one at a time."""

    @property
    def url(self) -> str:
        return f"https://dynamodb.{self.region}.amazonaws.com/"

    @property
    def is_repeat(self) -> bool:
        """Whether a transaction with this request's token was applied in the last ten minutes."""
        earlier = self.service.recall(self._token)
        return earlier is not None and time.time() - earlier[0] < TOKEN_SECONDS

    def remember_token(self) -> None:
        """Note that this request's transaction has been applied."""
        self.service.remember(self._token, time.time(), self._digest)

    @property
    def _token(self) -> str:
        return f"{self.region} {self.parameters.get('ClientRequestToken', '')}"

    @property
    def _digest(self) -> str:
        return hashlib.sha256(json.dumps(self.parameters, sort_keys=True).encode()).hexdigest()

    def apply(self) -> Json:
        """Return the reply, or raise an ErrorReply."""
        if self.operation == "TransactWriteItems" and "ClientRequestToken" in self.parameters:
            return self._apply_once()
        if self.operation in _OPERATIONS:
            return self.apply_part()
        if self.operation in _PARTIQL:
            raise Unsupported(f"PartiQL ({self.operation})", "the item operations, such as Query")
        return self.service.administer(self)

    def apply_part(self, processed: Callable[[int], int] = lambda entries: entries) -> Json:
        """Apply an item operation; of a batch's n entries, only the first `processed(n)`."""
        self._check_no_legacy_member()
        if self.operation == "BatchWriteItem":
            self._check_wire_size()
        context = RequestContext(
            partial(self.service.table, self.region), Meter(self.parameters), processed
        )
        if self.lag:
            context.view = partial(LaggingTable, self.lag, self.region, self.operation, self.commit)
        frames = sys.getrecursionlimit()
        sys.setrecursionlimit(frames + _PARSER_FRAMES)
        try:
            return _OPERATIONS[self.operation](context, self.parameters) | context.meter.report()
        finally:
            sys.setrecursionlimit(frames)

    def _check_no_legacy_member(self) -> None:
        is_batch = self.operation == "BatchGetItem"
        for options in self.parameters["RequestItems"].values() if is_batch else [self.parameters]:
            for member, replacement in _LEGACY_MEMBERS.items():
                if member in options:
                    raise Unsupported(f"the legacy parameter {member}", replacement)

    def _check_wire_size(self) -> None:
        if (size := self.wire_bytes) > _BATCH_WRITE_BYTES:
            raise invalid(f"A BatchWriteItem request cannot be larger than 16 MB; size: {size}")

    def _apply_once(self) -> Json:
        check_length("clientRequestToken", self.parameters["ClientRequestToken"], 1, 36)
        if not self.is_repeat:
            reply = self.apply_part()
            self.remember_token()
            return reply
        if self._digest not in (self.service.recall(self._token) or ()):
            raise ErrorReply(
                "IdempotentParameterMismatchException",
                "The request uses the same client token as a previous, but non-identical request.",
            )
        if self.lag:
            # Its sender is told of success only once every item has it.
            self.lag.commits.clear()
        return {}

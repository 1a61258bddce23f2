"""Faults that a test lines up for the requests to come."""

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from random import Random
from typing import Literal, TypedDict, Unpack

from botocore.exceptions import ReadTimeoutError

from singletable.testing.interception import operation_names
from singletable.testing.service import Call
from singletable.testing.service.error_replies import Conflict, ErrorReply, Json, cancelled
from singletable.testing.service.lag import Lag
from singletable.testing.service.moto_store import MotoAccount

_TRANSACTIONS = {"TransactWriteItems", "TransactGetItems"}
_BATCHES = {"BatchWriteItem", "BatchGetItem"}
_SINGLE_WRITES = {"PutItem", "UpdateItem", "DeleteItem"}
_WRITES = {*_SINGLE_WRITES, "BatchWriteItem", "TransactWriteItems"}


class When(TypedDict, total=False):
    """Which requests a fault hits."""

    times: int | None
    """How many: 1 by default, None for all until `clear()`."""
    operation: str | None
    """Only this operation, such as "UpdateItem"."""
    after: int
    """Let this many matching requests through first."""
    chance: float
    """Hit only this share of them, at random. `times` is then None by default."""


@dataclass
class Fault:
    """One fault that was added, and how many requests it has still to hit."""

    name: str
    answer: Callable[[Call], Json]
    operations: Collection[str]
    times: int | None
    after: int
    cancels: bool
    chance: float


class Faults:
    """A request meets at most one fault: the earliest added of those that are due."""

    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._delayed: list[Call] = []
        self._lock = threading.Lock()
        self._random = Random(0)
        self.lag = Lag(self._random)

    @property
    def pending(self) -> list[str]:
        """The names of the faults that are not used up."""
        return [fault.name for fault in self._faults]

    def clear(self) -> None:
        """Drop every fault that is not used up, and end all lag."""
        with self._lock:
            self._faults.clear()
            self.lag.index_requests, self.lag.staggers = 0, False
        self.settle()

    def seed(self, seed: int) -> None:
        """Start the random choices of `chance` and of lag from this number, in place of 0."""
        self._random.seed(seed)

    def lag_indexes(self, requests: int = 5) -> None:
        """From now on, a write reaches each global index up to this many requests late."""
        if requests < 0:
            raise ValueError(f"requests cannot be negative, as {requests} is")
        self.lag.index_requests = requests

    def stagger_commits(self) -> None:
        """From now on, a transaction reaches its items one at a time, and others get between."""
        self.lag.staggers = True

    def settle(self) -> None:
        """Let every index and commit catch up with the writes so far."""
        with MotoAccount.lock:
            self.lag.settle()

    def throttle(
        self, *, code: str = "ProvisionedThroughputExceededException", **when: Unpack[When]
    ) -> None:
        """Refuse for lack of capacity. `code="ThrottlingError"` cancels a transaction instead."""
        message = "Throughput exceeds the current capacity of your table or index."
        cancels = code in ("ThrottlingError", "ProvisionedThroughputExceeded")

        def answer(call: Call) -> Json:
            raise _cancellation(call, 0, code, message) if cancels else ErrorReply(code, message)

        self._add("throttle", answer, when, _TRANSACTIONS if cancels else None, cancels=cancels)

    def conflict(self, *, action: int = 0, **when: Unpack[When]) -> None:
        """Collide with another transaction. In a transaction, `action` is the one to blame."""

        def answer(call: Call) -> Json:
            if call.operation in _TRANSACTIONS:
                raise _cancellation(call, action, "TransactionConflict", Conflict().message)
            raise Conflict

        self._add("conflict", answer, when, _SINGLE_WRITES | _TRANSACTIONS, cancels=True)

    def unprocessed(self, *, count: int | None = None, **when: Unpack[When]) -> None:
        """Leave the last `count` entries of a batch undone: by default half, rounded up."""
        if count is not None and count < 1:
            raise ValueError(f"count must be at least 1, not {count}")

        def processed(entries: int) -> int:
            return entries // 2 if count is None else max(entries - count, 0)

        self._add("unprocessed", lambda call: call.apply_part(processed), when, _BATCHES)

    def server_error(self, **when: Unpack[When]) -> None:
        """Answer HTTP 500 without applying the request."""

        def answer(_call: Call) -> Json:
            raise _server_error()

        self._add("server_error", answer, when)

    def lost_reply(
        self, *, error: Literal["timeout", "server_error"] = "timeout", **when: Unpack[When]
    ) -> None:
        """Apply a write (or `operation`), then time out or answer HTTP 500 whatever the result."""
        if error not in ("timeout", "server_error"):
            raise ValueError(f'error must be "timeout" or "server_error", not {error!r}')

        def answer(call: Call) -> Json:
            _apply_unanswered(call)
            raise ReadTimeoutError(endpoint_url=call.url) if error == "timeout" else _server_error()

        self._add("lost_reply", answer, when, None if when.get("operation") else _WRITES)

    def delay(self, **when: Unpack[When]) -> None:
        """Time a write out while it is still on its way. It is applied by `deliver()`."""

        def answer(call: Call) -> Json:
            self._delayed.append(call)
            raise ReadTimeoutError(endpoint_url=call.url)

        self._add("delay", answer, when, _WRITES)

    def deliver(self) -> int:
        """Apply the delayed writes in the order in which they were sent, and give their number."""
        delayed, self._delayed = self._delayed, []
        for call in delayed:
            with call.service.lock:
                call.commit = call.commit and self.lag.new_commit()
                _apply_unanswered(call)
        return len(delayed)

    def error(self, code: str, *, status: int = 400, **when: Unpack[When]) -> None:
        """Refuse with any other error code, such as "AccessDeniedException"."""

        def answer(_call: Call) -> Json:
            raise ErrorReply(code, "Injected by the test", status=status)

        self._add("error", answer, when)

    def take(self, call: Call) -> Fault | None:
        """Count a request against every fault, and return the one that it meets."""
        with self._lock:
            met = None
            for fault in self._faults:
                # DynamoDB never says "cancelled" of a transaction that it has applied.
                if call.operation not in fault.operations or (fault.cancels and call.is_repeat):
                    continue
                if fault.after:
                    fault.after -= 1
                elif met is None and (fault.chance == 1 or self._random.random() < fault.chance):
                    met = fault
            if met is not None and met.times is not None:
                met.times -= 1
                self._faults = [fault for fault in self._faults if fault.times != 0]
            return met

    def _add(
        self,
        name: str,
        answer: Callable[[Call], Json],
        when: When,
        operations: Collection[str] | None = None,
        cancels: bool = False,
    ) -> None:
        if unknown := when.keys() - When.__optional_keys__:
            raise TypeError(f"{name}() got an unexpected keyword argument {min(unknown)!r}")
        operation, after, chance = (
            when.get("operation"),
            when.get("after", 0),
            when.get("chance", 1),
        )
        times = when.get("times", None if "chance" in when else 1)
        if not 0 <= chance <= 1:
            raise ValueError(f"chance is between 0 and 1, not {chance}")
        if after < 0 or (times is not None and times < 0):
            raise ValueError("times and after cannot be negative")
        operations = operations or operation_names()
        if operation is not None and operation not in operations:
            raise ValueError(
                f"{name} cannot hit {operation!r}; it can hit {', '.join(sorted(operations))}"
            )
        if times != 0:
            fault = Fault(
                name,
                answer,
                [operation] if operation else operations,
                times,
                after,
                cancels,
                chance,
            )
            with self._lock:
                self._faults.append(fault)


def _apply_unanswered(call: Call) -> None:
    try:
        call.apply()
    except ErrorReply as refusal:
        # A request that could never work is a bug that the fault must not hide.
        if refusal.code == "ValidationException":
            raise


def _server_error() -> ErrorReply:
    return ErrorReply("InternalServerError", "Internal server error", status=500)


def _cancellation(call: Call, action: int, code: str, message: str) -> ErrorReply:
    reasons = [{"Code": "None"} for _ in call.parameters["TransactItems"]]
    reasons[min(action, len(reasons) - 1)] = {"Code": code, "Message": message}
    return cancelled(reasons)

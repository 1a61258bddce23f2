"""What carries a request to DynamoDB, and what its refusals mean."""

import re
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Protocol

from singletable import limits
from singletable.codec.wire_json import page_of, reply_of
from singletable.errors import Refusal, ThrottlingReason, TooLarge, is_from_signal

CONNECTIONS = 16  # the most that one call uses by default
LOOPBACK = ("127.0.0.1", "localhost", "::1")
LOCAL_REGION = "us-east-1"  # for a server on this machine, where none is configured
# A network may drop an idle connection without a word, and the next write on it would end in doubt.
IDLE_SECONDS = 30
# Errors' codes, and the reasons for which a transaction is cancelled.
THROTTLED = frozenset(
    {
        "ProvisionedThroughputExceededException",
        "ThrottlingException",
        "RequestLimitExceeded",
        "LimitExceededException",
        "ThrottlingError",
        "ProvisionedThroughputExceeded",
    }
)
TRANSIENT = THROTTLED | {
    "TransactionConflictException",
    "TransactionConflict",
    "ReplicatedWriteConflictException",
    # The next try is signed anew, with credentials that botocore has refreshed.
    "ExpiredTokenException",
    "ExpiredToken",
}
POOL_SIZE = 64  # of a client of our own; a connection is opened only when it is needed
CONNECT_SECONDS, READ_SECONDS = 5, 30
NOT_JSON, WRONG_CRC32 = "a reply that is not DynamoDB's JSON", "a reply that fails its CRC32 check"
# In ResponseMetadata: the reasons for which any tries of the transport's own were throttled.
EARLIER_THROTTLING = "EarlierThrottlingReasons"
IN_PROGRESS = "TransactionInProgressException"
TIMEOUT_CODES = frozenset({"RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete"})


class Transport(Protocol):
    """One region's way to DynamoDB. It never resends a request that may have been applied."""

    is_async: bool  # whether requests go through `send_async`, and not `send`
    pool_size: int  # the most connections that it keeps

    @property
    def region(self) -> str | None:
        """None if none is configured."""

    @property
    def endpoint(self) -> str:
        """The URL that requests go to. Raises Refusal if the configuration gives none."""

    def send(self, operation: str, parameters: Mapping[str, Any], *, once: bool = False) -> Any:
        """The reply, which the caller may take apart. Raises Refusal or TooLarge.

        Timestamps are datetimes. ResponseMetadata is as botocore's: it has the RequestId, and
        RetryAttempts counts any tries of its own.
        With `once` it makes no second try of its own, not even after throttling.
        """

    async def send_async(
        self, operation: str, parameters: Mapping[str, Any], *, once: bool = False
    ) -> Any:
        """As `send`, on the event loop."""

    def close(self) -> None:
        """Closes the connections that it has opened. A later request opens new ones."""


def leaves_doubt(status: int, reply: Mapping[str, Any]) -> bool:
    """Whether an error reply fails to say that the request was not applied."""
    return status >= 500 or status == 408 or reply.get("Error", {}).get("Code") in TIMEOUT_CODES


def is_damaged(body: bytes, crc32: str | None) -> bool:
    """Whether a reply fails the checksum that it came with, if any."""
    return bool(crc32) and crc32 != str(zlib.crc32(body))


def request_id_in(reply: Mapping[str, Any]) -> str | None:
    return reply.get("ResponseMetadata", {}).get("RequestId") or None


def throttling_in(reply: Mapping[str, Any]) -> tuple[ThrottlingReason, ...]:
    """Each reason once: those of the transport's earlier tries, and then the reply's own."""
    earlier = reply.get("ResponseMetadata", {}).get(EARLIER_THROTTLING, ())
    # ThrottlingException alone spells it with a small letter.
    given = reply.get("ThrottlingReasons") or reply.get("throttlingReasons") or ()
    own = [ThrottlingReason(each.get("reason", ""), each.get("resource", "")) for each in given]
    return tuple(dict.fromkeys([*earlier, *own]))


def _retry_after_in(reply: Mapping[str, Any]) -> float:
    """In seconds. As in botocore, the header counts only if it is whole milliseconds."""
    headers = reply.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    with suppress(ValueError, OverflowError):
        return max(int(headers.get("x-amz-retry-after", 0)) / 1000, 0)
    return 0


def refusal_of(
    operation: str, parameters: Mapping[str, Any], status: int, reply: dict[str, Any], attempts: int
) -> Refusal:
    """For a reply with an error, in botocore's form: its code and message are under "Error"."""
    refusal = _classified(operation, parameters, status, reply, attempts)
    refusal.request_id = request_id_in(reply)
    refusal.throttling_reasons = throttling_in(reply)
    refusal.retry_after = _retry_after_in(reply)
    return refusal


def _classified(
    operation: str, parameters: Mapping[str, Any], status: int, reply: dict[str, Any], attempts: int
) -> Refusal:
    error = reply.get("Error", {})
    code, message = error.get("Code", ""), error.get("Message", "")
    # The refusal of a signature quotes the signed headers.
    message = re.sub(r"(?<=x-amz-security-token:)\S+", "…", str(message))
    if leaves_doubt(status, reply):
        # A gateway's page has no error type, and the request may yet get through it.
        is_dynamodbs = status in (500, 503) and code not in ("", str(status))
        met = f"{operation} met HTTP {status}" + (f": {message} ({code})" if is_dynamodbs else "")
        return Refusal(met, "NoUsableReply", "failed" if is_dynamodbs else "doubtful", attempts)
    if code == "ResourceNotFoundException":
        table = parameters.get("TableName") or next(iter(parameters.get("RequestItems", ())), None)
        message = f'the table "{table}" does not exist' if table else "the table does not exist"
        if index := parameters.get("IndexName"):
            # DynamoDB has another error for a missing index, but moto gives this one.
            message += f', or has no index "{index}"'
    why = "; ".join(map(str, [code, *throttling_in(reply)]))
    refusal = Refusal(f"{operation} failed: {message} ({why})", code, "final", attempts, reply)
    reasons = {each.get("Code") for each in reply.get("CancellationReasons", ())} - {"None"}
    if code == IN_PROGRESS:
        refusal.kind = "doubtful"
    elif (causes := reasons or {code}) <= TRANSIENT:
        refusal.kind = "transient" if causes.isdisjoint(THROTTLED) else "throttled"
    return refusal


def outcome_of(
    operation: str,
    parameters: Mapping[str, Any],
    status: int,
    body: bytes,
    headers: Mapping[str, str],
) -> Any:
    """The reply that an HTTP response holds, for a transport without botocore. Raises Refusal.

    The names of `headers` are in lower case.
    """
    try:
        # Parsing can wait only where a checksum has shown the whole to be sound.
        is_page = operation == "Query" and status == 200 and headers.get("x-amz-crc32")
        reply = page_of(body) if is_page else reply_of(body)
        if not isinstance(reply, dict):
            raise ValueError("not an object")
    except (ValueError, TypeError, AttributeError) as error:
        if is_from_signal(error):
            raise
        if status == 200:
            raise unusable(operation, NOT_JSON) from None
        reply = {}
    reply["ResponseMetadata"] = {
        "RequestId": headers.get("x-amzn-requestid"),
        "HTTPHeaders": headers,
    }
    if status == 200:
        return _with_times(reply) if operation.endswith("Table") else reply
    code = str(reply.pop("__type", status)).rpartition("#")[2]
    reply["Error"] = {"Code": code, "Message": reply.get("message") or reply.get("Message", "")}
    raise refusal_of(operation, parameters, status, reply, 1)


def _with_times(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _with_times(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_with_times, value)]
    is_time = name.endswith("DateTime") and isinstance(value, int | float)
    return datetime.fromtimestamp(value, UTC) if is_time else value


Moment = tuple[float, float]


def now() -> Moment:
    """The steady clock may stand still while a machine is frozen, and the other may be set back."""
    return time.time(), time.monotonic()


def is_stale(used: Moment) -> bool:
    """Whether a connection that was last used then is not to be used again."""
    return time.time() - used[0] > IDLE_SECONDS or time.monotonic() - used[1] > IDLE_SECONDS


def check_size(operation: str, body: bytes) -> None:
    if len(body) > limits.REQUEST_BYTES:
        raise TooLarge(
            f"the {operation} request takes {len(body):,} bytes as JSON, and DynamoDB allows "
            "16 MB; split it"
        )


def unusable(operation: str, met: object, attempts: int = 1) -> Refusal:
    """For a request that has left, and has no reply that can be trusted."""
    return Refusal(f"{operation} met {met}", "NoUsableReply", "doubtful", attempts)

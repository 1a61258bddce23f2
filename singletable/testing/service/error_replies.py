"""DynamoDB's error replies, and what it reads and writes of HTTP."""

import json
import re
import zlib
from collections.abc import Sized
from typing import Any

Json = dict[str, Any]
INVALID_PARAMETER = "One or more parameter values were invalid"


class ErrorReply(Exception):
    def __init__(self, code: str, message: str, *, status: int = 400, **members: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.members = members

    @staticmethod
    def from_body(body: Json, status: int) -> "ErrorReply":
        """The refusal that an error reply stands for."""
        members = dict(body)
        code = members.pop("__type").rpartition("#")[2]
        message = members.pop("message", None) or members.pop("Message", "")
        return ErrorReply(code, message, status=status, **members)

    @property
    def body(self) -> Json:
        validation = self.code == "ValidationException"
        namespace = (
            "com.amazon.coral.validate" if validation else "com.amazonaws.dynamodb.v20120810"
        )
        capitalised = self.code.startswith(("TransactionCanceled", "IdempotentParameter"))
        return {
            "__type": f"{namespace}#{self.code}",
            "Message" if capitalised else "message": self.message,
            **self.members,
        }


class BadKey(ErrorReply):
    """A key that is missing, mistyped or too large. It cancels a transaction."""

    def __init__(self, message: str) -> None:
        super().__init__("ValidationException", message)


class Conflict(ErrorReply):
    """Another transaction is at work on the item."""

    def __init__(self) -> None:
        super().__init__("TransactionConflictException", "Transaction is ongoing for the item")


def invalid(message: str) -> ErrorReply:
    return ErrorReply("ValidationException", message)


def invalid_parameter(message: str) -> ErrorReply:
    return invalid(f"{INVALID_PARAMETER}: {message}")


def unsatisfied(member: str, constraint: str) -> ErrorReply:
    return invalid(
        f"1 validation error detected: Value at '{member}' failed to satisfy constraint: "
        f"Member must {constraint}"
    )


def cancelled(reasons: list[Json]) -> ErrorReply:
    codes = ", ".join(reason["Code"] for reason in reasons)
    return ErrorReply(
        "TransactionCanceledException",
        f"Transaction cancelled, please refer cancellation reasons for specific reasons [{codes}]",
        CancellationReasons=reasons,
    )


def cancellation_reason(refusal: ErrorReply | None) -> Json:
    """What a cancelled transaction says of an action, given the action's refusal if it has one."""
    if refusal is None:
        return {"Code": "None"}
    code = refusal.code.replace("ValidationException", "ValidationError").removesuffix("Exception")
    return {"Code": code, "Message": refusal.message, **refusal.members}


def check_length(member: str, value: Sized, least: int, most: int) -> None:
    if len(value) < least:
        raise unsatisfied(member, f"have length greater than or equal to {least}")
    if len(value) > most:
        raise unsatisfied(member, f"have length less than or equal to {most}")


def choice(parameters: Json, member: str, *allowed: str) -> str:
    """The value of an enum member. The first allowed value is its default."""
    value: str = parameters.get(member, allowed[0])
    if value not in allowed:
        raise unsatisfied(member, f"satisfy enum value set: [{', '.join(allowed)}]")
    return value


def http_parts(reply: Json, request_number: int) -> tuple[dict[str, str], bytes]:
    """The headers and body of any reply."""
    body = json.dumps(reply).encode()
    return {
        "content-type": "application/x-amz-json-1.0",
        "content-length": str(len(body)),
        "x-amz-crc32": str(zlib.crc32(body)),
        "x-amzn-requestid": f"{request_number:052}",
    }, body


def region_in(authorization: str) -> str | None:
    """The one for which a request was signed."""
    signed = re.search(r"Credential=[^/]*/\d+/([^/]+)/", authorization)
    return signed[1] if signed else None

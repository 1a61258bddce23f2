"""The transport on a boto3 or aiobotocore client. No other module of the engine knows botocore.

Its hooks act on singletable's own calls and on no others. They keep botocore from walking the
shapes of requests and replies, which is most of a call's CPU time, and from resending a request
that may have been applied. If a hook does not fire, as under Stubber, the call takes botocore's
ordinary path.
"""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

from botocore import exceptions, xform_name
from pydantic_core import PydanticSerializationError

from singletable.codec.wire_json import reply_of, request_body
from singletable.errors import (
    InvalidRequest,
    Refusal,
    ThrottlingReason,
    is_from_signal,
    raise_if_from_signal,
)
from singletable.transport.protocol import (
    CONNECT_SECONDS,
    EARLIER_THROTTLING,
    NOT_JSON,
    POOL_SIZE,
    READ_SECONDS,
    WRONG_CRC32,
    Moment,
    check_size,
    is_damaged,
    is_stale,
    leaves_doubt,
    now,
    refusal_of,
    throttling_in,
    unusable,
)
from singletable.transport.threads import stop_if_abandoned

CANNOT_CONNECT = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.ProxyConnectionError,
)
# By name, since only one of these libraries need be installed.
WHILE_CONNECTING = frozenset(
    {
        "gaierror",
        *("NewConnectionError", "ConnectTimeoutError"),  # urllib3
        *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
        *("ConnectError", "ConnectTimeout"),  # httpx
    }
)


def never_left(error: Exception) -> bool:
    """True only where it is certain.

    botocore's "could not connect" is not enough: aiobotocore says it of a connection that is reset
    after the request, and urllib3 of a proxy that hangs up.
    """
    if not isinstance(error, CANNOT_CONNECT):
        return False
    cause = error.kwargs.get("error")
    cause = getattr(cause, "original_error", cause)
    return cause is None or any(kind.__name__ in WHILE_CONNECTING for kind in type(cause).__mro__)


Parameters = dict[str, Any]
CONTEXT_KEY = "singletable"

# The least that botocore's validator accepts, with the table names that pick the endpoint.
STAND_INS: dict[str, Callable[[Parameters], Parameters]] = {
    "GetItem": lambda real: {"TableName": real["TableName"], "Key": {}},
    "PutItem": lambda real: {"TableName": real["TableName"], "Item": {}},
    "UpdateItem": lambda real: {"TableName": real["TableName"], "Key": {}},
    "DeleteItem": lambda real: {"TableName": real["TableName"], "Key": {}},
    "Query": lambda real: {"TableName": real["TableName"]},
    "Scan": lambda real: {"TableName": real["TableName"]},
    "BatchGetItem": lambda real: {
        "RequestItems": {t: {"Keys": [{}]} for t in real["RequestItems"]}
    },
    "BatchWriteItem": lambda real: {"RequestItems": {t: [{}] for t in real["RequestItems"]}},
    "TransactGetItems": lambda real: _one_action_for_each_table(real, "Get"),
    "TransactWriteItems": lambda real: _one_action_for_each_table(real, "Delete"),
}


def _one_action_for_each_table(real: Parameters, kind: str) -> Parameters:
    tables = (action["TableName"] for entry in real["TransactItems"] for action in entry.values())
    return {"TransactItems": [{kind: {"TableName": t, "Key": {}}} for t in dict.fromkeys(tables)]}


class NoUsableReply(Exception):
    """A try ended in a damaged body."""


class _OwnCall:
    """One call of ours, while botocore works on it."""

    attempts = 1
    claimed = False
    interrupted = False  # someone's handler made the same kind of call within this one
    request: tuple[Parameters, Parameters, bytes] | None = None  # stand-in, real, body
    reply: bytes | None = None  # the body that botocore was kept from parsing
    fault: str | None = None  # why the latest reply cannot be used
    throttling: tuple[ThrottlingReason, ...] = ()  # of its tries so far

    def __init__(self, operation: str, parameters: Mapping[str, Any], once: bool) -> None:
        self.once = once
        self.operation = operation
        self.parameters = parameters
        self.earlier = sys.exception()  # what the caller is handling, if anything


current_call: ContextVar[_OwnCall | None] = ContextVar("singletable_call", default=None)


def install(client: Any) -> None:
    """Safe to repeat. botocore runs handlers of the most specific event names first."""
    events = client.meta.events
    # First of all, so that other handlers find the real request and the real reply.
    for operation in STAND_INS:
        for event, handler in (
            ("provide-client-params", _claim),
            ("before-call", _restore_request),
            ("request-created", _stop_unwanted_attempt),
            ("response-received", _parse_reply),
        ):
            name = f"{event}.dynamodb.{operation}"
            events.register_first(name, handler, unique_id=f"singletable.{name}")
    events.register_first(
        "needs-retry.dynamodb", _stop_doubtful_retry, unique_id="singletable.retry"
    )
    # Last of all, so that Stubber and other handlers have seen, and perhaps altered, both.
    events.register_last("before-parameter-build", _hide_request, unique_id="singletable.request")
    events.register_last("before-parse", _hide_reply, unique_id="singletable.reply")


def _claim(params: Parameters, model: Any, context: Parameters, **_: Any) -> None:
    call = current_call.get()
    if call is None or model.name != call.operation:
        return
    if not call.claimed and _are_ours(params, call.parameters):
        call.claimed = True
        context[CONTEXT_KEY] = call
    else:
        call.interrupted = True


def _are_ours(params: Parameters, ours: Mapping[str, Any]) -> bool:
    # By the identity of a dict or list, as another call may well share a table's name.
    for name, value in ours.items():
        if type(value) in (dict, list) and params.get(name) is value:
            return True
    return params == ours


def _hide_request(params: Parameters, context: Parameters, **_: Any) -> None:
    call: _OwnCall | None = context.get(CONTEXT_KEY)
    if call is None:
        return
    try:
        body = request_body(params)
    except PydanticSerializationError:
        return  # botocore knows what to say about such a value
    real = dict(params)
    call.request = params, real, body
    params.clear()
    params.update(STAND_INS[call.operation](real))


def _restore_request(params: Parameters, context: Parameters, **_: Any) -> None:
    call: _OwnCall | None = context.get(CONTEXT_KEY)
    if call is not None and call.request is not None:
        stand_in, real, params["body"] = call.request
        stand_in.update(real)
        call.request = None
    if call is not None:
        check_size(call.operation, params["body"])


def _stop_unwanted_attempt(request: Any, **_: Any) -> None:
    # Here, since this event also comes before each of botocore's own retries.
    if CONTEXT_KEY in request.context:
        stop_if_abandoned()


def _hide_reply(operation_model: Any, response_dict: Parameters, **_: Any) -> None:
    # This event has no request context, so it cannot tell a nested call's reply from ours.
    call = current_call.get()
    if call is None or not call.claimed or call.interrupted:
        return
    if operation_model.name == call.operation and response_dict["status_code"] == 200:
        call.reply, response_dict["body"] = response_dict["body"], b""


def _parse_reply(response_dict: Any, parsed_response: Any, context: Parameters, **_: Any) -> None:
    call: _OwnCall | None = context.get(CONTEXT_KEY)
    if call is None:
        return
    body, call.reply, call.fault = call.reply, None, None
    if response_dict is None or response_dict["status_code"] != 200:
        return
    if is_damaged(response_dict["body"], response_dict["headers"].get("x-amz-crc32")):
        call.fault = WRONG_CRC32
        return
    try:
        # botocore would take a proxy's error page for an empty result.
        for name, member in reply_of(body or response_dict["body"]).items():
            parsed_response.setdefault(name, member)
    except (ValueError, TypeError, AttributeError) as error:
        if is_from_signal(error):
            raise
        call.fault = NOT_JSON


def _stop_doubtful_retry(
    request_dict: Parameters,
    operation: Any,
    response: Any,
    caught_exception: Exception | None,
    attempts: int,
    **_: Any,
) -> None:
    call: _OwnCall | None = request_dict["context"].get(CONTEXT_KEY)
    if call is None:
        call = current_call.get()
        # Ours all the same, if a handler replaced its parameters before it could be claimed, or
        # if it is about a table.
        if call is None or call.claimed or operation.name != call.operation:
            return
    call.attempts = attempts
    if response is not None and (call.throttling or response[0].status_code >= 300):
        _carry_throttling(call, response[1])
    # By raising, since some releases take any answer but None, even False, for "retry".
    if caught_exception is not None:
        raise_if_from_signal(caught_exception, call.earlier)
        if call.once or not never_left(caught_exception):
            raise caught_exception
    elif call.fault:
        raise NoUsableReply(call.fault)
    elif (status := response[0].status_code) >= 300 and (
        call.once or leaves_doubt(status, response[1])
    ):
        raise exceptions.ClientError(response[1], operation.name)


def _carry_throttling(call: _OwnCall, reply: Parameters) -> None:
    """botocore gives back only the last try's reply, so that one must tell of the others."""
    if call.throttling:
        reply.setdefault("ResponseMetadata", {})[EARLIER_THROTTLING] = call.throttling
    call.throttling = throttling_in(reply)


BROKEN = (exceptions.HTTPClientError, exceptions.ConnectionError, exceptions.ChecksumError)
FAILURES = (exceptions.ClientError, exceptions.BotoCoreError, NoUsableReply)
# boto3's default session is not safe to use from two threads.
_creating = threading.Lock()


class _IdleTimes:
    """When each of a client's pooled connections was last used. The pool is a stack, as this is."""

    def __init__(self) -> None:
        self._times: list[Moment] = []
        self._emptied = now()

    def take(self, client: Any) -> None:
        """Before a request. If the next connection is stale, so are all below it."""
        try:
            used = self._times.pop()
        except IndexError:
            used = self._emptied
        if is_stale(used):
            self._times, self._emptied = [], now()
            client.close()

    def give_back(self) -> None:
        self._times.append(now())


_idle_times: WeakKeyDictionary[Any, _IdleTimes] = WeakKeyDictionary()


class Boto3Transport:
    """The user's client, or one that is made on first use from boto3's own configuration."""

    def __init__(
        self,
        client: Any = None,
        region: str | None = None,
        profile: str | None = None,
        **options: Any,
    ) -> None:
        """`options` are those of `create_client`, with `service_name` for DynamoDB Streams."""
        self._region = region
        self._create = partial(_new_client, region, profile, options)
        self._profile = profile
        self._process = os.getpid()
        self._client = client if client is None else _prepared(_checked(client))
        self._is_own = client is None
        self.is_async = hasattr(client, "__aenter__")
        self.pool_size: int = client.meta.config.max_pool_connections if client else POOL_SIZE

    @property
    def client(self) -> Any:
        if self._client is None:
            with _creating:
                self._client = self._client or _prepared(self._create())
        if self._process != os.getpid() and not self.is_async:
            # After a fork, processes that kept the same sockets would read each other's replies.
            # A closed client opens new ones, and the parent's stay open.
            self._client.close()
            self._process = os.getpid()
        return self._client

    @property
    def region(self) -> str | None:
        import botocore.session

        region: str | None = self._client.meta.region_name if self._client else self._region
        session = None if region else botocore.session.Session(profile=self._profile)
        return session.get_config_variable("region") if session else region

    @property
    def endpoint(self) -> str:
        try:
            return str(self.client.meta.endpoint_url)
        except exceptions.BotoCoreError as error:
            raise Refusal(str(error), type(error).__name__, "final", 1) from error

    def close(self) -> None:
        """The user's own client is theirs to close."""
        if self._is_own and self._client is not None:
            self._client.close()

    def send(self, operation: str, parameters: Mapping[str, Any], *, once: bool = False) -> Any:
        """A copy of the reply, so the caller may take members out; a Stubber keeps the original."""
        if self.is_async:
            raise InvalidRequest("an aiobotocore client needs AsyncDatabase")
        call, idle = _OwnCall(operation, parameters, once), None
        token = current_call.set(call)
        try:
            client = self.client
            idle = _idle_times[client]
            idle.take(client)
            return dict(getattr(client, xform_name(operation))(**parameters))
        except FAILURES as error:
            raise _refusal_for(error, call) from error
        finally:
            current_call.reset(token)
            if idle is not None:
                idle.give_back()

    async def send_async(
        self, operation: str, parameters: Mapping[str, Any], *, once: bool = False
    ) -> Any:
        call = _OwnCall(operation, parameters, once)
        token = current_call.set(call)
        try:
            return dict(await getattr(self.client, xform_name(operation))(**parameters))
        except FAILURES as error:
            raise _refusal_for(error, call) from error
        finally:
            current_call.reset(token)


def _new_client(region: str | None, profile: str | None, options: dict[str, Any]) -> Any:
    from botocore.config import Config

    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        max_pool_connections=POOL_SIZE,
        tcp_keepalive=True,
    )
    # A program that has not imported boto3 has set up no default session in it. botocore reads
    # the same configuration, and importing boto3 would load all of S3's transfer code.
    boto3 = sys.modules.get("boto3")
    create = boto3.client if boto3 and not profile else _botocore_session(profile).create_client
    return create(**{"service_name": "dynamodb", **options}, region_name=region, config=config)


@cache
def _botocore_session(profile: str | None) -> Any:
    import botocore.session

    return botocore.session.Session(profile=profile)


def _checked(client: Any) -> Any:
    if not hasattr(client, "transact_write_items"):
        if hasattr(client, "__aenter__"):
            raise InvalidRequest(
                'expected the client of `async with session.create_client("dynamodb") as client`, '
                f"not {type(client).__name__}"
            )
        raise InvalidRequest(f'expected boto3.client("dynamodb"), not {type(client).__name__}')
    # No public call lists a client's handlers.
    emitter = getattr(client.meta.events, "_emitter", None)
    if "dynamodb-attr-value-input" in getattr(emitter, "_unique_id_handlers", ()):
        raise InvalidRequest(
            "this is the client of a boto3 resource, which would encode every value a second "
            'time; pass boto3.client("dynamodb")'
        )
    return client


def _prepared(client: Any) -> Any:
    install(client)
    _idle_times.setdefault(client, _IdleTimes())
    return client


def _refusal_for(error: Exception, call: _OwnCall) -> Refusal:
    raise_if_from_signal(error, call.earlier)
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
        return refusal_of(call.operation, call.parameters, status, error.response, call.attempts)
    if never_left(error):
        return Refusal(str(error), type(error).__name__, "transient", call.attempts)
    if isinstance(error, (NoUsableReply, *BROKEN)):
        met = error if isinstance(error, NoUsableReply) else type(error).__name__
        return unusable(call.operation, met, call.attempts)
    return Refusal(str(error), type(error).__name__, "final", call.attempts)

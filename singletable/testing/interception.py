"""Keeps everything that botocore or a CurlClient sends inside this process."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import boto3
import botocore.session
from botocore.awsrequest import AWSPreparedRequest, AWSResponse
from botocore.exceptions import ReadTimeoutError
from botocore.httpsession import URLLib3Session
from botocore.loaders import create_loader

from singletable.limits import API
from singletable.transport import curl
from singletable.transport.protocol import unusable

_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
    "AWS_CSM_ENABLED": "false",
    "AWS_PROFILE": None,
    "AWS_DEFAULT_PROFILE": None,
    "AWS_SESSION_TOKEN": None,
    "AWS_SECURITY_TOKEN": None,
    "AWS_CREDENTIAL_EXPIRATION": None,
    "MOTO_ACCOUNT_ID": None,
}
# Reading the service's description is most of the cost of a client, so all sessions share it.
_LOADER = create_loader()
_HAS_AIOBOTOCORE = find_spec("aiobotocore") is not None


@cache
def shared_session() -> Any:
    """The session behind the kit's own clients. Call it only inside `intercepted`."""
    return boto3.Session()


def operation_names() -> Collection[str]:
    names: Collection[str] = _LOADER.load_service_model("dynamodb", "service-2")["operations"]
    return names


@contextmanager
def intercepted(answer: Callable[[AWSPreparedRequest], AWSResponse], region: str) -> Iterator[None]:
    """Give every request to `answer`, even from a client that was made before."""
    variables = {**_ENVIRONMENT, "AWS_DEFAULT_REGION": region, "AWS_REGION": region}
    replacements: list[tuple[object, str, object]] = [
        (URLLib3Session, "send", lambda _session, request: answer(request)),
        (curl, "diversion", partial(_answer_curl, answer, region)),
        (boto3, "DEFAULT_SESSION", None),
        (botocore.session, "create_loader", lambda _search_path=None: _LOADER),
    ]
    if _HAS_AIOBOTOCORE:
        replacements.append(_aiobotocore_replacement(answer))
    with ExitStack() as stack:
        for name, value in variables.items():
            stack.callback(_set_variable, name, os.environ.get(name))
            _set_variable(name, value)
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement))
        yield


def _answer_curl(
    answer: Callable[[AWSPreparedRequest], AWSResponse],
    own_region: str,
    region: str | None,
    operation: str,
    body: bytes,
) -> curl.Response:
    headers = {
        "X-Amz-Target": f"{API}.{operation}",
        "Authorization": f"Credential=testing/0/{region or own_region}/",
    }
    try:
        reply = answer(AWSPreparedRequest("POST", "", headers, body, stream_output=False))
    except ReadTimeoutError:
        raise unusable(operation, "a timeout") from None
    return reply.status_code, reply.content, reply.headers


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


class _AsyncBody:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self.raw_headers = ()

    async def read(self) -> bytes:
        return self._content


def _aiobotocore_replacement(
    answer: Callable[[AWSPreparedRequest], AWSResponse],
) -> tuple[object, str, object]:
    response_class = import_module("aiobotocore.awsrequest").AioAWSResponse

    async def send(_endpoint: object, request: AWSPreparedRequest) -> Any:
        reply = answer(request)
        return response_class(
            reply.url, reply.status_code, reply.headers, _AsyncBody(reply.content)
        )

    return import_module("aiobotocore.endpoint").AioEndpoint, "_send", send

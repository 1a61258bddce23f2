"""DynamoDB's protocol over HTTP. It checks no signature, so it answers no web page."""

import errno
import json
import os
import re
import socket
import sqlite3
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import Any

from singletable import limits
from singletable.errors import CommandFailed
from singletable.testing.server import streams
from singletable.testing.server.tables import LocalBackend
from singletable.testing.service.dispatch import Call, Unsupported
from singletable.testing.service.error_replies import (
    ErrorReply,
    Json,
    http_parts,
    invalid,
    region_in,
)

HOST = "127.0.0.1"
EVERY_ADDRESS = "0.0.0.0"
STREAMS = "DynamoDBStreams_20120810"
MOST_BYTES = 2 * limits.REQUEST_BYTES  # so that one just too large gets DynamoDB's own answer
MALFORMED = (
    KeyError,
    TypeError,
    AttributeError,
    ValueError,
    IndexError,
    OverflowError,
    RecursionError,
)


def is_own_host(host: str, others: Collection[str]) -> bool:
    """Whether a Host header names this machine, or is one of the `others` that the user allows."""
    return re.sub(r":\d+$", "", host).lower() in (HOST, "localhost", *map(str.lower, others))


def answer(backend: LocalBackend, region: str, target: str, body: bytes) -> tuple[int, Json]:
    """The status and the reply. What it has written is on disk by then."""
    api, _, operation = target.partition(".")
    try:
        with backend.request():
            if api == limits.API:
                return 200, Call(
                    backend, region, operation, json.loads(body), wire_bytes=len(body)
                ).apply()
            if api == STREAMS and operation in streams.OPERATIONS:
                return 200, streams.OPERATIONS[operation](backend.sql, json.loads(body))
            raise ErrorReply("UnknownOperationException", "This is a DynamoDB for development.")
    except ErrorReply as error:
        refusal = error
    except Unsupported as error:
        refusal = invalid(
            f"singletable serve does not support {error.feature}. Use {error.replacement}."
        )
    except MALFORMED as error:
        # An SDK checks a request's shape before it sends it, so the engine does not.
        fault = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        refusal = invalid(f"The {operation} request is malformed: {fault}")
    except sqlite3.Error as error:
        refusal = _server_error(operation, f"The server's folder cannot be used: {error}")
    except Exception as error:
        cause = f"The server met {type(error).__name__}: {error}"
        refusal = _server_error(operation, cause, traceback.format_exc())
    return refusal.status, refusal.body


def _server_error(operation: str, cause: str, details: str = "") -> ErrorReply:
    """Logs the cause too, since an SDK retries a 500 and may never show its words."""
    with suppress(OSError):  # the log may be on the disk that is full
        print(f"{operation} failed. {cause}\n{details}", end="", file=sys.stderr, flush=True)
    return ErrorReply("InternalServerError", cause, status=500)


class Server(ThreadingHTTPServer):
    """Takes its port at once, and refuses connections until `listen`. Raises CommandFailed.

    With `hosts`, by which containers know this machine, it takes the port at every address.
    """

    allow_reuse_address = os.name != "nt"  # there it would share a port that is in use
    request_queue_size = 256

    def __init__(
        self, backend: LocalBackend, port: int, region: str, hosts: Collection[str] = ()
    ) -> None:
        super().__init__((HOST, port), _Handler, bind_and_activate=False)
        self.backend, self.region, self.numbers = backend, region, count(1)
        self.hosts = hosts
        try:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, self.allow_reuse_address)
            self.socket.bind((EVERY_ADDRESS if hosts else HOST, port))
        except OSError as error:
            self._refuse(error, port)
        self.url = f"http://{HOST}:{self.socket.getsockname()[1]}"

    def listen(self) -> None:
        try:
            self.server_activate()
        except OSError as error:
            self._refuse(error, self.socket.getsockname()[1])

    def _refuse(self, error: OSError, port: int) -> None:
        self.server_close()
        reason = (
            "is in use"
            if error.errno == errno.EADDRINUSE
            else f"is not to be had: {error.strerror}"
        )
        raise CommandFailed(f"port {port} {reason}. Choose another with --port") from None

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_POST(self) -> None:
        headers, server = self.headers, self.server
        length = headers.get("Content-Length", "0")
        if "Origin" in headers or not is_own_host(headers.get("Host", ""), server.hosts):
            text = f"This server answers only programs, and only as {HOST}, localhost or a --host."
            return self._refuse(ErrorReply("AccessDeniedException", text, status=403))
        if "Transfer-Encoding" in headers or not length.isdecimal() or int(length) > MOST_BYTES:
            text = f"A request needs a Content-Length, of at most {MOST_BYTES:,}."
            return self._refuse(ErrorReply("ValidationException", text, status=413))
        region = region_in(headers.get("Authorization", "")) or server.region
        body = self.rfile.read(int(length))
        target = headers.get("X-Amz-Target", "") if self.command == "POST" else ""
        return self._reply(*answer(server.backend, region, target, body))

    do_GET = do_OPTIONS = do_POST

    def _refuse(self, error: ErrorReply) -> None:
        self.close_connection = True  # its body may be unread
        self._reply(error.status, error.body)

    def _reply(self, status: int, reply: Json) -> None:
        headers, body = http_parts(reply, next(self.server.numbers))
        self.send_response(status)
        for name, value in (
            headers | ({"connection": "close"} if self.close_connection else {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass

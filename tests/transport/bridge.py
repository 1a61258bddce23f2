"""Puts libcurl and a socket between a CurlClient and the kit, with the kit's faults."""

from contextlib import contextmanager
from unittest.mock import patch

from singletable import CurlClient
from singletable.errors import Refusal
from singletable.transport import curl
from tests.transport.scripted import Server, hang_up, reply


@contextmanager
def over_a_socket():
    """Use it inside the kit. What the kit's callbacks raise is raised when the block ends."""
    answer, failures = curl.diversion, []

    def relay(handler):
        operation = handler.headers["X-Amz-Target"].partition(".")[2]
        try:
            status, body, _ = answer(None, operation, handler.body)
        except Exception as error:
            failures.extend([] if isinstance(error, Refusal) else [error])
            return hang_up(handler)
        return reply(body, status)(handler)

    with Server() as server, patch.object(curl, "diversion", None):
        server.usual = relay
        client = CurlClient(endpoint_url=server.url)
        yield client
        client.close()
    if failures:
        raise failures[0]

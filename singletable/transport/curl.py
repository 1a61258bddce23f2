"""CurlClient: the transport in which libcurl does HTTP, TLS and signing."""

import sys
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from singletable.codec.wire_json import request_body
from singletable.errors import InvalidRequest
from singletable.transport.protocol import POOL_SIZE, check_size, outcome_of
from singletable.transport.threads import stop_if_abandoned

if TYPE_CHECKING:
    from singletable.transport.transfers import Lane, Transfer

Response = tuple[int, bytes, Mapping[str, str]]  # its status, body and headers
# While the test kit is active, it answers a region, an operation and a body.
diversion: Callable[[str | None, str, bytes], Response] | None = None


class CurlClient:
    """A faster `client` for a Database or an AsyncDatabase, from the `curl` extra.

    What is not given follows boto3's configuration, which is read on first use. Threads and event
    loops can share it. `mock_aws` cannot see it, so there it raises InvalidRequest.
    """

    is_async = True
    pool_size = POOL_SIZE

    def __init__(self, region: str | None = None, endpoint_url: str | None = None) -> None:
        if not all(isinstance(each, str | None) for each in (region, endpoint_url)):
            raise InvalidRequest("CurlClient takes a region and an endpoint_url as text")
        if find_spec("pycurl") is None:
            raise InvalidRequest(
                "CurlClient needs pycurl: install singletable with its [curl] extra"
            )
        from singletable.transport.settings import Settings
        from singletable.transport.transfers import Pool

        self._settings = Settings(region, endpoint_url)
        self._pool, self._given = Pool(self._settings), (region, endpoint_url)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle takes no connection and no credentials."""
        return CurlClient, self._given

    @property
    def region(self) -> str | None:
        """None if none is configured."""
        return self._settings.region

    @property
    def endpoint(self) -> str:
        """The URL that requests go to."""
        return self._settings.route.url

    def close(self) -> None:
        """Closes its idle connections. A later request opens new ones."""
        self._pool.close()

    def _body(self, operation: str, parameters: Mapping[str, Any]) -> bytes:
        stop_if_abandoned()
        mock = getattr(sys.modules.get("moto.core.models"), "MockAWS", None)
        if mock and mock._mocks_active and diversion is None:
            raise InvalidRequest(
                "mock_aws cannot see a CurlClient, whose request would reach AWS. Use the "
                "`dynamodb` fixture or MockDynamoDB, or leave out client= in tests"
            )
        check_size(operation, body := request_body(parameters))
        return body

    def send(self, operation: str, parameters: Mapping[str, Any], *, once: bool = False) -> Any:
        """One try of one request, for a Database. Raises Refusal."""
        body = self._body(operation, parameters)
        if diversion:
            return outcome_of(operation, parameters, *diversion(self.region, operation, body))
        return self._pool.perform(operation, parameters, body)

    async def send_async(
        self, operation: str, parameters: Mapping[str, Any], *, once: bool = False
    ) -> Any:
        """As `send`, on the event loop."""
        if diversion:
            import asyncio

            # As a boto3 client's would, so that the kit's callbacks may block.
            return await asyncio.to_thread(self.send, operation, parameters)
        return await self._pool.perform_async(
            operation, parameters, self._body(operation, parameters)
        )

    def lane(self) -> "Lane | None":
        """For the sync driver: a place for several requests at once."""
        return None if diversion else self._pool.lane()

    def transfer(self, operation: str, parameters: Mapping[str, Any]) -> "Transfer":
        """For the sync driver: a request that a lane can carry."""
        return self._pool.prepared(operation, parameters, self._body(operation, parameters))

import asyncio
from functools import cache

import pytest
from aiobotocore.config import AioConfig
from aiobotocore.session import get_session

from benchmarks import unrelated
from tests.runtime import tracker
from tests.runtime.blocking import Blocking

aio_session = cache(get_session)


@pytest.fixture(params=["sync", "threads", "aiobotocore"])
def open_db(request, dynamodb):
    """Opens a table as a Database, and as an AsyncDatabase on each kind of client."""
    if request.param == "sync":
        yield dynamodb.open
        return
    loop = asyncio.new_event_loop()
    native = {}
    if request.param == "aiobotocore":
        config = AioConfig(retries={"total_max_attempts": 1})
        client = aio_session().create_client("dynamodb", dynamodb.region, config=config)
        native["client"] = loop.run_until_complete(client.__aenter__())

    def open_blocking(table, **options):
        return Blocking(dynamodb.open_async(table, **native, **options), loop)

    yield open_blocking
    if native:
        loop.run_until_complete(client.__aexit__(None, None, None))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


@pytest.fixture
def shop(open_db):
    return open_db(unrelated.table)


@pytest.fixture
def db(open_db):
    return open_db(tracker.table, clock=tracker.NOW.timestamp)


@pytest.fixture
def other(dynamodb):
    """A second writer on the tracker table."""
    return dynamodb.open(tracker.table, clock=tracker.NOW.timestamp)


@pytest.fixture
def sent(dynamodb):
    """Gives the operations that were sent since it was last called."""

    def take():
        operations = [each.operation for each in dynamodb.requests if not each.from_callback]
        dynamodb.requests.clear()
        return operations

    return take


@pytest.fixture
def before(dynamodb):
    """Runs a second writer's step once, just before the first request of an operation."""

    def arm(operation, step):
        def callback(request):
            if request.operation == operation:
                dynamodb.before_request(None)
                step()

        dynamodb.before_request(callback)

    return arm

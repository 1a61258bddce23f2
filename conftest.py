import gc
import os
import sys
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from tests.releases import unpacked

os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
)


def refuse_other_hosts(event, arguments):
    """A test that forgets its mock must fail here, and not reach AWS."""
    if event == "socket.getaddrinfo" and arguments[0] not in (
        None,
        "localhost",
        "127.0.0.1",
        "::1",
    ):
        raise RuntimeError(f"a test tried to reach {arguments[0]}")


sys.addaudithook(refuse_other_hosts)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """Gives the folder of a released commit's files."""
    return cache(lambda commit: unpacked(commit, tmp_path_factory.mktemp(commit)))


def pytest_configure(config):
    config.addinivalue_line("markers", "manuals: runs the released manuals (make test-manuals)")


def pytest_collection_finish():
    """Full collections, over moto's modules and thousands of tests, would take a sixth of a run."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)

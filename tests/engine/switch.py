"""A pytest plugin that has MiniStack, in place of the kit, answer for every MockDynamoDB.

The mock still records requests, calls callbacks and injects faults, so the tests need no change.
"""

import json
import re
import signal
from itertools import count

import pytest
import urllib3
from botocore.awsrequest import AWSResponse
from moto.core.botocore_stubber import MockRawResponse

from singletable.testing import mock
from singletable.testing.service import Call, Service
from singletable.testing.service.error_replies import ErrorReply
from singletable.testing.service.moto_store import with_bytes
from singletable.testing.service.tables import StoredTable
from tests.engine import ministack

# MiniStack deletes expired items once a minute, which would fail whichever test is running.
KEPT_FROM_THE_ENGINE = ("UpdateTimeToLive", "DescribeTimeToLive")
# The kit keeps an empty twin of each table, to answer those.
ALSO_FOR_THE_KIT = ("CreateTable", "UpdateTable", "DeleteTable")

# By a pattern for the start of the test's name.
WRONG_IN_MINISTACK = {
    "test_a_lost_reply_to_checkout_still": "it refuses a repeated token if an item holds 12.50",
    "test_natural_number_binary_inverted": "the key 2.0 does not find 2",
    r"test_a_refused_update_leaves.*-Task\]": "it rounds 3 + 1E38, which has 39 digits",
}
NEEDS_THE_KIT = {
    "test_a_write_during_the_scan_is_not": "which items share a scan segment",
    "test_large_items_of_several_segments": "which item ends a page of 1 MB",
    "test_a_move_switches_only_once_the_indexes": "an index that lags",
    "test_100_racing_invoices": "requests that take 10 ms, however many wait",
}


class EngineService(Service):
    url = None
    # MiniStack takes an access key of twelve digits as an account, with tables of its own.
    access_keys = count(10**11)

    def __init__(self):
        super().__init__()
        self.access_key = next(self.access_keys)

    def send(self, region, target, body):
        scope = f"{self.access_key}/20260101/{region}/dynamodb/aws4_request"
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": target,
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=, Signature=0",
        }
        return urllib3.request(
            "POST", self.url, body=body, headers=headers, retries=False, timeout=60
        )

    def ask(self, region, operation, parameters):
        response = self.send(region, f"DynamoDB_20120810.{operation}", json.dumps(parameters))
        reply = response.json()
        if response.status != 200:
            raise ErrorReply.from_body(reply, response.status)
        return reply

    def stored_items(self, region, table_name):
        super().stored_items(region, table_name)
        items, scan = [], {"TableName": table_name}
        while True:
            page = self.ask(region, "Scan", scan)
            items += page["Items"]
            if "LastEvaluatedKey" not in page:
                break
            scan["ExclusiveStartKey"] = page["LastEvaluatedKey"]
        items.sort(key=StoredTable(self.table(region, table_name)).identity)
        return [with_bytes({"M": item})["M"] for item in items]

    def answer_other_service(self, http):
        target = http.headers.get("X-Amz-Target", b"").decode()
        if not target.startswith("DynamoDBStreams_"):
            return super().answer_other_service(http)
        region = urllib3.util.parse_url(http.url).host.split(".")[2]
        response = self.send(region, target, http.body)
        return AWSResponse(http.url, response.status, {}, MockRawResponse(response.data))


class EngineCall(Call):
    def apply(self):
        if self.operation in KEPT_FROM_THE_ENGINE:
            return super().apply()
        if self.operation in ALSO_FOR_THE_KIT:
            existed = self.parameters["TableName"] in self.service.table_names(self.region)
            reply = super().apply()
            if existed and self.reuse_table:
                return reply
        reply = self.service.ask(self.region, self.operation, self.parameters)
        if "ClientRequestToken" in self.parameters:
            self.remember_token()
        return reply

    def apply_part(self, processed=None):
        pytest.skip("MiniStack cannot be told to leave part of a batch unprocessed")


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not reaches_dynamodb(item)])
    items[:] = filter(reaches_dynamodb, items)
    for item in items:
        for pattern, fault in WRONG_IN_MINISTACK.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.xfail(reason=f"MiniStack: {fault}", strict=True))
        for pattern, need in NEEDS_THE_KIT.items():
            if re.match(pattern, item.name):
                item.add_marker(pytest.mark.skip(reason=f"counts on the kit for {need}"))


def reaches_dynamodb(item):
    return (
        "dynamodb" in item.fixturenames
        or hasattr(item.module, "MockDynamoDB")
        or item.nodeid.startswith(("examples/", "tests/engine/"))
    )


@pytest.fixture(scope="session", autouse=True)
def engine_url(tmp_path_factory):
    # SIGTERM would end pytest without its teardown, and leave the engine running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        ministack.running(tmp_path_factory.mktemp("engine")) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(EngineService, "url", url)
        patch.setattr(mock, "Service", EngineService)
        patch.setattr(mock, "Call", EngineCall)
        yield url

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from botocore.config import Config
from botocore.exceptions import ReadTimeoutError

THROTTLED = "ProvisionedThroughputExceededException"


def test_a_fault_hits_the_chosen_requests_and_applies_none_of_them(dynamodb, things, refused):
    dynamodb.faults.throttle(times=2, operation="PutItem", after=1)
    things.put("1")
    things.get()
    for sk in "23":
        with refused(code=THROTTLED):
            things.put(sk)
    things.put("4")
    assert [item["sk"]["S"] for item in dynamodb.items("things")] == ["1", "4"]
    assert [each.fault for each in dynamodb.requests] == [None, None, "throttle", "throttle", None]
    assert dynamodb.faults.pending == []


def test_faults_come_in_the_order_added_and_last_until_cleared(dynamodb, things, refused):
    dynamodb.faults.server_error()
    dynamodb.faults.error("AccessDeniedException", times=None)
    for code in ("InternalServerError", "AccessDeniedException", "AccessDeniedException"):
        with refused(code=code):
            things.put()
    assert [request.status for request in dynamodb.requests] == [500, 400, 400]
    assert dynamodb.faults.pending == ["error"]
    dynamodb.faults.clear()
    assert things.get() is None


def test_a_conflict_fails_a_write_and_cancels_a_transaction(dynamodb, things, refused):
    dynamodb.faults.conflict(times=2, action=1)
    things.get()
    with refused(code="TransactionConflictException"):
        things.put()
    with refused("[None, TransactionConflict]", "TransactionCanceledException") as caught:
        things.transact({"Update": things.increment("1")}, {"Update": things.increment("2")})
    reasons = caught.value.response["CancellationReasons"]
    assert [reason["Code"] for reason in reasons] == ["None", "TransactionConflict"]
    assert dynamodb.items("things") == []


def test_throttling_can_cancel_a_transaction(dynamodb, things, refused):
    dynamodb.faults.throttle(code="ThrottlingError")
    things.put()
    with refused("[ThrottlingError]", "TransactionCanceledException"):
        things.transact({"Update": things.increment()})


def test_the_repeat_of_an_applied_transaction_is_never_cancelled(dynamodb, things):
    things.transact({"Update": things.increment()}, ClientRequestToken="t")
    dynamodb.faults.conflict()
    things.transact({"Update": things.increment()}, ClientRequestToken="t")
    assert dynamodb.faults.pending == ["conflict"]


def test_unprocessed_writes_are_returned_and_not_stored(dynamodb, things):
    dynamodb.faults.unprocessed()
    left = things.batch_put(5)["UnprocessedItems"]
    assert left == {"things": [{"PutRequest": {"Item": things.key(sk)}} for sk in "234"]}
    assert dynamodb.items("things") == [things.key("0"), things.key("1")]


def test_unprocessed_keys_keep_their_read_options(dynamodb, things):
    things.batch_put(3)
    dynamodb.faults.unprocessed(count=1)
    request = {"Keys": [things.key(sk) for sk in "012"], "ConsistentRead": True}
    reply = things.client.batch_get_item(RequestItems={"things": request})
    assert reply["Responses"] == {"things": [things.key("1"), things.key("0")]}
    assert reply["UnprocessedKeys"] == {"things": request | {"Keys": [things.key("2")]}}


def test_a_lost_reply_follows_a_write_that_landed(dynamodb, things, refused):
    dynamodb.faults.lost_reply()
    dynamodb.faults.lost_reply(error="server_error")
    assert things.get() is None
    with pytest.raises(ReadTimeoutError):
        things.put("1")
    with refused(code="InternalServerError"):
        things.put("2")
    assert dynamodb.items("things") == [things.key("1"), things.key("2")]
    assert [request.status for request in dynamodb.requests] == [200, None, 500]


def test_botocore_retries_repeat_a_plain_write_but_not_a_transaction(dynamodb, things):
    client = dynamodb.make_client(config=Config(retries={"mode": "standard", "max_attempts": 2}))
    dynamodb.faults.lost_reply()
    client.update_item(**things.increment("1"))
    dynamodb.faults.lost_reply()
    client.transact_write_items(TransactItems=[{"Update": things.increment("2")}])
    assert [item["n"]["N"] for item in dynamodb.items("things")] == ["2", "1"]


def test_a_fault_that_could_never_fire_is_refused(dynamodb):
    with pytest.raises(ValueError, match="throttle cannot hit 'put_item'"):
        dynamodb.faults.throttle(operation="put_item")
    with pytest.raises(ValueError, match="it can hit BatchGetItem, BatchWriteItem"):
        dynamodb.faults.unprocessed(operation="PutItem")
    with pytest.raises(ValueError, match="negative"):
        dynamodb.faults.conflict(times=-1)
    with pytest.raises(TypeError, match="'time'"):
        dynamodb.faults.conflict(time=2)


@pytest.mark.parametrize("in_pool", [False, True])
def test_a_second_writer_meets_neither_the_callback_nor_faults(dynamodb, things, refused, in_pool):
    seen = []

    def second_writer(request):
        seen.append(request.operation)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(things.put, "2").result() if in_pool else things.put("2")

    dynamodb.before_request(second_writer)
    dynamodb.faults.throttle()
    with refused(code=THROTTLED):
        things.get()
    dynamodb.before_request(None)
    assert things.get("2") == things.key("2")
    assert seen == ["GetItem"]
    assert [(each.operation, each.from_callback) for each in dynamodb.requests] == [
        ("PutItem", True),
        ("GetItem", False),
        ("GetItem", False),
    ]


def test_a_callback_that_raises_stops_the_request(dynamodb, things):
    def kill(request):
        raise KeyboardInterrupt

    dynamodb.before_request(kill)
    with pytest.raises(KeyboardInterrupt):
        things.put()
    assert (dynamodb.items("things"), dynamodb.requests) == ([], [])


async def awaited(request):
    pass


def generated(request):
    yield


async def generated_async(request):
    yield


@pytest.mark.parametrize("callback", [awaited, partial(awaited), generated, generated_async])
def test_a_callback_whose_body_would_never_run_is_refused(dynamodb, callback):
    with pytest.raises(TypeError, match="before_request needs a plain function"):
        dynamodb.before_request(callback)


@pytest.mark.parametrize("call", [awaited, generated, generated_async])
def test_a_callback_that_returns_its_work_undone_stops_the_request(dynamodb, things, call):
    dynamodb.before_request(lambda request: call(request))
    with pytest.raises(TypeError, match="before_request needs a plain function"):
        things.put()
    assert dynamodb.items("things") == []


def test_threads_lose_no_update_and_each_request_meets_the_callback(dynamodb, things):
    seen = []
    dynamodb.before_request(lambda _: seen.append(things.get() or {"n": {"N": "0"}}))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: things.transact({"Update": things.increment()}), range(40)))
    assert [int(item["n"]["N"]) for item in seen] == list(range(40))


def test_the_applications_own_pool_is_not_taken_for_the_callbacks(dynamodb, things):
    with ThreadPoolExecutor(1) as callbacks, ThreadPoolExecutor(4) as applications:
        dynamodb.before_request(lambda _: callbacks.submit(things.put, "2").result())
        list(applications.map(lambda _: things.get(), range(8)))
    seen = [(each.operation, each.from_callback) for each in dynamodb.requests]
    assert seen == [("PutItem", True), ("GetItem", False)] * 8

"""What DynamoDB says of a request reaches the error and the observer, through any client."""

import pickle

import pytest

from singletable import OutcomeUnknown, RequestFailed, RetriesExhausted, attr
from tests.transport.scripted import ITEM, KEY, NOTE, Note, error, hang_up, reply

INDEX = "arn:aws:dynamodb:us-east-1:111122223333:table/notes/index/gsi1"
HOT = "IndexWriteKeyRangeThroughputExceeded"
REASONS = [{"reason": HOT, "resource": INDEX}]
ONE_TRY = {"retries": {"total_max_attempts": 1}}


def named(request_id):
    return {"x-amzn-RequestId": request_id}


@pytest.mark.parametrize(
    ("code", "member"),
    [
        ("ProvisionedThroughputExceededException", "ThrottlingReasons"),
        ("RequestLimitExceeded", "ThrottlingReasons"),
        ("ThrottlingException", "throttlingReasons"),
    ],
)
def test_throttling_names_the_index_and_the_last_request(connect, server, code, member):
    events = []
    server.script = [error(code, headers=named(f"Try{n}"), **{member: REASONS}) for n in (1, 2, 3)]
    with pytest.raises(RetriesExhausted) as raised:
        connect(ONE_TRY, observer=events.append)[Note].put(NOTE)
    assert str(raised.value) == f"PutItem failed: no ({code}; {HOT} on {INDEX}), after 3 attempts"
    for told in (raised.value, pickle.loads(pickle.dumps(raised.value)), *events):
        assert (told.request_id, told.throttling_reasons) == ("Try3", ((HOT, INDEX),))
    assert len(events) == 1


@pytest.mark.parametrize("config", [ONE_TRY, {"retries": {"mode": "legacy", "max_attempts": 2}}])
def test_the_event_of_a_request_that_got_through_says_what_throttled_it(connect, server, config):
    events = []
    server.script = [
        error("ThrottlingException", headers=named("Try1"), throttlingReasons=REASONS),
        reply({"Item": ITEM}, headers=named("Try2")),
    ]
    notes = connect(config, observer=events.append)[Note]
    assert notes.get(**KEY) == notes.get(**KEY) == NOTE
    assert [(each.request_id, each.throttling_reasons) for each in events] == [
        ("Try2", ((HOT, INDEX),)),
        (None, ()),
    ]


def test_a_refusal_has_its_requests_id(connect, server):
    server.script = [error("AccessDeniedException", headers=named("Denied"))]
    with pytest.raises(RequestFailed) as raised:
        connect()[Note].get(**KEY)
    assert (raised.value.request_id, raised.value.throttling_reasons) == ("Denied", ())
    assert raised.value.response["ResponseMetadata"]["RequestId"] == "Denied"


@pytest.mark.parametrize(
    ("fault", "request_id"),
    [(error("InternalServerError", 500, named("Lost")), "Lost"), (hang_up, None)],
)
def test_a_write_in_doubt_has_its_requests_id_if_one_came(connect, server, fault, request_id):
    server.script = [fault]
    with pytest.raises(OutcomeUnknown) as raised:
        connect()[Note].update(attr("views").add(1), **KEY)
    assert raised.value.request_id == request_id


def test_a_server_errors_own_words_are_kept(connect, server):
    server.usual = error("InternalServerError", 500)
    with pytest.raises(RetriesExhausted) as raised:
        connect()[Note].get(**KEY)
    assert str(raised.value) == "GetItem met HTTP 500: no (InternalServerError), after 3 attempts"

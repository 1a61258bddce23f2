"""What is particular to CurlClient. It also takes every test that has `connect` or `awaited`."""

import asyncio
import copy
import os
import pickle
import signal
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pycurl
import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from moto import mock_aws

from singletable import (
    AsyncDatabase,
    BatchIncomplete,
    CurlClient,
    Database,
    InvalidRequest,
    OutcomeUnknown,
    RequestFailed,
    RetryPolicy,
    attr,
)
from singletable.transport import transfers
from tests.transport.conftest import NO_WAIT
from tests.transport.scripted import (
    FOUND,
    KEY,
    NOTE,
    Gate,
    Note,
    Server,
    hang_up,
    reply,
    stall,
    table,
)
from tests.transport.test_start_up import ROOT

ON_CURL = pytest.mark.parametrize("connect", ["curl", "curl on the loop"], indirect=True)


def many(count):
    return (Note(note_id=str(n)) for n in range(count))


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trusted(authority, tmp_path, monkeypatch):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))


def tls_server(certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(context)
    return Server(context)


@ON_CURL
def test_a_server_that_the_bundle_vouches_for_is_used_over_one_connection(
    connect, authority, trusted
):
    with tls_server(authority.issue_cert("127.0.0.1")) as server:
        notes = connect({"url": server.url})[Note]
        assert [notes.get(**KEY) for _ in range(3)] == [NOTE] * 3
        assert server.connections == 1


@ON_CURL
@pytest.mark.parametrize("fault", ["another name", "another authority", "expired", "no bundle"])
def test_a_wrong_certificate_gets_no_request(connect, authority, trusted, monkeypatch, fault):
    if fault == "no bundle":
        monkeypatch.delenv("AWS_CA_BUNDLE")
    certificate = (trustme.CA() if fault == "another authority" else authority).issue_cert(
        "localhost" if fault == "another name" else "127.0.0.1",
        not_after=datetime(2020, 1, 1) if fault == "expired" else None,
    )
    with tls_server(certificate) as server:
        notes = connect({"url": server.url})[Note]
        with pytest.raises(RequestFailed, match="certificate") as raised:
            notes.put(NOTE)
        with pytest.raises(BatchIncomplete, match="certificate"):
            notes.put_many(many(50))
        assert (raised.value.code, server.requests, server.connections) == ("SSLError", [], 3)


@ON_CURL
def test_a_write_is_not_sent_again_when_a_reused_connection_dies(connect, server):
    notes = connect()[Note]
    notes.get(**KEY)
    server.script = [hang_up]
    with pytest.raises(OutcomeUnknown):
        notes.update(attr("views").add(1), **KEY)
    assert len(server.requests) == 2


@ON_CURL
def test_a_connection_that_was_closed_while_idle_leaves_no_doubt(connect, server):
    server.script = [lambda handler: FOUND(handler) or hang_up(handler)]
    notes = connect()[Note]
    notes.get(**KEY)
    time.sleep(0.05)
    assert notes.update(attr("views").add(1), **KEY) == NOTE
    assert (len(server.requests), server.connections) == (2, 2)


@pytest.mark.parametrize("token", [None, "FwoG/ab+cd=="])
@pytest.mark.parametrize("path", ["", "/", "/some/prefix"])
def test_its_signature_is_botocores(make_curl_client, server, monkeypatch, token, path):
    secret, received = "a/secret+with:signs", []
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    monkeypatch.setenv("AWS_SESSION_TOKEN", token or "")
    server.usual = lambda handler: received.append(handler) or reply({})(handler)
    Database(table, make_curl_client(server.url + path))[Note].put(Note(book="é", scan=b"\xff"))

    (handler,) = received
    _, signed, signature = handler.headers["Authorization"].split(", ")
    names = signed.removeprefix("SignedHeaders=").split(";")
    assert {"host", "x-amz-date", "x-amz-target"} <= {*names}
    assert handler.headers["X-Amz-Security-Token"] == token
    assert ("x-amz-security-token" in names) == bool(token)
    headers = {name: handler.headers[name] for name in names}
    request = AWSRequest("POST", server.url + handler.path, headers, handler.body)
    request.context["timestamp"] = handler.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("testing", secret, token), "dynamodb", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signature == f"Signature={signer.signature(text, request)}"


@ON_CURL
def test_binary_values_travel_in_the_standard_alphabet(connect, server):
    server.usual = reply({})
    connect()[Note].put(Note(scan=b"\xfb\xff\xfe"))
    assert server.requests[0]["Item"]["scan"] == {"B": "+//+"}


@ON_CURL
def test_a_batch_keeps_requests_in_flight_without_a_thread(connect, server, monkeypatch):
    started, start = [], threading.Thread.start

    def note_start(thread):
        started.append(threading.current_thread())
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", note_start)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", None)
    server.usual = Gate(16, reply({}))
    assert connect()[Note].put_many(many(1000)) == 1000
    assert (server.usual.most, server.connections) == (16, 16)
    assert threading.current_thread() not in started


def test_threads_and_loops_share_one_client_and_each_gets_its_own_reply(make_curl_client, server):
    def echo(handler):
        number = handler.parameters["Key"]["sk"]["S"].removeprefix("NOTE#")
        item = {**handler.parameters["Key"], "entity_type": {"S": "note"}, "book": {"S": "b"}}
        reply({"Item": {**item, "note_id": {"S": number}}})(handler)

    server.usual, client = echo, make_curl_client()

    async def gather(numbers):
        notes = AsyncDatabase(table, client)[Note]
        return await asyncio.gather(*(notes.get(book="b", note_id=n) for n in numbers))

    def read(worker):
        numbers = [f"{worker}-{n}" for n in range(30)]
        notes = Database(table, client)[Note]
        found = (
            asyncio.run(gather(numbers))
            if worker % 2
            else [notes.get(book="b", note_id=n) for n in numbers]
        )
        return [note.note_id for note in found] == numbers

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(read, range(6))) == [True] * 6


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_tls_connections_alone(
    make_curl_client, authority, trusted
):
    with tls_server(authority.issue_cert("127.0.0.1")) as server:
        client = make_curl_client(server.url)
        notes = Database(table, client, retry=NO_WAIT, concurrency=2)[Note]

        def work():
            notes.update(attr("views").add(1), **KEY)
            notes.put_many(many(50))

        work()
        opened = server.connections
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(10)
                work()
                client.close()
                os._exit(0)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
        work()
        assert (len(server.requests), server.connections) == (9, 2 * opened)


@pytest.mark.parametrize(
    "call", ["get(**KEY)", "put_many(Note(note_id=str(n)) for n in range(99))"]
)
def test_ctrl_c_ends_a_request_that_has_no_answer(server, call):
    program = f"""
import signal
from singletable import CurlClient, Database
from tests.transport.scripted import KEY, Note, table
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    Database(table, CurlClient(endpoint_url="{server.url}"))[Note].{call}
except KeyboardInterrupt:
    print("interrupted")
"""
    server.usual = stall
    options = {"stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with subprocess.Popen([sys.executable, "-c", program], **options) as process:
        while not server.requests and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=10)[0] == "interrupted\n"
    assert len(server.requests) <= (1 if call.startswith("get") else 4)


def test_tasks_beyond_the_pool_wait_their_turn_without_timing_out(
    make_curl_client, server, monkeypatch
):
    notes = AsyncDatabase(table, make_curl_client(), retry=RetryPolicy(attempts=1))[Note]
    monkeypatch.setitem(transfers.TIMEOUTS, pycurl.CONNECTTIMEOUT, 1)
    monkeypatch.setattr(transfers, "POOL_SIZE", 2)
    server.usual = lambda handler: time.sleep(0.3) or FOUND(handler)

    async def read():
        return await asyncio.gather(*(notes.get(**KEY) for _ in range(10)))

    assert (asyncio.run(read()), server.connections) == ([NOTE] * 10, 2)


def test_a_copy_has_its_own_connections_and_no_secret(make_curl_client, server, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    client = make_curl_client()
    for each in (lambda c: c, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))):
        assert Database(table, each(client))[Note].get(**KEY) == NOTE
    assert server.connections == 3 and b"hush" not in pickle.dumps(client)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_SESSION_TOKEN", "hush\u200b"),
        ("AWS_SESSION_TOKEN", "hush\r\nX-More: 1"),
        ("http_proxy", "http://user:hush@127.0.0.1:99999"),
    ],
)
def test_a_malformed_secret_is_not_sent_or_shown(
    make_curl_client, server, monkeypatch, name, value
):
    notes = Database(table, make_curl_client(), retry=NO_WAIT)[Note]
    monkeypatch.setenv(name, value)
    with pytest.raises(RequestFailed) as raised:
        notes.get(**KEY)
    assert "hush" not in repr(raised.value) and server.requests == []


def test_a_refused_signature_does_not_show_the_token(connect, server):
    said = "It should have been 'host:h\nx-amz-security-token:hush\nx-amz-target:GetItem'"
    server.usual = reply({"__type": "#InvalidSignatureException", "message": said}, 400)
    with pytest.raises(RequestFailed, match="x-amz-security-token:…\nx-amz-target"):
        connect()[Note].get(**KEY)


def test_an_empty_endpoint_does_not_mean_aws():
    with pytest.raises(RequestFailed, match="must be a plain http"):
        print(CurlClient(endpoint_url="").endpoint)


@pytest.mark.parametrize("face", ["open", "open_async"])
def test_the_kit_answers_a_client_that_was_made_and_used_before_it(server, request, face):
    client = CurlClient(endpoint_url=server.url)
    Database(table, client)[Note].get(**KEY)
    dynamodb = request.getfixturevalue("dynamodb")
    notes = getattr(dynamodb, face)(table, client=client)[Note]
    dynamodb.faults.throttle()
    written = notes.put_many(many(60))
    assert (written if face == "open" else asyncio.run(written)) == 60
    assert (len(dynamodb.items("notes")), len(server.requests)) == (60, 1)


def test_the_kit_gives_it_the_requests_id(dynamodb):
    events = []
    dynamodb.open(table, client=CurlClient(), observer=events.append)[Note].get(**KEY)
    assert events[-1].request_id == f"{1:052}"


@ON_CURL
def test_under_plain_mock_aws_it_raises_and_sends_nothing(connect, server):
    notes = connect()[Note]
    with mock_aws():
        with pytest.raises(InvalidRequest, match="mock_aws cannot see a CurlClient"):
            notes.get(**KEY)
        with pytest.raises(BatchIncomplete, match="mock_aws cannot see a CurlClient"):
            notes.put_many(many(60))
    assert server.connections == 0

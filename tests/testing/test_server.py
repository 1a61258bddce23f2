import random
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import pytest
import urllib3
from botocore.exceptions import ClientError

from models import daintree
from singletable import Database, RetriesExhausted, RetryPolicy, attr
from singletable.errors import CommandFailed
from singletable.streams import Stream
from singletable.testing.server.folder import FILE
from singletable.testing.server.http import Server
from singletable.testing.server.tables import LocalBackend
from singletable.testing.service.order import position
from singletable.testing.stream_events import StreamEvents
from tests.runtime import tracker
from tests.runtime.tracker import Task, User, user
from tests.serving import client_of, in_thread

GOLDEN = Path(__file__).with_name("server_format_1.sql")


@pytest.fixture
def url(tmp_path):
    with in_thread(tmp_path / "data") as url:
        yield url


def post(url, operation="ListTables", body="{}", method="POST", **headers):
    headers = {"X-Amz-Target": f"DynamoDB_20120810.{operation}", **headers}
    reply = urllib3.request(method, url, body=body, headers=headers, retries=False)
    return reply.status, reply.json()


def create(client, kind="S", **more):
    client.create_table(
        TableName="things",
        KeySchema=[
            {"AttributeName": "p", "KeyType": "HASH"},
            {"AttributeName": "s", "KeyType": "RANGE"},
        ],
        AttributeDefinitions=[
            {"AttributeName": "p", "AttributeType": "S"},
            {"AttributeName": "s", "AttributeType": kind},
        ],
        BillingMode="PAY_PER_REQUEST",
        **more,
    )


def test_positions_sort_as_values_do():
    rng = random.Random(0)
    numbers = {
        Decimal(rng.randint(-120, 120)).scaleb(rng.choice([-130, -2, -1, 0, 1, 120]))
        for _ in range(900)
    }
    texts = {"".join(rng.choices("a\0\uffff😀.~", k=rng.randint(1, 3))) for _ in range(300)}
    for kind, values in (("N", sorted(numbers)), ("S", sorted(texts, key=str.encode))):
        places = [position([], [{kind: str(value)}, {"S": rng.choice("az")}]) for value in values]
        assert places == sorted(places)


@pytest.mark.parametrize(
    ("term", "holds"),
    [
        ("s = :a", lambda n: n == 10),
        ("s < :a", lambda n: n < 10),
        (":a < s", lambda n: n > 10),
        ("s >= :a", lambda n: n >= 10),
        ("s <= :a", lambda n: n <= 10),
        ("s BETWEEN :a AND :a", lambda n: n == 10),
    ],
)
def test_a_query_pages_through_its_range_in_either_direction(url, term, holds):
    client = client_of(url)
    create(client, "N")
    numbers = [*range(-30, 45), Decimal("10.5"), 100, 101]
    entries = [
        {"Put": {"TableName": "things", "Item": {"p": {"S": "x"}, "s": {"N": str(n)}}}}
        for n in numbers
    ]
    client.transact_write_items(TransactItems=entries)
    for forward in (True, False):
        pages = client.get_paginator("query").paginate(
            TableName="things",
            KeyConditionExpression=f"p = :p AND {term}",
            ExpressionAttributeValues={":p": {"S": "x"}, ":a": {"N": "10"}},
            ScanIndexForward=forward,
            Limit=35,
        )
        found = [Decimal(item["s"]["N"]) for page in pages for item in page["Items"]]
        assert found == sorted(filter(holds, numbers), reverse=not forward)


def test_indexes_guards_and_scans_follow_writes(url):
    db = Database(tracker.table, client_of(url))
    db.create_table()
    db[Task].put_many(Task(task_id=str(n), project=str(n % 2), assignee="x") for n in range(70))
    db[Task].update(attr("assignee").set("y"), project="1", task_id="1")
    db[Task].delete(project="0", task_id="0")
    made = db[User].create(user())
    assert [db.query("tasks_of", assignee=name).count() for name in "xy"] == [68, 1]
    assert len(list(db[Task].scan(segments=3))) == 69
    assert db[User].get_by("email", email=made.email) == made


def test_a_stream_and_its_tokens_outlive_the_server(tmp_path):
    counter = {"pk": {"S": "n"}, "sk": {"S": "n"}}
    add = {"TableName": "daintree", "Key": counter, "UpdateExpression": "ADD n :n"}
    actions = [{"Update": add | {"ExpressionAttributeValues": {":n": {"N": "1"}}}}]
    for run in range(2):
        with in_thread(tmp_path) as url:
            client = client_of(url)
            db = Database(daintree.table, client)
            db.create_table() if not run else None
            db[daintree.Counter].upsert(attr("value").add(1), name="a")
            client.transact_write_items(TransactItems=actions, ClientRequestToken="once")
            event = StreamEvents(client_of(url, "dynamodbstreams")).event("daintree")
            assert client.get_item(TableName="daintree", Key=counter)["Item"]["n"] == {"N": "1"}
    changes = Stream(daintree.table).changes(event)
    assert [(each.kind, each.new.value) for each in changes] == [("insert", 1), ("modify", 2)]


def test_a_table_that_is_deleted_takes_its_items_and_ends_its_stream(url):
    client, streams = client_of(url), client_of(url, "dynamodbstreams")
    create(client, StreamSpecification={"StreamEnabled": True, "StreamViewType": "KEYS_ONLY"})
    client.put_item(TableName="things", Item={"p": {"S": "x"}, "s": {"S": "x"}, "more": {"S": "x"}})
    with pytest.raises(ClientError, match="ResourceInUse"):
        create(client)
    arn = client.delete_table(TableName="things")["TableDescription"]["LatestStreamArn"]
    create(client)
    assert client.scan(TableName="things")["Items"] == []
    assert streams.describe_stream(StreamArn=arn)["StreamDescription"]["StreamStatus"] == "DISABLED"
    (record,) = StreamEvents(streams).event("things")["Records"]
    assert "NewImage" not in record["dynamodb"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com:80"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
    ],
)
def test_what_a_web_page_could_send_is_refused(url, headers):
    assert post(url, Host="localhost:1") == (200, {"TableNames": []})
    assert [post(url, method=method, **headers)[0] for method in ("POST", "OPTIONS")] == [403, 403]


@pytest.mark.parametrize(
    ("operation", "body", "said"),
    [
        ("GetItem", "{}", "lacks 'TableName'"),
        ("GetItem", "[", "malformed"),
        ("ExecuteStatement", "{}", "serve does not support PartiQL"),
        ("CreateBackup", "{}", "does not support CreateBackup"),
    ],
)
def test_a_request_that_it_cannot_answer_is_told_why(url, operation, body, said):
    status, reply = post(url, operation, body)
    assert status == 400 and said in reply["message"]


def test_a_full_disk_is_named_in_the_reply_and_the_log(tmp_path, monkeypatch, capsys):
    backends, prepare = [], LocalBackend._prepare
    monkeypatch.setattr(LocalBackend, "_prepare", lambda *a: backends.append(a[0]) or prepare(*a))
    with in_thread(tmp_path) as url:
        client = client_of(url)
        create(client)
        item = {"p": {"S": "x"}, "s": {"S": "x"}, "text": {"S": "x" * 100_000}}
        backends[0].sql.execute("PRAGMA max_page_count = 1")  # as many as it has
        with pytest.raises(ClientError, match=r"InternalServerError.*disk is full"):
            client.put_item(TableName="things", Item=item)
        assert capsys.readouterr().err == (
            "PutItem failed. The server's folder cannot be used: database or disk is full\n"
        )
        backends[0].sql.execute("PRAGMA max_page_count = 1000")
        client.put_item(TableName="things", Item=item)


def test_a_fault_of_the_servers_own_is_named_to_the_caller_and_in_the_log(url, monkeypatch, capsys):
    monkeypatch.setattr(LocalBackend, "table", lambda *_: 1 / 0)
    db = Database(tracker.table, client_of(url), retry=RetryPolicy(attempts=1))
    with pytest.raises(RetriesExhausted, match=r"HTTP 500: .*ZeroDivisionError: division by zero"):
        db[Task].get(project="p", task_id="1")
    log = capsys.readouterr().err
    assert log.startswith("GetItem failed.") and "Traceback" in log


def warm(read, write):
    return {"ReadUnitsPerSecond": read, "WriteUnitsPerSecond": write, "Status": "ACTIVE"}


def test_a_table_and_its_global_indexes_are_warm_at_once(url):
    client = client_of(url)
    index = {
        "IndexName": "by_s",
        "KeySchema": [{"AttributeName": "s", "KeyType": "HASH"}],
        "Projection": {"ProjectionType": "ALL"},
    }

    def described():
        table = client.describe_table(TableName="things")["Table"]
        return [each["WarmThroughput"] for each in (table, *table["GlobalSecondaryIndexes"])]

    create(client, GlobalSecondaryIndexes=[index])
    assert described() == [warm(12000, 4000), warm(12000, 4000)]
    client.update_table(TableName="things", WarmThroughput={"ReadUnitsPerSecond": 13000})
    update = {"IndexName": "by_s", "WarmThroughput": {"WriteUnitsPerSecond": 5000}}
    client.update_table(TableName="things", GlobalSecondaryIndexUpdates=[{"Update": update}])
    client.update_table(TableName="things", WarmThroughput={"WriteUnitsPerSecond": 6000})
    assert described() == [warm(13000, 6000), warm(12000, 5000)]


@pytest.mark.parametrize(
    ("more", "expected"),
    [({}, warm(7, 3)), ({"WarmThroughput": {"ReadUnitsPerSecond": 20}}, warm(20, 3))],
)
def test_a_provisioned_table_is_as_warm_as_its_capacity_unless_it_asks(url, more, expected):
    created = client_of(url).create_table(
        TableName="things",
        KeySchema=[{"AttributeName": "p", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "p", "AttributeType": "S"}],
        ProvisionedThroughput={"ReadCapacityUnits": 7, "WriteCapacityUnits": 3},
        **more,
    )
    assert created["TableDescription"]["WarmThroughput"] == expected


def test_a_folder_or_port_that_is_in_use_is_named(url, tmp_path):
    with pytest.raises(CommandFailed, match="another server is using"):
        LocalBackend(tmp_path / "data")
    with (
        closing(LocalBackend(tmp_path / "other")) as backend,
        pytest.raises(CommandFailed, match="is in use"),
    ):
        Server(backend, int(url.rpartition(":")[2]), "us-east-1")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("PRAGMA user_version = 2", "has format 2"),
        ("CREATE TABLE mine (a)", "some other database"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_of_this_format_is_left_alone(tmp_path, script, said):
    (tmp_path / FILE).write_text("" if script else "notes " * 100)
    with closing(sqlite3.connect(tmp_path / FILE)) as sql:
        sql.executescript(script or "")
    before = (tmp_path / FILE).read_bytes()
    with pytest.raises(CommandFailed, match=said):
        LocalBackend(tmp_path)
    assert (tmp_path / FILE).read_bytes() == before


def test_a_folder_of_format_1_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / FILE)) as sql:
        sql.executescript(GOLDEN.read_text("utf-8"))
    with in_thread(tmp_path) as url:
        client, key = client_of(url), {"p": {"S": "é"}, "s": {"N": "-1.5"}}
        item = key | {"b": {"B": b"\xff"}}
        assert client.get_item(TableName="things", Key=key)["Item"] == item
        by_b = {"KeyConditionExpression": "b = :b", "ExpressionAttributeValues": {":b": item["b"]}}
        assert client.query(TableName="things", IndexName="by_b", **by_b)["Items"] == [item]
        (record,) = StreamEvents(client_of(url, "dynamodbstreams")).event("things")["Records"]
        assert record["dynamodb"]["Keys"] == key
        described = client.describe_table(TableName="things")["Table"]
        assert described["GlobalSecondaryIndexes"][0]["WarmThroughput"]["Status"] == "ACTIVE"

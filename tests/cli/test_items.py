"""`sync`, environments, and the commands on items, against a server."""

import json

import pytest

from tests.serving import client_of, in_thread

MODEL = """\
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, Field, SecretStr

from singletable import *
from singletable.forms import Compressed

table = Table("notes", indexes=[])


class Place(BaseModel):
    city: str
    since: datetime | None = None


@table.entity(Key("USER#{user}", "NOTE#{number}"), unique={"title": "{title}"})
class Note(BaseModel):
    user: str
    number: int = Field(ge=1)
    title: str | None = None
    due: datetime | None = None
    price: Decimal = Decimal(0)
    tags: set[str] = set()
    place: Place | None = None
    body: Annotated[str, Stored(form=Compressed())] = ""
    pin: SecretStr = SecretStr("")
"""
KEY = ("Note", "user=007", "number=1", "--env", "local")


@pytest.fixture
def url(tmp_path, write):
    with in_thread(tmp_path / "data") as url:
        write("notes.py", MODEL)
        settings = f"""[tool.singletable]
        models = [{{ model = "notes.py" }}]
        environments.local = {{ endpoint_url = "{url}", table_name = "mine", region = "eu-west-1" }}
        environments.aws = {{ region = "cn-north-1" }}
        """
        write("pyproject.toml", settings)
        yield url


@pytest.fixture
def synced(cli, url):
    assert cli("sync", "--env", "local").out == 'Created the table "mine".\n'


def items(result):
    return json.loads(result.out)["items"]


def test_an_item_is_put_got_scanned_and_deleted(cli, url, synced):
    values = [
        "title=a=b",
        "due=null",
        "price=1.5",
        'tags=["b","a"]',
        'place={"city":"York"}',
        "body=x",
        "pin=1234",
    ]
    put = cli("put", "notes.py", *KEY, *values, "--json")
    assert put.err == f'Changing the table "mine" in eu-west-1, at {url}\n'
    (item,) = items(put)
    assert item == {
        "_entity": "Note",
        "user": "007",
        "number": 1,
        "title": "a=b",
        "due": None,
        "price": "1.5",
        "tags": ["a", "b"],
        "place": {"city": "York", "since": None},
        "body": "x",
        "pin": "**********",
    }
    for command in (
        ("get", *KEY),
        ("scan", "note", "--env", "local", "--limit", 5),
        ("delete", *KEY),
    ):
        assert items(cli(*command, "--json")) == [item]
    assert cli("get", *KEY).code == 1
    assert client_of(url).scan(TableName="mine")["Items"] == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("put Note user=u", "number: Field required"),
        ("put Note user=u number=0", "greater than or equal to 1"),
        ("put Note user=u number=1 due=2026", "due: '2026' is not a date"),
        ('put Note user=u number=1 place={"city":"a","since":"2026"}', "not a date"),
        ('put Note user=u number=1 place={"city":"a","sinc":1}', "no such field"),
        ("put Note user=u number=1 tags=a", "takes JSON"),
        ("put Note user=u number=1 tilte=x", 'Did you mean "title"?'),
        ("delete Note user=u", "number"),
        ("get Note user=u number=1 title=x", 'the key of Note has no field "title"'),
        ("get Nite user=u", 'Did you mean "Note"?'),
        ("scan Note user=u", "takes no values"),
    ],
)
def test_a_wrong_call_is_explained_and_changes_nothing(cli, synced, arguments, said):
    result = cli(*arguments.split(), "--env", "local")
    assert result.code == 2 and said in result.err and "Changing" not in result.err


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        ("audit", False),
        ("audit --fix", True),
        ("migrate", False),
        ("migrate --write", True),
        ("status", False),
        ("dump", False),
        ("import --out new.py", False),
    ],
)
def test_each_command_reaches_the_environment_and_says_if_it_writes(cli, synced, command, writes):
    cli("build"), cli("put", *KEY)
    result = cli(*command.split(), "--env", "local")
    assert (result.code, "Changing the table" in result.err) == (0, writes)


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("", "Add [tool.singletable.environments.prod]"),
        ("[tool.singletable.environments.prd]", 'Did you mean "prd"?'),
        ("[tool.singletable.environments.prod]\ntable = 'a'", 'Did you mean "table_name"?'),
        ("[tool.singletable.environments.prod]\nendpoint_url = 'localhost:1'", "must be a URL"),
        ("[tool.singletable.environments.prod]\nprofile = 'nobody'", "(nobody) could not be found"),
    ],
)
def test_a_wrong_environment_is_explained(cli, write, dynamodb, setting, said):
    write("notes.py", MODEL), write("pyproject.toml", setting)
    result = cli("scan", "notes.py", "Note", "--env", "prod")
    assert result.code == 1 and said in result.err


def test_sync_follows_the_model_and_keeps_every_item(cli, write, url, synced):
    cli("put", *KEY)
    before = client_of(url).scan(TableName="mine")["Items"]
    for declared, done in [
        ('["one", "two"], stream="KEYS_ONLY", ttl_attribute="a"', "Added Added Began Turned"),
        (
            '[Index("one", pk="user", sk=None)], stream="NEW_IMAGE", ttl_attribute="b"',
            "Removed Removed Added Ended Began Turned Turned",
        ),
        ("[]", "Removed Ended Turned"),
        ("[]", "The"),
    ]:
        key = 'Key("{user}", index="one"), ' * ("pk=" in declared)
        write("notes.py", MODEL.replace("[])", f"{declared})").replace("unique=", f"{key}unique="))
        lines = cli("sync", "--env", "local").out.splitlines()
        assert " ".join(line.split()[0] for line in lines) == done
        if key:
            assert client_of(url).scan(TableName="mine", IndexName="one")["Count"] == 1
    assert client_of(url).scan(TableName="mine")["Items"] == before


@pytest.mark.parametrize("declared", ['["one"], pk="PK"', '["one", Index("lsi", local=True)]'])
def test_what_no_table_can_follow_changes_nothing(cli, write, url, synced, declared):
    write("notes.py", MODEL.replace("[])", f"{declared})"))
    result = cli("sync", "--env", "local")
    assert result.code == 1 and "Nothing was changed" in result.err
    assert "GlobalSecondaryIndexes" not in client_of(url).describe_table(TableName="mine")["Table"]


@pytest.mark.parametrize("options", [(), ("--env", "aws")])
def test_sync_refuses_aws_before_any_request(cli, url, dynamodb, options):
    result = cli("sync", *options)
    assert (result.code, dynamodb.requests) == (1, []) and "is AWS" in result.err


def test_status_wants_no_kms_key_of_a_local_table_since_sync_gives_it_none(cli, write, url):
    key = 'kms_key_arn="arn:aws:kms:us-east-1:123456789012:key/one"'
    write("notes.py", MODEL.replace("indexes=[])", f"indexes=[], {key})"))
    cli("build")
    cli("sync", "--env", "local")
    assert "The table needs nothing." in cli("status", "--env", "local").out


def test_sync_makes_shard_tables_and_their_map(cli, write, url):
    sharding = 'sharding=Sharding(ByHash("user"), ["notes-a", "notes-b"]))'
    write(
        "notes.py", MODEL.replace("indexes=[])", sharding).replace('"{title}"', '"{user}#{title}"')
    )
    assert cli("sync", "--env", "local").out.count("Created") == 3
    assert cli("put", *KEY).code == cli("get", *KEY).code == 0


@pytest.mark.parametrize(
    ("kind", "text", "printed"),
    [
        ("list[bytes]", '["aGk="]', ["aGk="]),
        ("list[Decimal]", "[1234567890123456789.01]", ["1234567890123456789.01"]),
        ("NaiveDatetime", "2026-03-01T09:30", "2026-03-01T09:30:00"),
        ("Literal[1, 'a']", "a", "a"),
        ("timedelta", "PT1H", "PT1H"),
    ],
)
def test_what_get_prints_is_what_put_takes(cli, write, synced, kind, text, printed):
    imports = "from datetime import *\nfrom typing import *\nfrom pydantic import NaiveDatetime\n"
    write("notes.py", f"{imports}{MODEL}    value: {kind}\n")
    assert cli("put", *KEY, f"value={text}").code == 0
    assert items(cli("get", *KEY, "--json"))[0]["value"] == printed


def test_sync_and_the_announcement_know_a_table_that_only_the_map_has(cli, write, url):
    sharded = MODEL.replace('"{title}"', '"{user}#{title}"')
    declared = 'indexes=[], sharding=Sharding(ByHash("user"), ["notes-a", "notes-b"]))'
    write("notes.py", sharded.replace("indexes=[])", declared))
    cli("sync", "--env", "local")
    write(
        "notes.py",
        sharded.replace(
            "indexes=[])", declared.replace(', "notes-b"', "").replace("[],", '["one"],')
        ),
    )
    assert cli("sync", "--env", "local").out.count("Added the index") == 2
    assert '"mine-notes-b"' in cli("put", *KEY).err


def test_sync_follows_the_models_billing(cli, write, synced):
    for declared in ('["one"], capacity=Provisioned(1, 1))', "[])"):
        write("notes.py", MODEL.replace("[])", declared))
        assert "Changed the billing" in cli("sync", "--env", "local").out
        assert cli("sync", "--env", "local").out == "The table is as the model says.\n"


def test_a_local_table_that_lacks_an_index_is_sent_to_sync(cli, write, synced):
    keyed = MODEL.replace("[])", '["one"])').replace(
        "), unique", '), Key("T#{title}", "T", index="one"), unique'
    )
    write("notes.py", keyed + 'table.pattern("titled", Note, by=["title"])')
    cli("build")
    for command in (["query", "titled", "title=x"], ["status"]):
        assert "`singletable sync`" in cli(*command, "--env", "local").err

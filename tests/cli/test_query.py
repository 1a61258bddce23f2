import json
import os
import re
import runpy
import socket
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

MODEL = """
from datetime import date, datetime
from decimal import Decimal
from enum import IntEnum
from uuid import UUID

from pydantic import BaseModel, Field, SecretStr, field_serializer

from singletable import Attribute, Index, Key, Table

table = Table("diary", indexes=["gsi1", Index("raw", pk=Attribute("digest", "B"), sk=None)])


class Level(IntEnum):
    LOW = 1
    HIGH = 5


class Card(BaseModel):
    number: SecretStr

    @field_serializer("number")
    def reveal(self, number):
        return number.get_secret_value()


@table.entity(Key("USER#{user}", "USER"))
class User(BaseModel):
    user: str
    password: SecretStr
    cards: list[Card] = []
    pin: str = Field("1234", exclude=True)
    photo: bytes = b"\\xff\\xfe"
    scores: set[int] = {10, 9}


@table.entity(Key("USER#{user}", "ENTRY#{at}"), Key("USER#{user}", "{title}", index="gsi1"))
class Entry(BaseModel):
    user: str
    at: datetime
    title: str


@table.entity(Key("T#{n}#{price}#{flag}#{day}#{ref}", "{level}"), Key("{digest}", index="raw"))
class Typed(BaseModel, strict=True):
    n: int
    price: Decimal
    flag: bool
    day: date
    ref: UUID
    level: Level
    digest: bytes


table.pattern("profile", User, by=["user"], one=True)
table.pattern("everything", User | Entry, by=["user"])
table.pattern("entries", Entry, by=["user"], range="at")
table.pattern("titles", Entry, by=["user"], range="title")
table.pattern("levels", Typed, by=["n", "price", "flag", "day", "ref"], range="level")
table.pattern("digest", Typed, by=["digest"])
"""
TYPED = ["n=-7", "price=1.50", "flag=False", "day=2026-03-01", f"ref={UUID(int=1)}"]


@pytest.fixture
def query(cli, write, dynamodb):
    model = runpy.run_path(str(write("diary.py", MODEL)))
    db = dynamodb.open(model["table"])
    user, entry, typed = (model[name] for name in ("User", "Entry", "Typed"))
    db[user].put(user(user="a=b", password="hunter2", cards=[{"number": "4111"}]))
    db[entry].put_many(
        entry(user="a=b", at=datetime(2026, 3, day, tzinfo=UTC), title=title)
        for day, title in enumerate(["[red]", "ant", "bee", "beetle", "cat"], 1)
    )
    values = {"price": Decimal("1.5"), "day": date(2026, 3, 1), "level": model["Level"].HIGH}
    db[typed].put(typed(n=-7, flag=False, ref=UUID(int=1), digest=b"\xff\x00", **values))
    dynamodb.requests.clear()
    return lambda *arguments: cli("query", "diary.py", *arguments)


def titles(result):
    assert (result.code, result.err) == (0, "")
    return [item["title"] for item in json.loads(result.out)["items"]]


def test_a_collection_is_a_table_for_each_entity(query):
    code, out, err = query("everything", "user=a=b")
    rows = [re.split(" {2,}", line) for line in out.splitlines()]
    assert (code, err) == (0, "6 items\n")
    assert rows[:2] == [["Entry"], ["user", "at", "title"]]
    assert rows[3] == ["a=b", "2026-03-01T00:00:00Z", "[red]"]
    assert rows[9] == ["User"]


def test_secrets_stay_masked(query):
    assert json.loads(query("profile", "user=a=b", "--json").out) == {
        "items": [
            {
                "_entity": "User",
                "user": "a=b",
                "password": "**********",
                "cards": [{"number": "**********"}],
                "photo": "//4=",
                "scores": [9, 10],
            }
        ],
        "cursor": None,
    }
    assert re.findall(r"hunter2|4111|1234|\*+", query("profile", "user=a=b").out) == ["*" * 10] * 2


def test_no_match_is_no_failure(query):
    assert query("entries", "user=nobody") == (0, "", "0 items\n")
    assert titles(query("entries", "user=nobody", "--json")) == []


def test_bounds_and_order(query):
    for options, expected in [
        ("entries --gt 2026-03-04T00:00Z", ["cat"]),
        ("entries --gte 2026-03-04T05:00+05:00", ["beetle", "cat"]),
        ("entries --lt 2026-03-02T00:00Z", ["[red]"]),
        ("entries --lte 2026-03-02T00:00Z --reverse --consistent", ["ant", "[red]"]),
        ("titles --between ant bee", ["ant", "bee"]),
        ("titles --starts-with bee --gt bee", ["beetle"]),
    ]:
        assert titles(query(*options.split(), "user=a=b", "--json")) == expected


def test_text_becomes_each_key_type(query):
    assert query("levels", *TYPED, "--gt", "2", "--count") == (0, "1\n", "")
    assert query("levels", *TYPED, "--gt", "5", "--count") == (0, "0\n", "")
    assert query("digest", "digest=/wA=", "--count") == (0, "1\n", "")


def test_a_limit_gives_a_cursor_that_goes_on(query, monkeypatch):
    monkeypatch.setattr("singletable.cli.results.ROWS_AT_ONCE", 2)
    first = query("entries", "user=a=b", "--limit", 3, "--json")
    cursor = json.loads(first.out)["cursor"]
    rest = query("entries", "user=a=b", "--cursor", cursor, "--json")

    assert (titles(first), titles(rest)) == (["[red]", "ant", "bee"], ["beetle", "cat"])
    assert json.loads(rest.out)["cursor"] is None
    assert len(titles(query("entries", "user=a=b", "--json"))) == 5
    told = query("entries", "user=a=b", "--limit", 3).err
    assert told == f"3 items; for more, add --cursor {cursor}\n"
    assert query("entries", "user=a=b", "--limit", 3, "--count").out == "3\n"


def test_a_wrong_call_exits_2_before_any_request(query, dynamodb):
    for call, message in [
        ("entry user=a", 'Did you mean "entries"?'),
        ("entries", '"entries" takes user=VALUE, and got nothing'),
        ("entries usr=a", '"entries" takes user=VALUE, and got usr'),
        ("entries a", "'a' is not of the form FIELD=VALUE"),
        ("entries user=a user=b", "user is given twice"),
        ("entries user=a at=2026", "at is the range field"),
        ("entries user=a --gt 2026", "at: '2026' is not a date"),
        ("entries user=a --gt 2026-03-01", "at: '2026-03-01' has no zone"),
        ("everything user=a --lt x", '--lt needs a range field, and "everything" has none'),
        ("titles user=a --between z a", "needs its lower bound first"),
        ("titles user=a --consistent", "global index gsi1"),
        ("entries user=a --cursor junk", "cursor"),
        ("entries user=a --cursor junk --count", "takes no --cursor"),
        ("entries user=a --limit 0", "--limit"),
        (f"levels n=1.5 {' '.join(TYPED[1:])}", "n: Input should be a valid integer"),
        ("levels n=1e999999999", "n: '1e999999999' is not a number"),
        (f"levels {' '.join(TYPED)} --gt high", "level: 'high' is not a number"),
        ("levels flag=maybe", "flag: 'maybe' is not true or false"),
        ("digest digest=!", "base64"),
    ]:
        code, out, err = query(*call.split())
        assert (code, out) == (2, ""), call
        assert message in err
    assert dynamodb.requests == []


def test_a_missing_table_is_one_line(query):
    code, out, err = query("entries", "user=a", "--table-name", "other", "--json")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert 'the table "other" does not exist' in err
    assert "Check --env, --table-name" in err


@pytest.mark.parametrize(
    ("unset", "advice"),
    [
        (["AWS_DEFAULT_REGION"], "Set AWS_DEFAULT_REGION"),
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "or set AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_missing_aws_setting_is_one_line(cli, write, monkeypatch, unset, advice):
    kept = {"AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} - set(unset)
    for name in [name for name in os.environ if name.startswith("AWS_") and name not in kept]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(write("empty", "")))
    monkeypatch.setattr("boto3.DEFAULT_SESSION", None)
    write("notes.py")

    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        code, out, err = cli("query", "notes.py", "notes_of", "user=a")

    assert (code, out, err.count("\n")) == (1, "", 1)
    assert advice in err


def test_the_only_configured_model_need_not_be_named(cli, write, dynamodb):
    notes = runpy.run_path(str(write("notes.py")))
    dynamodb.open(notes["table"])[notes["Note"]].put(notes["Note"](user="u", note_id="n"))
    write("pyproject.toml", '[[tool.singletable.models]]\nmodel = "notes.py"')
    assert cli("query", "notes_of", "user=u", "--count") == (0, "1\n", "")
    assert cli("query", "notes", "notes_of", "user=u", "--count") == (0, "1\n", "")
    assert '"notes_of" takes user=VALUE' in cli("query", "notes_of").err


@pytest.mark.parametrize("words", [[], ["notes.py"], ["notes.py", "user=u"], ["user=u"]])
def test_a_call_without_a_pattern_is_wrong(cli, words):
    code, _, err = cli("query", *words)
    assert (code, "name a pattern" in err) == (2, True)

"""One marker in every private place, sought in every output that promises to mask it."""

import json
import re
import runpy

import pytest

MARKER = "ZQX"
# The year, and the start of its epoch seconds, since a time cannot hold the marker.
EXPIRY, EXPIRY_MARKS = "2345-06-07T00:00:00Z", ("2345-06", "118474")
MODEL = """\
import dataclasses
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, RootModel, Secret, SecretStr
from typing_extensions import TypedDict

from singletable import Key, Stored, Table, Unique
from singletable.forms import Compressed, Encrypted, JsonText

table = Table("vault", indexes=["gsi1", "gsi2"], ttl_attribute="ttl")


class Login(BaseModel):
    site: str
    token: str = Field(repr=False)
    pin: int = Field(0, repr=False)


class Inner(BaseModel):
    secret: SecretStr
    excluded: str = Field(exclude=True)


@dataclasses.dataclass
class Quiet:
    code: str = dataclasses.field(repr=False)


@dataclasses.dataclass
class Card:
    name: str
    code: Annotated[str, Field(exclude=True)]


class Entry(TypedDict):
    name: str
    code: Annotated[str, Field(exclude=True)]


class Codes(RootModel[list[str]]):
    root: list[str] = Field(exclude=True)


GUARD = {
    "phone": "{phone}",
    "contact": "tel:{phone}",
    "token": "{login.token}",
    "site": "{login.site}",
    "excluded_copy": "{excluded}",
}


@table.entity(
    Key("USER#{user}", "USER"),
    Key("LOGIN#{login.site}#{login.token:sha256}#{login.pin:sha256}", "USER", index="gsi1"),
    Key("PHONE#{phone:sha256}", "USER", index="gsi2"),
    unique={
        "name": Unique("{user}", key=Key("NAME#{user}", "NAME"), attributes=GUARD),
        "phone": "{phone}",
    },
    ttl="until",
)
class User(BaseModel):
    user: str
    login: Login
    phone: Annotated[str, Stored("tel")] = Field(repr=False)
    until: datetime = Field(repr=False)
    quiet: Quiet
    password: SecretStr
    excluded: str = Field(exclude=True)
    ssn: Annotated[str, Stored(form=Encrypted())]
    secrets: Secret[dict[str, str]]
    deep: dict[str, list[Inner]]
    either: Inner | int
    packed: Annotated[Inner, Stored(form=JsonText())]
    zipped: Annotated[SecretStr, Stored(form=Compressed())]
    card: Card
    entries: list[Entry | None]
    codes: Codes
    number: int = Field(0, repr=False)


class View(BaseModel):
    user: str
    password: str
    excluded: str
    ssn: str


table.pattern("by_login", User, by=["login.site", "login.token", "login.pin"])
table.pattern("by_phone", User, by=["phone"])
table.pattern("viewed", User, by=["user"], returns=View)
"""
INNER = {"secret": MARKER, "excluded": MARKER}
# What only `repr=False` hides has a marker of its own, since the commands on items print it.
QUIET = f"{MARKER}-quiet"
USER = {
    "user": "ada",
    "login": {"site": "example", "token": QUIET},
    "phone": QUIET,
    "until": EXPIRY,
    "quiet": {"code": QUIET},
    **dict.fromkeys(("password", "excluded", "ssn", "zipped"), MARKER),
    "secrets": {MARKER: MARKER},
    "deep": {"a": [INNER]},
    "either": INNER,
    "packed": INNER,
    "card": {"name": "visa", "code": MARKER},
    "entries": [{"name": "door", "code": MARKER}, None],
    "codes": [MARKER],
}
SETTINGS = '[[tool.singletable.models]]\nmodel = "vault.py"\n'


def words(values):
    return [f"{n}={v if isinstance(v, str) else json.dumps(v)}" for n, v in values.items()]


@pytest.fixture
def stored(cli, write, dynamodb):
    dynamodb.open(runpy.run_path(str(write("vault.py", MODEL)))["table"])
    write("keys.py", "from tests.keyrings import raw_keyring\nring = raw_keyring()\n")
    write("pyproject.toml", SETTINGS + 'keyring = "keys:ring"\n')
    write("rows.jsonl", json.dumps(USER))
    assert cli("load", "vault.py", "rows.jsonl").code == 0
    assert cli("dump", "--out", "dump.jsonl").code == 0


@pytest.fixture
def page_of(cli, stored, tmp_path):
    def report(sample):
        result = cli("report", "--sample", sample, "--out", "page.html")
        assert result == (0, "", "wrote page.html\n")
        return (tmp_path / "page.html").read_text("utf-8")

    return report


def data_in(page):
    return json.loads(re.search('id="sample-json">(.*)</script>', page)[1])


@pytest.mark.parametrize("sample", ["rows.jsonl", "dump.jsonl"])
def test_the_page_holds_no_private_value(page_of, sample):
    assert re.findall("|".join((MARKER, *EXPIRY_MARKS)), page_of(sample)) == []


def test_the_picker_and_its_links_number_a_private_argument_and_name_a_public_one(page_of):
    calls = {each["name"]: each["calls"] for each in data_in(page_of("dump.jsonl"))["patterns"]}
    assert calls["by_login"][0][0] == ["example", "•••••• 1", "•••••• 1"]


def test_a_guard_shows_what_it_copies_of_public_fields(page_of):
    data = data_in(page_of("dump.jsonl"))
    (row,) = (row for row in data["items"] if "NAME#ada" in row)
    shown = {data["attributes"][n]: text for n, text in zip(row[1::2], row[2::2], strict=True)}
    assert shown == {
        "pk": "NAME#ada",
        "sk": "NAME",
        "site": "example",
        **dict.fromkeys(("phone", "contact", "token", "excluded_copy"), "••••••"),
    }


def test_the_page_needs_no_keyring_and_sizes_an_encrypted_value(cli, write, page_of):
    write("traffic.toml", "[items]\nUser = { count = 1 }\n[writes]\n")

    def size(sample):
        result = cli("report", "--sample", sample, "--traffic", "traffic.toml", "--json")
        assert result.code == 0, result.err
        return json.loads(result.out)["estimate"]["entities"][0]["bytes"]

    with_keyring = page_of("rows.jsonl")
    write("pyproject.toml", SETTINGS)
    assert page_of("rows.jsonl") == with_keyring
    assert size("rows.jsonl") == pytest.approx(size("dump.jsonl"), abs=100)


@pytest.mark.parametrize("form", [(), ("--json",)], ids=["table", "json"])
@pytest.mark.parametrize(
    "call",
    [
        ["get", "User", "user=ada"],
        ["scan", "User"],
        ["delete", "User", "user=ada"],
        ["put", "User", *words(USER)],
        ["query", "by_phone", f"phone={QUIET}"],
        ["query", "viewed", "user=ada"],
    ],
    ids=lambda call: " ".join(call[:2]),
)
def test_printed_items_hold_no_secret_and_nothing_excluded(cli, stored, call, form):
    code, out, err = cli(*call, *form)
    assert (code, "ada" in out) == (0, True)
    assert re.findall(f".{{0,30}}{MARKER}", (out + err).replace(QUIET, "")) == []


def test_printed_items_keep_what_stands_beside_an_excluded_field(cli, stored):
    (item,) = json.loads(cli("get", "User", "user=ada", "--json").out)["items"]
    assert (item["card"], item["entries"]) == ({"name": "visa"}, [{"name": "door"}, None])
    assert item["phone"] == QUIET


BAD = [
    {"number": MARKER},
    {"until": MARKER},
    {"login": {"site": "example", "token": "t", "pin": MARKER}},
    {"secrets": {MARKER: [MARKER]}},
    {"deep": {"a": [{"secret": [MARKER], "excluded": MARKER}]}},
    {"either": MARKER},
    {"codes": MARKER},
    {"card": {"name": "visa", "code": [MARKER]}},
    {"user": "bob"},  # whose phone is taken
]


@pytest.mark.parametrize("bad", BAD, ids=lambda bad: next(iter(bad)))
def test_no_refusal_of_a_value_quotes_a_private_one(cli, write, stored, bad):
    write("bad.jsonl", json.dumps(USER | bad))
    calls = [["put", "User", *words(USER | bad)], ["load", "vault.py", "bad.jsonl", "--overwrite"]]
    if "user" not in bad:
        calls.append(["report", "--sample", "bad.jsonl", "--out", "page.html"])
        calls.append(["export", "--data", "bad.jsonl", "--out", "model.json"])
    for call in calls:
        code, out, err = cli(*call)
        assert (code != 0, out) == (True, "")
        assert MARKER not in err


def test_a_refusal_of_a_patterns_argument_does_not_quote_a_private_one(cli, stored):
    given = {"login.site": "example", "login.token": "t", "login.pin": MARKER}
    code, _, err = cli("query", "by_login", *words(given))
    assert (code, "login.pin: the value is not a number" in err, MARKER in err) == (2, True, False)


def test_the_commands_on_a_design_or_a_whole_table_print_no_private_value(cli, stored):
    for call in ("build", "describe --markdown", "audit", "audit --json", "migrate", "status"):
        code, out, err = cli(*call.split())
        assert (code, MARKER in out + err) == (0, False)


@pytest.mark.parametrize(
    ("attribute", "wire", "said"),
    [("user", {"L": []}, "this User has no valid user"), ("ssn", {"S": MARKER}, "ssn")],
)
def test_a_dumped_item_is_judged_without_a_keyring(
    cli, write, stored, tmp_path, attribute, wire, said
):
    items = [
        json.loads(line)["Item"] for line in (tmp_path / "dump.jsonl").read_text().splitlines()
    ]
    (user,) = (item for item in items if "ssn" in item)
    write("bad.jsonl", json.dumps(user | {attribute: wire}))
    err = cli("report", "--sample", "bad.jsonl", "--out", "page.html").err
    assert (said in err, MARKER in err) == (True, False)
    assert cli("report", "--sample", "bad.jsonl", "--out", "page.html", "--as-is").code == 0
    assert MARKER not in (tmp_path / "page.html").read_text("utf-8")

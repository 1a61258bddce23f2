"""A value means the same on the command line and in a file."""

import json
import runpy

import pytest

MODEL = """\
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, ConfigDict

from singletable import Key, Stored, Table
from singletable.forms import Form

table = Table("stock")


class Colour(Enum):
    RED = "red"


class Size:
    def __init__(self, width):
        self.width = width

    def __eq__(self, other):
        return self.width == other.width

    def __str__(self):
        return f"{self.width} wide"


WIDTH = Form("width", encode=lambda size: size.width, decode=Size)
NUMBER = Form("number", encode=int, decode=IPv4Address)


@table.entity(Key("BIN#{bin}#{open}", "{day}"))
class Bin(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    bin: int = 1
    open: bool = False
    day: date = date(2026, 1, 1)
    price: Decimal | None = None
    colour: Colour | None = None
    at: datetime | None = None
    ref: UUID | None = None
    size: Annotated[Size | None, Stored(form=WIDTH)] = None
    host: Annotated[IPv4Address | None, Stored(form=NUMBER)] = None


table.pattern("days", Bin, by=["bin", "open"], range="day")
"""


@pytest.fixture
def run(cli, write, dynamodb):
    dynamodb.open(runpy.run_path(str(write("stock.py", MODEL)))["table"])
    return lambda command, *words: cli(command, "stock.py", *words)


def items(result):
    assert result.code == 0, result.err
    return json.loads(result.out)["items"]


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("open", "yes", True),
        ("open", "0", False),
        ("bin", "1,000", 1000),
        ("price", "1,234.5", "1234.5"),
        ("colour", "RED", "red"),
        ("day", "25 Mar 2026", "2026-03-25"),
        ("at", "3/25/2026 9:30 PM UTC", "2026-03-25T21:30:00Z"),
        ("size", "12", "12 wide"),
        ("host", "192.0.2.1", "192.0.2.1"),
        ("host", "3221225985", "192.0.2.1"),
    ],
)
def test_put_and_load_read_a_value_alike(run, write, field, text, value):
    write("rows.csv", f'{field}\n"{text}"\n')
    assert run("load", "rows.csv", "--decimal-mark", ".").code == 0
    (loaded,) = items(run("scan", "Bin", "--json"))
    (put,) = items(run("put", "Bin", f"{field}={text}", "--json"))
    assert loaded[field] == put[field] == value


def test_keys_arguments_and_bounds_are_read_in_that_way_too(run):
    run("put", "Bin", "bin=1000", "open=true", "day=2026-03-25")
    partition = ("bin=1,000", "open=Yes")
    assert run("query", "days", *partition, "--gte", "25.03.2026", "--count").out == "1\n"
    assert run("query", "days", *partition, "--gt", "25.03.2026", "--count").out == "0\n"
    for command in ("get", "delete"):
        assert items(run(command, "Bin", *partition, "day=25 Mar 2026", "--json"))[0]["bin"] == 1000


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("price=1,5", "price: '1,5' is not a number with '.' as its decimal mark"),
        ("bin=1.5", "bin: Input should be a valid integer"),
        ("day=03/04/2026", "day: '03/04/2026' is ambiguous"),
        ("day=03/04/2026", "write the year first"),
        ("at=2026-03-01T09:30", "at: '2026-03-01T09:30' has no zone"),
        ("colour=blue", "colour: Input should be 'red'"),
        ("ref=7", "ref: Input should be a valid UUID"),
    ],
)
def test_a_value_that_could_be_misread_is_refused(run, dynamodb, word, said):
    code, _, err = run("put", "Bin", word)
    assert (code, said in err) == (2, True), err
    assert items(run("scan", "Bin", "--json")) == []

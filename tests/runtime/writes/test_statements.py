"""Prepared statements and serialised items send what the planner does, and raise what it does."""

import json
import os
import random
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, create_model

from singletable import (
    Attribute,
    Count,
    InvalidItem,
    Key,
    OutcomeUnknown,
    RetryPolicy,
    SingleTableError,
    Stored,
    Table,
    Unique,
    attr,
    runtime,
)
from singletable.runtime import serialising, versions
from singletable.runtime.writes import statements
from singletable.testing import MockDynamoDB

SEEDS = range(int(os.environ.get("STATEMENT_SEEDS", 24)))
START = datetime(2026, 1, 1, tzinfo=UTC)


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Part(BaseModel):
    name: str
    weight: float | None = None


class Shelf(BaseModel):
    shelf: str
    things: int = 0


def no_shouting(text):
    if text.isupper():
        raise ValueError("too loud")
    return text


VALUES = {
    "shelf": (["a", "a", "b#%s"], ["", "x" * 3000, 1]),
    "number": ([1, 1, 2], [10**40, "one"]),
    "name": (["x", "y", '%(key)b"\\', "é😀"], ["LOUD", "\ud800", "x" * 500_000, None, 1]),
    "email": ([None, "a@b", "c@d"], [1]),
    "price": ([Decimal("1.50"), Decimal(0), Decimal("1E+2")], [Decimal("NaN"), Decimal(-1), 1.5]),
    "stock": ([0, 1, 2], [-1, True, "1"]),
    "colour": ([*Colour], ["red", "green"]),
    "until": (
        [
            None,
            START + timedelta(seconds=20),
            datetime(2030, 1, 1, tzinfo=timezone(timedelta(0, 60))),
        ],
        [datetime(2026, 1, 1)],
    ),
    "parts": ([[], [Part(name="p"), Part(name="q", weight=-0.0)]], [[{"name": "p"}], (), [None]]),
}


def drawn_design(rng):
    def has(share=0.5):
        return rng.random() < share

    checked, options, settings = has(), {}, {}
    fields = {
        "shelf": (str, ...),
        "number": (int, ...),
        "name": (Annotated[str, AfterValidator(no_shouting)] if checked else str, ...),
        "email": (Annotated[str | None, Stored("100% mail")], None),
        "price": (Annotated[Decimal, Field(ge=0 if checked else None)], Decimal(0)),
        "stock": (Annotated[int, Field(ge=0 if checked else None)], 0),
        "colour": (Colour, Colour.RED),
        "until": (datetime | None, None),
        "parts": (list[Part], []),
    }
    if has(0.2):
        fields["labels"] = (set[str], set())
    if has():
        fields["version"], options["version"] = (int, 0), "version"
    if has():
        fields |= dict.fromkeys(("made", "changed"), (datetime | None, None))
        options |= {"created": "made", "updated": "changed"}
    if has():
        options["unique"] = {
            "email": "{email}",
            "name": Unique("{name}", when={"colour": Colour.RED}),
        }
    if has():
        settings["ttl_attribute"] = "ttl"
        options["ttl"] = "until" if has(0.7) else None
    is_natural = has(0.3)
    keys = [Key("{shelf}", "{number}") if is_natural else Key("S#{shelf}", "T#{number}")]
    if is_natural:
        settings |= {"pk": "shelf", "sk": Attribute("number", "N")}
        options.pop("unique", None)
    if has():
        keys.append(Key("C#{colour}", "{number}", index="gsi1"))
    table = Table("things", indexes=["gsi1"] * (len(keys) - 1), **settings)
    model = table.entity(*keys, **options)(create_model("Thing", **fields))
    if not is_natural and not options.get("ttl") and has(0.3):
        table.entity(Key("S#{shelf}", "SHELF"))(Shelf)
        table.relation("shelf", model, Shelf, totals={"things": Count()})
    return table, model


def spelt(request):
    """Without its token, and with numbers as DynamoDB keeps them."""
    text = json.dumps(request.parameters | {"ClientRequestToken": ""}, sort_keys=True)
    return request.operation, text.replace('"1.50"', '"1.5"').replace('"1E+2"', '"100"')


def history(seed):
    """What each call of a random program gave, and the requests that it sent."""
    rng, now, told = random.Random(seed), [START.timestamp()], []
    table, model = drawn_design(rng)

    # Few fields, so that updates of one outline follow each other.
    changing = rng.sample([name for name in VALUES if name not in ("shelf", "number")], 2)

    def value(name, bad=0.03):
        return rng.choice(VALUES[name][rng.random() < bad])

    def thing():
        given = {name: value(name) for name in VALUES}
        return model.model_construct(**given, version=rng.choice([0, last_version]))

    def update():
        names = rng.sample(changing, rng.choice([1, 1, 2]))
        changes = [attr(name).set(value(name, bad=0.3)) for name in names]
        if rng.random() < 0.3:
            changes[0] = attr("stock").add(rng.choice([1, -1, 2]))
        asked = rng.choice([None, None, 0, last_version]) if last_version else None
        key = {name: value(name) for name in ("shelf", "number")}
        return things.update(*changes, if_version=asked, **key)

    calls = [
        *[lambda: things.create(thing()), lambda: things.put(thing()), update, update],
        lambda: things.put_many([thing() for _ in range(3)]),
    ]
    with MockDynamoDB() as dynamodb:
        retry = RetryPolicy(base_delay=0, resend=rng.random() < 0.3)
        db = dynamodb.open(table, clock=lambda: now[0], retry=retry, concurrency=1)
        things, last_version = db[model], 0
        if db.context.design.relations:
            db[Shelf].put_many(Shelf(shelf=shelf) for shelf in VALUES["shelf"][0])
        for _ in range(40):
            now[0] += 1.5
            dynamodb.requests.clear()
            dynamodb.faults.clear()
            if rng.random() < 0.15:
                dynamodb.faults.lost_reply(error=rng.choice(["timeout", "server_error"]))
            try:
                outcome = rng.choice(calls)()
                last_version = getattr(outcome, "version", last_version)
            except SingleTableError as error:
                outcome = type(error), str(error)
            told.append((repr(outcome), [*map(spelt, dynamodb.requests)]))
    return told


@pytest.fixture
def steady(monkeypatch):
    monkeypatch.setattr(versions.time, "time_ns", lambda: 10**15)
    monkeypatch.setattr("singletable.runtime.relations.counts.token_hex", lambda size: "e")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fast_paths_send_and_raise_what_the_planner_does(seed, monkeypatch, steady):
    fast = history(seed)
    monkeypatch.setattr(serialising, "can_serialise", lambda record: False)
    monkeypatch.setattr(statements, "_is_ordinary", lambda items: False)
    monkeypatch.setattr(statements, "Statement", None)
    for quick, planned in zip(fast, history(seed), strict=True):
        assert quick == planned


def test_everyday_writes_are_planned_once(dynamodb, monkeypatch):
    table = Table("users")

    @table.entity(Key("U#{name}", "U"), unique={"email": "{email}"}, version="version")
    class User(BaseModel):
        name: str
        email: str
        visits: int = 0
        version: int = 0

    def write(name):
        user = users.create(User(name=name, email=name))
        user = users.update(attr("visits").set(5), if_version=user.version, name=name)
        return users.update(attr("visits").add(1), name=name)

    users = dynamodb.open(table)[User]
    write("first")
    monkeypatch.setattr(statements.WritePlan, "of", None)
    assert write("second").visits == 6


def test_a_later_update_has_its_own_expiry_and_size_check(dynamodb):
    table = Table("leases", ttl_attribute="ttl")

    @table.entity(Key("L#{name}", "L"), ttl="until")
    class Lease(BaseModel):
        name: str
        note: str = ""
        until: datetime | None = None

    leases = dynamodb.open(table, clock=START.timestamp)[Lease]
    leases.create(Lease(name="a"))
    for days in (1, 2):
        leases.update(attr("until").set(until := START + timedelta(days)), name="a")
        assert dynamodb.items("leases")[0]["ttl"] == {"N": f"{until.timestamp():.0f}"}
    leases.update(attr("note").set("short"), name="a")
    dynamodb.requests.clear()
    with pytest.raises(InvalidItem, match="DynamoDB allows"):
        leases.update(attr("note").set("x" * 500_000), name="a")
    assert not dynamodb.requests


@pytest.mark.parametrize("call", ["create", "put", "update"])
def test_a_value_that_is_no_longer_valid_does_not_hide_a_lost_reply(dynamodb, call):
    table, is_late = Table("offers"), []

    def in_time(value):
        assert not is_late
        return value

    @table.entity(Key("O#{name}", "O"))
    class Offer(BaseModel):
        name: str
        until: Annotated[int, AfterValidator(in_time)]

    offers = dynamodb.open(table)[Offer]
    offers.create(Offer(name="a", until=1))
    offers.update(attr("until").set(2), name="a")
    offer = Offer(name="b", until=3)
    dynamodb.before_request(is_late.append)
    dynamodb.faults.lost_reply()
    with pytest.raises(OutcomeUnknown):
        if call == "update":
            offers.update(attr("until").set(3), name="a")
        else:
            getattr(offers, call)(offer)


def test_keys_that_print_alike_are_kept_apart(dynamodb):
    class Token(str):
        def __repr__(self):
            return "***"

    table = Table("tallies")

    @table.entity(Key("T#{name}", "T"))
    class Tally(BaseModel):
        name: str
        by: dict[str, int] = {}

    tallies = dynamodb.open(table)[Tally]
    tallies.create(Tally(name="a"))
    for who in ("ana", "ben"):
        tally = tallies.update(attr("by")[Token(who)].set(1), name="a")
    assert tally.by == {"ana": 1, "ben": 1}


def test_no_package_that_threads_import_late_imports_its_own_modules():
    # One thread would hold the package's import lock, and another its module's.
    for file in Path(runtime.__file__).parent.glob("*/__init__.py"):
        assert f"singletable.runtime.{file.parent.name}." not in file.read_text("utf-8"), file

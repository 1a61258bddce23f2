"""What the page highlights is what a Database reads and returns."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel

from models import daintree
from singletable import Attribute, Index, Key, Table
from singletable.compiler.compile import compile_table
from singletable.emit.report.highlights import Highlights
from singletable.emit.report.sample import ReportSample
from singletable.runtime.reads.selection import Partitions
from tests.emit.golden.client.lists import model as lists
from tests.emit.report import expiring
from tests.emit.report.shop_sample import ITEMS, items_of
from tests.runtime.reads.test_lists import TICKETS

station = Table(
    "station",
    indexes=[
        Index("by_level", pk=("by_site", "unit"), sk=("sensor", Attribute("level", "N"))),
        "daily",
    ],
)


@station.entity(
    Key("SITE#{site}", "R#{sensor}#{at}"),
    Key(("{site}", "{unit}"), ("{sensor}", "{level}"), index="by_level"),
    Key("DAY#{at:%Y-%m-%d}#{sensor:shard3}", "{at}#{sensor}", index="daily"),
)
class Reading(BaseModel):
    site: str
    unit: str = "C"
    sensor: str
    at: datetime
    level: Decimal


@station.entity(Key("SITE#{site}", "A#{name}"))
class Alarm(BaseModel):
    site: str
    name: str


@station.entity(Key("SITE#{site}", "Z#{name}"))
class Zone(BaseModel):
    site: str
    name: str


station.pattern("set_up", Alarm | Zone, by=["site"])
station.pattern("history", Reading, by=["site", "sensor"], range="at")
station.pattern("levels", Reading, by=["site", "unit", "sensor"], range="level")
station.pattern("timeline", Reading, range="at", index="daily")

READINGS = [
    Reading(site="s", sensor=sensor, at=datetime(2026, 1, day, tzinfo=UTC), level=Decimal(level))
    for sensor, day, level in [("1", 1, 10), ("1", 2, 9), ("1", 4, -3), ("10", 2, 1), ("2", 3, 1)]
]
STATION = items_of(station, [*READINGS, Alarm(site="s", name="a"), Zone(site="s", name="z")])


def positions(runs):
    return {n for start, end in zip(runs[::2], runs[1::2], strict=True) for n in range(start, end)}


def choices(pattern):
    """Each choice that the page offers: arguments, bounds, and the outcomes that it intersects."""
    for texts, whole, bounds in pattern["calls"]:
        by = dict(zip(pattern["by"], texts, strict=True))
        if whole is not None:
            yield by, {}, [whole]
            yield from ((by, {"gte": text}, [up]) for text, up, _ in bounds)
            yield from ((by, {"lte": text}, [down]) for text, _, down in bounds)
        for place, (low, up, _) in enumerate(bounds):
            for high, _, down in bounds[place:]:
                yield by, {"gte": low, "lte": high}, [up, down]


@pytest.mark.parametrize(
    ("table", "items", "count"),
    [(daintree.table, ITEMS, 69), (station, STATION, 53), (expiring.table, expiring.ITEMS, 4)],
)
def test_every_choice_marks_what_the_real_query_reads_and_returns(dynamodb, table, items, count):
    design = compile_table(table)
    db = dynamodb.open(table)
    for item in items:
        dynamodb.client.put_item(TableName=design.name, Item=item)
    sample = ReportSample(design, items)
    tried = 0
    for pattern in Highlights(design, sample).as_json():
        plan = design.plans[pattern["name"]]
        order = sample.views[plan.index_design.name].order
        for by, bounds, outcomes in choices(pattern):
            read = set.intersection(*(positions(runs) for runs, _ in outcomes))
            returned = read.difference(*(positions(runs) for _, runs in outcomes))
            query = db.query(plan.name, **by)
            for side, text in bounds.items():
                query = getattr(query, side)(Decimal(text) if plan.range == "level" else text)
            before = len(dynamodb.requests)
            models = query.all()
            sent = [item for each in dynamodb.requests[before:] for item in each.reply["Items"]]
            assert keys(sample.items[order[n]] for n in read) == keys(sent)
            assert keys(sample.items[order[n]] for n in returned) == keys(items_of(table, models))
            tried += 1
    assert tried == count


def keys(items):
    return sorted((item["pk"]["S"], item["sk"]["S"]) for item in items)


def patterns(table, items):
    design = compile_table(table)
    return {
        each["name"]: each for each in Highlights(design, ReportSample(design, items)).as_json()
    }


def test_items_between_the_members_of_a_collection_are_read_and_discarded():
    assert patterns(station, STATION)["set_up"]["calls"] == [[["s"], [[0, 7], [1, 6]], []]]


def test_bounds_are_offered_in_key_order():
    [(_, _, bounds), *_] = patterns(station, STATION)["levels"]["calls"]
    assert [text for text, _, _ in bounds] == ["-3", "9", "10"]


def test_a_long_range_offers_twelve_bounds_with_both_ends():
    readings = [
        READINGS[0].model_copy(update={"at": datetime(2026, 1, day, tzinfo=UTC)})
        for day in range(1, 31)
    ]
    [(_, _, bounds)] = patterns(station, items_of(station, readings))["history"]["calls"]
    assert (len(bounds), bounds[0][0], bounds[-1][0]) == (
        12,
        "2026-01-01T00:00:00Z",
        "2026-01-30T00:00:00Z",
    )


def test_buckets_between_the_samples_items_cost_nothing_and_other_keys_are_not_read(monkeypatch):
    opened = []
    of_bucket = Partitions.of_bucket
    monkeypatch.setattr(Partitions, "of_bucket", lambda *a: opened.append(a) or of_bucket(*a))
    late = READINGS[0].model_copy(update={"at": datetime(2046, 1, 1, tzinfo=UTC)})
    items = items_of(station, [READINGS[0], late])
    monthly = {**items[0], "pk": {"S": "x"}, "daily_pk": {"S": "DAY#2030-01#0"}}
    [(_, _, bounds)] = patterns(station, [*items, monthly])["timeline"]["calls"]
    assert [positions(upward[0]) for _, upward, _ in bounds] == [{0, 2}, {2}]
    assert len(opened) == 3  # once for each pattern that has items


def test_bounds_stop_short_of_more_buckets_than_a_query_may_read():
    ancient = READINGS[0].model_copy(update={"at": datetime(1970, 1, 1, tzinfo=UTC)})
    [(_, _, bounds)] = patterns(station, items_of(station, [ancient, *READINGS]))["timeline"][
        "calls"
    ]
    assert [text[:10] for text, _, _ in bounds] == [f"2026-01-0{day}" for day in "1234"]


def test_list_patterns_mark_what_their_queries_return(dynamodb):
    db = dynamodb.open(lists.table)
    db[lists.Org].put(lists.Org(org="o", domain="d"))
    db[lists.Ticket].put_many(TICKETS)
    design = compile_table(lists.table)
    sample, tried = ReportSample(design, dynamodb.items("desk")), set()
    for pattern in Highlights(design, sample).as_json():
        order = sample.views[design.plans[pattern["name"]].index_design.name].order
        for by, bounds, outcomes in choices(pattern):
            read = set.intersection(*(positions(runs) for runs, _ in outcomes))
            returned = read.difference(*(positions(runs) for _, runs in outcomes))
            query = db.query(pattern["name"], **by)
            for side, text in bounds.items():
                query = getattr(query, side)(int(text))
            wanted = [item for item in items_of(lists.table, query.all()) if "$owner" not in item]
            assert keys(sample.items[order[n]] for n in returned) == keys(wanted)
            tried.add(pattern["name"])
    assert tried == design.plans.keys()

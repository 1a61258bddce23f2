"""Values that have no order with a bound: None, and a naive time beside one with a zone."""

from datetime import UTC, date, datetime
from operator import eq, ge, gt, le, lt, ne
from typing import Annotated

import pytest
from pydantic import AwareDatetime, BaseModel

from singletable import ConditionFailed, InvalidRequest, Key, Stored, Table, attr
from singletable.forms import IsoText

NAIVE = datetime(2026, 3, 1, 12)
AWARE = NAIVE.replace(tzinfo=UTC)
table = Table("jobs", indexes=["gsi1", "gsi2", "gsi3"])


@table.entity(
    Key("JOBS", "JOB#{id}"),
    Key("JOBS", "DUE#{due:optional}", index="gsi1"),
    Key("JOBS", "NAME#{name:optional}", index="gsi2"),
    Key("JOBS", "{iso}", index="gsi3"),
)
class Job(BaseModel):
    id: str
    due: date | None = None
    name: str | None = None
    at: datetime | None = None
    iso: Annotated[datetime | None, Stored(form=IsoText())] = None
    zoned: AwareDatetime | None = None


table.pattern("jobs", Job)
table.pattern("by_due", Job, range="due")
table.pattern("by_name", Job, range="name")
table.pattern("named", Job, by=["name"])
table.pattern("by_iso", Job, range="iso", index="gsi3")


def ids(query):
    return sorted(job.id for job in query)


@pytest.fixture
def jobs(dynamodb):
    db = dynamodb.open(table)
    db[Job].put(Job(id="naive", at=NAIVE, iso=NAIVE, due=date(2026, 3, 1), name=""))
    db[Job].put(Job(id="aware", at=AWARE, iso=AWARE, due=date(2026, 5, 1), name="b"))
    db[Job].put(Job(id="none"))
    return db


@pytest.mark.parametrize("field", ["at", "iso"])
@pytest.mark.parametrize(("bound", "own"), [(NAIVE, "naive"), (AWARE, "aware")])
def test_a_naive_and_an_aware_time_match_only_under_not_equal(jobs, field, bound, own):
    def found(operator):
        return ids(jobs.query("jobs").where(operator(attr(field), bound)))

    assert [found(operator) for operator in (lt, gt, le, ge, eq)] == [[], [], [own], [own], [own]]
    assert found(ne) == sorted({"naive", "aware", "none"} - {own})


def test_only_if_and_a_range_agree(jobs):
    with pytest.raises(ConditionFailed):
        jobs[Job].delete(id="aware", only_if=attr("at") > NAIVE)
    assert ids(jobs.query("by_iso").gte(NAIVE)) == ["naive"]
    assert ids(jobs.query("by_iso").lte(AWARE)) == ["aware"]


def test_a_naive_time_is_refused_where_the_field_can_hold_none(jobs):
    with pytest.raises(InvalidRequest, match="Job.zoned"):
        jobs.query("jobs").where(attr("zoned") > NAIVE)


def test_a_bound_leaves_out_items_without_the_range_field(jobs):
    assert ids(jobs.query("by_due")) == ["aware", "naive", "none"]
    assert ids(jobs.query("by_due").lt(date(2026, 4, 1))) == ["naive"]
    assert jobs.query("by_due").lte(date(2026, 6, 1)).count() == 2
    assert jobs.query("by_due").lt(date(2026, 6, 1)).delete() == 2
    assert ids(jobs.query("jobs")) == ["none"]


def test_empty_text_is_told_from_none_though_their_keys_are_alike(jobs):
    assert ids(jobs.query("by_name").lt("a")) == ids(jobs.query("named", name="")) == ["naive"]
    assert ids(jobs.query("by_name").starts_with("")) == ["aware", "naive"]

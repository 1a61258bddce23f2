from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, Field, SecretStr, create_model, model_validator

from singletable import InvalidRequest, Key, Stored, attr
from singletable.admin.migrate import fill
from tests.admin.designs import Job, before, kinds, put, stored, users, writes


@pytest.fixture
def job(dynamodb, tmp_path):
    return lambda *arguments: Job(dynamodb, tmp_path, *arguments)


def test_a_function_gets_the_old_fields_as_the_old_model_read_them(job, dynamodb):
    size = Enum("Size", {"S": "s"})
    home = create_model("Home", zip=Annotated[int, Stored("Zip")])
    fields = {"at": datetime, "size": size, "homes": list[home], "tags": set[str], "n": (int, 5)}
    job, seen = job(users(**fields), users(x=int)), []
    homes = {"L": [{"M": {"Zip": {"N": "7"}}}]}
    at = "2026-01-01T00:00:00.000000Z"
    put(dynamodb, pk="USER#a", sk="USER", at=at, size="s", homes=homes, tags={"SS": ["t"]}, z="?")
    job.run(fill(job.New, "x")(lambda old: seen.append(old) or 1))
    assert seen == [
        {
            "id": "a",
            "at": datetime(2026, 1, 1, tzinfo=UTC),
            "size": "s",
            "homes": [{"zip": 7}],
            "tags": {"t"},
            "n": 5,
            "z": "?",
        }
    ]
    assert stored(dynamodb)[0]["homes"] == homes


def test_a_required_field_without_a_function_is_reported_and_left(job, dynamodb):
    job = job(users(), users(key=Key("U#{id}", "USER"), x=int), {"id": "a"})
    items = dynamodb.items("users")
    (problem,) = job.run().problems.listed
    assert (problem.kind, problem.detail) == ("invalid", "x: Field required")
    assert dynamodb.items("users") == items


def test_a_function_that_fails_for_one_item_stops_no_other(job):
    job = job(users(), users(x=(int, Field(le=5))), *({"id": id} for id in ("1", "9", "a")))
    result = job.run(fill(job.New, "x")(lambda old: int(old["id"])))
    assert (result.filled, kinds(result)) == ({"User.x": 1}, ["function-failed", "invalid"])


def test_a_problem_does_not_quote_a_secret(job):
    def refuse(value):
        raise ValueError(f"{value} will not do")

    code = Annotated[str, AfterValidator(refuse), Field(repr=False)]
    rows = {"id": "a", "pin": "hunter2"}, {"id": "b", "pin": "hunter3"}
    job = job(users(pin=SecretStr), users(code=code), *rows)

    def convert(old):
        return old["pin"] if old["id"] == "a" else int(old["pin"])

    result = job.run(fill(job.New, "code")(convert))
    failed, invalid = sorted((each.kind, each.detail) for each in result.problems.listed)
    assert "raised ValueError in convert (test_migrate_fields.py:" in failed[1]
    assert invalid[1].startswith("code: the validator refuse (test_migrate_fields.py:")
    assert "hunter" not in str(result.as_json())


def test_a_conversion_under_a_new_stored_name_is_applied_once(job, dynamodb):
    job = job(
        users(price=int), users(price=Annotated[int, Stored("cents")]), {"id": "a", "price": 3}
    )
    cents = fill(job.New, "price")(lambda old: old["price"] * 100)
    job.run(cents)
    assert job.is_finished(cents)
    assert stored(dynamodb)[0]["cents"] == {"N": "300"} and "price" not in stored(dynamodb)[0]


def test_a_value_of_the_old_type_goes_to_the_function_though_pydantic_could_guess(job):
    job = job(users(at=int | datetime), users(at=datetime), {"id": "a", "at": 2})
    days = fill(job.New, "at")(lambda old: datetime(2026, 1, old["at"], tzinfo=UTC))
    job.run(days)
    assert job.is_finished(days) and job.new.get(id="a").at == datetime(2026, 1, 2, tzinfo=UTC)


def test_a_value_that_reads_as_the_new_type_is_stored_as_it(job, dynamodb):
    job = job(users(n=str | int), users(n=int), {"id": "a", "n": "5"})
    job.run()
    assert stored(dynamodb)[0]["n"] == {"N": "5"}


def test_only_removed_values_go_to_the_function(job):
    models = ({"id": value, "x": value} for value in "abc")
    job = job(users(x=Literal["a", "b", "c"]), users(x=Literal["a", "b"]), *models)
    assert job.run(fill(job.New, "x")(lambda old: "a")).filled == {"User.x": 1}
    assert [job.new.get(id=id).x for id in "abc"] == ["a", "b", "a"]


def test_what_new_code_writes_meanwhile_wins_over_the_function(job, dynamodb):
    job = job(users(), users(tier=(str, "basic")), {"id": "a"})
    before(dynamodb, "UpdateItem", lambda: job.new.update(attr("tier").set("gold"), id="a"))
    job.run(fill(job.New, "tier")(lambda old: "legacy"))
    assert job.new.get(id="a").tier == "gold"


def test_the_function_is_asked_again_if_its_input_changes(job, dynamodb):
    job = job(users(n=int), users(n=int, double=int), {"id": "a", "n": 1})
    before(dynamodb, "UpdateItem", lambda: job.old.update(attr("n").add(1), id="a"))
    job.run(fill(job.New, "double")(lambda old: old["n"] * 2))
    assert job.new.get(id="a").double == 4


def test_a_rule_over_several_fields_takes_the_function_that_satisfies_it(job):
    def ordered(self):
        assert self.low <= self.high
        return self

    validators = {"ordered": model_validator(mode="after")(ordered)}
    models = {"id": "a", "low": 5, "high": 1}, {"id": "b", "low": 1, "high": 2}
    job = job(
        users(low=int, high=int), users(low=int, high=int, __validators__=validators), *models
    )
    assert job.run(fill(job.New, "high")(lambda old: old["low"] + 1)).filled == {"User.high": 1}
    assert [job.new.get(id=id).high for id in "ab"] == [6, 2]


def test_a_function_can_give_a_field_of_the_new_primary_key(job):
    job = job(users(), users(key=Key("ORG#{org}", "USER#{id}"), org=str), {"id": "a"})
    org = fill(job.New, "org")(lambda old: "acme")
    job.run(org)
    assert job.is_finished(org) and job.new.get(org="acme", id="a")


def test_a_computed_default_is_stored_once(job):
    job = job(users(), users(token=(UUID, Field(default_factory=uuid4))), {"id": "a"})
    assert job.run().changed == 1
    assert job.is_finished() and job.new.get(id="a") == job.new.get(id="a")


def test_a_new_nested_field_goes_to_the_function_of_its_outer_field(job):
    old = users(home=create_model("Home", city=str))
    new = users(home=create_model("Home", city=str, size=(int, 0)))
    job = job(old, new, {"id": "a", "home": {"city": "Bath"}})
    home = fill(job.New, "home")(lambda old: {**old["home"], "size": len(old["home"]["city"])})
    job.run(home)
    assert job.is_finished(home) and job.new.get(id="a").home.size == 4


def test_a_value_that_each_code_wrote_under_its_own_name_is_reported(job, dynamodb):
    job = job(
        users(x=str), users(x=Annotated[str, Stored("X")]), *({"id": i, "x": i} for i in "ab")
    )
    job.new.update(attr("x").set("new"), id="b")
    assert kinds(job.run()) == ["ambiguous", "unfilled"]
    assert kinds(job.run(fill(job.New, "x")(lambda old: old["x"]))) == ["ambiguous"]
    assert [(item.get("x"), item["X"]) for item in stored(dynamodb)] == [(None, "a"), ("b", "new")]


def test_a_field_that_is_omitted_while_none_is_filled_only_on_request(job):
    job = job(users(), users(nickname=(str | None, None)), {"id": "a"})
    with pytest.raises(InvalidRequest, match="add where_none=True"):
        job.run(fill(job.New, "nickname")(lambda old: "A"))
    job.run(fill(job.New, "nickname", where_none=True)(lambda old: "A"))
    assert job.new.get(id="a").nickname == "A"


def test_a_function_that_cannot_be_used_is_refused_before_any_write(job, dynamodb):
    job = job(users(price=int), users(price=Decimal))
    with pytest.raises(InvalidRequest, match=r"would never be called.* new Stored"):
        job.run(fill(job.New, "price")(lambda old: old["price"] / 100))
    with pytest.raises(InvalidRequest, match='Did you mean "price"'):
        job.run(fill(job.New, "prise")(lambda old: 1))
    with pytest.raises(InvalidRequest, match="decorate each function"):
        job.run(lambda old: 1)
    assert writes(dynamodb) == []


def test_a_function_for_an_entity_that_the_lock_lacks_is_refused(job):
    job = job(users(), users(model="Member", key=Key("M#{id}", "M"), x=int), {"id": "a"})
    with pytest.raises(InvalidRequest, match="Member.x would never be called"):
        job.run(fill(job.New, "x")(lambda old: 1))

"""What DynamoDB would refuse is never sent."""

import gzip
from decimal import Decimal
from functools import reduce
from operator import and_
from typing import Annotated

import pytest
from pydantic import BaseModel, PositiveInt, create_model, model_validator

from singletable import (
    ByHash,
    Index,
    InvalidItem,
    InvalidRequest,
    InvalidStoredItem,
    Key,
    RequestFailed,
    Sharding,
    Stored,
    Table,
    attr,
)
from singletable.admin.audit import audit
from singletable.forms import Compressed
from tests.admin.designs import put, users


class Checked(BaseModel):
    @model_validator(mode="after")
    def is_in_order(self):
        assert self.f0 <= self.f1
        return self


def wide(count, base=Checked, **options):
    table = Table("wide", indexes=["gsi1"])
    fields = {f"f{n}": (int, ...) for n in range(count)}
    model = create_model(
        "Wide", __base__=base, id=(str, "1"), **fields, **dict.fromkeys(options.values(), (int, 0))
    )
    table.entity(Key("{id}", "WIDE"), Key("ALL#{id}", "{f2}", index="gsi1"), **options)(model)
    return table, model, model(**dict.fromkeys(fields, 1))


@pytest.mark.parametrize(("count", "options"), [(150, {}), (250, {"version": "version"})])
def test_a_wide_item_is_updated_and_moved_and_no_change_is_missed(dynamodb, before, count, options):
    table, Wide, item = wide(count, **options)
    items = dynamodb.open(table)[Wide]
    items.put(item)
    assert items.update(attr("f1").add(4), id="1").f1 == 5
    before("UpdateItem", lambda: items.update(attr("f1").set(2), id="1"))
    with pytest.raises(InvalidItem):
        items.update(attr("f0").set(3), id="1")
    assert items.move(items.get(id="1"), id="2").f1 == 2


def test_a_wide_item_is_repaired(dynamodb):
    table, Wide, item = wide(150)
    db = dynamodb.open(table)
    db[Wide].put(item)
    dynamodb.client.put_item(
        TableName="wide", Item=dynamodb.items("wide")[0] | {"gsi1_sk": {"S": "x"}}
    )
    assert audit(db, fix=True).problems.fixed == {"stale-index-key": 1}


def test_an_item_too_wide_for_any_condition_is_refused_with_the_way_out(dynamodb, sent):
    table, Wide, item = wide(200)
    items = dynamodb.open(table)[Wide]
    items.put(item)
    with pytest.raises(InvalidRequest, match="give it a version= field"):
        items.update(attr("f1").add(1), id="1")
    assert sent() == ["PutItem", "GetItem"]


@pytest.mark.parametrize("count", [90, 100, 200])
def test_any_number_of_required_fields_can_be_updated(dynamodb, count):
    table, Wide, item = wide(count, BaseModel)
    items = dynamodb.open(table)[Wide]
    items.put(item)
    assert items.update(attr("f1").add(1), id="1").f1 == 2


def test_a_condition_may_have_300_operators_and_no_more(dynamodb, sent):
    table, Wide, item = wide(160, BaseModel)
    items = dynamodb.open(table)[Wide]
    items.put(item)
    tests = [attr(f"f{n}") == 1 for n in range(160)]
    assert list(items.scan(where=reduce(and_, tests[:140]))) == [item]
    sent()
    for call in (
        lambda: items.delete(id="1", only_if=reduce(and_, tests)),
        lambda: list(items.scan(where=reduce(and_, tests))),
    ):
        with pytest.raises(InvalidRequest, match="operators, and DynamoDB allows 300"):
            call()
    assert sent() == []
    items.delete(id="1", only_if=reduce(and_, tests[:140]))
    assert items.get(id="1") is None


class Big(BaseModel):
    id: str = "1"
    rank: int = 0
    text: str = ""
    more: str = ""
    numbers: list[int] = []
    amounts: list[Decimal] = []


def big(*keys, **options):
    table = Table("big", **options)
    table.entity(Key("BIG#{id}", "BIG"), *keys)(Big)
    return table


def test_a_batch_is_cut_by_the_bytes_of_its_json(dynamodb):
    client, sizes = dynamodb.make_client(), []
    db = dynamodb.open(big(), client=client)
    client.meta.events.register(
        "request-created", lambda request, **_: sizes.append(len(request.data))
    )
    assert db[Big].put_many(Big(id=str(n), text="\x01" * 120_000) for n in range(25)) == 25
    assert len(dynamodb.items("big")) == 25
    assert max(sizes) <= 16_000_000 < sum(sizes)


def test_negative_fractions_are_counted_as_dynamodb_counts_them(dynamodb, sent):
    with pytest.raises(InvalidItem, match="Big.amounts cannot be stored: it takes 450,010 of"):
        dynamodb.open(big())[Big].put(Big(amounts=[Decimal("-1.5")] * 90_000))
    assert sent() == []


@pytest.mark.parametrize("projection", ["ALL", "KEYS_ONLY"])
def test_an_item_shares_its_limit_with_its_local_index_entries(dynamodb, projection):
    index = Index("lsi1", local=True, projection=projection)
    items = dynamodb.open(big(Key("BIG#{id}", "{rank}", index="lsi1"), indexes=[index]))[Big]
    if projection == "KEYS_ONLY":
        assert items.put(Big(text="x" * 250_000)).text
        return
    with pytest.raises(InvalidItem, match="entries in local indexes take 250,"):
        items.put(Big(text="x" * 250_000))
    assert dynamodb.requests == []


@pytest.mark.parametrize("name", ["phones0", "phone-numbers0"])
def test_a_refusal_is_judged_by_the_item_and_not_by_its_words(dynamodb, name):
    items = dynamodb.open(big(sharding=Sharding(ByHash("id", 4), [name])))[Big]
    items.put(Big(text="x" * 300_000))
    for write in (lambda: items.put(Big()), lambda: items.update(attr("rank").add(1), id="1")):
        dynamodb.faults.error("ValidationException")
        with pytest.raises(RequestFailed, match="ValidationException"):
            write()
    with pytest.raises(InvalidItem, match="Big.text cannot be stored"):
        items.update(attr("more").set("x" * 200_000), id="1")


def test_a_compressed_value_of_millions_of_members_is_refused_unparsed(dynamodb):
    design = users(rows=Annotated[list[dict[str, str]], Stored(form=Compressed())])
    repository = dynamodb.open(design.table)[design.User]
    bomb = gzip.compress(b"[" + b"{}," * 1_100_000 + b"{}]")
    put(dynamodb, pk="USER#a", sk="USER", id="a", rows={"B": bomb})
    with pytest.raises(InvalidStoredItem, match="limit of 1,000,000 values"):
        repository.get(id="a")
    commas = design.User(id="a", rows=[{"text": '\\",' * 1_100_000}])
    assert repository.put(commas) == repository.get(id="a") == commas


def test_countless_invalid_members_give_one_error(dynamodb):
    design = users(rows=Annotated[list[PositiveInt], Stored(form=Compressed())])
    repository, rows = dynamodb.open(design.table)[design.User], b"[" + b"0," * 10_000 + b"0]"
    put(dynamodb, pk="USER#a", sk="USER", id="a", rows={"B": gzip.compress(rows)})
    with pytest.raises(InvalidStoredItem, match="over 10,000 of its values are invalid") as raised:
        repository.get(id="a")
    assert len(raised.value.errors) == 1

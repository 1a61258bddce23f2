import gc
from datetime import UTC, datetime, timedelta, timezone
from typing import Annotated

import pytest
from pydantic import BaseModel

from models.daintree import Basket, BasketItem, Customer, Order, OrderLine, Payment
from singletable import (
    Attribute,
    CurlClient,
    Index,
    InvalidItem,
    InvalidKey,
    InvalidRequest,
    Key,
    MultipleFound,
    Stored,
    Table,
    attr,
)
from tests.runtime import tracker
from tests.runtime.tracker import Task

DAY = datetime(2026, 3, 1, tzinfo=UTC)


def order(order_id, days=0, **fields):
    values = {"placed_at": DAY + timedelta(days), "total": days, **fields}
    return Order(customer_id="c", order_id=order_id, **values)


def ids(query, field="order_id"):
    return [getattr(each, field) for each in query]


def scanned(dynamodb):
    return [each.reply["ScannedCount"] for each in dynamodb.requests if each.operation == "Query"]


def test_basket_1_does_not_give_the_items_of_basket_10(shop):
    shop[BasketItem].put_many(
        BasketItem(customer_id="c", basket_id=basket, product_id="p", quantity=1, price=1)
        for basket in ("1", "10", "1#", "1 ")
    )
    assert ids(shop.query("basket_items", customer_id="c", basket_id="1"), "basket_id") == ["1"]


def test_times_in_other_zones_sort_by_instant(shop):
    east = timezone(timedelta(hours=5))
    shop[Order].put(order("later", placed_at=datetime(2026, 3, 1, 10, tzinfo=UTC)))
    shop[Order].put(order("earlier", placed_at=datetime(2026, 3, 1, 12, tzinfo=east)))
    assert ids(shop.query("orders_by_date", customer_id="c")) == ["earlier", "later"]


def test_bounds_are_exact_in_items_count_and_limit(shop):
    shop[Order].put_many(order(str(day), day) for day in range(5))
    query = shop.query("orders_by_date", customer_id="c")
    second, fourth = DAY + timedelta(1), DAY + timedelta(3)
    assert ids(query.between(second, fourth)) == ["1", "2", "3"]
    assert ids(query.gt(second).lt(fourth)) == ["2"]
    assert query.lt(fourth).count() == 3
    assert ids(query.lt(fourth).reverse().limit(2)) == ["2", "1"]
    assert query.gte(fourth).first().order_id == "3"
    assert query.gt(fourth).lt(second).all() == []
    assert ids(query.starts_with("2026-03-02")) == ["1"]


def test_an_open_range_reads_no_neighbouring_entity(open_db, dynamodb):
    table = Table("neighbours")
    models = {}
    for prefix in ("A", "B", "C"):
        model = type(f"Kind{prefix}", (BaseModel,), {"__annotations__": {"n": int}})
        models[prefix] = table.entity(Key("ALL", prefix + "#{n}"))(model)
    table.pattern("middle", models["B"], range="n")
    db = open_db(table)
    for model in models.values():
        db[model].put_many(model(n=n) for n in (-1, 0, 1))
    assert ids(db.query("middle").gte(0), "n") == [0, 1]
    assert ids(db.query("middle").lte(-1), "n") == [-1]
    assert scanned(dynamodb) == [2, 1]


def test_a_collection_gives_each_member_as_its_own_model(shop):
    line = OrderLine(customer_id="c", order_id="1", product_id="p", quantity=1, price=2)
    payment = Payment(customer_id="c", order_id="1", payment_id="x", amount=2)
    customer = Customer(customer_id="c", email="a@example.com", name="A")
    customer = shop[Customer].put(customer)
    for model in (order("1"), order("10"), line, payment):
        shop[type(model)].put(model)
    assert shop.query("order_details", order_id="1").all() == [order("1"), payment, line]
    everything = shop.query("customer_records", customer_id="c")
    assert everything.all() == [customer, line, order("1"), order("10"), payment]
    assert everything.where(attr("amount") > 1).all() == [payment]


@pytest.mark.parametrize("raw", ["", ":raw"])
def test_a_nested_collection_gives_order_1_and_its_lines_only(open_db, raw):
    table = Table("nested", type_attribute=None)

    @table.entity(Key("ALL", f"O#{{o{raw}}}"))
    class Head(BaseModel):
        o: str

    @table.entity(Key("ALL", f"O#{{o{raw}}}#L#{{p{raw}}}"))
    class Line(BaseModel):
        o: str
        p: str

    table.pattern("whole", Head | Line, by=["o"])
    db = open_db(table)
    for o in ("1", "10", "1 a", "1!"):
        db[Head].put(Head(o=o))
        db[Line].put(Line(o=o, p="p"))
    assert db.query("whole", o="1").all() == [Head(o="1"), Line(o="1", p="p")]
    assert db.query("whole", o="1").count() == 2


def test_a_range_on_the_first_of_two_fields_includes_every_item_at_the_bound(open_db):
    table = Table("pairs")

    @table.entity(Key("ALL", "{a}#{b}"))
    class Pair(BaseModel):
        a: str
        b: str

    table.pattern("pairs", Pair, range="a")
    db = open_db(table)
    db[Pair].put_many(
        Pair(a=a, b=b) for a in ("0", "1", "2", "2 ", "20") for b in ("", "\U0010ffff")
    )
    assert ids(db.query("pairs").between("1", "2"), "a") == ["1", "1", "2", "2"]


def test_a_keys_only_index_tells_entities_apart_and_reads_fields_out_of_keys(open_db):
    table = Table("thin", indexes=[Index("gsi1", projection="KEYS_ONLY")])

    @table.entity(Key("CAT#{name}", "CAT"), Key("HOME#{home}", "{name}", index="gsi1"))
    class Cat(BaseModel):
        name: str
        home: str
        age: int = 1

    @table.entity(Key("DOG#{name}", "DOG"), Key("HOME#{home}", "{name}", index="gsi1"))
    class Dog(Cat):
        pass

    class Name(BaseModel):
        name: str

    table.pattern("cats", Cat, by=["home"], returns=Name)
    db = open_db(table)
    db[Cat].put(Cat(name="b #1", home="h"))
    db[Dog].put_many([Dog(name="a", home="h"), Dog(name="c", home="h")])
    cats = db.query("cats", home="h")
    assert (cats.all(), cats.count(), cats.first()) == ([Name(name="b #1")], 1, Name(name="b #1"))
    assert cats.where(attr("name").starts_with("b #")).count() == 1
    with pytest.raises(InvalidRequest, match='does not project "age"'):
        cats.where(attr("age") > 0)
    with pytest.raises(InvalidRequest, match="Name is not an entity"):
        db[Name]


def test_natural_number_binary_inverted_and_local_keys(open_db, dynamodb):
    table = Table(
        "natural",
        pk="Device",
        sk=Attribute("at", "N"),
        indexes=[
            Index("inverted", pk=Attribute("at", "N"), sk="Device"),
            Index("by_blob", sk=Attribute("blob", "B"), local=True),
        ],
    )

    @table.entity(Key("{device}", "{at}"), Key("{device}", "{blob}", index="by_blob"))
    class Reading(BaseModel):
        device: Annotated[str, Stored("Device")]
        at: float
        blob: bytes | None = None

    table.pattern("readings", Reading, by=["device"], range="at")
    table.pattern("at_once", Reading, by=["at"], range="device")
    table.pattern("blobs", Reading, by=["device"], range="blob", index="by_blob")
    db = open_db(table)
    blobs = {-1.5: b"\xff\x00", 2: b"\xff\xff", 10: None, 9: b"\x00"}
    db[Reading].put_many(Reading(device="d#1", at=at, blob=blob) for at, blob in blobs.items())
    assert dynamodb.items("natural")[0]["Device"] == {"S": "d#1"}
    assert ids(db.query("readings", device="d#1").gt(-1.5).lt(10), "at") == [2, 9]
    assert ids(db.query("at_once", at=2).starts_with("d#"), "device") == ["d#1"]
    by_blob = db.query("blobs", device="d#1").consistent().starts_with(b"\xff")
    assert ids(by_blob.page(1, by_blob.page(1).cursor).items, "at") == [2]
    with pytest.raises(InvalidKey, match="Reading.blob.*empty"):
        db[Reading].update(attr("blob").set(b""), device="d#1", at=2)
    with pytest.raises(InvalidKey, match="Reading.device.*empty"):
        db[Reading].put(Reading(device="", at=1))


def test_an_index_on_the_type_attribute_lists_an_entity(open_db):
    table = Table("typed", indexes=[Index("by_type", pk="entity_type", sk="pk")])

    @table.entity(Key("TAG#{name}", "TAG"))
    class Tag(BaseModel):
        name: str

    table.pattern("all_tags", Tag)
    db = open_db(table)
    db[Tag].put_many([Tag(name="b"), Tag(name="a")])
    assert ids(db.query("all_tags"), "name") == ["a", "b"]


def test_items_without_a_type_are_recognised_by_key_shape_and_strangers_are_skipped(shop, dynamodb):
    for sort_key in ("BASKET#a$23b", "BASKET#x#y", "NOTE#1"):
        item = {"pk": {"S": "CUSTOMER#c"}, "sk": {"S": sort_key}}
        dynamodb.client.put_item(TableName="daintree", Item=item)
    expected = [Basket(customer_id="c", basket_id="a#b")]
    assert shop.query("baskets_of_customer", customer_id="c").all() == expected
    assert shop.query("customer_records", customer_id="c").count() == 1
    assert list(shop[Basket].scan()) == expected
    assert shop[Basket].get(customer_id="c", basket_id="a#b") == expected[0]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"entity_type": {"S": "invoice"}}, "ORDER#1.*key of Order.*unknown type 'invoice'"),
        ({"placed_at": {"S": "soon"}, "total": {"N": "1"}}, "sk='ORDER#1' is invalid: placed_at"),
        ({"placed_at": {"S": "2026-01-01T00:00:00Z"}, "total": {"NULL": True}}, "invalid: total"),
    ],
)
def test_an_unreadable_item_raises_with_its_key_and_field(shop, dynamodb, attributes, message):
    item = {"pk": {"S": "CUSTOMER#c"}, "sk": {"S": "ORDER#1"}, **attributes}
    dynamodb.client.put_item(TableName="daintree", Item=item)
    for read in (
        lambda: shop.query("orders_of_customer", customer_id="c").all(),
        lambda: shop[Order].get(customer_id="c", order_id="1"),
        lambda: shop[Order].get_many([{"customer_id": "c", "order_id": "1"}]),
        lambda: list(shop[Order].scan()),
    ):
        with pytest.raises(InvalidItem, match=message):
            read()


def test_matches_behind_two_pages_that_match_nothing_are_returned(db, dynamodb):
    db[Task].put_many(Task(task_id=f"{n}", name="x" * 300_000, views=n) for n in range(10))
    query = db.query("tasks", project="p").where(attr("views") == 9)
    assert ids(query, "task_id") == ["9"]
    assert len(scanned(dynamodb)) >= 3
    assert query.first().task_id == "9"


def test_a_limit_without_a_filter_is_one_request_that_reads_no_more(db, dynamodb):
    db[Task].put_many(Task(task_id=f"{n:04}") for n in range(1000))
    assert len(db.query("tasks", project="p").limit(10).all()) == 10
    assert len(db.query("tasks", project="p").gt("0005").limit(10).all()) == 10
    assert db.query("tasks", project="p").limit(0).all() == []
    assert scanned(dynamodb) == [10, 10]


def test_a_query_is_lazy_and_immutable(db, sent):
    db[Task].put_many(Task(task_id=name) for name in "abc")
    sent()
    query = db.query("tasks", project="p")
    narrowed = query.gt("a").reverse().limit(1).consistent()
    assert sent() == []
    assert ids(narrowed, "task_id") == ids(narrowed, "task_id") == ["c"]
    assert ids(query, "task_id") == ["a", "b", "c"]


def test_a_filter_on_a_key_attribute_of_the_query_works(open_db):
    table = Table("logs", pk="device", sk="day")

    @table.entity(Key("{device}", "{day}"))
    class Log(BaseModel):
        device: str
        day: str
        level: int

    table.pattern("logs", Log, by=["device"])
    db = open_db(table)
    db[Log].put_many(Log(device="d", day=day, level=n) for n, day in enumerate("abc"))
    query = db.query("logs", device="d").where((attr("day") != "b") & (attr("level") > 0))
    assert (ids(query, "day"), query.count()) == (["c"], 1)


def test_a_one_pattern_raises_on_two_matches(db, dynamodb):
    query = db.query("user_by_email", email="A@example.com")
    assert query.one() is None
    for user_id in "12":
        keys = {"pk": "TEAM#a", "sk": f"USER#{user_id}", "email": "a@example.com"}
        keys |= {"gsi1_pk": "EMAIL#a@example.com", "gsi1_sk": f"USER#{user_id}"}
        assert user_id == "1" or query.first().user_id == "1"
        dynamodb.client.put_item(TableName="tracker", Item={k: {"S": v} for k, v in keys.items()})
    for read in (query.one, query.first, query.all, lambda: list(query)):
        with pytest.raises(MultipleFound, match="user_by_email"):
            read()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda q: q.consistent(), InvalidRequest, "global index gsi2"),
        (lambda q: q.between(DAY + timedelta(1), DAY), InvalidRequest, "lower bound first"),
        (lambda q: q.gt(datetime(2026, 1, 1)), InvalidKey, "Order.placed_at.*naive"),
        (lambda q: q.gt("soon"), InvalidKey, "Order.placed_at"),
        (lambda q: q.limit(-1), InvalidRequest, "limit"),
        (lambda q: q.page(0), InvalidRequest, "size"),
        (lambda q: q.where(attr("totl") > 1), InvalidRequest, 'Did you mean "total"'),
        (lambda q: q.where(True), InvalidRequest, "expected a condition"),
        (lambda q: q.starts_with("x" * 1024), InvalidKey, "1,024"),
    ],
)
def test_a_senseless_query_is_refused_before_any_request(shop, sent, call, error, message):
    with pytest.raises(error, match=message):
        call(shop.query("orders_by_date", customer_id="c"))
    assert sent() == []


def test_wrong_names_and_arguments_are_refused(shop):
    with pytest.raises(InvalidRequest, match='Did you mean "orders_by_date"'):
        shop.query("order_by_date")
    with pytest.raises(InvalidKey, match="takes customer_id, and got customer_id and status"):
        shop.query("orders_by_date", customer_id="c", status="open")
    with pytest.raises(InvalidKey, match="Category.parent_id: no item is found by None"):
        shop.query("subcategories", parent_id=None)
    with pytest.raises(InvalidRequest, match="no range= field"):
        shop.query("orders_of_customer", customer_id="c").gt("1")
    with pytest.raises(InvalidKey, match="Order.order_id: Input should be a valid string"):
        shop[Order].get(customer_id="c", order_id=1)


def test_a_large_reply_leaves_the_garbage_collector_alone(dynamodb, monkeypatch):
    db = dynamodb.open(tracker.table, client=CurlClient())
    db[tracker.Task].put_many(tracker.Task(task_id=str(n), name="x" * 9000) for n in range(50))
    calls = []
    for name in ("enable", "disable"):
        monkeypatch.setattr(gc, name, lambda name=name: calls.append(name))
    assert (len(db.query("tasks", project="p").all()), calls) == (50, [])

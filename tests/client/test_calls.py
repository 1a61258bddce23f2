"""Generated clients at work."""

import asyncio
import copy
import inspect
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from models import daintree_client
from models.daintree import Category, Customer, Order, Payment, Product
from models.daintree_client import AsyncDaintree, Daintree, OrderFields
from singletable import ConditionFailed, InvalidKey, InvalidRequest, VersionConflict, attr
from singletable.typed import fields
from tests.emit.golden.client.clashes import client as clashes
from tests.emit.golden.client.clashes import model as clashing
from tests.emit.golden.client.kinds.client import Kinds, ProfileFields
from tests.emit.golden.client.kinds.model import Address, Colour, Headline, Post, Profile, Tree

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
CUSTOMER = Customer(customer_id="c", email="alice@example.com", name="Alice")
ORDERS = [
    Order(customer_id="c", order_id=f"o{n}", placed_at=MARCH + timedelta(n), total=Decimal(10 * n))
    for n in range(3)
]


def test_repositories_and_patterns_reach_the_table(dynamodb):
    shop = dynamodb.open(Daintree, table_name="shop-test")
    alice = shop.customer.create(CUSTOMER)
    assert shop.order.put_many(ORDERS) == 3
    assert shop.orders_by_date(customer_id="c").gt(MARCH).reverse().all() == ORDERS[:0:-1]
    assert (
        shop.orders_of_customer(customer_id="c").where(OrderFields.total > 10).all() == ORDERS[2:]
    )
    assert shop.customer_by_email(email="ALICE@example.com") == alice
    assert shop.customer.get_by_email(email="ALICE@example.com") == alice
    assert shop.customer_by_email(email="bob@example.com") is None
    refs = shop.customer.ref(customer_id="c"), shop.order.ref(customer_id="c", order_id="o9")
    assert shop.get_together(*refs) == (alice, None)
    assert dynamodb.client.list_tables()["TableNames"] == ["shop-test"]


@pytest.mark.parametrize("consistent", [False, True])
def test_a_pattern_for_one_item_can_read_consistently(dynamodb, consistent):
    shop = dynamodb.open(Daintree)
    shop.customer.create(CUSTOMER)
    shop.order.put(ORDERS[1])
    assert (
        shop.order_of_customer(customer_id="c", order_id="o1", consistent=consistent) == ORDERS[1]
    )
    assert dynamodb.requests[-1].parameters.get("ConsistentRead", False) is consistent


def test_a_transaction_writes_nothing_if_its_block_raises(dynamodb):
    shop = dynamodb.open(Daintree)
    with pytest.raises(ZeroDivisionError), shop.transaction() as tx:
        tx.customer.create(CUSTOMER)
        raise ZeroDivisionError
    assert dynamodb.items("daintree") == []


def test_a_wrong_call_is_refused_without_a_type_checker_too(dynamodb):
    shop = dynamodb.open(Daintree)
    with pytest.raises(InvalidKey, match="takes customer_id and order_id"):
        shop.order.get(customer_id="c", order="o")
    with pytest.raises(InvalidRequest, match=r'no field "total\.cents"'):
        shop.order.update(OrderFields.total.cents.set(1), customer_id="c", order_id="o")


def test_the_async_client_has_the_same_surface(dynamodb):
    shop = dynamodb.open(AsyncDaintree)
    payment = Payment(customer_id="c", order_id="o1", payment_id="p", amount=Decimal(10))
    product = Product(category_id="a", product_id="p", title="Walden", price=Decimal(8))

    async def story():
        async with shop.transaction() as tx:
            tx.customer.create(CUSTOMER)
            tx.order.create(ORDERS[1])
            tx.payment.create(payment)
            tx.category.create(Category(category_id="a", name="A"))
            tx.category.create(Category(category_id="b", name="B"))
            tx.product.create(product)
        assert (await shop.order.of_customer(customer_id="c").one()).paid == 10
        assert [each.name for each in await shop.product.category_of([product])] == ["A"]
        paid = await shop.order.update(OrderFields.total.add(1), customer_id="c", order_id="o1")
        assert [each async for each in shop.order_details(order_id="o1")] == [paid, payment]
        assert await shop.order_of_customer(customer_id="c", order_id="o1") == paid
        assert (await shop.product.move(product, category_id="b")).category_id == "b"
        return await shop.products_in_category(category_id="a").count()

    assert asyncio.run(story()) == 0
    public = [{n for n in dir(each) if n[0] != "_"} for each in (shop, dynamodb.open(Daintree))]
    assert public[0] == public[1]


def test_a_face_declares_every_method_of_the_runtime(dynamodb):
    def methods(thing):
        public = {n.removesuffix("_order_id") for n in dir(thing) if not n.startswith("_")}
        return public - {"parents", "children_of", "customer_of", "of_customer"}

    shop = dynamodb.open(Daintree)
    assert methods(daintree_client.OrderRepository) == methods(shop.order)
    assert methods(daintree_client.AsyncOrderRepository) == methods(
        dynamodb.open(AsyncDaintree).order
    )
    with shop.transaction() as tx:
        assert methods(daintree_client.OrderWrites) == methods(tx.order)


def test_the_field_types_offer_exactly_the_operations_of_attr():
    def operations(cls):
        operators = {"eq", "ne", "lt", "le", "gt", "ge", "add", "radd", "sub", "rsub", "getitem"}
        return {
            (name, *inspect.signature(function).parameters)
            for name, function in inspect.getmembers(cls, inspect.isfunction)
            if not name.startswith("_") or name.strip("_") in operators
        }

    types = [each for name, each in vars(fields).items() if name.endswith("Field")]
    assert set().union(*map(operations, types)) == operations(type(attr("x")))


def test_nested_references_change_what_they_name(dynamodb):
    db = dynamodb.open(Kinds)
    tree = Tree(label="root", children=[Tree(label="leaf")])
    home = Address(city="York", floor=2)
    first = db.profile.create(Profile(user_id="u", home=home, tree=tree, places={Colour.RED: home}))
    profile = db.profile.update(
        ProfileFields.home.floor.remove(),
        ProfileFields.home.size_.add(2),
        ProfileFields.tree.children[0].label.set("twig"),
        ProfileFields.places[Colour.RED].city.set("Leeds"),
        ProfileFields.name.set("Alice"),
        user_id="u",
        only_if=ProfileFields.home.city.size() == 4,
        if_version=first.version,
    )
    assert profile.home == Address(city="York", floor=None, size=3)
    assert profile.tree.children == [Tree(label="twig")]
    assert profile.places == {Colour.RED: Address(city="Leeds", floor=2)}
    assert profile.name == "Alice"
    with pytest.raises(VersionConflict):
        db.profile.delete(user_id="u", if_version=first.version)
    with pytest.raises(ConditionFailed):
        db.profile.delete(user_id="u", only_if=ProfileFields.home.size_ == 1)


def test_a_reference_can_be_copied_and_printed():
    assert repr(copy.deepcopy(ProfileFields.home.size_)) == "attr('home', 'size')"


def test_a_pattern_gives_its_smaller_model(dynamodb):
    db = dynamodb.open(Kinds)
    db.post.put(Post(user_id="u", number=1, topic=Colour.RED, title="Hello", posted=MARCH))
    assert db.headlines(topic=Colour.RED).starts_with("He").all() == [Headline(title="Hello")]


def test_names_that_clash_with_the_clients_own_still_work(dynamodb):
    db, day = dynamodb.open(clashes.Database), date(2026, 3, 1)
    key = {"self": "s", "date": day, "changes": 1, "model": "m", "query": "q"}
    db.query.create(clashing.Query(**key, due=day))
    query = db.query.update(clashes.QueryFields.int.add(2), **key)
    assert (query.int, db.contextmanager(**key), db.date(self="s").first()) == (2, query, query)
    assert db.query.move(query, self="t", model="n").model == "n"

    db.field.create(clashing.Field(key="k"))
    text = clashes.FieldFields.text
    field = db.field.update(text.set_.set(1), text.set__.set(2), text.from_.set(3), key="k")
    assert field.text == clashing.Text(set=1, set_=2, from_=3)
    assert db.list.put(clashing.list(id=1)) == db.list.get(id=1)

import asyncio
from decimal import Decimal
from itertools import count

import pytest

from examples.daintree.refusal import Refused
from examples.daintree.shop import Shop
from models.daintree import MOST_PRODUCTS, Product
from models.daintree_client import AsyncDaintree, OrderFields
from singletable import MissingParent, UniqueViolation

WALDEN = Product(category_id="books", product_id="walden", title="Walden", price=Decimal("8.50"))
FORK = Product(category_id="tools", product_id="fork", title="Fork", price=Decimal("34.00"))


@pytest.fixture
def shop(dynamodb):
    """Each call runs to its end, so that a rival can run one inside a request's callback."""

    class Waiting:
        def __getattr__(self, name):
            method = getattr(Shop(dynamodb.open(AsyncDaintree)), name)
            return lambda *arguments: asyncio.run(method(*arguments))

    return Waiting()


@pytest.fixture
def basket(shop):
    basket = shop.open_basket(shop.sign_up("Alice", "alice@example.com").customer_id)
    shop.add(basket, WALDEN, 2)
    return basket


@pytest.fixture
def order(shop, basket):
    return shop.check_out(basket, "r")


@pytest.fixture
def race(dynamodb):
    """Runs a rival between the next call's reads and its write."""

    def race(rival):
        def before(request):
            if request.operation in ("TransactWriteItems", "UpdateItem"):
                dynamodb.before_request(None)
                rival()

        dynamodb.before_request(before)

    return race


def records(db, basket):
    return [type(each).__name__ for each in db.customer_records(customer_id=basket.customer_id)]


def quantities(query):
    return {each.product_id: each.quantity for each in query}


def test_an_email_signs_up_once_in_any_case(db, shop):
    alice = shop.sign_up("Alice", "alice@example.com")
    with pytest.raises(UniqueViolation):
        shop.sign_up("Another", " Alice@Example.com")
    assert list(db.customer.scan()) == [alice]
    assert db.customer_by_email(email="ALICE@example.com") == alice


def test_a_basket_needs_a_customer(shop):
    with pytest.raises(MissingParent, match="CUSTOMER#gone"):
        shop.open_basket("gone")


def test_more_of_a_product_adds_up_at_its_first_price(db, shop, basket):
    shop.add(basket, WALDEN.model_copy(update={"price": Decimal(9)}))
    (item,) = db.products_in_basket(basket_id=basket.basket_id)
    assert (item.quantity, item.price) == (3, Decimal("8.50"))
    with pytest.raises(Refused, match="at least 1"):
        shop.add(basket, WALDEN, -1)


def test_two_additions_at_once_both_count(db, shop, basket, race):
    race(lambda: shop.add(basket, WALDEN, 10))
    shop.add(basket, WALDEN, 1)
    assert quantities(db.products_in_basket(basket_id=basket.basket_id)) == {"walden": 13}


def test_checkout_turns_the_basket_into_an_order(db, shop, basket):
    shop.add(basket, FORK)
    order = shop.check_out(basket, "r")
    assert (order.total, order.paid, order.status) == (51, 0, "open")
    assert quantities(db.products_in_order(order_id=order.order_id)) == {"fork": 1, "walden": 2}
    assert records(db, basket) == ["Checkout", "Customer", "OrderLine", "OrderLine", "Order"]


def test_an_empty_basket_cannot_be_checked_out(shop):
    with pytest.raises(Refused, match="empty"):
        shop.check_out(shop.open_basket(shop.sign_up("Bob", "bob@example.com").customer_id), "r")


def test_a_product_added_during_checkout_is_in_the_order(db, shop, basket, race):
    race(lambda: shop.add(basket, FORK))
    assert shop.check_out(basket, "r").total == 51
    assert records(db, basket) == ["Checkout", "Customer", "OrderLine", "OrderLine", "Order"]


def test_two_checkouts_at_once_make_one_order(db, shop, basket, race):
    race(lambda: shop.check_out(basket, "another"))
    with pytest.raises(Refused, match="already been checked out"):
        shop.check_out(basket, "r")
    assert records(db, basket) == ["Checkout", "Customer", "OrderLine", "Order"]


@pytest.mark.parametrize("position", range(5))
def test_a_repeat_at_any_moment_of_a_checkout_gives_the_same_order(
    dynamodb, db, shop, basket, position
):
    requests, orders = count(), []

    def before(request):
        if next(requests) == position:
            orders.append(shop.check_out(basket, "r"))

    dynamodb.before_request(before)
    assert [shop.check_out(basket, "r")] == orders == list(db.order.scan())


def test_a_checkout_while_its_customer_is_forgotten_leaves_nothing(dynamodb, shop, basket, race):
    race(lambda: shop.check_out(basket, "r"))
    shop.forget(basket.customer_id)
    assert [item["entity_type"]["S"] for item in dynamodb.items("daintree")] == ["counter"]


def test_an_addition_that_loses_to_checkout_leaves_no_stray_item(db, shop, basket, race):
    race(lambda: shop.check_out(basket, "r"))
    with pytest.raises(MissingParent):
        shop.add(basket, FORK)
    assert records(db, basket) == ["Checkout", "Customer", "OrderLine", "Order"]


def test_a_lost_reply_to_checkout_still_gives_the_one_order(dynamodb, db, shop, basket):
    dynamodb.faults.lost_reply(operation="TransactWriteItems")
    order = shop.check_out(basket, "r")
    assert db.orders_of_customer(customer_id=basket.customer_id).all() == [order]


def test_the_fullest_basket_fits_one_transaction(dynamodb, shop, basket):
    for number in range(MOST_PRODUCTS - 1):
        shop.add(basket, FORK.model_copy(update={"product_id": f"p{number}"}))
    with pytest.raises(Refused, match="at most 47"):
        shop.add(basket, FORK)
    assert shop.check_out(basket, "r").total == 17 + 46 * 34
    assert len(dynamodb.requests[-1].parameters["TransactItems"]) == 100


def test_an_order_is_paid_once_its_parts_add_up(db, shop, order):
    first = shop.pay(order, "gift-card", Decimal(10))
    second = shop.pay(order, "card", Decimal(7))
    assert [(each.paid, each.status) for each in (first, second)] == [(10, "open"), (17, "paid")]
    assert db.order.get(customer_id=order.customer_id, order_id=order.order_id) == second
    assert [each.amount for each in db.payments_of_order(order_id=order.order_id)] == [7, 10]


@pytest.mark.parametrize(
    ("amount", "reason"), [("17.01", "only 17.00 is left"), ("0", "more than"), ("-1", "more than")]
)
def test_a_wrong_amount_is_refused(db, shop, order, amount, reason):
    with pytest.raises(Refused, match=reason):
        shop.pay(order, "card", Decimal(amount))
    assert db.payments_of_order(order_id=order.order_id).count() == 0


def test_two_payments_at_once_cannot_overpay(db, shop, order, race):
    race(lambda: shop.pay(order, "first", Decimal(10)))
    with pytest.raises(Refused, match=r"only 7\.00 is left"):
        shop.pay(order, "second", Decimal(10))
    assert [each.payment_id for each in db.payments_of_order(order_id=order.order_id)] == ["first"]


def test_two_payments_at_once_that_fit_settle_the_order(shop, order, race):
    race(lambda: shop.pay(order, "first", Decimal(10)))
    paid = shop.pay(order, "second", Decimal(7))
    assert (paid.paid, paid.status) == (17, "paid")


def test_a_payment_that_is_notified_twice_counts_once(shop, order, race):
    race(lambda: shop.pay(order, "card", Decimal(5)))
    assert shop.pay(order, "card", Decimal(5)).paid == 5
    with pytest.raises(Refused, match="another amount"):
        shop.pay(order, "card", Decimal(6))


def test_an_order_cancelled_meanwhile_takes_no_payment(db, shop, order, race):
    key = {"customer_id": order.customer_id, "order_id": order.order_id}
    race(lambda: db.order.update(OrderFields.status.set("cancelled"), **key))
    with pytest.raises(Refused, match="already cancelled"):
        shop.pay(order, "card", Decimal(5))

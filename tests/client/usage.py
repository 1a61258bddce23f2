"""Never run. mypy and pyright must report each line that is marked, and no other."""

# fmt: off
# ruff: noqa: B015, B018, E501, E711
from collections.abc import AsyncIterator, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import assert_type

from models.daintree import Customer, Order, OrderLine, Payment, Product, table
from models.daintree_client import (
    AsyncDaintree,
    CustomerFields,
    Daintree,
    DaintreeUnit,
    OrderFields,
    PaymentFields,
    ProductFields,
)
from singletable import Page, RetryPolicy, attr
from singletable.streams import ItemChange, Stream
from tests.emit.golden.client.clashes import client as clashes
from tests.emit.golden.client.kinds import billing
from tests.emit.golden.client.kinds.client import Kinds, PostFields, ProfileFields
from tests.emit.golden.client.kinds.model import Address, Colour, Headline, Post, UserId
from tests.emit.golden.client.lists.client import Desk
from tests.emit.golden.client.lists.model import Org, Status, Ticket


def right(shop: Daintree, order: Order, product: Product, now: datetime) -> None:
    Daintree(None, "shop", retry=RetryPolicy(), concurrency=2)
    assert_type(shop.order.get(customer_id="c", order_id="o", consistent=True), Order | None)
    assert_type(shop.order.create(order), Order)
    assert_type(shop.order.put_many([order]), int)
    assert_type(shop.order.get_many([{"customer_id": "c", "order_id": "o"}]), list[Order | None])
    rest: Iterator[Order] = shop.order.scan(where=OrderFields.total > 100)
    assert_type(next(rest), Order)
    assert_type(shop.order.scan().on_invalid(lambda error: print(error.key)).page(5), Page[Order])
    assert_type(shop.customer.get_by_email(email="e"), Customer | None)
    assert_type(shop.order.upsert(OrderFields.total.add(1), customer_id="c", order_id="o"), Order)
    assert_type(shop.order.patch({"status": "paid"}, customer_id="c", order_id="o"), Order)
    assert_type(shop.order.patch(order, customer_id="c", order_id="o"), Order)
    assert_type(shop.order.put(order, only_if=OrderFields.paid < 1), Order)
    assert_type(shop.order.delete(order), Order | None)
    assert_type(shop.order.delete(customer_id="c", order_id="o"), Order | None)
    assert_type(shop.order_details(order_id="o").delete(), int)
    with shop as same:
        assert_type(same, Daintree)
    assert_type(shop.product.move(product, category_id="c", title="t"), Product)
    assert_type(shop.customer_by_email(email="e"), Customer | None)
    assert_type(shop.orders_by_date(customer_id="c").gte(now).reverse().lt(now).all(), list[Order])
    assert_type(shop.orders_of_customer(customer_id="c").page(5), Page[Order])
    assert_type(shop.order_details(order_id="o").first(), Order | OrderLine | Payment | None)
    refs = shop.order.ref(customer_id="c", order_id="o"), shop.customer.ref(customer_id="c")
    assert_type(shop.get_together(*refs), tuple[Order | None, Customer | None])
    shop.order_details(order_id="o").where((OrderFields.total > 1) | (PaymentFields.amount > 1))
    shop.orders_of_customer(customer_id="c").where(~OrderFields.status.is_in(["paid", "open"]))
    shop.orders_of_customer(customer_id="c").where(OrderFields.paid < OrderFields.total)
    shop.orders_of_customer(customer_id="c").where(attr("total") > 1)
    shop.products_by_title(title="t").where(ProductFields.parent_category_id == None)
    shop.products_by_title(title="t").where(ProductFields.title.size().between(1, 9))
    shop.order.update(OrderFields.status.set("paid"), OrderFields.total.add(5), customer_id="c", order_id="o")
    shop.order.update(OrderFields.total.set(OrderFields.total - Decimal(1)), customer_id="c", order_id="o")
    shop.order.update(OrderFields.total.set(OrderFields.number.or_else(0) + 1), customer_id="c", order_id="o")
    with shop.transaction() as tx:
        assert_type(tx.order.create(order), Order)
        tx.customer.require(customer_id="c", only_if=CustomerFields.name.exists())


def related(shop: Daintree, order: Order, product: Product) -> None:
    assert_type(shop.order.of_customer(customer_id="c").all(), list[Order])
    assert_type(shop.order.customer_of([order]), list[Customer | None])
    shop.order.of_customer(order_id="o")  # error
    shop.order.customer_of([product])  # error
    OrderFields.paid.add(1)  # error
    ProductFields.parent_category_id.set("c")  # error
    shop.order.patch({"paid": Decimal(1)}, customer_id="c", order_id="o")  # error
    shop.product.move(product, parent_category_id="c")  # error

    def pay(tx: DaintreeUnit) -> Order | None:
        assert_type(tx.payment.of_order(customer_id="c", order_id="o"), list[Payment])
        assert_type(tx.order.create(order), Order)
        tx.order.scan()  # error
        return tx.order.get(customer_id="c", order_id="o")

    assert_type(shop.atomic(pay), Order | None)
    AsyncDaintree().atomic(pay).close()  # error


def arguments(shop: Daintree, order: Order, product: Product) -> None:
    Daintree(retries=3)  # error
    shop.orders  # error
    shop.order.get(customer_id="c", order="o")  # error
    shop.order.get(customer_id="c")  # error
    shop.order.get("c", "o")  # error
    shop.order.get(customer_id="c", order_id=1)  # error
    shop.order.ref(customer_id="c")  # error
    shop.order.get_many([{"customer_id": "c"}])  # error
    shop.order.delete_many([{"customer_id": "c", "order_id": 1}])  # error
    shop.order.delete(customer_id="c", order_id="o", if_version=1)  # error
    shop.order.put(product)  # error
    shop.order.put(order, only_if=ProductFields.title == "t")  # error
    shop.order.save(order, only_if=ProductFields.title == "t")  # error
    shop.order.delete(product)  # error
    shop.order.delete(order, order_id="o")  # error
    shop.order.upsert(ProductFields.title.set("t"), customer_id="c", order_id="o")  # error
    shop.order.upsert(OrderFields.total.add(1), customer_id="c")  # error
    shop.order.patch({"status": "payed"}, customer_id="c", order_id="o")  # error
    shop.order.patch({"state": "paid"}, customer_id="c", order_id="o")  # error
    shop.order.patch({"order_id": "p"}, customer_id="c", order_id="o")  # error
    shop.customer.patch({"version": 1}, customer_id="c")  # error
    shop.customer.get_by_email(email=1)  # error
    shop.customer.get_by_name(name="n")  # error
    CustomerFields.updated_at.set(None)  # error
    shop.order.put_many([product])  # error
    shop.product.move(product, category="c")  # error
    shop.product.move(product, category_id=None)  # error
    shop.product.move(order, category_id="c")  # error
    shop.orders_of_customer(customer="c")  # error
    shop.orders_of_customer()  # error
    shop.subcategories(parent_id=None)  # error
    shop.customer_by_email(email="e", consistent=True)  # error
    shop.orders_by_date(customer_id="c").gte("2026-03-01")  # error
    shop.orders_by_date(customer_id="c").gte(date(2026, 3, 1))  # error
    shop.orders_of_customer(customer_id="c").gte("o")  # error
    with shop.transaction() as tx:
        tx.order.create(product)  # error
        tx.order.require(customer_id="c")  # error
        tx.order.get(customer_id="c", order_id="o")  # error


def unchecked(shop: Daintree) -> None:
    shop.order.get(customer_id="c", order_id="o").total  # error
    shop.customer_by_email(email="e").name  # error
    shop.orders_of_customer(customer_id="c").first().total  # error
    shop.order.get_many([])[0].total  # error
    shop.order_details(order_id="o").all()[0].total  # error


def fields(shop: Daintree) -> None:
    orders = shop.orders_of_customer(customer_id="c")
    OrderFields.state  # error
    OrderFields.status.set("payed")  # error
    OrderFields.status.is_in(["paid", "lost"])  # error
    orders.where(OrderFields.status == "payed")  # error
    orders.where(OrderFields.total == "ten")  # error
    orders.where(OrderFields.total == None)  # error
    OrderFields.total > "ten"  # error
    OrderFields.total.set(None)  # error
    OrderFields.total.add(0.1)  # error
    OrderFields.total.starts_with("1")  # error
    OrderFields.total.remove()  # error
    OrderFields.placed_at.add(1)  # error
    OrderFields.order_id.set("o2")  # error
    OrderFields.total > OrderFields.placed_at  # error
    OrderFields.total > PaymentFields.amount  # error
    OrderFields.total > OrderFields.paid + 1  # error
    OrderFields.total.set(PaymentFields.amount)  # error
    orders.where(CustomerFields.name == "n")  # error
    orders.where((OrderFields.total > 1) & (CustomerFields.name == "n"))  # error
    shop.order.scan(where=CustomerFields.name.exists())  # error
    shop.order.update(CustomerFields.name.set("n"), customer_id="c", order_id="o")  # error
    shop.order.update(OrderFields.total > 1, customer_id="c", order_id="o")  # error
    shop.order.delete(customer_id="c", order_id="o", only_if=PaymentFields.amount > 1)  # error


def kinds(db: Kinds, user: UserId) -> None:
    assert_type(db.headlines(topic=Colour.RED).starts_with("A").all(), list[Headline])
    db.headlines(topic=Colour.RED).where(PostFields.title.contains("x"))
    assert_type(db.feed().all(), list[Post])
    db.profile.update(
        ProfileFields.home.city.set("Leeds"),
        ProfileFields.home.floor.remove(),
        ProfileFields.home.size_.add(1),
        ProfileFields.home.set(None),
        ProfileFields.invoices_to.set(billing.Address(vat_number="1")),
        ProfileFields.tree.parent.children[0].label.set("x"),
        ProfileFields.past.append(Address(city="York")),
        ProfileFields.places[Colour.RED].remove(),
        ProfileFields.counts["a"].add(1),
        ProfileFields.friends.add({user}),
        ProfileFields.idle.add(timedelta(1)),
        ProfileFields.boxed.content.add(1),
        ProfileFields.anything["a"][0].set(object()),
        user_id=user,
        if_version=2,
        only_if=(ProfileFields.version > 1) & ProfileFields.avatar.starts_with(b"a"),
    )
    db.profile.get(user_id="u")  # error
    db.headlines(topic="red")  # error
    db.posts_of(user_id=user).gt("1")  # error
    db.headlines(topic=Colour.RED).all()[0].posted  # error
    ProfileFields.version.set(3)  # error
    ProfileFields.home.town  # error
    ProfileFields.home.city.set(1)  # error
    ProfileFields.home.city.remove()  # error
    ProfileFields.home.set(billing.Address(vat_number="1"))  # error
    ProfileFields.settings.set(None)  # error
    ProfileFields.settings.theme.set("blue")  # error
    ProfileFields.past.append("York")  # error
    ProfileFields.past["first"]  # error
    ProfileFields.counts["a"].set("one")  # error
    ProfileFields.friends.add({"u"})  # error
    ProfileFields.friends.append(user)  # error
    ProfileFields.active > True  # error
    ProfileFields.avatar.starts_with("a")  # error
    ProfileFields.born > None  # error
    db.post.update(ProfileFields.home.city.set("Leeds"), user_id=user, number=1)  # error


def clashing(db: clashes.Database) -> None:
    db.date(self="s").gte(date(2026, 3, 1)).where(clashes.QueryFields.due > date(2026, 3, 1))
    db.list.get(id=1)
    db.date(self=1)  # error
    db.date(self="s").gte("2026")  # error
    clashes.QueryFields.due.set("2026")  # error
    clashes.QueryFields.int.set("1")  # error


async def awaited(shop: AsyncDaintree, order: Order, now: datetime) -> None:
    assert_type(await shop.order.get(customer_id="c", order_id="o"), Order | None)
    assert_type(await shop.customer_by_email(email="e"), Customer | None)
    assert_type(await shop.orders_by_date(customer_id="c").gte(now).all(), list[Order])
    rest: AsyncIterator[Order] = shop.order.scan()
    assert_type(await anext(rest), Order)
    async with shop.transaction() as tx:
        tx.order.create(order)
    await shop.order.get(customer_id="c")  # error
    shop.order.put(order).total  # error
    shop.orders_by_date(customer_id="c").gte(1)  # error
    (await shop.customer_by_email(email="e")).name  # error


stream = Stream(table)


@stream.on(Order)
def on_order(change: ItemChange[Order]) -> None:
    assert_type(change.old, Order | None)
    change.new.total  # error


@stream.on(Order | Payment)
async def on_money(change: ItemChange[Order | Payment]) -> None:
    assert_type(change.new, Order | Payment | None)


stream.on(Order)(on_money)
stream.on(Product)(on_order)  # error
stream.on(Order | Payment)(on_order)  # error


def lists(desk: Desk) -> None:
    assert_type(desk.tickets(org="o", status=Status.OPEN, assignee=None).gt(1).all(), list[Ticket])
    assert_type(desk.watched(watchers=1).page(20, max_read=500), Page[Ticket])
    assert_type(desk.latest(org="o").all(), list[Org | Ticket])
    assert_type(desk.by_slug(slug="a").first(), Ticket | None)
    desk.tickets(org="o", status=1)  # error
    desk.tagged(org="o", tags={"a"})  # error
    desk.done(org="o", status=Status.DONE)  # error
    desk.latest(org="o").gt(1)  # error

"""A few days in the shop, then every access pattern, on a table that lives in this process."""

import asyncio
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from examples.daintree.catalogue import Catalogue
from examples.daintree.printing import Printer
from examples.daintree.search import TitleIndex, cluster_index
from examples.daintree.shop import Shop
from examples.daintree.stock import stock
from models.daintree import Basket, Customer, Order, Product, table
from models.daintree_client import AsyncDaintree, Daintree
from singletable.streams import Stream
from singletable.testing import MockDynamoDB

OPENING = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
ITEMS_FILE = Path("build/daintree-items.jsonl")
SEARCHES = ("gardens", "time mach")


def main() -> None:
    out = Printer()
    with MockDynamoDB() as dynamodb:
        db = dynamodb.open(Daintree)
        catalogue = Catalogue(db)
        products = stock(db)
        shopping = go_shopping(out, dynamodb.open(AsyncDaintree), products)
        customer, basket, order = asyncio.run(shopping)
        recategorise(out, db, catalogue, products["time-machine"])
        if url := os.environ.get("DAINTREE_SEARCH_URL"):
            search_cluster(out, dynamodb.stream_event(), db, url)
        else:
            search(out, dynamodb.stream_event())
        show_patterns(out, db, customer, basket, order)
        items = dynamodb.items(table.name)
    ITEMS_FILE.parent.mkdir(exist_ok=True)
    ITEMS_FILE.write_text("".join(json.dumps({"Item": item}) + "\n" for item in items), "utf-8")
    out.heading("The data")
    out.say(f"The table's {len(items)} items are in {ITEMS_FILE}.")


def repeatable_shop(db: AsyncDaintree) -> Shop:
    """Ids count up and each order comes a week later, so that every run prints the same."""
    numbers: defaultdict[str, count[int]] = defaultdict(lambda: count(1))
    weeks = count()
    return Shop(
        db,
        new_id=lambda kind: f"{kind[0]}{next(numbers[kind])}",
        now=lambda: OPENING + timedelta(weeks=next(weeks)),
    )


async def go_shopping(
    out: Printer, db: AsyncDaintree, products: dict[str, Product]
) -> tuple[Customer, Basket, Order]:
    shop = repeatable_shop(db)

    async def filled(customer: Customer, quantities: dict[str, int]) -> Basket:
        basket = await shop.open_basket(customer.customer_id)
        for product_id, quantity in quantities.items():
            await shop.add(basket, products[product_id], quantity)
        contents = ", ".join(f"{n} x {products[each].title}" for each, n in quantities.items())
        out.say(f"{customer.name} fills basket {basket.basket_id}: {contents}.")
        return basket

    async def checked_out(basket: Basket, how: str = "One transaction turns it into") -> Order:
        order = await shop.check_out(basket, request_id=basket.basket_id)
        out.say(f"{how} order {order.order_id}, for {order.total:.2f}.")
        return order

    async def pay(order: Order, payment_id: str, amount: Decimal) -> None:
        order = await shop.pay(order, payment_id, amount)
        state = f"{order.paid:.2f} of {order.total:.2f}, {order.status}"
        out.say(f"Payment {payment_id} of {amount:.2f}: order {order.order_id} is at {state}.")

    out.heading("Sign up")
    alice, bob = [await shop.sign_up(n, f"{n.lower()}@example.com") for n in ("Alice", "Bob")]
    out.say(f"{alice.email} is customer {alice.customer_id}, and {bob.email} is {bob.customer_id}.")
    with out.refusal("The same address in capitals"):
        await shop.sign_up("Alice", "ALICE@example.com")

    out.heading("Fill a basket and check out")
    basket = await filled(alice, {"middlemarch": 1, "secret-garden": 2, "gloves": 1})
    order = await checked_out(basket)
    await checked_out(basket, "A second click on the button gives the same")
    await checked_out(await filled(bob, {"fork": 1}))
    await checked_out(await filled(alice, {"walden": 1}))
    basket = await filled(alice, {"beagle": 1, "watering-can": 1})

    out.heading("Pay in parts")
    await pay(order, "gift-card", Decimal(20))
    with out.refusal("Another 20.00"):
        await shop.pay(order, "card", Decimal(20))
    await pay(order, "card", order.total - 20)

    out.heading("Leave no orphan")
    carol = await shop.sign_up("Carol", "carol@example.com")
    await pay(await checked_out(await filled(carol, {"walden": 1})), "card", Decimal(5))
    records = db.customer_records(customer_id=carol.customer_id)
    before = await records.count()
    await shop.forget(carol.customer_id)
    out.say(f"Deleting Carol cascades: of her {before} items, {await records.count()} are left.")
    with out.refusal("A new basket for her"):
        await shop.open_basket(carol.customer_id)
    return alice, basket, order


def recategorise(out: Printer, db: Daintree, catalogue: Catalogue, product: Product) -> None:
    out.heading("Recategorise a product, and walk the tree")
    moved = catalogue.recategorise(product, "science-fiction")
    out.say(f"{product.title} moves from {product.category_id} to {moved.category_id}.")
    for depth, category in catalogue.walk("books"):
        titles = [each.title for each in db.products_in_category(category_id=category.category_id)]
        out.say(f"{'  ' * (depth + 1)}{category.name}{': ' * bool(titles)}{', '.join(titles)}")


def search(out: Printer, event: dict[str, Any]) -> None:
    out.heading("Search titles, from the table's stream")
    with closing(sqlite3.connect(":memory:")) as connection:
        index = TitleIndex(connection)
        index.stream.handle(event)
        for text in SEARCHES:
            out.say(f'"{text}" finds:')
            for hit in index.search(text):
                out.say(f"  {hit.title}, in {hit.category_id}")


def search_cluster(out: Printer, event: dict[str, Any], db: Daintree, url: str) -> None:
    from opensearchpy import OpenSearch

    out.heading("Search titles in OpenSearch, from the table's stream")
    with closing(OpenSearch(url)) as client:
        index, stream = cluster_index(db, client), Stream(table)
        stream.keep(index)
        stream.handle(event)
        # It removes what an earlier run left, and returns once searches can see every document.
        index.backfill()
        for text in SEARCHES:
            out.say(f'"{text}" finds:')
            for product in index.search(text).items:
                out.say(f"  {product.title}, in {product.category_id}")


def show_patterns(
    out: Printer, db: Daintree, customer: Customer, basket: Basket, order: Order
) -> None:
    plans = db.database.context.design.plans

    def show(pattern: Callable[..., Any], since: datetime | None = None, **by: str) -> None:
        arguments = ", ".join(f'{name}="{value}"' for name, value in by.items())
        call, found = f"{pattern.__name__}({arguments})", pattern(**by)
        if since is not None:
            call, found = f"{call}.gte({since:%Y-%m-%d})", found.gte(since)
        out.pattern(
            plans[pattern.__name__], call, [found] if isinstance(found, BaseModel) else found
        )

    out.heading(f"The {len(table.patterns)} access patterns: index, key condition and results")
    customer_id, basket_id, order_id = customer.customer_id, basket.basket_id, order.order_id
    show(db.customer_by_email, email=customer.email.upper())
    show(db.subcategories, parent_id="books")
    show(db.products_in_category, category_id="science-fiction")
    show(db.products_under_category, parent_category_id="garden")
    show(db.products_by_title, title="the time machine")
    show(db.baskets_of_customer, customer_id=customer_id)
    show(db.basket_items, customer_id=customer_id, basket_id=basket_id)
    show(db.products_in_basket, basket_id=basket_id)
    show(db.orders_of_customer, customer_id=customer_id)
    show(db.orders_by_date, since=datetime(2026, 3, 10, tzinfo=UTC), customer_id=customer_id)
    show(db.order_of_customer, customer_id=customer_id, order_id=order_id)
    show(db.products_in_order, order_id=order_id)
    show(db.payments_of_order, order_id=order_id)
    show(db.order_details, order_id=order_id)
    show(db.products_ordered_by, customer_id=customer_id)
    show(db.customer_records, customer_id=customer_id)

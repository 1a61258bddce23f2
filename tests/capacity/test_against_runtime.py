"""The estimate of a call is what the runtime sends and the test kit's DynamoDB charges for it."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from models import daintree as shop
from singletable import Unique, attr
from tests.admin.designs import users
from tests.capacity.helpdesk import KEYS, Agent, Entry, Shift, Ticket, table
from tests.emit.golden.client.lists import model as lists

LATER = datetime(2100, 1, 1, tzinfo=UTC)
LATEST = datetime(2101, 1, 1, tzinfo=UTC)
KEY = {"team_id": "t", "ticket_id": "k"}
TICKET = Ticket(**KEY, body="x" * 4300)
CALM = TICKET.model_copy(update={"ticket_id": "c", "status": "open"})
CALM_KEY = {"team_id": "t", "ticket_id": "c"}
AGENT = Agent(agent_id="a", until=LATER, version=1)
NEW_AGENT = Agent(agent_id="n", email="n", badge="n", until=LATER)
ENTRIES = [
    Entry(team_id="t", entry_id=f"e{n}", at=datetime(2026, 1, 1 + n % 2, tzinfo=UTC))
    for n in range(6)
]


def changed(model, **fields):
    return model.model_copy(update=fields)


def update(model, key, *changes):
    return lambda db: db[model].update(*changes, **key)


def hand_over(db):
    with db.transaction() as tx:
        tx[Ticket].create(changed(TICKET, ticket_id="n1"))
        tx[Ticket].create(changed(TICKET, ticket_id="n2"))
        tx[Ticket].require(**KEY)
        tx[Agent].delete(agent_id="a")
        tx[Shift].update(attr("end").set(9), shift_id="s")


WRITES = {
    'create = "Ticket"': lambda db: db[Ticket].create(changed(TICKET, ticket_id="n")),
    'create = "Ticket", outside = "urgent"': lambda db: db[Ticket].create(
        changed(CALM, ticket_id="n")
    ),
    'create = "Agent"': lambda db: db[Agent].create(NEW_AGENT),
    'create = "Shift"': lambda db: db[Shift].create(Shift(shift_id="n")),
    'put = "Agent"': lambda db: db[Agent].put(NEW_AGENT),
    'put = "Agent", set = "name"': lambda db: db[Agent].put(changed(AGENT, name="b")),
    'put = "Ticket"': lambda db: db[Ticket].put(changed(TICKET, ticket_id="n")),
    'put = "Ticket", set = "title"': lambda db: db[Ticket].put(changed(TICKET, title="b")),
    'save = "Ticket", set = "topic"': lambda db: db[Ticket].save(changed(TICKET, topic="u")),
    'save = "Agent", set = "email"': lambda db: db[Agent].save(changed(AGENT, email="b")),
    'update = "Ticket", add = "views"': update(Ticket, KEY, attr("views").add(1)),
    'update = "Ticket", add = "score"': update(Ticket, KEY, attr("score").add(1)),
    'update = "Ticket", set = "title"': update(Ticket, KEY, attr("title").set("b")),
    'update = "Ticket", set = "topic"': update(Ticket, KEY, attr("topic").set("u")),
    'update = "Ticket", set = "owner"': update(Ticket, KEY, attr("owner").set("p")),
    'update = "Ticket", set = "status"': update(Ticket, CALM_KEY, attr("status").set("urgent")),
    'update = "Ticket", set = "status", outside = "urgent"': update(
        Ticket, KEY, attr("status").set("open")
    ),
    'update = "Ticket", set = ["owner", "status", "score"]': update(
        Ticket, CALM_KEY, attr("owner").set("p"), attr("status").set("urgent"), attr("score").set(2)
    ),
    'update = "Agent", set = "name"': update(Agent, {"agent_id": "a"}, attr("name").set("b")),
    'update = "Agent", set = "email"': update(Agent, {"agent_id": "a"}, attr("email").set("b")),
    'update = "Agent", set = "until"': update(Agent, {"agent_id": "a"}, attr("until").set(LATEST)),
    'update = "Shift", set = "end"': update(Shift, {"shift_id": "s"}, attr("end").set(9)),
    'upsert = "Ticket", add = "views"': lambda db: db[Ticket].upsert(attr("views").add(1), **KEY),
    'patch = "Ticket", set = "owner"': lambda db: db[Ticket].patch({"owner": "p"}, **KEY),
    'patch = "Agent", set = "email"': lambda db: db[Agent].patch({"email": "b"}, agent_id="a"),
    'delete = "Ticket"': lambda db: db[Ticket].delete(**KEY),
    'delete = "Agent"': lambda db: db[Agent].delete(agent_id="a"),
    'move = "Ticket", set = "team_id"': lambda db: db[Ticket].move(TICKET, team_id="u"),
    'move = "Ticket", set = "ticket_id"': lambda db: db[Ticket].move(TICKET, ticket_id="m"),
    'transaction = [{ create = "Ticket", count = 2 }, { require = "Ticket" }, '
    '{ delete = "Agent" }, { update = "Shift", set = "end" }]': hand_over,
}
READS = {
    'get = "Ticket"': lambda db: db[Ticket].get(**KEY),
    'get = "Ticket", consistent = true': lambda db: db[Ticket].get(**KEY, consistent=True),
    'get = "Ticket", count = 2': lambda db: db[Ticket].get_many([KEY, CALM_KEY]),
    'transaction = [{ get = "Ticket" }, { get = "Shift" }]': lambda db: db.get_together(
        db[Ticket].ref(**KEY), db[Shift].ref(shift_id="s")
    ),
    'pattern = "ticket_by_id"': lambda db: db.query("ticket_by_id", **KEY).one(),
    'pattern = "tickets", items = 0': lambda db: db.query("tickets", team_id="none").all(),
    'pattern = "tickets", items = 2, consistent = true': lambda db: (
        db.query("tickets", team_id="t").consistent().all()
    ),
    'pattern = "owned", limit = 1': lambda db: db.query("owned", owner="o").limit(1).all(),
    'pattern = "log", items = 6, buckets = 2': lambda db: (
        db.query("log", team_id="t").between(ENTRIES[0].at, ENTRIES[1].at).all()
    ),
}
CASES = [("writes", *case) for case in WRITES.items()] + [("reads", *c) for c in READS.items()]


@pytest.mark.parametrize(("section", "call", "make"), CASES, ids=[case[1] for case in CASES])
def test_estimate_equals_what_is_sent_and_charged(
    dynamodb, estimate, monkeypatch, section, call, make
):
    monkeypatch.setattr("time.time_ns", lambda: 1000)  # so that the agent starts at version 1
    events = []
    db = dynamodb.open(table, observer=events.append)
    for model in (TICKET, CALM, AGENT, Shift(shift_id="s"), *ENTRIES):
        db[type(model)].create(model)
    sample = dynamodb.items("helpdesk")
    events.clear()
    make(db)

    counts = "[items]\nTicket = 2\nAgent = 1\nShift = 1\nEntry = 6\n"
    text = f"{counts}{KEYS}[{section}]\ncall = {{ per_second = 1, {call} }}"
    assert_charged(estimate(table, text, sample), events)


def assert_charged(figures, events):
    [load] = figures.calls
    charged = Counter()
    for event in events:
        charged.update(event.index_capacity)
        charged["table"] += event.capacity - sum(event.index_capacity.values())
    assert load.requests == len(events)
    assert load.units_by_index == +charged
    assert load.write_units == sum(event.capacity for event in events if event.is_write)
    assert load.read_units == sum(event.capacity for event in events if not event.is_write)


ORDER = {"customer_id": "c", "order_id": "o"}
PAYMENT = shop.Payment(**ORDER, payment_id="p", amount=1)
PRODUCT = shop.Product(category_id="a", product_id="p", title="t", price=1)
BASKET = {"customer_id": "c", "basket_id": "b"}


def check_out(db):
    with db.transaction() as tx:
        tx[shop.Order].create(shop.Order(customer_id="c", order_id="n", placed_at=LATER, total=1))
        for name in "pq":
            line = {"product_id": name, "quantity": 1, "price": 1}
            tx[shop.OrderLine].create(shop.OrderLine(customer_id="c", order_id="n", **line))
            tx[shop.BasketItem].delete(**BASKET, product_id=name)
        tx[shop.Basket].delete(**BASKET)


RELATED = {
    'create = "Payment"': lambda db: db[shop.Payment].create(changed(PAYMENT, payment_id="q")),
    'delete = "Payment"': lambda db: db[shop.Payment].delete(PAYMENT),
    'update = "Payment", add = "amount"': update(
        shop.Payment, ORDER | {"payment_id": "p"}, attr("amount").add(1)
    ),
    'update = "Order", set = "status"': update(shop.Order, ORDER, attr("status").set("paid")),
    'move = "Product", set = "category_id"': lambda db: db[shop.Product].move(
        PRODUCT, category_id="b"
    ),
    'transaction = [{ create = "Order" }, { create = "OrderLine", count = 2 }, '
    '{ delete = "BasketItem", count = 2 }, { delete = "Basket" }]': check_out,
}


@pytest.mark.parametrize("call", RELATED)
def test_a_childs_estimate_counts_its_parents(dynamodb, estimate, call):
    events = []
    db = dynamodb.open(shop.table, observer=events.append)
    for model in (
        shop.Customer(customer_id="c", email="e", name="n"),
        shop.Order(**ORDER, placed_at=LATER, total=1),
        shop.Basket(**BASKET),
        *(shop.BasketItem(**BASKET, product_id=name, quantity=1, price=1) for name in "pq"),
        shop.Category(category_id="root", name="r"),
        *(shop.Category(category_id=name, name=name, parent_id="root") for name in "ab"),
        *(PAYMENT, PRODUCT),
    ):
        db[type(model)].create(model)
    events.clear()
    RELATED[call](db)
    items = "".join(
        f"{e.model.__name__} = {{ count = 9, bytes = 500 }}\n" for e in shop.table.entities
    )
    fields = ("customer_id", "basket_id", "order_id", "category_id", "parent_category_id", "title")
    keys = "".join(f"{name} = 9\n" for name in (*fields, "parent_id"))
    text = f"[items]\n{items}[keys]\n{keys}[writes]\ncall = {{ per_second = 1, {call} }}"
    assert_charged(estimate(shop.table, text), events)


def test_a_parent_in_too_many_transactions_is_warned_of(estimate):
    text = """[items]
    Order = 100
    Payment = 100
    [keys]
    customer_id = 1
    order_id = 10
    [writes]
    pay = {{ create = "Payment", per_second = {} }}"""
    assert estimate(shop.table, text.format(200)).heat.warnings == ()
    (warning,) = estimate(shop.table, text.format(210)).heat.warnings
    assert warning.startswith("The busiest Order is in 21 transactions a second, of pay.")


def test_a_soft_delete_under_a_conditional_unique_takes_one_guard_action(dynamodb, estimate):
    rule = Unique("{email}", when={"deleted": False})
    design = users(entity={"unique": {"email": rule}}, email=str, deleted=(bool, False))
    repository = dynamodb.open(design.table)[design.User]
    repository.create(design.User(id="a", email="e"))
    sample = dynamodb.items("users")
    repository.update(attr("deleted").set(True), id="a")
    assert len(dynamodb.requests[-1].parameters["TransactItems"]) == 2

    text = '[items]\nUser = 1\n[keys]\nid = 9\n[writes]\nw = { per_second = 1, update = "User", '
    [load] = estimate(design.table, text + 'set = "deleted" }', sample).calls
    assert load.write_units == 2 * 2


TAGGED = lists.Ticket(org="o", number=1, tags={"a", "b"})
WITH_MEMBERS = {
    'writes.call = { create = "Ticket", outside = "gsi3"': lambda db: db[lists.Ticket].create(
        changed(TAGGED, number=3)
    ),
    "reads.tagged = { items = 2": lambda db: db.query("tagged", org="o", tags="a").all(),
    "reads.by_domain = { items = 1": lambda db: db.query("by_domain", domain="d").one(),
}


@pytest.mark.parametrize("call", WITH_MEMBERS)
def test_member_items_and_reads_through_them_are_counted(dynamodb, estimate, call):
    events = []
    db = dynamodb.open(lists.table, observer=events.append)
    for model in (TAGGED, changed(TAGGED, number=2), lists.Org(org="o", domain="d")):
        db[type(model)].create(model)
    sample = dynamodb.items("desk")
    events.clear()
    WITH_MEMBERS[call](db)
    text = f"""{call}, per_second = 1 }}
    items = {{ Org = 1, Ticket = {{ count = 2, members = {{ tags = 2, watchers = 0 }} }} }}
    keys = {{ org = 1, tags = 2, slug = 1, watchers = 1 }}"""
    assert_charged(estimate(lists.table, text, sample), events)

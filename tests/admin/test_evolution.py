"""Daintree goes through five changes at once, with kills and other writers."""

import random
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import ModuleType

import pytest

from models import daintree as old
from singletable import Database, InvalidItem, NotFound, UniqueViolation, attr
from singletable.admin.audit import audit
from singletable.admin.diff import diff
from singletable.admin.migrate import fill, migrate
from singletable.compiler.compile import compile_table
from singletable.compiler.definition import definition_of
from tests.admin.designs import Killed, writes

LOCK = Path(old.__file__).with_suffix(".lock.json")
WRITES = ("UpdateItem", "TransactWriteItems")
START = datetime(2026, 1, 1, tzinfo=UTC)
EDITS = {
    # A new index.
    '["gsi1", "gsi2"]': '["gsi1", "gsi2", "gsi3"]',
    '    unique={"order_id"': '    Key("STATUS#{status}", "{placed_at}", index="gsi3"),\n'
    '    unique={"order_id"',
    'table.pattern("subcategories"': 'table.pattern("orders_by_status", Order, by=["status"])\n'
    'table.pattern("subcategories"',
    # A changed template.
    '"TITLE#{title:lower}"': '"NAME#{title:lower:sha256}"',
    # A changed primary key, of an entity that has a guard.
    "Key(CUSTOMER, ORDER),": 'Key(CUSTOMER, "PURCHASE#{order_id}"),',
    # A new required field.
    "    amount: Decimal\n": "    amount: Decimal\n    cents: int\n",
    # A new unique value.
    'Key("CATEGORY#{parent_id}", CATEGORY, index="gsi1"),': 'Key("CATEGORY#{parent_id}", '
    'CATEGORY, index="gsi1"), unique={"category": "{name:lower}"},',
}


@pytest.fixture(scope="module")
def new():
    source = Path(old.__file__).read_text(encoding="utf-8")
    for before, after in EDITS.items():
        assert source.count(before) == 1
        source = source.replace(before, after)
    module = sys.modules["evolved_daintree"] = ModuleType("evolved_daintree")
    exec(source, vars(module))
    yield module
    del sys.modules["evolved_daintree"]


def shop():
    for n in range(3):
        c, parent = {"customer_id": f"c{n}"}, "k0" if n else None
        yield old.Category(category_id=f"k{n}", name=f"Kind {n}", parent_id=parent)
        yield old.Customer(**c, email=f"c{n}@example.com", name="Ada")
        yield old.Basket(**c, basket_id=f"b{n}")
        yield old.BasketItem(**c, basket_id=f"b{n}", product_id="p0", quantity=1, price=2)
        for m in (n, n + 10):
            o, at = {**c, "order_id": f"o{m}"}, START + timedelta(days=m)
            product = {"product_id": f"p{m}", "price": Decimal("2.5")}
            yield old.Product(**product, category_id=f"k{n}", parent_category_id=parent, title="T")
            yield old.Order(**o, placed_at=at, total=5)
            yield old.OrderLine(**o, **product, quantity=2)
            yield old.Payment(**o, payment_id="y", amount=Decimal(m) + Decimal("0.25"))


class Writers:
    """Old and new code. `truth` has the fields of each item, as of its last acknowledged write."""

    def __init__(self, dynamodb, new, rng):
        self.rng, self.new = rng, new
        self.dbs = {old: dynamodb.open(old.table), new: Database(new.table, dynamodb.client)}
        self.truth = []
        self.acknowledged = 0
        for model in shop():
            self.create(old, type(model).__name__, vars(model))

    def create(self, code, entity, fields):
        model = getattr(code, entity)
        self.truth.append((entity, dict(vars(self.dbs[code][model].create(model(**fields))))))

    def write(self, request):
        """If it can, to an item that the request is about to change."""
        rng, number = self.rng, self.acknowledged
        code = rng.choice([old, self.new])
        items = [each for each in self.truth if each[0] in CHANGES]
        text = str(request.parameters) if request.operation in WRITES else ""
        named = [
            (entity, fields)
            for entity, fields in items
            if f"'{entity.lower()}'" in text and f"#{fields[f'{entity.lower()}_id']}'" in text
        ]
        entity, fields = rng.choice(named or items)
        model, context = getattr(code, entity), self.dbs[code].context
        key = {name: fields[name] for name in context.items_of(model).keys.fields}
        # Each code misses the orders that are at the other's key.
        with suppress(NotFound, InvalidItem, UniqueViolation):
            if entity == "Order" and rng.random() < 0.3:
                self.create(code, entity, fields | {"order_id": f"new{number}"})
            elif entity == "Product" and rng.random() < 0.3:
                self.dbs[code][model].delete(**key)
                self.truth.remove((entity, fields))
            else:
                name, value = CHANGES[entity](number)
                self.dbs[code][model].update(attr(name).set(value), **key)
                fields[name] = value
            self.acknowledged += 1


CHANGES = {
    "Order": lambda number: [("status", "paid"), ("total", Decimal(number))][number % 2],
    "Product": lambda number: ("title", f"Title {number % 3}"),
    "Category": lambda number: ("name", f"Name {number}"),
    "Customer": lambda number: ("email", f"{number}@example.com"),
}


def add_index(dynamodb, design):
    dynamodb.client.update_table(
        TableName="daintree",
        AttributeDefinitions=definition_of(design).parameters()["AttributeDefinitions"],
        GlobalSecondaryIndexUpdates=[
            {"Create": definition_of(design).indexes["gsi3"].parameters()}
        ],
    )


def test_the_five_changes_are_classed(new):
    assert [(change.kind, change.code) for change in diff(new.table, LOCK).changes] == [
        ("move", "primary-key"),
        ("backfill", "unique-added"),
        ("backfill", "key-added"),
        ("backfill", "field-required"),
        ("backfill", "key-changed"),
        ("terraform", "index-added"),
        ("terraform", "first-pattern"),
    ]


@pytest.mark.parametrize("seed", range(6))
def test_daintree_evolves_under_kills_and_writers(dynamodb, new, seed, tmp_path):
    rng = random.Random(seed)
    writers = Writers(dynamodb, new, rng)
    for item in dynamodb.items("daintree"):
        if "entity_type" in item:
            dynamodb.client.put_item(TableName="daintree", Item=item | {"legacy": {"S": "kept"}})
    add_index(dynamodb, compile_table(new.table))
    db = Database(new.table, dynamodb.client, concurrency=1)
    cents = fill(new.Payment, "cents")(lambda was: was.get("cents", 0) + int(was["amount"] * 100))
    options = {"segments": 3, "page_size": 8, "checkpoint": tmp_path / "at" if seed % 2 else None}
    kills = 0

    def meddle(request):
        nonlocal left
        if rng.random() < 0.5:
            writers.write(request)
        if (left := left - 1) < 0:
            raise Killed

    dynamodb.before_request(meddle)
    while True:
        left = rng.randrange(8 + 4 * kills)
        try:
            migrate(db, LOCK, [cents], write=True, **options)
            break
        except Killed:
            kills += 1
    dynamodb.before_request(None)
    assert kills >= 3 and writers.acknowledged >= 10
    assert migrate(db, LOCK, [cents], write=True).failed == 0
    dynamodb.requests.clear()
    assert (migrate(db, LOCK, [cents], write=True).changed, writes(dynamodb)) == (0, [])
    assert audit(db).problems.listed == []

    expected = [
        getattr(new, entity)(**fields, cents=int(fields.get("amount", 0) * 100))
        for entity, fields in writers.truth
    ]
    for model in expected:
        if isinstance(model, new.Basket):
            model.products = 1
        elif isinstance(model, new.Order) and not model.order_id.startswith("new"):
            model.paid = int(model.order_id[1:]) + Decimal("0.25")
    items = [item for item in dynamodb.items("daintree") if "entity_type" in item]
    assert len(items) == len(expected)
    assert all(
        ("legacy" in item) != item.get("order_id", {"S": ""})["S"].startswith("new")
        for item in items
    )
    assert len(new.table.patterns) == 17
    for pattern in new.table.patterns:
        groups = {}
        for model in expected:
            by = tuple(getattr(model, name, None) for name in pattern.by)
            if type(model) in pattern.models and None not in by:
                groups.setdefault(by, []).append(model)
        for by, models in groups.items():
            found = db.query(pattern.name, **dict(zip(pattern.by, by, strict=True)))
            assert sorted(map(contents, found)) == sorted(map(contents, models)), pattern.name


def contents(model):
    numbers = {n: v.normalize() for n, v in vars(model).items() if isinstance(v, Decimal)}
    return repr(
        model.model_copy(update=numbers).model_dump(mode="json", exclude={"version", "updated_at"})
    )

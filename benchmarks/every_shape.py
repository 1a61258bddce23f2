"""CPU time of each kind of read and write, on three shapes, as a share of the same by hand."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import boto3
from boto3.dynamodb.types import TypeDeserializer

from benchmarks.comparison import ALL_PROCESSED, PAGES, DifferentData
from benchmarks.measure import Work, interleaved, repeated
from benchmarks.peers.by_hand import COUNTS, ByHand
from benchmarks.replay import Pages, ReplayServer, Reply
from benchmarks.results import Result, Target, table
from benchmarks.shapes import SHAPES, Customer, Shape, design
from benchmarks.workload import CUSTOMER_ID, PAGE, TABLE
from singletable import CurlClient, Database, attr

SINGLE = 40, 41  # calls in a sample, and rounds
BATCHES = 1, 15
VOLATILE = ("version", "created_at", "changed_at")


class Case(NamedTuple):
    name: str
    bound: float | None  # the most that we may take, as a share of the peer's
    replies: Mapping[str, Reply]
    ours: Work
    theirs: Work
    repeats: tuple[int, int] = SINGLE


def cases(shape: Shape) -> Iterator[Case]:
    """On a CurlClient beside pydynox's client, but for the one that names boto3."""
    versioned, client = shape.versioned(), CurlClient()
    plain_db, db = Database(design(shape.model), client), Database(design(versioned), client)
    family = Database(design(shape.model, is_child=True), client)
    plain, kept, children = plain_db[shape.model], db[versioned], family[shape.model]
    hand = ByHand(shape.model, versioned, shape.required)

    models = [shape.sample(number) for number in range(PAGE)]
    items = [plain_db.context.items_of(shape.model).encode(each)[1] for each in models]
    first, order_id = models[0], models[0].order_id
    key: dict[str, Any] = {"customer_id": CUSTOMER_ID, "order_id": order_id}
    model = versioned(**first.model_dump(), version=7)
    item = db.context.items_of(versioned).encode(model)[1]
    stored = {"GetItem": {"Item": item}, "UpdateItem": {"Attributes": item}}
    parent = family.context.items_of(Customer).encode(Customer(customer_id=CUSTOMER_ID))[1]
    parent[COUNTS] = {"M": {"epoch": {"S": "e"}, "count": {"N": "0"}, "totals": {"SS": ["orders"]}}}

    def add_to_note(tx: Any) -> Any:
        found = tx[versioned].get(**key)
        tx[versioned].update(attr("note").set(f"{found.note}!"), **key)
        return found

    resource = boto3.resource("dynamodb").Table(TABLE)

    def on_resource() -> None:
        with resource.batch_writer() as batch:
            for each in models:
                batch.put_item(Item=hand.attributes(each))

    on_boto3 = Database(design(shape.model), boto3.client("dynamodb"))[shape.model]
    one = {"GetItem": {"Item": items[0]}}
    yield Case("Get", 0.7, one, lambda: plain.get(**key), lambda: hand.get(order_id))
    yield Case("Put", 0.9, {}, lambda: plain.put(first), lambda: hand.put(first))
    yield Case(
        "Page of 1,000",
        0.85,
        {"Query": Pages(items)},
        lambda: plain_db.query("orders", customer_id=CUSTOMER_ID).all(),
        hand.query,
        PAGES,
    )
    yield Case(
        "Batch of 1,000",
        1.0 if shape.required is None else 0.6,
        ALL_PROCESSED,
        lambda: plain.put_many(models),
        lambda: hand.put_many(models),
        BATCHES,
    )
    yield Case(
        "Batch on boto3, beside its resource",
        0.25,
        ALL_PROCESSED,
        lambda: on_boto3.put_many(models),
        on_resource,
        (1, 7),
    )
    yield Case(
        "Create with a unique value",
        1.0,
        {},
        lambda: kept.create(model),
        lambda: hand.create(model),
    )
    yield Case(
        "Update with a version",
        1.0,
        stored,
        lambda: kept.update(attr("note").set("Ring twice"), if_version=7, **key),
        lambda: hand.update(order_id, "Ring twice", 7),
    )
    yield Case(
        "Update of a unique value",
        1.5,
        stored,
        lambda: kept.update(attr("reference").set("r-2"), **key),
        lambda: hand.update_unique(order_id, "r-2"),
    )
    yield Case(
        "Create of a counted child",
        None,
        {"GetItem": {"Item": parent}},
        lambda: children.create(first),
        lambda: hand.create_child(first),
    )
    yield Case(
        "`atomic`: a get and an update",
        None,
        stored,
        lambda: db.atomic(add_to_note),
        lambda: hand.atomic(order_id),
    )


def every_shape(server: ReplayServer) -> Result:
    """Raises DifferentData unless both sides send the same requests, and read the same models."""
    rows: dict[str, list[str]] = {}
    targets = []
    for name, shape in SHAPES.items():
        for case in cases(shape):
            share = _share(server, case)
            is_missed = case.bound is not None and share > case.bound
            row = rows.setdefault(case.name, [f"{case.bound:.2f}" if case.bound else ""])
            row.append(f"**{share:.2f}**" if is_missed else f"{share:.2f}")
            targets += [Target(f"{case.name}: {name}", share, case.bound)] if case.bound else []
    return Result(
        table(["Share of the peer's CPU", "Aim", *SHAPES], ([n, *r] for n, r in rows.items())),
        targets,
    )


def _share(server: ReplayServer, case: Case) -> float:
    server.answer(case.replies)
    ours, theirs = (_observed(server, work) for work in (case.ours, case.theirs))
    if ours[0] != theirs[0] or (theirs[1] is not None and ours[1] != theirs[1]):
        raise DifferentData(f"{case.name}: {ours} is not {theirs}")
    calls, rounds = case.repeats
    works = {"ours": repeated(case.ours, calls), "theirs": repeated(case.theirs, calls)}
    cost = interleaved(works, rounds)
    return cost["ours"] / cost["theirs"]


def _observed(server: ReplayServer, work: Work) -> tuple[list[str], Any]:
    """What each action of its requests asks, and its models, without what the clock gives."""
    server.record()
    result = work()
    actions = sorted(each for request in server.recorded() for each in _meaning(*request))
    found = [result] if hasattr(result, "model_dump") else result
    is_models = isinstance(found, list)
    return actions, [each.model_dump(exclude=VOLATILE) for each in found] if is_models else None


def _meaning(operation: str, request: Mapping[str, Any]) -> Iterator[str]:
    """For each action, a text that does not depend on placeholders, order or spelling."""
    entries = request.get("TransactItems") or request.get("RequestItems", {}).get(TABLE)
    for kind, action in (pair for each in entries or [{"": request}] for pair in each.items()):
        parts = [operation, kind, action.get("ConsistentRead") or False, action.get("ReturnValues")]
        parts += [_value({"M": action.get(name, {})}) for name in ("Key", "Item")]
        for name in ("KeyConditionExpression", "ConditionExpression", "UpdateExpression"):
            parts.append(_terms(action.get(name, ""), action))
        yield str(parts)


def _terms(text: str, action: Mapping[str, Any]) -> Sequence[str]:
    names, values = (action.get(f"ExpressionAttribute{each}", {}) for each in ("Names", "Values"))

    def spelt(term: str) -> str:
        term = re.sub(r"#\w+", lambda found: names[found[0]], term.strip())
        shown = {name: _value(wire) for name, wire in values.items()}
        return re.sub(r":\w+", lambda found: shown[found[0]], term).replace(" ", "")

    return sorted({*map(spelt, re.split(r" AND |,(?! :)", text.removeprefix("SET ")))})


def _value(wire: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items()}
        if isinstance(value, list):
            return [*map(plain, value)]
        if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\dT", value):
            at = datetime.fromisoformat(value)
            return "now" if abs(datetime.now(UTC) - at) < timedelta(minutes=1) else at.timestamp()
        if isinstance(value, Decimal):
            return "a new item's version" if value > 10**15 else float(value)
        return value

    return json.dumps(plain(TypeDeserializer().deserialize(wire)), sort_keys=True)

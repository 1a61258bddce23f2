"""audit's CPU time and memory on Daintree tables of 10,000 to 100,000 items.

Each size runs in a fresh process, so that its peak resident memory counts SQLite's too. Every
customer has a partition of its own and two guards, so all that audit remembers grows with the
table.
"""

import json
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any

from benchmarks.measure import cpu_seconds, machine
from benchmarks.replay import ROOT, ReplayServer
from benchmarks.unrelated import table
from models.daintree import Customer, Order, OrderLine
from singletable import Database
from singletable.admin.audit import audit
from singletable.codec.wire import Item
from singletable.compiler.compile import compile_table
from singletable.compiler.definition import definition_of
from singletable.runtime.items import EntityItems

SIZES = (10_000, 30_000, 100_000)
SEGMENTS = 4
ITEMS_PER_CUSTOMER = 5
CUSTOMERS_PER_PAGE = 250
ROUNDS = 3
DESIGN = compile_table(table)
ENTITIES = {entity.model: EntityItems(DESIGN, entity) for entity in DESIGN.entities.values()}


def customer_items(number: int) -> list[Item]:
    customer, order, price = f"c{number}", f"o{number}", Decimal("9.99")
    placed_at = datetime(2026, 1, 1, tzinfo=UTC)
    found = []
    for model in (
        Customer(customer_id=customer, email=f"{customer}@example.com", name="Ada"),
        Order(customer_id=customer, order_id=order, placed_at=placed_at, total=price),
        OrderLine(customer_id=customer, order_id=order, product_id="p", quantity=1, price=price),
    ):
        items = ENTITIES[type(model)]
        item = items.encode(model)[1]
        guards = items.derived.state(DESIGN.key_of(item), vars(model)).derived
        found += [item, *(guard.item for guard in guards)]
    return found


@cache
def page_items(number: int) -> list[Item]:
    customers = range(number * CUSTOMERS_PER_PAGE, (number + 1) * CUSTOMERS_PER_PAGE)
    return [item for customer in customers for item in customer_items(customer)]


class Scans:
    """Answers a parallel scan of a table of `size` items."""

    def __init__(self, size: int) -> None:
        self._pages = size // (ITEMS_PER_CUSTOMER * CUSTOMERS_PER_PAGE)

    def items(self, page: int) -> list[Item]:
        return page_items(page)

    def __call__(self, body: bytes) -> bytes:
        request = json.loads(body)
        start = request.get("ExclusiveStartKey")
        number = int(start["sk"]["S"]) if start else request["Segment"]
        reply: dict[str, Any] = {"Items": self.items(number)}
        if number + SEGMENTS < self._pages:
            reply["LastEvaluatedKey"] = {"pk": {"S": "page"}, "sk": {"S": str(number + SEGMENTS)}}
        return json.dumps(reply).encode()


def measure_here(size: int) -> None:
    def work() -> None:
        report = audit(db, segments=SEGMENTS)
        assert report.is_clean and report.scanned == size, report

    db = Database(table)
    print_cost(work)


def print_cost(work: Callable[[], object]) -> None:
    seconds = cpu_seconds(work)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)]))


def compare_sizes(module: str, answers: Callable[[int], dict[str, Any]], rounds: int) -> None:
    """Runs the module at each size, against a server with those answers."""
    definition = definition_of(DESIGN).parameters() | {"TableName": DESIGN.name}
    definition["BillingModeSummary"] = {"BillingMode": definition["BillingMode"]}
    samples: dict[int, list[list[float]]] = {size: [] for size in SIZES}
    with ReplayServer() as server:
        for size in SIZES * rounds:
            server.answer({"DescribeTable": {"Table": definition}, **answers(size)})
            command = [sys.executable, "-m", module, str(size)]
            output = subprocess.check_output(command, cwd=ROOT, env=server.environment)
            samples[size].append(json.loads(output))
    print(f"{machine()}; medians of {rounds} rounds")
    print(f"{'Items':>8} {'CPU s':>7} {'µs/item':>8} {'Peak MB':>8}")
    figures = []
    for size, runs in samples.items():
        seconds, peak = map(statistics.median, zip(*runs, strict=True))
        figures.append((seconds / size, peak))
        print(f"{size:>8,} {seconds:>7.2f} {seconds / size * 1e6:>8.0f} {peak:>8.1f}")
    time_ratio, memory_ratio = (b / a for a, b in zip(figures[0], figures[-1], strict=True))
    print(f"Largest to smallest: time per item {time_ratio:.2f}, memory {memory_ratio:.2f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_here(int(sys.argv[1]))
    else:
        # By the module's name, which the server's process can import.
        from benchmarks import audit as named

        compare_sizes("benchmarks.audit", lambda size: {"Scan": named.Scans(size)}, ROUNDS)

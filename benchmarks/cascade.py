"""A cascade's CPU time and memory, over 10,000 and 100,000 descendants.

One customer has orders of 99 lines each, on `singletable serve`. Each delete has its own process.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal

import boto3

from benchmarks.audit import print_cost
from benchmarks.measure import machine
from benchmarks.replay import ROOT
from benchmarks.serving import running_server
from models.daintree import Customer, Order, OrderLine
from models.daintree_client import Daintree

SIZES = (10_000, 100_000)
LINES = 99
ONE = Decimal(1)


def opened(url: str) -> Daintree:
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    return Daintree(boto3.client("dynamodb", "us-east-1", endpoint_url=url, **keys))


def fill(shop: Daintree, size: int) -> None:
    def lines() -> Iterator[OrderLine]:
        for order in orders:
            ids = {"customer_id": "c", "order_id": order}
            for number in range(LINES):
                yield OrderLine(**ids, product_id=f"p{number}", quantity=1, price=ONE)

    orders, now = [f"o{number}" for number in range(size // (LINES + 1))], datetime.now(UTC)
    shop.customer.create(Customer(customer_id="c", email="c@example.com", name="Ada"))
    shop.order.put_many(
        Order(customer_id="c", order_id=o, placed_at=now, total=ONE) for o in orders
    )
    assert shop.order_line.put_many(lines()) + len(orders) == size


def delete_here(url: str) -> None:
    shop = opened(url)
    print_cost(lambda: shop.customer.delete(customer_id="c"))
    assert shop.customer_records(customer_id="c").count() == 0


def main() -> None:
    print(machine())
    print(f"{'Descendants':>11} {'CPU s':>7} {'µs each':>8} {'Peak MB':>8}")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder, running_server(folder) as connection:
            url = f"http://{connection.host}:{connection.port}"
            fill(opened(url), size)
            command = [sys.executable, "-m", "benchmarks.cascade", url]
            seconds, peak = json.loads(subprocess.check_output(command, cwd=ROOT))
        print(f"{size:>11,} {seconds:>7.1f} {seconds / size * 1e6:>8.0f} {peak:>8.1f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        delete_here(sys.argv[1])
    else:
        main()

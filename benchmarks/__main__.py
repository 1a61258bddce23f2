"""Runs the benchmarks of docs/performance.md, and shows each target as met or missed."""

import argparse
import os
import re
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from textwrap import fill
from unittest.mock import patch

from benchmarks import peers
from benchmarks.breakdown import breakdown
from benchmarks.chart import chart
from benchmarks.cold_start import cold_starts
from benchmarks.comparison import GET, PUT, QUERY, Costs, compare
from benchmarks.designing import designing
from benchmarks.every_shape import every_shape
from benchmarks.in_flight import async_gets, delayed_batch
from benchmarks.large_design import checking
from benchmarks.measure import keep_to_one_core, machine
from benchmarks.replay import ROOT, ReplayServer
from benchmarks.results import Result, Target, milliseconds, table, targets_table
from benchmarks.scaling import scaling
from benchmarks.serving import serving

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
PACKAGES = ["boto3", "pydantic", "aiobotocore", "pycurl", "pynamodb", "pydynantic", "pydynox"]
ROUNDS = 11
COLD_START = "Cold start"
# The most CPU time that we may take, as a share of a peer's.
BOUNDS = {
    peers.CURL: [(COLD_START, peers.PYDYNOX_CLIENT, 1.05)],
    peers.OURS: [
        (QUERY, peers.RESOURCE, 0.25),
        (QUERY, peers.PYDYNOX_MODEL, 0.70),
        (QUERY, peers.PYDYNOX_CLIENT, 1.00),
        (GET, peers.CLIENT, 1.00),
        (PUT, peers.CLIENT, 1.00),
        (COLD_START, peers.RESOURCE, 1.05),
    ],
}


def side_by_side(server: ReplayServer, costs: Costs) -> Result:
    """Fills `costs`, for the chart."""
    costs |= compare(server, {name: peers.library(name) for name in peers.NAMES}, ROUNDS)
    costs[COLD_START] = cold_starts(server, peers.NAMES, ROUNDS)
    rows = ([name, *(milliseconds(each[name]) for each in costs.values())] for name in peers.NAMES)
    targets = [
        Target(f"{work}: {ours} ÷ {peer}", costs[work][ours] / costs[work][peer], bound)
        for ours, bounds in BOUNDS.items()
        for work, peer, bound in bounds
    ]
    return Result(table(["CPU ms", *costs], rows), targets)


def rewrite_page(blocks: dict[str, str]) -> None:
    """Replaces what stands between each `<!-- NAME -->` and the next `<!-- end -->`."""
    page = re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{blocks[found[1]]}\n\n<!-- end -->",
        PAGE.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    PAGE.write_text(page, encoding="utf-8", newline="\n")


def main() -> None:
    costs: Costs = {}
    parts: dict[str, Callable[[ReplayServer], Result]] = {
        "libraries": lambda server: side_by_side(server, costs),
        "shapes": every_shape,
        "breakdown": breakdown,
        "scaling": scaling,
        "delay": delayed_batch,
        "async": async_gets,
        "check": lambda _: checking(),
        "design": lambda _: designing(),
        "serve": lambda _: serving(),
    }
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", choices=parts, help="run one part")
    choice.add_argument("--write", action="store_true", help="refresh the page's tables and chart")
    options = parser.parse_args()
    try:
        versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    except PackageNotFoundError as missing:
        parser.exit(1, f"{missing.name} is not installed; `make bench` installs it\n")

    blocks = {"machine": fill(f"Measured with {machine()}; {versions}.", 120)}
    print(blocks["machine"], flush=True)
    targets: list[Target] = []
    with ReplayServer() as server, patch.dict(os.environ, server.environment, clear=True):
        keep_to_one_core()
        for name in [options.only] if options.only else parts:
            result = parts[name](server)
            blocks[name] = result.markdown
            targets += result.targets
            print(f"\n## {name}\n\n{result.markdown}", flush=True)
    if targets:
        print(f"\n## targets\n\n{targets_table(targets)}")
    if options.write:
        rewrite_page(blocks)
        CHART.write_text(chart(costs, (peers.CURL, peers.OURS)), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()

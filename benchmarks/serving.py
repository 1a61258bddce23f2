"""What the size of its folder does to `singletable serve`."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measure import Work, elapsed_seconds, interleaved, repeated
from benchmarks.replay import ROOT
from benchmarks.results import Result, Target, milliseconds, table
from singletable.limits import API
from singletable.testing.server.http import answer
from singletable.testing.server.tables import LocalBackend

SIZES = (1_000, 100_000)
CALLS, ROUNDS = 200, 7
ALL = {"S": "ALL"}
REQUESTS: dict[str, tuple[str, dict[str, Any]]] = {
    "Get": ("GetItem", {"Key": {"pk": ALL, "sk": {"S": "000500"}}}),
    **{
        name: (
            "Query",
            {
                "KeyConditionExpression": f"{at}pk = :p AND {at}sk > :s",
                "ExpressionAttributeValues": {":p": ALL, ":s": {"S": "000500"}},
                "Limit": 10,
                **({"IndexName": "gsi1"} if at else {}),
            },
        )
        for name, at in (("Query of 10", ""), ("Index query of 10", "gsi1_"))
    },
}


@contextmanager
def running_server(folder: str) -> Iterator[HTTPConnection]:
    command = [sys.executable, "-m", "singletable", "serve", "models/daintree.py"]
    command += ["--port", "0", "--data", folder]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(each for each in process.stdout or () if each.startswith("Listening"))
            with closing(HTTPConnection(line.split("//")[1].split(",")[0])) as connection:
                yield connection
        finally:
            process.kill()


def _fill(folder: str, count: int) -> None:
    """All in one partition, which is the worst case."""
    with running_server(folder):
        pass
    with closing(LocalBackend(Path(folder))) as backend:
        for start in range(0, count, 25):
            sorts = ({"S": f"{number:06d}"} for number in range(start, start + 25))
            items = (
                {"pk": ALL, "sk": s, "gsi1_pk": ALL, "gsi1_sk": s, "text": {"S": "x" * 200}}
                for s in sorts
            )
            body = json.dumps(
                {"RequestItems": {"daintree": [{"PutRequest": {"Item": i}} for i in items]}}
            )
            answer(backend, "us-east-1", f"{API}.BatchWriteItem", body.encode())


def _ask(connection: HTTPConnection, operation: str, parameters: dict[str, Any]) -> None:
    body = json.dumps({"TableName": "daintree", **parameters}).encode()
    connection.request("POST", "/", body, {"X-Amz-Target": f"{API}.{operation}"})
    if b"xxx" not in (reply := connection.getresponse().read()):
        raise ValueError(f"no item came back: {reply!r}")


def serving() -> Result:
    starts: dict[int, float] = {}
    works: dict[tuple[str, int], Work] = {}
    with ExitStack() as stack:
        for size in SIZES:
            _fill(folder := stack.enter_context(TemporaryDirectory()), size)
            began = time.perf_counter()
            connection = stack.enter_context(running_server(folder))
            starts[size] = time.perf_counter() - began
            works |= {
                (n, size): repeated(partial(_ask, connection, *r), CALLS)
                for n, r in REQUESTS.items()
            }
        costs = interleaved(works, ROUNDS, elapsed_seconds)
    small, large = SIZES
    rows = (
        [
            f"{size:,}",
            milliseconds(starts[size]),
            *(milliseconds(costs[n, size] / CALLS) for n in REQUESTS),
        ]
        for size in SIZES
    )
    return Result(
        table(["Items; elapsed ms", "Start", *REQUESTS], rows),
        [
            Target(f"`serve` starts with {large:,} items: seconds", starts[large], 10),
            *(
                Target(
                    f"`serve`, {n.lower()}: {large:,} items ÷ {small:,}",
                    costs[n, large] / costs[n, small],
                    2,
                )
                for n in REQUESTS
            ),
        ],
    )

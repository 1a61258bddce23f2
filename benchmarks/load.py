"""Whether `singletable load` is linear in time and flat in memory.

Each load is a process of its own, against a loopback server that accepts every request, so the
figures are the command's own work, with SQLite's memory included.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import machine
from benchmarks.replay import ROOT, ReplayServer, Reply
from benchmarks.results import Target, targets_table

SIZES = (10_000, 30_000, 100_000)
REPLIES: dict[str, Reply] = {"DescribeTable": {"Table": {}}}


def product(number: int) -> str:
    return f"c{number % 50},p{number},Title {number},{number % 900}.50"


def customer(number: int) -> str:
    fields = {"customer_id": f"c{number}", "email": f"c{number}@example.com", "name": "Name"}
    return json.dumps(fields)


CASES: dict[str, tuple[str, Callable[[int], str], list[str]]] = {
    "CSV": ("category_id,product_id,title,price", product, []),
    "CSV, --overwrite": ("category_id,product_id,title,price", product, ["--overwrite"]),
    "JSON Lines with a unique value": ("", customer, []),
}


def cost(server: ReplayServer, file: Path, rows: int, options: list[str]) -> tuple[float, float]:
    """CPU seconds, and the peak resident megabytes."""
    command = ["-m", "singletable", "load", "benchmarks.unrelated", str(file), "--json", *options]
    with subprocess.Popen(
        [sys.executable, *command],
        cwd=ROOT,
        env=server.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        assert process.stdout
        report = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(report)["total"] != rows:
        raise SystemExit(f"the load of {rows:,} rows failed")
    unit = 1 if sys.platform == "darwin" else 1024
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit / 1e6


def main() -> None:
    print(machine())
    print("| File | Rows | CPU s | CPU a row, against the first | Peak MB | Against the first |")
    print("|---|---|---|---|---|---|")
    largest = {}
    with ReplayServer(REPLIES) as server, tempfile.TemporaryDirectory() as folder:
        for name, (header, row, options) in CASES.items():
            first = None
            for rows in SIZES:
                file = Path(folder, "rows")
                with file.open("w", encoding="utf-8") as text:
                    text.write(header + "\n")
                    text.writelines(row(number) + "\n" for number in range(rows))
                seconds, peak = cost(server, file, rows, options)
                largest[name] = seconds
                first = first or (seconds / rows, peak)
                print(
                    f"| {name} | {rows:,} | {seconds:.1f} | {seconds / rows / first[0]:.2f} "
                    f"| {peak:.0f} | {peak / first[1]:.2f} |",
                    flush=True,
                )
    ratio = largest["CSV"] / largest["CSV, --overwrite"]
    print(f"\n{targets_table([Target('CSV: CPU without ÷ with --overwrite', ratio, 3)])}")


if __name__ == "__main__":
    main()

"""migrate's CPU time and memory on the tables of benchmarks.audit.

The table is one revision behind: its order lines, a fifth of the items, lack their index keys.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.audit import DESIGN, SEGMENTS, Scans, compare_sizes, print_cost
from benchmarks.unrelated import table
from singletable import Database
from singletable.admin.migrate import migrate
from singletable.admin.record import REVISIONS
from singletable.codec.wire import Item
from singletable.formats.lock import render_history
from singletable.formats.lock.contents import lock_of
from singletable.formats.lock.history import History

NEW = lock_of(DESIGN)
UNINDEXED = NEW.entities["order_line"].model_copy(update={"index_keys": {}})
OLD = NEW.model_copy(update={"entities": NEW.entities | {"order_line": UNINDEXED}})


SCANNED: dict[object, Item] = {}  # in the server's process


class OldScans(Scans):
    def items(self, page: int) -> list[Item]:
        SCANNED.update((DESIGN.identity(item), item) for item in super().items(page))
        return [
            {name: wire for name, wire in item.items() if not name.startswith("gsi")}
            if item.get("entity_type") == {"S": "order_line"}
            else item
            for item in super().items(page)
        ]


def batch_get(body: bytes) -> bytes:
    keys = json.loads(body)["RequestItems"][DESIGN.name]["Keys"]
    items = [SCANNED[DESIGN.identity(key)] for key in keys]
    return json.dumps({"Responses": {DESIGN.name: items}}).encode()


def measure_here(size: int) -> None:
    def work() -> None:
        result = migrate(db, lock, write=True, segments=SEGMENTS)
        assert (result.totals["scanned"], result.changed, result.failed) == (size, size // 5, 0)

    db = Database(table)
    with tempfile.TemporaryDirectory() as folder:
        lock = Path(folder, "lock.json")
        lock.write_text(render_history(History((OLD,)).ending_in(NEW)), encoding="utf-8")
        print_cost(work)


def answers(size: int) -> dict[str, Any]:
    # By the module's name, which the server's process can import.
    from benchmarks.migrate import OldScans, batch_get

    record = {REVISIONS: {"L": [{"S": OLD.digest}]}}
    return {
        "Scan": OldScans(size),
        "GetItem": {"Item": record},
        "UpdateItem": {},
        "BatchGetItem": batch_get,
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_here(int(sys.argv[1]))
    else:
        compare_sizes("benchmarks.migrate", answers, rounds=1)

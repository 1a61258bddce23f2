"""What a job remembers of the items it has passed. It lies on disk, so memory stays flat."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from singletable.codec.wire import Item
from singletable.codec.wire_json import from_plain, to_plain

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE firsts (token BLOB PRIMARY KEY, value TEXT) WITHOUT ROWID;
CREATE TABLE suspects (token BLOB PRIMARY KEY, source INT, key TEXT, sightings INT) WITHOUT ROWID;
CREATE TABLE partitions (
    source INT, place TEXT, key TEXT, items INT, bytes INT, PRIMARY KEY (source, place, key)
) WITHOUT ROWID;
"""


class Ledger:
    """A job's notes, in a private SQLite file. A `source` is a table's position in its list."""

    def __init__(self) -> None:
        # With no name, SQLite uses a private temporary file, which not even a kill leaves behind.
        self._file = sqlite3.connect("")
        self._file.executescript(SCHEMA)

    def close(self) -> None:
        self._file.close()

    def first(self, token: object, value: str) -> str | None:
        """The value that was given with this token before; None the first time."""
        digest = _digest(token)
        found = self._file.execute("SELECT value FROM firsts WHERE token = ?", [digest]).fetchone()
        if found is None:
            self._file.execute("INSERT INTO firsts VALUES (?, ?)", [digest, value])
        return None if found is None else str(found[0])

    def other_holder(self, table: str, guard: object, key: Item) -> Item | None:
        """For a guard that names no owner: the key of another item that was seen to hold it."""
        own = json.dumps(to_plain({"M": key}))
        first = self.first(("holder", table, guard), own)
        return None if first in (None, own) else from_plain(json.loads(str(first)))["M"]

    def sight(self, source: int, token: object, key: Item) -> None:
        """`key` is suspect, unless its token is sighted a second time."""
        self._file.execute(
            "INSERT INTO suspects VALUES (?, ?, ?, 1) "
            "ON CONFLICT (token) DO UPDATE SET sightings = sightings + 1",
            [_digest((source, token)), source, json.dumps(to_plain({"M": key}))],
        )

    def suspects(self, source: int, batch: int) -> Iterator[list[Item]]:
        rows = self._file.execute(
            "SELECT DISTINCT key FROM suspects WHERE source = ? AND sightings = 1 ORDER BY key",
            [source],
        )
        while some := rows.fetchmany(batch):
            yield [from_plain(json.loads(text))["M"] for (text,) in some]

    def weigh(self, rows: Iterable[tuple[int, str, str, int]]) -> None:
        """Adds items to partitions: each one's source, index, partition key and size."""
        self._file.executemany(
            "INSERT INTO partitions VALUES (?, ?, ?, 1, ?) ON CONFLICT (source, place, key) "
            "DO UPDATE SET items = items + 1, bytes = bytes + excluded.bytes",
            rows,
        )

    def heaviest(self, place: str, most: int) -> list[tuple[int, str, int, int]]:
        """The source, key, items and bytes of an index's largest partitions."""
        return self._file.execute(
            "SELECT source, key, items, bytes FROM partitions WHERE place = ? "
            "ORDER BY bytes DESC, key LIMIT ?",
            [place, most],
        ).fetchall()


def _digest(token: object) -> bytes:
    return blake2b(repr(token).encode(), digest_size=16).digest()

"""The server's folder: one SQLite file with tables, items, index entries and stream records.

It is a stored format. A position is the text of `service/order.py`.
"""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from singletable.errors import CommandFailed
from singletable.formats.files import make_private_folder
from singletable.limits import STREAM_SECONDS
from singletable.schema.arguments import shown
from singletable.testing.service.dispatch import TOKEN_SECONDS
from singletable.testing.service.error_replies import Json
from singletable.testing.service.order import Span
from singletable.testing.service.tables import Row, StoredIndex, StoredTable
from singletable.testing.service.values import WireItem, item_size

FORMAT = 1
FILE = "singletable.sqlite3"
SCHEMA = f"""
BEGIN;
CREATE TABLE tables (name TEXT PRIMARY KEY, description TEXT NOT NULL, settings TEXT NOT NULL);
CREATE TABLE items (owner TEXT, position TEXT, item TEXT NOT NULL, PRIMARY KEY (owner, position));
CREATE TABLE entries (
    owner TEXT, name TEXT, position TEXT, item_position TEXT NOT NULL,
    PRIMARY KEY (owner, name, position)
) WITHOUT ROWID;
CREATE TABLE streams (arn TEXT PRIMARY KEY, description TEXT NOT NULL);
CREATE TABLE records (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    arn TEXT NOT NULL, at REAL NOT NULL, record TEXT NOT NULL
);
CREATE INDEX records_of_stream ON records (arn, number);
CREATE TABLE tokens (token TEXT PRIMARY KEY, at REAL NOT NULL, digest TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
ROWS_AT_ONCE = 32


class Folder:
    """Only one process has it open. Raises CommandFailed."""

    def __init__(self, path: Path) -> None:
        self.lock = threading.RLock()
        make_private_folder(path)
        file = shown(path / FILE)
        try:
            self.sql = sqlite3.connect(
                path / FILE, 0, isolation_level=None, check_same_thread=False
            )
        except sqlite3.Error as error:
            raise CommandFailed(f"{file} cannot be opened: {error}") from None
        try:
            self._prepare(file)
        except BaseException as error:
            self.sql.close()
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise CommandFailed(
                    f"another server is using {shown(path)}. Stop it, or choose another --data"
                ) from None
            if isinstance(error, sqlite3.Error):
                raise CommandFailed(f"{file} cannot be used: {error}") from None
            raise

    def _prepare(self, file: str) -> None:
        sql = self.sql
        # The system frees this lock however the process ends.
        sql.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
        (found,) = sql.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise CommandFailed(f"{file} has format {found}, from a later singletable; upgrade")
        if not found and sql.execute("SELECT 1 FROM sqlite_master").fetchone():
            raise CommandFailed(f"{file} is some other database; choose another --data")
        # A commit reaches the system before its reply, so only a power cut can lose one.
        sql.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        sql.executescript("" if found else SCHEMA)
        sql.execute("DELETE FROM tokens WHERE at < ?", [time.time() - TOKEN_SECONDS])
        sql.execute("DELETE FROM records WHERE at < ?", [time.time() - STREAM_SECONDS])

    def close(self) -> None:
        with self.lock:
            self.sql.close()

    @contextmanager
    def request(self) -> Iterator[None]:
        """One at a time, and all of its writes or none."""
        with self.lock:
            self.sql.execute("BEGIN")
            with self.sql:
                yield

    def table(self, region: str, name: str) -> "SqliteTable | None":
        """Every region has the same tables."""
        query = "SELECT description, settings FROM tables WHERE name = ?"
        found = self.sql.execute(query, [name.rpartition(":table/")[2]]).fetchone()
        return SqliteTable(self.sql, *map(json.loads, found)) if found else None

    def recall(self, token: str) -> tuple[float, str] | None:
        found = self.sql.execute(
            "SELECT at, digest FROM tokens WHERE token = ?", [token]
        ).fetchone()
        return (found[0], found[1]) if found else None

    def remember(self, token: str, at: float, digest: str) -> None:
        self.sql.execute("REPLACE INTO tokens VALUES (?, ?, ?)", [token, at, digest])


class SqliteTable:
    """A TableStore. `settings` holds what DescribeTable does not give: TTL, recovery and tags."""

    def __init__(self, sql: sqlite3.Connection, description: Json, settings: Json) -> None:
        self._sql, self.description, self.settings = sql, description, settings
        self.name: str = description["TableName"]
        self.billing_mode: str = description["BillingModeSummary"]["BillingMode"]
        self.key_schema: list[Json] = description["KeySchema"]
        self.attributes: list[Json] = description["AttributeDefinitions"]
        self.global_indexes: list[Json] = description.get("GlobalSecondaryIndexes", [])
        self.local_indexes: list[Json] = description.get("LocalSecondaryIndexes", [])

    def save(self) -> None:
        values = self.name, json.dumps(self.description), json.dumps(self.settings)
        self._sql.execute("REPLACE INTO tables VALUES (?, ?, ?)", values)

    def drop(self) -> None:
        for place, column in (("tables", "name"), ("items", "owner"), ("entries", "owner")):
            self._sql.execute(f"DELETE FROM {place} WHERE {column} = ?", [self.name])

    def count(self) -> int:
        query = "SELECT count(*) FROM items WHERE owner = ?"
        return int(self._sql.execute(query, [self.name]).fetchone()[0])

    def get(self, table: StoredTable, key: WireItem) -> WireItem | None:
        return self._item_at(table.primary.position(key)) or None

    def _item_at(self, position: str) -> WireItem:
        query = "SELECT item FROM items WHERE owner = ? AND position = ?"
        found = self._sql.execute(query, [self.name, position]).fetchone()
        return dict(json.loads(found[0])) if found else {}

    def write(
        self, table: StoredTable, key: WireItem, old: WireItem | None, new: WireItem | None
    ) -> None:
        sql, position = self._sql, table.primary.position(key)
        if new is None:
            sql.execute("DELETE FROM items WHERE owner = ? AND position = ?", [self.name, position])
        else:
            sql.execute(
                "REPLACE INTO items VALUES (?, ?, ?)", [self.name, position, json.dumps(new)]
            )
        for index in table.indexes:
            if old and index.admits(old):
                query = "DELETE FROM entries WHERE owner = ? AND name = ? AND position = ?"
                sql.execute(query, [self.name, index.name, index.position(old)])
            self._enter(index, new, position)
        if view := self.description.get("StreamSpecification", {}).get("StreamViewType"):
            self._record(view, {name: key[name] for name in table.primary.keys}, old, new)

    def _enter(self, index: StoredIndex, item: WireItem | None, position: str) -> None:
        if item and index.admits(item):
            values = self.name, index.name, index.position(item), position
            self._sql.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", values)

    def _record(self, view: str, key: WireItem, old: WireItem | None, new: WireItem | None) -> None:
        now, sides = (
            time.time(),
            {"OldImage": ("OLD" in view) and old, "NewImage": ("NEW" in view) and new},
        )
        images = {"Keys": key, **{name: image for name, image in sides.items() if image}}
        body = images | {
            "ApproximateCreationDateTime": int(now),
            "SizeBytes": sum(map(item_size, images.values())),
            "StreamViewType": view,
        }
        record = {
            "eventName": "MODIFY" if old and new else "INSERT" if new else "REMOVE",
            "dynamodb": body,
        }
        values = self.description["LatestStreamArn"], now, json.dumps(record)
        self._sql.execute("INSERT INTO records (arn, at, record) VALUES (?, ?, ?)", values)

    def fill(self, table: StoredTable, index: StoredIndex) -> None:
        for position, item in self.rows(table.primary, Span()):
            self._enter(index, item(), position)

    def empty(self, index_name: str) -> None:
        self._sql.execute(
            "DELETE FROM entries WHERE owner = ? AND name = ?", [self.name, index_name]
        )

    def rows(self, index: StoredIndex, span: Span) -> Iterator[Row]:
        source = (
            "item_position FROM entries WHERE name = :name AND"
            if index.name
            else "position FROM items WHERE"
        )
        query = (
            f"SELECT position, {source} owner = :owner AND position > :low AND position < :high "
            f"ORDER BY position {'ASC' if span.forward else 'DESC'} LIMIT {ROWS_AT_ONCE}"
        )
        # In lots, so that no cursor is left open when a page is full.
        while found := self._sql.execute(
            query, {"owner": self.name, "name": index.name, "low": span.low, "high": span.high}
        ).fetchall():
            yield from ((place, partial(self._item_at, item)) for place, item in found)
            span = span.after(found[-1][0])

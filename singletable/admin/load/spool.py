"""The checked rows of a load, on disk, so that a file of any size takes little memory."""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from singletable.codec.wire import Item
from singletable.compiler.design import Design, EntityDesign
from singletable.formats.files import RowPlace
from singletable.runtime import DerivedItem

WINDOW_ROWS = 400
WINDOW_BYTES = 4_000_000


class SpooledRow(NamedTuple):
    """A row of a file, as the item that it is to become."""

    place: RowPlace
    item: Item
    entity: EntityDesign | None
    verbatim: bool
    source: str  # a digest of what the row says
    number: int = 0  # the spool gives it
    before: str = ""  # the digests of the stored items that it replaces
    resent: bool = False  # an earlier run may have written some of its copies
    turn: int = 0  # with relations: after its parents', or the same for rows in a cycle


class Holder(NamedTuple):
    """The row that holds a unique value."""

    place: RowPlace
    owner: str  # its `Spool.name`
    derived: Item


class Spool:
    """Holds the rows, and the unique values that they claim, in a private SQLite file."""

    def __init__(self, design: Design, files: Sequence[Path]) -> None:
        self._design = design
        self._files = files
        self.name = design.identity_text
        self._numbers = {file: number for number, file in enumerate(files)}
        # An empty name gives a private file, which SQLite removes however the process ends.
        self._store = sqlite3.connect("")
        self._store.executescript(
            """
            PRAGMA journal_mode = OFF;
            CREATE TABLE entries (
                name TEXT UNIQUE, file, line, guard, entity, verbatim, item, source,
                before, resent, written, turn
            );
            CREATE INDEX turns ON entries (turn);
            CREATE TABLE holders (guard TEXT PRIMARY KEY, file, line, owner, item) WITHOUT ROWID;
            CREATE TABLE handovers (guard TEXT PRIMARY KEY, owner) WITHOUT ROWID;
            """
        )

    def close(self) -> None:
        self._store.close()

    def add(self, row: SpooledRow, *, is_derived: bool) -> RowPlace | None:
        """The earlier row with the same key, if there is one."""
        (file, line), name = row.place, self.name(row.item)
        entity, content = row.entity.name if row.entity else None, marshal.dumps(row.item)
        cells = name, self._numbers[file], line, is_derived, entity, row.verbatim, content
        added = self._store.execute(
            "INSERT OR IGNORE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, '', 0, 0, 0)",
            (*cells, row.source),
        )
        return None if added.rowcount else self.place_of(row.item)

    def replaces(self, row: SpooledRow, stored: str) -> None:
        """Notes the digest of an item that is stored at the row's key."""
        query = "UPDATE entries SET before = before || ' ' || ? WHERE rowid = ?"
        self._store.execute(query, (stored, row.number))

    def resend(self, row: SpooledRow) -> None:
        """The row takes the item that an earlier run made of it."""
        query = "UPDATE entries SET name = ?, item = ?, resent = 1 WHERE rowid = ?"
        self._store.execute(query, (self.name(row.item), marshal.dumps(row.item), row.number))

    def mark_written(self, entries: Iterable[SpooledRow]) -> None:
        """An earlier run wrote these."""
        query = "UPDATE entries SET written = 1 WHERE rowid = ?"
        self._store.executemany(query, ((row.number,) for row in entries))

    def place_of(self, key: Item) -> RowPlace | None:
        """That of the row which is to be written at this key."""
        query = "SELECT file, line FROM entries WHERE name = ? AND NOT written"
        found = self._store.execute(query, (self.name(key),)).fetchone()
        return RowPlace(self._files[found[0]], found[1]) if found else None

    def place_named(self, name: str) -> RowPlace:
        query = "SELECT file, line FROM entries WHERE name = ?"
        file, line = self._store.execute(query, (name,)).fetchone()
        return RowPlace(self._files[file], line)

    def awaits_turn(self, name: str) -> bool:
        """Whether it is that of a row which is to be written, and has no turn yet."""
        query = "SELECT 1 FROM entries WHERE name = ? AND NOT written AND NOT turn"
        return self._store.execute(query, (name,)).fetchone() is not None

    def give_turn(self, names: Iterable[str], turn: int) -> None:
        query = "UPDATE entries SET turn = ? WHERE name = ?"
        self._store.executemany(query, ((turn, name) for name in names))

    def hold(self, guard: DerivedItem, place: RowPlace) -> Holder | None:
        """The earlier row with the same unique value, if there is one."""
        owner, item = self.name(guard.owner), marshal.dumps(guard.item)
        added = self._store.execute(
            "INSERT OR IGNORE INTO holders VALUES (?, ?, ?, ?, ?)",
            (self.name(guard.key), self._numbers[place.file], place.line, owner, item),
        )
        return None if added.rowcount else self.holder_of(guard.key)

    def holder_of(self, guard: Item) -> Holder | None:
        query = "SELECT file, line, owner, item FROM holders WHERE guard = ?"
        found = self._store.execute(query, (self.name(guard),)).fetchone()
        if found is None:
            return None
        return Holder(RowPlace(self._files[found[0]], found[1]), found[2], marshal.loads(found[3]))

    def hand_over(self, guard: Item, owner: Item) -> None:
        """A stored item holds this guard, and another row of the load makes it give that up."""
        query = "INSERT OR REPLACE INTO handovers VALUES (?, ?)"
        self._store.execute(query, (self.name(guard), marshal.dumps(owner)))

    def former_owner(self, guard: Item) -> Item | None:
        query = "SELECT owner FROM handovers WHERE guard = ?"
        found = self._store.execute(query, (self.name(guard),)).fetchone()
        return marshal.loads(found[0]) if found else None

    def windows(self, *, derived: bool) -> Iterator[list[SpooledRow]]:
        """The file's derived items, or all its others, that are still to be written, in order."""
        query = """
            SELECT file, line, entity, item, verbatim, source, rowid, before, resent, turn
            FROM entries WHERE guard = ? AND NOT written ORDER BY turn, rowid
        """
        window, size = list[SpooledRow](), 0
        for file, line, entity, content, *rest in self._store.execute(query, (derived,)):
            place, item = RowPlace(self._files[file], line), marshal.loads(content)
            row = SpooledRow(place, item, self._design.entities.get(entity), *rest)
            is_full = len(window) >= WINDOW_ROWS or size > WINDOW_BYTES
            if is_full and not (row.turn and row.turn == window[-1].turn):
                yield window
                window, size = [], 0
            window.append(row)
            size += len(content)
        if window:
            yield window

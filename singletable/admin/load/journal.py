"""What an unfinished load has written, so that the same load can finish it."""

import marshal
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from singletable import limits
from singletable.admin.load.checks import Checks
from singletable.admin.load.spool import SpooledRow
from singletable.admin.tables import describe, tables_of
from singletable.codec.slot import digest
from singletable.codec.wire import Item
from singletable.errors import InvalidRequest, RequestFailed
from singletable.formats.files import RowPlace
from singletable.runtime import Context, fetch_consistently
from singletable.transport.sync_driver import run


class Journal:
    """Notes a load's progress on disk.

    A row is noted before it is sent, so that even a killed load knows which are in doubt.
    Rows are known by what they say, so unwritten ones can be corrected between two runs.
    One in doubt keeps its item, whose generated values a second try must repeat; a written one,
    only its key.
    """

    def __init__(self, checks: Checks, files: Sequence[Path]) -> None:
        self._checks = checks
        self._folder = _own_folder(ascii(_table_identity(checks.context)), files)
        self._store = sqlite3.connect(self._folder / "journal.sqlite", timeout=0)
        try:
            self._store.executescript(
                """
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA secure_delete = ON;
                BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS rows (entry INTEGER UNIQUE, source, key, item, before);
                COMMIT;
                """
            )
        except sqlite3.DatabaseError as error:
            self._store.close()
            is_busy = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise InvalidRequest(
                "the same load is running already"
                if is_busy
                else f"the record of an earlier load is damaged ({error}); see what the table "
                f"holds, then delete {self._folder} to start again"
            ) from None
        self._finished = False

    def close(self) -> None:
        """Leaves nothing on disk, unless there is a load to finish."""
        self._store.rollback()
        is_needed = not self._finished and self._has_rows()
        self._store.close()
        if not is_needed:
            shutil.rmtree(self._folder, ignore_errors=True)

    def finish(self) -> None:
        """Every row is written."""
        self._finished = True

    def resume(self) -> tuple[int, list[RowPlace]]:
        """Takes the rows that are written out of the spool's windows."""
        spool, written, contested = self._checks.spool, 0, []
        if not self._table_shows_a_written_row():
            # It was emptied or made anew, in order to start again.
            self._store.execute("DELETE FROM rows WHERE item IS NULL")
        self._store.execute("UPDATE rows SET entry = NULL")
        for window in self._windows():
            done, doubted = self._recall(window)
            for entry, verdict in run(self._checks.verdicts(doubted)):
                if verdict == "unwritten":
                    spool.resend(entry)
                else:
                    done.append(entry)
                if verdict == "contested":
                    contested.append(entry.place)
            spool.mark_written(done)
            self._mark_written([entry.number for entry in done])
            written += len(done)
        (strays,) = self._store.execute("SELECT count(*) FROM rows WHERE entry IS NULL").fetchone()
        if strays:
            raise InvalidRequest(
                f"an unfinished load wrote, or may have written, {strays:,} of its rows that these "
                "files no longer have, and a changed row could be stored twice. Finish it with "
                f"those rows as they were, or see what the table holds and delete {self._folder}"
            )
        return written, contested

    def sending(self, window: Sequence[SpooledRow]) -> None:
        """Before any of the rows is sent."""
        keys = (marshal.dumps(self._checks.design.key_of(entry.item)) for entry in window)
        rows = (
            (entry.number, entry.source, key, marshal.dumps(entry.item), entry.before)
            for entry, key in zip(window, keys, strict=True)
        )
        self._store.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", rows)
        self._store.commit()

    def sent(self, written: Collection[int], unwritten: Collection[int] = ()) -> None:
        """By the entries' numbers. The rest stay in doubt."""
        self._mark_written(written)
        self._store.executemany("DELETE FROM rows WHERE entry = ?", zip(unwritten))
        self._store.commit()

    def _mark_written(self, numbers: Collection[int]) -> None:
        query = "UPDATE rows SET item = NULL, before = NULL WHERE entry = ?"
        self._store.executemany(query, zip(numbers))

    def _has_rows(self) -> bool:
        return self._store.execute("SELECT 1 FROM rows LIMIT 1").fetchone() is not None

    def _windows(self) -> Iterator[list[SpooledRow]]:
        if self._has_rows():
            self._store.execute("CREATE INDEX IF NOT EXISTS sources ON rows (source, entry)")
            yield from self._checks.spool.windows(derived=False)
            yield from self._checks.spool.windows(derived=True)

    def _recall(self, window: Sequence[SpooledRow]) -> tuple[list[SpooledRow], list[SpooledRow]]:
        """The written rows, and those in doubt as they were sent. Equal rows take a note each."""
        query = "SELECT rowid, item, before FROM rows WHERE source = ? AND entry IS NULL LIMIT 1"
        written, doubted = [], []
        for entry in window:
            if found := self._store.execute(query, (entry.source,)).fetchone():
                note, item, before = found
                self._store.execute(
                    "UPDATE rows SET entry = ? WHERE rowid = ?", (entry.number, note)
                )
                if item is None:
                    written.append(entry)
                else:
                    doubted.append(entry._replace(item=marshal.loads(item), before=before))
        return written, doubted

    def _table_shows_a_written_row(self) -> bool:
        context = self._checks.context
        notes = self._store.execute("SELECT key FROM rows WHERE item IS NULL")
        while some := notes.fetchmany(limits.BATCH_GET_KEYS):
            keys: list[Item] = [marshal.loads(key) for key in {key for (key,) in some}]
            for target in tables_of(context):
                if any(run(fetch_consistently(context, target, keys, None))):
                    return True
        return False


def _table_identity(context: Context) -> list[object]:
    """Tells the table from its namesakes in other accounts and regions, and from its successor."""
    target = tables_of(context)[0]
    try:
        table = describe(context, target)
    except RequestFailed as error:
        if error.code != "AccessDeniedException":
            raise
        # An application's own policy is enough for a load.
        table = {}
    return [target.table_name, table.get("TableArn"), table.get("TableId")]


def _own_folder(table: str, files: Sequence[Path]) -> Path:
    """That of an unfinished load of any of these files, or else a new one."""
    user = os.getuid() if hasattr(os, "getuid") else 0
    parent, stem = Path(tempfile.gettempdir()), f"singletable-load-{user}-{digest(table)[:16]}"
    marks = sorted(digest(ascii(os.path.abspath(file)))[:16] for file in files)
    earlier = (found.parent for mark in marks for found in parent.glob(f"{stem}-*/{mark}"))
    folder = next(earlier, parent / f"{stem}-{''.join(marks[:1])}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != user:
        raise InvalidRequest(f"{folder} is another user's; set TMPDIR to a folder of your own")
    for mark in marks:
        (folder / mark).touch()
    return folder

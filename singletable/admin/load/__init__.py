"""Writes data files into a table: all of them, or nothing if a row is bad."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from singletable import Database
from singletable.admin.load.checks import Checks
from singletable.admin.load.journal import Journal
from singletable.admin.load.spool import Spool, SpooledRow
from singletable.admin.load.writer import Writer
from singletable.admin.record import Records
from singletable.codec.slot import digest
from singletable.codec.wire import Item
from singletable.compiler.design import EntityDesign, without_relation_attributes
from singletable.errors import (
    AlreadyExists,
    FileProblem,
    InvalidFile,
    LoadIncomplete,
    SingleTableError,
)
from singletable.formats.files import RowPlace
from singletable.formats.lock.contents import lock_of
from singletable.formats.rows import Reading, read_rows
from singletable.runtime import Context, classify
from singletable.transport.retries import as_job

MOST_PROBLEMS = 20
# From a stage's name and its number of rows, if known, to the function that counts them off.
ShowProgress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]


@dataclass
class LoadReport:
    """What a load wrote, or with `dry_run` would write."""

    entities: Counter[str] = field(default_factory=Counter)  # items, by class name
    guards: int = 0  # guard items that the files held
    others: int = 0  # items that the model does not read
    replaced: int = 0
    earlier: int = 0  # of the total, those that an unfinished run of the same load wrote
    # Rows that were in flight when it stopped, whose keys now hold another writer's changes.
    contested: list[RowPlace] = field(default_factory=list)

    @property
    def total(self) -> int:
        """The number of items in the files."""
        return self.entities.total() + self.guards + self.others


@as_job()
def load(
    db: Database,
    files: Sequence[Path],
    reading: Reading | None = None,
    *,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: ShowProgress = lambda stage, total: nullcontext(lambda count: None),
) -> LoadReport:
    """Check every row of `files`, then write them to `db`. Only `overwrite` replaces an item.

    Raises InvalidFile before anything is written, or LoadIncomplete after. After that or a kill,
    the same call writes the remaining rows, and no others.
    """
    reading, report = (reading or Reading())._replace(keyring=db.context.keyring), LoadReport()
    spool = Spool(db.context.design, files)
    checks = Checks(db.context, spool, overwrite=overwrite, as_is=reading.as_is)
    with closing(spool), closing(checks.families):

        def windows(advance: Callable[[int], None]) -> Iterator[list[SpooledRow]]:
            # Guards come last, so that none is freed by the write of its former owner.
            for derived in (False, True):
                for window in spool.windows(derived=derived):
                    yield window
                    advance(len(window))

        with progress("Checking rows", None) as advance:
            _refuse(_spool(checks, files, reading, report, advance))
        _refuse(checks.misowned_guards())
        with closing(Journal(checks, files)) as journal:
            report.earlier, report.contested = journal.resume()
            remaining = report.total - report.earlier
            with progress("Checking the table", remaining) as advance:
                _refuse(each for some in windows(advance) for each in checks.against_table(some))
            _refuse(chain(checks.families.invalid_totals(), checks.families.put_in_order()))
            report.replaced = checks.replaced
            if not dry_run:
                _forget_unless_ours(checks)
                with progress("Writing", remaining) as advance:
                    _write(checks, journal, windows(advance), report)
    return report


def _spool(
    checks: Checks,
    files: Sequence[Path],
    reading: Reading,
    report: LoadReport,
    advance: Callable[[int], None],
) -> Iterator[FileProblem]:
    for file in files:
        try:
            for row in read_rows(checks.design, file, reading):
                advance(1)
                if isinstance(row, FileProblem):
                    yield row
                    continue
                kind = "entity" if row.entity else classify(checks.design, row.item).kind
                if kind == "record":
                    continue
                place, source = RowPlace(file, row.line), digest(row.said or ascii(row.item))
                item = row.item if reading.as_is else _as_new(checks.context, row.entity, row.item)
                if row.entity and not (reading.as_is and row.verbatim):
                    item = without_relation_attributes(item)
                yield from checks.add(SpooledRow(place, item, row.entity, row.verbatim, source))
                checks.any_verbatim |= row.verbatim
                if row.entity:
                    report.entities[row.entity.label] += 1
                elif kind == "derived":
                    report.guards += 1
                else:
                    report.others += 1
        except InvalidFile as error:
            yield from error.problems


def _as_new(context: Context, entity: EntityDesign | None, item: Item) -> Item:
    """With a new item's version: someone may still hold a copy that has the row's own."""
    versions = context.items(entity).versions if entity else None
    return versions.given(item, versions.first()) if versions else item


def _forget_unless_ours(checks: Checks) -> None:
    """Items from elsewhere, or from another model, may not follow the table's recorded revision."""
    records, ours = Records(checks.context), lock_of(checks.design).digest
    if checks.any_verbatim or any(record.digests[-1] != ours for record in records.found):
        records.clear()


def _refuse(problems: Iterable[FileProblem]) -> None:
    if found := list(islice(problems, MOST_PROBLEMS + 1)):
        more = (
            f"These are the first {MOST_PROBLEMS} problems. " if len(found) > MOST_PROBLEMS else ""
        )
        raise InvalidFile(found[:MOST_PROBLEMS], f"{more}Nothing was written.")


def _write(
    checks: Checks, journal: Journal, windows: Iterable[list[SpooledRow]], report: LoadReport
) -> None:
    written, writer = report.earlier, Writer(checks)
    for window in windows:
        unwritten = set[int]()
        journal.sending(window)
        try:
            writer.write(window)
        except SingleTableError as error:
            unwritten = {e.number for e in window if not e.resent} - writer.written - writer.doubted
            written, doubted = written + len(writer.written), len(writer.doubted - writer.written)
            perhaps = f", and perhaps {doubted:,} more" if doubted else ""
            first = "Take that row out, and run" if isinstance(error, AlreadyExists) else "Run"
            message = (
                f"{error}\nThe load stopped after writing {written:,} of {report.total:,} items"
                f"{perhaps}. {first} the same load again to write the rest."
            )
            raise LoadIncomplete(message, written, doubted) from error
        finally:
            # A copy, since after Ctrl-C threads may still be adding to it.
            journal.sent(writer.written.copy(), unwritten)
        written += len(window)
    journal.finish()

"""Takes a table's items from any revision in a lock to the model's."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import NamedTuple, NoReturn

from singletable import Database, limits
from singletable.admin.diff import UPGRADING
from singletable.admin.migrate.checkpoint import Checkpoint, MigrationResult
from singletable.admin.migrate.expectations import MigrationExpectations
from singletable.admin.migrate.functions import Fill, Instruction, drop, fill, transform
from singletable.admin.migrate.path import MigrationPath
from singletable.admin.migrate.upgrade import Options
from singletable.admin.record import Records, RevisionRecord
from singletable.admin.repair.census import Census
from singletable.admin.repair.gaps import Gaps
from singletable.admin.repair.ledger import Ledger
from singletable.admin.repair.pacing import PACED_PAGE_ITEMS, Pacer, paced_pages, whole_read_units
from singletable.admin.repair.planner import Repair
from singletable.admin.repair.problems import Problem, Problems
from singletable.admin.repair.recounter import relation_verdicts
from singletable.admin.repair.repairer import Repairer
from singletable.admin.tables import describe, scan_pages, tables_of
from singletable.codec.slot import digest
from singletable.codec.wire import Item, item_size
from singletable.compiler.definition import differences, read_definition
from singletable.compiler.design import Design
from singletable.errors import InvalidRequest
from singletable.runtime import Context, ScanPage, Target, segments_of
from singletable.sharding.router import LeasedTable
from singletable.transport.retries import as_job
from singletable.transport.steps import chunks

__all__ = ["Fill", "MigrationResult", "drop", "fill", "forget", "migrate", "transform"]


def __getattr__(name: str) -> NoReturn:
    if name == "keep":
        raise ImportError(f"keep has gone: use `singletable build --accept`. {UPGRADING}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


@as_job()
def migrate(
    db: Database,
    lock: str | PathLike[str],
    functions: Iterable[Instruction] = (),
    *,
    write: bool = False,
    final: bool = False,
    replace_existing: bool = False,
    reencrypt: bool = False,
    entities: Collection[str] | None = None,
    segments: int = 4,
    only_segments: Collection[int] | None = None,
    read_rate: float | None = None,
    write_rate: float | None = None,
    checkpoint: str | PathLike[str] | None = None,
    page_size: int | None = None,
    limit: int = 100,
    progress: Callable[[int], object] | None = None,
) -> MigrationResult:
    """Make each of `db`'s items, and its guards, what the model would write.

    Without `write` it only reads, and gives the plan. `final` says that no older code runs. Only
    then does it erase anything and, if it covers every item and fails on none, record the revision
    in the table. Each item changes in one conditional write, so the job can be killed and run again
    at any point. Rates are in capacity units a second. `progress` is told the number of items in
    each page. On a shared table, only `replace_existing` or a fill replaces what is stored.
    `reencrypt` encrypts every encrypted value anew, so that an old key can be retired.

    Raises InvalidLock, or InvalidRequest, as for a model that is older than the table.
    """
    context, path = db.context, MigrationPath(db.context, lock)
    reads, writes = Pacer(read_rate, "read_rate"), Pacer(write_rate, "write_rate")
    targets = tables_of(context)
    unread = segments_of(targets, segments, only_segments)
    tables = [_checked_table(context, target) for target in targets]
    path.locate(records := Records(context, targets))
    gaps = Gaps(context.design, path.history, replaces=replace_existing)
    options = Options(gaps, erases=final or not write, reencrypts=reencrypt)
    expectations = MigrationExpectations(context, path, functions, entities, options)
    result = _empty_result(context.design, path, expectations, write, limit)
    saved, shares = None, sorted(set(only_segments or ()))
    if checkpoint is not None and write:
        choice = sorted(expectations.selected), expectations.instructions.names, segments, shares
        job = repr((path.digests, records.found, tables, choice))
        job += " reencrypt" if reencrypt else ""
        saved = Checkpoint(Path(checkpoint), digest(job), result, final=final)
        unread = saved.remaining(unread)
    page_size = PACED_PAGE_ITEMS if page_size is None and read_rate else page_size
    covered = entities is None and (only_segments is None or len(shares) == segments)
    unproved = path.uncounted if final else ()
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger()))
        repairer = Repairer(
            context,
            expectations,
            ledger,
            write=write,
            all_or_nothing=True,
            replaces=replace_existing,
            reads=reads,
            writes=writes,
        )
        census = stack.enter_context(closing(Census(context, targets, repairer.fetch, unproved)))
        pages = _Pages(context.design, expectations, repairer, ledger, census, result)
        for page in scan_pages(
            context, segments, segments=unread, consistent=True, page_size=page_size
        ):
            units_before = reads.units
            reads.wait(whole_read_units(sum(map(item_size, page.items)), consistent=True))
            for count in pages.migrate(page):
                if progress:
                    progress(count)
            result.totals.update(scanned=len(page.items), read_units=reads.units - units_before)
            if saved:
                saved.passed(page)
        if covered and census.recounts:
            scan = partial(paced_pages, context, targets, segments, page_size, reads, progress)
            pages.count_children(context, scan, writes if write else None)
    if saved:
        saved.finish()
    record = RevisionRecord(path.digests, sorted(result.left))
    if write and final and covered and not result.failed and records.write(record):
        result.recorded = result.revision
    return result


@as_job()
def forget(db: Database) -> bool:
    """Delete the table's record, before older code runs on it again. False if it had none."""
    return Records(db.context, leftover=True).clear()


def _checked_table(context: Context, target: Target) -> str:
    """Gives what tells this table from its namesakes, and from itself after a shard has moved."""
    table = describe(context, target)
    for each in differences(context.design, read_definition(table, {}, context.design)):
        if not each.usable:
            raise InvalidRequest(
                f'the table "{target.table_name}" does not fit the model: {each.text}'
            )
    placement = f" {target.map.version}" if isinstance(target, LeasedTable) else ""
    return f"{table.get('TableArn')} {table.get('TableId')}{placement}"


def _empty_result(
    design: Design,
    path: MigrationPath,
    expectations: MigrationExpectations,
    write: bool,
    limit: int,
) -> MigrationResult:
    result = MigrationResult(write, path.changes_since(path.start), Problems(limit))
    result.revision, result.recorded = len(path.revisions), path.recorded
    given = expectations.instructions
    for name in expectations.selected & design.entities.keys():
        label = design.entities[name].label
        result.filled.update({f"{label}.{field}": 0 for field in given.fills[name]})
        result.dropped.update({f"{label}.{attribute}": 0 for attribute in given.drops[name]})
    return result


class _Pages(NamedTuple):
    """Migrates the items of a scan's pages, and counts what becomes of each."""

    design: Design
    expectations: MigrationExpectations
    repairer: Repairer
    ledger: Ledger
    census: Census
    result: MigrationResult

    def migrate(self, page: ScanPage) -> Iterator[int]:
        """Gives the number of items in each part, once that is done."""
        identity = self.design.identity
        for some in chunks(page.items, limits.BATCH_GET_KEYS):
            left: dict[object, Sequence[Item]] = {identity(item): [item] for item in some}
            for repair, _ in self.repairer.repair(
                page.target, [*filter(self.expectations.concerns, some)]
            ):
                if not repair.is_blocked:
                    self.result.count(repair)
                    left[identity(repair.stored)] = [each.item for each in repair.outcomes]
                elif all(not fault.kind.startswith("unknown-") for fault in repair.faults):
                    self._fail(page.target.table_name, repair)
            for item in (item for items in left.values() for item in items):
                self.result.left.update(self.expectations.leftovers(item))
                self.census.note(page.target, item)
            yield len(some)

    def count_children(
        self, context: Context, scan: Callable[[], Iterable[ScanPage]], writes: Pacer | None
    ) -> None:
        """Once every page is done. Without `writes`, it only says what it would count."""
        for page in scan() if self.result.resumed else ():
            for item in page.items:
                self.census.note(page.target, item)
        for verdict, is_mended in relation_verdicts(context, self.census, scan, writes):
            if is_mended or (verdict.problem.fixable and not writes):
                self.result.totals["recounted"] += 1
            else:
                self.result.totals["failed"] += 1
                self.result.problems.add(verdict.as_problem())

    def _fail(self, table: str, repair: Repair) -> None:
        # An item that stands in another's way is met a second time.
        if self.ledger.first(("failed", table, self.design.identity(repair.stored)), "") is None:
            self.result.totals["failed"] += 1
            key, label = self.design.key_of(repair.stored), repair.entity and repair.entity.label
            label = repair.replacement.label if repair.replacement else label
            for fault in (each for each in repair.faults if not each.fixable):
                self.result.problems.add(Problem(fault.kind, table, key, label, fault.detail))

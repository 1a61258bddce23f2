"""Takes a table's items from any revision in a lock to the model's."""

from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from os import PathLike
from pathlib import Path

from singletable import Database, limits
from singletable.admin.migrate.checkpoint import Checkpoint, MigrationResult
from singletable.admin.migrate.course import Course, MigratedForms
from singletable.admin.migrate.functions import Fill, Instruction, drop, fill, keep, transform
from singletable.admin.record import Records, RevisionRecord
from singletable.admin.repair.forms import Problem, Problems
from singletable.admin.repair.ledger import Ledger
from singletable.admin.repair.pacing import PACED_PAGE_ITEMS, Pacer, whole_read_units
from singletable.admin.repair.repairs import Outcome, Repairer
from singletable.admin.tables import describe, scan_pages, tables_of
from singletable.codec.slot import digest
from singletable.codec.wire import item_size
from singletable.compiler.definition import differences, read_definition
from singletable.compiler.design import Design
from singletable.errors import InvalidRequest
from singletable.runtime import Context, Target, chunks, identity, primary_key, segments_of
from singletable.transport.retries import as_job

__all__ = ["Fill", "MigrationResult", "drop", "fill", "forget", "keep", "migrate", "transform"]


@as_job()
def migrate(
    db: Database,
    lock: str | PathLike[str],
    functions: Iterable[Instruction] = (),
    *,
    write: bool = False,
    final: bool = False,
    keep_old: bool = False,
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
    """Check each of `db`'s items, and take it from any revision in the `lock` file to the model.

    Without `write` it only reads, and gives the plan. `final` says that no older code runs, so a
    run that covers every item and fails on none records the revision in the table. Each item
    changes in one conditional write, so the job can be killed and run again at any point. Rates
    are in capacity units a second. `progress` is told the number of items in each page.
    On a shared table, only `replace_existing` or one of the `functions` replaces what is stored.
    `reencrypt` encrypts every encrypted value anew, so that an old key can be retired.

    Raises InvalidLock, or InvalidRequest, as for a model that is older than the table.
    """
    if final and keep_old:
        raise InvalidRequest("a final run removes what is old, so it cannot keep it")
    context, course = db.context, Course(db.context, lock)
    reads, writes = Pacer(read_rate, "read_rate"), Pacer(write_rate, "write_rate")
    targets = tables_of(context)
    unread = segments_of(targets, segments, only_segments)
    tables = [_checked_table(context, target) for target in targets]
    course.locate(records := Records(context, targets))
    forms = MigratedForms(
        context,
        course,
        functions,
        entities,
        keep_old=keep_old,
        replaces=replace_existing,
        reencrypt=reencrypt,
    )
    result = MigrationResult(write, course.changes, Problems(limit))
    result.revision, result.recorded = len(course.revisions), course.recorded
    for name, entity in context.design.entities.items():
        if name in forms.selected:
            fills = forms.instructions.fills[name]
            result.filled.update({f"{entity.label}.{each.field}": 0 for each in fills})
            result.dropped.update(
                {f"{entity.label}.{n}": 0 for n in forms.instructions.drops[name]}
            )
    saved, shares = None, sorted(set(only_segments or ()))
    if checkpoint is not None and write:
        choice = sorted(forms.selected), forms.instructions.names, segments, shares
        job = repr((course.digests, records.found, tables, choice))
        job += " reencrypt" if reencrypt else ""
        saved = Checkpoint(Path(checkpoint), digest(job), result, final=final)
        unread = saved.remaining(unread)
    if page_size is None and read_rate:
        page_size = PACED_PAGE_ITEMS
    with closing(Ledger()) as ledger:
        settler = Repairer(
            context,
            forms,
            ledger,
            write=write,
            whole=True,
            replaces=replace_existing,
            reads=reads,
            writes=writes,
        )
        for page in scan_pages(
            context, segments, segments=unread, consistent=True, page_size=page_size
        ):
            units_before = reads.units
            reads.wait(whole_read_units(sum(map(item_size, page.items)), consistent=True))
            for some in chunks(page.items, limits.BATCH_GET_KEYS):
                for outcome in settler.settle(page.target, list(filter(forms.concerns, some))):
                    _record(context.design, result, ledger, page.target, outcome)
                if progress:
                    progress(len(some))
            result.left.update(name for item in page.items for name in forms.leftovers(item))
            result.totals.update(scanned=len(page.items), read_units=reads.units - units_before)
            if saved:
                saved.passed(page)
    if saved:
        saved.finish()
    covered = entities is None and (only_segments is None or len(shares) == segments)
    record = RevisionRecord(course.digests, sorted(result.left))
    if write and final and covered and not result.failed and records.write(record):
        result.recorded = result.revision
    return result


@as_job()
def forget(db: Database) -> bool:
    """Delete the table's record, before older code runs on it again. False if it had none."""
    return Records(db.context, leftover=True).clear()


def _checked_table(context: Context, target: Target) -> str:
    """Gives what tells this table from its namesakes in other accounts."""
    table = describe(context, target)
    for each in differences(context.design, read_definition(table, {}, context.design)):
        if not each.usable:
            raise InvalidRequest(
                f'the table "{target.table_name}" does not fit the model: {each.text}'
            )
    return f"{table.get('TableArn')} {table.get('TableId')}"


def _record(
    design: Design, result: MigrationResult, ledger: Ledger, target: Target, outcome: Outcome
) -> None:
    repair, table = outcome.repair, target.table_name
    if any(fault.kind == "unknown-guard" for fault in repair.faults):
        return
    if not repair.is_blocked:
        result.count(repair)
    # An item that stands in another's way is met a second time.
    elif ledger.first(("failed", table, identity(design, repair.stored)), "") is None:
        result.totals["failed"] += 1
        key, label = primary_key(design, repair.stored), repair.entity and repair.entity.label
        label = repair.replacement.label if repair.replacement else label
        for fault in repair.faults:
            if not fault.fixable:
                result.problems.add(Problem(fault.kind, table, key, label, fault.detail))

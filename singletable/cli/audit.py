"""`singletable audit`."""

from pathlib import Path
from typing import Annotated

import typer

from singletable import limits
from singletable.admin.audit import AuditReport, audit
from singletable.admin.commands import Invocation
from singletable.admin.repair.problems import Problems
from singletable.cli.arguments import EnvOption, JsonOption, ModelArgument, TableNameOption
from singletable.cli.models import load_model, lock_path
from singletable.cli.output import (
    derived_count,
    item_progress,
    printable,
    show,
    show_json,
    show_table,
)
from singletable.compiler.findings import counted

SegmentsOption = Annotated[
    int,
    typer.Option(
        metavar="N", min=1, max=limits.SCAN_SEGMENTS, help="Segments of the parallel scan."
    ),
]
ReadRateOption = Annotated[
    float | None, typer.Option(metavar="UNITS", min=0.1, help="The most read units a second.")
]
WriteRateOption = Annotated[
    float | None, typer.Option(metavar="UNITS", min=0.1, help="The most write units a second.")
]
ReplaceOption = Annotated[
    bool,
    typer.Option(
        "--replace-existing", help="On a shared table: also replace stored keys and attributes."
    ),
]
LimitOption = Annotated[
    int, typer.Option(metavar="N", min=0, help="How many problems of each kind to list.")
]


def command(
    model: ModelArgument = None,
    fix: Annotated[bool, typer.Option("--fix", help="Repair what can be derived.")] = False,
    replace_existing: ReplaceOption = False,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    segments: SegmentsOption = 4,
    read_rate: ReadRateOption = None,
    write_rate: WriteRateOption = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """Read the whole table, and report what does not agree with the model.

    Fails if a problem remains.
    """
    loaded = load_model(model)
    db, lock = loaded.open(env, table_name, writes=fix), Path(lock_path(loaded, None))
    with item_progress("Reading items") as advance:
        report = audit(
            db,
            lock=lock if lock.exists() else None,
            fix=fix,
            replace_existing=replace_existing,
            segments=segments,
            read_rate=read_rate,
            write_rate=write_rate,
            limit=limit,
            progress=advance,
        )
    if as_json:
        show_json(report.as_json())
    else:
        if report.partitions:
            rows = [
                (p.table, p.index_name, p.key, f"{p.items:,}", f"{p.bytes:,}")
                for p in report.partitions
            ]
            show_table(
                ["Table", "Index", "Partition", "Items", "Bytes"], rows, "Largest partitions"
            )
            show()
        show_problems(report.problems)
        kinds = [f"{count:,} {label}" for label, count in sorted(report.entities.items())]
        kinds += [derived_count(loaded.design, report.guards), f"{report.expired:,} expired"]
        show(f"Read {counted(report.scanned, 'item')}: {', '.join(kinds)}.")
        found, fixed = report.problems.found.total(), report.problems.fixed.total()
        show(f"Found {counted(found, 'problem')}" + (f", and fixed {fixed:,}." if fix else "."))
        called = scan_invocation(model, env, table_name, segments, read_rate)
        show(_next(report, called.but(write_rate=write_rate), fixed=fix))
    if not report.is_clean:
        raise typer.Exit(1)


def _next(report: AuditReport, called: Invocation, *, fixed: bool) -> str:
    if report.is_clean:
        return f"Next, after a change of the model: {called.command('status')}."
    if report.fixable and not fixed:
        return f"Next: {called.command('audit', '--fix')} repairs what the items' fields tell."
    return f"Next: mend those that remain, and run {called.command('audit')}."


def scan_invocation(
    model: str | None, env: str | None, table: str | None, segments: int, read_rate: float | None
) -> Invocation:
    """Of a command that scans a table."""
    options = {"env": env, "table_name": table, "read_rate": read_rate and f"{read_rate:g}"}
    return Invocation(model, options).but(segments=None if segments == 4 else segments)


def show_problems(problems: Problems) -> None:
    for problem in sorted(problems.listed, key=lambda each: (each.kind, str(each))):
        show(printable(str(problem)))
    for kind, count in sorted(problems.found.items()):
        if count > problems.limit:
            show(f"[{kind}] {count - problems.limit:,} more; raise --limit to list them")
    if problems.found:
        show()

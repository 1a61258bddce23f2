"""`singletable load`."""

from pathlib import Path
from typing import Annotated

import typer

from singletable.admin.load import load
from singletable.cli.arguments import EnvOption, JsonOption, RequiredModelArgument, TableNameOption
from singletable.cli.models import load_model
from singletable.cli.output import derived_count, note, progress, show, show_json
from singletable.cli.reading import reads_data
from singletable.compiler.findings import counted
from singletable.formats.rows import Reading


@reads_data
def command(
    reading: Reading,
    model: RequiredModelArgument,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Workbench, JSON, JSON Lines or CSV; may be gzipped."
        ),
    ],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace items that are in the table already.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check only; write nothing.")] = False,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write data files into the table. If any row is bad, nothing is written."""
    db = load_model(model).open(env, table_name, writes=not dry_run)
    report = load(db, files, reading, overwrite=overwrite, dry_run=dry_run, progress=progress)
    if as_json:
        counts = vars(report) | {"contested": [[str(f), line] for f, line in report.contested]}
        if not report.earlier:
            del counts["earlier"], counts["contested"]
        show_json({"written": not dry_run, "total": report.total, **counts})
    else:
        parts = [f"{count:,} {label}" for label, count in report.entities.items()]
        if report.guards:
            parts.append(derived_count(db.context.design, report.guards))
        if report.others:
            parts.append(counted(report.others, "other"))
        detail = f": {', '.join(parts)}" if parts else ""
        replacing = f", replacing {report.replaced:,}" if report.replaced else ""
        verb = "Would load" if dry_run else "Loaded"
        show(f"{verb} {counted(report.total, 'item')}{replacing}{detail}.")
    if report.earlier:
        note(f"An earlier run wrote {report.earlier:,} of them, which are left as they are now.")
    for file, line in report.contested:
        note(
            f"{file}, line {line}: another writer has changed its item, which is left as it is. "
            "The earlier run may have stopped before it wrote this row."
        )
    if report.others:
        note(f"The model does not read {counted(report.others, 'item')} of them.")

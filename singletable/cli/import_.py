"""`singletable import`."""

from pathlib import Path
from typing import Annotated

import typer

from singletable.admin.importer import import_table
from singletable.admin.importer.live_table import sample_table
from singletable.admin.importer.names import field_name
from singletable.cli.arguments import EnvOption
from singletable.cli.configuration import Environment, find_configuration
from singletable.cli.connecting import client_in
from singletable.cli.files import ForceOption, refuse_existing, write_together
from singletable.cli.output import note, printable, progress, show
from singletable.compiler.findings import counted, nearest
from singletable.compiler.names import unused
from singletable.errors import CommandFailed
from singletable.formats.draft import TableOutline
from singletable.formats.workbench import read_workbench
from singletable.schema.arguments import shown


def command(
    out: Annotated[
        Path,
        typer.Option(metavar="MODEL.py", help="With several tables, each adds its name to this."),
    ],
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="A NoSQL Workbench model.", show_default=False),
    ] = None,
    table_name: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A live table to sample; or, with FILE, one of its tables."
        ),
    ] = None,
    env: EnvOption = None,
    sample: Annotated[
        int, typer.Option(metavar="N", min=1, max=100_000, help="The most live items to read.")
    ] = 2000,
    keep_gaps: Annotated[
        bool,
        typer.Option("--keep-gaps", help="Take items that lack an index's keys as meant."),
    ] = False,
    force: ForceOption = False,
) -> None:
    """Write a model for a NoSQL Workbench file, or for a live table, which is only read."""
    if out.suffix != ".py":
        raise typer.BadParameter("a model is a .py file.", param_hint="--out")
    if file and env:
        raise typer.BadParameter("--env is for a live table, and goes without FILE.")
    environment = find_configuration(Path.cwd()).environment(env) if env else Environment()
    if file is not None:
        tables = _tables_in(file, table_name)
    elif table_name := table_name or environment.table_name:
        refuse_existing([out], force)
        with progress("Sampling", sample) as advance:
            tables = [sample_table(table_name, sample, client_in(environment), advance=advance)]
    else:
        raise typer.BadParameter("name a Workbench file, or a live table with --table-name.")
    stems: list[str] = []
    for table in tables:
        stems.append(unused(f"{out.stem}_{field_name(table.name, 'table')}", stems))
    paths = [out.with_stem(stem) for stem in stems] if len(tables) > 1 else [out]
    refuse_existing(paths, force)
    origin = file.name if file else "a sample of its items"
    models = [import_table(table, origin, keep_gaps=keep_gaps) for table in tables]
    write_together({path: model.source for path, model in zip(paths, models, strict=True)})
    for path, table, model in zip(paths, tables, models, strict=True):
        counts = [
            counted(len(model.draft.entities), "entity", "entities"),
            counted(len(model.draft.patterns), "pattern"),
        ]
        show(
            f"Wrote {shown(path)}: {', '.join(counts)}, from {counted(len(table.samples), 'item')}."
        )
        for kind, texts in (("warning", model.warnings), ("note", model.notes)):
            for each in texts:
                note(f"  {kind}: " + " ".join(map(printable, each.split("\n"))))


def _tables_in(file: Path, table_name: str | None) -> list[TableOutline]:
    tables = read_workbench(file)
    names = [table.name for table in tables]
    if table_name is not None and table_name not in names:
        raise CommandFailed(f'{file} has no table "{table_name}". {nearest(table_name, names)}')
    return [table for table in tables if table_name in (None, table.name)]

"""`singletable export`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from singletable.cli.arguments import ModelArgument
from singletable.cli.files import ForceOption, refuse_existing, write_together
from singletable.cli.models import load_model
from singletable.cli.output import note, show
from singletable.cli.reading import reads_data
from singletable.compiler.findings import counted, listed
from singletable.formats.rows import Reading
from singletable.formats.workbench_export import can_record, read_samples, render_workbench
from singletable.schema.arguments import shown


@reads_data
def command(
    reading: Reading,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The Workbench file to write.")],
    model: ModelArgument = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Sample items, in any form that load takes. Repeatable."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write the model as a NoSQL Workbench file, with a facet for each entity."""
    loaded = load_model(model)
    design = loaded.design
    refuse_existing([out], force)
    samples = read_samples(
        design, data or (), reading._replace(keyring=loaded.keyring() if data else None)
    )
    text = render_workbench(design, samples, datetime.now())
    write_together({out: text}, private=bool(samples))
    facets = counted(len(design.entities), "facet")
    show(f"Wrote {shown(out)}: {facets}, {counted(len(samples), 'sample item')}.")
    if local := [name for name, index in design.indexes.items() if index.local]:
        note(f"Workbench does not show local indexes ({', '.join(local)}); import restores them.")
    if lost := [f'"{n}"' for n, p in design.plans.items() if not (p.is_implied or can_record(p))]:
        note(f"The file has no place for {listed(lost)}, so import does not restore that.")
    if design.sharding:
        note("Workbench has no sharding: the file shows one of the tables.")

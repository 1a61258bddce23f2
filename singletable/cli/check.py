"""`singletable check`."""

from pathlib import Path

import typer

import singletable
from singletable.admin.commands import Invocation
from singletable.cli.arguments import JsonOption, ModelArgument
from singletable.cli.models import Model, load_models, lock_path
from singletable.cli.output import note, show, show_json
from singletable.compiler.findings import counted
from singletable.errors import DesignError, Finding
from singletable.schema.arguments import shown


def command(model: ModelArgument = None, as_json: JsonOption = False) -> None:
    """Print the design's errors and warnings. Fails if there is an error."""
    try:
        checked = [(each, singletable.check(each.table)) for each in load_models(model)]
    except DesignError as error:
        # A declaration that cannot be made stops the import, and is a finding all the same.
        if not as_json:
            raise
        show_json([_record(model or shown(each.file), each) for each in error.findings])
        raise typer.Exit(1) from None
    if as_json:
        show_json([_record(each.label, one) for each, findings in checked for one in findings])
    else:
        for each, findings in checked:
            for finding in findings:
                show(f"{finding.message}\n")
            show(_summary(each, findings))
    if any(finding.severity == "error" for _, findings in checked for finding in findings):
        raise typer.Exit(1)
    if not as_json:
        is_built = all(Path(lock_path(each, None)).exists() for each, _ in checked)
        note(f"Next: {Invocation(model).command('diff' if is_built else 'build')}.")


def _record(label: str, finding: Finding) -> dict[str, object]:
    return {"model": label, **finding._asdict(), "message": finding.message}


def _summary(model: Model, findings: list[Finding]) -> str:
    errors = sum(finding.severity == "error" for finding in findings)
    counts = [
        counted(len(model.table.entities), "entity", "entities"),
        counted(len(model.table.patterns), "pattern"),
        counted(errors, "error"),
        counted(len(findings) - errors, "warning"),
    ]
    return f"{model.label}: {', '.join(counts)}"

"""`singletable diff`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from singletable.admin.commands import Invocation
from singletable.admin.diff import diff
from singletable.admin.diff.changes import DesignChange, as_data
from singletable.admin.diff.deployment import TERRAFORM, Tool, ToolName, tool_named
from singletable.admin.diff.steps import Step
from singletable.admin.diff.stubs import Stub, functions_source, model_source
from singletable.admin.migrate.functions import Instruction, Transform, collecting
from singletable.cli.arguments import JsonOption, ModelArgument
from singletable.cli.models import Model, import_file, load_model, load_models, lock_path
from singletable.cli.output import printable, show, show_json
from singletable.compiler.findings import counted
from singletable.errors import CommandFailed
from singletable.schema.arguments import shown

LockOption = Annotated[
    Path | None,
    typer.Option("--lock", metavar="FILE", help="The lock. Default: the one that build writes."),
]
FunctionsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .py file that uses fill, drop or transform."),
]
DeployedWithOption = Annotated[
    ToolName | None,
    typer.Option(
        help="Whose steps to give. Default: the configured output's; of both, Terraform's."
    ),
]


def command(
    model: ModelArgument = None,
    lock: LockOption = None,
    functions: FunctionsOption = None,
    deployed_with: DeployedWithOption = None,
    as_json: JsonOption = False,
) -> None:
    """Class each change since the revision that is marked as migrated, and print the steps.

    Fails if stored items or the table need more than a deploy and an ordinary apply.
    """
    models = [load_model(model)] if lock or functions else load_models(model)
    transformed = [each.entity for each in functions_in(functions) if isinstance(each, Transform)]
    given = {"lock": lock, "functions": functions, "deployed_with": deployed_with}
    found = []
    for each in models:
        path, name = lock_path(each, lock), owner(each, deployed_with)
        called = Invocation(each.label if model or models[1:] else None, given)
        result = diff(each.table, path, transformed, deployed_with=name, invocation=called)
        found.append((each, path, result, called))
    if as_json:
        show_json(
            [
                {
                    "model": each.label,
                    "lock": path,
                    "since": result.start,
                    "routine": result.is_routine,
                    "changes": [change.as_json() for change in result.changes],
                    "steps": result.steps,
                    "plan": list(map(as_data, result.plan)),
                }
                for each, path, result, _ in found
            ]
        )
    else:
        for each, path, result, called in found:
            changes = counted(len({*map(change_text, result.changes)}), "change")
            show(f"{each.label}: {changes} since revision {result.start} of {path}")
            tool = tool_named(owner(each, deployed_with))
            show_rollout(each, result.changes, result.plan, tool, called)
            show(next_line(result.changes, result.plan, called, "diff") or _when_unchanged(called))
    if not all(result.is_routine for _, _, result, _ in found):
        raise typer.Exit(1)


def _when_unchanged(called: Invocation) -> str:
    return f"Next: {called.command('status')} tells whether a table has caught up."


def owner(model: Model, given: ToolName | None = None) -> ToolName:
    """What deploys the model's table."""
    in_stack = model.outputs.cloudformation and not model.outputs.terraform
    return given or ("cloudformation" if in_stack else "terraform")


def show_rollout(
    model: Model,
    changes: Sequence[DesignChange],
    plan: Sequence[Step],
    tool: Tool,
    called: Invocation,
) -> None:
    # A change may be one from each of several revisions.
    for text in dict.fromkeys(change_text(change, tool) for change in changes):
        show(f"\n{text}")
    stubs = _stubs_to_show(changes, called)
    for title, source in {
        f"To paste into {shown(model.file)}, and complete:": model_source(stubs, model.variable),
        "A start for a functions file:": functions_source(stubs, model.module),
    }.items():
        if source:
            show(f"\n{title}\n")
            show("\n".join(f"    {printable(line)}".rstrip() for line in source.split("\n")))
    if plan:
        show("\nSteps:")
    for number, step in enumerate(plan, 1):
        show(step_text(number, step))
    last = sum(step.reversible for step in plan)
    if not all(change.is_routine for change in changes) and last:
        until = f"up to the end of step {last}" if last < len(plan) else "at any of these steps"
        show(f"\nTo roll back {until}, deploy the old code again.")
        show(f"Then, or later: revert the model, and follow {called.command('diff')}.")


def _stubs_to_show(changes: Sequence[DesignChange], called: Invocation) -> list[Stub]:
    """With a functions file, only those that nothing else can stand for."""
    has_file = called.options.get("functions")
    return [c.stub for c in changes if c.stub and (c.kind == "refused" or not has_file)]


def next_line(
    changes: Sequence[DesignChange], plan: Sequence[Step], called: Invocation, command: str
) -> str | None:
    """What ends the output of a `command` that has shown a rollout. None if nothing remains."""
    needed = {stub.call for stub in _stubs_to_show([c for c in changes if c.needs_stub], called)}
    if any(change.kind == "refused" for change in changes) or "model" in needed:
        return f"\nNext: change the model as shown, and run {called.command('diff')}."
    if needed:
        again = called.but(functions="functions.py").command(command)
        return f"\nNext: complete that file, save it as functions.py, and run {again}."
    return f"\nNext: step 1. {plan[0].text.splitlines()[0]}" if plan else None


def functions_in(file: Path | None) -> list[Instruction]:
    if file is None:
        return []
    if not file.is_file() or file.suffix != ".py":
        raise CommandFailed(f"{file} {'is not a .py file' if file.exists() else 'does not exist'}")
    with collecting() as made:
        module = import_file(Path(os.path.abspath(file)), Path.cwd())
    # A module that is imported already makes none.
    found = vars(module).setdefault("__instructions__", made)
    if found := [
        *found,
        *(each for each in vars(module).values() if isinstance(each, Instruction)),
    ]:
        return found
    raise CommandFailed(f"{file} has no @fill or @transform function, and no drop")


def step_text(number: int, step: Step) -> str:
    return f"  {number}. " + "\n     ".join(map(printable, step.text.split("\n")))


def change_text(change: DesignChange, tool: Tool = TERRAFORM) -> str:
    return "\n".join(map(printable, change.text(tool.label).split("\n")))

"""`singletable status`."""

import typer

from singletable.admin.commands import Invocation
from singletable.admin.diff.deployment import tool_named
from singletable.admin.status import Status, status
from singletable.cli.arguments import EnvOption, JsonOption, ModelArgument, TableNameOption
from singletable.cli.audit import (
    LimitOption,
    ReadRateOption,
    SegmentsOption,
    scan_invocation,
    show_problems,
)
from singletable.cli.connecting import is_local
from singletable.cli.diff import (
    DeployedWithOption,
    FunctionsOption,
    LockOption,
    functions_in,
    next_line,
    owner,
    show_rollout,
)
from singletable.cli.migrate import show_work
from singletable.cli.models import load_model, lock_path
from singletable.cli.output import item_progress, note, printable, show, show_json
from singletable.compiler.design import Design
from singletable.compiler.findings import counted
from singletable.formats.lock import read_lock
from singletable.formats.lock.history import History


def command(
    model: ModelArgument = None,
    lock: LockOption = None,
    functions: FunctionsOption = None,
    deployed_with: DeployedWithOption = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    segments: SegmentsOption = 4,
    read_rate: ReadRateOption = None,
    limit: LimitOption = 5,
    as_json: JsonOption = False,
) -> None:
    """Compare the table with the model, and print the steps that remain. Fails if any does."""
    loaded = load_model(model)
    db, given = loaded.open(env, table_name), functions_in(functions)
    called = scan_invocation(model, env, table_name, segments, read_rate)
    called = called.but(lock=lock, functions=functions, deployed_with=deployed_with)
    deployed_with = owner(loaded, deployed_with)
    with item_progress("Reading items") as advance:
        result = status(
            db,
            lock_path(loaded, lock),
            given,
            deployed_with=deployed_with,
            segments=segments,
            read_rate=read_rate,
            limit=limit,
            progress=advance,
            invocation=called,
        )
    if as_json:
        show_json(result.as_json())
    else:
        _show_table(loaded.design, result)
        show_rollout(loaded, result.changes, result.plan, tool_named(deployed_with), called)
        if result.drift and is_local(db.context):
            note("For this local table, `singletable sync` takes the place of an apply.")
        needs = result.changes if result.items is None or result.items.failed else []
        line = next_line(needs, result.plan, called, "status")
        show(line or _when_current(result, read_lock(lock_path(loaded, lock)), called))
    if not result.is_current:
        raise typer.Exit(1)


def _show_table(design: Design, result: Status) -> None:
    recorded = f"revision {result.recorded}" if result.recorded else "no revision"
    show(f"The model is revision {result.revision}. The table records {recorded}.")
    for text in result.drift:
        show(printable(text))
    if result.items:
        show_problems(result.items.problems)
        show(f"Read {counted(result.items.totals['scanned'], 'item')}:")
        show_work(design, result.items)


def _when_current(result: Status, history: History, called: Invocation) -> str:
    lines = ["The table needs nothing."]
    if result.recorded != result.revision:
        lines.append(
            "That holds for its items as they are. `diff` tells what older code may yet do."
        )
    if history.migrated < result.revision:
        lines.append(
            f"Next, once every environment is done: {called.command('build', '--migrated')}."
        )
    else:
        lines.append(f"Next, when you change the model: {called.command('diff')}.")
    return "\n".join(lines)

"""`singletable migrate`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from singletable.admin.commands import Invocation
from singletable.admin.diff import UPGRADING
from singletable.admin.migrate import MigrationResult, forget, migrate
from singletable.admin.record import record_key
from singletable.cli.arguments import EnvOption, JsonOption, ModelArgument, TableNameOption
from singletable.cli.audit import (
    LimitOption,
    ReadRateOption,
    ReplaceOption,
    SegmentsOption,
    WriteRateOption,
    scan_invocation,
    show_problems,
)
from singletable.cli.diff import FunctionsOption, LockOption, change_text, functions_in
from singletable.cli.models import Model, load_model, lock_path
from singletable.cli.output import derived_count, item_progress, printable, show, show_json
from singletable.compiler.design import Design
from singletable.compiler.findings import counted


def command(
    model: ModelArgument = None,
    lock: LockOption = None,
    functions: FunctionsOption = None,
    write: Annotated[bool, typer.Option("--write", help="Carry the plan out.")] = False,
    final: Annotated[
        bool,
        typer.Option(
            "--final", help="No older code runs: erase what is old, and record the revision."
        ),
    ] = False,
    keep_old: Annotated[bool, typer.Option("--keep-old", hidden=True)] = False,
    replace_existing: ReplaceOption = False,
    reencrypt: Annotated[
        bool,
        typer.Option("--reencrypt", help="Encrypt every encrypted value anew, to rotate keys."),
    ] = False,
    forgets: Annotated[
        bool, typer.Option("--forget", help="Only delete the record, before older code runs again.")
    ] = False,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="CLASS", help="Only this entity. Repeatable.")
    ] = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    segments: SegmentsOption = 4,
    segment: Annotated[
        list[int] | None,
        typer.Option(metavar="N", min=0, help="Only this segment, counted from 0. Repeatable."),
    ] = None,
    read_rate: ReadRateOption = None,
    write_rate: WriteRateOption = None,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the position here. A --final run resumes from it."),
    ] = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """Make every item what the model would write. Only --write changes one.

    Fails if an item cannot be migrated. Safe to kill, and to run again.
    """
    if segment and max(segment) >= segments:
        message = f"{segments} segments are numbered 0 to {segments - 1}."
        raise typer.BadParameter(message, param_hint="--segment")
    if keep_old:
        raise typer.BadParameter(f"--keep-old has gone: only --final erases anything. {UPGRADING}")
    loaded = load_model(model)
    called = scan_invocation(model, env, table_name, segments, read_rate)
    called = called.but(lock=lock, functions=functions, write_rate=write_rate)
    if forgets:
        if write or final:
            raise typer.BadParameter("--forget goes without --write and --final.")
        had = forget(loaded.open(env, table_name, writes=True))
        show("Deleted the table's record." if had else "The table has no record.")
        show(f"Next: {called.command('status')}.")
        return
    fills = functions_in(functions)
    with item_progress("Migrating items" if write else "Reading items") as advance:
        result = migrate(
            loaded.open(env, table_name, writes=write),
            lock_path(loaded, lock),
            fills,
            write=write,
            final=final,
            replace_existing=replace_existing,
            reencrypt=reencrypt,
            entities=entity or None,
            segments=segments,
            only_segments=segment or None,
            read_rate=read_rate,
            write_rate=write_rate,
            checkpoint=checkpoint,
            limit=limit,
            progress=advance,
        )
    if as_json:
        show_json(result.as_json())
    else:
        _show(loaded.design, result)
        show(_standing(result, loaded, final=final))
        flags = {"--replace-existing": replace_existing, "--reencrypt": reencrypt}
        again = [flag for flag, is_given in flags.items() if is_given]
        again += (word for name in entity or () for word in ("--entity", name))
        again += (word for number in segment or () for word in ("--segment", str(number)))
        again += ["--checkpoint", str(checkpoint)] if checkpoint else []
        show(_next(result, called, again, final=final))
    if result.failed:
        raise typer.Exit(1)


def _show(design: Design, result: MigrationResult) -> None:
    totals = result.totals
    for change in result.changes:
        if change.strands_items or change.touches_items:
            show(f"{change_text(change)}\n")
    show_problems(result.problems)
    if result.resumed:
        show("Resumed from the checkpoint.")
    show(f"Read {counted(totals['scanned'], 'item')}. {'Done' if result.written else 'Plan'}:")
    show_work(design, result)
    show(f"About {totals['read_units']:,} read and {totals['write_units']:,} write units.")
    if result.changed and not result.written:
        show("Nothing was written.")


def show_work(design: Design, result: MigrationResult) -> None:
    verbs = {"rewrite": result.rewritten, "move": result.moved}
    for verb, counter in (
        verbs | {"transform": result.transformed, "create": result.created}
    ).items():
        for label, count in sorted(counter.items()):
            show(f"  {verb} {count:,} {label}")
    for words, counter in (
        ("fill {} in", result.filled),
        ("drop {} from", result.dropped),
        ("leave the former {} in", result.left),
    ):
        for name, count in sorted(counter.items()):
            show(printable(f"  {words.format(name)} {counted(count, 'item')}"))
    for verb, name in (("add", "guards_added"), ("remove", "guards_removed")):
        if result.totals[name]:
            show(f"  {verb} {derived_count(design, result.totals[name])}")
    if result.totals["recounted"]:
        show(f"  count the children of {counted(result.totals['recounted'], 'parent')}")
    if result.failed:
        show(f"  leave {counted(result.failed, 'item')} untouched, as listed above")
    if not result.changed:
        show("  nothing to write")


def _standing(result: MigrationResult, model: Model, *, final: bool) -> str:
    if result.recorded == result.revision:
        return f"The table records revision {result.revision}."
    if model.design.shared:
        return "The table is shared, so it records no revision."
    if record_key(model.design) is None:
        return "The table's keys are not text, so it can record no revision."
    needs = " That takes a run that covers every item, and fails on none."
    return f"Revision {result.revision} is not recorded.{needs if final and result.written else ''}"


def _next(result: MigrationResult, called: Invocation, flags: Sequence[str], *, final: bool) -> str:
    if result.failed:
        return (
            f"Next: mend those items, or their fills, and run {called.command('migrate', *flags)}."
        )
    if result.written and final:
        return f"Next: {called.command('status')}."
    finish = called.command("migrate", "--write", "--final", *flags)
    return f"Next, once no older code runs: {finish}."

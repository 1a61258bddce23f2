"""`singletable shards`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from singletable.cli.arguments import EnvOption, JsonOption, ModelArgument, TableNameOption
from singletable.cli.models import load_model
from singletable.cli.output import note, printable, progress, show, show_json, show_table
from singletable.compiler.findings import counted
from singletable.compiler.sharding.design import shards_text
from singletable.sharding import Move, Progress, ShardMap, Shards, TableCount
from singletable.sharding.map_store import FENCES

STEPS = {
    # Said beforehand, since a process that is killed can say nothing.
    "suspend": "suspending writes; if this is cut short, they stay so until --resume or --abort",
    "wait": "waiting out the clients' leases",
    "copy": "copying",
    "verify": "verifying",
    "switch": "switching the map",
    "resume": "resuming writes",
    "clean up": "cleaning up",
    "done": "done",
}
ITEMS_PER_LINE = 10_000


def _flag(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, show_default=False)


def command(
    model: ModelArgument = None,
    init: Annotated[
        bool, _flag("--init", "Write the first map, or add the model's new tables and values.")
    ] = False,
    plan: Annotated[
        bool, _flag("--plan", "Print the moves that would even out the tables.")
    ] = False,
    rebalance: Annotated[bool, _flag("--rebalance", "Make those moves.")] = False,
    drain: Annotated[
        list[str] | None, _flag("--drain", "With --plan or --rebalance: empty it.", "TABLE")
    ] = None,
    move: Annotated[list[str] | None, _flag("--move", "Move it. May be repeated.", "SHARD")] = None,
    to: Annotated[str | None, _flag("--to", "Where --move takes it.", "TABLE")] = None,
    resume: Annotated[bool, _flag("--resume", "Finish a move that was cut short.")] = False,
    abort: Annotated[bool, _flag("--abort", "Undo a move that has not switched the map.")] = False,
    dedicate: Annotated[
        str | None, _flag("--dedicate", "Give a lookup's value a shard of its own.", "VALUE")
    ] = None,
    remove_table: Annotated[
        str | None, _flag("--remove-table", "Take a drained table out of the map.", "TABLE")
    ] = None,
    no_count: Annotated[bool, _flag("--no-count", "Show the map without a scan.")] = False,
    leave_unknown: Annotated[
        bool, _flag("--leave-unknown", "Let a move leave behind items that are not the model's.")
    ] = False,
    segments: Annotated[int, typer.Option(min=1, max=FENCES, help="Parallel parts of a scan.")] = 4,
    writers: Annotated[
        int,
        typer.Option(min=1, max=FENCES, help="Parallel transactions of a move. Keep 1 on moto."),
    ] = 1,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the shard map with each table's items and skew, or change it."""
    named = [move, dedicate, remove_table]
    actions = sum([init, plan, rebalance, resume, abort, *(each is not None for each in named)])
    mistakes = {
        "give one action at a time": actions > 1,
        "--move and --to go together": (move is None) != (to is None),
        "--drain goes with --plan or --rebalance": drain and not (plan or rebalance),
    }
    for message in filter(mistakes.get, mistakes):
        raise typer.BadParameter(message)
    admin = Shards(
        load_model(model).open(env, table_name, writes=bool(actions) and not plan),
        progress=_Reporter(),
        segments=segments,
        writers=writers,
        leave_unknown=leave_unknown,
        model=model,
    )
    with _showing_notes():
        if plan:
            return _show_plan(admin.plan(drain or ()), as_json)
        if init:
            admin.init()
        elif rebalance:
            note(f"{counted(len(admin.rebalance(drain or ())), 'move')} made")
        elif move and to:
            admin.move(move, to=to)
        elif resume or abort:
            _end_move(admin.resume if resume else admin.abort)
        elif dedicate is not None:
            note(printable(f"{dedicate} has shard {', '.join(admin.dedicate(dedicate))}"))
        elif remove_table is not None:
            admin.remove_table(remove_table)
    return _show_map(admin.map(), None if actions or no_count else _census(admin), as_json)


@contextmanager
def _showing_notes() -> Iterator[None]:
    """Ctrl-C, or an error of the user's own code, has in a note what it leaves suspended."""
    try:
        yield
    except BaseException as error:
        for text in getattr(error, "__notes__", ()):
            note(printable(text))
        raise


class _Reporter:
    """A line for each step, and for each 10,000 items, so that a log shows them too."""

    def __init__(self) -> None:
        self._last: Progress | None = None

    def __call__(self, now: Progress) -> None:
        last, self._last = self._last, now
        if last is None or last.step == "done":
            note(printable(f"{str(now.move)[0].upper()}{str(now.move)[1:]}:"))
        same_step = last is not None and last.step == now.step and last.items <= now.items
        if last is not None and same_step:
            if now.items // ITEMS_PER_LINE > last.items // ITEMS_PER_LINE:
                note(f"    {counted(now.items, 'item')} so far")
            return
        if last is not None and last.items:
            note(f"    {counted(last.items, 'item')}")
        note(f"  {STEPS[now.step]}")


def _census(admin: Shards) -> list[TableCount]:
    with progress("Counting items") as advance:
        return admin.census(advance)


def _show_plan(moves: list[Move], as_json: bool) -> None:
    if as_json:
        show_json([{"shards": m.shards, "source": m.source, "target": m.target} for m in moves])
    elif moves:
        rows = [(shards_text(move.shards), move.source, move.target) for move in moves]
        show_table(["Shards", "From", "To"], rows)
    else:
        show("No move would make the tables more even.")


def _show_map(shard_map: ShardMap, census: list[TableCount] | None, as_json: bool) -> None:
    counts = {table.name: table for table in census or ()}
    tables: list[dict[str, Any]] = [
        {"name": name, "region": region, "shards": shard_map.shards_on(name)}
        | (_counts_of(counts[name]) if name in counts else {})
        for name, region in shard_map.tables.items()
    ]
    move = shard_map.move
    if as_json:
        show_json({"version": shard_map.version, "tables": tables, "move": move and move._asdict()})
        return
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "name": ("Table", str),
        "region": ("Region", str),
        "shards": ("Shards", shards_text),
        "items": ("Items", "{:,}".format),
        "bytes": ("Bytes", "{:,}".format),
        "skew": ("Skew", "{:.2f}".format),
        "references": ("References", "{:,}".format),
        "strays": ("Strays", "{:,}".format),
        "unknown": ("Unknown", "{:,}".format),
    }
    shown = [k for k in columns if any(t.get(k) or (k == "items" and k in t) for t in tables)]
    rows = [[columns[key][1](t[key]) if key in t else "" for key in shown] for t in tables]
    show_table([columns[key][0] for key in shown], rows, f"Shard map, version {shard_map.version}")
    if move:
        suspended = " Its writes are suspended." if move.suspends_writes else ""
        show(printable(f"Not finished: {move} ({move.phase}).{suspended}"))


def _counts_of(table: TableCount) -> dict[str, Any]:
    return {
        "items": table.items,
        "bytes": table.size,
        "skew": round(table.skew, 3),
        "references": table.references,
        "strays": table.strays,
        "unknown": table.unknown,
        "items_by_shard": table.shards,
    }


def _end_move(ending: Callable[[], object]) -> None:
    if ending() is None:
        note("no move is under way")

"""Results go to stdout; progress and errors go to stderr. No text is read as markup.

A reader that leaves, as `head` does, stops no work but the listing of a table's items.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

from singletable.compiler.design import Design
from singletable.compiler.findings import counted

# Stored text must not drive the terminal, or break a row in two.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
LOG_SECONDS = 30
UNLIMITED_WIDTH = 1_000_000


def show(text: str = "", end: str = "\n") -> None:
    """Print a result exactly as it is."""
    with while_read(sys.stdout):
        _write(sys.stdout, text + end)


def show_listing(text: str) -> None:
    """Print a part of a long result. Call it inside `while_read`, which then ends the listing."""
    _write(sys.stdout, text)


def note(text: str = "") -> None:
    """Tell the user something that is not a result."""
    with while_read(sys.stderr):
        _write(sys.stderr, text + "\n")


def show_json(value: Any) -> None:
    show(json.dumps(value, indent=2))


def show_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    show(table_text(headers, rows, title))


def table_text(
    headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> str:
    """Cells fold to fit a terminal, and are never cut. In a pipe each row is one line."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        table.add_column(Text(printable(header)), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH)
    with console.capture() as captured:
        if title:
            console.print(Text(printable(title), style="bold"))
        console.print(table)
    return "\n".join(line.rstrip(" ") for line in captured.get().rstrip("\n").split("\n"))


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives `advance(count)`, which any thread may call. Only a terminal shows the display."""
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as display:
        task = display.add_task(description, total=total)
        yield lambda count: display.advance(task, count)


@contextmanager
def item_progress(description: str) -> Iterator[Callable[[int], None]]:
    """A log gets a line now and then. What the user's own code prints stays out of the results."""
    count, due = 0, time.monotonic() + LOG_SECONDS

    def log(items: int) -> None:
        nonlocal count, due
        count += items
        if time.monotonic() >= due:
            note(f"{description}: {count:,}")
            due = time.monotonic() + LOG_SECONDS

    with progress(description) as advance, redirect_stdout(sys.stderr):
        yield advance if sys.stderr.isatty() else log
    if count:
        note(f"{description}: {count:,}")


def printable(text: str) -> str:
    """The text with each control character spelt out, as `\\n` or `\\x1b`."""
    return CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


@contextmanager
def while_read(stream: TextIO) -> Iterator[None]:
    """Leaves the block, and only that, if the stream's reader has gone."""
    try:
        yield
    except BrokenPipeError:
        # Later text goes nowhere, and so does what Python flushes as it exits.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def _write(stream: TextIO, text: str) -> None:
    # A Windows pipe cannot encode every character. Flushing meets a closed pipe at once.
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def derived_count(design: Design, count: int) -> str:
    """Such as `3 guards`. Member items are counted with those."""
    if design.has_members:
        return counted(count, "guard or member item", "guards and member items")
    return counted(count, "guard")

"""The `singletable` command: its commands, and how each failure ends."""

import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from keyword import iskeyword
from typing import Annotated

import typer

from singletable.cli.failure import located
from singletable.cli.output import note, show
from singletable.errors import DesignError, RequestFailed, SingleTableError
from singletable.schema.arguments import shown

# What to do about the failures that come from the AWS set-up rather than from the design.
ADVICE = {
    "NoRegionError": "Set AWS_DEFAULT_REGION, or choose a profile with AWS_PROFILE.",
    "NoCredentialsError": "Choose a profile with AWS_PROFILE, or set AWS_ACCESS_KEY_ID.",
    "ResourceNotFoundException": "Check --env, --table-name, the region and AWS_ENDPOINT_URL.",
    "EndpointConnectionError": "If the table is local, start `singletable serve`.",
}
NO_INDEX = "Deploy the model's table; if it is local, run `singletable sync`."

# Each is the function `command` of the module of its name, but for these, which are in `items`.
ON_ITEMS = ("get", "put", "delete", "scan")
COMMANDS = (
    *(
        "init",
        "design",
        "check",
        "describe",
        "build",
        "serve",
        "sync",
        "listen",
        "query",
        *ON_ITEMS,
    ),
    *("diff", "status", "audit", "migrate", "import", "export", "load", "dump", "report", "shards"),
)


def _application(first_word: str) -> typer.Typer:
    """Only the command that is called is imported, so each starts without the others' libraries."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        # Help and usage errors quote users' text, which is not markup.
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_singletable)
    for name in [first_word] if first_word in COMMANDS else COMMANDS:
        module, function = ("items", name) if name in ON_ITEMS else (name, "command")
        module = f"singletable.cli.{module}{'_' if iskeyword(module) else ''}"
        app.command(name)(getattr(import_module(module), function))
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        show(f"singletable {version('singletable')}")
        raise typer.Exit


def _singletable(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compile a DynamoDB single-table design, and work with the table that it describes."""


def main(arguments: Sequence[str] | None = None) -> int:
    """The exit status: 0 if all is well, 1 for findings or a failure, 2 for a wrong call."""
    words = sys.argv[1:] if arguments is None else arguments
    try:
        # Typer itself ends a wrong call, a broken pipe and Ctrl-C.
        with _unwinding_on_signals():
            _application("".join(words[:1]))(arguments, prog_name="singletable")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        if os.environ.get("SINGLETABLE_TRACEBACK"):
            raise
        note(_explained(error))
        return 1
    return 0


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Being terminated, or losing the terminal, cleans up as Ctrl-C does."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    with ExitStack() as stack:
        for number in (each for each in signal.Signals if each.name in names):
            if signal.getsignal(number) is signal.SIG_DFL:  # not so under nohup
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _explained(error: Exception) -> str:
    if isinstance(error, DesignError):
        return str(error)
    if isinstance(error, RequestFailed) and error.code in ADVICE:
        return f"error: {str(error).rstrip('.')}. {ADVICE[error.code]}"
    # DynamoDB gives this no code of its own.
    if isinstance(error, RequestFailed) and "does not have the specified index" in str(error):
        return f"error: {error}. {NO_INDEX}"
    if isinstance(error, OSError) and error.filename:
        return f"error: {shown(error.filename)}: {error.strerror}"
    if isinstance(error, SingleTableError | OSError):
        return f"error: {error}"
    # Most often from the model's own code, such as a validator.
    return f"error: {located(error)}\n  Set SINGLETABLE_TRACEBACK=1 to see the whole traceback."

"""The options of every command that reads a data file."""

from collections.abc import Callable
from datetime import UTC
from inspect import Signature, signature
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from typer import BadParameter, Option

from singletable.formats.cells import Spelling
from singletable.formats.rows import Reading


def _reading(
    *,
    entity: Annotated[
        str | None,
        Option(metavar="NAME", help="The entity of CSV or plain JSON rows, if they do not tell."),
    ] = None,
    from_table: Annotated[
        str | None, Option(metavar="NAME", help="Which of a Workbench file's tables to read.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this column out. Repeatable.")
    ] = None,
    ignore_others: Annotated[
        bool, Option("--ignore-others", help="Leave out every column that is not a field.")
    ] = False,
    decimal_mark: Annotated[
        Literal[".", ","] | None,
        Option(metavar=".|,", help="The decimal mark of numbers such as 1,234."),
    ] = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None,
        Option(metavar="dmy|mdy", help="The order in dates such as 03/04/2026."),
    ] = None,
    timezone: Annotated[
        str | None,
        Option(metavar="ZONE", help="The zone of times without one: UTC, Europe/Paris..."),
    ] = None,
    as_is: Annotated[
        bool,
        Option("--as-is", help="Take DynamoDB JSON that the model refuses, and add no guards."),
    ] = False,
) -> Reading:
    try:
        zone = None if timezone is None else UTC if timezone == "UTC" else ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        problem = f"{timezone!r} is not a zone such as UTC or Europe/Paris."
        raise BadParameter(problem, param_hint="--timezone") from None
    spelling = Spelling(decimal_mark, date_order, zone)
    return Reading(entity, from_table, ignore or (), spelling, as_is, ignore_others=ignore_others)


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, which gets them as its first argument, a Reading."""
    options = signature(_reading).parameters

    def run(**given: Any) -> None:
        command(_reading(**{name: given.pop(name) for name in options}), **given)

    parameters = [*signature(command).parameters.values(), *options.values()][1:]
    vars(run)["__signature__"], run.__doc__ = Signature(parameters), command.__doc__
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run

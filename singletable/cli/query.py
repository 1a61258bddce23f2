"""`singletable query`."""

from typing import Annotated, Any

import typer

from singletable import InvalidRequest, RangeQuery
from singletable.cli.arguments import (
    ConsistentOption,
    CursorOption,
    EnvOption,
    JsonOption,
    ModelArgument,
    PageOption,
    TableNameOption,
    wrong_call,
)
from singletable.cli.models import load_model
from singletable.cli.output import show
from singletable.cli.results import Results, show_results
from singletable.cli.values import parse_value, placed, texts_in
from singletable.compiler.design import Plan
from singletable.compiler.findings import listed


def _bound(name: str, words: str) -> Any:
    return typer.Option(name, metavar="VALUE", help=f"The range field {words} VALUE.")


def command(
    model: ModelArgument = None,
    pattern: Annotated[
        str | None, typer.Argument(metavar="PATTERN", help="The pattern's name.")
    ] = None,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="FIELD=VALUE", help="One for each of its `by` fields, and any optional ones."
        ),
    ] = None,
    gt: Annotated[str | None, _bound("--gt", "is above")] = None,
    gte: Annotated[str | None, _bound("--gte", "is at least")] = None,
    lt: Annotated[str | None, _bound("--lt", "is below")] = None,
    lte: Annotated[str | None, _bound("--lte", "is at most")] = None,
    starts_with: Annotated[str | None, _bound("--starts-with", "starts with")] = None,
    between: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="LOW HIGH", help="The range field is from LOW to HIGH, inclusive."),
    ] = None,
    limit: PageOption = None,
    cursor: CursorOption = None,
    reverse: Annotated[bool, typer.Option("--reverse", help="In descending order.")] = False,
    consistent: ConsistentOption = False,
    count: Annotated[bool, typer.Option("--count", help="Print only how many there are.")] = False,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run one access pattern against the table."""
    if count and cursor is not None:
        raise typer.BadParameter("--count counts from the start, so it takes no --cursor.")
    usage = "name a pattern, as in `query [MODEL] PATTERN FIELD=VALUE`."
    model, pattern, arguments = placed(model, pattern, arguments, usage)
    database = load_model(model).open(env, table_name)
    with wrong_call():
        plan = database.context.plan(pattern)
        selected = database.query(pattern, **_by_values(plan, arguments))
        bounds = {"gt": gt, "gte": gte, "lt": lt, "lte": lte, "starts_with": starts_with}
        for operator, text in bounds.items():
            if text is not None:
                selected = _bounded(selected, plan, operator, text)
        selected = _bounded(selected, plan, "between", *between) if between else selected
        selected = selected.reverse() if reverse else selected
        selected = selected.consistent() if consistent else selected
        if count:
            show(str((selected.limit(limit) if limit else selected).count()))
        else:
            show_results(Results(selected, plan.entities, limit, cursor), as_json)


def _by_values(plan: Plan, arguments: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    known = {*plan.arguments, *plan.optional}
    for field, text in texts_in(arguments).items():
        if field == plan.range and field not in plan.by:
            raise InvalidRequest(f"{field} is the range field; bound it with --gte, --lt and so on")
        values[field] = _value(plan, field, text) if field in known else text
    if not {*plan.arguments} <= values.keys() <= known:
        wanted = listed(f"{field}=VALUE" for field in plan.arguments)
        wanted += f", with any of {listed(plan.optional)}" if plan.optional else ""
        raise InvalidRequest(f'"{plan.name}" takes {wanted}, and got {listed(values)}')
    return values


def _bounded(
    selected: RangeQuery[Any, Any, Any], plan: Plan, operator: str, *texts: str
) -> RangeQuery[Any, Any, Any]:
    option = operator.replace("_", "-")
    if plan.head:
        raise InvalidRequest(f'"{plan.name}" starts with its head, so it takes no --{option}')
    if plan.range is None:
        raise InvalidRequest(f'--{option} needs a range field, and "{plan.name}" has none')
    values = [_value(plan, plan.range, text, bound=operator) for text in texts]
    narrowed: RangeQuery[Any, Any, Any] = getattr(selected, operator)(*values)
    return narrowed


def _value(plan: Plan, field: str, text: str, bound: str | None = None) -> Any:
    """In a collection, a value that any member can have is a fair question."""
    refusals = []
    for entity in plan.entities:
        shape = plan.field(entity, field).shape.present
        # A bound need not be one of an enum's values, and a prefix is no whole value.
        shape = shape.plain if bound else shape
        if bound == "starts_with" and shape.is_stored_as("S"):
            return text
        try:
            return parse_value(text, entity, field, shape)
        except InvalidRequest as refusal:
            refusals.append(refusal)
    raise refusals[0]

"""`singletable get`, `put`, `delete` and `scan`."""

from typing import Annotated, Any

import typer
from pydantic import BaseModel, ValidationError

from singletable import InvalidRequest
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
from singletable.cli.connecting import announce
from singletable.cli.models import load_model
from singletable.cli.output import item_progress
from singletable.cli.results import Results, show_results
from singletable.cli.values import parse_value, placed, texts_in
from singletable.compiler.findings import nearest
from singletable.compiler.names import argument_name
from singletable.transport.retries import as_job

EntityArgument = Annotated[
    str | None, typer.Argument(metavar="ENTITY", help="Its class or stored name.")
]
KeyArguments = Annotated[
    list[str] | None, typer.Argument(metavar="FIELD=VALUE", help="One for each field of its key.")
]


class _Call:
    def __init__(
        self,
        words: tuple[str | None, str | None, list[str] | None],
        env: str | None,
        table_name: str | None,
    ) -> None:
        model, name, self._arguments = placed(*words, "name an entity, after any MODEL.")
        self.database = load_model(model).open(env, table_name)
        entities = self.database.context.design.entities
        named = {**entities, **{each.label: each for each in entities.values()}}
        if name not in named:
            labels = (each.label for each in entities.values())
            raise typer.BadParameter(f'there is no entity "{name}". {nearest(name, labels)}')
        self.entity = named[name]
        self.repository = self.database[self.entity.model]

    def values(self, *, of_key: bool) -> dict[str, Any]:
        fields, values = self.entity.codec.fields, {}
        names = {argument_name(n): n for n in (self.entity.primary.fields if of_key else fields)}
        for argument, text in texts_in(self._arguments).items():
            if (name := names.get(argument_name(argument))) is None:
                whose = f"the key of {self.entity.label}" if of_key else self.entity.label
                raise InvalidRequest(
                    f'{whose} has no field "{argument}". {nearest(argument, names)}'
                )
            values[argument_name(name)] = parse_value(text, self.entity, name, fields[name].shape)
        return values

    def show(self, model: BaseModel | None, as_json: bool) -> None:
        show_results(Results([model] if model else [], [self.entity]), as_json)


def get(
    model: ModelArgument = None,
    entity: EntityArgument = None,
    arguments: KeyArguments = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print one item, read consistently. Fails if there is none."""
    call = _Call((model, entity, arguments), env, table_name)
    with wrong_call():
        found = call.repository.get(**call.values(of_key=True), consistent=True)
    call.show(found, as_json)
    if found is None:
        raise typer.Exit(1)


def put(
    model: ModelArgument = None,
    entity: EntityArgument = None,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="FIELD=VALUE", help="Others take their defaults.")
    ] = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Store one item, in place of the whole of any that has its key, and print it."""
    call = _Call((model, entity, arguments), env, table_name)
    with wrong_call():
        try:
            item = call.entity.codec.validate(call.values(of_key=False))
        except ValidationError as error:
            raise InvalidRequest(
                str(call.database.context.items(call.entity).invalid(error))
            ) from None
        announce(call.database.context)
        call.show(call.repository.put(item), as_json)


def delete(
    model: ModelArgument = None,
    entity: EntityArgument = None,
    arguments: KeyArguments = None,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete one item with its guards and any cascade, and print what it was."""
    call = _Call((model, entity, arguments), env, table_name)
    with wrong_call():
        key = call.values(of_key=True)
        call.repository.ref(**key)
        announce(call.database.context)
        with item_progress("Dealing with its children") as call.database.context.progress, as_job():
            deleted = call.repository.delete(**key)
        call.show(deleted, as_json)


def scan(
    model: ModelArgument = None,
    entity: EntityArgument = None,
    limit: PageOption = None,
    cursor: CursorOption = None,
    consistent: ConsistentOption = False,
    env: EnvOption = None,
    table_name: TableNameOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print every item of one entity. It reads the whole table."""
    if "=" in (entity or ""):
        raise typer.BadParameter("scan takes no values; use query, or get.")
    call = _Call((model, entity, None), env, table_name)
    with wrong_call():
        items = call.repository.scan(consistent=consistent)
        show_results(Results(items, [call.entity], limit, cursor), as_json)

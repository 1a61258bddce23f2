"""Field values as a person types them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import typer

from singletable import InvalidRequest
from singletable.codec.privacy import BadValue, discreet_fault
from singletable.codec.shape import Shape
from singletable.codec.wire import Unstorable, path_text
from singletable.compiler.design import EntityDesign
from singletable.formats.cells import Spelling
from singletable.formats.plain_rows import from_cell

SPELLING = Spelling(decimal_mark=".")


def parse_value(text: str, entity: EntityDesign, name: str, shape: Shape) -> Any:
    """Input for a field's validation, read as `load` reads a cell. Raises InvalidRequest.

    `shape` is the field's own, or for a bound of a range a wider one.
    """
    field, kind = entity.codec.fields[name], shape.content.kind
    if text == "null" and shape.is_nullable and kind != "str":
        return None
    try:
        value = from_cell(shape, text, SPELLING)
        is_instant = isinstance(value, datetime) and value.tzinfo is not None
        is_naive = not field.compute and entity.codec.rules(field.path).zone_constraint == "naive"
        if kind in ("datetime", "epoch_seconds") and not (is_instant or is_naive):
            raise BadValue(text, "has no zone; write it like 2026-03-01T09:30Z")
    except Unstorable as fault:
        fault.path = (*field.path, *fault.path)
        told = discreet_fault(entity.codec.record, fault)
        raise InvalidRequest(f"{path_text(told.path)}: {told.reason}") from None
    return value


def texts_in(arguments: Iterable[str]) -> dict[str, str]:
    """By field, the text of each FIELD=VALUE. Raises InvalidRequest."""
    texts: dict[str, str] = {}
    for argument in arguments:
        field, equals, text = argument.partition("=")
        if not equals:
            raise InvalidRequest(f"{argument!r} is not of the form FIELD=VALUE")
        if field in texts:
            raise InvalidRequest(f"{field} is given twice")
        texts[field] = text
    return texts


def placed(
    first: str | None, second: str | None, rest: list[str] | None, usage: str
) -> tuple[str | None, str, list[str]]:
    """The model, a name and its values. Without a model, each word comes one place early."""
    if second is not None and "=" not in second:
        return first, second, rest or []
    if first is None or not first.isidentifier():
        raise typer.BadParameter(usage)
    return None, first, [second, *(rest or ())] if second else []

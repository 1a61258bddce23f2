"""Items as a person reads them, or as JSON."""

import dataclasses
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr
from pydantic_core import to_jsonable_python

from singletable import Query
from singletable.cli.output import note, show_listing, table_text, while_read
from singletable.codec.shape import Shape
from singletable.codec.wire_json import base64_text
from singletable.compiler.design import EntityDesign
from singletable.compiler.findings import counted
from singletable.typed.repositories import Scan

MASK = "**********"
ROWS_AT_ONCE = 1000


def record_of(model: BaseModel, entities: Sequence[EntityDesign]) -> dict[str, Any]:
    """The JSON data of an item of one of the entities, or of a `returns=` model of them."""
    record: dict[str, Any] = displayed(model, [entity.codec.record for entity in entities])
    return record


def displayed(value: Any, shapes: Sequence[Shape]) -> Any:
    """JSON data by field name: secrets and encrypted values masked, `exclude=True` ones left out.

    The value has one of the `shapes`. A model's own serializers are not run: they are for its
    API, and may reveal a secret.
    """
    if value is None:
        return None
    shapes = [*_alternatives(shapes)]
    # A `returns=` model may have other types than the entity, whose shapes still say what to hide.
    shapes = [shape for shape in shapes if shape.accepts(value)] or shapes
    if isinstance(value, SecretStr | SecretBytes | Secret) or any(s.is_secret for s in shapes):
        return MASK
    if isinstance(value, BaseModel | Mapping) or dataclasses.is_dataclass(value):
        return _members(value, shapes)
    inside = [part for shape in shapes for part in shape.parts]
    if isinstance(value, set | frozenset):
        return sorted((displayed(member, inside) for member in value), key=_set_order)
    if isinstance(value, list | tuple):
        return [displayed(member, inside) for member in value]
    if isinstance(value, bytes | bytearray):
        return base64_text(bytes(value))
    return to_jsonable_python(value, fallback=str)


def _members(value: Any, shapes: Sequence[Shape]) -> dict[str, Any]:
    """Of a model, a dataclass or a mapping."""
    declared = type(value).model_fields if isinstance(value, BaseModel) else {}
    if dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        members = dict(value if isinstance(value, Mapping) else iter(value))
    # A RootModel has the shape of its root.
    others = shapes if isinstance(value, RootModel) else [s.member for s in shapes if s.member]
    shown = {}
    for name, member in members.items():
        fields = [shape.fields[name] for shape in shapes if name in shape.fields]
        if (name in declared and declared[name].exclude) or any(f.info.exclude for f in fields):
            continue
        shown[str(displayed(name, ()))] = displayed(member, [*others, *(f.shape for f in fields)])
    return shown


def _alternatives(shapes: Iterable[Shape]) -> Iterator[Shape]:
    """The shapes, with each union, and each wrapper but a secret, replaced by what it holds."""
    for shape in (each.present for each in shapes):
        if shape.kind in ("union", "wrapper") and not shape.is_secret:
            yield from _alternatives(shape.parts)
        else:
            yield shape


def _set_order(member: Any) -> tuple[float, str]:
    return (member, "") if isinstance(member, int | float) else (0, str(member))


class Results:
    """The items, a batch at a time. Once they are read, `cursor` leads to any that remain."""

    def __init__(
        self,
        selected: Query[Any, Any] | Scan[Any] | list[Any],
        entities: Sequence[EntityDesign],
        limit: int | None = None,
        cursor: str | None = None,
    ) -> None:
        self.entities = entities
        self._query = selected
        self._limit = limit
        self.cursor = cursor

    def __iter__(self) -> Iterator[list[BaseModel]]:
        if isinstance(self._query, list) or (self._limit is None and self.cursor is None):
            items = iter(self._query)
            yield from iter(lambda: list(islice(items, ROWS_AT_ONCE)), [])
            return
        wanted = self._limit
        while wanted != 0:
            page = self._query.page(min(wanted or ROWS_AT_ONCE, ROWS_AT_ONCE), self.cursor)
            self.cursor = page.cursor
            yield page.items
            if page.cursor is None:
                return
            wanted = wanted and wanted - len(page.items)


def show_results(results: Results, as_json: bool) -> None:
    with while_read(sys.stdout):
        (_show_as_json if as_json else _show_as_tables)(results)


def _show_as_json(results: Results) -> None:
    # Nothing is printed before the first reply, so that a failure leaves stdout empty.
    opening, started = '{"items": [', False
    for batch in results:
        for item in batch:
            record = {"_entity": type(item).__name__, **record_of(item, results.entities)}
            show_listing(f"{',' if started else opening}\n  {json.dumps(record)}")
            started = True
    closing = f'], "cursor": {json.dumps(results.cursor)}}}'
    show_listing(f"\n{closing}\n" if started else f"{opening}{closing}\n")


def _show_as_tables(results: Results) -> None:
    total = 0
    for batch in results:
        for entity, items in groupby(batch, type):
            records = [record_of(item, results.entities) for item in items]
            fields = list(dict.fromkeys(field for record in records for field in record))
            rows = ([_cell(record.get(field)) for field in fields] for record in records)
            show_listing(f"{table_text(fields, rows, title=entity.__name__)}\n\n")
        total += len(batch)
    more = f"; for more, add --cursor {results.cursor}" if results.cursor else ""
    note(counted(total, "item") + more)


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)

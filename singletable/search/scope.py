"""Keeps a search to the items that hold given values, such as one tenant's.

The cluster's filter saves reads, but its documents lag. So each item that is read is checked too.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from singletable.codec.model import are_equal
from singletable.codec.wire import Item
from singletable.compiler.findings import listed
from singletable.compiler.names import argument_name
from singletable.errors import InvalidRequest
from singletable.runtime import EntityItems
from singletable.search.cluster import Json
from singletable.search.documents import (
    KEYWORD,
    LONG,
    TEXT,
    Documents,
    Field,
    indexed_value,
    values_at,
)

LONG_RANGE = range(-(2**63), 2**63)


class Scope:
    """A search's keyword arguments. Raises InvalidRequest for one that could not be kept to."""

    def __init__(self, items: EntityItems, documents: Documents, given: Mapping[str, Any]) -> None:
        self._items = items
        self._documents = documents
        self._wanted: dict[str, Any] = {}
        self.indexed: Json = {}  # by field, as a document holds the value
        names = {argument_name(name): name for name in documents.fields}
        for argument, value in sorted(given.items()):
            name = argument if argument in documents.fields else names.get(argument)
            if name is None:
                raise InvalidRequest(
                    f'"{argument}" is not among the index\'s fields, which are {listed(names)}. '
                    "To scope a search by another, add it to them, and backfill"
                )
            self._wanted[name] = self._validated(name, value)
            self.indexed[name] = indexed_value(documents.fields[name], self._wanted[name])

    @property
    def clauses(self) -> list[Json]:
        """The cluster's filter. A value that no filter would find is left to `holds`."""
        fields = self._documents.fields
        return [
            {"term": {f"{name}.keyword" if fields[name].mapping is TEXT else name: value}}
            for name, value in self.indexed.items()
            if _is_findable(fields[name], value)
        ]

    def holds(self, item: Item) -> bool:
        """Whether the item has every value now. A field that is invalid has none."""
        held = self._documents.values(item, self._wanted) if self._wanted else {}
        return all(
            any(are_equal(wanted, each) for each in held[name])
            for name, wanted in self._wanted.items()
        )

    def _validated(self, name: str, given: Any) -> Any:
        field, codec, label = self._documents.fields[name], self._items.codec, self._items.label
        try:
            values = [*values_at(codec.rules(field.member).validate(given), ())]
        except ValidationError as error:
            raise InvalidRequest(f"{label}.{codec.explain(error, *field.member)}") from None
        if len(values) != 1 or indexed_value(field, values[0]) is None:
            raise InvalidRequest(
                f"{label}.{name} takes one value to scope a search, of its own type and not None"
            )
        return values[0]


def _is_findable(field: Field, value: Any) -> bool:
    if field.mapping in (TEXT, KEYWORD):
        # A cluster counts UTF-16 code units.
        units = len(str(value).encode("utf-16-le", "surrogatepass")) // 2
        return bool(units <= KEYWORD["ignore_above"])
    return field.mapping is not LONG or value in LONG_RANGE

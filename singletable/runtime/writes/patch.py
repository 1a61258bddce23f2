"""An update that sets what a request gave, at any depth, and leaves the rest as it is stored."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import BaseModel, RootModel

from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.wire import Wire
from singletable.errors import InvalidRequest
from singletable.runtime.expressions.terms import Change, Condition, Value
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.edits import Revision
from singletable.runtime.writes.update import Update


class Patch(Update):
    """Sets the fields of a dict, or those that were set on a model."""

    operation = "patch"
    needs_a_change = False

    def __init__(
        self,
        items: EntityItems,
        values: Mapping[str, Any] | BaseModel,
        key: Mapping[str, Any],
        only_if: Condition[Any] | None = None,
        if_version: int | None = None,
        *,
        gives_model: bool = True,
    ) -> None:
        merger = _Merger(in_request=isinstance(values, BaseModel))
        given = merger.members(values)
        if given is None or not all(isinstance(name, str) and name for name in given):
            raise InvalidRequest("patch takes a dict of values by their fields' names, or a model")
        # A request's body may repeat the key.
        repeated = {name: given[name] for name in given.keys() & key.keys()}
        is_same = repeated and items.key_of({**key, **repeated})[0] == items.key_of(key)[0]
        changes = [
            merger.change(items, name, value)
            for name, value in given.items()
            if not (is_same and name in repeated)
        ]
        super().__init__(items, changes, key, only_if, if_version, gives_model=gives_model)


class _Merger:
    """Lays what was given over what is stored.

    Inside a request's model, a model gives the fields that were set on it. Inside a dict, it is a
    whole value, as one that the caller built. A list is always whole, and a dict has just the keys
    that were given.
    """

    def __init__(self, *, in_request: bool) -> None:
        self._in_request = in_request

    def members(self, given: Any) -> Mapping[Any, Any] | None:
        """None for a whole value."""
        if not (self._in_request and isinstance(given, BaseModel)):
            return given if isinstance(given, Mapping) else None
        if isinstance(given, RootModel):
            return self.members(given.root)
        return {name: value for name, value in given if name in given.model_fields_set}

    def change(self, items: EntityItems, name: str, given: Any) -> Change[Any]:
        field = items.codec.fields.get(name)
        if field and field.shape.holds_records and self.members(given) is not None:
            # A copy, since the caller may change its own before a transaction is sent.
            given = Revision(partial(self._merged, field.shape, deepcopy(given)))
        return Change("set", (name,), Value(given))

    def _merged(self, shape: Shape, given: Any, stored: Wire | None) -> Any:
        """Input for the value's validator."""
        members = self.members(given)
        inner, stored = _unwrapped(shape, stored)
        if members is None or not inner.holds_records:
            return shape.as_input(given)
        if inner.kind == "dict" and inner.member:
            held = stored["M"] if stored else {}
            names = {key: (inner.child(key) or ("",))[0] for key in members}
            return {
                key: self._merged(inner.member, each, held.get(names[key]))
                for key, each in members.items()
            }
        members = _by_field(inner, members)
        if stored is None or not _may_stay(shape, inner, given, members):
            is_whole = isinstance(given, BaseModel) and shape.accepts(given)
            return given if is_whole else self._laid_over(inner, members, {"M": {}})
        return self._laid_over(inner, members, stored)

    def _laid_over(self, record: Shape, members: Mapping[str, Any], stored: Wire) -> Any:
        values = record.decode(stored) if record.kind == "record" else {}
        for name, given in members.items():
            field = record.fields.get(name)
            if field is None:
                values[name] = given
                continue
            held = stored["M"].get(field.attribute)
            if held is None and field.default:
                held = field.encode(field.default())
            values[name] = self._merged(field.shape, given, held)
        return values


def _unwrapped(shape: Shape, stored: Wire | None) -> tuple[Shape, Wire | None]:
    """The shape and the stored map inside any form, wrapper or union. None for no such map."""
    try:
        while stored and "NULL" not in stored and shape.kind in ("wrapper", "union"):
            if shape.kind == "union":
                shape = shape.member_for(stored)
            else:
                shape, stored = shape.parts[0], shape.unform(stored)
    except MISMATCH:
        stored = None
    return shape.content, stored if stored and "M" in stored else None


def _by_field(record: Shape, members: Mapping[str, Any]) -> dict[str, Any]:
    """A dict may name a field by its alias."""
    aliases = {
        field.info.validation_alias: name
        for name, field in record.fields.items()
        if isinstance(field.info.validation_alias, str)
    }
    return {n if n in record.fields else aliases.get(n, n): v for n, v in members.items()}


def _may_stay(shape: Shape, held: Shape, given: Any, members: Mapping[str, Any]) -> bool:
    """Whether what was given is a part of the stored value, and not another of its union."""
    if shape.content.kind != "union":
        return True
    if isinstance(given, BaseModel) and shape.accepts(given):
        return type(given) is held.annotation
    return all(
        name in held.fields
        and (len(held.fields[name].shape.options) != 1 or held.fields[name].shape.accepts(value))
        for name, value in members.items()
    )

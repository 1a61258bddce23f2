"""An update that sets what a request gave, at any depth, and leaves the rest as it is stored."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import AliasChoices, BaseModel, RootModel

from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.wire import Unstorable, Wire
from singletable.compiler.findings import nearest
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
        if field and field.shape.holds_records and self._has_parts(field.shape, given):
            # A copy, since the caller may change its own before a transaction is sent.
            given = Revision(partial(self._merged, field.shape, deepcopy(given)))
        return Change("set", (name,), Value(given))

    def _has_parts(self, shape: Shape, given: Any) -> bool:
        """A request's list may hold models of the request's own classes."""
        member = shape.content.member
        if self._in_request and member and isinstance(given, list):
            return not all(map(member.accepts, given))
        return self.members(given) is not None

    def _merged(self, shape: Shape, given: Any, stored: Wire | None, is_held: bool = True) -> Any:
        """Input for the value's validator. Unless `is_held` as a model holds it, it is input."""
        members = self.members(given)
        inner, stored = _unwrapped(shape, stored)
        if self._in_request and inner.kind == "list" and inner.member and isinstance(given, list):
            return [self._merged(inner.member, each, None, is_held) for each in given]
        if members is None or not inner.holds_records:
            return shape.as_input(given) if is_held else given
        if inner.kind == "dict" and inner.member:
            held = stored["M"] if stored else {}
            names = {key: (inner.child(key) or ("",))[0] for key in members}
            return {
                key: self._merged(inner.member, each, held.get(names[key]), is_held)
                for key, each in members.items()
            }
        return self._merged_record(shape, inner, given, _by_field(inner, members), stored)

    def _merged_record(
        self, shape: Shape, inner: Shape, given: Any, members: dict[str, Any], stored: Wire | None
    ) -> Any:
        """`inner` is the record inside `shape`: in a union, the member that is stored."""
        is_model = isinstance(given, BaseModel)
        if stored is not None and _stays(shape, inner, given, members):
            return self._laid_over(inner, members, stored, is_model)
        if (is_model and shape.accepts(given)) or shape.content.kind == "union":
            return given if not is_model or shape.accepts(given) else dict(members)
        return self._laid_over(inner, members, {"M": {}}, is_model)

    def _laid_over(
        self, record: Shape, members: Mapping[str, Any], stored: Wire, is_held: bool
    ) -> Any:
        values = record.decode(stored) if record.kind == "record" else {}
        for name, given in members.items():
            field = record.fields.get(name)
            if field is None:
                if record.kind == "record" and not record.has_extras:
                    raise Unstorable(f'it has no field "{name}". {nearest(name, record.fields)}')
                values[name] = given
                continue
            held = stored["M"].get(field.attribute)
            if held and record.is_frozen(name) and given != field.shape.validated(held):
                raise Unstorable(f"its {name} is frozen, and cannot be changed")
            if held is None and field.default:
                held = field.encode(field.default())
            values[name] = self._merged(field.shape, given, held, is_held)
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
    """A dict may name a field by any of its aliases."""
    aliases: dict[str, str] = {}
    for name, field in record.fields.items():
        declared = field.info.validation_alias
        choices = declared.choices if isinstance(declared, AliasChoices) else [declared]
        aliases |= {alias: name for alias in choices if isinstance(alias, str)}
    return {n if n in record.fields else aliases.get(n, n): v for n, v in members.items()}


def _stays(shape: Shape, held: Shape, given: Any, members: Mapping[str, Any]) -> bool:
    """Whether what was given is a part of the stored value, and not another member of its union.

    Raises Unstorable if it could be either.
    """
    if shape.content.kind != "union":
        return True
    if not _fits(held, members):
        return not any(_fits(other.content, members) for other in shape.content.parts)
    if isinstance(given, BaseModel) and shape.accepts(given) and not held.accepts(given):
        raise Unstorable(
            f"the request has a {type(given).__name__}, and all that it sets fits the stored "
            f"{held.annotation.__name__} too; give the field that tells them apart"
        )
    return True


def _fits(record: Shape, members: Mapping[str, Any]) -> bool:
    """Whether it has all of these fields, and none contradicts a discriminator."""
    fields = record.fields
    return all(
        name in fields
        and (len(fields[name].shape.options) != 1 or fields[name].shape.accepts(value))
        for name, value in _by_field(record, members).items()
    )

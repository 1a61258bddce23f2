"""Which values stay out of messages and pages."""

import dataclasses
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, to_jsonable_python

from singletable import limits
from singletable.codec.records import Record, Root
from singletable.codec.rules import raised_at
from singletable.codec.shape import Shape
from singletable.codec.slot import Slot
from singletable.codec.template import Template
from singletable.codec.unions import UnionShape
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import Path, Unstorable, path_text

MOST_REASONS = 5
MOST_DETAILS = 10_000
SHORTEST_VALUE = 3  # anything shorter that stands unquoted in a message is one of its own words
# All that pydantic's own messages take from a schema. Whatever else they hold is from the input.
_SCHEMA_FACTS = {
    *("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "expected"),
    *("max_digits", "decimal_places", "whole_digits", "class", "class_name", "discriminator"),
    *("field_type", "actual_length"),
}


class BadValue(Unstorable):
    """A fault that quotes the value. `discreet` says the same without it."""

    def __init__(self, text: str, fault: str, discreet: str | None = None) -> None:
        super().__init__(f"{text!r:.60} {fault}")
        self.discreet = f"the value {discreet or fault}"


def private_fields(record: Record, templates: Iterable[Template]) -> set[str]:
    """Those that hold, at any depth, a secret or what pydantic keeps out of dumps or reprs.

    One that a key's template spells out is not among them, since keys are shown.
    """
    spelled = {
        name
        for template in templates
        for name in (*template.lossless_fields, *(s.field for s in template.slots if _spells(s)))
    }
    holders = {name for name, field in record.fields.items() if _holds_private(field.shape)}
    return (_withheld(record) - spelled) | holders


def _spells(slot: Slot) -> bool:
    return slot.uses_field and not slot.hashed


def discreet_fault(record: Record, fault: Unstorable) -> Unstorable:
    """The fault at a path of the record, without what is private."""
    path, private = public_part(record, fault.path)
    if not private:
        return fault
    told = Unstorable(fault.discreet if isinstance(fault, BadValue) else fault.reason, *path)
    told.code = fault.code
    return told


def discreet_reason(shape: Shape, detail: ErrorDetails, *under: str | int) -> tuple[Path, str]:
    """The place and the message of one of pydantic's errors, without what is private."""
    path, private = public_part(shape, (*under, *detail["loc"]))
    context = detail.get("ctx", {})
    if detail["type"] == "union_tag_invalid":
        return path, f"{context['discriminator']} should be one of {context['expected_tags']}"
    # Only pydantic's own errors have a page of its manual; a validator's may quote anything.
    is_plain = "url" in detail and context.keys() <= _SCHEMA_FACTS
    cause = context.get("error")
    # One that was never raised is the codec's own.
    is_ours = isinstance(cause, BaseException) and cause.__traceback__ is None
    if is_plain or is_ours:
        return path, str(cause) if is_ours else detail["msg"]
    if not private:
        return path, _without(detail["msg"], set(_texts_in(detail["input"])))
    if isinstance(cause, BaseException):
        refuser = f"the validator {raised_at(cause)} refuses it"
    else:
        refuser = f"it is invalid ({detail['type']})"
    return path, f"{refuser}; the message is left out, since it may quote a secret"


def details_of(error: ValidationError) -> list[ErrorDetails]:
    """Pydantic's errors, or one for them all where listing them would take gigabytes."""
    if error.error_count() <= MOST_DETAILS:
        return error.errors()
    reason = ValueError(f"over {MOST_DETAILS:,} of its values are invalid")
    return [ErrorDetails(type="value_error", loc=(), msg="", input=None, ctx={"error": reason})]


def discreet_errors(
    error: ValidationError, shape: Shape, *under: str | int
) -> list[dict[str, Any]]:
    """Pydantic's errors, without their inputs or anything else that is private."""
    errors = []
    for detail in details_of(error):
        path, reason = discreet_reason(shape, detail, *under)
        facts = {n: v for n, v in detail.get("ctx", {}).items() if n in _SCHEMA_FACTS}
        context = (
            {"ctx": to_jsonable_python(facts, fallback=str)} if facts and "url" in detail else {}
        )
        errors.append({"type": detail["type"], "loc": path, "msg": reason, **context})
    return errors


def explain(error: ValidationError, shape: Shape = UNTYPED, *under: str | int) -> str:
    """Fields and reasons, without the values. `shape` tells which of them are private."""
    reasons = (discreet_reason(shape, each, *under) for each in details_of(error)[:MOST_REASONS])
    return "; ".join(f"{path_text(path) or 'the item'}: {reason}" for path, reason in reasons)


def _without(message: str, texts: Iterable[str]) -> str:
    """The message with `…` in place of each of the texts."""
    for text in sorted(texts, key=len, reverse=True):
        spelt = "|".join(re.escape(each) for each in (repr(text)[1:-1], text) if each in message)
        before, after = (r"(?<!\w)", r"(?!\w)")
        if len(text) < SHORTEST_VALUE:
            before, after = "(?<=['\"`])", "(?=['\"`])"
        message = re.sub(f"{before}(?:{spelt}){after}", "…", message) if spelt else message
    return message


def _texts_in(value: Any, depth: int = 0) -> Iterator[str]:
    """Each single value in it, as text."""
    members = vars(value) if isinstance(value, BaseModel) else value
    members = members.values() if isinstance(members, Mapping) else members
    if isinstance(members, Collection) and not isinstance(members, str | bytes):
        for member in members if depth < limits.NESTING_LEVELS else ():
            yield from _texts_in(member, depth + 1)
    elif value is not None and (text := repr(value)[2:-1] if type(value) is bytes else str(value)):
        yield text


def public_part(shape: Shape, path: Path) -> tuple[Path, bool]:
    """The path as far as it names nothing private, and whether a private value lies there."""
    for depth, part in enumerate(path):
        shape = shape.present
        while (isinstance(shape, Root) or shape.form) and not _is_private(shape):
            shape = shape.parts[0].present
        if isinstance(shape, Record) and part in _withheld(shape):
            return path[: depth + 1], True
        if isinstance(shape, UnionShape | Root) or (child := shape.child(part)) is None:
            private = _holds_private(shape)
            return path[:depth] if private else path, private
        shape = child[1]
    return path, _holds_private(shape)


@cache
def _holds_private(shape: Shape) -> bool:
    return any(
        _is_private(each) or (isinstance(each, Record) and _withheld(each)) for each in shape.walk()
    )


def _is_private(shape: Shape) -> bool:
    """As a whole."""
    root = shape.annotation.model_fields["root"] if isinstance(shape, Root) else None
    return shape.is_secret or (root is not None and _is_hidden(root))


def _is_hidden(info: FieldInfo) -> bool:
    return bool(info.exclude or not info.repr)


def _withheld(record: Record) -> set[str]:
    (kind,) = record.python_types
    hidden = {name for name, field in record.fields.items() if _is_hidden(field.info)}
    if dataclasses.is_dataclass(kind):
        hidden |= {field.name for field in dataclasses.fields(kind) if not field.repr}
    return hidden

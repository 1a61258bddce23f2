"""Where a declaration stands in the user's source, and refusing its arguments there."""

import os
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn, ParamSpec, TypeVar

from singletable.errors import DesignError, Finding


class Location(NamedTuple):
    file: str
    line: int

    @property
    def shown_file(self) -> str:
        return shown(self.file)

    def finding(self, severity: Literal["error", "warning"], code: str, *texts: str) -> Finding:
        summary, reason, fix = texts
        return Finding(severity, code, summary, reason, fix, self.shown_file, self.line)


def shown(path: Path | str) -> str:
    """The path as the user would type it: relative, if it is under the current folder."""
    return str(path).removeprefix(os.getcwd() + os.sep)


def caller_location() -> Location:
    """The line that called the function that calls this."""
    frame = sys._getframe(2)
    if frame.f_globals is globals() and frame.f_back:
        frame = frame.f_back  # past `naming_mistakes`
    return Location(frame.f_code.co_filename, frame.f_lineno)


Types = type | tuple[type, ...]
Given = ParamSpec("Given")
Result = TypeVar("Result")
OPTIONAL_TEXT = (str, type(None))


def refuse(code: str, at: Location, summary: str, reason: str, fix: str) -> NoReturn:
    raise DesignError([Finding("error", code, summary, reason, fix, at.shown_file, at.line)])


# What other libraries, and SQL, call our arguments.
OTHER_WORDS = {
    **dict.fromkeys(("where", "filter", "condition", "only_if"), "when"),
    **dict.fromkeys(("order_by", "order", "sort", "sort_by", "sort_key"), "range"),
    **dict.fromkeys(("key", "keys", "fields", "partition_key"), "by"),
    **dict.fromkeys(("select", "projection", "project"), "returns"),
    "filters": "optional",
    "gsi": "index",
    "unique": "one",
    "primary_key": "id",
    "hash_key": "pk",
    "range_key": "sk",
    "expires": "ttl",
    "foreign_key": "via",
}


def naming_mistakes(function: Callable[Given, Result]) -> Callable[Given, Result]:
    """Makes an unknown keyword of a declaration a finding, which names the right one."""
    code = function.__code__
    known = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    call = function.__qualname__.removesuffix(".__init__").replace("Table.", "table.")

    @wraps(function)
    def checked(*arguments: Given.args, **keywords: Given.kwargs) -> Result:
        for name in (each for each in keywords if each not in known):
            from difflib import get_close_matches

            frame, meant = sys._getframe(1), OTHER_WORDS.get(name)
            near = [meant] if meant in known else get_close_matches(name, known, 1)
            refuse(
                "invalid-argument",
                Location(frame.f_code.co_filename, frame.f_lineno),
                f"{call}(...) has no argument {name}=",
                f"It takes {', '.join(known)}.",
                f"Write {near[0]}=." if near else "Remove it.",
            )
        return function(*arguments, **keywords)

    return checked


class Arguments:
    """`example` is the argument as it should be written."""

    def __init__(self, call: str, at: Location) -> None:
        self._call = call
        self._at = at

    def one(self, value: object, types: Types, example: str) -> None:
        if not isinstance(value, types):
            self._wrong(value, example)

    def among(self, value: object, choices: tuple[object, ...], example: str) -> None:
        if value not in choices:
            self._wrong(value, example, "It is none of the choices.")

    def function(self, value: object, example: str) -> None:
        if not (value is None or callable(value)):
            self._wrong(value, example)

    def several(self, values: Any, types: Types, example: str) -> tuple[Any, ...]:
        """One value stands for a list of it."""
        members = (values,) if isinstance(values, types) else values
        self.one(members, (list, tuple), example)
        for member in members:
            self.one(member, types, example)
        return tuple(members)

    def mapping(self, values: Any, types: Types, example: str) -> dict[str, Any]:
        self.one(values, (Mapping, type(None)), example)
        for name, value in (values or {}).items():
            self.one(name, str, example)
            self.one(value, types, example)
        return dict(values or {})

    def _wrong(self, value: object, example: str, why: str = "It has the wrong type.") -> NoReturn:
        summary = f"{self._call} cannot take {value!r}"
        refuse("invalid-argument", self._at, summary, why, f"Write {example}.")

"""Strict JSON with exact numbers, and the line on which each part of it starts."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from singletable import limits
from singletable.errors import InvalidFile
from singletable.formats.files import LINE_CHARACTERS, PIECE_CHARACTERS, refusal

_BETWEEN_MEMBERS = re.compile(r"[\s,:]*")
_SPACE = re.compile(r"\s*")
# What is left of a text that ends inside a string, a number or a word.
_UNFINISHED = re.compile(r'"(?:[^"\\]++|\\.)*+\\?|[\w.+\\-]{0,20}')


class BadJson(Exception):
    """`line` counts from the start of the text that was parsed."""

    def __init__(self, cause: str, line: int, *, unfinished: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.line = line
        self.unfinished = unfinished  # more text might have made it valid


def object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has {name!r} twice, so one value would be lost")
    return members


def _constant(name: str) -> None:
    raise ValueError(f"{name} is not a number that DynamoDB stores")


_DECODER = json.JSONDecoder(
    object_pairs_hook=object_without_repeats,
    parse_float=Decimal,
    parse_int=Decimal,
    parse_constant=_constant,
)


def _after(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _decode(text: str, start: int, indent: int = 0) -> tuple[Any, int]:
    """`indent` is how much of its first line the text lacks."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        column = error.colno + indent if error.lineno == 1 else error.colno
        cause = f"this is not valid JSON: {reason} at character {column}"
        unfinished = bool(_UNFINISHED.fullmatch(text, error.pos))
        raise BadJson(cause, error.lineno, unfinished=unfinished) from None
    except RecursionError:
        cause = f"it is nested far deeper than DynamoDB's {limits.NESTING_LEVELS} levels"
    except ArithmeticError:
        cause = "a number is outside DynamoDB's range, 1E-130 to below 1E126"
    except ValueError as error:
        cause = str(error)
    raise BadJson(cause, text.count("\n", 0, start) + 1)


def parse_json(text: str) -> Any:
    """One value. Every number is a Decimal. Raises BadJson."""
    value, end = _decode(text, _after(_SPACE, text, 0))
    if text[end:].strip():
        raise BadJson(f"this is not valid JSON: more follows the value at character {end + 1}", 1)
    return value


class Document:
    """One JSON value of a file, which starts on `line`, at `start` in `text`."""

    def __init__(self, path: Path, value: Any, text: str, start: int, line: int) -> None:
        self.path = path
        self.value = value
        self.line = line
        self._text = text
        self._start = start

    def lines(self, *route: str | int) -> list[int]:
        """The line of each element of the array that these names and positions lead to."""
        position = self._start
        for step in route:
            position = next(start for name, start in self._members(position) if name == step)
        lines, line, counted = [], self.line, self._start
        for _, start in self._members(position):
            line += self._text.count("\n", counted, start)
            counted = start
            lines.append(line)
        return lines

    def elements(self, *route: str | int) -> Sequence[tuple[int, Any]]:
        """Each element of that array, after its line."""
        array = self.value
        for step in route:
            array = array[step]
        return list(zip(self.lines(*route), array, strict=True))

    def _members(self, position: int) -> Iterator[tuple[str | int, int]]:
        text, named, count = self._text, self._text[position] == "{", 0
        position += 1
        while text[position := _after(_BETWEEN_MEMBERS, text, position)] not in "]}":
            name: str | int = count
            if named:
                name, position = _DECODER.raw_decode(text, position)
                position = _after(_BETWEEN_MEMBERS, text, position)
            yield name, position
            position = _DECODER.raw_decode(text, position)[1]
            count += 1


class JsonReader:
    """Moves through a file's values, holding only as much text as one item may take.

    Most files have one value; jq writes several. Its methods raise InvalidFile.
    """

    def __init__(self, path: Path, source: TextIO | str) -> None:
        """A `source` that is the whole text may hold values of any length."""
        self.path = path
        self.line = 1  # of the next value, once `peek` has found it
        self._text = source if isinstance(source, str) else ""
        self._rest = None if isinstance(source, str) else source
        self._position = self._indent = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._advance(_after(_SPACE, self._text, self._position))
            if self._rest is None or len(self._text) - self._position > LINE_CHARACTERS:
                return self._text[self._position : self._position + 1]
            piece = self._rest.read(PIECE_CHARACTERS)
            self._indent = self._column()
            self._text, self._position = self._text[self._position :] + piece, 0
            self._rest = self._rest if piece else None

    def document(self) -> Document | None:
        """The next value. None, without moving on, if it is longer than any item."""
        self.peek()
        text, start = self._text, self._position
        try:
            value, end = _decode(text, start, self._indent)
        except BadJson as fault:
            if fault.unfinished and self._rest:
                return None
            line = self.line + fault.line - 1 - text.count("\n", 0, start)
            raise refusal(self.path, fault.cause, line) from None
        document = Document(self.path, value, text, start, self.line)
        self._advance(end)
        return document

    def value(self) -> tuple[int, Any]:
        """The next value, after its line."""
        if (document := self.document()) is None:
            raise self.too_long(self.line)
        return document.line, document.value

    def elements(self) -> Iterator[tuple[int, Any]]:
        """Those of the array that comes next, each after its line."""
        return (self.value() for _ in self._parts("[", "]"))

    def names(self) -> Iterator[str]:
        """Those of the object that comes next. The caller takes the value of each."""
        for _ in self._parts("{", "}"):
            if self.peek() != '"':
                raise self._expected("a name in double quotes")
            name = self.value()[1]
            self._take(":")
            yield name

    def too_long(self, line: int) -> InvalidFile:
        """The error for a value that is neither an item nor a list of them."""
        cause = f"the value is over {LINE_CHARACTERS:,} characters, more than any item takes"
        return refusal(self.path, cause, line)

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._take(",")
                yield
        self._take(closing, f"',' or {closing!r}")

    def _take(self, mark: str, wanted: str = "") -> None:
        if self.peek() != mark:
            raise self._expected(wanted or repr(mark))
        self._advance(self._position + 1)

    def _expected(self, wanted: str) -> InvalidFile:
        where = f"at character {self._column() + 1}" if self.peek() else "where the file ends"
        return refusal(self.path, f"this is not valid JSON: Expecting {wanted} {where}", self.line)

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _column(self) -> int:
        line_start = self._text.rfind("\n", 0, self._position) + 1
        return self._position - line_start + (0 if line_start else self._indent)

"""Python values as HCL literals, and the layout that `terraform fmt` gives."""

import re
from collections.abc import Sequence
from itertools import groupby

from singletable.emit.characters import is_visible

_SHORT_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"}
_TEMPLATE_OPENER = re.compile(r"([$%])\{")
# A value that opens a bracket runs over several lines, and `terraform fmt` does not align it.
_ONE_LINE_ARGUMENT = re.compile(r'( *(?:\w+|"(?:[^"\\]|\\.)*")) += (.*[^[{(])')


def literal(value: str | int | Sequence[str] | None) -> str:
    """An expression that evaluates to exactly `value`: text is never interpolated."""
    if value is None:
        return "null"
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, str):
        return _quote(value, ascii_only=False)
    return f"[{', '.join(map(literal, value))}]"


def map_key(text: str) -> str:
    """A quoted key, in ASCII: `terraform fmt` aligns by grapheme, which Python cannot count."""
    return _quote(text, ascii_only=True)


def align(source: str) -> str:
    """Line up the `=` of each run of one-line arguments."""
    aligned: list[str] = []
    for is_run, lines in groupby(source.split("\n"), lambda line: bool(_argument(line))):
        if is_run:
            arguments = [_argument(line) for line in lines]
            width = max(len(name) for name, _ in arguments)
            aligned += (f"{name:{width}} = {value}" for name, value in arguments)
        else:
            aligned += lines
    return "\n".join(aligned)


def _argument(line: str) -> tuple[str, ...]:
    match = _ONE_LINE_ARGUMENT.fullmatch(line)
    return match.groups() if match else ()


def _quote(text: str, *, ascii_only: bool) -> str:
    escaped = "".join(_escape(character, ascii_only) for character in text)
    return '"' + _TEMPLATE_OPENER.sub(r"\1\1{", escaped) + '"'


def _escape(character: str, ascii_only: bool) -> str:
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    if is_visible(character) and (character.isascii() or not ascii_only):
        return character
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"

"""Python source laid out as a formatter would, with any text kept as text."""

import re
import textwrap
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from singletable.emit.characters import columns, is_visible

WIDTH = 88
INDENT = "    "
Paragraph = str | list[str]  # prose, or entries that each start a line


class Brackets(NamedTuple):
    """Code in brackets: on one line if it fits, else with a line for each entry."""

    opening: str
    entries: Sequence["Code"]
    closing: str = ")"
    comment: str = ""


Code = str | Brackets


def _visible(text: str) -> str:
    return "".join(c if is_visible(c) else ascii(c)[1:-1] for c in text)


def quoted(text: str) -> str:
    quote = "'" if text.count('"') > text.count("'") else '"'
    return quote + _visible(text.replace("\\", "\\\\").replace(quote, "\\" + quote)) + quote


def comment_lines(text: str, indent: str = "") -> list[str]:
    # Tools obey comments such as "type:", "noqa" and "coding:", wherever the words came from.
    text = re.sub(r"(?i)\b(type|coding|mypy|ruff|fmt|isort|pyright)([:=])", r"\1 \2", text)
    text = re.sub(r"(?i)\b(no)(qa)", r"\1-\2", text)
    lead = f"{indent}# "
    hanging = lead + ("  " if text.startswith("- ") else "")
    return textwrap.wrap(
        _visible(text),
        WIDTH,
        initial_indent=lead,
        subsequent_indent=hanging,
        break_on_hyphens=False,
    )


def flat(code: Code) -> str:
    if isinstance(code, str):
        return code
    return code.opening + ", ".join(map(flat, code.entries)) + code.closing


def laid_out(code: Code, indent: str = "", end: str = "") -> list[str]:
    if isinstance(code, str):
        return [indent + code + end]
    lines = comment_lines(code.comment, indent)
    commented = any(isinstance(entry, Brackets) and entry.comment for entry in code.entries)
    whole = indent + flat(code) + end
    if columns(whole) <= WIDTH and not commented:
        return [*lines, whole]
    lines.append(indent + code.opening)
    lines += (line for entry in code.entries for line in laid_out(entry, indent + INDENT, ","))
    return [*lines, indent + code.closing + end]


def named(name: str, code: Code) -> Code:
    if isinstance(code, str):
        return f"{name}={code}"
    return code._replace(opening=f"{name}={code.opening}")


def union_text(members: Iterable[str]) -> str:
    """Sorted, with None last. Before Python 3.14, a union's order depends on typing's cache."""
    return " | ".join(sorted(set(members), key=lambda text: (text == "None", text)))


def underscored(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def docstring(paragraphs: Iterable[Paragraph], depth: int = 0) -> str:
    """Users' text in it stays text, and what cannot be printed is shown as an escape."""
    room = WIDTH - len(INDENT) * depth - len('"""')
    lines: list[str] = []
    for paragraph in filter(None, paragraphs):
        for line in [paragraph] if isinstance(paragraph, str) else paragraph:
            lines += textwrap.wrap(
                _visible(line),
                room,
                subsequent_indent="" if isinstance(paragraph, str) else INDENT,
                break_long_words=False,
                break_on_hyphens=False,
            )
        lines.append("")
    if len(lines) == 2 and len(lines[0]) <= room - len('"""') and not lines[0].endswith('"'):
        lines.pop()
    text = "\n".join(lines).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return textwrap.indent(f'"""{text}"""', INDENT * depth)


def literal(value: object) -> str:
    """As `repr`, with text quoted as a formatter would."""
    if isinstance(value, bytes):
        return f"b{quoted(value.decode('latin-1')).encode('ascii', 'backslashreplace').decode()}"
    return quoted(value) if isinstance(value, str) else repr(value)


def bracketed(head: str, entries: Iterable[str], tail: str, depth: int = 0) -> str:
    """For templates: on one line if that fits, and else with full lines of entries.

    `head` and `tail` hold the brackets, and empty entries are left out.
    """
    group, indent = Brackets(head, [entry for entry in entries if entry], tail), INDENT * depth
    if columns(whole := indent + flat(group)) <= WIDTH:
        return whole
    lines: list[str] = []
    for entry in group.entries:
        if lines and columns(longer := f"{lines[-1]} {entry},") <= WIDTH:
            lines[-1] = longer
        else:
            lines.append(f"{indent}{INDENT}{entry},")
    return "\n".join([indent + head, *lines, indent + tail])

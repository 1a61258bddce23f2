"""Collects what the compiler finds."""

import json
from collections.abc import Callable, Iterable, Sequence

from singletable.errors import Finding
from singletable.schema.arguments import Location


class Findings:
    def __init__(self) -> None:
        self.all: list[Finding] = []

    def error(self, code: str, at: Location, summary: str, reason: str, fix: str) -> None:
        self.all.append(at.finding("error", code, summary, reason, fix))

    def warning(self, code: str, at: Location, summary: str, reason: str, fix: str) -> None:
        self.all.append(at.finding("warning", code, summary, reason, fix))


Fault = tuple[str, str]  # the reason for a finding, and its fix


def listed(names: Iterable[str], none: str = "nothing") -> str:
    """`a, b and c`."""
    *others, last = list(names) or [none]
    return f"{', '.join(others)} and {last}" if others else last


def with_article(name: str) -> str:
    """`a Ticket`, `an Org`, `a User`."""
    return f"{'an' if name[:1].upper() in 'AEIO' else 'a'} {name}"


def key_declaration(
    partition: Sequence[str],
    sort: Sequence[str],
    index: str | None,
    spelt: Callable[[str], str] = lambda template: json.dumps(template, ensure_ascii=False),
    name: str = "Key",
    when: Iterable[tuple[str, Sequence[object]]] = (),
) -> str:
    """`Key(...)` with these templates, as a model would have it."""
    sides = ([*map(spelt, side)] for side in (partition, sort) if side)
    arguments = [side[0] if len(side) == 1 else f"({', '.join(side)})" for side in sides]
    if index:
        arguments.append(f"index={json.dumps(index)}")
    tests = []
    for field, values in when:
        texts = ", ".join(spelt(each) if isinstance(each, str) else repr(each) for each in values)
        tests.append(f"{spelt(field)}: {f'{{{texts}}}' if values[1:] else texts}")
    if tests:
        arguments.append(f"when={{{', '.join(tests)}}}")
    return f"{name}({', '.join(arguments)})"


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that was not found."""
    from difflib import get_close_matches

    names = list(known)
    if not names:
        return "None is declared."
    close = get_close_matches(str(name), names, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {listed(names)}."


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 error`, `2 errors`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"

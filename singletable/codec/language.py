"""The texts that a key template can produce, and whether two templates share one."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple


class Symbol(NamedTuple):
    """One character of a set, or with `repeated` any number of them."""

    characters: frozenset[str]
    negated: bool = False
    repeated: bool = False

    def allows(self, character: str) -> bool:
        return (character in self.characters) != self.negated


Symbols = tuple[Symbol, ...]
Language = tuple[Symbols, ...]  # alternatives
State = tuple[int, int, int]  # part, alternative, step
END: State = (-1, 0, 0)


def exactly(text: str) -> Symbols:
    return tuple(Symbol(frozenset(character)) for character in text)


def one_of(characters: str, times: int = 1) -> Symbols:
    return (Symbol(frozenset(characters)),) * times


def any_number_of(characters: str) -> Symbols:
    return (Symbol(frozenset(characters), repeated=True),)


def anything_but(characters: str) -> Symbols:
    return (Symbol(frozenset(characters), negated=True, repeated=True),)


def in_case(language: Language, fold: Callable[[str], str]) -> Language:
    """With the characters that it lists in upper or lower case."""

    def folded(step: Symbol) -> Symbol:
        return step if step.negated else step._replace(characters=frozenset(map(fold, step[0])))

    return tuple(tuple(map(folded, steps)) for steps in language)


def regex(language: Language) -> str:
    return "|".join("".join(map(_step_regex, steps)) for steps in language)


def _step_regex(step: Symbol) -> str:
    characters = re.escape("".join(sorted(step.characters)))
    one = f"[{'^' if step.negated else ''}{characters}]" if characters else r"[\s\S]"
    return one + ("*?" if step.repeated else "")


def common_text(first: Sequence[Language], second: Sequence[Language]) -> str | None:
    """A text that both sequences of parts can produce, or None: the proof that none exists."""
    if _search(first, second) is None:
        return None
    # An example with empty fields would puzzle its reader.
    return _search(_filled(first), _filled(second)) or _search(first, second)


def _filled(parts: Sequence[Language]) -> list[Language]:
    def fill(steps: Symbols) -> Symbols:
        only_repeats = len(steps) == 1 and steps[0].repeated
        return (steps[0]._replace(repeated=False), *steps) if only_repeats else steps

    return [tuple(map(fill, language)) for language in parts]


def _search(first: Sequence[Language], second: Sequence[Language]) -> str | None:
    """Breadth first through both automata at once."""
    texts = {(a, b): "" for a in _starts(first, 0) for b in _starts(second, 0)}
    queue = deque(texts)
    while queue:
        a, b = pair = queue.popleft()
        if a == b == END:
            return texts[pair]
        if END in pair:
            continue
        character = _shared_character(first[a[0]][a[1]][a[2]], second[b[0]][b[1]][b[2]])
        if character is None:
            continue
        for after_a in _after(first, a):
            for after_b in _after(second, b):
                if (after_a, after_b) not in texts:
                    texts[after_a, after_b] = texts[pair] + character
                    queue.append((after_a, after_b))
    return None


def _shared_character(a: Symbol, b: Symbol) -> str | None:
    listed = [step.characters for step in (a, b) if not step.negated]
    candidates = sorted(listed[0] if listed else "axz")
    return next((c for c in candidates if a.allows(c) and b.allows(c)), None)


def _starts(parts: Sequence[Language], part: int) -> Iterator[State]:
    if part == len(parts):
        return iter([END])
    return chain.from_iterable(_from(parts, (part, i, 0)) for i in range(len(parts[part])))


def _from(parts: Sequence[Language], position: State) -> Iterator[State]:
    """The steps that may take the next character, given that a repeated one may be skipped."""
    part, alternative, start = position
    steps = parts[part][alternative]
    for index in range(start, len(steps)):
        yield part, alternative, index
        if not steps[index].repeated:
            return
    yield from _starts(parts, part + 1)


def _after(parts: Sequence[Language], position: State) -> Iterator[State]:
    part, alternative, index = position
    stays = parts[part][alternative][index].repeated
    return _from(parts, position if stays else (part, alternative, index + 1))

"""The paragraphs and lists of a docstring. They hold plain text, which the template escapes."""

import re
from dataclasses import dataclass, field

MARKER = re.compile(r"(?:[-*+•]|(\d{1,9})[.)]) +")
# An entry under a heading such as "Attributes:".
ENTRY = re.compile(r"\w+(?: \(.*?\))?:(?: |$)")


@dataclass
class Listing:
    start: int | None  # None for bullets
    items: list[list["str | Listing"]] = field(default_factory=list)


Block = str | Listing


def blocks_of(text: str) -> list[Block]:
    """The text's paragraphs and lists, in order."""
    reader, after_blank = _BlockReader(), True
    for line in text.expandtabs().splitlines():
        if words := line.strip():
            reader.add(words, len(line) - len(line.lstrip()), after_blank=after_blank)
        after_blank = not words
    return reader.top


class _BlockReader:
    """Takes lines one at a time, and knows which lists are still open."""

    def __init__(self) -> None:
        self.top: list[Block] = []
        self._lists: list[tuple[int, Listing]] = []  # each with its markers' indent

    @property
    def _blocks(self) -> list[Block]:
        return self._lists[-1][1].items[-1] if self._lists else self.top

    def add(self, words: str, indent: int, *, after_blank: bool) -> None:
        sibling = next((listing for at, listing in self._lists if at == indent), None)
        last = (self._blocks or [""])[-1]
        introduced = isinstance(last, str) and last.endswith(":")
        marker = MARKER.match(words)
        number = int(marker[1]) if marker and marker[1] else None
        if number not in (None, 1) and not (after_blank or sibling or introduced):
            marker = None  # a sentence that wrapped before "2024."
        if marker:
            self._add_entry(words[marker.end() :], indent, sibling, number)
        elif indent and ENTRY.match(words) and (sibling or (introduced and not self._lists)):
            self._add_entry(words, indent, sibling, number)
        elif after_blank:
            self._close_from(indent)
            self._blocks.append(words)
        else:
            self._blocks[-1] = f"{last} {words}"

    def _close_from(self, indent: int) -> None:
        self._lists = [(at, listing) for at, listing in self._lists if at < indent]

    def _add_entry(
        self, words: str, indent: int, listing: Listing | None, number: int | None
    ) -> None:
        self._close_from(indent)
        if listing is None or (listing.start is None) != (number is None):
            self._blocks.append(listing := Listing(number))
        listing.items.append([words])
        self._lists.append((indent, listing))

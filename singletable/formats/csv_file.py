"""A CSV file as people save it: its delimiter, its header and its rows."""

import csv
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice, tee, zip_longest
from pathlib import Path

from singletable.errors import FileProblem, InvalidFile
from singletable.formats.cells import number_readings
from singletable.formats.files import LINE_CHARACTERS, lines_of, refusal
from singletable.formats.plain_rows import folded

DELIMITERS = ",;\t|"
HEADER_WITHIN = 100
LONGEST_NAME = 255


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _trimmed(cell: str, row: str) -> str:
    """Padding is dropped, but not the white space that the row has inside quotes."""
    bare = cell.strip()
    return cell if bare and bare != cell and '"' + cell.replace('"', '""') + '"' in row else bare


class CsvFile:
    """The header is the first row that names the most fields, with whichever delimiter."""

    def __init__(self, path: Path, is_field: Callable[[str], bool], expected: str) -> None:
        self.path = path
        # The limit is the process's, and its default is below the size of an item.
        csv.field_size_limit(max(csv.field_size_limit(), LINE_CHARACTERS))
        lines = list(islice(lines_of(path), HEADER_WITHIN))
        best = 0
        for delimiter in DELIMITERS:
            for number, line in enumerate(lines, 1):
                names = _cells(line, delimiter)
                if (count := sum(map(is_field, set(names)))) > best:
                    best, self.delimiter, self.line, self.header = count, delimiter, number, names
        if not best:
            cause = f"none of its first {HEADER_WITHIN} lines is a header that names {expected}"
            raise refusal(path, cause)
        self.quotes_every_name = lines[self.line - 1].count('"') >= 2 * len(self.header)
        self.columns = tuple(filter(None, self.header))
        self._names = [folded(name[:LONGEST_NAME]) for name in self.header]
        above = enumerate((_cells(line, self.delimiter) for line in lines[: self.line - 1]), 1)
        self._above = [(number, cells) for number, cells in above if any(cells)]
        for number, cells in self._above[:-1]:
            if sum(map(bool, cells)) > 1 and all(map(is_field, filter(None, cells))):
                raise self._two_headers(number, self.line)

    def refuse_repeated(self, is_read: Callable[[str], bool]) -> None:
        """Raises InvalidFile if two columns that are to be read have one name."""
        for name, count in Counter(self.columns).items():
            if count > 1 and is_read(name):
                raise refusal(self.path, f"the header has {name!r} twice", self.line)

    def _two_headers(self, first: int, second: int) -> InvalidFile:
        cause = f"this header differs from the one on line {first}; give each part its own file"
        return refusal(self.path, cause, second)

    def rows_above(self) -> Iterator[tuple[int, dict[str, str]]]:
        """The lines above the header that are too full to be sure that they are a title."""
        for number, cells in self._above:
            if sum(map(bool, cells)) >= min(2, len(self.columns)):
                yield number, self._row(cells)

    def _row(self, cells: Iterable[str]) -> dict[str, str]:
        return {name: cell for name, cell in zip(self.header, cells, strict=False) if name}

    def rows(self) -> Iterator[tuple[int, dict[str, str]] | FileProblem]:
        """Each row's line and cells. Empty rows and repeats of the header are left out."""
        lines, again = tee(islice(lines_of(self.path), self.line, None))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        needed = max(place for place, name in enumerate(self.header, 1) if name)
        known = set(self._names) - {""}
        while True:
            line = self.line + reader.line_num + 1
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error as error:
                cause = f"a quoted cell is not closed, or more follows its closing quote ({error})"
                raise refusal(self.path, cause, line) from None
            text = "".join(islice(again, self.line + reader.line_num + 1 - line))
            cells = [_trimmed(cell, text) for cell in cells]
            if not any(cells) or cells == self.header:
                continue
            # Files that were joined end to end keep their headers, and their byte-order marks.
            names = [folded(cell[:LONGEST_NAME]) for cell in cells]
            if len(known.intersection(names)) > max(1, len(known) // 2):
                if names != self._names:
                    raise self._two_headers(self.line, line)
                continue
            unnamed = (cell for name, cell in zip_longest(self.header, cells) if not name)
            if len(cells) < needed or any(unnamed):
                yield FileProblem(self.path, line, None, self._misshapen(cells, needed))
            else:
                yield line, self._row(cells)

    def _misshapen(self, cells: Collection[str], needed: int) -> str:
        if len(cells) < needed:
            return (
                f"the row has {len(cells)} of the {needed} cells of the header on line {self.line}"
            )
        return (
            f"the row has a value in a column without a header; a cell that holds "
            f"{self.delimiter!r}, such as a number with one, needs quotes around it"
        )

    def point_is_decimal(self, numeric: Collection[str], whole: bool) -> bool:
        """Whether 1.000 is one. With semicolons, or as a whole number, it is often a thousand."""
        marks = {mark for column in numeric for mark in self._marks.get(column, ())}
        return "," not in marks and ("." in marks or not (whole or self.delimiter == ";"))

    @cached_property
    def _marks(self) -> dict[str, set[str]]:
        marks: dict[str, set[str]] = {column: set() for column in self.columns}
        for row in self.rows():
            for column, cell in () if isinstance(row, FileProblem) else row[1].items():
                if len(readings := number_readings(cell)) == 1:
                    marks[column].update(readings)
        return marks

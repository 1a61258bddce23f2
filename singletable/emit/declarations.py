"""Puts the designer's keys into a model's own source, and leaves all else as it is."""

import ast
import re
import tokenize
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from singletable.compiler.findings import key_declaration
from singletable.compiler.hot_keys import NewKey
from singletable.compiler.names import is_public_name
from singletable.designer import Proposal
from singletable.emit.python import Brackets, laid_out, quoted, underscored
from singletable.schema.arguments import Location, shown
from singletable.schema.table import Table

Group = ast.Call | ast.List | ast.Tuple
Element = ast.expr | ast.keyword


class Uneditable(Exception):
    """Why the source cannot be changed safely."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def edited_sources(table: Table, proposal: Proposal) -> dict[Path, str]:
    """The new text of each file that must change. Raises Uneditable."""
    sources: dict[str, _Source] = {}
    declarations = Counter(
        [e.location for e in table.entities] + [p.location for p in table.patterns]
    )

    def source_of(at: Location) -> _Source:
        if declarations[at] > 1:
            raise Uneditable(f"{at.shown_file}:{at.line} makes several declarations")
        if at.file not in sources:
            sources[at.file] = _Source(Path(at.file))
        return sources[at.file]

    for entity in table.entities:
        if keys := [key for key in proposal.keys if key.entity == entity.model.__name__]:
            source = source_of(entity.location)
            source.keys.append((source.call(entity.location, "entity"), keys))
    for pattern in table.patterns:
        if index := proposal.named.get(pattern.name):
            source = source_of(pattern.location)
            source.set_keyword(source.call(pattern.location, "pattern"), "index", quoted(index))
    if proposal.indexes:
        source = source_of(table.location)
        source.add_indexes(source.call(table.location, "Table"), proposal)
    return {source.path: source.finished() for source in sources.values()}


class _Source:
    """One file. Positions count its bytes, as those of `ast` do."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys: list[tuple[ast.Call, list[NewKey]]] = []
        try:
            content = path.read_bytes()
            self._bytes = content.removeprefix(BOM_UTF8)
            self._tree = ast.parse(self._bytes.decode())
        except (OSError, ValueError, SyntaxError):
            raise Uneditable(f"{shown(path)} is not Python source in UTF-8") from None
        self._mark = content[: len(content) - len(self._bytes)]
        self._lines = self._bytes.splitlines(keepends=True)
        self._newline = "\r\n" if self._lines[0].endswith(b"\r\n") else "\n"
        self._splices: list[_Splice] = []
        nodes = ast.walk(self._tree)
        self._names = {
            getattr(node, part, "") for node in nodes for part in ("id", "name", "asname")
        }

    def _line_start(self, line: int) -> int:
        return sum(map(len, self._lines[: line - 1]))

    def _span(self, node: Element | ast.stmt | ast.alias) -> tuple[int, int]:
        end = self._line_start(node.end_lineno or 0) + (node.end_col_offset or 0)
        return self._line_start(node.lineno) + node.col_offset, end

    def _text(self, node: Element) -> str:
        return self._bytes[slice(*self._span(node))].decode()

    def _before(self, node: Element) -> str:
        return self._lines[node.lineno - 1][: node.col_offset].decode()

    def call(self, at: Location, name: str) -> ast.Call:
        calls = [
            node
            for node in ast.walk(self._tree)
            if isinstance(node, ast.Call)
            and name in (getattr(node.func, "attr", None), getattr(node.func, "id", None))
            and node.lineno <= at.line <= (node.end_lineno or 0)
        ]
        if len(calls) != 1:
            raise Uneditable(f"{at.shown_file}:{at.line} is not one plain call of {name}(...)")
        if any(each.arg is None for each in calls[0].keywords):
            raise Uneditable(f"{at.shown_file}:{at.line} takes its arguments from **")
        return calls[0]

    def set_keyword(self, call: ast.Call, name: str, value: str) -> None:
        self._insert(call, [f"{name}={value}"], len(_elements(call)), _keyword(call, name))

    def add_indexes(self, call: ast.Call, proposal: Proposal) -> None:
        index = self._name_of("Index", self._above(call.lineno)) if proposal.projections else ""
        given = _keyword(call, "indexes")
        new = [proposal.declaration(name, quoted, index) for name in proposal.indexes]
        if (
            given
            and isinstance(given.value, ast.List | ast.Tuple)
            and self._text(given.value)[0] in "[("
        ):
            return self._insert(given.value, new, len(given.value.elts))
        is_one = (
            given and isinstance(given.value, ast.Constant | ast.Call) and self._is_one(given.value)
        )
        earlier = [f"{'' if is_one else '*'}{self._text(given.value)}"] if given else []
        return self.set_keyword(call, "indexes", f"[{', '.join(earlier + new)}]")

    def _is_one(self, value: ast.expr) -> bool:
        return isinstance(value, ast.Constant) or self._text(value).startswith("Index(")

    def _insert(
        self, group: Group, new: Sequence[str], position: int, replaced: Element | None = None
    ) -> None:
        """Puts entries before the element at `position`, and takes `replaced` out."""
        elements = _elements(group)
        if group.lineno == group.end_lineno:
            entries = [self._text(each) if each is not replaced else "" for each in elements]
            entries[position:position] = new
            return self._lay_out(group, [each for each in entries if each])
        is_apart = self._has_a_line_for_each(group)
        gap = f"{self._newline}{self._before(elements[0])}" if is_apart else " "
        text = f",{gap}".join(new)
        if replaced is not None and is_apart:
            text = "".join(each + gap for each in _comments(self._text(replaced).encode())) + text
        if replaced is not None and (position == len(elements) or elements[position] is replaced):
            return self._splices.append(_Splice(*self._span(replaced), text))
        if replaced is not None:
            self._remove(replaced)
        if not elements:
            closing = self._span(group)[1] - 1
            return self._splices.append(_Splice(closing, closing, text))
        if position == 0 or (position < len(elements) and not is_apart):
            start = self._span(elements[position])[0]
            return self._splices.append(_Splice(start, start, f"{text},{gap}"))
        end = self._span(elements[position - 1])[1]
        if not is_apart:
            return self._splices.append(_Splice(end, end, f", {text}"))
        return self._add_after_line(end, f"{gap}{text},")

    def _has_a_line_for_each(self, group: Group) -> bool:
        elements = _elements(group)
        start_lines = all(not self._before(each).strip() for each in elements)
        return bool(elements) and start_lines and elements[-1].end_lineno != group.end_lineno

    def _add_after_line(self, end: int, text: str) -> None:
        """After any comment on the line of the element that has this `end`, which is about it."""
        rest = self._bytes[end:].splitlines()[0]
        self._splices.append(_Splice(end, end, "" if rest.lstrip().startswith(b",") else ","))
        self._splices.append(_Splice(end + len(rest), end + len(rest), text))

    def _remove(self, element: Element) -> None:
        start, end = self._span(element)
        end += _matched(rb" *,? *", self._bytes, end)
        if not self._before(element).strip() and (gone := _matched(rb"\r?\n", self._bytes, end)):
            start, end = self._line_start(element.lineno), end + gone
        self._splices.append(_Splice(start, end, ""))

    def _lay_out(self, group: Group, entries: Sequence[str]) -> None:
        """A group that was on one line stays there if it fits, as a formatter has it."""
        (start, end), before = self._span(group), self._before(group)
        indent = before[: len(before) - len(before.lstrip())]
        bracket = (
            f"{self._text(group.func)}(" if isinstance(group, ast.Call) else self._text(group)[0]
        )
        closing = ("," if isinstance(group, ast.Tuple) and len(entries) == 1 else "") + self._text(
            group
        )[-1]
        lines = laid_out(Brackets(before.lstrip() + bracket, entries, closing), indent)
        self._splices.append(_Splice(start, end, self._newline.join(lines)[len(before) :]))

    def finished(self) -> str:
        if self.keys:
            self._add_keys()
        content = self._bytes
        ordered = sorted(self._splices, key=lambda splice: splice[:2])
        for start, end, text in reversed(ordered):
            content = content[:start] + text.encode() + content[end:]
        if _comments(content) != _comments(self._bytes):
            raise Uneditable(f"a comment inside an argument in {shown(self.path)} would be lost")
        return (self._mark + content).decode()

    def _above(self, line: int) -> list[ast.stmt]:
        return [each for each in self._tree.body if (each.end_lineno or 0) < line]

    def _add_keys(self) -> None:
        earlier = self._above(min(call.lineno for call, _ in self.keys))
        constants, key = self._constants(earlier), self._name_of("Key", earlier)
        for call, keys in self.keys:
            new = [
                key_declaration(
                    each.partition,
                    each.sort,
                    each.index,
                    lambda t: constants.get(t) or quoted(t),
                    key,
                    each.when,
                )
                for each in keys
            ]
            is_keyed = any(each.index is None for each in keys)
            self._insert(call, new, len(call.args), _keyword(call, "id") if is_keyed else None)

    def _constants(self, earlier: Sequence[ast.stmt]) -> dict[str, str]:
        """By template, its constant: one that the file has, or a new one if it is used again."""
        known = self._known_constants(earlier)
        uses = Counter(t for _, keys in self.keys for key in keys for t in key.partition + key.sort)
        constants = {text: known[text] for text in uses if text in known and "{" in text}
        new = []
        partitions = {key.partition[0] for _, keys in self.keys for key in keys}
        prefixes = (t for t in uses if t.count("{") == 1 or ("{" in t and t in partitions))
        for text in (t for t in prefixes if uses[t] > 1 and t not in known):
            constants[text] = underscored(_name_for(text), self._names)
            self._names.add(constants[text])
            new.append(f"{constants[text]} = {quoted(text)}")
        if new:
            self._declare_constants(earlier, new)
        return constants

    def _known_constants(self, earlier: Sequence[ast.stmt]) -> dict[str, str]:
        """By its text, each constant that a key uses or that is named as we would name it."""
        calls = (ast.unparse(n) for n in ast.walk(self._tree) if isinstance(n, ast.Call))
        keys = (call for call in calls if re.match(r"[\w.]*Key\(", call))
        in_keys = {name for call in keys for name in re.findall(r"\w+", call)}
        texts = _texts_in(earlier)
        return {text: name for _, name, text in texts if name in in_keys or name == _name_for(text)}

    def _declare_constants(self, earlier: Sequence[ast.stmt], lines: list[str]) -> None:
        templates = [statement for statement, _, text in _texts_in(earlier) if "{" in text]
        tables = [s for s in earlier if isinstance(s, ast.Assign) and "Table(" in ast.unparse(s)]
        self._after([*_imports(earlier), *tables, *templates], lines if templates else ["", *lines])

    def _name_of(self, public: str, earlier: Sequence[ast.stmt]) -> str:
        """How the file names one of our classes. It is imported if need be."""
        imports = [
            s for s in earlier if isinstance(s, ast.ImportFrom) and s.module == "singletable"
        ]
        for alias in (alias for each in imports for alias in each.names):
            if alias.name in (public, "*"):
                return alias.asname or public
        for alias in (alias for s in earlier if isinstance(s, ast.Import) for alias in s.names):
            if alias.name == "singletable":
                return f"{alias.asname or alias.name}.{public}"
        name = underscored(public, self._names)
        imported = public if name == public else f"{public} as {name}"
        if imports:
            self._add_to_import(imports[0].names, imported)
        else:
            self._after(_imports(earlier), [f"from singletable import {imported}"])
        return name

    def _add_to_import(self, names: Sequence[ast.alias], imported: str) -> None:
        """Where a sorter of imports would put it."""
        following = next((a for a in names if a.name > imported and not a.name.isupper()), None)
        start, end = self._span(following or names[-1])
        before = self._bytes[self._line_start((following or names[-1]).lineno) : start].decode()
        gap = f",{self._newline}{before}" if not before.strip() else ", "
        splice = (
            _Splice(start, start, imported + gap)
            if following
            else _Splice(end, end, gap + imported)
        )
        self._splices.append(splice)

    def _after(self, statements: Sequence[ast.stmt], lines: Sequence[str]) -> None:
        if not statements:
            raise Uneditable(f"{shown(self.path)} has no imports above its entities")
        at = self._line_start((statements[-1].end_lineno or 0) + 1)
        # An import goes before constants that follow the same statement.
        where = 0 if lines[0].startswith("from ") else len(self._splices)
        self._splices.insert(
            where, _Splice(at, at, "".join(line + self._newline for line in lines))
        )


def _name_for(template: str) -> str:
    name = "_".join(re.findall(r"\w+", re.sub(r"\{.*?\}", "#", template)))
    return name if is_public_name(name) else "PREFIX"


def _comments(source: bytes) -> list[str]:
    with suppress(SyntaxError, tokenize.TokenError):
        tokens = tokenize.tokenize(BytesIO(source).readline)
        return [token.string for token in tokens if token.type == tokenize.COMMENT]
    return []


def _elements(group: Group) -> list[Element]:
    return [*group.args, *group.keywords] if isinstance(group, ast.Call) else [*group.elts]


def _keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((each for each in call.keywords if each.arg == name), None)


def _matched(pattern: bytes, content: bytes, start: int) -> int:
    found = re.compile(pattern).match(content, start)
    return len(found[0]) if found else 0


def _imports(statements: Sequence[ast.stmt]) -> list[ast.stmt]:
    return [each for each in statements if isinstance(each, ast.Import | ast.ImportFrom)]


def _texts_in(statements: Sequence[ast.stmt]) -> Iterator[tuple[ast.stmt, str, str]]:
    """Each that gives a name a text, with the name and the text."""
    for each in statements:
        match each:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text))):
                yield each, name, text

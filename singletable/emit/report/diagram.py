"""Lays out entities and their relations: parents to the left, one drawing for each group."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

from singletable.compiler.design import Design, EntityDesign
from singletable.emit.outline import templates_text
from singletable.emit.relations import Relation

LEAST_HEIGHT = 72
ROW_GAP = 30
MARGIN = 12
# All text is set in a monospace font: a letter's width, a line's height, and its most letters.
LETTER, LINE, LONGEST_LINE = 7.3, 17, 38
TITLE_LETTER, LONGEST_TITLE = 8.5, 32
LABEL_LETTER, LABEL_LINE, LONGEST_LABEL = 6.7, 13, 24
PADDING = 14
INDENT = 12
LOOP_WIDTH = 76
ROWS_IN_VIEW = 6  # the panel scrolls beyond these
WORD_END = re.compile(r"(?<=[_#, -])|(?<=[a-z])(?=[A-Z])")


class Line(NamedTuple):
    text: str
    x: int
    y: int


class Box(NamedTuple):
    entity: EntityDesign
    title: list[Line]
    keys: list[list[Line]]
    x: int
    y: int
    width: int
    height: int


class Link(NamedTuple):
    relation: Relation
    path: str
    label: list[Line]


class Drawing(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    links: list[Link]


def draw(design: Design, relations: Sequence[Relation]) -> list[Drawing]:
    """The largest first."""
    groups = {name: [name] for name in design.entities}
    for relation in relations:
        first, second = groups[relation.parent.name], groups[relation.child.name]
        if first is not second:
            first += second
            groups.update(dict.fromkeys(second, first))
    members: dict[str, list[EntityDesign]] = defaultdict(list)
    for name, entity in design.entities.items():
        members[groups[name][0]].append(entity)
    return [
        _drawing(entities, [r for r in relations if groups[r.child.name][0] == leader])
        for leader, entities in sorted(members.items(), key=lambda pair: -len(pair[1]))
    ]


def _grid(
    entities: list[EntityDesign], relations: list[Relation]
) -> tuple[list[list[EntityDesign]], Mapping[str, float]]:
    """The entities in columns by their depth, and each one's row."""
    parents: dict[str, list[str]] = {entity.name: [] for entity in entities}
    for parent, child in dict.fromkeys((r.parent.name, r.child.name) for r in relations):
        if parent != child:
            parents[child].append(parent)
    depths = _depths(parents)
    columns = [[e for e in entities if depths[e.name] == d] for d in sorted({*depths.values()})]
    rows = _rows([[entity.name for entity in column] for column in columns], parents)
    is_too_tall = max(rows.values()) > ROWS_IN_VIEW - 1
    return columns, _outline_rows(parents, depths) if is_too_tall else rows


def _drawing(entities: list[EntityDesign], relations: list[Relation]) -> Drawing:
    columns, rows = _grid(entities, relations)
    texts = {entity.name: _texts(entity) for entity in entities}
    labels: dict[str, list[list[str]]] = defaultdict(list)
    loops: dict[str, list[str]] = defaultdict(list)
    for relation in relations:
        if relation.parent is relation.child:
            loops[relation.child.name] += _label(relation)
        else:
            labels[relation.child.name].append(_label(relation))
    # Rows are evenly spaced, so every box is as tall as the one that needs most.
    height = max(
        LEAST_HEIGHT,
        *(keys[-1][-1].y + MARGIN for _, keys in texts.values()),
        *(len(each) * (max(map(len, each)) * LABEL_LINE + 6) for each in labels.values()),
    )
    above = {name: len(lines) * LABEL_LINE + 21 for name, lines in loops.items()}
    gap = max([ROW_GAP, *(room - 4 for room in above.values())])
    ys = {name: round(row * (height + gap)) for name, row in rows.items()}
    # A label stands on its line, and so may rise above its box.
    for name, each in labels.items():
        rise = max(map(len, each)) * LABEL_LINE - height // (2 * len(each))
        above[name] = max(above.get(name, 0), rise)
    top = MARGIN + max([0, *(room - ys[name] for name, room in above.items())])
    boxes: dict[str, Box] = {}
    x = MARGIN
    for position, column in enumerate(columns):
        names = [entity.name for entity in column]
        if position:
            arriving = (line for name in names for label in labels[name] for line in label)
            x += round(max(map(_letters, arriving), default=0) * LABEL_LETTER) + 104
        width = max(_width(*texts[name], loops[name]) for name in names)
        for entity in column:
            title, keys = texts[entity.name]
            boxes[entity.name] = Box(entity, title, keys, x, top + ys[entity.name], width, height)
        x += width
    bottom = max(box.y for box in boxes.values()) + height + MARGIN
    return Drawing(x + MARGIN, bottom, list(boxes.values()), _links(relations, boxes))


def _depths(parents: dict[str, list[str]]) -> dict[str, int]:
    """The longest line of ancestors. A cycle is cut at the entity declared first."""
    depths: dict[str, int] = {}
    while waiting := [name for name in parents if name not in depths]:
        ready = [name for name in waiting if all(p in depths for p in parents[name])]
        for name in ready or waiting[:1]:
            depths[name] = max((depths[p] + 1 for p in parents[name] if p in depths), default=0)
    return depths


def _outline_rows(parents: dict[str, list[str]], depths: dict[str, int]) -> dict[str, float]:
    """Each parent beside its first child, so that a tall drawing reads from the top."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for name, above in parents.items():
        children[next((p for p in above if depths[p] < depths[name]), None)].append(name)
    rows: dict[str, float] = {}
    row, waiting = 0, children[None][::-1]
    while waiting:
        name = waiting.pop()
        rows[name] = row
        row += not children[name]
        waiting += children[name][::-1]
    return rows


def _rows(columns: list[list[str]], parents: dict[str, list[str]]) -> dict[str, float]:
    """Children in the order of their parents, then parents beside their children."""
    children = defaultdict(list)
    for child, names in parents.items():
        for name in names:
            children[name].append(child)
    rows: dict[str, float] = {}

    def place(column: list[str], neighbours: dict[str, list[str]]) -> None:
        wanted = {}
        for position, name in enumerate(column):
            near = [rows[other] for other in neighbours[name] if other in rows]
            wanted[name] = fmean(near) if near else rows.get(name, position)
        free = float("-inf")
        for name in sorted(column, key=wanted.__getitem__):
            rows[name] = max(wanted[name], free)
            free = rows[name] + 1
        excess = fmean(rows[name] - wanted[name] for name in column)
        rows.update({name: rows[name] - excess for name in column})

    for column in columns:
        place(column, parents)
    for column in columns[-2::-1]:
        place(column, children)
    highest = min(rows.values())
    return {name: row - highest for name, row in rows.items()}


def _links(relations: list[Relation], boxes: dict[str, Box]) -> list[Link]:
    arriving: dict[str, list[Relation]] = defaultdict(list)
    links = []
    stacked: dict[str, int] = defaultdict(int)  # lines of labels already beside a box's loop
    for relation in sorted(relations, key=lambda each: boxes[each.parent.name].y):
        box = boxes[relation.child.name]
        if relation.parent is not relation.child:
            arriving[relation.child.name].append(relation)
            continue
        left, right = box.x + box.width - LOOP_WIDTH + 6, box.x + box.width - 26
        path = f"M{left} {box.y}V{box.y - 10}C{left} {box.y - 32} {right} {box.y - 32} {right} "
        path += f"{box.y - 10}V{box.y}"
        label = _label_at(relation, left - 6, box.y - 10 - stacked[box.entity.name] * LABEL_LINE)
        stacked[box.entity.name] += len(label)
        links.append(Link(relation, path, label))
    for name, group in arriving.items():
        child = boxes[name]
        for position, relation in enumerate(group):
            parent = boxes[relation.parent.name]
            x, y = parent.x + parent.width, parent.y + parent.height // 2
            end = child.y + round(child.height * (position + 0.5) / len(group))
            path = f"M{x} {y}"
            if between := [box for box in boxes.values() if parent.x < box.x < child.x]:
                lane, past = _lane(between, end), max(box.x + box.width for box in between)
                path += f"{_bend(x, y, lane)}H{past}"
                x, y = past, lane
            path += f"{_bend(x, y, end)}H{child.x}"
            links.append(Link(relation, path, _label_at(relation, child.x - 16, end - 5)))
    return links


def _bend(x: int, start: int, end: int) -> str:
    return f"C{x + 45} {start} {x + 30} {end} {x + 75} {end}"


def _lane(boxes: list[Box], wanted: int) -> int:
    """The nearest height at which a line passes clear of the boxes."""
    gaps = (box.y + box.height + MARGIN - 2 for box in boxes)
    for y in sorted((wanted, *gaps), key=lambda y: abs(y - wanted)):
        if not any(box.y - 4 < y < box.y + box.height + 4 for box in boxes):
            return y
    return wanted


def _texts(entity: EntityDesign) -> tuple[list[Line], list[list[Line]]]:
    """A box's title and keys, placed from its corner. The rest of a wrapped key is indented."""
    lines = _wrapped(entity.label, LONGEST_TITLE)
    title = [Line(text, PADDING, 23 + n * LINE) for n, text in enumerate(lines)]
    keys, y = [], title[-1].y + LINE + 3
    for part in filter(None, (entity.primary.partition, entity.primary.sort)):
        lines = _wrapped(templates_text(part), LONGEST_LINE)
        keys.append(
            [
                Line(text, PADDING + INDENT if n else PADDING, y + n * LINE)
                for n, text in enumerate(lines)
            ]
        )
        y += len(lines) * LINE
    return title, keys


def _width(title: list[Line], keys: list[list[Line]], loop_label: list[str]) -> int:
    widest = max(
        *(line.x + _letters(line.text) * TITLE_LETTER + PADDING for line in title),
        *(line.x + _letters(line.text) * LETTER + PADDING for key in keys for line in key),
        *(_letters(text) * LABEL_LETTER + LOOP_WIDTH for text in loop_label),
    )
    return round(widest) + 2


def _label(relation: Relation) -> list[str]:
    return _wrapped(relation.field, LONGEST_LABEL)


def _label_at(relation: Relation, x: int, y: int) -> list[Line]:
    """With its last line ending at the point."""
    lines = _label(relation)
    return [Line(text, x, y - (len(lines) - n) * LABEL_LINE) for n, text in enumerate(lines, 1)]


def _wrapped(text: str, most: int) -> list[str]:
    """Broken between the words of a name, or anywhere in a word that is longer than a line."""
    lines = [""]
    for word in WORD_END.split(text):
        for piece in [word] if _letters(word) <= most else list(word):
            if _letters(lines[-1] + piece) > most:
                lines.append("")
            lines[-1] += piece
    return lines


def _letters(text: str) -> int:
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)

"""What relations ask of a load: no orphan, totals within their bounds, and parents first."""

import marshal
import sqlite3
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import NamedTuple

from pydantic import ValidationError

from singletable import limits, runtime
from singletable.admin.load.spool import Spool, SpooledRow
from singletable.codec import scalars
from singletable.codec.wire import Item, Unstorable, key_text
from singletable.compiler.design import (
    DELETE_MARK,
    EntityDesign,
    RelationDesign,
    without_relation_attributes,
)
from singletable.compiler.findings import listed
from singletable.errors import FileProblem
from singletable.runtime import Context, EntityItems, Target, classify
from singletable.transport.steps import Steps

SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE links (child TEXT, parent TEXT, PRIMARY KEY (child, parent)) WITHOUT ROWID;
CREATE TABLE totals (parent TEXT, attribute TEXT, value TEXT, PRIMARY KEY (parent, attribute));
CREATE TABLE parents (parent TEXT PRIMARY KEY, entity TEXT, row TEXT, before BLOB, after BLOB);
"""


def own_part(context: Context, item: Item) -> Item:
    """Without all that relations keep in it, and that other rows of a load may change."""
    entity = classify(context.design, item).entity if item and context.design.relations else None
    if entity is None:
        return item
    fields = {*entity.totals, *entity.copies}
    keys = context.items(entity).keys.affected_by(fields)
    kept = entity.attributes_of(fields).union(*(key.templates for key in keys))
    return {
        name: wire for name, wire in without_relation_attributes(item).items() if name not in kept
    }


class _Link(NamedTuple):
    """From a row to a parent that it joins, or that the item which it replaces leaves."""

    row: SpooledRow
    joins: bool
    relation: RelationDesign
    parent: EntityItems
    key: Item | None
    amounts: dict[str, Decimal]


class Families:
    """The links from a load's rows to their parents, in a private SQLite file."""

    def __init__(self, context: Context, spool: Spool) -> None:
        self._context, self._design, self._spool = context, context.design, spool
        self._file = sqlite3.connect("")
        self._file.executescript(SCHEMA)

    def close(self) -> None:
        self._file.close()

    def check(
        self, target: Target, rows: Sequence[tuple[SpooledRow, Item]]
    ) -> Steps[list[FileProblem]]:
        """Notes rows of one table, each with the item that it replaces. Gives what it refuses."""
        links, problems, name = list[_Link](), [], self._spool.name
        for row, stored in rows:
            links += (*self._links(row, row.item), *self._links(row, stored))
            if cause := self._why_irreplaceable(row, stored):
                problems.append(FileProblem(*row.place, None, cause))
            if row.entity and row.entity.totals:
                self._note_parent("REPLACE", row.entity, row, stored, row.item)
        keys = {name(link.key): link.key for link in links if link.key}
        read = yield from runtime.fetch_consistently(self._context, target, [*keys.values()], None)
        found = dict(zip(keys, read, strict=True))
        for link in links:
            parent = found[name(link.key)] if link.key else {}
            if link.joins and (cause := self._why_orphaned(link, parent)):
                cause = f'its "{link.relation.name}" is {cause}'
                problems.append(FileProblem(*link.row.place, listed(link.relation.via), cause))
            elif link.key:
                self._note(link, name(link.key), parent)
        return problems

    def _links(self, row: SpooledRow, item: Item) -> Iterator[_Link]:
        entity = classify(self._design, item).entity if item else None
        relations = self._context.items(entity).relations if entity else None
        for each in relations.links.values() if relations else ():
            if each.relation.enforced and (link := each.of(item)):
                joins, amounts = item is row.item, dict(link.amounts)
                yield _Link(row, joins, each.relation, each.parent, link.key, amounts)

    def _why_irreplaceable(self, row: SpooledRow, stored: Item) -> str | None:
        entity = classify(self._design, stored).entity if stored else None
        if entity and entity.relation_attributes and entity is not row.entity:
            return f"the {entity.label} at its key is in a relation; delete that first"
        return "the item at its key is being deleted" if DELETE_MARK in stored else None

    def _why_orphaned(self, link: _Link, parent: Item) -> str | None:
        subject = f"the {link.parent.label}" + (f" at {key_text(link.key)}" if link.key else "")
        if link.key and self._spool.name(link.key) == self._spool.name(link.row.item):
            return "itself"
        if DELETE_MARK in parent:
            return f"{subject}, which is being deleted"
        is_coming = link.key and self._spool.place_of(link.key)
        if not (is_coming or link.parent.is_live(parent, self._context.now())):
            return f"{subject}, which is in neither the table nor the files"
        return None

    def _note(self, link: _Link, name: str, parent: Item) -> None:
        execute, own = self._file.execute, self._spool.name(link.row.item)
        if link.joins:
            execute("INSERT OR IGNORE INTO links VALUES (?, ?)", (own, name))
        if parent and link.amounts:
            self._note_parent("IGNORE", link.parent.entity, link.row, parent, parent)
        for attribute, amount in link.amounts.items():
            query = "SELECT value FROM totals WHERE parent = ? AND attribute = ?"
            (value,) = execute(query, (name, attribute)).fetchone() or [0]
            combine = scalars.EXACT.add if link.joins else scalars.EXACT.subtract
            change = str(combine(Decimal(value), amount))
            execute("INSERT OR REPLACE INTO totals VALUES (?, ?, ?)", (name, attribute, change))

    def _note_parent(
        self, if_noted: str, entity: EntityDesign, row: SpooledRow, before: Item, after: Item
    ) -> None:
        """`row` is the one to blame, and `after` the parent but for its totals."""
        name = self._spool.name
        cells = name(after), entity.name, name(row.item), *map(marshal.dumps, (before, after))
        self._file.execute(f"INSERT OR {if_noted} INTO parents VALUES (?, ?, ?, ?, ?)", cells)

    def invalid_totals(self) -> Iterator[FileProblem]:
        """Once every row is noted: the parents whose totals they would leave invalid."""
        query = "SELECT attribute, value FROM totals WHERE parent = ?"
        for parent, name, row, *packed in self._file.execute("SELECT * FROM parents"):
            items = self._context.items(self._design.entities[name])
            changes = {a: Decimal(value) for a, value in self._file.execute(query, [parent])}
            if reason := _why_invalid(items, changes, *map(marshal.loads, packed)):
                cause = f"the {items.label} would be invalid with its totals: {reason}"
                yield FileProblem(*self._spool.place_named(row), None, cause)

    def put_in_order(self) -> Iterator[FileProblem]:
        """Gives each row a turn after those of its parents. Rows in a cycle share one."""
        turns = count(1)
        for (start,) in self._file.execute("SELECT DISTINCT child FROM links"):
            for group in self._components(start) if self._spool.awaits_turn(start) else ():
                self._spool.give_turn(group, next(turns))
                if len(group) > limits.TRANSACTION_ACTIONS:
                    cause = (
                        f"it is in a cycle of {len(group):,} parents, which one transaction cannot "
                        "write. Leave out one link, and set it afterwards"
                    )
                    yield FileProblem(*self._spool.place_named(group[0]), None, cause)

    def _components(self, start: str) -> Iterator[list[str]]:
        """The strongly connected ones above a row, parents first, by the path-based algorithm."""
        stack: list[str] = []
        places: dict[str, int] = {}
        bounds: list[int] = []
        path: list[tuple[str, list[str]]] = [("", [start])]
        while path:
            name, parents = path[-1]
            if not parents:
                path.pop()
                if path and bounds[-1] == places[name]:
                    yield (group := stack[bounds.pop() :])
                    for _ in group:
                        del places[stack.pop()]
            elif (parent := parents.pop()) in places:
                while bounds[-1] > places[parent]:
                    bounds.pop()
            elif self._spool.awaits_turn(parent):
                bounds.append(places.setdefault(parent, len(stack)))
                stack.append(parent)
                above = self._file.execute("SELECT parent FROM links WHERE child = ?", [parent])
                path.append((parent, [each for (each,) in above]))


def _why_invalid(
    items: EntityItems, changes: dict[str, Decimal], before: Item, after: Item
) -> str | None:
    totals: Item = {}
    for field in (items.codec.fields[name] for name in items.entity.totals):
        total = Decimal(before.get(field.attribute, {}).get("N", 0))
        total = scalars.EXACT.add(total, changes.get(field.attribute, 0))
        try:
            totals[field.attribute] = scalars.DECIMAL.encode(total)
            if changes.get(field.attribute):
                items.codec.rules((field.name,)).validate(total, stored=True)
        except ValidationError as error:
            return items.codec.explain(error, field.name)
        except Unstorable:
            return f"{field.name} would need more than 38 digits"
    # A row of the parent's own is valid by itself.
    fault = runtime.invalid_by_totals(items, after, after | totals)
    return fault.reason if fault else None

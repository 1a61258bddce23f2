"""Compares each parent with its children, from a scan, and reads the suspects again to be sure."""

import marshal
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from singletable import limits, runtime
from singletable.admin.repair.problems import ItemProblem, Problem
from singletable.codec import scalars
from singletable.codec.wire import Item, key_text
from singletable.compiler.design import EntityDesign, Identity
from singletable.compiler.findings import listed, with_article
from singletable.runtime import Context, EntityItems, Entry, Recount, Target, classify
from singletable.transport.sync_driver import run

PASSES = 3
SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE families (
    relation INT, parent TEXT, source INT, key BLOB, entry BLOB, PRIMARY KEY (relation, parent)
) WITHOUT ROWID;
CREATE TABLE children (
    relation INT, parent TEXT, child TEXT, key BLOB, entry BLOB,
    PRIMARY KEY (relation, parent, child)
) WITHOUT ROWID;
CREATE TABLE strays (relation INT, source INT, key BLOB, UNIQUE (relation, source, key));
"""
Fetch = Callable[[Target, Iterable[Item]], Mapping[Identity, Item]]


class Verdict(NamedTuple):
    """What is wrong with a parent, or with a child that has none."""

    recount: Recount
    target: Target
    key: Item
    entity: EntityDesign
    problem: ItemProblem
    needs_recount: bool = False
    is_sure: bool = True  # False for a parent that was too busy to be judged

    def as_problem(self, *, fixed: bool = False) -> Problem:
        kind, detail, _ = self.problem
        return Problem(kind, self.target.table_name, self.key, self.entity.label, detail, fixed)


class _Family(NamedTuple):
    place: tuple[int, str]  # its relation's number, and its parent's identity
    recount: Recount
    target: Target
    key: Item  # the parent's; `{}` for children that no parent could have


class Census:
    """Holds what each item says of its relations in a private SQLite file, so memory stays flat.

    A write during the scan can make a wrong total look right, so every family of a `suspected`
    child entity is read again.
    """

    def __init__(
        self,
        context: Context,
        targets: Sequence[Target],
        fetch: Fetch,
        suspected: Collection[str | None] = (),
    ) -> None:
        self._context, self._design, self._suspected = context, context.design, suspected
        self.targets, self.fetch = targets, fetch
        enforced = (each for each in self._design.relations if each.enforced)
        self.recounts = [Recount(context, each) for each in enforced]
        self._file = sqlite3.connect("")
        self._file.executescript(SCHEMA)

    def close(self) -> None:
        self._file.close()

    def note(self, target: Target, item: Item) -> None:
        """For each item of a scan."""
        entity = classify(self._design, item).entity if self.recounts else None
        if not (entity and entity.relation_attributes and target.keeps(entity, item)):
            return
        name, key = self._design.identity_text, marshal.dumps(self._design.key_of(item))
        source, execute = self.targets.index(target), self._file.execute
        for number, recount in enumerate(self.recounts):
            if recount.parent.entity is entity:
                row = number, name(item), source, key, _packed(recount.entry_of_parent(item))
                execute("INSERT OR REPLACE INTO families VALUES (?, ?, ?, ?, ?)", row)
            if recount.child.entity is entity and (found := recount.entry_of_child(item)):
                parent, entry = found
                place = number, self._name(parent, target)
                family = *place, source, marshal.dumps(parent or {})
                execute("INSERT OR IGNORE INTO families VALUES (?, ?, ?, ?, NULL)", family)
                child = *place, name(item), key, _packed(entry)
                execute("INSERT OR REPLACE INTO children VALUES (?, ?, ?, ?, ?)", child)
            elif recount.child.entity is entity and recount.has_stray_copies(item):
                execute("INSERT OR IGNORE INTO strays VALUES (?, ?, ?)", (number, source, key))

    def _name(self, parent: Item | None, target: Target) -> str:
        return self._design.identity_text(parent) if parent else target.table_name

    def verdicts(self) -> Iterator[Verdict]:
        """Once the scan has ended."""
        children = "SELECT entry FROM children WHERE relation = ? AND parent = ?"
        for number, name, source, key, packed in self._file.execute("SELECT * FROM families"):
            recount, target = self.recounts[number], self.targets[source]
            family = _Family((number, name), recount, target, marshal.loads(key))
            entries = (_entry(each) for (each,) in self._file.execute(children, family.place))
            verdict = _judged(family, _entry(packed), entries) if packed else None
            if verdict and _entry(packed).state == "uncounted":
                yield verdict
            elif verdict or not packed or recount.child.entity.name in self._suspected:
                # A scan is no snapshot.
                yield from self._confirmed(family, was_seen=bool(packed))

    def strays(self) -> Iterator[tuple[Verdict, Item]]:
        """The children that have a copy and no parent, each with its item as it is now."""
        for number, source, packed in self._file.execute("SELECT * FROM strays"):
            recount, target, key = (
                self.recounts[number],
                self.targets[source],
                marshal.loads(packed),
            )
            (item,) = self.fetch(target, [key]).values()
            if self._is_of(recount.child, item) and recount.has_stray_copies(item):
                detail = f"it has no parent to copy {listed(recount.relation.copies)} from"
                problem = ItemProblem("stale-copy", detail, True)
                yield Verdict(recount, target, key, recount.child.entity, problem), item

    def _confirmed(self, family: _Family, *, was_seen: bool) -> Iterator[Verdict]:
        recount, verdicts = family.recount, list[Verdict]()
        for failures in range(PASSES):
            if failures:
                time.sleep(self._context.retry.pause(failures * 3).seconds)
            if not (parent := self._parent(family)):
                yield from () if was_seen else self._orphans(family)
                return
            before = recount.entry_of_parent(parent)
            verdict = _judged(family, before, self._entries(family, parent))
            again = self._parent(family)
            is_steady = bool(again) and recount.entry_of_parent(again) == before
            if is_steady and verdict is None:
                return
            verdicts.append(verdict if verdict and is_steady else _busy(family))
        yield verdicts[-1] if len({each.problem for each in verdicts}) == 1 else _busy(family)

    def _is_of(self, items: EntityItems, item: Item) -> bool:
        return bool(item) and classify(self._design, item).entity is items.entity

    def _parent(self, family: _Family) -> Item:
        (stored,) = self.fetch(family.target, [family.key]).values() if family.key else [{}]
        return stored if self._is_of(family.recount.parent, stored) else {}

    def _entries(self, family: _Family, parent: Item) -> Iterator[Entry]:
        """Of its children now: those that the scan saw, and those that their index lists."""
        reader, name = family.recount.listed(parent), self._design.identity_text
        while rows := run(reader.next_rows()):
            keys = [self._design.key_of(row) for row, _ in rows]
            cells = [(*family.place, name(key), marshal.dumps(key)) for key in keys]
            self._file.executemany(
                "INSERT OR IGNORE INTO children VALUES (?, ?, ?, ?, NULL)", cells
            )
        for keys in self._children(family):
            yield from self._of_family(family, self.fetch(family.target, keys).values()).values()

    def _children(self, family: _Family) -> Iterator[list[Item]]:
        query = "SELECT key FROM children WHERE relation = ? AND parent = ?"
        rows = self._file.execute(query, family.place)
        while some := rows.fetchmany(limits.TRANSACTION_ACTIONS - 1):
            yield [marshal.loads(key) for (key,) in some]

    def _of_family(self, family: _Family, items: Iterable[Item]) -> dict[Identity, Entry]:
        """Those that still point at its parent."""
        recount, identity, entries = family.recount, self._design.identity, {}
        for item in (i for i in items if self._is_of(recount.child, i)):
            parent, entry = recount.entry_of_child(item) or (None, None)
            if entry and self._name(parent, family.target) == family.place[1]:
                entries[identity(item)] = entry
        return entries

    def _orphans(self, family: _Family) -> Iterator[Verdict]:
        recount, target, identity = family.recount, family.target, self._design.identity
        at = f" at {key_text(family.key)}" if family.key else ""
        detail = f'its "{recount.relation.name}" is the {recount.parent.label}{at}, which is absent'
        for keys in self._children(family):
            # At one instant, since a transaction may have reached only one of the two.
            wanted = {identity(key): key for key in (family.key, *keys) if key}
            found = run(runtime.fetch_together(self._context, target, [*wanted.values()]))
            if family.key and self._is_of(recount.parent, found[0]):
                continue
            for place in self._of_family(family, found):
                problem = ItemProblem("orphan", detail)
                yield Verdict(recount, target, wanted[place], recount.child.entity, problem)


def _judged(family: _Family, parent: Entry, children: Iterable[Entry]) -> Verdict | None:
    recount, relation = family.recount, family.recount.relation
    if parent.state == "uncounted":
        return _wrong(family, "it has not yet counted")
    sums, is_counted, is_copied = [Decimal(0)] * len(parent.figures), True, True
    for child in children:
        sums = [*map(scalars.EXACT.add, sums, child.figures)]
        is_counted &= child.epoch == parent.epoch
        is_copied &= child.copies == parent.copies
    if not is_counted:
        return _wrong(family, "it has not counted")
    names = ["count", *(total.field for total in relation.totals)]
    if wrong := [
        n for n, *pair in zip(names, sums, parent.figures, strict=True) if len({*pair}) > 1
    ]:
        return _wrong(family, f"it has the wrong {listed(wrong)} for")
    subject = recount, family.target, family.key, recount.parent.entity
    if parent.state == "deleting":
        return Verdict(*subject, ItemProblem("unfinished-delete", "its delete was stopped", True))
    if parent.state == "copying" or not is_copied:
        detail = f"{with_article(recount.child.label)} of it has a stale {listed(relation.copies)}"
        return Verdict(*subject, ItemProblem("stale-copy", detail, True), not parent.state)
    return None


def _wrong(family: _Family, fault: str) -> Verdict:
    recount = family.recount
    detail = f'{fault} each {recount.child.label}, by "{recount.relation.name}"'
    problem = ItemProblem("wrong-count", detail, True)
    return Verdict(recount, family.target, family.key, recount.parent.entity, problem, True)


def _busy(family: _Family) -> Verdict:
    return _wrong(family, "it was too busy to be compared with")._replace(is_sure=False)


def _packed(entry: Entry) -> bytes:
    return marshal.dumps((entry.epoch, entry.copies, [*map(str, entry.figures)], entry.state))


def _entry(packed: bytes) -> Entry:
    epoch, copies, figures, state = marshal.loads(packed)
    return Entry(epoch, copies, [*map(Decimal, figures)], state)

"""Mends what a census has found: it counts children anew, and finishes jobs that were stopped."""

import marshal
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from singletable import limits, runtime
from singletable.admin.repair.census import Census, Verdict
from singletable.admin.repair.pacing import Pacer
from singletable.admin.repair.problems import ItemProblem
from singletable.admin.repair.repairer import PACKED_ACTIONS
from singletable.codec.wire import Item, Wire
from singletable.errors import ItemError, OutcomeUnknown, RetriesExhausted, SingleTableError
from singletable.runtime import Context, Packer, ScanPage, Target, Write, classify
from singletable.transport import retries
from singletable.transport.sync_driver import run

TRIES = 3
SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE parents (
    relation INT, parent TEXT, source INT, verdict BLOB, needs_recount INT, epoch TEXT,
    failure TEXT, PRIMARY KEY (relation, parent)
) WITHOUT ROWID;
"""
Place = tuple[int, str]  # a relation's number, and a parent's identity


class _Recounter:
    """All parents share one wait, and one more `scan`, which must be consistent."""

    def __init__(
        self,
        context: Context,
        census: Census,
        scan: Callable[[], Iterable[ScanPage]],
        writes: Pacer,
    ) -> None:
        self._context, self._design, self._census = context, context.design, census
        self._targets, self._fetch, self._recounts = census.targets, census.fetch, census.recounts
        self._scan, self._writes = scan, writes
        self._file = sqlite3.connect("")

    def mend(self) -> Iterator[tuple[Verdict, bool]]:
        """Each of the census's verdicts, and whether it no longer holds."""
        with closing(self._file):
            self._file.executescript(SCHEMA)
            for verdict in self._census.verdicts():
                if verdict.problem.fixable:
                    self._remember(verdict)
                else:
                    yield verdict, False
            if self._begin():
                retries.wait_for_commits()
                for page in self._scan():
                    self._count(page)
                self._end()
            yield from self._finish()

    def _remember(self, verdict: Verdict) -> None:
        place = self._recounts.index(verdict.recount), self._design.identity_text(verdict.key)
        packed = marshal.dumps((verdict.key, (*verdict.problem,), verdict.is_sure))
        row = *place, self._targets.index(verdict.target), packed, verdict.needs_recount
        self._file.execute("INSERT INTO parents VALUES (?, ?, ?, ?, ?, NULL, NULL)", row)

    def _parents(self, where: str) -> Iterator[list[tuple[Place, Verdict, Item, Any, Any]]]:
        """In batches: each with its item as it is now, its recount's epoch, and what failed."""
        for source, target in enumerate(self._targets):
            query = f"SELECT * FROM parents WHERE source = ? AND {where}"
            rows = self._file.execute(query, [source])
            while some := rows.fetchmany(limits.BATCH_GET_KEYS):
                verdicts = [self._verdict(row[0], target, row[3]) for row in some]
                found = self._fetch(target, (each.key for each in verdicts))
                yield [
                    (row[:2], verdict, found[self._design.identity(verdict.key)], row[5], row[6])
                    for row, verdict in zip(some, verdicts, strict=True)
                ]

    def _verdict(self, relation: int, target: Target, packed: bytes) -> Verdict:
        (key, problem, is_sure), recount = marshal.loads(packed), self._recounts[relation]
        entity = recount.parent.entity
        return Verdict(recount, target, key, entity, ItemProblem(*problem), is_sure=is_sure)

    def _set(self, place: Place, column: str, value: str) -> None:
        query = f"UPDATE parents SET {column} = ? WHERE relation = ? AND parent = ?"
        self._file.execute(query, (value, *place))

    def _begin(self) -> bool:
        has_begun = False
        for some in self._parents("needs_recount"):
            writes = {v.recount.begin(item): place for place, v, item, *_ in some if item}
            for write, place in writes.items():
                self._set(place, "epoch", write.epoch["S"])
            self._commit(writes, packed=False)
            has_begun |= bool(writes)
        return has_begun

    def _count(self, page: ScanPage) -> None:
        # A transaction is for one shard, and children of one parent share its action.
        groups: dict[Place, dict[Write, Place]] = defaultdict(dict)
        for item in page.items:
            entity = classify(self._design, item).entity
            for number, recount in enumerate(self._recounts):
                is_child = recount.child.entity is entity and page.target.keeps(entity, item)
                parent, entry = (is_child and recount.entry_of_child(item)) or (None, None)
                place = number, self._design.identity_text(parent) if parent else ""
                if parent and entry and (epoch := self._epoch(place)) and epoch["S"] != entry.epoch:
                    group = place if self._design.sharding else (number, "")
                    groups[group][recount.step(item, parent, epoch)] = place
        for writes in groups.values():
            self._commit(dict(sorted(writes.items(), key=lambda each: each[1])), packed=True)

    def _epoch(self, place: Place) -> Wire | None:
        query = "SELECT epoch FROM parents WHERE relation = ? AND parent = ? AND epoch IS NOT NULL"
        found = self._file.execute(query, place).fetchone()
        return {"S": found[0]} if found else None

    def _end(self) -> None:
        for some in self._parents("epoch IS NOT NULL AND failure IS NULL"):
            writes = {v.recount.end(item, {"S": e}): place for place, v, item, e, _ in some if item}
            self._commit(writes, packed=False)
            for place in (place for write, place in writes.items() if write.is_overtaken):
                self._set(place, "failure", "another job has begun to count it")

    def _finish(self) -> Iterator[tuple[Verdict, bool]]:
        for some in self._parents("TRUE"):
            for _, verdict, item, _, failure in some:
                recount = verdict.recount
                if item and not failure and recount.entry_of_parent(item).state:
                    try:
                        run(recount.finish_jobs(item))
                    except (ItemError, OutcomeUnknown) as error:
                        failure = str(error)
                if item and not failure and (fault := recount.invalid_by_totals(item)):
                    failure = f"with its true totals it is invalid: {fault.reason}"
                if failure:
                    problem = verdict.problem._replace(
                        detail=f"{verdict.problem.detail}; {failure}"
                    )
                    verdict = verdict._replace(problem=problem, is_sure=True)
                yield verdict, not failure

    def _commit(self, writes: Mapping[Any, Place], *, packed: bool) -> None:
        """Notes the failure of each parent for which a write could not be committed."""
        errors: dict[Write, SingleTableError] = {}
        packer = Packer(self._context, PACKED_ACTIONS if packed else 1)
        lanes, waiting = 1 if packed else self._context.concurrency, [*writes]
        for _ in range(TRIES):
            errors.clear()
            self._writes.wait(sum(write.footprint.units for write in waiting))
            run(runtime.commit_packed(packer, waiting, partial(_note, errors), lanes, []))
            if not (waiting := [*errors]):
                return
        for write, error in errors.items():
            self._set(writes[write], "failure", str(error))


def _note(
    errors: dict[Write, SingleTableError], writes: Sequence[Write], error: SingleTableError | None
) -> None:
    if isinstance(error, ItemError | OutcomeUnknown | RetriesExhausted):
        errors.update(dict.fromkeys(writes, error))
    elif error:
        raise error


def relation_verdicts(
    context: Context,
    census: Census,
    scan: Callable[[], Iterable[ScanPage]],
    writes: Pacer | None,
) -> Iterator[tuple[Verdict, bool]]:
    """What is surely wrong, and whether it has been mended. Without `writes`, nothing is."""
    found: Iterable[tuple[Verdict, bool]] = ((each, False) for each in census.verdicts())
    if writes and census.recounts:
        found = _Recounter(context, census, scan, writes).mend()
    yield from ((verdict, is_mended) for verdict, is_mended in found if verdict.is_sure)
    for verdict, item in census.strays():
        errors: dict[Write, SingleTableError] = {}
        if writes:
            write = verdict.recount.clear_copies(item)
            writes.wait(write.footprint.units)
            run(runtime.commit_packed(Packer(context), [write], partial(_note, errors)))
        yield verdict, bool(writes) and not errors

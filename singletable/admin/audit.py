"""Reads every item of a live table, and reports what does not agree with the model."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

from singletable import Database, limits
from singletable.admin.record import Records
from singletable.admin.repair.census import Census
from singletable.admin.repair.expected import (
    Expected,
    ModelExpectations,
    Unrepairable,
)
from singletable.admin.repair.gaps import Gaps
from singletable.admin.repair.ledger import Ledger
from singletable.admin.repair.pacing import PACED_PAGE_ITEMS, Pacer, paced_pages
from singletable.admin.repair.problems import ItemProblem, Problem, Problems
from singletable.admin.repair.recounter import relation_verdicts
from singletable.admin.repair.repairer import Repairer
from singletable.admin.tables import drift, tables_of
from singletable.codec.wire import Item, item_size, key_text, same
from singletable.compiler.design import EntityDesign
from singletable.compiler.findings import listed
from singletable.formats.lock import read_lock
from singletable.formats.lock.contents import lock_of
from singletable.runtime import Context, ScanPage, Target, classify
from singletable.transport.retries import as_job

LARGE_ITEM_BYTES = limits.ITEM_BYTES * 4 // 5
PARTITIONS_SHOWN = 5
EVERY_TABLE = -1  # in the ledger, the source of items that every table should hold

UNOWNED = ItemProblem(
    "orphan-guard",
    "no valid item that was read has its value. It names no owner, so it is not deleted for you",
)


class Partition(NamedTuple):
    """The size of one partition."""

    table: str
    index_name: str | None
    key: str
    items: int
    bytes: int


@dataclass
class AuditReport:
    """What an audit read, found and fixed."""

    problems: Problems
    scanned: int = 0
    entities: Counter[str] = field(default_factory=Counter)  # live items, by class name
    guards: int = 0
    expired: int = 0
    fixable: int = 0  # problems that a fix mends
    partitions: list[Partition] = field(default_factory=list)  # the largest of each index

    @property
    def is_clean(self) -> bool:
        """Whether nothing is wrong, or nothing any more."""
        return not self.problems.remaining

    def as_json(self) -> dict[str, Any]:
        """What `audit --json` prints."""
        return {
            "clean": self.is_clean,
            "scanned": self.scanned,
            "entities": dict(sorted(self.entities.items())),
            "guards": self.guards,
            "expired": self.expired,
            **self.problems.as_json(),
            "partitions": [partition._asdict() for partition in self.partitions],
        }


@as_job()
def audit(
    db: Database,
    *,
    lock: str | PathLike[str] | None = None,
    fix: bool = False,
    replace_existing: bool = False,
    segments: int = 4,
    read_rate: float | None = None,
    write_rate: float | None = None,
    limit: int = 100,
    progress: Callable[[int], object] | None = None,
) -> AuditReport:
    """Read all of `db`'s table, and report what does not agree with the model.

    Only `fix` writes. Rates are in capacity units a second. The report counts every problem, and
    lists `limit` of each kind. `progress` is told the number of items in each page. With `fix`,
    raises InvalidRequest if the model is older than the table's recorded revision.
    On a shared table, a fix replaces what is stored only with `replace_existing`. Without that,
    it adds a missing index key only if the `lock` file shows that the key is new.
    """
    context, report = db.context, AuditReport(Problems(limit))
    reads, writes = Pacer(read_rate, "read_rate"), Pacer(write_rate, "write_rate")
    history = read_lock(lock) if lock and context.design.shared else None
    targets, is_usable = [], True
    for target in tables_of(context):
        found = drift(context, target)
        for each in found:
            report.problems.add(Problem("drift", target.table_name, {}, None, each.text))
        # Children cannot be listed without their index.
        is_usable &= all(each.usable for each in found)
        if all(each.readable for each in found):
            targets.append(target)
    for record in Records(context, targets).found if fix else ():
        # Without a lock, a design that a rollback has brought back is the table's own.
        if (digest := lock_of(context.design).digest) != record.digests[-1]:
            record.refuse_older([digest])
    with ExitStack() as stack:
        ledger = stack.enter_context(closing(Ledger()))
        expectations = ModelExpectations(
            context, Gaps(context.design, history, replaces=replace_existing)
        )
        repairer = Repairer(
            context,
            expectations,
            ledger,
            write=fix,
            all_or_nothing=False,
            replaces=replace_existing,
            reads=reads,
            writes=writes,
        )
        job = _Audit(context, targets, expectations, ledger, report)
        page_size = PACED_PAGE_ITEMS if read_rate else None
        scan = partial(paced_pages, context, targets, segments, page_size, reads, progress)
        census = stack.enter_context(closing(Census(context, targets, repairer.fetch)))
        for page in scan(consistent=False):
            job.read(page)
            for item in page.items if is_usable else ():
                census.note(page.target, item)
        job.confirm(repairer)
        for verdict, fixed in relation_verdicts(context, census, scan, writes if fix else None):
            report.fixable += verdict.problem.fixable
            report.problems.add(verdict.as_problem(fixed=fixed))
        job.compare_copies(repairer)
        report.partitions += job.largest_partitions()
    return report


class _Audit:
    """Notes suspects as the pages pass, and then reads each again to be sure."""

    def __init__(
        self,
        context: Context,
        targets: list[Target],
        expectations: ModelExpectations,
        ledger: Ledger,
        report: AuditReport,
    ) -> None:
        self._context = context
        self._design = context.design
        self._targets = targets
        self._expectations = expectations
        self._ledger = ledger
        self._report = report
        self._indexes = context.design.all_indexes

    def read(self, page: ScanPage) -> None:
        design, source = self._design, self._targets.index(page.target)
        weights = []
        for item in page.items:
            size = item_size(item)
            if classify(design, item).is_internal:
                self._read_derived(source, item)
                continue
            entity = self._read_item(source, item)
            if size >= LARGE_ITEM_BYTES:
                detail = f"it takes {size:,} of the {limits.ITEM_BYTES:,} bytes allowed"
                self._tell(page.target, item, entity, ItemProblem("large-item", detail))
            for index in self._indexes:
                if entry := design.entry(index, item):
                    key = key_text({each.name: item[each.name] for each in index.partition})
                    weight = size if entry is item else item_size(entry)
                    weights.append((source, index.name or "", key, weight))
        self._ledger.weigh(weights)
        self._report.scanned += len(page.items)

    def _read_derived(self, source: int, guard: Item) -> None:
        if self._design.has_passed(guard, self._context.now()):
            self._report.expired += 1
        elif self._targets[source].keeps(None, guard):
            self._report.guards += 1
            self._sight(source, guard, guard)

    def _read_item(self, source: int, item: Item) -> EntityDesign | None:
        target = self._targets[source]
        try:
            expected = self._expectations.of(item)
        except Unrepairable as unfit:
            self._tell(target, item, unfit.entity, unfit.fault)
            return unfit.entity
        if expected is None:
            self._report.expired += 1
            return None
        if self._is_at_home(target, expected, item):
            key, identity = self._key(item), self._design.identity
            anonymous = (identity(each.key) for each in expected.derived if not each.names_owner)
            holders = [self._ledger.other_holder(target.table_name, at, key) for at in anonymous]
            if expected.faults or any(holders):
                self._ledger.sight(source, identity(item), key)
            for derived in expected.derived:
                self._sight(source, derived.item, item)
        return expected.entity

    def _is_at_home(self, target: Target, expected: Expected, item: Item) -> bool:
        held = target.keeps(expected.entity, item)
        self._report.entities[expected.entity.label] += held
        if expected.entity.reference:
            token = target.table_name, self._design.identity(item)
            self._ledger.sight(EVERY_TABLE, token, self._key(item))
        elif not held:
            detail = "its shard is in another table, so no read finds it; is a move unfinished?"
            self._tell(target, item, expected.entity, ItemProblem("wrong-table", detail))
        return held or expected.entity.reference

    def _sight(self, source: int, guard: Item, subject: Item) -> None:
        """A sound guard is sighted twice: as it is stored, and as its owner would have it."""
        design = self._design
        origin = classify(design, guard).origin
        owner = origin.owner if origin else None
        expiry = guard.get(design.ttl_attribute) if design.ttl_attribute else None
        token = design.identity(guard), owner and design.identity(owner), expiry
        self._ledger.sight(source, token, self._key(subject))

    def confirm(self, repairer: Repairer) -> None:
        """A scan is no snapshot, so what it suggests is read again, consistently."""
        for source, target in enumerate(self._targets):
            for keys in self._ledger.suspects(source, limits.BATCH_GET_KEYS):
                subjects = [item for item in repairer.fetch(target, keys).values() if item]
                for item in subjects:
                    if (origin := classify(self._design, item).origin) and origin.is_anonymous:
                        self._tell(target, item, None, UNOWNED)
                for repair, written in repairer.repair(target, subjects):
                    for fault in repair.faults:
                        fixed = written and fault.fixable
                        self._tell(target, repair.stored, repair.entity, fault, fixed)

    def compare_copies(self, repairer: Repairer) -> None:
        for keys in self._ledger.suspects(EVERY_TABLE, limits.BATCH_GET_KEYS):
            found = [repairer.fetch(target, keys) for target in self._targets]
            for key in keys:
                copies = [{"M": each[self._design.identity(key)]} for each in found]
                pairs = zip(self._targets, copies, strict=True)
                if others := [t.table_name for t, copy in pairs if not same(copy, copies[0])]:
                    detail = f"the copy in {listed(others)} differs; put or delete it again"
                    self._tell(self._targets[0], key, None, ItemProblem("copies-differ", detail))

    def largest_partitions(self) -> Iterator[Partition]:
        for index in self._indexes:
            for source, *figures in self._ledger.heaviest(index.name or "", PARTITIONS_SHOWN):
                yield Partition._make((self._targets[source].table_name, index.name, *figures))

    def _key(self, item: Item) -> Item:
        return self._design.key_of(item)

    def _tell(
        self,
        target: Target,
        item: Item,
        entity: EntityDesign | None,
        fault: ItemProblem,
        fixed: bool = False,
    ) -> None:
        label = entity.label if entity else None
        self._report.fixable += fault.fixable
        self._report.problems.add(
            Problem(fault.kind, target.table_name, self._key(item), label, fault.detail, fixed)
        )

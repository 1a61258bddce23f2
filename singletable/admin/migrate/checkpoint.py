"""What a migration has done, and its file. That only saves reading: a rerun is right without it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from singletable.admin.diff.changes import DesignChange
from singletable.admin.repair.planner import Repair
from singletable.admin.repair.problems import Problem, Problems
from singletable.codec.shape import MISMATCH
from singletable.codec.wire_json import from_plain, plain_item
from singletable.errors import InvalidRequest
from singletable.formats.files import replacing
from singletable.runtime import ScanPage, Segment, Target


@dataclass
class MigrationResult:
    """What a migration did or, without `written`, would do. Entities go by class name."""

    written: bool
    changes: list[DesignChange]
    problems: Problems
    resumed: bool = False
    # scanned, guards_added, guards_removed, recounted, failed, read_units, write_units
    totals: Counter[str] = field(default_factory=Counter)
    rewritten: Counter[str] = field(default_factory=Counter)
    moved: Counter[str] = field(default_factory=Counter)
    filled: Counter[str] = field(default_factory=Counter)  # by "Entity.field"
    dropped: Counter[str] = field(default_factory=Counter)  # by "Entity.attribute"
    transformed: Counter[str] = field(default_factory=Counter)
    created: Counter[str] = field(default_factory=Counter)  # by transforms
    # Items that go on holding a former field, by "stored name.attribute".
    left: Counter[str] = field(default_factory=Counter)
    revision: int = 1  # the model's
    recorded: int | None = None  # the table's, when the run ended

    @property
    def changed(self) -> int:
        """Items, guards and counts that are written or deleted. 0 once nothing is left to do."""
        others = sum(self.totals[n] for n in ("guards_added", "guards_removed", "recounted"))
        return self.rewritten.total() + self.moved.total() + self.transformed.total() + others

    @property
    def failed(self) -> int:
        """Items that are left untouched, since they cannot be migrated."""
        return self.totals["failed"]

    @property
    def counters(self) -> dict[str, Counter[str]]:
        """The counts that a checkpoint keeps, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Counter)}

    def count(self, repair: Repair) -> None:
        """Add one item's repair to the counts."""
        self.totals.update(
            guards_added=repair.claimed, guards_removed=repair.released, write_units=repair.units
        )
        if repair.expected and (repair.moves or repair.rewrites):
            label = repair.expected.entity.label
            (self.moved if repair.moves else self.rewritten)[label] += 1
            self.filled.update(f"{label}.{name}" for name in repair.expected.filled)
            self.dropped.update(f"{label}.{name}" for name in repair.expected.dropped)
        if repair.replacement:
            self.transformed[repair.replacement.label] += 1
            self.created.update(each.entity.label for each in repair.outcomes)

    def as_json(self) -> dict[str, Any]:
        """What `migrate --json` prints."""
        return {
            "written": self.written,
            "resumed": self.resumed,
            "revision": self.revision,
            "recorded": self.recorded,
            "changes": [change.as_json() for change in self.changes],
            "changed": self.changed,
            **{name: dict(sorted(counter.items())) for name, counter in self.counters.items()},
            **self.problems.as_json(),
        }


class _Saved(BaseModel):
    singletable_checkpoint: Literal[1]
    job: str
    final: bool = False
    positions: dict[str, dict[str, Any] | None] = {}  # None: the segment is finished
    counters: dict[str, dict[str, int]] = {}
    found: dict[str, int] = {}
    problems: list[dict[str, Any]] = []


class Checkpoint:
    """Saves how far a run has come, and gives a later run the segments that remain.

    `job` is a digest of all that must be the same for a position to mean the same.

    Only a `final` run resumes, and only from another: old code may have written behind a position.
    """

    def __init__(self, path: Path, job: str, result: MigrationResult, *, final: bool) -> None:
        self._path = path
        self._result = result
        self._saved = _Saved(singletable_checkpoint=1, job=job, final=final)
        if path.exists():
            self._resume(job)
        self._save()

    def _resume(self, job: str) -> None:
        result, restart = self._result, "delete it to start again, which is safe"
        try:
            saved = _Saved.model_validate_json(self._path.read_bytes())
            if not (saved.final and self._saved.final):
                return
            self._saved = saved
            for name, counter in result.counters.items():
                counter.update(saved.counters[name])
            result.problems.found.update(saved.found)
            result.problems.listed += [
                Problem(**each | {"key": from_plain({"M": each["key"]})["M"]})
                for each in saved.problems
            ]
        except MISMATCH:
            raise InvalidRequest(
                f"{self._path} is not a checkpoint that this release can read; name another file"
            ) from None
        if saved.job != job:
            raise InvalidRequest(
                f"the checkpoint {self._path} is of another table, shard map, lock or model, or "
                f"another choice of segments, entities or functions; {restart}"
            )
        result.resumed = True

    def remaining(self, unread: Iterator[Segment]) -> Iterator[Segment]:
        for segment in unread:
            position = self._saved.positions.get(_name(*segment[:2]), {})
            if position is not None:
                yield segment._replace(start=from_plain({"M": position})["M"] or None)

    def passed(self, page: ScanPage) -> None:
        self._saved.positions[_name(*page[:2])] = page.last_key and plain_item(page.last_key)
        self._save()

    def finish(self) -> None:
        self._path.resolve().unlink()

    def _save(self) -> None:
        saved, result = self._saved, self._result
        saved.counters = {name: dict(counter) for name, counter in result.counters.items()}
        saved.found = dict(result.problems.found)
        saved.problems = [problem.as_json() for problem in result.problems.listed]
        with replacing(self._path) as stream:
            stream.write(saved.model_dump_json().encode())


def _name(target: Target, segment: int) -> str:
    return f"{target.table_name}/{segment}"

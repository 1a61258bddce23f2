"""What a whole-table job finds wrong, and its count of that."""

from collections import Counter
from typing import Any, NamedTuple

from singletable import runtime
from singletable.codec.wire import Item, key_text
from singletable.codec.wire_json import plain_item


class ItemProblem(NamedTuple):
    """One thing that is wrong with an item that is known from the context."""

    kind: str
    detail: str
    fixable: bool = False


class Problem(NamedTuple):
    """One thing that is wrong with an item, or with a table."""

    kind: str
    table: str
    key: Item  # empty for a problem of the table itself
    entity: str | None
    detail: str
    fixed: bool = False

    def __str__(self) -> str:
        subject = f"{self.entity or 'item'} at {key_text(self.key)}" if self.key else "table"
        state = " (fixed)" if self.fixed else ""
        return f"{self.table}: [{self.kind}] {subject}: {self.detail}{state}"

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "key": plain_item(self.key)}


class Problems:
    """Counts every problem, and lists the first `limit` of each kind."""

    def __init__(self, limit: int) -> None:
        self.limit = runtime.positive(limit, "limit", 0)
        self.listed: list[Problem] = []
        self.found: Counter[str] = Counter()
        self.fixed: Counter[str] = Counter()

    def add(self, problem: Problem) -> None:
        self.found[problem.kind] += 1
        if problem.fixed:
            self.fixed[problem.kind] += 1
        if self.found[problem.kind] <= self.limit:
            self.listed.append(problem)

    @property
    def remaining(self) -> int:
        return self.found.total() - self.fixed.total()

    def as_json(self) -> dict[str, Any]:
        return {
            "found": dict(self.found),
            "fixed": dict(self.fixed),
            "problems": [problem.as_json() for problem in self.listed],
        }

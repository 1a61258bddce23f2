"""What DynamoDB has applied and reads do not show yet: index entries, and parts of a commit.

The store always holds the newest items. This remembers the older ones that readers are given.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random

from singletable.testing.service.error_replies import Conflict
from singletable.testing.service.order import Span
from singletable.testing.service.tables import Row, StoredIndex, StoredTable, TableStore
from singletable.testing.service.values import WireItem, same_item

Place = tuple[object, ...]  # of an item: its region, table and key
PLAIN_READS = ("GetItem", "BatchGetItem", "Query", "Scan")
PACES = (0.5, 0.02)
MOST_COMMIT_REQUESTS = 20


@dataclass
class Commit:
    """A transaction on its way. It reaches an item with the chance `pace` at each request."""

    pace: float
    ends: int  # the request by which it has reached all
    unreached: dict[Place, WireItem | None] = field(default_factory=dict)  # as reads give them
    has_just_moved: bool = True  # so the next request sees it where it is


class Lag:
    """Time is counted in requests, so that a test with one seed always goes the same way."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.index_requests = 0  # the most by which an index entry is late
        self.staggers = False
        self.commits: list[Commit] = []
        self._requests = 0
        # By index and item: each earlier form that the index still shows, and until when.
        self._entries: dict[tuple[str | None, Place], list[tuple[int, WireItem | None]]] = {}

    def __bool__(self) -> bool:
        return bool(self.index_requests or self.staggers)

    def settle(self) -> None:
        self.commits.clear()
        self._entries.clear()

    def tick(self) -> None:
        """Lets the time of one request pass."""
        self._requests += 1
        for commit in self.commits:
            pace, commit.has_just_moved = 0 if commit.has_just_moved else commit.pace, False
            left = commit.unreached.items()
            commit.unreached = {at: old for at, old in left if self.random.random() >= pace}
        self.commits = [c for c in self.commits if c.unreached and c.ends > self._requests]
        for at, forms in [*self._entries.items()]:
            forms[:] = [form for form in forms if form[0] >= self._requests]
            if not forms:
                del self._entries[at]

    def new_commit(self) -> Commit:
        commit = Commit(self.random.choice(PACES), self._requests + MOST_COMMIT_REQUESTS)
        self.commits.append(commit)
        return commit

    def advance(self, commit: Commit) -> bool:
        """Lets it reach some more items. False once it has reached all."""
        commit.has_just_moved = True
        if places := [*commit.unreached]:
            most = max(len(places) - 1, 1)
            for place in self.random.sample(places, self.random.randint(1, most)):
                del commit.unreached[place]
        return bool(commit.unreached)

    def hold_back(self, index: StoredIndex, place: Place, old: WireItem | None) -> None:
        forms = self._entries.setdefault((index.name, place), [])
        until = self._requests + self.random.randint(0, self.index_requests)
        # One item's changes arrive in order.
        forms.append((max([until, *(form[0] for form in forms[-1:])]), old))

    def shown(self, index: StoredIndex) -> dict[Place, WireItem | None]:
        """The items of which a read of the index is given an earlier form."""
        earlier = {at: old for each in self.commits for at, old in each.unreached.items()}
        entries = self._entries.items()
        return earlier | {at: forms[0][1] for (name, at), forms in entries if name == index.name}


class LaggingTable(StoredTable):
    """A table as one `operation` meets it. Its writes are part of the `commit`, if it has one."""

    def __init__(
        self, lag: Lag, region: str, operation: str, commit: Commit | None, table: TableStore
    ) -> None:
        super().__init__(table)
        self._lag, self._region, self._operation, self._commit = lag, region, operation, commit

    def _place(self, item: WireItem) -> Place:
        return self._region, *self.identity(item)

    def get(self, key: WireItem) -> WireItem | None:
        place = self._place(key)
        for commit in (each for each in self._lag.commits if place in each.unreached):
            if self._operation in PLAIN_READS:
                return commit.unreached[place]
            # It has ended by the time of another try.
            commit.unreached.clear()
            if self._operation != "BatchWriteItem":
                raise Conflict
        return super().get(key)

    def write(self, key: WireItem, old: WireItem | None, new: WireItem | None) -> None:
        super().write(key, old, new)
        if self._commit:
            self._commit.unreached[self._place(key)] = old
        for index in self.indexes if self._lag.index_requests else ():
            if index.is_global and not same_item(index.entry(old), index.entry(new)):
                self._lag.hold_back(index, self._place(key), old)

    def rows(self, index: StoredIndex, span: Span) -> Iterator[Row]:
        shown = self._lag.shown(index).items()
        earlier = {at: old for at, old in shown if at[:2] == (self._region, self.name)}
        if not earlier:
            return super().rows(index, span)
        rows = [row for row in super().rows(index, span) if self._place(row[1]()) not in earlier]
        for old in (each for each in earlier.values() if each and index.admits(each)):
            if span.low < (position := index.position(old)) < span.high:
                rows.append((position, partial(dict, old)))
        return iter(sorted(rows, key=lambda row: row[0], reverse=not span.forward))

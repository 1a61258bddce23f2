"""A table's migration path: the revisions that its items may follow, up to the model's."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from os import PathLike

from singletable.admin.diff import changes_since, refuse
from singletable.admin.diff.changes import DesignChange
from singletable.admin.record import FORGET, Records, record_key
from singletable.errors import InvalidRequest
from singletable.formats.lock import read_lock
from singletable.formats.lock.contents import lock_of
from singletable.runtime import Context

ANOTHER_TABLE = ("table-key", "sharding")


class MigrationPath:
    """Raises InvalidLock, and InvalidRequest if the model is behind the lock."""

    def __init__(self, context: Context, lock: str | PathLike[str]) -> None:
        self.locked, self.new = read_lock(lock), lock_of(context.design)
        digest, digests = self.new.digest, self.locked.digests
        if digest in digests and digest != digests[-1]:
            raise InvalidRequest(
                f"the model is revision {digests.index(digest) + 1} of {lock}, which goes on to "
                f"{len(digests)}. Use the current model. To roll back, `singletable build` adds "
                "this one as the next revision"
            )
        self.history = self.locked.ending_in(self.new)
        self.revisions, self.digests = self.history.revisions, self.history.digests
        self._lock = lock
        self.changes_since = cache(partial(changes_since, self.locked, self.new))
        self.recorded: int | None = None
        self.first = 1  # the items of earlier revisions were another table's
        while self._replacement_since(self.first):
            self.first += 1
        # A table that can have no record is taken to be where the lock says that all are.
        can_record = record_key(context.design) is not None and not context.design.shared
        self._unrecorded_start = max(self.first, 1 if can_record else self.locked.migrated)

    @property
    def start(self) -> int:
        """The earliest revision that the table may be at."""
        return self.recorded or self._unrecorded_start

    @property
    def uncounted(self) -> set[str | None]:
        """The child entities whose counts, totals or copies older code did not keep up."""
        return {
            c.entity for c in self._pending if any(each.kind == "uncounted" for each in c.limits)
        }

    def locate(self, records: Records) -> None:
        """Raises InvalidRequest if a table's record is of a later revision, or an unknown one."""
        numbers = []
        for each in records.found:
            each.refuse_older(self.digests)
            if (number := each.revision_in(self.digests)) is None:
                raise InvalidRequest(
                    f"the table records a revision that {self._lock} lacks: a later one, or "
                    f"another branch's. Use that lock and its model. Or {FORGET}"
                )
            numbers.append(number)
        # A shard table without a record has only items that came from the others.
        self.recorded = min(numbers, default=None)
        if self.recorded and (change := self._replacement_since(self.recorded)):
            raise InvalidRequest(
                f"items cannot be migrated in place: {change.summary}; see `singletable diff`"
            )

    def require_meanings(self, filled: Collection[tuple[str, str]]) -> None:
        """Raises InvalidRequest for a stored name whose meaning changed, unless a function tells.

        `filled` has the entity and the field of each.
        """
        unmet = [
            change
            for change in self._pending
            if change.breaks_meaning
            and (
                change.kind == "refused"
                or change.is_untellable
                or (change.entity, change.field) not in filled
            )
        ]
        refuse(unmet, "stored items would be misread, so none was changed")

    @property
    def _pending(self) -> Sequence[DesignChange]:
        """The changes that neither the table's record nor the lock says are done."""
        return self.changes_since(max(self.start, self.locked.migrated))

    def _replacement_since(self, start: int) -> DesignChange | None:
        return next((c for c in self.changes_since(start) if c.code in ANOTHER_TABLE), None)

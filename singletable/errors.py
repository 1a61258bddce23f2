"""Everything that singletable raises, and how to know what it must not catch."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, Literal, NamedTuple, Self


class SingleTableError(Exception):
    """The base of every error that singletable raises."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Errors cross process pools, and the default would call __init__ with the message alone.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class Finding(NamedTuple):
    """One thing that is wrong with a design, or unwise."""

    severity: Literal["error", "warning"]
    code: str
    summary: str
    reason: str
    fix: str
    file: str
    line: int

    @property
    def message(self) -> str:
        """What, where, why and how to fix it."""
        heading = f"{self.file}:{self.line}: {self.severity} [{self.code}] {self.summary}"
        return "\n  ".join([heading, *self.reason.splitlines(), *self.fix.splitlines()])

    def __str__(self) -> str:
        return self.message


class DesignError(SingleTableError):
    """The design cannot work. `findings` holds every error."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__("\n\n".join(finding.message for finding in findings))
        self.findings = list(findings)


class _AboutAField(SingleTableError):
    def __init__(
        self, message: str, *, field: str | None = None, reason: str | None = None, code: str = ""
    ) -> None:
        super().__init__(message)
        self.field = field
        self.reason = reason or message
        self.code = code


class InvalidKey(_AboutAField):
    """A value cannot be part of a key, or a key's fields are not the ones given.

    `field` names the field, where one is at fault.
    """


class ItemError(SingleTableError):
    """About one item. `entity` is its class's name, and `key` its key's fields, where known."""

    entity: str | None = None
    key: Mapping[str, Any] | None = None


class InvalidItem(_AboutAField, ItemError):
    """An item cannot be stored: the caller's values are at fault, unless it is a subclass.

    `field` names the first field at fault, if one is. `errors` are pydantic's, each with `type`,
    `loc` and `msg`, and without its input. `reason` is the message without the item's key.
    `applied` is True if a write was applied all the same: the item was invalid before it, in a
    way that no condition can find.
    """

    def __init__(
        self,
        message: str,
        *,
        applied: bool = False,
        entity: str | None = None,
        errors: Sequence[dict[str, Any]] = (),
        **about: Any,
    ) -> None:
        super().__init__(message, **about)
        self.applied = applied
        self.entity = entity
        own = {"type": "value_error", "loc": (*filter(None, [self.field]),), "msg": self.reason}
        self.errors = list(errors) or [own]

    def as_kind(self, kind: type["InvalidItem"], prefix: str = "") -> "InvalidItem":
        """The same error, as one of the subclasses."""
        error = kind(f"{prefix}{self}")
        vars(error).update(vars(self))
        return error


class InvalidStoredItem(InvalidItem):
    """A stored item fails validation: the table's fault, and not the caller's."""


class OutOfBounds(InvalidItem):
    """An `add`, an `append` or a child's write would take a field past one of its bounds."""


class InvalidCursor(SingleTableError):
    """A cursor is damaged, or belongs to another query."""


class InvalidRequest(SingleTableError, ValueError):
    """A call makes no sense or passes a limit. Nothing was written."""


class NotFound(ItemError):
    """The item does not exist, or has expired."""


class MultipleFound(SingleTableError):
    """A query for one item matched several."""


class AlreadyExists(ItemError):
    """The primary key is taken."""


class ConditionFailed(ItemError):
    """The stored item does not meet `only_if`. `item` is its model: None if absent or invalid."""

    item: Any = None


class VersionConflict(ItemError):
    """The stored item has another version than the caller expects."""


class UniqueViolation(ItemError):
    """Another item holds a unique value. `name` is the rule's; `fields` make up the value."""

    def __init__(self, message: str, name: str, fields: Sequence[str]) -> None:
        super().__init__(message)
        self.name = name
        self.fields = tuple(fields)


class _AboutARelation(ItemError):
    def __init__(self, message: str, relation: str, child: str) -> None:
        super().__init__(message)
        self.relation = relation
        self.child = child


class MissingParent(_AboutARelation):
    """The item would point at a parent that does not exist.

    `relation` is the relation's name, and `child` that of its child's class.
    """


class HasChildren(_AboutARelation):
    """The item cannot be deleted or moved while it has a `child`, by `relation`."""


class WrongCount(_AboutARelation):
    """A parent's count of each `child`, by `relation`, is absent or wrong. A recount mends it."""


class BeingDeleted(ItemError):
    """The item, or the parent that it would join, is being deleted. Any `delete` finishes that."""


class OutcomeUnknown(SingleTableError):
    """A write's reply was lost: it is applied once or not at all.

    `request_id` is AWS's id of the last try, if an error came back with one.
    """

    request_id: str | None = None

    @classmethod
    def after(cls, cause: object) -> Self:
        """The error for a write whose try met this."""
        error = cls(
            f"{cause}, so the write was applied once or not at all; read the item to learn which"
        )
        error.request_id = getattr(cause, "request_id", None)
        return error


class ThrottlingReason(NamedTuple):
    """Why DynamoDB throttled a request, in its own words."""

    reason: str  # such as "IndexWriteKeyRangeThroughputExceeded"
    resource: str  # the ARN of the table or index

    def __str__(self) -> str:
        return f"{self.reason} on {self.resource}"


class RequestFailed(SingleTableError):
    """DynamoDB or a search cluster refused a request, or was not reached. `code` says why.

    `request_id` is AWS's id of the last try, and `throttling_reasons` are those of any try.
    """

    request_id: str | None = None
    throttling_reasons: tuple[ThrottlingReason, ...] = ()

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Refusal(RequestFailed):
    """One try of a request failed. `kind` tells what became of it.

    `final`, `throttled` and `transient`: not applied, and the last two are worth another try.
    `failed`: perhaps applied, and over. `doubtful`: perhaps applied, or still on its way.
    """

    after_doubt = False  # an earlier try of the request may have been applied
    retry_after = 0.0  # the seconds for which the reply asks its sender to wait

    def __init__(
        self,
        message: str,
        code: str,
        kind: Literal["final", "throttled", "transient", "failed", "doubtful"],
        attempts: int = 1,
        response: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message, code)
        self.kind = kind
        self.attempts = attempts
        self.response = response or {}


class RetriesExhausted(RequestFailed):
    """Throttling, conflicts or faults outlasted the retries."""


class KeyFields(dict[str, Any]):
    """A key's fields. Its text hides those that are secret."""

    def __init__(self, values: Mapping[str, Any], secret: Collection[str] = ()) -> None:
        super().__init__(values)
        self.secret = secret

    def __repr__(self) -> str:
        return repr({name: "…" if name in self.secret else value for name, value in self.items()})


class Failure(NamedTuple):
    """One operation of a transaction or batch that was not done."""

    position: int
    operation: str
    entity: str
    key: Mapping[str, Any]
    cause: Exception
    entry: Any = None  # in a batch: the model or key that was given

    def __str__(self) -> str:
        secret = getattr(self.key, "secret", ())
        key = ", ".join(f"{n}={'…' if n in secret else repr(v)}" for n, v in self.key.items())
        cause = f"{type(self.cause).__name__}: {self.cause}"
        return f"[{self.position}] {self.operation} {self.entity}({key}): {cause}"


class TransactionFailed(SingleTableError):
    """Nothing was written. `failures` names each failing operation, in the caller's order."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        super().__init__("\n  ".join(["the transaction wrote nothing:", *map(str, failures)]))
        self.failures = list(failures)


class BatchIncomplete(SingleTableError):
    """A batch took `consumed` entries, and all of those are done but `failures`."""

    def __init__(self, failures: Sequence[Failure], consumed: int) -> None:
        heading = (
            f"the batch took {consumed} entries; {len(failures)} of them are not known to be done, "
            "and no later entry was tried:"
        )
        super().__init__("\n  ".join([heading, *map(str, failures[:10])]))
        self.failures = list(failures)
        self.consumed = consumed


class ShardSuspended(RequestFailed):
    """A move has suspended the shard's writes. Nothing was written; try again later."""

    def __init__(self, message: str, shard: str) -> None:
        super().__init__(message, "ShardSuspended")
        self.shard = shard


class ShardMapError(SingleTableError):
    """The shard map is missing or does not fit the model, or a change to it cannot go on."""


class UnknownItem(ShardMapError):
    """The source holds an item that may be of the shard, and would be left behind."""


class Overtaken(ShardMapError):
    """Another process changed the shard map, or took the move over."""

    def __init__(self) -> None:
        super().__init__(
            "another process changed the shard map or took over the move, so this one stopped"
        )


class Rerouted(RequestFailed):
    """The shard map changed again and again during the call. Nothing was written."""

    def __init__(self) -> None:
        super().__init__("the shard map changed during the call; repeat it", "Rerouted")


class NotABoolean(InvalidRequest, TypeError):
    """`bool()` of a condition or a query, which would always be True."""


class TooLarge(InvalidRequest):
    """A request's JSON is more than DynamoDB takes, so it was not sent."""


class FileProblem(NamedTuple):
    """One thing that is wrong in a file. `column` is a CSV column or a JSON member."""

    file: Path
    line: int | None
    column: str | None
    cause: str

    def __str__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        column = f", column {self.column!r}" if self.column else ""
        return f"{self.file}{line}{column}: {self.cause}"


class InvalidFile(SingleTableError):
    """A file cannot be used. `problems` holds the first things that are wrong with it."""

    def __init__(self, problems: Sequence[FileProblem], closing: str = "") -> None:
        super().__init__("\n".join([*map(str, problems), *filter(None, [closing])]))
        self.problems = list(problems)


class InvalidLock(SingleTableError):
    """A lock file is missing, damaged, or from a later release."""


class LoadIncomplete(SingleTableError):
    """The files were sound, and writing them stopped part of the way.

    `written` items are in the table, and `doubted` more may be. The same load finishes the job.
    """

    def __init__(self, message: str, written: int = 0, doubted: int = 0) -> None:
        super().__init__(message)
        self.written = written
        self.doubted = doubted


class TrafficError(SingleTableError):
    """A traffic file or a file of recorded requests cannot be used."""


class CommandFailed(SingleTableError):
    """A command cannot go on. It prints this, and exits 1."""


def is_from_signal(error: BaseException) -> bool:
    """Whether a signal handler raised it, as a deadline does. Such an error ends the whole call.

    A handler can raise any class at any line, so only the traceback tells.
    """
    import signal

    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(handler, "__code__", None) for handler in handlers}
    traceback = error.__traceback__
    # The first frame is the one that caught it, and a handler may catch errors of its own.
    while traceback := traceback and traceback.tb_next:
        if traceback.tb_frame.f_code in codes or _was_given_its_caller(traceback.tb_frame):
            return True
    return False


def _was_given_its_caller(frame: FrameType) -> bool:
    """A handler is passed the frame that it interrupts. That shows even after it was replaced."""
    values = list(frame.f_locals.values())
    values += [each for value in values if type(value) is tuple for each in value]  # *args
    return frame.f_back is not None and any(value is frame.f_back for value in values)


def raise_if_from_signal(error: BaseException, earlier: BaseException | None = None) -> None:
    """Raises what a signal handler raised, if `error` is that or a library's wrapping of it.

    `earlier` is `sys.exception()` from before the work that failed: the caller has met that one.
    """
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link is not earlier and link not in chain:
        chain.append(link)
        link = link.__cause__ or link.__context__
    # From the inside, since urllib3 gives its own error the traceback of the one that it wraps.
    for link in reversed(chain):
        if is_from_signal(link):
            raise link

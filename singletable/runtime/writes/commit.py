"""Carries out writes, alone or as one transaction: read what they need, send, and try again."""

from collections.abc import Collection, Sequence
from typing import Any

from singletable.codec.wire import Item, key_text
from singletable.compiler.design import Design
from singletable.errors import (
    InvalidItem,
    InvalidKey,
    InvalidRequest,
    RequestFailed,
    RetriesExhausted,
    SingleTableError,
    TransactionFailed,
)
from singletable.runtime.context import Context
from singletable.runtime.expressions.terms import never
from singletable.runtime.keys import identity
from singletable.runtime.reads.get import fetch_consistently
from singletable.runtime.routing import Target, routed
from singletable.runtime.writes import guards
from singletable.runtime.writes.actions import (
    Action,
    Answer,
    Requirement,
    check_action_count,
    send_actions,
)
from singletable.runtime.writes.guards import Guard
from singletable.runtime.writes.unconditional import Unconditional, entry_of
from singletable.runtime.writes.write import Prepared, Write
from singletable.transport.steps import Steps


class Attempt:
    """`not_ours` holds guards that were found to have another owner, and are not freed."""

    def __init__(
        self,
        design: Design,
        writes: Sequence[Write],
        stored: Sequence[Item | None],
        not_ours: Collection[str],
        now: float,
    ) -> None:
        self._design = design
        self.errors: dict[int, SingleTableError] = {}
        self.prepared: dict[int, Prepared] = {}
        self.actions: list[tuple[int, Action]] = []  # each with the position of its write
        for position, write in enumerate(writes):
            try:
                prepared = self.prepared[position] = write.prepare(stored[position], now)
            except SingleTableError as error:
                self.errors[position] = error
            else:
                self.actions += [(position, action) for action in prepared.actions]
        if any(each.guards_before or each.guards_after for each in self.prepared.values()):
            self._add_guards(not_ours, now)
        if self.errors and len(self.errors) < len(writes):
            # The rest is still sent, to learn what else fails, with a check that cannot pass.
            position = min(self.errors)
            doomed = Requirement(never(design.partition_name))
            self.actions = [pair for pair in self.actions if pair[0] not in self.errors]
            self.actions.append((position, Action(writes[position].key, [doomed])))

    def _add_guards(self, not_ours: Collection[str], now: float) -> None:
        claims: dict[str, tuple[int, Guard]] = {}
        releases: dict[str, list[tuple[int, Guard]]] = {}
        for position, (_, _, before, after, _) in self.prepared.items():
            for guard in before:
                if guard not in after:
                    releases.setdefault(guard.text, []).append((position, guard))
            for guard in after:
                if (
                    guard not in before
                    and claims.setdefault(guard.text, (position, guard))[0] != position
                ):
                    self.errors.setdefault(position, guard.violation())
        # A transaction takes one action for each item, so a guard that changes hands gets one put.
        for text in {**claims, **releases}:
            owners = [guard.owner for _, guard in releases.get(text, ())]
            if text in claims:
                position, guard = claims[text]
                self.actions.append((position, guards.claim(self._design, guard, owners, now)))
            elif text not in not_ours:
                position, guard = releases[text][0]
                self.actions.append((position, guards.release(self._design, guard, owners)))


def commit_one(context: Context, write: Write) -> Steps[Any]:
    """The write's result. Raises its own error, even where it took a transaction."""
    if write.items.entity.reference and _is_safe_to_repeat(write):
        return routed(lambda: _commit_to_every_table(context, write))
    return routed(lambda: _Commit(context, [write], explicit=False).run())


def _is_safe_to_repeat(write: Write) -> bool:
    return write.operation in ("put", "delete") and write.only_if is None


def _commit_to_every_table(context: Context, write: Write) -> Steps[Any]:
    targets = yield from context.router.copies()
    prepared = write.prepare(None, context.now())
    return (yield from _write_unconditionally(context, targets, write, prepared))


def _write_unconditionally(
    context: Context, targets: Sequence[Target], write: Write, prepared: Prepared
) -> Steps[Any]:
    items, (action,) = write.items, prepared.actions
    writer = Unconditional(context, items.label, items.decoder.encrypted, single=True)
    writer.keeps_old = prepared.returns == "ALL_OLD"
    yield from writer.write_one(targets, entry_of(action.key, action.item))
    return write.result_in(writer.old, context.now()) if writer.keeps_old else prepared.result


def commit_together(context: Context, writes: Sequence[Write]) -> Steps[None]:
    """All or nothing. Raises TransactionFailed."""
    check_action_count(len(writes))
    seen: dict[object, Write] = {}
    for write in writes:
        for _, key in write.places:
            if (first := seen.setdefault(identity(context.design, key), write)) is not write:
                raise InvalidRequest(
                    f"{first.operation} and {write.operation} both name the {write.items.label} at "
                    f"{key_text(key)}, and a transaction takes one action for each item; use "
                    "only_if= on the write to check it too"
                )
    if writes:
        yield from routed(lambda: _Commit(context, writes, explicit=True).run())


def may_pass_singly(error: SingleTableError) -> bool:
    """Whether writes were too large together, or one is at fault. Alone, each tells which."""
    is_invalid = isinstance(error, RequestFailed) and error.code == "ValidationException"
    return is_invalid or isinstance(error, TransactionFailed | InvalidRequest)


class _Commit:
    def __init__(self, context: Context, writes: Sequence[Write], *, explicit: bool) -> None:
        self.context = context
        self.writes = writes
        self.explicit = explicit
        self.stored: list[Item | None] = [None] * len(writes)
        self.not_ours: set[str] = set()
        self.entity = writes[0].items.label
        if explicit and any(write.items.label != self.entity for write in writes):
            self.entity = ""

    def run(self) -> Steps[Any]:
        context = self.context
        target = yield from self._target()
        if unread := [i for i, write in enumerate(self.writes) if write.reads_first]:
            keys = [self.writes[i].key for i in unread]
            found = yield from fetch_consistently(context, target, keys, self.entity or None)
            for position, item in zip(unread, found, strict=True):
                self.stored[position] = item
        # One more than the policy's, since the first may only learn that the item must be read.
        for failures in range(context.retry.attempts + 1):
            if failures > 1:
                yield context.retry.pause(failures - 1)
            attempt = Attempt(
                context.design, self.writes, self.stored, self.not_ours, context.now()
            )
            if not (attempt.errors or attempt.actions):
                return attempt.prepared[0].result
            if len(attempt.errors) < len(self.writes):
                action = attempt.actions[0][1]
                is_bare = not (action.requirements or action.clauses)
                if is_bare and len(attempt.actions) == 1 and not self.explicit:
                    write, prepared = self.writes[0], attempt.prepared[0]
                    return (yield from _write_unconditionally(context, [target], write, prepared))
                answer = yield from self._send(target, attempt)
                if answer.refusal is None:
                    return self._result(attempt, answer.reply)
                if not (yield from self._diagnose(target, attempt, answer)):
                    raise answer.refusal
            if attempt.errors:
                raise self._failure(attempt.errors)
        raise RetriesExhausted(
            f"other writers changed the {self.entity or 'item'} between each read and write, "
            f"{context.retry.attempts} times; nothing was written",
            "Contention",
        )

    def _target(self) -> Steps[Target]:
        router, places = self.context.router, []
        for write in self.writes:
            if write.items.entity.reference and write.operation != "require":
                # The router refuses it, and says which calls a reference entity takes.
                yield from router.home(write.items.entity, write.key_values, writing=True)
            places += [(write.items.entity, values) for values, _ in write.places]
        return (yield from router.shared_home(places, writing=True))

    def _send(self, target: Target, attempt: Attempt) -> Steps[Answer]:
        entries = [action.entry(target.table_name) for _, action in attempt.actions]
        alone = len(entries) == 1 and not self.explicit
        if alone and (returns := attempt.prepared[0].returns):
            next(iter(entries[0].values()))["ReturnValues"] = returns
        return send_actions(self.context, target, entries, self.entity or None, atomic=not alone)

    def _result(self, attempt: Attempt, reply: dict[str, Any]) -> Any:
        if "Attributes" not in reply:
            return attempt.prepared[0].result
        return self.writes[0].result_in(reply["Attributes"], self.context.now())

    def _diagnose(self, target: Target, attempt: Attempt, answer: Answer) -> Steps[bool]:
        """Notes each write's error, or what it must know for another attempt. False if neither."""
        outdated = set[int]()
        for at, item in answer.unmet.items():
            position, action = attempt.actions[at]
            if position in outdated:
                # Its guards follow from an item that has changed, and may be right next time.
                continue
            if error := action.diagnose(item):
                attempt.errors.setdefault(position, error)
            elif not any(action.key == key for _, key in self.writes[position].places):
                self.not_ours.add(guards.guard_text(self.context.design, action.key))
            else:
                outdated.add(position)
                write = self.writes[position]
                self.stored[position] = write.learn(action.key, item, self.stored[position])
        explained = bool(answer.unmet)
        for position, action in (attempt.actions[at] for at in answer.invalid):
            if action.clauses and (error := (yield from self._unstorable(target, position))):
                attempt.errors.setdefault(position, error)
                explained = True
        return explained

    def _unstorable(self, target: Target, position: int) -> Steps[SingleTableError | None]:
        """A change may pass a limit only with what is stored, so it is tried on that."""
        write, context = self.writes[position], self.context
        (stored,) = yield from fetch_consistently(context, target, [write.key], write.items.label)
        try:
            write.prepare(stored, context.now())
        except SingleTableError as error:
            return error if isinstance(error, InvalidItem | InvalidKey) else None
        return None

    def _failure(self, errors: dict[int, SingleTableError]) -> SingleTableError:
        for position, error in errors.items():
            self.writes[position].items.about(error, self.writes[position].key_values)
        if not self.explicit:
            return errors[0]
        return TransactionFailed([self.writes[i].failure(i, errors[i]) for i in sorted(errors)])

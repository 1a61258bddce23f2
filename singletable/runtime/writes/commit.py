"""Carries out writes, alone or as one transaction: read, plan, send, and learn from a refusal."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from singletable.codec.wire import Item
from singletable.compiler.design import Identity, ItemPlace
from singletable.errors import (
    InvalidItem,
    InvalidKey,
    InvalidRequest,
    OutcomeUnknown,
    RequestFailed,
    RetriesExhausted,
    SingleTableError,
    TransactionFailed,
)
from singletable.runtime.classifying import classify
from singletable.runtime.context import Context
from singletable.runtime.reads.get import fetch_consistently, fetch_together
from singletable.runtime.routing import Target, routed
from singletable.runtime.writes.packing import Packer
from singletable.runtime.writes.plan import (
    FollowUp,
    Planned,
    WritePlan,
    check_action_count,
    keys_to_read,
)
from singletable.runtime.writes.sending import ActionSender, Answer, spread_copies
from singletable.runtime.writes.write import Write
from singletable.transport.steps import Steps, chunks

Way = Literal["alone", "packed", "transaction"]  # the last is a caller's
# Is told of writes once they are done, or of the error that they all met. It may raise that.
Listener = Callable[[Sequence[Any], SingleTableError | None], None]


class Tried(NamedTuple):
    """The first request of a write, which a statement has sent, and the error that it met."""

    target: Target
    error: SingleTableError


def commit_one(
    context: Context,
    write: Write,
    follow_ups: list[FollowUp] | None = None,
    tried: Tried | None = None,
) -> Steps[Any]:
    """The write's result. Raises its own error, even where it took a transaction."""
    context.refuse_in_unit()
    if write.items.entity.reference and write.is_safe_to_repeat:
        return routed(lambda: _commit_to_every_table(context, write))
    return _commit(context, [write], "alone", follow_ups, tried)


def commit_together(context: Context, writes: Sequence[Write]) -> Steps[None]:
    """All or nothing, and as if in turn. Raises TransactionFailed."""
    context.refuse_in_unit()
    if writes:
        yield from _commit(context, writes, "transaction", None)


def _commit(
    context: Context,
    writes: Sequence[Write],
    way: Way,
    follow_ups: list[FollowUp] | None,
    tried: Tried | None = None,
) -> Steps[Any]:
    """It carries out the jobs that follow, unless the caller gives a list to add them to."""
    first = iter([tried])
    result, more = yield from routed(lambda: _Commit(context, writes, way).run(next(first, None)))
    if follow_ups is not None:
        follow_ups += more
    elif more:
        from singletable.runtime.relations.jobs import follow_up

        yield from follow_up(context.patient, more)
    return result


def commit_packed(
    packer: Packer,
    writes: Sequence[Write],
    listener: Listener,
    lanes: int = 1,
    follow_ups: list[FollowUp] | None = None,
) -> Steps[None]:
    """Commits independent writes of one shard, which share transactions to save requests.

    With one lane they go in order, so the earlier of two gets a unique value.
    """

    def send(context: Context, pack: list[Write]) -> Steps[None]:
        try:
            if pack[1:]:
                yield from _commit(context, pack, "packed", follow_ups)
            else:
                yield from commit_one(context, pack[0], follow_ups)
        except SingleTableError as error:
            if not (pack[1:] and _may_pass_singly(error)):
                return listener(pack, error)
            # They are too many together, or else one is at fault.
            size = (len(pack) + 1) // 2 if isinstance(error, InvalidRequest) else 1
            for some in chunks(pack, size):
                yield from send(context.patient, list(some))
        else:
            listener(pack, None)
        return None

    return packer.send(((write, write.footprint) for write in writes), [send] * lanes)


def _may_pass_singly(error: SingleTableError) -> bool:
    """Whether writes were too large together, or one is at fault. Alone, each tells which."""
    is_invalid = isinstance(error, RequestFailed) and error.code == "ValidationException"
    return is_invalid or isinstance(error, TransactionFailed | InvalidRequest)


def _commit_to_every_table(context: Context, write: Write) -> Steps[Any]:
    targets, items = (yield from context.router.copies()), write.items
    prepared = write.prepare(WritePlan(context.design, {}, context.now()))
    sender = ActionSender(context, targets[0], items)
    answer = yield from sender.send(prepared.actions, returns=prepared.returns)
    if answer.refusal:
        raise answer.refusal
    for cause in (yield from spread_copies(context, targets, prepared.actions, items)).values():
        raise cause
    return write.result_in(answer.reply, prepared, context.now())


def shared_target(
    context: Context, writes: Sequence[Write], others: Sequence[ItemPlace], *, writing: bool
) -> Steps[Target]:
    """The one table for these writes, and for `others` that are only read or checked."""
    router, places = context.router, [*others]
    for write in writes:
        if write.items.entity.reference and write.operation != "require":
            # The router refuses it, and says which calls a reference entity takes.
            yield from router.home(write.items.entity, write.key_values, writing=True)
        places += [(write.items.entity, values) for values, _ in write.places]
    return (yield from router.shared_home(places, writing=writing))


def refuse_unenforced(context: Context, plan: WritePlan, writes: Sequence[Write]) -> Steps[None]:
    """Gives the plan an error for each parent that would leave children which nothing counts."""
    for write, relation in plan.childless:
        from singletable.runtime.relations.jobs import finds_child

        relations = write.items.relations
        if relations and (yield from finds_child(context, plan, write, relation)):
            error = relations.as_parent.has_children(relation, write.key)
            plan.errors.setdefault(writes.index(write), error)


class _Commit:
    """One commit, to the table that the router names now."""

    def __init__(self, context: Context, writes: Sequence[Write], way: Way) -> None:
        self.context = context
        self.writes = writes
        self.explicit = way != "alone"
        self.cascades = way != "transaction"
        self.known: dict[Identity, Item] = {}
        self.keys: dict[Identity, Item] = {}  # of all that it has read
        self.changed: Item = {}  # the last item that was not as it had been read
        items = writes[0].items
        self.items = items if way == "alone" or all(w.items is items for w in writes) else None

    def run(self, tried: Tried | None) -> Steps[tuple[Any, list[FollowUp]]]:
        context, writes = self.context, self.writes
        unread = keys_to_read(context.design, writes)
        target, met = tried or ((yield from shared_target(context, writes, (), writing=True)), None)
        if unread:
            yield from self._read(target, unread)
        sender = ActionSender(context, target, self.items, met)
        # One more than the policy's, since the first may only learn that the item must be read.
        for failures in range(context.retry.attempts + 1):
            if failures > 1:
                yield context.retry.pause(failures - 1)
            plan = self._plan()
            if plan.unread or plan.is_in_doubt or plan.childless:
                plan = yield from self._settled(target, plan)
            planned = self._to_send(plan)
            answer = (yield from self._send(sender, plan, planned)) if planned else Answer()
            if answer.refusal and not (yield from self._learn(target, plan, planned, answer)):
                raise answer.refusal
            if plan.errors:
                # What the refusal has shown of the other items may fail their writes too.
                later = self._plan() if writes[1:] and answer.refusal else plan
                if later.is_in_doubt and later is not plan:
                    later = yield from self._settled(target, later)
                raise self._failure(later.errors | plan.errors)
            if not answer.refusal:
                result = writes[0].result_in(answer.reply, plan.prepared[0], plan.now)
                return result, [*plan.follow_ups.values()]
        raise self._contention()

    def _send(
        self, sender: ActionSender, plan: WritePlan, planned: Sequence[Planned]
    ) -> Steps[Answer]:
        first = plan.prepared.get(0)
        atomic = self.explicit or bool(first and first.is_atomic)
        returns = first.returns if first and not atomic else None
        actions = [each.action for each in planned]
        try:
            return (yield from sender.send(actions, atomic=atomic, returns=returns))
        except OutcomeUnknown as error:
            raise plan.with_its_jobs(error) from error.__cause__

    def _contention(self) -> RetriesExhausted:
        entity = classify(self.context.design, self.changed).entity if self.changed else None
        label = entity.label if entity else self.items.label if self.items else "item"
        return RetriesExhausted(
            f"other writers changed the {label} between each read and write, "
            f"{self.context.retry.attempts} times; nothing was written",
            "Contention",
        )

    def _plan(self) -> WritePlan:
        design, now = self.context.design, self.context.now()
        return WritePlan.of(design, self.writes, self.known, now, cascades=self.cascades)

    def _settled(self, target: Target, plan: WritePlan) -> Steps[WritePlan]:
        """The plan, once all that its relations need has been read."""
        is_confirmed = False
        while plan.unread or (plan.is_in_doubt and not is_confirmed):
            is_confirmed = not plan.unread
            if plan.unread:
                yield from self._read(target, plan.unread)
            else:
                # With the writes' own items: that one exists already is the likelier fault.
                places = (key for write in self.writes for _, key in write.places)
                self.keys |= {self.context.design.identity(key): key for key in places}
                check_action_count(len(self.keys))
                found = yield from fetch_together(self.context, target, [*self.keys.values()])
                self.known.update(zip(self.keys, found, strict=True))
            plan = self._plan()
        yield from refuse_unenforced(self.context, plan, self.writes)
        return plan

    def _read(self, target: Target, keys: dict[Identity, Item]) -> Steps[None]:
        label = self.items.label if self.items else None
        found = yield from fetch_consistently(self.context, target, [*keys.values()], label)
        self.known.update(zip(keys, found, strict=True))
        self.keys |= keys

    def _to_send(self, plan: WritePlan) -> list[Planned]:
        if not plan.errors:
            return plan.actions()
        first = min(plan.errors)
        return plan.probe(self.writes[first], first) if plan.prepared and self.explicit else []

    def _learn(
        self, target: Target, plan: WritePlan, planned: Sequence[Planned], answer: Answer
    ) -> Steps[bool]:
        """Notes each write's error, or what the next plan must know. False if there is neither."""
        outdated: set[int] = set()
        for at, item in answer.unmet.items():
            action, positions, is_derived = planned[at]
            error = action.diagnose(item)
            if error is None:
                self.known[self.context.design.identity(action.key)] = self.changed = item
                outdated.update(() if is_derived else positions)
            # What follows from an item that has changed may be right the next time.
            elif positions[-1] not in outdated:
                plan.errors.setdefault(positions[-1], error)
        is_explained = bool(answer.unmet)
        for action, (position, *_), _ in (planned[at] for at in answer.invalid):
            if action.clauses and (error := (yield from self._unstorable(target, position))):
                plan.errors.setdefault(position, error)
                is_explained = True
        return is_explained

    def _unstorable(self, target: Target, position: int) -> Steps[SingleTableError | None]:
        """A change may pass a limit only with what is stored, so it is tried on that."""
        write, design = self.writes[position], self.context.design
        yield from self._read(target, {design.identity(write.key): write.key})
        error = WritePlan.of(design, [write], self.known, self.context.now()).errors.get(0)
        return error if isinstance(error, InvalidItem | InvalidKey) else None

    def _failure(self, errors: dict[int, SingleTableError]) -> SingleTableError:
        for position, error in errors.items():
            self.writes[position].items.about(error, self.writes[position].key_values)
        if not self.explicit:
            return errors[0]
        return TransactionFailed([self.writes[i].failure(i, errors[i]) for i in sorted(errors)])

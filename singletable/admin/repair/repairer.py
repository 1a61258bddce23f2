"""Sends repairs, and plans them again while other writers get between."""

import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from singletable import runtime
from singletable.admin.repair.expected import Expectations, Expected
from singletable.admin.repair.ledger import Ledger
from singletable.admin.repair.pacing import Pacer, whole_read_units
from singletable.admin.repair.planner import Found, Repair, RepairPlanner
from singletable.admin.repair.problems import ItemProblem
from singletable.codec.wire import Item, item_size, same_items
from singletable.compiler.design import Identity
from singletable.errors import (
    InvalidKey,
    InvalidRequest,
    OutcomeUnknown,
    Rerouted,
    RetriesExhausted,
)
from singletable.runtime import ActionSender, Context, Footprint, Packer, Target
from singletable.transport.steps import Pause, Steps, together
from singletable.transport.sync_driver import run

ROUNDS = 10
# Far below DynamoDB's limit, since live writes to any of a transaction's items conflict with it.
PACKED_ACTIONS = 32
CHANGED = ItemProblem("contended", "other writers changed it between each read and write")
IN_DOUBT = ItemProblem("contended", "the replies to its writes were lost")
Sent = tuple[Repair, ItemProblem | None]


class Outcome(NamedTuple):
    """A repair that is over, whether or not it was `written`."""

    repair: Repair
    written: bool


Result = TypeVar("Result")
Told = Generator[Outcome, None, Result]  # tells of outcomes, and then gives a result


class Repairer:
    """Brings stored items, and their derived items, to what they should be.

    all_or_nothing: leave an item untouched unless all of its faults can be fixed
    replaces: on a shared table too, replace keys and attributes that are stored
    """

    def __init__(
        self,
        context: Context,
        expectations: Expectations,
        ledger: Ledger,
        *,
        write: bool,
        all_or_nothing: bool,
        replaces: bool,
        reads: Pacer,
        writes: Pacer,
    ) -> None:
        self._context = context
        self._design = design = context.design
        self._planner = partial(
            RepairPlanner,
            context,
            expectations,
            ledger=ledger,
            dry_run=not write,
            only_adds=design.shared and not replaces,
        )
        self._write = write
        self._all_or_nothing = all_or_nothing
        self._reads = reads
        self._writes = writes
        # A lease is for one shard, so a sharded table's repairs cannot share a transaction.
        self._packer = Packer(context, 1 if design.sharding else PACKED_ACTIONS)

    def fetch(self, target: Target, keys: Iterable[Item]) -> dict[Identity, Item]:
        """Consistent reads, in batches. An absent item is `{}`."""
        distinct = {self._design.identity(key): self._design.key_of(key) for key in keys}
        items = run(runtime.fetch_consistently(self._context, target, [*distinct.values()], None))
        if items:
            self._reads.wait(sum(whole_read_units(item_size(i), consistent=True) for i in items))
        return dict(zip(distinct, items, strict=True))

    def repair(self, target: Target, subjects: Sequence[Item]) -> Iterator[Outcome]:
        """An outcome for each subject that was not as it should be.

        A fault is told only if its item was the same before and after the reads that showed it.
        """
        planner = self._planner(partial(self.fetch, target), target=target)
        identity = self._design.identity
        again: list[Sent] = []
        for turn in range(1, ROUNDS + 1):
            repairs = planner.plan(subjects)
            undone = {identity(each.stored) for each in repairs}
            for repair, fault in again:
                if fault is IN_DOUBT and identity(repair.stored) not in undone:
                    yield Outcome(repair, True)
            due, held_up = yield from self._divide(repairs)
            again = yield from self._send_all(target, due, may_retry=turn < ROUNDS)
            subjects = yield from self._next_subjects(
                target, again, held_up, undone, bool(due), turn
            )
            if not (subjects or again):
                return
            if again:
                time.sleep(self._context.retry.pause(turn).seconds)

    def _divide(self, repairs: Sequence[Repair]) -> Told[tuple[list[Repair], list[Repair]]]:
        """Gives those to write, and those whose items must be read again to be sure of a fault."""
        due, held_up = [], []
        for repair in repairs:
            is_refused = self._all_or_nothing and repair.is_blocked
            if self._write and repair.actions and not is_refused:
                due.append(repair)
            elif self._all_or_nothing and not (self._write or is_refused):
                # A migration's plan is an estimate, and not worth a second read of every item.
                yield Outcome(repair, False)
            else:
                held_up.append(repair)
        return due, held_up

    def _next_subjects(
        self,
        target: Target,
        again: Sequence[Sent],
        held_up: Sequence[Repair],
        undone: Iterable[Identity],
        has_written: bool,
        turn: int,
    ) -> Told[list[Item]]:
        """Reads again the items that are not done, and tells of those whose faults stand."""
        identity = self._design.identity
        blockers = [each.waits_for for each in held_up if each.waits_for and self._write]
        keys = [*(each.stored for each, _ in again), *blockers, *(each.stored for each in held_up)]
        fresh: Found = self.fetch(target, keys)
        # Waiting ends when a turn has moved nothing and brought no new item in, as in a cycle.
        may_wait = bool(blockers) and (has_written or not {*map(identity, blockers)} <= {*undone})
        over = set()
        for repair in held_up:
            is_steady = same_items(fresh[identity(repair.stored)], repair.stored)
            if turn == ROUNDS or (is_steady and not (repair.waits_for and may_wait)):
                over.add(identity(repair.stored))
                yield Outcome(repair, False)
        return [item for place, item in fresh.items() if item and place not in over]

    def _send_all(self, target: Target, due: list[Repair], *, may_retry: bool) -> Told[list[Sent]]:
        """Tells of the repairs that are over, and gives those to plan again."""
        sent: list[Sent] = []

        def send(context: Context, pack: list[Repair]) -> Steps[None]:
            fault = yield from runtime.routed(partial(self._send, context, target, pack))
            if fault in (None, IN_DOUBT) or len(pack) == 1:
                sent.extend((repair, fault) for repair in pack)
            else:
                for repair in pack:
                    yield from send(self._context, [repair])

        plain = [send(self._context, [each]) for each in due if len(each.actions) == 1]
        run(together(plain, self._context.concurrency))
        # Transactions go one at a time: moto, where people rehearse, loses writes beside one.
        atomic = ((each, self._footprint(each)) for each in due if len(each.actions) > 1)
        run(self._packer.send(atomic, [send]))
        again: list[Sent] = []
        for repair, fault in sent:
            if fault and fault.kind == "contended" and may_retry:
                again.append((repair, fault))
            else:
                repair.faults += filter(None, [fault])
                yield Outcome(repair, fault is None)
        return again

    def _footprint(self, repair: Repair) -> Footprint:
        keys = [self._design.identity(action.key) for action in repair.actions]
        return Footprint(len(keys), repair.units, keys)

    def _send(
        self, context: Context, source: Target, repairs: Sequence[Repair]
    ) -> Steps[ItemProblem | None]:
        if seconds := self._writes.spend(sum(repair.units for repair in repairs)):
            yield Pause(seconds)
        entity = repairs[0].entity
        is_of_one = all(repair.entity is entity for repair in repairs)
        items = context.items(entity) if entity and is_of_one else None
        try:
            target = yield from self._route(source, repairs[0].outcomes)
            sender = ActionSender(context, target, items)
            answer = yield from sender.send([each for repair in repairs for each in repair.actions])
        except OutcomeUnknown:
            return IN_DOUBT
        except RetriesExhausted as error:
            return ItemProblem("contended", str(error))
        except (InvalidKey, InvalidRequest) as error:
            return ItemProblem("refused", str(error))
        if answer.refusal is None:
            return None
        return CHANGED if answer.unmet else ItemProblem("refused", str(answer.refusal))

    def _route(self, source: Target, outcomes: Sequence[Expected]) -> Steps[Target]:
        """The table that was read, with the right to write to it."""
        router = self._context.router
        if not outcomes:
            # An orphan guard has no fields to route by. This lease is for all the table's shards.
            return source
        if all(each.entity.reference for each in outcomes):
            targets = yield from router.copies()
        elif any(each.entity.reference for each in outcomes):
            raise InvalidRequest(
                "no one write reaches a shard's item and every copy of a reference"
            )
        else:
            places = [(each.entity, each.values) for each in outcomes]
            targets = [(yield from router.shared_home(places, writing=True))]
        for target in targets:
            if target.table == source.table:
                return target
        raise Rerouted

"""Makes one step's calls under faults and a second writer, and judges what they leave.

After each step the table must be what some order of that step's calls gives, in which each took
effect once if it returned, at most once if it raised OutcomeUnknown, and otherwise not at all.
"""

import asyncio
import random
from collections import Counter, deque
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count

from singletable import (
    BatchIncomplete,
    CurlClient,
    RetriesExhausted,
    SingleTableError,
)
from tests.runtime.blocking import Blocking
from tests.runtime.machine import checks, cipher, formats, writes
from tests.runtime.machine.coverage import Coverage
from tests.runtime.machine.models import Model
from tests.runtime.machine.oracle import UNSEEN, Call, Op, Oracle
from tests.runtime.machine.writes import SINGLE, Writer, key_values
from tests.transport.bridge import over_a_socket

FAULTS = {
    "throttle": {},
    "conflict": {},
    "unprocessed": {},
    "server_error": {},
    "lost_reply": {},
    "lost_reply 500": {"error": "server_error"},
    "delay": {},
}


class Clock:
    """Seconds pass between steps, but items expire only on the hour."""

    def __init__(self):
        self.hour = self.now = datetime(2026, 6, 1, tzinfo=UTC)

    def __call__(self):
        return self.now.timestamp()


class Harness:
    """Use it as a context manager, inside the MockDynamoDB that it is given."""

    def __init__(self, dynamodb, features, seed):
        self.dynamodb, self.seed = dynamodb, seed
        self.model, self.rng, self.clock = Model(features), random.Random(seed), Clock()
        self.oracle = Oracle(self.model)
        self.writer = Writer(self.rng, self.oracle, self.clock)
        self.on_the_way = []  # calls in doubt, of which a try may still land
        self.returned_early = []  # calls that returned, though a try of theirs is on the way
        self.steps, self.seen, self.log = 0, Counter(), deque(maxlen=12)
        self.coverage = Coverage(self.model)

    def __enter__(self):
        with ExitStack() as stack:
            options = {"clock": self.clock, "concurrency": 1}
            if self.model.features["encryption"]:
                options["keyring"] = cipher.Keyring()
                stack.enter_context(cipher.in_place_of_the_sdk())
            self.db = self._open(stack, options)
            # For the second writer and most checks, the quickest client that needs no socket.
            if self.model.features["client"] != "curl":
                options["client"] = CurlClient()
            self.other = self.dynamodb.open(self.model.table, **options)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, _kind, error, _traceback):
        if error is not None:
            features = {name: variant for name, variant in self.model.features.items() if variant}
            error.add_note(f"Step {self.steps} of seed {self.seed}, with {features}")
            error.add_note("The last steps:\n" + "\n".join(map(_described, self.log)))
        self._stack.close()

    def _open(self, stack, options):
        table, client = self.model.table, self.model.features["client"]
        if client == "async":
            loop = stack.enter_context(asyncio.Runner()).get_loop()
            return Blocking(self.dynamodb.open_async(table, **options), loop)
        if client == "curl":
            return self.dynamodb.open(table, client=stack.enter_context(over_a_socket()), **options)
        return self.dynamodb.open(table, **options)

    def deliver_late_tries(self):
        if delivered := self.dynamodb.faults.deliver():
            self.seen["late"] += delivered
            self.log.append(("late tries land",))
            self._judge([], [], self.on_the_way)
        self.on_the_way, self.returned_early = [], []

    def _write(self, op, **trouble):
        self._act("alone", op, lambda: [_alone(op, self.db)], **trouble)

    def _transact(self, *ops, **trouble):
        def commit():
            try:
                with self.db.transaction() as tx:
                    for op in ops:
                        writes.run(op, tx)
            except SingleTableError as error:
                return [Call(ops, error)]
            return [Call(ops)]

        self._act("transaction", ops[0], commit, **trouble)

    def _batch(self, *ops, **trouble):
        def send():
            repository, causes = self.db[ops[0].entity.cls], {}
            try:
                if ops[0].kind == "put":
                    assert repository.put_many(map(writes.instance, ops)) == len(ops)
                else:
                    assert repository.delete_many(map(writes.key_arguments, ops)) == len(ops)
            except BatchIncomplete as error:
                assert error.consumed == len(ops), "a batch stopped before its end"
                causes = {failure.position: failure.cause for failure in error.failures}
            return [Call([op], causes.get(at), batch=self.steps) for at, op in enumerate(ops)]

        self._act("batch", ops[0], send, **trouble)

    def _delete_matches(self, entity, index, by, faults=()):
        ops = [Op("delete", entity, values) for values in self.oracle.answer(entity, index, by)]

        def send():
            query, causes = self.db.query(f"{entity.name}_{index}", **writes.arguments(by)), {}
            try:
                deleted = query.delete()
                assert deleted == len(ops) or (faults and deleted < len(ops))
            except BatchIncomplete as error:
                causes = {tuple(each.key.values()): each.cause for each in error.failures}
            except RetriesExhausted as error:
                causes = {op.key[1:]: error for op in ops}
            return [Call([op], causes.get(op.key[1:]), batch=self.steps) for op in ops]

        if ops:
            self._act("query", ops[0], send, faults)

    def _act(self, way, first, send, faults=(), intruders=()):
        """Makes the calls of `send` under the faults, with intruders between its requests."""
        dynamodb, numbers, others, late = self.dynamodb, count(), [], []
        before, stored = self.oracle.state, self._stored()
        self.log.append((way, f"faults {faults}", f"intruders {intruders}"))

        def intrude(_):
            intruder = dict(intruders).get(next(numbers))
            if intruder == "late":
                self.seen["late"] += dynamodb.faults.deliver()
                late.extend(self.on_the_way)
                self.on_the_way = []
            elif intruder:
                others.append(self._read_and_write(first))

        dynamodb.requests.clear()
        dynamodb.before_request(intrude if intruders else None)
        for name, after, times in faults:
            getattr(dynamodb.faults, name.split()[0])(after=after, times=times, **FAULTS[name])
        try:
            own = send()
        finally:
            dynamodb.before_request(None)
            dynamodb.faults.clear()
        requests = [
            (r.operation, r.fault or r.error) for r in dynamodb.requests if not r.from_callback
        ]
        self.log[-1] += (
            f"requests {requests}",
            *own,
            *(("second writer", each) for each in others),
        )

        met = {request.fault for request in dynamodb.requests if request.fault}
        self.seen.update([*met, *["second writer"] * len(others)])
        self.seen.update(type(call.error).__name__ for call in own if call.error)
        is_unanswered = not met.isdisjoint(["lost_reply", "delay", "server_error"])
        for call in own:
            assert is_unanswered or not call.is_in_doubt, "OutcomeUnknown, though all was answered"
            is_exhausted = isinstance(call.error, RetriesExhausted)
            assert met or not is_exhausted, "RetriesExhausted, though no request met a fault"
        if is_unanswered:
            # The reply that held the deleted item may be the one that was lost.
            own = [c._replace(result=UNSEEN) if c.result is None else c for c in own]

        applied = self._judge(own, others, late)
        if "delay" in met:
            for call in own:
                if call.error is None:
                    self.returned_early.append(call)
                elif call.is_in_doubt and not any(call is each for each in applied):
                    self.on_the_way.append(call)
        if not (others or late):
            done = [op for call in own if call.error is None for op in call.ops]
            for op in done:
                self.coverage.note(way, op, before, self.oracle.state)
                if op.kind == "save" and all(op.key not in o.keys for o in done if o is not op):
                    checks.encrypted_anew(self.model, op, stored, self._stored())
        # More writes in doubt than this would take the oracle too long to order.
        if len(self.on_the_way) > 1:
            self.deliver_late_tries()

    def _read_and_write(self, first):
        """The second writer, who mostly goes for the very item that is being written."""
        at = key_values(first.entity, first.values) if self.rng.random() < 0.75 else None
        op = self.writer.draw(self.rng.choice([*SINGLE, "update"]), first.entity, at)
        saw = _values(self.other[op.entity.cls].get(**writes.key_arguments(op), consistent=True))
        if "version" in op.entity.roles and self.rng.random() < 0.8:
            op = op._replace(values=op.values | {"version": saw["version"] if saw else 0})
        return _alone(op, self.other)._replace(saw=saw)

    def _judge(self, own, others, late, before=None):
        """Ends a step. Gives the calls that took effect in every order that explains it."""
        oracle, before = self.oracle, self.oracle.state if before is None else before
        self.steps += 1
        stored = self._stored()
        checks.only_named_attributes(self.model, stored)
        live = {
            (table, formats.without_digest(pk), sk): formats.unpacked(
                self.model, item, cipher.contents
            )
            for (table, pk, sk), item in stored.items()
            if not self._is_expired(item)
        }
        applied = checks.some_order_explains(oracle, live, own, others, late, self.returned_early)

        keys = dict.fromkeys([*before, *oracle.state])
        changed = [
            (key[0], state[key])
            for key in keys
            for state in (before, oracle.state)
            if key in state and before.get(key) != oracle.state.get(key)
        ]
        reads = checks.reads_of(oracle, changed)
        # Every stored key has just been compared, so most steps can do with one read.
        if self.steps % 20 == 0:
            for read in [*reads, partial(checks.scan_is_right, oracle)]:
                read(self.db)
        elif reads:
            self.rng.choice(reads)(self.other)
        if self.rng.random() < 0.5 and self.clock.now < self.clock.hour + timedelta(hours=1):
            self.clock.now += timedelta(seconds=1)
        return applied

    def _stored(self):
        return {
            (table, item["pk"]["S"], item["sk"]["S"]): item
            for table in self.model.table_names
            for item in self.dynamodb.items(table)
        }

    def _is_expired(self, item):
        return "ttl" in item and int(item["ttl"]["N"]) <= self.clock()


def _alone(op, db):
    try:
        return Call([op], result=_values(writes.run(op, db)))
    except SingleTableError as error:
        return Call([op], error)


def _values(model):
    return (
        None if model is None else model.model_dump(exclude=set(type(model).model_computed_fields))
    )


def _described(entry):
    return "- " + "\n    ".join(map(str, entry))

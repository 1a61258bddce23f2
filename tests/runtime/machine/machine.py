"""The steps of the state machine: writes under faults and a second writer, and passing time.

After each step the table must be what some order of that step's calls gives, in which each took
effect once if it returned, at most once if it raised OutcomeUnknown, and otherwise not at all.
"""

import asyncio
import random
from collections import Counter, defaultdict, deque
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from unittest.mock import patch

from singletable import (
    BatchIncomplete,
    CurlClient,
    RetriesExhausted,
    SingleTableError,
)
from tests.keyrings import raw_keyring
from tests.runtime.blocking import Blocking
from tests.runtime.machine import checks, formats, writes
from tests.runtime.machine.features import FEATURES, pairs_in
from tests.runtime.machine.models import Model
from tests.runtime.machine.oracle import DELETES, UNSEEN, Call, Op, Oracle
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
UNANSWERED = ["lost_reply", "lost_reply 500", "delay"]
# Every kind of write, by how it is sent. An upsert goes two ways, and so counts as two kinds.
KINDS = [
    *(("alone", kind) for kind in (*SINGLE, "upsert new")),
    *(("transaction", kind) for kind in (*SINGLE, "upsert new", "require")),
    ("batch", "put"),
    ("batch", "delete"),
    ("query", "delete"),
]
STEPS = {}  # each method of Machine that is a step, with its weight


def step(weight):
    def register(method):
        STEPS[method] = weight
        return method

    return register


class Clock:
    """Seconds pass between steps, but items expire only on the hour."""

    def __init__(self):
        self.hour = self.now = datetime(2026, 6, 1, tzinfo=UTC)

    def __call__(self):
        return self.now.timestamp()


class Machine:
    """Use it as a context manager, inside the MockDynamoDB that it is given."""

    def __init__(self, dynamodb, features, seed):
        self.dynamodb, self.seed = dynamodb, seed
        self.model, self.rng, self.clock = Model(features), random.Random(seed), Clock()
        self.oracle = Oracle(self.model)
        self.writer = Writer(self.rng, self.oracle, self.clock)
        self.on_the_way = []  # calls in doubt, of which a try may still land
        self.returned_early = []  # calls that returned, though a try of theirs is on the way
        self.steps, self.seen, self.log = 0, Counter(), deque(maxlen=12)
        self.met = defaultdict(set)  # by kind of write, the pairs with which it has succeeded

    def __enter__(self):
        with ExitStack() as stack:
            options = {"clock": self.clock, "concurrency": 1}
            self.plaintexts = {}
            if self.model.features["encryption"]:
                options["keyring"] = raw_keyring()
                stack.enter_context(_remembering_plaintexts(self.plaintexts))
            self.db = self._open(stack, options)
            # The quickest client, for the second writer and for most checks.
            self.other = self.db
            if self.model.features["client"] != "curl":
                self.other = self.dynamodb.open(self.model.table, client=CurlClient(), **options)
            else:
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

    def run(self, steps):
        end = self.steps + steps
        while self.steps < end:
            self.rng.choices(list(STEPS), list(STEPS.values()))[0](self)
        self.deliver_late_tries()
        checks.scan_is_right(self.oracle, self.db)

    def unmet(self):
        """By kind of write, the pairs of the model's features that it has not yet met."""
        pairs = pairs_in(self.model.features)
        return {kind: pairs - self.met[kind] for kind in KINDS if pairs - self.met[kind]}

    def meet_every_pair(self, most_steps):
        """Goes on with the kinds of write that chance has left out, and with no faults."""
        end, task = self.steps + most_steps, self.model.task
        while (unmet := list(self.unmet())) and self.steps < end:
            way, kind = self.rng.choice(unmet)
            self._aim(way, kind, task)

    def _aim(self, way, kind, task):
        op = self.writer.draw("put", task, conditional=False, is_full=True)
        for key, record in list(self.oracle.state.items()):
            is_in_the_way = key == op.key or record.values.get("email") in ("e", "E")
            if is_in_the_way or (key[0] is task and "id" in task.unique):
                self._write(Op("delete", key[0], record.values))
        if kind not in ("create", "put", "upsert new"):
            self._write(self.writer.with_version(op._replace(now=self.clock.now), is_stale=False))
        at = key_values(task, op.values)
        op = self.writer.draw(kind.removesuffix(" new"), task, at, conditional=False, is_full=True)
        op = self.writer.with_version(op, is_stale=False)
        if way == "query":
            self._delete_matches(task, "table", {"project": op.values["project"]})
        else:
            {"alone": self._write, "transaction": self._transact, "batch": self._batch}[way](op)

    @step(8)
    def write(self):
        self._write(self.writer.draw(self.rng.choice(SINGLE), self._entity()))

    @step(8)
    def write_in_trouble(self):
        op = self.writer.draw(self.rng.choice([*SINGLE, "upsert"]), self._entity())
        self._write(op, faults=self._faults(), intruders=self._intruders())

    @step(4)
    def race_between_read_and_write(self):
        kind = self.rng.choice(["update", "upsert", "move", "delete", "save", "patch model"])
        self._write(self.writer.draw(kind, self._entity()), intruders={1: "writer"})

    @step(4)
    def race_a_write_whose_reply_is_lost(self):
        kind = self.rng.choice(["put", "put", "delete"])
        op = self.writer.draw(kind, self._entity(), conditional=False)
        intruders = {self.rng.choice([1, 1, 2]): "writer"}
        self._write(op, faults=[(self.rng.choice(UNANSWERED), 0, 1)], intruders=intruders)

    @step(1)
    def write_an_old_copy_over_a_new_item(self):
        task, writer = self.model.task, self.writer
        if "version" not in task.roles:
            return
        first = writer.with_version(writer.draw("put", task, conditional=False), is_stale=False)
        self._write(first)
        if first.values.get("expires_at") and self.rng.random() < 0.5:
            self._pass_time(48, deleted=())
        else:
            self._write(first._replace(kind="delete"))
        at = key_values(task, first.values)
        self._write(writer.draw("create", task, at))
        stale = writer.draw(self.rng.choice(["save", "put"]), task, at)
        self._write(writer.with_version(stale, is_stale=True))

    @step(8)
    def transact(self):
        kinds = self.rng.choices([*SINGLE, "put", "require"], k=self.rng.choice([1, 1, 2, 3]))
        ops = self._distinct([(kind, self._entity()) for kind in kinds])
        self._transact(*ops, faults=self._faults(), intruders=self._intruders())

    @step(4)
    def batch(self):
        entries = [(self.rng.choice(["put", "put", "delete"]), self._entity())]
        ops = self._distinct(entries * self.rng.choice([1, 2, 2]), conditional=False)
        self._batch(*ops, faults=self._faults(), intruders=self._intruders())

    @step(1)
    def delete_what_a_query_matches(self):
        self.deliver_late_tries()
        if self.oracle.state:
            key, record = self.rng.choice(list(self.oracle.state.items()))
            entity = key[0]
            index = self.rng.choice(list(formats.keys_of(entity, record)))
            by = {path: formats.value_at(record.values, path) for path in entity.keys[index].by}
            # More writes at once would take the oracle too long to order.
            if len(self.oracle.answer(entity, index, by)) < 4:
                self._delete_matches(entity, index, by, self._faults())

    @step(3)
    def deliver_late_tries(self):
        if delivered := self.dynamodb.faults.deliver():
            self.seen["late"] += delivered
            self.log.append(("late tries land",))
            self._judge([], [], self.on_the_way)
        self.on_the_way, self.returned_early = [], []

    @step(1)
    def pass_time(self):
        if "ttl" in self.model.task.roles:
            deleted = self.rng.choice([(), ("items",), ("guards",), ("items", "guards")])
            self._pass_time(self.rng.choice([6, 24]), deleted)

    @step(2)
    def edit_as_another_program(self):
        """It adds an attribute of its own, or takes an item out of an index."""
        if not self.model.shared:
            return
        self.deliver_late_tries()
        if not (before := dict(self.oracle.state)):
            return
        key, record = self.rng.choice(list(before.items()))
        entity, table = key[0], self.model.homes[key[1]]
        keys = formats.keys_of(entity, record)
        item = self._stored()[table, *keys["table"]]
        index = self.rng.choice(list(keys))
        # To remove the key that a field lives in would be to change the field, and its guard.
        if index == "table" or (index == "by_email" and entity.fields["email"].key_only):
            record = record._replace(undeclared={checks.OTHER_PROGRAMS: {"S": "theirs"}})
            item = item | record.undeclared
        else:
            record = record._replace(unindexed=record.unindexed | {index})
            item = {n: wire for n, wire in item.items() if n not in formats.key_attributes(index)}
        self.dynamodb.client.put_item(TableName=table, Item=item)
        self.oracle.state[key] = record
        self.seen["another program"] += 1
        self.log.append(("another program edits", key, index))
        self._judge([], [], [], before)

    def _pass_time(self, hours, deleted):
        """DynamoDB deletes what has expired when it likes, and an item apart from its guards."""
        self.deliver_late_tries()
        before = dict(self.oracle.state)
        self.clock.hour = self.clock.now = self.clock.hour + timedelta(hours=hours)
        self.oracle.expire(self.clock.now)
        for place, item in self._stored().items():
            is_due = (
                self._is_expired(item) and ("guards" if "$owner" in item else "items") in deleted
            )
            # An operator deletes the guards that never expire, once their owners are gone.
            if is_due or (place in self.oracle.abandoned and len(deleted) == 2):
                key = {"pk": item["pk"], "sk": item["sk"]}
                self.dynamodb.client.delete_item(TableName=place[0], Key=key)
        self.seen["expired"] += len(before) - len(self.oracle.state)
        self.log.append((f"{hours} hours pass; expired {deleted} are deleted",))
        self._judge([], [], [], before)

    def _entity(self):
        return self.model.task if self.rng.random() < 0.85 else self.model.note

    def _faults(self):
        """Each with the number of requests that it lets through, and the number that it hits."""
        choice, names = self.rng.choice, [*FAULTS, *UNANSWERED]
        number = choice([0, 0, 1, 1, 2])
        return [
            (choice(names), choice([0, 0, 1, 2]), choice([1, 1, 1, 2, 9])) for _ in range(number)
        ]

    def _intruders(self):
        """By the number of the request that each comes before."""
        choice = self.rng.choice
        number = choice([0, 0, 1, 1, 2])
        return {
            choice([1, 1, 0, 2, 3]): choice(["writer", "writer", "late"]) for _ in range(number)
        }

    def _distinct(self, wanted, **options):
        """Writes of different items, which across tables are mostly in one shard."""
        ops = []
        for kind, entity in wanted:
            at = None
            if ops and self.model.is_sharded and self.rng.random() < 0.8:
                at = {"project": ops[0].values["project"]}
            op = self.writer.draw(kind, entity, at, **options)
            if all(op.keys.isdisjoint(earlier.keys) for earlier in ops):
                ops.append(op)
        return ops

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
            for op in (op for call in own if call.error is None for op in call.ops):
                self._note_success(way, op, before)
                if op.kind == "save":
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

    def _note_success(self, way, op, before):
        """A feature counts only if the item that was written, or deleted, put it to use."""
        if op.entity is not self.model.task:
            return
        states = [before] if op.kind in (*DELETES, "move") else [self.oracle.state]
        if record := states[0].get(op.key):
            uses, features = self.model.uses, self.model.features
            used = {n: features[n] for n in FEATURES if n not in uses or uses[n](record.values)}
            is_new = op.kind == "upsert" and op.key not in before
            self.met[way, "upsert new" if is_new else op.kind] |= pairs_in(used)

    def _judge(self, own, others, late, before=None):
        """Ends a step. Gives the calls that took effect in every order that explains it."""
        oracle, before = self.oracle, self.oracle.state if before is None else before
        self.steps += 1
        stored = self._stored()
        checks.only_named_attributes(self.model, stored)
        live = {
            place: formats.unpacked(self.model, item, self.plaintexts.__getitem__)
            for place, item in stored.items()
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
        reader = self.db if self.steps % 10 == 0 else self.other
        checks.reads_are_right(oracle, reader, changed)
        if self.steps % 10 == 0:
            checks.scan_is_right(oracle, reader)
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
    return None if model is None else model.model_dump()


def _described(entry):
    return "- " + "\n    ".join(map(str, entry))


@contextmanager
def _remembering_plaintexts(known):
    """The SDK encrypts as ever. What it encrypted is looked up, since decrypting takes 4 ms."""
    from aws_encryption_sdk import EncryptionSDKClient

    encrypt, decrypt = EncryptionSDKClient.encrypt, EncryptionSDKClient.decrypt

    def remember(client, **given):
        ciphertext, header = encrypt(client, **given)
        known[ciphertext] = given["source"], given["encryption_context"]
        return ciphertext, header

    def recall(client, **given):
        plaintext, context = known[given["source"]]
        if context == given["encryption_context"]:
            return plaintext, None
        return decrypt(client, **given)

    with patch.multiple(EncryptionSDKClient, encrypt=remember, decrypt=recall):
        yield

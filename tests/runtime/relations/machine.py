"""Several writers, one request at a time, on a DynamoDB that lags, conflicts and loses replies.

Each operation runs on a thread of its own, which goes on only when the machine gives it the turn.
After every commit the table is compared with the oracle's rows, and all is recounted from those.
"""

import random
import threading
from collections import Counter
from decimal import Decimal
from itertools import count

from singletable import (
    BatchIncomplete,
    CurlClient,
    Database,
    OutcomeUnknown,
    RetryPolicy,
    SingleTableError,
    TransactionFailed,
    WrongCount,
)
from singletable.admin.audit import audit
from singletable.testing import MockDynamoDB
from singletable.testing.service.tables import StoredTable
from tests.runtime.relations import operations, world
from tests.runtime.relations.world import IDS, Intent, Rules, own_fields

WRITERS, SLEEPERS = 3, 5
FOCUSES = [
    *([*IDS], ["Folder"], ["Org", "Project"], ["Org", "Task"]),
    *(["Project", "Task"], ["Member", "Task"], ["Task", "Comment"], ["Lease", "Folder"]),
]
WRITES = ("PutItem", "UpdateItem", "DeleteItem", "TransactWriteItems", "BatchWriteItem")
COPIES = ("org_name", "project_name", "above")
seen = Counter()


class Killed(BaseException):
    pass


class Operation(threading.Thread):
    """One call of the library. `pending` has the groups of writes that have not been applied."""

    def __init__(self, machine, call):
        super().__init__(daemon=True)
        self.machine, self.call, self.pending = machine, call, [*call.groups]
        self.since = machine.settled_at  # the first state that it may have seen
        self.turn, self.is_killed, self.is_over = threading.Semaphore(0), False, False
        self.error, self.fault, self.was_counted = None, None, machine.is_counted
        self.wakes, self.next_request = 0, ""
        self.history = []  # in a unit's last run: each write, and each read with what it gave
        self.applied = []  # each write, with the number of the state that it made

    def run(self):
        try:
            self.call.run()
        except BaseException as error:
            self.error = error
        self.is_over = True
        self.machine.turn.release()

    def wait_for_turn(self):
        self.machine.turn.release()
        self.turn.acquire()
        if self.is_killed:
            raise Killed


class Machine(MockDynamoDB):
    """`settings` replace what the seed would draw, to make a rare race common."""

    def __init__(self, seed, **settings):
        super().__init__()
        self.rng = rng = random.Random(seed)
        self.seed, self.turn, self.running, self.late = seed, threading.Semaphore(0), [], False
        self.on_delete = rng.choice(["cascade", "restrict", "set_null"])
        self.features = [each for each in ("version", "timestamps", "unique") if rng.random() < 0.4]
        # Each run favours a few entities and keys, so that its writers meet.
        self.focus, self.breadth = rng.choice(FOCUSES), rng.choice([1, 2, 2, 3])
        self.recounts, self.step = rng.choice([0.02, 0.02, 0.15]), 0
        self.states, self.settled_at, self.stored, self.log = [{}], 0, {}, []
        self.now = 2 * 10**9
        self.failure, self.names = None, count()
        self.applied = []  # as an operation's, of all
        self.is_counted = rng.random() < 0.7
        self.units, self.kinds = 0.2, operations.KINDS  # of its calls, and of its writes
        vars(self).update(settings)
        self.rules = Rules(world.relations(self.on_delete))

    @property
    def state(self):
        return self.states[-1]

    def connect(self, relations):
        table, self.models = world.build(relations, self.features)
        retry = RetryPolicy(base_delay=0, max_delay=0)
        self.db = Database(table, CurlClient(), retry=retry, concurrency=1, clock=lambda: self.now)

    def run(self, steps):
        """Gives the machine, for a look at what it has seen."""
        with self:
            try:
                self._populate()
                self.faults.seed(self.seed)
                self.faults.lag_indexes(self.rng.choice([0, 4, 12]))
                self.faults.stagger_commits()
                for self.step in range(steps):
                    self._let_time_pass()
                    self.start(operations.draw(self))
                    while len(self._awake) >= self.rng.randint(1, WRITERS):
                        self._advance()
                self._wind_down()
            except AssertionError as error:
                error.add_note("\n".join([f"seed {self.seed}, {self.features}", *self.log[-40:]]))
                raise
            finally:
                for operation in [*self.running]:
                    operation.is_killed = True
                    operation.turn.release()
                    operation.join()
        return self

    def _populate(self):
        """Some runs start on a live table, whose items were written without the relations."""
        self.connect(self.rules.relations)
        self.db.create_table()
        handles = [(self.db, self.models)]
        if not self.is_counted:
            self.connect([])
            handles += [(self.db, self.models)] * 2
        for key in operations.first_keys(self):
            self.db, self.models = self.rng.choice(handles)
            write = operations.intent(self, "create", key)
            if not self.rules.attempt(self.state, [write], cascades=False)[1]:
                self.start(operations.single(self, write))
                self._finish_all()
        self.db, self.models = handles[0]

    def _let_time_pass(self):
        """Not while a write is on its way, since no condition can see DynamoDB's own clock."""
        is_sending = self.late or any(each.next_request.endswith(WRITES) for each in self.running)
        if "Lease" in self.focus and not is_sending and self.rng.random() < 0.5:
            self.now += 1
            self.states.append({k: row for k, row in self.state.items() if self._row(k)})

    def _row(self, key):
        item = self.stored[key]
        return None if item and 0 < number(item, "ttl") <= self.now else row_of(key, item)

    def _finish_all(self):
        while self.running:
            self._give_turn(self.running[0])

    def _wind_down(self):
        """Whatever was stopped can be finished, and then nothing is left to find."""
        self._deliver()
        self._finish_all()
        self.faults.clear()
        self.start(operations.mend(self))
        self._finish_all()
        assert self.is_counted and not any(row.get("marked") for row in self.state.values())
        self.stored = {key_of(item): item for item in self.items("work")}
        assert self.state == {key: row for key in self.stored if key and (row := self._row(key))}
        self._check()
        for relation in (each for each in self.rules.relations if each.copies):
            for key in (key for key in self.state if key[0] == relation.parent):
                children = self.rules.children(self.state, relation, key)
                self._check_copies(relation, children, [self.state[key]["name"]])
        assert audit(self.db, segments=1).problems.listed == []

    # Taking turns

    def start(self, call):
        operation = Operation(self, call)
        self.log.append(f"{operation.name} starts {call.text}")
        self.running.append(operation)
        operation.start()
        self._await(operation)
        seen["steps"] += 1

    @property
    def _awake(self):
        return [each for each in self.running if each.wakes <= self.step]

    def _advance(self):
        rng, operation = self.rng, self.rng.choice(self._awake)
        if self.late and rng.random() < 0.05:
            self._deliver()
        for _ in range(rng.choice([1, 2, 8, 30])):
            self._make_trouble(operation)
            self._give_turn(operation)
            if operation.is_over or self._falls_asleep(operation):
                return

    def _falls_asleep(self, operation):
        """So that what it has read is long out of date."""
        odds = 0.25 if operation.next_request.endswith(WRITES) else 0.08
        odds /= 3 if operation.call.is_job else 1
        if len(self.running) - len(self._awake) < SLEEPERS and self.rng.random() < odds:
            operation.wakes = self.step + self.rng.choice([1, 2, 4, 8, 20])
        return operation.wakes > self.step

    def _make_trouble(self, operation):
        odds = self.rng.random() * (5 if operation.call.is_job else 1)
        operation.is_killed = odds < 0.015
        if odds < 0.09:
            operation.fault = self.rng.choice(["conflict", "lost_reply", "delay", "throttle"])

    def _give_turn(self, operation):
        operation.turn.release()
        self._await(operation)

    def _await(self, operation):
        self.turn.acquire()
        if operation.is_over:
            self.running.remove(operation)
            self._judge(operation)

    def _answer(self, http):
        operation = threading.current_thread()
        if not isinstance(operation, Operation):
            return super()._answer(http)
        operation.next_request = http.headers["X-Amz-Target"]
        operation.wait_for_turn()
        fault, operation.fault = operation.fault, None
        is_write = operation.next_request.endswith(WRITES)
        if fault and is_write and not (self.faults.pending or (fault == "delay" and self.late)):
            getattr(self.faults, fault)()
        return super()._answer(http)

    def _reply(self, request, call):
        operation, apply = threading.current_thread(), call.apply
        if not isinstance(operation, Operation):
            return super()._reply(request, call)

        def apply_and_observe():
            is_new = request.operation in WRITES and not call.is_repeat
            reply = apply()
            if is_new:
                self._observe(operation, call)
            return reply

        call.apply = apply_and_observe
        self.requests.clear()
        try:
            return super()._reply(request, call)
        except AssertionError as error:
            self.failure = error
            raise Killed from None
        finally:
            outcome = request.fault or request.error or ""
            self.log.append(f"{operation.name} {request.operation} {outcome}")
            self.late = self.late or outcome == "delay"
            seen[outcome] += 1
            if not any(each.unreached for each in self.faults.lag.commits):
                self.settled_at = len(self.states) - 1

    def _give_way(self, request):
        seen["half commits"] += 1
        threading.current_thread().wait_for_turn()

    def _deliver(self):
        self.late = False
        self.log.append("a late request lands")
        seen["late"] += self.faults.deliver()

    # Judging

    def _observe(self, operation, call):
        """Each change of a commit is one that its caller asked for, or a step of a cascade."""
        state, stored, written = self.state, dict(self.stored), set()
        table = StoredTable(call.service.table(call.region, "work"))
        for wire in keys_in(call.parameters):
            if key := key_of(wire):
                written.add(key)
                self.stored[key] = table.get({name: wire[name] for name in ("pk", "sk")})
        actual = {key: self._row(key) for key in written}
        self.log.append(f"  it leaves {actual}")
        matches = (key for key in sorted(written) if operation.call.matches(key, state.get(key)))
        for group in [*operation.pending, *([Intent("delete", key)] for key in matches)]:
            if group and (after := self._outcome(operation, state, group, actual)) is not None:
                assert self.rules.explains(state, operation.history), "it had read what has changed"
                state = after
                operation.pending = [each for each in operation.pending if each is not group]
                operation.applied += ((intent, len(self.states)) for intent in group)
                self.applied += operation.applied[-len(group) :]
        for key, row in actual.items():
            is_steady = state.get(key) == row
            assert is_steady or self.rules.is_job_step(state, key, row), f"{key} became {row}"
            self._check_version(operation, key, stored.get(key), is_steady)
        self.states.append({key: row for key, row in (state | actual).items() if row})
        self._check()

    def _outcome(self, operation, state, group, actual):
        """The state after these writes, if they are what the commit has applied."""
        after, errors = self.rules.attempt(state, group, cascades=operation.call.cascades)
        keys = {key for intent in group for key in (intent.key, intent.to) if key}
        if errors - (set() if operation.was_counted else {"OutOfBounds"}) or keys - actual.keys():
            return None
        if errors:
            after = self.rules.attempt(state, group, cascades=False, quota=99)[0]
        kind, key, *_ = group[0]
        # Its last child may have gone since it was read.
        if kind == "delete" and operation.call.cascades and actual[key] and key in state:
            after = state | {key: state[key] | {"marked": True}}
        for key in (key for key in keys if self.stored[key] and not actual[key]):
            if after.get(key) == row_of(key, self.stored[key]):  # it expired before it was sent
                after = {at: row for at, row in after.items() if at != key}
        return after if all(after.get(key) == actual[key] for key in keys) else None

    def _check_version(self, operation, key, before, is_steady):
        after, now = self.stored[key], len(self.states)
        is_own = any(key in (each.key, each.to) and at == now for each, at in operation.applied)
        if before and after and is_steady and not is_own:
            is_refreshed = any(before.get(n) != after.get(n) for n in COPIES)
            stamps = [[item.get(n) for n in ("version", "updated")] for item in (before, after)]
            assert is_refreshed or stamps[0] == stamps[1], f"its children have written {key}"

    def _check(self):
        for relation in self.rules.relations:
            families = {key: [] for key in self.state if key[0] == relation.parent}
            for key, row in self.state.items():
                if key[0] == relation.child and (parent := relation.parent_of(row)):
                    assert parent in families, f"{key} is an orphan"
                    families[parent].append(key)
                elif key[0] == relation.child and self.is_counted:
                    assert self.stored[key].keys().isdisjoint(relation.copies), f"{key} has a copy"
            for parent, children in families.items():
                self._check_family(relation, parent, children)

    def _check_family(self, relation, parent, children):
        def figures(keys):
            sums = {
                n: sum(relation.amount(n, self.state[k]) for k in keys) for n in relation.totals
            }
            return {"count": len(keys), **sums}

        def holding(token, keys):
            stamps = ((k, self.stored[k].get(f"$parent.{relation.name}", {})) for k in keys)
            return [k for k, stamp in stamps if stamp.get("M", {}).get(token) == counts.get(token)]

        item, subject = self.stored[parent], f'{parent}, by "{relation.name}" of {relation.child}'
        counts = item.get(relation.counts, {}).get("M", {})
        held = {"count": number(counts, "count"), **{n: number(item, n) for n in relation.totals}}
        if self.is_counted:
            assert held == figures(children), f"{subject} has {held}"
        if second := counts.get("recount", {}).get("M"):
            held = {n: number(second, f"totals.{n}" if n != "count" else n) for n in held}
        if second or "count" in counts:
            assert held == figures(holding("epoch", children)), f"{subject} counts {held}"
        if relation.copies and self.is_counted:
            is_done = "copy" not in counts or counts["copied"] == counts["count"]
            sure = children if is_done else holding("copy", children)
            self._check_copies(relation, sure, [self.state[parent]["name"]])
            assert "copy" not in counts or number(counts, "copied") == len(sure), subject

    def _check_copies(self, relation, children, values):
        for key in children:
            (name,), item = relation.copies, self.stored[key]
            assert (copy := item.get(name, {}).get("S")) in values, f"{key} has the copy {copy}"
            assert key[0] != "Task" or item["gsi3_pk"] == {"S": f"TITLE#{copy}"}

    def _judge(self, operation):
        """What the caller was told is true."""
        if self.failure:
            raise self.failure
        error, call = operation.error, operation.call
        self.log.append(f"{operation.name} ends with {error!r}")
        seen[type(error).__name__] += 1
        if isinstance(error, operations.Refused) or (
            operation.history and not (error or operation.applied)
        ):
            states = self.states[operation.since :]
            assert any(self.rules.explains(each, operation.history) for each in states), (
                "it read no one state"
            )
            seen["units without a commit"] += 1
        if isinstance(error, operations.Refused):
            assert not operation.applied
        elif error is None:
            assert not operation.pending, "it returned, and its write was not applied"
            self._judge_jobs(operation)
        elif isinstance(error, BatchIncomplete):
            for failure in error.failures if call.groups else ():
                self._judge_error(operation, call.groups[failure.position], failure.cause)
        elif isinstance(error, TransactionFailed):
            self._judge_error(operation, call.groups[0], error.failures[0].cause)
        elif not isinstance(error, Killed):
            self._judge_error(operation, [*call.groups, *operation.pending, []][0], error)

    def _judge_error(self, operation, group, error):
        if not isinstance(error, SingleTableError):
            raise error
        # Before the first count, a job may stall after its write.
        if isinstance(error, (OutcomeUnknown, () if operation.was_counted else WrongCount)):
            return
        assert not group or group in operation.pending, "it was applied, and raised"
        operation.pending = [each for each in operation.pending if each is not group]
        possible = {
            "RetriesExhausted",
            *(["VersionConflict"] if "version" in self.features else []),
        }
        possible |= set() if operation.was_counted else {"OutOfBounds"}
        for state in self.states[operation.since :]:
            possible |= self.rules.attempt(state, group, cascades=operation.call.cascades)[1]
            possible |= {"AlreadyExists" for intent in group if intent.to in state}
        assert type(error).__name__ in possible, f"{error!r} was never true"

    def _judge_jobs(self, operation):
        for intent, at in operation.applied:
            key, later = intent.to or intent.key, self.states[at:]
            if intent.kind == "delete" and operation.call.cascades:
                # One transaction may have finished the delete, and created it anew.
                assert any("marked" not in s.get(key, ()) for s in later), f"{key} is still there"
            elif key in later[0] and operation.was_counted and all(key in each for each in later):
                # A child may have a name that its parent had only halfway through a transaction.
                passing = (each for each, when in self.applied if each.key == key and when > at)
                names = [s[key]["name"] for s in later] + [
                    e.values.get("name", "") for e in passing
                ]
                for relation in self.rules.relations:
                    if (
                        relation.copies
                        and relation.parent == key[0]
                        and "marked" not in self.state[key]
                    ):
                        children = self.rules.children(self.state, relation, key)
                        self._check_copies(relation, children, names)


def keys_in(parameters):
    actions = (action for entry in parameters.get("TransactItems", ()) for action in entry.values())
    return [each.get("Key") or each["Item"] for each in [*actions] or [parameters]]


def key_of(wire):
    """The oracle's key for a stored one. None for a guard's."""
    partition, sort = (wire[name]["S"].split("#") for name in ("pk", "sk"))
    return None if partition[0] == "$UNIQUE" else (sort[0].title(), *partition[1:], *sort[1:])


def row_of(key, item):
    if item is None:
        return None
    row = {name: item.get(name, {}).get("S") for name in own_fields(key)}
    row |= {"hours": number(item, "hours")} if key[0] == "Task" else {}
    return row | ({"marked": True} if "$deleting" in item else {})


def number(item, name):
    return Decimal(item.get(name, {}).get("N", 0))

"""The steps of the state machine. To add one, write a method under `@step`."""

from datetime import timedelta

from tests.runtime.machine import checks, formats
from tests.runtime.machine.harness import FAULTS, Harness
from tests.runtime.machine.oracle import Op
from tests.runtime.machine.writes import SINGLE, key_values

UNANSWERED = ["lost_reply", "lost_reply 500", "delay"]
CREATING = ("create", "put", "upsert new")
STEPS = {}  # each method of Machine that is a step, with its weight


def step(weight):
    def register(method):
        STEPS[method] = weight
        return method

    return register


class Machine(Harness):
    def run(self, steps):
        end = self.steps + steps
        while self.steps < end:
            self.rng.choices(list(STEPS), list(STEPS.values()))[0](self)
        self.deliver_late_tries()
        checks.scan_is_right(self.oracle, self.db)

    def meet_every_pair(self, most_steps):
        """Goes on with the kinds of write that chance has left out, and with no faults."""
        end = self.steps + most_steps
        while (unmet := list(self.coverage.unmet())) and self.steps < end:
            # An item that is there serves as many writes as it can, before another is made.
            has_item = self._full_task() is not None
            ready = [(way, kind) for way, kind in unmet if (kind in CREATING) != has_item]
            self._aim(*self.rng.choice(ready or unmet))

    def _full_task(self):
        """The values of a task that uses every feature, if there is one."""
        tasks = (
            each.values for key, each in self.oracle.state.items() if key[0] is self.model.task
        )
        return next((v for v in tasks if all(uses(v) for uses in self.model.uses.values())), None)

    def _aim(self, way, kind):
        task, writer = self.model.task, self.writer
        if kind not in CREATING and self._full_task() is None:
            way, kind = "alone", "put"
        at = None if kind in CREATING else key_values(task, self._full_task())
        op = writer.draw(kind.removesuffix(" new"), task, at, conditional=False, is_full=True)
        for key, record in self.oracle.state.items():
            # Another task may hold the unique value, or the key that a move wants.
            if key[0] is task and (key != op.key or kind in CREATING):
                return self._write(Op("delete", task, record.values))
        op = writer.with_version(op, is_stale=False)
        if way == "query":
            return self._delete_matches(task, "table", {"project": op.values["project"]})
        return {"alone": self._write, "transaction": self._transact, "batch": self._batch}[way](op)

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
    def write_on_after_a_timeout(self):
        """The write that times out would change nothing, so a read-back seems to show it."""
        entity, writer = self._entity(), self.writer
        op = writer.draw("put", entity, conditional=False)
        stored = self.oracle.state.get(op.key)
        op = op._replace(values=stored.values) if stored else op._replace(kind="delete")
        self._write(op, faults=[("delay", 0, 1)])
        at = key_values(entity, op.values)
        self._write(writer.draw(self.rng.choice(["put", "upsert"]), entity, at, conditional=False))
        self.deliver_late_tries()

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
    def transact_on_one_item(self):
        kinds = self.rng.choices(
            [*SINGLE, "update", "upsert", "require"], k=self.rng.choice([2, 3])
        )
        first = self.writer.draw(kinds[0], self._entity())
        at = key_values(first.entity, first.values)
        later = [self.writer.draw(kind, first.entity, at) for kind in kinds[1:]]
        if "version" in first.entity.roles:
            # Most expect the version that the operation before them leaves.
            later = [
                op._replace(values=op.values | {"version": first.values["version"] + number})
                for number, op in enumerate(later, 1)
            ]
        self._transact(first, *later, faults=self._faults(), intruders=self._intruders())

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
    def let_late_tries_land(self):
        self.deliver_late_tries()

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

    @step(4)
    def write_as_older_code(self):
        """It knows nothing of a field that has a fill, or of the fill's digest."""
        if not self.model.features["fill"]:
            return
        self.deliver_late_tries()
        before, task = dict(self.oracle.state), self.model.task
        if not (keys := [key for key in before if key[0] is task]):
            return
        record = before[key := self.rng.choice(keys)]
        item = self._stored()[place := formats.place_of(self.model, task, record.values)]
        if task.computed and task.fields["views"].was:
            return  # older code would have kept the key that is computed from it
        if task.fields["views"].was:
            changed, older = {"views": self.rng.choice([0, 1, 2])}, {}
            # An update leaves what it does not know, and a put does not.
            is_put = self.rng.random() < 0.5
            edits = {"views": {"N": str(changed["views"] * 2)}}
            for name in ("views2", "$was.views2"):
                edits[name] = older[name] = None if is_put else item.get(name)
        elif "open_tasks" not in task.indexes:
            changed, edits, older = {"points": 2}, {"points": None}, {"points": None}
        else:
            return
        item = {name: wire for name, wire in (item | edits).items() if wire}
        self.dynamodb.client.put_item(TableName=place[0], Item=item)
        self.oracle.state[key] = record._replace(values=record.values | changed, older=older)
        self.seen["older code"] += 1
        self.log.append(("older code writes", key, edits))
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

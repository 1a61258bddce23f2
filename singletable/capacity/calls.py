"""What one read or write consumes: its requests, its item, its index entries and its guards."""

from collections.abc import Iterator
from math import ceil

from singletable import limits
from singletable.capacity.sizes import Population, Populations, check_sparse
from singletable.capacity.traffic import (
    OPERATIONS,
    Mistakes,
    TrafficCall,
    TrafficProblem,
    TrafficStep,
    allow_only,
)
from singletable.capacity.units import QuerySize, Touch, Usage, copies
from singletable.compiler.design import Design, KeyDesign, Plan
from singletable.compiler.explain import shard_count
from singletable.compiler.findings import counted, listed, nearest
from singletable.compiler.sharding.design import reach_of
from singletable.limits import entry_writes, read_units, write_units
from singletable.runtime import EntityItems, count_write

RATE = ("per_second", "keys")


def read_usage(design: Design, census: Populations, name: str, call: TrafficCall) -> Usage:
    """Raises TrafficProblem."""
    key = f"reads.{name}"
    if call.transaction is not None:
        allow_only(call, key, "a transaction", *RATE, "transaction")
        return _together(design, census, call.transaction, key)
    if call.get is not None:
        allow_only(call, key, "a get", *RATE, "get", "count", "consistent")
        population = census.of(call.get, f"{key}.get")
        units = call.count * read_units(population.bytes, consistent=call.consistent)
        return Usage(
            step_text("get", population, call.count),
            ceil(call.count / limits.BATCH_GET_KEYS),
            [Touch(population.entity, design.primary, read=units)],
        )
    allow_only(call, key, "a query", *RATE, "pattern", "items", "limit", "buckets", "consistent")
    pattern = call.pattern or name
    if pattern not in design.plans:
        advice = "" if call.pattern else ' Or give pattern = "name" or get = "Entity".'
        reason = f'there is no pattern "{pattern}". {nearest(pattern, design.plans)}{advice}'
        raise TrafficProblem(key, reason)
    return _query(design, design.plans[pattern], census, call, key)


def step_text(operation: str, population: Population, count: int) -> str:
    return f"{operation} {f'{count:,} ' if count > 1 else ''}{population.entity.label}"


def _together(design: Design, census: Populations, steps: list[TrafficStep], key: str) -> Usage:
    touches, texts = [], []
    for position, step in enumerate(steps):
        at = f"{key}.transaction[{position}]"
        allow_only(step, at, "a transaction of reads", "get", "count")
        if step.get is None:
            raise TrafficProblem(f"{at}.get", "this is required")
        population = census.of(step.get, f"{at}.get")
        units = 2 * step.count * read_units(population.bytes, consistent=True)
        touches.append(Touch(population.entity, design.primary, read=units))
        texts.append(step_text("get", population, step.count))
    check_actions(sum(step.count for step in steps), key)
    return Usage(f"transaction: {', '.join(texts)}", 1, touches)


def check_actions(count: int, key: str) -> None:
    if count > limits.TRANSACTION_ACTIONS:
        raise TrafficProblem(
            f"{key}.transaction",
            f"it takes {count:,} actions, guard items and parents included, and DynamoDB allows "
            f"{limits.TRANSACTION_ACTIONS}",
        )


def _query(design: Design, plan: Plan, census: Populations, call: TrafficCall, key: str) -> Usage:
    index = plan.index_design
    if call.consistent and index.is_global:
        raise TrafficProblem(
            f"{key}.consistent", f"the global index {index.name} has no such reads"
        )
    members, mistakes = [], Mistakes()
    for entity in plan.entities:
        with mistakes.noting():
            members.append(census.of(entity.label, key))
    with mistakes.noting():
        items = _items(plan, call, key)
    with mistakes.noting():
        buckets = _buckets(plan, call, key)
    mistakes.raise_any()
    weights = [member.count_in(index) or 1 for member in members]
    total = sum(m.bytes_in(index) * weight for m, weight in zip(members, weights, strict=True))
    rule = plan.through.name if plan.through else None
    size = QuerySize(
        items,
        (members[0].guard_bytes(rule, index) or 0) if rule else total / sum(weights),
        call.consistent,
        limited=call.limit is not None,
        shards=shard_count(plan),
        buckets=buckets,
        tables=reach_of(design.sharding, plan).most_tables if design.sharding else 1,
        by=plan.by,
    )
    touches = [Touch(plan.entities[0], index, size.units(size.shards), guard=rule, query=size)]
    requests = size.requests
    if rule and items:
        owners = items * read_units(members[0].bytes, consistent=call.consistent)
        touches.append(Touch(plan.entities[0], index, read=owners))
        pages = ceil(items / limits.BATCH_GET_KEYS)
        requests = max(requests, pages) + pages
    amount = f"{'first ' if size.limited else ''}{counted(size.items, 'item')}"
    return Usage(f"query {plan.name}, {amount}", requests, touches)


def _items(plan: Plan, call: TrafficCall, key: str) -> int:
    if call.items is not None and call.limit is not None:
        raise TrafficProblem(f"{key}.limit", "give items or limit, not both")
    if call.items is None and call.limit is None and not plan.one:
        raise TrafficProblem(f"{key}.items", "this is required: how many items does one call read?")
    return call.limit or (1 if call.items is None else call.items)


def _buckets(plan: Plan, call: TrafficCall, key: str) -> int:
    bucket = next((slot for slot in plan.open_slots if slot.bucket), None)
    if bucket is None and call.buckets is not None:
        raise TrafficProblem(f"{key}.buckets", f'"{plan.name}" does not fan out over time buckets')
    if bucket is not None and call.buckets is None:
        raise TrafficProblem(
            f"{key}.buckets", f"this is required: how many of {bucket} does a call read?"
        )
    return call.buckets or 1


SETTINGS = {
    "create": ("outside",),
    "put": ("set", "outside"),
    "save": ("set", "outside"),
    "update": ("set", "add", "outside"),
    "upsert": ("set", "add", "outside"),
    "patch": ("set", "outside"),
    "delete": ("outside",),
    "move": ("set", "outside"),
    "require": (),
}


def write_usage(design: Design, census: Populations, name: str, call: TrafficCall) -> Usage:
    """Raises TrafficProblem."""
    key = f"writes.{name}"
    if call.transaction is None:
        writes = [_WriteUsage(design, census, call, key, RATE, alone=True)]
        if writes[0].operation == "require":
            raise TrafficProblem(f"{key}.require", "this belongs inside transaction = [...]")
    else:
        allow_only(call, key, "a transaction", *RATE, "transaction")
        writes, mistakes = [], Mistakes()
        for position, step in enumerate(call.transaction):
            with mistakes.noting():
                at = f"{key}.transaction[{position}]"
                writes.append(_WriteUsage(design, census, step, at, ("count",)))
        mistakes.raise_any()
    parents = _parents(design, census, writes, key)
    actions = sum(write.actions for write in writes) + sum(count for _, count in parents)
    check_actions(actions, key)
    atomic = call.transaction is not None or actions > 1
    touches = [touch for write in writes for touch in write.touches(2 if atomic else 1)]
    touches += (touch for each in parents for touch in _parent_touches(design, *each))
    texts = ", ".join(write.summary for write in writes)
    texts += "".join(f" + {step_text('adjust', *each)}" for each in parents)
    # All that a transaction must read first comes in one request.
    reads = int(any(write.reads_first or write.reads_back or write.parents for write in writes))
    reads += any(write.reads_twice for write in writes)
    requests = (1 if atomic else writes[0].copies) + reads
    return Usage(f"transaction: {texts}" if atomic else texts, requests, touches)


def _parents(
    design: Design, census: Populations, writes: list["_WriteUsage"], key: str
) -> list[tuple[Population, int]]:
    """Those that the call does not write anyway. Its children are taken to share their parents."""
    found = []
    for name in dict.fromkeys(name for write in writes for name in write.parents):
        entity = design.entities[name]
        own = [write for write in writes if write.entity is entity and name not in write.parents]
        for write in own:
            write.reads_first = True
        if count := max(write.parents.get(name, 0) for write in writes) - bool(own):
            found.append((census.of(entity.label, key), count))
    return found


def _parent_touches(design: Design, population: Population, count: int) -> Iterator[Touch]:
    entity, size = population.entity, population.bytes
    read, write = count * read_units(size, consistent=True), count * 2 * write_units(size)
    yield Touch(entity, design.primary, read, write, contends=True)
    changed = {*entity.relation_attributes, *entity.attributes_of(entity.totals)}
    for index in (key.index_design for key in entity.keys.values() if key is not entity.primary):
        if any(design.projects(index, name) for name in changed):
            yield Touch(entity, index, write=count * write_units(population.bytes_in(index)))


class _WriteUsage:
    """One step, as the runtime sends it when its conditions hold."""

    def __init__(
        self,
        design: Design,
        census: Populations,
        step: TrafficStep,
        key: str,
        allowed: tuple[str, ...],
        *,
        alone: bool = False,
    ) -> None:
        if len(step.operations) != 1 or step.get:
            raise TrafficProblem(
                key, f'give one of {listed(OPERATIONS[1:])}, such as create = "Entity"'
            )
        [(self.operation, label)] = step.operations
        allow_only(step, key, self.operation, *allowed, self.operation, *SETTINGS[self.operation])
        self._population = census.of(label, f"{key}.{self.operation}")
        self._design, self.entity, self._step = design, self._population.entity, step
        self._items = EntityItems(design, self.entity)
        self._changed = {*step.set, *step.add}
        self._check_fields(key)
        stamped = [self.entity.updated] if self._changed and self.entity.updated else []
        self._changed.update(stamped)
        check_sparse(self.entity, step.outside, f"{key}.outside")
        self.copies = copies(design, self.entity)
        if self.entity.reference and self.operation not in ("put", "delete", "require"):
            raise TrafficProblem(
                key, f"{label} is a reference entity, which takes only put and delete"
            )
        # A writer of copies reads the first again, to see that no other writer came between.
        self.reads_back = self.copies > 1 and self.operation != "require"
        self.count = step.count * (1 if self.operation == "require" else self.copies)
        self._comes_or_goes = not self._changed and self.operation != "require"
        counts = count_write(
            self._items, self.operation, [*step.set, *stamped], step.add, self._leaves, alone=alone
        )
        self.reads_first, self._own_actions, each, self.parents, self.reads_twice = counts
        self._guards = {n: ceil(k * self._population.derived_count(n)) for n, k in each.items()}
        self.actions = step.count * (self._own_actions + sum(self._guards.values()))

    @property
    def summary(self) -> str:
        text = step_text(self.operation, self._population, self._step.count)
        guards = sum(self._guards[name] for name in self.entity.unique) * self.count
        members = sum(self._guards[name] for name in self.entity.member_rules) * self.count
        text += f" ({', '.join(sorted(self._changed))})" if self._changed else ""
        text += f" + {counted(guards, 'guard')}" if guards else ""
        return text + (f" + {counted(members, 'member item')}" if members else "")

    def _check_fields(self, key: str) -> None:
        entity, fields = self.entity, self.entity.codec.fields
        for setting, names in (("set", self._step.set), ("add", self._step.add)):
            for name in names:
                at = f"{key}.{setting}"
                if name not in fields:
                    raise TrafficProblem(
                        at, f'{entity.label} has no "{name}". {nearest(name, fields)}'
                    )
                if name in entity.primary.fields and self.operation != "move":
                    raise TrafficProblem(
                        at, f"{name} is in the primary key, so changing it is a move"
                    )
                if name in (*entity.totals, *entity.copies):
                    raise TrafficProblem(at, f"a relation keeps {name}, so no call sets it")
                if setting == "add" and "N" not in fields[name].shape.tags:
                    raise TrafficProblem(at, f"{name} is not a number; list it under set")
        if self.operation in ("save", "update", "upsert", "patch") and not self._changed:
            raise TrafficProblem(f"{key}.set", "this is required: which fields change?")
        if self.operation == "move" and self._changed.isdisjoint(entity.primary.inputs):
            raise TrafficProblem(
                f"{key}.set", f"a move changes one of {listed(entity.primary.fields)}"
            )

    def _leaves(self, key: KeyDesign) -> bool:
        """Whether the new values alone show that the item ends outside a sparse index."""
        deciding = not self._changed.isdisjoint((*key.when, *key.optional))
        return deciding and key.index_design.name in self._step.outside

    def touches(self, factor: int) -> Iterator[Touch]:
        """A transaction's `factor` applies to the table. Indexes are written afterwards, once."""
        entity, population, table = self.entity, self._population, self._design.primary
        read = read_units(population.bytes, consistent=True) if self.reads_first else 0
        if self.reads_back:
            read = read_units(population.bytes, consistent=True) / self.copies
        written = factor * self._own_actions * write_units(population.bytes)
        yield Touch(entity, table, self.count * read, self.count * written)
        for key in entity.keys.values():
            if key is not entity.primary and (entries := self._entry_writes(key)):
                units = entries * write_units(population.bytes_in(key.index_design))
                yield Touch(entity, key.index_design, write=self.count * units)
        for rule, actions in self._guards.items():
            for index in (table, *self._design.indexes.values()):
                if actions and (size := population.guard_bytes(rule, index)):
                    units = actions * write_units(size) * (factor if index is table else 1)
                    yield Touch(entity, index, write=self.count * units, guard=rule)

    def _entry_writes(self, key: KeyDesign) -> int:
        changed, outside = self._changed, key.index_design.name in self._step.outside
        if self.operation == "require":
            return 0
        enters = self._comes_or_goes or any(len(key.when.get(name, ())) == 1 for name in changed)
        rewritten = not changed.isdisjoint(key.inputs) or any(
            self._design.projects(key.index_design, name) for name in self._attributes()
        )
        return entry_writes(
            was_in=self._leaves(key) if outside else not enters,
            is_in=not outside,
            rekeyed=self.operation == "move"
            or any(not changed.isdisjoint(t.inputs) for t in key.templates.values()),
            rewritten=rewritten,
        )

    def _attributes(self) -> Iterator[str]:
        """The attributes that change."""
        entity = self.entity
        for name in (*self._changed, *([entity.version] if entity.version else ())):
            yield entity.codec.fields[name].attribute
        for key in self._items.keys.affected_by(self._changed):
            for name, template in key.templates.items():
                inputs = (*template.inputs, *key.when, *key.optional)
                if name in self._items.keys.derived and not self._changed.isdisjoint(inputs):
                    yield name
        if entity.ttl in self._changed:
            yield str(self._design.ttl_attribute)

"""The calls that the relations machine draws, each with the writes that it means."""

import threading
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from itertools import product
from typing import NamedTuple

from singletable import Unit, attr
from singletable.admin.audit import audit
from singletable.admin.repair.census import Census, Verdict
from singletable.admin.repair.pacing import Pacer, paced_pages
from singletable.admin.repair.problems import ItemProblem
from singletable.admin.repair.recounter import relation_verdicts
from singletable.admin.tables import tables_of
from singletable.runtime import fetch_consistently
from singletable.transport.sync_driver import run
from tests.runtime.relations.world import IDS, UNIQUE, Intent, Read, key_fields, own_fields

POINTERS = {
    "in_project": "Project",
    "assignee": "Member",
    "reply_to": "Comment",
    "inside": "Folder",
}
KINDS = ["create"] * 4 + ["delete"] * 3 + ["update"] * 4 + ["put", "save", "upsert", "move"]


class Call(NamedTuple):
    text: str
    run: Callable
    groups: tuple | list = ()  # of writes that are applied together
    cascades: bool = True
    is_job: bool = False
    matches: Callable = lambda key, row: False  # the rows that a query's delete may take


def keys_of(machine, entity):
    values = (
        "a" if name == "org" else each[: machine.breadth] for name, each in IDS[entity].items()
    )
    # There is always a key to move to, and a folder to be in.
    return [
        *((entity, *each) for each in product(*values)),
        (entity, *(v[-1] for v in IDS[entity].values())),
    ]


def first_keys(machine):
    for key in (key for entity in IDS for key in keys_of(machine, entity)[:-1]):
        if key[0] == "Org" or machine.rng.random() < (0.3 if key[0] == "Comment" else 0.8):
            yield key


def _holder(key):
    """The parent that its key names."""
    return {"Comment": ("Task", *key[1:3]), **dict.fromkeys(["Org", "Folder", "Lease"])}.get(
        key[0], ("Org", key[1])
    )


def _key(machine, entity, *, exists):
    """Mostly one that exists, or that could be created."""
    rng, state, keys = machine.rng, machine.state, keys_of(machine, entity)
    likely = [k for k in keys if (k in state) == exists and _holder(k) in (None, *state)]
    return rng.choice(likely if likely and rng.random() < 0.9 else keys[:-1])


def _value(machine, name):
    if name == "name":
        return f"n{next(machine.names)}"
    choices = {"status": ["open", "done"], "hours": [Decimal(0), Decimal(1), Decimal("2.5")]}
    if name in choices:
        return machine.rng.choice(choices[name])
    ids = [key[-1] for key in keys_of(machine, POINTERS[name]) if key in machine.state]
    return machine.rng.choice([None, keys_of(machine, POINTERS[name])[0][-1], *ids * 2])


def intent(machine, kind, key=None, entity=None):
    rng, is_chosen = machine.rng, bool(key or entity)
    entity = key[0] if key else entity or rng.choice(machine.focus * 12 + [*IDS])
    key = key or _key(machine, entity, exists=kind != "create")
    while _holder(key) not in (None, *machine.state) and not is_chosen and rng.random() < 0.9:
        kind, key, entity = "create", _holder(key), _holder(key)[0]
    if key not in machine.state and not is_chosen and rng.random() < 0.7:
        kind = "create"
    names = own_fields(key)[len(key) - 1 :]
    if kind in ("delete", "move") and not machine.is_counted:
        kind = kind if _may_go_uncounted(machine, key) else "update"
    if kind == "delete":
        return Intent(kind, key)
    if kind == "move" and (to := _key(machine, entity, exists=False)) != key:
        return Intent(kind, key, {}, to)
    if kind in ("update", "move") or (kind == "upsert" and entity in ("Comment", "Lease")):
        name = rng.choice([each for each in names if each != "reply_to"])
        value = Decimal(1).__add__ if name == "hours" and rng.random() < 0.5 else None
        return Intent("update", key, {name: value or _value(machine, name)})
    return Intent(kind, key, {name: _value(machine, name) for name in names})


def _may_go_uncounted(machine, key):
    """Until the count, no parent may go that has counted only some of its children."""
    below = [each for each in machine.rules.relations if each.parent == key[0]]
    if key[0] in ("Member", "Folder") and below[0].counts not in (machine.stored.get(key) or {}):
        return True
    has_children = any(machine.rules.children(machine.state, each, key) for each in below)
    return not (has_children or key[0] in ("Org", "Project"))


def _model(machine, write, reads=None):
    """With the version that it has now, and with any value for its totals and copies."""
    model, fields = machine.models[write.key[0]], key_fields(write.key)
    reads = reads or machine.db
    stored = reads[model].get(**fields, consistent=True) if write.kind != "create" else None
    blank = {"name": "", "status": "done", "hours": 0} if write.kind == "move" else {}
    version = {"version": stored.version} if stored and "version" in machine.features else {}
    ignored = {"open": 1, "tasks": 7, "folders": 7, "org_name": "?", "project_name": "?"}
    ignored["until"] = datetime.fromtimestamp(machine.now + 3, UTC)
    return model(**ignored | blank | fields | version | write.values)


def _make(machine, write, writes):
    kind, key, values, to = write
    repository, fields = writes[machine.models[key[0]]], key_fields(key)
    reads = writes if isinstance(writes, Unit) else None
    if kind == "delete":
        repository.delete(**fields)
    elif kind == "move":
        repository.move(_model(machine, write, reads), **key_fields(to))
    elif kind in ("update", "upsert"):
        changes = (attr(n).add(1) if callable(v) else attr(n).set(v) for n, v in values.items())
        getattr(repository, kind)(*changes, **fields)
    else:
        getattr(repository, kind)(_model(machine, write, reads))


def single(machine, write):
    return Call(str(write), partial(_make, machine, write, machine.db), [[write]])


def transaction(machine):
    rng = machine.rng
    writes = [intent(machine, rng.choice(machine.kinds)) for _ in range(rng.randint(1, 3))]

    def commit():
        with machine.db.transaction() as tx:
            for write in writes:
                _make(machine, write, tx)

    return Call(f"a transaction of {writes}", commit, [writes], cascades=False)


class Refused(Exception):
    """A unit's function raises it."""


def _read(machine):
    rng = machine.rng
    entity = rng.choice(machine.focus)
    key = _key(machine, entity, exists=rng.random() < 0.7)
    below = [each for each in machine.rules.relations if each.parent == entity]
    if below and rng.random() < 0.4:
        return Read("children", key, rng.choice(below))
    if entity in UNIQUE and "unique" in machine.features and rng.random() < 0.5:
        # One that it has, or one that some write is about to give.
        coming = [w.values.get("name") for o in machine.running for g in o.pending for w in g]
        names = [machine.state.get(key, {}).get("name"), *coming]
        return Read("get_by", (entity, rng.choice(names) or "none"))
    return Read("get", key)


def _by(relation, parent):
    holders = {theirs: ours for ours, theirs in relation.via.items()}
    return {holders.get(name, name): value for name, value in key_fields(parent).items()}


def _found(machine, tx, read):
    kind, key, relation = read
    entity = relation.child if relation else key[0]
    repository = tx[machine.models[entity]]
    if kind == "children":
        models = repository.children_of(relation.name, **_by(relation, key))
    elif kind == "get_by":
        models = [repository.get_by(f"{entity}_name", name=key[1])]
    else:
        models = [repository.get(**key_fields(key))]
    totals = [name for r in machine.rules.relations if r.parent == entity for name in r.totals]
    keyed = (((entity, *(vars(m)[name] for name in IDS[entity])), m) for m in models if m)
    return [(at, {name: vars(m)[name] for name in (*own_fields(at), *totals)}) for at, m in keyed]


def atomic(machine):
    """Reads and writes in any order. It mostly writes other items than it reads, for write skew."""
    rng = machine.rng
    steps = [_read(machine) for _ in range(rng.randint(1, 3))]
    steps += (
        intent(machine, rng.choice(machine.kinds)) for _ in range(rng.choice([0, 1, 1, 1, 2, 3]))
    )
    rng.shuffle(steps)
    refuses = rng.random() < 0.1

    def function(tx):
        operation, writes = threading.current_thread(), []
        operation.pending, operation.history = [], []
        for step in steps:
            if isinstance(step, Read):
                operation.history.append((step, _found(machine, tx, step)))
            else:
                _make(machine, step, tx)
                writes.append(step)
                operation.pending = [writes]
                operation.history.append((step, None))
        if refuses:
            raise Refused

    return Call(
        f"a unit of {steps}", partial(machine.db.atomic, function, attempts=4), cascades=False
    )


def batch(machine):
    kind, entity = machine.rng.choice(["put", "delete"]), machine.rng.choice(machine.focus)
    entity = entity.replace("Lease", "Folder")
    drawn = (intent(machine, kind, entity=entity) for _ in range(3))
    writes = [*{each.key: each for each in drawn if each.kind == kind}.values()]
    repository = machine.db[machine.models[entity]]

    def send():
        if kind == "put":
            repository.put_many([_model(machine, write) for write in writes])
        else:
            repository.delete_many(key_fields(write.key) for write in writes)

    return Call(f"a batch of {writes}", send, [[write] for write in writes])


def delete_children(machine):
    relation = machine.rng.choice(machine.rules.relations)
    parent = _key(machine, relation.parent, exists=True)
    query = machine.db[machine.models[relation.child]].children_of(
        relation.name, **_by(relation, parent)
    )

    def matches(key, row):
        return row and key[0] == relation.child and relation.parent_of(row) == parent

    return Call(f"a delete of each {relation.child} of {parent}", query.delete, matches=matches)


def mend(machine):
    def fix():
        problems = audit(machine.db, fix=True, segments=1).problems
        assert "orphan" not in problems.found
        machine.is_counted |= not problems.remaining

    return Call("audit --fix", fix, is_job=True)


def recount(machine):
    """Of parents whose counts are right, and must stay so throughout."""
    context, entity = machine.db.context, machine.rng.choice(machine.focus)
    items = context.items_of(machine.models[entity])
    keys = [items.keys.primary(key_fields(key)) for key in machine.state if key[0] == entity]

    def fetch(target, wanted):
        wanted = {context.design.identity(key): key for key in wanted}
        found = run(fetch_consistently(context, target, [*wanted.values()], None))
        return dict(zip(wanted, found, strict=True))

    def count():
        (target,) = targets = tables_of(context)
        scan = partial(paced_pages, context, targets, 1, 8, Pacer(), None)
        with closing(Census(context, targets, fetch)) as census:
            census.verdicts = lambda: (
                Verdict(each, target, key, items.entity, ItemProblem("", "", True), True)
                for each in census.recounts
                for key in keys
                if each.parent is items
            )
            list(relation_verdicts(context, census, scan, Pacer()))

    return Call(f"a recount of each {entity}", count, is_job=True)


def draw(machine):
    odds = machine.rng.random()
    if odds < (0.004 if machine.is_counted else 0.015):
        return mend(machine)
    jobs = sum(each.call.is_job for each in machine.running)
    if machine.rng.random() < machine.recounts / (1 + 9 * jobs):
        return recount(machine)
    if odds < 0.04 and machine.is_counted:
        return delete_children(machine)
    if odds < 0.25:
        return batch(machine) if odds < 0.12 else transaction(machine)
    if odds < 0.25 + machine.units and machine.is_counted:
        return atomic(machine)
    return single(machine, intent(machine, machine.rng.choice(machine.kinds)))

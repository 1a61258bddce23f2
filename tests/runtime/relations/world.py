"""The relations machine's models, and its oracle: a dict of rows, and the rules that they follow.

The oracle shares no code with the runtime. It knows rows as docs/formats.md describes them.
"""

from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from types import MappingProxyType
from typing import Literal, NamedTuple

from pydantic import Field, create_model

from singletable import Count, Key, Sum, Table

QUOTA = 1
UNIQUE = ("Member", "Task", "Lease")  # by name
NOTHING = MappingProxyType({})
ORG = "ORG#{org}"
IDS = {
    "Org": {"org": "ab"},
    "Member": {"org": "ab", "member": "mn"},
    "Project": {"org": "ab", "project": "pq"},
    "Task": {"org": "ab", "task": "tuv"},
    "Comment": {"org": "ab", "task": "tuv", "comment": "xyz"},
    "Folder": {"folder": "efg"},
    "Lease": {"lease": "kl"},  # it expires, and is in no relation
}
KEYS = {
    "Org": [Key(ORG, "ORG")],
    "Member": [Key(ORG, "MEMBER#{member}")],
    "Project": [Key(ORG, "PROJECT#{project}")],
    "Task": [
        Key(ORG, "TASK#{task}"),
        Key("PROJECT#{org}#{in_project}", "{task}", index="gsi1"),
        Key("MEMBER#{org}#{assignee}", "{task}", index="gsi2"),
        Key("TITLE#{project_name}", "{org}#{task}", index="gsi3"),
    ],
    "Comment": [
        Key("TASK#{org}#{task}", "COMMENT#{comment}"),
        Key("REPLY#{org}#{task}#{reply_to}", "{comment}", index="gsi1"),
    ],
    "Folder": [Key("FOLDER#{folder}", "FOLDER"), Key("IN#{inside}", "{folder}", index="gsi1")],
    "Lease": [Key("LEASE#{lease}", "LEASE")],
}
OPTIONAL = (str | None, None)
FIELDS = {
    "Org": {"name": str, "open": (int, Field(0, ge=0, le=QUOTA)), "hours": (Decimal, Decimal(0))},
    "Member": {"name": str},
    "Project": {"name": str, "org_name": OPTIONAL, "tasks": (int, Field(0, ge=0))},
    "Task": {
        **dict.fromkeys(("in_project", "assignee", "project_name"), OPTIONAL),
        "status": Literal["open", "done"],
        "hours": Decimal,
        "name": str,
    },
    "Comment": {"name": str, "reply_to": (str | None, Field(None, frozen=True))},
    "Folder": {"name": str, "inside": OPTIONAL, "above": OPTIONAL, "folders": (int, 0)},
    "Lease": {"name": str},
}


class Relation(NamedTuple):
    name: str
    child: str
    parent: str
    on_delete: str
    via: Mapping = NOTHING
    totals: Mapping = NOTHING  # by the parent's field: the child's that is summed, and its status
    copies: Mapping = NOTHING

    def parent_of(self, row):
        holders = {theirs: ours for ours, theirs in self.via.items()}
        values = [row[holders.get(name, name)] for name in IDS[self.parent]]
        return None if None in values else (self.parent, *values)

    def amount(self, total, row):
        summed, status = self.totals[total]
        return (row[summed] if summed else 1) if status in (None, row.get("status")) else 0

    @property
    def counts(self):
        return f"$children.{self.child.lower()}.{self.name}"


def relations(of_project):
    """Four levels, a diamond from Org to Task, and a self-relation of each kind."""
    return [
        Relation("org", "Member", "Org", "cascade"),
        Relation("org", "Project", "Org", "cascade", copies={"org_name": "name"}),
        Relation(
            "org", "Task", "Org", "cascade", {}, {"open": (None, "open"), "hours": ("hours", None)}
        ),
        Relation("assignee", "Task", "Member", "set_null", {"assignee": "member"}),
        Relation(
            *("project", "Task", "Project", of_project, {"in_project": "project"}),
            *({"tasks": (None, None)}, {"project_name": "name"}),
        ),
        Relation("task", "Comment", "Task", "cascade"),
        Relation("thread", "Comment", "Comment", "cascade", {"reply_to": "comment"}),
        Relation(
            *("folder", "Folder", "Folder", "restrict", {"inside": "folder"}),
            *({"folders": (None, None)}, {"above": "name"}),
        ),
    ]


def build(declared, features):
    """The table, and its classes by name. `features` are of every entity."""
    table, models = Table("work", indexes=["gsi1", "gsi2", "gsi3"], ttl_attribute="ttl"), {}
    for name, fields in FIELDS.items():
        fields, options = dict.fromkeys(IDS[name], str) | fields, {}
        if "version" in features:
            fields["version"], options["version"] = (int, 0), "version"
        if "timestamps" in features:
            fields["updated"], options["updated"] = (datetime | None, None), "updated"
        if name == "Lease":
            fields["until"], options["ttl"] = datetime, "until"
        if "unique" in features and name in UNIQUE:
            options["unique"] = {f"{name}_name": "{name}"}
        models[name] = table.entity(*KEYS[name], **options)(create_model(name, **fields))
    for each in declared:
        totals = {
            field: Sum(summed) if summed else Count(when=status and {"status": status})
            for field, (summed, status) in each.totals.items()
        }
        options = {"via": each.via, "on_delete": each.on_delete, "copies": each.copies}
        table.relation(each.name, models[each.child], models[each.parent], totals=totals, **options)
    return table, models


class Intent(NamedTuple):
    """One write, as its caller means it."""

    kind: str
    key: tuple
    values: Mapping = NOTHING
    to: tuple | None = None  # of a move


class Read(NamedTuple):
    kind: str
    key: tuple  # for "get_by", the entity and a name
    relation: Relation | None = None


def own_fields(key):
    """Those that a caller sets."""
    kept = {name for r in relations("") for name in r.copies if r.child == key[0]}
    kept |= {name for r in relations("") for name in r.totals if r.parent == key[0]}
    return [*IDS[key[0]], *(name for name in FIELDS[key[0]] if name not in kept)]


def key_fields(key):
    return dict(zip(IDS[key[0]], key[1:], strict=True))


class Rules:
    """A state is a dict of rows by key. A row of an item that is being deleted is `marked`."""

    def __init__(self, declared):
        self.relations = declared

    def children(self, state, relation, key):
        rows = state.items()
        return [k for k, row in rows if k[0] == relation.child and relation.parent_of(row) == key]

    def total(self, state, relation, name, key):
        return sum(relation.amount(name, state[k]) for k in self.children(state, relation, key))

    def parents(self, key, row):
        found = ((r, r.parent_of(row)) for r in self.relations if r.child == key[0] and row)
        return [(relation, parent) for relation, parent in found if parent]

    def attempt(self, state, intents, *, cascades, quota=QUOTA):
        """The state that the writes leave, in turn, and the errors that any of them may raise."""
        errors = set()
        for intent in intents:
            after, refusals = self._apply(state, intent, cascades, quota)
            state, errors = state if refusals else after, errors | refusals
        return state, errors

    def _apply(self, state, intent, cascades, quota):
        kind, key, values, to = intent
        old = state.get(key)
        if kind == "delete":
            return self._delete(state, key, cascades)
        errors = {"BeingDeleted"} if old and old.get("marked") else set()
        if kind == "create" and old:
            return state, {"AlreadyExists"}
        if kind in ("update", "save", "move") and not old:
            return state, {"NotFound"}
        after, new = dict(state), dict(old or key_fields(key))
        new |= {name: each(old[name]) if callable(each) else each for name, each in values.items()}
        if kind == "move":
            errors |= self._delete(state, key, False)[1] | (
                {"AlreadyExists"} if to in state else set()
            )
            del after[key]
            key, new = to, new | key_fields(to)
        after[key] = new
        former = self.parents(key, old)
        for relation, parent in self.parents(key, new):
            if parent in (key, intent.key):
                errors.add("InvalidItem")
            elif parent not in state:
                errors.add("MissingParent")
            elif state[parent].get("marked") and (relation, parent) not in former:
                errors.add("BeingDeleted")
            elif "open" in relation.totals:
                before, now = (
                    self.total(each, relation, "open", parent) for each in (state, after)
                )
                errors |= {"OutOfBounds"} if now > max(before, quota) else set()
        if key[0] == "Comment" and old and old["reply_to"] != new["reply_to"]:
            errors.add("InvalidRequest")
        return after, errors

    def _delete(self, state, key, cascades):
        below = [r for r in self.relations if r.parent == key[0] and self.children(state, r, key)]
        if any(each.on_delete == "restrict" or not cascades for each in below):
            return state, {"HasChildren"}
        if below:
            return state | {key: state[key] | {"marked": True}}, set()
        return {k: row for k, row in state.items() if k != key}, set()

    def read(self, state, read):
        """What a read in `atomic` gives: rows by key, with their totals."""
        if read.kind == "children":
            keys = self.children(state, read.relation, read.key)
        elif read.kind == "get_by":
            keys = [
                k for k, row in state.items() if k[0] == read.key[0] and row["name"] == read.key[1]
            ]
        else:
            keys = [read.key] if read.key in state else []
        return [(key, self._with_totals(state, key)) for key in sorted(keys)]

    def _with_totals(self, state, key):
        row = {name: value for name, value in state[key].items() if name != "marked"}
        below = (each for each in self.relations if each.parent == key[0])
        return row | {n: self.total(state, r, n, key) for r in below for n in r.totals}

    def explains(self, state, history):
        """Whether the reads of a unit gave what they would if it ran alone on this state."""
        for step, found in history:
            if isinstance(step, Intent):
                state = self.attempt(state, [step], cascades=False)[0]
            elif self.read(state, step) != found:
                return False
        return True

    def is_job_step(self, state, key, new):
        """Whether a cascade may make `new` of the row, or None."""
        old = state.get(key)
        doomed = [r for r, parent in self.parents(key, old) if state.get(parent, {}).get("marked")]
        if old is None:
            return False
        if new in (None, old | {"marked": True}):
            return any(each.on_delete == "cascade" for each in doomed) or "marked" in old
        nulls = (dict.fromkeys(each.via) for each in doomed if each.on_delete == "set_null")
        return any(new == old | each for each in nulls)

"""Turns a choice of features into a model: plain data for the oracle, and a Table to test.

Each model has a Task, which takes the features, and a Note, which has none of its own. Features
share fields wherever they can, so that a pair meets in one field and not only in one item.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

import singletable
from singletable import forms

REQUIRED = ...
SLOT = re.compile(r"\{([\w.]+)(?::(\w+))?\}")
FORMS = {
    "millis": forms.EpochMillis(),
    "iso millis": forms.IsoMillis(),
    "json": forms.JsonText(),
    "gzip": forms.Compressed(),
    "encrypted": forms.Encrypted(),
    "tens": forms.Form("tens", encode=lambda n: n * 10, decode=lambda n: n // 10, ordered=True),
    "prefixed": forms.Form("prefixed", encode="id".__add__, decode=lambda s: s[2:], ordered=True),
}
MEMBER_RULES = "digest"  # in place of the one in a member item's key, which a golden test pins
VERSION_BOUNDS = {"unbounded": None, "bounded": 2**31 - 1, "small": 10**6}


class Address(pydantic.BaseModel):
    city: str = "a"
    floor: int = 0


ADDRESSES = [{"city": "a", "floor": 1}, {"city": "b#", "floor": 2}, {"city": "a", "floor": 0}]


@dataclass
class Field:
    type: Any
    values: list  # to draw from; the first puts the field's features to use
    default: Any = REQUIRED
    amounts: tuple = ()  # to add, or to append
    low: int | None = None
    high: int | None = None
    attribute: str | None = None
    form: str | None = None
    key_only: bool = False
    filled: Any = None  # what a fill gives an item that lacks it
    was: str | None = None  # a former attribute, which holds twice the value

    @property
    def is_nested(self):
        return self.type in (Address, Address | None)


class Key(NamedTuple):
    """A key, and the pattern that reads it."""

    pk: str
    sk: str
    by: list
    range: str
    when: dict = {}  # noqa: RUF012

    @property
    def fields(self):
        return fields_in(self.pk + self.sk)


class Unique(NamedTuple):
    template: str
    when: dict | None = None
    key: tuple | None = None
    attributes: dict | None = None


@dataclass(eq=False)
class Entity:
    name: str
    fields: dict
    primary: Key
    conditions: list  # for only_if, as (field, operator, value)
    indexes: dict = field(default_factory=dict)
    unique: dict = field(default_factory=dict)
    members: Key | None = None  # of the member items, where `by` ends with their list or set
    computed: dict = field(default_factory=dict)  # by name, a function of the item's values
    roles: dict = field(default_factory=dict)  # the field for version, ttl, created and updated

    def __repr__(self):
        return self.name

    @cached_property
    def key_fields(self):
        return self.primary.fields

    @property
    def keys(self):
        return {"table": self.primary, **self.indexes}

    def computed_from(self, values):
        return {name: function(values) for name, function in self.computed.items()}

    @cached_property
    def cls(self):
        fields = {name: _declared_field(each) for name, each in self.fields.items()}
        computed = {name: _computed(function) for name, function in self.computed.items()}
        base = type("Computed", (pydantic.BaseModel,), computed)
        return pydantic.create_model(self.name.title(), __base__=base, **fields)


class Model:
    """`uses` has, for a feature that an item can leave idle, a test that the item uses it."""

    def __init__(self, features):
        self.features = features
        self.task, self.note = _task(), _note()
        self.entities = [self.task, self.note]
        self.type_attribute, self.shared = "entity_type", False
        self.homes = {"p": "tracker", "q": "tracker"}  # each project's table
        self.uses = {}
        for name, add in ADD_FEATURE.items():
            if features[name]:
                add(self, features[name])

    @property
    def table_names(self):
        return sorted(set(self.homes.values()))

    @property
    def is_sharded(self):
        return len(self.table_names) > 1

    @cached_property
    def table(self):
        sharding = None
        if self.is_sharded:
            tables = [singletable.ShardTable(name, [shard]) for shard, name in self.homes.items()]
            # A lease that ended would add a request at a time that no seed decides.
            strategy = singletable.ByLookup("project", list(self.homes))
            sharding = singletable.Sharding(strategy, tables=tables, lease=3600)
        table = singletable.Table(
            "tracker",
            indexes=[name for entity in self.entities for name in entity.indexes],
            type_attribute=self.type_attribute,
            ttl_attribute="ttl" if "ttl" in self.task.roles else None,
            shared=self.shared,
            sharding=sharding,
        )
        for entity in self.entities:
            _declare(table, entity)
        return table


def fields_in(template):
    return list(dict.fromkeys(path for path, _ in SLOT.findall(template)))


def _task():
    fields = {
        "project": Field(str, ["p", "q"]),
        "task_id": Field(str, ["1", "1#", "2"]),
        "status": Field(Literal["open", "done"], ["open", "done"], "open"),
        "due": Field(date, [date(2026, 7, 1), date(2026, 8, 1)], date(2026, 7, 1)),
        "email": Field(str | None, ["e", "E", "f", "g", "h", "i", None, None], None),
        "points": Field(int, [1, 2, 100], 1, amounts=(1, -1), low=1, high=100),
        "views": Field(int, [0, 2], 0, amounts=(1, 1, -1), low=0),
        "title": Field(str, ["a", "b"], "", attribute="a b"),
        "tags": Field(set[str], [{"a"}, set()], set(), amounts=({"a"}, {"b"})),
        "log": Field(list[str], [["x"], []], ["opened"], amounts=(["y"],)),
    }
    primary = Key("PROJECT#{project}", "TASK#{task_id}", ["project"], "task_id")
    conditions = [("views", "<", 2), ("status", "==", "open"), ("email", "!=", "e")]
    indexes = {
        "by_due": Key("PROJECT#{project}", "{status}#{due}", ["project", "status"], "due"),
        "by_email": Key("EMAIL#{email}", "TASK#{task_id}", ["email"], "task_id"),
    }
    return Entity("task", fields, primary, conditions, indexes)


def _note():
    fields = {
        "project": Field(str, ["p", "q"]),
        "note_id": Field(str, ["n"]),
        "text": Field(str, ["a", "b"]),
        "credit": Field(int, [10, 100], 10, amounts=(1, -1), high=100),
    }
    primary = Key("PROJECT#{project}", "NOTE#{note_id}", ["project"], "note_id")
    return Entity("note", fields, primary, [("text", "<", "b")])


def _has(name):
    return lambda values: values[name] is not None


def _is_open(values):
    return values["status"] == "open"


def add_nested(model, variant):
    task = model.task
    if variant == "primary key":
        task.fields["address"] = Field(Address, ADDRESSES)
        task.primary = task.primary._replace(sk="TASK#{task_id}#{address.city}")
    else:
        task.fields["address"] = Field(Address | None, [*ADDRESSES, None], None)
    if variant == "index key":
        task.indexes["by_city"] = Key("CITY#{address.city}", "{due}", ["address.city"], "due")
    model.uses["nested"] = _has("address")


def add_optional(model, _):
    days = [date(2026, 7, 2), date(2026, 8, 2), None]
    model.task.fields["review"] = Field(date | None, days, None)
    key = Key("PROJECT#{project}", "REVIEW#{review:optional}", ["project"], "review")
    model.task.indexes["by_review"] = key


def add_when(model, _):
    key = Key("OPEN#{project}", "{points:03d}", ["project"], "points", {"status": "open"})
    model.task.indexes["open_tasks"] = key
    model.uses["when"] = _is_open


def add_each(model, variant):
    task, ids = model.task, [f"{{{path}}}" for path in model.task.primary.fields]
    if variant == "set":
        name, by, when = "tags", ["project", "tags"], {}
    else:
        name, by, when = "labels", ["labels"], {"status": "open"}
        task.fields[name] = Field(list[str], [["x", "x#", "x"], ["y"], []], [], amounts=(["y"],))
    partition = "#".join(["$EACH", f"task.{name}.{MEMBER_RULES}", *(f"{{{each}}}" for each in by)])
    task.members = Key(partition, "#".join(["OF#{due}", *ids]), by, "due", when)
    model.uses["each"] = lambda values: values[name] and (not when or _is_open(values))


def add_computed(model, _):
    model.task.computed["slug"] = lambda values: f"{values['title']}-{values['views']}"
    model.task.indexes["by_slug"] = Key("SLUG#{project}", "{slug}", ["project"], "slug")


def add_tables(model, _):
    model.homes = {"p": "tracker0", "q": "tracker1"}


def add_shards(model, variant):
    task = model.task
    if variant == "primary key":
        task.primary = task.primary._replace(pk="PROJECT#{project}#{task_id:shard2}")
    else:
        task.indexes["by_due"] = task.indexes["by_due"]._replace(
            pk="DUE#{project}#{task_id:shard2}"
        )


def add_unique(model, variant):
    # Across tables, a value is unique only within its shard.
    scope = "{project}#" if model.is_sharded else ""
    email = scope + "{email:lower}"
    rules = {
        "plain": {"email": Unique(email), "handle": Unique(scope + "{handle}")},
        "when": {"email": Unique(email, when={"status": "open"})},
        "key": {
            "email": Unique("{project}#{email:lower}", key=("PROJECT#{project}", "@#" + email))
        },
        "attributes": {
            "email": Unique(email, None, ("@#" + email, "@"), {"is": "unique", "for": "{status}"})
        },
        "primary key": {"id": Unique(scope + "{task_id}")},
    }
    model.task.unique = rules[variant]
    if variant == "plain":
        model.task.fields["handle"] = Field(str | None, [None, None, None, "e", "k"], None)
    if variant == "when":
        model.uses["unique"] = lambda values: _is_open(values) and values["email"] is not None
    elif variant != "primary key":
        model.uses["unique"] = _has("email")


def add_version(model, variant):
    model.task.fields["version"] = Field(int, [0], 0, high=VERSION_BOUNDS[variant])
    model.task.roles["version"] = "version"


def add_timestamps(model, variant):
    task, long_ago = model.task, datetime(2020, 1, 1, tzinfo=UTC)
    task.fields["made"] = Field(datetime | None, [None, long_ago], None)
    task.fields["touched"] = Field(datetime | None, [None, long_ago], None)
    task.roles |= {"created": "made", "updated": "touched"}
    if variant == "index key":
        task.indexes["latest"] = Key("PROJECT#{project}", "{touched}", ["project"], "touched")


def add_expiry(model, variant):
    lives = [timedelta(days=1), timedelta(days=1), timedelta(days=2), None]
    attribute = "ttl" if variant == "ttl attribute" else None
    model.task.fields["expires_at"] = Field(datetime | None, lives, None, attribute=attribute)
    model.task.roles["ttl"] = "expires_at"
    model.uses["expiry"] = _has("expires_at")


def add_encryption(model, variant):
    if variant == "scalar":
        secret = Field(str | None, ["s", "t", None, None], None, form="encrypted")
    else:
        secret = Field(Address | None, [*ADDRESSES[:2], None, None], None, form="encrypted")
    model.task.fields["secret"] = secret
    model.uses["encryption"] = _has("secret")


def add_forms(model, variant):
    in_keys = {"task_id": "prefixed", "due": "millis", "review": "millis", "touched": "iso millis"}
    in_values = {"views": "tens", "title": "gzip", "log": "json", "made": "millis"}
    if model.features["expiry"] == "field":
        in_values["expires_at"] = "iso millis"
    for name, form in (in_keys if variant == "keys" else in_values).items():
        if name in model.task.fields:
            model.task.fields[name].form = form


def add_key_only(model, variant):
    for name in ("project", "task_id") if variant == "primary key" else ("email",):
        model.task.fields[name].key_only = True
    if variant == "index key":
        model.uses["key_only"] = _has("email")


def add_required(model, _):
    model.task.fields["title"].default = REQUIRED


def add_fill(model, variant):
    task = model.task
    if variant == "former attribute":
        task.fields["views"].attribute, task.fields["views"].was = "views2", "views"
    else:
        task.fields["points"].filled = 2
        task.conditions.append(("points", "==", 2))


def add_untyped(model, _):
    model.type_attribute = None


def add_shared(model, _):
    model.shared = True


# In this order, since some features build on the fields and keys of those before them.
ADD_FEATURE = {
    "nested": add_nested,
    "optional": add_optional,
    "when": add_when,
    "tables": add_tables,
    "shards": add_shards,
    "each": add_each,
    "computed": add_computed,
    "unique": add_unique,
    "version": add_version,
    "timestamps": add_timestamps,
    "expiry": add_expiry,
    "encryption": add_encryption,
    "forms": add_forms,
    "key_only": add_key_only,
    "required": add_required,
    "fill": add_fill,
    "untyped": add_untyped,
    "shared": add_shared,
}


def _declared_field(field):
    stored = singletable.Stored(
        field.attribute, form=FORMS.get(field.form), key_only=field.key_only
    )
    return Annotated[field.type, stored], pydantic.Field(field.default, ge=field.low, le=field.high)


def _computed(function):
    return pydantic.computed_field(property(lambda self: function(vars(self))), return_type=str)


def _doubled(new):
    return {"views": new.views * 2}


def _declare(table, entity):
    keys = [singletable.Key(entity.primary.pk, entity.primary.sk)]
    for name, key in entity.indexes.items():
        keys.append(singletable.Key(key.pk, key.sk, index=name, when=key.when or None))
    unique = {
        name: singletable.Unique(
            rule.template,
            when=rule.when,
            key=singletable.Key(*rule.key) if rule.key else None,
            attributes=rule.attributes,
        )
        for name, rule in entity.unique.items()
    }
    table.entity(*keys, name=entity.name, unique=unique, **entity.roles)(entity.cls)
    for name, each in entity.fields.items():
        if each.filled:
            table.fill(entity.cls, name)(lambda _, value=each.filled: value)
        elif each.was:
            declare = table.fill(entity.cls, name, was={each.was: int}, back=_doubled)
            declare(lambda old: old["views"] // 2)
    for name, key in entity.keys.items():
        index = name if name in entity.indexes else None
        table.pattern(f"{entity.name}_{name}", entity.cls, by=key.by, range=key.range, index=index)
    if key := entity.members:
        by = [*key.by[:-1], singletable.each(key.by[-1])]
        table.pattern(f"{entity.name}_each", entity.cls, by=by, range=key.range, when=key.when)

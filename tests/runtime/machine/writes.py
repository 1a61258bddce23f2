"""Draws random writes, and makes them through singletable's public calls."""

from datetime import timedelta
from functools import cache

import pydantic

from singletable import attr
from tests.runtime.machine.formats import value_at
from tests.runtime.machine.models import REQUIRED
from tests.runtime.machine.oracle import COMPARISONS, NEED_AN_ITEM, WHOLE, Op, key_of

SINGLE = [
    "create",
    "put",
    "save",
    "update",
    "upsert",
    "patch",
    "patch model",
    "delete",
    "delete model",
    "move",
]


class Writer:
    """Draws writes that have a fair chance of succeeding on what the oracle holds."""

    def __init__(self, rng, oracle, clock):
        self.rng, self.oracle, self.clock = rng, oracle, clock

    def draw(self, kind, entity, at=None, *, conditional=True, is_full=False):
        """`at` holds values for some fields of its key."""
        rng = self.rng
        # Some items use every feature, so that all pairs meet in a short run.
        is_full = is_full or rng.random() < 0.2
        values = {name: self._value(f, is_full) for name, f in entity.fields.items()}
        living = [each.values for key, each in self.oracle.state.items() if key[0] is entity]
        # Otherwise most of these would only meet NotFound.
        aims = 0.9 if kind in (*NEED_AN_ITEM, "delete model") else 0 if kind == "create" else 0.3
        if at is None and living and rng.random() < aims:
            at = key_values(entity, rng.choice(living))
        values |= at or {}
        stored = self.oracle.state.get(key_of(entity, values))
        if stored and kind in ("put", "save") and rng.random() < 0.4:
            # As an application writes what it has read, with one change or none.
            name = rng.choice(_settable(entity))
            values = stored.values | ({name: values[name]} if rng.random() < 0.5 else {})
        condition = None
        if conditional and kind not in ("create", "move") and rng.random() < 0.3:
            condition = rng.choice(entity.conditions)
        op = Op(kind, entity, values, (), condition, self.clock.now)
        op = op._replace(changes=self._changes(op, is_full))
        return self.with_version(op, is_stale=rng.random() < 0.2)

    def with_version(self, op, *, is_stale):
        if "version" not in op.entity.roles:
            return op
        stored = self.oracle.state.get(op.key)
        version = stored.values["version"] if stored else 0
        if is_stale:
            former = [each for each in (7, 8, *self.oracle.versions[op.key]) if each != version]
            version = self.rng.choice([former[-1], self.rng.choice(former)])
        return op._replace(values=op.values | {"version": version})

    def _value(self, field, is_full=False):
        value = field.values[0] if is_full and field.default is not REQUIRED else None
        if value is None:
            value = self.rng.choice(field.values)
        return self.clock.hour + value if isinstance(value, timedelta) else value

    def _changes(self, op, is_full):
        rng, entity, changes = self.rng, op.entity, {}
        if op.kind not in ("update", "upsert", "patch", "patch model", "move"):
            return ()
        if op.kind == "move":
            name = rng.choice(list(key_values(entity, op.values)))
            changes[name] = ("set", name, self._value(entity.fields[name]))
        names = _settable(entity)
        if is_full and op.kind == "upsert":
            return tuple(("set", name, op.values[name]) for name in names)
        if "address.city" in entity.key_fields and op.kind != "move":
            names.append("address")
        fewest = 0 if op.kind in ("move", "upsert") and rng.random() < 0.2 else 1
        for name in rng.sample(names, min(len(names), rng.choice([fewest, fewest, 2, 3]))):
            changes[name] = self._change(op, name)
        return tuple(changes.values())

    def _change(self, op, name):
        rng, field = self.rng, op.entity.fields[name]
        value, takes_actions = self._value(field), op.kind in ("update", "upsert")
        if field.is_nested and value is not None:
            is_in_key = f"{name}.city" in op.entity.key_fields
            member = "floor" if is_in_key else rng.choice(list(value))
            if op.kind == "patch model":
                return "merge", f"{name}.{member}", value[member]
            if is_in_key and op.kind == "patch":
                return "set", "views", 1
            if takes_actions and not field.form and (is_in_key or rng.random() < 0.5):
                return "set", f"{name}.{member}", value[member]
        if takes_actions and field.amounts and rng.random() < 0.7:
            amount = rng.choice(field.amounts)
            actions = {int: ["add"], set: ["add", "add", "discard"], list: ["append"]}
            return rng.choice(actions[type(amount)]), name, amount
        if takes_actions and field.default is not REQUIRED and rng.random() < 0.15:
            return "remove", name, None
        return "set", name, value


def key_values(entity, values):
    """The fields that hold the primary key. A nested one is given whole."""
    return {name: values[name] for name in (path.partition(".")[0] for path in entity.key_fields)}


def _settable(entity):
    stamped = [name for role, name in entity.roles.items() if role != "ttl"]
    return [
        name for name in entity.fields if name not in [*stamped, *key_values(entity, entity.fields)]
    ]


def arguments(by):
    return {path.replace(".", "_"): value for path, value in by.items()}


def key_arguments(op):
    return arguments({path: value_at(op.values, path) for path in op.entity.key_fields})


def instance(op):
    return op.entity.cls(**op.values)


def run(op, db):
    """`db` is a Database or a transaction."""
    call, options = getattr(db[op.entity.cls], op.kind.split()[0]), {}
    if op.condition:
        name, comparison, value = op.condition
        options["only_if"] = COMPARISONS[comparison](attr(name), value)
    if op.kind in (*WHOLE, "delete model"):
        return call(instance(op), **options)
    changes = [(action, path, _typed(op, path, value)) for action, path, value in op.changes]
    assigned = {path: value for _, path, value in changes}
    if op.kind == "move":
        return call(instance(op), **assigned)
    options |= key_arguments(op)
    if op.condition and "version" in op.entity.roles:
        options["if_version"] = op.values["version"]
    if op.kind == "patch":
        return call(assigned, **options)
    if op.kind == "patch model":
        return call(_request(op), **options)
    return call(*(_change(*each) for each in changes), **options)


def _typed(op, path, value):
    if isinstance(value, dict):
        return getattr(op.entity.cls(**op.values | {path: value}), path)
    return value


def _change(action, path, value):
    method = getattr(attr(*path.split(".")), action)
    if action == "remove":
        return method()
    return method(*value) if action == "append" else method(value)


def _request(op):
    body = {}
    for _, path, value in op.changes:
        name, _, member = path.partition(".")
        body[name] = {member: value} if member else value
    return _request_model(op.entity).model_validate(body)


@cache
def _request_model(entity):
    """As a web framework would parse a PATCH: every field may be left out."""
    fields = {name: (field.type, None) for name, field in entity.fields.items()}
    return pydantic.create_model("Request", **fields)

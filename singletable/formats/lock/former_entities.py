"""From a lock back to shapes and templates, to read items whose model's code is gone."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from singletable.codec import scalars
from singletable.codec.containers import ListShape, MapShape, SetShape, TupleShape
from singletable.codec.formed import Custom, in_form
from singletable.codec.records import Computation, Record, RecordField, value_in
from singletable.codec.scalars import Choice
from singletable.codec.shape import Shape
from singletable.codec.template import Template, ValueTemplate
from singletable.codec.unions import Nullable
from singletable.codec.untyped import UNTYPED, Serialised, decode_leniently
from singletable.codec.wire import Item, Unstorable, Wire, comparable
from singletable.codec.wire_json import from_plain
from singletable.compiler.design import UniqueDesign, When
from singletable.compiler.unique import guard_attribute
from singletable.formats.lock.format import (
    NULL,
    Lock,
    LockedField,
    LockedKey,
    LockedRecord,
    LockedType,
    LockedUnique,
)
from singletable.forms import Form, built_in

SIMPLE_SHAPES = {shape.kind: shape for shape in (*scalars.SCALARS, scalars.EPOCH_SECONDS, UNTYPED)}


class FormerEntity:
    """An entity as a lock describes it. Enums read as their values, and nested models as dicts."""

    def __init__(self, lock: Lock, name: str, shapes: "FormerShapes") -> None:
        self.name, self.lock = name, lock
        self.locked = locked = lock.entities[name]
        self.record = shapes.fill(Record(dict, dict), locked)
        fields = self.record.fields
        fields.computed = {
            name: _computed(name, shapes.of(t)) for name, t in locked.computed.items()
        }
        self.templates: dict[str, Template] = {}
        for key in (locked.primary_key, *locked.index_keys.values()):
            for attribute, source in key.templates.items():
                natural = any(
                    field.attribute == attribute and source == f"{{{field.name}}}"
                    for field in fields.values()
                )
                self.templates[attribute] = (
                    Template(source, fields, natural=natural)
                    if (type := lock.key_attributes[attribute]) == "S"
                    else ValueTemplate(source, fields, type)
                )
        self.primary = {name: self.templates[name] for name in locked.primary_key.templates}
        self.unique = {name: self._rule(name, rule) for name, rule in locked.unique_rules.items()}
        self.ttl_attribute = lock.ttl_attribute if locked.ttl else None
        own = (*self.templates, lock.type_attribute, self.ttl_attribute)
        # What the old model wrote besides its fields.
        self.derived = frozenset(name for name in own if name) - self.record.attributes

    def _rule(self, name: str, rule: LockedUnique) -> UniqueDesign:
        fields = self.record.fields
        key = {attribute: Template(source, fields) for attribute, source in rule.key.items()}
        attributes = {
            attribute: guard_attribute(source, fields) or Template(str(source), fields)
            for attribute, source in (rule.attributes or {}).items()
        }
        own = None if rule.attributes is None else attributes
        return UniqueDesign(name, Template(rule.template, fields), self._when(rule), key, own)

    def _when(self, rule: LockedKey | LockedUnique) -> When:
        fields = self.record.fields
        return {
            field: tuple(decode_leniently(fields[field].shape, from_plain(w)) for w in wanted)
            for field, wanted in rule.when.items()
        }

    def indexes(self, index: str, item: Item) -> bool:
        """Whether the old model would have put an item with these fields in the index."""
        if (key := self.locked.index_keys.get(index)) is None:
            return False
        values = dict.fromkeys(self.locked.fields) | self.values(item)
        needed = (field for name in key.templates for field in self.templates[name].needed_fields)
        stored = (name for name in needed if name not in self.locked.computed)
        lacking = (name for name in stored if value_in(values, name) is None)
        # One that it stored only in a key is lost with that key.
        if any(self.record.fields[name].shape.accepts(None) for name in lacking):
            return False
        return all(values[name] in wanted for name, wanted in self._when(key).items())

    def values(self, item: Item) -> dict[str, Any]:
        """The fields as the old model read them, defaults included, though not validated."""
        values = self.record.decode({"M": item})
        for name, field in self.locked.fields.items():
            if name not in values and field.stored_default:
                values[name] = default_of(field, self.record.fields[name].shape)
        return values


class _Gone(Computation):
    def __call__(self, values: Mapping[str, Any]) -> Any:
        raise Unstorable("its code is gone", self.name)


def _computed(name: str, shape: Shape) -> RecordField:
    field = RecordField(name, f"$computed.{name}", shape, True, FieldInfo())
    return field._replace(compute=_Gone(BaseModel, name, frozenset(), shape))


def default_of(field: LockedField, shape: Shape) -> Any:
    """The value of a field's `stored_default`."""
    shape = shape.present.unformed if shape.present.is_packed else shape
    return decode_leniently(shape, field.stored_default or NULL)


def former_entities(lock: Lock) -> Mapping[str, FormerEntity]:
    """Raises Unstorable or one of MISMATCH if the lock's parts do not fit together."""
    shapes = FormerShapes(lock)
    for index in (lock.primary_key, *lock.indexes.values()):
        lock.index_key_types(index)
    for pattern in lock.patterns.values():
        if pattern.index is not None and pattern.index not in lock.indexes:
            raise KeyError(pattern.index)
    for entity in lock.entities.values():
        keys = entity.index_keys
        named = {entity.version, entity.ttl, *(name for key in keys.values() for name in key.when)}
        named.update(name for fill in entity.fills for name in fill.fields)
        for relation in entity.relations.values():
            totals, parent = relation.totals, lock.entities[relation.parent]
            named.update(
                relation.via, relation.copies, *([t.summed, *t.when] for t in totals.values())
            )
            for name in (*relation.via.values(), *relation.copies.values(), *totals):
                parent.attribute(name)
        for was in filter(None, (fill.was for fill in entity.fills)):
            shapes.fill(Record(dict, dict), was)
        if unknown := (named - {None, *entity.fields}) | (keys.keys() - lock.indexes.keys()):
            raise KeyError(min(map(str, unknown)))
        for wanted in (values for key in keys.values() for values in key.when.values()):
            comparable(from_plain({"L": list(wanted)}))
    return {name: FormerEntity(lock, name, shapes) for name in lock.entities}


class _AsStored(Custom):
    """A user's form is gone with its code, so its values are the plain ones that it stored."""

    def __init__(self, inner: Shape, name: str) -> None:
        super().__init__(inner, Form(name, encode=lambda plain: plain, decode=lambda p: p), "SNB")

    def accepts(self, value: object) -> bool:
        return value is not None

    def validated(self, wire: Wire) -> Any:
        return self.decode(wire)


class FormerShapes:
    """The shape of each type in a lock."""

    def __init__(self, lock: Lock) -> None:
        self._records = {name: Record(dict, dict) for name in lock.records}
        for name, locked in lock.records.items():
            self.fill(self._records[name], locked)

    def fill(self, record: Record, locked: LockedRecord) -> Record:
        record.has_extras = locked.extras
        for name, field in locked.fields.items():
            if default := field.stored_default:
                comparable(default)
            shape, required = self.of(field), field.default is None
            attribute = locked.attribute(name)
            record.fields[name] = RecordField(name, attribute, shape, required, FieldInfo())
        return record

    def of(self, locked: LockedType) -> Shape:
        shape = self._present(locked, [self.of(member) for member in locked.of])
        if locked.form:
            form = built_in(locked.form)
            shape = in_form(shape, form) if form else _AsStored(shape, locked.form)
        return Nullable(Any, shape) if locked.nullable else shape

    def _present(self, locked: LockedType, members: list[Shape]) -> Shape:
        match locked.type:
            case "choice" if len(members[0].tags) == 1:
                (tag,) = members[0].tags
                wires = (from_plain({tag: str(v) if tag == "N" else v}) for v in locked.values)
                return Choice(None, [members[0].decode(wire) for wire in wires], members[0])
            case "flag":
                return members[0]
            case "list":
                return ListShape(list, members[0])
            case "set":
                return SetShape(set, members[0])
            case "tuple":
                return TupleShape(tuple, members)
            case "dict":
                key, member = members
                return MapShape(dict, key if len(key.tags) == 1 else SIMPLE_SHAPES["str"], member)
            case "serialised":
                shape = Serialised(Any, locked.name)
                shape.tags = UNTYPED.tags
                return shape
            case "record":
                return self._records[str(locked.name)]
        return SIMPLE_SHAPES.get(locked.type, UNTYPED)

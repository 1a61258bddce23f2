"""From a design to its lock. Everything is sorted, so that moving a declaration changes nothing."""

import json
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, NewType, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from singletable.codec.annotations import PYDANTIC_MARKERS
from singletable.codec.records import RecordField
from singletable.codec.scalars import DURATION, datetime_text
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.wire import Unstorable, Wire
from singletable.codec.wire_json import to_plain
from singletable.compiler.design import (
    Design,
    EntityDesign,
    FillDesign,
    IndexDesign,
    KeyDesign,
    Plan,
    RelationDesign,
    UniqueDesign,
    When,
)
from singletable.compiler.names import type_identity
from singletable.formats.lock.format import (
    Lock,
    LockedEntity,
    LockedField,
    LockedFill,
    LockedIndex,
    LockedKey,
    LockedPattern,
    LockedRecord,
    LockedRelation,
    LockedRules,
    LockedSharding,
    LockedTotal,
    LockedType,
    LockedUnique,
)

LOWER_BOUNDS = ("gt", "ge", "min_length", "str_min_length")
UPPER_BOUNDS = ("lt", "le", "max_length", "str_max_length", "max_digits", "decimal_places")
OTHER_RULES = ("multiple_of", "pattern", "uuid_version")
CONVERSIONS = ("to_lower", "to_upper", "strip_whitespace")
VALIDATORS = ("AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator", "Predicate")


def field_rules(owner: Any, name: str, info: FieldInfo) -> LockedRules:
    """Read from annotations, whose markers stay the same over pydantic's releases.

    A rule on a container's members has the prefix `[].`, or `[N].` for its Nth argument.
    """
    rules = _rules(info.annotation, info.metadata, ())
    decorators = getattr(owner, "__pydantic_decorators__", None)
    for function, decorator in decorators.field_validators.items() if decorators else ():
        if {name, "*"} & set(decorator.info.fields):
            rules[f"validator {function}"] = True
    return dict(sorted(rules.items()))


def record_rules(owner: Any) -> LockedRules:
    config = getattr(owner, "model_config", {})
    names = (f"str_{name}" for name in ("min_length", "max_length", *CONVERSIONS))
    rules: LockedRules = {name: config[name] for name in names if config.get(name)}
    decorators = getattr(owner, "__pydantic_decorators__", None)
    for function in decorators.model_validators if decorators else ():
        rules[f"validator {function}"] = True
    return dict(sorted(rules.items()))


def _rules(annotation: Any, markers: Iterable[Any], above: tuple[Any, ...]) -> LockedRules:
    rules = _of_type(annotation, above)
    for marker in markers:
        rules |= _of_marker(marker)
    return rules


def _of_type(annotation: Any, above: tuple[Any, ...]) -> LockedRules:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal or annotation in above:
        return {}
    above = (*above, annotation)
    if origin is Annotated:
        return _rules(arguments[0], arguments[1:], above)
    if isinstance(annotation, NewType):
        return _of_type(annotation.__supertype__, above)
    if type(origin or annotation).__name__ == "TypeAliasType":
        alias = origin or annotation
        return {} if alias.__name__ == "JsonValue" else _of_type(alias.__value__, above)
    if origin is None and isinstance(annotation, type):
        return _of_class(annotation, above)
    arguments = tuple(argument for argument in arguments if argument is not Ellipsis)
    rules: LockedRules = {}
    for position, argument in enumerate(arguments):
        prefix = "[]." if len(arguments) == 1 else f"[{position}]."
        for name, value in _of_type(argument, above).items():
            rules[name if origin in (Union, UnionType) else prefix + name] = value
    return rules


def _of_class(cls: type, above: tuple[Any, ...]) -> LockedRules:
    if issubclass(cls, BaseModel) and cls.__pydantic_root_model__:
        root = cls.model_fields["root"]
        return _rules(root.annotation, root.metadata, above) | record_rules(cls)
    if cls.__module__.startswith("pydantic.") and cls.__name__ in PYDANTIC_MARKERS:
        return {cls.__name__: True}
    return {}


def _of_marker(marker: Any) -> LockedRules:
    if isinstance(marker, FieldInfo):
        return _rules(None, marker.metadata, ())
    if type(marker).__name__ in VALIDATORS:
        return {f"validator {getattr(marker.func, '__name__', type(marker.func).__name__)}": True}
    rules: LockedRules = {name: True for name in CONVERSIONS if getattr(marker, name, None)}
    for name in (*LOWER_BOUNDS, *UPPER_BOUNDS, *OTHER_RULES):
        if (value := getattr(marker, name, None)) is not None:
            rules[name] = _plain(value)
    return rules


def _plain(value: Any) -> int | str:
    if isinstance(value, re.Pattern):
        return str(value.pattern)
    if isinstance(value, datetime):
        return datetime_text(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(DURATION.encode(value)["N"])
    return value if type(value) is int else str(value)


STEADY_FACTORIES = (list, dict, set, frozenset, tuple, deque, str, int, bytes)


def lock_of(design: Design) -> Lock:
    records = _Records()
    settings = design.settings._asdict()
    settings.update(
        capacity=design.settings.capacity and list(design.settings.capacity),
        replicas=sorted(design.settings.replicas),
        tags=dict(sorted(design.settings.tags.items())),
    )
    entities = {name: _entity(design.entities[name], records) for name in sorted(design.entities)}
    # Last, so that a former record takes no name from a present one.
    for name, entity in entities.items():
        if fills := sorted(design.entities[name].fills, key=lambda fill: fill.fields):
            locked = tuple(_fill(each, records) for each in fills)
            entities[name] = entity.model_copy(update={"fills": locked})
    return Lock(
        table=design.name,
        primary_key=_index(design.primary),
        key_attributes={name: each.type for name, each in sorted(design.key_attributes.items())},
        type_attribute=design.type_attribute,
        ttl_attribute=design.ttl_attribute,
        overlapping_keys=design.overlapping_keys,
        shared=design.shared,
        settings={name: value for name, value in settings.items() if value},
        sharding=_sharding(design),
        indexes={name: _index(design.indexes[name]) for name in sorted(design.indexes)},
        entities=entities,
        records=dict(sorted(records.described.items())),
        patterns={name: _pattern(design.plans[name]) for name in sorted(design.plans)},
    )


def _sharding(design: Design) -> LockedSharding | None:
    if (sharding := design.sharding) is None:
        return None
    return LockedSharding(
        rule=json.loads(json.dumps(sharding.rule)),
        map_table=sharding.map_table,
        map_region=sharding.map_region,
        tables=dict(sorted(sharding.tables.items())),
    )


def _index(index: IndexDesign) -> LockedIndex:
    return LockedIndex(
        partition=tuple(attribute.name for attribute in index.partition),
        sort=tuple(attribute.name for attribute in index.sort),
        projection=index.projection,
        # Terraform replaces the table when a local index's attributes change order.
        included=index.included if index.local else tuple(sorted(index.included)),
        local=index.local,
        capacity=None if index.local else index.capacity,
    )


def _pattern(plan: Plan) -> LockedPattern:
    return LockedPattern(
        entities=tuple(sorted(entity.name for entity in plan.entities)),
        by=plan.by,
        range=plan.range,
        index=plan.index_design.name,
        one=plan.one,
        through=plan.through.name if plan.through else None,
    )


def _entity(entity: EntityDesign, records: "_Records") -> LockedEntity:
    indexes = sorted(name for name in entity.keys if name is not None)
    computed = {name for key in entity.keys.values() for name in key.computed}
    return LockedEntity(
        **dict(records.describe(entity.codec.record)),
        model=_class_name(entity.model),
        primary_key=_key(entity, entity.primary),
        index_keys={name: _key(entity, entity.keys[name]) for name in indexes},
        unique={name: _unique(entity, entity.unique[name]) for name in sorted(entity.unique)},
        version=entity.version,
        ttl=entity.ttl,
        reference=entity.reference,
        relations={each.name: _relation(entity, each) for each in entity.parents},
        members=tuple(sorted(entity.member_rules)),
        computed={n: records.type_of(entity.codec.fields[n].shape) for n in sorted(computed)},
    )


def _relation(child: EntityDesign, relation: RelationDesign) -> LockedRelation:
    totals = {
        each.field: LockedTotal(summed=each.summed, when=_when(child, each.when))
        for each in sorted(relation.totals, key=lambda total: total.field)
    }
    return LockedRelation(
        parent=relation.parent,
        via=dict(sorted(relation.via.items())),
        on_delete=relation.on_delete,
        totals=totals,
        copies=dict(sorted(relation.copies.items())),
        enforced=relation.enforced,
    )


def _fill(fill: FillDesign, records: "_Records") -> LockedFill:
    if fill.former is None:
        return LockedFill(fields=fill.fields)
    former = records.describe(fill.former.record)
    was = LockedRecord(
        enums={former.attribute(name): members for name, members in former.enums.items()},
        fields={
            former.attribute(name): field.model_copy(update={"stored_as": None})
            for name, field in former.fields.items()
        },
    )
    return LockedFill(fields=fill.fields, was=was, back=fill.back is not None)


def _when(entity: EntityDesign, when: When) -> dict[str, tuple[Wire, ...]]:
    return {
        name: tuple(
            sorted((to_plain(entity.codec.fields[name].shape.encode(v)) for v in wanted), key=repr)
        )
        for name, wanted in sorted(when.items())
    }


def _key(entity: EntityDesign, key: KeyDesign) -> LockedKey:
    templates = {name: template.source for name, template in key.templates.items()}
    return LockedKey(templates=templates, when=_when(entity, key.when), implied=key.implied)


def _unique(entity: EntityDesign, rule: UniqueDesign) -> str | LockedUnique:
    if not (rule.when or rule.key):
        return rule.template.source
    return LockedUnique(
        template=rule.template.source,
        when=_when(entity, rule.when),
        key={name: template.source for name, template in rule.key.items()},
        attributes=rule.attribute_sources,
    )


class _Records:
    """Describes each nested record once, so that one may hold itself."""

    def __init__(self) -> None:
        self.described: dict[str, LockedRecord] = {}
        self._names: dict[Any, str] = {}

    def describe(self, record: Shape) -> LockedRecord:
        owner = get_origin(record.annotation) or record.annotation
        fields = {
            name: LockedField(
                **dict(self.type_of(field.shape)),
                stored_as=None if field.attribute == name or field.key_only else field.attribute,
                key_only=field.key_only,
                default=_default(field),
                rules=field_rules(owner, name, field.info),
            )
            for name, field in sorted(record.fields.items())
        }
        enums = {name: _enum_numbers(record.fields[name].shape) for name in fields}
        return LockedRecord(
            rules=record_rules(owner),
            extras=record.has_extras,
            enums={name: numbers for name, numbers in enums.items() if numbers},
            fields=fields,
        )

    def type_of(self, shape: Shape) -> LockedType:
        kind = shape.kind
        if kind == "wrapper":
            inner = self.type_of(shape.parts[0])
            if shape.form:
                return inner.model_copy(update={"form": shape.form.name})
            return inner.model_copy(update={"nullable": True}) if shape.is_nullable else inner
        if kind == "record":
            return LockedType(type=kind, name=self._name(shape))
        if kind == "serialised":
            return LockedType(type=kind, name=_class_name(shape.annotation))
        if shape.by_value:
            values = {_choice_value(shape.encode(option)) for option in shape.options}
            ordered = sorted(values, key=lambda value: (type(value).__name__, value))
            return LockedType(type=kind, of=(self.type_of(shape.plain),), values=tuple(ordered))
        parts = [self.type_of(part) for part in (shape.key, *shape.parts) if part]
        if kind == "union":
            parts.sort(key=LockedType.model_dump_json)
        return LockedType(type=kind, of=tuple(parts))

    def _name(self, record: Shape) -> str:
        which = type_identity(record.annotation)
        if which not in self._names:
            name = plain = _class_name(record.annotation)
            for number in range(2, len(self._names) + 2):
                name = f"{plain}-{number}" if name in self._names.values() else name
            self._names[which] = name
            self.described[name] = self.describe(record)
        return self._names[which]


def _enum_numbers(shape: Shape) -> dict[str, int]:
    """Without those of nested records, which have their own."""
    options = shape.options if shape.by_value else ()
    numbers = {o.name: o.value for o in options if isinstance(o, Enum) and type(o.value) is int}
    for part in filter(None, (shape.key, *shape.parts)) if shape.kind != "record" else ():
        numbers |= _enum_numbers(part)
    return dict(sorted(numbers.items()))


def _class_name(annotation: Any) -> str:
    """Without module or type arguments, whose text differs between Python's releases."""
    if get_origin(annotation) is Annotated:
        return _class_name(get_args(annotation)[0])
    cls = get_origin(annotation) or annotation
    return str(getattr(cls, "__name__", type(cls).__name__)).partition("[")[0]


def _choice_value(wire: Wire) -> bool | int | str:
    ((tag, content),) = to_plain(wire).items()
    value: bool | int | str = content
    return int(content) if tag == "N" and content.lstrip("-").isdigit() else value


def _default(field: RecordField) -> Any:
    if field.may_lack:
        return "absent"
    if field.required:
        return None
    if field.omits_none:
        return {"NULL": True}
    steady = field.info.default_factory in (None, *STEADY_FACTORIES)
    present = field.shape.present
    shape = present.unformed if present.is_packed else field.shape
    # What is compressed differs between builds of zlib.
    is_plain = not (shape.present.is_secret or any(each.is_packed for each in shape.walk()))
    if field.default is not None and steady and is_plain:
        # pydantic does not validate a default, so it may not be of the field's type.
        with suppress(Unstorable, *MISMATCH):
            if not (present.is_encrypted and field.default()):
                return to_plain(shape.encode(field.default()))
    return "computed"

"""Writes a design as a NoSQL Workbench model.

Workbench has no place for index templates, Python types or access patterns. They travel as one
line of the model's description, from which `import` gives the same model back.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, cast, get_args

from pydantic import ValidationError

from singletable.codec import scalars
from singletable.codec.keytext import instant_of
from singletable.codec.records import RecordField
from singletable.codec.shape import Shape
from singletable.codec.wire import Item, item_size
from singletable.codec.wire_json import plain_item
from singletable.compiler.design import (
    Design,
    EntityDesign,
    IndexDesign,
    KeyDesign,
    Plan,
    UniqueDesign,
    When,
)
from singletable.compiler.names import client_name
from singletable.formats.draft import (
    IMPORTED,
    Constant,
    DraftType,
    DraftTypeName,
    EntityDraft,
    FieldDraft,
    IndexOutline,
    KeyDraft,
    ModelDraft,
    PatternDraft,
    UniqueDraft,
    WhenDraft,
)
from singletable.formats.files import refusal
from singletable.formats.rows import Reading, distinct_rows
from singletable.forms import built_in
from singletable.schema.keys import Attribute, Provisioned

MARKER = "singletable model: "
# Indented, they take ten times that, which `import` must still be able to read.
SAMPLE_BYTES = 8_000_000
TAG_PREFERENCE = ("S", "N", "B", "BOOL", "SS", "NS", "BS", "M", "L", "NULL")


def read_samples(
    design: Design, files: Iterable[Path], reading: Reading
) -> list[tuple[EntityDesign | None, Item]]:
    """Raises InvalidFile."""
    samples, size = [], 0
    for place, row in distinct_rows(design, files, reading):
        samples.append((row.entity, row.item))
        if (size := size + item_size(row.item)) > SAMPLE_BYTES:
            cause = f"a Workbench file takes {SAMPLE_BYTES:,} bytes of samples; give fewer"
            raise refusal(place.file, cause, place.line)
    return samples


def render_workbench(
    design: Design, samples: Iterable[tuple[EntityDesign | None, Item]], now: datetime
) -> str:
    """Each sample goes in its entity's facet; the others go in the table itself."""
    data: dict[str | None, list[Item]] = {name: [] for name in (None, *design.entities)}
    for entity, item in samples:
        data[entity.name if entity else None].append(item)
    keys = [attribute.name for attribute in design.primary.attributes]
    declared: dict[str, str] = dict(design.key_attributes.values())
    facets = []
    for entity in design.entities.values():
        own = _attribute_types(design, entity) | _sampled_types(data[entity.name])
        declared = own | declared
        templates = [template.source for template in entity.primary.templates.values()]
        aliases = zip(("PartitionKeyAlias", "SortKeyAlias"), templates, strict=False)
        facet = {
            "FacetName": _class_name(entity.label),
            "KeyAttributeAlias": dict(aliases),
            "TableData": [plain_item(item) for item in data[entity.name]],
            "NonKeyAttributes": [name for name in own if name not in keys],
            "DataAccess": {"MySql": {}},
        }
        facets.append(facet)
    table = {
        "TableName": design.name,
        "KeyAttributes": _key_attributes(design.primary),
        "NonKeyAttributes": [
            {"AttributeName": name, "AttributeType": kind}
            for name, kind in sorted((_sampled_types(data[None]) | declared).items())
            if name not in keys
        ],
        "TableFacets": facets,
        "GlobalSecondaryIndexes": [_index(i) for i in design.indexes.values() if i.is_global],
        "TableData": [plain_item(item) for item in data[None]],
        "DataAccess": {"MySql": {}},
        "BillingMode": "PROVISIONED" if design.settings.capacity else "PAY_PER_REQUEST",
        **_capacity(design.settings.capacity),
    }
    stamp = now.strftime("%b %d, %Y, %I:%M %p")
    metadata = {
        "Author": "",
        "DateCreated": stamp,
        "DateLastModified": stamp,
        "Description": MARKER + _draft(design).model_dump_json(exclude_defaults=True),
        "AWSService": "Amazon DynamoDB",
        "Version": "3.0",
    }
    model = {"ModelName": client_name(design), "ModelMetadata": metadata, "DataModel": [table]}
    return json.dumps(model, indent=2, ensure_ascii=False) + "\n"


def recorded_draft(description: str) -> ModelDraft | None:
    """What `render_workbench` left in a description, if it is still whole."""
    with suppress(ValidationError):
        return ModelDraft.model_validate_json(description.partition(MARKER)[2].split("\n")[0])
    return None


def _attribute_types(design: Design, entity: EntityDesign) -> dict[str, str]:
    types = {
        field.attribute: next(tag for tag in TAG_PREFERENCE if tag in field.shape.tags)
        for field in entity.codec.fields.values()
        if not field.key_only
    }
    for key in entity.keys.values():
        types.update(key.index_design.attributes)
    if design.type_attribute:
        types[design.type_attribute] = "S"
    if design.ttl_attribute and entity.ttl:
        types[design.ttl_attribute] = "N"
    return types


def _sampled_types(items: list[Item]) -> dict[str, str]:
    pairs = ((name, next(iter(wire))) for item in items for name, wire in item.items())
    return {name: tag for name, tag in pairs if tag != "NULL"}


def _key_attributes(index: IndexDesign) -> dict[str, Any]:
    def side(attributes: tuple[Attribute, ...]) -> Any:
        pairs = [{"AttributeName": name, "AttributeType": kind} for name, kind in attributes]
        return pairs[0] if len(pairs) == 1 else pairs

    sort = {"SortKey": side(index.sort)} if index.sort else {}
    return {"PartitionKey": side(index.partition), **sort}


def _index(index: IndexDesign) -> dict[str, Any]:
    included = {"NonKeyAttributes": list(index.included)} if index.included else {}
    return {
        "IndexName": index.name,
        "KeyAttributes": _key_attributes(index),
        "Projection": {"ProjectionType": index.projection, **included},
        **_capacity(index.capacity),
    }


def _capacity(capacity: Provisioned | None) -> dict[str, Any]:
    if capacity is None:
        return {}
    units = {"ReadCapacityUnits": capacity.read, "WriteCapacityUnits": capacity.write}
    return {"ProvisionedCapacitySettings": {"ProvisionedThroughput": units}}


def _draft(design: Design) -> ModelDraft:
    return ModelDraft(
        format=1,
        type_attribute=design.type_attribute,
        overlapping_keys=design.overlapping_keys,
        shared=design.shared,
        ttl_attribute=design.ttl_attribute,
        stream=design.settings.stream,
        local_indexes=tuple(
            IndexOutline(i.name, i.partition, i.sort, i.included or i.projection, local=True)
            for i in design.indexes.values()
            if i.local
        ),
        entities=tuple(map(_entity, design.entities.values())),
        patterns=tuple(
            _pattern(p) for p in design.plans.values() if not p.is_implied and can_record(p)
        ),
    )


def can_record(plan: Plan) -> bool:
    """Whether the description has a place for all that the pattern declares."""
    is_computed = any(key.computed for key in plan.keys)
    return not (plan.when or plan.each or plan.head or plan.optional or is_computed)


def _class_name(name: str) -> str:
    """One that an imported model can define, which Box[int], _Row and Key are not."""
    name = re.sub(r"\W", "", name).lstrip("_")
    return f"{name}Item" if name in IMPORTED else name


def _entity(entity: EntityDesign) -> EntityDraft:
    return EntityDraft(
        label=_class_name(entity.label),
        name=entity.name,
        fields=tuple(_as_keyed(entity, each) for each in _fields(entity.codec.record, ())),
        keys=tuple(_key(key) for key in entity.keys.values() if not (key.implied or key.computed)),
        unique={name: _unique(rule) for name, rule in entity.unique.items()},
        version=entity.version,
        ttl=entity.ttl,
        created=entity.created,
        updated=entity.updated,
        extras=entity.codec.record.has_extras,
    )


def _as_keyed(entity: EntityDesign, field: FieldDraft) -> FieldDraft:
    """For a form of the user's in a key: the type that it most likely stores."""
    templates = [t for key in entity.keys.values() for t in key.templates.values()]
    templates += [t for rule in entity.unique.values() for t in rule.templates]
    using = [each for each in templates if field.name in each.fields]
    if field.kind.name != "Any" or not using:
        return field
    kinds = {slot.shape.kind for each in using for slot in each.slots if slot.field == field.name}
    is_text = "str" in kinds or entity.codec.fields[field.name].shape.content.kind == "str"
    name = "int" if "int" in kinds else "str" if is_text else "Decimal"
    return field.model_copy(update={"kind": field.kind.model_copy(update={"name": name})})


def _when(when: When) -> WhenDraft:
    return {
        name: tuple(None if value is None else _scalar(value) for value in wanted)
        for name, wanted in when.items()
    }


def _unique(rule: UniqueDesign) -> str | UniqueDraft:
    if not (rule.when or rule.key):
        return rule.template.source
    sources = tuple(template.source for template in rule.key.values())
    return UniqueDraft(
        template=rule.template.source,
        when=_when(rule.when),
        key=KeyDraft(partition=sources[:1], sort=sources[1:]) if sources else None,
        attributes=rule.attribute_sources,
    )


def _key(key: KeyDesign) -> KeyDraft:
    return KeyDraft(
        index=key.index_design.name,
        partition=tuple(template.source for template in key.partition),
        sort=tuple(template.source for template in key.sort),
        when=_when(key.when),
    )


def _pattern(plan: Plan) -> PatternDraft:
    return PatternDraft(
        name=plan.name,
        entities=tuple(_class_name(each.label) for each in plan.entities),
        by=plan.arguments,
        range=plan.range,
        index=plan.index_design.name,
        one=plan.one,
        returns=_kind(plan.returns.record, ()) if plan.returns else None,
        earliest=plan.earliest and instant_of(plan.earliest).date(),
        consistent=plan.consistent,
    )


def _scalar(value: Any) -> Constant:
    plain = scalars.plain_value(value)
    return plain if isinstance(plain, Constant) else str(plain)


def _fields(record: Shape, within: tuple[Shape, ...]) -> Iterator[FieldDraft]:
    for field in record.fields.values():
        kind = _kind(field.shape, (*within, record))
        given = _constant_default(record, field)
        default = _scalar(given) if _is_spelled(given, kind) else None
        is_empty = kind.name in ("list", "dict") and given in ([], {}) and not kind.nullable
        optional = field.omits_none or field.omits_empty or is_empty or default is not None
        yield FieldDraft(
            name=field.name,
            attribute=field.name if field.key_only else field.attribute,
            key_only=field.key_only,
            kind=kind,
            optional=optional,
            default=default,
        )


def _constant_default(record: Shape, field: RecordField) -> Any:
    if not record.is_model:
        return None
    declared = record.annotation.model_fields[field.name]
    if declared.default_factory in (list, dict):
        return declared.default_factory()
    return scalars.plain_value(declared.default)


def _is_spelled(default: Any, kind: DraftType) -> bool:
    """Whether a model's source can give this default back from one scalar."""
    names = ("str", "int", "float", "bool", "Decimal", "Literal", "date", "datetime", "time")
    return kind.name in names and isinstance(default, Constant | Decimal | float | date | time)


def _kind(shape: Shape, within: tuple[Shape, ...]) -> DraftType:
    if shape.form and not built_in(shape.form.name):
        # A user's form is code, which the file cannot hold, so the field is what that stores.
        return DraftType(name="Any")
    if shape.kind == "wrapper":
        kind = _kind(shape.parts[0], within)
        if shape.form:
            return kind.model_copy(update={"form": shape.form.name})
        return kind.model_copy(update={"nullable": True}) if shape.is_nullable else kind
    if shape.by_value:
        if shape.kind == "choice" and all(
            isinstance(option, Constant) for option in shape.by_value
        ):
            return DraftType(name="Literal", options=tuple(shape.by_value))
        return _kind(shape.plain, within)
    if shape.kind == "record" and shape not in within:
        with suppress(ValidationError):
            fields = tuple(_fields(shape, within))
            label = _class_name(shape.annotation.__name__)
            return DraftType(name="record", label=label, fields=fields, extras=shape.has_extras)
    if shape.member:
        member = _kind(shape.member, within)
        name = "list" if shape.kind == "set" and member.name == "record" else shape.kind
        return DraftType(name=cast(DraftTypeName, name), members=(member,))
    if shape.kind == "union" and not shape.tags & {"M", "L"}:
        return DraftType(name="union", members=tuple(_kind(each, within) for each in shape.parts))
    return _simple_kind(shape)


def _simple_kind(shape: Shape) -> DraftType:
    simple = getattr(shape.annotation, "__name__", "")
    if not shape.parts and shape.kind != "serialised" and simple in get_args(DraftTypeName):
        return DraftType(name=cast(DraftTypeName, simple))
    return DraftType(name="str" if shape.tags == {"S"} else "Any")

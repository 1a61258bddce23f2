"""Compiles one entity: its codec, keys, unique values, version and expiry."""

from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from singletable.codec import scalars
from singletable.codec.annotations import Shapes
from singletable.codec.model import ModelCodec
from singletable.codec.records import Computation, Record, RecordField
from singletable.codec.shape import Shape
from singletable.codec.unions import Nullable
from singletable.codec.wire import Unstorable, path_text
from singletable.compiler.design import Design, EntityDesign
from singletable.compiler.findings import Findings, nearest
from singletable.compiler.keys import KeyCompiler
from singletable.compiler.names import snake_case
from singletable.compiler.unique import compile_unique
from singletable.forms import EpochSeconds, IsoText, TimeForm
from singletable.schema.arguments import Location
from singletable.schema.keys import Stored
from singletable.schema.table import EntityDeclaration

LATE_VERSION = 5 * 10**15  # the year 2128, in microseconds
LARGEST_INT32 = 2**31 - 1


def compile_record(
    model: type[BaseModel], at: Location, shapes: Shapes, findings: Findings
) -> Record | None:
    """A record of the model's fields that the caller may alter."""
    label = getattr(model, "__name__", repr(model))
    is_model = isinstance(model, type) and issubclass(model, BaseModel)
    if not is_model or model.__pydantic_root_model__:
        reason = "Items are pydantic models with named fields."
        fix = "Derive it from pydantic.BaseModel."
        findings.error("invalid-entity", at, f"{label} cannot be an item", reason, fix)
        return None
    try:
        record = shapes.of_entity(model)
    except Unstorable as fault:
        findings.error(
            "unstorable-type",
            at,
            f"{path_text((label, *fault.path))} cannot be stored and read back",
            f"{fault.reason[0].upper()}{fault.reason[1:]}.",
            "Change the field's type or stored name. Tell models in a union apart with a Literal "
            "field.",
        )
        return None
    _check_defaults(record, at, findings)
    return record


def _check_defaults(record: Record, at: Location, findings: Findings) -> None:
    """Pydantic does not validate a default, and one of another type could never be written."""
    for part in record.walk():
        if not part.is_model:
            continue
        model = part.annotation
        for name, info in model.model_fields.items():
            validated = info.validate_default or model.model_config.get("validate_default")
            if validated or info.default is None or info.default is PydanticUndefined:
                continue
            try:
                field = part.fields[name]
                field.encode(info.default)
                shape = field.shape.present
                is_tuple = isinstance(info.default, tuple) and shape.kind == "list"
                if is_tuple and isinstance(shape.decode({"L": []}), list):
                    raise Unstorable("a tuple would read back as a list")
            except Unstorable as fault:
                findings.error(
                    "invalid-default",
                    at,
                    f"the default of {model.__name__}.{name} cannot be stored",
                    f"Pydantic leaves a default as it is, and {fault.reason}.",
                    f'Write Annotated[..., Stored("{info.default.name or "..."}")].'
                    if isinstance(info.default, Stored)
                    else "Give a value of the field's type, or Field(..., validate_default=True).",
                )


def compile_entity(
    design: Design, declared: EntityDeclaration, shapes: Shapes, findings: Findings
) -> EntityDesign | None:
    """None if it has errors."""
    errors_before = len(findings.all)
    record = compile_record(declared.model, declared.location, shapes, findings)
    if record is None:
        return None
    name = declared.name or snake_case(declared.model.__name__)
    versioned = _check_role(declared, record, "version", scalars.INTEGER, findings)
    if _check_role(declared, record, "ttl", scalars.DATETIME, findings):
        _compile_ttl(design, declared, record, findings)
    _check_reserved(design, declared, name, record, findings)
    if declared.model.model_computed_fields:
        record.fields.computed = _computed(declared, record, shapes)
    codec = ModelCodec(record)
    compiler = KeyCompiler(design, declared, name, codec, findings)
    keys = compiler.compile()
    unique = compile_unique(compiler)
    entity = EntityDesign(
        declared.model, name, codec, keys, unique, declared.version, declared.ttl, declared.location
    )
    entity = entity._replace(
        created=declared.created, updated=declared.updated, small=declared.small
    )
    for role in ("created", "updated"):
        if _check_role(declared, record, role, scalars.DATETIME, findings):
            _check_timestamp(entity, role, findings)
    if versioned:
        _check_version(design, entity, findings)
    _check_instants(entity, findings)
    _check_computed(entity, findings)
    if len(findings.all) > errors_before:
        return None
    if not versioned:
        return entity
    return entity._replace(most_first_version=_most_first_version(design, entity, findings))


def _computed(
    declared: EntityDeclaration, record: Record, shapes: Shapes
) -> dict[str, RecordField]:
    """The model's computed fields, but for those of a type that cannot be stored."""
    model, fields = declared.model, {}
    inputs = frozenset(record.fields) - {declared.version}
    for name, info in model.model_computed_fields.items():
        with suppress(Unstorable, NameError, KeyError):
            annotation = info.return_type
            if annotation is PydanticUndefined:
                wrapped: Any = info.wrapped_property
                getter = getattr(wrapped, "fget", None) or wrapped.func
                annotation = get_type_hints(getter)["return"]
            shape, described = shapes.of(annotation), FieldInfo.from_annotation(annotation)
            field = RecordField(name, f"$computed.{name}", shape, True, described)
            fields[name] = field._replace(compute=Computation(model, name, inputs, shape))
    return fields


def _check_computed(entity: EntityDesign, findings: Findings) -> None:
    fixed = [t for rule in entity.unique.values() for t in rule.templates]
    fixed += entity.keys[None].templates.values() if None in entity.keys else ()
    keyed = (t for key in entity.keys.values() for t in key.templates.values())
    for name in dict.fromkeys(name for each in (*fixed, *keyed) for name in each.computed):
        if any(name in each.computed for each in fixed):
            reason, fix = "It is in the primary key, or in a unique value.", "Store it as a field."
        elif any(f.shape.present.is_encrypted for f in entity.codec.fields.values()):
            reason, fix = "It could give an encrypted field away.", "Store it as a field."
        elif not isinstance(entity.model.model_computed_fields[name].wrapped_property, property):
            reason, fix = "A cached value would outlive a change of the model.", "Use @property."
        else:
            continue
        summary = f"{entity.label}.{name} is computed, and cannot be in this key"
        findings.error("invalid-key", entity.location, summary, reason, fix)


def _check_role(
    declared: EntityDeclaration, record: Record, role: str, shape: Shape, findings: Findings
) -> bool:
    name: str | None = getattr(declared, role)
    if name is None:
        return False
    own = record.fields[name].shape.present if name in record.fields else None
    if own and (own.unformed if isinstance(own.form, TimeForm) else own).kind == shape.kind:
        return True
    kind = shape.annotation.__name__
    fix = "Remove its form." if own and own.form else f"Change its type to {kind}."
    findings.error(
        f"invalid-{role}",
        declared.location,
        f'{declared.model.__name__} cannot use "{name}" as its {role} field',
        f"{role}= names a field of type {kind}.",
        fix if own else nearest(name, record.fields),
    )
    return False


def _compile_ttl(
    design: Design, declared: EntityDeclaration, record: Record, findings: Findings
) -> None:
    field = record.fields[str(declared.ttl)]
    if design.ttl_attribute is None:
        findings.error(
            "invalid-ttl",
            declared.location,
            f"{declared.model.__name__} has a ttl field, and the table has no TTL attribute",
            "DynamoDB deletes items by one attribute of epoch seconds, named for the whole table.",
            'Add ttl_attribute="ttl" to Table(...).',
        )
    elif field.attribute == design.ttl_attribute and (form := field.shape.present.form):
        if not isinstance(form, EpochSeconds):
            summary = f"{declared.model.__name__}.{field.name} cannot be the TTL attribute"
            reason = f"DynamoDB expires items by epoch seconds, and its form is {form}."
            fix = "Give it EpochSeconds(), or another stored name."
            findings.error("invalid-ttl", declared.location, summary, reason, fix)
    elif field.attribute == design.ttl_attribute:
        shape: Shape = scalars.EPOCH_SECONDS
        if field.shape.is_nullable:
            shape = Nullable(field.shape.annotation, shape)
        record.fields[field.name] = field._replace(shape=shape)


def _check_reserved(
    design: Design, declared: EntityDeclaration, name: str, record: Record, findings: Findings
) -> None:
    for field in record.fields.values():
        names_type = [*field.shape.by_value] == [name]
        if field.attribute == design.type_attribute and not names_type:
            role, declare = "type", f'Type it as Literal["{name}"]'
        elif field.attribute == design.ttl_attribute and field.name != declared.ttl:
            role, declare = "TTL", f'Declare ttl="{field.name}"'
        else:
            continue
        findings.error(
            "reserved-attribute",
            declared.location,
            f"{declared.model.__name__}.{field.name} is stored as the {role} attribute",
            f'"{field.attribute}" cannot hold both the field and the item\'s {role}.',
            f'{declare}, or store it under another name with Annotated[..., Stored("...")].',
        )


def _check_instants(entity: EntityDesign, findings: Findings) -> None:
    templates = (t for key in entity.keys.values() for t in key.templates.values())
    guarded = (t for rule in entity.unique.values() for t in rule.templates)
    keyed = {name for each in (*templates, *guarded) for name in each.fields}
    kept = {n for n in keyed if isinstance(entity.codec.fields[n].shape.present.form, IsoText)}
    used = {entity.ttl, *(keyed - kept)}
    for name in entity.codec.fields:
        if name in used and entity.codec.rules((name,)).zone_constraint == "naive":
            findings.error(
                "unstorable-type",
                entity.location,
                f"{entity.label}.{name} cannot be in a key or give an expiry",
                "A naive datetime names no instant.",
                "Make it an AwareDatetime.",
            )


def _check_version(design: Design, entity: EntityDesign, findings: Findings) -> None:
    if design.settings.replicas:
        reason = "Between regions the last writer wins, whatever the version."
        fix = "Remove version=, or the table's replicas."
    elif any(entity.version in each.inputs for each in entity.keys.values()) or any(
        entity.version in rule.inputs for rule in entity.unique.values()
    ):
        reason = "It changes on every write, so it cannot be part of a key or a unique value."
        fix = "Use another field there."
    else:
        return
    summary = f"the version of {entity.label} cannot hold"
    findings.error("invalid-version", entity.location, summary, reason, fix)


def _check_timestamp(entity: EntityDesign, role: str, findings: Findings) -> None:
    name = getattr(entity, role)
    fixed = [*(rule.inputs for rule in entity.unique.values())]
    fixed += [key.inputs for key in entity.keys.values() if key.index_design.name is None]
    fix = "Use another field there."
    if [entity.created, entity.updated, entity.ttl].count(name) > 1:
        reason = "It has another role too."
    elif role == "updated" and any(name in inputs for inputs in fixed):
        reason = "It changes on every write, so it cannot be in the primary key or a unique value."
    else:
        try:
            entity.codec.rules((name,)).validate(datetime.now(UTC))
            return
        except ValidationError:
            reason, fix = "It does not take the present time in UTC.", "Make it a datetime."
    summary = f'{entity.label} cannot use "{name}" as its {role} field'
    findings.error(f"invalid-{role}", entity.location, summary, reason, fix)


def _most_first_version(design: Design, entity: EntityDesign, findings: Findings) -> int | None:
    """The highest version that a new item may get, which leaves as many for its later writes.

    None where it gets the time in microseconds.
    """

    def is_refused(version: int) -> bool:
        try:
            return bool(entity.codec.rules((str(entity.version),)).validate(version) != version)
        except ValidationError:
            return True

    if is_refused(LARGEST_INT32):
        findings.warning(
            "bounded-version",
            entity.location,
            f"{entity.label}.{entity.version} has too few values for new items to differ in it",
            "So versions start from 1, and the copy of an item that has been deleted can be saved "
            "over a new item with its key.",
            f"Let the field take numbers up to {LARGEST_INT32:,}.",
        )
        return 1
    if design.shared:
        # Another program's versions may have 32 bits.
        return 2**30
    if not is_refused(LATE_VERSION):
        return None
    return bisect_left(range(LATE_VERSION), True, LARGEST_INT32, key=is_refused) // 2

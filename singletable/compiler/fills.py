"""Compiles an entity's fills: each `@table.fill`, and each `Stored(was=...)`."""

from collections.abc import Iterator, Sequence
from inspect import iscoroutinefunction
from itertools import chain
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import Field, PydanticUserError, create_model

from singletable.codec.annotations import Shapes, stored_markers
from singletable.codec.model import ModelCodec
from singletable.codec.records import RecordField
from singletable.codec.wire import Unstorable
from singletable.compiler.design import Design, EntityDesign, FillDesign, digest_attribute
from singletable.compiler.entities import compile_record
from singletable.compiler.findings import Fault, Findings, listed, nearest
from singletable.schema.keys import Stored
from singletable.schema.table import FillDeclaration


def with_fills(
    design: Design,
    entity: EntityDesign,
    declared: Sequence[FillDeclaration],
    shapes: Shapes,
    findings: Findings,
) -> EntityDesign:
    """The entity, with those of its fills that are sound."""
    for each in (*_same_value_fills(entity, findings), *declared):
        faults = [*_faults_of_fields(entity, each), *_faults_of_names(design, entity, each)]
        former = _former_codec(each, shapes, findings) if each.was and not faults else None
        if each.was and not (faults or former):
            continue
        if fault := next(chain(faults, _faults_of_omission(entity, each, former)), None):
            summary = f"the fill of {entity.label}.{listed(each.fields)} cannot work"
            findings.error("invalid-fill", each.location, summary, *fault)
            continue
        digest = digest_attribute(entity.attributes_of(each.fields)) if former else None
        fill = FillDesign(each.fields, each.function, former, each.back, digest, each.location)
        entity = entity._replace(fills=(*entity.fills, fill))
    return entity


def _former_marker(field: RecordField) -> Any:
    markers = stored_markers(field.info.annotation, field.info.metadata)
    return next((each.was for each in markers if each.was is not None), None)


def _same_value_fills(entity: EntityDesign, findings: Findings) -> Iterator[FillDeclaration]:
    for field in entity.codec.fields.values():
        was, summary = _former_marker(field), f"{entity.label}.{field.name} has an unusable was="
        inner = (each for part in field.shape.walk() for each in part.fields.values())
        if any(_former_marker(each) is not None for each in inner):
            reason = "It stands on a nested field, and a fill gives whole fields of an entity."
            fix = f"Give {field.name} a new stored name, and a @table.fill with was=."
        elif was is None:
            continue
        elif not isinstance(was, Stored) or was.key_only or was.was:
            reason = "It gives the former attribute's name, and its form if it had one."
            fix = f'Write was=Stored("{field.name}").'
        else:
            yield _same_value_fill(entity, field, was)
            continue
        findings.error("invalid-fill", entity.location, summary, reason, fix)


def _same_value_fill(entity: EntityDesign, field: RecordField, was: Stored) -> FillDeclaration:
    name, info = was.name or field.name, field.info
    declared = _annotated(info.annotation, *info.metadata)
    annotation = _annotated(_without_markers(declared), Stored(form=was.form))
    factory = None if field.is_derived else info.default_factory
    default = Field(default_factory=factory) if factory else info.default
    return FillDeclaration(
        entity.model,
        (field.name,),
        lambda old: old[name],
        {name: (annotation, default)},
        lambda new: {name: getattr(new, field.name)},
        entity.location,
    )


def _annotated(annotation: Any, *markers: Any) -> Any:
    return Annotated[(annotation, *markers)] if markers else annotation


def _without_markers(annotation: Any) -> Any:
    """Without the `Stored(...)` that are about the field as a whole."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        kept = [each for each in arguments[1:] if not isinstance(each, Stored)]
        return _annotated(_without_markers(arguments[0]), *kept)
    if origin in (Union, UnionType):
        return Union[tuple(map(_without_markers, arguments))]  # noqa: UP007
    is_marked_alias = hasattr(annotation, "__value__") and stored_markers(annotation)
    return _without_markers(annotation.__value__) if is_marked_alias else annotation


def _faults_of_fields(entity: EntityDesign, fill: FillDeclaration) -> Iterator[Fault]:
    fields = entity.codec.fields
    taken = [name for other in entity.fills for name in other.fields]
    for position, name in enumerate(fill.fields):
        if name not in fields:
            yield f'{entity.label} has no field "{name}".', nearest(name, fields)
        elif name in (*taken, *fill.fields[:position]):
            yield f"Another fill gives {name} too.", "Keep one fill for each field."
        elif name in entity.primary.inputs or fields[name].key_only or name == entity.version:
            reason = f"{name} is the version, or lives in a key, and no read can change that."
            yield reason, "Give migrate a @fill in a functions file; see `singletable diff`."
    if any(map(iscoroutinefunction, (fill.function, fill.back))):
        yield "It runs inside a read, which cannot await it.", "Use a plain function."
    if fill.back and not fill.was:
        yield "back= gives the former attributes, and it names none.", "Add was=, or remove back=."


def _faults_of_names(
    design: Design, entity: EntityDesign, fill: FillDeclaration
) -> Iterator[Fault]:
    filled = entity.attributes_of(name for other in entity.fills for name in other.fields)
    for name in fill.was:
        if name in filled | entity.fill_attributes:
            reason = f'Another fill stores "{name}", and one fill cannot build on another.'
            yield reason, "Make them one fill, or finish the first before you add the second."
        elif name in entity.codec.record.attributes:
            reason = f'"{name}" is still the stored name of a field, so it is no former attribute.'
            yield reason, 'Give the new field another: Stored("..."). Or remove was=.'
        elif name in design.hidden_attributes:
            reason = f'"{name}" is a key, type or TTL attribute of the table.'
            yield reason, "Give migrate a @fill in a functions file; see `singletable diff`."


def _faults_of_omission(
    entity: EntityDesign, fill: FillDeclaration, former: ModelCodec | None
) -> Iterator[Fault]:
    if former and all(each.is_omitted_when_empty for each in former.fields.values()):
        return
    for field in (entity.codec.fields[name] for name in fill.fields):
        if field.is_omitted_when_empty:
            yield (
                f"{field.name} is not stored while it is empty, so an old item looks like one in "
                "which it was cleared.",
                "Make it required, as `Type | None` with no default is, until the fill has gone.",
            )


def _former_codec(fill: FillDeclaration, shapes: Shapes, findings: Findings) -> ModelCodec | None:
    """Its fields have a prefix, since pydantic does not take every stored name for one."""
    fields: dict[str, Any] = {}
    try:
        for name, given in fill.was.items():
            annotation, default = given if isinstance(given, tuple) else (given, ...)
            if not (get_origin(annotation) or hasattr(annotation, "__name__")):
                raise TypeError(annotation)
            fields[f"was {name}"] = Annotated[annotation, Stored(name)], default
        arbitrary = fill.model.model_config.get("arbitrary_types_allowed", False)
        config: Any = {"arbitrary_types_allowed": arbitrary}
        model = create_model(f"former {fill.model.__name__}", __config__=config, **fields)
    except (PydanticUserError, TypeError, ValueError, Unstorable):
        summary = f"the fill of {fill.model.__name__}.{listed(fill.fields)} has an unusable was="
        reason = "Each former attribute has a type, or a pair of a type and a default."
        fix = 'Write was={"name": str, "nick": (str | None, None)}.'
        findings.error("invalid-fill", fill.location, summary, reason, fix)
        return None
    record = compile_record(model, fill.location, shapes, findings)
    return ModelCodec(record) if record else None

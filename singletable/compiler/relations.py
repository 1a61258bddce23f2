"""Compiles each relation by itself: the fields that link it, its totals and its copies."""

from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import ValidationError

from singletable.codec.records import RecordField
from singletable.codec.template import template_fields
from singletable.codec.wire import Unstorable
from singletable.compiler.design import (
    Design,
    EntityDesign,
    RelationDesign,
    TotalDesign,
    children_pattern,
)
from singletable.compiler.findings import Fault, Findings, nearest
from singletable.compiler.keys import wanted_values
from singletable.compiler.names import is_public_name, snake_case
from singletable.schema.relations import Count, RelationDeclaration
from singletable.schema.table import EntityDeclaration, PatternDeclaration, Table

NUMBERS = ("int", "decimal")  # a float's digits would soon pass the 38 that DynamoDB adds exactly


def patterns_of(table: Table) -> list[PatternDeclaration]:
    """Its own, and then the one that each relation implies."""
    declared = {each.model: each for each in table.entities}
    implied = []
    for relation in table.relations:
        if relation.child in declared and relation.parent in declared:
            child = declared[relation.child].name or snake_case(relation.child.__name__)
            by = (*_via(relation, _key_fields(declared[relation.parent])),)
            name, models = children_pattern(child, relation.name), (relation.child,)
            pattern = PatternDeclaration(
                name, models, by, None, None, False, None, relation.location
            )
            if {*by} <= relation.child.model_fields.keys():
                implied.append(pattern._replace(relation=relation.name))
    return [*table.patterns_with_variants, *implied]


def _key_fields(entity: EntityDeclaration) -> list[str]:
    for key in (each for each in entity.keys if each.index is None):
        try:
            return template_fields(*key.pk, *key.sk)
        except Unstorable:
            return []
    return list(entity.id or ())


def _via(declared: RelationDeclaration, key_fields: list[str] | tuple[str, ...]) -> dict[str, str]:
    holders = {theirs: ours for ours, theirs in declared.via.items()}
    return {holders.get(name, name): name for name in key_fields}


def compile_relation(
    design: Design,
    declared: RelationDeclaration,
    child: EntityDesign,
    parent: EntityDesign,
    findings: Findings,
) -> RelationDesign | None:
    """None if it has an error."""
    via, totals = _via(declared, parent.primary.fields), list[TotalDesign]()

    def faults() -> Iterator[Fault]:
        yield from _faults_of_table(design, declared, child, parent)
        yield from _faults_of_link(declared, via, child, parent)
        for name, total in declared.totals.items():
            yield from _faults_of_total(name, total, child, parent)
            when = {n: wanted_values(child.codec, n, each) for n, each in total.when.items()}
            totals.append(TotalDesign(name, total.field, when))
        for name, source in declared.copies.items():
            yield from _faults_of_copy(name, source, via, child, parent)

    # Each check may count on those before it.
    if fault := next(faults(), None):
        summary = f'the relation "{declared.name}" of {child.label} cannot hold'
        findings.error("invalid-relation", declared.location, summary, *fault)
        return None
    return RelationDesign(
        declared.name,
        child.name,
        parent.name,
        via,
        declared.on_delete,
        tuple(declared.via) if declared.on_delete == "set_null" else (),
        tuple(totals),
        dict(declared.copies),
        declared.enforced,
        declared.location,
    )


def _faults_of_table(
    design: Design, declared: RelationDeclaration, child: EntityDesign, parent: EntityDesign
) -> Iterator[Fault]:
    if not is_public_name(declared.name) or declared.name == "children":
        yield (
            "Its name becomes part of the generated client's methods.",
            'Use a public Python name, other than "children".',
        )
    if design.settings.replicas:
        yield "A transaction is atomic in one region only.", "Remove it, or the table's replicas."
    if design.shared:
        yield "Other programs would not keep it.", "Remove it, until the table is no longer shared."
    for entity in (each for each in (child, parent) if each.ttl and declared.enforced):
        reason = f"{entity.label} expires, and DynamoDB deletes an expired item without asking."
        yield reason, "Add enforced=False."
    if not declared.enforced and (declared.totals or declared.copies):
        yield "Nothing keeps a total or a copy without counts.", "Remove those, or enforced=False."


def _faults_of_link(
    declared: RelationDeclaration, via: Mapping[str, str], child: EntityDesign, parent: EntityDesign
) -> Iterator[Fault]:
    key_fields = parent.primary.fields
    for ours, theirs in declared.via.items():
        if via.get(ours) != theirs:
            reason = f"via= maps the child's fields to {parent.label}'s key fields, each once."
            yield reason, f'Write via={{"its own field": "{(*key_fields, "...")[0]}"}}.'
    if len(via) < len(key_fields):
        yield "One field of the child stands for two of the parent's.", "Name both in via=."
    for ours, theirs in via.items():
        if theirs not in parent.codec.fields:
            yield (
                f"{parent.label}'s key holds the nested field {theirs}.",
                "Key it by whole fields.",
            )
        if ours not in child.codec.fields:
            fix = f'Add that field, or name the one that holds it: via={{"...": "{theirs}"}}.'
            yield f'{child.label} has no field "{ours}" for {parent.label}\'s {theirs}.', fix
        yield from _faults_of_pair(child, ours, parent, theirs)
    if child is parent and all(ours == theirs for ours, theirs in via.items()):
        yield f"Each {child.label} would be its own parent.", "Name the field that points, in via=."
    if declared.on_delete == "set_null" and not declared.via:
        yield '"set_null" clears the fields in via=, and there are none.', "Name them in via=."
    for name in declared.via if declared.on_delete == "set_null" else ():
        is_fixed = name in child.primary.inputs or child.codec.record.is_frozen(name)
        if is_fixed or not _takes(child, name, None):
            reason = f'"set_null" clears {name}, which cannot change, or cannot be None.'
            yield reason, 'Make it optional, or use on_delete="cascade".'


def _faults_of_pair(
    child: EntityDesign, ours: str, parent: EntityDesign, theirs: str
) -> Iterator[Fault]:
    fields = child.codec.fields[ours], parent.codec.fields[theirs]
    subject = f"{child.label}.{ours} and {parent.label}.{theirs}"
    if any(each.shape.present.is_encrypted for each in fields):
        yield f"One of {subject} is encrypted.", "Use fields that are not."
    if _kind(fields[0]) != _kind(fields[1]):
        yield f"{subject} have different types.", "Give them the same."


def _faults_of_total(
    name: str, total: Count, child: EntityDesign, parent: EntityDesign
) -> Iterator[Fault]:
    named = [(parent, name), *((child, n) for n in (*total.when, total.field) if n is not None)]
    yield from _faults_of_names(named)
    field = parent.codec.fields[name]
    is_plain = field.shape.kind in NUMBERS and not field.key_only
    if not (is_plain and field.default and field.default() == 0 and _takes(parent, name, 0)):
        reason = f"{parent.label}.{name} is a total, which DynamoDB adds to, and which starts at 0."
        yield reason, f"Declare it as an int or a Decimal without a form:  {name}: int = 0"
    summed = _kind(child.codec.fields[total.field]) if total.field else "int"
    if summed not in NUMBERS or (field.shape.kind == "int" and summed != "int"):
        reason = f"{parent.label}.{name} cannot hold a sum of {child.label}.{total.field}."
        yield reason, "Sum an int or a Decimal, into a field of the same type."
    for kept in {total.field, *total.when} & {*child.kept_fields}:
        yield f"Writes set {child.label}.{kept} by themselves.", "Use a field that you set."
    for tested, wanted in total.when.items():
        if not wanted_values(child.codec, tested, wanted):
            yield f"{tested} can never be {wanted!r}.", "Give when= a value that it can have."
    yield from _faults_of_kept(parent, name, "total")
    yield from _faults_of_total_in_keys(name, parent)


def _faults_of_total_in_keys(name: str, parent: EntityDesign) -> Iterator[Fault]:
    field = parent.codec.fields[name]
    for key in parent.keys.values():
        holders = [attribute for attribute, each in key.templates.items() if name in each.inputs]
        if name in key.inputs and (holders != [field.attribute] or name in key.when):
            reason = f"DynamoDB adds to {name}, and cannot rewrite a key that is made from it."
            if any(each.computed for each in key.templates.values()):
                yield f"{reason} A computed field may be.", "Store that as a field."
            yield (
                reason,
                f'Key an index by the number itself: sk=Attribute("{field.attribute}", "N").',
            )


def _faults_of_copy(
    name: str, source: str, via: Mapping[str, str], child: EntityDesign, parent: EntityDesign
) -> Iterator[Fault]:
    yield from _faults_of_names([(child, name), (parent, source)])
    yield from _faults_of_pair(child, name, parent, source)
    field = child.codec.fields[name]
    if field.default is None or field.is_derived or field.key_only or name in via:
        reason = f"{child.label}.{name} is a copy, which a model need not give."
        yield reason, "Give it a plain default and an attribute, and keep it out of via=."
    if _values(field.info.annotation) != _values(parent.codec.fields[source].info.annotation):
        yield f"{child.label}.{name} and its source have different types.", "Give them the same."
    whole_keys = (str(each) for key in child.keys.values() for each in key.templates.values())
    if field.default and field.default() in ("", b"") and f"{{{name}}}" in whole_keys:
        yield f"{child.label}.{name} is a key, which cannot be empty.", "Give it the default None."
    if parent.codec.fields[source].shape.is_nullable and not field.shape.is_nullable:
        yield f"{parent.label}.{source} can be None, and its copy cannot.", "Give them one type."
    if source in parent.private_fields and name not in child.private_fields:
        yield f"{parent.label}.{source} is private, and its copy is not.", "Declare them alike."
    yield from _faults_of_kept(child, name, "copy")


def _faults_of_names(named: list[tuple[EntityDesign, str]]) -> Iterator[Fault]:
    for entity, name in named:
        if name not in entity.codec.fields:
            yield f'{entity.label} has no field "{name}".', nearest(name, entity.codec.fields)
        if entity.codec.fields[name].shape.present.is_encrypted:
            yield f"{entity.label}.{name} is encrypted.", "Use a field that is not."


def _faults_of_kept(entity: EntityDesign, name: str, role: str) -> Iterator[Fault]:
    """Of a field that changes without a write of the caller's."""
    subject, fix = f"{entity.label}.{name} is a {role}", "Use another field there."
    if name in entity.primary.inputs or any(name in u.inputs for u in entity.unique.values()):
        yield f"{subject}, so it cannot be in a primary key or a unique value.", fix
    if name in (*entity.totals, *entity.copies):
        yield f"{subject} of another relation too.", "Give each its own field."
    if name in {*entity.kept_fields, entity.ttl} or any(name in f.fields for f in entity.fills):
        yield f"{subject}, and has a fill or another role too.", fix


def _kind(field: RecordField) -> str:
    shape = field.shape.present.unformed
    return (shape.plain if shape.by_value else shape).kind


def _values(annotation: Any) -> set[Any]:
    """The types that it allows, without None and without their rules."""
    if get_origin(annotation) is Annotated:
        return _values(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return set().union(*map(_values, get_args(annotation)))
    return {annotation} - {NoneType}


def _takes(entity: EntityDesign, name: str, value: object) -> bool:
    try:
        entity.codec.rules((name,)).validate(value)
    except ValidationError:
        return False
    return True

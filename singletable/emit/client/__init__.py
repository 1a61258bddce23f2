"""A design as a typed Python client: a face on the runtime, with no logic of its own."""

import inspect
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel

from singletable.compiler import explain
from singletable.compiler.design import Design, EntityDesign, Plan
from singletable.compiler.findings import listed
from singletable.compiler.names import (
    CLIENT_MEMBERS,
    argument_name,
    client_name,
    entity_class_names,
    is_name,
    lookup_names,
    repository_name,
)
from singletable.emit import python
from singletable.emit.client.fields import FieldWriter, Reference, annotations_of, field_names
from singletable.emit.client.names import FIELD_TYPES, Namespace, TypeWriter, alternatives
from singletable.emit.environment import template_environment
from singletable.emit.terraform import HEADER
from singletable.errors import DesignError
from singletable.schema.arguments import Location

# The template's own members and variables, which would hide an import of the same name.
TEMPLATE_NAMES = (
    *("annotations", "self", "client", "table_name", "options", "writes"),
    *("atomic", "function", "attempts", "unit"),
    *("get", "ref", "update", "upsert", "patch", "delete", "move", "require", "close"),
)
LIBRARY = {
    "collections.abc": ("AsyncGenerator", "Awaitable", "Callable", "Generator", "Iterable"),
    "contextlib": ("asynccontextmanager", "contextmanager"),
    "builtins": ("bool", "int", "list", "object", "str"),
    "typing": (
        "TYPE_CHECKING",
        "Any",
        "Protocol",
        "Self",
        "TypedDict",
        "TypeVar",
        "Unpack",
        "cast",
        "overload",
    ),
    "pydantic": ("BaseModel",),
    "singletable": (
        *("AsyncDatabase", "AsyncQuery", "AsyncRangeQuery", "Change", "Condition", "Database"),
        *("ItemRef", "Options", "Query", "RangeQuery", "Transaction", "Unit", "AsyncUnit"),
    ),
    "singletable.typed.paths": ("field",),
    "singletable.typed.repositories": (
        *("AsyncEntityRepository", "EntityRepository", "EntityWrites"),
        *("Awaited", "Found_co", "Listed_co", "UnitReads", "AsyncUnitReads", "Written_co"),
    ),
}


class EntityFace(NamedTuple):
    label: str
    model: str
    attribute: str
    summary: list[python.Paragraph]
    key: dict[str, str]
    changes_class: str
    changes: dict[str, str]  # those that `move` can set besides `patch`
    patch_class: str
    patch: dict[str, str]
    reads_class: str
    updates_class: str
    unit_classes: dict[str, str]
    lookups: dict[str, dict[str, str]]  # each method's arguments
    references: list[Reference]
    subject: str  # one item, in a docstring
    versioned: bool
    has_unique: bool
    relations: list["RelationFace"]
    errors: dict[str, list[str]]  # by kind of write, those that its relations add


class RelationFace(NamedTuple):
    name: str
    parent: str
    parent_label: str
    by: dict[str, str]


class PatternFace(NamedTuple):
    name: str
    summary: list[python.Paragraph]
    by: dict[str, str]
    result: str
    entities: str
    bound: str | None
    one: bool
    consistent: bool  # whether a one=True pattern can offer it


def render_client(design: Design, model_module: str, table_variable: str) -> str:
    """The client's source. It imports `table_variable` from `model_module`, which must be loaded.

    Raises `DesignError` if no import can reach that module, or an entity's class.
    """
    _check_module(design, model_module)
    client = client_name(design)
    names = Namespace(model_module, _reserved(design, client))
    models = _import_models(design, names)
    table = names.table(table_variable, design.location.file)
    types = TypeWriter(names)
    fields = FieldWriter(names, types)
    entities = [
        _entity_face(design, entity, models, names, types, fields)
        for entity in design.entities.values()
    ]
    homes = {name: module for module, members in LIBRARY.items() for name in members}
    environment = template_environment(
        "client", literal=python.literal, unused=python.underscored, by_name="{0}={0}".format
    )
    context = {
        "design": design,
        "client": client,
        "transaction_class": names.define(f"{client}Transaction"),
        "unit_classes": {each: names.define(f"{each}{client}Unit") for each in ("", "Async")},
        "result": names.define("_Result"),
        "table": table,
        "entities": entities,
        "patterns": [
            _pattern_face(design, plan, models, types)
            for plan in design.plans.values()
            if not plan.is_implied
        ],
        # A pattern or an entity may have that name.
        "taken": {*design.plans, *(entity.attribute for entity in entities)},
        "has_references": any(entity.references for entity in entities),
        "nested_classes": fields.nested_classes,
        "use": lambda name: names.imported(homes[name], name),
        "docstring": python.docstring,
        "bracketed": python.bracketed,
    }
    # The body comes first, since it decides what is imported.
    body = environment.get_template("body.py.j2").render(context)
    context |= {"header": HEADER, "body": body, "names": names, "field_types": FIELD_TYPES}
    return environment.get_template("module.py.j2").render(context)


def _check_module(design: Design, model_module: str) -> None:
    if not all(map(is_name, model_module.split("."))):
        finding = design.location.finding(
            "error",
            "unimportable-model",
            f'the generated client cannot import "{model_module}"',
            "A module's name is made of letters, digits and underscores, and is no keyword.",
            "Rename the file.",
        )
        raise DesignError([finding])


def _reserved(design: Design, client: str) -> set[str]:
    entities = design.entities.values()
    return {
        *(client, f"Async{client}", *CLIENT_MEMBERS, *TEMPLATE_NAMES, *design.plans),
        *map(repository_name, entities),
        *(name for each in entities for name in lookup_names(each)),
        *(name for each in design.relations for name in (f"{each.name}_of", f"of_{each.name}")),
        *(name for each in entities for name in entity_class_names(each) if name != each.label),
        *field_names(entity.codec.record for entity in entities),
    }


def _import_models(design: Design, names: Namespace) -> dict[type, str]:
    """These are named before anything else, so that they keep their own names."""
    wanted: dict[type, Location] = {each.model: each.location for each in design.entities.values()}
    wanted |= {plan.returns.model: plan.location for plan in design.plans.values() if plan.returns}
    found = {model: names.reference(model) if is_name(model.__name__) else None for model in wanted}
    findings = [
        wanted[model].finding(
            "error",
            "unimportable-model",
            f"the generated client cannot import {model.__name__}",
            f"It is not a class that {model.__module__} holds under a name.",
            "Define it with a class statement, outside any function.",
        )
        for model, name in found.items()
        if name is None
    ]
    if findings:
        raise DesignError(findings)
    return {model: str(name) for model, name in found.items()}


def _entity_face(
    design: Design,
    entity: EntityDesign,
    models: dict[type, str],
    names: Namespace,
    types: TypeWriter,
    fields: FieldWriter,
) -> EntityFace:
    declared, model = entity.codec.fields, models[entity.model]

    def arguments(wanted: Iterable[str]) -> dict[str, str]:
        return {argument_name(n): types.present(declared[n].info.annotation) for n in wanted}

    annotations = annotations_of(entity.codec.record).items()
    changes = {
        name: types.write(each) for name, each in annotations if name not in entity.kept_fields
    }
    fixed = {*entity.primary.fields, *(name for name in changes if declared[name].info.frozen)}
    keys = [
        f"{key.index_design.label}: "
        + ", ".join(f"{name} = {template}" for name, template in key.templates.items())
        + (f", while {condition}" if (condition := explain.membership(key)) else "")
        for key in entity.keys.values()
    ]
    return EntityFace(
        entity.label,
        model,
        repository_name(entity),
        [_first_paragraph(entity.model) or f"{entity.label} by primary key.", keys],
        arguments(entity.primary.fields),
        names.define(f"{entity.label}Changes"),
        {name: each for name, each in changes.items() if name in fixed},
        names.define(f"{entity.label}Patch"),
        {name: each for name, each in changes.items() if name not in fixed},
        names.define(f"_{entity.label}Reads"),
        names.define(f"_{entity.label}Updates"),
        {each: names.define(f"{each}{entity.label}Unit") for each in ("", "Async")},
        {
            method: arguments(entity.unique[rule].fields)
            for method, rule in lookup_names(entity).items()
        },
        fields.references(entity, model),
        f"the {entity.label}"
        + (f" with this {listed(entity.primary.fields)}" if entity.primary.fields else ""),
        entity.version is not None,
        bool(entity.unique),
        [
            RelationFace(each.name, models[parent.model], parent.label, arguments(each.via))
            for each in entity.parents
            for parent in [design.entities[each.parent]]
        ],
        _relation_errors(entity),
    )


def _relation_errors(entity: EntityDesign) -> dict[str, list[str]]:
    is_child, is_parent = (
        any(r.enforced for r in each) for each in (entity.parents, entity.children)
    )
    write = ["MissingParent"] if is_child else []
    write += ["BeingDeleted"] if is_child or is_parent else []
    is_restricted = any(each.on_delete == "restrict" for each in entity.children)
    return {
        "write": write,
        "delete": ["HasChildren"] if is_restricted else [],
        "move": [*write, "HasChildren"] if entity.children else write,
    }


def _first_paragraph(model: type[BaseModel]) -> str:
    return " ".join(inspect.cleandoc(model.__doc__ or "").partition("\n\n")[0].split())


def _pattern_face(
    design: Design, plan: Plan, models: dict[type, str], types: TypeWriter
) -> PatternFace:
    def annotations(field: str) -> list[Any]:
        declared = [entity.codec.fields[field].info.annotation for entity in plan.entities]
        if field != plan.each:
            return declared
        return [member for each in alternatives(declared[0]) for member in get_args(each)[:1]] or [
            Any
        ]

    by = {argument_name(field): types.present(*annotations(field)) for field in plan.arguments}
    for field in plan.optional:
        by[argument_name(field)] = f"{types.present(*annotations(field))} | None = None"
    entities = " | ".join(models[entity.model] for entity in plan.entities)
    variants = [each for each in design.plans.values() if each.variant_of == plan.name]
    return PatternFace(
        plan.name,
        _pattern_summary(plan),
        by,
        models[plan.returns.model] if plan.returns else entities,
        entities,
        types.operand(*annotations(plan.range)) if plan.range else None,
        plan.one,
        plan.one and not any(each.index_design.is_global for each in (plan, *variants)),
    )


def _pattern_summary(plan: Plan) -> list[python.Paragraph]:
    subject = f"{'The' if plan.one else 'Each'} {listed(each.label for each in plan.entities)}"
    asked = [f"member of {name}" if name == plan.each else name for name in plan.arguments]
    by = f" with this {listed(asked)}" if asked else ""
    ending = f", in order of {plan.range}" if plan.range else ", if any" if plan.one else ""
    condition = [f"Key condition: {explain.key_condition(plan)}"]
    if len(f'{python.INDENT * 2}{condition[0]}"""') > python.WIDTH:
        first, *rest = explain.key_terms(plan)
        condition = [f"Key condition: {first}", *(f"{python.INDENT}AND {term}" for term in rest)]
    sparse = dict.fromkeys(
        explain.membership(key) for key in plan.keys if key.when and not plan.when
    )
    details = [f"Index: {plan.index_design.label}", *condition]
    details += [f"Only while: {membership}" for membership in sparse]
    details += [f"Reads: {fan_out}"] if (fan_out := explain.fan_out(plan)) else []
    details += (remark[0].upper() + remark[1:] for remark in explain.remarks(plan))
    if plan.one:
        details.append("Raises: MultipleFound, if several match")
    return [f"{subject}{by}{ending}.", details]

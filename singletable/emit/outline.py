"""The words that the Markdown and the report share: fields, prefixes, indexes and calls."""

import inspect
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from singletable.codec import scalars
from singletable.codec.template import Template
from singletable.compiler.design import Design, EntityDesign, IndexDesign, Plan, RelationDesign
from singletable.compiler.findings import listed, with_article
from singletable.compiler.names import argument_name, repository_name
from singletable.emit.python import union_text


class FieldOutline(NamedTuple):
    name: str
    type: str
    default: str | None
    roles: tuple[str, ...]  # such as "key", "unique" and 'stored as "Order-Date"'
    description: str


class PrefixRule(NamedTuple):
    """A literal start of keys, the templates that have it, and the entities that use those."""

    prefix: str
    templates: tuple[str, ...]
    entities: tuple[EntityDesign, ...]


def docstring(entity: EntityDesign) -> str:
    return inspect.cleandoc(entity.model.__doc__ or "")


def fields_of(entity: EntityDesign) -> list[FieldOutline]:
    unique = {name for rule in entity.unique.values() for name in rule.template.inputs}
    private, outlines = entity.private_fields, []
    for name, field in entity.codec.fields.items():
        info = entity.model.model_fields[name]
        roles = {
            "key": name in entity.primary.inputs,
            "unique": name in unique,
            "version": name == entity.version,
            "ttl": name == entity.ttl,
            "total": name in entity.totals,
            "copy": name in entity.copies,
            "set on create": name == entity.created,
            "set on every write": name == entity.updated,
            f'stored as "{field.attribute}"': field.attribute != name and not field.key_only,
            "only in keys": field.key_only,
            **{f"in the form {each.form}": True for each in field.shape.walk() if each.form},
        }
        shown = info.default is None or (
            isinstance(info.default, str | int | float | Decimal | Enum) and name not in private
        )
        outlines.append(
            FieldOutline(
                name,
                type_text(info.annotation),
                None if field.required else _value_text(info.default) if shown else "…",
                tuple(role for role, has in roles.items() if has),
                info.description or "",
            )
        )
    return outlines


def type_text(annotation: Any) -> str:
    """A type as it is written, without modules or validators."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_text(arguments[0])
    if origin in (Union, UnionType):
        return union_text(map(type_text, arguments))
    if origin is Literal:
        return " | ".join(map(_value_text, arguments))
    if origin is not None:
        return f"{type_text(origin)}[{', '.join(map(type_text, arguments))}]"
    if annotation in (NoneType, Ellipsis):
        return "None" if annotation is NoneType else "..."
    return str(getattr(annotation, "__name__", annotation))


def _value_text(value: Any) -> str:
    plain = scalars.plain_value(value)
    return str(plain) if isinstance(plain, Decimal) else repr(plain)


def prefix_rules(design: Design) -> list[PrefixRule]:
    """In the order in which DynamoDB sorts them."""
    templates: dict[str, dict[str, None]] = {}
    entities: dict[str, dict[str, EntityDesign]] = {}
    for entity in design.entities.values():
        for template in (t for key in entity.keys.values() for t in key.partition + key.sort):
            if prefix := template.literal_prefix:
                templates.setdefault(prefix, {})[template.source] = None
                entities.setdefault(prefix, {})[entity.name] = entity
    return [
        PrefixRule(prefix, tuple(templates[prefix]), tuple(entities[prefix].values()))
        for prefix in sorted(templates)
    ]


def templates_text(templates: Sequence[Template]) -> str:
    """One template, or those of a multi-attribute key."""
    return ", ".join(template.source for template in templates)


def relation_summary(design: Design, relation: RelationDesign) -> str:
    """What a delete does, and its totals and copies, in words."""
    child, parent = (design.entities[name].label for name in (relation.child, relation.parent))
    parts = [
        {
            "restrict": f"{with_article(parent)} stays while it has {with_article(child)}",
            "cascade": f"deleting {with_article(parent)} deletes each {child} of it",
            "set_null": f"deleting {with_article(parent)} clears {listed(relation.nulled)}",
        }[relation.on_delete]
    ]
    for total in relation.totals:
        where = f", by {listed(total.when)}" if total.when else ""
        what = f"sums {total.summed}" if total.summed else "counts them"
        parts.append(f"{parent}.{total.field} {what}{where}")
    parts += (f"{ours} copies {parent}.{theirs}" for ours, theirs in relation.copies.items())
    return "; ".join(parts if relation.enforced else [*parts, "not enforced"])


def index_summary(index: IndexDesign) -> str:
    """Such as `global index, projects all attributes`."""
    if index.name is None:
        return "primary key"
    projected = {"ALL": "all attributes", "KEYS_ONLY": "keys only"}.get(
        index.projection, f"keys and {', '.join(index.included)}"
    )
    return f"{'local' if index.local else 'global'} index, projects {projected}"


def consistency(plan: Plan) -> str:
    return "eventual" if plan.index_design.is_global else "eventual or strong"


def result_type(plan: Plan) -> str:
    """Such as `Order | Payment`."""
    if plan.returns is not None:
        return plan.returns.model.__name__
    return " | ".join(entity.label for entity in plan.entities)


def python_call(plan: Plan, receiver: str = "client.") -> str:
    """The pattern as a call of the generated client."""
    name = plan.variant_of or plan.name
    if plan.relation:
        name = f"{repository_name(plan.entities[0])}.of_{plan.relation}"
    call = f"{receiver}{name}({', '.join(f'{argument_name(n)}=...' for n in plan.arguments)})"
    return f"{call}.between(first, last)" if plan.range and not plan.one else call

"""Reading along a relation: the parents of some children, and the children of a parent."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from singletable.compiler.design import RelationDesign
from singletable.compiler.findings import nearest, with_article
from singletable.errors import InvalidRequest
from singletable.runtime.context import Context
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.get import get_many
from singletable.runtime.reads.selection import Selection, select
from singletable.transport.steps import Steps


def relation_of(items: EntityItems, name: str) -> RelationDesign:
    """Raises InvalidRequest unless the entity is the child in a relation of this name."""
    relations = {each.name: each for each in items.entity.parents}
    if name not in relations:
        raise InvalidRequest(f'{items.label} has no relation "{name}". {nearest(name, relations)}')
    return relations[name]


def children_of(
    context: Context, items: EntityItems, name: str, by: Mapping[str, Any]
) -> Selection:
    """The query for the children whose pointing fields are `by`."""
    return select(context, relation_of(items, name).pattern, by)


def parents_of(
    context: Context, items: EntityItems, name: str, children: Iterable[Any], consistent: bool
) -> Steps[list[Any]]:
    """Each child's parent, in order: None where it has none."""
    parent = items.peer(relation_of(items, name).parent)
    assert items.relations
    if isinstance(children, BaseModel) or not isinstance(children, Iterable):
        given = type(children).__name__
        raise InvalidRequest(
            f"give a list that holds each {items.label}, and not {with_article(given)}"
        )
    links = []
    for child in children:
        items.check_type(child)
        links.append(items.relations.links[name].of_values(vars(child)))
    named = [link.values if link and link.key else None for link in links]
    keys = [each for each in named if each is not None]
    found = iter((yield from get_many(context, parent, keys, consistent)))
    return [None if each is None else next(found) for each in named]

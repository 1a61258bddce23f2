"""Adds the relations to their entities, and checks them together and against their keys."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from singletable.compiler.design import Design, EntityDesign, RelationDesign
from singletable.compiler.findings import Fault, Findings, listed, with_article
from singletable.compiler.relations import compile_relation
from singletable.schema.relations import RelationDeclaration

Entities = dict[str, EntityDesign]


def with_relations(
    design: Design, declared: Sequence[RelationDeclaration], findings: Findings
) -> Entities:
    """The design's entities, each with the relations that it is in."""
    entities, relations = dict(design.entities), list[RelationDesign]()
    names = {entity.model: name for name, entity in entities.items()}
    for each in (each for each in declared if each.child in names and each.parent in names):
        child, parent = entities[names[each.child]], entities[names[each.parent]]
        if any(other.name == each.name for other in child.parents):
            summary = f'{child.label} has two relations named "{each.name}"'
            findings.error(
                "name-clash", each.location, summary, "One would hide the other.", "Rename one."
            )
        elif relation := compile_relation(design, each, child, parent, findings):
            relations.append(relation)
            entities = _placed(entities, relations)
    relations.sort(key=lambda relation: (relation.child, relation.name))
    relations = [each._replace(is_fixed=_is_in_a_cycle(each, relations)) for each in relations]
    entities = _placed(entities, relations)
    for relation in relations:
        if fault := next(_faults(relation, entities), None):
            _refuse(design, relation, fault, findings)
    for name, entity in entities.items():
        entities[name] = entity._replace(children=_in_order(design, entity, entities, findings))
        if entity.totals:
            entity.codec.read_past_bounds(entity.totals)
    return entities


def _placed(entities: Entities, relations: Sequence[RelationDesign]) -> Entities:
    return {
        name: entity._replace(
            parents=tuple(each for each in relations if each.child == name),
            children=tuple(each for each in relations if each.parent == name),
        )
        for name, entity in entities.items()
    }


def _refuse(design: Design, relation: RelationDesign, fault: Fault, findings: Findings) -> None:
    summary = (
        f'the relation "{relation.name}" of {design.entities[relation.child].label} cannot hold'
    )
    findings.error("invalid-relation", relation.location, summary, *fault)


def _is_in_a_cycle(relation: RelationDesign, relations: Sequence[RelationDesign]) -> bool:
    cascades = [each for each in relations if each.on_delete == "cascade"]
    return relation in cascades and relation.parent in _below(relation.child, cascades)


def _below(entity: str, relations: Sequence[RelationDesign]) -> set[str]:
    """The entity, and all that these relations lead down to."""
    found = {entity}
    while more := {each.child for each in relations if each.parent in found} - found:
        found |= more
    return found


def _faults(relation: RelationDesign, entities: Entities) -> Iterator[Fault]:
    child, parent = entities[relation.child], entities[relation.parent]
    sources = [(child, name) for name in relation.inputs - relation.copies.keys()]
    for entity, name in (*sources, *((parent, each) for each in relation.copies.values())):
        if name in (*entity.totals, *entity.copies):
            reason = f"It depends on {entity.label}.{name}, which is itself a total or a copy."
            yield reason, "Relate it to the entity that has the original."
    record = child.codec.record
    free = [n for n in relation.via if not (n in child.primary.inputs or record.is_frozen(n))]
    if relation.is_fixed and free:
        reason = (
            "Its cascades form a cycle, and a child could become its own ancestor, which no delete "
            "could finish."
        )
        yield reason, f'Give {listed(free)} Field(frozen=True), or use on_delete="restrict".'


def _in_order(
    design: Design, entity: EntityDesign, entities: Entities, findings: Findings
) -> tuple[RelationDesign, ...]:
    """Its relations, so that a cascade deletes each child before a parent that this restricts."""
    order = TopologicalSorter[int](dict.fromkeys(range(len(entity.children)), ()))
    cascades = {at: r for at, r in enumerate(entity.children) if r.on_delete == "cascade"}
    for at, cascade in cascades.items():
        below = (each for each in entities[cascade.child].children if each.on_delete == "restrict")
        for blocker in below:
            holders = _through(blocker, {theirs: ours for ours, theirs in cascade.via.items()})
            first = [
                other
                for other, each in cascades.items()
                if other != at and (blocker.child, holders) in _reached(each, entities)
            ]
            order.add(at, *first[:1])
            if not first:
                _refuse(design, blocker, _blocks(entity, entities[cascade.child]), findings)
    try:
        return tuple(entity.children[at] for at in order.static_order())
    except CycleError as error:
        cascade = entity.children[error.args[1][0]]
        _refuse(design, cascade, _blocks(entity, entities[cascade.child]), findings)
        return entity.children


def _blocks(top: EntityDesign, blocked: EntityDesign) -> Fault:
    reason = (
        f"Deleting {with_article(top.label)} deletes each {blocked.label} of it, and a child "
        "that restricts one of those would stop that halfway."
    )
    fix = (
        f'Give such children on_delete="cascade" or "set_null". Or let the same {top.label}\'s '
        "cascade delete them too, by another relation."
    )
    return reason, fix


def _through(relation: RelationDesign, holders: Mapping[str, str]) -> dict[str, str] | None:
    """The child's fields that hold an ancestor's key, given the parent's. None if it has none."""
    ours = {theirs: ours for ours, theirs in relation.via.items()}
    if not {*holders.values()} <= ours.keys():
        return None
    return {name: ours[held] for name, held in holders.items()}


def _reached(cascade: RelationDesign, entities: Entities) -> list[tuple[str, dict[str, str]]]:
    """Each entity that the cascade is sure to reach, with its fields for the parent's key."""
    found = [(cascade.child, {theirs: ours for ours, theirs in cascade.via.items()})]
    for name, holders in found:
        for each in (each for each in entities[name].children if each.on_delete == "cascade"):
            fields = entities[each.child].codec.fields
            is_sure = not any(fields[n].shape.is_nullable for n in each.via)
            if is_sure and (below := _through(each, holders)) and (each.child, below) not in found:
                found.append((each.child, below))
    return found


def check_listings(design: Design, findings: Findings) -> None:
    """Refuses a relation whose children are not all where its pattern looks."""
    for relation in (each for each in design.relations if each.pattern in design.plans):
        for fault in _faults_of_listing(design, relation):
            _refuse(design, relation, fault, findings)


def _faults_of_listing(design: Design, relation: RelationDesign) -> Iterator[Fault]:
    child, parent = design.entities[relation.child], design.entities[relation.parent]
    (key,) = design.plans[relation.pattern].keys
    for ours, theirs in relation.via.items():
        cases = [
            {slot.case for t in each.templates.values() for slot in t.slots if slot.field == name}
            for each, name in ((key, ours), (parent.primary, theirs))
        ]
        if theirs not in parent.primary.lossless_fields and cases[0] - {None} != cases[1] - {None}:
            reason = (
                f"{parent.label}'s key and the one that lists its children treat case differently."
            )
            yield reason, f"Give {ours} the format that {theirs} has."
    fields = design.sharding.fields if design.sharding else ()
    is_copied = child.reference or parent.reference
    if is_copied or any(relation.via.get(name) != name for name in fields):
        reason = (
            "A child and its parent could lie in different tables, and no transaction spans two."
        )
        yield reason, f"Relate only entities that have the same {listed(fields)}."


def advise_on_relations(design: Design, findings: Findings) -> None:
    """Warns of an entity that looks like a cascade's child, and would outlive it."""
    for name, entity in design.entities.items():
        below = _below(name, design.relations)
        for parent in () if entity.parents else design.entities.values():
            key = set(parent.primary.fields)
            cascades = any(each.on_delete == "cascade" for each in parent.children)
            if cascades and key and key <= entity.codec.fields.keys() and parent.name not in below:
                findings.warning(
                    "unrelated-entity",
                    entity.location,
                    f"{entity.label} holds {parent.label}'s key, and no relation leads to it",
                    f"Deleting {with_article(parent.label)} would leave its items behind.",
                    f'Add table.relation("{parent.name}", {entity.label}, {parent.label}).',
                )

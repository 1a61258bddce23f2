"""Compiles `each(...)`: the member items by which a pattern finds an owner for each member."""

from collections.abc import Iterator, Sequence

from singletable.codec.records import Fields
from singletable.codec.slot import Slot, digest
from singletable.codec.template import Template, as_literal
from singletable.codec.wire import Unstorable
from singletable.compiler.design import (
    MEMBER_PREFIX,
    Design,
    EntityDesign,
    KeyDesign,
    MemberDesign,
    When,
)
from singletable.compiler.findings import Fault, Findings
from singletable.compiler.key_conditions import wanted_by
from singletable.compiler.keys import optional_fields, slot_source, templates_for_case
from singletable.compiler.planner import is_sound
from singletable.schema.table import PatternDeclaration


def with_members(
    design: Design, patterns: Sequence[PatternDeclaration], findings: Findings
) -> dict[str, EntityDesign]:
    """The design's entities, each with the member items that its patterns need."""
    entities = dict(design.entities)
    names = {entity.model: name for name, entity in entities.items()}
    for pattern in (each for each in patterns if each.each and each.models[0] in names):
        entity = entities[names[pattern.models[0]]]
        if not is_sound(design, pattern, (entity,), findings):
            continue
        try:
            fault = next(_faults(design, pattern, entity), None)
            rule = None if fault else _rule(design, pattern, entity)
        except Unstorable as error:
            fault = f"No key can hold {error.field}: {error.reason}.", "Look up by another field."
        if fault or rule is None:
            summary = f'pattern "{pattern.name}" cannot use each("{pattern.each}")'
            findings.error("invalid-pattern", pattern.location, summary, *fault or ())
        else:
            entities[entity.name] = entity._replace(members={**entity.members, pattern.name: rule})
    return entities


def _faults(design: Design, pattern: PatternDeclaration, entity: EntityDesign) -> Iterator[Fault]:
    if design.settings.replicas or design.shared:
        reason = "Another region's write, or another program's, would not keep its member items."
        yield reason, "Declare an entity for each member."
    if [each.type for each in design.primary.attributes] != ["S", "S"]:
        yield "A member item needs two text keys.", "Declare an entity for each member."
    if pattern.models[1:] or pattern.index_name or pattern.optional or pattern.earliest:
        reason = "It reads one entity, and needs no index."
        yield reason, "Remove the others, or index=, optional= and earliest=."
    if entity.reference:
        yield "A reference entity is written without a transaction.", "Remove reference=True."
    fields = entity.codec.fields
    listing = fields[str(pattern.each)]
    if listing.shape.present.kind not in ("list", "set") or listing.within:
        yield f"{listing.name} is no list or set of the entity's own.", "Name one that is."
    for name in filter(None, (*pattern.by, pattern.range, *pattern.when)):
        if name in (entity.version, *entity.totals, *entity.copies):
            yield (
                f"{name} is a version, total or copy, which changes by itself.",
                "Use another field.",
            )
        if not fields[name].is_testable:
            yield f"{name} is computed, compressed or encrypted.", "Use another field."


def _rule(design: Design, pattern: PatternDeclaration, entity: EntityDesign) -> MemberDesign:
    """Raises Unstorable."""
    listing, fields = entity.codec.fields[str(pattern.each)], Fields(entity.codec.fields)
    fields[listing.name] = listing.as_member._replace(omits_none=True)
    own = [*entity.primary.templates.values()]
    # Not by its index keys, so that a new one of those changes no member item.
    alike = templates_for_case([entity._replace(keys={None: entity.primary})])
    by = [slot_source(name, alike) for name in pattern.by]
    ordered = [slot_source(pattern.range, alike, hashed=False)] if pattern.range else []
    ids = (slot_source(name, own) for name in entity.primary.fields)
    sort, when = Template("#".join(["OF", *ordered, *ids]), fields), wanted_by(pattern, entity)
    if pattern.range and sort.unsorted(sort.slots[0]):
        raise Unstorable("its text does not sort as its value does", pattern.range)
    slots = Template("#".join(by), fields).slots
    name = f"{entity.name}.{listing.attribute}.{_digest(entity, (*slots, *sort.slots), when)}"
    partition = Template("#".join([as_literal(MEMBER_PREFIX + name.replace("#", "")), *by]), fields)
    optional = optional_fields(entity.codec, (*partition.fields, *sort.fields))
    needed = tuple(dict.fromkeys((*optional, listing.name)))
    key = KeyDesign(design.primary, (partition,), (sort,), when, needed, False, pattern.location)
    return MemberDesign(name.replace("#", ""), listing.name, key)


def _digest(entity: EntityDesign, slots: Sequence[Slot], when: When) -> str:
    """Of all that decides the items, by stored names. So another layout has other partitions."""
    fields, parts = entity.codec.fields, []
    for slot in slots:
        name, spec, shape, _, form = slot.signature
        parts.append([fields[name].attribute, *fields[name].path[1:], spec, shape.kind, form])
    for name in sorted(when, key=lambda name: fields[name].attribute):
        parts.append(
            [fields[name].attribute, *sorted(ascii(fields[name].encode(v)) for v in when[name])]
        )
    return digest(ascii(parts))[:8]

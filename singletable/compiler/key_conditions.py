"""Whether an index can answer a pattern, and with which leading part of its sort key."""

from collections.abc import Collection, Sequence
from typing import Any

from singletable.codec.slot import Slot
from singletable.codec.template import Part, Template
from singletable.compiler.design import EntityDesign, IndexDesign, KeyDesign, When
from singletable.compiler.findings import listed
from singletable.compiler.keys import wanted_values
from singletable.schema.table import PatternDeclaration


def leading_parts(template: Template, by: Collection[str]) -> tuple[Part, ...]:
    """The parts before the first field that is not in `by`."""
    for position, part in enumerate(template.parts):
        if isinstance(part, Slot) and part.field not in by:
            return template.parts[:position]
    return template.parts


def next_slot(template: Template, by: Collection[str]) -> Slot | None:
    return next((slot for slot in template.slots if slot.field not in by), None)


def is_covered(template: Template, by: Collection[str]) -> bool:
    return all(name in by for name in template.fields)


def open_position(key: KeyDesign, by: Collection[str]) -> int:
    """Which sort attribute is the first that `by` does not fix; the last, if it fixes all."""
    uncovered = (i for i, template in enumerate(key.sort) if not is_covered(template, by))
    return next(uncovered, max(len(key.sort) - 1, 0))


def _leading_fields(key: KeyDesign, by: Collection[str]) -> tuple[list[str], str | None]:
    """The fields that the sort key's leading run uses, and the field that comes next."""
    used: list[str] = []
    for template in key.sort:
        if is_covered(template, by):
            used += template.used_fields
            continue
        slots = [part for part in leading_parts(template, by) if isinstance(part, Slot)]
        following = next(name for name in template.fields if name not in by)
        return used + [slot.field for slot in slots if slot.uses_field], following
    return used, None


def why_not(key: KeyDesign, by: Collection[str], range: str | None) -> str | None:
    """Why this key cannot answer the pattern; None if it can."""
    used = [name for template in key.partition for name in template.used_fields]
    buckets = [slot.field for template in key.partition for slot in template.slots if slot.bucket]
    needed = used + [name for name in buckets if name != range]
    if missing := [name for name in dict.fromkeys(needed) if name not in by]:
        return f"its partition key needs {listed(missing)}"
    leading, following = _leading_fields(key, by)
    if unused := [name for name in by if name not in used + leading]:
        return f"neither its partition key nor the start of its sort key has {listed(unused)}"
    if range is not None and range != following:
        return f"{range} is not the next field of its sort key"
    return None


def unsortable(key: KeyDesign, by: Collection[str]) -> Slot | Template | None:
    """The range field's place, if what the key holds there does not sort as its value."""
    template = key.sort[open_position(key, by)]
    return template.unsorted(next_slot(template, by))


def why_not_together(
    keys: Sequence[KeyDesign], by: Collection[str], range: str | None
) -> str | None:
    """Why one key condition cannot reach all of a collection's members."""
    if len({tuple(template.signature for template in key.partition) for key in keys}) > 1:
        return "its members have different partition key templates"
    if len({_asked_signature(key, by, range) for key in keys}) > 1:
        return "its members' sort keys differ before the last field that is asked for"
    return None


def _asked_signature(key: KeyDesign, by: Collection[str], range: str | None) -> tuple[Any, ...]:
    """The sort key up to the last field that the partition key does not already supply."""
    waiting = {*by, range} - {None, *(n for t in key.partition for n in t.used_fields)}
    signature = []
    for position, template in enumerate(key.sort):
        for part, part_signature in zip(template.parts or [None], template.signature, strict=True):
            if waiting:
                signature.append((position, part_signature))
            if part is None:
                waiting -= set(template.fields)
            elif isinstance(part, Slot) and part.uses_field:
                waiting.discard(part.field)
    return tuple(signature)


def wanted_by(pattern: PatternDeclaration, entity: EntityDesign) -> When:
    """The pattern's `when`, as values of the entity's fields."""
    return {name: wanted_values(entity.codec, name, each) for name, each in pattern.when.items()}


def constants_in(sparse: When, when: When) -> tuple[str, ...]:
    """The fields of `when` that a key's own, `sparse`, does not settle. The key must hold them."""
    settled = {n for n, each in sparse.items() if n in when and all(v in when[n] for v in each)}
    return tuple(name for name in when if name not in settled)


def asked_of(
    index: IndexDesign, pattern: PatternDeclaration, entities: Sequence[EntityDesign]
) -> tuple[str, ...]:
    """The fields that the key condition must fix: its `by`, and what its `when` adds there."""
    if not pattern.when:
        return pattern.by
    constants = (constants_in(e.keys[index.name].when, wanted_by(pattern, e)) for e in entities)
    return (*pattern.by, *dict.fromkeys(name for each in constants for name in each))


def _why_not_when(key: KeyDesign, when: When, by: Collection[str]) -> str | None:
    for name, wanted in when.items():
        if name in key.when and not all(value in key.when[name] for value in wanted):
            return f"its when= leaves out some values of {name}"
        if name in by and (len(wanted) > 1 or wanted[0] is None):
            return f"its key has no when= for {name}"
    return None


def refusal(
    index: IndexDesign, pattern: PatternDeclaration, entities: Sequence[EntityDesign]
) -> str | None:
    """Why no key condition on the index reaches just the pattern's items; None if one does."""
    if pattern.consistent and index.is_global:
        return "a global index has no consistent reads"
    if absent := [entity.label for entity in entities if index.name not in entity.keys]:
        return f"{absent[0]} has no key there"
    by, keys = asked_of(index, pattern, entities), [e.keys[index.name] for e in entities]
    for entity, key in zip(entities, keys, strict=True):
        when, ordered = wanted_by(pattern, entity), pattern.range_of(entity.model)
        if pattern.is_implied and key.leaves_out((*by, *filter(None, [ordered])), when):
            return "its key leaves some items out"
        if reason := _why_not_when(key, when, by) or why_not(key, by, ordered):
            return reason if len(entities) == 1 else f"for {entity.label}, {reason}"
    if len(entities) == 1:
        return None
    if pattern.head is None:
        return why_not_together(keys, by, pattern.range)
    head = keys.pop([entity.model for entity in entities].index(pattern.head))
    reason = why_not_together([head, *keys], by, None) or why_not_together(keys, by, pattern.range)
    if not (reason or all(_follows(head, key, by) for key in keys)):
        return f"the sort key of {pattern.head.__name__} is not above the others'"
    return reason


def _follows(last: KeyDesign, first: KeyDesign, by: Collection[str]) -> bool:
    """Whether, under the same arguments, each sort key of the one is above each of the other."""
    if len(last.sort) != 1:
        return False
    runs = (leading_parts(key.sort[0], by) for key in (last, first))
    for above, below in zip(*runs, strict=False):
        if isinstance(above, str) and isinstance(below, str) and above != below:
            return above > below and not above.startswith(below)
        if getattr(above, "signature", above) != getattr(below, "signature", below):
            return False
    return False


def unordered_slot(
    index: IndexDesign, pattern: PatternDeclaration, entities: Sequence[EntityDesign]
) -> Slot | Template | None:
    """The range's slot in an index that has no refusal, if a member's does not sort."""
    by = asked_of(index, pattern, entities)
    ordered = (each for each in entities if pattern.range_of(each.model))
    return next(filter(None, (unsortable(each.keys[index.name], by) for each in ordered)), None)


def serves(
    index: IndexDesign, pattern: PatternDeclaration, entities: Sequence[EntityDesign]
) -> bool:
    """Whether the index can answer the pattern, in order."""
    return not (refusal(index, pattern, entities) or unordered_slot(index, pattern, entities))


def fixed_sort(keys: Sequence[KeyDesign], by: Collection[str]) -> int:
    """How many leading sort attributes have one value for all members."""
    most = min(open_position(key, by) for key in keys)
    differing = (i for i in range(most) if len({key.sort[i].signature for key in keys}) > 1)
    return next(differing, most)

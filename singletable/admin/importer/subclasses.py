"""Finds entities that the other program may treat as subclasses, and so read with their base."""

from collections.abc import Iterator
from itertools import permutations

from singletable.compiler.findings import with_article
from singletable.formats.draft import EntityDraft, KeyDraft, ModelDraft, PatternDraft


def with_subclasses(draft: ModelDraft, pattern: PatternDraft) -> PatternDraft:
    """The pattern of one entity, extended to the subclasses that its key holds too."""
    base, *others = (each for each in draft.entities if each.label in pattern.entities)
    if others or pattern.returns:
        return pattern
    more = [
        each.label
        for each in draft.entities
        if _attributes(base) < _attributes(each) and pattern.index in _shared_indexes(base, each)
    ]
    return pattern.model_copy(update={"entities": (base.label, *more)})


def subclass_warnings(draft: ModelDraft) -> Iterator[str]:
    for base, other in permutations(draft.entities, 2):
        if not (_shared_indexes(base, other) and _attributes(base) <= _attributes(other)):
            continue
        found = (
            f"{other.label} has the keys and attributes of {base.label}, and only its "
            f"{draft.type_attribute} tells them apart."
        )
        if _attributes(base) < _attributes(other):
            yield (
                f"{found} It is taken as a subclass, so the patterns of {base.label} return both. "
                f"`get` and `scan` of {base.label} do not find {with_article(other.label)}."
            )
        elif base.label < other.label:
            yield (
                f"{found} If one is a subclass, a query for its base misses it: write "
                f"{base.label} | {other.label} in those patterns."
            )


def _attributes(entity: EntityDraft) -> set[str]:
    """Those that every item has. An optional one may be in no sample of a subclass."""
    return {field.attribute for field in entity.fields if not field.optional}


def _shared_indexes(first: EntityDraft, second: EntityDraft) -> set[str | None]:
    """Those in which both have the same key. None is the table."""

    def layout(key: KeyDraft) -> object:
        return key.index, key.partition, key.sort

    return {key.index for key in first.keys if layout(key) in map(layout, second.keys)}

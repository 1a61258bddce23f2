"""How entities refer to one another, for a diagram: as declared, or else as their keys suggest."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from singletable.codec.slot import Slot
from singletable.compiler.design import Design, EntityDesign, KeyDesign, RelationDesign
from singletable.compiler.names import snake_case

ID_KINDS = ("str", "int", "uuid")


class Relation(NamedTuple):
    """`child.field` holds the id of a `parent`. A declared one has its name as its `field`."""

    parent: EntityDesign
    child: EntityDesign
    field: str
    many: bool  # a parent can have several such children
    optional: bool  # a child can have no parent
    together: bool  # they share a partition of the table


class _Mention(NamedTuple):
    """A field in a key, with the word before it: `ORDER` for `ORDER#{order_id}`."""

    field: str
    word: str


def relations_to_draw(design: Design) -> list[Relation]:
    """The declared ones, if there are any."""
    return [_declared(design, each) for each in design.relations] or _inferred(design)


def _declared(design: Design, relation: RelationDesign) -> Relation:
    parent, child = design.entities[relation.parent], design.entities[relation.child]
    field = next(
        (ours for ours, theirs in relation.via.items() if theirs == parent.primary.fields[-1]), ""
    )
    return Relation(
        parent,
        child,
        relation.name,
        many=not relation.via.keys() >= {*child.primary.fields},
        optional=any(child.codec.fields[name].shape.is_nullable for name in relation.via),
        together=bool(field) and _together(parent, child, field),
    )


def _inferred(design: Design) -> list[Relation]:
    """Without those that follow from others: a line's customer is its order's customer."""
    owners = _Owners(design)
    relations = []
    for child in design.entities.values():
        parents = owners.named_by(child)
        for field, parent in parents.items():
            others = (other for other in parents.values() if other not in (parent, child))
            if any(field in other.primary.fields for other in others):
                continue
            own = {*child.primary.fields}
            shape = child.codec.fields[field].shape
            relations.append(
                Relation(
                    parent,
                    child,
                    field,
                    many=field not in own or len(own) > len(parent.primary.fields),
                    optional=shape.present is not shape,
                    together=_together(parent, child, field),
                )
            )
    return relations


class _Owners:
    """Which entity a field identifies. An entity's id is the last field of its primary key."""

    def __init__(self, design: Design) -> None:
        by_field: dict[str, list[EntityDesign]] = defaultdict(list)
        by_word: dict[str, list[EntityDesign]] = defaultdict(list)
        self._ids: dict[str, _Mention] = {}
        self._by_name: dict[str, EntityDesign] = {}
        for entity in design.entities.values():
            mentions = list(_mentions(entity, entity.primary))
            if mentions and mentions[-1].field == entity.primary.fields[-1]:
                own = self._ids[entity.name] = mentions[-1]
                by_field[own.field].append(entity)
                by_word[own.word].append(entity)
                if not _is_id(own.field):
                    self._by_name[f"{snake_case(entity.label)}_{own.field}"] = entity
        self._by_word = {word: self._likeliest(rivals) for word, rivals in by_word.items() if word}
        for field, rivals in by_field.items():
            # A field called "id" or "name" says nothing about whose it is.
            if _is_id(field) or any(_is_named(e, field) for e in rivals):
                self._by_name[field] = self._likeliest(rivals)

    def _likeliest(self, rivals: list[EntityDesign]) -> EntityDesign:
        def doubt(entity: EntityDesign) -> tuple[bool, int]:
            named = any(_is_named(entity, text) for text in self._ids[entity.name])
            return not named, len(entity.primary.fields)

        return min(rivals, key=doubt)

    def named_by(self, child: EntityDesign) -> dict[str, EntityDesign]:
        """The entity that each of the child's fields refers to."""
        found = {name: self._by_name[name] for name in child.codec.fields if name in self._by_name}
        own = self._ids.get(child.name)
        for key in child.keys.values():
            for field, word in _mentions(child, key):
                borrowed = own is None or field != own.field or word == own.word
                # An index's sort key often has an entity's prefix before a date or a name.
                finds = key is child.primary or any(field in t.fields for t in key.partition)
                if word in self._by_word and borrowed and (finds or _is_id(field)):
                    found.setdefault(field, self._by_word[word])
        return {
            name: found[name]
            for name in child.codec.fields
            if name in found and not (found[name] is child and name in child.primary.fields)
        }


def _mentions(entity: EntityDesign, key: KeyDesign) -> Iterator[_Mention]:
    for template in key.partition + key.sort:
        word = ""
        if not template.parts and entity.codec.fields[template.fields[0]].shape.kind in ID_KINDS:
            yield _Mention(template.fields[0], "")
        for part in template.parts:
            if not isinstance(part, Slot):
                word = "".join(re.findall(r"\w+", part)[-1:])
                continue
            if part.uses_field and part.shape.kind in ID_KINDS and part.choice is None:
                yield _Mention(part.field, word)
            word = ""


def _is_id(field: str) -> bool:
    return snake_case(field).endswith("_id")


def _is_named(entity: EntityDesign, text: str) -> bool:
    name, words = snake_case(entity.label), snake_case(text)
    return name in (words, words.rpartition("_")[0])


def _together(parent: EntityDesign, child: EntityDesign, field: str) -> bool:
    above, below = parent.primary.partition[0], child.primary.partition[0]
    if parent.primary.fields[-1] in above.fields:
        return field in below.fields and above.outline == below.outline
    return above.signature == below.signature

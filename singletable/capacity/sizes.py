"""How many items each entity has, and how large they are in the table and in each index."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from statistics import fmean
from typing import Literal

from singletable.capacity.traffic import Items, Mistakes, Traffic, TrafficProblem
from singletable.codec.shape import Shape
from singletable.codec.slot import Slot, digest
from singletable.codec.template import Template
from singletable.codec.wire import Item, item_size, text_size, value_size
from singletable.compiler.design import OWNER, Design, EntityDesign, IndexDesign, guard_prefix
from singletable.compiler.findings import nearest
from singletable.runtime import classify

# Guesses, for an entity with neither `bytes` nor sample items.
TEXT_BYTES = 26
BYTES_BY_TAG = {"S": TEXT_BYTES, "N": 6, "BOOL": 1, "NULL": 1}
OTHER_BYTES = 200
ENVELOPE_BYTES = 600  # around an encrypted value
MEMBERS = 3  # in a list or set that a pattern looks up by
STAMP_BYTES, COUNTS_BYTES = 25, 45  # a relation's hidden attributes
EXPIRY = {"N": "1893456001"}


class Population:
    """The items of one entity, which are all taken to be of the average size."""

    def __init__(
        self, design: Design, entity: EntityDesign, given: Items, sample: Sequence[Item]
    ) -> None:
        self._design = design
        self._in_index, self._members = given.in_index, given.members
        self.entity = entity
        self.count = given.count
        self._attributes = _measured(sample) if sample else _guessed(design, entity)
        self.bytes = given.bytes or ceil(sum(self._attributes.values()))
        self.source: Literal["given", "sample", "guessed"] = (
            "given" if given.bytes else "sample" if sample else "guessed"
        )

    def count_in(self, index: IndexDesign) -> float:
        if index.name not in self.entity.keys:
            return 0
        return self.count * self._in_index.get(index.label, 1)

    def bytes_in(self, index: IndexDesign) -> int:
        if index.projection == "ALL":
            return self.bytes
        keys = {*self._design.key_attributes, self._design.type_attribute}
        sizes = self._attributes
        fixed = sum(size for name, size in sizes.items() if name in keys)
        # Keys are much the same in any item, so a given size differs in the other attributes.
        stretch = max(self.bytes - fixed, 0) / (sum(sizes.values()) - fixed or 1)
        projected = (name for name in sizes if self._design.projects(index, name))
        size = sum(sizes[name] * (1 if name in keys else stretch) for name in projected)
        return min(self.bytes, ceil(round(size, 6)))

    def derived_count(self, rule: str) -> float:
        """How many guards or member items one item has by the rule."""
        member = self.entity.member_rules.get(rule)
        return self._members.get(member.field, MEMBERS) if member else 1

    def guard_bytes(self, rule: str, index: IndexDesign) -> int | None:
        """Of a guard or member item. None in any index but one that inverts the table's keys."""
        owner = {
            name: {"S": "x" * round(max(self._attributes[name] - text_size(name), 0))}
            for name, _ in self._design.primary.attributes
        }
        member, unique = self.entity.member_rules.get(rule), self.entity.unique.get(rule)
        templates = member.key.templates if member else self.entity.unique[rule].key
        texts = dict.fromkeys(owner, guard_prefix(rule) + digest(""))
        texts |= {n: "x" * round(_key_bytes(t, self.entity)) for n, t in templates.items()}
        sources = unique.attribute_sources if unique else None
        texts |= {name: str(text) for name, text in (sources or {}).items()}
        item: Item = {name: {"S": text} for name, text in texts.items()}
        if unique is None or unique.names_owner:
            item[OWNER] = {"M": owner}
            item |= {str(self._design.ttl_attribute): EXPIRY} if self.entity.ttl else {}
        return item_size(self._design.entry(index, item)) or None


class Populations:
    """The population of each entity that the traffic file counts."""

    def __init__(
        self, design: Design, traffic: Traffic, sample: Iterable[Item], mistakes: Mistakes
    ) -> None:
        self._entities = {entity.label: entity for entity in design.entities.values()}
        examples: dict[str, list[Item]] = defaultdict(list)
        for item in sample:
            if entity := classify(design, item).entity:
                examples[entity.label].append(item)
        self.populations: dict[str, Population] = {}
        for label, given in traffic.items.items():
            with mistakes.noting():
                entity = self.entity(label, f"items.{label}")
                self.populations[label] = Population(design, entity, given, examples[label])
                check_sparse(entity, given.in_index, f"items.{label}.in_index")
                listing = [rule.field for rule in entity.members.values()]
                for name in (name for name in given.members if name not in listing):
                    reason = f'no pattern has each("{name}"). {nearest(name, listing)}'
                    raise TrafficProblem(f"items.{label}.members", reason)

    def entity(self, label: str, key: str) -> EntityDesign:
        if label not in self._entities:
            raise TrafficProblem(
                key, f'there is no entity "{label}". {nearest(label, self._entities)}'
            )
        return self._entities[label]

    def of(self, label: str, key: str) -> Population:
        self.entity(label, key)
        if label not in self.populations:
            raise TrafficProblem(
                f"items.{label}",
                f"this is required, since {key} uses {label}. Under [items], add such as: "
                f"{label} = {{ count = 100_000, bytes = 400 }}",
            )
        return self.populations[label]


def check_sparse(entity: EntityDesign, indexes: Iterable[str], key: str) -> None:
    for name in indexes:
        if name not in entity.keys:
            known = [index for index in entity.keys if index]
            raise TrafficProblem(
                key, f'{entity.label} has no key in "{name}". {nearest(name, known)}'
            )
        if not (entity.keys[name].when or entity.keys[name].optional):
            raise TrafficProblem(
                key, f"every {entity.label} is in {name}, since its key is not sparse"
            )


def _measured(sample: Sequence[Item]) -> dict[str, float]:
    """The average bytes of each attribute with its name, counting an absent one as none."""
    sizes: dict[str, float] = defaultdict(float)
    for item in sample:
        for name, wire in item.items():
            sizes[name] += text_size(name) + value_size(wire)
    return {name: total / len(sample) for name, total in sizes.items()}


def _guessed(design: Design, entity: EntityDesign) -> dict[str, float]:
    sizes = {f.attribute: _typical(f.shape) for f in entity.codec.fields.values() if not f.key_only}
    for key in entity.keys.values():
        for name, template in key.templates.items():
            sizes.setdefault(name, _key_bytes(template, entity))
    if design.type_attribute:
        sizes[design.type_attribute] = text_size(entity.name)
    if design.ttl_attribute and entity.ttl:
        sizes[design.ttl_attribute] = value_size(EXPIRY)
    sizes |= {each.on_child: STAMP_BYTES for each in entity.parents if each.enforced}
    sizes |= {each.on_parent: COUNTS_BYTES for each in entity.children if each.enforced}
    return {name: text_size(name) + size for name, size in sizes.items()}


def _typical(shape: Shape) -> float:
    shape = shape.present
    if shape.is_encrypted:
        return ENVELOPE_BYTES + _typical(shape.unformed)
    if shape.options:
        return fmean(value_size(shape.encode(option)) for option in shape.options)
    return max((BYTES_BY_TAG.get(tag, OTHER_BYTES) for tag in shape.tags), default=OTHER_BYTES)


def _key_bytes(template: Template, entity: EntityDesign) -> float:
    listing = {rule.field for rule in entity.members.values()}
    fields = {name: _typical(entity.codec.fields[name].shape) for name in template.fields}
    fields |= {s.field: _typical(s.shape) for s in template.slots if s.field in listing}

    def size(part: str | Slot) -> float:
        if isinstance(part, str):
            return text_size(part)
        if part.shards:
            return len(str(part.shards))
        if part.hashed:
            return len(digest(""))
        return 20 if part.shape.kind == "int" else fields[part.field]

    return sum(map(size, template.parts)) or fields[template.fields[0]]

"""Every change to a model that spreads a partition key over shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from singletable.codec.shape import Shape
from singletable.codec.slot import Slot
from singletable.compiler.design import Design, EntityDesign, IndexDesign, KeyDesign
from singletable.compiler.findings import key_declaration, listed
from singletable.compiler.keys import is_free_text

# Shards need a field with many values in use at once, which a date or an enum is not. Best first.
MANY_VALUED = ("uuid", "str", "datetime", "int")
TENANTS = ("tenant", "org", "organization", "organisation", "account", "workspace", "company")
FEW_VALUES = 20
SHARDS = 16  # where no traffic tells how many


@dataclass(frozen=True)
class NewKey:
    """The templates that an entity is to declare for an index, or with None for the table."""

    entity: str
    index: str | None
    partition: tuple[str, ...]
    sort: tuple[str, ...]
    when: tuple[tuple[str, tuple[object, ...]], ...] = ()  # with values that a literal can spell


@dataclass(frozen=True)
class Spreading:
    """`steps` says the rest in words, and goes on a sentence such as "Spread it: "."""

    keys: tuple[NewKey, ...]  # the first is the heaviest entity's, in the hot index
    steps: str


def partition_home(design: Design, index: IndexDesign) -> IndexDesign:
    """A local index lives in the table's partitions, and spends the table's capacity."""
    return design.primary if index.local else index


def shard_slots(key: KeyDesign) -> list[Slot]:
    """Those that spread a key. A shard of a field that the key also holds whole does not."""
    fixed = {name for template in key.partition for name in template.used_fields}
    slots = {slot.signature: slot for template in key.partition for slot in template.slots}
    return [slot for slot in slots.values() if slot.shards and slot.field not in fixed]


def spreading_fields(entity: EntityDesign, index: IndexDesign) -> list[str]:
    """The fields whose shards would divide a partition's items, the likeliest first."""
    key = entity.keys[index.name]
    fixed = {name for template in key.partition for name in template.used_fields}
    identities = (entity.primary.fields, *(rule.fields for rule in entity.unique.values()))
    if any(fixed.issuperset(fields) for fields in identities):
        return []
    free = [name for name in reversed(entity.primary.fields) if name not in fixed]
    sharded = (slot.field for slot in shard_slots(key))
    return list(dict.fromkeys((*sharded, *many_valued(entity, free))))


def many_valued(entity: EntityDesign, names: Sequence[str]) -> list[str]:
    """Those of the fields by which a shard can be picked, the best first."""
    kinds = {name: entity.codec.fields[name].shape.present.kind for name in names}
    fit = [name for kind in MANY_VALUED for name in names if kinds[name] == kind]
    return sorted(fit, key=lambda name: not is_an_id(entity, name))


def is_an_id(entity: EntityDesign, name: str) -> bool:
    """Whether its type or name says that it has many values, of which none owns most items."""
    is_id = entity.codec.fields[name].shape.present.kind == "uuid" or f"_{name}".endswith("_id")
    return is_id and name.removesuffix("_id") not in TENANTS


def crowding(entity: EntityDesign, names: Iterable[str]) -> list[str] | None:
    """What each field is, if a partition key of just those has too few values to spread a load."""
    if entity.small:
        return None
    shapes = (entity.codec.fields[name].as_member.shape.present for name in names)
    kinds = ["a time" if shape.is_day_or_instant else few_values(shape) for shape in shapes]
    return [kind for kind in kinds if kind] if all(kinds) else None


def few_values(shape: Shape) -> str | None:
    """What a field is, if so few values of it exist that it spreads no load."""
    if shape.kind == "bool":
        return "a boolean"
    if 0 < len(shape.options) <= FEW_VALUES:
        return "a small enum"
    return None


def spread(design: Design, index: IndexDesign, fields: Mapping[str, str], count: int) -> Spreading:
    """Shards the partition key of `index` for each entity in `fields`, by its field there."""
    spreader = _Spreader(design, index, fields, count)
    others = (each for each in design.entities.values() if each.label not in fields)
    for entity in (*spreader.sharded, *others):
        for key in sorted(entity.keys.values(), key=lambda k: k.index_design.name != index.name):
            spreader.follow(entity, key)
    return Spreading(tuple(spreader.keys), " ".join([*spreader.steps, *spreader.split_patterns()]))


class _Spreader:
    """Collects the keys that must change with a sharded one, and says each in words."""

    def __init__(
        self, design: Design, index: IndexDesign, fields: Mapping[str, str], count: int
    ) -> None:
        self._design, self._index = design, index
        labelled = {entity.label: entity for entity in design.entities.values()}
        self.sharded = sharded = [labelled[label] for label in fields]
        names = [attribute.name for attribute in reversed(index.partition)]
        roomy = [name for name in names if all(_has_room(design, e, index, name) for e in sharded)]
        attribute = (roomy or names)[0]
        self._replaced = None if roomy else attribute
        self._changes = {
            each.label: _sharded(each, index, attribute, fields[each.label], count)
            for each in sharded
        }
        self.keys: list[NewKey] = []
        self.steps: list[str] = []

    def follow(self, entity: EntityDesign, key: KeyDesign) -> None:
        new, is_hot = self._changed(entity, key), key.index_design.name == self._index.name
        differs = new.partition + new.sort != tuple(map(str, key.partition + key.sort))
        # An implied key follows the others, unless the attribute that they filled is gone.
        is_gone = self._replaced in key.templates and (is_hot or not self._index.name)
        orphaned = key.implied and is_gone
        if is_hot and entity.label in self._changes:
            self._say_partition(entity, new)
        elif not (orphaned or (differs and not key.implied)):
            return
        self.keys.append(new)
        if orphaned or not is_hot:
            source = key_declaration(new.partition, new.sort, new.index)
            when = ", with the same when=" if key.when else ""
            self.steps.append(f"Give {entity.label} {source}{when}.")

    def split_patterns(self) -> Iterator[str]:
        """For each sharded entity, the patterns whose entities no longer share a partition."""
        split = [
            plan
            for plan in self._design.plans.values()
            if len({new.partition for new in map(self._changed, plan.entities, plan.keys)}) > 1
        ]
        for entity in self.sharded:
            if names := [p.name for p in split if any(member is entity for member in p.entities)]:
                yield f"{entity.label} then needs a pattern apart from {listed(names)}."

    def _say_partition(self, entity: EntityDesign, new: NewKey) -> None:
        verb, template = "Give" if self.steps else "give", ", ".join(new.partition)
        self.steps.append(f"{verb} {entity.label} the partition key {template}.")
        if self._replaced and len(self.steps) == 1:
            self.steps.append(_replacing(self._replaced))

    def _changed(self, entity: EntityDesign, key: KeyDesign) -> NewKey:
        # An attribute has one value, whichever indexes it keys. A replaced one keeps its old value.
        is_here = partition_home(self._design, key.index_design).name == self._index.name
        new = self._changes.get(entity.label, {}) if is_here or not self._replaced else {}
        sources = tuple(new.get(name, t.source) for name, t in key.templates.items())
        size = len(key.partition)
        return NewKey(entity.label, key.index_design.name, sources[:size], sources[size:])


def _replacing(attribute: str) -> str:
    return f"That needs a text attribute of its own, in place of {attribute}."


def _has_room(design: Design, entity: EntityDesign, index: IndexDesign, attribute: str) -> bool:
    """Whether the entity's template for the attribute can take a shard."""
    key = entity.keys[index.name]
    primary = entity.primary.templates if index.name else {}
    borrowed = key.implied or attribute == design.type_attribute or attribute in primary
    return is_free_text(key.templates[attribute]) and not borrowed


def _sharded(
    entity: EntityDesign, index: IndexDesign, attribute: str, field: str, count: int
) -> dict[str, str]:
    """The new templates of the partition key, by attribute."""
    key = entity.keys[index.name]
    related = [k for k in entity.keys.values() if k is entity.primary or attribute in k.templates]
    slots = [slot for each in related for t in each.templates.values() for slot in t.slots]
    # Spellings that are one key must be in one shard.
    case = next((f":{slot.case}" for slot in slots if slot.field == field and slot.case), "")
    shard = f"{{{field}{case}:shard{count}}}"
    sources = {a.name: key.templates[a.name].source for a in index.partition}
    if not (present := shard_slots(key)):
        return {attribute: f"{sources[attribute]}#{shard}"}
    for slot in present[1:]:
        sources = {name: text.replace(f"#{slot}", "") for name, text in sources.items()}
    return {name: text.replace(str(present[0]), shard) for name, text in sources.items()}

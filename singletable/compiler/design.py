"""The compiled design. The runtime and every emitter read this and nothing else."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import BaseModel

from singletable import limits
from singletable.codec.model import ModelCodec
from singletable.codec.privacy import private_fields
from singletable.codec.records import RecordField, value_in
from singletable.codec.slot import Slot
from singletable.codec.template import Template, all_fit
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import Item, Unstorable, Wire, comparable, item_size
from singletable.schema.arguments import Location
from singletable.schema.keys import Attribute, Provisioned
from singletable.schema.relations import OnDelete
from singletable.schema.table import Settings

if TYPE_CHECKING:
    from singletable.compiler.sharding.design import ShardingDesign


OWNER = "$owner"  # in a derived item: the primary key of the item that it follows from
GUARD_PREFIX = "$UNIQUE#"
MEMBER_PREFIX = "$EACH#"
# Each key of the item that records a table's revision. Earlier releases take it for a guard.
RECORD_TEXT = f"{GUARD_PREFIX}$revision"
COUNTS_PREFIX, STAMP_PREFIX = "$children.", "$parent."
DIGEST_PREFIX = "$was."
DELETE_MARK = "$deleting"  # on a parent whose cascade has begun
When = Mapping[str, tuple[Any, ...]]  # the values that each field may have
Identity = tuple[Any, ...]  # of an item: its primary key, hashable
ItemPlace = tuple["EntityDesign", Mapping[str, Any]]  # an entity, and its primary key's fields
Bounds = Sequence[tuple[str, Any]]  # on a range: each an operator such as "gte", and a value


def meets(when: When, values: Mapping[str, Any]) -> bool:
    """False if one of the values that are given is not among those wanted."""
    return all(values[name] in wanted for name, wanted in when.items() if name in values)


def guard_prefix(name: str) -> str:
    """What every key of one rule's guards starts with."""
    return f"{GUARD_PREFIX}{name}#"


def guard_parts(text: str) -> tuple[str, str]:
    """The rule's name and the value's digest, in a guard's key."""
    name, _, digested = text.removeprefix(GUARD_PREFIX).partition("#")
    return name, digested


class IndexDesign(NamedTuple):
    """A secondary index or, with no name, the table's own key."""

    name: str | None
    partition: tuple[Attribute, ...]
    sort: tuple[Attribute, ...]
    projection: Literal["ALL", "KEYS_ONLY", "INCLUDE"]
    included: tuple[str, ...]
    local: bool
    capacity: Provisioned | None
    location: Location

    @property
    def label(self) -> str:
        return self.name or "table"

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return self.partition + self.sort

    @property
    def is_global(self) -> bool:
        return self.name is not None and not self.local

    def holds(self, item: Item) -> bool:
        return all(attribute.name in item for attribute in self.attributes)


class KeyDesign(NamedTuple):
    """What one entity puts in one index: a template for each of the index's attributes."""

    index_design: IndexDesign
    partition: tuple[Template, ...]
    sort: tuple[Template, ...]
    when: When
    optional: tuple[str, ...]  # an item stays out of the index while one of these is None
    implied: bool  # not declared: other keys already fill this index's attributes
    location: Location

    @property
    def templates(self) -> dict[str, Template]:
        """By attribute name, partition key first."""
        names = (attribute.name for attribute in self.index_design.attributes)
        return dict(zip(names, self.partition + self.sort, strict=True))

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that the templates name, in order."""
        named = (field for template in self.partition + self.sort for field in template.fields)
        return tuple(dict.fromkeys(named))

    @property
    def lossless_fields(self) -> set[str]:
        """Those that the key gives back."""
        return {name for each in self.partition + self.sort for name in each.lossless_fields}

    @property
    def computed(self) -> set[str]:
        """Those of its fields that the model computes."""
        return {name for each in self.partition + self.sort for name in each.computed}

    @property
    def inputs(self) -> frozenset[str]:
        """Every field whose change can alter this key."""
        made_from = (name for each in self.partition + self.sort for name in each.inputs)
        needed = (name.partition(".")[0] for name in self.optional if name not in self.computed)
        return frozenset((*made_from, *self.when, *needed))

    def includes(self, values: Mapping[str, Any]) -> bool | None:
        """Whether an item belongs in the key's index; None if the values do not tell."""
        for name in self.optional:
            template = next((t for t in self.partition + self.sort if name in t.computed), None)
            is_known = name in values or name.partition(".")[0] in values
            if is_known and value_in(values, name) is None:
                return False
            if template and template.inputs <= values.keys():
                with suppress(Unstorable):  # rendering the key reports that
                    if template.value_of(name, values) is None:
                        return False
        if not meets(self.when, values):
            return False
        return True if self.inputs <= values.keys() else None

    def is_missing_from(self, stored: Item, values: Mapping[str, Any]) -> bool:
        """Whether an item belongs in the key's index, and is not in it.

        On a shared table, that may be how another program hides it.
        """
        return bool(self.includes(values)) and not self.index_design.holds(stored)

    def leaves_out(self, by: Collection[str], when: When) -> bool:
        """Whether an item that has a value for each of `by`, and meets `when`, may be left out."""
        is_met = all(
            name in when and all(value in admitted for value in when[name])
            for name, admitted in self.when.items()
        )
        valued = (name for name, wanted in when.items() if None not in wanted)
        return not (is_met and set(self.optional) <= {*by, *valued})


class UniqueDesign(NamedTuple):
    """One rule of `unique=`, and the form of its guard items."""

    name: str
    template: Template
    when: When
    key: Mapping[str, Template]  # by attribute; none for a guard at the usual key
    # What a guard holds in place of its owner's key and expiry.
    attributes: Mapping[str, Template | RecordField | Wire] | None

    @property
    def names_owner(self) -> bool:
        return self.attributes is None

    @property
    def attribute_sources(self) -> dict[str, str | int] | None:
        """`attributes` as they were declared."""

        def source(each: Template | RecordField | Wire) -> Any:
            if isinstance(each, RecordField):
                return f"{{{each.name}}}"
            return each.source if isinstance(each, Template) else UNTYPED.decode(each)

        given = self.attributes
        return None if given is None else {name: source(given[name]) for name in sorted(given)}

    @property
    def templates(self) -> tuple[Template, ...]:
        """Those that tell one guard from another."""
        return tuple(self.key.values()) or (self.template,)

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.templates for name in each.fields))

    @property
    def inputs(self) -> frozenset[str]:
        """Every field whose change can alter the guard."""
        names = {*self.when, *(name for each in self.templates for name in each.inputs)}
        for source in (self.attributes or {}).values():
            names |= {source.name} if isinstance(source, RecordField) else set()
            names |= source.inputs if isinstance(source, Template) else set()
        return frozenset(names)


class MemberDesign(NamedTuple):
    """One `each(...)`, and the key of its member items, in which `field` stands for one member."""

    name: str
    field: str
    key: KeyDesign


class FillDesign(NamedTuple):
    """How some fields of an entity are read from an item that is older than they are."""

    fields: tuple[str, ...]
    function: Callable[[dict[str, Any]], Any]
    former: ModelCodec | None  # of the attributes that `was` names
    back: Callable[[Any], Mapping[str, Any]] | None
    digest: str | None  # with `former`: the attribute that holds a digest of those
    location: Location

    @property
    def former_attributes(self) -> frozenset[str]:
        return self.former.record.attributes if self.former else frozenset()


def digest_attribute(attributes: Iterable[str]) -> str:
    """That of the fill whose fields have these stored names."""
    return f"{DIGEST_PREFIX}{min(attributes)}"


class TotalDesign(NamedTuple):
    """A field of a parent that counts its children or, with `summed`, adds up a field of theirs."""

    field: str
    summed: str | None
    when: When

    @property
    def inputs(self) -> set[str]:
        """The child's fields that it depends on."""
        return {*self.when, *filter(None, [self.summed])}


class RelationDesign(NamedTuple):
    """A foreign key. `child` and `parent` are stored names."""

    name: str
    child: str
    parent: str
    via: Mapping[str, str]  # the child's field for each of the parent's key fields
    on_delete: OnDelete
    nulled: tuple[str, ...]  # the child's fields that "set_null" clears
    totals: tuple[TotalDesign, ...]
    copies: Mapping[str, str]  # the child's fields, with the parent's that they follow
    enforced: bool
    location: Location
    is_fixed: bool = False  # a child cannot change its parent, since cascades form a cycle

    @property
    def pattern(self) -> str:
        """The name of the one that lists a parent's children."""
        return children_pattern(self.child, self.name)

    @property
    def on_parent(self) -> str:
        """The parent's hidden attribute, with its counts and tokens."""
        return f"{COUNTS_PREFIX}{self.child}.{self.name}"

    @property
    def on_child(self) -> str:
        """The child's hidden attribute, with the tokens under which its parent counts it."""
        return f"{STAMP_PREFIX}{self.name}"

    @property
    def inputs(self) -> frozenset[str]:
        """The child's fields whose change concerns its parent."""
        return frozenset({*self.via, *self.copies}.union(*(each.inputs for each in self.totals)))


def children_pattern(child: str, relation: str) -> str:
    """As a generated client spells the call, where the child's stored name is its class's."""
    return f"{child}.of_{relation}"


def is_relation_attribute(name: str) -> bool:
    """Whether it is a hidden one of any relation that there is or was."""
    return name == DELETE_MARK or name.startswith((COUNTS_PREFIX, STAMP_PREFIX))


def without_relation_attributes(item: Item) -> Item:
    return {name: wire for name, wire in item.items() if not is_relation_attribute(name)}


def unread_attributes(item: Item) -> set[str]:
    """Those that another revision's fills and relations keep in the item, which are no extras."""
    digests = [name for name in item if name.startswith(DIGEST_PREFIX)]
    former = (name for each in digests for name in item[each].get("M", ()))
    return {*digests, *former, *filter(is_relation_attribute, item)}


class ParentDesign(NamedTuple):
    """The enforced relations of which one entity is the parent."""

    relations: tuple[RelationDesign, ...]
    name: str = "children"


# Each has a class of its own in runtime/derived.
DerivedDesign = UniqueDesign | MemberDesign | RelationDesign | ParentDesign


class EntityDesign(NamedTuple):
    """One model, with its keys and the roles of its fields."""

    model: type[BaseModel]
    name: str  # what the type attribute holds
    codec: ModelCodec
    keys: Mapping[str | None, KeyDesign]  # by index name; None is the table
    unique: Mapping[str, UniqueDesign]
    version: str | None
    ttl: str | None
    location: Location
    reference: bool = False  # with sharding: every table holds a copy
    most_first_version: int | None = None  # a new item's is random up to this; None: the time
    created: str | None = None
    updated: str | None = None
    fills: tuple[FillDesign, ...] = ()
    parents: tuple[RelationDesign, ...] = ()  # the relations in which it is the child
    children: tuple[RelationDesign, ...] = ()  # and the parent, in the order that a delete takes
    members: Mapping[str, MemberDesign] = {}  # by the pattern that needs them
    small: bool = False

    @property
    def member_rules(self) -> dict[str, MemberDesign]:
        """By their own names, since two patterns may share one."""
        return {rule.name: rule for rule in self.members.values()}

    @property
    def rule_names(self) -> set[str]:
        """Those of the rules that keep derived items."""
        return {*self.unique, *self.member_rules}

    @property
    def derived(self) -> tuple[DerivedDesign, ...]:
        """The rules by which a write of one of its items writes others."""
        counted = tuple(each for each in self.children if each.enforced)
        links = (each for each in self.parents if each.enforced)
        as_parent = [ParentDesign(counted)] if counted else []
        return (*self.unique.values(), *self.member_rules.values(), *links, *as_parent)

    @property
    def totals(self) -> list[str]:
        """Its fields that its children keep."""
        return [total.field for relation in self.children for total in relation.totals]

    @property
    def copies(self) -> list[str]:
        """Its fields that follow a parent's."""
        return [name for relation in self.parents for name in relation.copies]

    @property
    def relation_attributes(self) -> set[str]:
        """The hidden ones that its relations keep."""
        counts = {each.on_parent for each in self.children if each.enforced}
        stamps = {each.on_child for each in self.parents if each.enforced}
        return counts | stamps | ({DELETE_MARK} if counts else set())

    @property
    def kept_fields(self) -> set[str]:
        """Those that writes set by themselves, and that no change may name."""
        roles = filter(None, (self.version, self.created, self.updated))
        return {*roles, *self.totals, *self.copies}

    @property
    def label(self) -> str:
        return self.model.__name__

    @property
    def primary(self) -> KeyDesign:
        return self.keys[None]

    @property
    def instants(self) -> set[str]:
        """The fields in which every write refuses a naive datetime."""
        keys = (key for key in self.keys.values() if not key.when)
        keyed = {name for key in keys for name in key.fields if set(key.optional) <= {name}}
        unformed = {name for name in keyed if not self.codec.fields[name].shape.present.form}
        return unformed | {name for name in (self.ttl, self.updated) if name}

    def fits(self, item: Item, *, separators: bool = True) -> bool:
        """Whether the item's primary key has this entity's shape. Raw text may hold `#`."""
        return all_fit(self.primary.templates, item, separators=separators)

    def keys_holding(self, field: str) -> list[str]:
        """The key attributes out of which a field can be read."""
        templates = {n: t for key in self.keys.values() for n, t in key.templates.items()}
        return [name for name, template in templates.items() if field in template.lossless_fields]

    def attributes_of(self, fields: Iterable[str]) -> set[str]:
        """Those that hold the fields' values. An extra is stored under its own name."""
        names: set[str] = set()
        for name in fields:
            field = self.codec.fields.get(name)
            own = [field.attribute if field else name]
            names.update(self.keys_holding(name) if field and field.key_only else own)
        return names

    @property
    def fill_attributes(self) -> set[str]:
        """The former attributes and the digests that its fills store beside its fields."""
        digests = (fill.digest for fill in self.fills if fill.digest)
        return {*digests, *(name for fill in self.fills for name in fill.former_attributes)}

    def fill_inputs(self, attributes: Collection[str]) -> set[str]:
        """All that the fills need, which give one of these attributes."""
        names: set[str] = set()
        for fill in self.fills:
            if not (own := self.attributes_of(fill.fields)).isdisjoint(attributes):
                sources = self.attributes_of(self.fields_seen_by(fill)) | fill.former_attributes
                names |= {*own, *sources, *filter(None, [fill.digest])}
        return names

    def fields_seen_by(self, fill: FillDesign) -> list[str]:
        """Those that its function is given: none if it has `was`, and never another fill's."""
        others = {name for each in self.fills if each is not fill for name in each.fields}
        return [] if fill.former else [name for name in self.codec.fields if name not in others]

    @property
    def private_fields(self) -> set[str]:
        """Those that stay out of messages and pages."""
        templates = (each for key in self.keys.values() for each in key.templates.values())
        return private_fields(self.codec.record, templates)


class Plan(NamedTuple):
    """How an access pattern is read."""

    name: str
    entities: tuple[EntityDesign, ...]
    index_design: IndexDesign
    by: tuple[str, ...]
    range: str | None
    one: bool
    returns: ModelCodec | None
    fixed_sort: int  # leading sort attributes tested for equality; the next takes the interval
    whole_partition: bool  # no sort key condition is needed
    location: Location
    routed_by: tuple[str, ...] = ()  # with sharding: shard key fields that the call pins down
    earliest: date | None = None  # with time buckets: where a query without a lower bound starts
    consistent: bool = False
    relation: str | None = None  # the one that implies it
    when: Mapping[str, tuple[Any, ...]] = {}
    constants: tuple[str, ...] = ()  # those of `by` whose one value `when` gives
    tested: tuple[str, ...] = ()  # arguments besides `by`, which a filter tests
    optional: tuple[str, ...] = ()  # arguments that a call may give, each with a variant
    variant_of: str | None = None
    head: EntityDesign | None = None  # it is read first, and then the others backwards
    head_order: str | None = None  # the field by which those go
    through: UniqueDesign | MemberDesign | None = None  # it reads these items, then their owners

    @property
    def arguments(self) -> tuple[str, ...]:
        """The fields that every call gives."""
        return (*(name for name in self.by if name not in self.constants), *self.tested)

    @property
    def tested_when(self) -> When:
        """The part of `when` that neither its key condition nor its key's own `when` settles."""
        if not self.when or self.each or self.index_design.name:
            return {}
        return {name: wanted for name, wanted in self.when.items() if name not in self.constants}

    @property
    def is_implied(self) -> bool:
        """By a relation, or by another pattern's optional field."""
        return bool(self.relation or self.variant_of)

    @property
    def each(self) -> str | None:
        """The argument that is one member of its field."""
        return self.through.field if isinstance(self.through, MemberDesign) else None

    def field(self, entity: EntityDesign, name: str) -> RecordField:
        """As an argument has it: for `each`, as one member."""
        field = entity.codec.fields[name]
        return field.as_member if name == self.each else field

    @property
    def keys(self) -> tuple[KeyDesign, ...]:
        """Each entity's key in the plan's index. They share the partition templates."""
        if isinstance(self.through, MemberDesign):
            return (self.through.key,)
        return tuple(entity.keys[self.index_design.name] for entity in self.entities)

    @property
    def open_slots(self) -> list[Slot]:
        """The shards and time buckets of the partition key that a call does not pin down."""
        templates = () if self.through else self.keys[0].partition
        slots = (slot for template in templates for slot in template.slots)
        return [*{slot.signature: slot for slot in slots if slot.field not in self.by}.values()]

    @property
    def has_ties(self) -> bool:
        """Whether two of its items can have the same key in the plan's index."""
        if self.index_design.name is None:
            return False
        if len(self.entities) > 1:
            return True
        return not self.keys[0].lossless_fields.issuperset(self.entities[0].primary.fields)


class Design(NamedTuple):
    """A table, with its indexes, entities and access patterns."""

    name: str
    primary: IndexDesign
    indexes: Mapping[str, IndexDesign]
    type_attribute: str | None
    ttl_attribute: str | None
    overlapping_keys: bool
    settings: Settings
    location: Location
    entities: Mapping[str, EntityDesign] = {}  # by stored name
    plans: Mapping[str, Plan] = {}
    rivals: Mapping[str, tuple[str, ...]] = {}  # entities whose primary keys can look alike
    sharding: "ShardingDesign | None" = None
    shared: bool = False
    keyed_guards: tuple[UniqueDesign, ...] = ()  # the rules whose guards have keys of their own

    @property
    def all_indexes(self) -> tuple[IndexDesign, ...]:
        """The table's own key first."""
        return self.primary, *self.indexes.values()

    @property
    def relations(self) -> list[RelationDesign]:
        return [relation for entity in self.entities.values() for relation in entity.parents]

    @property
    def partition_name(self) -> str:
        """The attribute that every item has."""
        return self.primary.partition[0].name

    @property
    def key_attributes(self) -> dict[str, Attribute]:
        """Every key attribute of the table and its indexes, by name."""
        return {each.name: each for index in self.all_indexes for each in index.attributes}

    @property
    def key_limits(self) -> dict[str, int]:
        """The most bytes of each key attribute. One that is a sort key anywhere has that limit."""
        sort_keys = {attribute.name for index in self.all_indexes for attribute in index.sort}
        return {
            name: limits.SORT_KEY_BYTES if name in sort_keys else limits.PARTITION_KEY_BYTES
            for name in self.key_attributes
        }

    @property
    def hidden_attributes(self) -> frozenset[str]:
        """Key, type and TTL attributes, which never reach a model as extras."""
        names = (*self.key_attributes, self.type_attribute, self.ttl_attribute)
        return frozenset(name for name in names if name is not None)

    def key_of(self, item: Item) -> Item:
        """The item's primary key."""
        return {name: item[name] for name, _ in self.primary.attributes}

    def identity(self, item: Item) -> Identity:
        """Hashable, and equal for two items of the same primary key."""
        parts: Identity = ()
        for name, kind in self.primary.attributes:
            parts += (item[name]["S"] if kind == "S" else comparable(item[name])[1],)
        return parts

    def identity_text(self, item: Item) -> str:
        """As `identity`, for a file."""
        parts = self.identity(item)
        return ascii([p.as_integer_ratio() if isinstance(p, Decimal) else p for p in parts])

    def expiry_of(self, item: Item, attribute: str | None = None) -> Decimal | None:
        """The epoch seconds in the item's TTL attribute, whoever wrote them."""
        seconds = item.get(attribute or self.ttl_attribute or "", {}).get("N")
        return None if seconds is None else Decimal(seconds)

    def has_passed(self, item: Item, now: float, attribute: str | None = None) -> bool:
        """Whether the time in its TTL attribute, or a former one, has come. It may not be ours."""
        seconds = self.expiry_of(item, attribute)
        return seconds is not None and seconds <= int(now)

    @property
    def has_members(self) -> bool:
        return any(entity.members for entity in self.entities.values())

    def keyed_rule(self, item: Item) -> UniqueDesign | None:
        """The rule, if the item is a guard with a key of its own."""
        if item.get(self.type_attribute or "", {}).get("S") in self.entities:
            return None
        return next((r for r in self.keyed_guards if all_fit(r.key, item, separators=True)), None)

    def shares_keys(self, entity: EntityDesign) -> bool:
        """Whether another entity's item may stand at one of this entity's primary keys."""
        return self.overlapping_keys and bool(self.type_attribute) and entity.name in self.rivals

    def projects(self, index: IndexDesign, attribute: str) -> bool:
        """Whether a query on `index` can see the attribute."""
        keys = (key.name for key in self.primary.attributes + index.attributes)
        return index.projection == "ALL" or attribute in index.included or attribute in keys

    def entry(self, index: IndexDesign, item: Item) -> Item:
        """The item's entry in the index; empty if it has none."""
        if not index.holds(item):
            return {}
        if index.projection == "ALL":
            return item
        return {name: wire for name, wire in item.items() if self.projects(index, name)}

    def local_bytes(self, item: Item) -> int:
        """The size of its entries in local indexes, which share the item's own limit."""
        return sum(
            item_size(self.entry(each, item)) for each in self.indexes.values() if each.local
        )

"""What the designer is given: the declared keys, and the patterns that those do not serve."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from copy import copy
from itertools import count, islice
from types import MappingProxyType
from typing import NamedTuple

from singletable import limits
from singletable.codec.slot import Slot
from singletable.compiler.collisions import Neighbours, Overlaps
from singletable.compiler.compile import compile_declarations
from singletable.compiler.design import EntityDesign, IndexDesign, When
from singletable.compiler.findings import Findings
from singletable.compiler.hot_keys import NewKey, crowding
from singletable.compiler.key_conditions import constants_in, wanted_by
from singletable.compiler.keys import key_shape, slot_source, templates_for_case
from singletable.compiler.planner import is_sound, plan_without_index
from singletable.compiler.relations import patterns_of
from singletable.compiler.table import compile_indexes
from singletable.designer.search import connected
from singletable.schema.arguments import Location, refuse
from singletable.schema.keys import Attribute, Index, Key
from singletable.schema.table import EntityDeclaration, PatternDeclaration, Table

HotKey = tuple[str, frozenset[str]]  # an entity, and the fields of a partition key
# The errors that new keys, or naming an index, put right.
MENDED = ("unserved-pattern", "unordered-range", "ambiguous-index", "sparse-index")


class Query(NamedTuple):
    """A pattern, with the stored names of its entities, and its `when` as their values."""

    pattern: PatternDeclaration
    members: tuple[str, ...]
    head: str | None = None
    when: When = MappingProxyType({})

    @property
    def name(self) -> str:
        return self.pattern.name

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self.pattern.by, *filter(None, [self.pattern.range]))

    def fields_of(self, member: str) -> tuple[str, ...]:
        return self.pattern.by if member == self.head else self.fields

    @property
    def is_bound(self) -> bool:
        """Whether the user has said where it must be."""
        return bool(self.pattern.index_name or self.pattern.consistent)

    def parts(self, sparse: When) -> list["Query"]:
        """The plain patterns that keys must serve for it, if their own `when` is `sparse`.

        With a head, those are the whole collection, and the others in their order.
        """
        if not (self.when or self.head):
            return [self]
        pattern = self.pattern._replace(by=(*self.pattern.by, *constants_in(sparse, self.when)))
        if self.head is None:
            return [self._replace(pattern=pattern)]
        others = tuple(name for name in self.members if name != self.head)
        return [self._replace(pattern=pattern._replace(range=None)), Query(pattern, others)]


def key_at(at: Location, new: NewKey) -> Key:
    when = {name: list(values) for name, values in new.when}
    key = Key(new.partition, new.sort or None, index=new.index, when=when)
    key.location = at
    return key


def with_indexes(table: Table, indexes: Iterable[str | Index]) -> Table:
    """A copy that has not been compiled."""
    other = copy(table)
    other.indexes, other.compiled = (*table.indexes, *indexes), None
    return other


class Workload:
    """`mistakes` are the model's errors that no key can put right.

    Entities and patterns go by their names, so that the order of declarations decides nothing.
    `hot` has each entity with fields that, by its traffic, are too few for a partition key.
    """

    def __init__(self, table: Table, hot: Collection[HotKey] | None = None) -> None:
        self._hot, self.has_traffic = hot or (), hot is not None
        # Where the keys were taken out of a design, a pattern may still name its index.
        named = (each.index_name for each in table.patterns if each.index_name)
        self.named = [] if table.indexes else sorted({*named})
        trial = with_indexes(table, self.named)
        trial.entities = [_with_any_key(table, *each) for each in enumerate(table.entities)]
        trial.sharding = None
        self.design, findings, _ = compile_declarations(trial)
        unclaimed = {(p.location.shown_file, p.location.line) for p in self._near_sparse(table)}
        self.mistakes = [
            each
            for each in findings
            if (each.severity == "error" and each.code not in MENDED)
            or (each.code == "sparse-index" and (each.file, each.line) in unclaimed)
        ]
        self.entities: dict[str, EntityDesign] = {}  # with only their declared keys
        self.ids: dict[str, tuple[str, ...]] = {}
        self._note_entities(table)
        self.served: dict[str | None, list[Query]] = {i.name: [] for i in self.design.all_indexes}
        self.queries: list[Query] = []
        self.obstacles: dict[str, str] = {}  # by pattern: why no key can serve it
        self._sort_patterns(sorted(patterns_of(table), key=lambda pattern: pattern.name))
        self._parts = [part for query in self.queries for part in query.parts({})]
        self.addable = self._addable_indexes(trial)

    def _note_entities(self, table: Table) -> None:
        declared = {each.model: each for each in table.entities}
        for name, entity in sorted(self.design.entities.items()):
            ids = declared[entity.model].id or entity.primary.fields
            if declared[entity.model].id is not None:
                own = {at: key for at, key in entity.keys.items() if at and not key.implied}
                entity = entity._replace(keys=dict(own.items()))
            self.entities[name], self.ids[name] = entity, ids

    def _near_sparse(self, table: Table) -> Iterator[PatternDeclaration]:
        """Those of an entity with a `when` key that no pattern reads, and so may be meant for them.

        A new key for such a pattern would give the very items that `when` leaves out.
        """
        named = {(model, each.index_name) for each in table.patterns for model in each.models}
        plans = self.design.plans.values()
        named |= {(each.model, p.index_design.name) for p in plans for each in p.entities}
        for pattern in table.patterns:
            entities = (e for e in self.design.entities.values() if e.model in pattern.models)
            if any(
                k.when and (e.model, at) not in named for e in entities for at, k in e.keys.items()
            ):
                yield pattern

    def _sort_patterns(self, patterns: Sequence[PatternDeclaration]) -> None:
        names = {entity.model: name for name, entity in self.entities.items()}
        neighbours = Neighbours(self.design._replace(entities=self.entities), Overlaps())
        for pattern in (each for each in patterns if names.keys() >= set(each.models)):
            query = Query(pattern, tuple(sorted({names[model] for model in pattern.models})))
            members, plan = self.members(query), self.design.plans.get(pattern.name)
            if pattern.each or not is_sound(self.design, pattern, members, Findings()):
                continue
            if plan_without_index(
                self.design, pattern, (*map(self.design.entities.__getitem__, query.members),)
            ):
                continue
            head = names[pattern.head] if pattern.head else None
            query = query._replace(head=head, when=wanted_by(pattern, members[0]))
            if (
                plan
                and all(plan.index_design.name in entity.keys for entity in members)
                and (query.is_bound or not neighbours.in_range(plan))
            ):
                self.served[plan.index_design.name].append(query)
            elif obstacle := self._obstacle(query):
                self.obstacles[query.name] = obstacle
            else:
                self.queries.append(query)

    def members(self, query: Query) -> tuple[EntityDesign, ...]:
        return tuple(self.entities[name] for name in query.members)

    def crowds(self, names: Iterable[str], fields: Collection[str]) -> bool:
        """Whether a partition key of just these fields is too busy for one of the entities."""
        return any(
            crowding(self.entities[name], fields) is not None or self.is_hot(name, fields)
            for name in names
        )

    def is_hot(self, entity: str, fields: Collection[str]) -> bool:
        return any(name == entity and busy.issuperset(fields) for name, busy in self._hot)

    def fans_out_anyway(self, query: Query) -> bool:
        """Whether it would need shards even with a key of its own."""
        return self.crowds(query.members, [f for f in query.pattern.by if f not in query.when])

    def _obstacle(self, query: Query) -> str | None:
        for entity in self.members(query):
            for name in (*query.fields_of(entity.name), *query.when):
                if name == entity.version:
                    return (
                        f"{name} changes on every write, so no key can hold it. Use another field."
                    )
                if name in entity.totals:
                    attribute = entity.codec.fields[name].attribute
                    return (
                        f"DynamoDB adds to {name}, so only the number itself can key an index. "
                        f'Declare one with sk=Attribute("{attribute}", "N").'
                    )
        reasons = (self._why_no_key(p, name) for p in query.parts(query.when) for name in p.fields)
        if reason := next(filter(None, reasons), None):
            return reason
        if query.pattern.earliest and not query.pattern.variant_of:
            return "earliest= is for a key with time buckets. Declare that key, or remove it."
        return None

    def _why_no_key(self, query: Query, name: str) -> str | None:
        shapes = [entity.codec.fields[name].shape.present for entity in self.members(query)]
        if any(shape.is_encrypted for shape in shapes):
            return f"{name} is encrypted, so no key can hold it. Look up by another field."
        if name == query.pattern.range and not all(shape.is_ordered for shape in shapes):
            return f"What is stored for {name} does not sort as it does. Give it an ordered form."
        if shapes[0].member and not shapes[0].key and key_shape(shapes[0].member):
            return f'{name} holds several values. To look up by one, write by=[each("{name}")].'
        if not all(map(key_shape, shapes)):
            return f"No key can hold {name}. Copy what is looked up to a field of one plain value."
        if len({key_shape(shape) for shape in shapes}) > 1:
            return f"One key condition cannot ask for {name} in several types. Give it one."
        return None

    def _addable_indexes(self, table: Table) -> list[IndexDesign]:
        """As many as DynamoDB still allows, with attributes that nothing has."""
        design = self.design
        room = limits.GLOBAL_INDEXES - sum(index.is_global for index in design.all_indexes)
        taken = {*design.indexes, *design.key_attributes, *self._stored_attributes()}
        names = (f"gsi{number}" for number in count(1))
        free = (name for name in names if taken.isdisjoint((name, f"{name}_pk", f"{name}_sk")))
        _, indexes = compile_indexes(with_indexes(table, islice(free, max(room, 0))), Findings())
        return [index for name, index in indexes.items() if name not in design.indexes]

    def _stored_attributes(self) -> set[str | None]:
        fields = (f for entity in self.entities.values() for f in entity.codec.fields.values())
        design = self.design
        return {design.type_attribute, design.ttl_attribute, *(each.attribute for each in fields)}

    def is_plain(self, index: IndexDesign) -> bool:
        """Whether it is global, and any entity can put any two texts in it."""
        others = (each for each in self.design.all_indexes if each.name != index.name)
        taken = self._stored_attributes() | {a.name for each in others for a in each.attributes}
        is_text = all(a.type == "S" and a.name not in taken for a in index.attributes)
        is_pair = len(index.partition) == len(index.sort) == 1
        return index.is_global and is_text and is_pair and index.projection == "ALL"

    def may_fold(self, entity: str, slot: Slot) -> bool:
        """Whether a primary key can have the slot: no two items may differ only in its case."""
        ids = set(self.ids[entity])
        rules = [
            r for r in self.entities[entity].unique.values() if not r.when and ids >= {*r.fields}
        ]
        own = [[each for t in rule.templates for each in t.slots] for rule in rules]
        folded = {each.field for slots in own for each in slots if each.case}
        return not slot.case or any(
            all(each.case for each in slots if each.field in folded)
            and slot.field in {each.field for each in slots if each.case}
            for slots in own
        )

    def slot(self, entity: str, field: str, on_table: bool) -> str:
        """Such as `{email:lower}`. In an index, it is the same throughout a collection."""
        if on_table:
            own = templates_for_case([self.entities[entity]])
            safe = (
                t for t in own if all(self.may_fold(entity, s) for s in t.slots if s.field == field)
            )
            is_range = any(field == n.pattern.range and entity in n.members for n in self._parts)
            return slot_source(field, safe, hashed=not is_range)
        asking = [query for query in self._parts if field in query.fields]
        groups = connected([*self.entities], (query.members for query in asking))
        names = next(group for group in groups if entity in group)
        is_range = any(
            field == query.pattern.range and query.members[0] in names for query in asking
        )
        return slot_source(
            field, templates_for_case([self.entities[n] for n in names]), hashed=not is_range
        )


def _with_any_key(table: Table, number: int, entity: EntityDeclaration) -> EntityDeclaration:
    """So that the compiler can say what else is wrong with an entity that has only `id`."""
    if entity.id is None or any(key.index is None for key in entity.keys):
        return entity
    if any(name.partition(".")[0] not in entity.model.model_fields for name in entity.id):
        return entity
    attributes = {
        each if isinstance(each, Attribute) else Attribute(each)
        for each in (table.pk, table.sk)
        if each
    }
    if any(each.type != "S" or each.name in entity.model.model_fields for each in attributes):
        refuse(
            "no-design",
            entity.location,
            f"the primary key of {entity.model.__name__} cannot be designed",
            "The table's key is a number, bytes or one of the entity's own fields.",
            "Declare its Key(...) in place of id=. Index keys can still be designed.",
        )
    partition = "#".join([f"$ID{number}", *(f"{{{name}}}" for name in entity.id)])
    sort = ("ID",) if table.sk is not None else ()
    key = key_at(entity.location, NewKey(entity.model.__name__, None, (partition,), sort))
    return entity._replace(keys=(key, *entity.keys), id=None)

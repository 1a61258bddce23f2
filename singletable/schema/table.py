"""A table, with the entities and access patterns declared on it."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import BaseModel

from singletable.schema.arguments import (
    OPTIONAL_TEXT,
    Arguments,
    Location,
    caller_location,
    naming_mistakes,
    refuse,
)
from singletable.schema.keys import Attribute, Index, Key, Provisioned, Unique
from singletable.schema.relations import Count, OnDelete, RelationDeclaration
from singletable.schema.sharding import Sharding

Model = TypeVar("Model", bound=BaseModel)
Function = TypeVar("Function", bound=Callable[[dict[str, Any]], Any])
StreamView = Literal["KEYS_ONLY", "NEW_IMAGE", "OLD_IMAGE", "NEW_AND_OLD_IMAGES"]


class Settings(NamedTuple):
    """How the table is run, as opposed to what it holds."""

    stream: StreamView | None
    capacity: Provisioned | None
    point_in_time_recovery: bool
    deletion_protection: bool
    kms_key_arn: str | None
    replicas: Sequence[str]
    tags: Mapping[str, str]


class EntityDeclaration(NamedTuple):
    model: type[BaseModel]
    keys: tuple[Key, ...]
    name: str | None
    unique: Mapping[str, Unique]
    version: str | None
    ttl: str | None
    location: Location
    reference: bool = False
    created: str | None = None
    updated: str | None = None
    id: tuple[str, ...] | None = None  # until the designer has given it a primary key
    small: bool = False


class PatternDeclaration(NamedTuple):
    name: str
    models: tuple[type[BaseModel], ...]
    by: tuple[str, ...]
    range: str | None
    index_name: str | None
    one: bool
    returns: type[BaseModel] | None
    location: Location
    earliest: date | None = None
    consistent: bool = False
    relation: str | None = None  # the one that implies it, to list a parent's children
    when: Mapping[str, object] = {}
    each: str | None = None  # the field in `by` of which the caller gives one member
    head: type[BaseModel] | None = None
    optional: tuple[str, ...] = ()
    variant_of: str | None = None  # the pattern that implies it, for one of its optional fields

    @property
    def is_implied(self) -> bool:
        """So it has no method of its own, and no declaration in which to name an index."""
        return bool(self.relation or self.variant_of)

    def range_of(self, model: type[BaseModel]) -> str | None:
        return None if model is self.head else self.range

    def variants(self) -> list["PatternDeclaration"]:
        """For each optional field, the pattern that a call uses if that is the first it gives."""
        return [
            self._replace(
                name=variant_name(self.name, field),
                by=(*self.by, field),
                index_name=None,
                optional=self.optional[at + 1 :],
                variant_of=self.name,
            )
            for at, field in enumerate(self.optional)
        ]


def variant_name(pattern: str, field: str) -> str:
    return f"{pattern}.{field}"


class each(NamedTuple):
    """In a pattern's `by`: the caller gives one member of this list or set."""

    field: str


class FillDeclaration(NamedTuple):
    """The arguments of one `@table.fill`, and its function."""

    model: type[BaseModel]
    fields: tuple[str, ...]
    function: Callable[[dict[str, Any]], Any]
    was: Mapping[str, Any]
    back: Callable[[Any], Mapping[str, Any]] | None
    location: Location


class Table:
    """One DynamoDB table. Nothing is checked until it is compiled, which freezes it.

    `pk` and `sk` name the key attributes, and `indexes` the secondary indexes. Each item holds its
    entity's name in `type_attribute`, and its expiry in `ttl_attribute`. `overlapping_keys` lets
    two entities' keys be equal, and `shared` says that other programs write the table too. The rest
    are settings of the deployed table. Raises DesignError.
    """

    @naming_mistakes
    def __init__(
        self,
        name: str,
        *,
        pk: str | Attribute = "pk",
        sk: str | Attribute | None = "sk",
        indexes: Sequence[str | Index] = (),
        type_attribute: str | None = "entity_type",
        overlapping_keys: bool = False,
        shared: bool = False,
        ttl_attribute: str | None = None,
        stream: StreamView | None = None,
        capacity: Provisioned | None = None,
        point_in_time_recovery: bool = True,
        deletion_protection: bool = True,
        kms_key_arn: str | None = None,
        replicas: Sequence[str] = (),
        tags: Mapping[str, str] | None = None,
        sharding: Sharding | None = None,
    ) -> None:
        self.location = caller_location()
        given = Arguments("Table(...)", self.location)
        given.one(pk, (str, Attribute), 'pk="pk", or pk=Attribute("id", "N")')
        given.one(sk, (*OPTIONAL_TEXT, Attribute), 'sk="sk", sk=Attribute("at", "N") or sk=None')
        given.one(type_attribute, OPTIONAL_TEXT, 'type_attribute="entity_type"')
        given.one(ttl_attribute, OPTIONAL_TEXT, 'ttl_attribute="ttl"')
        given.one(kms_key_arn, OPTIONAL_TEXT, 'kms_key_arn="arn:aws:kms:..."')
        self.name = name
        self.pk = pk
        self.sk = sk
        self.indexes = given.several(indexes, (str, Index), 'indexes=["gsi1", Index("gsi2")]')
        self.type_attribute = type_attribute
        self.overlapping_keys = overlapping_keys
        self.shared = shared
        self.ttl_attribute = ttl_attribute
        self.settings = Settings(
            stream,
            capacity,
            point_in_time_recovery,
            deletion_protection,
            kms_key_arn,
            given.several(replicas, str, 'replicas=["eu-west-1"]'),
            given.mapping(tags, str, 'tags={"team": "shop"}'),
        )
        self.sharding = sharding
        self.entities: list[EntityDeclaration] = []
        self.patterns: list[PatternDeclaration] = []
        self.relations: list[RelationDeclaration] = []
        self.fills: list[FillDeclaration] = []
        self.compiled: object = None

    @naming_mistakes
    def entity(
        self,
        *keys: Key,
        id: Sequence[str] | None = None,
        name: str | None = None,
        unique: Mapping[str, str | Unique] | None = None,
        version: str | None = None,
        ttl: str | None = None,
        created: str | None = None,
        updated: str | None = None,
        reference: bool = False,
        small: bool = False,
    ) -> Callable[[type[Model]], type[Model]]:
        """Declare the decorated pydantic model as an entity. The class is left unchanged.

        `keys` has one Key for the table, and one for each index that holds it. In their place, `id`
        lists the fields that name one item, and `singletable design` writes the keys.
        `name` is its stored name. `unique` maps names to templates that no two items may share.
        `version` and `ttl` name its version and expiry fields, and `created` and `updated` the
        times that writes set. Every shard table holds a copy of a `reference` entity. A `small`
        one has few items, seldom written, so that one partition will do.
        """
        location = caller_location()
        given = Arguments("@table.entity(...)", location)
        given.several(keys, Key, '@table.entity(Key("ORDER#{order_id}", "ORDER"))')
        ids = (
            None if id is None else tuple(dict.fromkeys(given.several(id, str, 'id=["order_id"]')))
        )
        stated = given.mapping(unique, (str, Unique), 'unique={"email": "{email:lower}"}')
        rules = {n: Unique(each) if isinstance(each, str) else each for n, each in stated.items()}
        given.one(name, OPTIONAL_TEXT, 'name="order"')
        given.one(version, OPTIONAL_TEXT, 'version="version", the name of a field')
        given.one(ttl, OPTIONAL_TEXT, 'ttl="expires_at", the name of a field')
        given.one(created, OPTIONAL_TEXT, 'created="created_at", the name of a field')
        given.one(updated, OPTIONAL_TEXT, 'updated="updated_at", the name of a field')
        given.one(small, bool, "small=True")

        def declare(model: type[Model]) -> type[Model]:
            self._refuse_if_compiled(model.__name__, location)
            self.entities.append(
                EntityDeclaration(
                    model,
                    keys,
                    name,
                    rules,
                    version,
                    ttl,
                    location,
                    reference,
                    created,
                    updated,
                    ids,
                    small,
                )
            )
            return model

        return declare

    @naming_mistakes
    def pattern(
        self,
        name: str,
        entities: type[BaseModel] | UnionType,
        *,
        by: Sequence[str | each] = (),
        range: str | None = None,
        when: Mapping[str, object] | None = None,
        optional: Sequence[str] = (),
        head: type[BaseModel] | None = None,
        index: str | None = None,
        one: bool = False,
        returns: type[BaseModel] | None = None,
        earliest: date | None = None,
        consistent: bool = False,
    ) -> None:
        """Declare a way to read: `entities` with the given `by` values, ordered by `range`.

        The compiler finds a key that serves it, in `index` if that is given. With `one`, at most
        one item matches. `returns` is a model of the fields that the index projects. With time
        buckets, a query that lacks a bound reads from `earliest`, or up to now. A `consistent`
        pattern sees every acknowledged write, so no global index may serve it.

        It gives only the items that meet `when`. A call may also give any of the `optional` fields.
        `head` is the one of its entities that comes first; the others then go from the highest
        `range` down.
        """
        location = caller_location()
        self._refuse_if_compiled(f'pattern "{name}"', location)
        given = Arguments("table.pattern(...)", location)
        example = "an entity's class, or a union such as Order | Payment"
        models = given.several(get_args(entities) or (entities,), type, example)
        asked = given.several(by, (str, each), 'by=["customer_id"], or by=[each("tags")]')
        members = [one.field for one in asked if isinstance(one, each)]
        if members[1:]:
            summary, reason = (
                f'pattern "{name}" has each(...) twice',
                "A member item is of one list.",
            )
            refuse(
                "invalid-argument", location, summary, reason, "Filter by the other with where()."
            )
        given.several(members, str, 'each("tags")')
        fields = tuple(dict.fromkeys(one if isinstance(one, str) else one.field for one in asked))
        given.among(head, (None, *models), "head= with one of its entities")
        given.one(name, str, 'a name first, such as "orders_of_customer"')
        given.one(range, OPTIONAL_TEXT, 'range="placed_at"')
        given.one(index, OPTIONAL_TEXT, 'index="gsi1"')
        given.one(earliest, (date, type(None)), "earliest=date(2024, 1, 1)")
        given.one(consistent, bool, "consistent=True")
        declared = PatternDeclaration(
            name, models, fields, range, index, one, returns, location, earliest, consistent
        )
        self.patterns.append(
            declared._replace(
                when=given.mapping(when, object, 'when={"status": "open"}'),
                each=members[0] if members else None,
                head=head,
                optional=tuple(dict.fromkeys(given.several(optional, str, 'optional=["status"]'))),
            )
        )

    @naming_mistakes
    def relation(
        self,
        name: str,
        child: type[BaseModel],
        parent: type[BaseModel],
        *,
        via: Mapping[str, str] | None = None,
        on_delete: OnDelete = "restrict",
        totals: Mapping[str, Count] | None = None,
        copies: Mapping[str, str] | None = None,
        enforced: bool = True,
    ) -> None:
        """Declare a foreign key: each `child` points at a `parent` that exists, or at none.

        The child holds the parent's key fields under the same names, except those in `via`.
        `on_delete` says what deleting a parent does to its children. `totals` maps fields of the
        parent to a Count or a Sum of them. `via` and `copies` map the child's fields to the
        parent's. Unless it is `enforced`, nothing is checked or counted.
        """
        location = caller_location()
        self._refuse_if_compiled(f'relation "{name}"', location)
        given = Arguments("table.relation(...)", location)
        given.one(name, str, 'a name first: table.relation("org", Ticket, Org)')
        given.several([child, parent], type, "the child's class, and then the parent's")
        given.among(on_delete, get_args(OnDelete), 'on_delete="restrict", "cascade" or "set_null"')
        given.one(enforced, bool, "enforced=False")
        self.relations.append(
            RelationDeclaration(
                name,
                child,
                parent,
                given.mapping(via, str, 'via={"assignee_id": "user_id"}'),
                on_delete,
                given.mapping(totals, Count, 'totals={"tickets": Count(), "hours": Sum("hours")}'),
                given.mapping(copies, str, 'copies={"org_name": "name"}'),
                enforced,
                location,
            )
        )

    @naming_mistakes
    def fill(
        self,
        entity: type[BaseModel],
        *fields: str,
        was: Mapping[str, Any] | None = None,
        back: Callable[[Any], Mapping[str, Any]] | None = None,
    ) -> Callable[[Function], Function]:
        """Declare how to read an `entity`'s items that are older than its `fields`.

        The decorated function takes a dict, and gives the field's value, or a tuple for several. It
        must give the same result each time. The dict has the item's other fields or, with `was`,
        the former attributes: by stored name, each a type or a (type, default). `back` takes an
        object with the `fields` and gives those attributes, so that older code can go on running.
        """
        location = caller_location()
        given = Arguments("@table.fill(...)", location)
        example = '@table.fill(Project, "team")'
        given.one(entity, type, example)
        given.several(fields or None, str, example)
        former = given.mapping(was, object, 'was={"name": str, "nick": (str | None, None)}')
        given.function(back, 'back=lambda user: {"name": user.first}')

        def declare(function: Function) -> Function:
            self._refuse_if_compiled(f"a fill of {entity.__name__}", location)
            self.fills.append(FillDeclaration(entity, fields, function, former, back, location))
            return function

        return declare

    @property
    def patterns_with_variants(self) -> list[PatternDeclaration]:
        """Each that is declared, and then those that its optional fields imply."""
        return [one for pattern in self.patterns for one in (pattern, *pattern.variants())]

    def _refuse_if_compiled(self, subject: str, location: Location) -> None:
        if self.compiled is not None:
            refuse(
                "frozen-table",
                location,
                f'{subject} is declared after table "{self.name}" was compiled',
                "The design was proved without it, and clients already use that design.",
                "Import every declaration before the first Database(...) or check(...).",
            )

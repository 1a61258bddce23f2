"""What a lock file holds. Users commit these files, so every later release must read them."""

import json
from hashlib import sha256
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue

from singletable.codec.records import key_only_attribute
from singletable.codec.shape import TypeName
from singletable.codec.wire import Wire
from singletable.codec.wire_json import from_plain
from singletable.forms import built_in
from singletable.schema.keys import KeyType
from singletable.schema.relations import OnDelete

LOCK_VERSION = 3
NULL: Wire = {"NULL": True}
NOT_STORED: dict[str, Any] = {
    **dict.fromkeys(("settings", "patterns", "overlapping_keys", "shared"), True),
    "primary_key": {"capacity"},
    "indexes": {"__all__": {"capacity"}},
    # A released lock has no enums, and must keep its digests.
    "entities": {"__all__": {"model", "enums"}},
    "records": {"__all__": {"enums"}},
}
LockedRules = dict[str, bool | int | str]


class LockPart(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class LockedType(LockPart):
    type: TypeName
    name: str | None = None  # of a record, or of a serialised class
    of: tuple["LockedType", ...] = ()
    values: tuple[bool | int | str, ...] = ()
    nullable: bool = False
    form: str | None = None

    @property
    def unformed(self) -> Self:
        return self.model_copy(update={"form": None})

    @property
    def has_own_form(self) -> bool:
        """Whether its form is a user's, which no lock can carry out."""
        return self.form is not None and built_in(self.form) is None


class LockedField(LockedType):
    stored_as: str | None = None
    key_only: bool = False
    # In a form that packs it, as it is before that.
    # None: required. "computed": differs between items, or is secret. "absent": an optional key.
    default: dict[str, Any] | Literal["computed", "absent"] | None = None
    rules: LockedRules = {}

    @property
    def stored_default(self) -> Wire | None:
        return from_plain(self.default) if isinstance(self.default, dict) else None

    @property
    def omits_default(self) -> bool:
        """Whether writes leave the attribute out while the field holds its default."""
        empty_set = self.type == "set" and self.default == {"L": []}
        return empty_set or self.default in (NULL, "absent")


class LockedRecord(LockPart):
    rules: LockedRules = {}
    extras: bool = False
    enums: dict[str, dict[str, int]] = {}  # by field: the number of each member
    fields: dict[str, LockedField]

    def attribute(self, field: str) -> str:
        locked = self.fields[field]
        return key_only_attribute(field) if locked.key_only else locked.stored_as or field

    @property
    def attributes(self) -> set[str]:
        return set(map(self.attribute, self.fields))

    def field_in(self, attribute: str) -> str | None:
        """The field that has this stored name."""
        return next((name for name in self.fields if self.attribute(name) == attribute), None)


class LockedFill(LockPart):
    fields: tuple[str, ...]
    was: LockedRecord | None = None  # its fields go by their stored names
    back: bool = False

    @property
    def former_attributes(self) -> frozenset[str]:
        return frozenset(self.was.fields if self.was else ())


class LockedKey(LockPart):
    templates: dict[str, str]  # by attribute
    when: dict[str, tuple[dict[str, Any], ...]] = {}
    implied: bool = False


class LockedUnique(LockPart):
    template: str
    when: dict[str, tuple[dict[str, Any], ...]] = {}
    key: dict[str, str] = {}  # by attribute
    attributes: dict[str, str | bool | int] | None = None

    def __str__(self) -> str:
        parts = [f'"{self.template}"']
        if self.when:
            parts.append(f"by {' and '.join(self.when)}")
        if self.key:
            parts.append(f"at ({', '.join(map(json.dumps, self.key.values()))})")
        if self.attributes is not None:
            parts.append(f"with {json.dumps(self.attributes)}")
        return " ".join(parts)


class LockedTotal(LockPart):
    summed: str | None = None
    when: dict[str, tuple[dict[str, Any], ...]] = {}


class LockedRelation(LockPart):
    parent: str
    via: dict[str, str]
    on_delete: OnDelete = "restrict"
    totals: dict[str, LockedTotal] = {}
    copies: dict[str, str] = {}
    enforced: bool = True


class LockedEntity(LockedRecord):
    model: str
    primary_key: LockedKey
    index_keys: dict[str, LockedKey] = {}
    unique: dict[str, str | LockedUnique] = {}  # a rule with only a template is that text
    version: str | None = None
    ttl: str | None = None
    reference: bool = False
    fills: tuple[LockedFill, ...] = ()
    relations: dict[str, LockedRelation] = {}  # those in which it is the child
    members: tuple[str, ...] = ()  # the rules of its member items
    computed: dict[str, LockedType] = {}  # the fields of that kind which its keys hold

    def fill_of(self, field: str) -> LockedFill | None:
        return next((each for each in self.fills if field in each.fields), None)

    def fill_from(self, attribute: str) -> LockedFill | None:
        """The fill whose `was` names this attribute."""
        return next((each for each in self.fills if attribute in each.former_attributes), None)

    def attributes_of(self, fill: LockedFill) -> frozenset[str]:
        return frozenset(map(self.attribute, fill.fields))

    @property
    def unique_rules(self) -> dict[str, LockedUnique]:
        rules = self.unique.items()
        return {n: LockedUnique(template=r) if isinstance(r, str) else r for n, r in rules}


class LockedSharding(LockPart):
    rule: dict[str, JsonValue]
    map_table: str
    map_region: str | None = None
    tables: dict[str, str | None]  # each one's region


class LockedIndex(LockPart):
    partition: tuple[str, ...]
    sort: tuple[str, ...] = ()
    projection: Literal["ALL", "KEYS_ONLY", "INCLUDE"] = "ALL"
    included: tuple[str, ...] = ()
    local: bool = False
    capacity: tuple[int, int] | None = None


class LockedPattern(LockPart):
    entities: tuple[str, ...]
    by: tuple[str, ...] = ()
    range: str | None = None
    index: str | None = None
    one: bool = False
    through: str | None = None  # the rule whose guards or member items it reads


class Lock(LockPart):
    """One revision of a design."""

    table: str
    primary_key: LockedIndex
    key_attributes: dict[str, KeyType]
    type_attribute: str | None
    ttl_attribute: str | None = None
    overlapping_keys: bool = False
    shared: bool = False
    settings: dict[str, JsonValue]
    sharding: LockedSharding | None = None
    indexes: dict[str, LockedIndex] = {}
    entities: dict[str, LockedEntity] = {}
    records: dict[str, LockedRecord] = {}
    patterns: dict[str, LockedPattern] = {}

    @property
    def digest(self) -> str:
        """Equal for designs that store alike. Tables record it, so it may never change."""
        data = self.model_dump(mode="json", exclude_defaults=True, exclude=NOT_STORED)
        return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]

    def index_key_types(self, index: LockedIndex) -> list[list[tuple[str, str]]]:
        sides = index.partition, index.sort
        return [[(name, self.key_attributes[name]) for name in side] for side in sides]

    def field_at(self, record: LockedRecord, dotted: str) -> LockedType:
        """A field that a template names, which may be a nested or a computed one."""
        if isinstance(record, LockedEntity) and dotted in record.computed:
            return record.computed[dotted]
        first, dot, rest = dotted.partition(".")
        field = record.fields[first]
        return self.field_at(self.records[str(field.name)], rest) if dot else field

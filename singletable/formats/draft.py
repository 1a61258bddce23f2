"""A table and its model as plain data: what `import` reads and writes out, and `export` records.

A draft can come from a user's file, so all that becomes code is a checked name or a fixed word.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict

from singletable import forms
from singletable.codec.wire import Item
from singletable.compiler.names import is_public_name
from singletable.errors import FileProblem
from singletable.schema.keys import Attribute, Provisioned
from singletable.schema.table import StreamView


class IndexOutline(NamedTuple):
    """A secondary index or, with no name, the table's own key."""

    name: str | None
    partition: tuple[Attribute, ...]
    sort: tuple[Attribute, ...]
    projection: str | tuple[str, ...] = "ALL"
    local: bool = False
    capacity: Provisioned | None = None

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return self.partition + self.sort


class Facet(NamedTuple):
    name: str
    aliases: Mapping[str, str]  # free text for each attribute of the table's key
    attributes: tuple[str, ...]


class Sample(NamedTuple):
    item: Item
    facet: str | None = None
    line: int | None = None


class TableOutline(NamedTuple):
    name: str
    primary: IndexOutline
    indexes: Sequence[IndexOutline] = ()
    attributes: Mapping[str, str] = {}  # the declared type of each attribute
    facets: Sequence[Facet] = ()
    samples: Sequence[Sample] = ()
    bad_samples: Sequence[FileProblem] = ()  # those that are no DynamoDB item
    description: str = ""
    ttl_attribute: str | None = None
    stream: StreamView | None = None
    settings: Mapping[str, object] = {}  # further arguments of Table
    omissions: Sequence[str] = ()  # what the source says and a model cannot

    @property
    def key_attributes(self) -> dict[str, Attribute]:
        indexes = (self.primary, *self.indexes)
        return {attribute.name: attribute for index in indexes for attribute in index.attributes}


Constant = str | bool | int
WhenDraft = dict[str, tuple[Constant | None, ...]]
DraftTypeName = Literal[
    "str", "int", "float", "Decimal", "bool", "bytes", "date", "datetime", "time", "timedelta",
    "UUID", "Any", "Literal", "list", "set", "dict", "union", "record",
]  # fmt: skip
# What a model's source may import, and so no class in it can be called.
MODULES = {
    "base64": ("b64decode", "b64encode"),
    "datetime": ("date", "datetime", "time", "timedelta"),
    "decimal": ("Decimal",),
    "typing": ("Annotated", "Any", "Literal"),
    "uuid": ("UUID",),
    "pydantic": ("BaseModel", "ConfigDict"),
    "singletable": ("Attribute", "Index", "Key", "Provisioned", "Stored", "Table", "Unique"),
    "singletable.forms": tuple(forms.__all__),
}
# The one form that a model's source defines itself, under this name: bytes, as base64 in binary.
BASE64 = "BASE64"
IMPORTED = frozenset({BASE64, *(name for names in MODULES.values() for name in names)})


def _python_name(name: str) -> str:
    if not is_public_name(name):
        raise ValueError("not a Python name")
    return name


Name = Annotated[str, AfterValidator(_python_name)]


def _form_name(name: str) -> str:
    if name != BASE64 and forms.built_in(name) is None:
        raise ValueError("not a form of singletable's")
    return name


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DraftType(_Data):
    """A field's type."""

    name: DraftTypeName
    nullable: bool = False
    members: tuple["DraftType", ...] = ()  # of a list, set, dict (its values) or union
    options: tuple[Constant, ...] = ()  # of a Literal
    label: Name | None = None  # the class name that a record would like
    fields: tuple["FieldDraft", ...] = ()
    extras: bool = False
    form: Annotated[str, AfterValidator(_form_name)] | None = None


class FieldDraft(_Data):
    name: Name
    attribute: str
    kind: DraftType
    key_only: bool = False
    optional: bool = False
    default: Constant | None = (
        None  # for an optional field; None is also an empty set, list or dict
    )
    comment: str = ""


class KeyDraft(_Data):
    index: str | None = None
    partition: tuple[str, ...]
    sort: tuple[str, ...] = ()
    when: WhenDraft = {}
    comment: str = ""


class UniqueDraft(_Data):
    template: str
    when: WhenDraft = {}
    key: KeyDraft | None = None
    attributes: dict[str, Constant] | None = None


class EntityDraft(_Data):
    label: Name
    name: str | None = None
    fields: tuple[FieldDraft, ...]
    keys: tuple[KeyDraft, ...]
    unique: dict[str, str | UniqueDraft] = {}
    version: str | None = None
    ttl: str | None = None
    created: str | None = None
    updated: str | None = None
    extras: bool = False
    comment: str = ""


class PatternDraft(_Data):
    name: str
    entities: tuple[Name, ...]
    by: tuple[str, ...] = ()
    range: str | None = None
    index: str | None = None
    one: bool = False
    returns: DraftType | None = None
    earliest: date | None = None
    consistent: bool = False


class ModelDraft(_Data):
    """All but the table's name, key and global indexes, which a TableOutline holds."""

    format: Literal[1]
    type_attribute: str | None = None
    overlapping_keys: bool = False
    shared: bool = False
    ttl_attribute: str | None = None
    stream: StreamView | None = None
    local_indexes: tuple[IndexOutline, ...] = ()
    entities: tuple[EntityDraft, ...] = ()
    patterns: tuple[PatternDraft, ...] = ()

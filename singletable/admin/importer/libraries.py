"""The libraries that may have written a table, known by the marks that they leave in its items."""

from collections.abc import Mapping
from typing import NamedTuple

from singletable.codec.misfits import PYNAMODB_TIME, time_shape
from singletable.codec.wire import Item
from singletable.formats.draft import TableOutline

# OneTable's guard: `_unique#[scope#]Type#attribute#value`, with this as its sort key too.
ONETABLE_GUARD = "_unique#"


class Library(NamedTuple):
    name: str = ""
    type_attribute: str | None = None
    # Beside the type: items of each version have keys of their own, and are another entity.
    type_version: str | None = None
    field_names: Mapping[str, str] = {}  # for its own attributes
    timestamps: tuple[str, ...] = ()  # the attributes that it sets on create, and on every write
    lowers_keys: bool = False
    keeps_case: bool = False  # its templates cannot change it
    counts_millis: bool = False  # a date is a number
    has_json_text: bool = False
    has_versions: bool = False
    has_subclasses: bool = False  # a query for one type may return others
    has_base64: bool = False  # in binary attributes


UNKNOWN = Library(has_versions=True, has_subclasses=True)
PYNAMODB = Library(
    "PynamoDB", has_json_text=True, has_versions=True, has_subclasses=True, has_base64=True
)
ONETABLE = Library(
    "OneTable", "_type", timestamps=("created", "updated"), keeps_case=True, counts_millis=True
)
TOOLBOX = Library(
    "DynamoDB-Toolbox",
    "_et",
    field_names={"_ct": "created", "_md": "modified"},
    timestamps=("_ct", "_md"),
)
ELECTRODB = Library(
    "ElectroDB",
    "__edb_e__",
    "__edb_v__",
    {"__edb_e__": "entity_name", "__edb_v__": "entity_version"},
    lowers_keys=True,
)


def library_of(table: TableOutline) -> Library:
    items = [sample.item for sample in table.samples]
    for library in (ELECTRODB, TOOLBOX, ONETABLE):
        marked = sum("S" in item.get(str(library.type_attribute), {}) for item in items)
        if 2 * marked > len(items):
            return library
    texts = (w for item in items for w in item.values() if w.get("S", "").endswith("+0000"))
    shapes = (time_shape([wire]) for wire in texts)
    return PYNAMODB if any(s and s.form is PYNAMODB_TIME for s in shapes) else UNKNOWN


def is_onetable_guard(table: TableOutline, item: Item) -> bool:
    texts = [item[name].get("S", "") for name, _ in table.primary.attributes]
    return all(text.startswith(ONETABLE_GUARD) for text in texts)

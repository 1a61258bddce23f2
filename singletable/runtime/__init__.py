"""The engine: items, keys, reads and writes. Other packages import this module, and no other of it.

An operation does no I/O. It is a generator of `Steps`, which a driver carries out, and it asks a
`Router` for its tables.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from singletable.runtime.batches import chunks
from singletable.runtime.context import Context, ContextOptions, positive
from singletable.runtime.expiry import expiry_in, has_passed, is_expired, vacant
from singletable.runtime.expressions.attr import Attr, attr
from singletable.runtime.expressions.terms import (
    Change,
    Clause,
    Condition,
    Value,
    compares,
    exists,
    holds,
    missing,
)
from singletable.runtime.items import EntityItems, hidden_attributes
from singletable.runtime.keys import (
    GUARD_PREFIX,
    RECORD_TEXT,
    Identity,
    fits,
    identity,
    in_index,
    is_guard,
    is_left_out,
    is_record,
    key_limits,
    known_entity,
    primary_key,
    recognise,
    recognise_among_others,
)
from singletable.runtime.reads.cursor import DAMAGE, cursor_of, fields_in
from singletable.runtime.reads.filters import InvalidHandler, invalid_handler
from singletable.runtime.reads.get import (
    ItemRef,
    fetch_consistently,
    get_many,
    get_one,
    get_together,
)
from singletable.runtime.reads.lookup import get_by
from singletable.runtime.reads.results import (
    Page,
    Reader,
    models_in,
    read_all,
    read_count,
    read_first,
    read_one,
    read_page,
    reader_of,
)
from singletable.runtime.reads.scan import (
    EntityScan,
    Scan,
    ScanPage,
    ScanReader,
    Segment,
    segments_of,
)
from singletable.runtime.reads.selection import (
    MOST_BUCKETS,
    Partitions,
    Selection,
    Texts,
    rank_of,
    select,
)
from singletable.runtime.routing import Bounds, Groups, ItemPlace, OneTable, Target, routed
from singletable.runtime.writes.actions import Action, ActionEntry, Requirement, send_actions
from singletable.runtime.writes.guards import (
    Guard,
    claim,
    guard_for,
    guard_inputs,
    guard_parts,
    guard_prefix,
    guard_text,
    guards_in,
    guards_of,
    is_anonymous,
    owner_of,
    rule_of,
)

if TYPE_CHECKING:
    from singletable.runtime.tables import create_table, live_definition, until_active
    from singletable.runtime.writes.batch import delete_many, put_many
    from singletable.runtime.writes.commit import commit_one, commit_together, may_pass_singly
    from singletable.runtime.writes.delete import Delete
    from singletable.runtime.writes.matches import delete_matches
    from singletable.runtime.writes.move import MoveItem
    from singletable.runtime.writes.patch import Patch
    from singletable.runtime.writes.put import Create, Put, Save, WholeWrite, put_one
    from singletable.runtime.writes.requirements import as_read, unchanged
    from singletable.runtime.writes.unconditional import Unconditional, entry_of, has_ended
    from singletable.runtime.writes.update import Update, reads_first
    from singletable.runtime.writes.upsert import Upsert
    from singletable.runtime.writes.write import Prepared, Require, Write
else:
    # A process that only reads starts sooner without these. Each needs only earlier ones.
    _WRITES = (
        "writes.write", "writes.requirements", "writes.unconditional", "writes.commit",
        "writes.put", "writes.delete", "writes.batch", "writes.move", "writes.update",
        "writes.upsert", "writes.patch", "writes.matches", "tables",
    )  # fmt: skip

    def __getattr__(name):
        for module in _WRITES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "DAMAGE", "GUARD_PREFIX", "MOST_BUCKETS", "RECORD_TEXT", "Action", "ActionEntry", "Attr",
    "Bounds", "Change", "Clause", "Condition", "Context", "ContextOptions", "Create", "Delete",
    "EntityItems", "EntityScan", "Groups", "Guard", "Identity", "InvalidHandler", "ItemPlace",
    "ItemRef", "MoveItem", "OneTable", "Page", "Partitions", "Patch", "Prepared", "Put", "Reader",
    "Require", "Requirement", "Save", "Scan", "ScanPage", "ScanReader", "Segment", "Selection",
    "Target", "Texts", "Unconditional", "Update", "Upsert", "Value", "WholeWrite", "Write",
    "as_read", "attr", "chunks", "claim", "commit_one", "commit_together", "compares",
    "create_table", "cursor_of", "delete_many", "delete_matches", "entry_of", "exists", "expiry_in",
    "fetch_consistently", "fields_in", "fits", "get_by", "get_many", "get_one", "get_together",
    "guard_for", "guard_inputs", "guard_parts", "guard_prefix", "guard_text", "guards_in",
    "guards_of", "has_ended", "has_passed", "hidden_attributes", "holds", "identity", "in_index",
    "invalid_handler", "is_anonymous", "is_expired", "is_guard", "is_left_out", "is_record",
    "key_limits", "known_entity", "live_definition", "may_pass_singly", "missing", "models_in",
    "owner_of", "positive", "primary_key", "put_many", "put_one", "rank_of", "read_all",
    "read_count", "read_first", "read_one", "read_page", "reader_of", "reads_first", "recognise",
    "recognise_among_others", "routed", "rule_of", "segments_of", "select", "send_actions",
    "unchanged", "until_active", "vacant",
]  # fmt: skip

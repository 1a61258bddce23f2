"""The engine: items, keys, reads and writes. Other packages import this module, and no other of it.

An operation does no I/O. It is a generator of `Steps`, which a driver carries out, and it asks a
`Router` for its tables.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from singletable.runtime.classifying import Classified, classify, is_expired
from singletable.runtime.context import Context, ContextOptions, positive, running_unit
from singletable.runtime.expressions.attr import Attr, attr
from singletable.runtime.expressions.terms import Change, Condition, compares, missing
from singletable.runtime.items import EntityItems
from singletable.runtime.reads import InvalidHandler, Page
from singletable.runtime.reads.get import (
    ItemRef,
    fetch_consistently,
    fetch_together,
    get_many,
    get_one,
    get_together,
)
from singletable.runtime.routing import Groups, OneTable, Target, routed

if TYPE_CHECKING:
    from singletable.runtime.actions import Action, Requirement, differences, unchanged
    from singletable.runtime.derived.base import DerivedItem, DerivedWrite
    from singletable.runtime.derived.guards import Guard
    from singletable.runtime.expiry import vacant
    from singletable.runtime.fills import called, digest_fits, with_renewed_digests
    from singletable.runtime.reads.cursor import Cursors
    from singletable.runtime.reads.filters import invalid_handler
    from singletable.runtime.reads.lookup import get_by
    from singletable.runtime.reads.related import children_of, parents_of
    from singletable.runtime.reads.results import Reader, Results, models_in
    from singletable.runtime.reads.scan import EntityScan, Scan, ScanPage, Segment, segments_of
    from singletable.runtime.reads.selection import Partitions, Selection, select
    from singletable.runtime.relations.counts import invalid_by_totals
    from singletable.runtime.relations.recount import Entry, Recount
    from singletable.runtime.tables import create_table, live_definition, until_active
    from singletable.runtime.writes.batch import delete_many, put_many
    from singletable.runtime.writes.commit import commit_one, commit_packed, commit_together
    from singletable.runtime.writes.delete import Delete
    from singletable.runtime.writes.estimate import count_write
    from singletable.runtime.writes.matches import delete_matches
    from singletable.runtime.writes.move import MoveItem
    from singletable.runtime.writes.packing import Footprint, Packer
    from singletable.runtime.writes.patch import Patch
    from singletable.runtime.writes.plan import Prepared, WritePlan, keys_to_read
    from singletable.runtime.writes.put import Create, Put, Save
    from singletable.runtime.writes.requirements import as_read
    from singletable.runtime.writes.sending import ActionSender, send_copies
    from singletable.runtime.writes.statements import store, update
    from singletable.runtime.writes.unit import Attempts, Outdated, UnitOfWork
    from singletable.runtime.writes.update import Update
    from singletable.runtime.writes.upsert import Upsert
    from singletable.runtime.writes.write import Require, Write
else:
    # A process that only gets items starts sooner without these. Each needs only earlier ones.
    _LAZY = (
        "actions", "expiry", "derived.base", "derived.guards", "reads.filters", "reads.selection",
        "reads.cursor", "reads.results", "reads.related", "reads.lookup", "reads.scan",
        "writes.requirements", "writes.plan",
        "writes.packing", "writes.write", "writes.sending", "writes.commit", "writes.put",
        "writes.update", "writes.statements", "writes.delete", "writes.batch", "writes.move",
        "writes.upsert", "writes.patch", "writes.matches", "writes.estimate", "writes.unit",
        "tables", "fills", "relations.recount",
    )  # fmt: skip

    def __getattr__(name):
        for module in _LAZY if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return globals().setdefault(name, found)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Action", "ActionSender", "Attempts", "Attr", "Change", "Classified", "Condition", "Context",
    "ContextOptions", "Create", "Cursors", "Delete", "DerivedItem", "DerivedWrite", "EntityItems",
    "EntityScan", "Entry", "Footprint", "Groups", "Guard", "InvalidHandler", "ItemRef", "MoveItem",
    "OneTable", "Outdated", "Packer", "Page", "Partitions", "Patch", "Prepared", "Put", "Reader",
    "Recount", "Require", "Requirement", "Results", "Save", "Scan", "ScanPage", "Segment",
    "Selection", "Target", "UnitOfWork", "Update", "Upsert", "Write", "WritePlan", "as_read",
    "attr", "called", "children_of", "classify", "commit_one", "commit_packed", "commit_together",
    "compares", "count_write", "create_table", "delete_many", "delete_matches", "differences",
    "digest_fits", "fetch_consistently", "fetch_together", "get_by", "get_many", "get_one",
    "get_together", "invalid_by_totals", "invalid_handler", "is_expired", "keys_to_read",
    "live_definition", "missing", "models_in", "parents_of", "positive", "put_many", "routed",
    "running_unit", "segments_of", "select", "send_copies", "store", "unchanged", "until_active",
    "update", "vacant", "with_renewed_digests",
]  # fmt: skip

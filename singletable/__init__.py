"""Compile a DynamoDB single-table design, and keep its keys right on every write."""

from singletable.client.database import AsyncDatabase, Database, Options
from singletable.client.query import AsyncQuery, AsyncRangeQuery, Query, RangeQuery
from singletable.client.transaction import Transaction
from singletable.client.unit import AsyncUnit, Unit
from singletable.compiler import compile as _compile
from singletable.compiler.compile import check
from singletable.errors import (
    AlreadyExists,
    BatchIncomplete,
    BeingDeleted,
    CommandFailed,
    ConditionFailed,
    DesignError,
    Failure,
    FileProblem,
    Finding,
    HasChildren,
    InvalidCursor,
    InvalidFile,
    InvalidItem,
    InvalidKey,
    InvalidLock,
    InvalidRequest,
    InvalidStoredItem,
    ItemError,
    LoadIncomplete,
    MissingParent,
    MultipleFound,
    NotABoolean,
    NotFound,
    OutcomeUnknown,
    OutOfBounds,
    Overtaken,
    Refusal,
    RequestFailed,
    Rerouted,
    RetriesExhausted,
    ShardMapError,
    ShardSuspended,
    SingleTableError,
    TooLarge,
    TrafficError,
    TransactionFailed,
    UniqueViolation,
    UnknownItem,
    VersionConflict,
    WrongCount,
)
from singletable.runtime import Change, Condition, ItemRef, Page, attr
from singletable.schema.keys import Attribute, Index, Key, Provisioned, Stored, Unique
from singletable.schema.relations import Count, Sum
from singletable.schema.sharding import (
    ByHash,
    ByLookup,
    ByRange,
    ByRegion,
    Sharding,
    ShardKey,
    ShardTable,
)
from singletable.schema.table import Table, each
from singletable.transport.curl import CurlClient
from singletable.transport.observation import RequestEvent
from singletable.transport.retries import RetryPolicy
from singletable.typed.repositories import AsyncScan, Scan


def _designed_keys(table: Table) -> dict[str, str]:
    # Imported only for a design with an error, so that programs start sooner.
    from singletable.designer import fixes_for

    return fixes_for(table)


_compile.key_adviser = _designed_keys

__all__ = [
    "AlreadyExists", "AsyncDatabase", "AsyncQuery", "AsyncRangeQuery", "AsyncScan", "AsyncUnit",
    "Attribute", "BatchIncomplete", "BeingDeleted", "ByHash", "ByLookup", "ByRange", "ByRegion",
    "Change", "CommandFailed", "Condition", "ConditionFailed", "Count", "CurlClient", "Database",
    "DesignError", "Failure", "FileProblem", "Finding", "HasChildren", "Index", "InvalidCursor",
    "InvalidFile", "InvalidItem", "InvalidKey", "InvalidLock", "InvalidRequest",
    "InvalidStoredItem", "ItemError", "ItemRef", "Key", "LoadIncomplete", "MissingParent",
    "MultipleFound", "NotABoolean", "NotFound", "Options", "OutOfBounds", "OutcomeUnknown",
    "Overtaken", "Page", "Provisioned", "Query", "RangeQuery", "Refusal", "RequestEvent",
    "RequestFailed", "Rerouted", "RetriesExhausted", "RetryPolicy", "Scan", "ShardKey",
    "ShardMapError", "ShardSuspended", "ShardTable", "Sharding", "SingleTableError", "Stored",
    "Sum", "Table", "TooLarge", "TrafficError", "Transaction", "TransactionFailed", "Unique",
    "UniqueViolation", "Unit", "UnknownItem", "VersionConflict", "WrongCount", "attr", "check",
    "each",
]  # fmt: skip

"""What an operation works with besides its parameters, and the capacity that it consumes."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

from singletable.testing.service.error_replies import (
    BadKey,
    Conflict,
    ErrorReply,
    Json,
    cancellation_reason,
    cancelled,
    check_length,
    choice,
    invalid,
    unsatisfied,
)
from singletable.testing.service.tables import StoredIndex, StoredTable, TableStore
from singletable.testing.service.values import WireItem, item_size, same_item

_READ_UNIT_BYTES = 4096
_WRITE_UNIT_BYTES = 1024


class Meter:
    def __init__(self, parameters: Json) -> None:
        self._detail = choice(parameters, "ReturnConsumedCapacity", "NONE", "TOTAL", "INDEXES")
        self._per_table = "TableName" not in parameters
        self._factor = 2 if "TransactItems" in parameters else 1
        self._half_units: dict[str, Counter[StoredIndex]] = {}

    def read(self, table: StoredTable, index: StoredIndex, size: int, consistent: bool) -> None:
        units = max(ceil(size / _READ_UNIT_BYTES), 1) * self._factor
        self._add(table, index, units * 2 if consistent else units)

    def write(self, table: StoredTable, old: WireItem | None, new: WireItem | None) -> None:
        self._add(
            table, table.primary, max(_write_units(old), _write_units(new), 1) * self._factor * 2
        )
        for index in table.indexes:
            before, after = index.entry(old), index.entry(new)
            if not same_item(before, after):
                moved = before and after and any(before[key] != after[key] for key in index.keys)
                units = _write_units(before), _write_units(after)
                self._add(table, index, (sum(units) if moved else max(units)) * 2)

    def report(self) -> Json:
        """The members to add to the reply."""
        if self._detail == "NONE":
            return {}
        tables = [self._table_report(name, used) for name, used in self._half_units.items()]
        return {"ConsumedCapacity": tables if self._per_table else tables[0]}

    def _add(self, table: StoredTable, index: StoredIndex, half_units: int) -> None:
        self._half_units.setdefault(table.name, Counter())[index] += half_units

    def _table_report(self, name: str, used: Counter[StoredIndex]) -> Json:
        report: Json = {"TableName": name, "CapacityUnits": used.total() / 2}
        if self._detail == "INDEXES":
            report["Table"] = {"CapacityUnits": 0.0}
            for index, half_units in used.items():
                units = {"CapacityUnits": half_units / 2}
                if index.name is None:
                    report["Table"] = units
                else:
                    group = f"{'Global' if index.is_global else 'Local'}SecondaryIndexes"
                    report.setdefault(group, {})[index.name] = units
        return report


def _write_units(item: WireItem | None) -> int:
    return ceil(item_size(item) / _WRITE_UNIT_BYTES)


Action = TypeVar("Action")

REPEATED_IN_BATCH = "Provided list of item keys contains duplicates"
REPEATED_IN_TRANSACTION = "Transaction request cannot include multiple operations on one item"


@dataclass
class RequestContext:
    find_table: Callable[[str], TableStore | None]
    meter: Meter
    processed: Callable[[int], int]
    """How many of a batch's entries to process, given how many it has."""
    view: Callable[[TableStore], StoredTable] = StoredTable

    def table(self, name: str) -> StoredTable:
        if not name.startswith("arn:"):
            check_name("tableName", name)
        if (table := self.find_table(name)) is None:
            raise ErrorReply("ResourceNotFoundException", "Requested resource not found")
        return self.view(table)


def check_name(member: str, name: str) -> None:
    check_length(member, name, 3, 255)
    if not re.fullmatch(r"[a-zA-Z0-9_.-]+", name):
        raise unsatisfied(member, "satisfy regular expression pattern: [a-zA-Z0-9_.-]+")


def transaction_actions(makers: Sequence[Callable[[], Action]]) -> list[Action]:
    """Make each action. A bad key or a conflict cancels the transaction; any other refuses it."""
    actions: list[Action] = []
    refusals: dict[int, ErrorReply] = {}
    for position, make in enumerate(makers):
        try:
            actions.append(make())
        except (BadKey, Conflict) as refusal:
            refusals[position] = refusal
    if refusals:
        raise cancelled([cancellation_reason(refusals.get(n)) for n in range(len(makers))])
    return actions


def check_distinct(identities: Sequence[object], message: str) -> None:
    if len(set(identities)) < len(identities):
        raise invalid(message)

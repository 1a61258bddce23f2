"""One conditional action on one item: its request, its cost, and why DynamoDB refused it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from singletable import limits
from singletable.codec.wire import Item, Wire, item_size, same, same_items
from singletable.compiler.design import Design
from singletable.errors import SingleTableError
from singletable.runtime.expressions.syntax import Expressions
from singletable.runtime.expressions.terms import (
    Clause,
    Condition,
    Value,
    all_of,
    compares,
    holds,
    missing,
)

Verdict = Literal["unwritten", "written", "contested"]


class Requirement(NamedTuple):
    """Part of an action's condition.

    Without a `failure` it is only an assumption: if it is wrong, the write is planned again
    from the stored item.
    """

    condition: Condition[Any]
    failure: Callable[[Item], SingleTableError] | None = None

    def is_met(self, stored: Item) -> bool:
        """As DynamoDB would judge it of this item, which is `{}` if absent."""
        return holds(self.condition, stored)


class Action(NamedTuple):
    """A put if it has an item, an update if it has clauses, a delete, or else a check."""

    key: Item
    requirements: Sequence[Requirement] = ()
    item: Item | None = None
    clauses: Sequence[Clause] = ()
    deletes: bool = False
    updated: Item | None = None  # what an update leaves, if it was made from the stored item
    # A job's test that the key still holds what it did. After a lost reply, it allows a resend.
    is_untouched: Callable[[Item], bool] | None = None
    table_name: str | None = None  # if that is not the table of the request

    @classmethod
    def changing(
        cls, key: Item, requirements: Sequence[Requirement], stored: Item, item: Item
    ) -> "Action":
        """The update that makes `item` of `stored`, or a check if they are the same."""
        changes = differences(stored, dict.fromkeys(stored) | item)
        return cls(key, requirements, clauses=clauses_for(changes), updated=item)

    @property
    def kind(self) -> str:
        """Its name in TransactWriteItems."""
        if self.item is not None:
            return "Put"
        return "Delete" if self.deletes else "Update" if self.clauses else "ConditionCheck"

    @property
    def is_unconditional(self) -> bool:
        """Whether it is a put or a delete that a batch can take."""
        return not (self.requirements or self.clauses)

    def parameters(self, table_name: str) -> dict[str, Any]:
        """Those of its request, alone or in a transaction."""
        parameters: dict[str, Any] = {"TableName": self.table_name or table_name}
        if self.item is None:
            parameters["Key"] = self.key
        else:
            parameters["Item"] = self.item
        if not self.is_unconditional:
            expressions = Expressions()
            if self.requirements:
                conditions = (requirement.condition for requirement in self.requirements)
                expressions.condition("ConditionExpression", all_of(*conditions))
                parameters["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD"
            if self.clauses:
                expressions.update(self.clauses)
            parameters.update(expressions.parameters())
        return parameters

    def applied_to(self, stored: Item) -> Item:
        """What it leaves at its key: `{}` for nothing."""
        return {} if self.deletes else self.item or self.updated or stored

    def judge(self, stored: Item) -> Verdict:
        """What the item at its key shows of it, after a lost reply."""
        if self.is_untouched and self.is_untouched(stored):
            return "unwritten"
        return "written" if same_items(stored, self.applied_to({})) else "contested"

    def diagnose(self, stored: Item) -> SingleTableError | None:
        """Why DynamoDB refused the condition; None if only an assumption was wrong."""
        # DynamoDB has the last word, so if all seem to hold, the caller's own condition is blamed.
        blamed = _first_unmet(self.requirements, stored) or next(
            (each for each in reversed(self.requirements) if each.failure), None
        )
        return blamed.failure(stored) if blamed and blamed.failure else None

    def table_units(self, stored: Item) -> int:
        """Its write units in the table itself, outside a transaction."""
        return _units(stored, self.applied_to(stored))

    def index_units(self, design: Design, stored: Item) -> int:
        """Its write units in all indexes, which a transaction does not double."""
        units = 0
        for index in design.indexes.values():
            before, after = (
                design.entry(index, each) for each in (stored, self.applied_to(stored))
            )
            keys = (each.name for each in design.primary.attributes + index.attributes)
            writes = limits.entry_writes(
                was_in=bool(before),
                is_in=bool(after),
                rekeyed=not all(same(before.get(name), after.get(name)) for name in keys),
                rewritten=not same_items(before, after),
            )
            units += (
                _units(before) + _units(after) if writes == 2 else writes * _units(before, after)
            )
        return units


def _units(*versions: Item) -> int:
    return limits.write_units(max(map(item_size, versions)))


def _first_unmet(requirements: Iterable[Requirement], stored: Item) -> Requirement | None:
    return next((each for each in requirements if not each.is_met(stored)), None)


def enforce(requirements: Iterable[Requirement], stored: Item) -> None:
    """Raises what DynamoDB's answer would, for an item that has been read."""
    unmet = _first_unmet((each for each in requirements if each.failure), stored)
    if unmet and unmet.failure:
        raise unmet.failure(stored)


def unchanged(stored: Item, attributes: Iterable[str]) -> list[Requirement]:
    """The assumption that each of these attributes is still as it was read, or still absent."""
    return [
        Requirement(compares((name,), "=", stored[name]) if name in stored else missing(name))
        for name in sorted(set(attributes))
    ]


def differences(stored: Item, wanted: Mapping[str, Wire | None]) -> dict[str, Wire | None]:
    """Those of the wanted attributes that are not stored so. None stands for an absent one."""
    return {name: wire for name, wire in wanted.items() if not same(wire, stored.get(name))}


def clauses_for(attributes: Mapping[str, Wire | None]) -> list[Clause]:
    """Those that set each attribute, or remove it for None."""
    return [
        Clause("REMOVE", (name,)) if wire is None else Clause("SET", (name,), Value(wire))
        for name, wire in attributes.items()
    ]

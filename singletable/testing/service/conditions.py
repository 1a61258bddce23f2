"""Conditions, filters and key conditions: which are valid, and whether one holds for an item."""

from collections.abc import Collection, Iterator, Sequence
from operator import ge, gt, le, lt
from typing import Any

from singletable import limits
from singletable.testing.service.error_replies import invalid, invalid_parameter
from singletable.testing.service.order import Span, position, span_of
from singletable.testing.service.syntax import (
    COMPARATORS,
    Node,
    Operation,
    Parser,
    Placeholders,
    value_at,
)
from singletable.testing.service.tables import StoredIndex
from singletable.testing.service.values import (
    SCALARS,
    SETS,
    TYPES,
    AttributeValue,
    WireItem,
    comparable,
    kind_of,
)

_ORDERINGS = {"<": lt, "<=": le, ">": gt, ">=": ge}
_ARITY = {
    "attribute_exists": 1,
    "attribute_not_exists": 1,
    "attribute_type": 2,
    "begins_with": 2,
    "contains": 2,
}
_VALUE_TYPES = {
    **dict.fromkeys([*_ORDERINGS, "BETWEEN"], SCALARS),
    "begins_with": ("S", "B"),
    "attribute_type": ("S",),
}
_SIZED = ("S", "B", "L", "M", *SETS)


def read_condition(placeholders: Placeholders, member: str) -> Operation | None:
    if member not in placeholders.parameters:
        return None
    parser = Parser(placeholders, member)
    return _checked(parser, parser.condition())


def check_arity(parser: Parser, function: Operation, arity: int) -> None:
    if len(function.operands) != arity:
        raise parser.error(
            "Incorrect number of operands for operator or function; "
            f"operator or function: {function.name}, number of operands: {len(function.operands)}"
        )


def check_starts_with_path(parser: Parser, function: Operation) -> None:
    if not isinstance(function.operands[0], tuple):
        raise parser.error(
            f"Operator or function requires a document path; operator or function: {function.name}"
        )


def check_value_types(
    parser: Parser, name: str, operands: Sequence[Node | None], allowed: Collection[str]
) -> None:
    for operand in operands:
        if isinstance(operand, dict) and kind_of(operand) not in allowed:
            raise parser.error(
                "Incorrect operand type for operator or function; "
                f"operator or function: {name}, operand type: {kind_of(operand)}"
            )


def _checked(parser: Parser, node: Node) -> Operation:
    if not isinstance(node, Operation):
        raise parser.error("Syntax error; an operand stands where a condition is needed")
    name, operands = node.name, node.operands
    if name in ("AND", "OR", "NOT"):
        for operand in operands:
            _checked(parser, operand)
        return node
    if name in _ARITY:
        check_arity(parser, node, _ARITY[name])
    elif name not in (*COMPARATORS, "BETWEEN", "IN"):
        raise parser.error(f"The function cannot be used as a condition; function: {name}")
    if name in ("attribute_exists", "attribute_not_exists"):
        check_starts_with_path(parser, node)
    if name == "attribute_type" and not isinstance(operands[1], dict):
        raise parser.error("The type to compare with must be a value; function: attribute_type")
    for operand in operands:
        _check_operand(parser, operand)
    check_value_types(parser, name, operands, _VALUE_TYPES.get(name, TYPES))
    if isinstance(operands[0], tuple) and operands[0] in operands[1:]:
        raise parser.error(
            "The first operand must be distinct from the remaining operands for this operator or "
            f"function; operator: {name}, first operand: {list(operands[0])}"
        )
    _check_values(parser, node)
    return node


def _check_values(parser: Parser, node: Operation) -> None:
    name, operands = node.name, node.operands
    values = [comparable(operand) for operand in operands[1:] if isinstance(operand, dict)]
    if name == "IN" and len(operands) - 1 > limits.IN_OPERANDS:
        raise parser.error(
            "The IN operator is provided with too many operands; "
            f"number of operands: {len(operands) - 1}"
        )
    if name == "attribute_type" and values and values[0][1] not in TYPES:
        raise parser.error(f"Invalid attribute type name found; type: {values[0][1]}")
    if name == "BETWEEN" and len(values) == 2:
        if values[0][0] != values[1][0]:
            raise parser.error(
                "The BETWEEN operator requires same data type for lower and upper bounds"
            )
        if values[0] > values[1]:
            raise parser.error(
                "The BETWEEN operator requires upper bound to be greater than or equal to "
                "lower bound"
            )


def _check_operand(parser: Parser, operand: Node) -> None:
    if isinstance(operand, Operation):
        if operand.name != "size":
            raise parser.error(
                f"The function cannot be used as an operand; function: {operand.name}"
            )
        check_arity(parser, operand, 1)
        if isinstance(inner := operand.operands[0], Operation):
            raise parser.error(f"size cannot be given a function's result; function: {inner.name}")
        check_value_types(parser, "size", operand.operands, _SIZED)


def holds(condition: Node | None, item: WireItem) -> bool:
    if not isinstance(condition, Operation):
        return True
    name, operands = condition.name, condition.operands
    if name in ("AND", "OR"):
        return (all if name == "AND" else any)(holds(operand, item) for operand in operands)
    if name == "NOT":
        return not holds(operands[0], item)
    first, *rest = (_evaluated(operand, item) for operand in operands)
    if first is None:
        return name in ("attribute_not_exists", "<>")
    if name in ("=", "IN", "<>"):
        return (first in rest) != (name == "<>")
    if name in ("attribute_exists", "attribute_not_exists"):
        return name == "attribute_exists"
    given = [other for other in rest if other is not None]
    return len(given) == len(rest) and _compares(name, first, given)


def _compares(name: str, first: tuple[str, Any], given: list[tuple[str, Any]]) -> bool:
    kind, content = first
    if name == "attribute_type":
        return given[0] == ("S", kind)
    if name == "contains" and kind in ("L", *SETS):
        return given[0] in content
    if kind not in SCALARS or any(other[0] != kind for other in given):
        return False
    if name == "BETWEEN":
        return given[0] <= first <= given[1]
    if name in _ORDERINGS:
        return bool(_ORDERINGS[name](first, given[0]))
    if kind == "N":
        return False
    return bool(
        content.startswith(given[0][1]) if name == "begins_with" else given[0][1] in content
    )


def _evaluated(operand: Node, item: WireItem) -> tuple[str, Any] | None:
    if isinstance(operand, Operation):
        measured = _evaluated(operand.operands[0], item)
        if measured is None or measured[0] not in _SIZED:
            return None
        kind, content = measured
        # DynamoDB counts text in UTF-16 code units, so an emoji is two.
        return "N", len(content.encode("utf-16-le")) // 2 if kind == "S" else len(content)
    value = value_at(item, operand) if isinstance(operand, tuple) else operand
    return None if value is None else comparable(value)


# Each comparator, and the one that says the same with its operands swapped.
_COMPARATORS = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def checked_partition(condition: Operation, index: StoredIndex) -> WireItem:
    """Refuse a key condition that DynamoDB would, and return the partition that it names."""
    terms: dict[str, tuple[str, list[AttributeValue]]] = {}
    for name, operator, values in _terms(condition):
        if name in terms:
            raise invalid("KeyConditionExpressions must only contain one condition per key")
        terms[name] = operator, values
    for name in index.partition:
        if name not in terms:
            raise invalid(f"Query condition missed key schema element: {name}")
    # Key attributes are used from the left without gaps, and only the last sort one is a range.
    used = index.keys[: len(terms)]
    exact = {*index.partition, *used[:-1]}
    if terms.keys() != set(used) or any(terms[name][0] != "=" for name in exact):
        raise invalid("Query key condition not supported")
    for name, (_, values) in terms.items():
        for value in values:
            if kind_of(value) != index.types[name]:
                raise invalid_parameter("Condition parameter type does not match schema type")
            index.check_key_values({name: value})
    return {name: terms[name][1][0] for name in index.partition}


def span_in(condition: Operation, index: StoredIndex, partition: WireItem, forward: bool) -> Span:
    """The entries that meet a key condition which has been checked."""
    terms = {name: (operator, values) for name, operator, values in _terms(condition)}
    *fixed, last = [terms[name] for name in index.sort if name in terms] or [("=", [])]
    start = position([*partition.values()], [values[0] for _, values in fixed])
    return Span(*span_of(start, *last), forward, partition)


def is_last_possible(
    key: WireItem, condition: Operation, index: StoredIndex, forward: bool
) -> bool:
    """Whether a key that meets the condition leaves no room for another one after it."""
    if index.name is not None:
        return False  # An index can hold the same key many times.
    closing = ("=", "BETWEEN", "<=") if forward else ("=", "BETWEEN", ">=", "begins_with")
    return not index.sort or any(
        name in index.sort and operator in closing and key[name] == values[-1 if forward else 0]
        for name, operator, values in _terms(condition)
    )


def _terms(condition: Node) -> Iterator[tuple[str, str, list[AttributeValue]]]:
    assert isinstance(condition, Operation)
    operator, operands = condition.name, condition.operands
    if operator == "AND":
        for operand in operands:
            yield from _terms(operand)
        return
    if operator not in (*_COMPARATORS, "BETWEEN", "begins_with"):
        raise invalid(f"Invalid operator used in KeyConditionExpression: {operator}")
    if operator in _COMPARATORS and isinstance(operands[0], dict):
        operator, operands = _COMPARATORS[operator], operands[::-1]
    path, *others = operands
    values = [other for other in others if isinstance(other, dict)]
    if not isinstance(path, tuple) or len(path) > 1 or len(values) < len(others):
        raise invalid(
            "Invalid condition in KeyConditionExpression: "
            "a condition must compare one top-level attribute with values"
        )
    yield str(path[0]), operator, values

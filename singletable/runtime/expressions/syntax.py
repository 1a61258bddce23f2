"""Bound conditions and clauses as DynamoDB's expression text.

Every name and value goes through a placeholder, so users' text is never parsed as an expression.
"""

from collections.abc import Iterable
from typing import Any

from singletable import limits
from singletable.codec.wire import Path, Wire
from singletable.errors import InvalidRequest
from singletable.runtime.expressions.terms import (
    Clause,
    Computed,
    Condition,
    Operand,
    Ref,
    Size,
    all_of,
    operators_in,
)

COMPARISONS = ("=", "<>", "<", "<=", ">", ">=")


class Expressions:
    """The expressions of one request, which share their placeholders."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._values: dict[str, Wire] = {}

    def condition(self, parameter: str, condition: Condition[Any]) -> None:
        text = self._condition(condition)
        # No operator takes under five bytes, with its operands.
        if len(text) > 5 * limits.EXPRESSION_OPERATORS:
            _check(parameter, operators_in(condition), limits.EXPRESSION_OPERATORS, "operators")
        self._keep(parameter, text)

    def update(self, clauses: Iterable[Clause]) -> None:
        sections: dict[str, list[str]] = {}
        for verb, path, operand in clauses:
            value = "" if operand is None else self._operand(operand)
            joint = "=" if verb == "SET" else (" " if value else "")
            sections.setdefault(verb, []).append(f"{self._path(path)}{joint}{value}")
        text = " ".join(f"{verb} {','.join(actions)}" for verb, actions in sections.items())
        self._keep("UpdateExpression", text)

    def projection(self, attributes: Iterable[str]) -> None:
        self._keep("ProjectionExpression", ",".join(self._path((name,)) for name in attributes))

    def parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = dict(self._texts)
        if self._names:
            parameters["ExpressionAttributeNames"] = {v: k for k, v in self._names.items()}
        if self._values:
            parameters["ExpressionAttributeValues"] = self._values
        return parameters

    def _keep(self, parameter: str, text: str) -> None:
        _check(parameter, len(text), limits.EXPRESSION_BYTES, "bytes")
        self._texts[parameter] = text

    def _path(self, path: Path) -> str:
        names = self._names
        return "".join(
            f"[{part}]"
            if isinstance(part, int)
            else f".{names.setdefault(part, f'#n{len(names)}')}"
            for part in path
        )[1:]

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, Ref):
            return self._path(operand.path)
        if isinstance(operand, Size):
            return f"size({self._path(operand.path)})"
        if isinstance(operand, Computed):
            left, right = self._operand(operand.left), self._operand(operand.right)
            if operand.function in "+-":
                return f"{left} {operand.function} {right}"
            return f"{operand.function}({left}, {right})"
        placeholder = f":v{len(self._values)}"
        self._values[placeholder] = operand.value
        return placeholder

    def _condition(self, condition: Condition[Any]) -> str:
        operator = condition.operator
        if operator == "NOT":
            return f"NOT ({self._condition(condition.operands[0])})"
        if operator in ("AND", "OR"):
            # DynamoDB refuses redundant parentheses, so only nested lists get them.
            return f" {operator} ".join(
                f"({self._condition(each)})"
                if each.operator in ("AND", "OR", "NOT")
                else self._condition(each)
                for each in condition.operands
            )
        first, *rest = map(self._operand, condition.operands)
        if operator in COMPARISONS:
            return f"{first} {operator} {rest[0]}"
        if operator == "BETWEEN":
            return f"{first} BETWEEN {rest[0]} AND {rest[1]}"
        if operator == "IN":
            return f"{first} IN ({','.join(rest)})"
        return f"{operator}({', '.join([first, *rest])})"


def is_sendable(*conditions: Condition[Any]) -> bool:
    """Whether DynamoDB takes them all as one expression."""
    try:
        Expressions().condition("condition", all_of(*conditions))
    except InvalidRequest:
        return False
    return True


def _check(parameter: str, count: int, most: int, unit: str) -> None:
    if count > most:
        raise InvalidRequest(
            f"the {parameter} would take {count:,} {unit}, and DynamoDB allows {most:,}: use fewer "
            "conditions or fields in one call"
        )

"""Bound conditions and clauses as DynamoDB's expression text.

Every name and value goes through a placeholder, so users' text is never parsed as an expression.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from singletable import limits
from singletable.codec.wire import Path, Wire
from singletable.errors import InvalidRequest
from singletable.runtime.expressions.terms import (
    Clause,
    Condition,
    Operand,
    Ref,
    Size,
    Value,
    all_of,
    operators_in,
)

COMPARISONS = {"=", "<>", "<", "<=", ">", ">="}
JOINTS = {"AND", "OR", "NOT"}
# A condition this short is within both limits: no operator, with its operands, takes under five.
SURE_BYTES = 5 * limits.EXPRESSION_OPERATORS
LONGEST_TEST = len(" AND attribute_not_exists(#n100)")


class Expressions:
    """The expressions of one request, which share their placeholders."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._values: dict[str, Wire] = {}

    def condition(self, parameter: str, condition: Condition[Any]) -> None:
        text = self._condition(condition)
        if len(text) > SURE_BYTES:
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
        names, text = self._names, ""
        for part in path:
            if isinstance(part, int):
                text += f"[{part}]"
                continue
            if part not in names:
                names[part] = f"#n{len(names)}"
            text = f"{text}.{names[part]}" if text else names[part]
        return text

    def _operand(self, operand: Operand) -> str:
        if isinstance(operand, Value):
            placeholder = f":v{len(self._values)}"
            self._values[placeholder] = operand.value
            return placeholder
        if isinstance(operand, Ref):
            return self._path(operand.path)
        if isinstance(operand, Size):
            return f"size({self._path(operand.path)})"
        left, right = self._operand(operand.left), self._operand(operand.right)
        if operand.function in "+-":
            return f"{left} {operand.function} {right}"
        return f"{operand.function}({left}, {right})"

    def _condition(self, condition: Condition[Any]) -> str:
        operator, operands = condition.operator, condition.operands
        if operator in COMPARISONS:
            return f"{self._operand(operands[0])} {operator} {self._operand(operands[1])}"
        if operator == "NOT":
            return f"NOT ({self._condition(operands[0])})"
        if operator in JOINTS:
            # DynamoDB refuses redundant parentheses, so only nested lists get them.
            texts = [
                f"({self._condition(each)})" if each.operator in JOINTS else self._condition(each)
                for each in operands
            ]
            return f" {operator} ".join(texts)
        first, *rest = map(self._operand, operands)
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


def surely_has_room(conditions: Sequence[Condition[Any]], tests: int) -> bool:
    """Whether DynamoDB takes them with so many more tests of one attribute. False says nothing."""
    text = Expressions()._condition(all_of(*conditions))
    # Beside others, their placeholders may be longer.
    return 2 * len(text) + LONGEST_TEST * tests <= SURE_BYTES


def _check(parameter: str, count: int, most: int, unit: str) -> None:
    if count > most:
        raise InvalidRequest(
            f"the {parameter} would take {count:,} {unit}, and DynamoDB allows {most:,}: use fewer "
            "conditions or fields in one call"
        )

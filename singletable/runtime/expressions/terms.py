"""Conditions and changes as values, and whether a condition holds for an item.

As the user writes them, paths hold field names and values are Python's. Once bound to an entity,
paths hold stored names and values are DynamoDB JSON.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, NamedTuple, NoReturn, TypeVar

from singletable.codec.wire import Item, Path, Wire, comparable, same, value_at
from singletable.errors import InvalidRequest, NotABoolean

Entity_co = TypeVar("Entity_co", covariant=True)
Other = TypeVar("Other")


class Ref(NamedTuple):
    path: Path


class Read(Ref):
    """A field's value as a read gives it. DynamoDB sees the same, unless `doubt` holds."""

    doubt: "Condition[Any]"
    is_usual: Callable[[Wire], bool]
    as_read: Callable[[Wire], Wire]


class Size(NamedTuple):
    path: Path


class Value(NamedTuple):
    value: Any


class Computed(NamedTuple):
    function: Literal["+", "-", "if_not_exists", "list_append"]
    left: "Operand"
    right: "Operand"


Operand = Ref | Size | Value | Computed


class Condition(Generic[Entity_co]):
    """A test of a stored item. Combine with `&`, `|` and `~`."""

    __slots__ = ("operands", "operator")

    def __init__(self, operator: str, *operands: Any) -> None:
        self.operator = operator
        self.operands = operands

    def __and__(self, other: "Condition[Other]") -> "Condition[Entity_co | Other]":
        return _joined("AND", self, other)

    def __or__(self, other: "Condition[Other]") -> "Condition[Entity_co | Other]":
        return _joined("OR", self, other)

    def __invert__(self) -> "Condition[Entity_co]":
        return self.operands[0] if self.operator == "NOT" else Condition("NOT", self)

    def __bool__(self) -> NoReturn:
        raise NotABoolean(
            "a condition has no truth value here: combine conditions with &, | and ~, not with "
            "and, or, not, in or a chained comparison"
        )

    def __repr__(self) -> str:
        return f"Condition({self.operator!r}, {', '.join(map(repr, self.operands))})"


def as_condition(condition: object) -> Condition[Any]:
    if not isinstance(condition, Condition):
        raise InvalidRequest(
            f'expected a condition such as attr("status") == "open", not {type(condition).__name__}'
        )
    return condition


def _joined(operator: str, *conditions: Condition[Any]) -> Condition[Any]:
    operands: list[Condition[Any]] = []
    for condition in map(as_condition, conditions):
        operands += condition.operands if condition.operator == operator else [condition]
    return Condition(operator, *operands) if len(operands) > 1 else operands[0]


def all_of(*conditions: Condition[Any]) -> Condition[Any]:
    return _joined("AND", *conditions)


def any_of(*conditions: Condition[Any]) -> Condition[Any]:
    return _joined("OR", *conditions)


def exists(*path: str | int) -> Condition[Any]:
    return Condition("attribute_exists", Ref(path))


def missing(*path: str | int) -> Condition[Any]:
    return Condition("attribute_not_exists", Ref(path))


def never(*path: str | int) -> Condition[Any]:
    return exists(*path) & missing(*path)


def compares(path: Path, operator: str, wire: Any) -> Condition[Any]:
    return Condition(operator, Ref(path), Value(wire))


def has_tag(path: Path, tag: str) -> Condition[Any]:
    return compares(path, "attribute_type", {"S": tag})


def references_in(term: Any) -> Iterator[Ref | Size]:
    """Everything that a condition or an operand reads."""
    if isinstance(term, Ref | Size):
        yield term
    elif isinstance(term, Condition | Computed):
        for operand in term.operands if isinstance(term, Condition) else term[1:]:
            yield from references_in(operand)


def attributes_in(*terms: Any) -> set[str]:
    return {str(each.path[0]) for term in terms for each in references_in(term)}


def doubts_in(condition: Condition[Any]) -> list[Condition[Any]]:
    """Tests for a stored form about which DynamoDB would give another answer than a read."""
    doubts = (each.doubt for each in references_in(condition) if isinstance(each, Read))
    return list({repr(doubt): doubt for doubt in doubts}.values())


def spelt_out(condition: Condition[Any]) -> tuple[Any, ...]:
    """Equal for two conditions that say the same in the same way."""
    if condition.operator in ("AND", "OR", "NOT"):
        return condition.operator, *map(spelt_out, condition.operands)
    # As tuples, a size and a value at one path are equal.
    return condition.operator, condition.operands, *map(type, condition.operands)


def operators_in(*conditions: Condition[Any]) -> int:
    """As DynamoDB counts them for its limit, where they are joined into one expression."""
    count = len(conditions) - 1
    for each in conditions:
        if each.operator in ("AND", "OR", "NOT"):
            count += operators_in(*each.operands) + (each.operator == "NOT")
        else:
            count += 1 + sum(isinstance(operand, Size) for operand in each.operands)
    return count


class Change(Generic[Entity_co]):
    """One change for `update`."""

    __slots__ = ("action", "operand", "path")

    def __init__(
        self,
        action: Literal["set", "remove", "add", "discard", "append", "prepend"],
        path: Path,
        operand: Operand | None = None,
    ) -> None:
        self.action = action
        self.path = path
        self.operand = operand

    def __repr__(self) -> str:
        return f"Change({self.action!r}, {self.path!r}, {self.operand!r})"


class Clause(NamedTuple):
    """One action of an update expression."""

    verb: Literal["SET", "REMOVE", "ADD", "DELETE"]
    path: Path
    operand: Operand | None = None


ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
ORDERED_TAGS = ("S", "N", "B")


def holds(condition: Condition[Any], item: Item) -> bool:
    name = condition.operator
    if name in ("AND", "OR", "NOT"):
        results = (holds(each, item) for each in condition.operands)
        return all(results) if name == "AND" else any(results) == (name == "OR")
    first, *rest = (_value(operand, item) for operand in condition.operands)
    if name in ("attribute_exists", "attribute_not_exists"):
        return (first is not None) == (name == "attribute_exists")
    if name == "<>":
        return first is None or not same(first, rest[0])
    if first is None:
        return False
    if name in ("=", "IN"):
        return any(same(first, other) for other in rest)
    if name == "BETWEEN":
        return _ordered(">=", first, rest[0]) and _ordered("<=", first, rest[1])
    if name in ORDERINGS:
        return _ordered(name, first, rest[0])
    return rest[0] is not None and _function_holds(name, first, rest[0])


def is_respelt(condition: Condition[Any], item: Item) -> bool:
    """Whether a value that the condition compares reads as something else than is stored."""
    reads = (each for each in references_in(condition) if isinstance(each, Read))
    return not all(same(_value(each, item), value_at(item, each.path)) for each in reads)


def _value(operand: Any, item: Item) -> Wire | None:
    if isinstance(operand, Ref):
        stored = value_at(item, operand.path)
        if stored and isinstance(operand, Read) and not operand.is_usual(stored):
            return operand.as_read(stored)
        return stored
    if not isinstance(operand, Size):
        wire: Wire = operand.value
        return wire
    ((tag, content),) = (value_at(item, operand.path) or {"NULL": True}).items()
    if tag in ("N", "BOOL", "NULL"):
        return None
    # DynamoDB counts a text in UTF-16 code units.
    size = len(content.encode("utf-16-le", "surrogatepass")) // 2 if tag == "S" else len(content)
    return {"N": str(size)}


def _ordered(name: str, left: Wire, right: Wire | None) -> bool:
    if right is None or left.keys() != right.keys() or next(iter(left)) not in ORDERED_TAGS:
        return False
    return bool(ORDERINGS[name](comparable(left), comparable(right)))


def _function_holds(name: str, subject: Wire, argument: Wire) -> bool:
    ((tag, content),) = subject.items()
    if name == "attribute_type":
        return bool(tag == argument["S"])
    if tag in ("S", "B"):
        if tag not in argument:
            return False
        starts = name == "begins_with"
        return bool(content.startswith(argument[tag]) if starts else argument[tag] in content)
    if name == "begins_with" or tag not in ("L", "SS", "NS", "BS"):
        return False
    return any(same(each if tag == "L" else {tag[0]: each}, argument) for each in content)

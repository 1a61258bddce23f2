"""Finds the edits that DynamoDB can apply to an item that was not read, and on what assumptions.

The assumptions are those under which the edit leaves the item valid.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

from singletable.codec import scalars
from singletable.codec.rules import Schema
from singletable.codec.shape import Shape
from singletable.codec.wire import Path, Unstorable, as_decimal
from singletable.compiler.design import KeyDesign
from singletable.runtime.expressions.terms import (
    Clause,
    Computed,
    Condition,
    Ref,
    Value,
    any_of,
    compares,
    exists,
    has_tag,
    missing,
    operators_in,
)
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.edits import (
    UNKNOWN,
    Edit,
)

Direct = tuple[list[Clause], list[Condition[Any]]]
BOUNDS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
# With these, a condition stays within DynamoDB's bytes as well as its operators.
MOST_OPERATORS = 200
OPERATORS_PER_EDIT = 2
FLOAT_GAP = 18  # powers of ten; a float has up to 17 digits of its own


def direct(items: EntityItems, edit: Edit) -> Direct | None:
    """The edit's clauses and assumptions; None if only the whole item can tell that it is valid."""
    if not edit.rules.self_contained or edit.action == "compute":
        return None
    path = edit.place.stored
    if edit.action in ("set", "remove"):
        found = _assignment(edit) if edit.action == "set" else _removal(items, edit)
    elif edit.rules.constraints is None:
        return None
    elif edit.place.shape.present.kind == "set":
        found = _set_change(edit, edit.rules.constraints)
    elif edit.action in ("append", "prepend"):
        found = _extension(edit, edit.rules.constraints)
    else:
        found = _addition(edit, edit.rules.constraints)
    if found is not None and len(path) > 1:
        found[1].append(exists(*path) if isinstance(path[-1], int) else has_tag(path[:-1], "M"))
    return found


@lru_cache(maxsize=1024)
def required_attributes(items: EntityItems) -> list[tuple[Path, Condition[Any]]]:
    """By the path of each required field, a test that an item has it. An older one may not."""
    tests = []
    for path, stored, shape, certain in _required(items.codec.record, (), (), (), True):
        if path[0] in items.keys.exact_fields or path[0] == items.entity.version:
            continue
        spelt = shape.spelling is not None and len(shape.tags) == 1
        test = has_tag(stored, *shape.tags) if spelt else exists(*stored)
        if not certain:
            test |= ~has_tag(stored[:-1], "M")
        elif in_keys := items.entity.keys_holding(str(path[0])):
            test |= missing(*stored) & exists(in_keys[0])
        tests.append((path, test))
    return tests


def _required(
    record: Shape, path: Path, stored: Path, within: tuple[Shape, ...], certain: bool
) -> Iterator[tuple[Path, Path, Shape, bool]]:
    """With each field, whether every valid item has the record that holds it."""
    for field in record.fields.values():
        here, inner = ((*path, field.name), (*stored, field.attribute)), field.shape.present
        required = field.required and not field.may_lack
        if required:
            yield *here, field.shape, certain
        if inner.fields and inner not in within:
            always = certain and required and inner is field.shape
            yield from _required(inner, *here, (*within, inner), always)


def _assignment(edit: Edit) -> Direct | None:
    operand = edit.operand
    keeps_own = isinstance(operand, Computed) and operand[:2] == (
        "if_not_exists",
        Ref(edit.place.stored),
    )
    plain = operand.right if keeps_own and isinstance(operand, Computed) else operand
    if not isinstance(plain, Value) or (keeps_own and "NULL" in plain.value):
        return None
    if keeps_own and edit.place.shape.present.is_encrypted:
        return None
    return [Clause("SET", edit.place.stored, operand)], []


def _removal(items: EntityItems, edit: Edit) -> Direct | None:
    field, parent = edit.place.field, edit.place.parent
    if field is not None and not (field.omits_none or field.omits_empty):
        return None
    if parent.kind == "record" and not parent.is_model:
        return None
    if parent.member:
        constraints = items.codec.rules(edit.path[:-1]).constraints
        if constraints is None or "min_length" in constraints:
            return None
    return [Clause("REMOVE", edit.place.stored)], []


def _wire(edit: Edit) -> Any:
    assert isinstance(edit.operand, Value)
    return edit.operand.value


def _set_change(edit: Edit, constraints: Schema) -> Direct | None:
    (tag,), path, field = _wire(edit), edit.place.stored, edit.place.field
    omits_empty = field is not None and field.omits_empty
    # DynamoDB removes a set that loses its last member, and changes only top-level sets.
    shrinks_badly = edit.action == "discard" and not omits_empty
    if (
        tag == "L"
        or len(path) > 1
        or shrinks_badly
        or {"min_length", "max_length"} & {*constraints}
    ):
        return None
    there = has_tag(path, tag)
    clause = Clause("ADD" if edit.action == "add" else "DELETE", path, edit.operand)
    return [clause], [there | missing(*path) if omits_empty else there]


def _extension(edit: Edit, constraints: Schema) -> Direct | None:
    if constraints["type"] != "list" or "max_length" in constraints:
        return None
    path = edit.place.stored
    ends = Ref(path), Value(_wire(edit))
    joined = Computed("list_append", *(ends if edit.action == "append" else ends[::-1]))
    return [Clause("SET", path, joined)], [has_tag(path, "L")]


def _addition(edit: Edit, constraints: Schema) -> Direct | None:
    kind, path = constraints["type"], edit.place.stored
    if kind not in ("int", "float", "decimal") or "multiple_of" in constraints:
        return None
    amount = Decimal(_wire(edit)["N"])
    places = 0 if kind == "int" else constraints.get("decimal_places")
    if places is not None and scalars.EXACT.remainder(scalars.EXACT.scaleb(amount, places), 1):
        return None
    bounds = [
        (BOUNDS[name], as_decimal(constraints[name])) for name in BOUNDS if name in constraints
    ]
    if "max_digits" in constraints:
        if places is None:
            return None
        most = Decimal(1).scaleb(constraints["max_digits"] - places)
        bounds += [("<", most), (">", -most)]
    clause = Clause("SET", path, Computed("+", Ref(path), Value(_wire(edit))))
    try:
        assumptions = [has_tag(path, "N")]
        if kind == "float":
            bounds = [_as_floats_round(*bound) for bound in bounds]
            assumptions += [_sum_fits(path, amount)] if amount else []
        return [clause], assumptions + [_stays(path, *bound, amount) for bound in bounds]
    except Unstorable:
        return None


def _as_floats_round(operator: str, bound: Decimal) -> tuple[str, Decimal]:
    """DynamoDB's sum is exact, and one just inside a strict bound would read as the bound."""
    if operator not in ("<", ">") or not bound:
        return operator, bound
    inward = math.nextafter(bound, -math.inf if operator == "<" else math.inf)
    return f"{operator}=", as_decimal(inward)


def _sum_fits(path: Path, amount: Decimal) -> Condition[Any]:
    """The exact sum of two floats of very different sizes would pass DynamoDB's 38 digits."""
    least, most = (Decimal(f"1E{amount.adjusted() + shift}") for shift in (-FLOAT_GAP, FLOAT_GAP))
    spans = ((least, most), (most.copy_negate(), least.copy_negate()), (Decimal(0), Decimal(0)))
    ends = ([Value(scalars.DECIMAL.encode(end)) for end in span] for span in spans)
    return any_of(*(Condition("BETWEEN", Ref(path), *pair) for pair in ends))


def _stays(path: Path, operator: str, bound: Decimal, amount: Decimal) -> Condition[Any]:
    return compares(path, operator, scalars.DECIMAL.encode(scalars.EXACT.subtract(bound, amount)))


def completeness(
    items: EntityItems, edits: Sequence[Edit], only_if: Condition[Any] | None
) -> list[Condition[Any]] | None:
    """That the item has the required fields that stay; None if that is too much to ask."""
    replaced = [edit.path for edit in edits if edit.value is not UNKNOWN]
    tests = [
        test
        for path, test in required_attributes(items)
        if not any(path[: len(each)] == each for each in replaced)
    ]
    own = [] if only_if is None else [only_if]
    count = operators_in(*tests, *own) + OPERATORS_PER_EDIT * len(edits)
    return tests if not tests or count <= MOST_OPERATORS else None


def keyed_fields(items: EntityItems) -> set[str]:
    """The fields from which another attribute, or a derived item, is made."""
    entity = items.entity
    inputs = {name for key in items.keys.secondary for name in key.inputs} | items.derived.inputs
    return inputs | {entity.ttl} if entity.ttl else inputs


def direct_together(
    items: EntityItems, edits: Sequence[Edit], leaves: Callable[[KeyDesign], bool]
) -> Direct | None:
    """The edits' clauses and assumptions; None if they or what follows need the stored item.

    `leaves` tells whether the new values alone put the item outside a key's index.
    """
    touched = {edit.field for edit in edits}
    known = items.keys.exact_fields | {edit.field for edit in edits if edit.is_literal}
    whole = items.derived.inputs | items.entity.primary.inputs
    if touched & whole or (touched & keyed_fields(items)) - known:
        return None
    if not all(key.inputs <= known or leaves(key) for key in items.keys.affected_by(touched)):
        return None
    clauses: list[Clause] = []
    assumptions: list[Condition[Any]] = []
    for edit in edits:
        if (found := direct(items, edit)) is None:
            return None
        clauses += found[0]
        assumptions += found[1]
    return clauses, assumptions

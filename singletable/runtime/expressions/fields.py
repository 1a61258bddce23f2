"""Turns a user's condition into one on an entity's stored attributes."""

from collections.abc import Sequence
from datetime import time
from typing import Any, NamedTuple, get_args

from pydantic import ValidationError

from singletable import limits
from singletable.codec import scalars
from singletable.codec.records import RecordField
from singletable.codec.rules import Rules
from singletable.codec.shape import Marks, Shape
from singletable.codec.untyped import UNTYPED, decode_leniently
from singletable.codec.wire import (
    NaiveTime,
    Path,
    Tag,
    Unstorable,
    Wire,
    comparable,
    path_text,
    same,
    value_size,
)
from singletable.compiler.design import EntityDesign
from singletable.compiler.findings import listed, nearest
from singletable.errors import InvalidRequest
from singletable.runtime.expressions import terms
from singletable.runtime.expressions.terms import (
    ORDERED_TAGS,
    ORDERINGS,
    Condition,
    Read,
    Ref,
    Size,
    Value,
    holds,
)


class FieldPlace(NamedTuple):
    """What a path of field names leads to."""

    label: str
    stored: Path
    shape: Shape
    parent: Shape
    field: RecordField | None  # set where the path ends at a model's field
    rules: Rules


def locate(entities: Sequence[EntityDesign], path: Path) -> FieldPlace:
    """The place in the first entity that has it."""
    for entity in entities:
        found, above = entity.codec.locate(path), entity.codec.locate(path[:-1])
        if found and above:
            parent = above[1].present
            field = parent.fields.get(str(path[-1])) if parent.is_model else None
            rules = entity.codec.rules(path)
            return FieldPlace(path_text((entity.label, *path)), *found, parent, field, rules)
    hint = nearest(str(path[0]), entities[0].codec.fields) if len(path) == 1 else ""
    for depth in range(1, len(path)):
        if (outer := entities[0].codec.locate(path[:depth])) and (form := outer[1].present.form):
            hint = f"{path_text(path[:depth])} is stored as {form}, and so only as a whole."
    if len(path) == 1 and "." in str(path[0]):
        hint = f"A dot is literal; a nested path is attr{tuple(str(path[0]).split('.'))}."
    owners = listed(entity.label for entity in entities)
    raise InvalidRequest(f'there is no field "{path_text(path)}" in {owners}. {hint}'.strip())


def require_same_form(first: FieldPlace, second: FieldPlace) -> None:
    """DynamoDB copies and compares what is stored, which must mean the same in both."""
    forms = [
        [each.form.name for each in place.shape.walk() if each.form] for place in (first, second)
    ]
    is_encrypted = any(place.shape.present.is_encrypted for place in (first, second))
    if first.stored != second.stored and (forms[0] != forms[1] or is_encrypted):
        raise InvalidRequest(
            f"{first.label} and {second.label} are not stored in one form, so DynamoDB cannot use "
            "one for the other"
        )


def _require_testable(condition: Condition[Any], place: FieldPlace) -> None:
    """Raises InvalidRequest for a test whose answer for the stored form would be another."""
    operator, (subject, *others) = condition.operator, condition.operands
    shape, is_equality = place.shape.present, operator in ("=", "<>", "IN")
    is_null = is_equality and all(isinstance(o, Value) and o.value is None for o in others)
    if not shape.holds_forms or is_null or operator.startswith("attribute_"):
        return
    packed = [each for each in shape.walk() if each.is_packed]
    if isinstance(subject, Size):
        is_sound = not shape.form
    elif packed or is_equality or not shape.form:
        is_sound = not packed
    else:
        is_sound = shape.is_ordered and operator in (*ORDERINGS, "BETWEEN")
    if not is_sound:
        form = shape.form or packed[0].form
        able = "presence" if packed else "order" if shape.is_ordered else "equality"
        raise InvalidRequest(
            f"{place.label} is stored as {form}, so DynamoDB can test no more than its {able}"
        )


def bind(
    condition: Condition[Any], entities: Sequence[EntityDesign], *, defaults: bool = True
) -> Condition[Any]:
    """Fields are looked up in the first entity, then in the rest of its collection.

    With `defaults`, an attribute that is not stored counts as the default that a read gives it.
    """
    operator = terms.as_condition(condition).operator
    if operator in ("AND", "OR", "NOT"):
        bound = [bind(each, entities, defaults=defaults) for each in condition.operands]
        return ~bound[0] if operator == "NOT" else _JOINS[operator](*bound)
    subject, *others = condition.operands
    if not all(isinstance(each, Ref | Size | Value) for each in condition.operands):
        raise InvalidRequest("DynamoDB has +, - and or_else() in set(), and not in conditions")
    place = locate(entities, subject.path)
    _require_testable(condition, place)
    try:
        operands = [_operand(operator, subject, place, other, entities) for other in others]
        for operand in operands:
            if isinstance(operand, Value) and operator in COMPARISONS and isinstance(subject, Ref):
                _require_possible_zone(entities[0], subject.path, place, operand.value)
            if isinstance(operand, Value) and value_size(operand.value) > limits.ITEM_BYTES:
                raise Unstorable("its value is larger than any item")
    except Unstorable as fault:
        raise InvalidRequest(f"a condition on {place.label} is wrong: {fault.reason}") from None
    plain = all(isinstance(each, Value) for each in operands)
    if operator == "BETWEEN" and plain:
        low, high = (comparable(each.value) for each in operands)
        if low[0] != high[0] or low > high:
            raise InvalidRequest(f"between() on {place.label} needs its lower bound first")

    alike = (each for each in operands if isinstance(each, type(subject)))
    if any(each.path == place.stored for each in alike):
        raise InvalidRequest(f"DynamoDB refuses to compare {place.label} with itself")
    about_value = plain and not operator.startswith("attribute_")
    floats = about_value and isinstance(subject, Ref) and place.shape.present.kind == "float"

    def test_of(operand: Ref | Size) -> Condition[Any]:
        if floats:
            return _float_test(operator, operand, operands)
        if operator in ("=", "<>", "IN"):
            return _equals_any(operand, operands)
        zones = _same_zones(place, operand, operands) if operator in COMPARISONS else []
        return terms.all_of(Condition(operator, operand, *operands), *zones)

    kind = type(subject)
    about_storage = kind is Size or operator.startswith("attribute_")
    if about_storage or operands == [Value({"NULL": True})]:
        test = test_of(kind(place.stored))
    else:
        test = test_of(_as_read(place, operands if plain and operator in ("=", "IN") else ()))
    if defaults and about_value and entities[0].codec.locate(subject.path):
        for depth in range(len(subject.path), 0, -1):
            above = locate(entities, subject.path[:depth])
            test = _with_default(test, above, test_of(kind(("default", *place.stored[depth:]))))
    return ~test if operator == "<>" else test


_JOINS = {"AND": terms.all_of, "OR": terms.any_of}
COMPARISONS = ("=", "<>", "IN", "BETWEEN", *ORDERINGS)


def _zone_marks(place: FieldPlace) -> str:
    shape = place.shape.content if place.shape.present.form is None else place.shape.present
    return "".join(each.zone_marks for each in (shape.parts if shape.kind == "union" else [shape]))


def _has_zone(place: FieldPlace, wire: Wire) -> bool | None:
    """None unless it is a time, of a field whose stored form can have a zone or none."""
    marks = _zone_marks(place)
    return any(mark in wire["S"] for mark in marks) if marks and "S" in wire else None


def _require_possible_zone(entity: EntityDesign, path: Path, place: FieldPlace, wire: Wire) -> None:
    """Raises Unstorable for a time that no value of the field could be compared with."""
    has_zone, wanted = _has_zone(place, wire), place.rules.zone_constraint
    if has_zone is False and (wanted == "aware" or ".".join(map(str, path)) in entity.instants):
        raise NaiveTime
    if has_zone and wanted == "naive":
        raise Unstorable(
            "the field holds naive times, which have no order with one that has a zone"
        )


def _same_zones(place: FieldPlace, subject: Ref | Size, others: list[Any]) -> list[Condition[Any]]:
    """A naive time is neither before nor after one with a zone, though their texts are."""
    marks = _zone_marks(place)
    if not marks or isinstance(subject, Size):
        return []

    def has_zone(time: Ref) -> Condition[Any]:
        return terms.any_of(*(Condition("contains", time, Value({"S": mark})) for mark in marks))

    own = has_zone(subject)
    given = {_has_zone(place, each.value) for each in others if isinstance(each, Value)}
    tests = [own if zoned else ~own for zoned in (True, False) if zoned in given]
    fields = (has_zone(each) for each in others if isinstance(each, Ref))
    return tests + [(own & other) | (~own & ~other) for other in fields]


def _as_read(place: FieldPlace, sought: Sequence[Value] = ()) -> Ref:
    """The place's value as a read gives it. `sought` are the values that it is to equal."""
    path, shape, rules = place.stored, place.shape, place.rules
    spelling = None if rules.may_convert else shape.spelling
    if spelling is not None and not spelling.tags:
        return Ref(path)

    def as_read(wire: Wire) -> Wire:
        try:
            return shape.encode_operand(rules.validate(decode_leniently(shape, wire), stored=True))
        except (ValidationError, Unstorable):
            return wire

    read = Read(path)
    read.as_read = as_read
    if spelling is None:
        # Nothing marks the usual form, but a value that is just what we would store needs no mark.
        usual = [each.value for each in sought if same(as_read(each.value), each.value)]
        read.is_usual = usual.__contains__
        marks = [_equals_any(Ref(path), [*map(Value, usual)])] if usual else []
    else:
        read.is_usual = spelling.fits
        marks = [_marks_of(path, spelling, tag) for tag in sorted(spelling.tags)]
    read.doubt = terms.exists(*path) & ~terms.any_of(*marks) if marks else terms.exists(*path)
    return read


def _marks_of(path: Path, spelling: Marks, tag: str) -> Condition[Any]:
    if tag != "S" or spelling.size is None:
        return terms.has_tag(path, tag)
    return terms.all_of(
        terms.has_tag(path, tag),
        Condition("=", Size(path), Value({"N": str(spelling.size)})),
        *(terms.compares(path, "contains", {"S": each}) for each in spelling.has),
        *(~terms.compares(path, "contains", {"S": each}) for each in spelling.lacks),
    )


def _with_default(
    test: Condition[Any], place: FieldPlace, of_default: Condition[Any]
) -> Condition[Any]:
    """The test, answering as the field's default would where the field is not stored."""
    if place.field is None or place.field.default is None:
        return test
    try:
        met = holds(of_default, {"default": place.shape.encode(place.field.default())})
    except Unstorable:
        return test
    if met == holds(of_default, {}):
        return test
    absent = terms.missing(*place.stored)
    absent = absent & terms.has_tag(place.stored[:-1], "M") if place.stored[1:] else absent
    return test | absent if met else test & ~absent


def _float_test(operator: str, subject: Ref | Size, operands: list[Value]) -> Condition[Any]:
    """add() leaves an exact sum, so a float stands for every number that reads as it."""
    numbers = [each.value for each in operands if "N" in each.value]
    spans = [[Value(end) for end in scalars.float_span(wire)] for wire in numbers]
    if operator == "BETWEEN":
        return Condition(operator, subject, spans[0][0], spans[1][1])
    if operator in ORDERINGS:
        return Condition(operator, subject, spans[0][operator in ("<=", ">")])
    tests: list[Condition[Any]] = [Condition("BETWEEN", subject, *span) for span in spans]
    others = [each for each in operands if "N" not in each.value]
    return terms.any_of(*tests, *[_equals_any(subject, others)] * (bool(others) or not tests))


def _operand(
    operator: str,
    subject: Ref | Size,
    place: FieldPlace,
    other: Any,
    entities: Sequence[EntityDesign],
) -> Any:
    if not isinstance(other, Value):
        compared = locate(entities, other.path)
        _require_testable(Condition(operator, other, subject), compared)
        if isinstance(subject, Ref) and isinstance(other, Ref):
            require_same_form(place, compared)
        return Size(compared.stored) if isinstance(other, Size) else _as_read(compared)
    value, shape = other.value, place.shape.present
    if isinstance(subject, Size):
        return Value(scalars.INTEGER.encode(value))
    if operator == "attribute_type":
        if value not in get_args(Tag):
            raise Unstorable(f"a type is one of {', '.join(get_args(Tag))}")
        return Value({"S": value})
    if operator == "contains" and shape.member and not shape.key:
        return Value(shape.member.encode_operand(value))
    if operator in ("begins_with", "contains"):
        wire = UNTYPED.encode(value)
        if not shape.tags & wire.keys() & {"S", "B"} and not (
            operator == "contains" and "L" in shape.tags
        ):
            raise Unstorable("it takes the start or part of a text or of bytes")
        return Value(wire)
    if operator in ("=", "<>", "IN"):
        # A Json field holds None as a value of its own.
        is_none = value is None and (
            shape.form or not (place.shape is shape and shape.accepts(None))
        )
        return Value({"NULL": True} if is_none else shape.encode_bound(value))
    assert operator in (*ORDERINGS, "BETWEEN")
    if shape.plain is not shape:
        shape, value = shape.plain, scalars.plain_value(value)
    if isinstance(value, time) and value.tzinfo:
        raise Unstorable("a time with a zone is stored as its local text, which has no true order")
    wire = shape.encode_bound(value)
    if next(iter(wire)) not in ORDERED_TAGS:
        raise Unstorable("only numbers, text, times and bytes have an order")
    return Value(wire)


def _equals_any(subject: Ref | Size, operands: list[Any]) -> Condition[Any]:
    """None is also equal to an attribute that is not there."""
    tests: list[Condition[Any]] = []
    for start in range(0, len(operands), limits.IN_OPERANDS):
        group = operands[start : start + limits.IN_OPERANDS]
        tests.append(Condition("=" if len(group) == 1 else "IN", subject, *group))
    if Value({"NULL": True}) in operands:
        tests.append(terms.missing(*subject.path))
    return terms.any_of(*tests) if tests else terms.never(*subject.path)

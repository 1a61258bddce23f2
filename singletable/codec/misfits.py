"""Stored values that are not in their field's form, and the form that they are in."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import repeat

from singletable import forms
from singletable.codec import scalars
from singletable.codec.containers import ListShape, MapShape, SetShape, TupleShape
from singletable.codec.encryption import is_ciphertext
from singletable.codec.formed import Custom, Formed, FormError, Packed, Timed, in_form
from singletable.codec.records import Record
from singletable.codec.shape import MISMATCH, Shape, Wrapper
from singletable.codec.unions import UnionShape
from singletable.codec.wire import Unstorable, Wire, same

PYNAMODB_TIME = forms.TimeText("%Y-%m-%dT%H:%M:%S.%f%z")
TIME_FORMS = (
    forms.IsoMillis(),
    PYNAMODB_TIME,
    forms.IsoText(),
    forms.TimeText("%Y-%m-%dT%H:%M:%SZ"),
    forms.TimeText("%Y-%m-%dT%H:%M:%S%z"),
    forms.TimeText("%Y-%m-%d %H:%M:%S"),
    forms.EpochSeconds(),
    forms.EpochMillis(),
)
# Any number is a time in both epoch forms, and only one of them gives such a year.
LIKELY_YEARS = range(1990, 2200)
TYPES = {
    "S": "str", "N": "int or Decimal", "B": "bytes", "BOOL": "bool", "L": "a list",
    "M": "a dict or a model", "SS": "set[str]", "NS": "a set of numbers", "BS": "set[bytes]",
}  # fmt: skip


def time_shape(wires: Sequence[Wire]) -> Shape | None:
    """The datetime, in a usual form or in none, that each of these is exactly."""
    for shape in (scalars.DATETIME, *(in_form(scalars.DATETIME, form) for form in TIME_FORMS)):
        with suppress(Unstorable, *MISMATCH):
            times: list[datetime] = [shape.decode(wire) for wire in wires]
            is_likely = shape.tags == {"S"} or all(time.year in LIKELY_YEARS for time in times)
            if is_likely and all(map(same, map(shape.encode, times), wires)):
                return shape
    return None


def misfit(shape: Shape, wire: Wire) -> Unstorable | None:
    """The first part of a stored value that we would spell another way. It quotes no value."""
    if "NULL" in wire or shape.kind in ("any", "serialised"):
        return None
    if isinstance(shape, UnionShape):
        faults = [misfit(member, wire) for member in shape.parts]
        return faults[0] if all(faults) else None
    if isinstance(shape, Wrapper | scalars.Choice) and not isinstance(shape, Formed):
        return misfit(shape.inner, wire)
    try:
        if isinstance(shape, Packed):
            return misfit(shape.inner, shape.unform(wire))
        if isinstance(shape, Record | ListShape | MapShape | SetShape | TupleShape):
            members = _members(shape, wire)
            return next((f.under(at) for at, s, w in members if (f := misfit(s, w))), None)
        value = shape.validated(wire) if isinstance(shape, Custom) else shape.decode(wire)
        # A number has one spelling, and a time's form reads no wrong one.
        is_sure = shape.is_number or shape is scalars.EPOCH_SECONDS or isinstance(shape, Timed)
        if is_sure or same(shape.encode(value), wire):
            return None
    except FormError as error:
        return Unstorable(str(error))
    except (Unstorable, *MISMATCH):
        pass
    declared = repr(shape.form) if shape.form else getattr(shape.annotation, "__name__", "its type")
    return Unstorable(f"it is not stored as singletable stores {declared}; {_fitting(shape, wire)}")


def _members(shape: Shape, wire: Wire) -> Iterator[tuple[str | int, Shape, Wire]]:
    """Raises one of MISMATCH for a value of another type."""
    if isinstance(shape, Record):
        item = wire["M"]
        fields = (field for field in shape.fields.values() if field.attribute in item)
        return ((field.name, field.shape, item[field.attribute]) for field in fields)
    if isinstance(shape, MapShape):
        return zip(wire["M"], repeat(shape.member), wire["M"].values())
    shapes: Iterable[Shape] = repeat(shape.member) if shape.member else shape.parts
    tag = shape.native_tag if isinstance(shape, SetShape) and "L" not in wire else None
    members = [{tag[0]: each} for each in wire[tag]] if tag else wire["L"]
    return zip(range(len(members)), shapes, members, strict=False)


def _fitting(shape: Shape, wire: Wire) -> str:
    ((tag, content),) = wire.items()
    form: object = None
    if shape.content.kind in ("datetime", "date", "epoch_seconds") and (time := time_shape([wire])):
        if time.form is None:
            return "it fits a datetime without a form"
        form = time.form
    elif tag == "S" and content.startswith(("{", "[")) and shape.content.tags & {"L", "M"}:
        form = forms.JsonText()
    elif tag == "B" and isinstance(content, bytes) and content.startswith(b"\x1f\x8b"):
        form = forms.Compressed()
    elif is_ciphertext(wire) or (tag == "B" and not isinstance(content, bytes)):
        form = forms.Encrypted()
    if form and repr(form) != repr(shape.form):
        return f"it fits Stored(form={form})"
    return f"it fits {TYPES[tag]} without a form"

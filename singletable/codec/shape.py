"""The stored form of one Python type."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from pydantic import PydanticUserError, TypeAdapter

from singletable import limits
from singletable.codec.wire import Unstorable, Wire
from singletable.forms import Form

if TYPE_CHECKING:
    from singletable.codec.records import RecordField

# What a shape's decode raises on a value of another form.
MISMATCH = (LookupError, ValueError, TypeError, ArithmeticError)


class Marks(NamedTuple):
    """Marks of the one form in which we store a value, which DynamoDB can test for.

    A read also takes other programs' forms: a number as text, or a time in another zone.
    """

    tags: frozenset[str] = frozenset()  # none: whatever is stored reads as it stands
    size: int | None = None
    has: str = ""  # characters
    lacks: str = ""

    def fits(self, wire: Wire) -> bool:
        if self.tags and not self.tags.issuperset(wire):
            return False
        if self.size is None or (text := wire.get("S")) is None:
            return True
        marked = all(c in text for c in self.has) and not any(c in text for c in self.lacks)
        return marked and len(text) == self.size


# What a value is, as lock files name it.
TypeName = Literal[
    "str", "bool", "int", "float", "decimal", "datetime", "date", "time", "duration", "uuid",
    "bytes", "null", "epoch_seconds", "choice", "flag", "list", "tuple", "set", "dict", "record",
    "union", "serialised", "any",
]  # fmt: skip
# A wrapper holds one part: None beside a value, a secret, a RootModel, or a value in a form.
ShapeKind = TypeName | Literal["wrapper"]


class Shape:
    """Converts between one type's values and DynamoDB JSON. Validation is pydantic's job.

    Code outside this package asks a shape, and never tests its class. So a new stored form is one
    subclass, which sets `kind` and `tags`, and overrides the answers that differ.
    """

    kind: ShapeKind
    tags: frozenset[str] = frozenset()
    python_types: tuple[type, ...] = ()
    is_secret = False
    form: Form | None = None
    is_packed = False  # in a form whose content DynamoDB cannot test
    is_encrypted = False
    is_ordered = True  # whether what is stored sorts as the values do, where they sort
    zone_marks = ""  # of a time that is stored with or without a zone: one with has one of these
    member: "Shape | None" = None  # of a list, a set or a dict
    key: "Shape | None" = None  # of a dict
    by_value: Mapping[Any, Any] = MappingProxyType({})  # of an enum or a Literal: its options
    fields: "Mapping[str, RecordField]" = MappingProxyType({})  # of a record
    parts: "Sequence[Shape]" = ()  # the shapes directly inside this one
    options: tuple[Any, ...] = ()  # every named value, where they are few
    is_model = False
    has_extras = False

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    def accepts(self, value: object) -> bool:
        return isinstance(value, self.python_types)

    def encode(self, value: Any) -> Wire:
        if not self.accepts(value):
            expected = getattr(self.annotation, "__name__", str(self.annotation))
            raise Unstorable(f"a value of type {type(value).__name__} is not a valid {expected}")
        return self.encode_accepted(value)

    def encode_accepted(self, value: Any) -> Wire:
        raise NotImplementedError

    def decode(self, wire: Wire) -> Any:
        """Input for pydantic's validator. Raises one of MISMATCH."""
        raise NotImplementedError

    def encode_operand(self, value: Any) -> Wire:
        """A value to compare with: converted to this type, free of a field's constraints."""
        try:
            return self.encode(value)
        except Unstorable:
            return self.encode(self.operand(value))

    def operand(self, value: Any) -> Any:
        """The value, converted to this type if it must be. Raises Unstorable."""
        try:
            self.encode(value)
        except Unstorable as fault:
            try:
                return self.adapter.validate_python(value, by_name=True)
            except (ValueError, PydanticUserError):
                raise fault from None
        return value

    def rounding(self, value: Any) -> int:
        """-1 if the value would be stored as a lesser one, 1 if as a greater, and else 0."""
        return 0

    def is_stored_as(self, tag: str) -> bool:
        return self.tags == {tag}

    def encode_bound(self, value: Any) -> Wire:
        """As `encode_operand`, for a value that need not be one that can be stored."""
        return self.encode_operand(value)

    def child(self, part: str | int) -> "tuple[str | int, Shape] | None":
        """The stored name and shape of what lies under `part`, if anything can."""
        return None

    def is_frozen(self, part: str | int) -> bool:
        """Whether `part` is a field with `frozen=True`."""
        return False

    def as_input(self, value: Any) -> Any:
        """What validates to a value that a model holds. Base64 text, for one, is held decoded."""
        return value

    @property
    def spelling(self) -> Marks | None:
        """None where no test of a stored value shows that a read leaves it as it is."""
        return None

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        """`new`, with what `old` holds in nested attributes that no model declares.

        Unless `new` is `old` `edited` in place, they stay only beside unchanged declared members:
        another address does not get this one's flat number.
        """
        return new

    def declared(self, wire: Wire) -> Wire:
        """The value as we would store what a read makes of it; as it is if a read fails."""
        try:
            return self.encode(self.validated(wire))
        except (*MISMATCH, Unstorable, PydanticUserError):
            return wire

    def validated(self, wire: Wire) -> Any:
        """The value, validated as its type alone. Raises one of MISMATCH."""
        decoded = self.decode(wire)
        return self.adapter.validate_python(decoded, strict=False, by_alias=False, by_name=True)

    def unform(self, wire: Wire) -> Wire:
        """The value as it would be stored without this shape's form. Raises one of MISMATCH."""
        return wire

    def reform(self, wire: Wire) -> Wire:
        """The reverse of `unform`. Raises Unstorable."""
        return wire

    def member_for(self, wire: Wire) -> "Shape":
        """Which of a union's members a stored value is. Raises one of MISMATCH."""
        return self

    def walk(self) -> "list[Shape]":
        """This shape and all that are inside it, each once."""
        found: list[Shape] = [self]
        for shape in found:
            found += [part for part in dict.fromkeys(shape.parts) if part not in found]
        return found

    @cached_property
    def is_shallow(self) -> bool:
        """Whether no value can come near DynamoDB's limit on nesting."""
        level = [self]
        for _ in range(limits.NESTING_LEVELS - 1):
            if any(shape.kind in ("any", "serialised") or shape.has_extras for shape in level):
                return False
            level = list(dict.fromkeys(part for shape in level for part in shape.parts))
        return not level

    @cached_property
    def holds_records(self) -> bool:
        """Whether a stored value can have members that no model declares."""
        return any(shape.kind == "record" for shape in self.walk())

    @cached_property
    def holds_forms(self) -> bool:
        return any(shape.form for shape in self.walk())

    @property
    def unformed(self) -> "Shape":
        """This shape as it would be without its form."""
        return self

    @property
    def present(self) -> "Shape":
        """This shape without None."""
        return self

    @property
    def is_nullable(self) -> bool:
        return self.present is not self

    @property
    def content(self) -> "Shape":
        """This shape without None, and without a secret, a RootModel or a form around it."""
        return self.parts[0].content if self.kind == "wrapper" else self

    @property
    def plain(self) -> "Shape":
        """Of an enum or a Literal, the shape of its values."""
        return self

    @property
    def is_number(self) -> bool:
        return self.kind in ("int", "float", "decimal")

    @property
    def is_day_or_instant(self) -> bool:
        return self.kind in ("date", "datetime")

    @property
    def is_text(self) -> bool:
        """Whether it is one value that is stored as text which sorts."""
        return self.kind in ("str", "uuid", "date", "datetime", "time")

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation)


class Unreadable:
    """In place of a value whose form cannot read what is stored. Validation refuses it."""

    def __init__(self, shape: Shape, wire: Wire) -> None:
        self.shape = shape
        self.wire = wire


class Wrapper(Shape):
    """A value that is stored as the one which it holds."""

    kind = "wrapper"

    def __init__(self, annotation: Any, inner: Shape, holder: type | None = None) -> None:
        super().__init__(annotation)
        self.python_types = (holder or annotation,)
        self.inner, self.parts, self.tags = inner, [inner], inner.tags

    def decode(self, wire: Wire) -> Any:
        return self.inner.decode(wire)

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        return self.inner.keep_undeclared(old, new, edited=edited)

"""One pydantic model, to and from the attributes of an item, and whether it reads back equal."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from typing import Any

from pydantic import BaseModel, ValidationError

from singletable.codec.formed import Timed
from singletable.codec.generated import (
    Comparison,
    Decoder,
    Encoder,
    build_comparison,
    build_decoder,
    build_encoder,
)
from singletable.codec.misfits import misfit
from singletable.codec.privacy import explain
from singletable.codec.records import Record
from singletable.codec.rules import (
    BOUND_ERRORS,
    Rules,
    as_validation_error,
    refused,
    runs_validators,
)
from singletable.codec.scalars import plain_value
from singletable.codec.shape import MISMATCH, Shape, Unreadable
from singletable.codec.wire import Item, Path, Unstorable, as_returned

SCALAR_TYPES = {str, int, float, bool, Decimal, datetime}


def differences(written: Any, read: Any) -> Iterator[Path]:
    """Models are compared field by field: private attributes do not count, nor their own `==`."""
    before, after = _members(written), _members(read)
    if before is None or after is None:
        yield from [] if _equal_values(written, read) else [()]
    elif type(written) is not type(read) and (_is_record(written) or written != read):
        yield ()
    else:
        for name in {**before, **after}:
            if name not in before or name not in after:
                yield (name,)
            else:
                yield from ((name, *path) for path in differences(before[name], after[name]))


def are_equal(written: Any, read: Any) -> bool:
    # To Python, True is 1.
    is_same_kind = isinstance(written, bool) == isinstance(read, bool)
    return is_same_kind and next(differences(written, read), None) is None


def require_equal(shape: Shape, written: Any, read: Any) -> None:
    """Raises Unstorable, unless all that differs is what a time's form cuts off."""
    if type(written) is type(read) and type(read) in SCALAR_TYPES and written == read:
        return
    for path in differences(written, read):
        holder = shape
        for part in path:
            inner = holder.present.unformed
            holder = (inner.child(part) or (part, inner))[1]
        if not any(isinstance(each, Timed) for each in holder.walk()):
            raise Unstorable(
                "it would read back as something else. It is not of its declared type, or its "
                "stored form also fits another type of a union or Any, or a validator or a form "
                "changes it each time",
                *path,
            )


def has_plain_equality(shape: Shape) -> bool:
    """Whether two values of the shape that are `==` have no difference."""
    classes = (part.python_types[0] for part in shape.walk() if isinstance(part, Record))
    return all(cls is dict or cls.__eq__ is BaseModel.__eq__ for cls in classes)  # type: ignore[comparison-overlap]


def _equal_values(written: Any, read: Any) -> bool:
    if isinstance(written, datetime) and isinstance(read, datetime) and written != read:
        # In the hour when clocks go back, == is False between any two time zones.
        aware = written.utcoffset() is not None and read.utcoffset() is not None
        return aware and written.astimezone(UTC) == read.astimezone(UTC)
    # Under use_enum_values a default stays a member, while validation gives its value.
    return bool(written == read or plain_value(written) == read)


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(value)


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        declared = {name: member for name, member in vars(value).items() if name in fields}
        return declared | (value.model_extra or {})
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return value
    return dict(enumerate(value)) if isinstance(value, list | tuple) else None


def _refuse_unreadable(value: Any, *path: str | int) -> None:
    if isinstance(value, Unreadable):
        fault = misfit(value.shape, value.wire) or Unstorable("its form holds another type")
        raise refused(fault.reason, *path, *fault.path)
    if isinstance(value, dict | list | tuple):
        for part, member in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_unreadable(member, *path, part if isinstance(part, int) else str(part))


class ModelCodec:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.model: type[BaseModel] = record.annotation
        self.fields = record.fields
        self._formed = [name for name, field in record.fields.items() if field.shape.holds_forms]
        self._unbounded: Collection[str] = ()
        # Deeper paths hold the user's dict keys and list positions, which have no bound.
        self.rules = lru_cache(1000)(partial(Rules, self.model))

    def encode(self, model: BaseModel) -> Item:
        """The attributes of the model's fields. Raises Unstorable."""
        try:
            try:
                return self._encoder(model)
            except (*MISMATCH, Unstorable):
                return self.record.encode_fields(model)
        except RecursionError:
            raise Unstorable("a value holds itself, or is nested far too deep") from None

    def decode(self, item: Item) -> dict[str, Any]:
        """The values in the attributes of its fields, not yet validated."""
        try:
            return self._decoder(item)
        except MISMATCH:
            return self.record.decode({"M": item})

    def read_back(self, item: Item) -> dict[str, Any]:
        """As `decode`, for attributes that were just encoded, once DynamoDB has returned them."""
        try:
            return self._reader_back(item)
        except MISMATCH:
            return self.record.decode(as_returned({"M": item}))

    @cached_property
    def sees_zeros(self) -> bool:
        """Whether it has a validator that could tell 10.50 from the 10.5 which a read gives it."""
        has_decimals = any(shape.kind == "decimal" for shape in self.record.walk())
        return has_decimals and runs_validators(self.model)

    @cached_property
    def surely_equal(self) -> Comparison:
        """True only if two models have no difference. False says nothing."""
        is_plain = has_plain_equality(self.record)
        return build_comparison(self.record) if is_plain else lambda left, right: False

    def validate(self, values: Mapping[str, Any]) -> Any:
        """The model for decoded values. Aliases and strictness are for the user's own input."""
        for name in self._formed:
            _refuse_unreadable(values.get(name), name)
        validator = self.model.__pydantic_validator__
        try:
            return validator.validate_python(values, strict=False, by_alias=False, by_name=True)
        except Exception as error:
            refusal = as_validation_error(error)
        if not self._unbounded:
            raise refusal from None
        faults = {(each["loc"], each["type"] in BOUND_ERRORS) for each in refusal.errors()}
        if not faults <= {((name,), True) for name in self._unbounded}:
            raise refusal from None
        # Without them, the fields take their defaults, and the model's other rules still apply.
        model = self.validate({n: each for n, each in values.items() if n not in self._unbounded})
        vars(model).update({n: values[n] for n in self._unbounded if n in values})
        return model

    def read_past_bounds(self, fields: Collection[str]) -> None:
        """Lets these fields hold any number: their bounds are for a write to enforce."""
        self._unbounded = fields

    def require_forms(self, item: Item) -> None:
        """Raises ValidationError for an attribute that we would spell another way."""
        if fault := misfit(self.record, {"M": item}):
            raise refused(fault.reason, *fault.path)

    def explain(self, error: ValidationError, *under: str | int) -> str:
        """Fields and reasons, without the values. `under` is the path that was validated."""
        return explain(error, self.record, *under)

    def locate(self, path: Path) -> tuple[Path, Shape] | None:
        """The stored path and the shape at a path of field names."""
        stored: list[str | int] = []
        shape: Shape = self.record
        for part in path:
            child = shape.child(part)
            if child is None:
                return None
            stored.append(child[0])
            shape = child[1]
        return tuple(stored), shape

    @cached_property
    def _encoder(self) -> Encoder:
        return build_encoder(self.record)

    @cached_property
    def _decoder(self) -> Decoder:
        return build_decoder(self.record, {})

    @cached_property
    def _reader_back(self) -> Decoder:
        return build_decoder(self.record, {}, trims=True) if self.sees_zeros else self._decoder

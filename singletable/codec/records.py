"""Shapes of models, dataclasses and TypedDicts."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from singletable.codec.shape import Shape, Wrapper
from singletable.codec.untyped import UNTYPED, decode_leniently
from singletable.codec.wire import Item, Unstorable, Wire, same

# An upsert of 0.2.0 stored a `key_only` field under this prefix too. The key alone is right.
STRAY_PREFIX = "$key."


def key_only_attribute(field: str) -> str:
    """Where a `key_only` field stands while an item is worked on. It is never stored."""
    return f"$in_key.{field}"


class Computation(NamedTuple):
    """How a model's computed field follows from its stored ones, which are all its `inputs`."""

    model: type[BaseModel]
    name: str
    inputs: frozenset[str]
    shape: Shape

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Raises Unstorable."""
        model = self.model.model_construct()
        vars(model).update((n, values[n]) for n in self.model.model_fields if n in values)
        try:
            value = getattr(model, self.name)
        except Exception as error:
            # Its text may quote a private value.
            raise Unstorable(f"its property raised {type(error).__name__}", self.name) from None
        if not self.shape.accepts(value):
            raise Unstorable("its property gave a value that is not of its type", self.name)
        return value


class RecordField(NamedTuple):
    name: str
    attribute: str
    shape: Shape
    required: bool
    info: FieldInfo
    default: Callable[[], Any] | None = None  # None also where it depends on other fields
    omits_none: bool = False
    omits_empty: bool = False
    may_lack: bool = False  # a TypedDict's key that is not required
    key_only: bool = False
    within: tuple[str, ...] = ()  # of a nested field that a key names: the fields around it
    compute: Computation | None = None  # of a computed field, which only a key holds

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.within, self.name)

    @property
    def inputs(self) -> frozenset[str]:
        """The entity's own fields that its value comes from."""
        return self.compute.inputs if self.compute else frozenset(self.path[:1])

    @property
    def is_testable(self) -> bool:
        """Whether its value stands in the item: not computed, compressed or encrypted."""
        return not (self.compute or self.shape.present.is_packed)

    @property
    def as_member(self) -> "RecordField":
        """Of a list or set: with the shape of one member."""
        return self._replace(shape=self.shape.present.unformed.member or self.shape)

    @property
    def is_derived(self) -> bool:
        """Whether its default depends on other fields."""
        return bool(self.info.default_factory_takes_validated_data)

    @property
    def is_omitted_when_empty(self) -> bool:
        """Whether an item may lack its attribute, however new it is."""
        return self.omits_none or self.omits_empty

    def encode(self, value: Any) -> Wire | None:
        """None where the attribute is left out."""
        if value is None and self.omits_none:
            return None
        if self.omits_empty and isinstance(value, set | frozenset) and not value:
            return None
        try:
            return self.shape.encode(value)
        except Unstorable as fault:
            raise fault.under(self.name) from None


class Fields(dict[str, RecordField]):
    """A record's fields. A key may also name a nested one: `fields["address.city"]`.

    That has the attribute of its outermost field, and can be None if any around it can. An index
    key may name one of the `computed` fields too.
    """

    computed: Mapping[str, RecordField] = {}

    def __missing__(self, dotted: str) -> RecordField:
        if dotted in self.computed:
            return self.computed[dotted]
        first, dot, rest = dotted.partition(".")
        outer = self.get(first) if dot else None
        if outer is None:
            raise KeyError(dotted)
        inner = outer.shape.present.fields[rest]
        is_optional = inner.omits_none or inner.may_lack or outer.omits_none
        return inner._replace(
            attribute=outer.attribute,
            omits_none=is_optional or outer.shape.is_nullable,
            within=(first, *inner.within),
        )

    def find(self, name: str) -> RecordField | None:
        try:
            return self[name]
        except KeyError:
            return None


def value_in(values: Mapping[str, Any], name: str) -> Any:
    """A field's value, or a nested field's, which is None under None. Raises KeyError."""
    if name in values:
        return values[name]
    first, *rest = name.split(".")
    value = values[first]
    for part in rest:
        value = value.get(part) if isinstance(value, Mapping) else getattr(value, part, None)
    return value


class Record(Shape):
    """Named fields in a map. `fields` is filled after creation, since a type may hold itself."""

    tags = frozenset({"M"})
    kind = "record"

    def __init__(self, annotation: Any, instance_type: type) -> None:
        super().__init__(annotation)
        self.python_types = (instance_type,)
        self.fields: Fields = Fields()
        self.is_model = issubclass(instance_type, BaseModel)
        self.has_extras = self.is_model and annotation.model_config.get("extra") == "allow"

    @cached_property
    def attributes(self) -> frozenset[str]:
        return frozenset(field.attribute for field in self.fields.values())

    @property
    def parts(self) -> Sequence[Shape]:  # type: ignore[override]
        return [field.shape for field in self.fields.values()]

    def encode_accepted(self, value: Any) -> Wire:
        return {"M": self.encode_fields(value)}

    def encode_fields(self, value: Any) -> Item:
        values = self.values_of(value)
        item = {}
        for field in self.fields.values():
            if field.name in values and (wire := field.encode(values[field.name])) is not None:
                item[field.attribute] = wire
        if self.has_extras and value.model_extra:
            if taken := value.model_extra.keys() & self.attributes:
                raise Unstorable("this extra has the stored name of a field", min(taken))
            item.update(UNTYPED.encode(value.model_extra)["M"])
        return item

    def values_of(self, value: Any) -> Mapping[str, Any]:
        if self.is_model:
            return dict(vars(value))
        if isinstance(value, dict):
            return value
        return {name: getattr(value, name) for name in self.fields}

    def decode(self, wire: Wire) -> dict[str, Any]:
        item = wire["M"]
        values = {
            field.name: decode_leniently(field.shape, item[field.attribute])
            for field in self.fields.values()
            if field.attribute in item
        }
        if self.has_extras:
            for name, member in item.items():
                if name not in self.attributes and name not in self.fields:
                    values[name] = UNTYPED.decode(member)
        return values

    def child(self, part: str | int) -> tuple[str, Shape] | None:
        if isinstance(part, int):
            return None
        if field := self.fields.get(part):
            return field.attribute, field.shape
        return (part, UNTYPED) if self.has_extras and part not in self.attributes else None

    def is_frozen(self, part: str | int) -> bool:
        return part in self.fields and bool(self.fields[str(part)].info.frozen)

    def as_input(self, value: Any) -> Any:
        # Validation leaves an instance alone, and a dict given for one is input already.
        if not (self.python_types == (dict,) and self.accepts(value)):
            return value
        fields = self.fields
        return {n: fields[n].shape.as_input(v) if n in fields else v for n, v in value.items()}

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        before, after = old.get("M", {}), dict(new["M"])
        for field in self.fields.values():
            if field.attribute in before and field.attribute in after:
                pair = before[field.attribute], after[field.attribute]
                after[field.attribute] = field.shape.keep_undeclared(*pair, edited=edited)
        undeclared = {name: wire for name, wire in before.items() if name not in self.attributes}
        stays = undeclared and (edited or same(self.declared(old), new))
        return {"M": undeclared | after if stays else after}


class Root(Wrapper):
    """A RootModel, stored as its root."""

    def encode_accepted(self, value: Any) -> Wire:
        return self.inner.encode(value.root)

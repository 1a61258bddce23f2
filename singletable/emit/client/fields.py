"""The type of each reference in `OrderFields`, which decides the operations that it offers."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, get_args

from singletable.codec.shape import Shape
from singletable.compiler.design import EntityDesign
from singletable.compiler.names import is_public_name, type_identity
from singletable.emit.client.names import FIELD_TYPES, Namespace, TypeWriter
from singletable.typed.paths import nested_name


class Reference(NamedTuple):
    """`name: kind[arguments]`"""

    name: str
    kind: str
    arguments: list[str]


class NestedClass(NamedTuple):
    """The type of a field that holds a model, dataclass or TypedDict."""

    name: str
    bases: list[str]
    references: list[Reference]


def annotations_of(record: Shape) -> dict[str, Any]:
    """Of the fields that source can name. `attr(...)` reaches the others."""
    return {n: f.info.annotation for n, f in record.fields.items() if is_public_name(n)}


def field_names(shapes: Iterable[Shape]) -> set[str]:
    """Every name that becomes a class's member, where it would hide a type of that name."""
    names = {name for shape in shapes for part in shape.walk() for name in part.fields}
    return names | set(map(nested_name, names))


class FieldWriter:
    def __init__(self, names: Namespace, types: TypeWriter) -> None:
        self._names = names
        self._types = types
        self._nested_names: dict[tuple[Any, bool], str] = {}
        self.nested_classes: list[NestedClass] = []

    def references(self, entity: EntityDesign, owner: str) -> list[Reference]:
        references = []
        for name, annotation in annotations_of(entity.codec.record).items():
            field = entity.codec.fields[name]
            frozen = field.info.frozen and _has_fixed_type(field.shape.present)
            fixed = frozen or name in entity.primary.fields or name in entity.kept_fields
            role = "Fixed" if fixed else "" if field.required else "Optional"
            references.append(Reference(name, *self._type(owner, annotation, field.shape, role)))
        return references

    def _type(self, owner: str, annotation: Any, shape: Shape, role: str) -> tuple[str, list[str]]:
        null = ["None"] if shape.is_nullable else []
        shape = shape.present
        if shape.kind == "any":
            return self._library(f"{role}AnyField"), [owner]
        if shape.kind == "record":
            return self._nested(shape, removable=role == "Optional"), [owner, *null]
        # These change after a read, whatever their form.
        if shape.unformed.is_number or shape.unformed.kind in ("list", "set"):
            shape = shape.unformed
        kind = _kind(shape)
        if (role, kind) == ("Fixed", "Number"):
            kind = "Ordered"
        arguments = [owner, self._types.operand(annotation), *self._parts(owner, shape), *null]
        return self._library(f"{role}{kind}Field"), arguments

    def _parts(self, owner: str, shape: Shape) -> list[str]:
        """A collection's member or key, then the reference that `[...]` gives."""
        if shape.member is None:
            return []
        # The arguments keep what a shape has dropped, such as a NewType.
        given = get_args(shape.annotation)
        if shape.key:
            part = given[0] if given else shape.key.annotation
            member = given[1] if len(given) == 2 else shape.member.annotation
        else:
            part = member = given[0] if given else Any
        if shape.kind == "set":
            return [self._types.write(part)]
        kind, arguments = self._type(owner, member, shape.member, "Optional")
        return [self._types.write(part), f"{kind}[{', '.join(arguments)}]"]

    def _nested(self, record: Shape, *, removable: bool) -> str:
        """Defines the class on first use. A record may hold itself, so its name comes first."""
        which = type_identity(record.annotation), removable
        if which in self._nested_names:
            return self._nested_names[which]
        entity, null = self._library("Entity"), self._library("Null")
        if removable:
            plain = self._nested(record, removable=False)
            bases = [f"{plain}[{entity}, {null}]", f"{self._library('Removable')}[{entity}]"]
        else:
            value = self._types.write(record.annotation)
            bases = [f"{self._library('Field')}[{entity}, {value}, {null}]"]
        if which in self._nested_names:
            return self._nested_names[which]
        words = re.findall(r"[^\W_]+", record.annotation.__name__)
        stem = "".join(word[0].upper() + word[1:] for word in words)
        name = self._names.define(f"_Optional{stem}Field" if removable else f"_{stem}Field")
        self._nested_names[which] = name
        bases.append(f"{self._names.imported('typing', 'Protocol')}[{entity}, {null}]")
        nested = NestedClass(name, bases, [])
        self.nested_classes.append(nested)
        for field_name, annotation in ({} if removable else annotations_of(record)).items():
            field = record.fields[field_name]
            role = "Optional" if field.may_lack or not field.required else ""
            kind, arguments = self._type(entity, annotation, field.shape, role)
            nested.references.append(Reference(nested_name(field_name), kind, arguments))
        return name

    def _library(self, name: str) -> str:
        return self._names.imported(FIELD_TYPES, name)


def _has_fixed_type(shape: Shape) -> bool:
    """A container's reference leads on to its members', so a change of a frozen one fails later."""
    return bool(shape.form or not shape.parts) and shape.kind != "any"


def _kind(shape: Shape) -> str:
    if shape.form:
        return "Ordered" if shape.is_ordered else ""
    if shape.kind == "union":
        return "Number" if all(member.is_number for member in shape.parts) else ""
    if shape.by_value:
        return "Ordered" if shape.tags == {"N"} else ""
    if shape.is_number or shape.kind == "duration":
        return "Number"
    own = {"str": "Text", "bytes": "Bytes", "set": "Set", "list": "List", "dict": "Map"}
    return own.get(shape.kind, "Ordered" if shape.is_text or shape.kind == "epoch_seconds" else "")

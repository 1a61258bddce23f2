"""The names and imports of one generated module, and annotations as text that checkers accept."""

import collections
import collections.abc as abc
import os
import re
import sys
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NewType,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
)

from pydantic import Json
from typing_extensions import ReadOnly

from singletable.codec.annotations import LISTS, PYDANTIC_MARKERS, SETS
from singletable.compiler.names import is_name
from singletable.emit.python import INDENT, WIDTH, bracketed, literal, underscored, union_text

FIELD_TYPES = "singletable.typed.fields"
# Strict mypy refuses a name that its module has only imported, unless the module exports it.
PASSED_ON = "  # type: ignore[attr-defined, unused-ignore]"


class Namespace:
    """Gives each thing a name that nothing else in the module has, or hides inside a class."""

    def __init__(self, model_module: str, reserved: Iterable[str]) -> None:
        self._model_module = model_module
        self._taken = set(reserved)
        self._imported: dict[tuple[str, str], str] = {}
        self._passed_on = False

    @property
    def has_private_imports(self) -> bool:
        return any(name.startswith("_") for _, name in self._imported)

    def table(self, variable: str, declared_in: str) -> str:
        """It is imported from the model even if declared elsewhere: the model completes it."""
        model_file = getattr(sys.modules.get(self._model_module), "__file__", declared_in)
        self._passed_on = os.path.realpath(model_file) != os.path.realpath(declared_in)
        return self.imported(self._model_module, variable)

    def define(self, name: str) -> str:
        name = underscored(name, self._taken)
        self._taken.add(name)
        return name

    def imported(self, module: str, name: str) -> str:
        """The local name of `from module import name`: `date_` or `BillingAddress` if taken."""
        if (module, name) not in self._imported:
            local = name
            if name in self._taken and name[0].isupper():
                owner = "singletable" if module.startswith("singletable.") else module
                local = owner.rpartition(".")[2].title().replace("_", "") + name
            self._imported[module, name] = self.define(local)
        return self._imported[module, name]

    def reference(self, thing: object) -> str | None:
        """How to spell a class, NewType or type alias. None if no import reaches it."""
        home = getattr(thing, "__module__", "")
        dotted: str = getattr(thing, "__qualname__", None) or getattr(thing, "__name__", "")
        outermost, *inner = dotted.split(".")
        for module in (*_exporters(home, outermost), home, self._model_module):
            found: object = sys.modules.get(module)
            for name in (outermost, *inner):
                found = getattr(found, name, None)
            if found is thing:
                return ".".join([self.imported(module, outermost), *inner])
        # Made by a function, and then given a name.
        for name, value in getattr(sys.modules.get(self._model_module), "__dict__", {}).items():
            if value is thing:
                return self.imported(self._model_module, name)
        return None

    def statements(self) -> str:
        """The imports that run: the standard library's, other libraries', then the project's."""
        project = self._model_module.partition(".")[0]
        sections: list[list[str]] = [[], [], []]
        for module in sorted({module for module, _ in self._imported} - {FIELD_TYPES}):
            package = module.partition(".")[0]
            section = 2 if package == project else 0 if package in sys.stdlib_module_names else 1
            sections[section].append(self.statement(module))
        return "\n\n".join(filter(None, ("\n".join(filter(None, each)) for each in sections)))

    def statement(self, module: str, depth: int = 0) -> str:
        names = [
            name if name == local else f"{name} as {local}"
            for (origin, name), local in sorted(self._imported.items(), key=_constants_first)
            if origin == module and (origin, name) != ("builtins", local)
        ]
        line = f"{INDENT * depth}from {module} import {', '.join(names)}"
        comment = PASSED_ON if self._passed_on and module == self._model_module else ""
        if len(line) > WIDTH:
            wrapped = bracketed(f"from {module} import (", names, ")", depth)
            return wrapped.replace("\n", f"{comment}\n", 1)
        return line + comment if names else ""


def _exporters(module: str, name: str) -> list[str]:
    """The packages above a module that list the name: `pydantic` for `pydantic.types`."""
    parts = module.split(".")
    packages = (".".join(parts[:length]) for length in range(1, len(parts)))
    return [each for each in packages if name in getattr(sys.modules.get(each), "__all__", ())]


def _constants_first(entry: tuple[tuple[str, str], str]) -> tuple[bool, str]:
    (_, name), _ = entry
    return not name.isupper(), name


# The standard library's generics do not say how many arguments they take.
_PAIRS = (dict, collections.defaultdict, collections.OrderedDict, collections.ChainMap)
ARITY: dict[Any, int] = {
    **dict.fromkeys((*LISTS, *SETS, collections.Counter, re.Pattern, os.PathLike), 1),
    **dict.fromkeys((*_PAIRS, abc.Mapping, abc.MutableMapping), 2),
}


def alternatives(annotation: Any) -> list[Any]:
    """The members of a union, or else the one type, without wrappers that only pydantic reads."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Required, NotRequired, ReadOnly):
        return alternatives(arguments[0])
    if origin in (Union, UnionType):
        return [member for argument in arguments for member in alternatives(argument)]
    if origin is Literal and None in arguments:
        rest = tuple(argument for argument in arguments if argument is not None)
        return [Literal[rest], NoneType] if rest else [NoneType]
    return [NoneType if annotation is None else annotation]


def _takes_decimal(annotation: Any) -> bool:
    """Also under the name that a `type` statement gives it."""
    return any(
        member is Decimal or (hasattr(member, "__value__") and _takes_decimal(member.__value__))
        for member in alternatives(annotation)
    )


class TypeWriter:
    def __init__(self, names: Namespace) -> None:
        self._names = names

    def write(self, *annotations: Any) -> str:
        """The union of the annotations."""
        return self._union([member for each in annotations for member in alternatives(each)])

    def present(self, *annotations: Any) -> str:
        """The same without None."""
        members = [member for each in annotations for member in alternatives(each)]
        return self._union([member for member in members if member is not NoneType] or members)

    def operand(self, *annotations: Any) -> str:
        """What may be compared with the field: `total > 100` needs no Decimal."""
        return self.present(*annotations, *([int] if any(map(_takes_decimal, annotations)) else []))

    def _union(self, members: list[Any]) -> str:
        return union_text(map(self._one, members))

    def _any(self) -> str:
        return self._names.imported("typing", "Any")

    def _one(self, annotation: Any) -> str:
        if annotation is NoneType:
            return "None"
        if annotation in (Any, Json) or isinstance(annotation, TypeVar):
            return self._any()
        if isinstance(annotation, NewType):
            return self._names.reference(annotation) or self.write(annotation.__supertype__)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Literal:
            return self._literal(arguments)
        if generic := getattr(annotation, "__pydantic_generic_metadata__", None):
            origin, arguments = generic["origin"] or annotation, generic["args"]
        # To a type checker, EmailStr and its like are the plain type.
        if origin.__module__.startswith("pydantic.") and origin.__name__ in PYDANTIC_MARKERS:
            return self._one(PYDANTIC_MARKERS[origin.__name__].annotation)
        name = self._names.reference(origin)
        if name is None:
            return self._any()
        given = ["..." if each is Ellipsis else self.write(each) for each in arguments]
        given = given or self._unstated_arguments(origin)
        return f"{name}[{', '.join(given)}]" if given else name

    def _unstated_arguments(self, origin: Any) -> list[str]:
        if origin is tuple:
            return [self._any(), "..."]
        return [
            self._any()
            for _ in range(ARITY.get(origin, len(getattr(origin, "__parameters__", ()))))
        ]

    def _literal(self, values: tuple[Any, ...]) -> str:
        texts = []
        for value in values:
            if isinstance(value, Enum):
                enum = self._names.reference(type(value)) if is_name(value.name or "") else None
                texts.append(enum and f"{enum}.{value.name}")
            else:
                texts.append(literal(value) if type(value) in (str, bytes, int, bool) else None)
        if None in texts:  # such as a float, which pydantic allows here and type checkers do not
            return self.write(*map(type, values))
        return f"{self._names.imported('typing', 'Literal')}[{', '.join(sorted(map(str, texts)))}]"

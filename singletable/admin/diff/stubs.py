"""The code that `diff` prints for its user to paste and complete: fills, and a functions file."""

from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from typing import Literal, NamedTuple

from singletable.compiler.names import is_name, snake_case
from singletable.emit.python import literal, union_text
from singletable.formats.lock.contents import LOWER_BOUNDS, UPPER_BOUNDS
from singletable.formats.lock.format import Lock, LockedField, LockedRules, LockedType
from singletable.formats.lock.former_entities import FormerShapes, default_of

IMPORTED_TYPES = {
    "decimal": ("decimal", "Decimal"),
    "duration": ("datetime", "timedelta"),
    "epoch_seconds": ("datetime", "datetime"),
    "uuid": ("uuid", "UUID"),
    "any": ("typing", "Any"),
    **{name: ("datetime", name) for name in ("datetime", "date", "time")},
}
WHOLE_FILL = (
    "# Keep was= and back= only for fields that follow from those attributes: each of these is\n"
    "# worked out anew when old code changes one. Give any other field a fill of its own.\n"
)
Import = tuple[str, str]  # a module, and a name in it


class Stub(NamedTuple):
    """A "model" fill, or a function or a `drop` for migrate."""

    call: Literal["model", "fill", "transform", "drop"]
    entity: str  # its class's name
    names: tuple[str, ...] = ()  # of fields, or for `drop` of an attribute
    was: tuple[tuple[str, str], ...] = ()  # each former attribute, and its type's source
    result: str = ""  # the function's, where that is known
    imports: tuple[Import, ...] = ()
    classes: tuple[str, ...] = ()  # the source of the former nested models
    is_guess: bool = False  # that its fields follow from those that it `was`

    def source(self, table: str) -> str:
        """`table` is the variable that holds the Table."""
        names = list(map(literal, self.names))
        if self.call == "drop":
            return f"# drop({self.entity}, {names[0]})"
        arguments = [literal(self.entity) if self.call == "transform" else self.entity, *names]
        if self.was:
            types = ", ".join(f"{literal(name)}: {source}" for name, source in self.was)
            values = ", ".join(f"{literal(name)}: ..." for name, _ in self.was)
            arguments += [f"was={{{types}}}", f"back=lambda new: {{{values}}}"]
        decorator = f"{table}.fill" if self.call == "model" else self.call
        function = "_".join(["read", snake_case(self.entity), *self.names])
        body = f"return {self.result}" if self.result else f"return ...  # {self._wanted}"
        header = f"def {function if is_name(function) else 'read'}(old):"
        source = f"@{decorator}({', '.join(arguments)})\n{header}\n    {body}"
        return "\n\n\n".join(
            [*self.classes, WHOLE_FILL + source if self.was and self.is_guess else source]
        )

    @property
    def _wanted(self) -> str:
        if self.call == "transform":
            return "the models that replace the item, or None to leave it"
        return f"{', '.join(self.names)}, from the dict `old`"


def model_source(stubs: Iterable[Stub], table: str) -> str:
    """The fills to paste into the model. Fields with the same former attributes share one."""
    merged: dict[object, Stub] = {}
    for stub in _distinct(each for each in stubs if each.call == "model"):
        earlier = merged.setdefault(key := (stub.entity, stub.was or stub.names), stub)
        if earlier is not stub:
            merged[key] = earlier._replace(names=earlier.names + stub.names, result="")
    return _file(list(merged.values()), (), table)


def functions_source(stubs: Sequence[Stub], module: str) -> str:
    """A start for a functions file. Each `drop` is a comment."""
    read = {("drop", each.entity, (name,)) for each in stubs for name, _ in each.was}
    own = _distinct(each for each in stubs if each.call != "model" and each[:3] not in read)
    imports = [(module, each.entity) for each in own if each.call != "transform"]
    return _file(own, [*imports, *(("singletable.admin.migrate", each.call) for each in own)], "")


def _distinct(stubs: Iterable[Stub]) -> list[Stub]:
    """A field may have changed since each of several revisions. The earliest counts."""
    first: dict[object, Stub] = {}
    for stub in stubs:
        first.setdefault(stub[:3], stub)
    return list(first.values())


def _file(stubs: Sequence[Stub], imports: Iterable[Import], table: str) -> str:
    modules: dict[str, list[str]] = {}
    for module, name in sorted({*imports, *(each for stub in stubs for each in stub.imports)}):
        modules.setdefault(module, []).append(name)
    heading = "\n".join(f"from {module} import {', '.join(n)}" for module, n in modules.items())
    return "\n\n\n".join(filter(None, [heading, *(stub.source(table) for stub in stubs)]))


def plain_rules(field: LockedField) -> LockedRules:
    """Those of its rules that `Field(...)` states, and a lock has all of."""
    names = (*LOWER_BOUNDS, *UPPER_BOUNDS, "multiple_of", "pattern")
    is_time = field.type in ("datetime", "date", "time", "duration")
    return {} if is_time else {name: each for name, each in field.rules.items() if name in names}


class TypeSource:
    """Writes a lock's types as Python, and gathers the `imports` that this needs.

    An enum becomes a Literal of its values. A nested model is among the `classes`, since
    the one that has its name may have changed.
    """

    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self.imports: set[Import] = set()
        self.classes: dict[str, str] = {}  # by name, each after those that it holds
        self._begun: set[str] = set()

    def declaration(self, field: LockedField) -> str:
        """As `was=` takes it."""
        source = self._annotation(field)
        return f"({source}, {self.default(field)})" if field.stored_default else source

    def _annotation(self, field: LockedField) -> str:
        source = self._type(field.model_copy(update={"nullable": False}))
        rules = [f"{n}={self._bound(field, n, each)}" for n, each in plain_rules(field).items()]
        if rules:
            source = self._annotated(
                source, f"{self._use('pydantic', 'Field')}({', '.join(rules)})"
            )
        return f"{source} | None" if field.nullable else source

    def _record(self, locked: str) -> str:
        name = f"Former{locked.replace('-', '')}"
        if name not in self._begun:
            self._begun.add(name)
            lines = [f"class {name}({self._use('pydantic', 'BaseModel')}):"]
            for called, field in self._lock.records[locked].fields.items():
                source = self._annotation(field)
                if field.stored_as:
                    source = self._annotated(source, self.stored(field.unformed, field.stored_as))
                source = literal(source) if name in source else source
                default = f" = {self.default(field)}" if field.stored_default else ""
                lines.append(f"    {called}: {source}{default}")
            self.classes[name] = "\n".join(lines if lines[1:] else [*lines, "    pass"])
        return name

    def default(self, field: LockedField) -> str:
        """Of a field that has a `stored_default`."""
        value = default_of(field, FormerShapes(self._lock).of(field))
        if isinstance(value, date | time):
            name = self._use("datetime", type(value).__name__)
            return f"{name}.fromisoformat({literal(value.isoformat())})"
        if isinstance(value, timedelta):
            return repr(value).removeprefix("datetime.")
        return literal(value)

    def stored(self, locked: LockedType, name: str | None = None, was: str | None = None) -> str:
        """The `Stored(...)` with this name, the type's form, and the source of a former one."""
        arguments = [literal(name)] if name else []
        if locked.form:
            form = locked.form.partition("(")[0]
            if locked.has_own_form:
                arguments.append(f"form=your_form_{snake_case(form)}")
            else:
                arguments.append(f"form={locked.form}")
                self._use("singletable.forms", form)
        if was:
            arguments.append(f"was={was}")
        return f"{self._use('singletable', 'Stored')}({', '.join(arguments)})"

    def _bound(self, field: LockedField, rule: str, value: bool | int | str) -> str:
        if rule == "pattern" or not isinstance(value, str):
            return literal(value)
        return f"Decimal({literal(value)})" if field.type == "decimal" else value

    def _type(self, locked: LockedType) -> str:
        members = [self._type(each) for each in locked.of]
        if locked.type == "choice":
            source = f"{self._use('typing', 'Literal')}[{', '.join(map(literal, locked.values))}]"
        elif locked.type in ("union", "flag"):
            source = union_text(members)
        elif locked.type in IMPORTED_TYPES:
            source = self._use(*IMPORTED_TYPES[locked.type])
        elif locked.type == "record":
            source = self._record(str(locked.name))
        elif members:
            source = f"{locked.type}[{', '.join(members)}]"
        else:
            source = "None" if locked.type == "null" else locked.name or locked.type
        source = self._annotated(source, self.stored(locked)) if locked.form else source
        return f"{source} | None" if locked.nullable else source

    def _annotated(self, source: str, marker: str) -> str:
        return f"{self._use('typing', 'Annotated')}[{source}, {marker}]"

    def _use(self, module: str, name: str) -> str:
        self.imports.add((module, name))
        return name

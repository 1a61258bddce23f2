"""A change of design, and what it asks of the code that runs while it is rolled out."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from singletable.compiler.names import is_name, snake_case
from singletable.emit.python import literal

ChangeKind = Literal["safe", "ordered", "terraform", "backfill", "move", "replace"]
KINDS: tuple[ChangeKind, ...] = ("safe", "ordered", "terraform", "backfill", "move", "replace")
Timing = Literal["any", "before", "after", "at"]

LIMITS = {
    "unset": "leave {} as None",
    "set": "give {} a value in each write, and do not clear it",
    "former-values": "write to {} only values that the old code takes",
    "optional": "declare {} as optional, and give it a value in each create, put and save",
    "kept-field": "keep {}, but as optional, and go on giving it a value",
    "former-field": "keep {} as it was declared, and write only what the new model reads alike",
    "unrelied-version": "do not count on the version {}, which old code does not raise",
    "kept-version": "keep the version {}, but stop counting on it",
    "unrelied-unique": "do not count on {}, which old code does not keep up",
    "kept-key": "keep {} and the fields in it",
    "unused-pattern": "do not call {}",
    "former-pattern": "serve {} from its former index",
    "unwritten": "write no {}",
}


class Limit(NamedTuple):
    """A way in which the first `deploys` deploys of a rollout fall short of the model."""

    kind: str  # a key of LIMITS
    entity: str  # its class's name
    name: str  # of the entity's field, unique rule or index, or of a pattern
    subject: str
    deploys: int = 1

    def __str__(self) -> str:
        return LIMITS[self.kind].format(self.subject)


class Halt(NamedTuple):
    """What no code may do from the start of a rollout, since no order of deploys makes it safe.

    It ends after the first "deploy", after the first "migration", or after the "cleanup".
    """

    what: Literal["use", "writes", "clearing", "pattern"]
    entity: str  # its class's name
    name: str = ""  # of the field or the pattern
    until: Literal["deploy", "migration", "cleanup"] = "migration"

    def __str__(self) -> str:
        return {
            "use": f"what uses {self.entity}",
            "writes": f"writes of {self.entity}",
            "clearing": f"writes that clear {self.entity}.{self.name}",
            "pattern": f'calls of "{self.name}"',
        }[self.what]


class Stub(NamedTuple):
    """A function that migrate may need for a change, or a `drop` or `keep`."""

    call: Literal["fill", "transform", "drop", "keep"]
    entity: str  # its class's name
    name: str = ""  # of a field, or for `drop` of an attribute
    revision: int | None = None  # the one whose change it is for
    copies: tuple[str, ...] = ()  # the former fields that may hold the value, the latest first
    where_none: bool = False
    drops: str = ""  # an attribute that must go in the same write

    def __str__(self) -> str:
        entity, name = self.entity, literal(self.name)
        if self.call in ("drop", "keep"):
            dated = f", revision={self.revision}" * bool(self.revision)
            return f"# {self.call}({entity}, {name}{dated})"
        arguments, result = [literal(entity)], "the models that replace it, or []"
        if self.call == "fill":
            arguments, result = [entity, name, f"revision={self.revision}"], "its value"
            arguments += ["where_none=True"] * self.where_none
        body = f"raise NotImplementedError  # `old` is a dict; return {result}"
        if self.copies:
            *later, first = map(literal, self.copies)
            body = (
                "return "
                + "".join(f"old[{n}] if {n} in old else " for n in later)
                + f"old[{first}]"
            )
        words = filter(None, [self.call, snake_case(entity), self.name, self.revision])
        function = "_".join(map(str, words))
        function = function if is_name(function) else self.call
        drops = f"\n\n\ndrop({entity}, {literal(self.drops)})" * bool(self.drops)
        return f"@{self.call}({', '.join(arguments)})\ndef {function}(old):\n    {body}{drops}"


class DesignChange(NamedTuple):
    """One difference between two designs. `timing` tells when items or the table must follow it.

    "before" the new code counts on it; "after" all code has left the old form behind; or "at" the
    deploy, with the entity out of use, since neither code can bear the other's items.
    """

    kind: ChangeKind
    code: str
    summary: str
    advice: str = ""
    entity: str | None = None  # its stored name in the model
    timing: Timing = "any"
    by_hand: bool = False  # an ordinary apply does not do it, or interrupts service
    field: str | None = None  # the entity's field that it concerns
    limits: tuple[Limit, ...] = ()
    halts: tuple[Halt, ...] = ()
    stub: Stub | None = None
    former: tuple[str, ...] = ()  # the stored path of a value whose meaning is in doubt
    successor: str = ""  # the attribute beside it that may have taken its place

    @property
    def strands_items(self) -> bool:
        """Whether stored items must change."""
        return self.kind in ("backfill", "move", "replace")

    @property
    def touches_items(self) -> bool:
        """Whether migrate acts on it. A safe change may leave something to tidy afterwards."""
        return self.entity is not None and (self.strands_items or self.timing == "after")

    @property
    def is_routine(self) -> bool:
        """Whether a deploy and an ordinary apply are all that it takes."""
        return self.kind in ("safe", "terraform") and not self.by_hand

    def as_json(self) -> dict[str, Any]:
        """As `diff --json` prints it."""
        return {**as_data(self), "routine": self.is_routine}


def gravest_first(changes: Sequence[DesignChange]) -> list[DesignChange]:
    """Each once."""
    return sorted(dict.fromkeys(changes), key=lambda change: -KINDS.index(change.kind))


def as_data(value: Any) -> Any:
    """A named tuple as JSON's objects and arrays."""
    if hasattr(value, "_asdict"):
        return {name: as_data(member) for name, member in value._asdict().items()}
    return [as_data(member) for member in value] if isinstance(value, tuple) else value


def stubs_of(changes: Sequence[DesignChange]) -> list[Stub]:
    """Each once. A field that was renamed twice takes its value from either former one."""
    found: dict[object, Stub] = {}
    for stub in (change.stub for change in changes if change.stub):
        earlier = found.get(stub[:4], stub)
        found[stub[:4]] = stub._replace(
            copies=tuple(dict.fromkeys(stub.copies + earlier.copies)),
            where_none=stub.where_none or earlier.where_none,
            drops=stub.drops or earlier.drops,
        )
    return list(found.values())


def functions_stub(changes: Sequence[DesignChange], module: str) -> str:
    """A file of the functions that the changes may need. Each `drop` and `keep` is a comment."""
    stubs = stubs_of(changes)
    models = sorted({stub.entity for stub in stubs if stub.call != "transform"})
    calls = {stub.call for stub in stubs} | {"drop" for stub in stubs if stub.drops}
    imports = [f"from {module} import {', '.join(models)}"] * bool(models)
    imports.append(f"from singletable.admin.migrate import {', '.join(sorted(calls))}")
    return "\n\n\n".join(["\n".join(imports), *map(str, stubs)]) if stubs else ""

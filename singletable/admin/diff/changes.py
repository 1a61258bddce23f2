"""A change of design, and what it asks of the code that runs while it is rolled out."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from singletable.admin.diff.stubs import Stub

ChangeKind = Literal["safe", "ordered", "terraform", "backfill", "move", "replace", "refused"]
KINDS: dict[ChangeKind, str] = {
    "safe": "safe",
    "ordered": "needs readers first",
    "terraform": "needs {tool}",
    "backfill": "needs a backfill",
    "move": "needs items moved",
    "replace": "replaces the table",
    "refused": "refused",
}
Timing = Literal["any", "before", "after", "at"]

LIMITS = {
    "unset": "leave {} as None",
    "set": "give {} a value in each write, and do not clear it",
    "former-values": "write to {} only values that the old code takes",
    "optional": "declare {} as optional, and set it in each create, put, save, upsert and move",
    "kept-field": "keep {}, but as optional, and go on giving it a value",
    "former-field": "keep {} as it was declared, and write only what the new model reads alike",
    "unrelied-version": "do not count on the version {}, which old code does not raise",
    "kept-version": "keep the version {}, but stop counting on it",
    "unrelied-unique": "do not count on {}, which old code does not keep up",
    "uncounted": "do not count on {}",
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

    what: Literal["use", "writes", "deletes", "moves", "clearing", "pattern"]
    entity: str  # its class's name
    name: str = ""  # of the field or the pattern
    until: Literal["deploy", "migration", "cleanup"] = "migration"

    def __str__(self) -> str:
        return {
            "use": f"what uses {self.entity}",
            "writes": f"writes of {self.entity}",
            "deletes": f"deletes and moves of {self.entity}",
            "moves": f"moves of {self.entity}",
            "clearing": f"writes that clear {self.entity}.{self.name}",
            "pattern": f'calls of "{self.name}"',
        }[self.what]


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
    needs_stub: bool = False  # older items cannot be read without it
    # It changes what a stored name means. It is "refused", unless a lock holds it already.
    breaks_meaning: bool = False
    is_untellable: bool = False  # of such a change: an older value may be a valid new one

    def text(self, tool: str = "Terraform") -> str:
        """Its class, code and summary, and then its advice."""
        words = KINDS[self.kind].format(tool=tool) + (", with care" if self.by_hand else "")
        return "\n  ".join([f"{words} [{self.code}] {self.summary}", *self.advice.splitlines()])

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
    return sorted(dict.fromkeys(changes), key=lambda change: -list(KINDS).index(change.kind))


def as_data(value: Any) -> Any:
    """A named tuple as JSON's objects and arrays."""
    if hasattr(value, "_asdict"):
        return {name: as_data(member) for name, member in value._asdict().items()}
    return [as_data(member) for member in value] if isinstance(value, tuple) else value


def refusal(
    code: str, summary: str, advice: str, entity: str, field: str | None, stub: Stub | None = None
) -> DesignChange:
    """A change that `build` does not take, since older items would be misread."""
    change = DesignChange("refused", code, summary, advice, entity, "at", field=field)
    has_way = stub is not None
    return change._replace(
        stub=stub, needs_stub=has_way, breaks_meaning=True, is_untellable=not has_way
    )

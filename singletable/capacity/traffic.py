"""The traffic file: how many items there are, how often each call is made, and on which keys."""

import datetime
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from singletable import limits
from singletable.codec.wire import path_text
from singletable.compiler.findings import listed, nearest
from singletable.errors import TrafficError
from singletable.runtime import Partitions

OperationName = Literal[
    "get", "create", "put", "save", "update", "upsert", "patch", "delete", "move", "require"
]
OPERATIONS: tuple[OperationName, ...] = get_args(OperationName)


class TrafficProblem(Exception):
    """Mistakes at keys of the traffic file, whose name is added by whoever knows it."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__()
        self.reasons = {key: reason}

    def __str__(self) -> str:
        return "\n".join(f"{key}: {reason}" for key, reason in self.reasons.items())


class Mistakes:
    """Collects the TrafficProblems of several steps, so that one run names them all."""

    def __init__(self) -> None:
        self._found: TrafficProblem | None = None

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Ends the block at a mistake, and keeps that. One at a key that has another is dropped."""
        try:
            yield
        except TrafficProblem as mistake:
            self._found = self._found or mistake
            for key, reason in mistake.reasons.items():
                self._found.reasons.setdefault(key, reason)

    def raise_any(self) -> None:
        """Raises them as one."""
        if self._found:
            raise self._found


@contextmanager
def problems_in(path: Path) -> Iterator[None]:
    """Raises a TrafficProblem as a TrafficError that names the file."""
    try:
        yield
    except TrafficProblem as mistake:
        lines = (f"{path}: {key}: {reason}" for key, reason in mistake.reasons.items())
        raise TrafficError("\n".join(lines)) from None


def _whole(value: Any) -> Any:
    """TOML reads 2e6 as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value if isinstance(value, dict) else {key: value})


Count = Annotated[int, BeforeValidator(_whole), Field(ge=1, le=10**15)]
Amount = Annotated[float, Field(ge=0, le=10**15)]
Share = Annotated[float, Field(gt=0, le=1)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f'"{key}" is not a setting. {nearest(key, cls.model_fields)}')
        return given


class Items(Section):
    count: Annotated[int, BeforeValidator(_whole), Field(ge=0, le=10**15)]
    bytes: Annotated[Count, Field(le=limits.ITEM_BYTES)] | None = None
    in_index: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    members: dict[str, Annotated[float, Field(ge=0, le=limits.TRANSACTION_ACTIONS)]] = {}


class Spread(Section):
    """How calls fall on a field's values: evenly, unless `hottest` or `skew` says otherwise."""

    distinct: Count
    hottest: Share | None = None
    skew: Annotated[float, Field(ge=0, le=10)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.hottest is not None and self.skew is not None:
            raise ValueError("give hottest or skew, not both")
        if self.hottest is not None and self.hottest * self.distinct < 0.99:
            raise ValueError(
                f"the hottest of {self.distinct:,} values takes at least "
                f"{1 / self.distinct:.3g} of the calls, not {self.hottest:g}"
            )
        return self


Spreads = dict[str, Annotated[Spread, _short_for("distinct")]]


class TrafficStep(Section):
    """One operation on one entity."""

    get: str | None = None
    create: str | None = None
    put: str | None = None
    save: str | None = None
    update: str | None = None
    upsert: str | None = None
    patch: str | None = None
    delete: str | None = None
    move: str | None = None
    require: str | None = None
    count: Annotated[Count, Field(le=10**6)] = 1
    set: Names = []
    add: Names = []
    outside: Names = []

    @property
    def operations(self) -> list[tuple[OperationName, str]]:
        return [(name, getattr(self, name)) for name in OPERATIONS if getattr(self, name)]


class TrafficCall(TrafficStep):
    """A query of a pattern, one step, or a transaction of steps."""

    per_second: Amount
    pattern: str | None = None
    items: Annotated[int, BeforeValidator(_whole), Field(ge=0, le=10**9)] | None = None
    limit: Annotated[Count, Field(le=10**9)] | None = None
    buckets: Annotated[Count, Field(le=Partitions.MOST_BUCKETS)] | None = None
    consistent: bool = False
    transaction: Annotated[list[TrafficStep], Field(min_length=1)] | None = None
    keys: Spreads = {}


class Prices(Section):
    """In dollars. The defaults are AWS's for the Standard table class."""

    region: str = "us-east-1"
    date: datetime.date | str = "November 2024"
    read_per_million: Amount = 0.125
    write_per_million: Amount = 0.625
    read_unit_hour: Amount = 0.00013
    write_unit_hour: Amount = 0.00065
    storage_gb_month: Amount = 0.25
    recovery_gb_month: Amount = 0.20

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model_fields_set and self.model_fields_set <= {"region", "date"}:
            raise ValueError("region and date only label your own prices; give those too")
        return self


class Traffic(Section):
    scale: Annotated[float, Field(gt=0, le=10**9)] = 1
    peak: Annotated[float, Field(ge=1, le=10**6)] = 1
    utilization: Annotated[float, Field(ge=0.01, le=1)] = 0.7
    items: dict[str, Annotated[Items, _short_for("count")]] = {}
    keys: Spreads = {}
    reads: dict[str, Annotated[TrafficCall, _short_for("per_second")]] = {}
    writes: dict[str, TrafficCall] = {}
    prices: Prices = Prices()


def read_traffic(path: Path) -> Traffic:
    """Raises TrafficError with the line or key of the mistake. `estimate` checks its names."""
    try:
        return Traffic.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise TrafficError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise TrafficError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        mistakes = {_key(each["loc"]): _reason(each) for each in error.errors()}
        lines = (f"{path}: {key}{reason}" for key, reason in mistakes.items())
        raise TrafficError("\n".join(lines)) from None
    except (RecursionError, ValueError):
        raise TrafficError(f"{path} has a value nested too deep, or a number too long") from None


def _key(location: tuple[str | int, ...]) -> str:
    # Pydantic adds the member of a union that it tried.
    path = location[:2] if location[:2] == ("prices", "date") else location
    return f"{path_text(path)}: " if path else ""


def _reason(error: Any) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return "this is required"
    if error["type"] in ("model_type", "dict_type"):
        return f"this should be a table such as {{ name = value }}, not {error['input']!r}"
    return f"{error['msg'].replace('Input', 'this')}, not {error['input']!r}"


def allow_only(step: TrafficStep, key: str, subject: str, *allowed: str) -> None:
    """A setting that would be ignored is a mistake."""
    if unused := [name for name in sorted(step.model_fields_set) if name not in allowed]:
        raise TrafficProblem(f"{key}.{unused[0]}", f"{subject} takes only {listed(allowed)}")

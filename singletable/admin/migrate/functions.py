"""What the user tells a migration: the values, erasures and new items that cannot be derived."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from math import inf
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from singletable.admin.diff.changes import DesignChange
from singletable.admin.diff.timeline import Timeline
from singletable.admin.repair.expected import Unrepairable
from singletable.codec.rules import raised_at
from singletable.compiler.design import EntityDesign
from singletable.compiler.findings import listed, nearest
from singletable.errors import InvalidRequest
from singletable.formats.lock.format import LockedEntity
from singletable.runtime import Context

Function = Callable[[dict[str, Any]], Any]


class Fill(NamedTuple):
    """A function that `@fill` decorated."""

    model: type[BaseModel]
    field: str
    function: Function
    where_none: bool
    revision: int | None = None

    def __call__(self, old: dict[str, Any]) -> Any:
        return self.function(old)


class Transform(NamedTuple):
    """A function that `@transform` decorated. `entity` is a class's name or a stored name."""

    entity: str
    function: Function
    revision: int | None = None

    def __call__(self, old: dict[str, Any]) -> Any:
        return self.function(old)


class Drop(NamedTuple):
    """What `drop` gives."""

    model: type[BaseModel]
    attribute: str


class Keep(NamedTuple):
    """What `keep` gives."""

    model: type[BaseModel]
    field: str
    revision: int | None = None


Instruction = Fill | Transform | Drop | Keep
Made = TypeVar("Made", bound=Instruction)
_collected: ContextVar[list[Instruction] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[Instruction]]:
    """All that are made in the block, as by a file in which `drop(...)` stands without a name."""
    found: list[Instruction] = []
    token = _collected.set(found)
    try:
        yield found
    finally:
        _collected.reset(token)


def _made(instruction: Made) -> Made:
    if (found := _collected.get()) is not None:
        found.append(instruction)
    return instruction


def fill(
    model: type[BaseModel], field: str, *, where_none: bool = False, revision: int | None = None
) -> Callable[[Function], Fill]:
    """Decorates a function from an old item's fields, as a dict, to the new value of `field`.

    It is used only where the item has no valid value there, so never on its own result.
    `where_none` also counts None, or an omitted empty set, as no value. If the field has changed
    in several revisions, `revision` says which the function is for.
    """
    return lambda function: _made(Fill(model, field, function, where_none, revision))


def transform(
    entity: type[BaseModel] | str, *, revision: int | None = None
) -> Callable[[Function], Transform]:
    """Decorates a function from an old item's fields, as a dict, to the models that replace it.

    It is used only on items that hold an attribute or key which the design no longer has, so never
    on its own result. Name a removed `entity` in a string. Returning `[]` deletes the item. If
    several revisions gave something up, `revision` says which the function is for.
    """
    name = entity if isinstance(entity, str) else entity.__name__
    return lambda function: _made(Transform(name, function, revision))


def drop(model: type[BaseModel], attribute: str) -> Drop:
    """Erase an `attribute`, which the model no longer declares, from each of its items."""
    return _made(Drop(model, attribute))


def keep(model: type[BaseModel], field: str, *, revision: int | None = None) -> Keep:
    """Say that what items hold under `field`'s stored name, once another's, is meant for it.

    If the name has come back more than once, `revision` must be the one that last brought it back.
    """
    return _made(Keep(model, field, revision))


def call(function: Function, old: dict[str, Any], subject: str, entity: EntityDesign | None) -> Any:
    """Raises Unrepairable."""
    # Each table's copy of a reference item gets a call of its own, and they must agree.
    inputs = [deepcopy(old), old] if entity and entity.reference else [old]
    results = []
    try:
        for each in inputs:
            result = function(each)
            results.append(list(result) if isinstance(result, Iterator) else result)
    except Exception as error:
        # Its text may quote any old value, and a lock does not say which of them are secrets.
        where = raised_at(error, depth=1)
        detail = f"the function for {subject} raised {type(error).__name__} in {where}"
        raise Unrepairable("function-failed", detail, entity) from None
    if results[1:] and results[0] != results[1]:
        detail = (
            f"the function for {subject} gives another result each time, so copies would differ"
        )
        raise Unrepairable("function-failed", detail, entity)
    return results[0]


class Instructions:
    """By each entity's stored name. Refuses one that could never apply, or that would do harm.

    `changes` are those of the whole history. `pasts` holds what each entity has been, a removed one
    under its last name.
    """

    def __init__(
        self,
        context: Context,
        given: Iterable[Instruction],
        changes: Sequence[DesignChange],
        pasts: Mapping[str, Sequence[tuple[str, LockedEntity]]],
        timeline: Timeline,
    ) -> None:
        self.timeline = timeline
        self._context, self._changes, self._pasts = context, changes, pasts
        self.fills: dict[str, list[Fill]] = defaultdict(list)  # in order of revision
        self.drops: dict[str, set[str]] = defaultdict(set)
        self._kept: set[tuple[str, str, int | None]] = set()
        self.transforms: dict[str, list[Transform]] = {}
        for each in given:
            if isinstance(each, Fill):
                self._add_fill(each)
            elif isinstance(each, Drop):
                self._add_drop(each)
            elif isinstance(each, Keep):
                self._kept.add((self._entity_with(each).name, each.field, each.revision))
            elif isinstance(each, Transform):
                self._add_transform(each)
            else:
                raise InvalidRequest(
                    'decorate each function with @fill(Entity, "field") or @transform(Entity)'
                )

    @property
    def names(self) -> list[str]:
        """Tells one choice of instructions from another."""
        fills = (f"fill {n}.{f.field} {f.revision}" for n, some in self.fills.items() for f in some)
        drops = (f"drop {name}.{each}" for name, some in self.drops.items() for each in some)
        return sorted([*fills, *drops, *map(str, self._kept), *self.transforms])

    def keeps(self, change: DesignChange) -> bool:
        """Whether a `keep` answers this reuse of a name, and not only an earlier one."""
        wanted = change.stub.revision if change.stub else None
        return any(
            (name, field) == (change.entity, change.field) and wanted in (None, revision)
            for name, field, revision in self._kept
        )

    def _entity_with(self, each: Fill | Keep) -> EntityDesign:
        entity = self._context.items_of(each.model).entity
        if each.field not in (fields := entity.codec.fields):
            subject = f"{entity.label}.{each.field}"
            raise InvalidRequest(f"there is no field {subject}. {nearest(each.field, fields)}")
        return entity

    def _add_fill(self, each: Fill) -> None:
        entity = self._entity_with(each)
        subject = f"{entity.label}.{each.field}"
        if entity.name not in self._pasts:
            raise InvalidRequest(
                f"the function for {subject} would never be called, since the lock has no such "
                'entity. If it was renamed, add  name="<its stored name>"  to @table.entity(...)'
            )
        revisions = self.timeline.fills[entity.name, each.field]
        each = each._replace(revision=_revision_of(each, revisions, subject))
        fills = self.fills[entity.name]
        if any(f != each and (f.field, f.revision) == (each.field, each.revision) for f in fills):
            raise InvalidRequest(f"two functions fill {subject}")
        fills[:] = sorted(dict.fromkeys([*fills, each]), key=lambda fill: fill.revision or inf)
        own = [c for c in self._changes if (c.entity, c.field) == (entity.name, each.field)]
        codes, field = {change.code for change in own}, entity.codec.fields[each.field]
        if each.where_none:
            return
        if "type-widened" in codes and not any(change.strands_items for change in own):
            raise InvalidRequest(
                f"the function for {subject} would never be called, since every stored value is "
                'valid as it is. To convert them, give the field a new Stored("...") name'
            )
        first = self._pasts[entity.name][0][1]
        is_new = each.field not in first.fields and codes <= {
            "field-added",
            "field-new",
            "field-renamed",
        }
        if (field.omits_none or field.omits_empty) and is_new:
            raise InvalidRequest(
                f"{subject} is not stored while it is empty, so an item that has not been migrated "
                "looks like one in which new code cleared it. To fill it in both, add "
                "where_none=True"
            )

    def _add_drop(self, each: Drop) -> None:
        items = self._context.items_of(each.model)
        subject = f'drop({items.label}, "{each.attribute}")'
        reserved = {*items.managed, *items.design.hidden_attributes}
        if not isinstance(each.attribute, str) or not each.attribute or each.attribute in reserved:
            raise InvalidRequest(f"{subject} names no attribute that the model has given up")
        pasts = [was for _, was in self._pasts.get(items.entity.name, ())]
        if not any(each.attribute in was.attributes for was in pasts):
            for stored in (
                w.attribute(each.attribute) for w in pasts if each.attribute in w.fields
            ):
                raise InvalidRequest(
                    f'{subject} takes a stored name, and that field had "{stored}"'
                )
        self.drops[items.entity.name].add(each.attribute)

    def _add_transform(self, each: Transform) -> None:
        entities = self._context.design.entities
        known = {
            n: name for name, past in self._pasts.items() for was, e in past for n in (was, e.model)
        }
        known |= {
            n: name for name, e in entities.items() if name in self._pasts for n in (name, e.label)
        }
        if each.entity not in known:
            raise InvalidRequest(
                f'the lock has no entity "{each.entity}". {nearest(each.entity, known)}'
            )
        name = known[each.entity]
        revisions = self.timeline.losses[name] if name in entities else []
        each = each._replace(revision=_revision_of(each, revisions, each.entity))
        others = self.transforms.get(name, [])
        if any(other != each and other.revision == each.revision for other in others):
            raise InvalidRequest(f"two functions transform {each.entity}")
        self.transforms[name] = sorted({*others, each}, key=lambda other: other.revision or 0)


def _revision_of(function: Fill | Transform, revisions: Sequence[int], subject: str) -> int | None:
    """Of the `revisions` that it can be for. One that was written for another would lose data."""
    if function.revision in revisions:
        return function.revision
    if not revisions or (function.revision is None and len(revisions) == 1):
        return revisions[0] if revisions else None
    raise InvalidRequest(
        f"{subject} changed in revision {listed(map(str, revisions))}, so give its function the "
        f"one that it was written for, such as revision={revisions[0]}"
    )

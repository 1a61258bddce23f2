"""What the user tells a migration: the values, erasures and new items that cannot be derived."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel

from singletable.admin.diff import UPGRADING
from singletable.admin.diff.changes import DesignChange
from singletable.admin.migrate.past import Past
from singletable.admin.repair.expected import Unrepairable
from singletable.codec.wire import Unstorable
from singletable.compiler.design import EntityDesign
from singletable.compiler.findings import nearest
from singletable.errors import InvalidRequest
from singletable.runtime import Context, called

Function = Callable[[dict[str, Any]], Any]


class Fill(NamedTuple):
    """A function that `@fill` decorated."""

    model: type[BaseModel]
    field: str
    function: Function
    where_none: bool

    def __call__(self, old: dict[str, Any]) -> Any:
        return self.function(old)


class Transform(NamedTuple):
    """A function that `@transform` decorated. `entity` is a class's name or a stored name."""

    entity: str
    function: Function

    def __call__(self, old: dict[str, Any]) -> Any:
        return self.function(old)


class Drop(NamedTuple):
    """What `drop` gives."""

    model: type[BaseModel]
    attribute: str


Instruction = Fill | Transform | Drop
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
    model: type[BaseModel], field: str, *, where_none: bool = False, revision: None = None
) -> Callable[[Function], Fill]:
    """Decorates a function from an old item's fields, as a dict, to the new value of `field`.

    It is for a value that needs outside data; any other is better given by `@table.fill`. It is
    used only where the item has no valid value there, so never on its own result. `where_none`
    also counts None, or an omitted empty set, as no value.
    """
    _refuse_revision(revision)
    return lambda function: _made(Fill(model, field, function, where_none))


def transform(
    entity: type[BaseModel] | str, *, revision: None = None
) -> Callable[[Function], Transform]:
    """Decorates a function from an item's fields, as a dict, to the models that replace it.

    It runs on every item. It returns None to leave one, as it must for its own results, and `[]` to
    delete one. Name a removed `entity` in a string.
    """
    _refuse_revision(revision)
    name = entity if isinstance(entity, str) else entity.__name__
    return lambda function: _made(Transform(name, function))


def drop(model: type[BaseModel], attribute: str) -> Drop:
    """Erase an `attribute`, which the model no longer declares, in a final run."""
    return _made(Drop(model, attribute))


def _refuse_revision(revision: object) -> None:
    if revision is not None:
        raise InvalidRequest(
            f"revision= has gone: one function serves a field or an entity. {UPGRADING}"
        )


def call(function: Function, old: dict[str, Any], subject: str, entity: EntityDesign | None) -> Any:
    """Raises Unrepairable."""
    role = f"the function for {subject}"
    try:
        # Each table's copy of a reference item gets a call of its own, and they must agree.
        inputs = [deepcopy(old), old] if entity and entity.reference else [old]
        first, *others = (called(function, each, role) for each in inputs)
    except Unstorable as fault:
        raise Unrepairable("function-failed", fault.reason, entity) from None
    if any(each != first for each in others):
        detail = f"{role} gives another result each time, so copies would differ"
        raise Unrepairable("function-failed", detail, entity)
    return first


class Instructions:
    """A migration's functions and drops, by each entity's stored name.

    It refuses one that could never apply. `changes` are those of the whole history. `pasts` holds
    what each entity has been, a removed one under its last name.
    """

    def __init__(
        self,
        context: Context,
        given: Iterable[Instruction],
        changes: Sequence[DesignChange],
        pasts: Mapping[str, Past],
    ) -> None:
        self._context, self._changes, self._pasts = context, changes, pasts
        self.fills: dict[str, dict[str, Fill]] = defaultdict(dict)  # then by field
        self.drops: dict[str, set[str]] = defaultdict(set)
        self.transforms: dict[str, Transform] = {}
        for each in given:
            if isinstance(each, Fill):
                self._add_fill(each)
            elif isinstance(each, Drop):
                self._add_drop(each)
            elif isinstance(each, Transform):
                self._add_transform(each)
            else:
                raise InvalidRequest(
                    'decorate each function with @fill(Entity, "field") or @transform(Entity)'
                )

    @property
    def names(self) -> list[str]:
        """Tells one choice of instructions from another."""
        fills = (f"fill {name}.{field}" for name, some in self.fills.items() for field in some)
        drops = (f"drop {name}.{each}" for name, some in self.drops.items() for each in some)
        return sorted([*fills, *drops, *self.transforms])

    def _add_fill(self, each: Fill) -> None:
        entity = self._context.items_of(each.model).entity
        subject, fields = f"{entity.label}.{each.field}", entity.codec.fields
        if each.field not in fields:
            raise InvalidRequest(f"there is no field {subject}. {nearest(each.field, fields)}")
        if entity.name not in self._pasts:
            raise InvalidRequest(
                f"the function for {subject} would never be called, since the lock has no such "
                'entity. If it was renamed, add  name="<its stored name>"  to @table.entity(...)'
            )
        if self.fills[entity.name].setdefault(each.field, each) != each:
            raise InvalidRequest(f"two functions fill {subject}")
        own = [c for c in self._changes if (c.entity, c.field) == (entity.name, each.field)]
        codes = {change.code for change in own}
        if each.where_none:
            return
        if "type-widened" in codes and not any(change.strands_items for change in own):
            raise InvalidRequest(
                f"the function for {subject} would never be called, since every stored value is "
                'valid as it is. To convert them, give the field a new Stored("...") name'
            )
        if fields[each.field].is_omitted_when_empty and codes == {"field-added"}:
            raise InvalidRequest(
                f"{subject} is not stored while it is empty, so an item that has not been migrated "
                "looks like one in which new code cleared it. To fill it in both, add "
                "where_none=True"
            )

    def _add_drop(self, each: Drop) -> None:
        items = self._context.items_of(each.model)
        subject = f'drop({items.label}, "{each.attribute}")'
        reserved = {*items.managed, *items.design.hidden_attributes - {items.design.ttl_attribute}}
        if not isinstance(each.attribute, str) or not each.attribute or each.attribute in reserved:
            raise InvalidRequest(f"{subject} names no attribute that the model has given up")
        past = self._pasts.get(items.entity.name)
        for former in past.formers if past and each.attribute not in past.attributes else ():
            if each.attribute in former.locked.fields:
                stored = former.locked.attribute(each.attribute)
                raise InvalidRequest(
                    f'{subject} takes a stored name, and that field had "{stored}"'
                )
        self.drops[items.entity.name].add(each.attribute)

    def _add_transform(self, each: Transform) -> None:
        formers = ((name, former) for name, past in self._pasts.items() for former in past.formers)
        known = {n: name for name, former in formers for n in (former.name, former.locked.model)}
        for name, entity in self._context.design.entities.items():
            known |= {name: name, entity.label: name} if name in self._pasts else {}
        if each.entity not in known:
            raise InvalidRequest(
                f'the lock has no entity "{each.entity}". {nearest(each.entity, known)}'
            )
        if self.transforms.setdefault(known[each.entity], each) != each:
            raise InvalidRequest(f"two functions transform {each.entity}")

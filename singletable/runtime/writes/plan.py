"""Turns writes into DynamoDB's actions, one for each item, without any I/O.

`commit` reads what `keys_to_read` lists, and asks for a `WritePlan`. If DynamoDB then shows an item
to differ from what was assumed, it asks for another.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from singletable import limits
from singletable.codec.wire import Item
from singletable.compiler.design import Design, Identity
from singletable.errors import InvalidRequest, SingleTableError
from singletable.runtime.actions import Action, Requirement, enforce
from singletable.runtime.derived.base import DerivedWrite
from singletable.runtime.expressions.terms import attributes_in, never
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.requirements import as_read

if TYPE_CHECKING:
    from singletable.runtime.writes.write import Write

Known = Mapping[Identity, Item]  # the stored items that have been seen; `{}` for an absent one


class Prepared(NamedTuple):
    """One write's part of a plan: the actions on its own item, and what follows for others.

    If its one action goes alone, the item that DynamoDB `returns` gives the result.
    """

    actions: Sequence[Action]
    result: Any = None
    derived: Sequence[DerivedWrite] = ()
    returns: Literal["ALL_NEW", "ALL_OLD"] | None = None


class Planned(NamedTuple):
    """An action, with the positions of the writes that it serves. The last has its error."""

    action: Action
    positions: Sequence[int]
    is_derived: bool = False


class WritePlan:
    """The actions of one try of a commit.

    Writes are added in turn, and each sees what the earlier ones leave at the `shared` keys.
    """

    def __init__(
        self, design: Design, known: Known, now: float, shared: Collection[Identity] = ()
    ) -> None:
        self.design = design
        self.now = now
        self.prepared: dict[int, Prepared] = {}
        self.errors: dict[int, SingleTableError] = {}
        # Where a version that a caller was given in a transaction had to be raised: what it is now.
        self.renumbered: dict[tuple[Identity, int], int] = {}
        self._known = known
        self._pending = {identity: known[identity] for identity in shared}
        self._own: dict[Identity, list[tuple[int, Action, EntityItems | None]]] = {}
        self._derived: dict[Identity, tuple[int, DerivedWrite]] = {}

    @classmethod
    def of(cls, design: Design, writes: Sequence["Write"], known: Known, now: float) -> "WritePlan":
        """The plan of these writes. `known` has at least the `keys_to_read`."""
        plan = cls(design, known, now, _shared_keys(design, writes))
        for position, write in enumerate(writes):
            try:
                plan.add(position, write.prepare(plan), write.items)
            except SingleTableError as error:
                plan.errors[position] = error
        return plan

    def stored(self, key: Item) -> Item | None:
        """The item as the writes so far leave it: `{}` if absent, None if it has not been seen."""
        if not self._known:
            return None
        identity = self.design.identity(key)
        return self._pending.get(identity, self._known.get(identity))

    def add(self, position: int, prepared: Prepared, items: EntityItems | None = None) -> None:
        """Adds a write of an entity's `items`. Raises its error, where that is known by now."""
        actions = [(self.design.identity(action.key), action) for action in prepared.actions]
        for identity, action in actions:
            if identity in self._pending:
                # DynamoDB will be given only the merged action, so the conditions are tested here.
                enforce(action.requirements, self._pending[identity])
        for write in prepared.derived:
            self._add_derived(position, write)
        for identity, action in actions:
            self._own.setdefault(identity, []).append((position, action, items))
            if identity in self._pending:
                self._pending[identity] = action.applied_to(self._pending[identity])
        self.prepared[position] = prepared

    def _add_derived(self, position: int, write: DerivedWrite) -> None:
        identity = self.design.identity(write.key)
        if identity in self._derived:
            first, earlier = self._derived[identity]
            position, write = position if write.can_fail else first, earlier.then(write)
        self._derived[identity] = position, write

    def actions(self) -> list[Planned]:
        """One for each item, with the writes' own items first."""
        planned = [
            Planned(parts[0][1], parts[0][:1]) if len(parts) == 1 else self._merged(identity, parts)
            for identity, parts in self._own.items()
        ]
        for identity, (position, write) in self._derived.items():
            if action := write.action(self.design, self._known.get(identity), self.now):
                planned.append(Planned(action, (position,), is_derived=True))
        return planned

    def probe(self, failed: "Write", position: int) -> list[Planned]:
        """The actions with a check that cannot pass, to learn what else fails beside `failed`."""
        identity = self.design.identity
        others = [
            each for each in self.actions() if identity(each.action.key) != identity(failed.key)
        ]
        doomed = Action(failed.key, [Requirement(never(self.design.partition_name))])
        return [*others, Planned(doomed, (position,))] if others else []

    def write_units(self) -> int:
        """The capacity that its actions take, in the table and its indexes."""
        actions = [each.action for each in self.actions()]
        pairs = [(each, self._known.get(self.design.identity(each.key), {})) for each in actions]
        in_table = sum(action.table_units(stored) for action, stored in pairs)
        in_indexes = sum(action.index_units(self.design, stored) for action, stored in pairs)
        return in_table * (2 if len(actions) > 1 else 1) + in_indexes

    def _merged(
        self, identity: Identity, parts: Sequence[tuple[int, Action, EntityItems | None]]
    ) -> Planned:
        """One action that takes the item from how it was read to how the last write leaves it."""
        positions, actions, entities = zip(*parts, strict=True)
        key, stored, item = actions[0].key, self._known[identity], self._pending[identity]
        managed = (name for items in entities for name in items.managed)
        # An extra that is absent is among none of those.
        tested = attributes_in(*(each.condition for a in actions for each in a.requirements))
        requirements = as_read(
            self.design, entities[0], stored, {*stored, *item, *managed, *tested}
        )
        if any(action.deletes or action.item for action in actions):
            return Planned(Action(key, requirements, item or None, deletes=not item), positions)
        return Planned(Action.changing(key, requirements, stored, item), positions)


def keys_to_read(design: Design, writes: Sequence["Write"]) -> dict[Identity, Item]:
    """The items that must be read before these writes can be planned."""
    own = {design.identity(write.key): write.key for write in writes if write.reads_first}
    return own | _shared_keys(design, writes)


def check_action_count(count: int) -> None:
    """Raises InvalidRequest for more actions than one transaction takes."""
    if count > limits.TRANSACTION_ACTIONS:
        raise InvalidRequest(
            f"the transaction needs {count} actions, guard items included, and DynamoDB allows "
            f"{limits.TRANSACTION_ACTIONS}; split it"
        )


def _shared_keys(design: Design, writes: Sequence["Write"]) -> dict[Identity, Item]:
    """Those that several of the writes name. Raises InvalidRequest if they name too many in all."""
    if len(writes) < 2:
        return {}
    keys = [(design.identity(key), key) for write in writes for _, key in write.places]
    counts = Counter(identity for identity, _ in keys)
    check_action_count(len(counts))
    return {identity: key for identity, key in keys if counts[identity] > 1}

"""Turns writes into DynamoDB's actions, one for each item, without any I/O.

`commit` reads what `keys_to_read` lists, and asks for a `WritePlan`. If DynamoDB then shows an item
to differ from what was assumed, it asks for another.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from singletable import limits
from singletable.codec.wire import Item, Wire
from singletable.compiler.design import Design, Identity, RelationDesign
from singletable.errors import InvalidRequest, OutcomeUnknown, SingleTableError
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
    rests_on: Sequence[DerivedWrite] = ()  # checks of other items, even if it only begins a cascade
    is_atomic: bool = False  # it goes as a transaction even alone, so that it can be sent again


class FollowUp(NamedTuple):
    """A job that must follow a commit, for the children of the item that has these key `values`."""

    purpose: Literal["cascade", "sweep", "copy"]
    items: EntityItems
    values: Mapping[str, Any]
    mark: Wire | None

    @property
    def unfinished(self) -> str:
        """What to tell a caller whose write was applied, if the job has not ended."""
        return {
            "cascade": "the delete has begun, and any delete of the item finishes it",
            "sweep": "the item is deleted, and another delete of it deals with its children",
            "copy": "the write is stored, and the item's next one gives its children their copies",
        }[self.purpose]


class Unread(Exception):
    """A write cannot be planned until more items have been read."""


class Planned(NamedTuple):
    """An action, with the positions of the writes that it serves. The last has its error."""

    action: Action
    positions: Sequence[int]
    is_derived: bool = False


class WritePlan:
    """The actions of one try of a commit.

    Writes are added in turn, and each sees what the earlier ones leave at the `shared` keys. If it
    `cascades`, a delete may begin one, which the writes of a caller's transaction cannot.
    """

    def __init__(
        self,
        design: Design,
        known: Known,
        now: float,
        shared: Collection[Identity] = (),
        *,
        cascades: bool = False,
    ) -> None:
        self.design = design
        self.cascades = cascades
        self.now = now
        self.prepared: dict[int, Prepared] = {}
        self.errors: dict[int, SingleTableError] = {}
        # Where a version that a caller was given in a transaction had to be raised: what it is now.
        self.renumbered: dict[tuple[Identity, int], int] = {}
        self.unread: dict[Identity, Item] = {}  # with any, it is no plan yet
        self.is_in_doubt = False  # an error rests on a read, which may miss half of a transaction
        self.follow_ups: dict[tuple[str, Identity], FollowUp] = {}
        self.childless: list[tuple[Write, RelationDesign]] = []  # for the commit to look into
        self._known = known
        self._pending = {identity: known[identity] for identity in shared}
        self._own: dict[Identity, list[tuple[int, Action, EntityItems | None]]] = {}
        self._derived: dict[Identity, tuple[int, DerivedWrite]] = {}

    @classmethod
    def of(
        cls,
        design: Design,
        writes: Sequence["Write"],
        known: Known,
        now: float,
        *,
        cascades: bool = False,
    ) -> "WritePlan":
        """The plan of these writes. `known` has at least the `keys_to_read`."""
        plan = cls(design, known, now, _shared_keys(design, writes), cascades=cascades)
        return plan.with_writes(writes)

    def with_writes(self, writes: Sequence["Write"]) -> "WritePlan":
        for position, write in enumerate(writes):
            self.try_write(position, write)
        return self

    def try_write(self, position: int, write: "Write") -> bool:
        """Adds it with what its relations ask, or notes its error. False if that needs `unread`."""
        try:
            prepared = write.prepare(self)
            if relations := write.items.relations:
                prepared = relations.complete(self, prepared, write)
            self.add(position, prepared, write.items)
        except SingleTableError as error:
            self.errors[position] = error
        except Unread:
            return False
        return True

    def follow(self, identity: Identity) -> None:
        """From now on, writes see what earlier ones leave at this key, which has been read."""
        self._pending.setdefault(identity, self._known[identity])

    def read(self, key: Item) -> Item:
        """As `stored`, for an item that the write cannot do without. Raises Unread."""
        self.require([key])
        return self.stored(key) or {}

    def require(self, keys: Iterable[Item]) -> None:
        """Raises Unread unless all of these items have been seen."""
        if unread := {self.design.identity(k): k for k in keys if self.stored(k) is None}:
            self.unread |= unread
            raise Unread

    def doubted(self, error: SingleTableError) -> SingleTableError:
        """The error, which the commit raises only once a transactional read has borne it out."""
        self.is_in_doubt = True
        return error

    def follow_up(self, purpose: Any, write: "Write", mark: Wire | None = None) -> None:
        values = write.items.keys.key_values(write.key_values)
        work = FollowUp(purpose, write.items, values, mark)
        self.follow_ups[purpose, self.design.identity(write.key)] = work

    def with_its_jobs(self, error: OutcomeUnknown) -> OutcomeUnknown:
        """The error of its lost reply, which also says what would be left to do."""
        for text in dict.fromkeys(each.unfinished for each in self.follow_ups.values()):
            error.args = (f"{error}. If it was, {text}",)
        return error

    def require_childless(self, write: "Write", relation: RelationDesign) -> None:
        self.childless.append((write, relation))

    def left_at(self, key: Item) -> Item | None:
        """What its writes leave at a key. None if they leave it alone, or without reading it."""
        parts = self._own.get(self.design.identity(key))
        return (
            parts[-1][1].applied_to({}) or ({} if parts[-1][1].deletes else None) if parts else None
        )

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
        for write in (*prepared.derived, *prepared.rests_on):
            self._add_derived(position, write)
        for identity, action in actions:
            self._own.setdefault(identity, []).append((position, action, items))
            if identity in self._pending:
                self._pending[identity] = action.applied_to(self._pending[identity])
        self.prepared[position] = prepared

    def _add_derived(self, position: int, write: DerivedWrite) -> None:
        identity = self.design.identity(write.key)
        if (stored := self.stored(write.key)) and (adjusted := write.applied_to(stored)):
            self._pending[identity] = adjusted
        if identity in self._derived:
            first, earlier = self._derived[identity]
            position, write = position if write.can_fail else first, earlier.then(write)
        self._derived[identity] = position, write

    def actions(self) -> list[Planned]:
        """One for each item, with the writes' own items first."""
        planned = [
            self._merged(identity, parts)
            if parts[1:] or identity in self._derived
            else Planned(parts[0][1], parts[0][:1])
            for identity, parts in self._own.items()
        ]
        for identity, (position, write) in self._derived.items():
            if identity in self._own:
                continue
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
        managed = (
            name
            for items in filter(None, entities)
            for name in (*items.managed, *items.entity.relation_attributes)
        )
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
    for write in (each for each in writes if each.items.entity.parents and each.reads_parents):
        own |= write.parent_keys
    return own | _shared_keys(design, writes)


def check_action_count(count: int) -> None:
    """Raises InvalidRequest for more actions than one transaction takes."""
    if count > limits.TRANSACTION_ACTIONS:
        raise InvalidRequest(
            f"the transaction needs {count} actions, guard items and parents included, and "
            f"DynamoDB allows {limits.TRANSACTION_ACTIONS}; split it"
        )


def _shared_keys(design: Design, writes: Sequence["Write"]) -> dict[Identity, Item]:
    """Those that several of the writes may change. Raises InvalidRequest past the action limit."""
    if len(writes) < 2:
        return {}
    keys = [(design.identity(key), key) for write in writes for _, key in write.places]
    counts = Counter(identity for identity, _ in keys)
    check_action_count(len(counts))
    shared = {identity: key for identity, key in keys if counts[identity] > 1}
    # A child's write may adjust any item of its parent's entity, even one that another write names.
    parents = {
        each.parent for w in writes for each in w.items.entity.parents if each.enforced or w.job
    }
    for write in (each for each in writes if each.items.entity.name in parents):
        shared |= {design.identity(key): key for _, key in write.places}
    return shared

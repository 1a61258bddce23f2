"""Which table an item lives in."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from singletable.codec.wire import Item
from singletable.compiler.design import Bounds, EntityDesign, ItemPlace
from singletable.errors import Rerouted, SingleTableError
from singletable.transport.protocol import Transport
from singletable.transport.retries import ApiCall, Sender
from singletable.transport.steps import Result, Send, Steps, at_once

MOST_REROUTES = 20


class Target:
    """One DynamoDB table, as a router gives it."""

    # Reads skip the items that it denies. It needs only a primary key; a guard's entity is None.
    holds: Callable[[EntityDesign | None, Item], bool] | None = None
    shard: str | None = None  # of the one item that was routed
    shards: Collection[str] = ()  # those that it stands for
    is_fixed = True  # whether its items are sure to be in this table at the next request

    def __init__(self, transport: Transport, table_name: str) -> None:
        self.transport = transport
        self.table_name = table_name

    @property
    def table(self) -> tuple[Transport, str]:
        """Equal for two targets of one table."""
        return self.transport, self.table_name

    @property
    def bare_name(self) -> str:
        """The table's name, even if it was named by its ARN."""
        return self.table_name.rpartition("/")[2]

    def keeps(self, entity: EntityDesign | None, item: Item) -> bool:
        return self.holds is None or self.holds(entity, item)

    def send(self, sender: Sender, call: ApiCall) -> Steps[dict[str, Any]]:
        """Also raises Rerouted, if the router would no longer choose this table."""
        return sender.send(self, call)

    def try_once(self, operation: str, parameters: Mapping[str, Any]) -> Steps[dict[str, Any]]:
        reply: dict[str, Any] = yield Send(self.transport, operation, parameters)
        return reply

    def successors(self) -> Steps[Sequence["Target"]]:
        """After Rerouted in a scan: the tables that hold the items which it has not yet given."""
        return at_once([self])


class Groups(NamedTuple):
    """Keys, by their positions: those for each set of tables, and those that no table takes now."""

    placed: list[tuple[Sequence[Target], Sequence[int]]]
    refused: dict[int, SingleTableError]


class Router(Protocol):
    """Chooses the tables for every request."""

    def home(self, entity: EntityDesign, key: Mapping[str, Any], *, writing: bool) -> Steps[Target]:
        """The table of the item with these primary key fields."""

    def shared_home(self, places: Sequence[ItemPlace], *, writing: bool) -> Steps[Target]:
        """The table for one atomic request. Raises InvalidRequest if there can be none."""

    def copies(self) -> Steps[Sequence[Target]]:
        """Every table, to write a reference entity's item to."""

    def group(
        self, entity: EntityDesign, keys: Sequence[Mapping[str, Any]], *, writing: bool
    ) -> Steps[Groups]:
        """For a batch. The writes of a group can share a transaction, if they have guards."""

    def reach(
        self, entities: Sequence[EntityDesign], values: Mapping[str, Any], bounds: Bounds = ()
    ) -> Steps[Sequence[Target]]:
        """Every table that may hold items of these entities with these field values.

        `bounds` are on the field that routes them. No entities stands for all.
        """

    def scanned(self, entity: EntityDesign) -> Steps[Sequence[Target]]:
        """The tables for one scan. With their successors, they give each item once."""

    def close(self) -> None:
        """Closes the connections that were opened for it."""


class OneTable:
    """The router of a design without sharding."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def home(self, entity: EntityDesign, key: Mapping[str, Any], *, writing: bool) -> Steps[Target]:
        return at_once(self._target)

    def shared_home(self, places: Sequence[ItemPlace], *, writing: bool) -> Steps[Target]:
        return at_once(self._target)

    def copies(self) -> Steps[Sequence[Target]]:
        return at_once([self._target])

    def group(
        self, entity: EntityDesign, keys: Sequence[Mapping[str, Any]], *, writing: bool
    ) -> Steps[Groups]:
        return at_once(Groups([([self._target], range(len(keys)))], {}))

    def reach(
        self, entities: Sequence[EntityDesign], values: Mapping[str, Any], bounds: Bounds = ()
    ) -> Steps[Sequence[Target]]:
        return self.copies()

    def scanned(self, entity: EntityDesign) -> Steps[Sequence[Target]]:
        return self.copies()

    def close(self) -> None:
        self._target.transport.close()


def routed(operation: Callable[[], Steps[Result]]) -> Steps[Result]:
    """Runs an operation that asks the router, and again from the start if the map changes."""
    for _ in range(MOST_REROUTES):
        try:
            return (yield from operation())
        except Rerouted:
            continue
    raise Rerouted

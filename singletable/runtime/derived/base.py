"""What every kind of derived write has: a rule, the items that it keeps, and their writes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from singletable.codec.wire import Item, same
from singletable.compiler.design import OWNER, Design
from singletable.runtime.actions import Action

if TYPE_CHECKING:
    from singletable.runtime.items import EntityItems


class DerivedWrite:
    """What one write asks of another item. The plan merges those of one key into one action."""

    key: Item
    can_fail = False  # whether its action's error is that of the write which asked for it

    def then(self, later: Any) -> "DerivedWrite":
        """This and a later one of the same key, as one. Raises the later one's error."""
        raise NotImplementedError

    def applied_to(self, stored: Item) -> Item | None:
        """What it leaves of an entity's item, for later writes to see. None for a derived item."""
        return None

    def action(self, design: Design, stored: Item | None, now: float) -> Action | None:
        """None if there is nothing to do. `stored` is None unless the item has been seen."""
        raise NotImplementedError


@dataclass
class DerivedItem:
    """An item that exists for the sake of its `owner`, as a guard does."""

    rule: str
    fields: Sequence[str]  # the owner's, from which its key is made
    key: Item
    owner: Item
    item: Item
    noun: ClassVar[str] = "guard"  # in the kinds of its problems

    @property
    def subject(self) -> str:
        """As a message about its owner names it."""
        return f'its guard for unique "{self.rule}"'

    @property
    def names_owner(self) -> bool:
        """False for one that is written as another library writes it."""
        return OWNER in self.item

    def is_stored_as(self, design: Design, stored: Item) -> bool:
        """Whether the stored item says what this one does: its owner, and its expiry."""
        names = filter(None, (OWNER, design.ttl_attribute))
        return self.names_owner and all(same(stored.get(n), self.item.get(n)) for n in names)

    def of_owner(self, owner: Item) -> "DerivedItem":
        """The one that another item has at the same key, to release it."""
        return replace(self, owner=owner)

    def claim(self) -> DerivedWrite:
        """The write that stores it."""
        raise NotImplementedError

    def release(self) -> DerivedWrite:
        """The write that deletes it, if it is still its owner's."""
        raise NotImplementedError

    def take_over(self, stored: Item) -> DerivedWrite:
        """The write that stores it over one that a job has read, and found unneeded."""
        raise NotImplementedError


class DerivedOrigin(NamedTuple):
    """What a stored derived item says of itself."""

    rule: str
    owner: Item | None  # None where it names no key that this table can hold
    is_anonymous: bool = False  # as another library writes it: whoever has its value holds it
    noun: str = DerivedItem.noun


class ItemState(NamedTuple):
    """An entity's item before or after a write, as the rules see it."""

    key: Item
    values: Mapping[str, Any]
    derived: Sequence[DerivedItem]


class Outline(NamedTuple):
    """A write that is known only by its kind and the fields that it changes, for an estimate."""

    changed: Collection[str] = ()
    comes_or_goes: bool = False
    moves: bool = False
    is_blind: bool = False  # a put that has not read the item


class Derivation:
    """One rule by which a write of an entity's item writes other items."""

    name: str
    inputs: frozenset[str]  # the fields whose change alters what it writes
    needs_stored: bool  # False if the primary key alone tells what an item has
    most_actions = 2  # for one write: one to free, and one to claim

    def __init__(self, items: "EntityItems", rule: Any) -> None:
        self.items = items
        self.rule = rule

    @staticmethod
    def origin_of(design: Design, item: Item) -> DerivedOrigin | None:
        """None unless the stored item is of this kind, by any rule that there is or was."""
        return None

    def items_of(self, key: Item, values: Mapping[str, Any]) -> list[DerivedItem]:
        """Those that an item with this key and these values has. Raises InvalidKey."""
        return []

    def between(self, before: ItemState | None, after: ItemState | None) -> list[DerivedWrite]:
        """The writes that follow as an item changes. None is no item, or one that was not read."""
        old, new = (
            [each for each in state.derived if each.rule == self.name] if state else []
            for state in (before, after)
        )
        releases = [each.release() for each in old if each not in new]
        return releases + [each.claim() for each in new if each not in old]

    def count(self, write: Outline) -> int:
        """The number of actions that `between` gives for such a write."""
        raise NotImplementedError


def owner_of(design: Design, item: Item) -> Item | None:
    """The key that a derived item names as its owner's; None unless this table can hold that."""
    owner: Item = item.get(OWNER, {}).get("M", {})
    names = [attribute.name for attribute in design.primary.attributes]
    is_sound = owner.keys() == set(names) and all(owner[name].get("S") for name in names)
    return owner if is_sound else None

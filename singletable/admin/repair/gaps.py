"""Which missing index keys a job may add on a shared table.

Another program may hide an item by removing an index's keys, as for a post that was deleted.
"""

from collections.abc import Collection, Mapping
from typing import Any

from singletable import runtime
from singletable.codec.wire import Item
from singletable.compiler.design import Design, KeyDesign
from singletable.formats.lock.former_entities import former_entities
from singletable.formats.lock.history import History
from singletable.runtime import EntityItems


class Gaps:
    """`history` is the lock's, if there is one. With `replaces`, every gap is filled."""

    def __init__(self, design: Design, history: History | None, *, replaces: bool) -> None:
        self._are_kept = design.shared and not replaces
        # Items may follow any revision since the one that every environment has reached.
        unmigrated = history.revisions[history.migrated - 1 :] if history else ()
        self._revisions = [former_entities(each) for each in unmigrated if self._are_kept]

    def kept(
        self,
        items: EntityItems,
        stored: Item,
        values: Mapping[str, Any],
        changed: Collection[str] = (),
    ) -> list[KeyDesign]:
        """The keys that the item lacks and must not get, while only `changed` fields change."""
        if not self._are_kept:
            return []
        return [
            key
            for key in items.keys.secondary
            if runtime.is_left_out(key, stored, values)
            and key.inputs.isdisjoint(changed)
            and not self._is_new(items.entity.name, str(key.index_design.name), stored)
        ]

    def _is_new(self, entity: str, index: str, stored: Item) -> bool:
        """Whether one of our own revisions would have left the item out of the index."""
        formers = (each[entity] for each in self._revisions if entity in each)
        return not all(former.indexes(index, stored) for former in formers)

"""Hides from handlers what a move of a shard or a key does to a stream.

A move's clearing up looks like a deletion. And a shard's old and new table have a stream each, so
the old one's records can be handled after newer ones.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from singletable import runtime
from singletable.codec.wire import Item, key_text, same_items
from singletable.compiler.design import EntityDesign
from singletable.errors import InvalidKey
from singletable.runtime import Context, EntityItems, Target
from singletable.streams.records import EventKind, StreamRecord, refusal, split_by_entity
from singletable.transport.steps import Steps

if TYPE_CHECKING:
    from singletable.sharding.router import ShardRouter

Parts = list[tuple[EntityItems, StreamRecord]]
# An item that changes during each of these is busy, and its own table's stream will bring more.
MOST_LOOKUPS = 10


def deliveries(
    context: Context, records: Sequence[StreamRecord], wanted: Collection[str]
) -> Steps[list["Delivery"]]:
    """One for each record. Raises InvalidRequest for a record of another deployment."""
    design = context.design
    if design.sharding is None:
        return [Delivery(context, record, wanted, catches_up=False) for record in records]
    # Looking in the wrong deployment would take its items for moved ones, and drop deletions.
    yield from require_own(context, records, "Stream the table_name= and client of its Database")
    # Without new images a handler learns only that an item exists, which its last record settles.
    has_values = design.settings.stream not in ("KEYS_ONLY", "OLD_IMAGE")
    ends = {(r.table_name, design.identity(r.keys)): at for at, r in enumerate(records)}
    last = set(ends.values()) if has_values else set()
    return [Delivery(context, r, wanted, catches_up=at in last) for at, r in enumerate(records)]


def require_own(context: Context, records: Sequence[StreamRecord], give: str) -> Steps[None]:
    """Raises InvalidRequest for a record of a table that is not the context's. `give` mends it."""
    origins = {(r.table_name, r.region): at for at, r in reversed(list(enumerate(records)))}
    for (name, region), position in origins.items():
        if not name:
            continue
        if context.design.sharding is None:
            is_own, kind = (yield from deployed_as(context)) == name, "the table"
        else:
            is_own, kind = (yield from _router(context).has_table(name, region)), "a shard table"
        if not is_own:
            raise refusal(
                context.design,
                position,
                f'it comes from "{name}"{f" in {region}" if region else ""}, which is not {kind} '
                f"of this deployment. Give {give}",
            )


def deployed_as(context: Context) -> Steps[str]:
    """The name that tells this deployment of the model from another."""
    if context.design.sharding:
        return _router(context).deployment.table_name or context.design.name
    (table,) = yield from context.router.reach((), {})
    return table.bare_name


def holders_of(context: Context, entity: EntityDesign, item: Item) -> Steps[Sequence[Target]]:
    """The tables that keep a stored item, or its key, up to date; the nearest first."""
    if context.design.sharding is None:
        return context.router.reach([entity], {})
    return _router(context).holders(entity, item)


class Delivery:
    """What handlers get for one record: its changes and, if it `catches_up`, any newer value.

    The item is looked up again once handlers have had it. If it is unchanged, whatever the other
    table's handlers do from then on ends on a value that is at least as new.
    """

    def __init__(
        self, context: Context, record: StreamRecord, wanted: Collection[str], *, catches_up: bool
    ) -> None:
        self.record = record
        self._context = context
        self._wanted = wanted
        # With no table named, wait for the removal that ends an item's records in a former table.
        self._catches_up = catches_up and bool(record.table_name or record.kind == "remove")
        self._entity: EntityDesign | None = None
        self._shown: Item | None = None  # what handlers last had; empty for no item
        self._found: dict[str, Item | None] = {}  # since handlers last ran
        self._rounds = 0

    def next(self) -> Steps[Parts]:
        """The next changes to handle. None are left once it gives an empty list."""
        self._found.clear()
        parts: Parts = []
        while not parts:
            record = (yield from self._newer()) if self._rounds else self.record
            if record is None:
                break
            self._rounds += 1
            parts = yield from self._parts(record)
            self._shown = {} if parts and record.kind == "remove" else record.new or record.old
        return parts

    def _parts(self, record: StreamRecord) -> Steps[Parts]:
        parts = []
        for entity, part in split_by_entity(self._context.design, record, self._wanted):
            self._entity, items = entity, self._context.items(entity)
            if not (yield from self._only_a_copy_went(items, record)):
                parts.append((items, part))
        return parts

    def _only_a_copy_went(self, items: EntityItems, record: StreamRecord) -> Steps[bool]:
        """Whether a removed item lives on in another table, or at the model's key for it."""
        if record.kind != "remove":
            return False
        key = _model_key(items, record)
        if key is None:
            # Its key is a former design's, and no `ItemChange.key` can name it.
            return True
        if self._context.design.sharding is None and same_items(key, record.keys):
            return False
        return bool((yield from self._elsewhere(items.entity, key)))

    def _newer(self) -> Steps[StreamRecord | None]:
        """The change from what handlers last had to what another table now holds, if any."""
        if not self._catches_up or self._entity is None or self._rounds > MOST_LOOKUPS:
            return None
        record, shown = self.record, self._shown
        item = yield from self._elsewhere(self._entity, record.keys)
        if item is None or (shown is not None and same_items(item, shown)):
            return None
        kind: EventKind = "remove" if not item else "insert" if shown == {} else "modify"
        # Above the record's, or a handler that skips repeats would skip this too.
        position = record.sequence_number
        if position.isdecimal():
            position = str(int(position) + self._rounds).zfill(len(position))
        return record._replace(
            kind=kind,
            old=shown or None,
            new=item or None,
            sequence_number=position,
            expired=False,
            looked_up=True,
        )

    def _elsewhere(self, entity: EntityDesign, key: Item) -> Steps[Item | None]:
        """The item at `key`, or an empty one. None if the record's own stream tells of it."""
        context, source = self._context, self.record.table_name
        rekeyed = not same_items(key, self.record.keys)

        def look() -> Steps[Item | None]:
            image = self.record.new or self.record.old or {}
            homes = yield from holders_of(context, entity, image | key)
            if context.design.sharding is None and source:
                homes = [Target(homes[0].transport, source)]
            if not homes or (not rekeyed and any(home.table_name == source for home in homes)):
                return None
            (item,) = yield from runtime.fetch_consistently(context, homes[0], [key], entity.label)
            return item

        place = key_text(key if rekeyed else self.record.keys)
        if place not in self._found:
            self._found[place] = yield from runtime.routed(look)
        return self._found[place]


def _router(context: Context) -> "ShardRouter":
    return cast("ShardRouter", context.router)


def _model_key(items: EntityItems, record: StreamRecord) -> Item | None:
    """Where the model would keep the removed item. None if it has no place for it."""
    # An expiry is DynamoDB's doing, and never migrate's.
    if record.old is None or record.expired:
        return record.keys
    values = items.decoder.valid_values(record.old, items.keys.fields)
    if len(values) == len(items.keys.fields):
        with suppress(InvalidKey):
            return items.keys.primary(values)
    return record.keys if items.entity.fits(record.keys) else None

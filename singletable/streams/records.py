"""The records of a Lambda event or a GetRecords reply, and what each says of an entity's item."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from singletable import limits
from singletable.codec.wire import Item, key_text, same_items
from singletable.codec.wire_json import from_plain
from singletable.compiler.design import Design, EntityDesign, without_relation_attributes
from singletable.compiler.findings import listed
from singletable.compiler.table import REGION
from singletable.errors import InvalidRequest, SingleTableError
from singletable.runtime import EntityItems, classify

EventKind = Literal["insert", "modify", "remove"]
KINDS: dict[str, EventKind] = {"INSERT": "insert", "MODIFY": "modify", "REMOVE": "remove"}
SOURCE = "aws:dynamodb"
TTL_PRINCIPAL = "dynamodb.amazonaws.com"
# An emulator may write something else for the region.
SOURCE_ARN = re.compile(rf"(?::(?P<region>{REGION}):[^:]*)?:table/(?P<table>[^/]+)/")


class StreamRecord(NamedTuple):
    kind: EventKind
    keys: Item
    old: Item | None  # None also where the stream's view type leaves it out
    new: Item | None
    sequence_number: str
    expired: bool
    at: datetime | None
    raw: Mapping[str, Any]
    table_name: str | None  # Lambda names the table and its region, and GetRecords does not
    region: str | None
    looked_up: bool = False  # made from the table's present item, and not by the stream


def records_of(design: Design, event: object) -> list[StreamRecord]:
    """Raises InvalidRequest, for any record, before the caller has acted on one."""
    given = event.get("Records") if isinstance(event, Mapping) else None
    if not isinstance(given, list):
        found = "has no such list" if isinstance(event, Mapping) else f"is a {type(event).__name__}"
        raise InvalidRequest(
            "expected a Lambda event of a DynamoDB stream or a GetRecords reply, which is a dict "
            f'with a list of "Records". This one {found}'
        )
    records = []
    for position, raw in enumerate(given):
        try:
            records.append(_record(design, raw))
        except KeyError as error:
            raise refusal(design, position, f"it has no {error}") from None
        except ValueError as error:
            raise refusal(design, position, str(error)) from None
        except (AttributeError, TypeError, OverflowError):
            raise refusal(design, position, "its parts are not of the right types") from None
    return records


def refusal(design: Design, position: int, reason: str) -> InvalidRequest:
    """The error for a record that is not of the design's stream."""
    return InvalidRequest(
        f'Records[{position}] is not a DynamoDB stream record of table "{design.name}": {reason}'
    )


def _record(design: Design, raw: Mapping[str, Any]) -> StreamRecord:
    # SNS spells it with a capital.
    source = raw.get("eventSource") or raw.get("EventSource") or SOURCE
    if source != SOURCE:
        raise ValueError(f"it comes from {source}")
    body, name = raw["dynamodb"], raw["eventName"]
    if name not in KINDS:
        raise ValueError(f"its eventName is {name!r}, and not one of {', '.join(KINDS)}")
    keys = _item(body["Keys"])
    found = sorted(f"{attribute} ({next(iter(wire))})" for attribute, wire in keys.items())
    wanted = sorted(f"{attribute} ({kind})" for attribute, kind in design.primary.attributes)
    if found != wanted:
        raise ValueError(f"its key is {listed(found)}, and the table's is {listed(wanted)}")
    old, new = (keys | _item(body[n]) if body.get(n) else None for n in ("OldImage", "NewImage"))
    identity = raw.get("userIdentity") or {}
    # Lambda spells it one way, and GetRecords the other.
    principal = identity.get("principalId") or identity.get("PrincipalId")
    at = body.get("ApproximateCreationDateTime")
    if at is not None:
        at = at.astimezone(UTC) if isinstance(at, datetime) else _instant(at)
    expired = name == "REMOVE" and (
        principal == TTL_PRINCIPAL or _is_relayed_expiry(design, old, at)
    )
    arn = SOURCE_ARN.search(str(raw.get("eventSourceARN", "")))
    origin = arn.group("table", "region") if arn else (None, None)
    position = str(body["SequenceNumber"])
    return StreamRecord(
        KINDS[name], keys, old, new, position, expired, at, raw, origin[0], origin[1]
    )


def _is_relayed_expiry(design: Design, old: Item | None, at: datetime | None) -> bool:
    """Only the region that deletes an expired item marks its record; the others go by the item."""
    seconds = design.expiry_of(old or {})
    if not design.settings.replicas or seconds is None:
        return False
    at = at or datetime.now(UTC)
    return at.timestamp() - limits.TTL_REACH_SECONDS < float(seconds) <= at.timestamp()


def _instant(given: float | str) -> datetime:
    """Lambda gives epoch seconds. A reply that was saved as JSON holds text."""
    if isinstance(given, str):
        return datetime.fromisoformat(given).astimezone(UTC)
    return datetime.fromtimestamp(given, UTC)


def _item(image: Mapping[str, Any]) -> Item:
    return {name: from_plain(wire) for name, wire in image.items()}


Entity_co = TypeVar("Entity_co", covariant=True)


class ItemChange(Generic[Entity_co]):
    """An insert, modification or removal of one item. Each image is validated on first use."""

    def __init__(self, items: EntityItems, record: StreamRecord) -> None:
        self._items = items
        self._record = record
        self.kind: EventKind = record.kind
        self.expired: bool = record.expired  # a removal by DynamoDB's TTL
        self.sequence_number: str = record.sequence_number
        # Sequence numbers compare within one table. None if the record has no eventSourceARN.
        self.table_name: str | None = record.table_name
        # Not a write: the item as it is now, after records of a table that it has left.
        self.looked_up: bool = record.looked_up
        self.at: datetime | None = record.at
        self.record: Mapping[str, Any] = record.raw

    @property
    def entity(self) -> type[Entity_co]:
        """The item's class."""
        return cast("type[Entity_co]", self._items.entity.model)

    @cached_property
    def key(self) -> dict[str, Any]:
        """The primary key's fields. Without an image, only those that the key gives back."""
        keys, image = self._items.keys, self._record.new or self._record.old
        names = [name for name in keys.fields if image or name in keys.exact_fields]
        return self._items.decoder.valid_values(image or self._record.keys, names)

    @cached_property
    def old(self) -> Entity_co | None:
        """None only for an insert. Raises InvalidItem."""
        return None if self.kind == "insert" else self._model(self._record.old, "old")

    @cached_property
    def new(self) -> Entity_co | None:
        """None only for a removal. Raises InvalidItem."""
        return None if self.kind == "remove" else self._model(self._record.new, "new")

    def _read_images(self) -> None:
        """Ahead of their use. One that cannot be read raises again if it is used."""
        for side in ("old", "new"):
            with suppress(SingleTableError):
                getattr(self, side)

    def _model(self, image: Item | None, side: str) -> Entity_co:
        # None here would pass for "there is no such item".
        if image is None:
            raise InvalidRequest(
                f"the stream does not carry the {side} {self._items.label}. Use `key` and `kind`, "
                f'or give the table stream="{side.upper()}_IMAGE" or "NEW_AND_OLD_IMAGES"'
            )
        model: Entity_co = self._items.decoder.decode(image)
        return model

    def __repr__(self) -> str:
        return f"<ItemChange {self.kind} {self._items.label} at {key_text(self._record.keys)}>"


def split_by_entity(
    design: Design, record: StreamRecord, wanted: Collection[str]
) -> list[tuple[EntityDesign, StreamRecord]]:
    """The record with its entity, if that is wanted. Raises InvalidItem.

    Where a write put one entity in another's place, that is a removal and an insert.
    """
    if record.old and record.new and design.relations and _is_only_counted(record.old, record.new):
        return []
    images = [image for image in (record.old, record.new) if image] or [record.keys]
    # What a write replaced may have a former design's type, and must not hold up the stream.
    owners = [_owner(design, image, wanted if image is images[-1] else ()) for image in images]
    parts = [(owners[0], record)]
    if owners[0] is not owners[-1]:
        parts = [
            (owners[0], record._replace(kind="remove", new=None)),
            (owners[-1], record._replace(kind="insert", old=None)),
        ]
    return [(owner, part) for owner, part in parts if owner and owner.name in wanted]


def _is_only_counted(old: Item, new: Item) -> bool:
    """Whether a write changed nothing but the hidden attributes of relations."""
    return same_items(without_relation_attributes(old), without_relation_attributes(new))


def may_concern(design: Design, record: StreamRecord, entity: EntityDesign) -> bool:
    """Whether the item may have been the entity's, before the write or after it."""
    sides = {"insert": [record.new], "remove": [record.old]}.get(record.kind)
    return any(
        classify(design, image).entity is entity
        if image
        else entity.fits(record.keys) and not classify(design, record.keys).is_internal
        for image in sides or (record.old, record.new)
    )


def _owner(design: Design, image: Item, wanted: Collection[str]) -> EntityDesign | None:
    found = classify(design, image)
    # An item that could not be of a wanted entity must not hold up the stream.
    may_be_wanted = found.kind == "unknown" and any(design.entities[n].fits(image) for n in wanted)
    return found.entity_or_error() if may_be_wanted else found.entity

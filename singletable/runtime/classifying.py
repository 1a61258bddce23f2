"""Answers "what is this stored item?", for reads, streams, whole-table jobs and the report."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from singletable.codec.wire import Item, key_text
from singletable.compiler.design import RECORD_TEXT, Design, EntityDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidStoredItem
from singletable.runtime.decoder import ItemDecoder

if TYPE_CHECKING:
    from singletable.runtime.derived.base import DerivedOrigin


class Classified(NamedTuple):
    """What a stored item is.

    entity: an item of `entity`
    derived: a guard or the like, with its `origin`
    record: the table's revision record
    misspelt: an item of `resembles` but for the spelling of its key
    unknown: it has an entity's key, and a type that is no entity's or none where several fit
    foreign: another program's
    """

    kind: Literal["entity", "derived", "record", "misspelt", "unknown", "foreign"]
    entity: EntityDesign | None = None
    origin: "DerivedOrigin | None" = None
    resembles: EntityDesign | None = None
    error: InvalidItem | None = None  # why the entity whose key it has cannot read it

    @property
    def is_internal(self) -> bool:
        """Whether we wrote it for our own use, so that no read returns it."""
        return self.kind in ("derived", "record")

    @property
    def expires(self) -> bool:
        """Whether its TTL attribute is ours. DynamoDB may take days to act on that."""
        return bool(self.entity.ttl) if self.entity else self.kind == "derived"

    def entity_or_error(self) -> EntityDesign | None:
        """For an item that was named by its key: raises InvalidItem if its type is in doubt."""
        if self.error and self.kind != "misspelt":
            raise self.error
        return self.entity


def classify(design: Design, item: Item) -> Classified:
    """What the item is, by its type attribute and the shape of its primary key."""
    stated = item.get(design.type_attribute) if design.type_attribute else None
    if stated is not None and stated.get("S") in design.entities:
        return Classified("entity", design.entities[stated["S"]])
    if is_record(design, item):
        return Classified("record")
    from singletable.runtime.derived.rules import KINDS

    for kind in KINDS.values():
        if origin := kind.origin_of(design, item):
            return Classified("derived", origin=origin)
    fitting = [each for each in design.entities.values() if each.fits(item)]
    if len(fitting) > 1:
        fitting = [each for each in fitting if each.fits(item, separators=False)] or fitting
    if not fitting:
        return _misspelt_or_foreign(design, item) if stated is None else Classified("foreign")
    if stated is None and len(fitting) == 1:
        return Classified("entity", fitting[0])
    error = _type_error(design, item, fitting)
    return Classified("foreign" if design.shared and stated else "unknown", error=error)


def is_expired(design: Design, item: Item, now: float) -> bool:
    """Whether the item counts as absent, though DynamoDB has not deleted it yet."""
    return design.has_passed(item, now) and classify(design, item).expires


def is_record(design: Design, item: Item) -> bool:
    """Whether it is the table's revision record."""
    return item.get(design.partition_name) == {"S": RECORD_TEXT}


def _misspelt_or_foreign(design: Design, item: Item) -> Classified:
    for entity in design.entities.values():
        keys = ((template, item[name]) for name, template in entity.primary.templates.items())
        # Tested first, since a decoder takes long to make.
        if any(template.parse_misspelt(wire) is not None for template, wire in keys):
            error = ItemDecoder(design, entity, entity.codec, None).as_misspelt(item)
            if error is not None:
                return Classified("misspelt", resembles=entity, error=error)
    return Classified("foreign")


def _type_error(design: Design, item: Item, fitting: list[EntityDesign]) -> InvalidItem:
    stated = item.get(design.type_attribute or "")
    found = f"the unknown type {key_text({'': stated})[1:]}" if stated else "no type to tell which"
    return InvalidStoredItem(
        f"the item at {key_text(design.key_of(item))} has the key of "
        f"{listed(each.label for each in fitting)}, and {found}",
        entity=fitting[0].label if len(fitting) == 1 else None,
    )

"""Where a private field's value could reach the page: its attribute, its copies and the picker."""

from collections.abc import Iterator

from singletable.codec.privacy import private_fields, public_part
from singletable.codec.records import RecordField
from singletable.codec.template import Template
from singletable.codec.wire import Item
from singletable.compiler.design import Design, EntityDesign, unread_attributes

MASK = "••••••"


def is_masked(entity: EntityDesign, name: str) -> bool:
    """Whether a field, which may be a nested one, is private and given away by no key."""
    path = entity.codec.fields[name].path
    if path[0] not in entity.private_fields or entity.keys_holding(name):
        return False
    return public_part(entity.codec.record, path)[1]


def masked_attributes(design: Design, entity: EntityDesign) -> set[str]:
    """Those of the entity's items that hold a private value."""
    private = entity.private_fields
    attributes = {entity.codec.fields[name].attribute for name in private}
    for fill in entity.fills:
        former = fill.former.record if fill.former else None
        if former and (private.intersection(fill.fields) or private_fields(former, ())):
            attributes |= {*fill.former_attributes, str(fill.digest)}
    if design.ttl_attribute and entity.ttl in private:
        attributes.add(design.ttl_attribute)
    return attributes


def masked_leftovers(design: Design, entity: EntityDesign, item: Item) -> set[str]:
    """Undeclared attributes beside a private field: one may be what that was before its fill."""
    if not entity.private_fields:
        return set()
    if entity.codec.record.has_extras:
        return unread_attributes(item) - entity.relation_attributes
    known = {*entity.codec.record.attributes, *entity.fill_attributes, *entity.relation_attributes}
    return item.keys() - known - design.hidden_attributes


def masked_in_guards(entity: EntityDesign) -> Iterator[str]:
    """The attributes into which the entity's guards copy a private value."""
    for rule in entity.unique.values():
        for attribute, source in (rule.attributes or {}).items():
            if isinstance(source, RecordField):
                copied = [source.name]
            elif isinstance(source, Template):
                copied = [slot.field for slot in source.slots if not slot.hashed]
            else:
                continue
            if any(is_masked(entity, name) for name in copied):
                yield attribute

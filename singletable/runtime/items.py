"""Turns an entity's models into whole items, with all their keys."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from singletable import limits
from singletable.codec.model import are_equal, require_equal
from singletable.codec.privacy import discreet_errors, discreet_fault
from singletable.codec.records import RecordField, value_in
from singletable.codec.scalars import epoch_seconds
from singletable.codec.wire import (
    Item,
    TooDeep,
    Unstorable,
    Wire,
    is_surely_within,
    nesting,
    path_text,
    value_size,
)
from singletable.compiler.design import Design, EntityDesign, KeyDesign
from singletable.errors import InvalidItem, ItemError, SingleTableError
from singletable.runtime.classifying import classify
from singletable.runtime.decoder import ItemDecoder, field_at_fault, stray_attributes
from singletable.runtime.keys import EntityKeys
from singletable.runtime.versions import Versions

if TYPE_CHECKING:
    from singletable.runtime.derived.rules import DerivedWrites
    from singletable.runtime.relations.writes import Relations
    from singletable.runtime.serialising import ItemSerialiser

Raised = TypeVar("Raised", bound=Exception)
MOST_OUTLINES = 1000


def _is_only_cut(field: RecordField, stored: Item, item: Item) -> bool:
    """Whether the new value is the stored one, less what a time's form cuts off."""
    old, new = stored.get(field.attribute), item.get(field.attribute)
    return bool(old and new and field.shape.holds_forms and field.shape.declared(old) == new)


def _is_steady(
    key: KeyDesign, asked: set[str], before: Mapping[str, Any], after: Mapping[str, Any]
) -> bool:
    """Whether the fields that were `asked` to change keep the parts that the key is made from."""
    names = [name for name in (*key.fields, *key.when) if name.partition(".")[0] in asked]
    before, after = (dict.fromkeys(asked) | dict(each) for each in (before, after))
    return all(are_equal(value_in(before, name), value_in(after, name)) for name in names)


class Memo(dict[object, Any]):
    """What writes work out that depends on no value. It forgets, since paths hold users' keys."""

    def __setitem__(self, outline: object, found: Any) -> None:
        if len(self) >= MOST_OUTLINES:
            self.clear()
        super().__setitem__(outline, found)


class EntityItems:
    """What reads and writes need of an entity: its keys, decoder, versions and derived writes."""

    def __init__(
        self,
        design: Design,
        entity: EntityDesign,
        keyring: Any = None,
        clock: Callable[[], float] = time.time,
        peers: "Callable[[EntityDesign], EntityItems] | None" = None,
    ) -> None:
        self._clock = clock
        self._peers = peers or (lambda other: EntityItems(design, other, keyring, clock))
        self.design = design
        self.entity = entity
        self.label = entity.label
        self.codec = entity.codec
        self.keys = EntityKeys(design, entity)
        self.decoder = ItemDecoder(design, entity, entity.codec, keyring)
        self.key_only = {f.attribute: f.name for f in entity.codec.fields.values() if f.key_only}
        self.hidden = self.decoder.hidden
        self.versions = Versions(entity) if entity.version else None
        self.ttl_attribute = design.ttl_attribute if entity.ttl else None
        # Every attribute that a write of this entity sets or removes, besides its primary key.
        declared = (f.attribute for f in entity.codec.fields.values() if not f.key_only)
        managed = (*declared, *self.keys.derived, design.type_attribute, self.ttl_attribute)
        self.strays = stray_attributes(entity)
        self.fills = self.decoder.fills
        beside = (*self.strays, *sorted(entity.fill_attributes))
        self.managed = dict.fromkeys([*filter(None, managed), *beside]).keys()
        self.memo = Memo()
        self.nested = [field for field in entity.codec.fields.values() if field.shape.holds_records]
        # An item shares its limit with its entries in local indexes, none of which is larger.
        self.room = limits.ITEM_BYTES // (1 + sum(each.local for each in design.indexes.values()))

    @cached_property
    def derived(self) -> "DerivedWrites":
        """The writes of other items that follow from a write of one of these."""
        from singletable.runtime.derived.rules import DerivedWrites

        return DerivedWrites(self)

    @cached_property
    def relations(self) -> "Relations | None":
        """What its relations ask of a write. None if it is in none."""
        if not (self.entity.parents or self.entity.children):
            return None
        # Only an entity with a relation pays for importing them.
        from singletable.runtime.relations.writes import Relations

        return Relations(self)

    def peer(self, name: str) -> "EntityItems":
        """Those of the entity that has this stored name."""
        return self._peers(self.design.entities[name])

    def key_of(self, given: object) -> tuple[dict[str, Any], Item]:
        """The validated fields and the primary key for a caller's key arguments."""
        values = self.keys.arguments(given, self.keys.fields, f"a key of {self.label}")
        return values, self.keys.primary(values)

    def encode(self, model: BaseModel, *, sealed: bool = True) -> tuple[Any, Item]:
        """The model as a read would give it, and its whole item. Raises InvalidItem, InvalidKey.

        Unless it is `sealed`, it cannot be sent before `finished` has encrypted it.
        """
        self.check_type(model)
        try:
            item = self.codec.encode(model)
            stored = self._read_back(model, item)
            values = stored.__dict__
            item.update(self.keys.primary(values))
            item.update(self.beside_key(values))
            if self.key_only:
                item = self.without_key_only(item)
            if sealed and (self.decoder.encrypted or self.fills):
                item = self._sealed(item, {})
            if not is_surely_within(item, self.room, shallow=self.codec.record.is_shallow):
                self.check_limits(item)
        except Unstorable as fault:
            raise self.about(self.refusal(fault), vars(model)) from None
        return stored, item

    def beside_key(self, values: Mapping[str, Any]) -> Item:
        """The index keys, type and expiry of an item. Raises InvalidKey, Unstorable."""
        attributes = self.keys.indexed(self.keys.secondary, values)
        if self.design.type_attribute:
            attributes[self.design.type_attribute] = {"S": self.entity.name}
        if self.ttl_attribute and (expiry := self.expiry(values)):
            attributes[self.ttl_attribute] = expiry
        return attributes

    @cached_property
    def serialiser(self) -> "ItemSerialiser":
        """Gives the items of ordinary models as JSON, in less time than `encode` takes."""
        from singletable.runtime.serialising import ItemSerialiser

        return ItemSerialiser(self)

    def stamps(self, *, created: bool = False) -> dict[str, datetime]:
        """The timestamps that a write sets now."""
        names = [n for n in (self.entity.updated, self.entity.created if created else None) if n]
        return dict.fromkeys(names, datetime.fromtimestamp(self._clock(), UTC)) if names else {}

    def about(self, error: Raised, values: Mapping[str, Any]) -> Raised:
        """The error, with the entity and key of the item that has these values."""
        if isinstance(error, ItemError) and error.key is None:
            error.entity, error.key = self.label, self.keys.shown(values)
        return error

    def model_in(self, item: Item, now: float) -> Any:
        """None unless it is a live item of this entity that can be read."""
        with suppress(SingleTableError):
            return self.decoder.decode(item) if self.is_live(item, now) else None
        return None

    def is_live(self, item: Item | None, now: float) -> bool:
        """Whether it is there, is this entity's, and has not expired. Raises InvalidStoredItem."""
        if not item or classify(self.design, item).entity_or_error() is not self.entity:
            return False
        return not self.is_expired(item, now)

    def without_key_only(self, item: Item) -> Item:
        """Raises Unstorable if a `key_only` field has a value that none of its keys holds."""
        for attribute, name in self.key_only.items():
            if attribute in item and item.keys().isdisjoint(self.entity.keys_holding(name)):
                raise Unstorable("it lives in an index key, which the item would not have", name)
        return {name: wire for name, wire in item.items() if name not in self.key_only}

    def finished(self, item: Item, opened: Item, reusable: Item | None = None) -> Item:
        """An unsealed item that is to replace the `opened` one, as it is sent. Raises InvalidItem.

        Its undeclared attributes are among its own. On a shared table, whatever the write does not
        change keeps the spelling that it has. Unchanged values keep their ciphertext in `reusable`.
        """
        if self.design.shared and opened:
            item = self._as_spelt(item, opened)
        return self.sealed(item, opened, reusable)

    def sealed(self, item: Item, opened: Item, reusable: Item | None = None) -> Item:
        """As `finished`, but of the item that it replaces it keeps only what a fill keeps up."""
        try:
            item = self._sealed(item, opened, reusable)
            self.check_limits(item)
        except Unstorable as fault:
            raise self.refusal(fault) from None
        return item

    def _sealed(self, item: Item, opened: Item, reusable: Item | None = None) -> Item:
        if self.fills is None:
            return self.decoder.cipher.sealed(item, reusable, opened)
        item = self.decoder.cipher.sealed(self.fills.with_former(item, opened), reusable, opened)
        return self.fills.with_digests(item)

    def _as_spelt(self, item: Item, stored: Item) -> Item:
        """What the write does not change stays as stored, and so out of an index that it left."""
        fields = self.codec.fields
        before, after = (self.decoder.valid_values(each, fields) for each in (stored, item))
        steady = {
            name
            for name in before.keys() & after.keys()
            if are_equal(before[name], after[name]) or _is_only_cut(fields[name], stored, item)
        }
        changed = fields.keys() - steady
        # Nobody asked for a new time, and a new primary key says nothing about an index.
        asked = changed - self.entity.primary.inputs - {self.entity.updated}
        rewritten = {
            name
            for key in self.keys.affected_by(changed)
            if not (key.is_missing_from(stored, before) and _is_steady(key, asked, before, after))
            for name in key.templates
        }
        kept = {fields[name].attribute for name in steady} | (self.keys.derived.keys() - rewritten)
        indexed = {name for key in self.keys.secondary for name in key.templates}
        withheld = (kept & indexed) - rewritten - stored.keys()
        item = item | {name: stored[name] for name in kept if name in stored}
        return {name: wire for name, wire in item.items() if name not in withheld}

    def check_type(self, model: object) -> None:
        if type(model) is not self.entity.model:
            raise InvalidItem(
                f"expected {self.label}, not {type(model).__name__}", entity=self.label
            )

    def refusal(self, fault: Unstorable) -> InvalidItem:
        fault = discreet_fault(self.codec.record, fault)
        message = f"{path_text((self.label, *fault.path))} cannot be stored: {fault.reason}"
        errors = [{"type": "value_error", "loc": fault.path, "msg": fault.reason}]
        return InvalidItem(
            message, field=fault.field, code=fault.code, entity=self.label, errors=errors
        )

    def invalid(self, error: ValidationError, *under: str | int) -> InvalidItem:
        message = f"{self.label} would be invalid: {self.codec.explain(error, *under)}"
        errors = discreet_errors(error, self.codec.record, *under)
        return InvalidItem(
            message, field=field_at_fault(error, *under), entity=self.label, errors=errors
        )

    def expiry(self, values: Mapping[str, Any]) -> Wire | None:
        """The TTL attribute's value. Raises Unstorable."""
        when = values.get(self.entity.ttl) if self.entity.ttl else None
        try:
            return None if when is None else {"N": str(epoch_seconds(when))}
        except Unstorable as fault:
            raise fault.under(str(self.entity.ttl)) from None

    def is_expired(self, item: Item, now: float) -> bool:
        """For an item of this entity."""
        return bool(self.ttl_attribute) and self.design.has_passed(item, now)

    def check_limits(self, item: Item) -> None:
        """Raises Unstorable for what is too large or too deep."""
        if is_surely_within(item, self.room):
            return
        names = {field.attribute: field.name for field in self.codec.fields.values()}
        sizes = {}
        for attribute, wire in item.items():
            name = names.get(attribute, attribute)
            if nesting(wire) > limits.NESTING_LEVELS:
                raise TooDeep(name)
            try:
                sizes[name] = value_size({"S": attribute}) + value_size(wire)
            except Unstorable as fault:
                raise fault.under(name) from None
        total = sum(sizes.values())
        entries = self.design.local_bytes(item)
        if total + entries > limits.ITEM_BYTES:
            largest = max(sizes, key=sizes.__getitem__)
            local = (
                f", the item's entries in local indexes take {entries:,} more" if entries else ""
            )
            raise Unstorable(
                f"it takes {sizes[largest]:,} of the item's {total:,} bytes{local}, and DynamoDB "
                f"allows {limits.ITEM_BYTES:,}",
                largest,
            )

    def _read_back(self, model: BaseModel, item: Item) -> Any:
        if model.__pydantic_extra__ and (taken := self.hidden.intersection(item)):
            raise Unstorable("this extra has the name of a key, type or TTL attribute", min(taken))
        try:
            stored = self.codec.validate(self.codec.read_back(item))
        except ValidationError as error:
            raise self.about(self.invalid(error), vars(model)) from None
        if not self.codec.surely_equal(model, stored):
            require_equal(self.codec.record, model, stored)
        return stored

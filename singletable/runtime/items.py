"""One entity's models to whole items, and stored items to validated models."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from functools import cached_property
from random import SystemRandom
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from singletable import limits
from singletable.codec.encryption import Cipher
from singletable.codec.generated import Comparison, Decoder, build_comparison, build_decoder
from singletable.codec.model import ModelCodec, are_equal, has_plain_equality, require_equal
from singletable.codec.privacy import details_of, discreet_errors, discreet_fault
from singletable.codec.records import STRAY_PREFIX, RecordField, value_in
from singletable.codec.rules import runs_validators
from singletable.codec.scalars import epoch_seconds
from singletable.codec.shape import MISMATCH, Unreadable
from singletable.codec.template import Template, ValueTemplate
from singletable.codec.wire import (
    Item,
    TooDeep,
    Unstorable,
    Wire,
    as_returned,
    is_surely_within,
    key_text,
    nesting,
    path_text,
    value_size,
)
from singletable.compiler.design import Design, EntityDesign, KeyDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidStoredItem, ItemError, SingleTableError
from singletable.runtime.expiry import is_expired
from singletable.runtime.keys import EntityKeys, is_left_out, primary_key, recognise, shown_key

Raised = TypeVar("Raised", bound=Exception)


def hidden_attributes(design: Design) -> frozenset[str]:
    """Key, type and TTL attributes, which never reach a model as extras."""
    names = (*design.key_attributes, design.type_attribute, design.ttl_attribute)
    return frozenset(name for name in names if name is not None)


def _stray_attributes(entity: EntityDesign) -> list[str]:
    """Where an upsert of 0.2.0 stored `key_only` fields. Reads skip them; writes remove them."""
    return [STRAY_PREFIX + name for name, field in entity.codec.fields.items() if field.key_only]


class ItemDecoder:
    """Reads an entity's items as its own model, or as a pattern's `returns=` model."""

    def __init__(
        self, design: Design, entity: EntityDesign, codec: ModelCodec, keyring: Any
    ) -> None:
        self.cipher = Cipher([name for name, _ in design.primary.attributes], keyring)
        fields = codec.fields.values()
        self.encrypted = {f.attribute: f.name for f in fields if f.shape.present.is_encrypted}
        self._design = design
        self._entity = entity
        self._codec = codec
        hidden = hidden_attributes(design).union(_stray_attributes(entity))
        self.hidden = hidden - codec.record.attributes
        self._templates = {n: t for key in entity.keys.values() for n, t in key.templates.items()}
        self._formed_keys = {
            name: template
            for name, template in entity.primary.templates.items()
            if isinstance(template, ValueTemplate) and template.shape.form
        }

    @cached_property
    def keyed(self) -> dict[str, str]:
        """By attribute, the fields that an item may hold only inside a key."""
        names = {field for each in self._templates.values() for field in each.lossless_fields}
        fields = (field for field in self._codec.fields.values() if field.name in names)
        return {f.attribute: f.name for f in fields if f.attribute not in self._templates}

    def only_in_keys(self, item: Item, attributes: Iterable[str]) -> Item:
        """Those of the attributes that the item lacks, and that its keys give."""
        lacking = [
            self.keyed[name] for name in attributes if name in self.keyed and name not in item
        ]
        values = self.values(item) if lacking else {}
        found = {}
        for field in (self._codec.fields[name] for name in lacking if name in values):
            with suppress(Unstorable):
                found[field.attribute] = field.shape.encode(values[field.name])
        return found

    @cached_property
    def decode(self) -> Callable[[Item], Any]:
        """From an item to its model. Raises InvalidItem."""
        in_keys = {
            name: keys for name in self._codec.fields if (keys := self._entity.keys_holding(name))
        }
        if self._entity.version:
            in_keys[self._entity.version] = [self._design.partition_name]
        record, validate = self._codec.record, self._codec.validate
        values_of = self.values if record.has_extras else build_decoder(record, in_keys)

        def decode(item: Item) -> Any:
            try:
                values = values_of(item)
            except MISMATCH:
                # It takes only what we write ourselves.
                values = self.values(item)
            try:
                return validate(values)
            except ValidationError as error:
                raise self._invalid(item, error) from None

        if self.encrypted or self._design.shared or self._formed_keys:
            return lambda item: decode(self.checked(self.opened(item)))
        return decode

    def opened(self, item: Item, *, undeclared: bool = False) -> Item:
        """With its encrypted attributes decrypted. Raises InvalidItem, and what Cipher does.

        An item that moves takes its `undeclared` ones along, which another revision encrypted.
        """
        others = item.keys() - self._codec.record.attributes if undeclared else ()
        try:
            return self.cipher.opened(item, (*self.encrypted, *others))
        except Unstorable as fault:
            field = self.encrypted.get(str(fault.field), fault.field)
            raise self._refusal(item, f"{field}: {fault.reason}", field=field) from None

    def checked(self, item: Item) -> Item:
        """Raises InvalidItem for a value that a save would harm by spelling it our way.

        In a primary key, it would name another item. On a shared table, the program that wrote it
        might no longer read it.
        """
        for name, template in self._formed_keys.items():
            if not template.gives_again(item[name]):
                raise self._refusal(item, _misspelling(name, template), field=template.fields[0])
        try:
            if self._design.shared:
                self._codec.require_forms(item)
        except ValidationError as error:
            raise self._invalid(item, error) from None
        return item

    def values(self, item: Item) -> dict[str, Any]:
        """The fields that the item holds, in attributes or in its keys, not yet validated."""
        visible = {name: wire for name, wire in item.items() if name not in self.hidden}
        values = self._codec.record.decode({"M": visible})
        fields = self._codec.fields
        for name, template in self._templates.items():
            lacking = [f for f in template.lossless_fields if f in fields and f not in values]
            if lacking and name in item and (parsed := template.parse(item[name])):
                values.update({field: parsed[field] for field in lacking})
        version = self._entity.version
        if version and version in fields and values.get(version) is None:
            values[version] = 0
        return values

    def valid_values(self, item: Item, names: Iterable[str]) -> dict[str, Any]:
        """Those of the named fields that are valid, even if the item as a whole is not."""
        stored, valid = self.values(item), {}
        for name in names:
            outer = self._codec.fields[name].path[0]
            default = self._codec.fields[outer].default
            with suppress(ValidationError):
                if outer in stored and not isinstance(stored[outer], Unreadable):
                    value = self._codec.rules((outer,)).validate(stored[outer], stored=True)
                elif outer not in stored and default is not None:
                    value = default()
                else:
                    continue
                valid[name] = value_in({outer: value}, name)
        return valid

    def _invalid(self, item: Item, error: ValidationError) -> InvalidItem:
        held = self.values(item)
        misspelt = (
            _misspelling(name, template)
            for name, template in self._templates.items()
            if (template.parse_misspelt(item.get(name, {})) or {}).keys() - held.keys()
        )
        field = _field_at_fault(error)
        refusal = self._refusal(item, self._codec.explain(error), *misspelt, field=field)
        refusal.errors = discreet_errors(error, self._codec.record)
        return refusal

    def _refusal(self, item: Item, *reasons: str, field: str | None = None) -> InvalidItem:
        key, reason = key_text(primary_key(self._design, item)), "; ".join(reasons)
        message = f"the {self._entity.label} at {key} is invalid: {reason}"
        error = InvalidStoredItem(message, field=field, reason=reason, entity=self._entity.label)
        names = [name for name in self._entity.primary.fields if self._codec.fields.find(name)]
        error.key = shown_key(self._entity, self.valid_values(item, names))
        return error

    def refuse_misspelt(self, item: Item) -> None:
        """Raises InvalidItem for an item without a type that is this entity but for its key's text.

        No call by key would find it, and a save would store it a second time.
        """
        if self._design.type_attribute in item:
            return
        values, reasons = self.values(item), []
        for name, template in self._entity.primary.templates.items():
            if template.parse(item[name]) is None:
                if (found := template.parse_misspelt(item[name])) is None:
                    return
                values = found | values
                reasons.append(_misspelling(name, template))
        with suppress(ValidationError):
            self._codec.validate(values)
            raise self._refusal(item, *reasons)


def _field_at_fault(error: ValidationError, *under: str | int) -> str | None:
    return next(map(str, (*under, *details_of(error)[0]["loc"])), None)


def _misspelling(attribute: str, template: Template) -> str:
    return (
        f'"{attribute}" has the shape of "{template}", but spells {listed(template.fields)} in '
        "another form than singletable's. Keep that text with a str field and :raw, or store the "
        "item anew"
    )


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


class EntityItems:
    def __init__(
        self,
        design: Design,
        entity: EntityDesign,
        keyring: Any = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock = clock
        self.design = design
        self.entity = entity
        self.label = entity.label
        self.codec = entity.codec
        self.keys = EntityKeys(design, entity)
        self.decoder = ItemDecoder(design, entity, entity.codec, keyring)
        self.key_only = {f.attribute: f.name for f in entity.codec.fields.values() if f.key_only}
        self.hidden = self.decoder.hidden
        self.version_attribute = entity.version and entity.codec.fields[entity.version].attribute
        self.ttl_attribute = design.ttl_attribute if entity.ttl else None
        # Every attribute that a write of this entity sets or removes, besides its primary key.
        declared = (f.attribute for f in entity.codec.fields.values() if not f.key_only)
        managed = (*declared, *self.keys.derived, design.type_attribute, self.ttl_attribute)
        self.strays = _stray_attributes(entity)
        self.managed = dict.fromkeys([*filter(None, managed), *self.strays]).keys()
        self.nested = [field for field in entity.codec.fields.values() if field.shape.holds_records]
        # An item shares its limit with its entries in local indexes, none of which is larger.
        self._room = limits.ITEM_BYTES // (1 + sum(each.local for each in design.indexes.values()))

    def key_of(self, given: object) -> tuple[dict[str, Any], Item]:
        """The validated fields and the primary key for a caller's key arguments."""
        values = self.keys.arguments(given, self.keys.fields, f"a key of {self.label}")
        return values, self.keys.primary(values)

    def encode(
        self, model: BaseModel, *, sealed: bool = True, copied: bool = True
    ) -> tuple[Any, Item]:
        """The model as a read would give it, and its whole item. Raises InvalidItem, InvalidKey.

        Unless it is `sealed`, it cannot be sent before `finished` has encrypted it. Unless it is
        `copied`, the model may be the one that was given.
        """
        self.check_type(model)
        try:
            item, stored = None if copied else self._surely_encoded(model), model
            if item is None:
                item = self.codec.encode(model)
                stored = self._read_back(model, item)
            values = stored.__dict__
            item.update(self.keys.primary(values))
            item.update(self.keys.indexed(self.keys.secondary, values))
            if self.design.type_attribute:
                item[self.design.type_attribute] = {"S": self.entity.name}
            if self.ttl_attribute and (expiry := self.expiry(values)):
                item[self.ttl_attribute] = expiry
            if self.key_only:
                item = self.without_key_only(item)
            if self.decoder.encrypted and sealed:
                item = self.decoder.cipher.sealed(item)
            if not is_surely_within(item, self._room, shallow=self.codec.record.is_shallow):
                self.check_limits(item)
        except Unstorable as fault:
            raise self.about(self.refusal(fault), vars(model)) from None
        return stored, item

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
        return bool(
            item and recognise(self.design, item) is self.entity and not self.is_expired(item, now)
        )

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
        item = self.decoder.cipher.sealed(item, reusable, opened)
        try:
            self.check_limits(item)
        except Unstorable as fault:
            raise self.refusal(fault) from None
        return item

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
            if not (is_left_out(key, stored, before) and _is_steady(key, asked, before, after))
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
            message, field=_field_at_fault(error, *under), entity=self.label, errors=errors
        )

    def expiry(self, values: Mapping[str, Any]) -> Wire | None:
        """The TTL attribute's value. Raises Unstorable."""
        when = values.get(self.entity.ttl) if self.entity.ttl else None
        try:
            return None if when is None else {"N": str(epoch_seconds(when))}
        except Unstorable as fault:
            raise fault.under(str(self.entity.ttl)) from None

    def version_in(self, item: Item) -> int:
        return int(Decimal(item.get(str(self.version_attribute), {}).get("N", 0)))

    def first_version(self, *earlier: int) -> int:
        """For an item that is new at its key, where no copy of a former item may match it.

        It is real time, which the `clock=` of a test need not be, or random where that does not
        fit; and it is above all `earlier` versions.
        """
        most = self.entity.most_first_version
        start = time.time_ns() // 1000 if most is None else SystemRandom().randint(1, most)
        return max([start, *(version + 1 for version in earlier)])

    def is_expired(self, item: Item, now: float) -> bool:
        return is_expired(self.design, self.entity, item, now)

    def check_limits(self, item: Item) -> None:
        """Raises Unstorable for what is too large or too deep."""
        if is_surely_within(item, self._room):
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

    @cached_property
    def _values_of(self) -> Decoder:
        decode = build_decoder(self.codec.record, {})
        kinds = {shape.kind for shape in self.codec.record.walk()}
        if "decimal" in kinds and runs_validators(self.entity.model):
            # Only a validator can tell 10.50 from the 10.5 that a read will give it.
            return lambda item: decode(as_returned({"M": item})["M"])
        return decode

    @cached_property
    def _equal(self) -> Comparison:
        record = self.codec.record
        return build_comparison(record) if has_plain_equality(record) else lambda left, right: False

    def _surely_encoded(self, model: BaseModel) -> Item | None:
        encode = self.codec.encode_exactly
        try:
            return encode(model) if encode else None
        except (*MISMATCH, Unstorable, RecursionError):
            return None

    def _read_back(self, model: BaseModel, item: Item) -> Any:
        if model.__pydantic_extra__ and (taken := self.hidden.intersection(item)):
            raise Unstorable("this extra has the name of a key, type or TTL attribute", min(taken))
        try:
            values = self._values_of(item)
        except MISMATCH:
            values = self.codec.record.decode({"M": item})
        try:
            stored = self.codec.validate(values)
        except ValidationError as error:
            raise self.about(self.invalid(error), vars(model)) from None
        if not self._equal(model, stored):
            require_equal(self.codec.record, model, stored)
        return stored

"""Turns an entity's stored items into validated models."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from singletable.codec.encryption import Cipher
from singletable.codec.generated import build_decoder
from singletable.codec.model import ModelCodec
from singletable.codec.privacy import details_of, discreet_errors
from singletable.codec.records import STRAY_PREFIX, RecordField, value_in
from singletable.codec.shape import MISMATCH, Unreadable
from singletable.codec.template import Template, ValueTemplate
from singletable.codec.wire import (
    Edits,
    Item,
    Unstorable,
    Wire,
    edited,
    key_text,
)
from singletable.compiler.design import Design, EntityDesign, unread_attributes
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidStoredItem
from singletable.runtime.keys import shown_key

if TYPE_CHECKING:
    from singletable.runtime.fills import Fills


def stray_attributes(entity: EntityDesign) -> list[str]:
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
        hidden = design.hidden_attributes.union(
            stray_attributes(entity), entity.fill_attributes, entity.relation_attributes
        )
        self.hidden = hidden - codec.record.attributes
        self._templates = {n: t for key in entity.keys.values() for n, t in key.templates.items()}
        self._formed_keys = {
            name: template
            for name, template in entity.primary.templates.items()
            if isinstance(template, ValueTemplate) and template.shape.form
        }
        self.fills: Fills | None = None
        if entity.fills:
            # Only an entity with a fill pays for importing them.
            from singletable.runtime import fills

            whole = (
                self
                if codec is entity.codec
                else ItemDecoder(design, entity, entity.codec, keyring)
            )
            self.fills = whole.fills or fills.Fills(entity, whole)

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
        values = self.values(item, lacking) if lacking else {}
        found = {}
        for field in (self._codec.fields[name] for name in lacking if name in values):
            with suppress(Unstorable):
                found[field.attribute] = field.shape.encode(values[field.name])
        return found

    def as_judged(self, item: Item, attributes: Collection[str]) -> Item:
        """The item with these attributes as a read gives them, for a condition that we judge."""
        item = self.filled(item, attributes)
        return item | self.only_in_keys(item, attributes)

    def filled(self, item: Item, wanted: Collection[str] | None = None) -> Item:
        """With what its fills give: all, or those of `wanted` attributes. Raises InvalidItem."""
        if self.fills is None:
            return item
        try:
            return self.with_edits(item, self.fills.results(self.fills.due(item, wanted), item))
        except Unstorable as fault:
            raise self._refusal(item, fault.reason, field=fault.field) from None

    def with_edits(self, item: Item, edits: Edits) -> Item:
        """The item with new attributes. One that goes is not read back out of a stale key."""
        gone = [name for name, wire in edits.items() if wire is None]
        item = edited(item, edits)
        return item | {name: {"NULL": True} for name in self.only_in_keys(item, gone)}

    def has_value(self, item: Item, name: str) -> bool:
        """Whether the item holds a valid value of the field, or may rightly omit it.

        Raises Unstorable for one that does not decrypt.
        """
        field = self._codec.fields[name]
        if field.attribute not in item:
            is_in_key = self.only_in_keys(item, [field.attribute])
            return field.is_omitted_when_empty or bool(is_in_key)
        wire = self.cipher.opened(item, [field.attribute])[field.attribute]
        try:
            # Stricter than a read, which would let pydantic guess at a value of another type.
            value = self._codec.rules((name,)).validate(field.shape.decode(wire), stored=True)
            return not field.shape.holds_records or _has_members_of(field.encode(value), wire)
        except (ValidationError, *MISMATCH):
            return False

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

        if self.fills:
            wanted = record.attributes
            return lambda item: decode(self.checked(self.opened(self.filled(item, wanted))))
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

    def values(self, item: Item, only: Collection[str] | None = None) -> dict[str, Any]:
        """The fields that the item holds, in attributes or in its keys, not yet validated."""
        record, hidden = self._codec.record, self.hidden
        fields: Mapping[str, RecordField] = record.fields
        if only is not None:
            fields = {name: fields[name] for name in only}
            visible = {
                f.attribute: item[f.attribute] for f in fields.values() if f.attribute in item
            }
        else:
            if record.has_extras:
                hidden |= unread_attributes(item) - record.attributes
            visible = {name: wire for name, wire in item.items() if name not in hidden}
        values = record.decode({"M": visible}) if visible else {}
        if only is not None and len(values) == len(fields) and self._entity.version not in fields:
            return values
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
        outers = {name: self._codec.fields[name].path[0] for name in names}
        stored, valid = self.values(item, outers.values()), {}
        for name, outer in outers.items():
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
        field = field_at_fault(error)
        refusal = self._refusal(item, self._codec.explain(error), *misspelt, field=field)
        refusal.errors = discreet_errors(error, self._codec.record)
        return refusal

    def _refusal(self, item: Item, *reasons: str, field: str | None = None) -> InvalidItem:
        key, reason = key_text(self._design.key_of(item)), "; ".join(reasons)
        message = f"the {self._entity.label} at {key} is invalid: {reason}"
        error = InvalidStoredItem(message, field=field, reason=reason, entity=self._entity.label)
        names = [name for name in self._entity.primary.fields if self._codec.fields.find(name)]
        error.key = shown_key(self._entity, self.valid_values(item, names))
        return error

    def as_misspelt(self, item: Item) -> InvalidItem | None:
        """The error for an item that is this entity's but for its key's text; None for any other.

        No call by key would find it, and a save would store it a second time.
        """
        values, reasons = self.values(item), []
        for name, template in self._entity.primary.templates.items():
            if template.parse(item[name]) is None:
                if (found := template.parse_misspelt(item[name])) is None:
                    return None
                values = found | values
                reasons.append(_misspelling(name, template))
        try:
            self._codec.validate(values)
        except ValidationError:
            return None
        return self._refusal(item, *reasons)


def _has_members_of(written: Wire | None, stored: Wire) -> bool:
    """Whether a stored value has every nested attribute that a write of it would store."""
    if written and "M" in written and "M" in stored:
        held = stored["M"]
        return all(n in held and _has_members_of(w, held[n]) for n, w in written["M"].items())
    if written and "L" in written and "L" in stored:
        return all(map(_has_members_of, written["L"], stored["L"]))
    return True


def field_at_fault(error: ValidationError, *under: str | int) -> str | None:
    return next(map(str, (*under, *details_of(error)[0]["loc"])), None)


def _misspelling(attribute: str, template: Template) -> str:
    return (
        f'"{attribute}" has the shape of "{template}", but spells {listed(template.fields)} in '
        "another form than singletable's. Keep that text with a str field and :raw, or store the "
        "item anew"
    )

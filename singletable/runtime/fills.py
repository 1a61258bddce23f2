"""Reads items that are older than some of their fields, and keeps up what older code reads.

A fill with `was` stores a digest of the former attributes beside its fields. Older code changes
those attributes and leaves the digest, or drops it, so one that does not fit shows whose write came
last.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from singletable.codec.rules import raised_at
from singletable.codec.slot import digest
from singletable.codec.wire import Edits, Item, Unstorable, Wire, as_returned, same, same_items
from singletable.codec.wire_json import to_plain
from singletable.compiler.design import DIGEST_PREFIX, EntityDesign, FillDesign
from singletable.compiler.findings import listed

if TYPE_CHECKING:
    from singletable.runtime.decoder import ItemDecoder

DIGEST_DIGITS = 32


def digest_of(item: Item, attributes: Collection[str]) -> Wire | None:
    """A map with that of each attribute that the item has. None if it has none of them."""
    held = {name: _digest(item[name]) for name in sorted(attributes) if name in item}
    return {"M": held} if held else None


def digest_fits(item: Item, digest_attribute: str, former: Collection[str]) -> bool:
    """Whether the former attributes are as the last write that knew the fill left them."""
    return item.get(digest_attribute) == digest_of(item, former)


def with_renewed_digests(stored: Item, item: Item, managed: Collection[str]) -> Item:
    """Where a deleted fill's attributes were only encrypted anew, its digest goes on fitting."""
    renewed = dict(item)
    for name in (each for each in item if each.startswith(DIGEST_PREFIX) and each not in managed):
        former = item[name].get("M", {}).keys()
        if former.isdisjoint(managed) and digest_fits(stored, name, former):
            renewed[name] = digest_of(item, former) or item[name]
    return renewed


def _digest(wire: Wire) -> Wire:
    text = json.dumps(_with_sorted_sets(to_plain(as_returned(wire))), sort_keys=True)
    return {"S": digest(text)[:DIGEST_DIGITS]}


def _with_sorted_sets(wire: Wire) -> Wire:
    ((tag, content),) = wire.items()
    if tag == "M":
        return {tag: {name: _with_sorted_sets(each) for name, each in content.items()}}
    if tag == "L":
        return {tag: [_with_sorted_sets(each) for each in content]}
    return {tag: sorted(content)} if tag in ("SS", "NS", "BS") else wire


def called(function: Callable[[Any], Any], argument: Any, role: str) -> Any:
    """The result of a user's function. Raises Unstorable."""
    try:
        result = function(argument)
        return list(result) if isinstance(result, Iterator) else result
    except Exception as error:
        # Its text may quote any value, and a former one may be a secret.
        where = raised_at(error, depth=1)
        raise Unstorable(f"{role} raised {type(error).__name__} in {where}") from None


class Fills:
    """Runs one entity's fills. `decoder` reads its whole model. Its methods raise Unstorable."""

    def __init__(self, entity: EntityDesign, decoder: "ItemDecoder") -> None:
        self._entity = entity
        self._decoder = decoder
        self._fields = entity.codec.fields
        self.given = entity.attributes_of(name for each in entity.fills for name in each.fields)
        self.attributes = self.given | entity.fill_attributes

    def due(self, stored: Item, wanted: Collection[str] | None = None) -> list[FillDesign]:
        """Those that must run for this item, of all or of those that give a `wanted` attribute."""
        return [
            fill
            for fill in self._entity.fills
            if wanted is None or not self._entity.attributes_of(fill.fields).isdisjoint(wanted)
            if not self._fits(fill, stored)
            or not all(self._decoder.has_value(stored, name) for name in fill.fields)
        ]

    def results(self, fills: Iterable[FillDesign], stored: Item) -> Edits:
        """The attributes that these fills give, unsealed."""
        return {name: wire for fill in fills for name, wire in self._result(fill, stored).items()}

    def with_former(self, item: Item, stored: Item) -> Item:
        """An unsealed item that is to replace `stored`, with the former attributes."""
        item = {n: wire for n, wire in item.items() if n not in self._entity.fill_attributes}
        for fill in self._entity.fills:
            held = {name: stored[name] for name in fill.former_attributes if name in stored}
            if fill.back and not (held and self._still_gives(fill, stored, item)):
                former = self._back(fill, item)
                with suppress(Unstorable):
                    # Or a value that `back` cannot give exactly would be encrypted anew each time.
                    opened = self._decoder.cipher.opened(stored, held)
                    former = held if same_items(former, {n: opened[n] for n in held}) else former
                held = former
            item |= held
        return item

    def with_digests(self, sealed: Item) -> Item:
        """The item as it is sent."""
        made = ((f.digest, digest_of(sealed, f.former_attributes)) for f in self._entity.fills)
        return sealed | {name: wire for name, wire in made if name and wire}

    def _fits(self, fill: FillDesign, stored: Item) -> bool:
        return not fill.digest or digest_fits(stored, fill.digest, fill.former_attributes)

    def _explained(self, fill: FillDesign, error: ValidationError) -> str:
        """A validator's message may quote the value, which the field keeps private."""
        assert fill.former is not None
        if self._entity.private_fields.isdisjoint(fill.fields):
            return fill.former.explain(error)
        return f"{listed(sorted(fill.former_attributes))} is absent or invalid"

    def _still_gives(self, fill: FillDesign, stored: Item, item: Item) -> bool:
        try:
            return all(same(w, item.get(name)) for name, w in self._result(fill, stored).items())
        except Unstorable:
            return False

    def _result(self, fill: FillDesign, stored: Item) -> Edits:
        role = f"the fill of {listed(fill.fields)}"
        result = called(fill.function, self._inputs(fill, stored), role)
        values = result if len(fill.fields) > 1 else [result]
        if not isinstance(values, list | tuple) or len(values) != len(fill.fields):
            raise Unstorable(f"{role} must give a tuple of {len(fill.fields)} values")
        edits: Edits = {}
        for name, value in zip(fill.fields, values, strict=True):
            field, codec = self._fields[name], self._entity.codec
            try:
                valid = codec.rules((name,)).validate(field.shape.as_input(value), stored=True)
            except ValidationError as error:
                raise Unstorable(f"{role} gave an invalid {codec.explain(error, name)}") from None
            edits[field.attribute] = field.encode(valid)
        return edits

    def _inputs(self, fill: FillDesign, stored: Item) -> dict[str, Any]:
        decoder, former = self._decoder, fill.former
        if former is None:
            names = self._entity.fields_seen_by(fill)
            opened = decoder.cipher.opened(stored, self._entity.attributes_of(names))
            held = {name: each for name, each in decoder.values(opened).items() if name in names}
            # A default is not a stored value, so its own fields come only as they are stored.
            others = [name for name in names if name not in fill.fields]
            return held | decoder.valid_values(opened, others)
        opened = decoder.cipher.opened(stored, fill.former_attributes)
        try:
            model = former.validate(former.record.decode({"M": opened}))
        except ValidationError as error:
            reason = f"the fill of {listed(fill.fields)} cannot run: {self._explained(fill, error)}"
            raise Unstorable(reason) from None
        return {field.attribute: getattr(model, name) for name, field in former.fields.items()}

    def _back(self, fill: FillDesign, item: Item) -> Item:
        assert fill.back is not None and fill.former is not None
        former, role = fill.former, f"back= of {listed(fill.fields)}"
        opened = self._decoder.cipher.opened(item, self._entity.attributes_of(fill.fields))
        values = deepcopy(self._decoder.valid_values(opened, fill.fields))
        result = called(fill.back, SimpleNamespace(**values), role)
        if not isinstance(result, Mapping) or result.keys() - fill.former_attributes:
            raise Unstorable(f"{role} must give a dict of {listed(sorted(fill.former_attributes))}")
        given = {
            name: field.shape.as_input(result[field.attribute])
            for name, field in former.fields.items()
            if field.attribute in result
        }
        try:
            return former.encode(former.validate(given))
        except ValidationError as error:
            reason = f"{role} gave what older code cannot read: {self._explained(fill, error)}"
            raise Unstorable(reason) from None

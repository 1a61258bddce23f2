"""Makes each item of one entity what the model would write, whichever revision wrote it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, NamedTuple

from pydantic import ValidationError

from singletable.admin.diff.changes import DesignChange
from singletable.admin.migrate.former_fields import FormerFields
from singletable.admin.migrate.former_keys import FormerKeys
from singletable.admin.migrate.functions import Fill, Instructions, call
from singletable.admin.migrate.past import Past, merged, releases
from singletable.admin.repair.expected import (
    Expected,
    Unrepairable,
    attributes_following,
    derived_attributes,
    fields_only_in_keys,
    is_gone,
    is_pythons_key,
    judging,
    require_in_place,
    require_nothing_lost,
)
from singletable.admin.repair.gaps import Gaps
from singletable.codec.encryption import is_ciphertext
from singletable.codec.wire import Edits, Item, Unstorable, edited, same_items
from singletable.compiler.design import is_relation_attribute, unread_attributes
from singletable.compiler.findings import listed
from singletable.formats.lock.format import NULL, Lock
from singletable.runtime import EntityItems, differences, with_renewed_digests


class Options(NamedTuple):
    """What a run is asked to do, beyond its functions."""

    gaps: Gaps
    erases: bool  # what older code might still read
    reencrypts: bool


class _Reading(NamedTuple):
    """One item, decrypted, with all that its fills give."""

    opened: Item
    complete: Item  # with the fields that only old keys hold
    view: Item  # as the model may see it, with what its own fills give
    edits: Edits  # of those fills
    given: dict[str, Any]  # by field, what functions give
    filled: list[str]  # the fields of both
    forced: set[str]  # those whose values are still in former attributes
    replaced: set[str]  # those attributes


class Upgrade:
    """Says what one entity's stored items should be. `changes` are those of its whole history."""

    def __init__(
        self,
        items: EntityItems,
        past: Past,
        former: FormerFields,
        new: Lock,
        changes: Sequence[DesignChange],
        instructions: Instructions,
        options: Options,
    ) -> None:
        self.entity = entity = items.entity
        self._items, self._design, self._fields = items, items.design, items.codec.fields
        self._past, self._former, self._keys = past, former, FormerKeys(items, past, new)
        self._options = options
        self._fills, self._drops = instructions.fills[entity.name], instructions.drops[entity.name]
        own = [c for c in changes if c.entity == entity.name and c.strands_items]
        # Validation may now give these other values than are stored.
        self._respelt = {change.field for change in own}
        if any(change.code == "rule-tightened" and not change.field for change in own):
            self._respelt = set(self._fields)
        self._unstored = {c.field for c in own if c.code in ("field-computed", "key-only")}
        self._typed: Item = {new.type_attribute: {"S": entity.name}} if new.type_attribute else {}
        self._is_retyped = any(e.lock.type_attribute != new.type_attribute for e in past.formers)
        # A field that was itself the TTL attribute would go on deleting the item.
        derived = {*past.derived, *self._keys.absorbed, *past.ttl_attributes & {new.ttl_attribute}}
        self._obsolete = derived - items.managed - {n for n, _ in self._design.primary.attributes}
        self._watched = {*items.managed, *past.attributes, *past.derived, *former.attributes}

    def has_expired(self, stored: Item, now: float) -> bool:
        """Whether no read of the model's gives it, and no other code has put its time off."""
        # Until DynamoDB deletes it, one with a former type would stop a query.
        is_typed = all(stored.get(name, wire) == wire for name, wire in self._typed.items())
        is_hidden = is_typed and self._items.is_expired(stored, now)
        return is_hidden and bool(
            is_gone(self._items, stored, now) or self._past.expired_by(stored, now)
        )

    def expected(self, stored: Item, now: float) -> Expected:
        """Raises Unrepairable."""
        if not self.entity.ttl and (names := self._past.expired_by(stored, now) - self._drops):
            detail = (
                f"it expired while {self.entity.label} had a ttl. Let a @transform delete it, or "
                f"drop {listed(sorted(names))} to keep it"
            )
            raise Unrepairable("expired", detail, self.entity)
        with judging(self._items):
            reading = self._read(stored)
            return self._sealed(self._rewritten(stored, reading), stored, reading)

    def old_values(self, stored: Item) -> dict[str, Any]:
        """What a transform is given. Raises Unrepairable, and what `judging` takes."""
        reading = self._read(stored, lenient=True)
        return self._values_for_function(reading) | reading.given

    def is_already(self, result: Expected, stored: Item) -> bool:
        """Whether a transform's result has just the values that the item does."""
        with suppress(Unrepairable), judging(self._items):
            values = vars(self._validated(self._read(stored))[0])
            names = values.keys() - {self.entity.version}
            return result.entity is self.entity and all(
                result.values[n] == values[n] for n in names
            )
        return False

    @property
    def former_attributes(self) -> set[str]:
        """Those of former fields, which the model does not store."""
        return self._past.attributes - self._items.managed

    def carried(self, stored: Item, opened: Item, consumed: Collection[str]) -> Item:
        """The attributes that stay beside a transform's result, which says nothing of them."""
        gone = {*self._items.managed, *self._design.hidden_attributes, *self._obsolete, *consumed}
        gone |= self._drops | self._erased(stored) | self._outdated(stored)[1]
        if self._items.codec.record.has_extras:
            gone |= opened.keys() - unread_attributes(opened)
        return edited(opened, dict.fromkeys(gone))

    def _erased(self, stored: Item) -> set[str]:
        """The attributes that it loses, whatever its fills give."""
        if not self._options.erases:
            return self._obsolete - {name for each in self._past.formers for name in each.templates}
        # A digest without the fields that it vouches for would pass stale ones, should they return.
        digests = {name for name, of in self._former.digests.items() if of & self._drops}
        counts = set(filter(is_relation_attribute, stored)) - self.entity.relation_attributes
        return self._obsolete | self._drops | digests | counts | self._former.spent(stored)

    def _read(self, stored: Item, *, lenient: bool = False) -> _Reading:
        """A `lenient` reading goes on without the value of a fill that raises."""
        items, decoder = self._items, self._items.decoder
        found = self._keys.values_in(stored, self._drops)
        unseen = self._keys.misleading | self._obsolete | self._drops
        view = edited(stored | found, dict.fromkeys(unseen))
        view = self._keys.with_key_only(stored, view) | self._typed
        forced, replaced = self._outdated(stored | found)
        edits: Edits = {}
        filled: list[str] = []
        is_encrypted = any(map(is_ciphertext, stored.values()))
        with suppress(*[Unstorable] if lenient else []):
            if items.fills:
                # Before anything is decrypted, since a digest is of the ciphertext.
                # That is bound to the key which it has, even if that is a former design's.
                keyed = view | self._design.key_of(stored) if is_encrypted else view
                due = items.fills.due(keyed, items.fills.given - self.entity.attributes_of(forced))
                edits, filled = items.fills.results(due, keyed), [n for f in due for n in f.fields]
        # Whichever revision encrypted an attribute, it may have to move.
        opened = decoder.cipher.opened(stored, stored)
        view = {n: opened[n] if wire is stored.get(n) else wire for n, wire in view.items()}
        view = decoder.with_edits(view, edits)
        reading = _Reading(opened, opened | found, view, edits, {}, filled, forced, replaced)
        given = {
            name: self._call(fill, reading)
            for name, fill in self._fills.items()
            if name in forced or self._lacks(fill, view)
        }
        return reading._replace(given=given, filled=[*dict.fromkeys([*filled, *given])])

    def _outdated(self, stored: Item) -> tuple[set[str], set[str]]:
        """The fields that functions must give, and the former attributes that they replace."""
        fields, attributes = set[str](), set[str]()
        for each in self._former.outdated(stored):
            held = each.attributes - self._former.attributes
            if each.fields and each.fields <= self._fills.keys():
                fields, attributes = fields | each.fields, attributes | each.attributes
            elif not each.fields and self._drops and held <= self._drops:
                attributes |= each.attributes if self._options.erases else set()
            else:
                kind = "unfilled" if each.fields else "ambiguous"
                raise Unrepairable(kind, each.reason, self.entity)
        return fields, attributes

    def _lacks(self, fill: Fill, view: Item) -> bool:
        field = self._fields[fill.field]
        if view.get(field.attribute, NULL) == NULL and fill.where_none:
            return True
        if field.key_only and field.attribute not in view:
            return field.required
        return not self._items.decoder.has_value(view, fill.field)

    def _call(self, fill: Fill, reading: _Reading) -> Any:
        old = self._values_for_function(reading, self._past.defaults(reading.complete))
        return call(fill.function, old, fill.field, self.entity)

    def _values_for_function(
        self, reading: _Reading, former_defaults: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """Today's fields, and the other attributes. One that is still to be converted wins."""
        decoder, past = self._items.decoder, self._past
        stored = past.attribute_values(reading.complete)
        held: dict[str, Any] = {
            name: merged(stored.pop(field.attribute, None) if field else None, value)
            for name, value in _without_enums(decoder.values(reading.view)).items()
            for field in [self._fields.get(name)]
            if name not in reading.forced
        }
        absent = self._fields.keys() - held.keys() - reading.forced
        defaults: dict[str, Any] = _without_enums(decoder.valid_values(reading.view, absent))
        digests = {*self._former.attributes, *(f.digest for f in self.entity.fills if f.digest)}
        digests |= set(filter(is_relation_attribute, stored))
        others = past.named({name: each for name, each in stored.items() if name not in digests})
        lent = {name: each for name, each in former_defaults.items() if name not in others}
        unconverted = past.named({n: stored[n] for n in reading.replaced - digests})
        return others | defaults | lent | held | unconverted

    def _validated(self, reading: _Reading) -> tuple[Any, list[str]]:
        """The model, and the fields that fills gave. Raises ValidationError."""
        values = self._items.decoder.values(reading.view) | reading.given
        try:
            return self._items.codec.validate(values), reading.filled
        except ValidationError:
            # A rule over several fields names none, so take the function that satisfies it.
            for name in (each for each in self._fills if each not in reading.given):
                with suppress(ValidationError, Unrepairable):
                    value = self._call(self._fills[name], reading)
                    model = self._items.codec.validate(values | {name: value})
                    return model, [*reading.filled, name]
            raise

    def _rewritten(self, stored: Item, reading: _Reading) -> Expected:
        """With its item not yet encrypted."""
        items, (opened, complete, view, *_) = self._items, reading
        model, filled = self._validated(reading)
        values, key = vars(model), self._design.key_of(stored)
        edits = reading.edits | self._field_edits(model, reading, filled)
        self._require_place(stored, complete, values, edits, filled)
        kept = key | {name: view[name] for name in view if name in stored or name in edits}
        gaps = self._options.gaps.kept(items, opened, values, filled)
        derived = derived_attributes(items, kept, values, gaps)
        unchanged = {name: wire for name, wire in derived.items() if name in self._keys.unchanged}
        require_nothing_lost(items, view, differences(view, unchanged))
        erased = self._erased(stored) | reading.replaced
        edits |= dict.fromkeys(erased) | derived | items.keys.primary(values)
        if self._is_retyped or self._design.type_attribute in stored:
            edits |= self._typed
        item = self._edited(reading, values, edits)
        wanted = items.derived.state(self._design.key_of(item), values).derived
        members = items.derived.members_of(view | self._design.key_of(stored))
        freed = releases([*self._past.guards(complete), *members], wanted)
        watched = self._watched | stored.keys() if filled else self._watched
        asked = attributes_following(items, filled) | reading.replaced | self._drops
        asked |= set(filter(is_relation_attribute, erased))
        dropped = sorted(self._drops & erased & stored.keys())
        expected = Expected(self.entity, values, item, watched, wanted, wanted, freed)
        return expected._replace(
            filled=filled, dropped=dropped, former_rules=self._past.rules, asked=asked
        )

    def _edited(self, reading: _Reading, values: Mapping[str, Any], edits: Edits) -> Item:
        """An item that changes at all gets its type, and the fields that only its keys held."""
        items, unstored = self._items, self._past.key_only | self._items.key_only.keys()
        edits = {name: wire for name, wire in edits.items() if name not in unstored}
        if not differences(reading.opened, edits):
            return reading.opened
        whole = fields_only_in_keys(items, reading.view, values) | self._typed | edits
        fields = (self._fields[name] for name in items.key_only.values())
        in_keys = {field.attribute: field.encode(values[field.name]) for field in fields}
        return items.without_key_only(
            edited(reading.complete, whole | dict.fromkeys(unstored) | in_keys)
        )

    def _sealed(self, expected: Expected, stored: Item, reading: _Reading) -> Expected:
        reencrypts, item = self._options.reencrypts, stored
        renewed = {name for name, wire in stored.items() if reencrypts and is_ciphertext(wire)}
        if expected.item is not reading.opened or renewed or self._items.fills:
            item = self._items.sealed(expected.item, reading.complete, None if renewed else stored)
            item = with_renewed_digests(stored, item, self._items.managed)
        if same_items(item, stored):
            return expected._replace(item=stored, filled=())
        watched, asked = renewed.union(expected.watched), renewed.union(expected.asked)
        return expected._replace(item=item, watched=watched, asked=asked)

    def _field_edits(self, model: Any, reading: _Reading, filled: Collection[str]) -> Edits:
        """Other fields stay as they are stored, in whatever form another program gave them."""
        view = reading.view
        due = [
            field
            for name, field in self._fields.items()
            if name in {*filled, *self._unstored}
            or (name in self._respelt and field.attribute in view)
        ]
        item = self._items.encode(model, sealed=False)[1] if due else {}
        wanted: Edits = {}
        for field in (each for each in due if not each.key_only):
            old, new = view.get(field.attribute), item.get(field.attribute)
            wanted[field.attribute] = (
                field.shape.keep_undeclared(old, new, edited=True) if old and new else new
            )
        return differences(reading.opened, wanted)

    def _require_place(
        self,
        stored: Item,
        complete: Item,
        values: Mapping[str, Any],
        edits: Edits,
        filled: Collection[str],
    ) -> None:
        """It moves only if a fill or a change of design says why, and only within its shard."""
        items, key, sharding = self._items, self._design.key_of(stored), self._design.sharding
        changed = {n for n in items.keys.fields if n in filled and self._fields[n].key_only}
        changed |= {n for n in items.keys.fields if self._fields[n].attribute in edits}
        is_explained = changed or self._keys.is_former_place(stored, complete)
        if not (is_explained or is_pythons_key(items, key, values)):
            require_in_place(items, key, values)
        for name in sharding.fields if sharding and not self.entity.reference else ():
            if self._fields[name].attribute in edits:
                detail = f"a new {name} may belong in another shard, which no one write can reach"
                raise Unrepairable("refused", detail, self.entity)


def _without_enums(value: Any) -> Any:
    """As a lock's types give it, so that a function sees the same whichever revision reads it."""
    if type(value) is dict:
        return {_without_enums(key): _without_enums(each) for key, each in value.items()}
    if type(value) in (list, set, frozenset, tuple):
        return type(value)(map(_without_enums, value))
    return value.value if isinstance(value, Enum) else value

"""One entity's items, old and new, in the form that the model asks for."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from singletable import runtime
from singletable.admin.diff.changes import DesignChange
from singletable.admin.diff.entities import EntityChanges
from singletable.admin.diff.matching import match_fields
from singletable.admin.migrate.carrier import Carrier
from singletable.admin.migrate.functions import Fill, Instructions, call
from singletable.admin.migrate.past import Past, gives, releases
from singletable.admin.repair.forms import (
    Edits,
    ItemForm,
    UnknownForm,
    derived_attributes,
    differing,
    edited,
    fields_only_in_keys,
    is_pythons_key,
    judging,
    outlives,
    require_in_place,
    require_nothing_lost,
)
from singletable.admin.repair.gaps import Gaps
from singletable.codec.encryption import is_ciphertext
from singletable.codec.shape import MISMATCH
from singletable.codec.wire import Item, Unstorable, Wire, key_text, path_text, same
from singletable.formats.lock.format import NULL, Lock
from singletable.runtime import EntityItems, Guard


class Upgrade:
    """Gives an entity's items, of any revision in `past`, the form of the model.

    With `recorded`, each item is known to follow one of them, and so to hold its guards.
    """

    def __init__(
        self,
        items: EntityItems,
        past: Past,
        new: Lock,
        changes: Sequence[DesignChange],
        instructions: Instructions,
        gaps: Gaps,
        *,
        recorded: bool,
        keep_old: bool,
        reencrypt: bool,
    ) -> None:
        self._gaps, self._reencrypt = gaps, reencrypt
        self.entity = entity = items.entity
        self._items, self._past, self._recorded = items, past, recorded
        self._design, self._fields = items.design, items.codec.fields
        self._after = after = new.entities[entity.name]
        compared = [EntityChanges(each.lock, each.name, new, entity.name) for each in past.formers]
        self.changed_unique = {name for each in compared for name in each.changed_unique}
        # With another expiry, a guard may have outlived its item.
        expiries = {bool(each.ttl_attribute) for each in past.formers} | {bool(entity.ttl)}
        self.unsure_rules = {*self.changed_unique, *(entity.unique if len(expiries) > 1 else ())}
        self._moves = any(each.moves for each in compared)
        self._same_keys = set.intersection(*(each.unchanged_attributes for each in compared))
        # Every name is carried over before an attribute is taken to be absent.
        self._carriers = [
            (Carrier(each.lock, new, defaults=defaults), each.locked)
            for defaults in ([False, True] if len(compared) > 1 else [True])
            for each in past.formers
        ]
        self._new_names = {
            each: {was: name for name, was in match_fields(each.locked, after).items()}
            for each in past.formers
        }
        self._fills, self._timeline = instructions.fills[entity.name], instructions.timeline
        self._templates = {n: t for key in entity.keys.values() for n, t in key.templates.items()}
        own = [c for c in changes if c.entity == entity.name and c.strands_items]
        self._changed = {change.field for change in own if change.field}
        if any(change.code == "rule-tightened" and not change.field for change in own):
            self._changed = set(self._fields)
        self._doubts = [c for c in own if c.former and (c.successor or not instructions.keeps(c))]
        self._drops = instructions.drops[entity.name]
        if keep_old:
            self._drops = self._drops & {change.former[0] for change in self._doubts}
        self._typed: Item = {new.type_attribute: {"S": entity.name}} if new.type_attribute else {}
        self._retyped = any(each.lock.type_attribute != new.type_attribute for each in past.formers)
        # A field that is itself the TTL attribute would go on deleting the item.
        still_expiring = {each.ttl_attribute for each in past.formers} & {new.ttl_attribute}
        keys = {attribute.name for attribute in self._design.primary.attributes}
        obsolete = (past.derived | still_expiring) - items.managed - keys - {None}
        self._unseen = {str(name) for name in obsolete} | self._drops
        old_keys = {name for each in past.formers for name in each.templates}
        self._removed = self._unseen - (old_keys if keep_old else set())
        carried = (
            each.locked.attribute(n) for each, names in self._new_names.items() for n in names
        )
        self.consumed = self._removed | set(carried)  # attributes that a migrated item lacks
        self._watched = {*items.managed, *past.attributes, *past.derived}

    def has_expired(self, stored: Item, now: float) -> bool:
        """By its TTL attribute, unless other code has put the time off and left that."""
        if self._items.is_expired(stored, now):
            until = self._items.decoder.values(stored).get(str(self.entity.ttl))
            if not outlives(until, now):
                return True
        return self._past.has_expired(stored, now)

    def form(self, stored: Item) -> ItemForm:
        """Raises UnknownForm."""
        with judging(self._items):
            # Whichever revision encrypted an attribute, it may have to move.
            opened = self._items.decoder.cipher.opened(stored, stored)
            form = self._form(opened)
            renewed = {n for n, wire in stored.items() if self._reencrypt and is_ciphertext(wire)}
            if form.item is opened and not renewed:
                return form._replace(item=stored)
            item = self._items.decoder.cipher.sealed(form.item, None if renewed else stored, opened)
            self._items.check_limits(item)
            watched, asked = renewed.union(form.watched), renewed.union(form.asked)
            return form._replace(item=item, watched=watched, asked=asked)

    def filled_before(self, revision: int, stored: Item) -> dict[str, Any]:
        """What the functions of earlier revisions give the item. Raises UnknownForm."""
        complete, _, view, outdated = self._readings(stored)
        fills = [fill for fill in self._fills if fill.revision and fill.revision < revision]
        given = self._given(fills, view, complete, outdated, set())
        return {name: value for name, (_, value) in given.items()}

    def converted_after(self, revision: int) -> list[str]:
        """The fields whose valid values a later revision's function turns into others."""
        return [f.field for f in self._fills if (f.revision or 0) > revision and self._renames(f)]

    def _readings(self, stored: Item) -> tuple[Item, Item, Item, set[str]]:
        """The item whole, under the model's names, and as the model may see it; its old fields."""
        items = self._items
        complete = stored | self._from_old_keys(stored)
        carried, outdated = complete, set[str]()
        try:
            for carrier, before in self._carriers:
                carried, found = carrier.carry(before, self._after, carried)
                outdated |= found
        except Unstorable as fault:
            detail = f"{path_text(fault.path)}: {fault.reason}"
            raise UnknownForm("ambiguous", detail, self.entity) from None
        # A key of the old form may fit a new template, and would give a field a wrong value.
        misleading = items.hidden.intersection(self._templates) - self._same_keys
        view = {n: w for n, w in carried.items() if n not in misleading and n not in self._unseen}
        return complete, carried, self._with_key_only(stored, view) | self._typed, outdated

    def _with_key_only(self, stored: Item, view: Item) -> Item:
        """An unchanged key counts most, then an old key or attribute, then a key of the model's."""
        names, in_keys = self._items.key_only, self._items.decoder.only_in_keys
        if not names:
            return view
        new = {n: w for n, w in stored.items() if n in view or not self._past.explains(stored, n)}
        unchanged = {name: wire for name, wire in view.items() if name not in names}
        return in_keys(new, names) | view | in_keys(unchanged, names)

    def _form(self, stored: Item) -> ItemForm:
        items, design = self._items, self._design
        complete, carried, view, outdated = self._readings(stored)
        typed: Edits = {**self._typed}
        model, filled = self._validated(view, complete, outdated, self._in_doubt(carried))
        values = vars(model)

        key = runtime.primary_key(design, stored)
        edits = self._field_edits(model, view, filled)
        may_move = self._moves or any(
            self._fields[n].attribute in edits or (self._fields[n].key_only and n in filled)
            for n in items.keys.fields
        )
        if not (may_move or is_pythons_key(items, key, values)):
            require_in_place(items, key, values)
        self._require_same_shard(view, edits)
        # What was carried over or changed, without what only the keys hold.
        edits = differing(complete, dict.fromkeys(complete) | carried) | edits
        kept = key | {name: view[name] for name in view if name in stored or name in edits}
        gaps = self._gaps.kept(items, stored, values, filled)
        derived = derived_attributes(items, kept, values, gaps)
        unchanged = {name: wire for name, wire in derived.items() if name in self._same_keys}
        require_nothing_lost(items, view, differing(view, unchanged))
        edits |= dict.fromkeys(self._removed) | derived
        edits |= items.keys.primary(values)
        if self._retyped or design.type_attribute in stored:
            edits |= typed
        unstored = self._past.key_only | items.key_only.keys()
        item, edits = stored, {name: wire for name, wire in edits.items() if name not in unstored}
        if differing(stored, edits):
            item = edited(complete, typed | fields_only_in_keys(items, view, values) | edits)
            item = items.without_key_only(
                edited(item, dict.fromkeys(unstored) | _key_only(items, values))
            )
        else:
            filled = []

        guards = runtime.guards_of(items, values, runtime.primary_key(design, item))
        former = self._past.guards(complete)
        claims = [
            guard
            for guard in guards
            if guard.name in self.changed_unique
            or not (self._recorded and all(_is_among(guard, held) for held in former))
        ]
        watched = self._watched | stored.keys() if filled else self._watched
        freed, dropped = releases(former, guards), sorted(self._drops & stored.keys())
        return ItemForm(
            self.entity, values, item, watched, guards, claims, freed, (), filled, dropped
        )._replace(asked=self._asked_for(filled) | self._drops | {*items.strays})

    def _asked_for(self, filled: Collection[str]) -> set[str]:
        """The attributes that follow from what a user's functions gave."""
        keys = (key for key in self.entity.keys.values() if not key.inputs.isdisjoint(filled))
        names = {name for key in keys for name in key.templates}
        for former, new_names in self._new_names.items():
            names |= {former.locked.attribute(n) for n in new_names if new_names[n] in filled}
        return names | self.entity.attributes_of(filled)

    def _in_doubt(self, item: Item) -> set[str]:
        """The fields whose function must say what an old value means. Raises UnknownForm."""
        fields, filled = set(), {fill.field for fill in self._fills}
        for change in self._doubts:
            *outer, name = change.former
            # After a rename that was undone, the successor's own value is no proof of anything.
            stale = bool(change.stub and change.stub.drops)
            holders = [each for each in _maps_at({"M": item}, outer) if name in each]
            if not any(stale or change.successor not in each for each in holders):
                continue
            if change.successor and change.field in filled and (name in self._drops or not stale):
                fields.add(str(change.field))
            elif (outer or name not in self._drops) and not any(
                other.field in filled or all(other.successor in each for each in holders)
                for other in self._other_heirs(change)
            ):
                ways = "fill or drop" if change.successor else "keep"
                detail = f"{change.summary}. Say what is meant with {ways}; see `singletable diff`"
                raise UnknownForm("ambiguous", detail, self.entity)
        return fields

    def _other_heirs(self, change: DesignChange) -> Iterator[DesignChange]:
        """Of other new fields that can have taken the place of this former one, and of no other."""
        for other in self._doubts if change.successor else ():
            formers = {each.former for each in self._doubts if each.successor == other.successor}
            if other.successor not in ("", change.successor) and formers == {change.former}:
                yield other

    def _from_old_keys(self, stored: Item) -> Item:
        """Attributes for the fields that an item of an old form holds only in its keys."""
        found: Item = {}
        for former, attribute, name, wire in self._past.in_keys(stored):
            was, new_name = former.locked.attribute(name), self._new_names[former].get(name)
            names = {was, self._fields[new_name].attribute if new_name else ""}
            is_held = any(each in stored or each in found for each in names)
            if (
                not is_held
                and was not in self._drops
                and self._is_old_key(stored, attribute, new_name)
            ):
                found[was] = wire
        return found

    def _is_old_key(self, stored: Item, attribute: str, lacking: str | None) -> bool:
        """For a key attribute that fits its old template, in an item that lacks its field."""
        template = self._templates.get(attribute)
        if template is None or template.parse(stored[attribute]) is None:
            return True
        if lacking and self._fields[lacking].key_only:
            return self._is_old_key_only(stored, attribute, lacking)
        # New code stores every field that is required, or that it puts in a key.
        if lacking and (self._fields[lacking].required or lacking in template.fields):
            return True
        fields = {name: wire for name, wire in stored.items() if name not in self._items.hidden}
        values = self._items.decoder.valid_values(fields, template.fields)
        if gives(template, values, stored[attribute]):
            return False
        if lacking is None:
            return True
        detail = (
            f"{key_text({attribute: stored[attribute]})} is either an old key, and the only record "
            f"of {lacking}, or a stale new one"
        )
        raise UnknownForm("ambiguous", detail, self.entity)

    def _is_old_key_only(self, stored: Item, attribute: str, name: str) -> bool:
        """For a key that fits the model's template too."""
        new = self._items.decoder.only_in_keys(stored, [self._fields[name].attribute])
        olds = [
            wire
            for former, at, was, wire in self._past.in_keys(stored)
            if at == attribute and self._new_names[former].get(was) == name
        ]
        if attribute in self._same_keys or all(same(a, b) for a in olds for b in new.values()):
            return True
        detail = f"{key_text({attribute: stored[attribute]})} gives another {name} as an old key"
        raise UnknownForm("ambiguous", f"{detail} than as a new one", self.entity)

    def _validated(
        self, view: Item, complete: Item, outdated: set[str], doubted: set[str]
    ) -> tuple[Any, list[str]]:
        """The model, and the fields that functions gave. Raises ValidationError."""
        values, validate = self._items.decoder.values(view), self._items.codec.validate
        given = self._given(self._fills, view, complete, outdated, doubted)
        values |= {name: value for name, (_, value) in given.items()}
        try:
            return validate(values), [*given]
        except ValidationError:
            # A rule over several fields names none, so take the function that satisfies it.
            for fill in (f for f in self._fills if f.field not in given and self._is_last(f)):
                with suppress(ValidationError, UnknownForm):
                    value = self._call(fill, complete, given)
                    return validate(values | {fill.field: value}), [*given, fill.field]
            raise

    def _given(
        self,
        fills: Sequence[Fill],
        view: Item,
        complete: Item,
        outdated: set[str],
        doubted: set[str],
    ) -> dict[str, tuple[Fill, Any]]:
        """By field, the last of the functions that is due, and its value."""
        given: dict[str, tuple[Fill, Any]] = {}
        for fill in fills:
            name = fill.field
            if name in given:
                due = self._renames(fill) or not self._is_valid(name, given[name][1])
            else:
                due = name in doubted or self._is_due(fill, view, complete, name in outdated)
            if due:
                given[name] = fill, self._call(fill, complete, given)
        return given

    def _is_due(self, fill: Fill, view: Item, complete: Item, is_outdated: bool) -> bool:
        """Whether the item's value is from before the function's revision."""
        name, attribute = fill.field, self._fields[fill.field].attribute
        if self._fields[name].key_only:
            is_lacking = attribute not in view and self._fields[name].required
            return is_lacking or not self._has_value(view, name, fill.where_none)
        if attribute not in complete:
            names = self._new_names.items()
            held = {e.locked.attribute(n) for e, new in names for n in new if new[n] == name}
            if held := held & complete.keys():
                # Under a former name, only the function of the revision that left it is due.
                later = range(fill.revision or 1, len(self._timeline) + 1)
                left = held.isdisjoint(self._attribute_at(name, number) for number in later)
                is_outdated = left and self._renames(fill)
        if is_outdated and (self._is_last(fill) or attribute not in complete):
            return True
        is_invalid = not self._has_value(view, name, fill.where_none)
        if not is_invalid or self._is_last(fill) or attribute not in view:
            return is_invalid
        # The model cannot judge for an earlier revision, but that one's type can.
        then = self._timeline.entity_at(self.entity.name, fill.revision or 1)
        return any(
            not former.record.fields[was].shape.tags.issuperset(view[attribute])
            for former, names in self._new_names.items()
            for was in names
            if former.locked == then and names[was] == name
        )

    def _attribute_at(self, field: str, revision: int) -> str | None:
        return self._timeline.attribute_at(self.entity.name, field, revision)

    def _renames(self, fill: Fill) -> bool:
        """Whether the function's revision gave the field another stored name."""
        revisions = (fill.revision - 1, fill.revision) if fill.revision else ()
        return len({self._attribute_at(fill.field, number) for number in revisions}) > 1

    def _is_last(self, fill: Fill) -> bool:
        """Whether the model can judge its field: no later revision changed more than its name."""
        later = self._timeline.retypings[self.entity.name, fill.field]
        return all(number <= (fill.revision or number) for number in later)

    def _is_valid(self, name: str, value: Any) -> bool:
        with suppress(ValidationError):
            self._items.codec.rules((name,)).validate(value)
            return True
        return False

    def _has_value(self, view: Item, name: str, where_none: bool) -> bool:
        field = self._fields[name]
        wire = view.get(field.attribute)
        if wire is None or (where_none and wire == NULL):
            return not where_none
        try:
            # Stricter than a read, which would let pydantic guess at a value of another type.
            field.shape.decode(wire)
        except MISMATCH:
            return False
        return name in self._items.decoder.valid_values(view, [name])

    def _call(self, fill: Fill, complete: Item, given: Mapping[str, tuple[Fill, Any]]) -> Any:
        """What an earlier revision's function gave is, to this one, part of the item."""
        earlier = {
            name: value
            for name, (other, value) in given.items()
            if other.revision and fill.revision and other.revision < fill.revision
        }
        return call(fill.function, self._past.values(complete) | earlier, fill.field, self.entity)

    def _field_edits(self, model: Any, view: Item, filled: Sequence[str]) -> Edits:
        """Other fields stay as they are stored, in whatever form another program gave them."""
        due = [
            field
            for name, field in self._fields.items()
            if name in filled
            or (name in self._changed and field.attribute in view)
            or (name in self._changed and self._after.fields[name].default == "computed")
        ]
        if not due:
            return {}
        item = self._items.encode(model, sealed=False)[1]
        wanted: Edits = {}
        for field in (each for each in due if not each.key_only):
            old, new = view.get(field.attribute), item.get(field.attribute)
            wanted[field.attribute] = (
                field.shape.keep_undeclared(old, new, edited=True) if old and new else new
            )
        return differing(view, wanted)

    def _require_same_shard(self, view: Item, edits: Edits) -> None:
        sharding = self._design.sharding
        for name in sharding.fields if sharding and not self.entity.reference else ():
            if self._fields[name].attribute in edits:
                detail = f"a new {name} may belong in another shard, which no one write can reach"
                raise UnknownForm("refused", detail, self.entity)


def _key_only(items: EntityItems, values: Mapping[str, Any]) -> Edits:
    fields = (items.codec.fields[name] for name in items.key_only.values())
    return {field.attribute: field.encode(values[field.name]) for field in fields}


def _is_among(guard: Guard, held: Sequence[Guard]) -> bool:
    return any((g.text, g.owner, g.expiry) == (guard.text, guard.owner, guard.expiry) for g in held)


def _maps_at(wire: Wire, path: Sequence[str]) -> Iterator[Item]:
    """Each nested value at a path of attributes, which passes through lists and dicts."""
    members: Item = wire.get("M", {})
    if path and path[0] in members:
        yield from _maps_at(members[path[0]], path[1:])
    elif "M" in wire and not path:
        yield members
    for member in wire.get("L", ()):
        yield from _maps_at(member, path)

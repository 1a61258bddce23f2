"""Reads an item's keys by the templates that wrote them, which may be an earlier revision's."""

from collections.abc import Collection
from contextlib import suppress

from singletable.admin.diff.entities import EntityChanges
from singletable.admin.diff.matching import same_values
from singletable.admin.migrate.past import Past, gives
from singletable.admin.repair.expected import Unrepairable
from singletable.codec.shape import MISMATCH
from singletable.codec.template import all_fit
from singletable.codec.wire import Item, Unstorable, Wire, key_text, same
from singletable.formats.lock.format import Lock
from singletable.formats.lock.former_entities import FormerEntity
from singletable.runtime import EntityItems


class FormerKeys:
    """One entity's keys in its `past`, beside those that it has in the `new` revision."""

    def __init__(self, items: EntityItems, past: Past, new: Lock) -> None:
        self._items, self._past, self._fields = items, past, items.codec.fields
        name = items.entity.name
        compared = {each: EntityChanges(each.lock, each.name, new, name) for each in past.formers}
        self._moved = [former for former, changes in compared.items() if changes.moves]
        self.unchanged = set.intersection(*(c.unchanged_attributes for c in compared.values()))
        self._templates = {
            n: t for key in items.entity.keys.values() for n, t in key.templates.items()
        }
        # A key of the old form may fit a new template, and would give a field a wrong value.
        self.misleading = items.hidden.intersection(self._templates) - self.unchanged
        self._names = {
            each: {was: n for n, was in same_values(each.locked, new.entities[name]).items()}
            for each in past.formers
        }
        # By the attribute of each field that has since become `key_only`.
        self.absorbed = {
            former.locked.attribute(was): self._fields[now].attribute
            for former, names in self._names.items()
            for was, now in names.items()
            if self._fields[now].key_only and not former.locked.fields[was].key_only
        }

    def is_former_place(self, stored: Item, complete: Item) -> bool:
        """Whether its primary key is one that an earlier revision gave it."""
        primary = self._items.entity.primary.templates
        if not (self._moved and all_fit(primary, stored, separators=True)):
            return bool(self._moved)
        return any(
            all(gives(t, former.values(complete), stored[n]) for n, t in former.primary.items())
            for former in self._moved
        )

    def values_in(self, stored: Item, dropped: Collection[str]) -> Item:
        """Attributes for the fields that the item holds only in old keys. Raises Unrepairable."""
        found: Item = {}
        for former, attribute, was, wire in self._past.in_keys(stored):
            old, name = former.locked.attribute(was), self._names[former].get(was)
            new = self._fields[name].attribute if name else old
            is_held = any(each in stored or each in found for each in (old, new))
            if not (is_held or old in dropped) and self._is_old(stored, former, attribute, was):
                found[new] = self._in_present_form(former, was, name, wire)
        return found

    def with_key_only(self, stored: Item, view: Item) -> Item:
        """An unchanged key counts most, then an old key or attribute, then a key of the model's."""
        names, in_keys = self._items.key_only, self._items.decoder.only_in_keys
        if not names:
            return view
        new = {n: w for n, w in stored.items() if n in view or not self._past.explains(stored, n)}
        absorbed = {now: stored[was] for was, now in self.absorbed.items() if was in stored}
        unchanged = {name: wire for name, wire in view.items() if name not in names}
        return in_keys(new, names) | absorbed | view | in_keys(unchanged, names)

    def _in_present_form(
        self, former: FormerEntity, was: str, name: str | None, wire: Wire
    ) -> Wire:
        """A field without a stored name may change its form, since each key tells its own."""
        if name and former.locked.fields[was].key_only:
            with suppress(Unstorable, *MISMATCH):
                return self._fields[name].shape.encode(former.record.fields[was].shape.decode(wire))
        return wire

    def _is_old(self, stored: Item, former: FormerEntity, attribute: str, was: str) -> bool:
        """For a key attribute that fits its old template, in an item that lacks its field."""
        template, lacking = self._templates.get(attribute), self._names[former].get(was)
        if template is None or template.parse(stored[attribute]) is None:
            return True
        if lacking and self._fields[lacking].key_only:
            # A revision that stored the field would have left its attribute.
            return former.locked.fields[was].key_only and self._agree(stored, attribute, lacking)
        # New code stores every field that is required, or that it puts in a key.
        if lacking and (self._fields[lacking].required or lacking in template.fields):
            return True
        fields = {name: wire for name, wire in stored.items() if name not in self._items.hidden}
        values = self._items.decoder.valid_values(fields, template.fields)
        if gives(template, values | self._key_only_values(stored), stored[attribute]):
            return False
        if lacking is None:
            return True
        detail = (
            f"{key_text({attribute: stored[attribute]})} is either an old key, and the only record "
            f"of {lacking}, or a stale new one"
        )
        raise Unrepairable("ambiguous", detail, self._items.entity)

    def _key_only_values(self, stored: Item) -> dict[str, object]:
        return self._items.decoder.valid_values(stored, self._items.key_only.values())

    def _agree(self, stored: Item, attribute: str, name: str) -> bool:
        """True, or raises Unrepairable, for a key that fits the model's template too."""
        new = self._items.decoder.only_in_keys(stored, [self._fields[name].attribute])
        olds = [
            self._in_present_form(former, was, name, wire)
            for former, at, was, wire in self._past.in_keys(stored)
            if at == attribute and self._names[former].get(was) == name
            if former.locked.fields[was].key_only
        ]
        if attribute in self.unchanged or all(same(a, b) for a in olds for b in new.values()):
            return True
        detail = f"{key_text({attribute: stored[attribute]})} gives another {name} as an old key"
        raise Unrepairable("ambiguous", f"{detail} than as a new one", self._items.entity)

"""What a stored item should be by the model, and the problems of one that is not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from pydantic import ValidationError

from singletable.admin.repair.gaps import Gaps
from singletable.admin.repair.problems import ItemProblem
from singletable.codec.encryption import KEYRING_FAILED
from singletable.codec.privacy import explain
from singletable.codec.stable_text import as_newer_pythons_spell
from singletable.codec.wire import Edits, Item, Unstorable, Wire, edited, key_text, same, same_items
from singletable.compiler.design import DIGEST_PREFIX, EntityDesign, KeyDesign
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidKey, RequestFailed
from singletable.runtime import Classified, Context, DerivedItem, EntityItems, classify, differences


class Unrepairable(Exception):
    """Nothing tells what a stored item should be."""

    def __init__(self, kind: str, detail: str, entity: EntityDesign | None = None) -> None:
        super().__init__(detail)
        self.fault = ItemProblem(kind, detail)
        self.entity = entity


class Expected(NamedTuple):
    """What one stored item should be, with its derived items."""

    entity: EntityDesign
    values: Mapping[str, Any]
    item: Item  # the stored item itself, if nothing should change
    watched: Collection[str]  # the attributes that this rests on
    derived: Sequence[DerivedItem]
    claims: Sequence[DerivedItem]  # those of `derived` that may be missing
    releases: Sequence[DerivedItem] = ()  # derived items that it may hold, and should not
    faults: Sequence[ItemProblem] = ()
    filled: Sequence[str] = ()  # the fields that a user's function gave
    dropped: Sequence[str] = ()
    former_rules: Collection[str] = ()  # those by which the entity once had derived items
    asked: Collection[str] = ()  # attributes that the user has said, by a function, to replace

    def only_adding(self, stored: Item) -> "Expected":
        """For a shared table: another program may count on each attribute as it is stored."""
        theirs = (n for n in stored if n not in self.asked and not n.startswith(DIGEST_PREFIX))
        kept = sorted(n for n in theirs if not same(stored[n], self.item.get(n)))
        if not kept:
            return self
        advice = "the table is shared, so only --replace-existing changes what is stored"
        faults = [
            each._replace(detail=f"{each.detail}; {advice}", fixable=False)
            if each.fixable
            else each
            for each in self.faults
        ]
        if not any(each.fixable for each in self.faults):
            faults.append(ItemProblem("shared", f"{listed(kept)} would change; {advice}"))
        return self._replace(item=stored, faults=faults, claims=(), releases=())


class Replacement(NamedTuple):
    """The items that a transform puts in the place of one."""

    label: str
    successors: Sequence[Expected]
    releases: Sequence[DerivedItem]


class Expectations(Protocol):
    """Says what each stored item should be: by the model, or by a migration."""

    rules: Collection[str]  # those whose derived items are ours to judge

    def of(self, stored: Item) -> Expected | Replacement | None:
        """None for an item that has expired. Raises Unrepairable. Not for derived items."""

    def renamed(self, stored: Item) -> Item:
        """With the type that its entity has today, by which a relation knows it."""


@contextmanager
def judging(items: EntityItems | None) -> Iterator[None]:
    """Raises Unrepairable for whatever shows that an item of this entity cannot be read or kept."""
    entity = items.entity if items else None
    try:
        yield
    except ValidationError as error:
        reasons = items.codec.explain(error) if items else explain(error)
        raise Unrepairable("invalid", reasons, entity) from None
    except (InvalidItem, InvalidKey) as error:
        raise Unrepairable("invalid", error.reason, entity) from None
    except Unstorable as fault:
        raise Unrepairable(
            "invalid", str(items.refusal(fault) if items else fault), entity
        ) from None
    except RequestFailed as error:
        if error.code != KEYRING_FAILED:
            raise
        raise Unrepairable("keyring-failed", str(error), entity) from None


def outlives(until: object, now: float) -> bool:
    """Whether a ttl field's value keeps its item, whatever expiry other code has left in it."""
    if isinstance(until, datetime) and until.utcoffset() is not None:
        return until.timestamp() > now
    return until is None


def is_gone(items: EntityItems, stored: Item, now: float) -> bool:
    """Whether it has expired, unless other code has put the time off and left the TTL attribute."""
    if not items.is_expired(stored, now):
        return False
    until = items.decoder.valid_values(stored, [str(items.entity.ttl)])
    return not any(outlives(value, now) for value in until.values())


class ModelExpectations:
    """Items as the model would have written them, given the fields that they hold."""

    def __init__(self, context: Context, gaps: Gaps) -> None:
        self._context = context
        self._gaps = gaps
        self._design = context.design
        self.rules: Collection[str] = {
            name for entity in self._design.entities.values() for name in entity.rule_names
        }

    def renamed(self, stored: Item) -> Item:
        return stored

    def of(self, stored: Item) -> Expected | None:
        found = classify(self._design, stored)
        if (entity := found.entity) is None:
            raise _unreadable(found)
        items, key = self._context.items(entity), self._design.key_of(stored)
        if is_gone(items, stored, self._context.now()):
            return None
        with judging(items):
            values, due = vars(items.decoder.decode(stored)), []
            if items.fills:
                due = [name for fill in items.fills.due(stored) for name in fill.fields]
            item = items.decoder.filled(stored)
            require_in_place(items, key, values)
            gaps = self._gaps.kept(items, stored, values, due)
            edits = differences(stored, derived_attributes(items, item, values, gaps))
            respelt = [n for n in _respelt_fields(items, item, values) if n not in edits]
            derived = items.derived.state(key, values).derived
            faults = self._strays(items, stored) + [_gap(key) for key in gaps]
            if respelt:
                detail = f"{listed(respelt)} reads as something else than is stored"
                faults.append(ItemProblem("other-spelling", detail))
            if edits:
                require_nothing_lost(items, item, edits)
                faults += _faults_of(items, stored, edits)
                item = edited(item, fields_only_in_keys(items, item, values) | edits)
            if items.fills:
                item = items.sealed(item, stored)
                faults += _unstored_fills(items, stored, item)
        item = stored if same_items(item, stored) else item
        expected = Expected(entity, values, item, items.managed, derived, derived, (), faults)
        return expected._replace(asked=attributes_following(items, due))

    def _strays(self, items: EntityItems, stored: Item) -> list[ItemProblem]:
        """The model gives these attributes no meaning here, so they may be another program's."""
        faults = [
            ItemProblem("stray-index-key", f"it is in {name}, where {items.label} has no key")
            for name, index in self._design.indexes.items()
            if name not in items.entity.keys and index.holds(stored)
        ]
        name = self._design.ttl_attribute
        if name and not items.ttl_attribute and "N" in stored.get(name, {}):
            detail = f'DynamoDB will delete it by "{name}", though {items.label} has no ttl field'
            faults.append(ItemProblem("stray-expiry", detail))
        return faults


def _unreadable(found: Classified) -> Unrepairable:
    reason = found.error.reason if found.error else "no entity has its type or the shape of its key"
    kind = {"misspelt": "other-spelling", "unknown": "invalid"}.get(found.kind, "unmatched")
    return Unrepairable(kind, reason, found.resembles)


def _unstored_fills(items: EntityItems, stored: Item, item: Item) -> list[ItemProblem]:
    """Without their values, which may be private."""
    assert items.fills
    names = sorted(n for n in items.fills.attributes if not same(stored.get(n), item.get(n)))
    detail = f"what its fill gives is not yet stored, in {listed(names)}"
    return [ItemProblem("unstored-fill", detail, True)] if names else []


def attributes_following(items: EntityItems, filled: Collection[str]) -> set[str]:
    """Those that the model replaces even on a shared table, as fills give these fields."""
    entity = items.entity
    keys = (key for key in entity.keys.values() if not key.inputs.isdisjoint(filled))
    own = {*items.strays, *entity.fill_attributes, *entity.attributes_of(filled)}
    return own.union(*(key.templates for key in keys))


def _gap(key: KeyDesign) -> ItemProblem:
    detail = (
        f"it is not in {key.index_design.label}, which another program may have meant; if so, give "
        "the key a when=, and if not, --replace-existing adds it"
    )
    return ItemProblem("missing-index-key", detail)


def _respelt_fields(items: EntityItems, stored: Item, values: Mapping[str, Any]) -> list[str]:
    """Attributes that hold their value in a form which we read, and do not write.

    They are not fixed: the stored form may hold more than a read gives, or be another program's.
    """
    respelt = []
    for name, field in items.codec.fields.items():
        # A read refuses any other spelling of a form.
        old = None if field.shape.holds_forms else stored.get(field.attribute)
        new = field.encode(values[name]) if old and name != items.entity.version else None
        if old and new and old != new and _is_respelt(old, new):
            respelt.append(field.attribute)
    return respelt


def _is_respelt(old: Wire, new: Wire) -> bool:
    """What only one of them has, such as a default, is no matter of spelling."""
    if "M" in old and "M" in new:
        return any(_is_respelt(old["M"][n], new["M"][n]) for n in old["M"].keys() & new["M"].keys())
    if "L" in old and "L" in new:
        # The members of a set come in any order.
        pairs = zip(old["L"], new["L"], strict=False)
        return any(_is_respelt(a, b) and all(_is_respelt(a, c) for c in new["L"]) for a, b in pairs)
    # A float's stored sum is exact, and may have more digits than it reads with.
    return not ("N" in old and "N" in new) and not same(old, new)


def require_in_place(items: EntityItems, key: Item, values: Mapping[str, Any]) -> None:
    wanted = items.keys.primary(values)
    if not same_items(wanted, key):
        advice = "; migrate moves it" if is_pythons_key(items, key, values) else ""
        detail = f"its fields give the key {key_text(wanted)}{advice}"
        raise Unrepairable("misplaced", detail, items.entity)


def is_pythons_key(items: EntityItems, key: Item, values: Mapping[str, Any]) -> bool:
    """Whether 0.2.0 gave these fields this key, under a newer Python."""
    with as_newer_pythons_spell():
        return same_items(items.keys.primary(values), key)


def _in_stable_text(items: EntityItems, stored: Item, values: Mapping[str, Any]) -> Edits:
    """The attributes that 0.2.0 spelt in a newer Python's way."""
    fields = [f for f in items.codec.fields.values() if "::ffff:" in str(stored.get(f.attribute))]
    with as_newer_pythons_spell():
        fields = [f for f in fields if same(f.encode(values[f.name]), stored[f.attribute])]
    return {field.attribute: field.encode(values[field.name]) for field in fields}


def derived_attributes(
    items: EntityItems, stored: Item, values: Mapping[str, Any], gaps: Sequence[KeyDesign]
) -> Edits:
    """Index keys but for `gaps`, and expiry, with the attributes that they need.

    Raises InvalidKey, Unstorable.
    """
    keys = [key for key in items.entity.keys.values() if key not in gaps]
    wanted = _index_keys(items, stored, values, keys) | _in_stable_text(items, stored, values)
    wanted |= dict.fromkeys(name for name in items.strays if name in stored)
    if items.ttl_attribute in items.hidden:
        wanted[str(items.ttl_attribute)] = items.expiry(values)
    return wanted | _computed_defaults(items, stored, values)


def _index_keys(
    items: EntityItems, stored: Item, values: Mapping[str, Any], keys: Sequence[KeyDesign]
) -> Edits:
    wanted = items.keys.rewritten([key for key in keys if key in items.keys.secondary], values)
    if items.design.shared:
        # Other libraries leave half of a key in an item that is not in its index.
        indexes = [key.index_design for key in items.keys.secondary]
        used = {name for index in indexes if index.holds(stored) for name, _ in index.attributes}
        wanted = {name: wire for name, wire in wanted.items() if wire or name in used}
    for key in (key for key in keys if key.includes(values)):
        # An index may be keyed by a field's own attribute, or by the type attribute.
        for name in key.templates.keys() - stored.keys() - wanted.keys():
            wanted[name] = items.keys.render(name, key.templates[name], values)
    return wanted


def _computed_defaults(items: EntityItems, stored: Item, values: Mapping[str, Any]) -> Edits:
    """Those from which something is derived, and which would be another value at the next read."""
    entity = items.entity
    inputs = {entity.ttl, *items.derived.inputs}.union(*(k.inputs for k in entity.keys.values()))
    return {
        field.attribute: field.encode(values[name])
        for name, field in items.codec.fields.items()
        if name in inputs
        and field.info.default_factory
        and not (field.key_only or field.attribute in stored)
        and name not in items.decoder.values(stored)
    }


def fields_only_in_keys(items: EntityItems, stored: Item, values: Mapping[str, Any]) -> Edits:
    """These must become attributes before the keys that hold them change."""
    held = items.decoder.values(stored).keys() - {items.entity.version}
    return {
        field.attribute: field.encode(values[name])
        for name, field in items.codec.fields.items()
        if name in held and field.attribute not in stored and not field.key_only
    }


def require_nothing_lost(items: EntityItems, stored: Item, edits: Edits) -> None:
    held = items.decoder.values(stored)
    for name, template in items.keys.derived.items():
        lacking = [field for field in template.lossless_fields if field not in held]
        if lacking and name in edits and name in stored:
            detail = (
                f'{key_text({name: stored[name]})} does not fit "{template}", and may be the only '
                f"record of {listed(lacking)}"
            )
            raise Unrepairable("stale-index-key", detail, items.entity)


def _faults_of(items: EntityItems, stored: Item, edits: Edits) -> list[ItemProblem]:
    details: dict[str, list[str]] = {}
    for name, wire in edits.items():
        is_key = name in items.design.key_attributes
        subject = (
            "expiry" if name == items.ttl_attribute else "index-key" if is_key else "attribute"
        )
        kind = f"{'stale' if name in stored else 'missing'}-{subject}"
        found = key_text({name: stored[name]}) if name in stored else name
        wanted = "absent" if wire is None else repr(*wire.values())
        details.setdefault(kind, []).append(f"{found} should be {wanted}")
    return [ItemProblem(kind, "; ".join(texts), True) for kind, texts in details.items()]

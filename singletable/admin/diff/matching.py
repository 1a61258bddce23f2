"""Which entity, field or union member of a lock became which of the model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from singletable.codec.template import split
from singletable.formats.lock.format import Lock, LockedEntity, LockedRecord, LockedType
from singletable.forms import Compressed

# Types that give one value the same text in a key.
SAME_KEY_TEXT = {
    **dict.fromkeys(("uuid", "date", "time"), "str"),
    **dict.fromkeys(("float", "duration"), "decimal"),
    "epoch_seconds": "int",
}


def match_entities(old: Lock, new: Lock) -> dict[str, str]:
    """The former stored name of each entity that has one."""

    def key_of(lock: Lock, name: str) -> object:
        return lock.entities[name].primary_key.templates

    return _match(
        old.entities,
        new.entities,
        lambda before, after: before == after,
        lambda before, after: old.entities[before].model == new.entities[after].model,
        lambda before, after: key_of(old, before) == key_of(new, after),
    )


def former_names(revisions: Sequence[Lock]) -> list[dict[str, str]]:
    """For each revision, its name for each entity of the last, even across a gap."""
    found, known = [], {name: name for name in revisions[-1].entities}
    for old, new in zip(revisions[::-1], [revisions[-1], *revisions[:0:-1]], strict=True):
        pairs = match_entities(old, new)
        # One that is new here is not the entity that has just given up its name.
        known = {
            name: pairs.get(was, was)
            for name, was in known.items()
            if was in pairs or was not in pairs.values()
        }
        found.append({name: was for name, was in known.items() if was in old.entities})
    return found[::-1]


class Version(NamedTuple):
    """An entity as one revision has it."""

    number: int
    lock: Lock
    name: str

    @property
    def entity(self) -> LockedEntity:
        return self.lock.entities[self.name]


def lineages(revisions: Sequence[Lock]) -> dict[str, list[Version]]:
    """For each entity of the last revision, its versions, with the last one last."""
    found: dict[str, list[Version]] = {name: [] for name in revisions[-1].entities}
    for number, (lock, names) in enumerate(zip(revisions, former_names(revisions), strict=True), 1):
        for name, was in names.items():
            found[name].append(Version(number, lock, was))
    return found


def same_values(old: LockedRecord, new: LockedRecord) -> dict[str, str]:
    """The former name of each field that is still in its attribute, or that a key holds."""
    return {
        name: was
        for name, was in match_fields(old, new).items()
        if old.attribute(was) == new.attribute(name)
        or old.fields[was].key_only
        or new.fields[name].key_only
    }


def match_fields(old: LockedRecord, new: LockedRecord) -> dict[str, str]:
    """The former name of each field that has one."""

    def stored_alike(before: str, after: str) -> bool:
        return old.attribute(before) == new.attribute(after)

    return _match(
        old.fields,
        new.fields,
        lambda before, after: before == after and stored_alike(before, after),
        lambda before, after: after not in old.fields and stored_alike(before, after),
        lambda before, after: before == after,
    )


def form_changes(old: LockedType, new: LockedType) -> Iterator[tuple[LockedType, LockedType]]:
    """The two types, and each pair of their members, where the forms differ."""
    # Text and bytes are compressed as they are, and all else as JSON.
    is_repacked = old.form == Compressed().name and _packing(old) != _packing(new)
    if old.form != new.form or is_repacked:
        yield old, new
    if old.type == new.type:
        for pair in zip(old.of, new.of, strict=False):
            yield from form_changes(*pair)


def _packing(locked: LockedType) -> str:
    plain = locked.of[0].type if locked.type == "choice" else locked.type
    text = "str" if plain == "datetime" else SAME_KEY_TEXT.get(plain, plain)
    return text if text in ("str", "bytes") else "json"


def match_member(old: LockedType, before: LockedType, new: LockedType) -> LockedType | None:
    """The record in the type `new` that took the place of the record `before` in `old`."""
    olds, news = _record_members(old), _record_members(new)
    same: Callable[[str, str], bool] = str.__eq__
    pairs = _match(olds, news, same, lambda one, other: True)
    return next((news[after] for after, name in pairs.items() if name == before.name), None)


def members_of(locked: LockedType) -> tuple[LockedType, ...]:
    return locked.of if locked.type == "union" else (locked,)


def key_form(
    lock: Lock, entity: LockedEntity, source: str, type: str, names: Mapping[str, str] | None = None
) -> Any:
    """Equal for two templates that give the same keys, in an attribute of this type.

    `names` gives fields their former names.
    """

    def slot(field: str, spec: str) -> object:
        outer, _, inner = field.partition(".")
        text = _key_text(lock.field_at(entity, field), type, spec)
        is_as_named = names is None or outer in entity.computed
        return outer if is_as_named else (names or {}).get(outer), inner, spec, text

    return [(literal, field and slot(field, spec)) for literal, field, spec in split(source)]


def _key_text(locked: LockedType, type: str, spec: str) -> str:
    if locked.form and "%" not in spec:
        return locked.form
    plain = locked.of[0].type if locked.type in ("choice", "flag") else locked.type
    name = SAME_KEY_TEXT.get(plain, plain)
    return "decimal" if (name, type) == ("int", "N") else name


def _record_members(locked: LockedType) -> dict[str, LockedType]:
    return {str(member.name): member for member in members_of(locked) if member.type == "record"}


def _match(
    old: Iterable[str], new: Iterable[str], *tests: Callable[[str, str], bool]
) -> dict[str, str]:
    """Each test in turn pairs what is left, where it gives both sides one candidate."""
    pairs: dict[str, str] = {}
    for test in tests:
        left = [name for name in old if name not in pairs.values()]
        found = [(b, a) for a in new if a not in pairs for b in left if test(b, a)]
        for before, after in found:
            if sum(b == before or a == after for b, a in found) == 1:
                pairs[after] = before
    return pairs

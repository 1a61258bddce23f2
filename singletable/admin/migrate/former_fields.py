"""Finds the values in an item that are older than its fields, and that the model would misread."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from singletable.admin.diff.fills import FillNames, fills_of, is_outlived
from singletable.admin.diff.matching import Version, match_fields
from singletable.admin.diff.reuse import StoredPath
from singletable.codec.wire import Item, Wire, same
from singletable.compiler.design import digest_attribute
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock, LockedEntity, LockedType
from singletable.runtime import EntityItems, digest_fits

Heirs = Mapping[str, frozenset[str]]  # by a former field: today's, which have its value


class Outdated(NamedTuple):
    """Something that only a fill can read. `fields` is empty where not even that may."""

    fields: frozenset[str]
    attributes: frozenset[str]  # the former ones that the item holds
    reason: str


class _DeletedFill(NamedTuple):
    names: FillNames
    fields: frozenset[str]  # today's
    revision: int  # the last that had it

    @property
    def digest(self) -> str:
        return digest_attribute(self.names.attributes)


class FormerFields:
    """What one entity's `lineage` says of its fields. `accepted` are attributes."""

    def __init__(
        self, items: EntityItems, lineage: Sequence[Version], accepted: Collection[str]
    ) -> None:
        self._items, self._managed = items, items.managed
        self._renamed: dict[str, frozenset[str]] = {}  # by a former stored name
        self._deleted: dict[FillNames, _DeletedFill] = {}
        self.digests: dict[str, frozenset[str]] = {}  # of reverted fills, with their attributes
        last = lineage[-1].entity
        heirs: Heirs = {name: frozenset([name]) for name in last.fields}
        seen = set(fills_of(last))
        for before, after in reversed(list(pairwise(lineage))):
            heirs = self._step_back(before.entity, after.entity, heirs)
            for names, fill in fills_of(before.entity).items():
                if names.former and names not in seen:
                    fields = frozenset[str]().union(*(heirs[name] for name in fill.fields))
                    self._note(_DeletedFill(names, fields, before.number), after.entity)
                seen.add(names)
        self._members = {
            name: paths
            for name in last.fields
            if last.attribute(name) not in accepted and (paths := _filled_members(lineage, name))
        }
        self._undefaulted = {
            name: number
            for name in last.fields
            if last.attribute(name) not in accepted
            and (number := _last_without_default(lineage, name))
        }

    def _step_back(self, before: LockedEntity, after: LockedEntity, heirs: Heirs) -> Heirs:
        """The heirs of the fields `before`. Notes a stored name that changed without a fill."""
        found = dict.fromkeys(before.fields, frozenset[str]())
        for name, was in match_fields(before, after).items():
            found[was], old, new = heirs[name], before.attribute(was), after.attribute(name)
            is_linked = after.fill_from(old) or before.fill_from(new)
            is_in_key = before.fields[was].key_only or after.fields[name].key_only
            if old != new and heirs[name] and not (is_linked or is_in_key or old in self._managed):
                self._renamed.setdefault(old, heirs[name])
        for was in before.fields:
            if fill := after.fill_from(before.attribute(was)):
                found[was] = frozenset[str]().union(*(heirs[name] for name in fill.fields))
        return found

    def _note(self, fill: _DeletedFill, later: LockedEntity) -> None:
        if fill.digest in self._managed:
            return
        if is_outlived(fill.names, later) and fill.names.former.isdisjoint(self._managed):
            self._deleted[fill.names] = fill
        else:
            self.digests[fill.digest] = fill.names.attributes

    @property
    def attributes(self) -> set[str]:
        """The digests that its verdicts rest on, beside the former fields."""
        return {*self.digests, *(each.digest for each in self._deleted.values())}

    def spent(self, stored: Item) -> set[str]:
        """The former attributes and digests whose values the item's fields have."""
        names = {name for name in self._renamed if self._is_copied(name, stored)}
        for fill in self._deleted.values():
            if self._fits(fill, stored):
                names |= {*fill.names.former, fill.digest}
        return names & stored.keys()

    def outdated(self, stored: Item) -> Iterator[Outdated]:
        for name, fields in self._renamed.items():
            if name in stored and not self._is_copied(name, stored):
                yield self._outdated(stored, fields, {name}, "Give the model a fill with was=")
        for fill in self._deleted.values():
            if not self._fits(fill, stored):
                held = {*fill.names.former, fill.digest} & stored.keys()
                way = f"Put back revision {fill.revision}'s fill until this table is migrated"
                yield self._outdated(stored, fill.fields, held, way, was_last=fill.digest in stored)
        for name, paths in self._members.items():
            wire = stored.get(self._items.codec.fields[name].attribute, {})
            for path in (each for each in sorted(paths) if _lacks(wire, each)):
                reason = (
                    f"it lacks {'.'.join((name, *path))}, which a deleted fill gave. Put that back "
                    "until this table is migrated, or give migrate a @fill"
                )
                yield Outdated(frozenset([name]), frozenset(), reason)
        for name, number in self._undefaulted.items():
            if self._items.codec.fields[name].attribute not in stored:
                reason = (
                    f"it lacks {name}, which did not mean today's default at revision {number}. "
                    "Give the model a fill, or migrate a @fill"
                )
                yield Outdated(frozenset([name]), frozenset(), reason)

    def _outdated(
        self, stored: Item, fields: frozenset[str], held: set[str], way: str, was_last: bool = False
    ) -> Outdated:
        """`was_last`: the former attributes are known to be the later write."""
        quoted, subject = listed(f'"{name}"' for name in sorted(held)), listed(sorted(fields))
        if was_last or self._items.entity.attributes_of(fields).isdisjoint(stored):
            reason = (
                f"it holds {quoted}, from which nothing fills {subject}. {way}, or migrate a @fill"
            )
            return Outdated(fields, frozenset(held), reason)
        reason = (
            f"it holds {subject} and also {quoted}, and either may be the later. Drop the former"
        )
        return Outdated(frozenset(), frozenset(held), reason)

    def _is_copied(self, name: str, stored: Item) -> bool:
        attributes = self._items.entity.attributes_of(self._renamed[name])
        return name in stored and all(same(stored[name], stored.get(n)) for n in attributes)

    @staticmethod
    def _fits(fill: _DeletedFill, stored: Item) -> bool:
        return digest_fits(stored, fill.digest, fill.names.former)


def _last_without_default(lineage: Sequence[Version], name: str) -> int | None:
    """The last revision at which an item without the field's attribute meant something else."""
    last = lineage[-1].entity
    field, attribute = last.fields[name], last.attribute(name)
    if field.default is None or field.omits_default or field.key_only or last.fill_of(name):
        return None
    found: int | None = None
    had_default = False
    for version in lineage[:-1]:
        entity = version.entity
        was = entity.field_in(attribute) or (name if name in entity.fields else None)
        if was is None:
            continue
        old, is_same = entity.fields[was], entity.attribute(was) == attribute
        if entity.fill_of(was) or not is_same:
            # After a revert, the default is again what it was before the fill.
            meant_other = not had_default and bool(is_same or old.stored_default)
        else:
            meant_other = old.default != field.default and bool(old.stored_default)
            had_default |= old.default == field.default and found is None
        found = version.number if meant_other else found
    return found


def _filled_members(lineage: Sequence[Version], name: str) -> set[StoredPath]:
    """The nested members that a deleted fill gave, and that every later write has stored."""
    attribute, found = lineage[-1].entity.attribute(name), set[StoredPath]()
    defaults: dict[StoredPath, object] = {}  # as they were before the fill
    for version in lineage:
        field = version.entity.field_in(attribute)
        members = dict(_members(version.lock, version.entity.fields[field])) if field else {}
        found &= members.keys()
        if field and version.entity.fill_of(field):
            found |= {path for path in members if members[path] != defaults.get(path, ())}
        else:
            # After a revert, a member has the default that it had before the fill.
            found -= {path for path in members if members[path] == defaults.get(path, ())}
            defaults = members | defaults if found else members
            defaults = {path: each for path, each in defaults.items() if path not in found}
    return set() if lineage[-1].entity.fill_of(name) else found


def _members(
    lock: Lock, locked: LockedType, within: tuple[str, ...] = ()
) -> Iterator[tuple[StoredPath, object]]:
    """Each nested attribute that a write stores, with its default. "*" stands for any member."""
    if locked.type == "record" and locked.name not in within and not locked.form:
        record = lock.records[str(locked.name)]
        for name, field in record.fields.items():
            if not field.omits_default:
                yield (record.attribute(name),), field.default
            inner = _members(lock, field, (*within, str(locked.name)))
            yield from (((record.attribute(name), *path), each) for path, each in inner)
    elif locked.type in ("list", "dict") and not locked.form:
        yield from ((("*", *path), each) for path, each in _members(lock, locked.of[-1], within))


def _lacks(wire: Wire, path: StoredPath) -> bool:
    name, *inner = path
    if name == "*":
        return any(_lacks(each, (*inner,)) for each in wire.get("L") or wire.get("M", {}).values())
    if "M" not in wire:
        return False
    return _lacks(wire["M"].get(name, {}), (*inner,)) if inner else name not in wire["M"]

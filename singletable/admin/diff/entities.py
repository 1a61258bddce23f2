"""Changes to entities: their names, keys, unique values, versions and expiry."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from singletable.admin.diff.changes import ChangeKind, DesignChange, Halt, Limit, Timing
from singletable.admin.diff.fields import FieldChanges
from singletable.admin.diff.fills import fill_changes
from singletable.admin.diff.matching import key_form, match_fields, same_values
from singletable.admin.diff.relations import pattern_halts
from singletable.admin.diff.stubs import Stub
from singletable.codec.template import template_inputs
from singletable.compiler.findings import listed
from singletable.emit.python import literal
from singletable.formats.lock.format import NULL, Lock, LockedEntity, LockedKey, LockedUnique
from singletable.formats.lock.former_entities import former_entities
from singletable.forms import Encrypted

READ_BACK = "\nA read would take a cleared field out of a key that other code left behind."


def entity_changes(old: Lock, new: Lock, former: Mapping[str, str]) -> Iterator[DesignChange]:
    """`former` holds the old name of each entity that has one."""
    added = [name for name in new.entities if name not in former]
    for name, entity in new.entities.items():
        if name in former:
            yield from EntityChanges(old, former[name], new, name).all()
        elif new.overlapping_keys:
            advice = (
                "Old code cannot read an item of a type it does not know at a key that it does."
            )
            limit = Limit("unwritten", entity.model, "", entity.model)
            summary = f"{entity.model} is new"
            yield DesignChange("ordered", "entity-added", summary, advice, limits=(limit,))
        else:
            yield DesignChange("safe", "entity-added", f"{entity.model} is new")
    for name, entity in old.entities.items():
        if name not in former.values():
            advice = "Its items stay, and audit reports them, unless a transform replaces them."
            if added:
                advice += f'\nIf it was renamed, add  name="{name}"  to its @table.entity(...).'
            stub = Stub("transform", entity.model)
            summary = f"{entity.model} is removed"
            yield DesignChange("backfill", "entity-removed", summary, advice, stub=stub)


def transformations(
    old: Lock, new: Lock, former: Mapping[str, str], transformed: Collection[str]
) -> Iterator[DesignChange]:
    """Neither code finds an item in the other's form, which is taken to be of the new entities."""
    current = {was: name for name, was in former.items()}
    made = [entity.model for name, entity in new.entities.items() if name not in former]
    for was, entity in old.entities.items():
        labels = [new.entities[current[was]].model] if was in current else []
        if {was, current.get(was), entity.model, *labels}.isdisjoint(transformed):
            continue
        if labels and not EntityChanges(old, was, new, current[was]).gives_up_something:
            continue
        halts = tuple(Halt("use", label) for label in dict.fromkeys([entity.model, *labels, *made]))
        summary = f"a function replaces the old items of {entity.model}"
        advice = "Also pause any other entity that it returns."
        yield DesignChange("move", "transform", summary, advice, halts=halts)


def stored_attributes(entity: LockedEntity) -> set[str]:
    """Those of its fields, fills and index keys."""
    keys = entity.index_keys.values()
    formers = (name for fill in entity.fills for name in fill.former_attributes)
    return {*entity.attributes, *formers, *(n for key in keys for n in key.templates)}


def _encrypted_attributes(entity: LockedEntity) -> set[str]:
    records = (entity, *filter(None, (fill.was for fill in entity.fills)))
    form = Encrypted().name
    return {r.attribute(n) for r in records for n, field in r.fields.items() if field.form == form}


class EntityChanges:
    """Compares one entity in two revisions. `former` is its name in the `old` one."""

    def __init__(self, old: Lock, former: str, new: Lock, name: str) -> None:
        self._old, self._new = old, new
        self._former, self._name = former, name
        self._before, self._after = old.entities[former], new.entities[name]
        self._label = self._after.model
        self._names = same_values(self._before, self._after)

    def all(self) -> Iterator[DesignChange]:
        yield from self._of_name()
        if self._new.sharding and self._before.reference != self._after.reference:
            summary = f"{self._label} is {'now' if self._after.reference else 'no longer'} copied"
            advice = "Its items are in other tables than the model would look in."
            yield DesignChange("replace", "sharding", f"{summary} to every table", advice)
        yield from FieldChanges(self._old, self._former, self._new, self._name).all()
        yield from fill_changes(self._before, self._after, self._name)
        if _encrypted_attributes(self._after) and not _encrypted_attributes(self._before):
            summary = f"{self._label} has its first encrypted field"
            advice = "Old code needs the keyring too, to move an item that new code wrote."
            yield self._change("ordered", "first-encrypted", summary, advice)
        if self.moves:
            keys = _shown(self._before.primary_key), _shown(self._after.primary_key)
            summary = f"the primary key of {self._label} was {keys[0]}, and is now {keys[1]}"
            advice = "Neither the old code nor the new finds an item at the other's key."
            yield self._change("move", "primary-key", summary, advice, "at")
        for index in sorted({*self._before.index_keys, *self._after.index_keys}):
            yield from self._of_index_key(index)
        for name in self.changed_unique:
            yield self._of_unique(name)
        yield from self._of_members()
        yield from self._of_ttl()
        yield from self._of_version()

    @property
    def moves(self) -> bool:
        return not self._same_key(self._before.primary_key, self._after.primary_key)

    @property
    def gives_up_something(self) -> bool:
        """An attribute or the primary key. A transform of any other entity only mends values."""
        return self.moves or bool(stored_attributes(self._before) - stored_attributes(self._after))

    @property
    def changed_unique(self) -> list[str]:
        before, after = self._before.unique_rules, self._after.unique_rules
        names = sorted({*before, *after})
        return [n for n in names if not self._same_unique(before.get(n), after.get(n))]

    def _same_unique(self, before: LockedUnique | None, after: LockedUnique | None) -> bool:
        if not (before and after and before.attributes == after.attributes):
            return False
        old, new = ([*rule.key.values()] or [rule.template] for rule in (before, after))
        is_alike = before.key.keys() == after.key.keys() and self._same_when(before, after)
        return is_alike and all(map(self._same, old, new))

    def _same_when(self, before: LockedKey | LockedUnique, after: LockedKey | LockedUnique) -> bool:
        when: dict[Any, Any] = {self._names.get(name): each for name, each in after.when.items()}
        return before.when == when

    def _same(self, before: str, after: str, type: str = "S") -> bool:
        forms = (
            key_form(self._old, self._before, before, type),
            key_form(self._new, self._after, after, type, self._names),
        )
        return bool(forms[0] == forms[1])

    def _same_key(self, before: LockedKey, after: LockedKey) -> bool:
        return (
            self._same_when(before, after)
            and before.templates.keys() == after.templates.keys()
            and all(self._same_attribute(name, before, after) for name in after.templates)
        )

    @property
    def unchanged_attributes(self) -> set[str]:
        """The key attributes that hold what they held."""
        return {
            name
            for before in (self._before.primary_key, *self._before.index_keys.values())
            for after in (self._after.primary_key, *self._after.index_keys.values())
            for name in after.templates
            if self._same_attribute(name, before, after)
        }

    def _same_attribute(self, name: str, before: LockedKey, after: LockedKey) -> bool:
        return (
            name in before.templates
            and (type := self._old.key_attributes[name]) == self._new.key_attributes[name]
            and self._same(before.templates[name], after.templates[name], type)
        )

    def _unset(self, fields: Iterable[str]) -> tuple[Limit, ...]:
        """While a new optional field is None, no item has a key, guard or expiry that needs it."""
        former = match_fields(self._before, self._after)
        new = (n for n in fields if n not in {*former, *self._after.computed})
        new = (n for n in new if not self._after.fill_of(n))
        new = (n for n in new if self._after.fields[n].default == NULL)
        return tuple(self._limit("unset", name) for name in new)[:1]

    def _limit(self, kind: str, name: str, subject: str = "", deploys: int = 1) -> Limit:
        return Limit(kind, self._label, name, subject or f"{self._label}.{name}", deploys)

    def _of_version(self) -> Iterator[DesignChange]:
        before, after = self._before.version, self._after.version
        summary = f"{self._label} has " + (f"the version {after}" if after else "no version")
        advice = "Code without the version does not raise it, so a stale save would pass."
        change = self._change("ordered", "version", summary, advice)
        if before and after and self._before.attribute(before) != self._after.attribute(after):
            yield change._replace(halts=(Halt("writes", self._label, until="deploy"),))
        elif after and not before:
            yield change._replace(limits=(self._limit("unrelied-version", after),))
        elif before and not after:
            yield change._replace(limits=(self._limit("kept-version", before),))

    def _of_name(self) -> Iterator[DesignChange]:
        old, new = self._old.type_attribute, self._new.type_attribute
        if self._former != self._name and old and new:
            summary = f'{self._label} was stored as "{self._former}", and is now "{self._name}"'
            advice = (
                "To keep the stored name, so that no item changes:\n"
                f'  @table.entity(..., name="{self._former}")'
            )
            yield self._change("backfill", "entity-renamed", summary, advice, "at")
        elif self._before.model != self._label:
            summary = f"{self._label} was named {self._before.model}, and is stored as before"
            yield self._change("safe", "entity-renamed-in-code", summary)
        if old != new:
            summary = f"the type attribute of {self._label} was {old!r}, and is now {new!r}"
            timing: Timing = "before" if not old else "at" if new else "after"
            kind: ChangeKind = "backfill" if new or self._after.extras else "safe"
            yield self._change(kind, "type-attribute", summary, timing=timing)

    def _of_index_key(self, index: str) -> Iterator[DesignChange]:
        before, after = self._before.index_keys.get(index), self._after.index_keys.get(index)
        subject = f"the {index} key of {self._label}"
        if before and after:
            if not self._same_key(before, after):
                summary = f"{subject} was {_shown(before)}, and is now {_shown(after)}"
                yield self._key_changed(index, before, after, summary)
        elif after:
            yield self._key_added(index, after, f"{subject} is new: {_shown(after)}")
        elif before and not before.implied:
            yield self._key_removed(index, before, subject)

    def _key_added(self, index: str, key: LockedKey, summary: str) -> DesignChange:
        if self._is_filled(key):
            return self._change("safe", "key-added", summary, "No stored item lacks it.")
        is_sparse = not any(":optional" in source for source in key.templates.values())
        if is_sparse and (unset := self._unset(template_inputs(*key.templates.values()))):
            advice = "No stored item needs it, but old code would not keep it up."
            if not self._patterns(self._old, self._former).keys() & self._new_patterns(index):
                return self._change("ordered", "key-added", summary, advice)._replace(limits=unset)
        limits, halts = self._until_filled(self._new_patterns(index))
        cleared = sorted(self._omittable(self._new, self._name, key) & self._names.keys())
        halts += [Halt("clearing", self._label, name, "deploy") for name in cleared]
        # There a move adds no index key, so an item could slip behind the scan without one.
        halts += [Halt("moves", self._label)] if self._new.shared else []
        advice = "Its patterns miss items until old code has gone and migrate has run."
        advice += READ_BACK if cleared else ""
        change = self._change("backfill", "key-added", summary, advice, "before")
        return change._replace(limits=(*limits,), halts=(*halts,))

    def _until_filled(self, patterns: Iterable[str]) -> tuple[list[Limit], list[Halt]]:
        """For the model's patterns that read what a migration must first write."""
        limits, halts = list[Limit](), list[Halt]()
        for name in patterns:
            former, now = self._old.patterns.get(name), self._new.patterns[name]
            if former is None or self._former not in former.entities:
                limits.append(self._limit("unused-pattern", name, f'"{name}"'))
            elif _takes_index(name) and not (former.through or now.through):
                limits.append(self._limit("former-pattern", name, f'"{name}"'))
            else:
                halts += pattern_halts(self._new, name)
        return limits, halts

    def _key_changed(
        self, index: str, before: LockedKey, after: LockedKey, summary: str
    ) -> DesignChange:
        advice = (
            "Its patterns miss items between the deploy and the end of the migration.\n"
            "To avoid that, put the new key in another index."
        )
        cleared = self._omittable(self._new, self._name, after)
        types = [
            [lock.key_attributes.get(n) for n in after.templates] for lock in (self._old, self._new)
        ]
        # Else one code would read a field out of the other's key, or write a key of a wrong type.
        is_refilled = any(map(self._is_refilled, template_inputs(*after.templates.values())))
        if types[0] != types[1] or cleared != self._formerly_omittable(before) or is_refilled:
            return self._change("backfill", "key-changed", summary, advice, "at")
        served = self._patterns(self._old, self._former)
        halts = [h for name in self._new_patterns(index) for h in pattern_halts(self._new, name)]
        halts += (h for n, at in served.items() if at == index for h in pattern_halts(self._old, n))
        halts += [Halt("clearing", self._label, name) for name in sorted(cleared)]
        change = self._change("backfill", "key-changed", summary, advice, "before")
        return change._replace(halts=(*dict.fromkeys(halts),))

    def _is_refilled(self, field: str) -> bool:
        """Whether a fill gives it from attributes that the old code writes."""
        fill = self._after.fill_of(field)
        return bool(fill and fill.was) and field not in self._names

    def _key_removed(self, index: str, key: LockedKey, subject: str) -> DesignChange:
        summary = f"{subject} is removed"
        if any(self._same_key(key, each) for each in self._after.index_keys.values()):
            return self._change("safe", "key-removed", summary)
        called = [n for n, at in self._patterns(self._old, self._former).items() if at == index]
        now = self._patterns(self._new, self._name)
        # A pattern that goes to a new key leaves this one a deploy later, once that is filled.
        waits = any(n in now and now[n] not in (None, *self._before.index_keys) for n in called)
        limits = (self._limit("kept-key", index, subject, 2 if waits else 1),) if called else ()
        cleared = sorted(self._formerly_omittable(key) & self._after.fields.keys())
        halts = tuple(Halt("clearing", self._label, name, "cleanup") for name in cleared)
        # These may go on reading the kept key, while the last deploy's writes leave it out.
        stuck = (n for n in called if n in now and not _takes_index(n))
        paused = (halt for name in stuck for halt in pattern_halts(self._new, name))
        halts += tuple(halt._replace(until="cleanup") for halt in paused)
        advice = "migrate removes its attributes, which new code does not keep up."
        advice += READ_BACK if cleared else ""
        change = self._change("backfill", "key-removed", summary, advice, "after")
        return change._replace(limits=limits, halts=halts)

    @staticmethod
    def _patterns(lock: Lock, entity: str) -> dict[str, str | None]:
        """The index of each pattern that reads the entity."""
        return {name: p.index for name, p in lock.patterns.items() if entity in p.entities}

    def _new_patterns(self, index: str) -> list[str]:
        return [name for name, at in self._patterns(self._new, self._name).items() if at == index]

    @staticmethod
    def _omittable(lock: Lock, name: str, key: LockedKey) -> set[str]:
        """The fields that a read takes out of the key, where an item omits their attributes."""
        entity = former_entities(lock)[name]
        templates = (entity.templates[each] for each in key.templates if each in entity.derived)
        fields = {field for template in templates for field in template.lossless_fields}
        return {field for field in fields if entity.locked.fields[field].omits_default}

    def _formerly_omittable(self, key: LockedKey) -> set[str]:
        current = {was: name for name, was in self._names.items()}
        return {current.get(was, was) for was in self._omittable(self._old, self._former, key)}

    def _is_filled(self, key: LockedKey) -> bool:
        """Whether stored items already hold the key's attributes, wherever they should."""
        if key.implied:
            # Other keys fill it, and a change to those is told apart.
            return True
        before = self._before
        if any(self._same_key(each, key) for each in before.index_keys.values()):
            return True
        held = {self._old.type_attribute} & {self._new.type_attribute}
        held.update(before.primary_key.templates)
        # Of the fields that remain: a removed one's attribute holds no key.
        held.update(
            before.attribute(was)
            for name, was in self._names.items()
            if before.fields[was].default in (None, NULL)
            and before.attribute(was) == self._after.attribute(name)
        )
        return held.issuperset(key.templates)

    def _of_unique(self, name: str) -> DesignChange:
        before, after = self._before.unique_rules.get(name), self._after.unique_rules.get(name)
        subject = f'unique "{name}" of {self._label}'
        if after is None:
            advice = "migrate frees its guards, which new code does not keep up.\n"
            advice += "Until it has gone, old code refuses a value that new code has given up."
            summary = f"{subject} is removed"
            change = self._change("backfill", "unique-removed", summary, advice, "after")
            # Old code would take a moved item's guard for another's.
            moves = Halt("moves", self._label, until="deploy")
            return change._replace(halts=(moves, *self._while_neglected(name)))
        advice = "It does not hold until migrate has built its guards, and reported duplicates."
        if before is not None:
            summary = f"{subject} was {before}, and is now {after}"
            change = self._change("backfill", "unique-changed", summary, advice, "before")
            halts = (h for n in _through(self._new, name) for h in pattern_halts(self._new, n))
            return change._replace(halts=(Halt("writes", self._label), *halts))
        if unset := self._unset(template_inputs(after.template)):
            advice = "No stored item needs a guard, but old code would not free one."
            change = self._change("ordered", "unique-added", f"{subject} is new", advice)
            return change._replace(limits=unset)
        change = self._change("backfill", "unique-added", f"{subject} is new", advice, "before")
        limits, paused = self._until_filled(_through(self._new, name))
        limits.append(self._limit("unrelied-unique", name, subject))
        return change._replace(limits=(*limits,), halts=(*paused,))

    def _while_neglected(self, rule: str) -> tuple[Halt, ...]:
        """Old code's patterns would miss the items for which new code writes no derived ones."""
        return tuple(Halt("pattern", self._label, n, "deploy") for n in _through(self._old, rule))

    def _of_members(self) -> Iterator[DesignChange]:
        before, after = self._before.members, self._after.members
        for rule in (each for each in after if each not in before):
            called = _through(self._new, rule)
            summary = f"{self._label} has new member items, for {_quoted(called)}"
            advice = "It misses items until old code has gone and migrate has run."
            change = self._change("backfill", "each-added", summary, advice, "before")
            limits, halts = self._until_filled(called)
            yield change._replace(limits=(*limits,), halts=(*halts,))
        for rule in (each for each in before if each not in after):
            readers = _quoted(_through(self._old, rule))
            summary = f"{self._label} no longer has the member items that {readers} read"
            advice = "migrate deletes them, since new code does not keep them up."
            change = self._change("backfill", "each-removed", summary, advice, "after")
            yield change._replace(halts=self._while_neglected(rule))

    def _of_ttl(self) -> Iterator[DesignChange]:
        before, after = self._before.ttl, self._after.ttl
        summary, writes = f"{self._label} expires by {after}", Halt("writes", self._label)
        if before and not after:
            advice = "Until migrate has run, DynamoDB goes on deleting, and new code would read "
            advice += "what has expired."
            summary = f"{self._label} no longer expires"
            advice += "\nOne that has expired already needs a transform to delete it, or a drop of "
            advice += f'"{self._old.ttl_attribute}" to keep it.'
            result = f"[] if old.get({literal(self._old.ttl_attribute)}, inf) <= time() else None"
            imports = ("math", "inf"), ("time", "time")
            stub = Stub("transform", self._label, result=result, imports=imports)
            yield self._change("backfill", "ttl-removed", summary, advice, "at")._replace(stub=stub)
        elif after and not before and (unset := self._unset([after])):
            advice = "Old code would go on using an item that has expired."
            yield self._change("ordered", "ttl-added", summary, advice)._replace(limits=unset)
        elif after and not before:
            advice = (
                "Old code would put the time off and leave the expiry, and the item would go.\n"
                "To avoid the pause, let a new optional field hold the expiry.\n"
                "Once migrated, an item whose time has passed is deleted."
            )
            change = self._change("backfill", "ttl-added", summary, advice, "before")
            yield change._replace(halts=(writes._replace(until="deploy"),))
        elif after and (
            self._names.get(after) != before or self._old.ttl_attribute != self._new.ttl_attribute
        ):
            summary = f'{self._label} now expires by {after}, in "{self._new.ttl_attribute}"'
            yield self._change("backfill", "ttl-changed", summary, timing="at")

    def _change(
        self, kind: ChangeKind, code: str, summary: str, advice: str = "", timing: Timing = "any"
    ) -> DesignChange:
        return DesignChange(kind, code, summary, advice, self._name, timing)


def _takes_index(pattern: str) -> bool:
    """The compiler alone chooses the index of a relation's pattern, or of an optional field's."""
    return pattern.isidentifier()


def _through(lock: Lock, rule: str) -> list[str]:
    return [name for name, pattern in lock.patterns.items() if pattern.through == rule]


def _quoted(names: Iterable[str]) -> str:
    return listed(f'"{name}"' for name in names)


def _shown(key: LockedKey) -> str:
    text = ", ".join(f'"{source}"' for source in key.templates.values())
    tests = (
        f"{name} is {' or '.join(repr(*wire.values()) for wire in wanted)}"
        for name, wanted in key.when.items()
    )
    return f"({text})" + (f" when {' and '.join(tests)}" if key.when else "")

"""Changes to an entity's fields and their types, and to those of the records inside them."""

from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from singletable.admin.diff.changes import ChangeKind, DesignChange, Limit, Timing, refusal
from singletable.admin.diff.matching import form_changes, match_fields, match_member, members_of
from singletable.admin.diff.stubs import Stub, TypeSource
from singletable.codec.template import template_inputs
from singletable.codec.wire import same
from singletable.compiler.findings import listed
from singletable.formats.lock.contents import CONVERSIONS, LOWER_BOUNDS, UPPER_BOUNDS
from singletable.formats.lock.format import Lock, LockedField, LockedRecord, LockedRules, LockedType
from singletable.formats.lock.former_entities import FormerShapes

WIDER = {
    "int": ("float", "decimal"),
    "float": ("decimal",),
    "uuid": ("str",),
    "date": ("str",),
    "time": ("str",),
    "datetime": ("str",),
}
TWINS = {"gt": "ge", "ge": "gt", "lt": "le", "le": "lt"}


def type_text(locked: LockedType) -> str:
    members = [type_text(member) for member in locked.of]
    if locked.type in ("choice", "flag"):
        text = f"{locked.type}[{', '.join(map(repr, locked.values))}]"
    elif locked.type == "union":
        text = " | ".join(members)
    else:
        text = locked.name or (f"{locked.type}[{', '.join(members)}]" if members else locked.type)
    text = f"{text} as {locked.form}" if locked.form else text
    return f"{text} | None" if locked.nullable else text


def widens(old: LockedType, new: LockedType) -> bool:
    """Any two records pass: their fields are compared one by one elsewhere."""
    if old.has_own_form and old.form == new.form and old.type != new.type:
        return False
    if new.type == "any":
        return True
    if old.nullable and not new.nullable:
        return False
    records = [sum(m.type == "record" for m in members_of(each)) for each in (old, new)]
    return records[0] <= records[1] and all(
        any(_member_widens(before, after) for after in members_of(new))
        for before in members_of(old)
    )


def _member_widens(old: LockedType, new: LockedType) -> bool:
    if old.type in ("choice", "flag") and new.type != old.type:
        return widens(old.of[0], new)
    if old.type != new.type:
        return new.type in WIDER.get(old.type, ())
    if old.type == "serialised":
        return old.name == new.name
    same_members = len(old.of) == len(new.of) and all(map(widens, old.of, new.of))
    return same_members and set(old.values) <= set(new.values)


def tightened(old: LockedRules, new: LockedRules) -> list[str]:
    """The rules of `new` that a value which met `old` may break."""
    return [
        name if value is True else f"{name}={value!r}"
        for name, value in new.items()
        if old.get(name) != value and not _follows(old, name, value)
    ]


def _follows(old: LockedRules, name: str, bound: Any) -> bool:
    prefix, dot, rule = name.rpartition(".")
    if rule not in LOWER_BOUNDS + UPPER_BOUNDS:
        return False
    for known in (rule, TWINS.get(rule)):
        if (former := old.get(f"{prefix}{dot}{known}")) is None:
            continue
        before, after = _ordered(former, bound)
        if before == after:
            return known == rule or known in ("gt", "lt")
        return bool(before > after if rule in LOWER_BOUNDS else before < after)
    return False


def _ordered(*bounds: Any) -> list[Any]:
    """Numbers as numbers. Dates and times are written so that they sort as text."""
    try:
        return [Decimal(bound) for bound in bounds]
    except InvalidOperation:
        return [str(bound) for bound in bounds]


def _not_null(locked: LockedType) -> LockedType:
    return locked.model_copy(update={"nullable": False})


class FieldChanges:
    """Compares one entity's fields in two revisions. `former` is its name in the `old` one."""

    def __init__(self, old: Lock, former: str, new: Lock, entity: str) -> None:
        self._old = old
        self._new = new
        self._entity = entity
        self._before, self._after = old.entities[former], new.entities[entity]
        self._former_names = match_fields(self._before, self._after)
        self._key_fields = template_inputs(*self._after.primary_key.templates.values())
        self._field: str | None = None  # the entity's own, which holds what is being compared
        self._compared: set[tuple[str | None, str | None]] = set()

    def all(self) -> Iterator[DesignChange]:
        before, after, label = self._before, self._after, self._after.model
        gone = [
            name
            for name in before.fields
            if name not in self._former_names.values()
            and not after.fill_from(before.attribute(name))
        ]
        for name in after.fields:
            self._field, self._compared = name, set()
            yield from self._of_own_field(name, gone)
        self._field = None
        yield from (self._removed(before, name, f"{label}.{name}") for name in gone)
        yield from self._of_rules(before.rules, after.rules, label, converts_key=True)

    def of_value(
        self, old: LockedRecord, former: str, new: LockedRecord, name: str, path: str
    ) -> Iterator[DesignChange]:
        """The changes to what one attribute holds."""
        before, after = old.fields[former], new.fields[name]
        numbers = old.enums.get(former, {})
        moved = [
            n for n, value in new.enums.get(name, {}).items() if numbers.get(n, value) != value
        ]
        if moved:
            summary = f"{path} has other numbers for {listed(moved)}"
            advice = "Give each member the number that it had:  "
            advice += ", ".join(f"{each} = {numbers[each]}" for each in moved)
            yield refusal("enum-renumbered", summary, advice, self._entity, self._field)
        elif any(form_changes(before, after)):
            yield self._other_value("form-changed", before, after, path)
        else:
            yield from self._of_type(before, after, path)
            yield from self._of_rules(before.rules, after.rules, path)
            yield from self._of_default(before, after, path)

    def _of_own_field(self, name: str, gone: Sequence[str]) -> Iterator[DesignChange]:
        before, after, path = self._before, self._after, f"{self._after.model}.{name}"
        attribute, fill = after.attribute(name), after.fill_of(name)
        if (keeper := before.fill_from(attribute)) and keeper.was and keeper.back:
            yield self._change("safe", "field-restored", f"{path} is back, and was kept up")
            yield from self.of_value(keeper.was, attribute, after, name, path)
        elif fill and fill.was and attribute not in {*before.attributes, *self._freed_attributes}:
            return
        elif name in self._former_names:
            yield from self._kept(before, self._former_names[name], after, name, path)
        else:
            yield from self._added(before, after, name, path, gone)

    def _of_record(self, old: LockedRecord, new: LockedRecord, path: str) -> Iterator[DesignChange]:
        former = match_fields(old, new)
        gone = [name for name in old.fields if name not in former.values()]
        for name in new.fields:
            if name in former:
                yield from self._kept(old, former[name], new, name, f"{path}.{name}")
            else:
                yield from self._added(old, new, name, f"{path}.{name}", gone)
        yield from (self._removed(old, name, f"{path}.{name}") for name in gone)
        yield from self._of_rules(old.rules, new.rules, path)

    def _removed(self, old: LockedRecord, name: str, path: str) -> DesignChange:
        advice, stub, is_own = "Stored items keep the attribute.", None, old is self._before
        if is_own and not old.fields[name].key_only:
            advice = "Stored items keep the attribute, unless drop erases it."
            stub = Stub("drop", self._after.model, (old.attribute(name),))
        change = self._change("safe", "field-removed", f"{path} is removed", advice)
        is_supplied = is_own and (name == self._before.version or self._before.fill_of(name))
        if old.fields[name].default is not None or is_supplied:
            return change._replace(stub=stub)
        advice = f"The old code requires it. {advice}"
        limit = Limit("kept-field", self._after.model, self._field or name, path)
        return change._replace(kind="ordered", advice=advice, limits=(limit,), stub=stub)

    def _of_rules(
        self, old: LockedRules, new: LockedRules, path: str, *, converts_key: bool = False
    ) -> Iterator[DesignChange]:
        if rules := tightened(old, new):
            summary = f"{path} has the new rule {listed(rules)}"
            at_once = converts_key and any(rule.endswith(CONVERSIONS) for rule in rules)
            yield from self._unfit(
                "rule-tightened", summary, path, None if at_once else "former-field"
            )
        if tightened(new, old):
            yield self._readers_first("rule-loosened", f"{path} has looser rules", path)

    def _added(
        self, old: LockedRecord, new: LockedRecord, name: str, path: str, gone: Sequence[str]
    ) -> Iterator[DesignChange]:
        field, attribute, is_own = new.fields[name], new.attribute(name), new is self._after
        is_supplied = is_own and (
            name == self._after.version
            or attribute == self._new.type_attribute == self._old.type_attribute
        )
        hint = ""
        alike = [each for each in gone if type_text(old.fields[each]) == type_text(field)]
        if len(alike) == 1 and not is_supplied:
            hint = (
                f"If it is {alike[0]} renamed, keep the stored name, and no item changes:  "
                f'Stored("{old.attribute(alike[0])}")'
            )
        if attribute in old.attributes or (is_own and attribute in self._freed_attributes):
            yield self._reused(path, attribute)
        elif field.default is None and not is_supplied:
            summary, sources = f"{path} is new and required", gone if is_own else ()
            for change in self._unfit("field-required", summary, path, "optional", sources):
                yield change._replace(advice=f"{change.advice}\n{hint}".strip(), needs_stub=True)
        elif field.default == "computed" and not self._has_fill:
            summary = f"{path} is new, and its default is computed"
            advice = "Until migrate stores a value, each read of an old item computes another."
            yield self._change("backfill", "field-computed", summary, advice, "before")
        else:
            yield self._change("safe", "field-added", f"{path} is new", hint)

    @property
    def _freed_attributes(self) -> set[str | None]:
        """Key, type and TTL attributes that stored items have, and the model no longer reserves."""
        old, new, before = self._old, self._new, self._before
        held = {name for key in before.index_keys.values() for name in key.templates}
        reserved = {*new.key_attributes, new.type_attribute, new.ttl_attribute}
        return {*held, old.type_attribute, before.ttl and old.ttl_attribute} - reserved

    def _reused(self, path: str, attribute: str) -> DesignChange:
        summary = f'{path} is stored as "{attribute}", which held something else'
        advice = f'Give it a stored name that was never used, such as  Stored("{attribute}2")'
        return refusal("name-reused", summary, advice, self._entity, self._field)

    def _kept(
        self, old: LockedRecord, former: str, new: LockedRecord, name: str, path: str
    ) -> Iterator[DesignChange]:
        before, after = old.fields[former], new.fields[name]
        was, attribute = old.attribute(former), new.attribute(name)
        if former != name:
            summary = f'{path} was named {former}, and is still stored as "{attribute}"'
            yield self._change("safe", "field-renamed-in-code", summary)
        if before.key_only != after.key_only:
            summary = f"{path} {'now' if after.key_only else 'no longer'} lives only in a key"
            advice = "Code that stores it would read a copy which the other code leaves stale."
            yield self._change("backfill", "key-only", summary, advice, "at")
        elif was != attribute:
            is_taken = attribute in old.attributes
            yield (
                self._reused(path, attribute) if is_taken else self._renamed(old, former, new, path)
            )
            return
        yield from self.of_value(old, former, new, name, path)
        was_version = old is self._before and former == self._before.version
        if was_version and name != self._after.version and after.default is None:
            summary = f"{path} is required, and no longer a version that counts as 0 when absent"
            yield from self._unfit("field-required", summary, path, "former-field")

    def _renamed(self, old: LockedRecord, name: str, new: LockedRecord, path: str) -> DesignChange:
        was, attribute = old.attribute(name), new.attribute(name)
        summary = f'{path} was stored as "{was}", and is now stored as "{attribute}"'
        if new is not self._after:
            advice = f'Keep its stored name:  Stored("{was}")\nOr {self._way_out()}'
            stub = self._stub([self._former_field])
            return refusal("stored-name", summary, advice, self._entity, self._field, stub)
        stub = self._stub([name])
        advice = "Older items need a fill. With one in the model, nothing need pause."
        if stub.call == "model":
            advice += self._same_value_advice(attribute)
        else:
            advice = "Older items need a fill, in a functions file."
        change = self._change("backfill", "stored-name", summary, advice, "at")
        return change._replace(stub=stub, needs_stub=True)

    def _other_value(self, code: str, old: LockedType, new: LockedType, path: str) -> DesignChange:
        summary = f"{path} was {type_text(old)}, and is now {type_text(new)}"
        if self._field and self._after.fields[self._field].key_only:
            # It has no stored name, and the old key tells which type it has.
            change = self._change("backfill", code, summary, timing="at")
            return change._replace(stub=self._stub())
        advice = f"A stored name keeps its meaning, so {self._way_out()}"
        stub = self._stub([self._former_field])
        change = refusal(code, summary, advice, self._entity, self._field, stub)
        return change._replace(is_untellable=self._look_alike(old, new))

    def _look_alike(self, old: LockedType, new: LockedType) -> bool:
        """Whether what an old form stores can be in the new one too, and mean something else."""
        for pair in form_changes(old, new):
            before = FormerShapes(self._old).of(pair[0]).present
            after = FormerShapes(self._new).of(pair[1]).present
            if not (
                before.tags.isdisjoint(after.tags) or before.is_encrypted or after.is_encrypted
            ):
                return True
        return False

    def _way_out(self) -> str:
        if self._field is None:
            return "give the field a new stored name."
        name = f"{self._after.attribute(self._field)}2"
        advice = f'give {self._subject} a new stored name, such as  Stored("{name}"), and a fill.'
        return advice + self._same_value_advice(name)

    def _same_value_advice(self, attribute: str) -> str:
        field, former = str(self._field), self._former_field
        before, after = self._before.fields.get(former), self._after.fields[field]
        is_alike = before and type_text(before.unformed) == type_text(after.unformed)
        if not (before and is_alike) or (after.type == "record" and before.form == after.form):
            return ""
        was = TypeSource(self._old).stored(before, self._before.attribute(former))
        marker = TypeSource(self._new).stored(after, attribute, was)
        return f"\nIf its value stays the same, this is the fill:  {marker}"

    def _of_type(self, old: LockedType, new: LockedType, path: str) -> Iterator[DesignChange]:
        texts = type_text(old), type_text(new)
        summary = f"{path} was {texts[0]}, and is now {texts[1]}"
        before, after = _not_null(old), _not_null(new)
        if not (widens(before, after) or widens(after, before)):
            yield self._other_value("type-changed", old, new, path)
            return
        if not widens(old, new):
            lost = set(old.values) - set(new.values) if old.type == new.type == "choice" else ()
            told = f"{path} no longer takes {listed(sorted(map(repr, lost)))}" if lost else summary
            code = "value-removed" if lost else "type-changed"
            yield from self._unfit(code, told, path, "former-field")
        if not widens(new, old):
            yield self._readers_first("type-widened", summary, path)
        elif widens(old, new) and texts[0] != texts[1]:
            yield self._change("safe", "type-widened", summary)
        yield from self._of_members(old, new, path)

    def _of_members(self, old: LockedType, new: LockedType, path: str) -> Iterator[DesignChange]:
        for before in members_of(old):
            if before.type != "record":
                for after in (each for each in members_of(new) if each.type == before.type):
                    for pair in zip(before.of, after.of, strict=False):
                        yield from self._of_members(*pair, f"{path}[]")
            elif (partner := match_member(old, before, new)) is None:
                if widens(old, new) and new.type != "any":
                    yield self._other_value("type-changed", old, new, path)
            elif (before.name, partner.name) not in self._compared:
                self._compared.add((before.name, partner.name))
                records = self._old.records[str(before.name)], self._new.records[str(partner.name)]
                yield from self._of_record(*records, path)

    def _of_default(self, old: LockedField, new: LockedField, path: str) -> Iterator[DesignChange]:
        before, after = old.stored_default, new.stored_default
        if old.default == new.default or (before and same(before, after)):
            return
        # Where a fill gave the field, no item was read by its default.
        had_default = old.default is not None and not self._before.fill_of(self._former_field)
        summary = f"{path} has {'a' if old.default is None else 'another'} default"
        if new.default is None:
            if had_default:
                yield from self._unfit(
                    "field-required", f"{path} is now required", path, "former-field"
                )
        elif had_default and before and not (self._has_fill and not new.omits_default):
            yield self._other_default(old, new, path)
        elif new.omits_default and not old.omits_default:
            # New code leaves the attribute out, and old code does not read that as None.
            yield self._readers_first("default-added", summary, path, "set")
        else:
            yield self._change("safe", "default-added", summary)

    def _other_default(self, old: LockedField, new: LockedField, path: str) -> DesignChange:
        source = TypeSource(self._old)
        default, stub = source.default(old), None
        summary = f"{path} has another default, and older items that omit it mean {default}"
        advice = "Add a fill that gives them the former default."
        if new.omits_default:
            advice = (
                "New items would omit it too. So first make it required, with a fill that gives "
                "the former default.\nAdd the new default once that fill has gone."
            )
        else:
            is_own = old is self._before.fields.get(self._former_field)
            stub = self._stub()._replace(
                result=default if is_own else "", imports=(*sorted(source.imports),)
            )
        return refusal("default-changed", summary, advice, self._entity, self._field, stub)

    @property
    def _subject(self) -> str:
        model = self._after.model
        return f"{model}.{self._field}" if self._field else f"a field of {model}"

    @property
    def _former_field(self) -> str:
        return self._former_names.get(self._field or "", "")

    @property
    def _has_fill(self) -> bool:
        return self._after.fill_of(self._field or "") is not None

    def _limits(self, kind: str, path: str) -> tuple[Limit, ...]:
        return (Limit(kind, self._after.model, self._field or "", path),)

    def _readers_first(
        self, code: str, summary: str, path: str, limit: str = "former-values"
    ) -> DesignChange:
        advice = "One item that old code cannot read as it is meant would spoil its whole query."
        change = self._change("ordered", code, summary, advice)
        return change._replace(limits=self._limits(limit, path))

    def _unfit(
        self, code: str, summary: str, path: str, limit: str | None, sources: Sequence[str] = ()
    ) -> Iterator[DesignChange]:
        """A change by which older items may be invalid, unless the model has a fill for them.

        Without a `limit`, no declaration reads both the old values and the new.
        """
        if self._has_fill:
            return
        stub = self._stub(sources) if self._field else None
        advice = f"Items that fail validation need a fill of {self._subject}, in a functions file."
        if stub and stub.call == "model":
            advice = (
                "Items that fail validation need a fill. With one in the model, one deploy will do."
            )
        if code == "type-changed":
            advice += (
                "\nIt leaves valid values as they are. To convert them all, use a new stored name."
            )
        change = self._change("backfill", code, summary, advice, "at")._replace(stub=stub)
        # A new value in the primary key moves the item, from under the old code.
        if limit is None or self._field in self._key_fields:
            yield change
        else:
            yield change._replace(timing="before", limits=self._limits(limit, path))

    def _stub(self, sources: Sequence[str] = ()) -> Stub:
        """The fill of the present field, from these fields of the old entity."""
        name, source = self._field or "FIELD", TypeSource(self._old)
        field = self._after.fields.get(name)
        olds = {self._before.attribute(n): self._before.fields[n] for n in sources if n}
        olds = {attribute: each for attribute, each in olds.items() if not each.key_only}
        is_omitted = bool(field and field.omits_default)
        looks_cleared = is_omitted and not (olds and all(f.omits_default for f in olds.values()))
        if looks_cleared or name in self._key_fields or (field and field.key_only):
            return Stub("fill", self._after.model, (name,))
        was = tuple((attribute, source.declaration(each)) for attribute, each in olds.items())
        imports, classes = (*sorted(source.imports),), (*source.classes.values(),)
        is_guess = name not in self._former_names
        return Stub("model", self._after.model, (name,), was, "", imports, classes, is_guess)

    def _change(
        self, kind: ChangeKind, code: str, summary: str, advice: str = "", timing: Timing = "any"
    ) -> DesignChange:
        return DesignChange(kind, code, summary, advice, self._entity, timing, field=self._field)

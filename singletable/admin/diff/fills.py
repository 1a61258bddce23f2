"""Fills that an entity gains and loses, and those that do not fit its history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from singletable.admin.diff.changes import DesignChange, refusal
from singletable.admin.diff.fields import FieldChanges
from singletable.admin.diff.matching import Version
from singletable.admin.diff.stubs import TypeSource, plain_rules
from singletable.compiler.findings import listed
from singletable.formats.lock.format import LockedEntity, LockedFill, LockedRecord

Refusals = Iterator[tuple[int, DesignChange]]  # each with the revision whose items it would misread


class FillNames(NamedTuple):
    """The stored names by which a fill is the same one in two revisions."""

    attributes: frozenset[str]
    former: frozenset[str]


def fills_of(entity: LockedEntity) -> dict[FillNames, LockedFill]:
    """One without `was` counts as a fill for each field, since it stores nothing else."""
    found = {}
    for fill in entity.fills:
        for fields in [fill.fields] if fill.was else ((name,) for name in fill.fields):
            part = fill.model_copy(update={"fields": fields})
            found[FillNames(entity.attributes_of(part), fill.former_attributes)] = part
    return found


def is_outlived(names: FillNames, later: LockedEntity) -> bool:
    """Whether a later entity still reads what the fill gave. After a revert it does not."""
    return any(each in later.attributes or later.fill_from(each) for each in names.attributes)


def fill_changes(before: LockedEntity, after: LockedEntity, name: str) -> Iterator[DesignChange]:
    old, new = fills_of(before), fills_of(after)
    for names, fill in new.items():
        summary = f"a fill gives {_subject(after, fill)} to older items"
        change = DesignChange("backfill", "fill", summary, "", name, "before", field=fill.fields[0])
        if fill.was and before.extras:
            advice = "Old code reads the new attributes as extras, so it shows even a secret one."
            change = change._replace(advice=advice)
        if names in old:
            if fill.back and not old[names].back:
                yield change._replace(summary=f"the fill of {_subject(after, fill)} gains back=")
        elif fill.was and not fill.back:
            advice = f"Old code cannot go on without {_quoted(names.former)}. With back= it can."
            yield change._replace(timing="at", advice=advice)
        else:
            yield change
    for names, fill in old.items():
        if names not in new and is_outlived(names, after):
            summary = f"the fill of {_subject(before, fill)} is deleted"
            change = DesignChange("safe", "fill-deleted", summary, "", name)
            advice = f"migrate erases {_quoted(names.former)}."
            yield (
                change._replace(kind="backfill", advice=advice, timing="after")
                if fill.was
                else change
            )


def fill_refusals(lineage: Sequence[Version], migrated: int) -> Refusals:
    """Of the last version's fills, and of those that it lacks."""
    *earlier, last = lineage
    for names, fill in fills_of(last.entity).items():
        before = list(earlier)
        while before and before[-1].number > migrated and names in fills_of(before[-1].entity):
            before.pop()
        if fill.was and before:
            for code, summary, advice in _faults_of_was(before, last, names, fill.was):
                change = refusal(code, summary, advice, last.name, fill.fields[0])
                yield before[-1].number, change
    base = [each for each in earlier if each.number <= migrated][-1:] or earlier[:1]
    for version in (each for each in earlier if each.number >= migrated):
        for names, fill in fills_of(version.entity).items():
            is_deleted = names not in fills_of(last.entity) and is_outlived(names, last.entity)
            if is_deleted and (need := _need_for(names, base[0], last)):
                summary = f"the fill of {_subject(version.entity, fill)} is deleted too soon"
                field = _heir(names, last.entity)
                yield version.number, refusal("fill-deleted", summary, need, last.name, field)


def _need_for(names: FillNames, migrated: Version, last: Version) -> str | None:
    """Why the fill must stay, if it must."""
    if names in fills_of(migrated.entity):
        if last.lock.shared:
            return "The table is shared, so other programs may still write items that need it."
        return None
    changes = FieldChanges(migrated.lock, migrated.name, last.lock, last.name).all()
    if names.former or any(change.field == _heir(names, last.entity) for change in changes):
        return (
            "Items may still need it. Put it back until `singletable status` passes in every "
            "environment,\nand `singletable build --migrated` has marked that."
        )
    return None


def _heir(names: FillNames, entity: LockedEntity) -> str:
    """A field that has, or is made from, what the fill gave."""
    fields = (entity.field_in(each) for each in sorted(names.attributes))
    fills = (entity.fill_from(each) for each in sorted(names.attributes))
    return next(filter(None, fields), None) or next(filter(None, fills)).fields[0]


def _faults_of_was(
    earlier: Sequence[Version], last: Version, names: FillNames, was: LockedRecord
) -> Iterator[tuple[str, str, str]]:
    label = last.entity.model
    is_new = all(names not in fills_of(each.entity) for each in earlier)
    if is_new and (taken := names.attributes & earlier[-1].entity.attributes):
        summary = f"a fill with was= would replace what {label} holds in {_quoted(taken)}"
        advice = (
            f"If no table has seen revision {earlier[-1].number}, run "
            "`singletable build --amend`.\nOtherwise give its fields new stored names, such as  "
            f'Stored("{min(taken)}2"), or use a '
            "@fill in a functions file."
        )
        yield "fill-too-late", summary, advice
    for attribute in was.fields:
        known = [(each, found) for each in earlier if (found := _declared(each.entity, attribute))]
        if not known:
            summary = f'was= names "{attribute}", which no earlier {label} stored'
            yield "was-differs", summary, f"Those were {_quoted(earlier[-1].entity.attributes)}."
            continue
        version, (record, name) = known[-1]
        compared = FieldChanges(version.lock, version.name, last.lock, last.name)
        old, new = _as_stated(record, name), _as_stated(was, attribute)
        changes = compared.of_value(old, name, new, attribute, f'"{attribute}"')
        # Of a nested model, too, `was=` need not repeat the validators.
        rules = (
            ("rule-tightened", "rule-loosened")
            if old.fields[name].rules == new.fields[attribute].rules
            else ()
        )
        if other := next((c for c in changes if c.kind != "safe" and c.code not in rules), None):
            source = TypeSource(version.lock)
            advice = f'Write  was={{"{attribute}": {source.declaration(record.fields[name])}}}'
            summary = f"was= of {label} is not what revision {version.number} stored"
            yield (
                "was-differs",
                f"{summary}: {other.summary}",
                "\n".join([advice, *source.classes.values()]),
            )


def _declared(entity: LockedEntity, attribute: str) -> tuple[LockedRecord, str] | None:
    if name := entity.field_in(attribute):
        return entity, name
    fill = entity.fill_from(attribute)
    return (fill.was, attribute) if fill and fill.was else None


def _as_stated(record: LockedRecord, name: str) -> LockedRecord:
    """Without the validators and computed default that `was=` need not repeat."""
    field = record.fields[name]
    default = None if field.default == "computed" else field.default
    stated = field.model_copy(update={"rules": plain_rules(field), "default": default})
    return LockedRecord(enums=record.enums, fields={name: stated})


def _subject(entity: LockedEntity, fill: LockedFill) -> str:
    return listed(f"{entity.model}.{name}" for name in fill.fields)


def _quoted(attributes: frozenset[str] | set[str]) -> str:
    return listed(f'"{each}"' for each in sorted(attributes))

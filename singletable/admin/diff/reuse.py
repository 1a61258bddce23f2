"""Stored names that a design gave up, and that a later one uses again."""

from collections.abc import Iterator, Sequence

from singletable.admin.diff.changes import refusal
from singletable.admin.diff.fills import Refusals, fills_of
from singletable.admin.diff.matching import Version
from singletable.formats.lock.format import Lock, LockedEntity, LockedRecord, LockedType

StoredPath = tuple[str, ...]


def reuses(lineage: Sequence[Version], migrated: int) -> Refusals:
    """Those that came back after the `migrated` revision."""
    last, held = lineage[-1], [_kept_up(each) for each in lineage]
    for field in last.entity.fields:
        own = LockedRecord(fields={field: last.entity.fields[field]})
        for path in _paths(last.lock, own) if field != last.entity.version else ():
            gap = max((at for at, paths in enumerate(held) if path not in paths), default=0)
            earlier = [each for at, each in enumerate(lineage[:gap]) if path in held[at]]
            is_outermost = len(path) == 1 or path[:-1] in held[gap]
            if not (earlier and is_outermost) or lineage[gap + 1].number <= migrated:
                continue
            if len(path) == 1 and _has_its_digest(path[0], earlier[-1].entity, last.entity):
                continue
            summary = (
                f'{last.entity.model} stores "{".".join(path)}" again, and items may still hold '
                f"what revision {earlier[-1].number} stored there"
            )
            advice = f'Give it a stored name that was never used, such as  Stored("{path[-1]}2")'
            change = refusal("name-reused", summary, advice, last.name, field)
            yield lineage[gap + 1].number - 1, change


def _has_its_digest(attribute: str, before: LockedEntity, after: LockedEntity) -> bool:
    """A fill that was reverted and comes back tells by its digest which values are stale."""
    shared = fills_of(before).keys() & fills_of(after).keys()
    return any(each.former and attribute in each.attributes for each in shared)


def _kept_up(version: Version) -> set[StoredPath]:
    formers = (fill.was for fill in version.entity.fills if fill.was and fill.back)
    return {path for each in (version.entity, *formers) for path in _paths(version.lock, each)}


def _paths(lock: Lock, record: LockedRecord, within: tuple[str, ...] = ()) -> Iterator[StoredPath]:
    for name, field in record.fields.items():
        # One that lives in a key keeps its name: migrate takes the attribute away and back.
        yield (attribute := field.stored_as or name,)
        for inner in _records_in(field):
            if inner not in within:
                below = _paths(lock, lock.records[inner], (*within, inner))
                yield from ((attribute, *path) for path in below)


def _records_in(locked: LockedType) -> Iterator[str]:
    if locked.type == "record":
        yield str(locked.name)
    for member in locked.of:
        yield from _records_in(member)

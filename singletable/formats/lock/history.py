"""A lock's revisions. The file has the latest in full, and how each earlier one differs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pydantic import Field

from singletable.formats.lock.format import LOCK_VERSION, Lock, LockPart

Data = dict[str, Any]


class Diverged(ValueError):
    """The revisions do not follow from one another, as after a merge of two branches."""


class Accepted(LockPart):
    """A `build --accept`: from this revision on, the field says what the table always held."""

    revision: int
    entity: str
    attribute: str


class History(NamedTuple):
    """Every revision of a design, the first first. They are numbered from 1."""

    revisions: tuple[Lock, ...]
    summaries: tuple[Sequence[str], ...] = ()  # for a reader: what changed after each but the last
    migrated: int = 1  # the revision that every environment has reached
    accepted: tuple[Accepted, ...] = ()
    names_since: int = 1  # a stored name that was given up before this revision is free

    @property
    def latest(self) -> Lock:
        """The last revision."""
        return self.revisions[-1]

    @property
    def digests(self) -> list[str]:
        """Each revision's digest. One that rolls a change back repeats an earlier one's."""
        return [revision.digest for revision in self.revisions]

    def ending_in(self, lock: Lock, summaries: Sequence[str] = ()) -> "History":
        """With one more revision, unless the latest stores what this design does."""
        if lock.digest == self.latest.digest:
            return self._replace(revisions=(*self.revisions[:-1], lock))
        return self._replace(
            revisions=(*self.revisions, lock), summaries=(*self.summaries, summaries)
        )

    def without_latest(self) -> "History":
        """As it was before the last revision, if there is an earlier one."""
        count = max(len(self.revisions) - 1, 1)
        accepted = tuple(each for each in self.accepted if each.revision <= count)
        migrated, names_since = min(self.migrated, count), min(self.names_since, count)
        return History(self.revisions[:count], self.summaries[:-1], migrated, accepted, names_since)


class _Earlier(LockPart):
    revision: int
    digest: str
    then: tuple[str, ...] = ()
    lacked: tuple[tuple[str, ...], ...] = ()  # paths of members that the next revision has
    had: Data = Field(default_factory=dict)  # members that the next lacks, or has changed


class _Heading(LockPart):
    revision: int = 1
    migrated: int = 1
    names_since: int = 1
    accepted: tuple[Accepted, ...] = ()
    history: tuple[_Earlier, ...] = ()


def history_data(history: History) -> Data:
    """What the file holds."""
    designs, earlier = [_design_data(each) for each in history.revisions], []
    for at, summaries in enumerate(history.summaries):
        entry = _Earlier(
            revision=at + 1,
            digest=history.revisions[at].digest,
            then=tuple(summaries),
            lacked=tuple(_lacked(designs[at], designs[at + 1])),
            had=_had(designs[at], designs[at + 1]),
        )
        earlier.append(entry.model_dump(mode="json", exclude_defaults=True))
    heading: Data = {"revision": len(designs), "migrated": history.migrated}
    if history.names_since > 1:
        heading["names_since"] = history.names_since
    if history.accepted:
        heading["accepted"] = [each.model_dump() for each in history.accepted]
    return {"singletable_lock": LOCK_VERSION, **heading, "history": earlier, **designs[-1]}


def history_from(data: Data) -> History:
    """A file of format 1 has no heading, and is a history of one. Raises ValueError, KeyError."""
    design = {name: value for name, value in data.items() if name != "singletable_lock"}
    heading = _Heading(**{name: design.pop(name) for name in _Heading.model_fields if name in data})
    numbers = [*(each.revision for each in heading.history), heading.revision]
    if numbers != list(range(1, len(numbers) + 1)):
        raise Diverged(f"its revisions are numbered {', '.join(map(str, numbers))}")
    for name in ("migrated", "names_since"):
        if (number := getattr(heading, name)) not in numbers:
            raise ValueError(f'"{name}" is {number}, and there is no such revision')
    revisions = [Lock.model_validate(design)]
    for earlier in reversed(heading.history):
        design = _merged(design, earlier.had, earlier.lacked)
        revisions.insert(0, Lock.model_validate(design))
        if revisions[0].digest != earlier.digest:
            raise Diverged(f"its revision {earlier.revision} is no longer what it was")
    # Before format 3, a name could be used again.
    names_since = heading.migrated if data["singletable_lock"] < 3 else heading.names_since
    summaries = tuple(each.then for each in heading.history)
    return History(tuple(revisions), summaries, heading.migrated, heading.accepted, names_since)


def _design_data(lock: Lock) -> Data:
    data = lock.model_dump(mode="json", exclude_defaults=True)
    for name, entity in data.get("entities", {}).items():
        fields = entity.pop("fields")
        data["entities"][name] = {"model": entity.pop("model"), **entity, "fields": fields}
    return data


def _are_objects(*values: Any) -> bool:
    return all(isinstance(value, dict) for value in values)


def _lacked(before: Data, after: Data) -> Iterator[tuple[str, ...]]:
    for name in sorted(after):
        if name not in before:
            yield (name,)
        elif _are_objects(before[name], after[name]):
            yield from ((name, *path) for path in _lacked(before[name], after[name]))


def _had(before: Data, after: Data) -> Data:
    had: Data = {}
    for name, value in sorted(before.items()):
        if _are_objects(value, after.get(name)):
            had |= {name: inner} if (inner := _had(value, after[name])) else {}
        elif name not in after or repr(value) != repr(after[name]):  # since True == 1
            had[name] = value
    return had


def _merged(after: Data, had: Data, lacked: Sequence[Sequence[str]]) -> Data:
    before = {name: value for name, value in after.items() if (name,) not in lacked} | had
    for name in before.keys() & after.keys():
        if _are_objects(before[name], after[name]):
            below = [path[1:] for path in lacked if path[0] == name]
            before[name] = _merged(after[name], had.get(name, {}), below)
    return before

"""Every difference between a lock file and a model, and the steps to take. It reaches no table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from singletable.admin.commands import PLAIN, Invocation
from singletable.admin.diff.changes import DesignChange, gravest_first
from singletable.admin.diff.deployment import TERRAFORM, Tool, ToolName, tool_named
from singletable.admin.diff.entities import EntityChanges, entity_changes, transformations
from singletable.admin.diff.fills import fill_refusals
from singletable.admin.diff.matching import Version, former_names, lineages
from singletable.admin.diff.relations import relation_changes
from singletable.admin.diff.reuse import reuses
from singletable.admin.diff.steps import Step, rollout
from singletable.admin.diff.stubs import Stub, model_source
from singletable.admin.diff.table import table_changes
from singletable.compiler.compile import compile_table
from singletable.compiler.design import Design
from singletable.compiler.findings import nearest
from singletable.errors import InvalidRequest
from singletable.formats.lock import read_lock
from singletable.formats.lock.contents import lock_of
from singletable.formats.lock.format import Lock
from singletable.formats.lock.history import Accepted, History
from singletable.schema.table import Table

UPGRADING = 'See "Changing a design" in singletable\'s CHANGELOG.md.'


class Diff(NamedTuple):
    """How a design differs from the revisions since `start`, and the `plan` that rolls it out."""

    changes: list[DesignChange]  # the gravest first
    plan: list[Step]
    start: int

    @property
    def steps(self) -> list[str]:
        """The plan in words."""
        return [step.text for step in self.plan]

    @property
    def is_routine(self) -> bool:
        """Whether a deploy and an ordinary apply are all that it takes."""
        return all(change.is_routine for change in self.changes)


def diff(
    table: Table,
    lock: str | PathLike[str],
    transformed: Collection[str] = (),
    *,
    deployed_with: ToolName = "terraform",
    invocation: Invocation = PLAIN,
) -> Diff:
    """What `table` changes since the revision that the `lock` file marks as migrated.

    `transformed` names the entities that have a `@transform`. The steps are for "terraform" or for
    "cloudformation", and their commands have the options of the `invocation`. A change that `build`
    refuses has none. Raises InvalidLock or DesignError.
    """
    tool = tool_named(deployed_with)
    history, new = read_lock(lock), lock_of(compile_table(table))
    changes = changes_since(history, new, history.migrated, transformed, tool)
    olds = history.revisions[history.migrated - 1 :]
    return Diff(changes, rollout(changes, olds, new, tool, invocation), history.migrated)


def changes_since(
    history: History,
    new: Lock,
    start: int,
    transformed: Collection[str] = (),
    tool: Tool = TERRAFORM,
) -> list[DesignChange]:
    """To `new` from each revision since number `start`: any of them may have code and items."""
    # The latest stays beside the model, since its patterns, settings or enums may differ.
    found = list(
        _compared([*history.revisions, new], start, history.names_since, transformed, tool)
    )
    locked: set[object] = set()
    if any(change.breaks_meaning for _, change in found):
        earlier = _compared(history.revisions, start, history.names_since, (), tool)
        locked = {(at, c.code, c.entity, c.field) for at, c in earlier if c.breaks_meaning}
    changes = []
    for at, change in found:
        if change.breaks_meaning and _is_accepted(change, at, new, history.accepted):
            change = DesignChange("safe", "accepted", change.summary, field=change.field)
        elif change.breaks_meaning and (at, change.code, change.entity, change.field) in locked:
            change = _to_finish(change, new)
        elif change.breaks_meaning and change.code != "fill-too-late":
            accept = f"singletable build --accept {_subject(change, new)}"
            advice = f"{change.advice}\nIf the table holds what the model says already:  {accept}"
            change = change._replace(advice=advice)
        changes.append(change)
    return gravest_first(changes)


def _compared(
    revisions: Sequence[Lock],
    start: int,
    names_since: int,
    transformed: Collection[str],
    tool: Tool,
) -> Iterator[tuple[int, DesignChange]]:
    """Each change, with the number of the revision that it is from."""
    new, names = revisions[-1], former_names(revisions)
    for at in range(start, len(revisions)):
        old, known = revisions[at - 1], names[at - 1]
        yield from ((at, each) for each in table_changes(old, new, known, tool))
        yield from ((at, each) for each in entity_changes(old, new, known))
        yield from ((at, each) for each in relation_changes(old, new, known))
        yield from ((at, each) for each in transformations(old, new, known, transformed))
    for lineage in lineages(revisions).values():
        yield from _since_its_removal(lineage, start)
        yield from fill_refusals(lineage, start)
        yield from reuses([each for each in lineage if each.number >= names_since], start)


def _since_its_removal(
    lineage: Sequence[Version], start: int
) -> Iterator[tuple[int, DesignChange]]:
    """An entity that comes back finds the items that it left."""
    last, earlier = lineage[-1], [each for each in lineage if each.number <= start]
    if earlier and earlier[-1].number < start:
        changes = EntityChanges(earlier[-1].lock, earlier[-1].name, last.lock, last.name).all()
        yield from ((start, each) for each in changes)


def _is_accepted(change: DesignChange, at: int, new: Lock, accepted: Iterable[Accepted]) -> bool:
    attribute = change.field and new.entities[str(change.entity)].attribute(change.field)
    place = change.entity, attribute
    return any((each.entity, each.attribute) == place and each.revision > at for each in accepted)


def _subject(change: DesignChange, new: Lock) -> str:
    return f"{new.entities[str(change.entity)].model}.{change.field}"


def _to_finish(change: DesignChange, new: Lock) -> DesignChange:
    """One that the lock holds already, from an earlier release or for a table that lags."""
    subject, stub = _subject(change, new), None
    accept = f"`singletable build --accept {subject}`"
    advice = f"Nothing tells older values from new. If they mean the same, run {accept}."
    if not change.is_untellable:
        advice = f"Give migrate a @fill of {subject} in a functions file, or run {accept}."
        stub = Stub("fill", new.entities[str(change.entity)].model, (str(change.field),))
    if change.code == "fill-deleted":
        advice = "This table still needs it. Put it back until the table is migrated."
    advice += f"\nIf every table is past it, run `singletable build --migrated`. {UPGRADING}"
    return change._replace(kind="backfill", advice=advice, stub=stub, needs_stub=stub is not None)


def refuse(changes: Sequence[DesignChange], reason: str, table: str = "table") -> None:
    """Raises InvalidRequest with each change, and the fills to paste. `table` is a variable."""
    if changes:
        texts = dict.fromkeys(change.text() for change in changes)
        fills = model_source(filter(None, (change.stub for change in changes)), table)
        raise InvalidRequest("\n\n".join(filter(None, [reason, *texts, indent(fills, "    ")])))


def built_history(
    design: Design,
    path: Path,
    *,
    migrated: bool = False,
    amend: bool = False,
    accept: Collection[str] = (),
    table: str = "table",
) -> History:
    """What `build` makes of the lock at `path`, if there is one. `accept` names "Entity.field"s.

    Raises InvalidLock, and InvalidRequest for a change by which stored items would be misread.
    """
    new = lock_of(design)
    history = read_lock(path) if path.exists() else History((new,))
    if amend and history.summaries and history.migrated == len(history.revisions):
        raise InvalidRequest(f"{path} marks its last revision as migrated, so it cannot be amended")
    if amend:
        history = history.without_latest() if history.summaries else History((new,))
    count = len(history.revisions)
    named = [_accepted(new, subject, count + 1) for subject in accept]
    accepting = history._replace(accepted=(*history.accepted, *named))
    changes = changes_since(accepting, new, history.migrated)
    reason = f"stored items would be misread, so nothing was written. {UPGRADING}"
    refuse([change for change in changes if change.kind == "refused"], reason, table)
    changes = changes_since(accepting, new, count)
    if migrated and not all(change.is_routine for change in changes):
        raise InvalidRequest(
            f"the model has changes that {path} lacks. Run `build` without --migrated, and mark "
            "them once `status` passes in every environment"
        )
    history = history.ending_in(new, [change.summary for change in changes])
    count = len(history.revisions)
    named = [each.model_copy(update={"revision": count}) for each in named]
    history = history._replace(accepted=(*dict.fromkeys([*history.accepted, *named]),))
    return history._replace(migrated=count) if migrated else history


def _accepted(new: Lock, subject: str, revision: int) -> Accepted:
    fields = {
        f"{entity.model}.{field}": Accepted(
            revision=revision, entity=name, attribute=entity.attribute(field)
        )
        for name, entity in new.entities.items()
        for field in entity.fields
    }
    if subject not in fields:
        raise InvalidRequest(f"there is no field {subject} to accept. {nearest(subject, fields)}")
    return fields[subject]

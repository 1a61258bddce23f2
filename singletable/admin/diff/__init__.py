"""Every difference between a lock file and a model, and the steps to take. It reaches no table."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from singletable.admin.diff.changes import DesignChange, gravest_first
from singletable.admin.diff.deployment import TERRAFORM, Tool, ToolName, tool_named
from singletable.admin.diff.entities import entity_changes, transformations
from singletable.admin.diff.matching import former_names
from singletable.admin.diff.reuse import renamed_back, reuses
from singletable.admin.diff.steps import Step, rollout
from singletable.admin.diff.table import table_changes
from singletable.admin.diff.timeline import Timeline
from singletable.compiler.compile import compile_table
from singletable.compiler.design import Design
from singletable.errors import InvalidRequest
from singletable.formats.lock import read_lock
from singletable.formats.lock.contents import lock_of
from singletable.formats.lock.format import Lock
from singletable.formats.lock.history import History
from singletable.schema.table import Table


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
) -> Diff:
    """What `table` changes since the revision that the `lock` file marks as migrated.

    `transformed` names the entities that have a `@transform`. The steps are for "terraform" or for
    "cloudformation". Raises InvalidLock or DesignError.
    """
    tool = tool_named(deployed_with)
    history, new = read_lock(lock), lock_of(compile_table(table))
    # The latest stays beside the model, since its patterns or settings may differ.
    revisions = [*history.revisions, new]
    changes = changes_since(revisions, history.migrated, transformed, tool)
    olds = revisions[history.migrated - 1 : -1]
    return Diff(changes, rollout(changes, olds, new, tool), history.migrated)


def changes_since(
    revisions: Sequence[Lock], start: int, transformed: Collection[str] = (), tool: Tool = TERRAFORM
) -> list[DesignChange]:
    """From each revision to the last, from number `start` on: any may have code and items."""
    names, new = former_names(revisions), revisions[-1]
    timeline = Timeline(revisions, names)
    changes = [each.change for each in reuses(revisions, names) if each.taken >= start]
    for at, (old, known) in list(enumerate(zip(revisions, names, strict=True)))[start - 1 : -1]:
        for change in _between(old, new, known, tool):
            change = _unless_unrelated(
                renamed_back(change, revisions[:at], names), timeline, at + 1
            )
            changes.append(_dated(change, timeline, at + 1))
        changes += transformations(old, new, known, transformed)
    return gravest_first(changes)


def _unless_unrelated(change: DesignChange, timeline: Timeline, since: int) -> DesignChange:
    """Two fields that a later revision had side by side are not one under two names."""
    if change.code != "field-renamed" or not change.stub or len(change.former) != 1:
        return change
    for number in range(since + 1, len(timeline)):
        entity = timeline.entity_at(str(change.entity), number)
        if entity and {*change.former, change.successor} <= {*entity.attributes}:
            summary = f"{change.stub.entity}.{change.stub.name} is new since revision {since}"
            advice = "Where a table is still at that revision, migrate needs a function for it."
            stub = change.stub._replace(copies=())
            return change._replace(code="field-new", summary=summary, advice=advice, stub=stub)
    return change


def _dated(change: DesignChange, timeline: Timeline, since: int) -> DesignChange:
    """With its function tied to the field's first change after revision `since`."""
    if not (change.stub and change.stub.call == "fill"):
        return change
    later = (n for n in timeline.fills[str(change.entity), change.stub.name] if n > since)
    return change._replace(stub=change.stub._replace(revision=next(later, since + 1)))


def _between(
    old: Lock, new: Lock, names: Mapping[str, str], tool: Tool = TERRAFORM
) -> list[DesignChange]:
    return [*table_changes(old, new, names, tool), *entity_changes(old, new, names)]


def built_history(
    design: Design, path: Path, *, migrated: bool = False, amend: bool = False
) -> History:
    """What `build` makes of the lock at `path`, if there is one. Raises InvalidLock."""
    new = lock_of(design)
    history = read_lock(path) if path.exists() else History((new,))
    if amend and history.summaries and history.migrated == len(history.revisions):
        raise InvalidRequest(f"{path} marks its last revision as migrated, so it cannot be amended")
    if amend:
        history = history.without_latest() if history.summaries else History((new,))
    pair = [history.latest, new]
    changes = _between(history.latest, new, former_names(pair)[0])
    if migrated and not all(change.is_routine for change in changes):
        raise InvalidRequest(
            f"the model has changes that {path} lacks. Run `build` without --migrated, and mark "
            "them once `status` passes in every environment"
        )
    history = history.ending_in(new, [change.summary for change in changes])
    return history._replace(migrated=len(history.revisions)) if migrated else history

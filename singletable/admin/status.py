"""Where a table stands against the model, and the steps that remain."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike
from typing import Any, NamedTuple

from singletable import Database
from singletable.admin.diff import changes_since
from singletable.admin.diff.changes import DesignChange, as_data, gravest_first
from singletable.admin.diff.deployment import (
    CLOUDFORMATION,
    TERRAFORM,
    Deployment,
    Tool,
    ToolName,
    tool_named,
    work_on,
    work_since,
)
from singletable.admin.diff.steps import INIT_SHARDS, Step, migration, rollout
from singletable.admin.diff.table import OTHER_RESOURCE, key_change
from singletable.admin.drift import Drift
from singletable.admin.migrate import MigrationResult, migrate
from singletable.admin.migrate.course import Course
from singletable.admin.migrate.functions import Instruction, Transform
from singletable.admin.record import Records
from singletable.compiler.definition import definition_of
from singletable.formats.lock.format import Lock
from singletable.transport.retries import as_job


class Status(NamedTuple):
    """How one deployment differs from the model."""

    revision: int  # the model's
    recorded: int | None  # the one that all the table's items follow, if it records one
    drift: list[str]  # how the table's definition is not the model's
    changes: list[DesignChange]  # those that still need something
    items: MigrationResult | None  # what migrate would do; None if no item had to be read
    plan: list[Step]

    @property
    def steps(self) -> list[str]:
        """The plan in words."""
        return [step.text for step in self.plan]

    @property
    def is_current(self) -> bool:
        """Whether the table needs nothing."""
        return not self.plan

    def as_json(self) -> dict[str, Any]:
        """What `status --json` prints."""
        return self._asdict() | {
            "current": self.is_current,
            "changes": [change.as_json() for change in self.changes],
            "items": self.items and self.items.as_json(),
            "steps": self.steps,
            "plan": list(map(as_data, self.plan)),
        }


@as_job()
def status(
    db: Database,
    lock: str | PathLike[str],
    functions: Iterable[Instruction] = (),
    *,
    deployed_with: ToolName = "terraform",
    segments: int = 4,
    read_rate: float | None = None,
    limit: int = 100,
    progress: Callable[[int], object] | None = None,
) -> Status:
    """Compare `db`'s table with the model. It writes nothing.

    It reads every item, unless the table's record shows that none needs a change and there are no
    `functions`. Raises InvalidLock, or InvalidRequest, as for a model that is older than the table.
    The steps are for "terraform" or for "cloudformation".
    """
    tool = tool_named(deployed_with)
    context, course, functions = db.context, Course(db.context, lock), list(functions)
    drift = Drift(context, course.revisions)
    usable = drift.is_usable
    plan = None
    if usable:
        course.locate(Records(context, drift.targets))
    else:
        course.changes = changes_since(course.revisions, 1)
    transformed = [each.entity for each in functions if isinstance(each, Transform)]
    settled = set(changes_since(course.revisions, course.start)) - set(course.changes)
    changes = changes_since(course.revisions, course.start, transformed, tool)
    changes = [change for change in changes if change not in settled]
    impossible = any(change.code == "attribute-reused" for change in changes) and not functions
    strands = any(change.strands_items for change in changes)
    if usable and not impossible and (functions or strands or not course.recorded):
        plan = migrate(
            db,
            lock,
            functions,
            segments=segments,
            read_rate=read_rate,
            limit=limit,
            progress=progress,
        )
    has_work = impossible or not usable or bool(plan and (plan.changed or plan.failed))

    def remains(change: DesignChange) -> bool:
        if change.code in ("kms-key", OTHER_RESOURCE.code):
            return False  # `_seen_in_tables` gives these
        if change.kind in ("terraform", "replace") or change.code == "shard-table-removed":
            return drift.needs_apply
        # Only a record tells that old code may still be writing what no item shows yet.
        waits = bool(course.recorded and (change.limits or change.kind == "ordered"))
        return waits or (has_work and change.kind != "safe")

    changes = gravest_first([*_seen_in_tables(drift, course.new, tool), *filter(remains, changes)])
    olds = course.revisions[course.start - 1 : -1]
    work = work_since(olds, course.new)
    if tool is CLOUDFORMATION:
        work = work_on(drift.tables, definition_of(context.design))
    work = work._replace(keys=drift.wrong_keys)
    steps = rollout(changes, olds, course.new, tool, work)
    steps = [step for step in steps if step.action not in ("build", "finish")]
    actions = {step.action for step in steps}
    if drift.needs_apply and tool is TERRAFORM and actions.isdisjoint({"apply", "remove"}):
        steps.insert(0, Step("apply", f"{tool.apply}."))
    elif drift.needs_apply and tool is CLOUDFORMATION and actions.isdisjoint({"apply", "create"}):
        deployment = Deployment(tool, olds, course.new, work)
        if work.added or work.rebuilt or work.has_other_drift or not work.removed:
            steps[:0] = (Step("apply", text) for text in deployment.updates(()))
        if "remove" not in actions:
            steps += (Step("remove", text) for text in deployment.removals((), updated=True))
    if drift.unmapped and actions.isdisjoint({"shards", "create"}):
        steps.append(Step("shards", INIT_SHARDS))
    if has_work and "migrate" not in actions:
        step = migration(changes, final=True, functions=bool(functions))
        steps.append(step._replace(text=f"Wait until no older code runs. {step.text}"))
    applies = any(step.action in ("apply", "remove") for step in steps)
    steps[:0] = drift.first_steps(tool, before_apply=applies)
    return Status(len(course.revisions), course.recorded, [*drift.texts()], changes, plan, steps)


def _seen_in_tables(drift: Drift, new: Lock, tool: Tool) -> Iterator[DesignChange]:
    """The lock may have forgotten these changes, or still hold one that is done."""
    replicated = {bool(table.replicas) for table in drift.tables}
    if tool is CLOUDFORMATION and replicated != {"replicas" in new.settings}:
        yield OTHER_RESOURCE
    for key in drift.wrong_keys:
        yield key_change(key, new, tool, replicated=any(replicated))

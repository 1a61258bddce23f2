"""Where a table stands against the model, and the steps that remain."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

from singletable import Database
from singletable.admin.commands import PLAIN, Invocation
from singletable.admin.diff import changes_since
from singletable.admin.diff.changes import DesignChange, as_data, gravest_first
from singletable.admin.diff.deployment import (
    CLOUDFORMATION,
    TERRAFORM,
    Deployment,
    TableWork,
    Tool,
    ToolName,
    tool_named,
    work_on,
    work_since,
)
from singletable.admin.diff.steps import Step, init_shards, migration, rollout
from singletable.admin.diff.table import OTHER_RESOURCE, key_change
from singletable.admin.drift import Drift
from singletable.admin.migrate import MigrationResult, migrate
from singletable.admin.migrate.functions import Instruction, Transform
from singletable.admin.migrate.path import MigrationPath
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
    items: MigrationResult | None  # what migrate would do; None if the table does not fit the model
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
    invocation: Invocation = PLAIN,
) -> Status:
    """Compare `db`'s table, and every item in it, with the model. It writes nothing.

    The steps are for "terraform" or for "cloudformation", and their commands have the options of
    the `invocation`. Raises InvalidLock, or InvalidRequest, as for a model that is older than the
    table.
    """
    tool = tool_named(deployed_with)
    context, path, functions = db.context, MigrationPath(db.context, lock), list(functions)
    if functions and not invocation.options.get("functions"):
        invocation = invocation.but(functions="FILE")
    drift, plan, awaited = Drift(context, path.revisions), None, list[DesignChange]()
    transformed = [each.entity for each in functions if isinstance(each, Transform)]
    since = partial(changes_since, path.locked, path.new, transformed=transformed, tool=tool)
    if drift.is_usable:
        path.locate(records := Records(context, drift.targets))
        scan: dict[str, Any] = {"segments": segments, "read_rate": read_rate, "limit": limit}
        plan = migrate(db, lock, functions, progress=progress, **scan)
        # No item shows that old code is still running. Only a record shows that it is not.
        if records.can_exist and path.recorded != len(path.revisions):
            awaited = since(path.recorded or max(path.first, path.locked.migrated))
    start = path.start if drift.is_usable else 1
    has_work = plan is None or bool(plan.changed or plan.failed)
    remaining = (c for c in since(start) if _remains(c, drift, awaited, has_work=has_work))
    changes = gravest_first([*_seen_in_tables(drift, path.new, tool), *remaining])
    olds = path.revisions[start - 1 : -1]
    work = work_since(olds, path.new)
    if tool is CLOUDFORMATION:
        work = work_on(drift.tables, definition_of(context.design))
    work = work._replace(keys=drift.wrong_keys)
    steps = rollout(changes, olds, path.new, tool, invocation, work)
    steps = [step for step in steps if step.action not in ("build", "plan", "finish")]
    steps = _with_drift(steps, drift, Deployment(tool, olds, path.new, work), work, invocation)
    if has_work and all(step.action != "migrate" for step in steps):
        step = migration(changes, path.new, invocation, final=True)
        steps.append(step._replace(text=f"Wait until no older code runs. {step.text}"))
    return Status(len(path.revisions), path.recorded, [*drift.texts()], changes, plan, steps)


def _remains(
    change: DesignChange, drift: Drift, awaited: Sequence[DesignChange], *, has_work: bool
) -> bool:
    if change.code in ("kms-key", OTHER_RESOURCE.code):
        return False  # `_seen_in_tables` gives these
    if change.kind in ("terraform", "replace") or change.code == "shard-table-removed":
        return drift.needs_apply
    return change.kind != "safe" and (has_work or change in awaited)


def _with_drift(
    steps: list[Step], drift: Drift, deployment: Deployment, work: TableWork, invocation: Invocation
) -> list[Step]:
    """The lock's steps, with those that only the tables themselves show to be needed."""
    is_mapped = not drift.unmapped or any(step.action in ("shards", "create") for step in steps)
    if drift.needs_apply:
        steps = _with_apply(steps, deployment, work)
    applies = any(step.action in ("apply", "remove") for step in steps)
    first = drift.first_steps(deployment.tool, before_apply=applies)
    return [*first, *steps] if is_mapped else [*first, *steps, init_shards(invocation)]


def _with_apply(steps: list[Step], deployment: Deployment, work: TableWork) -> list[Step]:
    """For a table that differs from the model in a way that no change in the lock explains."""
    actions, tool = {step.action for step in steps}, deployment.tool
    if tool is TERRAFORM:
        is_told = not actions.isdisjoint({"apply", "remove"})
        return steps if is_told else [Step("apply", f"{tool.apply}."), *steps]
    if not actions.isdisjoint({"apply", "create"}):
        return steps
    if work.added or work.rebuilt or work.has_other_drift or not work.removed:
        steps = [*(Step("apply", text) for text in deployment.updates(())), *steps]
    removals = [] if "remove" in actions else deployment.removals((), updated=True)
    return [*steps, *(Step("remove", text) for text in removals)]


def _seen_in_tables(drift: Drift, new: Lock, tool: Tool) -> Iterator[DesignChange]:
    """The lock may have forgotten these changes, or still hold one that is done."""
    replicated = {bool(table.replicas) for table in drift.tables}
    if tool is CLOUDFORMATION and replicated != {"replicas" in new.settings}:
        yield OTHER_RESOURCE
    for key in drift.wrong_keys:
        yield key_change(key, new, tool, replicated=any(replicated))

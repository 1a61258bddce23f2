"""What follows a commit: going through a parent's children, to delete or to update each.

A job keeps no state that the table lacks, so whoever comes next can finish one that was stopped.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from singletable.codec.wire import Item, Wire, key_text, same
from singletable.compiler.design import DELETE_MARK, Identity, RelationDesign
from singletable.errors import (
    InvalidItem,
    InvalidKey,
    InvalidRequest,
    ItemError,
    OutcomeUnknown,
    RetriesExhausted,
    SingleTableError,
    WrongCount,
)
from singletable.runtime.actions import Action, unchanged
from singletable.runtime.context import Context
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.get import fetch_consistently
from singletable.runtime.reads.related import children_of
from singletable.runtime.reads.results import Reader, Results
from singletable.runtime.relations.counts import COPY, COUNT, EPOCH, Counts, ParentWrite
from singletable.runtime.routing import routed
from singletable.runtime.writes.commit import commit_packed
from singletable.runtime.writes.edits import bind_changes, rewrite
from singletable.runtime.writes.packing import Packer
from singletable.runtime.writes.plan import FollowUp, Prepared, WritePlan
from singletable.runtime.writes.requirements import as_read
from singletable.runtime.writes.write import JobStep, Write
from singletable.transport.steps import Steps

# Passes that find nothing to do, while an index catches up. The default policy waits about 30 s.
MOST_STALLS = 35


def follow_up(context: Context, follow_ups: Sequence[FollowUp]) -> Steps[None]:
    """Raises WrongCount, or OutcomeUnknown if anything else stops it."""
    packer = Packer(context)
    for first in follow_ups:
        # A stack of our own, since a tree may be deeper than Python's.
        stack = [_Job(context, packer, first, frozenset())]
        try:
            while stack:
                more = yield from (job := stack[-1]).advance()
                if job.is_done:
                    stack.pop()
                stack += (_Job(context, packer, each, job.lineage) for each in more)
        except WrongCount as error:
            error.args = (f"{first.unfinished}, but {error}",)
            raise
        except SingleTableError as error:
            raise OutcomeUnknown(f"{first.unfinished}. It stopped at: {error}") from error


def listing(context: Context, relation: RelationDesign, parent: Mapping[str, Any]) -> Reader:
    """Reads the rows of a parent's children, as freshly as their index can."""
    selection = children_of(
        context,
        context.items(context.design.entities[relation.child]),
        relation.name,
        {ours: parent[theirs] for ours, theirs in relation.via.items()},
    )
    is_global = selection.plan.index_design.is_global
    return Results(selection._replace(consistent=not is_global)).reader()


def read_item(context: Context, items: EntityItems, values: Mapping[str, Any]) -> Steps[Item]:
    """The stored item that has these key fields, or `{}`."""

    def fetch() -> Steps[Item]:
        target = yield from context.router.home(items.entity, values, writing=False)
        key = items.keys.primary(values)
        return (yield from fetch_consistently(context, target, [key], items.label))[0]

    return routed(fetch)


def finds_child(
    context: Context, plan: WritePlan, write: Write, relation: RelationDesign
) -> Steps[bool]:
    """Whether a child points at the write's item, and will still do so after the plan."""
    child = write.items.peer(relation.child)
    assert child.relations
    links, reader = (
        child.relations.links[relation.name],
        listing(context, relation, write.key_values),
    )
    while rows := (yield from reader.next_rows()):
        for row, _ in rows:
            stored = plan.left_at(row)
            if stored is None:
                stored = yield from read_item(
                    context, child, child.decoder.valid_values(row, child.keys.fields)
                )
            if child.is_live(stored, plan.now) and links.points_at(stored, write.key):
                return True
    return False


class JobWrite(Write):
    """A write by which a job sets fields that a caller could not."""

    def _rewriting(self, stored: Item, values: Mapping[str, Any]) -> Prepared:
        """An ordinary update, with its keys, version and time."""
        items = self.items
        model, item = rewrite(items, stored, bind_changes(items, (), {**values, **items.stamps()}))
        requirements = as_read(items.design, items, stored, items.managed)
        derived = self._derived(stored, items.derived.state(self.key, vars(model)))
        return Prepared([Action.changing(self.key, requirements, stored, item)], None, derived)


class ChildStep(JobWrite):
    """What a job does to the child in a `row`, if that still points at the job's parent."""

    def __init__(self, items: EntityItems, row: Item, job: JobStep) -> None:
        values = items.decoder.valid_values(row, items.keys.fields)
        super().__init__(items, values, items.design.key_of(row))
        self.job, self._job, self.reads_first = job, job, True
        is_removal = job.purpose in ("cascade", "sweep")
        self.operation = (
            "delete" if is_removal and job.relation.on_delete == "cascade" else "update"
        )
        self._cleared = dict.fromkeys(job.relation.nulled if is_removal else ())
        self.is_needed = False
        assert items.relations
        self._links = items.relations.links[job.relation.name]
        self._parents = items.relations.parents_named_in(row)

    @property
    def parent_keys(self) -> dict[Any, Item]:
        return self._parents | {self.items.design.identity(self._job.parent): self._job.parent}

    def prepare(self, plan: WritePlan) -> Prepared:
        items, job, stored = self.items, self._job, plan.read(self.key)
        parent = plan.read(job.parent)
        points = items.is_live(stored, plan.now) and self._links.points_at(stored, job.parent)
        self.is_needed = points and self._is_wanted(stored, parent)
        if not self.is_needed:
            return Prepared([])
        # The parent is as the job needs it, and the child still points there.
        check = ParentWrite(job.parent, [job.relation] if job.relation.enforced else [])
        watched = self._links.watched(stored) | items.derived.attributes
        requirements = as_read(items.design, items, stored, watched)
        if self.operation == "delete":
            action = Action(self.key, requirements, deletes=True)
            return Prepared([action], None, self._derived(stored, None), rests_on=[check])
        if not (
            self._cleared or (job.purpose == "copy" and self._links.stale_copies(stored, parent))
        ):
            return Prepared([Action(self.key, requirements)], rests_on=[check])
        return self._rewriting(stored, self._cleared)._replace(rests_on=[check])

    def _is_wanted(self, stored: Item, parent: Item) -> bool:
        job, counts = self._job, Counts(self._job.relation, parent)
        if job.purpose == "cascade":
            return parent.get(DELETE_MARK) == job.token
        if job.purpose == "detach":
            return parent.get(DELETE_MARK) == job.token and counts.holds(stored, EPOCH)
        if job.purpose == "count":
            return counts.members.get(EPOCH) == job.token and not counts.holds(stored, EPOCH)
        if job.purpose == "copy":
            return bool(parent) and not (
                counts.holds(stored, COPY) and not self._links.stale_copies(stored, parent)
            )
        return not parent


class _FinalDelete(Write):
    """Deletes a parent that still has this mark, if it has no children left."""

    operation = "delete"

    def __init__(self, items: EntityItems, values: Mapping[str, Any], mark: Wire | None) -> None:
        super().__init__(items, values, items.keys.primary(values))
        self._mark, self.reads_first = mark, True

    def prepare(self, plan: WritePlan) -> Prepared:
        stored = plan.read(self.key)
        if not same(stored.get(DELETE_MARK), self._mark):
            return Prepared([])
        action = Action(self.key, unchanged(stored, self.items.derived.attributes), deletes=True)
        return Prepared([action], None, self._derived(stored, None), is_atomic=True)


class _Job:
    """Lists one parent's children, a page at a time, until its counts say that none is left."""

    def __init__(
        self, context: Context, packer: Packer, work: FollowUp, above: frozenset[Identity]
    ) -> None:
        self._context, self._packer, self._work = context, packer, work
        own = context.design.identity(work.items.keys.primary(work.values))
        self.lineage = above | {own} if work.purpose == "cascade" else above  # all marked
        self.is_done = False
        self._step: JobStep | None = None
        self._reader: Reader | None = None
        self._listed: set[str] = set()
        self._left: object = None  # what the parent's counts said before the last pass
        self._stalls = 0
        self._cause: SingleTableError | None = None

    def advance(self) -> Steps[list[FollowUp]]:
        """Does one page, or looks at the parent. Gives the jobs that must end before it goes on."""
        if self._reader is None or self._step is None:
            return (yield from self._look())
        if not (rows := (yield from self._reader.next_rows())):
            self._reader = None
            return []
        child = self._work.items.peer(self._step.relation.child)
        steps = [ChildStep(child, row, self._step_for(self._step, row)) for row, _ in rows]
        return (yield from self._commit(steps))

    def _step_for(self, step: JobStep, row: Item) -> JobStep:
        """Data that is older than its relation may hold a cycle, where each would wait for each."""
        is_ancestor = self._context.design.identity(row) in self.lineage
        is_deleted = step.purpose == "cascade" == step.relation.on_delete
        return step._replace(purpose="detach") if is_ancestor and is_deleted else step

    def _look(self) -> Steps[list[FollowUp]]:
        purpose, items, values, mark = self._work
        parent = yield from read_item(self._context, items, values)
        is_overtaken = purpose == "cascade" and parent.get(DELETE_MARK) != mark
        relation = None if is_overtaken else self._next_relation(parent)
        if relation:
            yield from self._wait_if_stalled(Counts(relation, parent))
            self._step = JobStep(purpose, relation, items.keys.primary(values), mark)
            self._reader = listing(self._context, relation, values)
            self._listed.add(relation.on_parent)
            return []
        if purpose != "cascade" or is_overtaken:
            self.is_done = True
            return []
        # The next look shows whether it is gone.
        yield from self._wait_if_stalled(Counts(items.entity.children[0], parent))
        return (yield from self._commit([_FinalDelete(items, values, mark)]))

    def _next_relation(self, parent: Item) -> RelationDesign | None:
        for relation in self._work.items.entity.children:
            counts, is_new = Counts(relation, parent), relation.on_parent not in self._listed
            is_due = {
                "cascade": relation.on_delete != "restrict" and counts.has_children,
                "sweep": is_new
                and not (parent or relation.enforced or relation.on_delete == "restrict"),
                # Before the first count, one pass is all that can be done.
                "copy": counts.has_stale_copies and (is_new or COUNT in counts.members),
            }
            if is_due[self._work.purpose]:
                return relation
        return None

    def _wait_if_stalled(self, counts: Counts) -> Steps[None]:
        left = counts.relation, counts.members
        self._stalls = self._stalls + 1 if left == self._left else 0
        self._left = left
        cause, self._cause = self._cause, None
        if cause and self._stalls and (isinstance(cause, LASTING) or self._stalls > MOST_STALLS):
            raise cause
        if self._stalls > MOST_STALLS:
            items, fault = self._work.items, "has a count that does not agree with"
            assert items.relations
            error = items.relations.as_parent.wrong_count(counts.relation, counts.parent, fault)
            raise items.about(error, self._work.values)
        if self._stalls:
            yield self._context.retry.pause(self._stalls)

    def _commit(self, writes: Sequence[Write]) -> Steps[list[FollowUp]]:
        def note(done: Sequence[Write], error: SingleTableError | None) -> None:
            if error is None:
                self._context.progress(sum(getattr(each, "is_needed", False) for each in done))
            elif isinstance(error, WrongCount) or not isinstance(error, MAY_PASS):
                raise error
            elif isinstance(error, LASTING):
                subject = f"the {done[0].items.label} at {key_text(done[0].key)}"
                self._cause = InvalidItem(f"{subject}, which must first be mended: {error}")
            else:
                self._cause = self._cause or error

        more: list[FollowUp] = []
        yield from commit_packed(self._packer, writes, note, follow_ups=more)
        return more


# The job goes on with the other children, and meets this one again in its next pass.
LASTING = (InvalidItem, InvalidKey, InvalidRequest)  # so it ends once the others are done
MAY_PASS = (*LASTING, ItemError, RetriesExhausted, OutcomeUnknown)

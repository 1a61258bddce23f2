"""The machine fails when any one rule of the protocol is taken out of the source.

Each case starts at a seed that is known to show it, and searches on from there.
"""

import inspect
import sys
import textwrap
from typing import NamedTuple

import pytest

from singletable.admin.repair.recounter import _Recounter
from singletable.runtime.relations import jobs, recount
from singletable.runtime.relations.as_child import ChildSide
from singletable.runtime.relations.as_parent import ParentSide
from singletable.runtime.relations.counts import Counts, ParentWrite
from singletable.runtime.relations.draft import Draft
from singletable.runtime.writes.plan import WritePlan
from singletable.runtime.writes.unit import UnitOfWork
from tests.runtime.relations.machine import Machine

pytestmark = pytest.mark.rules
STEPS, MOST_SEEDS = 200, 400


class Mutation(NamedTuple):
    owner: type
    method: str
    old: str
    new: str
    seed: int = 0


TOKENS = "for name in (EPOCH, COPY)"
MUTATIONS = {
    "a child's write needs its parent": Mutation(
        ChildSide, "_join", "if new and not parent:", "if False:"
    ),
    "and that it is still there": Mutation(
        ParentWrite,
        "action",
        "self.key, requirements, clauses",
        "self.key, requirements[1:2], clauses",
    ),
    "it is on condition of the child": Mutation(
        ChildSide, "follow", "draft.watch(links.watched(draft.before))", "pass", seed=3
    ),
    "of the epoch": Mutation(Counts, "tokens_unchanged", TOKENS, "for name in (COPY,)", seed=6),
    "of the copy token": Mutation(Counts, "tokens_unchanged", TOKENS, "for name in (EPOCH,)"),
    "of the recount's state": Mutation(Counts, "tokens_unchanged", "tests.append(", "(", seed=7),
    "and of the bounds": Mutation(ParentWrite, "action", "in self.bounds", "in ()", seed=2),
    "a child without the epoch was never counted": Mutation(
        Counts, "share", "if not (has_epoch or self.is_recounting):", "if False:"
    ),
    "a delete needs every count present": Mutation(
        ParentSide,
        "may_leave",
        "COUNT not in counts.members:",
        "COUNT not in counts.members:\n            continue\n        if False:",
        seed=16,
    ),
    "and 0 as it commits": Mutation(
        ParentSide, "may_leave", "in counts.count_paths", "in ()", seed=4
    ),
    "a plain read does not raise HasChildren": Mutation(
        WritePlan, "doubted", "self.is_in_doubt = True", "pass", seed=2
    ),
    "a cascade needs the restrict counts at 0": Mutation(
        ParentSide,
        "may_leave",
        'cascades and relation.on_delete != "restrict"',
        "draft.plan.cascades and counts.has_children",
    ),
    "the mark refuses new children": Mutation(
        ChildSide, "_join", "new and DELETE_MARK in parent", "False", seed=1
    ),
    "even one that was planned before it": Mutation(
        ParentWrite, "action", "{DELETE_MARK, ", "{", seed=37
    ),
    "and other writes": Mutation(
        ParentSide, "require_unmarked", "draft.watch([DELETE_MARK])", "pass", seed=5
    ),
    "a second deleter adopts it": Mutation(
        Draft, "as_mark", "self.before.get(DELETE_MARK) or new_token()", "new_token()", seed=5
    ),
    "each step needs the mark": Mutation(
        jobs.ChildStep, "_is_wanted", "parent.get(DELETE_MARK) == job.token\n", "True\n", seed=6
    ),
    "and that the child still points there": Mutation(
        jobs.ChildStep, "prepare", " and self._links.points_at(stored, job.parent)", "", seed=2
    ),
    "a changed source renews the copy token": Mutation(
        ParentSide, "_renew", "draft.set_inside((own, COPY), new_token())", "pass"
    ),
    "and zeroes its count": Mutation(
        ParentSide, "_renew", "draft.set_inside((own, COPIED), ZERO)", "pass"
    ),
    "a job lists until the counts agree": Mutation(
        jobs._Job, "_next_relation", "(is_new or COUNT in counts.members)", "is_new", seed=2
    ),
    "a unit commits only if what it read is unchanged": Mutation(
        UnitOfWork, "_actions", "dict(self._shown)", "{}", seed=2
    ),
    "or still absent": Mutation(
        UnitOfWork,
        "_model",
        "self._show_item(items, key)",
        "self._known[self._design.identity(key)] and self._show_item(items, key)",
        seed=3,
    ),
    "or has not expired": Mutation(
        UnitOfWork, "_require_unexpired", "if any(", "if False and any(", seed=3
    ),
    "nobody has taken a value that it found free": Mutation(
        UnitOfWork, "get_by", "self._show(key, as_read(", "(key, as_read(", seed=5
    ),
    "its children are as many as their parent counts": Mutation(
        UnitOfWork, "children", "if len(stored) != count:", "if False:", seed=29
    ),
    "and no other has come": Mutation(
        UnitOfWork, "children", "self._show(key, links.counted_as_read(parent))", "pass", seed=11
    ),
    "a result without writes is checked too": Mutation(
        UnitOfWork, "confirm", "if not all(each.is_met", "if False and not all(each.is_met", seed=17
    ),
    "a recount swaps the epoch that it read": Mutation(
        recount.Switch, "prepare", "there + counts.tokens_unchanged()", "there", seed=2
    ),
    "writes keep the first set": Mutation(
        Counts, "share", "(has_epoch or self.is_recounting)", "has_epoch", seed=1
    ),
    "and the second": Mutation(
        Counts, "share", "if has_epoch and self.is_recounting:", "if False:"
    ),
    "it waits for pending commits": Mutation(
        _Recounter, "mend", "retries.wait_for_commits()", "pass", seed=4
    ),
    "it ends only if the epoch is its own": Mutation(
        recount._End, "_clauses", "counts.members.get(EPOCH) != self.epoch", "False", seed=3
    ),
}
# For races that an ordinary run meets only once in hundreds.
STEERED = {
    "each step needs the mark": {
        "focus": ["Org", "Project"],
        "breadth": 1,
        "on_delete": "cascade",
        "units": 0,
        "kinds": ["create", "create", "delete"],
    },
    "nobody has taken a value that it found free": {
        "focus": ["Member"],
        "breadth": 3,
        "features": ["unique"],
        "units": 0.4,
        "kinds": ["put"],
    },
    "and no other has come": {
        "focus": ["Folder"],
        "breadth": 3,
        "units": 0.4,
        "kinds": ["create", "delete", "update"],
    },
    "it ends only if the epoch is its own": {
        "focus": ["Folder"],
        "breadth": 1,
        "units": 0,
        "recounts": 0.9,
    },
}


@pytest.mark.parametrize("rule", MUTATIONS)
def test_the_machine_fails_without(rule, monkeypatch):
    owner, method, old, new, first = MUTATIONS[rule]
    source = textwrap.dedent(inspect.getsource(getattr(owner, method)))
    assert source.count(old) == 1
    made = {}
    exec(source.replace(old, new), vars(sys.modules[owner.__module__]), made)
    monkeypatch.setattr(owner, method, made[method])
    settings = {"is_counted": True, "recounts": 0} | STEERED[rule] if rule in STEERED else {}
    for seed in range(first, first + MOST_SEEDS):
        try:
            Machine(seed, **settings).run(STEPS)
        except AssertionError as error:
            print(f"seed={seed}: {error}")
            monkeypatch.undo()
            Machine(seed, **settings).run(STEPS)  # so it was the rule that the run missed
            return
    pytest.fail("no run has noticed")

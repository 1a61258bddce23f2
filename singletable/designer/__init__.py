"""From access patterns to the best keys, with the reason why no fewer indexes will do."""

import json
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from pydantic_core import to_jsonable_python

from singletable import limits
from singletable.codec.annotations import Shapes
from singletable.codec.slot import MOST_SHARDS
from singletable.compiler.collisions import Neighbours, Overlaps
from singletable.compiler.compile import compile_declarations, compile_table
from singletable.compiler.design import Design, KeyDesign
from singletable.compiler.findings import Findings, key_declaration, listed
from singletable.compiler.hot_keys import SHARDS, NewKey
from singletable.compiler.planner import Planner, unprojected
from singletable.compiler.relations import patterns_of
from singletable.designer.allocation import Allocation
from singletable.designer.layout import shard_format
from singletable.designer.search import BUDGET
from singletable.designer.workload import HotKey, Workload, key_at, with_indexes
from singletable.errors import DesignError
from singletable.schema.keys import Index
from singletable.schema.table import Table

NEAR = 1.25


class Load(Protocol):
    """What traffic tells the designer."""

    def writes(self, design: Design) -> Mapping[str, float]:
        """By each entity's stored name, its writes a second."""

    def reads(self) -> Mapping[str, float]:
        """By each pattern's name, its calls a second."""

    def heat(self, design: Design, index: str | None, template: str) -> float:
        """The load on the busiest of these partition keys: 1 is as much as is wanted."""

    def crowded(self, design: Design) -> Collection[tuple[str, str | None]]:
        """The label and index of each key that is hot, and that more fields would cool."""

    def excess(self, design: Design) -> float:
        """How far its hot keys are past their limit, in all."""


class Proposal(NamedTuple):
    """What to add to a model."""

    indexes: tuple[str, ...] = ()
    keys: tuple[NewKey, ...] = ()
    named: Mapping[str, str] = {}  # by pattern, the index= that it needs
    projections: Mapping[str, tuple[str, ...]] = {}  # of the new indexes that copy only some

    def applied(self, table: Table) -> Table:
        """A copy of the table, with all that."""
        some = {
            n: Index(n, projection=names or "KEYS_ONLY") for n, names in self.projections.items()
        }
        other = with_indexes(table, (some.get(name, name) for name in self.indexes))
        other.entities = []
        for entity in table.entities:
            own = (key for key in self.keys if key.entity == entity.model.__name__)
            new = [key_at(entity.location, key) for key in own]
            is_keyed = any(key.index is None for key in new)
            keys = (*entity.keys, *new)
            other.entities.append(entity._replace(keys=keys, id=None if is_keyed else entity.id))
        other.patterns = [
            each._replace(index_name=self.named.get(each.name, each.index_name))
            for each in table.patterns
        ]
        return other

    def declaration(
        self, index: str, spelt: Callable[[str], str] = json.dumps, name: str = "Index"
    ) -> str:
        """One of its indexes, as an entry of `Table(indexes=[...])`."""
        if index not in self.projections:
            return spelt(index)
        names = ", ".join(map(spelt, self.projections[index]))
        return f"{name}({spelt(index)}, projection={f'[{names}]' if names else spelt('KEYS_ONLY')})"


class Answer(NamedTuple):
    proposal: Proposal
    is_proved: bool  # False if the search ran past its budget
    why_no_fewer: str | None  # None if it adds no index, or even their number is not proved


def design_keys(table: Table, load: Load | None = None, budget: int = BUDGET) -> Answer:
    """Raises DesignError for mistakes in the model, and for patterns that no design serves."""
    hot: set[HotKey] = set()
    best = answer = _answer(table, hot, load, budget)
    # Traffic can show a partition key to be too coarse. It then counts as one of few values.
    while load and (found := _hot_keys(table, answer.proposal, load) - hot):
        hot |= found
        try:
            answer = _answer(table, hot, load, budget)
        except DesignError:
            break
        best = min(
            best, answer, key=lambda a: load.excess(compile_table(a.proposal.applied(table)))
        )
    return best


def _hot_keys(table: Table, proposal: Proposal, load: Load) -> set[HotKey]:
    design = compile_table(proposal.applied(table))
    new = {(key.entity, key.index) for key in proposal.keys}.intersection(load.crowded(design))
    return {
        (entity.name, frozenset(key.partition[0].fields))
        for entity in design.entities.values()
        for index, key in entity.keys.items()
        if (entity.label, index) in new
    }


def _answer(table: Table, hot: Collection[HotKey], load: Load | None, budget: int) -> Answer:
    workload = Workload(table, hot if load else None)
    if workload.mistakes:
        raise DesignError(workload.mistakes)
    writes, reads = (load.writes(workload.design), load.reads()) if load else ({}, {})
    allocation = Allocation(workload, writes, reads, budget)
    if allocation.problems:
        findings = Findings()
        for pattern in (each for each in patterns_of(table) if each.name in allocation.problems):
            summary, reason = (
                f'no design serves "{pattern.name}"',
                allocation.problems[pattern.name],
            )
            findings.error("no-design", pattern.location, summary, reason, "")
        raise DesignError(findings.all)
    is_proved = allocation.search.is_exact
    why = allocation.why_no_fewer() if allocation.has_fewest_indexes and allocation.added else None
    others = [name for name, each in workload.design.indexes.items() if not workload.is_plain(each)]
    if why and others:
        why += f" Only a key that you write yourself can use {listed(others)}."
    proposal = _proposal(table, workload, allocation)
    return Answer(_sized(table, workload, proposal, load) if load else proposal, is_proved, why)


def _proposal(table: Table, workload: Workload, allocation: Allocation) -> Proposal:
    keys = tuple(
        _new_key(entity.label, key)
        for name, entity in workload.design.entities.items()
        for held in allocation.keys.values()
        if (key := held.get(name))
    )
    added = (str(index.name) for index in workload.addable if index.name in allocation.keys)
    proposal = Proposal((*workload.named, *added), keys)
    wanted = [(query, index) for index, queries in workload.served.items() for query in queries]
    wanted += [
        (workload.queries[at], allocation.indexes[position].name)
        for at, position in allocation.positions.items()
    ]
    design = compile_declarations(proposal.applied(table)).design
    planner = Planner(design, Shapes(), Neighbours(design, Overlaps()), Findings(), lambda _: "")
    named: dict[str, str] = {}
    for query, index in wanted:
        if index and not query.pattern.is_implied and design.entities.keys() >= set(query.members):
            chosen = planner.choose(query.pattern, tuple(design.entities[n] for n in query.members))
            named |= {} if chosen and chosen.name == index else {query.name: index}
    proposal = proposal._replace(named=named)
    if any(pattern.returns for pattern in table.patterns):
        design = compile_declarations(proposal.applied(table)).design
        return proposal._replace(projections=_projections(design, proposal.indexes))
    return proposal


def _new_key(label: str, key: KeyDesign) -> NewKey:
    when = tuple((name, (*to_jsonable_python(values),)) for name, values in key.when.items())
    partition, sort = (tuple(map(str, side)) for side in (key.partition, key.sort))
    return NewKey(label, key.index_design.name, partition, sort, when)


def _projections(design: Design, indexes: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each index whose patterns all have `returns`, what they need, if DynamoDB allows."""
    room = limits.PROJECTED_PER_TABLE - sum(len(each.included) for each in design.all_indexes)
    projections = {}
    for name in indexes:
        plans = [plan for plan in design.plans.values() if plan.index_design.name == name]
        if not (plans and all(plan.returns for plan in plans)):
            continue
        bare = design.indexes[name]._replace(projection="KEYS_ONLY")
        needed = {
            attribute
            for plan in plans
            for entity in plan.entities
            for lacking in unprojected(design, plan._replace(index_design=bare), entity)
            for attribute in lacking.attributes
        }
        if len(needed) <= min(room, limits.PROJECTED_PER_INDEX):
            projections[name], room = tuple(sorted(needed)), room - len(needed)
    return projections


def _sized(table: Table, workload: Workload, proposal: Proposal, load: Load) -> Proposal:
    """With as many shards as the traffic needs, where the number is the designer's to choose."""
    keys = (key for entity in workload.entities.values() for key in entity.keys.values())
    declared = {(key.index_design.name, key.partition[0].source) for key in keys}
    for index, template in dict.fromkeys((key.index, key.partition[0]) for key in proposal.keys):
        if template.endswith(shard_format(SHARDS)) and (index, template) not in declared:
            proposal = _with_enough_shards(table, proposal, index, template, load)
    return proposal


def _with_enough_shards(
    table: Table, proposal: Proposal, index: str | None, template: str, load: Load
) -> Proposal:
    def with_shards(count: int) -> tuple[Proposal, str]:
        new = template.removesuffix(shard_format(SHARDS)) + shard_format(count)
        keys = (
            replace(k, partition=(new,)) if (k.index, k.partition) == (index, (template,)) else k
            for k in proposal.keys
        )
        return proposal._replace(keys=tuple(keys)), new

    def heat(count: int) -> float:
        sized, new = with_shards(count)
        return load.heat(compile_table(sized.applied(table)), index, new)

    # Where no number will do, one near the best. A primary key gets room to grow: it cannot change.
    least, counts = heat(MOST_SHARDS), range(2 if index else SHARDS, MOST_SHARDS + 1)
    wanted = 1 if least <= 1 else least * NEAR
    enough = counts[bisect_left(counts, True, key=lambda count: heat(count) <= wanted)]
    return with_shards(enough)[0]


def fixes_for(table: Table) -> dict[str, str]:
    """By each pattern that no index serves, its part of the design. All can be made together."""
    try:
        workload = Workload(table)
    except DesignError:
        return {}
    allocation = Allocation(workload, {}, {}, BUDGET)
    proposal, fixes = _proposal(table, workload, allocation), dict(allocation.problems)
    served = {query.name: query for queries in workload.served.values() for query in queries}
    for at, position in allocation.positions.items():
        query, index = workload.queries[at], allocation.indexes[position].name
        labels = [entity.label for entity in workload.members(query)]
        new = [key for key in proposal.keys if key.index == index and key.entity in labels]
        added = (proposal.declaration(name) for name in proposal.indexes if name == index)
        lines = [f"Add {each} to Table(indexes=[...])." for each in added]
        lines += (
            f"Add to {k.entity}:  {key_declaration(k.partition, k.sort, index, when=k.when)}"
            for k in new
        )
        # A new key can make the choice unclear for a pattern that was served.
        beside = [name for name, other in served.items() if set(other.members) & set(query.members)]
        named = (name for name in (query.name, *beside) if name in proposal.named)
        lines += (f'Give "{name}" index="{proposal.named[name]}".' for name in named)
        fixes[query.name] = "\n".join([*lines, "`singletable design --write` does that."])
    return fixes

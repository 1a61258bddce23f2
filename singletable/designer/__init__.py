"""From access patterns to the best keys, with the reason why no fewer indexes will do."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Protocol

from singletable.codec.annotations import Shapes
from singletable.codec.slot import MOST_SHARDS
from singletable.compiler.collisions import Neighbours, Overlaps
from singletable.compiler.compile import compile_declarations, compile_table
from singletable.compiler.design import Design
from singletable.compiler.findings import Findings, key_declaration, listed
from singletable.compiler.hot_keys import SHARDS, NewKey
from singletable.compiler.planner import Planner
from singletable.compiler.relations import patterns_of
from singletable.designer.allocation import Allocation
from singletable.designer.layout import shard_format
from singletable.designer.search import BUDGET
from singletable.designer.workload import Workload, key_at, with_indexes
from singletable.errors import DesignError
from singletable.schema.table import Table

NEAR = 1.25


class Load(Protocol):
    """What traffic tells the designer."""

    def writes(self, design: Design) -> Mapping[str, float]:
        """By each entity's stored name, its writes a second."""

    def heat(self, design: Design, index: str | None, template: str) -> float:
        """The load on the busiest of these partition keys: 1 is as much as is wanted."""


class Proposal(NamedTuple):
    """What to add to a model."""

    indexes: tuple[str, ...]
    keys: tuple[NewKey, ...]
    named: Mapping[str, str]  # by pattern, the index= that it needs

    def applied(self, table: Table) -> Table:
        """A copy of the table, with all that."""
        other = with_indexes(table, self.indexes)
        other.entities = []
        for entity in table.entities:
            own = (key for key in self.keys if key.entity == entity.model.__name__)
            new = [key_at(entity.location, key.partition, key.sort, key.index) for key in own]
            is_keyed = any(key.index is None for key in new)
            keys = (*entity.keys, *new)
            other.entities.append(entity._replace(keys=keys, id=None if is_keyed else entity.id))
        other.patterns = [
            each._replace(index_name=self.named.get(each.name, each.index_name))
            for each in table.patterns
        ]
        return other


class Answer(NamedTuple):
    proposal: Proposal
    is_proved: bool  # False if the search ran past its budget
    why_no_fewer: str | None  # None if it adds no index, or even their number is not proved


def design_keys(table: Table, load: Load | None = None, budget: int = BUDGET) -> Answer:
    """Raises DesignError for mistakes in the model, and for patterns that no design serves."""
    workload = Workload(table)
    if workload.mistakes:
        raise DesignError(workload.mistakes)
    rates = load.writes(workload.design) if load else {}
    allocation = Allocation(
        workload, {name: round(rate * 10**6) for name, rate in rates.items()}, budget
    )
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
    if why and (
        others := [name for name, i in workload.design.indexes.items() if not workload.is_plain(i)]
    ):
        why += f" Only a key that you write yourself can use {listed(others)}."
    proposal = _proposal(table, workload, allocation)
    return Answer(_sized(table, workload, proposal, load) if load else proposal, is_proved, why)


def _proposal(table: Table, workload: Workload, allocation: Allocation) -> Proposal:
    keys = tuple(
        NewKey(entity.label, index, tuple(map(str, key.partition)), tuple(map(str, key.sort)))
        for name, entity in workload.entities.items()
        for index, held in allocation.keys.items()
        if (key := held.get(name))
    )
    added = (str(index.name) for index in workload.addable if index.name in allocation.keys)
    proposal = Proposal((*workload.named, *added), keys, {})
    wanted = [(query, index) for index, queries in workload.served.items() for query in queries]
    wanted += [
        (workload.queries[at], allocation.indexes[position].name)
        for at, position in allocation.positions.items()
    ]
    design = compile_declarations(proposal.applied(table)).design
    planner = Planner(design, Shapes(), Neighbours(design, Overlaps()), Findings(), lambda _: "")
    named: dict[str, str] = {}
    for query, index in wanted:
        if index and not query.pattern.relation and design.entities.keys() >= set(query.members):
            chosen = planner.choose(query.pattern, tuple(design.entities[n] for n in query.members))
            named |= {} if chosen and chosen.name == index else {query.name: index}
    return proposal._replace(named=named)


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
    return with_shards(counts[bisect_left(counts, True, key=lambda count: heat(count) <= wanted)])[
        0
    ]


def fixes_for(table: Table) -> dict[str, str]:
    """By each pattern that no index serves, its part of the design. All can be made together."""
    try:
        workload = Workload(table)
    except DesignError:
        return {}
    allocation = Allocation(workload, {}, BUDGET)
    proposal, fixes = _proposal(table, workload, allocation), dict(allocation.problems)
    served = {query.name: query for queries in workload.served.values() for query in queries}
    for at, position in allocation.positions.items():
        query, index = workload.queries[at], allocation.indexes[position].name
        labels = [entity.label for entity in workload.members(query)]
        new = [key for key in proposal.keys if key.index == index and key.entity in labels]
        lines = [f'Add "{index}" to Table(indexes=[...]).'] if index in proposal.indexes else []
        lines += (f"Add to {k.entity}:  {key_declaration(k.partition, k.sort, index)}" for k in new)
        # A new key can make the choice unclear for a pattern that was served.
        beside = [name for name, other in served.items() if set(other.members) & set(query.members)]
        named = (name for name in (query.name, *beside) if name in proposal.named)
        lines += (f'Give "{name}" index="{proposal.named[name]}".' for name in named)
        fixes[query.name] = "\n".join([*lines, "`singletable design --write` does that."])
    return fixes

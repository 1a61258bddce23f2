"""Which index serves each pattern, and why no fewer will do.

The search knows only the conflicts that the judge has found. Each answer that it gives is judged,
and what fails is a further conflict, until an answer stands.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

from singletable import limits
from singletable.compiler.findings import counted, listed
from singletable.designer.judge import Judge, Keys, fewest
from singletable.designer.search import TABLE, Domains, Search, connected
from singletable.designer.workload import Query, Workload

PRECISION = 10**6  # of a rate a second
TOO_MANY = f"DynamoDB allows {limits.GLOBAL_INDEXES} global indexes. Give up a pattern."


class Allocation:
    """`problems` has, by pattern, why it was left out. `positions` has the others' indexes."""

    def __init__(
        self,
        workload: Workload,
        writes: Mapping[str, float],
        reads: Mapping[str, float],
        budget: int,
    ) -> None:
        self._workload, self._judge, self._queries = workload, Judge(workload), workload.queries
        self.indexes = sorted(workload.design.all_indexes, key=lambda index: index.name or "")
        self.indexes += workload.addable
        self._declared = len(workload.design.all_indexes)
        self.problems = dict(workload.obstacles)
        self.keys: dict[str | None, Keys] = {}
        self.positions: dict[int, int] = {}
        self.added, self.has_fewest_indexes, self._budget = 0, True, budget
        # Indexes that hold nothing are all alike.
        empty = [
            at
            for at, index in enumerate(self.indexes)
            if not self._judge.declared(index.name) and workload.is_plain(index)
        ]
        kinds = [empty[0] if at in empty else at for at in range(len(self.indexes))]
        already_in = {
            name: sum(1 << at for at, index in enumerate(self.indexes) if index.name in entity.keys)
            for name, entity in workload.entities.items()
        }
        weights = {name: round(rate * PRECISION) for name, rate in writes.items()}
        members, off_table = [query.members for query in self._queries], self._off_table(reads)
        self.search = Search(members, weights, off_table, already_in, kinds, budget)
        self._domains = self._first_domains()
        self._forbid_pairs()
        self._find_stars()
        self._allocate()

    def _off_table(self, reads: Mapping[str, float]) -> list[int]:
        """One number holds the order: a pattern's reads, that it is one, and its parent's place."""
        ids = self._workload.ids
        longest = max(map(len, ids.values()), default=0)
        nearness = [
            sum(
                next((longest - at for at, f in enumerate(ids[name]) if f in query.pattern.by), 0)
                for name in query.members
            )
            for query in self._queries
        ]
        one = sum(nearness) + 1
        read = one * (len(nearness) + 1)
        return [
            read * round(reads.get(query.name, 0) * PRECISION) + one + near
            for query, near in zip(self._queries, nearness, strict=True)
        ]

    def _fits(self, position: int, patterns: Sequence[int]) -> bool:
        index = self.indexes[self.search.kinds[position]]
        return self._judge.fits(index, [self._queries[each] for each in patterns])

    def _first_domains(self) -> Domains:
        """Without the patterns that cannot be where they must."""
        domains: Domains = {}
        bound: dict[int, list[int]] = {}
        for at, query in enumerate(self._queries):
            named, consistent = query.pattern.index_name, query.pattern.consistent
            allowed = [
                position
                for position, index in enumerate(self.indexes)
                if named in (None, index.name) and not (consistent and index.is_global)
            ]
            positions = [position for position in allowed if self._fits(position, [at])]
            if not positions:
                self.problems[query.name] = self._why_nowhere(query)
                continue
            if len(positions) == 1 and (named or consistent):
                together = [*bound.setdefault(positions[0], []), at]
                if not self._fits(positions[0], together):
                    self.problems[query.name] = self._why_not_together(positions[0], together)
                    continue
                bound[positions[0]] = together
            domains[at] = sum(1 << position for position in positions)
        return domains

    def _why_nowhere(self, query: Query) -> str:
        if named := query.pattern.index_name:
            return f'No key that can be added to {named} serves it. Remove index="{named}".'
        if not query.pattern.consistent:
            unlike = "Its entities write its fields in different ways. Give them one type and form."
            return unlike if self._workload.addable else TOO_MANY
        opening = "It is consistent, so only the primary key can serve it"
        if local := [index.label for index in self.indexes if index.local]:
            opening += f" (or a key that you declare in {listed(local)})"
        for name, entity in zip(query.members, self._workload.members(query), strict=True):
            asked = (*query.fields_of(name), *query.when)
            lacking = [each for each in asked if each not in self._workload.ids[name]]
            if lacking and None not in entity.keys:
                return (
                    f"{opening}, and the id of {entity.label} lacks {listed(lacking)}. Give up "
                    "consistent=True, or add that to id= if it never changes."
                )
        return f"{opening}, and that does not fit it. Give up consistent=True."

    def _why_not_together(self, position: int, patterns: Sequence[int]) -> str:
        clashing = fewest(patterns, lambda rest: not self._fits(position, rest))
        option = f'index="{self.indexes[position].name}"' if position else "consistent=True"
        place = self.indexes[position].name or "the table"
        return (
            f"{self._names(clashing)} must be in {place}, and no one key of "
            f"{self._owners(clashing)} serves them all. Give up {option} on one."
        )

    def _forbid_pairs(self) -> None:
        own = ([p for p in each if p in self._domains] for each in self.search.patterns.values())
        for pair in dict.fromkeys(pair for each in own for pair in combinations(each, 2)):
            shared = self._domains[pair[0]] & self._domains[pair[1]]
            positions = (
                position for position in range(len(self.indexes)) if shared >> position & 1
            )
            for kind in dict.fromkeys(self.search.kinds[position] for position in positions):
                if not self._fits(kind, pair):
                    self.search.forbid(kind, pair)

    def _find_stars(self) -> None:
        """Collections of one entity that each have a member which the others lack.

        Each reads a range around that entity's key, and a key has only two sides.
        """
        for entity, patterns in self.search.patterns.items():
            members = {each: set(self._queries[each].members) for each in patterns}
            star: list[int] = []
            for pattern in sorted(patterns, key=lambda each: len(members[each])):
                uses = Counter(name for each in (*star, pattern) for name in members[each])
                own = {name for name, count in uses.items() if count == 1} - {entity}
                if all(members[each] & own for each in (*star, pattern)):
                    star.append(pattern)
            if len(star) > 2:
                self.search.limit_to_two(entity, star)

    def _within(self, added: int, patterns: Sequence[int]) -> Domains:
        return {each: self._domains[each] & (1 << self._declared + added) - 1 for each in patterns}

    def _allocate(self) -> None:
        for added in range(len(self._workload.addable) + 1):
            self.added, self.has_fewest_indexes = added, self.search.is_exact
            while (
                positions := self.search.best(self._within(self.added, [*self._domains]))
            ) is not None:
                if self._stands(positions):
                    self.positions = positions
                    return
        crowded = self._unservable(self.added)
        text = f"{self._names(crowded)} need too many keys of {self._owners(crowded)}. {TOO_MANY}"
        self.problems |= {self._queries[each].name: text for each in crowded}
        self.keys = {}

    def _stands(self, positions: Mapping[int, int]) -> bool:
        """Notes the keys if it does, and otherwise the conflicts."""
        judge, numbers = self._judge, {query.name: at for at, query in enumerate(self._queries)}
        placed = {
            position: [self._queries[each] for each in positions if positions[each] == position]
            for position in sorted({0, *positions.values()})
        }
        found = [
            (position, conflict)
            for position, queries in placed.items()
            for conflict in judge.conflicts(self.indexes[self.search.kinds[position]], queries)
        ]
        self.keys = {}
        for position, queries in () if found else placed.items():
            index = self.indexes[position]
            if (keys := judge.keys_for(index, queries)) is not None:
                self.keys[index.name] = keys
            elif conflict := judge.crowding_out(index, queries):
                found.append((position, conflict))
        for position, conflict in found:
            self.search.forbid(position, [numbers[query.name] for query in conflict])
        return not found

    def _unservable(self, added: int) -> list[int]:
        """A few patterns that do not fit with so many new indexes: one entity's, if there are."""
        search = self.search
        search.steps_left = self._budget
        alone = [[name] for name in search.patterns]
        for names in (*alone, *connected([*search.patterns], search.members)):
            own = sorted(
                {p for name in names for p in search.patterns[name]} & self._domains.keys()
            )
            if search.best(self._within(added, own)) is None and search.is_exact:
                return fewest(
                    own,
                    lambda rest: (
                        search.is_exact
                        and search.best(self._within(added, rest)) is None
                        and search.is_exact
                    ),
                )
        return [*self._domains]

    def why_no_fewer(self) -> str:
        """For an allocation that adds indexes, and has the fewest."""
        patterns = self._unservable(self.added - 1)
        off_table = [each for each in patterns if not self._domains[each] & TABLE]
        owners, names = self._owners(patterns), self._names(patterns)
        if len(patterns) == 1:
            declared = " or an index that is declared" if self._declared > 1 else ""
            return f"{names} cannot use the primary key of {owners}{declared}."
        if all(not self._fits(len(self.indexes) - 1, pair) for pair in combinations(patterns, 2)):
            text = f"{owners} needs a key for each of {names}, since no two of them can share one"
        else:
            keys = counted(self._declared + self.added - 1, "key")
            text = f"{names} do not fit in {keys} for each of {owners}"
        if len(off_table) == len(patterns):
            return f"{text}, and the primary key serves none of them."
        return f"{text}."

    def _names(self, patterns: Sequence[int]) -> str:
        return listed(f'"{self._queries[each].name}"' for each in patterns)

    def _owners(self, patterns: Sequence[int]) -> str:
        """The entities that all of them read or, if there are none, that any does."""
        members = [self._queries[each].members for each in patterns]
        names = [*dict.fromkeys(name for each in members for name in each)]
        shared = [name for name in names if all(name in each for each in members)]
        return listed(self._workload.entities[name].label for name in shared or names)

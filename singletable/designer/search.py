"""Gives each pattern an index at the least cost, knowing only which cannot share one.

It is a branch and bound. Indexes are numbered, with the table as 0, and a pattern's *domain* is the
indexes still open to it, as bits. What each entity would cost by itself is the bound, and entities
that no undecided pattern joins are solved apart.

It first solves a looser problem, in which the entities of a collection agree only on whether it is
on the table. That is quick, and its cost can nearly always be met, which proves an answer least.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from math import ceil, inf, lcm
from operator import or_
from typing import NamedTuple

TABLE = 1
Domains = dict[int, int]  # by pattern
# After these steps it takes the first answer that it finds, and after `PATIENCE` more, none.
BUDGET = 40_000
PATIENCE = 5_000


class Found(NamedTuple):
    cost: float
    indexes: Domains


class _OutOfPatience(Exception):
    pass


class Search:
    """`members` has each pattern's entities, and `weights` what an index key of each one costs.

    `off_table` has what each pattern costs in an index, which counts only between equal keys.
    A key costs nothing in the indexes that an entity is `already_in`. Indexes of one of the `kinds`
    have the same conflicts.
    """

    def __init__(
        self,
        members: Sequence[Sequence[str]],
        weights: Mapping[str, int],
        off_table: Sequence[int],
        already_in: Mapping[str, int],
        kinds: Sequence[int],
        budget: int = BUDGET,
    ) -> None:
        self.members, self.kinds, self.steps_left = members, kinds, budget
        self._already_in = already_in
        self.patterns: dict[str, list[int]] = defaultdict(list)
        for pattern, entities in enumerate(members):
            for entity in entities:
                self.patterns[entity].append(pattern)
        # One number holds the order: weighted keys, then keys, then patterns off the table.
        unit = lcm(*map(len, members))
        self._shares = [
            unit * cost // len(own) for cost, own in zip(off_table, members, strict=True)
        ]
        key = unit * (sum(off_table) + 1)
        weighted = key * (sum(map(len, members)) + 1)
        self._key_cost = {name: key + weighted * weights.get(name, 0) for name in self.patterns}
        self._conflicts: dict[int, list[tuple[int, tuple[int, ...]]]] = defaultdict(list)
        self._spanning: list[tuple[int, Collection[int]]] = []  # those that no one entity has
        self._stars: dict[str, Sequence[int]] = {}
        self._stars_of: dict[int, list[Sequence[int]]] = defaultdict(list)
        self._known: dict[tuple[str, ...], dict[tuple[object, ...], Found | float]] = {}
        self._limit, self._is_loose = 0, False

    @property
    def is_exact(self) -> bool:
        return self.steps_left >= 0

    def forbid(self, index: int, patterns: Collection[int]) -> None:
        """These patterns cannot all be in this index, or in one of its kind."""
        mask = sum(1 << at for at, kind in enumerate(self.kinds) if kind == self.kinds[index])
        for pattern in patterns:
            self._conflicts[pattern].append((mask, tuple(p for p in patterns if p != pattern)))
        entities = [set(self.members[pattern]) for pattern in patterns]
        if not set.intersection(*entities):
            self._spanning.append((mask, patterns))
        touched = set.union(*entities)
        self._known = {
            part: known for part, known in self._known.items() if touched.isdisjoint(part)
        }

    def limit_to_two(self, entity: str, patterns: Sequence[int]) -> None:
        """No index can hold three of these patterns of the entity. It comes before any search."""
        self._stars[entity] = patterns
        for pattern in patterns:
            self._stars_of[pattern].append(patterns)

    def best(self, domains: Domains) -> dict[int, int] | None:
        """The index of each pattern that has a domain. None if there is no way."""
        self._limit = min(self.steps_left, 0) - PATIENCE - 20 * len(domains)
        start = self._narrowed(domains, domains) if all(domains.values()) else None
        entities = [*dict.fromkeys(name for each in domains for name in self.members[each])]
        found = None
        with suppress(_OutOfPatience):
            self._is_loose = True
            if start is not None and (loose := self._solve(entities, start, inf)):
                self._is_loose = False
                shared = (pattern for pattern in start if len(self.members[pattern]) > 1)
                sides = {
                    p: TABLE if loose.indexes[p] == TABLE else start[p] & ~TABLE for p in shared
                }
                if sided := self._narrowed(start, sides):
                    found = self._solve(entities, sided, inf)
                if not found or found.cost > loose.cost:
                    found = self._solve(entities, start, found.cost if found else inf) or found
        return None if found is None else {p: found.indexes[p].bit_length() - 1 for p in domains}

    def _narrowed(self, domains: Domains, chosen: Domains) -> Domains | None:
        """With those indexes chosen, and all that follows. None if that is a conflict."""
        self.steps_left -= 1
        if self.steps_left < self._limit:
            raise _OutOfPatience
        domains, waiting = domains | chosen, [p for p in chosen if _is_one(chosen[p])]
        while waiting:
            pattern = waiting.pop()
            bit = domains[pattern]
            for mask, others in (*self._conflicts[pattern], *self._third_ones(pattern, domains)):
                if mask & bit and all(domains.get(other, 0) & bit for other in others):
                    undecided = [other for other in others if domains[other] != bit]
                    if not undecided:
                        return None
                    if len(undecided) == 1:
                        domains[undecided[0]] &= ~bit
                        if _is_one(domains[undecided[0]]):
                            waiting += undecided
        return domains

    def _third_ones(self, pattern: int, domains: Domains) -> Iterator[tuple[int, tuple[int, ...]]]:
        """As conflicts, each that would make three of a star in the pattern's index."""
        bit = domains[pattern]
        for star in self._stars_of[pattern]:
            for second in (p for p in star if p != pattern and domains.get(p) == bit):
                yield from ((bit, (second, p)) for p in star if p not in (pattern, second))

    def _least_for_star(self, entity: str, domains: Domains) -> float:
        """A bound by counting, which spares the search every way to pair the patterns up."""
        star = [pattern for pattern in self._stars.get(entity, ()) if pattern in domains]
        free = self._already_in.get(entity, 0) | TABLE
        usable = reduce(or_, (domains[pattern] for pattern in star), 0)
        able = [pattern for pattern in star if domains[pattern] & TABLE]
        on_table = sorted(able, key=lambda p: (domains[p] == TABLE, self._shares[p]))[-2:]
        indexes = ceil((len(star) - len(on_table)) / 2)
        if indexes > (usable & ~TABLE).bit_count():
            return inf
        keys = max(indexes - (usable & free & ~TABLE).bit_count(), 0)
        away = (p for p in domains if p not in on_table and (p in star or not domains[p] & TABLE))
        return keys * self._key_cost[entity] + sum(self._shares[pattern] for pattern in away)

    def _options(
        self, entities: Sequence[str], domains: Domains, pattern: int
    ) -> Iterator[Domains]:
        """One for each index of the pattern, but not for one that is just like an earlier one."""
        masks = [*domains.values(), *(self._already_in.get(name, 0) for name in entities)]
        seen = set()
        for index in range(domains[pattern].bit_length()):
            bit = 1 << index
            if domains[pattern] & bit:
                likeness = self.kinds[index], *(mask & bit > 0 for mask in masks)
                if likeness not in seen and (after := self._narrowed(domains, {pattern: bit})):
                    yield after
                seen.add(likeness)

    def _own(self, entities: Sequence[str], domains: Domains) -> Domains:
        return {p: domains[p] for name in entities for p in self.patterns[name] if p in domains}

    def _alone(self, entity: str, domains: Domains) -> Found:
        """The least that one entity's keys cost, whatever the others need."""
        own = self._own([entity], domains)
        known, state = self._known.setdefault((entity,), {}), tuple(own.items())
        if isinstance(best := known.get(state), Found):
            return best
        found = Found(inf, {})
        free = self._already_in.get(entity, 0) | TABLE
        shares = self._shares

        def visit(now: Domains) -> None:
            nonlocal found
            used = free
            for indexes in filter(_is_one, now.values()):
                used |= indexes
            undecided = [pattern for pattern in now if not _is_one(now[pattern])]
            keys = (used & ~free).bit_count() + any(not now[p] & used for p in undecided)
            cost: float = keys * self._key_cost[entity] + sum(
                shares[p] for p in now if not now[p] & TABLE
            )
            least = self._least_for_star(entity, now) if entity in self._stars else 0
            cost = max(cost, least)
            if cost < found.cost and not undecided:
                found = Found(cost, now)
            elif cost < found.cost:
                tightest = min(undecided, key=lambda pattern: now[pattern].bit_count())
                for after in self._options([entity], now, tightest):
                    visit(after)
                    if found.cost == cost or (found.indexes and not self.is_exact):
                        break

        visit(own)
        known[state] = found
        return found

    def _floor(self, entities: Sequence[str], domains: Domains) -> float:
        costs = [self._alone(name, domains).cost for name in entities]
        return inf if inf in costs else sum(costs)

    def _links(self, domains: Domains) -> list[tuple[list[int], list[str]]]:
        """What still joins entities: its undecided patterns, and those entities."""
        joined = [[pattern] for pattern in domains if len(self.members[pattern]) > 1]
        for mask, patterns in self._spanning:
            for pattern in patterns:
                mask &= domains.get(pattern, 0)
            if mask & TABLE if self._is_loose else mask:
                joined.append(list(patterns))
        open_ = {
            p
            for p, indexes in domains.items()
            if not _is_one(indexes) and (indexes & TABLE or not self._is_loose)
        }
        return [
            (undecided, [name for pattern in patterns for name in self.members[pattern]])
            for patterns in joined
            if (undecided := [pattern for pattern in patterns if pattern in open_])
        ]

    def _solve(self, entities: Sequence[str], domains: Domains, bound: float) -> Found | None:
        """The best that costs less than `bound`."""
        total = self._floor(entities, domains)
        if total >= bound:
            return None
        indexes: Domains = {}
        links = (set(names).intersection(entities) for _, names in self._links(domains))
        for part in connected(entities, links):
            total -= self._floor(part, domains)
            room = inf if bound == inf else bound - total
            if (found := self._solve_joined(part, self._own(part, domains), room)) is None:
                return None
            total, indexes = total + found.cost, indexes | found.indexes
        return Found(total, indexes)

    def _solve_joined(self, part: Sequence[str], domains: Domains, bound: float) -> Found | None:
        if len(part) == 1:
            return alone if (alone := self._alone(part[0], domains)).cost < bound else None
        known, state = self._known.setdefault(tuple(part), {}), (self._is_loose, *domains.items())
        earlier = known.get(state, 0)  # the best, or a cost that none is below
        if isinstance(earlier, Found):
            return earlier if earlier.cost < bound else None
        if earlier >= bound:
            return None
        floor, best = self._floor(part, domains), None
        pattern = self._most_linked(domains)
        sides = (self._narrowed(domains, {pattern: domains[pattern] & s}) for s in (TABLE, ~TABLE))
        options = filter(None, sides) if self._is_loose else self._options(part, domains, pattern)
        for _, after in sorted(((self._floor(part, o), o) for o in options), key=lambda o: o[0]):
            if bound <= floor or (bound < inf and not self.is_exact):
                break
            if found := self._solve(part, after, bound):
                best, bound = found, found.cost
        if self.is_exact:
            known[state] = best or bound
        return best

    def _most_linked(self, domains: Domains) -> int:
        """The pattern whose choice does most to part the entities."""
        links, degree = self._links(domains), dict[str, int]()
        for name in (name for _, names in links for name in names):
            degree[name] = degree.get(name, 0) + 1
        _, _, pattern = max(
            (
                sum(degree[name] - 1 for name in names) / domains[pattern].bit_count(),
                -pattern,
                pattern,
            )
            for undecided, names in links
            for pattern in undecided
        )
        return pattern


def _is_one(indexes: int) -> bool:
    return indexes & (indexes - 1) == 0


def connected(names: Sequence[str], links: Iterable[Collection[str]]) -> list[list[str]]:
    """The names in the groups that the links join, all in their order."""
    groups = {name: {name} for name in names}
    for link in links:
        joined = set().union(*(groups[name] for name in link))
        groups.update(dict.fromkeys(joined, joined))
    parts: dict[int, list[str]] = {}
    for name in names:
        parts.setdefault(id(groups[name]), []).append(name)
    return list(parts.values())

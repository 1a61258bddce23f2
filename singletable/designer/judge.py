"""Whether patterns can share an index, as the planner and the collision proof see it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from singletable.codec.template import Template
from singletable.codec.wire import Unstorable
from singletable.compiler.collisions import Neighbours, Overlaps
from singletable.compiler.design import IndexDesign, KeyDesign, Plan, When
from singletable.compiler.explain import shard_count
from singletable.compiler.hot_keys import shard_slots
from singletable.compiler.key_conditions import serves
from singletable.compiler.keys import optional_fields
from singletable.compiler.planner import plan_in
from singletable.designer.layout import Layouts
from singletable.designer.search import connected
from singletable.designer.workload import Query, Workload

Keys = dict[str, KeyDesign]  # of one index, by entity
Thing = TypeVar("Thing")


def fewest(things: Sequence[Thing], is_enough: Callable[[list[Thing]], bool]) -> list[Thing]:
    """Some of them that are enough, and of which none can go."""
    kept = list(things)
    for thing in reversed(things):
        if is_enough(rest := [each for each in kept if each is not thing]):
            kept = rest
    return kept


def _sparse(queries: Sequence[Query], declared: Sequence[KeyDesign]) -> When:
    """The `when` of new keys that leaves out each item that none of the patterns asks for."""
    tests = [*(query.when for query in queries), *(key.when for key in declared)]
    shared = (name for name in sorted(tests[0]) if all(name in each for each in tests))
    return {
        name: tuple(sorted({repr(v): v for each in tests for v in each[name]}.values(), key=repr))
        for name in shared
    }


class Judge:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._layouts, self._overlaps = workload, Layouts(workload), Overlaps()
        self._template = cache(
            lambda name, text: Template(text, workload.entities[name].codec.fields)
        )
        self._verdicts: dict[tuple[str | None, ...], bool] = {}
        self._is_plain = cache(workload.is_plain)
        self.declared = cache(self._declared)

    def _declared(self, index: str | None) -> Keys:
        entities = self._workload.entities
        return {name: each.keys[index] for name, each in entities.items() if index in each.keys}

    def fits(self, index: IndexDesign, queries: Sequence[Query]) -> bool:
        """Beside the declared keys alone."""
        asked = index.name, *(query.name for query in queries)
        if asked not in self._verdicts:
            self._verdicts[asked] = (
                self._place(index, queries, (), plainest_first=False) is not None
            )
        return self._verdicts[asked]

    def keys_for(self, index: IndexDesign, queries: Sequence[Query]) -> Keys | None:
        """The plainest new keys that serve them all. On the table, every entity gets one."""
        others = () if index.name else self._workload.entities
        return self._place(index, queries, [*others], plainest_first=True)

    def conflicts(self, index: IndexDesign, queries: Sequence[Query]) -> list[list[Query]]:
        """Small sets of the patterns that cannot share the index."""
        groups = [own for _, own in self._groups(queries, ()) if not self.fits(index, own)]
        return [fewest(own, lambda rest: not self.fits(index, rest)) for own in groups]

    def crowding_out(self, index: IndexDesign, queries: Sequence[Query]) -> list[Query]:
        """The same, where each group fits, and two cannot both be put beside the declared keys."""
        return fewest(queries, lambda rest: self.keys_for(index, rest) is None)

    def _groups(
        self, queries: Sequence[Query], others: Sequence[str]
    ) -> list[tuple[list[str], list[Query]]]:
        """The entities that must share a partition key, each group with its patterns."""
        wanted = {*others, *(name for query in queries for name in query.members)}
        names = [name for name in self._workload.entities if name in wanted]
        groups = connected(names, (query.members for query in queries))
        return [(each, [query for query in queries if query.members[0] in each]) for each in groups]

    def _place(
        self,
        index: IndexDesign,
        queries: Sequence[Query],
        others: Sequence[str],
        *,
        plainest_first: bool,
    ) -> Keys | None:
        declared = self.declared(index.name)
        held, served = dict(declared), list(self._workload.served.get(index.name, ()))
        groups = self._groups(queries, others)
        # Those with the least choice go first.
        groups.sort(key=lambda group: (declared.keys().isdisjoint(group[0]), -len(group[0])))
        for names, own in groups:
            sparse = (
                _sparse(own, [declared[n] for n in names if n in declared]) if index.name else {}
            )
            parts = [part for query in own for part in query.parts(sparse)]
            if any(n not in declared and not self._has_room(index, n, parts) for n in names):
                return None
            layouts = self._layouts.candidates(
                index, names, parts, declared, plainest_first=plainest_first
            )
            tries = [(sources, served) for sources in layouts]
            if index.name is None and declared.keys().isdisjoint(names):
                # An entity must have a primary key, even where a pattern of :raw keys reads any.
                tries += [(sources, []) for sources, _ in tries]
            for sources, undisturbed in tries:
                try:
                    new = {n: self._key(index, n, *pair, sparse) for n, pair in sources.items()}
                except Unstorable:
                    continue
                if self._accepts(index, new, own, held, undisturbed):
                    held, served = held | new, served + own
                    break
            else:
                return None
        return {name: key for name, key in held.items() if name not in declared}

    def _has_room(self, index: IndexDesign, entity: str, queries: Sequence[Query]) -> bool:
        if index.name:
            return self._is_plain(index)
        asked = (name for query in queries if entity in query.members for name in query.fields)
        return set(asked) <= set(self._workload.ids[entity])

    def _key(
        self, index: IndexDesign, name: str, partition: str, sort: str, when: When
    ) -> KeyDesign:
        entity = self._workload.entities[name]
        first, *second = (self._template(name, source) for source in (partition, sort) if source)
        optional = optional_fields(
            entity.codec, (n for t in (first, *second) for n in t.needed_fields)
        )
        return KeyDesign(index, (first,), (*second,), when, optional, False, entity.location)

    def _accepts(
        self,
        index: IndexDesign,
        new: Keys,
        queries: Sequence[Query],
        held: Keys,
        served: Sequence[Query],
    ) -> bool:
        """Whether each of `queries` reads just its items, and the new keys disturb nothing."""
        workload, example = self._workload, self._overlaps.example
        own = {
            name: new.get(name) or held[name] for query in queries for name in query.members
        } | new
        if not own:
            return True
        partition = next(iter(own.values())).partition
        near = {name: key for name, key in held.items() if example(partition, key.partition)} | own
        if index.name is None and not all(self._is_primary(name, near) for name in new):
            return False
        entities = {n: workload.entities[n]._replace(keys={index.name: k}) for n, k in near.items()}
        neighbours = Neighbours(workload.design._replace(entities=entities), self._overlaps)

        def plan_of(query: Query) -> Plan:
            members = tuple(entities[name] for name in query.members)
            return plan_in(index, query.pattern, members, neighbours)

        def strangers(query: Query) -> set[str]:
            return {entity.name for entity in neighbours.in_range(plan_of(query))}

        def is_served(query: Query) -> bool:
            # A declared sparse index that a pattern names is meant to leave items out.
            whole = {n for n in query.members if n in new or not query.pattern.index_name}
            return (
                serves(index, query.pattern, [entities[name] for name in query.members])
                and not any(near[n].leaves_out(query.fields_of(n), query.when) for n in whole)
                and not strangers(query)
            )

        if not all(map(is_served, queries)):
            return False
        if new and not self._may_shard(new, own, [(each, plan_of(each)) for each in queries]):
            return False
        beside = (query for query in served if new and near.keys() >= set(query.members))
        return all(strangers(query).isdisjoint(new) for query in beside)

    def _may_shard(self, new: Keys, own: Keys, plans: Sequence[tuple[Query, Plan]]) -> bool:
        """Whether no pattern fans out, and no primary key has shards, for another's sake.

        Only a pattern that is bound to the index can force that, and only on another such.
        """
        workload, key = self._workload, next(iter(new.values()))
        if not shard_slots(key):
            return True
        bound = [query for query, _ in plans if query.is_bound]
        is_forced = any(map(workload.fans_out_anyway, bound)) or bool(bound and own != new)
        if key.index_design.name is None and not (
            is_forced or all(workload.crowds([name], workload.ids[name]) for name in new)
        ):
            return False
        return all(
            shard_count(plan) == 1
            or workload.fans_out_anyway(query)
            or (is_forced and query.is_bound)
            for query, plan in plans
        )

    def _is_primary(self, name: str, keys: Keys) -> bool:
        """Whether it holds just the entity's id, and no other entity can have it."""
        key, others = keys[name], (other for each, other in keys.items() if each != name)
        templates = key.partition + key.sort
        is_exact = all(
            self._workload.may_fold(name, s) for t in templates for s in t.slots if s.uses_field
        )
        return (
            is_exact
            and set(key.fields) == set(self._workload.ids[name])
            and not any(
                self._overlaps.example(templates, other.partition + other.sort, separators=False)
                for other in others
            )
        )

"""The least cost of a small model, by trying every key before the planner."""

from functools import cache
from itertools import combinations, permutations, product

from singletable import Key, Table
from singletable.codec.template import Template
from singletable.compiler.collisions import Neighbours, Overlaps
from singletable.compiler.compile import compile_table
from singletable.compiler.design import KeyDesign
from singletable.compiler.key_conditions import serves, why_not
from singletable.compiler.keys import optional_fields
from singletable.compiler.planner import plan_in

OVERLAPS = Overlaps()


def subsets(things):
    return [each for size in range(len(things) + 1) for each in combinations(things, size)]


class Exhaustive:
    def __init__(self, table, writes, reads):
        self.ids = {each.model: each.id for each in table.entities}
        self.patterns = [each for each in table.patterns if not self._is_a_get(each)]
        self.writes, self.reads = writes, reads
        bare = Table("bare", indexes=["gsi"])
        for number, model in enumerate(self.ids):
            bare.entity(Key(str(number), "X"))(model)
        self.design = compile_table(bare)
        self.entities = {each.model: each for each in self.design.entities.values()}
        self.fits = cache(self._fits)

    def _is_a_get(self, pattern):
        (model, *others) = pattern.models
        return not (others or pattern.range) and set(self.ids[model]) <= set(pattern.by)

    def cost(self, slots):
        """Of the index of each pattern, with 0 for the table: the aims, in their order."""
        away = [each for each in self.patterns if slots[each.name]]
        keys = {(model, slots[each.name]) for each in away for model in each.models}
        longest = max(map(len, self.ids.values()))
        places = (
            [longest - at for at, field in enumerate(self.ids[model]) if field in each.by]
            for each in away
            for model in each.models
        )
        return (
            len({slot for _, slot in keys}),
            sum(self.writes.get(self.entities[model].name, 0) for model, _ in keys),
            len(keys),
            sum(self.reads.get(each.name, 0) for each in away),
            len(away),
            sum(max(each, default=0) for each in places),
        )

    def least(self):
        """None if nothing will do."""
        numbers = range(len(self.patterns))
        for indexes in range(len(self.patterns) + 1):
            costs = []
            for slots in product(range(indexes + 1), repeat=len(self.patterns)):
                held = [
                    tuple(n for n in numbers if slots[n] == slot) for slot in range(indexes + 1)
                ]
                if all(self.fits(slot == 0, each) for slot, each in enumerate(held)):
                    costs.append(self.cost({p.name: slots[n] for n, p in enumerate(self.patterns)}))
            if costs:
                return min(costs)
        return None

    def _fits(self, on_table, numbers):
        smaller = combinations(numbers, len(numbers) - 1) if numbers else ()
        if not all(self.fits(on_table, rest) for rest in smaller):
            return False
        index = self.design.primary if on_table else self.design.indexes["gsi"]
        patterns = [self.patterns[n] for n in numbers]
        models = [m for m in self.ids if any(m in each.models for each in patterns)]
        options = [[*self._keys(index, m, patterns, len(models))] for m in models]
        return all(options) and self._completes(index, patterns, models, options, {})

    def _keys(self, index, model, patterns, letters):
        entity, own = self.entities[model], [p for p in patterns if model in p.models]
        asked = sorted({f for p in own for f in (*p.by, p.range) if f})
        pool = [*entity.codec.fields] if index.name else self.ids[model]
        if not set(asked) <= set(pool):
            return
        for fixed in subsets(asked):
            # A partition key without a field needs a shard.
            starts = (
                ["#".join(f"{f}#{{{f}}}" for f in fixed)]
                if fixed
                else [f"ALL#{{{f}:shard2}}" for f in pool]
            )
            for start, order in product(starts, permutations(f for f in asked if f not in fixed)):
                rest = [f for f in self.ids[model] if f not in asked]
                # From some field on, a key may end early. A range on `d` must leave out None.
                for cut in {len(order) + len(rest), *([order.index("d")] if "d" in order else ())}:
                    if cut < len(order) and any(p.range == "d" for p in own):
                        continue
                    slots = [
                        f"{{{f}{':optional' * (at >= cut)}}}"
                        for at, f in enumerate([*order, *rest])
                    ]
                    yield from self._worded(index, entity, own, start, slots, len(order), letters)

    def _worded(self, index, entity, patterns, partition, slots, asked, letters):
        for words in product("ABC"[:letters], repeat=asked + 1):
            sort = "".join(
                f"{word}#{slot}#" for word, slot in zip(words, slots[:asked], strict=False)
            )
            sources = partition, "#".join([f"{sort}{words[-1]}", entity.label, *slots[asked:]])
            first, second = (Template(each, entity.codec.fields) for each in sources)
            optional = optional_fields(entity.codec, first.needed_fields + second.needed_fields)
            key = KeyDesign(index, (first,), (second,), {}, optional, False, entity.location)
            if any(
                why_not(key, p.by, p.range) or key.leaves_out((*p.by, p.range), {})
                for p in patterns
            ):
                return
            yield entity._replace(keys={index.name: key})

    def _completes(self, index, patterns, models, options, placed):
        """A pattern that fails for some of its members fails for all of them."""
        entities = {each.name: each for each in placed.values()}
        neighbours = Neighbours(self.design._replace(entities=entities), OVERLAPS)
        for pattern in patterns:
            if members := tuple(placed[m] for m in pattern.models if m in placed):
                if not serves(index, pattern, members):
                    return False
                if not self._is_fair(index, pattern, patterns, members[0]):
                    return False
                if neighbours.in_range(plan_in(index, pattern, members, neighbours)):
                    return False
        if len(placed) == len(models):
            return True
        model = models[len(placed)]
        return any(
            self._completes(index, patterns, models, options, placed | {model: option})
            for option in options[len(placed)]
        )

    def _is_fair(self, index, pattern, patterns, member):
        """Whether its shard is of the id, and neither it nor a primary key pays for another."""
        (partition,) = member.keys[index.name].partition
        shard = next((slot.field for slot in partition.slots if slot.shards), None)
        if shard is None:
            return True
        together = set(pattern.models)
        for _, other in product(patterns, patterns):
            together |= set(other.models) if together & set(other.models) else set()
        common = set.intersection(*(set(self.ids[model]) for model in together))
        is_forced = any(p.consistent and not p.by and p.models[0] in together for p in patterns)
        return (
            (shard in common or not common)
            and (index.name or is_forced)
            and (not pattern.by or shard in pattern.by or (is_forced and pattern.consistent))
        )

"""DESIGNS=2000 runs these at length."""

import os
import random
from itertools import combinations, permutations, product

import pytest

from singletable import DesignError
from singletable.designer import design_keys
from singletable.designer.layout import in_a_row
from singletable.designer.search import Search
from tests.compiler.fixes import Entity, Model
from tests.designer.exhaustive import Exhaustive
from tests.designer.models import Designed, keyless

DESIGNS = int(os.environ.get("DESIGNS", "60"))
FIELDS = {"a": str, "b": str, "c": str, "d": (str | None, None)}


class Rates:
    def __init__(self, writes, reads):
        self.writes, self.reads = lambda design: writes, lambda: reads

    def heat(self, design, index, template):
        return 0

    def crowded(self, design):
        return ()


def random_model(rng):
    names = ["Ant", "Bee", "Cat"][: rng.choice([1, 2, 3, 3])]
    ids = (" ".join(rng.choice(["a", "ab", "ab", "ac", "abc", "abc", "bc"])) for _ in names)
    patterns = {}
    for number in range(rng.randint(2, 5)):
        by = rng.choice(["a", "a", "a", "ab", "ab", "b", "c", "ad", "d", ""])
        ordered = rng.choice([None, None, None, *"bcd"])
        patterns[f"p{number}"] = {
            "of": rng.sample(names, min(len(names), rng.choice([1, 1, 2, 2, 3]))),
            "by": [*by],
            "range": None if ordered in [*by] or len(by) > 1 else ordered,
            "consistent": rng.random() < 0.06,
        }
    return Model({n: keyless(i, FIELDS) for n, i in zip(names, ids, strict=True)}, patterns)


def assert_right_on_data(dynamodb, table, rng):
    db, stored = dynamodb.open(table), {}
    for entity, _ in product(db.context.design.entities.values(), range(7)):
        values = {name: rng.choice(["x", "y", "x#"]) for name in "abc"}
        model = db[entity.model].put(entity.model(**values, d=rng.choice([None, "x", "y"])))
        stored[entity.name, *(values[name] for name in entity.primary.fields)] = model
    events = []
    db = dynamodb.open(table, observer=events.append)
    for pattern in table.patterns:
        by = dict.fromkeys(pattern.by, "x")
        expected = [
            model
            for model in stored.values()
            if type(model) in pattern.models
            and all(getattr(model, name) == "x" for name in by)
            and getattr(model, pattern.range or "a") is not None
        ]
        events.clear()
        found = db.query(pattern.name, **by).all()
        assert sorted(map(repr, found)) == sorted(map(repr, expected))
        is_filtered = db.context.plan(pattern.name).tested
        assert sum(event.items_read for event in events) <= max(len(found), bool(is_filtered))
        order = [getattr(model, pattern.range) for model in found if pattern.range]
        assert order == sorted(order)


@pytest.mark.parametrize("seed", range(DESIGNS))
def test_a_design_is_clean_right_and_as_cheap_as_any(dynamodb, seed):
    rng = random.Random(seed)
    table = random_model(rng).table()
    writes = {name: rng.choice([0, 1, 5]) * (seed % 2) for name in ("ant", "bee", "cat")}
    reads = {each.name: rng.choice([0, 1, 5]) * (seed % 2) for each in table.patterns}
    every = Exhaustive(table, writes, reads)
    least = every.least()
    try:
        result = Designed(table, Rates(writes, reads))
    except DesignError as error:
        assert (least, error.findings[0].code) == (None, "no-design")
        return
    cost = every.cost(result.indexes)
    assert sum(bool(key.index) for key in result.answer.proposal.keys) == cost[2]
    assert (cost, result.warnings, result.answer.is_proved) == (least, [], True)
    assert_right_on_data(dynamodb, result.table, rng)


@pytest.mark.parametrize("seed", range(DESIGNS))
def test_a_design_that_grows_stays_clean_and_keeps_its_keys(dynamodb, seed):
    rng = random.Random(seed)
    model = random_model(rng)
    patterns = {name: each | {"consistent": False} for name, each in model.patterns.items()}
    old = [*model.entities][: rng.randint(1, len(model.entities))]
    early = {n: p | {"of": [e for e in p["of"] if e in old]} for n, p in patterns.items()}
    early = {name: each for name, each in early.items() if each["of"] and rng.random() < 0.7}
    first = Designed(Model({name: model.entities[name] for name in old}, early).table())
    live = {each.model.__name__: Entity(FIELDS, each.keys) for each in first.table.entities}
    grown = Designed(
        Model(model.entities | live, patterns, {"indexes": first.table.indexes}).table()
    )
    assert set(grown.warnings) <= {"unused-index"}
    assert grown.keys.keys().isdisjoint(first.keys)
    assert not any(design_keys(grown.table).proposal)
    assert_right_on_data(dynamodb, grown.table, rng)


@pytest.mark.parametrize("seed", range(DESIGNS))
def test_the_search_finds_the_least_under_any_conflicts(seed):
    rng = random.Random(seed)
    members = [rng.sample("ABCDE", rng.choice([1, 2, 2, 3])) for _ in range(7)]
    search = Search(members, {}, [1] * 7, {"A": 0b10}, [0, 1, 2, 2])
    conflicts = [
        (rng.choice([0, 0, 1, 2]), rng.sample(range(7), rng.choice([2, 2, 3]))) for _ in range(25)
    ]
    for slot, patterns in conflicts:
        search.forbid(slot, patterns)

    def cost(slots):
        if any(
            len({slots[p] for p in ps}) == 1 and min(slots[ps[0]], 2) == k for k, ps in conflicts
        ):
            return 99, 0
        keys = {(name, slots[p]) for p in range(7) for name in members[p] if slots[p]}
        return len(keys - {("A", 1)}), sum(slots[p] > 0 for p in range(7))

    found = search.best(dict.fromkeys(range(7), 0b1111))
    assert (cost(found) if found else (99, 0)) == min(map(cost, product(range(4), repeat=7)))


def test_sets_are_put_in_a_row_wherever_they_can_be():
    rng = random.Random(0)
    every = [frozenset(each) for size in (2, 3, 4) for each in combinations(range(5), size)]

    def is_in_a_row(ranks, sets):
        spans = ((s, min(ranks[t] for t in s), max(ranks[t] for t in s)) for s in sets)
        return all(s == {t for t in range(5) if low <= ranks[t] <= high} for s, low, high in spans)

    for _ in range(10 * DESIGNS):
        sets = rng.sample(every, rng.randint(1, 4))
        possible = any(is_in_a_row(order, sets) for order in permutations(range(5)))
        assert is_in_a_row(in_a_row(5, sets), sets) == possible, sets

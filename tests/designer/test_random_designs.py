"""DESIGNS=2000 runs these at length."""

import os
import random
from collections import Counter
from contextlib import suppress
from itertools import combinations, permutations, product
from typing import Literal

import pytest

from singletable import DesignError, MissingParent, each
from singletable.designer import design_keys
from singletable.designer.layout import in_a_row
from singletable.designer.search import Search
from tests.compiler.fixes import Entity, Model
from tests.designer.exhaustive import Exhaustive, subsets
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


RICH = FIELDS | {"s": Literal["x", "y", "z"], "t": (set[str], set())}
VALUES = {"d": [None, "x", "y"], "s": "xxyz", "t": [set(), {"x"}, {"x", "y"}]}


def rich_model(rng):
    """With when, each, head, optional, small, unique values and relations."""
    ids = {"Ant": "a", "Bee": rng.choice(["a b", "b"]), "Cat": rng.choice(["a b c", "a c", "c"])}
    entities = {name: keyless(own, RICH, small=rng.random() < 0.15) for name, own in ids.items()}
    entities["Ant"].options["unique"] = {"b": "{a}#{b}"}
    pairs = [pair for pair in combinations(reversed(ids), 2) if rng.random() < 0.4]
    relations = {f"{child}_{parent}".lower(): (child, parent, {}) for child, parent in pairs}
    patterns = {}
    for number in range(rng.randint(2, 5)):
        kind, free = rng.choice(["when", "when", "each", "head", "optional", None]), [*"abcds"]
        rng.shuffle(free)
        own = {"of": rng.sample([*ids], rng.choice([1, 1, 2])), "by": free[: rng.randint(0, 2)]}
        own["range"] = rng.choice([None, free[2]])
        if kind == "head":
            others = rng.sample(["Bee", "Cat"], rng.randint(1, 2))
            own = {"of": ["Ant", *others], "by": ["a"], "range": rng.choice("bcd"), "head": "Ant"}
        elif kind == "each":
            own |= {"of": own["of"][:1], "by": [*own["by"], each("t")]}
        if kind == "optional":
            own["optional"] = free[3 : rng.randint(4, 5)]
        if kind == "when" or (kind == "each" and rng.random() < 0.5):
            own["when"] = {
                free[3]: rng.choice(["x", "y", {"x", "y"}, None if free[3] == "d" else "x"])
            }
        patterns[f"p{number}"] = own
    return Model(entities, patterns, relations=relations)


def shuffled(model, rng):
    def mixed(declared):
        return dict(rng.sample([*declared.items()], len(declared)))

    patterns = {n: p | {"of": rng.sample(p["of"], len(p["of"]))} for n, p in model.patterns.items()}
    return Model(mixed(model.entities), mixed(patterns), relations=mixed(model.relations))


def identity(model):
    return type(model), model.a, model.b, model.c


def matches(pattern, given, model):
    if type(model) not in pattern.models:
        return False
    tests = [(name, {value}) for name, value in given.items() if name != pattern.each]
    tests += [(n, each if isinstance(each, set) else {each}) for n, each in pattern.when.items()]
    return (
        all(getattr(model, name) in wanted for name, wanted in tests)
        and (pattern.each is None or "x" in model.t)
        and getattr(model, pattern.range_of(type(model)) or "a") is not None
    )


@pytest.mark.parametrize("seed", range(DESIGNS // 2))
def test_any_patterns_get_a_clean_right_design_in_any_order(dynamodb, seed):
    rng = random.Random(seed)
    model = rich_model(rng)
    result, other = Designed(model.table()), Designed(shuffled(model, rng).table())
    assert (result.warnings, result.answer.is_proved) == ([], True)
    assert (set(result.answer.proposal.keys), result.indexes) == (
        set(other.answer.proposal.keys),
        other.indexes,
    )
    assert not any(design_keys(result.table).proposal)

    db, stored = dynamodb.open(result.table), {}
    for entity, _ in product(db.context.design.entities.values(), range(8)):
        values = {name: rng.choice(VALUES.get(name, ["x", "x", "y", "x#"])) for name in RICH}
        with suppress(MissingParent):
            put = db[entity.model].put(entity.model(**values))
            stored[entity.name, *(values[name] for name in entity.primary.fields)] = put
    for pattern in result.table.patterns:
        for optional in subsets(pattern.optional):
            given = dict.fromkeys((*pattern.by, *optional), "x")
            found = db.query(pattern.name, **given).all()
            expected = [each for each in stored.values() if matches(pattern, given, each)]
            assert Counter(map(identity, found)) == Counter(map(identity, expected))
            heads = [each for each in found if type(each) is pattern.head]
            order = [getattr(each, pattern.range) for each in found[len(heads) :] if pattern.range]
            assert found[: len(heads)] == heads
            assert order == sorted(order, reverse=bool(pattern.head))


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

    star = [p for p in range(7) if "B" in members[p]] if seed % 2 else []
    search.limit_to_two("B", star)

    def cost(slots):
        if max(Counter(slots[p] for p in star).values(), default=0) > 2:
            return 99, 0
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

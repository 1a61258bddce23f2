"""A fix that a finding prints, made as it is printed, gives a model that works."""

import random
import re
from datetime import UTC, date, datetime
from typing import Literal

import pytest

from singletable import Attribute, ByHash, Index, Key, Sharding, check
from tests.compiler.fixes import Entity, Model

FIELDS = {
    "org": str,
    "id": str,
    "email": str,
    "rank": int,
    "at": datetime,
    "state": Literal["open", "done"],
    "due": (date | None, None),
}
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


def errors(model):
    return [finding for finding in check(model.table()) if finding.severity == "error"]


def fixed(model, code, **about):
    """Makes the fix of the one finding with that code, and gives its text."""
    (finding,) = [each for each in check(model.table()) if each.code == code]
    model.follow(finding.fix, **about)
    assert errors(model) == []
    return finding.fix


def user(*keys, **options):
    return {"User": Entity(FIELDS, list(keys or [Key("USER#{id}", "USER")]), options)}


def test_a_lookup_by_a_unique_value_ignores_case_as_the_rule_does(dynamodb):
    patterns = {"login": {"of": ["User"], "by": ["email"], "range": "id"}}
    model = Model(user(unique={"email": "{email:lower}"}), patterns)
    assert 'Key("EMAIL#{email:lower}", "USER#{id}"' in fixed(
        model, "unserved-pattern", entity="User"
    )
    db, entity = dynamodb.open(model.table()), model.classes["User"]
    bo = db[entity].create(entity(org="o", id="1", email="Bo@X.no", rank=1, at=NOON, state="open"))
    assert db.query("login", email="bo@x.NO").all() == [bo]


@pytest.mark.parametrize(
    ("pattern", "key"),
    [
        ({"by": ["email"]}, 'Key("EMAIL#{email:lower}", "USER#{id:sha256}"'),
        ({"by": ["id"]}, 'Key("ID#{id:sha256}", "USER#{email:lower}"'),
        ({"by": ["org"], "range": "email"}, 'Key("ORG#{org}", "USER#{email:lower}#{id:sha256}"'),
    ],
)
def test_a_suggested_key_keeps_a_fields_case_folding_and_digest(pattern, key):
    model = Model(
        user(Key("{id:sha256}#{email:lower}", "U")), {"find": {"of": ["User"], **pattern}}
    )
    assert key in fixed(model, "unserved-pattern", entity="User")


@pytest.mark.parametrize("kind", [set[str], list[str], frozenset[int]])
def test_a_lookup_by_a_member_of_a_set_is_pointed_to_each(kind):
    post = Entity({"id": str, "at": datetime, "tags": kind}, [Key("POST#{id}", "POST")])
    model = Model({"Post": post}, {"tagged": {"of": ["Post"], "by": ["tags"], "range": "at"}})
    (finding,) = errors(model)
    assert 'by=[each("tags")]' in finding.fix


@pytest.mark.parametrize(
    ("kinds", "options", "advice"),
    [
        ([dict[str, str]], {}, "No key can hold x"),
        ([bytes], {}, "No key can hold x"),
        ([int], {"version": "x"}, "x changes on every write"),
        ([int, str], {}, "x in several types"),
    ],
)
def test_no_key_is_printed_for_a_field_that_no_key_can_hold(kinds, options, advice):
    entities = {
        f"E{n}": Entity({"id": str, "x": kind}, [Key(f"E{n}#{{id}}", "E")], options)
        for n, kind in enumerate(kinds)
    }
    (finding,) = errors(Model(entities, {"find": {"of": list(entities), "by": ["x"]}}))
    assert advice in finding.fix
    assert "Key(" not in finding.fix


def timeline(order, payment, **patterns):
    entities = {
        "Order": Entity(FIELDS, [Key("ORG#{org}", order)]),
        "Payment": Entity(FIELDS, [Key("ORG#{org}", payment)]),
        "Profile": Entity({"org": str}, [Key("ORG#{org}", "PROFILE")]),
    }
    both = {"of": ["Order", "Payment"], "by": ["org"], "range": "at"}
    return Model(entities, {"history": both, **patterns})


@pytest.mark.parametrize(
    ("code", "order", "payment"),
    [
        ("key-collision", "AT#{at}", "AT#{at}"),
        ("key-collision", "AT#{at}#{id}", "AT#{at}#{id}"),
    ],
)
def test_two_entities_share_a_timeline_by_a_suffix_and_no_index(dynamodb, code, order, payment):
    model = timeline(order, payment)
    fixed(model, code)
    table = model.table()
    assert (check(table), model.settings) == ([], {})
    db, common = dynamodb.open(table), {"org": "o", "id": "1", "email": "", "rank": 1}
    events = [
        model.classes[name](**common, state="open", at=NOON.replace(hour=hour))
        for hour, name in enumerate(["Payment", "Order", "Payment"])
    ]
    for event in events:
        db[type(event)].put(event)
    assert db.query("history", org="o").lte(events[-1].at).all() == events


def test_a_timeline_takes_an_index_since_declared_keys_never_change():
    orders = {"of": ["Order"], "by": ["org"], "range": "at"}
    model = timeline("ORDER#{at}#{id}", "PAYMENT#{at}#{id}", orders=orders)
    assert 'Add "gsi1"' in fixed(model, "unserved-pattern")
    assert check(model.table()) == []


def random_model(rng):
    indexes = ["gsi1", "gsi2", Index("by_rank", pk="by_rank", sk=Attribute("n", "N"))]
    indexes = rng.sample(indexes, rng.randint(0, 3))
    entities, patterns = {}, {}
    for name in ["Order", "Payment", "Refund"][: rng.randint(1, 3)]:
        word = name.upper()
        sort = rng.choice(["{at}#{id}", "{id}", "{rank:raw}#{id}", "{email:lower}", "{id:sha256}"])
        keys = [Key(rng.choice(["ORG#{org}"] * 3 + ["{org}#{state}"]), f"{word}#{sort}")]
        if "gsi1" in indexes and rng.random() < 0.5:
            partition, sort = rng.choice([("S#{state}", "{at}"), ("E#{email}", "{rank}#{id}")])
            keys.append(Key(partition, f"{word}#{sort}", index="gsi1"))
        unique = rng.choice([{}, {word: "{email:lower}"}, {word: "{org}#{id:sha256}"}])
        entities[name] = Entity(FIELDS, keys, {"unique": unique})
    for number in range(rng.randint(1, 3)):
        by = rng.choice(
            [["org"], ["state"], ["email"], rng.sample(list(FIELDS), rng.randint(0, 2))]
        )
        ordered = rng.choice([None, "at", "at", rng.choice(list(FIELDS))])
        patterns[f"pattern{number}"] = {
            "of": rng.sample(list(entities), rng.randint(1, len(entities))),
            "by": by,
            "range": None if ordered in by else ordered,
            "index": "gsi1" if "gsi1" in indexes and rng.random() < 0.2 else None,
        }
    return Model(entities, patterns, {"indexes": indexes})


def test_the_fixes_of_any_unserved_patterns_made_together_serve_them_all():
    fixes = []
    for seed in range(300):
        model = random_model(random.Random(seed))
        found = errors(model)
        if any("Give up" in each.fix or "Remove index=" in each.fix for each in found):
            continue
        for finding in found:
            name = re.search(r"pattern\d", finding.summary)[0]
            fix = finding.fix.replace("Say so with", f'Give "{name}"')
            model.follow(fix, entity=model.patterns[name]["of"][0])
            fixes.append(fix)
        assert errors(model) == [], (seed, found)
    for kind in ("to Table(indexes", "Add to Payment", " index="):
        assert any(kind in fix for fix in fixes)


@pytest.mark.parametrize(
    "index", [Index("gsi1", pk="entity_type"), Index("other", pk="gsi1_sk", sk=None)]
)
def test_a_suggested_index_has_attributes_that_nothing_else_fills(index):
    model = Model(user(), {"find": {"of": ["User"], "by": ["email"]}}, {"indexes": [index]})
    assert 'Add "gsi2"' in fixed(model, "unserved-pattern", entity="User")


@pytest.mark.parametrize(
    ("keys", "settings"),
    [
        ([Key("{org}", "{id}"), Key("{org}", "{email}")], {}),
        ([Key("{org}"), Key("{id}")], {"sk": None}),
        ([Key("{org}", "{rank}"), Key("{id}", "{rank}")], {"sk": Attribute("sk", "N")}),
    ],
)
def test_colliding_keys_get_a_prefix_where_the_table_has_room(keys, settings):
    entities = {name: Entity(FIELDS, [key]) for name, key in zip("AB", keys, strict=True)}
    assert '"B#{' in fixed(Model(entities, {}, settings), "key-collision")


def test_a_lossy_key_without_a_sort_key_is_not_told_to_extend_one():
    (finding,) = errors(Model(user(Key("{id:shard4}")), {}, {"sk": None}))
    assert finding.fix == 'Add "#{id}" to the partition key.'


@pytest.mark.parametrize(
    ("keys", "indexes", "index"),
    [
        ([Key("ALL", "{email:lower}")], [], None),
        ([Key("S#{state}", "{id}#{state}")], [], None),
        ([Key("ALL", "{id}"), Key("ALL", "{at}", index="lsi")], [Index("lsi", local=True)], None),
        (
            [Key("{id}", "U"), Key("{state}", "{at}", index="gsi1")],
            [Index("gsi1", pk="state")],
            "gsi1",
        ),
    ],
)
def test_the_shard_for_a_hot_partition_compiles_and_spreads(keys, indexes, index):
    model = Model(user(*keys), {}, {"indexes": indexes})
    first, *_ = [each for each in check(model.table()) if each.code == "hot-partition"]
    model.follow(first.fix, index=index)
    assert {each.code for each in check(model.table())} <= {"unused-index"}
    assert ":shard16}" in first.fix and "{state:shard" not in first.fix


def test_the_ending_that_orders_a_sharded_pattern_is_not_one_of_its_arguments():
    def findings(sort):
        keys = Key("{org}", "{email:lower}#{state}"), Key("{state}#{rank}", sort, index="gsi1")
        settings = {"indexes": ["gsi1"], "sharding": Sharding(ByHash("org"), ["one", "two"])}
        patterns = {"find": {"of": ["User"], "by": ["state", "rank"]}}
        return check(Model(user(*keys), patterns, settings).table())

    (finding,) = findings("USER")
    ending = finding.fix.split('"')[1]
    assert (ending, findings(f"USER{ending}")) == ("#{org}#{email:lower}", [])


@pytest.mark.parametrize(
    ("code", "printed", "declare", "wrong"),
    [
        (
            "invalid-key",
            r"Write (.+)\.",
            lambda text: Model(user(Key(text, "{email:lower}"))),
            "{email:shard8}",
        ),
        (
            "invalid-key",
            r'Use "(.+)" in both',
            lambda text: Model(
                user(Key("ORG#{org}", "{id}"), Key(text, "{at}", index="lsi")),
                settings={"indexes": [Index("lsi", local=True)]},
            ),
            "{org}",
        ),
        (
            "lossy-key",
            r'Add "(.+)" to the sort',
            lambda text: Model(user(Key("{at:%Y}", f"{{id}}{text}"))),
            "",
        ),
        (
            "invalid-unique",
            r'as "(.+)"',
            lambda text: Model(
                user(Key("{org}", "{id}"), unique={"email": text}),
                settings={"sharding": Sharding(ByHash("org"), ["one", "two"])},
            ),
            "{email:lower}",
        ),
    ],
)
def test_a_printed_template_compiles_in_the_place_of_the_wrong_one(code, printed, declare, wrong):
    (finding,) = errors(declare(wrong))
    assert finding.code == code
    assert errors(declare(re.search(printed, finding.fix)[1])) == []

"""Designs that experts have made, found again from their patterns."""

import os
from copy import copy
from pathlib import Path

import pytest

from benchmarks.designing import keyless
from examples.daintree import demo
from models import daintree
from singletable import Database
from singletable.cli.app import main
from tests.designer.models import Designed


def without_keys(table):
    bare = copy(table)
    design = Database(table).context.design
    ids = {entity.model: entity.primary.fields for entity in design.entities.values()}
    bare.entities = [each._replace(keys=(), id=ids[each.model]) for each in table.entities]
    bare.patterns = [each._replace(index_name=None) for each in table.patterns]
    bare.indexes, bare.compiled = (), None
    return bare


def assert_same_answers(old, new, models):
    """For each value that any item has. Only a range promises an order."""
    for model in models:
        old[type(model)].put(model)
        new[type(model)].put(model)
    for plan in old.context.design.plans.values():
        own = [model for model in models if type(model) in {e.model for e in plan.entities}]
        asked = {tuple(getattr(model, name) for name in plan.by) for model in own}
        asked = [dict(zip(plan.by, each, strict=True)) for each in asked if None not in each]
        assert asked
        for by in asked:
            answers = [db.query(plan.name, **by).all() for db in (old, new)]
            hidden = {"version", "updated_at"}
            texts = [sorted(str(m.model_dump(exclude=hidden)) for m in each) for each in answers]
            orders = [[getattr(m, plan.range) for m in each if plan.range] for each in answers]
            assert texts[0] == texts[1] and orders[0] == orders[1]


def test_daintree_gets_two_indexes_and_the_same_answers(dynamodb):
    result = Designed(without_keys(daintree.table))
    assert ([*result.design.indexes], result.warnings) == (["gsi1", "gsi2"], [])
    assert sum(" " in name for name in result.keys) == 8  # by hand, 10
    assert result.answer.why_no_fewer.startswith(
        'Product needs a key for each of "products_by_title'
    )

    shop = dynamodb.open(demo.Daintree)
    shopping = demo.go_shopping(demo.Printer(), dynamodb.open(demo.AsyncDaintree), demo.stock(shop))
    demo.asyncio.run(shopping)
    models = [m for e in daintree.table.entities for m in shop.database[e.model].scan()]
    models.sort(key=lambda model: getattr(model, "parent_id", "") is not None)  # roots first
    models = [m.model_copy(update={"version": 0} if "version" in vars(m) else {}) for m in models]
    old = dynamodb.open(daintree.table, table_name="by-hand")
    assert_same_answers(old, dynamodb.open(result.table, table_name="designed"), models)
    assert len(result.design.plans) == 24


@pytest.mark.parametrize("file", ["AnOnlineShop_13.json", "AnOnlineShop_facets.json"])
def test_the_online_shop_needs_no_more_indexes_than_aws_used(file, tmp_path):
    if not (folder := os.environ.get("WORKBENCH_SAMPLES")):
        pytest.skip("WORKBENCH_SAMPLES is not set")
    assert main(["import", str(Path(folder, file)), "--out", str(tmp_path / "shop.py")]) == 0
    names = {}
    source = (tmp_path / "shop.py").read_text("utf-8")
    exec(source.replace("key_only=True", ""), names)
    bare = without_keys(names["table"])
    # The importer gives every key a range; AWS asks for ranges of time alone.
    bare.patterns = [
        each._replace(range=None) if str(each.range).endswith("_id") else each
        for each in bare.patterns
    ]
    result = Designed(bare)
    assert (len(result.design.indexes), result.warnings) == (2, [])


def test_past_its_budget_it_gives_a_clean_design_that_is_not_proved():
    hurried, least = (Designed(keyless(0, 30), budget=budget) for budget in (0, 10**6))
    assert (hurried.answer.is_proved, least.answer.is_proved) == (False, True)
    assert hurried.warnings == least.warnings == []
    assert len(hurried.design.indexes) >= len(least.design.indexes)

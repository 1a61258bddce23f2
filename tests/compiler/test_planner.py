import re

import pytest
from pydantic import create_model

from models import daintree
from singletable import Key, Table, check
from singletable.compiler.compile import compile_table
from singletable.compiler.explain import fan_out, key_condition

C = "CUSTOMER#{customer_id}"


def test_daintrees_patterns_get_these_indexes_and_key_conditions():
    plans = compile_table(daintree.table).plans
    assert {name: key_condition(plan) for name, plan in plans.items()} == {
        "products_in_category": "pk = CATEGORY#{category_id} AND begins_with(sk, PRODUCT#)",
        "subcategories": "gsi1_pk = CATEGORY#{parent_id} AND begins_with(gsi1_sk, CATEGORY#)",
        "orders_of_customer": f"pk = {C} AND begins_with(sk, ORDER#)",
        "payments_of_order": "gsi1_pk = ORDER#{order_id} AND begins_with(gsi1_sk, PAYMENT#)",
        "order_of_customer": f"pk = {C} AND sk = ORDER#{{order_id}}",
        "basket_items": f"pk = {C} AND begins_with(sk, ITEM#{{basket_id}}#)",
        "products_ordered_by": f"gsi2_pk = {C} AND begins_with(gsi2_sk, PRODUCT#)",
        "customer_records": f"pk = {C}",
        "baskets_of_customer": f"pk = {C} AND begins_with(sk, BASKET#)",
        "customer_by_email": "gsi1_pk = EMAIL#{email:lower:sha256} AND gsi1_sk = CUSTOMER",
        "products_under_category": (
            "gsi1_pk = CATEGORY#{parent_category_id} AND begins_with(gsi1_sk, PRODUCT#)"
        ),
        "products_by_title": "gsi2_pk = TITLE#{title:lower} AND begins_with(gsi2_sk, PRODUCT#)",
        "products_in_basket": "gsi1_pk = BASKET#{basket_id} AND begins_with(gsi1_sk, PRODUCT#)",
        "products_in_order": "gsi1_pk = ORDER#{order_id} AND begins_with(gsi1_sk, PRODUCT#)",
        "order_details": "gsi1_pk = ORDER#{order_id}",
        "orders_by_date": f"gsi2_pk = {C} AND gsi2_sk in a range of PLACED#{{placed_at}}",
        "basket.of_customer": f"pk = {C} AND begins_with(sk, BASKET#)",
        "order.of_customer": f"pk = {C} AND begins_with(sk, ORDER#)",
        "checkout.of_customer": f"pk = {C} AND begins_with(sk, CHECKOUT#)",
        "basket_item.of_basket": f"pk = {C} AND begins_with(sk, ITEM#{{basket_id}}#)",
        "order_line.of_order": f"pk = {C} AND begins_with(sk, LINE#{{order_id}}#)",
        "payment.of_order": f"pk = {C} AND begins_with(sk, PAYMENT#{{order_id}}#)",
        "category.of_parent": "gsi1_pk = CATEGORY#{parent_id} AND begins_with(gsi1_sk, CATEGORY#)",
        "product.of_category": "pk = CATEGORY#{category_id} AND begins_with(sk, PRODUCT#)",
    }


def collection(keys, members=2, **pattern):
    """A table with an entity for each list of keys, and a pattern on the first `members`."""
    table = Table("things", indexes=["gsi1"])
    models = [
        table.entity(*own)(create_model(f"Kind{n}", a=str, b=str, c=str))
        for n, own in enumerate(keys)
    ]
    table.pattern("things", models[0] | models[members - 1], **pattern)
    return table


def codes(table):
    return [finding.code for finding in check(table) if finding.code != "unused-index"]


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (Key("X#{a}", "A#{b}"), Key("Y#{a}", "B#{b}"), "different partition key"),
        (Key("X#{a}", "A#{b}"), Key("X#{a}", "B#{b}"), "sort keys differ"),
    ],
)
def test_a_collections_members_must_share_their_keys_as_far_as_they_are_asked(
    first, second, reason
):
    assert reason in check(collection([[first], [second]], by=["a", "b"]))[0].message


@pytest.mark.parametrize(
    ("stranger", "found"), [("A#{b}", []), ("C#{b}", ["shared-range"]), ("E", [])]
)
def test_a_collection_reads_only_between_its_members(stranger, found):
    table = collection([[Key("{a}", sort)] for sort in ("B#{b}", "D#{b}", stranger)], by=["a"])
    assert (
        key_condition(compile_table(table).plans["things"]) == "pk = {a} AND sk BETWEEN B# AND D$"
    )
    assert codes(table) == found


@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    "pattern", [{"by": ["c"]}, {"by": ["c", "b"]}, {"by": ["b"], "range": "c"}]
)
def test_the_suggested_keys_serve_the_pattern(members, pattern):
    primaries = [Key("X#{a}", "A#{b}"), Key("X#{a}", "B#{b}")]
    (finding,) = check(collection([[key] for key in primaries], members, **pattern))
    suggested = [eval(source) for source in re.findall(r"Key\(.*\)", finding.fix)]
    keys = [[key, *suggested[n : n + 1]] for n, key in enumerate(primaries)]
    assert codes(collection(keys, members, **pattern)) == []


def test_the_table_wins_unless_an_index_is_named():
    keys = [[Key("{a}", "A"), Key("{a}", "A", index="gsi1")]]
    for named in (None, "gsi1"):
        design = compile_table(collection(keys, 1, by=["a"], index=named))
        assert design.plans["things"].index_design.name == named


def test_fan_out_is_described():
    keys = [[Key("{a}#{b:shard16}", "{b}")]]
    assert fan_out(compile_table(collection(keys, 1, by=["a"])).plans["things"]) == "16 shards"
    assert fan_out(compile_table(collection(keys, 1, by=["a", "b"])).plans["things"]) is None


def test_one_members_key_may_begin_with_a_field_and_anothers_with_text():
    keys = [[Key("{a}", sort)] for sort in ("{a}#X", "B#{b}#Y", "C")]
    assert codes(collection(keys, by=["a"])) == ["shared-range"]

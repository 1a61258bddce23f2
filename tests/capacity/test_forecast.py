from datetime import date, datetime
from typing import Literal

import pytest
from pydantic import BaseModel, create_model

from benchmarks import unrelated
from singletable import Index, Key, Table
from singletable.capacity.forecast import shares_of
from singletable.capacity.traffic import Spread
from tests.capacity import helpdesk


def votes(partition="POLL#{poll}", index_key=None):
    table = Table("votes", indexes=["gsi1"] if index_key else [])

    @table.entity(Key(partition, "VOTE#{voter}"), *filter(None, [index_key]))
    class Vote(BaseModel):
        poll: str
        voter: str
        state: Literal["new", "counted", "void", "late"] = "new"

    table.pattern("votes", Vote, by=["poll"])
    return table


def traffic(calls, keys="poll = { distinct = 100, hottest = 0.5 }", top=""):
    return f"{top}\n[items]\nVote = {{ count = 1e9, bytes = 1024 }}\n[keys]\n{keys}\n{calls}"


def casting(rate):
    return f'[writes]\ncast = {{ create = "Vote", per_second = {rate} }}\n'


@pytest.mark.parametrize("skew", [0, 0.5, 1, 1.7])
def test_zipf_shares_match_the_sum_taken_term_by_term(skew):
    total = sum(rank**-skew for rank in range(1, 100_001))
    shares = shares_of(Spread(distinct=100_000, skew=skew))
    assert shares[0] == pytest.approx(1 / total, rel=1e-6)
    assert shares[9] == pytest.approx(10**-skew / total, rel=1e-6)


def test_the_hottest_share_fixes_the_others():
    assert shares_of(Spread(distinct=3, hottest=6 / 11)) == pytest.approx((6 / 11, 3 / 11, 2 / 11))


def test_a_key_at_the_limit_is_not_hot_and_one_past_it_is(estimate):
    [full] = estimate(votes(), traffic(casting(2000))).heat.rows
    [over] = estimate(votes(), traffic(casting(2002))).heat.rows
    assert (full.saturation, full.cure) == (1, None)
    assert (over.saturation, over.cure.shards, round(over.limit_at)) == (1.001, 2, 2000)


def test_heat_is_taken_at_the_peak(estimate):
    heat = estimate(votes(), traffic(casting(1000), top="peak = 3")).heat
    assert (heat.requests_per_second, heat.rows[0].keys[0].write) == (3000, 1500)


@pytest.mark.parametrize(
    ("calls", "shards"),
    [
        (casting(15_000), 8),  # 7,500 write units
        ('[reads]\nget = { get = "Vote", per_second = 40_000 }', 4),  # 10,000 read units
        # 1,000 calls of 50 units: 17 shards hold up to 24 items each, which is 3 units.
        ("[reads]\nvotes = { per_second = 2000, items = 400 }", 17),
    ],
)
def test_the_cure_is_the_fewest_shards_that_work(estimate, calls, shards):
    def hottest(partition):
        return estimate(votes(partition), traffic(calls)).heat.rows[0]

    cure = hottest("POLL#{poll}").cure
    assert (cure.shards, cure.template) == (shards, f"POLL#{{poll}}#{{voter:shard{shards}}}")
    assert hottest(cure.template).cure is None
    assert hottest(f"POLL#{{poll}}#{{voter:shard{shards - 1}}}").cure == cure


@pytest.mark.parametrize("size", ["items = 2", "limit = 100"])
def test_shards_are_not_offered_for_a_query_that_would_load_each_as_much(estimate, size):
    calls = f"[reads]\nvotes = {{ per_second = 20_000, {size} }}"
    cure = estimate(votes(), traffic(calls)).heat.rows[0].cure
    assert (cure.shards, cure.advice.endswith("Cache them.")) == (None, True)


def test_one_hot_items_writes_are_gathered_and_the_other_items_sharded(estimate):
    keys = "poll = 1\nvoter = { distinct = 1000, hottest = 0.3 }"
    cure = estimate(votes(), traffic(casting(5000), keys)).heat.rows[0].cure
    assert (cure.gathered, cure.shards) == (("cast",), 5)
    assert "one item takes too many" in cure.advice


def visits(partition, sort, by=(), indexes=()):
    table = Table("visits", indexes=list(indexes))
    visit = create_model("Visit", user=str, at=datetime, day=date, paid=bool)
    table.entity(Key(partition, sort))(visit)
    if by:
        table.pattern("visits", visit, by=list(by))
    return table


VISITS = "[items]\nVisit = { count = 1e9, bytes = 100 }\n"
VISITING = f'{VISITS}[writes]\nvisit = {{ create = "Visit", per_second = 7500 }}\n'


def test_a_query_that_names_the_shards_field_loads_one_shard(estimate):
    def hottest(partition):
        text = f"{VISITS}[reads]\nvisits = {{ per_second = 20_000, items = 1 }}"
        return estimate(visits(partition, "{user}#{at}", ["user"]), text).heat.rows[0]

    assert hottest("V#{user:shard8}").keys[0].read == 1250
    assert hottest("V").cure.template == "V#{user:shard4}"


@pytest.mark.parametrize(
    ("partition", "sort", "keys", "template"),
    [
        ("V", "{user}#{paid}", "", "V#{user:shard8}"),
        ("V", "{user}#{day}", "", "V#{user:shard8}"),
        ("V", "{user:lower}", "", "V#{user:lower:shard8}"),
        ("V", "{at}#{user}", "user = 2", "V#{at:shard8}"),
        ("V#{paid:shard8}", "{user}#{paid}", "", "V#{user:shard8}"),
        ("V", "{day}#{paid}", "", None),
    ],
)
def test_the_cure_shards_by_a_field_that_spreads(estimate, partition, sort, keys, template):
    [row] = estimate(visits(partition, sort), f"{VISITING}[keys]\n{keys}").heat.rows
    assert row.cure.template == template


def test_the_cure_for_a_borrowed_attribute_asks_for_one_of_its_own(estimate):
    table = visits("V#{user}", "VISIT", indexes=[Index("inverted", pk="sk", sk="pk")])
    assert (
        estimate(table, VISITING)
        .heat.rows[0]
        .cure.advice.endswith(
            "VISIT#{user:shard8}. That needs a text attribute of its own, in place of sk. "
            'Give Visit Key("VISIT#{user:shard8}", "V#{user}", index="inverted").'
        )
    )


def test_a_sparse_index_gathers_its_load_on_the_values_that_it_admits(estimate):
    def written(**when):
        key = Key("STATE#{state}", "{voter}", index="gsi1", when=when)
        rows = estimate(votes(index_key=key), traffic(casting(800))).heat.rows
        return next(row for row in rows if row.index == "gsi1").keys[0].write

    assert (written(), written(state="new")) == (200, 800)


def test_writes_go_to_the_current_time_bucket_and_a_local_index_heats_the_table(estimate):
    text = f"""[items]
    Entry = {{ count = 1, bytes = 100 }}
    Ticket = {{ count = 1e6, bytes = 100 }}
    {helpdesk.KEYS}
    [writes]
    note = {{ create = "Entry", per_second = 4000 }}
    view = {{ update = "Ticket", add = "views", per_second = 1000 }}"""
    rows = estimate(helpdesk.table, text).heat.rows
    assert {(row.index, row.templates[0][:5]): round(row.keys[0].write) for row in rows} == {
        ("table", "LOG#{"): 100,  # 10 teams x 4 shards
        ("table", "TEAM#"): 200,  # the item and its local entry
        ("by_owner", "OWNER"): 100,
    }


def test_entities_that_share_a_partition_add_up_and_a_call_can_have_its_own_skew(estimate):
    text = """[items]
    Customer = { count = 1000, bytes = 100 }
    Payment = { count = 1e6, bytes = 100 }
    [keys]
    order_id = 1e6
    [writes]
    rename = { update = "Customer", set = "name", per_second = 5000, keys.email = 1000 }
    [writes.pay]
    create = "Payment"
    per_second = 5000
    keys.customer_id = { distinct = 1000, hottest = 0.5 }"""
    row = estimate(unrelated.table, text).heat.rows[0]
    assert (row.keys[0].write, row.calls) == (2505, ("pay", "rename"))
    assert row.cure.advice == (
        "Spread it over 3 shards: give Payment the partition key "
        "CUSTOMER#{customer_id}#{payment_id:shard3}. "
        "Payment then needs a pattern apart from customer_records."
    )

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from benchmarks import unrelated
from models import daintree
from singletable import RequestEvent
from singletable.capacity.recorded_heat import recorded_heat
from singletable.capacity.recorder import Recorder
from singletable.compiler.compile import compile_table
from singletable.emit.report.page import render_report
from singletable.errors import TrafficError

DESIGN = compile_table(daintree.table)
FORMAT_1 = (
    '{"format":1,"time":100.25,"operation":"Query","table":"daintree","entity":"Order",'
    '"pattern":"orders_by_date","index":"gsi2","partition_keys":["CUSTOMER#c1"],"items_read":3,'
    '"items_returned":3,"capacity":1.5,"index_capacity":{"gsi2":1.5},"attempts":1,'
    '"seconds":0.004,"error":null}\n'
)


def line(operation, keys, capacity, time=1, **fields):
    record = {"operation": operation, "partition_keys": keys, "capacity": capacity, **fields}
    return json.dumps({"format": 1, "time": time, "table": "daintree", **record}) + "\n"


@pytest.fixture
def heat_of(tmp_path):
    def read(*lines):
        path = tmp_path / "requests.jsonl"
        path.write_text("".join(lines), "utf-8")
        return recorded_heat(DESIGN, path)

    return read


def test_requests_through_a_database_become_its_heat(dynamodb, tmp_path):
    path = tmp_path / "requests.jsonl"
    with Recorder(path, clock=lambda: 7) as recorder:
        db = dynamodb.open(unrelated.table, observer=recorder)
        db[daintree.Customer].create(daintree.Customer(customer_id="c1", email="e", name="n"))
        product = daintree.Product(category_id="k", product_id="p", title="t", price=Decimal(1))
        db[daintree.Product].put(product)
        for _ in range(3):
            db.query("products_by_title", title="T").all()
    heat = recorded_heat(DESIGN, path)
    assert heat.requests_per_second == 5
    assert [(r.index, *r.templates, r.keys[0].read, r.keys[0].write) for r in heat.rows] == [
        ("table", "$UNIQUE#email#…", 0, 2),
        ("table", "CUSTOMER#{customer_id}", 0, 2),
        ("table", "CATEGORY#{category_id}", 0, 1),
        ("gsi2", "TITLE#{title:lower}", 1.5, 0),
    ]
    assert heat.rows[3].keys[0].key == "TITLE#t"
    assert path.stat().st_mode & 0o777 == 0o600


def test_the_first_format_still_reads(heat_of):
    [row] = heat_of(FORMAT_1).rows
    assert (row.index, row.keys[0].key, row.keys[0].read) == ("gsi2", "CUSTOMER#c1", 1.5)


def test_threads_and_recorders_share_a_file_without_losing_a_line(tmp_path):
    fields = json.loads(FORMAT_1)
    event = RequestEvent(**{name: fields.get(name) for name in RequestEvent._fields})
    path = tmp_path / "requests.jsonl"
    with Recorder(path, clock=lambda: 1) as first, Recorder(path, clock=lambda: 1) as second:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda record: record(event), [first, second] * 200))
        assert recorded_heat(DESIGN, path).rows[0].keys[0].read == 600


def test_each_key_is_judged_by_its_own_busiest_second(heat_of):
    [row] = heat_of(
        line("PutItem", ["CATEGORY#a"], 600, time=1.1, entity="Product"),
        line("PutItem", ["CATEGORY#a"], 600, time=2.1, entity="Product"),
        line("BatchWriteItem", ["CATEGORY#b"] * 5 + ["CATEGORY#c"], 4200, time=5, entity="Product"),
    ).rows
    assert [(key.key, key.write) for key in row.keys] == [
        ("CATEGORY#b", 3500),
        ("CATEGORY#c", 700),
        ("CATEGORY#a", 600),
    ]
    assert (row.cure.shards, row.cure.template) == (4, "CATEGORY#{category_id}#{product_id:shard4}")


def test_many_small_queries_and_one_hot_item_get_no_shards(heat_of):
    query = line("Query", ["CATEGORY#a"], 0.5, entity="Product", pattern="products_in_category")
    item = line("UpdateItem", ["CUSTOMER#c"], 2000, entity="Customer")
    cures = [row.cure for row in heat_of(query * 6001, item).rows]
    assert [cure.shards for cure in cures] == [None, None]
    assert "they go to one item" in cures[0].advice
    assert cures[1].advice.endswith("Cache them.")


def test_what_the_map_cannot_place_is_said(heat_of):
    heat = heat_of(
        line("PutItem", ["x"], 1503, index_capacity={"gsi1": 1500, "gsi2": 2}),
        line("Scan", [], 9),
        line("PutItem", ["x"], 0, error="ThrottlingException"),
    )
    assert [(row.templates, row.keys[0].write) for row in heat.rows] == [(("other keys",), 1)]
    assert "peak at 1,500 in gsi1 and 2 in gsi2" in heat.notes[0]
    assert [note.split()[0] for note in heat.notes[1:]] == ["Failed", "Scan"]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"index_capacity": {"gsi1": 1000}}, "No key is past the limit"),
        ({"index_capacity": {"gsi1": 1001}}, "Write units in gsi1 peak at 1,001"),
        ({"error": "ThrottlingException"}, "throttled requests, most often for CUSTOMER#c (1)"),
    ],
)
def test_the_page_gives_no_all_clear_for_load_that_the_map_cannot_show(heat_of, fields, verdict):
    units = sum(fields.get("index_capacity", {}).values())
    page = render_report(DESIGN, recorded=heat_of(line("PutItem", ["CUSTOMER#c"], units, **fields)))
    [shown] = re.findall('class="callout.*', page.partition('id="heat"')[2])
    assert verdict in shown


def test_queries_that_name_a_field_are_spread_by_its_shards(heat_of):
    query = line("Query", ["CUSTOMER#c"], 0.5, entity="BasketItem", pattern="basket_items")
    [row] = heat_of(query * 6001).rows
    assert row.cure.template == "CUSTOMER#{customer_id}#{basket_id:shard2}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "requests.jsonl holds no requests"),
        (FORMAT_1 + FORMAT_1[:50], "requests.jsonl:2: this is not a request"),
        (line("Query", ["k"], "much"), "requests.jsonl:1: .*capacity"),
        (line("Query", ["k"], 1, index="gsi9"), 'requests.jsonl:1: the model has no index "gsi9"'),
        (line("Query", ["k"], 1, format=2), "format 2 needs a newer singletable"),
    ],
)
def test_a_bad_file_names_its_line(heat_of, text, message):
    with pytest.raises(TrafficError, match=message):
        heat_of(text)

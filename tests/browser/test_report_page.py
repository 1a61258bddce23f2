import json
from pathlib import Path

import pytest
from pydantic import create_model

from models import daintree
from singletable import Key, Table
from singletable.capacity.estimate import estimate_file
from singletable.capacity.recorded_heat import recorded_heat
from singletable.compiler.compile import compile_table
from tests.browser.explorer import choose, marked, partitions
from tests.emit.report import expiring, hostile, tenants
from tests.emit.report.shop_sample import ITEMS, items_of
from tests.emit.report.test_highlights import STATION, station

pytestmark = pytest.mark.browser
TRAFFIC = Path(__file__).parents[2] / "models/daintree_4m_traffic.toml"

# The least contrast of any text with what lies behind it, by WCAG's formula.
LEAST_CONTRAST = """() => {
  const parts = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (v) => (v <= 10 ? v / 3294 : ((v / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (node) => {
    const colour = parts(getComputedStyle(node).backgroundColor);
    return colour[3] === 0 ? behind(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((node) => node.offsetWidth && hasText(node))
    .map((node) => light(parts(getComputedStyle(node).color)) / light(behind(node)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""


def test_switching_index_regroups_the_items(open_report):
    page = open_report(daintree.table, ITEMS)
    assert partitions(page)[-2:] == ["CUSTOMER#c1", "CUSTOMER#c10"]
    page.get_by_role("radio", name="gsi2").check()
    assert partitions(page)[-2:] == ["TITLE#moby-dick", "TITLE#walden"]
    assert page.inner_text("#outcome") == "gsi2 holds 12 items in 5 partitions"
    page.keyboard.press("ArrowLeft")
    assert partitions(page)[:3] == ["BASKET#b1", "BASKET#b10", "CATEGORY#books"]


def test_a_pattern_and_its_arguments_highlight_what_it_reads(open_report):
    page = open_report(daintree.table, ITEMS)
    choose(page, Pattern="basket_items")
    assert marked(page) == ["ITEM#b1#p1"]
    choose(page, basket_id="b10")
    assert marked(page) == ["ITEM#b10#p2", "ITEM#b10#p3"]
    choose(page, Pattern="None")
    assert marked(page) == []


def test_try_opens_a_pattern_on_its_own_index_with_its_partition_first(open_report):
    page = open_report(daintree.table, ITEMS)
    page.get_by_role("link", name="Try order_details").click()
    choose(page, order_id="o10")
    assert page.get_by_role("radio", name="gsi1").is_checked()
    assert partitions(page)[0] == "ORDER#o10"
    assert marked(page) == ["ORDER", "PAYMENT#pay-o10", "PRODUCT#p3"]


def test_bounds_narrow_a_range_over_shards_and_buckets(open_report):
    page = open_report(station, STATION)
    choose(page, Pattern="timeline")
    assert len(marked(page)) == 5
    choose(page, **{"at from": "2026-01-02T00:00:00Z", "at to": "2026-01-03T00:00:00Z"})
    assert sorted(key[8:10] for key in marked(page)) == ["02", "02", "03"]
    choose(page, **{"at to": "2026-01-01T00:00:00Z"})
    assert page.inner_text("#outcome") == "A range needs its lower bound first"
    choose(page, Pattern="history", **{"at from": "2026-01-02T00:00:00Z"})
    assert [key[12:14] for key in marked(page)] == ["02", "04"]


def test_discarded_items_are_told_from_returned_ones(open_report):
    page = open_report(station, STATION)
    choose(page, Pattern="set_up")
    assert (marked(page), len(marked(page, "discarded"))) == (["A#a", "Z#z"], 5)
    assert "Reads and discards 5 items" in page.inner_text("#outcome")


def test_users_text_is_shown_as_it_is_and_runs_nothing(open_report):
    page = open_report(hostile.table, hostile.ITEMS)
    choose(page, Pattern="things", group=hostile.MARKUP)
    assert hostile.MARKUP in page.locator("#items .returned dd").all_inner_texts()
    assert page.locator("img").count() == 0


def test_a_large_design_is_filtered_and_a_large_partition_is_folded(open_report):
    table = Table("large")
    kinds = [create_model(f"Kind{number}", shelf=str, name=str) for number in range(30)]
    for number, kind in enumerate(kinds):
        table.entity(Key("{shelf}", f"K{number:02d}#{{name}}"))(kind)
    table.pattern("late", kinds[28], by=["shelf"])
    models = [kind(shelf="s", name=f"{n:02d}") for kind in kinds for n in range(20)]
    page = open_report(table, items_of(table, models))
    rows = page.locator("#items tbody tr")
    assert rows.count() == 150
    page.get_by_role("button", name="Show more (450 rows left)").click()
    assert rows.count() == 300
    choose(page, Pattern="late")
    assert (len(marked(page)), rows.first.inner_text()[-20:]) == (20, "⋯ 556 items not read")
    page.get_by_label("Filter entities").fill("kind17")
    assert page.locator(".card:visible").all_inner_texts() == ["Kind17"]
    page.locator(".drawing:visible a").click()
    page.locator("#entity-17 .fields").wait_for(timeout=5000)


def test_a_long_recorded_key_leaves_its_heat_in_view_on_a_phone(open_report, tmp_path):
    request = {"format": 1, "time": 1, "operation": "GetItem", "table": "daintree", "capacity": 1}
    path = tmp_path / "requests.jsonl"
    path.write_text(json.dumps({**request, "partition_keys": ["CUSTOMER#" + "0" * 64]}))
    recorded = recorded_heat(compile_table(daintree.table), path)
    page = open_report(daintree.table, recorded=recorded, viewport={"width": 360, "height": 800})
    cell = page.locator(".heat .cell").first.bounding_box()
    assert cell["x"] + cell["width"] < 360


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (800, "light"), (1400, "dark")])
def test_the_page_fits_the_window_and_its_text_has_contrast(open_report, width, scheme):
    estimate = estimate_file(compile_table(daintree.table), TRAFFIC)
    viewport = {"width": width, "height": 800}
    page = open_report(daintree.table, ITEMS, estimate, viewport=viewport, color_scheme=scheme)
    choose(page, Pattern="orders_by_date")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert page.locator(".heat .cell").first.inner_text() == "760%"


def test_a_list_in_a_docstring_stays_a_list_of_text(open_report):
    page = open_report(hostile.table)
    assert page.locator(".doc > ul > li > p").all_inner_texts() == [hostile.MARKUP]
    assert page.locator(".doc > ul ol > li code").all_inner_texts() == ["<img src=x>"]
    assert page.locator("img").count() == 0


def test_an_expired_item_is_marked_in_every_index_and_a_pattern_discards_it(open_report):
    page = open_report(expiring.table, expiring.ITEMS, now=expiring.END)
    assert page.inner_text("#expiry").startswith("1 item had expired at 2020-01-01T00:00:00Z.")
    page.get_by_role("radio", name="gsi1").check()
    assert page.locator("#items tr:has(.expired) th code").all_inner_texts() == ["P#old"]
    choose(page, Pattern="passes_of")
    assert (marked(page), marked(page, "discarded")) == (["P#new", "P#staff"], ["P#old"])
    assert page.locator("#items .discarded .expired").inner_text() == "expired"


def test_guards_and_items_of_one_partition_are_all_drawn(open_report):
    page = open_report(tenants.table, tenants.ITEMS)
    assert page.locator("#items tbody tr").count() == 8
    choose(page, Pattern="users")
    assert marked(page) == ["USER#u1", "USER#u2"]

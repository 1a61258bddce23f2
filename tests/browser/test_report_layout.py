from pathlib import Path

import pytest
from pydantic import create_model

from models import daintree
from singletable import Key, Table
from singletable.capacity.estimate import estimate_file
from singletable.compiler.compile import compile_table
from tests.browser.explorer import choose
from tests.emit.report import long_names
from tests.emit.report.shop_sample import ITEMS

pytestmark = pytest.mark.browser
FAULTS = Path(__file__).with_name("layout_faults.js").read_text("utf-8")


@pytest.fixture(params=["daintree", "long names"])
def open_at(request, open_report, tmp_path):
    def open_page(width):
        if request.param == "daintree":
            table, items, pattern = daintree.table, ITEMS, "orders_by_date"
            traffic = Path(daintree.__file__).with_name("daintree_traffic.toml")
        else:
            table, items, pattern = long_names.table, long_names.ITEMS, long_names.BY_DEPOT
            traffic = tmp_path / "traffic.toml"
            traffic.write_text(long_names.TRAFFIC)
        estimate = estimate_file(compile_table(table), traffic)
        page = open_report(table, items, estimate, viewport={"width": width, "height": 800})
        choose(page, Pattern=pattern)
        return page

    return open_page


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_no_text_is_clipped_squeezed_or_overlaid(open_at, width):
    page = open_at(width)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate(FAULTS) == []


def test_a_phone_shows_every_cell_and_names_its_column(open_at):
    page = open_at(390)
    unreachable = """cells => cells.filter((cell) => {
      const { width, right } = cell.getBoundingClientRect();
      return cell.textContent.trim() && (!width || right > innerWidth);
    }).map((cell) => cell.textContent)"""
    assert page.locator("tbody tr > :not(.absent)").evaluate_all(unreachable) == []
    labels = "cells => cells.map((cell) => getComputedStyle(cell, '::before').content)"
    assert '"Write units each"' in page.locator(".calls td").evaluate_all(labels)
    assert page.locator("#items thead code:visible").count() == 2


def test_a_phone_shows_the_whole_name_of_the_chosen_pattern(open_report):
    page = open_report(long_names.table, long_names.ITEMS, viewport={"width": 390, "height": 800})
    choose(page, Pattern=long_names.BY_OWNER)
    shown = page.locator(".select span").all_inner_texts()
    assert shown == [long_names.BY_OWNER, long_names.IDS[long_names.OWNER]]


def test_the_diagram_spells_out_long_names(open_report):
    text = open_report(long_names.table).locator(".diagram").text_content()
    for name in (long_names.Parcel.__name__, long_names.PARCEL_KEY, long_names.PARENT):
        assert name in text


def family(children, grandchildren):
    table = Table("family")
    table.entity(Key("ORG#{org_id}", "ORG"))(create_model("Org", org_id=str))
    for n in range(children):
        child = create_model(f"Child{n}", org_id=str, **{f"child{n}_id": str})
        table.entity(Key("ORG#{org_id}", f"CHILD{n}#{{child{n}_id}}"))(child)
    for n in range(grandchildren):
        leaf = create_model(f"Leaf{n}", child5_id=str, **{f"leaf{n}_id": str})
        table.entity(Key("CHILD5#{child5_id}", f"LEAF{n}#{{leaf{n}_id}}"))(leaf)
    return table


@pytest.mark.parametrize(
    ("sizes", "width", "height"), [((13, 3), 390, 700), ((13, 3), 1280, 900), ((9, 0), 1280, 600)]
)
def test_a_tall_diagram_opens_on_the_parent(open_report, sizes, width, height):
    page = open_report(family(*sizes), viewport={"width": width, "height": height})
    panel = page.locator(".diagram").bounding_box()
    parent = page.locator(".diagram").get_by_label("Org", exact=True).bounding_box()
    for start, size in (("x", "width"), ("y", "height")):
        assert panel[start] <= parent[start] <= panel[start] + panel[size] - parent[size]

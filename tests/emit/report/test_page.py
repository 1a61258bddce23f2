import json
import re
from datetime import timedelta
from html.parser import HTMLParser
from itertools import combinations, pairwise

import pytest
from pydantic import Field, create_model

from models import daintree
from singletable import Index, Key, Table, check
from singletable.compiler.compile import compile_table
from singletable.emit.relations import relations_to_draw
from singletable.emit.report import diagram, figures
from singletable.emit.report.page import render_report
from singletable.emit.report.sample import ReportSample
from singletable.emit.report.stale_keys import stale_key_warnings
from tests.capacity import test_sharded
from tests.emit.report import expiring, hostile, tenants
from tests.emit.report.shop_sample import ITEMS, items_of
from tests.emit.report.test_highlights import STATION, station


class Page(HTMLParser):
    def __init__(self, table, items=None):
        super().__init__()
        self.html = render_report(compile_table(table), check(table), items)
        self.tags, self.texts = [], []
        self.feed(self.html)
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    @property
    def data(self):
        return json.loads(re.search('id="sample-json">(.*)</script>', self.html)[1])


def test_the_page_shows_entities_keys_and_patterns_without_any_other_input():
    text = Page(daintree.table).text
    for expected in (
        "A product in an order.",
        "EMAIL#{email:lower:sha256}",
        "only while parent_id is not None",
        "begins_with(sk, ITEM#{basket_id}#)",
        "client.orders_by_date(customer_id=...).between(first, last)",
        "finds no error and no warning",
        "Add --traffic FILE",
    ):
        assert expected in text


def test_every_link_stays_on_the_page_and_has_a_target():
    tags = Page(daintree.table, ITEMS).tags
    ids = [attributes["id"] for _, attributes in tags if "id" in attributes]
    links = {value for _, each in tags for name, value in each.items() if name in ("href", "src")}
    assert len(ids) == len(set(ids))
    assert {link.partition("?")[0] for link in links} - {f"#{name}" for name in ids} == {"data:,"}


def test_markup_stays_text_and_secrets_stay_out():
    page = Page(hostile.table, hostile.ITEMS)
    tags = [tag for tag, _ in page.tags]
    assert (tags.count("script"), tags.count("img")) == (2, 0)
    assert hostile.MARKUP in page.text
    assert hostile.MARKUP in page.data["items"][0]
    assert "-secret" not in page.html
    assert page.data["items"][0].count("••••••") == 5


@pytest.mark.parametrize("part", ["{token:sha256}", "{token:lower:sha256}"])
def test_a_private_field_that_its_key_hashes_is_masked_as_a_value_and_as_an_argument(part):
    table = Table("sessions")
    session = create_model("Session", token=(str, Field(repr=False)))
    table.entity(Key(f"S#{part}", "S"))(session)
    table.pattern("session_of", session, by=["token"])
    page = Page(table, items_of(table, [session(token=f"hunter{n}") for n in range(2)]))
    assert "hunter" not in page.html
    assert [call[0] for call in page.data["patterns"][0]["calls"]] == [["•••••• 1"], ["•••••• 2"]]


def test_what_a_private_field_was_before_a_deleted_fill_is_masked():
    table = Table("people")
    person = create_model("Person", id=str, ssn2=(str, Field(repr=False)))
    table.entity(Key("P#{id}", "P"))(person)
    (item,) = items_of(table, [person(id="1", ssn2="hunter2")])
    assert "hunter" not in Page(table, [item | {"ssn": {"S": "hunter1"}}]).html


def test_findings_are_shown_without_this_machines_paths():
    findings = [each._replace(file="/home/someone/model.py") for each in check(hostile.table)]
    html = render_report(compile_table(hostile.table), findings)
    assert "unused-index" in html
    assert "<code>model.py:" in html


def test_a_sharded_design_shows_its_tables_and_what_each_pattern_reaches():
    text = Page(test_sharded.table).text
    assert "4 tables: hash of owner over 8 shards" in text
    assert "Reaches one table" in text
    assert "Reaches every table" in text
    assert re.search(r"f-d.*client's\s*\d, \d", text)


def test_an_empty_design_and_an_empty_sample_render():
    assert "0 items" in Page(Table("empty"), []).text


def test_an_index_view_holds_its_own_items_in_key_order_with_what_it_projects():
    table = Table("scores", indexes=[Index("top", projection="KEYS_ONLY")])
    score = create_model("Score", name=str, game=str | None, points=int)
    table.entity(Key("{name}", "S"), Key("{game}", "{points}", index="top"))(score)
    rows = [("a", "go", 1), ("b", "go", 9), ("c", None, 5), ("d", "chess", 2), ("a", "go", 10)]
    items = items_of(table, [score(name=n, game=game, points=points) for n, game, points in rows])
    stranger = {"pk": {"S": "x"}, "sk": {"S": "y"}, "blob": {"B": b"\xff" * 999}}
    data = ReportSample(compile_table(table), [*items, stranger]).as_json()
    top = data["indexes"][1]
    assert (top["order"], top["starts"]) == ([3, 1, 0], [0, 1])
    assert [data["attributes"][number] for number in top["shown"]] == ["pk", "sk"]
    assert (data["items"][4][0], data["items"][4][-1]) == (-2, "/" * 160 + "…")


def test_an_item_has_expired_from_its_second_on_if_it_is_a_guard_or_its_entity_has_a_ttl():
    design = compile_table(expiring.table)
    expiry = {design.ttl_attribute: expiring.ITEMS[0][design.ttl_attribute]}
    guard = {"pk": {"S": "$UNIQUE#code#00"}, "sk": {"S": "$UNIQUE#code#00"}, **expiry}
    stranger = {"pk": {"S": "x"}, "sk": {"S": "y"}, **expiry}
    items = [*expiring.ITEMS, guard, stranger]
    assert ReportSample(design, items, expiring.END).expired == {0, 3}
    assert ReportSample(design, items, expiring.END - timedelta(seconds=0.1)).expired == set()


def test_a_sample_without_an_expiry_gives_the_same_page_at_any_time():
    design, lasting = compile_table(expiring.table), expiring.ITEMS[2:]
    assert render_report(design, (), lasting) == render_report(
        design, (), lasting, now=expiring.END
    )


def test_guards_come_after_the_items_of_entities():
    guard = {"pk": {"S": "$UNIQUE#email#00"}, "sk": {"S": "$UNIQUE#email#00"}}
    sample = ReportSample(compile_table(daintree.table), [guard, *ITEMS])
    assert sample.views[None].order[-1] == 0


def test_guards_that_share_a_partition_with_items_stand_in_key_order_among_them():
    data = Page(tenants.table, tenants.ITEMS).data
    assert data["indexes"][0]["order"] == [4, 5, 0, 1, 6, 7, 2, 3]
    assert data["indexes"][0]["starts"] == [0, 4]
    reads = [(arguments, read) for arguments, (read, _), _ in data["patterns"][0]["calls"]]
    assert reads == [(["t1"], [2, 4]), (["t2"], [6, 8])]


@pytest.mark.parametrize("size", [12, 40])
def test_boxes_of_the_diagram_never_overlap_even_in_a_cycle(size):
    table = Table("ring")
    for number in range(size):
        own, other = f"node{number}_id", f"node{(number + 1) % 3}_id"
        node = create_model(f"Node{number}", **{own: str, other: str})
        table.entity(Key(f"N{number}#{{{own}}}", "N"))(node)
    for design in map(compile_table, (table, daintree.table)):
        relations = relations_to_draw(design)
        drawing, *others = diagram.draw(design, relations)
        boxes = sum(len(each.boxes) for each in (drawing, *others))
        links = sum(len(each.links) for each in (drawing, *others))
        assert (boxes, links) == (len(design.entities), len(relations))
        for a, b in combinations(drawing.boxes, 2):
            assert abs(a.y - b.y) > a.height or abs(a.x - b.x) > min(a.width, b.width)
        assert all(0 < box.y < drawing.height - box.height for box in drawing.boxes)


def test_the_labels_of_many_relations_keep_apart_and_inside_the_drawing():
    table = Table("hub")
    ids = {f"spoke{n}_with_a_name_too_long_for_one_line_id": str for n in range(8)}
    for n, name in enumerate(ids):
        table.entity(Key(f"S{n}#{{{name}}}", "S"))(create_model(f"Spoke{n}", **{name: str}))
    table.entity(Key("H#{hub_id}", "H"))(create_model("Hub", hub_id=str, **ids))
    design = compile_table(table)
    [drawing] = diagram.draw(design, relations_to_draw(design))
    heights = sorted(line.y for link in drawing.links for line in link.label)
    assert len(heights) == 16
    assert min(b - a for a, b in pairwise([0, *heights])) >= diagram.LABEL_LINE


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (figures.number, 0, "0"),
        (figures.number, 0.004, "<0.01"),
        (figures.number, 99.99, "100"),
        (figures.rough, 4_020_000, "4.02 million"),
        (figures.dollars, 7.5, "$7.50"),
        (figures.price, 0.00001, "$0.00001"),
        (figures.price, 0.2, "$0.20"),
        (figures.percent, 1.001, ">100%"),
        (figures.byte_size, 1536 * 1024**3, "1.5 TB"),
    ],
)
def test_figures_are_rounded_for_reading(show, value, text):
    assert show(value) == text


@pytest.mark.parametrize(
    ("table", "items"),
    [(daintree.table, ITEMS), (tenants.table, tenants.ITEMS), (station, STATION)],
)
def test_items_that_the_design_wrote_have_no_stale_keys(table, items):
    assert stale_key_warnings(compile_table(table), items) == []

import pytest
from pydantic import Field, create_model

from models import daintree
from singletable import Key, Table
from tests.browser.explorer import choose, marked, partitions
from tests.emit.report import hostile
from tests.emit.report.shop_sample import ITEMS, items_of
from tests.emit.report.test_highlights import STATION, station

pytestmark = pytest.mark.browser
B10 = ["ITEM#b10#p2", "ITEM#b10#p3"]


def visit(page, fragment):
    """As a reader does who was sent the link."""
    address = page.url.partition("#")[0]
    page.goto("about:blank")
    page.goto(f"{address}#{fragment}")


def reopen(page):
    visit(page, page.url.partition("#")[2])


def switch(page, index):
    page.get_by_role("radio", name=index, exact=True).check()


def top_of(page, selector):
    return page.locator(selector).bounding_box()["y"]


def test_a_link_opens_a_pattern_with_its_arguments_in_view(open_report):
    page = open_report(daintree.table, ITEMS)
    visit(page, "sample?pattern=basket_items&by.basket_id=b10")
    assert (marked(page), page.locator(".stale").count()) == (B10, 0)
    assert 0 < top_of(page, "#explorer") < 200
    page.reload()
    assert marked(page) == B10


def test_the_address_holds_the_bounds_and_the_index(open_report):
    page = open_report(station, STATION)
    choose(page, Pattern="timeline")
    choose(page, **{"at from": "2026-01-03T00:00:00Z"})
    switch(page, "by_level")
    reopen(page)
    assert sorted(marked(page)) == ["1, -3", "2, 1"]


def test_markup_in_an_argument_survives_the_address(open_report):
    first = hostile.Thing(group="!", name="first")
    page = open_report(hostile.table, [*hostile.ITEMS, *items_of(hostile.table, [first])])
    choose(page, Pattern="things", group=hostile.MARKUP)
    reopen(page)
    assert hostile.MARKUP in page.locator("#items .returned dd").all_inner_texts()
    assert page.locator("img").count() == 0


def test_a_private_argument_stays_out_of_the_address(open_report):
    table = Table("sessions")
    session = create_model("Session", token=(str, Field(repr=False)))
    table.entity(Key("S#{token:sha256}", "S"))(session)
    table.pattern("session_of", session, by=["token"])
    page = open_report(table, items_of(table, [session(token=f"hunter{n}") for n in range(2)]))
    choose(page, Pattern="session_of", token="•••••• 2")
    reopen(page)
    assert (page.input_value("#argument-0"), "hunter" in page.url) == ("•••••• 2", False)


def test_back_and_forward_retrace_the_choices(open_report):
    page = open_report(daintree.table, ITEMS)
    choose(page, Pattern="basket_items", basket_id="b10")
    seen = []
    for move in (page.go_back, page.go_back, page.go_forward, page.go_forward):
        move()
        seen.append(marked(page))
    assert seen == [["ITEM#b1#p1"], [], ["ITEM#b1#p1"], B10]


def test_a_choice_outlasts_a_visit_to_another_section(open_report):
    page = open_report(daintree.table, ITEMS)
    choose(page, Pattern="basket_items", basket_id="b10")
    link = page.url
    page.get_by_role("navigation").get_by_text("Keys").click()
    page.reload()
    assert marked(page) == B10
    page.get_by_role("navigation").get_by_text("Sample").click()
    assert page.evaluate("location.href") == link


def test_try_works_twice_and_back_returns_to_the_pattern(open_report):
    page = open_report(daintree.table, ITEMS)
    link = page.get_by_role("link", name="Try order_details")
    for _ in range(2):
        link.click()
        assert 0 < top_of(page, "#explorer") < 200
    page.go_back()
    page.wait_for_function("() => document.querySelector('#explorer').getClientRects()[0].y > 200")
    assert marked(page) == []


@pytest.mark.parametrize(
    ("fragment", "expected"),
    [
        ("sample?pattern=gone&by.x=1", []),
        ("sample?pattern=basket_items&by.basket_id=gone", ["ITEM#b1#p1"]),
        ("sample?pattern=basket_items&by.basket_id=b10&index=gone&from=1", B10),
        ("sample?partition=gone&of=table", []),
        ("sample?%E0%A4%&&=&pattern=__proto__&index=<img src=x>&of", []),
    ],
)
def test_a_stale_or_damaged_link_shows_what_it_can_and_says_so(open_report, fragment, expected):
    page = open_report(daintree.table, ITEMS)
    visit(page, fragment)
    assert (marked(page), page.locator(".stale").count()) == (expected, 1)
    choose(page, Pattern="order_details")
    assert (bool(marked(page)), page.locator(".stale").count()) == (True, 0)


def test_switching_index_keeps_the_pattern_and_marks_the_same_items(open_report):
    page = open_report(daintree.table, ITEMS)
    choose(page, Pattern="order_details", order_id="o3")
    switch(page, "table")
    assert partitions(page)[0] == "CUSTOMER#c10"
    assert marked(page) == ["LINE#o3#p2", "ORDER#o3", "PAYMENT#o3#pay-o3"]
    assert page.inner_text(".elsewhere") == "table holds 3 of the 3 items found in gsi1."
    switch(page, "gsi1")
    assert (partitions(page)[0], len(marked(page))) == ("ORDER#o3", 3)


def test_switching_index_follows_the_items_of_a_chosen_partition(open_report):
    page = open_report(daintree.table, ITEMS)
    page.get_by_role("link", name="CATEGORY#non-fiction").click()
    switch(page, "gsi2")
    reopen(page)
    assert (partitions(page)[0], len(marked(page, "chosen"))) == ("TITLE#walden", 1)
    page.get_by_role("button", name="Clear").click()
    assert page.inner_text("#outcome").startswith("gsi2 holds 12 items")


def test_an_index_called_table_is_told_from_the_table(open_report):
    table = Table("seats", indexes=["table"])
    seat = create_model("Seat", guest=str, place=str)
    table.entity(Key("G#{guest}", "S"), Key("P#{place}", "S", index="table"))(seat)
    page = open_report(table, items_of(table, [seat(guest="ann", place="window")]))
    page.get_by_role("radio").last.check()
    reopen(page)
    assert partitions(page) == ["P#window"]


def test_an_argument_keeps_the_focus_while_the_keyboard_changes_it(open_report):
    page = open_report(daintree.table, ITEMS)
    choose(page, Pattern="order_details")
    page.get_by_label("order_id", exact=True).press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert page.url.endswith("by.order_id=o2")


def test_the_focus_follows_a_link_that_tries_a_pattern(open_report):
    page = open_report(daintree.table, ITEMS)
    for _ in ("a new address", "the present one"):
        page.get_by_label("Try basket_items on the sample").press("Enter")
        page.wait_for_function("() => document.activeElement.id === 'explorer'")


def test_the_focus_stays_in_the_sample_when_its_control_goes(open_report):
    page = open_report(daintree.table, ITEMS)
    for control in (page.locator("#items tbody a").first, page.get_by_role("button", name="Clear")):
        control.press("Enter")
        page.wait_for_function("() => document.activeElement.id === 'explorer'")


def test_the_focus_stays_among_the_items_once_all_are_shown(open_report):
    table = Table("many")
    thing = table.entity(Key("T", "{number}"))(create_model("Thing", number=int))
    page = open_report(table, items_of(table, [thing(number=n) for n in range(200)]))
    page.locator("#more").press("Enter")
    assert page.evaluate("document.activeElement.id") == "items-view"

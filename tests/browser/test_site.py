"""The manual's site, which `make docs` has built."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from tests.manual import ROOT

pytestmark = pytest.mark.browser
GUIDES = {
    "pagination": "reading",
    "paginate": "reading",
    "foreign key": "relations",
    "cascade": "relations",
    "count": "relations",
    "transaction": "atomic",
    "migration": "changing",
    "rename": "changing",
    "tags": "lists",
    "multi-tenant": "recipes",
    "GDPR": "recipes",
}
BROKEN_NAMES = """() => [...document.querySelectorAll(":not(pre) > code")].filter(code => {
    const range = document.createRange();
    range.selectNodeContents(code);
    const lines = new Set([...range.getClientRects()].map(box => Math.round(box.top)));
    return /^[\\w.]+$/.test(code.textContent) && lines.size > 1;
}).map(code => code.textContent)"""


@pytest.fixture(scope="module")
def site():
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "build/site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def visit(browser, site):
    contexts = []

    def open_page(name, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.goto(f"{site}/{name}.html")
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.mark.parametrize("words", GUIDES)
def test_a_search_finds_the_guide_first(visit, words):
    page = visit("index")
    page.locator(".md-search__button").click()
    page.get_by_role("combobox").fill(words)
    first = page.locator("ol a[href*='h=']").first.get_attribute("href")
    assert f"/{GUIDES[words]}.html" in first


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_systems_colours(visit, scheme):
    colour = visit("index", color_scheme=scheme).evaluate("getComputedStyle(document.body).color")
    red = int(colour.partition("(")[2].partition(",")[0])
    assert (red > 128) == (scheme == "dark")


@pytest.mark.parametrize("name", ["declaring", "writes", "terraform", "api/singletable"])
def test_a_phone_breaks_no_name_and_needs_no_wider_page(visit, name):
    page = visit(name, viewport={"width": 360, "height": 700})
    assert page.evaluate(BROKEN_NAMES) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

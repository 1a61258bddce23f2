"""A search gives the table's items, in the cluster's order."""

import re
from pathlib import Path

import pytest

from models.daintree import table
from singletable import InvalidCursor, InvalidRequest, InvalidStoredItem, attr
from singletable.testing import MockDynamoDB
from tests.search.clusters import opensearch_url
from tests.search.notes import Kept, Note


@pytest.fixture
def kept(dynamodb, cluster):
    kept = Kept(dynamodb, cluster)
    kept.db[Note].put_many(Note(name=f"n{n}", text="same words") for n in range(9))
    kept.handle()
    return kept


def pages_of(kept, text, size):
    pages = [kept.search(text, size)]
    while pages[-1].cursor:
        pages.append(kept.search(text, size, pages[-1].cursor))
    return [[note.name for note in page.items] for page in pages]


@pytest.mark.parametrize(("size", "sizes"), [(4, [4, 4, 1]), (3, [3, 3, 3]), (10**6, [9])])
def test_pages_give_each_item_once(kept, size, sizes):
    pages = pages_of(kept, "words", size)
    assert list(map(len, pages)) == sizes
    assert sorted(name for page in pages for name in page) == [f"n{n}" for n in range(9)]


def test_a_page_is_filled_past_items_that_the_index_has_yet_to_lose(kept):
    (order,) = pages_of(kept, "words", 9)
    kept.db[Note].delete_many({"tenant": "a", "name": name} for name in order[1:6] + order[8:])
    assert pages_of(kept, "words", 2) == [[order[0], order[6]], [order[7]]]


def test_an_item_is_given_as_the_table_holds_it_now(kept, dynamodb):
    kept.db[Note].update(attr("stars").set(5), tenant="a", name="n1")
    assert Note(name="n1", text="same words", stars=5) in kept.search("words").items
    assert dynamodb.requests[-1].parameters["RequestItems"]["notes"]["ConsistentRead"]


def test_an_invalid_item_is_raised_or_handed_over(kept, dynamodb):
    item = dynamodb.items("notes")[0] | {"stars": {"S": "many"}}
    dynamodb.client.put_item(TableName="notes", Item=item)
    with pytest.raises(InvalidStoredItem):
        kept.search("words")
    errors = []
    assert len(kept.search("words", on_invalid=errors.append).items) == 8
    assert [error.key["name"] for error in errors] == ["n0"]


def test_a_cursor_serves_only_its_own_search(kept):
    cursor = kept.search("words", 2).cursor
    for text, given in [("same", cursor), *(("words", c) for c in (cursor[:-2], "", "é", 3))]:
        with pytest.raises(InvalidCursor):
            kept.search(text, 2, given)


@pytest.mark.parametrize(
    "arguments", [{"text": None}, {"size": 0}, {"filter": "stars:5"}, {"filter": attr("stars") > 1}]
)
def test_bad_arguments_are_refused(kept, arguments):
    with pytest.raises(InvalidRequest):
        kept.search(**{"text": "words"} | arguments)


def test_no_words_find_nothing(kept):
    assert kept.search(" \n").items == []


def test_a_search_before_the_first_write_finds_nothing(dynamodb, cluster):
    assert Kept(dynamodb, cluster).index.search("words").items == []


@pytest.fixture
def shelf(dynamodb, opensearch):
    kept = Kept(dynamodb, opensearch, fields=["text", "name", "tenant", "stars"])
    kept.db[Note].put_many(
        [
            Note(name="wells", text="The Time Machine", stars=5),
            Note(name="proust", text="In search of lost time, in seven long volumes", stars=3),
            Note(name="priestley", text="Time, time", tenant="b"),
            Note(name="thoreau", text="Walden"),
        ]
    )
    kept.handle()
    return kept


@pytest.mark.search
@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("TIME", ["priestley", "wells", "proust"]),
        ("time mach", ["wells"]),
        ("walden thor", ["thoreau"]),
        *((text, ["thoreau"]) for text in ("wald", "wald*", "“wald”", "wald -")),
        ('"time (machine! ', ["wells"]),
        ("time -machine", ["wells"]),
        ("walden ?", ["thoreau"]),
        ("walden \ud800", ["thoreau"]),
        ("walden OR time", []),
        ("name:wells", []),
        ("*", []),
        ("/.*/", []),
        pytest.param("walden " * 5000, ["thoreau"], id="long"),
        pytest.param("".join(map(chr, range(0x4E00, 0x5E00))), [], id="many terms"),
    ],
)
def test_what_is_typed_is_text_and_the_best_comes_first(shelf, text, found):
    assert [name for page in pages_of(shelf, text, 1) for name in page] == found


@pytest.mark.search
def test_a_filter_narrows_a_search(shelf):
    def names(filter):
        return [note.name for note in shelf.search("time", filter=filter).items]

    assert names({"term": {"tenant.keyword": "b"}}) == ["priestley"]
    assert names([{"term": {"tenant.keyword": "a"}}, {"range": {"stars": {"lt": 4}}}]) == ["proust"]


@pytest.mark.search
def test_the_manuals_code_runs(opensearch):
    page = Path(__file__).parents[2] / "docs/search.md"
    blocks = re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    source, names = "\n".join(blocks).replace("http://localhost:9200", opensearch_url()), {}
    with MockDynamoDB() as dynamodb:
        dynamodb.open(table)
        exec(source, names)
        names["lambda_handler"](dynamodb.stream_event(), None)
    assert [document["title"] for document in opensearch.documents("products")] == ["Walden"]


@pytest.mark.search
@pytest.mark.parametrize("analyzer", [None, "english"])
def test_a_new_index_folds_accents_and_apostrophes(dynamodb, opensearch, analyzer):
    kept = Kept(dynamodb, opensearch, analyzer=analyzer)
    kept.db[Note].put(Note(text="Men\u2019s caf\u00e9 by O\u02bcBrien, cre\u0300me"))
    kept.handle()
    for text in ("Men's", "mens", "CAFE", "cafe\u0301", "o'brien", "cr\u00e8me", "men's caf"):
        assert len(kept.search(text).items) == 1, text


@pytest.mark.search
def test_the_hits_of_a_users_own_query_come_as_present_models(dynamodb, opensearch):
    kept = Kept(dynamodb, opensearch, fields=("text", "stars", "tenant"))
    kept.db[Note].put_many(Note(name=f"n{n}", text="walden", stars=n) for n in range(3))
    kept.db[Note].put(Note(tenant="b", text="walden", stars=9))
    kept.handle()
    kept.search("walden")
    kept.db[Note].delete(tenant="a", name="n1")
    typo = {"query": {"match": {"text": {"query": "waldon", "fuzziness": 1}}}}
    reply = opensearch.search(index="notes", body=typo | {"sort": {"stars": "desc"}})
    assert [note.stars for note in kept.index.items_of(reply)] == [9, 2, 0]
    assert [note.stars for note in kept.index.items_of(reply, tenant="a")] == [2, 0]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ([], "expected the reply"),
        ({"hits": {"hits": [{"_id": "1"}]}}, 'put "@key" in its _source'),
        ({"hits": {"hits": [{"_source": {"text": "a"}}]}}, 'put "@key" in its _source'),
    ],
)
def test_hits_that_name_no_item_are_refused(kept, reply, words):
    with pytest.raises(InvalidRequest, match=words):
        kept.index.items_of(reply)
    assert kept.index.items_of({"hits": {"hits": [{"_source": {"@id": "placeholder"}}]}}) == []

import os
import sqlite3
from contextlib import closing

import pytest

from examples.daintree.demo import main
from examples.daintree.search import Hit, TitleIndex
from models.daintree_client import ProductFields


@pytest.fixture
def new_records(dynamodb, db):
    return lambda: dynamodb.stream_event()["Records"]


@pytest.fixture
def index(products, new_records):
    with closing(sqlite3.connect(":memory:")) as connection:
        index = TitleIndex(connection)
        index.stream.handle({"Records": new_records()})
        yield index


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("gardens", {"secret-garden", "fork", "gloves"}),
        ("GARDEN fork", {"fork"}),
        ("franken", {"frankenstein"}),
        ('ash-handled "fork', {"fork"}),
        ("walden OR fork", set()),
        ("* ", set()),
    ],
)
def test_search_finds_titles_with_every_word(index, text, found):
    assert {hit.product_id for hit in index.search(text)} == found


def test_a_new_title_replaces_the_old_and_a_deleted_product_goes(db, index, new_records):
    title = ProductFields.title.set("Life in the Woods")
    db.product.update(title, category_id="non-fiction", product_id="walden")
    db.product.delete(category_id="tools", product_id="fork")
    index.stream.handle({"Records": new_records()})
    assert index.search("woods") == [Hit("non-fiction", "walden", "Life in the Woods")]
    assert index.search("walden") == index.search("fork") == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_moved_product_is_found_once_whichever_record_comes_first(
    catalogue, products, index, new_records, order
):
    catalogue.recategorise(products["walden"], "garden")
    first, second = [each for each in new_records() if each["eventName"] != "MODIFY"][::order]
    index.stream.handle({"Records": [first]})
    assert len(index.search("walden")) <= 1
    index.stream.handle({"Records": [second]})
    assert index.search("walden") == [Hit("garden", "walden", "Walden")]


def test_a_repeat_of_old_records_changes_nothing(db, catalogue, products, index, new_records):
    moved = catalogue.recategorise(products["walden"], "garden")
    old = new_records()
    catalogue.recategorise(moved, "non-fiction")
    index.stream.handle({"Records": [*old, *old, *new_records(), *old]})
    assert index.search("walden") == [Hit("non-fiction", "walden", "Walden")]


@pytest.mark.search
def test_the_demo_searches_a_cluster_if_it_is_given_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAINTREE_SEARCH_URL", os.environ["OPENSEARCH_URL"])
    main()
    section = capsys.readouterr().out.partition("Search titles in OpenSearch")[2]
    gardens, _, time_machine = section.partition('"time mach" finds:')
    assert "The Secret Garden, in" in gardens
    assert time_machine.splitlines()[1].strip() == "The Time Machine, in science-fiction"

"""A search that names a tenant gives nothing of another's, however far the index lags."""

import asyncio

import pytest

from singletable import InvalidCursor, InvalidRequest, InvalidStoredItem, Key, Table, attr
from singletable.search import AsyncSearchIndex
from tests.keyrings import raw_keyring
from tests.search.notes import Kept, Note
from tests.search.test_documents import SENT, Person, index_of, people

FIELDS = ["text", "tenant"]
table = Table("notes", stream="KEYS_ONLY")
table.entity(Key("NOTE#{name}", "NOTE"))(Note)


@pytest.fixture
def kept(dynamodb, cluster):
    """The index says that one, two and three are a's. The table has given two to b."""
    kept = Kept(dynamodb, cluster, table, fields=FIELDS)
    kept.db[Note].put_many(Note(name=name, text="word") for name in ("one", "two", "three"))
    kept.db[Note].put(Note(tenant="b", name="four", text="word"))
    kept.handle()
    kept.db[Note].update(attr("tenant").set("b"), name="two")
    return kept


def names(page):
    return sorted(note.name for note in page.items)


def spoil(dynamodb, name, **attributes):
    (item,) = (each for each in dynamodb.items("notes") if each["name"] == {"S": name})
    dynamodb.client.put_item(TableName="notes", Item=item | attributes)


def test_an_item_that_has_gone_to_another_tenant_is_left_out(kept):
    assert names(kept.search("word", tenant="a")) == ["one", "three"]
    kept.handle()
    assert names(kept.search("word", tenant="b")) == ["four", "two"]


def test_an_async_search_is_scoped_too(kept, dynamodb, cluster):
    cluster.indices.refresh(index="notes")
    db = dynamodb.open_async(table)
    index = AsyncSearchIndex(db, Note, FIELDS, client=cluster, index="notes")
    assert names(asyncio.run(index.search("word", tenant="a"))) == ["one", "three"]


def test_only_the_tenants_hits_are_read(kept, dynamodb):
    kept.search("word", tenant="b")
    read = dynamodb.requests[-1]
    assert (read.operation, read.parameters["Key"]["pk"]) == ("GetItem", {"S": "NOTE#four"})


def test_a_filter_narrows_the_scope_and_cannot_widen_it(kept):
    assert names(kept.search("word", tenant="a", filter={"term": {"tenant.keyword": "b"}})) == []


@pytest.mark.parametrize("left", ["one", "three"])
def test_no_cursor_tells_of_another_tenants_item(kept, left):
    kept.db[Note].update(attr("tenant").set("b"), name="three" if left == "one" else "one")
    page = kept.search("word", 1, tenant="a")
    assert (names(page), page.cursor) == ([left], None)


def test_a_cursor_serves_only_its_own_tenant(kept):
    first = kept.search("word", 1, tenant="a")
    second = kept.search("word", 1, first.cursor, tenant="a")
    assert sorted(names(first) + names(second)) == ["one", "three"]
    for scope in ({"tenant": "b"}, {}):
        with pytest.raises(InvalidCursor):
            kept.search("word", 1, first.cursor, **scope)


def test_no_error_shows_another_tenants_invalid_item(kept, dynamodb):
    errors = []
    spoil(dynamodb, "two", stars={"S": "many"})
    spoil(dynamodb, "three", tenant={"BOOL": True})
    assert names(kept.search("word", tenant="a")) == ["one"]
    assert (names(kept.search("word", tenant="a", on_invalid=errors.append)), errors) == (
        ["one"],
        [],
    )
    spoil(dynamodb, "one", stars={"S": "many"})
    with pytest.raises(InvalidStoredItem):
        kept.search("word", tenant="a")


@pytest.mark.parametrize("stem", ["t" * 256, "🙂" * 128], ids=["letters", "emoji"])
def test_a_value_too_long_for_the_clusters_filter_still_scopes(kept, stem):
    kept.db[Note].put_many(
        Note(tenant=stem + name[0], name=name, text="long") for name in ["x1", "x2", "y"]
    )
    kept.handle()
    assert names(kept.search("long", tenant=stem + "x")) == ["x1", "x2"]
    with pytest.raises(InvalidCursor):
        kept.search("long", 1, kept.search("long", 1, tenant=stem + "x").cursor, tenant=stem + "y")


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ({"tenant": None}, "Note.tenant"),
        ({"tenant": ["a", "b"]}, "Note.tenant"),
        ({"tennant": "a"}, '"tennant" is not among the index\'s fields'),
        ({"stars": 0}, '"stars" is not among the index\'s fields'),
    ],
)
def test_a_scope_that_cannot_be_kept_is_refused(kept, scope, message):
    with pytest.raises(InvalidRequest, match=message):
        kept.search("word", **scope)


@pytest.mark.parametrize(
    ("field", "held", "other"),
    [
        ("token", "00000000-0000-0000-0000-000000000001", "00000000-0000-0000-0000-000000000002"),
        ("site", "https://example.com", "https://example.org"),
        ("story", "long ago", "long"),
        ("age", 40, 41),
        ("wealth", 10**30, 10**30 + 1),
        ("height", "1.8", "1.80000000000000000001"),
        ("active", False, True),
        ("born", "0001-02-03", "0001-02-04"),
        ("seen", "2026-01-02T01:00:00+01:00", "2026-01-02T00:00:00.000001Z"),
        ("wakes", "07:00", "07:01"),
        ("sleeps", 60, 61),
        ("tags", "one", "two"),
        ("aliases", "Cy", "Di"),
        ("home_city", "Oslo", "oslo"),
        ("former_city", "Bodø", "Oslo"),
    ],
)
def test_any_indexed_field_scopes_by_its_exact_value(dynamodb, cluster, field, held, other):
    kept = Kept(dynamodb, cluster, people(), Person, list(SENT), keyring=raw_keyring())
    kept.db[Person].put(Person())
    kept.handle()
    assert [person.name for person in kept.search("Al", **{field: held}).items] == ["Al"]
    assert kept.search("Al", **{field: other}).items == []


def test_none_is_refused_for_an_optional_field_too():
    with pytest.raises(InvalidRequest, match="Person.nickname takes one value to scope a search"):
        index_of(["name", "nickname"]).search("Al", nickname=None)

"""A stream and a backfill keep the index equal to the table."""

import asyncio
import socket
from datetime import UTC, datetime

import pytest
from opensearchpy import AsyncOpenSearch, OpenSearch

from singletable import InvalidRequest, Key, RequestFailed, Table, attr
from singletable.search import AsyncSearchIndex, SearchIndex
from singletable.streams import Stream
from tests.search.clusters import (
    Serverless,
    imitated_elasticsearch,
    imitated_opensearch,
    opensearch_url,
)
from tests.search.notes import Colour, Draft, Kept, Note, notes

KEY = {"tenant": "a", "name": "n"}
VIEWS = ["NEW_AND_OLD_IMAGES", "NEW_IMAGE", "OLD_IMAGE", "KEYS_ONLY"]


@pytest.fixture
def kept(dynamodb, cluster):
    return Kept(dynamodb, cluster)


def refusing(text, status, times=1):
    """Answers the write of the document with this text with an error, and sends the others."""
    left = [times]

    def on_bulk(lines, send):
        at = next((i for i, line in enumerate(lines) if line.get("text") == text), None)
        if at is None or not left[0]:
            return send(lines)
        left[0] -= 1
        others = lines[: at - 1] + lines[at + 1 :]
        items = send(others)["items"] if others else []
        error = {"status": status, "error": {"type": "some_exception", "reason": "no"}}
        return {"items": [*items[: at // 2], {"index": error}, *items[at // 2 :]]}

    return on_bulk


def test_a_batch_takes_two_bulk_requests(kept, cluster):
    kept.put("one", "two", "three")
    kept.db[Note].delete(tenant="a", name="two")
    kept.db[Colour].put(Colour(name="red", text="red"))
    assert kept.handle() == {"batchItemFailures": []}
    assert cluster.texts() == ["one", "three"]
    assert len(cluster.bodies) == 2


@pytest.mark.parametrize("view", VIEWS)
def test_records_in_reverse_and_repeated_end_on_the_tables_value(dynamodb, cluster, view):
    kept = Kept(dynamodb, cluster, notes(view))
    kept.put("one", "two")
    kept.handle(records := kept.records())
    kept.db[Note].update(attr("text").set("first"), tenant="a", name="one")
    kept.db[Note].move(Note(name="one", text="first"), name="uno")
    kept.db[Note].delete(tenant="a", name="two")
    for record in [*reversed(kept.records()), *records]:
        kept.handle([record])
    assert cluster.texts() == ["first"]
    assert [note.name for note in kept.search("first").items] == ["uno"]


@pytest.mark.parametrize("view", VIEWS)
def test_another_entity_that_takes_the_key_removes_the_document(dynamodb, cluster, view):
    kept = Kept(dynamodb, cluster, notes(view))
    kept.db[Note].put(Note(text="note"))
    kept.handle()
    (item,) = dynamodb.items("notes")
    dynamodb.client.put_item(TableName="notes", Item=item | {"entity_type": {"S": "draft"}})
    kept.db[Draft].put(Draft(name="confidential", text="draft"))
    kept.handle()
    assert cluster.texts() == []
    assert "confidential" not in "".join(cluster.bodies)


@pytest.mark.parametrize("indexed_before", [False, True])
@pytest.mark.parametrize("slow", ["batch", "backfill"])
@pytest.mark.parametrize("left", [["new"], []], ids=["put", "delete"])
def test_a_slow_indexer_does_not_undo_a_faster_one(kept, cluster, indexed_before, slow, left):
    def overtake():
        kept.db[Note].put(Note(text="new")) if left else kept.db[Note].delete(**KEY)
        kept.handle()

    kept.db[Note].put(Note(text="old"))
    records = kept.records()
    kept.handle(records if indexed_before else [])
    cluster.before_next_write(overtake)
    kept.handle(records) if slow == "batch" else kept.index.backfill()
    assert cluster.texts() == left


def test_a_slow_delete_does_not_remove_an_item_that_is_back(kept, cluster):
    kept.put("one")
    kept.db[Note].delete(tenant="a", name="one")
    records = kept.records()
    cluster.before_next_write(lambda: (kept.put("one"), kept.handle()))
    kept.handle(records)
    assert cluster.texts() == ["one"]


def test_a_write_that_timed_out_and_lands_late_brings_nothing_back(kept, cluster):
    held = []

    def time_out(lines, send):
        if "index" in lines[0]:
            held.append(lambda: send(lines))
            raise TimeoutError
        return send(lines)

    kept.db[Note].put(Note(text="old"))
    cluster.on_bulk = time_out
    with pytest.raises(RequestFailed, match="TimeoutError"):
        kept.handle()
    kept.db[Note].delete(**KEY)
    kept.handle()
    held[0]()
    assert cluster.texts() == []


def test_an_expired_item_is_not_indexed(dynamodb, cluster):
    now = [1000]
    kept = Kept(dynamodb, cluster, clock=lambda: now[0])
    kept.db[Note].put(Note(text="brief", expires=datetime.fromtimestamp(2000, UTC)))
    kept.handle()
    assert len(kept.search("brief").items) == 1
    now[0] = 3000
    assert kept.search("brief").items == []
    assert kept.index.backfill() == (0, 1)


def test_a_shard_move_leaves_each_document(dynamodb, cluster):
    kept = Kept(dynamodb, cluster, notes(sharded=True))
    kept.put("one", "two")
    kept.move_shard("a", "right")
    kept.db[Note].delete(tenant="a", name="two")
    for name in ("right", "left"):
        kept.stream.handle(dynamodb.stream_event(name))
    assert cluster.texts() == ["one"]
    assert kept.search("one").items == [Note(name="one", text="one")]


def test_a_reference_item_has_one_document(dynamodb, cluster):
    kept = Kept(dynamodb, cluster, notes(sharded=True), Colour)
    kept.db[Colour].put(Colour(name="red", text="red"))
    kept.handle()
    assert cluster.texts() == ["red"]
    assert kept.index.backfill() == (1, 0)


def test_keys_too_long_for_an_id_that_differ_only_at_the_end(kept):
    long = [Note(tenant="t" * 2000, name="n" * 1000 + end, text="long") for end in "ab"]
    kept.db[Note].put_many(long)
    kept.handle()
    assert sorted(kept.search("long").items, key=lambda note: note.name) == long


def test_invalid_items_do_not_hold_up_the_stream(dynamodb, cluster):
    kept = Kept(dynamodb, cluster, fields=["text", "stars"])
    kept.put("one", "two")
    kept.handle()
    one, two = dynamodb.items("notes")
    dynamodb.client.put_item(TableName="notes", Item=one | {"stars": {"S": "many"}})
    dynamodb.client.put_item(TableName="notes", Item=two | {"entity_type": {"S": "unknown"}})
    kept.handle()
    assert [(each["text"], "stars" in each) for each in cluster.documents()] == [("one", False)]


def test_a_refused_entry_fails_its_record_after_the_handlers_of_earlier_ones(dynamodb, cluster):
    kept, handled = Kept(dynamodb, cluster, reports=True), []
    kept.stream.on(Note)(lambda change: handled.append(change.new.text))
    kept.put("one", "two", "three")
    records, cluster.on_bulk = kept.records(), refusing("two", 400)
    failed = {"itemIdentifier": records[1]["dynamodb"]["SequenceNumber"]}
    assert kept.handle(records) == {"batchItemFailures": [failed]}
    assert handled == ["one"]
    kept.handle(records[1:])
    assert cluster.texts() == sorted(handled) == ["one", "three", "two"]


@pytest.mark.parametrize("fault", [refusing("one", 400, times=100), lambda lines, send: 1 / 0])
def test_an_item_with_several_records_fails_at_its_first(dynamodb, cluster, fault):
    kept, handled = Kept(dynamodb, cluster, reports=True), []
    kept.stream.on(Note)(handled.append)
    kept.put("one", "two")
    kept.db[Note].update(attr("stars").set(5), tenant="a", name="one")
    records, cluster.on_bulk = kept.records(), fault
    failed = {"itemIdentifier": records[0]["dynamodb"]["SequenceNumber"]}
    assert (kept.handle(records), handled) == ({"batchItemFailures": [failed]}, [])


def test_a_refused_entry_is_raised_by_default(kept, cluster):
    kept.put("one")
    cluster.on_bulk = refusing("one", 403)
    with pytest.raises(RequestFailed, match="NOTE#one.*403: some_exception: no") as raised:
        kept.handle()
    assert raised.value.code == "SearchFailed"


def test_a_busy_cluster_is_tried_again_but_not_for_ever(kept, cluster):
    kept.put("one", "two")
    cluster.on_bulk = refusing("one", 429, times=3)
    kept.handle(records := kept.records())
    assert cluster.texts() == ["one", "two"]
    cluster.on_bulk = refusing("one", 429, times=100)
    with pytest.raises(RequestFailed, match="429"):
        kept.handle(records)


def test_a_bulk_request_that_is_too_much_for_now_is_tried_again(kept, cluster):
    def busy(lines, send):
        cluster.on_bulk = None
        raise type("Busy", (Exception,), {"status_code": 429})

    kept.put("one")
    cluster.on_bulk = busy
    kept.handle()
    assert cluster.texts() == ["one"]


def test_large_documents_are_divided_among_requests(kept, cluster):
    kept.db[Note].put_many(Note(name=str(n), text="word " * 70_000) for n in range(16))
    assert kept.index.backfill() == (16, 0)
    assert max(map(len, cluster.bodies)) <= 5_000_000


def test_an_index_that_was_deleted_is_made_again_with_its_mapping(kept, cluster):
    kept.put("one")
    kept.handle(records := kept.records())
    cluster.indices.delete(index="notes")
    kept.handle(records)
    assert len(kept.search("one").items) == 1


def test_a_new_field_is_added_to_an_index_of_the_users_own(kept, cluster):
    own = {"text": {"type": "text", "analyzer": "english"}}
    cluster.indices.create(index="notes", body={"mappings": {"properties": own}})
    SearchIndex(kept.db, Note, ["text", "stars"], client=cluster, index="notes").backfill()
    found = cluster.indices.get_mapping(index="notes")["notes"]["mappings"]["properties"]
    assert (found["text"]["analyzer"], found["stars"]["type"]) == ("english", "long")
    assert found["text"]["fields"]["keyword"]["type"] == "keyword"


def test_a_number_that_the_users_own_mapping_refuses_holds_nothing_up(dynamodb, cluster):
    own = {"stars": {"type": "long"}}
    cluster.indices.create(index="notes", body={"mappings": {"properties": own}})
    kept = Kept(dynamodb, cluster, fields=["text", "stars"])
    kept.db[Note].put(Note(text="one", stars=10**30))
    kept.handle()
    assert cluster.texts() == ["one"]


def test_a_time_that_has_no_place_in_utc_holds_nothing_up(dynamodb, cluster):
    table = Table("notes", stream="KEYS_ONLY")
    table.entity(Key("TENANT#{tenant}", "NOTE#{name}"))(Note)
    kept = Kept(dynamodb, cluster, table, fields=["text", "expires"])
    kept.put("one")
    item = dynamodb.items("notes")[0] | {"expires": {"S": "0001-01-01T00:00:00+05:00"}}
    dynamodb.client.put_item(TableName="notes", Item=item)
    kept.handle()
    assert cluster.texts() == ["one"]


def test_another_deployment_or_analyzer_cannot_take_over_an_index(kept, dynamodb, cluster):
    kept.put("one")
    kept.handle()
    staging, arguments = dynamodb.open(notes(), table_name="staging"), (Note, ["text"])
    with pytest.raises(InvalidRequest, match="holds notes/note: give staging/note its own"):
        SearchIndex(staging, *arguments, client=cluster, index="notes").backfill()
    with pytest.raises(InvalidRequest, match="has another analyzer for text"):
        SearchIndex(
            kept.db, *arguments, client=cluster, index="notes", analyzer="french"
        ).backfill()
    assert cluster.texts() == ["one"]


def test_two_entities_cannot_share_an_index(kept, cluster):
    kept.put("one")
    kept.handle()
    with pytest.raises(InvalidRequest, match="holds notes/note: give notes/draft its own"):
        SearchIndex(kept.db, Draft, ["text"], client=cluster, index="notes").backfill()
    assert cluster.texts() == ["one"]


def test_a_record_of_another_table_than_the_indexs_is_refused(kept, dynamodb):
    dynamodb.open(notes(), table_name="staging")[Note].put(Note(text="one"))
    with pytest.raises(InvalidRequest, match='comes from "staging".*Give the index the Database'):
        kept.handle()


def test_a_backfill_adds_and_removes_with_progress(kept, cluster):
    kept.db[Note].put_many(Note(name=str(n), text="old") for n in range(230))
    kept.db[Draft].put(Draft(text="draft"))
    counts = []
    assert kept.index.backfill(progress=counts.append) == (230, 0)
    assert counts == [100, 100, 30]
    kept.db[Note].delete_many({"tenant": "a", "name": str(n)} for n in range(2, 230))
    assert kept.index.backfill(segments=3) == (2, 228)
    assert cluster.texts() == ["old", "old"]


def test_a_backfill_scans_consistently_so_as_to_miss_no_write_before_the_stream(kept, dynamodb):
    kept.put("one")
    kept.index.backfill(segments=2)
    scans = [each.parameters for each in dynamodb.requests if each.operation == "Scan"]
    assert [scan.get("ConsistentRead") for scan in scans] == [True, True]


def test_a_backfill_raises_if_its_refresh_breaks_down(dynamodb):
    with pytest.raises(RequestFailed, match="indices.refresh failed"):
        Kept(dynamodb, imitated_opensearch(Serverless(500))).index.backfill()


@pytest.mark.parametrize("refusal", [403, 404])
def test_a_backfill_needs_no_refresh(dynamodb, refusal):
    serverless = Serverless(refusal)
    kept = Kept(dynamodb, imitated_opensearch(serverless))
    kept.put("stays", "goes")
    kept.handle()
    serverless.catch_up()
    kept.db[Note].delete(tenant="a", name="goes")
    kept.put("new")
    assert kept.index.backfill() == (2, 1)
    assert sorted(d["_source"]["text"] for d in serverless.documents.values()) == ["new", "stays"]


def test_a_backfill_keeps_what_the_stream_indexed_behind_its_scan(kept, cluster):
    kept.put("one")
    cluster.before_next_write(lambda: (kept.put("later"), kept.handle()))
    assert kept.index.backfill() == (1, 0)
    assert cluster.texts() == ["later", "one"]


def test_a_backfill_clears_the_placeholder_of_a_batch_that_died(kept, cluster):
    kept.put("one")
    cluster.before_next_write(lambda: 1 / 0)
    with pytest.raises(RequestFailed):
        kept.handle()
    kept.db[Note].delete(tenant="a", name="one")
    assert cluster.texts() == [""]
    kept.index.backfill()
    assert cluster.texts() == []


def test_a_backfill_follows_a_shard_that_moves_under_it(dynamodb, cluster):
    kept = Kept(dynamodb, cluster, notes(sharded=True), concurrency=1)
    kept.db[Note].put_many(Note(tenant=tenant, text=tenant) for tenant in "ab")
    cluster.before_next_write(lambda: kept.move_shard("b", "left"))
    kept.index.backfill()
    assert cluster.texts() == ["a", "b"]


async def use_async(dynamodb, client, refresh):
    db, stream = dynamodb.open_async(notes()), Stream(notes())
    index = AsyncSearchIndex(db, Note, ["text"], client=client, index="notes")
    stream.keep(index)
    await db[Note].put(Note(text="one"))
    await stream.handle_async(dynamodb.stream_event())
    refresh()
    assert (await index.search("one")).items == [Note(text="one")]
    await db[Note].delete(**KEY)
    return await index.backfill()


def test_async_code_can_use_a_plain_client(dynamodb, cluster):
    assert asyncio.run(use_async(dynamodb, cluster.client, cluster.texts)) == (0, 1)


def test_an_async_elasticsearch_client(dynamodb):
    client = imitated_elasticsearch(asynchronous=True)
    assert asyncio.run(use_async(dynamodb, client, lambda: None)) == (0, 1)


@pytest.mark.search
def test_an_async_opensearch_client(dynamodb, opensearch):
    async def main():
        async with AsyncOpenSearch(opensearch_url()) as client:
            return await use_async(dynamodb, client, opensearch.texts)

    assert asyncio.run(main()) == (0, 1)


def test_an_async_client_in_plain_code_is_refused(dynamodb):
    kept = Kept(dynamodb, imitated_elasticsearch(asynchronous=True))
    kept.put("one")
    with pytest.raises(InvalidRequest, match="handle_async"):
        kept.handle()


def test_a_cluster_that_is_down_fails_the_entitys_first_record(dynamodb):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = OpenSearch(f"http://127.0.0.1:{unheard.getsockname()[1]}", max_retries=0)
        kept = Kept(dynamodb, client, reports=True)
        kept.db[Colour].put(Colour(name="red", text="red"))
        records = kept.records()
        assert kept.handle(records) == {"batchItemFailures": []}
        kept.put("one", "two")
        records += kept.records()
        failed = {"itemIdentifier": records[1]["dynamodb"]["SequenceNumber"]}
        assert kept.handle(records) == {"batchItemFailures": [failed]}


def test_two_indexers_may_create_the_index_at_once(kept, cluster, monkeypatch):
    def create_twice(**request):
        create(**request)
        create(**request)

    create = cluster.indices.create
    monkeypatch.setattr(cluster.indices, "create", create_twice)
    kept.put("one")
    kept.handle()
    assert cluster.texts() == ["one"]

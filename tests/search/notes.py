"""A model whose two entities share keys unless it is sharded, and an index of one of them."""

from datetime import datetime
from functools import cache

from pydantic import BaseModel

from singletable import ByLookup, Key, Sharding, ShardTable, Table
from singletable.search import SearchIndex
from singletable.sharding import Shards
from singletable.streams import Stream


class Note(BaseModel):
    tenant: str = "a"
    name: str = "n"
    text: str
    stars: int = 0
    expires: datetime | None = None


class Draft(BaseModel):
    tenant: str = "a"
    name: str = "n"
    text: str


class Colour(BaseModel):
    name: str
    text: str


@cache
def notes(view="NEW_AND_OLD_IMAGES", *, sharded=False):
    tables = [ShardTable("left", "a"), ShardTable("right", "b")]
    sharding = Sharding(ByLookup("tenant", ["a", "b"]), tables) if sharded else None
    table = Table(
        "notes", stream=view, sharding=sharding, overlapping_keys=not sharded, ttl_attribute="ttl"
    )
    table.entity(Key("TENANT#{tenant}", "NOTE#{name}"), ttl="expires")(Note)
    table.entity(Key("TENANT#{tenant}", "DRAFT#{name}" if sharded else "NOTE#{name}"))(Draft)
    table.entity(Key("COLOUR#{name}", "COLOUR"), reference=sharded)(Colour)
    return table


class Kept:
    """A table, and the stream that keeps its index."""

    def __init__(self, dynamodb, cluster, table=None, entity=Note, fields=("text",), **options):
        table = table or notes()
        reports, analyzer = options.pop("reports", False), options.pop("analyzer", None)
        self.dynamodb, self.db = dynamodb, dynamodb.open(table, **options)
        self.index = SearchIndex(
            self.db, entity, fields, client=cluster, index="notes", analyzer=analyzer
        )
        self.stream = Stream(table, dynamodb.client, report_batch_item_failures=reports)
        self.stream.keep(self.index)
        self._cluster = cluster

    def records(self):
        return self.dynamodb.stream_event()["Records"]

    def handle(self, records=None):
        return self.stream.handle({"Records": self.records() if records is None else records})

    def put(self, *texts):
        for text in texts:
            self.db[Note].put(Note(name=text, text=text))

    def search(self, *arguments, **options):
        self._cluster.indices.refresh(index="notes")
        return self.index.search(*arguments, **options)

    def move_shard(self, shard, to):
        Shards(self.db, sleep=lambda seconds: None, segments=1).move(shard, to=to)

"""Makes documents equal to their items: for a stream's records, and in a backfill.

A record only says which item to look at. For each, an indexer notes the document's sequence
number, then reads the item consistently, then writes or deletes the document if it still has that
number. So of two writes to a document, the later one's read began after the earlier one landed.

An absent document has no number, and "create if absent" could bring back a deleted item. So the
first step puts an empty placeholder there.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import iscoroutinefunction
from typing import NamedTuple
from uuid import uuid4

from singletable import limits, runtime
from singletable.codec.wire import Item, key_text
from singletable.errors import InvalidItem, InvalidRequest, RequestFailed
from singletable.runtime import Context, EntityItems
from singletable.search.cluster import (
    BUSY,
    CONFLICT,
    FORBIDDEN,
    NOT_FOUND,
    Cluster,
    Json,
    status_of,
)
from singletable.search.documents import ANALYSIS, BACKFILL, ID, KEY, Documents
from singletable.streams.moves import deployed_as, holders_of, require_own
from singletable.streams.records import StreamRecord, may_concern
from singletable.streams.stream import Stop
from singletable.transport.steps import Steps, chunks, together

BATCH = limits.BATCH_GET_KEYS
OWNER = "singletable"  # in the mapping's _meta: the table and the entity that the index is for

Progress = Callable[[int], object]


class Backfilled(NamedTuple):
    """How many documents a backfill wrote, and how many it removed because the item was gone."""

    indexed: int
    removed: int


class Outcomes(NamedTuple):
    """Documents, by id."""

    written: set[str]
    deleted: set[str]
    failed: dict[str, RequestFailed]


class Indexer:
    def __init__(
        self, context: Context, items: EntityItems, documents: Documents, cluster: Cluster
    ) -> None:
        self.context = context
        self.items = items
        self.documents = documents
        self.cluster = cluster
        self.is_async = cluster.is_async

    def follow(self, records: Sequence[StreamRecord]) -> Steps[Stop | None]:
        """Gives the first record whose document may still be out of date."""
        yield from require_own(self.context, records, "the index the Database of that table")
        keys: dict[str, Item] = {}
        first: dict[str, int] = {}
        for position, record in enumerate(records):
            if may_concern(self.context.design, record, self.items.entity):
                name = self.documents.id_of(record.keys)
                keys[name] = record.keys
                first.setdefault(name, position)
        for count, names in enumerate(chunks(list(keys), BATCH)):
            try:
                if not count:
                    yield from self.prepare()
                failed = (yield from self._update({name: keys[name] for name in names})).failed
            except Exception as error:
                return Stop(first[names[0]], error)
            for name in filter(failed.__contains__, names):
                return Stop(first[name], failed[name])
        return None

    def backfill(self, segments: int, progress: Progress | None) -> Steps[Backfilled]:
        context, entity = self.context, self.items.entity
        if not (progress is None or callable(progress)) or iscoroutinefunction(progress):
            raise InvalidRequest(
                "progress takes a plain function, which is given a number of items"
            )
        # Consistent, or it could miss an item that was written just before the stream was read.
        parameters = runtime.EntityScan(context, self.items, segments, None, True).parameters
        yield from self.prepare()
        tables = yield from context.router.scanned(entity)
        parts = runtime.segments_of(tables, segments)
        scan = runtime.Scan(context, parts, segments, parameters, entity.label)
        mark, indexed, removed = {BACKFILL: uuid4().hex}, 0, 0

        def update(items: Sequence[Item]) -> Steps[Outcomes]:
            keys = {self.documents.id_of(i): context.design.key_of(i) for i in items}
            outcomes = yield from self._update(keys, mark)
            for error in outcomes.failed.values():
                raise error
            if progress and keys:
                progress(len(keys))
            return outcomes

        while pages := (yield from scan.next_pages_across_moves()):
            # Not sifted by `target.keeps`, which remembers every key. A repeat is harmless.
            own = [item for page in pages for item in page.items if self._is_live(item)]
            for batch in chunks(own, BATCH):
                indexed += len((yield from update(batch)).written)

        # Whatever lacks the mark is gone from the table, or has been written since the scan.
        yield from self._refresh()
        unmarked = {
            "query": {"bool": {"filter": {"exists": {"field": ID}}, "must_not": {"term": mark}}},
            "sort": [ID],
            "size": BATCH,
            "_source": [KEY],
            "seq_no_primary_term": True,
        }
        after = None
        while hits := (yield from self.cluster.hits(unmarked, after)):
            keys = [self.documents.key_in(hit) for hit in hits]
            removed += len((yield from update([key for key in keys if key])).deleted)
            # An indexer that is still at work on one of these meets a conflict, and starts again.
            placeholders = (hit for hit, key in zip(hits, keys, strict=True) if not key)
            yield from self.cluster.bulk([[{"delete": _as_seen(hit)}] for hit in placeholders])
            after = hits[-1]["sort"]
        yield from self._refresh()
        return Backfilled(indexed, removed)

    def prepare(self) -> Steps[None]:
        """Creates the index, or adds the fields that it lacks.

        Before every batch, since a write to a deleted index would make one with guessed types.
        """
        cluster, wanted = self.cluster, self.documents.mappings
        owner = f"{(yield from deployed_as(self.context))}/{self.items.entity.name}"
        try:
            indexes = yield from cluster.ask("indices.get_mapping")
        except RequestFailed as error:
            if status_of(error) != NOT_FOUND:
                raise
            mappings = {"_meta": {OWNER: owner}, "dynamic": False, "properties": wanted}
            try:
                body = {"settings": {"analysis": ANALYSIS}, "mappings": mappings}
                yield from cluster.ask("indices.create", body=body)
                return
            except RequestFailed as refusal:
                if "resource_already_exists_exception" not in str(refusal):
                    raise
            indexes = yield from cluster.ask("indices.get_mapping")
        if len(indexes) != 1:
            raise InvalidRequest(f'"{cluster.index}" stands for {len(indexes)} indexes, not one')
        found = next(iter(indexes.values()))["mappings"]
        meta = found.get("_meta", {})
        if meta.get(OWNER, owner) != owner:
            # Each one's backfill would remove the other's documents.
            raise InvalidRequest(
                f'search index "{cluster.index}" holds {meta[OWNER]}: give {owner} its own index'
            )
        lacking = {}
        for name, ours in wanted.items():
            theirs = _field_in(found, name)
            if theirs and "analyzer" in ours and theirs.get("analyzer") != ours["analyzer"]:
                raise InvalidRequest(
                    f'search index "{cluster.index}" has another analyzer for {name}, and a '
                    "cluster cannot change that: keep a second index under a new name"
                )
            # Without our settings a value could be refused for ever, or a filter find nothing.
            both = ours | theirs | {"type": ours["type"]}
            if "fields" in ours:
                both["fields"] = ours["fields"] | theirs.get("fields", {})
            if both != theirs:
                lacking[name] = both
        if lacking or OWNER not in meta:
            body = {"_meta": meta | {OWNER: owner}, "properties": lacking}
            yield from cluster.ask("indices.put_mapping", body=body)

    def read(self, keys: Sequence[Item]) -> Steps[list[Item | None]]:
        """The entity's live item at each key, read consistently from the table that holds it."""
        context, entity = self.context, self.items.entity

        def fetch() -> Steps[list[Item | None]]:
            groups: dict[object, tuple[runtime.Target, list[int]]] = {}
            for position, key in enumerate(keys):
                for home in (yield from holders_of(context, entity, key))[:1]:
                    groups.setdefault(home.table, (home, []))[1].append(position)
            get = partial(runtime.fetch_consistently, context, entity=entity.label)
            reads = [get(home, [keys[at] for at in places]) for home, places in groups.values()]
            found: dict[int, Item] = {}
            replies = yield from together(reads, context.concurrency)
            for (_, places), items in zip(groups.values(), replies, strict=True):
                found.update(zip(places, items, strict=True))
            live = {at: item for at, item in found.items() if item and self._is_live(item)}
            return [live.get(at) for at in range(len(keys))]

        return runtime.routed(fetch)

    def _is_live(self, item: Item) -> bool:
        """Whether it is a live item of the entity. One of an unknown type is not."""
        with suppress(InvalidItem):
            return self.items.is_live(item, self.context.now())
        return False

    def _update(self, keys: Mapping[str, Item], mark: Json | None = None) -> Steps[Outcomes]:
        """Tries again after a lost race, and while the cluster is too busy."""
        outcomes, retry = Outcomes(set(), set(), {}), self.context.retry.when_throttled()
        waiting = dict(keys)
        for attempt in range(1, retry.attempts + 1):
            if not waiting:
                break
            if attempt > 1:
                yield retry.pause(attempt - 1)
            replies, waiting = (yield from self._attempt(waiting, mark or {})), {}
            for name, reply in replies.items():
                outcomes.failed.pop(name, None)
                if "error" not in reply:
                    is_gone = reply["result"] in ("deleted", "not_found")
                    (outcomes.deleted if is_gone else outcomes.written).add(name)
                    continue
                outcomes.failed[name] = self._refusal(keys[name], reply)
                if reply["status"] in (CONFLICT, BUSY):
                    waiting[name] = keys[name]
        return outcomes

    def _attempt(self, keys: Mapping[str, Item], mark: Json) -> Steps[dict[str, Json]]:
        """The cluster's last answer for each document."""
        # This changes no document that exists. It holds no key, which may be another entity's.
        claims: list[list[Json]] = [
            [{"update": {"_id": n}}, {"doc": {ID: n}, "doc_as_upsert": True}] for n in keys
        ]
        replies = dict(zip(keys, (yield from self.cluster.bulk(claims)), strict=True))
        names = [name for name, reply in replies.items() if "error" not in reply]
        items = yield from self.read([keys[name] for name in names])
        writes = [
            [{"index": _as_seen(replies[name])}, self.documents.document(item) | mark]
            if item
            else [{"delete": _as_seen(replies[name])}]
            for name, item in zip(names, items, strict=True)
        ]
        return replies | dict(zip(names, (yield from self.cluster.bulk(writes)), strict=True))

    def _refresh(self) -> Steps[None]:
        """Asks that searches see the latest writes. OpenSearch Serverless has no such request.

        Without it, the documents that were written last seem unmarked, and are looked at again.
        """
        try:
            yield from self.cluster.ask("indices.refresh")
        except RequestFailed as error:
            if status_of(error) not in (NOT_FOUND, FORBIDDEN):
                raise

    def _refusal(self, key: Item, reply: Json) -> RequestFailed:
        cause = ": ".join(filter(None, map(reply["error"].get, ("type", "reason"))))
        return self.cluster.failure(
            f"the document for {key_text(key)} was refused with HTTP {reply['status']}: {cause}"
        )


def _as_seen(reply: Json) -> Json:
    """The target of a write that applies only to this version of a document."""
    return {
        "_id": reply["_id"],
        "if_seq_no": reply["_seq_no"],
        "if_primary_term": reply["_primary_term"],
    }


def _field_in(mapping: Json, name: str) -> Json:
    for part in name.split("."):
        mapping = mapping.get("properties", {}).get(part, {})
    return mapping

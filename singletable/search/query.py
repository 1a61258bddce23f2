"""A page of a search: the cluster ranks, and the table gives the items."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from singletable import runtime
from singletable.codec.slot import digest
from singletable.codec.wire import Item, Unstorable
from singletable.errors import InvalidCursor, InvalidRequest, InvalidStoredItem, RequestFailed
from singletable.runtime import InvalidHandler, Page
from singletable.search.cluster import Json
from singletable.search.documents import ID, KEY, plain_times
from singletable.search.indexer import Indexer
from singletable.search.scope import Scope
from singletable.transport.steps import Steps

Filter = Mapping[str, Any] | Sequence[Mapping[str, Any]]
MOST_CHARACTERS = 200
MOST_TERMS = 480  # over all fields. A query has each twice, and a cluster refuses over 1,024.
# From Thai on, a script may have no spaces, and an analyzer may make a term of each character.
TERM = re.compile(r"[^\W\u0e00-\U0010ffff]+|[\u0e00-\U0010ffff]")
MOST_HITS = 1000  # in one request


def search(
    indexer: Indexer,
    text: str,
    size: int,
    cursor: str | None,
    filter: Filter | None,
    on_invalid: InvalidHandler | None,
    arguments: Mapping[str, Any],
) -> Steps[Page[Any]]:
    runtime.positive(size, "a page's size")
    handler = None if on_invalid is None else runtime.invalid_handler(on_invalid)
    if not isinstance(text, str):
        raise InvalidRequest(f"a search takes text, not {type(text).__name__}")
    fields = indexer.documents.text_fields
    words = _words(text, most=max(1, MOST_TERMS // len(fields)))
    scope = Scope(indexer.items, indexer.documents, arguments)
    query = {"bool": _matching(words, fields) | {"filter": scope.clauses + _clauses(filter)}}
    asked = [indexer.cluster.index, query, *scope.indexed.items()]
    subject = digest(json.dumps(asked, sort_keys=True))
    after = None if cursor is None else _position_in(cursor, subject)
    models: list[Any] = []
    # One more than the page tells whether another follows.
    last, wanted = after, size + 1
    while words:
        wanted = min(wanted, MOST_HITS)
        body = {"query": query, "sort": ["_score", ID], "size": wanted, "_source": [KEY]}
        # Replicas score a little differently, so every page asks the same ones.
        try:
            hits = yield from indexer.cluster.hits(body, after, preference=subject)
        except RequestFailed as error:
            if "index_not_found_exception" not in str(error):
                raise
            break  # no record or backfill has made it yet
        for hit, item in (yield from _present(indexer, hits, scope)):
            if len(models) == size:
                return Page(models, runtime.Cursors([subject]).encode(last or []))
            models += _decoded(indexer, item, handler)
            last = hit["sort"]
        if len(hits) < wanted:
            break
        after, wanted = hits[-1]["sort"], wanted * 2
    return Page(models, None)


def models_of(
    indexer: Indexer, reply: Any, on_invalid: InvalidHandler | None, arguments: Mapping[str, Any]
) -> Steps[list[Any]]:
    """The items of the hits in the reply to a user's own query."""
    handler = None if on_invalid is None else runtime.invalid_handler(on_invalid)
    scope = Scope(indexer.items, indexer.documents, arguments)
    match getattr(reply, "body", reply):
        case {"hits": {"hits": [*hits]}} if all(isinstance(hit, Mapping) for hit in hits):
            # A placeholder has at most its id.
            sources = (hit.get("_source", {"none": None}) for hit in hits)
            if any(KEY not in each and each.keys() - {ID} for each in sources):
                raise InvalidRequest(f'a hit lacks its item\'s key: put "{KEY}" in its _source')
        case _:
            raise InvalidRequest("expected the reply of the client's search(), with its hits")
    present = yield from _present(indexer, hits, scope)
    return [model for _, item in present for model in _decoded(indexer, item, handler)]


def _present(
    indexer: Indexer, hits: Sequence[Json], scope: Scope
) -> Steps[list[tuple[Json, Item]]]:
    """Each hit whose item exists and is in the scope now, with that item.

    It comes before all else, since an error or a next page would tell of another tenant's item.
    """
    keyed = [(hit, key) for hit in hits if (key := indexer.documents.key_in(hit))]
    # An alias over two indexes gives an item twice.
    identity = indexer.context.design.identity
    keys = {identity(key): key for _, key in keyed}
    found = dict(zip(keys, (yield from indexer.read([*keys.values()])), strict=True))
    items = ((hit, found.pop(identity(key), None)) for hit, key in keyed)
    return [(hit, item) for hit, item in items if item and scope.holds(item)]


def _decoded(indexer: Indexer, item: Item, handler: InvalidHandler | None) -> list[Any]:
    """Its model, or none if the handler takes its error."""
    try:
        return [indexer.items.decoder.decode(item)]
    except InvalidStoredItem as error:
        if handler is None:
            raise
        handler(error)
        return []


def _words(text: str, most: int) -> list[str]:
    """Those at the start of the text that make up to `most` terms, without lone surrogates."""
    text = text.strip()[:MOST_CHARACTERS].encode(errors="replace").decode()
    beyond = [term.start() for term in TERM.finditer(text)][most:]
    # Punctuation after the last word would keep it from counting as cut short. Marks stay.
    kept = text[: beyond[0] if beyond else None]
    return (re.sub(r"[^\w\u0300-\u1fff\u2070-\U0010ffff]+$", "", kept)).split()


def _matching(words: list[str], fields: list[str]) -> Json:
    """Every word, in any of the fields; the last may be cut short. `multi_match` has no syntax."""

    def match(kind: str, some: list[str], **options: str) -> Json:
        every = {"query": " ".join(some), "fields": fields, "type": kind, "operator": "and"}
        return {"multi_match": every | options}

    begun = [
        match("cross_fields", words[:-1], zero_terms_query="all"),
        match("bool_prefix", words[-1:]),
    ]
    either = [match("cross_fields", words), {"bool": {"must": begun}}]
    return {"should": either, "minimum_should_match": 1}


def _clauses(filter: Filter | None) -> Any:
    clauses = [filter] if isinstance(filter, Mapping) else [] if filter is None else filter
    if isinstance(clauses, list | tuple) and all(isinstance(c, Mapping) and c for c in clauses):
        with suppress(PydanticSerializationError, Unstorable):
            return to_jsonable_python(plain_times(clauses))
    raise InvalidRequest(
        'filter takes one of the cluster\'s queries, such as {"range": {"price": {"lte": 10}}}, '
        "or a list of them"
    )


def _position_in(cursor: str, subject: str) -> list[Any]:
    match runtime.Cursors([subject]).decode(cursor):
        case [int() | float() as score, str() as name]:
            return [score, name]
    raise InvalidCursor("the cursor is damaged, or is not from a search with these arguments")

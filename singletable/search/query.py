"""A page of a search: the cluster ranks, and the table gives the items."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from singletable import runtime
from singletable.codec.slot import digest
from singletable.codec.wire import Unstorable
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
        keyed = [(hit, key) for hit in hits if (key := indexer.documents.key_in(hit))]
        items = yield from indexer.read([key for _, key in keyed])
        for (hit, _), item in zip(keyed, items, strict=True):
            # First, since an error or a next page would also tell of another tenant's item.
            if item is None or not scope.holds(item):
                continue
            if len(models) == size:
                return Page(models, runtime.cursor_of([subject], last or []))
            try:
                models.append(indexer.items.decoder.decode(item))
            except InvalidStoredItem as error:
                if handler is None:
                    raise
                handler(error)
            last = hit["sort"]
        if len(hits) < wanted:
            break
        after, wanted = hits[-1]["sort"], wanted * 2
    return Page(models, None)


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
    with suppress(*runtime.DAMAGE):
        score, name = runtime.fields_in(cursor, [subject])
        if isinstance(score, int | float) and isinstance(name, str):
            return [score, name]
    raise InvalidCursor("the cursor is damaged, or is not from a search with these arguments")

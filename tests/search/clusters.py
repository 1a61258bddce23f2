"""The real clients, on a small imitation of a cluster or on OpenSearch, and ways to disturb them.

`make test-search` runs the same tests on OpenSearch, which keeps the imitation honest.
"""

import json
import os
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from threading import Thread
from urllib.parse import unquote, urlsplit

import elastic_transport
import elasticsearch
import opensearchpy
from elastic_transport._node import NodeApiResponse

NOWHERE = "http://127.0.0.1:9200"  # no connection is opened
HEADERS = {"content-type": "application/json", "x-elastic-product": "Elasticsearch"}


class Imitation:
    """One index. Its search wants every word, filters only by whole texts, and does not rank."""

    def __init__(self):
        self.mappings, self.documents, self.numbers = None, {}, count()

    def answer(self, method, target, body):
        name, _, action = unquote(urlsplit(target).path).strip("/").partition("/")
        if not action and method == "PUT":
            if self.mappings is not None:
                return 400, {"error": {"type": "resource_already_exists_exception"}}
            self.mappings = json.loads(body or "{}").get("mappings", {})
            self._map(self.mappings.pop("properties", {}))
        elif self.mappings is None:
            return 404, {"error": {"type": "index_not_found_exception"}}
        elif method == "DELETE":
            self.mappings, self.documents = None, {}
        elif action == "_mapping" and method == "GET":
            return 200, {name: {"mappings": self.mappings}}
        elif action == "_mapping":
            self._map(json.loads(body)["properties"])
            self.mappings["_meta"] = json.loads(body)["_meta"]
        elif action == "_bulk":
            lines = map(json.loads, body.splitlines())
            return 200, {"items": [self._write(line, lines) for line in lines]}
        elif action == "_search":
            return 200, {"hits": {"hits": self._search(json.loads(body))}}
        return 200, {}

    def _map(self, properties):
        for name, mapping in properties.items():
            place = self.mappings
            for part in name.split("."):
                place = place.setdefault("properties", {}).setdefault(part, {})
            place.update(mapping)

    def _write(self, line, lines):
        ((action, about),) = line.items()
        name, source = about["_id"], None if action == "delete" else next(lines)
        stored = self.documents.get(name)
        if action == "update":
            if stored:
                return {action: stored | {"status": 200, "result": "noop"}}
            source = source["doc"]
        elif "if_seq_no" in about and about["if_seq_no"] != (stored or {}).get("_seq_no"):
            return {action: {"status": 409, "error": {"type": "version_conflict_engine_exception"}}}
        version = {"_id": name, "_seq_no": next(self.numbers), "_primary_term": 1}
        self.documents[name] = version | {"_source": source}
        if source is None:
            del self.documents[name]
        return {action: version | {"status": 200, "result": "updated" if source else "deleted"}}

    def _searchable(self):
        return self.documents

    def _search(self, body):
        query = body.get("query", {}).get("bool", {})
        wanted = query["should"][0]["multi_match"] if "should" in query else None
        unwanted = query.get("must_not", {}).get("term", {}).items()
        terms = [each.get("term", {}) for each in query["filter"]] if wanted else []
        texts = [(f, text) for term in terms for f, text in term.items() if f.endswith(".keyword")]
        hits = []
        for name, document in sorted(self._searchable().items()):
            source, place = document["_source"], [1.0, name] if wanted else [name]
            if wanted:
                words = re.findall(r"\w+", str([source.get(f, "") for f in wanted["fields"]]))
                if not set(wanted["query"].split()) <= set(words):
                    continue
            is_wanted = all(source.get(field) != value for field, value in unwanted)
            is_wanted &= all(text in _keywords(source, field) for field, text in texts)
            if is_wanted and place > body.get("search_after", []):
                hits.append(document | {"sort": place})
        return hits[: body["size"]]


def _keywords(source, field):
    held = source.get(field.removesuffix(".keyword"), [])
    texts = held if isinstance(held, list) else [held]
    return [text for text in texts if len(text.encode("utf-16-le")) <= 2 * 256]


class Serverless(Imitation):
    """It has no refresh, and its searches see what there was at the last `catch_up`."""

    def __init__(self, refusal=404):
        super().__init__()
        self.visible, self.refusal = {}, refusal

    def catch_up(self):
        self.visible = dict(self.documents)

    def answer(self, method, target, body):
        return (self.refusal, {}) if "_refresh" in target else super().answer(method, target, body)

    def _searchable(self):
        return self.visible


def imitated_opensearch(cluster=None):
    cluster = cluster or Imitation()

    class Connection(opensearchpy.Connection):
        def perform_request(self, method, url, params=None, body=None, *_, **__):
            status, reply = cluster.answer(method, url, body)
            if status >= 300:
                self._raise_error(status, json.dumps(reply))
            return status, HEADERS, json.dumps(reply)

    return opensearchpy.OpenSearch(NOWHERE, connection_class=Connection)


def imitated_elasticsearch(*, asynchronous=False):
    cluster = Imitation()

    class Node(elastic_transport.BaseNode):
        def perform_request(self, method, target, body=None, **_):
            status, reply = cluster.answer(method, target, body)
            headers = elastic_transport.HttpHeaders(HEADERS)
            meta = elastic_transport.ApiResponseMeta(status, "1.1", headers, 0, self.config)
            return NodeApiResponse(meta, json.dumps(reply).encode())

    class AsyncNode(elastic_transport.BaseAsyncNode):
        async def perform_request(self, *request, **options):
            return Node.perform_request(self, *request, **options)

        async def close(self):
            pass

    if asynchronous:
        return elasticsearch.AsyncElasticsearch(NOWHERE, node_class=AsyncNode)
    return elasticsearch.Elasticsearch(NOWHERE, node_class=Node)


@contextmanager
def served_imitation():
    """Gives its URL, for a client in another process."""
    cluster = Imitation()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = cluster.answer(self.command, self.path, body)
            self.send_response(status)
            for name, value in HEADERS.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_POST = do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def opensearch_url():
    assert "OPENSEARCH_URL" in os.environ, "run these tests with `make test-search`"
    return os.environ["OPENSEARCH_URL"]


class Disturbed:
    """A client whose bulk requests go through `on_bulk(lines, send)`."""

    def __init__(self, client):
        self.client, self.indices, self.search = client, client.indices, client.search
        self.bodies, self.on_bulk = [], None

    def bulk(self, *, index, body):
        def send(lines):
            text = "".join(json.dumps(line) + "\n" for line in lines)
            reply = self.client.bulk(index=index, body=text)
            return getattr(reply, "body", reply)

        self.bodies.append(body)
        lines = [json.loads(line) for line in body.splitlines()]
        return self.on_bulk(lines, send) if self.on_bulk else send(lines)

    def before_next_write(self, work):
        """Between an indexer's read of the table and the write that comes of it."""

        def on_bulk(lines, send):
            if "update" not in lines[0]:
                self.on_bulk = None
                work()
            return send(lines)

        self.on_bulk = on_bulk

    def documents(self, index="notes"):
        self.indices.refresh(index=index)
        return [
            hit["_source"] for hit in self.search(index=index, body={"size": 5000})["hits"]["hits"]
        ]

    def texts(self):
        """With "" for a placeholder."""
        return sorted(document.get("text", "") for document in self.documents())

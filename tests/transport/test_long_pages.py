"""A CurlClient parses a long page a piece at a time."""

import json
import random

import pytest

from singletable import CurlClient, Database
from singletable.codec import wire_json
from singletable.codec.wire_json import ItemPieces, base64_text, page_of, reply_of
from tests.transport.scripted import ITEM, Note, reply, table

MISLEADING = ["}},{", '}},{"a":{', '"Items":[', "Items", "M", "]}", "\\", "é", "x" * 50]


def value(rng, depth=0):
    kind = rng.choice("SSNLMB"[: 6 if depth < 2 else 3])
    if kind == "L":
        return {"L": [value(rng, depth + 1) for _ in range(rng.randrange(3))]}
    if kind == "M":
        return {"M": item(rng, depth + 1)}
    return {kind: {"S": rng.choice(MISLEADING), "N": "1", "B": b"}},{"}[kind]}


def item(rng, depth=0):
    return {name: value(rng, depth) for name in rng.sample(MISLEADING, rng.randrange(1, 4))}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_the_pieces_are_the_page_whatever_it_holds(separators, monkeypatch):
    in_pieces = 0
    for seed in range(300):
        rng = random.Random(seed)
        monkeypatch.setattr(wire_json, "PIECE_BYTES", rng.choice([30, 200, 500]))
        items = [item(rng) for _ in range(rng.randrange(30))]
        members = [("Items", items), ("Count", len(items)), ("LastEvaluatedKey", item(rng, 2))]
        page = dict(rng.sample(members, 3))
        body = json.dumps(page, separators=separators, default=base64_text).encode()
        found = page_of(body)
        in_pieces += isinstance(found["Items"], ItemPieces)
        assert found | {"Items": list(found["Items"])} == reply_of(body) == page
    assert in_pieces > 50


def test_a_query_gives_every_item_of_its_pages(server):
    def note(number):
        names = {"sk": {"S": f"NOTE#{number:04}"}, "note_id": {"S": f"{number:04}"}}
        return ITEM | names

    def script():
        last = {name: note(299)[name] for name in ("pk", "sk")}
        first = {"Items": [*map(note, range(300))], "LastEvaluatedKey": last}
        server.script = [reply(first), reply({"Items": [*map(note, range(300, 600))]})]

    query = Database(table, CurlClient(endpoint_url=server.url)).query("notes", book="b")
    notes = [Note(note_id=f"{number:04}", views=7) for number in range(600)]
    for read, expected in [
        (query.all, notes),
        (query.count, 600),
        (query.limit(450).all, notes[:450]),
        (lambda: query.page(320).items, notes[:320]),
    ]:
        script()
        assert read() == expected

"""The commands, on patterns with when, each, head and optional."""

import json
from pathlib import Path

import pytest

from tests.emit.golden.client.lists import model
from tests.runtime.reads.test_lists import TICKETS


@pytest.fixture
def desk(dynamodb, write):
    write("desk.py", Path(model.__file__).read_text("utf-8"))
    db = dynamodb.open(model.table)
    db[model.Ticket].put_many(TICKETS)
    return db


@pytest.mark.parametrize(
    ("arguments", "numbers"),
    [
        ("done org=o", [2]),
        ("tagged org=o tags=red --gt 1", [2, 3]),
        ("watched watchers=7", [1]),
        ("latest org=o", [3, 2, 1]),
        ("tickets org=o", [1, 2, 3]),
        ("tickets org=o status=open assignee=ann", [1]),
        ("by_slug slug=other-title", [3]),
    ],
)
def test_query_takes_their_arguments(cli, desk, arguments, numbers):
    result = cli("query", "desk.py", *arguments.split(), "--json")
    assert [each["number"] for each in json.loads(result.out)["items"]] == numbers


def test_describe_and_the_report_say_what_each_does(cli, desk, tmp_path):
    assert cli("dump", "desk.py", "--out", "items.jsonl").code == 0
    assert cli("report", "desk.py", "--sample", "items.jsonl", "--out", "r.html").code == 0
    texts = [cli("describe", "desk.py", *more).out for more in ([], ["--markdown"])]
    for text in (*texts, (tmp_path / "r.html").read_text("utf-8")):
        assert "hen reads their owners" in text and "lso takes assignee and status" in text


def test_export_and_import_say_what_they_cannot_carry(cli, desk):
    cli("dump", "desk.py", "--out", "items.jsonl")
    exported = cli("export", "desk.py", "--out", "w.json")
    assert 'no place for "open", "done", "tagged"' in exported.err
    assert cli("import", "w.json", "--out", "again.py").code == 0
    imported = cli("import", "--table-name", "desk", "--out", "live.py")
    assert "member items for ticket.tags and ticket.watchers" in " ".join(imported.err.split())

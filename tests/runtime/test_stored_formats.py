"""What users have stored must open in every later release. Never edit these values."""

from datetime import UTC, datetime

import pytest

from singletable import BeingDeleted
from tests.runtime.relations import desk
from tests.runtime.tracker import Task, User, key

USER_KEY = {"pk": {"S": "TEAM#a"}, "sk": {"S": "USER#u$201"}}
GUARD_KEY = {"S": "$UNIQUE#email#b5fc85e55755f9e0d030a10ab4429b6b2944855f9a0d60077fe832becbc41d72"}
STORED = [
    {"pk": GUARD_KEY, "sk": GUARD_KEY, "$owner": {"M": USER_KEY}, "ttl": {"N": "1893456000"}},
    {
        **USER_KEY,
        "gsi1_pk": {"S": "EMAIL#ada@example.com"},
        "gsi1_sk": {"S": "USER#u$201"},
        "entity_type": {"S": "user"},
        "ttl": {"N": "1893456000"},
        "team": {"S": "a"},
        "user_id": {"S": "u 1"},
        "email": {"S": "Ada@example.com"},
        "logins": {"N": "0"},
        "expires_at": {"S": "2030-01-01T00:00:00.000000Z"},
        "version": {"N": "1"},
    },
]
MODEL = User(
    user_id="u 1", email="Ada@example.com", expires_at=datetime(2030, 1, 1, tzinfo=UTC), version=1
)
CURSOR = "AVwp-0IcKbiIW1siVEFTSyNhIl0sWyIiLCIiXSwwXQ"
CURSOR_2 = "ApBqcRgU8b8RW1siVEFTSyNhIl0sWyIiLCIiXSwwXQ"


def test_an_item_and_its_guard_are_written_so(other, dynamodb, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1000)  # a new version is the time in microseconds
    other[User].create(MODEL)
    assert dynamodb.items("tracker") == STORED


def test_a_stored_item_opens_and_frees_its_guard(other, dynamodb):
    for item in STORED:
        dynamodb.client.put_item(TableName="tracker", Item=item)
    assert other.query("user_by_email", email="ada@example.com").one() == MODEL
    other[User].delete(**key("u 1"))
    assert dynamodb.items("tracker") == []


def test_a_cursor_that_was_handed_out_still_resumes(other):
    other[Task].put_many(Task(task_id=name) for name in "ab")
    query = other.query("tasks", project="p")
    assert query.page(1).cursor == CURSOR_2
    assert query.page(1, CURSOR).items == query.page(1, CURSOR_2).items == [Task(task_id="b")]


TOKEN = {"S": "0123456789abcdef"}
ORG = {
    "pk": {"S": "ORG#o"},
    "sk": {"S": "ORG"},
    "entity_type": {"S": "org"},
    "org_id": {"S": "o"},
    "name": {"S": "B"},
    "open_tickets": {"N": "1"},
    "hours": {"N": "2"},
    "version": {"N": "2"},
    "$children.member.org": {"M": {"epoch": TOKEN, "count": {"N": "0"}}},
    "$children.ticket.org": {
        "M": {
            "epoch": TOKEN,
            "count": {"N": "1"},
            "copy": TOKEN,
            "copied": {"N": "1"},
            "totals": {"SS": ["hours", "open_tickets"]},
        }
    },
}
TICKET = {
    "pk": {"S": "ORG#o"},
    "sk": {"S": "TICKET#t"},
    "entity_type": {"S": "ticket"},
    "gsi2_pk": {"S": "NAME#B#o"},
    "gsi2_sk": {"S": "t"},
    "org_id": {"S": "o"},
    "ticket_id": {"S": "t"},
    "status": {"S": "open"},
    "hours": {"N": "2"},
    "org_name": {"S": "B"},
    "$parent.org": {"M": {"epoch": TOKEN, "copy": TOKEN}},
    "$children.comment.ticket": {"M": {"epoch": TOKEN, "count": {"N": "0"}}},
}


def test_a_parent_and_its_child_are_written_so(dynamodb, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1000)
    monkeypatch.setattr("singletable.runtime.relations.counts.token_hex", lambda _: TOKEN["S"])
    d = desk.opened(dynamodb)
    d.orgs.create(d.Org(org_id="o"))
    d.tickets.create(d.Ticket(org_id="o", ticket_id="t", hours=2))
    d.orgs.patch({"name": "B"}, org_id="o")
    assert dynamodb.items("desk") == [ORG, TICKET]


def test_a_stored_cascade_that_was_stopped_is_finished(dynamodb):
    d = desk.opened(dynamodb)
    for item in (ORG | {"$deleting": TOKEN}, TICKET):
        dynamodb.client.put_item(TableName="desk", Item=item)
    with pytest.raises(BeingDeleted):
        d.orgs.patch({"name": "C"}, org_id="o")
    d.orgs.delete(org_id="o")
    assert dynamodb.items("desk") == []

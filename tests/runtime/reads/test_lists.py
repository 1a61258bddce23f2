"""Patterns with when, each, head and optional, computed keys, and max_read."""

from datetime import UTC, datetime, timedelta

import pytest

from singletable import InvalidCursor, InvalidItem, InvalidKey, InvalidRequest, attr, each
from singletable.admin.audit import audit
from singletable.admin.dump import dump
from singletable.admin.load import load
from singletable.formats.dynamodb_json import item_line
from singletable.formats.rows import Reading
from tests.admin.designs import put, users
from tests.emit.golden.client.lists.client import Desk
from tests.emit.golden.client.lists.model import Org, Status, Ticket, table

TICKETS = [
    Ticket(org="o", number=1, tags={"red", "big"}, assignee="ann", watchers=[7, 7]),
    Ticket(org="o", number=2, tags={"red"}, assignee="ann", status=Status.DONE, watchers=[7]),
    Ticket(org="o", number=3, tags={"red"}, title="Other Title"),
    Ticket(org="p", number=4, tags={"red"}),
]


@pytest.fixture
def desk(dynamodb):
    client = dynamodb.open(Desk)
    client.org.create(Org(org="o", domain="O.example"))
    client.ticket.put_many(TICKETS)
    dynamodb.requests.clear()
    return client


def numbers(tickets):
    return [getattr(ticket, "number", "head") for ticket in tickets]


def operations(dynamodb):
    return [request.operation for request in dynamodb.requests]


def members(dynamodb):
    return [item for item in dynamodb.items("desk") if item["pk"]["S"].startswith("$EACH#")]


def test_when_reads_a_sparse_key_or_fixes_a_field_of_another(desk, dynamodb):
    assert (numbers(desk.open(org="o")), numbers(desk.done(org="o"))) == ([1, 3], [2])
    sent = [request.parameters for request in dynamodb.requests]
    assert [(each["IndexName"], "FilterExpression" in each) for each in sent] == [
        ("gsi1", False),
        ("gsi2", False),
    ]


def test_each_is_a_query_and_one_batch_read(desk, dynamodb):
    assert numbers(desk.tagged(org="o", tags="red")) == [1, 2, 3]
    assert operations(dynamodb) == ["Query", "BatchGetItem"]
    assert numbers(desk.tagged(org="o", tags="red").lt(3).reverse()) == [2, 1]
    assert numbers(desk.tagged(org="o", tags="red").where(attr("assignee") == None)) == [3]  # noqa: E711
    assert numbers(desk.watched(watchers=7)) == [1]


def test_a_member_item_has_this_format(desk, dynamodb):
    assert [item for item in members(dynamodb) if item["pk"]["S"].endswith("#big")] == [
        {
            "pk": {"S": "$EACH#ticket.tags.04399d66#o#big"},
            "sk": {"S": "OF#00000000000000000001#o#00000000000000000001"},
            "$owner": {"M": {"pk": {"S": "ORG#o"}, "sk": {"S": "TICKET#00000000000000000001"}}},
        }
    ]


def test_an_owner_that_changes_between_the_two_reads_is_left_out(desk, dynamodb):
    def untag(request):
        if request.operation == "BatchGetItem":
            dynamodb.before_request(None)
            desk.ticket.update(attr("tags").discard({"red"}), org="o", number=2)

    dynamodb.before_request(untag)
    assert desk.tagged(org="o", tags="red").count() == 2


def test_members_expire_with_their_owner(desk, dynamodb):
    past = datetime.now(UTC) - timedelta(hours=1)
    desk.ticket.update(attr("expires").set(past), org="o", number=1)
    assert desk.tagged(org="o", tags="big").count() == 0
    assert sum("ttl" in item for item in members(dynamodb)) == 3


def test_a_query_of_members_pages_both_ways_and_deletes(desk, dynamodb):
    query = desk.tagged(org="o", tags="red")
    second = query.page(2, query.page(2).cursor)
    assert (numbers(second.items), numbers(query.page(2, second.previous).items)) == ([3], [1, 2])
    assert (query.delete(), len(members(dynamodb))) == (3, 1)


def test_more_members_than_a_transaction_can_move_are_refused(desk):
    ticket = desk.ticket.create(Ticket(org="o", number=9, tags=set(map(str, range(49)))))
    desk.ticket.move(ticket, number=10)
    with pytest.raises(InvalidItem, match="would need 50 member items"):
        desk.ticket.update(attr("tags").add({"more"}), org="o", number=10)
    assert numbers(desk.tagged(org="o", tags="48")) == [10]


def test_audit_mends_member_items(desk, dynamodb):
    first, *_ = before = members(dynamodb)
    dynamodb.client.delete_item(TableName="desk", Key={n: first[n] for n in ("pk", "sk")})
    dynamodb.client.put_item(TableName="desk", Item=first | {"sk": {"S": "OF#0"}})
    problems = audit(desk.database, fix=True).problems
    assert problems.fixed == {"missing-member": 1, "orphan-member": 1}
    assert members(dynamodb) == before


@pytest.mark.parametrize("keeps_members", [True, False])
def test_a_dump_loads_with_its_member_items(desk, dynamodb, tmp_path, keeps_members):
    items = [item for item in dump(desk.database) if keeps_members or "$owner" not in item]
    (file := tmp_path / "dump.jsonl").write_text("".join(f"{item_line(i)}\n" for i in items))
    load(dynamodb.open(table, table_name="copy"), [file], Reading())
    assert dynamodb.items("copy") == dynamodb.items("desk")


def test_a_head_comes_first_and_only_on_the_first_page(desk, dynamodb):
    first = desk.latest(org="o").page(2)
    assert (numbers(first.items), operations(dynamodb)) == (["head", 3], ["Query"])
    assert numbers(desk.latest(org="o").page(2, first.cursor).items) == [2, 1]
    assert numbers(desk.latest(org="p")) == [4]


@pytest.mark.parametrize("refine", [lambda query: query.reverse(), lambda query: query.gt(1)])
def test_a_head_takes_no_bounds_and_no_reverse(desk, refine):
    with pytest.raises(InvalidRequest, match="starts with its Org"):
        refine(desk.database.query("latest", org="o"))


@pytest.mark.parametrize(
    ("given", "found", "index"),
    [
        ({"assignee": None}, [1, 2, 3], None),
        ({"status": Status.OPEN}, [1, 3], "gsi2"),
        ({"assignee": "ann"}, [1, 2], "gsi3"),
        ({"status": Status.DONE, "assignee": "ann"}, [2], "gsi3"),
    ],
)
def test_the_first_optional_field_that_is_given_picks_the_key(desk, dynamodb, given, found, index):
    assert numbers(desk.tickets(org="o", **given)) == found
    assert dynamodb.requests[0].parameters.get("IndexName") == index


@pytest.mark.parametrize("other", [{"status": Status.DONE}, {}])
def test_a_cursor_is_bound_to_the_optional_values(desk, other):
    desk.ticket.put(Ticket(org="o", number=5, assignee="ann"))
    cursor = desk.tickets(org="o", assignee="ann", status=Status.OPEN).page(1).cursor
    with pytest.raises(InvalidCursor):
        desk.tickets(org="o", assignee="ann", **other).page(1, cursor)


def test_a_computed_key_follows_an_update_which_reads_first(desk, dynamodb):
    desk.ticket.update(attr("title").set("New One"), org="o", number=3)
    assert operations(dynamodb) == ["GetItem", "UpdateItem"]
    assert [numbers(desk.by_slug(slug=each)) for each in ("other-title", "new-one")] == [[], [3]]
    assert not any("slug" in item for item in dynamodb.items("desk"))


def test_audit_finds_the_keys_that_changed_code_would_compute(desk, monkeypatch):
    monkeypatch.setattr(Ticket, "slug", property(lambda self: self.title.upper()))
    assert audit(desk.database, fix=True).problems.fixed.total() == 4
    assert numbers(desk.by_slug(slug="OTHER TITLE")) == [3]


def test_a_lookup_by_a_unique_value_needs_no_index(desk):
    assert desk.by_domain(domain="o.EXAMPLE") == Org(org="o", domain="O.example")
    assert desk.by_domain(domain="none") is None


@pytest.mark.parametrize("pattern", ["tickets", "tagged"])
def test_max_read_gives_short_pages_that_miss_nothing(desk, dynamodb, pattern):
    desk.ticket.put_many(
        Ticket(org="q", number=n, tags={"red"}, title="rare" if n in (3, 27) else "")
        for n in range(30)
    )
    events, pages, cursor = [], [], None
    db = dynamodb.open(table, observer=events.append)
    query = db.query(pattern, org="q", **({"tags": "red"} if pattern == "tagged" else {}))
    while cursor or not pages:
        events.clear()
        page = query.where(attr("title") == "rare").page(5, cursor, max_read=8)
        assert sum(event.items_read for event in events if event.operation == "Query") <= 8
        pages.append(numbers(page.items))
        cursor = page.cursor
    assert pages == [[3], [], [], [27]]


@pytest.mark.parametrize("most", [2, 3])
def test_going_back_with_max_read_repeats_nothing(desk, most):
    desk.ticket.put_many(Ticket(org="q", number=n, title="a" if n else "") for n in range(6))
    query, found = desk.tickets(org="q").where(attr("title") == "a"), []
    page = query.page(2, query.page(4).cursor)
    while page.previous:
        page = query.page(2, page.previous, max_read=most)
        found = numbers(page.items) + found
    assert found == [1, 2, 3, 4]
    assert numbers(page.items + query.page(9, page.cursor).items) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("older", [{}, {"at": {"N": "1"}, "tags": {"SS": [*map(str, range(120))]}}])
def test_an_item_from_before_the_pattern_can_be_mended_and_deleted(dynamodb, older):
    table, User = users(at=int, tags=set[str])
    table.pattern("tagged", User, by=[each("tags")], range="at")
    db, mended = dynamodb.open(table), User(id="1", at=2, tags={"a"})
    for id in "12":
        put(dynamodb, pk=f"USER#{id}", sk="USER", id=id, **{"tags": {"SS": ["a"]}} | older)
    db[User].update(attr("at").set(2), attr("tags").set({"a"}), id="1")
    db[User].delete_many([{"id": "2"}])
    assert db.query("tagged", tags="a").all() == [*db[User].scan()] == [mended]


def test_a_computed_value_of_another_type_is_refused(desk, monkeypatch):
    monkeypatch.setattr(Ticket, "slug", property(lambda self: 1.5))
    with pytest.raises(InvalidKey, match="not of its type"):
        desk.ticket.put(TICKETS[0])

"""What a relation promises, case by case. The machine beside this tries them together."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, create_model, model_validator

from singletable import (
    Attribute,
    BeingDeleted,
    ByHash,
    Count,
    HasChildren,
    Index,
    InvalidItem,
    InvalidRequest,
    Key,
    MissingParent,
    OutcomeUnknown,
    OutOfBounds,
    RetriesExhausted,
    RetryPolicy,
    Sharding,
    Stored,
    Sum,
    Table,
    TransactionFailed,
    VersionConflict,
    WrongCount,
    attr,
)
from singletable.admin.audit import audit
from singletable.forms import Encrypted
from singletable.streams import Stream
from tests.runtime.machine.cipher import Keyring, in_place_of_the_sdk
from tests.runtime.relations.desk import desk, opened, stocked, totals

T0 = {"org_id": "o", "ticket_id": "t0"}


def operations(dynamodb):
    return [request.operation for request in dynamodb.requests]


def family(parent=None, child=None, table=None, entity=None, **relation):
    """A table with a Parent and a Child, which have these fields."""
    table = Table("family", **table or {})
    parent = create_model("Parent", id=str, **parent or {})
    child = create_model("Child", id=str, name=str, **child or {})
    table.entity(Key("P#{id}", "P"))(parent)
    table.entity(Key("P#{id}", "C#{name}"), **entity or {})(child)
    table.relation("parent", child, parent, **relation)
    return table, parent, child


def stop_at(dynamodb, operation):
    def stop(request):
        if request.operation == operation:
            dynamodb.before_request(None)
            raise KeyboardInterrupt

    dynamodb.before_request(stop)
    return pytest.raises(KeyboardInterrupt)


def test_an_orphan_is_refused_with_its_relation(dynamodb):
    d = stocked(dynamodb)
    with pytest.raises(MissingParent, match="Member at pk='ORG#o', sk='MEMBER#x'") as caught:
        d.tickets.update(attr("assignee_id").set("x"), **T0)
    error = caught.value
    assert (error.relation, error.entity, error.key) == ("assignee", "Ticket", T0)
    assert d.tickets.get(**T0).assignee_id == "m"


def test_a_create_is_one_read_and_one_transaction(dynamodb):
    d = stocked(dynamodb)
    ticket = d.tickets.create(d.Ticket(org_id="o", ticket_id="n", assignee_id="m", org_name="?"))
    assert operations(dynamodb) == ["BatchGetItem", "TransactWriteItems"]
    assert ticket.org_name == "Acme"


def test_an_update_that_concerns_no_parent_is_one_request(dynamodb):
    table, parent, child = family(child={"note": (str, "")})
    db = dynamodb.open(table)
    db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="c"))
    dynamodb.requests.clear()
    db[child].update(attr("note").set("x"), id="p", name="c")
    assert operations(dynamodb) == ["UpdateItem"]


def test_a_batch_packs_a_parents_children_together(dynamodb):
    d = stocked(dynamodb, tickets=0)
    d.orgs.create(d.Org(org_id="p"))
    dynamodb.requests.clear()
    d.members.put_many(d.Member(org_id="op"[n % 2], user_id=str(n)) for n in range(196))
    sent = [r.parameters["TransactItems"] for r in dynamodb.requests if "Transact" in r.operation]
    assert sum(map(len, sent)) == 196 + 2
    assert audit(d.db).is_clean


def test_totals_follow_every_write_and_leave_the_version(dynamodb):
    d = stocked(dynamodb)
    org = d.orgs.get(org_id="o")
    assert totals(d) == (2, 3)
    d.tickets.update(attr("status").set("done"), attr("hours").add(2), **T0)
    assert totals(d) == (1, 5)
    d.tickets.upsert(attr("hours").set(4), org_id="o", ticket_id="n")
    d.tickets.delete(org_id="o", ticket_id="t1")
    assert totals(d) == (1, Decimal("7.5"))
    saved = d.orgs.put(org.model_copy(update={"open_tickets": 99}))
    assert (saved.open_tickets, saved.hours, saved.version) == (1, Decimal("7.5"), org.version + 1)


@pytest.mark.parametrize("name", ["open_tickets", "org_name"])
def test_no_change_names_a_total_or_a_copy(dynamodb, name):
    d = stocked(dynamodb)
    repository, key = (d.tickets, T0) if name == "org_name" else (d.orgs, {"org_id": "o"})
    with pytest.raises(InvalidRequest, match="kept by singletable"):
        repository.update(attr(name).set(None), **key)


def test_a_bound_on_a_total_is_a_quota(dynamodb):
    table, parent, child = family({"n": (int, Field(0, le=1))}, totals={"n": Count()})
    db = dynamodb.open(table)
    db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="a"))
    with pytest.raises(OutOfBounds, match=r"Parent\.n <= 1"):
        db[child].create(child(id="p", name="b"))
    with db.transaction() as tx:
        tx[child].delete(id="p", name="a")
        tx[child].create(child(id="p", name="b"))
    assert db[parent].get(id="p").n == 1


def test_a_lower_bound_stops_a_write_and_never_a_cascade(dynamodb):
    balance, totals = {"balance": (int, Field(0, ge=0))}, {"balance": Sum("amount")}
    table, parent, child = family(balance, {"amount": int}, totals=totals, on_delete="cascade")
    db = dynamodb.open(table)
    db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="a", amount=5))
    db[child].create(child(id="p", name="b", amount=-5))
    with pytest.raises(OutOfBounds):
        db[child].delete(id="p", name="a")
    db[parent].delete(id="p")
    assert dynamodb.items("family") == []


def test_a_parents_validator_sees_the_total(dynamodb):
    table = Table("bills")

    @table.entity(Key("B#{id}", "B"))
    class Bill(BaseModel):
        id: str
        due: int
        paid: int = 0

        @model_validator(mode="after")
        def _is_not_overpaid(self):
            assert self.paid <= self.due, "it is overpaid"
            return self

    payment = table.entity(Key("B#{id}", "P#{n}"))(create_model("Payment", id=str, n=int))
    table.relation("bill", payment, Bill, totals={"paid": Sum("n")})
    db = dynamodb.open(table)
    db[Bill].create(Bill(id="b", due=5))
    db[payment].create(payment(id="b", n=4))
    with pytest.raises(InvalidItem, match="overpaid"):
        db[payment].create(payment(id="b", n=2))
    with pytest.raises(InvalidItem, match="overpaid"):
        db[Bill].put(Bill(id="b", due=3))

    def pay_first(request):
        if request.operation == "TransactWriteItems":
            db[payment].create(payment(id="b", n=-len(dynamodb.requests)))

    dynamodb.before_request(pay_first)
    with pytest.raises(RetriesExhausted, match="other writers changed the Bill"):
        db[payment].create(payment(id="b", n=1))


def test_a_total_can_be_an_indexs_number(dynamodb):
    table = Table("blog", indexes=[Index("top", sk=Attribute("likes", "N"))])
    post = create_model("Post", blog=str, id=str, likes=(int, 0))
    like = create_model("Like", id=str, by=str)
    table.entity(Key("P#{id}", "P"), Key("B#{blog}", "{likes}", index="top"))(post)
    table.entity(Key("P#{id}", "L#{by}"))(like)
    table.relation("post", like, post, totals={"likes": Count()})
    table.pattern("top", post, by=["blog"], range="likes")
    db = dynamodb.open(table)
    db[post].put_many(post(blog="b", id=each) for each in "xy")
    db[like].create(like(id="x", by="u"))
    assert [(each.id, each.likes) for each in db.query("top", blog="b")] == [("y", 0), ("x", 1)]


def test_a_parent_with_children_is_neither_deleted_nor_moved(dynamodb):
    table, parent, child = family()
    db = dynamodb.open(table)
    stored = db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="c"))
    with pytest.raises(HasChildren, match='still has a Child, by "parent"'):
        db[parent].delete(id="p")
    with pytest.raises(HasChildren):
        db[parent].move(stored, id="q")
    db[child].delete(id="p", name="c")
    assert db[parent].delete(id="p") == stored


def test_a_cascade_takes_every_level_and_set_null_leaves_the_child(dynamodb):
    d = stocked(dynamodb)
    d.members.delete(org_id="o", user_id="m")
    assert [each.assignee_id for each in d.tickets.of_org(org_id="o")] == [None, None]
    assert d.orgs.delete(org_id="o").open_tickets == 2
    assert dynamodb.items("desk") == []


def test_a_cascades_conditions_are_tested_as_it_begins(dynamodb):
    d = stocked(dynamodb)
    with pytest.raises(VersionConflict):
        d.orgs.delete(org_id="o", if_version=1)
    d.orgs.delete(org_id="o", only_if=attr("open_tickets") == 2)
    assert dynamodb.items("desk") == []


def test_a_stopped_cascade_refuses_writes_and_any_delete_finishes_it(dynamodb):
    d = stocked(dynamodb)
    with stop_at(dynamodb, "Query"):
        d.orgs.delete(org_id="o")
    org = d.orgs.get(org_id="o")
    for write in (
        lambda: d.orgs.save(org),
        lambda: d.orgs.update(attr("name").set(org.name), org_id="o"),
        lambda: d.members.create(d.Member(org_id="o", user_id="n")),
    ):
        with pytest.raises(BeingDeleted):
            write()
    d.orgs.delete_many([{"org_id": "o"}])
    assert dynamodb.items("desk") == []


def test_a_cascade_that_fails_says_how_to_finish_it(dynamodb):
    d = stocked(dynamodb)
    dynamodb.faults.error("AccessDeniedException", operation="Query")
    with pytest.raises(OutcomeUnknown, match="any delete of the item finishes it"):
        d.orgs.delete(org_id="o")


def test_a_cascade_shrinks_its_transactions_while_it_is_throttled(dynamodb):
    d = stocked(dynamodb, tickets=0)
    d.members.put_many(d.Member(org_id="o", user_id=str(n)) for n in range(90))
    dynamodb.requests.clear()
    dynamodb.faults.throttle(operation="TransactWriteItems", after=1, times=2)
    d.orgs.delete(org_id="o")
    sizes = [
        len(r.parameters["TransactItems"]) for r in dynamodb.requests if "Write" in r.operation
    ]
    assert sizes[1:4] == [92, 46, 23]
    assert dynamodb.items("desk") == []


def test_a_count_that_an_edit_has_spoilt_raises_and_audit_mends_it(dynamodb):
    d = stocked(dynamodb)
    key = {"pk": {"S": "TICKET#o#t0"}, "sk": {"S": "COMMENT#c"}}
    dynamodb.client.delete_item(TableName="desk", Key=key)
    with pytest.raises(WrongCount, match="audit --fix"):
        d.orgs.delete(org_id="o")
    assert audit(d.db, fix=True).is_clean
    assert dynamodb.items("desk") == []


def test_a_transaction_deletes_a_parent_only_with_its_children(dynamodb):
    d = stocked(dynamodb)
    with pytest.raises(TransactionFailed, match="HasChildren"), d.db.transaction() as tx:
        tx[d.Ticket].delete(**T0)
    with d.db.transaction() as tx:
        tx[d.Comment].delete(**T0, comment_id="c")
        tx[d.Ticket].delete(**T0)
    assert totals(d) == (1, Decimal("1.5"))


def test_a_transaction_creates_a_parent_with_its_child(dynamodb):
    d = opened(dynamodb)
    with d.db.transaction() as tx:
        tx[d.Org].create(d.Org(org_id="o", name="New"))
        ticket = tx[d.Ticket].create(d.Ticket(**T0))
    assert (ticket.org_name, totals(d)) == ("New", (1, 0))


def test_copies_and_their_keys_follow_the_parent(dynamodb):
    d = stocked(dynamodb)
    d.orgs.update(attr("name").set("Beta"), org_id="o")
    assert d.db.query("named", org_name="Beta", org_id="o").count() == 2


def test_the_next_write_of_a_parent_finishes_its_copies(dynamodb):
    d = stocked(dynamodb)
    with stop_at(dynamodb, "Query"):
        d.orgs.update(attr("name").set("Beta"), org_id="o")
    assert d.tickets.get(**T0).org_name == "Acme"
    d.orgs.save(d.orgs.get(org_id="o"))
    assert d.tickets.get(**T0).org_name == "Beta"


def test_parents_come_in_order_from_one_batch(dynamodb):
    d = stocked(dynamodb)
    tickets = [d.Ticket(org_id="o", ticket_id="x"), *d.tickets.children_of("org", org_id="o")]
    dynamodb.requests.clear()
    member = d.Member(org_id="o", user_id="m")
    assert d.tickets.parents("assignee", tickets) == [None, member, member]
    assert operations(dynamodb) == ["BatchGetItem"]
    with pytest.raises(InvalidRequest, match='Did you mean "assignee"'):
        d.tickets.parents("asignee", tickets)


def test_async_writes_keep_the_same_promises(dynamodb):
    d = stocked(dynamodb)
    db = dynamodb.open_async(d.table)

    async def work():
        with pytest.raises(MissingParent):
            await db[d.Ticket].create(d.Ticket(org_id="x", ticket_id="t"))
        tickets = await db[d.Ticket].of_assignee(org_id="o", assignee_id="m").all()
        assert [org.open_tickets for org in await db[d.Ticket].org_of(tickets)] == [2, 2]
        await db[d.Org].delete(org_id="o")

    asyncio.run(work())
    assert dynamodb.items("desk") == []


@pytest.mark.parametrize("on_delete", ["cascade", "restrict"])
def test_an_unenforced_relation_checks_no_child_and_deals_with_those_it_finds(dynamodb, on_delete):
    expiring = {"table": {"ttl_attribute": "ttl"}, "entity": {"ttl": "until"}}
    fields = {"until": (datetime, datetime(2100, 1, 1, tzinfo=UTC))}
    table, parent, child = family(child=fields, **expiring, enforced=False, on_delete=on_delete)
    db = dynamodb.open(table)
    db[child].create(child(id="p", name="c"))
    db[parent].create(parent(id="p"))
    assert operations(dynamodb) == ["PutItem", "PutItem"]
    if on_delete == "restrict":
        with pytest.raises(HasChildren):
            db[parent].delete(id="p")
    else:
        db[parent].delete(id="p")
    assert len(dynamodb.items("family")) == (2 if on_delete == "restrict" else 0)


def test_a_cascade_frees_unique_values_and_needs_no_readable_secret(dynamodb):
    fields = {"pin": Annotated[str, Stored(form=Encrypted())]}
    unique = {"unique": {"name": "{name}"}}
    table, parent, child = family(child=fields, entity=unique, on_delete="cascade")
    with in_place_of_the_sdk():
        db = dynamodb.open(table, keyring=Keyring())
        db[parent].create(parent(id="p"))
        db[child].create(child(id="p", name="c", pin="1"))
        dynamodb.open(table)[parent].delete(id="p")
    assert dynamodb.items("family") == []


def test_a_family_in_one_shard_is_kept_there(dynamodb):
    d = stocked(dynamodb, desk(sharding=Sharding(ByHash("org_id", 4), ["east", "west"])))
    assert totals(d) == (2, 3)
    d.orgs.delete(org_id="o")
    assert audit(d.db).scanned == 0


def test_a_stream_handler_sees_no_change_of_hidden_attributes(dynamodb):
    d = stocked(dynamodb, desk(stream="NEW_AND_OLD_IMAGES"))
    dynamodb.stream_event()
    d.comments.create(d.Comment(**T0, comment_id="n"))
    d.tickets.update(attr("hours").add(1), **T0)
    changes = Stream(d.table).changes(dynamodb.stream_event())
    assert [each.entity.__name__ for each in changes] == ["Comment", "Ticket", "Org"]


def test_16_threads_that_create_and_delete_children_leave_every_total_exact(dynamodb):
    d = stocked(dynamodb, tickets=0, retry=RetryPolicy(attempts=60, base_delay=0))
    dynamodb.faults.stagger_commits()
    dynamodb.faults.conflict(chance=0.1)

    def work(thread):
        keys = [{"org_id": "o", "ticket_id": f"{thread}-{n}"} for n in range(5)]
        for key in keys:
            d.tickets.create(d.Ticket(**key, hours=Decimal("0.1"), assignee_id="m"))
        for key in keys[:2]:
            d.tickets.delete(**key)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    dynamodb.faults.clear()
    assert totals(d) == (48, Decimal("4.8"))
    assert audit(d.db).is_clean


def folders(*, related):
    table = Table("folders", indexes=["gsi1"])
    model = create_model("Folder", id=str, up=(str | None, Field(None, frozen=True)))
    table.entity(Key("F#{id}", "F"), Key("UP#{up}", "{id}", index="gsi1"))(model)
    if related:
        table.relation("up", model, model, via={"up": "id"}, on_delete="cascade")
    return table, model


@pytest.mark.parametrize("ring", ["ab", "abc"])
def test_a_cascade_ends_on_a_cycle_that_is_older_than_its_relation(dynamodb, ring):
    (old, before), (new, folder) = folders(related=False), folders(related=True)
    links = [*zip(ring, ring[1:] + ring[0], strict=True), ("x", "a"), ("y", "b"), ("z", None)]
    dynamodb.open(old)[before].put_many(before(id=id, up=up) for id, up in links)
    db = dynamodb.open(new)
    audit(db, fix=True)
    db[folder].delete(id="a")
    assert [each.id for each in db[folder].scan()] == ["z"]


def test_a_root_that_names_itself_is_reported_and_can_be_mended(dynamodb):
    (old, before), (new, folder) = folders(related=False), folders(related=True)
    dynamodb.open(old)[before].put(before(id="a", up="a"))
    db = dynamodb.open(new)
    assert "cannot be its own parent" in audit(db, fix=True).problems.listed[0].detail
    db[folder].put(folder(id="a"))
    audit(db, fix=True)
    assert audit(db).is_clean


def test_a_sum_that_dynamodb_cannot_hold_is_refused(dynamodb):
    number = (Decimal, Decimal(0))
    table, parent, child = family({"n": number}, {"n": number}, totals={"n": Sum("n")})
    db = dynamodb.open(table)
    db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="a", n=Decimal("1e30")))
    with pytest.raises(InvalidItem, match="more than 38 digits"):
        db[child].create(child(id="p", name="b", n=Decimal("1e-30")))


def test_a_child_that_cannot_take_its_copy_is_named_at_once(dynamodb):
    short = (str, Field("", max_length=1))
    table, parent, child = family({"n": (str, "a")}, {"n": short}, copies={"n": "n"})
    db = dynamodb.open(table)
    db[parent].create(parent(id="p"))
    db[child].create(child(id="p", name="c"))
    dynamodb.requests.clear()
    with pytest.raises(OutcomeUnknown, match=r"the Child at .*C#c', which must first be mended"):
        db[parent].patch({"n": "long"}, id="p")
    assert len(dynamodb.requests) < 8


def test_a_lost_reply_says_that_a_job_may_be_left(dynamodb):
    d = stocked(dynamodb)
    dynamodb.faults.lost_reply()
    with pytest.raises(OutcomeUnknown, match="next one gives its children their copies"):
        d.orgs.patch({"name": "B"}, org_id="o")


def test_the_parents_that_a_key_does_not_name_come_in_one_read(dynamodb):
    d = stocked(dynamodb)
    d.members.create(d.Member(org_id="o", user_id="n"))
    dynamodb.requests.clear()
    d.tickets.patch({"assignee_id": "n"}, **T0)
    assert operations(dynamodb) == ["BatchGetItem", "BatchGetItem", "TransactWriteItems"]


def test_a_total_that_an_edit_has_made_text_stops_no_child_and_is_mended(dynamodb):
    d = stocked(dynamodb)
    (org,) = (item for item in dynamodb.items("desk") if item["sk"] == {"S": "ORG"})
    dynamodb.client.put_item(TableName="desk", Item=org | {"hours": {"S": "x"}})
    d.tickets.create(d.Ticket(org_id="o", ticket_id="n", hours=1))
    audit(d.db, fix=True)
    assert totals(d) == (3, 4)

"""`db.atomic`, case by case. The relations machine races it against every other write."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import Field, create_model

from singletable import (
    AlreadyExists,
    ByHash,
    CurlClient,
    InvalidRequest,
    Key,
    MissingParent,
    RequestFailed,
    RetriesExhausted,
    RetryPolicy,
    Sharding,
    Table,
    UniqueViolation,
    WrongCount,
    attr,
)
from tests.admin.designs import before, users, writes
from tests.runtime.relations.desk import desk, opened, stocked, totals

table = Table("bank")
Account = create_model("Account", id=str, balance=(int, Field(0, ge=0)), version=(int, 0))
Invoice = create_model("Invoice", number=int)
table.entity(Key("A#{id}", "A"), version="version")(Account)
table.entity(Key("I#{number}", "I"))(Invoice)
T0 = {"org_id": "o", "ticket_id": "t0"}


@pytest.fixture
def db(dynamodb):
    db = dynamodb.open(table)
    db[Account].put_many(Account(id=each, balance=10) for each in "ab")
    dynamodb.requests.clear()
    return db


def balances(db):
    return [each.balance for each in db[Account].get_many([{"id": "a"}, {"id": "b"}])]


def add(db, id, amount):
    db[Account].update(attr("balance").add(amount), id=id)


def copy_a_to_b(tx):
    balance = tx[Account].get(id="a").balance
    tx[Account].update(attr("balance").set(balance + 1), id="b")
    return balance


def test_only_the_last_runs_writes_and_result_count(dynamodb, db):
    before(dynamodb, "TransactWriteItems", lambda: add(db, "a", 5))
    assert (db.atomic(copy_a_to_b), balances(db)) == (15, [15, 16])


def test_reads_see_its_own_writes(db):
    def work(tx):
        tx[Account].upsert(attr("balance").add(1), id="new")
        new = tx[Account].get(id="new")
        tx[Account].save(new.model_copy(update={"balance": 7}))
        tx[Account].delete(id="a")
        return tx[Account].get_many([{"id": "new"}, {"id": "a"}])

    new, gone = db.atomic(work)
    assert (new.balance, gone, db[Account].get(id="new")) == (7, None, new)


def test_an_item_that_was_absent_must_stay_so(dynamodb, db):
    def work(tx):
        tx[Invoice].create(Invoice(number=2 if tx[Account].get(id="c") else 1))

    before(dynamodb, "TransactWriteItems", lambda: db[Account].create(Account(id="c")))
    db.atomic(work)
    assert list(db[Invoice].scan()) == [Invoice(number=2)]


@pytest.mark.parametrize("raises", [False, True])
def test_a_result_or_an_exception_from_a_torn_read_never_reaches_the_caller(dynamodb, db, raises):
    def total(tx):
        found = sum(tx[Account].get(id=each).balance for each in "ab")
        assert found == 20 or not raises
        return found

    def transfer(request):
        if request.parameters.get("Key", {}).get("pk") == {"S": "A#b"}:
            dynamodb.before_request(None)
            add(db, "a", -3), add(db, "b", 3)

    dynamodb.before_request(transfer)
    assert db.atomic(total) == 20


def test_an_exception_writes_nothing(dynamodb, db):
    def work(tx):
        copy_a_to_b(tx)
        raise LookupError

    with pytest.raises(LookupError):
        db.atomic(work)
    assert writes(dynamodb) == []


def test_a_write_that_fails_raises_its_own_error_after_one_run(db):
    runs = []
    with pytest.raises(AlreadyExists) as caught:
        db.atomic(lambda tx: runs.append(copy_a_to_b(tx)) or tx[Account].create(Account(id="a")))
    assert (caught.value.key, len(runs), balances(db)) == ({"id": "a"}, 1, [10, 10])


def test_a_lost_reply_applies_it_once(dynamodb, db):
    dynamodb.faults.lost_reply()
    db.atomic(
        lambda tx: tx[Account].update(attr("balance").add(tx[Account].get(id="a").balance), id="a")
    )
    assert balances(db) == [20, 10]


def test_running_out_of_attempts_says_so(dynamodb, db):
    dynamodb.before_request(lambda r: r.operation == "TransactWriteItems" and add(db, "a", 1))
    with pytest.raises(RetriesExhausted, match="ran its function 3 times, .*nothing was written"):
        db.atomic(copy_a_to_b, attempts=3)
    dynamodb.before_request(None)
    assert balances(db) == [13, 10]


def test_conflicts_that_outlast_a_request_only_start_another_run(dynamodb, db):
    dynamodb.faults.conflict(times=12)
    assert db.atomic(copy_a_to_b) == 10


def test_reads_count_among_the_100_actions(dynamodb, db):
    def work(tx):
        tx[Invoice].get_many({"number": n} for n in range(100))
        tx[Account].delete(id="a")

    with pytest.raises(InvalidRequest, match="101 actions"):
        db.atomic(work)
    assert writes(dynamodb) == []


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda db, tx: add(db, "a", 1), "a write through db"),
        (lambda db, tx: db[Invoice].put_many([Invoice(number=1)]), "a write through db"),
        (lambda db, tx: db.atomic(copy_a_to_b), "another atomic"),
        (lambda db, tx: tx.query("all"), "cannot guard a query"),
        (lambda db, tx: asyncio.sleep(0), "needs the async client"),
    ],
)
def test_what_cannot_be_guarded_is_refused(dynamodb, db, misuse, message):
    with pytest.raises(InvalidRequest, match=message):
        db.atomic(lambda tx: misuse(db, tx))
    assert writes(dynamodb) == []


def test_tx_is_refused_after_its_run(db):
    kept = db.atomic(lambda tx: tx[Account])
    for use in (kept.get, kept.delete):
        with pytest.raises(InvalidRequest, match="has ended"):
            use(id="a")


def test_a_unique_value_that_was_free_must_stay_so(dynamodb):
    design = users(entity={"unique": {"email": "{email}"}}, email=str)
    db, user = dynamodb.open(design.table), design.User

    def sign_up(tx):
        return tx[user].get_by_email(email="e") or tx[user].create(user(id="1", email="e"))

    before(dynamodb, "TransactWriteItems", lambda: db[user].create(user(id="2", email="e")))
    assert db.atomic(sign_up).id == "2"
    with pytest.raises(UniqueViolation):
        db.atomic(lambda tx: tx[user].create(user(id="3", email="e")))


def test_an_item_that_expires_meanwhile_starts_another_run(dynamodb):
    design = users(table={"ttl_attribute": "ttl"}, entity={"ttl": "until"}, until=datetime)
    now, found = [0], []
    db = dynamodb.open(design.table, clock=lambda: now[0])
    db[design.User].create(design.User(id="1", until=datetime.fromtimestamp(5, UTC)))

    def work(tx):
        found.append(bool(tx[design.User].get(id="1")))
        now[0] = 9

    db.atomic(work)
    assert found == [True, False]


def test_children_and_totals_follow_its_own_writes(dynamodb):
    d = stocked(dynamodb)

    def work(tx):
        tx[d.Ticket].create(d.Ticket(org_id="o", ticket_id="s", hours=Decimal(1)))
        tx[d.Ticket].update(attr("assignee_id").set(None), **T0)
        listings = (
            tx[d.Ticket].of_org(org_id="o"),
            tx[d.Ticket].of_assignee(org_id="o", assignee_id="m"),
        )
        return [[each.ticket_id for each in some] for some in listings], tx[d.Org].get(
            org_id="o"
        ).hours

    assert d.db.atomic(work) == ([["s", "t0", "t1"], ["t1"]], 4)
    assert totals(d) == (3, 4)
    with pytest.raises(MissingParent):
        d.db.atomic(lambda tx: tx[d.Ticket].create(d.Ticket(org_id="x", ticket_id="t")))


def test_children_are_listed_until_a_lagging_index_has_them_all(dynamodb):
    d = stocked(dynamodb)
    dynamodb.faults.lag_indexes(20)
    d.tickets.create(d.Ticket(org_id="o", ticket_id="n", assignee_id="m"))
    assert len(d.db.atomic(lambda tx: tx[d.Ticket].of_assignee(org_id="o", assignee_id="m"))) == 3


def test_children_that_are_too_many_or_not_yet_counted_are_refused(dynamodb):
    stocked(dynamodb, desk(related=False))
    d = opened(dynamodb)
    with pytest.raises(WrongCount, match="not yet counted"):
        d.db.atomic(lambda tx: tx[d.Ticket].of_org(org_id="o"))
    d.orgs.create(d.Org(org_id="big"))
    d.members.put_many(d.Member(org_id="big", user_id=str(n)) for n in range(100))
    with pytest.raises(InvalidRequest, match="101 actions"):
        d.db.atomic(lambda tx: tx[d.Member].of_org(org_id="big"))


def test_a_unit_stays_in_one_shard(dynamodb):
    d = stocked(dynamodb, desk(sharding=Sharding(ByHash("org_id", 4), ["east", "west"])))
    d.db.atomic(
        lambda tx: tx[d.Org].update(attr("name").set(tx[d.Ticket].get(**T0).status), org_id="o")
    )
    assert d.tickets.get(**T0).org_name == "open"
    with pytest.raises(InvalidRequest, match="shard"):
        d.db.atomic(lambda tx: [tx[d.Org].get(org_id=each) for each in "opqrs"])


def test_the_async_client_awaits_reads_and_no_write(dynamodb, db):
    async def work(tx):
        first, second = await asyncio.gather(*(tx[Account].get(id=each) for each in "ab"))
        return tx[Invoice].create(Invoice(number=first.balance + second.balance))

    before(dynamodb, "TransactWriteItems", lambda: add(db, "a", 5))
    assert asyncio.run(dynamodb.open_async(table).atomic(work)).number == 25
    with pytest.raises(InvalidRequest, match="takes an async function"):
        asyncio.run(dynamodb.open_async(table).atomic(lambda tx: None))


@pytest.fixture
def distant(dynamodb, monkeypatch):
    """With the default retries, and 10 ms for each request."""
    answer = CurlClient.send

    def send(*arguments, **options):
        time.sleep(0.005)
        try:
            return answer(*arguments, **options)
        finally:
            time.sleep(0.005)

    monkeypatch.setattr(CurlClient, "send", send)
    dynamodb.faults.stagger_commits()
    return dynamodb.open(table, client=CurlClient(), retry=RetryPolicy())


def test_16_threads_that_move_money_keep_the_sum(distant):
    distant[Account].put_many(Account(id=each, balance=10) for each in "abcd")

    def transfer(seed):
        source, target = random.Random(seed).sample("abcd", 2)

        def work(tx):
            giver, taker = tx[Account].get_many([{"id": source}, {"id": target}])
            amount = giver.balance // 2
            tx[Account].save(giver.model_copy(update={"balance": giver.balance - amount}))
            tx[Account].save(taker.model_copy(update={"balance": taker.balance + amount}))

        distant.atomic(work)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(transfer, range(48)))
    found = [each.balance for each in distant[Account].scan()]
    assert (sum(found), found != [10] * 4) == (40, True)


def test_100_racing_invoices_are_numbered_1_to_100(distant):
    def invoice(tx):
        tx[Account].upsert(attr("balance").add(1), id="invoices")
        return tx[Invoice].create(Invoice(number=tx[Account].get(id="invoices").balance))

    with ThreadPoolExecutor(100) as pool:
        numbers = [each.number for each in pool.map(lambda _: distant.atomic(invoice), range(100))]
    assert sorted(numbers) == sorted(e.number for e in distant[Invoice].scan()) == [*range(1, 101)]


def test_reads_from_several_threads_plan_each_write_once(dynamodb, db):
    def run(tx):
        add(tx, "a", -10)
        with ThreadPoolExecutor(2) as pool:
            assert [each.balance for each in pool.map(lambda id: tx[Account].get(id=id), "ab")]
        add(tx, "b", 10)

    dynamodb.before_request(lambda _: time.sleep(0.01))
    db.atomic(run)
    assert balances(db) == [0, 20]


@pytest.mark.parametrize("options", ["extras", "replicas"])
def test_what_no_condition_could_guard_is_refused(dynamodb, options):
    design = {
        "extras": users(__config__={"extra": "allow"}),
        "replicas": users(table={"replicas": ["eu-west-1"]}),
    }[options]
    with pytest.raises(InvalidRequest, match=r"give it a version|one region"):
        dynamodb.open(design.table).atomic(lambda tx: tx[design.User].get(id="a"))


def test_a_model_that_tx_gave_is_the_callers_to_change(dynamodb):
    d = stocked(dynamodb)

    def run(tx):
        ticket = tx[d.Ticket].create(d.Ticket(org_id="o", ticket_id="n"))
        ticket.status = "closed"
        tx[d.Org].get(org_id="o")
        return tx[d.Ticket].save(ticket)

    assert d.db.atomic(run) == d.tickets.get(org_id="o", ticket_id="n")
    assert totals(d)[0] == 2


def test_a_change_in_place_after_a_save_is_not_stored(dynamodb):
    design = users(entity={"updated": "at"}, at=(datetime | None, None), tags=(list[str], []))
    db = dynamodb.open(design.table)
    user = db[design.User].create(design.User(id="a"))
    db.atomic(lambda tx: tx[design.User].save(user).tags.append("later"))
    assert db[design.User].get(id="a").tags == []


def test_a_value_that_comes_back_between_two_reads_is_released(dynamodb):
    design = users(entity={"unique": {"email": "{email}"}}, email=str, n=(int, 0))
    db, other = (dynamodb.open(design.table) for _ in range(2))
    other[design.User].create(design.User(id="a", email="x"))
    emails = ["x", "y"]

    def run(tx):
        tx[design.User].patch({"n": 1}, id="a")
        tx[design.User].get(id="a")
        for email in emails[1:]:
            other[design.User].patch({"email": email}, id="a")
        tx[design.User].get_by("email", email="x")
        other[design.User].patch({"email": emails.pop(0) if emails[1:] else "x"}, id="a")
        tx[design.User].delete(id="a")

    db.atomic(run)
    assert dynamodb.items("users") == []


def test_a_task_group_does_not_hide_that_a_run_must_start_again(dynamodb):
    d = stocked(dynamodb)
    db, runs = dynamodb.open_async(d.table), []

    async def run(tx):
        runs.append(await tx[d.Org].get(org_id="o"))
        if not runs[1:]:
            dynamodb.open(d.table)[d.Ticket].create(d.Ticket(org_id="o", ticket_id="n"))
        async with asyncio.TaskGroup() as group:
            task = group.create_task(tx[d.Ticket].children_of("org", org_id="o"))
        return len(task.result())

    assert (asyncio.run(db.atomic(run)), len(runs)) == (3, 2)


def test_a_read_that_failed_leaves_the_run_usable(dynamodb):
    d = stocked(dynamodb)

    def run(tx):
        dynamodb.faults.error("AccessDeniedException")
        with pytest.raises(RequestFailed):
            tx[d.Member].get(org_id="o", user_id="x")
        return len(tx[d.Ticket].children_of("org", org_id="o"))

    assert d.db.atomic(run) == 2


@pytest.mark.parametrize("width", [140, 146, 149, 160])
def test_a_wide_model_with_a_version_is_read_and_then_written(dynamodb, width):
    fields = {f"f{number}": (int, 0) for number in range(width)}
    design = users(entity={"version": "v"}, v=(int, 0), **fields)
    db = dynamodb.open(design.table)
    db[design.User].create(design.User(id="a"))

    def run(tx):
        user = tx[design.User].get(id="a")
        tx[design.User].save(user.model_copy(update={"f0": 1}), only_if=attr("f1") < 5)

    db.atomic(run)
    assert db[design.User].get(id="a").f0 == 1


def test_conflicts_on_the_last_read_only_start_another_run(dynamodb, db):
    dynamodb.faults.conflict(operation="TransactGetItems", times=12)
    assert db.atomic(lambda tx: tx[Account].get(id="a").balance) == 10

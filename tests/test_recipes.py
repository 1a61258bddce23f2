"""The code of the recipes that use `atomic`, as the manual has it, under races and faults."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from singletable import AlreadyExists, CurlClient, OutcomeUnknown, RetryPolicy
from tests.manual import ROOT, run_blocks

PAGE = ROOT / "docs/recipes.md"


@pytest.fixture
def recipe(dynamodb, monkeypatch):
    """Runs one section's code, and gives its names. Its `db` is then empty, and meets faults."""

    def run(title, client):
        start, *sections = PAGE.read_text("utf-8").split("\n## ")
        (section,) = (each for each in sections if each.startswith(title))
        it = run_blocks(PAGE, start + section, monkeypatch)
        it.db = vars(it)[client](CurlClient(), "raced", retry=RetryPolicy(30, 0.001))
        it.db.create_table()
        dynamodb.faults.stagger_commits()
        dynamodb.faults.lost_reply(operation="TransactWriteItems", chance=0.1)
        return it

    return run


def race(call, arguments):
    def until_answered(argument):
        while True:
            with suppress(OutcomeUnknown):  # as a provider does, and a user with the button
                return call(argument)

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(until_answered, arguments))


def test_invoice_numbers_have_no_gap(recipe):
    it = recipe("Gapless sequences", "Billing")
    issued = race(lambda customer: it.issue_invoice(it.db, str(customer)), range(24))
    assert sorted(each.number for each in issued) == list(range(1, 25))
    assert sorted(it.db.invoice.scan(), key=issued.index) == issued


def test_a_webhook_that_comes_three_times_at_once_counts_once(recipe):
    it = recipe("Idempotent requests", "Bank")
    answers = race(lambda n: it.on_payment(it.db, f"e{n // 3}", "u", 10), range(24))
    assert answers[::3] == answers[1::3] == answers[2::3]
    assert sorted(answers[::3]) == list(range(10, 90, 10))
    assert it.db.wallet.get(owner="u").balance == 80


def test_each_subscriber_gets_an_email_though_the_handler_fails(dynamodb, recipe):
    it, sent, tries = recipe("An email after the commit", "Site"), [], iter(range(99))

    def send(email):
        assert it.db.subscriber.get(address=email.address)
        if next(tries) % 3 == 0:
            raise ConnectionError
        sent.append(email.address)

    race(lambda n: it.subscribe(it.db, str(n // 3)), range(18))
    event = dynamodb.stream_event("raced")
    dynamodb.faults.lost_reply(operation="DeleteItem")
    for _ in range(6):  # as Lambda does, while it fails
        with suppress(ConnectionError, OutcomeUnknown):
            it.mailer(it.db, send)(event, None)
    assert (sorted(sent), [*it.db.email.scan()]) == ([*"012345"], [])


def test_racing_members_fill_a_quota_exactly(recipe):
    it = recipe("A quota for each tenant", "Plans")
    it.db.org.create(it.Org(org="o", quota=5))

    def take(user):
        with suppress(AlreadyExists):  # after a lost reply
            it.take_seat(it.db, "o", user)

    race(take, "abcdefghijkl")
    assert it.db.org.get(org="o").seats == it.db.seat.of_org(org="o").count() == 5

"""Indexes that lag, and commits that reach one item at a time."""

import pytest
from botocore.exceptions import ClientError
from pydantic import create_model

from singletable import Key, Table

table = Table("notes", indexes=["gsi1"])
Note = create_model("Note", id=str, tag=str)
table.entity(Key("N#{id}", "N"), Key("T#{tag}", "{id}", index="gsi1"))(Note)
table.pattern("tagged", Note, by=["tag"])


def looks(dynamodb, seed):
    """What a query of the old tag and one of the new find, in turn, after a change."""
    db = dynamodb.open(table)
    dynamodb.faults.clear()
    db[Note].put(Note(id="1", tag="old"))
    dynamodb.faults.seed(seed)
    dynamodb.faults.lag_indexes(6)
    db[Note].put(Note(id="1", tag="new"))
    tags = ["old", "new"] * 4
    return [[note.tag for note in db.query("tagged", tag=tag)] for tag in tags]


def test_an_index_shows_the_former_entry_for_a_while_and_the_same_for_one_seed(dynamodb):
    found = looks(dynamodb, 0)
    assert (found[:2], found[-2:]) == ([["old"], []], [[], ["new"]])
    assert found == looks(dynamodb, 0) != looks(dynamodb, 1)


def test_the_table_itself_never_lags_and_settle_ends_the_wait(dynamodb):
    db = dynamodb.open(table)
    dynamodb.faults.lag_indexes(10**6)
    note = db[Note].put(Note(id="1", tag="a"))
    assert (db[Note].get(id="1"), db.query("tagged", tag="a").all()) == (note, [])
    dynamodb.faults.settle()
    assert db.query("tagged", tag="a").all() == [note]


def create_both(db):
    with db.transaction() as tx:
        for each in "12":
            tx[Note].put(Note(id=each, tag="a"))


def test_others_see_half_of_a_commit_and_its_sender_all(dynamodb):
    db, seen = dynamodb.open(table), []
    dynamodb.faults.stagger_commits()
    dynamodb.before_request(lambda _: seen.append(len(list(db[Note].scan(consistent=True)))))
    create_both(db)
    dynamodb.before_request(None)
    assert (seen, len(list(db[Note].scan()))) == ([0, 1], 2)


def test_a_transactional_read_conflicts_with_half_a_commit(dynamodb):
    db, reasons = dynamodb.open(table), []
    gets = [
        {"Get": {"TableName": "notes", "Key": {"pk": {"S": f"N#{n}"}, "sk": {"S": "N"}}}}
        for n in "12"
    ]

    def read(request):
        if request.status:
            with pytest.raises(ClientError) as caught:
                dynamodb.client.transact_get_items(TransactItems=gets)
            reasons.extend(each["Code"] for each in caught.value.response["CancellationReasons"])

    dynamodb.faults.stagger_commits()
    dynamodb.before_request(read)
    create_both(db)
    assert sorted(reasons) == ["None", "TransactionConflict"]


def test_a_fault_with_a_chance_hits_about_that_share(dynamodb):
    db = dynamodb.open(table)
    dynamodb.faults.conflict(chance=0.25)
    for number in range(150):
        db[Note].put(Note(id=str(number), tag="a"))
    assert 30 < sum(each.fault == "conflict" for each in dynamodb.requests) < 70
    with pytest.raises(ValueError, match="between 0 and 1"):
        dynamodb.faults.conflict(chance=25)

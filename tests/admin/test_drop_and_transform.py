from datetime import datetime

import pytest
from pydantic import create_model

from singletable import ByHash, InvalidRequest, Key, Sharding, attr
from singletable.admin.migrate import drop, transform
from tests.admin.designs import Job, before, kinds, owners, put, raw, stored, users, writes

UNIQUE = {"unique": {"mail": "{id}#{mail}"}}
SHARDED = {"sharding": Sharding(ByHash("id", 2), ["users0", "users1"])}


def with_cards(design, **entity):
    card = create_model("Card", id=str, mail=str)
    design.table.entity(Key("USER#{id}", "CARD#{mail}"), **entity)(card)
    return card


def split(dynamodb, tmp_path, table=None):
    """The mail, with its guard, leaves each user for a card."""
    old = users(mail=str, v=(int, 0), entity=UNIQUE | {"version": "v"}, table=table)
    new = users(v=(int, 0), entity={"version": "v"}, table=table)
    card = with_cards(new, **UNIQUE)
    job = Job(dynamodb, tmp_path, old, new, *({"id": id, "mail": "a"} for id in "123"))
    function = transform(job.New)(
        lambda old: [job.New(**old), card(**old)] if "mail" in old else None
    )
    return job, card, function


def test_drop_erases_an_attribute_and_its_copies_in_keys(dynamodb, tmp_path):
    old = users(Key("TAX#{tax}", "U", index="gsi1"), tax=str, entity={"unique": {"tax": "{tax}"}})
    job = Job(dynamodb, tmp_path, old, users(), {"id": "1", "tax": "secret"})
    put(dynamodb, pk="USER#2", sk="USER", gsi1_pk="TAX#secret", gsi1_sk="U", theirs="kept")
    erase = drop(job.New, "tax")
    assert job.run(write=False).left == {"user.tax": 2}
    dynamodb.requests.clear()
    assert (job.run(erase, write=False).dropped, writes(dynamodb)) == ({"User.tax": 1}, [])
    assert job.run(erase).left == {"user.tax": 1}
    assert job.run(erase, final=True).left == {}
    assert "secret" not in str(dynamodb.items("users"))
    assert stored(dynamodb)[1]["theirs"] == "kept" and job.is_finished(erase)


@pytest.mark.parametrize("attribute", ["name", "id", "pk", "gsi1_pk", "entity_type", ""])
def test_drop_refuses_what_the_model_needs(dynamodb, tmp_path, attribute):
    job = Job(dynamodb, tmp_path, users(name=str), users(name=str))
    with pytest.raises(InvalidRequest, match="names no attribute that the model has given up"):
        job.run(drop(job.New, attribute))


@pytest.mark.parametrize("table", [None, SHARDED])
def test_a_transform_splits_each_item_once(dynamodb, tmp_path, table):
    job, card, function = split(dynamodb, tmp_path, table)
    stale = job.new.get(id="1")
    plan = job.run(function, drop(job.New, "mail"), write=False)
    assert (plan.transformed, plan.created) == ({"User": 3}, {"User": 3, "Card": 3})
    assert writes(dynamodb) == []
    dynamodb.faults.lost_reply()
    assert job.run(function, drop(job.New, "mail")).transformed == {"User": 3}
    assert sorted(each.id for each in job.db[card].scan()) == ["1", "2", "3"]
    assert job.new.get(id="1").v > stale.v
    assert job.is_finished(function)


def test_a_transform_starts_again_from_an_item_that_has_changed(dynamodb, tmp_path):
    job, card, function = split(dynamodb, tmp_path)
    before(dynamodb, "TransactWriteItems", lambda: job.old.update(attr("mail").set("b"), id="1"))
    job.run(function, segments=1)
    assert sorted(each.mail for each in job.db[card].scan()) == ["a", "a", "b"]
    assert job.is_finished(function)


def test_a_transform_replaces_no_other_item(dynamodb, tmp_path):
    job, _, function = split(dynamodb, tmp_path)
    put(dynamodb, pk="USER#1", sk="CARD#a", id="1", mail="a", entity_type="card", theirs="kept")
    result = job.run(function, final=True)
    assert ("occupied" in kinds(result), result.recorded) == (True, None)
    assert job.old.get(id="1").mail == "a"
    assert any(item.get("theirs") for item in stored(dynamodb))


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (lambda card: 1, "invalid"),
        (lambda card: [{"id": "1"}], "invalid"),
        (lambda card: [card(id="1", mail="a")] * 2, "duplicate"),
        (lambda card: [card(id="1", mail=str(n)) for n in range(100)], "refused"),
        (lambda card: 1 / 0, "function-failed"),
    ],
)
def test_a_bad_result_leaves_the_item(dynamodb, tmp_path, result, kind):
    job, card, _ = split(dynamodb, tmp_path)
    items = dynamodb.items("users")
    assert set(kinds(job.run(transform(job.New)(lambda old: result(card))))) == {kind}
    assert dynamodb.items("users") == items


@pytest.mark.parametrize("deletes", [False, True])
def test_a_removed_entity_is_turned_into_another_or_deleted(dynamodb, tmp_path, deletes):
    new = users(model="Team", key=Key("TEAM#{id}", "TEAM"), mail=str, entity=UNIQUE)
    job = Job(dynamodb, tmp_path, users(mail=str, entity=UNIQUE), new, {"id": "1", "mail": "a"})
    function = transform("User")(lambda old: [] if deletes else job.New(**old))
    assert job.run(function).transformed == {"User": 1}
    assert (
        owners(dynamodb) == [item["pk"] for item in stored(dynamodb)] == ["TEAM#1"] * (not deletes)
    )
    assert job.is_finished(function)


def test_a_transform_of_an_unknown_entity_is_refused(dynamodb, tmp_path):
    job = Job(dynamodb, tmp_path, users(), users(x=(int, 0)))
    with pytest.raises(InvalidRequest, match='Did you mean "User"'):
        job.run(transform("Usr")(lambda old: []))


def test_a_transform_mends_values_with_their_keys_and_guards(dynamodb, tmp_path):
    design = users(Key("{mail}", "U", index="gsi1"), mail=str, entity=UNIQUE)
    job = Job(
        dynamodb, tmp_path, design, design, {"id": "1", "mail": "A"}, {"id": "2", "mail": "b"}
    )
    dynamodb.client.put_item(TableName="users", Item=raw(dynamodb, "1") | {"theirs": {"S": "kept"}})
    lower = transform(job.New)(lambda old: job.New(**old | {"mail": old["mail"].lower()}))
    assert job.run(lower).transformed == {"User": 1}
    first = stored(dynamodb)[0]
    assert (first["mail"], first["gsi1_pk"], first["theirs"]) == ("a", "a", "kept")
    assert owners(dynamodb) == ["USER#1", "USER#2"] and job.is_finished(lower)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (lambda old: {"n": old["n"] * 100}, "would change its own result"),
        (lambda old: {"n": len(old["tags"])}, "fails on its own result"),
    ],
)
def test_a_transform_must_leave_its_own_result(dynamodb, tmp_path, values, cause):
    job = Job(
        dynamodb, tmp_path, users(n=int, tags=str), users(n=int), {"id": "1", "n": 5, "tags": ""}
    )
    result = job.run(transform(job.New)(lambda old: job.New(id=old["id"], **values(old))))
    (problem,) = result.problems.listed
    assert cause in problem.detail and "CHANGELOG" in problem.detail
    assert writes(dynamodb) == []


def test_a_transform_keeps_the_times_that_it_does_not_give(dynamodb, tmp_path):
    times = dict.fromkeys(("made", "seen"), (datetime | None, None))
    design = users(mail=str, entity={"created": "made", "updated": "seen"}, **times)
    job = Job(dynamodb, tmp_path, design, design, {"id": "1", "mail": "A"})
    was = job.new.get(id="1")
    job.run(transform(job.New)(lambda old: job.New(id=old["id"], mail=old["mail"].lower())))
    assert was.made and job.new.get(id="1") == was.model_copy(update={"mail": "a"})

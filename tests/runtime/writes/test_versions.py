import time
from datetime import datetime, timedelta

import pytest
from pydantic import BaseModel, Field

from singletable import (
    BatchIncomplete,
    InvalidRequest,
    Key,
    Table,
    TransactionFailed,
    VersionConflict,
    attr,
    check,
)
from tests.runtime.tracker import NOW, TASK, Doc, Task, edit_raw


def test_a_version_starts_from_real_time_and_each_write_adds_1(db):
    docs, began = db[Doc], time.time_ns() // 1000
    doc = docs.create(Doc(text="a", version=7))
    assert began <= doc.version <= time.time_ns() // 1000
    versions = [doc.version]
    for write in (
        docs.save,
        docs.put,
        lambda doc: docs.update(attr("text").set("b"), doc_id="d", if_version=doc.version),
        lambda doc: docs.update(attr("text").set(attr("doc_id")), doc_id="d"),
        lambda doc: docs.move(doc, doc_id="d"),
    ):
        doc = write(doc)
        versions.append(doc.version)
    docs.put_many([doc])
    assert [*versions, docs.get(doc_id="d").version] == [versions[0] + n for n in range(7)]


@pytest.mark.parametrize("offset", [None, -1, 1])
def test_a_stale_copy_fails_on_every_path_however_often_it_is_tried(db, offset):
    current = db[Doc].save(db[Doc].create(Doc(text="current")))
    version = current.version + offset if offset else 0
    stale = Doc(text="stale", version=version)
    for _ in range(3):
        for write in (
            lambda docs: docs.save(stale),
            lambda docs: docs.put(stale),
            lambda docs: docs.move(stale, doc_id="e"),
            lambda docs: docs.update(attr("text").set("x"), doc_id="d", if_version=version),
            lambda docs: docs.delete(doc_id="d", if_version=version),
        ):
            with pytest.raises(VersionConflict, match=f"version {current.version}, not {version}"):
                write(db[Doc])
            with pytest.raises(TransactionFailed, match="VersionConflict"), db.transaction() as tx:
                write(tx[Doc])
        with pytest.raises(BatchIncomplete, match="VersionConflict"):
            db[Doc].put_many([stale])
    assert list(db[Doc].scan()) == [current]


def test_an_absent_version_is_0(db, dynamodb):
    with pytest.raises(VersionConflict, match="has version 0, not 4"):
        db[Doc].put(Doc(text="a", version=4))
    assert db[Doc].put(Doc(text="a")).version > 0
    edit_raw(dynamodb, remove=["version"])
    assert db[Doc].save(db[Doc].get(doc_id="d")).version == 1
    edit_raw(dynamodb, remove=["version"])
    assert db[Doc].update(attr("text").set("b"), doc_id="d", if_version=0).version == 1


def test_the_version_is_not_the_callers_to_change_nor_to_ask_of_an_unversioned_entity(db):
    with pytest.raises(InvalidRequest, match="Doc.version is kept by singletable"):
        db[Doc].update(attr("version").set(0), doc_id="d")
    with pytest.raises(InvalidRequest, match="Task has none"):
        db[Task].delete(**TASK, if_version=1)


def leases(**bounds):
    table = Table("leases", ttl_attribute="ttl")

    @table.entity(Key("LEASE#{name}", "LEASE"), version="version", ttl="until")
    class Lease(BaseModel):
        name: str = "a"
        holder: str
        until: datetime = NOW + timedelta(hours=1)
        version: int = Field(default=0, **bounds)

    return table, Lease


def in_a_transaction(db, model):
    with db.transaction() as tx:
        return tx[type(model)].create(model)


def by_moving(db, model):
    leases = db[type(model)]
    return leases.move(leases.create(model.model_copy(update={"name": "b"})), name="a")


def in_a_batch(db, model):
    db[type(model)].put_many([model])
    return db[type(model)].get(name="a")


ARRIVALS = {
    "create": lambda db, model: db[type(model)].create(model),
    "put": lambda db, model: db[type(model)].put(model),
    "put_many": in_a_batch,
    "transaction": in_a_transaction,
    "move": by_moving,
}


@pytest.mark.parametrize("arrive", ARRIVALS.values(), ids=ARRIVALS)
@pytest.mark.parametrize("end", ["expires", "is deleted"])
def test_the_copy_of_a_former_item_cannot_be_saved_over_a_new_one(open_db, arrive, end):
    (table, Lease), now = leases(), [NOW.timestamp()]
    db = open_db(table, clock=lambda: now[0])
    copies = [db[Lease].create(Lease(holder="A"))]
    copies.append(db[Lease].save(copies[0]))
    if end == "expires":
        now[0] += 7200
    else:
        db[Lease].delete(name="a")
    theirs = arrive(db, Lease(holder="B", until=NOW + timedelta(days=1)))
    for copy in copies:
        with pytest.raises(VersionConflict):
            db[Lease].save(copy)
    assert db[Lease].get(name="a") == theirs


@pytest.mark.parametrize("arrive", ARRIVALS.values(), ids=ARRIVALS)
@pytest.mark.parametrize(
    ("bounds", "last"), [({}, 10**17), ({"lt": 2**16}, 41), ({"lt": 2**31}, 2**30 + 1)]
)
def test_a_new_item_goes_on_from_a_higher_version_that_is_still_stored(
    dynamodb, arrive, bounds, last
):
    table, Lease = leases(**bounds)
    db = dynamodb.open(table, clock=NOW.timestamp)
    db[Lease].create(Lease(holder="A", until=NOW))
    (item,) = dynamodb.items("leases")
    dynamodb.client.put_item(TableName="leases", Item=item | {"version": {"N": str(last)}})
    assert arrive(db, Lease(holder="B")) == Lease(holder="B", version=last + 1)
    assert db[Lease].get(name="a").version == last + 1


def test_a_version_of_32_bits_starts_at_random_so_that_a_stale_copy_loses(dynamodb):
    table, Lease = leases(lt=2**31)
    assert check(table) == []
    repository = dynamodb.open(table)[Lease]
    stale = repository.create(Lease(holder="A"))
    repository.delete(name="a")
    assert 1 <= repository.create(Lease(holder="B")).version <= 2**30
    with pytest.raises(VersionConflict):
        repository.save(stale)


def test_a_version_with_a_small_bound_starts_from_1_with_a_warning(dynamodb):
    table, Lease = leases(lt=2**31 - 1)
    assert [(each.severity, each.code) for each in check(table)] == [("warning", "bounded-version")]
    assert dynamodb.open(table)[Lease].create(Lease(holder="A")).version == 1
    assert check(leases(le=2**53)[0]) == []

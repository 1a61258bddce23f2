from typing import Literal

import pytest
from pydantic import create_model

from singletable import Database, Key, ShardSuspended, UniqueViolation
from singletable.admin.audit import audit
from singletable.admin.migrate import fill, migrate
from singletable.schema.sharding import ByHash, Sharding
from singletable.sharding import Shards
from tests.admin.designs import Job, kinds, owners, put, stored, users

TABLES = ("users0", "users1")


def design(changed=False, id=str):
    index_keys = [Key("NAME#{name}", "X", index="gsi1")] * changed
    small = users(
        *index_keys,
        key=Key("MEMBER#{id}" if changed else "USER#{id}", "N#{n}"),
        table={"sharding": Sharding(ByHash("id", 4), TABLES)},
        entity={"unique": {"slot": "{id}#{n}", **({"name": "{id}#{name}"} if changed else {})}},
        id=id,
        n=int,
        name=str,
    )
    country = create_model("Country", name=str)
    small.table.entity(Key("COUNTRY#{name}", "COUNTRY"), *index_keys, reference=True)(country)
    return small


@pytest.fixture
def job(dynamodb, tmp_path):
    models = ({"id": str(id), "n": 0, "name": "Ada"} for id in range(8))
    job = Job(dynamodb, tmp_path, design(), design(changed=True), *models)
    for table in TABLES:
        put(dynamodb, table, pk="COUNTRY#uk", sk="COUNTRY", name="uk", entity_type="country")
    return job


def test_every_table_is_migrated_with_its_guards_and_reference_copies(job, dynamodb):
    result = job.run()
    assert (result.moved, result.rewritten, result.failed) == ({"User": 8}, {"Country": 2}, 0)
    assert job.is_finished()
    assert audit(job.db).entities == {"User": 8, "Country": 1}
    for table in TABLES:
        country, *members = stored(dynamodb, table)
        assert members and country["gsi1_pk"] == "NAME#uk"
        assert owners(dynamodb, table) == sorted([member["pk"] for member in members] * 2)
    with pytest.raises(UniqueViolation):
        job.new.create(job.New(id="3", n=1, name="Ada"))


def test_a_copy_in_another_shards_table_is_left_alone_and_reported(job, dynamodb):
    job.run()
    stray = stored(dynamodb, "users0")[1] | {"gsi1_pk": "NAME#stale"}
    put(dynamodb, "users1", **stray)
    assert job.run().changed == 0
    (problem,) = audit(job.db, fix=True).problems.listed
    assert (problem.kind, problem.table) == ("wrong-table", "users1")
    assert stray in stored(dynamodb, "users1")


def test_a_reference_item_that_one_table_lacks_is_reported(job, dynamodb):
    job.run()
    key = {"pk": {"S": "COUNTRY#uk"}, "sk": {"S": "COUNTRY"}}
    dynamodb.client.delete_item(TableName="users1", Key=key)
    (problem,) = audit(job.db).problems.listed
    assert (problem.kind, problem.key) == ("copies-differ", key)


def test_an_orphan_guard_is_deleted_from_its_own_table(job, dynamodb):
    job.run()
    member = dynamodb.items("users1")[-1]
    dynamodb.client.delete_item(TableName="users1", Key={"pk": member["pk"], "sk": member["sk"]})
    assert audit(job.db, fix=True).problems.fixed == {"orphan-guard": 2}
    assert audit(job.db).is_clean


def test_a_new_value_in_the_shard_key_is_refused(dynamodb, tmp_path):
    job = Job(
        dynamodb, tmp_path, design(), design(id=Literal["b"]), {"id": "a", "n": 0, "name": "Ada"}
    )
    assert kinds(job.run(fill(job.New, "id")(lambda old: "b"))) == ["refused"]


def test_a_shard_move_ends_the_job_and_a_rerun_finishes_it(dynamodb, tmp_path):
    def sharded(*keys):
        return users(*keys, table={"sharding": Sharding(ByHash("id", 4), TABLES)}, name=str)

    models = ({"id": str(id), "name": "Ada"} for id in range(8))
    job = Job(dynamodb, tmp_path, sharded(), sharded(Key("{name}", "X", index="gsi1")), *models)
    outcomes = []

    def migrate_meanwhile(seconds):
        if not outcomes:
            with pytest.raises(ShardSuspended) as raised:
                migrate(Database(job.table, dynamodb.client), job.lock, write=True)
            outcomes.append(raised.value)

    Shards(job.db, sleep=migrate_meanwhile).move(["0", "1"], to="users1")
    job.db = Database(job.table, dynamodb.client)
    assert len(outcomes) == 1 and job.run().changed > 0
    assert job.is_finished()
    assert [item["gsi1_pk"] for item in stored(dynamodb, "users1")] == ["Ada"] * 8

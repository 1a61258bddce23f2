"""Keys, guards, other writers, and running the job. Fields are in test_migrate_fields.py."""

import time
from datetime import UTC, datetime

import pytest
from moto import mock_aws

from singletable import Database, Index, InvalidRequest, Key, RequestFailed, VersionConflict, attr
from singletable.admin.migrate import fill, migrate
from tests.admin.designs import Job, Killed, before, kinds, owners, put, stored, users, writes

BY_NAME = Key("NAME#{name}", "USER", index="gsi1")
MOVED = Key("MEMBER#{id}", "USER")
UNIQUE = {"unique": {"name": "{name}"}}
FUTURE, PAST = datetime(2100, 1, 1, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def job(dynamodb, tmp_path):
    return lambda *arguments: Job(dynamodb, tmp_path, *arguments)


def named(*names):
    return [{"id": str(number), "name": name} for number, name in enumerate(names)]


def test_a_new_index_key_is_backfilled_only_when_told_to(job, dynamodb):
    job = job(users(name=str), users(BY_NAME, name=str), *named("Ada", "Bob"))
    plan = job.run(write=False, segments=1)
    assert (plan.rewritten, writes(dynamodb)) == ({"User": 2}, [])
    assert (plan.totals["read_units"], plan.totals["write_units"]) == (1, 4)
    assert job.run().rewritten == {"User": 2}
    assert [item["gsi1_pk"] for item in stored(dynamodb)] == ["NAME#Ada", "NAME#Bob"]
    dynamodb.requests.clear()
    assert job.is_finished() and writes(dynamodb) == []


def test_a_removed_key_takes_only_its_own_attributes(job, dynamodb):
    job = job(users(BY_NAME, name=str), users(name=str))
    put(dynamodb, pk="USER#a", sk="USER", gsi1_pk="NAME#A$23a", gsi1_sk="USER", note="kept")
    assert job.run().changed == 0
    job.run(final=True)
    fields = {"id": "a", "name": "A#a", "entity_type": "user"}
    assert stored(dynamodb) == [{"pk": "USER#a", "sk": "USER", "note": "kept", **fields}]


def test_a_new_index_on_a_fields_own_attribute_gets_what_only_a_key_held(dynamodb, tmp_path):
    table = {"indexes": [Index("by_id", pk="id", sk="place")]}
    new = users(Key("{id}", "{place}", index="by_id"), place=(str, "x"), table=table)
    db = dynamodb.open(new.table)
    put(dynamodb, pk="USER#a", sk="USER")
    migrate(db, users().lock(tmp_path), write=True)
    assert [(item["id"], item["place"]) for item in stored(dynamodb)] == [("a", "x")]


def test_a_move_keeps_unknown_attributes_and_fields_that_only_the_old_key_held(job, dynamodb):
    old = users(key=Key("USER#{id}", "AT#{at}"), id=int, at=datetime)
    job = job(old, users(key=Key("AT#{at}", "USER#{id:04d}"), id=int, at=datetime))
    at = "2026-03-01T09:30:00.000000Z"
    put(dynamodb, pk=f"USER#{7:020d}", sk=f"AT#{at}", blob={"B": b"\xff"})
    assert job.run().moved == {"User": 1}
    fields = {"id": {"N": "7"}, "at": at, "entity_type": "user", "blob": {"B": b"\xff"}}
    assert stored(dynamodb) == [{"pk": f"AT#{at}", "sk": "USER#0007", **fields}]


def test_a_moved_item_that_the_scan_meets_again_is_not_moved_back(job, dynamodb):
    old = users(key=Key("{id}#{name}", "USER"), name=str, table={"type_attribute": None})
    new = users(key=Key("{name}#{id}", "USER"), name=str, table={"type_attribute": None})
    job = job(old, new, *named(*"abcdefghijkl"))
    result = job.run(segments=1, page_size=1)
    assert result.totals["scanned"] > 12
    assert result.moved == {"User": 12}
    assert [item["pk"] for item in stored(dynamodb)][:2] == ["a#0", "b#1"]


def test_an_occupied_target_is_reported_and_the_rest_go_on(job, dynamodb):
    job = job(users(name=str), users(key=MOVED, name=str), *named("old", "other"))
    job.new.create(job.New(id="0", name="new"))
    result = job.run()
    assert (kinds(result), result.failed, result.moved) == (["occupied"], 1, {"User": 1})
    assert (job.old.get(id="0").name, job.new.get(id="0").name) == ("old", "new")


def test_a_target_that_is_taken_at_the_last_moment_is_not_overwritten(job, dynamodb):
    job = job(users(name=str), users(key=MOVED, name=str), *named("old"))
    before(dynamodb, "TransactWriteItems", lambda: job.new.create(job.New(id="0", name="new")))
    assert kinds(job.run()) == ["occupied"]
    assert [item["name"] for item in stored(dynamodb)] == ["new", "old"]


@pytest.mark.parametrize("write", [False, True])
def test_two_items_for_one_new_key_are_reported_in_the_plan_too(job, write):
    job = job(users(), users(key=Key("U#{id:lower}", "USER")), {"id": "A"}, {"id": "a"})
    result = job.run(write=write)
    assert (result.moved, kinds(result)) == ({"User": 1}, ["occupied"])


@pytest.mark.parametrize("page_size", [1, None])
def test_an_item_waits_for_another_to_move_out_of_its_way(job, dynamodb, page_size):
    old, new = (users(key=Key(key, "USER"), name=str) for key in ("{id}", "{name}"))
    job = job(old, new, *({"id": a, "name": b} for a, b in ("ab", "bc", "cd", "xy", "yx")))
    result = job.run(page_size=page_size)
    assert (result.moved, kinds(result)) == ({"User": 3}, ["occupied", "occupied"])
    assert [item["pk"] + item["id"] for item in stored(dynamodb)] == ["ba", "cb", "dc", "xx", "yy"]


def test_a_renamed_class_gets_its_new_type(job, dynamodb):
    job = job(users(), users(model="Member", table={"type_attribute": "kind"}), {"id": "a"})
    job.run()
    assert stored(dynamodb) == [{"pk": "USER#a", "sk": "USER", "id": "a", "kind": "member"}]
    assert job.is_finished()


def test_a_new_key_is_never_read_as_an_old_one(job, dynamodb):
    fields = {"team": (str | None, None), "name": str}
    old = users(Key("X#{team}", "USER", index="gsi1"), **fields)
    job = job(old, users(Key("X#{name}", "USER", index="gsi1"), **fields), *named("Ada"))
    job.run()
    assert job.is_finished() and job.new.get(id="0").team is None
    put(dynamodb, pk="USER#1", sk="USER", name="Bob", gsi1_pk="X#red", gsi1_sk="USER")
    assert kinds(job.run()) == ["ambiguous"]


@pytest.mark.parametrize("write", [False, True])
def test_a_new_unique_value_gets_guards_and_its_duplicates_are_reported(job, dynamodb, write):
    job = job(users(name=str), users(BY_NAME, name=str, entity=UNIQUE), *named("a", "b", "a"))
    result = job.run(write=write)
    (problem,) = result.problems.listed
    assert (problem.kind, result.totals["guards_added"]) == ("duplicate", 2)
    assert "USER#0" in str(problem) and "USER#2" in str(problem)
    assert len(owners(dynamodb)) == sum("gsi1_pk" in item for item in stored(dynamodb)) == 2 * write


def test_guards_follow_a_moved_item(job, dynamodb):
    old, new = users(name=str, entity=UNIQUE), users(key=MOVED, name=str, entity=UNIQUE)
    job = job(old, new, *named("a"))
    job.run()
    assert owners(dynamodb) == ["MEMBER#0"]
    job.new.delete(id="0")
    assert dynamodb.items("users") == []


def test_a_changed_unique_template_frees_old_guards_even_where_another_needs_them(job, dynamodb):
    old = users(name=str, entity={"unique": {"u": "{name}"}})
    job = job(old, users(name=str, entity={"unique": {"u": "{id}"}}), *named("1", "2", "x"))
    assert job.run(page_size=1).failed == 0
    assert job.is_finished() and owners(dynamodb) == ["USER#0", "USER#1", "USER#2"]


def test_a_removed_unique_loses_its_guards(job, dynamodb):
    job = job(users(name=str, entity=UNIQUE), users(name=str), *named("a", "b"))
    assert job.run().totals["guards_removed"] == 2
    assert len(dynamodb.items("users")) == 2


def test_a_second_run_mends_the_guards_that_old_code_left_behind(job, dynamodb):
    job = job(users(name=str), users(name=str, entity=UNIQUE), *named("a", "b"))
    job.run()
    job.old.update(attr("name").set("c"), id="0")
    job.old.delete(id="1")
    job.old.create(job.Old(id="2", name="b"))
    assert job.run().failed == 0
    assert job.is_finished() and owners(dynamodb) == ["USER#0", "USER#2"]


@pytest.mark.parametrize(
    ("key", "operation"), [(Key("USER#{id}", "USER"), "UpdateItem"), (MOVED, "TransactWriteItems")]
)
class TestAnotherWriter:
    @pytest.fixture
    def job(self, dynamodb, tmp_path, key):
        fields = {"name": str, "note": (str | None, None)}
        return Job(
            dynamodb, tmp_path, users(**fields), users(BY_NAME, key=key, **fields), *named("a")
        )

    def test_its_change_is_kept(self, job, dynamodb, operation):
        before(dynamodb, operation, lambda: job.old.update(attr("name").set("b"), id="0"))
        job.run()
        assert [(i["name"], i["gsi1_pk"]) for i in stored(dynamodb)] == [("b", "NAME#b")]

    def test_an_attribute_that_it_adds_is_kept(self, job, dynamodb, operation):
        before(dynamodb, operation, lambda: job.old.update(attr("note").set("n"), id="0"))
        job.run()
        assert job.new.get(id="0").note == "n"

    def test_what_it_deletes_stays_deleted(self, job, dynamodb, operation):
        before(dynamodb, operation, lambda: job.old.delete(id="0"))
        assert (job.run().changed, stored(dynamodb)) == (0, [])

    def test_an_item_that_never_rests_is_reported(self, job, dynamodb, operation):
        names = map(str, range(1000))
        dynamodb.before_request(lambda _: job.old.update(attr("name").set(next(names)), id="0"))
        assert kinds(job.run()) == ["contended"]

    def test_a_lost_reply_is_counted_once(self, job, dynamodb, operation):
        dynamodb.faults.lost_reply(operation=operation)
        result = job.run()
        assert (result.changed, result.failed, len(stored(dynamodb))) == (1, 0, 1)


def test_a_client_that_read_an_item_before_cannot_save_over_it(job):
    versioned = {"name": str, "v": (int, 0), "entity": {"version": "v"}}
    job = job(users(**versioned), users(BY_NAME, **versioned), *named("a"))
    read = job.old.get(id="0")
    job.run()
    assert job.new.get(id="0").v == read.v + 1
    with pytest.raises(VersionConflict):
        job.old.save(read)


def test_expiry_is_backfilled_for_guards_too(job, dynamodb):
    shared = {"name": str, "until": datetime, "table": {"ttl_attribute": "ttl"}}
    old, new = users(entity=UNIQUE, **shared), users(entity=UNIQUE | {"ttl": "until"}, **shared)
    job = job(old, new, {"id": "a", "name": "a", "until": FUTURE})
    job.run()
    assert [item["ttl"] for item in dynamodb.items("users")] == [{"N": "4102444800"}] * 2


def test_an_item_whose_new_expiry_has_passed_frees_its_unique_value(job, dynamodb):
    shared = {"name": str, "until": datetime, "table": {"ttl_attribute": "ttl"}}
    old, new = users(entity=UNIQUE, **shared), users(entity=UNIQUE | {"ttl": "until"}, **shared)
    job = job(old, new, {"id": "a", "name": "a", "until": PAST})
    job.run()
    job.new.create(job.New(id="b", name="a", until=FUTURE))
    assert job.is_finished() and owners(dynamodb) == ["USER#b"]


def test_an_expired_item_is_not_revived_and_does_not_block_a_key(job, dynamodb):
    shared = {"until": datetime, "table": {"ttl_attribute": "ttl"}, "entity": {"ttl": "until"}}
    models = {"id": "gone", "until": PAST}, {"id": "live", "until": FUTURE}
    job = job(users(**shared), users(key=MOVED, **shared), *models)
    job.new.put(job.New(id="live", until=PAST))
    assert job.run().moved == {"User": 1}
    assert [item["pk"] for item in stored(dynamodb)] == ["MEMBER#live", "USER#gone"]
    assert job.new.get(id="live").until == FUTURE


def test_an_item_that_would_grow_too_large_is_left(job, dynamodb):
    job = job(users(name=str), users(BY_NAME, name=str), *named("a", "b" * 3000))
    put(dynamodb, pk="USER#big", sk="USER", id="big", name="c", photo="x" * 409_560)
    result = job.run()
    assert (result.rewritten, kinds(result)) == ({"User": 1}, ["invalid", "invalid"])


def test_machines_share_the_segments(job):
    job = job(users(name=str), users(BY_NAME, name=str), *named(*"abcdefghijkl"))
    shares = [job.run(segments=3, only_segments=only).changed for only in ([0], [1, 2])]
    assert min(shares) > 0 and sum(shares) == 12


def test_writes_are_held_to_the_rate(job, monkeypatch):
    job = job(users(name=str), users(BY_NAME, name=str), *named(*"abcde"))
    pauses = []
    monkeypatch.setattr(time, "monotonic", lambda: 100.0)
    monkeypatch.setattr(time, "sleep", pauses.append)
    job.run(write_rate=4)
    assert sorted(pauses) == [0.5, 1, 1.5, 2]


def test_a_checkpoint_resumes_where_the_kill_came(job, dynamodb, tmp_path):
    job = job(users(name=str), users(BY_NAME, name=str), *named(*"abcdefghi"))
    put(dynamodb, pk="USER#bad", sk="USER")
    options = {"segments": 1, "page_size": 2, "checkpoint": tmp_path / "progress.json"}
    options["final"], pages = True, []

    def die(items):
        pages.append(items)
        if len(pages) == 5:
            raise Killed

    with pytest.raises(Killed):
        job.run(progress=die, **options)
    assert options["checkpoint"].stat().st_mode & 0o777 == 0o600
    with pytest.raises(InvalidRequest, match="is of another table, shard map, lock or model"):
        job.run(**options | {"segments": 2})
    pages.clear()
    result = job.run(progress=pages.append, **options)
    assert (pages, result.resumed, result.totals["scanned"]) == ([2], True, 10)
    assert (result.failed, kinds(result)) == (1, ["invalid"])
    assert sum("gsi1_pk" in item for item in stored(dynamodb)) == 9
    assert not options["checkpoint"].exists()


def test_a_file_that_is_no_checkpoint_is_left_alone(job):
    job = job(users(name=str), users(BY_NAME, name=str))
    text = job.lock.read_text()
    with pytest.raises(InvalidRequest, match="is not a checkpoint"):
        job.run(checkpoint=job.lock)
    assert job.lock.read_text() == text


def test_denied_access_ends_the_job(job, dynamodb):
    job = job(users(name=str), users(BY_NAME, name=str), *named("a"))
    dynamodb.faults.error("AccessDeniedException", operation="UpdateItem")
    with pytest.raises(RequestFailed, match="AccessDenied"):
        job.run()


def test_another_table_key_is_refused_before_any_write(dynamodb, tmp_path):
    dynamodb.open(users().table)
    db = Database(users(table={"pk": "PK"}).table, dynamodb.client)
    with pytest.raises(InvalidRequest, match="does not fit the model: its key is"):
        migrate(db, users().lock(tmp_path), write=True)
    assert writes(dynamodb) == []


def test_moves_lose_nothing_on_plain_moto_whose_transactions_are_not_thread_safe(tmp_path):
    old, new = users(name=str), users(key=MOVED, name=str, entity=UNIQUE)
    with mock_aws():
        db = Database(old.table)
        db.create_table()
        db[old.User].put_many(old.User(id=str(n), name=str(min(n, 55))) for n in range(60))
        events = []
        db = Database(new.table, observer=events.append)
        result = migrate(db, old.lock(tmp_path), write=True, segments=1)
        assert result.moved == {"User": 56}
        assert len(list(db[new.User].scan())) == 60
    assert 1 < sum(event.operation == "TransactWriteItems" for event in events) < 20


def test_an_old_key_is_not_read_with_the_new_template(dynamodb, tmp_path):
    old = users(Key("CITY#{city}", "{id}", index="gsi1"), city=str)
    new = users(Key("CITY#{town}", "{id}", index="gsi1"), city=str, town=(str | None, None))
    job = Job(dynamodb, tmp_path, old, new, {"id": "a", "city": "Cairns"})
    job.run()
    assert job.new.get(id="a") == new.User(id="a", city="Cairns", town=None)


def test_a_fill_runs_again_if_an_undeclared_attribute_that_it_read_changes(dynamodb, tmp_path):
    job = Job(dynamodb, tmp_path, users(), users(team=str))
    item = {"pk": "USER#a", "sk": "USER", "entity_type": "user", "id": "a"}
    put(dynamodb, **item, theirs="red")
    before(dynamodb, "UpdateItem", lambda: put(dynamodb, **item, theirs="blue"))
    job.run(fill(job.New, "team")(lambda old: old["theirs"]))
    assert job.new.get(id="a").team == "blue"

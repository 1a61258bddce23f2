"""Tables that lag behind a lock, and the revision that each records."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal
from uuid import uuid4

import boto3
import pytest
from moto import mock_aws
from pydantic import create_model

from singletable import (
    Attribute,
    ByHash,
    Database,
    InvalidRequest,
    Key,
    RequestFailed,
    Sharding,
    Stored,
    attr,
)
from singletable.admin.audit import audit
from singletable.admin.diff import diff
from singletable.admin.dump import dump
from singletable.admin.load import load
from singletable.admin.migrate import fill, forget, migrate, transform
from singletable.admin.status import status
from singletable.compiler.definition import definition_of
from singletable.formats.dynamodb_json import item_line
from singletable.forms import Encrypted
from singletable.sharding import Shards
from tests.admin.designs import Killed, before, kinds, locked, owners, put, stored, users, writes
from tests.runtime.machine.cipher import Keyring, in_place_of_the_sdk

BY_NAME = Key("NAME#{name}", "USER", index="gsi1")
UNIQUE = {"unique": {"name": "{name}"}}
FINAL = {"write": True, "final": True}


def add(dynamodb, design, **fields):
    db = dynamodb.open(design.table)
    db[design.User].create(design.User(**fields))
    return db


def record(dynamodb, table="users"):
    return next((item for item in dynamodb.items(table) if "$revisions" in item), None)


def test_items_of_several_revisions_migrate_in_one_run(dynamodb, tmp_path):
    cents = Annotated[int, Stored("cents")]
    first = users(name=str, price=int, entity=UNIQUE)
    second = users(BY_NAME, name=str, price=cents, team=str)
    third = users(key=Key("U#{id}", "U"), model="Member", name=str, price=cents, team=str, desk=str)
    add(dynamodb, first, id="1", name="a", price=2)
    add(dynamodb, second, id="2", name="b", price=300, team="red")
    db = add(dynamodb, third, id="3", name="c", price=400, team="blue", desk="mine")
    functions = [
        fill(third.User, "desk")(lambda old: f"{old.get('team', 'none')} desk"),
        fill(third.User, "team")(lambda old: "none"),
        fill(third.User, "price")(lambda old: old["price"] * 100),
    ]
    lock = locked(
        tmp_path,
        first,
        second,
        users(key=Key("U#{id}", "U"), name=str, price=cents, team=str),
        third,
    )
    result = migrate(db, lock, functions, **FINAL)
    assert (result.moved, result.failed, result.recorded) == ({"Member": 2}, 0, 4)
    assert sorted((m.price, m.desk) for m in db[third.User].scan()) == [
        (200, "none desk"),
        (300, "red desk"),
        (400, "mine"),
    ]
    assert (owners(dynamodb), kinds(audit(db))) == ([], [])
    forget(db)
    assert migrate(db, lock, functions, write=True).changed == 0


@pytest.mark.parametrize("history", [True, False])
def test_a_table_is_migrated_whatever_the_lock_says_of_other_environments(
    dynamodb, tmp_path, history
):
    old, new = users(name=str), users(BY_NAME, name=str, entity=UNIQUE)
    add(dynamodb, old, id="1", name="a")
    lock = locked(tmp_path, *[old] * history, new)
    lock.write_text(
        lock.read_text("utf-8").replace('"migrated": 1', f'"migrated": {1 + history}'), "utf-8"
    )
    db = dynamodb.open(new.table)
    assert (diff(new.table, lock).changes, status(db, lock).is_current) == ([], False)
    result = migrate(db, lock, write=True)
    assert (result.rewritten, result.totals["guards_added"]) == ({"User": 1}, 1)
    assert status(db, lock).is_current and audit(db).is_clean


def test_the_record_has_a_fixed_form_and_no_read_returns_it(dynamodb, tmp_path):
    old, new = users(nick=(str, "")), users()
    add(dynamodb, old, id="1")
    db = dynamodb.open(new.table)
    migrate(db, locked(tmp_path, old, new), **FINAL)
    assert record(dynamodb) == {
        "pk": {"S": "$UNIQUE#$revision"},
        "sk": {"S": "$UNIQUE#$revision"},
        "$revisions": {"L": [{"S": "e1ea6b877e9f6dbf"}, {"S": "920c2ec3927c2309"}]},
        "$left": {"L": [{"S": "user.nick"}]},
    }
    report = audit(db, fix=True)
    assert (len([*db[new.User].scan()]), len([*dump(db)]), report.scanned) == (1, 1, 1)
    assert report.is_clean and record(dynamodb)


@pytest.mark.parametrize(
    "options",
    [{"write": False}, {"final": False}, {"entities": ["User"]}, {"only_segments": [0]}, "invalid"],
)
def test_only_a_whole_final_run_without_a_failure_is_recorded(dynamodb, tmp_path, options):
    db = add(dynamodb, design := users(name=str), id="1", name="a")
    if options == "invalid":
        put(dynamodb, pk="USER#2", sk="USER")
    result = migrate(
        db, locked(tmp_path, design), **FINAL | ({} if options == "invalid" else options)
    )
    assert (result.recorded, record(dynamodb)) == (None, None)


def test_a_table_whose_keys_are_not_text_is_always_read(dynamodb, tmp_path):
    design = users(key=Key("{id}", "U"), id=int, table={"pk": Attribute("id", "N")})
    db, lock = add(dynamodb, design, id=1), locked(tmp_path, design)
    assert migrate(db, lock, **FINAL).recorded is None
    result = status(db, lock)
    assert (result.is_current, result.items.totals["scanned"]) == (True, 1)


def test_an_older_model_is_refused_until_the_record_is_forgotten(dynamodb, tmp_path):
    old, new = users(name=str), users(BY_NAME, name=str)
    old_db, lock = add(dynamodb, old, id="1", name="a"), locked(tmp_path, old, new)
    migrate(dynamodb.open(new.table), lock, **FINAL)
    dynamodb.requests.clear()
    for job in (
        lambda: migrate(old_db, old.lock(tmp_path), write=True),
        lambda: audit(old_db, fix=True),
    ):
        with pytest.raises(
            InvalidRequest, match="model is revision 1, and the table has reached 2"
        ):
            job()
    with pytest.raises(InvalidRequest, match="which goes on to 2"):
        migrate(old_db, lock, write=True)
    other = users(name=str, age=(int, 0))
    with pytest.raises(InvalidRequest, match="another branch's"):
        status(dynamodb.open(other.table), old.lock(tmp_path))
    assert writes(dynamodb) == []
    assert (forget(old_db), forget(old_db)) == (True, False)
    assert migrate(old_db, old.lock(tmp_path), **FINAL).recorded == 1


def test_a_load_from_elsewhere_clears_the_record_and_brings_none(dynamodb, tmp_path):
    db = add(dynamodb, design := users(), id="1")
    migrate(db, locked(tmp_path, design), **FINAL)
    (rows := tmp_path / "rows.csv").write_text("id\n2\n", "utf-8")
    load(db, [rows])
    assert record(dynamodb)
    lines = "".join(f"{item_line(item)}\n" for item in dynamodb.items("users"))
    (export := tmp_path / "export.jsonl").write_text(lines, "utf-8")
    assert (load(db, [export], overwrite=True).total, record(dynamodb)) == (2, None)


def test_each_shard_table_has_the_record_and_a_move_leaves_it(dynamodb, tmp_path):
    design = users(table={"sharding": Sharding(ByHash("id", 2), ["users0", "users1"])})
    db, lock = add(dynamodb, design, id="1"), locked(tmp_path, design)
    migrate(db, lock, **FINAL)
    Shards(db, sleep=lambda seconds: None).move("0", to="users1")
    assert record(dynamodb, "users0") == record(dynamodb, "users1") is not None
    assert status(dynamodb.open(design.table), lock).recorded == 1


def test_status_waits_for_old_code_where_the_record_is_behind(dynamodb, tmp_path):
    designs = (
        users(x=Literal["a"]),
        users(x=Literal["a"], y=(int, 0)),
        users(x=Literal["a", "b"], y=(int, 0)),
    )
    migrate(add(dynamodb, designs[0], id="1", x="a"), locked(tmp_path, designs[0]), **FINAL)
    safe, ordered = (
        status(dynamodb.open(each.table), locked(tmp_path, each)) for each in designs[1:]
    )
    assert (safe.plan, ordered.items.changed) == ([], 0)
    assert [step.action for step in ordered.plan] == ["deploy", "deploy", "migrate"]


def test_status_reads_every_item_whatever_the_record_says(dynamodb, tmp_path):
    old, new = users(name=str), users(name=str, entity=UNIQUE)
    db, lock = dynamodb.open(new.table), locked(tmp_path, old, new)
    migrate(db, lock, **FINAL)
    assert status(db, lock).is_current
    add(dynamodb, old, id="1", name="a")
    assert [step.action for step in status(db, lock).plan] == ["migrate"]
    assert migrate(db, lock, **FINAL).totals["guards_added"] == 1


def test_a_missing_index_is_named(dynamodb, tmp_path):
    old, new = users(name=str, table={"indexes": ["gsi2"]}), users(BY_NAME, name=str)
    new.table.pattern("by_name", new.User, by=["name"])
    dynamodb.open(old.table)
    db = Database(new.table, dynamodb.client)
    result = status(db, locked(tmp_path, old, new))
    assert "the index gsi1 is absent" in result.drift[0] and result.plan[0].action == "apply"
    with pytest.raises(RequestFailed, match="index: gsi1"):
        db.query("by_name", name="a").all()
    # As plain moto answers.
    dynamodb.faults.error("ResourceNotFoundException")
    with pytest.raises(RequestFailed, match='or has no index "gsi1"'):
        db.query("by_name", name="a").all()


@pytest.mark.parametrize("final", [False, True])
def test_a_run_does_not_resume_one_that_old_code_ran_beside(dynamodb, tmp_path, final):
    old, new = users(name=str), users(BY_NAME, name=str)
    ids = [str(number) for number in range(8)]
    for id in ids:
        old_db = add(dynamodb, old, id=id, name="a")
    db, pages = dynamodb.open(new.table), iter(range(3))
    options = {"write": True, "segments": 1, "page_size": 2, "checkpoint": tmp_path / "at.json"}

    def die(_):
        if next(pages) == 2:
            raise Killed

    with pytest.raises(Killed):
        migrate(db, old.lock(tmp_path), progress=die, **options)
    old_db[old.User].put_many(old.User(id=id, name="b") for id in ids)
    assert migrate(db, old.lock(tmp_path), final=final, **options).rewritten == {"User": 8}


@pytest.mark.parametrize("job", ["migrate", "audit"])
def test_jobs_judge_expiry_by_the_field(dynamodb, tmp_path, job):
    old, new = (
        users(name=str, until=datetime, table={"ttl_attribute": "ttl"}, entity=UNIQUE | entity)
        for entity in ({}, {"ttl": "until"})
    )
    now, fields = datetime.now(UTC), {"id": "1", "name": "a"}
    add(dynamodb, new, **fields, until=now + timedelta(minutes=15))
    extended = attr("until").set(now + timedelta(days=365))
    dynamodb.open(old.table)[old.User].update(extended, id="1")
    db = dynamodb.open(new.table, clock=(now + timedelta(hours=1)).timestamp)
    if job == "audit":
        assert "stale-expiry" in kinds(audit(db, fix=True))
    else:
        assert migrate(db, old.lock(tmp_path), write=True).rewritten == {"User": 1}
    assert db[new.User].get(id="1").name == "a"
    assert audit(db).is_clean


def test_a_new_field_beside_a_removed_one_is_not_taken_for_it(dynamodb, tmp_path):
    old, new = users(body=(str, "")), users(text=(str, ""))
    add(dynamodb, old, id="1", body="Hello")
    db, lock = dynamodb.open(new.table), locked(tmp_path, old, new)
    assert 'Stored("body")' in diff(new.table, lock).changes[0].advice
    result = migrate(db, lock, **FINAL)
    assert (result.changed, result.left) == (0, {"user.body": 1})
    migrate(db, lock, [fill(new.User, "text")(lambda old: old["body"])], **FINAL)
    assert db[new.User].get(id="1").text == "Hello"


def test_an_older_audit_leaves_the_guards_of_a_rule_that_it_does_not_know(dynamodb):
    add(dynamodb, users(name=str, entity=UNIQUE), id="1", name="a")
    report = audit(dynamodb.open(users(name=str).table), fix=True)
    assert (kinds(report), owners(dynamodb)) == (["unknown-guard"], ["USER#1"])


def test_a_former_guard_goes_though_its_owner_changes_during_the_run(dynamodb, tmp_path):
    old, new = users(name=str, entity=UNIQUE), users(name=str)
    add(dynamodb, old, id="1", name="a")
    db = dynamodb.open(new.table)
    before(
        dynamodb, "TransactWriteItems", lambda: db[new.User].update(attr("name").set("b"), id="1")
    )
    migrate(db, old.lock(tmp_path), write=True, segments=1, page_size=1)
    assert (owners(dynamodb), len(stored(dynamodb))) == ([], 1)


def test_a_function_is_given_each_former_stored_name_of_its_field(dynamodb, tmp_path):
    cents, mills = (Annotated[int, Stored(name)] for name in ("cents", "mills"))
    designs = users(price=int), users(price=cents), users(price=(mills, 0))
    for number, (design, price) in enumerate(zip(designs, (5, 500, 5000), strict=True)):
        db = add(dynamodb, design, id=str(number), price=price)
    user, lock = designs[2].User, locked(tmp_path, *designs)
    assert kinds(migrate(db, lock)) == ["unfilled", "unfilled"]
    for one_step in (lambda old: old["price"] * 100, lambda old: old["cents"] * 10):
        assert kinds(migrate(db, lock, [fill(user, "price")(one_step)])) == ["function-failed"]
    both = fill(user, "price")(lambda old: 10 * (old.get("cents") or old["price"] * 100))
    for changed in (2, 0):
        assert migrate(db, lock, [both], write=True).changed == changed
        assert [each.price for each in db[user].scan()] == [5000] * 3


def test_after_a_rollback_the_revision_that_it_undid_is_older(dynamodb, tmp_path):
    first, second = users(phone=(str, "")), users()
    (stale := tmp_path / "stale").mkdir()
    locked(tmp_path, first, second)
    db, lock = add(dynamodb, first, id="1"), locked(tmp_path, first, accept=["User.phone"])
    assert migrate(db, lock, **FINAL).recorded == 3
    assert audit(db, fix=True).is_clean
    with pytest.raises(InvalidRequest, match="model is revision 2, and the table has reached 3"):
        migrate(dynamodb.open(second.table), locked(stale, first, second), **FINAL)


def test_on_plain_moto_a_table_is_read_after_an_update_of_its_indexes(tmp_path):
    old, new = users(name=str, table={"indexes": ["gsi2"]}), users(BY_NAME, name=str)
    with mock_aws():
        client = boto3.client("dynamodb")
        Database(old.table, client).create_table()
        db, lock = Database(new.table, client), locked(tmp_path, old, new)
        # moto then lists only the attributes that this call names.
        attributes = [{"AttributeName": n, "AttributeType": "S"} for n in ("gsi1_pk", "gsi1_sk")]
        index = definition_of(db.context.design).indexes["gsi1"].parameters()
        client.update_table(
            TableName="users",
            AttributeDefinitions=attributes,
            GlobalSecondaryIndexUpdates=[{"Create": index}],
        )
        assert migrate(db, lock, **FINAL).recorded == 2
        assert status(db, lock).is_current and audit(db).is_clean


def test_a_transform_sees_what_a_fill_gives(dynamodb, tmp_path):
    cents = Annotated[int, Stored("cents")]
    designs = users(price=int, tags=str), users(price=cents, tags=str), users(price=cents)
    add(dynamodb, designs[0], id="1", price=5, tags="a")
    add(dynamodb, designs[1], id="2", price=500, tags="a")
    db, user = dynamodb.open(designs[2].table), designs[2].User
    functions = [
        fill(user, "price")(lambda old: old["price"] * 100),
        transform(user)(lambda old: user(id=old["id"], price=min(old["price"], 499))),
    ]
    assert migrate(db, locked(tmp_path, *designs), functions, **FINAL).transformed == {"User": 2}
    assert [each.price for each in db[user].scan()] == [499, 499]


def test_a_transform_does_not_take_a_former_value_for_a_new_one(dynamodb, tmp_path):
    designs = users(price=int), users(price=Annotated[int, Stored("cents")])
    add(dynamodb, designs[0], id="1", price=5)
    db, user = dynamodb.open(designs[1].table), designs[1].User
    copy = transform(user)(lambda old: user(**old))
    result = migrate(db, locked(tmp_path, *designs), [copy], **FINAL)
    assert (kinds(result), stored(dynamodb)[0]["price"]) == (["unfilled"], {"N": "5"})


def test_copies_of_a_reference_item_get_no_random_value(dynamodb, tmp_path):
    table = {"sharding": Sharding(ByHash("id", 2), ["users0", "users1"])}
    old, new = (users(table=table, entity={"reference": True}, **f) for f in ({}, {"token": str}))
    for design in (old, new):
        design.table.entity(Key("ORDER#{id}", "ORDER"))(create_model("Order", id=str))
    dynamodb.open(old.table)[old.User].put(old.User(id="1"))
    random = fill(new.User, "token")(lambda old: str(uuid4()))
    result = migrate(dynamodb.open(new.table), old.lock(tmp_path), [random], **FINAL)
    assert (set(kinds(result)), result.changed) == ({"function-failed"}, 0)


def test_an_expired_item_of_a_former_type_is_migrated_so_that_no_query_meets_it(dynamodb, tmp_path):
    options = {"table": {"ttl_attribute": "ttl"}, "until": datetime}
    old, new = (users(entity={"ttl": "until", "name": n}, **options) for n in ("user", "member"))
    add(dynamodb, old, id="1", until=datetime(2020, 1, 1, tzinfo=UTC))
    db = dynamodb.open(new.table)
    assert migrate(db, locked(tmp_path, old, new), **FINAL).rewritten == {"User": 1}
    assert list(db[new.User].scan()) == []


def test_an_encrypted_field_with_a_fill_moves_to_a_new_key(dynamodb, tmp_path):
    pin = Annotated[str, Stored("pin2", form=Encrypted(), was=Stored("pin"))]
    old, new = users(pin=pin), users(key=Key("U#{id}", "USER"), pin=pin)
    with in_place_of_the_sdk():
        dynamodb.open(old.table, keyring=Keyring())[old.User].create(old.User(id="1", pin="7"))
        db = dynamodb.open(new.table, keyring=Keyring())
        assert migrate(db, locked(tmp_path, old, new), **FINAL).moved == {"User": 1}
        assert db[new.User].get(id="1").pin == "7"


def test_moves_pause_while_a_shared_table_gets_an_index_key(tmp_path):
    old, new = (
        users(*keys, table={"shared": True}) for keys in ([], [Key("{id}", "U", index="gsi1")])
    )
    assert "Pause moves of User." in diff(new.table, old.lock(tmp_path)).steps

import json
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from singletable import (
    ByHash,
    ByLookup,
    Key,
    Sharding,
    SingleTableError,
    Table,
    UniqueViolation,
    VersionConflict,
    attr,
)
from singletable.admin.audit import audit
from singletable.admin.dump import dump
from singletable.admin.load import load
from singletable.errors import InvalidFile, LoadIncomplete
from singletable.formats.dynamodb_json import item_line
from singletable.formats.rows import Reading
from tests.sharding.shop import shop

PAST = datetime(2020, 1, 1, tzinfo=UTC)
WRITES = {"PutItem", "BatchWriteItem", "TransactWriteItems"}
FOREIGN = {
    "pk": {"S": "someone else's"},
    "sk": {"S": "é\n\u2028"},
    "all": {"L": [{"B": b"\x00\xff"}, {"NULL": True}, {"BS": [b"a", b"b"]}, {"NS": ["1", "2.5"]}]},
    "exact": {"N": "0.12345678901234567890123456789012345678"},
}


class User(BaseModel):
    user_id: str
    email: str
    expires: datetime | None = None


class Note(BaseModel):
    user_id: str
    note_id: str
    text: str = ""


class Page(BaseModel):
    user_id: str
    title: str
    version: int = 0


class Country(BaseModel):
    code: str


def make_table(sharding=None):
    table = Table("people", ttl_attribute="ttl", sharding=sharding)
    email = "{user_id}#{email}" if sharding else "{email:lower}"
    table.entity(Key("U#{user_id}", "USER"), unique={"email": email}, ttl="expires")(User)
    table.entity(Key("U#{user_id}", "NOTE#{note_id}"))(Note)
    table.entity(Key("U#{user_id}", "PAGE"), version="version")(Page)
    table.entity(Key("COUNTRY#{code}", "COUNTRY"), reference=bool(sharding))(Country)
    return table


TABLE = make_table()


@pytest.fixture
def db(dynamodb):
    return dynamodb.open(TABLE)


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / f"data{len(list(tmp_path.iterdir()))}"
        path.write_text(text, encoding="utf-8")
        return [path]

    return write


def notes(count):
    return "user_id,note_id,text\n" + "".join(f"u{n % 7},n{n},new\n" for n in range(count))


def lines(db):
    return sorted(item_line(item) + "\n" for item in dump(db, segments=2))


def refusal(dynamodb, *arguments, **options):
    before = len(dynamodb.requests)
    with pytest.raises(InvalidFile, match="Nothing was written") as raised:
        load(*arguments, **options)
    assert not [each for each in dynamodb.requests[before:] if each.operation in WRITES]
    return [problem[1:] for problem in raised.value.problems]


def test_a_loaded_row_is_the_item_that_create_writes(dynamodb, db, file, monkeypatch):
    monkeypatch.setattr("time.time_ns", lambda: 1000)  # so that both get one version
    created = dynamodb.open(TABLE, table_name="created")
    created[User].create(User(user_id="u", email="Ada@x"))
    created[Page].create(Page(user_id="u", title="t"))
    report = load(db, file("user_id,email\nu,Ada@x\n") + file('{"user_id": "u", "title": "t"}'))
    assert report.entities == {"User": 1, "Page": 1}
    assert lines(db) == lines(created)


def test_a_bad_last_row_writes_nothing(dynamodb, db, file):
    assert refusal(dynamodb, db, file(notes(500) + "u,,x\n")) == [
        (502, "note_id", "Note requires a value here")
    ]


def test_only_the_first_problems_are_listed(dynamodb, db, file):
    assert len(refusal(dynamodb, db, file("user_id,note_id\n" + "u,\n" * 50))) == 20


def test_a_key_or_a_unique_value_twice_in_the_file_names_both_lines(dynamodb, db, file):
    assert refusal(dynamodb, db, file("user_id,email\na,x@y\nb,X@Y\na,z\n"), overwrite=True) == [
        (3, "email", 'line 2 has the same value (unique "email")'),
        (4, None, "it has the same key as line 2 (pk='U#a', sk='USER')"),
    ]


def test_an_existing_item_is_replaced_only_when_told(dynamodb, db, file):
    db[Note].create(Note(user_id="u2", note_id="n2", text="old"))
    ((line, _, cause),) = refusal(dynamodb, db, file(notes(60)))
    assert (line, cause.endswith("--overwrite replaces it")) == (4, True)
    assert load(db, file(notes(60)), overwrite=True, dry_run=True).replaced == 1
    assert len(dynamodb.items("people")) == 1
    dynamodb.faults.unprocessed(operation="BatchWriteItem")
    assert load(db, file(notes(60)), overwrite=True).replaced == 1
    assert [note.text for note in db[Note].scan()] == ["new"] * 60


@pytest.mark.parametrize(
    ("theirs", "text"),
    [
        (Note(user_id="u", note_id="n", text="theirs"), "user_id,note_id\nu,n\n"),
        (User(user_id="u", email="theirs"), "user_id,email\nu,ours\nv,other\n"),
    ],
)
def test_an_item_that_arrives_after_the_check_is_not_overwritten(dynamodb, db, file, theirs, text):
    def interfere(request):
        if request.operation in WRITES:
            dynamodb.before_request(None)
            db[type(theirs)].create(theirs)

    dynamodb.before_request(interfere)
    with pytest.raises(LoadIncomplete, match="(?s)another writer put an item.*Take that row out"):
        load(db, file(text))
    assert theirs in list(db[type(theirs)].scan())
    assert audit(db).is_clean


def test_small_rows_share_a_transaction_unless_it_is_refused(dynamodb, db, file):
    dynamodb.faults.error("ValidationException", operation="TransactWriteItems")
    rows = f"user_id,note_id,text\nu,1,a\nu,2,b\nu,3,{'c' * 5000}\n"
    assert load(db, file(rows)).total == len([*db[Note].scan()]) == 3
    writes = [each.operation for each in dynamodb.requests if each.operation in WRITES]
    assert writes == ["PutItem", "TransactWriteItems", "PutItem", "PutItem"]


@pytest.mark.parametrize("text", [notes(1), "user_id,email\nu,a\n"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_lost_reply_does_not_fail_the_load(dynamodb, db, file, text, overwrite):
    dynamodb.faults.lost_reply()
    assert load(db, file(text), overwrite=overwrite).total == 1
    assert not dynamodb.faults.pending
    assert audit(db).entities.total() == 1


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_value_that_another_stored_item_holds_is_refused(dynamodb, db, file, overwrite):
    db[User].create(User(user_id="a", email="x"))
    cause = "the item at pk='U#a', sk='USER' in the table has this value (unique \"email\")"
    found = refusal(dynamodb, db, file("user_id,email\nb,X\n"), overwrite=overwrite)
    assert found == [(2, "email", cause)]


def test_an_expired_item_frees_its_key_and_its_value(db, file):
    db[User].create(User(user_id="a", email="x", expires=PAST))
    load(db, file("user_id,email\na,y\nb,x\n"))
    assert sorted(user.email for user in db[User].scan()) == ["x", "y"]


@pytest.mark.parametrize("seconds", ["0", "1500000000"])
def test_an_item_of_an_entity_without_a_ttl_never_counts_as_expired(dynamodb, db, file, seconds):
    note = {"pk": {"S": "U#u0"}, "sk": {"S": "NOTE#n0"}, "ttl": {"N": seconds}}
    stranger = {"pk": {"S": "theirs"}, "sk": {"S": "x"}, "ttl": {"N": seconds}}
    for item in (note, stranger):
        dynamodb.client.put_item(TableName="people", Item=item)
    files = file(notes(1)) + file(json.dumps(stranger))
    found = refusal(dynamodb, db, files)
    assert ["--overwrite replaces it" in cause for *_, cause in found] == [True, True]
    assert load(db, files, overwrite=True).replaced == 2


def test_such_an_item_is_safe_too_if_it_arrives_after_the_check(dynamodb, db, file):
    theirs = {"pk": {"S": "U#u0"}, "sk": {"S": "NOTE#n0"}, "ttl": {"N": "0"}}

    def interfere(request):
        if request.operation in WRITES:
            dynamodb.before_request(None)
            dynamodb.client.put_item(TableName="people", Item=theirs)

    dynamodb.before_request(interfere)
    with pytest.raises(LoadIncomplete, match="another writer put an item"):
        load(db, file(notes(1)))
    assert dynamodb.items("people") == [theirs]


@pytest.mark.parametrize("between", [0, 40])
def test_overwriting_frees_old_values_and_lets_rows_swap_theirs(db, file, between):
    load(db, file("user_id,email\na,x\nb,y\nc,old\n"))
    others = "".join(f"u{n},e{n}\n" for n in range(between))
    load(db, file(f"user_id,email\na,y\n{others}b,x\nc,new\n"), overwrite=True)
    report = audit(db)
    assert (report.is_clean, report.guards) == (True, 3 + between)
    db[User].create(User(user_id="d", email="old"))


def test_an_item_in_dynamodb_form_gets_the_guard_that_its_file_lacks(db, file):
    load(db, file(json.dumps({"pk": {"S": "U#a"}, "sk": {"S": "USER"}, "email": {"S": "x"}})))
    with pytest.raises(UniqueViolation):
        db[User].create(User(user_id="b", email="x"))


def test_overwriting_a_versioned_item_raises_its_version(db, file):
    last = db[Page].create(Page(user_id="u", title="first"))
    backup = file("".join(lines(db)))
    db[Page].save(last)
    for rows in (backup, file("user_id,title,version\nu,other,1\n")):
        last = db[Page].get(user_id="u")
        db[Page].update(attr("title").set("live"), user_id="u")
        load(db, rows, overwrite=True)
        assert db[Page].get(user_id="u").version > last.version + 1


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_copy_of_a_deleted_item_cannot_be_saved_over_its_loaded_row(db, file, overwrite):
    stale = db[Page].create(Page(user_id="u", title="first"))
    backup = file("".join(lines(db)))
    db[Page].delete(user_id="u")
    load(db, backup, overwrite=overwrite)
    with pytest.raises(VersionConflict):
        db[Page].save(stale)


@pytest.mark.parametrize("row", ["user_id,title\nu,new\n", "user_id,note_id\nu,n\n"])
def test_a_lost_reply_does_not_undo_the_applications_next_write(db, dynamodb, file, row):
    model, field, key = (Page, "title", {}) if "title" in row else (Note, "text", {"note_id": "n"})

    def change(request):
        if dynamodb.requests and dynamodb.requests[-1].fault:
            db[model].update(attr(field).set("live"), user_id="u", **key)

    dynamodb.faults.lost_reply()
    dynamodb.before_request(change)
    with pytest.raises(LoadIncomplete, match="perhaps 1 more"):
        load(db, file(row), overwrite=True)
    assert getattr(db[model].get(user_id="u", **key), field) == "live"


def test_a_load_outlasts_throttling(db, dynamodb, file):
    dynamodb.faults.throttle(times=100, operation="PutItem")
    assert load(db, file(notes(1))).total == len(dynamodb.items("people")) == 1


def fill(dynamodb, db, table_name):
    db[User].put_many(User(user_id=f"u{n}", email=f"e{n}") for n in range(6))
    db[User].create(User(user_id="gone", email="taken over", expires=PAST))
    db[User].create(User(user_id="heir", email="taken over"))
    db[User].create(User(user_id="gone too", email="orphan", expires=PAST))
    db[Page].save(db[Page].create(Page(user_id="u1", title="t")))
    db[Country].put(Country(code="fr"))
    dynamodb.client.put_item(TableName=table_name, Item=FOREIGN)


def but_for_versions(items):
    return [item | {"version": "version" in item} for item in items]


@pytest.mark.parametrize("reading", [Reading(), Reading(as_is=True)])
def test_dump_then_load_is_exact_but_for_versions_unless_as_is(dynamodb, db, file, reading):
    fill(dynamodb, db, "people")
    for item in dynamodb.items("people"):
        dynamodb.client.put_item(TableName="people", Item=item | {"unknown": {"S": "kept"}})
    copy, dumped = dynamodb.open(TABLE, table_name="copy"), lines(db)
    report = load(copy, file("".join(dumped)), reading)
    assert (report.total, report.guards, report.others) == (20, 8, 1)
    loaded, compared = dynamodb.items("copy"), list if reading.as_is else but_for_versions
    assert compared(loaded) == compared(dynamodb.items("people"))
    load(copy, file("".join(dumped)), reading, overwrite=True)
    assert dynamodb.items("copy") == loaded


def test_a_guard_of_the_wrong_owner_is_taken_only_as_is(dynamodb, db, file):
    db[User].create(User(user_id="a", email="x"))
    text = "".join(line.replace("U#a", "U#b") if "$owner" in line else line for line in lines(db))
    copy = dynamodb.open(TABLE, table_name="copy")
    assert "is not its owner" in refusal(dynamodb, copy, file(text))[0][2]
    load(copy, file(text), Reading(as_is=True))
    assert "".join(lines(copy)) == text


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_sharded_model_dumps_each_item_once_and_loads_it_home(dynamodb, file, overwrite):
    table = make_table(Sharding(ByHash("user_id", shards=8), ["one", "two"]))
    db, copy = (dynamodb.open(table, table_name=prefix) for prefix in ("db", "copy"))
    names = sorted(dynamodb.client.list_tables()["TableNames"])
    sources = [name for name in names if name.startswith("db") and name.endswith(("one", "two"))]
    fill(dynamodb, db, sources[0])
    load(db, file(notes(20)))
    dumped = lines(db)
    assert len(dumped) == len(set(dumped)) == 41
    load(copy, file("".join(dumped)), overwrite=overwrite)
    for name in sources:
        assert len(dynamodb.items(name)) > 5
        copied = dynamodb.items(name.replace("db", "copy"))
        assert but_for_versions(copied) == but_for_versions(dynamodb.items(name))


def test_a_row_that_no_shard_takes_is_refused_before_writing(dynamodb, file):
    db = dynamodb.open(make_table(Sharding(ByLookup("user_id", ["a"]), ["one"])))
    ((line, _, cause),) = refusal(dynamodb, db, file("user_id,note_id\na,1\nb,1\n"))
    assert (line, "has no shard for" in cause) == (3, True)


def test_an_item_of_no_entity_is_not_loaded_into_a_region_by_guess(dynamodb, file):
    db = dynamodb.open(shop("region"))
    stranger = '{"Item": {"pk": {"S": "T#bolt"}, "sk": {"S": "INVOICE#1"}}}\n'
    with pytest.raises(SingleTableError, match="which region"):
        load(db, file(stranger), overwrite=True)
    assert [
        each for each in dynamodb.requests if "Write" in each.operation or "Put" in each.operation
    ] == []


def test_a_table_with_replicas_is_loaded_without_a_transaction(dynamodb, file):
    table = Table("people", replicas=["eu-west-1"])
    table.entity(Key("U#{user_id}", "N#{note_id}"))(Note)
    assert load(dynamodb.open(table), file(notes(5))).total == 5
    assert "TransactWriteItems" not in {request.operation for request in dynamodb.requests}

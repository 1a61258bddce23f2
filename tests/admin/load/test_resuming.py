import stat
import tempfile
from itertools import count
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field

from singletable import ByHash, InvalidRequest, Key, Provisioned, Sharding, Table, attr
from singletable.admin.audit import audit
from singletable.admin.load import load
from singletable.errors import InvalidFile, LoadIncomplete

WRITES = {"PutItem", "BatchWriteItem", "TransactWriteItems"}
DENIED = "AccessDeniedException"


class Note(BaseModel):
    user: str
    id: str = Field(default_factory=lambda: uuid4().hex)
    text: str = ""


class Member(Note):
    email: str
    version: int = 0


class Country(BaseModel):
    id: str = Field(default_factory=lambda: uuid4().hex)
    text: str


class Killed(BaseException):
    pass


def make_table(sharding=None, **settings):
    table = Table("notes", sharding=sharding, **settings)
    table.entity(Key("U#{user}", "NOTE#{id}"))(Note)
    unique = {"email": "{user}#{email}"}
    table.entity(Key("U#{user}", "MEMBER#{id}"), unique=unique, version="version")(Member)
    table.entity(Key("COUNTRY#{id}", "COUNTRY"), reference=bool(sharding))(Country)
    return table


TABLE = make_table()
PROVISIONED = make_table(capacity=Provisioned(5, 5))  # its rows are sent one by one
SHARDED = make_table(Sharding(ByHash("user", shards=4), ["one", "two"]))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def db(dynamodb):
    return dynamodb.open(PROVISIONED)


@pytest.fixture
def file(tmp_path):
    def write(header, row, rows=60):
        path = tmp_path / "rows.csv"
        path.write_text("\n".join([header, *(row.format(n) for n in range(rows))]))
        return [path]

    return write


def stopped(*arguments, **options):
    with pytest.raises(LoadIncomplete) as raised:
        load(*arguments, **options)
    return raised.value


def texts(db, entity=Note):
    return sorted(each.text for each in db[entity].scan())


@pytest.mark.parametrize("table", [TABLE, SHARDED], ids=["one table", "sharded"])
@pytest.mark.parametrize(
    ("entity", "header", "overwrite", "operation"),
    [
        (Note, "user,text", False, "TransactWriteItems"),
        (Note, "user,text", True, "BatchWriteItem"),
        (Member, "user,text,email", False, "TransactWriteItems"),
        (Member, "user,text,email", True, "TransactWriteItems"),
    ],
)
def test_the_same_load_writes_each_generated_id_once(
    dynamodb, file, scratch, table, entity, header, overwrite, operation, monkeypatch
):
    monkeypatch.setattr("singletable.runtime.writes.packing.MOST_UNITS", 80)
    db = dynamodb.open(table)
    files = file(header, "u{0},{0:02}" + ",e" * (entity is Member))
    dynamodb.faults.error(DENIED, operation=operation, after=1)
    error = stopped(db, files, overwrite=overwrite)
    written = len(texts(db, entity))
    assert 0 < written < 60
    assert f"after writing {written} of 60 items. Run the same load again" in str(error)
    assert load(db, files, overwrite=overwrite, dry_run=True).earlier == written
    report = load(db, files, overwrite=overwrite)
    assert (report.total, report.earlier) == (60, written)
    assert texts(db, entity) == [f"{n:02}" for n in range(60)]
    assert audit(db).is_clean
    assert list(scratch.iterdir()) == []


def test_equal_rows_are_still_an_item_each(dynamodb, db, file):
    files = file("user,text", "u,same", 5)
    dynamodb.faults.error(DENIED, operation="PutItem", times=2)
    assert stopped(db, files).written == 3
    load(db, files)
    assert texts(db) == ["same"] * 5


@pytest.mark.parametrize(("first", "second"), [(False, False), (False, True), (True, True)])
def test_finishing_a_load_undoes_no_update_or_delete(dynamodb, db, file, first, second):
    files = file("user,id,text", "u,{},loaded")
    dynamodb.faults.error(DENIED, operation="BatchWriteItem" if first else "PutItem", after=1)
    stopped(db, files, overwrite=first)
    updated, deleted, *_ = db[Note].scan()
    db[Note].update(attr("text").set("live"), user="u", id=updated.id)
    db[Note].delete(user="u", id=deleted.id)
    load(db, files, overwrite=second)
    assert texts(db) == ["live"] + ["loaded"] * 58


def test_a_corrected_file_goes_on_from_the_rows_that_were_written(dynamodb, db, file):
    files = file("user,text", "u,{}", 4)
    dynamodb.faults.error(DENIED, operation="PutItem")
    stopped(db, files)
    files[0].write_text("user,text\nu,new\nu,3\nu,2\nu,1\nu,0\n")
    load(db, files)
    assert texts(db) == ["0", "1", "2", "3", "new"]


def test_rows_whose_replies_were_lost_are_counted_apart_and_not_repeated(dynamodb, db, file):
    files = file("user,text,email", "u,{0},{0}", 3)
    dynamodb.faults.lost_reply(times=None)
    error = stopped(db, files)
    assert "after writing 0 of 3 items, and perhaps 3 more" in str(error)
    dynamodb.faults.clear()
    assert load(db, files).earlier == 3
    assert texts(db, Member) == ["0", "1", "2"]


def kill_at_write(dynamodb, number):
    writes = count(1)

    def kill(request):
        if request.operation in WRITES and next(writes) >= number:
            raise Killed

    dynamodb.before_request(kill)


@pytest.mark.parametrize(("table", "writes"), [(PROVISIONED, 20), (TABLE, 2)])
def test_an_interrupted_load_is_finished_too(dynamodb, file, scratch, table, writes):
    db, files = dynamodb.open(table), file("user,text", "u,{:03}", 250)
    kill_at_write(dynamodb, writes)
    with pytest.raises(Killed):
        load(db, files)
    dynamodb.before_request(None)
    (record,) = scratch.iterdir()
    assert stat.S_IMODE(record.stat().st_mode) == 0o700
    load(db, files)
    assert texts(db) == [f"{n:03}" for n in range(250)]


def test_of_rows_in_doubt_only_those_that_nobody_changed_are_written(dynamodb, db, file):
    db[Note].put_many(Note(user="u", id=str(n), text="old") for n in range(3))
    files = file("user,id,text", "u,{},loaded", 3)
    kill_at_write(dynamodb, 1)
    with pytest.raises(Killed):
        load(db, files, overwrite=True)
    dynamodb.before_request(None)
    db[Note].put(Note(user="u", id="1", text="live"))
    assert load(db, files, overwrite=True).contested == [(files[0], 3)]
    assert texts(db) == ["live", "loaded", "loaded"]


def test_a_reference_item_that_reached_one_table_reaches_the_other(dynamodb, file):
    db, files = dynamodb.open(SHARDED), file("text", "France", 1)
    dynamodb.faults.error(DENIED, operation="PutItem", after=1)
    assert stopped(db, files).doubted == 1
    load(db, files)
    names = [n for n in dynamodb.client.list_tables()["TableNames"] if n.endswith(("one", "two"))]
    one, two = map(dynamodb.items, names)
    assert (len(one), one) == (1, two)


def test_another_writers_item_still_needs_overwrite(dynamodb, db, file):
    def interfere(request):
        if request.operation in WRITES:
            dynamodb.before_request(None)
            db[Note].create(Note(user="u", id="0", text="theirs"))

    files = file("user,id,text", "u,{},ours", 1)
    dynamodb.before_request(interfere)
    stopped(db, files)
    with pytest.raises(InvalidFile, match="--overwrite replaces it"):
        load(db, files)


def test_a_table_that_was_emptied_gets_every_row(dynamodb, db, file):
    files = file("user,text", "u,{}", 3)
    dynamodb.faults.error(DENIED, operation="PutItem")
    stopped(db, files)
    for note in db[Note].scan():
        db[Note].delete(user="u", id=note.id)
    assert load(db, files).earlier == 0
    assert texts(db) == ["0", "1", "2"]


def test_a_load_into_another_table_does_not_go_on_from_this_one(dynamodb, db, file):
    files, other = file("user,id,text", "u,{},new", 3), dynamodb.open(TABLE, table_name="other")
    other[Note].put_many(Note(user="u", id=str(n), text="old") for n in range(3))
    dynamodb.faults.error(DENIED, operation="PutItem")
    stopped(db, files)
    load(other, files, overwrite=True)
    assert texts(other) == ["new"] * 3


def test_a_load_needs_no_right_to_describe_the_table(dynamodb, db, file):
    dynamodb.faults.error(DENIED, operation="DescribeTable", times=None)
    assert load(db, file("user,text", "u,{}", 2)).total == 2


def test_the_same_load_does_not_run_twice_at_once(dynamodb, db, file):
    files, refusals = file("user,text", "u,{}", 1), []

    def load_again(request):
        if request.operation in WRITES:
            dynamodb.before_request(None)
            with pytest.raises(InvalidRequest, match="running already") as raised:
                load(db, files)
            refusals.append(raised)

    dynamodb.before_request(load_again)
    load(db, files)
    assert (len(refusals), texts(db)) == (1, ["0"])


def test_a_file_that_is_saved_anew_or_joined_by_another_still_goes_on(dynamodb, db, file, tmp_path):
    files = file("user,text", "u,{:02}")
    dynamodb.faults.error(DENIED, operation="PutItem", after=5)
    stopped(db, files)
    (tmp_path / "more.csv").write_text("user,text\nu,60")
    load(db, [tmp_path / "more.csv", *file("Text;USER", '"{:02}";u')])
    assert texts(db) == [f"{n:02}" for n in range(61)]


def test_a_change_of_a_written_row_is_refused_and_not_stored_beside_it(dynamodb, db, file):
    dynamodb.faults.error(DENIED, operation="PutItem", after=5)
    written = stopped(db, file("user,text", "u,{}")).written
    with pytest.raises(InvalidRequest, match=f"{written} of its rows that these files no longer"):
        load(db, file("user,text", "u,{}!"))
    assert len(texts(db)) == written
    assert load(db, file("user,text", "u,{}")).earlier == written

"""A stored name keeps its meaning: what `build` refuses, and what `migrate` will not guess."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import IntEnum
from threading import Barrier
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, Field, create_model

from singletable import ByHash, InvalidRequest, Key, Sharding, Stored, UniqueViolation, attr
from singletable.admin.audit import audit
from singletable.admin.diff import diff
from singletable.admin.diff.stubs import functions_source, model_source
from singletable.admin.migrate import drop, fill, migrate, transform
from singletable.admin.status import status
from singletable.forms import Compressed, Encrypted, EpochMillis, EpochSeconds
from singletable.sharding import Shards
from tests.admin.designs import Killed, kinds, locked, put, raw, released, users, writes
from tests.keyrings import raw_keyring

FINAL = {"write": True, "final": True}
CENTS = Annotated[int, Stored("cents")]
Inner = create_model("Inner", n=(Annotated[int, AfterValidator(abs)], 0))
DOLLARS = users(price=Decimal)


def in_cents(back=lambda user: {"price": Decimal(user.price) / 100}, was=Decimal, **options):
    design = users(price=(CENTS, 0), **options)
    declare = design.table.fill(design.User, "price", was={"price": was}, back=back)
    declare(lambda old: int(old["price"] * 100))
    return design


def filled(field, value, **fields):
    design = users(**fields)
    design.table.fill(design.User, field)(lambda old: value)
    return design


def add(dynamodb, design, id="1", **fields):
    dynamodb.open(design.table)[design.User].create(design.User(id=id, **fields))


def read(dynamodb, design, field):
    return [getattr(user, field) for user in dynamodb.open(design.table)[design.User].scan()]


def roles(*names):
    return users(role=IntEnum("Role", names))


def home(**fields):
    return users(home=create_model("Home", **fields))


def marked(folder, *designs):
    """The lock, once each of the designs has been built and marked as migrated."""
    for each in designs:
        locked(folder, each)
        lock = locked(folder, each, migrated=True)
    return lock


@pytest.mark.parametrize(
    ("designs", "code", "advice"),
    [
        ([users(n=str), users(n=int)], "type-changed", 'Stored("n2")'),
        ([users(n=int), users(n=int | str), users(n=str)], "type-changed", 'was={"n": int}'),
        ([roles("EDITOR", "ADMIN"), roles("ADMIN", "EDITOR")], "enum-renumbered", "ADMIN = 2"),
        ([roles("EDITOR"), roles("GUEST", "EDITOR")], "enum-renumbered", "EDITOR = 1"),
        (
            [users(ssn=str), users(ssn=Annotated[str, Stored(form=Encrypted())])],
            "form-changed",
            'Stored("ssn2", form=Encrypted(), was=Stored("ssn"))',
        ),
        ([users(x=(str, "a")), users(x=(str, "b"))], "default-changed", 'return "a"'),
        ([users(x=(str, "a")), users(x=str), users(x=(str, "b"))], "default-changed", "Add a fill"),
        ([home(n=(int, 0)), home(n=(int, 1))], "default-changed", 'fill(User, "home")'),
        (
            [users(x=(str | None, "a")), users(x=(str | None, None))],
            "default-changed",
            "first make it required",
        ),
        ([users(x=(str, "")), users(), users(x=(str, ""))], "name-reused", 'Stored("x2")'),
        ([home(a=int, b=int), home(a=int), home(a=int, b=int)], "name-reused", '"home.b" again'),
        ([DOLLARS, in_cents(back=None), DOLLARS], "name-reused", "what revision 1 stored"),
        ([DOLLARS, users(price=CENTS), DOLLARS], "name-reused", "what revision 1 stored"),
        ([home(a=int), home(a=Annotated[int, Stored("A")])], "stored-name", 'Stored("a")'),
        ([DOLLARS, in_cents(was=int)], "was-differs", 'was={"price": Decimal}'),
        ([DOLLARS, in_cents(), in_cents(was=int)], "was-differs", 'was={"price": Decimal}'),
        ([users(cost=Decimal), in_cents()], "was-differs", "which no earlier User stored"),
        ([DOLLARS, in_cents(), users(price=(CENTS, 0))], "fill-deleted", "Put it back"),
        ([users(), filled("x", 1, x=(int, 0)), users(x=(int, 0))], "fill-deleted", "Put it back"),
    ],
)
def test_build_refuses_what_would_be_misread(dynamodb, tmp_path, designs, code, advice):
    *earlier, last = designs
    lock = locked(tmp_path, *earlier)
    text, db = lock.read_text(), dynamodb.open(last.table)
    jobs = [locked, lambda *_: migrate(db, lock, **FINAL), lambda *_: status(db, lock)]
    # The other two take a model that was reverted, and is not yet built, for a stale checkout.
    for job in jobs[:1] if code == "name-reused" else jobs:
        with pytest.raises(InvalidRequest, match=rf"refused \[{code}\]") as raised:
            job(tmp_path, last)
        assert advice in str(raised.value)
    assert (lock.read_text(), writes(dynamodb), diff(last.table, lock).plan) == (text, [], [])
    subject = str(raised.value).partition("--accept ")[2].split()[0]
    lock = locked(tmp_path, last, accept=[subject])
    assert json.loads(lock.read_text())["accepted"]
    assert migrate(db, locked(tmp_path, last), **FINAL).recorded


@pytest.mark.parametrize(
    "designs",
    [
        [users(n=int), users(n=Decimal)],
        [users(n=Decimal | None), users(n=int)],
        [roles("EDITOR"), roles("WRITER", "ADMIN")],
        [users(x=(str, "a")), filled("x", "a", x=(str, "b")), users(x=(str, "a"))],
        [users(n=Decimal), filled("n", 0, n=int), users(n=Decimal)],
        [users(), filled("x", 1, x=int), users()],
        [DOLLARS, in_cents(), DOLLARS, in_cents()],
    ],
)
def test_build_takes_what_keeps_each_meaning(tmp_path, designs):
    assert json.loads(locked(tmp_path, *designs).read_text())["revision"] == len(designs)


def test_an_accept_does_not_answer_a_later_change(tmp_path):
    locked(tmp_path, users(n=str))
    locked(tmp_path, users(n=int), accept=["User.n"])
    with pytest.raises(InvalidRequest, match="was int, and is now bytes"):
        locked(tmp_path, users(n=bytes))
    with pytest.raises(InvalidRequest, match=r'no field User.m to accept. Did you mean "User.n"'):
        locked(tmp_path, users(n=bytes), accept=["User.m"])


@pytest.mark.parametrize(
    "former",
    [
        (Annotated[Decimal, Field(ge=Decimal("0.5"), le=9)], Decimal(1)),
        (Annotated[str, Field(pattern='"\\d')] | None, None),
        (Annotated[datetime, Stored(form=EpochMillis())], datetime(2026, 1, 1, tzinfo=UTC)),
        (dict[str, list[Literal["a", "b"]]], {}),
        (Annotated[str, Stored(form=Compressed())], "x"),
        (IntEnum("Role", ["A", "B"]), ...),
        (timedelta, timedelta(days=1)),
        (list[create_model("Home", zip=Annotated[int, Stored("Z")], at=(Inner | None, None))], ...),
    ],
)
def test_the_printed_fill_is_one_that_build_takes(tmp_path, former):
    lock, new = locked(tmp_path, users(a=former)), users(b=bytes, c=bytes)
    stubs = [change.stub for change in diff(new.table, lock).changes if change.stub]
    new = users(b=bytes, c=bytes)
    exec(model_source(stubs, "table"), new._asdict() | {"__name__": __name__})
    assert [change.code for change in diff(new.table, locked(tmp_path, new)).changes] == ["fill"]


def test_a_conversion_can_be_reverted_after_it_is_finished(dynamodb, tmp_path):
    add(dynamodb, DOLLARS, price=Decimal("12.50"))
    db = dynamodb.open((cents := in_cents()).table)
    migrate(db, locked(tmp_path, DOLLARS, cents), **FINAL)
    db[cents.User].update(attr("price").add(1), id="1")
    locked(tmp_path, cents, migrated=True)
    assert not migrate(dynamodb.open(DOLLARS.table), locked(tmp_path, DOLLARS), **FINAL).failed
    assert read(dynamodb, DOLLARS, "price") == [Decimal("12.51")]


def test_a_deleted_fills_attributes_go_only_where_its_digest_fits(dynamodb, tmp_path):
    for id in "12":
        add(dynamodb, DOLLARS, id, price=1)
    migrate(dynamodb.open(in_cents().table), marked(tmp_path, DOLLARS, in_cents()), **FINAL)
    dynamodb.open(DOLLARS.table)[DOLLARS.User].update(attr("price").set(2), id="2")
    add(dynamodb, DOLLARS, "3", price=3)
    last = users(price=(CENTS, 0))
    db, lock = dynamodb.open(last.table), locked(tmp_path, last)
    assert migrate(db, lock, write=True).changed == 0
    assert kinds(migrate(db, lock, **FINAL)) == ["unfilled", "unfilled"]
    assert raw(dynamodb, "1").keys() == {"pk", "sk", "entity_type", "id", "cents"}
    assert not status(db, lock).is_current
    migrate(db, lock, [fill(last.User, "price")(lambda old: int(old["price"] * 100))], **FINAL)
    assert sorted(read(dynamodb, last, "price")) == [100, 200, 300]
    assert status(db, lock).is_current and "$was" not in str(dynamodb.items("users"))


def test_a_lagging_table_can_have_a_deleted_fill_put_back(dynamodb, tmp_path):
    add(dynamodb, DOLLARS, price=3)
    marked(tmp_path, DOLLARS, cents := in_cents(), users(price=(CENTS, 0)))
    assert migrate(dynamodb.open(cents.table), locked(tmp_path, cents), **FINAL).recorded == 4
    assert raw(dynamodb, "1")["cents"] == {"N": "300"}


def test_a_lagging_item_does_not_pass_with_a_later_default(dynamodb, tmp_path):
    add(dynamodb, first := users())
    last = users(x=(str, "b"))
    lock = marked(tmp_path, first, users(x=(str, "a")), filled("x", "a", x=(str, "b")), last)
    db = dynamodb.open(last.table)
    assert kinds(migrate(db, lock, **FINAL)) == ["unfilled"]
    migrate(db, lock, [fill(last.User, "x")(lambda old: old["x"])], **FINAL)
    assert read(dynamodb, last, "x") == ["a"]


def test_on_a_shared_table_a_fill_is_deleted_only_on_the_users_word(tmp_path):
    shared = {"table": {"shared": True}}
    marked(tmp_path, users(price=Decimal, **shared), in_cents(**shared))
    with pytest.raises(InvalidRequest, match="other programs may still write"):
        locked(tmp_path, last := users(price=(CENTS, 0), **shared))
    lock = locked(tmp_path, last, accept=["User.price"])
    assert "--replace-existing" in diff(last.table, lock).steps[2]


def test_audit_stores_what_a_fill_gives(dynamodb):
    add(dynamodb, DOLLARS, price=3)
    db = dynamodb.open(in_cents().table)
    assert kinds(audit(db, fix=True)) == ["unstored-fill"]
    assert (raw(dynamodb, "1")["cents"], kinds(audit(db))) == ({"N": "300"}, [])


def test_a_transform_sees_todays_value_beside_a_stale_former_one(dynamodb, tmp_path):
    add(dynamodb, DOLLARS, price=3)
    migrate(dynamodb.open(in_cents().table), marked(tmp_path, DOLLARS, in_cents()), **FINAL)
    last = users(price=(CENTS, 0))
    copy = transform(last.User)(lambda old: last.User(**old))
    assert not migrate(dynamodb.open(last.table), locked(tmp_path, last), [copy], **FINAL).failed
    assert read(dynamodb, last, "price") == [300]


@pytest.mark.parametrize(
    ("fields", "code", "problem"),
    [
        ({"name": str, "size": int}, "field-required", "invalid"),
        ({"name": str, "entity": {"unique": {"name": "{name}"}}}, "unique-added", "duplicate"),
        ({"name": (Annotated[str, Stored("N")], "")}, "stored-name", "unfilled"),
    ],
)
def test_an_entity_that_comes_back_finds_its_old_items(dynamodb, tmp_path, fields, code, problem):
    first, without = users(name=str), users(model="Team", key=Key("T#{id}", "T"))
    for id in "12":
        add(dynamodb, first, id, name="a")
    migrate(dynamodb.open(without.table), marked(tmp_path, first, without), **FINAL)
    lock = locked(tmp_path, back := users(**fields))
    assert code in [change.code for change in diff(back.table, lock).changes]
    assert set(kinds(migrate(dynamodb.open(back.table), lock, **FINAL))) == {problem}


def test_old_code_cannot_simply_return_once_its_guards_are_not_kept_up(dynamodb, tmp_path):
    old, new = users(name=str, entity={"unique": {"name": "{name}"}}), users(name=str)
    db, lock = dynamodb.open(old.table), locked(tmp_path, old)
    migrate(db, lock, **FINAL)
    reversible = [step.action for step in diff(new.table, lock).plan if step.reversible]
    assert reversible == ["build", "pause"]
    add(dynamodb, new, name="a")
    assert not status(db, lock).is_current
    migrate(db, lock, **FINAL)
    with pytest.raises(UniqueViolation):
        add(dynamodb, old, "2", name="a")


def sharded(*keys, tables=("users0", "users1"), **fields):
    return users(*keys, table={"sharding": Sharding(ByHash("id", 4), tables)}, **fields)


def test_a_checkpoint_is_refused_after_a_shard_has_moved(dynamodb, tmp_path):
    old, new = sharded(), sharded(Key("{id}", "X", index="gsi1"))
    for id in range(20):
        add(dynamodb, old, str(id))
    lock, pages = locked(tmp_path, old, new), iter(range(9))
    options = FINAL | {"segments": 1, "page_size": 2, "checkpoint": tmp_path / "at.json"}

    def die(_):
        if next(pages) == 4:
            raise Killed

    with pytest.raises(Killed):
        migrate(dynamodb.open(new.table), lock, progress=die, **options)
    Shards(dynamodb.open(new.table), sleep=lambda seconds: None).move("3", to="users0")
    with pytest.raises(InvalidRequest, match="another table, shard map"):
        migrate(dynamodb.open(new.table), lock, **options)


def test_a_new_shard_table_does_not_lose_the_record(dynamodb, tmp_path):
    old, new = (
        sharded(x=Literal["a"]),
        sharded(x=Literal["a", "b"], tables=("users0", "users1", "users2")),
    )
    migrate(dynamodb.open(old.table), marked(tmp_path, old), **FINAL)
    db = dynamodb.open(new.table)
    Shards(db, sleep=lambda seconds: None).init()
    result = status(dynamodb.open(new.table), marked(tmp_path, new))
    assert (result.recorded, "type-widened" in [c.code for c in result.changes]) == (1, True)


def test_an_item_that_expired_under_a_former_ttl_does_not_come_back_unasked(dynamodb, tmp_path):
    table = {"ttl_attribute": "ttl"}
    old = users(until=datetime, table=table, entity={"ttl": "until"})
    new = filled("x", 1, until=datetime, x=int, table=table)
    for id, days in (("1", -1), ("2", 1)):
        add(dynamodb, old, id, until=datetime.now(UTC) + timedelta(days=days))
    db, lock = dynamodb.open(new.table), locked(tmp_path, old, new)
    assert kinds(migrate(db, lock, **FINAL)) == ["expired"]
    assert migrate(db, lock, [drop(new.User, "ttl")]).rewritten == {"User": 1}
    (stub,) = (change.stub for change in diff(new.table, lock).changes if change.stub)
    exec(functions_source([stub], "unused"), names := {})
    assert migrate(db, lock, [names["read_user"]], **FINAL).recorded == 2
    assert read(dynamodb, new, "id") == ["2"]


def test_three_runs_at_once_all_record(dynamodb, tmp_path):
    for id in range(30):
        add(dynamodb, DOLLARS, str(id), price=id)
    db, lock = dynamodb.open((cents := in_cents()).table), locked(tmp_path, DOLLARS, cents)
    started = Barrier(3)

    def run(_):
        pages = iter([started.wait])
        return migrate(db, lock, progress=lambda _: next(pages, int)(), **FINAL)

    with ThreadPoolExecutor(3) as pool:
        assert [each.recorded for each in pool.map(run, range(3))] == [2] * 3
    assert sorted(read(dynamodb, cents, "price")) == list(range(0, 3000, 100))


def test_a_released_change_in_place_is_finished_by_a_function(dynamodb, tmp_path):
    old, new = users(n=str), users(n=int)
    add(dynamodb, old, n="four")
    released(tmp_path, old, new)
    db, lock = dynamodb.open(new.table), locked(tmp_path, new)
    with pytest.raises(InvalidRequest, match=r"(?s)Give migrate a @fill of User.n.*CHANGELOG"):
        migrate(db, lock, **FINAL)
    assert (
        migrate(db, lock, [fill(new.User, "n")(lambda old: len(old["n"]))], **FINAL).recorded == 2
    )
    assert read(dynamodb, new, "n") == [4] and status(db, lock).is_current


def test_a_released_change_that_nothing_can_tell_takes_accept(dynamodb, tmp_path):
    old, new = (
        users(at=Annotated[datetime, Stored(form=f())]) for f in (EpochSeconds, EpochMillis)
    )
    db, lock = dynamodb.open(new.table), released(tmp_path, old, new)
    put(dynamodb, pk="USER#1", sk="USER", at={"N": "1772357400000"})
    with pytest.raises(
        InvalidRequest, match=r"Nothing tells older values from new.*--accept User.at"
    ):
        migrate(db, lock, [fill(new.User, "at")(lambda old: old["at"])], **FINAL)
    assert migrate(db, locked(tmp_path, new, accept=["User.at"]), **FINAL).recorded == 2
    assert read(dynamodb, new, "at") == [datetime(2026, 3, 1, 9, 30, tzinfo=UTC)]


@pytest.mark.parametrize(("migrated", "is_free"), [(1, False), (2, True)])
def test_in_a_released_lock_names_count_from_the_migrated_revision(tmp_path, migrated, is_free):
    released(tmp_path, users(x=(str, "")), users(), migrated=migrated)
    lock = locked(tmp_path, users(y=(int, 0)))
    assert diff(users(x=(int, 0), y=(int, 0)).table, lock).is_routine == is_free


def test_what_has_gone_points_to_its_upgrade_step():
    with pytest.raises(ImportError, match=r"--accept.*CHANGELOG"):
        from singletable.admin.migrate import keep  # noqa: F401
    for decorator, arguments in ((fill, (DOLLARS.User, "price")), (transform, ("User",))):
        with pytest.raises(InvalidRequest, match=r"revision= has gone.*CHANGELOG"):
            decorator(*arguments, revision=2)


def test_a_fill_cannot_follow_a_revision_that_stored_its_field_without_one(tmp_path):
    locked(tmp_path, DOLLARS, users(price=(CENTS, 0)))
    with pytest.raises(InvalidRequest, match=r"(?s)fill-too-late.*build --amend") as raised:
        locked(tmp_path, in_cents())
    assert "--accept" not in str(raised.value)
    assert json.loads(locked(tmp_path, in_cents(), amend=True).read_text())["revision"] == 2


@pytest.mark.parametrize("way", ["move", "reencrypt"])
def test_encrypting_a_former_attribute_anew_does_not_bring_its_value_back(dynamodb, tmp_path, way):
    def design(name, **more):
        return users(ssn=Annotated[str, Stored(name, form=Encrypted(), **more)])

    designs = design("ssn"), design("ssn2", was=Stored("ssn", form=Encrypted())), design("ssn2")
    first, filling, last = (dynamodb.open(each.table, keyring=raw_keyring()) for each in designs)
    first[designs[0].User].create(designs[0].User(id="1", ssn="old"))
    migrate(filling, marked(tmp_path, *designs[:2]), **FINAL)
    lock, users_now = locked(tmp_path, designs[2]), last[designs[2].User]
    user = users_now.update(attr("ssn").set("new"), id="1")
    if way == "move":
        users_now.move(user, id="2")
    else:
        migrate(last, lock, write=True, reencrypt=True)
    assert [each.ssn for each in filling[designs[1].User].scan()] == ["new"]
    assert migrate(last, lock, **FINAL).recorded == 3


def test_a_lagging_item_does_not_pass_with_a_nested_default(dynamodb, tmp_path):
    first, last = home(city=str), home(city=str, country=(str, "US"))
    filling = filled(
        "home", {"city": "", "country": "FR"}, home=last.User.model_fields["home"].annotation
    )
    add(dynamodb, first, home={"city": "Metz"})
    add(dynamodb, last, "2", home={"city": "Troy"})
    later = home(city=str, country=(str, "US"), floor=(int, 0))
    lock = marked(tmp_path, first, filling, last, later)
    (problem,) = migrate(dynamodb.open(later.table), lock, **FINAL).problems.listed
    assert (problem.kind, problem.key["pk"]) == ("unfilled", {"S": "USER#1"})


def test_a_drop_does_not_erase_a_value_that_was_never_converted(dynamodb, tmp_path):
    old, new = (users(nick=(Annotated[str | None, Stored(n)], None)) for n in ("nick", "nick2"))
    add(dynamodb, old, nick="only")
    result = migrate(
        dynamodb.open(new.table), locked(tmp_path, old, new), [drop(new.User, "nick")], **FINAL
    )
    assert (kinds(result), raw(dynamodb, "1")["nick"]) == (["unfilled"], {"S": "only"})


def test_a_transform_erases_only_the_former_fields_that_it_looks_up(dynamodb, tmp_path):
    old, new = users(mail=str, note=str, tags=str), users(mail=str, labels=(list[str], []))
    add(dynamodb, old, mail="A", note="kept", tags="a b")
    db, lock = dynamodb.open(new.table), locked(tmp_path, old, new)
    lower = transform(new.User)(lambda old: new.User(**old | {"mail": old["mail"].lower()}))
    split = transform(new.User)(
        lambda old: new.User(**old | {"labels": old["tags"].split()}) if "tags" in old else None
    )
    assert [migrate(db, lock, [lower], **FINAL).changed for _ in range(2)] == [1, 0]
    assert {"note", "tags"} <= raw(dynamodb, "1").keys()
    migrate(db, lock, [split], **FINAL)
    assert {"note", "tags"} & raw(dynamodb, "1").keys() == {"note"}

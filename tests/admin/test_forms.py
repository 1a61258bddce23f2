"""Changing a field's form, and whole-table jobs on a shared table."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import create_model

from singletable import Database, InvalidRequest, Key, Stored, Table, Unique, UniqueViolation
from singletable.admin.audit import audit
from singletable.admin.diff import built_history, diff
from singletable.admin.migrate import fill, migrate
from singletable.compiler.compile import compile_table
from singletable.formats.lock import render_history, render_lock
from singletable.forms import (
    Compressed,
    Encrypted,
    EpochMillis,
    EpochSeconds,
    Form,
    IsoMillis,
    JsonText,
)
from tests.keyrings import raw_keyring

AT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
CENTS = Form("cents", encode=lambda d: int(d * 100), decode=lambda n: Decimal(n) / 100)


def formed(kind, form, name=None):
    return Annotated[kind, Stored(name, form=form)]


class Revisions:
    """`first` stores one Thing and is the lock. `then` gives the changed design on that table."""

    def __init__(self, dynamodb, lock):
        self.dynamodb, self.lock = dynamodb, lock

    def _open(self, kind, primary="T#{id}", index=None, shared=False, unique=None):
        self.table = Table("things", indexes=["gsi1"], shared=shared)
        declaration = kind if isinstance(kind, tuple) else (kind, ...)
        self.Thing = create_model("Thing", id=(str, "a"), value=declaration)
        keys = [Key(index, "X", index="gsi1")] if index else []
        self.table.entity(Key(primary, "THING"), *keys, unique=unique)(self.Thing)
        self.db = Database(self.table, self.dynamodb.client, keyring=raw_keyring())
        self.things = self.db[self.Thing]

    def first(self, kind, value, **options):
        self._open(kind, **options)
        self.db.create_table()
        self.things.create(self.Thing(value=value))
        self.lock.write_text(render_lock(compile_table(self.table)))

    def then(self, kind, **options):
        self._open(kind, **options)
        return {change.code for change in diff(self.table, self.lock).changes}

    def build(self, **options):
        history = built_history(compile_table(self.table), self.lock, **options)
        self.lock.write_text(render_history(history))

    def migrate(self, *functions, **options):
        """Gives the values, after a second run has shown that the first left nothing to do."""
        result = migrate(self.db, self.lock, functions, write=True, **options)
        assert (result.failed, result.problems.listed) == (0, [])
        assert migrate(self.db, self.lock, functions, write=True, **options).changed == 0
        assert audit(self.db).is_clean
        return [thing.value for thing in self.things.scan()]

    @property
    def items(self):
        return self.dynamodb.client.scan(TableName="things")["Items"]

    @property
    def thing(self):
        return next(item for item in self.items if "entity_type" in item)

    def alter(self, **attributes):
        changed = {name: {"S": text} for name, text in attributes.items()}
        self.dynamodb.client.put_item(TableName="things", Item=self.items[0] | changed)


@pytest.fixture
def revisions(dynamodb, tmp_path):
    return Revisions(dynamodb, tmp_path / "lock.json")


def holder(kind):
    return create_model("Holder", at=(kind, ...))


FORMS = [
    (datetime, None, EpochMillis(), AT),
    (datetime, None, IsoMillis(), AT),
    (datetime, EpochSeconds(), EpochMillis(), AT),
    (str, None, Compressed(), "text"),
    (str, None, Encrypted(), "text"),
    (bytes, None, Encrypted(), b"bytes"),
    (str, None, JsonText(), '"text"'),
    (str, Compressed(), Encrypted(), "text"),
    (set[int], None, JsonText(), {1, 2}),
    (Decimal, None, CENTS, Decimal("1.5")),
    (holder(int), None, Encrypted(), {"at": 1}),
]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize(("kind", "before", "after", "value"), FORMS)
def test_a_field_takes_another_form_under_another_name(
    revisions, kind, before, after, value, backwards
):
    before, after = (after, before) if backwards else (before, after)
    revisions.first(formed(kind, before), value)
    old, value = revisions.things, revisions.Thing(value=value).value
    marker = Stored("v2", form=after, was=Stored("value", form=before))
    assert revisions.then(Annotated[kind, marker]) - {"first-encrypted"} == {"fill"}
    assert revisions.things.get(id="a").value == value
    assert revisions.migrate() == [value] == [old.get(id="a").value]
    revisions.build()
    revisions.build(migrated=True)
    revisions.then(formed(kind, after, "v2"))
    assert revisions.migrate(final=True) == [value]
    assert revisions.thing.keys() == {"pk", "sk", "entity_type", "id", "v2"}


@pytest.mark.parametrize(
    ("before", "after", "value"),
    [
        *((formed(kind, old), formed(kind, new), value) for kind, old, new, value in FORMS),
        (int, formed(Decimal, CENTS), 5),
        (formed(str, Compressed()), formed(str | int, Compressed()), "12"),
        (list[datetime], list[formed(datetime, EpochMillis())], [AT]),
        (holder(datetime), holder(formed(datetime, EpochMillis())), {"at": AT}),
    ],
)
def test_another_form_under_one_stored_name_is_refused(revisions, before, after, value):
    revisions.first(before, value)
    stored = revisions.items
    assert "form-changed" in revisions.then(after)
    for job in (revisions.build, revisions.migrate):
        with pytest.raises(InvalidRequest, match=r'(?s)misread.*Stored\("value2"\).*--accept'):
            job()
    assert revisions.items == stored


def test_accept_says_that_the_table_held_the_new_form_all_along(revisions):
    revisions.first(Decimal, 500)
    revisions.then(formed(Decimal, CENTS))
    revisions.build(accept=["Thing.value"])
    assert revisions.migrate() == [5]


def test_text_that_is_now_read_as_the_time_it_holds_is_not_rewritten(revisions):
    revisions.first(str, "2026-03-01T09:30:00.000Z", index="AT#{value:raw}", shared=True)
    stored = revisions.items
    revisions.then(formed(datetime, IsoMillis()), index="AT#{value:raw}", shared=True)
    revisions.build(accept=["Thing.value"])
    assert (revisions.migrate(), revisions.items) == ([AT], stored)


def test_a_form_of_ones_own_is_left_through_a_function(revisions):
    revisions.first(formed(Decimal, CENTS), Decimal("1.5"), index="V#{value}")
    revisions.then(formed(Decimal, None, "euros"), index="V#{value}")
    assert migrate(revisions.db, revisions.lock, write=True).failed == 1
    convert = fill(revisions.Thing, "value")(lambda old: Decimal(old["value"]) / 100)
    assert revisions.migrate(convert) == [Decimal("1.5")]


@pytest.mark.parametrize("changes", [{"primary": "THING#{id}"}, {}])
def test_an_encrypted_value_follows_its_item_and_its_attribute(revisions, changes):
    revisions.first(formed(str, Encrypted()), "secret")
    revisions.then(formed(str, Encrypted(), None if changes else "v2"), **changes)
    copy = fill(revisions.Thing, "value")(lambda old: old["value"])
    assert revisions.migrate(copy) == ["secret"]
    assert "secret" not in repr(revisions.items) + revisions.lock.read_text()


def test_a_keyring_that_fails_is_a_problem_of_the_item(revisions):
    revisions.first(formed(str, Encrypted()), "secret")
    db = Database(revisions.table, revisions.dynamodb.client, keyring=raw_keyring(b"x" * 32))
    assert audit(db).problems.found == {"keyring-failed": 1}


KEY_ONLY = Annotated[str, Stored(key_only=True)]


def test_the_key_wins_over_a_stale_copy_when_a_field_becomes_key_only(revisions):
    revisions.first(str, "PLACED", index="S#{value}")
    revisions.alter(gsi1_pk="S#SHIPPED")
    assert revisions.then(KEY_ONLY, index="S#{value}") == {"key-only"}
    assert revisions.migrate() == ["SHIPPED"]
    assert revisions.items[0].keys() == {"pk", "sk", "gsi1_pk", "gsi1_sk", "entity_type", "id"}


@pytest.mark.parametrize(
    ("kind", "index"), [(KEY_ONLY, "STATUS#{value}"), (str, "S#{value}"), (str, None)]
)
def test_a_key_only_field_outlives_a_change_of_its_key(revisions, kind, index):
    revisions.first(KEY_ONLY, "PLACED", index="S#{value}")
    revisions.then(kind, index=index)
    assert revisions.migrate(final=True) == ["PLACED"]
    assert ("value" in revisions.thing) == (kind is str)


def test_guards_move_to_a_key_of_their_own(revisions):
    revisions.first(str, "ada", unique={"value": "{value}"})
    rule = Unique("{value}", key=Key("V#{value}", "GUARD"))
    assert revisions.then(str, unique={"value": rule}) == {"unique-changed"}
    revisions.migrate()
    assert sorted(item["pk"]["S"] for item in revisions.items) == ["T#a", "V#ada"]
    with pytest.raises(UniqueViolation):
        revisions.things.create(revisions.Thing(id="b", value="ada"))


def test_on_a_shared_table_audit_replaces_a_key_only_when_told_to(revisions):
    revisions.first(str, "Bob", index="N#{value}", shared=True)
    revisions.alter(gsi1_pk="N#bob")
    report = audit(revisions.db, fix=True)
    assert not report.is_clean and "--replace-existing" in report.problems.listed[0].detail
    assert revisions.items[0]["gsi1_pk"] == {"S": "N#bob"}
    assert audit(revisions.db, fix=True, replace_existing=True).is_clean
    assert revisions.items[0]["gsi1_pk"] == {"S": "N#Bob"}


@pytest.mark.parametrize(
    "changes", [{"index": "NEW#{value}"}, {"index": "AT#{value}", "primary": "U#{id}"}]
)
def test_on_a_shared_table_migrate_replaces_and_moves_only_when_told_to(revisions, changes):
    revisions.first(datetime, AT, index="AT#{value}", shared=True)
    stored = revisions.items
    revisions.then(datetime, **changes, shared=True)
    result = migrate(revisions.db, revisions.lock, write=True, final=True)
    assert (result.problems.found, revisions.items) == ({"shared": 1}, stored)
    assert revisions.migrate(replace_existing=True, final=True) == [AT]
    assert len(revisions.items) == 1


def test_on_a_shared_table_a_missing_key_is_added_and_a_function_counts_as_told(revisions):
    revisions.first(str, "long", shared=True)
    revisions.then(formed(int, None, "size"), index="N#{value}", shared=True)
    assert revisions.migrate(fill(revisions.Thing, "value")(lambda old: len(old["value"]))) == [4]

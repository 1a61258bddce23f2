import json
from codecs import BOM_UTF8
from enum import IntEnum
from pathlib import Path
from typing import Annotated

import pytest

from singletable import Key, Stored
from singletable.compiler.compile import compile_table
from singletable.errors import InvalidLock
from singletable.formats.lock import read_lock, render_lock
from singletable.formats.lock.contents import lock_of
from tests.admin.designs import locked, released, users
from tests.formats import every_type

GOLDEN = Path(__file__).with_name("golden") / "every_type.lock.json"
HISTORY = GOLDEN.with_name("history.lock.json")
FILLS = GOLDEN.with_name("fills.lock.json")
REVISIONS = [
    users(name=(str, "a"), table={"type_attribute": None}),
    users(Key("N#{name}", "U", index="gsi1"), name=(str | None, None), age=int),
    users(key=Key("U#{id}", "U"), age=(bool, True), model="Member"),
]


def test_a_lock_of_format_1_is_a_history_of_one():
    history = read_lock(GOLDEN)
    assert history.digests == [lock_of(compile_table(every_type.table)).digest]
    assert history.digests == ["0166674dbd16e4ea"]


def test_a_lock_of_format_2_gives_each_revision_back():
    history = read_lock(HISTORY)
    assert history.revisions == tuple(lock_of(compile_table(each.table)) for each in REVISIONS)


def test_a_lock_of_format_3_has_fills_enums_and_what_was_accepted(tmp_path):
    role = IntEnum("Role", ["EDITOR", "ADMIN"])
    first = users(name=str, age=str, role=role)
    last = users(name=Annotated[str, Stored("n", was=Stored("name"))], age=int, role=role)
    released(tmp_path, users(), first, migrated=2)
    lock = locked(tmp_path, last, accept=["User.age"])
    assert lock.read_text("utf-8") == FILLS.read_text("utf-8")
    assert read_lock(FILLS).latest == lock_of(compile_table(last.table))


@pytest.mark.parametrize(
    "merge",
    [
        # Both branches' entries are kept, or one's entry with both their designs.
        lambda ours, theirs: ours | {"history": ours["history"] + theirs["history"]},
        lambda ours, theirs: ours | {"entities": theirs["entities"]},
    ],
)
def test_two_branches_that_each_added_a_revision_are_told_what_to_do(tmp_path, merge):
    branches = []
    for name in "ab":
        (folder := tmp_path / name).mkdir()
        path = locked(folder, users(), users(**{name: (int, 0)}))
        branches.append(json.loads(path.read_text("utf-8")))
    path.write_text(json.dumps(merge(*branches)), "utf-8")
    with pytest.raises(InvalidLock, match=r"two branches have each added one.*singletable build"):
        read_lock(path)


def test_a_lock_holds_no_path_module_or_secret():
    text = render_lock(compile_table(every_type.table))
    assert [word for word in (".py", "every_type", "pathlib", "hunter2") if word in text] == []


def test_the_order_of_declarations_does_not_matter():
    first = users(a=str, b=int | str, table={"indexes": ["gsi1", "gsi2"]})
    second = users(b=str | int, a=str, table={"indexes": ["gsi2", "gsi1"]})
    assert render_lock(compile_table(first.table)) == render_lock(compile_table(second.table))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
    ],
)
def test_a_lock_that_an_editor_saved_means_the_same(tmp_path, save):
    (path := tmp_path / "lock.json").write_bytes(save(GOLDEN.read_text(encoding="utf-8")))
    assert read_lock(path) == read_lock(GOLDEN)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"singletable_lock": 1', '"singletable_lock": 4', "has format 4.*upgrade singletable"),
        ('"singletable_lock": 1', '"name": "x"', "is not a lock"),
        ('  "table"', '<<<<<<< HEAD\n  "table"', "conflict markers.*singletable build"),
        ('"table": ', '"table": "x", "table": ', "has 'table' twice"),
        ('"type": "date"', '"type": "day"', "entities.thing.fields.day.type"),
        ("DAY#{day}", "DAY#{night}", "a template is unsound: night there is no such field"),
        ('"name": "Node"', '"name": "Leaf"', "it refers to 'Leaf'"),
        ('"version": "version"', '"version": "v"', "it refers to 'v'"),
        ('{"N": "1.50"}', '{"N": "lots"}', "is damaged"),
        ('"size": [{', '"size": [{}, {', "is damaged"),
        ('"of": [{"type": "str"}]', '"of": []', "is damaged"),
    ],
)
def test_a_damaged_or_newer_lock_gets_one_line(tmp_path, before, after, message):
    text = GOLDEN.read_text(encoding="utf-8")
    assert before in text
    (path := tmp_path / "lock.json").write_text(text.replace(before, after), encoding="utf-8")
    with pytest.raises(InvalidLock, match=message) as raised:
        read_lock(path)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00\xfe", b"[" * 100_000])
def test_what_is_no_lock_is_refused(tmp_path, content):
    (path := tmp_path / "lock.json").write_bytes(content)
    with pytest.raises(InvalidLock):
        read_lock(path)

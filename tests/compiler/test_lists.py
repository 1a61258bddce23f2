"""Mistakes in when, each, head, optional and computed keys."""

from datetime import datetime
from functools import cached_property
from typing import Literal

import pytest
from pydantic import BaseModel, computed_field

from singletable import DesignError, Key, Table, check, each
from tests.compiler.fixes import Entity, Model

FIELDS = {"org": str, "id": str, "n": int, "state": str, "tags": (set[str], set())}
ENTITIES = {
    "Org": Entity(FIELDS, [Key("O#{org}", "A")]),
    "Task": Entity(FIELDS, [Key("O#{org}", "T#{n}#{id}")]),
}
TASKS = {"of": ["Task"], "by": ["org"]}
LATEST = {"of": ["Org", "Task"], "by": ["org"], "range": "n", "head": "Org"}
TAGGED = TASKS | {"by": [each("tags")]}


@pytest.mark.parametrize(
    ("pattern", "settings", "code", "words"),
    [
        (TASKS | {"when": {"stat": "a"}}, {}, "unknown-field", '"state"'),
        (TASKS | {"when": {"n": "a"}}, {}, "invalid-pattern", "n can never be 'a'"),
        (TASKS | {"when": {"state": "a"}}, {}, "unserved-pattern", 'when={"state": "a"})'),
        (TASKS | {"optional": ["org"]}, {}, "invalid-pattern", "org is in two of"),
        (TASKS | {"optional": ["state"]}, {}, "unserved-pattern", "#STATE#{state}"),
        (LATEST, {}, "unserved-pattern", "the sort key of Org is not above"),
        (LATEST | {"range": None}, {}, "invalid-pattern", "which go by range="),
        (LATEST | {"head": "Task"}, {}, "invalid-pattern", "head= must be one item"),
        (TASKS | {"by": [each("state")]}, {}, "invalid-pattern", "state is no list or set"),
        (TAGGED, {"shared": True}, "invalid-pattern", "would not keep its member items"),
        (
            TAGGED,
            {"replicas": ["eu-west-1"], "stream": "NEW_AND_OLD_IMAGES"},
            "invalid-pattern",
            "region",
        ),
    ],
)
def test_a_mistake_in_a_pattern_is_named(pattern, settings, code, words):
    finding, *_ = check(Model(ENTITIES, {"find": pattern}, settings).table())
    assert finding.code == code and words in finding.message


@pytest.mark.parametrize(
    ("given", "meant"), [("where", "when"), ("order_by", "range"), ("optionals", "optional")]
)
def test_a_mistaken_argument_names_the_right_one(given, meant):
    with pytest.raises(DesignError) as raised:
        Table("things").pattern("find", BaseModel, **{given: "x"})
    (finding,) = raised.value.findings
    assert (finding.code, finding.fix) == ("invalid-argument", f"Write {meant}=.")
    assert finding.file.endswith("test_lists.py")


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        ([Key("{slug}", "P")], property, "in the primary key"),
        ([Key("{id}", "P"), Key("{slug}", "P", index="gsi1")], cached_property, "Use @property"),
    ],
)
def test_a_computed_field_is_refused_where_it_could_go_stale(keys, kind, words):
    table = Table("things", indexes=["gsi1"])

    @table.entity(*keys)
    class Post(BaseModel):
        id: str

        @computed_field
        @kind
        def slug(self) -> str:
            return self.id

    assert words in check(table)[0].message


def test_a_member_item_cannot_hold_a_copy():
    patterns = {"find": TASKS | {"by": ["state", each("tags")]}}
    relations = {"org": ("Task", "Org", {"copies": {"state": "state"}})}
    entities = {n: Entity(FIELDS | {"state": (str, "")}, e.keys) for n, e in ENTITIES.items()}
    (finding,) = check(Model(entities, patterns, relations=relations).table())
    assert "state is a version, total or copy" in finding.reason


def test_only_the_first_optional_field_may_ignore_case():
    keys = [Key(f"{{org}}#{{{f}}}", "T", index=f"by_{f[:2]}") for f in ("id:lower", "state")]
    entities = {"Task": Entity(FIELDS, [Key("O#{org}", "T#{n}"), *keys])}
    settings = {"indexes": ["by_id", "by_st"]}
    codes = [
        [
            f.code
            for f in check(Model(entities, {"find": TASKS | {"optional": n}}, settings).table())
        ]
        for n in (["id", "state"], ["state", "id"])
    ]
    assert codes == [[], ["invalid-pattern"]]


def test_the_guard_of_a_time_bucket_answers_no_lookup_by_time():
    rule = {"unique": {"daily": "{org}#{at:%Y-%m-%d}"}}
    entities = {"Task": Entity(FIELDS | {"at": datetime}, [Key("{id}", "T")], rule)}
    (finding,) = check(Model(entities, {"find": TASKS | {"by": ["org", "at"]}}).table())
    assert finding.code == "unserved-pattern"


def test_members_of_a_small_enum_crowd():
    entities = {"Task": Entity(FIELDS | {"tags": set[Literal["a", "b"]]}, [Key("{id}", "T")])}
    (finding,) = check(Model(entities, {"find": TAGGED}).table())
    assert "of Task's member items in table is only a small enum" in finding.summary

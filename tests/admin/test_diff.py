from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import AfterValidator, AwareDatetime, Field, create_model, model_validator

from singletable import Attribute, Index, Key, Provisioned, Stored
from singletable.admin.diff import diff
from singletable.schema.sharding import ByHash, Sharding
from tests.admin.designs import users

BY_NAME = Key("NAME#{name}", "USER", index="gsi1")
TTL = {"ttl_attribute": "ttl"}
EXPIRES = {"ttl": "until"}
FIRST, SECOND = (Index(name, pk="owner", sk=None) for name in ("first", "second"))
NUMBERED = Index("numbered", sk=Attribute("rank", "N"))


class Size(Enum):
    S = "s"
    L = "l"


def address(**fields):
    return create_model("Address", **fields)


def sharded(shards=4, tables=("users0", "users1")):
    return users(table={"sharding": Sharding(ByHash("id", shards), tables)})


def patterned(index):
    design = users(BY_NAME, name=str)
    design.table.pattern("by_id", design.User, by=["id"])
    if index:
        design.table.pattern("by_name", design.User, by=["name"])
    return design


def indexed(index, *templates, **fields):
    """The index is the table's second, and User has a key there if it is given templates."""
    keys = [Key(*templates, index=index.name)] if templates else []
    return users(*keys, table={"indexes": ["gsi1", index]}, **fields)


@pytest.fixture
def changes(tmp_path):
    return lambda old, new: diff(new.table, old.lock(tmp_path))


def classes(result):
    return [f"{change.kind} {change.code}" for change in result.changes]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (int, Decimal, "ordered type-widened"),
        (Decimal, int, "backfill type-changed"),
        (str, int, "refused type-changed"),
        (UUID, str, "ordered type-widened"),
        (str, str | None, "ordered type-widened"),
        (str | None, str, "backfill type-changed"),
        (int, int | str, "ordered type-widened"),
        (int | str, int, "backfill type-changed"),
        (list[int], Any, "ordered type-widened"),
        (list[int], list[str], "refused type-changed"),
        (set[str], list[str], "refused type-changed"),
        (dict[str, int], dict[str, float], "ordered type-widened"),
        (Literal["s", "l"], Size, None),
        (Literal["s", "l"], Literal["l", "s", "m"], "ordered type-widened"),
        (Literal["s", "m", "l"], Size, "backfill value-removed"),
        (Size, str, "ordered type-widened"),
        (str, Size, "backfill type-changed"),
        (int, Annotated[int, Field(ge=1)], "backfill rule-tightened"),
        (Annotated[int, Field(ge=9)], Annotated[int, Field(ge=10)], "backfill rule-tightened"),
        (Annotated[int, Field(ge=10)], Annotated[int, Field(ge=9)], "ordered rule-loosened"),
        (Annotated[int, Field(ge=0)], Annotated[int, Field(gt=0)], "backfill rule-tightened"),
        (Annotated[int, Field(gt=0)], Annotated[int, Field(ge=0)], "ordered rule-loosened"),
        ((str, Field(max_length=9)), (str, Field(max_length=8)), "backfill rule-tightened"),
        (
            (str, Field(pattern="a")),
            (str, Field(pattern="b")),
            "backfill rule-tightened, ordered rule-loosened",
        ),
        (list[str], list[Annotated[str, Field(min_length=1)]], "backfill rule-tightened"),
        (datetime, AwareDatetime, "backfill rule-tightened"),
        (str, Annotated[str, AfterValidator(str.lower)], "backfill rule-tightened"),
        (str, (str, "a"), "safe default-added"),
        ((str, "a"), (str, "b"), "refused default-changed"),
        ((str | None, None), (str | None, "b"), "refused default-changed"),
        ((str | None, "b"), (str | None, None), "refused default-changed"),
        ((Decimal, Decimal("1.50")), (Decimal, Decimal("1.5")), None),
        ((str, "a"), str, "backfill field-required"),
        (str, Annotated[str, Stored("X")], "backfill stored-name"),
        (address(city=str), address(city=str, zip=str), "backfill field-required"),
        (address(city=str), address(city=str, zip=(str, "")), "safe field-added"),
        (list[address(zip=str)], list[address(zip=int)], "refused type-changed"),
        (address(city=str), create_model("Place", city=str), "safe type-widened"),
    ],
)
def test_a_changed_field_is_classed(changes, old, new, expected):
    assert ", ".join(classes(changes(users(x=old), users(x=new)))) == (expected or "")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (users(), users(x=(int, 0)), "safe field-added"),
        (users(), users(x=int), "backfill field-required"),
        (users(), users(x=(UUID, Field(default_factory=uuid4))), "backfill field-computed"),
        (users(x=int), users(), "ordered field-removed"),
        (users(x=(int, 0)), users(), "safe field-removed"),
        (
            users(v=int, entity={"version": "v"}),
            users(x=(int, 0)),
            "ordered version, safe field-added, safe field-removed",
        ),
        (users(a=str), users(b=Annotated[str, Stored("a")]), "safe field-renamed-in-code"),
        (users(), users(model="Member", entity={"name": "user"}), "safe entity-renamed-in-code"),
        (users(), users(key=Key("U#{id}", "USER")), "move primary-key"),
        (users(id=int), users(id=Decimal), "move primary-key, ordered type-widened"),
        (users(name=str), users(BY_NAME, name=str), "backfill key-added"),
        (users(), users(BY_NAME, name=(str | None, None)), "ordered key-added, safe field-added"),
        (users(BY_NAME, name=str), users(name=str), "backfill key-removed"),
        (
            users(BY_NAME, name=str),
            users(Key("NAME#{name:lower}", "USER", index="gsi1"), name=str),
            "backfill key-changed",
        ),
        (
            users(BY_NAME, name=str),
            users(Key("NAME#{name}", "USER", index="gsi1", when={"name": "a"}), name=str),
            "backfill key-changed",
        ),
        (
            users(BY_NAME, name=str),
            users(Key("NAME#{n}", "USER", index="gsi1"), n=Annotated[str, Stored("name")]),
            "safe field-renamed-in-code",
        ),
        (users(x=str), users(x=str, entity={"unique": {"x": "{x}"}}), "backfill unique-added"),
        (users(x=str, entity={"unique": {"x": "{x}"}}), users(x=str), "backfill unique-removed"),
        (users(), users(v=int, entity={"version": "v"}), "ordered version, safe field-added"),
        (
            users(until=datetime),
            users(until=datetime, table=TTL, entity=EXPIRES),
            "backfill ttl-added, terraform ttl-on",
        ),
        (users(), users(table={"type_attribute": "kind"}), "backfill type-attribute"),
        (
            users(a=str, b=str),
            users(a=Annotated[str, Stored("b")], b=Annotated[str, Stored("a")]),
            "refused name-reused, refused name-reused",
        ),
        (
            users(table={"type_attribute": "kind"}),
            users(kind=(str, "basic")),
            "refused name-reused, backfill type-attribute",
        ),
        (
            users(note=(str | None, None)),
            users(comment=(str, "")),
            "safe field-added, safe field-removed",
        ),
        (
            users(v=int, entity={"version": "v"}),
            users(v=int),
            "backfill field-required, ordered version",
        ),
        (
            indexed(FIRST, "U#{id}"),
            indexed(SECOND, "U#{id}"),
            "terraform index-removed, terraform index-added, safe key-removed, safe key-added",
        ),
        (
            indexed(FIRST, "U#{id}"),
            indexed(SECOND),
            "backfill key-removed, terraform index-removed, terraform index-added",
        ),
        (
            users(table={"indexes": ["gsi1"]}, owner=str),
            indexed(FIRST, "U#{id}"),
            "backfill key-added, terraform index-added, ordered field-removed",
        ),
        (
            indexed(NUMBERED, "U#{id}", "{n}", n=int),
            indexed(NUMBERED, "U#{id}", "{n}", n=Decimal),
            "ordered type-widened",
        ),
        (users(), users(table={"name": "people"}), "replace table-name"),
        (users(), users(table={"pk": "PK"}), "replace table-key, move primary-key"),
        (users(), users(table={"stream": "NEW_IMAGE"}), "terraform setting"),
        (users(), users(table={"indexes": ["gsi1", "gsi2", "gsi3"]}), "terraform index-added"),
        (users(), users(table={"indexes": ["gsi2", "gsi1"]}), ""),
        (users(), users(table={"indexes": ["gsi1"]}), "terraform index-removed"),
        (
            users(),
            users(table={"indexes": ["gsi1", "gsi2", Index("lsi", local=True)]}),
            "replace local-index",
        ),
        (
            users(),
            users(table={"indexes": ["gsi1", "gsi2", Index("inverse", pk="sk", sk="pk")]}),
            "terraform index-added, safe key-added",
        ),
        (
            users(),
            users(table={"capacity": Provisioned(5, 5)}),
            "terraform index-capacity, terraform index-capacity, terraform setting",
        ),
        (patterned(False), patterned(True), "terraform first-pattern"),
        (patterned(True), patterned(False), "safe pattern"),
        (users(), sharded(), "replace sharding"),
        (sharded(), sharded(8), "replace sharding"),
        (sharded(), sharded(tables=["users0", "users1", "users2"]), "terraform shard-table-added"),
        (sharded(), sharded(tables=["users0"]), "move shard-table-removed"),
    ],
)
def test_a_changed_design_is_classed(changes, old, new, expected):
    result = changes(old, new)
    assert ", ".join(classes(result)) == expected
    assert result.is_routine == all(
        word not in expected for word in ("ordered", "backfill", "move ", "repl", "refused")
    )


def test_a_key_attribute_of_another_type_needs_a_backfill(changes):
    key, numbered = Key("ALL", "{n}", index="gsi1"), Index("gsi1", sk=Attribute("gsi1_sk", "N"))
    result = changes(users(key, n=int), users(key, n=int, table={"indexes": [numbered, "gsi2"]}))
    assert classes(result) == ["backfill key-changed", "terraform index-rebuilt"]


def test_a_new_model_validator_may_reject_stored_items(changes):
    validators = {"ordered": model_validator(mode="after")(lambda self: self)}
    (change,) = changes(users(), users(__validators__=validators)).changes
    assert (change.kind, change.summary) == ("backfill", "User has the new rule validator ordered")


def test_a_renamed_field_shows_how_to_keep_the_stored_name(changes):
    _, added = changes(users(name=str), users(full_name=(str, ""))).changes
    assert added.advice.endswith('keep the stored name, and no item changes:  Stored("name")')


def test_a_renamed_class_shows_how_to_keep_the_stored_name(changes):
    (change,) = changes(users(), users(model="Member")).changes
    assert (change.kind, change.code) == ("backfill", "entity-renamed")
    assert '@table.entity(..., name="user")' in change.advice


def test_a_class_with_another_name_and_key_is_another_entity(changes):
    result = changes(users(), users(model="Member", key=Key("M#{id}", "M")))
    assert classes(result) == ["backfill entity-removed", "safe entity-added"]
    assert 'name="user"' in result.changes[0].advice


@pytest.mark.parametrize(
    ("old", "new", "advice"),
    [
        ({"indexes": ["gsi1"]}, {"indexes": []}, "aws dynamodb update-table --table-name users"),
        ({}, {"indexes": ["gsi1", Index("gsi2", projection="KEYS_ONLY")]}, "drops and rebuilds"),
        ({}, {"indexes": ["gsi1", Index("gsi2", sk=Attribute("gsi2_sk", "N"))]}, "before 6.46"),
        (TTL, {}, 'former_ttl_attribute = "ttl"'),
        (TTL, {"ttl_attribute": "expires"}, "one TTL change an hour"),
    ],
)
def test_a_trap_of_the_provider_is_not_routine(changes, old, new, advice):
    result = changes(users(table=old), users(table=new))
    (change,) = result.changes
    assert (change.kind, change.strands_items, result.is_routine) == ("terraform", False, False)
    assert advice in change.advice


def outline(result):
    """The steps between the build and the closing check."""
    return [step.text for step in result.plan if step.action not in ("build", "finish")]


DEPLOY = "Deploy the code, until no earlier code runs."
LIMITED = "Deploy the code with these limits, until no earlier code runs:"
LIFTED = "Deploy the code without those limits, until no earlier code runs."
FINAL = "Run `singletable migrate --write --final`."


def test_steps_add_an_index_first_and_remove_one_last(changes):
    new = users(
        Key("N#{name}", "USER", index="gsi3"), name=str, table={"indexes": ["gsi1", "gsi3"]}
    )
    new.table.pattern("by_name", new.User, by=["name"])
    assert outline(changes(users(name=str), new)) == [
        "Apply the Terraform module, built from a model that still declares gsi2, and wait until "
        "every index is ACTIVE.",
        f'{LIMITED}\n- do not call "by_name"',
        FINAL,
        LIFTED,
        "Remove gsi2 by applying the Terraform module.",
    ]


def test_steps_move_a_pattern_to_another_index_without_a_pause(changes):
    old, new = (users(Key("N#{name}", "U", index=index), name=str) for index in ("gsi1", "gsi2"))
    for each in (old, new):
        each.table.pattern("by_name", each.User, by=["name"])
    kept = "- keep the gsi1 key of User and the fields in it"
    assert outline(changes(old, new))[1:-1] == [
        f'{LIMITED}\n{kept}\n- serve "by_name" from its former index',
        "Run `singletable migrate --write`.",
        f"{LIMITED}\n{kept}",
        LIFTED,
        FINAL,
    ]


@pytest.mark.parametrize(
    ("old", "new", "limit"),
    [
        (users(x=Literal["a"]), users(x=Literal["a", "b"]), "write to User.x only values that"),
        (users(x=str), users(), "keep User.x, but as optional"),
        (users(x=str), users(x=(str | None, None)), "give User.x a value in each write"),
        (users(), users(x=(str | None, None), entity={"unique": {"x": "{x}"}}), "leave User.x as"),
        (users(), users(v=int, entity={"version": "v"}), "do not count on the version User.v"),
        (users(), users(x=str), "declare User.x as optional"),
    ],
)
def test_steps_deploy_readers_first_and_need_no_pause(changes, old, new, limit):
    result = changes(old, new)
    first, last = (step for step in result.plan if step.action == "deploy")
    assert (limit in first.text, last.text, result.is_routine) == (True, LIFTED, False)
    assert [step.reversible for step in (first, last)] == [True, False]
    assert "pause" not in [step.action for step in result.plan]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        # New code would delete an item at its new key, and the migration would bring it back.
        (users(), users(key=Key("U#{id}", "USER"))),
        # An update of the old field would never reach the new one.
        (users(phone=str), users(phone=Annotated[str, Stored("mobile")])),
        # A converted value is another primary key.
        (users(), users(id=Annotated[str, AfterValidator(str.lower)])),
        (users(), users(__config__={"str_to_lower": True})),
        (users(id=Literal["s", "m", "l"]), users(id=Size)),
    ],
)
def test_steps_pause_an_entity_where_no_order_is_safe(changes, old, new):
    pause, deploy, migration, resume = outline(changes(old, new))
    assert (pause, deploy, resume) == ("Pause what uses User.", DEPLOY, "Resume what uses User.")
    assert migration.endswith("--write --final`.")


def test_steps_set_no_expiry_until_all_code_keeps_it_up(changes):
    old, new = (users(until=datetime, table=TTL, entity=entity) for entity in ({}, EXPIRES))
    assert outline(changes(old, new)) == [
        "Pause writes of User.",
        DEPLOY,
        "Resume writes of User.",
        FINAL,
    ]


def test_steps_leave_the_old_code_the_right_to_its_queries(changes):
    new = users(BY_NAME, name=str, table={"stream": "NEW_IMAGE"})
    new.table.pattern("by_id", new.User, by=["id"])
    assert changes(patterned(True), new).steps[1:] == [
        "Apply the Terraform module, built from a model that still has a pattern on gsi1 (or the "
        "old code loses the right to query there).",
        DEPLOY,
        "Apply the Terraform module of this model.",
    ]


def test_ttl_in_an_attribute_that_held_a_field_is_not_routine(changes):
    result = changes(users(ttl=(int, 0)), users(table=TTL))
    assert [c.summary for c in result.changes if not c.is_routine] == [
        'stored items hold User.ttl in "ttl"'
    ]


def test_no_change_has_no_steps(changes):
    assert changes(users(BY_NAME, name=str), users(BY_NAME, name=str)) == ([], [], 1)

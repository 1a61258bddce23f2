from datetime import date, datetime
from typing import Literal

import pytest

from singletable import Attribute, Database, DesignError, Index, Key, Unique, check
from singletable.capacity.design_load import DesignLoad
from singletable.errors import TrafficError
from tests.compiler.fixes import Entity, Model
from tests.designer.models import Designed, designed, keyless, pattern

FIELDS = {
    "org": str,
    "id": str,
    "email": str,
    "at": datetime,
    "state": Literal["open", "done"],
    "due": (date | None, None),
}
TASK = {"Task": keyless("org id", FIELDS)}


def several(names, ids="org id"):
    return {name: keyless(ids, FIELDS) for name in names.split()}


def refusal(entities, patterns, **settings):
    with pytest.raises(DesignError) as raised:
        designed(entities, patterns, **settings)
    return raised.value.findings[0]


def test_one_key_serves_several_patterns_through_its_leading_fields():
    patterns = {"a": pattern("Task", "email"), "b": pattern("Task", "state email", "at")}
    assert (
        designed(TASK, patterns).keys["Task gsi1"] == "EMAIL#{email} TASK#{state}#{at}#{org}#{id}"
    )


def test_a_key_is_not_shared_where_an_optional_field_would_leave_items_out():
    result = designed(TASK, {"a": pattern("Task", "email"), "b": pattern("Task", "email", "due")})
    assert len(result.design.indexes) == 2
    assert result.answer.proposal.named.keys() == {"a", "b"}


def test_a_timeline_puts_the_type_after_the_time():
    result = designed(
        several("Order Refund", "org at id"), {"log": pattern("Order Refund", "org", "at")}
    )
    assert result.keys == {
        "Order": "ORG#{org} LOG#{at}#ORDER#{id}",
        "Refund": "ORG#{org} LOG#{at}#REFUND#{id}",
    }


@pytest.mark.parametrize(
    ("collections", "sorts"),
    [
        (["A B C", "A B"], ["A#{id}", "B#{id}", "C#{id}"]),
        (["A B C", "A C"], ["P1#A#{id}", "B#{id}", "P1#C#{id}"]),
        (["A C", "C B"], ["1#A#{id}", "3#B#{id}", "2#C#{id}"]),
    ],
)
def test_collections_that_overlap_share_the_table(collections, sorts):
    patterns = {f"p{n}": pattern(each, "org") for n, each in enumerate(collections)}
    result = designed(several("A B C"), patterns)
    assert ([*result.keys.values()], result.warnings) == ([f"ORG#{{org}} {s}" for s in sorts], [])


def test_a_unique_rule_gives_its_case_to_every_member():
    entities = several("Invite") | {"User": keyless("id", FIELDS, unique={"e": "{email:lower}"})}
    keys = designed(entities, {"mail": pattern("Invite User", "email")}).keys
    assert {keys[f"{name} gsi1"].split()[0] for name in entities} == {"EMAIL#{email:lower}"}


@pytest.mark.parametrize(
    ("by", "partition"),
    [
        ("state", "STATE#{state}#{id:shard16}"),
        ("", "FIND#{id:shard16}"),
        ("email", "EMAIL#{email}"),
    ],
)
def test_only_a_partition_of_few_values_gets_a_shard(by, partition):
    result = designed(TASK, {"find": pattern("Task", by, "at")})
    assert (result.keys["Task gsi1"].split()[0], result.warnings) == (partition, [])


def test_a_shard_is_of_a_field_that_spares_other_patterns_the_fan_out():
    patterns = {"all": pattern("Task", ""), "of_org": pattern("Task", "org", "at")}
    result = designed(TASK, patterns)
    assert result.keys["Task gsi1"] == "ALL#{org:shard16} TASK#{org}#{at}#{id}"
    assert not result.design.plans["of_org"].open_slots


def test_a_single_item_is_left_where_it_is():
    result = designed({"Settings": keyless("", FIELDS)}, {"get": pattern("Settings", "")})
    assert (result.keys, result.warnings) == ({"Settings": "SETTINGS SETTINGS"}, ["hot-partition"])


def test_a_table_without_a_sort_key_has_the_whole_id_in_its_partition_key():
    result = designed(TASK, {"of_org": pattern("Task", "org")}, sk=None)
    assert result.keys == {"Task": "ORG#{org}#TASK#{id}", "Task gsi1": "ORG#{org} TASK#{id}"}


def with_traffic(tmp_path, text, entities, patterns):
    (tmp_path / "traffic.toml").write_text(text)
    return Designed(Model(entities, patterns).table(), DesignLoad(tmp_path / "traffic.toml"))


@pytest.mark.parametrize(("writes", "shards"), [(10, 2), (6900, 5), (69_900, 50)])
def test_traffic_sizes_a_shard(tmp_path, writes, shards):
    text = f"""[items]
    Task = {{ count = 1000, bytes = 500 }}
    [keys]
    org = 1000
    id = 1_000_000_000
    [writes]
    add = {{ create = "Task", per_second = {writes} }}"""
    result = with_traffic(tmp_path, text, TASK, {"find": pattern("Task", "state")})
    assert result.keys["Task gsi1"].startswith(f"STATE#{{state}}#{{id:shard{shards}}} ")


@pytest.mark.parametrize("busy", ["A", "C"])
def test_the_entity_that_is_written_most_is_kept_out_of_the_index(tmp_path, busy):
    patterns = {"ab": pattern("A B", "org"), "bc": pattern("B C", "id")}
    text = f'[writes]\nadd = {{ put = "{busy}", per_second = 9 }}'
    assert f"{busy} gsi1" not in with_traffic(tmp_path, text, several("A B C"), patterns).keys
    with pytest.raises(TrafficError, match='writes.add.put: there is no entity "X"'):
        with_traffic(tmp_path, text.replace(busy, "X"), several("A B C"), patterns)


LIVE = {
    "Org": Entity(FIELDS, [Key("O#{org}", "META")]),
    "User": Entity(FIELDS, [Key("O#{org}", "U#{id}"), Key("E#{email}", "U", index="gsi1")]),
}
LIVE_PATTERNS = {"users": pattern("User", "org"), "login": pattern("User", "email")}


def test_a_new_entity_joins_a_declared_partition_and_an_index_that_exists():
    patterns = {"all": pattern("Org User Task", "org"), "mine": pattern("Task", "email")}
    result = designed(LIVE | TASK, LIVE_PATTERNS | patterns, indexes=["gsi1"])
    assert result.keys == {
        "Task": "O#{org} TASK#{id}",
        "Task gsi1": "EMAIL#{email} TASK#{org}#{id}",
    }
    assert (result.answer.proposal.indexes, result.warnings) == ((), [])


def test_a_new_prefix_stays_beside_its_collection_and_out_of_another():
    patterns = {"old": pattern("Org User", "org"), "new": pattern("Org Task", "org")}
    result = designed(LIVE | TASK, LIVE_PATTERNS | patterns, indexes=["gsi1"])
    assert (result.keys, result.warnings) == ({"Task": "O#{org} 0#TASK#{id}"}, [])


def test_a_new_key_that_makes_a_choice_unclear_has_the_old_pattern_name_its_index():
    patterns = LIVE_PATTERNS | {"recent": pattern("User", "email", "at")}
    result = designed(LIVE, patterns, indexes=["gsi1"])
    assert (result.answer.proposal.named, result.indexes["recent"]) == ({"login": "gsi1"}, "gsi2")


@pytest.mark.parametrize(
    "index",
    [Index("gsi1", local=True), Index("gsi1", projection="KEYS_ONLY"), Index("gsi1", sk=None)],
)
def test_only_a_plain_global_index_takes_new_keys(index):
    assert (
        designed(TASK, {"find": pattern("Task", "email")}, indexes=[index]).indexes["find"]
        == "gsi2"
    )


def test_a_pattern_may_still_name_the_index_that_was_taken_out():
    result = designed(TASK, {"of_org": pattern("Task", "org", index="by_org")})
    assert (result.answer.proposal.indexes, result.indexes) == (("by_org",), {"of_org": "by_org"})


def test_a_consistent_pattern_takes_the_table_and_reads_consistently(dynamodb):
    patterns = {"a": pattern("Task", "org"), "b": pattern("Task", "id", consistent=True)}
    result = designed(TASK, patterns)
    assert result.indexes == {"a": "gsi1", "b": None}
    dynamodb.open(result.table).query("b", id="1").all()
    assert dynamodb.requests[-1].parameters["ConsistentRead"] is True


@pytest.mark.parametrize(
    ("patterns", "reason"),
    [
        ({"a": pattern("Task", "email", consistent=True)}, "the id of Task lacks email. Give up"),
        (
            {
                n: pattern("Task", by, consistent=True)
                for n, by in [("a", "org"), ("b", "org id"), ("c", "id")]
            },
            '"a" and "c" must be in the table, and no one key of Task serves them all. Give up',
        ),
        (
            {"a": pattern("Task", "org", index="gsi1"), "b": pattern("Task", "id", index="gsi1")},
            'Give up index="gsi1" on one',
        ),
    ],
)
def test_where_no_design_exists_it_says_what_to_give_up(patterns, reason):
    finding = refusal(TASK, patterns, indexes=["gsi1"])
    assert finding.code == "no-design" and reason in finding.reason


def test_more_than_twenty_indexes_are_refused():
    fields = {f"f{n}": str for n in range(22)}
    patterns = {f"by_{name}": pattern("Wide", name) for name in fields}
    assert "allows 20 global indexes" in refusal({"Wide": keyless("f0", fields)}, patterns).reason


@pytest.mark.parametrize(
    ("ids", "asked", "code"),
    [
        ("ogr", "org", "unknown-field"),
        ("due", "org", "optional-key-field"),
        ("id", "ogr", "unknown-field"),
    ],
)
def test_a_mistake_in_the_model_is_reported_as_check_would(ids, asked, code):
    assert refusal({"Task": keyless(ids, FIELDS)}, {"find": pattern("Task", asked)}).code == code


def test_keys_are_never_implicit():
    table = Model(TASK, {"find": pattern("Task", "org")}).table()
    (finding,) = check(table)
    assert finding.code == "missing-keys" and "singletable design" in finding.fix
    with pytest.raises(DesignError):
        Database(table)


def test_a_global_index_cannot_serve_a_consistent_pattern():
    for more, code in (({}, "unserved-pattern"), ({"index": "gsi1"}, "invalid-pattern")):
        patterns = {"login": pattern("User", "email", consistent=True, **more)}
        (finding,) = check(Model(LIVE, patterns, {"indexes": ["gsi1"]}).table())
        assert finding.code == code and "no consistent reads" in finding.reason


def test_a_key_that_two_patterns_share_keeps_items_without_an_optional_field():
    result = designed(TASK, {"a": pattern("Task", "email"), "b": pattern("Task", "email due")})
    assert (
        result.keys["Task gsi1"] == "EMAIL#{email} TASK#{due:optional}#{org:optional}#{id:optional}"
    )


@pytest.mark.parametrize(
    ("options", "slot"),
    [
        ({"unique": {"e": "{email:lower}"}}, "{email:lower}"),
        ({"unique": {"e": "{org}#{email:lower}"}}, "{email:lower}"),
        ({"unique": {"e": "{id}#{email:lower}"}}, "{email}"),
        ({"unique": {"e": Unique("{email:lower}", when={"state": "open"})}}, "{email}"),
        ({}, "{email}"),
    ],
)
def test_a_primary_key_folds_case_only_where_no_two_items_become_one(options, slot):
    user = Entity(FIELDS, [Key("E#{email:lower}", "U")], {"unique": {"u": "{email:lower}"}})
    entities = {"User": user, "Tag": keyless("org email", FIELDS, **options)}
    assert slot in designed(entities, {"both": pattern("User Tag", "email")}).keys["Tag"]


def test_an_entity_gets_a_key_beside_raw_ones_that_could_be_anything():
    entities = {"Old": Entity(FIELDS, [Key("{org:raw}", "{id:raw}")]), **TASK}
    assert designed(entities, {"olds": pattern("Old", "org")}).keys["Task"].startswith("ORG#")


def test_an_inverted_index_gets_no_constant_partition():
    entities = LIVE | TASK
    result = designed(entities, {}, indexes=["gsi1", Index("inverted", pk="sk", sk="pk")])
    assert result.keys["Task"] == "ORG#{org}#TASK#{id} TASK#{id}"


@pytest.mark.parametrize("settings", [{"pk": "org"}, {"sk": Attribute("sk", "N")}])
def test_a_table_key_that_is_not_free_text_is_not_designed(settings):
    assert "in place of id=" in refusal(TASK, {}, **settings).fix

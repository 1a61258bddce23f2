"""The steps that change the table itself: a stack's indexes, and a KMS key."""

import re

import pytest

from singletable import ByHash, Database, Index, Sharding
from singletable.admin.diff import diff
from singletable.admin.status import status
from singletable.errors import InvalidRequest
from tests.admin.designs import locked, users
from tests.emit.stacks import parsed, template_of

OLD_KEY, NEW_KEY = (f"arn:aws:kms:us-east-1:123456789012:key/{name}" for name in ("old", "new"))
SLIM = [Index(name, projection="KEYS_ONLY") for name in ("gsi1", "gsi2")]


@pytest.fixture
def compare(tmp_path):
    return lambda old, new, tool="cloudformation": diff(
        users(table=new).table, users(table=old).lock(tmp_path), deployed_with=tool
    )


def table_steps(result):
    return [step.text for step in result.plan if step.action in ("apply", "remove")]


def stack_of(settings, without=()):
    template = parsed(template_of(users(table=settings).table, without_indexes=without))
    table = template["Resources"]["Table"]["Properties"]
    indexes = {each["IndexName"]: each for each in table.get("GlobalSecondaryIndexes", ())}
    return indexes, table.get("StreamSpecification")


def carry_out(steps, start, old, new):
    """Builds each step's template as it says, and refuses an update that CloudFormation would."""
    indexes, stream = stack_of(start)
    for text in steps:
        model = old if "last deployed from" in text else new
        if kept := re.search(r"still declares (.*?)(, and wait|\.)", text):
            model = model | {"indexes": [*model["indexes"], *re.findall(r"gsi\d", kept[1])]}
        assert ("not this one" in text) == (model is not new and "`singletable" in text)
        after, streamed = stack_of(model, re.findall(r"--without-index (\w+)", text))
        assert all(indexes[name] == after[name] for name in indexes.keys() & after.keys()), text
        assert len(indexes.keys() ^ after.keys()) + (stream != streamed) <= 1, text
        indexes, stream = after, streamed
    return indexes, stream


@pytest.mark.parametrize(
    "new",
    [
        {"indexes": ["gsi1", "gsi2", "gsi3"]},
        {"indexes": ["gsi1", "gsi2", "gsi3", "gsi4", "gsi5"], "stream": "KEYS_ONLY"},
        {"indexes": []},
        {"indexes": SLIM},
        {"indexes": ["gsi3", "gsi4"]},
        {"indexes": [SLIM[0], "gsi3"], "stream": "KEYS_ONLY"},
    ],
)
def test_each_update_of_a_stack_changes_one_index(compare, dynamodb, tmp_path, new):
    old = {"indexes": ["gsi1", "gsi2"]}
    result = compare(old, new)
    assert carry_out(table_steps(result), old, old, new) == stack_of(new)
    assert not re.search("Terraform|provider|module", str(result))

    dynamodb.open(users(table=old).table)
    db = Database(users(table=new).table, dynamodb.client)
    # With the change in the lock, and as drift that the lock does not explain.
    for name, designs in (("known", (old, new)), ("drift", (new,))):
        (tmp_path / name).mkdir()
        lock = locked(tmp_path / name, *(users(table=each) for each in designs))
        steps = table_steps(status(db, lock, deployed_with="cloudformation"))
        assert carry_out(steps, old, old, new) == stack_of(new)


def test_status_never_leaves_out_an_index_that_the_table_has_by_now(dynamodb, tmp_path):
    old, new = (users(table={"indexes": names}) for names in ([], ["gsi1", "gsi2", "gsi3"]))
    dynamodb.open(users(table={"indexes": ["gsi2"]}).table)
    db = Database(new.table, dynamodb.client)
    assert table_steps(status(db, locked(tmp_path, old, new), deployed_with="cloudformation")) == [
        "Update the stack with the template, and wait until gsi1 is ACTIVE.\n"
        "Build it with `singletable build --cloudformation FILE --without-index gsi3`.",
        "Update the stack with the template, and wait until gsi3 is ACTIVE.\n"
        "Build it with `singletable build --cloudformation FILE`.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "kind", "advice"),
    [
        ({"ttl_attribute": "ttl"}, {}, "terraform", 'FormerTtlAttribute="ttl"'),
        ({}, {"deletion_protection": False}, "terraform", "keep a parameter's last value"),
        ({}, {"name": "people"}, "replace", 'TableName="users"'),
        ({"stream": "NEW_AND_OLD_IMAGES"}, {"replicas": ["eu-west-1"]}, "terraform", "another"),
        ({"replicas": ["eu-west-1"]}, {"replicas": ["eu-west-2"]}, "terraform", "one replica"),
    ],
)
def test_advice_is_for_a_stack(compare, old, new, kind, advice):
    result = compare(old, new)
    (change,) = result.changes
    assert (change.kind, advice in change.advice) == (kind, True)
    assert not re.search("Terraform|provider|module", str(result))


def test_an_unknown_tool_is_refused(compare):
    with pytest.raises(InvalidRequest, match="not 'cdk'"):
        compare({}, {}, "cdk")


def test_policies_get_the_new_key_before_the_table_and_lose_the_old_after(compare):
    result = compare({"kms_key_arn": OLD_KEY}, {"kms_key_arn": NEW_KEY}, "terraform")
    assert not result.is_routine
    assert table_steps(result) == [
        "Apply the Terraform module, built from the model that it was last deployed from, with  "
        f'other_kms_key_arns = ["{OLD_KEY}", "{NEW_KEY}"]\n'
        "Wait five minutes for IAM. Keep this through the next steps.",
        "Apply the Terraform module.",
        "Wait until DescribeTable shows the change of key as done, and five minutes more.\n"
        "Apply the Terraform module, with  other_kms_key_arns = []",
    ]


@pytest.mark.parametrize(("old", "new"), [(None, NEW_KEY), (OLD_KEY, None)])
def test_a_stack_is_given_its_key_since_it_would_keep_the_last(compare, old, new):
    first, switch, last = table_steps(compare({"kms_key_arn": old}, {"kms_key_arn": new}))
    assert f'OtherKmsKeyArns="{old or new}"' in first
    assert f'with  KmsKeyArn="{new or ""}"' in switch
    assert last.endswith('OtherKmsKeyArns=""')


def test_a_change_of_key_warns_that_terraform_rebuilds_replicas(compare):
    old, new = ({"replicas": ["eu-west-1"], "kms_key_arn": key} for key in (OLD_KEY, NEW_KEY))
    result = compare(old, new, "terraform")
    assert "deletes and rebuilds each replica" in result.changes[0].advice
    assert "deletion_protection = false" in table_steps(result)[0]


@pytest.mark.parametrize(
    ("live", "remains"),
    [(OLD_KEY, True), (NEW_KEY, False), (NEW_KEY.replace("123456789012", "210987654321"), False)],
)
def test_status_does_not_take_a_table_back_to_its_old_key(dynamodb, tmp_path, live, remains):
    old = users(table={"kms_key_arn": OLD_KEY})
    new = users(table={"kms_key_arn": NEW_KEY, "indexes": ["gsi1", "gsi2", "gsi3"]})
    dynamodb.open(users(table={"kms_key_arn": live}).table)
    result = status(Database(new.table, dynamodb.client), locked(tmp_path, old, new))
    assert ("last deployed from" in result.steps[0]) is remains


def test_the_steps_turn_ttl_off_by_name_before_it_goes_or_is_renamed(compare):
    (off,) = table_steps(compare({"ttl_attribute": "ttl"}, {}))
    assert 'with  FormerTtlAttribute="ttl"' in off
    off, on = table_steps(compare({"ttl_attribute": "ttl"}, {"ttl_attribute": "exp"}, "terraform"))
    assert 'without TTL, with  former_ttl_attribute = "ttl"\nWait an hour' in off
    assert on == "Apply the Terraform module."


def sharded(tables, **settings):
    return users(table={"sharding": Sharding(ByHash("id"), tables), **settings})


def test_status_waits_for_a_new_shard_table(dynamodb, tmp_path):
    old, new = sharded(["one", "two"]), sharded(["one", "two", "three"])
    dynamodb.open(old.table)
    result = status(Database(new.table, dynamodb.client), locked(tmp_path, old, new))
    assert result.drift == ["three: the shard map does not have this table"]
    assert [step.action for step in result.plan][:2] == ["apply", "shards"]


def test_new_shard_tables_get_their_map_before_writes_are_paused(tmp_path):
    plan = diff(sharded(["one"], pk="PK").table, sharded(["one"]).lock(tmp_path)).plan
    assert [step.action for step in plan][:4] == ["build", "create", "shards", "pause"]

import json
import re
from pathlib import Path

import boto3
import pytest
from cfnlint import api
from hypothesis import given
from hypothesis import strategies as st
from moto import mock_aws

from singletable import ByHash, ByRegion, Database, Index, Sharding, ShardTable
from singletable.emit import yaml
from singletable.errors import DesignError, InvalidRequest
from tests.admin.designs import users
from tests.emit.stacks import decided, deploy, parsed, template_of
from tests.terraform.cases import FOLDERS, model_of
from tests.terraform.test_apply import TABLES, describe, grants, stored_policy

KEY = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab"
IN_IRELAND = Sharding(
    ByRegion("id", {"a": "eu-west-1"}),
    [ShardTable("users.eu", region="eu-west-1")],
    map_region="eu-west-1",
)
TABLE_OF = {case: model_of(case).table for case in FOLDERS if case != "regional"}
TABLE_OF["in_ireland"] = users(table={"sharding": IN_IRELAND}).table
TABLE_OF["self_naming"] = users(table={"pk": "${TableName}", "tags": {"a": "${AWS::Region}"}}).table


@pytest.fixture
def aws():
    with mock_aws():
        yield boto3.client("dynamodb")


def sharded(names, **table):
    return users(table={"sharding": Sharding(ByHash("id", 256), names), **table}).table


def table_properties(table, resource="Table", **given):
    return decided(template_of(table), **given)["Resources"][resource]["Properties"]


@pytest.mark.parametrize("case", TABLE_OF)
def test_template_passes_cfn_lint(case):
    assert api.lint(template_of(TABLE_OF[case]), config=api.ManualArgs(regions=["us-east-1"])) == []


@pytest.mark.parametrize("case", TABLE_OF)
def test_every_parameter_has_a_default_and_every_table_is_retained(case):
    template = parsed(template_of(TABLE_OF[case]))
    assert all("Default" in each for each in template["Parameters"].values())
    assert {
        (each["DeletionPolicy"], each["UpdateReplacePolicy"])
        for each in template["Resources"].values()
        if "DynamoDB" in each["Type"]
    } == {("Retain", "Retain")}


def as_moto_deploys(description):
    """It applies none of these from a template, or keeps them in the template's own words."""
    ignored = ("ttl", "recovery", "SSEDescription", "ItemCount")
    return {key: value for key, value in description.items() if key not in ignored}


# moto has no AWS::DynamoDB::GlobalTable.
@pytest.mark.parametrize("case", [c for c in TABLE_OF if c not in ("replicated", "in_ireland")])
def test_deployed_tables_equal_those_that_create_table_makes(aws, case):
    deploy(template_of(TABLE_OF[case]), TableName="stacked")
    Database(TABLE_OF[case], aws, table_name="python").create_table()
    names = aws.list_tables()["TableNames"]
    stacked, created = (
        {n.removeprefix(by): as_moto_deploys(describe(aws, n)) for n in names if n.startswith(by)}
        for by in ("stacked", "python")
    )
    assert stacked
    assert stacked == created


def test_ttl_recovery_and_key_are_the_models():
    table = table_properties(TABLE_OF["operated"])
    assert table["TimeToLiveSpecification"] == {"AttributeName": "expires %{at}", "Enabled": True}
    assert table["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}
    assert table["SSESpecification"]["KMSMasterKeyId"] == {"Ref": "KmsKeyArn"}
    assert parsed(template_of(TABLE_OF["operated"]))["Parameters"]["KmsKeyArn"]["Default"] == KEY
    plain = table_properties(TABLE_OF["minimal"])
    assert "TimeToLiveSpecification" not in plain
    assert plain["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": False}
    assert plain["SSESpecification"] == {"SSEEnabled": False}


@pytest.mark.parametrize("key", ["mrk-1234abcd", "a_test_key"])
def test_a_key_that_the_model_takes_passes_the_templates_pattern(key):
    arn = f"arn:aws-us-gov:kms:us-gov-west-1:123456789012:key/{key}"
    parameters = parsed(template_of(users(table={"kms_key_arn": arn}).table))["Parameters"]
    assert re.fullmatch(parameters["KmsKeyArn"]["AllowedPattern"], arn)
    assert re.fullmatch(parameters["OtherKmsKeyArns"]["AllowedPattern"], f"{arn},{KEY}")
    assert not re.fullmatch(parameters["OtherKmsKeyArns"]["AllowedPattern"], arn.replace(key, "*"))


def test_former_ttl_attribute_turns_ttl_off():
    ttl = table_properties(users().table, FormerTtlAttribute="old")["TimeToLiveSpecification"]
    assert ttl == {"AttributeName": {"Ref": "FormerTtlAttribute"}, "Enabled": False}


def test_parameters_override_the_model(aws):
    other = KEY.replace("1234abcd", "5678abcd")
    outputs = deploy(
        template_of(TABLE_OF["provisioned"]),
        ReadCapacity="7",
        IndexInvertedWriteCapacity="2",
        DeletionProtection="false",
        AllowScan="true",
        OtherKmsKeyArns=f"{KEY},{other}",
    )
    table = describe(aws, outputs["TableName"])
    assert table["ProvisionedThroughput"]["ReadCapacityUnits"] == 7
    assert table["indexes"]["inverted"]["ProvisionedThroughput"]["WriteCapacityUnits"] == 2
    assert table["DeletionProtectionEnabled"] is False
    assert grants(stored_policy(boto3.client("iam"), outputs["ReadPolicyArn"])) == {
        "dynamodb:BatchGetItem": {f"{TABLES}/provisioned"},
        "dynamodb:GetItem": {f"{TABLES}/provisioned"},
        "dynamodb:Query": {f"{TABLES}/provisioned/index/inverted"},
        "dynamodb:Scan": {f"{TABLES}/provisioned"},
        "kms:Decrypt": {KEY, other},
    }


def test_outputs_name_the_table_its_stream_and_each_policy(aws):
    outputs = deploy(template_of(TABLE_OF["daintree"]))
    assert (outputs.pop("TableName"), outputs.pop("TableArn")) == ("daintree", f"{TABLES}/daintree")
    assert outputs.pop("StreamArn").startswith(f"{TABLES}/daintree/stream/")
    policies = ("Read", "ReadWrite", "StreamRead", "JobsRead", "Jobs")
    assert set(outputs) == {f"{name}PolicyArn" for name in policies}


def test_shard_tables_keep_the_models_names_and_their_ids(aws):
    deploy(template_of(TABLE_OF["bookstore"]))
    names = ["bookdbshard0", "bookdbshard1", "bookdbshard2", "bookstore-shard-map"]
    assert sorted(aws.list_tables()["TableNames"]) == names
    resources = parsed(template_of(sharded(["a-b", "a.b", "abc", "Abc"])))["Resources"]
    assert [name for name in resources if not name.endswith("Policy")] == [
        "ShardAB35C2229E",
        "ShardAB1EEF715D",
        "ShardAbc",
        "ShardAbc0D690722",
        "MapTable",
    ]


def test_replicas_are_protected_as_the_table_is_and_the_policies_cover_them():
    keys = dict.fromkeys(["KmsKeyArn", "KmsKeyArnEuWest1", "KmsKeyArnApSoutheast2"], KEY)
    replicas = table_properties(TABLE_OF["replicated"], "GlobalTable", **keys)["Replicas"]
    assert [(each["Region"], each["SSESpecification"]["KMSMasterKeyId"]) for each in replicas] == [
        ({"Ref": "AWS::Region"}, {"Ref": "KmsKeyArn"}),
        ("eu-west-1", {"Ref": "KmsKeyArnEuWest1"}),
        ("ap-southeast-2", {"Ref": "KmsKeyArnApSoutheast2"}),
    ]
    assert [each["DeletionProtectionEnabled"] for each in replicas] == [True] * 3
    policy = table_properties(TABLE_OF["replicated"], "ReadPolicy")["PolicyDocument"]
    regions = re.findall(r"dynamodb:([a-z0-9-]+):", json.dumps(policy["Statement"][0]))
    assert regions == ["eu-west-1", "ap-southeast-2"]


def test_users_text_stays_text(aws):
    deploy(template_of(TABLE_OF["self_naming"]))
    table = describe(aws, "users")
    assert table["KeySchema"][0]["AttributeName"] == "${TableName}"
    assert table["tags"] == {"a": "${AWS::Region}"}


@given(st.text() | st.sampled_from(["no", "Null", "1e3", "0x1", "a: b", "a:", "!Ref a", "~"]))
def test_any_text_is_written_in_ascii_and_read_back_unchanged(text):
    value = {"a": {"b": text, "c": [text, {"d": text}], "e": [[text, "x" * 100]]}}
    assert yaml.document(value).isascii()
    assert parsed(yaml.document(value)) == value


@pytest.mark.parametrize("text", ["x{{resolve:ssm:secret}}", "${Token[TOKEN.1]}"])
@pytest.mark.parametrize("place", ["pk", "ttl_attribute", "tag key", "tag value", "projection"])
def test_text_that_would_be_taken_for_a_reference_is_refused(text, place):
    options = {
        "tag key": {"tags": {text: "a"}},
        "tag value": {"tags": {"a": text}},
        "projection": {"indexes": [Index("gsi1", projection=[text])]},
    }
    with pytest.raises(DesignError, match=re.escape(f"cannot hold {text!r}")):
        template_of(users(table=options.get(place, {place: text})).table)


@pytest.mark.parametrize(
    ("table", "what"),
    [
        (model_of("regional").table, "shard tables in eu-west-1 and us-east-1"),
        (sharded([f"users{n}" for n in range(100)], stream="KEYS_ONLY"), "208 outputs"),
        (sharded([f"users{n}x" for n in range(64)]), "its policies"),
    ],
)
def test_what_one_stack_cannot_hold_is_refused_by_name(table, what):
    with pytest.raises(DesignError, match=f"cannot hold {what}"):
        template_of(table)


def test_an_index_can_be_left_out_with_its_attributes():
    text = template_of(TABLE_OF["daintree"], without_indexes=["gsi1"])
    table = parsed(text)["Resources"]["Table"]["Properties"]
    assert [each["IndexName"] for each in table["GlobalSecondaryIndexes"]] == ["gsi2"]
    names = [each["AttributeName"] for each in table["AttributeDefinitions"]]
    assert names == ["pk", "sk", "gsi2_pk", "gsi2_sk"]
    with pytest.raises(InvalidRequest, match='no global index "by_level"'):
        template_of(TABLE_OF["provisioned"], without_indexes=["by_level"])


@pytest.mark.parametrize("case", TABLE_OF)
def test_a_template_for_an_import_has_the_same_tables_and_nothing_else(case):
    text = template_of(TABLE_OF[case], for_import=True)
    alone, whole = parsed(text), parsed(template_of(TABLE_OF[case]))
    tables = {n: each for n, each in whole["Resources"].items() if "DynamoDB" in each["Type"]}
    assert (alone["Resources"], "Outputs" in alone) == (tables, False)
    assert {each["DeletionPolicy"] for each in tables.values()} == {"Retain"}
    assert alone["Parameters"].items() <= whole["Parameters"].items()
    assert api.lint(text) == []


def test_the_manuals_stream_consumer_passes_cfn_lint():
    page = (Path(__file__).parents[2] / "docs/cloudformation.md").read_text("utf-8")
    block = page.partition("## Stream handlers")[2].split("```yaml\n")[1].partition("```")[0]
    assert "ReportBatchItemFailures" in block and api.lint(block) == []

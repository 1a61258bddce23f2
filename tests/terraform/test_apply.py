"""Every golden module, applied."""

import json

import pytest

from singletable import Database
from tests.terraform.cases import FOLDERS, model_of, render_case
from tests.terraform.root import Root

pytestmark = pytest.mark.terraform

# moto cannot make a replica; test_changes.py plans them. test_sharded.py applies the sharded.
APPLIED = [case for case in FOLDERS if case != "replicated" and not model_of(case).table.sharding]
TABLES = "arn:aws:dynamodb:us-east-1:123456789012:table"
OVERRIDES = {
    "table_name": "overridden",
    "read_capacity": 7,
    "write_capacity": 8,
    "index_capacity": {"by_site": {"read": 1, "write": 2}},
    "deletion_protection": False,
    "point_in_time_recovery": False,
    "kms_key_arn": "${aws_kms_key.own.arn}",  # not known until it is applied
    "tags": {"stage": "test"},
    "allow_scan": True,
    "create_iam_policies": False,
}


@pytest.fixture(scope="module")
def root(tofu, endpoint, tmp_path_factory):
    root = Root(tofu, endpoint, tmp_path_factory.mktemp("root"))
    modules = {case: (render_case(case), {}) for case in APPLIED}
    modules["overridden"] = (render_case("provisioned"), OVERRIDES)
    root.configure(modules, resource={"aws_kms_key": {"own": {}}})
    root.succeed("apply", "-auto-approve")
    return root


def describe(dynamodb, name):
    """All that DynamoDB says of a table, less its identity and any order without meaning."""
    table = dynamodb.describe_table(TableName=name)["Table"]
    tags = dynamodb.list_tags_of_resource(ResourceArn=table["TableArn"])["Tags"]
    backups = dynamodb.describe_continuous_backups(TableName=name)["ContinuousBackupsDescription"]
    indexes = table.pop("GlobalSecondaryIndexes") + table.pop("LocalSecondaryIndexes")
    for index in indexes:
        index.pop("IndexArn", None)
        index["Projection"].get("NonKeyAttributes", []).sort()
    table["AttributeDefinitions"].sort(key=lambda attribute: attribute["AttributeName"])
    identity = {"TableName", "TableArn", "CreationDateTime", "LatestStreamArn", "LatestStreamLabel"}
    return {
        **{key: value for key, value in table.items() if key not in identity},
        "indexes": {index["IndexName"]: index for index in indexes},
        "tags": {tag["Key"]: tag["Value"] for tag in tags},
        "ttl": dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"],
        "recovery": backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"],
    }


def grants(document):
    """The resources that a policy allows, by action."""
    statements = document["Statement"]
    assert {statement["Effect"] for statement in statements} == {"Allow"}
    return {
        action: as_set(statement["Resource"])
        for statement in statements
        for action in as_set(statement["Action"])
    }


def as_set(value):
    return {value} if isinstance(value, str) else set(value)


def stored_policy(iam, arn):
    return iam.get_policy_version(PolicyArn=arn, VersionId="v1")["PolicyVersion"]["Document"]


@pytest.mark.parametrize("case", FOLDERS)
def test_module_is_laid_out_as_fmt_would(tofu, case):
    result = tofu(FOLDERS[case], "fmt", "-check", "-diff")
    assert result.returncode == 0, result.stdout + result.stderr


def test_modules_validate_with_no_warning_but_that_legacy_keys_are_deprecated(root):
    report = json.loads(root.succeed("validate", "-json"))
    assert report["valid"]
    assert {note["range"]["filename"] for note in report["diagnostics"]} == {"legacy/main.tf"}


def test_second_plan_is_empty(root):
    plan = root.succeed("plan", "-detailed-exitcode")
    assert "No changes." in plan
    assert "Check block assertion failed" not in plan


@pytest.mark.parametrize("case", APPLIED)
def test_table_equals_the_one_create_table_makes(root, dynamodb, case):
    Database(model_of(case).table, dynamodb, table_name=f"python-{case}").create_table()
    applied = describe(dynamodb, root.outputs()[case]["table_name"])
    assert applied == describe(dynamodb, f"python-{case}")


def test_table_is_protected_by_default(root, dynamodb):
    table = describe(dynamodb, "daintree")
    assert (table["DeletionProtectionEnabled"], table["recovery"]) == (True, "ENABLED")


def test_text_that_means_something_in_hcl_arrives_unchanged(root, dynamodb):
    table = describe(dynamodb, "operated")
    assert table["KeySchema"][0]["AttributeName"] == 'the "${key}"'
    assert table["ttl"] == {"AttributeName": "expires %{at}", "TimeToLiveStatus": "ENABLED"}
    assert table["tags"] == {
        "team": 'say "${x}" or $${y}',
        "cost centre": "C:\\new = {",
        "équipe": "données",
    }


def test_variables_override_the_model(root, dynamodb):
    def units(subject):
        throughput = subject["ProvisionedThroughput"]
        return throughput["ReadCapacityUnits"], throughput["WriteCapacityUnits"]

    table = describe(dynamodb, "overridden")
    assert units(table) == (7, 8)
    assert units(table["indexes"]["by_site"]) == (1, 2)
    assert units(table["indexes"]["inverted"]) == (20, 10)
    assert (table["DeletionProtectionEnabled"], table["recovery"]) == (False, "DISABLED")
    assert table["tags"] == {"stage": "test"}

    outputs = root.outputs()["overridden"]
    assert outputs["read_policy_arn"] is None
    assert grants(json.loads(outputs["read_policy_json"])) == {
        "dynamodb:BatchGetItem": {f"{TABLES}/overridden"},
        "dynamodb:GetItem": {f"{TABLES}/overridden"},
        "dynamodb:Query": {f"{TABLES}/overridden/index/inverted"},
        "dynamodb:Scan": {f"{TABLES}/overridden"},
        "kms:Decrypt": {table["SSEDescription"]["KMSMasterKeyArn"]},
    }


def test_policies_allow_what_the_runtime_calls_and_nothing_else(root, iam):
    outputs = root.outputs()["daintree"]
    table = f"{TABLES}/daintree"
    reads = {
        "dynamodb:BatchGetItem": {table},
        "dynamodb:GetItem": {table},
        "dynamodb:Query": {table, f"{table}/index/gsi1", f"{table}/index/gsi2"},
    }
    assert grants(stored_policy(iam, outputs["read_policy_arn"])) == reads
    actions = ("BatchGetItem", "DescribeTable", "DescribeTimeToLive", "GetItem", "Query", "Scan")
    assert set(grants(stored_policy(iam, outputs["jobs_read_policy_arn"]))) == {
        f"dynamodb:{action}" for action in actions
    }
    assert grants(stored_policy(iam, outputs["read_write_policy_arn"])) == {
        **reads,
        "dynamodb:BatchWriteItem": {table},
        "dynamodb:ConditionCheckItem": {table},
        "dynamodb:DeleteItem": {table},
        "dynamodb:PutItem": {table},
        "dynamodb:UpdateItem": {table},
    }


def test_stream_policy_reads_the_stream_and_decrypts_only_through_dynamodb(root, iam):
    outputs = root.outputs()["operated"]
    policy = stored_policy(iam, outputs["stream_read_policy_arn"])
    streams = {f"{TABLES}/operated/stream/*"}
    assert outputs["stream_arn"].startswith(f"{TABLES}/operated/stream/")
    assert grants(policy) == {
        "dynamodb:DescribeStream": streams,
        "dynamodb:GetRecords": streams,
        "dynamodb:GetShardIterator": streams,
        "dynamodb:ListStreams": {"*"},
        "kms:Decrypt": {model_of("operated").table.settings.kms_key_arn},
    }
    assert policy["Statement"][-1]["Condition"] == {
        "StringLike": {"kms:ViaService": "dynamodb.*.amazonaws.com"}
    }

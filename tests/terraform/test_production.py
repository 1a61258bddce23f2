"""The way to production: stream consumers, and a table that is already live."""

import io
import json
import re
import zipfile
from pathlib import Path

import boto3
import pytest

from singletable.cli.app import main
from tests.terraform.cases import render_case
from tests.terraform.root import Root
from tests.terraform.test_apply import describe, grants

pytestmark = pytest.mark.terraform


def function(endpoint, iam, name, region):
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")["Role"]
    with zipfile.ZipFile(code := io.BytesIO(), "w") as archive:
        archive.writestr("app.py", "")
    made = boto3.client("lambda", region, endpoint_url=endpoint).create_function(
        FunctionName=name,
        Role=role["Arn"],
        Runtime="python3.13",
        Handler="app.handler",
        Code={"ZipFile": code.getvalue()},
    )
    return {"function_arn": made["FunctionArn"], "role_name": name}


def test_each_consumer_gets_a_mapping_a_bucket_and_access(tofu, endpoint, iam, tmp_path):
    search = function(endpoint, iam, "search", "us-east-1") | {"retries": 3}
    mail = function(endpoint, iam, "mail", "eu-west-1") | {"region": "eu-west-1"}
    root = Root(tofu, endpoint, tmp_path)
    root.configure(
        {
            "shop": (render_case("daintree"), {"stream_consumers": {"search": search}}),
            "regional": (render_case("regional"), {"stream_consumers": {"mail": mail}}),
        }
    )
    root.succeed("plan", "-out=plan")
    changes = json.loads(root.succeed("show", "-json", "plan"))["resource_changes"]
    planned = {c["index"]: c["change"]["after"] for c in changes if "mapping" in c["type"]}
    assert [each["region"] for each in planned.values()] == ["eu-west-1", "eu-west-1", "us-east-1"]
    assert planned["search"]["function_response_types"] == ["ReportBatchItemFailures"]
    assert planned["search"]["maximum_retry_attempts"] == 3

    root.succeed("apply", "plan")
    outputs = root.outputs()["shop"]
    mappings = boto3.client("lambda", endpoint_url=endpoint).list_event_source_mappings()
    (mapping,) = mappings["EventSourceMappings"]
    assert mapping["FunctionArn"] == search["function_arn"]
    assert mapping["EventSourceArn"] == outputs["stream_arn"]
    (name,) = iam.list_role_policies(RoleName="search")["PolicyNames"]
    allowed = grants(iam.get_role_policy(RoleName="search", PolicyName=name)["PolicyDocument"])
    bucket = f"arn:aws:s3:::{outputs['stream_failure_buckets']['search']}"
    assert allowed["s3:PutObject"] == {bucket, f"{bucket}/*"}
    assert {"dynamodb:GetRecords", "dynamodb:GetItem"} <= allowed.keys()
    assert "dynamodb:PutItem" not in allowed


def test_a_live_table_is_imported_with_nothing_replaced_or_deleted(
    tofu, endpoint, dynamodb, tmp_path, monkeypatch
):
    def keys(*names):
        pairs = zip(names, ("HASH", "RANGE"), strict=True)
        return [{"AttributeName": name, "KeyType": kind} for name, kind in pairs]

    some = {"ProjectionType": "INCLUDE", "NonKeyAttributes": ["total", "note"]}
    dynamodb.create_table(
        TableName="orders",
        KeySchema=keys("PK", "SK"),
        AttributeDefinitions=[
            {"AttributeName": name, "AttributeType": "S"} for name in ("PK", "SK", "G1", "G2", "L")
        ],
        GlobalSecondaryIndexes=[
            {"IndexName": "GSI1", "KeySchema": keys("G1", "G2"), "Projection": some}
        ],
        LocalSecondaryIndexes=[
            {"IndexName": "LSI", "KeySchema": keys("PK", "L"), "Projection": some}
        ],
        BillingMode="PAY_PER_REQUEST",
        StreamSpecification={"StreamEnabled": True, "StreamViewType": "NEW_IMAGE"},
        Tags=[{"Key": "team", "Value": "shop"}],
    )
    expiry = {"Enabled": True, "AttributeName": "expires"}
    dynamodb.update_time_to_live(TableName="orders", TimeToLiveSpecification=expiry)
    for number in "123":
        item = {"PK": {"S": f"USER#{number}"}, "SK": {"S": f"ORDER#{number}0"}, "total": {"N": "1"}}
        dynamodb.put_item(TableName="orders", Item=item)
    before = describe(dynamodb, "orders")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    assert main(["import", "--table-name", "orders", "--out", "orders_model.py"]) == 0
    assert main(["build", "orders_model.py", "--terraform", "orders"]) == 0
    page = (Path(__file__).parents[2] / "docs/deploying.md").read_text("utf-8")
    (tmp_path / "import.tf").write_text(re.search(r"^import \{.*?^\}\n", page, re.S | re.M)[0])
    root = Root(tofu, endpoint, tmp_path)
    root.configure({"orders": ({}, {})})
    root.succeed("plan", "-out=plan")
    changes = json.loads(root.succeed("show", "-json", "plan"))["resource_changes"]
    (table,) = (each["change"] for each in changes if each["type"] == "aws_dynamodb_table")
    assert table["importing"]["id"] == "orders" and table["actions"] in (["no-op"], ["update"])
    assert not any("delete" in each["change"]["actions"] for each in changes)

    root.succeed("apply", "plan")
    assert describe(dynamodb, "orders") == before

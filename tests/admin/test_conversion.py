"""A stack's table gains its first replica, or loses its last, by an import and not by a copy."""

import json
import re

import pytest

from singletable import Database, Provisioned
from singletable.admin.diff import diff
from singletable.admin.status import status
from tests.admin.designs import described, locked, users
from tests.emit.stacks import parsed, template_of

STREAMED, REPLICATED = {"stream": "NEW_AND_OLD_IMAGES"}, {"replicas": ["eu-west-1", "us-west-2"]}
ACTIVE = [{"RegionName": name, "ReplicaStatus": "ACTIVE"} for name in REPLICATED["replicas"]]


@pytest.fixture(params=["diff", "status"])
def plan_of(request, dynamodb, tmp_path):
    def get(before, after):
        old, new = users(table=before), users(table=after)
        if request.param == "diff":
            plan = diff(new.table, old.lock(tmp_path), deployed_with="cloudformation").plan
            return plan[1:-1]
        dynamodb.open(users(table=STREAMED if "replicas" in before else before).table)
        client = described(dynamodb.client, Replicas=ACTIVE if "replicas" in before else [])
        db, lock = Database(new.table, client), locked(tmp_path, old, new)
        return status(db, lock, deployed_with="cloudformation").plan

    return get


def openings(plan):
    return [" ".join(step.text.split()[:3]) for step in plan]


def replica_updates(step):
    return [json.loads(each) for each in re.findall("--replica-updates '(.*)'", step.text)]


def test_a_first_replica_pauses_nothing_and_copies_nothing(plan_of):
    release, add, imports, *_ = plan = plan_of(STREAMED, REPLICATED)
    assert [step.action for step in plan] == ["apply", "apply", "apply", "apply", "deploy"]
    assert "delete the resource Table," in release.text
    assert replica_updates(add) == [
        [{"Create": {"RegionName": "eu-west-1"}}],
        [{"Create": {"RegionName": "us-west-2"}}],
    ]
    assert imports.text.startswith("Import the table as GlobalTable.")
    assert 'with replicas=["eu-west-1", "us-west-2"]' in imports.text


def test_the_last_replica_goes_the_same_way(plan_of):
    release, delete, imports, *_ = plan_of(REPLICATED, {})
    assert "delete the resource GlobalTable," in release.text
    assert replica_updates(delete) == [
        [{"Delete": {"RegionName": "eu-west-1"}}],
        [{"Delete": {"RegionName": "us-west-2"}}],
    ]
    assert imports.text.startswith("Import the table as Table.")


@pytest.mark.parametrize(
    "old", [{}, {"stream": "KEYS_ONLY"}, STREAMED | {"capacity": Provisioned(5, 5)}]
)
def test_the_stream_and_the_billing_come_first(plan_of, old):
    first, second, *_ = plan_of(old, REPLICATED)
    assert 'with stream="NEW_AND_OLD_IMAGES" and no capacity=' in first.text
    assert second.text.startswith("Take the table out of the stack")


def test_a_new_index_comes_after_the_import_which_would_not_build_it(plan_of):
    plan = plan_of(STREAMED, REPLICATED | {"indexes": ["gsi1", "gsi2", "gsi3"]})
    assert openings(plan)[:3] == ["Take the table", "Add each replica,", "Import the table"]
    assert "until gsi3 is ACTIVE" in plan[-2].text


def test_status_does_not_repeat_an_import_that_is_done(dynamodb, tmp_path):
    old, new = users(table=STREAMED), users(table=REPLICATED | {"indexes": ["gsi1", "gsi2", "x12"]})
    dynamodb.open(old.table)
    db = Database(new.table, described(dynamodb.client, Replicas=ACTIVE))
    plan = status(db, locked(tmp_path, old, new), deployed_with="cloudformation").plan
    assert openings(plan) == ["Update the stack", "Deploy the code,"]


@pytest.mark.parametrize(("settings", "name"), [(STREAMED, "Table"), (REPLICATED, "GlobalTable")])
def test_the_template_retains_the_table_and_has_an_output_for_each_reference(settings, name):
    template = parsed(template_of(users(table=settings).table))
    assert template["Resources"][name]["DeletionPolicy"] == "Retain"
    outputs = [template["Outputs"][n]["Value"] for n in ("TableName", "TableArn", "StreamArn")]
    assert outputs == [{"Ref": name}, *({"Fn::GetAtt": [name, a]} for a in ("Arn", "StreamArn"))]
    attributes = re.findall(rf'(?:\["{name}", "|\$\{{{name}\.)(\w+)', json.dumps(template))
    assert set(attributes) == {"Arn", "StreamArn"}

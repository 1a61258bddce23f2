"""`status` on a table that has the wrong KMS key, that is busy, or that has a broken part."""

import pytest

from singletable import Database
from singletable.admin.audit import audit
from singletable.admin.status import status
from tests.admin.designs import described, locked, users

OLD, NEW = (f"arn:aws:kms:us-east-1:123456789012:key/{name}" for name in ("old", "new"))
TOOLS = ["terraform", "cloudformation"]


@pytest.fixture
def standing(dynamodb, tmp_path):
    """The status of a table made with the settings `live`, after a build of each of `models`."""

    def get(live, *models, tool="terraform", **description):
        dynamodb.open(users(table=live).table)
        designs = [users(table=each) for each in models]
        db = Database(designs[-1].table, described(dynamodb.client, **description))
        return status(db, locked(tmp_path, *designs), deployed_with=tool)

    return get


def actions(result):
    return [step.action for step in result.plan]


def replica(state):
    return [{"RegionName": "eu-west-1", "ReplicaStatus": state}]


STREAMED, REPLICATED = {"stream": "NEW_AND_OLD_IMAGES"}, {"replicas": ["eu-west-1"]}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("live", [OLD, None])
def test_a_wrong_key_takes_three_applies_though_the_lock_has_forgotten_it(standing, live, tool):
    result = standing({"kms_key_arn": live}, {"kms_key_arn": live}, {"kms_key_arn": NEW}, tool=tool)
    assert result.drift == [
        f"users: the KMS key is {live or 'absent'} in the table, and {NEW} in the model"
    ]
    assert actions(result) == ["apply", "apply", "deploy", "remove"]
    assert NEW in result.steps[0] and (OLD in result.steps[0]) is (live == OLD)


def test_a_key_that_the_model_has_given_up_is_wrong(dynamodb, tmp_path):
    old, new = users(table={"kms_key_arn": OLD}), users(age=(int, 0))
    dynamodb.open(old.table)
    result = status(Database(new.table, dynamodb.client), locked(tmp_path, old, new))
    assert [change.code for change in result.changes] == ["kms-key"]


@pytest.mark.parametrize(
    ("live", "model"),
    [
        (NEW, NEW),
        (OLD, None),
        (OLD.replace("123456789012", "210987654321"), NEW),
        (OLD, NEW.replace("us-east-1", "eu-west-1")),
    ],
)
def test_an_environment_may_have_its_own_key(standing, live, model):
    result = standing({"kms_key_arn": live}, {"kms_key_arn": model})
    assert (result.drift, result.steps) == ([], [])


def test_a_wrong_key_does_not_bring_back_changes_that_are_done(standing):
    done = {"indexes": ["gsi1"], "kms_key_arn": OLD}
    result = standing(done, {"pk": "PK"}, done, done | {"kms_key_arn": NEW})
    assert [change.code for change in result.changes] == ["kms-key"]


@pytest.mark.parametrize(
    ("state", "advice"),
    [
        ("CREATION_FAILED", "add it again"),
        ("REGION_DISABLED", "Enable its region"),
        ("INACCESSIBLE_ENCRYPTION_CREDENTIALS", "Enable its KMS key"),
        ("REPLICATION_NOT_AUTHORIZED", "Remove the policy"),
        ("ARCHIVED", "DescribeTable gives the cause"),
    ],
)
def test_a_broken_replica_needs_a_repair_and_no_apply(standing, state, advice):
    result = standing(STREAMED, REPLICATED, Replicas=replica(state))
    assert result.drift == [f"users: the eu-west-1 replica is {state}"]
    assert actions(result) == ["repair"] and advice in result.steps[0]


def test_a_table_that_has_lost_its_key_is_not_current_and_audit_says_so(standing, dynamodb):
    state = "INACCESSIBLE_ENCRYPTION_CREDENTIALS"
    (step,) = standing({}, {}, TableStatus=state).steps
    assert step.startswith(f'Repair the table "users", which is {state}.')
    problems = audit(Database(users().table, dynamodb.client)).problems.listed
    assert [problem.kind for problem in problems] == ["drift"]


@pytest.mark.parametrize("tool", TOOLS)
def test_an_index_that_is_being_built_needs_only_time(standing, tool):
    result = standing({}, {"indexes": ["gsi1"]}, {}, tool=tool, indexes={"gsi2": "CREATING"})
    assert result.drift == ["users: the index gsi2 is still CREATING"]
    assert result.steps == ['Wait until the index gsi2 of "users" is no longer CREATING.']


def test_a_stack_waits_for_one_index_before_it_adds_the_next(standing):
    new = {"indexes": ["gsi1", "gsi2", "gsi3"]}
    result = standing({}, {"indexes": []}, new, tool="cloudformation", indexes={"gsi2": "CREATING"})
    assert actions(result) == ["wait", "apply", "deploy"]
    assert "until gsi3 is ACTIVE" in result.steps[1]


@pytest.mark.parametrize(
    ("kept", "expected"), [(["gsi1"], ["wait"]), (["gsi1", "gsi2"], ["wait", "apply"])]
)
def test_an_index_that_is_being_deleted_counts_as_gone(standing, kept, expected):
    result = standing({}, {"indexes": kept}, tool="cloudformation", indexes={"gsi2": "DELETING"})
    assert actions(result) == expected


def test_a_new_replica_needs_only_time(standing):
    result = standing(STREAMED, REPLICATED, tool="cloudformation", Replicas=replica("CREATING"))
    assert result.steps == ['Wait until the eu-west-1 replica of "users" is no longer CREATING.']


def test_a_change_of_key_is_not_done_while_it_is_under_way(standing):
    encryption = {"Status": "UPDATING", "KMSMasterKeyArn": NEW}
    assert actions(standing({}, {"kms_key_arn": NEW}, SSEDescription=encryption)) == ["wait"]


@pytest.mark.parametrize(("model", "expected"), [({}, []), (STREAMED, ["wait", "apply"])])
def test_a_table_that_is_updating_holds_up_only_an_apply(standing, model, expected):
    assert actions(standing({}, model, TableStatus="UPDATING")) == expected

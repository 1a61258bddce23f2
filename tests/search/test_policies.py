"""The IAM policies that the manual names for each use of an index allow its requests."""

import re
from pathlib import Path

import pytest

from singletable.compiler.compile import compile_table
from singletable.emit.iam import access_of
from tests.search.clusters import imitated_opensearch
from tests.search.notes import Kept, notes

MANUAL = Path(__file__).parents[2] / "docs/events.md"
USES = {
    "The stream's handler": lambda kept: kept.handle(),
    "`search`": lambda kept: kept.index.search("one"),
    "`backfill`": lambda kept: kept.index.backfill(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("sharded", [False, True])
def test_the_manuals_policies_allow_each_request(dynamodb, use, sharded):
    (row,) = re.findall(rf"^\| {use} \|(.*)", MANUAL.read_text("utf-8"), re.MULTILINE)
    access = access_of(compile_table(notes(sharded=sharded)))
    policies = [each for each in access.policies if f"`{each.name}`" in row]
    statements = [each for policy in policies for each in access.statements(policy)]
    allowed = {action for each in statements if not each.switch for action in each.actions}
    kept = Kept(dynamodb, imitated_opensearch(), notes(sharded=sharded))
    kept.put("one", "one more")
    kept.index.backfill()
    earlier = len(dynamodb.requests)

    USES[use](kept)

    sent = {f"dynamodb:{each.operation}" for each in dynamodb.requests[earlier:]}
    assert "dynamodb:BatchGetItem" in sent
    assert sent <= allowed

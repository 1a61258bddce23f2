"""The state machine must find the faults that the second release is known to have."""

import os

from tests.releases import ROOT, SECOND, python

# Each run is of the step that can show the fault, so that few are needed.
SEARCH = """
from singletable.testing import MockDynamoDB
from tests.runtime.machine.features import PLAIN
from tests.runtime.machine.machine import Machine

def search(features, step, reason):
    for seed in range(50):
        try:
            with MockDynamoDB() as dynamodb, Machine(dynamodb, PLAIN | features, seed) as machine:
                for _ in range(30):
                    step(machine)
        except AssertionError as error:
            if str(error).startswith(reason):
                return print(str(error).splitlines()[0])

search({"key_only": "primary key"}, Machine.write, "an item holds")
search({}, Machine.race_a_write_whose_reply_is_lost, "a write was applied twice")
search({}, Machine.write_on_after_a_timeout, "a write landed after")
"""


def test_it_rejects_a_stray_attribute_a_resent_write_and_a_late_one(checkout, tmp_path):
    path = os.pathsep.join(map(str, [checkout(SECOND) / "package", ROOT]))
    assert python("-c", SEARCH, cwd=tmp_path, package=path).decode().splitlines() == [
        "an item holds ['$key.project', '$key.task_id'], which no format names",
        "a write was applied twice",
        "a write landed after its call had returned",
    ]

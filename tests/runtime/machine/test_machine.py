"""Runs the write state machine: on models in which all pairs meet, and on random ones.

WRITE_STEPS is the number of steps on random models, and WRITE_SEED the first of their seeds.
"""

import os
import random

import pytest

from singletable import check
from tests.runtime.machine.features import (
    PLAIN,
    REFUSED,
    covering_array,
    random_features,
)
from tests.runtime.machine.machine import Machine
from tests.runtime.machine.models import Model

STEPS_PER_MODEL = 200
STEPS = int(os.environ.get("WRITE_STEPS", STEPS_PER_MODEL))
FIRST_SEED = int(os.environ.get("WRITE_SEED", 0))
COVERING = covering_array()
TROUBLE = [
    *("throttle", "conflict", "unprocessed", "server_error", "lost_reply", "delay", "late"),
    *(
        "second writer",
        "another program",
        "older code",
        "expired",
        "OutcomeUnknown",
        "TransactionFailed",
    ),
    *("NotFound", "AlreadyExists", "ConditionFailed", "VersionConflict", "UniqueViolation"),
]


@pytest.mark.parametrize("number", range(len(COVERING)))
def test_every_write_meets_every_pair_of_features(dynamodb, number):
    with Machine(dynamodb, COVERING[number], seed=number) as machine:
        machine.run(20)
        machine.meet_every_pair(most_steps=300)
        assert machine.coverage.unmet() == {}


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + -(-STEPS // STEPS_PER_MODEL)))
def test_no_write_corrupts_a_random_model(dynamodb, seed):
    with Machine(dynamodb, random_features(random.Random(seed)), seed) as machine:
        machine.run(STEPS_PER_MODEL)
        assert machine.coverage.met, "no write succeeded"


def test_a_run_meets_every_kind_of_trouble(dynamodb):
    features = {"unique": "plain", "version": "bounded", "expiry": "field", "shared": "table"}
    features |= {"fill": "former attribute"}
    with Machine(dynamodb, PLAIN | features, seed=0) as machine:
        while not all(machine.seen[name] for name in TROUBLE) and machine.steps < 2000:
            machine.run(20)
        assert [name for name in TROUBLE if not machine.seen[name]] == []


@pytest.mark.parametrize(("pair", "code"), REFUSED.items())
def test_a_pair_that_is_left_out_cannot_be_declared(pair, code):
    assert code in [finding.code for finding in check(Model(PLAIN | dict(pair)).table)]

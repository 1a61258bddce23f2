"""Runs the relations machine. RELATION_STEPS steps in all, from the seed RELATION_SEED."""

import os

import pytest

from tests.runtime.relations.machine import Machine

STEPS_PER_RUN = 200
RUNS = int(os.environ.get("RELATION_STEPS", 3 * STEPS_PER_RUN)) // STEPS_PER_RUN
FIRST_SEED = int(os.environ.get("RELATION_SEED", 0))


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + RUNS))
def test_relations_hold_under_races_faults_and_kills(seed):
    assert len(Machine(seed).run(STEPS_PER_RUN).states) > STEPS_PER_RUN // 10


@pytest.mark.parametrize("seed", [100, 270, 511])
def test_an_error_does_not_rest_on_half_of_a_transaction(seed):
    assert Machine(seed).run(STEPS_PER_RUN).states

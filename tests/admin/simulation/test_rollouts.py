"""The steps that `diff` gives keep every read and write right. ROLLOUTS=2000 runs it at length."""

import json
import os
import random

import pytest

from singletable import SingleTableError
from singletable.admin.diff import diff
from singletable.admin.diff.changes import KINDS, Halt
from singletable.admin.diff.steps import Step
from singletable.compiler.compile import compile_table
from singletable.formats.lock import render_lock
from singletable.formats.lock.contents import lock_of
from singletable.testing import MockDynamoDB
from tests.admin.simulation.designs import CHANGES, draw, go_together
from tests.admin.simulation.world import World
from tests.releases import FIRST, python
from tests.runtime.machine.cipher import in_place_of_the_sdk

NAMES = list(CHANGES)
FIRST_CASE = int(os.environ.get("FIRST_ROLLOUT", 0))
CASES = int(os.environ.get("ROLLOUTS", len(NAMES) + 24))
RARE = [5665, 13247, 13473, 14752]  # each meets what only one case in thousands does
# These need a function of their own to be undone, or a second table.
ONE_WAY = {
    *("split", "entity added", "entity removed", "local index"),
    *("cents without back", "cents by a function"),
}


@pytest.fixture(autouse=True)
def cipher():
    with in_place_of_the_sdk():
        yield


def world_for(dynamodb, folder, rng, names):
    specs = draw(rng, names)
    about = [word for name in names for word in CHANGES[name].about.split()]
    return World(dynamodb, folder, rng, specs[0], about), specs


@pytest.mark.parametrize(
    "seed",
    sorted({*range(FIRST_CASE, FIRST_CASE + CASES), *RARE}),
    ids=lambda seed: f"{seed} {NAMES[seed % len(NAMES)]}",
)
def test_a_rollout_loses_no_write_and_fails_no_read(dynamodb, tmp_path, seed):
    rng, names = random.Random(seed), [NAMES[seed % len(NAMES)]]
    if seed >= len(NAMES) and rng.random() < 0.6:
        names.append(rng.choice([each for each in NAMES if go_together(names[0], each)]))
    world, specs = world_for(dynamodb, tmp_path, rng, names)
    course = rng.choice(["one revision", "a revision each", "one after the other"])
    endings = ["kept", "deleted", "deleted"]
    if ONE_WAY.isdisjoint(names):
        endings += ["early", "midway", "late", "after the migration"]
    # On a shared table, --accept says that the table has a field that it would read by its default.
    if all(map(_is_fill, names)) and not ("shared" in specs[0].table and "mood" in world.about):
        endings += ["lagging"] * 2
    ending = rng.choice(endings)
    print(names, course, ending, specs[0])
    if ending == "lagging":
        lag(world, specs)
    else:
        roll_out(world, specs, course if "local index" not in names else "one revision", ending)
    world.verify()


def _is_fill(name):
    fields = CHANGES[name].after.get("fields", {}).values()
    return any(each and each != each.without_fill for each in fields)


def lag(world, specs):
    """Other environments take each revision, and then the fills are deleted."""
    for spec in specs[1:]:
        world.build(spec)
        world.build(spec, migrated=True)
    world.build(specs[-1].without_fills, accepting="fill-deleted")
    world.catch_up(specs[0], specs[-1])
    world.verify_erased(specs[-1])


def roll_out(world, specs, course, ending):
    if course == "one after the other" and specs[2:]:
        world.build(specs[1])
        world.roll_out(*specs[:2])
        world.build(specs[1], migrated=True)
        specs = specs[1:]
    old, new = specs[0], specs[-1]
    if course == "a revision each" and specs[2:]:
        world.build(specs[1])
        world.deploy_beside(specs[1])
    world.build(new)
    plan = diff(new.build()[0], world.lock).plan
    can_return = all(step.reversible for step in plan) and old.table == new.table
    finished = world.roll_out(old, new, stop=ending)
    if ending == "deleted" and new.has_fills:
        world.build(new, migrated=True)
        world.build(new.without_fills, accepting="fill-deleted" if "shared" in new.table else None)
        world.roll_out(new, new.without_fills)
        world.verify_erased(new)
    elif ending not in ("kept", "deleted"):
        deploys = (
            not finished if ending == "early" else ending != "late" and finished and can_return
        )
        if deploys:
            world.roll_back_by_deploy(old)
        if deploys and world.rng.random() < 0.3:
            world.roll_out(old, new)
            return
        world.build(old, accepting="name-reused")
        world.roll_back(new, old, deployed=deploys)


def test_the_changes_are_of_every_class(tmp_path):
    kinds = set()
    for name in NAMES:
        old, new = (spec.build()[0] for spec in draw(random.Random(0), [name]))
        (lock := tmp_path / "lock.json").write_text(render_lock(compile_table(old)), "utf-8")
        changes = diff(new, lock).changes
        assert changes, name
        kinds |= {change.kind for change in changes}
    assert kinds == KINDS.keys() - {"refused"}


RELEASED_STEPS = """
import json, sys
from singletable.compiler.changes.compare import compare
from singletable.compiler.lock.format import Lock

pairs = [[Lock(singletable_lock=1, **each) for each in pair] for pair in json.loads(sys.argv[1])]
print(json.dumps([compare(*pair).steps for pair in pairs]))
"""
UNSAFE_IN_THE_RELEASE = [
    *("ttl added", "new unique field", "new field in a key", "version added", "member added"),
    *("required removed", "made optional", "required added"),
]
# These fail under few seeds, so the search starts at one that is known to.
FIRST_SEED = {"ttl added": 55, "new field in a key": 21}


def as_steps(texts):
    everything = (Halt("use", "User"),)
    words = {"Apply": "apply", "Deploy": "deploy", "Pause": "pause", "Resume": "resume"}
    words |= {"singletable migrate": "migrate"}
    steps = [Step(a, t, halts=everything) for t in texts for word, a in words.items() if word in t]
    return [s._replace(text="`migrate --write`") if s.action == "migrate" else s for s in steps]


def fails(folder, name, seed, steps):
    with MockDynamoDB() as dynamodb:
        world, (old, new) = world_for(dynamodb, folder, random.Random(seed), [name])
        world.build(new)
        world.overlap = 50
        try:
            world.roll_out(old, new, advice=steps)
            world.verify(recorded=False)
        except (AssertionError, SingleTableError):
            return True
    return False


def test_the_steps_of_the_first_release_fail(checkout, tmp_path_factory):
    release = checkout(FIRST)
    pairs = [
        [
            lock_of(compile_table(spec.build()[0])).model_dump(mode="json", exclude_defaults=True)
            for spec in specs
        ]
        for specs in (draw(random.Random(0), [name]) for name in UNSAFE_IN_THE_RELEASE)
    ]
    advice = python(
        "-c", RELEASED_STEPS, json.dumps(pairs), cwd=release, package=release / "package"
    )
    for name, texts in zip(UNSAFE_IN_THE_RELEASE, json.loads(advice), strict=True):
        seeds = range(FIRST_SEED.get(name, 0), 200)
        runs = (fails(tmp_path_factory.mktemp("w"), name, s, as_steps(texts)) for s in seeds)
        assert any(runs), name

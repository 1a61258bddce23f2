"""The order of work that keeps old and new code right through a set of changes.

Code that is deployed side by side must read and keep up each other's items. So a first deploy may
have limits, a migration follows once the old code has gone, and a last deploy lifts the limits.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from singletable.admin.diff.changes import DesignChange, Halt, Limit
from singletable.admin.diff.deployment import TERRAFORM, Deployment, TableWork, Tool
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock

StepAction = Literal[
    "drain", "build", "apply", "shards", "pause", "deploy", "migrate", "resume", "remove",
    "create", "copy", "finish", "wait", "repair",
]  # fmt: skip


class Step(NamedTuple):
    """One step of a rollout. A deploy ends when no earlier code runs."""

    action: StepAction
    text: str
    limits: tuple[Limit, ...] = ()  # of a deploy
    halts: tuple[Halt, ...] = ()  # that it starts or ends
    final: bool = False  # a migration with --final
    keep_old: bool = False  # a migration with --keep-old
    reversible: bool = False  # until it has ended, deploying the old code again rolls back


BUILD = Step("build", "Run `singletable build` if you have not, and commit the lock.")
INIT_SHARDS = "Run `singletable shards --init`."
FINISH = Step(
    "finish",
    "Run `singletable status`. Once every environment is done: `singletable build --migrated`.",
)


def rollout(
    changes: Sequence[DesignChange],
    olds: Sequence[Lock],
    new: Lock,
    tool: Tool = TERRAFORM,
    work: TableWork | None = None,
) -> list[Step]:
    """`olds` are the designs whose code may be running. `work` is a live table's, if known."""
    if not changes:
        return []
    if any(change.kind == "replace" for change in changes):
        steps = _replacement(changes, [*olds, new], tool)
    else:
        steps = list(_in_place(changes, new, Deployment(tool, olds, new, work)))
    one_way = ("migrate", "resume", "remove")
    deploys = [at for at, step in enumerate(steps) if step.action == "deploy"]
    # Keys that new code wrote meanwhile would mislead the old.
    leaves_keys = any(h.what in ("pattern", "clearing") for step in steps for h in step.halts)
    deploys = deploys[:1] * leaves_keys + deploys
    last = min([len(steps), *deploys[1:], *(i for i, s in enumerate(steps) if s.action in one_way)])
    return [step._replace(reversible=at < last) for at, step in enumerate(steps)]


def _in_place(changes: Sequence[DesignChange], new: Lock, deployment: Deployment) -> Iterator[Step]:
    codes = {change.code for change in changes}
    halts = _halts(changes, new)
    applies = "shard-table-removed" in codes or any(
        change.kind == "terraform" and change.timing != "after" for change in changes
    )
    if "shard-table-removed" in codes:
        yield Step("drain", "With the old model, move every shard off the tables that are removed.")
    yield BUILD
    if "resource-type" in codes:
        yield from (Step("apply", text) for text in deployment.conversion())
    if "kms-key" in codes:
        yield Step("apply", deployment.allow_both_keys())
    work = [Step("apply", text) for text in deployment.updates(codes)] * applies
    work += [Step("shards", INIT_SHARDS)] * ("shard-table-added" in codes)
    pause = _switch("pause", halts)
    yield from pause + work if "index-rebuilt" in codes else work + pause
    yield from _deploys_and_migrations(changes, halts)
    yield from (Step("remove", text) for text in deployment.removals(codes, updated=applies))
    if "kms-key" in codes:
        yield Step("remove", deployment.allow_one_key())
    if not all(change.is_routine for change in changes):
        yield FINISH


def _halts(changes: Sequence[DesignChange], new: Lock) -> list[Halt]:
    """Each that another does not cover."""
    halts = [halt for change in changes for halt in change.halts]
    halts += [
        Halt("use", new.entities[change.entity].model)
        for change in changes
        if change.entity and change.timing == "at"
    ]
    unused = {halt.entity for halt in halts if halt.what == "use"}
    return [h for h in dict.fromkeys(halts) if h.what == "use" or h.entity not in unused]


def _switch(action: Literal["pause", "resume"], halts: Sequence[Halt]) -> list[Step]:
    text = f"{action.capitalize()} {listed(dict.fromkeys(map(str, halts)))}."
    return [Step(action, text, halts=tuple(halts))] * bool(halts)


def _deploys_and_migrations(changes: Sequence[DesignChange], halts: list[Halt]) -> Iterator[Step]:
    # An entity that is out of use meets no old code, so it needs no limits.
    unused = {halt.entity for halt in halts if halt.what == "use"}
    limits = [*dict.fromkeys(x for c in changes for x in c.limits if x.entity not in unused)]
    keeps_more = any(limit.kind in ("kept-key", "kept-field", "kept-version") for limit in limits)
    stranding = [change for change in changes if change.strands_items]
    migrates = any(change.kind not in ("safe", "terraform") for change in changes)
    early = bool(stranding) and not keeps_more
    early |= any(change.timing != "after" for change in stranding)
    late = migrates and (keeps_more or not early)

    def ending(*stages: str) -> list[Step]:
        return _switch("resume", [halt for halt in halts if halt.until in stages])

    yield _deploy(limits, 1)
    yield from ending("deploy")
    if early:
        yield migration(changes, final=not late, keep_old=keeps_more)
    if early or not stranding:
        yield from ending("migration", *["cleanup"] * (not late))
    for number in range(2, max((limit.deploys for limit in limits), default=0) + 2):
        yield _deploy(limits, number)
    if late:
        yield migration(changes, final=True)
        yield from ending("cleanup", *["migration"] * (bool(stranding) and not early))


def _deploy(limits: Sequence[Limit], number: int) -> Step:
    kept = tuple(limit for limit in limits if limit.deploys >= number)
    if not kept:
        lifted = " without those limits" * (number > 1)
        return Step("deploy", f"Deploy the code{lifted}, until no earlier code runs.")
    lines = ["Deploy the code with these limits, until no earlier code runs:"]
    return Step("deploy", "\n".join(lines + [f"- {each}" for each in kept]), kept)


def migration(
    changes: Sequence[DesignChange],
    *,
    final: bool,
    keep_old: bool = False,
    functions: bool = False,
) -> Step:
    """The step that runs `migrate`."""
    functions |= any(
        c.code == "transform" or (c.stub and c.entity and c.strands_items) for c in changes
    )
    flags = {
        "--functions FILE": functions,
        "--write": True,
        "--final": final,
        "--keep-old": keep_old,
    }
    options = "".join(f" {flag}" for flag, given in flags.items() if given)
    text = f"Run `singletable migrate{options}`."
    return Step("migrate", text, final=final, keep_old=keep_old)


def _replacement(
    changes: Sequence[DesignChange], designs: Sequence[Lock], tool: Tool
) -> list[Step]:
    if any(change.code in ("table-key", "sharding") for change in changes):
        how = ": scan them with the old model, and put them with the new"
    else:
        how = " with the old model: `singletable dump`, then `singletable load --as-is`"
    labels = sorted({entity.model for lock in designs for entity in lock.entities.values()})
    halts = tuple(Halt("writes", label) for label in labels)
    migrate = migration(changes, final=True)
    is_sharded = designs[-1].sharding is not None
    create, remove = "Apply the Terraform as a second module", "Remove the old module."
    if tool is not TERRAFORM:
        create = "Create a second stack from the template"
        remove = "Delete the old stack, and then the table that it leaves behind."
    return [
        BUILD,
        Step("create", f"{create}, with a new table name. Give your roles its policies too."),
        *[Step("shards", INIT_SHARDS.replace("--init", "--init --table-name NEW"))] * is_sharded,
        Step("pause", "Pause writes to the old table.", halts=halts),
        Step("copy", f"Copy the items{how}."),
        migrate._replace(text=migrate.text.replace("migrate", "migrate --table-name NEW")),
        Step("deploy", "Deploy the code with the new table's name, until no earlier code runs."),
        Step("resume", "Resume writes.", halts=halts),
        Step("remove", remove),
        FINISH,
    ]

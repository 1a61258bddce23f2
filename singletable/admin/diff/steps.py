"""The order of work that keeps old and new code right through a set of changes.

Code that is deployed side by side must read and keep up each other's items. So a first deploy may
have limits, a migration follows once the old code has gone, and a last deploy lifts the limits.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple, get_args

from singletable.admin.commands import PLAIN, Invocation
from singletable.admin.diff.changes import DesignChange, Halt, Limit
from singletable.admin.diff.deployment import TERRAFORM, Deployment, TableWork, Tool
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock

StepAction = Literal[
    "drain", "build", "apply", "shards", "pause", "deploy", "migrate", "resume", "remove",
    "create", "copy", "finish", "wait", "repair", "plan", "keyring",
]  # fmt: skip


class Step(NamedTuple):
    """One step of a rollout. A deploy ends when no earlier code runs."""

    action: StepAction
    text: str
    limits: tuple[Limit, ...] = ()  # of a deploy
    halts: tuple[Halt, ...] = ()  # that it starts or ends
    final: bool = False  # a migration with --final
    reversible: bool = False  # until it has ended, deploying the old code again rolls back


# On a shared table, migrate would have to replace or remove what is stored for these.
REPLACING = (
    "key-changed", "key-removed", "primary-key", "key-only", "entity-renamed", "type-attribute",
    "ttl-changed", "ttl-removed", "fill-deleted", "unique-changed", "unique-removed",
)  # fmt: skip


def rollout(
    changes: Sequence[DesignChange],
    olds: Sequence[Lock],
    new: Lock,
    tool: Tool = TERRAFORM,
    invocation: Invocation = PLAIN,
    work: TableWork | None = None,
) -> list[Step]:
    """`olds` are the designs whose code may be running. `work` is a live table's, if known."""
    if not changes or any(change.kind == "refused" for change in changes):
        return []
    if any(change.kind == "replace" for change in changes):
        steps = list(_replacement(changes, [*olds, new], tool, invocation))
    else:
        steps = list(_in_place(changes, new, Deployment(tool, olds, new, work), invocation))
    last = _first_irreversible(changes, steps)
    return [step._replace(reversible=at < last) for at, step in enumerate(steps)]


def _first_irreversible(changes: Sequence[DesignChange], steps: Sequence[Step]) -> int:
    one_way = {"resume", "remove"}
    if any(change.strands_items and change.code != "fill" for change in changes):
        one_way.add("migrate")
    deploys = [at for at, step in enumerate(steps) if step.action == "deploy"]
    # Keys that new code wrote meanwhile would mislead the old, as guards that it left out would.
    misleads = any(h.what in ("pattern", "clearing") for step in steps for h in step.halts)
    misleads |= any(change.code in ("unique-removed", "relation-removed") for change in changes)
    ends = [at for at, step in enumerate(steps) if step.action in one_way]
    return min([len(steps), *(deploys if misleads else deploys[1:]), *ends])


def _build(invocation: Invocation) -> Step:
    return Step("build", f"Run {invocation.command('build')} if you have not, and commit the lock.")


def init_shards(invocation: Invocation) -> Step:
    """The step that puts the model's tables into the shard map."""
    return Step("shards", f"Run {invocation.command('shards', '--init')}.")


def _finish(changes: Sequence[DesignChange], invocation: Invocation) -> Step:
    status, mark = invocation.command("status"), invocation.command("build", "--migrated")
    text = f"Run {status}. Once every environment is done: {mark}."
    if any(change.code == "fill" for change in changes):
        text += "\nYou can then delete the fill, which is a change of its own."
    return Step("finish", text)


def _in_place(
    changes: Sequence[DesignChange], new: Lock, deployment: Deployment, invocation: Invocation
) -> Iterator[Step]:
    codes = {change.code for change in changes}
    halts = _halts(changes, new)
    applies = "shard-table-removed" in codes or any(
        change.kind == "terraform" and change.timing != "after" for change in changes
    )
    if "shard-table-removed" in codes:
        yield Step("drain", "With the old model, move every shard off the tables that are removed.")
    yield _build(invocation)
    if "resource-type" in codes:
        yield from (Step("apply", text) for text in deployment.conversion())
    if "kms-key" in codes:
        yield Step("apply", deployment.allow_both_keys())
    work = [Step("apply", text) for text in deployment.updates(codes)] if applies else []
    work += _preparations(codes, invocation)
    pause = _switch("pause", halts)
    yield from pause + work if "index-rebuilt" in codes else work + pause
    yield from _deploys_and_migrations(changes, halts, partial(migration, changes, new, invocation))
    yield from (Step("remove", text) for text in deployment.removals(codes, updated=applies))
    if "kms-key" in codes:
        yield Step("remove", deployment.allow_one_key())
    if not all(change.is_routine for change in changes):
        yield _finish(changes, invocation)


def _preparations(codes: Collection[str], invocation: Invocation) -> Iterator[Step]:
    if "shard-table-added" in codes:
        yield init_shards(invocation)
    if "first-encrypted" in codes:
        yield Step("keyring", "Give the running code the keyring, with no change of its model.")
    if "fill" in codes:
        plan = invocation.command("migrate")
        yield Step("plan", f"Run {plan}, which only reads, to see that every item can be filled.")


def _halts(changes: Sequence[DesignChange], new: Lock) -> list[Halt]:
    """Each that another does not cover."""
    halts = [halt for change in changes for halt in change.halts]
    halts += [
        Halt("use", new.entities[change.entity].model)
        for change in changes
        if change.entity and change.timing == "at"
    ]
    unused = {halt.entity for halt in halts if halt.what == "use"}
    # The end of a shorter pause would end the longer one too.
    ends = get_args(Halt.__annotations__["until"])
    shorter = {h._replace(until=end) for h in halts for end in ends[: ends.index(h.until)]}
    kept = (each for each in dict.fromkeys(halts) if each not in shorter)
    return [each for each in kept if each.what == "use" or each.entity not in unused]


def _switch(action: Literal["pause", "resume"], halts: Sequence[Halt]) -> list[Step]:
    text = f"{action.capitalize()} {listed(dict.fromkeys(map(str, halts)))}."
    return [Step(action, text, halts=tuple(halts))] if halts else []


def _deploys_and_migrations(
    changes: Sequence[DesignChange], halts: list[Halt], migrate: Callable[..., Step]
) -> Iterator[Step]:
    # An entity that is out of use meets no old code, so it needs no limits.
    unused = {halt.entity for halt in halts if halt.what == "use"}
    limits = [*dict.fromkeys(x for c in changes for x in c.limits if x.entity not in unused)]
    early, late = _migrations_needed(changes, limits)
    ends = {"deploy": "deploy", "migration": "early", "cleanup": "late" if late else "early"}
    if not early and any(change.strands_items for change in changes):
        ends["migration"] = "late"

    def resume(point: str) -> list[Step]:
        return _switch("resume", [halt for halt in halts if ends[halt.until] == point])

    yield _deploy(limits, 1)
    yield from resume("deploy")
    if early:
        yield migrate(final=not late)
    yield from resume("early")
    for number in range(2, max((limit.deploys for limit in limits), default=0) + 2):
        yield _deploy(limits, number)
    if late:
        yield migrate(final=True)
    yield from resume("late")


def _migrations_needed(changes: Sequence[DesignChange], limits: list[Limit]) -> tuple[bool, bool]:
    """Whether one must follow the first deploy, and whether one must follow the last."""
    keeps_more = any(limit.kind in ("kept-key", "kept-field", "kept-version") for limit in limits)
    timings = {change.timing for change in changes if change.strands_items}
    early = bool(timings - {"after"} if keeps_more else timings)
    migrates = any(change.kind not in ("safe", "terraform") for change in changes)
    return early, migrates and (keeps_more or not early)


def _deploy(limits: Sequence[Limit], number: int) -> Step:
    kept = tuple(limit for limit in limits if limit.deploys >= number)
    if not kept:
        lifted = " without those limits" if number > 1 else ""
        return Step("deploy", f"Deploy the code{lifted}, until no earlier code runs.")
    lines = ["Deploy the code with these limits, until no earlier code runs:"]
    return Step("deploy", "\n".join(lines + [f"- {each}" for each in kept]), kept)


def migration(
    changes: Sequence[DesignChange], new: Lock, invocation: Invocation, *, final: bool
) -> Step:
    """The step that runs `migrate`."""
    flags = ["--write", "--final"] if final else ["--write"]
    if not (new.shared and any(c.code in REPLACING and c.strands_items for c in changes)):
        return Step("migrate", f"Run {invocation.command('migrate', *flags)}.", final=final)
    text = (
        f"Run {invocation.command('migrate', *flags, '--replace-existing')}.\n"
        "The table is shared: first see that no other program needs what this replaces, or has "
        "hidden an item by removing its index keys."
    )
    return Step("migrate", text, final=final)


def _replacement(
    changes: Sequence[DesignChange], designs: Sequence[Lock], tool: Tool, invocation: Invocation
) -> Iterator[Step]:
    if any(change.code in ("table-key", "sharding") for change in changes):
        how = ": scan them with the old model, and put them with the new"
    else:
        how = " with the old model: `singletable dump`, then `singletable load --as-is`"
    labels = sorted({entity.model for lock in designs for entity in lock.entities.values()})
    halts = tuple(Halt("writes", label) for label in labels)
    create, remove = "Apply the Terraform as a second module", "Remove the old module."
    if tool is not TERRAFORM:
        create = "Create a second stack from the template"
        remove = "Delete the old stack, and then the table that it leaves behind."
    new, given = designs[-1], invocation.options.get("table_name")
    is_renamed = new.table != designs[0].table and not given
    name = new.table if is_renamed else f"{given or new.table}-2"
    there = invocation.but(table_name=name)
    yield _build(invocation)
    yield Step("create", f'{create}, for the table "{name}". Give your roles its policies too.')
    if new.sharding:
        yield init_shards(there)
    yield Step("pause", "Pause writes to the old table.", halts=halts)
    yield Step("copy", f"Copy the items{how}.")
    yield migration(changes, new, there, final=True)
    yield Step("deploy", "Deploy the code with the new table's name, until no earlier code runs.")
    yield Step("resume", "Resume writes.", halts=halts)
    yield Step("remove", remove)
    yield _finish(changes, there)

"""What to do with Terraform, or with CloudFormation, to bring the table itself up to the model."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, cast, get_args

from singletable.admin.diff.conversion import conversion
from singletable.compiler.definition import TableDefinition, is_same_index
from singletable.compiler.findings import listed
from singletable.emit.cloudformation import camel_case
from singletable.errors import InvalidRequest
from singletable.formats.lock.format import Lock, LockedIndex

ToolName = Literal["terraform", "cloudformation"]
# Not an earlier revision, which may lack an index that the table has gained since.
PRESENT_MODEL = "built from the model that it was last deployed from"


class Tool(NamedTuple):
    """What owns the table, with the words for using it."""

    label: str
    apply: str  # a sentence without its full stop
    unit: str  # what holds one deployment

    def setting(self, name: str, value: str | list[str]) -> str:
        """A module's variable, or the template's parameter for it, as a user gives it."""
        if self is TERRAFORM:
            return f"{name} = {json.dumps(value, ensure_ascii=False)}"
        text = value if isinstance(value, str) else ",".join(value)
        return f"{camel_case(name)}={json.dumps(text, ensure_ascii=False)}"


TERRAFORM = Tool("Terraform", "Apply the Terraform module", "module")
CLOUDFORMATION = Tool("CloudFormation", "Update the stack with the template", "stack")


def tool_named(name: ToolName) -> Tool:
    """Raises InvalidRequest for any other name."""
    if name not in get_args(ToolName):
        raise InvalidRequest(f'deployed_with is "terraform" or "cloudformation", not {name!r}')
    return TERRAFORM if name == "terraform" else CLOUDFORMATION


class TableWork(NamedTuple):
    """What a table has now, where that decides the steps that bring it up to the model."""

    added: list[str]  # the indexes that it lacks
    rebuilt: list[str]  # those that it has in another form
    removed: list[str]  # those that it has beyond the model's
    has_other_drift: bool = False  # of a kind that UpdateTable mends
    replicas: Sequence[str] = ()
    can_replicate: bool = False  # it has the stream and the billing that replicas need
    keys: Sequence[str | None] = ()  # KMS keys that it must leave


def index_layout(lock: Lock, index: LockedIndex) -> object:
    """All of an index that cannot change in place."""
    return lock.index_key_types(index), index.projection, index.included, index.local


def work_since(olds: Sequence[Lock], new: Lock) -> TableWork:
    """For a table at any of `olds`."""
    rebuilt = (
        name
        for old in olds
        for name in old.indexes.keys() & new.indexes.keys()
        if index_layout(old, old.indexes[name]) != index_layout(new, new.indexes[name])
    )
    settings = [old.settings for old in olds]
    replicas = (cast(list[str], each.get("replicas", [])) for each in settings)
    return _work([old.indexes for old in olds], new.indexes, rebuilt)._replace(
        replicas=sorted(set().union(*replicas)),
        can_replicate=all(_can_replicate(s.get("stream"), "capacity" in s) for s in settings),
    )


def work_on(tables: Sequence[TableDefinition], model: TableDefinition) -> TableWork:
    """For live tables."""
    rebuilt = (
        name
        for table in tables
        for name in table.indexes.keys() & model.indexes.keys()
        if not is_same_index(table.indexes[name], model.indexes[name])
    )
    work = _work([table.indexes for table in tables], model.indexes, rebuilt)
    settings = {
        (each.stream, each.provisioned, *sorted(each.replicas)) for each in (*tables, model)
    }
    return work._replace(
        has_other_drift=len(settings) > 1,
        replicas=sorted({region for table in tables for region in table.replicas}),
        can_replicate=all(_can_replicate(table.stream, table.provisioned) for table in tables),
    )


def _can_replicate(stream: object, provisioned: bool) -> bool:
    return stream == "NEW_AND_OLD_IMAGES" and not provisioned


def _work(
    tables: Sequence[Collection[str]], wanted: Collection[str], rebuilt: Iterable[str]
) -> TableWork:
    changed = set(rebuilt)
    lacking = {name for names in tables for name in wanted if name not in names}
    extra = {name for names in tables for name in names if name not in wanted}
    return TableWork(sorted(lacking - changed), sorted(changed), sorted(extra))


class Deployment:
    """The texts of the steps that change the table. `olds` are the designs whose code may run."""

    def __init__(
        self, tool: Tool, olds: Sequence[Lock], new: Lock, work: TableWork | None = None
    ) -> None:
        self.tool, self._olds, self._new = tool, olds, new
        self._work = work or work_since(olds, new)
        # The policies allow Query only where a pattern reads.
        read = [{p.index or "the table" for p in lock.patterns.values()} for lock in (new, *olds)]
        self._unread = sorted(set().union(*read) - read[0])

    def conversion(self) -> list[str]:
        """Before any other update of a stack whose table becomes another type of resource."""
        wanted = cast(list[str], self._new.settings.get("replicas", []))
        present = [] if wanted else self._work.replicas
        return conversion(present, wanted, can_replicate=self._work.can_replicate)

    def updates(self, codes: Collection[str]) -> list[str]:
        """Before the deploy: all but what the old code still needs. `codes` are the changes'."""
        kept = [f"declares {listed(self._work.removed)}"] if self._work.removed else []
        if self._unread:
            reason = "or the old code loses the right to query there"
            kept.append(f"has a pattern on {listed(self._unread)} ({reason})")
        text = self.tool.apply
        text += f", built from a model that still {' and '.join(kept)}" if kept else ""
        first = []
        if "kms-key" in codes and self.tool is CLOUDFORMATION:
            text += f", with  {self.tool.setting('kms_key_arn', key_of(self._new) or '')}"
        if {"ttl-off", "ttl-renamed"}.intersection(codes):
            former = self._former_ttl_attribute()
            if "ttl-off" in codes:
                text += f", with  {former}"
            else:
                off = f"{self.tool.apply}, {PRESENT_MODEL} but without TTL, with  {former}"
                first.append(f"{off}\nWait an hour, since DynamoDB takes one TTL change an hour.")
        if self.tool is CLOUDFORMATION and (self._work.added or self._work.rebuilt):
            return [*first, *self._one_index_at_a_time(text, codes, is_edited=bool(kept))]
        if {"index-added", "index-rebuilt"}.intersection(codes):
            text += ", and wait until every index is ACTIVE"
        return [*first, f"{text}."]

    def _former_ttl_attribute(self) -> str:
        names = {old.ttl_attribute: None for old in self._olds}
        *_, last = (name for name in names if name and name != self._new.ttl_attribute)
        return self.tool.setting("former_ttl_attribute", last)

    def _one_index_at_a_time(
        self, update: str, codes: Collection[str], *, is_edited: bool
    ) -> Iterator[str]:
        added, rebuilt = self._work.added, self._work.rebuilt
        # One of the old model's that the table lacks was dropped by an earlier run of these steps.
        olds = [old.indexes for old in self._olds] or [{}]
        gone = [name for name in added if all(name in indexes for indexes in olds)]
        for name in rebuilt:
            gone.append(name)
            text = f"{self.tool.apply}, {PRESENT_MODEL}, and wait until {name} is gone."
            yield text + _built_without(gone, is_edited=True)
        pending = [*rebuilt, *added]
        # DynamoDB changes no other setting together with an index.
        if self._work.has_other_drift or {"setting", "index-capacity", "kms-key"} & {*codes}:
            yield f"{update}.{_built_without(pending, is_edited)}"
        for at, name in enumerate(pending, 1):
            text = f"{update}, and wait until {name} is ACTIVE."
            yield text + _built_without(pending[at:], is_edited)

    def removals(self, codes: Collection[str], *, updated: bool) -> list[str]:
        """Once no old code runs: what `updates` kept for it."""
        removed, apply = self._work.removed, self.tool.apply
        if removed and self.tool is CLOUDFORMATION:
            rests = (removed[at:] for at in range(1, len(removed) + 1))
            models = (
                f"a model that still declares {listed(r)}" if r else "this model" for r in rests
            )
            return [
                f"{apply} of {model}, and wait until {name} is gone."
                for name, model in zip(removed, models, strict=True)
            ]
        if removed and "last-index-removed" in codes:
            return [f"Remove {listed(removed)} with the command above."]
        if removed and "index-removed" in codes:
            return [f"Remove {listed(removed)} by applying the Terraform module."]
        return [f"{apply} of this model."] if updated and self._unread else []

    def allow_both_keys(self) -> str:
        """A policy follows its table in an apply, so it must have the new key one apply earlier."""
        keys = (*self._work.keys, *map(key_of, (*self._olds, self._new)))
        setting = self.tool.setting("other_kms_key_arns", [*dict.fromkeys(filter(None, keys))])
        lines = [f"{self.tool.apply}, {PRESENT_MODEL}, with  {setting}"]
        if self._new.settings.get("replicas"):
            lines.append("Add each replica's old and new key to that list.")
            if self.tool is TERRAFORM:
                lines.append("Set  deletion_protection = false  too, and move traffic off them.")
        return "\n".join([*lines, "Wait five minutes for IAM. Keep this through the next steps."])

    def allow_one_key(self) -> str:
        """The last step of a change of key."""
        wait = "a day" if self._new.settings.get("stream") else "five minutes"
        setting = self.tool.setting("other_kms_key_arns", [])
        lines = [
            f"Wait until DescribeTable shows the change of key as done, and {wait} more.",
            f"{self.tool.apply}, with  {setting}",
        ]
        if self._new.settings.get("replicas") and self.tool is TERRAFORM:
            lines.append("Put deletion_protection back, and return the replicas' traffic.")
        return "\n".join(lines)


def key_of(lock: Lock) -> str | None:
    """The ARN of its KMS key."""
    arn = lock.settings.get("kms_key_arn")
    return arn if isinstance(arn, str) else None


def _built_without(indexes: Sequence[str], is_edited: bool) -> str:
    options = "".join(f" --without-index {name}" for name in indexes)
    start = "From that model, not this one, build it" if is_edited else "Build it"
    return f"\n{start} with `singletable build --cloudformation FILE{options}`."

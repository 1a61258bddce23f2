"""Changes to the table itself, as Terraform's AWS provider or CloudFormation treats them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from singletable.admin.diff.changes import DesignChange
from singletable.admin.diff.deployment import (
    CLOUDFORMATION,
    TERRAFORM,
    Tool,
    index_layout,
    key_of,
)
from singletable.admin.diff.relations import pattern_halts
from singletable.compiler.findings import listed
from singletable.formats.lock.format import Lock, LockedIndex, LockedSharding

REPLACED = {
    TERRAFORM: (
        "Terraform would destroy the table and every item. Do not apply this to a live table."
    ),
    CLOUDFORMATION: "The stack's update would fail, or put an empty table in this one's place.",
}
# Those that the template has as parameters, whose defaults reach only a new stack.
PARAMETERS = ("capacity", "deletion_protection", "point_in_time_recovery")
OTHER_RESOURCE = DesignChange(
    "terraform",
    "resource-type",
    "the table gains its first replica, or loses its last",
    "With replicas a table is another type of resource, which a stack cannot convert.\n"
    "Take these steps to their end: `status` sees the replicas, but not what the stack holds.",
    by_hand=True,
)
KEPT_PARAMETER = "A stack may keep a parameter's last value, so give the new one in the update."


def table_changes(
    old: Lock, new: Lock, names: Mapping[str, str], tool: Tool = TERRAFORM
) -> Iterator[DesignChange]:
    """`names` holds the former name of each entity that has one."""
    replaced = REPLACED[tool]
    if old.table != new.table:
        summary = f'the table was named "{old.table}", and is now "{new.table}"'
        setting = tool.setting("table_name", old.table)
        advice = f"{replaced}\nTo keep it, set  {setting}  in the {tool.unit} and code."
        yield DesignChange("replace", "table-name", summary, advice)
    if old.index_key_types(old.primary_key) != new.index_key_types(new.primary_key):
        summary = f"the table's key was {_keys(old, old.primary_key)}, and is now "
        yield DesignChange("replace", "table-key", summary + _keys(new, new.primary_key), replaced)
    for name in sorted({*old.indexes, *new.indexes}):
        yield from _of_index(old, new, name, tool)
    yield from _of_sharding(old.sharding, new.sharding, tool)
    yield from _of_ttl(old.ttl_attribute, new.ttl_attribute, tool)
    yield from _of_ttl_in_fields(old, new, names)
    yield from _of_settings(old, new, tool)
    if old.overlapping_keys != new.overlapping_keys:
        yield DesignChange("safe", "overlap", f"overlapping_keys is now {new.overlapping_keys}")
    if old.shared != new.shared:
        yield DesignChange("safe", "shared", f"shared is now {new.shared}")
    yield from _of_patterns(old, new, tool)


def _keys(lock: Lock, index: LockedIndex) -> str:
    sides = lock.index_key_types(index)
    return f"({', '.join(f'{name}: {type}' for side in sides for name, type in side)})"


def _of_index(old: Lock, new: Lock, name: str, tool: Tool) -> Iterator[DesignChange]:
    before, after = old.indexes.get(name), new.indexes.get(name)
    altered = (
        before is None or after is None or index_layout(old, before) != index_layout(new, after)
    )
    in_stack = tool is CLOUDFORMATION
    if not altered:
        if before != after:
            summary, advice = f"{name} has another capacity", KEPT_PARAMETER if in_stack else ""
            yield DesignChange("terraform", "index-capacity", summary, advice)
    elif any(index.local for index in (before, after) if index):
        what = "is new" if before is None else "is removed" if after is None else "is changed"
        advice = (
            f"{REPLACED[tool]}\nLocal indexes are fixed at creation. A global index can be added."
        )
        yield DesignChange("replace", "local-index", f"the local index {name} {what}", advice)
    elif before is None:
        advice = "The plan may show every index as removed and added. Only this one is touched."
        if in_stack:
            advice = (
                "An update adds or removes one index. For a table that has some of the new ones "
                "already, take the steps from `singletable status`: these would delete them."
            )
        yield DesignChange("terraform", "index-added", f"{name} is new", advice, timing="before")
    elif after is not None:
        yield _index_rebuilt(old, new, name, tool)
    else:
        yield _index_removed(new, name, tool)


def _index_rebuilt(old: Lock, new: Lock, name: str, tool: Tool) -> DesignChange:
    advice = (
        "Terraform drops and rebuilds it, and its queries fail meanwhile. A provider before "
        "6.46 may miss a key's new type."
    )
    if tool is CLOUDFORMATION:
        advice = "One update must drop it and another add it, and its queries fail meanwhile."
    advice += "\nTo keep serving, add an index under a new name, and remove this one later."
    summary = f"{name} has other keys or another projection"
    halts = {
        halt: None
        for lock in (old, new)
        for called, pattern in lock.patterns.items()
        if pattern.index == name
        for halt in pattern_halts(lock, called)
    }
    return DesignChange(
        "terraform", "index-rebuilt", summary, advice, None, "before", True, halts=(*halts,)
    )


def _index_removed(new: Lock, name: str, tool: Tool) -> DesignChange:
    summary = f"{name} is removed"
    if tool is CLOUDFORMATION:
        return DesignChange("terraform", "index-removed", summary, timing="after")
    if any(not index.local for index in new.indexes.values()):
        advice = "Use provider 6.46 or later: some releases from 6.29 rebuild the other indexes."
        return DesignChange("terraform", "index-removed", summary, advice, timing="after")
    advice = (
        "The provider plans nothing when no global index is left. Delete it yourself:\n"
        f"  aws dynamodb update-table --table-name {new.table} "
        f"--global-secondary-index-updates '{json.dumps([{'Delete': {'IndexName': name}}])}'"
    )
    summary += ", and no global index is left"
    return DesignChange("terraform", "last-index-removed", summary, advice, None, "after", True)


def _of_sharding(
    old: LockedSharding | None, new: LockedSharding | None, tool: Tool
) -> Iterator[DesignChange]:
    if old is None or new is None or old.rule != new.rule:
        if old != new:
            what = "is new" if old is None else "is removed" if new is None else "has another rule"
            advice = "Stored items would be looked for in other tables than those that hold them."
            yield DesignChange("replace", "sharding", f"the sharding {what}", advice)
        return
    if (old.map_table, old.map_region) != (new.map_table, new.map_region):
        summary = "the shard map's table has another name or region"
        advice = f"{tool.label} would replace the map, and lose the record of every move."
        yield DesignChange("replace", "sharding", summary, advice)
    for name in sorted({*old.tables, *new.tables}):
        if name not in old.tables:
            advice = "After the apply, `singletable shards --init` adds it to the map."
            summary = f'the table "{name}" is new'
            yield DesignChange("terraform", "shard-table-added", summary, advice, timing="before")
        elif name not in new.tables:
            outcome = "Terraform destroys it"
            if tool is CLOUDFORMATION:
                outcome = "The stack leaves it behind, for you to delete"
            advice = f"{outcome}. First empty it with `singletable shards`."
            summary = f'the table "{name}" is removed'
            yield DesignChange("move", "shard-table-removed", summary, advice)
        elif old.tables[name] != new.tables[name]:
            summary = f'the table "{name}" is in another region'
            yield DesignChange("replace", "sharding", summary, REPLACED[tool])


def _of_ttl(before: str | None, after: str | None, tool: Tool) -> Iterator[DesignChange]:
    apply = "apply the module" if tool is TERRAFORM else "update the stack"
    turn_off = f"{apply} with  {tool.setting('former_ttl_attribute', before or '')}"
    if after and not before:
        advice = f'DynamoDB will delete any item, of any program, whose "{after}" is a past time.'
        summary = f'TTL is turned on, for "{after}"'
        yield DesignChange("terraform", "ttl-on", summary, advice, timing="before")
    elif before and not after:
        risk = "The provider would leave it on, deleting items"
        if tool is CLOUDFORMATION:
            risk = "DynamoDB needs the attribute's name"
        advice = f"{risk}. To turn it off, {turn_off}."
        yield DesignChange("terraform", "ttl-off", "TTL is removed", advice, None, "before", True)
    elif before != after:
        advice = (
            "DynamoDB takes one TTL change an hour, and cannot switch attributes. Build without "
            f"TTL and {turn_off}; an hour later, apply this model."
        )
        summary = f'the TTL attribute was "{before}", and is now "{after}"'
        yield DesignChange("terraform", "ttl-renamed", summary, advice, None, "before", True)


def _of_ttl_in_fields(old: Lock, new: Lock, names: Mapping[str, str]) -> Iterator[DesignChange]:
    if new.ttl_attribute in (None, old.ttl_attribute):
        return
    expiring = {
        was
        for name, was in names.items()
        if (ttl := (entity := new.entities[name]).ttl)
        and entity.attribute(ttl) == new.ttl_attribute
    }
    holders = [
        f"{entity.model}.{field}"
        for name, entity in old.entities.items()
        for field in entity.fields
        if name not in expiring and entity.attribute(field) == new.ttl_attribute
    ]
    if holders:
        summary = f'stored items hold {listed(holders)} in "{new.ttl_attribute}"'
        advice = "DynamoDB would delete them by it. Choose a TTL attribute that is unused."
        yield DesignChange("terraform", "ttl-reused", summary, advice, None, "before", True)


def _of_settings(old: Lock, new: Lock, tool: Tool) -> Iterator[DesignChange]:
    for name in sorted({*old.settings, *new.settings}):
        before, after = old.settings.get(name), new.settings.get(name)
        if before == after:
            continue
        advice = KEPT_PARAMETER if tool is CLOUDFORMATION and name in PARAMETERS else ""
        if name == "stream" and before:
            advice = "The stream ends, and any new one has another ARN. Drain its readers first."
        elif name == "replicas" and before:
            advice = "A replica that is no longer listed is deleted. Move its traffic first."
        change = DesignChange("terraform", "setting", _summary(name, before, after), advice)
        if name == "kms_key_arn":
            change = key_change(key_of(old), new, tool, replicated="replicas" in old.settings)
        elif name == "replicas" and tool is CLOUDFORMATION:
            change = _of_replicas_in_stack(change, before, after)
        yield change


def _summary(setting: str, before: object, after: object) -> str:
    shown = ["off" if value is None else json.dumps(value) for value in (before, after)]
    return f"{setting} was {shown[0]}, and is now {shown[1]}"


def key_change(old: str | None, new: Lock, tool: Tool, *, replicated: bool) -> DesignChange:
    """From the KMS key `old` to the model's. `replicated` if the table has replicas already."""
    lines = ["Done in one step, this locks the application out until its policies follow."]
    if replicated and new.settings.get("replicas") and tool is TERRAFORM:
        lines.append(
            "Terraform deletes and rebuilds each replica whose key changes. Its region has no "
            "table meanwhile, and deletion protection makes the apply fail."
        )
    if old:
        lines.append("Keep the old key enabled: the backups that were made under it need it.")
    summary = _summary("kms_key_arn", old, key_of(new))
    return DesignChange("terraform", "kms-key", summary, "\n".join(lines), by_hand=True)


def _of_replicas_in_stack(change: DesignChange, before: Any, after: Any) -> DesignChange:
    if not (before and after):
        return OTHER_RESOURCE._replace(summary=change.summary)
    if len({*before} ^ {*after}) > 1:
        advice = "An update adds or removes one replica. Change the model's list one at a time."
        return change._replace(advice=f"{change.advice}\n{advice}", by_hand=True)
    return change


def _of_patterns(old: Lock, new: Lock, tool: Tool) -> Iterator[DesignChange]:
    read = {pattern.index for pattern in old.patterns.values()}
    for name in sorted({*old.patterns, *new.patterns}):
        before, after = old.patterns.get(name), new.patterns.get(name)
        what = "is new" if before is None else "is removed" if after is None else "is changed"
        summary = f'the pattern "{name}" {what}'
        if after and after.index not in read:
            place = after.index or "the table"
            advice = f"The {tool.unit}'s IAM policies do not yet allow Query on {place}."
            yield DesignChange("terraform", "first-pattern", summary, advice, timing="before")
            read.add(after.index)
        elif before != after:
            yield DesignChange("safe", "pattern", summary)

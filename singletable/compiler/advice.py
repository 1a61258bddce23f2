"""Warnings: designs that work, and will cost more than they should."""

from singletable import limits
from singletable.compiler.collisions import Neighbours
from singletable.compiler.design import Design, EntityDesign, KeyDesign
from singletable.compiler.findings import Findings, listed
from singletable.compiler.hot_keys import SHARDS, crowding, partition_home, spread, spreading_fields


def advise(design: Design, neighbours: Neighbours, findings: Findings) -> None:
    for plan in design.plans.values():
        if others := [] if plan.through else neighbours.in_range(plan):
            labels = [entity.label for entity in others]
            shown = labels if len(labels) <= 5 else [*labels[:4], f"{len(labels) - 4} others"]
            findings.warning(
                "shared-range",
                plan.location,
                f'"{plan.name}" also reads {listed(shown)}, and discards them',
                f"Their keys in {plan.index_design.label} can match its key condition, and reads "
                "are billed before anything is discarded.",
                "Give each entity its own sort key prefix, or add them to the pattern.",
            )
    read = {plan.index_design.name for plan in design.plans.values()}
    for entity in design.entities.values():
        for key in entity.keys.values():
            if not key.implied or key.index_design.name in read:
                _check_spread(design, entity, key, findings)
        for rule in entity.member_rules.values():
            _check_spread(design, entity, rule.key, findings)
    for name, index in design.indexes.items():
        if name not in read:
            findings.warning(
                "unused-index",
                index.location,
                f'no pattern reads index "{name}"',
                "Every write to an item in it is billed again, and so is its storage.",
                "Declare the pattern that it is for, or remove it.",
            )


def _check_spread(design: Design, entity: EntityDesign, key: KeyDesign, findings: Findings) -> None:
    if any(slot.shards for template in key.partition for slot in template.slots):
        return
    kinds = crowding(entity, (name for template in key.partition for name in template.fields))
    if kinds is None:
        return
    fix, index = "Add a field with many values", partition_home(design, key.index_design)
    is_own = key in entity.keys.values()
    subject = entity.label if is_own else f"{entity.label}'s member items"
    if fields := spreading_fields(entity, index) if is_own else []:
        fix += f", or a shard: {spread(design, index, {entity.label: fields[0]}, SHARDS).steps}"
    findings.warning(
        "hot-partition",
        key.location,
        f"the partition key of {subject} in {key.index_design.label} is "
        + (f"only {listed(dict.fromkeys(kinds))}" if kinds else "constant"),
        f"Its items crowd into few partitions, each good for {limits.PARTITION_WRITE_UNITS:,} "
        f"writes and {limits.PARTITION_READ_UNITS:,} reads a second.",
        (fix if fields else f"{fix}.") + "\nIf it has few items, seldom written, say small=True.",
    )

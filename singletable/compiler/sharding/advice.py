"""Warnings: shardings that work, and will not spread the load."""

import re

from typing_extensions import Format, get_annotations

from singletable.codec.shard_key import ShardKeyCodec
from singletable.compiler.design import Design, Plan
from singletable.compiler.findings import Findings
from singletable.compiler.hot_keys import few_values
from singletable.compiler.keys import is_free_text, slot_source
from singletable.compiler.sharding.design import ShardingDesign

COUNTER_NAME = r"(.*_)?(id|no|number|seq|sequence|serial)"


def advise_on_sharding(design: Design, sharding: ShardingDesign, findings: Findings) -> None:
    key = sharding.key
    if key is not None and (kind := _few_values(sharding, key)):
        findings.warning(
            "few-shard-values",
            sharding.location,
            f"the shard key {key} is only {kind}",
            "All items of one value stay in one table, so the load cannot be evened out.",
            "Shard by a field with many values, such as an id.",
        )
    if key is not None and _only_grows(sharding, key):
        findings.warning(
            "growing-shard-key",
            sharding.location,
            f"the shard key {key} seems only to grow",
            "New items then all go to one shard, while the others stand idle.",
            "Use ByHash on an id.",
        )
    for plan in design.plans.values():
        if _all_tie(plan):
            findings.warning(
                "unordered-pattern",
                plan.location,
                f'each page of "{plan.name}" reads all of its items',
                "They share one sort key. Tables may order such items differently, so they are "
                "read whole and sorted, or a cursor could not outlast a move.",
                _tie_breaker(plan),
            )


def _few_values(sharding: ShardingDesign, key: ShardKeyCodec) -> str | None:
    kinds = [few_values(slot.choice or slot.shape) for slot in key.slots]
    if all(kinds):
        return kinds[0]
    # From Python 3.14, an annotation may name a type that only a checker imports.
    annotations = get_annotations(key.function, format=Format.FORWARDREF) if key.function else {}
    if annotations.get("return") in (bool, "bool"):
        return "a boolean"
    tables = len(sharding.tables) // max(len(set(sharding.regions.values())), 1)
    closed = sharding.strategy == "lookup" and not sharding.hashed
    if closed and len(sharding.lookup) < 2 * tables:
        return f"one of {len(sharding.lookup)} values"
    return None


def _only_grows(sharding: ShardingDesign, key: ShardKeyCodec) -> bool:
    first = key.slots[0]
    if sharding.strategy == "range" and key.function is None:
        counts = first.shape.kind == "int" and re.fullmatch(COUNTER_NAME, first.field)
        return first.shape.is_day_or_instant or bool(counts and not first.choice)
    # A hash spreads instants, but not days, nor what a function most likely makes of a time.
    coarse = ("date", "datetime") if key.function else ("date",)
    return all(slot.shape.kind in coarse for slot in key.slots)


def _tie_breaker(plan: Plan) -> str:
    entity, sort = plan.entities[0], plan.keys[0].sort
    names = [name for name in entity.primary.fields if name not in plan.by]
    if not (names and sort and is_free_text(sort[-1])) or plan.keys[0].implied:
        return f"Give {plan.index_design.label} a sort key of its own, with an id in it."
    ending = "".join(f"#{slot_source(name, entity.primary.templates.values())}" for name in names)
    return f'End the sort key of {entity.label} in {plan.index_design.label} with "{ending}".'


def _all_tie(plan: Plan) -> bool:
    free = {name for key in plan.keys for t in key.sort for name in t.fields} - set(plan.by)
    return plan.has_ties and not (plan.one or free) and bool(plan.entities[0].primary.fields)

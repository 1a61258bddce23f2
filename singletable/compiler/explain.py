"""A design in words, for `describe`, docstrings and reports."""

from math import prod

from singletable.codec.template import Template
from singletable.compiler.design import KeyDesign, Plan, When
from singletable.compiler.findings import listed
from singletable.compiler.intervals import Interval, hull, point, prefixed
from singletable.compiler.key_conditions import is_covered, leading_parts


def outline_interval(template: Template, by: tuple[str, ...]) -> Interval:
    """The sort keys that a pattern reads, with `{field}` in place of each argument."""
    text = "".join(map(str, leading_parts(template, by))) if template.parts else template.source
    if is_covered(template, by):
        return point(text)
    return prefixed(text if template.parts else "")


def key_condition(plan: Plan) -> str:
    """Such as `pk = CUSTOMER#{customer_id} AND begins_with(sk, ORDER#)`."""
    return " AND ".join(key_terms(plan))


def key_terms(plan: Plan) -> list[str]:
    index, key = plan.index_design, plan.keys[0]
    if plan.through and not plan.each:
        return [f'the guard of unique "{plan.through.name}"']
    fixed = list(key.templates.items())[: len(index.partition) + plan.fixed_sort]
    terms = [f"{name} = {template}" for name, template in fixed]
    if plan.range is not None or (index.sort and not plan.whole_partition):
        terms += _sort_terms(plan, index.sort[plan.fixed_sort].name)
    return terms


def remarks(plan: Plan) -> list[str]:
    """What it does besides its key condition and fan-out, each as a phrase."""
    found = [f"only while {' and '.join(_tests(plan.when))}"] if plan.when else []
    if plan.through:
        found.append(f"then reads {'their owners' if plan.each else 'its owner'}")
    if plan.head:
        found.append(f"{plan.head.label} first, then from the highest {plan.head_order} down")
    if plan.tested:
        found.append(f"filters by {listed(plan.tested)}")
    if plan.optional:
        found.append(
            f"{'filters by' if plan.variant_of else 'also takes'} {listed(plan.optional)}, if given"
        )
    return found


def request_count(plan: Plan) -> int:
    """The least that one call takes, in one table and time bucket."""
    return shard_count(plan) + bool(plan.through)


def _sort_terms(plan: Plan, name: str) -> list[str]:
    interval = hull([outline_interval(key.sort[plan.fixed_sort], plan.by) for key in plan.keys])
    if plan.range is not None:
        bound = f"{interval.prefix or ''}{{{plan.range}}}"
        return [f"{name} in a range of {bound}"]
    if interval.is_point:
        return [f"{name} = {interval.low}"]
    if interval.prefix is not None:
        return [f"begins_with({name}, {interval.prefix})"]
    if interval.low is None:
        return []
    return [f"{name} BETWEEN {interval.low} AND {interval.high}"]


def shard_count(plan: Plan) -> int:
    """How many shards of a partition key one call reads."""
    return prod(slot.shards for slot in plan.open_slots if slot.shards)


def fan_out(plan: Plan) -> str | None:
    """Such as `16 shards x each %Y-%m bucket in the range`; None for one partition."""
    buckets = [slot.bucket.layout for slot in plan.open_slots if slot.bucket]
    terms = [f"{shard_count(plan)} shards"] if shard_count(plan) > 1 else []
    span = f", or from {plan.earliest:%Y-%m-%d} to now" if plan.earliest else ""
    terms += [f"each {layout} bucket in the range{span}" for layout in buckets]
    return " x ".join(terms) or None


def membership(key: KeyDesign) -> str | None:
    """When an item is in the index, such as `status is 'open'`; None if always."""
    return " and ".join(_tests(key.when) + [f"{n} is not None" for n in key.optional]) or None


def _tests(when: When) -> list[str]:
    return [
        f"{name} is {' or '.join(repr(getattr(v, 'value', v)) for v in values)}"
        for name, values in when.items()
    ]

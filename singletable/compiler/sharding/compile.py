"""Compiles a sharding: its key, its strategy, each shard's first table, and what cannot hold."""

import re
from collections.abc import Mapping
from itertools import pairwise
from types import MappingProxyType
from typing import Any, NoReturn

from singletable.codec.shape import MISMATCH
from singletable.codec.shard_key import ShardKeyCodec, ordered, shard_text
from singletable.codec.slot import MOST_SHARDS, Slot
from singletable.codec.template import Template, as_literal
from singletable.codec.wire import Unstorable
from singletable.compiler.design import Design, EntityDesign, Plan
from singletable.compiler.findings import Findings, listed, nearest
from singletable.compiler.sharding.design import (
    ShardingDesign,
    in_region,
    is_shard_name,
    shards_text,
)
from singletable.compiler.table import REGION, check_name
from singletable.schema.arguments import Location
from singletable.schema.sharding import ByHash, ByLookup, ByRange, ByRegion, Sharding, ShardKey


def compile_shard_key(
    design: Design, declared: ShardKey, at: Location, findings: Findings
) -> ShardKeyCodec | None:
    """None if it has errors."""
    errors_before = len(findings.all)
    entities = [entity for entity in design.entities.values() if not entity.reference]
    callable_or_absent = declared.function is None or callable(declared.function)
    named = declared.fields and all(isinstance(source, str) for source in declared.fields)
    if not (entities and named and callable_or_absent):
        findings.error(
            "invalid-shard-key",
            at,
            f'the shard key of "{design.name}" is unusable',
            "It names one or more fields of the entities, of which one must not be a reference.",
            'Write "customer_id", a list of names, or ShardKey("isbn", function=check_digit).',
        )
        return None
    names = [source.removesuffix(":lower") for source in declared.fields]
    lowered = frozenset(names) - set(declared.fields)
    slots = [_slot(entities, name, name in lowered, findings) for name in names]
    if len(findings.all) > errors_before:
        return None
    return ShardKeyCodec([slot for slot in slots if slot], lowered, declared.function)


def _slot(
    entities: list[EntityDesign], name: str, lowered: bool, findings: Findings
) -> Slot | None:
    first: Slot | None = None
    for entity in entities:
        if not _is_in_primary_key(entity, name, lowered, findings):
            continue
        try:
            slot = Slot(name, "", entity.codec.fields[name].shape.present, None)
            first = first or slot
            if slot.signature != first.signature:
                raise Unstorable("it has another type in an earlier entity")
            if lowered and (slot.choice or slot.outer or slot.shape.kind != "str"):
                raise Unstorable(":lower is for a str")
        except Unstorable as fault:
            findings.error(
                "invalid-shard-key",
                entity.location,
                f"{entity.label}.{name} cannot be in the shard key",
                f"{fault.reason[0].upper()}{fault.reason[1:]}.",
                "Change its type, or shard by another field.",
            )
    return first


def _has_lower_case(slot: Slot) -> bool:
    return slot.uses_field and not (slot.hashed or slot.nested) and slot.case != "upper"


def _is_in_primary_key(entity: EntityDesign, name: str, lowered: bool, findings: Findings) -> bool:
    templates = entity.primary.templates.values()
    slots = [slot for template in templates for slot in template.slots if slot.field == name]
    in_lower_case = any(map(_has_lower_case, slots))
    if any(name in template.lossless_fields for template in templates) or (
        lowered and in_lower_case
    ):
        return True
    code, summary = "invalid-shard-key", f"{entity.label}'s key does not tell its shard"
    fix = f'Put "{{{name}}}" in its primary key.'
    if name not in entity.codec.fields:
        reason = f'The shard key needs "{name}", and {entity.label} has no such field.'
        fix = "Add it to the model and its primary key, or declare reference=True."
    elif name not in entity.primary.fields:
        code, summary = "mutable-shard-key", f"an update can change {entity.label}'s shard"
        reason = f'"{name}" is not in its primary key, so the item would stay in the wrong table.'
    elif in_lower_case:
        reason = f'Its key has "{name}" in lower case, so one item would have several shards.'
        fix = f'Shard by "{name}:lower".'
    else:
        reason = f'Its key has only a digest, shard, bucket or the upper case of "{name}".'
    findings.error(code, entity.location, summary, reason, fix)
    return False


def key_readers(entity: EntityDesign, lowered: frozenset[str]) -> dict[str, Template]:
    """The primary key's templates, made to give back `lowered` fields as the key has them."""

    def source(part: str | Slot) -> str:
        if isinstance(part, str):
            return as_literal(part)
        if part.field not in lowered or not _has_lower_case(part):
            return str(part)
        raw = f":raw{part.width or ''}"
        return f"{{{part.field}{raw * part.raw}}}"

    return {
        name: template
        if lowered.isdisjoint(template.fields) or template.natural
        else Template("".join(map(source, template.parts)), entity.codec.fields)
        for name, template in entity.primary.templates.items()
    }


LONGEST_SECONDS = 3600


class LayoutProblem(Exception):
    """Ends the compiling of a sharding, once a finding says why."""


class Layout:
    def __init__(self, design: Design, declared: Sharding, findings: Findings) -> None:
        self.design = design
        self.declared = declared
        self.findings = findings

    def compile(self) -> ShardingDesign:
        declared = self.declared
        tables = self._tables()
        sharding = ShardingDesign(
            tables=tables,
            map_table=self._map_table(tables),
            map_region=self._map_region(tables),
            lease=self._seconds("lease", declared.lease),
            margin=self._seconds("margin", declared.margin),
            location=declared.location,
        )
        inner: object = declared.strategy
        if isinstance(inner, ByRegion):
            sharding, inner = self._by_region(sharding, inner), inner.within
        if inner is not None or sharding.region_key is None:
            sharding = self._divided(sharding, inner)
        listed = (
            in_region(table.region if sharding.regions else None, str(name))
            for table in declared.tables
            for name in table.shards or ()
        )
        return sharding._replace(placement=self._placement(sharding), listed=tuple(listed))

    def _refuse(self, what: str, reason: str, fix: str) -> NoReturn:
        summary = f'the sharding of "{self.design.name}" has {what}'
        self.findings.error("invalid-sharding", self.declared.location, summary, reason, fix)
        raise LayoutProblem

    def _tables(self) -> dict[str, str | None]:
        listed = self.declared.tables
        for table in listed:
            check_name("a table", table.name, self.declared.location, self.findings)
        tables = {str(table.name): table.region for table in listed}
        if not listed or len(tables) < len(listed):
            reason = "It takes one or more tables, with different names even across regions."
            self._refuse("unusable tables", reason, 'Write tables=["orders0", "orders1"].')
        if any(tables.values()):
            for name, region in tables.items():
                self._check_region(region, f'table "{name}"')
        return tables

    def _check_region(self, region: object, subject: str) -> None:
        if not (isinstance(region, str) and re.fullmatch(REGION, region)):
            reason = f"{subject[0].upper()}{subject[1:]} needs an AWS region, and has {region!r}."
            self._refuse("an unusable region", reason, 'Write it as "eu-west-1".')

    def _map_table(self, tables: Mapping[str, str | None]) -> str:
        name = self.declared.map_table or f"{self.design.name}-shard-map"
        check_name("a table", name, self.declared.location, self.findings)
        if name in tables:
            reason = f'"{name}" cannot hold both items and the shard map.'
            self._refuse("an unusable map table", reason, "Give map_table= another name.")
        return name

    def _map_region(self, tables: Mapping[str, str | None]) -> str | None:
        regions, named = set(tables.values()), self.declared.map_region
        if named is None and len(regions) == 1:
            return regions.pop()
        if named is None or named not in regions:
            reason = "The shard map is kept in the region of one of the tables."
            fix = f'Give map_region="{min(map(str, regions))}".'
            self._refuse("no usable map region", reason, "Remove it." if None in regions else fix)
        return named

    def _seconds(self, name: str, seconds: float) -> float:
        if type(seconds) not in (int, float) or not 0 < seconds <= LONGEST_SECONDS:
            reason = f"It is above 0 and at most {LONGEST_SECONDS} seconds, not {seconds!r}."
            self._refuse(f"an unusable {name}", reason, f"Remove {name}=.")
        return seconds

    def _key(self, declared: ShardKey) -> ShardKeyCodec:
        key = compile_shard_key(self.design, declared, self.declared.location, self.findings)
        if key is None:
            raise LayoutProblem
        return key

    def _value(self, key: ShardKeyCodec, given: Any) -> Any:
        try:
            value = key.declared(given)
            shard_text(value)
        except (*MISMATCH, AttributeError, Unstorable):
            reason = f"{given!r} is not a value of {key}."
            self._refuse("an unusable value", reason, "Give it the shard key's type.")
        return value

    def _by_text(self, key: ShardKeyCodec, values: Mapping[Any, Any]) -> dict[str, str]:
        texts: dict[str, str] = {}
        for given, place in values.items():
            text = shard_text(self._value(key, given))
            name = text if place is None else str(place)
            if texts.setdefault(text, name) != name:
                reason = f"{given!r} is the same key as an earlier value, and has another place."
                self._refuse("one value twice", reason, "Remove one.")
        return texts

    def _by_region(self, sharding: ShardingDesign, strategy: ByRegion) -> ShardingDesign:
        key = self._key(strategy.key)
        for value, region in strategy.regions.items():
            self._check_region(region, f"the value {value!r}")
        wanted, have = set(strategy.regions.values()), set(sharding.tables.values())
        if wanted != have:
            odd = min(wanted - have, default=None)
            reason = f"No table is in {odd}." if odd else "Some table is in no value's region."
            fix = 'Give each region a ShardTable("...", region="..."), and each table a value.'
            self._refuse("regions and tables that differ", reason, fix)
        return sharding._replace(region_key=key, regions=self._by_text(key, strategy.regions))

    def _divided(self, sharding: ShardingDesign, strategy: object) -> ShardingDesign:
        if not isinstance(strategy, ByHash | ByRange | ByLookup):
            reason = f"{type(strategy).__name__} cannot stand here."
            fix = "Use ByHash, ByRange or ByLookup, alone or as within= of one ByRegion."
            self._refuse("an unusable strategy", reason, fix)
        key = self._key(strategy.key)
        if isinstance(strategy, ByHash):
            return sharding._replace(strategy="hash", key=key, hashed=self._count(strategy.shards))
        if isinstance(strategy, ByRange):
            return sharding._replace(strategy="range", key=key, bounds=self._bounds(key, strategy))
        values = strategy.values
        lookup = self._by_text(
            key, values if isinstance(values, Mapping) else dict.fromkeys(values)
        )
        for name in lookup.values():
            if not is_shard_name(name):
                reason = f'A name is 1 to 100 printable characters, not "shared-...": {name!r}.'
                self._refuse("an unusable shard name", reason, "Map the value to another name.")
        self._count(len(set(lookup.values())) + self._count(strategy.others, least=0))
        return sharding._replace(strategy="lookup", key=key, lookup=lookup, hashed=strategy.others)

    def _count(self, count: int, least: int = 1) -> int:
        if type(count) is not int or not least <= count <= MOST_SHARDS:
            reason = f"A region has 1 to {MOST_SHARDS} shards, not {count!r}."
            self._refuse("an unusable number of shards", reason, "Choose one in that range.")
        return count

    def _bounds(self, key: ShardKeyCodec, strategy: ByRange) -> tuple[Any, ...]:
        bounds = tuple(ordered(self._value(key, bound)) for bound in strategy.bounds)
        self._count(len(bounds) + 1)
        try:
            rising = all(low < high for low, high in pairwise(bounds))
        except TypeError:
            rising = False
        if not rising:
            reason = "Each bound must be above the one before."
            self._refuse("unusable bounds", reason, "Sort them, and remove repeats.")
        return bounds

    def _placement(self, sharding: ShardingDesign) -> dict[str, str]:
        placement: dict[str, str] = {}
        for region in dict.fromkeys(sharding.regions.values()) or [None]:
            names = sharding.shard_names(sharding.lookup)
            placed = self._place(names, region)
            placement |= {in_region(region, name): placed[name] for name in names}
        return placement

    def _place(self, names: list[str], region: str | None) -> dict[str, str]:
        tables = [table for table in self.declared.tables if region in (None, table.region)]
        placed: dict[str, str] = {}
        for table in tables:
            for name in map(str, table.shards or ()):
                if name not in names:
                    reason = f'Table "{table.name}" lists shard "{name}", which does not exist.'
                    self._refuse("an unknown shard", reason, nearest(name, names[:20]))
                if placed.setdefault(name, table.name) != table.name:
                    reason = f'"{placed[name]}" and "{table.name}" both list shard "{name}".'
                    self._refuse("a shard on two tables", reason, "Remove it from one.")
        left = [name for name in names if name not in placed]
        takers = [table.name for table in tables if table.shards is None]
        if left and not takers:
            reason = f"No table lists {shards_text(in_region(region, name) for name in left)}."
            self._refuse("shards without a table", reason, "List them, or add a table by name.")
        # Neighbours stay together, so that a range of keys reads few tables.
        for position, name in enumerate(left):
            placed[name] = takers[position * len(takers) // len(left)]
        return placed


def add_sharding(design: Design, declared: object, findings: Findings) -> Design:
    if not isinstance(declared, Sharding):
        summary = f'the sharding of "{design.name}" is a {type(declared).__name__}'
        fix = 'Write Sharding(ByHash("customer_id"), tables=["orders0", "orders1"]).'
        findings.error("invalid-sharding", design.location, summary, "It needs tables too.", fix)
        return design
    try:
        sharding = Layout(design, declared, findings).compile()
    except LayoutProblem:
        return design
    _check_settings(design, sharding, findings)
    layouts: dict[str, tuple[Any, ...]] = {}
    for entity in design.entities.values():
        if entity.reference:
            _check_reference(entity, findings)
        else:
            _check_unique(entity, sharding, layouts, findings)
    plans = {name: _routed(plan, sharding) for name, plan in design.plans.items()}
    return design._replace(sharding=sharding, plans=MappingProxyType(plans))


def _check_settings(design: Design, sharding: ShardingDesign, findings: Findings) -> None:
    arn, regions = design.settings.kms_key_arn, set(sharding.tables.values())
    if design.settings.replicas:
        reason = "A write in another region could arrive after its shard has moved."
        fix = "Remove replicas=. To place data in regions, use ByRegion."
    elif any(map(design.shares_keys, design.entities.values())):
        reason = "Two tables could each hold an item at one key, and a move would overwrite one."
        fix = "Give each entity keys of its own, and remove overlapping_keys=."
    elif arn and any(region and f":kms:{region}:" not in arn for region in regions):
        reason = "A KMS key serves the tables of its own region only."
        fix = "Remove kms_key_arn=, and give the Terraform module's kms_key_arns."
    else:
        return
    summary = f'table "{design.name}" cannot be sharded'
    findings.error("invalid-sharding", sharding.location, summary, reason, fix)


def _check_reference(entity: EntityDesign, findings: Findings) -> None:
    is_encrypted = any(field.shape.present.is_encrypted for field in entity.codec.fields.values())
    if is_encrypted:
        summary = f"{entity.label} is a reference entity, and cannot have an encrypted field"
        reason = "Each table's copy would be encrypted anew, and so differ from the others."
        fix = "Remove that form, or reference=True."
        findings.error("invalid-reference", entity.location, summary, reason, fix)
    if entity.unique or entity.version:
        findings.error(
            "invalid-reference",
            entity.location,
            f"{entity.label} is a reference entity, and cannot have "
            + ("unique=" if entity.unique else "version="),
            "It is written to each table in turn, so no condition holds for all copies.",
            "Remove that, or reference=True.",
        )


def _check_unique(
    entity: EntityDesign,
    sharding: ShardingDesign,
    layouts: dict[str, tuple[Any, ...]],
    findings: Findings,
) -> None:
    """A guard lies in its owner's shard, so equal values must mean one shard."""
    for name, rule in entity.unique.items():
        layout = tuple(
            part if isinstance(part, str) else part.field in sharding.fields and str(part)
            for template in rule.templates
            for part in template.parts
        )
        pinned = {f for f in sharding.fields for t in rule.templates if _pins(t, f, sharding)}
        if not rule.names_owner:
            reason = "A guard without its owner's key could not follow its shard to another table."
            fix = "Remove attributes=."
        elif lacking := [field for field in sharding.fields if field not in pinned]:
            reason = f"Items of another {listed(lacking)} are in other shards, and could share it."
            source = "#".join([*(f"{{{field}}}" for field in lacking), rule.template.source])
            fix = f'Make it unique inside a shard key, as "{source}", or remove it.'
        elif layouts.setdefault(name, layout) != layout:
            reason = "An earlier entity has the shard key at another place of that value."
            fix = "Give both templates the same layout, or different names."
        else:
            continue
        summary = f'unique "{name}" of {entity.label} cannot hold across shards'
        findings.error("invalid-unique", entity.location, summary, reason, fix)


def _pins(template: Template, field: str, sharding: ShardingDesign) -> bool:
    """Whether items for which the template gives one text have one value in the shard key."""
    slots = [slot for slot in template.slots if slot.field == field and slot.uses_field]
    return not all(_blurs(slot, sharding) for slot in slots)


def _blurs(slot: Slot, sharding: ShardingDesign) -> bool:
    """Whether the slot gives one text for values that the shard key tells apart."""
    exact = any(slot.field in set(key.fields) - key.lowered for key in sharding.keys)
    return slot.case == "upper" or (exact and slot.case == "lower")


def _pinned_fields(plan: Plan, sharding: ShardingDesign) -> list[str]:
    """The shard key's fields whose exact values the plan's keys hold."""
    keys = [key for e, key in zip(plan.entities, plan.keys, strict=True) if not e.reference]
    slots = [slot for key in keys for template in key.templates.values() for slot in template.slots]
    blurred = {slot.field for slot in slots if slot.uses_field and _blurs(slot, sharding)}
    return [
        field
        for field in sharding.fields
        if field not in blurred
        and all(any(field in t.used_fields for t in key.templates.values()) for key in keys)
    ]


def _routed(plan: Plan, sharding: ShardingDesign) -> Plan:
    key = sharding.key
    # A unique value holds the shard key.
    pinned = sharding.fields if plan.through and not plan.each else _pinned_fields(plan, sharding)
    in_order = key and sharding.strategy == "range" and not (key.function or key.lowered)
    ranged = plan.range if key and in_order and key.fields == (plan.range,) else None
    return plan._replace(routed_by=tuple(f for f in pinned if f in plan.by or f == ranged))

"""Picks the index that answers each access pattern, and checks that it holds all that is read."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from singletable.codec.annotations import Shapes
from singletable.codec.model import ModelCodec
from singletable.codec.records import RecordField
from singletable.codec.template import Template
from singletable.compiler import key_conditions
from singletable.compiler.collisions import Neighbours
from singletable.compiler.design import Design, EntityDesign, IndexDesign, Plan, UniqueDesign
from singletable.compiler.entities import compile_record
from singletable.compiler.explain import membership, shard_count
from singletable.compiler.findings import Fault, Findings, listed, nearest
from singletable.compiler.names import is_public_name
from singletable.schema.table import PatternDeclaration, variant_name


def compile_returns(
    design: Design,
    pattern: PatternDeclaration,
    entities: tuple[EntityDesign, ...],
    shapes: Shapes,
    findings: Findings,
) -> ModelCodec | None:
    """The codec of `returns=`, which reads the entity's attributes."""
    if pattern.returns is None:
        return None
    record = compile_record(pattern.returns, pattern.location, shapes, findings)
    if record is None:
        return None
    label = pattern.returns.__name__

    def refuse(reason: str, fix: str) -> None:
        summary = f'"{pattern.name}" cannot return {label}'
        findings.error("invalid-returns", pattern.location, summary, reason, fix)

    if any(entity.model is pattern.returns for entity in design.entities.values()):
        refuse("It is an entity, so a partial item could be written back.", "Use a plain model.")
    for name, field in record.fields.items():
        sources = [entity.codec.fields.get(name) for entity in entities]
        first = sources[0]
        if first is None or any(s is None or s.attribute != first.attribute for s in sources):
            owners = listed(entity.label for entity in entities)
            refuse(f'"{name}" is not a field of {owners}.', nearest(name, entities[0].codec.fields))
        elif not _tags(first) <= _tags(field) and first.attribute != design.ttl_attribute:
            refuse(
                f"Its {name} cannot hold every value that the entity's can.", "Use the same type."
            )
        elif first.omits_none and not field.omits_none:
            refuse(f"{name} is left out of an item when it is None.", "Give it the default None.")
        elif first.omits_empty and field.required:
            refuse(f"{name} is left out of an item when it is empty.", "Give it an empty default.")
        else:
            record.fields[name] = field._replace(
                attribute=first.attribute, shape=first.shape, key_only=first.key_only
            )
    return ModelCodec(record)


def _tags(field: RecordField) -> frozenset[str]:
    """Of its type alone, since a `returns=` model takes its forms from the entity."""
    return field.shape.present.unformed.tags | (field.shape.tags & {"NULL"})


def readable(design: Design, entity: EntityDesign, index: IndexDesign, field: str) -> bool:
    """Whether the index has the field's attribute, or a key that gives it back."""
    return design.projects(index, entity.codec.fields[field].attribute) or any(
        design.projects(index, name) for name in entity.keys_holding(field)
    )


def unreadable(
    design: Design, entity: EntityDesign, index: IndexDesign, attributes: Iterable[str]
) -> list[str]:
    """Those of the attributes that the index neither has, nor gives back from a key."""
    names = {field.attribute: field.name for field in entity.codec.fields.values()}
    unprojected = (each for each in attributes if not design.projects(index, each))
    return sorted(
        n for n in unprojected if n not in names or not readable(design, entity, index, names[n])
    )


def fields_read(plan: Plan, entity: EntityDesign) -> list[str]:
    """Those that it returns, or may filter by."""
    filtered = (name.partition(".")[0] for name in plan.optional if plan.variant_of)
    names = dict.fromkeys((*(plan.returns or entity.codec).fields, *filtered))
    return [name for name in names if name in entity.codec.fields]


class Unprojected(NamedTuple):
    """Attributes that a plan needs, and its index lacks."""

    attributes: list[str]
    reason: str
    are_fields: bool = False


def unprojected(design: Design, plan: Plan, entity: EntityDesign) -> Iterator[Unprojected]:
    """All that a read of the entity lacks, its own fields first."""
    index, fields, wanted = plan.index_design, entity.codec.fields, fields_read(plan, entity)
    if unread := [fields[name] for name in wanted if not readable(design, entity, index, name)]:
        lacking = [entity.keys_holding(f.name)[0] if f.key_only else f.attribute for f in unread]
        reason = "A field that is not read would take its default, and could be saved so."
        yield Unprojected(lacking, reason, are_fields=True)
    if unseen := unreadable(
        design, entity, index, entity.fill_inputs(entity.attributes_of(wanted))
    ):
        yield Unprojected(unseen, "A fill needs that to read older items.")
    if entity.ttl and not design.projects(index, str(design.ttl_attribute)):
        yield Unprojected([str(design.ttl_attribute)], "Expired items would be returned.")
    if design.shares_keys(entity) and not design.projects(index, str(design.type_attribute)):
        yield Unprojected([str(design.type_attribute)], "Its keys do not tell its type.")


def check_projection(design: Design, plan: Plan, findings: Findings) -> None:
    for entity in plan.entities if plan.index_design.projection != "ALL" else ():
        if lacking := next(unprojected(design, plan, entity), None):
            summary = (
                f'"{plan.name}" reads {entity.label} from {plan.index_design.label}, '
                f"which does not project {listed(lacking.attributes)}"
            )
            fix = "Add that to the index's projection"
            if lacking.are_fields and not plan.relation:
                fix += ", or give the pattern a smaller returns= model"
            findings.error("missing-projection", plan.location, summary, lacking.reason, f"{fix}.")


class _Waste(NamedTuple):
    """What speaks against a plan that the user has no say in, the worst first."""

    lacks_attributes: bool = False
    reads_others: bool = False
    has_buckets: bool = False
    shards: int = 1


Entities = tuple[EntityDesign, ...]
Fixes = Callable[[PatternDeclaration], str]  # what to change so that a pattern is served


def plan_in(
    index: IndexDesign, pattern: PatternDeclaration, entities: Entities, neighbours: Neighbours
) -> Plan:
    """For an index that serves the pattern."""
    keys = [entity.keys[index.name] for entity in entities]
    by = key_conditions.asked_of(index, pattern, entities)
    in_partition = {name for t in keys[0].partition for name in t.used_fields}
    plan = _plan_by(by, index, pattern, entities)
    whole_partition = (
        len(entities) > 1
        and plan.range is None
        and in_partition.issuperset(by)
        and not neighbours.in_partition(keys[0], entities)
    )
    fixed = 0 if whole_partition else key_conditions.fixed_sort(keys, by)
    return plan._replace(fixed_sort=fixed, whole_partition=whole_partition)


def _plan_by(
    by: tuple[str, ...], index: IndexDesign, pattern: PatternDeclaration, entities: Entities
) -> Plan:
    """`by` are the fields that its key condition fixes."""
    return Plan(
        pattern.name,
        entities,
        index,
        by,
        None if pattern.head else pattern.range,
        pattern.one,
        None,
        0,
        False,
        pattern.location,
        earliest=pattern.earliest,
        consistent=pattern.consistent,
        relation=pattern.relation,
        when=key_conditions.wanted_by(pattern, entities[0]),
        constants=tuple(name for name in by if name not in pattern.by),
        tested=tuple(name for name in pattern.by if name not in by),
        optional=pattern.optional,
        variant_of=pattern.variant_of,
        head=next((each for each in entities if each.model is pattern.head), None),
        head_order=pattern.range if pattern.head else None,
    )


def plan_without_index(
    design: Design, pattern: PatternDeclaration, entities: Entities
) -> Plan | None:
    """For a pattern that member items answer, or `get` or `get_by` could. None for any other."""
    entity, fields = entities[0], entities[0].codec.fields
    if pattern.each:
        rule = entity.members.get(pattern.name)
        return rule and _plan_by(pattern.by, design.primary, pattern, entities)._replace(
            through=rule
        )
    if entities[1:] or pattern.range or pattern.index_name or pattern.relation:
        return None
    when = key_conditions.wanted_by(pattern, entity)
    rules = [
        rule
        for rule in entity.unique.values()
        # The guard of a time bucket stands for other times too.
        if rule.names_owner and rule.when in ({}, when) and {*rule.fields} <= _whole(rule.templates)
    ]
    for unique in (None, *rules):
        by = unique.fields if unique else entity.primary.fields
        tested = (fields[name] for name in pattern.by if name not in by)
        if {*by} <= {*pattern.by} and all(each.is_testable for each in tested):
            plan = _plan_by(by, design.primary, pattern, entities)
            # A guard's whole key is given.
            return plan._replace(
                through=unique, fixed_sort=len(design.primary.sort) if unique else 0
            )
    return None


def _whole(templates: Iterable[Template]) -> set[str]:
    return {name for template in templates for name in template.used_fields}


def check_optional(plans: Mapping[str, Plan], findings: Findings) -> None:
    """A filter compares exactly, so only the field that is never filtered by may ignore case."""
    for plan in (each for each in plans.values() if not each.variant_of):
        for name in plan.optional[1:]:
            variant = plans.get(variant_name(plan.name, name))
            keys = variant.keys if variant else ()
            templates = [template for key in keys for template in key.templates.values()]
            if variant and isinstance(variant.through, UniqueDesign):
                templates = [*variant.through.templates]
            if any(s.case for each in templates for s in each.slots if s.field == name):
                summary = f'pattern "{plan.name}" is wrong'
                reason = f"The key for {name} ignores case, and a filter by it would not."
                fix = f"Put {name} first in optional=, or give it a pattern of its own."
                findings.error("invalid-pattern", plan.location, summary, reason, fix)


def _contradictions(pattern: PatternDeclaration, entities: Entities) -> Iterator[Fault]:
    """Of a pattern whose fields all exist."""
    roles = Counter([*pattern.by, *pattern.when, *pattern.optional, pattern.range])
    for name in (name for name, count in roles.items() if count > 1):
        yield f"{name} is in two of by=, range=, when= and optional=.", "Remove one of the two."
    if pattern.range is not None and pattern.one:
        yield f"{pattern.range} has no range to ask for if one=True.", "Remove one of the two."
    for entity in entities:
        for name in (*pattern.when, *pattern.optional):
            field = entity.codec.fields[name]
            if not field.is_testable or (field.within and name in pattern.when):
                reason = f"{name} is computed, nested, compressed or encrypted."
                yield reason, "Give when= and optional= fields that are stored as they are."
        for name, wanted in key_conditions.wanted_by(pattern, entity).items():
            if not wanted:
                yield (
                    f"{name} can never be {pattern.when[name]!r}.",
                    "Give a value that it can have.",
                )
        if entity.model is pattern.head and not (entities[1:] and pattern.range):
            yield "head= comes before other entities, which go by range=.", "Name those too."
        if entity.model is pattern.head and (pattern.when or pattern.optional):
            yield "when= and optional= would test its head too.", "Remove those, or head=."


def is_sound(
    design: Design, pattern: PatternDeclaration, entities: Entities, findings: Findings
) -> bool:
    """Whether its arguments agree with each other, its entities and the table."""
    errors_before = len(findings.all)
    wrong = f'pattern "{pattern.name}" is wrong'
    if not (pattern.is_implied or is_public_name(pattern.name)):
        reason = "Its name becomes a method of the generated client."
        findings.error("invalid-name", pattern.location, wrong, reason, "Use a public Python name.")
    for entity in entities:
        ordered = filter(None, [pattern.range_of(entity.model)])
        for name in (*pattern.by, *ordered, *pattern.when, *pattern.optional):
            if entity.codec.fields.find(name) is None:
                summary = f'{entity.label} has no field "{name}"'
                fix = nearest(str(name), entity.codec.fields)
                findings.error(
                    "unknown-field", pattern.location, summary, f'"{pattern.name}" names it.', fix
                )
    is_known = len(findings.all) == errors_before
    if is_known and (fault := next(_contradictions(pattern, entities), None)):
        findings.error("invalid-pattern", pattern.location, wrong, *fault)
    if pattern.index_name is not None and pattern.index_name not in design.indexes:
        summary = f'"{pattern.name}" names the unknown index "{pattern.index_name}"'
        fix = nearest(pattern.index_name, design.indexes)
        findings.error(
            "unknown-index", pattern.location, summary, "The table does not declare it.", fix
        )
    elif pattern.consistent and pattern.index_name and design.indexes[pattern.index_name].is_global:
        reason = f"{pattern.index_name} is a global index, which has no consistent reads."
        findings.error(
            "invalid-pattern", pattern.location, wrong, reason, "Remove index= or consistent=."
        )
    return len(findings.all) == errors_before


def missed_by(index: IndexDesign, pattern: PatternDeclaration, entities: Entities) -> Entities:
    """Those of which an index that serves the pattern leaves out some items that it asks for."""
    return tuple(
        each
        for each in entities
        if each.keys[index.name].leaves_out(pattern.by, key_conditions.wanted_by(pattern, each))
    )


class Planner:
    def __init__(
        self,
        design: Design,
        shapes: Shapes,
        neighbours: Neighbours,
        findings: Findings,
        fix: Fixes,
    ) -> None:
        self.design = design
        self.shapes = shapes
        self.neighbours = neighbours
        self.findings = findings
        self.fix = fix

    def plan(self, pattern: PatternDeclaration, entities: Entities) -> Plan | None:
        # The pattern that implies a variant, and `with_members`, have said what is wrong.
        told = Findings() if pattern.variant_of or pattern.each else self.findings
        if not is_sound(self.design, pattern, entities, told):
            return None
        self._check_head(pattern, entities)
        plan = self._direct(pattern, entities)
        if not (plan or pattern.each) and (index := self.choose(pattern, entities)):
            plan = plan_in(index, pattern, entities, self.neighbours)
        if plan is None:
            return None
        returns = compile_returns(
            self.design,
            pattern,
            entities,
            self.shapes,
            told if pattern.variant_of else self.findings,
        )
        plan = plan._replace(returns=returns)
        self._check_earliest(pattern, plan)
        check_projection(self.design, plan, self.findings)
        return plan

    def _direct(self, pattern: PatternDeclaration, entities: Entities) -> Plan | None:
        """For a pattern that needs no index. One that answers it in one request is still better."""
        plan = plan_without_index(self.design, pattern, entities)
        for index in self.design.all_indexes if plan and not pattern.each else ():
            if key_conditions.serves(index, pattern, entities):
                other = plan_in(index, pattern, entities, self.neighbours)
                if self._waste(pattern, other) == _Waste() and not missed_by(
                    index, pattern, entities
                ):
                    return other
        return plan

    def _waste(self, pattern: PatternDeclaration, plan: Plan) -> _Waste:
        returns = compile_returns(self.design, pattern, plan.entities, self.shapes, Findings())
        plan = plan._replace(returns=returns)
        is_lacking = any(
            next(unprojected(self.design, plan, each), None)
            for each in plan.entities
            if plan.index_design.projection != "ALL"
        )
        has_buckets = any(slot.bucket for slot in plan.open_slots)
        return _Waste(
            is_lacking, bool(self.neighbours.in_range(plan)), has_buckets, shard_count(plan)
        )

    def _check_head(self, pattern: PatternDeclaration, entities: Entities) -> None:
        for head in (each for each in entities if each.model is pattern.head):
            ids = [head.primary.fields, *(rule.fields for rule in head.unique.values())]
            if not any({*each} <= {*pattern.by} for each in ids):
                summary = f'pattern "{pattern.name}" is wrong'
                reason, fix = "Its head= must be one item.", f"Give by= {listed(ids[0])}."
                self._error("invalid-pattern", pattern, summary, reason, fix)

    def _check_earliest(self, pattern: PatternDeclaration, plan: Plan) -> None:
        wrong, earliest = f'pattern "{pattern.name}" is wrong', pattern.earliest
        if earliest and not pattern.variant_of and not any(slot.bucket for slot in plan.open_slots):
            reason = "earliest= says where its time buckets start, and it reads none."
            self._error("invalid-pattern", pattern, wrong, reason, "Remove it.")
        elif isinstance(earliest, datetime) and earliest.utcoffset() is None:
            reason = "A naive datetime names no instant."
            self._error("invalid-pattern", pattern, wrong, reason, "Give earliest= a time zone.")

    def _error(self, code: str, pattern: PatternDeclaration, *texts: str) -> None:
        self.findings.error(code, pattern.location, *texts)

    def choose(self, pattern: PatternDeclaration, entities: Entities) -> IndexDesign | None:
        named = pattern.index_name
        indexes = self.design.indexes
        candidates = [indexes[named]] if named else [self.design.primary, *indexes.values()]
        refusals = [
            (index, key_conditions.refusal(index, pattern, entities)) for index in candidates
        ]
        fitting = [index for index, refusal in refusals if refusal is None]
        if not fitting:
            self._unserved(pattern, entities, refusals)
            return None
        sorting = [index for index in fitting if key_conditions.serves(index, pattern, entities)]
        if not sorting:
            slot = key_conditions.unordered_slot(fitting[0], pattern, entities)
            self._error(
                "unordered-range",
                pattern,
                f'"{pattern.name}" cannot take a range of {pattern.range}',
                f"In {fitting[0].label} it is {slot}, whose text does not sort as the value does.",
                self.fix(pattern),
            )
            return None
        if pattern.is_implied:
            plans = (plan_in(index, pattern, entities, self.neighbours) for index in sorting)
            return min(plans, key=lambda plan: self._waste(pattern, plan)).index_design
        if named or sorting[0].name is None:
            return sorting[0]
        return sorting[0] if self._is_clear_choice(pattern, entities, sorting) else None

    def _is_clear_choice(
        self, pattern: PatternDeclaration, entities: Entities, indexes: list[IndexDesign]
    ) -> bool:
        fix = f'Say so with index="{indexes[0].name}".'
        if len(indexes) > 1:
            summary = f'{listed(index.label for index in indexes)} each serve "{pattern.name}"'
            reason = "They may give another order, so the choice is yours."
            self._error("ambiguous-index", pattern, summary, reason, fix)
            return False
        for entity in missed_by(indexes[0], pattern, entities)[:1]:
            key = entity.keys[indexes[0].name]
            summary = f'"{pattern.name}" would miss some items of {entity.label}'
            reason = f"Only {indexes[0].label} serves it, for items where {membership(key)}."
            self._error("sparse-index", pattern, summary, reason, f"If that is meant: {fix}")
            return False
        return True

    def _unserved(
        self,
        pattern: PatternDeclaration,
        entities: Entities,
        refusals: list[tuple[IndexDesign, str | None]],
    ) -> None:
        subject = (
            f"{pattern.index_name} does not serve" if pattern.index_name else "no index serves"
        )
        labels = listed(entity.label for entity in entities)
        ordered = f", ordered by {pattern.range}" if pattern.range else ""
        tested = f", and tests {listed(pattern.when)}" if pattern.when else ""
        reasons = [f"It looks {labels} up by {listed(pattern.by)}{ordered}{tested}."]
        reasons += [f"Not {index.label}: {refusal}." for index, refusal in refusals]
        self._error(
            "unserved-pattern",
            pattern,
            f'{subject} "{pattern.name}"',
            "\n".join(reasons),
            self.fix(pattern),
        )

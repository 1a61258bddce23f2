"""Picks the index that answers each access pattern, and checks that it holds all that is read."""

from collections.abc import Callable, Iterable
from datetime import datetime

from singletable.codec.annotations import Shapes
from singletable.codec.model import ModelCodec
from singletable.codec.records import RecordField
from singletable.compiler import key_conditions
from singletable.compiler.collisions import Neighbours
from singletable.compiler.design import Design, EntityDesign, IndexDesign, Plan
from singletable.compiler.entities import compile_record
from singletable.compiler.explain import membership
from singletable.compiler.findings import Findings, listed, nearest
from singletable.compiler.names import is_public_name
from singletable.schema.table import PatternDeclaration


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


def check_projection(design: Design, plan: Plan, findings: Findings) -> None:
    index = plan.index_design
    if index.projection == "ALL":
        return
    type_attribute = str(design.type_attribute)
    for entity in plan.entities:
        fields = entity.codec.fields
        wanted = [name for name in (plan.returns or entity.codec).fields if name in fields]
        unread = [fields[name] for name in wanted if not readable(design, entity, index, name)]
        lacking = [entity.keys_holding(f.name)[0] if f.key_only else f.attribute for f in unread]
        reason = "A field that is not read would take its default, and could be saved so."
        fix = "Add that to the index's projection, or give the pattern a smaller returns= model."
        if plan.relation or not lacking:
            fix = "Add that to the index's projection."
        if not lacking:
            inputs = entity.fill_inputs(entity.attributes_of(wanted))
            if unseen := unreadable(design, entity, index, inputs):
                lacking, reason = unseen, "A fill needs that to read older items."
            elif entity.ttl and not design.projects(index, str(design.ttl_attribute)):
                lacking, reason = [str(design.ttl_attribute)], "Expired items would be returned."
            elif design.shares_keys(entity) and not design.projects(index, type_attribute):
                lacking, reason = [type_attribute], "Its keys do not tell its type."
        if lacking:
            summary = (
                f'"{plan.name}" reads {entity.label} from {index.label}, '
                f"which does not project {listed(lacking)}"
            )
            findings.error("missing-projection", plan.location, summary, reason, fix)


Entities = tuple[EntityDesign, ...]
Fixes = Callable[[PatternDeclaration], str]  # what to change so that a pattern is served


def plan_in(
    index: IndexDesign, pattern: PatternDeclaration, entities: Entities, neighbours: Neighbours
) -> Plan:
    """For an index that serves the pattern."""
    keys = [entity.keys[index.name] for entity in entities]
    in_partition = {name for t in keys[0].partition for name in t.used_fields}
    whole_partition = (
        len(entities) > 1
        and pattern.range is None
        and in_partition.issuperset(pattern.by)
        and not neighbours.in_partition(keys[0], entities)
    )
    return Plan(
        pattern.name,
        entities,
        index,
        pattern.by,
        pattern.range,
        pattern.one,
        None,
        0 if whole_partition else key_conditions.fixed_sort(keys, pattern.by),
        whole_partition,
        pattern.location,
        earliest=pattern.earliest,
        consistent=pattern.consistent,
        relation=pattern.relation,
    )


def is_sound(
    design: Design, pattern: PatternDeclaration, entities: Entities, findings: Findings
) -> bool:
    """Whether its arguments agree with each other, its entities and the table."""
    errors_before = len(findings.all)
    wrong = f'pattern "{pattern.name}" is wrong'
    if not (pattern.relation or is_public_name(pattern.name)):
        reason = "Its name becomes a method of the generated client."
        findings.error("invalid-name", pattern.location, wrong, reason, "Use a public Python name.")
    if pattern.range is not None and (pattern.range in pattern.by or pattern.one):
        reason = f"{pattern.range} has no range to ask for if it is in by=, or one=True."
        findings.error("invalid-pattern", pattern.location, wrong, reason, "Remove one of the two.")
    for entity in entities:
        for name in pattern.by if pattern.range is None else (*pattern.by, pattern.range):
            if entity.codec.fields.find(name) is None:
                summary = f'{entity.label} has no field "{name}"'
                fix = nearest(str(name), entity.codec.fields)
                findings.error(
                    "unknown-field", pattern.location, summary, f'"{pattern.name}" names it.', fix
                )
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
        index = (
            self.choose(pattern, entities)
            if is_sound(self.design, pattern, entities, self.findings)
            else None
        )
        if index is None:
            return None
        returns = compile_returns(self.design, pattern, entities, self.shapes, self.findings)
        plan = plan_in(index, pattern, entities, self.neighbours)._replace(returns=returns)
        self._check_earliest(pattern, plan)
        check_projection(self.design, plan, self.findings)
        return plan

    def _check_earliest(self, pattern: PatternDeclaration, plan: Plan) -> None:
        wrong, earliest = f'pattern "{pattern.name}" is wrong', pattern.earliest
        if earliest and not any(slot.bucket for slot in plan.open_slots):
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
        if named or pattern.relation or sorting[0].name is None:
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
        for entity in entities:
            key = entity.keys[indexes[0].name]
            if key.leaves_out(pattern.by):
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
        reasons = [f"It looks {labels} up by {listed(pattern.by)}{ordered}."]
        reasons += [f"Not {index.label}: {refusal}." for index, refusal in refusals]
        self._error(
            "unserved-pattern",
            pattern,
            f'{subject} "{pattern.name}"',
            "\n".join(reasons),
            self.fix(pattern),
        )

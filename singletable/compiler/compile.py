"""From a table's declarations to its Design and findings."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from singletable.codec.annotations import Shapes
from singletable.compiler.collisions import Neighbours, Overlaps, check_collisions
from singletable.compiler.design import Design, EntityDesign, Plan
from singletable.compiler.entities import compile_entity
from singletable.compiler.fills import with_fills
from singletable.compiler.findings import Findings
from singletable.compiler.names import check_names
from singletable.compiler.planner import Fixes, Planner, check_optional
from singletable.compiler.table import check_name, compile_indexes, compile_settings
from singletable.compiler.unique import keyed_guards
from singletable.errors import DesignError, Finding
from singletable.schema.arguments import Location
from singletable.schema.table import PatternDeclaration, Table

# By each pattern that no index serves, the keys that would. The package sets this to the designer,
# which stands on the compiler.
key_adviser: Callable[[Table], Mapping[str, str]] = lambda table: {}  # noqa: E731


class Compiled(NamedTuple):
    """What compiling a table gave. It is kept on the table."""

    design: Design
    findings: list[Finding]
    neighbours: Neighbours | None  # None if there are errors


def compile_table(table: Table) -> Design:
    """The table's Design. Raises DesignError with every error, and freezes the table."""
    compiled = _compiled(table)
    if errors := [finding for finding in compiled.findings if finding.severity == "error"]:
        raise DesignError(errors)
    return compiled.design


def check(table: Table) -> list[Finding]:
    """Every error and warning of the design, errors first. Freezes the table."""
    # Only this needs the warnings, so a program's start-up does not pay for them.
    from singletable.compiler.advice import advise

    design, found, neighbours = _compiled(table)
    advice = Findings()
    if neighbours is not None:
        advise(design, neighbours, advice)
        if table.relations:
            from singletable.compiler.relation_graph import advise_on_relations

            advise_on_relations(design, advice)
        if design.sharding is not None:
            from singletable.compiler.sharding.advice import advise_on_sharding

            advise_on_sharding(design, design.sharding, advice)
    return sorted(found + advice.all, key=lambda each: (each.severity, each.file, each.line))


def _compiled(table: Table) -> Compiled:
    if not isinstance(table.compiled, Compiled):
        # Only a design with an error pays for the adviser.
        fixes = cache(lambda: key_adviser(table))
        table.compiled = compile_declarations(table, lambda pattern: fixes().get(pattern.name, ""))
    return table.compiled


def compile_declarations(table: Table, fix: Fixes = lambda pattern: "") -> Compiled:
    """Leaves the table as it is. `fix` is asked about each pattern that no index serves."""
    findings, shapes, overlaps = Findings(), Shapes(), Overlaps()
    check_name("a table", table.name, table.location, findings)
    settings = compile_settings(table, findings)
    errors_before = len(findings.all)
    primary, indexes = compile_indexes(table, findings)
    design = Design(
        name=table.name,
        primary=primary,
        indexes=MappingProxyType(indexes),
        type_attribute=table.type_attribute,
        ttl_attribute=table.ttl_attribute,
        overlapping_keys=table.overlapping_keys,
        settings=settings,
        location=table.location,
        shared=table.shared,
    )
    if any(finding.code == "invalid-index" for finding in findings.all[errors_before:]):
        # Every key would be reported again for the same cause.
        return Compiled(design, findings.all, None)
    design = design._replace(entities=MappingProxyType(_entities(table, design, shapes, findings)))
    design, patterns = _related(table, design, findings)
    if any(pattern.each for pattern in patterns):
        from singletable.compiler.members import with_members

        design = design._replace(
            entities=MappingProxyType(with_members(design, patterns, findings))
        )
    rivals = check_collisions(design, patterns, overlaps, findings)
    guards = keyed_guards(design, overlaps, findings)
    design = design._replace(rivals=MappingProxyType(rivals), keyed_guards=guards)
    neighbours = Neighbours(design, overlaps)
    planner = Planner(design, shapes, neighbours, findings, fix)
    design = design._replace(plans=MappingProxyType(_plans(table, patterns, planner, findings)))
    check_names(design, findings)
    # With entities missing, the sharding's errors would only follow from theirs.
    if table.sharding is not None and len(design.entities) == len(table.entities):
        from singletable.compiler.sharding.compile import add_sharding

        design = add_sharding(design, table.sharding, findings)
    if table.relations:
        from singletable.compiler.relation_graph import check_listings

        check_listings(design, findings)
    sound = all(finding.severity != "error" for finding in findings.all)
    return Compiled(design, findings.all, neighbours if sound else None)


def _entities(
    table: Table, design: Design, shapes: Shapes, findings: Findings
) -> dict[str, EntityDesign]:
    entities: dict[str, EntityDesign] = {}
    for declared in table.entities:
        entity = compile_entity(design, declared, shapes, findings)
        if entity is None:
            continue
        fills = [each for each in table.fills if each.model is declared.model]
        entity = with_fills(design, entity, fills, shapes, findings)
        if entity.name in entities:
            findings.error(
                "name-clash",
                entity.location,
                f'{entity.label} and {entities[entity.name].label} are both named "{entity.name}"',
                "The name is what tells stored items apart.",
                "Give one of them another name=.",
            )
        else:
            reference = declared.reference and table.sharding is not None
            entities[entity.name] = entity._replace(reference=reference)
    for fill in table.fills:
        _are_entities(table, "a fill is for", [fill.model], fill.location, findings)
    return entities


def _related(
    table: Table, design: Design, findings: Findings
) -> tuple[Design, list[PatternDeclaration]]:
    """The design with its relations, and its patterns with those that they imply."""
    if not table.relations:
        return design, table.patterns_with_variants
    # Only a design with relations pays for importing them.
    from singletable.compiler.relation_graph import with_relations
    from singletable.compiler.relations import patterns_of

    for each in table.relations:
        subject = f'the relation "{each.name}" names'
        _are_entities(table, subject, [each.child, each.parent], each.location, findings)
    design = design._replace(
        entities=MappingProxyType(with_relations(design, table.relations, findings))
    )
    sound = {(each.pattern, each.location) for each in design.relations}
    return design, [
        p for p in patterns_of(table) if not p.relation or (p.name, p.location) in sound
    ]


def _are_entities(
    table: Table, subject: str, models: Sequence[type], at: Location, findings: Findings
) -> bool:
    declared = [entity.model for entity in table.entities]
    for model in (each for each in models if each not in declared):
        label = getattr(model, "__name__", repr(model))
        findings.error(
            "unknown-entity",
            at,
            f"{subject} {label}, which is not an entity of this table",
            "It takes an entity's class. A pattern also takes a union such as Order | Payment.",
            f"Decorate {label} with @table.entity(...).",
        )
        return False
    return True


def _plans(
    table: Table, patterns: Sequence[PatternDeclaration], planner: Planner, findings: Findings
) -> dict[str, Plan]:
    compiled = {entity.model: entity for entity in planner.design.entities.values()}
    plans: dict[str, Plan] = {}
    names: set[str] = set()
    for pattern in patterns:
        if pattern.name in names:
            summary = f'two patterns are named "{pattern.name}"'
            reason = "One would hide the other."
            findings.error("name-clash", pattern.location, summary, reason, "Rename one.")
        elif _are_entities(
            table,
            f'"{pattern.name}" reads',
            pattern.models,
            pattern.location,
            Findings() if pattern.variant_of else findings,
        ) and compiled.keys() >= set(pattern.models):
            members = tuple(compiled[model] for model in pattern.models)
            if plan := planner.plan(pattern, members):
                plans[plan.name] = plan
        names.add(pattern.name)
    check_optional(plans, findings)
    return plans

"""Compiles `unique=`: each rule, and the form of its guard items."""

import re
from collections.abc import Mapping

from singletable.codec.records import RecordField
from singletable.codec.template import Template
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import Wire
from singletable.compiler.collisions import Overlaps
from singletable.compiler.design import OWNER, Design, UniqueDesign
from singletable.compiler.findings import Findings, listed
from singletable.compiler.keys import KeyCompiler
from singletable.schema.keys import Unique

Attributes = dict[str, Template | RecordField | Wire]


def compile_unique(compiler: KeyCompiler) -> dict[str, UniqueDesign]:
    """The entity's rules, but for those that have errors."""
    rules, at = {}, compiler.declared.location
    for name, declared in compiler.declared.unique.items():
        errors_before = len(compiler.findings.all)
        template, when = compiler.template(declared.template, at), compiler.when(declared.when, at)
        key = compiler.key(declared.key) if declared.key else None
        attributes = _attributes(compiler, declared.attributes or {})
        if template is None or when is None or len(compiler.findings.all) > errors_before:
            continue
        own = None if declared.attributes is None else attributes
        rule = UniqueDesign(name, template, when, key.templates if key else {}, own)
        if fault := _fault(compiler.design, declared, rule):
            summary = f'unique "{name}" of {compiler.label} cannot hold'
            compiler.findings.error("invalid-unique", at, summary, *fault)
        else:
            rules[name] = rule
    return rules


def guard_attribute(source: object, fields: Mapping[str, RecordField]) -> RecordField | Wire | None:
    """A bare field or a constant. None for a template."""
    if not isinstance(source, str) or "{" not in source:
        return UNTYPED.encode(source)
    field = fields.get(source[1:-1]) if source[0] + source[-1] == "{}" else None
    return None if field is None or field.shape.present.is_packed else field


def _attributes(compiler: KeyCompiler, given: Mapping[str, object]) -> Attributes:
    found: Attributes = {}
    for name, source in given.items():
        plain = guard_attribute(source, compiler.codec.fields)
        if made := plain or compiler.template(str(source), compiler.declared.location):
            found[name] = made
    return found


def _fault(design: Design, declared: Unique, rule: UniqueDesign) -> tuple[str, str] | None:
    """The reason and the fix."""
    source = rule.template.source
    if design.settings.replicas:
        reason = "Transactions are atomic in one region only, so two could accept one value."
        return reason, "Remove unique=, or the table's replicas."
    if any(attribute.type != "S" for attribute in design.primary.attributes):
        reason = "A guard item needs string keys, and this table's are not."
        return reason, "Remove unique=, or give the table string keys."
    if not rule.template.fields:
        fix = f'Put the field in braces: "{{{source}}}".'
        return f'The template "{source}" names no field.', fix
    if not re.fullmatch(r"[^#]{1,200}", rule.name):
        return "The name is part of a guard item's key.", 'Use 1 to 200 characters without "#".'
    if any(slot.optional for each in rule.templates for slot in each.slots):
        return "An item has no guard while a field is None.", "Remove :optional."
    return _fault_of_own_key(design, declared, rule)


def _fault_of_own_key(
    design: Design, declared: Unique, rule: UniqueDesign
) -> tuple[str, str] | None:
    keys = [each.name for each in design.primary.attributes]
    if declared.key is None:
        reason = "They are for a guard that another library knows by its key."
        return None if declared.attributes is None else (reason, "Give key=, or no attributes=.")
    if declared.key.index or declared.key.when:
        reason = "A guard's key is a primary key."
        return reason, "Remove index= from it, and give when= to Unique(...) itself."
    held = {(s.field, s.case) for each in rule.templates for s in each.slots if s.uses_field}
    if lacking := [s for s in rule.template.slots if (s.field, s.case) not in held]:
        reason = "The guard's key decides which values are the same, and it differs from the rule."
        return reason, f"Put {listed(map(str, lacking))} in that key, in the same case."
    if taken := {"", *keys, design.ttl_attribute, OWNER} & (rule.attributes or {}).keys():
        return f"A guard cannot have the attribute {taken.pop()!r} of its own.", "Remove it."
    return None


def keyed_guards(
    design: Design, overlaps: Overlaps, findings: Findings
) -> tuple[UniqueDesign, ...]:
    """The rules whose guards have keys of their own, which no other item may have."""
    rules: dict[str, UniqueDesign] = {}
    for entity in design.entities.values():
        for rule in entity.unique.values():
            first, key = rules.setdefault(rule.name, rule), [*rule.key.values()]
            # Only by its key is a guard known, unless it has a type that no entity has.
            stated = (rule.attributes or {}).get(design.type_attribute or "")
            is_typed = isinstance(stated, dict) and design.overlapping_keys
            others = {f'unique "{n}"': r.key for n, r in rules.items() if n != rule.name and r.key}
            if not is_typed:
                others |= {e.label: e.primary.templates for e in design.entities.values()}
            rivals = [
                label
                for label, templates in others.items()
                if key and overlaps.example(key, [*templates.values()], separators=False)
            ]
            if _layout(first) != _layout(rule):
                reason = "An earlier entity has a rule of that name, with guards of another form."
                fix = "Give both the same key= and attributes=, or different names."
            elif isinstance(stated, dict) and stated.get("S") in design.entities:
                reason, fix = "Its guard has the type of an entity.", "Give it another."
            elif rivals:
                reason = f"Its guard can have the key of {listed(rivals)}."
                fix = "Give the guard's key a prefix of its own."
            else:
                continue
            summary = f'unique "{rule.name}" of {entity.label} cannot hold'
            findings.error("invalid-unique", entity.location, summary, reason, fix)
    return tuple(rule for rule in rules.values() if rule.key)


def _layout(rule: UniqueDesign) -> object:
    return [template.outline for template in rule.key.values()], rule.names_owner

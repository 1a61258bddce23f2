"""Drafts a model, tries it on the samples, and gives up guesses until it is right."""

import re
import time
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

from singletable import limits
from singletable.admin.importer.conditions import is_set
from singletable.admin.importer.entities import EntityDrafter, starter_patterns
from singletable.admin.importer.groups import SampleGroup, Vocabulary, group_samples, partition_word
from singletable.admin.importer.libraries import is_onetable_guard, library_of
from singletable.admin.importer.recorded_model import restored
from singletable.admin.importer.subclasses import subclass_warnings, with_subclasses
from singletable.admin.importer.templates import TemplateDrafter
from singletable.admin.importer.trial import Misfit, Trial
from singletable.codec.template import template_fields
from singletable.codec.wire import Item, Unstorable, key_text, path_text
from singletable.compiler.collisions import Overlaps
from singletable.compiler.design import GUARD_PREFIX, OWNER, Design, guard_parts
from singletable.compiler.findings import listed
from singletable.compiler.names import snake_case, unused
from singletable.emit.model_source import render_model
from singletable.errors import InvalidRequest
from singletable.formats.draft import EntityDraft, ModelDraft, TableOutline
from singletable.formats.rows import StoredRows
from singletable.formats.workbench_export import MARKER
from singletable.runtime import classify

LAST_EPOCH_SECOND = 253_402_300_799
GUESSED = (
    "Types, and which fields are required, are guessed from the sample items; other guesses are "
    'marked "Guessed". A `:raw` field stands in its key exactly as it is. The access patterns are '
    "starters: one for each key."
)
UNRECOGNISED = Misfit("it is not recognised")
UNSAMPLED = "There were no sample items, so the entities are guessed from the table's definition."


class Imported(NamedTuple):
    source: str
    draft: ModelDraft
    # What the model leaves out, or does in a way that needs a look. A note's second line quotes
    # stored data, and stays out of the source.
    notes: list[str]
    warnings: list[str]  # the guesses that, if wrong, make a write wrong


def import_table(table: TableOutline, origin: str, *, keep_gaps: bool = False) -> Imported:
    """The model passes `check`. Each sample is read and keeps its keys, or is named in a note.

    Raises InvalidRequest for a table that DynamoDB itself would refuse.
    """
    notes = list(table.omissions)
    table = _with_usable_names(table, notes)
    bare = Trial(table, ModelDraft(format=1))
    if bare.errors:
        reasons = (f"{error.summary}. {error.reason}" for error in bare.errors)
        raise InvalidRequest(f'the table "{table.name}" cannot be imported: {" ".join(reasons)}')
    table, guards = _sorted_samples(table, bare.design, notes)
    remarks, warnings = [], list[str]()
    draft = restored(table, notes)
    if draft is None:
        inference = _Inference(table, guards, keep_gaps)
        draft = inference.run()
        notes += inference.notes
        warnings += dict.fromkeys(inference.warnings)
        has_subclasses = bool(inference.library.has_subclasses and draft.type_attribute)
        draft = _with_patterns(table, draft, notes, subclasses=has_subclasses)
        if has_subclasses:
            warnings += subclass_warnings(draft)
        description = _prose(table.description)
        remarks = [*description, GUESSED if table.samples else UNSAMPLED]
        if library := inference.library.name:
            remarks += ["", f"The items have the marks of {library}."]
        if draft.type_attribute not in (None, inference.library.type_attribute):
            remarks += ["", f"Guessed: {draft.type_attribute} tells which entity an item is."]
    if notes or warnings:
        remarks += [*([""] if remarks else []), "To look at:"]
        remarks += ["- " + note.partition("\n")[0] for note in warnings + notes]
    title = f"The table {table.name}, imported from {origin}."
    return Imported(render_model(table, draft, title, remarks), draft, notes, warnings)


def _prose(description: str) -> list[str]:
    lines = description.partition(MARKER)[0][:2000].strip().splitlines()
    return [*lines, ""] if lines else []


def _with_usable_names(table: TableOutline, notes: list[str]) -> TableOutline:
    def usable(name: str) -> str:
        fixed = re.sub(f"[^{limits.NAME_CHARACTERS}]", "_", name)
        fixed = fixed[: limits.LONGEST_NAME].ljust(limits.SHORTEST_NAME, "_")
        if fixed != name:
            notes.append(f'DynamoDB refuses the name {name!r}, so the model has "{fixed}".')
        return fixed

    indexes = [index._replace(name=usable(str(index.name))) for index in table.indexes]
    return table._replace(name=usable(table.name), indexes=indexes)


def _sorted_samples(
    table: TableOutline, design: Design, notes: list[str]
) -> tuple[TableOutline, list[Item]]:
    """The table with only the samples that can be entities, and its guard items."""
    samples, guards, members = [], [], set[str]()
    refused = [(each.line, each.column, each.cause) for each in table.bad_samples]
    rows = StoredRows(design, {})
    for sample in table.samples:
        try:
            rows.check_storable(sample.item)
        except Unstorable as fault:
            refused.append((sample.line, path_text(fault.path), fault.reason))
        else:
            kind, origin = (found := classify(design, sample.item)).kind, found.origin
            if origin and origin.noun == "member":
                members.add(origin.rule.rpartition(".")[0])
            elif kind == "derived" or OWNER in sample.item or is_onetable_guard(table, sample.item):
                guards.append(sample.item)
            elif kind != "record":
                samples.append(sample)
    notes += _first_few(
        [
            f"The sample on line {line} is left out.\n{f'{column}: ' if column else ''}{cause}."
            for line, column, cause in refused
        ]
    )
    if members:
        notes.append(
            f"The table has member items for {listed(sorted(members))}. Declare each pattern with "
            "each(...) again, or writes will not keep them."
        )
    return table._replace(samples=samples), guards


def _first_few(notes: list[str]) -> list[str]:
    more = [f"The same goes for {len(notes) - 10:,} more samples."] if len(notes) > 10 else []
    return notes[:10] + more


def _with_patterns(
    table: TableOutline, draft: ModelDraft, notes: list[str], *, subclasses: bool
) -> ModelDraft:
    patterns = starter_patterns(Trial(table, draft).design, draft)
    if subclasses:
        patterns = tuple(with_subclasses(draft, pattern) for pattern in patterns)
    trial = Trial(table, draft.model_copy(update={"patterns": patterns}))
    errors = {error.line: error for error in trial.errors}
    kept = []
    for pattern, declared in zip(patterns, trial.table.patterns, strict=True):
        if error := errors.get(declared.location.line):
            notes.append(f"A starter pattern is left out: {error.summary}.")
        else:
            kept.append(pattern)
    return draft.model_copy(update={"patterns": tuple(kept)})


def _holds_expiry(items: Sequence[Item], attribute: str) -> bool:
    """Whether DynamoDB acts on each value there. It never deletes an item that has another."""
    wires = [item[attribute] for item in items if is_set(item.get(attribute))]
    first = int(time.time()) - limits.TTL_REACH_SECONDS
    return all(first <= Decimal(wire.get("N", "-1")) <= LAST_EPOCH_SECOND for wire in wires)


class _Inference:
    def __init__(self, table: TableOutline, guards: Sequence[Item], keep_gaps: bool) -> None:
        self.table = table
        self.guards = guards
        self.library = library_of(table)
        # A library does not forget a key.
        self.keep_gaps = keep_gaps or bool(self.library.name)
        self.type_attribute, self.groups = group_samples(table, self.library, use_type=True)
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.drafters: list[EntityDrafter] = []

    def run(self) -> ModelDraft:
        """Each round that fails makes the model plainer, so one entity of bare keys is the end."""
        while True:
            draft = self._draft()
            # With a type attribute, keys that overlap compile; that shows which ones they are.
            probe = {"overlapping_keys": True, "type_attribute": self.type_attribute or "\0"}
            trial = Trial(self.table, draft.model_copy(update=probe))
            if trial.errors:
                if not self._simplify(self._blamed(trial)):
                    raise InvalidRequest(f"no model fits the table: {trial.errors[0].summary}")
                continue
            pairs = list(self._overlapping(trial.design))
            if not self.type_attribute and (pairs or (pairs := self._confused(trial.design))):
                self._set_apart(pairs)
                continue
            draft = draft.model_copy(update={"overlapping_keys": bool(pairs)})
            faults = self._faults(Trial(self.table, draft))
            # A few odd values are no reason to cut a key off from its field.
            wrong = [
                group
                for group, found in faults.items()
                if 2 * len(found) > len(group.items) or not all(odd for _, odd in found)
            ]
            if not wrong or not self._simplify(wrong):
                self._note(draft, [text for each in faults.values() for text, _ in each])
                return draft

    def _draft(self) -> ModelDraft:
        table, alone = self.table, len(self.groups) == 1
        ttl_attribute = None if table.ttl_attribute in table.key_attributes else table.ttl_attribute
        for group in self.groups:
            group.expires = not ttl_attribute or _holds_expiry(group.items, ttl_attribute)
        vocabulary = Vocabulary(table, self.groups)
        # Twice: the first round teaches each entity the names that the others have for its ids.
        for _ in range(2):
            templates = [
                TemplateDrafter(
                    table, group, vocabulary, self.type_attribute, self.library, alone=alone
                )
                for group in self.groups
            ]
        ids = template_fields(
            *(
                each.by_attribute.get(name, "")
                for each in templates
                for name, _ in table.primary.attributes
            )
        )
        self.drafters = [
            EntityDrafter(each, vocabulary.classes[each.group], ids, keep_gaps=self.keep_gaps)
            for each in templates
        ]
        names = {group.type_name or "" for group in self.groups}
        entities: list[EntityDraft] = []
        for each in self.drafters:
            names.add(name := each.group.type_name or unused(snake_case(each.label), names))
            rules = {rule for entity in entities for rule in entity.unique}
            entities.append(
                each.draft(name, self.type_attribute, ttl_attribute, self.guards, rules)
            )
        return ModelDraft(
            format=1,
            type_attribute=self.type_attribute,
            shared=True,
            ttl_attribute=ttl_attribute,
            stream=table.stream,
            entities=tuple(entities),
        )

    def _blamed(self, trial: Trial) -> list[SampleGroup]:
        starts = [entity.location.line for entity in trial.table.entities]
        positions = {sum(start <= error.line for start in starts) - 1 for error in trial.errors}
        return [self.groups[position] for position in positions if position >= 0]

    def _simplify(self, groups: Sequence[SampleGroup]) -> bool:
        """False if nothing is left to give up."""
        if plainer := [group for group in groups if group.verbatim < 2]:
            for group in plainer:
                group.verbatim += 1
        elif self.type_attribute:
            self.type_attribute, self.groups = group_samples(
                self.table, self.library, use_type=False
            )
        else:
            return False
        return True

    def _overlapping(self, design: Design) -> Iterator[tuple[SampleGroup, SampleGroup]]:
        overlaps = Overlaps()
        keys = [each.primary.partition + each.primary.sort for each in design.entities.values()]
        for (a, first), (b, second) in combinations(zip(self.groups, keys, strict=True), 2):
            if overlaps.example(first, second, separators=False):
                yield a, b

    def _confused(self, design: Design) -> list[tuple[SampleGroup, SampleGroup]]:
        """Groups with a sample that holds a "#" which makes it look like another group's."""
        groups = dict(zip(design.entities, self.groups, strict=True))
        return [
            (groups[name], groups[rival])
            for name, rivals in design.rivals.items()
            for rival in rivals
            if any(
                not design.entities[name].fits(item, separators=False)
                and design.entities[rival].fits(item)
                for item in groups[name].items
            )
        ]

    def _set_apart(self, pairs: Sequence[tuple[SampleGroup, SampleGroup]]) -> None:
        # A list, since every group must have its turn before the next round.
        if [group for pair in pairs for group in pair if self._fix_partition(group)]:
            return
        if wide := {group for pair in pairs for group in pair if group.narrow < 2}:
            for group in wide:
                group.narrow += 1
            return
        absorbed: dict[SampleGroup, SampleGroup] = {}
        for first, second in pairs:
            while first in absorbed or second in absorbed:
                first, second = absorbed.get(first, first), absorbed.get(second, second)
            if first is not second:
                absorbed[second] = first
                first.absorb(second)
                self.groups.remove(second)
                # What was narrowed in vain is plainer as it was.
                first.merged, first.narrow = True, 0

    def _fix_partition(self, group: SampleGroup) -> bool:
        """Takes a word that is the partition key of all its items, and of no others, as fixed."""
        word, *others = {partition_word(self.table, item) for item in group.items}
        if others or not word or group.fixed_partition or not group.sampled:
            return False
        # An item that holds the word in an attribute too has it as a value.
        copies = (name for name, wire in group.items[0].items() if wire.get("S") == word)
        rest = (item for each in self.groups if each is not group for item in each.items)
        if not set(copies) <= self.table.key_attributes.keys() or any(
            partition_word(self.table, item) == word for item in rest
        ):
            return False
        group.fixed_partition = word
        return True

    def _faults(self, trial: Trial) -> dict[SampleGroup, list[tuple[str, bool]]]:
        """With each, whether it is only that an attribute's value holds a separator."""
        faults: dict[SampleGroup, list[tuple[str, bool]]] = {}
        for drafter, entity in zip(self.drafters, trial.design.entities.values(), strict=True):
            for item in drafter.group.items if drafter.group.sampled else ():
                known = classify(trial.design, item).entity is entity
                fault = trial.fault(entity, item, drafter.gaps) if known else UNRECOGNISED
                if fault:
                    key = key_text({name: item[name] for name, _ in self.table.primary.attributes})
                    what = (
                        "can be read but not written"
                        if fault.odd_field
                        else "does not fit the model"
                    )
                    text = f"A sample of {entity.label} {what}.\nAt {key}: {fault.reason}."
                    faults.setdefault(drafter.group, []).append((text, bool(fault.odd_field)))
        return faults

    def _ttl_warnings(self, draft: ModelDraft) -> Iterator[str]:
        name = self.table.ttl_attribute
        if name != draft.ttl_attribute:
            yield (
                f"The TTL attribute {name!r} is a key too, which a model cannot say. So reads "
                "return expired items, and `sync` and the generated Terraform would turn TTL off."
            )
        for drafter in self.drafters:
            if not drafter.group.expires:
                yield (
                    f"{drafter.label} has no field for the TTL attribute {name!r}: some samples "
                    "hold what DynamoDB never acts on, such as 0 or milliseconds. TTL stays on, "
                    "and `save` keeps the value, but `create` and `put` write none."
                )

    def _note(self, draft: ModelDraft, faults: list[str]) -> None:
        self.warnings += _first_few(faults)
        self.warnings += [each for drafter in self.drafters for each in drafter.warnings]
        self.warnings += [
            f"No template gives the keys of {drafter.label}, so it has them as whole fields. No "
            "write keeps them in step with the others."
            for drafter in self.drafters
            if drafter.group.verbatim
        ]
        self.warnings += [
            f"{word!r} is taken as the fixed partition key of {drafter.label}. If other items have "
            "another value there, make it a field."
            for drafter in self.drafters
            if (word := drafter.group.fixed_partition) and not word.isupper()
        ]
        self.warnings += self._ttl_warnings(draft)
        self._warn_of_unexplained_guards()
        self._note_what_is_left_out(draft)

    def _note_what_is_left_out(self, draft: ModelDraft) -> None:
        table, notes = self.table, self.notes
        notes += [note for drafter in self.drafters for note in drafter.notes]
        if draft.overlapping_keys:
            notes.append(f"Some entities' keys can be equal; only {draft.type_attribute} differs.")
        held = {field.attribute for entity in draft.entities for field in entity.fields}
        if spare := table.attributes.keys() - held - {*table.key_attributes, draft.type_attribute}:
            notes.append(f"No sample or facet shows which entity has {listed(sorted(spare))}.")
        filled = {name for each in self.drafters for name in each.templates.by_attribute}
        empty = [str(i.name) for i in table.indexes if not {a.name for a in i.attributes} <= filled]
        if empty:
            notes.append(f"No sample is in {listed(empty)}, so no entity has a key there.")
        kept = [group.facet for group in self.groups]
        if lost := [facet.name for facet in table.facets if facet not in kept]:
            notes.append(f"These facets share another entity's keys and class: {listed(lost)}.")

    def _warn_of_unexplained_guards(self) -> None:
        partition = self.table.primary.partition[0].name
        texts = {guard[partition]["S"] for guard in self.guards}
        if unknown := texts.difference(*(drafter.explained for drafter in self.drafters)):
            rules = {
                guard_parts(t)[0] if t.startswith(GUARD_PREFIX) else "a rule with keys of its own"
                for t in unknown
            }
            self.warnings.append(
                f"The table has guard items for {listed(sorted(rules))}. Declare that with "
                "unique= before you write, or its values will not stay unique."
                f"\nSee {min(unknown)!r}."
            )

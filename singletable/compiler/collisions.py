"""Where keys can be equal: two entities' primary keys, and others' where a pattern reads."""

from collections.abc import Sequence
from itertools import combinations, takewhile
from os.path import commonprefix

from singletable.codec.language import Language, anything_but, common_text, exactly, one_of
from singletable.codec.template import Template, languages_of
from singletable.compiler.design import Design, EntityDesign, KeyDesign, Plan
from singletable.compiler.findings import Findings, key_declaration
from singletable.compiler.key_conditions import is_covered, leading_parts
from singletable.compiler.keys import is_free_text
from singletable.compiler.names import key_prefix
from singletable.schema.table import PatternDeclaration


def prefixes_agree(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


class Overlaps:
    """Finds values that two keys can share. Remembers each pair of templates."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str | None] = {}

    def example(
        self, first: Sequence[Template], second: Sequence[Template], *, separators: bool = True
    ) -> list[str] | None:
        """A value for each attribute that both can produce."""
        pairs = list(zip(first, second, strict=True))
        for a, b in pairs:
            if not prefixes_agree(a.literal_prefix, b.literal_prefix):
                return None
        example = []
        for a, b in pairs:
            pair = (a.outline, b.outline, separators)
            if pair not in self._known:
                languages = (each.languages(separators=separators) for each in (a, b))
                self._known[pair] = common_text(*languages)
            if (text := self._known[pair]) is None:
                return None
            example.append(text)
        return example


def check_collisions(
    design: Design, patterns: Sequence[PatternDeclaration], overlaps: Overlaps, findings: Findings
) -> dict[str, tuple[str, ...]]:
    """Returns each entity's rivals: those whose primary keys can look like its own.

    Keys that meet only when a :raw value holds `#` are no design error, since a write refuses
    such a value.
    """
    rivals: dict[str, tuple[str, ...]] = {}
    keys = [(e, e.primary.partition + e.primary.sort) for e in design.entities.values()]
    for (first, first_key), (second, second_key) in combinations(keys, 2):
        if overlaps.example(first_key, second_key) is None:
            continue
        rivals[first.name] = (*rivals.get(first.name, ()), second.name)
        rivals[second.name] = (*rivals.get(second.name, ()), first.name)
        if example := overlaps.example(first_key, second_key, separators=False):
            ranged = (pattern.models for pattern in patterns if pattern.range)
            together = any(first.model in models and second.model in models for models in ranged)
            _report(design, first, second, example, _parting(second, together), findings)
    return rivals


def _parting(entity: EntityDesign, in_one_range: bool) -> str:
    """How to give the entity keys of its own. A prefix would part it from the others of a range."""
    templates = entity.primary.partition + entity.primary.sort
    free = [position for position, template in enumerate(templates) if is_free_text(template)]
    if not free:
        return "Neither key can take a prefix, so give the table a text key of its own."
    sources, word = [template.source for template in templates], key_prefix(entity.label)
    last = sources[free[-1]]
    sources[free[-1]] = f"{last}#{word}" if in_one_range else f"{word}#{last}"
    key = key_declaration(sources[:1], sources[1:], None)
    return f"Give {entity.label} its own {'suffix' if in_one_range else 'prefix'}:  {key}"


def _report(
    design: Design,
    first: EntityDesign,
    second: EntityDesign,
    texts: list[str],
    fix: str,
    findings: Findings,
) -> None:
    pairs = zip(design.primary.attributes, texts, strict=True)
    example = ", ".join(f"{attribute.name}={text!r}" for attribute, text in pairs)
    summary = f"{first.label} and {second.label} can have the same primary key"
    at = second.primary.location
    if design.overlapping_keys and design.type_attribute:
        reason = f'For example {example}. Only "{design.type_attribute}" tells them apart.'
        findings.warning("key-collision", at, summary, reason, "Keep their ids distinct.")
    else:
        findings.error(
            "key-collision",
            at,
            summary,
            f"For example {example}: one would overwrite the other.",
            f"{fix}\nFor a table that already exists and has a type attribute, pass "
            "overlapping_keys=True.",
        )


ANY_TEXT: Language = (anything_but(""),)


class Neighbours:
    def __init__(self, design: Design, overlaps: Overlaps) -> None:
        self._design = design
        self._overlaps = overlaps
        self._sharing: dict[tuple[object, ...], list[EntityDesign]] = {}

    def in_partition(self, key: KeyDesign, members: Sequence[EntityDesign]) -> list[EntityDesign]:
        """The entities besides `members` that can be in one of this key's partitions."""
        index = key.index_design.name
        partition = (index, *(template.outline for template in key.partition))
        if partition not in self._sharing:
            self._sharing[partition] = [
                entity
                for entity in self._design.entities.values()
                if index in entity.keys
                and self._overlaps.example(key.partition, entity.keys[index].partition)
            ]
        own = {member.name for member in members}
        return [entity for entity in self._sharing[partition] if entity.name not in own]

    def in_range(self, plan: Plan) -> list[EntityDesign]:
        """The other entities that the plan's key condition can match."""
        keys, position = plan.keys, plan.fixed_sort
        others = self.in_partition(keys[0], plan.entities)
        if not others or not keys[0].sort or keys[0].sort[position].type != "S":
            return others
        templates = [key.sort[position] for key in keys]
        start = commonprefix([template.literal_prefix for template in templates])
        sorts = [(other, other.keys[plan.index_design.name].sort) for other in others]
        near = [pair for pair in sorts if prefixes_agree(start, pair[1][position].literal_prefix)]
        read = _read_languages(templates, plan.by) if near else []
        return [
            other
            for other, sort in near
            if self._overlaps.example(keys[0].sort[:position], sort[:position]) is not None
            and common_text(read, sort[position].languages(separators=False)) is not None
        ]


def _read_languages(templates: Sequence[Template], by: tuple[str, ...]) -> list[Language]:
    """The sort keys between the least and the greatest that the members can have."""
    runs = [leading_parts(template, by) for template in templates]
    if len({t.signature for t in templates}) == 1 and is_covered(templates[0], by):
        return languages_of(runs[0], separators=False)
    signatures = [t.signature[: len(r)] for t, r in zip(templates, runs, strict=True)]
    shared = len([*takewhile(lambda parts: len({*parts}) == 1, zip(*signatures, strict=False))])
    tails = [str(run[shared]) if len(run) > shared else "" for run in runs]
    if any(len(run) > shared and not isinstance(run[shared], str) for run in runs):
        tails = [""]
    stem = commonprefix(tails)
    languages = [*languages_of(runs[0][:shared], separators=False), (exactly(stem),)]
    following = [tail[len(stem) : len(stem) + 1] for tail in tails]
    # A member whose whole key is the stem stands below the rest; one that goes on may be anywhere.
    ended = [
        is_covered(t, by) and len(r) <= shared + 1 for t, r in zip(templates, runs, strict=True)
    ]
    if all(c or end for c, end in zip(following, ended, strict=False)) and any(following):
        codes = range(ord(min(following) or "\0"), ord(max(following)) + 1)
        return [*languages, (one_of("".join(map(chr, codes))) + anything_but(""),)]
    return [*languages, ANY_TEXT]

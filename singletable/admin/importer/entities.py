"""From one group of samples to an entity, and a starter access pattern for each of its keys."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal

from singletable.admin.importer import field_types
from singletable.admin.importer.conditions import Conditions, is_set
from singletable.admin.importer.copied_keys import bind_copies
from singletable.admin.importer.doubts import doubts_about
from singletable.admin.importer.names import (
    class_name,
    field_name,
    is_generic,
    is_last_write,
    is_version,
    plural,
)
from singletable.admin.importer.templates import TemplateDrafter
from singletable.admin.importer.unique import UniqueDrafter
from singletable.codec.template import as_literal, split, template_fields
from singletable.codec.wire import Item, key_text
from singletable.compiler import key_conditions
from singletable.compiler.design import Design, EntityDesign, KeyDesign
from singletable.compiler.findings import counted, listed
from singletable.compiler.names import CLIENT_MEMBERS, repository_name, unused
from singletable.compiler.planner import readable
from singletable.formats.draft import (
    DraftType,
    EntityDraft,
    IndexOutline,
    KeyDraft,
    ModelDraft,
    PatternDraft,
)
from singletable.forms import EpochSeconds


class EntityDrafter:
    """Drafts one entity from its templates: its keys, their conditions, and its fields' roles.

    `ids` are the fields in any entity's primary key. With `keep_gaps`, a sample that lacks index
    keys is never taken as wrong.
    """

    def __init__(
        self, templates: TemplateDrafter, label: str, ids: Iterable[str], *, keep_gaps: bool
    ) -> None:
        self.templates = templates
        self.table = templates.table
        self.group = templates.group
        self.label = label
        self.keep_gaps = keep_gaps
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.explained: set[str] = set()  # the guards that its rules account for
        # Fields that only a key need hold. A library stores each part of a key, even an id.
        self._known = set(() if templates.library.type_attribute else ids)
        self.gaps: set[str] = set()  # attributes that the model writes and some samples lack

    def draft(
        self,
        name: str,
        type_attribute: str | None,
        ttl_attribute: str | None,
        guards: Sequence[Item],
        other_rules: Container[str],
    ) -> EntityDraft:
        by_attribute, fields = self.templates.by_attribute, self.templates.fields
        if type_attribute:
            by_attribute[type_attribute] = as_literal(name)
        self.warnings += [
            f"{attribute} of {self.label} is taken as a copy of {source}, which each write keeps "
            "in step. If it has a value of its own, give it a field."
            for attribute, source in bind_copies(self.templates).items()
        ]
        keys = [self._key(self.table.primary), *map(self._index_key, self._indexes(type_attribute))]
        ttl = next(
            (
                field
                for field in fields.values()
                if field.attribute == ttl_attribute and not field.key_only
            ),
            None,
        )
        if ttl:
            # Without the form, a value with a fraction could be read and not written back.
            seconds = (Decimal(w["N"]) for w in self.templates.values[ttl.name] if w and "N" in w)
            form = EpochSeconds().name if any(each % 1 for each in seconds) else None
            kind = DraftType(name="datetime", form=form, nullable=ttl.kind.nullable)
            fields[ttl.name] = ttl.model_copy(update={"kind": kind})
        self._let_key_fields_lack(keys)
        version = self._version(keys)
        created, updated = map(self._timestamp, self.templates.library.timestamps or ("", ""))
        updated = updated or self._last_write(ttl.name if ttl else None)
        self.warnings += doubts_about(self.templates, self.label, keys, self._known)
        unique = UniqueDrafter(self.templates, guards)
        rules = {} if self._is_replicated else unique.rules(other_rules)
        self.warnings += unique.warnings
        self.explained = unique.explained
        first = template_fields(*keys[0].partition, *keys[0].sort)
        order = sorted(fields, key=lambda each: (each not in first, fields[each].optional))
        order[: len(first)] = first
        return EntityDraft(
            label=self.label,
            name=name,
            fields=tuple(fields[each] for each in order),
            keys=tuple(keys),
            unique=rules,
            version=version,
            created=created,
            updated=updated,
            ttl=ttl.name if ttl else None,
            comment=self._origin(keys[0]),
        )

    @property
    def _is_replicated(self) -> bool:
        """Versions and unique values hold in one region only, so such a model can have neither."""
        return bool(self.table.settings.get("replicas"))

    def _let_key_fields_lack(self, keys: Sequence[KeyDraft]) -> None:
        """An item that is not in an index has none of the fields that live in its key."""
        fields = self.templates.fields
        for name, field in fields.items():
            held = ((key, template_fields(*key.partition, *key.sort)) for key in keys)
            sparse = (
                k.when or any(fields[n].kind.nullable for n in ns) for k, ns in held if name in ns
            )
            if field.key_only and all(sparse):
                kind = field_types.nullable(field.kind)
                fields[name] = field.model_copy(update={"kind": kind, "optional": True})

    def _timestamp(self, attribute: str) -> str | None:
        fields, templates = self.templates.fields, self.templates.by_attribute
        primary = template_fields(*(templates[name] for name, _ in self.table.primary.attributes))
        for name, field in fields.items():
            is_time = field.kind.name == "datetime" and not field.key_only
            if field.attribute == attribute and is_time and name not in primary:
                kind = field_types.nullable(field.kind)
                fields[name] = field.model_copy(update={"kind": kind, "optional": True})
                return name
        return None

    def _last_write(self, ttl: str | None) -> str | None:
        """The field that `updated=` names, where only its name tells."""
        fields, updated = self.templates.fields, None
        for name in [name for name in fields if is_last_write(name) and name != ttl]:
            subject = f"{self.label}.{name}"
            if not updated and (updated := self._timestamp(fields[name].attribute)):
                self.warnings.append(
                    f"{subject} is taken as the time of the last write, which each write sets. If "
                    "it is an ordinary field, remove updated=."
                )
            elif fields[name].kind.name != "bool":
                self.warnings.append(
                    f"{subject} looks like the time of the last write, and no write of this model "
                    "sets it. Set it yourself, or make it a datetime with a form and add updated=."
                )
        return updated

    def _take_as_version(self, name: str, counts: set[Decimal]) -> bool:
        """Whether a field with a version's name is one. It warns either way."""
        fields, library = self.templates.fields, self.templates.library
        # The same number in every item, other than the first, is more likely a schema's.
        is_counter = min(counts, default=0) >= 1 and (len(counts) > 1 or counts == {1})
        subject = f"{self.label}.{name}"
        if self._is_replicated:
            self.warnings.append(
                f"{subject} is taken as an ordinary number, since a table with replicas cannot "
                "have version=. If writers check it, raise it in each write of your own."
            )
            return False
        if library.has_versions and (is_counter or library.name):
            changes = {"kind": DraftType(name="int"), "optional": True, "default": 0}
            fields[name] = fields[name].model_copy(update=changes)
            self.warnings.append(
                f"{subject} is taken as a version, which each write checks and raises. If it "
                "is an ordinary number, remove version=."
            )
            return True
        self.warnings.append(
            f"{subject} is taken as an ordinary number. If writers check and raise it, add "
            f'version="{name}", or they will miss the writes of this model.'
        )
        return False

    def _version(self, keys: Sequence[KeyDraft]) -> str | None:
        keyed = template_fields(*(each for key in keys for each in key.partition + key.sort))
        fields, library = self.templates.fields, self.templates.library
        numbers = {
            name: {Decimal(w["N"]) for w in self.templates.values[name] if w and "N" in w}
            for name, field in fields.items()
            if field.kind.name == "int" and name not in keyed
        }
        if name := next(filter(is_version, numbers), None):
            return name if self._take_as_version(name, numbers[name]) else None
        counters = [name for name, counts in numbers.items() if min(counts, default=0) >= 1]
        if library.name and library.has_versions and counters:
            self.warnings.append(
                f"{self.label} is taken to have no version. If {listed(counters)} is one, add "
                f"version=, or {library.name} will save over the writes of this model."
            )
        return None

    def _origin(self, primary: KeyDraft) -> str:
        group = self.group
        if group.invented:
            self.notes.append(
                f'The facet {self.label} has no samples. Its key label "{group.invented}#" is made '
                "up, to keep it apart from the others; change it if such items exist."
            )
        if not group.sampled:
            return "Guessed keys: there is no sample item to check them against."
        count = counted(len(group.items), "sample")
        if group.merged:
            return f"Guessed from {count} of several kinds, which their keys cannot tell apart."
        runs = (split(template) for template in primary.partition + primary.sort)
        if len(group.items) == 1 and any(
            text.strip("#") for r in runs for text, _, _ in r[1:] if text != "T"
        ):
            return "Guessed from 1 sample: a word inside its key may really be a field."
        if group.type_name or group.title or group.facet:
            return f"From {count}."
        return f"Guessed name: from {count} with keys of one shape."

    def _indexes(self, type_attribute: str | None) -> list[IndexOutline]:
        """Those that need a key of their own: every key attribute in use must be in one."""
        given = {type_attribute, *(name for name, _ in self.table.primary.attributes)}
        used = self.group.attributes | set(self.group.declared) | given
        names = {index: {name for name, _ in index.attributes} for index in self.table.indexes}
        chosen = [index for index in names if given < names[index] | given <= used]
        for index in names:
            covered = given.union(*(names[each] for each in chosen))
            if names[index] & used - covered:
                chosen.append(index)
        return [index for index in names if index in chosen]

    def _key(self, index: IndexOutline) -> KeyDraft:
        by_attribute = self.templates.by_attribute
        for attribute in index.attributes:
            if attribute.name not in by_attribute:
                by_attribute[attribute.name] = self.templates.natural(attribute)
        return KeyDraft(
            index=index.name,
            partition=tuple(by_attribute[name] for name, _ in index.partition),
            sort=tuple(by_attribute[name] for name, _ in index.sort),
        )

    def _index_key(self, index: IndexOutline) -> KeyDraft:
        key, items = self._key(index), self.group.items
        runs = (run for template in key.partition + key.sort for run in split(template))
        values = [self.templates.values[n] for _, n, spec in runs if n and "optional" not in spec]
        inside = [
            at for at, item in enumerate(items) if all(n in item for n, _ in index.attributes)
        ]
        outside = sorted(set(range(len(items))) - set(inside))
        gaps = [at for at in outside if all(is_set(each[at]) for each in values)]
        if not inside:
            return key
        conditions = Conditions(self.templates.fields, self.templates.values)
        if not gaps:
            self._warn_of_unbound_condition(key, conditions, inside, outside)
            return key
        condition = conditions.between(inside, gaps)
        if condition.when:
            advice = "If other items belong there too, change when=."
            if condition.rivals:
                advice += (
                    f" The samples fit a condition on {listed(condition.rivals)} just as well."
                )
            self.warnings.append(
                f"A {self.label} is taken to be in {index.name} only while {condition}. {advice}"
            )
            comment = f"Guessed condition: only such samples have the keys of {index.name}."
            key = key.model_copy(update={"when": condition.when, "comment": comment})
        if not condition.unexplained:
            return key
        hint = next(conditions.hints(inside, condition.unexplained), "")
        return self._with_gaps(index, key, inside, condition.unexplained, hint)

    def _warn_of_unbound_condition(
        self, key: KeyDraft, conditions: Conditions, inside: list[int], outside: list[int]
    ) -> None:
        """The key has a field of its own, which the other program may clear as a state changes."""
        fields, keyed = self.templates.fields, template_fields(*key.partition, *key.sort)
        own = [
            name for name in keyed if self.templates.is_only_a_key(name) and fields[name].optional
        ]
        if not (own and outside):
            return
        condition = conditions.between(inside, outside, keyed)
        if not condition.unexplained:
            self.warnings.append(
                f"The samples of {self.label} are in {key.index} only while {condition}. The model "
                f"has one there while it has {listed(own)}, so change both in the same write."
            )

    def _with_gaps(
        self, index: IndexOutline, key: KeyDraft, inside: list[int], gaps: list[int], hint: str
    ) -> KeyDraft:
        """`hint` says what the samples that lack the key have in common."""
        items = self.group.items
        primary = [name for name, _ in self.table.primary.attributes]
        examples = [key_text({name: items[at][name] for name in primary}) for at in gaps[:5]]
        shown = f"\nSee {'; '.join(examples)}."
        found = (
            f"{len(gaps)} of {len(items)} {self.label} samples lack{'s' if len(gaps) == 1 else ''} "
            f"the keys of {index.name}"
        )
        found += f". {hint} No when= says that." if hint else " for no visible reason."
        # A constant partition key, such as OPEN, marks an index that is meant to be sparse, and so
        # does an item that was given half of the key.
        parts = [name for name, _ in index.attributes if name not in primary and is_generic(name)]
        is_meant = not template_fields(*key.partition) or any(
            n in items[at] for at in gaps for n in parts
        )
        if len(inside) >= len(gaps) and not (hint or is_meant or self.keep_gaps):
            self.gaps.update(name for name, _ in index.attributes)
            self.warnings.append(
                f"{found} That is taken as a fault in the data, which `singletable audit` lists. "
                f"If it is meant, import with --keep-gaps.{shown}"
            )
            comment = f"Guessed: every item belongs in {index.name}, though some samples are not."
            return key.model_copy(update={"comment": key.comment or comment})
        name = self._membership_field(index, inside, items[gaps[0]])
        self.warnings.append(
            f"{found} So an item is in {index.name} only while its {name} is set.{shown}"
        )
        return self._key(index).model_copy(update={"when": key.when, "comment": key.comment})

    def _membership_field(self, index: IndexOutline, inside: list[int], outsider: Item) -> str:
        """Adds a field that only this key holds, and is None in exactly the items that lack it."""
        by_attribute = self.templates.by_attribute
        lacking = [each for each in index.attributes if each.name not in outsider]
        attribute = next((a for a in lacking if ":raw}" in by_attribute[a.name]), lacking[0])
        template = by_attribute[attribute.name]
        slot = re.search(r"(?<!\{)\{(\w+):raw\}", template)
        if slot and all("S" in (self.templates.values[slot[1]][at] or {}) for at in inside):
            wires = self.templates.values[slot[1]]
            column = {at: (wires[at] or {})["S"] for at in inside}
            wanted = field_name(f"{index.name} {slot[1]}")
            own = self.templates.key_field(wanted, attribute, column, "", field_types.TEXT)
            by_attribute[attribute.name] = template.replace(slot[0], own)
        else:
            own = by_attribute[attribute.name] = self.templates.natural(attribute)
        (name,) = template_fields(own)
        self._known.add(name)
        comment = f"Guessed: an item is in {index.name} only while this is set."
        fields = self.templates.fields
        fields[name] = fields[name].model_copy(update={"comment": comment})
        return name


def starter_patterns(design: Design, draft: ModelDraft) -> tuple[PatternDraft, ...]:
    taken = {*CLIENT_MEMBERS, *map(repository_name, design.entities.values())}
    patterns = []
    for pattern in (*_for_keys(design, draft), *_for_partitions(design)):
        name = pattern.name
        if name in taken and pattern.range:
            name += f"_and_{_subject([pattern.range])}"
        if name in taken:
            name += f"_in_{field_name(pattern.index or 'table')}"
        taken.add(name := unused(name, taken))
        patterns.append(pattern.model_copy(update={"name": name}))
    return tuple(patterns)


def _partition_fields(key: KeyDesign) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for template in key.partition for name in template.fields))


def _subject(by: Sequence[str]) -> str:
    return "_and_".join(name.removesuffix("_id").rstrip("_") for name in by[:2])


def _for_keys(design: Design, draft: ModelDraft) -> Iterator[PatternDraft]:
    for entity, drafted in zip(design.entities.values(), draft.entities, strict=True):
        noun = repository_name(entity).rstrip("_")
        for index, key in entity.keys.items():
            by = _partition_fields(key)
            following = [name for t in key.sort for name in t.fields if name not in by]
            one = not following and set(by) >= set(entity.primary.fields)
            subject = "id" if _subject(by) == noun else _subject(by)
            nouns = noun if one else plural(noun)
            ranged = following and not key_conditions.unsortable(key, by)
            seen = [f for f in drafted.fields if readable(design, entity, key.index_design, f.name)]
            label = entity.label + class_name(f"in {index}")
            shown = tuple(f.model_copy(update={"comment": "", "attribute": f.name}) for f in seen)
            pattern = PatternDraft(
                name=f"{nouns}_by_{subject}" if by else f"all_{plural(noun)}",
                entities=(entity.label,),
                by=by,
                range=following[0] if ranged else None,
                index=index,
                one=one,
                returns=DraftType(name="record", label=label, fields=shown)
                if len(seen) < len(drafted.fields)
                else None,
            )
            yield pattern
            # A key such as STATUS#date is there to be read one status at a time.
            narrower = (*by, *following[:1])
            if len(following) > 1 and not ranged and not key_conditions.unsortable(key, narrower):
                name = f"{nouns}_by_{_subject(narrower)}"
                yield pattern.model_copy(
                    update={"name": name, "by": narrower, "range": following[1]}
                )


def _for_partitions(design: Design) -> Iterator[PatternDraft]:
    sharing: dict[object, list[tuple[EntityDesign, KeyDesign]]] = defaultdict(list)
    for entity in design.entities.values():
        for index, key in entity.keys.items():
            if key.index_design.projection == "ALL":
                sharing[index, *(t.signature for t in key.partition)].append((entity, key))
    for members in sharing.values():
        key = members[0][1]
        if len(members) > 1 and (by := _partition_fields(key)):
            yield PatternDraft(
                name=f"{_subject(by)}_records",
                entities=tuple(entity.label for entity, _ in members),
                by=by,
                index=key.index_design.name,
            )

"""Compiles one entity's keys."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from singletable import limits
from singletable.codec.model import ModelCodec
from singletable.codec.shape import Shape
from singletable.codec.slot import CASES, Slot
from singletable.codec.template import Template, UnknownField, ValueTemplate, as_literal
from singletable.codec.wire import Unstorable, path_text, text_size
from singletable.compiler.design import Design, EntityDesign, IndexDesign, KeyDesign, When
from singletable.compiler.findings import Findings, listed, nearest
from singletable.schema.arguments import Location
from singletable.schema.keys import Attribute, Key
from singletable.schema.table import EntityDeclaration


def key_shape(shape: Shape) -> Shape | None:
    """The type as which a key's text holds such a value, if it can."""
    try:
        return Slot("", "", shape, None).shape
    except Unstorable:
        return None


def optional_fields(codec: ModelCodec, names: Iterable[str]) -> tuple[str, ...]:
    """Those of the fields that can be None."""
    fields = {name: codec.fields[name] for name in names}
    return tuple(name for name, f in fields.items() if f.omits_none or "NULL" in f.shape.tags)


def slot_source(field: str, templates: Iterable[Template], *, hashed: bool = True) -> str:
    """`{field}`, with the case or digest that the first of the templates to use it has."""
    slots = (slot for template in templates for slot in template.slots)
    first = next((slot for slot in slots if slot.field == field and slot.uses_field), None)
    kept = (*CASES, "sha256") if hashed else (*CASES,)
    formats = [name for name in (first.spec.split(":") if first else ()) if name in kept]
    return f"{{{':'.join([field, *formats])}}}"


def templates_for_case(entities: Sequence[EntityDesign]) -> list[Template]:
    """Those that say when two values of a field are the same, the surest first."""
    unique = [rule.template for entity in entities for rule in entity.unique.values()]
    keys = [key for entity in entities for key in entity.keys.values()]
    keys.sort(key=lambda key: key.index_design.name is not None)
    return [*unique, *(template for key in keys for template in key.templates.values())]


def is_free_text(template: Template) -> bool:
    """Whether more can be added to it: not so for a number, bytes, or a field's own attribute."""
    return template.type == "S" and not template.natural


class KeyCompiler:
    def __init__(
        self,
        design: Design,
        declared: EntityDeclaration,
        name: str,
        codec: ModelCodec,
        findings: Findings,
    ) -> None:
        self.design = design
        self.declared = declared
        self.label = declared.model.__name__
        self.codec = codec
        self.findings = findings
        self.natural = {field.attribute: field for field in codec.fields.values()}
        # The type attribute may key an index, and every item has it.
        self.always: dict[str, Template] = {}
        if design.type_attribute:
            literal = as_literal(name)
            self.always[design.type_attribute] = Template(literal, {})

    def compile(self) -> dict[str | None, KeyDesign]:
        keys: dict[str | None, KeyDesign] = {}
        given = self.declared.keys
        if self.declared.id is not None:
            self._check_id(self.declared.id)
        elif all(key.index is not None for key in given):
            self.findings.error(
                "invalid-key",
                self.declared.location,
                f"{self.label} has no primary key",
                "An entity takes Key(...) values, and one of them has no index=.",
                "Add one. Or list the fields that name one item in id=[...], and run "
                "`singletable design --write`.",
            )
        for key in given:
            if key.index in keys:
                self._invalid(key.location, "Another key is for the same index.", "Remove one.")
            elif compiled := self.key(key):
                keys[key.index] = compiled
        if len(keys) == len(given) and None in keys:
            self._check_primary(keys[None])
            self._check_shared_attributes(keys.values())
            self._check_natural_fields(keys.values())
            self._check_key_only(keys.values())
            keys.update(self._implied_keys(keys))
        return {name: keys[name] for name in (None, *self.design.indexes) if name in keys}

    def _check_id(self, names: Sequence[str]) -> None:
        at, fields = self.declared.location, self.codec.fields
        if any(key.index is None for key in self.declared.keys):
            return self._invalid(at, "It has both a primary key and id=.", "Remove id=.")
        for name in names:
            if fields.find(name) is None:
                return self._unknown_field(name, "id=", at)
        return self.findings.error(
            "missing-keys",
            at,
            f"{self.label} has id=, and no keys yet",
            "Keys are never implicit, since stored items depend on them.",
            "Run `singletable design --write`, which puts the best keys into the model.",
        )

    def _invalid(self, at: Location, reason: str, fix: str) -> None:
        self.findings.error("invalid-key", at, f"a key of {self.label} is wrong", reason, fix)

    def key(self, key: Key) -> KeyDesign | None:
        index = self.design.primary if key.index is None else self.design.indexes.get(key.index)
        if index is None:
            self.findings.error(
                "unknown-index",
                key.location,
                f'{self.label} has a key for the unknown index "{key.index}"',
                "The table does not declare it.",
                f"Add it to Table(indexes=[...]). {nearest(str(key.index), self.design.indexes)}",
            )
            return None
        partition = self._templates(key, key.pk, index, "partition")
        sort = self._templates(key, key.sk, index, "sort")
        when = self.when(key.when, key.location)
        if partition is None or sort is None or when is None:
            return None
        self._check_shards(key, partition + sort)
        optional = optional_fields(
            self.codec, (n for t in partition + sort for n in t.needed_fields)
        )
        return KeyDesign(index, partition, sort, when, optional, False, key.location)

    def _check_shards(self, key: Key, templates: tuple[Template, ...]) -> None:
        slots = [slot for template in templates for slot in template.slots]
        for shard in (slot for slot in slots if slot.shards):
            uses = [slot for slot in slots if slot.field == shard.field and slot.uses_field]
            if uses and all(slot.case and slot.case != shard.case for slot in uses):
                reason = f"Two spellings of one {uses[0]} would go to different shards."
                fix = f"Write {{{shard.field}:{uses[0].case}:shard{shard.shards}}}."
                self._invalid(key.location, reason, fix)

    def _templates(
        self, key: Key, sources: tuple[str, ...], index: IndexDesign, side: str
    ) -> tuple[Template, ...] | None:
        attributes: tuple[Attribute, ...] = getattr(index, side)
        if len(sources) != len(attributes):
            names = listed((attribute.name for attribute in attributes), "no attribute")
            given = listed(map(repr, sources))
            reason = f"The {side} key of {index.label} has {names}, and the key gives {given}."
            self._invalid(key.location, reason, "Give one template for each attribute.")
            return None
        most = limits.PARTITION_KEY_BYTES if side == "partition" else limits.SORT_KEY_BYTES
        templates = []
        for source, attribute in zip(sources, attributes, strict=True):
            template = self.template(source, key.location, attribute)
            if template is None:
                return None
            if sum(text_size(part) for part in template.parts if isinstance(part, str)) > most:
                summary = f"a {side} key of {self.label} is too long"
                reason = f"Its fixed text alone passes DynamoDB's {most} bytes."
                self.findings.error("limit", key.location, summary, reason, "Shorten it.")
            templates.append(template)
        return tuple(templates)

    def template(
        self, source: str, at: Location, attribute: Attribute | None = None
    ) -> Template | None:
        fields = self.codec.fields
        try:
            text_size(source)
            if attribute and attribute.type != "S":
                return ValueTemplate(source, fields, attribute.type)
            own = self.natural.get(attribute.name) if attribute else None
            if own is None or source != f"{{{own.name}}}":
                return Template(source, fields)
            if not own.shape.present.is_stored_as("S"):
                raise Unstorable(
                    f'it is not stored as text; declare the key as Attribute("{own.attribute}", '
                    '"N") for a number or "B" for bytes',
                    own.name,
                )
            return Template(source, fields, natural=True)
        except UnknownField as fault:
            self._unknown_field(path_text(fault.path), f'The template "{source}"', at)
        except Unstorable as fault:
            where = (
                f"Field {path_text(fault.path)}: " if fault.path else "The template is unsound: "
            )
            self.findings.error(
                "invalid-template",
                at,
                f"{self.label} cannot use the template {source!r}",
                f"{where}{fault.reason}.",
                'Write it like "ORDER#{order_id}#{placed_at}", from fields that hold one value.',
            )
        return None

    def _unknown_field(self, name: str, subject: str, at: Location) -> None:
        self.findings.error(
            "unknown-field",
            at,
            f'{self.label} has no field "{name}"',
            f"{subject} names it.",
            nearest(name, self.codec.fields),
        )

    def when(self, given: Mapping[str, object], at: Location) -> When | None:
        when = {}
        for name, wanted in given.items():
            if name not in self.codec.fields:
                self._unknown_field(name, "when=", at)
                return None
            if (shape := self.codec.fields[name].shape.present).is_packed:
                reason = f"when= cannot test {name}, which is stored as {shape.form}."
                self._invalid(at, reason, "Test a field that is stored as it is.")
                return None
            when[name] = wanted_values(self.codec, name, wanted)
            if not when[name]:
                reason = f"{name} can never be {wanted!r}, so no item would match."
                self._invalid(at, reason, f"Give when= a value that {name} can have.")
                return None
        return when

    def _check_key_only(self, keys: Collection[KeyDesign]) -> None:
        for name, field in self.codec.fields.items():
            holders = [key for key in keys if name in key.lossless_fields]
            has_value = not field.omits_none
            if not field.key_only:
                continue
            if not holders:
                reason = "No key gives it back: a case, a digest, a shard or a bucket cannot."
                fix = f'Put "{{{name}}}" in a key, or remove key_only=True.'
            elif has_value and all(key.leaves_out((), {}) for key in holders):
                reason = "An item that is not in the index would lose it."
                fix = "Make it optional, with the default None."
            elif name in (self.declared.version, self.declared.ttl):
                reason, fix = "It is the version or the expiry.", "Remove key_only=True."
            else:
                continue
            summary = f"{self.label}.{name} cannot live in keys alone"
            self.findings.error("invalid-key-only", self.declared.location, summary, reason, fix)

    def _check_primary(self, key: KeyDesign) -> None:
        for name in optional_fields(self.codec, key.fields):
            self.findings.error(
                "optional-key-field",
                key.location,
                f"the primary key of {self.label} uses the optional field {name}",
                "Every item needs its primary key, and None has no place in a key.",
                f"Make {name} required, or use it in an index key only.",
            )
        used = {name for template in key.templates.values() for name in template.used_fields}
        side = "sort" if key.sort and is_free_text(key.sort[0]) else "partition"
        for name in key.fields:
            if name not in used:
                self.findings.error(
                    "lossy-key",
                    key.location,
                    f"{name} is in the primary key of {self.label} only as a shard or bucket",
                    f"Items that differ only in {name} could overwrite each other.",
                    f'Add "#{{{name}}}" to the {side} key.',
                )

    def _check_shared_attributes(self, keys: Collection[KeyDesign]) -> None:
        seen = dict(self.always)
        for key in keys:
            for name, template in key.templates.items():
                first = seen.setdefault(name, template)
                if first.signature != template.signature and name not in self.natural:
                    reason = f'"{name}" would hold both "{first}" and "{template}".'
                    self._invalid(key.location, reason, f'Use "{first}" in both keys.')
            others = {name for other in keys if other is not key for name in other.templates}
            own = key.templates.keys() - others - self.natural.keys() - self.always.keys()
            if key.when and (key.index_design.name is None or not own):
                self._invalid(
                    key.location,
                    "when= needs an index attribute that only this key fills, so that leaving it "
                    "out keeps an item out.",
                    "Remove when=, or use an index with an attribute of its own.",
                )

    def _check_natural_fields(self, keys: Collection[KeyDesign]) -> None:
        for name in self.design.key_attributes:
            field = self.natural.get(name)
            if field is None or name in self.always:
                continue
            sources = {key.templates[name].source for key in keys if name in key.templates}
            if sources != {f"{{{field.name}}}"}:
                self.findings.error(
                    "reserved-attribute",
                    self.declared.location,
                    f'{self.label}.{field.name} is stored as the key attribute "{name}"',
                    "It is not declared as that key, so one would overwrite the other.",
                    f'Make "{{{field.name}}}" the template for "{name}"{self._natural_key(name)}, '
                    'or store the field under another name with Annotated[..., Stored("...")].',
                )
            elif "NULL" in field.shape.tags and not field.omits_none:
                reason = f"{field.name} would be stored as NULL, which a key attribute cannot be."
                self._invalid(self.declared.location, reason, "Give it the default None.")

    def _natural_key(self, attribute: str) -> str:
        """The declaration for an index whose attributes are all this entity's fields."""
        for index in self.design.indexes.values():
            names = [each.name for each in index.attributes]
            single = len(index.partition) == 1 >= len(index.sort)
            if single and attribute in names and self.natural.keys() >= set(names):
                templates = ", ".join(f'"{{{self.natural[name].name}}}"' for name in names)
                return f' with Key({templates}, index="{index.name}")'
        return ""

    def _implied_keys(self, keys: Mapping[str | None, KeyDesign]) -> dict[str | None, KeyDesign]:
        """DynamoDB puts an item in every index whose attributes it has, asked or not."""
        sources: dict[str, KeyDesign] = {}
        for key in sorted(keys.values(), key=lambda key: len(key.when) + len(key.optional)):
            for name in key.templates:
                sources.setdefault(name, key)
        templates = self.always | {name: key.templates[name] for name, key in sources.items()}
        implied: dict[str | None, KeyDesign] = {}
        for index in self.design.indexes.values():
            names = [attribute.name for attribute in index.attributes]
            if index.name in keys or not templates.keys() >= set(names):
                continue
            when: dict[str, tuple[Any, ...]] = {}
            optional: list[str] = []
            for name in names:
                if name in self.natural and name in sources:
                    optional += set(sources[name].optional) & set(templates[name].fields)
                elif name in sources:
                    when.update(sources[name].when)
                    optional += sources[name].optional
            implied[index.name] = KeyDesign(
                index,
                tuple(templates[attribute.name] for attribute in index.partition),
                tuple(templates[attribute.name] for attribute in index.sort),
                when,
                tuple(dict.fromkeys(optional)),
                True,
                self.declared.location,
            )
        return implied


def wanted_values(codec: ModelCodec, field: str, wanted: object) -> tuple[Any, ...]:
    """Those that a `when=` gives a field. There are none if it cannot have one of them."""
    options = wanted if isinstance(wanted, set | frozenset | list | tuple) else [wanted]
    try:
        return tuple(sorted(map(codec.rules((field,)).validate, options), key=repr))
    except ValidationError:
        return ()

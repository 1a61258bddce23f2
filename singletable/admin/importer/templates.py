"""One entity's fields, and a template for each of its key attributes."""

import re
from collections.abc import Sequence

from singletable.admin.importer import field_types, segments
from singletable.admin.importer.groups import SampleGroup, Vocabulary
from singletable.admin.importer.libraries import Library
from singletable.admin.importer.names import abbreviates, field_name, is_generic, words
from singletable.admin.importer.segments import Column, columns_of, formats_giving
from singletable.codec import scalars
from singletable.codec.slot import CASES
from singletable.codec.template import as_literal, split
from singletable.codec.wire import Wire
from singletable.compiler.names import unused
from singletable.formats.draft import DraftType, FieldDraft, TableOutline
from singletable.schema.keys import Attribute


class TemplateDrafter:
    """`values` holds, for each field, what each sample gives it: None where it has nothing."""

    def __init__(
        self,
        table: TableOutline,
        group: SampleGroup,
        vocabulary: Vocabulary,
        type_attribute: str | None,
        library: Library,
        *,
        alone: bool,
    ) -> None:
        self.table = table
        self.library = library
        self.ties: dict[tuple[str, str], list[str]] = {}  # by key attribute and field: its equals
        self.group = group
        self.fields: dict[str, FieldDraft] = {}
        self.values: dict[str, list[Wire | None]] = {}
        self.by_attribute: dict[str, str] = {}
        self._vocabulary = vocabulary
        self._alone = alone
        self._case: str | None = None  # that the library gives the key which is being drafted
        self._labels: dict[str, str] = {}  # of the fields that exist only in keys
        self._keys = table.key_attributes
        self._reserved = {*self._keys, *group.attributes, *group.declared, type_attribute or ""}
        undeclared = {type_attribute} if group.expires else {type_attribute, table.ttl_attribute}
        seen = dict.fromkeys(name for item in group.items for name in item)
        for name in (*seen, *group.declared):
            if name not in self._keys and name not in undeclared:
                self._add_attribute(name)
        pending = [key for key in self._keys.values() if key.name in seen]
        pending = [key for key in pending if key.name != type_attribute]
        # Natural keys first, since the other keys may be made of them.
        for key in sorted(pending, key=lambda key: not self._is_natural(key)):
            natural = self._is_natural(key)
            self.by_attribute[key.name] = self.natural(key) if natural else self._template(key)

    def _new_name(self, wanted: str, attribute: str | None = None) -> str:
        return unused(wanted, (self._reserved - {attribute or ""}) | self.fields.keys())

    def _add_attribute(self, attribute: str, wanted: str | None = None) -> str:
        for field in self.fields.values():
            if field.attribute == attribute and not field.key_only:
                return field.name
        wanted = wanted or self.library.field_names.get(attribute) or field_name(attribute)
        name = self._new_name(wanted, attribute)
        wires = self.values[name] = [item.get(attribute) for item in self.group.items]
        field = field_types.field_for(name, attribute, wires)
        if not any(wires) or not self.group.sampled:
            key = self._keys.get(attribute)
            tag = key.type if key else self.table.attributes.get(attribute, "")
            kind = field_types.DECLARED.get(tag, field_types.ANY)
            field = field.model_copy(
                update={"kind": kind if any(wires) else field_types.nullable(kind)}
            )
        self.fields[name] = self._as_library_has_it(
            field, [w for w in wires if w and "NULL" not in w]
        )
        return name

    def _as_library_has_it(self, field: FieldDraft, wires: Sequence[Wire]) -> FieldDraft:
        marks = self.library.type_attribute, self.library.type_version
        texts = {str(wire.get("S", "")) for wire in wires}
        if field.attribute in marks and len(texts) == 1 and all(texts):
            # The library reads only items that have it, so every write must give it.
            kind = DraftType(name="Literal", options=(*texts,))
            return field.model_copy(update={"kind": kind, "optional": True, "default": texts.pop()})
        if field.attribute in self._keys or not wires:
            return field
        return field.model_copy(
            update={"kind": field_types.in_library_form(field.kind, wires, self.library)}
        )

    def natural(self, key: Attribute) -> str:
        """The template of a key attribute that is a field of its own."""
        alias = self._alias(key.name)
        wanted = self._alias_name(alias[0]) if len(alias) == 1 else None
        return f"{{{self._add_attribute(key.name, wanted)}}}"

    def is_only_a_key(self, name: str) -> bool:
        """Whether the field is stored in no attribute but a key's."""
        return self.fields[name].key_only or self.fields[name].attribute in self._keys

    def _texts(self, attribute: str) -> Column:
        items = enumerate(self.group.items)
        return {position: item[attribute]["S"] for position, item in items if attribute in item}

    def _columns(self, texts: Column) -> tuple[str, list[Column]]:
        def values(at: int) -> list[str]:
            return [w["S"] for wires in self.values.values() if (w := wires[at]) and "S" in w]

        return columns_of(texts, values)

    def _is_natural(self, key: Attribute) -> bool:
        is_primary = key in self.table.primary.attributes
        if key.type != "S" or self.group.verbatim > is_primary:
            return True
        if self._is_fixed(key):
            return False
        texts = self._texts(key.name)
        if not self.group.sampled:
            return all(map(segments.placeholder, texts.values())) and "#" not in texts[0]
        is_composed = self.library.lowers_keys and all(t.startswith("$") for t in texts.values())
        if is_generic(key.name) or is_composed:
            return False
        separator, columns = self._columns(texts)
        if len(columns) > 1:
            is_composed = separator in key.name or any(self._holder(c, "", key) for c in columns)
            return not is_composed and (self._alone or not is_primary)
        is_marker = key in self.table.primary.sort and self._is_literal(key, columns, 0)
        return not (is_primary and not self._alone and (is_marker or self._is_narrow(key)))

    def _is_fixed(self, key: Attribute) -> bool:
        return bool(self.group.fixed_partition) and key in self.table.primary.partition

    def _is_narrow(self, key: Attribute) -> bool:
        return key in self.table.primary.attributes[::-1][: self.group.narrow]

    def _template(self, key: Attribute) -> str:
        if self._is_fixed(key):
            return as_literal(self.group.fixed_partition)
        texts = self._texts(key.name)
        separator, columns = self._columns(texts)
        whole_text = "".join(texts.values())
        cases = (name for name, fold in CASES.items() if fold(whole_text) == whole_text)
        self._case = next(cases, None) if self.library.lowers_keys else None
        if len(columns) > 1 and (whole := self._holder(texts, "", key)):
            return whole
        parts, label = [], ""
        for position, column in enumerate(columns):
            is_last = position == len(columns) - 1
            # Only :raw may be followed by anything but "#".
            raw_only = separator != "#" and not is_last
            holder = self._named_holder(column, is_last=is_last) or self._holder(
                column, label, key, raw_only=raw_only
            )
            is_literal = holder is None and self._is_literal(key, columns, position)
            if holder is None and not (is_literal and len(column) > 1):
                holder = self._joined_holder(column, key, raw_only)
            if holder is None and is_literal:
                text = next(iter(column.values()))
                parts.append(as_literal(text))
                label = text or label
            else:
                slot = holder or self._from_key(key, columns, position, label, raw_only=raw_only)
                parts.append(slot if is_last else self._with_width(slot, column))
                label = ""
        return separator.join(parts)

    def _with_width(self, template: str, column: Column) -> str:
        ((lead, name, spec), *rest) = split(template)
        if rest or name is None:
            return template
        texts = [text[len(lead) :] for text in column.values()]
        return as_literal(lead) + segments.slot(
            name, segments.with_width(spec, self.fields[name].kind, texts)
        )

    def _named_holder(self, column: Column, *, is_last: bool) -> str | None:
        """As ElectroDB writes a field: its name, "_" and its value, in lower case."""
        for name, field in self.fields.items() if self.library.lowers_keys else ():
            lead, wires = f"{field.attribute}_", self.values[name]
            leads = {text[: len(lead)] for text in column.values()}
            if len(leads) > 1 or (found := leads.pop()).lower() != lead.lower():
                continue
            rests = [(wires[at], text[len(lead) :]) for at, text in column.items()]
            pairs = [(wire, rest) for wire, rest in rests if wire and "NULL" not in wire]
            # It ends the key after the name of a field that has no value.
            optional = len(pairs) < len(rests)
            if not pairs or (
                optional and not (is_last and sum(r != "" for _, r in rests) == len(pairs))
            ):
                continue
            for spec in formats_giving(
                _keyed(field.kind, pairs), pairs, raw_only=False, case=self._case
            ):
                self.fields[name] = field.model_copy(update={"kind": _keyed(field.kind, pairs)})
                return as_literal(found) + segments.slot(
                    name, spec + (":optional" if optional else "")
                )
        return None

    def _is_label(
        self, key: Attribute, columns: Sequence[Column], position: int, text: str
    ) -> bool:
        """Whether the text that every sample has in one of a key's several parts is fixed."""
        first = [next(iter(column.values())) for column in columns]
        if segments.labels_among(first)[position] and not self._name_parts(key.name, len(columns)):
            return True
        if position < len(columns) - 1:
            return text in self._vocabulary.labels
        is_marker = len(columns[position]) > 2 and len(text) > 3 and text.isupper()
        return key in self.table.primary.sort and is_marker and segments.is_word(text)

    def _is_literal(self, key: Attribute, columns: Sequence[Column], position: int) -> bool:
        text, *others = set(columns[position].values())
        if others or segments.placeholder(text):
            return False
        is_head = self.library.lowers_keys and re.fullmatch(r"\$.*|.+_\d+", text)
        if not self.group.sampled or not text or is_head:
            return True
        is_sort = any(key in index.sort for index in (self.table.primary, *self.table.indexes))
        repeated = len(columns[position]) > 1
        if len(columns) > 1:
            return self._is_label(key, columns, position, text)
        if not segments.is_word(text):
            return key in self.table.primary.sort and repeated and bool(re.match(r"\D?\d$", text))
        own_name = words(text) == words(self._vocabulary.classes[self.group])
        return text.isupper() or own_name or (is_sort and (repeated or not self._alone))

    def _holder(
        self,
        column: Column,
        label: str,
        key: Attribute,
        *,
        raw_only: bool = False,
        joined: bool = False,
    ) -> str | None:
        """The slot of a known field that gives these texts."""
        texts = list(column.values())
        is_primary = key in self.table.primary.attributes
        found: list[tuple[bool, int, str, str]] = []
        kinds: dict[str, DraftType] = {}
        for name in self.values:
            # Many attributes hold the 1 of order-1 by chance, so a short rest needs a fitting name.
            if joined and min(map(len, texts)) < 8 and not abbreviates(label, name):
                continue
            if giving := self._format_of(name, column, label, key, raw_only=raw_only):
                kinds[name], spec = giving
                found.append((not (label and abbreviates(label, name)), len(found), name, spec))
        if not found:
            return None
        is_unnamed, _, name, spec = min(found)
        self.fields[name] = self.fields[name].model_copy(update={"kind": kinds[name]})
        equals = [n for unnamed, _, n, _ in found if unnamed == is_unnamed and n != name]
        self.ties[key.name, name] = [n for n in equals if n not in self._labels]
        if is_primary and spec in ("raw", ""):
            self._require(name)
        if name not in self._labels and spec == "raw":
            self._vocabulary.learn(label, texts, name)
        return segments.slot(name, spec)

    def _format_of(
        self, name: str, column: Column, label: str, key: Attribute, *, raw_only: bool
    ) -> tuple[DraftType, str] | None:
        """The type and the format with which this field gives the texts, if that is credible."""
        field, wires = self.fields[name], self.values[name]
        is_primary = key in self.table.primary.attributes
        pairs = [(wire, text) for at, text in column.items() if (wire := wires[at])]
        # A read takes a field from the table's key where the item lacks its attribute.
        may_lack = is_primary and (field.key_only or field.attribute not in self._keys)
        is_lacking = len(pairs) < len(column)
        if not pairs or (is_lacking and not may_lack):
            return None
        case, kind = None if field.key_only else self._case, _keyed(field.kind, pairs)
        spec = next(formats_giving(kind, pairs, raw_only=raw_only, case=case), None)
        if spec is None or (is_lacking and spec not in ("raw", "")):
            return None
        is_lossy = spec == "sha256" or "%" in spec
        if (is_primary and is_lossy) or (not case and _is_chance(spec, column, label, name)):
            return None
        is_credible = self._is_credible(name, label, [text for _, text in pairs])
        return (kind, spec) if is_credible else None

    def _joined_holder(self, column: Column, key: Attribute, raw_only: bool) -> str | None:
        """A known field with a label joined on, as in "user_{user_id}"."""
        for lead in segments.leads(next(iter(column.values()))):
            if not all(text.startswith(lead) and text != lead for text in column.values()):
                break
            rest = {at: text[len(lead) :] for at, text in column.items()}
            label = lead.rstrip("_-")
            if slot := self._holder(rest, label, key, raw_only=raw_only, joined=True):
                return lead + slot
        return None

    def _is_credible(self, name: str, label: str, texts: list[str]) -> bool:
        """Whether equal values mean one field, or may be chance, as with customer 1's order 1."""
        if words(label) == words(name):
            return True
        if len(set(texts)) > 2 or len(texts[0]) >= 8:
            return not (texts[0].isupper() and {"type", "kind", "entity"} & set(words(name)[-1:]))
        if name in self._labels:
            return self._labels[name] in (label, "") or not label
        if len(set(texts)) == 1 and {"type", "kind", "entity"} & set(words(name)[-1:]):
            return False
        is_named = (bool(label) and abbreviates(label, name)) or words(name)[-1:] == ["id"]
        return is_named or len(set(texts)) > 1 or not re.fullmatch(r"\d{0,2}", texts[0])

    def _require(self, name: str) -> None:
        field, wires = self.fields[name], self.values[name]
        kind = field.kind.model_copy(update={"nullable": False})
        self.fields[name] = field.model_copy(update={"kind": kind, "optional": False})
        for position in (at for at, wire in enumerate(wires) if wire is None):
            # Present from now on, and equal to no other key's text.
            wires[position] = {"BOOL": True}

    def _alias(self, attribute: str) -> list[str]:
        alias = self.group.facet.aliases.get(attribute, "") if self.group.facet else ""
        return alias.split("#") if alias and alias != attribute else []

    @staticmethod
    def _alias_name(part: str) -> str | None:
        text = segments.placeholder(part) or ("" if part.isupper() else part)
        return field_name(text) if words(text) and not is_generic(text) else None

    @staticmethod
    def _name_parts(attribute: str, count: int) -> list[str]:
        """An attribute named State#Date tells what its segments are."""
        parts = attribute.split("#")
        return parts if len(parts) == count > 1 else []

    def _given_name(self, key: Attribute, columns: Sequence[Column], position: int) -> str | None:
        if names := self._name_parts(key.name, len(columns)):
            return field_name(names[position])
        if named := segments.placeholder(next(iter(columns[position].values()))):
            return field_name(named)
        variable = [at for at in range(len(columns)) if not self._is_literal(key, columns, at)]
        alias = self._alias(key.name)
        fixed = {next(iter(c.values())) for at, c in enumerate(columns) if at not in variable}
        if len(alias) == len(variable) and fixed.isdisjoint(alias):
            return self._alias_name(alias[variable.index(position)])
        return self._alias_name(alias[position]) if len(alias) == len(columns) else None

    def _is_only_declared(self, name: str) -> bool:
        """Whether a text attribute of this name is declared and never seen, so the key has it."""
        is_text = name in self.fields and self.fields[name].kind.name == "str"
        return is_text and self.fields[name].attribute == name and not any(self.values[name])

    def _name_for_part(self, key: Attribute, columns: Sequence[Column], at: int, label: str) -> str:
        """For the field that one part of a key holds."""
        texts = list(columns[at].values())
        wanted = self._given_name(key, columns, at)
        if wanted and self.group.sampled:
            self._vocabulary.learn(label, texts, wanted)
        wanted = wanted or self._vocabulary.name_for(label, texts)
        if wanted and self._is_only_declared(wanted):
            del self.fields[wanted], self.values[wanted]
            self._reserved.discard(wanted)
        if wanted is None or (wanted in self.fields and len(columns) == 1):
            is_id = key in self.table.primary.partition and len(columns) == 1
            noun = f"{self._vocabulary.classes[self.group]} id" if is_id else key.name
            wanted = field_name(noun + (f" part {at + 1}" if len(columns) > 1 else ""))
            wanted = f"{wanted}_value" if wanted in self._keys else wanted
            if is_id:
                self._vocabulary.learn(label, texts, wanted)
        elif wanted in self.fields or wanted in self.group.attributes:
            wanted = field_name(f"{key.name} {wanted}" if wanted != key.name else f"{wanted} value")
        return wanted

    def _from_key(
        self, key: Attribute, columns: Sequence[Column], at: int, label: str, *, raw_only: bool
    ) -> str:
        """The slot of a new field, which exists only inside keys."""
        column, prefix = columns[at], ""
        texts = list(column.values())
        wanted = self._name_for_part(key, columns, at, label)
        kind, spec = _as_stored_in_key(texts, raw_only=raw_only)
        if kind.name == "datetime" and wanted.endswith("_id"):
            wanted = f"{wanted.removesuffix('_id')}_time"
        if self._is_narrow(key) and kind.name in ("str", "date"):
            if all(segments.TIMESTAMP.fullmatch(text) and text[10] == "T" for text in texts):
                days = {position: text[:10] for position, text in column.items()}
                times = {position: text[11:] for position, text in column.items()}
                day = self.key_field("day", key, days, label, DraftType(name="date"))
                return f"{day}T{self.key_field('time_of_day', key, times, label, field_types.TEXT)}"
            if field_types.written_as(scalars.UUID_TEXT, texts):
                kind = DraftType(name="UUID")
            elif all(re.fullmatch(r"0|[1-9][0-9]{0,30}", text) for text in texts):
                kind = DraftType(name="int")
            elif len(stems := set(map(segments.stem, texts))) == 1:
                prefix = stems.pop()
                column = {position: text[len(prefix) :] for position, text in column.items()}
        return as_literal(prefix) + self.key_field(wanted, key, column, label, kind, spec)

    def key_field(
        self,
        wanted: str,
        key: Attribute,
        column: Column,
        label: str,
        kind: DraftType,
        spec: str = "raw",
    ) -> str:
        """A copy in an attribute would go stale when another program changes the key."""
        name = unused(wanted, self.fields.keys() | (self._reserved - self._keys.keys()))
        shape, positions = segments.shape_of(kind), range(len(self.group.items))
        is_number = shape is not None and shape.tags == {"N"}
        wires = {at: {"N": str(int(t))} if is_number else {"S": t} for at, t in column.items()}
        self.values[name] = [wires.get(at) for at in positions]
        optional = len(column) < len(positions)
        self._labels[name] = label
        self.fields[name] = FieldDraft(
            name=name,
            attribute=name,
            kind=field_types.nullable(kind) if optional else kind,
            key_only=True,
            optional=optional,
            comment=f"Guessed name: read out of {key.name}.",
        )
        return segments.slot(name, spec)


def _is_chance(spec: str, column: Column, label: str, name: str) -> bool:
    """One user "al" whose name is "Al" does not make the name the key."""
    is_recased = spec in ("lower", "lower:raw", "upper:raw")
    return is_recased and len({*column.values()}) < 3 and not (label and abbreviates(label, name))


def _keyed(kind: DraftType, pairs: Sequence[tuple[Wire, str]]) -> DraftType:
    """Only a whole number is padded, whatever its name suggests."""
    is_padded = kind.name == "Decimal" and any(re.fullmatch("0[0-9]+", text) for _, text in pairs)
    return kind.model_copy(update={"name": "int"}) if is_padded else kind


def _as_stored_in_key(texts: Sequence[str], *, raw_only: bool) -> tuple[DraftType, str]:
    """The type and format of what only a key holds."""
    widths = set(map(len, texts))
    if len(widths) == 1 and all(re.fullmatch("[0-9]{2,38}", text) for text in texts):
        spec = f"0{widths.pop()}d{':raw' if raw_only else ''}"
        if any(text[0] == "0" for text in texts):
            return DraftType(name="int"), spec
        if kind := field_types.time_kind([{"N": text} for text in texts]):
            return kind, spec
    elif (kind := field_types.time_kind([{"S": t} for t in texts])) and (kind.form or not raw_only):
        return kind, "raw" if kind.form else ""
    is_date = field_types.written_as(scalars.DATE, texts)
    return field_types.DATE if is_date else field_types.TEXT, "raw"

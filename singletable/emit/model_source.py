"""Writes a draft as a model file. Text from the draft only ever becomes a string or a comment."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from jinja2 import Template

from singletable.compiler.names import snake_case, unused
from singletable.emit.environment import template_environment
from singletable.emit.python import (
    WIDTH,
    Brackets,
    Code,
    comment_lines,
    flat,
    laid_out,
    named,
    quoted,
)
from singletable.formats.draft import (
    BASE64,
    IMPORTED,
    MODULES,
    DraftType,
    EntityDraft,
    FieldDraft,
    IndexOutline,
    KeyDraft,
    ModelDraft,
    TableOutline,
    UniqueDraft,
    WhenDraft,
)
from singletable.forms import TimeText, built_in
from singletable.schema.keys import Attribute, Provisioned

THIRD_PARTIES = ("pydantic", "singletable", "singletable.forms")
EMPTY = {"set": "set()", "list": "[]", "dict": "{}"}


class Class(NamedTuple):
    name: str
    above: list[str]
    extras: bool
    body: list[str]


def render_model(table: TableOutline, draft: ModelDraft, title: str, remarks: Sequence[str]) -> str:
    return _Source(table, draft).render(title, remarks)


@cache
def _template() -> Template:
    return template_environment("model").get_template("model.py.j2")


def _bare(record: DraftType) -> DraftType:
    return record.model_copy(update={"nullable": False, "form": None})


def _records(kind: DraftType) -> Iterator[DraftType]:
    """Those that a class must be defined for, each after the ones that it uses."""
    for inner in (*kind.members, *(field.kind for field in kind.fields)):
        yield from _records(inner)
    if kind.name == "record":
        yield _bare(kind)


def _when(when: WhenDraft) -> dict[str, object]:
    return {name: [*wanted] if len(wanted) > 1 else wanted for name, wanted in when.items()}


def _member(name: str, value: Code) -> Code:
    if isinstance(value, str):
        return f"{name}: {value}"
    return value._replace(opening=f"{name}: {value.opening}")


class _Source:
    def __init__(self, table: TableOutline, draft: ModelDraft) -> None:
        self.table = table
        self.draft = draft
        self.used = {"Table"}
        self.taken = {*IMPORTED, *(entity.label for entity in draft.entities)}
        self.owners: dict[DraftType, str] = {}
        for entity in draft.entities:
            for record in (r for field in entity.fields for r in _records(field.kind)):
                self.owners.setdefault(record, entity.label)
        for returns in filter(None, (pattern.returns for pattern in draft.patterns)):
            for record in _records(returns):
                self.owners.setdefault(record, "")
        holders: list[EntityDraft | DraftType] = [*draft.entities, *self.owners]
        # A field hides any type of its name: `date`, or a class in a script that has no capitals.
        fields = {field.name for holder in holders for field in holder.fields}
        self.hidden_times = not fields.isdisjoint(MODULES["datetime"])
        self.taken |= fields
        self.records = self._name_records()
        self.constants = self._name_constants()

    def _claim(self, name: str) -> str:
        self.taken.add(free := unused(name, self.taken, ""))
        return free

    def _name_records(self) -> dict[DraftType, str]:
        wanted = Counter(record.label for record in self.owners)
        return {
            record: self._claim(
                (owner if wanted[record.label] > 1 or record.label in self.taken else "")
                + (record.label or "Record")
            )
            for record, owner in self.owners.items()
        }

    def _name_constants(self) -> dict[str, str]:
        """A prefix rule that several keys share is stated once."""
        keys = (key for entity in self.draft.entities for key in entity.keys)
        counts = Counter(template for key in keys for template in key.partition + key.sort)
        constants = {}
        for template, count in counts.items():
            rule = re.fullmatch(r"[^{}]+\{([a-z][a-z0-9_]+)(:[^{}]*)?\}", template)
            if rule and count > 1:
                name = rule[1].removesuffix("_id").upper()
                constants[template] = self._claim(f"{name}_KEY" if len(name) < 2 else name)
        return constants

    def render(self, title: str, remarks: Sequence[str]) -> str:
        classes, defined = [], set()
        for entity in (*self.draft.entities, None):
            for record, name in self.records.items():
                if record not in defined and self.owners[record] == (
                    entity.label if entity else ""
                ):
                    defined.add(record)
                    classes.append(self._class(name, [], record))
            if entity:
                classes.append(self._class(entity.label, laid_out(self._decorator(entity)), entity))
        table = "\n".join(laid_out(self._table()))
        patterns = [line for pattern in self._patterns() for line in laid_out(pattern)]
        constants = [f"{name} = {quoted(text)}" for text, name in self.constants.items()]
        if BASE64 in self.used:
            self.used.update(["Form", *MODULES["base64"]])
            constants.append(f'{BASE64} = Form("base64", encode=b64encode, decode=b64decode)')
        return _template().render(
            title=re.sub(r"[^\w .,:-]", "_", title)[: WIDTH - 6],
            remarks=[line for remark in remarks for line in comment_lines(remark) or ["#"]],
            imports=self._imports(),
            table=table,
            constants=constants,
            classes=classes,
            patterns=patterns,
        )

    def _use(self, name: str) -> str:
        if name in MODULES["datetime"] and self.hidden_times:
            self.used.add("dt")
            return f"dt.{name}"
        self.used.add(name)
        return name

    def _imports(self) -> list[list[str]]:
        lines = {
            module: f"from {module} import {', '.join(used)}"
            for module, names in MODULES.items()
            if (used := [name for name in names if name in self.used])
        }
        # In a user's project both are third parties, which import sorters keep together.
        own = [lines.pop(module) for module in THIRD_PARTIES if module in lines]
        standard = (["import datetime as dt"] if "dt" in self.used else []) + [*lines.values()]
        return [standard, own] if standard else [own]

    def _value(self, value: object) -> Code:
        if isinstance(value, Attribute) and value.type == "S":
            return quoted(value.name)
        if isinstance(value, Attribute):
            return Brackets(f"{self._use('Attribute')}(", [*map(quoted, value)])
        if isinstance(value, UniqueDraft):
            arguments = [quoted(value.template), *self._options(when=_when(value.when))]
            arguments += [named("key", self._key(value.key))] if value.key else []
            if value.attributes is not None:
                arguments.append(named("attributes", self._value(value.attributes)))
            return Brackets(f"{self._use('Unique')}(", arguments)
        if isinstance(value, Provisioned):
            return f"{self._use('Provisioned')}(read={value.read:d}, write={value.write:d})"
        if isinstance(value, tuple):
            entries = [self._value(each) for each in value]
            return Brackets("(", entries) if len(entries) > 1 else entries[0] if entries else "None"
        if isinstance(value, list):
            return Brackets("[", [self._value(each) for each in value], "]")
        if isinstance(value, Mapping):
            pairs = [_member(quoted(key), self._value(each)) for key, each in value.items()]
            return Brackets("{", pairs, "}")
        return quoted(value) if isinstance(value, str) else repr(value)

    def _options(self, **options: object) -> list[Code]:
        """Those that are set."""
        return [named(name, self._value(value)) for name, value in options.items() if value]

    def _table(self) -> Brackets:
        table, draft = self.table, self.draft
        indexes = [self._index(index) for index in (*table.indexes, *draft.local_indexes)]
        arguments = [
            quoted(table.name),
            named("pk", self._value(table.primary.partition)),
            named("sk", self._value(table.primary.sort)),
            *([Brackets("indexes=[", indexes, "]")] if indexes else []),
            named("type_attribute", self._value(draft.type_attribute)),
            *self._options(
                overlapping_keys=draft.overlapping_keys,
                shared=draft.shared,
                ttl_attribute=draft.ttl_attribute,
                stream=draft.stream,
                capacity=table.primary.capacity,
            ),
            *(named(name, self._value(value)) for name, value in table.settings.items()),
        ]
        return Brackets("table = Table(", arguments)

    def _index(self, index: IndexOutline) -> Brackets:
        projection = index.projection
        own_capacity = index.capacity != self.table.primary.capacity and not index.local
        arguments = [
            quoted(str(index.name)),
            *self._options(pk=not index.local and index.partition),
            named("sk", self._value(index.sort)),
            *self._options(
                projection=list(projection)
                if isinstance(projection, tuple)
                else projection != "ALL" and projection,
                local=index.local,
                capacity=own_capacity and index.capacity,
            ),
        ]
        return Brackets(f"{self._use('Index')}(", arguments)

    def _decorator(self, entity: EntityDraft) -> Brackets:
        options = self._options(
            name=entity.name != snake_case(entity.label) and entity.name,
            unique=entity.unique,
            version=entity.version,
            ttl=entity.ttl,
            created=entity.created,
            updated=entity.updated,
        )
        keys = [self._key(key) for key in entity.keys]
        return Brackets("@table.entity(", [*keys, *options], comment=entity.comment)

    def _key(self, key: KeyDraft) -> Brackets:
        arguments: list[Code] = []
        for side in filter(None, (key.partition, key.sort)):
            templates = [self.constants.get(template) or quoted(template) for template in side]
            arguments.append(Brackets("(", templates) if len(side) > 1 else templates[0])
        arguments += self._options(index=key.index, when=_when(key.when))
        return Brackets(f"{self._use('Key')}(", arguments, comment=key.comment)

    def _patterns(self) -> Iterator[Brackets]:
        for pattern in self.draft.patterns:
            options = self._options(
                by=list(pattern.by),
                range=pattern.range,
                index=pattern.index,
                one=pattern.one,
                consistent=pattern.consistent,
            )
            if day := pattern.earliest:
                options.append(f"earliest={self._use('date')}({day.year}, {day.month}, {day.day})")
            if pattern.returns:
                options.append(f"returns={self.records[pattern.returns]}")
            union = " | ".join(pattern.entities)
            if len(union) + 5 > WIDTH:
                union = "\n    | ".join(pattern.entities)
            yield Brackets("table.pattern(", [quoted(pattern.name), union, *options])

    def _class(self, name: str, above: list[str], holder: EntityDraft | DraftType) -> Class:
        self.used.update(["BaseModel", *(["ConfigDict"] if holder.extras else [])])
        return Class(name, above, holder.extras, [x for f in holder.fields for x in self._field(f)])

    def _field(self, field: FieldDraft) -> list[str]:
        is_renamed = field.attribute != field.name and not field.key_only
        stored = ([quoted(field.attribute)] if is_renamed else []) + (
            ["key_only=True"] if field.key_only else []
        )
        line = _member(field.name, self._stored(field.kind, stored))
        default = f" = {self._default(field)}" if field.optional else ""
        return comment_lines(field.comment, "    ") + laid_out(line, "    ", default)

    def _default(self, field: FieldDraft) -> str:
        if field.default is None:
            return "None" if field.kind.nullable else EMPTY.get(field.kind.name, "None")
        value = flat(self._value(field.default))
        if field.kind.name == "Decimal" and re.fullmatch(r'"(0|-?[1-9][0-9]*)"', value):
            value = value.strip('"')  # as ruff would have it
        if field.kind.name in ("date", "datetime", "time"):
            return f"{self._use(field.kind.name)}.fromisoformat({value})"
        return f"{field.kind.name}({value})" if field.kind.name in ("Decimal", "float") else value

    def _stored(self, kind: DraftType, arguments: Sequence[str] = ()) -> Code:
        annotation = self._annotation(kind)
        if kind.form == BASE64:
            arguments = [*arguments, f"form={self._use(BASE64)}"]
        elif form := kind.form and built_in(kind.form):
            layout = quoted(form.layout) if isinstance(form, TimeText) else ""
            arguments = [*arguments, f"form={self._use(type(form).__name__)}({layout})"]
        if not arguments:
            return annotation
        marker = Brackets(f"{self._use('Stored')}(", [*arguments])
        return Brackets(f"{self._use('Annotated')}[", [flat(annotation), marker], "]")

    def _annotation(self, kind: DraftType) -> Code:
        none = " | None" if kind.nullable and kind.name != "Any" else ""
        members = [flat(self._stored(member)) for member in kind.members]
        if kind.name == "Literal":
            options = [self._value(option) for option in kind.options]
            return Brackets(f"{self._use('Literal')}[", options, f"]{none}")
        if kind.name == "record":
            return self.records[_bare(kind)] + none
        if kind.name == "union":
            return " | ".join(members) + none
        if kind.name in ("list", "set", "dict"):
            return (
                f"{kind.name}[{'str, ' if kind.name == 'dict' else ''}{', '.join(members)}]{none}"
            )
        return self._use(kind.name) + none

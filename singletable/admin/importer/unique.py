"""The rules behind a table's guard items: singletable's own, and OneTable's."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from singletable.admin.importer.libraries import ONETABLE_GUARD
from singletable.admin.importer.segments import shape_of
from singletable.admin.importer.templates import TemplateDrafter
from singletable.codec.slot import Slot, digest
from singletable.codec.template import as_literal, template_fields
from singletable.codec.wire import Item
from singletable.compiler.design import OWNER, guard_parts
from singletable.compiler.findings import listed
from singletable.compiler.names import snake_case, unused
from singletable.formats.draft import Constant, FieldDraft, KeyDraft, UniqueDraft


class UniqueDrafter:
    """`explained` holds the partition key of each guard that one of its rules accounts for."""

    def __init__(self, templates: TemplateDrafter, guards: Sequence[Item]) -> None:
        self._templates, self._guards = templates, guards
        self._primary = [name for name, _ in templates.table.primary.attributes]
        self.explained: set[str] = set()
        self.warnings: list[str] = []

    def rules(self, taken: Container[str]) -> dict[str, str | UniqueDraft]:
        """A name that is `taken` is another entity's, whose guards have other keys."""
        rules: dict[str, str | UniqueDraft] = {**self._own_rules()}
        for name, field in self._templates.fields.items():
            if rule := self._onetable_rule(field):
                entity = snake_case(self._templates.group.type_name or "")
                rules[unused(f"{entity}_{name}" if name in taken else name, taken)] = rule
        return rules

    def _text(self, guard: Item) -> str:
        return str(guard[self._primary[0]]["S"])

    def _own_rules(self) -> dict[str, str]:
        primary, items = self._primary, self._templates.group.items
        owners = {repr([item[n] for n in primary]): at for at, item in enumerate(items)}
        possible: dict[str, list[str]] = {}
        for guard in self._guards:
            owner = guard.get(OWNER, {}).get("M", {})
            if (at := owners.get(repr([owner.get(name) for name in primary]))) is not None:
                rule, wanted = guard_parts(self._text(guard))
                fitting = [t for t, text in self._slot_texts(at) if digest(text) == wanted]
                possible[rule] = [t for t in possible.get(rule, fitting) if t in fitting]
        for rule, templates in possible.items():
            if len(templates) > 1:
                self.warnings.append(f'Guessed: unique "{rule}" fits {listed(templates)}.')
        rules = {rule: templates[0] for rule, templates in possible.items() if templates}
        self.explained |= {t for t in map(self._text, self._guards) if guard_parts(t)[0] in rules}
        return rules

    def _slot_texts(self, position: int) -> Iterator[tuple[str, str]]:
        for name, field in self._templates.fields.items():
            wire, shape = self._templates.values[name][position], shape_of(field.kind)
            if wire and shape and shape.tags == wire.keys() & {"S", "N"}:
                for spec in ("", "lower")[: 1 + (field.kind.name == "str")]:
                    slot = Slot(name, spec, shape, None)
                    yield str(slot), slot.render(shape.decode(wire))

    def _onetable_rule(self, field: FieldDraft) -> UniqueDraft | None:
        middle = f"{self._templates.group.type_name}#{field.attribute}#"
        layout = re.compile(f"{ONETABLE_GUARD}(|.*?#){re.escape(middle)}(.*)", re.DOTALL)
        found = [(g, parts) for g in self._guards if (parts := layout.fullmatch(self._text(g)))]
        if not found or field.kind.name not in ("str", "int", "Decimal") or field.kind.form:
            return None
        scope = self._scope(field.name, {(parts[1], parts[2]) for _, parts in found})
        if scope is None:
            return None
        self.explained |= {parts[0] for _, parts in found}
        first = found[0][0]
        own: dict[str, Constant] = {
            name: as_literal(wire["S"])
            for name, wire in first.items()
            if name not in self._primary
            and all(g.get(name) == wire for g, _ in found)
            and "S" in wire
        }
        return UniqueDraft(
            template="#".join(f"{{{name}}}" for name in (*template_fields(scope), field.name)),
            key=KeyDraft(
                partition=(f"{ONETABLE_GUARD}{scope}{as_literal(middle)}{{{field.name}:raw}}",),
                sort=((ONETABLE_GUARD,) if len(self._primary) - 1 else ()),
            ),
            attributes=own,
        )

    def _scope(self, field: str, held: set[tuple[str, str]]) -> str | None:
        """The template that gives each scope from the item with its value. None if none does."""
        scopes: dict[str, set[str]] = {}
        for scope, value in held:
            scopes.setdefault(value, set()).add(scope)
        if set().union(*scopes.values()) == {""}:
            return ""
        values, votes, owners = self._templates.values, Counter[str](), 0
        for at, wire in enumerate(values[field]):
            possible = scopes.get(str(*wire.values()), ()) if wire else ()
            texts = {
                n: text for n in values if n != field and (text := (values[n][at] or {}).get("S"))
            }
            votes.update({_with_slots(scope, texts) for scope in possible})
            owners += bool(possible)
        best = [scope for scope, count in votes.items() if 2 * count > owners]
        return max(best, key=lambda each: (len(template_fields(each)), votes[each]), default=None)


def _with_slots(scope: str, texts: dict[str, str]) -> str:
    names = {text: name for name, text in reversed(texts.items())}
    parts = scope.split("#")
    return "#".join(f"{{{names[p]}:raw}}" if p in names else as_literal(p) for p in parts)

"""What the samples leave open about an entity, where a wrong guess makes a call go wrong."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from singletable.admin.importer.conditions import is_set
from singletable.admin.importer.field_types import holds_base64
from singletable.admin.importer.names import is_generic, words
from singletable.admin.importer.templates import TemplateDrafter
from singletable.codec.template import split, template_fields
from singletable.codec.wire import Wire
from singletable.compiler.findings import counted, listed
from singletable.formats.draft import DraftType, KeyDraft

# What people type, and programs often put in lower case.
_TYPED = {"email", "mail", "username", "login", "handle", "name", "slug", "domain"}
SHORTEST_VALUE = 2  # a shorter one is in many keys by chance
SHORTEST_SHARED = 4  # letters, for one value to be taken as a part of another
# How a program names a value that it works out for an index.
_WORKED_OUT = {"key", "slug", "hash", "lower", "normalized", "sort", "shard", "bucket", "index"}
_STORED_TYPES = {
    "S": "text", "N": "a number", "B": "binary", "BOOL": "a bool", "L": "a list", "M": "a map",
    "SS": "a set of texts", "NS": "a set of numbers", "BS": "a set of binaries",
}  # fmt: skip


def doubts_about(
    templates: TemplateDrafter, label: str, keys: Sequence[KeyDraft], known: Collection[str]
) -> Iterator[str]:
    """Warnings for one entity. The `known` fields need none for standing only in a key."""
    if not templates.group.sampled:
        return
    yield from _about_templates(templates, label, keys)
    yield from _about_unexplained_keys(templates, label, keys[0], known)
    for name, field in templates.fields.items():
        wires = [item[field.attribute] for item in templates.group.items if field.attribute in item]
        if not field.key_only:
            yield from _about_values(f"{label}.{name}", field.kind, wires)


def _about_templates(
    templates: TemplateDrafter, label: str, keys: Sequence[KeyDraft]
) -> Iterator[str]:
    tested = {name for key in keys for name in key.when}
    for attribute, template in templates.by_attribute.items():
        if not _key_texts(templates, attribute):
            continue
        subject = f"{attribute} of {label}"
        for _, name, spec in split(template):
            if rivals := templates.ties.get((attribute, name or "")):
                yield (
                    f"{subject} is made from {name}, but {listed(rivals)} has the same value in "
                    "every sample. If it is the other, change the template."
                )
            if name and spec == "raw" and _may_be_lowered(templates, name):
                yield (
                    f"{subject} holds {name} as it is, but no sample has a capital there. If the "
                    f"other program puts it in lower case, write {{{name}:lower:raw}}."
                )
        for name in _unbound(templates, attribute):
            if name not in tested:
                yield (
                    f"{subject} holds the value of {name} in every sample, and the model does not "
                    f"make it from {name}. So a change of {name} leaves the key as it is; if that "
                    "is wrong, change the template."
                )


def _about_unexplained_keys(
    templates: TemplateDrafter, label: str, primary: KeyDraft, known: Collection[str]
) -> Iterator[str]:
    """The fields that only a key holds, which the other program may work out from another."""
    # An item's id is its own value, unless a library wrote it: those store each part of a key.
    ids = template_fields(*primary.partition, *primary.sort)
    seen = set[str]()
    for attribute, template in templates.by_attribute.items():
        if any(_unbound(templates, attribute)):
            continue  # it has a warning that names the field
        for name in template_fields(template):
            field = templates.fields[name]
            is_id = name in ids and not (field.key_only and templates.library.type_attribute)
            if is_id or name in seen or not templates.is_only_a_key(name):
                continue
            seen.add(name)
            subject = f"{attribute} of {label}"
            if sources := [each for each in templates.fields if _resembles(templates, name, each)]:
                yield (
                    f"{subject} may be made from {listed(sources)}, but the model keeps it as a "
                    f"field of its own, {name}. If so, set both in the same write."
                )
            elif name not in known and (
                field.key_only or is_generic(attribute) or words(name)[-1] in _WORKED_OUT
            ):
                yield (
                    f"{subject} has a part that matches no attribute, which the model keeps as "
                    f"{name}. If {templates.library.name or 'another program'} makes it from "
                    "another field, a change of that field here leaves the key as it is."
                )


def _resembles(templates: TemplateDrafter, name: str, other: str) -> bool:
    """Whether in each sample one's letters are among the other's, as a slug's are in its title."""
    columns = zip(templates.values[name], templates.values[other], strict=True)
    pairs = {(_letters(own), _letters(wire)) for own, wire in columns if is_set(own)}
    if other == name or len({own for own, _ in pairs}) < 2:
        return False
    by_length = (sorted(pair, key=len) for pair in pairs)
    return all(len(short) >= SHORTEST_SHARED and short in long for short, long in by_length)


def _letters(wire: Wire | None) -> str:
    text = str((wire or {}).get("S") or (wire or {}).get("N") or "")
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _about_values(subject: str, kind: DraftType, wires: Sequence[Wire]) -> Iterator[str]:
    """One field's stored values, and those of its members."""
    yield from _about_types(subject, wires)
    yield from _about_base64(subject, kind, wires)
    maps = [wire["M"] for wire in wires if "M" in wire]
    for member in kind.fields:
        inner = [each[member.attribute] for each in maps if member.attribute in each]
        yield from _about_values(f"{subject}.{member.name}", member.kind, inner)


def _about_types(subject: str, wires: Sequence[Wire]) -> Iterator[str]:
    tags = Counter(tag for wire in wires for tag in wire if tag != "NULL")
    if len(tags) > 1:
        types = (
            f"{text} in {counted(tags[t], 'sample')}"
            for t, text in _STORED_TYPES.items()
            if tags[t]
        )
        yield (
            f"{subject} is stored as {listed(types)}. DynamoDB compares only values of one type, "
            "so a condition on it passes over the others."
        )


def _about_base64(subject: str, kind: DraftType, wires: Sequence[Wire]) -> Iterator[str]:
    if not holds_base64(wires):
        return
    found = f"{subject} holds base64 in every sample, as PynamoDB's legacy_encoding=True stores it."
    if kind.form:
        yield f"{found} The model decodes it; if the base64 is the value itself, remove its form."
    else:
        yield f"{found} The model takes it as it is; if it is encoded, encode what you write too."


def _may_be_lowered(templates: TemplateDrafter, name: str) -> bool:
    if (
        templates.library.keeps_case
        or templates.library.lowers_keys
        or templates.fields[name].key_only
    ):
        return False
    texts = [wire.get("S", "") for wire in templates.values[name] if wire]
    return not _TYPED.isdisjoint(words(name)[-1:]) and all(text.islower() for text in texts)


def _key_texts(templates: TemplateDrafter, attribute: str) -> dict[int, str]:
    items = enumerate(templates.group.items)
    return {at: item[attribute]["S"] for at, item in items if "S" in item.get(attribute, {})}


def _unbound(templates: TemplateDrafter, attribute: str) -> Iterator[str]:
    """The attributes whose values stand in each key, outside what another attribute gives."""
    used, fields = template_fields(templates.by_attribute[attribute]), templates.fields
    keys = _key_texts(templates, attribute)
    bound = [name for name in used if not templates.is_only_a_key(name)]

    def text(name: str, at: int) -> str:
        wire = templates.values[name][at] or {}
        return str(wire.get("S") or wire.get("N") or "").lower()

    def holds(at: int, name: str) -> bool:
        rest, value = keys[at].lower(), text(name, at)
        for other in bound:
            rest = rest.replace(text(other, at), "#", 1)
        whole = rf"(?<![^\W_]){re.escape(value)}(?![^\W_])"
        return len(value) >= SHORTEST_VALUE and re.search(whole, rest) is not None

    for name, field in fields.items():
        is_free = not (name in used or templates.is_only_a_key(name) or field.kind.options)
        if is_free and keys and all(holds(at, name) for at in keys):
            yield name

"""Finds index key attributes that look like fields of their own, and are copies of another."""

from singletable.admin.importer.conditions import Conditions, is_set
from singletable.admin.importer.names import is_generic, is_last_write, words
from singletable.admin.importer.segments import formats_giving, slot
from singletable.admin.importer.templates import TemplateDrafter
from singletable.codec.template import template_fields
from singletable.codec.wire import same
from singletable.schema.keys import Attribute


def bind_copies(templates: TemplateDrafter) -> dict[str, str]:
    """Gives each such attribute a template in place of its field. Returns the field of each."""
    bound: dict[str, str] = {}
    if templates.group.verbatim or not templates.group.sampled:
        return bound
    keys, primary = templates.table.key_attributes, templates.table.primary.attributes
    for own, field in list(templates.fields.items()):
        key = keys.get(field.attribute)
        uses = sum(own in template_fields(each) for each in templates.by_attribute.values())
        if key is None or key in primary or field.key_only or uses != 1:
            continue
        for source in templates.fields:
            spec = _format(templates, key, own, source)
            if spec is not None and _is_made_from(templates, key, own, source, spec):
                del templates.fields[own], templates.values[own]
                templates.by_attribute[key.name] = slot(source, spec)
                bound[key.name] = source
                break
    return bound


def _format(templates: TemplateDrafter, key: Attribute, own: str, source: str) -> str | None:
    """That in which `source` gives the key in every sample, of which two at least differ."""
    field, columns = templates.fields[source], (templates.values[source], templates.values[own])
    pairs = [(wire or {}, held) for wire, held in zip(*columns, strict=True) if held]
    if source == own or len({repr(held) for _, held in pairs}) < 2:
        return None
    if field.key_only or not all(is_set(wire) for wire, _ in pairs):
        return None
    if key.type != "S":
        return "" if field.kind.name != "union" and all(same(*each) for each in pairs) else None
    texts = [(wire, held["S"]) for wire, held in pairs]
    return next(formats_giving(field.kind, texts, raw_only=False), None)


def _is_made_from(
    templates: TemplateDrafter, key: Attribute, own: str, source: str, spec: str
) -> bool:
    """Equal values are not enough: an owner is often the creator, until it changes."""
    if is_generic(key.name):
        return True
    if spec not in ("raw", ""):
        return set(words(source)) < set(words(own))
    held, given = templates.values[own], templates.values[source]
    inside = [at for at, wire in enumerate(held) if wire]
    gaps = [at for at, wire in enumerate(held) if not wire and is_set(given[at])]
    # when= can leave out only an attribute that no other index needs.
    is_own = sum(key in index.attributes for index in templates.table.indexes) == 1
    if not (gaps and is_own) or is_last_write(source):
        return False
    condition = Conditions(templates.fields, templates.values).between(inside, gaps, [own])
    return not condition.unexplained

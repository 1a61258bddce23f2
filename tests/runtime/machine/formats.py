"""What docs/formats.md says that a table holds, written out again without the runtime's code.

Items are compared unpacked: a set as a set, and ciphertext, gzip and JSON as what they hold.
"""

import gzip
import hashlib
import json
import re
from datetime import UTC, date, datetime, time

from tests.runtime.machine.models import MEMBER_RULES, SLOT

IN_FORM = {
    "millis": lambda when: int(_instant(when).timestamp()) * 1000,
    "iso millis": lambda when: when.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "tens": lambda number: number * 10,
    "prefixed": lambda text: "id" + text,
}


def value_at(values, path):
    """`path` is a field's name, or "address.city"."""
    for name in path.split("."):
        values = None if values is None else values[name]
    return values


def meets(values, when):
    return not when or all(values[name] == value for name, value in when.items())


def key_attributes(index):
    return ("pk", "sk") if index == "table" else (f"{index}_pk", f"{index}_sk")


def key_text(entity, template, values):
    """None while a field that the key needs is None."""
    text, end = "", 0
    for slot in SLOT.finditer(template):
        path, format_ = slot.groups()
        text, end = text + template[end : slot.start()], slot.end()
        if path in entity.computed:
            text += _slot_text(entity.computed[path](values), format_)
            continue
        if (value := value_at(values, path)) is None:
            return text if format_ == "optional" else None
        field = entity.fields[path.partition(".")[0]]
        text += _slot_text(_in_form(field, value), format_)
    return text + template[end:]


def keys_of(entity, record):
    """The item's pair of keys in the table, and in each index that holds it."""
    keys = {}
    for index, key in entity.keys.items():
        if index not in record.unindexed and meets(record.values, key.when):
            pair = tuple(key_text(entity, each, record.values) for each in (key.pk, key.sk))
            if None not in pair:
                keys[index] = pair
    return keys


def place_of(model, entity, values):
    """The item's table and primary key."""
    pair = (key_text(entity, each, values) for each in (entity.primary.pk, entity.primary.sk))
    return model.homes[values["project"]], *pair


def guard_keys(entity, values):
    """By the name of each rule under which the item holds a value, its guard's keys."""
    keys = {}
    for name, rule in entity.unique.items():
        text = key_text(entity, rule.template, values)
        if text is None or not meets(values, rule.when):
            continue
        if rule.key:
            keys[name] = tuple(key_text(entity, each, values) for each in rule.key)
        else:
            keys[name] = (f"$UNIQUE#{name}#{_sha256(text)}",) * 2
    return keys


def member_keys(entity, values):
    """By each member of the item's list or set, its member item's keys."""
    if not ((key := entity.members) and meets(values, key.when)):
        return {}
    return {
        member: tuple(key_text(entity, each, values | {key.by[-1]: member}) for each in key[:2])
        for member in values[key.by[-1]]
    }


def without_digest(text):
    return re.sub(r"^(\$EACH#[^#]+\.)[0-9a-f]{8}#", rf"\g<1>{MEMBER_RULES}#", text)


def items_of(model, entity, record):
    """The record's own item, its guards and its member items, each by its table and primary key."""
    values, keys = record.values, keys_of(entity, record)
    item = dict(record.undeclared)
    for index, pair in keys.items():
        item |= _texts(key_attributes(index), pair)
    primary = _texts(key_attributes("table"), keys["table"])
    for name, field in entity.fields.items():
        is_left_out = values[name] in (None, set()) and values[name] == field.default
        if not (field.key_only or is_left_out):
            item[field.attribute or name] = _attribute(field, name, values[name], primary)
        if field.was:
            former = {field.was: _wire(values[name] * 2)}
            digest = {field.was: {"S": _sha256(json.dumps(former[field.was]))[:32]}}
            item |= former | {f"$was.{field.attribute}": {"M": digest}}
    item = {name: wire for name, wire in (item | record.older).items() if wire}
    if model.type_attribute:
        item[model.type_attribute] = {"S": entity.name}
    expires = values.get(entity.roles.get("ttl"))
    ttl = {"ttl": {"N": str(int(expires.timestamp()))}} if expires else {}

    table = model.homes[values["project"]]
    items = {(table, *keys["table"]): item | ttl}
    for name, pair in guard_keys(entity, values).items():
        if own := entity.unique[name].attributes:
            rest = _texts(own, [key_text(entity, each, values) for each in own.values()])
        else:
            rest = {"$owner": {"M": primary}, **ttl}
        items[table, *pair] = _texts(key_attributes("table"), pair) | rest
    for pair in member_keys(entity, values).values():
        items[table, *pair] = (
            _texts(key_attributes("table"), pair) | {"$owner": {"M": primary}} | ttl
        )
    return items


def named_attributes(model, item):
    """Every attribute that an item with this one's key may hold, whatever its values."""
    names = {"pk", "sk"}
    for entity in model.entities:
        ttl = {"ttl"} if "ttl" in entity.roles else set()
        if _fits(item, entity.primary):
            names |= {f.attribute or name for name, f in entity.fields.items() if not f.key_only}
            names |= {name for index in entity.indexes for name in key_attributes(index)}
            names |= {model.type_attribute, *ttl}
            fills = (f for f in entity.fields.values() if f.was)
            names |= {name for f in fills for name in (f.was, f"$was.{f.attribute}")}
        if entity.members and _fits(item, ["$EACH#", "OF#"]):
            names |= {"$owner", *ttl}
        for name, rule in entity.unique.items():
            if _fits(item, rule.key or [f"$UNIQUE#{name}#"] * 2):
                names |= set(rule.attributes or {"$owner", *ttl})
    return names


def unpacked(model, item, decrypt):
    """`decrypt` gives a ciphertext's plain text and its encryption context."""
    forms = {f.attribute or n: f.form for e in model.entities for n, f in e.fields.items()}
    item = item | {"pk": {"S": without_digest(item["pk"]["S"])}}
    return {name: _unpacked(wire, forms.get(name), decrypt) for name, wire in item.items()}


def _unpacked(wire, form, decrypt):
    if "SS" in wire:
        return {"SS": set(wire["SS"])}
    if form == "gzip" and "B" in wire:
        return {"gzip": gzip.decompress(wire["B"]).decode()}
    if form == "json" and "S" in wire:
        return {"json": json.loads(wire["S"])}
    if form == "encrypted" and "B" in wire:
        plain, context = decrypt(wire["B"])
        return {"encrypted": json.loads(plain), **context}
    return wire


def _attribute(field, name, value, primary):
    if field.form == "encrypted":
        place = _sha256(json.dumps([name, *primary.values()]))
        return {
            "encrypted": _wire(value),
            "singletable:attribute": name,
            "singletable:place": place,
        }
    if field.form in ("gzip", "json"):
        return {field.form: value}
    return _wire(_in_form(field, value))


def _wire(value):
    match value:
        case int():
            return {"N": str(value)}
        case set():
            return {"SS": value}
        case list():
            return {"L": [_wire(each) for each in value]}
        case dict():
            return {"M": {name: _wire(each) for name, each in value.items()}}
    return {"S": _text(value)}


def _in_form(field, value):
    return IN_FORM[field.form](value) if field.form else value


def _slot_text(value, format_):
    if isinstance(value, int):
        return format(value, format_ if format_ == "03d" else "020d")
    text = _text(value)
    if format_ == "shard2":
        return str(int(_sha256(text)[:16], 16) % 2)
    if format_ == "lower":
        text = text.lower()
    return re.sub(r"[\x00-$]", lambda found: f"${ord(found[0]):02X}", text)


def _text(value):
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return value.isoformat() if isinstance(value, date) else value


def _instant(when):
    return when if isinstance(when, datetime) else datetime.combine(when, time(), UTC)


def _texts(names, texts):
    return {name: {"S": text} for name, text in zip(names, texts, strict=True)}


def _sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def _fits(item, templates):
    """In these models, the text before each template's first field tells the kinds apart."""
    pairs = zip(("pk", "sk"), templates, strict=False)
    return all(item[name]["S"].startswith(each.partition("{")[0]) for name, each in pairs)

"""An entity's key attributes from its field values, and which entity a stored key is."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from singletable import limits
from singletable.codec.records import value_in
from singletable.codec.template import Template, all_fit
from singletable.codec.wire import (
    Item,
    Unstorable,
    Wire,
    comparable,
    key_text,
    path_text,
    text_size,
)
from singletable.compiler.design import Design, EntityDesign, KeyDesign, UniqueDesign, When
from singletable.compiler.findings import listed
from singletable.compiler.names import argument_name
from singletable.errors import InvalidItem, InvalidKey, InvalidStoredItem, KeyFields

GUARD_PREFIX = "$UNIQUE#"
# Each key of the item that records a table's revision. To any read, it is a guard.
RECORD_TEXT = f"{GUARD_PREFIX}$revision"
Values = Mapping[str, Any]
Identity = tuple[Any, ...]


def key_limits(design: Design) -> dict[str, int]:
    """The most bytes of each key attribute. One that is a sort key anywhere has that limit."""
    sort_keys = {attribute.name for index in design.all_indexes for attribute in index.sort}
    return {
        name: limits.SORT_KEY_BYTES if name in sort_keys else limits.PARTITION_KEY_BYTES
        for name in design.key_attributes
    }


def primary_key(design: Design, item: Item) -> Item:
    return {attribute.name: item[attribute.name] for attribute in design.primary.attributes}


def identity(design: Design, item: Item) -> Identity:
    """Hashable, and equal for two items of the same primary key."""
    parts: Identity = ()
    for name, kind in design.primary.attributes:
        parts += (item[name]["S"] if kind == "S" else comparable(item[name])[1],)
    return parts


def matches(when: When, values: Values) -> bool:
    """False if one of the values that are given is not among those wanted."""
    return all(values[name] in wanted for name, wanted in when.items() if name in values)


def in_index(key: KeyDesign, values: Values) -> bool | None:
    """Whether an item is in the key's index; None if the values do not tell."""
    for name in key.optional:
        is_known = name in values or name.partition(".")[0] in values
        if is_known and value_in(values, name) is None:
            return False
    if not matches(key.when, values):
        return False
    return True if key.inputs <= values.keys() else None


def is_left_out(key: KeyDesign, stored: Item, values: Values) -> bool:
    """Whether an item belongs in the key's index, and is not in it.

    On a shared table, that may be how another program hides it.
    """
    return bool(in_index(key, values)) and not key.index_design.holds(stored)


class EntityKeys:
    def __init__(self, design: Design, entity: EntityDesign) -> None:
        self._design = design
        self._entity = entity
        self._limits = key_limits(design)
        self._primary = entity.primary.templates
        self.fields = entity.primary.fields
        # A key such as {email:lower} finds an item without telling what its field holds.
        self.exact_fields = entity.primary.lossless_fields
        own = {field.attribute for field in entity.codec.fields.values()} - {design.type_attribute}
        self.secondary = [
            key for key in entity.keys.values() if key.index_design.name and not key.implied
        ]
        templates = {n: t for key in self.secondary for n, t in key.templates.items()}
        # A field's own attribute is written as a field; it only has to be fit for a key.
        self._natural = {n: t for n, t in templates.items() if n in own and n not in self._primary}
        taken = {*own, *self._primary, design.type_attribute}
        self.derived = {n: t for n, t in templates.items() if n not in taken}
        self._filled = {
            key.index_design.name: [name for name in key.templates if name in self.derived]
            for key in self.secondary
        }
        keyed = [name for key in entity.keys.values() for name in key.fields]
        keyed += [name for rule in entity.unique.values() for name in rule.fields]
        self._paths = {n: entity.codec.fields[n].path for n in (*entity.codec.fields, *keyed)}
        self._rivals = [design.entities[name] for name in design.rivals.get(entity.name, ())]

    def arguments(self, given: object, expected: Collection[str], call: str) -> dict[str, Any]:
        """Field values from a caller, validated as the model would."""
        if not isinstance(given, Mapping):
            raise InvalidKey(
                f"{call} takes a dict of {listed(expected)}, not {type(given).__name__}"
            )
        if len(given) != len(expected) or not all(name in given for name in expected):
            given = _by_field(given, expected, call)
        values = {}
        for name in expected:
            path = self._paths[name]
            try:
                values[name] = self._entity.codec.rules(path).validate(given[name])
            except ValidationError as error:
                reason = self._entity.codec.explain(error, *path)
                raise InvalidKey(f"{self._entity.label}.{reason}", field=name) from None
            if values[name] is None:
                raise InvalidKey(
                    f"{self._entity.label}.{name}: no item is found by None", field=name
                )
        return values

    def shown(self, values: Values) -> KeyFields:
        """The primary key's fields, out of a model's or a key's, for an error."""
        return shown_key(self._entity, self.key_values(values))

    def key_values(self, values: Values) -> dict[str, Any]:
        """The primary key's fields, out of a model's or a key's. Any that is lacking is None."""
        outer = {name: values[name] for name in self._entity.primary.inputs if name in values}
        return {
            name: value_in(outer, name) if self._paths[name][0] in outer else values.get(name)
            for name in self.fields
        }

    def primary(self, values: Values) -> Item:
        key = {name: self.render(name, t, values) for name, t in self._primary.items()}
        if next(iter(key.values())).get("S", "").startswith(GUARD_PREFIX):
            raise InvalidKey(f"{self._entity.label}: keys that start {GUARD_PREFIX} are reserved")
        is_reserved = self._design.keyed_guards and not self._design.overlapping_keys
        if is_reserved and (rule := guard_rule(self._design, key)):
            raise InvalidKey(
                f'{self._entity.label}: its key would be that of a guard of unique "{rule.name}"'
            )
        if self._rivals and not fits(self._entity, key, separators=False):
            for rival in self._rivals:
                if fits(rival, key, separators=True) and not self._design.shares_keys(rival):
                    raise InvalidKey(
                        f'{self._entity.label}: a "#" in {listed(self.fields)} makes its key look '
                        f"like one of {rival.label}"
                    )
        return key

    def indexed(self, keys: Iterable[KeyDesign], values: Values) -> Item:
        """The attributes that put an item in those of the keys' indexes where it belongs."""
        for name, template in self._natural.items():
            if values.get(template.fields[0]) is not None:
                self.render(name, template, values)
        attributes = {}
        for key in keys:
            if not (key.when or key.optional) or in_index(key, values):
                for name in self._filled[key.index_design.name]:
                    attributes[name] = self.render(name, self.derived[name], values)
        return attributes

    def affected_by(self, fields: Collection[str]) -> list[KeyDesign]:
        """The keys that a change of these fields can alter, and any that share their attributes."""
        affected = [key for key in self.secondary if not key.inputs.isdisjoint(fields)]
        for key in affected:
            shared = set(self._filled[key.index_design.name])
            affected += [
                other
                for other in self.secondary
                if other not in affected and not shared.isdisjoint(other.templates)
            ]
        return [key for key in affected if self._filled[key.index_design.name]]

    def rewritten(self, keys: Collection[KeyDesign], values: Values) -> dict[str, Wire | None]:
        """Every attribute that these keys fill, with None for those to remove."""
        names = [name for key in keys for name in self._filled[key.index_design.name]]
        return {**dict.fromkeys(names), **self.indexed(keys, values)}

    def render(self, attribute: str, template: Template, values: Values) -> Wire:
        try:
            content = template.render(values)
        except Unstorable as fault:
            raise self.refusal(fault) from None
        if not (content.isascii() and 0 < len(content) <= self._limits[attribute]):
            self.check_size(attribute, template, content)
        return {template.type: content}

    def refusal(self, fault: Unstorable) -> InvalidKey:
        field = path_text((self._entity.label, *fault.path))
        return InvalidKey(
            f"{field} cannot be in a key: {fault.reason}", field=fault.field, code=fault.code
        )

    def limit(self, attribute: str) -> int:
        return self._limits[attribute]

    def check_size(self, attribute: str, template: Template, content: str | bytes) -> None:
        try:
            size = text_size(content) if isinstance(content, str) else len(content)
        except Unstorable as fault:
            raise self.refusal(fault.under(listed(template.fields))) from None
        if not 0 < size <= self._limits[attribute]:
            state = f"take {size:,} bytes, over {self._limits[attribute]:,}" if size else "be empty"
            raise InvalidKey(
                f"{self._entity.label}.{listed(template.fields)}: the key attribute "
                f'"{attribute}" would {state}, which DynamoDB refuses',
                field=next(iter(template.fields), None),
            )


def shown_key(entity: EntityDesign, key: Values) -> KeyFields:
    """A field that the primary key holds only as a digest is secret."""
    slots = [slot for template in entity.primary.templates.values() for slot in template.slots]
    return KeyFields(key, {s.field for s in slots if s.hashed} - entity.primary.lossless_fields)


def _by_field(given: Values, expected: Collection[str], call: str) -> Values:
    """For a key with a nested field, whose argument has no dot. Raises InvalidKey."""
    fields = {argument_name(name): name for name in expected}
    values = {fields.get(name, name): value for name, value in given.items()}
    if len(given) != len(expected) or values.keys() != set(expected):
        raise InvalidKey(f"{call} takes {listed(fields)}, and got {listed(map(str, given))}")
    return values


def fits(entity: EntityDesign, item: Item, *, separators: bool) -> bool:
    """Whether the item's primary key has the entity's shape."""
    return all_fit(entity.primary.templates, item, separators=separators)


def is_guard(design: Design, item: Item) -> bool:
    partition: str = item[design.partition_name].get("S", "")
    if partition.startswith(GUARD_PREFIX):
        return True
    return bool(design.keyed_guards) and guard_rule(design, item) is not None


def guard_rule(design: Design, item: Item) -> UniqueDesign | None:
    """The rule, if the item is a guard with a key of its own."""
    if item.get(design.type_attribute or "", {}).get("S") in design.entities:
        return None
    return next((r for r in design.keyed_guards if all_fit(r.key, item, separators=True)), None)


def is_record(design: Design, item: Item) -> bool:
    return item.get(design.partition_name) == {"S": RECORD_TEXT}


def recognise(design: Design, item: Item) -> EntityDesign | None:
    """None for a guard, and for an item that is someone else's.

    Raises InvalidItem for an entity's key with an unknown type, or one that fits several.
    """
    stated = item.get(design.type_attribute) if design.type_attribute else None
    if stated is not None and stated.get("S") in design.entities:
        return design.entities[stated["S"]]
    if is_guard(design, item):
        return None
    fitting = [each for each in design.entities.values() if fits(each, item, separators=True)]
    if len(fitting) > 1:
        fitting = [each for each in fitting if fits(each, item, separators=False)] or fitting
    if not fitting:
        return None
    if stated is None and len(fitting) == 1:
        return fitting[0]
    found = (
        "no type to tell which"
        if stated is None
        else f"the unknown type {key_text({'': stated})[1:]}"
    )
    raise InvalidStoredItem(
        f"the item at {key_text(primary_key(design, item))} has the key of "
        f"{listed(each.label for each in fitting)}, and {found}",
        entity=fitting[0].label if len(fitting) == 1 else None,
    )


def recognise_among_others(design: Design, item: Item) -> EntityDesign | None:
    """As `recognise`, for an item that a query, scan or stream came upon.

    On a shared table, one of an unknown type is another program's, whatever its key.
    """
    if design.shared and design.type_attribute in item:
        return known_entity(design, item)
    return recognise(design, item)


def known_entity(design: Design, item: Item) -> EntityDesign | None:
    """As `recognise`, with None also for an item whose type is unknown or in doubt."""
    try:
        return recognise(design, item)
    except InvalidItem:
        return None

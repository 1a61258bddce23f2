"""An entity's key attributes from its field values."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from singletable.codec.records import value_in
from singletable.codec.template import Template
from singletable.codec.wire import (
    Item,
    Path,
    Unstorable,
    Wire,
    path_text,
    text_size,
)
from singletable.compiler.design import GUARD_PREFIX, MEMBER_PREFIX, Design, EntityDesign, KeyDesign
from singletable.compiler.findings import listed
from singletable.compiler.names import argument_name
from singletable.errors import InvalidKey, KeyFields

Values = Mapping[str, Any]
RESERVED = GUARD_PREFIX, MEMBER_PREFIX


class EntityKeys:
    """Renders one entity's keys. Its methods raise InvalidKey."""

    def __init__(self, design: Design, entity: EntityDesign) -> None:
        self._design = design
        self._entity = entity
        self._limits = design.key_limits
        self._primary = entity.primary.templates
        self._partition_name = design.partition_name
        self.fields = entity.primary.fields
        # A key such as {email:lower} finds an item without telling what its field holds.
        self.exact_fields = entity.primary.lossless_fields
        self.secondary = [
            key for key in entity.keys.values() if key.index_design.name and not key.implied
        ]
        self._natural, self.derived = self._index_templates()
        self._filled = {
            key.index_design.name: [name for name in key.templates if name in self.derived]
            for key in self.secondary
        }
        self._rivals = [design.entities[name] for name in design.rivals.get(entity.name, ())]

    def _index_templates(self) -> tuple[dict[str, Template], dict[str, Template]]:
        """By attribute: those that are a field's own, and those that exist only for an index."""
        type_attribute = self._design.type_attribute
        own = {field.attribute for field in self._entity.codec.fields.values()}
        natural: dict[str, Template] = {}
        derived: dict[str, Template] = {}
        for key in self.secondary:
            for name, template in key.templates.items():
                if name not in self._primary and name != type_attribute:
                    (natural if name in own else derived)[name] = template
        return natural, derived

    @cached_property
    def _paths(self) -> dict[str, tuple[str, ...]]:
        """Of each field, and each nested one in the primary key."""
        fields = self._entity.codec.fields
        return {name: fields[name].path for name in (*fields, *self.fields)}

    def arguments(
        self, given: object, expected: Collection[str], call: str, each: str | None = None
    ) -> dict[str, Any]:
        """Field values from a caller, validated as the model would; for `each`, one member."""
        if not isinstance(given, Mapping):
            raise InvalidKey(
                f"{call} takes a dict of {listed(expected)}, not {type(given).__name__}"
            )
        if len(given) != len(expected) or not all(name in given for name in expected):
            given = _by_field(given, expected, call)
        values = {}
        for name in expected:
            field = self._entity.codec.fields[name]
            path: Path = (*field.path, 0) if name == each else field.path
            try:
                if field.compute:
                    values[name] = field.shape.adapter.validate_python(given[name])
                else:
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
        key = {}
        for name, template in self._primary.items():
            key[name] = self.render(name, template, values)
        if key[self._partition_name].get("S", "").startswith(RESERVED):
            raise InvalidKey(
                f"{self._entity.label}: keys that start {listed(RESERVED)} are reserved"
            )
        is_reserved = self._design.keyed_guards and not self._design.overlapping_keys
        if is_reserved and (rule := self._design.keyed_rule(key)):
            raise InvalidKey(
                f'{self._entity.label}: its key would be that of a guard of unique "{rule.name}"'
            )
        if self._rivals and not self._entity.fits(key, separators=False):
            for rival in self._rivals:
                if rival.fits(key) and not self._design.shares_keys(rival):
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
            if not (key.when or key.optional) or key.includes(values):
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

"""What pydantic's validation does at one path of a model, read from the model's core schema."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator, core_schema

from singletable.codec.wire import Path

Schema = Mapping[str, Any]
ANYTHING: Schema = core_schema.any_schema()
WRAPPERS = ("function-before", "function-after", "function-wrap")
# What a schema holds if it asks for a type and nothing more.
TYPE_ONLY = {"type", "cls", "members", "sub_type", "expected", "ref", "metadata", "serialization"}
CONVERTING = (
    "function",
    *("strip_whitespace", "to_lower", "to_upper"),
    *("str_strip_whitespace", "str_to_lower", "str_to_upper"),
)
BOUND_ERRORS = {
    *("greater_than", "greater_than_equal", "less_than", "less_than_equal"),
    *("decimal_max_digits", "decimal_whole_digits", "too_long", "too_short"),
}


class Rules:
    """The validation of the value at `path`.

    `self_contained` means that no validator above or beside it can see the value, and its own
    see nothing else: a valid value there keeps a valid item valid.
    """

    def __init__(self, model: type[BaseModel], path: Path) -> None:
        self.self_contained = True
        self._definitions: dict[str, Any] = {}
        self._config: Any = None
        self._named: dict[str, Any] = {}
        schema: Schema = model.__pydantic_core_schema__
        for part in path:
            schema = self._descend(schema, part)
        self._schema = schema

    @property
    def is_known(self) -> bool:
        """False below a union or another schema that a path cannot be followed through."""
        return self._schema is not ANYTHING or self.self_contained

    @cached_property
    def constraints(self) -> Schema | None:
        """The value's own type and constraints, or None if functions validate it too."""
        schema = self._unwrap(self._schema)
        return schema if self.self_contained and not schema["type"].startswith("function") else None

    def limits(self, markers: Iterable[object]) -> dict[str, Any]:
        """A number's bounds. Those that follow a validator are only among the field's `markers`."""
        names = ("ge", "gt", "le", "lt", "max_digits", "decimal_places")
        marked = ({name: getattr(each, name, None) for name in names} for each in markers)
        sources = (*self._own_nodes(self._schema), *marked)
        return {n: each[n] for each in sources for n in names if each.get(n) is not None}

    @cached_property
    def may_convert(self) -> bool:
        """Whether the value's own validation may change a value of the right type."""
        settings = (self._config or {}, *self._own_nodes(self._schema))
        return any(node.get(name) for node in settings for name in CONVERTING)

    @cached_property
    def zone_constraint(self) -> object:
        """Of a time: "aware" or "naive" if its type takes only those."""
        return next(
            filter(None, (n.get("tz_constraint") for n in self._own_nodes(self._schema))), None
        )

    def validate(self, value: Any, *, stored: bool = False) -> Any:
        """Run the validators that need no other field. Raises ValidationError."""
        options: Any = {"strict": False, "by_name": True, "by_alias": False if stored else None}
        if self._info_validator is not None:
            try:
                return self._info_validator.validate_python(value, **options)
            except (AttributeError, KeyError, TypeError):
                # It reached for info.data, which is None here. It runs on the whole item later.
                pass
            except Exception as error:
                raise as_validation_error(error) from None
        try:
            return self._validator.validate_python(value, **options)
        except Exception as error:
            raise as_validation_error(error) from None

    @cached_property
    def _validator(self) -> SchemaValidator:
        return self._build(lambda node: node.get("schema", ANYTHING))

    @cached_property
    def _info_validator(self) -> SchemaValidator | None:
        if not any(map(_takes_info, self._own_nodes(self._schema))):
            return None
        return self._build(lambda node: {**node, "function": {**node["function"], **self._named}})

    def _build(self, replace: Callable[[Schema], Schema]) -> SchemaValidator:
        schema, definitions = _with_info_validators(
            [self._schema, [*self._definitions.values()]], replace
        )
        return SchemaValidator(core_schema.definitions_schema(schema, definitions), self._config)

    def _own_nodes(self, schema: Any) -> list[Schema]:
        """The schemas in this one that see the same model's data."""
        nodes = list(_nodes(schema, within_models=False))
        followed: set[str] = set()
        for node in nodes:
            if node.get("type") == "definition-ref" and node["schema_ref"] not in followed:
                followed.add(node["schema_ref"])
                nodes += _nodes(self._definitions[node["schema_ref"]], within_models=False)
        return nodes

    def _unwrap(self, schema: Schema) -> Schema:
        while True:
            if schema["type"] == "definitions":
                self._definitions.update({each["ref"]: each for each in schema["definitions"]})
            if schema["type"] == "definition-ref":
                schema = self._definitions[schema["schema_ref"]]
            elif schema["type"] in ("definitions", "default", "nullable"):
                schema = schema["schema"]
            else:
                return schema

    def _descend(self, schema: Schema, part: str | int) -> Schema:
        schema = self._unwrap(schema)
        kind = schema["type"]
        if kind in WRAPPERS or kind == "model":
            if kind == "model":
                self._config = schema.get("config")
            if kind != "model" or _runs_own_code(schema):
                self.self_contained = False
            return self._descend(schema["schema"], part)
        if kind in ("model-fields", "typed-dict"):
            self._named = {"field_name": part}
            self._config = schema.get("config", self._config)
            fields = {name: field["schema"] for name, field in schema["fields"].items()}
            if any(map(_takes_info, self._own_nodes(list(fields.values())))):
                self.self_contained = False
            return fields.get(part) or _member(schema, "extras_schema")
        if kind in ("list", "set", "frozenset"):
            return _member(schema, "items_schema")
        if kind == "dict":
            keys = self._unwrap(_member(schema, "keys_schema"))
            limited = "min_length" in schema or "max_length" in schema
            text_rules = any(name.startswith("str_") for name in self._config or ())
            if limited or text_rules or not keys.keys() <= TYPE_ONLY:
                self.self_contained = False
            return _member(schema, "values_schema")
        if kind != "any":
            self.self_contained = False
        return ANYTHING


def _member(schema: Schema, name: str) -> Schema:
    member: Schema = schema.get(name, ANYTHING)
    return member


def _runs_own_code(model: Schema) -> bool:
    post_init = model["cls"].model_post_init.__name__ if model.get("post_init") else None
    return bool(model.get("custom_init")) or post_init not in (None, "init_private_attributes")


def _takes_info(node: Schema) -> bool:
    function = node.get("function")
    return isinstance(function, dict) and function.get("type") == "with-info"


def _is_structure(name: str) -> bool:
    """Whether a schema's entry may hold further schemas."""
    return name not in ("default", "metadata", "serialization", "expected")


def _nodes(node: Any, *, within_models: bool) -> Iterator[Schema]:
    if isinstance(node, dict):
        yield node
        if node.get("type") == "model" and not within_models:
            return
        # "fields" maps users' names to schemas; any other dict is a schema.
        node = [
            list(value.values()) if name == "fields" and isinstance(value, dict) else value
            for name, value in node.items()
            if _is_structure(name)
        ]
    if isinstance(node, list | tuple):
        for member in node:
            yield from _nodes(member, within_models=within_models)


def _with_info_validators(node: Any, replace: Callable[[Schema], Schema]) -> Any:
    """A copy in which each validator that takes `info` is replaced, outside nested models."""
    if type(node) in (list, tuple):
        return type(node)(_with_info_validators(member, replace) for member in node)
    if not isinstance(node, dict) or node.get("type") == "model":
        return node
    copy = {
        name: _with_info_validators(value, replace) if _is_structure(name) else value
        for name, value in node.items()
    }
    if not _takes_info(copy):
        return copy
    return {**replace(copy), **{name: copy[name] for name in ("ref",) if name in copy}}


def inputs_of(schema: Schema) -> list[Schema]:
    """The schemas that an input meets first. A function among them may take anything."""
    kind = schema["type"]
    if kind == "union":
        choices = (each[0] if isinstance(each, tuple) else each for each in schema["choices"])
        return [found for choice in choices for found in inputs_of(choice)]
    if kind == "chain":
        return inputs_of(schema["steps"][0])
    member = {"json-or-python": "python_schema", "lax-or-strict": "lax_schema"}.get(kind)
    if member or kind in ("function-after", "function-wrap", "definitions"):
        return inputs_of(schema[member or "schema"])
    return [schema]


def has_serialiser(schema: Schema) -> bool:
    return any("serialization" in node for node in _nodes(schema, within_models=True))


def runs_validators(model: type[BaseModel]) -> bool:
    """Whether validating the model, or one inside it, calls any Python function."""
    nodes = _nodes(model.__pydantic_core_schema__, within_models=True)
    return any(
        "function" in node or node.get("post_init") or node.get("custom_init") for node in nodes
    )


def as_validation_error(error: Exception) -> ValidationError:
    """Pydantic lets through whatever a validator raises besides ValueError and AssertionError."""
    if isinstance(error, ValidationError):
        return error
    return refused(f"the validator {raised_at(error)} raised {type(error).__name__}")


def refused(reason: str, *path: str | int) -> ValidationError:
    """A refusal in the codec's own words, which quote no value."""
    cause = ValueError(reason)
    detail: Any = {"type": "value_error", "loc": path, "input": None, "ctx": {"error": cause}}
    return ValidationError.from_exception_data("item", [detail])


def raised_at(error: BaseException, depth: int = -1) -> str:
    """Such as `check (model.py:12)`: a frame of the error's traceback, by default the last."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    frame = frames[min(depth, len(frames) - 1)]
    return f"{frame.name} ({os.path.basename(frame.filename)}:{frame.lineno})"


# What a schema may hold and still take every value of the right type as it is.
INERT_TYPES = {
    "definitions", "definition-ref", "model", "model-fields", "model-field", "default", "nullable",
    "list", "str", "int", "float", "decimal", "bool", "date", "datetime", "uuid", "literal", "enum",
}  # fmt: skip
INERT_ENTRIES = {
    "type", "ref", "schema_ref", "definitions", "schema", "items_schema", "fields", "cls", "config",
    "metadata", "title", "model_name", "computed_fields", "frozen", "expected", "members",
    "sub_type", "default", "default_factory", "default_factory_takes_data", "strict",
    "microseconds_precision", "validation_alias", "serialization_alias", "validate_by_alias",
    "validate_by_name",
}  # fmt: skip


def checks_only_types(model: type[BaseModel]) -> bool:
    """Whether validation has no constraint, function or setting, in the model or inside it."""
    return all(
        node.get("type", "model") in INERT_TYPES
        and all(name in INERT_ENTRIES or value is False for name, value in node.items())
        for node in _nodes(model.__pydantic_core_schema__, within_models=True)
    )

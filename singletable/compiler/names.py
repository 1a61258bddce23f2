"""The names of the generated client, and the check that none clash."""

import keyword
import re
import unicodedata
from collections.abc import Container, Hashable
from itertools import count
from typing import Any

from singletable.compiler.design import Design, EntityDesign
from singletable.compiler.findings import Findings
from singletable.schema.arguments import Location

CLIENT_MEMBERS = ("create_table", "database", "get_together", "transaction")
CLASS_SUFFIXES = ("Fields", "Key", "Repository", "Writes")
CALL_OPTIONS = ("consistent", "if_version", "only_if")


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def key_prefix(name: str) -> str:
    """`ORDER_LINE`, to stand for the entity or pattern of that name in a suggested key."""
    return snake_case(name).upper()


def type_identity(annotation: Any) -> Hashable:
    """Equal for `Box[Optional[int]]` and `Box[int | None]`: two classes before Python 3.14."""
    generic = getattr(annotation, "__pydantic_generic_metadata__", {})
    return (generic["origin"], generic["args"]) if generic.get("origin") else (annotation,)


def is_name(text: str) -> bool:
    """Whether source can spell it. Python reads names in Unicode form NFKC."""
    is_identifier = text.isidentifier() and unicodedata.is_normalized("NFKC", text)
    return is_identifier and not keyword.iskeyword(text)


def is_public_name(name: str) -> bool:
    return isinstance(name, str) and is_name(name) and not name.startswith("_")


def argument_name(field: str) -> str:
    """`address_city`, for a key's nested field `address.city`."""
    return field.replace(".", "_")


def repository_name(entity: EntityDesign) -> str:
    """`order` in `shop.order`."""
    name = snake_case(entity.label).lstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name


def lookup_names(entity: EntityDesign) -> dict[str, str]:
    """By its method, such as `get_by_email`, each unique rule whose guards name their owners."""
    methods: dict[str, str] = {}
    for name, rule in entity.unique.items():
        method = "get_by_" + re.sub(r"\W", "_", name)
        is_spelt = all(map(is_public_name, [method, *map(argument_name, rule.fields)]))
        if rule.names_owner and is_spelt:
            methods[unused(method, methods)] = name
    return methods


def entity_class_names(entity: EntityDesign) -> list[str]:
    """The entity's own name and those of the classes generated for it."""
    return [
        *(entity.label + suffix for suffix in ("", *CLASS_SUFFIXES)),
        f"Async{entity.label}Repository",
    ]


def client_name(design: Design) -> str:
    """`Daintree` for the table "daintree"; `BookTable` for a table "book" that holds a Book."""
    name = "".join(word[0].upper() + word[1:] for word in re.findall(r"[^_.-]+", design.name))
    name = name if is_public_name(name) else f"Table{name}"
    taken = {each for entity in design.entities.values() for each in entity_class_names(entity)}
    while {name, f"Async{name}", f"{name}Transaction"} & taken:
        name += "Table"
    return name


def check_names(design: Design, findings: Findings) -> None:
    owners = dict.fromkeys(CLIENT_MEMBERS, "the client itself")

    def claim(name: str, owner: str, at: Location) -> bool:
        if owners.setdefault(name, owner) is owner:
            return True
        summary = f'{owner} and {owners[name]} are both "{name}" in the generated client'
        findings.error("name-clash", at, summary, "One would hide the other.", "Rename one.")
        return False

    def check_arguments(names: tuple[str, ...], taken: tuple[str, ...], at: Location) -> None:
        arguments = list(map(argument_name, names))
        for name in arguments:
            if name in taken or not is_public_name(name) or arguments.count(name) > 1:
                findings.error(
                    "name-clash",
                    at,
                    f'the key field "{name}" cannot be an argument in the generated client',
                    "It is a Python keyword, or an option of the same calls.",
                    f'Rename the field, and keep its attribute with Stored("{name}").',
                )

    for entity in design.entities.values():
        owner = f"entity {entity.label}"
        for name in (repository_name(entity), *entity_class_names(entity)):
            if not claim(name, owner, entity.location):
                break
        check_arguments(entity.primary.fields, CALL_OPTIONS, entity.location)
    for plan in design.plans.values():
        claim(plan.name, f'pattern "{plan.name}"', plan.location)
        check_arguments(
            (*plan.arguments, *plan.optional), ("consistent",) if plan.one else (), plan.location
        )


def singular(noun: str) -> str:
    if re.search(r"(?i)(ss|us|is|series|news)$", noun) or len(noun) < 4:
        return noun
    return re.sub(r"(?i)(?<=ss|ch|sh)es$|(?<=x)es$|s$", "", re.sub(r"ies$", "y", noun))


def unused(name: str, taken: Container[str], joint: str = "_") -> str:
    numbered = (f"{name.rstrip('_')}{joint}{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)

"""Python names for what a table calls its attributes and entities."""

import keyword
import re
import unicodedata

from pydantic import BaseModel

from singletable.compiler.names import CALL_OPTIONS, singular, snake_case

LONGEST = 40
# What pydantic and the generated client use, and the built-in types that annotations name.
RESERVED_FIELDS = frozenset(
    {*dir(BaseModel), *keyword.kwlist, *CALL_OPTIONS, "self", "dt", "l"}
    | {"str", "int", "float", "bool", "bytes", "list", "set", "dict"}
)
_GENERIC_KEY = re.compile(
    r"((gsi?|lsi?|index|idx|table|primary|secondary)\d*)?"
    r"(pk|sk|hk|rk|(partition|sort|hash|range)(key)?|key|data|(?<=\d))\d*"
)
_VERSION = re.compile(r"((lock|row|item|record)_)?(version|ver|rev|revision)|v")
_LAST_WRITE = re.compile(
    r"(date_)?(last_)?(updated?|modified)(_(at|on|date|time|timestamp|ts))?(_ms|_utc)?"
)


def words(text: str) -> list[str]:
    spaced = re.sub(r"(?<=[A-Z]{2})s\b", "S", unicodedata.normalize("NFKC", text))
    parts = re.findall(r"[^\W_]+", snake_case(spaced))
    return [kept for part in parts if (kept := "".join(c for c in part if f"x{c}".isidentifier()))]


def field_name(text: str, fallback: str = "field") -> str:
    parts = words(text)
    joint = "" if is_generic(text) and len(text) == 2 else "_"
    name = unicodedata.normalize("NFKC", joint.join(parts)[:LONGEST].rstrip("_")) or fallback
    if not name.isidentifier() or name.startswith(("model_validate", "model_dump")):
        name = f"{fallback}_{name}"
    return f"{name}_" if name in RESERVED_FIELDS else name


def class_name(text: str, fallback: str = "Item") -> str:
    name = "".join(word.capitalize() for word in words(text))[:LONGEST]
    name = unicodedata.normalize("NFKC", name)
    usable = name.isidentifier() and not keyword.iskeyword(name) and name not in ("I", "O")
    return name if usable else f"{fallback}{name}"


def plural(noun: str) -> str:
    if noun.endswith("data") or singular(noun) != noun:
        return noun
    if re.search(r"[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return noun + ("es" if re.search(r"(s|x|ch|sh)$", noun) else "s")


def is_generic(attribute: str) -> bool:
    """Whether a key attribute's name, such as GSI1-PK, says nothing of what it holds."""
    return bool(_GENERIC_KEY.fullmatch("".join(words(attribute))))


def is_version(field: str) -> bool:
    return bool(_VERSION.fullmatch(field))


def is_last_write(field: str) -> bool:
    """Whether it is a usual name for the time that every write sets, as updated_at is."""
    return bool(_LAST_WRITE.fullmatch(field))


def abbreviates(short: str, long: str) -> bool:
    """As "shp" does "shipment"."""
    letters = iter(long.lower())
    return short[:1].lower() == long[:1].lower() and all(c in letters for c in short.lower())

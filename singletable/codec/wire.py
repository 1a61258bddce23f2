"""DynamoDB JSON as boto3's client gives it, and what DynamoDB accepts in it."""

from decimal import Decimal
from typing import Any, Literal, get_args

from pydantic_core import PydanticSerializationError, to_json

from singletable import limits

Wire = dict[str, Any]
Item = dict[str, Wire]
Edits = dict[str, Wire | None]  # by attribute; None removes it
Path = tuple[str | int, ...]
Tag = Literal["S", "N", "B", "BOOL", "NULL", "L", "M", "SS", "NS", "BS"]
TAGS = frozenset(get_args(Tag))


class Unstorable(Exception):
    """A value has no stored form. Containers add to `path` as it passes through them."""

    code = ""  # for the few faults that a caller treats apart

    def __init__(self, reason: str, *path: str | int) -> None:
        super().__init__(reason)
        self.reason = reason
        self.path: Path = path

    @property
    def field(self) -> str | None:
        return str(self.path[0]) if self.path else None

    def under(self, part: str | int) -> "Unstorable":
        self.path = (part, *self.path)
        return self


class NaiveTime(Unstorable):
    code = "naive-time"

    def __init__(self) -> None:
        super().__init__("a date or a naive datetime names no instant; give it a time zone")


class TooDeep(Unstorable):
    """Its path would be as long as the value is deep, so it keeps only the outermost part."""

    def __init__(self, *path: str | int) -> None:
        super().__init__(f"it is nested over {limits.NESTING_LEVELS} levels deep", *path)

    def under(self, part: str | int) -> "Unstorable":
        self.path = (part,)
        return self


def path_text(path: Path) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)
    return text.removeprefix(".")


def significant_digits(number: Decimal) -> str:
    return "".join(map(str, number.as_tuple().digits)).strip("0")


def as_decimal(number: float | Decimal) -> Decimal:
    return Decimal(float.__repr__(number)) if isinstance(number, float) else Decimal(number)


def number_text(number: float | Decimal) -> str:
    """The text of an N value."""
    exact = as_decimal(number)
    if not exact.is_finite():
        raise Unstorable("DynamoDB stores neither NaN nor infinity")
    if not exact:
        return "0"
    if not limits.SMALLEST_EXPONENT <= exact.adjusted() <= limits.LARGEST_EXPONENT:
        raise Unstorable("the number is outside DynamoDB's range, 1E-130 to below 1E126")
    text = str(exact)
    if len(text) <= limits.NUMBER_DIGITS:
        return text
    digits = significant_digits(exact)
    if len(digits) > limits.NUMBER_DIGITS:
        raise Unstorable(
            f"the number has {len(digits)} significant digits, and DynamoDB keeps "
            f"{limits.NUMBER_DIGITS}"
        )
    return f"{'-' if exact < 0 else ''}{digits}E{exact.adjusted() - len(digits) + 1:+d}"


def text_size(text: str) -> int:
    try:
        return len(text) if text.isascii() else len(text.encode())
    except UnicodeEncodeError:
        raise Unstorable("the text holds a lone surrogate, which has no UTF-8 form") from None


def value_size(wire: Wire) -> int:
    """The bytes that DynamoDB counts for a value."""
    ((tag, content),) = wire.items()
    if tag == "S":
        return text_size(content)
    if tag == "N":
        return _number_size(Decimal(content))
    if tag == "B":
        return len(content)
    if tag == "L":
        return 3 + len(content) + sum(map(value_size, content))
    if tag == "M":
        return 3 + len(content) + item_size(content)
    if tag in ("SS", "NS", "BS"):
        return sum(value_size({tag[0]: member}) for member in content)
    return 1


def _number_size(number: Decimal) -> int:
    """A byte for each pair of digits, counted from the decimal point; one more; one for a minus."""
    if not number:
        return 1
    highest = number.adjusted()
    lowest = highest - len(significant_digits(number)) + 1
    return highest // 2 - lowest // 2 + 2 + (number < 0)


def item_size(item: Item) -> int:
    return sum(text_size(name) + value_size(wire) for name, wire in item.items())


def is_surely_within(item: Item, most_bytes: int, *, shallow: bool = False) -> bool:
    """A quick test of size and depth: JSON is never shorter than DynamoDB's count.

    `shallow` says that the item's types allow no deep nesting.
    """
    try:
        text = to_json(item, bytes_mode="hex")
    except PydanticSerializationError:
        return False
    levels = 0 if shallow else text.count(b'"M"') + text.count(b"[")
    return len(text) <= most_bytes and levels < limits.NESTING_LEVELS


def nesting(wire: Wire) -> int:
    """How many levels a value takes; a scalar takes one."""
    children = wire["M"].values() if "M" in wire else wire.get("L", ())
    return 1 + max(map(nesting, children), default=0)


def comparable(wire: Wire) -> tuple[str, Any]:
    """A form in which values are equal, and scalars ordered, as DynamoDB has them."""
    ((tag, content),) = wire.items()
    if tag == "N":
        return tag, Decimal(content)
    if tag == "NS":
        return tag, frozenset(map(Decimal, content))
    if tag in ("SS", "BS"):
        return tag, frozenset(content)
    if tag == "L":
        return tag, [comparable(member) for member in content]
    if tag == "M":
        return tag, {name: comparable(member) for name, member in content.items()}
    return tag, content


def same_items(left: Item, right: Item) -> bool:
    return same({"M": left}, {"M": right})


def same(left: Wire | None, right: Wire | None) -> bool:
    """Whether two values, each perhaps absent, are equal to DynamoDB."""
    if left is None or right is None:
        return left is right
    return left == right or comparable(left) == comparable(right)


def as_returned(wire: Wire) -> Wire:
    """The value as DynamoDB gives it back, which is without a number's trailing zeros."""
    ((tag, content),) = wire.items()
    if tag == "N":
        text = f"{Decimal(content):f}"
        return {tag: text.rstrip("0").rstrip(".") if "." in text else text}
    if tag == "NS":
        return {tag: [as_returned({"N": member})["N"] for member in content]}
    if tag == "L":
        return {tag: [as_returned(member) for member in content]}
    if tag == "M":
        return {tag: {name: as_returned(member) for name, member in content.items()}}
    return wire


def edited(item: Item, edits: Edits) -> Item:
    """A copy of the item, with these attributes set or removed."""
    return {name: wire for name, wire in {**item, **edits}.items() if wire is not None}


def value_at(item: Item, path: Path) -> Wire | None:
    wire: Wire | None = {"M": item}
    for part in path:
        if wire is None:
            break
        if isinstance(part, str):
            wire = wire.get("M", {}).get(part)
        else:
            members = wire.get("L", ())
            wire = members[part] if part < len(members) else None
    return wire


def key_text(key: Item) -> str:
    """A key for a person to read."""
    return ", ".join(f"{name}={next(iter(wire.values()))!r}" for name, wire in key.items())

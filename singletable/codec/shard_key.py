"""A shard key's value and text. Stored items depend on both, so neither may ever change."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from uuid import UUID

from singletable.codec import scalars, stable_text
from singletable.codec.keytext import KEY_TEXTS, escape
from singletable.codec.slot import Slot
from singletable.codec.wire import Unstorable, as_decimal, number_text, significant_digits


class ShardKeyCodec:
    """`slots` have no format. The fields in `lowered` count in lower case."""

    def __init__(
        self, slots: Sequence[Slot], lowered: frozenset[str], function: Callable[..., Any] | None
    ) -> None:
        self.slots = tuple(slots)
        self.fields = tuple(slot.field for slot in slots)
        self.lowered = lowered
        self.function = function

    @property
    def sources(self) -> list[str]:
        """The fields as they were declared."""
        return [f"{name}:lower" if name in self.lowered else name for name in self.fields]

    def __str__(self) -> str:
        fields = ", ".join(self.sources)
        if self.function is None:
            return fields
        return f"{getattr(self.function, '__name__', 'function')}({fields})"

    def value(self, values: Mapping[str, Any]) -> Any:
        """One value, or a tuple of several. Raises Unstorable."""
        parts = [self._canonical(slot, values[slot.field]) for slot in self.slots]
        if self.function is None:
            pairs = zip(self.slots, parts, strict=True)
            parts = [s.plain(v) if s.outer and not isinstance(v, date) else v for s, v in pairs]
            return parts[0] if len(parts) == 1 else tuple(parts)
        try:
            return self.function(*parts)
        except Exception as error:
            raise Unstorable(f"it raised {type(error).__name__}: {error}") from error

    def declared(self, given: Any) -> Any:
        """A value that a model lists. One of the wrong type raises as a mismatch does."""
        if self.function is not None:
            return given
        parts = given if len(self.slots) > 1 else (given,)
        return self.value(dict(zip(self.fields, parts, strict=True)))

    def _canonical(self, slot: Slot, value: Any) -> Any:
        """As a key gives it back, so that two spellings of one key cannot reach two shards."""
        if slot.field in self.lowered and slot.shape is scalars.TEXT:
            return stable_text.lower(slot.plain(value))
        return slot.parse(slot.render(value))


def ordered(value: Any) -> Any:
    """What a range's bounds are compared with: an enum counts by its value."""
    return tuple(map(ordered, value)) if isinstance(value, tuple) else scalars.plain_value(value)


def shard_text(value: Any) -> str:
    """What is hashed or looked up. Raises Unstorable."""
    value = scalars.plain_value(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, tuple):
        return "#".join(escape(shard_text(part)) for part in value)
    if isinstance(value, int):
        return f"{value:d}"
    if isinstance(value, float | Decimal):
        number_text(value)
        number = as_decimal(value)
        digits = significant_digits(number)
        shortest = f"{'-' if number < 0 else ''}{digits}E{number.adjusted() - len(digits) + 1}"
        return f"{Decimal(shortest):f}" if number else "0"
    if isinstance(value, datetime):
        return KEY_TEXTS[scalars.DATETIME].write(value)
    if isinstance(value, date | UUID):
        return str(value)
    raise Unstorable(
        f"a shard key is text, a number, a UUID, a date or a tuple of those, not {value!r}"
    )

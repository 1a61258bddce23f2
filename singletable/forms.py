"""Stored forms, for `Annotated[..., Stored(form=...)]`: how a value is kept in the table."""

import re
import zlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

__all__ = [
    "Compressed", "Encrypted", "EpochMillis", "EpochSeconds", "Form", "IsoMillis", "IsoText",
    "JsonText", "TimeText",
]  # fmt: skip

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MOST_UNPACKED_BYTES = 16 * 1024 * 1024
MOST_UNPACKED_VALUES = 1_000_000


class Form:
    """A form of your own. The lock records its `name`, so give another to one that stores anew.

    `encode` turns a value into text, a number or bytes, the same each time. `decode` turns that
    back, and gets a number as an int or a Decimal. Neither sees None. `ordered` promises that what
    is stored sorts as the values do, which ranges and `<` need.
    """

    def __init__(
        self,
        name: str,
        *,
        encode: Callable[[Any], Any],
        decode: Callable[[Any], Any],
        ordered: bool = False,
    ) -> None:
        self.name = name
        self.encode = encode
        self.decode = decode
        self.ordered = ordered

    def __repr__(self) -> str:
        return f'Form("{self.name}")' if type(self) is Form else self.name


class TimeForm(Form):
    """A datetime or a date, in UTC. What is finer than the form holds is cut off."""

    tag: Literal["S", "N"] = "S"
    fixed_width = True


def _span(count: Any, unit: timedelta) -> timedelta:
    """Exact to the microsecond, for an int or a Decimal."""
    numerator, denominator = count.as_integer_ratio()
    return timedelta(microseconds=numerator * (unit // timedelta.resolution) // denominator)


class _Epoch(TimeForm):
    tag = "N"

    def __init__(self, name: str, unit: timedelta) -> None:
        super().__init__(
            name,
            encode=lambda value: (value - EPOCH) // unit,
            decode=lambda count: EPOCH + _span(count, unit),
            ordered=True,
        )


class EpochSeconds(_Epoch):
    """A time as a number: whole seconds since 1970. A read also takes a fraction of one."""

    def __init__(self) -> None:
        super().__init__("EpochSeconds()", timedelta(seconds=1))


class EpochMillis(_Epoch):
    """A time as a number: milliseconds since 1970, as JavaScript's `Date.now()` gives."""

    def __init__(self) -> None:
        super().__init__("EpochMillis()", timedelta(milliseconds=1))


class IsoMillis(TimeForm):
    """A time as JavaScript's `toISOString()` writes it: `2026-03-01T09:30:00.000Z`."""

    def __init__(self) -> None:
        super().__init__(
            "IsoMillis()",
            encode=lambda value: value.isoformat("T", "milliseconds")[:23] + "Z",
            decode=datetime.fromisoformat,
            ordered=True,
        )


class IsoText(TimeForm):
    """A time as Python's `isoformat()` writes it: `2026-03-01T09:30:00+00:00`.

    It is the one form that also takes a naive datetime, which it keeps as it is.
    """

    fixed_width = False

    def __init__(self) -> None:
        super().__init__(
            "IsoText()", encode=datetime.isoformat, decode=datetime.fromisoformat, ordered=True
        )


class TimeText(TimeForm):
    """A time in a `strftime` layout of `%Y %m %d %j %H %M %S %f %z`, with any text between.

    It is ordered if the layout runs from the year down, without a gap.
    """

    def __init__(self, layout: str) -> None:
        self.layout = layout
        self.units = "".join(re.findall(r"%(.|$)", str(layout).replace("%%", ""), re.DOTALL))
        ordered = any(run.startswith(self.units.replace("z", "")) for run in ("YmdHMSf", "YjHMSf"))
        super().__init__(
            f'TimeText("{layout}")', encode=self._write, decode=self._read, ordered=ordered
        )

    def _write(self, value: datetime) -> str:
        # strftime pads years below 1000 on some platforms only.
        pieces = (piece.replace("%Y", f"{value.year:04d}") for piece in self.layout.split("%%"))
        return value.strftime("%%".join(pieces))

    def _read(self, text: str) -> datetime:
        value = datetime.strptime(text, self.layout)
        return value if value.tzinfo else value.replace(tzinfo=UTC)


class PackedForm(Form):
    """Holds a value of any type in one attribute, whose content DynamoDB cannot test."""

    def __init__(self) -> None:
        super().__init__(f"{type(self).__name__}()", encode=self._pack, decode=self._unpack)

    def _pack(self, content: Any) -> Any:
        return content

    def _unpack(self, content: Any) -> Any:
        return content


class JsonText(PackedForm):
    """A value as JSON, in a text attribute."""


class Compressed(PackedForm):
    """A value in gzip: text as UTF-8, bytes as they are, and anything else as JSON.

    It holds up to 16 MB and a million values before compression, and a read unpacks no more.
    """

    def _pack(self, content: bytes) -> bytes:
        return zlib.compress(self._within_limit(content), wbits=16 + zlib.MAX_WBITS)

    def _unpack(self, content: bytes) -> bytes:
        # With 32 it takes a zlib header too.
        stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
        try:
            unpacked = self._within_limit(stream.decompress(content, MOST_UNPACKED_BYTES + 1))
        except zlib.error:
            raise ValueError("it is not gzip, or is damaged") from None
        if not stream.eof or stream.unused_data:
            raise ValueError("its gzip is cut short, or has more behind it")
        return unpacked

    def _within_limit(self, content: bytes) -> bytes:
        if len(content) > MOST_UNPACKED_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {MOST_UNPACKED_BYTES >> 20} MB")
        return content


class Encrypted(PackedForm):
    """A value encrypted by the AWS Encryption SDK, with `Database(table, keyring=...)`.

    It decrypts only in the item and the attribute that it was written for.
    """


def built_in(name: str) -> Form | None:
    """The form that a lock or an exported model names, unless it is a user's own."""
    if found := re.fullmatch(r'TimeText\("(.*)"\)', name, re.DOTALL):
        return TimeText(found[1])
    kinds = (EpochSeconds, EpochMillis, IsoMillis, IsoText, JsonText, Compressed, Encrypted)
    return next((kind() for kind in kinds if name == f"{kind.__name__}()"), None)

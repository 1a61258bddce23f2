"""One `{field:format}` of a key template."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from singletable.codec import keytext, scalars, stable_text
from singletable.codec.formed import Custom, Timed
from singletable.codec.keytext import KEY_TEXTS, Bucket, KeyText, escape, unescape
from singletable.codec.language import Language, Symbol, anything_but, exactly, in_case, one_of
from singletable.codec.records import Root
from singletable.codec.scalars import Choice, plain_value
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.untyped import UNTYPED, Serialised
from singletable.codec.wire import Unstorable, text_size

MOST_SHARDS = 1000
CASES: dict[str, Callable[[str], str]] = {"lower": stable_text.lower, "upper": stable_text.upper}
RAW_TEXTS: dict[Shape, KeyText] = {
    scalars.INTEGER: keytext.RAW_INTEGER,
    scalars.BOOLEAN: keytext.RAW_BOOLEAN,
    scalars.DECIMAL: keytext.RAW_DECIMAL,
    scalars.FLOAT: keytext.RAW_FLOAT,
}
STORED_AS: dict[Shape, Shape] = {
    scalars.TIME: scalars.TEXT,
    scalars.DURATION: scalars.DECIMAL,
    scalars.EPOCH_SECONDS: scalars.INTEGER,
}
_PADDING = re.compile(r"0([1-9]|[12][0-9]|3[0-8])d")
_WIDTH = re.compile(r"raw([1-9][0-9]{0,2})")


def digest(text: str) -> str:
    text_size(text)
    return hashlib.sha256(text.encode()).hexdigest()


def shard_of(text: str, count: int) -> int:
    return int(digest(text)[:16], 16) % count


def _scalar_of(shape: Shape, formats: list[str], *, natural: bool) -> Shape:
    """The type whose key text holds what is stored. UNTYPED: each value tells text or number."""
    if isinstance(shape, Root | Choice):
        return _scalar_of(shape.inner, formats, natural=natural)
    if isinstance(shape, Timed):
        return scalars.TEXT if shape.tags == {"S"} else scalars.INTEGER
    is_single = isinstance(shape, Serialised) and shape.is_single
    if is_single or (isinstance(shape, Custom) and not shape.is_secret):
        if any(map(_PADDING.fullmatch, formats)):
            return scalars.INTEGER
        is_text = natural or any(name in CASES or _WIDTH.fullmatch(name) for name in formats)
        return scalars.TEXT if is_text or getattr(shape, "is_ulid", False) else UNTYPED
    if shape.is_encrypted:
        raise Unstorable("a key would give an encrypted value away, even as a digest")
    if shape not in KEY_TEXTS and shape not in STORED_AS:
        raise Unstorable(
            f"a key cannot hold {shape.form}"
            if shape.is_packed
            else "a key takes a value that is stored as one text or number, a bool, or an enum or "
            "Literal of one of those; not bytes or a secret"
        )
    return STORED_AS.get(shape, shape)


class Slot:
    """Raises Unstorable if the field's type cannot take the format.

    `followed_by` is the literal after it, None at the end of the key. A `natural` slot holds the
    attribute's ordinary text. `shape` is the plain type that the text is written as.
    """

    def __init__(
        self, field: str, spec: str, shape: Shape, followed_by: str | None, natural: bool = False
    ) -> None:
        self.field = field
        self.spec = spec
        self.followed_by = followed_by
        self.choice = shape if isinstance(shape, Choice) else None
        formats = spec.split(":") if spec and "%" not in spec else []
        if "%" in spec and not shape.is_secret:
            shape = shape.unformed
        self.shape = _scalar_of(shape, formats, natural=natural)
        # The field's own shape, where a value must be stored before it can be written as text.
        self.outer = None if self.shape is shape.plain else shape
        self.raw = natural
        self.shards: int | None = None
        self.bucket: Bucket | None = None
        self.case: str | None = None
        self.width: int | None = None
        self.hashed = self.optional = self.nested = False
        self._text = self._own_text(shape)
        self._steps: list[Callable[[str], str]] = []
        if "%" in spec:
            self._use_bucket(spec)
        for name in formats:
            self._use_format(name)
        is_text = self.shape is scalars.TEXT and not (self.choice or self.outer)
        self._plain_text = is_text and not (self.raw or spec)

    def _own_text(self, shape: Shape) -> KeyText:
        text = KEY_TEXTS.get(self.shape) or KeyText(self._write_either, str, keytext.ESCAPED_TEXT)
        if isinstance(shape, Serialised) and shape.is_ulid and self.shape is scalars.TEXT:
            return text._replace(language=keytext.ULID, fixed_width=True)
        if isinstance(shape, Timed) and shape.tags == {"S"} and shape.form.fixed_width:
            return text._replace(fixed_width=True)
        return text

    def _write_either(self, plain: str | Decimal) -> str:
        number = keytext.RAW_DECIMAL if self.raw else KEY_TEXTS[scalars.DECIMAL]
        return plain if isinstance(plain, str) else number.write(plain)

    def _use_bucket(self, layout: str) -> None:
        if self.outer or self.shape not in (scalars.DATETIME, scalars.DATE):
            raise Unstorable("only a date or datetime has time buckets")
        self.bucket = Bucket(layout, of_dates=self.shape is scalars.DATE)
        self._text = KeyText(self.bucket.text, str, self.bucket.language, fixed_width=True)

    def _use_format(self, name: str) -> None:
        if self.shards:
            raise Unstorable("nothing can follow :shardN")
        if name in CASES:
            if self.shape not in (scalars.TEXT, scalars.UUID_TEXT):
                raise Unstorable(f":{name} is for text")
            self.case = self.case if self.hashed else name
            self._steps.append(CASES[name])
        elif name == "sha256":
            self.hashed = True
            self._steps.append(digest)
        elif name == "optional":
            self.optional = True
        elif name == "raw":
            if self.shape is scalars.DATETIME:
                raise Unstorable("a datetime has no :raw text until Stored(form=...) gives it one")
            self.raw = True
            if self._text is KEY_TEXTS.get(self.shape):
                self._text = RAW_TEXTS.get(self.shape, self._text)
        elif found := _WIDTH.fullmatch(name):
            if self.shape is not scalars.TEXT or self.hashed:
                raise Unstorable(f":{name} is for text")
            self.raw, self.width = True, int(found[1])
        elif found := re.fullmatch(r"shard([0-9]{1,9})", name):
            count = self.shards = int(found[1])
            if not 1 <= count <= MOST_SHARDS:
                raise Unstorable(f"the number of shards is 1 to {MOST_SHARDS}")
            self._steps.append(lambda text: str(shard_of(text, count)))
        elif found := _PADDING.fullmatch(name):
            if self.shape is not scalars.INTEGER or self._steps:
                raise Unstorable(f":{name} is for an int, and comes first")
            self._text = keytext.narrow_integer(int(found[1]))
        else:
            raise Unstorable(
                f'":{name}" is not a format; there are :lower, :upper, :sha256, :raw, :raw24, '
                ":04d, :optional, :shard16 and time buckets such as :%Y-%m"
            )

    def __str__(self) -> str:
        return f"{{{self.field}:{self.spec}}}" if self.spec else f"{{{self.field}}}"

    @property
    def form_name(self) -> str | None:
        return self.outer.form.name if self.outer and self.outer.form else None

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for two slots that write the same text for the same argument."""
        return self.field, self.spec, self.shape, self.raw, self.form_name

    @property
    def uses_field(self) -> bool:
        """False for a shard or a bucket, which many values share."""
        return self.shards is None and self.bucket is None

    @property
    def lossless(self) -> bool:
        """Whether the key gives a whole field back."""
        return self.uses_field and not (self._steps or self.nested or self.optional)

    @property
    def blank_is_none(self) -> bool:
        """Whether "" gives the key that None does: it is :optional text at the key's end."""
        is_last_text = self.followed_by is None and self.shape in (scalars.TEXT, UNTYPED)
        return self.optional and is_last_text and not (self.fixed_width or self.shards)

    @property
    def fixed_width(self) -> bool:
        return self.shards is None and bool(self.hashed or self.width or self._text.fixed_width)

    @property
    def sorts(self) -> bool:
        """Whether keys sort as the field's values do (for :lower, as their lower case)."""
        if self.hashed or not self.uses_field or (self.outer and not self.outer.is_ordered):
            return False
        if not self.raw or self.fixed_width:
            return True
        if isinstance(self.outer, Timed) and self.followed_by:
            # All that can go on where a shorter time ends is above this.
            return self.shape is scalars.TEXT and self.followed_by < "+"
        return self.takes_prefix and self.followed_by is None

    @property
    def takes_prefix(self) -> bool:
        """Whether the start of its text is the start of a value."""
        return self.shape.is_text or isinstance(self.outer, Serialised)

    @property
    def options(self) -> tuple[Any, ...] | None:
        """Every value, where they are few."""
        shape = self.choice or self.outer or self.shape
        return None if shape.kind == "flag" else shape.options or None

    @property
    def writer(self) -> Callable[[Any], str]:
        """`render`, or a quicker function that gives the same."""
        return escape if self._plain_text else self.render

    def render(self, value: Any) -> str:
        if self._plain_text:
            return escape(value)
        try:
            text = self.leading_text(self._text.write(self.plain(value)))
            if self.width and not self.shards and not self.hashed and len(text) != self.width:
                raise Unstorable(f"it has {len(text)} characters, and {self} takes {self.width}")
            if self.raw and self.followed_by and not self.fixed_width:
                self._refuse_ambiguous(text, self.followed_by)
        except Unstorable as fault:
            raise fault.under(self.field) from None
        return text

    def plain(self, value: Any) -> Any:
        """The value as one of `shape`. Raises Unstorable."""
        if self.outer is None:
            return plain_value(value)
        wire = self.outer.encode_operand(value)
        try:
            if self.shape is UNTYPED:
                return wire["S"] if "S" in wire else Decimal(wire["N"])
            return self.shape.decode(wire)
        except MISMATCH:
            raise Unstorable(f"it is stored as a kind of value that {self} cannot hold") from None

    def bound(self, value: Any) -> tuple[str, int]:
        """The text for a bound, with -1 if that is a lesser value's and 1 if a greater one's."""
        if self.width:
            text = self.leading_text(self.plain(value))
            return text[: self.width], (len(text) < self.width) - (len(text) > self.width)
        return self.render(value), self.outer.rounding(value) if self.outer else 0

    def leading_text(self, text: str) -> str:
        """The key text of a value's text, or of the start of one."""
        for step in self._steps:
            text = step(text)
        return text if self.raw else escape(text)

    def _refuse_ambiguous(self, text: str, literal: str) -> None:
        if (text + literal).find(literal) != len(text):
            raise HoldsLiteral(f"a :raw value cannot hold {literal!r}, which follows it in the key")

    def parse(self, text: str) -> Any:
        """The value of a lossless slot's text. Raises one of MISMATCH."""
        value = self._text.read(text if self.raw else unescape(text))
        if self.outer is None:
            return self.choice.by_value.get(value, value) if self.choice else value
        if self.shape is not UNTYPED:
            return self.outer.validated(self.shape.encode(value))
        number = keytext.RAW_DECIMAL if self.raw else KEY_TEXTS[scalars.DECIMAL]
        with suppress(Unstorable, *MISMATCH):
            counted = self.outer.validated(scalars.DECIMAL.encode(number.read(text)))
            if isinstance(self.plain(counted), Decimal) and self.render(counted) == text:
                return counted
        return self.outer.validated({"S": value})

    def language(self, *, separators: bool) -> Language:
        """With `separators`, raw text may hold `#`."""
        if self.shards:
            return keytext.UNPADDED
        if self.hashed:
            return in_case(keytext.DIGEST, str.upper if self._steps[-1] is CASES["upper"] else str)
        if self.options is not None:
            return tuple(exactly(self.render(option)) for option in self.options)
        if self.width:
            return ((Symbol(frozenset("" if separators else "#"), negated=True),) * self.width,)
        if isinstance(self.outer, Timed) and self.shape is scalars.TEXT and self.fixed_width:
            example = self.render(self.outer.operand(datetime(2001, 1, 1, tzinfo=UTC)))
            return (sum((one_of(keytext.DIGITS if c.isdigit() else c) for c in example), ()),)
        if self.raw and self._text.language is keytext.ESCAPED_TEXT:
            ends = self.followed_by if self.followed_by and len(self.followed_by) == 1 else ""
            return (anything_but(ends if separators else ends + "#"),)
        return in_case(self._text.language, CASES[self.case]) if self.case else self._text.language


class HoldsLiteral(Unstorable):
    code = "holds-literal"

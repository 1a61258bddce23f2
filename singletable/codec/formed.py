"""Shapes of values that are stored in a form of `singletable.forms`."""

import json
import re
from datetime import UTC, date, datetime
from decimal import Context, Decimal
from typing import Any

from singletable import forms, limits
from singletable.codec import scalars
from singletable.codec.rules import raised_at
from singletable.codec.shape import MISMATCH, Marks, Shape, Wrapper
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import NaiveTime, Unstorable, Wire, number_text, same, text_size
from singletable.codec.wire_json import from_plain, to_plain
from singletable.forms import Form

_DIGITS = Context(prec=limits.NUMBER_DIGITS)
_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*+"?'


class FormError(ValueError):
    """Why a form cannot read what is stored. Its text quotes no value."""


class Opaque(Shape):
    """A class that only its user's form can store."""

    kind = "serialised"

    def accepts(self, value: object) -> bool:
        return not isinstance(self.annotation, type) or isinstance(value, self.annotation)


class Formed(Wrapper):
    form: Form

    def __init__(self, inner: Shape, form: Form, tags: str) -> None:
        super().__init__(inner.annotation, inner)
        self.form = form
        self.tags = frozenset(tags)
        self.is_ordered = form.ordered
        self.is_secret = inner.is_secret

    @property
    def unformed(self) -> Shape:
        return self.inner

    @property
    def spelling(self) -> Marks:
        # A read refuses any other spelling.
        return Marks()

    def accepts(self, value: object) -> bool:
        return self.inner.accepts(value)

    def as_input(self, value: Any) -> Any:
        return self.inner.as_input(value)

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        return new

    def unform(self, wire: Wire) -> Wire:
        return self.inner.encode(self.decode(wire))

    def reform(self, wire: Wire) -> Wire:
        return self.encode(self.inner.decode(wire))

    def rounding(self, value: Any) -> int:
        try:
            stored = self.validated(self.encode(value))
            return int(stored > value) - int(stored < value) if self.is_ordered else 0
        except MISMATCH:
            return 0

    def encode_bound(self, value: Any) -> Wire:
        """A value that the form would round stands just beside the one that it would store."""
        value = self.operand(value)
        wire, rounding = self.encode(value), self.rounding(value)
        ((tag, content),) = wire.items()
        if not rounding:
            return wire
        if tag == "N":
            step = _DIGITS.next_plus if rounding < 0 else _DIGITS.next_minus
            beside = step(Decimal(content)) if Decimal(content) else Decimal("1E-130") * -rounding
            return {tag: number_text(beside)}
        if rounding > 0:
            raise Unstorable(f"{self.form} would round it up; give a value that it can store")
        return {tag: content + ("\0" if tag == "S" else b"\0")}


class Timed(Formed):
    """A datetime or a date."""

    form: forms.TimeForm

    def __init__(self, inner: Shape, form: forms.TimeForm) -> None:
        super().__init__(inner, form, form.tag)
        if isinstance(form, forms.IsoText) and inner is scalars.DATETIME:
            self.zone_marks = "+"

    def encode_accepted(self, value: date) -> Wire:
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day, tzinfo=UTC)
        elif value.utcoffset() is not None:
            value = datetime.fromisoformat(scalars.datetime_text(value))
        elif not self.zone_marks:
            raise NaiveTime
        return {self.form.tag: str(self.form.encode(value))}

    def decode(self, wire: Wire) -> date:
        content = wire[self.form.tag]
        instant: datetime = self.form.decode(Decimal(content) if "N" in wire else content)
        value = instant if self.inner is scalars.DATETIME else instant.date()
        if not (self.reads_fractions or same(self.encode_accepted(value), wire)):
            raise ValueError("another spelling")
        return value

    @property
    def reads_fractions(self) -> bool:
        return isinstance(self.form, forms.EpochSeconds) and self.inner is scalars.DATETIME

    def encode_bound(self, value: Any) -> Wire:
        if self.reads_fractions:
            return scalars.EPOCH_SECONDS.encode_bound(self.operand(value))
        return super().encode_bound(value)


class Custom(Formed):
    """In a user's own form, which may give text, a number or bytes."""

    def is_stored_as(self, tag: str) -> bool:
        return tag in self.tags

    def encode_accepted(self, value: Any) -> Wire:
        try:
            plain = self.form.encode(value)
        except Exception as error:
            raise Unstorable(self._failure("encode", error)) from None
        for shape in (scalars.TEXT, scalars.DECIMAL, scalars.BINARY):
            if shape.accepts(plain):
                return shape.encode(plain)
        gave = type(plain).__name__
        raise Unstorable(f"{self.form} gave a {gave}, and not text, a number or bytes")

    def decode(self, wire: Wire) -> Any:
        ((tag, plain),) = wire.items()
        if tag not in self.tags:
            raise ValueError("another type")
        if tag == "N":
            plain = int(number) if (number := Decimal(plain)) == int(number) else number
        try:
            return self.form.decode(plain)
        except Exception as error:
            raise FormError(self._failure("decode", error)) from None

    def validated(self, wire: Wire) -> Any:
        return self.decode(wire) if isinstance(self.inner, Opaque) else super().validated(wire)

    def _failure(self, function: str, error: Exception) -> str:
        # The error's own text may quote the value.
        return f"{function} of {self.form} raised {type(error).__name__} in {raised_at(error)}"


class Plaintext:
    """An encrypted attribute's content, before it is sealed or once it is opened.

    It is not bytes, so no request, file or message can take it by mistake.
    """

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plaintext) and other.content == self.content

    def __len__(self) -> int:
        return len(self.content)


class Packed(Formed):
    """The value's ordinary stored form, inside one text or binary attribute."""

    is_packed = True

    def encode_accepted(self, value: Any) -> Wire:
        return self.reform(self.inner.encode(value))

    def decode(self, wire: Wire) -> Any:
        return self.inner.decode(self.unform(wire))

    def keep_undeclared(self, old: Wire, new: Wire, *, edited: bool) -> Wire:
        try:
            before, after = self.unform(old), self.unform(new)
        except MISMATCH:
            return new
        return self.reform(self.inner.keep_undeclared(before, after, edited=edited))

    def reform(self, wire: Wire) -> Wire:
        return {"S": _json_of(wire)}

    def unform(self, wire: Wire) -> Wire:
        return _wire_of(wire["S"])


class Gzipped(Packed):
    @property
    def _plain_tag(self) -> str | None:
        """Text and bytes go in as they are, so that any gunzip gives them back."""
        is_single = self.inner.content.kind not in ("serialised", "union")
        is_plain = is_single and self.inner.tags in ({"S"}, {"B"})
        return min(self.inner.tags) if is_plain else None

    def reform(self, wire: Wire) -> Wire:
        try:
            content = wire[self._plain_tag] if self._plain_tag else _few_values(_json_of(wire))
            return {"B": self.form.encode(_utf8(content) if isinstance(content, str) else content)}
        except ValueError as error:
            raise Unstorable(str(error)) from None

    def unform(self, wire: Wire) -> Wire:
        try:
            content = self.form.decode(wire["B"])
        except ValueError as error:
            raise FormError(str(error)) from None
        if self._plain_tag is None:
            return _wire_of(_few_values(content.decode()))
        return {self._plain_tag: content if self._plain_tag == "B" else content.decode()}


class Sealed(Packed):
    """Gives and takes Plaintext. Only the whole item tells what it is encrypted for."""

    is_encrypted = True

    def __init__(self, inner: Shape, form: Form, tags: str) -> None:
        super().__init__(inner, form, tags)
        self.is_secret = True

    def reform(self, wire: Wire) -> Wire:
        text = json.dumps(to_plain(wire), ensure_ascii=False, separators=(",", ":"))
        return {"B": Plaintext(_utf8(text))}

    def unform(self, wire: Wire) -> Wire:
        if not isinstance(wire["B"], Plaintext):
            raise ValueError("not opened")
        return from_plain(json.loads(wire["B"].content))


def _utf8(text: str) -> bytes:
    text_size(text)
    return text.encode()


def _json_of(wire: Wire) -> str:
    """Not through `json`, which has no exact numbers."""
    ((tag, content),) = wire.items()
    if tag == "M":
        members = (f"{_json_of({'S': name})}:{_json_of(each)}" for name, each in content.items())
        return f"{{{','.join(members)}}}"
    if tag in ("L", "SS", "NS"):
        return f"[{','.join(_json_of(each if tag == 'L' else {tag[0]: each}) for each in content)}]"
    if tag in ("B", "BS"):
        raise Unstorable("JSON cannot hold bytes")
    if tag == "N":
        return str(content)
    return "null" if tag == "NULL" else json.dumps(content, ensure_ascii=False)


def _few_values(text: str) -> str:
    """The JSON text. Raises FormError if parsing it would take far more memory than it does."""

    def count(text: str) -> int:
        return sum(map(text.count, ",[{"))

    most = forms.MOST_UNPACKED_VALUES
    if count(text) > most and count(re.sub(_JSON_STRING, "", text)) > most:
        raise FormError(f"unpacked, it is over the limit of {most:,} values")
    return text


def _wire_of(text: str) -> Wire:
    try:
        return UNTYPED.encode(json.loads(text, parse_float=Decimal))
    except (Unstorable, RecursionError):
        raise FormError("its JSON is nested too deep, or holds what no attribute can") from None


def in_form(inner: Shape, form: object) -> Formed:
    """Raises Unstorable if the form cannot hold the type."""
    if not isinstance(form, Form):
        raise Unstorable(f"form= takes a form such as EpochMillis(), and not {form!r}")
    if inner.form:
        raise Unstorable(f"it has two forms, {inner.form} and {form}")
    if isinstance(form, forms.TimeForm):
        if inner not in (scalars.DATETIME, scalars.DATE):
            raise Unstorable(f"{form} is for a datetime or a date")
        if isinstance(form, forms.TimeText) and not re.fullmatch(
            r"(?=.*Y)(?!.*(.).*\1)[YmdjHMSfz]+", form.units
        ):
            raise Unstorable(f"{form} needs %Y, and takes %m %d %j %H %M %S %f and %z, each once")
        return Timed(inner, form)
    if isinstance(form, forms.Encrypted):
        return Sealed(inner, form, "B")
    if isinstance(form, forms.PackedForm):
        packed = Gzipped(inner, form, "B") if isinstance(form, forms.Compressed) else None
        is_json = inner.tags != {"B"} or not packed
        if is_json and any(each.tags == {"B"} for each in inner.walk()):
            raise Unstorable(f"{form} stores it as JSON, which cannot hold bytes")
        return packed or Packed(inner, form, "S")
    is_named = isinstance(form.name, str) and re.fullmatch(r"[\w .:-]{1,100}", form.name)
    if not (is_named and callable(form.encode) and callable(form.decode)):
        raise Unstorable("a form has a name of letters, digits and ._:-, and two functions")
    return Custom(inner, form, "SNB")

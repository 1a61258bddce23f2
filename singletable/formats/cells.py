"""Numbers, dates and truth values as people and spreadsheets write them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import Literal, NamedTuple

from singletable.codec.privacy import BadValue

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}
_SPACERS = " '\u2019\u00a0\u202f"
_EXPONENT = r"(?:[eE][+-]?[0-9]{1,6})?"
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}))"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"
    )
    for mark, group in ((".", f"[,{_SPACERS}]"), (",", f"[.{_SPACERS}]"))
}
_GROUPING = {mark: re.compile(rf"[^0-9eE+\-{mark}]") for mark in _NUMBERS}
# fromisoformat takes any character between day and time, and so would misread a long number.
_ISO = re.compile(r"[0-9]{4}(?:-[0-9]{2}-[0-9]{2}|[0-9]{4})(?:[Tt ].+)?")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(?:[T ,]+(.+))?")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})(?:[T ,]+(.+))?")
_WORDED = re.compile(r"(\w+)[- ](\w+),?[- ]([0-9]{4})(?:[T ,]+(.+))?")
_MONTHS = "january february march april may june july august september october november december"
_CLOCK = re.compile(r"([0-9]{1,2})(:[0-9:.,]+)\s*([AP]M)?\s*(Z|UTC|GMT|[+-][0-9:]+)?", re.I)


def number_readings(text: str) -> dict[str, Decimal]:
    """The number for each decimal mark with which the text is one."""
    text = text.replace("\u2212", "-")
    return {
        mark: Decimal(_GROUPING[mark].sub("", text).replace(",", "."))
        for mark, pattern in _NUMBERS.items()
        if pattern.fullmatch(text)
    }


class Spelling(NamedTuple):
    """How a file writes what could be read in two ways. Its methods raise BadValue."""

    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    timezone: tzinfo | None = None
    # Asked only about the likes of 1.234, and told whether the field takes only whole numbers.
    point_is_decimal: Callable[[bool], bool] = lambda whole: not whole

    def number(self, text: str, *, whole: bool = False) -> Decimal:
        readings = number_readings(text)
        if self.decimal_mark:
            readings = {m: number for m, number in readings.items() if m == self.decimal_mark}
        if not readings:
            mark = f" with {self.decimal_mark!r} as its decimal mark" if self.decimal_mark else ""
            raise BadValue(text, f"is not a number{mark}")
        if len(set(readings.values())) > 1 and not ("." in text and self.point_is_decimal(whole)):
            raise BadValue(
                text,
                f"is ambiguous: it is {readings['.']} with a decimal point and "
                f"{readings[',']} with a decimal comma; say which with --decimal-mark",
                "is ambiguous: it may have a decimal point or comma; say which with --decimal-mark",
            )
        return next(iter(readings.values()))

    def truth(self, text: str) -> bool:
        if text.lower() not in _TRUTHS:
            raise BadValue(text, "is not true or false (or yes or no, 1 or 0)")
        return _TRUTHS[text.lower()]

    def day(self, text: str) -> date:
        moment = self._moment(text)
        if moment.time() != time():
            raise BadValue(text, "has a time of day, which a date would lose")
        return moment.date()

    def moment(self, text: str) -> datetime:
        moment = self._moment(text)
        if moment.tzinfo or self.timezone is None:
            return moment
        moment = moment.replace(tzinfo=self.timezone)
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise BadValue(
                text, f"is ambiguous: the clocks change then in {self.timezone}; add its offset"
            )
        return moment

    def _moment(self, text: str) -> datetime:
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                return datetime.fromisoformat(text)
        try:
            year, month, day, clock = self._parts(text)
            return datetime.combine(date(year, month, day), _clock(clock) if clock else time())
        except ValueError:
            raise BadValue(
                text, "is not a date; write it like 2026-03-01 or 2026-03-01T09:30:00Z"
            ) from None

    def _parts(self, text: str) -> tuple[int, int, int, str | None]:
        if found := _YEAR_FIRST.fullmatch(text):
            return int(found[1]), int(found[2]), int(found[3]), found[4]
        if found := _YEAR_LAST.fullmatch(text):
            first, second = int(found[1]), int(found[3])
            if len(found[4]) == 2:
                raise BadValue(text, "is ambiguous: its year has two digits; write all four")
            if self.date_order is None and first != second and max(first, second) <= 12:
                raise BadValue(
                    text,
                    "is ambiguous: the day or the month may come first; write the year first, or "
                    "for a file say which with --date-order dmy or mdy",
                )
            day_first = self.date_order == "dmy" if self.date_order else first > 12
            day, month = (first, second) if day_first else (second, first)
            return int(found[4]), month, day, found[5]
        if found := _WORDED.fullmatch(text):
            digits, word = sorted([found[1], found[2].lower()], key=str.isalpha)
            for month, name in enumerate(_MONTHS.split(), 1):
                if len(word) >= 3 and name.startswith(word.lower()):
                    return int(found[3]), month, int(digits), found[4]
        raise ValueError(text)


def _clock(text: str) -> time:
    found = _CLOCK.fullmatch(text)
    if found is None or (found[3] and not 1 <= int(found[1]) <= 12):
        raise ValueError(text)
    hour = (
        int(found[1]) % 12 + (12 if found[3].upper() == "PM" else 0) if found[3] else int(found[1])
    )
    zone = "Z" if (found[4] or "").isalpha() else found[4] or ""
    return time.fromisoformat(f"{hour:02d}{found[2]}{zone}")

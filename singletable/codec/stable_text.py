"""Text that Python spells differently from one version to the next, always spelt in one way.

It goes into keys, where another spelling would name another item. The way is that of Python 3.11.0.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

_is_unstable = ContextVar("singletable_unstable_text", default=False)
# Letters that got their other case after Unicode 14.
_NEWLY_CASED = (
    "([\u019b\u0264\u1c89\u1c8a\ua7cb-\ua7cf\ua7d2-\ua7d5\ua7da-\ua7dc"
    "\U00010d50-\U00010d85\U00016ea0-\U00016ed3])"
)
_MAPPED = "::ffff:"


@contextmanager
def as_newer_pythons_spell() -> Iterator[None]:
    """For finding what 0.2.0 and earlier stored under a newer Python. Nothing is written so."""
    token = _is_unstable.set(True)
    try:
        yield
    finally:
        _is_unstable.reset(token)


def lower(text: str) -> str:
    return text.lower() if text.isascii() else _in_case(text, str.lower)


def upper(text: str) -> str:
    return text.upper() if text.isascii() else _in_case(text, str.upper)


def _in_case(text: str, fold: Callable[[str], str]) -> str:
    pieces = [text] if _is_unstable.get() else _newly_cased().split(text)
    pieces[::2] = map(fold, pieces[::2])
    return "".join(pieces)


@cache
def _newly_cased() -> re.Pattern[str]:
    return re.compile(_NEWLY_CASED)


def address_text(text: str) -> str:
    """The text of an IP address, network or interface.

    Newer Pythons end an IPv4-mapped address in dotted decimal, and older ones in hex.
    """
    found = re.fullmatch(rf"({_MAPPED}(?:[0-9.]+\.[0-9]+|\w+:\w+))([%/].*)?", text, re.DOTALL)
    if found is None:
        return text
    from ipaddress import IPv6Address

    address, rest = IPv6Address(found[1]), found[2] or ""
    if _is_unstable.get():
        return f"{_MAPPED}{address.ipv4_mapped}{rest}"
    high, low = divmod(int(address) & 0xFFFFFFFF, 0x10000)
    return f"{_MAPPED}{high:x}:{low:x}{rest}"

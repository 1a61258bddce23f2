"""How characters look in a generated file, whichever release of Unicode this Python knows."""

import re
from unicodedata import category

# The blocks of East Asian scripts, and of emoji.
_WIDE = re.compile(
    r"[\u1100-\u115f\u2e80-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff01-\uff60"
    r"\uffe0-\uffe6\U0001f300-\U0001faff\U00020000-\U0003fffd]"
)


def is_visible(character: str) -> bool:
    """Whether it needs no escape. One that is unassigned here may be a later Python's emoji."""
    return character.isprintable() or category(character) == "Cn"


def columns(text: str) -> int:
    """The width that a formatter gives it."""
    return len(text) + len(_WIDE.findall(text))

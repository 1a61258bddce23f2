"""The parts of keys: which look like fixed words, and which formats could have written them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from singletable.codec import scalars
from singletable.codec.formed import in_form
from singletable.codec.shape import MISMATCH, Shape
from singletable.codec.slot import Slot
from singletable.codec.wire import Unstorable, Wire
from singletable.formats.draft import DraftType
from singletable.forms import built_in

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d[\d:.]*(Z|[+-][\d:]+)?")
_CLOCK_COLON = re.compile(r"(?<![T +-]\d\d)(?<![T ]\d\d:\d\d):|:(?!\d\d)")
_RUN = re.compile(r"(?!://)[-_#|:~/=>;^*+!]{2,5}(?<!//)")
_WORD = re.compile(r'[$@"]?[^\W\d]([^\W\d]|[-."])*|[$@][^\W\d]+_\d+')
_PLACEHOLDER = re.compile(r"\s*(?:<([^<>]+)>|\$?\{([^{}:]+)[^{}]*\}|\[([^\[\]]+)\])\s*")
_LEAD = re.compile(r"[A-Za-z][A-Za-z_-]{0,39}")
_LEAD_END = re.compile(r"[_-]|[A-Za-z](?=\d)")
_STEM = re.compile(r"[A-Za-z][A-Za-z_-]+(?=\d+$)|(?![a-fA-F]{8}-)[A-Za-z]+[-_](?=.*\d)")


def separator_of(texts: Sequence[str]) -> str:
    """What all these keys are joined with; "#" if nothing else is."""
    runs = sorted(set(_RUN.findall(texts[0])), key=lambda run: (-len(run), run))
    for run in (*runs, "|"):
        rests = (text.replace(run, "") for text in texts)
        if all(run in text for text in texts) and not all("#" in rest for rest in rests):
            return str(run)
    has_colons = all(re.match(r"[^\W\d]+:(?!//)", text) for text in texts)
    return ":" if has_colons and not all("#" in text for text in texts) else "#"


def split(text: str, separator: str, whole: Iterable[str] = ()) -> list[str]:
    """Not inside any of the `whole` values, in whatever case."""
    inside: set[int] = set()
    for value in whole:
        if separator in value and (found := re.search(re.escape(value), text, re.IGNORECASE)):
            inside.update(range(*found.span()))
    pattern = _CLOCK_COLON if separator == ":" else re.compile(re.escape(separator))
    cuts = [found.start() for found in pattern.finditer(text) if found.start() not in inside]
    starts = [0, *(cut + len(separator) for cut in cuts)]
    return [text[start:end] for start, end in zip(starts, [*cuts, len(text)], strict=True)]


def is_word(segment: str) -> bool:
    return len(segment) <= 40 and bool(_WORD.fullmatch(segment))


def placeholder(segment: str) -> str | None:
    """The name in a stand-in such as <user id>."""
    found = _PLACEHOLDER.fullmatch(segment)
    return next(filter(None, found.groups())) if found else None


def stem(text: str) -> str:
    """The letters before a number, as in Account12 or order-7f3."""
    found = _STEM.match(text)
    return found[0] if found else ""


def leads(text: str) -> list[str]:
    """The starts of a segment that may be a label joined on, as in user_7f3 or Account12."""
    letters = _LEAD.match(text)
    ends = _LEAD_END.finditer(text, 0, letters.end() + 1) if letters else ()
    return [text[: end.end()] for end in ends if end.end() < len(text)]


def labels_among(segments: Sequence[str]) -> list[bool]:
    """Which segments stand where a label would: keys alternate between labels and values."""
    labels: list[bool] = []
    value_is_due = False
    for position, segment in enumerate(segments):
        following = segments[position + 1] if position + 1 < len(segments) else None
        # As PROFILE in USER#PROFILE#12.
        qualifies = segment.isupper() and following is not None and not is_word(following)
        is_label = not segment or (is_word(segment) and (qualifies or not value_is_due))
        labels.append(is_label)
        value_is_due = is_label and bool(segment)
    return labels


SHAPES = {shape.annotation.__name__: shape for shape in scalars.SCALARS}
# Existing keys are taken as they are; the later formats are for keys that were derived.
FORMATS = (
    *("raw", "", "lower:raw", "upper:raw", "lower", "sha256", "lower:sha256", "%Y-%m-%d", "%Y-%m"),
)
Column = dict[int, str]  # by the position of each sample that has the key attribute


def shape_of(kind: DraftType) -> Shape | None:
    """Of a type that a key can hold."""
    shape, form = SHAPES.get(kind.name), built_in(kind.form or "")
    return in_form(shape, form) if shape and form else shape


def columns_of(texts: Column, values: Callable[[int], Iterable[str]]) -> tuple[str, list[Column]]:
    """The separator, and the segments that all texts have. The last takes what is left over.

    `values` gives a sample's other texts, one of which may have brought a separator into its key.
    """
    separator = separator_of(list(texts.values()))
    rows = {position: split(text, separator) for position, text in texts.items()}
    count = min(map(len, rows.values()))
    for at in (at for at, row in rows.items() if len(row) > count):
        splits = (split(texts[at], separator, [value]) for value in values(at))
        rows[at] = next((row for row in splits if len(row) == count), rows[at])
    columns = [{at: row[i] for at, row in rows.items()} for i in range(count - 1)]
    # A slot ends at the first separator, so one that holds a time's colons must come last.
    holding = (i + 1 for i, c in enumerate(columns) if all(separator in t for t in c.values()))
    count = next(holding, count)
    tail = {at: separator.join(row[count - 1 :]) for at, row in rows.items()}
    return separator, [*columns[: count - 1], tail]


def formats_giving(
    kind: DraftType, pairs: Sequence[tuple[Wire, str]], *, raw_only: bool, case: str | None = None
) -> Iterator[str]:
    """The formats with which each value gives its text, the likeliest first."""
    shape = shape_of(kind)
    if shape is None:
        return
    padded = [f"0{len(pairs[0][1])}d{':raw' if raw_only else ''}"] if shape.tags == {"N"} else []
    # A time since 1970 keeps its width for centuries, and only a fixed width gives a range.
    first = padded if kind.form else []
    for spec in (*first, *([f"{case}:raw"] if case else []), *FORMATS, *padded):
        with suppress(Unstorable, *MISMATCH):
            tried = Slot("", spec, shape, None)
            values: Iterator[tuple[Any, str]] = ((shape.decode(w), text) for w, text in pairs)
            if (tried.raw or not raw_only) and all(tried.render(v) == text for v, text in values):
                yield spec


def slot(name: str, spec: str) -> str:
    return f"{{{name}:{spec}}}" if spec else f"{{{name}}}"


def with_width(spec: str, kind: DraftType, texts: Collection[str]) -> str:
    """For text that holds a time: stating its width gives a range, wherever it stands."""
    widths = set(map(len, texts))
    is_time = kind.name == "str" and all(TIMESTAMP.fullmatch(text.upper()) for text in texts)
    return (
        f"{spec}{widths.pop()}" if is_time and spec.endswith("raw") and len(widths) == 1 else spec
    )

"""A field's type, from the values that were seen."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from singletable.admin.importer.libraries import Library
from singletable.admin.importer.names import class_name, field_name, words
from singletable.codec import scalars
from singletable.codec.encryption import is_ciphertext
from singletable.codec.formed import in_form
from singletable.codec.misfits import time_shape
from singletable.codec.shape import MISMATCH
from singletable.codec.untyped import UNTYPED
from singletable.codec.wire import Unstorable, Wire
from singletable.compiler.names import singular, unused
from singletable.formats.draft import BASE64, DraftType, FieldDraft
from singletable.forms import Encrypted, EpochMillis, JsonText

ANY = DraftType(name="Any")
TEXT = DraftType(name="str")
DATE = DraftType(name="date")
DEEPEST_RECORD = 3
MOST_RECORD_FIELDS = 30
DECLARED = {
    "S": TEXT,
    "N": DraftType(name="Decimal"),
    "B": DraftType(name="bytes"),
    "BOOL": DraftType(name="bool"),
    "SS": DraftType(name="set", members=(TEXT,)),
    "NS": DraftType(name="set", members=(DraftType(name="Decimal"),)),
    "BS": DraftType(name="set", members=(DraftType(name="bytes"),)),
    "L": DraftType(name="list", members=(ANY,)),
    "M": DraftType(name="dict", members=(ANY,)),
}
# A sample of whole prices does not make prices whole.
_MEASURES = re.compile(
    r"price|amount|total|cost|balance|rate|rating|fee|tax|salary|score|weight|value|discount"
    r"|temperature|percent(age)?|lat(itude)?|lon(gitude)?|lng"
)

_TIME_WORDS = re.compile(
    r"at|on|date|time|timestamp|ts|epoch|created|updated|modified|due|expires|expiry|since|until|ms"
)


def nullable(kind: DraftType) -> DraftType:
    return kind.model_copy(update={"nullable": True})


def field_for(
    name: str, attribute: str, wires: Sequence[Wire | None], level: int = 0
) -> FieldDraft:
    """`wires` has None for each sample that lacks the attribute."""
    kind = kind_of(attribute, [wire for wire in wires if wire], level)
    optional = None in wires
    kind = nullable(kind) if optional else kind
    return FieldDraft(name=name, attribute=attribute, kind=kind, optional=optional)


def kind_of(attribute: str, wires: Sequence[Wire], level: int = 0) -> DraftType:
    present = [wire for wire in wires if "NULL" not in wire]
    tags = sorted({tag for wire in present for tag in wire}, reverse=True)
    kinds = [_of_tag(attribute, t, [w for w in present if t in w], level) for t in tags]
    if len(kinds) == 1:
        kind = kinds[0]
    elif tags == ["S", "N"]:
        kind = DraftType(name="union", members=(TEXT, kinds[1]))
    else:
        kind = ANY
    return nullable(kind) if len(present) < len(wires) else kind


def time_kind(wires: Sequence[Wire]) -> DraftType | None:
    """If each is exactly an instant in one form. Text without a zone names none."""
    is_zoned = all("N" in wire or re.search(r"(Z|\+00:?00)$", wire["S"]) for wire in wires)
    shape = time_shape(wires) if is_zoned else None
    form = shape.form.name if shape and shape.form else None
    return DraftType(name="datetime", form=form) if shape else None


def in_library_form(kind: DraftType, wires: Sequence[Wire], library: Library) -> DraftType:
    """What a library's own attribute types store, where the values alone would not show it."""
    found = None
    if library.counts_millis and kind.name == "int":
        found = time_kind(wires)
        found = found if found and found.form == EpochMillis().name else None
    if library.has_json_text and kind.name == "str":
        with suppress(*MISMATCH):
            packed = in_form(UNTYPED, JsonText())
            tags = {tag for wire in wires for tag in packed.unform(wire)}
            if tags <= {"L", "M"}:
                whole = DECLARED[min(tags)] if len(tags) == 1 else ANY
                found = whole.model_copy(update={"form": JsonText().name})
    # Any four letters are base64, whereas its padding is no accident.
    if kind.name == "bytes" and holds_base64(wires):
        is_meant = library.has_base64 or any(wire["B"].endswith(b"=") for wire in wires)
        found = DraftType(name="bytes", form=BASE64) if is_meant else None
    return found.model_copy(update={"nullable": kind.nullable}) if found else kind


def holds_base64(wires: Sequence[Wire]) -> bool:
    """Whether all the binary in these is base64, as PynamoDB's `legacy_encoding` stores it."""
    contents = [each for wire in wires for each in wire.get("BS") or [wire.get("B", b"")]]
    with suppress(ValueError):
        return any(contents) and all(b64encode(b64decode(each)) == each for each in contents)
    return False


def written_as(shape: scalars.Textual, texts: Sequence[str]) -> bool:
    """Whether each text would be written back unchanged as a value of this type."""
    with suppress(ValueError, Unstorable):
        return all(shape.write(shape.read(text)) == text for text in texts)
    return False


def _of_numbers(attribute: str, wires: Sequence[Wire]) -> DraftType:
    last_word = words(attribute)[-1:]
    if any(map(_TIME_WORDS.fullmatch, last_word)) and (kind := time_kind(wires)):
        return kind
    is_measure = any(map(_MEASURES.fullmatch, last_word))
    is_whole = all(Decimal(wire["N"]) == int(Decimal(wire["N"])) for wire in wires)
    return DraftType(name="int" if is_whole and not is_measure else "Decimal")


def _of_tag(attribute: str, tag: str, wires: Sequence[Wire], level: int) -> DraftType:
    contents = [wire[tag] for wire in wires]
    if tag == "S":
        return time_kind(wires) or (DATE if written_as(scalars.DATE, contents) else TEXT)
    if tag == "N":
        return _of_numbers(attribute, wires)
    if tag == "B" and not level and all(map(is_ciphertext, wires)):
        return ANY.model_copy(update={"form": Encrypted().name})
    if tag == "NS":
        members = [{"N": text} for content in contents for text in content]
        return DraftType(name="set", members=(kind_of(attribute, members),))
    if tag in ("L", "M") and level >= DEEPEST_RECORD:
        return DECLARED[tag]
    if tag == "L":
        members = [member for content in contents for member in content]
        return DraftType(name="list", members=(kind_of(_one_of(attribute), members, level),))
    return _of_maps(attribute, contents, level) if tag == "M" else DECLARED[tag]


def _one_of(attribute: str) -> str:
    """ "friend" for FriendList."""
    return singular(re.sub(r" (list|array)$", "", " ".join(words(attribute))))


def _labelled(fields: Sequence[FieldDraft], parent: str) -> Iterator[FieldDraft]:
    """Members of one layout share a class, and none takes the name of the map that holds it."""
    for field in fields:
        kind = field.kind
        if kind.name == "record":
            twins = [words(each.name) for each in fields if each.kind.fields == kind.fields]
            shared = class_name(" ".join(w for w in twins[0] if all(w in t for t in twins)), "")
            label = (
                shared if shared not in ("", parent) and shared.isidentifier() else f"{parent}Part"
            )
            kind = kind.model_copy(
                update={"label": label if len(twins) > 1 or shared == parent else kind.label}
            )
        yield field.model_copy(update={"kind": kind})


def _of_maps(attribute: str, maps: Sequence[dict[str, Wire]], level: int) -> DraftType:
    names = list(dict.fromkeys(name for each in maps for name in each))
    is_field: Callable[[str], object] = re.compile(
        r"[^\W\d][\w -]{0,30}?\D\d{0,2}|[^\W\d]"
    ).fullmatch
    shared = any(all(name in each for each in maps) for name in names)
    if not shared or len(names) > MOST_RECORD_FIELDS or not all(map(is_field, names)):
        members = [member for each in maps for member in each.values()]
        return DraftType(name="dict", members=(kind_of(singular(attribute), members, level + 1),))
    fields: dict[str, FieldDraft] = {}
    for member in names:
        name = unused(field_name(member), {*fields, *names} - ({member} - fields.keys()))
        fields[name] = field_for(name, member, [each.get(member) for each in maps], level + 1)
    # A save writes a map whole, so members that no sample showed must be carried along.
    label = class_name(attribute, "Record")
    labelled = tuple(_labelled([*fields.values()], label))
    return DraftType(name="record", label=label, fields=labelled, extras=True)

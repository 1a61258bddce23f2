"""Finds the rule that tells the samples in a sparse index from the rest."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from singletable.admin.importer import segments
from singletable.admin.importer.names import is_last_write, is_version, words
from singletable.codec.wire import Wire
from singletable.compiler.findings import listed
from singletable.formats.draft import Constant, FieldDraft, WhenDraft
from singletable.forms import PackedForm, built_in

MOST_STATES = 8
# An event that ends an item's time in an index: deleted, returned_at, sent_on.
_EVENT = re.compile(r".*(ed|_at|_on)")


class Condition(NamedTuple):
    when: WhenDraft
    unexplained: list[int]  # the samples that match it, and are outside the index all the same
    rivals: Sequence[str] = ()  # other fields that would do as well

    def __str__(self) -> str:
        tests = (f"{n} is {' or '.join(map(repr, wanted))}" for n, wanted in self.when.items())
        return listed(tests)


class _Test(NamedTuple):
    field: str
    wanted: tuple[Constant | None, ...]
    excluded: set[int]
    is_likely: bool  # the field's name or type is that of a state


class Conditions:
    """Over one entity's samples, which are known by their positions."""

    def __init__(
        self, fields: Mapping[str, FieldDraft], values: Mapping[str, Sequence[Wire | None]]
    ) -> None:
        # What every write changes is no state, and when= cannot look into a packed value.
        self._fields = {
            name: field
            for name, field in fields.items()
            if not (is_version(name) or is_last_write(name))
            and not isinstance(built_in(field.kind.form or ""), PackedForm)
        }
        self._values = values

    def between(
        self, inside: Sequence[int], outside: Sequence[int], ignoring: Collection[str] = ()
    ) -> Condition:
        """What `when=` can state. It is empty if nothing explains those outside, or nearly all."""
        found = (self._test(n, inside, outside) for n in self._fields if n not in ignoring)
        tests = sorted(filter(None, found), key=lambda t: (-len(t.excluded), not t.is_likely))
        if whole := [test for test in tests if len(test.excluded) == len(outside)]:
            first, *rivals = whole
            return Condition({first.field: first.wanted}, [], [test.field for test in rivals])
        # Many a field explains some items by chance, so a part of a condition must be a likely one.
        when, left = {}, set(outside)
        for test in tests:
            if test.is_likely and left & test.excluded:
                when[test.field] = test.wanted
                left -= test.excluded
        if 2 * len(left) < min(len(inside), len(outside)):
            return Condition(when, sorted(left))
        return Condition({}, list(outside))

    def hints(self, inside: Sequence[int], outside: Sequence[int]) -> Iterator[str]:
        """What those outside have in common, where `when=` cannot say it or it has exceptions."""
        for name, field in self._fields.items():
            if field.key_only:
                continue
            held = [sum(is_set(self._values[name][at]) for at in s) for s in (inside, outside)]
            if held == [len(inside), 0]:
                yield f"They have no {name}, and those in the index do."
            elif held[1] == len(outside) and 4 * held[0] < len(inside):
                yield f"They have {name}, and most in the index do not."
            elif self._is_state(name) and (states := self._states(name, [*inside, *outside])):
                theirs = {states[at] for at in outside}
                if 4 * sum(states[at] in theirs for at in inside) < len(inside):
                    yield f"Most in the index have another {name}."

    def _test(self, name: str, inside: Sequence[int], outside: Sequence[int]) -> _Test | None:
        """The values that the field has in the index, if they are few or it has none there."""
        wires = self._values[name]
        is_likely = self._is_state(name) or bool(_EVENT.fullmatch(name))
        if not any(is_set(wires[at]) for at in inside):
            excluded = {at for at in outside if is_set(wires[at])}
            is_credible = is_likely or min(len(excluded), len(inside)) > 1
            can_lack = self._fields[name].kind.nullable
            return _Test(name, (None,), excluded, is_likely) if is_credible and can_lack else None
        states = self._states(name, [*inside, *outside])
        count = len(set(states.values()))
        if not states or not (self._is_state(name) or count <= min(len(states) / 2, MOST_STATES)):
            return None
        wanted = {states[at] for at in inside}
        excluded = {at for at in outside if states[at] not in wanted}
        return _Test(name, tuple(sorted(wanted, key=str)), excluded, is_likely)

    def _is_state(self, name: str) -> bool:
        return words(name)[-1:] in (["status"], ["state"]) or self._fields[name].kind.name == "bool"

    def _states(self, name: str, positions: Sequence[int]) -> dict[int, Constant | None]:
        """Each sample's value, if all are flags, words or whole numbers; else nothing."""
        kind, states = self._fields[name].kind.name, dict[int, Constant | None]()
        for at in positions:
            wire = self._values[name][at] or {}
            if not is_set(wire):
                states[at] = None
            elif kind == "bool":
                states[at] = wire["BOOL"]
            elif kind == "int" and "N" in wire:
                states[at] = int(Decimal(wire["N"]))
            elif kind == "str" and segments.is_word(wire.get("S", "").replace(" ", "_")):
                states[at] = wire["S"]
            else:
                return {}
        return states


def is_set(wire: Wire | None) -> bool:
    return bool(wire) and "NULL" not in (wire or {})

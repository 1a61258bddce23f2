"""The item in which a table records the revision of the design that all its items follow."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from singletable.admin.tables import tables_of
from singletable.codec.wire import Item, same_items
from singletable.compiler.design import RECORD_TEXT, Design
from singletable.errors import InvalidRequest
from singletable.runtime import (
    Action,
    ActionSender,
    Context,
    Target,
    fetch_consistently,
    routed,
    unchanged,
)
from singletable.transport.sync_driver import run

REVISIONS, LEFT = "$revisions", "$left"
FORGET = "`singletable migrate --forget` deletes the record"


class RevisionRecord(NamedTuple):
    """What a table records: the `digests` of the revisions passed, ending with its own."""

    digests: Sequence[str]
    left: Sequence[str] = ()  # each "entity.attribute" of a former field that some item holds

    def revision_in(self, digests: Sequence[str]) -> int | None:
        """Its number in a history. A rollback repeats a digest, so the repeats are counted."""
        numbers = [at + 1 for at, digest in enumerate(digests) if digest == self.digests[-1]]
        return numbers[: self.digests.count(self.digests[-1])][-1] if numbers else None

    def refuse_older(self, digests: Sequence[str]) -> None:
        """Raises InvalidRequest if the table has left behind the model whose history this is."""
        number = 0
        if [*self.digests[: len(digests)]] == digests:
            number = len(digests)
        elif digests[-1] in self.digests and self.digests[-1] not in digests:
            number = self.digests.index(digests[-1]) + 1
        if 0 < number < len(self.digests):
            raise InvalidRequest(
                f"the model is revision {number}, and the table has reached {len(self.digests)}, "
                f"so nothing was changed. Use the current model. To roll back, {FORGET}"
            )


def record_key(design: Design) -> Item | None:
    """None where the table's keys are not text, and so it can have no record."""
    if any(attribute.type != "S" for attribute in design.primary.attributes):
        return None
    return {attribute.name: {"S": RECORD_TEXT} for attribute in design.primary.attributes}


class Records:
    """The record of each of a database's tables, as it was when this was made.

    Other programs follow no revision, so a shared table has none, unless as a `leftover`.
    """

    def __init__(
        self, context: Context, targets: Sequence[Target] | None = None, *, leftover: bool = False
    ) -> None:
        self._context = context
        self._key = key = (
            record_key(context.design) if leftover or not context.design.shared else None
        )
        self._stored = [
            (target, run(fetch_consistently(context, target, [key], None))[0])
            for target in (tables_of(context) if targets is None else targets)
            if key
        ]
        self.found = [_record_in(item) for _, item in self._stored if item]

    @property
    def can_exist(self) -> bool:
        return self._key is not None

    def write(self, record: RevisionRecord) -> bool:
        """False where there can be none. Raises InvalidRequest if one has changed meanwhile."""
        lists = {REVISIONS: record.digests, LEFT: record.left}
        members: Item = {name: {"L": [{"S": t} for t in texts]} for name, texts in lists.items()}
        for target, stored in self._stored:
            if (item := (self._key or {}) | members) != stored:
                self._send(target, stored, Action(item, unchanged(stored, [REVISIONS]), item))
        return self.can_exist

    def clear(self) -> bool:
        """Whether there was any."""
        for target, stored in self._stored:
            if stored:
                self._send(target, stored, Action(self._key or {}, [], deletes=True))
        return bool(self.found)

    def _send(self, target: Target, stored: Item, action: Action) -> None:
        """Not in a transaction, which a strongly consistent global table refuses."""
        action = action._replace(is_untouched=partial(same_items, stored))
        answer = run(routed(lambda: ActionSender(self._context, target).send([action])))
        if answer.unmet and action.judge(answer.unmet[0]) != "written":
            raise InvalidRequest(
                f'another job changed the record of "{target.table_name}" during this run, as '
                "`load` does; run this again"
            )
        if answer.refusal and not answer.unmet:
            raise answer.refusal


def _record_in(item: Item) -> RevisionRecord:
    digests, left = (
        [member.get("S", "") for member in item.get(name, {}).get("L", ())]
        for name in (REVISIONS, LEFT)
    )
    # A damaged one is of a revision that no lock has.
    return RevisionRecord(digests or [""], left)

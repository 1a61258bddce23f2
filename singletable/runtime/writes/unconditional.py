"""Puts and deletes without a condition, alone or in a batch.

Sending one again is not harmless: it would undo what another writer did after the first try. So
after a lost reply it counts as written only if the table proves that, and is otherwise in doubt.
"""

from collections.abc import Collection, Sequence
from typing import Any

from singletable.codec.wire import Item, same_items
from singletable.errors import OutcomeUnknown, Refusal, SingleTableError, TooLarge
from singletable.runtime.batches import send_until_processed
from singletable.runtime.context import Context
from singletable.runtime.keys import Identity, identity, primary_key
from singletable.runtime.reads.get import fetch_consistently
from singletable.runtime.routing import Target
from singletable.transport.steps import Steps, together

WriteRequest = dict[str, dict[str, Item]]  # as BatchWriteItem takes it
Undone = dict[Identity, Exception]


def entry_of(key: Item, item: Item | None) -> WriteRequest:
    """The entry that leaves this item at the key, or none."""
    return {"PutRequest": {"Item": item}} if item else {"DeleteRequest": {"Key": key}}


def has_ended(lost: OutcomeUnknown) -> bool:
    """Whether DynamoDB itself answered every try of a write, so that none can land later."""
    refusal = lost.__cause__
    return isinstance(refusal, Refusal) and refusal.kind == "failed" and not refusal.after_doubt


class Unconditional:
    """Writes up to 25 entries. With `single`, one entry goes as a PutItem or DeleteItem.

    `sealed` names the attributes that were encrypted for this write, as for no other.
    """

    def __init__(
        self,
        context: Context,
        label: str | None,
        sealed: Collection[str] = (),
        *,
        single: bool = False,
    ) -> None:
        self._context = context
        self._label = label
        self._sealed = sealed
        self._single = single
        self.keeps_old = False  # for a single write: whether to learn what it replaced
        self._replaced: list[Item] = []

    @property
    def old(self) -> Item:
        """What the first table held. Empty also where the reply that had it was lost."""
        return self._replaced[0] if self._replaced else {}

    def write(self, target: Target, entries: Sequence[WriteRequest]) -> Steps[Undone]:
        """Gives why each entry that is not known to be written is not."""
        left, cause = yield from self._send(target, list(entries))
        if isinstance(cause, TooLarge) and len(left) > 1:
            half = len(left) // 2
            undone = yield from self.write(target, left[:half])
            return undone | (yield from self.write(target, left[half:]))
        if isinstance(cause, OutcomeUnknown) and isinstance(cause.__cause__, Refusal):
            if self._context.retry.resend:
                left = yield from self._resend(target, left)
            else:
                left = yield from self._unproven(target, left, cause)
        return self._undone(left, cause)

    def _resend(self, target: Target, left: list[WriteRequest]) -> Steps[list[WriteRequest]]:
        """Gives the entries that no further try is known to have written."""
        retry = self._context.retry
        for failures in range(1, retry.attempts):
            yield retry.pause(failures)
            left, cause = yield from self._send(target, left)
            if not isinstance(cause, OutcomeUnknown):
                break
        return left

    def _unproven(
        self, target: Target, entries: list[WriteRequest], lost: OutcomeUnknown
    ) -> Steps[list[WriteRequest]]:
        """Reads the entries back, and gives those that stay in doubt.

        While a try may be on its way, an item that is as it would leave it proves nothing: the
        item may have been so before, and the try would then undo a later write.
        """
        provable = [each for each in entries if has_ended(lost) or self._is_unlike_any(each)]
        try:
            found = yield from self._read(target, provable)
        except SingleTableError:
            return entries
        shown = [e for e, item in zip(provable, found, strict=True) if _shows(item, e)]
        return [each for each in entries if each not in shown]

    def _is_unlike_any(self, entry: WriteRequest) -> bool:
        item = _item_of(entry)
        return any("B" in item.get(name, ()) for name in self._sealed)

    def write_one(self, targets: Sequence[Target], entry: WriteRequest) -> Steps[None]:
        """Raises the cause, unless it is known to be written."""
        for cause in (yield from self.write_copies(targets, [entry])).values():
            raise cause

    def write_copies(
        self, targets: Sequence[Target], entries: Sequence[WriteRequest]
    ) -> Steps[Undone]:
        """The first table decides between writers of one item.

        Each writer gives the other tables what the first holds, until it sees that unchanged. So
        whoever writes a copy last has written the first table's last value.
        """
        context, (first, *others) = self._context, targets
        undone = yield from self.write(first, entries)
        if not others:
            return undone
        self._replaced.append({})
        for _ in range(context.retry.attempts + 1):
            entries = [each for each in entries if self._identity(each) not in undone]
            if not entries:
                return undone
            writes = [self.write(target, entries) for target in others]
            for outcome in (yield from together(writes, context.concurrency)):
                undone |= outcome
            try:
                found = yield from self._read(first, entries)
            except SingleTableError as error:
                return self._undone(entries, _unsettled(error)) | undone
            pairs = zip(entries, found, strict=True)
            entries = [entry_of(self._key(e), item) for e, item in pairs if not _shows(item, e)]
        return self._undone(entries, _unsettled("other writers kept changing the item")) | undone

    def _send(
        self, target: Target, entries: list[WriteRequest]
    ) -> Steps[tuple[list[WriteRequest], SingleTableError | None]]:
        context, label = self._context, self._label
        if not self._single:
            sent = yield from send_until_processed(
                context, target, "BatchWriteItem", entries, label
            )
            return sent[1:]
        ((kind, subject),) = entries[0].items()
        operation = "PutItem" if kind == "PutRequest" else "DeleteItem"
        parameters: dict[str, Any] = {"TableName": target.table_name, **subject}
        if self.keeps_old:
            parameters["ReturnValues"] = "ALL_OLD"
        try:
            reply = yield from context.send(target, operation, parameters, label)
        except SingleTableError as error:
            return entries, error
        self._replaced.append(reply.get("Attributes", {}))
        return [], None

    def _read(self, target: Target, entries: Sequence[WriteRequest]) -> Steps[list[Item]]:
        return fetch_consistently(self._context, target, [*map(self._key, entries)], self._label)

    def _key(self, entry: WriteRequest) -> Item:
        (subject,) = next(iter(entry.values())).values()
        return primary_key(self._context.design, subject)

    def _identity(self, entry: WriteRequest) -> Identity:
        return identity(self._context.design, self._key(entry))

    def _undone(self, entries: Sequence[WriteRequest], cause: SingleTableError | None) -> Undone:
        return {self._identity(entry): cause for entry in entries} if cause else {}


def _item_of(entry: WriteRequest) -> Item:
    return entry.get("PutRequest", {}).get("Item", {})


def _shows(stored: Item, entry: WriteRequest) -> bool:
    return same_items(stored, _item_of(entry))


def _unsettled(cause: object) -> SingleTableError:
    return OutcomeUnknown(f"{cause}, so the tables' copies of it may differ; repeat the call")

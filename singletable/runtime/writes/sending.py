"""Sends actions, and finds out what became of them if the reply is lost.

A transaction has a token, so the transport can send it again. Any other write that may have been
applied would, if sent again, undo what another writer did after the first try. So it counts as
written only if the table proves that, and is otherwise in doubt.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_json

from singletable import limits
from singletable.codec.wire import Item, is_surely_within, item_size
from singletable.codec.wire_json import JsonRequest, reply_of
from singletable.compiler.design import Identity
from singletable.errors import InvalidRequest, OutcomeUnknown, Refusal, SingleTableError, TooLarge
from singletable.runtime.actions import Action
from singletable.runtime.batches import send_until_processed
from singletable.runtime.context import Context
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.get import fetch_consistently
from singletable.runtime.routing import Target
from singletable.runtime.writes.plan import check_action_count
from singletable.transport.steps import Steps, together

Undone = dict[Identity, Exception]  # why each item is not known to be written
# As a cancellation's reason. An error's code has "Exception" after these.
INVALID = ("ValidationError", "Validation", "ItemCollectionSizeLimitExceeded")
OPERATIONS = {"Put": "PutItem", "Delete": "DeleteItem"}


class Answer(NamedTuple):
    """DynamoDB's answer to actions. With a `refusal`, none was applied."""

    reply: Mapping[str, Any] = {}
    refusal: Refusal | None = None
    unmet: Mapping[int, Item] = {}  # by position, the stored item that failed a condition
    invalid: Sequence[int] = ()  # the positions of those that DynamoDB will not store


class _Sent(NamedTuple):
    reply: Mapping[str, Any]
    left: Sequence[Action] = ()  # those that are not known to be written
    cause: SingleTableError | None = None


def request_for(
    actions: Sequence[Action], table_name: str, *, atomic: bool = False, returns: str | None = None
) -> tuple[str, dict[str, Any]]:
    """The operation and parameters that apply all the actions or none. Raises InvalidRequest."""
    if atomic or len(actions) > 1:
        check_action_count(len(actions))
        entries = [{each.kind: each.parameters(table_name)} for each in actions]
        parameters: dict[str, Any] = {
            "TransactItems": entries,
            "ClientRequestToken": request_token(),
        }
        _check_size(parameters)
        return "TransactWriteItems", parameters
    parameters = actions[0].parameters(table_name)
    if returns:
        parameters["ReturnValues"] = returns
    return OPERATIONS.get(actions[0].kind, "UpdateItem"), parameters


class SerialisedPuts(Sequence[Action]):
    """A batch's puts, as their items' JSON. They become actions only if something goes wrong."""

    def __init__(self, items: Sequence[bytes]) -> None:
        self.items = items

    @cached_property
    def _actions(self) -> list[Action]:
        return [*map(put_of, self.items)]

    def __getitem__(self, at: Any) -> Any:
        return self._actions[at]

    def __len__(self) -> int:
        return len(self.items)


def put_of(serialised: bytes) -> Action:
    item = reply_of(serialised)
    return Action(item, (), item)


def _batch_request(actions: Sequence[Action], table_name: str) -> Mapping[str, Any]:
    if isinstance(actions, SerialisedPuts):
        puts = b'}},{"PutRequest":{"Item":'.join(actions.items)
        layout = b'{"RequestItems":{%b:[{"PutRequest":{"Item":%b}}]}}'
        return JsonRequest(layout % (to_json(table_name), puts))
    entries = [
        {"PutRequest": {"Item": each.item}} if each.item else {"DeleteRequest": {"Key": each.key}}
        for each in actions
    ]
    return {"RequestItems": {table_name: entries}}


def request_token() -> str:
    """For a transaction. It is ours and not botocore's, so that it stays over our retries."""
    return os.urandom(18).hex()


class ActionSender:
    """Sends actions to one table. `items` is their entity's, if they have just one.

    If its first request has been `tried` already, that is the error which it met.
    """

    def __init__(
        self,
        context: Context,
        target: Target,
        items: EntityItems | None = None,
        tried: SingleTableError | None = None,
    ) -> None:
        self._tried = tried
        self._context = context
        self._target = target
        self._items = items
        self._label = items.label if items else None

    def send(
        self, actions: Sequence[Action], *, atomic: bool = False, returns: str | None = None
    ) -> Steps[Answer]:
        """Sends all or none: several as a transaction, and so one if it is to be `atomic`.

        Raises InvalidRequest past DynamoDB's limits, and any refusal that is not about an action.
        """
        try:
            if atomic or len(actions) > 1:
                return Answer((yield from self._request(actions, atomic=True)))
            sent = yield from self._try_one(actions[0], returns)
            if sent.cause:
                sent = yield from self._recover(sent, in_batch=False)
            if sent.cause:
                raise sent.cause
            return Answer(sent.reply)
        except Refusal as refusal:
            return _answer_in(refusal, len(actions))

    def send_batch(self, actions: Sequence[Action]) -> Steps[Undone]:
        """Sends up to 25 unconditional puts and deletes, each for itself."""
        _, left, cause = yield from self._recover((yield from self._try_batch(actions)))
        if isinstance(cause, TooLarge) and len(left) > 1:
            half = len(left) // 2
            undone = yield from self.send_batch(left[:half])
            return undone | (yield from self.send_batch(left[half:]))
        return _undone(self._context, left, cause)

    def send_singly(self, actions: Sequence[Action]) -> Steps[Undone]:
        """As `send_batch`, with a request for each."""
        undone: Undone = {}
        for action in actions:
            sent = yield from self._try_one(action)
            _, left, cause = yield from self._recover(sent, in_batch=False)
            undone |= _undone(self._context, left, cause)
        return undone

    def read(self, actions: Sequence[Action]) -> Steps[list[Item]]:
        """The items at the actions' keys, as they are now."""
        keys = [self._context.design.key_of(action.key) for action in actions]
        return fetch_consistently(self._context, self._target, keys, self._label)

    def _request(
        self, actions: Sequence[Action], *, atomic: bool = False, returns: str | None = None
    ) -> Steps[dict[str, Any]]:
        if error := self._tried:
            self._tried = None
            raise error
        request = request_for(actions, self._target.table_name, atomic=atomic, returns=returns)
        return self._context.send(self._target, *request, self._label)

    def _try_one(self, action: Action, returns: str | None = None) -> Steps[_Sent]:
        try:
            reply = yield from self._request([action], returns=returns)
        except SingleTableError as error:
            return _Sent({}, [action], error)
        return _Sent(reply)

    def _try_batch(self, actions: Sequence[Action]) -> Steps[_Sent]:
        context, identity = self._context, self._context.design.identity
        request = _batch_request(actions, self._target.table_name)
        _, left, cause = yield from send_until_processed(
            context, self._target, "BatchWriteItem", request, self._label
        )
        if not left:
            return _Sent({})
        unsent = {
            identity(subject) for e in left for part in e.values() for subject in part.values()
        }
        return _Sent({}, [each for each in actions if identity(each.key) in unsent], cause)

    def _recover(self, sent: _Sent, *, in_batch: bool = True) -> Steps[_Sent]:
        """After a lost reply: counts what is proven as written, and resends what is harmless."""
        retry, doubted, doubt = self._context.retry, list[Action](), None
        for failures in range(1, retry.attempts + 1):
            lost = sent.cause
            if not (isinstance(lost, OutcomeUnknown) and isinstance(lost.__cause__, Refusal)):
                break
            again, unproven = yield from self._sort_out(sent.left, lost.__cause__)
            if failures == retry.attempts:
                again, unproven = [], [*unproven, *again]
            doubted += unproven
            # A try that was not read back may have been applied, whatever becomes of the next.
            doubt = lost if unproven or retry.resend else doubt
            sent = _Sent({})
            if again:
                yield retry.pause(failures)
                sent = yield from self._try_batch(again) if in_batch else self._try_one(again[0])
        left = [*doubted, *sent.left]
        return _Sent(sent.reply, left, doubt or sent.cause) if left else sent

    def _sort_out(
        self, actions: Sequence[Action], failure: Refusal
    ) -> Steps[tuple[list[Action], list[Action]]]:
        """The actions to send again, and those that stay in doubt. The rest are written."""
        if self._context.retry.resend and all(each.is_unconditional for each in actions):
            return list(actions), []
        # DynamoDB itself answered every try, so none can land later.
        has_ended = failure.kind == "failed" and not failure.after_doubt
        provable = [each for each in actions if self._can_be_proven(each, has_ended)]
        try:
            found = yield from self.read(provable)
        except SingleTableError:
            return [], list(actions)
        verdicts = {id(each): each.judge(item) for each, item in zip(provable, found, strict=True)}
        again = [a for a in actions if has_ended and verdicts.get(id(a)) == "unwritten"]
        return again, [a for a in actions if a not in again and verdicts.get(id(a)) != "written"]

    def _can_be_proven(self, action: Action, has_ended: bool) -> bool:
        """Whether an item that is as the action leaves it shows that the action was applied.

        While a try may be on its way, it shows that only if the item cannot have been so before.
        """
        if action.is_untouched:
            return True
        encrypted = self._items.decoder.encrypted if self._items else ()
        is_fresh = any("B" in (action.item or {}).get(name, ()) for name in encrypted)
        return action.is_unconditional and (has_ended or is_fresh)


def send_copies(
    context: Context,
    targets: Sequence[Target],
    actions: Sequence[Action],
    items: EntityItems | None = None,
) -> Steps[Undone]:
    """Sends a batch to its table, or to every table that has a copy of its items."""
    undone = yield from ActionSender(context, targets[0], items).send_batch(actions)
    if len(targets) > 1:
        written = [each for each in actions if context.design.identity(each.key) not in undone]
        send = ActionSender.send_batch
        undone |= yield from spread_copies(context, targets, written, items, send)
    return undone


def spread_copies(
    context: Context,
    targets: Sequence[Target],
    actions: Sequence[Action],
    items: EntityItems | None,
    send: Callable[[ActionSender, Sequence[Action]], Steps[Undone]] = ActionSender.send_singly,
) -> Steps[Undone]:
    """Gives the other tables what was written to the first, which decides between two writers.

    Each writer copies what the first holds, until it sees that unchanged. So whoever writes a copy
    last has written the first table's last value.
    """
    first, *others = (ActionSender(context, target, items) for target in targets)
    undone: Undone = {}
    for _ in range(context.retry.attempts + 1):
        if not (actions and others):
            return undone
        writes = [send(sender, actions) for sender in others]
        for outcome in (yield from together(writes, context.concurrency)):
            undone |= outcome
        actions = [each for each in actions if context.design.identity(each.key) not in undone]
        try:
            found = yield from first.read(actions)
        except SingleTableError as error:
            return _undone(context, actions, _copies_differ(error)) | undone
        actions = [
            Action(context.design.key_of(action.key), (), item or None, deletes=not item)
            for action, item in zip(actions, found, strict=True)
            if action._replace(is_untouched=None).judge(item) != "written"
        ]
    return (
        _undone(context, actions, _copies_differ("other writers kept changing the item")) | undone
    )


def _copies_differ(cause: object) -> SingleTableError:
    return OutcomeUnknown(f"{cause}, so the tables' copies of it may differ; repeat the call")


def _undone(context: Context, actions: Sequence[Action], cause: Exception | None) -> Undone:
    return {context.design.identity(action.key): cause for action in actions} if cause else {}


def _answer_in(refusal: Refusal, actions: int) -> Answer:
    """Raises the refusal, unless it is about one of the actions."""
    # It is not told which action of a transaction made the request as a whole invalid.
    whole = {**refusal.response, "Code": refusal.code.removesuffix("Exception")}
    reasons = list(enumerate(whole.get("CancellationReasons") or [whole] * actions))
    unmet = {
        at: each.get("Item", {})
        for at, each in reasons
        if each.get("Code") == "ConditionalCheckFailed"
    }
    invalid = [at for at, each in reasons if each.get("Code") in INVALID]
    if not (unmet or invalid):
        raise refusal
    return Answer({}, refusal, unmet, invalid)


def _check_size(transaction: dict[str, Any]) -> None:
    if is_surely_within(transaction, limits.TRANSACTION_BYTES, shallow=True):
        return
    size = sum(
        item_size(parameters.get(name, {}))
        for entry in transaction["TransactItems"]
        for parameters in entry.values()
        for name in ("Item", "Key", "ExpressionAttributeValues")
    )
    if size > limits.TRANSACTION_BYTES:
        raise InvalidRequest(
            f"the transaction holds {size:,} bytes, and DynamoDB allows 4 MB; split it"
        )

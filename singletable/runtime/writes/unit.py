"""A unit of work: reads, and writes that are committed only if all that was read is still so.

It keeps each item as it first read it, and plans its writes on top, in turn. So a later read sees
them, and the commit is one transaction whose conditions cover all that the caller was shown.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from singletable import limits
from singletable.codec.wire import Item, comparable, same_items
from singletable.compiler.design import OWNER, Identity, ItemPlace
from singletable.compiler.findings import with_article
from singletable.errors import (
    InvalidRequest,
    OutcomeUnknown,
    Refusal,
    RetriesExhausted,
    SingleTableError,
    WrongCount,
)
from singletable.runtime.actions import Action, Requirement
from singletable.runtime.context import Context, positive
from singletable.runtime.derived.base import owner_of
from singletable.runtime.expressions.terms import attributes_in, spelt_out
from singletable.runtime.items import EntityItems
from singletable.runtime.reads.get import fetch_consistently, fetch_together, model_of
from singletable.runtime.reads.lookup import guard_key, holds_derived
from singletable.runtime.reads.related import children_of, relation_of
from singletable.runtime.routing import Target, routed
from singletable.runtime.writes.commit import refuse_unenforced, shared_target
from singletable.runtime.writes.plan import (
    Planned,
    WritePlan,
    check_action_count,
    keys_to_read,
)
from singletable.runtime.writes.requirements import are_sendable, as_read
from singletable.runtime.writes.sending import ActionSender
from singletable.runtime.writes.write import Write
from singletable.transport.steps import Pause, Steps

# A run is lost only to one that commits, so this many racers all get through, whatever the pauses.
ATTEMPTS = 100
LONGEST_PAUSE = 0.5
Result = TypeVar("Result")
CHANGED = "other writers changed what it had read"


class Outdated(BaseException):
    """Ends a run whose reads no longer hold. It is no Exception, which its function might catch."""


class Attempts:
    """The runs of one `atomic` call."""

    def __init__(self, context: Context, attempts: int | None) -> None:
        context.refuse_in_unit("another atomic")
        if context.design.settings.replicas:
            raise InvalidRequest("atomic needs one region: a replica's writes could get between")
        self._context, self._failures = context, 0
        self._most = ATTEMPTS if attempts is None else positive(attempts, "attempts")

    def pause_after(self, outdated: Outdated) -> Pause:
        """Raises RetriesExhausted after the last run."""
        self._failures += 1
        if self._failures >= self._most:
            message = f"atomic ran its function {self._most} times, and {outdated}"
            raise RetriesExhausted(f"{message}; nothing was written", "Contention") from None
        retry = self._context.retry
        return retry._replace(max_delay=min(retry.max_delay, LONGEST_PAUSE)).pause(self._failures)


class UnitOfWork:
    """One run of a function. Its operations raise Outdated if it must run again."""

    def __init__(self, context: Context) -> None:
        self.context, self._design = context, context.design
        self.is_open = True  # while the function runs
        self._known: dict[Identity, Item] = {}
        self._keys: dict[Identity, Item] = {}
        self._plan = WritePlan(self._design, self._known, context.now())
        self._writes: list[Write] = []
        self._planned = 0
        self._seen = 0  # the writes whose effects a read may have shown
        self._places: list[ItemPlace] = []
        # What must still hold of each item that the function was shown.
        self._shown: dict[Identity, list[Requirement]] = {}
        self._whole: dict[Identity, EntityItems] = {}  # those that it was shown as models
        self._expiring: list[tuple[EntityItems, Item]] = []
        self._outdated: Outdated | None = None

    def add(self, write: Write) -> None:
        self._require_open()
        self._writes.append(write)

    def get_many(self, items: EntityItems, given: Iterable[Any]) -> Steps[list[Any]]:
        wanted = [items.key_of(key) for key in given]
        yield from self._prepare([(items.entity, values) for values, _ in wanted])
        check_action_count(len({*self._shown, *(self._design.identity(k) for _, k in wanted)}))
        yield from self._read((key for _, key in wanted), items.label)
        return [self._model(items, key) for _, key in wanted]

    def get(self, items: EntityItems, key: Mapping[str, Any]) -> Steps[Any]:
        return (yield from self.get_many(items, [key]))[0]

    def get_by(self, items: EntityItems, name: str, given: Mapping[str, Any]) -> Steps[Any]:
        values, key = guard_key(items, name, given)
        yield from self._prepare([(items.entity, values)])
        yield from self._read([key])
        guard = self._known[self._design.identity(key)]
        owners = [*filter(None, [owner_of(self._design, guard)])]
        yield from self._read(owners)

        def holds_it(owner: Item) -> bool:
            item = self._plan.read(owner)
            return holds_derived(items, item, key) and items.is_live(item, self._plan.now)

        if owners and holds_it(owners[0]):
            return self._model(items, owners[0])
        # Any other answer rests on the guard, and on whoever that names.
        self._show(key, as_read(self._design, None, guard, [OWNER]))
        for owner in owners:
            self._show_item(items, owner)
        written = (key for write in self._writes[: self._planned] for _, key in write.places)
        return next((self._model(items, each) for each in filter(holds_it, written)), None)

    def children(self, items: EntityItems, name: str, by: Mapping[str, Any]) -> Steps[list[Any]]:
        """They are all there if each is unchanged, and they are as many as their parent counts."""
        from singletable.runtime.relations.jobs import listing

        relation, index = relation_of(items, name), children_of(self.context, items, name, by).plan
        if not (relation.enforced and items.relations):
            raise InvalidRequest(f'atomic cannot list children by "{name}", which is not enforced')
        links = items.relations.links[name]
        values, key = links.parent.key_of(
            {theirs: by[ours] for ours, theirs in relation.via.items()}
        )
        yield from self._prepare([(links.parent.entity, values)])
        yield from self._read([key])
        parent = self._known[self._design.identity(key)]
        self._show(key, links.counted_as_read(parent))
        count = links.count_in(parent, self._plan.now)
        check_action_count(count + 1)
        reader, rows = listing(self.context, relation, values), list[Item]()
        while count and len(rows) <= limits.TRANSACTION_ACTIONS:
            if not (page := (yield from reader.next_rows())):
                break
            rows += (row for row, _ in page)
        if index.index_design.name is None:
            self._learn({self._design.identity(row): row for row in rows})
        yield from self._read(map(self._design.key_of, rows))

        def is_child(item: Item) -> bool:
            return items.is_live(item, self._plan.now) and links.points_at(item, key)

        stored = [self._keys[at] for at, item in self._known.items() if is_child(item)]
        if len(stored) != count:
            self._start_again(
                f"the {links.parent.label}'s count never agreed with each {items.label} that was "
                "listed; if that lasts, `singletable audit --fix` counts them"
            )
        for child in stored:
            self._show_item(items, child)
        found = [item for each in self._keys.values() if is_child(item := self._plan.read(each))]
        order = [name for name, _ in (*index.index_design.sort, *self._design.primary.attributes)]
        found.sort(key=lambda item: [comparable(item[name]) for name in order if name in item])
        return [self._model(items, self._design.key_of(item)) for item in found]

    def commit(self) -> Steps[None]:
        """Once the function has returned. Raises the error of the first write that fails."""
        self._end()
        try:
            yield from self._plan_writes(is_last=True)
            yield from refuse_unenforced(self.context, self._plan, self._writes)
            self._raise_any()
        except SingleTableError as error:
            yield from self.confirm(error)
            raise
        if not self._plan.actions():
            return (yield from self.confirm())
        yield from self._unless_conflicts(self._send)
        if self._plan.follow_ups:
            from singletable.runtime.relations.jobs import follow_up

            try:
                yield from follow_up(self.context, [*self._plan.follow_ups.values()])
            except WrongCount as error:
                # Its other errors all mean that nothing was written.
                raise OutcomeUnknown(str(error)) from error
        return None

    def _unless_conflicts(self, operation: Callable[[], Steps[Result]]) -> Steps[Result]:
        """Conflicts that outlast a request's own tries only end this run."""
        try:
            return (yield from routed(operation))
        except RetriesExhausted as error:
            if isinstance(error.__cause__, Refusal) and error.__cause__.kind == "transient":
                self._start_again(CHANGED)
            raise

    def confirm(self, error: BaseException | None = None) -> Steps[None]:
        """That a result or an `error` rests on items as they all were at one instant."""
        self._end()
        # A total that was shown may hold the share of an item that the function only wrote.
        places = (key for write in self._writes[: self._seen] for _, key in write.places)
        written = self._keys.keys() & map(self._design.identity, places)
        shown = {at: self._keys[at] for at in self._keys if at in self._shown or at in written}
        keys = self._keys if self._plan.errors else shown
        if not keys or len(keys) > limits.TRANSACTION_ACTIONS:
            # With an error, that is the one about their number.
            return check_action_count(0 if error else len(keys))

        def fetch() -> "Steps[list[Item]]":
            target = yield from self._target(writing=False)
            return (yield from fetch_together(self.context, target, [*keys.values()]))

        found = dict(zip(keys, (yield from self._unless_conflicts(fetch)), strict=True))
        self._require_unexpired()
        if not all(each.is_met(found[at]) for at, shown in self._shown.items() for each in shown):
            self._start_again(CHANGED)
        if not all(same_items(found[at], self._known[at]) for at in written):
            self._start_again(CHANGED)
        if self._plan.errors and not self._plan.childless:
            writes, now = self._writes[: self._planned], self.context.now()
            again = WritePlan(self._design, found, now, found)
            if {*map(type, again.with_writes(writes).errors.values())} != {
                *map(type, self._plan.errors.values())
            }:
                self._start_again(CHANGED)
        return None

    def _send(self) -> Steps[None]:
        target = yield from self._target(writing=True)
        sender = ActionSender(self.context, target, _only({w.items for w in self._writes}))
        for _ in range(self.context.retry.attempts):
            self._require_unexpired()
            planned = self._actions()
            try:
                answer = yield from sender.send([each.action for each in planned], atomic=True)
            except OutcomeUnknown as error:
                raise self._plan.with_its_jobs(error) from error.__cause__
            if answer.refusal is None:
                return
            if not answer.unmet:
                # Another write may have made an item so large that the next run's plan refuses it.
                invalid = [planned[at].action for at in answer.invalid]
                for action, item in zip(invalid, (yield from sender.read(invalid)), strict=True):
                    if not same_items(
                        item, self._known.get(self._design.identity(action.key), item)
                    ):
                        self._start_again(CHANGED)
                raise answer.refusal
            for at, item in answer.unmet.items():
                self._learn_from(planned[at], item)
            self._raise_any()
        self._start_again(CHANGED)

    def _actions(self) -> list[Planned]:
        """The plan's, with what was shown first among their conditions, and a check of the rest."""
        shown, planned = dict(self._shown), []
        for each in self._plan.actions():
            first = shown.pop(at := self._design.identity(each.action.key), [])
            both = _with(first, each.action.requirements)
            if at in self._whole and not are_sendable(both):
                # The plan has tested its own conditions on the item as it was read.
                tested = attributes_in(*(r.condition for r in both))
                both = as_read(self._design, self._whole[at], self._known[at], tested)
            planned.append(each._replace(action=each.action._replace(requirements=both)))
        return planned + [Planned(Action(self._keys[at], shown[at]), ()) for at in shown]

    def _learn_from(self, planned: Planned, item: Item) -> None:
        """Notes a write's error. Only a guard that was never read can be dealt with otherwise."""
        action, positions, is_derived = planned
        identity = self._design.identity(action.key)
        if error := action.diagnose(item):
            self._plan.errors.setdefault(positions[-1], error)
        elif is_derived and identity not in self._known:
            self._known[identity] = item
        else:
            self._start_again(CHANGED)

    def _prepare(self, places: Sequence[ItemPlace]) -> Steps[None]:
        """Before a read, which is to see the writes so far. Raises the first one's error."""
        self._require_open()
        self._places += places
        yield from self._plan_writes(is_last=False)
        self._seen = self._planned
        self._raise_any()

    def _plan_writes(self, *, is_last: bool) -> Steps[None]:
        writes = self._writes[self._planned :]
        keys = keys_to_read(self._design, self._writes) if writes else {}
        for write in writes:
            # DynamoDB can tell by itself that a new item's key is free.
            if not (is_last and write.operation == "create" and not write.items.ttl_attribute):
                keys |= {self._design.identity(key): key for _, key in write.places}
        yield from self._read(keys.values())
        self._plan.now = self.context.now() if writes else self._plan.now
        for write in writes:
            yield from self._plan_write(write)
            if self._planned in self._plan.errors and self._plan.stored(write.key) is None:
                # That it exists already is the likelier fault.
                del self._plan.errors[self._planned]
                yield from self._read([write.key])
                yield from self._plan_write(write)
            self._planned += 1

    def _plan_write(self, write: Write) -> Steps[None]:
        while not self._plan.try_write(self._planned, write):
            yield from self._read(self._plan.unread.values())
            self._plan.unread.clear()

    def _read(self, keys: Iterable[Item], label: str | None = None) -> Steps[None]:
        identified = ((self._design.identity(key), key) for key in keys)
        wanted = {at: key for at, key in identified if at not in self._known}

        def fetch() -> "Steps[list[Item]]":
            target = yield from self._target(writing=False)
            return (yield from fetch_consistently(self.context, target, [*wanted.values()], label))

        if wanted:
            found = yield from routed(fetch)
            self._keys |= wanted
            self._learn(dict(zip(wanted, found, strict=True)))

    def _learn(self, found: Mapping[Identity, Item]) -> None:
        for identity, item in found.items():
            if identity not in self._known:
                self._known[identity] = item
                self._keys.setdefault(identity, item and self._design.key_of(item))
                self._plan.follow(identity)

    def _target(self, *, writing: bool) -> Steps[Target]:
        return shared_target(self.context, self._writes, self._places, writing=writing)

    def _model(self, items: EntityItems, key: Item) -> Any:
        self._show_item(items, key)
        return model_of(self.context, items, self._plan.read(key))

    def _show_item(self, items: EntityItems, key: Item) -> None:
        if items.codec.record.has_extras and not items.versions:
            raise InvalidRequest(
                f"atomic cannot guard the extra fields that {with_article(items.label)} may gain; "
                "give it a version= field"
            )
        stored = self._known[self._design.identity(key)]
        self._whole[self._design.identity(key)] = items
        hidden = items.entity.relation_attributes
        self._show(key, as_read(self._design, items, stored, {*stored, *items.managed} - hidden))
        if stored and not items.is_expired(stored, self.context.now()):
            self._expiring.append((items, stored))

    def _show(self, key: Item, requirements: Sequence[Requirement]) -> None:
        at = self._design.identity(key)
        self._shown[at] = _with(self._shown.get(at, []), requirements)

    def _require_unexpired(self) -> None:
        if any(items.is_expired(item, self.context.now()) for items, item in self._expiring):
            self._start_again("an item expired after it had read it")

    def _raise_any(self) -> None:
        for position, error in sorted(self._plan.errors.items()):
            write = self._writes[position]
            raise write.items.about(error, write.key_values)

    def _start_again(self, reason: str) -> NoReturn:
        self._outdated = Outdated(reason)
        raise self._outdated

    def _require_open(self) -> None:
        if not self.is_open:
            raise InvalidRequest("this run of atomic has ended; use tx only inside its function")

    def _end(self) -> None:
        self.is_open = False
        if self._outdated:
            raise self._outdated


def _only(entities: set[EntityItems]) -> EntityItems | None:
    return next(iter(entities)) if len(entities) == 1 else None


def _with(first: list[Requirement], more: Sequence[Requirement]) -> list[Requirement]:
    """Each condition once."""
    known = [spelt_out(each.condition) for each in first]
    return first + [each for each in more if not known or spelt_out(each.condition) not in known]

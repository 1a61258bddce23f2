"""Works out the one atomic write that brings a stored item, and its derived items, up to date."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from singletable import runtime
from singletable.admin.repair.expected import Expectations, Expected, Replacement, Unrepairable
from singletable.admin.repair.ledger import Ledger
from singletable.admin.repair.problems import ItemProblem
from singletable.admin.repair.related import related_writes
from singletable.codec.wire import Item, key_text
from singletable.compiler.design import OWNER, EntityDesign, Identity
from singletable.errors import InvalidRequest
from singletable.runtime import (
    Action,
    Context,
    DerivedItem,
    DerivedWrite,
    Prepared,
    Requirement,
    Target,
    Write,
    WritePlan,
    classify,
)

Found = Mapping[Identity, Item]  # an absent item is {}
Fetch = Callable[[Iterable[Item]], Found]


@dataclass
class Repair:
    """What is wrong with one stored item, and one atomic write that puts it right."""

    stored: Item
    entity: EntityDesign | None = None
    expected: Expected | None = None
    replacement: Replacement | None = None
    faults: list[ItemProblem] = field(default_factory=list)
    own: dict[Identity, Action] = field(default_factory=dict)  # its writes, and then its checks
    derived: list[DerivedWrite] = field(default_factory=list)
    actions: Sequence[Action] = ()  # the plan of those two
    waits_for: Item | None = None  # the key of an item that must move out of the way
    rewrites: bool = False
    moves: bool = False
    claimed: int = 0
    released: int = 0
    units: int = 0

    @property
    def outcomes(self) -> Sequence[Expected]:
        """The items that it leaves."""
        if self.replacement:
            return self.replacement.successors
        return [self.expected] if self.expected else []

    @property
    def releases(self) -> Sequence[DerivedItem]:
        """The derived items that it may have, and should not."""
        source = self.replacement or self.expected
        return source.releases if source else ()

    @property
    def is_blocked(self) -> bool:
        """Whether it has a fault that no write mends."""
        return not all(fault.fixable for fault in self.faults)


class RepairPlanner:
    """Plans the repairs of one table's items.

    In a `dry_run`, the `ledger` remembers what would have been written. One that `only_adds`
    replaces nothing that is stored, unless a user's function asks for it.
    """

    def __init__(
        self,
        context: Context,
        expectations: Expectations,
        fetch: Fetch,
        ledger: Ledger,
        target: Target,
        *,
        dry_run: bool,
        only_adds: bool,
    ) -> None:
        self._context = context
        self._design = context.design
        self._expectations = expectations
        self._fetch = fetch
        self._ledger = ledger
        self._dry_run = dry_run
        self._only_adds = only_adds
        self._target = target
        self._found: dict[Identity, Item] = {}
        self._owners: dict[Identity, Expected] = {}  # of derived items

    def plan(self, subjects: Sequence[Item]) -> list[Repair]:
        """A repair for each subject that needs one. Takes two batches of reads, at most."""
        repairs, derived = [], []
        for stored in subjects:
            if not classify(self._design, stored).is_internal:
                repairs.append(self._begin(stored))
            elif self._is_held(None, stored) and not self._has_passed(stored):
                derived.append(stored)
        repairs = [r for r in repairs if not r.expected or self._is_held(r.entity, r.expected.item)]
        self._read_around(repairs, derived)
        for repair in repairs:
            if repair.replacement:
                self._replace(repair)
            elif repair.expected:
                self._complete(repair, repair.expected)
        repairs += map(self._of_derived, derived)
        return [self._planned(each) for each in repairs if each.faults or each.own]

    def _read_around(self, repairs: Sequence[Repair], derived: Sequence[Item]) -> None:
        """Reads the keys that the repairs would write, and then the owners of derived items."""
        claims = [(r, each) for r in repairs for expected in r.outcomes for each in expected.claims]
        keys = [each.key for _, each in claims]
        for repair in repairs:
            keys += (each.key for each in repair.releases)
            if repair.moves or repair.replacement:
                keys += (each.item for each in repair.outcomes)
        self._found, self._owners = dict(self._fetch(keys)), {}
        owners = [self._owner_of(each) for each in derived]
        for repair, claim in claims:
            if (owner := self._owner_of(self._at(claim.key))) != self._design.key_of(repair.stored):
                owners.append(owner)
        self._found |= self._fetch(filter(None, owners))

    def _planned(self, repair: Repair) -> Repair:
        self._found[self._design.identity(repair.stored)] = repair.stored
        writes, source = list[Write](), repair.replacement or repair.expected
        if source and repair.own and self._design.relations and not repair.is_blocked:
            was = classify(self._design, self._expectations.renamed(repair.stored)).entity
            writes += related_writes(self._context, repair.stored, was, source, repair.own)
        unread, known = runtime.keys_to_read(self._design, writes), ChainMap({}, self._found)
        while True:
            if unread:
                self._found |= self._fetch(k for at, k in unread.items() if at not in self._found)
                known.update({at: self._expectations.renamed(self._found[at]) for at in unread})
            plan = WritePlan.of(self._design, writes, known, self._context.now())
            if not (unread := plan.unread):
                break
        repair.faults += (ItemProblem("refused", str(error)) for error in plan.errors.values())
        taken = {self._design.identity(write.key) for write in writes}
        others = [action for place, action in repair.own.items() if place not in taken]
        plan.add(len(writes), Prepared(others, derived=repair.derived))
        if not plan.errors:
            repair.actions = [each.action for each in plan.actions()]
            repair.units = plan.write_units()
        return repair

    def _is_held(self, entity: EntityDesign | None, item: Item) -> bool:
        """Each copy of a reference item is repaired, and no copy that a shard's move has made."""
        return bool(entity and entity.reference) or self._target.keeps(entity, item)

    def _has_passed(self, item: Item) -> bool:
        return self._design.has_passed(item, self._context.now())

    def _owner_of(self, derived: Item) -> Item | None:
        origin = classify(self._design, derived).origin if derived else None
        return origin.owner if origin else None

    def _at(self, key: Item) -> Item:
        return self._found[self._design.identity(key)]

    def _add(self, repair: Repair, action: Action) -> None:
        """A check of an item that the repair writes would add nothing to that write's condition."""
        repair.own.setdefault(self._design.identity(action.key), action)

    def _begin(self, stored: Item) -> Repair:
        try:
            expected = self._expectations.of(stored)
        except Unrepairable as unfit:
            return Repair(stored, unfit.entity, faults=[unfit.fault])
        if expected is None:
            return Repair(stored)
        if isinstance(expected, Replacement):
            return Repair(stored, replacement=expected)
        expected = expected.only_adding(stored) if self._only_adds else expected
        repair = Repair(stored, expected.entity, expected, faults=[*expected.faults])
        repair.moves = self._design.identity(expected.item) != self._design.identity(stored)
        repair.rewrites = expected.item is not stored and not repair.moves
        return repair

    def _complete(self, repair: Repair, expected: Expected) -> None:
        stored, key = repair.stored, self._design.key_of(repair.stored)
        if repair.moves:
            watched = {*stored, *expected.watched, *expected.entity.relation_attributes}
            unmoved = self._as_read(stored, watched, expected.entity)
            self._add(repair, Action(key, unmoved, deletes=True))
            self._arrive(repair, expected)
        elif repair.rewrites:
            as_read = self._as_read(stored, expected.watched, expected.entity)
            self._add(repair, Action.changing(key, as_read, stored, self._versioned(expected)))
        self._reconcile(repair)
        if repair.derived and not (repair.moves or repair.rewrites):
            self._add(repair, Action(key, self._as_read(stored, expected.watched, expected.entity)))

    def _replace(self, repair: Repair) -> None:
        design, stored = self._design, repair.stored
        watched = {*stored, *(name for each in repair.outcomes for name in each.watched)}
        for expected in repair.outcomes:
            if not self._is_held(expected.entity, expected.item):
                detail = f"its new {expected.entity.label} belongs in another shard's table"
                repair.faults.append(ItemProblem("refused", detail))
            if design.identity(expected.item) == design.identity(stored):
                item, as_read = self._versioned(expected, stored), self._as_read(stored, watched)
                self._add(repair, Action(design.key_of(item), as_read, item))
            else:
                self._arrive(repair, expected)
        self._add(
            repair, Action(design.key_of(stored), self._as_read(stored, stored), deletes=True)
        )
        self._reconcile(repair)

    def _versioned(self, expected: Expected, occupant: Item | None = None) -> Item:
        """With the next version, or with that of a new item if it takes the `occupant`'s key."""
        versions = self._context.items(expected.entity).versions
        if versions is None:
            return expected.item
        last = expected.values[versions.field] or 0
        if occupant is None:
            return versions.given(expected.item, versions.after(last))
        return versions.given(expected.item, versions.first(last, versions.of(occupant)))

    def _as_read(
        self, stored: Item, attributes: Iterable[str], entity: EntityDesign | None = None
    ) -> list[Requirement]:
        if entity is not None:
            # One that is too wide even so is refused, as its own fault, when it is sent.
            with suppress(InvalidRequest):
                items = self._context.items(entity)
                return runtime.as_read(self._design, items, stored, attributes)
        return runtime.as_read(self._design, None, stored, attributes)

    def _arrive(self, repair: Repair, expected: Expected) -> None:
        """Puts the item at a key that must be free."""
        design, occupant = self._design, self._at(expected.item)
        key = design.key_of(expected.item)
        free = Requirement(runtime.vacant(design, expected.entity, self._context.now()))
        taken = f"its new key, {key_text(key)}, "
        other = self._begin(occupant) if occupant else Repair({})
        # One whose expiry alone has passed lives on, by its field.
        if other.expected or not free.is_met(occupant):
            repair.waits_for = key if other.moves else None
            if not (other.moves and self._dry_run):
                repair.faults.append(ItemProblem("occupied", f"{taken}holds another item"))
        if rival := self._foreseen_rival(key, repair):
            detail = f"{taken}is also that of the item at {rival}"
            repair.faults.append(ItemProblem("occupied", detail))
        self._add(repair, Action(key, [free], self._versioned(expected, occupant)))

    def _reconcile(self, repair: Repair) -> None:
        """Adds the derived items that are missing or stale, and deletes a former design's."""
        key = self._design.key_of(repair.stored)
        for wanted in (each for expected in repair.outcomes for each in expected.claims):
            if not self._has_passed(wanted.item):
                self._claim(repair, wanted)
            elif self._live_owner(self._at(wanted.key)) == key:
                # The item is about to expire, and a guard that outlived it would block the value.
                self._release(repair, wanted.of_owner(key))
        for former in repair.releases:
            held = self._at(former.key)
            # One that names no owner may be another library's, whose rule still holds.
            is_unowned = bool(held) and not former.names_owner and OWNER not in held
            if self._owner_of(held) == key or (is_unowned and not self._only_adds):
                self._release(repair, former.of_owner(key))

    def _release(self, repair: Repair, derived: DerivedItem) -> None:
        repair.derived.append(derived.release())
        repair.released += 1

    def _live_owner(self, derived: Item) -> Item | None:
        return None if self._has_passed(derived) else self._owner_of(derived)

    def _claim(self, repair: Repair, wanted: DerivedItem) -> None:
        key, held = self._design.key_of(repair.stored), self._at(wanted.key)
        owner = self._live_owner(held)
        if owner and wanted.is_stored_as(self._design, held):
            return
        origin = classify(self._design, held).origin if held else None
        is_anonymous = bool(origin and origin.is_anonymous)
        rival = self._other_holder(wanted, key) if is_anonymous or not wanted.names_owner else None
        if is_anonymous and not rival and (self._only_adds or not wanted.names_owner):
            return
        former = owner if owner not in (key, wanted.owner) else None
        if former and self._may_need(self._at(former), wanted.key, or_former=False):
            rival = key_text(former)
        if rival := rival or self._foreseen_rival(wanted.key, repair):
            detail = f'the item at {rival} has the same value of unique "{wanted.rule}"'
            repair.faults.append(ItemProblem("duplicate", detail))
        else:
            self._write_derived(repair, wanted, owner, former)

    def _write_derived(
        self, repair: Repair, wanted: DerivedItem, owner: Item | None, former: Item | None
    ) -> None:
        """`former` is the stored one's `owner`, if that is another item and no longer needs it."""
        key, held = self._design.key_of(repair.stored), self._at(wanted.key)
        if held and (former or owner is None):
            repair.derived.append(wanted.take_over(held))
        else:
            repair.derived += [wanted.of_owner(key).release(), wanted.claim()]
        if former:
            self._add(repair, self._still_as_read(former))
        subject, noun = wanted.subject, wanted.noun
        if owner == key:
            fault = ItemProblem(f"stale-{noun}", f"{subject} has another expiry or form", True)
        else:
            fault = ItemProblem(f"missing-{noun}", f"{subject} is missing", True)
        repair.faults.append(fault)
        repair.claimed += not (repair.moves and owner == key)

    def _other_holder(self, wanted: DerivedItem, key: Item) -> str | None:
        """The key of another item that has the value of a guard which names no owner."""
        place = self._design.identity(wanted.key)
        other = self._ledger.other_holder(self._target.table_name, place, key)
        if other is None:
            return None
        (stored,) = self._fetch([other]).values()
        return key_text(other) if self._may_need(stored, wanted.key, or_former=False) else None

    def _foreseen_rival(self, key: Item, repair: Repair) -> str | None:
        """In a dry run: the key of another item whose repair would already have taken this one."""
        if not self._dry_run or repair.is_blocked:
            return None
        own = key_text(self._design.key_of(repair.stored))
        first = self._ledger.first((self._target.table_name, self._design.identity(key)), own)
        return None if first == own else first

    def _may_need(self, owner: Item, key: Item, *, or_former: bool) -> bool:
        """Whether the item should have a derived item at this key. In doubt, it keeps it."""
        try:
            expected = self._expectations.of(owner) if owner else None
        except Unrepairable:
            return True
        if expected is None:
            return False
        if isinstance(expected, Replacement):
            kept = [each for successor in expected.successors for each in successor.derived]
            kept += expected.releases
        else:
            self._owners[self._design.identity(owner)] = expected
            kept = [*expected.derived, *(expected.releases if or_former else ())]
        return any(each.key == self._design.key_of(key) for each in kept)

    def _of_derived(self, stored: Item) -> Repair:
        """Deletes a derived item that its owner does not need.

        A dry run counts an old model's guard with its owner, whose repair frees it too. A real one
        does not wait for that: the owner's value may change first.
        """
        design, repair = self._design, Repair(stored)
        origin = classify(design, stored).origin
        if origin is None or origin.is_anonymous:
            return repair
        rule, owner, _, noun = origin
        if owner and self._may_need(self._at(owner), stored, or_former=self._dry_run):
            return repair
        if rule not in self._known_rules(owner):
            detail = (
                f'its rule "{rule}" may be a later model\'s; migrate frees those of earlier ones'
            )
            repair.faults.append(ItemProblem(f"unknown-{noun}", detail))
            return repair
        as_read = runtime.unchanged(stored, filter(None, (OWNER, design.ttl_attribute)))
        self._add(repair, Action(design.key_of(stored), as_read, deletes=True))
        detail = "it names no owner"
        if owner:
            self._add(repair, self._still_as_read(owner))
            state = "does not hold that value" if self._at(owner) else "does not exist"
            detail = f"its owner, at {key_text(owner)}, {state}"
        repair.faults.append(ItemProblem(f"orphan-{noun}", detail, True))
        repair.released = 1
        return repair

    def _known_rules(self, owner: Item | None) -> Iterable[str]:
        expected = self._owners.get(self._design.identity(owner)) if owner else None
        if expected is None:
            return self._expectations.rules
        return {*expected.entity.rule_names, *expected.former_rules}

    def _still_as_read(self, key: Item) -> Action:
        stored, expected = self._at(key), self._owners.get(self._design.identity(key))
        if expected is None:
            return Action(key, self._as_read(stored, stored))
        return Action(key, self._as_read(stored, expected.watched, expected.entity))

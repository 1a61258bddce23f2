"""Where a table stands in a lock's history, and so what each of its items should become."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from os import PathLike
from typing import Any

from pydantic import BaseModel

from singletable import runtime
from singletable.admin.diff import changes_since
from singletable.admin.diff.changes import DesignChange
from singletable.admin.diff.entities import stored_attributes
from singletable.admin.diff.matching import former_names
from singletable.admin.diff.reuse import reuses
from singletable.admin.diff.timeline import Timeline
from singletable.admin.migrate.functions import Instruction, Instructions, Transform, call
from singletable.admin.migrate.past import Past, releases
from singletable.admin.migrate.upgrade import Upgrade
from singletable.admin.record import FORGET, Records
from singletable.admin.repair.forms import CurrentForms, ItemForm, Replacement, UnknownForm, judging
from singletable.admin.repair.gaps import Gaps
from singletable.codec.encryption import Cipher
from singletable.codec.template import all_fit
from singletable.codec.wire import Item
from singletable.compiler.findings import listed
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest
from singletable.formats.lock import read_lock
from singletable.formats.lock.contents import lock_of
from singletable.formats.lock.former_entities import FormerEntity, former_entities
from singletable.formats.rows import named_entity
from singletable.runtime import Context

ANOTHER_TABLE = ("table-key", "sharding")


class Course:
    """The revisions that a table's items may follow, up to the model's. Raises InvalidLock.

    Raises InvalidRequest if the model is behind the lock.
    """

    def __init__(self, context: Context, lock: str | PathLike[str]) -> None:
        history, self.new = read_lock(lock), lock_of(context.design)
        digest, digests = self.new.digest, history.digests
        if digest in digests and digest != digests[-1]:
            raise InvalidRequest(
                f"the model is revision {digests.index(digest) + 1} of {lock}, which goes on to "
                f"{len(digests)}. Use the current model. To roll back, `singletable build` adds "
                "this one as the next revision"
            )
        self.history = history = history.ending_in(self.new)
        self.revisions, self.digests = history.revisions, history.digests
        self.names = former_names(self.revisions)
        self.timeline = Timeline(self.revisions, self.names)
        self._lock = lock
        self.recorded: int | None = None
        self.start = 1
        self.changes: list[DesignChange] = []

    def locate(self, records: Records) -> None:
        """Raises InvalidRequest if the table's record is of a later revision, or an unknown one."""
        for each in records.found:
            each.refuse_older(self.digests)
            if each.revision_in(self.digests) is None:
                raise InvalidRequest(
                    f"the table records a revision that {self._lock} lacks: a later one, or "
                    f"another branch's. Use that lock and its model. Or {FORGET}"
                )
        record = records.common
        self.recorded = record and record.revision_in(self.digests)
        self.start = self.recorded or 1
        changes = changes_since(self.revisions, self.start)
        while blocking := [change for change in changes if change.code in ANOTHER_TABLE]:
            if self.recorded:
                refuse_in_place(blocking[0])
            # The items of those revisions were another table's.
            self.start += 1
            changes = changes_since(self.revisions, self.start)
        erased = {
            each.change
            for each in reuses(self.revisions, self.names)
            if record and self.start > each.given_up and len(path := each.change.former) == 1
            if f"{self.names[self.start - 1].get(str(each.change.entity))}.{path[0]}"
            not in record.left
        }
        self.changes = [change for change in changes if change not in erased]


def refuse_in_place(change: DesignChange) -> None:
    raise InvalidRequest(
        f"items cannot be migrated in place: {change.summary}; see `singletable diff`"
    )


class MigratedForms:
    """`only` names the entities to change. Without it, all are."""

    def __init__(
        self,
        context: Context,
        course: Course,
        given: Iterable[Instruction],
        only: Collection[str] | None,
        *,
        keep_old: bool = False,
        replaces: bool = False,
        reencrypt: bool = False,
    ) -> None:
        self._context = context
        self._design = design = context.design
        gaps = Gaps(design, course.history, replaces=replaces)
        self._current = CurrentForms(context, gaps)
        self._cipher = Cipher([name for name, _ in design.primary.attributes], context.keyring)
        # A removed entity goes by its stored name.
        self._pasts: dict[str, Past] = {}
        self._owners: dict[str, str] = {}  # of each stored name that there has been
        recent = self._read_history(course)
        pasts = {
            n: [(each.name, each.locked) for each in p.formers] for n, p in self._pasts.items()
        }
        changes = changes_since(course.revisions, 1)
        self.instructions = Instructions(context, given, changes, pasts, course.timeline)
        for change in course.changes:
            if change.code == "attribute-reused" and not self.instructions.keeps(change):
                refuse_in_place(change)
        own = former_entities(course.new)
        self._upgrades = {
            name: Upgrade(
                context.items(entity),
                Past(design, recent[name] or [own[name]]),
                course.new,
                course.changes,
                self.instructions,
                gaps,
                recorded=course.recorded is not None,
                keep_old=keep_old,
                reencrypt=reencrypt,
            )
            for name, entity in design.entities.items()
        }
        self._lost = {name: self._lost_attributes(name) for name in self._pasts}
        self._timeline, self._revisions = course.timeline, course.revisions
        self._require_transformable()
        self.selected = {*design.entities, *self._pasts}
        if only is not None:
            self.selected = {named_entity(design, name).name for name in only}
        self.rules: Collection[str] = {
            *self._current.rules,
            *(n for p in self._pasts.values() for n in p.rules),
        }
        upgrades = [each for name, each in self._upgrades.items() if name in self.selected]
        changed = {rule for each in upgrades for rule in each.unsure_rules}
        self._checked_rules = changed if course.recorded or only is not None else self.rules
        self._type_attributes = [each.type_attribute for each in reversed(course.revisions)]

    def _read_history(self, course: Course) -> dict[str, list[FormerEntity]]:
        """Gives what each entity has been since the table's revision."""
        every: dict[str, list[FormerEntity]] = defaultdict(list)
        recent: dict[str, list[FormerEntity]] = defaultdict(list)
        count = max(len(course.revisions) - 1, 1)
        for at, (lock, names) in enumerate(
            zip(course.revisions[:count], course.names, strict=False)
        ):
            current = {was: name for name, was in names.items()}
            for was, former in former_entities(lock).items():
                if was in current or was not in self._design.entities:
                    self._owners[was] = name = current.get(was, was)
                    every[name].append(former)
                    recent[name] += [former] * (at + 1 >= course.start)
        self._pasts |= {name: Past(self._design, formers) for name, formers in every.items()}
        return recent

    def _lost_attributes(self, name: str) -> set[str]:
        """Of its former fields and keys."""
        past, entity = self._pasts[name], self._design.entities.get(name)
        lost = past.attributes | {n for each in past.formers for n in each.templates}
        managed = self._context.items(entity).managed if entity else ()
        return lost - {*managed, *(each.name for each in self._design.primary.attributes)}

    def _require_transformable(self) -> None:
        for name, transforms in self.instructions.transforms.items():
            losses = self._timeline.losses[name] or self.instructions.drops[name]
            if name in self._upgrades and not losses:
                raise InvalidRequest(
                    f"the transform of {transforms[0].entity} would never be called, since the "
                    "design has every attribute and key that its items ever had. Use @fill"
                )

    def concerns(self, stored: Item) -> bool:
        if runtime.is_guard(self._design, stored):
            return runtime.rule_of(self._design, stored) in self._checked_rules
        names = self._candidates(stored) & self.selected
        # A removed entity's item stays, unless the model's reads would stumble over it.
        return any(
            name in self._upgrades or name in self.instructions.transforms or self._fitting(stored)
            for name in names
        )

    def leftovers(self, stored: Item) -> Iterator[str]:
        """Each "entity.attribute" of a former field that the item will still hold."""
        names = set() if runtime.is_guard(self._design, stored) else self._candidates(stored)
        for name in names & self._pasts.keys():
            if not self._transform_for(name, stored):
                lost = self._lost[name] & self._pasts[name].attributes
                upgrade = self._upgrades.get(name)
                held = lost & stored.keys() - (upgrade.consumed if upgrade else set())
                yield from (f"{name}.{attribute}" for attribute in held)

    def of(self, stored: Item) -> ItemForm | Replacement | None:
        names, now = self._candidates(stored), self._context.now()
        if len(names) > 1:
            raise UnknownForm(
                "ambiguous",
                f"it has no type, and its key fits {listed(sorted(map(self._label, names)))}",
            )
        name = next(iter(names), "")
        upgrade, past = self._upgrades.get(name), self._pasts.get(name)
        if (judge := upgrade or past) and judge.has_expired(stored, now):
            return None
        stated = self._stated(stored)
        if upgrade and stated is not None and name not in (stated, self._owners.get(stated)):
            raise UnknownForm("invalid", f"it has the unknown type {stated!r}")
        if past and (each := self._transform_for(name, stored)):
            if name in self.selected:
                return self._replacement(name, each, stored)
            raise UnknownForm("unmatched", "its transform has not run")
        if upgrade is None:
            return self._current.of(stored)
        form = upgrade.form(stored)._replace(former_rules=past.rules if past else ())
        if name in self.selected:
            return form
        guards = [*form.guards, *form.releases]
        return form._replace(item=stored, guards=guards, claims=(), releases=())

    def _label(self, name: str) -> str:
        entity = self._design.entities.get(name)
        return entity.label if entity else self._pasts[name].formers[-1].locked.model

    def _transform_for(self, name: str, item: Item) -> Transform | None:
        """The first whose revision gave up something that the item still has."""
        for each in self.instructions.transforms.get(name, ()):
            if name not in self._upgrades or self._predates(name, each.revision, item):
                return each
        return None

    def _predates(self, name: str, revision: int | None, item: Item) -> bool:
        if revision is None:
            # The lock knows no former attribute, so only a drop can name one.
            return not self.instructions.drops[name].isdisjoint(item)
        before, after = (self._timeline.entity_at(name, n) for n in (revision - 1, revision))
        assert before and after
        lost = (stored_attributes(before) - stored_attributes(after)) & self._lost[name]
        if not lost.isdisjoint(item):
            return True
        if before.primary_key == after.primary_key:
            return False
        later = [
            self._timeline.entity_at(name, n) for n in range(revision, len(self._revisions) + 1)
        ]
        keys = [each.primary for each in self._pasts[name].formers if each.locked in later]
        keys.append(self._upgrades[name].entity.primary.templates)
        return not any(all_fit(key, item, separators=True) for key in keys)

    def _replacement(self, name: str, transform: Transform, stored: Item) -> Replacement:
        design, past, label = self._design, self._pasts[name], self._label(name)
        entity = design.entities.get(name)
        with judging(self._context.items(entity) if entity else None):
            stored = self._cipher.opened(stored, stored)
        in_keys = {f.locked.attribute(field): wire for f, _, field, wire in past.in_keys(stored)}
        complete = in_keys | stored
        old, upgrade = past.values(complete), self._upgrades.get(name)
        # A removed entity's transform is for the revision after its last.
        revision = transform.revision or self._revisions.index(past.formers[-1].lock) + 2
        old |= upgrade.filled_before(revision, stored) if upgrade else {}
        result = call(transform.function, old, label, entity)
        models = [result] if isinstance(result, BaseModel) else result
        try:
            if not isinstance(models, list | tuple):
                raise InvalidRequest(f"it gave {type(result).__name__}, and not a list of models")
            forms = list(map(self._form_of, models))
        except (InvalidItem, InvalidKey, InvalidRequest) as error:
            raise UnknownForm("invalid", f"the transform of {label}: {error}", entity) from None
        for form in forms:
            for field in self._upgrades[form.entity.name].converted_after(revision):
                detail = (
                    f"nothing tells whether its transform gives {form.entity.label}.{field} as "
                    f"it was before a later @fill. First migrate with revision {revision}'s model"
                )
                raise UnknownForm("ambiguous", detail, entity)
        guards = [guard for form in forms for guard in form.guards]
        places = [
            *(runtime.identity(design, form.item) for form in forms),
            *(g.text for g in guards),
        ]
        if len(set(places)) < len(places):
            detail = f"the transform of {label} gave two models with one key or unique value"
            raise UnknownForm("duplicate", detail, entity)
        return Replacement(label, forms, releases(past.guards(complete), guards))

    def _form_of(self, model: Any) -> ItemForm:
        items = self._context.items_of(type(model))
        stored, item = items.encode(model)
        if self._transform_for(items.entity.name, item):
            raise InvalidRequest(f"its {items.label} has an extra that would be transformed again")
        key = runtime.primary_key(self._design, item)
        guards = runtime.guards_of(items, vars(stored), key)
        return ItemForm(items.entity, vars(stored), item, items.managed, guards, guards)

    def _stated(self, stored: Item) -> str | None:
        attribute = next((name for name in self._type_attributes if name in stored), None)
        return str(*stored[attribute].values()) if attribute else None

    def _fitting(self, stored: Item, *, separators: bool = True) -> set[str]:
        entities = self._design.entities.items()
        return {
            name for name, each in entities if runtime.fits(each, stored, separators=separators)
        }

    def _candidates(self, stored: Item) -> set[str]:
        """The entities that it may be."""
        stated = self._stated(stored)
        if stated is not None and (stated in self._design.entities or stated in self._owners):
            return {stated if stated in self._design.entities else self._owners[stated]}
        found: set[str] = set()
        for separators in (False, True):
            found = found or self._fitting(stored, separators=separators) | {
                name
                for name, past in self._pasts.items()
                if any(
                    all_fit(each.primary, stored, separators=separators) for each in past.formers
                )
            }
        return found

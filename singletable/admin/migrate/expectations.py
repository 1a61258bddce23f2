"""What each stored item should become in a migration, whichever entity and revision it is of."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from singletable.admin.diff.matching import former_names, lineages
from singletable.admin.migrate.former_fields import FormerFields
from singletable.admin.migrate.functions import Instruction, Instructions
from singletable.admin.migrate.past import Past
from singletable.admin.migrate.path import MigrationPath
from singletable.admin.migrate.transforms import Transforms
from singletable.admin.migrate.upgrade import Options, Upgrade
from singletable.admin.repair.expected import Expected, ModelExpectations, Replacement, Unrepairable
from singletable.codec.template import all_fit
from singletable.codec.wire import Item
from singletable.compiler.findings import listed
from singletable.formats.lock.former_entities import FormerEntity, former_entities
from singletable.formats.rows import named_entity
from singletable.runtime import Context, classify


class MigrationExpectations:
    """Gives each item to its entity's transform or upgrade. `only` names the entities to change.

    Raises InvalidRequest for a function that cannot apply, or a change that nothing explains.
    """

    def __init__(
        self,
        context: Context,
        path: MigrationPath,
        given: Iterable[Instruction],
        only: Collection[str] | None,
        options: Options,
    ) -> None:
        self._context = context
        self._design = design = context.design
        self._current = ModelExpectations(context, options.gaps)
        self._owners: dict[str, str] = {}  # of each stored name that there has been
        # A removed entity goes by its last stored name.
        self._pasts = {name: Past(design, each) for name, each in self._formers(path).items()}
        changes = path.changes_since(path.first)
        self.instructions = instructions = Instructions(context, given, changes, self._pasts)
        path.require_meanings(
            [(n, field) for n, some in instructions.fills.items() for field in some]
        )
        own, self._upgrades = former_entities(path.new), dict[str, Upgrade]()
        for name, lineage in lineages(path.revisions).items():
            items = context.items(design.entities[name])
            accepted = [each.attribute for each in path.history.accepted if each.entity == name]
            former = FormerFields(items, [v for v in lineage if v.number >= path.first], accepted)
            past = self._pasts.get(name) or Past(design, [own[name]])
            self._upgrades[name] = Upgrade(
                items, past, former, path.new, changes, instructions, options
            )
        self._transforms = Transforms(context, instructions.transforms, self._upgrades, self._pasts)
        self.selected = {*design.entities, *self._pasts}
        if only is not None:
            self.selected = {named_entity(design, name).name for name in only}
        self.rules: Collection[str] = self._rules_of([*design.entities, *self._pasts])
        self._selected_rules = self._rules_of(self.selected)
        self._type_attributes = [each.type_attribute for each in reversed(path.revisions)]

    def _formers(self, path: MigrationPath) -> dict[str, list[FormerEntity]]:
        """What each entity has been. Of revisions in which it is the same, one will do."""
        found: dict[str, dict[str, FormerEntity]] = defaultdict(dict)
        pairs = list(zip(path.revisions, former_names(path.revisions), strict=True))[
            path.first - 1 :
        ]
        for lock, names in pairs[:-1] or pairs:
            current = {was: name for name, was in names.items()}
            shared = repr(
                (lock.records, lock.key_attributes, lock.type_attribute, lock.ttl_attribute)
            )
            for was, former in former_entities(lock).items():
                if was in current or was not in self._design.entities:
                    self._owners[was] = name = current.get(was, was)
                    found[name].pop(likeness := f"{was} {former.locked!r} {shared}", None)
                    found[name][likeness] = former
        return {name: list(formers.values()) for name, formers in found.items()}

    def _rules_of(self, names: Collection[str]) -> set[str]:
        entities = (each for name, each in self._design.entities.items() if name in names)
        pasts = (each for name, each in self._pasts.items() if name in names)
        rules = {name for entity in entities for name in entity.rule_names}
        return rules.union(*(past.rules for past in pasts))

    def concerns(self, stored: Item) -> bool:
        """Whether the run is to judge this item."""
        found = classify(self._design, stored)
        if found.is_internal:
            return bool(found.origin and found.origin.rule in self._selected_rules)
        if found.resembles and found.resembles.name in self.selected:
            return True
        names = self._candidates(stored) & self.selected
        # A removed entity's item stays, unless the model's reads would stumble over it.
        return any(
            name in self._upgrades or name in self.instructions.transforms or self._fitting(stored)
            for name in names
        )

    def leftovers(self, stored: Item) -> Iterator[str]:
        """Each "entity.attribute" of a former field that the item holds."""
        names = set() if classify(self._design, stored).is_internal else self._candidates(stored)
        for name in names & self._pasts.keys():
            upgrade = self._upgrades.get(name)
            former = upgrade.former_attributes if upgrade else self._pasts[name].attributes
            held = former & stored.keys() - self._design.key_attributes.keys()
            yield from (f"{name}.{attribute}" for attribute in held)

    def of(self, stored: Item) -> Expected | Replacement | None:
        name, now = self._entity_of(stored), self._context.now()
        upgrade, past = self._upgrades.get(name), self._pasts.get(name)
        if upgrade.has_expired(stored, now) if upgrade else past and past.expired_by(stored, now):
            return None
        if name in self.instructions.transforms:
            if name not in self.selected:
                raise Unrepairable("unmatched", "its transform has not run")
            if replacement := self._transforms.replacement(name, stored):
                return replacement
            if past and not (upgrade or self._fitting(stored)):
                return None
        if upgrade is None:
            return self._current.of(stored)
        expected = upgrade.expected(stored, now)
        if name in self.selected:
            return expected
        derived = [*expected.derived, *expected.releases]
        return expected._replace(item=stored, derived=derived, claims=(), releases=())

    def renamed(self, stored: Item) -> Item:
        attribute, name = self._design.type_attribute or "", self._owner(self._stated(stored) or "")
        is_ours = attribute in stored and name in self._design.entities
        return stored | {attribute: {"S": name}} if is_ours else stored

    def _entity_of(self, stored: Item) -> str:
        """Its name today, or "" for no entity's. Raises Unrepairable."""
        names, stated = self._candidates(stored), self._stated(stored)
        if len(names) > 1:
            labels = listed(sorted(map(self._transforms.label, names)))
            raise Unrepairable("ambiguous", f"it has no type, and its key fits {labels}")
        name = next(iter(names), "")
        if (
            name in self._upgrades
            and stated is not None
            and name not in (stated, self._owners.get(stated))
        ):
            raise Unrepairable("invalid", f"it has the unknown type {stated!r}")
        return name

    def _stated(self, stored: Item) -> str | None:
        attribute = next((name for name in self._type_attributes if name in stored), None)
        return str(*stored[attribute].values()) if attribute else None

    def _owner(self, stated: str) -> str | None:
        """The name today of the entity that has this type, or had it."""
        return stated if stated in self._design.entities else self._owners.get(stated)

    def _fitting(self, stored: Item, *, separators: bool = True) -> set[str]:
        entities = self._design.entities.items()
        return {name for name, each in entities if each.fits(stored, separators=separators)}

    def _candidates(self, stored: Item) -> set[str]:
        """The entities that it may be."""
        stated = self._stated(stored)
        if stated is not None and (owner := self._owner(stated)) is not None:
            return {owner}
        found: set[str] = set()
        if stated is not None and self._design.shared:
            return found
        for separators in (False, True):
            found = found or self._fitting(stored, separators=separators) | {
                name
                for name, past in self._pasts.items()
                if any(
                    all_fit(each.primary, stored, separators=separators) for each in past.formers
                )
            }
        return found

"""One write of a related item, while its relations amend it."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from singletable.codec.wire import Edits, Item, Path, Wire, edited
from singletable.compiler.design import DELETE_MARK
from singletable.errors import InvalidItem, InvalidStoredItem
from singletable.runtime.actions import Action, Requirement, clauses_for, differences
from singletable.runtime.derived.base import DerivedWrite
from singletable.runtime.expressions.terms import Clause, Value, missing
from singletable.runtime.relations.counts import new_token, with_value
from singletable.runtime.writes.edits import bind_changes, rewrite
from singletable.runtime.writes.requirements import as_read

if TYPE_CHECKING:
    from singletable.runtime.writes.plan import Prepared, WritePlan
    from singletable.runtime.writes.write import Write


MISSING = object()


class Draft:
    """The item `before` a write and `after` it, where `{}` is none, and what else it must do."""

    def __init__(
        self, plan: "WritePlan", write: "Write", prepared: "Prepared", before: Item
    ) -> None:
        self.plan, self.write, self.items = plan, write, write.items
        self._prepared = prepared
        self._first, self._last = prepared.actions[0], prepared.actions[-1]
        # An expired item cannot be here, so one that a create replaces is another entity's.
        self.before = before if self.items.is_live(before, plan.now) else {}
        self.after = self._given = self._last.applied_to(before)
        self.moves = len(prepared.actions) > 1
        self.leaves = self._first.deletes  # its key is left empty
        self.replaces = self._last.item is not None  # it puts a whole item
        self.is_amended = False  # its model is no longer the one that the write made
        self.requirements: list[Requirement] = []
        self.derived: list[DerivedWrite] = []
        self._watched: set[str] = set()
        self._untouched: set[str] = set()
        self._nested: dict[Path, Wire] = {}

    def writes(self, attributes: Iterable[str]) -> bool:
        """Whether it sets any of them, even to what they hold."""
        named = {clause.path[0] for clause in self._last.clauses}
        return self.replaces or not named.isdisjoint(attributes)

    def watch(self, attributes: Iterable[str]) -> None:
        """They must be as they were read."""
        self._watched.update(attributes)

    def set(self, edits: Edits) -> None:
        self.after = edited(self.after, edits)

    def set_inside(self, path: Path, wire: Wire) -> None:
        """An update sets just this member, and so need not know the others."""
        self.after, self._nested[path] = with_value(self.after, path, wire), wire

    def keep(self, attributes: Iterable[str]) -> None:
        """They stay as they are stored, though other writers change them."""
        names = set(attributes)
        self.set({name: self.before.get(name) for name in names})
        self._untouched |= names
        if self.replaces:
            self.watch(names)

    def amend(self, values: Mapping[str, Any]) -> None:
        """Gives fields these values, with all the keys that follow. Raises InvalidItem."""
        items, inputs = self.items, self.items.derived.inputs - values.keys()
        version = items.versions.of(self.after) if items.versions else None
        _, item = rewrite(items, self.after, bind_changes(items, (), values), version)
        if items.derived.inputs_in(item, inputs) != items.derived.inputs_in(self.after, inputs):
            raise InvalidItem(
                f"a validator of {items.label} makes a unique value, a parent or an amount out of "
                "a copy"
            )
        self.after, self.is_amended = item, True
        if not self.replaces:
            self.watch(items.managed - {*items.entity.attributes_of(items.entity.totals)})

    def as_mark(self) -> "Prepared":
        """In place of the delete: the mark that begins a cascade, or a check of that mark."""
        first, mark = self._first, self.before.get(DELETE_MARK) or new_token()
        self.watch([DELETE_MARK])
        requirements = [*first.requirements, *self._conditions()]
        clauses = [] if DELETE_MARK in self.before else clauses_for({DELETE_MARK: mark})
        action = Action(
            first.key, requirements, clauses=clauses, updated=self.before | {DELETE_MARK: mark}
        )
        self.plan.follow_up("cascade", self.write, mark)
        return self._prepared._replace(actions=[action], derived=(), returns=None, is_atomic=True)

    def finished(self) -> "Prepared":
        """The write's part of the plan, with all that was added."""
        actions = list(self._prepared.actions)
        if self.after:
            actions[-1] = self._amended(self._last)
        actions[0] = actions[0]._replace(
            requirements=[*actions[0].requirements, *self._conditions()]
        )
        prepared = self._prepared._replace(
            actions=actions, derived=[*self._prepared.derived, *self.derived]
        )
        if self.is_amended and self.write.keeps == "all":
            try:
                model = self.items.decoder.decode(self.after)
            except InvalidStoredItem as error:
                raise error.as_kind(InvalidItem) from None
            if prepared.result is not None:
                # In place, since a transaction has given its caller this model already.
                # The caller may have changed its other fields since.
                entity, given = self.items.entity, self.write.key_values
                vars(prepared.result).update(
                    (name, value)
                    for name, value in vars(model).items()
                    if name in (*entity.totals, *entity.copies) or value != given.get(name, MISSING)
                )
        is_update = actions[-1].kind == "Update"
        return (
            prepared._replace(returns="ALL_NEW")
            if is_update and self.items.entity.totals
            else prepared
        )

    def _amended(self, action: Action) -> Action:
        if action.item is not None:
            return action._replace(item=self.after)
        changed = differences(self._given, dict.fromkeys(self._given) | self.after)
        changed = {name: wire for name, wire in changed.items() if name not in self._untouched}
        replaced = self._untouched | changed.keys()
        clauses = [each for each in action.clauses if each.path[0] not in replaced]
        clauses += (Clause("SET", path, Value(wire)) for path, wire in self._nested.items())
        return action._replace(clauses=clauses + clauses_for(changed), updated=self.after)

    def _conditions(self) -> list[Requirement]:
        design, stored = self.items.design, self.plan.stored(self.write.key)
        if not stored:
            return [Requirement(missing(design.partition_name))] if stored is not None else []
        return [*as_read(design, self.items, stored, self._watched), *self.requirements]

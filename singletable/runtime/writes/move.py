"""Giving an item a new primary key."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from singletable.errors import InvalidItem, InvalidRequest, SingleTableError
from singletable.runtime.actions import Action, enforce
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.edits import assignments, bind_changes, rewrite
from singletable.runtime.writes.plan import Prepared, WritePlan
from singletable.runtime.writes.put import version_of
from singletable.runtime.writes.requirements import Requirements, as_read
from singletable.runtime.writes.write import Write


class MoveItem(Write):
    """Moves the stored item to a new key. The model gives only the old key and the version."""

    operation = "move"

    @classmethod
    def must_read(cls, items: EntityItems) -> bool:
        return True

    def __init__(self, items: EntityItems, model: BaseModel, changes: Mapping[str, Any]) -> None:
        self.version = version_of(items, model)
        if not changes:
            raise InvalidRequest(f"a move of {items.label} needs new values for its key's fields")
        super().__init__(items, *items.key_of(items.keys.key_values(vars(model))))
        try:
            self.edits = bind_changes(items, assignments(changes))
        except InvalidItem as error:
            raise items.about(error, self.key_values) from None
        changed = {edit.field: edit.value for edit in self.edits}
        new_values = items.keys.key_values({**self.key_values, **changed})
        self.new_key = items.keys.primary(new_values)
        self.stays = items.design.identity(self.new_key) == items.design.identity(self.key)
        if not self.stays:
            self.places.append((new_values, self.new_key))

    def prepare(self, plan: WritePlan) -> Prepared:
        items, design, stored = self.items, self.items.design, plan.stored(self.key) or {}
        needs = Requirements(items, self.key, plan)
        requirements = needs.present() + needs.version(self.version)
        enforce(requirements, stored)
        version = None
        if (versions := items.versions) and not self.stays:
            expired = plan.stored(self.new_key) or {}
            version = versions.first(versions.of(stored), versions.of(expired))
        edits = [*self.edits, *bind_changes(items, (), items.stamps())]
        model, item = rewrite(items, stored, edits, version, moves=not self.stays)
        if design.identity(item) != design.identity(self.new_key):
            raise InvalidItem(
                f"a validator of {items.label} changes its key; give move() those fields too"
            )
        requirements = as_read(design, items, stored, {*stored, *items.managed}, requirements)
        new_key = design.key_of(item)
        actions = [Action(self.key, requirements, item)]
        if not self.stays:
            there = Requirements(items, new_key, plan)
            if items.relations and (occupant := plan.stored(new_key)):
                # Its parent counts the item that is there, so a bound would seem to be at fault.
                try:
                    enforce(there.absent(), occupant)
                except SingleTableError as error:
                    raise plan.doubted(error) from None
            arrival = Action(new_key, there.absent() + there.below(version), item)
            actions = [Action(self.key, requirements, deletes=True), arrival]
        after = items.derived.state(new_key, vars(model))
        return Prepared(actions, model, self._derived(stored, after))

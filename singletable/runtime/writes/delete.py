"""Deleting an item, with what is derived from it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from singletable.codec.wire import Item
from singletable.compiler.design import DELETE_MARK
from singletable.errors import InvalidKey, InvalidRequest
from singletable.runtime.actions import Action, Requirement, enforce
from singletable.runtime.expressions.terms import Condition, holds, missing
from singletable.runtime.items import EntityItems
from singletable.runtime.writes.plan import Prepared
from singletable.runtime.writes.put import is_conditional, version_of
from singletable.runtime.writes.requirements import Requirements, as_read
from singletable.runtime.writes.write import KeyedWrite


class Delete(KeyedWrite):
    """Deletes the item at `key`, or a `model`'s, which must then have its version or be gone."""

    operation = "delete"

    def __init__(
        self,
        items: EntityItems,
        key: Mapping[str, Any],
        only_if: Condition[Any] | None = None,
        if_version: int | None = None,
        *,
        model: BaseModel | None = None,
        gives_model: bool = False,
    ) -> None:
        self.held_version = None
        if model is not None:
            if key or not isinstance(model, BaseModel):
                raise InvalidKey(f"delete takes one {items.label}, or its key's fields as keywords")
            version = version_of(items, model)
            self.held_version = version if if_version is None else None
            key = items.keys.key_values(vars(model))
        super().__init__(items, key, only_if, if_version)
        self.gives_model = gives_model
        self.reads_first = self.must_read(items, gives_model=gives_model)

    @classmethod
    def must_read(cls, items: EntityItems, *, gives_model: bool = False) -> bool:
        # With derived writes it is a transaction, which does not return what it deleted.
        return items.derived.needs_stored or (gives_model and bool(items.derived))

    @classmethod
    def is_plain(cls, items: EntityItems) -> bool:
        """Whether a delete of this entity sends just the key, unless its caller adds more."""
        return not (is_conditional(items) or items.entity.children)

    def _prepare(self, stored: Item | None, needs: Requirements) -> Prepared:
        items, relations = self.items, self.items.relations
        is_cascade = bool(
            stored and relations and relations.as_parent.begins_cascade(needs.plan, stored)
        )
        if stored and DELETE_MARK in stored and relations and needs.plan.cascades:
            # Its conditions were tested when the cascade began.
            action = Action(self.key, self._inputs_unchanged(stored), deletes=True)
            model = items.model_in(stored, needs.now) if self.gives_model else None
            return Prepared([action], model, self._derived(stored, None))
        requirements = [
            each._replace(condition=each.condition | ~needs.is_there())
            for each in needs.version(self.held_version)
        ]
        requirements += needs.version(self.if_version) + needs.only_if(self.only_if, stored)
        if items.design.shares_keys(items.entity):
            if stored and not holds(needs.of_this_entity(), stored):
                # Another entity's item is there, so the one to delete is absent.
                enforce(requirements, {})
                return Prepared([Action(self.key, [Requirement(~needs.of_this_entity())])])
            requirements.insert(0, Requirement(needs.of_this_entity()))
        if stored is not None:
            enforce(requirements, stored)
        requirements += self._inputs_unchanged(stored)
        derived, result = self._derived(stored, None), None
        if self.gives_model and stored == {} and items.derived:
            # One that comes after the read has derived items to delete.
            requirements.append(Requirement(missing(items.design.partition_name)))
        if self.gives_model and stored and (derived or relations):
            result = items.model_in(stored, needs.now)
        # A cascade must be able to begin while children change its totals.
        if result is not None and stored and not is_cascade:
            # One that is too wide for that is given as it was read.
            with suppress(InvalidRequest):
                requirements = as_read(items.design, items, stored, items.managed, requirements)
        action = Action(self.key, requirements, deletes=True)
        return Prepared([action], result, derived, "ALL_OLD" if self.gives_model else None)

"""Runs a `@transform` on an item, and sees that it leaves its own results alone."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from singletable.admin.diff import UPGRADING
from singletable.admin.migrate.functions import Transform, call
from singletable.admin.migrate.past import Past, releases
from singletable.admin.migrate.upgrade import Upgrade
from singletable.admin.repair.expected import Expected, Replacement, Unrepairable, judging
from singletable.codec.encryption import Cipher
from singletable.codec.wire import Item
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest
from singletable.runtime import Context, DerivedItem, EntityItems


class Transforms:
    """A migration's transforms. Entities go by their stored names, a removed one by its last."""

    def __init__(
        self,
        context: Context,
        given: Mapping[str, Transform],
        upgrades: Mapping[str, Upgrade],
        pasts: Mapping[str, Past],
    ) -> None:
        self._context, self._design = context, context.design
        self._given, self._upgrades, self._pasts = given, upgrades, pasts
        self._cipher = Cipher(
            [name for name, _ in self._design.primary.attributes], context.keyring
        )

    def label(self, name: str) -> str:
        entity = self._design.entities.get(name)
        return entity.label if entity else self._pasts[name].formers[-1].locked.model

    def replacement(self, name: str, stored: Item) -> Replacement | None:
        """None if the item is to stay. Raises Unrepairable."""
        design, entity, label = self._design, self._design.entities.get(name), self.label(name)
        if (successors := self._successors(name, stored)) is None:
            return None
        for each in successors:
            self._require_final(each)
        derived = [item for each in successors for item in each.derived]
        places = [design.identity(each.item) for each in successors]
        places += (design.identity(each.key) for each in derived)
        if len(set(places)) < len(places):
            detail = f"the transform of {label} gave two models with one key or unique value"
            raise Unrepairable("duplicate", detail, entity)
        past = self._pasts[name]
        held: list[DerivedItem] = [*past.guards(past.with_key_fields(stored))]
        if entity and (state := self._context.items(entity).derived.stored_state(stored)):
            held += state.derived
        return Replacement(label, successors, releases(held, derived))

    def _require_final(self, result: Expected) -> None:
        try:
            if self._successors(result.entity.name, result.item) is None:
                return
            cause = "would change its own result"
        except Unrepairable as unfit:
            cause = f"fails on its own result ({unfit})"
        detail = (
            f"the transform of {result.entity.label} {cause}. It runs on every item, so let it "
            f"return None for one that is done, or drop what it goes by. {UPGRADING}"
        )
        raise Unrepairable("function-failed", detail, result.entity)

    def _successors(self, name: str, stored: Item) -> list[Expected] | None:
        if name not in self._given:
            return None
        upgrade, past, label = self._upgrades.get(name), self._pasts[name], self.label(name)
        entity = upgrade.entity if upgrade else None
        with judging(self._context.items(entity) if entity else None):
            opened = self._cipher.opened(stored, stored)
            old = upgrade.old_values(stored) if upgrade else _values_of_removed(past, opened)
            result = call(self._given[name].function, dict(old), label, entity)
        if result is None:
            return None
        models = [result] if isinstance(result, BaseModel) else result
        try:
            if not isinstance(models, list | tuple):
                raise InvalidRequest(f"it gave {type(result).__name__}, and not a list of models")
            successors = [self._successor(each, old, upgrade, opened, models) for each in models]
        except (InvalidItem, InvalidKey, InvalidRequest) as error:
            raise Unrepairable("invalid", f"the transform of {label}: {error}", entity) from None
        is_same = upgrade and len(successors) == 1 and upgrade.is_already(successors[0], stored)
        return None if is_same else successors

    def _successor(
        self,
        model: Any,
        old: Mapping[str, Any],
        upgrade: Upgrade | None,
        opened: Item,
        models: Sequence[Any],
    ) -> Expected:
        items, design = self._context.items_of(type(model)), self._design
        stored, item = items.encode(_with_timestamps(items, model, old), sealed=False)
        is_only = sum(type(each) is type(model) for each in models) == 1
        is_in_place = design.identity(item) == design.identity(opened)
        if upgrade and upgrade.entity is items.entity and (is_only or is_in_place):
            item = items.sealed(upgrade.foreign(opened) | item, opened)
        else:
            item = items.sealed(item, {})
        derived = items.derived.state(design.key_of(item), vars(stored)).derived
        return Expected(items.entity, vars(stored), item, items.managed, derived, derived)


def _values_of_removed(past: Past, opened: Item) -> dict[str, Any]:
    complete = past.with_key_fields(opened)
    return past.defaults(complete) | past.named(past.attribute_values(complete))


def _with_timestamps(items: EntityItems, model: BaseModel, old: Mapping[str, Any]) -> BaseModel:
    """One that the function leaves out is the old item's, or else the present time."""
    stamps = items.stamps(created=True)
    lacking = {
        name: old.get(name, now)
        for name, now in stamps.items()
        if name not in model.model_fields_set
    }
    return model.model_copy(update=lacking) if lacking else model

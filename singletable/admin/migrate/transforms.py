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
from singletable.compiler.design import EntityDesign
from singletable.errors import InvalidItem, InvalidKey, InvalidRequest
from singletable.runtime import Context, DerivedItem, EntityItems, with_renewed_digests


class _Old(dict[str, Any]):
    """An item's values, which notes the names that a function looks up."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.asked.add(name)
        return super().__getitem__(name)

    def __contains__(self, name: object) -> bool:
        self.asked.add(str(name))
        return super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def pop(self, name: str, *default: Any) -> Any:
        self.asked.add(name)
        return super().pop(name, *default)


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
            result = call(self._given[name].function, given := _Old(old), label, entity)
        if result is None:
            return None
        models = [result] if isinstance(result, BaseModel) else result
        # A former field that it has used is spent, or a later run would use it again.
        former = upgrade.former_attributes & stored.keys() if upgrade else set()
        consumed = former & past.attributes_named(
            given.asked - {*(entity.codec.fields if entity else ())}
        )
        try:
            if not isinstance(models, list | tuple):
                raise InvalidRequest(f"it gave {type(result).__name__}, and not a list of models")
            heir = self._heir(models, entity, stored)
            kept = upgrade.carried(stored, opened, consumed) if upgrade else {}
            successors = [
                self._successor(
                    each, old, *((stored, opened, kept) if each is heir else ({}, {}, {}))
                )
                for each in models
            ]
        except (InvalidItem, InvalidKey, InvalidRequest) as error:
            raise Unrepairable("invalid", f"the transform of {label}: {error}", entity) from None
        is_one = len(successors) == 1 and not consumed
        return (
            None if upgrade and is_one and upgrade.is_already(successors[0], stored) else successors
        )

    def _heir(self, models: Sequence[Any], entity: EntityDesign | None, stored: Item) -> Any:
        """The result that is the item itself: the only one of its entity, or the one at its key."""
        own = [each for each in models if entity and type(each) is entity.model]
        if entity and own[1:]:
            keys, identity = self._context.items(entity).keys, self._design.identity
            own = [each for each in own if identity(keys.primary(vars(each))) == identity(stored)]
        return own[0] if own else None

    def _successor(
        self, model: Any, old: Mapping[str, Any], stored: Item, opened: Item, kept: Item
    ) -> Expected:
        """The last three are empty, but for the heir."""
        items = self._context.items_of(type(model))
        valid, item = items.encode(_with_timestamps(items, model, old), sealed=False)
        item = with_renewed_digests(stored, items.sealed(kept | item, opened), items.managed)
        derived = items.derived.state(self._design.key_of(item), vars(valid)).derived
        return Expected(items.entity, vars(valid), item, items.managed, derived, derived)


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

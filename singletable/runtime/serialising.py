"""Turns ordinary models straight into the JSON of their items.

It gives what `EntityItems.encode` would, or nothing. So every error is that method's to raise.
"""

from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_json

from singletable.codec.generated import build_read_back, build_serialiser, can_serialise
from singletable.codec.model import has_plain_equality
from singletable.codec.rules import checks_only_types
from singletable.codec.shape import MISMATCH
from singletable.codec.wire import Item, Unstorable
from singletable.errors import InvalidKey
from singletable.runtime.items import EntityItems

Serialised = tuple[Any, Item, bytes]  # a model, its primary key, and its item as JSON


class ItemSerialiser:
    """For one entity."""

    def __init__(self, items: EntityItems) -> None:
        self._items, record = items, items.codec.record
        self._is_sure = checks_only_types(items.entity.model)
        is_whole = not (
            items.key_only or items.fills or items.design.type_attribute in record.attributes
        )
        can_check = self._is_sure or has_plain_equality(record)
        self._is_able = is_whole and can_check and can_serialise(record)
        if self._is_able:
            self._fields = build_serialiser(record, exact=self._is_sure)
            self._read_back = build_read_back(record, trims=items.codec.sees_zeros)
            # A key may be a field's own attribute.
            self._twice = record.attributes & items.design.key_attributes.keys()

    def serialise(self, model: BaseModel, *, copied: bool = True) -> Serialised | None:
        """None if it takes `encode`. Unless `copied`, the model may be the one that was given."""
        items, stored = self._items, model
        if not self._is_able or type(model) is not items.entity.model:
            return None
        try:
            fields = self._fields(model)
            if copied or not self._is_sure:
                stored = items.codec.validate(self._read_back(model))
            if not (self._is_sure or items.codec.surely_equal(model, stored)):
                return None
            key = items.keys.primary(stored.__dict__)
            others = key | items.beside_key(stored.__dict__)
            for name in self._twice:
                others.pop(name, None)
            rest = to_json(others)[1:]
            item = b"{%b%b" % ((fields if others else fields[:-1]).encode(), rest)
        except (*MISMATCH, Unstorable, InvalidKey, PydanticSerializationError):
            return None
        # JSON is never shorter than DynamoDB's count.
        return (stored, key, item) if len(item) <= items.room else None

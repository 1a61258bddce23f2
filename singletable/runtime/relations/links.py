"""Reads a child's side of a relation: which parent it points at, and what it adds there."""

from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from singletable.codec.wire import Edits, Item, Unstorable, as_decimal, same, value_at
from singletable.compiler.design import RelationDesign, meets
from singletable.errors import InvalidItem, InvalidKey, InvalidStoredItem
from singletable.runtime.actions import Requirement
from singletable.runtime.expressions.terms import compares, missing
from singletable.runtime.items import EntityItems
from singletable.runtime.relations.counts import COUNT, Counts
from singletable.runtime.writes.requirements import as_read


class Link(NamedTuple):
    """A child's pointer at its parent."""

    values: Mapping[str, Any]  # the parent's key fields
    key: Item | None  # None where no parent could have those
    amounts: Mapping[str, Decimal]  # by the attribute of each total


class Links:
    """Reads the `child`'s items for one of its relations."""

    def __init__(self, child: EntityItems, relation: RelationDesign) -> None:
        self.child, self.relation, self.parent = child, relation, child.peer(relation.parent)
        inputs = child.entity.attributes_of(relation.inputs)
        in_keys = (name for field in relation.inputs for name in child.entity.keys_holding(field))
        # What a write of the child must hold still, for its link to be as it was read.
        self.attributes = {*inputs, *child.entity.fill_inputs(inputs), relation.on_child}
        self._holders = set(in_keys)

    def watched(self, stored: Item) -> set[str]:
        """`attributes`, and the keys that a field is read out of where the item lacks its own."""
        fields = self.child.codec.fields
        lacks = any(fields[name].attribute not in stored for name in self.relation.inputs)
        return self.attributes | self._holders if lacks else self.attributes

    def of(self, item: Item) -> Link | None:
        """None for an absent item, and one that has no parent."""
        return (
            self.of_values(self.child.derived.inputs_in(item, self.relation.inputs))
            if item
            else None
        )

    def of_values(self, values: Mapping[str, Any]) -> Link | None:
        """From some of the child's fields. None if they do not name a parent."""
        named = {theirs: values.get(ours) for ours, theirs in self.relation.via.items()}
        if any(each is None for each in named.values()):
            return None
        key, amounts = None, {}
        with suppress(InvalidKey, InvalidItem):
            named, key = self.parent.key_of(named)
        for total in self.relation.totals:
            amount: Any = values.get(total.summed) if total.summed else 1
            is_counted = amount and meets(total.when, dict.fromkeys(total.when) | dict(values))
            attribute = self.parent.codec.fields[total.field].attribute
            amounts[attribute] = as_decimal(amount) if is_counted else Decimal(0)
        return Link(named, key, amounts)

    def points_at(self, item: Item, parent: Item) -> bool:
        link, identity = self.of(item), self.child.design.identity
        return bool(link and link.key and identity(link.key) == identity(parent))

    def count_in(self, parent: Item, now: float) -> int:
        """How many children a stored parent has. Raises WrongCount if it has not counted them."""
        if not self.parent.is_live(parent, now):
            return 0
        if (count := Counts(self.relation, parent).figure(COUNT)) is None:
            assert self.parent.relations
            as_parent = self.parent.relations.as_parent
            raise as_parent.wrong_count(self.relation, parent, "has not yet counted")
        return int(count)

    def counted_as_read(self, parent: Item) -> list[Requirement]:
        """That a parent, which may be absent, still has that many."""
        there = as_read(self.child.design, None, parent, ())
        path = self.relation.on_parent, COUNT
        count = value_at(parent, path)
        return [*there, Requirement(compares(path, "=", count) if count else missing(*path))]

    def copies(self, parent: Item | None) -> dict[str, Any]:
        """The values that the child's copies should have: without a parent, their defaults."""
        copies, fields = self.relation.copies, self.child.codec.fields
        if not (parent and copies):
            return {name: default() for name in copies if (default := fields[name].default)}
        decoder, sources = self.parent.decoder, set(copies.values())
        attributes = self.parent.entity.attributes_of(sources)
        values = decoder.valid_values(decoder.filled(parent, attributes), sources)
        for name in sources - values.keys():
            message = f"the {self.parent.label} has no valid {name} for its children to copy"
            raise InvalidStoredItem(message, field=name, entity=self.parent.label)
        return {name: values[source] for name, source in copies.items()}

    def stale_copies(self, item: Item, parent: Item | None) -> dict[str, Any]:
        """Those of the `copies` that the item does not have."""
        fields, wanted = self.child.codec.fields, self.copies(parent)
        try:
            edits: Edits = {name: fields[name].encode(value) for name, value in wanted.items()}
        except Unstorable as fault:
            raise self.child.refusal(fault) from None
        return {n: wanted[n] for n in wanted if not same(edits[n], item.get(fields[n].attribute))}

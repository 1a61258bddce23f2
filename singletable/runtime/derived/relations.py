"""Relations as kinds of derived write. `runtime/relations` works out the writes themselves."""

from typing import TYPE_CHECKING

from singletable.compiler.design import ParentDesign, RelationDesign
from singletable.runtime.derived.base import Derivation, Outline

if TYPE_CHECKING:
    from singletable.runtime.items import EntityItems


class ChildRule(Derivation):
    """One relation of a child: a write of it adjusts its parent's counts and totals."""

    rule: RelationDesign

    def __init__(self, items: "EntityItems", rule: RelationDesign) -> None:
        super().__init__(items, rule)
        self.name, self.inputs, self.needs_stored = f"parent {rule.name}", rule.inputs, True
        # The parent that it leaves. Writes that share the other one share its action.
        self.most_actions = 0 if rule.via.keys() <= items.keys.exact_fields else 1

    def count(self, write: Outline) -> int:
        if not self.rule.via.keys().isdisjoint(write.changed):
            return 2
        return int(write.comes_or_goes or write.moves or not self.inputs.isdisjoint(write.changed))


class ParentRule(Derivation):
    """The relations of a parent: a write of it keeps its counts, and may start a job."""

    rule: ParentDesign
    most_actions = 0

    def __init__(self, items: "EntityItems", rule: ParentDesign) -> None:
        super().__init__(items, rule)
        self.name, self.needs_stored = rule.name, True
        self.inputs = frozenset(name for each in rule.relations for name in each.copies.values())

    def count(self, write: Outline) -> int:
        return 0

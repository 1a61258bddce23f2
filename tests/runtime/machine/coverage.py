"""Counts which pairs of features each kind of write has succeeded with."""

from collections import defaultdict

from tests.runtime.machine.features import pairs_in
from tests.runtime.machine.oracle import DELETES
from tests.runtime.machine.writes import SINGLE

# Every kind of write, by how it is sent. An upsert goes two ways, and so counts as two kinds.
KINDS = [
    *(("alone", kind) for kind in (*SINGLE, "upsert new")),
    *(("transaction", kind) for kind in (*SINGLE, "upsert new", "require")),
    ("batch", "put"),
    ("batch", "delete"),
    ("query", "delete"),
]


class Coverage:
    def __init__(self, model):
        self.model = model
        self.met = defaultdict(set)  # by kind of write

    def note(self, way, op, before, after):
        """A feature counts only if the item that was written, or deleted, put it to use."""
        record = (before if op.kind in (*DELETES, "move") else after).get(op.key)
        if record and op.entity is self.model.task:
            idle = {name for name, uses in self.model.uses.items() if not uses(record.values)}
            used = {name: each for name, each in self.model.features.items() if name not in idle}
            is_new = op.kind == "upsert" and op.key not in before
            self.met[way, "upsert new" if is_new else op.kind] |= pairs_in(used)

    def unmet(self):
        """By kind of write, the pairs of the model's features that it has not yet met."""
        pairs = pairs_in(self.model.features)
        return {kind: pairs - self.met[kind] for kind in KINDS if pairs - self.met[kind]}

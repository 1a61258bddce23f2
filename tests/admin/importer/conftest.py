import json
import sys
from types import ModuleType

import pytest

from singletable import check
from singletable.admin.importer import import_table
from singletable.compiler.compile import compile_table
from singletable.formats.workbench import read_workbench
from singletable.runtime import classify
from singletable.runtime.items import EntityItems


class Model:
    """An imported model, run as a module."""

    def __init__(self, outline, monkeypatch, **options):
        self.source, self.draft, self.notes, self.warnings = import_table(
            outline, "a test", **options
        )
        self.module = ModuleType("imported_model")
        monkeypatch.setitem(sys.modules, self.module.__name__, self.module)
        exec(self.source, vars(self.module))
        self.table = self.module.table
        assert [finding for finding in check(self.table) if finding.severity == "error"] == []
        self.design = compile_table(self.table)
        self.items = [sample.item for sample in outline.samples]

    @property
    def keys(self):
        """Each class's templates: the table's key, then each index's."""
        return {
            entity.label: [t.source for key in entity.keys.values() for t in key.templates.values()]
            for entity in self.design.entities.values()
        }

    def read(self, item):
        return EntityItems(
            self.design, classify(self.design, item).entity_or_error()
        ).decoder.decode(item)

    def assert_keeps_every_sample(self):
        for item in self.items:
            written = EntityItems(
                self.design, classify(self.design, item).entity_or_error()
            ).encode(self.read(item))
            indexes = [i for i in self.design.all_indexes if i.holds(item) or i.holds(written[1])]
            keys = {name for index in indexes for name, _ in index.attributes}
            for name in keys:
                assert written[1].get(name) == item.get(name)
            # Half of an index's key is not the model's to write, and a save leaves it.
            for name in item.keys() - self.design.key_attributes.keys():
                assert written[1].get(name, {"NULL": True}) == item[name]


@pytest.fixture
def model_of(monkeypatch):
    return lambda outline, **options: Model(outline, monkeypatch, **options)


def key_attributes(*sides):
    def side(names):
        if isinstance(names, tuple):
            return [side(name) for name in names]
        name, _, kind = names.partition("/")
        return {"AttributeName": name, "AttributeType": kind or "S"}

    return dict(zip(("PartitionKey", "SortKey"), map(side, sides), strict=False))


def typed(value):
    return (
        value if isinstance(value, dict) else {"S" if isinstance(value, str) else "N": str(value)}
    )


@pytest.fixture
def imported(tmp_path, model_of):
    """Imports a Workbench file of these items. "score/N" is a key attribute of type N."""

    def import_items(*items, keys=("PK", "SK"), indexes=None, keep_gaps=False, **members):
        table = {
            "TableName": "things",
            "KeyAttributes": key_attributes(*keys),
            "GlobalSecondaryIndexes": [
                {"IndexName": name, "KeyAttributes": key_attributes(*sides)}
                for name, sides in (indexes or {}).items()
            ],
            "TableData": [{name: typed(value) for name, value in i.items()} for i in items],
            **members,
        }
        metadata = {"Description": table.pop("Description", "")}
        path = tmp_path / "model.json"
        path.write_text(json.dumps({"ModelMetadata": metadata, "DataModel": [table]}))
        return model_of(read_workbench(path)[0], keep_gaps=keep_gaps)

    return import_items

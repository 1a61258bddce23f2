import json
from datetime import date, datetime
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Generic, TypeVar
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, create_model

from models import daintree
from singletable import Attribute, Index, Key, Provisioned, Stored, Table
from singletable.compiler.compile import compile_table
from singletable.formats.rows import Reading
from singletable.formats.workbench import read_workbench
from singletable.formats.workbench_export import read_samples, render_workbench

NOW = datetime(2026, 3, 1, 14, 5)
GOLDEN = Path(__file__).with_name("exported_v1.json")
league = Table(
    "league",
    indexes=[
        Index("by_cup", pk=("cup", "region"), sk=Attribute("Round", "N"), projection=["state"]),
        Index("by_time", local=True, sk="at_key"),
    ],
    ttl_attribute="ttl",
    capacity=Provisioned(2, 3),
)


class State(StrEnum):
    OPEN = "open"
    OVER = "over"


class Venue(BaseModel):
    city: str
    within: "Venue | None" = None


@league.entity(
    Key("CUP#{cup}#{match_id:shard4}", "MATCH#{match_id}"),
    Key(("{cup}", "{region}"), "{round}", index="by_cup"),
    Key("CUP#{cup}#{match_id:shard4}", "{at}", index="by_time", when={"state": State.OPEN}),
    name="Game",
    version="version",
    ttl="at",
)
class Match(BaseModel):
    cup: str
    match_id: UUID
    region: str | None = None
    round: Annotated[int, Stored("Round")]
    at: datetime
    state: State = State.OPEN
    prize: Decimal = Decimal("1.5")
    tags: set[str] = set()
    venue: Venue | None = None
    version: int = 0


@pytest.fixture
def reimport(tmp_path, model_of):
    def import_text(text):
        (path := tmp_path / "exported.json").write_text(text, encoding="utf-8")
        return model_of(read_workbench(path)[0])

    return import_text


def layout(design):
    """The table, and all that decides an item's keys."""
    indexes = [index[:-1] for index in (design.primary, *design.indexes.values())]
    keys = {
        (entity.name, index): (
            [t.signature for t in key.templates.values()],
            key.when,
            key.optional,
        )
        for entity in design.entities.values()
        for index, key in entity.keys.items()
    }
    return design.name, design.type_attribute, design.ttl_attribute, indexes, keys


def test_importing_an_export_gives_the_same_design(reimport):
    design = compile_table(daintree.table)
    model = reimport(render_workbench(design, (), NOW))
    assert [plan[3:6] for plan in model.design.plans.values()] == [
        plan[3:6] for plan in design.plans.values() if not plan.relation
    ]
    assert 'unique={"email": "{email:lower}"}' in model.source
    assert "Decimal = Decimal(0)\n" in model.source
    assert layout(model.design) == layout(design)


def test_what_workbench_has_no_place_for_comes_back_too(reimport):
    design = compile_table(league)
    model = reimport(render_workbench(design, (), NOW))
    assert layout(model.design) == layout(design)
    assert '    prize: Decimal = Decimal("1.5")\n' in model.source


def test_a_condition_that_a_field_is_absent_comes_back(reimport):
    table = Table("posts", indexes=[Index("feed")])
    while_kept = {"deleted_by": None}

    @table.entity(Key("P#{post_id}", "P"), Key("FEED", "{post_id}", index="feed", when=while_kept))
    class Post(BaseModel):
        post_id: str
        deleted_by: str | None = None

    model = reimport(render_workbench(compile_table(table), (), NOW))
    assert 'when={"deleted_by": None}' in model.source


def test_constant_defaults_come_back_so_that_older_items_are_read(reimport):
    table = Table("notes")

    @table.entity(Key("N#{note_id}", "N"))
    class Note(BaseModel):
        note_id: str
        tags: list[str] = []
        votes: dict[str, int] = Field(default_factory=dict)
        weight: float = 0.5
        since: date = date(2020, 1, 2)

    model = reimport(render_workbench(compile_table(table), (), NOW))
    read = model.read({"pk": {"S": "N#1"}, "sk": {"S": "N"}})
    assert read.model_dump() == Note(note_id="1").model_dump()


def test_a_class_name_that_a_model_cannot_define_keeps_its_keys(reimport):
    content = TypeVar("content")

    class Box(BaseModel, Generic[content]):
        id: content

    table = Table("odd", indexes=["gsi1"])
    classes = [*(create_model(name, id=(str, ...)) for name in ("Key", "_Row")), Box[int]]
    for n, each in enumerate(classes):
        keys = Key(f"{n}#{{id}}", "A"), Key(f"I{n}", "{id}", index="gsi1")
        table.entity(*keys, name=f"e{n}")(each)
    model = reimport(render_workbench(compile_table(table), (), NOW))
    assert list(model.keys) == ["KeyItem", "Row", "Boxint"]
    assert layout(model.design) == layout(compile_table(table))


def test_a_file_of_the_first_format_still_imports(reimport):
    assert layout(reimport(GOLDEN.read_text()).design) == layout(compile_table(league))


def test_samples_go_in_the_facet_of_their_entity(tmp_path, reimport):
    (path := tmp_path / "c.csv").write_text("customer_id,email,name\nc 1,a@b,Ada\n")
    design = compile_table(daintree.table)
    text = render_workbench(design, read_samples(design, [path], Reading()), NOW)
    exported = json.loads(text)
    assert exported["ModelMetadata"]["Version"] == "3.0"
    assert exported["ModelMetadata"]["DateCreated"] == "Mar 01, 2026, 02:05 PM"
    (table,) = exported["DataModel"]
    facet = table["TableFacets"][0]
    assert (len(table["TableFacets"]), table["BillingMode"]) == (10, "PAY_PER_REQUEST")
    assert facet["KeyAttributeAlias"]["PartitionKeyAlias"] == "CUSTOMER#{customer_id}"
    assert facet["TableData"][0]["pk"] == {"S": "CUSTOMER#c$201"}
    assert {*facet["NonKeyAttributes"], "pk", "sk"} - {"created_at", "updated_at"} == facet[
        "TableData"
    ][0].keys()
    reimport(text).assert_keeps_every_sample()


def test_changes_made_in_workbench_are_not_lost(reimport):
    exported = json.loads(render_workbench(compile_table(daintree.table), (), NOW))
    (table,) = exported["DataModel"]
    table["NonKeyAttributes"].append({"AttributeName": "Phone", "AttributeType": "S"})
    table["TableFacets"][0]["NonKeyAttributes"].append("Phone")
    assert "phone" in reimport(json.dumps(exported)).module.Customer.model_fields
    table["TableFacets"][1]["KeyAttributeAlias"]["SortKeyAlias"] = "CART#{basket_id}"
    model = reimport(json.dumps(exported))
    assert model.notes[0].startswith("The file has changed since it was exported")
    assert model.keys["Basket"][:2] == ["CUSTOMER#{customer_id:raw}", "CART#{basket_id:raw}"]


def test_a_record_cannot_carry_code(reimport):
    text = render_workbench(compile_table(daintree.table), (), NOW)
    model = reimport(text.replace('\\"name\\":\\"title\\"', '\\"name\\":\\"x=1/0;title\\"'))
    assert model.notes[0].startswith("The file has changed")
    assert "1/0" not in model.source

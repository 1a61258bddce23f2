"""What `check` says of relations, and the keys that the designer finds for them."""

from datetime import datetime

import pytest
from pydantic import Field, create_model

from singletable import ByHash, Count, Key, Sharding, Sum, Table, check
from singletable.compiler.compile import compile_table
from singletable.designer import design_keys

BY_PARENT = Key("P#{p}", "C#{c}")
NUMBER, TEXT = (int, 0), (str | None, None)


def findings(*keys, table=None, parent=None, child=None, entity=None, more=None, **relation):
    declared = Table("family", **table or {})
    above = create_model("Parent", p=str, **parent or {})
    below = create_model("Child", **{"p": str, "c": str, **(child or {})})
    declared.entity(Key("P#{p}", "P"))(above)
    declared.entity(*keys or [BY_PARENT], **entity or {})(below)
    declared.relation(relation.pop("name", "parent"), below, above, **relation)
    if more:
        more(declared, above, below)
    return check(declared)


def grandchild(on_delete, *, also_of_parent=False, **options):
    def declare(table, parent, child):
        model = create_model("Grandchild", p=str, c=str, g=str, n=NUMBER)
        table.entity(Key("P#{p}", "G#{c}#{g}"))(model)
        if on_delete:
            table.relation("child", model, child, on_delete=on_delete, **options)
        if also_of_parent:
            table.relation("parent", model, parent, on_delete="cascade")

    return declare


def tree(frozen):
    def declare(table, parent, child):
        model = create_model("Node", id=str, up=(str | None, Field(None, frozen=frozen)))
        table.entity(Key("N#{id}", "N"), Key("UP#{up}", "{id}", index="gsi1"))(model)
        table.relation("up", model, model, via={"up": "id"}, on_delete="cascade")

    return declare


GSI = {"indexes": ["gsi1"]}
COUNTED = {"parent": {"n": NUMBER}, "totals": {"n": Count()}}
COPIED = {"parent": {"n": NUMBER}, "child": {"n": NUMBER}, "copies": {"n": "n"}}
REFUSED = {
    "atomic in one region": {"table": {"replicas": ["eu-west-1"], "stream": "NEW_AND_OLD_IMAGES"}},
    "Other programs": {"table": {"shared": True}},
    "Add enforced=False": {
        "table": {"ttl_attribute": "ttl"},
        "child": {"until": datetime},
        "entity": {"ttl": "until"},
    },
    "without counts": {**COUNTED, "enforced": False},
    "have different types": {"child": {"p": int}},
    "key fields, each once": {"via": {"c": "q"}},
    "there are none": {"on_delete": "set_null"},
    "cannot be None": {"via": {"p": "p"}, "on_delete": "set_null"},
    "which cannot change": {
        "child": {"up": (str | None, Field(None, frozen=True))},
        "via": {"up": "p"},
        "on_delete": "set_null",
    },
    "an int or a Decimal": {**COUNTED, "parent": {"n": (float, 0.0)}},
    "by themselves": {
        **COUNTED,
        "child": {"v": NUMBER},
        "entity": {"version": "v"},
        "totals": {"n": Sum("v")},
    },
    "and its source have different types": {
        **COPIED,
        "parent": {"n": (list[str], [])},
        "child": {"n": (list[int], [])},
    },
    "starts at 0": {**COUNTED, "parent": {"n": int}},
    "cannot hold a sum": {**COUNTED, "totals": {"n": Sum("c")}},
    'has no field "x"': {**COUNTED, "totals": {"n": Count(when={"x": 1})}},
    "a model need not give": {**COPIED, "child": {"n": int}},
    "primary key or a unique value": {**COPIED, "entity": {"unique": {"n": "{n}"}}},
    "itself a total or a copy": {**COPIED, "more": grandchild("cascade", copies={"n": "n"})},
    "stop that halfway": {"on_delete": "cascade", "more": grandchild("restrict")},
    "its own ancestor": {"table": GSI, "more": tree(frozen=False)},
    'other than "children"': {"name": "children"},
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_relation_that_cannot_hold_is_refused_with_the_reason(reason):
    (error,) = (each for each in findings(**REFUSED[reason]) if each.severity == "error")
    assert (error.code, reason in error.message) == ("invalid-relation", True)


@pytest.mark.parametrize(
    "options",
    [
        {"on_delete": "cascade", "more": grandchild("restrict", also_of_parent=True)},
        {"table": GSI, "more": tree(frozen=True)},
    ],
)
def test_a_cascade_that_can_always_finish_is_taken(options):
    assert findings(**options) == []


def test_a_relation_across_shards_is_refused():
    table = GSI | {"sharding": Sharding(ByHash("p", 4), ["east", "west"])}
    keys = BY_PARENT, Key("O#{other}", "{c}", index="gsi1")
    found = findings(*keys, table=table, child={"other": str}, via={"other": "p"})
    assert "different tables" in next(e.message for e in found if e.code == "invalid-relation")


def test_an_entity_that_a_cascade_would_leave_behind_gets_a_warning():
    (warning,) = findings(on_delete="cascade", more=grandchild(None))
    assert (warning.code, warning.severity) == ("unrelated-entity", "warning")


def test_a_key_that_leaves_children_out_does_not_list_them():
    keys = Key("C#{c}", "C"), Key("P#{p}", "{c}", index="gsi1", when={"open": True})
    error, *_ = findings(*keys, table=GSI, child={"open": bool})
    assert (error.code, 'index="gsi2"' in error.message) == ("unserved-pattern", True)


def test_the_designer_serves_a_relation_on_the_table_if_it_can():
    table = Table("desk")
    org = table.entity(id=["org"])(create_model("Org", org=str))
    user = table.entity(id=["user"])(create_model("User", user=str))
    ticket = create_model("Ticket", org=str, ticket=str, owner=TEXT)
    table.entity(id=["org", "ticket"])(ticket)
    table.relation("org", ticket, org, on_delete="cascade")
    table.relation("owner", ticket, user, via={"owner": "user"}, on_delete="set_null")
    designed = design_keys(table).proposal.applied(table)
    plans = compile_table(designed).plans
    assert {name: plan.index_design.name for name, plan in plans.items()} == {
        "ticket.of_org": None,
        "ticket.of_owner": "gsi1",
    }
    assert check(designed) == []

"""Keys that an expert would ship: no pattern pays for another, and traffic is heeded."""

from datetime import datetime
from typing import Literal
from uuid import UUID

import pytest
from pydantic import BaseModel

from singletable import DesignError, each
from singletable.capacity.design_load import DesignLoad
from singletable.compiler.explain import request_count
from tests.compiler.fixes import Model
from tests.designer.models import Designed, designed, keyless, pattern

STATUS = Literal["open", "held", "done"]
USER = {"User": keyless("user_id", {"user_id": str, "email": str})}
LINE = {"order_id": str, "product_id": str, "line_no": int, "status": STATUS}
TICKET = {
    **dict.fromkeys(("org", "ticket_id", "queue", "body"), str),
    **dict.fromkeys(("created", "due"), datetime),
    "status": STATUS,
    "assignee": (str | None, None),
    "tags": (set[str], set()),
}
TICKETS = {"Ticket": keyless("org ticket_id", TICKET)}


def requests(result):
    return {name: request_count(plan) for name, plan in result.design.plans.items()}


@pytest.fixture
def with_traffic(tmp_path):
    def design(text, entities, patterns):
        (tmp_path / "traffic.toml").write_text(text)
        load = DesignLoad(tmp_path / "traffic.toml")
        return Designed(Model(entities, patterns).table(), load), load

    return design


def test_a_login_does_not_fan_out_for_a_list_of_all_users():
    result = designed(USER, {"login": pattern("User", "email"), "all": pattern("User", "")})
    assert (requests(result), len(result.design.indexes)) == ({"login": 1, "all": 16}, 2)


def test_a_primary_key_is_not_sharded_for_a_pattern():
    assert designed(USER, {"all": pattern("User", "")}).keys == {
        "User": "USER#{user_id} USER",
        "User gsi1": "ALL#{user_id:shard16} USER#{user_id}",
    }


def test_only_a_consistent_pattern_can_force_that():
    result = designed(USER, {"all": pattern("User", "", consistent=True)})
    assert result.keys == {"User": "USER#{user_id:shard16} USER#{user_id}"}


def test_a_small_entity_takes_one_partition():
    regions = {"Region": keyless("code", {"code": str}, small=True)}
    result = designed(regions, {"all": pattern("Region", "")})
    assert (result.keys, result.warnings) == ({"Region": "REGION REGION#{code}"}, [])


@pytest.mark.parametrize(
    ("ids", "shard"),
    [
        ({"order_id": str, "line_no": int}, "{order_id:shard16}"),
        ({"order_id": int, "line_no": str}, "{order_id:shard16}"),
        ({"tenant_id": UUID, "order_id": str}, "{order_id:shard16}"),
        ({"tenant_id": str, "number": int}, "{tenant_id:shard4}#{number:shard4}"),
        ({"sku": str, "locale": str}, "{locale:shard4}#{sku:shard4}"),
    ],
)
def test_a_shard_is_of_a_field_with_many_values_or_else_of_two(ids, shard):
    lines = {"Line": keyless(" ".join(ids), LINE | ids)}
    result = designed(lines, {"find": pattern("Line", "status")})
    assert result.keys["Line gsi1"].startswith(f"STATUS#{{status}}#{shard} ")


HOT_TENANT = """
[items]
Ticket = { count = 1_000_000, bytes = 500 }
[keys]
org = { distinct = 100, hottest = 0.5 }
[reads]
of_org = { per_second = 1, limit = 10 }
[writes]
add = { create = "Ticket", per_second = 8000 }
"""


@pytest.mark.parametrize("more", [{}, {"consistent": True}])
def test_a_tenant_that_traffic_makes_hot_is_spread(with_traffic, more):
    result, load = with_traffic(HOT_TENANT, TICKETS, {"of_org": pattern("Ticket", "org", **more)})
    partitions = {name: key.split()[0] for name, key in result.keys.items()}
    assert partitions == (
        {"Ticket": "ORG#{org}#{ticket_id:shard16}"}
        if more
        else {
            "Ticket": "ORG#{org}#TICKET#{ticket_id}",
            "Ticket gsi1": "ORG#{org}#{ticket_id:shard6}",
        }
    )
    assert max(row.saturation for row in load.rows(result.design)) <= 0.7


def test_a_cool_tenant_keeps_its_partition(with_traffic):
    text = HOT_TENANT.replace("8000", "80")
    result, _ = with_traffic(text, TICKETS, {"of_org": pattern("Ticket", "org")})
    assert result.keys == {"Ticket": "ORG#{org} TICKET#{ticket_id}"}


LINES = {"Line": keyless("order_id product_id", LINE)}
BOTH_WAYS = {"a_product": pattern("Line", "product_id"), "of_order": pattern("Line", "order_id")}


@pytest.mark.parametrize("step", [1, -1])
def test_a_child_goes_under_the_parent_that_is_first_in_its_id(step):
    result = designed(LINES, dict([*BOTH_WAYS.items()][::step]))
    assert result.keys["Line"] == "ORDER#{order_id} LINE#{product_id}"


def test_the_pattern_that_is_read_most_takes_the_table(with_traffic):
    result, _ = with_traffic("[reads]\na_product = 90\nof_order = 10", LINES, BOTH_WAYS)
    assert result.indexes == {"a_product": None, "of_order": "gsi1"}


def test_a_tenant_stays_first():
    versions = {"Doc": keyless("doc_id n", {"doc_id": str, "n": int, "tenant": str})}
    result = designed(versions, {"find": pattern("Doc", "tenant doc_id")})
    assert result.keys["Doc gsi1"].startswith("TENANT#{tenant}#DOC#{doc_id} ")


class Card(BaseModel):
    ticket_id: str
    status: STATUS


def test_an_index_copies_only_what_its_patterns_need(dynamodb):
    cards = pattern("Ticket", "queue", "due", returns=Card, optional=["status", "assignee"])
    expiring = {"Ticket": keyless("org ticket_id", TICKET, ttl="created")}
    result = Designed(Model(expiring, {"cards": cards}, {"ttl_attribute": "ttl"}).table())
    projected = {plan.name: plan.index_design.included for plan in result.design.plans.values()}
    assert projected == {
        "cards": ("status", "ttl"),
        "cards.status": ("assignee", "ttl"),
        "cards.assignee": ("status", "ttl"),
    }
    db, later = dynamodb.open(result.table), "2999-01-01T00:00Z"
    (model,) = (entity.model for entity in result.table.entities)
    texts = dict.fromkeys(("org", "ticket_id", "queue", "body", "assignee"), "a")
    db[model].put(model(**texts, created=later, due=later, status="open"))
    found = db.query("cards", queue="a", status="open", assignee="a").all()
    assert found == [Card(ticket_id="a", status="open")]


def test_an_index_that_one_pattern_reads_whole_copies_all():
    patterns = {"a": pattern("Ticket", "queue", returns=Card), "b": pattern("Ticket", "queue")}
    assert designed(TICKETS, patterns).design.indexes["gsi1"].projection == "ALL"


@pytest.mark.parametrize(("by", "count"), [("user_id", 1), ("user_id email", 1), ("email", 2)])
def test_what_get_or_get_by_answers_needs_no_index(by, count):
    users = {"User": keyless("user_id", USER["User"].fields, unique={"email": "{email:lower}"})}
    result = designed(users, {"find": pattern("User", by, one=True)})
    assert ([*result.keys], requests(result)) == (["User"], {"find": count})


def test_a_lookup_does_not_use_a_sharded_index_that_happens_to_serve_it():
    users = {"User": keyless("user_id", USER["User"].fields, unique={"email": "{email}"})}
    patterns = {"find": pattern("User", "email"), "all": pattern("User", "", "email")}
    assert requests(designed(users, patterns)) == {"find": 2, "all": 16}


def test_a_parent_with_twelve_kinds_of_child_is_proved():
    children = {f"C{n}": keyless("org ticket_id", TICKET) for n in range(12)}
    patterns = {f"with_{name}": pattern(f"Org {name}", "org") for name in children}
    result = designed({"Org": keyless("org", TICKET), **children}, patterns)
    assert (len(result.design.indexes), result.answer.is_proved) == (5, True)


def test_three_optional_filters_and_two_orders_take_eight_indexes():
    optional = ["status", "assignee", "queue"]
    patterns = {at: pattern("Ticket", "org", at, optional=optional) for at in ("created", "due")}
    result = designed(TICKETS, patterns)
    assert (len(result.design.indexes), result.warnings) == (8, [])


def test_when_gets_a_sparse_key_which_several_values_share():
    patterns = {s: pattern("Ticket", "org", "due", when={"status": s}) for s in ("open", "held")}
    alone, both = designed(TICKETS, {"open": patterns["open"]}), designed(TICKETS, patterns)
    assert [
        (key.partition, key.when) for r in (alone, both) for key in r.answer.proposal.keys[1:]
    ] == [
        (("ORG#{org}",), (("status", ("open",)),)),
        (("ORG#{org}#STATUS#{status}",), (("status", ("held", "open")),)),
    ]


def test_a_text_that_when_fixes_does_not_count_as_spreading():
    patterns = {q: pattern("Ticket", "", "due", when={"queue": q}) for q in ("web", "mail")}
    assert designed(TICKETS, patterns).keys["Ticket gsi1"].startswith("QUEUE#{queue}#{ticket_id:sh")


def test_a_head_sorts_above_the_others():
    entities = {"Org": keyless("org", TICKET), "Ticket": keyless("org due ticket_id", TICKET)}
    result = designed(entities, {"latest": pattern("Org Ticket", "org", "due", head="Org")})
    assert result.keys == {"Org": "ORG#{org} ~ORG", "Ticket": "ORG#{org} TICKET#{due}#{ticket_id}"}


def test_each_needs_no_index_and_a_list_in_by_points_to_it():
    result = designed(TICKETS, {"tagged": {"of": ["Ticket"], "by": ["org", each("tags")]}})
    assert ([*result.keys], requests(result)) == (["Ticket"], {"tagged": 2})
    with pytest.raises(DesignError, match=r'write by=\[each\("tags"\)\]'):
        designed(TICKETS, {"tagged": pattern("Ticket", "org tags")})

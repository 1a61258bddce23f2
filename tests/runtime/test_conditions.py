from datetime import date
from decimal import Decimal

import pytest

from benchmarks import unrelated
from models.daintree import Payment
from singletable import ConditionFailed, InvalidRequest, attr
from singletable.runtime.expressions.fields import bind
from singletable.runtime.expressions.terms import holds
from tests.runtime.tracker import TASK, Address, Task, edit_raw, entities

TASKS = [
    Task(task_id="a", name="Alpha", views=1, tags={"x"}, notes=["n", "m"], counts={"a.b": 1}),
    Task(task_id="b", name="Beta", views=5, points=5, assignee="z", due=date(2026, 1, 1)),
    Task(task_id="c", status="done", budget="1.50", address=Address(city="Cairns", post_code="4")),
]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (attr("status") == "done", "c"),
        (attr("status") != "done", "ab"),
        (attr("status") > "e", "ab"),
        (attr("views") < 1.5, "ac"),
        (attr("views") >= attr("points"), "ab"),
        (attr("budget") == Decimal("1.5"), "c"),
        (attr("due") <= "2026-01-01", "b"),
        (attr("views").between(1, 5), "ab"),
        (attr("views").is_in(range(2, 250)), "b"),
        (attr("views").is_in([]), ""),
        (attr("assignee") == None, "ac"),  # noqa: E711
        (attr("assignee") != None, "b"),  # noqa: E711
        (attr("assignee") != "z", "ac"),
        (attr("assignee").is_in([None, "z"]), "abc"),
        (attr("assignee").exists(), "b"),
        (attr("address").not_exists(), "ab"),
        (attr("tags").has_type("SS"), "a"),
        (attr("tags") == set(), "bc"),
        (attr("tags").size() == 0, "bc"),
        (attr("name").starts_with("Al"), "a"),
        (attr("name").contains("et"), "b"),
        (attr("name") == "x) OR (attribute_exists(pk)", ""),
        (attr("tags").contains("x"), "a"),
        (attr("notes").contains("m"), "a"),
        (attr("notes").size() == 2, "a"),
        (attr("name").size() > 4, "a"),
        (attr("notes", 1) == "m", "a"),
        (attr("counts", "a.b") == 1, "a"),
        (attr("address")["post_code"] == "4", "c"),
        (attr("address") == {"city": "Cairns", "post_code": "4"}, "c"),
        (~((attr("views") == 1) | (attr("views") == 5)), "c"),
        (~~(attr("views") == 1) & ((attr("points") == 1) | ~attr("tags").exists()), "a"),
    ],
)
def test_dynamodb_and_the_local_judge_select_the_same_items(other, dynamodb, condition, expected):
    other[Task].put_many(TASKS)
    found = other.query("tasks", project="p").where(condition)
    assert "".join(task.task_id for task in found) == expected
    bound = bind(condition, [other.context.items_of(Task).entity])
    judged = [item["task_id"]["S"] for item in entities(dynamodb) if holds(bound, item)]
    assert "".join(judged) == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (attr("status") == "opne", "Task.status.*not one of 'open', 'done'"),
        (attr("views") == "many", "Task.views"),
        (attr("views").between(2, 1), "lower bound first"),
        (attr("views").starts_with("1"), "text or of bytes"),
        (attr("tags") > {"a"}, "have an order"),
        (attr("views").has_type("INT"), "a type is one of"),
        (attr("address", "town") == "x", 'no field "address.town"'),
        (attr("pk") == "x", 'no field "pk"'),
        (attr("views") + 1 > 2, "not in conditions"),
        (attr("views").is_in(range(1000)), "4,096"),
    ],
)
def test_a_wrong_condition_is_refused_before_any_request(other, sent, condition, message):
    with pytest.raises(InvalidRequest, match=message):
        other.query("tasks", project="p").where(condition).all()
    assert sent() == []


def test_an_item_older_than_a_field_is_judged_by_the_default_that_a_read_gives(other, dynamodb):
    other[Task].put(Task())
    edit_raw(dynamodb, remove=["views"])
    query = other.query("tasks", project="p")
    conditions = attr("views") == 0, attr("views") < 1, attr("views") != 0, attr("views").exists()
    assert [query.where(condition).count() for condition in conditions] == [1, 1, 0, 0]
    other[Task].delete(**TASK, only_if=attr("views") == 0)
    with pytest.raises(ConditionFailed):
        other[Task].delete(**TASK, only_if=attr("views") == 0)


def test_a_member_of_a_collection_does_not_take_another_members_default(dynamodb):
    shop = dynamodb.open(unrelated.table)
    shop[Payment].put(Payment(customer_id="c", order_id="o", payment_id="p", amount=1))
    assert shop.query("order_details", order_id="o").where(attr("status") == "open").all() == []


def test_a_condition_has_no_truth_value():
    with pytest.raises(TypeError, match="&"):
        bool(attr("views") == 1)
    with pytest.raises(TypeError):
        assert "x" in attr("tags")

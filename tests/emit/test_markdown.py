from markdown_it import MarkdownIt
from pydantic import create_model

from benchmarks import unrelated
from models import daintree
from singletable import Key, Table
from singletable.compiler.compile import compile_table
from singletable.emit.markdown import render_markdown
from singletable.emit.relations import relations_to_draw
from tests.capacity import test_sharded
from tests.emit.report import hostile


def test_declared_relations_take_the_place_of_inferred_ones():
    text = render_markdown(compile_table(daintree.table))
    lines = text.partition("```mermaid\n")[2].partition("```")[0].splitlines()
    assert lines[1] == '    "Customer" ||--o{ "Basket" : "customer"'
    assert len([line for line in lines if "o{" in line]) == len(daintree.table.relations) == 8


def test_daintree_has_a_diagram_and_tables():
    text = render_markdown(compile_table(unrelated.table))
    assert text.partition("```mermaid\n")[2].partition("```")[0].splitlines() == [
        "erDiagram",
        '    "Customer" ||--o{ "Basket" : "customer_id"',
        '    "Basket" ||--o{ "BasketItem" : "basket_id"',
        '    "Product" ||..o{ "BasketItem" : "product_id"',
        '    "Customer" ||--o{ "Order" : "customer_id"',
        '    "Basket" ||--o{ "Checkout" : "basket_id"',
        '    "Order" ||--o{ "Checkout" : "order_id"',
        '    "Order" ||--o{ "OrderLine" : "order_id"',
        '    "Product" ||..o{ "OrderLine" : "product_id"',
        '    "Order" ||--o{ "Payment" : "order_id"',
        '    "Category" |o..o{ "Category" : "parent_id"',
        '    "Category" ||--o{ "Product" : "category_id"',
        '    "Category" |o..o{ "Product" : "parent_category_id"',
        '    "Counter"',
    ]
    for row in (
        "| Basket | `CUSTOMER#{customer_id}` / `BASKET#{basket_id}` | | |",
        "| `BASKET#` | `BASKET#{basket_id}` | Basket, BasketItem |",
        "| `order_details(order_id=...)` | Order \\| OrderLine \\| Payment | gsi1 "
        "| `gsi1_pk = ORDER#{order_id}` | eventual |",
        "| `parent_id` | `str \\| None` | `None` |  |",
    ):
        assert row in text.splitlines()


def test_a_sharded_design_says_which_tables_a_pattern_reaches():
    text = render_markdown(compile_table(test_sharded.table))
    assert "placed in 4 tables by hash of owner over 8 shards" in text
    assert "`gsi1_pk = MAKE#{make}`, in every table |" in text


def test_markup_stays_text_once_the_markdown_is_parsed():
    text = render_markdown(compile_table(hostile.table))
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} == {"text", "code_inline"}
    contents = [span.content for span in spans]
    assert hostile.MARKUP in contents
    assert hostile.MARKUP + "#{group}" in contents
    assert "# A heading, and a [link](https://example.com)" in contents
    assert "-secret" not in text


def test_relations_follow_prefixes_and_names_but_not_a_bare_id():
    table = Table("blog", indexes=["gsi1"])

    def entity(label, pk, sk, *fields):
        table.entity(Key(pk, sk))(create_model(label, **dict.fromkeys(fields, str)))

    entity("User", "USER#{id}", "USER", "id", "name")
    entity("Profile", "USER#{owner}", "PROFILE", "owner")
    entity("Post", "USER#{author}", "POST#{id}", "author", "id")
    keys = Key("LIKE#{id}", "LIKE"), Key("RECENT", "POST#{day}", index="gsi1")
    table.entity(*keys)(create_model("Like", id=str, day=str))
    entity("Tag", "TAG#{name}", "TAG", "name")
    entity("Report", "REPORT#{id}", "REPORT", "id", "post_id")
    found = relations_to_draw(compile_table(table))
    assert [(r.parent.label, r.child.label, r.field, r.many, r.together) for r in found] == [
        ("User", "Profile", "owner", False, True),
        ("User", "Post", "author", True, True),
        ("Post", "Report", "post_id", True, False),
    ]

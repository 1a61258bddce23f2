from decimal import Decimal

import pytest

from examples.daintree.refusal import Refused
from models.daintree_client import CategoryFields
from singletable import MissingParent


def ids(products):
    return [product.product_id for product in products]


def test_a_recategorised_product_leaves_its_old_category_and_parent(db, catalogue, products):
    moved = catalogue.recategorise(products["walden"], "tools")
    assert ids(db.products_in_category(category_id="non-fiction")) == ["beagle"]
    assert "walden" not in ids(db.products_under_category(parent_category_id="books"))
    assert moved in db.products_under_category(parent_category_id="garden").all()
    assert db.products_by_title(title="WALDEN").all() == [moved]


def test_a_product_in_a_root_category_is_under_none(db, catalogue, products):
    assert catalogue.recategorise(products["fork"], "garden").parent_category_id is None
    assert ids(db.products_under_category(parent_category_id="garden")) == [
        "gloves",
        "watering-can",
    ]


def test_products_follow_a_category_that_gets_another_parent(db, products):
    db.category.update(CategoryFields.parent_id.set("books"), category_id="tools")
    assert ids(db.products_under_category(parent_category_id="garden")) == []
    assert "fork" in ids(db.products_under_category(parent_category_id="books"))


def test_a_product_cannot_move_to_a_missing_category(db, catalogue, products):
    with pytest.raises(MissingParent, match="CATEGORY#toys"):
        catalogue.recategorise(products["walden"], "toys")
    assert db.products_by_title(title="Walden").all() == [products["walden"]]


def test_the_walk_reaches_every_depth(catalogue, products):
    assert [(depth, each.category_id) for depth, each in catalogue.walk("books")] == [
        (0, "books"),
        (1, "fiction"),
        (2, "science-fiction"),
        (1, "non-fiction"),
    ]
    assert ids(catalogue.products_below("fiction")) == [
        *("middlemarch", "secret-garden", "time-machine", "treasure-island"),
        *("frankenstein", "war-of-worlds"),
    ]


def test_a_product_that_someone_else_has_moved_is_refused(db, catalogue, products):
    moved = catalogue.recategorise(products["walden"], "tools")
    with pytest.raises(Refused, match="Walden is no longer in non-fiction"):
        catalogue.recategorise(products["walden"], "fiction")
    assert db.products_by_title(title="Walden").all() == [moved]


def test_a_taken_id_or_a_negative_price_is_refused(catalogue, products):
    with pytest.raises(Refused, match="already a category tools"):
        catalogue.add_category("tools", "Tools")
    with pytest.raises(Refused, match="cannot be negative"):
        catalogue.add_product("tools", "Rake", Decimal(-1))


def test_products_of_one_title_in_two_categories_have_different_ids(catalogue, products):
    tool, book = (catalogue.add_product(c, "The Rake", Decimal(1)) for c in ("tools", "fiction"))
    assert tool.product_id != book.product_id

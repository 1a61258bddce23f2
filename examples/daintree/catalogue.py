"""Categories, which form a tree, and the products in them.

A write that names a category which does not exist raises MissingParent.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal

from examples.daintree.ids import random_id
from examples.daintree.refusal import Refused
from models.daintree import Category, Product
from models.daintree_client import Daintree
from singletable import AlreadyExists, NotFound


class Catalogue:
    def __init__(self, db: Daintree, new_id: Callable[[str], str] = random_id) -> None:
        self._db = db
        self._new_id = new_id

    def add_category(self, category_id: str, name: str, parent_id: str | None = None) -> Category:
        category = Category(category_id=category_id, name=name, parent_id=parent_id)
        try:
            return self._db.category.create(category)
        except AlreadyExists:
            raise Refused(f"there is already a category {category_id}") from None

    def add_product(self, category_id: str, title: str, price: Decimal) -> Product:
        """The catalogue picks the id, since baskets and orders know a product by that alone."""
        if price < 0:
            raise Refused("a price cannot be negative")
        product = Product(
            category_id=category_id,
            product_id=self._new_id("product"),
            title=title,
            price=price,
        )
        return self._db.product.create(product)

    def recategorise(self, product: Product, category_id: str) -> Product:
        """The category is part of a product's primary key, so this is a move and not an update."""
        try:
            return self._db.product.move(product, category_id=category_id)
        except NotFound:
            raise Refused(f"{product.title} is no longer in {product.category_id}") from None
        except AlreadyExists:
            raise Refused(f"{category_id} already has a product {product.product_id}") from None

    def walk(self, category_id: str) -> Iterator[tuple[int, Category]]:
        """A category and all those below it, depth first, each with its depth."""
        pending = [(0, self._category(category_id))]
        while pending:
            depth, category = pending.pop()
            yield depth, category
            children = self._db.subcategories(parent_id=category.category_id).reverse()
            pending += ((depth + 1, child) for child in children)

    def products_below(self, category_id: str) -> Iterator[Product]:
        """At any depth. The pattern `products_under_category` reaches one level down."""
        for _, category in self.walk(category_id):
            yield from self._db.products_in_category(category_id=category.category_id)

    def _category(self, category_id: str) -> Category:
        category = self._db.category.get(category_id=category_id, consistent=True)
        if category is None:
            raise Refused(f"there is no category {category_id}")
        return category

"""Daintree, an online shop: the reference model."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from pydantic import BaseModel, Field

from singletable import Count, Key, Sum, Table

table = Table("daintree", indexes=["gsi1", "gsi2"], stream="NEW_AND_OLD_IMAGES")

CUSTOMER = "CUSTOMER#{customer_id}"
BASKET = "BASKET#{basket_id}"
ORDER = "ORDER#{order_id}"
CATEGORY = "CATEGORY#{category_id}"
PRODUCT = "PRODUCT#{product_id}"
# Checkout is one transaction of at most 100 actions: two for each product, and six more.
MOST_PRODUCTS = 47


@table.entity(
    Key(CUSTOMER, CUSTOMER),
    Key("EMAIL#{email:lower:sha256}", "CUSTOMER", index="gsi1"),
    unique={"email": "{email:lower}"},
    version="version",
    created="created_at",
    updated="updated_at",
)
class Customer(BaseModel):
    """Someone with an account. No two share an email address, whatever its case."""

    customer_id: str
    email: str
    name: str
    version: int = 0
    created_at: datetime | None = None
    updated_at: datetime | None = None


@table.entity(Key(CUSTOMER, BASKET), unique={"basket_id": "{basket_id}"})
class Basket(BaseModel):
    """What a customer means to buy. It holds as many products as one checkout can take."""

    customer_id: str
    basket_id: str
    products: int = Field(default=0, le=MOST_PRODUCTS)


@table.entity(
    Key(CUSTOMER, "ITEM#{basket_id}#{product_id}"),
    Key(BASKET, PRODUCT, index="gsi1"),
)
class BasketItem(BaseModel):
    """A product in a basket, at its price when it was added."""

    customer_id: str
    basket_id: str
    product_id: str
    quantity: int = Field(ge=1)
    price: Decimal


@table.entity(
    Key(CUSTOMER, ORDER),
    Key(ORDER, "ORDER", index="gsi1"),
    Key(CUSTOMER, "PLACED#{placed_at}", index="gsi2"),
    unique={"order_id": "{order_id}"},
)
class Order(BaseModel):
    """A basket that was checked out. `paid` is the sum of its payments."""

    customer_id: str
    order_id: str
    number: int | None = None
    placed_at: datetime
    status: Literal["open", "paid", "shipped", "cancelled"] = "open"
    total: Decimal
    paid: Decimal = Decimal(0)


@table.entity(Key(CUSTOMER, "CHECKOUT#{request_id}"))
class Checkout(BaseModel):
    """A request that made an order, so that a repeat of it makes no other."""

    customer_id: str
    request_id: str
    basket_id: str
    order_id: str


@table.entity(Key("COUNTER#{name}", "COUNTER"))
class Counter(BaseModel):
    """The last number that was given out."""

    name: str
    value: int = 0


@table.entity(
    Key(CUSTOMER, "LINE#{order_id}#{product_id}"),
    Key(ORDER, PRODUCT, index="gsi1"),
    Key(CUSTOMER, "PRODUCT#{product_id}#{order_id}", index="gsi2"),
)
class OrderLine(BaseModel):
    """A product in an order."""

    customer_id: str
    order_id: str
    product_id: str
    quantity: int = Field(ge=1)
    price: Decimal


@table.entity(
    Key(CUSTOMER, "PAYMENT#{order_id}#{payment_id}"),
    Key(ORDER, "PAYMENT#{payment_id}", index="gsi1"),
)
class Payment(BaseModel):
    """Money towards an order, which one or more payments settle."""

    customer_id: str
    order_id: str
    payment_id: str
    amount: Decimal


@table.entity(
    Key(CATEGORY, CATEGORY),
    Key("CATEGORY#{parent_id}", CATEGORY, index="gsi1"),
)
class Category(BaseModel):
    """A node in the tree of categories. A root has no parent."""

    category_id: str
    name: str
    parent_id: str | None = None


@table.entity(
    Key(CATEGORY, PRODUCT),
    Key("CATEGORY#{parent_category_id}", PRODUCT, index="gsi1"),
    Key("TITLE#{title:lower}", PRODUCT, index="gsi2"),
)
class Product(BaseModel):
    """Something for sale, in one category."""

    category_id: str
    product_id: str
    title: str
    price: Decimal
    parent_category_id: str | None = None


table.relation("customer", Basket, Customer, on_delete="cascade")
table.relation("customer", Order, Customer, on_delete="cascade")
table.relation("basket", BasketItem, Basket, on_delete="cascade", totals={"products": Count()})
table.relation("customer", Checkout, Customer, on_delete="cascade")
table.relation("order", OrderLine, Order, on_delete="cascade")
table.relation("order", Payment, Order, on_delete="cascade", totals={"paid": Sum("amount")})
table.relation("parent", Category, Category, via={"parent_id": "category_id"})
table.relation("category", Product, Category, copies={"parent_category_id": "parent_id"})

table.pattern("products_in_category", Product, by=["category_id"])
table.pattern("subcategories", Category, by=["parent_id"])
table.pattern("orders_of_customer", Order, by=["customer_id"])
table.pattern("payments_of_order", Payment, by=["order_id"])
table.pattern("order_of_customer", Order, by=["customer_id", "order_id"], one=True)
table.pattern("basket_items", BasketItem, by=["customer_id", "basket_id"])
table.pattern("products_ordered_by", OrderLine, by=["customer_id"], index="gsi2")
table.pattern(
    "customer_records",
    Customer | Basket | BasketItem | Order | Checkout | OrderLine | Payment,
    by=["customer_id"],
)
table.pattern("baskets_of_customer", Basket, by=["customer_id"])
table.pattern("customer_by_email", Customer, by=["email"], one=True)
table.pattern("products_under_category", Product, by=["parent_category_id"])
table.pattern("products_by_title", Product, by=["title"])
table.pattern("products_in_basket", BasketItem, by=["basket_id"])
table.pattern("products_in_order", OrderLine, by=["order_id"])
table.pattern("order_details", Order | OrderLine | Payment, by=["order_id"])
table.pattern("orders_by_date", Order, by=["customer_id"], range="placed_at")

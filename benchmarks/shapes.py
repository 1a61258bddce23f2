"""Three shapes of item, each as a plain entity, as one with a unique value, and as a child."""

from collections.abc import Callable, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, Field, create_model, model_validator

from benchmarks import workload
from benchmarks.workload import CUSTOMER_ID, START, TABLE, TYPE, Line, Order
from singletable import Count, Key, Table

Money = Annotated[Decimal, Field(ge=0, decimal_places=2)]
CUSTOMER = "CUSTOMER#{customer_id}"


class InvoiceLine(BaseModel):
    sku: str
    quantity: int
    price: Decimal
    tax: Decimal


class Invoice(BaseModel):
    """Mostly a list of nested models with Decimals."""

    customer_id: str
    order_id: str
    note: str
    total: Decimal
    lines: list[InvoiceLine]


class CheckedLine(Line):
    quantity: int = Field(gt=0)
    price: Money


class CheckedOrder(Order):
    """The order, with constraints and a validator."""

    total: Money
    currency: str = Field(pattern="^[A-Z]{3}$")
    item_count: int = Field(ge=1)
    note: str = Field(max_length=200)
    lines: list[CheckedLine] = Field(min_length=1)  # type: ignore[assignment]

    @model_validator(mode="after")
    def adds_up(self) -> Self:
        if self.total != sum(line.price * line.quantity for line in self.lines):
            raise ValueError("the total is not that of the lines")
        return self


class Customer(BaseModel):
    customer_id: str
    orders: int = 0


def invoice(number: int) -> Invoice:
    prices = (Decimal(f"{number % 90 + i}.95") for i in range(10))
    lines = [
        InvoiceLine(sku=f"SKU-{number + i:06d}", quantity=i + 1, price=price, tax=price / 5)
        for i, price in enumerate(prices)
    ]
    return Invoice(
        customer_id=CUSTOMER_ID,
        order_id=f"o-{number:08d}",
        note=f"Due within {number % 30} days",
        total=sum((line.price * line.quantity for line in lines), Decimal(0)),
        lines=lines,
    )


def checked_order(number: int) -> CheckedOrder:
    return CheckedOrder(**workload.order(number).model_dump())


class Shape(NamedTuple):
    model: type[BaseModel]
    sample: Callable[[int], Any]
    # The fields that an update of the note requires, with a stored type where that is tested.
    # None if it must read the item, for a validator.
    required: Mapping[str, str] | None

    def versioned(self) -> type[BaseModel]:
        """The model with a version, two timestamps and a `reference`, which is to be unique."""
        return create_model(
            "Versioned",
            __base__=self.model,
            reference=(str, "r-1"),
            version=(int, 0),
            created_at=(datetime, START),
            changed_at=(datetime, START),
        )


ORDER_TAGS = {
    **dict.fromkeys(["status", "placed_at", "updated_at", "currency"], "S"),
    **{f"address.{name}": "S" for name in workload.Address.model_fields},
    "total": "N",
    "item_count": "N",
    "gift": "BOOL",
    "address": "",
    "lines": "",
}
SHAPES = {
    "Order": Shape(Order, workload.order, ORDER_TAGS),
    "Nested list": Shape(Invoice, invoice, {"total": "N", "lines": ""}),
    "Validators": Shape(CheckedOrder, checked_order, None),
}


def design(model: type[BaseModel], *, is_child: bool = False) -> Table:
    """A table with the model under the keys of the workload's orders."""
    table = Table(TABLE, indexes=["gsi1"], type_attribute=TYPE)
    keys = Key(CUSTOMER, "ORDER#{order_id}"), Key("ORDER#{order_id}", "ORDER", index="gsi1")
    options: dict[str, Any] = {}
    if "version" in model.model_fields:
        options = {"version": "version", "created": "created_at", "updated": "changed_at"}
        options["unique"] = {"reference": "{reference}"}
    table.entity(*keys, name="Order", **options)(model)
    table.pattern("orders", model, by=["customer_id"])
    if is_child:
        table.entity(Key(CUSTOMER, "CUSTOMER"), name="Customer")(Customer)
        table.relation("customer", model, Customer, totals={"orders": Count()})
    return table

"""Customers, baskets, orders and payments.

A change that depends on what was read is a function for `atomic`, which runs it again if another
request gets in between.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

from examples.daintree.ids import random_id
from examples.daintree.refusal import Refused
from models.daintree import (
    MOST_PRODUCTS,
    Basket,
    Checkout,
    Customer,
    Order,
    OrderLine,
    Payment,
    Product,
)
from models.daintree_client import (
    AsyncDaintree,
    AsyncDaintreeUnit,
    BasketItemFields,
    BasketKey,
    CounterFields,
    OrderFields,
    OrderKey,
)
from singletable import NotFound, OutOfBounds


class Shop:
    def __init__(
        self,
        db: AsyncDaintree,
        new_id: Callable[[str], str] = random_id,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._db, self._new_id, self._now = db, new_id, now

    async def sign_up(self, name: str, email: str) -> Customer:
        """Raises UniqueViolation if the address has an account."""
        customer = Customer(customer_id=self._new_id("customer"), email=email.strip(), name=name)
        return await self._db.customer.create(customer)

    async def forget(self, customer_id: str) -> None:
        """With every basket, order and payment. It is safe to repeat."""
        await self._db.customer.delete(customer_id=customer_id)

    async def open_basket(self, customer_id: str) -> Basket:
        """Raises MissingParent if there is no such customer."""
        basket = Basket(customer_id=customer_id, basket_id=self._new_id("basket"))
        return await self._db.basket.create(basket)

    async def add(self, basket: Basket, product: Product, quantity: int = 1) -> None:
        """More of a product that is already there keeps the price at which it was first added.

        Raises MissingParent if the basket has been checked out.
        """
        if quantity < 1:
            raise Refused("the quantity must be at least 1")
        try:
            await self._db.basket_item.upsert(
                BasketItemFields.quantity.add(quantity),
                BasketItemFields.price.set_if_missing(product.price),
                customer_id=basket.customer_id,
                basket_id=basket.basket_id,
                product_id=product.product_id,
            )
        except OutOfBounds:
            raise Refused(f"a basket holds at most {MOST_PRODUCTS} different products") from None

    async def check_out(self, basket: Basket, request_id: str) -> Order:
        """The basket becomes an order, whole and once. A repeat of the request gives that order."""
        customer_id = basket.customer_id
        of_basket: BasketKey = {"customer_id": customer_id, "basket_id": basket.basket_id}
        # Outside the unit, so that checkouts do not conflict. One that makes no order leaves a gap.
        counter = await self._db.counter.upsert(CounterFields.value.add(1), name="orders")

        async def check_out(tx: AsyncDaintreeUnit) -> Order:
            done = await tx.checkout.get(customer_id=customer_id, request_id=request_id)
            if done and done.basket_id != basket.basket_id:
                raise Refused("this request was already made, for another basket")
            if done and (
                order := await tx.order.get(customer_id=customer_id, order_id=done.order_id)
            ):
                return order
            if not (items := await tx.basket_item.of_basket(**of_basket)):
                raise Refused("the basket is empty, or has already been checked out")
            total = sum((item.price * item.quantity for item in items), Decimal(0))
            ids: OrderKey = {"customer_id": customer_id, "order_id": self._new_id("order")}
            tx.checkout.create(Checkout(**ids, request_id=request_id, basket_id=basket.basket_id))
            order = tx.order.create(
                Order(
                    **ids,
                    number=counter.value,
                    placed_at=self._now(),
                    total=total,
                    status="open" if total else "paid",
                )
            )
            for item in items:
                tx.basket_item.delete(item)
                tx.order_line.create(OrderLine.model_validate({**dict(item), **ids}))
            tx.basket.delete(**of_basket)
            return order

        return await self._db.atomic(check_out)

    async def pay(self, order: Order, payment_id: str, amount: Decimal) -> Order:
        """`payment_id` is the payment provider's, so a notice that comes twice counts once."""
        if amount <= 0:
            raise Refused("a payment must be more than nothing")
        ids: OrderKey = {"customer_id": order.customer_id, "order_id": order.order_id}

        async def pay(tx: AsyncDaintreeUnit) -> Order:
            if (stored := await tx.order.get(**ids)) is None:
                raise NotFound("there is no such order")
            if earlier := await tx.payment.get(**ids, payment_id=payment_id):
                if earlier.amount != amount:
                    raise Refused(f"payment {payment_id} was already made, for another amount")
                return stored
            if stored.status != "open":
                raise Refused(f"the order is already {stored.status}")
            if amount > (left := stored.total - stored.paid):
                raise Refused(f"only {left:.2f} is left to pay")
            tx.payment.create(Payment(**ids, payment_id=payment_id, amount=amount))
            if amount == left:
                tx.order.update(OrderFields.status.set("paid"), **ids)
            paid = await tx.order.get(**ids)
            assert paid is not None
            return paid

        return await self._db.atomic(pay)

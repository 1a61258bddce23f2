"""The shop as an HTTP service: `uvicorn --factory examples.daintree.api:service`.

It has no sign-in. A real one must check that the caller is the customer in the path.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Header, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, EmailStr

import singletable
from examples.daintree.refusal import Refused
from examples.daintree.shop import Shop
from models.daintree import Basket, Customer, Order
from models.daintree_client import AsyncDaintree
from singletable import InvalidItem, NotFound, Page, UniqueViolation

# An error takes the status of its nearest class.
STATUSES: dict[type[Exception], int] = {
    singletable.InvalidCursor: 400,
    NotFound: 404,
    singletable.MissingParent: 404,
    singletable.BeingDeleted: 409,
    Refused: 409,
    UniqueViolation: 409,
    singletable.OutOfBounds: 409,
    singletable.VersionConflict: 412,
    InvalidItem: 422,
    singletable.InvalidKey: 422,
    singletable.InvalidStoredItem: 500,
    singletable.OutcomeUnknown: 503,
    singletable.RetriesExhausted: 503,
}


def refuse(request: Request, error: Exception) -> Response:
    """The toolkit's messages name keys, so the caller is told only the kind and the fields."""
    status = next(STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES)
    body: dict[str, Any] = {"error": type(error).__name__}
    if isinstance(error, Refused):
        body["detail"] = str(error)
    elif isinstance(error, UniqueViolation):
        body["fields"] = error.fields
    elif isinstance(error, InvalidItem) and status < 500:
        body["detail"] = error.errors
    return JSONResponse(body, status)


class SignUp(BaseModel):
    name: str
    email: EmailStr


class CustomerChanges(BaseModel):
    name: str | None = None
    email: EmailStr | None = None


class Addition(BaseModel):
    category_id: str
    product_id: str
    quantity: int = 1


def tagged(customer: Customer | None, response: Response) -> Customer:
    if customer is None:
        raise NotFound("there is no such customer")
    response.headers["ETag"] = f'"{customer.version}"'
    return customer


def service(table: AsyncDaintree | None = None) -> FastAPI:
    db = table or AsyncDaintree()
    shop = Shop(db)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with db:
            yield

    app = FastAPI(title="Daintree", lifespan=lifespan)
    for kind in STATUSES:
        app.add_exception_handler(kind, refuse)

    @app.post("/customers", status_code=201)
    async def sign_up(body: SignUp, response: Response) -> Customer:
        return tagged(await shop.sign_up(body.name, body.email), response)

    @app.get("/customers")
    async def look_up(email: str, response: Response) -> Customer:
        return tagged(await db.customer.get_by_email(email=email), response)

    @app.patch("/customers/{customer_id}")
    async def change(
        customer_id: str,
        body: CustomerChanges,
        if_match: Annotated[str, Header(pattern=r'^"[0-9]{1,19}"$')],
        response: Response,
    ) -> Customer:
        version = int(if_match.strip('"'))
        changed = await db.customer.patch(body, customer_id=customer_id, if_version=version)
        return tagged(changed, response)

    @app.delete("/customers/{customer_id}", status_code=204)
    async def forget(customer_id: str) -> None:
        await shop.forget(customer_id)

    @app.post("/customers/{customer_id}/baskets", status_code=201)
    async def open_basket(customer_id: str) -> Basket:
        return await shop.open_basket(customer_id)

    @app.post("/customers/{customer_id}/baskets/{basket_id}/items", status_code=204)
    async def add(customer_id: str, basket_id: str, body: Addition) -> None:
        product = await db.product.get(category_id=body.category_id, product_id=body.product_id)
        if product is None:
            raise NotFound("there is no such product")
        await shop.add(Basket(customer_id=customer_id, basket_id=basket_id), product, body.quantity)

    @app.post("/customers/{customer_id}/baskets/{basket_id}/checkout")
    async def check_out(
        customer_id: str, basket_id: str, idempotency_key: Annotated[str, Header()]
    ) -> Order:
        basket = Basket(customer_id=customer_id, basket_id=basket_id)
        return await shop.check_out(basket, idempotency_key)

    @app.get("/customers/{customer_id}/orders")
    async def orders(
        customer_id: str, size: Annotated[int, Query(ge=1, le=100)] = 20, cursor: str | None = None
    ) -> Page[Order]:
        return await db.orders_by_date(customer_id=customer_id).reverse().page(size, cursor)

    return app

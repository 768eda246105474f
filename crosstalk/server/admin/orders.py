"""Admin routes that list, add, edit and delete orders, and list the products for an order's items."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Any

from fastapi import HTTPException, Response
from pydantic import AfterValidator, BaseModel, Field

from crosstalk.desk.orders import cells
from crosstalk.desk.orders.order_numbers import generate_order_number
from crosstalk.desk.products.catalog import Product
from crosstalk.errors import BadInputError
from crosstalk.server.admin.preconditions import IfMatch, check_precondition, compute_etag, retry_on_conflict
from crosstalk.server.admin.routing import (
    Limit,
    Offset,
    RuntimeDependency,
    Search,
    build_not_found_error,
    create_api_router,
)
from crosstalk.server.admin.validation import RequestBody
from crosstalk.store.desk_models import EDITABLE_ORDER_FIELDS, Order, OrderStatus, normalize_order_number
from crosstalk.store.interface import ConflictError, Store
from crosstalk.text import money

routes = create_api_router()

Text = Annotated[str, Field(max_length=500)]
RequiredText = Annotated[str, Field(min_length=1, max_length=500)]
Amount = Annotated[Decimal, Field(ge=0, lt=money.MAX_AMOUNT)]


def _validate_email(text: str) -> str:
    if text and not cells.is_email_address(text):
        raise ValueError("expected an address such as name@example.com")
    return text


EmailText = Annotated[Text, AfterValidator(_validate_email)]


class OrderItemInput(RequestBody):
    product: RequiredText
    product_code: Text = ""
    quantity: int = Field(ge=1, le=1_000_000)
    price: Amount


Items = Annotated[list[OrderItemInput], Field(min_length=1, max_length=1000)]


class NewOrder(RequestBody):
    id: Text = ""
    """Default: a generated number."""
    name: RequiredText
    address: RequiredText
    status: OrderStatus = "Processing"
    delivery_date: date | None = None
    currency: Text = ""
    """Default: the shop's."""
    items: Items
    email: EmailText = ""
    tracking_number: Text = ""
    stated_total: Amount | None = None
    """The total with shipping, tax and discounts. Default: the sum of the items."""


class OrderChanges(RequestBody):
    """A field that is left out keeps its stored value, so the defaults are never saved."""

    name: RequiredText = ""
    address: Text = ""
    """May be empty, as it is in an imported order that is to be collected."""
    status: OrderStatus = "Processing"
    delivery_date: date | None = None
    currency: Text = ""
    items: Items = []
    email: EmailText = ""
    tracking_number: Text = ""
    stated_total: Amount | None = None
    # Read-only fields, accepted unchanged so that the result of a GET can be sent back.
    id: Text = ""
    key: Text = ""
    created: datetime | None = None
    sample: bool = False
    total: Decimal | None = None


class ProductVariant(BaseModel):
    """A product in one variation."""

    name: str
    code: str
    price: Decimal | None = None
    currency: str | None = None


def serialize_order(order: Order) -> dict[str, Any]:
    """Return the JSON form of `order`, with its lookup key and total."""
    fields = order.model_dump(mode="json", exclude={"pre_edit_digests"})
    return fields | {"key": normalize_order_number(order.id), "total": str(order.total)}


@routes.get("/orders")
async def list_orders(
    runtime: RuntimeDependency,
    search: Search = "",
    status: OrderStatus | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> dict[str, Any]:
    page = await runtime.store.list_orders(search=search, status=status, offset=offset, limit=limit)
    return {"items": [serialize_order(order) for order in page.items], "total": page.total, "more": page.more}


@routes.post("/orders", status_code=201)
async def add_order(runtime: RuntimeDependency, new_order: NewOrder, response: Response) -> dict[str, Any]:
    fields = new_order.model_dump() | {"currency": new_order.currency or (await runtime.store.get_shop()).currency}
    while True:
        number = cells.parse_order_number(new_order.id) if new_order.id else generate_order_number()
        order = Order.model_validate(_quantize_amounts(fields) | {"id": number})
        with suppress(ConflictError):
            await runtime.store.compare_and_set_order(order, None)
            return _serialize_with_etag(order, response)
        if new_order.id:
            raise HTTPException(409, f"There is already an order {order.id}. Edit that one, or choose another number.")


@routes.get("/orders/{number}")
async def read_order(runtime: RuntimeDependency, number: str, response: Response) -> dict[str, Any]:
    return _serialize_with_etag(await _require_order(runtime.store, number), response)


@routes.put("/orders/{number}")
@routes.patch("/orders/{number}")
async def edit_order(
    runtime: RuntimeDependency, number: str, changes: OrderChanges, response: Response, if_match: IfMatch = None
) -> dict[str, Any]:
    async def update_order() -> Order:
        old = await _require_order(runtime.store, number)
        check_precondition(if_match, old, f"Order {old.id}")
        editable = set(EDITABLE_ORDER_FIELDS)
        fields = old.model_dump(include=editable) | changes.model_dump(include=editable & changes.model_fields_set)
        new = old.apply_edits(**_quantize_amounts(fields | {"currency": changes.currency or old.currency}))
        _check_read_only_fields(changes, old, new)
        await runtime.store.compare_and_set_order(new, old)
        return new

    return _serialize_with_etag(await retry_on_conflict(update_order), response)


@routes.delete("/orders/{number}", status_code=204)
async def delete_order(runtime: RuntimeDependency, number: str, if_match: IfMatch = None) -> None:
    check_precondition(if_match, await runtime.store.get_order(number), "The order")
    if not await runtime.store.delete_order(number):
        raise build_not_found_error("order")


@routes.get("/products")
async def list_products(runtime: RuntimeDependency) -> list[ProductVariant]:
    products, default_currency = await runtime.knowledge.list_products(), (await runtime.store.get_shop()).currency
    return await asyncio.to_thread(
        lambda: [variant for product in products for variant in _iter_variants(product, default_currency)]
    )


async def _require_order(store: Store, number: str) -> Order:
    if not (order := await store.get_order(number)):
        raise build_not_found_error("order")
    return order


def _quantize_amounts(fields: dict[str, Any]) -> dict[str, Any]:
    currency = money.parse_currency_code(fields["currency"])
    items = [item | {"price": money.quantize_amount(item["price"], currency)} for item in fields["items"]]
    total = None if fields["stated_total"] is None else money.quantize_amount(fields["stated_total"], currency)
    return fields | {"currency": currency, "items": items, "stated_total": total}


def _check_read_only_fields(changes: OrderChanges, old: Order, new: Order) -> None:
    is_unchanged = {
        "id": normalize_order_number(changes.id) == normalize_order_number(old.id),
        "key": changes.key == normalize_order_number(old.id),
        "created": changes.created == old.created,
        "sample": changes.sample == old.sample,
        "total": changes.total in (old.total, new.total) or new.items != old.items,
    }
    for name, unchanged in is_unchanged.items():
        if name in changes.model_fields_set and not unchanged:
            raise HTTPException(422, f"The field {name!r} is read-only; leave it out or send its current value.")


def _serialize_with_etag(order: Order, response: Response) -> dict[str, Any]:
    response.headers["ETag"] = compute_etag(order)
    return serialize_order(order)


def _iter_variants(product: Product, default_currency: str) -> Iterator[ProductVariant]:
    price = currency = None
    # For a price such as "from $90" or "on request", the owner types the amount.
    with suppress(BadInputError):
        amount_text, symbol = money.split_price(product.price)
        currency = money.parse_currency_code(symbol or default_currency, default_currency)
        price = money.parse_amount(amount_text, currency)
    for code in product.codes or [""]:
        code_pattern = re.compile(rf"[\s(\[:]*\b{re.escape(code)}\b[\s)\]:]*")
        variation = next(
            (
                code_pattern.sub("", candidate)
                for candidate in product.variations
                if code and code_pattern.search(candidate)
            ),
            "",
        )
        yield ProductVariant(
            name=", ".join(filter(None, [product.name, *product.qualifiers, variation])),
            code=code,
            price=price,
            currency=currency,
        )

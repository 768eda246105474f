"""The origin of the orders that the agent reads and updates: the store, or the user's own system."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

from pydantic import ValidationError

from crosstalk.config import Settings
from crosstalk.dialog.hooks import call_user_function
from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.resources import import_user_object
from crosstalk.store.desk_models import Order, normalize_lookup_key, normalize_order_number
from crosstalk.store.interface import ConflictError, ConversationStore, OrderReader, OrderStore, ShopReader


class OrderSource(OrderReader, Protocol):
    """The orders of one shop."""

    async def update_order(self, number: str, changes: Mapping[str, Any]) -> Order:
        """Apply `changes` and return the order. Raises `BadInputError` if it is absent or a change is invalid."""


def create_order_source(settings: Settings, reader: ConversationStore, writer: OrderStore) -> OrderSource:
    """Return the source that `orders.source` names, or else the store."""
    if not (reference := settings.orders.source):
        return _StoredOrders(reader, writer)
    try:
        system = import_user_object(reference.removesuffix(".py"))
    except Exception as error:
        raise BadInputError(f"orders.source: cannot import {reference}: {error}") from None
    system = system() if isinstance(system, type) else system
    if not callable(getattr(system, "get_order", None)):
        raise BadInputError(f"orders.source: {reference} has no function get_order(number)")
    return _ExternalOrders(system, reader)


def _apply_changes(order: Order | None, number: str, changes: Mapping[str, Any]) -> Order:
    if not order:
        raise BadInputError(f"there is no order {number}")
    try:
        return order.apply_edits(**changes)
    except ValueError as error:
        raise BadInputError(f"cannot update order {order.id}: {_describe_error(error)}") from None


def _describe_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors())


class _StoredOrders:
    def __init__(self, reader: OrderReader, writer: OrderStore) -> None:
        self.get_order, self.find_orders, self._writer = reader.get_order, reader.find_orders, writer

    async def update_order(self, number: str, changes: Mapping[str, Any]) -> Order:
        while True:
            old = await self._writer.get_order(number)
            with suppress(ConflictError):  # another writer won, so apply the changes to its result
                await self._writer.compare_and_set_order(new := _apply_changes(old, number, changes), old)
                return new


class _ExternalOrders:
    """Calls the functions of the user's `system`, which may be synchronous and may return dicts."""

    def __init__(self, system: Any, shop_reader: ShopReader) -> None:
        self._system, self._shop_reader = system, shop_reader

    async def get_order(self, number: str) -> Order | None:
        record = await call_user_function(self._system.get_order, normalize_order_number(number))
        return await self._validate_order(record) if record else None

    async def find_orders(self, value: str, limit: int = 20) -> list[Order]:
        if not hasattr(self._system, "find_orders"):
            return []
        records = await call_user_function(self._system.find_orders, normalize_lookup_key(value))
        return [await self._validate_order(record) for record in list(records or ())[:limit]]

    async def update_order(self, number: str, changes: Mapping[str, Any]) -> Order:
        if not hasattr(self._system, "update_order"):
            raise BadInputError("orders.source has no function update_order(number, changes)")
        order = _apply_changes(await self.get_order(number), number, changes)
        await call_user_function(self._system.update_order, order.id, order.model_dump(include=set(changes)))
        return order

    async def _validate_order(self, record: Order | Mapping[str, Any]) -> Order:
        if isinstance(record, Order):
            return record
        defaults = {"address": "", "items": [], "currency": (await self._shop_reader.get_shop()).currency}
        fields: dict[str, Any] = defaults | dict(record) | {"id": str(record.get("id", ""))}
        fields["items"] = [{"product_code": ""} | dict(item) for item in fields["items"]]
        # The model's default status would tell the customer that an order of unknown status is being processed.
        if missing := [name for name in ("id", "status") if not record.get(name)]:
            raise CrosstalkError(f"orders.source returned an order without {missing[0]!r}")
        try:
            return Order.model_validate(fields)
        except ValidationError as error:
            raise CrosstalkError(f"orders.source returned an invalid order: {_describe_error(error)}") from None

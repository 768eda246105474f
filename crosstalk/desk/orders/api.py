"""The interface through which a user's tool reads and updates the desk's orders."""

from dataclasses import dataclass, replace
from typing import Any

from crosstalk.desk.orders.access import OrderAccess, filter_by_name
from crosstalk.desk.orders.order_numbers import extract_order_keys
from crosstalk.desk.orders.state import STATE_KEY, OrderLookupState
from crosstalk.dialog.tools.base import Tool, ToolContext, ToolMatch, Utterance
from crosstalk.errors import BadInputError
from crosstalk.fields.person_name import MAX_NAME_LENGTH
from crosstalk.i18n import get_message
from crosstalk.store.desk_models import Order, normalize_order_number

_ORDER_NUMBER_PARAMETERS = ("order_number", "order_id")
_SERVICE_NAME = "orders"


@dataclass(frozen=True, slots=True)
class _Grant:
    access: OrderAccess
    is_read_only: bool


class Orders:
    """The desk's orders, for the tool that received `context`. They come from the store or from `orders.source`."""

    def __init__(self, context: ToolContext) -> None:
        grant: _Grant = context.services[_SERVICE_NAME]
        self._context, self._access, self._is_read_only = context, grant.access, grant.is_read_only

    async def get_order(self, number: str) -> Order | None:
        """Return the order that `number`, typed or dictated, denotes. It does not check who is asking."""
        return await self._access.get_first_order(_list_keys(number))

    async def find_orders(self, value: str) -> list[Order]:
        """Return the orders with the email address or tracking number `value`. It does not check who is asking."""
        return await self._access.source.find_orders(value)

    async def verify_order(self, number: str, name: str) -> Order | None:
        """Return the order `number` if it is under `name`, and otherwise None.

        The attempt counts against the limits on guessing. Raises `BadInputError` if one is reached.
        """
        state, keys = OrderLookupState.from_session_state(self._context.state), extract_order_keys(number)
        is_allowed = await self._access.acquire_attempts(self._context, state, keys, name[:MAX_NAME_LENGTH])
        order = await self._access.get_first_order(keys) if is_allowed else None
        if order := order if order and await filter_by_name([order], [name[:MAX_NAME_LENGTH]]) else None:
            state.current_key, state.is_verified = normalize_order_number(order.id), True
        self._context.state[STATE_KEY] = state.model_dump(by_alias=True)
        if not is_allowed:
            raise BadInputError(get_message("orders.too_many", self._context.language))
        return order

    async def get_verified_order(self) -> Order | None:
        """Return the order under discussion if the customer has given the name on it, and otherwise None."""
        state = OrderLookupState.from_session_state(self._context.state)
        order = await self._access.get_first_order([state.current_key])
        return order if order and await filter_by_name([order], state.given_names) else None

    async def update_order(self, number: str, **changes: Any) -> Order:
        """Save `changes` to the order `number`, and return it.

        Raises `BadInputError` if there is no such order, a change is invalid, or the tool is read-only.
        """
        if self._is_read_only:
            raise BadInputError("a check or a read-only tool cannot update an order, because it runs unconfirmed")
        order = await self.get_order(number)
        return await self._access.source.update_order(order.id if order else number, changes)


def _list_keys(number: str) -> list[str]:
    return list(dict.fromkeys([normalize_order_number(number), *extract_order_keys(number)]))


def grant_order_access(tool: Tool, access: OrderAccess) -> Tool:
    """Return `tool` such that it and its check can construct `Orders`.

    With no LLM, its order number defaults to that of the order under discussion.
    """

    async def run_with_orders(context: ToolContext, arguments: dict[str, Any]) -> Any:
        context.services[_SERVICE_NAME] = _Grant(access, tool.read_only)
        return await tool.run(context, arguments)

    def match_with_order(utterance: Utterance) -> ToolMatch:
        arguments = tool.match(utterance) if tool.match else None
        key = OrderLookupState.from_session_state(utterance.state).current_key
        names_other_order = "order_another" in utterance.intent.labels or extract_order_keys(utterance.text)
        if not isinstance(arguments, dict) or not key or names_other_order:
            return arguments
        return {name: key for name in _ORDER_NUMBER_PARAMETERS if name in tool.fields} | arguments

    check = tool.check and grant_order_access(tool.check, access)
    return replace(tool, run=run_with_orders, check=check, match=tool.match and match_with_order)

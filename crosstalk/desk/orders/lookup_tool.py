"""The `look_up_order` tool.

The tool enforces access control: its result omits what the customer may not learn, so no LLM receives it.
"""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, get_args
from zoneinfo import ZoneInfo

from crosstalk.desk.orders.access import OrderAccess, filter_by_name
from crosstalk.desk.orders.cells import MAX_ORDER_NUMBER_LENGTH
from crosstalk.desk.orders.intents import match_order_intent
from crosstalk.desk.orders.order_numbers import extract_email, extract_order_keys, format_order_key, mask_other_values
from crosstalk.desk.orders.responses import OrderResponses, is_open, is_overdue
from crosstalk.desk.orders.state import PRIVATE_TOPICS, STATE_KEY, OrderLookupState, Topic
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.fields.person_name import MAX_NAME_LENGTH
from crosstalk.store.desk_models import Order, normalize_order_number
from crosstalk.text.money import format_money

_DESCRIPTION = (
    "Look up the customer's order. An order number gives its status and delivery date; items, total and address also "
    "need the name on the order. A tracking number or an email address finds it only with the name. All are "
    "remembered, so leave them out of follow-ups. Never guess any. Tell the customer what `say` says."
)
_PARAMETERS = {
    "type": "object",
    "properties": {
        "number": {
            "type": "string",
            "description": "The whole order number or tracking number as it was said, with any correction made.",
        },
        "email": {"type": "string", "description": "The email address on the order, if the customer has no number."},
        "name": {"type": "string", "description": "The name on the order, if the customer has given it."},
        "about": {"type": "string", "enum": list(get_args(Topic)), "description": "What the customer wants."},
    },
}
_MAX_RESULT_ITEMS = 50
_MAX_JOINED_KEY_LENGTH = 12
_MIN_TRACKING_NUMBER_LENGTH = 6

_ToolResult = dict[str, Any]


def build_order_tools(access: OrderAccess, is_product: Callable[[str], bool] = lambda code: False) -> list[Tool]:
    """Return the order tools. `is_product` tests for a product code, which can resemble an order number."""

    async def look_up_order(context: ToolContext, arguments: dict[str, Any]) -> _ToolResult:
        state = OrderLookupState.from_session_state(context.state)
        number, email, name = (str(arguments.get(key) or "").strip() for key in ("number", "email", "name"))
        topic = arguments["about"] if arguments.get("about") in get_args(Topic) else None
        result = await _OrderLookup(access, context, state).build_result(number, email, name[:MAX_NAME_LENGTH], topic)
        state.reply_prefix = result["say"][:40]
        context.state[STATE_KEY] = state.model_dump(by_alias=True)
        return result

    match = partial(match_order_intent, is_product=is_product)
    return [Tool("look_up_order", _DESCRIPTION, _PARAMETERS, look_up_order, read_only=True, match=match)]


class _OrderLookup:
    """One call of `look_up_order`. It updates `state` in place."""

    def __init__(self, access: OrderAccess, context: ToolContext, state: OrderLookupState) -> None:
        self._access, self._context, self._state = access, context, state
        self._responses = OrderResponses(context.language, context.spoken)

    async def build_result(self, number: str, email: str, name: str, topic: Topic | None) -> _ToolResult:
        """Return the tool result for the arguments. An empty argument defaults to the session's state."""
        state, responses = self._state, self._responses
        if topic == "why_name":
            return {"needs": "name", "say": responses.get_message("why_name")}
        if topic == "finding_number":
            formatted_key = format_order_key(state.current_key, self._context.language, spoken=self._context.spoken)
            return {
                "say": responses.get_message("its_number" if formatted_key else "where_number", number=formatted_key)
            }
        keys = self._build_keys(number)
        if topic == "complaint" and state.missed_key and not keys:
            return {"needs": "person", "say": responses.get_message("still_missing")}
        email = "" if keys else extract_email(email or number) or ""
        was_name_requested = bool(state.pending_topic)
        is_unsolicited_name = bool(name) and not (keys or email or topic or was_name_requested)
        default_topic: Topic = "everything" if is_unsolicited_name else "status"
        state.pending_topic = topic = topic or state.pending_topic or default_topic
        if not await self._access.acquire_attempts(self._context, state, [email] if email else keys, name):
            return {"failed": True, "unsure": is_unsolicited_name, "say": responses.get_message("too_many")}
        if number or email:
            state.lookup_key = email
        previous_key, other_orders = state.current_key, list[Order]()
        order = await self._access.get_first_order(keys if number or state.lookup_key else [state.current_key])
        if not order and keys:
            state.lookup_key = await self._find_tracking_key(keys)
        if not order and state.lookup_key:
            # Until the name matches, the reply is the same whether or not the email address has any orders.
            state.current_key = state.missed_key = ""
            orders = await filter_by_name(await self._access.source.find_orders(state.lookup_key), state.given_names)
            if not orders:
                state.is_verified = False
                reply = responses.get_message("no_match" if name else "ask_name_to_find")
                return {
                    "failed": bool(name),
                    "unsure": bool(name) and not (keys or email),
                    "needs": "name",
                    "say": reply,
                }
            order, *other_orders = sorted(orders, key=lambda order: not is_open(order))
        if not order:
            state.current_key = ""
            if keys and extract_order_keys(mask_other_values(number)):  # a postcode alone is no miss
                return self._record_miss(keys)
            return {"needs": "number", "say": responses.get_message("ask_number")}
        state.current_key, state.pending_topic = normalize_order_number(order.id), None
        state.missed_key, state.key_prefix, state.lookup_key, state.miss_count = "", "", "", 0
        state.is_verified = bool(await filter_by_name([order], state.given_names))
        is_new = state.current_key != previous_key

        today = datetime.now(ZoneInfo((await self._access.store.get_shop()).time_zone)).date()
        result: _ToolResult = {"number": order.id, "status": order.status, "overdue": is_overdue(order, today)}
        result["delivery_date"] = order.delivery_date and order.delivery_date.isoformat()
        include_status = is_new or topic == "status" or (topic == "everything" and not name)
        status = responses.format_status(order, today) * include_status
        if topic in ("change", "complaint"):
            return result | {"needs": "person", "say": responses.join_sentences(status, responses.get_message(topic))}
        if state.is_verified:
            details = self._format_details(order, topic)
            reply = responses.join_sentences(status, *details, responses.format_other_orders(other_orders))
            return result | _serialize_details(order) | {"say": reply}
        if is_unsolicited_name:  # a short query, such as "gift cards", can resemble a name
            return result | {"failed": True, "unsure": True, "needs": "name", "say": self._format_name_mismatch()}
        if topic in PRIVATE_TOPICS:
            state.pending_topic = topic
            prompt = responses.join_sentences(
                status * is_new, self._format_name_mismatch() if name else responses.get_message("ask_name")
            )
            return result | {"failed": bool(name), "unsure": bool(name) and not keys, "needs": "name", "say": prompt}
        return result | {"say": responses.join_sentences(status, responses.get_message("hint") * is_new)}

    def _build_keys(self, number: str) -> list[str]:
        """Return the keys to try for `number`, and update `state.key_prefix`.

        The last key prepends the preceding misses, for a caller whose turn was endpointed between two groups.
        """
        state, keys = self._state, [key[: MAX_ORDER_NUMBER_LENGTH + 1] for key in extract_order_keys(number)]
        if not keys:
            return []
        prefix = state.key_prefix + state.missed_key * (not keys[0].startswith(state.missed_key))
        state.key_prefix = prefix if len(prefix + keys[0]) <= _MAX_JOINED_KEY_LENGTH else ""
        return [*keys, state.key_prefix + keys[0]] if state.key_prefix else keys

    async def _find_tracking_key(self, keys: list[str]) -> str:
        """Return the first of `keys` that is a tracking number, or "" if none is."""
        for key in keys:
            if len(key) >= _MIN_TRACKING_NUMBER_LENGTH and await self._access.source.find_orders(key, limit=1):
                return key
        return ""

    def _record_miss(self, keys: list[str]) -> _ToolResult:
        """Record that no order has any of `keys`, and return a result that repeats the first for correction."""
        state, context, responses = self._state, self._context, self._responses
        state.missed_key = keys[0]
        state.miss_count += 1
        formatted_key = format_order_key(keys[0], context.language, spoken=context.spoken)
        input_prompt_key = "paste" if not context.spoken else "keypad" if context.session.channel == "phone" else "type"
        prompt = responses.get_message(input_prompt_key if state.miss_count >= 2 else "again")
        reply = responses.join_sentences(
            responses.get_message("heard" if context.spoken else "miss", number=formatted_key), prompt
        )
        return {"failed": True, "heard": keys[0], "say": reply}

    def _format_name_mismatch(self) -> str:
        can_type = self._context.spoken and self._context.session.channel != "phone"
        return self._responses.join_sentences(
            self._responses.get_message("wrong_name"), self._responses.get_message("or_type") * can_type
        )

    def _format_details(self, order: Order, topic: Topic) -> list[str]:
        responses = self._responses
        return {
            "items": [responses.format_items(order), responses.format_total(order)],
            "total": [responses.format_total(order)],
            "address": [responses.format_address(order)],
            "everything": [
                responses.format_items(order),
                responses.format_total(order),
                responses.format_address(order),
            ],
            "status": [responses.format_tracking_number(order)],
        }.get(topic, [])


def _serialize_details(order: Order) -> _ToolResult:
    items = [
        {
            "product": item.product,
            "code": item.product_code,
            "quantity": item.quantity,
            "price": format_money(item.price, order.currency),
        }
        for item in order.items[:_MAX_RESULT_ITEMS]
    ]
    has_total = bool(items) or order.stated_total is not None
    total = format_money(order.total, order.currency) if has_total else None
    return {"items": items, "total": total, "address": order.address, "tracking_number": order.tracking_number}

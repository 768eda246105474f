"""The agent's sentences about an order, built from the `orders` table of the locale files."""

from collections.abc import Sequence
from datetime import date

from crosstalk import i18n
from crosstalk.desk.orders.order_numbers import format_order_key
from crosstalk.store.desk_models import Order, OrderItem, normalize_order_number
from crosstalk.text.money import format_money

_MAX_LISTED_ITEMS = 12
_MAX_LISTED_ORDERS = 3
_CLOSED_STATUSES = ("Delivered", "Cancelled")
_RELATIVE_DAY_KEYS = {-1: "yesterday", 0: "today", 1: "tomorrow"}


def is_open(order: Order) -> bool:
    """Return whether `order` is neither delivered nor cancelled."""
    return order.status not in _CLOSED_STATUSES


def is_overdue(order: Order, today: date) -> bool:
    """Return whether `order` is still open and its delivery date is before `today`."""
    return is_open(order) and (order.delivery_date or today) < today


class OrderResponses:
    """Formats reply sentences in `language`, for TTS if `spoken` and otherwise for display."""

    def __init__(self, language: str, spoken: bool) -> None:
        self._language, self._spoken = language, spoken

    def get_message(self, key: str, **values: object) -> str:
        """Return the locale's message `orders.KEY`, with its placeholders filled from `values`."""
        return i18n.get_message(f"orders.{key}", self._language, **values)

    def join_sentences(self, *sentences: str) -> str:
        """Join the non-empty `sentences` with the language's separator."""
        return i18n.join_sentences(sentences, self._language)

    def format_status(self, order: Order, today: date) -> str:
        """Return the status of `order`, and its delivery date relative to `today` where that applies."""
        subject = self.get_message("this_order" if self._spoken else "order", number=order.id)
        status = self.get_message(f"status.{order.status}", order=subject)
        due_date = order.delivery_date
        if order.status == "Delivered" and due_date and due_date <= today:
            delivery = self.get_message("delivered", date=self._format_date(due_date, today, "past"))
        elif order.status in _CLOSED_STATUSES:
            delivery = ""
        elif due_date:
            key = "overdue" if is_overdue(order, today) else "due"
            delivery = self.get_message(key, date=self._format_date(due_date, today, "other"))
        else:
            delivery = self.get_message("undated")
        return self.join_sentences(status, delivery)

    def format_items(self, order: Order) -> str:
        """Return a sentence that lists the first `_MAX_LISTED_ITEMS` items and counts the others."""
        entries = [self._format_item(item, order.currency) for item in order.items[:_MAX_LISTED_ITEMS]]
        if omitted_count := len(order.items) - len(entries):
            entries.append(self.get_message("more", count=omitted_count))
        return self.get_message("items" if entries else "no_items", items=i18n.format_list(entries, self._language))

    def format_total(self, order: Order) -> str:
        """Return a sentence with the total of `order`, or one that says it has none."""
        if not order.items and order.stated_total is None:
            return self.get_message("no_total")
        total = format_money(order.total, order.currency, self._language, spoken=self._spoken)
        return self.get_message("total" if order.total == order.items_total else "total_with_charges", total=total)

    def format_address(self, order: Order) -> str:
        """Return a sentence with the delivery address of `order`, or one that says it has none."""
        return self.get_message("address" if order.address else "no_address", address=order.address.rstrip("."))

    def format_tracking_number(self, order: Order) -> str:
        """Return a sentence with the tracking number of an open `order`, or "". By voice it would be too long."""
        is_useful = order.tracking_number and is_open(order) and not self._spoken
        return self.get_message("tracking_number", number=order.tracking_number) if is_useful else ""

    def format_other_orders(self, orders: Sequence[Order]) -> str:
        """Return a sentence with the numbers of the first of the customer's other `orders`, or "" if there are none."""
        numbers = [
            format_order_key(normalize_order_number(order.id), self._language, spoken=True)
            if self._spoken
            else order.id
            for order in orders[:_MAX_LISTED_ORDERS]
        ]
        return self.get_message("other_orders", numbers=i18n.format_list(numbers, self._language)) if orders else ""

    def _format_item(self, item: OrderItem, currency: str) -> str:
        key = "item" if not self._spoken else "spoken_item" if item.quantity == 1 else "spoken_items"
        price = format_money(item.price, currency, self._language)
        return self.get_message(key, product=item.product, quantity=item.quantity, price=price)

    def _format_date(self, day: date, today: date, default_key: str) -> str:
        """Return `day` with a word such as "tomorrow", or else in the template `orders.day.DEFAULT_KEY`."""
        return self.get_message(
            f"day.{_RELATIVE_DAY_KEYS.get((day - today).days, default_key)}",
            weekday=i18n.format_weekday(day, self._language),
            date=i18n.format_date(day, self._language, with_year=day.year != today.year),
        )

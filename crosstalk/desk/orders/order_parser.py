"""Builds orders from the rows of one table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any
from zoneinfo import ZoneInfo

from crosstalk.desk.orders import cells, shop_formats, statuses
from crosstalk.desk.orders.amounts import AmountParser, round_amount
from crosstalk.desk.orders.columns import extract_unit, normalize_label
from crosstalk.desk.orders.layout import Layout
from crosstalk.desk.orders.row_groups import CellGetter, FieldReader, RowGroup
from crosstalk.desk.orders.table_reader import Cell, Row, Table
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import DateOrder, ImportMapping, Order, OrderItem, OrderStatus, Shop
from crosstalk.text import money

_EVENT_STATUSES: dict[str, OrderStatus] = {
    "cancelled": "Cancelled",
    "shipped": "For-Delivery",
    "delivered": "Delivered",
}
"""The fields whose date or "yes" shows that an order has reached a status."""
_FALSE_WORDS = ("no", "n", "false", "notyet", "いいえ", "未")
_TRUE_WORDS = ("yes", "y", "true", "1", "x", "はい", "済")
_PLANNED_DATE_COLUMNS = ("shipdate", "shippingdate", "dispatchdate", "発送日", "出荷日")
_TAX_EXCLUSIVE_CURRENCIES = ("USD", "CAD")
"""In its other marketplaces, Amazon's prices include the tax that its tax columns itemize."""


class OrderParser:
    """Parses `table`, which has one row for each item. The rows that it cannot read go to `reader.problems`."""

    def __init__(self, table: Table, layout: Layout, mapping: ImportMapping, shop: Shop) -> None:
        self._layout, self._format, self._columns = layout, layout.shop_format, dict(layout.columns)
        self._is_shop_export = self._format is not shop_formats.GENERIC
        self.reader = reader = FieldReader(table, layout.columns, self._format.address_separator)
        self.status_reader = statuses.StatusReader(layout.columns["status"], self._format.statuses, mapping.statuses)
        self.notices: dict[str, list[str]] = defaultdict(list)
        """The numbers of the orders to which each notice applies."""
        self._getters = {
            column: reader.create_getter([column]) for columns in layout.columns.values() for column in columns
        }
        self._fallback_name_getters = [reader.create_getter(columns) for columns in layout.fallback_names]
        type_columns = [column for column in table.header if normalize_label(column) == "fulfillmenttype"]
        self._get_fulfillment_type = reader.create_getter(type_columns[:1])
        self._time_zone = ZoneInfo(shop.time_zone)
        self._currency = money.parse_currency_code(mapping.currency or self._format.currency or shop.currency)
        with suppress(BadInputError):
            self._currency = money.parse_currency_code(extract_unit("".join(layout.columns["price"])), self._currency)
        self._amounts = AmountParser(chain.from_iterable(map(reader.iter_column, ("price", "line_total", "total"))))
        self._date_orders = self._detect_date_orders(mapping.dates)
        self._per_line_columns: set[str] = set()
        self._current_row: Row = (0, [])

    def parse_orders(self, groups: dict[str, RowGroup]) -> dict[str, Order]:
        """Return the order of each readable group. A field that the file omits is not in `model_fields_set`."""
        self._detect_per_line_columns(list(groups.values()))
        orders = {}
        for key, group in groups.items():
            try:
                orders[key] = self._parse_order(group)
            except BadInputError as error:
                self.reader.add_problem(self._current_row, group.number, str(error))
        return orders

    def _detect_date_orders(self, chosen: DateOrder | None) -> dict[str, DateOrder | None]:
        """Return the order of each date field. A column whose dates are all ambiguous follows the others."""
        fields = ("delivery_date", "created", "shipped", "delivered")
        candidates = {field: cells.list_date_orders(self.reader.iter_column(field)) for field in fields}
        shared = set.intersection(*candidates.values())
        date_orders: dict[str, DateOrder | None] = {}
        for field, own in candidates.items():
            remaining = shared or own
            default = self._format.date_order if self._format.date_order in remaining else None
            date_orders[field] = chosen or (next(iter(remaining)) if len(remaining) == 1 else default)
        return date_orders

    def _detect_per_line_columns(self, groups: Sequence[RowGroup]) -> None:
        """Find the amount columns whose rows add up. The others state an order's amount once, or repeat it."""

        def differs_within_an_order(column: str) -> bool:
            get_cell = self._getters[column]
            return any(
                len({text for _, row in group.rows if (text := str(get_cell(row))).strip("0.,$€£¥ ")}) > 1
                for group in groups
                if len(group.rows) > 1
            )

        self._per_line_columns = {
            column
            for column in self._columns["charges"] + self._columns["discounts"]
            if self._format.has_line_charges or differs_within_an_order(column)
        }
        if self._layout.may_total_be_per_line and (
            differs_within_an_order(self._columns["total"][0]) or all(map(self._is_total_of_each_row, groups))
        ):
            self._columns |= {"line_total": self._columns["total"], "total": []}
            get_cell = self.reader.get_cell
            get_cell["line_total"], get_cell["total"] = get_cell["total"], get_cell["line_total"]
        if self._columns["total"]:
            self._columns |= {"charges": [], "discounts": []}

    def get_columns(self) -> dict[str, list[str]]:
        """Return the columns of each field, as `parse_orders` has read them."""
        return self._columns

    def _is_total_of_each_row(self, group: RowGroup) -> bool:
        get_cell = self.reader.get_cell
        with suppress(BadInputError):  # the row is reported when its order is parsed
            for _, row in group.rows:
                price, currency = self._amounts.parse_price(get_cell["price"](row), self._currency)
                quantity = cells.parse_quantity(cells.parse_text(get_cell["quantity"](row)))
                if self._amounts.parse_signed_amount(get_cell["total"](row), currency) != price * quantity:
                    return False
        return True

    def _iter_rows(self, rows: Sequence[Row]) -> Iterator[list[Cell]]:
        """Yield the cells of `rows`, noting the current row so that an error can name it."""
        for self._current_row in rows:
            yield self._current_row[1]

    def _read_order_value[T](self, group: RowGroup, field: str, parse: Callable[[Cell], T]) -> T | None:
        """Return the value of the order's own `field`, which its rows may repeat or leave empty."""
        if not self._columns[field]:
            return None
        value, get_cell, previous_cell = None, self.reader.get_cell[field], None
        for row in self._iter_rows(group.rows):
            if (cell := get_cell(row)) == "" or cell == previous_cell or (parsed := parse(cell)) in (None, ""):
                continue
            if value is None:
                value, previous_cell = parsed, cell
            elif parsed != value and not (
                isinstance(parsed, str) and normalize_label(parsed) == normalize_label(str(value))
            ):
                label = self.reader.table.row_label
                raise BadInputError(f"its {field} differs from an earlier {label} of order {group.number}")
        if value is None and group.skipped_rows:
            return parse(self._find_first_cell(group, get_cell))
        return value

    def _find_first_cell(self, group: RowGroup, get_cell: CellGetter) -> Cell:
        for row in self._iter_rows(group.rows + group.skipped_rows):
            if (cell := get_cell(row)) != "":
                return cell
        self._current_row = group.rows[0]
        return ""

    def _parse_order(self, group: RowGroup) -> Order:
        fields: dict[str, Any] = {"id": group.number, "currency": self._parse_currency(group)}
        row_statuses = self._parse_row_statuses(group)
        status = statuses.combine_rows(row_statuses)
        items, line_amounts = self._parse_items(group, row_statuses, status, fields["currency"])
        total = self._parse_total(group, line_amounts, fields["currency"])
        charged = sum(line_amounts, Decimal(0)) if total is None else total
        status = statuses.combine_columns([status, *self._iter_event_statuses(group, charged, fields["currency"])])
        if not status and self._columns["status"]:
            self.notices["the status is empty, so a new order is Processing"].append(group.number)
        optional_fields = {
            "name": self._parse_name(group),
            "status": status,
            "stated_total": total,
            "email": self._parse_email(group),
            "tracking_number": self._parse_tracking_numbers(group),
            "created": self._parse_created(group),
        }
        fields |= {field: value for field, value in optional_fields.items() if value not in (None, "")}
        if self._columns["address"]:
            fields["address"] = self._read_order_value(group, "address", cells.parse_text) or ""
        if self._columns["delivery_date"]:
            parse = partial(cells.parse_date, date_order=self._date_orders["delivery_date"])
            fields["delivery_date"] = self._read_order_value(group, "delivery_date", parse)
        if self._columns["product"]:
            fields["items"] = items
        defaults: dict[str, Any] = {"name": "", "address": "", "items": []}
        order = Order(**(defaults | fields))
        order.model_fields_set.intersection_update(fields)
        return order

    def _parse_name(self, group: RowGroup) -> str:
        name = self._read_order_value(group, "name", cells.parse_text) or ""
        for get_cell in self._fallback_name_getters:
            name = name or cells.parse_text(self._find_first_cell(group, get_cell))
        if not name:
            if not self._is_shop_export:
                self._current_row = group.rows[0]
                raise BadInputError("the name is missing")
            self.notices["no customer is named, so a caller can learn only the status"].append(group.number)
        return name

    def _parse_email(self, group: RowGroup) -> str:
        if not self._columns["email"]:
            return ""
        text = cells.parse_text(self._find_first_cell(group, self.reader.get_cell["email"]))
        if cells.is_email_address(text):
            return text
        if not cells.is_null(text):
            self.notices["the email address is invalid, and is left out"].append(group.number)
        return ""

    def _parse_tracking_numbers(self, group: RowGroup) -> str:
        if not self._columns["tracking_number"]:
            return ""
        column = map(self.reader.get_cell["tracking_number"], self._iter_rows(group.rows))
        return ", ".join(dict.fromkeys(chain.from_iterable(map(cells.parse_tracking_numbers, column))))

    def _parse_created(self, group: RowGroup) -> datetime | None:
        if not self._columns["created"]:
            return None
        cell = self._find_first_cell(group, self.reader.get_cell["created"])
        return cells.parse_timestamp(cell, self._date_orders["created"], self._time_zone)

    def _parse_currency(self, group: RowGroup) -> str:
        """Return the currency in the order's own column, or else that of its first price's symbol."""

        def parse_code(cell: Cell) -> str | None:
            return money.parse_currency_code(cells.parse_text(cell), self._currency) if cell else None

        if currency := self._read_order_value(group, "currency", parse_code):
            return currency
        for field in ("price", "line_total", "total"):
            if isinstance(cell := self.reader.get_cell[field](group.rows[0][1]), str) and cell:
                with suppress(BadInputError):  # an invalid price is reported with its item
                    if symbol := money.split_price(cell[:100])[1]:
                        return money.parse_currency_code(symbol, self._currency)
        return self._currency

    def _parse_row_statuses(self, group: RowGroup) -> list[OrderStatus | None]:
        getters = [self._getters[column] for column in self._columns["status"]]
        first_cells = [self._find_first_cell(group, get_cell) for get_cell in getters]
        row_statuses = []
        for row in self._iter_rows(group.rows):
            words = [get_cell(row) or first for get_cell, first in zip(getters, first_cells, strict=True)]
            row_statuses.append(self.status_reader.read_status(tuple(map(cells.parse_text, words))))
        # Square completes a shipment when the parcel leaves.
        if self._format is shop_formats.SQUARE and "ship" in str(self._get_fulfillment_type(group.rows[0][1])).lower():
            return ["For-Delivery" if status == "Delivered" else status for status in row_statuses]
        return row_statuses

    def _iter_event_statuses(self, group: RowGroup, total: Decimal, currency: str) -> Iterator[OrderStatus]:
        """Yield the statuses that columns such as "Cancelled at" and "Refunded amount" show."""
        for field, status in _EVENT_STATUSES.items():
            for column in self._columns[field]:
                cell = self._find_first_cell(group, self._getters[column])
                yield status if self._has_occurred(cell, field, column) else "Processing"
        if total and self._columns["refunded_amount"]:
            cell = self._find_first_cell(group, self.reader.get_cell["refunded_amount"])
            if abs(self._amounts.parse_signed_amount(cell, currency) or Decimal(0)) >= total:
                yield "Cancelled"

    def _has_occurred(self, cell: Cell, field: str, column: str) -> bool:
        text = cells.parse_text(cell)
        word = normalize_label(text)
        if cells.is_null(text) or word in _FALSE_WORDS or set(word) == {"0"}:
            return False
        if normalize_label(column) in _PLANNED_DATE_COLUMNS:
            day = cells.parse_date(cell, self._date_orders.get(field))
            return day is not None and day <= datetime.now(self._time_zone).date()
        if (
            word not in (*_TRUE_WORDS, normalize_label(column))
            and text not in "✓✔○"
            and sum(map(str.isdigit, word)) < 3
        ):
            raise BadInputError(f"{text!r} in the column {column!r} is not a date, yes or no")
        return True

    def _parse_items(
        self, group: RowGroup, row_statuses: Sequence[OrderStatus | None], status: OrderStatus | None, currency: str
    ) -> tuple[list[OrderItem], list[Decimal]]:
        """Return the order's items, and the amount of each row that counts towards its total."""
        get_cell, items, line_amounts = self.reader.get_cell, [], []
        for row, row_status in zip(self._iter_rows(group.rows), row_statuses, strict=True):
            product, code = cells.parse_text(get_cell["product"](row)), cells.parse_text(get_cell["product_code"](row))
            quantity_text, price_cell = cells.parse_text(get_cell["quantity"](row)), get_cell["price"](row)
            if self._is_shop_export and not (product or code or price_cell):
                continue  # the row holds only fields of the order, such as a further promotion
            if row_status == "Cancelled" and status != "Cancelled":
                self.notices["a cancelled or refunded item is left out"].append(group.number)
                continue
            line_total = None
            if self._columns["line_total"]:
                line_total = self._amounts.parse_signed_amount(get_cell["line_total"](row), currency)
                if line_total is not None and line_total < 0 and self._is_shop_export:  # a coupon
                    line_amounts.append(line_total)
                    continue
            if not (product or code):
                raise BadInputError("the product is missing")
            quantity, is_unpriced = cells.parse_quantity(quantity_text), price_cell == "" and line_total is None
            if not quantity or (is_unpriced and self._is_shop_export and status in ("Cancelled", "Pending")):
                if not (self._is_shop_export or status == "Cancelled" or self._columns["refunded_amount"]):
                    raise BadInputError(f"the quantity {quantity_text!r} is zero, but the item is not cancelled")
                self.notices["an item with no quantity or no price is left out"].append(group.number)
                continue
            price = self._parse_unit_price(price_cell, line_total, quantity, currency)
            if variation := cells.parse_text(get_cell["variation"](row)):
                product = product if variation in ("Regular", "Default Title") else f"{product or code} ({variation})"
            items.append(OrderItem(product_code=code, product=product or code, quantity=quantity, price=price))
            line_amounts.append(price * quantity if line_total is None else line_total)
        return items, line_amounts

    def _parse_unit_price(self, cell: Cell, line_total: Decimal | None, quantity: int, currency: str) -> Decimal:
        if cell == "":
            if line_total is None or line_total < 0:
                raise BadInputError("the price is missing")
            return round_amount(line_total / quantity, currency)
        has_exact_total = bool(self._columns["total"] or self._columns["line_total"])
        price, price_currency = self._amounts.parse_price(cell, currency, may_round=has_exact_total)
        if price_currency != currency:
            raise BadInputError(f"its currency differs from the order's: the price {cell!r} is not in {currency}")
        return price

    def _parse_total(self, group: RowGroup, line_amounts: Sequence[Decimal], currency: str) -> Decimal | None:
        """Return the file's own total of the order, or the sum of the file's amounts. None if it has only prices."""
        if self._columns["total"]:
            total = self._read_order_value(
                group, "total", partial(self._amounts.parse_signed_amount, currency=currency)
            )
        elif not (self._columns["line_total"] or self._columns["charges"] or self._columns["discounts"]):
            return None
        else:
            is_tax_included = self._format is shop_formats.AMAZON and currency not in _TAX_EXCLUSIVE_CURRENCIES
            charges = [
                column for column in self._columns["charges"] if not (is_tax_included and "tax" in column.lower())
            ]
            total = (
                round_amount(sum(line_amounts, Decimal(0)), currency)
                + sum(self._sum_column(group, column, currency) for column in charges)
                - sum(abs(self._sum_column(group, column, currency)) for column in self._columns["discounts"])
            )
        if total is not None and total < 0:
            raise BadInputError(f"the total of order {group.number} is negative: {total}")
        return total

    def _sum_column(self, group: RowGroup, column: str, currency: str) -> Decimal:
        is_per_line = column in self._per_line_columns
        rows = self._iter_rows(group.rows if is_per_line else group.rows + group.skipped_rows)
        amounts = filter(
            None, (self._amounts.parse_signed_amount(self._getters[column](row), currency) for row in rows)
        )
        return sum(amounts, Decimal(0)) if is_per_line else next(amounts, Decimal(0))

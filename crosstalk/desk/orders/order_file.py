"""Reads the orders in every sheet of a file, and collects what the owner should know about them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice

from crosstalk.desk.orders import cells, shop_formats
from crosstalk.desk.orders.columns import count_known_columns, normalize_label
from crosstalk.desk.orders.import_options import ImportOptions, describe_mapping, filter_columns, merge_mapping
from crosstalk.desk.orders.layout import Layout, detect_layout
from crosstalk.desk.orders.order_parser import OrderParser
from crosstalk.desk.orders.row_groups import FieldReader, Problem, RowGroup
from crosstalk.desk.orders.table_reader import Row, Table, read_tables
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import Order, OrderStatus, Shop, normalize_order_number

_MAX_LISTED_NAMES = 5


class OrderFile:
    """The orders in `data`. Raises `BadInputError` if it is not a table, or if `options` do not apply to it."""

    def __init__(self, data: bytes, options: ImportOptions, shop: Shop) -> None:
        self._options, self._shop = options, shop
        tables = read_tables(data)
        sheet_names = [table.sheet for table in tables]
        if unknown := [name for name in options.skip_sheets if name not in sheet_names]:
            raise BadInputError(f"there is no sheet {unknown[0]!r} to skip")
        self.sheets = [table.sheet for table in tables if table.sheet and not table.is_hidden]
        self._tables = [table for table in tables if table.sheet not in options.skip_sheets]
        if not self._tables:
            raise BadInputError("every sheet is skipped")
        self.main_table = max(self._tables, key=self._rank_table)
        self.mapping = merge_mapping(shop, self.main_table.header, options)
        self.layout = detect_layout(self.main_table, self.mapping.columns)
        self.columns = self.layout.columns
        self.orders: dict[str, Order] = {}
        self.problems: list[Problem] = []
        self.status_words: dict[str, OrderStatus | None] = {}
        self.notices: list[str] = []
        self._sources: dict[str, tuple[FieldReader, RowGroup]] = {}
        self._matched_skips: set[str] = set()
        given_choices = describe_mapping(options)
        if remembered := [choice for choice in describe_mapping(self.mapping) if choice not in given_choices]:
            self.notices.append(f"Remembered from an earlier import: {'; '.join(remembered)}.")

    def parse_orders(self) -> None:
        """Fill `orders` and `problems`. Raises `BadInputError` if a sheet of orders lacks a column."""
        for table in self._tables:
            is_main = table is self.main_table
            layout = (
                self.layout if is_main else detect_layout(table, filter_columns(self.mapping.columns, table.header))
            )
            if is_main or (not table.is_hidden and self._holds_orders(table, layout)):
                self._parse_table(table, layout)
            else:
                reason = "is hidden" if table.is_hidden else "has no columns of orders"
                self.notices.append(f"The sheet {table.sheet!r} {reason}, and is not imported.")
        for name in (*self._options.skip_rows, *self._options.skip_orders):
            if normalize_order_number(str(name)) not in self._matched_skips:
                self.notices.append(f"Nothing matches {name!r}, which was to be skipped.")
        if not (self.orders or self.problems):
            raise BadInputError("it holds no orders")

    def add_problem(self, key: str, cause: str) -> None:
        """Record that the order with `key` cannot be imported."""
        reader, group = self._sources[key]
        reader.add_problem(group.rows[0], group.number, cause)
        self.problems.append(reader.problems.pop())

    def _rank_table(self, table: Table) -> tuple[bool, bool, int, int]:
        mapped = filter_columns(merge_mapping(self._shop, table.header, self._options).columns, table.header)
        missing_count = len(detect_layout(table, mapped).list_missing_fields())
        return not table.is_hidden, bool(table.rows), -missing_count, len(table.header) if missing_count > 3 else 0

    def _holds_orders(self, table: Table, layout: Layout) -> bool:
        """Return whether `table` resembles a table of orders enough that leaving it out could lose some."""
        if not table.rows:
            return False
        has_order_number = any("order" in normalize_label(name) or "注文" in name for name in layout.columns["id"])
        return (
            len(layout.list_missing_fields()) <= 1
            or (has_order_number and count_known_columns(table.header) > 2)
            or (not count_known_columns(table.header) and len(table.header) == len(self.main_table.header))
        )

    def _parse_table(self, table: Table, layout: Layout) -> None:
        _check_columns(table, layout)
        parser = OrderParser(table, layout, self.mapping, self._shop)
        reader = parser.reader
        groups = reader.group_rows(self._create_skip_test(reader))
        for key, order in parser.parse_orders(groups).items():
            if earlier := self.orders.get(key):
                if any(getattr(order, name) != getattr(earlier, name) for name in order.model_fields_set):
                    cause = f"order {order.id} differs from its copy in the sheet {self._sources[key][0].table.sheet!r}"
                    reader.add_problem(groups[key].rows[0], order.id, cause)
            else:
                self.orders[key], self._sources[key] = order, (reader, groups[key])
        self.problems += sorted(reader.problems, key=lambda problem: int(problem.row.rpartition("!")[2]))
        self.status_words |= parser.status_reader.meanings
        if table is self.main_table:
            self.columns = parser.get_columns()
        if skipped_rows := [reader.format_row_name(number) for number in reader.skipped_row_numbers]:
            self.notices.append(f"Skipped {table.row_label} {_format_names(skipped_rows)}.")
        self.notices += (f"In order {_format_names(numbers)}, {text}." for text, numbers in parser.notices.items())
        if layout.shop_format is shop_formats.AMAZON and not (layout.columns["status"] or layout.columns["shipped"]):
            self.notices.append("This report has no statuses, so a new order is Processing even if it has shipped.")

    def _create_skip_test(self, reader: FieldReader) -> Callable[[Row, str], bool]:
        row_names = {str(name).strip() for name in self._options.skip_rows}
        order_keys = set(map(normalize_order_number, self._options.skip_orders)) - {""}
        products = set(map(normalize_label, self.mapping.skip_products)) - {""}

        def is_skipped(row: Row, number: str) -> bool:
            row_name, key = reader.format_row_name(row[0]), normalize_order_number(number)
            matches = {row_name} & row_names | {key} & order_keys
            self._matched_skips.update(map(normalize_order_number, matches))
            with suppress(BadInputError):
                names = (cells.parse_text(reader.get_cell[field](row[1])) for field in ("product", "product_code"))
                return bool(matches) or not products.isdisjoint(map(normalize_label, names))
            return bool(matches)

        return is_skipped if row_names or order_keys or products else lambda _row, _number: False


def _check_columns(table: Table, layout: Layout) -> None:
    prefix = f"sheet {table.sheet!r}: " if table.sheet else ""
    if missing := layout.list_missing_fields():
        available = ", ".join(repr(column[:30]) for column in table.header[:20])
        alternative = ", or skip the sheet" if table.sheet else ""
        raise BadInputError(
            f"{prefix}no column was found for {', '.join(missing)}: map one of {available}{alternative}"
        )
    for column in (column for columns in layout.columns.values() for column in columns):
        if table.header.count(column) > 1:
            raise BadInputError(f"{prefix}there are two columns named {column!r}: rename one")


def _format_names(names: Sequence[str]) -> str:
    distinct = dict.fromkeys(names)
    omitted_count = len(distinct) - _MAX_LISTED_NAMES
    return ", ".join(islice(distinct, _MAX_LISTED_NAMES)) + (
        f" and {omitted_count:,} more" if omitted_count > 0 else ""
    )

"""Works out which columns of a table hold each field, from their names, the shop's format and their values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crosstalk.desk.orders import columns as column_names
from crosstalk.desk.orders.cells import is_null
from crosstalk.desk.orders.columns import FIELDS, MULTI_COLUMN_FIELDS, ColumnMapping, normalize_label
from crosstalk.desk.orders.shop_formats import BASE, ShopFormat, detect_format
from crosstalk.desk.orders.statuses import is_status_word
from crosstalk.desk.orders.table_reader import Table

_SAMPLE_ROW_COUNT = 500
_AMOUNT_FIELDS = ("total", "charges", "discounts", "refunded_amount")
_AMOUNT = re.compile(r"\D{0,5}\d[\d.,'’ ]*\D{0,5}|free|無料", re.IGNORECASE)
_SUMMED_FIELDS = ("charges", "discounts")


@dataclass(frozen=True, slots=True)
class Layout:
    """The meaning of a table's columns."""

    shop_format: ShopFormat
    columns: ColumnMapping
    fallback_names: list[list[str]]
    """The columns that name the customer of an order whose name columns are empty, such as the billing name."""
    may_total_be_per_line: bool
    """Whether only its values can show if the total column is that of the order or of the row."""

    def list_missing_fields(self) -> list[str]:
        """Return the required fields that have no column. A line total stands in for the unit price."""
        present = {field for field, names in self.columns.items() if names}
        if "line_total" in present:
            present.add("price")
        return [field for field in self.shop_format.required_fields if field not in present]


def detect_layout(table: Table, overrides: Mapping[str, Sequence[str]]) -> Layout:
    """Return the layout of `table`. Raises `BadInputError` if `overrides` names an unknown field or column."""
    columns_by_name = column_names.index_columns(table.header)
    shop_format = detect_format(columns_by_name)
    columns = column_names.resolve_overrides(table.header, overrides)

    def get_unassigned_columns() -> dict[str, str]:
        assigned = {column for field_columns in columns.values() for column in field_columns}
        return {name: column for name, column in columns_by_name.items() if column not in assigned}

    for field, names in shop_format.columns.items():
        unassigned = get_unassigned_columns()
        found = [unassigned[name] for name in names.split() if name in unassigned]
        if field not in columns and (found or not names or field != "status"):
            columns[field] = found if field in MULTI_COLUMN_FIELDS else found[:1]
    name_candidates = column_names.list_candidates("name", get_unassigned_columns())
    if shop_format is BASE:
        name_candidates = [[columns_by_name[name] for name in ("氏請求先", "名請求先") if name in columns_by_name]]
    # The status comes before the address, because a column named "State" may be either.
    for field in (*(field for field in FIELDS if field not in ("status", "address")), "status", "address"):
        if field not in columns:
            columns[field] = _detect_columns(table, field, get_unassigned_columns())
    is_total_detected = "total" not in overrides and not shop_format.name and not columns["line_total"]
    total_name = normalize_label("".join(columns["total"]))
    return Layout(
        shop_format,
        {field: columns[field] for field in FIELDS},
        [] if "name" in overrides else [group for group in name_candidates if group != columns["name"]],
        is_total_detected and bool(total_name) and not re.search("order|grand|paid|請求|支払|総", total_name),
    )


def _detect_columns(table: Table, field: str, columns_by_name: Mapping[str, str]) -> list[str]:
    if field == "status":
        unassigned = [column for column in dict.fromkeys(table.header) if column in columns_by_name.values()]
        return [
            column
            for column in unassigned
            if column_names.is_status_column(column) or _has_status_values(table, column)
        ]
    candidates = column_names.list_candidates(field, columns_by_name)
    if field in _AMOUNT_FIELDS:  # "Shipping" may be a method, and "Discount" a code
        candidates = [group for group in candidates if _has_amounts(table, group[0])]
    elif field == "delivery_date":  # "Delivery" may be a status
        candidates = [
            group
            for group in candidates
            if normalize_label(group[0]) != "delivery" or not any(map(is_status_word, _sample_values(table, group[0])))
        ]
    if field in (*_SUMMED_FIELDS, "cancelled"):
        return list(dict.fromkeys(group[0] for group in candidates))
    return candidates[0] if candidates else []


def _sample_values(table: Table, column: str) -> list[str]:
    index = table.header.index(column)
    values = (str(row[index])[:100] for _, row in table.rows[:_SAMPLE_ROW_COUNT] if index < len(row))
    return [value for value in values if not is_null(value)]


def _has_status_values(table: Table, column: str) -> bool:
    values = [] if column_names.is_unrelated_to_status(column) else _sample_values(table, column)
    return bool(values) and 3 * sum(map(is_status_word, values)) >= len(values)


def _has_amounts(table: Table, column: str) -> bool:
    values = _sample_values(table, column)
    return not values or any(_AMOUNT.fullmatch(value) and not re.search(r"[A-Za-z]{4}\d", value) for value in values)

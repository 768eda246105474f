"""Reads the cells of a table by field, and groups its rows by order."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import BaseModel

from crosstalk.desk.orders import cells
from crosstalk.desk.orders.columns import ColumnMapping, normalize_label
from crosstalk.desk.orders.table_reader import Cell, Row, Table
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import normalize_order_number

_FOOTER_LABELS = ("total", "totals", "grandtotal", "sum", "合計")

type CellGetter = Callable[[list[Cell]], Cell]


class Problem(BaseModel):
    """A row that prevents the import until it is corrected or skipped."""

    row: str
    """The row as `skip_rows` names it: "7", or "Sheet2!7" in a workbook with several sheets."""
    order: str
    product: str
    message: str


@dataclass(slots=True)
class RowGroup:
    """The rows of one order."""

    number: str
    rows: list[Row] = field(default_factory=list)
    skipped_rows: list[Row] = field(default_factory=list)
    """They add no item, but may be the only rows that have the order's own fields."""


def split_order_number(number: str) -> list[str]:
    """Return the runs of digits and of letters in `number`, which distinguish 12-345 from 123-45."""
    return re.findall(r"\d+|[^\W\d_]+", number.upper())


class FieldReader:
    """Reads the fields of `table` from their `columns`, and records the rows that cannot be read."""

    def __init__(self, table: Table, columns: ColumnMapping, address_separator: str) -> None:
        self.table = table
        self.problems: list[Problem] = []
        self.skipped_row_numbers: list[int] = []
        self.get_cell = {
            name: self.create_getter(field_columns, address_separator if name == "address" else " ")
            for name, field_columns in columns.items()
        }

    def create_getter(self, columns: Sequence[str], separator: str = " ") -> CellGetter:
        """Return a function that reads `columns` from a row, joined by `separator` if there are several."""
        indexes = [self.table.header.index(column) for column in columns]
        if len(indexes) == 1:
            index = indexes[0]
            return lambda row: row[index] if index < len(row) else ""
        if not indexes:
            return lambda _: ""
        return lambda row: separator.join(
            cells.parse_text(row[index]) for index in indexes if index < len(row) and row[index]
        )

    def format_row_name(self, row_number: int) -> str:
        """Return the name by which the owner skips the row."""
        return f"{self.table.sheet}!{row_number}" if self.table.sheet else str(row_number)

    def add_problem(self, row: Row, number: str, cause: str) -> None:
        """Record that `row`, of the order `number`, cannot be read."""
        name = self.format_row_name(row[0])
        try:
            product = cells.parse_text(self.get_cell["product"](row[1]))
        except BadInputError:
            product = ""
        message = f"{self.table.row_label} {name}: {cause}"
        self.problems.append(Problem(row=name, order=number, product=product, message=message))

    def iter_column(self, name: str) -> Iterator[Cell]:
        """Yield the cell of the single-column field `name` in every row."""
        return map(self.get_cell[name], (row for _, row in self.table.rows))

    def group_rows(self, is_skipped: Callable[[Row, str], bool]) -> dict[str, RowGroup]:
        """Return the groups by order key. `is_skipped` is called with each row and its order's number."""
        groups: dict[str, RowGroup] = {}
        group = None
        for row in self.table.rows:
            try:
                if self._is_footer(row[1]):
                    continue
                # With merged cells, the rows after an order's first have no number and no name.
                if not (group and self.get_cell["id"](row[1]) == self.get_cell["name"](row[1]) == ""):
                    group = None  # if the number is invalid, its further rows must not join the previous order
                    group = self._find_group(groups, cells.parse_order_number(self.get_cell["id"](row[1])))
                if any(row[1][len(self.table.header) :]):
                    raise BadInputError(
                        "it has more cells than the header: put quotation marks round text with a separator"
                    )
                if is_skipped(row, group.number):
                    group.skipped_rows.append(row)
                    self.skipped_row_numbers.append(row[0])
                else:
                    group.rows.append(row)
            except BadInputError as error:
                number = group.number if group else ""
                if is_skipped(row, number):
                    self.skipped_row_numbers.append(row[0])
                else:
                    self.add_problem(row, number, str(error))
        return {key: group for key, group in groups.items() if group.rows}

    def _find_group(self, groups: dict[str, RowGroup], number: str) -> RowGroup:
        number = number.removeprefix("Square Online ")  # Square's export puts the sales channel before the number
        key = normalize_order_number(number)
        group = groups.get(key) or groups.setdefault(key, RowGroup(number))
        if group.number != number and split_order_number(group.number) != split_order_number(number):
            raise BadInputError(
                f"the order numbers {number} and {group.number} differ only in punctuation, which callers do not say"
            )
        return group

    def _is_footer(self, row: list[Cell]) -> bool:
        get_cell = self.get_cell
        return (
            not (get_cell["product"](row) and get_cell["name"](row))
            and not get_cell["product_code"](row)
            and normalize_label(str(next(filter(None, row), ""))[:50]) in _FOOTER_LABELS
        )

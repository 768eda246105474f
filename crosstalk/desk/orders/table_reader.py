"""Readers that convert CSV, XLSX and JSON files to a header and numbered rows."""

import csv
import io
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import Any

from crosstalk.desk.orders.columns import count_known_columns
from crosstalk.errors import BadInputError
from crosstalk.text.encoding import decode_text, replace_surrogates
from crosstalk.text.tables import detect_delimiter, read_rows

MAX_FILE_BYTES = 50 * 2**20
MAX_ROWS = 500_000
MAX_COLUMNS = 500
_MAX_UNCOMPRESSED_BYTES = 300 * 2**20
_ZIP_ENCRYPTED_FLAG = 0x1
_HEADER_SEARCH_ROWS = 30
_ITEM_LIST_KEYS = ("items", "line_items", "lineitems", "lines", "products", "order_items")
_PACKED_ITEM_KEYS = ("name", "sku", "quantity", "total")
_NOT_SPACE = re.compile(r"\S")

Cell = str | Decimal | date
"""Typed numbers and dates keep their type, so their format is never ambiguous."""
Row = tuple[int, list[Cell]]


@dataclass(frozen=True, slots=True)
class Table:
    """A file's header, and its data rows with their 1-based numbers in the file."""

    header: list[str]
    rows: list[Row]
    row_label: str = "row"
    """The word for a row in error messages: "entry" for JSON."""
    sheet: str = ""
    """The name of the sheet, in a workbook that has several with content."""
    is_hidden: bool = False


def read_tables(data: bytes) -> list[Table]:
    """Parse `data` as tables, one for each sheet. Raises `BadInputError` if it is malformed, empty or too large.

    The format is detected from the content, because exports often have the wrong extension.
    """
    if len(data) > MAX_FILE_BYTES:
        raise BadInputError(f"it is larger than {MAX_FILE_BYTES >> 20} MB: split it")
    if data.startswith(b"PK\x03\x04"):
        return _read_excel(data)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadInputError("it is an old or password-protected Excel file: save it as .xlsx or CSV")
    if (text := decode_text(data)) is None:
        raise BadInputError("it is not a CSV, Excel or JSON file")
    if text.lstrip().startswith(("[", "{")):
        return [_expand_packed_items(_read_json(text))]
    return [_expand_packed_items(_read_csv(text))]


def _convert_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return replace_surrogates(value).strip()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Decimal(str(value))
    return value if isinstance(value, Decimal | date) else "" if value is None else str(value)


def _score_header(cells: list[Cell]) -> tuple[int, int]:
    """Return a sort key for `cells` as the header: the count of known columns, then that of text cells."""
    names = [cell for cell in cells[:MAX_COLUMNS] if cell and isinstance(cell, str)]
    known_count = count_known_columns(names)
    return known_count if known_count > 2 else 0, len(names)


def _expand_packed_items(table: Table) -> Table:
    """Return `table` with a row for each cell such as "name:Mug|quantity:2|total:9.00", which WooCommerce exports."""
    indexes = [index for index, column in enumerate(table.header) if re.fullmatch(r"line_item_\d+|line_items", column)]
    if not indexes or "item_name" in table.header:
        return table

    def iter_rows() -> Iterator[Row]:
        for row_number, row in table.rows:
            packed = ";".join(str(row[index]) for index in indexes if index < len(row) and row[index])
            padded = row + [""] * (len(table.header) - len(row))
            for item in re.split(r";(?=(?:id|name):)", packed):
                values = dict(part.partition(":")[::2] for part in item.split("|"))
                if item and "name" not in values:
                    raise BadInputError(f"row {row_number}: an item has no 'name:' part; export one row for each item")
                yield row_number, [*(values.get(key, "") for key in _PACKED_ITEM_KEYS), *padded]

    header = [*(f"item_{key}" for key in _PACKED_ITEM_KEYS), *table.header]
    return replace(table, header=header, rows=_collect_rows(iter_rows()))


def _score_best_header(rows: Iterable[Row]) -> tuple[int, int]:
    return max((_score_header(cells) for _, cells in itertools.islice(rows, _HEADER_SEARCH_ROWS)), default=(0, 0))


def _has_content(row: Row) -> bool:
    return any(cell != "" for cell in row[1])


def _build_table(rows: Iterable[Row]) -> Table:
    """Find the header in `rows` and return the table, without title rows, empty rows or repeated headers."""
    nonempty_rows = _collect_rows(filter(_has_content, rows))
    index = max(
        range(min(len(nonempty_rows), _HEADER_SEARCH_ROWS)), key=lambda index: _score_header(nonempty_rows[index][1])
    )
    header = nonempty_rows[index][1]
    if len(header) > MAX_COLUMNS:
        raise BadInputError(f"it has more than {MAX_COLUMNS} columns")
    return Table([str(cell) for cell in header], [row for row in nonempty_rows[index + 1 :] if row[1] != header])


def _collect_rows(rows: Iterable[Any]) -> list[Any]:
    """Return `rows` as a list. Raises `BadInputError` if there are none or more than `MAX_ROWS`."""
    collected = list(itertools.islice(rows, MAX_ROWS + 1))
    if len(collected) > MAX_ROWS:
        raise BadInputError(f"it has more than {MAX_ROWS:,} rows: split it")
    if not collected:
        raise BadInputError("it holds no orders")
    return collected


def _read_csv(text: str) -> Table:
    def iter_rows(source: str, delimiter: str) -> Iterator[Row]:
        row_number = 0
        try:
            for row_number, cells in enumerate(read_rows(source, delimiter), 1):
                yield row_number, [cell.strip() for cell in cells]
        except csv.Error:
            raise BadInputError(
                f"row {row_number + 1}: a cell is too long, or its quotation mark is not closed"
            ) from None

    delimiter = detect_delimiter(lambda candidate: _score_best_header(iter_rows(text[:65536], candidate)))
    table = _build_table(iter_rows(text, delimiter))
    if '"' in text:
        _check_quotes(text, delimiter, len(table.header))
    return table


def _check_quotes(text: str, delimiter: str, column_count: int) -> None:
    """Raise `BadInputError` if an unclosed quotation mark has joined several rows of `text` into one."""
    lines = io.StringIO(text, newline=None).readlines()
    reader, start = read_rows(text, delimiter), 0
    for row_number, cells in enumerate(reader, 1):
        row_lines, start = lines[start : reader.line_num], reader.line_num
        if len(row_lines) == 1 and not (cells and cells[-1].endswith("\n")):
            continue
        is_closed = sum(line.count(delimiter) >= max(2, column_count - 1) for line in row_lines) < 2
        try:
            unpadded_lines = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in row_lines)
            next(csv.reader(unpadded_lines, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            is_closed = False
        if not is_closed:
            raise BadInputError(f"row {row_number}: a quotation mark is not closed, so a cell runs into the next row")


def _read_excel(data: bytes) -> list[Table]:
    import openpyxl

    def iter_rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # programs other than Excel often store wrong dimensions
        for row_number, values in enumerate(itertools.islice(sheet.values, 2**20), 1):
            yield row_number, [_convert_cell(value) for value in values[: MAX_COLUMNS + 1]]

    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        if any(member.flag_bits & _ZIP_ENCRYPTED_FLAG for member in members):
            raise BadInputError("it is an encrypted ZIP archive: save it as .xlsx or CSV with no password")
        if sum(member.file_size for member in members) > _MAX_UNCOMPRESSED_BYTES:
            raise BadInputError(f"it unpacks to more than {_MAX_UNCOMPRESSED_BYTES >> 20} MB: split it")
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about styles, which are not read
            sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets
            tables: list[Table] = []
            for sheet in sheets:
                if rows := list(itertools.islice(filter(_has_content, iter_rows(sheet)), MAX_ROWS + 1)):
                    table = _expand_packed_items(_build_table(rows))
                    tables.append(replace(table, sheet=sheet.title, is_hidden=sheet.sheet_state != "visible"))
                    if sum(len(table.rows) for table in tables) > MAX_ROWS:
                        raise BadInputError(f"it has more than {MAX_ROWS:,} rows: split it")
            return [replace(tables[0], sheet="")] if len(_collect_rows(tables)) == 1 else tables
    except BadInputError:
        raise
    except Exception:  # openpyxl raises many exception types for a corrupt workbook
        raise BadInputError("it is not a readable Excel workbook: save it as .xlsx or CSV") from None


def _read_json(text: str) -> Table:
    try:
        orders = _parse_json_orders(text)
        records = _collect_rows(
            (entry_number, row)
            for entry_number, order in enumerate(orders, 1)
            for row in _iter_item_rows(entry_number, order)
        )
    except json.JSONDecodeError as error:
        raise BadInputError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError, ValueError, ArithmeticError:
        raise BadInputError("its JSON is nested too deeply, or holds a number that is too long") from None
    header = list(dict.fromkeys(key for _, record in records for key in record))
    if len(header) > MAX_COLUMNS:
        raise BadInputError(f"it has more than {MAX_COLUMNS} different keys")
    return Table(
        header, [(entry_number, [record.get(key, "") for key in header]) for entry_number, record in records], "entry"
    )


def _parse_json_orders(text: str) -> list[Any]:
    """Return the orders in `text`: a JSON array, an object that contains the array, or JSON Lines."""
    decoder, values, offset = json.JSONDecoder(parse_float=Decimal), [], 0
    while match := _NOT_SPACE.search(text, offset):
        value, offset = decoder.raw_decode(text, match.start())
        values.append(value)
    document = values[0] if len(values) == 1 else values
    if isinstance(document, list):
        return document
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if not lists or count_known_columns([key for key in document if key not in ("status", "total")]) > 1:
        return [document]
    order_lists = [orders for orders in lists if count_known_columns(list(orders[0])) > 2] or lists[:1]
    return [order for orders in order_lists for order in orders]


def _iter_item_rows(entry_number: int, order: Any) -> Iterator[dict[str, Cell]]:
    """Yield one flat record for each item of `order`, with the order's own fields repeated."""
    if not isinstance(order, dict):
        raise BadInputError(f"entry {entry_number}: an order must be a JSON object")
    order_cells = dict(_flatten_record(order, ""))
    items = next(
        (value for key, value in order.items() if key.lower() in _ITEM_LIST_KEYS and isinstance(value, list)), []
    )
    for item in items or [{}]:
        if not isinstance(item, dict):
            raise BadInputError(f"entry {entry_number}: an item must be a JSON object")
        yield order_cells | dict(_flatten_record(item, "item."))


def _flatten_record(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Cell]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield replace_surrogates(prefix + key), _convert_cell(value)

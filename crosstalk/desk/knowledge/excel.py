"""Text extraction from an Excel workbook, with each cell as its number format displays it."""

import io
import re
import warnings
from datetime import datetime, time
from typing import Any

from crosstalk.desk.knowledge.table_text import format_grid
from crosstalk.desk.products.fields import attach_currency, extract_currency

_MAX_COLUMNS = 500


def extract_workbook_text(data: bytes) -> str:
    """Return the rows of the visible sheets of the .xlsx file `data`. A sheet's own name is its heading."""
    import openpyxl

    parts: list[str] = []
    with warnings.catch_warnings(action="ignore"):  # openpyxl warns about features that it does not read
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # programs other than Excel often store wrong dimensions
            if text := format_grid([list(map(_format_cell, row[:_MAX_COLUMNS])) for row in sheet.rows]).strip():
                is_default_name = re.fullmatch(r"(?i)(?:sheet|シート) ?\d*", sheet.title)
                parts += [text] if is_default_name and not parts else [f"# {sheet.title}", text]
    return "\n\n".join(parts)


def _format_cell(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.isoformat(" ", "minutes").removesuffix(" 00:00")
        case time():
            return value.isoformat("minutes")
        case int() | float():
            return _format_number(value, cell.number_format or "")
    return str(value)


def _format_number(value: float, number_format: str) -> str:
    # "[$€-407]" is a currency symbol with a locale, and "_€" is padding.
    pattern = re.sub(r"\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].", r"\1", number_format.partition(";")[0])
    currency = extract_currency(pattern)
    value *= 100 if "%" in pattern else 1
    if decimals := re.search(r"\.(0+)", pattern):
        numeral = f"{value:{',' * (',' in pattern)}.{len(decimals[1])}f}"
    elif re.fullmatch("0{2,}", pattern):
        numeral = f"{value:0{len(pattern)}.0f}"
    else:
        numeral = f"{round(value, 6):{',' * (',' in pattern)}.15g}"
    unit = "%" if "%" in pattern else "".join(re.findall(r'[0#] ?"([^"]+)"', pattern))
    return attach_currency(numeral, currency) if currency else numeral + unit

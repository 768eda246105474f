"""Parsers for the cell values of an order file, in the formats that people and shop systems write."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import get_args

from dateutil import parser

from crosstalk.desk.orders.table_reader import Cell
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import DateOrder, normalize_order_number

MAX_ORDER_NUMBER_LENGTH = 40
_MAX_CELL_LENGTH = 500
_MAX_QUANTITY = 1_000_000

_NULL_VALUES = frozenset(["", "-", "–", "—", "n/a", "na", "null", "none", "tbd", "tbc", "未定"])
_SPREADSHEET_ESCAPE = re.compile(r"^'(?='*[=+\-@\d])|^=\"(.*)\"$")
_FULL_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)|(\d\d)(\d\d))(?!\d)")
_SHORT_FIRST_PART = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?!\d)")
_DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)
_SERIAL_DATE = re.compile(r"[3-6]\d{4}(\.\d+)?")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?i: ?[ap]m)?(?: ?(?:Z\b|UTC$|GMT$|[+-]\d\d:?\d\d))?")
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+)?E\+\d+", re.IGNORECASE)
# An integer in a spreadsheet's number format, with thousands separators or decimals.
_FORMATTED_INTEGER = re.compile(r"([1-9]\d{0,2}(?:[ ,.'’]\d{3})+|\d+)(?:[.,]00?)?")
_SPREADSHEET_EPOCH = date(1899, 12, 30)


def is_null(text: str) -> bool:
    """Return whether `text` is empty, or a placeholder such as "n/a"."""
    return text.lower() in _NULL_VALUES


def parse_text(cell: Cell) -> str:
    """Return `cell` as one printable line, without a spreadsheet's escape (a leading `'`, or `="..."`).

    Raises `BadInputError` if it is longer than `_MAX_CELL_LENGTH`.
    """
    text = str(cell)
    if len(text) > _MAX_CELL_LENGTH:
        raise BadInputError(f"a cell is longer than {_MAX_CELL_LENGTH} characters: is a quotation mark not closed?")
    if not text.isprintable():
        lines = ("".join(filter(str.isprintable, " ".join(line.split()))) for line in text.splitlines())
        text = ", ".join(line.rstrip(",") for line in lines if line)
    return _SPREADSHEET_ESCAPE.sub(r"\1", text) if text.startswith(("'", "=")) else text


def parse_order_number(cell: Cell) -> str:
    """Return the order number in `cell`. Raises `BadInputError` if it is empty, too long or rounded."""
    number = unicodedata.normalize("NFKC", parse_text(cell))
    if _ROUNDED_NUMBER.fullmatch(number):
        raise BadInputError(f"a spreadsheet has rounded the order number to {number}: format that column as text")
    if not number:
        raise BadInputError("the order number is missing")
    if not 0 < len(normalize_order_number(number)) <= MAX_ORDER_NUMBER_LENGTH:
        raise BadInputError(
            f"the order number {number[:50]!r} must have 1 to {MAX_ORDER_NUMBER_LENGTH} letters and digits"
        )
    return re.sub(r"\D", "", match[1]) if (match := _FORMATTED_INTEGER.fullmatch(number)) else number


def is_email_address(text: str) -> bool:
    """Return whether `text` has the shape of one email address."""
    return bool(re.fullmatch(r"[^@\s,;<>]+@[^@\s,;<>]+", text))


def parse_tracking_numbers(cell: Cell) -> list[str]:
    """Return the tracking numbers in `cell`. Raises `BadInputError` if a spreadsheet has rounded one."""
    text = parse_text(cell)
    if _ROUNDED_NUMBER.fullmatch(text):
        raise BadInputError(f"a spreadsheet has rounded the tracking number to {text}: format that column as text")
    return [number.strip() for number in re.split("[,;|]", text) if not is_null(number.strip())]


@lru_cache(maxsize=256)
def parse_quantity(text: str) -> int:
    """Return `text` as an integer from 0 to `_MAX_QUANTITY`. Raises `BadInputError` otherwise."""
    match = re.fullmatch(r"([1-9]\d{0,2}(?:[, ]\d{3})+|\d{1,9})(?:[.,]00?)?", unicodedata.normalize("NFKC", text))
    if not match or (count := int(re.sub(r"\D", "", match[1]))) > _MAX_QUANTITY:
        raise BadInputError(f"the quantity {text!r} is not a whole number from 1 to {_MAX_QUANTITY:,}")
    return count


def list_date_orders(column: Iterable[Cell]) -> set[DateOrder]:
    """Return the date orders in which every numeric date in `column`, such as 25/01/2027, is valid."""
    orders = set(_DATE_ORDERS)
    for cell in set(column):
        if isinstance(cell, str) and (readings := _list_readings(unicodedata.normalize("NFKC", cell[:100]))):
            # 01.02.2027 is day-first wherever it is written.
            is_dotted = "day-first" in readings and re.match(r"\d+\. ?\d+\. ?\d{4}", cell)
            orders &= {"day-first"} if is_dotted else readings.keys()
    return orders


def _list_readings(text: str) -> dict[DateOrder, date]:
    """Return the date that `text` denotes in each order. It is empty unless `text` starts like 03/04/27."""
    if not (match := _SHORT_FIRST_PART.match(text)):
        return {}
    first, second, third, year = int(match[1]), int(match[3]), int(match[4]), int(f"20{match[4]}"[-4:])
    parts: dict[DateOrder, tuple[int, int, int]] = {}
    if len(match[4]) > 1:
        parts |= {"day-first": (year, second, first), "month-first": (year, first, second)}
    if len(match[1]) == 2 and len(match[4]) <= 2:
        parts["year-first"] = (2000 + first, second, third)
    readings = {}
    for date_order, values in parts.items():
        with suppress(ValueError):
            readings[date_order] = date(*values)
    return readings


@lru_cache(maxsize=4096)
def parse_date(cell: Cell, date_order: DateOrder | None) -> date | None:
    """Return the date in `cell`, or None for a null value such as "n/a".

    Raises `BadInputError` if it is not a complete date, or if it is ambiguous and `date_order` is None.
    """
    if isinstance(cell, date):
        return cell.date() if isinstance(cell, datetime) else cell
    text = unicodedata.normalize("NFKC", parse_text(cell))
    if is_null(text):
        return None
    if readings := _list_readings(text):
        if date_order and date_order not in readings:
            raise BadInputError(f"{text!r} is not a date when read {date_order}")
        if not date_order and len(set(readings.values())) > 1:
            raise BadInputError(f"the date {text!r} is ambiguous: choose {' or '.join(readings)} dates")
        return readings[date_order or next(iter(readings))]
    with suppress(ValueError, OverflowError):
        if match := _FULL_YEAR_FIRST.match(text):
            return date(*(int(part) for part in match.groups() if part))
        if _SERIAL_DATE.fullmatch(text):
            return _SPREADSHEET_EPOCH + timedelta(int(Decimal(text)))
        # dateutil fills missing fields from `default`, so only a complete date parses equally with two defaults.
        parsed, reparsed = (parser.parse(text, default=datetime(n, n, n), ignoretz=True).date() for n in (1, 3))
        if parsed == reparsed and re.search("[a-z]{3}", text, re.IGNORECASE):
            return date(parsed.year, parsed.month, parsed.day)
    raise BadInputError(f"{text!r} is not a date: write it as 2027-01-31")


def parse_timestamp(cell: Cell, date_order: DateOrder | None, time_zone: tzinfo) -> datetime | None:
    """Return the time in `cell` in UTC, or None for a null value. `time_zone` applies if it has no offset.

    Raises `BadInputError` as `parse_date` does.
    """
    text = unicodedata.normalize("NFKC", parse_text(cell))
    try:
        if re.fullmatch(r"1\d{9}(\d{3})?", text):
            return datetime.fromtimestamp(int(text[:10]), UTC)
        if not (day := parse_date(cell, date_order)):
            return None
        timestamp = datetime.combine(day, time())
        if clock := _TIME_OF_DAY.search(text):
            timestamp = parser.parse(clock[0].replace(" ", ""), default=timestamp)
        elif _SERIAL_DATE.fullmatch(text):
            timestamp += timedelta(seconds=round(float(text) % 1 * 86400))
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=time_zone)).astimezone(UTC)
    except ValueError, OverflowError:
        raise BadInputError(f"{text!r} is not a time: write it as 2027-01-31 14:30") from None

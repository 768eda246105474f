"""Parsing of numeric dates, and the patterns of English month and weekday names."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from crosstalk.text.spoken.options import DateOrder

MONTHS = "January February March April May June July August September October November December".split()
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
MONTH_PATTERN = "|".join([*MONTHS, "Sept", *(name[:3] for name in MONTHS)])
WEEKDAY_PATTERN = "|".join([*WEEKDAYS, "Tues", "Weds", "Thurs", "Thur", *(name[:3] for name in WEEKDAYS)])

NUMERIC_DATE = (
    r"(?<![\w/.])(?<![A-Z]-)(?:(?:19|20)\d\d([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:19|20)\d\d|\d\d?/\d\d?/\d\d"
    r"|\d\d\.\d\d\.\d\d)(?!\d|[/.]\d|[A-SU-Za-z])"
)
"""A date with a year."""
DAY_AND_MONTH = r"(?<![\w/.,])(?<!\d:)\d\d?/\d\d?(?![\w/]|[.,:]\d)"

_SLASHED_PAIR = re.compile(r"(?<![\d/])(\d\d?)/(\d\d?)/\d\d")
_LEAP_YEAR = 2000
_MIN_SHORT_YEAR = 20


class DateParts(NamedTuple):
    year: int | None
    month: int
    day: int


def parse_numeric_date(written: str, context: str, order: DateOrder | None) -> DateParts | None:
    """Return the date `written`, or None if it is invalid or ambiguous.

    A day above 12, in `written` or in another date of the text `context`, overrides the business's `order`.
    """
    parts = re.split(r"\D", written)
    first, second, *rest = map(int, parts)
    year = (rest[0] if rest[0] > 99 else 2000 + rest[0]) if rest else None
    candidates: dict[DateOrder, DateParts] = {
        "day-first": DateParts(year, second, first),
        "month-first": DateParts(year, first, second),
    }
    if len(parts[0]) == 4:
        candidates = {"year-first": DateParts(first, second, rest[0])}
    elif order == "year-first" and rest and rest[0] <= 31 and first >= _MIN_SHORT_YEAR:
        candidates["year-first"] = DateParts(2000 + first, second, rest[0])
    valid = {key: candidate for key, candidate in candidates.items() if _is_valid(candidate)}
    if len(set(valid.values())) == 1:
        return next(iter(valid.values()))
    if "year-first" in valid:
        return None
    if "." in written:  # periods imply that the day is first, unless the business has another convention
        return valid.get("day-first") if order in (None, "day-first") else None
    if orders := _detect_orders(context):
        order = orders.pop() if len(orders) == 1 else None
    return valid.get(order) if order else None


def _detect_orders(text: str) -> set[DateOrder]:
    pairs = [(int(first), int(second)) for first, second in _SLASHED_PAIR.findall(text)]
    return {"day-first" if first > 12 else "month-first" for first, second in pairs if (first > 12) != (second > 12)}


def _is_valid(parts: DateParts) -> bool:
    with suppress(ValueError):
        return bool(date(parts.year or _LEAP_YEAR, parts.month, parts.day))
    return False

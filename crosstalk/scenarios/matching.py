"""Comparison of a scenario's expected texts and arguments with the actual ones."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

from crosstalk.text.normalization import fold_case

_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "*`")
_SPACE_BESIDE_CJK = re.compile(r"(?<=[\u3000-\u9fff]) | (?=[\u3000-\u9fff])")
_ISO_TIME = re.compile(r"\d\d:\d\d(?::\d\d)?")
_ISO_DATETIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d\S*")


def normalize_text(text: str) -> str:
    """Return `text` without differences of case, width, spacing, emphasis, or the style of quotes and dashes."""
    return _SPACE_BESIDE_CJK.sub("", " ".join(fold_case(text).translate(_TYPOGRAPHY).split()))


def contains_text(text: str, expected: str) -> bool:
    """Return True if `text` contains `expected`, other than as a part of a longer number: "$89" is not in "$899"."""
    pattern = re.escape(needle := normalize_text(expected))
    before = r"(?<!\d)(?<!\d[.,])" if needle[:1].isdigit() else ""
    after = r"(?![.,]?\d)" if needle[-1:].isdigit() else ""
    return bool(re.search(before + pattern + after, normalize_text(text)))


def has_arguments(actual: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    """Return True if each of the `expected` arguments is among the `actual` ones, which are JSON values."""
    return all(name in actual and _is_equal(actual[name], value) for name, value in expected.items())


def _is_equal(actual: Any, expected: Any) -> bool:
    if isinstance(actual, str) and isinstance(expected, str):
        if normalize_text(actual) == normalize_text(expected):
            return True
        expected = _parse_time(expected)
    with suppress(ValueError, TypeError, InvalidOperation):
        match expected:
            case bool():
                return actual is expected
            case int() | float():
                return Decimal(str(actual)) == Decimal(str(expected))
            case datetime():
                moment = datetime.fromisoformat(actual)
                if moment.tzinfo and expected.tzinfo:
                    return moment == expected
                return moment.replace(tzinfo=None) == expected.replace(tzinfo=None)
            case date() | time():
                return type(expected).fromisoformat(actual) == expected
            case dict():
                return isinstance(actual, dict) and has_arguments(actual, expected)
            case list():
                return isinstance(actual, list) and all(map(_is_equal, actual, expected, strict=True))
            case str():
                return isinstance(actual, int | float) and str(actual) == expected
    return False


def _parse_time(text: str) -> time | datetime | str:
    """Return the time that `text` holds, so that "14:00" equals "14:00:00", or else `text` itself."""
    with suppress(ValueError):
        if _ISO_TIME.fullmatch(text):
            return time.fromisoformat(text)
        if _ISO_DATETIME.fullmatch(text):
            return datetime.fromisoformat(text)
    return text

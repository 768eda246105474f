"""Numeric limits in a question, such as "under $500" or "less than 2 metres wide"."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from crosstalk.desk.products.fields import parse_number
from crosstalk.desk.products.table import Row

# Each unit's quantity, and its size in millimetres, grams or minutes.
_UNITS = {
    r"mm|millimet(?:re|er)s?": ("length", 1),
    r"cm|centimet(?:re|er)s?": ("length", 10),
    r"m|met(?:re|er)s?": ("length", 1000),
    r"inch(?:es)?": ("length", Decimal("25.4")),
    r"ft|feet|foot": ("length", Decimal("304.8")),
    r"g|grams?": ("weight", 1),
    r"kg|kilos?|kilograms?": ("weight", 1000),
    r"lbs?": ("weight", Decimal("453.6")),
    r"min(?:ute)?s?": ("duration", 1),
    r"h(?:ou)?rs?": ("duration", 60),
}
_UNIT = "|".join(_UNITS)
_DIMENSIONS = ("wide|width", "deep|depth", "high|tall|height", "long|length")
_COMPARISONS: dict[str, Callable[[Decimal, Decimal], bool]] = {
    r"up to|no more than|at most|max(?:imum)?|within|budget (?:is|of)|以下|以内|まで": operator.le,
    r"under|below|(?:less|cheaper|shorter|narrower|lighter) than|未満": operator.lt,
    r"at least|以上": operator.ge,
    r"over|above|(?:more|longer|wider|taller|heavier) than": operator.gt,
}
_COMPARISON = "|".join(_COMPARISONS)
_NUMERAL = r"\d{1,12}(?:[.,]\d{1,3}){0,3}"
_BOUND = re.compile(
    rf"\b(?P<comparison>{_COMPARISON}) [$€£¥]?(?P<number>{_NUMERAL}) ?"
    rf"(?:(?P<unit>{_UNIT})\b(?: (?:in )?(?P<dimension>{'|'.join(_DIMENSIONS)})\b)?"
    r"|(?:dollar|euro|pound|buck)s?\b|yen|quid)?"
    rf"|(?P<amount>{_NUMERAL}) ?(?P<myriad>万?)(?:円|ドル)(?P<suffix>{_COMPARISON})"
)
_MEASUREMENT = re.compile(rf"({_NUMERAL}) ?({_UNIT})\b ?(\w*)")


@dataclass(frozen=True, slots=True)
class Bound:
    """A limit on a price or a measurement."""

    compare: Callable[[Decimal, Decimal], bool]
    limit: Decimal
    quantity: str
    """One of "price", "length", "weight" and "duration"."""
    dimension: str
    """A pattern for the words that name the limited dimension, or ""."""

    def find_measurement(self, row: Row) -> tuple[str, Decimal] | None:
        """Return the label and the value of the first measurement in `row` that this bound limits."""
        for label, value in row.cells.items():
            label_unit = re.search(rf"\(({_UNIT})\)", label.lower())
            for number, unit, suffix in _MEASUREMENT.findall(f"{value.lower()} {label_unit[1] if label_unit else ''}"):
                quantity, scale = _get_unit(unit)
                if quantity == self.quantity and (
                    quantity != "length" or re.search(self.dimension, f"{label.lower()} {suffix}")
                ):
                    return label, (parse_number(number) or 0) * Decimal(scale)
        return None


def extract_bound(text: str) -> tuple[Bound | None, str]:
    """Return the first bound in the normalized `text`, and the text without it."""
    if not (match := _BOUND.search(text)):
        return None, text
    phrase = match["comparison"] or match["suffix"]
    compare = next(function for pattern, function in _COMPARISONS.items() if re.fullmatch(pattern, phrase))
    quantity, scale = _get_unit(match["unit"]) if match["unit"] else ("price", 10_000 if match["myriad"] else 1)
    dimension = next((pattern for pattern in _DIMENSIONS if re.fullmatch(pattern, match["dimension"] or "")), "")
    limit = (parse_number(match["number"] or match["amount"]) or 0) * Decimal(scale)
    return Bound(compare, limit, quantity, dimension), f"{text[: match.start()]} {text[match.end() :]}"


def _get_unit(unit: str) -> tuple[str, Decimal | int]:
    return next(value for pattern, value in _UNITS.items() if re.fullmatch(pattern, unit))  # type: ignore[return-value]

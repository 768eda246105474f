"""The business's conventions on which a text's spoken form depends."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self

from babel import Locale, UnknownLocaleError
from babel.core import get_global

from crosstalk.text.spoken.pronunciations import Lexicon, Pronunciation

type DateOrder = Literal["day-first", "month-first", "year-first"]

_DATE_ORDERS: dict[str, DateOrder] = {"d": "day-first", "M": "month-first", "y": "year-first"}


@dataclass(frozen=True, slots=True)
class SpeechOptions:
    """The default is a business whose country is unknown."""

    date_order: DateOrder | None = None
    has_decimal_comma: bool = False
    currency: str = "USD"
    lexicon: Lexicon = field(default_factory=Lexicon)

    @classmethod
    def from_business(cls, time_zone: str, currency: str, pronunciations: Iterable[Pronunciation]) -> Self:
        """Return the options for the country of `time_zone`. Blocks while it loads the country's CLDR data."""
        lexicon = Lexicon(pronunciations)
        if not (locale := _find_locale(time_zone)):
            return cls(currency=currency, lexicon=lexicon)
        date_order = next(_DATE_ORDERS[code] for code in locale.date_formats["short"].pattern if code in _DATE_ORDERS)
        has_decimal_comma = locale.number_symbols["latn"].get("decimal") == ","
        return cls(date_order, has_decimal_comma, currency, lexicon)


def _find_locale(time_zone: str) -> Locale | None:
    zone = get_global("zone_aliases").get(time_zone, time_zone)
    territory = get_global("zone_territories").get(zone, "")
    try:
        return Locale.parse(f"und_{territory}") if territory.isalpha() and territory != "ZZ" else None
    except UnknownLocaleError:
        return None

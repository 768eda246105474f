"""Exact parsing and formatting of currency amounts.

Decimal places follow ISO 4217. CLDR, which Babel uses, gives none to currencies such as HUF and IDR.
"""

import re
import unicodedata
from decimal import Decimal
from functools import cache, lru_cache
from itertools import product

from iso4217 import Currency

from crosstalk.errors import BadInputError
from crosstalk.i18n import get_message, get_template, list_translations

MAX_AMOUNT = 10**12


# The currencies that have a symbol here and names in the locale files. Any other is written with its code.
_SYMBOLS = {
    "USD": "$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "CAD": "CA$",
    "AUD": "A$",
    "INR": "₹",
    "KRW": "₩",
    "BRL": "R$",
}
_ALTERNATIVE_SYMBOLS = {"US$": "USD", "C$": "CAD", "AU$": "AUD"}
_SHARED_SYMBOLS = {"$": ("CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"), "¥": ("CNY",)}
_DECIMAL_PLACES = {currency.code: currency.exponent for currency in Currency if currency.exponent is not None}
CURRENCY_CODES = sorted(_DECIMAL_PLACES)

_PRICE = re.compile(r"([^\d.,(−+-]{0,20})\+?([.,]?\d[\d.,'’ ]{0,30})([^\d.,)-]{0,20})")
_GROUPED_DIGITS = re.compile(r"\d*|[1-9]\d{0,2}(?:([.,'’ ])\d{2,3})*?[.,'’ ]\d{3}")
_DECIMAL_SEPARATOR = re.compile(r"\d([.,])\d{1,2}(?![\d.,])")


def parse_currency_code(text: str, default: str = "USD") -> str:
    """Return the ISO 4217 code for `text`, such as "eur", "€" or "euros". Raises `BadInputError` if it is unknown.

    A shared symbol such as "$" denotes the `default` currency if that currency uses it.
    """
    symbol = unicodedata.normalize("NFKC", text).strip().upper()
    code = default if default in _SHARED_SYMBOLS.get(symbol, ()) else _load_currency_aliases().get(symbol, symbol)
    if code not in _DECIMAL_PLACES:
        raise BadInputError(f"{text[:40]!r} is not a currency: use a code such as USD, EUR or JPY")
    return code


def quantize_amount(amount: Decimal, currency: str) -> Decimal:
    """Return `amount` with the decimal places of `currency`, rounding only floating-point error.

    Raises `BadInputError` if `amount` is out of range or has more decimal places.
    """
    if not amount.is_finite() or not 0 <= amount < MAX_AMOUNT:
        raise BadInputError(f"the price {amount} is out of range: expected at least 0 and less than {MAX_AMOUNT:,}")
    decimal_places = _DECIMAL_PLACES[parse_currency_code(currency)]
    rounded = amount.quantize(Decimal(1).scaleb(-decimal_places))
    if abs(rounded - amount) > Decimal("1e-9"):
        raise BadInputError(f"the price {amount} has more decimal places than the {decimal_places} of {currency}")
    return rounded


def detect_decimal_separator(text: str) -> str | None:
    """Return the decimal separator of the price `text`, or None if it has no unambiguous one."""
    return match[1] if (match := _DECIMAL_SEPARATOR.search(text)) else None


@lru_cache(maxsize=4096)
def split_price(text: str) -> tuple[str, str]:
    """Return the numeral and the currency symbol, which may be empty, of a price such as "1.299,00 €".

    Raises `BadInputError` if `text` is not a non-negative amount.
    """
    if not (match := _PRICE.fullmatch(unicodedata.normalize("NFKC", text).strip())):
        raise BadInputError(f"the price {text[:40]!r} is not an amount of zero or more")
    return match[2].strip(), match[1].strip() or match[3].strip()


@lru_cache(maxsize=4096)
def parse_amount(numeral: str, currency: str, decimal_separator: str | None = None) -> Decimal:
    """Return the amount that `numeral` denotes in `currency`. Raises `BadInputError` if it is invalid or ambiguous.

    `decimal_separator` is that of other prices from the same source, and disambiguates a numeral such as 1.299.
    """
    integer, separator, fraction = re.fullmatch(r"(.*?)(?:([.,])(\d*))?", numeral).groups("")  # type: ignore[union-attr]
    if len(fraction) == 3 and integer.strip("0") and not {".", ","} - {separator} & set(integer):
        decimal_places = _DECIMAL_PLACES[currency]
        if separator in integer or decimal_places == 0:
            is_group_separator = True
        elif decimal_separator:
            is_group_separator = separator != decimal_separator
        elif (separator, decimal_places) in ((",", 2), (".", 3)):
            is_group_separator = separator == ","
        else:
            raise BadInputError(
                f"the price {numeral!r} is ambiguous: write it as {integer}{fraction}, or with two decimals"
            )
        if is_group_separator:
            integer, separator, fraction = numeral, "", ""
    if not _GROUPED_DIGITS.fullmatch(integer) or (separator and separator in integer):
        raise BadInputError(f"the price {numeral!r} is not a number")
    return quantize_amount(Decimal(f"{re.sub(r'[^0-9]', '', integer) or 0}.{fraction}"), currency)


def format_money(amount: Decimal, currency: str, language: str = "en", *, spoken: bool = False) -> str:
    """Return `amount` as "$1,139.50" or, if `spoken`, as "1,139 dollars and 50 cents"."""
    numeral = f"{amount:,.{_DECIMAL_PLACES.get(currency, 2)}f}"
    if currency not in _SYMBOLS:
        return f"{numeral} {currency}"
    integer, _, fraction = numeral.partition(".")
    has_fraction = bool(fraction.strip("0"))
    return get_message(
        "money.written" if not spoken else "money.spoken_fraction" if has_fraction else "money.spoken",
        language,
        symbol=_SYMBOLS[currency],
        figure=numeral,
        short_figure=numeral if has_fraction else integer,
        whole=integer,
        fraction=int(fraction or 0),
        name=get_template(f"money.{'singular' if integer == '1' else 'plural'}.{currency}", language),
        subunit=get_template(f"money.subunit.{currency}", language),
    )


@cache
def _load_currency_aliases() -> dict[str, str]:
    """Return the currency code for each symbol and each name in any language, keyed in upper case."""
    aliases = _ALTERNATIVE_SYMBOLS | {symbol: code for code, symbol in _SYMBOLS.items()}
    for code, form in product(_SYMBOLS, ("singular", "plural")):
        aliases |= {name.upper(): code for name in list_translations(f"money.{form}.{code}")}
    return aliases

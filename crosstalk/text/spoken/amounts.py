"""Numerals in any common notation, and the names of currencies and units, which come from CLDR."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache

from babel.numbers import get_currency_name
from babel.units import format_unit

from crosstalk.errors import BadInputError
from crosstalk.i18n import get_template
from crosstalk.text.money import CURRENCY_CODES, parse_currency_code, quantize_amount
from crosstalk.text.spoken.options import SpeechOptions
from crosstalk.text.spoken.rules import Match, is_followed_by

NUMERAL = (
    r"(?:[1-9]\d{0,2}(?:(?:,\d{3}){1,4}(?:\.\d+)?|(?:,\d\d){1,3},\d{3}(?:\.\d+)?|(?:\.\d{3}){1,4},\d+|(?:\.\d{3}){2,4}"
    r"|(?:['\u00a0\u202f]\d{3}){1,4}(?:[.,]\d+)?|(?: \d{3}){1,4},\d\d|(?: \d{3})?(?: 000){1,2})"
    r"|\d{1,15}(?:\.\d+|,\d\d?|(?<=\b0),\d+)?|\.\d+)"
    r"(?![.,]?\d)"
)
"""A number such as 1,299.50, 1.299,50, 1'299.50, 1 299,50 or 1,29,900."""
NUMERAL_START = r"(?<![\dA-Za-z])(?<!\d[.,])(?<!\.\.)"
PRICE_NUMERAL = rf"(?:[1-9]\d{{0,2}}(?: \d{{3}}){{1,3}}(?= ?(?:€|kr|zł|Kč|₽))|{NUMERAL})"

_SIGNS = {"zł": "PLN", "Kč": "CZK", "₽": "RUB", "₺": "TRY", "₪": "ILS", "₫": "VND", "฿": "THB", "₱": "PHP"}
_SIGNS |= {"₦": "NGN", "Rs": "INR", "Rs.": "INR", "NZ$": "NZD", "HK$": "HKD", "S$": "SGD", "MX$": "MXN", "NT$": "TWD"}
_SIGNS |= {"CN¥": "CNY", "JP¥": "JPY"}
_CROWNS = ("DKK", "NOK", "SEK", "ISK")
# These codes are more often words or product names.
_AMBIGUOUS_CODES = set("ALL AMD BAM BOB CUP GEL MAD MOP PEN PHP SOS TOP TRY YER XCD".split())
CURRENCY = (
    r"(?:(?<![A-Za-z])(?:(?:(?:US|CA|AU|NZ|HK)D?|MX|NT|[ACRS])\$|(?:CN|JP)¥"
    r"|(?:Rs\.?|kr|zł|Kč|[A-Z]{3})(?![A-Za-z]))|[$€£¥₹₩₽₺₪₫฿₱₦])"
)
"""A currency's sign, or three capitals that `resolve_currency` may recognize."""

_UNITS = {
    "length-millimeter": "mm ㎜", "length-centimeter": "cm CM ㎝", "length-meter": "m", "length-kilometer": "km ㎞",
    "length-inch": 'in " ″ ”', "length-foot": "ft ' ′", "length-yard": "yd yds", "length-mile": "mi",
    "area-square-meter": "m² m2 m^2 sqm sq_m ㎡", "area-square-centimeter": "cm² cm2",
    "area-square-foot": "ft² sqft sq_ft sq._ft sq.ft", "volume-cubic-meter": "m³ m3 m^3",
    "volume-cubic-foot": "cu_ft cu._ft", "volume-milliliter": "ml mL", "volume-centiliter": "cl",
    "volume-liter": "l L ℓ", "volume-gallon": "gal", "volume-fluid-ounce": "fl_oz fl._oz fl.oz",
    "mass-milligram": "mg", "mass-gram": "g", "mass-kilogram": "kg kgs Kg KG ㎏", "mass-pound": "lb lbs",
    "mass-ounce": "oz", "temperature-fahrenheit": "°F ºF ℉", "angle-degree": "°",
    "duration-millisecond": "ms", "duration-second": "sec secs", "duration-minute": "min mins",
    "duration-hour": "h hr hrs", "duration-week": "wk wks", "duration-month": "mo mos", "duration-year": "yr yrs",
    "speed-kilometer-per-hour": "km/h kph", "speed-mile-per-hour": "mph", "power-watt": "W", "power-kilowatt": "kW",
    "energy-kilowatt-hour": "kWh", "energy-kilocalorie": "kcal", "electric-volt": "V", "frequency-hertz": "Hz",
    "frequency-kilohertz": "kHz", "frequency-megahertz": "MHz", "frequency-gigahertz": "GHz",
    "digital-kilobyte": "kB KB", "digital-megabyte": "MB", "digital-gigabyte": "GB", "digital-terabyte": "TB",
    "concentr-percent": "%",
}  # fmt: skip
_UNIT_IDS = {symbol.replace("_", " "): unit for unit, symbols in _UNITS.items() for symbol in symbols.split()}
# The units that CLDR lacks or names too formally, in English and in Japanese.
_OTHER_UNITS = {
    **dict.fromkeys(("°C", "ºC", "℃"), ("degree{s} Celsius", "度")),
    "Mbps": ("megabit{s} per second", "メガビーピーエス"),
    "Gbps": ("gigabit{s} per second", "ギガビーピーエス"),
    "mAh": ("milliamp hour{s}", "ミリアンペアアワー"),
    "Wh": ("watt hour{s}", "ワットアワー"),
    "dB": ("decibel{s}", "デシベル"),
    "lm": ("lumen{s}", "ルーメン"),
    "pcs": ("piece{s}", "個"),
    "pc": ("piece{s}", "個"),
}
UNIT = f"(?:{'|'.join(map(re.escape, sorted([*_UNIT_IDS, *_OTHER_UNITS], key=len, reverse=True)))})"


def normalize_numeral(numeral: str, *, has_grouping_period: bool = False) -> str:
    """Return `numeral` in English notation. `has_grouping_period` decides whether 1.299 is above a thousand."""
    integer, separator, fraction = re.fullmatch(r"(.*?)(?:([.,])(\d+))?", numeral).groups("")  # type: ignore[union-attr]
    is_grouped = separator in integer or (separator == "," or has_grouping_period) * integer.lstrip("0").isdigit()
    if len(fraction) == 3 and is_grouped:
        integer, fraction = numeral, ""
    if not integer.isdigit():
        integer = f"{int(re.sub(r'[^0-9]', '', integer) or 0):,}"
    return f"{integer}.{fraction}" if fraction else integer


def resolve_currency(sign: str, options: SpeechOptions) -> str | None:
    """Return the ISO 4217 code for `sign`, or None if it is no currency. Any "$" is read simply as dollars."""
    sign = sign[:3] if len(sign) == 4 else sign  # AUD$
    if sign == "kr":
        return options.currency if options.currency in _CROWNS else None
    if sign.isalpha() and sign.isupper():
        is_currency = sign == options.currency or (sign in CURRENCY_CODES and sign not in _AMBIGUOUS_CODES)
        return sign if is_currency else None
    if sign == "$" and not get_currency_name(options.currency, 2, "en").endswith("pesos"):
        return "USD"
    return _SIGNS.get(sign) or parse_currency_code(sign, options.currency)


def normalize_price(match: Match, numeral: str, currency: str, options: SpeechOptions) -> str:
    """Return the `numeral` of the price `match` in English notation."""
    is_european = options.has_decimal_comma or match[0][0].isdigit() or currency in ("EUR", "BRL")
    is_european &= currency not in ("USD", "GBP")
    is_unit_rate = is_followed_by(match, r"(?i)(?: ?/ ?| per | a )(?:l|lit(?:re|er)|kwh|gal(?:lon)?)\b")
    has_thousandths = to_exact_amount("0.001", currency) is not None
    is_grouped = to_exact_amount("0.1", currency) is None or (is_european and not is_unit_rate and not has_thousandths)
    return normalize_numeral(numeral, has_grouping_period=is_grouped)


def to_exact_amount(numeral: str, currency: str) -> Decimal | None:
    """Return the value of the English `numeral`, or None if it is out of range or finer than the smallest coin."""
    amount = Decimal(numeral.replace(",", ""))
    with suppress(BadInputError):
        return exact if (exact := quantize_amount(amount, currency)) == amount else None
    return None


@cache
def get_currency_label(currency: str, language: str, *, is_singular: bool = False) -> str:
    """Return the locale file's name of `currency`, or else CLDR's."""
    with suppress(KeyError):
        return get_template(f"money.{'singular' if is_singular else 'plural'}.{currency}", language)
    return get_currency_name(currency, 1 if is_singular else 2, language)


@cache
def get_unit_template(symbol: str, language: str, *, is_singular: bool = False) -> str:
    """Return the spoken form of the unit `symbol`, with "{}" for the numeral."""
    if symbol in _OTHER_UNITS:
        english, japanese = _OTHER_UNITS[symbol]
        return f"{{}}{japanese}" if language == "ja" else "{} " + english.format(s="" if is_singular else "s")
    count = 1 if is_singular else 2
    template = format_unit(count, _UNIT_IDS[symbol], "long", locale=language).replace(str(count), "{}")
    return "".join(template.split()) if language == "ja" else template

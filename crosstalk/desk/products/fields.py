"""The fields of a record: their syntax, the labels with a fixed meaning, and the types of their values."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from crosstalk.desk.knowledge.tokenizer import join_tokens
from crosstalk.text.money import CURRENCY_CODES

type Record = dict[str, str]
"""Values by label, in column order."""

FIELD = re.compile(r"([^\W\d][^:：.。,、!?]{0,29}?) ?(?:: |：|:(?=[^\d/]))\s*(.+)")

_CURRENCY = rf"(?:(?:US|CA?|AU?|NZ|R)?\$|[€£¥￥₹₩]|\b(?:{'|'.join(CURRENCY_CODES)})\b)"
_NUMERAL = r"\d{1,12}(?:[.,'’]\d{1,3}){0,4}"
MONEY_PATTERN = rf"(?:{_CURRENCY} ?{_NUMERAL}|{_NUMERAL} ?(?:{_CURRENCY}|円|ドル|kr\b|zł|(?:dollar|euro|pound)s\b))"
BARE_NUMBER = re.compile(rf"{_NUMERAL}(?: \d{{3}})*(?:[.,]\d\d?)?")
_CLOCK_PATTERN = r"\d ?[ap]\.?m\b|\b\d\d?:\d\d\b|\d時(?!間)|\b\d\d?\.\d\d ?[-–] ?\d\d?\.\d\d\b"
_FREE = re.compile(r"free(?: of charge)?|no charge|無料", re.I)

# Patterns for a label without case, spaces or punctuation. Any other label is matched to questions by similarity.
_ROLE_PATTERNS = {
    "name": r"(product|item)?(name|title)|product|item|model|(商品|製品|品)名|名前|名称|商品",
    "code": r"(product|item|variant|article|part)?(code|sku|id|ref)|(product|item|article|part)(no|number)|no|品番|型番"
    r"|(商品|製品)?コード|(商品|製品)番号",
    "sale_price": r"(sale|special|offer|discounted|promo|promotional)price.{0,3}|sale|now|セール価格|特価",
    "regular_price": r"(regular|original|normal|old)price.{0,3}|(variant)?compareatprice|was|通常価格",
    "price": r"(unit|retail|selling|list|variant)?(price|cost)(?!peritem).*|(税込|販売)?価格.*|値段|単価|料金",
    "variations": r"variations?|variants?|options|colou?rs?|finish(es)?|バリエーション|カラー|色|種類",
    "category": r"(product)?(category|categories|type)|section|カテゴリー?|分類",
    "stock": r"(qty|quantity|units)?(in)?stock(level|status|qty|quantity)?|inventory(qty|quantity)?"
    r"|(qty)?onhand|在庫数?",
    "description": r"(short|product|item)?description|details|説明|商品説明",
    "currency": r"currency|通貨",
    "internal": r"(cost|purchase|buy|buying)price|costperitem|suppliercost|margin|markup|profit|原価|仕入.*",
}
# In order of precedence. A column has the first type that most of its values match.
_VALUE_PATTERNS = {
    "boolean": r"^(?i:yes|no|y|n|true|false|[✓✔✗✘○×]|あり|なし|可|不可)$",
    "price": rf"^.{{0,12}}{MONEY_PATTERN}.{{0,24}}$|^(?i:{_FREE.pattern})$",
    "email": r"^\S+@\S+\.\w+$",
    "date": r"^\d{4}-\d\d-\d\d|^\d\d?[/.]\d\d?[/.]\d{2,4}$",
    "hours": rf"(?i:{_CLOCK_PATTERN}|^closed$|^定休日?$)",
    "phone": r"^(?=(?:\D*\d){7})(?=.*[ (-]|[+0])\+?[\d ().-]{7,22}$",
    "duration": r"(?i:^.{0,12}\d ?(?:(?:working |business )?(?:min(?:ute)?|h|hr|hour"
    r"|day|week|month|year)s?\b|分|時間|日))",
    "weight": r"(?i:^[\d.,]+ ?(?:k?g|lbs?|oz)$)",
    "size": r"(?i:^[\d., x×]+(?:[cm]?m|ft|in|inch|inches)\b)",
    "number": rf"^{BARE_NUMBER.pattern}$",
}
_DECIMAL = r"[0-9]{1,6}(?:\.[0-9]{1,3})?"
_RANGE = re.compile(
    rf"\b(?:up to|(?P<strict>under)) (?P<below>{_DECIMAL})|\b(?P<strict_low>over) (?P<above>{_DECIMAL})"
    rf"|\b(?P<plus>{_DECIMAL})\+|\b(?P<low>{_DECIMAL}) ?(?:[-–]|to) ?(?P<high>{_DECIMAL})",
    re.I,
)
_AFFIRMATIVE = re.compile(r"yes|y|true|[✓✔○]|あり|可", re.I)
_OUT_OF_STOCK = re.compile(r"-\d+|0|no|n|false|none|out ?of ?stock|sold out|なし|×|在庫切れ|売り切れ", re.I)
_IN_STOCK = re.compile(rf"[1-9]\d*|in ?stock|{_AFFIRMATIVE.pattern}", re.I)


def parse_fields(text: str) -> Record:
    """Return the "Field: value" lines of `text`."""
    return {match[1]: match[2] for line in text.split("\n") if (match := FIELD.fullmatch(line))}


def format_fields(record: Record) -> str:
    """Return `record` as "Field: value" lines, without its empty values."""
    return "\n".join(f"{label}: {value}" for label, value in record.items() if value)


@lru_cache(1024)
def get_label_role(label: str) -> str:
    """Return the key of `_ROLE_PATTERNS` that `label` denotes, or ""."""
    compact_label = join_tokens(label)
    return next((role for role, pattern in _ROLE_PATTERNS.items() if re.fullmatch(pattern, compact_label)), "")


def find_label(record: Record, role: str) -> str:
    """Return the first label of `record` that has `role`, or ""."""
    return next((label for label in record if get_label_role(label) == role), "")


def detect_value_type(values: Sequence[str]) -> str:
    """Return the key of `_VALUE_PATTERNS` that most of `values` match, or "text"."""
    sample = [value[:200] for value in values[:: len(values) // 40 + 1]]
    return next(
        (
            value_type
            for value_type, pattern in _VALUE_PATTERNS.items()
            if sum(bool(re.search(pattern, value)) for value in sample) > len(sample) / 2
        ),
        "text",
    )


def extract_currency(text: str) -> str:
    """Return the currency code or symbol in `text`, such as the label "Price (incl. VAT), EUR", or ""."""
    return match[0] if (match := re.search(rf"{_CURRENCY}|円|ドル", text)) else ""


def attach_currency(numeral: str, currency: str) -> str:
    """Return `numeral` with the code or symbol `currency` on its customary side."""
    if not currency.isalpha():
        return currency + numeral
    return f"{numeral} {currency}" if currency.isascii() else numeral + currency


@lru_cache(2**17)
def parse_number(text: str) -> Decimal | None:
    """Return the amount in the price `text`, or else its first number, or None.

    A comma or point is a decimal separator only before one or two final digits, or after a lone zero.
    """
    if _FREE.fullmatch(text):
        return Decimal(0)
    if (money := re.search(MONEY_PATTERN, text)) and not money[0][0].isdigit():
        text = text[money.start() :]
    if match := re.search(r"(?<![\d.,])(0)[.,](\d{1,6})|(\d{1,12}(?:[,.'’ ]\d{3}(?!\d)){0,4})(?:[.,](\d\d?))?", text):
        return Decimal(re.sub(r"\D", "", match[1] or match[3]) + f".{match[2] or match[4] or 0}")
    return None


def parse_clock_time(text: str) -> int | None:
    """Return the minutes after midnight of `text`, such as "7:30 pm", or None if it is not one time of day."""
    if not (match := re.fullmatch(r"(?i)(\d\d?)(?:[:.](\d\d))? ?(?:([ap])\.?m\.?)?", text)) or not (
        match[2] or match[3]
    ):
        return None
    hour = int(match[1]) % 12 + 12 * (match[3] in "pP") if match[3] else int(match[1])
    return 60 * hour + int(match[2] or 0)


def parse_range(text: str) -> tuple[float, float] | None:
    """Return the limits of a band such as "Up to 1 kg", "5-10 miles" or "Over 65", or None if `text` is no band."""
    if not (match := _RANGE.search(text)):
        return None
    margin = 1e-6 * (bool(match["strict"] or match["strict_low"]))
    low, high = match["low"] or match["above"] or match["plus"], match["high"] or match["below"]
    return float(low or 0) + margin * bool(low), float(high or "inf") - margin


def is_affirmative(value: str) -> bool:
    """Return whether `value`, from a boolean column, means yes."""
    return bool(_AFFIRMATIVE.fullmatch(value))


def parse_stock(value: str) -> bool | None:
    """Return whether `value`, from a stock column, means in stock, or None if it is other text."""
    return False if _OUT_OF_STOCK.fullmatch(value) else True if _IN_STOCK.fullmatch(value) else None

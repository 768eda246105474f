"""The prices of rows on a given day in the shop's currency, and totals for a quantity."""

import re
from collections.abc import Set
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from crosstalk.desk.products.fields import BARE_NUMBER, MONEY_PATTERN, format_fields, parse_number
from crosstalk.desk.products.table import SALE_PERIOD_LABELS, Row
from crosstalk.desk.products.terms import extract_terms
from crosstalk.errors import BadInputError
from crosstalk.store.models import Source
from crosstalk.text import money
from crosstalk.text.scripts import detect_script_language

_UNIT = re.compile(r"(?:\bper |/ ?|\ban? )([a-z]+)\)?$", re.I)


@dataclass(frozen=True, slots=True)
class PriceList:
    """Reads cells as a customer should hear them on `today`. `currency` applies to a price that states none."""

    currency: str
    today: date
    language: str

    def get_text(self, row: Row, label: str) -> str:
        """Return the cell of `row` at `label`, or "". Outside its sale period, a price is the regular price."""
        column_type = row.table.types.get(label)
        if label not in row.cells or column_type not in ("price", "regular_price"):
            return row.cells.get(label, "")
        if not self._is_in_sale_period(row) and "Regular price" in row.cells:
            if column_type == "regular_price":
                return ""
            label = "Regular price"
        text = row.get_text(label)
        if not BARE_NUMBER.fullmatch(text):
            return text
        amount = parse_number(text) or Decimal(0)
        # The default currency is no evidence against yen in a Japanese table.
        is_yen = self.currency == "USD" and detect_script_language(label) == "ja" and amount % 1 == 0
        return self.format_amount(amount, "JPY" if is_yen else self.currency) or f"{text} {self.currency}"

    def get_amount(self, row: Row, label: str) -> Decimal | None:
        """Return the price of `row` at `label` as a number, or None if it is text such as "on request"."""
        is_regular = "Regular price" in row.cells and not self._is_in_sale_period(row)
        return parse_number(row.cells["Regular price" if is_regular else label])

    def format_amount(self, amount: Decimal, currency: str) -> str:
        """Return `amount` in `currency` without a zero fraction, or "" if `currency` cannot represent it."""
        try:
            return re.sub(
                r"\.0+\b", "", money.format_money(money.quantize_amount(amount, currency), currency, self.language)
            )
        except BadInputError:
            return ""

    def compute_total(self, row: Row, label: str, quantity: int, unit_terms: Set[str]) -> tuple[Decimal, str] | None:
        """Return the amount and the currency of `quantity` times the price at `label`.

        Returns None for an inexact price, such as "from $20", or if the price's unit is not among `unit_terms`.
        """
        text = self.get_text(row, label)
        unit = _UNIT.search(text) or _UNIT.search(label)
        match = re.fullmatch(rf"({MONEY_PATTERN})(?: each)?", _UNIT.sub("", text).strip())
        is_counted = not unit_terms.isdisjoint(extract_terms(unit[1] if unit else label)) if unit_terms else not unit
        if not match or not is_counted:
            return None
        try:
            currency = money.parse_currency_code(money.split_price(match[1])[1], self.currency)
        except BadInputError:
            return None
        return quantity * (parse_number(match[1]) or Decimal(0)), currency

    def build_source(self, row: Row) -> Source:
        """Return `row` as a source, with the prices that apply."""
        record = {label: self.get_text(row, label) for label in row.cells if label not in SALE_PERIOD_LABELS}
        return Source(source=row.table.document, title=row.passage.title, text=format_fields(record))

    def _is_in_sale_period(self, row: Row) -> bool:
        start, end = (row.cells.get(label, "") for label in SALE_PERIOD_LABELS)
        return start <= self.today.isoformat() <= (end or "9")

"""Parses the amounts of money in an order file, in the file's own number format."""

import re
from collections.abc import Iterable
from decimal import ROUND_HALF_UP, Decimal

from crosstalk.desk.orders import cells
from crosstalk.desk.orders.table_reader import Cell
from crosstalk.errors import BadInputError
from crosstalk.text import money

_SCIENTIFIC_NOTATION = re.compile(r"[0-9](\.[0-9]{1,20})?[Ee][+-]?[0-9]{1,2}")
_NEGATIVE = re.compile(r"([^\d()]{0,4}?)[-−▲△](.+)|\((.+)\)")
_LONG_FRACTION = re.compile(r"\d{1,12}[.,]\d{4,20}")


def round_amount(amount: Decimal, currency: str) -> Decimal:
    """Return `amount` rounded to the decimal places of `currency`."""
    return amount.quantize(money.quantize_amount(Decimal(0), currency), ROUND_HALF_UP)


class AmountParser:
    """Parses amounts with the decimal separator of the first unambiguous one in `amounts`."""

    def __init__(self, amounts: Iterable[Cell]) -> None:
        separators = (money.detect_decimal_separator(amount) for amount in amounts if isinstance(amount, str))
        self._decimal_separator = next(filter(None, separators), None)

    def parse_price(self, cell: Cell, currency: str, *, may_round: bool = False) -> tuple[Decimal, str]:
        """Return the amount in `cell`, and the currency of its symbol or else `currency`.

        With `may_round`, a quotient such as 16.666667 is rounded. Raises `BadInputError` if it is not zero or more.
        """
        if isinstance(cell, Decimal) or _SCIENTIFIC_NOTATION.fullmatch(str(cell)):
            amount = Decimal(str(cell))
            if may_round and amount.is_finite() and abs(amount) < money.MAX_AMOUNT:
                amount = round_amount(amount, currency)
            return money.quantize_amount(amount, currency), currency
        numeral, symbol = money.split_price(cells.parse_text(cell))
        if symbol:
            try:
                currency = money.parse_currency_code(symbol, currency)
            except BadInputError as error:
                raise BadInputError(f"the price {cell!r}: {error}") from None
        if may_round and self._has_long_fraction(numeral):
            return round_amount(Decimal(numeral.replace(",", ".")), currency), currency
        return money.parse_amount(numeral, currency, self._decimal_separator), currency

    def parse_signed_amount(self, cell: Cell, currency: str) -> Decimal | None:
        """Return the amount in `cell`, which may be negative, or None if it is empty.

        Raises `BadInputError` if it is not an amount of `currency`.
        """
        text = cells.parse_text(cell)
        if cells.is_null(text) or text.lower() in ("free", "無料"):
            return None
        sign = 1
        if negative := _NEGATIVE.fullmatch(text):
            sign, cell = -1, abs(cell) if isinstance(cell, Decimal) else "".join(negative.groups(""))
        amount, cell_currency = self.parse_price(cell, currency, may_round=True)
        if cell_currency != currency:
            raise BadInputError(f"the amount {text!r} is not in {currency}")
        return sign * amount

    def _has_long_fraction(self, numeral: str) -> bool:
        integer, _, fraction = numeral.partition(self._decimal_separator or "?")
        return bool(_LONG_FRACTION.fullmatch(numeral)) or (
            len(fraction) == 3 and len(integer) <= 12 and (integer + fraction).isdecimal()
        )

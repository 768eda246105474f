"""The meaning of status words, and the one status of an order whose file has several status columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress

from crosstalk.desk.orders.columns import normalize_label
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import OrderStatus

_WORDS: dict[OrderStatus, str] = {
    "Processing": "processing unfulfilled new open paid confirmed unshipped notshipped inprogress partial packed "
    "partiallyfulfilled partiallyshipped partiallyrefunded scheduled awaitingfulfillment awaitingshipment "
    "処理中 準備中 発送待ち 未発送 未対応 対応中",
    "For-Delivery": "fordelivery outfordelivery shipped dispatched despatched intransit sent fulfilled "
    "配送中 配達中 発送済 発送済み 発送完了 出荷済 出荷済み",
    "Pending": "pending onhold pendingpayment awaitingpayment paymentprocessing unpaid draft checkoutdraft "
    "保留 保留中 入金待ち 未入金",
    "Delayed": "delayed late backordered backorder pendingavailability 遅延",
    "Cancelled": "cancelled canceled refunded fullyrefunded voided failed restocked キャンセル キャンセル済み 返金済み",
    "Delivered": "delivered completed complete pickedup collected 配達済み 配達完了 完了",
}
_STATUS_BY_WORD = {word: status for status, words in _WORDS.items() for word in words.split()}
_PAYMENT_WORDS: dict[str, OrderStatus] = {
    **dict.fromkeys(
        "authorized authorised captured succeeded collected 入金済 入金済み 支払済み".split(), "Processing"
    ),
    **dict.fromkeys(("partiallypaid", "expired", "due", "overdue"), "Pending"),
}
_COMPLETION_WORDS = ("completed", "complete", "完了")
_PAYMENT_COLUMN = re.compile(r"pay|financ|billing|invoice|入金|支払|決済")
_SHIPMENT_COLUMN = re.compile(r"fulfil|ship|deliver|発送|配送|配達|出荷")

_PRECEDENCE: Sequence[OrderStatus] = ("Cancelled", "Delivered", "Delayed", "For-Delivery", "Pending", "Processing")
"""Of the statuses that the columns of one row give, the earliest here applies."""
_PROGRESS: Sequence[OrderStatus] = ("Delayed", "Pending", "Processing", "For-Delivery", "Delivered", "Cancelled")
"""Of the statuses of an order's rows, the earliest here applies: a partly shipped order is not yet shipped."""


def normalize_status_word(word: str) -> str:
    """Return the key of the status `word`. A word without letters or digits, such as an emoji, is its own key."""
    return normalize_label(word.removeprefix("wc-")) or word.strip("-–— ")


def is_status_word(word: str) -> bool:
    """Return whether `word` is a status, and unlikely to be the value of any other column."""
    key = normalize_status_word(word)
    return key in _STATUS_BY_WORD and key not in ("new", "open", "partial")


def combine_columns(statuses: Iterable[OrderStatus | None]) -> OrderStatus | None:
    """Return the status of a row whose columns give `statuses`, or None if none gives one."""
    return min((status for status in statuses if status), key=_PRECEDENCE.index, default=None)


def combine_rows(statuses: Iterable[OrderStatus | None]) -> OrderStatus | None:
    """Return the status of an order whose rows have `statuses`. It is Cancelled only if every row is."""
    return min((status for status in statuses if status), key=_PROGRESS.index, default=None)


class StatusReader:
    """Reads the status `columns` of a file. The owner's `overrides` take precedence over the format's words."""

    def __init__(
        self, columns: Sequence[str], format_words: Mapping[str, OrderStatus], overrides: Mapping[str, OrderStatus]
    ) -> None:
        self._is_payment = [bool(_PAYMENT_COLUMN.search(normalize_label(column))) for column in columns]
        self._is_shipment = [bool(_SHIPMENT_COLUMN.search(normalize_label(column))) for column in columns]
        self._overrides = {normalize_status_word(word): status for word, status in overrides.items()}
        self._words = _STATUS_BY_WORD | dict(format_words)
        self._statuses_by_row: dict[tuple[str, ...], OrderStatus | None] = {}
        self.meanings: dict[str, OrderStatus | None] = {}
        """Each word read so far, with None if it is unknown."""

    def read_status(self, words: tuple[str, ...]) -> OrderStatus | None:
        """Return the status that `words`, one for each column, denote. Raises `BadInputError` if one is unknown."""
        if words not in self._statuses_by_row:
            statuses = [self._look_up_word(words, index) for index in range(len(words))]
            for word, status in zip(words, statuses, strict=True):
                if normalize_status_word(word) and self.meanings.setdefault(word, status) and not status:
                    self.meanings[word] = None
            for word, status in zip(words, statuses, strict=True):
                if normalize_status_word(word) and not status:
                    raise BadInputError(f"the status {word!r} is unknown: map it to one of {', '.join(_WORDS)}")
            self._statuses_by_row[words] = combine_columns(statuses)
        return self._statuses_by_row[words]

    def _look_up_word(self, words: tuple[str, ...], index: int) -> OrderStatus | None:
        key = normalize_status_word(words[index])
        if self._is_payment[index] and key in _COMPLETION_WORDS:
            return "Processing"
        if key in self._overrides:
            return self._overrides[key]
        if self._is_payment[index] and key in _PAYMENT_WORDS:
            return _PAYMENT_WORDS[key]
        # A completed order may only have been paid for, so a shipment's own status decides.
        if key in _COMPLETION_WORDS and not self._is_shipment[index] and any(compress(words, self._is_shipment)):
            return "Processing"
        return self._words.get(key)

"""Detect card numbers, and the expiry dates, security codes and PINs that go with them, in normalized text."""

import re
from collections.abc import Iterator
from itertools import accumulate

from crosstalk.text.masking.cues import (
    CUE_WINDOW,
    UNIT_AFTER,
    Cues,
    Label,
    find_label_after,
    find_label_before,
    find_labels,
    is_filler,
)
from crosstalk.text.masking.numerals import Run, find_runs, join_digits
from crosstalk.text.masking.spans import MARKERS, Kind, Span

_CARD_LENGTHS = range(13, 20)
_MAX_DETAIL_LENGTH = 10  # an expiry date with a four-digit year, and a four-digit security code
_STANDARD_NUMBER = re.compile(r"(?:4\d|5[0-8]|2[2-7]|35|6\d)\d{14}|3[47]\d{13}|3[0689]\d{12}")
"""The issuer prefixes of the major networks, at their usual lengths."""
_PRINTED_GROUPS = {(4, 4, 4, 4), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3), (4, 4, 4, 2), (4, 4, 4, 1), (4, 4, 4, 4, 3)}
_AMAZON_ORDER_GROUPS = (3, 7, 7)
_EXPIRY = r"(?:0?[1-9]|1[0-2])(?:20)?[2-4]\d"
_DETAILS = re.compile(rf"{_EXPIRY}(?:\d{{3,4}})?|\d{{3,4}}")
_MONTH_BEFORE = re.compile(r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*(?: of)?[ ,./'-]*$", re.ASCII)
_NUMERIC_DATE = re.compile(r"\d{1,2}([/.-])\d{1,2}\1\d{2,4}|\d{4}([/.-])\d{1,2}\2\d{1,2}")
_PHONE_LENGTHS = (10, 11)
_CARD_MARKERS = MARKERS["card"] + MARKERS["card-part"]
_PAYMENT_MARKER = re.compile(f"[{_CARD_MARKERS}{MARKERS['expiry']}{MARKERS['cvv']}]")
_LAST_MARKER = re.compile(rf"({_PAYMENT_MARKER.pattern})([^{_CARD_MARKERS}{MARKERS['expiry']}{MARKERS['cvv']}]*+)$")
_KINDS = {marker: kind for kind, marker in MARKERS.items()}


def passes_luhn(digits: str) -> bool:
    """Return whether `digits` has a valid Luhn checksum."""
    return sum(sum(divmod(int(digit) * (1 + index % 2), 10)) for index, digit in enumerate(reversed(digits))) % 10 == 0


def find_payment_secrets(text: str, cues: Cues) -> Iterator[Span]:
    """Yield the sorted, disjoint spans of the payment secrets in the normalized `text`."""
    if not (runs := find_runs(text)):
        return
    recent = " ".join((*cues.earlier[-2:], text))
    is_about_card = bool(_PAYMENT_MARKER.search(recent) or {"card", "cvv"} & {*find_labels(recent), cues.requested})
    previous: Span | None = None
    if split := find_split_card(text, cues):
        yield (previous := split[0])
        runs = runs[1:]
    for run in runs:
        for span in _RunClassifier(text, cues, run, previous, is_about_card).classify_run():
            yield (previous := span)


def find_split_card(text: str, cues: Cues) -> tuple[Span, list[Span]] | None:
    """If `text` completes a card number, return its span, and one in each of the last few `cues.earlier` messages."""
    runs = find_runs(text[: 3 * CUE_WINDOW])
    if not runs or not is_filler(text[: runs[0][0].start]) or len(last_digits := join_digits(runs[0])) > 12:
        return None
    digits = ""
    spans: list[Span] = []
    for message in reversed(cues.earlier):
        earlier_runs = find_runs(message)
        if not earlier_runs or not is_filler(message[earlier_runs[-1][-1].end :]):
            return None
        run = earlier_runs[-1]
        digits = join_digits(run) + digits
        spans.insert(0, Span(run[0].start, run[-1].end, "card-part"))
        is_date = _NUMERIC_DATE.fullmatch(message, run[0].start, run[-1].end) or _MONTH_BEFORE.search(
            message, 0, run[0].start
        )
        if len(digits) > 15 or is_date or find_label_before(message, run[0].start) == "other":
            return None
        for length in (16, 15):
            number, details = (digits + last_digits)[:length], (digits + last_digits)[length:]
            is_complete = len(digits) < length == len(number) and (not details or _DETAILS.fullmatch(details))
            is_phone_number = cues.is_phone_requested and len(last_digits) in _PHONE_LENGTHS
            if is_complete and not is_phone_number and _is_standard_card(number):
                return Span(runs[0][0].start, runs[0][-1].end, "card"), spans
        if not is_filler(message[: run[0].start]):
            return None
    return None


def _is_standard_card(digits: str) -> bool:
    return bool(_STANDARD_NUMBER.fullmatch(digits)) and passes_luhn(digits)


def _get_group_lengths(run: Run) -> tuple[int, ...]:
    return tuple(len(numeral.digits) for numeral in run)


def _has_card_format(run: Run) -> bool:
    """Return whether `run` is unbroken, grouped as on a card, or dictated a digit or two at a time."""
    lengths = _get_group_lengths(run)
    return len(run) == 1 or lengths in _PRINTED_GROUPS or (len(run) > 5 and max(lengths) <= 4)


def _create_span(run: Run, kind: Kind) -> Span:
    return Span(run[0].start, run[-1].end, kind)


class _RunClassifier:
    """Decides which parts of one run are secrets, from its digits, its label and the secret before it."""

    def __init__(self, text: str, cues: Cues, run: Run, previous: Span | None, is_about_card: bool) -> None:
        self._text, self._run, self._is_about_card = text, run, is_about_card
        self._start = run[0].start
        if month := _MONTH_BEFORE.search(text, max(0, self._start - 16), self._start):
            self._start = month.start()
        self._has_month = bool(month)
        before = text[max(0, self._start - CUE_WINDOW) : self._start]
        if previous and (distance := self._start - previous.end) < CUE_WINDOW:
            before = MARKERS[previous.kind] + before[len(before) - max(0, distance) :]
        opens_message = self._start < CUE_WINDOW and is_filler(before)
        self._own_label = find_label_before(text, self._start) or find_label_after(text, run[-1].end)
        if re.search(r"[+$€£¥]\s?\(?$", before[-3:]) or UNIT_AFTER.match(text, run[-1].end):
            self._own_label = "other"
        self._label: Label | None = self._own_label
        if opens_message and not self._label:
            before = f"{cues.previous[-CUE_WINDOW:]} {before}"
            announced = find_label_before(cues.previous, len(cues.previous))
            self._label = cues.requested or announced
        self._before = before
        marker = _LAST_MARKER.search(before)
        self._previous_kind = _KINDS[marker[1]] if marker and self._own_label != "other" else None
        if self._previous_kind and self._label == "other":
            # The agent's request for an order number may be older than the card, which this run may continue.
            digits = join_digits(run)
            is_detail = len(digits) == 3 or "/" in text[run[0].end : run[-1].end]
            if (self._previous_kind == "card-part" and len(digits) <= 12) or is_detail:
                self._label = None
            else:
                self._previous_kind = None
        self._is_adjacent = bool(marker and self._previous_kind and is_filler(marker[2]))

    def classify_run(self) -> Iterator[Span]:
        """Yield the spans of the secrets in the run, in order."""
        index, has_card = 0, False
        while index < len(self._run):
            if end := self._find_card_end(index):
                yield _create_span(self._run[index:end], "card")
                index, has_card = end, True
                if details := self._find_details(self._run[end : end + _MAX_DETAIL_LENGTH]):
                    yield from details
                    while index < len(self._run) and self._run[index].end <= details[-1].end:
                        index += 1
            else:
                index += 1
        if not has_card:
            yield from self._classify_without_checksum()

    def _find_card_end(self, start: int) -> int | None:
        """Return the end index of the numerals from `start` that form a card number with a valid checksum."""
        run = self._run
        if start > 0 and len(run[start].digits) < 4 and len(run) - start > _CARD_LENGTHS[-1]:
            return None  # in the middle of a long dictation, a valid checksum is a coincidence
        window = run[start : start + _CARD_LENGTHS[-1]]
        counts = {total: n for n, total in enumerate(accumulate(_get_group_lengths(window)), 1)}
        for length in (16, 15, 19, 14, 18, 17, 13):
            if length not in counts:
                continue
            end = start + counts[length]
            digits = join_digits(candidate := run[start:end])
            if not passes_luhn(digits) or re.search(r"\borders\b[^.?!]*$", self._before):
                continue
            is_whole, is_standard = len(candidate) == len(run), _is_standard_card(digits)
            is_printed = len(candidate) == 1 or _get_group_lengths(candidate) in _PRINTED_GROUPS
            if self._label == "other":
                is_card = is_standard and (_has_card_format(candidate) if is_whole else is_printed)
                is_card = is_card and not self._before.endswith("+") and not self._is_inside_identifier(start, end)
            elif is_whole:
                is_card = is_standard or (_has_card_format(candidate) and (digits[0] in "23456" or len(run) == 4))
            else:
                is_edge = start == 0 or end == len(run)
                is_card = is_standard and (is_printed or (is_edge and _has_card_format(candidate)))
                is_card = is_card or (length == 19 and is_printed and digits[0] in "456")
                is_card = is_card and (self._label == "card" or not self._is_inside_identifier(start, end))
            if is_card:
                has_suffix = length == 16 and _get_group_lengths(run[start:]) == (4, 4, 4, 4, 3)
                return end + (has_suffix and passes_luhn(join_digits(run[start:])))
        digits = run[start].digits  # keyed with no separator before the expiry date or the security code
        is_joined = any(_is_standard_card(digits[:n]) and _DETAILS.fullmatch(digits[n:]) for n in (15, 16))
        return start + 1 if is_joined and self._label != "other" else None

    def _is_inside_identifier(self, start: int, end: int) -> bool:
        """Return whether `run[start:end]` is the tail of a longer number in groups, such as a tracking number."""
        lengths = _get_group_lengths(self._run[max(0, start - 1) : start + 1])
        return start > 0 and lengths == (4, 4) and end < len(self._run) and self._run[0].digits[0] == "9"

    def _find_details(self, run: Run) -> list[Span]:
        """Return the expiry date and security code at the start of `run`, which directly follows a card number."""
        for count in range(len(run), 0, -1):
            end = run[count - 1].end
            gap = self._text[end : run[count].start] if count < len(run) else ","
            if not re.search(r"[,;\n、]|\. |and", gap) or UNIT_AFTER.match(self._text, end):
                continue
            digits = join_digits(run[:count])
            has_slash = "/" in self._text[run[0].end : end]
            if has_slash and len(run[0].digits) in (3, 4) and re.fullmatch(_EXPIRY, join_digits(run[1:count])):
                return [_create_span(run[:1], "cvv"), _create_span(run[1:count], "expiry")]
            if not _DETAILS.fullmatch(digits):
                continue
            for split in range(count, 0, -1):
                is_date = re.fullmatch(_EXPIRY, join_digits(run[:split])) and len(digits) > 3
                if is_date and len(join_digits(run[split:count])) in (0, 3, 4):
                    code = [_create_span(run[split:count], "cvv")] if split < count else []
                    return [_create_span(run[:split], "expiry"), *code]
            return [_create_span(run[:count], "cvv")]
        return []

    def _classify_without_checksum(self) -> list[Span]:
        run, label = self._run, self._label
        digits = join_digits(run)
        if label == "other" or _get_group_lengths(run) == _AMAZON_ORDER_GROUPS:
            return []
        if len(digits) >= 12 and label == "card":
            return [_create_span(run, "card" if len(digits) >= 15 else "card-part")]
        if len(digits) >= 15 and self._is_about_card and digits[0] in "23456":
            if len(digits) <= 17 and _has_card_format(run):
                return [_create_span(run, "card")]
            if _get_group_lengths(run[:4]) == (4, 4, 4, 4) and (details := self._find_details(run[4:14])):
                return [_create_span(run[:4], "card"), *details]
        if label == "cvv" and len(digits) > 4 and "verification code" in self._before:
            return self._find_code("pin", 5, 8)
        if label == "cvv" or (label == "pin" and not re.search(r"pin ?code\W*(?:is\W*)?$", self._before)):
            return self._find_code(label, 3 if label == "cvv" else 4, 4 if label == "cvv" else 8)
        if label == "pin":  # six digits after "pin code" are an Indian postcode
            return self._find_code(label, 4, 5)
        if (label == "expiry" and self._is_about_card) or (self._is_adjacent and self._has_month):
            if len(digits) <= (4 if self._has_month else 6):
                return [Span(self._start, run[-1].end, "expiry")]
            return self._find_details(run[:_MAX_DETAIL_LENGTH])
        is_group = len(digits) <= 9 or len(digits) == 12 or _get_group_lengths(run) == (6, 5)
        if self._previous_kind == "card-part" and is_group and (len(digits) >= 4 or self._is_adjacent):
            return [_create_span(run, "card-part")] if len(digits) > 1 else []
        if self._is_adjacent and self._previous_kind != "cvv":
            return self._find_details(run[:_MAX_DETAIL_LENGTH])
        if self._is_adjacent and "/" in self._text[run[0].end : run[-1].end] and re.fullmatch(_EXPIRY, digits):
            return [_create_span(run, "expiry")]
        if self._previous_kind in ("card", "expiry") and self._is_security_code(len(digits)):
            return [_create_span(run, "cvv")]
        if label == "card" and len(digits) >= 4 and digits[0] in "23456" and self._is_card_prefix(len(digits)):
            return [_create_span(run, "card-part")]
        return []

    def _find_code(self, kind: Kind, min_length: int, max_length: int) -> list[Span]:
        run = self._run[: max_length + 1]
        for count in range(len(run), 0, -1):
            is_boundary = count == len(run) or self._text[run[count - 1].end : run[count].start] != "-"
            if is_boundary and min_length <= len(join_digits(run[:count])) <= max_length:
                return [_create_span(run[:count], kind)]
        return []

    def _is_security_code(self, length: int) -> bool:
        """Shortly after a card, three digits that count nothing are its security code."""
        is_quantity = re.match(r" (?!(?:is|as|on|and|for the|thanks)\b)[a-z]", self._get_text_after())
        return not is_quantity and (length == 3 or (length == 4 and "code" in self._before))

    def _get_text_after(self) -> str:
        return self._text[self._run[-1].end : self._run[-1].end + CUE_WINDOW]

    def _is_card_prefix(self, length: int) -> bool:
        """Distinguish "my card number is 4242" from "my Visa 4242 was charged", which gives the last four digits."""
        is_announced = not self._own_label or re.search(r"(?:number|\bis|番号|は)\W*(?:[a-z']+\W+)?$", self._before)
        is_final = "number" in self._before or is_filler(self._get_text_after())
        return length != 10 and (length >= 8 or (bool(is_announced) and is_final))

"""Applies `text.masking`, which finds secrets in text, to timed words."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from crosstalk.text.masking import Context, Span, find_secrets, mask_text
from crosstalk.text.normalization import normalize_word
from crosstalk.turns.transcript import AGENT, Word, join_words
from crosstalk.turns.value_shapes import DIGIT, is_numeral

CONTEXT_TURNS = 4
_MIN_NUMBER_LENGTH = 3
_MAJOR_NETWORK_START = re.compile(r"[2-6]|tw[oe]|th(?:ree|irty)|fou?r|fi(?:ve|fty)|six")


def get_placeholders(words: Sequence[Word], spans: Iterable[Span]) -> dict[Word, str]:
    """Return the placeholder of each word that overlaps one of `spans`, which index into `join_words(words)`."""
    if not (remaining := sorted(spans, reverse=True)):
        return {}
    text, end, placeholders = join_words(words), 0, {}
    for word in words:
        word_text = join_words([word])
        start = text.index(word_text, end)
        end = start + len(word_text)
        while remaining and remaining[-1].end <= start:
            remaining.pop()
        if remaining and remaining[-1].start < end:
            placeholders[word] = remaining[-1].placeholder
    return placeholders


def mask_words(words: Sequence[Word], spans: Iterable[Span]) -> list[Word]:
    """Return `words` with a placeholder for each that overlaps one of `spans`. Speakers and times are unchanged."""
    placeholders = get_placeholders(words, spans)
    return [replace(word, text=placeholders[word]) if word in placeholders else word for word in words]


def ends_in_card_groups(words: Sequence[Word]) -> bool:
    """Return whether `words` end in what may be the first 8 or 12 digits of a card number.

    The first 8 digits identify only the issuer, and many order numbers have that length. They therefore count only
    with the prefix of a major network, while 12 digits count with any prefix.
    """
    number = list(takewhile(lambda word: is_numeral(word.text), reversed(words)))
    digit_count = _count_digits(number)
    return digit_count == 12 or (digit_count == 8 and bool(_MAJOR_NETWORK_START.match(normalize_word(number[-1].text))))


class StreamMasker:
    """Masks a live conversation for a service that receives each word before the rest of its turn is known.

    The first digits of a card number look like any other number, so the digits of every longer number become zeros.
    """

    def __init__(self) -> None:
        self._context = Context()

    def mask(self, words: Sequence[Word]) -> list[Word]:
        """Return the masked form of `words`, a turn or its start, which follow the turns given to `advance`."""
        if words and words[0].speaker != AGENT:
            words = mask_words(words, find_secrets(join_words(words), self._context))
        runs = groupby(words, lambda word: is_numeral(word.text))
        return [word for is_number, run in runs for word in (_zero_digits(list(run)) if is_number else run)]

    def advance(self, words: Sequence[Word]) -> None:
        """Add the finished turn `words` to the context."""
        if words and words[0].speaker == AGENT:
            self._context = replace(self._context, agent_reply=join_words(words))
        elif words:
            earlier = [*self._context.earlier, mask_text(join_words(words), self._context)]
            self._context = replace(self._context, earlier=earlier[-CONTEXT_TURNS:])


def _count_digits(number: Iterable[Word]) -> int:
    """Return the number of digits in `number`, counting a number word as one."""
    return sum(len(DIGIT.findall(word.text)) or 1 for word in number)


def _zero_digits(number: list[Word]) -> list[Word]:
    if _count_digits(number) < _MIN_NUMBER_LENGTH:
        return number
    return [replace(word, text=DIGIT.sub("0", word.text) if DIGIT.search(word.text) else "zero") for word in number]

"""Find digit sequences in normalized text, written as digits or as English or Japanese words."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from crosstalk.text.fillers import DIGIT_GAP_FILLER_PATTERN
from crosstalk.text.numbers import (
    DIGIT_HOMOPHONES,
    DIGIT_WORDS,
    KANA_DIGITS,
    KANJI_DIGITS,
    NUMBER_WORDS_PATTERN,
    WORD_VALUES,
    parse_kanji_number,
    parse_number_words,
)

_KANA_DIGIT = re.compile("|".join(sorted(KANA_DIGITS, key=len, reverse=True)))
_NUMERAL = re.compile(
    r"(?!(?:(?<=\bcv)|(?<=\bcv[vc]))2\b)"  # the 2 of "CV2", "CVV2" and "CVC2" belongs to the label
    rf"(?P<digits>\d+)|\b(?P<repeat>double|triple|treble)[ ,-]{{1,2}}"
    rf"(?P<repeated>\d|(?:{'|'.join(DIGIT_WORDS)}|{'|'.join(DIGIT_HOMOPHONES)})\b)"
    rf"|(?P<words>{NUMBER_WORDS_PATTERN})|\b(?P<homophone>{'|'.join(DIGIT_HOMOPHONES)})\b(?!')"
    rf"|(?P<kanji>[{KANJI_DIGITS}十百千]{{1,40}})"
    # One reading alone, such as に or ご, is far more often part of an ordinary word.
    rf"|(?P<kana>(?:{_KANA_DIGIT.pattern})(?:[、, ・]{{0,2}}(?:{_KANA_DIGIT.pattern})){{2,}})",
    re.ASCII,
)
_SEPARATOR = re.compile(rf"(?:[^\w$€£¥+@\ue000-\ue0ff]|[_ーの年月]|{DIGIT_GAP_FILLER_PATTERN})*+")
_MAX_SEPARATOR_LENGTH = 40


@dataclass(frozen=True, slots=True)
class Numeral:
    """One written number, such as "4242" or "forty two"."""

    start: int
    end: int
    digits: str
    is_homophone: bool = False


type Run = tuple[Numeral, ...]
"""Consecutive numerals with only punctuation and fillers between them."""


def join_digits(run: Run) -> str:
    """Return the digits of all numerals in `run` as one string."""
    return "".join(numeral.digits for numeral in run)


def find_runs(text: str) -> list[Run]:
    """Return the maximal runs of the normalized `text`."""
    runs: list[list[Numeral]] = []
    for numeral in _find_numerals(text):
        gap_start = runs[-1][-1].end if runs else 0
        is_near = bool(runs) and numeral.start - gap_start <= _MAX_SEPARATOR_LENGTH
        if is_near and _SEPARATOR.fullmatch(text, gap_start, numeral.start):
            runs[-1].append(numeral)
        else:
            runs.append([numeral])
    return [part for run in runs for part in _split_at_words(run)]


def _find_numerals(text: str) -> Iterator[Numeral]:
    for match in _NUMERAL.finditer(text):
        if word := match["repeated"]:
            digit = DIGIT_HOMOPHONES.get(word) or str(WORD_VALUES.get(word, word))
            digits = digit * (2 if match["repeat"] == "double" else 3)
        elif match["words"]:
            digits = str(parse_number_words(match[0]))
        elif match["kanji"]:
            digits = parse_kanji_number(match[0])
        elif match["kana"]:
            digits = "".join(KANA_DIGITS[reading] for reading in _KANA_DIGIT.findall(match[0]))
        else:
            digits = DIGIT_HOMOPHONES.get(match[0], match[0])
        yield Numeral(*match.span(), digits, bool(match["homophone"]))


def _split_at_words(run: list[Numeral]) -> Iterator[Run]:
    """A homophone is a digit only in dictation: "four to four two", but not "1001 for 2 chairs" or "oh, 4242"."""
    part: list[Numeral] = []
    for index, numeral in enumerate(run):
        is_digit = True
        if numeral.is_homophone:
            following = run[index + 1 : index + 2]
            dictated = [other for other in (*part[-1:], *following) if len(other.digits) <= 3]
            is_digit = bool(dictated) if numeral.digits == "0" else len(dictated) == 2
            if not part and len(run) > 12 and dictated and numeral.digits == "4":
                is_digit = sum(len(other.digits) for other in run[:20]) == 16  # "for two four two ..."
        if is_digit:
            part.append(numeral)
        elif part:
            yield tuple(part)
            part = []
    if part:
        yield tuple(part)

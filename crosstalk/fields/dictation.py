"""Inverse text normalization of spoken numbers and of dictated letters and digits, in English and Japanese."""

import re
from collections.abc import Iterator
from functools import lru_cache

from text_to_num import Token, find_numbers

from crosstalk.fields.aligned_text import AlignedText, Span
from crosstalk.text.fillers import DICTATION_FILLER, JAPANESE_DICTATION_FILLER
from crosstalk.text.numbers import (
    DIGIT_HOMOPHONES,
    DIGIT_WORDS,
    KANA_DIGITS,
    KANJI_DIGITS,
    WORD_VALUES,
    parse_kanji_number,
)

SPOKEN_OH = "∅"
"""The placeholder for a spoken "oh", which may be a zero or a letter."""

_FILLER = re.compile(r"(?ai)(?<![\w@.-])(?:u+h+m*|u+m+|erm?|hm+)\b(?![@-]|\.\w),? ?|(?:えー+っ?と?|えっと|あのー+)、?")
_DIGIT_WORD = rf"(?:{'|'.join(DIGIT_WORDS)}|oh?)\b"
_WORD_SEQUENCE = re.compile(r"(?ai)\b[a-z]+(?:[ -][a-z]+)*\b")
# The words that text2num would join to a number, although they begin another group of digits or follow a numeral.
_UNJOINED_WORD = re.compile(r"(?ai)(?:zero|nought|o|point)\b|(?<=\d )(?:hundred|thousand|million|billion)")
_DIGITS_AFTER_HUNDRED = re.compile(rf"(?ai)(?<=hundred) (?={_DIGIT_WORD} {_DIGIT_WORD})")
_KANJI_NUMERALS = f"{KANJI_DIGITS}十百千万"
_COUNTER = "[年月日時分円人名個つ歳才泊枚本台件回週階号番丁]|か月|ヶ月"
_KANJI_NUMBER = re.compile(
    rf"(?<![\d.])(?:\d*[{_KANJI_NUMERALS}])[\d{_KANJI_NUMERALS}]+|(?<![\d.])\d+[十百千万]"
    rf"|[{_KANJI_NUMERALS}](?=[、。 のでは]|$|{_COUNTER})"
)

_SPELLING_ALPHABET = """alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike november oscar
papa quebec romeo sierra tango uniform victor whiskey x-ray yankee zulu""".split()
_LETTERS = {
    word: word[0].upper() for word in [*_SPELLING_ALPHABET, *"alfa bee dee gee jay kay tee vee zed zee".split()]
}
_LETTERS |= {"eff": "F", "aitch": "H", "em": "M", "cue": "Q", "ess": "S", "ex": "X"}
_LETTER = rf"(?:{'|'.join(_LETTERS)})\b"
_LETTER_WITH_EXAMPLE = re.compile(
    r"(?i)\b([a-z]),? (?:as in|like in) \1[a-z]+|(?<!')\b([a-z]) (?:for|like) \2[a-z]{2,}"
)

_KANA_LETTERS = """エー ビー シー ディー イー エフ ジー エイチ アイ ジェー ケー エル エム エヌ オー
ピー キュー アール エス ティー ユー ブイ ダブリュー エックス ワイ ゼット""".split()
LETTER_BY_READING = {reading: chr(ord("A") + index) for index, reading in enumerate(_KANA_LETTERS)}
_READINGS = LETTER_BY_READING | {"オー": SPOKEN_OH} | KANA_DIGITS
_READING = "|".join(sorted(_READINGS, key=len, reverse=True))


class _Word(Token):  # type: ignore[misc]
    """A word as text2num reads it."""

    def __init__(self, match: re.Match[str], convert_ordinals: bool) -> None:
        self.match, self._convert_ordinals = match, convert_ordinals

    def text(self) -> str:
        word = self.match[0].lower()
        is_ordinal = word in ("first", "second", "third") or word.endswith("th")
        is_excluded = _UNJOINED_WORD.match(self.match.string, self.match.start())
        return "_" if is_excluded or (is_ordinal and not self._convert_ordinals) else word


@lru_cache(maxsize=64)  # every field of a form reads the same message
def normalize_numbers(text: str, *, convert_ordinals: bool = True) -> AlignedText:
    """Return `text` without fillers and with numerals for number words: "May twenty first" becomes "May 21st"."""
    aligned = AlignedText.from_source(text).substitute(_FILLER, "").substitute(_DIGITS_AFTER_HUNDRED, ", ")
    aligned = aligned.substitute(
        rf"(?ai)(?<=\bpoint )(?:{_DIGIT_WORD} )*{_DIGIT_WORD}",
        lambda match: "".join(str(WORD_VALUES.get(word, 0)) for word in match[0].lower().split()),
    )
    aligned = aligned.substitute(rf"(?ai)\b({'|'.join(WORD_VALUES)}|noon)ish\b", r"\1 ish")
    aligned = aligned.substitute(r"(?ai)\ba(?= (?:hundred|thousand|million)\b)", "one")
    aligned = aligned.replace_spans(_find_number_words(aligned.text, convert_ordinals))
    aligned = aligned.substitute(r"(?ai)\b(?:zero|nought|naught)\b", "0").substitute(r"(?ai)\bniner\b", "9")
    return aligned.substitute(_KANJI_NUMBER, lambda number: parse_kanji_number(number[0]))


def _find_number_words(text: str, convert_ordinals: bool) -> Iterator[tuple[Span, str]]:
    for sequence in _WORD_SEQUENCE.finditer(text):
        words = [_Word(match, convert_ordinals) for match in re.compile("[A-Za-z]+").finditer(text, *sequence.span())]
        for number in find_numbers(words, "en", 0):
            yield (words[number.start].match.start(), words[number.end - 1].match.end()), number.text


def normalize_spelling(aligned: AlignedText) -> AlignedText:
    """Return `aligned` with single letters for spelled ones: "B as in boy, double t" becomes "B, t t"."""
    aligned = aligned.substitute(_LETTER_WITH_EXAMPLE, r"\1\2").substitute(r"(?i)\bcapital (?=[a-z]\b)", "")
    aligned = aligned.substitute(
        rf"(?i)\b{_LETTER}(?:,? {_LETTER}){{2,}}",
        lambda match: " ".join(_LETTERS[word] for word in re.split(",? ", match[0].lower())),
    )
    return aligned.substitute(
        r"(?i)\b(double|triple)[ -]([a-z\d])\b", lambda match: " ".join(_expand_repetition(match))
    )


@lru_cache(maxsize=64)
def normalize_dictation(text: str) -> AlignedText:
    """Return `text` with dictated characters converted: "double five oh, B as in boy" becomes "55 ∅, B".

    Other words are unchanged.
    """
    aligned = _normalize_japanese(normalize_numbers(text, convert_ordinals=False))
    aligned = aligned.substitute(DICTATION_FILLER, " ").substitute(_LETTER_WITH_EXAMPLE, r"\1\2")
    aligned = aligned.substitute(r"(?i)\boh\b", SPOKEN_OH).substitute(
        rf"(?i)\b{_LETTER}(?=(?:\W+{_LETTER}){{0,12}}\W+[\d{SPOKEN_OH}])|(?<=\d ){_LETTER}",
        lambda match: _LETTERS[match[0].lower()],
    )
    aligned = aligned.substitute(
        rf"(?i)\b(double|triple|treble)[ ,-]+([\d{SPOKEN_OH}]|(?:to|too|for)\b|[a-z]\b)", _expand_repetition
    )
    aligned = aligned.substitute(r"(?i)(?<=\d),? +(?:and then|and|then) +(?=\d{1,4}\b(?!-))", " ")
    aligned = aligned.substitute(r"(?<=\d)[?!。] ?(?=\d)", " ")  # STT punctuates the pause between two groups
    # Homophones are converted only between single digits, so "1001 for 2 chairs" is unchanged.
    return aligned.substitute(
        r"(?i)(?<=\b\d )(to|too|for|won|ate)(?=,? \d\b)", lambda word: DIGIT_HOMOPHONES[word[0].lower()]
    )


def _expand_repetition(match: re.Match[str]) -> str:
    character = match[2].upper() if len(match[2]) == 1 else DIGIT_HOMOPHONES[match[2].lower()]
    return character * (2 if match[1].lower() == "double" else 3)


def _normalize_japanese(aligned: AlignedText) -> AlignedText:
    if aligned.text.isascii():
        return aligned
    # Three readings in sequence are required: a single one, such as に or ご, is usually an ordinary word.
    aligned = aligned.substitute(JAPANESE_DICTATION_FILLER, " ").substitute(
        rf"(?:(?:{_READING})[、, ・の]*){{3,}}|(?:(?:{'|'.join(_KANA_LETTERS)})[、 ・の-]*)+(?=\d)",
        lambda match: re.sub(_READING, lambda reading: _READINGS[reading[0]], match[0]),
    )
    return aligned.substitute(r"(?<=\d )に(?= \d)", "2").substitute(r"(?<=[0-9A-Z]) ?の ?(?=[0-9A-Z])", " ")

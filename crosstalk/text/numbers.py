"""The vocabulary of spoken numbers in English and Japanese, and its inverse text normalization."""

import re

DIGIT_WORDS = tuple("zero one two three four five six seven eight nine".split())
"""Indexed by value."""
TEEN_WORDS = tuple("ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split())
TENS_WORDS = tuple("twenty thirty forty fifty sixty seventy eighty ninety".split())
CARDINAL_WORDS = (*DIGIT_WORDS, *TEEN_WORDS, *TENS_WORDS, "hundred", "thousand")
DIGIT_HOMOPHONES = {"oh": "0", "o": "0", "won": "1", "to": "2", "too": "2", "for": "4", "fore": "4", "ate": "8"}
"""Words that STT writes for a dictated digit."""
KANJI_DIGITS = "〇零一二三四五六七八九"

WORD_VALUES = (
    {word: value for value, word in enumerate(DIGIT_WORDS + TEEN_WORDS)}
    | {word: 10 * tens for tens, word in enumerate(TENS_WORDS, 2)}
    | {"nought": 0, "naught": 0, "niner": 9, "fourty": 40}
)
_BELOW_100 = (
    rf"(?:(?:{'|'.join(TENS_WORDS)}|fourty)(?:[ -](?:{'|'.join(DIGIT_WORDS[1:])})\b)?"
    rf"|{'|'.join(sorted(WORD_VALUES, key=len, reverse=True))})"
)
_BELOW_1000 = rf"{_BELOW_100}(?: hundred(?: and {_BELOW_100}\b| (?!zero){_BELOW_100}\b)?)?"
NUMBER_WORDS_PATTERN = rf"\b{_BELOW_1000}(?: thousand(?:(?: and)? (?!zero){_BELOW_1000}\b)?)?\b"
"""One English cardinal below a million, such as "four hundred and two"."""

_KATAKANA_TO_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ"))}
KANA_DIGITS = {
    reading: str(digit)
    for digit, readings in enumerate(
        "ゼロ レイ マル,イチ,ニー ニ,サン,ヨン シ,ゴー ゴ,ロク,ナナ シチ,ハチ,キュウ キュー".split(",")
    )
    for reading in readings.split()
}
"""The digit for each reading, in katakana and in hiragana."""
KANA_DIGITS |= {reading.translate(_KATAKANA_TO_HIRAGANA): digit for reading, digit in KANA_DIGITS.items()}

_KANJI_TO_ASCII_DIGITS = str.maketrans(KANJI_DIGITS, "00123456789")
_KANJI_SCALES = {"十": 10, "百": 100, "千": 1000}


def parse_number_words(words: str) -> int:
    """Return the value of `words`, which is a match of `NUMBER_WORDS_PATTERN`."""
    thousands = remainder = 0
    for word in re.split("[ -]", words.lower()):
        if word == "thousand":
            thousands, remainder = remainder, 0
        else:
            remainder = remainder * 100 if word == "hundred" else remainder + WORD_VALUES.get(word, 0)
    return 1000 * thousands + remainder


def parse_kanji_number(number: str) -> str:
    """Return the digits of `number`, which is positional (四二) or has scales (四十二)."""

    def parse_below_10000(digits: str) -> int:
        parts = re.findall(r"(\d*)([十百千])|(\d+)", digits)
        return sum(int(units) if units else int(count or 1) * _KANJI_SCALES[scale] for count, scale, units in parts)

    digits = number.translate(_KANJI_TO_ASCII_DIGITS)
    myriads, _, remainder = digits.rpartition("万")
    return digits if digits.isdigit() else str(10_000 * parse_below_10000(myriads) + parse_below_10000(remainder))

"""Tokenization of table cells and of questions about them."""

import calendar
import re
from collections.abc import Iterator
from functools import cache, lru_cache

from babel import Locale

from crosstalk.desk.knowledge.tokenizer import STOP_WORDS, normalize_text, stem_word
from crosstalk.text.numbers import NUMBER_WORDS_PATTERN, parse_number_words
from crosstalk.text.scripts import HIRAGANA, ITERATION_MARK, JAPANESE_LETTERS, KANJI, KATAKANA, PROLONGED_SOUND_MARK

TOKEN = re.compile(
    rf"\d+(?:[.,]\d+)*|[{ITERATION_MARK}{KANJI}]+|[{KATAKANA}][{KATAKANA}{PROLONGED_SOUND_MARK}]*"
    rf"|[{HIRAGANA}][{HIRAGANA}{PROLONGED_SOUND_MARK}]*|[^\W\d_{JAPANESE_LETTERS}]+"
)
HIRAGANA_LETTER = re.compile(f"[{HIRAGANA}]")
WEEKDAYS = tuple(day.name.lower() for day in calendar.Day)


_JAPANESE_WEEKDAYS = "月火水木金土日"
_DAY = r"(mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|rs?|rsday|urday)?s?\b\.?"
_DAY_RANGE = re.compile(rf"\b{_DAY}(?: ?(?:[-–]|to) ?{_DAY})?")
_GARMENT_SIZES = {"xs": "extra small", "s": "small", "m": "medium", "l": "large", "xl": "extra large"}
_FUNCTION_WORDS = STOP_WORDS - {"s", "m", "d", "t"} | {"having", "being", "doing"}


def normalize_words(text: str) -> str:
    """Return `text` normalized, with its contractions expanded or dropped."""
    text = re.sub(r"(?:(?<=do)|(?<=does)|(?<=is)|(?<=are))nt\b|n['’]t\b", " not", normalize_text(text))
    text = re.sub(r"\b(what|where|when|who|that|there)['’]?s\b", r"\1 is", text)
    return re.sub(r"(?<=\w)['’](?:s|m|d|ll|re|ve)\b", "", text)


def convert_number_words(text: str) -> str:
    """Return the normalized `text` with digits for its number words. A lone "one" is usually a pronoun, and stays."""
    return re.sub(
        NUMBER_WORDS_PATTERN, lambda match: match[0] if match[0] == "one" else str(parse_number_words(match[0])), text
    )


def is_function_word(token: str) -> bool:
    """Return whether `token` is a stop word or a run of hiragana."""
    return token in _FUNCTION_WORDS or bool(HIRAGANA_LETTER.match(token))


def get_term(token: str) -> str:
    """Return the index term of `token`. ソファ and ソファー have the same one."""
    return stem_word(token.rstrip(PROLONGED_SOUND_MARK).removesuffix("曜日") + "曜" * token.endswith("曜日"))


@lru_cache(2**16)
def extract_words(text: str) -> tuple[str, ...]:
    """Return the content words of the cell or label `text`, or all its words if it has no other."""
    tokens = TOKEN.findall(convert_number_words(normalize_words(text)))
    return tuple([token for token in tokens if not is_function_word(token)] or tokens)


def extract_terms(text: str) -> tuple[str, ...]:
    """Return the index terms of the words of `text`."""
    return tuple(map(get_term, extract_words(text)))


@lru_cache(2**16)
def extract_implied_terms(text: str) -> frozenset[str]:
    """Return the terms of `text` and those that it implies: each day of "Mon-Fri", and "large" for the size "L"."""
    normalized = normalize_text(text)
    implied = [*_GARMENT_SIZES.get(normalized, "").split(), *(_iter_days(normalized) if len(text) < 40 else ())]
    return frozenset((*extract_terms(text), *map(get_term, implied)))


def is_weekday(text: str) -> bool:
    """Return whether `text` names one or more days of the week."""
    return "曜" in text or not extract_implied_terms(text).isdisjoint(("weekday", "weekend"))


def is_country(token: str) -> bool:
    """Return whether the normalized `token` is the English name of a country or a territory."""
    return token in _load_country_names()


@cache
def _load_country_names() -> frozenset[str]:
    return frozenset(map(normalize_text, Locale("en").territories.values()))


def _iter_days(text: str) -> Iterator[str]:
    abbreviations = [day[:3] for day in WEEKDAYS]
    indexes = {*range(5)} if re.search("weekday|平日", text) else set()
    indexes |= {5, 6} if re.search("weekend|週末|土日", text) else set()
    for first, last in _DAY_RANGE.findall(text):
        start, end = abbreviations.index(first), abbreviations.index(last or first)
        indexes |= {(start + offset) % 7 for offset in range((end - start) % 7 + 1)}
    for index in indexes:
        yield from (WEEKDAYS[index], _JAPANESE_WEEKDAYS[index] + "曜", "weekday" if index < 5 else "weekend")

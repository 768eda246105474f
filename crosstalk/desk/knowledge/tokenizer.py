"""Tokenization for retrieval: stop words, stemming, phonetic keys and Japanese character bigrams."""

import re
from functools import lru_cache

import jellyfish
import Stemmer

from crosstalk.text.normalization import fold_accents
from crosstalk.text.scripts import (
    HIRAGANA,
    ITERATION_MARK,
    JAPANESE_LETTER,
    JAPANESE_LETTERS,
    KANJI,
    KATAKANA,
    PROLONGED_SOUND_MARK,
)

_TOKEN = re.compile(f"[{JAPANESE_LETTERS}]+|[^\\W_{JAPANESE_LETTERS}]+")
_HIRAGANA = re.compile(f"[{HIRAGANA}]+")
_KANJI = re.compile(f"[{KANJI}]")
_NOUN = re.compile(f"[{ITERATION_MARK}{KANJI}]+|[{KATAKANA}][{KATAKANA}{PROLONGED_SOUND_MARK}]*")

# Function words, and the politeness formulas around a spoken question.
STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any anything are as at be been but by can could d did do does for from had has have
        he her him his how i if in into is it its just ll m may me might much my of on or our re s shall she should so
        some t than that the their them then there these they this those to us ve was we were what whats when where
        whether which who whom whose why will with would you your one ones
        ok okay oh yeah yes hi hello hey please thanks thank great perfect awesome cool alright actually really well
        sounds tell know wondering wonder like want""",
    )
)


def normalize_text(text: str) -> str:
    """Return `text` without differences of case, accents or width, and with "&" written as "and"."""
    return fold_accents(text).replace("&", " and ")


def tokenize(text: str) -> list[str]:
    """Return the normalized tokens of `text`. An unbroken run of Japanese characters is one token."""
    return _TOKEN.findall(normalize_text(text))


def join_tokens(text: str) -> str:
    """Return the tokens of `text` joined without separators."""
    return "".join(tokenize(text))


@lru_cache(100_000)
def stem_word(word: str) -> str:
    """Return the English Snowball stem of `word`."""
    # A stemmer is not thread-safe, so each call creates one.
    return str(Stemmer.Stemmer("english", 0).stemWord(word))


def encode_phonetic(word: str) -> str:
    """Return the Metaphone key of `word`."""
    return jellyfish.metaphone(word)


def extract_index_terms(text: str) -> list[str]:
    """Return the BM25 terms of `text`.

    They are stems, and for Japanese each kanji and each bigram that is not all hiragana.
    """
    result = []
    for word in tokenize(text):
        if JAPANESE_LETTER.match(word):
            bigrams = (word[i : i + 2] for i in range(len(word) - 1))
            result += [bigram for bigram in bigrams if not _HIRAGANA.fullmatch(bigram)] + _KANJI.findall(word)
        elif word not in STOP_WORDS:
            result.append(stem_word(word))
    return result


def extract_content_words(text: str) -> list[str]:
    """Return the tokens of `text` except stop words, and for Japanese each run of kanji or of katakana."""
    result = []
    for word in tokenize(text):
        if JAPANESE_LETTER.match(word):
            result += [noun.rstrip("ー") for noun in _NOUN.findall(word)]  # ソファ and ソファー are the same word.
        elif word not in STOP_WORDS:
            result.append(word)
    return result


def select_language(text: str, language: str) -> str:
    """Return the `language` half of a bilingual line such as "Tokyo 東京 Free 無料", or any other `text` unchanged."""
    parts = text.split(" ")
    japanese = [part for part in parts if JAPANESE_LETTER.search(part)]
    english = [part for part in parts if re.search("[a-z]{2}", part) and part not in japanese]
    if not japanese or not english or len(english) > 3 * len(japanese) or re.search("[。、]", text):
        return text
    return " ".join(part for part in parts if part not in (english if language == "ja" else japanese))

"""Text normalization for comparison and search: case, width, accents and punctuation."""

import re
import unicodedata
from functools import lru_cache

_COMBINING_ACCENT = re.compile("[\u0300-\u036f]")
_OUTER_PUNCTUATION = re.compile(r"^[\W_]+|[\W_]+$")
_WORD = re.compile(r"[^\W_]+")
_WORD_OR_BIGRAM = re.compile(r"(?<![a-z0-9])(?=([a-z0-9]{3,}))|(?=([^\x00-\x7f]{2}))")


def fold_case(text: str) -> str:
    """Return `text` case-folded, with full-width and other compatibility characters in their standard form."""
    return unicodedata.normalize("NFKC", text).casefold()


def fold_accents(text: str) -> str:
    """Return `text` without differences of case, width or accents. Kana keep their voicing marks."""
    return unicodedata.normalize("NFC", _COMBINING_ACCENT.sub("", unicodedata.normalize("NFKD", text.casefold())))


def normalize_utterance(text: str) -> str:
    """Return the case-folded words of `text`, separated by single spaces, without punctuation or apostrophes.

    A typed message and an STT transcript of the same words have the same result.
    """
    return " ".join(_WORD.findall(fold_case(text).replace("’", "").replace("'", "")))


@lru_cache(maxsize=4096)  # the turn controller normalizes the open turn's words again after every event
def normalize_word(word: str) -> str:
    """Return `word` case-folded and without outer punctuation, which differs between STT providers."""
    return _OUTER_PUNCTUATION.sub("", word.casefold().replace("’", "'"))


def extract_terms(text: str) -> set[str]:
    """Return the ASCII words of `text` that have at least three characters, and its non-ASCII character bigrams."""
    return {word or bigram for word, bigram in _WORD_OR_BIGRAM.findall(normalize_utterance(text))}

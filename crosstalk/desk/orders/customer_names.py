"""Customer names: extraction from a message, and comparison with the name on an order.

The comparison is phonetic, because STT cannot know how a name is spelled.
"""

import re
import threading
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import pairwise
from typing import Any

import jellyfish
from anyascii import anyascii

from crosstalk.fields import ParseContext
from crosstalk.fields.person_name import NameField
from crosstalk.text.scripts import COMMON_KANJI, ITERATION_MARK

_NAME_FIELD = NameField("name", {})
_TITLES = frozenset("mr mrs ms miss mx dr prof sir jr sr san sama".split())
_KANJI = re.compile(f"[{COMMON_KANJI}{ITERATION_MARK}]")
_RESPELLINGS = (
    ("^sean$", "shawn"), ("^geoff", "jeff"), ("^chr", "kr"), ("^thom", "tom"), ("^mac", "mc"), ("sch", "sh"),
    ("oey$", "oe"), ("(?<=[ou])w(?=[aeiou])", ""), ("^mu(?=ham)", "mo"), ("y", "i"),
)  # fmt: skip
_tokenizer_lock = threading.Lock()


def extract_name(text: str, *, is_expected: bool, is_full: bool = False) -> str | None:
    """Return the name in `text` with its spelled parts applied, or None.

    Unless `is_expected`, the name needs an introduction. If `is_full`, a single word in Latin letters is no name.
    """
    result = _NAME_FIELD.parse(text, ParseContext(), is_expected=is_expected)
    name: str | None = result.value if result else None
    return None if is_full and name and name.isascii() and " " not in name else name


def normalize_name(name: str) -> str:
    """Return `name` without spaces, punctuation, case, accents or a Japanese honorific."""
    letters = unicodedata.normalize("NFKD", name).casefold()
    return re.sub("(?:さん|様|さま)$", "", "".join(filter(str.isalnum, letters)))


def has_matching_name(given_names: Sequence[str], order_name: str) -> bool:
    """Return whether any of `given_names` matches `order_name`.

    A single word is also tried as the last name of the preceding attempt, since callers spell a misrecognized one.
    """
    combined_names = [
        f"{previous_name.split()[0]} {word}"
        for previous_name, word in pairwise(given_names)
        if len(_tokenize_name(word)) == 1
    ]
    return any(is_same_name(name, order_name) for name in (*given_names, *combined_names))


def is_same_name(given_name: str, order_name: str) -> bool:
    """Return whether the first and last names match, in either order. Titles and middle names are optional."""
    if normalize_name(given_name) == normalize_name(order_name):
        return bool(normalize_name(given_name))
    given_words, order_words = _tokenize_name(given_name), _tokenize_name(order_name)
    if not given_words or not order_words:
        return False
    forms = [order_words, [order_words[0], order_words[-1]], order_words[:2]] if len(order_words) > 2 else [order_words]
    if len(order_words) > 2 and len(order_words[1]) < 4:
        forms.pop()  # the second word may be the first of two surnames, unless it is "de" or an initial
    return any(
        _is_phonetic_match(given_words, form) or _is_phonetic_match(given_words, [form[-1], *form[:-1]])
        for form in forms
    )


def _tokenize_name(name: str) -> list[str]:
    """Return the words of `name` in lower-case ASCII, without titles. Kanji with no tokenizer give no words."""
    if _KANJI.search(name):
        if not (tokenizer := _load_kanji_tokenizer()):
            return []
        with _tokenizer_lock:
            name = " ".join(word.reading_form() for word in tokenizer.tokenize("".join(name.split())))
    words = " ".join(re.findall("[a-z]+", anyascii(name).lower().replace("'", "")))
    # Spelled letters form one word, which replaces a last name directly before them.
    words = re.sub(r"(?<=\w\w )\w{2,} (?=(?:\w ){2,}\w$)", "", words)
    words = re.sub(r"\b\w(?: \w\b){2,}", lambda letters: letters[0].replace(" ", ""), words)
    return [word for word in words.split() if word not in _TITLES]


@cache
def _load_kanji_tokenizer() -> Any:
    """Return a tokenizer for kanji readings, or None without the `ja` extra. Only Japanese speech needs them."""
    if not (find_spec("sudachipy") and find_spec("sudachidict_core")):
        return None
    import sudachipy

    return sudachipy.Dictionary().tokenizer()


def _is_phonetic_match(given_words: list[str], order_words: list[str]) -> bool:
    if len(given_words) == len(order_words) and all(map(_is_same_word, given_words, order_words, strict=False)):
        return True
    # Word boundaries differ in a spelled name, and between "Mary Ann" and "Maryann".
    return _collapse_long_sounds("".join(given_words)) == _collapse_long_sounds("".join(order_words))


def _collapse_long_sounds(word: str) -> str:
    """Return `word` without doubled letters or the long vowel "ou" of romanized Japanese."""
    return re.sub(r"(.)\1+", r"\1", word.replace("ou", "o"))


def _is_same_word(first: str, second: str) -> bool:
    """Return whether two words match phonetically.

    Metaphone encodes only consonants, and would equate Jane with John and Mario with Maria, so vowels are compared too.
    """
    if _collapse_long_sounds(first) == _collapse_long_sounds(second):
        return True
    for pattern, replacement in _RESPELLINGS:
        first, second = re.sub(pattern, replacement, first), re.sub(pattern, replacement, second)
    if min(len(re.findall("[aeiou]+", word)) for word in (first, second)) >= 3 and _compute_coarse_code(
        first
    ) == _compute_coarse_code(second):
        return True
    phonetic_codes = jellyfish.metaphone(first), jellyfish.metaphone(second)
    max_distance = min(map(len, phonetic_codes)) >= 5
    return (
        jellyfish.levenshtein_distance(*phonetic_codes) <= max_distance
        and bool(_get_first_vowels(first) & _get_first_vowels(second))
        and _get_final_vowel(first) == _get_final_vowel(second)
    )


def _compute_coarse_code(word: str) -> tuple[str, str]:
    """Return a phonetic code for a long name, ignoring the unstressed vowels that STT confuses (Tenerker, Tanaka)."""
    word = re.sub("r(?![aeiou])", "", re.sub("[aeiou]r$", "a", word))
    return jellyfish.metaphone(re.sub("^[aeiou]+", "a", word)), _get_final_vowel(word)


def _get_first_vowels(word: str) -> set[str]:
    return set("".join(re.findall("[aeiou]+", word)[:1]))


def _get_final_vowel(word: str) -> str:
    ending = re.search("(?:([aou])[hw]?|(i|ie|ee|igh))$", word)
    return (ending[1] or "i") if ending else ""

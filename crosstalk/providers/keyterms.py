"""Selects the key terms that a hosted STT service is asked to favour, within that service's limits."""

import re
from collections.abc import Iterable
from itertools import islice

MAX_TERMS = 100
MAX_TERM_CHARACTERS = 60
_MAX_CANDIDATES = 400  # bounds the time that a large catalogue takes on the event loop
_SEPARATORS = re.compile(r"[\s<>,;]+")  # which one service or the other refuses inside a term
_LETTER_PAIR = re.compile(r"[a-z]{2}")


def estimate_token_count(term: str) -> int:
    """Return a high estimate of the tokens in `term`: one for each byte or pair of lowercase letters, and a separator.

    The services' tokenizers are not published. Product codes are reported to take about one token for each character.
    """
    return len(_LETTER_PAIR.sub("x", term).encode()) + 1


def select_keyterms(phrases: Iterable[str], max_tokens: int | None = None) -> list[str]:
    """Return the first of `phrases` that fit in `MAX_TERMS` terms and `max_tokens` tokens, without duplicates.

    A phrase whose words all occur in earlier ones comes last, so that a tight limit covers more names.
    """
    terms: dict[str, str] = {}
    redundant_terms: dict[str, str] = {}
    seen_words: set[str] = set()
    for phrase in islice(phrases, _MAX_CANDIDATES):
        term = _SEPARATORS.sub(" ", phrase).strip()
        key = term.casefold()
        if 0 < len(term) <= MAX_TERM_CHARACTERS and term.isprintable() and key not in terms:
            (redundant_terms if seen_words.issuperset(key.split()) else terms).setdefault(key, term)
            seen_words.update(key.split())
    selected = list((terms | redundant_terms).values())[:MAX_TERMS]
    token_count = 0
    for index, term in enumerate(selected):
        token_count += estimate_token_count(term)
        if max_tokens is not None and token_count > max_tokens:
            return selected[:index]
    return selected

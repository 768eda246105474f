"""The search terms of sessions and orders. Both stores index these terms, so a search has the same results on each."""

import re
from collections.abc import Sequence
from string import Formatter

from crosstalk.i18n import get_separator, get_template, list_languages
from crosstalk.store.desk_models import Order, normalize_order_number
from crosstalk.store.models import Session, Turn
from crosstalk.text.normalization import fold_accents
from crosstalk.text.scripts import UNSEGMENTED_LETTERS

_TOKEN = re.compile(f"([{UNSEGMENTED_LETTERS}]+)|([^\\W_{UNSEGMENTED_LETTERS}]+)")
_MAX_TERM_LENGTH = 32
_PHONE_NUMBER = re.compile(r"\d(?:(?:[^\w\n]|[_ーの]){0,3}\d){6,}")
"""Seven digits or more, in any grouping."""
_DIGIT_SEPARATOR = re.compile(r"(?<=\d)[ーの](?=\d)")
_MAX_QUERY_TERMS = 12

PREFIX_END = "\U0010ffff"
"""Sorts after every character, so the terms with the prefix `x` lie between `x` and `x + PREFIX_END`."""


def _normalize_text(text: str) -> str:
    return fold_accents(text).lower()


def _extract_terms(text: str, *, for_index: bool) -> set[str]:
    terms = set()
    for unsegmented, word in _TOKEN.findall(_normalize_text(text)):
        if word:
            terms.add(word[:_MAX_TERM_LENGTH])
        else:
            # A script without spaces is indexed by bigrams. The index also needs the last character as a prefix.
            term_count = len(unsegmented) if for_index else max(1, len(unsegmented) - 1)
            terms.update(unsegmented[start : start + 2] for start in range(term_count))
    return terms


def _extract_phone_terms(text: str) -> set[str]:
    """Return every suffix of each phone number's digits, so that each group of any grouping begins some term."""
    numbers = ("".join(filter(str.isdecimal, match)) for match in _PHONE_NUMBER.findall(_normalize_text(text)))
    return {digits[start : start + _MAX_TERM_LENGTH] for digits in numbers for start in range(len(digits))}


def _strip_template(summary: str) -> str:
    """Reduce a template summary to its document names. The rest is fixed wording, or quotes the transcript."""
    matches = (re.search(_build_summary_pattern(language), summary) for language in list_languages() if summary)
    # Several languages match if a locale falls back to English.
    source_names = ["".join(match.groups("")) for match in matches if match]
    return max(source_names, key=len, default=summary)


def _build_summary_pattern(language: str) -> str:
    """Return the pattern of the sentence that every rule-based analysis has. Group 1 is the documents cited next."""
    separator = re.escape(get_separator(language))
    counts = _convert_to_pattern(get_template("analysis.counts", language), r"\d+")
    sources = _convert_to_pattern(get_template("analysis.sources", language), "(.*?)")
    return f"{counts}(?:{separator}{sources}(?:{separator}|$))?"


def _convert_to_pattern(template: str, field_pattern: str) -> str:
    return "".join(
        re.escape(text) + (field_pattern if field else "") for text, field, *_ in Formatter().parse(template)
    )


def extract_query_terms(search: str) -> list[str]:
    """Return the term prefixes that a match for `search` must have. The longest, usually the rarest, is first."""
    terms = sorted(
        _extract_terms(_DIGIT_SEPARATOR.sub(" ", _normalize_text(search)), for_index=False),
        key=lambda term: (-len(term), term),
    )
    # Punctuation alone must find nothing, not everything.
    return terms[:_MAX_QUERY_TERMS] or ([PREFIX_END] if search.strip() else [])


def extract_session_terms(session: Session, turns: Sequence[Turn]) -> set[str]:
    """Return the index terms of the ID and summary of `session`, and of `turns`."""
    summary = session.analysis.summary if session.analysis else ""
    text = "\n".join([_strip_template(summary), *(turn.text for turn in turns)])
    return _extract_terms(f"{session.id} {text}", for_index=True) | _extract_phone_terms(text)


def extract_turn_terms(turn: Turn) -> set[str]:
    """Return the index terms of the text of `turn`."""
    return _extract_terms(turn.text, for_index=True) | _extract_phone_terms(turn.text)


def diff_format1_terms(session_id: str, summary: str, turn_texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the terms to remove from a session that format 1 indexed, and the terms to add afterwards."""
    indexed_summary = _strip_template(summary)
    text = "\n".join([indexed_summary, *turn_texts])
    removed: set[str] = set()
    if indexed_summary != summary:
        removed = _extract_terms(summary, for_index=True) - _extract_terms(f"{session_id} {text}", for_index=True)
    return list(removed), list(_extract_phone_terms(text))


def build_order_search_text(order: Order) -> str:
    """Return the terms of `order` as one string. It is matched by substring, so part of a number finds it."""
    products = " ".join(f"{item.product_code} {item.product}" for item in order.items)
    keys = " ".join([normalize_order_number(order.id), *order.list_lookup_keys()])
    return " ".join(sorted(_extract_terms(f"{keys} {order.name} {order.address} {products}", for_index=True)))

"""Selection of the rows that a question refers to.

Each content word must be accounted for by the row, a column or the intent. Any other word is a condition that the
table does not meet, so "sofa covers" and "a tune-up for skis" select nothing.
"""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.knowledge.spelling import is_everyday_word
from crosstalk.desk.products.catalog import (
    CELL_WEIGHT,
    CODE_PREFIX,
    KEY_WEIGHT,
    KIND_PREFIX,
    Catalog,
    get_head_terms,
    get_label_terms,
)
from crosstalk.desk.products.intents import IntentModel
from crosstalk.desk.products.question import CONJUNCTIONS, Question, Word
from crosstalk.desk.products.table import Row, Table
from crosstalk.desk.products.terms import extract_implied_terms, extract_terms, is_country, is_weekday, normalize_words

PRICE_INTENTS = ("price", "cheapest", "dearest", "cheaper", "dearer")
GENERIC_INTENTS = ("about", "range", "same")
TIME_INTENTS = ("earliest", "latest")

_POLICY_INTENTS = ("duration", "hours", "address", "person", "phone", "email")
_COUNTING_INTENTS = ("price", "same", "stock", "range")
_TIME_TERMS = ("minut", "hour", "day", "week")
# These words make another place of a place's name.
_PLACE_MODIFIER = r"(?:(?:north|south|east|west)(?:ern)?|new|upper|lower)"
_MAX_QUANTITY = 10_000
_MAX_CHECKED_PLACES = 200
_COMMON_WORD_FREQUENCY = 3


@dataclass(slots=True)
class Selection:
    """The rows that a question refers to."""

    rows: list[Row]
    is_named: bool
    """False if the question refers to a whole table, or to none."""
    column_words: list[Word] = field(default_factory=list)
    """The words that are not part of a row's key, and so may refer to a column."""
    quantity: int = 1
    unit_terms: Set[str] = frozenset()
    """The terms of the word after the quantity, if that word does not name the row, as in "3 nights"."""
    is_approximate: bool = False
    """True if only synonyms matched."""


def select_rows(
    question: Question, catalog: Catalog, model: IntentModel, scope: Sequence[Row] = ()
) -> list[Selection] | None:
    """Return one selection for each thing that `question` names, or None. A non-empty `scope` limits the rows."""
    if selection := _select(question.words, question, catalog, model, scope):
        return [selection]
    segments: list[list[Word]] = [[]]
    for word in question.words:
        if word.text in CONJUNCTIONS and any(other.is_row_reference for other in segments[-1]):
            segments.append([])
        segments[-1].append(word)
    if len(segments) > 1 and not any(word.is_row_reference for word in segments[-1]):
        segments[-2:] = [segments[-2] + segments[-1]]
    leading_words = (takewhile(lambda word: not word.is_row_reference, segment) for segment in segments[1:])
    has_second_question = any(word.text in ("how", "what", "do") for words in leading_words for word in words)
    if not 2 <= len(segments) <= 5 or has_second_question:
        return None
    selections = [_select(segment, question, catalog, model, scope) for segment in segments]
    named = [selection for selection in selections if selection and selection.is_named]
    return named if len(named) == len(segments) else None


def select_variants(question: Question, row: Row, catalog: Catalog) -> list[Row]:
    """Return the variants of `row` that best match the words of `question`."""
    return _find_best_rows(question.words, question, catalog, catalog.get_variants(row)) or [row]


def names_other_row(question: Question, row: Row, catalog: Catalog) -> bool:
    """Return whether `question` excludes `row`, or has a name, a day or a word of another row that `row` lacks."""
    index = catalog.get_index(row)
    for word in question.words:
        weight = _get_weights(word, catalog)[index] if word.terms else 0
        is_name = word.is_capitalized or is_weekday(word.text) or (word.is_row_reference and not word.is_synonym)
        is_code = word.is_number and len(word.text) > 2
        if (word.is_negated and weight >= CELL_WEIGHT) or ((is_name or is_code) and not weight):
            return True
    return _is_other_place(question.words, row)


def _is_other_place(words: Sequence[Word], row: Row) -> bool:
    """Return whether `words` name a place that `row` has only in a longer name, as "Ireland" in "Northern Ireland"."""
    key, texts = normalize_words(" , ".join((row.name, *row.qualifiers))), {word.text for word in words}
    for word in words:
        if word.is_row_reference and (word.is_capitalized or is_country(word.text)):
            modifiers = re.findall(rf"\b(?:({_PLACE_MODIFIER}) )?{re.escape(word.text)}\b", key)
            if modifiers and not any(
                not modifier or {modifier, modifier.removesuffix("ern")} & texts for modifier in modifiers
            ):
                return True
    return False


def _select(
    words: Sequence[Word], question: Question, catalog: Catalog, model: IntentModel, scope: Sequence[Row]
) -> Selection | None:
    if not (rows := _find_best_rows(words, question, catalog, scope)):
        return None
    row, index = rows[0], catalog.get_index(rows[0])
    weights = {word: float(_get_weights(word, catalog)[index]) if word.terms else 0 for word in words}
    matched = [word for word in words if word.is_row_reference and weights[word] >= CELL_WEIGHT]
    is_filtered = any(weights[word] >= CELL_WEIGHT for word in words if not word.frame_term and not word.is_number)
    selection = Selection(rows, bool(matched or scope or is_filtered))
    selection.is_approximate = bool(matched) and not scope and all(word.is_synonym for word in matched)
    if not scope and _is_incidental(matched, row, catalog):
        return None
    # "The turnaround on repairs" is about repairs in general, and not about the one row that has the word.
    if len(matched) == 1 < len(extract_terms(row.name)) and not scope and question.intent in _POLICY_INTENTS:
        selection.is_named = not any(catalog.prose_frequencies[term] for term in matched[0].terms)
    has_key = bool(scope) or any(weights[word] == KEY_WEIGHT for word in matched)
    has_label = any(
        weights[word] < KEY_WEIGHT and not word.frame_term and _is_in_label(word, row.table) for word in words
    )
    for word in words:
        if word.is_function or word.is_negated or (word.is_row_reference and weights[word] == KEY_WEIGHT):
            continue
        is_expected = model.is_expected(word.frame_term, question.intent) or (
            question.intent in PRICE_INTENTS and model.is_expected(word.frame_term, "price")
        )
        if word.is_number and not (weights[word] and (word.is_row_reference or _is_in_label(word, row.table))):
            is_asked = has_key and _is_asked_value(word, words, question, rows, catalog)
            if not is_asked and not _read_quantity(word, words, question, selection):
                return None
        elif has_key and question.intent == "price" and _is_only_in_description(word, row):
            return None  # A club sandwich has bacon, but is not a bacon sandwich.
        elif weights[word] or (has_key and _is_asked_value(word, words, question, rows, catalog)):
            is_specific = question.intent == "price" and not is_expected
            selection.column_words.append(replace(word, frame_term="") if is_specific else word)
        elif not is_expected and not (has_key and has_label and _is_verb(word, words)):
            return None
    return selection


def _find_best_rows(words: Sequence[Word], question: Question, catalog: Catalog, scope: Sequence[Row]) -> list[Row]:
    """Return the rows with the highest total weight of `words`, without those that a negated word excludes."""
    is_listing = question.intent in ("range", *PRICE_INTENTS[1:])
    allowed = np.full(len(catalog.rows), not scope)
    allowed[[catalog.get_index(row) for row in scope]] = True
    scores = np.zeros(len(catalog.rows), np.float32)
    for word in (word for word in words if word.terms):
        weights = _get_weights(word, catalog)
        if word.is_negated:
            allowed &= weights < CELL_WEIGHT
        elif word.is_row_reference or not (word.frame_term or word.is_number):
            if is_listing:  # Each row under the label "Cake" is a cake, and not only "Carrot cake".
                weights = np.maximum.reduce(
                    [weights, *(catalog.get_weights(KIND_PREFIX + term) for term in word.terms)]
                )
            scores += weights * max(word.terms.values())
        elif not word.is_number:
            scores += 0.01 * (weights > 0)
    if not allowed.any():
        return []
    if any(word.text in ("from", "to") for word in words) and {"from", "to"} <= catalog.label_terms:
        scores = np.ceil(scores)  # A place counts the same as an origin and as a destination.
    indexes = np.flatnonzero(allowed & (scores >= scores[allowed].max() - 1e-3))
    rows = _prefer_language([catalog.rows[index] for index in indexes], question.language)
    rows = _filter_by_preposition(words, rows)
    if len(rows) <= _MAX_CHECKED_PLACES:
        rows = [row for row in rows if not _is_other_place(words, row)]
    terms = {term for word in words if word.is_row_reference and not word.is_negated for term in word.terms}
    if len(rows) > 1 and terms and not is_listing:
        rows = [row for row in rows if terms.issuperset(extract_terms(row.name))] or rows
    if len(rows) > 1 and terms:  # A guitar strap is no guitar.
        rows = [row for row in rows if not terms.isdisjoint(get_head_terms(row))] or rows
    for word in (word for word in words if word.is_negated):
        rows = _filter_known_negatives(word, rows, catalog)
    return rows


def _filter_by_preposition(words: Sequence[Word], rows: list[Row]) -> list[Row]:
    """Keep the `rows` that have "Oban" in their column "To" for "to Oban", if they have such a column."""
    for preposition, word in pairwise(word for word in words if word.text != "the"):
        if preposition.text in ("from", "to") and word.is_row_reference:
            label = preposition.text.title()
            rows = [
                row for row in rows if label not in row.cells or word.terms.keys() & extract_terms(row.cells[label])
            ]
    return rows


def _read_quantity(word: Word, words: Sequence[Word], question: Question, selection: Selection) -> bool:
    """Store the number `word` in `selection` as its quantity, and return False if it cannot be one."""
    position = words.index(word)
    is_count = word.text.isdecimal() and len(word.text) < 6 and 0 < int(word.text) <= _MAX_QUANTITY
    follows_name = position > 0 and (words[position - 1].is_row_reference or words[position - 1].text in ("the", "a"))
    is_model_number = question.language == "en" and follows_name
    if not is_count or is_model_number or selection.quantity > 1 or question.intent not in _COUNTING_INTENTS:
        return False
    selection.quantity = int(word.text)
    for unit in words[position + 1 : position + 2]:
        is_counter = not unit.terms and any(word.text == "of" for word in words[position + 2 : position + 3])
        if not (unit.is_function or unit.is_row_reference or (is_counter and unit.frame_term not in _TIME_TERMS)):
            selection.unit_terms = unit.terms.keys() or {unit.frame_term}
    return True


def _is_verb(word: Word, words: Sequence[Word]) -> bool:
    """Return whether `word` is in a verb's position. A verb adds no condition once the row and the column are named."""
    position = words.index(word)
    before, after = (words[index].text if 0 <= index < len(words) else "" for index in (position - 1, position + 1))
    return (
        word.text.isascii()
        and not word.is_capitalized
        and (
            (before in ("to", "i", "you", "we") and after in ("the", "a", "an", "my", "it")) or after in ("from", "at")
        )
    )


def _is_only_in_description(word: Word, row: Row) -> bool:
    labels = find_value_labels([word], row)
    return bool(labels) and all(row.table.types[label] == "description" for label in labels)


def _get_weights(word: Word, catalog: Catalog) -> NDArray[np.float32]:
    weights: NDArray[np.float32] = np.maximum.reduce([catalog.get_weights(term) for term in word.terms])
    return weights


def _is_in_label(word: Word, table: Table) -> bool:
    return any(get_label_terms(label) & word.terms.keys() for label in table.types)


def _filter_known_negatives(word: Word, rows: list[Row], catalog: Catalog) -> list[Row]:
    """Return the `rows` that are known to lack `word`. A blank cell or a description proves nothing about nuts."""
    weights = _get_weights(word, catalog)
    if weights.max() == KEY_WEIGHT:
        return rows
    example = catalog.rows[weights.argmax()]
    labels = find_value_labels([word], example) or [
        label for label in example.cells if get_label_terms(label) & word.terms.keys()
    ]
    return [
        row for row in rows if any(label in row.cells and row.table.types[label] != "description" for label in labels)
    ]


def _is_incidental(matched: Sequence[Word], row: Row, catalog: Catalog) -> bool:
    """Return whether the only match is a modifier that the documents use everywhere, as "bike" in "Bike fitting"."""
    name_terms = extract_terms(row.name)
    if len(matched) != 1 or matched[0].terms.keys() & get_head_terms(row):
        return False
    if not matched[0].is_capitalized and len(name_terms) > 1 and is_everyday_word(matched[0].text):
        return matched[0].terms.keys() <= set(name_terms)  # "Too old" does not name "Old Town".
    return all(
        term in name_terms and catalog.prose_frequencies[term] >= _COMMON_WORD_FREQUENCY for term in matched[0].terms
    )


def _is_asked_value(
    word: Word, words: Sequence[Word], question: Question, rows: Sequence[Row], catalog: Catalog
) -> bool:
    """Return whether `word` is a value that the customer asks about, as in "does it come in red?".

    The row's actual value answers such a question.
    """
    if word.frame_term or any(other.is_synonym for other in words):
        return False
    if len({row.name for row in rows}) > 1 or any(term[0] == CODE_PREFIX for term in word.terms):
        return False
    preceding = [other.text for other in words[: words.index(word)][-2:]]
    has_variations = rows[0].variations or rows[0].qualifiers
    if "in" in preceding and has_variations and question.intent in ("variations", "range", "stock", "same"):
        question.intent = "variations"
        return True
    is_last = all(other.is_function for other in words[words.index(word) + 1 :])
    return (
        is_last
        and question.intent in ("about", "material")
        and catalog.name_terms.isdisjoint(word.terms)
        and bool(_find_peer_labels(word, rows[0], catalog))
    )


def _find_peer_labels(word: Word, row: Row, catalog: Catalog) -> list[str]:
    """Return the columns of `row` in which another row of its table has `word`."""
    if not word.terms:
        return []
    indexes = np.flatnonzero(_get_weights(word, catalog) >= CELL_WEIGHT)[:50]
    peers = (catalog.rows[index] for index in indexes if catalog.rows[index].table is row.table)
    labels = (label for peer in peers for label in find_value_labels([word], peer))
    return [label for label in dict.fromkeys(labels) if label in row.cells and row.table.types[label] != "description"]


def find_value_labels(words: Sequence[Word], row: Row) -> list[str]:
    """Return the labels of the cells of `row` that contain one of `words`."""
    terms = {term for word in words if not word.frame_term for term in word.terms}
    return [
        label
        for label, value in row.cells.items()
        if label != row.table.name_label and terms & extract_implied_terms(value)
    ]


def find_asked_labels(words: Sequence[Word], row: Row, catalog: Catalog) -> list[str]:
    """Return the columns of `row` that hold one of the values `words`, in this row or in another."""
    return find_value_labels(words, row) or [
        label for word in words if not word.frame_term for label in _find_peer_labels(word, row, catalog)
    ]


def _prefer_language(rows: list[Row], language: str) -> list[Row]:
    """Drop the `rows` in other languages whose codes are also listed in `language`."""
    same_language = [row for row in rows if row.language == language]
    if len(same_language) in (0, len(rows)):
        return rows
    codes = {row.codes for row in same_language}
    return same_language + [row for row in rows if row.language != language and not (row.codes and row.codes in codes)]

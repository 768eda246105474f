"""Parsing of a question into words, each linked to the catalog terms that it may be a spelling of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from crosstalk.desk.knowledge.tokenizer import STOP_WORDS, encode_phonetic
from crosstalk.desk.products.bounds import Bound, extract_bound
from crosstalk.desk.products.catalog import CELL_WEIGHT, KEY_WEIGHT, Catalog
from crosstalk.desk.products.fields import parse_number
from crosstalk.desk.products.intents import COLUMN_MASK, PRONOUNS, ROW_MASK, IntentModel, build_frame
from crosstalk.desk.products.terms import (
    HIRAGANA_LETTER,
    TOKEN,
    WEEKDAYS,
    convert_number_words,
    extract_terms,
    get_term,
    is_function_word,
    is_weekday,
    normalize_words,
)
from crosstalk.text.numbers import parse_kanji_number
from crosstalk.text.scripts import JAPANESE_LETTER, detect_script_language

SEPARATOR = ","
CONJUNCTIONS = frozenset(("and", "or", "vs", "versus", "than", "plus", "と", SEPARATOR))

_TYPO_SIMILARITY = 0.95
_MAX_IDENTIFIED_ROWS = 30
_NEGATIONS = frozenset(("not", "no", "without", "except"))
_ORDINALS = {
    r"\b(?:first|1st)\b(?= one|\W*$)|最初|1 ?(?:つ|番)目": 0,
    r"\b(?:second|2nd)\b(?= one|\W*$)|2 ?(?:つ|番)目": 1,
    r"\b(?:third|3rd)\b(?= one|\W*$)|3 ?(?:つ|番)目": 2,
    r"(?<=the )last\b(?= one|\W*$)|最後": -1,
}
_WORD = re.compile(rf"{TOKEN.pattern}|[,;.?!、。]")


@dataclass(slots=True, eq=False)
class Word:
    """A word of a question."""

    text: str
    terms: dict[str, float] = field(default_factory=dict)
    """The catalog terms that it may denote, each with a similarity up to 1."""
    frame_term: str = ""
    """The term of the example questions that it denotes, or ""."""
    is_function: bool = False
    is_synonym: bool = False
    """True if `terms` was found by meaning, and not by spelling."""
    is_capitalized: bool = False
    """True if the customer wrote it as a name."""
    is_row_reference: bool = False
    is_negated: bool = False

    @property
    def is_number(self) -> bool:
        return self.text[0].isdigit()

    @property
    def is_unknown(self) -> bool:
        return not (self.terms or self.frame_term or self.is_function or self.is_number)


@dataclass(slots=True)
class Question:
    """A parsed question."""

    words: list[Word]
    language: str
    bound: Bound | None
    ordinal: int | None
    """An index into the rows that the agent last listed."""
    intent: str = ""

    @property
    def has_pronoun(self) -> bool:
        return any(word.text in PRONOUNS or word.text.startswith(("それ", "これ", "その")) for word in self.words)


def parse_question(text: str, catalog: Catalog, model: IntentModel, today: date) -> Question:
    """Return the words of `text`, with misspelled, split and joined words linked to their terms."""
    bound, _ = extract_bound(convert_number_words(normalized := normalize_words(text)))
    normalized = re.sub(
        r"[一二三四五六七八九十]+(?=[つ個本台枚点名]|番目)", lambda match: parse_kanji_number(match[0]), normalized
    )
    words: list[Word] = []
    ordinal, offset = None, 0
    for start, end, code in (*catalog.find_codes(normalized), (len(normalized), 0, "")):
        if code and bound and code[1:] == str(int(bound.limit)):
            continue
        _, part = extract_bound(convert_number_words(normalized[offset:start]))
        for pattern, index in _ORDINALS.items():
            if (match := re.search(pattern, part)) and get_term(match[0]) not in catalog.words:
                ordinal, part = index, part.replace(match[0], " that ")
        part = re.sub(r"\ba (?:couple|pair) of\b(?<!pair of)", "2", re.sub(r"\ba dozen\b", "12", part))
        part = re.sub(r"(?<=\d) ?(?:[つ個本台枚点脚杯]|x\b)", " ", part)
        words += _link_tokens(_WORD.findall(part), catalog, model, today)
        words += [Word(normalized[start:end], {code: 1.0})] * bool(code)
        offset = end
    capitalized = set(map(normalize_words, re.findall(r"(?<=\w )[A-Z][a-z]+", text)))
    texts = {word.text for word in words}
    for word in words:
        word.is_capitalized = word.text in capitalized
        # In "parking at Park Lane", only one of the words with the same stem is the name.
        if word.text.endswith("ing") and catalog.words.get(get_term(word.text)) in texts - {word.text}:
            word.terms = {}
    _link_misheard_words(words, catalog)
    return Question(words, detect_script_language(text), bound, ordinal)


def mark_references(question: Question, catalog: Catalog) -> None:
    """Mark the words that refer to rows, and those among them that are negated.

    A word that is also common in questions, such as "check" in "safety check", refers to a row only next to another
    word of the same row, or if it is part of a whole name.
    """
    words = [word for word in question.words if not word.is_function or word.text == SEPARATOR]
    mentioned = catalog.find_mentioned(" ".join(word.text for word in question.words))
    for word in words:
        weight = max(map(catalog.get_max_weight, word.terms), default=0)
        is_label = not catalog.label_terms.isdisjoint(word.terms)
        is_in_name = weight == KEY_WEIGHT and any(word.text in normalize_words(row.name) for row in mentioned[:20])
        word.is_row_reference = (is_in_name and not word.is_number) or (
            not word.frame_term and not word.is_number and weight >= (KEY_WEIGHT if is_label else CELL_WEIGHT)
        )
    for previous, word in pairwise(question.words):
        is_identifier = previous.text in ("the", "a", "in") or not catalog.label_terms.isdisjoint(previous.terms)
        if word.is_number and is_identifier and catalog.get_max_weight(word.text) == KEY_WEIGHT:
            word.is_row_reference = True
    for index, word in enumerate(words):
        neighbors = [other for other in words[max(0, index - 1) : index + 2] if other.is_row_reference]
        if word.terms and not word.is_row_reference:
            word.is_row_reference = any(_share_row(word, other, catalog) for other in neighbors)
    is_negated = has_reference = False
    for word in question.words:
        if word.text in _NEGATIONS and not word.is_row_reference:
            is_negated, has_reference = True, False
        elif word.text in (SEPARATOR, "but") or (has_reference and not word.is_row_reference and word.text != "or"):
            is_negated = False
        is_cell = word.is_row_reference or (
            not word.frame_term and CELL_WEIGHT in map(catalog.get_max_weight, word.terms)
        )
        word.is_negated = is_negated and is_cell
        has_reference = has_reference or word.is_negated


def get_frame(question: Question, model: IntentModel) -> str:
    """Return the frame of `question`, whose references have been marked."""

    def get_token(word: Word) -> str:
        if word.is_row_reference or word.is_number:
            return ROW_MASK
        if word.frame_term:
            return word.text if get_term(word.text) == word.frame_term else model.words[word.frame_term]
        return COLUMN_MASK if word.terms and not word.is_function else word.text

    return build_frame(get_token(word) for word in question.words if word.text != SEPARATOR)


def find_unmatched_terms(words: Sequence[Word], catalog: Catalog) -> set[str]:
    """Return the name terms that `words` lack, of the few rows that they identify: "sofa" for "Aurora couch"."""
    terms = {term for word in words if not word.frame_term for term in word.terms}
    counts = sum((catalog.get_weights(term) == KEY_WEIGHT for term in terms), np.zeros(len(catalog.rows)))
    indexes = np.flatnonzero(counts == max(1, counts.max()))
    rows = [catalog.rows[index] for index in indexes[:_MAX_IDENTIFIED_ROWS]]
    if len({row.name for row in rows}) > 2 or len(indexes) > _MAX_IDENTIFIED_ROWS:
        return set()
    texts = [text for row in rows for text in (row.name, *row.qualifiers)]
    return {term for text in texts for term in extract_terms(text)} - terms


def _link_misheard_words(words: Sequence[Word], catalog: Catalog) -> None:
    """Tolerate more errors in the one word that a name lacks, as in "comic floor lamp" for "Comet floor lamp"."""
    unknown = [word for word in words if word.is_unknown and len(word.text) > 4]
    if unknown and len(terms := find_unmatched_terms(words, catalog)) == 1:
        [term] = terms
        spelling = catalog.words.get(term, term)
        for word in unknown:
            if word.text[:2] == spelling[:2] and OSA.distance(word.text, spelling) <= 2:
                word.terms = {term: _TYPO_SIMILARITY}


def _share_row(word: Word, other: Word, catalog: Catalog) -> bool:
    """Return whether a row has `other`, and also has `word` in its key. "60" of "60 min" may be in any cell."""
    is_unit = word.is_number and KEY_WEIGHT not in map(catalog.get_max_weight, other.terms)
    min_weight = CELL_WEIGHT if is_unit else KEY_WEIGHT
    return any(
        ((catalog.get_weights(term) >= min_weight) & (catalog.get_weights(other_term) >= CELL_WEIGHT)).any()
        for term in word.terms
        for other_term in other.terms
    )


def _link_tokens(tokens: Sequence[str], catalog: Catalog, model: IntentModel, today: date) -> Iterator[Word]:
    def is_known(token: str) -> bool:
        return get_term(token) in catalog.words or get_term(token) in model.words or token in STOP_WORDS

    parts = [part for token in tokens for part in _split_compound(token, catalog, model, is_known(token))]
    index = 0
    while index < len(parts):
        token, following = parts[index], "".join(parts[index + 1 : index + 2])
        index += 1
        if not token[0].isalnum():
            yield Word(SEPARATOR, is_function=True)
            continue
        if following.isalpha() and not is_function_word(token) and get_term(token + following) in catalog.words:
            token, index = token + following, index + 1  # "arm chair" for "armchair"
        elif token in ("today", "tomorrow") and "weekday" in catalog.words:
            token = WEEKDAYS[(today.weekday() + (token == "tomorrow")) % 7]
        elif token.isascii() and token.isalpha() and following.isalpha() and not is_known(following):
            # STT may split a word and misspell it too, as in "so far" for "sofa".
            joined = _link_word(token + following, catalog, model)
            is_split = not is_known(token) or (len(token) == 2 and len(following) <= 3)
            if joined.terms and is_split:
                index += 1
                yield joined
                continue
        yield _link_word(token, catalog, model)


def _link_word(token: str, catalog: Catalog, model: IntentModel) -> Word:
    term = get_term(token)
    if is_function_word(token) and not (HIRAGANA_LETTER.match(token) and term in catalog.name_terms):
        return Word(token, is_function=True)
    word = Word(token, {term: 1.0} if term in catalog.words else {}, term if term in model.words else "")
    if word.is_number and (number := parse_number(token)) is not None:
        word.terms |= dict.fromkeys(catalog.find_ranges(float(number)), 1.0)
    if JAPANESE_LETTER.match(token) and (len(term) > 1 or not word.frame_term):
        word.terms |= {other: 1.0 for other in catalog.words if term in other}
    if word.is_unknown and token.isalpha() and not is_weekday(token):
        spellings, frame_spellings = (
            _find_spellings(token, catalog.words, 3),
            _find_spellings(token, model.words, 1 + (len(token) > 7)),
        )
        function_spellings = _find_spellings(token, {word: word for word in sorted(STOP_WORDS)}, 1)
        distance = min([*spellings.values(), *frame_spellings.values(), *function_spellings.values()], default=0)
        word.terms = {other: _TYPO_SIMILARITY for other, edits in spellings.items() if edits == distance}
        word.frame_term = next((other for other, edits in frame_spellings.items() if edits == distance), "")
        if word.is_unknown and function_spellings:
            return Word(next(iter(function_spellings)), is_function=True)
    return word


def _find_spellings(token: str, words: dict[str, str], max_distance: int) -> dict[str, int]:
    """Return the edit distance of each term in `words` that `token` may be a typing or STT error for.

    The first letter and the sound tell an error from another word: "cable" is not "table", nor "Southgate" "Northgate".
    """
    spellings: dict[str, int] = {}
    for text in {token, token.removesuffix("s")} if len(token) > 2 else ():
        for word, distance, term in process.extract(
            text, words, scorer=OSA.distance, score_cutoff=max_distance, limit=12
        ):
            if not token.isascii():
                is_error = distance == 1 and len(word) > 3
            elif word[0] != text[0] and sorted(word) != sorted(text):
                is_error = distance <= 1 + (len(word) > 6) and len(word) > 3 and _sound_alike(text, word)
                is_error = is_error and any({word[0], text[0]} <= set(letters) for letters in ("aeiou", "ck", "cs"))
            elif distance == 1:
                is_substitution = len(word) == len(text) and sorted(word) != sorted(text)
                is_error = len(word) > 5 or (
                    len(word) > 3 and (not is_substitution or (len(word) > 4 and _sound_alike(text, word)))
                )
                is_error = (is_error and (len(text) > 3 or word in STOP_WORDS)) or sorted(word) == sorted(text)
            else:
                is_error = (distance == 2 and len(word) > 7) or (
                    len(word) > 2 * distance - 1 and len(text) > 4 and _sound_alike(text, word)
                )
            if is_error:
                spellings[term] = min(distance, spellings.get(term, distance))
    return spellings


def _sound_alike(first: str, second: str) -> bool:
    # Many accents pronounce a final "er" as "a", so STT may write "sofer". Metaphone keeps a leading vowel.
    keys = [
        {encode_phonetic(re.sub("^[aeiou]", "a", spelling)) for spelling in (word, re.sub("er(?=s?$)", "a", word))}
        for word in (first, second)
    ]
    return bool(keys[0] & keys[1])


def _split_compound(token: str, catalog: Catalog, model: IntentModel, is_known: bool) -> list[str]:
    """Split an unknown `token` at known terms: any Japanese compound, or an English one such as "tuneup"."""
    if is_known or not token.isalpha():
        return [token]
    if token.isascii():
        halves = ([token[:index], token[index:]] for index in range(1, len(token) - 1))
        return next((pair for pair in halves if all(get_term(half) in catalog.name_terms for half in pair)), [token])
    vocabularies = (catalog.name_terms,) if HIRAGANA_LETTER.match(token) else (catalog.words, model.words)
    for length in range(min(len(token) - 1, 12), 0, -1):
        for start in range(len(token) - length + 1):
            part = token[start : start + length]
            if any(part in words for words in vocabularies) and (length > 1 or part in model.words):
                before, after = token[:start], token[start + length :].lstrip("ー")
                return [
                    *(_split_compound(before, catalog, model, before in catalog.words) if before else ()),
                    part,
                    *(_split_compound(after, catalog, model, after in catalog.words) if after else ()),
                ]
    return [token]

"""The catalog: an inverted index of the rows of all tables, with lookup by term, code and name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.knowledge.chunking import Passage
from crosstalk.desk.knowledge.tokenizer import extract_index_terms, join_tokens
from crosstalk.desk.products.fields import is_affirmative, parse_range
from crosstalk.desk.products.table import Row, Table, build_rows
from crosstalk.desk.products.terms import (
    TOKEN,
    extract_implied_terms,
    extract_terms,
    extract_words,
    get_term,
    normalize_words,
)
from crosstalk.text.numbers import DIGIT_WORDS

type Product = Row
"""A row that has a price."""

KEY_WEIGHT, CELL_WEIGHT, TABLE_WEIGHT = 1.0, 0.6, 0.3
"""The weight of a term in a row's name, category or qualifiers; in another cell; and in a label or a heading."""
CODE_PREFIX, KIND_PREFIX, RANGE_PREFIX = "#", "@", "~"
"""Prefixes of the synthetic terms for a row's code, the label of its name, and a numeric range in its key."""

_SPOKEN_CHARACTERS = {word: str(digit) for digit, word in enumerate(DIGIT_WORDS)}
_SPOKEN_CHARACTERS |= {"oh": "0", "zed": "z", "zee": "z", "you": "u"}
_MAX_CODE_TOKENS = _MAX_NAME_TERMS = 12
_UNINDEXED_TYPES = ("code", "stock", "internal", "currency", "regular_price", "phone", "email")


def get_label_terms(label: str) -> frozenset[str]:
    """Return the terms by which a question can refer to the column `label`."""
    return extract_implied_terms(label.removeprefix("Column "))


def get_head_terms(row: Row) -> set[str]:
    """Return the terms that say what `row` is: the last of its name, and those of its category and its name's label."""
    return {*extract_terms(row.name)[-1:], *extract_terms(row.category), *extract_terms(row.table.name_label)}


class Catalog:
    """An immutable index of the table rows in `passages`, which are (document name, passage) pairs."""

    def __init__(self, passages: Iterable[tuple[str, Passage]]) -> None:
        passages = list(passages)
        self.rows = list(build_rows(passages))
        self.products: list[Product] = [row for row in self.rows if row.price]
        self.label_terms = {
            term
            for table in {row.table for row in self.rows}
            for label in table.types
            for term in get_label_terms(label)
        }
        self.name_terms: set[str] = set()
        self.head_terms = {term for row in self.rows for term in get_head_terms(row)}
        self.words: dict[str, str] = {}
        """The shortest spelling of each term. The words of labels and names come first."""
        self._by_passage = {row.passage: row for row in self.rows}
        self._by_name: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        self._indexes = {row: index for index, row in enumerate(self.rows)}
        self._postings: dict[float, dict[str, list[int]]] = {
            weight: defaultdict(list) for weight in (TABLE_WEIGHT, CELL_WEIGHT, KEY_WEIGHT)
        }
        self._ranges: dict[Table, dict[str, tuple[float, float]]] = defaultdict(dict)
        self._index_rows()
        self.terms = {term for row in self.products for term in extract_index_terms(f"{row.name} {row.category}")}
        """The retrieval terms of the products' names and categories."""
        self.prose_frequencies = Counter(
            term
            for _, passage in (passages if self.rows else ())
            if passage.kind != "record"
            for term in {get_term(word) for word in set(re.findall(r"\b[a-z]+", passage.text))} & self.name_terms
        )
        """The number of other passages that use each name term as a common word, which is in lower case."""
        self.get_weights = lru_cache(64)(self._compute_weights)
        self.find_mentioned = lru_cache(256)(self._find_mentioned)

    def get_row(self, passage: Passage) -> Row | None:
        """Return the row that `passage` is, if any."""
        return self._by_passage.get(passage)

    def has_code(self, code: str) -> bool:
        """Return whether a row has `code`, ignoring case and punctuation."""
        return CODE_PREFIX + join_tokens(code) in self._postings[KEY_WEIGHT]

    def get_max_weight(self, term: str) -> float:
        """Return the highest weight that `term` has in any row, or 0."""
        return max((weight for weight, postings in self._postings.items() if term in postings), default=0)

    def get_index(self, row: Row) -> int:
        """Return the position of `row` in `rows`."""
        return self._indexes[row]

    def get_variants(self, row: Row) -> list[Row]:
        """Return the rows of the table of `row` that have its name."""
        return [
            other
            for other in self._by_name[extract_terms(row.name)]
            if other.table is row.table and other.name == row.name
        ]

    def find_ranges(self, number: float) -> list[str]:
        """Return the term of each table's lowest range that contains `number`, such as "1-5 kg" for 3."""
        matches = (
            [(high, term) for term, (low, high) in ranges.items() if low <= number <= high]
            for ranges in self._ranges.values()
        )
        return [min(found)[1] for found in matches if found]

    def find_codes(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the offsets and the term of each code that is typed or spelled out in the normalized `text`."""
        tokens = list(TOKEN.finditer(text))
        characters = [join_tokens(_SPOKEN_CHARACTERS.get(token[0], token[0])) for token in tokens]
        start = 0
        while start < len(tokens):
            for end in range(min(start + _MAX_CODE_TOKENS, len(tokens)), start, -1):
                code = "".join(characters[start:end])
                # Otherwise it is a prefix of another code.
                is_complete = end == len(tokens) or not (
                    characters[end].isdigit()
                    or (tokens[end].start() == tokens[end - 1].end() and tokens[end][0].isascii())
                )
                is_word = end == start + 1 and code.isalpha() and get_term(code) in self.words
                if len(code) > 2 and is_complete and not is_word and CODE_PREFIX + code in self._postings[KEY_WEIGHT]:
                    yield tokens[start].start(), tokens[end - 1].end(), CODE_PREFIX + code
                    start = end - 1
                    break
            start += 1

    def _index_rows(self) -> None:
        key_texts, cell_texts = dict[str, None](), dict[str, None]()
        table_terms: dict[tuple[Table, str], frozenset[str]] = {}
        for index, row in enumerate(self.rows):
            table = row.table
            if (table, row.passage.title) not in table_terms:
                texts = [*table.types, table.topic, *row.passage.title.split(" > ")]
                table_terms[table, row.passage.title] = frozenset().union(*map(get_label_terms, texts))
                self._add_words(texts)
            keys, cells = [row.name, row.category, *row.qualifiers], list(_iter_cell_texts(row))
            key_texts |= dict.fromkeys(keys)
            cell_texts |= dict.fromkeys(cells)
            self._by_name[extract_terms(row.name)].append(row)
            self.name_terms.update(extract_terms(row.name), extract_terms(row.category))
            ranges = {RANGE_PREFIX + key: limits for key in keys if (limits := parse_range(key))}
            self._ranges[table] |= ranges
            synthetic_terms = {
                *(CODE_PREFIX + join_tokens(code) for code in row.codes),
                *(KIND_PREFIX + term for term in get_label_terms(table.name_label)),
                *ranges,
            }
            for weight, terms in (
                (KEY_WEIGHT, synthetic_terms.union(*map(extract_implied_terms, keys))),
                (CELL_WEIGHT, set[str]().union(*map(extract_implied_terms, cells))),
                (TABLE_WEIGHT, table_terms[table, row.passage.title]),
            ):
                for term in terms:
                    self._postings[weight][term].append(index)
        self._add_words([*key_texts, *cell_texts])
        for postings in self._postings.values():
            self.words |= {term: term for term in postings if term not in self.words and term[0].isalnum()}

    def _add_words(self, texts: Sequence[str]) -> None:
        for text in texts:
            for word in extract_words(text):
                term = get_term(word)
                self.words[term] = min(self.words.get(term, word), word, key=len)

    def _compute_weights(self, term: str) -> NDArray[np.float32]:
        """Return the weight of `term` in each row."""
        weights = np.zeros(len(self.rows), np.float32)
        for weight, postings in self._postings.items():
            weights[postings.get(term, [])] = weight
        return weights

    def _find_mentioned(self, text: str) -> list[Row]:
        """Return the rows whose full name is in `text`, in order. A name inside a longer name does not count."""
        terms = extract_terms(normalize_words(text))
        mentioned: list[Row] = []
        start = 0
        while start < len(terms):
            for end in range(min(start + _MAX_NAME_TERMS, len(terms)), start, -1):
                if rows := self._by_name.get(terms[start:end]):
                    named = [row for row in rows if set(extract_terms(" ".join(row.qualifiers))) <= set(terms)]
                    mentioned += named or rows
                    start = end - 1
                    break
            start += 1
        return list(dict.fromkeys(mentioned))


def _iter_cell_texts(row: Row) -> Iterator[str]:
    """Yield the searchable text of each cell. "Vegan: yes" is found by its label, and a price by its unit."""
    for label, value in row.cells.items():
        match row.table.types[label]:
            case "boolean":
                yield label if is_affirmative(value) else ""
            case "price":
                yield re.sub(r"[\d.,]+", " ", value) if re.search(r"\d", value) else ""
            case "variations":
                yield " ".join(word for word in value.split() if word not in row.codes)
            case column_type if column_type not in _UNINDEXED_TYPES and label != row.table.name_label:
                yield value

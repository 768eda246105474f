"""Hybrid retrieval over all documents: BM25 and embeddings select passages, then score their statements."""

import logging
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import bm25s
import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.knowledge.document_index import DocumentIndex, Entry
from crosstalk.desk.knowledge.entities import EntityMatcher
from crosstalk.desk.knowledge.query import Query, extract_topic_words
from crosstalk.desk.knowledge.spelling import SpellingCorrector
from crosstalk.desk.knowledge.tokenizer import extract_index_terms, tokenize
from crosstalk.desk.products.catalog import Catalog
from crosstalk.i18n import get_message
from crosstalk.nlu.retrieval_models import Vectors
from crosstalk.store.models import Source
from crosstalk.text.scripts import JAPANESE_LETTER, detect_script_language

logging.getLogger("bm25s").setLevel(logging.WARNING)  # The library sets its own level to DEBUG.

_SMALL_INDEX_PASSAGES, _LARGE_INDEX_PASSAGES = 60, 30
MAX_SMALL_INDEX_BYTES = 30_000  # About 400 sentences of prose.
MAX_PRELOADED_ROWS = 150
# A statement or a row whose embedding is not preloaded must be embedded while the customer waits.
_PRELOADED_STATEMENT_HITS, _PRELOADED_ROW_HITS = 80, 20
_COLD_STATEMENT_HITS, _COLD_ROW_HITS = 4, 2

# Score weights, relative to a weight of 1 for cosine similarity.
_BM25_WEIGHT = 0.6
_COVERAGE_WEIGHT = 0.6
_CONTEXT_WEIGHT = 0.4  # Of the context's BM25 score, relative to the question's.
_ENTITY_BONUS = 0.7
# The penalty for a passage about another entity: "do they deliver?" has an answer under each entity.
_OTHER_ENTITY_PENALTY = 1.2
# Scales the entity bonus and penalty outside question-answer pairs, where answers seldom repeat.
_PROSE_ENTITY_SCALE = 0.15
_SAME_LANGUAGE_BONUS = 0.3


@dataclass(frozen=True, slots=True)
class Hit:
    """A search result: one statement of one passage, with its scores."""

    document: str
    entry: Entry
    statement_index: int
    score: float
    cosine: float
    lexical_score: float
    """The passage's BM25 score, relative to the best."""
    coverage: float
    """The IDF-weighted fraction of the query terms that the statement or its title contains."""
    passage_coverage: float
    unknown_fraction: float
    """The IDF-weighted fraction of the query terms that occur in no document."""
    is_same_language: bool
    """Whether the passage is in the query's language."""

    @property
    def statement(self) -> str:
        """The statement as the document has it."""
        return self.entry.passage.text[slice(*self.entry.spans[self.statement_index])].strip()

    @property
    def has_all_words(self) -> bool:
        """True if the statement or its title contains each term of the query."""
        return self.coverage > 0.99

    @property
    def source(self) -> Source:
        passage = self.entry.passage
        title = passage.title
        if passage.kind == "answer":
            title = get_message("knowledge.saved_answer_title", detect_script_language(passage.text))
        return Source(source=self.document, title=title, text=passage.text)


class SearchIndex:
    """The search index of all documents. It is immutable, so any thread may read it. The constructor blocks."""

    def __init__(self, document_indexes: Mapping[str, DocumentIndex]) -> None:
        self._entries: list[tuple[str, Entry, NDArray[np.int8]]] = [
            (name, entry, document_index.vectors[start : start + len(entry.spans)])
            for name, document_index in document_indexes.items()
            for entry, start in zip(document_index.entries, document_index.get_row_offsets(), strict=True)
        ]
        self._vectors = np.empty((len(self._entries), self._entries[0][2].shape[1]), np.float32)
        documents, rows_by_entity, japanese, english = [], defaultdict(list), [], []
        words_by_entity: dict[str, set[str]] = defaultdict(set)
        for row, (_, entry, vectors) in enumerate(self._entries):
            self._vectors[row] = vectors.sum(axis=0)
            text = f"{entry.passage.title} {entry.passage.text}"
            tokens = tokenize(text)  # Without the private question: spelling correction must not produce its words.
            documents.append(extract_index_terms(f"{entry.private_question} {text}") or [""])
            words_by_entity[entry.entity if entry.passage.kind == "pair" else ""].update(map(sys.intern, tokens))
            rows_by_entity[entry.entity].append(row)
            japanese.append(bool(JAPANESE_LETTER.search(entry.private_question + text)))
            english.append(sum(map(str.isascii, tokens)) > len(tokens) / 2)
        self._vectors /= np.sqrt(np.vecdot(self._vectors, self._vectors))[:, None]
        self._language_masks = {"ja": np.array(japanese), "en": np.array(english)}
        self._has_entity = np.array([bool(entry.entity) for _, entry, _ in self._entries])
        self._entity_scales = np.array(
            [1 if entry.passage.kind == "pair" else _PROSE_ENTITY_SCALE for _, entry, _ in self._entries]
        )
        self._rows_by_entity = {name: np.array(rows) for name, rows in rows_by_entity.items() if name}
        self._document_frequencies = Counter(term for document in documents for term in set(document))
        self._bm25 = bm25s.BM25(k1=1.2, b=0.5)
        self._bm25.index(documents, show_progress=False)
        self.entity_matcher = EntityMatcher(self._rows_by_entity)
        self.spelling_corrector = SpellingCorrector(
            words_by_entity, {word for _, entry, _ in self._entries for word in tokenize(entry.private_question)}
        )
        self.catalog = Catalog((name, entry.passage) for name, entry, _ in self._entries)
        prose_entries = self._list_english_entries(are_rows=False)
        prose_terms = (extract_index_terms(entry.passage.text) for entry in prose_entries if self.catalog.terms)
        self.product_terms = self.catalog.terms.difference(*prose_terms)
        """The index terms of the products' names that no prose mentions."""
        self.has_english_prose = bool(prose_entries)
        passages = (entry.passage for _, entry, _ in self._entries if not self.catalog.get_row(entry.passage))
        self.is_small = sum(len(passage.text.encode()) for passage in passages) <= MAX_SMALL_INDEX_BYTES
        """True if the reranker's embeddings of all prose can be computed in advance."""

    def _compute_idf(self, terms: frozenset[str]) -> float:
        """Return the inverse document frequency of the word that has the index `terms`.

        It is smoothed with 200 extra passages, because every word is rare in a small corpus.
        """
        frequency = min(self._document_frequencies[term] for term in terms)
        return math.log(1 + (len(self._entries) + 200) / (frequency + 1))

    def search(self, query: Query, vector: Vectors | None) -> list[Hit]:
        """Return the statements of the top passages, best first. If `vector` is None, the search is lexical only."""
        words = filter(None, (frozenset(extract_index_terms(word)) for word in extract_topic_words(query.text)))
        weights = {terms: self._compute_idf(terms) for terms in words}
        total_weight, search_terms = sum(weights.values()) or 1.0, frozenset[str]().union(*weights)

        @cache
        def compute_idf_coverage(text_terms: frozenset[str]) -> float:
            """A Japanese compound has several terms, and a partial match counts for little."""
            return (
                sum(weight * (len(terms & text_terms) / len(terms)) ** 2 for terms, weight in weights.items())
                / total_weight
            )

        unknown_fraction = 1 - compute_idf_coverage(frozenset(filter(self._document_frequencies.get, search_terms)))
        lexical_scores = self._compute_bm25_scores(query.text) + _CONTEXT_WEIGHT * self._compute_bm25_scores(
            query.context
        )
        prior = self._compute_prior_scores(query) + _BM25_WEIGHT * lexical_scores
        if vector is None:
            vector = np.zeros_like(self._vectors[0])
        # The `@` operator would wake a BLAS thread on every core.
        passage_scores = prior + np.vecdot(self._vectors, vector)
        hits = []
        count = _SMALL_INDEX_PASSAGES if self.is_small else _LARGE_INDEX_PASSAGES
        for row in np.argpartition(-passage_scores, min(count, len(passage_scores) - 1))[:count]:
            document, entry, stored = self._entries[row]
            rows = stored.astype(np.float32)
            cosines = np.vecdot(rows, vector) / np.sqrt(np.vecdot(rows, rows))
            title = _extract_term_set(entry.passage.title) & search_terms
            statement_terms = [
                title | (_extract_term_set(entry.passage.text[a:b]) & search_terms) for a, b in entry.spans
            ]
            statement_terms[0] |= _extract_term_set(entry.private_question) & search_terms
            passage_coverage = compute_idf_coverage(title.union(*statement_terms))
            for statement_index, cosine in enumerate(cosines.tolist()):
                coverage = compute_idf_coverage(statement_terms[statement_index])
                hits.append(
                    Hit(
                        document,
                        entry,
                        statement_index,
                        score=float(prior[row]) + cosine + _COVERAGE_WEIGHT * coverage,
                        cosine=cosine,
                        lexical_score=float(lexical_scores[row]),
                        coverage=coverage,
                        passage_coverage=passage_coverage,
                        unknown_fraction=unknown_fraction,
                        is_same_language=bool(self._language_masks[query.language][row]),
                    )
                )
        return sorted(hits, key=lambda hit: -hit.score)

    def list_preloaded_entries(self) -> list[Entry]:
        """Return the English entries that are few enough for the reranker to embed in advance."""
        return [
            *(self._list_english_entries(are_rows=False) if self.is_small else ()),
            *(self._list_english_entries(are_rows=True) if len(self.catalog.rows) <= MAX_PRELOADED_ROWS else ()),
        ]

    def select_prose_hits(self, hits: Sequence[Hit]) -> list[Hit]:
        """Return the `hits` that are not rows, in the query's language if that matches as well."""
        hits = [hit for hit in hits if not self.catalog.get_row(hit.entry.passage)]
        same_language_coverage = max((hit.coverage for hit in hits if hit.is_same_language), default=-1)
        return [hit for hit in hits if hit.is_same_language or hit.coverage > same_language_coverage]

    def select_shortlist(self, query: Query, hits: Sequence[Hit]) -> list[Hit]:
        """Return the leading `hits` to rerank. Only the English ranker is trained on rows, which follow the prose."""
        is_english = query.language == "en"
        prose_hits = self.select_prose_hits(hits)
        if prose_hits and not (is_english and prose_hits[0].is_same_language):
            return prose_hits
        row_hits = [h for h in hits if is_english and h.is_same_language and self.catalog.get_row(h.entry.passage)]
        return [
            *prose_hits[: _PRELOADED_STATEMENT_HITS if self.is_small else _COLD_STATEMENT_HITS],
            *row_hits[: _PRELOADED_ROW_HITS if len(self.catalog.rows) <= MAX_PRELOADED_ROWS else _COLD_ROW_HITS],
        ]

    def _list_english_entries(self, *, are_rows: bool) -> list[Entry]:
        return [
            entry
            for (_, entry, _), is_english in zip(self._entries, self._language_masks["en"], strict=True)
            if is_english and bool(self.catalog.get_row(entry.passage)) == are_rows
        ]

    def _compute_bm25_scores(self, text: str) -> NDArray[np.float32]:
        """Return each passage's BM25 score for `text`, normalized by the best score.

        The normalizer has a minimum that grows with the number of terms, so that a poor best match stays low.
        """
        terms = list(dict.fromkeys(extract_index_terms(text)))
        if not (indexed_terms := [term for term in terms if term in self._document_frequencies]):
            return np.zeros(len(self._entries), np.float32)
        scores: NDArray[np.float32] = self._bm25.get_scores(indexed_terms)
        scores /= max(float(scores.max()), 0.2 * len(terms) * math.log(1 + len(self._entries)))
        return scores

    def _compute_prior_scores(self, query: Query) -> NDArray[np.float64]:
        """Return each passage's score for matching the language and the entities of `query`."""
        prior: NDArray[np.float64] = _SAME_LANGUAGE_BONUS * self._language_masks[query.language]
        if query.entities:
            entity_scores = -_OTHER_ENTITY_PENALTY * self._has_entity
            for name, confidence in query.entities.items():
                entity_scores[self._rows_by_entity[name]] += confidence * (_OTHER_ENTITY_PENALTY + _ENTITY_BONUS)
            prior += entity_scores * self._entity_scales
        return prior


@lru_cache(4096)
def _extract_term_set(text: str) -> frozenset[str]:
    return frozenset(extract_index_terms(text))

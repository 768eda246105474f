"""The uses of the embedding model in table search: synonyms, intents and the meaning of column labels."""

import asyncio
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import partial
from itertools import chain
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from crosstalk.desk.products.catalog import CELL_WEIGHT, KEY_WEIGHT, Catalog, get_label_terms
from crosstalk.desk.products.intents import IntentModel
from crosstalk.desk.products.question import Question, Word, find_unmatched_terms
from crosstalk.desk.products.terms import extract_terms, is_function_word, is_weekday
from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.nlu.retrieval_models import Embedder, Vectors
from crosstalk.tasks import map_texts

_MIN_SYNONYM_COSINE = 0.72
_MIN_COSINE_WITHOUT_CONTEXT = 0.8
_MIN_NAME_COSINE = 0.9  # Names of different places or people are often close.
_MIN_LABEL_WORD_COSINE = 0.7
_MIN_COSINE_IN_NAME = 0.62  # For the word that an otherwise matching name lacks.
_MIN_JAPANESE_COSINE = 0.88  # The embeddings of unrelated Japanese nouns are closer than those of English ones.
_MIN_FRAME_COSINE = 0.8
_MIN_LABEL_COSINE = 0.75
_MIN_MARGIN = 0.06  # A word that is about as close to two terms is a third of their kind, and a synonym of neither.
_MAX_WORDS, _MAX_NAMES, _MAX_LABELS = 1000, 300, 200
_BATCH_SIZE = 48


@dataclass(frozen=True, slots=True)
class _ExampleVectors:
    frames: Vectors
    weights: NDArray[np.float64]
    words: Vectors


@dataclass(frozen=True, slots=True)
class _CatalogVectors:
    terms: list[str]
    words: Vectors
    names: list[str]
    name_vectors: Vectors
    label_intents: dict[str, set[str]]


class Semantics:
    """Embeds the examples once and each catalog's vocabulary once. Any method may raise `ProviderError`."""

    def __init__(self, embedder: Embedder, model: IntentModel, cache: EmbeddingCache) -> None:
        self._embedder = embedder
        self._disk_cache = cache
        self._model = model
        self._vector_cache: LRUCache[str, Vectors] = LRUCache(4096)
        self._examples: _ExampleVectors | None = None
        self._catalogs: WeakKeyDictionary[Catalog, _CatalogVectors] = WeakKeyDictionary()
        self._lock = asyncio.Lock()

    async def load_vectors(self, catalog: Catalog) -> tuple[_ExampleVectors, _CatalogVectors]:
        """Return the embeddings of the examples and of `catalog`, which the first call computes."""
        async with self._lock:
            if self._examples is None:
                await self._preload_vectors("table-examples", [*self._model.frames, *self._model.words.values()])
                frames = await self._embed(self._model.frames)
                weights = await asyncio.to_thread(self._model.fit_weights, frames)
                self._examples = _ExampleVectors(frames, weights, await self._embed(list(self._model.words.values())))
            if catalog not in self._catalogs:
                self._catalogs[catalog] = await self._embed_catalog(catalog)
            return self._examples, self._catalogs[catalog]

    async def get_label_intents(self, catalog: Catalog) -> dict[str, set[str]]:
        """Return the intents that each label of `catalog` answers by its meaning, as "Tutor" answers "who"."""
        return (await self.load_vectors(catalog))[1].label_intents

    async def rank_intents(self, frame: str, catalog: Catalog) -> Sequence[tuple[str, float]]:
        """Return the intents of `frame` with their scores, best first."""
        examples, _ = await self.load_vectors(catalog)
        [vector] = await self._embed([frame or "?"])
        return self._model.rank_intents(frame, np.vecdot(examples.frames, vector), examples.weights)

    async def link_synonyms(self, question: Question, catalog: Catalog) -> None:
        """Link each unknown word of `question` to the catalog term or the example word that means the same."""
        if not (unknown := [word for word in question.words if word.is_unknown and not is_weekday(word.text)]):
            return
        examples, vectors = await self.load_vectors(catalog)
        frame_terms = list(self._model.words)
        used_terms = {term for word in question.words if not word.frame_term for term in word.terms}
        unmatched_terms = find_unmatched_terms(question.words, catalog)
        for word, vector in zip(unknown, await self._embed([word.text for word in unknown]), strict=True):
            cosines = np.vecdot(vectors.words, vector)
            # The last noun of "boot polish" says what the thing is, so it cannot stand for a name's modifier.
            position = question.words.index(word)
            follows_name = position > 0 and not catalog.head_terms.isdisjoint(question.words[position - 1].terms)
            # "A bed with a mattress" asks about two things, however similar they are.
            candidates = {
                term: float(cosines[index])
                for index in np.argsort(-cosines)[:6]
                if (term := vectors.terms[index]) not in used_terms
                and (used_terms or catalog.get_max_weight(term) >= CELL_WEIGHT)
                and not (follows_name and term in catalog.name_terms and term not in catalog.head_terms)
                and cosines[index] >= _get_min_cosine(word, term, unmatched_terms, catalog, bool(used_terms))
            }
            best = next(iter(candidates), "")
            similar = {term: cosine for term, cosine in candidates.items() if cosine > candidates[best] - _MIN_MARGIN}
            frame_cosines = np.vecdot(examples.words, vector)
            frame_term = frame_terms[frame_cosines.argmax()]
            is_frame_word = frame_cosines.max() >= max(_MIN_FRAME_COSINE, candidates.get(best, 0))
            if is_frame_word and not word.is_capitalized and word.text.isascii() == frame_term.isascii():
                word.frame_term = frame_term
            if best in unmatched_terms or not any(_are_alternatives(best, term, catalog) for term in similar):
                word.terms = {term: 0.9 * cosine for term, cosine in similar.items()}
                word.is_synonym = bool(similar)
        await self._link_phrase(question, catalog, vectors)

    async def _link_phrase(self, question: Question, catalog: Catalog, vectors: _CatalogVectors) -> None:
        """Link the unknown words together to the name that they paraphrase, if no other word names a row."""
        phrase: list[Word] = [word for word in question.words if word.is_unknown and word.text.isascii()]
        has_key = any(
            catalog.get_max_weight(term) == KEY_WEIGHT
            for word in question.words
            if not word.frame_term
            for term in word.terms
        )
        if not phrase or has_key or any(is_weekday(word.text) or word.text.endswith("est") for word in phrase):
            return
        [vector] = await self._embed([" ".join(word.text for word in phrase)])
        cosines = np.vecdot(vectors.name_vectors, vector)
        best, *others = np.argsort(-cosines)[:2]
        if cosines[best] >= _MIN_COSINE_WITHOUT_CONTEXT and all(
            cosines[best] - cosines[index] >= _MIN_MARGIN for index in others
        ):
            position = question.words.index(phrase[0])
            linked = [Word(phrase[0].text, {term: 0.8}, is_synonym=True) for term in extract_terms(vectors.names[best])]
            question.words[position:] = [*linked, *(word for word in question.words[position:] if word not in phrase)]

    async def _embed_catalog(self, catalog: Catalog) -> _CatalogVectors:
        terms, names, labels = await asyncio.to_thread(_select_vocabulary, catalog)
        words = [catalog.words[term] for term in terms] or ["?"]
        all_labels = map(str.lower, chain(labels, *self._model.labels.values()))
        await self._preload_vectors("table-vocabulary", [*words, *names, *all_labels])
        label_intents: dict[str, set[str]] = {label: set() for label in labels}
        label_vectors = await self._embed([label.lower() for label in labels])
        for intent, examples in self._model.labels.items():
            cosines = np.inner(label_vectors, await self._embed([example.lower() for example in examples])).max(axis=1)
            for label, cosine in zip(labels, cosines, strict=True):
                if cosine >= _MIN_LABEL_COSINE or any(
                    get_label_terms(label).issuperset(extract_terms(example)) for example in examples
                ):
                    label_intents[label].add(intent)
        return _CatalogVectors(terms or ["?"], await self._embed(words), names, await self._embed(names), label_intents)

    async def _preload_vectors(self, name: str, texts: Sequence[str]) -> None:
        self._vector_cache.update(await self._disk_cache.load_arrays(name, self._embedder.name, texts, self._map_texts))

    async def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = await self._map_texts(texts)
        return np.stack([vectors[text] for text in texts])

    async def _map_texts(self, texts: Sequence[str]) -> dict[str, Vectors]:
        vectors = {text: self._vector_cache[text] for text in texts if text in self._vector_cache}
        if missing := [text for text in texts if text not in vectors]:
            vectors |= await map_texts(
                partial(self._embedder.embed, urgent=len(missing) < _BATCH_SIZE), missing, _BATCH_SIZE
            )
        self._vector_cache.update(vectors)
        return vectors


def _select_vocabulary(catalog: Catalog) -> tuple[list[str], list[str], list[str]]:
    """Return the terms, the names and the labels to embed. In a large catalog, categories take precedence."""
    categories = list(dict.fromkeys(row.category for row in catalog.rows if row.category))
    terms = dict.fromkeys([*(term for category in categories for term in extract_terms(category)), *catalog.words])
    names = dict.fromkeys(name.lower() for name in (*categories, *(row.name for row in catalog.rows)))
    tables = dict.fromkeys(row.table for row in catalog.rows)
    labels = dict.fromkeys(label for table in tables for label in table.types)
    # A word that is close to the label "Animal" names an animal that the table lacks.
    for label in (label for table in tables for label in table.qualifier_labels):
        for term in get_label_terms(label) - catalog.name_terms:
            terms.pop(term, None)
    terms = {term: None for term in terms if not is_function_word(catalog.words.get(term, term))}
    return (
        [term for term in terms if term.isalpha() and (len(term) > 2 or not term.isascii())][:_MAX_WORDS],
        list(names)[:_MAX_NAMES],
        list(labels)[:_MAX_LABELS],
    )


def _get_min_cosine(word: Word, term: str, unmatched_terms: Set[str], catalog: Catalog, has_context: bool) -> float:
    if not (word.text.isascii() and term.isascii()):
        return _MIN_JAPANESE_COSINE
    if word.text.endswith("est") and len(word.text) > 6:  # "The smallest" need not be the one that is named "Small".
        return 1
    if word.is_capitalized:
        return _MIN_NAME_COSINE
    if not has_context or (catalog.get_max_weight(term) == CELL_WEIGHT and term not in catalog.label_terms):
        return _MIN_COSINE_WITHOUT_CONTEXT
    if term in unmatched_terms:
        return _MIN_COSINE_IN_NAME
    return _MIN_LABEL_WORD_COSINE if term in catalog.label_terms else _MIN_SYNONYM_COSINE


def _are_alternatives(first: str, second: str, catalog: Catalog) -> bool:
    """Return whether two terms of one script belong to different rows."""
    first_rows, second_rows = (catalog.get_weights(term) > 0.5 for term in (first, second))
    return first.isascii() == second.isascii() and bool(
        first_rows.any() and second_rows.any() and not (first_rows & second_rows).any()
    )

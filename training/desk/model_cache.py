"""Wrappers that keep the pretrained models' outputs on disk, so that a second training run takes seconds."""

import shelve
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np

from crosstalk.nlu.retrieval_models import AnswerSpan, Embedder, Encoding, EncodingKind, Reranker, Vectors


async def compute_cached(
    cache: shelve.Shelf[Any],
    prefix: str,
    texts: Sequence[str],
    compute: Callable[[list[str]], Awaitable[Sequence[Any]]],
) -> list[Any]:
    """Return the output of `compute` for each of `texts`, calling it only for those that `cache` lacks."""
    missing = sorted((text for text in dict.fromkeys(texts) if f"{prefix}\0{text}" not in cache), key=len)
    for start in range(0, len(missing), 256):
        batch = missing[start : start + 256]
        cache.update({f"{prefix}\0{text}": output for text, output in zip(batch, await compute(batch), strict=True)})
    return [cache[f"{prefix}\0{text}"] for text in texts]


class CachedEmbedder:
    """An `Embedder` that stores the vectors of `embedder` in `cache`."""

    def __init__(self, embedder: Embedder, cache: shelve.Shelf[Any]) -> None:
        self.name, self._embedder, self._cache = embedder.name, embedder, cache

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        vectors = await compute_cached(
            self._cache, self.name, texts, lambda batch: self._embedder.embed(batch, urgent=urgent)
        )
        return np.stack(vectors)


class CachedReranker:
    """A `Reranker` that stores the outputs of `reranker` in `cache`."""

    def __init__(self, reranker: Reranker, cache: shelve.Shelf[Any]) -> None:
        self._reranker, self._cache = reranker, cache

    async def score_relevance(self, question: str, texts: Sequence[str], language: str) -> list[float]:
        prefix = f"relevance {language} {question}"
        return await compute_cached(
            self._cache, prefix, texts, lambda batch: self._reranker.score_relevance(question, batch, language)
        )

    async def encode_english(self, texts: Sequence[str], kind: EncodingKind, *, urgent: bool) -> list[Encoding]:
        return await compute_cached(
            self._cache, kind, texts, lambda batch: self._reranker.encode_english(batch, kind, urgent=urgent)
        )

    async def locate_answer(self, question: str, text: str) -> AnswerSpan:
        if (key := f"span {question}\0{text}") not in self._cache:
            self._cache[key] = await self._reranker.locate_answer(question, text)
        return self._cache[key]

    async def verify_answer(self, question: str, text: str) -> Vectors:
        if (key := f"verification {question}\0{text}") not in self._cache:
            self._cache[key] = await self._reranker.verify_answer(question, text)
        return self._cache[key]

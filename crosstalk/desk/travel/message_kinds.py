"""Classifies a traveller's message with a ridge regression on sentence embeddings, fitted on first use."""

import asyncio
import tomllib
from typing import Literal, get_args

import numpy as np

from crosstalk.nlu.classifier import normalize_clause
from crosstalk.nlu.retrieval_models import Embedder, Vectors
from crosstalk.resources import ASSETS

MessageKind = Literal["plan", "trip", "interest", "question", "other", "chat"]
"""See `assets/travel/messages.toml`, which has the examples of each."""

_KINDS: tuple[MessageKind, ...] = get_args(MessageKind)
_RIDGE_PENALTY = 0.3


class MessageKindClassifier:
    """Classifies English messages with `embedder`."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._weights: Vectors | None = None
        self._fit_lock = asyncio.Lock()

    async def classify_message(self, text: str) -> MessageKind:
        """Return the kind of `text`. The examples say "the city" in place of a name."""
        async with self._fit_lock:
            if self._weights is None:
                self._weights = await self._fit_weights()
        [vector] = await self._embedder.embed([normalize_clause(text)], urgent=True)
        return _KINDS[int(np.argmax(vector @ self._weights))]

    async def _fit_weights(self) -> Vectors:
        source = await asyncio.to_thread((ASSETS / "travel" / "messages.toml").read_text, encoding="utf-8")
        examples = {kind: text.strip().splitlines() for kind, text in tomllib.loads(source).items()}
        texts = [normalize_clause(text) for kind in _KINDS for text in examples[kind]]
        targets = np.repeat(np.eye(len(_KINDS), dtype=np.float32), [len(examples[kind]) for kind in _KINDS], axis=0)
        vectors = await self._embedder.embed(texts, urgent=True)

        def solve_regression() -> Vectors:
            kernel = vectors @ vectors.T + _RIDGE_PENALTY * np.eye(len(texts), dtype=np.float32)
            weights: Vectors = vectors.T @ np.linalg.solve(kernel, targets)
            return weights

        return await asyncio.to_thread(solve_regression)

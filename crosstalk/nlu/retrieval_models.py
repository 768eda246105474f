"""Protocols for the knowledge base's models. Any method may raise `ProviderError`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from crosstalk.nlu.embedding_cache import EmbeddingCache

Vectors = NDArray[np.float32]
type EncodingKind = Literal["similarity", "query", "passage"]
"""A "similarity" encoding is compared with another, and a "query" with a "passage"."""

VERIFIER_OUTPUT_SIZE = 769


@dataclass(frozen=True, slots=True)
class Encoding:
    """The unit vector of a text, and one for each of its tokens."""

    vector: Vectors
    tokens: NDArray[np.float16]


@dataclass(frozen=True, slots=True)
class AnswerSpan:
    """The character offsets of an answer in a text."""

    start: int
    end: int
    margin: float
    """The log-odds of this span against no answer."""


class Embedder(Protocol):
    """A sentence embedding model."""

    name: str
    """The model's name. It is stored with the vectors, which are recomputed when it changes."""

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        """Return one unit vector for each of `texts`, which is not empty. `urgent` means that a user is waiting."""


class Reranker(Protocol):
    """The models that are slower and more accurate than the index, and so see only a few statements."""

    async def score_relevance(self, question: str, texts: Sequence[str], language: str) -> list[float]:
        """Return the log-odds that each of `texts` answers `question`."""

    async def encode_english(self, texts: Sequence[str], kind: EncodingKind, *, urgent: bool) -> list[Encoding]:
        """Return an encoding of each of the English `texts`, from a more accurate embedder than the index's."""

    async def preload_english(self, texts: Sequence[str], kind: EncodingKind, cache: EmbeddingCache) -> None:
        """Load the encodings of `texts` from `cache` or compute them, so that `encode_english` has them at once."""

    async def locate_answer(self, question: str, text: str) -> AnswerSpan:
        """Return the span of the English `text` that best answers `question`."""

    async def verify_answer(self, question: str, text: str) -> Vectors:
        """Return the log-odds that the English `text` answers `question`, followed by the model's hidden state."""

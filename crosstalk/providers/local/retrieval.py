"""Local retrieval models: embedders, cross-encoders and an answer verifier. Each loads on first use."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.nlu.retrieval_models import AnswerSpan, Encoding, EncodingKind, Vectors
from crosstalk.providers.local import model_cache, scheduler
from crosstalk.tasks import map_texts

if TYPE_CHECKING:
    from crosstalk.providers.local.encoder import Encoder
    from crosstalk.providers.local.verifier import Verifier

DEFAULT_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
# Each model, with the prefix that it was trained to expect.
_ENGLISH_EMBEDDERS: dict[EncodingKind, tuple[str, str]] = {
    "similarity": ("sentence-transformers/all-mpnet-base-v2", ""),
    "query": ("intfloat/e5-small-v2", "query: "),
    "passage": ("intfloat/e5-small-v2", "passage: "),
}
_ENGLISH_VERIFIER = "google/flan-t5-base"
_ENGLISH_READER = "deepset/tinyroberta-squad2"
_MAX_ANSWER_TOKENS = 30
_STREAM_COUNT = min(scheduler.CORE_COUNT + 1, 4)
_MAX_EMBEDDED_TOKENS = 128  # The length that sentence transformers are trained on.
_ENCODING_CACHE_BYTES = 64 * 2**20
_PRELOAD_BATCH_SIZE = 8

_models: dict[str, Any] = {}
_locks: dict[str, threading.Lock] = {}
_encodings: LRUCache[tuple[EncodingKind, str], Encoding] = LRUCache(
    _ENCODING_CACHE_BYTES, lambda encoding: encoding.vector.nbytes + encoding.tokens.nbytes
)


async def _get_model[M](repo: str, create_model: Callable[[], M]) -> M:
    """Return the model for `repo`, calling `create_model` the first time.

    It loads outside the scheduler, where a download would occupy a core for minutes.
    """

    def load_model() -> None:
        with _locks.setdefault(repo, threading.Lock()):
            if repo not in _models:
                _models[repo] = create_model()

    if repo not in _models:
        await asyncio.to_thread(load_model)
    return cast(M, _models[repo])


async def get_encoder(repo: str, max_tokens: int, tokenizer_repo: str | None = None) -> Encoder:
    """Return the shared encoder for `repo`. `tokenizer_repo` is for a repository that has no tokenizer.json."""

    def create_encoder() -> Encoder:
        from crosstalk.providers.local.encoder import Encoder

        return Encoder(repo, max_tokens, _STREAM_COUNT, tokenizer_repo)

    return await _get_model(repo, create_encoder)


def _create_verifier() -> Verifier:
    from crosstalk.providers.local.verifier import Verifier

    return Verifier(_ENGLISH_VERIFIER, _STREAM_COUNT)


def _get_priority(is_urgent: bool) -> scheduler.Priority:
    return scheduler.Priority.RETRIEVAL if is_urgent else scheduler.Priority.BACKGROUND


def _normalize_rows(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return unit


def _encode_texts(encoder: Encoder, prefix: str, texts: Sequence[str]) -> list[Encoding]:
    """The token vectors omit `prefix` and the special tokens, but a text with no tokens keeps the last."""
    start = len(encoder.tokenizer.encode(prefix).ids) - 1
    return [
        Encoding(
            _normalize_rows(states.mean(axis=0)),
            _normalize_rows(states[start : max(start + 1, len(states) - 1)]).astype(np.float16),
        )
        for _, states in encoder.encode_texts([prefix + text for text in texts])
    ]


def _find_best_span(encoder: Encoder, question: str, text: str) -> AnswerSpan:
    [(ids, states)] = encoder.encode_texts([text], question)
    start_logits, end_logits = encoder.apply_linear("qa_outputs", states).T
    text_start = ids.index(ids[-1]) + 2  # The input is: <s> question </s></s> text </s>
    positions = np.arange(text_start, len(ids) - 1)
    logits = start_logits[positions, None] + end_logits[None, positions]
    lengths = positions[None, :] - positions[:, None]
    logits[(lengths < 0) | (lengths >= _MAX_ANSWER_TOKENS)] = -np.inf
    first, last = np.unravel_index(logits.argmax(), logits.shape)
    # This tokenizer is lossless, so the length of a decoded prefix is an offset in `text`.
    before, through = (encoder.tokenizer.decode(ids[text_start:end]) for end in (positions[first], positions[last] + 1))
    start = len(through) - len(through[len(before) :].lstrip())
    return AnswerSpan(start, len(through), float(logits.max() - start_logits[0] - end_logits[0]))


class LocalEmbedder:
    """Implements `Embedder` with a mean-pooled sentence transformer."""

    def __init__(self, repo: str = DEFAULT_EMBEDDER) -> None:
        self.name = repo

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        encoder = await get_encoder(self.name, _MAX_EMBEDDED_TOKENS)

        def compute_embeddings() -> Vectors:
            return _normalize_rows(np.stack([states.mean(axis=0) for _, states in encoder.encode_texts(texts)]))

        return await scheduler.run_job(_get_priority(urgent), compute_embeddings)


class LocalReranker:
    """Implements `Reranker`."""

    async def score_relevance(self, question: str, texts: Sequence[str], language: str) -> list[float]:
        if not texts:
            return []
        encoder = await get_encoder(_ENGLISH_RERANKER if language == "en" else _MULTILINGUAL_RERANKER, 256)
        return await scheduler.run_job(
            scheduler.Priority.RETRIEVAL,
            lambda: [encoder.compute_logit(states) for _, states in encoder.encode_texts(texts, question)],
        )

    async def encode_english(self, texts: Sequence[str], kind: EncodingKind, *, urgent: bool) -> list[Encoding]:
        """These encodings are not stored with a document, so the most recently used ones are cached."""
        encodings = {text: encoding for text in texts if (encoding := _encodings.get((kind, text)))}
        if missing := [text for text in dict.fromkeys(texts) if text not in encodings]:
            repo, prefix = _ENGLISH_EMBEDDERS[kind]
            encoder = await get_encoder(repo, _MAX_EMBEDDED_TOKENS)
            computed = await scheduler.run_job(_get_priority(urgent), lambda: _encode_texts(encoder, prefix, missing))
            encodings |= zip(missing, computed, strict=True)
            _encodings.update({(kind, text): encodings[text] for text in missing})
        return [encodings[text] for text in texts]

    async def preload_english(self, texts: Sequence[str], kind: EncodingKind, cache: EmbeddingCache) -> None:
        """The cache has one float16 array for a text: the bytes of its float32 vector in two rows, then its tokens."""

        async def encode_batch(batch: Sequence[str]) -> list[NDArray[np.float16]]:
            encodings = await self.encode_english(batch, kind, urgent=False)
            return [np.vstack([e.vector.view(np.float16).reshape(2, -1), e.tokens]) for e in encodings]

        repo, _ = _ENGLISH_EMBEDDERS[kind]
        model = f"{repo}@{model_cache.get_revision(repo)}"
        compute = partial(map_texts, encode_batch, batch_size=_PRELOAD_BATCH_SIZE)
        for text, rows in (await cache.load_arrays(kind, model, texts, compute)).items():
            _encodings[kind, text] = Encoding(rows[:2].reshape(-1).view(np.float32), rows[2:])

    async def locate_answer(self, question: str, text: str) -> AnswerSpan:
        encoder = await get_encoder(_ENGLISH_READER, 320)
        return await scheduler.run_job(scheduler.Priority.RETRIEVAL, lambda: _find_best_span(encoder, question, text))

    async def verify_answer(self, question: str, text: str) -> Vectors:
        verifier = await _get_model(_ENGLISH_VERIFIER, _create_verifier)
        return await scheduler.run_job(scheduler.Priority.RETRIEVAL, lambda: verifier.score_answer(question, text))

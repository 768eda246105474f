import zlib
from contextlib import asynccontextmanager

import numpy as np
import pytest

from crosstalk.config import Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.desk.knowledge.tokenizer import extract_index_terms
from crosstalk.errors import ProviderError
from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.nlu.retrieval_models import VERIFIER_OUTPUT_SIZE, AnswerSpan, Encoding
from crosstalk.store.factory import open_store


class HashingEmbedder:
    """A bag-of-words embedder that records its input texts and can be made to fail."""

    def __init__(self, name="hashed", width=64):
        self.name, self.width, self.texts, self.failing = name, width, [], False

    async def embed(self, texts, *, urgent):
        if self.failing:
            raise ProviderError("the embedder is down")
        self.texts += texts
        vectors = np.full((len(texts), self.width), 1e-3, np.float32)
        for row, text in enumerate(texts):
            for term in extract_index_terms(text):
                vectors[row, zlib.crc32(term.encode()) % self.width] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class ConstantReranker:
    """A reranker that scores every text 0 and counts its calls."""

    call_count = 0

    async def score_relevance(self, question, texts, language):
        self.call_count += 1
        return [0.0] * len(texts)

    async def encode_english(self, texts, kind, *, urgent):
        vectors = await HashingEmbedder(width=768).embed(texts, urgent=urgent)
        return [Encoding(vector, vector[None].astype(np.float16)) for vector in vectors]

    async def preload_english(self, texts, kind, cache):
        pass

    async def locate_answer(self, question, text):
        return AnswerSpan(0, len(text), 0.0)

    async def verify_answer(self, question, text):
        self.call_count += 1
        return np.zeros(VERIFIER_OUTPUT_SIZE, np.float32)


@pytest.fixture
def open_worker(tmp_path):
    """Return a factory of knowledge bases with fake models. Each simulates another process on the same store."""

    @asynccontextmanager
    async def open_knowledge_base(*embedder_arguments, **knowledge):
        settings = Settings(data=tmp_path / "data", knowledge=knowledge)
        async with open_store(settings) as store:
            knowledge_base = KnowledgeBase(
                settings.knowledge,
                store,
                embedder := HashingEmbedder(*embedder_arguments),
                reranker := ConstantReranker(),
                EmbeddingCache(settings.data),
            )
            knowledge_base.store, knowledge_base.embedder, knowledge_base.reranker = store, embedder, reranker
            yield knowledge_base
            await knowledge_base.close()

    return open_knowledge_base


@pytest.fixture
async def knowledge_base(open_worker):
    async with open_worker() as knowledge_base:
        yield knowledge_base

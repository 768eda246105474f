"""Embeddings from OpenAI or a compatible server."""

import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import numpy as np

from crosstalk.config import Settings
from crosstalk.config.providers import ServiceSettings
from crosstalk.nlu.retrieval_models import Embedder, Vectors
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.openai.model_loading import LOAD_PROMPT, keep_model_loaded

DEFAULT_MODEL = "text-embedding-3-small"
MAX_INPUT_BYTES = 8000  # an input may have 8,192 tokens, and no token is shorter than a byte
BATCH_SIZE = 32  # of the longest inputs, that is under the 300,000 tokens that a request may have
URGENT_TIMEOUT_S, TIMEOUT_S = 2, 60


@asynccontextmanager
async def open_openai_embedder(settings: Settings) -> AsyncIterator[Embedder]:
    """Open the embedding model that `settings.knowledge` names."""
    url, key = settings.knowledge.embeddings_url, settings.knowledge.embeddings_api_key_env
    if not key and (url and url.rstrip("/")) == settings.llm.base_url:  # the LLM's server, so its API key applies
        key = settings.llm.api_key_env
    client = OpenAIClient(
        "The embedding model", ServiceSettings(provider="openai", base_url=url, api_key_env=key), settings.secrets
    )
    embedder = OpenAIEmbedder(client, settings.knowledge.embeddings_model or DEFAULT_MODEL)
    async with client.open(), keep_model_loaded(client, lambda: embedder.request_vectors([LOAD_PROMPT])):
        yield embedder


class OpenAIEmbedder:
    """Implements `Embedder`. Long texts are truncated, and vectors are normalized."""

    def __init__(self, client: OpenAIClient, model: str) -> None:
        self._client, self._model = client, model
        self._batch_size = BATCH_SIZE
        self.name = f"openai:{model}"

    async def embed(self, texts: Sequence[str], *, urgent: bool) -> Vectors:
        inputs = [text.encode()[:MAX_INPUT_BYTES].decode(errors="ignore").strip() or "." for text in texts]
        timeout_s = URGENT_TIMEOUT_S if urgent else TIMEOUT_S
        batches, start, batch_size = [], 0, self._batch_size
        while batch := inputs[start : start + batch_size]:
            try:
                batches.append(await self._embed_batch(batch, timeout_s))
            except ServiceError as error:
                if error.cause != "request" or len(batch) == 1:
                    raise
                batch_size = len(batch) // 2  # some servers accept only 10 inputs, or fewer
            else:
                start += len(batch)
        self._batch_size = batch_size
        return np.vstack(batches)

    async def request_vectors(self, inputs: list[str]) -> Any:
        """Post `inputs`, and return the response as JSON."""
        body: dict[str, Any] = {"model": self._model, "input": inputs}
        if self._client.is_openai:  # other servers may reject the parameter, or answer it with no data
            body["encoding_format"] = "base64"
        return await self._client.post_json("/embeddings", body)

    async def _embed_batch(self, inputs: list[str], timeout_s: float) -> Vectors:
        response = await self._client.request_with_retry(lambda: self.request_vectors(inputs), timeout_s)
        with self._client.translate_errors():
            self._client.record_token_usage(response)
            # Gemini omits an index of 0. The sort is stable, so rows without any index keep their order.
            rows = sorted(response["data"], key=lambda row: row.get("index") or 0)
            vectors = np.stack([_decode_vector(row["embedding"]) for row in rows])
            lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (len(rows) == len(inputs) and vectors.ndim == 2 and np.isfinite(lengths).all() and lengths.all()):
            raise ServiceError(self._client.name, "nonsense")
        return np.asarray(vectors / lengths, np.float32)


def _decode_vector(embedding: str | list[float]) -> Vectors:
    """Decode base64 or a list of floats."""
    return (
        np.frombuffer(base64.b64decode(embedding), "<f4") if isinstance(embedding, str) else np.array(embedding, "f4")
    )

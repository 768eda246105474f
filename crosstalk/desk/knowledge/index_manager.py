"""Maintenance of the search index, which is rebuilt when any process changes the store's documents."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from crosstalk.desk.knowledge.document_index import (
    FORMAT_VERSION,
    DocumentIndex,
    Entry,
    deserialize_index,
    iter_statements,
    quantize_vectors,
    serialize_index,
)
from crosstalk.desk.knowledge.index import SearchIndex
from crosstalk.desk.knowledge.saved_answers import build_entries
from crosstalk.errors import StoreError
from crosstalk.nlu.retrieval_models import Embedder
from crosstalk.store.desk_models import Document, DocumentBody
from crosstalk.store.interface import ConflictError, Store
from crosstalk.store.timeouts import run_with_timeout
from crosstalk.tasks import map_texts

_EMBEDDING_BATCH_SIZE = 48  # In statements. It is small because a call's inference cannot preempt a running job.
_REFRESH_TIMEOUT_S = 0.5


class IndexManager:
    """Builds and caches the `SearchIndex` of the documents in `store`."""

    def __init__(self, store: Store, embedder: Embedder) -> None:
        self._store = store
        self._embedder = embedder
        self._document_indexes: dict[tuple[str, datetime], DocumentIndex] = {}
        self._index: SearchIndex | None = None
        self._revision: int | None = None
        self._rebuild_task: asyncio.Task[None] | None = None
        self._rebuild_deadline = 0.0

    @property
    def cached_index(self) -> SearchIndex | None:
        """The index as of the last search, without a query to the store."""
        return self._index

    async def get_index(self, *, allow_stale: bool = False) -> SearchIndex | None:
        """Return the current index, or None if there are no documents.

        With `allow_stale`, the previous index is returned if the store fails or a rebuild exceeds `_REFRESH_TIMEOUT_S`.
        """
        loop = asyncio.get_running_loop()
        while await self._is_stale(allow_stale):
            if self._rebuild_task is None or self._rebuild_task.done():
                self._rebuild_task = asyncio.create_task(self._rebuild())
                self._rebuild_deadline = loop.time() + _REFRESH_TIMEOUT_S
            rebuild_task = self._rebuild_task
            timeout_s = max(0, self._rebuild_deadline - loop.time()) if allow_stale and self._index else None
            # Unlike awaiting the task, this never cancels it.
            await asyncio.wait([rebuild_task], timeout=timeout_s)
            if not rebuild_task.done():
                break
            rebuild_task.result()
        return self._index

    async def build_body(self, text: str, entries: list[Entry]) -> DocumentBody:
        """Embed `entries`, and return them with `text` in their stored form."""
        return DocumentBody(
            text=text, index=await asyncio.to_thread(serialize_index, await self._embed_entries(entries))
        )

    async def close(self) -> None:
        if self._rebuild_task:
            self._rebuild_task.cancel()
            await asyncio.gather(self._rebuild_task, return_exceptions=True)

    async def _is_stale(self, allow_stale: bool) -> bool:
        if not allow_stale or self._revision is None:
            return await self._store.get_documents_revision() != self._revision
        with suppress(StoreError):
            return await run_with_timeout(_REFRESH_TIMEOUT_S, self._store.get_documents_revision()) != self._revision
        return False

    async def _rebuild(self) -> None:
        revision = await self._store.get_documents_revision()
        document_indexes = {}
        for document in await self._store.list_documents():
            key = (document.name, document.modified)
            if document_index := self._document_indexes.get(key) or await self._load_document_index(document):
                document_indexes[key] = document_index
        by_name = {name: document_index for (name, _), document_index in document_indexes.items()}
        self._index = await asyncio.to_thread(SearchIndex, by_name) if document_indexes else None
        self._document_indexes, self._revision = document_indexes, revision

    async def _load_document_index(self, document: Document) -> DocumentIndex | None:
        """Load the index of `document`, and rebuild it if its format or embedding model is outdated."""
        if (body := await self._store.get_document_body(document.name)) is None:
            return None
        document_index = await asyncio.to_thread(deserialize_index, document.name, body.index) if body.index else None
        if document_index is None or document_index.format_version < FORMAT_VERSION:
            entries = await asyncio.to_thread(build_entries, document.name, body.text)
        elif document_index.model != self._embedder.name:
            entries = document_index.entries
        else:
            return document_index
        if not entries:
            return None
        document_index = await self._embed_entries(entries)
        rebuilt = DocumentBody(text=body.text, index=await asyncio.to_thread(serialize_index, document_index))
        with suppress(ConflictError):  # It was replaced or removed meanwhile.
            await self._store.compare_and_set_document(document, rebuilt, document)
        return document_index

    async def _embed_entries(self, entries: list[Entry]) -> DocumentIndex:
        async def embed_batch(batch: Sequence[str]) -> NDArray[np.int8]:
            return quantize_vectors(await self._embedder.embed(batch, urgent=False))

        texts = await asyncio.to_thread(lambda: list(iter_statements(entries)))
        vectors = await map_texts(embed_batch, texts, _EMBEDDING_BATCH_SIZE)
        return DocumentIndex(entries, self._embedder.name, np.array([vectors[text] for text in texts]))

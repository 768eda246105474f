"""The knowledge base's facade: adds and removes documents, retrieves passages and extracts answers."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from crosstalk.config.sections import KnowledgeSettings
from crosstalk.desk.knowledge import extraction
from crosstalk.desk.knowledge.answer_features import preload_encodings
from crosstalk.desk.knowledge.document_index import Entry
from crosstalk.desk.knowledge.index import MAX_PRELOADED_ROWS, MAX_SMALL_INDEX_BYTES, SearchIndex
from crosstalk.desk.knowledge.index_manager import IndexManager
from crosstalk.desk.knowledge.saved_answers import build_entries
from crosstalk.desk.knowledge.search import DocumentSearch
from crosstalk.desk.products.catalog import Product
from crosstalk.desk.products.search import TableSearch
from crosstalk.desk.retrieval import ExtractedAnswer, RetrievalResult
from crosstalk.dialog.model import Message
from crosstalk.errors import BadInputError, ProviderError, StoreError
from crosstalk.nlu.embedding_cache import NO_CACHE, EmbeddingCache
from crosstalk.nlu.retrieval_models import Embedder, Reranker
from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.interface import Store
from crosstalk.store.timeouts import run_with_timeout
from crosstalk.tasks import cancel_tasks
from crosstalk.text.scripts import detect_script_language

MAX_STATEMENTS = 100_000
_PRELOAD_TIMEOUT_S = 20.0  # After this, start-up continues while the rest is embedded.
_SHOP_TIMEOUT_S = 0.2


class KnowledgeBase:
    """Retrieval and extractive question answering over the documents in `store`."""

    def __init__(
        self, settings: KnowledgeSettings, store: Store, embedder: Embedder, reranker: Reranker, cache: EmbeddingCache
    ) -> None:
        self._settings = settings
        self._store = store
        self._embedder = embedder
        self._reranker = reranker
        self._cache = cache
        self._index_manager = IndexManager(store, embedder)
        self._table_search = TableSearch(embedder, cache)
        # Files are extracted one at a time, so that the memory limit applies to the total.
        self._extraction_lock = asyncio.Lock()
        self._shop = Shop()
        self._qa_language: str | None = None
        self._loaded_languages: set[str] = set()
        self._search: DocumentSearch | None = None
        self._preload_task: asyncio.Task[None] | None = None
        self._upload_tasks: set[asyncio.Task[None]] = set()

    @property
    def max_file_bytes(self) -> int:
        return self._settings.largest_file_mb * 2**20

    async def add_document(self, name: str, data: bytes, sample: bool = False) -> Document:
        """Index and store `data`, replacing any document of that `name`.

        Raises `BadInputError`, in which case nothing has changed.
        """
        document, body = await self.build_document(name, data, sample)
        await self._store.save_document(document, body)
        return document

    async def build_document(self, name: str, data: bytes, sample: bool = False) -> tuple[Document, DocumentBody]:
        """Read and index `data` without storing it. Raises `BadInputError`."""
        name = extraction.sanitize_document_name(name)
        if len(data) > self.max_file_bytes:
            raise BadInputError(f"{name}: it is larger than {self._settings.largest_file_mb} MB")
        async with self._extraction_lock:
            text = await asyncio.to_thread(extraction.extract_text, name, data)
            entries = await asyncio.to_thread(build_entries, name, text)
        if not entries:
            raise BadInputError(f"{name}: it holds no text")
        if sum(len(entry.spans) for entry in entries) > MAX_STATEMENTS:
            raise BadInputError(f"{name}: it holds more than {MAX_STATEMENTS:,} sentences or rows; split it up")
        document = Document(name=name, kind=extraction.get_document_kind(name), size=len(data), sample=sample)
        await self._warm_up_reranker()
        body = await self._index_manager.build_body(text, entries)
        if self._qa_language and len(text) <= MAX_SMALL_INDEX_BYTES and detect_script_language(text) == "en":
            self._upload_tasks.add(task := asyncio.create_task(self._preload_entries(entries[:MAX_PRELOADED_ROWS])))
            task.add_done_callback(self._upload_tasks.discard)
        return document, body

    async def remove_document(self, name: str) -> bool:
        """Delete the document `name`, and return whether it existed."""
        if is_deleted := await self._store.delete_document(name):
            await asyncio.to_thread(self._cache.clear_files)
        return is_deleted

    async def list_products(self) -> list[Product]:
        """Return the products in all documents."""
        index = await self._index_manager.get_index()
        return index.catalog.products if index else []

    def is_product_code(self, code: str) -> bool:
        """Return whether `code` is a product code in the cached index."""
        index = self._index_manager.cached_index
        return index is not None and index.catalog.has_code(code)

    async def warm_up(self, qa_language: str | None = None) -> None:
        """Build the index and load the embedder, and also the reranker for `qa_language` if one is given.

        With no documents, the models are loaded when the first is added, so that no customer waits for a download.
        """
        self._qa_language = qa_language
        await self.prepare_index()

    async def prepare_index(self) -> None:
        """Build the index of the current documents, and wait up to `_PRELOAD_TIMEOUT_S` for their embeddings."""
        if index := await self._index_manager.get_index():
            await asyncio.gather(
                self._get_search(index).embed_query("Hello"),
                self._warm_up_reranker(),
                self._table_search.warm_up(index.catalog),
            )
            if self._preload_task:
                await asyncio.wait([self._preload_task], timeout=_PRELOAD_TIMEOUT_S)

    async def check_models(self, qa_language: str | None) -> None:
        """Do as `warm_up`, but run the models even with no documents. Raises `ProviderError`."""
        self._qa_language = qa_language
        await asyncio.gather(
            self._index_manager.get_index(), self._embedder.embed(["Hello"], urgent=False), self._warm_up_reranker()
        )

    async def close(self) -> None:
        await cancel_tasks(*filter(None, [self._preload_task]), *self._upload_tasks)
        await self._index_manager.close()

    async def search_passages(self, question: str, history: Sequence[Message], *, rerank: bool) -> RetrievalResult:
        """Return the passages for `question`. `rerank` orders them with the slower models."""
        if (index := await self._index_manager.get_index(allow_stale=True)) is None:
            return RetrievalResult((), ())
        return await self._get_search(index).search_passages(question, history, await self._get_shop(), rerank=rerank)

    async def extract_answer(self, question: str, history: Sequence[Message]) -> ExtractedAnswer | None:
        """Return an answer to `question` from the tables or the prose, or None."""
        if (index := await self._index_manager.get_index(allow_stale=True)) is None:
            return None
        return await self._get_search(index).extract_answer(question, history, await self._get_shop())

    def _get_search(self, index: SearchIndex) -> DocumentSearch:
        """Return the search over `index`. A new index is prepared in the background."""
        if self._search is None or self._search.index is not index:
            self._search = DocumentSearch(index, self._embedder, self._reranker, self._table_search)
            if self._preload_task:
                self._preload_task.cancel()
            self._preload_task = asyncio.create_task(self._preload_vectors(index))
        return self._search

    async def _preload_vectors(self, index: SearchIndex) -> None:
        """Embed the tables' vocabulary and the English statements, so that a question need not wait for that."""
        await self._table_search.warm_up(index.catalog)
        if self._qa_language:
            entries = index.list_preloaded_entries()
            await self._preload_entries([entry for entry in entries if not entry.private_question], self._cache)
            # A customer's words must go when their session is deleted, so they are never written to the cache.
            await self._preload_entries([entry for entry in entries if entry.private_question])
        if self._qa_language and not index.is_small and index.has_english_prose:
            with suppress(ProviderError):
                await self._reranker.score_relevance("Hello?", ["Hello."], "en")
                await self._reranker.locate_answer("Hello?", "Hello.")

    async def _preload_entries(self, entries: Sequence[Entry], cache: EmbeddingCache = NO_CACHE) -> None:
        with suppress(ProviderError):  # The next question reports it.
            await preload_encodings(entries, self._reranker, cache)

    async def _warm_up_reranker(self) -> None:
        for language in {"en", self._qa_language} - self._loaded_languages if self._qa_language else ():
            if language == "en":
                await self._reranker.encode_english(["Hello."], "similarity", urgent=True)
                await self._reranker.encode_english(["Hello?"], "query", urgent=True)
                await self._reranker.verify_answer("Hello?", "Hello.")
            else:
                await self._reranker.score_relevance("Hello?", ["Hello."], language)
            self._loaded_languages.add(language)

    async def _get_shop(self) -> Shop:
        """Return the shop's settings, or the last known ones if the store fails."""
        with suppress(StoreError):
            self._shop = await run_with_timeout(_SHOP_TIMEOUT_S, self._store.get_shop())
        return self._shop

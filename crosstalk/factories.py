"""Composes the desk's components with the providers that the settings select."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from crosstalk.config import Settings
from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.desk.retrieval import Retriever
from crosstalk.desk.travel.trip import TripReader
from crosstalk.dialog.model import Model
from crosstalk.nlu.embedding_cache import EmbeddingCache
from crosstalk.providers.registry import create_reranker, open_embedder, open_llm
from crosstalk.store.interface import Store


@asynccontextmanager
async def open_knowledge(settings: Settings, store: Store) -> AsyncIterator[KnowledgeBase]:
    """Open the knowledge base over `store`. Its models and its index are not loaded yet."""
    async with open_embedder(settings) as embedder:
        knowledge = KnowledgeBase(settings.knowledge, store, embedder, create_reranker(), EmbeddingCache(settings.data))
        try:
            yield knowledge
        finally:
            await knowledge.close()


def open_responder(settings: Settings, retriever: Retriever) -> AbstractAsyncContextManager[Model]:
    """Open the LLM, with the keyless responder over `retriever` in front of the local one."""

    def add_responder(llm: Model) -> Model:
        from crosstalk.desk.responder.model import ExtractiveModel
        from crosstalk.desk.responder.open_domain import SteeredModel

        return ExtractiveModel(retriever, SteeredModel(llm, create_trip_reader()))

    return open_llm(settings, add_responder)


def create_trip_reader() -> TripReader:
    """Return the reader of a traveller's messages. Its local models load on first use."""
    from crosstalk.providers.local.places import LocalPlaceRecognizer
    from crosstalk.providers.local.retrieval import LocalEmbedder

    return TripReader(LocalEmbedder(), LocalPlaceRecognizer())

"""The shop's own names, which STT should favour."""

from itertools import chain, islice

from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.store.interface import ConversationStore

_MAX_PRODUCTS = 2000  # more hints would compete with ordinary words


async def list_vocabulary(store: ConversationStore, knowledge: KnowledgeBase, language: str) -> list[str]:
    """Return the names of the shop, its product categories and its products, those in `language` only if any are."""
    shop, products = await store.get_shop(), await knowledge.list_products()
    selected = list(islice((product for product in products if product.language == language), _MAX_PRODUCTS))
    selected = selected or products[:_MAX_PRODUCTS]
    names = chain([shop.name], (product.category for product in selected), (product.name for product in selected))
    return list(filter(None, dict.fromkeys(names)))

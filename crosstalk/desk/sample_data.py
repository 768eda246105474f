"""The sample shop. Installing or removing it never changes the owner's own data."""

import json
from datetime import timedelta
from typing import Any

from crosstalk.desk.knowledge.knowledge_base import KnowledgeBase
from crosstalk.resources import ASSETS
from crosstalk.store.desk_models import Order
from crosstalk.store.interface import Store
from crosstalk.store.models import get_utc_now

_SAMPLE_DIRECTORY = ASSETS / "shop"


async def install_sample(store: Store, knowledge: KnowledgeBase) -> None:
    """Add the missing parts of the sample shop, with order dates relative to today."""
    existing_names = {document.name for document in await store.list_documents()}
    for path in sorted((_SAMPLE_DIRECTORY / "documents").iterdir()):
        if path.name not in existing_names:
            await knowledge.add_document(path.name, path.read_bytes(), sample=True)

    sample = _load_shop_definition()
    orders = [_build_order(**order_fields) for order_fields in sample["orders"]]
    await store.save_orders([order for order in orders if ((await store.get_order(order.id)) or order).sample])

    shop = await store.get_shop()
    shop.name = shop.name or sample["name"]
    shop.suggestions = shop.suggestions or sample["suggestions"]
    await store.save_shop(shop)


async def remove_sample(store: Store, knowledge: KnowledgeBase) -> None:
    """Remove the sample's documents, orders, shop name and suggestions."""
    for document in await store.list_documents():
        if document.sample:
            await knowledge.remove_document(document.name)
    await store.delete_sample_orders()

    sample, shop = _load_shop_definition(), await store.get_shop()
    if shop.name == sample["name"]:
        shop.name = ""
    custom_suggestions = {
        language: [question for question in questions if question not in sample["suggestions"].get(language, ())]
        for language, questions in shop.suggestions.items()
    }
    shop.suggestions = {language: questions for language, questions in custom_suggestions.items() if questions}
    await store.save_shop(shop)


def _load_shop_definition() -> Any:
    return json.loads((_SAMPLE_DIRECTORY / "shop.json").read_bytes())


def _build_order(placed_days_ago: int, due_in_days: int, **fields: Any) -> Order:
    placed, due = get_utc_now() - timedelta(placed_days_ago), get_utc_now() + timedelta(due_in_days)
    return Order(**fields, created=placed, delivery_date=due.date(), currency="USD", sample=True)

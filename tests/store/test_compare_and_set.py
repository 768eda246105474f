"""Of several concurrent writers that read the same value, exactly one saves."""

import asyncio

import pytest

from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.interface import ConflictError
from tests.support.records import build_order


async def find_winner(writes):
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert sum(isinstance(result, ConflictError) for result in results) == len(results) - 1, results
    return results.index(None)


async def test_one_writer_creates_or_changes_an_order(store):
    expected = None
    for version in range(2):
        orders = [build_order(name=f"{version} {index}") for index in range(5)]
        expected = orders[await find_winner(store.compare_and_set_order(each, expected) for each in orders)]
        assert await store.get_order("ab12") == expected
    await store.save_orders([build_order(name="imported")])
    assert (await store.get_order("ab12")).name == "imported"
    await store.delete_order("ab12")
    with pytest.raises(ConflictError, match="order AB-12 changed"):
        await store.compare_and_set_order(build_order(), expected)
    assert await store.get_order("ab12") is None


async def test_one_writer_creates_or_changes_a_document(store):
    expected = None
    for version in range(2):
        revision = await store.get_documents_revision()
        documents = [Document(name="a.md", kind="md", size=version * 10 + index) for index in range(5)]
        writes = (
            store.compare_and_set_document(each, DocumentBody(text=str(each.size), index=b""), expected)
            for each in documents
        )
        expected = documents[await find_winner(writes)]
        assert await store.list_documents() == [expected]
        assert (await store.get_document_body("a.md")).text == str(expected.size)
        assert await store.get_documents_revision() == revision + 1


async def test_one_writer_changes_the_shop(store):
    for version in range(2):
        expected, shops = await store.get_shop(), [Shop(name=f"{version} {index}") for index in range(5)]
        winner = await find_winner(store.compare_and_set_shop(shop, expected) for shop in shops)
        assert await store.get_shop() == shops[winner]

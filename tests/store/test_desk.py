"""Both stores behave the same for documents, orders, notes and the shop's settings."""

import asyncio
from datetime import timedelta

from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.factory import open_store
from crosstalk.store.models import Note, get_utc_now
from crosstalk.store.pagination import iterate_orders
from tests.support.records import build_order


async def test_another_worker_sees_each_change_of_a_document(store, settings):
    document = Document(name="$a.b 価格.md", kind="Markdown", size=3)
    async with open_store(settings) as other:
        revisions = [await other.get_documents_revision()]
        for body in (DocumentBody(text="値\0", index=b"x" * (17 << 20)), DocumentBody(text="", index=b"")):
            await store.save_document(document, body)
            assert await other.get_document_body(document.name) == body
            revisions.append(await other.get_documents_revision())
        assert await other.list_documents() == [document]
        assert await store.delete_document(document.name)
        assert not await store.delete_document(document.name)
        assert (await other.list_documents(), await other.get_document_body(document.name)) == ([], None)
        assert len({*revisions, await other.get_documents_revision()}) == 4


async def test_order_lookup_ignores_case_and_punctuation(store):
    saved = build_order("AB-12", name="$name")
    await store.save_orders([saved])
    assert await store.get_order("ab 12") == saved
    assert await store.get_order("AB-13") is None
    assert await store.delete_order("ab12")
    assert not await store.delete_order("ab12")


async def test_saving_orders_again_updates_them(store):
    await store.save_orders([build_order(f"N{i}") for i in range(1200)])
    await store.save_orders([build_order("n-7", status="Pending"), build_order("N7", status="Delayed")])
    await store.save_orders([])
    assert (await store.get_order("N7")).status == "Delayed"
    assert len([order async for order in iterate_orders(store)]) == (await store.list_orders()).total == 1200


async def test_orders_are_searched_and_filtered(store):
    await store.save_orders(
        [
            build_order("KX-4471", name="Zoë Sample", created=get_utc_now() - timedelta(days=1)),
            build_order("PL-9000", address="東京都港区", status="Delayed", sample=True),
        ]
    )

    async def search_orders(**conditions):
        return [order.id for order in (await store.list_orders(**conditions)).items]

    assert await search_orders(search="oak") == ["PL-9000", "KX-4471"]
    assert (
        await search_orders(search="kx-4471")
        == await search_orders(search="447")
        == await search_orders(search="zoe")
        == ["KX-4471"]
    )
    assert await search_orders(offset=1) == ["KX-4471"]
    assert await search_orders(search="港区") == await search_orders(status="Delayed") == ["PL-9000"]
    assert (
        await search_orders(search=".*")
        == await search_orders(search="%")
        == await search_orders(search="zoe", status="Delayed")
        == []
    )
    assert await store.has_sample_orders()
    assert await store.delete_sample_orders() == 1
    assert not await store.has_sample_orders()
    assert await search_orders() == ["KX-4471"]


async def test_concurrent_imports_do_not_interleave(store, settings):
    async with open_store(settings) as other:
        await asyncio.gather(
            store.save_orders([build_order(f"N{i}", name="first") for i in range(1100)]),
            other.save_orders([build_order(f"N{i}", name="second") for i in reversed(range(1100))]),
        )
    assert len({order.name async for order in iterate_orders(store)}) == 1


async def test_notes_are_listed_by_kind_and_state(store):
    message = Note(id="1", kind="message", session="s", text="call me")
    for note in (message, Note(id="2", kind="unanswered", session="s", text="parking?")):
        await store.save_note(note)
    message.done = True
    await store.save_note(message)
    assert await store.get_note("1") == message
    assert [note.id for note in (await store.list_notes()).items] == ["2", "1"]
    assert (await store.list_notes("message", done=False)).total == 0
    assert (await store.list_notes("unanswered", done=False)).total == 1


async def test_shop_settings_have_defaults_and_persist(store):
    assert await store.get_shop() == Shop()
    await store.save_shop(Shop(name="Sample", time_zone="Asia/Tokyo"))
    assert (await store.get_shop()).time_zone == "Asia/Tokyo"

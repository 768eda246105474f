"""A scenario sees the user's documents and orders, and leaves their store unchanged."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from crosstalk.errors import StoreError
from crosstalk.factories import open_knowledge
from crosstalk.scenarios.sandbox import SandboxStore, open_sandbox
from crosstalk.store.circuit_breaker import FailFastStore
from crosstalk.store.desk_models import Shop
from crosstalk.store.factory import open_store
from crosstalk.store.interface import ConflictError
from crosstalk.store.models import get_utc_now
from tests.support.records import build_order, save_conversation

VISIT = """
[[turns]]
say = "When does the bakery open?"
reply = "7 am"
[[turns]]
say = "Where is my order 4827 1593 60?"
called.look_up_order = { number = "4827-1593-60" }
reply = "delayed"
message = false
[[turns]]
say = "Can I talk to a person?"
[[turns]]
say = "My cake was stale. Please call me on 415-555-0143."
message = { text = "cake was stale", contact = "415-555-0143" }
"""


async def test_scenario_reads_the_real_store_and_writes_nothing_to_it(settings, open_agent):
    async with open_store(settings) as store, open_knowledge(settings, store) as knowledge:
        await knowledge.add_document("hours.md", b"# Hours\n\nThe bakery opens at 7 am every day.")
        await store.save_orders([build_order("4827-1593-60", status="Delayed")])
        await store.save_shop(Shop(name="Rye Bakery"))
        await save_conversation(store, "expired", "Hello", started=get_utc_now() - timedelta(days=9))
        strict_settings = settings.model_copy(deep=True)
        strict_settings.store.retention_days, strict_settings.orders.numbers_per_client = 1, 1
        run_scenario = await open_agent(strict_settings)
        for _ in range(2):
            result = await run_scenario(VISIT)
            assert result.passed, result
            assert "Rye Bakery" in result.greeting
        assert [session.id for session in (await store.list_sessions()).items] == ["expired"]
        assert (await store.list_notes()).total == 0


async def test_order_changes_last_for_one_scenario_and_stay_out_of_the_real_store(settings, tmp_path):
    order = build_order("A-1", email="old@example.com")
    changed = order.apply_edits(status="Cancelled", email="new@example.com")
    async with open_store(settings) as store:
        await store.save_orders([order])
        async with open_sandbox(settings, tmp_path / "sandbox") as sandbox:
            await sandbox.compare_and_set_order(changed, order)
            with pytest.raises(ConflictError):
                await sandbox.compare_and_set_order(changed, order)
            assert await sandbox.get_order("a1") == changed
            assert await sandbox.find_orders("old@example.com") == []
            assert await sandbox.find_orders("NEW@example.com") == [changed]
            assert await store.get_order("A-1") == order
            sandbox.restore_checkpoint()
            assert await sandbox.find_orders("old@example.com") == [order]


def test_sandbox_overrides_every_order_operation_of_a_conversation(tmp_path):
    operations = {name for name in vars(FailFastStore(SandboxStore(tmp_path, None))) if "order" in name}
    assert {"get_order"} <= operations <= vars(SandboxStore).keys()


async def test_store_in_another_format_is_never_migrated(sqlite_settings, tmp_path):
    async with open_store(sqlite_settings) as store:
        await store.save_orders([order := build_order("A-1")])
    path = sqlite_settings.data / "crosstalk.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("DROP TABLE order_lookup_keys; PRAGMA user_version = 1")
    content = path.read_bytes()
    async with open_sandbox(sqlite_settings, tmp_path / "old") as sandbox:
        assert (await sandbox.get_order("A-1"), await sandbox.find_orders("a@example.com")) == (order, [])
    assert path.read_bytes() == content
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(StoreError, match="upgrade Crosstalk"):
        async with open_sandbox(sqlite_settings, tmp_path / "new"):
            pass

"""An order's email address, tracking numbers, stated total and record of edits, on both stores."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from crosstalk.desk.orders.import_options import ImportOptions
from crosstalk.desk.orders.importer import import_orders
from crosstalk.store.factory import open_store
from tests.support.records import build_order


async def find_numbers(store, value, **options):
    return [order.id for order in await store.find_orders(value, **options)]


async def test_orders_are_found_by_email_or_tracking_number_newest_first(store):
    await store.save_orders(
        [
            build_order("1", email="Robin@Example.com", created=datetime(2027, 1, 1, tzinfo=UTC)),
            build_order("2", email="robin@example.com", tracking_number="1Z 999-AA1, RM123GB"),
            build_order("3", email="ro.bin@example.com"),
            build_order("4"),
        ]
    )
    assert await find_numbers(store, " ROBIN@example.com") == ["2", "1"]
    assert await find_numbers(store, "robin@example.com", limit=1) == ["2"]
    assert await find_numbers(store, "1z999aa1") == await find_numbers(store, "rm 123 gb") == ["2"]
    assert await find_numbers(store, "") == await find_numbers(store, "1Z999") == []
    assert [order.id for order in (await store.list_orders(search="RM123GB")).items] == ["2"]


async def test_replaced_and_deleted_orders_lose_their_lookup_keys(store):
    await store.save_orders([build_order("1", tracking_number="A1"), build_order("1", tracking_number="B2")])
    assert (await find_numbers(store, "A1"), await find_numbers(store, "B2")) == ([], ["1"])
    stored = await store.get_order("1")
    await store.compare_and_set_order(stored.apply_edits(tracking_number="C3"), stored)
    assert (await find_numbers(store, "B2"), await find_numbers(store, "C3")) == ([], ["1"])
    await store.delete_order("1")
    await store.save_orders([build_order("1")])
    assert await find_numbers(store, "C3") == []


async def test_sqlite_file_without_the_lookup_table_gains_it(sqlite_settings):
    async with open_store(sqlite_settings) as store:
        await store.save_orders([build_order("1")])
    with closing(sqlite3.connect(sqlite_settings.data / "crosstalk.db")) as db:
        db.execute("DROP TABLE order_lookup_keys")
    async with open_store(sqlite_settings) as store:
        await store.save_orders([build_order("2", email="robin@example.com")])
        assert await find_numbers(store, "robin@example.com") == ["2"]
        assert await store.get_order("1")


def test_edits_record_the_first_value_until_it_is_restored():
    order = build_order("1")
    edited = order.apply_edits(status="Delayed").apply_edits(status="Delivered")
    assert edited.pre_edit_digests == {"status": order.compute_digest("status")}
    assert edited.apply_edits(status=order.status) == order
    with pytest.raises(ValueError, match="cannot edit 'id'"):
        order.apply_edits(id="2")


def test_stated_total_changes_by_as_much_as_the_items():
    order = build_order("1", stated_total=Decimal("44.98"))
    assert (order.total, order.items_total) == (Decimal("44.98"), Decimal("39.98"))
    assert order.apply_edits(items=order.items * 2).total == Decimal("84.96")
    assert order.apply_edits(items=order.items * 2, stated_total="70.00").total == 70


async def test_import_mapping_and_edits_are_stored(store):
    data = b"id,name,address,product,quantity,price,status\n1,Ann,Road,Lamp,1,5,Boxed"
    await import_orders(store, "orders.csv", data, ImportOptions(statuses={"Boxed": "Pending"}))
    stored = await store.get_order("1")
    await store.compare_and_set_order(stored.apply_edits(address="Lane"), stored)
    await import_orders(store, "orders.csv", data.replace(b"Ann", b"Anne"))
    order = await store.get_order("1")
    assert (order.name, order.address, order.status) == ("Anne", "Lane", "Pending")

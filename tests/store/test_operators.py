"""Operators' links on both stores, including those that predate the table."""

import sqlite3
from contextlib import closing

from crosstalk.store.factory import open_store
from crosstalk.store.operators import Operator
from tests.store.test_format1 import SESSION_IDS, install_native_store


async def test_a_format_1_store_gains_operators_and_its_turns_have_none(settings):
    install_native_store(settings)
    first, second = (Operator(id=key, name=f"Desk {key}", token_hash="0") for key in "ba")
    async with open_store(settings) as store:
        assert {turn.operator for key in SESSION_IDS.values() for turn in await store.list_turns(key)} == {None}
        assert await store.list_operators() == []
        await store.add_operator(first)
        await store.add_operator(second)
    async with open_store(settings) as store:
        assert await store.list_operators() == [first, second]
        assert [await store.delete_operator("b") for _ in range(2)] == [True, False]
        assert [await store.get_operator(key) for key in "ba"] == [None, second]


async def test_a_format_2_file_without_the_table_gains_it(sqlite_settings):
    async with open_store(sqlite_settings):
        pass
    with closing(sqlite3.connect(sqlite_settings.data / "crosstalk.db")) as db:
        db.execute("DROP TABLE operators")
    async with open_store(sqlite_settings) as store:
        assert await store.list_operators() == []

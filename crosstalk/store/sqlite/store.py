"""`SqliteStore`, which combines the parts of the SQLite store and holds the shop's settings and expiring sets."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from copy import copy
from pathlib import Path
from sqlite3 import Connection

from crosstalk.store.desk_models import Shop
from crosstalk.store.interface import check_unchanged
from crosstalk.store.sqlite.connection import Database, select_value
from crosstalk.store.sqlite.documents import SqliteDocumentStore
from crosstalk.store.sqlite.operators import SqliteOperatorStore
from crosstalk.store.sqlite.orders import SqliteOrderStore
from crosstalk.store.sqlite.session_deletion import SqliteSessionDeletion
from crosstalk.store.sqlite.session_queries import SqliteSessionQueries
from crosstalk.store.sqlite.sessions import SqliteSessionStore
from crosstalk.store.sqlite.snapshot import SqliteSnapshot
from crosstalk.store.sqlite.webhooks import SqliteWebhookStore

DATABASE_FILE_NAME = "crosstalk.db"


class SqliteStore(
    SqliteOperatorStore,
    SqliteSessionStore,
    SqliteSessionQueries,
    SqliteSessionDeletion,
    SqliteDocumentStore,
    SqliteOrderStore,
    SqliteWebhookStore,
):
    """Implements `Store` on the file `DATABASE_FILE_NAME` in `data_directory`."""

    def __init__(self, data_directory: Path) -> None:
        self._db = Database(data_directory / DATABASE_FILE_NAME)

    async def open(self) -> None:
        await self._db.open()

    async def close(self) -> None:
        await self._db.close()

    async def get_local_host(self) -> str:
        return "127.0.0.1"

    async def get_format_version(self) -> int:
        return int((await self._db.fetch_rows("PRAGMA user_version"))[0][0])

    @asynccontextmanager
    async def open_snapshot(self) -> AsyncIterator[SqliteSnapshot]:
        async with self._db.open_snapshot() as db:
            view = copy(self)
            view._db = db
            yield SqliteSnapshot(view, db)

    async def get_shop(self) -> Shop:
        return Shop.model_validate_json(
            (await self._db.fetch_rows("SELECT value FROM singles WHERE name = 'shop'"))[0][0]
        )

    async def save_shop(self, shop: Shop) -> None:
        await self._db.execute_write("UPDATE singles SET value = ? WHERE name = 'shop'", shop.model_dump_json())

    async def compare_and_set_shop(self, shop: Shop, expected: Shop) -> None:
        def write_if_unchanged(db: Connection) -> None:
            check_unchanged("the shop", select_value(db, "SELECT value FROM singles WHERE name = 'shop'"), expected)
            db.execute("UPDATE singles SET value = ? WHERE name = 'shop'", (shop.model_dump_json(),))

        await self._db.run_write(write_if_unchanged)

    async def get_set_members(self, key: str) -> set[str]:
        rows = await self._db.fetch_rows("SELECT value FROM tries WHERE key = ? AND expires > ?", key, time.time())
        return {value for (value,) in rows}

    async def add_set_member(self, key: str, member: str, ttl_s: float) -> None:
        await self._db.execute_write("INSERT OR REPLACE INTO tries VALUES (?, ?, ?)", key, member, time.time() + ttl_s)

    async def remove_set_member(self, key: str, member: str) -> None:
        await self._db.execute_write("DELETE FROM tries WHERE key = ? AND value = ?", key, member)

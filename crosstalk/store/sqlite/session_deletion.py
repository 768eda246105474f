"""Deleting sessions from SQLite, on request and on expiry."""

import time
from datetime import datetime
from sqlite3 import Connection

from crosstalk.store.ownership import TOMBSTONE_TTL
from crosstalk.store.sqlite.connection import Database
from crosstalk.store.webhooks import DELIVERY_TTL

_DELETE_BATCH_SIZE = 50
"""The sessions deleted in one transaction. It is small, so that a live call's write is not blocked for long."""


class SqliteSessionDeletion:
    """The methods of `SqliteStore` that delete sessions."""

    _db: Database

    async def delete_session(self, session_id: str) -> bool:
        await self._delete_audio("?", session_id)
        deleted_count = await self._db.run_write(lambda db: _delete_sessions(db, [(session_id,)]))
        if deleted_count:
            await self._db.erase_deleted_rows()
        return deleted_count > 0

    async def delete_expired(self, idle_before: datetime | None, orphaned_before: datetime) -> int:
        select_expired = (
            "SELECT id FROM sessions WHERE active < ? UNION ALL "
            "SELECT id FROM sessions WHERE started IS NULL AND +active < ?"
        )
        cutoffs = (idle_before.timestamp() if idle_before else 0, orphaned_before.timestamp())
        await self._delete_audio(select_expired, *cutoffs)
        batch = f"{select_expired} LIMIT {_DELETE_BATCH_SIZE}"
        total_count = await self._db.write_in_batches(
            lambda db: _delete_sessions(db, db.execute(batch, cutoffs).fetchall())
        )
        await self._db.execute_write("DELETE FROM tries WHERE expires <= ?", time.time())
        await self._db.execute_write(
            "DELETE FROM webhook_deliveries WHERE queued < ?", time.time() - DELIVERY_TTL.total_seconds()
        )
        await self._db.execute_write(
            "DELETE FROM ownerships WHERE deleted < ?", (orphaned_before - TOMBSTONE_TTL).timestamp()
        )
        if total_count:
            await self._db.erase_deleted_rows()
        return total_count

    async def _delete_audio(self, select_ids: str, *values: object) -> None:
        """Delete audio in short transactions first: `secure_delete` overwrites every byte while it holds the lock."""
        select_chunks = f"SELECT piece FROM sessions JOIN audio ON session = n WHERE id IN ({select_ids}) LIMIT 32"
        sql = f"DELETE FROM audio WHERE piece IN ({select_chunks})"
        await self._db.write_in_batches(lambda db: db.execute(sql, values).rowcount)


def _delete_sessions(db: Connection, ids: list[tuple[str]]) -> int:
    """Replace the sessions with tombstones, and return their number. Foreign keys cascade to their parts."""
    db.executemany(
        "INSERT INTO ownerships (id, revision, deleted_revision, deleted) "
        "SELECT id, 1, 1, ? FROM sessions WHERE id = ? "
        "ON CONFLICT (id) DO UPDATE SET owner = NULL, revision = revision + 1, deleted_revision = revision + 1, "
        "event_batch_count = 0, deleted = excluded.deleted",
        [(time.time(), session_id) for (session_id,) in ids],
    )
    db.executemany("DELETE FROM notes WHERE session = ?", ids)
    return db.executemany("DELETE FROM sessions WHERE id = ?", ids).rowcount

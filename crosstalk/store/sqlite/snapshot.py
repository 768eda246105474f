"""A `Snapshot` of SQLite: every read belongs to one transaction."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import IO, TYPE_CHECKING

from crosstalk.store.desk_models import Document, DocumentBody, Shop
from crosstalk.store.interface import SessionBundle
from crosstalk.store.models import Note
from crosstalk.store.sqlite.connection import Database

if TYPE_CHECKING:
    from crosstalk.store.sqlite.store import SqliteStore

_ID_LIST = "(SELECT value FROM json_each(?))"


class SqliteSnapshot:
    """Implements `Snapshot`. `db` comes from `Database.open_snapshot`, and `store` reads from it."""

    def __init__(self, store: SqliteStore, db: Database) -> None:
        self._store = store
        self._db = db

    async def dump_orders(self, file: IO[bytes]) -> None:
        last_key = ""
        while rows := await self._db.fetch_rows(
            "SELECT key, body FROM orders WHERE key > ? ORDER BY key LIMIT 1000", last_key
        ):
            last_key = rows[-1][0]
            file.writelines(f"{body}\n".encode() for _, body in rows)

    async def read_sessions(self) -> AsyncIterator[SessionBundle]:
        select_notes = f"SELECT session, body FROM notes WHERE session IN {_ID_LIST}"
        select_sizes = (
            f"SELECT id, sum(length(pcm)) FROM sessions JOIN audio ON session = n WHERE id IN {_ID_LIST} GROUP BY id"
        )
        last_id = ""
        while records := await self._store.list_records(last_id):
            last_id = records[-1].session.id
            ids = json.dumps([record.session.id for record in records])
            notes = defaultdict(list)
            for session_id, body in await self._db.fetch_rows(select_notes, ids):
                notes[session_id].append(Note.model_validate_json(body))
            audio_sizes = dict(await self._db.fetch_rows(select_sizes, ids))
            for record in records:
                yield SessionBundle(record, notes[record.session.id], audio_sizes.get(record.session.id, 0))

    async def copy_audio(self, bundle: SessionBundle, file: IO[bytes]) -> bool:
        async for chunk in self._store.read_audio(bundle.record.session.id):
            file.write(chunk)
        return True

    async def read_orphan_notes(self) -> AsyncIterator[Note]:
        sql = (
            "SELECT id, body FROM notes WHERE id > ? AND NOT EXISTS "
            "(SELECT 1 FROM sessions WHERE sessions.id = notes.session AND sessions.body IS NOT NULL) "
            "ORDER BY id LIMIT 1000"
        )
        last_id = ""
        while rows := await self._db.fetch_rows(sql, last_id):
            last_id = rows[-1][0]
            for _, body in rows:
                yield Note.model_validate_json(body)

    async def read_documents(self) -> AsyncIterator[tuple[Document, DocumentBody]]:
        for document in await self._store.list_documents():
            if body := await self._store.get_document_body(document.name):
                yield document, body

    async def read_shop(self) -> Shop:
        return await self._store.get_shop()

"""Documents in SQLite."""

from sqlite3 import Connection

from crosstalk.store.desk_models import Document, DocumentBody
from crosstalk.store.interface import check_unchanged
from crosstalk.store.sqlite.connection import Database, select_value

_INCREMENT_REVISION = "UPDATE singles SET value = value + 1 WHERE name = 'documents_revision'"


class SqliteDocumentStore:
    """The methods of `SqliteStore` that implement `DocumentStore`."""

    _db: Database

    async def save_document(self, document: Document, body: DocumentBody) -> None:
        await self._db.run_write(lambda db: _put_document(db, document, body))
        await self._db.erase_deleted_rows()

    async def compare_and_set_document(self, document: Document, body: DocumentBody, expected: Document | None) -> None:
        def write_if_unchanged(db: Connection) -> None:
            stored = select_value(db, "SELECT body FROM documents WHERE name = ?", document.name)
            check_unchanged(f"the document {document.name}", stored, expected)
            _put_document(db, document, body)

        await self._db.run_write(write_if_unchanged)
        await self._db.erase_deleted_rows()

    async def list_documents(self) -> list[Document]:
        rows = await self._db.fetch_rows("SELECT body FROM documents ORDER BY name")
        return [Document.model_validate_json(body) for (body,) in rows]

    async def get_document_body(self, name: str) -> DocumentBody | None:
        rows = await self._db.fetch_rows("SELECT text, passages FROM documents WHERE name = ?", name)
        return DocumentBody(text=rows[0][0].decode(), index=rows[0][1]) if rows else None

    async def delete_document(self, name: str) -> bool:
        def delete_row(db: Connection) -> bool:
            return bool(
                db.execute("DELETE FROM documents WHERE name = ?", (name,)).rowcount and db.execute(_INCREMENT_REVISION)
            )

        deleted = await self._db.run_write(delete_row)
        await self._db.erase_deleted_rows()
        return deleted

    async def get_documents_revision(self) -> int:
        return int((await self._db.fetch_rows("SELECT value FROM singles WHERE name = 'documents_revision'"))[0][0])


def _put_document(db: Connection, document: Document, body: DocumentBody) -> None:
    row = (document.name, document.model_dump_json(), body.text.encode(), body.index)
    db.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?, ?)", row)
    db.execute(_INCREMENT_REVISION)

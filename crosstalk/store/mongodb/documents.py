"""Documents in MongoDB.

A document's content is split into parts, because it may exceed the 16 MiB limit of a row. One row, the catalog, refers
to every document's parts and holds the revision, so a single write replaces a document and notifies the other workers.
"""

import hashlib
from datetime import datetime

from bson import ObjectId
from pymongo import IndexModel

from crosstalk.errors import StoreError
from crosstalk.store.desk_models import Document, DocumentBody
from crosstalk.store.interface import ConflictError, check_unchanged
from crosstalk.store.mongodb.connection import MongoStorePart, Row

INDEXES = {"document_parts": [IndexModel(["version", "position"])]}

_CATALOG_ROW = {"_id": "documents"}
_PART_BYTES = 4 << 20


class MongoDocumentStore(MongoStorePart):
    """The methods of `MongoStore` that implement `DocumentStore`."""

    async def save_document(self, document: Document, body: DocumentBody) -> None:
        await self._update_entry(
            document.name, {"$set": {_get_entry_path(document.name): await self._write_parts(document, body)}}
        )

    async def compare_and_set_document(self, document: Document, body: DocumentBody, expected: Document | None) -> None:
        mongo, subject, entry_path = self._mongo, f"the document {document.name}", _get_entry_path(document.name)
        [stored] = await self._read_entries(entry_path) or [{}]
        check_unchanged(subject, stored.get("body"), expected)
        entry = await self._write_parts(document, body)
        await mongo.execute(mongo.db.singles.update_one(_CATALOG_ROW, {"$setOnInsert": {"revision": 0}}, upsert=True))
        unchanged = _CATALOG_ROW | {f"{entry_path}.version": stored.get("version")}
        result = await mongo.execute(
            mongo.db.singles.update_one(unchanged, {"$set": {entry_path: entry}, "$inc": {"revision": 1}})
        )
        if unreferenced := stored if result.matched_count else entry:
            await mongo.execute(mongo.db.document_parts.delete_many({"version": unreferenced["version"]}))
        if not result.matched_count:
            raise ConflictError(subject, creating=expected is None)

    async def _write_parts(self, document: Document, body: DocumentBody) -> Row:
        """Store `body` under a new version, and return the catalog entry that refers to it."""
        mongo, text, version = self._mongo, body.text.encode(), ObjectId()
        content = text + body.index
        starts = range(0, len(content), _PART_BYTES)
        for position, start in enumerate(starts):
            part = {"version": version, "position": position, "data": content[start : start + _PART_BYTES]}
            await mongo.execute(mongo.db.document_parts.insert_one(part))
        return {"body": document.model_dump_json(), "version": version, "parts": len(starts), "text_size": len(text)}

    async def list_documents(self) -> list[Document]:
        documents = [Document.model_validate_json(entry["body"]) for entry in await self._read_entries("shelf")]
        return sorted(documents, key=lambda document: document.name)

    async def get_document_body(self, name: str) -> DocumentBody | None:
        found = await self.read_document(name)
        return found[1] if found else None

    async def read_document(self, name: str) -> tuple[Document, DocumentBody] | None:
        """Return a document with the body of the same version, even if it is replaced meanwhile."""
        mongo, incomplete_version = self._mongo, None
        while entries := await self._read_entries(_get_entry_path(name)):
            [entry] = entries
            if entry["version"] == incomplete_version:
                raise StoreError(f"the stored document {name} is incomplete: add it again")
            parts = [
                await mongo.execute(
                    mongo.db.document_parts.find_one({"version": entry["version"], "position": position})
                )
                for position in range(entry["parts"])
            ]
            if all(parts):
                content = b"".join(part["data"] for part in parts if part)
                body = DocumentBody(text=content[: entry["text_size"]].decode(), index=content[entry["text_size"] :])
                return Document.model_validate_json(entry["body"]), body
            incomplete_version = entry["version"]
        return None

    async def delete_document(self, name: str) -> bool:
        return bool(await self._read_entries(_get_entry_path(name))) and await self._update_entry(
            name, {"$unset": {_get_entry_path(name): ""}}
        )

    async def get_documents_revision(self) -> int:
        catalog = await self._mongo.execute(self._db.singles.find_one(_CATALOG_ROW, {"revision": 1}))
        return catalog["revision"] if catalog else 0

    async def _delete_orphaned_parts(self, orphaned_before: datetime) -> None:
        referenced_versions = [entry["version"] for entry in await self._read_entries("shelf")]
        orphans = {"version": {"$nin": referenced_versions, "$lt": ObjectId.from_datetime(orphaned_before)}}
        await self._mongo.execute(self._db.document_parts.delete_many(orphans))

    async def _read_entries(self, entry_path: str) -> list[Row]:
        return _list_entries(await self._mongo.execute(self._db.singles.find_one(_CATALOG_ROW, {entry_path: 1})))

    async def _update_entry(self, name: str, update: Row) -> bool:
        """Apply `update` to the catalog and delete the old parts of `name`. Return whether it had an entry."""
        mongo = self._mongo
        update = update | {"$inc": {"revision": 1}}
        old_entries = _list_entries(
            await mongo.execute(
                mongo.db.singles.find_one_and_update(_CATALOG_ROW, update, {_get_entry_path(name): 1}, upsert=True)
            )
        )
        for entry in old_entries:
            await mongo.execute(mongo.db.document_parts.delete_many({"version": entry["version"]}))
        return bool(old_entries)


def _get_entry_path(name: str) -> str:
    """Return the catalog field for `name`. It is a hash, because a field name may not contain "." or "$"."""
    return f"shelf.{hashlib.sha256(name.encode()).hexdigest()}"


def _list_entries(row: Row | None) -> list[Row]:
    return list(row.get("shelf", {}).values()) if row else []

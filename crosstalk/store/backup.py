"""Write a backup: one ZIP file of JSON lines and raw contents.

The format is the same for SQLite and MongoDB, so a backup also moves data between them.
"""

import asyncio
import os
import shutil
import zlib
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from lzma import LZMAError
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from pydantic import BaseModel

from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import Document, Shop
from crosstalk.store.interface import Snapshot, Store
from crosstalk.store.models import FORMAT_VERSION

ProgressCallback = Callable[[str], None]

MANIFEST_NAME = "manifest.json"
ZIP_ERRORS = (BadZipFile, EOFError, NotImplementedError, ValueError, LZMAError, zlib.error)
"""What `zipfile` raises for a damaged archive."""
_RESERVED_NAMES = ("crosstalk.db", "crosstalk.db-*", "*.lock", "admin-token", "started", "spool")
"""The entries of the data directory that Crosstalk uses. They are reserved even while they do not exist."""


class FormatHeader(BaseModel):
    """The field of a manifest that every format version has."""

    format: int


class Manifest(FormatHeader):
    """The table of contents of a backup."""

    shop: Shop
    documents: list[Document]
    """The contents of the document at index N are in `documents/N.txt` and `documents/N.index`."""
    recordings: list[str]
    """Session IDs. The audio of the session at index N is in `audio/N.pcm`."""
    counts: dict[str, int]


async def is_store_empty(store: Store) -> bool:
    """Return whether `store` has no session, order, note or document, and default shop settings."""
    first_rows = (
        await store.list_records(limit=1),
        await store.list_orders_after(limit=1),
        await store.list_notes_after(limit=1),
    )
    return not (any(first_rows) or await store.list_documents() or await store.get_shop() != Shop())


async def write_backup(store: Store, file: Path, on_progress: ProgressCallback = lambda _: None) -> dict[str, int]:
    """Write a backup of `store` to `file`, and return the number of records of each kind.

    The file has mode 0600, and appears atomically once it is complete. The store may be in use meanwhile.
    `on_progress` receives the name of each stage. Raises `BadInputError` if `file` cannot be written.
    """
    try:
        with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as temporary_file:
            try:
                async with store.open_snapshot() as snapshot:
                    with ZipFile(temporary_file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                        counts = await _write_archive(snapshot, archive, file.parent, on_progress)
                temporary_file.flush()
                os.fsync(temporary_file.fileno())
                temporary_file.close()
                await asyncio.to_thread(Path(temporary_file.name).replace, file)
            finally:
                await asyncio.to_thread(Path(temporary_file.name).unlink, missing_ok=True)
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None
    return counts


async def _write_archive(
    snapshot: Snapshot, archive: ZipFile, directory: Path, on_progress: ProgressCallback
) -> dict[str, int]:
    """Write `snapshot` to `archive`. A ZIP takes one member at a time, so members are buffered in `directory`."""
    on_progress("orders")
    with TemporaryFile(dir=directory) as orders:
        await snapshot.dump_orders(orders)
        order_count = _add_json_lines(archive, "orders", orders)

    on_progress("sessions")
    with TemporaryFile(dir=directory) as sessions, TemporaryFile(dir=directory) as notes:
        recordings = await _dump_sessions(snapshot, archive, directory, sessions, notes)
        session_count = _add_json_lines(archive, "sessions", sessions)
        note_count = _add_json_lines(archive, "notes", notes)

    on_progress("documents")
    documents: list[Document] = []
    async for document, body in snapshot.read_documents():
        archive.writestr(f"documents/{len(documents)}.txt", body.text)
        archive.writestr(f"documents/{len(documents)}.index", body.index)
        documents.append(document)

    counts = {"sessions": session_count, "orders": order_count, "notes": note_count}
    counts |= {"documents": len(documents), "recordings": len(recordings)}
    shop = await snapshot.read_shop()
    manifest = Manifest(format=FORMAT_VERSION, shop=shop, documents=documents, recordings=recordings, counts=counts)
    archive.writestr(MANIFEST_NAME, manifest.model_dump_json())
    return counts


async def _dump_sessions(
    snapshot: Snapshot, archive: ZipFile, directory: Path, sessions: IO[bytes], notes: IO[bytes]
) -> list[str]:
    """Write JSON lines to `sessions` and `notes`, and audio to `archive`. Return the ids of the sessions with audio."""
    recordings: list[str] = []
    orphan_ids = set()  # on MongoDB, such a note's session may be saved before the sessions are read
    async for note in snapshot.read_orphan_notes():
        orphan_ids.add(note.id)
        notes.write(_encode_line(note))
    async for bundle in snapshot.read_sessions():
        if bundle.audio_size:
            with TemporaryFile(dir=directory) as audio:
                if not await snapshot.copy_audio(bundle, audio):
                    continue
                _add_member(archive, f"audio/{len(recordings)}.pcm", audio)
            recordings.append(bundle.record.session.id)
        sessions.write(_encode_line(bundle.record))
        notes.writelines(_encode_line(note) for note in bundle.notes if note.id not in orphan_ids)
    return recordings


def _encode_line(record: BaseModel) -> bytes:
    return record.model_dump_json().encode() + b"\n"


def _add_json_lines(archive: ZipFile, kind: str, file: IO[bytes]) -> int:
    """Add `file` to `archive` as `KIND.jsonl`, and return its number of lines."""
    _add_member(archive, f"{kind}.jsonl", file)
    file.seek(0)
    return sum(1 for _ in file)


def _add_member(archive: ZipFile, name: str, file: IO[bytes]) -> None:
    file.seek(0)
    with archive.open(name, "w", force_zip64=True) as member:
        shutil.copyfileobj(file, member)


def check_backup_target(file: Path, data_directory: Path, settings_files: Iterable[Path], *, overwrite: bool) -> None:
    """Raise `BadInputError` unless `file` is unused, or is an earlier backup and `overwrite` is set.

    Call this before opening the store: reading a hard link to its file would release this process's SQLite locks.
    """
    target = Path(os.path.realpath(file))
    if _is_live_data(target, data_directory) or any(target == Path(os.path.realpath(path)) for path in settings_files):
        raise BadInputError(f"{file} is part of Crosstalk's live data or settings: choose another name")
    if not target.exists():
        return
    if not _is_backup(target):
        raise BadInputError(f"{file} exists and is not a Crosstalk backup: choose another name")
    if not overwrite:
        raise BadInputError(f"{file} exists: choose another name, or pass --overwrite")


def _is_live_data(target: Path, data_directory: Path) -> bool:
    # The database may be a symbolic link, and its WAL then lies beside the file that the link names.
    database = os.path.realpath(data_directory / "crosstalk.db")
    if str(target) == database or str(target).startswith(f"{database}-"):
        return True
    directory = Path(os.path.realpath(data_directory))
    entries = target.relative_to(directory).parts[:1] if target.is_relative_to(directory) else ()
    return any(fnmatchcase(entry.casefold(), pattern) for entry in entries for pattern in _RESERVED_NAMES)


def _is_backup(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with ZipFile(file) as archive:
            return {MANIFEST_NAME, "sessions.jsonl", "orders.jsonl"} <= set(archive.namelist())
    except (OSError, *ZIP_ERRORS):
        return False

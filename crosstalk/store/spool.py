"""A spool on disk for the session changes that the store failed to commit.

A file is immutable and a commit is fenced and idempotent, so any worker may replay any file without a lock.
"""

import asyncio
import hashlib
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import ValidationError

from crosstalk.errors import StoreError
from crosstalk.store.commit import commit_changes
from crosstalk.store.ownership import SessionChanges
from crosstalk.store.session_interface import SessionStore

logger = logging.getLogger(__name__)

_PARTIAL_FILE_TTL_S = 60


class Spool:
    """The directory `spool` under `data_directory`, with one file for each writer's latest uncommitted changes."""

    def __init__(self, data_directory: Path) -> None:
        self._directory = data_directory / "spool"

    async def save(self, changes: SessionChanges) -> None:
        """Write and fsync `changes`, then remove the writer's earlier revisions. Raises `StoreError`."""
        try:
            await asyncio.to_thread(self._write_file, changes)
        except OSError as error:
            raise StoreError(f"cannot write to the spool {self._directory}: {error.strerror}") from None

    async def discard(self, session_id: str, owner: str) -> None:
        """Remove the files that `owner` wrote for `session_id`."""
        await asyncio.to_thread(self._remove_files, f"{_hash_id(session_id)}.{owner}.*.json")

    async def replay(self, store: SessionStore, session_id: str | None = None) -> None:
        """Commit and remove every file, or those of `session_id`. Raises `StoreError` if the store fails."""
        pattern = "*.json" if session_id is None else f"{_hash_id(session_id)}.*.json"
        for path in await asyncio.to_thread(self._list_files, pattern):
            if changes := await asyncio.to_thread(_read_file, path):
                await commit_changes(store, changes)
                await asyncio.to_thread(_remove_file, path)

    def _write_file(self, changes: SessionChanges) -> None:
        prefix = f"{_hash_id(changes.session.id)}.{changes.fence.owner}"
        path = self._directory / f"{prefix}.{changes.fence.revision:012d}.json"
        for directory in (self._directory.parent, self._directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile(dir=self._directory, suffix=".partial", delete_on_close=False) as file:  # mode 0600
            file.write(changes.model_dump_json().encode())
            file.flush()
            os.fsync(file.fileno())
            Path(file.name).replace(path)
        for directory in (self._directory, self._directory.parent):
            _sync_directory(directory)
        for other in self._directory.glob(f"{prefix}.*.json"):
            if other < path:
                _remove_file(other)

    def _list_files(self, pattern: str) -> list[Path]:
        for path in self._directory.glob("*.partial"):  # left by a worker that was killed while it wrote
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _PARTIAL_FILE_TTL_S:
                    path.unlink()
        return sorted(self._directory.glob(pattern))

    def _remove_files(self, pattern: str) -> None:
        for path in self._directory.glob(pattern):
            _remove_file(path)


def _hash_id(session_id: str) -> str:
    """Return a file name prefix for `session_id`. A client supplies the ID, so it is never used in a path."""
    return hashlib.sha256(session_id.encode(errors="replace")).hexdigest()[:32]


def _read_file(path: Path) -> SessionChanges | None:
    try:
        return SessionChanges.model_validate_json(path.read_bytes())
    except FileNotFoundError:  # another worker replayed it
        return None
    except OSError, ValidationError:
        logger.error("The spool file %s cannot be read, and is renamed to *.invalid", path)
        with suppress(OSError):
            path.replace(path.with_suffix(".invalid"))
        return None


def _remove_file(path: Path) -> None:
    with suppress(OSError):  # a file that remains is replayed again, with no effect
        path.unlink()


def _sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Connections to one SQLite file. They are used off the event loop, by one writer thread and several reader threads."""

import asyncio
import logging
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from crosstalk.errors import StoreError
from crosstalk.store.interface import check_format
from crosstalk.store.models import FORMAT_VERSION
from crosstalk.store.sqlite.migration import is_schema_complete, migrate
from crosstalk.store.timeouts import STORE_TIMEOUT_S

logger = logging.getLogger(__name__)

ERASURE_RETRY_INTERVAL_S = 2.0
_ERASURE_PROGRAM = Path(__file__).with_name("erasure.py")

_ERROR_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_BUSY: "another program has it locked",
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_CORRUPT: "it is damaged; restore a backup",
    sqlite3.SQLITE_NOTADB: "it is not a Crosstalk database",
}


class Database:
    """An asynchronous interface to the SQLite file at `path`. Its methods raise `StoreError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer = ThreadPoolExecutor(1, "store-write")
        # Several threads, so that a caller's lookup is not queued behind an admin search.
        self._readers = ThreadPoolExecutor(4, "store-read")
        self._eraser = ThreadPoolExecutor(1, "store-erase")
        self._erasure_retries: asyncio.Task[None] | None = None
        self._erasure_failed = False
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        self._closed = False

    async def open(self) -> None:
        """Create or migrate the file, and resume any erasure that is pending in it."""
        await self._run_in_executor(self._writer, self._initialize_file)
        self._eraser.submit(self._erase_if_requested)  # `close` waits for it, so even a short command completes it
        self._erasure_retries = asyncio.create_task(self._retry_erasure())

    async def run_read[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        """Run `operation` in one read transaction, and return its result."""
        return await self._run_in_executor(self._readers, lambda: self._run_transaction("BEGIN", operation))

    async def fetch_rows(self, sql: str, *values: object) -> list[Any]:
        """Run the query `sql` with the parameters `values`, and return all its rows."""
        return await self._run_in_executor(
            self._readers, lambda: self._get_connection().execute(sql, values).fetchall()
        )

    async def run_write[T](self, operation: Callable[[sqlite3.Connection], T]) -> T:
        """Run `operation` in one write transaction, which is durable on return. Writes run in FIFO order."""
        deadline = time.monotonic() + STORE_TIMEOUT_S

        def write_transaction() -> T:
            # Time spent in the queue counts, or ten writes behind a locked file would take ten times as long to fail.
            self._get_connection().execute(
                f"PRAGMA busy_timeout = {max(50, int((deadline - time.monotonic()) * 1000))}"
            )
            return self._run_transaction("BEGIN IMMEDIATE", operation)

        return await self._run_in_executor(self._writer, write_transaction)

    async def write_in_batches(self, write_batch: Callable[[sqlite3.Connection], int]) -> int:
        """Run `write_batch` in one transaction after another until it returns 0, and return the sum of its results.

        Writers in other processes poll for the lock, so consecutive transactions would starve them. The lock is
        therefore left free for as long as each batch took.
        """
        total = 0
        while True:
            start_time = time.monotonic()
            if not (row_count := await self.run_write(write_batch)):
                return total
            total += row_count
            await asyncio.sleep(time.monotonic() - start_time)

    async def execute_write(self, sql: str, *values: object) -> int:
        """Run the statement `sql` in one write transaction, and return the number of rows changed."""
        return await self.run_write(lambda db: db.execute(sql, values).rowcount)

    async def erase_deleted_rows(self) -> None:
        """Erase every copy of the deleted rows from the file and its WAL, while other operations continue.

        If a full disk or a long read transaction prevents this, the request stays in the file and is retried.
        """
        await self._run_in_executor(self._eraser, self._erase_if_requested)

    @asynccontextmanager
    async def open_snapshot(self) -> AsyncIterator[Database]:
        """Yield a read-only view whose reads all see the same committed state. It blocks no writer."""
        if self._closed:
            raise StoreError("the store is closed")
        snapshot = _Snapshot(self._path)
        try:
            await snapshot.open()
            yield snapshot
        finally:
            await snapshot.close()

    async def close(self) -> None:
        """Wait for the running operations, then close every connection."""
        self._closed = True
        if self._erasure_retries:
            self._erasure_retries.cancel()
        await asyncio.to_thread(self._close_connections)

    async def _retry_erasure(self) -> None:
        while True:
            await asyncio.sleep(ERASURE_RETRY_INTERVAL_S)
            await self.erase_deleted_rows()

    def _is_erasure_requested(self) -> bool:
        return bool(self._get_connection().execute("SELECT 1 FROM erasure WHERE requested > completed").fetchall())

    def _erase_if_requested(self) -> None:
        cause = ""
        try:
            if self._is_erasure_requested():
                with FileLock(self._path.with_suffix(".erasure.lock"), mode=0o600):
                    if self._is_erasure_requested():  # another worker may have done it meanwhile
                        command = (sys.executable, "-I", "-S", _ERASURE_PROGRAM, self._path)
                        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
                        cause = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        except (OSError, sqlite3.Error) as error:
            cause = str(error)
        if cause and not self._erasure_failed:
            logger.warning("deleted rows are not yet erased from %s (%s); this will be retried", self._path.name, cause)
        self._erasure_failed = bool(cause)

    def _close_connections(self) -> None:
        for executor in (self._writer, self._readers, self._eraser):
            executor.shutdown()
        for connection in self._connections:
            connection.close()

    async def _run_in_executor[T](self, executor: ThreadPoolExecutor, operation: Callable[[], T]) -> T:
        if self._closed:
            raise StoreError("the store is closed")
        with self._translate_errors():
            return await asyncio.get_running_loop().run_in_executor(executor, operation)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use the data directory {self._path.parent}: {error.strerror}") from None
        except sqlite3.Error as error:
            cause = _ERROR_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, error)
            raise StoreError(f"cannot use the store {self._path.name}: {cause}") from None

    def _run_transaction[T](self, begin_statement: str, operation: Callable[[sqlite3.Connection], T]) -> T:
        with self._get_connection() as db:
            db.execute(begin_statement)
            return operation(db)

    def _get_connection(self) -> sqlite3.Connection:
        db: sqlite3.Connection | None = getattr(self._local, "db", None)
        if db is None:
            db = sqlite3.connect(self._path, timeout=STORE_TIMEOUT_S, isolation_level=None, check_same_thread=False)
            self._connections.append(db)
            db.executescript(
                "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 16777216"
            )
            self._local.db = db
        return db

    def _initialize_file(self) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Entering WAL mode ignores the busy timeout, so workers that start together take a file lock.
        with FileLock(self._path.with_suffix(".lock"), mode=0o600):
            if not self._path.exists():
                self._path.touch(mode=0o600)  # the WAL files inherit this mode
            db = self._get_connection()
            (found_version,) = db.execute("PRAGMA user_version").fetchone()
            check_format(found_version, str(self._path))
            db.execute("PRAGMA journal_mode = WAL").fetchall()
            if found_version < FORMAT_VERSION or not is_schema_complete(db):
                migrate(db, found_version)


class _Snapshot(Database):
    """One connection, in one read transaction until it is closed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._readers = self._writer

    async def open(self) -> None:
        await self.fetch_rows("PRAGMA query_only = ON")
        await self.fetch_rows("BEGIN")
        await self.fetch_rows("SELECT 1 FROM singles")  # the first read fixes the snapshot

    def _run_transaction[T](self, begin_statement: str, operation: Callable[[sqlite3.Connection], T]) -> T:
        return operation(self._get_connection())


def select_value(db: sqlite3.Connection, sql: str, *values: object) -> str | None:
    """Return the first column of the first row of the query `sql`, or None if it has no row."""
    row = db.execute(sql, values).fetchone()
    return row[0] if row else None

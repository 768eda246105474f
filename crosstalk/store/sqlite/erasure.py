"""Erase the copies of deleted rows that `secure_delete` leaves in a SQLite file, while other processes use it.

When a b-tree is rebalanced, rows that move leave copies in the page's unallocated region, between the cell pointer
array and the cell content (https://sqlite.org/fileformat2.html#b_tree_pages). No SQL statement clears that region
except VACUUM, which blocks every writer for a time proportional to the file's size. This program zeroes it in place:

- It writes only bytes that SQLite never interprets, on pages reached from a b-tree's root. An interrupted or torn
  write therefore changes no data.
- It writes only while no checkpoint can: the WAL is fully checkpointed, and either a read transaction pins that state
  or the write lock is held.
- It is a process of its own, because closing a file descriptor releases all of a process's POSIX locks on the file,
  including SQLite's. It imports only the standard library, so that it starts quickly.

Usage: python erasure.py DATABASE
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

_INTERIOR_TYPES, _LEAF_TYPES = (2, 5), (10, 13)
_WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_READER_TIMEOUT_S = 0.5
_LOCKED_TIMEOUT_S = 0.4
"""The longest wait for readers while the write lock is held. It is far below the writers' timeout."""
_ATTEMPT_COUNT = 3


class BlockedError(Exception):
    """Another connection prevented a checkpoint."""


class PageFile:
    """The b-tree pages of a fully checkpointed database file."""

    def __init__(self, file: BinaryIO, page_size: int) -> None:
        self._file = file
        self._page_size = page_size
        self._zeros = bytes(page_size)

    def clear_tree(self, root: int, only: Container[int] | None = None) -> None:
        """Zero the unallocated region of the pages under `root`. With `only`, other leaf pages are not read."""
        level, visited = [root], set[int]()
        # All leaves of a b-tree are at the same depth, so the first page gives the type of its level.
        while self._read_page(level[0])[0] in _INTERIOR_TYPES:
            if not visited.isdisjoint(level):
                raise ValueError(f"the b-tree at page {root} has a cycle")
            visited.update(level)
            level = sorted(child for number in level for child in _list_children(self._clear_page(number)))
        for number in level:
            if only is None or number in only:
                self._clear_page(number)

    def _read_page(self, number: int) -> bytes:
        self._file.seek((number - 1) * self._page_size)
        page = self._file.read(self._page_size)
        if len(page) < self._page_size or page[0] not in _INTERIOR_TYPES + _LEAF_TYPES:
            raise ValueError(f"page {number} is not a b-tree page")
        return page

    def _clear_page(self, number: int) -> bytes:
        page = self._read_page(number)
        first_freeblock, cell_count, content_start = struct.unpack_from(">HHH", page, 1)
        header_size = 12 if page[0] in _INTERIOR_TYPES else 8
        start, end = header_size + 2 * cell_count, content_start or 65536
        if page[start:end] != self._zeros[start:end]:
            cells = struct.unpack_from(f">{cell_count}H", page, header_size)
            if end > min(self._page_size, first_freeblock or end, *cells):
                raise ValueError(f"page {number} has content in its unallocated region")
            self._file.seek((number - 1) * self._page_size + start)
            self._file.write(self._zeros[start:end])
        return page


def _list_children(page: bytes) -> Iterator[int]:
    """Each cell of an interior page begins with a child's page number, and the header holds the last child's."""
    for offset in (8, *struct.unpack_from(f">{int.from_bytes(page[3:5])}H", page, 12)):
        yield int.from_bytes(page[offset : offset + 4])


def _list_roots(db: sqlite3.Connection) -> list[int]:
    return [root for (root,) in db.execute("SELECT rootpage FROM sqlite_schema WHERE rootpage > 1")]


def _list_wal_pages(path: Path, page_size: int) -> set[int]:
    numbers = set()
    with Path(f"{path}-wal").open("rb", buffering=0) as wal:
        for offset in range(_WAL_HEADER_BYTES, wal.seek(0, os.SEEK_END), _FRAME_HEADER_BYTES + page_size):
            wal.seek(offset)
            numbers.add(int.from_bytes(wal.read(4)))
    return numbers


def _wait_for_checkpoint(db: sqlite3.Connection, timeout_s: float) -> None:
    """Return once every frame that is now in the WAL is in the database file."""
    deadline, target = time.monotonic() + timeout_s, sys.maxsize
    while True:
        busy, frame_count, copied_count = db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if not busy:
            if frame_count < 0:
                raise ValueError("the database is not in WAL mode")
            target = min(target, frame_count)
            if copied_count >= target:
                return
        if time.monotonic() > deadline:
            raise BlockedError
        time.sleep(0.005)


def _erase_once(path: Path, file: BinaryIO) -> None:
    with ExitStack() as stack:
        writer, reader, checkpointer = (
            stack.enter_context(closing(sqlite3.connect(path, timeout=timeout_s, isolation_level=None)))
            for timeout_s in (3.0, 3.0, _LOCKED_TIMEOUT_S)
        )
        writer.execute("PRAGMA secure_delete = ON")
        _wait_for_checkpoint(checkpointer, _READER_TIMEOUT_S)  # a long reader is detected before any writer waits
        (page_size,) = reader.execute("PRAGMA page_size").fetchone()
        pages = PageFile(file, page_size)

        # While `reader` stays on a fully checkpointed snapshot, the file is immutable and writers append to the WAL.
        writer.execute("BEGIN IMMEDIATE")
        _wait_for_checkpoint(checkpointer, _LOCKED_TIMEOUT_S)
        reader.execute("BEGIN")
        [(requested,)] = reader.execute("SELECT requested FROM erasure").fetchall()
        writer.execute("ROLLBACK")
        for root in _list_roots(reader):
            pages.clear_tree(root)

        # The pages written meanwhile may carry stale bytes back into the file. They are cleared under the write lock.
        writer.execute("BEGIN IMMEDIATE")
        changed_pages = _list_wal_pages(path, page_size)
        reader.execute("ROLLBACK")
        _wait_for_checkpoint(checkpointer, _LOCKED_TIMEOUT_S)
        for root in _list_roots(writer):
            pages.clear_tree(root, changed_pages)
        # A commit makes the other connections discard their cached pages, which still hold the stale bytes.
        writer.execute("UPDATE erasure SET pass_count = pass_count + 1")
        writer.execute("COMMIT")

        os.fsync(file.fileno())
        if checkpointer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise BlockedError
        writer.execute("UPDATE erasure SET completed = max(completed, ?)", (requested,))


def erase_deleted_rows(path: Path) -> str | None:
    """Erase the database at `path`. Return None on success, or else the cause of the failure."""
    try:
        with path.open("r+b", buffering=0) as file:  # closed after the connections, so that they keep their locks
            for _ in range(_ATTEMPT_COUNT):
                try:
                    _erase_once(path, file)
                except BlockedError:
                    time.sleep(0.15)  # longer than the interval at which a waiting writer polls
                else:
                    return None
    except (OSError, ValueError, struct.error, sqlite3.Error) as error:
        return str(error)
    return "another connection is reading the database"


if __name__ == "__main__":
    sys.exit(erase_deleted_rows(Path(sys.argv[1]).resolve()))

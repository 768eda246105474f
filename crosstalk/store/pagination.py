"""Iterators that read a collection page by page, so that memory stays constant and no writer is blocked."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import timedelta
from itertools import islice
from tempfile import TemporaryFile

from crosstalk.errors import StoreError
from crosstalk.store.desk_models import Order
from crosstalk.store.interface import Store
from crosstalk.store.models import Note, Session
from crosstalk.store.queries import SessionFilter
from crosstalk.store.session_interface import SessionArchive


async def iterate_orders(store: Store) -> AsyncIterator[Order]:
    """Yield the orders as they were at one instant. A temporary file holds them, so a slow consumer holds no lock."""
    try:
        with TemporaryFile() as file:
            async with store.open_snapshot() as snapshot:
                await snapshot.dump_orders(file)
            file.seek(0)
            while orders := await asyncio.to_thread(lambda: list(map(Order.model_validate_json, islice(file, 1000)))):
                for order in orders:
                    yield order
    except OSError as error:
        raise StoreError(f"cannot copy the orders to a temporary file: {error.strerror}") from None


def iterate_notes(store: SessionArchive) -> AsyncIterator[Note]:
    """Yield every note in order of ID."""
    return _iterate_pages(store.list_notes_after, lambda note: note.id)


async def iterate_sessions(
    store: SessionArchive, session_filter: SessionFilter, page_size: int = 2000
) -> AsyncIterator[Session]:
    """Yield the sessions that match `session_filter`, newest first.

    Pages are keyed by start time. An offset would be slower for each page, and would shift as sessions are added.
    """
    boundary_ids: set[str] = set()
    while True:
        sessions = (await store.list_sessions(session_filter, limit=page_size + len(boundary_ids))).items
        if not (new_sessions := [session for session in sessions if session.id not in boundary_ids]):
            return
        for session in new_sessions:
            yield session
        oldest_start = sessions[-1].started
        boundary_ids = {session.id for session in sessions if session.started == oldest_start}
        session_filter = session_filter.model_copy(update={"until": oldest_start + timedelta(microseconds=1)})


async def _iterate_pages[T](
    read_page_after: Callable[[str], Awaitable[list[T]]], get_key: Callable[[T], str]
) -> AsyncIterator[T]:
    last_key = ""
    while page := await read_page_after(last_key):
        last_key = get_key(page[-1])
        for item in page:
            yield item

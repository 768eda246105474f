"""Open the store that the settings select, and apply the retention policy while it is open."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from importlib.util import find_spec
from typing import TYPE_CHECKING

from crosstalk.config import Settings
from crosstalk.errors import BadInputError, StoreError
from crosstalk.store.answer_erasure import erase_deleted_questions
from crosstalk.store.interface import Store, check_format
from crosstalk.store.models import get_utc_now
from crosstalk.store.sqlite.store import DATABASE_FILE_NAME, SqliteStore
from crosstalk.tasks import run_in_background

if TYPE_CHECKING:
    from crosstalk.store.mongodb.store import MongoStore


logger = logging.getLogger(__name__)

_RETENTION_INTERVAL_S = 600

_ORPHAN_TTL = timedelta(hours=6)
"""Events and audio are written before their session is saved. After this time, the caller never spoke."""


@asynccontextmanager
async def open_store(settings: Settings, *, create: bool = True) -> AsyncIterator[Store]:
    """Yield the open store. Sessions past `retention_days` are deleted before that, and periodically afterwards.

    With `create=False`, a data directory that holds no SQLite store raises `BadInputError`.
    """
    if not (create or settings.store.url or await asyncio.to_thread((settings.data / DATABASE_FILE_NAME).exists)):
        raise BadInputError(f"there is no store in {settings.data}: check --data and --config")
    retention_days = settings.store.retention_days
    store = _create_mongo_store(settings.store.url) if settings.store.url else SqliteStore(settings.data)
    try:
        async with run_in_background(_apply_retention_periodically(store, retention_days)):
            await store.open()
            if retention_days:
                await apply_retention(store, retention_days)
            yield store
    finally:
        await store.close()


@asynccontextmanager
async def open_store_for_reading(settings: Settings) -> AsyncIterator[Store | None]:
    """Yield the store as it is, with no migration and no retention, or None if there is none. Do not write to it."""
    has_file = await asyncio.to_thread((settings.data / DATABASE_FILE_NAME).exists)
    if not (settings.store.url or has_file):
        yield None
        return
    store = _create_mongo_store(settings.store.url) if settings.store.url else SqliteStore(settings.data)
    try:
        check_format(await store.get_format_version(), "the store")
        yield store
    finally:
        await store.close()


def _create_mongo_store(url: str) -> MongoStore:
    if not find_spec("pymongo"):
        raise StoreError('store.url needs the MongoDB driver: pip install ".[mongodb]"')
    from crosstalk.store.mongodb.store import MongoStore

    return MongoStore(url)


async def apply_retention(store: Store, retention_days: float | None) -> None:
    """Delete the sessions idle for over `retention_days`, and all orphaned data. A `StoreError` is logged."""
    try:
        async with erase_deleted_questions(store) if retention_days else nullcontext():
            idle_before = get_utc_now() - timedelta(days=retention_days) if retention_days else None
            deleted_count = await store.delete_expired(idle_before, get_utc_now() - _ORPHAN_TTL)
    except StoreError as error:
        logger.warning("old sessions were not deleted: %s", error)
    else:
        if deleted_count:
            logger.info("deleted %d old sessions", deleted_count)


async def _apply_retention_periodically(store: Store, retention_days: float | None) -> None:
    while True:
        await asyncio.sleep(_RETENTION_INTERVAL_S)
        await apply_retention(store, retention_days)

"""The store in which scenarios run: it shows the user's documents, orders and shop, and writes to none of them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from datetime import datetime
from pathlib import Path

from crosstalk.config import Settings
from crosstalk.errors import StoreError
from crosstalk.store.desk_models import Order, normalize_lookup_key, normalize_order_number
from crosstalk.store.factory import open_store_for_reading
from crosstalk.store.interface import Store, check_unchanged
from crosstalk.store.models import Note
from crosstalk.store.sqlite.store import SqliteStore

_MAX_NOTES = 1_000_000


class SandboxStore(SqliteStore):
    """A temporary store in `data_directory`, with a copy-on-write view of the orders in `source`.

    Orders are not copied, so that start-up takes the same time for a shop of any size.
    """

    def __init__(self, data_directory: Path, source: Store | None) -> None:
        super().__init__(data_directory)
        self._source = source
        self._has_lookup_index = False
        self._changed_orders: dict[str, Order] = {}
        self._checkpoint: dict[str, Order] = {}
        self._sets: dict[str, set[str]] = {}

    async def open(self) -> None:
        """Create the store, and copy the shop's settings and the documents into it."""
        await super().open()
        if self._source:
            await self.save_shop(await self._source.get_shop())
            for document in await self._source.list_documents():
                if body := await self._source.get_document_body(document.name):
                    await self.save_document(document, body)
            with suppress(StoreError):  # a store that is not yet migrated has no such index, and no value to put in it
                await self._source.find_orders("", limit=1)
                self._has_lookup_index = True

    def save_checkpoint(self) -> None:
        """Make the current orders those to which `restore_checkpoint` returns."""
        self._checkpoint = dict(self._changed_orders)

    def restore_checkpoint(self) -> None:
        """Undo a scenario's changes to the orders and its use of the rate limits."""
        self._changed_orders, self._sets = dict(self._checkpoint), {}

    async def list_messages(self, session_id: str) -> list[Note]:
        """Return the messages that `session_id` has left in the inbox, oldest first."""
        page = await self.list_notes("message", limit=_MAX_NOTES)
        return [note for note in reversed(page.items) if note.session == session_id]

    async def get_order(self, number: str) -> Order | None:
        if order := self._changed_orders.get(normalize_order_number(number)):
            return order.model_copy(deep=True)
        return await self._source.get_order(number) if self._source else None

    async def find_orders(self, value: str, limit: int = 20) -> list[Order]:
        stored: list[Order] = []
        if self._source and self._has_lookup_index:
            stored = await self._source.find_orders(value, limit + len(self._changed_orders))
        orders = {normalize_order_number(order.id): order for order in stored} | self._changed_orders
        matches = [order for order in orders.values() if normalize_lookup_key(value) in order.list_lookup_keys()]
        return deepcopy(sorted(matches, key=lambda order: order.created, reverse=True)[:limit])

    async def save_orders(self, orders: Sequence[Order]) -> None:
        self._changed_orders |= {normalize_order_number(order.id): order.model_copy(deep=True) for order in orders}

    async def compare_and_set_order(self, order: Order, expected: Order | None) -> None:
        stored = await self.get_order(order.id)
        check_unchanged(f"order {order.id}", stored.model_dump_json() if stored else None, expected)
        await self.save_orders([order])

    async def get_set_members(self, key: str) -> set[str]:
        return set(self._sets.get(key, ()))

    async def add_set_member(self, key: str, member: str, ttl_s: float) -> None:
        self._sets.setdefault(key, set()).add(member)

    async def remove_set_member(self, key: str, member: str) -> None:
        self._sets.get(key, set()).discard(member)

    async def list_unanalyzed_session_ids(self, before: datetime, limit: int = 100) -> list[str]:
        """Return none, because nobody would read an analysis, and a hosted LLM would charge for it."""
        return []


@asynccontextmanager
async def open_sandbox(settings: Settings, data_directory: Path) -> AsyncIterator[SandboxStore]:
    """Yield a `SandboxStore` in `data_directory`, over the store that `settings` select if that exists."""
    async with open_store_for_reading(settings) as source:
        sandbox = SandboxStore(data_directory, source)
        try:
            await sandbox.open()
            yield sandbox
        finally:
            await sandbox.close()

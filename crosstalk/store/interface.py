"""The store protocols, one for each kind of data, and `Store`, which SQLite and MongoDB both implement.

Any method may raise `StoreError`. The protocols for sessions are in `session_interface.py`, so that the dialog imports
no record of the support desk.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import IO, NamedTuple, Protocol

from pydantic import BaseModel

from crosstalk.errors import CrosstalkError, StoreError
from crosstalk.store.desk_models import Document, DocumentBody, Order, OrderStatus, Shop
from crosstalk.store.models import FORMAT_VERSION, Note, Page, SessionRecord
from crosstalk.store.operators import OperatorStore
from crosstalk.store.session_interface import SessionArchive, SessionStore
from crosstalk.store.webhooks import WebhookStore


class ConflictError(CrosstalkError):
    """A compare-and-set wrote nothing, because the stored value is not the expected one."""

    def __init__(self, subject: str, *, creating: bool = False) -> None:
        super().__init__(f"{subject} already exists" if creating else f"{subject} changed since it was read")


def check_unchanged[M: BaseModel](subject: str, stored_json: str | None, expected: M | None) -> None:
    """Raise `ConflictError` unless `stored_json` parses to `expected`. None stands for an absent record."""
    stored = type(expected).model_validate_json(stored_json) if expected and stored_json else stored_json
    if stored != expected:
        raise ConflictError(subject, creating=expected is None)


def check_format(found_version: int, location: str) -> None:
    """Raise `StoreError` if the store or backup at `location` is in a format newer than `FORMAT_VERSION`."""
    if found_version > FORMAT_VERSION:
        raise StoreError(
            f"{location} is in format {found_version}, and this Crosstalk reads up to {FORMAT_VERSION}: "
            "upgrade Crosstalk"
        )


class DocumentStore(Protocol):
    """The knowledge base's documents, keyed by name."""

    async def save_document(self, document: Document, body: DocumentBody) -> None:
        """Insert or replace `document` and its `body` atomically."""

    async def compare_and_set_document(self, document: Document, body: DocumentBody, expected: Document | None) -> None:
        """Save only if the stored document equals `expected` (None: is absent). Otherwise raise `ConflictError`."""

    async def list_documents(self) -> list[Document]:
        """Return every document, in order of name."""

    async def get_document_body(self, name: str) -> DocumentBody | None:
        """Return the document's text and index, or None if it is not stored."""

    async def delete_document(self, name: str) -> bool:
        """Delete the document, and return whether it existed."""

    async def get_documents_revision(self) -> int:
        """Return a number that changes whenever any process changes a document. Every search reads it."""


class OrderReader(Protocol):
    """The lookup of a customer's orders."""

    async def get_order(self, number: str) -> Order | None:
        """Return the order whose normalized number equals that of `number`, or None."""

    async def find_orders(self, value: str, limit: int = 20) -> list[Order]:
        """Return the orders whose email address or tracking number is `value`, newest first.

        Case is ignored, and so are the spaces and punctuation in a tracking number.
        """


class OrderStore(OrderReader, Protocol):
    """The shop's orders, keyed by `normalize_order_number`."""

    async def save_orders(self, orders: Sequence[Order]) -> None:
        """Insert or replace `orders` atomically."""

    async def compare_and_set_order(self, order: Order, expected: Order | None) -> None:
        """Save only if the stored order equals `expected` (None: is absent). Otherwise raise `ConflictError`."""

    async def list_orders(
        self, *, search: str = "", status: OrderStatus | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Order]:
        """Return a page of orders, newest first. `search` matches the numbers, customer and products."""

    async def list_orders_after(self, number: str = "", limit: int = 1000) -> list[Order]:
        """Return the orders whose keys follow that of `number`, in order of key."""

    async def delete_order(self, number: str) -> bool:
        """Delete the order, and return whether it existed."""

    async def has_sample_orders(self) -> bool:
        """Return whether any order belongs to the sample shop."""

    async def delete_sample_orders(self) -> int:
        """Delete the orders of the sample shop, and return their number."""


class ShopReader(Protocol):
    """Read access to the shop's settings."""

    async def get_shop(self) -> Shop:
        """Return the stored settings, or the defaults if none have been saved."""


class ShopStore(ShopReader, Protocol):
    """The shop's settings, which are one record."""

    async def save_shop(self, shop: Shop) -> None:
        """Replace the settings with `shop`."""

    async def compare_and_set_shop(self, shop: Shop, expected: Shop) -> None:
        """Save only if the stored settings equal `expected`. Otherwise raise `ConflictError`."""


class ExpiringSetStore(Protocol):
    """Sets of strings that all workers share, in which each member has a TTL. `expiring_sets.py` names their uses."""

    async def get_set_members(self, key: str) -> set[str]:
        """Return the unexpired members of the set `key`."""

    async def add_set_member(self, key: str, member: str, ttl_s: float) -> None:
        """Add `member` to the set `key` for `ttl_s` seconds. Adding it again restarts its TTL."""

    async def remove_set_member(self, key: str, member: str) -> None:
        """Remove `member` from the set `key`, if it is there."""


class ConversationStore(SessionStore, OrderReader, ShopReader, ExpiringSetStore, Protocol):
    """The small reads and writes that a customer waits for. `FailFastStore` bounds their duration."""


class SessionBundle(NamedTuple):
    """A session together with the notes and the number of audio bytes that it had at the same time."""

    record: SessionRecord
    notes: list[Note]
    audio_size: int


class Snapshot(Protocol):
    """A consistent, read-only view of a store that is in use. Backups and exports read through it.

    SQLite shows the whole store at one instant. MongoDB does so for all orders, for each session and for each document.
    """

    async def dump_orders(self, file: IO[bytes]) -> None:
        """Write every order to the empty, seekable `file` as JSON lines, in order of key."""

    def read_sessions(self) -> AsyncIterator[SessionBundle]:
        """Yield every saved session."""

    async def copy_audio(self, bundle: SessionBundle, file: IO[bytes]) -> bool:
        """Write the bundle's audio to the empty `file`. Return False if the session has been deleted meanwhile."""

    def read_orphan_notes(self) -> AsyncIterator[Note]:
        """Yield the notes whose session has not been saved."""

    def read_documents(self) -> AsyncIterator[tuple[Document, DocumentBody]]:
        """Yield every document with the body of the same version."""

    async def read_shop(self) -> Shop:
        """Return the shop's settings."""


class Store(
    OperatorStore, SessionArchive, DocumentStore, OrderStore, ShopStore, ExpiringSetStore, WebhookStore, Protocol
):
    """A complete store, as `open_store` yields it."""

    def open_snapshot(self) -> AbstractAsyncContextManager[Snapshot]:
        """Return a context manager that yields a `Snapshot` of the store."""

    async def get_local_host(self) -> str:
        """Return this machine's IP address on the network that it shares with the store's other users."""

    async def close(self) -> None:
        """Release the store's connections."""

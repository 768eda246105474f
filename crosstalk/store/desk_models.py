"""The stored records of the support desk: documents, orders and the shop's settings.

Their field names are part of the stored format. `turns`, `voice` and `dialog` do not import this module.
"""

import hashlib
import re
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from crosstalk.store.models import get_utc_now

OrderStatus = Literal["Processing", "For-Delivery", "Pending", "Delayed", "Cancelled", "Delivered"]
DateOrder = Literal["day-first", "month-first", "year-first"]

EDITABLE_ORDER_FIELDS = (
    "name",
    "address",
    "email",
    "status",
    "delivery_date",
    "tracking_number",
    "currency",
    "items",
    "stated_total",
)


class Document(BaseModel):
    """The metadata of a document in the knowledge base."""

    name: str
    kind: str
    size: int
    """The size of the uploaded file in bytes."""
    modified: datetime = Field(default_factory=get_utc_now)
    sample: bool = False


class DocumentBody(BaseModel):
    """The content of a document."""

    text: str
    """The text that was extracted from the file."""
    index: bytes
    """Passages and their vectors, in the knowledge base's own versioned format. It may exceed 16 MiB."""


class OrderItem(BaseModel):
    """One line of an order. `price` is the unit price."""

    product_code: str
    product: str
    quantity: int
    price: Decimal


class Order(BaseModel):
    """An order. `id` is its number as the shop writes it."""

    id: str
    name: str
    address: str
    status: OrderStatus = "Processing"
    delivery_date: date | None = None
    currency: str
    items: list[OrderItem]
    created: datetime = Field(default_factory=get_utc_now)
    sample: bool = False
    email: str = ""
    tracking_number: str = ""
    """An order that is sent in several parcels has their numbers separated by commas."""
    stated_total: Decimal | None = None
    """The total that the shop charged, with shipping, tax and discounts. None if the shop did not state one."""
    pre_edit_digests: dict[str, str] = {}
    """For each edited field, the digest of its value before the first edit. An import of that value keeps the edit."""

    @property
    def items_total(self) -> Decimal:
        """The sum of the items' prices, without shipping, tax or discounts."""
        return sum((item.price * item.quantity for item in self.items), Decimal(0))

    @property
    def total(self) -> Decimal:
        """The total to tell the customer: `stated_total`, or else `items_total`."""
        return self.items_total if self.stated_total is None else self.stated_total

    def compute_digest(self, field: str) -> str:
        """Return a digest of the value of `field`. The value itself is not kept, because it may be personal data."""
        return hashlib.sha256(self.model_dump_json(include={field}).encode()).hexdigest()[:16]

    def apply_edits(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` to `EDITABLE_ORDER_FIELDS`, which later imports will preserve.

        If the items change and `stated_total` does not, the total changes by as much as the items do.
        """
        if unknown_fields := changes.keys() - EDITABLE_ORDER_FIELDS:
            raise ValueError(
                f"cannot edit {min(unknown_fields)!r}; expected one of: {', '.join(EDITABLE_ORDER_FIELDS)}"
            )
        edited = self.model_validate(self.model_dump() | changes)
        if self.stated_total is not None and edited.stated_total == self.stated_total:
            edited.stated_total = max(self.stated_total + edited.items_total - self.items_total, self.stated_total * 0)
        for field in EDITABLE_ORDER_FIELDS:
            original_digest = edited.pre_edit_digests.pop(field, self.compute_digest(field))
            if original_digest != edited.compute_digest(field):
                edited.pre_edit_digests[field] = original_digest
        return edited

    def list_lookup_keys(self) -> list[str]:
        """Return the keys under which `find_orders` finds this order: its email address and tracking numbers."""
        values = [self.email, *re.split("[,;]", self.tracking_number)]
        return sorted({key for value in values if value and (key := normalize_lookup_key(value))})


def normalize_order_number(number: str) -> str:
    """Return the key of an order: `number` in upper case, without spaces or punctuation."""
    return "".join(filter(str.isalnum, number)).upper()


def normalize_lookup_key(value: str) -> str:
    """Return an email address in lower case, or a tracking number in the form of an order's key."""
    value = unicodedata.normalize("NFKC", value)
    return value.strip().casefold() if "@" in value else normalize_order_number(value)


class ImportMapping(BaseModel):
    """The owner's choices for reading order files that have one set of columns."""

    columns: dict[str, list[str]] = {}
    """The column names of these fields, in place of the detected ones. An empty list omits a field."""
    statuses: dict[str, OrderStatus] = {}
    """The meaning of the file's status words."""
    skip_products: list[str] = []
    """The names or codes of products whose rows are not imported."""
    dates: DateOrder | None = None
    """Required only if every date in the file is ambiguous."""
    currency: str | None = None
    """The currency of prices that specify none. Default: the shop's currency."""


class PronunciationEntry(BaseModel):
    """Every voice says `spoken` for `written`, in `language` or, if that is empty, in every language."""

    written: str
    spoken: str
    language: str = ""


class Shop(BaseModel):
    """The settings that the owner edits on the admin page."""

    name: str = ""
    greeting: str = ""
    time_zone: str = "UTC"
    currency: str = "USD"
    suggestions: dict[str, list[str]] = {}
    """The suggested questions on the caller's page, by language."""
    pronunciations: list[PronunciationEntry] = []
    import_mappings: dict[str, ImportMapping] = {}
    """The mappings of earlier order imports by a digest of the file's header, least recently changed first."""

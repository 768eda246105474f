"""Merges an imported order into the stored one, preserving the owner's edits."""

from typing import Any

from pydantic import BaseModel

from crosstalk.desk.orders.columns import normalize_label
from crosstalk.desk.orders.row_groups import split_order_number
from crosstalk.store.desk_models import EDITABLE_ORDER_FIELDS, Order
from crosstalk.text.money import format_money


class FieldChange(BaseModel):
    """A field whose value in the file differs from the stored one."""

    order: str
    field: str
    stored: str
    imported: str
    is_edited: bool
    """Whether the stored value is the owner's edit."""
    is_kept: bool
    """Whether the edit stays, because the file has not changed this field."""


def is_another_order(imported: Order, stored: Order) -> bool:
    """Return whether two orders with one key are different orders, as 123-45 and 12-345 are."""
    if imported.id == stored.id:
        return False
    imported_parts, stored_parts = split_order_number(imported.id), split_order_number(stored.id)
    if imported_parts != stored_parts and min(len(imported_parts), len(stored_parts)) > 1:
        return True
    is_original_name = stored.pre_edit_digests.get("name") == imported.compute_digest("name")
    return normalize_label(imported.name) != normalize_label(stored.name) and not is_original_name


def merge_order(imported: Order, stored: Order, *, is_own_export: bool) -> tuple[Order, list[FieldChange]]:
    """Return `stored` with the fields that `imported` sets, except edited ones that the file has not changed.

    With `is_own_export`, a value that equals the owner's edit is a copy of it, so the field still counts as edited.
    """
    values: dict[str, Any] = {"id": imported.id, "sample": False}
    digests, changes = dict(stored.pre_edit_digests), []
    if "created" in imported.model_fields_set:
        values["created"] = imported.created
    for field in EDITABLE_ORDER_FIELDS:
        # A total belongs to its items, so it does not outlast them.
        is_outdated = field == "stated_total" and bool(values.keys() & {"items", "currency"})
        if field not in imported.model_fields_set and not is_outdated:
            continue
        if getattr(imported, field) == getattr(stored, field):
            if not is_own_export:
                digests.pop(field, None)
            continue
        is_edited = field in digests
        is_kept = is_edited and not is_outdated and digests[field] == imported.compute_digest(field)
        if not is_kept:
            values[field] = getattr(imported, field)
            digests.pop(field, None)
        before, after = _format_field(stored, field), _format_field(imported, field)
        if before != after:
            label = field.removeprefix("stated_")
            changes.append(
                FieldChange(
                    order=stored.id, field=label, stored=before, imported=after, is_edited=is_edited, is_kept=is_kept
                )
            )
    return stored.model_copy(update=values | {"pre_edit_digests": digests}), changes


def _format_field(order: Order, field: str) -> str:
    if field == "stated_total":
        return format_money(order.total, order.currency)
    if field == "items":
        return ", ".join(
            f"{item.quantity} × {item.product}{item.product_code and f' [{item.product_code}]'} "
            f"at {format_money(item.price, order.currency)}"
            for item in order.items
        )
    return str(getattr(order, field) or "")

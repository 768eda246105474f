"""Atomic import of orders from a file, and its preview."""

import asyncio
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, field
from itertools import islice

from pydantic import BaseModel, Field

from crosstalk.desk.orders import shop_formats
from crosstalk.desk.orders.columns import ColumnMapping
from crosstalk.desk.orders.import_options import ImportOptions, compute_mapping_key, remember_mapping
from crosstalk.desk.orders.order_file import OrderFile
from crosstalk.desk.orders.order_merge import FieldChange, is_another_order, merge_order
from crosstalk.desk.orders.row_groups import Problem
from crosstalk.errors import BadInputError
from crosstalk.store.desk_models import ImportMapping, Order, OrderStatus, normalize_order_number
from crosstalk.store.interface import Store
from crosstalk.store.pagination import iterate_orders
from crosstalk.text import money

_PREVIEW_ORDER_COUNT = 10
_PREVIEW_ENTRY_COUNT = 100
_MAX_POINT_LOOKUPS = 1000  # above this count, scanning all stored orders is faster than a query for each
_MERGES_PER_YIELD = 200


class ImportResult(BaseModel):
    """The numbers of orders in the file that were new and that were already stored."""

    added: int = 0
    updated: int = 0
    notices: list[str] = Field([], exclude_if=lambda notices: not notices)
    """What was skipped, kept or assumed."""


class ImportPreview(ImportResult):
    """The result that an import would have. Its lists hold only their first entries."""

    shop_format: str
    """The shop system that wrote the file, or "" if none is recognized."""
    header: list[str]
    columns: ColumnMapping
    required: list[str]
    sheets: list[str]
    mapping: ImportMapping
    """The given options, together with the remembered ones."""
    statuses: dict[str, OrderStatus | None]
    """The file's status words, with None for each that must be mapped."""
    orders: list[Order]
    changes: list[FieldChange]
    """Differences from the stored orders. Those in edited fields come first."""
    change_count: int
    problems: list[Problem]
    problem_count: int
    fault: str | None
    """The error that the import would raise. Different options may resolve it."""


@dataclass(slots=True)
class _ImportPlan:
    file: OrderFile
    fault: str | None = None
    updated_count: int = 0
    unchanged_keys: set[str] = field(default_factory=set)
    changes: list[FieldChange] = field(default_factory=list)

    def build_result(self) -> ImportResult:
        notices = list(self.file.notices)
        if kept_count := sum(change.is_kept for change in self.changes):
            notices.append(f"Your edits that are kept, because the file has not changed those fields: {kept_count:,}.")
        if replaced_count := sum(change.is_edited and not change.is_kept for change in self.changes):
            notices.append(
                f"Your edits that are replaced, because the file has changed those fields: {replaced_count:,}."
            )
        added_count = len(self.file.orders) - self.updated_count
        return ImportResult(added=added_count, updated=self.updated_count, notices=notices)


async def preview_import(
    store: Store, file_name: str, data: bytes, options: ImportOptions | None = None
) -> ImportPreview:
    """Return the result of importing `data`, without writing to `store`.

    Raises `BadInputError` only if `data` is not a table or `options` do not apply to it. Other errors are in `fault`.
    """
    plan = await _plan_import(store, file_name, data, options or ImportOptions())
    file, missing_fields = plan.file, plan.file.layout.list_missing_fields()
    unknown_words_first = sorted(file.status_words.items(), key=lambda entry: entry[1] is not None)
    return ImportPreview(
        **dict(plan.build_result()),
        shop_format=file.layout.shop_format.name,
        header=[column for column in file.main_table.header if column],
        columns=file.columns,
        required=[
            name for name in file.layout.shop_format.required_fields if name in missing_fields or file.columns[name]
        ],
        sheets=file.sheets,
        mapping=file.mapping,
        statuses=dict(unknown_words_first[:_PREVIEW_ENTRY_COUNT]),
        orders=list(islice(file.orders.values(), _PREVIEW_ORDER_COUNT)),
        changes=sorted(plan.changes, key=lambda change: not change.is_edited)[:_PREVIEW_ENTRY_COUNT],
        change_count=len(plan.changes),
        problems=file.problems[:_PREVIEW_ENTRY_COUNT],
        problem_count=len(file.problems),
        fault=plan.fault,
    )


async def import_orders(
    store: Store, file_name: str, data: bytes, options: ImportOptions | None = None
) -> ImportResult:
    """Add or update all the orders in `data`, or none, and remember the mapping in `options`.

    Raises `BadInputError`, prefixed with `file_name` and the row, for the first invalid value.
    """
    plan = await _plan_import(store, file_name, data, options or ImportOptions())
    if plan.fault:
        raise BadInputError(f"{file_name}: {plan.fault}")
    # The mapping is saved first, so that a store error never follows an import that took effect.
    await remember_mapping(store, compute_mapping_key(plan.file.main_table.header), plan.file.mapping)
    if orders := [order for key, order in plan.file.orders.items() if key not in plan.unchanged_keys]:
        await store.save_orders(orders)
    return plan.build_result()


async def _plan_import(store: Store, file_name: str, data: bytes, options: ImportOptions) -> _ImportPlan:
    try:
        if options.currency:
            options = options.model_copy(update={"currency": money.parse_currency_code(options.currency)})
        plan = _ImportPlan(await asyncio.to_thread(OrderFile, data, options, await store.get_shop()))
    except BadInputError as error:
        raise BadInputError(f"{file_name}: {error}") from None
    try:
        await asyncio.to_thread(plan.file.parse_orders)
    except BadInputError as error:
        plan.fault = str(error)
    await _merge_stored_orders(store, plan)
    if not plan.fault and (problems := plan.file.problems):
        plan.fault = problems[0].message + (f" (and {len(problems) - 1:,} more)" if problems[1:] else "")
    return plan


async def _merge_stored_orders(store: Store, plan: _ImportPlan) -> None:
    """Replace each order of the file that is already stored with the merged order."""
    orders, is_own_export = plan.file.orders, plan.file.layout.shop_format is shop_formats.CROSSTALK
    async for stored in _iter_stored_orders(store, list(orders)):
        if not (imported := orders.get(key := normalize_order_number(stored.id))):
            continue
        if is_another_order(imported, stored):
            cause = f"order {imported.id} would replace the stored order {stored.id}, which differs only in punctuation"
            plan.file.add_problem(key, cause)
            del orders[key]
            continue
        orders[key], changes = merge_order(imported, stored, is_own_export=is_own_export)
        plan.changes += changes
        plan.updated_count += 1
        if orders[key] == stored:
            plan.unchanged_keys.add(key)
        if plan.updated_count % _MERGES_PER_YIELD == 0:
            await asyncio.sleep(0)  # yield to the calls that share this event loop


async def _iter_stored_orders(store: Store, keys: Collection[str]) -> AsyncIterator[Order]:
    """Yield the stored orders with `keys`, and possibly others."""
    if len(keys) > _MAX_POINT_LOOKUPS:
        async for order in iterate_orders(store):
            yield order
        return
    for key in keys:
        if stored := await store.get_order(key):
            yield stored

"""Orders in SQLite."""

import asyncio
from collections.abc import Sequence
from itertools import batched
from sqlite3 import Connection

from crosstalk.store.desk_models import Order, OrderStatus, normalize_lookup_key, normalize_order_number
from crosstalk.store.interface import check_unchanged
from crosstalk.store.models import Page
from crosstalk.store.queries import SEARCH_COUNT_LIMIT
from crosstalk.store.search_terms import build_order_search_text, extract_query_terms
from crosstalk.store.sqlite.connection import Database, select_value

type _OrderRow = tuple[tuple[object, ...], list[str]]
"""The column values of an order, of which the first is its key, and its lookup keys."""


class SqliteOrderStore:
    """The methods of `SqliteStore` that implement `OrderStore`."""

    _db: Database

    async def save_orders(self, orders: Sequence[Order]) -> None:
        # The rows are built before the transaction begins, so that a large import holds the write lock briefly.
        rows = await asyncio.to_thread(lambda: [_build_order_row(order) for order in orders])
        await self._db.run_write(lambda db: _put_order_rows(db, rows))

    async def compare_and_set_order(self, order: Order, expected: Order | None) -> None:
        def write_if_unchanged(db: Connection) -> None:
            stored = select_value(db, "SELECT body FROM orders WHERE key = ?", normalize_order_number(order.id))
            check_unchanged(f"order {order.id}", stored, expected)
            _put_order_rows(db, [_build_order_row(order)])

        await self._db.run_write(write_if_unchanged)

    async def get_order(self, number: str) -> Order | None:
        rows = await self._db.fetch_rows("SELECT body FROM orders WHERE key = ?", normalize_order_number(number))
        return Order.model_validate_json(rows[0][0]) if rows else None

    async def find_orders(self, value: str, limit: int = 20) -> list[Order]:
        rows = await self._db.fetch_rows(
            "SELECT body FROM order_lookup_keys JOIN orders ON key = order_key WHERE value = ? "
            "ORDER BY created DESC, key LIMIT ?",
            normalize_lookup_key(value),
            limit,
        )
        return [Order.model_validate_json(body) for (body,) in rows]

    async def list_orders(
        self, *, search: str = "", status: OrderStatus | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Order]:
        terms = extract_query_terms(search)
        conditions = ["instr(text, ?)"] * len(terms) + (["status = ?"] if status else [])
        values = terms + ([status] if status else [])
        from_clause = f"FROM orders WHERE {' AND '.join(conditions) or 'true'}"
        count_limit = offset + SEARCH_COUNT_LIMIT if terms else -1

        def read_page(db: Connection) -> Page[Order]:
            (total,) = db.execute(
                f"SELECT count(*) FROM (SELECT 1 {from_clause} LIMIT ?)", (*values, count_limit)
            ).fetchone()
            rows = db.execute(
                f"SELECT body {from_clause} ORDER BY created DESC, key LIMIT ? OFFSET ?", (*values, limit, offset)
            )
            return Page(
                items=[Order.model_validate_json(body) for (body,) in rows], total=total, more=total == count_limit
            )

        return await self._db.run_read(read_page)

    async def list_orders_after(self, number: str = "", limit: int = 1000) -> list[Order]:
        sql = "SELECT body FROM orders WHERE key > ? ORDER BY key LIMIT ?"
        return await self._db.run_read(
            lambda db: [
                Order.model_validate_json(body) for (body,) in db.execute(sql, (normalize_order_number(number), limit))
            ]
        )

    async def delete_order(self, number: str) -> bool:
        deleted = await self._db.execute_write("DELETE FROM orders WHERE key = ?", normalize_order_number(number))
        await self._db.erase_deleted_rows()
        return deleted > 0

    async def has_sample_orders(self) -> bool:
        return bool(await self._db.fetch_rows("SELECT 1 FROM orders WHERE sample LIMIT 1"))

    async def delete_sample_orders(self) -> int:
        deleted = await self._db.execute_write("DELETE FROM orders WHERE sample")
        await self._db.erase_deleted_rows()
        return deleted


def _build_order_row(order: Order) -> _OrderRow:
    created = order.created.timestamp()
    columns = (
        normalize_order_number(order.id),
        created,
        order.status,
        order.sample,
        build_order_search_text(order),
        order.model_dump_json(),
    )
    return columns, order.list_lookup_keys()


def _put_order_rows(db: Connection, rows: Sequence[_OrderRow]) -> None:
    for batch in batched(rows, 500, strict=False):
        placeholders = ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(batch))
        db.execute(f"INSERT OR REPLACE INTO orders VALUES {placeholders}", [value for row, _ in batch for value in row])
        # Replacing an order has deleted its lookup keys. If `batch` repeats an order, the last one counts.
        keys_by_order = {row[0]: lookup_keys for row, lookup_keys in batch}
        db.executemany(
            "INSERT INTO order_lookup_keys VALUES (?, ?)",
            [(order_key, value) for order_key, values in keys_by_order.items() for value in values],
        )

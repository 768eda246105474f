"""`OperatorStore` on SQLite."""

from crosstalk.store.operators import Operator
from crosstalk.store.sqlite.connection import Database


class SqliteOperatorStore:
    """The part of `SqliteStore` that holds the operators."""

    _db: Database

    async def add_operator(self, operator: Operator) -> None:
        await self._db.execute_write("INSERT INTO operators VALUES (?, ?)", operator.id, operator.model_dump_json())

    async def get_operator(self, operator_id: str) -> Operator | None:
        rows = await self._db.fetch_rows("SELECT body FROM operators WHERE id = ?", operator_id)
        return Operator.model_validate_json(rows[0][0]) if rows else None

    async def list_operators(self) -> list[Operator]:
        rows = await self._db.fetch_rows("SELECT body FROM operators ORDER BY rowid")
        return [Operator.model_validate_json(body) for (body,) in rows]

    async def delete_operator(self, operator_id: str) -> bool:
        return bool(await self._db.execute_write("DELETE FROM operators WHERE id = ?", operator_id))

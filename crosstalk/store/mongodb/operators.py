"""`OperatorStore` on MongoDB."""

from crosstalk.store.mongodb.connection import MongoStorePart
from crosstalk.store.operators import Operator


class MongoOperatorStore(MongoStorePart):
    """The part of `MongoStore` that holds the operators."""

    async def add_operator(self, operator: Operator) -> None:
        await self._mongo.execute(
            self._db.operators.insert_one({"_id": operator.id, "body": operator.model_dump_json()})
        )

    async def get_operator(self, operator_id: str) -> Operator | None:
        row = await self._mongo.execute(self._db.operators.find_one({"_id": operator_id}))
        return Operator.model_validate_json(row["body"]) if row else None

    async def list_operators(self) -> list[Operator]:
        rows = await self._mongo.execute(self._db.operators.find().to_list())
        operators = (Operator.model_validate_json(row["body"]) for row in rows)
        return sorted(operators, key=lambda operator: operator.created)

    async def delete_operator(self, operator_id: str) -> bool:
        return (await self._mongo.execute(self._db.operators.delete_one({"_id": operator_id}))).deleted_count > 0

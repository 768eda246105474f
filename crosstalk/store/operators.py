"""The operators who may sign in to the live console, and the store protocol for them."""

from datetime import datetime
from typing import Protocol

from pydantic import BaseModel, Field

from crosstalk.store.models import get_utc_now


class Operator(BaseModel):
    """A member of staff with a sign-in link. The field names are part of the stored format."""

    id: str
    name: str
    token_hash: str
    """The SHA-256 of the link's token, which is not stored."""
    created: datetime = Field(default_factory=get_utc_now)


class OperatorStore(Protocol):
    """The operators, keyed by id. Any method may raise `StoreError`."""

    async def add_operator(self, operator: Operator) -> None:
        """Insert `operator`, whose id is new."""

    async def get_operator(self, operator_id: str) -> Operator | None:
        """Return the operator, or None if there is none with `operator_id`."""

    async def list_operators(self) -> list[Operator]:
        """Return every operator, oldest first."""

    async def delete_operator(self, operator_id: str) -> bool:
        """Delete the operator, and return whether it existed."""

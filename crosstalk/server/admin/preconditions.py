"""Optimistic concurrency: a read sends an `ETag`, and a write with a stale `If-Match` gets status 412."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Header, HTTPException
from pydantic import BaseModel

from crosstalk.store.interface import ConflictError

IfMatch = Annotated[str | None, Header()]


def compute_etag(record: BaseModel) -> str:
    return f'"{hashlib.sha256(record.model_dump_json().encode()).hexdigest()[:32]}"'


def check_precondition(if_match: str | None, current: BaseModel | None, subject: str) -> None:
    """Raise status 412 unless `if_match` is None or names `current`. A proxy that compresses adds "W/" to a tag."""
    if if_match is None:
        return
    if current is None:
        raise HTTPException(412, f"{subject} was deleted elsewhere after you opened it.")
    if not {"*", compute_etag(current)} & {tag.strip().removeprefix("W/") for tag in if_match.split(",")}:
        raise HTTPException(412, f"{subject} was changed elsewhere after you opened it.")


async def retry_on_conflict[T](update: Callable[[], Awaitable[T]]) -> T:
    """Repeat `update`, which reads and then does a compare-and-set. Each conflict means that another writer won."""
    while True:
        try:
            return await update()
        except ConflictError:
            continue

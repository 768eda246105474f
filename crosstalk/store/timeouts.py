"""The timeouts of store operations."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from crosstalk.errors import StoreError

STORE_TIMEOUT_S = 3.0
"""The timeout of a SQLite lock or a MongoDB operation. It lets a customer learn of a failure within five seconds."""


async def run_with_timeout[T](timeout_s: float, operation: Coroutine[Any, Any, T]) -> T:
    """Return the result of `operation`. After `timeout_s` seconds, cancel it and raise `StoreError` at once.

    `asyncio.timeout` would wait for the cancellation to complete, and the MongoDB driver is slow to clean up.
    """
    task = asyncio.create_task(operation)
    try:
        if (await asyncio.wait([task], timeout=timeout_s))[0]:
            return task.result()
    finally:
        if task.cancel():
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
    raise StoreError("cannot use the store: it did not answer in time")

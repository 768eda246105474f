"""Helpers for asyncio tasks: background tasks with an owner, cancellation, and error logging.

Unlike `asyncio.TaskGroup`, these helpers never wrap an exception in an `ExceptionGroup`.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from itertools import batched
from typing import Any

from crosstalk.errors import CrosstalkError

logger = logging.getLogger(__name__)

_CONCURRENT_BATCH_COUNT = 4


class BackgroundTasks:
    """A set of fire-and-forget tasks, whose exceptions are logged and for which shutdown waits."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()
        self.is_closing = False
        """True once `drain_tasks` has been called. Retry loops check it, so that they do not delay shutdown."""

    def start_task[T](self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run `coroutine` in a new task, and keep a reference to the task until it completes."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._remove_task)
        return task

    async def drain_tasks(self, timeout_s: float) -> None:
        """Wait up to `timeout_s` for all tasks, including any that they start. Cancel those that remain."""
        self.is_closing = True
        try:
            async with asyncio.timeout(timeout_s):
                while self._tasks:
                    await asyncio.wait(self._tasks)
        except TimeoutError:
            await cancel_tasks(*self._tasks)

    def _remove_task(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_error("A background task", error)


async def cancel_tasks(*tasks: asyncio.Task[Any]) -> None:
    """Cancel `tasks` and wait for them to complete. Their exceptions are discarded."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def run_in_background(coroutine: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `coroutine` in a task that is cancelled when the context exits."""
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        await cancel_tasks(task)


async def run_until_first_completes(*coroutines: Coroutine[Any, Any, None]) -> None:
    """Run `coroutines` concurrently until one completes, then cancel the others. Raises the exception of that one."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        completed, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        completed.pop().result()
    finally:
        await cancel_tasks(*tasks)


async def map_texts[T](
    compute: Callable[[Sequence[str]], Awaitable[Iterable[T]]], texts: Iterable[str], batch_size: int
) -> dict[str, T]:
    """Return the value that `compute` gives for each distinct text of `texts`. A failure cancels the other batches.

    A few batches run concurrently. Each has up to `batch_size` texts of similar lengths, which need little padding.
    """
    batches = batched(sorted(dict.fromkeys(texts), key=len), batch_size, strict=False)
    values: dict[str, T] = {}

    async def compute_batches() -> None:
        for batch in batches:
            values.update(zip(batch, await compute(batch), strict=True))

    tasks = [asyncio.create_task(compute_batches()) for _ in range(_CONCURRENT_BATCH_COUNT)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel_tasks(*tasks)
    return values


def log_error(operation: str, error: BaseException) -> None:
    """Log that `operation` failed with `error`.

    Only the message of a `CrosstalkError` is known to contain no user text. Any other exception is logged by its type
    and source location.
    """
    if isinstance(error, CrosstalkError):
        logger.error("%s failed: %s", operation, error)
        return
    location, traceback = "", error.__traceback__
    while traceback:
        location = f" at {traceback.tb_frame.f_code.co_filename}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    logger.error("%s failed: %s%s", operation, type(error).__name__, location)

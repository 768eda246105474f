"""Polling, for a state change that has no event to await."""

import asyncio
import inspect


async def wait_until(condition, interval_s=0.005):
    """Call `condition`, which may be async, every `interval_s` seconds, and return its first true result.

    Raises `TimeoutError` after 60 s.
    """
    async with asyncio.timeout(60):
        while not (result := await value if inspect.isawaitable(value := condition()) else value):  # noqa: ASYNC110
            await asyncio.sleep(interval_s)
    return result

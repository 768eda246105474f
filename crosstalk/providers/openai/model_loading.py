"""Keeps a model loaded on a server that loads it on demand.

Ollama unloads a model after five idle minutes, and abandons loading one when the client disconnects. A request with a
conversation's short timeout would therefore never succeed.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any

import openai

from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.tasks import cancel_tasks, run_in_background

LOAD_PROMPT = "Reply with the word OK."
LOAD_TIMEOUT_S = 300.0
MAX_IDLE_S = 60.0
START_UP_WAIT_S = 30.0


@asynccontextmanager
async def load_at_start_up(request: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Wait up to `START_UP_WAIT_S` for `request`. After that, it continues for as long as the context is entered."""
    task = asyncio.create_task(request)
    try:
        await asyncio.wait([task], timeout=START_UP_WAIT_S)
        yield
    finally:
        await cancel_tasks(task)


def keep_model_loaded(
    client: OpenAIClient, send_request: Callable[[], Awaitable[object]]
) -> AbstractAsyncContextManager[None]:
    """Call `send_request`, with `LOAD_TIMEOUT_S`, after each timeout of `client` and whenever it has become idle.

    A server that is reached over TLS may charge for each request, so it gets none for being idle.
    """
    return nullcontext() if client.is_openai else run_in_background(_reload_model(client, send_request))


async def _reload_model(client: OpenAIClient, send_request: Callable[[], Awaitable[object]]) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(client.timed_out.wait(), None if client.uses_tls else MAX_IDLE_S)
        now = asyncio.get_running_loop().time()
        if client.timed_out.is_set() or now - (client.last_request_time or now) >= MAX_IDLE_S:
            with suppress(openai.OpenAIError, TimeoutError, ValueError):  # a conversation's own request reports it
                await asyncio.wait_for(send_request(), LOAD_TIMEOUT_S)
            client.timed_out.clear()

"""CPU cost of the hosted LLM's client, against a fake server in real time: python -m benchmarks.providers"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from anyio.from_thread import start_blocking_portal
from uvicorn import Config

from crosstalk.config import Settings
from crosstalk.dialog.model import Message, Request
from crosstalk.providers.registry import open_llm
from tests.support.openai import run_fake_openai
from tests.support.providers import create_settings

CALL_COUNT = 24
REPLY_TOKENS = 60
QUESTION = Request("You answer for a shop. " * 40, [Message("user", "When do you open on Sundays?")] * 8)


async def measure_cpu_ms(operation: Callable[[], Awaitable[object]], round_count: int) -> float:
    """Return the CPU milliseconds of one `operation`, excluding the fake servers, which run on another thread."""
    await operation()
    initial_cpu_s = time.thread_time()
    for _ in range(round_count):
        await asyncio.gather(*(operation() for _ in range(CALL_COUNT)))
    return 1000 * (time.thread_time() - initial_cpu_s) / CALL_COUNT / round_count


async def measure_providers(settings: Settings) -> None:
    """Print the table for the LLM client."""
    print("| Operation | CPU, ms |\n|---|---:|")
    async with open_llm(settings) as llm:

        async def generate_reply() -> list[object]:
            return [chunk async for chunk in llm.reply(QUESTION)]

        print(f"| OpenAI LLM, {REPLY_TOKENS} tokens at 80 per second | {await measure_cpu_ms(generate_reply, 4):.1f} |")


def main() -> None:
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(run_fake_openai()) as openai,
    ):
        openai.token_pause_s = 1 / 80
        openai.answer = lambda _: "word " * REPLY_TOKENS
        settings = create_settings(llm={"base_url": openai.url, "timeout_s": 60})
        with asyncio.Runner(
            loop_factory=Config("").get_loop_factory()
        ) as runner:  # the event loop that the server uses
            runner.run(measure_providers(settings))


if __name__ == "__main__":
    main()

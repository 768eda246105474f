"""The notice that tells a user that an answer is delayed."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from crosstalk.dialog.interfaces import WaitingNotice
from crosstalk.i18n import get_message, get_separator, list_translations
from crosstalk.text.sentences import split_sentences

NOTICE_DELAY_S = 2.5
# Speech is not cut short, so a whole notice would delay what follows it, such as the apology for an LLM timeout.
SENTENCE_INTERVAL_S = 4.0


async def stream_with_notice(chunks: AsyncGenerator[str], language: str, *, is_spoken: bool) -> AsyncGenerator[str]:
    """Yield `chunks`, preceded by a `WaitingNotice` if the first takes longer than `NOTICE_DELAY_S`.

    If `is_spoken`, the notice comes as one sentence every `SENTENCE_INTERVAL_S`, until the first chunk.
    """
    queue: asyncio.Queue[str | None] = asyncio.Queue()
    loop, notice = asyncio.get_running_loop(), get_message("dialog.waiting", language)
    timers = [
        loop.call_later(
            NOTICE_DELAY_S + index * SENTENCE_INTERVAL_S,
            queue.put_nowait,
            WaitingNotice(part + get_separator(language)),
        )
        for index, part in enumerate(split_sentences(notice) if is_spoken else [notice])
    ]

    def cancel_timers() -> None:
        while timers:
            timers.pop().cancel()

    async def read_chunks() -> None:
        # One task reads the whole stream, because a provider's timeouts belong to the task that entered them.
        async with aclosing(chunks):
            async for chunk in chunks:
                cancel_timers()
                queue.put_nowait(chunk)

    reader = asyncio.create_task(read_chunks())
    reader.add_done_callback(lambda _: queue.put_nowait(None))
    try:
        while (chunk := await queue.get()) is not None:
            yield chunk
        reader.result()
    finally:
        cancel_timers()
        reader.cancel()
        await asyncio.wait([reader])


def remove_waiting_notice(text: str) -> str:
    """Return the transcript `text` of a spoken reply without the notice that preceded the answer."""
    for notice in list_translations("dialog.waiting"):
        sentences = split_sentences(notice)
        if text.startswith(sentences[0]):
            for sentence in sentences:
                text = text.removeprefix(sentence).lstrip()
            break
    return text

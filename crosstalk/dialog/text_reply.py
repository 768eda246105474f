"""The loop that runs one text reply. Chat, Teams and the terminal share it, and only render its events."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from crosstalk.dialog.events import ReplyDelayed, ReplyEvent, ReplyFinished, ReplyUpdated, SaveFailed
from crosstalk.dialog.interfaces import PlaybackResult, Response, ResponseResult, WaitingNotice

_NOT_DELIVERED = PlaybackResult("", (), interrupted=True, aborted=True)


async def run_text_reply(
    response: Response,
    on_event: Callable[[ReplyEvent], None],
    *,
    update_interval_s: float = 0,
    abandoned: asyncio.Future[None] | None = None,
) -> ResponseResult:
    """Commit `response`, stream its text, store it, and return its result.

    `on_event` receives an optional `ReplyDelayed`, any number of `ReplyUpdated`, `SaveFailed` if the write failed,
    and then `ReplyFinished`. With `update_interval_s`, the chunks after the first are coalesced into one event for
    each interval, and the last ones may appear only in `ReplyFinished`. When `abandoned` resolves, a cancellable
    reply is cancelled and stored as aborted.
    """
    response.commit()
    is_complete = True
    if abandoned is None:
        await _stream_text(response, on_event, update_interval_s)
    else:
        await response.apply_message()
        async with asyncio.TaskGroup() as group:
            streaming = group.create_task(_stream_text(response, on_event, update_interval_s))
            await asyncio.wait([streaming, abandoned], return_when=asyncio.FIRST_COMPLETED)
            if response.is_cancellable:
                streaming.cancel()
        is_complete = not streaming.cancelled()
    result = await response.finish_turn(None if is_complete else _NOT_DELIVERED)
    if not result.stored:
        on_event(SaveFailed())
    on_event(ReplyFinished(result))
    return result


async def _stream_text(response: Response, on_event: Callable[[ReplyEvent], None], update_interval_s: float) -> None:
    text = ""
    timer: asyncio.TimerHandle | None = None

    def emit_update() -> None:
        nonlocal timer
        timer = None
        on_event(ReplyUpdated(text))

    try:
        async with aclosing(response.stream_text()) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, WaitingNotice):
                    on_event(ReplyDelayed(str(chunk)))
                    continue
                is_first, text = not text, text + chunk
                if is_first or not update_interval_s:
                    emit_update()
                elif not timer:
                    timer = asyncio.get_running_loop().call_later(update_interval_s, emit_update)
    finally:
        if timer:
            timer.cancel()

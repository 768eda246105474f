"""The loop of `crosstalk chat`: a conversation on standard input and output."""

import asyncio
import re
import signal
import sys
import threading
from contextlib import suppress

from crosstalk.cli.common import stderr_console
from crosstalk.config import Settings
from crosstalk.desk.sample_data import install_sample
from crosstalk.dialog.agent import Agent
from crosstalk.dialog.cards import get_card_text
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import ReplyDelayed, ReplyEvent, ReplyUpdated
from crosstalk.dialog.interfaces import Response, ResponseResult, UserMessage
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.i18n import get_message
from crosstalk.runtime import open_runtime

_MAX_MESSAGE_LENGTH = 10_000
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # removed, to prevent escape sequence injection


def run_chat(settings: Settings, *, sample: bool, **session_options: str | None) -> None:
    """Run one chat until the user ends it. `session_options` are the persona, language and inquiry.

    With `sample`, the sample shop is installed first.
    """

    async def run_conversation() -> None:
        async with open_runtime(settings, speech=False) as runtime:
            _stop_on_sigterm(runtime.agent)
            if sample:
                await install_sample(runtime.store, runtime.knowledge)
            conversation = await runtime.agent.start_conversation(
                channel="terminal", mode="chat", client="terminal", **session_options
            )
            try:
                await _run_chat_loop(conversation)
            finally:
                await conversation.end_session()

    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(run_conversation())


def _stop_on_sigterm(agent: Agent) -> None:
    """Show a running tool's result, then cancel the current task, so that the runtime closes and spools its writes."""
    task = asyncio.current_task()
    assert task

    async def stop_after_tools() -> None:
        await agent.drain_tools()
        task.cancel()

    signal.signal(signal.SIGTERM, lambda *_: asyncio.run_coroutine_threadsafe(stop_after_tools(), task.get_loop()))


async def _run_chat_loop(conversation: Conversation) -> None:
    _print_hint("/history, /clearhistory and /quit are commands.")
    await _print_reply(conversation.create_fixed_response("greeting", "chat"))
    while (text := await _read_line("You: ")) not in (None, "/quit", "/exit"):
        if text and len(text) > _MAX_MESSAGE_LENGTH:
            stderr_console.print(f"A message may have at most {_MAX_MESSAGE_LENGTH} characters.")
        elif text:
            result = await _print_reply(conversation.create_response(UserMessage(text, "chat")))
            if result.ending:
                break
            if result.offer_close:
                _print_hint("Type /quit to close, or go on.")
    if conversation.has_user_turn and sys.stdin.isatty():
        rating = await _read_line("Thank you. How did it go, from 1 to 5? (Enter skips) ")
        if rating in ("1", "2", "3", "4", "5"):
            await conversation.rate_session(int(rating))


async def _print_reply(reply: Response) -> ResponseResult:
    """Run `reply`, printing its text as it streams, then its card, its sources and any failure to save it."""
    printed_text = ""

    def print_event(event: ReplyEvent) -> None:
        nonlocal printed_text
        match event:
            case ReplyDelayed(notice):
                _print_text(notice)
            case ReplyUpdated(text):
                _print_text(text[len(printed_text) :])
                printed_text = text

    _print_text("Agent: ")
    result = await run_text_reply(reply, print_event)
    _print_text("\n")
    card_lines = get_card_text(result.turn.card).splitlines() if result.turn.card else []
    if any(line not in printed_text for line in card_lines[1:]):
        _print_text("".join(f"  {line}\n" for line in card_lines))
    for source in result.turn.sources:
        _print_text(f"  [{': '.join(filter(None, (source.source, source.title)))}]\n")
    if not result.stored:
        _print_text(f"  [{get_message('dialog.cannot_save', 'en')}]\n")
    return result


def _print_text(text: str) -> None:
    print(_CONTROL_CHARACTERS.sub("", text), end="", flush=True)


def _print_hint(text: str) -> None:
    if sys.stdin.isatty():
        stderr_console.print(text, style="dim")


async def _read_line(prompt: str) -> str | None:
    """Return the next input line, or None at EOF. The thread is a daemon, or else Ctrl-C would wait for a line."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue()

    def read_input() -> None:
        line = None
        with suppress(EOFError, UnicodeError):
            line = input(prompt if sys.stdin.isatty() else "").encode(errors="replace").decode().strip()
        loop.call_soon_threadsafe(lines.put_nowait, line)

    threading.Thread(target=read_input, daemon=True).start()
    return await lines.get()

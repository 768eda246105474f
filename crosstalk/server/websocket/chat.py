"""Chat mode on `/ws`: typed messages are answered in order, and each reply streams."""

import asyncio
from typing import Literal

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import ReplyEvent, ReplyFinished, ReplyUpdated
from crosstalk.dialog.interfaces import FixedMessageId, Response, UserMessage
from crosstalk.dialog.takeover import OperatorResponse, ResponseFactory
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.i18n import LocalizedError
from crosstalk.server import metrics
from crosstalk.server.send_queue import SendQueue
from crosstalk.server.websocket import protocol
from crosstalk.turns.events import TakeoverPhase
from crosstalk.turns.transcript import AGENT

MAX_QUEUED_MESSAGES = 10
UPDATE_INTERVAL_S = 0.04
"""Each update repeats the whole reply so far, so chunks that arrive faster than this are coalesced."""
GRACE_PERIOD_S = 1.5
"""How long generation continues after the client has left, so that a page reload does not discard a quick reply."""


class Chat:
    """The text counterpart of `TakeoverPipeline`: a `TakeoverChannel` with the same `run`, `push_text` and `hang_up`.

    `opening` is the fixed message that the agent sends first, if any.
    """

    def __init__(self, conversation: Conversation, send_queue: SendQueue, opening: FixedMessageId | None) -> None:
        self._conversation, self._send_queue, self._opening = conversation, send_queue, opening
        self._messages: asyncio.Queue[UserMessage | ResponseFactory | None] = asyncio.Queue()
        self._has_grace_expired = False
        self._reply_stopped: asyncio.Future[None] | None = None
        self._reply_text = ""
        self._grace_timer: asyncio.TimerHandle | None = None

    def push_text(self, text: str, message_id: str | None = None) -> None:
        """Queue a typed message. Raises `LocalizedError` if `MAX_QUEUED_MESSAGES` are already queued."""
        if self._messages.qsize() >= MAX_QUEUED_MESSAGES:
            raise LocalizedError("limits.queued_messages")
        self._messages.put_nowait(UserMessage(text, "chat", message_id=message_id))

    def push_recorded_text(self, text: str) -> None:
        """Queue the session's last message, `text`, which is stored but has no reply."""
        self._messages.put_nowait(UserMessage(text, "chat", is_recorded=True))

    def set_takeover_phase(self, phase: TakeoverPhase) -> None:
        if phase == "operator":
            self._stop_reply()

    def queue_response(self, create_response: ResponseFactory) -> None:
        self._messages.put_nowait(create_response)

    def list_open_turns(self) -> list[tuple[str, str]]:
        return [(AGENT, self._reply_text)] if self._reply_text else []

    def hang_up(self) -> None:
        """Make `run` return after the messages that are already queued."""
        self._messages.put_nowait(None)

    def abandon_replies(self) -> None:
        """Cancel the replies that are unfinished after `GRACE_PERIOD_S`. The client's messages are still stored.

        A lost session can store no reply, so it has no grace period.
        """
        if not self._grace_timer:
            loop = asyncio.get_running_loop()
            delay_s = 0 if self._conversation.loss_reason else GRACE_PERIOD_S
            self._grace_timer = loop.call_later(delay_s, self._expire_grace_period)

    async def run(self) -> Literal["hang_up", "transfer"] | None:
        """Answer the queued messages. Return the ending that the agent requested, or None after `hang_up`."""
        if self._opening:
            await self._send_reply(self._conversation.create_fixed_response(self._opening, "chat"), None)
        while message := await self._messages.get():
            response: Response | None
            if isinstance(message, UserMessage):
                response, message_id = self._conversation.create_response(message), message.message_id
            else:
                response, message_id = message("chat"), None
            if response and (ending := await self._send_reply(response, message_id)):
                return ending
        return None

    def _expire_grace_period(self) -> None:
        self._has_grace_expired = True
        self._stop_reply()

    def _stop_reply(self) -> None:
        if self._reply_stopped and not self._reply_stopped.done():
            self._reply_stopped.set_result(None)

    async def _send_reply(self, response: Response, message_id: str | None) -> Literal["hang_up", "transfer"] | None:
        def send_event(event: ReplyEvent) -> None:
            if self._conversation.loss_reason:  # the next message is `ended`, which gives the reason
                return
            metrics.record_event(event, "chat")
            if isinstance(response, OperatorResponse) and isinstance(event, ReplyUpdated):
                return  # the line is complete, so only its final message is sent
            self._reply_text = event.text if isinstance(event, ReplyUpdated) else ""
            if isinstance(event, ReplyFinished):
                stored_id = message_id if event.result.stored else None
                self._send_queue.send_json(protocol.build_acknowledgement(event.result, stored_id))
            else:
                self._send_queue.send_json(protocol.encode_event(event))

        self._reply_stopped = asyncio.get_running_loop().create_future()
        if self._has_grace_expired:
            self._stop_reply()
        result = await run_text_reply(
            response, send_event, update_interval_s=UPDATE_INTERVAL_S, abandoned=self._reply_stopped
        )
        return result.ending

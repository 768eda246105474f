"""The agent turns that the turn controller does not request: the greeting, notices and replies to typed messages."""

import asyncio
from collections import deque

from crosstalk.dialog.interfaces import FixedMessageId, Response, UserMessage
from crosstalk.dialog.takeover import ResponseFactory
from crosstalk.voice.transport import MessageQueueFull, Transport

MAX_QUEUED_TURNS = 8
MAX_YIELD_S = 2.0  # how long a takeover's response waits for a pause in the speech of either side

type QueuedTurn = UserMessage | FixedMessageId
"""A typed message to answer, or a fixed message to speak."""


class AgentTurnQueue:
    """A bounded queue of turns, each of which preempts the agent's current speech. A notice waits outside it."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._turns: asyncio.Queue[QueuedTurn] = asyncio.Queue(MAX_QUEUED_TURNS)
        self._deferred_notice: FixedMessageId | None = None

    def put_turn(self, turn: QueuedTurn) -> None:
        """Append `turn`. If the queue is full, drop it and send `MessageQueueFull`."""
        try:
            self._turns.put_nowait(turn)
        except asyncio.QueueFull:
            self._transport.send_event(MessageQueueFull())

    def put_greeting(self) -> None:
        """Append the greeting, unless another turn is already queued."""
        if self._turns.empty():
            self.put_turn("greeting")

    def defer_notice(self, message_id: FixedMessageId) -> None:
        """Keep `message_id` until `release_notice`, in place of any earlier notice."""
        self._deferred_notice = message_id

    def release_notice(self) -> None:
        """Append the deferred notice, if there is one."""
        if self._deferred_notice:
            self.put_turn(self._deferred_notice)
            self._deferred_notice = None

    async def get_turn(self) -> QueuedTurn:
        return await self._turns.get()


class TakeoverQueue:
    """The responses of a takeover, such as an operator's typed lines. They are spoken in order, and preempt nothing."""

    def __init__(self) -> None:
        self.factories: deque[ResponseFactory] = deque()
        self._yielding_since: float | None = None

    def pop_response(self, now: float, *, has_speech: bool) -> Response | None:
        """Return the next response, unless someone is speaking (`has_speech`) and it has not yet waited for them."""
        self._yielding_since = now if self._yielding_since is None else self._yielding_since
        if has_speech and now < self._yielding_since + MAX_YIELD_S:
            return None
        self._yielding_since = None
        return self.factories.popleft()("voice")

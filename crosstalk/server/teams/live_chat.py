"""A Teams conversation in the live view. It has no socket, so the worker of its last message serves it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.takeover import ResponseFactory
from crosstalk.dialog.text_reply import run_text_reply
from crosstalk.server.live.hub import LiveHub
from crosstalk.store.models import Turn
from crosstalk.tasks import BackgroundTasks
from crosstalk.turns.events import TakeoverPhase

IDLE_TIMEOUT_S = 900


class TeamsLiveChat:
    """The `TakeoverChannel` of `conversation`. `lock` orders its replies, and `send_turn` posts one to Teams."""

    def __init__(
        self,
        hub: LiveHub,
        conversation: Conversation,
        lock: asyncio.Lock,
        send_turn: Callable[[Turn], Awaitable[object]],
        tasks: BackgroundTasks,
    ) -> None:
        self.conversation, self.send_turn = conversation, send_turn
        self._hub, self._lock, self._tasks = hub, lock, tasks
        self._idle_timer: asyncio.TimerHandle | None = None
        self._reply_stopped: asyncio.Future[None] | None = None
        self._live = hub.open_session(conversation)
        self._live.set_channel(self)
        conversation.set_loss_callback(lambda _: self.close())

    def start_reply(self) -> asyncio.Future[None]:
        """Restart the idle timeout, and return a future that resolves if an operator takes over during this reply."""
        self._restart_idle_timer()
        self._reply_stopped = asyncio.get_running_loop().create_future()
        return self._reply_stopped

    def close(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._hub.close_session(self._live)

    def set_takeover_phase(self, phase: TakeoverPhase) -> None:
        if phase == "operator" and self._reply_stopped and not self._reply_stopped.done():
            self._reply_stopped.set_result(None)

    def queue_response(self, create_response: ResponseFactory) -> None:
        self._restart_idle_timer()
        self._tasks.start_task(self._send_response(create_response))

    def list_open_turns(self) -> Sequence[tuple[str, str]]:
        return []

    def _restart_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(IDLE_TIMEOUT_S, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._live.hold:
            self._restart_idle_timer()
        else:
            self.close()

    async def _send_response(self, create_response: ResponseFactory) -> None:
        async with self._lock:
            if response := create_response("chat"):
                result = await run_text_reply(response, lambda _: None)
                await self.conversation.detach_client()
                if result.turn.text and not self.conversation.loss_reason:
                    await self.send_turn(result.turn)

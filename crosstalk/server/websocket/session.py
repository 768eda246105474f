"""The lifecycle of a session on one socket: starting or resuming it, switching its mode, and ending it."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.interfaces import FixedMessageId
from crosstalk.errors import StoreError
from crosstalk.i18n import get_message, join_sentences
from crosstalk.runtime import Runtime
from crosstalk.server import logs
from crosstalk.server.admission import AdmissionController
from crosstalk.server.live.hub import LiveHub
from crosstalk.server.rate_limits import BusyError, LimitError
from crosstalk.server.send_queue import SendQueue
from crosstalk.server.websocket import protocol
from crosstalk.server.websocket.chat import Chat
from crosstalk.server.websocket.transport import WebSocketTransport, validate_voice
from crosstalk.store.models import Turn
from crosstalk.tasks import log_error
from crosstalk.voice.takeover_pipeline import TakeoverPipeline

_RESUMABLE_REASONS = ("replaced", "restart", "failed")


class SessionRegistry:
    """The sessions that this worker serves on sockets, by id. The instance is `app.state.sessions`."""

    def __init__(self, runtime: Runtime, admission: AdmissionController, hub: LiveHub) -> None:
        self.runtime, self.admission, self.hub = runtime, admission, hub
        self.active: dict[str, ClientSession] = {}

    async def open_session(self, start: protocol.Start, client: str, send_queue: SendQueue) -> ClientSession:
        """Create or resume the session that `start` describes. Raises `BadInputError` or `StoreError`."""
        if start.voice is not None:
            validate_voice(self.runtime, start.voice)
        if start.resume:
            conversation = await self._resume_conversation(start.resume, client)
        else:
            conversation = await self.runtime.agent.start_conversation(
                channel="web",
                client=client,
                language=start.language,
                inquiry=start.inquiry,
                persona=start.persona,
            )
        logs.session_id.set(conversation.session.id)
        return ClientSession(self, conversation, client, send_queue)

    async def _resume_conversation(self, credentials: protocol.Credentials, client: str) -> Conversation:
        # After a dropped connection, the client detects the dead socket long before the server does.
        previous = self.active.get(credentials.session)
        if previous and secrets.compare_digest(previous.conversation.secret.encode(), credentials.secret.encode()):
            await previous.close("replaced")
        agent = self.runtime.agent
        conversation = await agent.resume_conversation(credentials.session, credentials.secret, client=client)
        if conversation is None:
            raise protocol.UnknownSessionError("That session cannot be resumed. Start a new one.")
        return conversation


class ClientSession:
    """One conversation on one socket. At any time it is run by either a `TakeoverPipeline` or a `Chat`."""

    def __init__(
        self, registry: SessionRegistry, conversation: Conversation, client: str, send_queue: SendQueue
    ) -> None:
        self.conversation = conversation
        self.end_reason: asyncio.Future[protocol.EndReason | None] = asyncio.get_running_loop().create_future()
        """Resolves when the session stops, to None if the client disconnected."""
        self.transport: WebSocketTransport | None = None
        """The transport of the current call, or None in chat mode."""
        self._registry, self._client, self._send_queue = registry, client, send_queue
        self._runtime, self._admission = registry.runtime, registry.admission
        self._handler: TakeoverPipeline | Chat | None = None
        self._handler_task: asyncio.Task[None] | None = None
        self._mode_lock = asyncio.Lock()
        self._close_task: asyncio.Task[None] | None = None
        self._message_ids: set[str] = set()
        self._live = registry.hub.open_session(conversation)
        registry.active[conversation.session.id] = self
        conversation.set_loss_callback(self._set_end_reason)

    @property
    def has_ended(self) -> bool:
        """Whether the session has stopped on this socket. Its last write may still be in progress."""
        return self.end_reason.done()

    @property
    def language(self) -> str:
        """The language of the replies in the current mode."""
        return self.conversation.get_language("voice" if self.transport else "chat")

    async def start(self, start: protocol.Start) -> None:
        """Enter the first mode and send `ready`. A new session is greeted, and a resumed one gets its history."""
        history = await self.conversation.get_transcript() if start.resume else None
        self._message_ids = {turn.message_id for turn in history or () if turn.message_id}
        self._live.add_history(history or ())
        unanswered_turn = None if self._live.hold else _find_unanswered_turn(history or ())
        ready = protocol.build_ready(
            self.conversation.session.id, self.conversation.secret, history, reply_pending=unanswered_turn is not None
        )
        await self._enter_mode(start, ready, greet=not start.resume)
        if unanswered_turn:
            await self._respond_after_resume(unanswered_turn)

    async def switch_mode(self, options: protocol.SetMode) -> None:
        """End the current call or chat, and enter the mode in `options`."""
        if options.voice is not None:
            validate_voice(self._runtime, options.voice)
        await self._enter_mode(options, protocol.MODE_CHANGED, greet=False)

    async def push_text(self, text: str, message_id: str | None) -> None:
        """Charge for a typed message and queue it. A known `message_id` is ignored, so that resending is safe."""
        if message_id in self._message_ids:
            return
        await self._admission.quota.spend_credit(self._client)
        if recipient := self.transport or self._handler:
            recipient.push_text(text, message_id)
        if message_id:
            self._message_ids.add(message_id)

    async def close(self, reason: protocol.EndReason | None, rating: int | None = None) -> None:
        """Stop the session, and wait until it is stored. If it is called again, the first `reason` stands."""
        self._set_end_reason(reason)
        if not self._close_task:
            self._close_task = asyncio.create_task(self._finalize_session(self.end_reason.result(), rating))
        await asyncio.shield(self._close_task)

    def _set_end_reason(self, reason: protocol.EndReason | None) -> None:
        if not self.has_ended:
            self.end_reason.set_result(reason)

    async def _respond_after_resume(self, unanswered_turn: Turn) -> None:
        """In chat, answer the turn. In a call, where the drop may have truncated it, ask the caller to repeat it."""
        if self.transport:
            self.transport.pipeline.queue_notice("ask_again")
        elif isinstance(chat := self._handler, Chat):
            try:
                await self._admission.quota.spend_credit(self._client)
            except (LimitError, StoreError) as error:
                self._send_queue.send_json(protocol.encode_error(error, self.language))
            else:
                chat.push_recorded_text(unanswered_turn.text)

    async def _enter_mode(
        self, options: protocol.ModeOptions, confirmation: protocol.Ready | protocol.ModeChanged, *, greet: bool
    ) -> None:
        """Start the handler of `options.mode`, or a chat if a call is refused, and send `confirmation`."""
        async with self._mode_lock, AsyncExitStack() as resources:
            await self._stop_handler()
            if self.has_ended:
                return
            refusal = await self._try_admit_call(resources) if options.mode == "voice" else None
            if options.mode == "voice" and not refusal:
                self.transport = WebSocketTransport(
                    self._runtime, self.conversation, self._send_queue, options, self._admission.peers, greet=greet
                )
                resources.push_async_callback(self.transport.close)
                self._handler = self.transport.pipeline
            else:
                opening: FixedMessageId | None = "greeting" if greet else None
                if refusal:
                    self._send_queue.send_json(protocol.add_chat_fallback(refusal))
                    opening = "busy" if refusal["code"] == "busy" else opening
                self._handler = Chat(self.conversation, self._send_queue, opening)
            settings = self._runtime.settings.server
            self._send_queue.send_json(protocol.add_mode(confirmation, "voice" if self.transport else "chat", settings))
            self._handler_task = asyncio.create_task(self._run_handler(self._handler, resources.pop_all()))
            self._live.set_channel(self._handler)

    async def _try_admit_call(self, resources: AsyncExitStack) -> protocol.Error | None:
        """Add a call slot to `resources`, or return the error that says why the call is refused."""
        if not self._runtime.has_voice(self.conversation.session.language):
            return self._build_refusal("no_speech", get_message("limits.no_speech", self.language))
        try:
            await resources.enter_async_context(self._admission.admit_call(self._client))
        except BusyError as error:
            return self._build_refusal("busy", error.format_message(self.language))
        except (LimitError, StoreError) as error:
            return protocol.encode_error(error, self.language)
        return None

    def _build_refusal(self, code: protocol.ErrorCode, cause: str) -> protocol.Error:
        sentences = cause, get_message("limits.chat_instead", self.language)
        return protocol.build_error(code, join_sentences(sentences, self.language))

    async def _run_handler(self, handler: TakeoverPipeline | Chat, resources: AsyncExitStack) -> None:
        reason: protocol.EndReason | None
        try:
            async with resources:
                if isinstance(handler, Chat):
                    reason = await handler.run()
                else:
                    reason = await self._admission.run_call(handler, self._client)
        except Exception as error:
            reason = "failed"
            log_error("The conversation", error)
            self._send_queue.send_json(
                protocol.build_error("failed", get_message("dialog.cannot_answer", self.language))
            )
        if reason:
            self._set_end_reason(reason)

    async def _stop_handler(self) -> None:
        self.transport = None
        self._live.set_channel(None)
        if self._handler:
            self._handler.hang_up()
        if self._handler_task:
            await asyncio.wait([self._handler_task])
        self._handler = None

    async def _finalize_session(self, reason: protocol.EndReason | None, rating: int | None) -> None:
        conversation, session_id = self.conversation, self.conversation.session.id
        logs.session_id.set(session_id)  # the task that requested the close may belong to another session
        self._registry.hub.close_session(self._live)
        if isinstance(self._handler, Chat):  # before the lock, which a mode switch holds until the replies finish
            self._handler.abandon_replies()
        try:
            async with self._mode_lock:
                await self._stop_handler()
            if rating:
                await conversation.rate_session(rating)
            should_detach = reason in (None, "deleted", *_RESUMABLE_REASONS)
            await (conversation.detach_client() if should_detach else conversation.end_session())
        finally:
            if self._registry.active.get(session_id) is self:
                del self._registry.active[session_id]
        if reason:
            reason = conversation.loss_reason or reason  # the store may have refused the last write
            ended = protocol.Ended(type="ended", reason=reason, resumable=reason in _RESUMABLE_REASONS)
            self._send_queue.send_json(ended)


def _find_unanswered_turn(turns: Sequence[Turn]) -> Turn | None:
    """Return the customer's last turn if no reply follows it. A turn that holds only tool calls is no reply."""
    last_turn = next((turn for turn in reversed(turns) if turn.text or turn.card), None)
    return last_turn if last_turn and last_turn.role == "user" else None

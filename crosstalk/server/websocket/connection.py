"""The `/ws` endpoint: it reads a client's frames, enforces their limits, and dispatches them to the session."""

import asyncio
import logging
from contextlib import suppress

from starlette import status
from starlette.responses import Response
from starlette.websockets import WebSocket

from crosstalk.errors import BadInputError, CrosstalkError, StoreError
from crosstalk.server.rate_limits import AUDIO_BURST_S, MAX_AUDIO_SPEED, LimitError, TokenBucket, get_client_key
from crosstalk.server.security import get_server_host, is_loopback
from crosstalk.server.send_queue import SendQueue
from crosstalk.server.websocket import protocol
from crosstalk.server.websocket.session import ClientSession, SessionRegistry

log = logging.getLogger(__name__)

START_TIMEOUT_S = 15
RATING_TIMEOUT_S = 600
CHAT_IDLE_TIMEOUT_S = 1800
FRAMES_PER_S, FRAME_BURST = 500, 3000
INVALID_FRAME_COST, CALL_CONTROL_COST, MODE_SWITCH_COST = 10, 20, 100
"""The extra tokens charged for a frame that is refused, or that can reach the store or a provider."""


class FloodError(LimitError):
    """The client has exceeded a rate limit of the socket, and is disconnected."""


async def serve_socket(socket: WebSocket) -> None:
    """Serve one `/ws` connection until it closes."""
    if socket.app.state.admission.is_draining and "x-forwarded-for" in socket.headers:
        await socket.send_denial_response(Response(status_code=503))  # so that the proxy tries another worker
        return
    await socket.accept()
    await Connection(socket, socket.app.state.sessions).run()


class Connection:
    """One accepted WebSocket, which carries at most one session."""

    def __init__(self, socket: WebSocket, registry: SessionRegistry) -> None:
        self._socket, self._registry = socket, registry
        self._client = get_client_key(socket)
        self._send_queue = SendQueue(socket)
        self._frame_bucket = TokenBucket(FRAMES_PER_S, FRAME_BURST)
        self._audio_bucket = TokenBucket(MAX_AUDIO_SPEED, AUDIO_BURST_S)
        self._session: ClientSession | None = None
        self._has_requested_voice = self._expects_rating = False
        self._finished = asyncio.Event()
        self._close_code = status.WS_1000_NORMAL_CLOSURE
        self._deadline = asyncio.timeout(START_TIMEOUT_S)

    async def run(self) -> None:
        """Hold a connection slot while the client is served, then close the socket."""
        try:
            with self._registry.admission.connections.acquire_slot(self._client):
                await self._serve_client()
        except LimitError as error:
            self._send_error(error)
            self._close_code = status.WS_1013_TRY_AGAIN_LATER
        finally:
            await self._send_queue.close(self._close_code)

    async def _serve_client(self) -> None:
        """Return when the client disconnects or stops reading, or when no further message is expected."""
        self._send_queue.writer.add_done_callback(lambda _: self._finished.set())
        reader = asyncio.create_task(self._read_frames())
        reader.add_done_callback(lambda _: self._finished.set())
        try:
            await self._finished.wait()
        finally:
            reader.cancel()
            await asyncio.wait([reader])
            await self._close_session()
        if not reader.cancelled():
            reader.result()

    async def _read_frames(self) -> None:
        try:
            async with self._deadline, asyncio.TaskGroup() as self._task_group:
                while (frame := await self._socket.receive())["type"] == "websocket.receive":
                    if not self._frame_bucket.try_consume(1):
                        raise FloodError("flood", "limits.flood")
                    try:
                        if (pcm := frame.get("bytes")) is not None:
                            self._handle_audio(pcm)
                        else:
                            await self._handle_message(protocol.parse_message(frame["text"]))
                    except FloodError:
                        raise
                    except CrosstalkError as error:
                        self._frame_bucket.try_consume(INVALID_FRAME_COST)
                        self._send_error(error)
                self._finished.set()
        except* FloodError as errors:
            log.warning("Dropped a client: %s", errors.exceptions[0])
            self._send_error(errors.exceptions[0])
            self._close_code = status.WS_1008_POLICY_VIOLATION
        except* TimeoutError:
            if not self._session:
                self._send_error(BadInputError(f"No session was started within {START_TIMEOUT_S} s."))
            elif not self._session.has_ended:
                self._send_queue.send_json(protocol.Ended(type="ended", reason="idle", resumable=True))

    def _handle_audio(self, pcm: bytes) -> None:
        if len(pcm) % 2 or len(pcm) > protocol.MAX_FRAME_BYTES:
            raise BadInputError(
                f"Audio must be whole 16-bit samples, at most {protocol.MAX_FRAME_BYTES} bytes a frame."
            )
        if transport := self._require_session().transport:
            if not self._audio_bucket.try_consume(len(pcm) / 2 / transport.sample_rate):
                raise FloodError("audio_speed", "limits.audio_speed")
            transport.push_socket_audio(pcm)
        elif not self._has_requested_voice:  # otherwise the frame was in flight when the call ended or was refused
            raise BadInputError("Audio needs voice mode.")

    async def _handle_message(self, message: protocol.ClientMessage) -> None:
        match message:
            case protocol.Ping():
                self._send_queue.send_json(protocol.PONG)
            case protocol.Start():
                await self._handle_start(message)
            case protocol.End(rating=rating):
                await self._handle_end(self._require_session(), rating)
            case protocol.Text():
                await self._handle_text(message)
            case protocol.SetMode():
                self._frame_bucket.try_consume(MODE_SWITCH_COST)
                self._has_requested_voice |= message.mode == "voice"
                await self._require_active_session().switch_mode(message)
                self._reset_idle_timeout()
            case _ if transport := self._require_session().transport:
                self._frame_bucket.try_consume(0 if isinstance(message, protocol.PlaybackReport) else CALL_CONTROL_COST)
                await transport.handle_control(message, self._get_loopback_address())
            case _ if not self._has_requested_voice:
                raise BadInputError(f'"{message.type}" needs voice mode.')

    async def _handle_text(self, message: protocol.Text) -> None:
        try:
            await self._require_active_session().push_text(message.text, message.id)
        except CrosstalkError as error:
            self._frame_bucket.try_consume(INVALID_FRAME_COST)
            self._send_error(error, message.id)
        else:
            self._reset_idle_timeout()

    async def _handle_start(self, start: protocol.Start) -> None:
        if self._session:
            raise BadInputError("The session has already started.")
        self._has_requested_voice, self._expects_rating = start.mode == "voice", start.rate_after
        try:
            self._session = session = await self._open_session(start)
            self._task_group.create_task(self._watch_session_end(session))
            await session.start(start)
        except StoreError:
            self._finished.set()
            raise
        self._reset_idle_timeout()

    async def _open_session(self, start: protocol.Start) -> ClientSession:
        """Suspend `START_TIMEOUT_S` meanwhile, because a resume waits for a confirmed tool that may take longer."""
        deadline = self._deadline.when()
        self._deadline.reschedule(None)
        try:
            return await self._registry.open_session(start, self._client, self._send_queue)
        finally:
            self._deadline.reschedule(deadline)

    async def _watch_session_end(self, session: ClientSession) -> None:
        """Close `session` when it ends for any reason, then wait for a rating if `start` had `rate_after`."""
        reason = await asyncio.shield(session.end_reason)
        await self._close_session()
        reason = session.conversation.loss_reason or reason
        if self._expects_rating and reason in ("end", "hang_up", "transfer", "limit"):
            self._set_timeout(RATING_TIMEOUT_S)
        else:
            self._finished.set()

    async def _handle_end(self, session: ClientSession, rating: int | None) -> None:
        had_ended = session.has_ended
        with suppress(StoreError):  # `_watch_session_end` reports it
            await session.close("end", rating)
        if had_ended and rating:
            await session.conversation.rate_session(rating)
        if had_ended or rating:
            self._finished.set()

    async def _close_session(self) -> None:
        try:
            if self._session:
                await self._session.close(None)
        except StoreError as error:
            if self._close_code == status.WS_1000_NORMAL_CLOSURE:
                self._close_code = status.WS_1011_INTERNAL_ERROR
                self._send_error(error)
            self._finished.set()

    def _require_session(self) -> ClientSession:
        if not self._session:
            raise BadInputError('The first message must be "start".')
        return self._session

    def _require_active_session(self) -> ClientSession:
        if (session := self._require_session()).has_ended:
            raise BadInputError("The session has ended.")
        return session

    def _reset_idle_timeout(self) -> None:
        if not (session := self._require_session()).has_ended:
            self._set_timeout(None if session.transport else CHAT_IDLE_TIMEOUT_S)  # a call has its own silence timeout

    def _set_timeout(self, timeout_s: float | None) -> None:
        self._deadline.reschedule(timeout_s and asyncio.get_running_loop().time() + timeout_s)

    def _get_loopback_address(self) -> str | None:
        """Return the server's address if both ends of the connection are on loopback."""
        server_host = get_server_host(self._socket.scope)
        return server_host if is_loopback(server_host) and is_loopback(self._client) else None

    def _send_error(self, error: Exception, message_id: str | None = None) -> None:
        language = self._session.language if self._session else self._registry.runtime.settings.dialog.language
        self._send_queue.send_json(protocol.encode_error(error, language, message_id))

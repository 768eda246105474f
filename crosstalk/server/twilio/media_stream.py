"""One telephone call, from the `start` message of Twilio's media stream until the stream closes."""

import asyncio
import json
import logging
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from crosstalk.desk.handoff import HandoffState
from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import SaveFailed
from crosstalk.errors import CrosstalkError, ProviderError, StoreError
from crosstalk.runtime import Runtime
from crosstalk.server import logs
from crosstalk.server.admission import AdmissionController
from crosstalk.server.live.hub import LiveHub
from crosstalk.server.rate_limits import LimitError, TokenBucket
from crosstalk.server.send_queue import SendQueue
from crosstalk.server.twilio.transport import SAMPLE_RATE_HZ, DtmfCollector, TwilioTransport
from crosstalk.store.expiring_sets import CallDispositions
from crosstalk.store.interface import ExpiringSetStore
from crosstalk.voice.transport import ProviderFailed

log = logging.getLogger(__name__)

START_TIMEOUT_S = 10
IDLE_TIMEOUT_S = 30  # Twilio sends audio even when nobody speaks, so a stream with no frames has failed
DISPOSITION_TTL_S = 300
_MALFORMED_MESSAGE_ERRORS = (ValueError, LookupError, TypeError, RecursionError)

_Parameter = Annotated[str, Field(max_length=200)]
CallDisposition = Literal["hang_up", "transfer", "busy", "failed"]
"""How the stream ended, which determines the TwiML that Twilio gets next."""


class StreamParameters(BaseModel):
    """The custom parameters that the `/phone` webhook passes to the stream."""

    caller: _Parameter = "unknown"
    language: _Parameter | None = None
    inquiry: _Parameter | None = None
    persona: _Parameter | None = None
    missed_transfer: bool = False
    """True if the call has returned from a transfer that nobody answered."""


class _StreamStart(BaseModel):
    stream_sid: _Parameter = Field(alias="streamSid")
    call_sid: _Parameter = Field(alias="callSid")
    parameters: StreamParameters = Field(StreamParameters(), alias="customParameters")


async def load_disposition(store: ExpiringSetStore, call_sid: str) -> str:
    """Return the `CallDisposition` of `call_sid`, or "failed" if none was stored.

    It is in the store because Twilio's next request may reach any worker.
    """
    with suppress(StoreError):
        if disposition := await CallDispositions(store).get_disposition(call_sid):
            return disposition
        log.error(
            "The media stream of a telephone call never opened, or its worker stopped. Twilio opens no stream for a "
            "trial account, and needs /phone/stream as a WebSocket on port 443"
        )
    return "failed"


async def serve_stream(socket: WebSocket) -> None:
    """Run the call on an authenticated media stream, store its disposition, and close the stream."""
    await socket.accept()
    dispositions = CallDispositions(socket.app.state.runtime.fail_fast_store)
    send_queue, close_code = SendQueue(socket), status.WS_1000_NORMAL_CLOSURE
    try:
        if start := await _receive_start(socket):
            disposition = await _answer_call(socket, send_queue, start)
            with suppress(StoreError):
                await dispositions.save_disposition(start.call_sid, disposition, DISPOSITION_TTL_S)
        else:
            close_code = status.WS_1008_POLICY_VIOLATION
    finally:
        await send_queue.close(close_code)


async def _receive_start(socket: WebSocket) -> _StreamStart | None:
    with suppress(WebSocketDisconnect, TimeoutError, *_MALFORMED_MESSAGE_ERRORS):
        async with asyncio.timeout(START_TIMEOUT_S):
            while (message := await socket.receive_json())["event"] != "start":
                pass
        return _StreamStart.model_validate(message["start"])
    return None


async def _answer_call(socket: WebSocket, send_queue: SendQueue, start: _StreamStart) -> CallDisposition:
    runtime: Runtime = socket.app.state.runtime
    admission: AdmissionController = socket.app.state.admission
    client, options = start.parameters.caller, start.parameters.model_dump(exclude={"caller", "missed_transfer"})
    try:
        async with admission.admit_call(client):
            conversation = await runtime.agent.start_conversation(
                channel="phone", mode="voice", client=client, **options
            )
            logs.session_id.set(conversation.session.id)
            if start.parameters.missed_transfer:
                HandoffState(conversation.session).record_missed_transfer()
            try:
                return await _PhoneCall(socket, send_queue, start.stream_sid, conversation).run()
            finally:
                with suppress(StoreError):  # the dialog retries the write, and a transfer must not be blocked
                    await conversation.end_session()
    except LimitError:
        return "busy"
    except CrosstalkError as error:
        log.error("A telephone call failed: %s", error)
        return "failed"


class _PhoneCall:
    """Feeds the audio, marks and DTMF keys of a media stream to a `VoicePipeline`."""

    def __init__(self, socket: WebSocket, send_queue: SendQueue, stream_sid: str, conversation: Conversation) -> None:
        runtime: Runtime = socket.app.state.runtime
        self._admission: AdmissionController = socket.app.state.admission
        self._socket, self._send_queue, self._client = socket, send_queue, conversation.client
        self._transport = TwilioTransport(send_queue, stream_sid, self._handle_failure)
        self._pipeline = runtime.create_pipeline(conversation, self._transport)
        self._dtmf = DtmfCollector(self._push_digits, runtime.settings.phone.keypad_wait_s)
        self._audio_bucket = TokenBucket(rate=2, burst=30)  # seconds of audio
        self._frame_bucket = TokenBucket(rate=500, burst=5000)
        self._dtmf_bucket = TokenBucket(rate=0.2, burst=10)  # keypad entries, each of which costs a reply
        self._conversation = conversation
        self._failure: CallDisposition | None = None
        self._pipeline.set_stt_loss_callback(self._end_failed_call)
        conversation.set_loss_callback(lambda _: self._pipeline.hang_up())

    async def run(self) -> CallDisposition:
        reader = asyncio.create_task(self._read_frames())
        for task in (reader, self._send_queue.writer):
            task.add_done_callback(lambda _: self._pipeline.hang_up())
        hub: LiveHub = self._socket.app.state.live
        live = hub.open_session(self._conversation)
        live.set_channel(self._pipeline)
        try:
            ending = await self._admission.run_call(self._pipeline, self._client)
            if not (reader.done() or self._failure):
                await self._transport.wait_for_playback()
        finally:
            hub.close_session(live)
            reader.cancel()
            self._dtmf.pop_digits()
        if self._failure or ending == "restart":
            return self._failure or "failed"
        return "transfer" if ending == "transfer" else "busy" if ending == "limit" else "hang_up"

    async def _read_frames(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(IDLE_TIMEOUT_S) as deadline:
                while (frame := await self._socket.receive())["type"] == "websocket.receive":
                    if (deadline.when() or 0) - loop.time() < IDLE_TIMEOUT_S - 1:  # a timer for each frame is costly
                        deadline.reschedule(loop.time() + IDLE_TIMEOUT_S)
                    if not (self._frame_bucket.try_consume(1) and self._handle_message(frame.get("text") or "")):
                        return

    def _handle_message(self, text: str) -> bool:
        """Return whether the stream continues. A malformed message is ignored."""
        try:
            message: dict[str, Any] = json.loads(text)
            event = message["event"]
            pcm = self._transport.codec.decode_payload(message["media"]["payload"]) if event == "media" else b""
            position_s = self._transport.handle_mark(message["mark"]["name"]) if event == "mark" else None
            key = str(message["dtmf"]["digit"]) if event == "dtmf" else ""
        except _MALFORMED_MESSAGE_ERRORS:
            return True
        if pcm:
            if not self._audio_bucket.try_consume(len(pcm) / 2 / SAMPLE_RATE_HZ):
                return False
            self._pipeline.push_audio(pcm)
        elif position_s is not None:
            self._pipeline.report_playback_position(position_s)
        elif key:
            self._pipeline.mute_recent_recording()  # the DTMF tone may be a digit of a secret
            self._dtmf.push_key(key)
        return bool(event != "stop")

    def _push_digits(self, digits: str) -> None:
        if self._dtmf_bucket.try_consume(1):
            self._pipeline.push_text(digits)

    def _handle_failure(self, event: ProviderFailed | SaveFailed) -> None:
        """Speak a store failure, and end the call on a TTS failure: a telephone cannot fall back to text."""
        if isinstance(event, SaveFailed):
            self._pipeline.queue_notice("cannot_save")
        else:
            self._end_failed_call(event.error)

    def _end_failed_call(self, error: ProviderError) -> None:
        self._failure = self._failure or ("busy" if error.busy else "failed")
        self._pipeline.hang_up()

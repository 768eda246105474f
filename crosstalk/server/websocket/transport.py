"""The `Transport` of a call on `/ws`. Its events use the socket, and its audio uses the socket or WebRTC."""

import asyncio
import time
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.events import ReplyFinished
from crosstalk.errors import BadInputError
from crosstalk.runtime import Runtime
from crosstalk.server import metrics
from crosstalk.server.admission import ConcurrencyLimiter
from crosstalk.server.rate_limits import BusyError
from crosstalk.server.send_queue import SendQueue
from crosstalk.server.websocket import protocol
from crosstalk.voice.transport import ClearAudio, OutputEvent

if TYPE_CHECKING:
    from crosstalk.server.webrtc.peer import Peer

SWITCH_AFTER_SILENCE_S = 0.3
"""After this long with no output the agent is between turns, where a switch to WebRTC is inaudible."""


def validate_voice(runtime: Runtime, voice: str) -> None:
    """Raise `BadInputError` unless `voice` is the id of a TTS voice."""
    voice_ids = [choice.id for choice in runtime.speech_providers.tts.choices()]
    if voice not in voice_ids:
        raise BadInputError(f"Unknown voice. Choose from: {', '.join(voice_ids)}.")


class WebSocketTransport:
    """Connects a new `pipeline` to one client. It implements `Transport` and `PeerListener`."""

    def __init__(
        self,
        runtime: Runtime,
        conversation: Conversation,
        send_queue: SendQueue,
        options: protocol.ModeOptions,
        peer_limiter: ConcurrencyLimiter,
        *,
        greet: bool,
    ) -> None:
        self.sample_rate = options.sample_rate
        self._runtime, self._conversation, self._send_queue = runtime, conversation, send_queue
        self._acquire_peer_slot, self._peer_slot = partial(peer_limiter.acquire_slot, conversation.client), ExitStack()
        self._peer: Peer | None = None
        self._input_peer: Peer | None = None
        """`_peer`, while the client has selected WebRTC."""
        self._output_peer: Peer | None = None
        """Follows `_input_peer`, but changes to WebRTC only between the agent's turns."""
        self._last_write_time = 0.0
        self._last_message_id: str | None = None
        self._socket_audio_s = self._webrtc_audio_s = 0.0
        self.pipeline = runtime.create_pipeline(
            conversation,
            self,
            voice=options.voice,
            interrupt=options.interrupt,
            greet=greet,
            send_predictions=options.predictions,
        )

    # From the pipeline to the client.

    def write_audio(self, pcm: bytes) -> None:
        """Send the agent's audio over WebRTC if the client has selected it, or else on the socket."""
        if self._conversation.loss_reason:
            return
        now, duration_s = time.monotonic(), len(pcm) / 2 / self.sample_rate
        if not self._input_peer or now - self._last_write_time > SWITCH_AFTER_SILENCE_S:
            self._output_peer = self._input_peer
        self._last_write_time = now
        if self._output_peer:
            self._webrtc_audio_s += duration_s
            self._output_peer.write_audio(pcm)
        else:
            self._socket_audio_s += duration_s
            self._send_queue.send_frame(pcm)

    def send_event(self, event: OutputEvent) -> None:
        """Send `event` as a message of the socket protocol. A lost session only clears its audio before `ended`."""
        if self._conversation.loss_reason and not isinstance(event, ClearAudio):
            return
        metrics.record_event(event, "voice")
        if self._peer and isinstance(event, ClearAudio):
            self._peer.clear_audio()
        # A typed message interrupts the reply before it, so an interrupted reply may precede the message's storage.
        if isinstance(event, ReplyFinished) and event.result.stored and not event.result.turn.cut:
            self._send_queue.send_json(protocol.build_acknowledgement(event.result, self._last_message_id))
        else:
            self._send_queue.send_json(protocol.encode_event(event))

    # From the client to the pipeline.

    def push_socket_audio(self, pcm: bytes) -> None:
        """Pass a binary frame to the pipeline, unless the client has selected WebRTC."""
        if not self._input_peer:
            self.pipeline.push_audio(pcm)

    def push_text(self, text: str, message_id: str | None) -> None:
        """Pass a typed message to the pipeline. The next complete reply acknowledges `message_id`."""
        self._last_message_id = message_id
        self.pipeline.push_text(text, message_id)

    async def handle_control(self, message: protocol.CallControl, loopback_address: str | None) -> None:
        """Apply `message` to the call. `loopback_address` is the server's address, if the client is on this machine."""
        match message:
            case protocol.PlaybackReport(seconds=seconds) if not self._output_peer:
                self.pipeline.report_playback_position(min(seconds, self._socket_audio_s) + self._webrtc_audio_s)
            case protocol.SetPushToTalk(down=down):
                self.pipeline.set_push_to_talk(down)
            case protocol.SetInterruptMode(interrupt=interrupt):
                self.pipeline.set_interrupt_mode(interrupt)
            case protocol.SetVoice(voice=voice):
                validate_voice(self._runtime, voice)
                self.pipeline.set_voice(voice)
            case protocol.Offer(sdp=sdp):
                await self._accept_offer(sdp, loopback_address)
            case protocol.SetTransport(transport=transport):
                self._select_transport(transport)

    async def close(self) -> None:
        """Close the WebRTC peer, if any, and release its slot."""
        self._peer_slot.close()
        if self._peer:
            await self._peer.close()

    # WebRTC.

    def on_peer_answer(self, sdp: str) -> None:
        self._send_queue.send_json(protocol.Answer(type="answer", sdp=sdp))

    def on_peer_audio(self, pcm: bytes) -> None:
        if self._input_peer:
            self.pipeline.push_audio(pcm)

    def on_peer_playback(self, unplayed_s: float) -> None:
        self.pipeline.report_playback_position(self._socket_audio_s + self._webrtc_audio_s - unplayed_s)

    def on_peer_failure(self) -> None:
        self._peer_slot.close()
        self._select_transport("socket")

    async def _accept_offer(self, sdp: str, loopback_address: str | None) -> None:
        if self._peer:
            raise BadInputError("A call takes one WebRTC offer.")
        try:
            self._peer_slot.enter_context(self._acquire_peer_slot())
        except BusyError:
            self._select_transport("socket")
            return
        # aiortc is large and slow to import, and a server whose clients use only the socket never needs it.
        peer_module = await asyncio.to_thread(import_module, "crosstalk.server.webrtc.peer")
        self._peer = peer = peer_module.Peer(self._runtime.settings.server, self.sample_rate, self)
        peer.accept_offer(sdp, loopback_address)

    def _select_transport(self, name: protocol.TransportName) -> None:
        if name == "webrtc" and not (self._peer and self._peer.is_open):
            raise BadInputError("WebRTC is not connected.")
        self._input_peer = self._peer if name == "webrtc" else None
        self._send_queue.send_json(protocol.TransportChanged(type="transport", transport=name))

"""OpenAI's live transcription, on the Realtime API's WebSocket.

The model has no VAD, so each pause commits the audio so far as an item. Results have no timestamps or speakers.
"""

import asyncio
import base64
import json
import logging
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

from crosstalk.providers.errors import ErrorCause, ServiceError
from crosstalk.providers.keyterms import select_keyterms
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.streaming_stt.session import STTSession
from crosstalk.providers.websocket import (
    WebSocketTransport,
    get_connect_options,
    guard_handshake,
    to_websocket_url,
    translate_errors,
)
from crosstalk.text.sentences import split_words
from crosstalk.voice.audio_input import AudioFramer
from crosstalk.voice.speech import LISTEN_RATE_HZ, Recognition

log = logging.getLogger(__name__)

SAMPLE_RATE_HZ = 24_000  # the only rate of PCM that the API accepts
MIN_COMMIT_S = 0.14  # the API refuses a commit of under 100 ms, and the resampler holds a frame back
DELTA_LAG_S = 0.3  # a delta is assumed to be this far behind the audio
CONFIRM_TIMEOUT_S = 1
_REQUEST_HINT = "check that the server has live transcription, and the model"
_EVENT_PREFIX = "conversation.item.input_audio_transcription."
_CAUSE_BY_CODE: dict[str | None, ErrorCause] = {
    "invalid_api_key": "key",
    "insufficient_quota": "quota",
    "rate_limit_exceeded": "quota",
    "session_expired": "dropped",
}


@dataclass(slots=True)
class _Item:
    text: str = ""
    is_complete: bool = False


class LiveSession(STTSession):
    """Also implements `BiasableListening`. If `confirm`, opening waits for the server to accept the model."""

    responds_during_speech = False

    def __init__(
        self, client: OpenAIClient, model: str, language: str, keyterms: Sequence[str], *, confirm: bool
    ) -> None:
        super().__init__(client.name)
        self._client, self._model, self._language, self._keyterms = client, model, language, keyterms
        self._keywords: list[str] | None = select_keyterms(keyterms)  # None once the server has refused them
        self._is_confirmed = not confirm
        self._framer = AudioFramer(LISTEN_RATE_HZ, SAMPLE_RATE_HZ)
        self._items: dict[str, _Item] = {}  # in the order of their audio, which need not be that of their completion
        self._completed_ids: deque[str] = deque(maxlen=16)
        self._item_edges_s: deque[float] = deque()  # the start of the first item, then the time of each commit

    def set_phrases(self, phrases: Sequence[str]) -> None:
        keywords = select_keyterms(chain(self._keyterms, phrases))
        if self._keywords is not None and keywords != self._keywords:
            self._keywords = keywords
            self._send_json(self._build_session_update(keywords))

    def _build_session_update(self, keywords: list[str] | None) -> dict[str, Any]:
        transcription = {"model": self._model, "languages": [self._language]}
        audio_input = {
            "format": {"type": "audio/pcm", "rate": SAMPLE_RATE_HZ},
            "transcription": transcription if keywords is None else transcription | {"keywords": keywords},
            "turn_detection": None,
        }
        return {"type": "session.update", "session": {"type": "transcription", "audio": {"input": audio_input}}}

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[WebSocketTransport]:
        client = self._client
        url = to_websocket_url(str(client.sdk.base_url))
        transport = WebSocketTransport(url, {})
        options = get_connect_options(url) | {"create_connection": transport.adopt_connection}
        async with guard_handshake(client.name, client.key_hint, _REQUEST_HINT):
            await client.sdk.realtime.connect(
                extra_query={"intent": "transcription"}, websocket_connection_options=cast(Any, options)
            ).enter()
        try:
            self._completed_ids.clear()
            self._transport, self._framer = transport, AudioFramer(LISTEN_RATE_HZ, SAMPLE_RATE_HZ)
            self._send_json(self._build_session_update(self._keywords or None))
            with translate_errors(client.name), suppress(TimeoutError):
                async with asyncio.timeout(CONFIRM_TIMEOUT_S):
                    while not self._is_confirmed:
                        self._handle_message(await transport.recv())
            self._is_confirmed, self._items, self._item_edges_s = True, {}, deque([self._sender.buffer.start_s])
            yield transport
        finally:
            self._transport = None
            await transport.close()

    def _send_audio(self, pcm: bytes) -> None:
        if audio := b"".join(self._framer.split_frames(pcm)):
            self._send_json({"type": "input_audio_buffer.append", "audio": base64.b64encode(audio).decode()})

    def _send_finalize(self) -> None:
        if self._sender.sent_until_s - self._item_edges_s[-1] >= MIN_COMMIT_S:
            self._item_edges_s.append(self._sender.sent_until_s)
            self._send_json({"type": "input_audio_buffer.commit"})
            self._retry.expect_response()

    def _poll(self) -> None:
        if len(self._item_edges_s) == 1:
            self._transcript.finalize_stale_words()

    def _handle_message(self, text: str | bytes) -> None:
        event = json.loads(text)
        match event["type"].removeprefix(_EVENT_PREFIX):
            case _ if event.get("item_id") in self._completed_ids:
                pass  # it would start an item that is never completed, and that blocks the later ones
            case "session.updated":
                self._is_confirmed = True
            case "input_audio_buffer.committed":
                self._items.setdefault(event["item_id"], _Item())
            case "delta":
                self._items.setdefault(event["item_id"], _Item()).text += event.get("delta") or ""
                self._emit_interim()
            case "completed":
                self._items[event["item_id"]] = _Item(str.strip(event["transcript"]), is_complete=True)
                self._completed_ids.append(event["item_id"])
                self._emit_finals()
            case "failed":
                raise ServiceError(self._service, _CAUSE_BY_CODE.get(event["error"].get("code"), "server"))
            case "error":
                self._handle_error(event["error"])

    def _handle_error(self, error: dict[str, Any]) -> None:
        if self._keywords and "keywords" in (error.get("param") or ""):
            log.warning("%s refused %d key terms, so this stream has none", self._service, len(self._keywords))
            self._keywords = None
            self._send_json(self._build_session_update(None))
        elif cause := _CAUSE_BY_CODE.get(error.get("code")):
            raise ServiceError(self._service, cause, self._client.key_hint if cause == "key" else "")
        elif error.get("type") == "invalid_request_error":
            raise ServiceError(self._service, "request", _REQUEST_HINT)
        else:
            raise ServiceError(self._service, "server")

    def _emit_interim(self) -> None:
        texts = [word for item in self._items.values() for word in split_words(item.text)]
        now_s = self._sender.sent_until_s
        words = self._transcript.estimate_words(texts, self._item_edges_s[0], now_s - DELTA_LAG_S)
        if words:  # it is not the response that a commit waits for
            self._transcript.add_result(Recognition(words, False, now_s))

    def _emit_finals(self) -> None:
        edges_s = self._item_edges_s
        while len(edges_s) > 1 and self._items and self._items[item_id := next(iter(self._items))].is_complete:
            texts, start_s = split_words(self._items.pop(item_id).text), edges_s.popleft()
            self._add_result(Recognition(self._transcript.estimate_words(texts, start_s, edges_s[0]), True, edges_s[0]))
        if len(edges_s) > 1:
            self._retry.expect_response()
        self._emit_interim()

"""Deepgram streaming STT with the Flux models, on `/v2/listen`.

Flux does not end turns here. Each pause gets a `ForceEndTurn`, whose `EndOfTurn` is only a final result, and Flux's
end-of-turn confidence goes to the turn controller as `Recognition.p_end`.
"""

import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any

from crosstalk.providers.deepgram.client import parse_message
from crosstalk.providers.deepgram.keyterms import CreateRequest, connect_with_keyterms, select_model_keyterms
from crosstalk.providers.deepgram.streaming import DeepgramStreamingSTT
from crosstalk.providers.streaming_stt.session import STTSession
from crosstalk.providers.websocket import WebSocketTransport
from crosstalk.turns.transcript import CALLER, Word
from crosstalk.voice.speech import Listening, Recognition

log = logging.getLogger(__name__)

SERVICE = "Deepgram Flux"
ENGLISH_MODEL, MULTILINGUAL_MODEL = "flux-general-en", "flux-general-multi"

EAGER_THRESHOLD = 0.5  # at this confidence Flux reports at once, and not with its next periodic update
TURN_TIMEOUT_MS = 20_000  # within the resend buffer
# ForceEndTurn decodes no more audio, so the last word needs some silence after it. An eager event shows that it has.
FORCE_DELAY_S = 0.1


class FluxSTT(DeepgramStreamingSTT):
    """Flux has no diarization."""

    default_model, api_version, lag_s = ENGLISH_MODEL, "v2", 0.25

    def listen_for_phrases(self, language: str, phrases: Sequence[str]) -> AbstractAsyncContextManager[Listening]:
        model = (
            MULTILINGUAL_MODEL if language != "en" and self.model_name.startswith(ENGLISH_MODEL) else self.model_name
        )
        create_request = partial(
            self._create_request,
            model=model,
            eot_threshold=1.0,
            eager_eot_threshold=EAGER_THRESHOLD,
            eot_timeout_ms=TURN_TIMEOUT_MS,
            language_hint=language if model.startswith(MULTILINGUAL_MODEL) else None,
        )
        return _FluxSession(create_request, partial(select_model_keyterms, model, self._settings), phrases).open()


class _FluxSession(STTSession):
    """Also implements `BiasableListening`."""

    def __init__(
        self, create_request: CreateRequest, select_terms: Callable[[Sequence[str]], list[str]], phrases: Sequence[str]
    ) -> None:
        super().__init__(SERVICE)
        self._create_request, self._select_terms = create_request, select_terms
        self._keyterms = select_terms(phrases)
        self._forced_times_s: deque[float] = deque(maxlen=16)  # of each ForceEndTurn that has no response yet

    def set_phrases(self, phrases: Sequence[str]) -> None:
        if (keyterms := self._select_terms(phrases)) != self._keyterms:
            self._keyterms = keyterms
            self._send_json({"type": "Configure", "keyterms": keyterms})

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[WebSocketTransport]:
        self._forced_times_s.clear()
        self._finalize_delay_s = FORCE_DELAY_S
        async with connect_with_keyterms(SERVICE, self._create_request, self._keyterms) as transport:
            yield transport

    def _send_finalize(self) -> None:
        self._forced_times_s.append(self._sender.sent_until_s)
        self._send_json({"type": "ForceEndTurn"})

    def _poll(self) -> None:
        self._transcript.finalize_stale_words()

    def _handle_message(self, text: str | bytes) -> None:
        message = parse_message(SERVICE, text)
        match message["type"]:
            case "TurnInfo":
                self._handle_turn_info(message)
            case "Warning" if message.get("code") == "FORCE_END_TURN_NO_ACTIVE_TURN" and self._forced_times_s:
                self._add_result(Recognition((), True, self._forced_times_s.popleft()))
            case "ConfigureFailure":
                log.warning("%s refused %d key terms, and keeps the previous ones", SERVICE, len(self._keyterms))

    def _handle_turn_info(self, message: dict[str, Any]) -> None:
        event, entries, offset_s = message["event"], message["words"], self._offset_s
        until_s = offset_s + float(message["audio_window_end"])
        if event != "Update":
            self._finalize_delay_s = 0 if event == "EagerEndOfTurn" else FORCE_DELAY_S
        if message.get("trigger") == "manual" and self._forced_times_s:
            self._forced_times_s.popleft()
        if all(entry.get("start") is not None and entry.get("end") is not None for entry in entries):
            words = tuple(Word(CALLER, str(e["word"]), offset_s + e["start"], offset_s + e["end"]) for e in entries)
        else:
            start_s = offset_s + float(message["audio_window_start"])
            words = self._transcript.estimate_words([str(entry["word"]) for entry in entries], start_s, until_s)
        p_end = min(max(0.0, float(message["end_of_turn_confidence"])), 1.0)
        confidence = min((float(entry.get("confidence") or 0) for entry in entries), default=0)
        self._add_result(Recognition(words, event == "EndOfTurn", until_s, p_end), confidence)

"""Deepgram streaming STT with the Nova models, on `/v1/listen`."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from time import monotonic
from typing import Any

from crosstalk.providers.deepgram.client import parse_message
from crosstalk.providers.deepgram.keyterms import CreateRequest, connect_with_keyterms, select_model_keyterms
from crosstalk.providers.deepgram.streaming import DeepgramStreamingSTT
from crosstalk.providers.streaming_stt.session import STTSession
from crosstalk.providers.websocket import WebSocketTransport
from crosstalk.turns.transcript import Word, format_caller_label
from crosstalk.voice.speech import Listening, Recognition

SERVICE = "Deepgram recognition"
DEFAULT_MODEL = "nova-3"

KEEP_ALIVE_INTERVAL_S = 4
ENDPOINT_WAIT_S = 0.25  # Deepgram's own endpoint usually comes within this, and cannot split a word as Finalize can


class DeepgramSTT(DeepgramStreamingSTT):
    """A stream keeps its first key terms, since Deepgram's regional endpoints cannot change them."""

    default_model, api_version, lag_s = DEFAULT_MODEL, "v1", 0.2

    def listen_for_phrases(self, language: str, phrases: Sequence[str]) -> AbstractAsyncContextManager[Listening]:
        create_request = partial(
            self._create_request,
            model=self.model_name,
            language=language,
            interim_results="true",
            punctuate="true",
            diarize_model="latest" if self._settings.diarize else None,
            endpointing=self._settings.endpointing_ms,
            request_options={"additional_query_parameters": {"filler_words": "true"} if language == "en" else {}},
        )
        keyterms = select_model_keyterms(self.model_name, self._settings, phrases)
        return _NovaSession(create_request, keyterms, is_diarized=self._settings.diarize).open()


class _SpeakerMap:
    """Keeps diarization labels stable across connections, each of which numbers its speakers from 0."""

    def __init__(self) -> None:
        self.last_speaker = self._first_speaker = 0

    def reset_numbering(self) -> None:
        """Assume that a new connection's speaker 0 is the last speaker of the previous connection."""
        self._first_speaker = self.last_speaker

    def record_speaker(self, number: int) -> None:
        self.last_speaker = {0: self._first_speaker, self._first_speaker: 0}.get(number, number)


class _NovaSession(STTSession):
    def __init__(self, create_request: CreateRequest, keyterms: list[str], *, is_diarized: bool) -> None:
        super().__init__(SERVICE, is_diarized=is_diarized)
        self._create_request, self._keyterms = create_request, keyterms
        self._speakers = _SpeakerMap()
        self._finalize_delay_s = ENDPOINT_WAIT_S

    def _connect(self) -> AbstractAsyncContextManager[WebSocketTransport]:
        self._speakers.reset_numbering()
        return connect_with_keyterms(SERVICE, self._create_request, self._keyterms)

    def _send_finalize(self) -> None:
        self._send_json({"type": "Finalize"})

    def _poll(self) -> None:
        if monotonic() - self._sender.last_send_monotonic_s >= KEEP_ALIVE_INTERVAL_S:
            self._sender.last_send_monotonic_s = monotonic()
            self._send_json({"type": "KeepAlive"})

    def _handle_message(self, text: str | bytes) -> None:
        message = parse_message(SERVICE, text)
        if message["type"] != "Results":
            return
        is_final, entries = bool(message.get("is_final")), message["channel"]["alternatives"][0]["words"]
        if is_final and entries and (message.get("speech_final") or message.get("from_finalize")):
            # Noise can hide pauses from Deepgram. Finalize is then sent without delay.
            self._finalize_delay_s = 0 if message.get("from_finalize") else ENDPOINT_WAIT_S
        words = tuple(self._parse_word(entry, is_final) for entry in entries)
        until_s = self._offset_s + message["start"] + message["duration"]
        confidence = min((entry.get("confidence") or 0 for entry in entries), default=0)
        self._add_result(Recognition(words, is_final, until_s), confidence)

    def _parse_word(self, entry: dict[str, Any], is_final: bool) -> Word:
        if is_final:  # diarization of interim results is unreliable
            self._speakers.record_speaker(int(entry.get("speaker") or 0))
        speaker, text = format_caller_label(self._speakers.last_speaker), entry.get("punctuated_word") or entry["word"]
        return Word(speaker, str(text), self._offset_s + entry["start"], self._offset_s + entry["end"])

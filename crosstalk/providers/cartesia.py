"""Cartesia TTS, with word timestamps. It uses a plain WebSocket, because the SDK's requires an older `websockets`."""

import re
from base64 import b64decode
from contextlib import AbstractAsyncContextManager
from typing import Any

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.providers.api_keys import get_api_key
from crosstalk.providers.errors import create_http_error
from crosstalk.providers.hosted_tts.connection import SocketSpeaking, select_native_rate
from crosstalk.providers.hosted_tts.contexts import ContextConnection
from crosstalk.providers.hosted_tts.voices import ConfiguredVoices
from crosstalk.providers.websocket import get_ssl_context, open_websocket, to_websocket_url
from crosstalk.voice.speech import Speaking, Speech

SERVICE = "Cartesia"
BASE_URL = "https://api.cartesia.ai"
API_VERSION = "2026-03-01"  # the shape of `voice` and `language` depends on it
DEFAULT_MODEL = "sonic-3.5"
DEFAULT_VOICE = "f786b574-daa5-4673-aa0c-cbe3e8534c02"  # the voice in the SDK's examples
RATES_HZ = (8000, 16000, 22050, 24000, 44100, 48000)
REQUEST_HINT = "check tts.voice, tts.model and tts.base_url"

_TAG_START = re.compile(r"<(?=[A-Za-z/])")  # the service obeys SSML tags in a transcript


class CartesiaTTS(ConfiguredVoices):
    """Implements `Voice`."""

    def __init__(self, settings: Settings) -> None:
        section = self._section = settings.tts
        super().__init__(section, SERVICE, DEFAULT_VOICE)
        key = get_api_key(section, settings.secrets.cartesia_api_key)
        if not key and not section.base_url:
            raise BadInputError('Cartesia needs a key: set CARTESIA_API_KEY, or choose provider = "local"')
        self._url = f"{to_websocket_url(section.base_url or BASE_URL)}/tts/websocket"
        self._headers = {"Cartesia-Version": API_VERSION} | ({"X-API-Key": key} if key else {})
        self._key_hint = f"check {section.api_key_env or 'CARTESIA_API_KEY'}"
        get_ssl_context()

    def speak(self, choice: str, sample_rate: int) -> AbstractAsyncContextManager[Speaking]:
        voice, native_hz = self.get_voice(choice), select_native_rate(RATES_HZ, sample_rate)
        options = {
            "model_id": self._section.model or DEFAULT_MODEL,
            "voice": {"mode": "id", "id": voice.id},
            "language": voice.language,
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": native_hz},
            "add_timestamps": True,
            "continue": False,
        }

        def connect() -> _CartesiaConnection:
            return _CartesiaConnection(self._url, self._headers, self._key_hint, options)

        return SocketSpeaking(SERVICE, connect, native_hz, sample_rate, self._section.timeout_s, has_timestamps=True)


class _CartesiaConnection(ContextConnection):
    def __init__(self, url: str, headers: dict[str, str], key_hint: str, options: dict[str, Any]) -> None:
        super().__init__(SERVICE, open_websocket(SERVICE, url, headers, key_hint, REQUEST_HINT))
        self._key_hint, self._options = key_hint, options

    def _open_context(self, text: str) -> None:
        self._send_to_context(self._options | {"transcript": _TAG_START.sub("< ", text)})

    def _send_cancellation(self) -> None:
        self._send_to_context({"cancel": True})

    def _handle_message(self, message: dict[str, Any]) -> None:
        context_id = message.get("context_id")
        if message["type"] == "error" and (not context_id or self._is_current(context_id)):
            raise create_http_error(SERVICE, int(message.get("status_code") or 500), self._key_hint, REQUEST_HINT)
        if not self._is_current(context_id):
            return
        match message["type"]:
            case "chunk":
                self._put_speech(Speech(b64decode(message["data"])))
            case "timestamps" if times := message.get("word_timestamps"):
                words = zip(times["words"], map(float, times["start"]), map(float, times["end"]), strict=False)
                marks = tuple(mark for word in words for mark in self._aligner.align_token(*word))
                self._put_speech(Speech(b"", marks=marks))
            case "done":
                self._finish_text()

"""ElevenLabs TTS, with character timestamps. It uses a plain WebSocket, because the SDK has no multi-context client."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any
from urllib.parse import quote, urlencode

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.providers.api_keys import get_api_key
from crosstalk.providers.errors import ServiceError
from crosstalk.providers.hosted_tts.connection import SocketSpeaking, select_native_rate
from crosstalk.providers.hosted_tts.contexts import ContextConnection
from crosstalk.providers.hosted_tts.voices import ConfiguredVoices
from crosstalk.providers.websocket import WebSocketTransport, get_ssl_context, open_websocket, to_websocket_url
from crosstalk.tasks import run_in_background
from crosstalk.text.scripts import UNSPACED_CHARACTERS
from crosstalk.voice.speech import Speaking, Speech, TextMark

SERVICE = "ElevenLabs"
BASE_URL = "https://api.elevenlabs.io"
DEFAULT_MODEL = "eleven_flash_v2_5"
RATES_HZ = (8000, 16000, 22050, 24000)  # 44.1 kHz needs a higher plan
REQUEST_HINT = "check tts.voice, tts.model and tts.base_url"
MAX_CONTEXTS = 4  # of the 5 that a socket allows, since a keep-alive message may open the default context
KEEP_ALIVE_INTERVAL_S = 10
CLOSE_DELAY_S = 0.3  # after the latest audio, if the alignment does not show that the text is complete

_TOKEN = re.compile(rf"[{UNSPACED_CHARACTERS}]|[^\W_{UNSPACED_CHARACTERS}]+")


class ElevenLabsTTS(ConfiguredVoices):
    """Implements `Voice`. There is no default voice, because the service has retired those that all accounts had."""

    def __init__(self, settings: Settings) -> None:
        section = self._section = settings.tts
        key = get_api_key(section, settings.secrets.elevenlabs_api_key)
        if not key and not section.base_url:
            raise BadInputError('ElevenLabs needs a key: set ELEVENLABS_API_KEY, or choose provider = "local"')
        super().__init__(section, SERVICE)
        self._root_url = to_websocket_url(section.base_url or BASE_URL).removesuffix("/v1")
        self._headers = {"xi-api-key": key} if key else {}
        self._key_hint = f"check {section.api_key_env or 'ELEVENLABS_API_KEY'}"
        get_ssl_context()

    def speak(self, choice: str, sample_rate: int) -> AbstractAsyncContextManager[Speaking]:
        voice, native_hz = self.get_voice(choice), select_native_rate(RATES_HZ, sample_rate)
        model = self._section.model or DEFAULT_MODEL
        query = {"model_id": model, "output_format": f"pcm_{native_hz}", "auto_mode": "true", "sync_alignment": "true"}
        if not model.endswith("_v2"):  # those models do not accept a language
            query["language_code"] = voice.language
        url = f"{self._root_url}/v1/text-to-speech/{quote(voice.id, safe='')}/multi-stream-input?{urlencode(query)}"

        def connect() -> _ElevenLabsConnection:
            return _ElevenLabsConnection(url, self._headers, self._key_hint, native_hz)

        return SocketSpeaking(SERVICE, connect, native_hz, sample_rate, self._section.timeout_s, has_timestamps=True)


class _ElevenLabsConnection(ContextConnection):
    """The service reports a context's end only after `close_context`, which is also how a context is interrupted.

    A context that is closed too early loses its audio, so it is closed when its last character has arrived.
    """

    def __init__(self, url: str, headers: dict[str, str], key_hint: str, native_hz: int) -> None:
        super().__init__(SERVICE, open_websocket(SERVICE, url, headers, key_hint, REQUEST_HINT))
        self._key_hint, self._bytes_per_s = key_hint, 2 * native_hz
        self._unfinished_ids: set[str] = set()
        self._received_s = 0.0
        self._is_context_open = False
        self._close_timer: asyncio.TimerHandle | None = None

    def has_capacity(self, character_count: int) -> bool:
        return len(self._unfinished_ids) < MAX_CONTEXTS

    def _open_context(self, text: str) -> None:
        self._unfinished_ids.add(self._context_id)
        self._received_s, self._is_context_open = 0.0, True
        self._send_to_context({"text": " "})
        self._send_to_context({"text": f"{text} "})
        self._send_to_context({"flush": True})

    def _send_cancellation(self) -> None:
        self._close_context()

    def _close_context(self, delay_s: float = 0) -> None:
        """Close the current context after `delay_s`, instead of at any time that was set before."""
        if self._close_timer:
            self._close_timer.cancel()
        if self._is_context_open and delay_s:
            self._close_timer = asyncio.get_running_loop().call_later(delay_s, self._close_context)
        elif self._is_context_open:
            self._is_context_open = False
            self._send_to_context({"close_context": True})

    async def _exchange_messages(self, socket: WebSocketTransport) -> None:
        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(KEEP_ALIVE_INTERVAL_S)
                self._send_queue.put_nowait({"text": ""})

        async with run_in_background(keep_alive()):
            await super()._exchange_messages(socket)

    def _handle_message(self, message: dict[str, Any]) -> None:
        if message.get("error"):
            raise self._create_error(message["error"])
        context_id, is_final = message.get("contextId"), message.get("isFinal")
        if is_final:
            self._unfinished_ids -= {context_id}
        if not self._is_current(context_id):
            return
        pcm, alignment = b64decode(message.get("audio") or ""), message.get("alignment") or {}
        self._put_speech(Speech(pcm, marks=tuple(self._read_marks(alignment)) if alignment.get("chars") else ()))
        self._received_s += len(pcm) / self._bytes_per_s
        if is_final:
            self._close_context()
            self._finish_text()
        elif pcm:
            self._close_context(0 if self._aligner.is_complete else CLOSE_DELAY_S)

    def _read_marks(self, alignment: dict[str, Any]) -> Iterator[TextMark]:
        """Yield the marks for `alignment`, whose times are relative to the audio in the same message."""
        characters, starts_ms = alignment["chars"], alignment["charStartTimesMs"]
        for token in _TOKEN.finditer("".join(character[:1] or " " for character in characters)):
            first, last = token.start(), token.end() - 1
            end_ms = starts_ms[last] + alignment["charDurationsMs"][last]
            yield from self._aligner.align_token(
                token[0], self._received_s + starts_ms[first] / 1000, self._received_s + end_ms / 1000
            )

    def _create_error(self, code: str) -> ServiceError:
        """Return the error for `code`. The service accepts the handshake before it checks the key and the voice."""
        if re.search("api_key|auth|permission", code):
            return ServiceError(SERVICE, "key", self._key_hint)
        if re.search("quota|concurren|rate_limit|payment", code):
            return ServiceError(SERVICE, "quota")
        if re.search("voice|model|language|plan", code):
            return ServiceError(SERVICE, "request", REQUEST_HINT)
        return ServiceError(SERVICE, "server")

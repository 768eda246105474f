"""Deepgram Aura TTS."""

import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager
from string import ascii_uppercase

from crosstalk.config import Settings
from crosstalk.errors import BadInputError
from crosstalk.providers.deepgram.client import create_client
from crosstalk.providers.deepgram.tts_connection import SERVICE, AuraConnection
from crosstalk.providers.hosted_tts.connection import SocketSpeaking, select_native_rate
from crosstalk.voice.speech import Speaking, Speech, VoiceChoice

VOICES = (
    *(
        f"aura-2-{name}-en"
        for name in ("thalia", "andromeda", "helena", "apollo", "arcas", "aries", "draco", "pandora")
    ),
    *(f"aura-2-{name}-ja" for name in ("izanami", "uzume", "ama", "ebisu", "fujin")),
)
RATES_HZ = (8000, 16000, 24000, 32000, 48000)

_SPELLED_LETTERS = re.compile(r"(?<![\w'’])[A-Z](?:(?:[ -]|, )[A-Z](?![\w'’])){2,}")
_LETTER_NAMES = (
    "A, bee see dee ee eff gee aitch eye jay kay el em en oh pee cue are ess tee you vee double-you ex why zee"
).split()  # the comma keeps "A" from being read as an article


class DeepgramTTS:
    """Implements `Voice` with Aura."""

    def __init__(self, settings: Settings) -> None:
        section = self._section = settings.tts
        preferred = [*section.voices.values(), section.voice or section.model or VOICES[0]]
        for model in preferred:
            if not (model.startswith("aura-") and model.count("-") >= 2):
                raise BadInputError(f'tts.voice: "{model}" is not an Aura voice, such as "{VOICES[0]}"')
        self._choices = [
            VoiceChoice(model, model.split("-")[-2].title(), model.split("-")[-1])
            for model in dict.fromkeys([*preferred, *VOICES])
        ]
        self._api = create_client(section, settings.secrets).speak.v1

    def choices(self) -> Sequence[VoiceChoice]:
        return self._choices

    def speak(self, choice: str, sample_rate: int) -> AbstractAsyncContextManager[Speaking]:
        native_hz, opt_out = select_native_rate(RATES_HZ, sample_rate), str(self._section.mip_opt_out).lower()

        def connect() -> AuraConnection:
            return AuraConnection(
                self._api.connect(model=choice, encoding="linear16", sample_rate=str(native_hz), mip_opt_out=opt_out)
            )

        speaking_class = _EnglishSpeaking if choice.endswith("-en") else SocketSpeaking
        return speaking_class(SERVICE, connect, native_hz, sample_rate, self._section.timeout_s, has_timestamps=False)


class _EnglishSpeaking(SocketSpeaking):
    def say(self, text: str, *, urgent: bool) -> AsyncGenerator[Speech]:
        return super().say(_name_spelled_letters(text), urgent=urgent)


def _name_spelled_letters(text: str) -> str:
    """Write each run of three or more single letters as their names, since Aura is reported to cut such a run off."""

    def name_letters(run: re.Match[str]) -> str:
        names = (_LETTER_NAMES[ascii_uppercase.index(letter)] for letter in run[0] if letter.isalpha())
        return " ".join(names).removesuffix(",")

    return _SPELLED_LETTERS.sub(name_letters, text)

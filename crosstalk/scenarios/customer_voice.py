"""The synthesis of a customer's turns, with the TTS provider that the agent uses."""

from contextlib import aclosing

import numpy as np
from cachetools import LRUCache

from crosstalk.config import Settings
from crosstalk.errors import BadInputError, validate_choice
from crosstalk.providers.registry import select_providers
from crosstalk.scenarios.audio import FRAME_SAMPLES, MIN_AUDIBLE_RMS, Samples, compute_frame_levels, decode_pcm
from crosstalk.scenarios.schema import split_at_pauses
from crosstalk.text.sentences import ends_with_terminator
from crosstalk.text.spoken.verbalizer import verbalize_text
from crosstalk.voice.speech import LISTEN_RATE_HZ, Voice

_CACHE_SAMPLES = 600 * LISTEN_RATE_HZ


class CustomerVoice:
    """Synthesizes turns with `tts`. Scenarios share most of their phrases, so the audio is cached."""

    def __init__(self, tts: Voice) -> None:
        self._tts = tts
        self._cache: LRUCache[tuple[str, str], Samples] = LRUCache(_CACHE_SAMPLES, getsizeof=len)

    def select_voice(self, language: str, requested: str | None) -> str:
        """Return `requested`, or else the default voice of `language`."""
        if not (voice_ids := [voice.id for voice in self._tts.choices() if voice.language == language]):
            raise BadInputError(f"the TTS provider has no voice for the language {language!r}")
        return validate_choice("caller_voice", requested, voice_ids) if requested else voice_ids[0]

    async def synthesize_turn(self, text: str, voice_id: str) -> Samples:
        """Return the audio of `text`, from its first sound to its last. Each `[pause 0.8]` is exactly that long."""
        parts = split_at_pauses(text)
        phrase_indexes = [index for index, part in enumerate(parts) if isinstance(part, str)]
        *leading_parts, last_phrase = parts[phrase_indexes[0] : phrase_indexes[-1] + 1]
        chunks: list[Samples] = []
        for part in leading_parts:
            if isinstance(part, str):  # without a comma, the pitch would fall as at the end of a turn
                is_punctuated = ends_with_terminator(part) or part.endswith((",", "、"))
                chunks.append(await self._synthesize_phrase(part if is_punctuated else f"{part},", voice_id))
            else:
                chunks.append(np.zeros(round(part * LISTEN_RATE_HZ), np.float32))
        return np.concatenate([*chunks, await self._synthesize_phrase(str(last_phrase), voice_id)])

    async def _synthesize_phrase(self, text: str, voice_id: str) -> Samples:
        if (samples := self._cache.get((voice_id, text))) is not None:
            return samples
        language = next(voice.language for voice in self._tts.choices() if voice.id == voice_id)
        async with (
            self._tts.speak(voice_id, LISTEN_RATE_HZ) as speaking,
            aclosing(speaking.say(verbalize_text(text, language).text, urgent=False)) as stream,
        ):
            samples = decode_pcm(b"".join([speech.pcm async for speech in stream]))
        audible = np.flatnonzero(compute_frame_levels(samples) > MIN_AUDIBLE_RMS)
        if not audible.size:
            raise BadInputError(f"the voice {voice_id} cannot pronounce {text[:40]!r}")
        samples = samples[audible[0] * FRAME_SAMPLES : (audible[-1] + 1) * FRAME_SAMPLES]
        if len(samples) <= _CACHE_SAMPLES:
            self._cache[voice_id, text] = samples
        return samples


def create_customer_voice(settings: Settings, agent_tts: Voice) -> CustomerVoice:
    """Return a voice on `agent_tts`, or on a deterministic copy of the local TTS, so that runs are repeatable."""
    if select_providers(settings)["tts"] != "local":
        return CustomerVoice(agent_tts)
    from crosstalk.providers.local.tts.provider import LocalTTS

    return CustomerVoice(LocalTTS(settings.embedded.voice_source, settings.embedded.voices, is_deterministic=True))

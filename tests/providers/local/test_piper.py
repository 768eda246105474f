import asyncio
import os
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

from crosstalk.config import Settings
from crosstalk.conformance import VoiceSuite
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.local.tts import provider
from crosstalk.turns.transcript import join_words
from tests.support import recordings

RATE = 16_000


@pytest.fixture
def voice():
    recordings.synthesize_speech("Hello.")  # makes later synthesis deterministic
    return recordings.get_local_tts()


async def synthesize(voice, text, choice=None):
    async with voice.speak(choice or voice.choices()[0].id, RATE) as speaking:
        chunks = [chunk async for chunk in speaking.say(text, urgent=True)]
    return chunks, np.frombuffer(b"".join(chunk.pcm for chunk in chunks), "<i2")


class TestPiper(VoiceSuite):
    pass


async def test_audio_streams_without_leading_silence(voice):
    chunks, samples = await synthesize(voice, "Our sofas are delivered within three working days.")
    assert np.abs(samples[: RATE // 25]).max() > 200
    assert len(chunks[0].pcm) / 2 / RATE < 0.4


async def test_word_timestamps_follow_spoken_form(voice, recogniser):
    chunks, samples = await synthesize(voice, "It costs $347 in the morning — today.")
    ends = [end for chunk in chunks for end in chunk.word_ends_s]
    assert len(ends) == 8
    assert ends[2] - ends[1] > 1
    transcript = recogniser.transcribe(samples.tobytes())
    assert ends[5] == pytest.approx(next(word.end for word in transcript if word.text.startswith("morning")), abs=0.35)


@pytest.mark.parametrize("text", ["", " ", "...", "🙂", "[[ ]]", "a\0b", "日本語", "\ud83d", "9 " * 30])
async def test_unusual_text_is_synthesized(voice, text):
    chunks, samples = await synthesize(voice, text)
    assert len(samples) < 15 * RATE
    assert sum(len(chunk.word_ends_s) for chunk in chunks) in (0, len(text.split()))


def test_price_and_code_are_intelligible(recogniser):
    transcript = join_words(
        recogniser.transcribe(recordings.synthesize_speech("It costs $7.50, and the code is 41729."))
    ).lower()
    assert "seven dollars and fifty cents" in transcript or "$7.50" in transcript
    assert re.sub(r"\W", "", transcript).endswith(("fouroneseventwonine", "41729"))


async def test_japanese_is_spoken_a_phrase_at_a_time_without_clipping(voice):
    pytest.importorskip("pyopenjtalk", reason="needs the extra ja")
    chunks, samples = await synthesize(voice, "はい、価格は$899です。", provider.JAPANESE.id)
    assert len(chunks) >= 2
    assert 5000 < np.abs(samples).max() < 32000


async def test_voice_download_does_not_block_other_calls(voice, monkeypatch):
    names, fetched = Settings().embedded.voices, threading.Event()
    loaded = voice.load_voice_model(names[0])
    monkeypatch.setattr(provider, "Piper", lambda source, name, **_: (name == names[0] or fetched.wait()) and loaded)
    new_tts = provider.load_local_tts(Settings())
    waiting = asyncio.create_task(synthesize(new_tts, "Hello.", names[1]))
    try:
        assert (await synthesize(new_tts, "Hello."))[1].any()
        assert not waiting.done()
    finally:
        fetched.set()
    assert (await waiting)[1].any()


async def test_unknown_voice_is_rejected(voice):
    with pytest.raises(ProviderError, match="there is no voice"):
        await synthesize(voice, "Hello.", "en_US-other-medium")


def test_default_voice_of_another_provider_is_rejected():
    with pytest.raises(BadInputError, match=r"tts\.voice"):
        provider.load_local_tts(Settings(tts={"voice": "aura-2-apollo-en"}))


def test_japanese_voice_requires_extra(monkeypatch):
    monkeypatch.setattr(provider, "find_spec", lambda name: None)
    assert {choice.language for choice in provider.LocalTTS("anywhere", ["en_US-john-medium"]).choices()} == {"en"}
    with pytest.raises(BadInputError, match=r'pip install "\.\[ja\]"'):
        provider.load_local_tts(Settings(tts={"voice": provider.JAPANESE.id}))


def test_onnx_runtime_telemetry_is_disabled(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    env |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    script = "import crosstalk.providers.local.tts.provider, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip() == "1"
    assert not list(tmp_path.rglob("deviceid"))

"""Prosodic features, and their effect on the shipped predictor."""

import numpy as np
import pytest

from crosstalk.providers.local.turn_model.prosody import compute_prosody_features
from crosstalk.turns.prediction import AUDIO_AFTER_S, AUDIO_BEFORE_S
from crosstalk.turns.transcript import AGENT, CALLER, Word

RATE_HZ = 16_000


def synthesize_phrase(final_semitones=0.0, final_db=0.0, pitch_hz=180, amplitude=6000, after_s=AUDIO_AFTER_S):
    """Return a vowel with four syllables a second, whose pitch and level glide by these amounts in its last 0.5 s."""
    times = np.arange(round(AUDIO_BEFORE_S * RATE_HZ)) / RATE_HZ
    glide = np.clip((times - AUDIO_BEFORE_S + 0.5) / 0.5, 0, 1)
    phase = 2 * np.pi * np.cumsum(pitch_hz * 2 ** (final_semitones * glide / 12)) / RATE_HZ
    envelope = (0.7 + 0.3 * np.sin(8 * np.pi * times)) * 10 ** (final_db * glide / 20) * (times > 0.5)
    voice = amplitude * envelope * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 14))
    return np.pad(voice, (0, round(after_s * RATE_HZ))).astype("<i2").tobytes()


def build_turn(*texts):
    return [Word(CALLER, text, 2 + 0.3 * index, 2.3 + 0.3 * index) for index, text in enumerate(texts)]


def test_features_do_not_depend_on_gain():
    loud, soft = (compute_prosody_features(synthesize_phrase(-4, amplitude=value)) for value in (8000, 800))
    assert soft == pytest.approx(loud, abs=0.1)


def test_audio_later_than_the_limit_is_ignored():
    pcm = synthesize_phrase(-4, after_s=AUDIO_AFTER_S + 0.05)
    expected = compute_prosody_features(synthesize_phrase(-4))
    assert compute_prosody_features(pcm + synthesize_phrase()[-40_000:]) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    "pcm",
    [b"", bytes(100), bytes(70_400), synthesize_phrase(after_s=0)],
    ids=["empty", "too short", "silent", "still speaking"],
)
def test_no_features_without_speech_followed_by_a_pause(pcm):
    assert compute_prosody_features(pcm) is None


@pytest.mark.parametrize("seed", range(10))
def test_any_audio_gives_finite_features_or_none(seed):
    rng = np.random.default_rng(seed)
    samples = np.zeros(round((AUDIO_BEFORE_S + rng.uniform(0, AUDIO_AFTER_S)) * RATE_HZ))
    start, length = rng.integers(len(samples)), rng.choice([1, 300, 30_000])
    samples[start : start + length] = rng.choice([32_767, -32_768, 5], len(samples[start : start + length]))
    features = compute_prosody_features(samples.astype("<i2").tobytes())
    assert features is None or np.isfinite(features).all()


@pytest.mark.parametrize("pitch_hz", [110, 220])
@pytest.mark.parametrize("texts", [("I", "lost", "my", "key"), ("鍵を", "なくして")], ids=["English", "Japanese"])
async def test_a_falling_fading_voice_ends_the_turn_more_than_a_level_one(predictor, pitch_hz, texts):
    forecast = predictor.open()
    forecast.read([Word(AGENT, "Hello.", 0, 0.5)])
    level, falling = [
        (await forecast.predict_with_audio(build_turn(*texts), pcm)).p_change
        for pcm in (synthesize_phrase(0, 0, pitch_hz), synthesize_phrase(-6, -18, pitch_hz))
    ]
    assert falling > level


async def test_silent_audio_gives_the_prediction_from_text_alone(predictor):
    forecast, words = predictor.open(), build_turn("I", "lost", "my", "key")
    assert await forecast.predict_with_audio(words, bytes(70_400)) == await forecast.predict(words)


async def test_replay_with_audio_matches_a_live_call(predictor):
    words, pcm = build_turn("I", "lost", "my", "key"), synthesize_phrase(-6, -18)
    replayed = await predictor.predict_all_with_audio(words, {words[-1]: pcm}.get)
    live = await predictor.open().predict_with_audio(words, pcm)
    assert replayed[-1].p_change == pytest.approx(live.p_change, abs=1e-5)


async def test_japanese_sentence_ending_sets_the_probability(predictor):
    finished, unfinished = [
        await predictor.open().predict(build_turn("注文を", ending)) for ending in ("確認したいです", "確認して")
    ]
    assert unfinished.p_change < 0.5 < finished.p_change

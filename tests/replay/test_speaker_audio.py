"""The audio that replay gives the predictor for each word."""

import json
from contextlib import nullcontext

import numpy as np
import pytest

from crosstalk.replay import replay
from crosstalk.replay.audio import Audio, encode_audio
from crosstalk.replay.speaker_audio import SpeakerAudio
from crosstalk.turns.prediction import Prediction
from crosstalk.turns.transcript import Word

RATE_HZ = 16000
WORDS = [Word(speaker, "word", index, index + 0.5) for index, speaker in enumerate(["agent", "caller"] * 3)]


def create_channel(*speakers):
    samples = np.random.default_rng(0).normal(0, 3, 6 * RATE_HZ).astype(np.int16)
    for word in WORDS:
        if word.speaker in speakers:
            samples[round(word.start * RATE_HZ) : round(word.end * RATE_HZ)] = 1000 + word.start
    return samples


@pytest.mark.parametrize(
    ("channels", "duration_s", "expected_indexes"),
    [
        ([["caller"]], 6, [1, 3, 5]),
        ([["caller"]], 3.6, [1, 3]),
        ([["caller"], ["agent"]], 6, [0, 1, 2, 3, 4, 5]),
        ([["agent"], ["caller"]], 6, [0, 1, 2, 3, 4, 5]),
        ([["agent", "caller"]], 6, [0]),  # until the second speaker's first word, the mix holds one voice
        ([[]], 6, []),
    ],
)
def test_word_gets_channel_that_holds_its_speaker_alone(channels, duration_s, expected_indexes):
    audio = Audio(np.stack([create_channel(*speakers) for speakers in channels])).truncate(duration_s)
    speaker_audio = SpeakerAudio(audio, WORDS)
    clips = {index: pcm for index, word in enumerate(WORDS) if (pcm := speaker_audio.get_audio(word))}
    assert list(clips) == expected_indexes
    for index, pcm in clips.items():
        samples = np.frombuffer(pcm, "<i2")
        assert len(samples) == round(RATE_HZ * (2 + min(0.2, duration_s - WORDS[index].end)))
        assert samples[2 * RATE_HZ - 1] == 1000 + index > samples[2 * RATE_HZ]


def test_replay_passes_recording_to_audio_predictor(tmp_path, monkeypatch):
    class FakeAudioPredictor:
        open = predict_all = NotImplemented

        def knows(self, language):
            return True

        async def predict_all_with_audio(self, words, get_audio):
            return [Prediction(float(get_audio(word) is not None), 0.5) for word in words]

    monkeypatch.setattr("crosstalk.replay.policies.open_predictor", lambda _: nullcontext(FakeAudioPredictor()))
    rows = [{"speaker": word.speaker, "word": word.text, "start": word.start, "end": word.end} for word in WORDS]
    (tmp_path / "call.json").write_text(json.dumps(rows))
    (tmp_path / "call.flac").write_bytes(encode_audio(create_channel("caller")[None], "flac", "flac"))
    study = replay(tmp_path / "call.json", audio=tmp_path / "call.flac", policies=["default"], sweep=False)
    assert study.files[0].conversations[0].outcomes["default"].p_change == (0, 1) * 3

"""Incremental encoding: a growing clip costs only its end, and no token is repeated or lost at a splice."""

import random
from dataclasses import replace

import numpy as np
import pytest

from crosstalk.providers.local.parakeet.encoding import Encoding
from crosstalk.providers.local.stt.clip import Clip
from crosstalk.voice.speech import LISTEN_RATE_HZ
from tests.support.recordings import create_silence, synthesize_speech

BLANK = 10


def create_encoding(tokens_by_frame, first_frame, frame_count):
    frames = np.arange(first_frame, frame_count)
    logits = np.eye(BLANK + 1, dtype=np.float32)[[tokens_by_frame.get(frame, BLANK) for frame in frames]]
    return Encoding(logits, frames, [np.zeros((frame_count, 1), np.float32)])


def test_splice_keeps_every_digit_once_whatever_the_drift():
    rng, splice_count = random.Random(0), 0
    for _ in range(500):
        digits = rng.choices(range(rng.randint(1, BLANK)), k=12)
        frames = np.cumsum([rng.randint(2, 6) for _ in digits]) + 4
        previous = create_encoding(dict(zip(frames, digits, strict=True)), 0, rng.randint(12, frames[-1]))
        if anchor := previous.find_anchor():
            drifted = dict(zip(frames + rng.randint(-3, 6), digits, strict=True))
            continuation = create_encoding(drifted, anchor.resume_frame, frames[-1] + 8)
            if spliced := previous.splice_continuation(continuation, anchor):
                splice_count += 1
                assert [token for token in spliced.logits.argmax(axis=1) if token != BLANK] == digits
                assert (np.diff(spliced.frames) >= 0).all()
    assert splice_count > 150


def test_repeated_digit_is_no_anchor():
    assert create_encoding({5: 5, 10: 5, 15: 5}, 0, 30).find_anchor() is None


def test_continuation_without_the_anchor_is_not_spliced():
    previous = create_encoding({5: 1, 10: 2}, 0, 26)
    anchor = previous.find_anchor()
    assert previous.splice_continuation(create_encoding({10: 3}, anchor.resume_frame, 30), anchor) is None


@pytest.mark.parametrize(
    "text", ["I would like to know where my order is at the moment", "It is four four one five five five two"]
)
def test_growing_clip_is_spliced_without_a_repeated_or_lost_word(recogniser, monkeypatch, text):
    model, results = recogniser.load_model("en"), []
    clip = Clip(np.frombuffer(create_silence(0.3) + synthesize_speech(f"{text}."), "<i2") / np.float32(32768))
    splice_continuation = Encoding.splice_continuation

    def record_splice(*args):
        results.append(splice_continuation(*args))
        return results[-1]

    monkeypatch.setattr(Encoding, "splice_continuation", record_splice)
    for sample_count in range(LISTEN_RATE_HZ, len(clip.samples), LISTEN_RATE_HZ // 2):
        model.transcribe_clip(replace(clip, samples=clip.samples[:sample_count]), "en")
    assert " ".join(word.text for word in model.transcribe_clip(clip, "en")) == text
    assert any(results)

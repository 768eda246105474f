"""Synthetic speech for fake providers: each word is a distinct tone, which survives resampling and G.711."""

from itertools import groupby

import numpy as np

WORD_S, GAP_S, FRAME_S = 0.28, 0.02, 0.02
LOWEST_HZ, STEP_HZ, PITCHES = 300, 15, 200


class ToneCodec:
    """Encodes words as tones and decodes them. A word joins the vocabulary when it is first encoded."""

    def __init__(self):
        self.vocabulary = []

    def encode_text(self, text, rate=16000, speaker=0):
        """Return `text` as PCM16, 0.3 s for each word."""
        audio = []
        for word in text.split():
            if (word, speaker) not in self.vocabulary:
                self.vocabulary.append((word, speaker))
            pitch = LOWEST_HZ + STEP_HZ * (self.vocabulary.index((word, speaker)) % PITCHES)
            phase = 2 * np.pi * pitch * np.arange(round(rate * WORD_S)) / rate
            audio += [(8000 * np.sin(phase)).astype("<i2").tobytes(), create_silence(GAP_S, rate)]
        return b"".join(audio)

    def decode_frame(self, frame, rate=16000):
        """Return the (word, speaker) in a 20 ms `frame`, or None."""
        samples = np.frombuffer(frame, "<i2").astype("float32")
        if samples.std() < 500:
            return None
        pitch = np.abs(np.fft.rfft(samples * np.hanning(len(samples)), rate // 4)).argmax() * 4
        index = round((pitch - LOWEST_HZ) / STEP_HZ)
        return self.vocabulary[index] if 0 <= index < len(self.vocabulary) else None

    def decode_words(self, pcm, rate=16000):
        """Return the words of which `pcm` holds at least a third."""
        runs = groupby(self.decode_frame(frame, rate) for frame in split_frames(pcm, rate))
        return [entry[0] for entry, run in runs if entry and len(list(run)) >= 5]


def create_silence(seconds, rate=16000):
    return bytes(2 * round(seconds * rate))


def split_frames(pcm, rate=16000):
    size = 2 * round(rate * FRAME_S)
    return [pcm[start : start + size] for start in range(0, len(pcm) - size + 1, size)]

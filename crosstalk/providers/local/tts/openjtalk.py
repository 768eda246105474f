"""Local Japanese TTS with Open JTalk and its bundled voice, from the extra `ja`."""

import re
from collections.abc import Iterator

import numpy as np
import pyopenjtalk
from numpy.typing import NDArray

# A phrase is synthesized whole, so short phrases keep the time to first audio low and every job short.
_PHRASE = re.compile(r"[^、。！？!?\n]{1,60}[、。！？!?]*")
_GAIN = 0.55 / 32768  # it peaks at up to one and a half times full scale
_AUDIBLE_AMPLITUDE = 0.005
_PAUSE_S = 0.2


class OpenJTalk:
    """Implements `Synthesizer`. It blocks, and is thread-safe."""

    sample_rate = 48_000

    def synthesize_chunks(self, text: str) -> Iterator[tuple[NDArray[np.float32], list[float]]]:
        """Yield the audio of `text` phrase by phrase, without word timestamps."""
        for phrase in _PHRASE.findall(text):
            if not any(map(str.isalnum, phrase)):
                continue
            labels = pyopenjtalk.extract_fullcontext(phrase)
            if labels:
                samples = (pyopenjtalk.synthesize(labels)[0] * _GAIN).astype(np.float32)
                # Each phrase has long leading and trailing silence, which is trimmed to one short pause.
                loud = np.flatnonzero(np.abs(samples) > _AUDIBLE_AMPLITUDE)
                if loud.size:
                    yield samples[loud[0] : loud[-1] + int(_PAUSE_S * self.sample_rate)], []

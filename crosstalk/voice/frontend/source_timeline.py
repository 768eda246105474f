"""Records whose sound each input frame holds, so that STT words from distant speech or echo can be removed.

A word is removed only on positive evidence of another source. STT may hear a murmur that the VAD does not.
"""

import math
from array import array
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from statistics import fmean

from crosstalk.voice.frontend.vad_model import REVISION_LAGS
from crosstalk.voice.speech import FRAME_S

WORD_TOLERANCE_S = 0.15
# A word is distant if the mean log odds of its frames exceed this. One kept word of a television makes a false turn.
DISTANT_LOG_ODDS = -1.0


class Source(IntEnum):
    NOTHING = 0
    USER = 1
    ECHO = 2


class SourceTimeline:
    """The sources of one call's frames."""

    def __init__(self) -> None:
        self._sources = bytearray()
        self._distant_log_odds = array("f")  # NaN for a frame that the model did not run on
        self._model_indexes: deque[int] = deque(maxlen=max(REVISION_LAGS) + 1)  # newest first

    def add_frame(self) -> None:
        self._sources.append(Source.NOTHING)
        self._distant_log_odds.append(math.nan)

    def mark_source(self, source: Source, frame_count: int = 1) -> None:
        """Attribute the last `frame_count` frames to `source`."""
        self._sources[-frame_count:] = [source] * min(frame_count, len(self._sources))

    def revise_frames(self, distant_log_odds: Sequence[float]) -> None:
        """Take the model's `distant_log_odds` after the last frame, one for each of `REVISION_LAGS`."""
        indexes = self._model_indexes
        indexes.appendleft(len(self._sources) - 1)
        for lag, log_odds in zip(REVISION_LAGS, distant_log_odds, strict=True):
            if lag < len(indexes) and self._distant_log_odds[indexes[lag]] != -math.inf:
                self._distant_log_odds[indexes[lag]] = log_odds

    def rule_out_distant_speech(self, frame_count: int) -> None:
        """Keep any word that overlaps the last `frame_count` frames, whatever the model says of them later."""
        frame_count = min(frame_count, len(self._distant_log_odds))
        self._distant_log_odds[-frame_count:] = array("f", [-math.inf] * frame_count)

    def is_other_source(self, start: float, end: float) -> bool:
        """Return whether the call times `start` to `end` hold distant speech or echo, and no speech of the user."""
        first, last, margin = (max(round(time_s / FRAME_S), 0) for time_s in (start, end, WORD_TOLERANCE_S))
        if Source.ECHO in self._sources[first : last + 1]:
            return Source.USER not in self._sources[max(first - margin, 0) : last + margin]
        log_odds = [value for value in self._distant_log_odds[first : last + 1] if not math.isnan(value)]
        return bool(log_odds) and fmean(log_odds) > DISTANT_LOG_ODDS

"""The encoder's results for a clip, and how those of its continuation are spliced onto them.

When a clip grows, the model emits each token up to several frames earlier or later. Logits that were joined at a fixed
frame would therefore repeat or lose tokens. They are joined at an anchor instead: a token that both parts contain, and
that cannot be confused with a neighbour. The digits of "five five" are never anchors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosstalk.providers.local.stt.clip import Samples

# Near a clip's end the model emits tokens early, and states that are reused from there make it emit them again. With
# this margin, recorded calls have the word errors of whole clips. With 6 or 8 frames, some words have doubled pieces.
_LOOKAHEAD_FRAMES = 12
_MAX_ADVANCE_FRAMES, _MAX_DELAY_FRAMES = 3, 6  # how much earlier or later an anchor may be emitted again
_UNIQUE_WITHIN_FRAMES = 12
_MIN_REUSED_FRAMES = 6  # fewer save little time, and may come from a clip too short to normalize its features well


class Anchor(NamedTuple):
    """An emitted token, its first row in the logits, and that row's frame."""

    token: int
    row: int
    frame: int

    @property
    def resume_frame(self) -> int:
        """The first frame to encode again, so that the token is emitted again."""
        return self.frame - _MAX_ADVANCE_FRAMES


@dataclass(frozen=True, slots=True)
class Encoding:
    """CTC `logits`, the encoder frame of each of their rows, and the layers' `states`, which have a row per frame."""

    logits: Samples
    frames: NDArray[np.int64]
    states: Sequence[Samples]

    def drop_frames(self, frame_count: int) -> Encoding:
        """Return the encoding of the clip without its first `frame_count` frames."""
        is_kept = self.frames >= frame_count
        states = [state[frame_count:] for state in self.states]
        return Encoding(self.logits[is_kept], self.frames[is_kept] - frame_count, states)

    def find_anchor(self) -> Anchor | None:
        """Return the last stable token that can be an anchor, or None if the whole clip must be encoded again."""
        last_frame = len(self.states[0]) - _LOOKAHEAD_FRAMES
        anchors = [anchor for anchor in self._list_unique_tokens() if anchor.frame <= last_frame]
        return anchors[-1] if anchors and anchors[-1].resume_frame >= _MIN_REUSED_FRAMES else None

    def splice_continuation(self, continuation: Encoding, anchor: Anchor) -> Encoding | None:
        """Return this encoding before `anchor` and `continuation` from it, or None if that lacks the anchor."""
        for token, row, frame in continuation._list_unique_tokens():
            if token == anchor.token and frame <= anchor.frame + _MAX_DELAY_FRAMES:
                logits = np.concatenate([self.logits[: anchor.row], continuation.logits[row:]])
                frames = np.concatenate([np.minimum(self.frames[: anchor.row], frame), continuation.frames[row:]])
                return Encoding(logits, frames, continuation.states)
        return None

    def _list_unique_tokens(self) -> list[Anchor]:
        """Return the tokens of the greedy path that have no equal token nearby."""
        path, blank = self.logits.argmax(axis=1), self.logits.shape[1] - 1
        rows = np.flatnonzero((path != blank) & (np.diff(path, prepend=blank) != 0))
        tokens, frames = path[rows], self.frames[rows]
        is_confusable = (tokens[:, None] == tokens) & (np.abs(frames[:, None] - frames) <= _UNIQUE_WITHIN_FRAMES)
        return [Anchor(int(path[row]), int(row), int(self.frames[row])) for row in rows[is_confusable.sum(axis=1) == 1]]

"""Estimates how loudly the user speaks, from their last turns."""

import math
from collections import deque
from statistics import median_high

# A click or a bump must not raise the estimate, so a level counts only if it lasts. Speech peaks slightly above it.
SUSTAINED_FRAMES, PEAK_ABOVE_SUSTAINED_DB = 3, 1.5
TURN_COUNT = 5


class UserLevel:
    """The user's level in one call."""

    def __init__(self) -> None:
        self.peak_db: float | None = None
        """The peak level of the user's recent turns, or None before their first."""
        self.turn_peak_db = 0.0
        """The level of the loudest frame of the user's speech since the last turn."""
        self._levels_db: deque[float] = deque(maxlen=SUSTAINED_FRAMES)
        self._turn_sustained_db = 0.0
        self._turn_peaks_db: deque[float] = deque(maxlen=TURN_COUNT)

    @property
    def deficit_db(self) -> float:
        """How far the last frames are below `peak_db`. It is infinite while that is unknown."""
        return math.inf if self.peak_db is None else self.peak_db - PEAK_ABOVE_SUSTAINED_DB - min(self._levels_db)

    def add_frame(self, level_db: float) -> None:
        self._levels_db.append(level_db)

    def mark_user_speech(self) -> None:
        """Count the last frame towards the open turn."""
        self.turn_peak_db = max(self.turn_peak_db, self._levels_db[-1])
        self._turn_sustained_db = max(self._turn_sustained_db, min(self._levels_db))

    def end_user_turn(self) -> None:
        if self._turn_sustained_db:
            self._turn_peaks_db.append(self._turn_sustained_db + PEAK_ABOVE_SUSTAINED_DB)
            self.peak_db = median_high(self._turn_peaks_db)  # so that one false turn does not lower it
        self.turn_peak_db = self._turn_sustained_db = 0.0

"""Voice activity detection (VAD) in two stages: webrtcvad passes frames that may be speech to the neural VAD.

webrtcvad alone detects the end of speech over 100 ms late, and cannot tell the user from a television. The neural
VAD decides on each frame at once, for turn-taking, and again over the next 0.6 s, for the words that STT finds there.
"""

import math

import numpy as np
import webrtcvad

from crosstalk.turns.events import SpeechStarted, SpeechStopped
from crosstalk.voice.frontend.echo import NO_ECHO, EchoStatus
from crosstalk.voice.frontend.features import (
    WINDOW_LENGTH,
    append_samples,
    compute_level_db,
    decode_pcm,
    measure_windows,
)
from crosstalk.voice.frontend.source_timeline import Source, SourceTimeline
from crosstalk.voice.frontend.user_level import UserLevel
from crosstalk.voice.frontend.vad_model import CONTEXT_FRAMES, STARTUP_S, WEBRTC_MODE, VADModel, build_features
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ

# Speech starts when the log odds of consecutive frames add up to the onset threshold, and ends after the hangover.
# Distant speech and echo both resemble and mask the user's speech, so the second value of each pair applies to them.
ONSET_LOG_ODDS = (1.0, 4.0)
HANGOVER_FRAMES = (3, 8)
HOLD_LOG_ODDS = -0.5
BACKGROUND_BIAS = 1.0  # among distant speech, is subtracted from the log odds unless the user is speaking
BACKGROUND_LOG_ODDS, BACKGROUND_TIMEOUT_S = 4.0, 5.0
# The model may misjudge an unfamiliar microphone, or a soft phrase inside a turn. A sound is therefore the user's if it
# is less than the first value below their level, or the second if it seems near and the room is quiet.
MAX_DEFICIT_DB = (2.5, 4.5)
USER_HOLD_S = (3.0, 0.3)  # so is any speech this soon after it: in a quiet room, and among background speech
ECHO_DETECTION_FRAMES = 20  # how long a new echo path takes to find


class VAD:
    """Detects the start and the end of the user's speech in one call's input frames."""

    def __init__(self) -> None:
        self.voiced = False
        """The user is speaking."""
        self.level = UserLevel()
        self._timeline = SourceTimeline()
        self._webrtc_vad, self._model = webrtcvad.Vad(WEBRTC_MODE), VADModel()
        self._window = np.zeros(WINDOW_LENGTH, np.float32)
        self._context_frames = self._silent_frames = 0
        self._now = self._startup_at = self._background_until = self._onset_log_odds = 0.0
        self._user_heard_at = -math.inf

    @property
    def has_background_speech(self) -> bool:
        return self._now < self._background_until

    def process_frame(
        self, frame: bytes, end: float, echo: EchoStatus = NO_ECHO
    ) -> SpeechStarted | SpeechStopped | None:
        """Return the event that `frame` causes, if any. It is 20 ms at 16 kHz, and ends at the call time `end`."""
        self._now, samples = end, decode_pcm(frame)
        append_samples(self._window, samples)
        self.level.add_frame(compute_level_db(samples))
        is_echo = echo.may_be_echo and echo.is_cancelling
        self._timeline.add_frame()
        if is_echo:
            self._timeline.mark_source(Source.ECHO, ECHO_DETECTION_FRAMES if echo.is_new_path else 1)
        is_audible = self._webrtc_vad.is_speech(frame, LISTEN_RATE_HZ)
        is_candidate = is_audible and not echo.may_be_echo
        self._context_frames = CONTEXT_FRAMES + 1 if is_candidate else max(self._context_frames - 1, 0)
        log_odds = self._run_model(is_candidate) if self._context_frames else 0.0
        is_masked = self.has_background_speech or is_echo
        margin = log_odds - (HOLD_LOG_ODDS if self.voiced else BACKGROUND_BIAS * self.has_background_speech)
        if not is_candidate or margin <= 0:
            may_continue = is_audible and echo.may_be_echo and log_odds > 0  # speech, which may still be the user's
            return self._add_silence(CONTEXT_FRAMES if may_continue else HANGOVER_FRAMES[is_masked])
        self._onset_log_odds, self._silent_frames = self._onset_log_odds + margin, 0
        if not self.voiced and self._onset_log_odds < ONSET_LOG_ODDS[is_masked]:
            return None
        self._timeline.mark_source(Source.USER)
        self.level.mark_user_speech()
        was_voiced, self.voiced = self.voiced, True
        return None if was_voiced else SpeechStarted(end)

    def is_other_source(self, start: float, end: float) -> bool:
        """Return whether a word from the call time `start` to `end` is distant speech or echo."""
        return self._timeline.is_other_source(start, end)

    def end_user_turn(self) -> None:
        """Update the user's level from the speech since the previous turn, which is now known to be theirs."""
        self.level.end_user_turn()
        self._user_heard_at = -math.inf

    def reset_user_level(self) -> None:
        """Listen as at the start of the call, in case the user has moved away from the microphone."""
        self.level, self._startup_at, self._model = UserLevel(), self._now, VADModel()
        self._background_until = 0.0

    def _add_silence(self, hangover_frames: int) -> SpeechStopped | None:
        self._onset_log_odds, self._silent_frames = 0.0, self._silent_frames + 1
        if not self.voiced or self._silent_frames < hangover_frames:
            return None
        self.voiced = False
        return SpeechStopped(self._now, self._now - self._silent_frames * FRAME_S)

    def _run_model(self, is_candidate: bool) -> float:
        """Return the log odds of the user's speech in the last frame, and record the model's other outputs."""
        user_db = self.level.peak_db
        is_startup = user_db is None and self._now - self._startup_at < STARTUP_S
        log_odds = self._model.predict_frame(build_features(measure_windows(self._window), user_db, is_startup))
        self._timeline.revise_frames(log_odds.distant)
        has_background = self.has_background_speech
        if is_candidate and self.level.deficit_db < MAX_DEFICIT_DB[log_odds.near > 0 and not has_background]:
            self._user_heard_at = self._now
        # Until the user's level is known, a voice that starts during the call is theirs however far away it is.
        is_first_voice = user_db is None and not (is_startup or has_background)
        if is_first_voice or self._now < self._user_heard_at + USER_HOLD_S[has_background]:
            self._timeline.rule_out_distant_speech(CONTEXT_FRAMES)
            return max(log_odds.near, log_odds.distant[0])
        if log_odds.background > BACKGROUND_LOG_ODDS:
            self._background_until = self._now + BACKGROUND_TIMEOUT_S
        return log_odds.near

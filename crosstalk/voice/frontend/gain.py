"""Amplifies a very quiet user for STT. A user at any normal level is left unchanged."""

from crosstalk.voice.frontend.features import decode_pcm, encode_pcm

QUIET_SPEECH_DB = 55.0
TARGET_SPEECH_DB = 70.0
MAX_GAIN_DB = 30.0
MIN_SPEECH_FRAMES = 20  # a word may start softly, so the first turn's level is unknown before this


class GainControl:
    """One call's automatic gain control (AGC)."""

    def __init__(self) -> None:
        self._speech_frames = 0

    def process_frame(self, frame: bytes, speech_db: float, *, voiced: bool) -> bytes:
        """Return `frame` amplified if `speech_db`, the user's peak level up to and including `frame`, is very low."""
        self._speech_frames += voiced
        if not 0 < speech_db < QUIET_SPEECH_DB or self._speech_frames < MIN_SPEECH_FRAMES:
            return frame
        return encode_pcm(decode_pcm(frame) * 10 ** (min(TARGET_SPEECH_DB - speech_db, MAX_GAIN_DB) / 20))

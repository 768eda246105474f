"""The front end of one call: each input frame passes echo cancellation, the VAD, gain control and diarization."""

from crosstalk.turns.events import SpeechStarted, SpeechStopped, TranscriptReceived
from crosstalk.voice.frontend.diarizer import Diarizer
from crosstalk.voice.frontend.echo import EchoCanceller
from crosstalk.voice.frontend.gain import GainControl
from crosstalk.voice.frontend.speakers import SpeakerEncoder
from crosstalk.voice.frontend.vad import VAD
from crosstalk.voice.speech import Recognition


class FrontEnd:
    """Separates the user's speech from the rest of the input. Without `speaker_encoder`, words keep their labels."""

    def __init__(self, speaker_encoder: SpeakerEncoder | None = None) -> None:
        self.echo, self.vad = EchoCanceller(), VAD()
        self.diarizer = Diarizer(speaker_encoder) if speaker_encoder else None
        self._gain = GainControl()

    def process_frame(self, frame: bytes, end: float) -> tuple[bytes, SpeechStarted | SpeechStopped | None]:
        """Return the processed `frame`, which ends at the call time `end`, and the VAD event that it causes."""
        vad = self.vad
        frame, echo = self.echo.process_frame(frame, vad.has_background_speech)
        event = vad.process_frame(frame, end, echo)
        if self.diarizer:
            is_distorted = vad.has_background_speech or echo.is_cancelling
            self.diarizer.add_frame(frame, end, voiced=vad.voiced, is_distorted=is_distorted)
        speech_db = max(vad.level.peak_db or 0.0, vad.level.turn_peak_db)
        return self._gain.process_frame(frame, speech_db, voiced=vad.voiced), event

    def process_result(self, result: Recognition, now: float) -> TranscriptReceived:
        """Return the event for the STT `result`: its words with their speakers, without distant speech and echo."""
        words, speaker_since = tuple(w for w in result.words if not self.vad.is_other_source(w.start, w.end)), None
        if self.diarizer and result.is_diarized:
            self.diarizer.record_words(words)  # a fallback without diarization continues from these voices
        elif self.diarizer:
            words, speaker_since = self.diarizer.label_words(words)
        return TranscriptReceived(
            now,
            words,
            result.final,
            result.until,
            self.vad.has_background_speech,
            self.echo.has_echo,
            speaker_since,
            result.p_end,
        )

    def end_user_turn(self) -> None:
        """Learn the level and the voice of the user turn that has just ended."""
        self.vad.end_user_turn()
        if self.diarizer:
            self.diarizer.end_user_turn()

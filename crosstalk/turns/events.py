"""The turn controller's interface: its options, its input events and its output commands.

All times are seconds on the call's audio clock. `event_log.STORED_NAMES` lists each class's fields in order.
"""

from dataclasses import dataclass
from typing import Literal

from crosstalk.turns.transcript import Word

InterruptMode = Literal["never", "polite", "eager"]
PromptId = Literal["ask_again", "check_in", "goodbye"]
TakeoverPhase = Literal["agent", "waiting", "operator"]
"""Who answers the user: the agent, the agent while the user waits for an operator, or an operator."""
ValueKind = Literal[
    "name", "phone", "email", "contact", "address", "date", "time", "datetime", "decimal", "integer", "boolean",
    "choice", "text", "message",
]  # fmt: skip
"""The type of a field. A contact is a phone number or an email address, and a message has several sentences."""


@dataclass(frozen=True, slots=True)
class TurnOptions:
    """The turn controller's configuration for one call."""

    interrupt: InterruptMode = "polite"
    """When the agent may start to speak while the user is speaking."""
    delay_scale: float = 1.0
    """Multiplies the endpointing delay. A larger value gives fewer false starts and longer gaps."""
    fixed_delay_s: float | None = None
    """A constant endpointing delay, which ignores the words: the baseline that the predictor is compared with."""
    finalize_after_s: float = 0.1
    """The silence after which a final STT result is requested. Shorter silences occur inside words."""
    recognition_lag_s: float = 0.3
    """The typical latency of a final STT result."""
    check_in_after_s: float = 20.0
    """The silence after which the agent asks whether the user is still there."""
    hang_up_after_s: float = 25.0
    """The silence after the check-in that ends the call."""
    dictation_cues: tuple[str, ...] = ()
    """The application's lowercase terms after which the user's digits or letters start a dictated identifier."""


# Input events


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    """The VAD detected the start of the user's speech."""

    at: float


@dataclass(frozen=True, slots=True)
class SpeechStopped:
    """The VAD detected the end of the user's speech."""

    at: float
    silence_start: float
    """When the silence began, which is slightly before `at`."""


@dataclass(frozen=True, slots=True)
class TranscriptReceived:
    """An STT result: the words since the last final result. A final result replaces the interim ones."""

    at: float
    words: tuple[Word, ...]
    final: bool
    until: float
    """The end of the audio that the result covers."""
    noisy: bool = False
    """There is background speech, so only words that coincide with the user's voice activity count."""
    may_have_echo: bool = True
    """False if the input is known to have no echo, so that words which match the agent's are the user's too."""
    speaker_since: float | None = None
    """The open turn's earlier words from this time onwards have the speaker of the last of `words`."""
    p_end: float | None = None
    """The STT provider's own probability that the turn ends after `words`, if it reports one."""


@dataclass(frozen=True, slots=True)
class PredictionReceived:
    """The result of the `RequestPrediction` with the same `revision`."""

    at: float
    revision: int
    p_change: float
    p_stop: float


@dataclass(frozen=True, slots=True)
class GenerationReady:
    """The first audio of a speculative reply is ready to play."""

    at: float
    generation_id: int


@dataclass(frozen=True, slots=True)
class AgentTurnStarted:
    """The agent started a turn that the controller did not request: a greeting, or the reply to a typed message."""

    at: float


@dataclass(frozen=True, slots=True)
class WordPlayed:
    """Playback reached the start of the agent's next word."""

    at: float
    word: Word
    remaining_s: float | None = None
    """The duration of the turn's audio after this word, or None while it is still being synthesized."""


@dataclass(frozen=True, slots=True)
class PlaybackFinished:
    """The agent's turn has played to its end."""

    at: float


@dataclass(frozen=True, slots=True)
class PushToTalkChanged:
    """The push-to-talk button was pressed or released."""

    at: float
    pressed: bool


@dataclass(frozen=True, slots=True)
class InterruptModeChanged:
    """The user overrode `TurnOptions.interrupt`."""

    at: float
    interrupt: InterruptMode


@dataclass(frozen=True, slots=True)
class ExpectedValueChanged:
    """The agent is asking for a value of type `kind`, or for none."""

    at: float
    kind: ValueKind | None


@dataclass(frozen=True, slots=True)
class TakeoverChanged:
    """The call entered `phase`. Each "operator" event stops playback, even if the phase is the same as before."""

    at: float
    phase: TakeoverPhase


@dataclass(frozen=True, slots=True)
class Tick:
    """The controller's `deadline` has been reached."""

    at: float


Event = (
    SpeechStarted
    | SpeechStopped
    | TranscriptReceived
    | PredictionReceived
    | GenerationReady
    | AgentTurnStarted
    | WordPlayed
    | PlaybackFinished
    | PushToTalkChanged
    | InterruptModeChanged
    | ExpectedValueChanged
    | TakeoverChanged
    | Tick
)


# Output commands


@dataclass(frozen=True, slots=True)
class FinalizeTranscript:
    """Request a final STT result for the audio so far."""


@dataclass(frozen=True, slots=True)
class RequestPrediction:
    """Predict the end of the user turn `words`, and respond with `PredictionReceived`."""

    revision: int
    words: tuple[Word, ...]


@dataclass(frozen=True, slots=True)
class StartGeneration:
    """Generate a speculative reply to `words` without playing it, and respond with `GenerationReady`."""

    generation_id: int
    words: tuple[Word, ...]
    interrupts_user: bool = False


@dataclass(frozen=True, slots=True)
class CancelGeneration:
    """Discard a speculative reply."""

    generation_id: int


@dataclass(frozen=True, slots=True)
class StartPlayback:
    """End the user turn `words` and play its reply. Respond with `WordPlayed` and `PlaybackFinished`."""

    generation_id: int
    words: tuple[Word, ...]
    reason: str
    interrupts_user: bool = False


@dataclass(frozen=True, slots=True)
class RecordUserTurn:
    """End the user turn `words` without a reply, because an operator holds the call."""

    words: tuple[Word, ...]


@dataclass(frozen=True, slots=True)
class PlayPrompt:
    """Play a fixed message, and respond with `WordPlayed` and `PlaybackFinished`. After "goodbye", end the call."""

    prompt_id: PromptId


@dataclass(frozen=True, slots=True)
class DuckPlayback:
    """Lower the agent's volume, because the user may be starting a barge-in."""


@dataclass(frozen=True, slots=True)
class PausePlayback:
    """Pause the agent's audio, and keep the playback position."""

    clear_audio: bool = False
    """Also discard the audio that the transport has buffered."""


@dataclass(frozen=True, slots=True)
class ResumePlayback:
    """Continue at full volume, from the start of the word that was paused."""

    reason: str


@dataclass(frozen=True, slots=True)
class StopPlayback:
    """End the agent's turn, and truncate it to the words that were played. No `PlaybackFinished` follows."""

    reason: str


Command = (
    FinalizeTranscript
    | RequestPrediction
    | StartGeneration
    | CancelGeneration
    | StartPlayback
    | RecordUserTurn
    | PlayPrompt
    | DuckPlayback
    | PausePlayback
    | ResumePlayback
    | StopPlayback
)

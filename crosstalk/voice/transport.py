"""The `Transport` protocol, and the output events that the pipeline sends through it.

Only a transport knows its wire format. The events of a reply are shared with text channels, in `dialog.events`.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Protocol

from crosstalk.dialog.events import ReplyEvent, ReplyFinished, SaveFailed
from crosstalk.dialog.interfaces import ResponseResult
from crosstalk.errors import ProviderError
from crosstalk.turns.controller import TurnState
from crosstalk.turns.transcript import Word, join_words

type TurnStateName = Literal["listening", "thinking", "speaking", "yielding"]

_STATE_NAMES: dict[TurnState, TurnStateName] = {
    TurnState.LISTENING: "listening",
    TurnState.SPEAKING: "speaking",
    TurnState.DUCKED: "yielding",
    TurnState.PAUSED: "yielding",
}


@dataclass(frozen=True, slots=True)
class TranscriptUpdated:
    """One speaker's consecutive words in the user turn. It replaces the earlier event with the same `id`."""

    id: str
    speaker: str
    text: str
    """Empty if the STT provider withdrew the words."""
    final: bool
    interrupted: bool
    """The agent started to speak before the user had finished."""


@dataclass(frozen=True, slots=True)
class PredictionUpdated:
    """The speaker-change probability after the latest word, and the expected next speaker and words."""

    p_change: float
    speaker: str
    text: str


@dataclass(frozen=True, slots=True)
class TurnStateChanged:
    """The agent's state. "thinking" is waiting for a reply's first audio, and "yielding" is ducked or paused."""

    state: TurnStateName


@dataclass(frozen=True, slots=True)
class ClearAudio:
    """Discard the audio that has been written to the transport but not played."""


@dataclass(frozen=True, slots=True)
class ProviderFailed:
    """A speech provider failed: sent once for each STT outage, and once for each reply that TTS could not speak."""

    stage: Literal["stt", "tts"]
    error: ProviderError


@dataclass(frozen=True, slots=True)
class MessageQueueFull:
    """A typed message was dropped, because too many are waiting for a reply."""


type OutputEvent = (
    TranscriptUpdated
    | PredictionUpdated
    | TurnStateChanged
    | ClearAudio
    | ProviderFailed
    | MessageQueueFull
    | ReplyEvent
)


class Transport(Protocol):
    """The connection to the user, which carries the agent's audio and the output events.

    No method blocks or raises. A transport has a bounded queue, and disconnects a client that stops reading.
    """

    @property
    def sample_rate(self) -> int:
        """The rate of the mono PCM16 audio in both directions. It is constant during a call."""

    def write_audio(self, pcm: bytes) -> None:
        """Queue `pcm`: whole 20 ms frames, slightly ahead of real time. It is not called while the agent is silent."""

    def send_event(self, event: OutputEvent) -> None:
        """Convert `event` to the transport's wire format and queue it. A transport may ignore an event."""


class EventPublisher:
    """Sends a call's user transcript, turn state and storage status to `transport`, each only when it has changed."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._id_prefix = secrets.token_hex(3)  # a session may have several calls
        self._first_segment_index = 0
        self._segments: list[tuple[str, str]] = []  # the speaker and text of each one that was sent for the open turn
        self._state: TurnStateName | None = None
        self._has_save_failed = False

    def publish_transcript(self, words: Sequence[Word], *, final: bool = False, interrupted: bool = False) -> None:
        """Send the user turn `words`, as one segment for each run of words with the same speaker."""
        segments = [(speaker, join_words(run)) for speaker, run in groupby(words, lambda word: word.speaker)]
        withdrawn = [(speaker, "") for speaker, _ in self._segments[len(segments) :]]
        for index, (speaker, text) in enumerate(segments + withdrawn):
            is_final = final and bool(text)
            if is_final or self._segments[index : index + 1] != [(speaker, text)]:
                segment_id = f"{self._id_prefix}-{self._first_segment_index + index}"
                is_interrupted = interrupted and index == len(segments) - 1
                self._transport.send_event(TranscriptUpdated(segment_id, speaker, text, is_final, is_interrupted))
        self._segments = [] if final else segments
        if final or not segments:
            self._first_segment_index += len(segments) + len(withdrawn)

    def publish_state(self, controller_state: TurnState, *, is_generating: bool) -> None:
        """Send the turn state. `is_generating` means that a reply has been requested and is not yet playing."""
        state: TurnStateName = "thinking" if is_generating else _STATE_NAMES[controller_state]
        if state != self._state:
            self._state = state
            self._transport.send_event(TurnStateChanged(state))

    def publish_result(self, result: ResponseResult) -> None:
        self._transport.send_event(ReplyFinished(result))
        self._has_save_failed = not result.stored

    def publish_save_failure(self) -> None:
        """Send `SaveFailed`, unless the user already knows of a failure and no reply has been stored since."""
        if not self._has_save_failed:
            self._has_save_failed = True
            self._transport.send_event(SaveFailed())

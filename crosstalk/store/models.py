"""The stored records of a session. Their field names are part of the stored format."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from crosstalk.store.saved_answers import redact_cited_questions
from crosstalk.turns.transcript import Word

Mode = Literal["voice", "chat"]
Channel = Literal["web", "phone", "teams", "terminal"]
Sentiment = Literal["positive", "neutral", "negative"]
NoteKind = Literal["message", "unanswered"]
RATINGS = range(1, 6)

FORMAT_VERSION = 2
"""The version of the format of stores, backups and JSON exports."""

RECORDING_RATE_HZ = 16_000
"""The sample rate of stored audio."""


def get_utc_now() -> datetime:
    """Return the current time as a timezone-aware UTC datetime."""
    return datetime.now(UTC)


class Source(BaseModel):
    """A passage of a document, as an answer cites it."""

    source: str
    """The document's name."""
    title: str
    text: str


class ToolUse(BaseModel):
    """A tool call and its result. They are one record, so that trimming the history cannot separate them."""

    id: str
    name: str
    arguments: dict[str, Any]
    result: Any
    provider_state: Any = Field(None, exclude=True, repr=False)
    """The `ToolCall.provider_state` of the call. It may hold the model's reasoning, so it is never serialized."""


class Timings(BaseModel):
    """The latencies of an agent turn. In chat, only `model_ms` is set."""

    recognition_ms: float | None = None
    """From the end of the caller's speech to the final STT result."""
    model_ms: float | None = None
    """From the LLM request to the first clause."""
    voice_ms: float | None = None
    """From the first clause to its first TTS audio."""
    gap_ms: float | None = None
    """From the end of the caller's speech to the agent's first audio."""


class Turn(BaseModel):
    """One message of the user, the agent or an operator."""

    index: int
    role: Literal["user", "assistant"]
    speaker: str
    text: str
    """In an agent's spoken turn, only the words that were played."""
    mode: Mode
    at: datetime = Field(default_factory=get_utc_now)
    words: list[Word] = []
    cut: bool = False
    """The turn was interrupted."""
    aborted: bool = False
    """Playback stopped early with no barge-in: the call ended, or an error was announced."""
    message_id: str | None = None
    """The client's identifier of a typed message, by which a resent one is recognized."""
    sources: list[Source] = []
    tools: list[ToolUse] = []
    timings: Timings | None = None
    sentiment: Sentiment | None = None
    card: dict[str, Any] | None = None
    """An Adaptive Card."""
    operator: str | None = None
    """The name of the person who took this turn in the agent's place. Its `speaker` is then "operator"."""

    @model_validator(mode="after")
    def _redact_cited_questions(self) -> Self:
        redact_cited_questions(self)
        return self


class Analysis(BaseModel):
    """The summary and outcome of a session, generated after it ends."""

    summary: str
    inquiry: str
    resolved: bool | None
    suggestions: list[str] = []


class Session(BaseModel):
    """A call or chat, without its turns."""

    id: str
    started: datetime = Field(default_factory=get_utc_now)
    ended: datetime | None = None
    channel: Channel = "web"
    mode: Mode = "chat"
    language: str = "en"
    inquiry: str = "other"
    persona: str = "desk"
    rating: int | None = None
    analysis: Analysis | None = None
    resume_hash: str = ""
    """The SHA-256 of the secret that resumes the session. The ID alone grants no access."""
    state: dict[str, Any] = {}
    """The persistent state of the dialog and its tools."""


class SessionRecord(BaseModel):
    """A complete session except for its audio, as it is exported and backed up."""

    session: Session
    turns: list[Turn] = []
    events: list[dict[str, Any]] = []


class Note(BaseModel):
    """An item in the admin inbox: a customer's message, or a question that the documents did not answer."""

    id: str
    kind: NoteKind
    session: str
    text: str
    contact: str = ""
    """The phone number or email address at which the author of a message can be reached, if they gave one."""
    at: datetime = Field(default_factory=get_utc_now)
    done: bool = False


class Page[T](BaseModel):
    """One page of a query's results, and the total number of matches."""

    items: list[T]
    total: int
    more: bool = False
    """Counting stopped early, so `total` is a lower bound."""

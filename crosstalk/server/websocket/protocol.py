"""Every message of `/ws`, in both directions. No other module knows this JSON; docs/protocol.md describes it.

Client messages are pydantic models, because they need validation. Server messages are `TypedDict`s, which the type
checker verifies at no run-time cost. To add one, define it here, with a case in `encode_event` or a `build_` function.
"""

import logging
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict, assert_never

from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from crosstalk.config.sections import ServerSettings
from crosstalk.dialog.events import ReplyDelayed, ReplyFinished, ReplyUpdated, SaveFailed
from crosstalk.dialog.interfaces import ResponseResult
from crosstalk.errors import BadInputError, StoreError
from crosstalk.i18n import LocalizedError, get_message
from crosstalk.server.admission import CallEnding
from crosstalk.server.rate_limits import MAX_TEXT_CHARACTERS, LimitError
from crosstalk.store.models import Mode, Turn
from crosstalk.turns.events import InterruptMode
from crosstalk.turns.transcript import AGENT
from crosstalk.voice.transport import (
    ClearAudio,
    MessageQueueFull,
    OutputEvent,
    PredictionUpdated,
    ProviderFailed,
    TranscriptUpdated,
    TurnStateChanged,
    TurnStateName,
)

log = logging.getLogger(__name__)

MAX_FRAME_BYTES = 256 * 1024
MAX_HISTORY_TURNS = 100
_HISTORY_FIELDS = {"role", "speaker", "text", "cut", "sources", "timings", "card", "message_id"}
"""The fields of a turn that a client may see. Sentiment and tool results are never sent."""

Identifier = Annotated[str, Field(max_length=200)]
Rating = Annotated[int, Field(ge=1, le=5, strict=True)]
TransportName = Literal["webrtc", "socket"]
EndReason = CallEnding | Literal["end", "replaced", "deleted", "idle", "failed"]
ErrorCode = Literal[
    "bad_message",
    "busy",
    "no_speech",
    "limit",
    "unknown_session",
    "unsaved",
    "failed",
    "cannot_hear",
    "cannot_speak",
    "provider_busy",
]


class UnknownSessionError(BadInputError):
    """A session cannot be resumed. A wrong secret and a missing session are deliberately indistinguishable."""


# Client messages.


class Credentials(BaseModel):
    """The `session` and `secret` of an earlier `ready`."""

    session: Identifier
    secret: Identifier


class ModeOptions(BaseModel):
    """The fields that `start` and `mode` share."""

    mode: Mode
    sample_rate: int = Field(16_000, ge=8_000, le=48_000)
    voice: Identifier | None = None
    interrupt: InterruptMode | None = None
    predictions: bool = False


class Start(ModeOptions):
    type: Literal["start"]
    language: Identifier | None = None
    inquiry: Identifier | None = None
    persona: Identifier | None = None
    resume: Credentials | None = None
    rate_after: bool = False


class SetMode(ModeOptions):
    type: Literal["mode"]


class Text(BaseModel):
    type: Literal["text"]
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TEXT_CHARACTERS)]
    id: Annotated[str, Field(min_length=1, max_length=64)] | None = None


class End(BaseModel):
    type: Literal["end"]
    rating: Rating | None = None


class SetPushToTalk(BaseModel):
    type: Literal["hold"]
    down: bool


class SetInterruptMode(BaseModel):
    type: Literal["interrupt"]
    interrupt: InterruptMode


class SetVoice(BaseModel):
    type: Literal["voice"]
    voice: Identifier


class PlaybackReport(BaseModel):
    type: Literal["played"]
    seconds: float = Field(ge=0, allow_inf_nan=False)


class Offer(BaseModel):
    type: Literal["offer"]
    sdp: str = Field(max_length=20_000)


class SetTransport(BaseModel):
    type: Literal["transport"]
    transport: TransportName


class Ping(BaseModel):
    type: Literal["ping"]


CallControl = SetPushToTalk | SetInterruptMode | SetVoice | PlaybackReport | Offer | SetTransport
ClientMessage = Start | SetMode | Text | End | Ping | CallControl
_CLIENT_MESSAGE: TypeAdapter[ClientMessage] = TypeAdapter(Annotated[ClientMessage, Field(discriminator="type")])
_PARSE_ERRORS = {
    "json_invalid": "A text frame must be JSON.",
    "dict_type": "A message must be a JSON object.",
    "union_tag_not_found": 'A message needs a "type".',
    "union_tag_invalid": "Unknown message type.",
}


def parse_message(frame: str) -> ClientMessage:
    """Return the message in a text frame. Raises `BadInputError`, which names the first invalid field."""
    if len(frame) > MAX_FRAME_BYTES:
        raise BadInputError(f"A frame may hold {MAX_FRAME_BYTES} bytes.")
    try:
        return _CLIENT_MESSAGE.validate_json(frame)
    except ValidationError as error:
        detail = error.errors()[0]
        field_path = ".".join(map(str, detail["loc"][1:]))
        raise BadInputError(_PARSE_ERRORS.get(detail["type"]) or f"{field_path}: {detail['msg']}.") from None


# Server messages.


class IceServer(TypedDict):
    urls: str
    username: NotRequired[str]
    credential: NotRequired[str | None]


class Ready(TypedDict):
    """`add_mode` supplies `mode` and `ice_servers` before this is sent."""

    type: Literal["ready"]
    session: str
    secret: str
    history: NotRequired[list[dict[str, Any]]]
    reply_pending: NotRequired[bool]
    mode: NotRequired[Mode]
    ice_servers: NotRequired[list[IceServer]]


class ModeChanged(TypedDict):
    """`add_mode` supplies `mode` and `ice_servers` before this is sent."""

    type: Literal["mode"]
    mode: NotRequired[Mode]
    ice_servers: NotRequired[list[IceServer]]


class Transcript(TypedDict):
    type: Literal["transcript"]
    id: str
    speaker: str
    text: str
    final: bool
    cut: bool


class PartialReply(TypedDict):
    type: Literal["reply"]
    text: str
    final: Literal[False]
    upcoming: NotRequired[str]
    waiting: NotRequired[Literal[True]]
    speaker: NotRequired[str]


class FinalReply(TypedDict):
    type: Literal["reply"]
    text: str
    final: Literal[True]
    interrupted: bool
    sources: list[dict[str, Any]]
    timings: dict[str, float | None] | None
    card: dict[str, Any] | None
    offer_close: bool
    stored: bool
    speaker: NotRequired[str]
    ack: NotRequired[str | None]


class Received(TypedDict):
    """Takes the place of the reply to a message that an operator will answer."""

    type: Literal["received"]
    ack: NotRequired[str | None]


class TurnState(TypedDict):
    type: Literal["floor"]
    state: TurnStateName


class Prediction(TypedDict):
    type: Literal["prediction"]
    p_change: float
    speaker: str
    text: str


class Clear(TypedDict):
    type: Literal["clear"]


class Pong(TypedDict):
    type: Literal["pong"]


class Answer(TypedDict):
    type: Literal["answer"]
    sdp: str


class TransportChanged(TypedDict):
    type: Literal["transport"]
    transport: TransportName


class Error(TypedDict):
    type: Literal["error"]
    code: NotRequired[ErrorCode]
    message: str
    instead: NotRequired[Literal["chat"]]
    message_id: NotRequired[str]


class Ended(TypedDict):
    type: Literal["ended"]
    reason: EndReason
    resumable: bool


PONG: Pong = {"type": "pong"}
MODE_CHANGED: ModeChanged = {"type": "mode"}


def encode_event(
    event: OutputEvent,
) -> Transcript | PartialReply | FinalReply | Received | TurnState | Prediction | Clear | Error:
    """Return the server message for an output event of the voice pipeline or of a text reply."""
    match event:
        case ReplyUpdated():  # the most frequent event; capture patterns and a constructor would double its cost
            update: PartialReply = {"type": "reply", "text": event.text, "final": False}
            if event.upcoming is not None:
                update["upcoming"] = event.upcoming
            if event.speaker != AGENT:
                update["speaker"] = event.speaker
            return update
        case TranscriptUpdated(id=id_, speaker=speaker, text=text, final=final, interrupted=interrupted):
            return Transcript(type="transcript", id=id_, speaker=speaker, text=text, final=final, cut=interrupted)
        case TurnStateChanged(state=state):
            return TurnState(type="floor", state=state)
        case PredictionUpdated(p_change=p_change, speaker=speaker, text=text):
            return Prediction(type="prediction", p_change=round(p_change, 3), speaker=speaker, text=text)
        case ReplyFinished(result=result):
            return _build_final_reply(result)
        case ReplyDelayed(notice=notice):
            return PartialReply(type="reply", text=notice, final=False, waiting=True)
        case ClearAudio():
            return Clear(type="clear")
        case SaveFailed():
            return build_error("unsaved", "This conversation cannot be saved just now.")
        case ProviderFailed(error=error) if error.busy:
            return build_error("provider_busy", f"All lines are busy. You can chat instead. {error}")
        case ProviderFailed(stage="stt", error=error):
            return build_error("cannot_hear", f"The agent cannot hear you. {error}")
        case ProviderFailed(error=error):
            return build_error("cannot_speak", f"The agent cannot speak. {error}")
        case MessageQueueFull():
            return Error(type="error", message="Messages are coming too fast.")
        case _:
            assert_never(event)


def build_acknowledgement(result: ResponseResult, message_id: str | None) -> FinalReply | Received:
    """Return the final reply for `result`, with an `ack` that tells the client that `message_id` is stored."""
    reply = _build_final_reply(result)
    reply["ack"] = message_id
    return reply


def _build_final_reply(result: ResponseResult) -> FinalReply | Received:
    if result.is_silent:
        return Received(type="received")
    turn = result.turn
    reply: FinalReply = {
        "type": "reply",
        "text": turn.text,
        "final": True,
        "interrupted": turn.cut,
        "sources": [source.model_dump() for source in turn.sources],
        "timings": turn.timings.model_dump() if turn.timings else None,
        "card": turn.card,
        "offer_close": result.offer_close,
        "stored": result.stored,
    }
    if turn.operator:
        reply["speaker"] = turn.speaker
    return reply


def encode_error(error: Exception, language: str, message_id: str | None = None) -> Error:
    """Return the `error` message for a refused request. The details of a `StoreError` go only to the log.

    A text that a customer can cause is in `language`. One that reports a client's protocol error is in English.
    """
    text = error.format_message(language) if isinstance(error, LocalizedError) else str(error)
    match error:
        case StoreError():
            log.error("%s", error)
            message = build_error("failed", get_message("limits.store_unavailable", language))
        case LimitError():
            message = build_error("limit", text)
        case UnknownSessionError():
            message = build_error("unknown_session", text)
        case _:
            message = build_error("bad_message", text)
    return {**message, "message_id": message_id} if message_id else message


def build_error(code: ErrorCode, message: str) -> Error:
    """Return an `error` message."""
    return {"type": "error", "code": code, "message": message}


def add_chat_fallback(error: Error) -> Error:
    """Return `error` marked as the refusal of a call, after which the session continues in chat."""
    return {**error, "instead": "chat"}


def build_ready(session_id: str, secret: str, history: Sequence[Turn] | None, *, reply_pending: bool) -> Ready:
    """Return a `ready` message without its mode. `history` is None for a new session."""
    ready: Ready = {"type": "ready", "session": session_id, "secret": secret}
    if history is not None:
        turns = history[-MAX_HISTORY_TURNS:]
        ready["history"] = [turn.model_dump(mode="json", include=_HISTORY_FIELDS) for turn in turns]
        ready["reply_pending"] = reply_pending
    return ready


def add_mode(message: Ready | ModeChanged, mode: Mode, settings: ServerSettings) -> Ready | ModeChanged:
    """Return `message` with the mode that was granted and, for a call, the ICE servers from `settings`."""
    message = message.copy()
    message["mode"] = mode
    if mode == "voice":
        username, password = settings.turn_username, settings.turn_password
        message["ice_servers"] = [
            IceServer(urls=url, username=username, credential=password) if username else IceServer(urls=url)
            for url in settings.ice_urls
        ]
    return message

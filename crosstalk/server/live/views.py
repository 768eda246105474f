"""What an operator sees of a live session, as JSON. All text is masked as it is in the store."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from crosstalk.desk.collected_fields import collect_fields
from crosstalk.desk.handoff import HandoffState
from crosstalk.desk.message_draft import MessageState
from crosstalk.desk.orders.state import OrderLookupState
from crosstalk.dialog.masking import build_context
from crosstalk.dialog.state import DialogState
from crosstalk.dialog.takeover import TakeoverState
from crosstalk.dialog.tools.executor import has_failed, was_run
from crosstalk.nlu.sentiment import classify_sentiment
from crosstalk.server.live.session import LiveSession
from crosstalk.store.interface import OrderReader
from crosstalk.store.models import Session, Turn
from crosstalk.tasks import log_error
from crosstalk.text.masking import find_pending_secret, mask_text
from crosstalk.text.masking.spans import NO_CONTEXT
from crosstalk.turns.transcript import AGENT, OPERATOR

type Attention = Literal["requested", "upset", "failing"]

ATTENTION_ORDER = ("requested", "upset", "failing", None)
_MAX_QUOTED_CHARACTERS = 200
_MAX_LISTED_ITEMS = 5
_ORDER_TIMEOUT_S = 2.0
_TURN_FIELDS = {"index", "role", "speaker", "operator", "text", "at", "cut"}
_ORDER_FIELDS = {"id", "name", "address", "email", "status", "delivery_date", "tracking_number", "currency", "items"}


def serialize_turn(turn: Turn) -> dict[str, Any]:
    return turn.model_dump(mode="json", include=_TURN_FIELDS)


def build_entry(live: LiveSession) -> dict[str, Any]:
    """Return the session's row in the live list, without its open turns."""
    session, hold = live.conversation.session, live.hold
    return {
        **session.model_dump(mode="json", include={"id", "channel", "language", "started"}),
        "mode": "voice" if live.call else "chat",
        "attention": None if hold else _get_attention(live),
        "is_waiting": HandoffState(session).waiting_since is not None,
        "operator": hold and hold.operator_name,
        "console": hold and hold.console_id,
        "turns": [serialize_turn(turn) for turn in live.recent_turns.values() if turn.text],
    }


def mask_open_turns(live: LiveSession, open_turns: Sequence[tuple[str, str]]) -> list[dict[str, str]]:
    """Return `open_turns` masked. Their end is withheld while more words could make it a secret."""
    masked_turns = []
    for speaker, text in open_turns:
        if speaker != AGENT:
            context = NO_CONTEXT if speaker == OPERATOR else build_context(live.conversation.history)
            text = mask_text(text, context)
            if (pending_index := find_pending_secret(text, context)) is not None:
                text = f"{text[:pending_index]}…"
        masked_turns.append({"speaker": speaker, "text": text})
    return masked_turns


async def build_details(live: LiveSession, turns: Sequence[Turn], orders: OrderReader) -> dict[str, Any]:
    """Return the summary of `turns`, the order under discussion, the fields so far and the suggested reply."""
    session = live.conversation.session
    order = await _load_order(OrderLookupState.from_session_state(session.state), orders)
    return {
        "summary": _build_summary(session, turns),
        "order": order,
        "fields": _list_fields(session),
        "suggestion": live.suggestion,
    }


async def _load_order(lookup: OrderLookupState, orders: OrderReader) -> dict[str, Any] | None:
    try:
        async with asyncio.timeout(_ORDER_TIMEOUT_S):
            order = await orders.get_order(lookup.current_key) if lookup.current_key else None
    except Exception as error:  # `orders.source` may raise any exception
        log_error("The order lookup of the live view", error)
        return None
    if not order:
        return None
    fields = order.model_dump(mode="json", include=_ORDER_FIELDS)
    return fields | {"total": str(order.total), "is_verified": lookup.is_verified}


def _get_attention(live: LiveSession) -> Attention | None:
    """Return why the customer needs a person. Whatever came before the last takeover has been dealt with."""
    handoff, taken_at = HandoffState(live.conversation.session), TakeoverState(live.conversation.session).taken_at
    if (handoff.person_requested_at or 0) > taken_at:
        return "requested"
    user_turns = [turn for turn in live.recent_turns.values() if turn.role == "user" and turn.at.timestamp() > taken_at]
    sentiments = [turn.sentiment or classify_sentiment(turn.text) for turn in user_turns]
    if next((sentiment for sentiment in reversed(sentiments) if sentiment != "neutral"), None) == "negative":
        return "upset"
    return "failing" if handoff.is_failing else None


def _build_summary(session: Session, turns: Sequence[Turn]) -> list[str]:
    """Return sentences that state only what is recorded. They need no LLM, so they are ready at once."""
    messages = [turn.text for turn in turns if turn.role == "user"]
    uses = [use for turn in turns for use in turn.tools if was_run(use.result)]
    handoff, message_note = HandoffState(session), MessageState(session).current_note
    pending = DialogState(session).pending_confirmation
    items_by_label = {
        "The customer began with": [_quote_text(text) for text in messages[:1]],
        "The agent answered from": [source.title or source.source for turn in turns for source in turn.sources],
        "The agent could not answer": [_quote_text(text) for text in handoff.unanswered_questions],
        "The agent used": [use.name.replace("_", " ") + " (failed)" * has_failed(use.result) for use in uses],
        "Not yet confirmed": [_quote_text(call.action) for call in pending.calls] if pending else [],
        "The customer left the message": [_quote_text(message_note[1])] if message_note else [],
        "The customer last said": [_quote_text(text) for text in messages[1:][-1:]],
    }
    sentences = [
        f"{label}: {', '.join(list(dict.fromkeys(items))[-_MAX_LISTED_ITEMS:])}"
        for label, items in items_by_label.items()
        if items
    ]
    if handoff.person_requested_at:
        sentences.append("The customer asked for a person.")
    return sentences or ["The customer has not said anything yet."]


def _list_fields(session: Session) -> list[dict[str, str]]:
    values = collect_fields(session)
    return [
        {"name": name.replace("_", " "), "value": str(value)} for name, value in values.items() if value is not None
    ]


def _quote_text(text: str) -> str:
    return f"“{text[:_MAX_QUOTED_CHARACTERS]}{'…' * (len(text) > _MAX_QUOTED_CHARACTERS)}”"

"""The JSON body of each event. Its text is read from the store, so it is masked as the store is."""

import asyncio
from typing import Any

from pydantic_core import to_json

from crosstalk.desk.collected_fields import collect_fields
from crosstalk.dialog.report import MAX_REPORTED_TURNS, build_report
from crosstalk.store.models import Session, Turn
from crosstalk.store.session_interface import SessionStore
from crosstalk.store.webhooks import WebhookEvent
from crosstalk.webhooks.outbox import compute_message_key

_SESSION_FIELDS = {"id", "started", "channel", "mode", "language", "inquiry", "persona"}
_END_FIELDS = {"ended", "rating", "analysis", "tool_results", "fields"}
_TURN_FIELDS = {"index", "role", "speaker", "operator", "text", "mode", "at", "cut", "sentiment"}
_MESSAGE_FIELDS = {"id", "text", "contact", "at"}


async def build_payload(store: SessionStore, event: WebhookEvent, public_url: str | None) -> bytes | None:
    """Return the body of `event`. Return None if its session is deleted, or its message is withdrawn or superseded."""
    session, turns, _ = await store.load_session(event.session.id, 0 if event.note_id else MAX_REPORTED_TURNS)
    if not session:
        return None
    data = event.session.model_dump(include=_SESSION_FIELDS)
    data["url"] = public_url and f"{public_url}/admin#/sessions/{session.id}"
    if event.note_id:
        note = await store.get_note(event.note_id)
        if not note or compute_message_key(note) != event.key:
            return None
        data["message"] = note.model_dump(include=_MESSAGE_FIELDS)
    else:
        data |= await asyncio.to_thread(_dump_report, event, session, turns)
    return to_json({"type": event.type, "timestamp": event.at, "data": data})


def _dump_report(event: WebhookEvent, session: Session, turns: list[Turn]) -> dict[str, Any]:
    # The turn that asks for a person is recorded just after the request, and a pager needs the latest turns anyway.
    if event.type != "person.requested":
        turns = [turn for turn in turns if turn.at <= event.at]
    report = build_report(event.session, turns, collect_fields(session))
    return report.model_dump(include=dict.fromkeys(_END_FIELDS, True) | {"transcript": {"__all__": _TURN_FIELDS}})

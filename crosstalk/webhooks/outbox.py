"""The transactional outbox: it derives events from the dialog's writes, and queues them with those writes.

A delivery's ID is a function of its event and its receiver, so a repeated write, on any worker, queues nothing new.
"""

import hashlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from cachetools import LRUCache

from crosstalk.config.webhooks import EventType, WebhookSettings
from crosstalk.desk.handoff import HandoffState
from crosstalk.desk.message_draft import MessageState
from crosstalk.dialog.state import DialogState
from crosstalk.errors import BadInputError
from crosstalk.store.interface import ConflictError, Store
from crosstalk.store.models import Note, Session, get_utc_now
from crosstalk.store.ownership import CommitStatus, SessionChanges
from crosstalk.store.webhooks import DELIVERY_TTL, WebhookDelivery, WebhookEvent, update_delivery

CONTACT_WAIT = timedelta(seconds=30)
"""The delay of a message whose contact the agent is asking for, so that one event usually has both."""
RATING_WAIT = timedelta(seconds=5)
"""The delay of the end of a closed and unrated web session, since the page then asks for a rating."""
_MAX_CACHED_REQUESTS = 4096


class Outbox:
    """Wraps the writes of `store` that can cause an event, and queues it for the subscribed `receivers`."""

    def __init__(self, store: Store, receivers: Sequence[WebhookSettings]) -> None:
        self._store, self._receivers = store, receivers
        # The request for a person stays in the session's state, so each later commit would insert it again.
        self._queued_requests: LRUCache[str, float | None] = LRUCache(_MAX_CACHED_REQUESTS)

    async def commit_session(self, changes: SessionChanges) -> CommitStatus:
        """Commit `changes` atomically with the deliveries of their messages and of a request for a person."""
        session, handoff = changes.session, HandoffState(changes.session)
        delay = CONTACT_WAIT if handoff.stage in ("message", "contact") else timedelta()
        deliveries = [item for note in changes.notes for item in self._list_message_deliveries(session, note, delay)]
        requested_at = handoff.person_requested_at
        if requested_at and requested_at != self._queued_requests.get(session.id):
            event = _build_event(
                "person.requested", session, str(requested_at), datetime.fromtimestamp(requested_at, UTC)
            )
            deliveries += self._list_deliveries(event, event.at)
        status = await self._store.commit_session(changes.model_copy(update={"deliveries": deliveries}))
        if requested_at and status == "accepted":
            self._queued_requests[session.id] = requested_at
        return status

    async def save_note(self, note: Note) -> None:
        """Save `note`, which comes from a writer that has lost its session, and queue it if it is a message."""
        await self._store.save_note(note)
        if session := await self._store.get_session(note.session):
            await self._store.add_deliveries(self._list_message_deliveries(session, note, timedelta()))

    async def update_session(self, session_id: str, modify: Callable[[Session], bool]) -> Session | None:
        """Apply `modify`. If it stores the analysis, first queue the end of the session.

        After a crash between the two writes, the session is analyzed again, and its event is already in the queue.
        """
        session = await self._store.get_session(session_id)
        if session and not session.analysis and modify(session) and session.analysis:
            await self._store.add_deliveries(await self._list_end_deliveries(session))
        return await self._store.update_session(session_id, modify)

    async def resend_delivery(self, delivery: WebhookDelivery) -> None:
        """Make `delivery` due now, with its ID and a new retry period. Raises `BadInputError` or `ConflictError`.

        If its URL is no longer in the settings, each current receiver that has not had its event gets it instead.
        """
        now = get_utc_now()
        if any(receiver.key == delivery.receiver for receiver in self._receivers):
            if not await update_delivery(self._store, delivery, status="queued", queued_at=now, due=now):
                raise ConflictError("the delivery")
        elif replacements := self._build_deliveries(delivery.event, now):
            await self._store.add_deliveries(replacements)
            await self._store.delete_delivery(delivery.id)
        else:
            raise BadInputError(f"No [[webhooks]] table in the settings has the event {delivery.event.type}.")

    async def _list_end_deliveries(self, session: Session) -> list[WebhookDelivery]:
        state, now = DialogState(session), get_utc_now()
        awaits_rating = session.channel == "web" and state.is_closed and session.rating is None
        end = _build_event("session.ended", session, str(session.ended), now)
        deliveries = self._list_deliveries(end, now + RATING_WAIT * awaits_rating)
        if session.rating:
            rating = _build_event("session.rated", session, f"{session.rating}/{state.reanalysis_count}", now)
            deliveries += self._list_deliveries(rating, now)
        current_note = MessageState(session).current_note
        if current_note and (note := await self._store.get_note(current_note[0])):  # it need not wait for a contact now
            deliveries += self._list_message_deliveries(session, note, timedelta())
        return deliveries

    def _list_message_deliveries(self, session: Session, note: Note, delay: timedelta) -> list[WebhookDelivery]:
        if note.kind != "message":
            return []
        event = WebhookEvent(
            key=compute_message_key(note),
            type="message.left",
            at=note.at,
            session=_strip_session(session),
            note_id=note.id,
        )
        return self._list_deliveries(event, note.at + delay)

    def _list_deliveries(self, event: WebhookEvent, due: datetime) -> list[WebhookDelivery]:
        """Return none for an `event` so old that the record of its delivery may have been deleted."""
        return self._build_deliveries(event, due) if get_utc_now() - event.at < DELIVERY_TTL else []

    def _build_deliveries(self, event: WebhookEvent, due: datetime) -> list[WebhookDelivery]:
        return [
            WebhookDelivery(
                id=f"msg_{_compute_digest(event.key, receiver.key)}", receiver=receiver.key, event=event, due=due
            )
            for receiver in self._receivers
            if event.type in receiver.events
        ]


def compute_message_key(note: Note) -> str:
    """Return the event key of this version of `note`."""
    return _compute_digest(note.id, str(note.at.timestamp()), note.text, note.contact)


def _build_event(event_type: EventType, session: Session, occurrence: str, at: datetime) -> WebhookEvent:
    key = _compute_digest(event_type, session.id, occurrence)
    return WebhookEvent(key=key, type=event_type, at=at, session=_strip_session(session))


def _strip_session(session: Session) -> Session:
    return session.model_copy(update={"state": {}, "resume_hash": ""})


def _compute_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:32]

"""The store protocols for sessions and their turns, events, audio and notes. Any method may raise `StoreError`."""

from collections.abc import AsyncIterator, Callable, Sequence
from datetime import datetime
from typing import Any, Protocol

from crosstalk.store.models import Note, NoteKind, Page, Session, SessionRecord, Turn
from crosstalk.store.ownership import CommitStatus, LoadedSession, Ownership, SessionChanges
from crosstalk.store.queries import ActivityCounts, SessionFilter


class SessionStore(Protocol):
    """The operations on live sessions, which are all that the dialog needs.

    The dialog writes with `commit_session`. The other writes take no fence, and have no effect on a deleted session.
    """

    async def load_session(self, session_id: str, turn_count: int) -> LoadedSession:
        """Return the session and its last `turn_count` turns, at least as new as the ownership returned with them."""

    async def commit_session(self, changes: SessionChanges) -> CommitStatus:
        """Store `changes` and make their writer the owner, if `check_fence` accepts them. Otherwise store nothing."""

    async def update_session(self, session_id: str, modify: Callable[[Session], bool]) -> Session | None:
        """Apply `modify` atomically, keeping the owner. Return None if there is no session or `modify` returns False.

        `modify` may run more than once, and on another thread.
        """

    async def get_ownerships(self, session_ids: Sequence[str]) -> dict[str, Ownership]:
        """Return the ownership of each of `session_ids`. Tombstones are included, and unused IDs are omitted."""

    async def get_session(self, session_id: str) -> Session | None:
        """Return the session without its turns, or None if it is not stored."""

    async def list_unanalyzed_session_ids(self, before: datetime, limit: int = 100) -> list[str]:
        """Return the IDs of the sessions that have no analysis and were last active `before`, longest idle first."""

    async def save_turn(self, session_id: str, turn: Turn) -> None:
        """Insert `turn`, or replace the turn that has its index."""

    async def list_turns(self, session_id: str, last_count: int | None = None) -> list[Turn]:
        """Return the session's turns in order, or only the last `last_count` of them."""

    async def add_events(self, session_id: str, events: Sequence[dict[str, Any]]) -> None:
        """Append `events` to the session's event log. After a failure, pass the same batch again."""

    async def add_audio(self, session_id: str, pcm: bytes) -> None:
        """Append stereo PCM16 at `RECORDING_RATE_HZ`, with the caller on the left channel."""

    async def get_audio_size(self, session_id: str) -> int:
        """Return the size of the session's stored audio in bytes."""

    async def save_note(self, note: Note) -> None:
        """Insert `note`, or replace the note that has its ID."""

    async def get_note(self, note_id: str) -> Note | None:
        """Return the note, or None if it is not stored."""

    async def list_notes(
        self, kind: NoteKind | None = None, *, done: bool | None = None, offset: int = 0, limit: int = 50
    ) -> Page[Note]:
        """Return a page of notes, newest first. A note that is dated in the future is not listed until that time."""

    async def delete_note(self, note_id: str) -> None:
        """Delete the note, if it is stored."""


class SessionArchive(SessionStore, Protocol):
    """Adds the queries, bulk operations and deletions of the admin API and the commands."""

    async def save_session(self, session: Session) -> None:
        """Insert or replace `session`. Its turns, events and audio may be written first."""

    async def list_sessions(
        self, session_filter: SessionFilter | None = None, *, offset: int = 0, limit: int = 50
    ) -> Page[Session]:
        """Return a page of the sessions that match `session_filter`, newest first."""

    async def count_activity(self, since: datetime, until: datetime) -> ActivityCounts:
        """Return the grouped counts of the sessions and spoken replies from `since` up to, but excluding, `until`."""

    async def delete_session(self, session_id: str) -> bool:
        """Replace the session and all its parts with a tombstone. Return whether the session existed."""

    async def delete_expired(self, idle_before: datetime | None, orphaned_before: datetime) -> int:
        """Delete the sessions that were last active before `idle_before`, and return the number of IDs deleted.

        This also deletes the parts that were written before `orphaned_before` for a session that was never saved,
        and the tombstones that were older than `TOMBSTONE_TTL` at that time.
        """

    async def list_events(self, session_id: str) -> list[dict[str, Any]]:
        """Return the session's event log, which replay reads."""

    def read_audio(self, session_id: str) -> AsyncIterator[bytes]:
        """Yield the session's audio in the chunks that `add_audio` received."""

    async def list_records(self, after_id: str = "", limit: int = 200) -> list[SessionRecord]:
        """Return the complete sessions whose IDs follow `after_id`, in order of ID."""

    async def save_records(self, records: Sequence[SessionRecord]) -> None:
        """Insert complete sessions that the store does not hold, replacing their tombstones."""

    async def list_notes_after(self, note_id: str = "", limit: int = 1000) -> list[Note]:
        """Return the notes whose IDs follow `note_id`, in order of ID."""

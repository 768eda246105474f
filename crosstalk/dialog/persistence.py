"""The write-behind buffer between one conversation and the store."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from crosstalk.errors import StoreError
from crosstalk.nlu.sentiment import classify_sentiment
from crosstalk.store.commit import commit_changes
from crosstalk.store.models import Note, Session, Turn
from crosstalk.store.ownership import CommitStatus, Fence, LossReason, SessionChanges
from crosstalk.store.session_interface import SessionStore
from crosstalk.store.spool import Spool
from crosstalk.store.timeouts import run_with_timeout
from crosstalk.tasks import BackgroundTasks

logger = logging.getLogger(__name__)

RETRY_INTERVAL_S = 2.0
RETRY_DURATION_S = 3600.0
_MAX_PENDING_EVENT_BATCHES = 60
_MAX_PENDING_TURNS = 200
_SPOOL_TIMEOUT_S = 1.0  # with the store's timeout, the user is still told of a failure within 5 s


class SessionWriter:
    """Buffers the changes to `session`, and commits them under one fence. A failed write is spooled and retried.

    `is_stored` is True if `session` was loaded from the store, and `base_revision` is its revision at that time.
    """

    def __init__(
        self,
        store: SessionStore,
        spool: Spool,
        background: BackgroundTasks,
        session: Session,
        *,
        is_stored: bool,
        base_revision: int = 0,
    ) -> None:
        self.session = session
        self._store, self._spool, self._background = store, spool, background
        self._is_enabled = self._is_stored = is_stored
        self._is_dirty = self._is_spooled = self._has_spool_files = False
        self._loss_reason: LossReason | None = None
        self._loss_callback: Callable[[LossReason], object] | None = None
        self._error_callback: Callable[[], None] | None = None
        self._turn_callback: Callable[[Turn], None] | None = None
        self._owner = secrets.token_hex(8)
        self._base_revision = self._revision = self._committed_revision = base_revision
        self._spooled_revision: int | None = None
        self._new_rating: int | None = None
        self._turns: dict[int, Turn] = {}
        self._tool_result_indexes: set[int] = set()
        self._notes: dict[str, Note] = {}
        self._withdrawn_note_ids: set[str] = set()
        self._event_batches: list[list[dict[str, Any]]] = []
        self._first_batch_index = 0
        self._write_lock = asyncio.Lock()
        self._retry_task: asyncio.Task[None] | None = None

    @property
    def is_enabled(self) -> bool:
        """False until the first user turn. Nothing is written before it, so an unused session is never stored."""
        return self._is_enabled

    @property
    def is_stored(self) -> bool:
        """True if the session has been in the store."""
        return self._is_stored

    @property
    def is_spooled(self) -> bool:
        """True if the last write failed, and the spool holds its changes."""
        return self._is_spooled

    @property
    def loss_reason(self) -> LossReason | None:
        """Why this writer no longer owns the session, or None while it does."""
        return self._loss_reason

    @property
    def fence(self) -> Fence:
        """The token by which the store accepts or refuses this writer's next commit."""
        return Fence(
            owner=self._owner, base_revision=self._base_revision, revision=self._revision, was_stored=self._is_stored
        )

    def enable_writes(self) -> None:
        """Store the session even though it has no user turn yet."""
        self._is_enabled = True

    def mark_dirty(self) -> None:
        """Record that a field of `session` has changed."""
        self._is_dirty = True

    def add_turn(self, turn: Turn) -> None:
        """Buffer `turn`, which replaces any turn with the same index."""
        self._is_enabled |= turn.role == "user"
        self._is_dirty = True
        self._turns[turn.index] = turn
        if len(self._turns) > _MAX_PENDING_TURNS:
            del self._turns[min(self._turns)]
        if self._turn_callback:
            self._turn_callback(turn)

    def add_note(self, note: Note) -> None:
        """Buffer `note`, which replaces any note with the same id."""
        self._is_dirty = True
        self._notes[note.id] = note
        self._withdrawn_note_ids.discard(note.id)

    def add_events(self, events: Sequence[dict[str, Any]]) -> None:
        """Buffer one batch of turn-taking events. The batch is dropped if the buffer is full."""
        if len(self._event_batches) < _MAX_PENDING_EVENT_BATCHES:
            self._is_dirty = True
            self._event_batches.append(list(events))

    def add_rating(self, stars: int) -> None:
        """Buffer the rating `stars`."""
        self._is_dirty = True
        self._new_rating = stars

    def set_error_callback(self, callback: Callable[[], None] | None) -> None:
        """Call `callback` after each failed `flush`."""
        self._error_callback = callback

    def set_turn_callback(self, callback: Callable[[Turn], None] | None) -> None:
        """Call `callback` with each turn that is added or replaced, as it will be stored."""
        self._turn_callback = callback

    def set_loss_callback(self, callback: Callable[[LossReason], object]) -> None:
        """Schedule `callback` once, when this writer loses the session or at once if it already has."""
        self._loss_callback = callback
        if self._loss_reason:
            asyncio.get_running_loop().call_soon(callback, self._loss_reason)

    def update_status(self, status: CommitStatus) -> None:
        """Record `status`, the result of checking this writer's fence against the store."""
        if status in ("replaced", "deleted") and not self._loss_reason:
            self._loss_reason = status
            if self._loss_callback:
                asyncio.get_running_loop().call_soon(self._loss_callback, status)

    async def list_turns(self) -> list[Turn]:
        """Return the session's stored and buffered turns."""
        async with self._write_lock:
            stored_turns = await self._store.list_turns(self.session.id) if self._is_enabled else []
            return list(({turn.index: turn for turn in stored_turns} | self._turns).values())

    async def save_tool_result(self, turn: Turn, withdrawn_note_id: str | None) -> None:
        """Write the reserved `turn` and delete the note `withdrawn_note_id`, even after a change of owner."""
        self.add_turn(turn)
        self._tool_result_indexes.add(turn.index)
        if withdrawn_note_id:
            self._notes.pop(withdrawn_note_id, None)
            self._withdrawn_note_ids.add(withdrawn_note_id)
        await self.try_flush()

    async def claim_session(self) -> None:
        """Flush with neither spool nor retry, since a failed claim must not take effect later. Raises `StoreError`."""
        await self._write_changes(use_spool=False)

    async def flush(self) -> None:
        """Write the buffered changes. If the store refuses the fence, `loss_reason` is set.

        Raises `StoreError` if the store fails. The write is then retried, even after the client has disconnected.
        """
        try:
            await self._write_changes()
        except StoreError as error:
            logger.error("A session could not be stored: %s", error, extra={"session": self.session.id})
            if self._error_callback:
                self._error_callback()
            if (self._retry_task is None or self._retry_task.done()) and not self._background.is_closing:
                self._retry_task = self._background.start_task(self._retry_flush())
            raise

    async def try_flush(self) -> bool:
        """Flush, and return True if every change is in the store under this writer's ownership."""
        try:
            await self.flush()
        except StoreError:
            return False
        return not self._loss_reason

    async def flush_durably(self) -> bool:
        """Flush, and return True if every change is in the store or the spool, and the session is not lost."""
        return await self.try_flush() or (self._is_spooled and not self._loss_reason)

    def start_flush(self) -> None:
        """Flush in a background task."""
        self._background.start_task(self.try_flush())

    async def wait_for_retry(self) -> None:
        """Wait until the retry of a failed write has succeeded or given up."""
        if self._retry_task:
            await asyncio.wait([self._retry_task])

    async def _retry_flush(self) -> None:
        deadline = time.monotonic() + RETRY_DURATION_S
        while time.monotonic() < deadline and not self._background.is_closing:
            await asyncio.sleep(RETRY_INTERVAL_S)
            with suppress(StoreError):
                await self._write_changes()
                return
        if not self._is_spooled:
            logger.error("The end of a session was never stored", extra={"session": self.session.id})

    async def _write_changes(self, *, use_spool: bool = True) -> None:
        async with self._write_lock:
            if not (self._is_enabled and (self._is_dirty or self._revision > self._committed_revision)):
                return
            try:
                await self._commit_changes()
            except StoreError:
                self._is_spooled = use_spool and await self._write_spool()
                raise
            self._is_spooled = False
            if self._has_spool_files:
                self._has_spool_files = False
                await self._spool.discard(self.session.id, self._owner)

    async def _commit_changes(self) -> None:
        turns, notes = dict(self._turns), dict(self._notes)
        changes = self._collect_changes()
        outlives_owner = (
            changes.notes or changes.withdrawn_note_ids or changes.tool_result_indexes or changes.event_batches
        )
        if not self._loss_reason or (self._loss_reason == "replaced" and outlives_owner):
            self.update_status(await commit_changes(self._store, changes))
        self._is_stored = True
        self._committed_revision = changes.fence.revision
        # Entries that were added or replaced during the commit stay pending.
        self._turns = {index: turn for index, turn in self._turns.items() if turns.get(index) is not turn}
        self._notes = {note_id: note for note_id, note in self._notes.items() if notes.get(note_id) is not note}
        self._tool_result_indexes &= self._turns.keys()
        self._withdrawn_note_ids -= set(changes.withdrawn_note_ids)
        del self._event_batches[: len(changes.event_batches)]
        self._first_batch_index += len(changes.event_batches)
        if self._new_rating == changes.new_rating:
            self._new_rating = None

    async def _write_spool(self) -> bool:
        changes = self._collect_changes()
        if changes.fence.revision != self._spooled_revision:
            self._has_spool_files = True
            try:
                await run_with_timeout(_SPOOL_TIMEOUT_S, self._spool.save(changes))
            except StoreError as error:
                logger.error("A session could not be spooled: %s", error, extra={"session": self.session.id})
                return False
            self._spooled_revision = changes.fence.revision
        return True

    def _collect_changes(self) -> SessionChanges:
        """Return copies, because the dialog goes on changing the originals while another thread reads these."""
        if self._is_dirty:
            self._is_dirty = False
            self._revision += 1
        for turn in self._turns.values():
            if turn.role == "user" and turn.sentiment is None:
                turn.sentiment = classify_sentiment(turn.text)
        return SessionChanges.model_construct(
            fence=self.fence,
            session=self.session.model_copy(deep=True),
            new_rating=self._new_rating,
            turns=[turn.model_copy(deep=True) for turn in self._turns.values()],
            notes=list(self._notes.values()),
            withdrawn_note_ids=list(self._withdrawn_note_ids),
            tool_result_indexes=list(self._tool_result_indexes),
            event_batches=list(self._event_batches),
            first_batch_index=self._first_batch_index,
        )

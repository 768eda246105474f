"""The conversations that one worker owns."""

import asyncio
from contextlib import suppress
from weakref import WeakValueDictionary

from crosstalk.dialog.conversation import Conversation
from crosstalk.dialog.session_log import SessionLog
from crosstalk.errors import StoreError
from crosstalk.store.ownership import check_fence
from crosstalk.store.session_interface import SessionStore

OWNERSHIP_POLL_INTERVAL_S = 0.5


class ConversationRegistry:
    """Maps session ids to conversations by weak references, and detects when another worker takes one over."""

    def __init__(self, store: SessionStore) -> None:
        self._store = store
        self._conversations: WeakValueDictionary[str, Conversation] = WeakValueDictionary()
        self._claim_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def add_conversation(self, conversation: Conversation) -> None:
        """Register `conversation`, in place of any other for the same session."""
        self._conversations[conversation.session.id] = conversation

    def get_conversation(self, session_id: str) -> Conversation | None:
        """Return the conversation of `session_id`, if it is still referenced."""
        return self._conversations.get(session_id)

    def get_session_log(self, session_id: str) -> SessionLog | None:
        """Return the log of the conversation of `session_id`, if it is still referenced."""
        conversation = self._conversations.get(session_id)
        return conversation.log if conversation else None

    def get_claim_lock(self, session_id: str) -> asyncio.Lock:
        """Return the lock that serializes this worker's attempts to take ownership of `session_id`."""
        return self._claim_locks.setdefault(session_id, asyncio.Lock())

    async def flush_conversations(self) -> None:
        """Write every conversation's buffered changes to the store or the spool."""
        writers = [conversation.writer for conversation in self._conversations.values()]
        await asyncio.gather(*(writer.flush_durably() for writer in writers if not writer.is_spooled))

    async def poll_ownerships(self) -> None:
        """Check periodically, until cancelled, whether a session has been replaced or deleted."""
        while True:
            await asyncio.sleep(OWNERSHIP_POLL_INTERVAL_S)
            with suppress(StoreError):  # the next write reports the outage
                await self._check_ownerships()

    async def _check_ownerships(self) -> None:
        """Check all sessions with one query, so that even an idle connection learns of a loss."""
        writers = [conversation.writer for conversation in self._conversations.values()]
        fences = {writer: writer.fence for writer in writers if writer.is_stored and not writer.loss_reason}
        if fences:
            ownerships = await self._store.get_ownerships([writer.session.id for writer in fences])
            for writer, fence in fences.items():
                writer.update_status(check_fence(fence, ownerships.get(writer.session.id)))

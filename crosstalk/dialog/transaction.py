"""The side effects of one speculative response, which are buffered until it is committed."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Literal

from crosstalk.dialog.persistence import SessionWriter
from crosstalk.dialog.state import merge_changes
from crosstalk.dialog.tools.base import ToolContext
from crosstalk.store.models import Note
from crosstalk.tasks import BackgroundTasks

type Durability = Literal["stored", "spooled", "unsaved"]
"""Where a note is: in the store, in the worker's local spool, or only in memory."""


class TurnTransaction:
    """Buffers notes, changes to `context.state` and the writes in `context.on_commit`, for the session of `writer`."""

    def __init__(self, context: ToolContext, writer: SessionWriter, background: BackgroundTasks) -> None:
        self._context, self._writer, self._background = context, writer, background
        self._applied_state = copy.deepcopy(writer.session.state)
        self._notes: list[Note] = []
        self._write_tasks: list[asyncio.Task[None]] = []
        self._committed = asyncio.Event()

    @property
    def is_committed(self) -> bool:
        return self._committed.is_set()

    def add_note(self, note: Note) -> None:
        """Buffer `note` for the inbox."""
        self._notes.append(note)

    def commit(self) -> None:
        """Apply the buffered side effects to the session. Call it again to apply those that were buffered since."""
        self._committed.set()
        previous_state, self._applied_state = self._applied_state, copy.deepcopy(self._context.state)
        merge_changes(previous_state, self._context.state, self._writer.session.state)
        while self._context.on_commit:
            self._write_tasks.append(self._background.start_task(_run_write(self._context.on_commit.pop(0))))
        while self._notes:
            self._writer.add_note(self._notes.pop(0))

    async def wait_for_commit(self) -> None:
        """Return once `commit` has been called."""
        await self._committed.wait()

    async def apply_tool_effects(self) -> None:
        """If the transaction is committed, apply a finished tool's side effects and wait for its writes."""
        if self.is_committed:
            self.commit()
            await asyncio.shield(asyncio.gather(*self._write_tasks))

    async def wait_for_writes(self) -> None:
        """Wait for the tools' writes. Their failures are logged, not raised."""
        await asyncio.shield(asyncio.gather(*self._write_tasks, return_exceptions=True))

    async def save_notes(self) -> Durability:
        """Wait for the commit, write the buffered notes, and return their durability."""
        if not (self._context.spoken or self.is_committed):
            return "stored"  # chat commits before it streams, so this is a dry run, which is never committed
        await self.wait_for_commit()
        self.commit()
        if not await asyncio.shield(self._background.start_task(self._writer.flush_durably())):
            return "unsaved"
        return "spooled" if self._writer.is_spooled else "stored"


async def _run_write(write: Callable[[], Awaitable[None]]) -> None:
    await write()

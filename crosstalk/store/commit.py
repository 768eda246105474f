"""Commit a session's changes, and keep the parts that a change of owner must not lose."""

from crosstalk.store.models import Note
from crosstalk.store.ownership import CommitStatus, SessionChanges
from crosstalk.store.session_interface import SessionStore


async def commit_changes(store: SessionStore, changes: SessionChanges) -> CommitStatus:
    """Commit `changes`, and return the status.

    If the writer has been replaced, only its notes, tool results and call events are stored.
    """
    status = await store.commit_session(changes)
    if status == "replaced":
        for note in changes.notes:
            await _merge_note(store, note, changes.fence.owner)
        await _save_tool_results(store, changes)
        for note_id in changes.withdrawn_note_ids:
            await store.delete_note(note_id)
        for batch in changes.event_batches:
            await store.add_events(changes.session.id, batch)
    return status


async def _merge_note(store: SessionStore, note: Note, owner: str) -> None:
    """Save `note`. Both owners may extend one message, so a conflicting version gets an ID of its own."""
    stored = await store.get_note(note.id)
    if stored is None or (stored.text == note.text and not stored.done):
        await store.save_note(note)
    elif not stored.text.startswith(note.text):
        await store.save_note(note.model_copy(update={"id": f"{note.id}-{owner}"}))


async def _save_tool_results(store: SessionStore, changes: SessionChanges) -> None:
    """Save each turn that has a tool result, if the stored turn at its index holds the same tool call."""
    if not changes.tool_result_indexes:
        return
    stored_calls = {(turn.index, use.id) for turn in await store.list_turns(changes.session.id) for use in turn.tools}
    for turn in changes.turns:
        if turn.index in changes.tool_result_indexes and any((turn.index, u.id) in stored_calls for u in turn.tools):
            await store.save_turn(changes.session.id, turn)

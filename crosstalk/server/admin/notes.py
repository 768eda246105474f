"""Admin routes for notes: customers' messages, and questions that the documents could not answer."""

from fastapi import HTTPException, Request
from pydantic import Field

from crosstalk.desk.knowledge.saved_answers import get_answer, normalize_question, set_answer
from crosstalk.server.admin.auth import build_forbidden_error
from crosstalk.server.admin.documents import get_document
from crosstalk.server.admin.preconditions import retry_on_conflict
from crosstalk.server.admin.routing import Limit, Offset, RuntimeDependency, build_not_found_error, create_api_router
from crosstalk.server.admin.validation import RequestBody
from crosstalk.store.interface import Store
from crosstalk.store.models import Note, NoteKind, Page
from crosstalk.store.saved_answers import ANSWERS_DOCUMENT

routes = create_api_router()
inbox_routes = create_api_router(allows_operators=True)
"""An operator may use these for messages, and for no other kind of note."""

_MAX_SCANNED_NOTES = 1000


class NoteAnswer(RequestBody):
    """The owner's answer to an unanswered question."""

    question: str = Field("", max_length=500)
    """A clearer wording than the customer's. Either is only matched against, and never shown to a customer."""
    answer: str = Field(min_length=1, max_length=4000)
    replace: bool = True
    """If false, a question that already has a different answer gets status 409."""


class NoteChanges(RequestBody):
    done: bool


@inbox_routes.get("/notes")
async def list_notes(
    request: Request,
    runtime: RuntimeDependency,
    kind: NoteKind | None = None,
    done: bool | None = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> Page[Note]:
    if not request.state.actor.is_admin:
        _check_note_access(request, kind := kind or "message")
    return await runtime.store.list_notes(kind, done=done, offset=offset, limit=limit)


@inbox_routes.patch("/notes/{note_id}")
async def update_note(request: Request, runtime: RuntimeDependency, note_id: str, changes: NoteChanges) -> Note:
    note = await _require_note(runtime.store, note_id)
    _check_note_access(request, note.kind)
    note.done = changes.done
    await runtime.store.save_note(note)
    return note


@routes.post("/notes/{note_id}/answer")
async def answer_note(runtime: RuntimeDependency, note_id: str, request_body: NoteAnswer) -> dict[str, str]:
    """Add the answer to `ANSWERS_DOCUMENT`, and close every open note with the same question."""
    store = runtime.store
    note = await _require_note(store, note_id)
    question, answer = (" ".join(text.split()) for text in (request_body.question or note.text, request_body.answer))

    async def save_answer() -> None:
        current = await get_document(store, ANSWERS_DOCUMENT)
        text = body.text if (body := await store.get_document_body(ANSWERS_DOCUMENT)) else ""
        if not request_body.replace and (saved := get_answer(text, question)) not in (None, answer):
            raise HTTPException(409, f"This question already has the answer “{saved}”")
        data = set_answer(text, question, answer).strip().encode("utf-8-sig")
        document, body = await runtime.knowledge.build_document(ANSWERS_DOCUMENT, data)
        await store.compare_and_set_document(document, body, current)

    await retry_on_conflict(save_answer)
    question_keys = {normalize_question(note.text), normalize_question(question)}
    open_notes = await store.list_notes("unanswered", done=False, limit=_MAX_SCANNED_NOTES)
    for other_note in open_notes.items:
        if other_note.id != note_id and normalize_question(other_note.text) in question_keys:
            await store.save_note(other_note.model_copy(update={"done": True}))
    if latest := await store.get_note(note_id):  # Its session may have been deleted during indexing.
        await store.save_note(latest.model_copy(update={"done": True}))
    return {"document": ANSWERS_DOCUMENT}


def _check_note_access(request: Request, kind: NoteKind) -> None:
    if kind != "message" and not request.state.actor.is_admin:
        raise build_forbidden_error()


async def _require_note(store: Store, note_id: str) -> Note:
    if not (note := await store.get_note(note_id)):
        raise build_not_found_error("note")
    return note

"""Erases a deleted session's words from the questions in `ANSWERS_DOCUMENT`, and keeps the answers findable.

The knowledge base never shows those questions to a customer, so that guarantee does not depend on these patterns.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from rapidfuzz import fuzz, process, utils

from crosstalk.store.desk_models import DocumentBody
from crosstalk.store.interface import ConflictError, Store
from crosstalk.store.models import get_utc_now
from crosstalk.store.saved_answers import ANSWER_PAIR, ANSWERS_DOCUMENT, IDENTIFIER, find_requests

_MAX_NOTES = 100_000
_MIN_SIMILARITY_PERCENT = 85


@asynccontextmanager
async def erase_deleted_questions(store: Store) -> AsyncIterator[None]:
    """Wrap a deletion of sessions. Afterwards, each saved question that came from one of them is minimized."""
    has_answers = any(document.name == ANSWERS_DOCUMENT for document in await store.list_documents())
    questions_before = await _get_answered_questions(store) if has_answers else {}
    yield
    if questions_before:
        remaining = await _get_answered_questions(store)
        if deleted_questions := [text for note_id, text in questions_before.items() if note_id not in remaining]:
            await _erase_questions(store, deleted_questions)


def minimize_question(question: str, answer: str) -> str:
    """Return what `question` requests, less identifiers, and those of its other words that `answer` also has."""
    answer_words = set(re.findall(r"\w+", answer.casefold()))
    requests = [
        request[:1] + IDENTIFIER.sub(lambda match: match[0] if match[0] in answer else "…", request[1:])
        for request in find_requests(question)
    ]
    context_words = answer_words.difference(re.findall(r"\w+", " ".join(requests).casefold()))
    context = dict.fromkeys(word for word in re.findall(r"\w+", question.casefold()) if word in context_words)
    return " ".join([*(word for word in context if len(word) > 3), *requests]) or "…"


async def _get_answered_questions(store: Store) -> dict[str, str]:
    return {note.id: note.text for note in (await store.list_notes("unanswered", done=True, limit=_MAX_NOTES)).items}


async def _erase_questions(store: Store, deleted_questions: Sequence[str]) -> None:
    def minimize_pair(pair: re.Match[str]) -> str:
        if not process.extractOne(
            pair["question"],
            deleted_questions,
            scorer=fuzz.partial_ratio,
            processor=utils.default_process,
            score_cutoff=_MIN_SIMILARITY_PERCENT,
        ):
            return pair[0]
        return f"Q: {minimize_question(pair['question'], pair['answer'])}\nA: {pair['answer']}"

    while True:
        document = next((stored for stored in await store.list_documents() if stored.name == ANSWERS_DOCUMENT), None)
        if not document or not (body := await store.get_document_body(ANSWERS_DOCUMENT)):
            return None
        if (text := await asyncio.to_thread(ANSWER_PAIR.sub, minimize_pair, body.text)) == body.text:
            return None
        changed = document.model_copy(update={"modified": get_utc_now(), "size": len(text.encode())})
        with suppress(ConflictError):  # The knowledge base rebuilds an empty index when it next loads the document.
            return await store.compare_and_set_document(changed, DocumentBody(text=text, index=b""), document)
